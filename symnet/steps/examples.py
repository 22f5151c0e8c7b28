"""The examples that a program trains on, in its own order, from the places where its steps read different data."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.operations import Broadcast, Constant, Einsum, Leaf, Range, Slice
from symnet.kernel.graph.sizes import symbols_in
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.lift import lift
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.names import INDEX
from symnet.steps.flow import as_floats, downstream, is_alike, labels_in, replay, side_by_side, signature
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.training import Examples

_NOT_FOUND = "symnet cannot find the table from which `{}` is taken"


class _Source(NamedTuple):
    """`value` holds `batch` of the `rows`, along `axis`; or one row, if the axis is None."""

    value: Value
    rows: Array
    axis: int | None
    batch: int = 1


def find_examples(
    run: WeightHistory, reading: LiftedStep, feeds: Mapping[Step, Mapping[str, Value]]
) -> tuple[Examples, dict[str, Array]]:
    """The examples, and the data that every step reads whole."""
    example_axes, places = _example_axes(reading), _places(reading)
    group = max(places.values(), default=0) + 1
    columns: dict[str, _InputRows] = {}
    fixed: dict[str, Array] = {}
    for name, value in reading.data.items():
        seen = [feed.get(name, value) for feed in feeds.values()]
        if column := _column(name, seen, example_axes.get(name), reading, run):
            columns[name] = _dealt(name, column, places, group) if column.is_cut and group > 1 else column
        else:
            fixed[name] = as_floats(value)
    if not columns:  # A worked example: every step reads the same one.
        columns, fixed = {name: _InputRows(array[None], None, 1, [], False) for name, array in fixed.items()}, {}
    if len({(column.batch, len(column.rows)) for column in columns.values()}) != 1:
        raise Undecided("symnet cannot line the program's inputs up as examples")
    first = next(iter(columns.values()))
    per_epoch = -(-len(first.rows) // first.batch)
    is_drawn = any(map(_is_drawn, reading.data.values())) and per_epoch > 1
    shuffled = is_drawn or not all(_is_in_order(column, list(feeds), per_epoch) for column in columns.values())
    arrays = {name: column.rows for name, column in columns.items()}
    axes = {name: column.axis for name, column in columns.items()}
    return Examples(arrays, axes, first.batch, _epochs(run, per_epoch), shuffled, group), fixed


class _InputRows(NamedTuple):
    """All the `rows` of one input, and the `firsts` that the steps began with. It `is_cut` from a larger table."""

    rows: Array
    axis: int | None
    batch: int
    firsts: list[Array]
    is_cut: bool


def _column(
    name: str, seen: list[Value], axis: int | None, reading: LiftedStep, run: WeightHistory
) -> _InputRows | None:
    """None for data that hold no examples."""
    value = reading.data[name]
    batch = 1 if axis is None else value.dimensions[axis]
    is_whole = batch > 1 and all(each is value or np.array_equal(each.number(), value.number()) for each in seen)
    sources = [] if is_whole else _sources(name, seen, reading, run)
    if not sources and axis is None:
        return None
    rows = _all_rows(name, value, sources, axis) if sources else np.moveaxis(as_floats(value), axis or 0, 0)
    firsts = [as_floats(each) if axis is None else as_floats(each).take(0, axis) for each in seen]
    if sources and not all((rows.reshape(len(rows), -1) == first.ravel()).all(1).any() for first in firsts):
        raise Undecided(_NOT_FOUND.format(name))
    return _InputRows(rows, axis, batch, firsts, bool(sources))


def _dealt(name: str, column: _InputRows, places: Mapping[str, int], group: int) -> _InputRows:
    if column.axis is not None or len(column.rows) % group or name not in places:
        raise Undecided(f"symnet cannot deal the table of `{name}` out to steps of {group} examples each")
    return column._replace(rows=column.rows[places[name] :: group])


def _is_in_order(column: _InputRows, steps: list[Step], per_epoch: int) -> bool:
    early = [k for k, step in enumerate(steps[: min(3, len(column.firsts))]) if step.number == k]
    return all(np.array_equal(column.rows[k % per_epoch * column.batch], column.firsts[k]) for k in early)


def _example_axes(reading: LiftedStep) -> dict[str, int]:
    """The axis of each input that reaches the outputs and belongs to no weight.

    A faulty backward pass may fix that axis, or tie it to a width. The forward pass alone then shows it.
    """
    olds, ends = reading.step.olds, [value for each in reading.meetings for value in (each.output, each.error)]

    def found_in(nodes: Mapping[Value, Node]) -> dict[str, int]:
        widths = symbols_in(*(size for old in olds for size in nodes[old].shape))
        free = symbols_in(*(size for output in ends[::2] for size in nodes[output].shape)) - widths
        shapes = {name: nodes[value].shape for name, value in reading.data.items() if value in nodes}
        return {name: i for name, shape in shapes.items() for i in reversed(range(len(shape))) if shape[i] in free}

    inputs = [*olds, *(value for each in reading.inputs.values() for value in each.values)]
    cut = {value: Leaf(f"_{value.serial}", value.shape) for value in inputs}
    found = found_in(reading.lifted.nodes) or found_in(lift([*olds, *ends], cut).nodes)
    if found or len(reading.pairs) != 1:
        return found
    # A table that is written out has axes of fixed size. That of the examples is the one that no weight has.
    counts = set(ends[0].dimensions) - {1, *(size for old in olds for size in old.dimensions)}
    axes = ((name, i, size) for name, value in reading.data.items() for i, size in enumerate(value.dimensions))
    return {name: i for name, i, size in axes if {size} == counts}


def _places(reading: LiftedStep) -> dict[str, int]:
    """For each input, the example that it belongs to, among those that the step adds up one by one."""
    examples: dict[frozenset[Node], set[str]] = {}
    for output, target in reading.pairs:
        inputs = frozenset(each for each in leaves([output]) if each.leaf.name in reading.data)
        examples.setdefault(inputs, set()).update(each.leaf.name for each in leaves([*inputs, target]))
    shared = set.intersection(*examples.values()) if len(examples) > 1 else set()  # Such as a weight never updated.
    owned = [names - shared for names in examples.values()]
    if not all(owned) or sum(map(len, owned)) > len(set().union(*owned)):
        raise Undecided("the step's outputs share their inputs, as those of a recurrent network do")
    return {name: place for place, names in enumerate(owned) for name in names}


def _sources(name: str, seen: list[Value], reading: LiftedStep, run: WeightHistory) -> list[_Source]:
    def enters(a: Value, b: Value) -> bool:
        is_moved = isinstance(a.op, Slice) and signature(a) != signature(b)
        return a is not b and bool(a.args) and is_alike(a, b) and not is_moved and not _gathered(a)

    if any(value in reading.step.earlier for value in seen):
        raise Undecided(f"`{name}` is carried over from the step before")
    pairs = side_by_side(((seen[0], other) for other in seen[1:]), enters)
    places = dict.fromkeys(
        a for a, b in pairs if not isinstance(a.op, Constant | Range) and run.original(a) is not run.original(b)
    )
    found = []
    for value in places:
        if isinstance(value.op, Slice) or _gathered(value):
            table, axis = _gathered(value) or (value.args[0], value.op.axis)  # type: ignore[union-attr]
            rows = np.moveaxis(as_floats(_unshuffled(table)), axis, 0)
            is_one = value.ndim < table.ndim
            found.append(_Source(value, rows, None if is_one else axis, 1 if is_one else value.dimensions[axis]))
        elif run.trace.origins.get(value) == "random" and value.serial > reading.step.olds[0].serial:
            raise Undecided(f"`{name}` is drawn at random in each step")
        else:
            alike = _siblings(value, run) or _first_epoch(name, value, seen, run)
            found.append(_Source(value, np.array([as_floats(row) for row in alike]), None))
    return found


def _gathered(value: Value) -> tuple[Value, int] | None:
    """The table and its axis, if `value` is rows picked from one."""
    if isinstance(value.op, Einsum) and len(value.args) == 2:
        for table, picks in ((0, 1), (1, 0)):
            if labels_in(value.args[picks]) and (index := value.op.inputs[picks][-1]) in value.op.inputs[table]:
                return value.args[table], value.op.inputs[table].index(index)
    return None


def _unshuffled(table: Value) -> Value:
    while True:
        inner = (_gathered(table) or (table.args[0] if isinstance(table.op, Broadcast) else table,))[0]
        if inner is table or inner.dimensions != table.dimensions:
            return table
        table = inner


def _is_drawn(value: Value) -> bool:
    indices = (found[0] for each in walk([value]) if (found := labels_in(each)))
    return any(value.trace.origins.get(each) == "random" and each.number().dtype.kind == "i" for each in walk(indices))


def _siblings(value: Value, run: WeightHistory) -> list[Value]:
    """The values whose names differ from one of this value's in their first index alone."""
    for path in (each.name for each in run.trace.bindings if each.value is value and INDEX.search(each.name)):
        head, tail = INDEX.split(path, maxsplit=1)
        pattern = re.compile(re.escape(head) + r"\[+(\d+)\]+" + re.escape(tail))
        rows: dict[int, Value] = {}
        for each in run.trace.bindings:
            if (found := pattern.fullmatch(each.name)) and each.value.dimensions == value.dimensions:
                rows.setdefault(int(found[1]), each.value)
        if len(rows) > 1 and min(rows) <= 1 and max(rows) - min(rows) == len(rows) - 1:
            return [rows[i] for i in sorted(rows)]
    return []


