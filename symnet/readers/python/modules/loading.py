"""Running a module once, plainly, for its definitions and for the calls that it or its driver makes."""

import ast
import copy
import linecache
import os
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeAlias

from symnet.errors import InputError, LocatedError, Site
from symnet.readers.interface import ProgramReader
from symnet.readers.numpy import BUILTINS
from symnet.readers.python.forms.python2 import READ_AS_PYTHON_2
from symnet.readers.python.functions.source import PARSERS
from symnet.readers.python.modules.callers import callers_of, with_imports
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.containers import is_smooth_activation, lacks_activation
from symnet.readers.python.modules.custom_rules import CustomRule, with_custom_rules
from symnet.readers.python.modules.declarations import InputDeclaration, declarations_in
from symnet.readers.python.modules.manual_training import ManualTraining
from symnet.readers.python.modules.operators import with_operators
from symnet.readers.python.modules.pairs import Pair, find_pairs, find_trainers
from symnet.readers.python.scripts import stubs
from symnet.readers.python.scripts.hooks import Needs
from symnet.readers.python.scripts.loop_budget import Stop
from symnet.readers.python.scripts.parsing import parse
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.scripts.running import Execution, alarm
from symnet.readers.python.scripts.sources import Place, imports_framework, may_hold_custom_rules, states_python2
from symnet.readers.python.scripts.versions import Versions, needs_old_division, uses_old_names
from symnet.readers.python.standins.excerpt_search import guess_excerpts
from symnet.readers.python.standins.facade import absent_library
from symnet.report.data import LINE_END, Sources

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_MOST_CALLERS, _PEEK_SECONDS = 2, 3.0
Calls: TypeAlias = dict[tuple[CodeType, type | None], dict[str, Any]]


@dataclass(frozen=True)
class LoadedModule:
    """`places` gives the file and cell of each name that code was compiled under.

    `calls` has the arguments of the first call of each function, by its code and the class of its `self`.
    """

    path: str
    namespace: dict[str, Any]
    sources: Sources
    places: dict[str, Place]
    calls: Calls
    has_failed: bool
    notes: list[str]
    driver: str | None = None
    has_only_rules: bool = False
    reader: ProgramReader | None = None

    @cached_property
    def pairs(self) -> list[Pair]:
        """In the order of the file."""
        pairs = [] if self.has_only_rules else with_operators(find_pairs(self.namespace, self._is_own))
        pairs = with_custom_rules(pairs, self.namespace, self._is_own)
        return sorted(pairs, key=lambda pair: ((site := self.site_of_pair(pair)).cell or 0, site.line))

    @cached_property
    def trainers(self) -> list[FunctionType]:
        found = list(find_trainers(self.namespace, self.pairs, self._is_own))
        if not self._may_hold_rules:
            return found
        loops = self._loops
        return [each for each in found if not loops.uses_autograd(loops.flow.functions(each.__name__))]

    @cached_property
    def callers_layers(self) -> dict[tuple[int, str], tuple[str, dict[str, Any]]]:
        """By a method's line and its class's name: a program of the project, and the arguments of its first call."""
        if self.reader is None or self.driver:
            return {}
        own, backward = os.path.abspath(self.path), {pair.backward.site.line for pair in self.pairs}
        with suppress(LocatedError):
            for program in _short_callers(self.reader):
                _, calls, _ = _watched_run(program, _PEEK_SECONDS, {(own, line) for line in backward})
                methods = ((code, kind) for code, kind in calls if kind and code.co_filename == own)
                if found := {(c.co_firstlineno, k.__name__): (program.path, calls[c, k]) for c, k in methods}:
                    return found
        return {}

    @property
    def _may_hold_rules(self) -> bool:
        return any(map(may_hold_custom_rules, self.sources.values()))

    @property
    def rules(self) -> list[CustomRule]:
        return [pair for pair in self.pairs if isinstance(pair, CustomRule)]

    @cached_property
    def _loops(self) -> ManualTraining:
        codes = [(self.site_of(code.function), code.definition) for rule in self.rules for code in rule.passes]
        spans = [(site, range(each.lineno, (each.end_lineno or 0) + 1)) for site, each in codes if each]
        return ManualTraining(self.sources, {((site.file, site.cell), n) for site, span in spans for n in span})

    @property
    def manual_training(self) -> Site | None:
        """A loop that trains where the trace of the program has not followed: in a framework, or after it broke."""
        may_train = self._may_hold_rules or not self.pairs and any(map(imports_framework, self.sources.values()))
        return self._loops.loop([self.path, self.driver or self.path]) if may_train else None

    def _is_own(self, function: FunctionType) -> bool:
        return self.site_of(function).file == self.path

    def site_of(self, function: FunctionType) -> Site:
        return self.located(UserFunction(function).site)

    def site_of_pair(self, pair: Pair) -> Site:
        """Of its backward pass, or of a class's own first method if that is inherited from another file."""
        methods = vars(pair.owner).values() if pair.owner else ()
        functions = [pair.backward.function, *(each for each in methods if isinstance(each, FunctionType))]
        sites = list(map(self.site_of, functions))
        return next((site for site in sites if site.file == self.path), sites[0])

    def located(self, site: Site) -> Site:
        """A site in compiled code, as the user knows it."""
        file, cell = self.places.get(site.file, (site.file, site.cell))
        return site._replace(file=file, cell=cell)

    @cached_property
    def declarations(self) -> dict[str, InputDeclaration]:
        """By the name of the pair. A comment may name either pass, or the class."""
        found: dict[str, InputDeclaration] = {}
        own = {place: text for place, text in self.sources.items() if place[0] == self.path}
        for each in declarations_in(own):
            pairs = [pair for pair in self.pairs if each.name in (pair.name, pair.declared_as)]
            if not pairs and each.name not in self.namespace and not self.has_failed:
                raise InputError(f"this declares `{each.name}`, but the file has no such function or class", each.site)
            found |= dict.fromkeys((pair.name for pair in pairs), each)
        return found


