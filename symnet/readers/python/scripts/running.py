"""One run of a program: its own `__import__` and built-ins, its modules, and a clock."""

import ast
import builtins
import inspect
import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from symnet.errors import Site, Undecided
from symnet.kernel.trace.record import Trace
from symnet.readers.numpy import BUILTINS, Session, stand_in
from symnet.readers.python.forms import numpy1, old_meanings, ragged
from symnet.readers.python.forms.markdown import is_markdown
from symnet.readers.python.rewriting import hook_name
from symnet.readers.python.scripts import stubs
from symnet.readers.python.scripts.compiling import Recipe, compiled
from symnet.readers.python.scripts.hooks import Hooks, Needs
from symnet.readers.python.scripts.loop_budget import Stop
from symnet.readers.python.scripts.magics import Magics, Shell, Skipped
from symnet.readers.python.scripts.modules import UserModules
from symnet.readers.python.scripts.parsing import holds_module, parse, runnable
from symnet.readers.python.scripts.sources import Place, read_sources
from symnet.readers.python.scripts.stubs import NOTHING
from symnet.readers.python.scripts.surveying import SurveyHooks
from symnet.readers.python.scripts.versions import Versions
from symnet.readers.python.standins import facade
from symnet.readers.python.standins.supply import DATA, StandIns, Supply
from symnet.sandbox.confinement import collect_if_large, own_time
from symnet.sandbox.overlay import Overlay
from symnet.steps.exploration import Plan, Points, Survey

_MOST_PROMPTS = 20
_LONGEST_MAGIC = 60
_REMINDER_SECONDS = 0.05


class OutOfTime(Stop):
    pass


class Tracing(NamedTuple):
    trace: Trace
    plan: Plan
    points: Points
    nudge: float = 0.0


