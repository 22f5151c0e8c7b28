"""Terms as numbers, at small sizes. They suggest which terms are equal and which window shows it; they prove nothing.

An array has one more axis than its term, in front, for independent draws of the inputs.
"""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.matrix_values import matrix_value
from symnet.kernel.graph.operations import Einsum, Matrix
from symnet.kernel.graph.sampling import STYLES, distinct_sizes, draw
from symnet.kernel.graph.sizes import Shape, Size, measure, symbols_in
from symnet.kernel.graph.values import UNDERFLOW, Array, contract, float_value
from symnet.kernel.proof.matrix_terms import has_structure
from symnet.kernel.proof.terms import Term, View, below
from symnet.search.proportion import TOLERANCE, fit

_DRAWS, _SCALAR_DRAWS = 2, 32  # Even numbers. A few values of a scalar mask or label would fit nearly anything.
_DRAW_LABEL = 51  # The last that `np.einsum` accepts.
_MOST_ENTRIES, _SHORT = 20_000_000, 6
_NOISE_REACH = 8
_LEAST_LEVEL = 0.25  # A sum may be small by chance, and the same weights may be used again.
_LOST = 1e-6
_KINKS = (f.MAXIMUM, f.MINIMUM)


def spread(array: Array, labels: tuple[int, ...], rank: int) -> Array:
    """An array whose axes have these labels, laid out to broadcast against the labels 0 to rank - 1."""
    subscripts, index = _spreading(labels, rank)
    if subscripts:
        array = np.einsum(array, *subscripts)
    return array[index] if index else array


@lru_cache(maxsize=4096)
def _spreading(labels: tuple[int, ...], rank: int) -> tuple[tuple[Any, ...], tuple[slice | None, ...]]:
    """Subscripts that sort the axes, and an index that adds the missing ones. Each is empty if not needed."""
    present = tuple(sorted(set(labels)))
    subscripts = () if labels == present else ((_DRAW_LABEL, *labels), (_DRAW_LABEL, *present))
    index = (slice(None), *[slice(None) if label in present else None for label in range(rank)])
    return subscripts, () if len(present) == rank else index


def are_proportional(a: Array, b: Array) -> bool:
    """Entries that are not finite are left out."""
    a, b = (a, b) if a.shape == b.shape else np.broadcast_arrays(a, b)
    if math.isnan((found := fit(a, b)).factor):
        finite = np.isfinite(a) & np.isfinite(b)
        found = fit(a[finite], b[finite])
    return bool(found.factor) and found.holds()


