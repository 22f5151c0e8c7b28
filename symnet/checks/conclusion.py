"""From a problem to its judgement, and from the judgement to the report. Every check ends here."""

import gc
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from symnet.checks.dependent_draws import allowing_for_dependent_draws
from symnet.checks.glossary import described_size, glossary, made_up
from symnet.checks.possible_inputs import at_possible_inputs, stand_ins
from symnet.errors import Site
from symnet.kernel.claims import gradient_claims
from symnet.kernel.graph.nodes import leaves
from symnet.phrases import in_words, quoted
from symnet.problem import Problem
from symnet.readers.interface import AnyReader
from symnet.report import Finding, ParameterReport, Report
from symnet.report.data import FIXED_SIZE
from symnet.search import Claim, Counterexample, Judgement, Outcome, Reason, judge_gradients, judge_steps
from symnet.search.results import Entry

_OBJECTS_PER_COLLECTION = 200_000
_DOMAINS = {
    "positive": "every entry of {} is positive",
    "unit": "every entry of {} is between 0 and 1",
    "mask": "every entry of {} is 0 or 1",
    "simplex": "the entries of {} are not negative, and sum to 1 for each example",
    "labels": "every entry of {} is a valid index",
    "symmetric": "each matrix in {} is symmetric, and only the symmetric part of a gradient there counts",
    "spd": "each matrix in {} is symmetric positive definite, and only the symmetric part of a gradient there counts",
}


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A check makes many objects and little garbage, and each full collection walks all of SymPy's."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_PER_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def claims_of(problem: Problem) -> list[Claim]:
    return gradient_claims(problem.model.loss, [(rule.name, rule.parameter, rule.written) for rule in problem.rules])


def judge(problem: Problem, confirm: Callable[[Counterexample], bool] | None = None) -> Judgement:
    """`confirm` runs a counterexample on the user's own code; one that it rejects refutes nothing."""
    claims = claims_of(problem)
    if problem.kind == "step":
        return judge_steps(claims, problem.rates)
    return at_possible_inputs(problem, judge_gradients(claims, confirm), claims, judge_gradients, confirm)


def conclude(
    problem: Problem,
    judgement: Judgement,
    *,
    file: str | None = None,
    assumptions: Sequence[str] = (),
    notes: Sequence[str] = (),
    reader: AnyReader | None = None,
    recheck: Callable[[AnyReader], str] | None = None,
) -> Report:
    """The whole report. A fault is diagnosed only if there is a `recheck`, which judges a patched reader."""
    judgement = allowing_for_dependent_draws(problem, judgement)
    if problem.is_program and judgement.verdict == "refuted":
        judgement = at_possible_inputs(
            problem, judgement, claims_of(problem), lambda claims, _: judge_steps(claims, problem.rates)
        )
    first_axis = reader.dialect.first_axis if reader else 0
    fixed = _fixed_sizes(problem, judgement, first_axis)
    trace, found = problem.trace, judgement.counterexample
    assumed = list(dict.fromkeys([*judgement.assumptions, *_domains(problem), *_read_as(problem), *assumptions]))
    report = Report(
        judgement.verdict,
        _message(problem, judgement, "at the sizes noted" if fixed else "for all sizes"),
        file,
        "fixed-sizes" if fixed else "all-sizes",
        problem.model.loss_name or None,
        assumed,
        [
            ParameterReport(each.name, each.verdict, None if each.factor is None else str(each.factor), each.rate)
            for each in judgement.outcomes
        ],
        fixed,
        list(notes),
        counterexample=counterexample_data(found) | {"step": problem.is_step} if found else None,
        glossary=glossary(problem, judgement, first_axis, assumed),
        model=problem.model,
    )
    if reader and recheck and judgement.verdict in ("scaled", "refuted"):
        _diagnose(report, problem, judgement, reader, recheck)
    for finding in report.findings:
        finding.quote(trace.sources if trace else {})
    return report.with_files_noted()


def _diagnose(
    report: Report, problem: Problem, judgement: Judgement, reader: AnyReader, recheck: Callable[[AnyReader], str]
) -> None:
    from symnet.diagnosis import Diagnosis, diagnose

    try:
        found = diagnose(problem, judgement, reader, recheck, report.file, stand_ins(problem))
    except Exception as error:  # The verdict is already proved, and no fault in explaining it may lose it.
        report.notes.append(f"the search for the faulty line failed ({type(error).__name__}: {error})")
        found = Diagnosis()
    wrong = [(rule, each) for rule, each in zip(problem.rules, judgement.outcomes) if each.verdict == report.verdict]
    shows = [
        Finding(f"the error shows in `{rule.name}` here; it enters on this line or before", rule.value.site, "mismatch")
        for rule, _ in wrong[:1]
        if rule.value and rule.value.site
    ]
    report.findings[:0] = found.findings or shows
    report.patch, report.comparisons, report.right = found.patch, found.comparisons, found.right