class Execution:
    """One with `Tracing` runs on traced values, and a `Survey` on plain ones with a few hooks. Any other is plain."""

    def __init__(
        self,
        sources: Mapping[Place, str],
        overlay: Overlay | None,
        mode: Tracing | Survey | None,
        needs: Needs,
        standins: StandIns | None = None,
    ) -> None:
        self.mode = mode
        trace = mode.trace if isinstance(mode, Tracing) else None
        self.sources = trace.sources if trace else {}
        self.sources.update(sources)
        self.overlay = overlay
        self.notes = trace.notes if trace else []
        self.supply = Supply(standins, overlay, self.sources, self.notes)
        self.start = os.getcwd()
        self.places: dict[str, Place] = {}
        self.modules = UserModules(overlay, self.run_module)
        self.main = ModuleType("__main__")
        self.magics = Magics(self, vars(self.main))
        self.files_run: dict[str, dict[Place, str]] = {}  # What each held when it first ran.
        self.prompts = 0
        self.needs = needs._replace(pandas=self.mentions_pandas(), python2=Versions(self.sources, needs.python2).is_old)
        self.versions = Versions(self.sources, self.needs.python2)
        self.session: Session | None = None
        self.hooks: Hooks | None = None
        if isinstance(mode, Tracing):
            self.session = Session(mode.trace, lambda code: self.places.get(code.co_filename), mode.nudge)
            self.hooks = Hooks(mode.trace, self.session, self.modules.packages, self.needs, mode.plan)
        self.builtins = vars(builtins) | {"__import__": self.import_module, "print": _print, "input": self.input}
        self.builtins |= dict.fromkeys(("display", "breakpoint", "help"), NOTHING)
        self.builtins |= {hook_name("magic"): self.magics, "get_ipython": lambda: Shell(self.magics)}
        self.builtins |= old_meanings.HOOKS | {hook_name("fragment"): self.note_fragment}
        if self.hooks:
            self.builtins |= BUILTINS | _by_name(self.hooks)
        elif isinstance(mode, Survey):
            self.builtins |= _by_name(SurveyHooks(mode))

    def mentions_pandas(self) -> bool:
        return any("pandas" in text or "as_frame" in text for text in self.sources.values())

    def compile(self, place: Place, read: Callable[[Place, str, bool], ast.Module] = runnable) -> CodeType:
        file, cell = place
        name = os.path.abspath(os.path.join(self.start, file)) + ("" if cell is None else f" [cell {cell}]")
        self.places[name] = place
        is_python2, standins = self.versions.is_python2(place), self.supply.standins
        changes = tuple(each for each in standins.excerpt if each[0].file == os.path.basename(file))
        read = parse if changes else read  # IPython's lines are left out too.
        recipe = Recipe(name, place, self.sources[place], read, changes, standins.stops_at)
        if is_python2:
            recipe = recipe._replace(is_python2=True, divides_classically=self.versions.divides_classically(place))
        if isinstance(self.mode, Tracing):
            recipe = recipe._replace(
                is_traced=True, pandas=self.needs.pandas, vectorises=self.needs.unrolled is not None
            )
        elif self.mode:
            recipe = recipe._replace(unwatched=frozenset(self.mode.scope.ignored))
        code, points = compiled(recipe)
        if self.mode:
            self.mode.points.update(points)
        return code

    def execute(self, files: Sequence[str], seconds: float) -> BaseException | None:
        """Run the files in one namespace. Returns what ended the run early."""
        collect_if_large()
        if self.overlay:
            self.overlay.clear()
            self.overlay.supplier, self.supply.folder = self.supply, os.path.dirname(os.path.abspath(files[0]))
        if self.hooks:
            self.hooks.budget.seconds = seconds
        main = self.main
        vars(main).update(__builtins__=self.builtins, __file__=os.path.abspath(files[0]))
        vars(main).update(__package__=self.modules.start_at(os.path.abspath(files[0])))
        self.versions.drivers = list(files[1:])
        running = self.overlay.running() if self.overlay else nullcontext()
        with (
            stubs.as_main(main, os.path.abspath(files[0])),
            running,
            self.modules.finding(),
            self.session or nullcontext(),
        ):
            if is_markdown(files[0]):  # A page often takes these two imports for granted.
                vars(main).update(np=self.import_module("numpy"), plt=NOTHING)
            in_order = sorted(files, key=lambda file: file != DATA)
            codes = [[self.compile(place) for place in self.sources if place[0] == file] for file in in_order]
            try:
                with alarm(seconds):
                    for cells in codes:
                        _run_to_exit(cells, vars(main))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self.refuse_skipped_magic(has_failed=not isinstance(error, Stop))
                return error
        self.refuse_skipped_magic(has_failed=False)
        return None

    def note_fragment(self, line: int) -> None:
        if self.session:
            note = f"the block at line {line} needs a name that has no value yet, so it is taken for an illustration"
            self.session.trace.notes.append(note)

    def refuse_skipped_magic(self, has_failed: bool) -> None:
        """One that only follows the program's arithmetic, as `!zip weights.zip *.npy` does, changes none of it."""
        skipped = self.magics.unread
        if skipped is None or not self.session:
            return
        follows_all = 0 < skipped.time == len(self.session.trace.values)
        if has_failed or not follows_all:
            reason = f"symnet does not run `{skipped.text[:_LONGEST_MAGIC]}`, which could change the program"
            raise Undecided(f"{reason}; run it yourself and take it out, or write it in Python", skipped.site)

    def stack_of(self, error: BaseException) -> list[Site]:
        """The user's lines in a traceback, outermost first."""
        lines = ((self.places.get(frame.f_code.co_filename), n) for frame, n in traceback.walk_tb(error.__traceback__))
        return [Site(place[0], line, cell=place[1]) for place, line in lines if place]

    def site_of(self, error: BaseException) -> Site | None:
        return next(reversed(self.stack_of(error)), None)

    def input(self, prompt: object = "") -> str:
        """Nobody is there to type."""
        self.prompts += 1
        if self.prompts > _MOST_PROMPTS:
            raise EOFError("the program keeps asking for input")
        return self.supply.answer()

    def import_module(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        if level:
            self.modules.with_submodules.add(str((globals or {}).get("__package__")).partition(".")[0])
            return self.load(name, fromlist, globals, locals, level)
        if (package := name.partition(".")[0]) in self.supply.standins.absent:
            self.supply.note(f"`{package}` is not installed, and the training does not use it")
            return facade.Absent(package)
        if replaced := self.supply.replaced_in(package, self.mentions, self.passes, self.builtins["range"]):
            return facade.imported(name, fromlist, replaced, self.load)
        return self.load(name, fromlist, globals, locals, level)

    def passes(self, key: str, items: range) -> Iterable[int]:
        """A loop of a stand-in's, which is watched as the program's own are."""
        hook: Any = self.builtins.get(hook_name("passes"))
        return hook(key, items, False, False) if hook else items

    def load(self, name: str, fromlist: Sequence[str], globals: Any = None, locals: Any = None, level: int = 0) -> Any:
        package = "" if level else name.partition(".")[0]
        if package == "pylab" or name == "matplotlib.pylab":
            pylab = stubs.pylab_module(self.import_module("numpy"))
            return pylab if fromlist or package == "pylab" else NOTHING
        if package in stubs.DISPLAYS:
            return NOTHING
        if package == "tqdm":
            return stubs.progress_module()
        if name == "progressbar":
            return stubs.progressbar_module()
        if name == "numba":
            return stubs.numba_module(self.builtins["range"])
        if package and name != package:
            self.modules.with_submodules.add(package)
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if self.overlay and package and package not in self.modules.packages:
            self.overlay.adapt(package)
        seen_as = stand_in if self.hooks else lambda thing: thing
        if module is np and self.supply.standins.allows_ragged:
            self.supply.note(ragged.READ_AS_RAGGED)
            return numpy1.with_old_names(seen_as(np), seen_as, **ragged.ragged_functions(seen_as(np)))
        if module is np and any(map(numpy1.mentions_old_name, self.sources.values())):
            return numpy1.with_old_names(seen_as(np), seen_as)
        return seen_as(module)

    def run_module(self, module: ModuleType) -> None:
        self.run_file(str(module.__file__), vars(module))

    def run_file(self, path: str, namespace: dict[str, Any]) -> None:
        """Run another of the user's files. One that a cell has written is that cell, so that reports point there."""
        path = self.located(path)
        namespace["__builtins__"] = self.builtins
        found, cell = read_sources(path), self.magics.written.get(path)
        if cell and holds_module(cell, self.sources[cell], found.get((path, None), "")):
            self.files_run.setdefault(path, {})
            exec(self.compile(cell, parse), namespace)
            return
        self.magics.note_code_read()
        if self.files_run.get(path, found) not in (found, {}):  # A trace keeps one text of each file.
            self.magics.skip(f"{os.path.basename(path)} again after it has changed")
        self.files_run[path] = found
        file = os.path.relpath(path, self.start) if path.startswith(os.path.join(self.start, "")) else path
        for (_, number), text in found.items():
            self.sources.setdefault((file, number), text)
            _run(self.compile((file, number)), namespace)

    def located(self, path: str) -> str:
        return self.overlay.locate(path, follow=False) if self.overlay else os.path.abspath(path)

    def mentions(self, name: str) -> int:
        return sum(len(re.findall(rf"\b{name}\b", text)) for text in self.sources.values())

    def skipped(self, text: str) -> Skipped:
        if not self.session:
            return Skipped(text, None, 0)
        return Skipped(text, self.session.locate(), len(self.session.trace.values))


def _by_name(hooks: object) -> dict[str, Any]:
    return {hook_name(name): getattr(hooks, name) for name in vars(type(hooks)) if not name.startswith("_")}


def _run(code: CodeType, namespace: dict[str, Any]) -> None:
    """A notebook's cell may `await`."""
    if code.co_flags & inspect.CO_COROUTINE:
        import asyncio

        asyncio.run(eval(code, namespace))
    else:
        exec(code, namespace)


def _run_to_exit(cells: Sequence[CodeType], namespace: dict[str, Any]) -> None:
    try:
        for code in cells:
            _run(code, namespace)
    except SystemExit as leaving:
        if leaving.code:
            raise


def _print(*args: Any, file: Any = None, **keywords: Any) -> None:
    if file not in (None, sys.stdout):
        print(*args, file=file, **keywords)


@contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """Time counts only while the program computes or waits by its own choice, so a loaded machine refuses nothing.

    One alarm may be set within another. Where there are no timer signals, the child's watchdog is the only clock.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    started, has_rung, began = own_time(), False, time.monotonic()

    def ring(number: int, frame: FrameType | None) -> None:
        nonlocal has_rung
        if own_time() - started >= seconds:
            has_rung = True
            if not frame or frame.f_globals.get("__name__") not in (__name__, "contextlib"):  # They stop the timer.
                raise OutOfTime
        if outer_delay and callable(before):
            before(number, frame)

    def report(unraisable: Any) -> None:
        """Python swallows an exception in a finaliser, such as the `finally` of a generator that is dropped."""
        if not isinstance(unraisable.exc_value, OutOfTime):
            usual(unraisable)

    usual, sys.unraisablehook = sys.unraisablehook, report
    outer_delay, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    before = signal.signal(signal.SIGALRM, ring)
    # It rings again, in case it was swallowed.
    signal.setitimer(signal.ITIMER_REAL, min(seconds, outer_delay or seconds), _REMINDER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        if outer_delay:
            left = outer_delay - (time.monotonic() - began)
            signal.setitimer(signal.ITIMER_REAL, max(left, _REMINDER_SECONDS), outer_interval)
        sys.unraisablehook = usual
    if has_rung:  # What it interrupted was left half done.
        raise OutOfTime
