"""The suggestions are tried in order of cost, as many as the program's size allows."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Generic

from symnet.diagnosis.budget import affordable_checks, in_time, longest_search
from symnet.diagnosis.causes import CAUSES, described
from symnet.diagnosis.rereading import afresh, parsed
from symnet.diagnosis.reruns import forward, misspellings, placement, sharing
from symnet.diagnosis.reruns.script import EVIDENT, Script, Suggestion, Suggestions, reads, writes
from symnet.kernel.deadline import seconds_left
from symnet.readers.interface import AnyReader
from symnet.readers.terms import edits_of, patched
from symnet.report import Finding, Report
from symnet.report.data import FIXED_SIZE
from symnet.steps.loss.cases import Case

_FAILED_RUN = 0.25  # Of a check.
_MOST_CHECKS = 10
_MOST_OF_A_KIND = 4
_MAY_HAVE_ONE_CAUSE = ("wrong-operand", "wrong-transpose", "wrong-order")
_UNPATCHABLE = ("skipped-layer", "overwritten-cache", "stale-value", "broken-clip", "unmatched-step")
Kind = Callable[[Script], Suggestions]
_SOMETIMES_EVIDENT = (
    placement.taken_inside,
    placement.misplaced_resets,
    placement.uncalled_resets,
    sharing.made_once,
    misspellings.swapped_arguments,
    forward.in_activations,
    forward.dropped_results,
    forward.odd_signs,
    forward.repeated_inputs,
)
_OTHER_KINDS = (
    placement.left_outside,
    placement.out_of_order,
    placement.other_ranges,
    sharing.changed_arguments,
    sharing.uncopied,
    misspellings.swapped_results,
    misspellings.drawn_again,
    misspellings.misspellings,
    forward.applied_twice,
    forward.fixed_indices,
    forward.transposed_weights,
    forward.unused_weights,
)


class Reruns(Generic[AnyReader]):
    """`recheck` gives the verdict on a patched program, or "altered" if it is right but trains otherwise."""

    def __init__(self, case: Case, reader: AnyReader, recheck: Callable[[AnyReader], str], file: str) -> None:
        self._case, self._reader, self._recheck, self._file = case, reader, recheck, file
        self._trace = case.candidate.reading.step.news[0].trace
        self._seconds = longest_search(self._trace)
        self._checks_left: float = min(_MOST_CHECKS, affordable_checks(self._trace))
        self._notes: list[str] = []

    @cached_property
    def evident(self) -> Suggestion | None:
        """One that makes any other search needless."""
        return self._first_right(each for each in self._suggestions(_SOMETIMES_EVIDENT) if each.cost <= EVIDENT)

    def improve(self, report: Report) -> None:
        """A small edit is preferred to no patch, and to a formula that is written anew."""
        causes, found = {each.cause for each in report.findings}, self.evident
        is_roundabout = "mismatch" in causes or len(report.patch) > 1 and not causes.isdisjoint(_MAY_HAVE_ONE_CAUSE)
        if not found and causes.isdisjoint(_UNPATCHABLE) and (not report.patch or is_roundabout):
            others = (each for each in self._suggestions(_SOMETIMES_EVIDENT + _OTHER_KINDS) if each.cost > EVIDENT)
            found = self._first_right(each for each in others if self._may_reach(each, report))
        report.notes += self._notes
        if not found:
            return
        words = {"term": f"`{found.term.brief}`", "whole": described(found.term), "off": "", "role": "", **found.words}
        finding = Finding(CAUSES[found.cause].format(**words), found.term.site, found.cause)
        report.findings = [finding, *(each for each in report.findings if each.cause == FIXED_SIZE)]
        report.patch = [] if found.changes == "forward" else edits_of(found.splices)
        report.comparisons, report.right = [], []

    def _may_reach(self, suggestion: Suggestion, report: Report) -> bool:
        """Another name is tried only in a statement that is blamed, or in one whose result that statement reads.

        So is any other formula, once a patch has shown where the fault is.
        """
        if suggestion.cause != "wrong-operand" and not (report.patch and suggestion.changes == "formula"):
            return True
        terms = parsed(self._trace, self._reader).terms
        statements = [each for each in terms if each.kind in ("assign", "return")]
        blamed = [each for each in statements if any(each.holds(finding.site) for finding in report.findings)]
        own = suggestion.term.statement
        return not blamed or any(each is own or writes(own) & reads(each) for each in blamed)

    @cached_property
    def _script(self) -> Script:
        return Script(self._case, parsed(self._trace, self._reader))

    def _suggestions(self, kinds: Iterable[Kind]) -> list[Suggestion]:
        sources = self._trace.sources
        try:
            found = sorted((each for kind in kinds for each in kind(self._script)), key=attrgetter("cost"))
        except Exception as error:  # The verdict is already proved, and no fault in explaining it may lose it.
            self._notes = [f"the search for the faulty line failed ({type(error).__name__}: {error})"]
            return []
        drivers = {name for name, _ in sources} - {self._file} if any(name == self._file for name, _ in sources) else ()
        distinct: dict[frozenset[object], Suggestion] = {}
        for each in found:
            if each.term.source.file not in drivers and (lines := _changed_lines(each)):
                distinct.setdefault(lines, each)
        return list(distinct.values())

    def _first_right(self, suggestions: Iterable[Suggestion]) -> Suggestion | None:
        tried = Counter[str]()
        with in_time(self._reader, self._seconds):
            for each in suggestions:
                if tried[each.cause] >= _MOST_OF_A_KIND:
                    continue
                if self._checks_left <= 0 or seconds_left() < 0:
                    break
                with suppress(Exception):  # An edit with which the program fails in any way is no fix.
                    if self._is_right(each):
                        return each
                    tried[each.cause] += 1
        return None

    def _is_right(self, suggestion: Suggestion) -> bool:
        """With every formula as it was, a program that trains otherwise does so as its author wrote."""
        enough = ("proved",) if suggestion.changes == "formula" else ("proved", "altered")
        sources = patched(self._trace.sources, suggestion.splices)
        self._checks_left -= _FAILED_RUN
        verdict = self._recheck(self._reader.patched(sources))
        self._checks_left -= 1 - _FAILED_RUN
        if verdict not in enough:  # Most edits fail, and the old text's plan of the loops is enough to show that.
            return False
        return self._recheck(afresh(self._reader, self._trace, suggestion.splices)) in enough and seconds_left() > 0


def _changed_lines(suggestion: Suggestion) -> frozenset[object]:
    return frozenset((each.cell, each.line, each.text) for each in edits_of(suggestion.splices))
