"""From a faulty problem to what the report says about it."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import sympy

from symnet.diagnosis.acceptance import SoundCode
from symnet.diagnosis.audit import Audit
from symnet.diagnosis.budget import in_time, longest_search
from symnet.diagnosis.causes import CAUSES, described, explain
from symnet.diagnosis.faulty_problem import MOVES, FaultyProblem
from symnet.diagnosis.forward_faults import skipped_layer, stray_inputs, unpatchable
from symnet.diagnosis.omissions import DELETING, left_out
from symnet.diagnosis.rereading import afresh, parsed
from symnet.diagnosis.samples import sample_sets
from symnet.diagnosis.search import PatchSearch
from symnet.diagnosis.trial import Change, Trial
from symnet.errors import Undecided
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.tensor import walk
from symnet.problem import Problem, WrittenGradient
from symnet.readers.interface import AnyReader
from symnet.readers.terms import SourceTerm, Splice, edits_of, spliced
from symnet.report import Comparison, Edit, Finding
from symnet.search import Judgement, prove_multiples

_MOST_RIGHT_VALUES = 8
_SECONDS_FOR_RIGHT_VALUES = 0.5
_LONGEST_FORMULA = 300  # Characters.
_RIGHT = ("proved", "altered")


class Right(NamedTuple):
    """`written` is proved to be `factor` times the gradient at `at`."""

    written: Node
    at: Node
    factor: sympy.Expr


@dataclass
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    patch: list[Edit] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    right: list[str] = field(default_factory=list)


def diagnose(
    problem: Problem,
    judgement: Judgement,
    reader: AnyReader,
    recheck: Callable[[AnyReader], str],
    file: str | None,
    stand_ins: Mapping[Node, Node],
) -> Diagnosis:
    """`recheck` gives the verdict on what a patched reader reads, or "altered" if it is right but trains otherwise.

    `stand_ins` keep inputs to their domains: `y - t` is a softmax's gradient only if the targets sum to 1.
    """
    if not problem.lifted or not all(rule.value in problem.lifted.nodes for rule in problem.rules):
        return Diagnosis()
    faulty = FaultyProblem(problem, judgement, problem.lifted)

    def verdict_with(splices: Sequence[Splice]) -> str:
        return recheck(afresh(reader, faulty.trace, splices))

    with np.errstate(all="ignore"):
        with in_time(reader, longest_search(faulty.trace)):
            dialect = parsed(faulty.trace, reader)
            if skip := skipped_layer(faulty, dialect, lambda splices: verdict_with(splices) in _RIGHT):
                return Diagnosis([skip])
            found = sample_sets(faulty, stand_ins)
            if (samples := next(found, None)) is None:
                return Diagnosis()
            search = PatchSearch(samples, found, dialect, verdict_with, file)
            if found_early := next(unpatchable(search.source_map), None):
                return Diagnosis([found_early])
            search.run()
            _drop_workaround(search)
        audit, changes = search.audit, sorted(search.best.changes, key=lambda change: change.entry)
        mended, splices = Audit(search.best, search.source_map), search.splices_of(search.best)
        explained = [explain(change, audit, mended) for change in changes]
        clips = [Finding(CAUSES["broken-clip"], each.site, "broken-clip") for each in search.clip[-1:]]
        elsewhere = [] if search.is_proved else clips or list(stray_inputs(search.source_map))[:1]
        findings = elsewhere or _findings(search, changes, explained)
        if omission := _omission(search):
            return Diagnosis([omission])
        right = _right_values(audit, search.best, findings)
        if search.is_proved:
            # An edit that leaves the faulty line as it is only goes round it.
            patch = edits_of(splices) if findings[0] in explained else []
            return Diagnosis(findings, patch, _comparisons(changes, explained, splices), list(right))
        return Diagnosis(findings, [], list(_beside_the_truth(audit, right)), list(right))


def _omission(search: PatchSearch) -> Finding | None:
    """An edit that takes a setting out of an update is never offered, but it shows what the forward pass lacks."""
    trial = search.best if search.is_proved else search.located and search.start.after(search.located)
    deletes = trial and any(each.cause in DELETING for each in trial.changes)
    return left_out(search.audit, Audit(trial, search.source_map)) if trial and deletes else None


def _drop_workaround(search: PatchSearch) -> None:
    """Formulas that are written anew at several places only go round a wrong value that comes before them all."""
    entries = [each.entry for each in search.best.changes if each.cause == "mismatch"]
    for suspect in _suspects(search.audit, search.sound, min(entries)) if len(entries) > 1 else ():
        if not any(each.term.statement.holds(suspect.site) for each in search.best.changes):
            search.best, search.is_proved = search.start, False


def _findings(search: PatchSearch, changes: list[Change], explained: list[Finding]) -> list[Finding]:
    """What the edits say, as far as they can be believed; or else what the audit says."""
    audit, best, located = search.audit, search.best, search.located
    suspects = list(_suspects(audit, search.sound))
    if search.is_proved:
        # A true value in place of a wrong one may mend the fault where it shows, and not where it enters.
        first, earlier = changes[0], []
        if first.cause == "mismatch" and located and located.entry < first.entry:
            earlier = [] if located.term.statement is first.term.statement else [_mismatch(located.term)]
        elif first.cause == "mismatch" and first.term.kind == "name" and first.uses[0].is_returned:
            earlier = suspects
        if not earlier and first.cause in ("mismatch", "wrong-slope") and not audit.faulty.is_step:
            earlier = list(_bypassed(search, first.term))[:1]
        findings = [*earlier, *explained]
        return [each for i, each in enumerate(findings) if all(each.site != other.site for other in findings[:i])]
    if search.verdicts.get(frozenset(search.splices_of(best))) == "refuted":
        explained = suspects or [_mismatch(changes[0].term)]  # The numbers were misled.
    is_located = len(changes) == 1 and best.grade.solved
    if is_located and explained[0].cause != "mismatch":
        return explained
    for helper in (each for each in search.source_map.terms if each in search.sound.wrong_helpers):
        inside = [each for each in (*explained, *suspects) if helper.holds(each.site)]
        results = [each for each in search.source_map.returned if each.function is helper]
        return inside[:1] or [_mismatch([*helper.children, *results][-1])]
    if lost := next(_lost_slopes(audit), None):
        return [lost]
    return explained if is_located else suspects or explained


def _bypassed(search: PatchSearch, patched: SourceTerm) -> Iterator[Finding]:
    """The variables that a patch leaves unused, and that hold nothing of the true backward pass; the earliest first."""
    if not (function := patched.function):
        return
    text, unused = spliced(function.source, function.span, search.splices_of(search.best)), list[SourceTerm]()
    for each in reversed([each for each in function.walk() if each.label == "=" and each.children[0].kind == "name"]):
        name = re.compile(rf"\b{re.escape(each.children[0].text)}\b")
        if len(name.findall(text)) == 1 < len(name.findall(function.text)) and each.text in text:
            text = text.replace(each.text, "")
            unused.insert(0, each.children[1])
    for side in unused:
        if any(not search.audit.is_plausible(use.value) for use in search.source_map.uses.get(side, ())):
            yield _mismatch(side)


def _mismatch(term: SourceTerm) -> Finding:
    return Finding(CAUSES["mismatch"].format(whole=described(term)), term.site, "mismatch")


def _lost_slopes(audit: Audit) -> Iterator[Finding]:
    """The gradient at an activation's result, from which the rules go on without looking at that activation again."""
    faulty, made = audit.faulty, audit.source_map.made
    for anchor in (each for each in audit.anchors if each in audit.last_sound and each in made):
        later = {anchor}
        later.update(value for value in faulty.backward if not later.isdisjoint(value.args))
        others = walk(faulty.nodes[arg] for value in later - {anchor} for arg in value.args if arg not in later)
        for each in audit.activations:
            if each.result in audit.anchors[anchor] and later - {anchor} and each.argument not in others:
                message = CAUSES["missing-slope"].format(function=each.described(audit.source_map))
                yield Finding(message, made[anchor][0].term.site, "missing-slope")