def _read_as(problem: Problem) -> list[str]:
    return problem.trace.assumed(problem.lifted.nodes if problem.lifted else None) if problem.trace else []


def _domains(problem: Problem) -> list[str]:
    """What the theorem takes for granted about the inputs."""
    groups: dict[str, list[str]] = {}
    for each in (node.leaf for node in leaves([problem.model.loss])):
        if each.domain.kind in _DOMAINS and not (each.setting and problem.own):
            groups.setdefault(each.domain.kind, []).append(each.name)
    meanings = made_up({name for names in groups.values() for name in names}, problem)
    words = {kind: dict.fromkeys(meanings.get(name, f"`{name}`") for name in names) for kind, names in groups.items()}
    return [_DOMAINS[kind].format(in_words(each)) for kind, each in words.items()]


def _message(problem: Problem, judgement: Judgement, scope: str) -> str:
    outcomes, is_step = judgement.outcomes, problem.is_step
    if judgement.has_rounded_constants:
        scope += ", up to the rounding of constants"
    if judgement.verdict == "scaled":
        return _scaled_message([each for each in outcomes if is_step or each.verdict == "scaled"], is_step)
    if judgement.verdict != "proved":
        return _fault_message([each for each in outcomes if each.verdict == judgement.verdict], is_step)
    names = [each.name for each in outcomes]
    if not is_step:
        return f"{_subject('gradient', names)} right, {scope}"
    factor = next((f"{each.factor} times " for each in outcomes if each.factor not in (None, 1)), "")
    return f"each step moves {quoted(names)} down the loss by {factor}the gradient, {scope}"


def _scaled_message(outcomes: Sequence[Outcome], is_step: bool) -> str:
    groups: dict[str, list[str]] = {}
    for each in outcomes:
        groups.setdefault(str(each.factor), []).append(each.name)
    factors = in_words(f"{factor} for {quoted(names)}" for factor, names in groups.items())
    if is_step:
        return f"every step points down the gradient, but the rates differ: {factors}"
    return f"right direction, wrong size: the true gradient is multiplied by {factors}"


def _fault_message(outcomes: Sequence[Outcome], is_step: bool) -> str:
    groups: dict[Reason, list[str]] = {}
    for each in outcomes:
        assert each.reason
        groups.setdefault(each.reason, []).append(each.name)
    reasons = []
    for reason, names in groups.items():
        text = reason.one if len(names) == 1 else reason.many
        reasons.append(f"for {quoted(names)}, {text}" if len(groups) > 1 else text)
    subject = _subject("update" if is_step else "gradient", [name for names in groups.values() for name in names])
    state = "wrong" if outcomes[0].verdict == "refuted" else "neither proved nor refuted"
    return f"{subject} {state}: {'; '.join(reasons)}"


def _subject(noun: str, names: Sequence[str]) -> str:
    return f"the {noun} for {quoted(names)} is" if len(names) == 1 else f"the {noun}s for {quoted(names)} are"


def _fixed_sizes(problem: Problem, judgement: Judgement, first_axis: int) -> list[Finding]:
    """One finding for each place and reason, which names the axes that it fixes."""
    traced = problem.lifted.pins if problem.lifted else []
    pins = [(pin.symbol, pin.size, pin.reason, pin.site) for pin in traced]
    pins += [(symbol, size, reason, None) for symbol, (size, reason) in judgement.pinned.items()]
    groups: dict[tuple[str, Site | None], dict[str, None]] = {}
    for symbol, size, reason, site in pins:
        groups.setdefault((reason, site), {})[f"{described_size(symbol, problem, first_axis)} is {size}"] = None
    return [
        Finding(f"the verdict holds only where {in_words(axes)}: {reason}", site, FIXED_SIZE)
        for (reason, site), axes in groups.items()
    ]


def counterexample_data(found: Counterexample) -> dict[str, Any]:
    """A counterexample in the form that it has in a report."""
    error = found.ordinary_error  # Infinite where the true gradient is all zeros, so that it is no measure.

    def entry(each: Entry) -> dict[str, Any]:
        return {
            "inputs": {name: array.tolist() for name, array in each.point.inputs.items()},
            "index": [int(position) for position in each.position],
            "claimed": float(each.claimed),
            "true": float(each.true),
        }

    return {
        "sizes": {str(symbol): int(size) for symbol, size in found.entry.point.sizes.items()},
        "parameter": found.parameter,
        **entry(found.entry),
        "second": found.second and entry(found.second),
        "shapes": found.shapes,
        "ordinary_error": float(error) if error is not None and math.isfinite(error) else None,
        "functions": dict(found.functions),
    }
