"""A view is the path of operations that leads from its parent's value to its own.

When the parent changes, the path is followed again from the new value. When the view is written to, each step is undone
in turn, which gives the parent's new value. Assignment to a slice is the same thing, with a view that nobody keeps.
"""

from collections.abc import Callable
from typing import Any

from symnet.kernel.graph import build
from symnet.kernel.graph.functions import ADD, SUBTRACT
from symnet.kernel.graph.operations import Broadcast, Concatenate, Einsum, Foreign, Reshape, Slice
from symnet.kernel.trace.record import Value
from symnet.readers.numpy.session import Unmodelled, same


def follow(view: Value, old: Value, new: Value) -> Value:
    """What `view` is when it is taken of `new` in place of `old`. Indices stay as they were."""
    done = {old: new}

    def again(value: Value) -> Value:
        if value not in done:
            count = len(value.args) if isinstance(value.op, Concatenate) else 1
            done[value] = value.trace.record(value.op, *map(again, value.args[:count]), *value.args[count:])
            done[value].ties += value.ties
        return done[value]

    return view if old is new else again(view)


def leads_to(view: Value, parent: Value) -> bool:
    """Whether `view` only moves the entries of `parent`, as `follow` and `put` take for granted."""
    while view is not parent and type(view.op) in _UNDO and view.args:
        view = view.args[0]
    return view is parent


def is_fixed(view: Value, parent: Value) -> bool:
    """Whether the entries that `view` shows depend on no data."""
    while view is not parent and isinstance(view.op, Slice | Reshape | Broadcast):
        view = view.args[0]
    return view is parent


def put(parent: Value, view: Value, new: Value) -> Value:
    """`parent`, with the entries that `view` shows replaced by those of `new`, which has the view's shape."""
    while view is not parent:
        if type(view.op) not in _UNDO:
            raise Unmodelled
        view, new = _UNDO[type(view.op)](view, new)
    return new


def _splice(whole: Value, op: Any, part: Value) -> Value:
    size = whole.shape[op.axis]
    before = [build.section(whole, op.axis, 0, op.start)] if op.start != 0 else []
    after = [build.section(whole, op.axis, op.stop, size)] if op.stop != size else []
    return build.concatenate([*before, part, *after], op.axis)


def _slice(view: Value, new: Value) -> tuple[Value, Value]:
    return view.args[0], _splice(view.args[0], view.op, new)


def _picked(view: Any, new: Value) -> tuple[Value, Value]:
    """Single positions of one axis, side by side. If one occurs twice, the last write wins."""
    source, axis = view.args[0].args[0], view.op.axis
    if not all(isinstance(part.op, Slice) and part.args[0] is source for part in view.args):
        raise Unmodelled
    whole = source
    for position, part in enumerate(view.args):
        whole = _splice(whole, part.op, build.section(new, axis, position, position + 1))
    return source, whole


def _reshape(view: Value, new: Value) -> tuple[Value, Value]:
    restored = build.reshape(new, view.args[0].shape)
    if restored is not new:
        restored.ties = view.ties
    return view.args[0], restored


def _renamed(view: Value, new: Value) -> tuple[Value, Value]:
    if view.dimensions != view.args[0].dimensions:
        raise Unmodelled
    return view.args[0], build.broadcast(new, view.args[0].shape)


def _einsum(view: Any, new: Value) -> tuple[Value, Value]:
    """A transpose, a diagonal, or a selection by 0-or-1 operands that picks no entry twice."""
    source, *selectors = view.args
    labels, inputs = [], list(view.op.inputs[1:])
    for axis, label in enumerate(view.op.inputs[0]):
        labels.append(-1 - axis if label in labels else label)
        if labels[-1] != label:
            selectors.append(build.identity(source, source.shape[axis]))
            inputs.append((label, labels[-1]))
    if selectors and new.function in (ADD, SUBTRACT) and same(new.args[0], view):  # As in `x[::2] += d`.
        added = build.broadcast(new.args[1], view.shape)
        return source, source.build(
            new.op, source, build.einsum([added, *selectors], [view.op.output, *inputs], labels)
        )
    placed = build.einsum([new, *selectors], [view.op.output, *inputs], labels)
    if not selectors:
        return source, placed
    chosen = {label for each in inputs for label in each}
    hit = build.einsum(selectors, inputs, [label for label in labels if label in chosen])
    hit = build.reshape(hit, [size if label in chosen else 1 for label, size in zip(labels, source.shape)])
    return source, build.where(hit, placed, source)


def _foreign(view: Any, new: Value) -> tuple[Value, Value]:
    source = view.args[0]
    return source, source.trace.record(Foreign(view.op.call, source.shape), source, new)


_UNDO: dict[type, Callable[[Value, Value], tuple[Value, Value]]] = {
    Slice: _slice,
    Concatenate: _picked,
    Reshape: _reshape,
    Broadcast: _renamed,
    Einsum: _einsum,
    Foreign: _foreign,
}
