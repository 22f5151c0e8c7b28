"""What a file leaves undecided by itself, the project's own programs may settle, by training with it.

Their calls are the author's, so a fault that they show in the file is one. A proof counts for a part only if the
trainings have used all of it. The same goes for a network that symnet puts together from the file's layers.
"""

import os
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from symnet.checks.modules.shares import within
from symnet.checks.programs import check_program
from symnet.checks.standins import Check, check_guess, check_with_data
from symnet.errors import LocatedError, Site
from symnet.kernel.deadline import clock
from symnet.readers.interface import ProgramReader
from symnet.readers.python.forms.markdown import is_markdown
from symnet.readers.python.modules.callers import callers_of, trainers_of, with_imports
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.usage import Usage
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.standins.call_search import guess_call, guess_passes, guess_stacks, guess_updates
from symnet.readers.python.standins.excerpt_search import guess_excerpts
from symnet.readers.python.standins.probing import Guess, Prober
from symnet.readers.python.standins.supply import StandIns
from symnet.report import Report
from symnet.sandbox import Limits
from symnet.steps.propose import Examination, Wishes

_MOST_PROGRAMS, _MOST_MODULES = 4, 2
_SEARCHING = 0.75  # Of the time limit. If nothing is proved by then, no further program is started.
_LEAST_SECONDS = 5
_Way = Callable[[ScriptReader, Check, Wishes], Report]


