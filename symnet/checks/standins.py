"""The check of a Python program that lacks its data, or a call of its training.

A guess never decides. A fault must also show with the kinder data that the program may really have, and a proof must
survive the other options that its signatures allow.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from symnet.checks.programs import find_training, program_of
from symnet.errors import InputError, LocatedError, NoTrainingStep, ProgramRaises, Site, Undecided
from symnet.kernel.deadline import clock
from symnet.readers.interface import ProgramReader
from symnet.readers.python.forms.ragged import makes_objects
from symnet.readers.python.scripts.loop_budget import SlowStart, Stop
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.standins.probing import Guess, Prober, StandInChoice
from symnet.readers.python.standins.supply import StandIns
from symnet.report import Report
from symnet.report.data import MOST_SERIOUS_FIRST
from symnet.steps.propose import Examination, Wishes
from symnet.steps.training import Training

_PATIENCE = 0.25  # Of the time limit. A program that is slower to begin its training is cut down to it, if it can be.
_LATER = 0.1  # Of a check's whole time. Other readings are tried for longer than patches, since the verdict needs them.
_FAULTS = ("refuted", "scaled")
_EXCUSED = {"proved": "is right", "scaled": "points down the gradient", "unknown": "may be right"}


class Check(Protocol):
    def __call__(self, reader: ProgramReader, /, *, examined: list[Examination] | None = None) -> Report: ...


class _Reading(NamedTuple):
    """`examined` has all its trainings, so that the report need not judge them again."""

    reader: ScriptReader
    verdict: str
    examined: list[Examination] | None = None


class MadeUpCall(NoTrainingStep):
    """The file trains nothing, and the call that was made up for it has left it `unknown`, as its `report` says.

    With `is_contested`, one of the file's own options was not proved, so that no other call may prove it.
    """

    report: Report
    is_contested: bool


class MadeUpUpdate(NoTrainingStep):
    """The file computes gradients and applies none. The `report` is on the update that was made up for it."""

    report: Report


def _guess_tables(reader: ScriptReader, standins: StandIns) -> Guess | None:
    from symnet.readers.python.standins.table_search import guess_tables

    return guess_tables(Prober(reader), standins)


def _tables(reader: ScriptReader, check: Check) -> Report | Guess:
    standins = reader.standins or StandIns()
    if standins.tables:
        return _guess_tables(reader, standins) or check(reader)
    if any(map(makes_objects, (reader.sources or {}).values())):
        probe = Prober(reader).probe(by_items := replace(standins, allows_ragged=True))
        if probe.trains and not probe.late_error:
            return check(replace(reader, guessed=by_items))
    try:
        return check(reader)
    except ProgramRaises:
        if (tables := _guess_tables(reader, standins)) is None:
            raise
        return tables


def check_with_data(reader: ScriptReader, check: Check, wishes: Wishes) -> Report:
    """The program's refusal stands if there is nothing to guess."""
    found = _tables(reader, check)
    return check_guess(found, reader, check, wishes) if isinstance(found, Guess) else found


def training_with_data(reader: ProgramReader, wishes: Wishes) -> Training:
    """With the tables that a check would take, if a file is missing."""
    assert isinstance(reader, ScriptReader)
    try:
        return find_training(reader, wishes.loss)
    except ProgramRaises:
        if (guess := _guess_tables(reader, reader.standins or StandIns())) is None:
            raise
    return find_training(_likeliest(reader, wishes, guess)[0].reader, wishes.loss)


def check_guess(guess: Guess, reader: ScriptReader, check: Check, wishes: Wishes) -> Report:
    return _report(reader, check, wishes, guess)[0]


def check_with_standins(reader: ProgramReader, check: Check, wishes: Wishes) -> Report:
    """With a call too, if the file makes none."""
    assert isinstance(reader, ScriptReader)
    try:
        return _check_whole(reader, check, wishes, math.inf if reader.driver else reader.limits.seconds * _PATIENCE)
    except SlowStart as delay:
        obstacle: LocatedError = delay.with_traceback(None)
    except MemoryError:
        if reader.driver:
            raise
        obstacle = Undecided(f"with the program's own data, the check needs more than {reader.limits.memory}")
    if guesses := _guess_excerpt(reader):
        return _in_place_of(str(obstacle), guesses, reader, check, wishes)
    if isinstance(obstacle, Undecided):
        raise obstacle
    return _check_whole(reader, check, wishes, math.inf)