def _first_epoch(name: str, value: Value, seen: list[Value], run: WeightHistory) -> list[Value]:
    """What stood in this value's place in each step of the first epoch, if that was short enough to be seen whole."""
    lengths = {loop.length for loop in run.trace.loops if loop.start > min(each.start for each in run.trace.loops)}
    count = lengths.pop() if len(lengths) == 1 else None
    consecutive = sum(
        not run.trace.skips_between(run.steps[0].news[0].serial, step.news[0].serial) for step in run.steps
    )
    if count and 1 < count <= min(consecutive, len(seen)):
        enters = lambda a, b: a is not value and is_alike(a, b) and bool(a.args)  # noqa: E731
        rows = [dict(side_by_side([(seen[0], other)], enters)).get(value) for other in seen[:count]]
        if all(row and row.dimensions == value.dimensions for row in rows):
            return [row for row in rows if row]
    raise Undecided(_NOT_FOUND.format(name))


def _all_rows(name: str, value: Value, sources: list[_Source], axis: int | None) -> Array:
    """What `value` would be for each example, by taking the tables through whatever the program does to a batch."""
    count, batch = len(sources[0].rows), sources[0].batch
    if any((len(each.rows), each.batch) != (count, batch) for each in sources) or batch != (
        1 if axis is None else value.dimensions[axis]
    ):
        raise Undecided(_NOT_FOUND.format(name))
    places = {each.value for each in sources}
    if value in places and axis == sources[0].axis:
        return sources[0].rows
    changed = downstream(places, walk([value], places))
    parts = []
    for start in range(0, count, batch):
        picked = np.arange(start, start + batch) % count
        given = {
            each.value: each.rows[start] if each.axis is None else np.moveaxis(each.rows[picked], 0, each.axis)
            for each in sources
        }
        (array,) = replay([value], given, changed)
        parts.append(array[None] if axis is None else np.moveaxis(array, axis, 0))
    return np.concatenate(parts)[:count]


def _epochs(run: WeightHistory, per_epoch: int) -> int | None:
    if not run.trace.loops:
        return max(1, round((len(run.versions[0]) - 1) / per_epoch))
    _, cut, _, length = min(run.trace.loops, key=lambda loop: (loop.start, -loop.cut))
    is_flat = sum(version.serial >= cut for version in run.versions[0]) <= 1  # One pass of the loop is one step.
    if length is None or length < 2:
        return None
    return max(1, round(length / per_epoch)) if is_flat else length
