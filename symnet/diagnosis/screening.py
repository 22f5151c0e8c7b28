"""In a deep network or a long sequence, an edit is first tried on the few values that come next after it."""

from collections.abc import Sequence

from symnet.diagnosis.audit import Audit
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.kernel.trace.record import Value
from symnet.readers.terms import SourceTerm, Splice
from symnet.steps.flow import downstream

_SHORT = 120  # Values in a backward pass that is run whole for each edit.
_NEXT = 40


class Screen:
    def __init__(self, audit: Audit) -> None:
        self._audit, self._base = audit, audit.trial
        self._is_on = len(self._base.order) > _SHORT and None in self._base.ratios
        self._seen: set[frozenset[Splice]] = set()
        self._next: dict[tuple[SourceTerm, int], tuple[list[Value], list[Value]]] = {}

    def passes(self, change: Change) -> bool:
        """Whether a value that was unlike any of the true backward pass now is like one."""
        if not self._is_on or not change.formula:
            return True
        if change.splices and frozenset(change.splices) in self._seen:
            return False  # Each layer's activation suggests the same text.
        self._seen.add(frozenset(change.splices))
        if (key := (change.term, len(change.uses))) not in self._next:
            # An edit that reaches few values, such as one of a sum, is cheap to try in full.
            reaches_few = 3 * len(_reached(self._audit, change.uses)) < len(self._base.order)
            self._next[key] = ([], []) if reaches_few else next_values(self._audit, change.uses)
        order, wrong = self._next[key]
        if not order:
            return True
        trial = self._base.after(change, order=order)
        return trial is not None and any(self._audit.true_values.find(trial[value]) for value in wrong)


def next_values(audit: Audit, uses: Sequence[Use]) -> tuple[list[Value], list[Value]]:
    """The values that come next after these uses, and the wrong ones among them."""
    order = _reached(audit, uses)
    first = next((i for i, value in enumerate(order) if value not in audit.sound), 0)
    order = order[: first + _NEXT]
    return order, [value for value in order if not audit.true_values.find(audit.trial[value])]


def _reached(audit: Audit, uses: Sequence[Use]) -> list[Value]:
    reached = downstream((value for use in uses for value in use.affected), audit.trial.order)
    return [value for value in audit.trial.order if value in reached]