@dataclass
class CheckedPart:
    """A training must use the `backward` functions and the `trainers` in full, to settle it.

    It need not use the `forward` pass, since a backward pass may have its own.
    """

    name: str
    line: int | None
    report: Report
    backward: tuple[UserFunction, ...] = ()
    forward: UserFunction | None = None
    trainers: tuple[UserFunction, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.report.verdict == "unknown" and bool(self.backward or self.trainers)

    def gap(self, usage: Usage, proved: Container[int]) -> Site | None:
        forward = [self.forward] if self.forward and usage.has_trained_with(self.forward) else []
        gaps = (usage.gap(code, code in self.backward, proved) for code in (*self.backward, *forward, *self.trainers))
        return next(filter(None, gaps), None)


class _Caller(NamedTuple):
    """`program` is the reader with whatever was made up for it."""

    name: str
    report: Report
    program: ScriptReader


def _checked(name: str, program: ScriptReader, way: _Way, wishes: Wishes, end: float) -> _Caller:
    readers = [program]

    def check(reader: ProgramReader, examined: list[Examination] | None = None) -> Report:
        assert isinstance(reader, ScriptReader)
        readers.append(reader)
        # With no file named, a fault is looked for in all of them alike.
        return replace(check_program(reader, "", wishes, examined=examined), file=program.path)

    try:
        report = within(end - clock(), lambda: way(replace(program, sources=program.read_sources()), check, wishes))
    except LocatedError as error:
        report = Report.stopped(error, program.path)
    return _Caller(name, report, readers[-1])


def _program(path: str, reader: ProgramReader, end: float) -> ScriptReader:
    left = end - clock()
    limits = reader.limits._replace(seconds=min(reader.limits.seconds, left / Limits(1).total_seconds))
    last_patch, patience = clock() + left / 2, reader.limits.seconds / 2
    return ScriptReader(path, None, None, limits, reader.data, None, reader.overlay, last_patch, patience=patience)


def _guesses(path: str, reader: ScriptReader, end: float) -> list[Guess]:
    """The checked file's own call has been tried already."""
    prober, standins, found = Prober(_program(path, reader, end)), reader.standins or StandIns(), list[Guess]()

    def search() -> None:
        found.extend(guess_stacks(prober, standins))
        if not found and path != reader.path:
            found.extend(filter(None, [guess_call(prober, standins)]))
        elif not found:
            found.extend(filter(None, [guess_updates(prober, standins), *guess_passes(prober, standins)]))

    with suppress(LocatedError):
        within((end - clock()) / 4, search)
    return found


def _ways(reader: ScriptReader, end: float) -> Iterator[tuple[str, str, _Way]]:
    """The name and the path of each program. A made-up training is small, so it comes first."""
    for path in (reader.path, *trainers_of(reader.path)[:_MOST_MODULES]):
        name = "a made-up program" if path == reader.path else path
        yield from ((name, path, partial(check_guess, guess)) for guess in _guesses(path, reader, end))
    for path in callers_of(reader.path)[:_MOST_PROGRAMS]:
        guesses = []
        with suppress(LocatedError):
            guesses = guess_excerpts(_program(path, reader, end), with_imports(path, reader.path))
        yield from ((path, path, partial(check_guess, guess)) for guess in guesses)
        if not guesses and not is_markdown(path):
            yield path, path, check_with_data


def _callers(reader: ProgramReader, wishes: Wishes, end: float) -> Iterator[_Caller]:
    assert isinstance(reader, ScriptReader)
    end = min(end, clock() + reader.limits.total_seconds)
    for name, path, way in _ways(reader, end):
        if end - clock() < _LEAST_SECONDS:
            return
        yield _checked(name, _program(path, reader, end), way, wishes, end)


def _as_part_of(caller: _Caller, usage: Usage) -> Report:
    """With the file under the name by which it is checked. A fix that needs another file too is not offered."""
    report = caller.report

    def named(site: Site | None) -> Site | None:
        return site._replace(file=usage.path) if site and usage.is_own(site.file) else site

    is_fix_here = all(edit.file and usage.is_own(edit.file) for edit in report.patch)
    return replace(
        report,
        file=usage.path,
        findings=[replace(each, site=named(each.site)) for each in report.findings],
        patch=[replace(edit, file=usage.path) for edit in report.patch] if is_fix_here else [],
        notes=[*report.notes, f"symnet also ran {caller.name}, which trains with this file"],
        checked={},
    )


def settled(parts: list[CheckedPart], reader: ProgramReader, wishes: Wishes, end: float) -> list[CheckedPart]:
    """The same parts, with the verdicts that other programs give them, and with any training that is at fault."""
    usage, notes, last_start = Usage(reader.path), list[str](), clock() + reader.limits.seconds * _SEARCHING
    passes = (code for each in parts if each.report for code in (*each.backward, each.forward))
    proved = {code.site.line for code in passes if code and usage.is_own(code.site.file)}
    for caller in _callers(reader, wishes, end):
        name, report, program = caller
        sites = [each.site for each in report.findings if each.site and each.cause != "fixed-size"]
        if report.verdict in ("refuted", "scaled") and any(usage.is_own(site.file) for site in sites):
            for each in (each for each in parts if each.is_open):
                each.report.findings.clear()  # They ask for a call, which has now been found.
            return [CheckedPart(f"the training of {os.path.basename(name)}", None, _as_part_of(caller, usage)), *parts]
        if report.verdict == "proved":
            usage.watch(program)
            proof = _as_part_of(caller, usage)
            proof.message = f"as {name} trains with it, {report.message}"
            parts = [
                replace(each, report=proof) if each.is_open and not each.gap(usage, proved) else each for each in parts
            ]
        if not any(each.is_open for each in parts):
            return parts
        outcome = "" if report.verdict == "proved" else f": {report.message}"
        note = f"symnet also ran {name}, which uses this file, and is {report.verdict}{outcome}"
        notes += [] if note in notes else [note]
        if report.verdict in ("refuted", "scaled") or clock() > last_start and not usage.trained_with:
            break  # The project's other trainings would mostly fail alike, and take as long.
    for each in (each for each in parts if each.is_open):
        each.report.notes += notes
        if usage.trained_with and (site := each.gap(usage, proved)):
            each.report.notes.append(f"no training that was proved puts line {site.line} to the test")
    return parts
