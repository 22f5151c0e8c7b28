"""How much of each loop is traced.

The `LoopWatcher` cuts training loops short. Any other loop must run in full, or the data would be wrong; but one that
prepares or scores 60,000 rows cannot be traced row by row. So after a while the rest of it runs on plain numbers. What
it reads then counts as leaked, and what it makes comes back as data.
"""

import math
import time
from collections import Counter
from numbers import Real
from typing import Any, NoReturn, Self

from symnet.errors import InputError, LocatedError, Site, Undecided
from symnet.kernel.deadline import clock
from symnet.kernel.graph import functions
from symnet.kernel.graph.operations import Constant, Einsum
from symnet.kernel.trace.record import Trace, Value
from symnet.readers.numpy import Session, plain
from symnet.steps.exploration import LoopWatcher, Plan, WatchedLoop
from symnet.steps.flow import labels_in

MOST_WHILE_PASSES = 1_000_000
_FEWEST_PASSES = 16
# The values that a loop may record before it runs untraced: if it only moves data, and if it may be running a network.
_FOR_DATA, _FOR_A_STEP = 1_000, 50_000
_HEAVY_VALUES, _HEAVY_PASSES, _HEAVY_SLICES = 2_000, 64, 30
_MANY_VALUES = 20_000
_STEPS_UNSEEN = 4
_SPARE_BATCHES = 48
_SECONDS_AFTER_TRAINING = 0.5
_SECONDS_TO_JUDGE, _PASSES_TO_JUDGE = 1.5, 1000  # Of a loop, from which its whole time is foreseen.
_MARGIN = 10  # A loop is refused early only if it would need this many times the limit.


class SlowStart(InputError):
    """Only a run that was given little `patience` ends so."""


class Stop(BaseException):
    """Ends the program. It is no `Exception`, so that the program's handlers let it pass."""


def _ends_in_product(value: Value) -> bool:
    """Whether this is `total + w * x`, as in a dot product of lists."""
    if value.function is not functions.ADD:
        return False
    term = value.args[1]
    return term.function is functions.MULTIPLY and not any(isinstance(arg.op, Constant) for arg in term.args)


class LoopBudget:
    """What the loops of one run share."""

    def __init__(self, trace: Trace, session: Session, plan: Plan, may_vectorise: bool) -> None:
        self.may_vectorise, self.should_vectorise = may_vectorise, False
        self.array_passes = 0  # Of all loops over ranges and arrays. No others can be read from one pass.
        self.trace = trace
        self.session = session
        self.watcher = LoopWatcher(trace, plan)
        self.is_draining = False  # Whether a generator is being run to its end, with no passes of its consumer.
        self.verdict: LocatedError | None = None  # Why the program was stopped.
        self.entered_untrained: set[Site | None] = set()
        self.heavy: Counter[Site | None] = Counter()  # How often each loop was too long to trace as part of a step.
        self.left: set[Site | None] = set()  # The loops that were left because they ran too long untraced.
        self.around_pauses: set[WatchedLoop] = set()  # The loops in which one ran untraced before any had trained.
        self.mixed: set[Value] = set()
        self.scanned = self.last_mixed = 0
        self.seconds = math.inf  # The time limit.
        self.patience = math.inf  # The seconds for reaching the training, and as many for the rest.
        self.began = clock()

    @property
    def has_trained(self) -> bool:
        return bool(self.watcher.trainings)

    @property
    def is_paused(self) -> bool:
        return self.session.paused is not None

    @property
    def has_cut_a_step(self) -> bool:
        """Whether a limit has ended the run before its training, or has left a part of a step untraced."""
        is_stopped = bool(self.verdict) and not self.has_trained
        return is_stopped or bool(self.heavy) or any(loop.trains for loop in self.around_pauses)

    def delay(self) -> str | None:
        """What would be quicker with a few made-up examples. A run of many operations is slow with any data."""
        seconds, is_long = clock() - self.began, len(self.trace.values) > _MANY_VALUES
        if not self.has_trained:
            return "the program is slow to reach its training" if seconds > self.patience else None
        is_slow = self.has_cut_a_step if is_long else seconds > 2 * self.patience
        return "the program's training is slow with its own data" if is_slow else None

    def stop(self, verdict: LocatedError) -> NoReturn:
        self.verdict = self.verdict or verdict
        raise Stop

    def too_heavy(self) -> Undecided | None:
        """If no step was seen, the reason may be that it lay in a loop that ran untraced."""
        reason = f"this loop does more than {_FOR_A_STEP:,} operations, the limit, with no update of a weight"
        return Undecided(reason, self.heavy.most_common(1)[0][0]) if self.heavy else None

    def mixes_since(self, start: int) -> bool:
        """Whether a recent value comes from a product of two variables, as nearly all in a network do."""
        for value in self.trace.values[self.scanned :]:
            if isinstance(value.op, Einsum):
                is_product = sum(labels_in(arg) is None for arg in value.args) > 1  # `T[label]` only picks.
            else:
                is_product = value.function is functions.MULTIPLY and all(arg.args for arg in value.args)
                is_product = is_product or _ends_in_product(value) and _ends_in_product(value.args[0])
            if is_product or not self.mixed.isdisjoint(value.args):
                self.mixed.add(value)
                self.last_mixed = value.serial
        self.scanned = len(self.trace.values)
        return self.last_mixed > start