def _check_whole(reader: ScriptReader, check: Check, wishes: Wishes, patience: float) -> Report:
    standins, whole = reader.standins or StandIns(), replace(reader, patience=patience)
    checked: list[ProgramReader] = []

    def check_and_keep(each: ProgramReader, examined: list[Examination] | None = None) -> Report:
        checked.append(each)
        return check(each, examined=examined)

    try:
        found = _tables(whole, check_and_keep)
        if isinstance(found, Guess):
            standins = found.first.standins
            found = check_guess(found, whole, check_and_keep, wishes)
    except NoTrainingStep as refusal:
        if reader.driver:
            raise
        return _without_training(reader, check, wishes, standins, refusal)
    except SlowStart:
        raise
    except InputError as failure:
        if not (guesses := _guess_start(reader, whole, standins, isinstance(failure, ProgramRaises))):
            raise
        found = Report.stopped(failure, reader.path)
    else:
        if found.verdict != "unknown" or not (guesses := _guess_start(reader, checked[-1], standins, False)):
            return found
    return _in_place_of(f"run as a whole, the file is {found.verdict}: {found.message}", guesses, reader, check, wishes)


def _in_place_of(obstacle: str, guesses: list[Guess], reader: ScriptReader, check: Check, wishes: Wishes) -> Report:
    reports = [check_guess(guess, reader, check, wishes) for guess in guesses]
    parts = [(f"training {number}", None, report) for number, report in enumerate(reports, 1)]
    whole = Report.of_parts(parts) if len(parts) > 1 else reports[0]
    whole.notes.append(obstacle)
    return whole


def _is_halted_from_outside(reader: ScriptReader) -> bool:
    """Whether what kept it from training is a limit, something missing, or a library for tables that has changed.

    A notebook's author may also have passed over a cell that fails.
    """
    if (halt := reader.script.halt) is None:
        return False
    code = "\n".join(reader.script.sources.values())
    if issubclass(halt, SystemExit | IndexError) and re.search("argparse|argv", code):
        return True
    if issubclass(halt, Stop | MemoryError | OSError | ImportError) or reader.path.lower().endswith(".ipynb"):
        return True
    return halt is not NameError and re.search("pandas|sklearn", code) is not None


def _guess_excerpt(reader: ScriptReader, raised_at: Sequence[Site] = ()) -> list[Guess]:
    from symnet.readers.python.modules.callers import with_imports
    from symnet.readers.python.standins.excerpt_search import guess_excerpt

    try:
        return guess_excerpt(reader, with_imports(reader.path, reader.path), raised_at)
    except LocatedError:
        return []


def _guess_start(reader: ScriptReader, halted: ProgramReader, standins: StandIns, has_raised: bool) -> list[Guess]:
    """For a program that does not reach its training: its own lines with made-up data, or else a made-up call."""
    assert isinstance(halted, ScriptReader)
    if reader.driver or clock() > reader.last_patch:
        return []
    guesses = _guess_excerpt(reader, halted.script.raised_at) if _is_halted_from_outside(halted) else []
    if guesses or not has_raised:
        return guesses
    from symnet.readers.python.standins.call_search import guess_start

    return list(filter(None, [guess_start(Prober(reader), standins)]))


def _without_training(
    reader: ScriptReader, check: Check, wishes: Wishes, standins: StandIns, refusal: NoTrainingStep
) -> Report:
    """Raises, unless a made-up call decides."""
    from symnet.readers.python.modules.pairs import may_hold_pairs
    from symnet.readers.python.standins.call_search import guess_call, guess_updates

    prober = Prober(reader)
    call = guess_call(prober, standins)
    # A pair's gradients are judged as its own first, since the file may only try it on made-up errors.
    in_functions = not any(map(may_hold_pairs, (reader.sources or {}).values()))
    if (guess := call or guess_updates(prober, standins, in_functions)) is None:
        raise refusal
    try:
        report, is_contested = _report(reader, check, wishes, guess)
    except InputError:  # The file is not to blame for the call.
        raise refusal from None
    if call is None:
        unapplied = MadeUpUpdate(refusal.message, refusal.site)
        unapplied.report = report
        raise unapplied
    if report.verdict != "unknown":
        return report
    undecided = MadeUpCall(refusal.message, refusal.site)
    undecided.report, undecided.is_contested = report, is_contested
    raise undecided


