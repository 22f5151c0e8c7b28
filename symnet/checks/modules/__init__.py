"""The check of a Python file that trains nothing: each of its pairs and layer classes is a part."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from symnet.checks.conclusion import seldom_collecting
from symnet.checks.modules.callers import CheckedPart, settled
from symnet.checks.modules.custom_rules import judge_custom_rule
from symnet.checks.modules.operators import judge_operator
from symnet.checks.modules.part import Judged, judge_readings, with_other_convention
from symnet.checks.modules.readings import readings_of
from symnet.checks.modules.reference import inherited, with_comparison
from symnet.checks.modules.shares import within
from symnet.checks.standins import MadeUpCall, MadeUpUpdate
from symnet.errors import InputError, LocatedError, NoTrainingStep, ProgramRaises, Undecided
from symnet.kernel.deadline import clock
from symnet.readers.interface import ProgramReader
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.custom_rules import CustomRule
from symnet.readers.python.modules.loading import LoadedModule, load
from symnet.readers.python.modules.observed import observed_calls
from symnet.readers.python.modules.operators import NodeOperator
from symnet.readers.python.modules.pairs import Pair, may_hold_pairs
from symnet.readers.python.modules.trial import Arguments
from symnet.readers.python.standins.call_search import NoCallRuns
from symnet.report import Finding, Report
from symnet.report.data import MOST_SERIOUS_FIRST
from symnet.steps.propose import Wishes

_OPEN = ("unknown", "proved")
_IN_A_FRAMEWORK = "this loop may train without autograd, which symnet cannot follow beside PyTorch or JAX"
_LATER = 0.3  # Of a check's whole time, beyond the half in which a program's patches are tried.


def holds_pairs(reader: ProgramReader) -> bool:
    """Raises `InputError` for a declaration that cannot be read."""
    if not _may_hold_pairs(reader):
        return False
    return bool((module := load(reader)).declarations or module.pairs)


def _may_hold_pairs(reader: ProgramReader) -> bool:
    return any(map(may_hold_pairs, (reader.sources or {}).values()))


def _require_finished(pair: Pair) -> None:
    if pair.owner and pair.backward.is_unfinished and pair.backward.name not in vars(pair.owner):
        raise Undecided(
            f"`{pair.name}` has no `{pair.backward.name}` of its own, and the one that it inherits is blank"
        )
    for code in (pair.forward, pair.backward):
        if code and code.is_unfinished:
            raise InputError(f"`{code.name}` is not written yet", code.site)
    if pair.forward is None:
        raise Undecided(
            f"no forward pass was found for `{pair.backward.name}`; name the two alike, as in `relu_forward` and "
            "`relu_backward`, or check the program that calls it, with `--driver`"
        )


def _in_each_mode(module: LoadedModule, pair: Pair, reference: LoadedModule | None) -> Iterator[Judged]:
    _require_finished(pair)
    namesake = next((each for each in reference.pairs if each.name == pair.name), None) if reference else None
    home, model = (reference, namesake) if reference and namesake and namesake.forward else (module, pair)
    arguments = Arguments(model, home.declarations.get(model.name))
    observed = [] if model.owner and model is not pair else observed_calls(home, model)
    for mode in arguments.modes:
        try:
            readings = readings_of(arguments, observed, mode)
            ours = readings if model is pair else inherited(readings, pair)
            judged = judge_readings(ours)
            mismatch = None if model is pair else with_comparison(judged.report, ours, readings.chosen.call)
        except Undecided as obstacle:  # Another mode may still show a fault.
            judged, mismatch = _stopped(obstacle, module, pair), None
        yield judged if mismatch is None else Judged(mismatch)


def _judge(module: LoadedModule, pair: Pair, reference: LoadedModule | None) -> Judged:
    if isinstance(pair, NodeOperator):
        if reference:
            raise Undecided("an operator of a graph is not compared with a reference solution; check it without one")
        return judge_operator(pair)
    if isinstance(pair, CustomRule):
        _require_finished(pair)
        if reference:
            raise Undecided("a PyTorch or JAX rule is not compared with a reference solution; check it without one")
        return judge_custom_rule(module, pair)
    found = list(_in_each_mode(module, pair, reference))
    worst = min(found, key=lambda each: MOST_SERIOUS_FIRST.index(each.report.verdict))
    if worst.report:
        worst.report.assumptions = list(dict.fromkeys(text for each in found for text in each.report.assumptions))
        worst.report.findings = [finding for each in found for finding in each.report.findings]
        worst.report.scope = "fixed-sizes" if worst.report.findings else worst.report.scope
    return worst


def _located(report: Report, module: LoadedModule) -> Report:
    """Code is compiled under its absolute path, and a cell under a name of its own."""
    findings = [replace(each, site=each.site and module.located(each.site)) for each in report.findings]
    for finding in findings:
        finding.quote(module.sources)
    places = [module.places.get(edit.file or "", (edit.file, edit.cell)) for edit in report.patch]
    patch = [replace(edit, file=file, cell=cell) for edit, (file, cell) in zip(report.patch, places)]
    sites = [each.site for each in report.findings[:1] if each.site]
    message = report.message.removeprefix(f"{sites[0]}: ") if sites else report.message
    return replace(report, message=message, file=module.path, findings=findings, patch=patch, checked={})


def _stopped(error: LocatedError, module: LoadedModule, pair: Pair) -> Judged:
    site = module.located(error.site) if error.site else module.site_of_pair(pair)
    report = Report.stopped(type(error)(error.message, site), module.path, module.sources)
    return Judged(replace(report, message=error.message, notes=getattr(error, "__notes__", [])))


def _edits(report: Report, code: UserFunction) -> bool:
    """A layer that misuses its activation is not to be mended by breaking the activation."""
    lines = range(code.site.line, (code.definition and code.definition.end_lineno or 0) + 1)
    return any(edit.file == code.site.file and edit.line in lines for edit in report.patch)


def _reports(module: LoadedModule, reference: LoadedModule | None, seconds: float, end: float) -> list[Report]:
    """A part may take three times its share of the time that is left, since most need far less."""

    def share(left: int) -> float:
        return min(seconds, (end - clock()) * min(1, 3 / (left + 2)))

    judged, count = [], len(module.pairs)
    for position, pair in enumerate(module.pairs):
        try:
            judged.append(within(share(count - position), lambda: _judge(module, pair, reference)))  # noqa: B023
        except LocatedError as error:
            judged.append(_stopped(error, module, pair))
    for i, doubt in with_other_convention(judged):
        judged[i] = _stopped(doubt, module, module.pairs[i])
    reports = [each.report for each in judged]
    faulty = [i for i, report in enumerate(reports) if report.verdict in ("scaled", "refuted")]
    for done, i in enumerate(faulty):
        with suppress(LocatedError):
            reports[i] = within(share(len(faulty) - done), judged[i].diagnosed)
    proved = [pair for pair, report in zip(module.pairs, reports) if report.verdict == "proved"]
    for i in faulty:
        if any(_edits(reports[i], pair.backward) for pair in proved if pair.backward != module.pairs[i].backward):
            reports[i] = replace(reports[i], patch=[])
    for pair, report in zip(module.pairs, reports):
        if report.verdict == "unknown" and all(each.message not in report.message for each in report.findings):
            report.findings.insert(0, Finding(report.message, module.site_of_pair(pair)))
    return [_located(report, module) for report in reports]


def _left_out(module: LoadedModule, reference: LoadedModule | None, has_trained: bool) -> Iterator[CheckedPart]:
    """What was not judged cannot pass."""
    for name in (pair.name for pair in reference.pairs) if reference else []:
        if all(pair.name != name for pair in module.pairs):
            missing = InputError(f"the reference solution has `{name}`, and this file does not")
            yield CheckedPart(name, None, Report.stopped(missing, module.path))
    if not has_trained and (loop := module.manual_training):
        unseen = Undecided(_IN_A_FRAMEWORK, loop)
        report = Report.stopped(unseen, module.path, module.sources)
        yield CheckedPart("the training", loop.line, replace(report, message=unseen.message))
    elif module.trainers and not has_trained and not module.has_failed:
        name, site = module.trainers[0].__qualname__, module.site_of(module.trainers[0])
        idle = Undecided(f"nothing calls `{name}`, so its training was not judged; call it in a `--driver FILE`", site)
        report = replace(Report.stopped(idle, module.path, module.sources), message=idle.message)
        yield CheckedPart(name, site.line, report, trainers=tuple(map(UserFunction, module.trainers)))


def _part(module: LoadedModule, pair: Pair, report: Report) -> CheckedPart:
    return CheckedPart(pair.name, module.site_of_pair(pair).line, report, pair.backward_parts, pair.forward)


def _whole(module: LoadedModule, as_program: Report | InputError) -> list[CheckedPart]:
    if isinstance(as_program, Report):
        return [CheckedPart("the training", None, as_program)]
    if isinstance(as_program, ProgramRaises):
        failure = Report.stopped(as_program, module.path, module.sources)
        return [CheckedPart("the program", as_program.site and as_program.site.line, failure)]
    return []


@seldom_collecting()
def check_module(
    reader: ProgramReader, as_program: Report | InputError, wishes: Wishes, reference: str | None = None
) -> Report:
    """`as_program` is what became of the file as a whole program. A refusal stands if the file has no pairs."""
    if isinstance(as_program, MadeUpUpdate):
        script = as_program.report
        return _by_parts(reader, script, wishes, reference) if holds_pairs(reader) else script
    if not isinstance(as_program, MadeUpCall):
        return _by_parts(reader, as_program, wishes, reference)
    if reference:
        return _by_parts(reader, as_program.report, wishes, reference)
    try:
        report = _by_parts(reader, as_program, wishes, None)
    except MadeUpCall:
        return as_program.report
    is_decided = report.verdict in ("refuted", "scaled") or report and not as_program.is_contested
    return report if is_decided else as_program.report


def _by_parts(reader: ProgramReader, as_program: Report | InputError, wishes: Wishes, reference: str | None) -> Report:
    solution = load(replace(reader, path=reference, sources=None)) if reference else None
    is_idle = isinstance(as_program, NoTrainingStep)
    module = load(reader) if solution or is_idle or _may_hold_pairs(reader) else None
    if is_idle and module and not module.pairs and (loop := module.manual_training):
        return Report.stopped(Undecided(_IN_A_FRAMEWORK, loop), module.path, module.sources)
    if isinstance(as_program, InputError) and not (module and (module.pairs or is_idle and module.trainers)):
        raise as_program
    if isinstance(as_program, Report) and not solution:  # The training has judged the other pairs.
        module = module and replace(module, has_only_rules=True)
        if not (module and module.pairs):
            return as_program
    assert module
    module.declarations  # A comment that cannot be read refuses the whole file.  # noqa: B018
    limits = reader.limits
    end = reader.last_patch + _LATER * limits.total_seconds if reader.overlay else math.inf
    reports = _reports(module, solution, limits.seconds, end)
    whole = _whole(module, as_program)
    own = [*whole, *map(partial(_part, module), module.pairs, reports), *_left_out(module, solution, bool(whole))]
    is_undecided = any(each.is_open for each in own) and all(each.report.verdict in _OPEN for each in own)
    parts = settled(own, reader, wishes, end) if is_undecided and not (solution or reader.driver) else own
    report = Report.of_parts([(each.name, each.line, each.report) for each in parts])
    report.notes += [note for note in module.notes if note not in report.notes]
    if report.verdict == "unknown" and isinstance(as_program, InputError) and not module.pairs:
        for note in report.notes:
            as_program.add_note(note)
        raise as_program
    has_call = any(each.trainers and each.report for each in parts)
    if report.verdict == "unknown" and isinstance(as_program, NoCallRuns) and not has_call:
        failure = Report.stopped(as_program, module.path, module.sources)
        report.message, report.findings = failure.message, failure.findings + report.findings
    if report.verdict in ("unknown", "refused") and not has_call:
        report.notes += getattr(as_program, "__notes__", [])
    if report and not whole and not is_undecided:
        how = " without autograd" if module.rules else ""
        report.notes.append(f"nothing in the file trains{how}, so only its backward passes were checked")
    if solution and report:
        report.notes.append("each forward pass is proved equal to the reference solution's function of that name")
    return report
