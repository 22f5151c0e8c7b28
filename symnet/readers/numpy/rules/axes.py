"""Ways of taking an axis apart that several rules share. Each keeps sizes general where it can, and pins otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Slice, with_size
from symnet.kernel.graph.sizes import Shape, Size, at_least, canonical_size, product, quotient
from symnet.kernel.trace.record import Value
from symnet.readers.numpy.operands import length, lengths, pinned
from symnet.readers.numpy.session import Unmodelled, active

MOST_UNROLLED = 64  # Positions of an axis that a rule may write out one by one.


def listed_axes(axes: Any, ndim: int) -> list[int]:
    """One axis or several, counted from the front."""
    return [int(axis) % ndim for axis in np.atleast_1d(axes)]


def sized(x: Value, axis: int, size: Size) -> Value:
    """`x`, with another name for an axis that is as long in this run. The two names are tied."""
    return build.broadcast(x, with_size(x.shape, axis % x.ndim, size))


def flattened(x: Value) -> Value:
    return build.reshape(x, [product(x.shape)])


def padded(x: Value, ndim: int) -> Value:
    """With leading axes of size 1, up to `ndim` axes."""
    return build.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def squeezed(x: Value, axes: Sequence[int]) -> Value:
    x = build.broadcast(x, [1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return build.drop_axes(x, axes)


def fitted(x: Value, dimensions: tuple[int, ...]) -> Value:
    """With axes of size 1 added or dropped to give these dimensions, as `np.matrix` does to every result."""
    if x.dimensions == dimensions:
        return x
    if [n for n in x.dimensions if n != 1] != [n for n in dimensions if n != 1]:
        raise Unmodelled
    x = build.broadcast(x, [1 if n == 1 else size for size, n in lengths(x)])
    sizes = (size for size in x.shape if size != 1)
    return build.reshape(x, [1 if n == 1 else next(sizes) for n in dimensions])


def spread(x: Value, shape: Shape) -> Value:
    """As assignment broadcasts: leading axes of size 1 may be dropped."""
    return build.broadcast(squeezed(x, range(x.ndim - len(shape))), shape)


def divided(x: Value, axis: int, divisor: Size) -> tuple[Value, Size]:
    """`x`, whose axis is a multiple of `divisor` in this run, and the quotient."""
    part = active().divide(x.shape[axis], divisor) or x.trace.axis(x.dimensions[axis] // length(divisor))
    return sized(x, axis, canonical_size(part * divisor)), part


def entry(x: Value, axis: int, position: Size) -> Value:
    return build.drop_axes(build.section(x, axis, position, position + 1), axis)


def unrolled(x: Value, axis: int, reason: str) -> list[Value]:
    """Each position of an axis, which stays, with size 1."""
    if not 0 < x.dimensions[axis] <= MOST_UNROLLED:
        raise Unmodelled
    return [build.section(x, axis, i, i + 1) for i in range(pinned(x.shape[axis], reason))]


def picked(x: Value, axis: int, positions: Sequence[Size]) -> Value:
    return build.concatenate([x.build(Slice(axis, at, canonical_size(at + 1)), x) for at in positions], axis)


def taken(x: Value, axis: int, positions: Value) -> Value:
    """The entries at a vector of positions, which lie within the axis."""
    labels = list(range(x.ndim))
    selector = build.one_hot(positions, x.shape[axis])
    return build.einsum([x, selector], [labels, ["new", axis]], ["new" if a == axis else a for a in labels])


def sorted_axis(index: Value) -> int | None:
    """If the index is part of an order, so that no position occurs twice along one axis, that axis, from the end."""
    while isinstance(index.op, Slice):
        index = index.args[0]
    return active().orders[index][1] if index in active().orders else None


def window_selector(like: Value, size: Size, count: Size, width: Size, first: Size = 0, stride: int = 1) -> Value:
    """By window, place in it, and position along an axis of this `size`: 1 where the place is at that position."""
    starts = build.reshape(build.positions(like, count) * stride + first, (count, 1, 1))
    places = build.reshape(build.positions(like, width), (width, 1))
    return like.apply(f.EQUAL, starts + places - build.positions(like, size), 0)


def reversed_axis(x: Value, axis: int) -> Value:
    size = x.shape[axis]
    if size == 1 or size == 0:
        return x
    if isinstance(size, int) and size <= MOST_UNROLLED:
        result = picked(x, axis, range(size)[::-1])
    else:
        result = taken(x, axis, canonical_size(size - 1) - build.positions(x, size))
    if (along := sorted_axis(x)) is not None:
        active().orders[result] = None, along
    return result


def strided(x: Value, axis: int, start: Size, stop: Size, step: int) -> Value:
    """Every `step`th position. Where the axis splits into groups of `step`, these are one column of the groups."""
    size, offset = x.shape[axis], start % step if isinstance(start, int) else 0
    counts = (quotient(canonical_size(stop - start + spare), step) for spare in range(min(step, MOST_UNROLLED)))
    if (count := next((each for each in counts if each is not None), None)) is not None and length(count) > 0:
        for first in (start - offset, start):
            if at_least(size, last := canonical_size(first + count * step)) or at_least(stop, last):
                groups = build.section(x, axis, first, last)
                groups = build.reshape(groups, (*x.shape[:axis], count, step, *x.shape[axis + 1 :]))
                return entry(groups, axis + 1, canonical_size(start - first))
        if not isinstance(count, int) and at_least(size, stop):
            return taken(x, axis, build.positions(x, count) * step + start)
    if x.trace.names_axes and (start - offset, stop) == (0, size) and length(stop) % step == 0 < length(stop):
        x = divided(x, axis, step)[0]
        return strided(x, axis, start, x.shape[axis], step)
    positions = range(pinned(start, "it is sliced with a step"), pinned(stop, "it is sliced with a step"), step)
    if not positions:
        return build.section(x, axis, 0, 0)
    if len(positions) <= MOST_UNROLLED:
        return picked(x, axis, positions)
    x.trace.pin([size], "it is sliced with a step")
    return taken(x, axis, build.positions(x, x.trace.axis(len(positions))) * step + positions.start)