@contextmanager
def _watching(run: Execution, calls: Calls, until: Container[tuple[str, int]]) -> Iterator[None]:
    def note(frame: FrameType, event: str, result: object) -> None:
        code = frame.f_code
        if (code.co_filename, code.co_firstlineno) in until:
            raise Stop
        if code.co_filename in run.places and code.co_argcount:
            arguments = {name: frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]}
            key = code, type(arguments["self"]) if "self" in arguments else None
            if key not in calls:
                calls[key] = {}
                with suppress(Exception):  # An open file cannot be copied, and is no input of a layer.
                    calls[key] = copy.deepcopy(arguments)

    before = sys.gettrace()
    sys.settrace(note)
    try:
        yield
    finally:
        sys.settrace(before)


def _is_definition(statement: ast.stmt) -> bool:
    is_constant = isinstance(statement, ast.Assign) and not any(isinstance(n, ast.Call) for n in ast.walk(statement))
    return is_constant or isinstance(statement, _DEFINITIONS)


def _define_the_rest(run: Execution, path: str, stop: Site) -> None:
    """A test of one exercise has raised. The definitions below it are still made."""
    places = [place for place in run.sources if place[0] == path and (place[1] or 0) >= (stop.cell or 0)]
    with stubs.as_main(run.main, os.path.abspath(path)), run.modules.finding():
        for place in places:
            for statement in filter(_is_definition, parse(place, run.sources[place]).body):
                if place[1] != stop.cell or statement.lineno > stop.line:
                    tree = ast.Module([statement], [])
                    with suppress(Exception):
                        exec(run.compile(place, lambda *source: tree), vars(run.main))  # noqa: B023


