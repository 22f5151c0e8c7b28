"""The report on one training of a program."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from symnet.checks.conclusion import conclude
from symnet.checks.patches import edits_a_forward_pass
from symnet.errors import Site, Undecided
from symnet.kernel.trace.record import Trace
from symnet.phrases import in_words, quoted
from symnet.readers.interface import AnyReader, Reader
from symnet.report import Finding, ParameterReport, Report
from symnet.search.results import SEVERITY
from symnet.steps.doubts.against_proving import NeverMoves
from symnet.steps.loss.cases import Case
from symnet.steps.propose import Examination

Recheck = Callable[[AnyReader], str]


def report_on(found: Examination, file: str, reader: Reader[Trace], recheck: Recheck | None) -> Report:
    """`recheck` gives the verdict on a patched program."""
    sources = found.phases[0].run.trace.sources
    worst = found.worst
    if worst and (worst.judgement.verdict == found.verdict):
        report = _on_case(worst, file, reader, recheck)
        if edits_a_forward_pass(report.patch, found):
            report.patch, report.comparisons = [], []
        report.notes += _notes(found, worst)
        report.optimiser = in_words(found.optimisers) or None
    else:
        doubts = sorted(found.doubts, key=lambda doubt: not isinstance(doubt, NeverMoves))
        report = _on_doubts(doubts, found, file, reader, recheck)
    for finding in report.findings:
        finding.quote(sources)
    return report


def _on_case(case: Case, file: str, reader: Reader[Trace], recheck: Recheck | None) -> Report:
    reading = case.candidate.reading
    negative = reruns = None
    if recheck and case.judgement.verdict in ("refuted", "scaled"):
        from symnet.diagnosis import Reruns, negative_rate

        negative = negative_rate(reading.step) if case.judgement.verdict == "refuted" else None
        reruns = None if negative else Reruns(case, reader, recheck, file)
    if negative or reruns and reruns.evident:
        recheck = None
    report = conclude(
        case.problem,
        case.judgement,
        file=file,
        assumptions=reading.assumptions,
        reader=reader,
        recheck=None if case.unapplied else recheck,
    )
    report.findings[:0] = [negative] if negative else _uncleared(case, report)
    report.findings[:0] = _unapplied(case)
    if case.unapplied and recheck:
        from symnet.diagnosis import applying

        gaps, report.patch = applying(case.unapplied, reading.step, reader, recheck)
        report.findings[:0] = gaps
    if reruns:
        reruns.improve(report)
    _pool(report, dict(zip(reading.names.weights, reading.names.pools)))
    return report


def _unapplied(case: Case) -> Iterator[Finding]:
    """One finding for each line, which may serve every layer."""
    names: dict[Site | None, list[str]] = defaultdict(list)
    for value, last_use in case.unapplied.items():
        names[last_use.site].append(case.candidate.reading.lifted.nodes[value].leaf.name)
    for site, each in reversed(names.items()):
        message = f"the gradient for {quoted(each)} gets as far as here, but no step applies it"
        yield Finding(message, site, "unapplied-gradient")


def _uncleared(case: Case, report: Report) -> list[Finding]:
    """With no patch to show more, a sum that is never cleared is blamed where it is added to."""
    states = [] if report.patch else case.candidate.reading.optimiser.uncleared[:1]
    message = "this sum is neither cleared nor decayed, so every step also applies the gradients of all earlier ones"
    return [Finding(message, state.site, "uncleared-sum") for state in states if state.site]


def _on_doubts(
    doubts: list[Undecided], found: Examination, file: str, reader: Reader[Trace], recheck: Recheck | None
) -> Report:
    """What stands in the way of a verdict, and what is known all the same."""
    report = Report.stopped(doubts[0], file, {})
    places = {doubt.message: doubt.site for doubt in doubts if doubt.site}
    report.findings = [Finding(message, site) for message, site in places.items()]
    if isinstance(doubts[0], NeverMoves):
        report.verdict = "refuted"
    elif found.guess:
        # A guess may show a change, but `--fix` must not make it.
        nearest = _on_case(found.guess, file, reader, recheck)
        for finding in nearest.findings:
            report.findings.append(replace(finding, message=f"if the loss is {nearest.loss}: {finding.message}"))
    elif found.worst and found.worst.descends:
        partial = _on_case(found.worst, file, reader, None)
        report.notes += [f"against {partial.loss}, this much is proved: {partial.message}"]
        report.notes += found.worst.candidate.reading.optimiser.notes
        report.loss, report.assumptions, report.model = partial.loss, partial.assumptions, partial.model
    return report


def _notes(found: Examination, worst: Case) -> Iterator[str]:
    cases = found.cases if worst.descends else [worst]
    yield from dict.fromkeys(case.penalty[1] for case in cases if case.penalty)
    yield from dict.fromkeys(note for case in cases for note in case.candidate.reading.optimiser.notes)
    if other := worst.fit.instead:
        yield (
            f"the step descends {other} on its own outputs and targets, which is not the loss that the program "
            f"computes. If that number is only a metric, say so: `--loss {other}`"
        )
    if worst.candidate.reading.optimiser.uncleared:
        yield "the sums of gradients are never cleared, so each step repeats all the earlier ones"
    elif worst is not found.cases[0] and worst.judgement.verdict != "proved":
        yield "the first steps are not at fault: the verdict is on a later one, which differs from them"


def _pool(report: Report, pools: dict[str, str]) -> None:
    """Report the entries of a list as one parameter, unless they move down the gradient at different rates."""
    groups: dict[str, list[ParameterReport]] = {}
    for each in report.parameters:
        groups.setdefault(pools.get(each.name, each.name), []).append(each)
    report.parameters = []
    for name, members in groups.items():
        worst = max(members, key=lambda each: SEVERITY.index(each.verdict))
        is_uneven = worst.verdict == "scaled" and len({each.factor for each in members}) > 1
        report.parameters += members if is_uneven else [replace(worst, name=name)]