class TermValues:
    def __init__(self, roots: Sequence[Term]) -> None:
        order = below(roots)
        shapes = [term.extents + term.bound for term in order]
        shapes += [(term.data[0].domain.classes,) for term in order if term.kind == "input"]
        masks = [term for term in order if (term.facts.mask or term.data in _KINKS) and not term.facts.fixed]
        labels = [term for term in order if term.kind == "input" and term.data[0].domain.kind == "labels"]
        discrete = masks + labels if len(labels) > 1 else masks
        self.inputs = sum(term.cone for term in order if term.kind == "input")  # A bit for each, as in a cone.
        self._draws = _DRAWS if all(term.extents for term in discrete) else _SCALAR_DRAWS
        self._needs_positives = any(map(_has_narrow_domain, order))
        self.rng = np.random.default_rng(0)
        inverted = [(term.extents + term.bound)[term.data[1]] for term in order if term.kind == "matrix"]
        self.sizes = distinct_sizes(shapes, 4 if masks else 2, inverted)
        self._shortened: dict[Size, int] = {}
        if self._draws * sum(math.prod(self._measured(term.extents)) for term in order) > _MOST_ENTRIES:
            long = {size for shape in shapes for size in shape if isinstance(size, int) and size > _SHORT}
            self._shortened = {size: _SHORT - turn % 3 for turn, size in enumerate(sorted(long))}
        self._scalars: dict[Any, Any] = {}
        self._largest: dict[Term, float] = {}
        self._nudged: dict[object, Array] = {}
        self._in_windows: dict[object, Array] = {}
        self.values: dict[Term, Array] = {}
        varying = [root for root in roots if not root.facts.fixed]
        best: tuple[int, dict[Term, Array]] = (-1, {})
        for self._style in STYLES:
            self._draw_all(order)
            score = sum(_is_lively(self.values[root]) for root in varying)
            best = max(best, (score, self.values), key=lambda pair: pair[0])
            if score == len(varying):
                break
        self.values = best[1]

    def _measured(self, extents: Shape) -> tuple[int, ...]:
        """In a long graph, a fixed size such as the 100 of `dz[:100]` is drawn short too. Few identities need it."""
        return tuple([self._shortened.get(size) or measure(size, self.sizes) for size in extents])

    def _draw_all(self, order: Sequence[Term]) -> None:
        self.values = {}
        unused = {term for term in order if term.kind == "input" and not term.facts.sign}
        for term in order:
            self.values[term] = self._compute(term, self.values)
            if term.kind == "sum" and len(term.args) == 2 and (fresh := [a for a, _ in term.args if a in unused]):
                self._level(term, fresh[0])
            unused.difference_update(arg for arg, _ in term.args)

    def _level(self, product: Term, weights: Term) -> None:
        """Scale weights at their first use, so that a layer's sums neither saturate nor vanish, however deep it is."""
        sizes = np.abs(self.values[product]).reshape(self._draws, -1).max(axis=1, initial=0)
        if sizes.max() < math.inf:
            gains = self._style[0] * self.rng.uniform(1, 1.5, self._draws) / np.maximum(sizes, _LEAST_LEVEL)
            self.values[weights] = (self.values[weights].T * gains).T
            self.values[product] = self._compute(product, self.values)

    def value(self, term: Term) -> Array:
        if term not in self.values:
            for arg, _ in term.args:
                self.value(arg)
            self.values[term] = self._compute(term, self.values)
        return self.values[term]

    def in_window(self, views: Sequence[View], window: Container[Term]) -> list[Array]:
        """The views' values when the terms outside `window` are unrelated."""
        values = self._window_values([view.term for view in views], window)
        labels = dict.fromkeys(label for view in views for label in view.labels)
        places = {label: place for place, label in enumerate(labels)}
        return [spread(values[view.term], view.renamed(places).labels, len(places)) for view in views]

    def _size(self, term: Term) -> float:
        if term not in self._largest:
            self._largest[term] = float(np.abs(self.value(term)).max(initial=0))
        return self._largest[term]

    def telling_part(self, term: Term) -> Term:
        """The term, or the operand that is lost in its rounding, as a vanished gradient is in a running total."""
        if term.data in (f.ADD, f.SUBTRACT):
            small, large = sorted((arg for arg, _ in term.args), key=self._size)
            if self._size(small) < _LOST * self._size(large) and not (small.facts.fixed or self.is_noise(small)):
                return small
        return term

    def is_noise(self, term: Term, window: Container[Term] | None = None) -> bool:
        """Whether a term looks like zero: what is left when larger terms cancel, or a multiple of that."""
        values = {} if window is None else self._window_values([term], window)

        def size(each: Term) -> float:
            return self._size(each) if window is None else float(np.abs(values[each]).max(initial=0))

        def is_noise(each: Term, reach: int) -> bool:
            if not 0 < size(each) < TOLERANCE or not reach or window is not None and each not in window:
                return size(each) == 0
            args = [arg for arg, _ in each.args]
            if each.data in (f.ADD, f.SUBTRACT):
                return size(each) < 1e-12 * max(map(size, args)) or all(is_noise(arg, reach - 1) for arg in args)
            cancels = each.kind == "sum" and size(each) < 1e-12 * math.prod(map(size, args))
            return cancels or any(is_noise(arg, reach - 1) for arg in args)

        return is_noise(term, _NOISE_REACH)

    def _window_values(self, roots: Sequence[Term], window: Container[Term]) -> dict[Term, Array]:
        values: dict[Term, Array] = {}
        for term in below(roots, window):
            if not term.args or term not in window:
                values[term] = self._nudge(term)
                continue
            # Windows that differ in one term share most values. All operands are kept, so no `id` is used again.
            key = term, *[id(values[arg]) for arg, _ in term.args]
            if key not in self._in_windows:
                self._in_windows[key] = self._compute(term, values)
            values[term] = self._in_windows[key]
        return values

    def forget_windows(self) -> None:
        self._in_windows.clear()

    def _nudge(self, term: Term) -> Array:
        """Another value that the term could have, as far as its facts tell."""
        key = term, term.symmetry, term.triangles  # These are learnt as the proof goes on.
        if key not in self._nudged:
            value = self.value(term)
            if term.facts.fixed or term.facts.infinite or term.kind == "argmax" or not term.args and term.facts.sign:
                return value
            if term.kind == "input" and has_structure(term):
                return value
            noise = np.asarray(self.rng.random(value.shape))
            if term.facts.mask:
                value = np.where(noise < 0.8, 1.0, 0.0) if value.all() else np.maximum(value, noise < 0.4)
            elif term.symmetry:
                value = _still_definite(value, noise, [axis + 1 for axis in term.symmetry])
            elif (self._needs_positives or term.facts.sign) and (value > 0).all():
                value = value * (1 - 0.3 * noise)
            else:
                value = (np.abs(value).max(initial=0) or 1.0) * (noise - (0 if term.facts.sign else 0.5))
            self._nudged[key] = _with_structure(term, value)
        return self._nudged[key]

    def _constant(self, value: Any) -> float:
        if value not in self._scalars:
            for symbol in sorted(symbols_in(value) - self._scalars.keys(), key=str):
                is_size = symbol.is_integer
                self._scalars[symbol] = self.sizes.setdefault(symbol, 3) if is_size else self.rng.uniform(0.3, 0.9)
        if value not in self._scalars:
            number = value if value.is_Number else value.evalf(subs={s: self._scalars[s] for s in value.free_symbols})
            self._scalars[value] = float_value(number, {}) if number.is_Number else np.nan
        return float(self._scalars[value])

    def _compute(self, term: Term, values: Mapping[Term, Array]) -> Array:
        rank = len(term.extents)
        if term.kind == "map":
            return np.asarray(term.data.fast(*[spread(values[arg], labels, rank) for arg, labels in term.args]))
        if term.kind == "sum":
            product = Einsum(tuple([(_DRAW_LABEL, *labels) for _, labels in term.args]), (_DRAW_LABEL, *range(rank)))
            return np.asarray(contract(product, [values[arg] for arg, _ in term.args]))
        if term.kind == "matrix":
            return _of_matrix(term, values)
        if term.kind == "constant":
            return np.full(self._draws, self._constant(term.data))
        shape = (self._draws, *self._measured(term.extents))
        if term.kind == "range":
            return np.broadcast_to(np.arange(float(shape[1])), shape)
        if term.kind == "input":
            leaf = term.data[0]
            domain = replace(leaf.domain, kind=_block_domain(term), classes=self._measured((leaf.domain.classes,))[0])
            leaf = replace(leaf, shape=shape[1:], domain=domain)
            return np.stack([draw(leaf, self.sizes, self.rng, *self._style) for _ in range(self._draws)])
        count = len(term.args) // (1 if term.kind == "max" else 2)
        parts = [_side_by_side(term.args[i::count], values, shape) for i in range(count)]
        entries = np.concatenate(parts, -1)
        if term.kind == "max":
            return np.asarray(entries[0].max(-1))
        return np.asarray(np.where(entries[0] == entries[0].max(-1, keepdims=True), entries[1], np.inf).min(-1))


