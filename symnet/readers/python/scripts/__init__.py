"""Reading a whole Python program by running it on traced arrays, with its training cut short.

Tracing and skipping can themselves break a program. So an exception is the program's fault only if a plain run raises
too, and one after the training spoils nothing, unless the code that it keeps from running could train.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

from symnet.errors import InputError, LocatedError, NoTrainingStep, ProgramRaises, Site, Undecided
from symnet.kernel.deadline import clock
from symnet.kernel.graph.operations import Constant
from symnet.kernel.trace.record import Trace
from symnet.readers.python.forms.python2 import READ_AS_PYTHON_2, lacks_old_name
from symnet.readers.python.scripts.hooks import Needs
from symnet.readers.python.scripts.loop_budget import LoopBudget, SlowStart, Stop
from symnet.readers.python.scripts.running import Execution, OutOfTime, Tracing
from symnet.readers.python.scripts.sources import Place, may_hold_custom_rules, read_sources, states_python2
from symnet.readers.python.scripts.stubs import failed_on_stub
from symnet.readers.python.scripts.unreached import Line, ProgramFlow
from symnet.readers.python.standins.supply import DATA, DRIVER, StandIns
from symnet.sandbox import Limits
from symnet.sandbox.overlay import Overlay
from symnet.steps.exploration import Explored, LoopWatcher, Plan, Points, Survey, SurveyOver, explore
from symnet.steps.updates import is_product

__all__ = ["Script", "described", "read_program", "read_sources"]

_DEFAULT_LIMITS = Limits()
_PLAIN_RUN_SECONDS = 2.0  # Beyond the traced run's time: a plain run that trains for an hour cannot be waited for.
_SURVEY_SECONDS = 1.0  # Beyond the traced run's time, for a survey that is held up outside its training loops.
_DEPENDS_ON_RESULT = (
    "this branch depends on the result of a training that was cut short, and its other side could train"
)
_LONGEST_MESSAGE = 300


def read_program(path: str, text: Mapping[Place, str]) -> Trace:
    """The trace of the program at `path`, whose code is `text`. It runs in this process."""
    return Script(path, text).explored().trace


class Script:
    """The runs of one program, and then of its `driver`."""

    def __init__(
        self,
        path: str,
        text: Mapping[Place, str],
        driver: str | None = None,
        limits: Limits = _DEFAULT_LIMITS,
        overlay: Overlay | None = None,
        standins: StandIns | None = None,
        patience: float = math.inf,
    ) -> None:
        self.sources = {**(read_sources(driver) if driver else {}), **text}
        self.files = [path, driver] if driver else [path]
        for file, code in ((DATA, standins.data), (DRIVER, standins.call)) if standins else ():
            if code:
                self.sources[file, None] = code
                self.files.append(file)
        self.limits, self.overlay, self.standins = limits, overlay, standins
        self.needs = Needs(python2=states_python2(path))
        self.points: Points = {}
        self.latest: Explored | None = None
        self.halt: type[BaseException] | None = None  # What kept the latest traced run from showing each training.
        self.patience = patience  # The seconds that the first run may spend on large data.
        self.raised_at: list[Site] = []  # The stack, if that was an error of its own.
        self._runs_plainly = False
        self._seconds = 0.0  # That the latest traced run took.

    def explored(self, earlier: Survey | None = None) -> Explored:
        found = self.latest = explore(self.traced, self.survey, self.points, earlier)
        if sides := found.doubts.untaken_outside():
            code, (_, ran) = ProgramFlow(self.sources), _lines(found.doubts.watcher)
            for key, outcome in sides:
                if code.could_train(code.side(site := self.points[key].site, bool(outcome)), (), ran):
                    found.trace.unexplored.append(Undecided(_DEPENDS_ON_RESULT, site))
        return found

    def nudged(self, nudge: float) -> Trace:
        """A run with the same passes as the explored one."""
        return self.traced((self.latest or self.explored()).doubts.watcher.plan, nudge).trace

    def survey(self, survey: Survey) -> None:
        run = Execution(self.sources, self.overlay, survey, self.needs, self.standins)
        with suppress(LocatedError):
            error = run.execute(self.files, self._seconds + _SURVEY_SECONDS)
            has_left_training = survey.outermost >= survey.scope.outermost and not self._is_in(survey.plan, run, error)
            survey.has_ended = error is None or isinstance(error, SurveyOver) or has_left_training

    def _is_in(self, plan: Plan, run: Execution, error: BaseException | None) -> bool:
        return error is not None and not plan.loops.isdisjoint(ProgramFlow(run.sources).loops(run.stack_of(error)))

    def run_traced(self, plan: Plan, nudge: float = 0.0) -> tuple[Execution, BaseException | None]:
        """A run and what ended it early. It is repeated if it shows that the program needs more than it was given."""
        while True:
            run = Execution(
                self.sources, self.overlay, Tracing(Trace(), plan, self.points, nudge), self.needs, self.standins
            )
            assert run.hooks
            started = clock()
            run.hooks.budget.patience = self.patience
            error = run.execute(self.files, self.limits.seconds)
            self._seconds = clock() - started
            budget = run.hooks.budget
            self.sources = run.sources
            is_python2 = run.versions.is_old or lacks_old_name(error)
            whole_numbers = self.needs.whole_numbers or _weighs_counters(budget)
            vectorises = budget.should_vectorise or self.needs.unrolled is not None
            unrolled = frozenset(run.hooks.vectorising.unrolled) if vectorises else None
            self.needs = Needs(run.mentions_pandas(), whole_numbers, is_python2, unrolled)
            if self.needs == run.needs:
                return run, error

    def traced(self, plan: Plan, nudge: float = 0.0) -> LoopWatcher:
        run, error = self.run_traced(plan, nudge)
        assert run.hooks
        budget = run.hooks.budget
        if isinstance(budget.verdict, SlowStart):
            raise budget.verdict
        self.patience = math.inf
        if self.needs.python2 and any(map(run.versions.is_python2, run.sources)):
            budget.trace.notes.append(READ_AS_PYTHON_2)
        self.halt = Stop if budget.has_cut_a_step else type(error) if error and not budget.has_trained else None
        self.raised_at = [] if not error or isinstance(error, Stop | MemoryError) else run.stack_of(error)
        if error is not None or budget.verdict is not None:
            self._account_for(error, run, budget, blames=not nudge)
        elif not budget.has_trained and (reason := budget.too_heavy()) and max(budget.heavy.values()) > 1:
            raise reason
        return budget.watcher

    def _account_for(self, error: BaseException | None, run: Execution, budget: LoopBudget, blames: bool) -> None:
        """Raises if the run ended before its training. With `blames`, also if the program itself fails within it."""
        site, watcher = run.site_of(error) if error else None, budget.watcher
        limit = self.limit(error, budget, site)
        code, training = ProgramFlow(run.sources), {loop.key for loop in watcher.trainings if loop.trains}
        if error and budget.has_trained and training.isdisjoint(code.loops(run.stack_of(error))):
            what = limit.message if limit else f"the program raises {described(error)}"
            if self.could_train_after(run, error):
                self.halt = type(error)
                watcher.failure = Undecided(f"{what}, and the code that it did not reach could train", site)
            else:
                where = _place(site, self.files[0])
                watcher.trace.notes.append(f"after the training, the check stopped at {where}: {what}")
            return
        if limit is None:
            assert error
            if blames and not self._runs_plainly:
                _run_plainly(
                    Execution(self.sources, self.overlay, None, self.needs, self.standins),
                    self.files,
                    self._seconds + _PLAIN_RUN_SECONDS,
                )
                self._runs_plainly = True
            # JAX takes no traced number, not even the 3.0 of `jax.grad(f)(3.0)`. The rules are still checked as parts.
            if not budget.has_trained and any(map(may_hold_custom_rules, run.sources.values())):
                raise NoTrainingStep(f"the framework cannot be traced as a program: it raises {described(error)}", site)
            limit = Undecided(
                f"symnet cannot follow this line: it raises {described(error)}, but only in a check", site
            )
        if not budget.has_trained:
            raise limit
        watcher.failure = Undecided(limit.message, limit.site)

    def could_train_after(self, run: Execution, error: BaseException) -> bool:
        assert run.hooks
        code = ProgramFlow(run.sources)
        return code.could_train(code.unreached(run.stack_of(error), self.files), *_lines(run.hooks.budget.watcher))

    def limit(self, error: BaseException | None, budget: LoopBudget, site: Site | None) -> LocatedError | None:
        """The limit that ended a run, if one did."""
        if budget.verdict:
            return budget.verdict
        if isinstance(error, OutOfTime):
            reason = f"the program is still running here at the time limit of {self.limits.seconds:g} s"
            return budget.too_heavy() or InputError(f"{reason}; raise --time-limit", site)
        if isinstance(error, MemoryError):
            return InputError(f"the program needs more than {self.limits.memory}", site)
        return None


def _lines(watcher: LoopWatcher) -> tuple[set[Line], set[Line]]:
    """The lines that updated a weight, and all that recorded a value."""
    updates = (chain.updates[-1] for loop in watcher.trainings for chain in loop.weights)
    trained, ran = ({value.site for value in values} for values in (updates, watcher.trace.values))
    return (
        {((site.file, site.cell), site.line) for site in trained if site},
        {((site.file, site.cell), site.line) for site in ran if site},
    )


def _weighs_counters(budget: LoopBudget) -> bool:
    """Whether one line multiplies a scalar weight by different plain whole numbers, such as those of a `range`."""
    weights = {old for chain in budget.watcher.chains for old in chain.olds if not old.shape}
    if not weights:
        return False
    seen: dict[Site | None, set[Constant]] = {}
    for value in budget.trace.values:
        if is_product(value) and not weights.isdisjoint(value.args):
            counters = (arg.op for arg in value.args if isinstance(arg.op, Constant) and arg.op.value.is_Integer)
            seen.setdefault(value.site, set()).update(counters)
    return any(len(numbers) > 1 for numbers in seen.values())


def _run_plainly(run: Execution, files: list[str], seconds: float) -> None:
    """Refuses the program if it raises by itself."""
    error = run.execute(files, seconds)
    if isinstance(error, LocatedError):  # One of the user's modules cannot be read.
        raise error
    if error is None:
        return
    is_refused = run.overlay is not None and run.overlay.has_refused(error)
    is_our_doing = isinstance(error, Stop) or is_refused or failed_on_stub(error, run.places)
    if not is_our_doing:
        raise ProgramRaises(_cause(error, run), run.site_of(error))


def _cause(error: BaseException, run: Execution) -> str:
    text = f"the program raises {described(error)}"
    if isinstance(error, SystemExit):
        return f"the program exits with {error.code!r}; symnet runs it with no arguments"
    if isinstance(error, FileNotFoundError):
        text = f"a data file is missing ({described(error)}); the program runs in its own folder"
    if isinstance(error, ModuleNotFoundError):
        text += "; install it where symnet is, or put it beside the program"
    text += "".join(f"; {note}" for note in run.notes)
    if run.prompts:
        text += "; it asks for input, and gets empty lines"
    if run.overlay and run.overlay.skipped_commands:
        text += "; the other programs that it starts are skipped"
    return text


def described(error: BaseException) -> str:
    message = " ".join(str(error).split())[:_LONGEST_MESSAGE]
    return type(error).__name__ + (f": {message}" if message else "")


def _place(site: Site | None, path: str) -> str:
    return str(site).removeprefix(f"{path}, ") if site else "its last training step"