def _last_reading(reader: ScriptReader) -> float:
    return reader.last_patch + _LATER * reader.limits.total_seconds


def _read(reader: ScriptReader, wishes: Wishes, choice: StandInChoice, is_first: bool = False) -> _Reading:
    """`refused` means that the program does not run so. With the first reading, that is raised.

    Of any other, one refuted training is enough to know.
    """
    reader = replace(reader, guessed=choice.standins)
    if clock() > _last_reading(reader):
        return _Reading(reader, "unknown")
    try:
        examined = program_of(reader, wishes).examine(until_refuted=not is_first)
    except Undecided:
        return _Reading(reader, "unknown")
    except InputError as error:
        if is_first:
            raise
        return _Reading(reader, "unknown" if isinstance(error, SlowStart) else "refused")
    verdict = min((each.verdict for each in examined), key=MOST_SERIOUS_FIRST.index)
    return _Reading(reader, verdict, examined if is_first or verdict != "refuted" else None)


def _likeliest(reader: ScriptReader, wishes: Wishes, guess: Guess) -> tuple[_Reading, list[tuple[StandInChoice, str]]]:
    """The usual reading that does best, and the verdicts of the others that were tried."""
    started, chosen = clock(), _read(reader, wishes, guess.first, is_first=True)
    is_hopeless = clock() + (clock() - started) * len(guess.kinder) > _last_reading(reader)
    if is_hopeless and chosen.verdict in _FAULTS and reader.patience < math.inf and guess.first.standins.tables:
        raise SlowStart("the program is too slow to be tried with each kind of data")
    excuses = []
    for choice in guess.kinder:
        may_help = choice.is_usual and clock() < started + reader.limits.seconds * _PATIENCE
        if chosen.verdict == "proved" or chosen.verdict not in _FAULTS and not may_help:
            continue
        other = _read(reader, wishes, choice)
        if choice.is_usual and (other.verdict == "proved" or other.verdict == "scaled" != chosen.verdict):
            chosen = other
        else:
            excuses.append((choice, other.verdict))
    return chosen, excuses


def _report(reader: ScriptReader, check: Check, wishes: Wishes, guess: Guess) -> tuple[Report, bool]:
    """Also whether a harder reading has spoilt a proof."""

    def report_on(reading: _Reading) -> Report:
        report, standins = check(reading.reader, examined=reading.examined), reading.reader.standins or StandIns()
        if call := standins.data + (standins.call or ""):
            report.notes.append(f"{guess.reason}, so symnet made up these lines:\n{call}")
        return report

    chosen, excuses = _likeliest(reader, wishes, guess)
    for choice in guess.harder if chosen.verdict == "proved" else ():
        if (other := _read(reader, wishes, choice)).verdict in (*_FAULTS, "unknown"):
            what = "wrong" if other.verdict in _FAULTS else "undecided"
            doubt = f"the step is right with the first options tried, but {what} if {choice.condition}"
            return _in_doubt(report_on(other), f"{doubt}; {guess.cure}"), True
    report, verdict = report_on(chosen), chosen.verdict
    if verdict in _FAULTS:
        return _unless_excused(report, excuses, guess.cure), False
    if verdict == "unknown" and report.verdict != verdict:  # As when time ran out before the first reading.
        return _in_doubt(report, f"no time was left to try others than what symnet made up; {guess.cure}"), False
    return report, False


def _unless_excused(report: Report, excuses: list[tuple[StandInChoice, str]], cure: str) -> Report:
    """`excuses` have the verdict of each other reading."""
    has_softmax = (report.loss or "").startswith("cross-entropy")
    for reading, other in excuses:
        is_ruled_out = other == "unknown" and has_softmax and reading.is_for_two_classes
        if other in _EXCUSED and other != report.verdict and not is_ruled_out:
            doubt = f"the step is wrong with what symnet made up, but {_EXCUSED[other]} if {reading.condition}"
            return _in_doubt(report, f"{doubt}; {cure}")
    return report


def _in_doubt(report: Report, message: str) -> Report:
    """The lines at fault are still shown, but `--fix` must not change them."""
    findings = [replace(each, message=f"with what symnet made up, {each.message}") for each in report.findings]
    notes = [*report.notes]
    return Report("unknown", message, report.file, findings=findings, notes=notes, model=report.model)
