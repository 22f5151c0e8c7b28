"""Reading and writing by index.

Slices and integers come first and give a view. Index arrays then gather from it, by an einsum with one-hot rows, and
the same rows scatter a write.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.sizes import Shape, Size, at_least, product
from symnet.kernel.trace.record import Value
from symnet.readers.numpy import views
from symnet.readers.numpy.labels import Label, label_value
from symnet.readers.numpy.operands import as_size, as_value, counted, is_truth, is_whole, length
from symnet.readers.numpy.rules import pointwise
from symnet.readers.numpy.rules.axes import MOST_UNROLLED, fitted, flattened, picked, sized, sorted_axis, spread
from symnet.readers.numpy.rules.masks import of_unknown_length, unmasked
from symnet.readers.numpy.rules.positions import limit_of, one_hot_rows, range_axis
from symnet.readers.numpy.rules.slices import position, sliced
from symnet.readers.numpy.rules.table import Raw, rule
from symnet.readers.numpy.rules.winners import window_of
from symnet.readers.numpy.session import Masked, Unmodelled, active, same, settled
from symnet.readers.numpy.traced import Number, plain


@dataclass
class _Mask:
    value: Value


@dataclass
class Selection:
    """What an index takes from `source`: a `view`, and from that, either `arrays` of positions by axis, or a `mask`.

    The axes of the index arrays come first in the result if they `lead`, and else where the first of them stands.
    """

    source: Value
    view: Value
    arrays: dict[int, Value] = field(default_factory=dict)
    mask: Masked | None = None
    lead: bool = False


def _item(thing: Any) -> Any:
    """One entry of an index, as None, `...`, a slice, a size, a list of sizes, a mask, or an array of positions."""
    if thing is None or thing is Ellipsis or isinstance(thing, slice | Value):
        return thing
    if type(thing) is Label:
        return label_value(active(), thing)
    real = plain(thing)
    if isinstance(real, bool | np.bool_):
        raise Unmodelled
    if isinstance(real, int | np.integer) and _is_size(thing):
        return as_size(thing)
    if isinstance(real, range):
        return as_value(thing)
    if np.asarray(real).dtype.kind == "b":
        return _Mask(as_value(thing))
    is_short = isinstance(real, list) and 0 < len(real) <= MOST_UNROLLED
    if is_short and all(type(each) in (int, Label) for each in real) and all(map(_is_size, thing)):
        return [as_size(each) for each in thing]
    return as_value(thing)


def _is_size(thing: Any) -> bool:
    """Whether an integer is a plain position, and no label that could be any."""
    if not isinstance(thing, Number) or thing.exact is not None or not thing.belongs_to(active()):
        return True
    return settled(thing.value_in(active().trace)) is not None


def _with_masks(items: list[Any]) -> list[Any]:
    """`x[np.nonzero(mask)]` is `x[mask]`."""
    found = [active().nonzero.get(item) if isinstance(item, Value) else None for item in items]
    for first, start in enumerate(found):
        if start and found[first : first + start[0].ndim] == [(start[0], axis) for axis in range(start[0].ndim)]:
            return [*items[:first], _Mask(start[0]), *items[first + start[0].ndim :]]
    return items


def _is_advanced(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, slice))


def _lists_rows(x: Value, index: Any) -> bool:
    """In a whole program, the list in `table[words]` is data, and could hold any positions."""
    is_list = type(index) is list and bool(index) and x.ndim > 1 and active().policy.has_own_data
    return is_list and all(isinstance(each, int | np.integer) and type(each) is not bool for each in plain(index))


def _listed_rows(rows: list[Any]) -> Value:
    """A list that is written out twice, as `left + right` may be, is one input."""
    session, positions = active(), tuple(map(int, plain(rows)))
    if not all(map(_is_size, rows)) and any(
        isinstance(each, Number) and each.known and each.known.args for each in rows
    ):
        return as_value(rows)
    if (key := ("rows", positions)) not in session.kept:
        session.kept[key] = session.leaf(np.array(positions), "data")
    return session.kept[key]


def _is_list_without_repeats(index: Value) -> bool:
    positions = tuple(map(int, index.number())) if index.ndim == 1 and isinstance(index.op, ops.Leaf) else ()
    return (
        active().kept.get(("rows", positions)) is index
        and len(set(positions)) == len(positions)
        and min(positions) >= 0
    )


def _items(x: Value, index: Any, may_pick: bool) -> list[Any]:
    """With `may_pick`, a short list of positions that stands alone stays a list."""
    if _lists_rows(x, index):
        return [_listed_rows(index)]
    items = [_item(thing) for thing in (index if isinstance(index, tuple) else (index,))]
    if active().nonzero:
        items = _with_masks(items)
    if may_pick and sum(map(_is_advanced, items)) <= 1:
        return items
    return [_stacked(x, item) if isinstance(item, list) else item for item in items]


def _axes_taken(item: Any) -> int:
    if isinstance(item, _Mask):
        return item.value.ndim
    return 0 if item is None or item is ... else 1


def _within_window(x: Value, items: list[Any]) -> tuple[Value, list[Any]]:
    """The same selection from a part of `x`, if the index points at the winner of a window."""
    places = [i for i, item in enumerate(items) if isinstance(item, Value)]
    if not places or places[-1] - places[0] >= len(places) or any(item is ... for item in items):
        return x, items
    before, indices, after = items[: places[0]], items[places[0] : places[-1] + 1], items[places[-1] + 1 :]
    first = sum(map(_axes_taken, before))
    if any(each.shape for each in indices) or not (window := window_of(indices, x.dimensions[first:])):
        return x, items
    items = [*before, *window.indices, *after]
    for place, item in enumerate(items):  # A channel comes first, so that a loop over channels writes to its own.
        if isinstance(item, int | sympy.Expr):
            at = position(item, x.shape[axis := sum(map(_axes_taken, items[:place]))])
            x, items[place] = build.section(x, axis, at, at + 1), 0
    return window.of(x, first), items


def select(source: Value, index: Any, may_pick: bool = True) -> Selection:
    x, items = _within_window(source, _items(source, index, may_pick))
    advanced = [i for i, item in enumerate(items) if _is_advanced(item)]
    found = Selection(source, x, lead=bool(advanced) and advanced[-1] - advanced[0] >= len(advanced))
    axis, masks = 0, []
    shape: list[Size] = []
    for item in items:
        count = 1
        if item is None:
            shape.append(1)
            continue
        if item is ...:
            count = x.ndim - sum(map(_axes_taken, items))
        elif isinstance(item, slice):
            x = x if item == slice(None) else sliced(x, axis, item)
        elif isinstance(item, list):
            x = picked(x, axis, [position(at, x.shape[axis]) for at in item])
        elif isinstance(item, _Mask):
            masks.append((len(shape), item.value))
            count = item.value.ndim
        elif isinstance(item, Value):
            found.arrays[len(shape)] = item
        else:
            at = position(item, x.shape[axis])
            x, axis = build.section(x, axis, at, at + 1), axis + 1
            continue
        shape += x.shape[axis : axis + count]
        axis += count
    found.view = build.reshape(x, (*shape, *x.shape[axis:]))
    if masks:
        found.mask = _masked(found, masks)
    return found


def _masked(found: Selection, masks: list[tuple[int, Value]]) -> Masked:
    """`masks` gives each with the first axis of the view that it covers. Only one that stands alone is described."""
    (first, mask), *others = masks
    if others or found.arrays or (found.lead and first > 0):
        raise Unmodelled
    trailing = found.view.ndim - first - mask.ndim
    mask = build.broadcast(mask, found.view.shape[first : first + mask.ndim])
    return Masked(found.view, build.reshape(mask, mask.shape + (1,) * trailing), trailing)


def _are_distinct(indices: Collection[Value], batch: Shape) -> bool:
    """Whether no entry is selected twice: along each axis of the batch, an index counts up or is a permutation."""
    covered = set(map(range_axis, indices))
    orders = ((index, along) for index in indices if (along := sorted_axis(index)) is not None)
    covered.add(next((along for index, along in orders if index.shape[along] == batch[along]), None))
    return all(size == 1 or axis in covered for axis, size in enumerate(batch, -len(batch)))


def _stacked(like: Value, sizes: list[Size]) -> Value:
    return build.stack([like.operand(size) for size in sizes])


class _Gather:
    """The einsum for a selection by index arrays. A label is an axis of the view, or, below 0, of the index arrays."""

    def __init__(self, found: Selection) -> None:
        self.found, view = found, found.view
        self.labels = list(range(view.ndim))
        self.rows: list[Value] = []
        self.inputs: list[list[int]] = []
        self.targets: list[int] = []
        for axis, index in found.arrays.items():
            along = range_axis(index)
            if along is not None and along not in self.labels and index.dimensions[along] == view.dimensions[axis]:
                self.labels[axis] = along
                view = sized(view, axis, index.shape[along]) if view.shape[axis] == 1 else view
                continue
            self.rows.append(one_hot_rows(index, view.shape[axis]))
            self.inputs.append([*range(-index.ndim, 0), axis])
        shapes = [index.shape for index in found.arrays.values()]
        self.batch: Shape = ops.broadcast_shapes(shapes, lambda a, b: b if length(a) == 1 else a)
        self.is_distinct = _are_distinct(found.arrays.values(), self.batch)
        others = [axis for axis in range(view.ndim) if axis not in found.arrays]
        self.first = 0 if found.lead else min(found.arrays)
        self.output = [*others[: self.first], *range(-len(self.batch), 0), *others[self.first :]]
        self.shape = tuple(self.batch[label] if label < 0 else view.shape[label] for label in self.output)
        self.ties = tuple(
            (view.shape[axis], index.shape[self.labels[axis]])
            for axis, index in found.arrays.items()
            if self.labels[axis] < 0
        )

    def _tied(self, value: Value, start: int) -> Value:
        """An `arange` index is as long as the axis that it runs along."""
        if ties := tuple(tie for tie in self.ties if tie[0] != tie[1]):
            value = value if value.serial >= start else value.build(ops.Broadcast(value.shape), value)
            value.ties += ties
        return value

    def read(self) -> Value:
        view = self.found.view
        start = len(view.trace.values)
        # No operand has the first axis of `np.arange(t)[None, :]`, which is of size 1.
        present = [label for label in self.output if any(label in each for each in (self.labels, *self.inputs))]
        value = build.einsum([view, *self.rows], [self.labels, *self.inputs], present)
        for axis, label in enumerate(self.output):
            if label not in present:
                value = build.insert_axis(value, axis)
        return self._tied(value, start)

    def scatter(self, part: Value) -> Value:
        """The sum of what is sent to each entry of the view."""
        start = len(part.trace.values)
        part = spread(part, self.shape)
        return self._tied(build.einsum([part, *self.rows], [self.output, *self.inputs], self.labels), start)

    def hit(self) -> Value:
        """Which entries of the view are selected."""
        view = self.found.view
        if not self.rows:
            return self._tied(view.operand(1), 0)
        present = {
            label for labels, rows in zip(self.inputs, self.rows) for label, n in zip(labels, rows.shape) if n != 1
        }
        start = len(view.trace.values)
        count = build.einsum(self.rows, self.inputs, [label for label in self.labels if label in present])
        count = build.reshape(count, [size if label in present else 1 for label, size in zip(self.labels, view.shape)])
        return self._tied(count if self.is_distinct else pointwise.at_least(count, 1), start)

    def last(self, part: Value) -> Value:
        """`part`, with zeros for the writes that a later one to the same entry replaces."""
        if self.is_distinct:
            return part
        if all(map(_is_list_without_repeats, self.found.arrays.values())):
            part.trace.assume("no list of rows that is written to names a row twice, as in the steps that were seen")
            return part
        order = build.positions(part, product(self.batch))
        replaced = pointwise.greater(order, build.insert_axis(order, 1))
        for axis, index in self.found.arrays.items():
            rows = one_hot_rows(flattened(build.broadcast(index, self.batch)), self.found.view.shape[axis])
            replaced = replaced * build.einsum([rows, rows], ["ik", "jk"], "ij")
        kept = pointwise.equal(build.total(replaced, 1), 0)
        return part * build.reshape(kept, self.batch + (1,) * (len(self.shape) - self.first - len(self.batch)))

    def repeats(self, other: "_Gather") -> bool:
        """Whether the other selects the same entries of the same array."""
        mine, theirs = self.found, other.found
        if self.labels != other.labels or self.output != other.output or not same(mine.view, theirs.view):
            return False
        return mine.arrays.keys() == theirs.arrays.keys() and all(
            self.labels[axis] < 0 or same(index, theirs.arrays[axis]) for axis, index in mine.arrays.items()
        )


@rule(".__getitem__")
def read(x: Value, index: Raw, *, result: Any) -> Value:
    found = select(x, index)
    if found.mask:
        value = of_unknown_length("a boolean index", [found.view, found.mask.mask], result)
        active().masked[value] = found.mask
        return value
    if not found.arrays:
        return found.view
    gather = _Gather(found)
    value = gather.read()
    if value is not found.view:
        active().gathers[value] = gather
    return value


def write(found: Selection, part: Value, dimensions: tuple[int, ...] | None = None) -> Value:
    """The array after `x[index] = part`. An `np.matrix` gives the `dimensions` that it sees in the selection."""
    view = found.view
    if found.mask:
        new = build.where(found.mask.mask, unmasked(part, found.mask), view)
    elif found.arrays:
        new = _scattered(_Gather(found), part)
    else:
        view = view if dimensions is None else fitted(view, dimensions)
        new = part
    return views.put(found.source, view, spread(new, view.shape))


def _scattered(gather: _Gather, part: Value) -> Value:
    view = gather.found.view
    if part.op in (ops.Apply(f.ADD), ops.Apply(f.SUBTRACT)):
        earlier = active().gathers.get(part.args[0])
        if earlier and gather.repeats(earlier) and part.ndim == len(gather.shape):
            if part.function is f.ADD and not part.args[1].shape and part.args[1].number() == -1:  # As `-= 1`.
                return view - gather.scatter(gather.last(-part.args[1]))
            return view.build(part.op, view, gather.scatter(gather.last(part.args[1])))
    if all(size == 1 for size in part.shape):
        return build.where(gather.hit(), build.reshape(part, ()), view)
    return build.where(gather.hit(), 0, view) + gather.scatter(gather.last(part))


def _accumulate(a: Value, indices: Any, b: Value, function: f.Function, result: Any) -> Value:
    """Unlike `a[indices] += b`, a repeated index adds each time."""
    if result.dtype.kind != "f" and not is_whole(b):  # Each addition would be truncated on its own.
        raise Unmodelled
    found = select(a, indices, may_pick=False)
    if found.mask:
        b = build.where(found.mask.mask, unmasked(b, found.mask), 0)
    elif found.arrays:
        b = _Gather(found).scatter(b)
    return views.put(a, found.view, spread(a.apply(function, found.view, b), found.view.shape))


@rule("numpy.add.at", writes=True)
def _add_at(a: Value, indices: Raw, b: Value, *, result: Any) -> Value:
    return _accumulate(a, indices, b, f.ADD, result)


@rule("numpy.subtract.at", writes=True)
def _subtract_at(a: Value, indices: Raw, b: Value, *, result: Any) -> Value:
    return _accumulate(a, indices, b, f.SUBTRACT, result)


@rule("take .take")
def _take(a: Value, indices: Raw, axis: int | None = None, *, result: Any) -> Value:
    if np.asarray(plain(indices)).dtype.kind == "b":
        raise Unmodelled
    x, along = (flattened(a), 0) if axis is None else (a, axis % a.ndim)
    return read(x, (*(slice(None),) * along, indices), result=result)


def _along_axis(a: Value, indices: Value, axis: int) -> tuple[Value, ...]:
    def run(each: int) -> Value:
        return build.reshape(counted(0, a.shape[each], 1), (a.shape[each],) + (1,) * (a.ndim - each - 1))

    return tuple(indices if each == axis % a.ndim else run(each) for each in range(a.ndim))


@rule("take_along_axis")
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    x = flattened(arr) if axis is None else arr
    return read(x, _along_axis(x, indices, axis or 0), result=None)


@rule("put_along_axis", writes=True)
def _put_along_axis(arr: Value, indices: Value, values: Value, axis: int) -> Value:
    return write(select(arr, _along_axis(arr, indices, axis)), values)


@rule("putmask", writes=True)
def _put_mask(a: Value, mask: Value, values: Value) -> Value:
    if mask.dimensions != a.dimensions or values.dimensions not in ((), a.dimensions) or not is_truth(mask):
        raise Unmodelled
    return build.where(mask, values, a)


@rule("unravel_index")
def _unravel_index(indices: Value, shape: Shape) -> list[Value]:
    rests = [pointwise.floor(indices / product(shape[axis + 1 :])) for axis in range(len(shape) - 1)] + [indices]
    return [rests[0], *(rest - before * size for before, rest, size in zip(rests, rests[1:], shape[1:]))]


@rule("bincount")
def _bincount(x: Value, weights: Value | None = None, minlength: Size = 0) -> Value:
    limit = limit_of(x)
    if limit is None or not at_least(minlength, limit):  # The length would depend on the largest label.
        raise Unmodelled
    rows = build.one_hot(x, minlength)
    return build.total(rows, 0) if weights is None else build.einsum([weights, rows], ["i", "ik"], "k")