def _suspects(audit: Audit, sound: SoundCode, before: float = math.inf) -> Iterator[Finding]:
    """With no one edit to go by: the first statement whose result has no place in the true backward pass."""
    uses = (use for use in audit.wrong_results() if use.value.serial < before and not sound.holds(use.term))
    return (_mismatch(use.term) for use in islice(uses, 1))


def _comparisons(changes: list[Change], findings: list[Finding], splices: list[Splice]) -> list[Comparison]:
    """Each changed formula beside its proved form, where the cause alone does not say what the formula should be."""
    sides: dict[SourceTerm, str] = {}
    for change, finding in zip(changes, findings):
        assignment = change.term.assignment
        if finding.cause in ("mismatch", "wrong-slope", "softmax-as-pointwise"):
            if assignment and assignment is not change.term:
                sides[assignment.children[1]] = assignment.children[0].brief
            elif not assignment:
                sides[change.term] = f"line {change.term.site.line}"
    return [
        Comparison(name, side.brief, " ".join(spliced(side.source, side.span, splices).split()))
        for side, name in sides.items()
    ]


def _change(rule: WrittenGradient) -> Node:
    """`w - (w - change)` is the change."""
    old, new = rule.written.args if rule.written.op == MOVES[1] else (None, rule.written)
    if not (old is rule.parameter and new.op in MOVES and new.args[0] is old):
        return rule.written
    return new.args[1] if new.op == MOVES[1] else -new.args[1]