class BudgetedLoop:
    """One execution of a loop in the program.

    One that `yields` shares its time with its consumer, which may want a few more batches and must stay traced.
    `least` is the number of passes that it is bound to make.
    """

    def __init__(
        self, budget: LoopBudget, key: str, length: int | None, is_listed: bool, yields: bool, least: float
    ) -> None:
        self.budget = budget
        self.values = budget.trace.values
        self.site = budget.session.locate()
        self.watched = budget.watcher.loop(key, length, is_listed, is_nested=not yields)
        self.yields = yields
        self.spare = _SPARE_BATCHES if yields else 0
        self.start = self.asked_at = len(self.values)
        self.passes = 0
        self.earlier_passes, self.earlier_effects = budget.array_passes, budget.session.effects
        self.earlier_slices = len(budget.trace.windows)
        self.least = least
        self.began = 0.0
        self.paused_at: float | None = None
        self.has_skipped = False  # Just before this pass.
        self.counter: Any = None  # What the counter of a `while` loop then is.
        outer = self.watched.parent
        self.follows_training = outer is not None and any(
            each.parent is outer for each in budget.watcher.trainings[-1:]
        )
        may_be_in_new_training = outer is not None and not outer.trains and outer.position < _FEWEST_PASSES
        if not budget.has_trained or may_be_in_new_training:
            budget.entered_untrained.add(self.site)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.watched.__exit__()
        if self.paused_at is not None:
            self.budget.session.resume()

    def may_cut(self) -> bool:
        has_news = self.asked_at != len(self.values) or self.watched.trains
        return has_news and not self.budget.is_paused and (self.passes >= self.spare or self.budget.is_draining)

    def advance(self) -> bool:
        """Whether there is another pass to make, which is then at `watched.position`."""
        budget, watched = self.budget, self.watched
        if budget.verdict or budget.should_vectorise:
            raise Stop  # Again, since a bare `except:` has caught it.
        if budget.patience < math.inf and (delay := budget.delay()):
            budget.stop(SlowStart(delay, self.site))
        may_cut, following = self.may_cut(), watched.position + 1
        self.passes += 1
        try:
            goes_on = watched.advance(may_cut)
        except Undecided as error:
            budget.stop(error)
        self.has_skipped = watched.position != following
        if may_cut:
            self.asked_at = len(self.values)
            budget.session.dropped.release()
            if not (self.yields or watched.trains or watched.holds_training):
                self.stop_if_heavy()
                self.pause_if_long()
        if self.least and self.passes % _FEWEST_PASSES == 0 and not budget.has_trained:
            self.foresee()
        return goes_on and not (budget.has_trained and self.has_run_long_untraced())

    def has_run_long_untraced(self) -> bool:
        """A loop that was too long in one epoch is not waited for in the next."""
        if self.paused_at is None:
            return False
        if self.site in self.budget.left or time.process_time() > self.paused_at + _SECONDS_AFTER_TRAINING:
            self.budget.left.add(self.site)
        return self.site in self.budget.left

    def foresee(self) -> None:
        """A loop that trains nothing will not be cut short, so there is no need to wait for the time limit."""
        self.began = self.began or time.thread_time()  # The first passes may be slow, as when they import something.
        spent, seconds = time.thread_time() - self.began, self.budget.seconds
        is_hopeless = spent > _SECONDS_TO_JUDGE and spent * self.least / self.passes > _MARGIN * seconds
        is_untraced = self.budget.is_paused or len(self.values) == self.start
        if is_hopeless and self.passes > _PASSES_TO_JUDGE and (is_untraced or not self.budget.watcher.chains):
            reason = f"this loop shows no training step, and would run far beyond the time limit of {seconds:g} s"
            self.budget.stop(self.budget.too_heavy() or InputError(f"{reason}; raise --time-limit", self.site))

    def stop_if_heavy(self) -> None:
        """Many passes of a network's arithmetic, that change nothing but arrays, are better read from one."""
        budget = self.budget
        passes = budget.array_passes - self.earlier_passes
        is_heavy = passes > _HEAVY_PASSES and self.asked_at - self.start > _HEAVY_VALUES
        is_heavy = is_heavy or passes > 0 and len(budget.trace.windows) - self.earlier_slices > _HEAVY_SLICES
        if not is_heavy or not budget.may_vectorise or budget.has_trained:
            return
        is_within_step = budget.mixes_since(self.start) and not budget.watcher.updated_since(self.start)
        if is_within_step and budget.session.effects == self.earlier_effects:
            budget.should_vectorise = True
            raise Stop

    def pause_if_long(self) -> None:
        budget, recorded = self.budget, self.asked_at - self.start
        if self.passes < _FEWEST_PASSES or recorded < _FOR_DATA:
            return
        if self.site in budget.entered_untrained and budget.mixes_since(self.start) and not self.is_scoring():
            if recorded < _FOR_A_STEP and self.site not in budget.heavy:
                return
            budget.heavy[self.site] += 1
            if budget.heavy[self.site] > _STEPS_UNSEEN and not budget.has_trained and (reason := budget.too_heavy()):
                budget.stop(reason)
        if not budget.has_trained and self.watched.parent:
            budget.around_pauses.add(self.watched.parent)
        self.paused_at = time.process_time()
        budget.session.pause()

    def is_scoring(self) -> bool:
        """`[predict(x) for x in test]`, after an epoch. No pass hands an array on, as that of a step's loop would."""
        if not self.follows_training:
            return False
        begun = self.watched.pass_starts[-2]
        # The row that the loop itself takes from its data is recorded before the pass begins.
        read = (arg for value in self.values[begun:] for arg in value.args if arg.shape and arg in self.budget.mixed)
        return not any(self.watched.pass_starts[1] <= arg.serial < begun for arg in read)

    def goes_on(self, counter: Any = None, bound: Any = None, short_by: int = 0, stride: int = 1) -> bool:
        """For a `while` loop, whose `counter` takes strides up to `bound - short_by`."""
        if self.passes >= MOST_WHILE_PASSES:
            reason = f"this loop does not end: it has made {MOST_WHILE_PASSES:,} passes, the limit"
            self.budget.stop(InputError(reason, self.site))
        counter, bound, following = plain(counter), plain(bound), self.watched.position + 1
        if isinstance(counter, Real) and isinstance(bound, Real) and abs(float(bound)) < math.inf:
            self.watched.length = following + int((float(bound) - short_by - float(counter)) * stride) + 1
        if not self.advance():
            return False
        if self.has_skipped and counter is not None:
            self.counter = counter + stride * (self.watched.position - following)
        return True
