"""The guide of the kernel's proofs: which terms look like multiples of each other, and which window would show it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np
import sympy

from symnet.kernel.deadline import SECONDS, Deadline
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.values import Array
from symnet.kernel.proof import identities
from symnet.kernel.proof.terms import Term, View, below
from symnet.search.term_values import TermValues, are_proportional

_LEVELS = (1, 2, 3, 5, 8, 12, 18, 30)  # How far behind the shared terms the windows reach.
_SMALL_WINDOW, _LARGE_WINDOW = 10, 400
_BUCKETS = 1e7
_MOST_COMPARED, _MOST_OFFERED = 20, 2


def prove_multiples(pairs: Iterable[tuple[Node, Node]], seconds: float = SECONDS) -> list[sympy.Expr | None]:
    """For each pair (a, b), the proved c in a = c b, or None. It is 1 if both are zero."""
    return identities.multiples(list(pairs), NumericGuide, Deadline(seconds))


def prove_equal(a: Node, b: Node) -> bool:
    return bool(prove_multiples([(a, b)])[0] == 1)


class NumericGuide:
    def __init__(self, roots: Sequence[Term], deadline: Deadline) -> None:
        self._values, self._deadline = TermValues(roots), deadline
        self._buckets: dict[int, list[Term]] = {}

    def looks_zero(self, term: Term) -> bool:
        return self._values.is_noise(term)

    def earlier_multiples(self, term: Term) -> Iterator[View]:
        # The ratio of the two halves of the draws is the same for every multiple and transposition of a term.
        value = self._values.value(self._values.telling_part(term))
        first, second = (np.abs(value).reshape(2, -1) @ _weights(value.shape)).tolist()
        if not 0 < first + second < math.inf:
            return
        bucket = round((math.log(first) - math.log(second)) * _BUCKETS) if first and second else 0
        if term.kind in ("map", "sum"):
            near = [other for key in (bucket, bucket - 1, bucket + 1) for other in self._buckets.get(key, ())]
            if term.facts.mask:  # Masks agree by chance.
                near = [other for other in near if not (term.cone ^ other.cone) & self._values.inputs]
            if first == second:  # The count of any maximum's ties is 1.
                near = [other for other in near if (term.cone ^ other.cone).bit_count() < _SMALL_WINDOW]
            yield from itertools.islice(self._matches(term, near[:_MOST_COMPARED]), _MOST_OFFERED)
        self._buckets.setdefault(bucket, []).append(term)

    def _matches(self, term: Term, others: Sequence[Term]) -> Iterator[View]:
        value = self._values.value(term)
        for other in others:
            for order in itertools.permutations(range(len(term.extents))):
                if other.extents == tuple([term.extents[axis] for axis in order]):
                    turned = value.transpose(0, *[axis + 1 for axis in order])
                    if are_proportional(turned, self._values.value(other)):
                        yield View(other, order)
                        break

    def windows(self, a: View, b: View | None, is_claim: bool) -> Iterator[set[Term]]:
        """First what the two do not share; then more of what they do, if the numbers say that it is enough."""
        self._values.forget_windows()
        roots = [view.term for view in (a, b) if view]
        window = _unshared(roots)
        if b and (len(window) <= _SMALL_WINDOW or self._holds(a, b, window)):
            yield window
        for level in range(1, _LEVELS[-1] + 1):
            if len(window) > _LARGE_WINDOW or (wider := _widened(roots, window)) == window:
                break
            window = wider
            if level in _LEVELS and self._holds(a, b, window):
                yield self._shrunk(a, b, window)
                yield window
        if self._holds(a, b, window):
            yield self._shrunk(a, b, window)
        if is_claim:
            yield window

    def _shrunk(self, a: View, b: View | None, window: set[Term]) -> set[Term]:
        roots = [view.term for view in (a, b) if view]
        for term in sorted(window, key=lambda each: -each.serial):
            self._deadline.check()
            is_optional = term in window and term.args and not (term.facts.fixed or term.facts.infinite)
            if is_optional and self._holds(a, b, smaller := window - {term}):
                window = smaller.intersection(below(roots, smaller))
        return window

    def _holds(self, a: View, b: View | None, window: set[Term]) -> bool:
        if b is None:
            return self._values.is_noise(a.term, window)
        return are_proportional(*self._values.in_window([a, b], window))


@lru_cache(maxsize=256)
def _weights(shape: tuple[int, ...]) -> Array:
    """For the entries of half the draws. Unequal weights tell one-hot rows apart, and a transposition keeps them."""
    axes = [2 + np.cos(np.arange(size) ** 2) for size in (shape[0] // 2, *shape[1:])]
    return np.ravel(reduce(np.multiply.outer, axes))


def _unshared(roots: Sequence[Term]) -> set[Term]:
    shared = roots[0].cone & roots[-1].cone
    window: set[Term] = set()
    stack = list(roots)
    while stack:
        term = stack.pop()
        if term not in window and (not shared >> term.serial & 1 or term.facts.infinite):
            window.add(term)
            stack += [arg for arg, _ in term.args]
    return window


def _widened(roots: Sequence[Term], window: set[Term]) -> set[Term]:
    edge = {term for term in below(roots, window) if term not in window and term.args}
    return window | edge | {term for term in below(edge, _Infinite(edge)) if term.facts.infinite}


class _Infinite:
    """The terms that a window must look into along with `edge`, since an opaque term is taken to be finite."""

    def __init__(self, edge: set[Term]) -> None:
        self._edge = edge

    def __contains__(self, term: Term) -> bool:
        return term in self._edge or term.facts.infinite > 0