def _beside_the_truth(audit: Audit, right: dict[str, Right]) -> Iterator[Comparison]:
    """With no patch: the first wrong rule and its true gradient, both in terms of the values that are right."""
    from symnet.printing.expressions import short_adjoint, spell

    faulty, source_map = audit.faulty, audit.source_map
    named = {faulty.nodes[value]: value for value in source_map.names.of if value in faulty.forward}
    names = {node: name for node, value in named.items() if (name := source_map.name_of(value))}
    names = {node: name for node, name in names.items() if list(names.values()).count(name) == 1}
    names |= {each.written: name for name, each in right.items()}
    known = {at: written if factor == 1 else -written for written, at, factor in right.values() if factor in (1, -1)}
    outcomes = zip(faulty.problem.rules, faulty.judgement.outcomes)
    for rule in [rule for rule, each in outcomes if each.verdict == "refuted" and not each.factor][:1]:
        with suppress(Undecided):
            written, true = (
                spell(each, names) for each in (_change(rule), short_adjoint(faulty.model, rule.parameter, known))
            )
            if max(len(written), len(true)) <= _LONGEST_FORMULA:
                kind, scale = ("step", "a positive multiple of ") if faulty.is_step else ("gradient", "")
                yield Comparison(f"{kind} for {rule.name}", written, scale + true)


def _right_values(audit: Audit, mended: Trial, findings: list[Finding]) -> dict[str, Right]:
    """A name counts by the last value that it takes, and not at all if that is given where a fault is."""
    faulty, source_map = audit.faulty, audit.source_map
    values = sorted({*audit.anchors, *faulty.backward} & source_map.made.keys(), key=lambda value: value.serial)
    claims = []
    for name, value in {source_map.name_of(value): value for value in values}.items():
        statement = source_map.made[value][0].term.statement
        is_blamed = any(statement.holds(each.site) for each in findings)
        is_gradient = value in audit.anchors and value not in faulty.roots and value not in audit.copies
        if name and is_gradient and not is_blamed and audit.is_right(value):
            found = audit.anchors[value]
            at = min(found, key=lambda node: abs(np.log(abs(found[node]))))
            if faulty.nodes[value].shape == at.shape and np.array_equal(mended[value], audit.trial[value]):
                claims.append((name, faulty.nodes[value], at))
    claims = claims[-_MOST_RIGHT_VALUES:]
    pairs = [(written, faulty.adjoints[at]) for _, written, at in claims]
    factors = prove_multiples(pairs, seconds=_SECONDS_FOR_RIGHT_VALUES) if pairs else []
    return {
        name: Right(written, at, factor)
        for (name, written, at), factor in zip(claims, factors)
        if factor is not None and (faulty.is_step or factor == 1)
    }
