"""The counter of a loop, and the windows that it moves along an axis."""

from dataclasses import dataclass, field

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph.operations import Reshape
from symnet.kernel.graph.sizes import Shape, Size, at_least, canonical_size, measure_shape, substitute, symbols_in
from symnet.kernel.trace.record import IncidentalTie, Value
from symnet.readers.numpy.operands import length
from symnet.readers.numpy.rules.axes import window_selector

_LOOPED = "one loop runs over both"


class NotVectorised(Exception):
    """The passes may differ, or depend on each other."""


def reshaped(x: Value, shape: Shape) -> Value:
    """As `build.reshape`, but two in a row are one, or none."""
    while isinstance(x.op, Reshape) and long_axes(x.shape) == long_axes(x.args[0].shape):
        x = x.args[0]
    return x if x.dimensions == measure_shape(shape, x.trace.sizes) else build.reshape(x, shape)


def long_axes(shape: Shape) -> list[int]:
    """The lengths in this run of the axes that are not a literal 1."""
    return [length(size) for size in shape if size != 1]


def moved(x: Value, source: int, target: int) -> Value:
    """As `np.moveaxis`."""
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    long = [axis for axis in order if x.shape[axis] != 1]
    return reshaped(x, tuple(x.shape[axis] for axis in order)) if long == sorted(long) else build.transpose(x, order)


@dataclass(frozen=True)
class Counter:
    """`symbol` is 1 in the first pass and `count` in the last. `ties` are the sizes that the loop needs to be equal.

    A count that `is_literal` names no axis yet. The `outer` symbols count the loops around this one.
    """

    symbol: sympy.Symbol
    count: Size
    is_literal: bool
    outer: frozenset[sympy.Symbol]
    ties: list[tuple[Size, Size]] = field(default_factory=list)

    def is_in(self, *sizes: Size) -> bool:
        return self.symbol in symbols_in(*sizes)

    def line(self, position: Size) -> tuple[Size, int]:
        """A position in the first pass, and the stride by which it moves."""
        first = substitute(position, {self.symbol: 1})
        stride = canonical_size(substitute(position, {self.symbol: 2}) - first)
        is_straight = canonical_size(first + stride * (self.symbol - 1) - position) == 0
        if not is_straight or not isinstance(stride, int) or stride < 1:
            raise NotVectorised
        return first, stride

    def windows(self, x: Value, axis: int, start: Size, width: Size) -> Value:
        """`x[start : start + width]` in each pass: `axis` becomes two, the passes and the width.

        Windows that do not overlap are a view, in which a maximum still sees that the entries are distinct.
        """
        if self.is_in(width):
            raise NotVectorised
        first, stride = self.line(start)
        within = first % stride if isinstance(first, int) else 0
        low = canonical_size(first - within)
        high = canonical_size(low + stride * self.count)
        if not at_least(stride, within + width) or length(high) > x.dimensions[axis]:
            return self._selected(x, axis, first, stride, width)
        if low == 0 and length(high) == x.dimensions[axis]:
            self._tie(x.shape[axis], high, x)
        else:
            x = build.section(x, axis, low, high)
        groups = reshaped(x, (*x.shape[:axis], self.count, stride, *x.shape[axis + 1 :]))
        return build.section(groups, axis + 1, within, within + width)

    def _selected(self, x: Value, axis: int, first: Size, stride: int, width: Size) -> Value:
        """By a product with 1 where `first + stride * pass + place` is the position."""
        size, end = x.shape[axis], canonical_size(first + stride * (self.count - 1) + width)
        if not self.outer.isdisjoint(symbols_in(end)):
            self.ties.extend((each, length(each)) for each in (size, self.count, width))
        elif length(end) == length(size):
            self._tie(size, end, x)
        elif not at_least(size, end):
            self.ties.extend((each, length(each)) for each in (size, end))
        selector = window_selector(x, size, self.count, width, first, stride)
        # With no axis of size 1, `x[n][i : i + 3]` and `x[n, i : i + 3]` are seen to be the same windows.
        labels = [each for each, n in enumerate(x.shape) if n != 1]
        long, at = reshaped(x, tuple(x.shape[each] for each in labels)), labels.index(axis)
        output = [*labels[:at], "pass", "place", *labels[at + 1 :]]
        windows = build.einsum([long, selector], [labels, ["pass", "place", axis]], output)
        return reshaped(windows, (*x.shape[:axis], self.count, width, *x.shape[axis + 1 :]))

    def _tie(self, size: Size, covered: Size, x: Value) -> None:
        """`for i in range(len(h)): y[i]` covers all of `y` only by chance, unless something else says so."""
        is_chance = not self.is_literal and covered == self.count
        if size != covered:
            self.ties.append(IncidentalTie(size, covered, _LOOPED, x.trace.site) if is_chance else (size, covered))