def _remember_source(name: str, place: Place, text: str, versions: Versions) -> None:
    """Where the checks on functions look for it. A cell's other lines may be IPython's, so they are left blank."""
    lines = LINE_END.split(text)
    PARSERS[name] = partial(versions.tree, place)
    if place[1] is not None:
        definitions = [each for each in parse(place, text).body if isinstance(each, _DEFINITIONS)]
        starts = [min(part.lineno for part in (each, *getattr(each, "decorator_list", ()))) for each in definitions]
        kept = {n for start, each in zip(starts, definitions) for n in range(start, (each.end_lineno or 0) + 1)}
        lines = [line if number in kept else "" for number, line in enumerate(lines, 1)]
    linecache.cache[name] = len(text), None, [line + "\n" for line in lines], name


def _remember_sources(run: Execution) -> None:
    for name, place in run.places.items():
        _remember_source(name, place, run.sources[place], run.versions)


def _lend_activations(run: Execution, path: str) -> None:
    """From a module such as `activations.py` beside the file. They get names that the file could not use."""
    own, main = os.path.abspath(path), vars(run.main)
    file = min(Path(own).parent.glob("[Aa]ctivation*.py"), default=None)
    if not file or not any(map(lacks_activation, find_pairs(main, lambda each: each.__code__.co_filename == own))):
        return
    namespace = {"__name__": file.stem, "__file__": str(file), "__package__": run.main.__package__}
    running = run.overlay.running() if run.overlay else nullcontext()
    failures = suppress(Exception, SystemExit, Stop)  # The checked file is not to blame for them.
    with stubs.as_main(run.main, own), running, run.modules.finding(), failures, alarm(_PEEK_SECONDS):
        run.run_file(str(file), namespace)
    main.update({f"{file.stem}.{name}": each for name, each in namespace.items() if is_smooth_activation(each)})
    _remember_sources(run)


def _watched_run(
    reader: ProgramReader, seconds: float, until: Container[tuple[str, int]] = ()
) -> tuple[Execution, Calls, BaseException | None]:
    """A plain run, its calls and what ended it. It ends at a function whose file and line are in `until`."""
    assert isinstance(reader, ScriptReader)
    sources, standins = reader.script.sources, reader.standins
    is_old = states_python2(reader.path) or uses_old_names(sources) or needs_old_division(reader.path, sources)
    while True:
        run, calls = Execution(sources, reader.overlay, None, Needs(python2=is_old), standins), Calls()
        with _watching(run, calls, until):
            error = run.execute(reader.script.files, seconds)
        if not standins or not (library := absent_library(error)) or library in standins.absent:
            return run, calls, error
        standins = replace(standins, absent=(*standins.absent, library))


def _short_callers(reader: ProgramReader) -> Iterator[ScriptReader]:
    """The programs that import the file: as they are, and then with made-up data."""
    paths = callers_of(reader.path)[:_MOST_CALLERS]
    programs = [ScriptReader(path, limits=reader.limits, data=reader.data, overlay=reader.overlay) for path in paths]
    yield from programs
    for program in programs:
        for guess in guess_excerpts(program, with_imports(program.path, reader.path)):
            yield replace(program, guessed=guess.first.standins)


def load(reader: ProgramReader) -> LoadedModule:
    """The module that a reader names. It runs in this process."""
    path, driver = reader.path, reader.driver
    run, calls, error = _watched_run(reader, reader.limits.seconds)
    if error and (stack := run.stack_of(error)) and stack[0].file == path:
        _define_the_rest(run, path, stack[0])
    if any("float(" in text for text in run.sources.values()):  # As in NumPy 1, it takes an array of one entry.
        vars(run.main).setdefault("float", BUILTINS["float"])
    _remember_sources(run)
    _lend_activations(run, path)
    notes = [READ_AS_PYTHON_2] if any(map(run.versions.is_python2, run.sources)) else []
    return LoadedModule(
        path, vars(run.main), run.sources, run.places, calls, error is not None, notes, driver, reader=reader
    )