def _of_matrix(term: Term, values: Mapping[Term, Array]) -> Array:
    (kind, row, column), (arg, labels) = term.data, term.args[0]
    axes, op = (row + 1, column + 1), Matrix(kind)
    matrices = np.moveaxis(spread(values[arg], labels, len(term.extents + term.bound)), axes, (-2, -1))
    return matrix_value(op, matrices) if op.is_scalar else np.moveaxis(matrix_value(op, matrices), (-2, -1), axes)


def _still_definite(value: Array, noise: Array, axes: Sequence[int]) -> Array:
    """Another symmetric matrix, which is positive definite if this one is."""
    noise = np.moveaxis(noise, axes, (-2, -1))
    square = np.moveaxis(noise @ noise.mT / noise.shape[-1], (-2, -1), axes)
    return np.asarray(value + (np.abs(value).max(initial=0) or 1.0) * square)


def _with_structure(term: Term, value: Array) -> Array:
    """With the term's symmetry and its zeros. A triangular matrix with a small diagonal would be nearly singular."""
    if term.symmetry:
        value = np.maximum(value, value.swapaxes(term.symmetry[0] + 1, term.symmetry[1] + 1))
    for row, column in term.triangles:
        lower = spread(np.tri(value.shape[row + 1])[None], (row, column), len(term.extents))
        diagonal = lower * lower.swapaxes(row + 1, column + 1)
        value = lower * value + 2 * diagonal * np.abs(value).max(initial=0)
    return value


def _block_domain(term: Term) -> Any:
    """What one block of an input is drawn from. The proof itself sums a simplex to 1, and makes a matrix symmetric."""
    leaf, key = term.data[:2]
    if not leaf.domain.is_symmetric:
        return "positive" if leaf.domain.kind == "simplex" else leaf.domain.kind
    if leaf.domain.kind == "symmetric" or key[-1] != key[-2]:
        return "real"
    return "spd" if len(term.extents) > 1 and term.extents[-1] == term.extents[-2] else "positive"


def _side_by_side(views: Sequence[View], values: Mapping[Term, Array], shape: tuple[int, ...]) -> Array:
    """The views along a new first axis. Whatever labels they have beyond `shape` are flattened into the last."""
    labels = dict.fromkeys([*range(len(shape) - 1), *(label for view in views for label in view.labels)])
    places = {label: place for place, label in enumerate(labels)}
    arrays = [spread(values[view.term], view.renamed(places).labels, len(places)) for view in views]
    whole = np.broadcast_shapes(shape + (1,) * (len(places) + 1 - len(shape)), *(array.shape for array in arrays))
    return np.stack([np.broadcast_to(array, whole).reshape(*shape, -1) for array in arrays])


def _is_lively(array: Array) -> bool:
    return bool(np.isfinite(array).all() and np.abs(array).reshape(_DRAWS, -1).max(axis=1, initial=0).min() > UNDERFLOW)


def _has_narrow_domain(term: Term) -> bool:
    is_root = term.data is f.POWER and not getattr(term.args[1].term.data, "is_Integer", False)
    return (is_root or term.data in (f.LOG, f.ASIN)) and not term.args[0].term.facts.sign
