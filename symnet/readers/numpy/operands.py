"""From what users pass to NumPy (traced values, numbers, lists, untraced arrays) to values and sizes."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Leaf
from symnet.kernel.graph.sizes import Shape, Size, canonical_size, measure, quotient
from symnet.kernel.trace.numbers import LARGE
from symnet.kernel.trace.record import Origin, Value
from symnet.readers.numpy.session import Session, Unmodelled, active
from symnet.readers.numpy.traced import Array, Number, Traced, TracedRange, number, plain, unbox

SCALARS = (float, int, np.floating, np.integer, np.bool_)


def is_numeric(real: object) -> bool:
    """Whether a real result can be traced. A masked array or a table has arithmetic of its own."""
    if type(real) is np.ndarray or type(real) is np.matrix or type(real) is np.memmap:
        return real.dtype.kind in "fiub"
    return isinstance(real, SCALARS)


def as_traced(value: Value, real: Any = None) -> Any:
    """The traced array or number for an observed value. It works on a copy."""
    if real is None:
        real = np.array(value.number()) if value.ndim else value.number()[()]
    return Array(real, value) if isinstance(real, np.ndarray) else number(real, value.trace, value)


def box(thing: Any, origin: Origin = "literal") -> Any:
    """A new leaf for a number or an array, which is adopted. Anything else is returned as it is."""
    session = Session.current
    if session is None or session.paused is not None or isinstance(thing, Traced) or not is_numeric(thing):
        return thing
    session.locate()
    if origin == "data":
        return adopt(session, thing, origin)
    if isinstance(thing, np.ndarray) and (exact := session.written_out(np.asarray(thing))) is not None:
        return Array(thing, exact)
    is_fixed = isinstance(thing, np.ndarray) and not thing.flags.writeable
    boxed = adopt(session, thing if is_fixed else session.nudged(thing), origin)
    if isinstance(boxed, Number) and type(thing) is int and origin == "literal":
        boxed.exact = thing
    return boxed


def adopt(session: Session, real: Any, origin: Origin, *details: Any) -> Traced:
    """`details` are the new leaf's shape and domain."""
    numbers = np.asarray(real)
    # A view, such as a batch that was cut while tracing paused, can change by a write to another array.
    is_batch = numbers.base is not None and numbers.nbytes < LARGE
    value = session.leaf(numbers.copy() if is_batch else numbers.view(), origin, *details)
    if not isinstance(real, np.ndarray):
        return number(real, session.trace, value)
    array = Array(real, value)
    array.memory.watchers.append(value)
    return array


def retyped(thing: Any, real: Any) -> Any:
    """The same number, as another type holds it."""
    session = Session.current
    if not isinstance(thing, Number) or session is None or session.paused is not None or not thing.belongs_to(session):
        unbox(thing)
        return real
    value = None if thing.known is None and thing.entry is None else thing.value_in(session.trace)
    made = number(real, thing.owner, value, thing.exact, thing.is_constant)
    made.is_used = thing.is_used = True
    return made


def value_of(thing: object) -> Value | None:
    trace = Session.current.trace if Session.current else getattr(thing, "owner", None)
    is_ours = isinstance(thing, Array | Number) and trace is not None and thing.owner in (trace, None)
    return thing.value_in(trace) if is_ours else None  # type: ignore[attr-defined]


def as_value(thing: Any) -> Value:
    session = active()
    if isinstance(thing, Traced):
        if not thing.belongs_to(session):
            return as_value(thing.real_value)
        if isinstance(thing, TracedRange):
            return counted(*thing.bounds)
        if isinstance(thing, Number):
            thing.is_used = True
        elif isinstance(thing, Array) and thing.memory.deciding_sizes:
            session.trace.pin(thing.memory.deciding_sizes, "it decides whether a reshape is a view or a copy")
        value = thing.value_in(session.trace)
        if isinstance(thing, Array):
            thing.reads += 1
        return value
    if isinstance(thing, SCALARS):
        return session.constant(thing)
    if isinstance(thing, range):
        return counted(thing.start, thing.stop, thing.step)
    if isinstance(thing, list | tuple):
        return _listed(session, thing)
    if isinstance(thing, np.ndarray) and not is_numeric(thing) or not hasattr(thing, "__array__"):
        raise Unmodelled
    if not is_numeric(array := np.asarray(thing)):
        raise Unmodelled
    return session.untraced(array)


def _entries(things: Iterable[Any]) -> list[Any]:
    return [entry for each in things for entry in (_entries(each) if isinstance(each, list | tuple) else (each,))]


def _listed(session: Session, things: Sequence[Any]) -> Value:
    """A nested list is stacked once, so that two uses of it read one value."""
    entries = _entries(things)
    traced = [each for each in entries if isinstance(each, Traced) and each.belongs_to(session)]
    is_fresh = session.policy.literals_are_inputs and all(map(_is_fresh, entries))
    if not entries or is_fresh and not traced:
        return session.leaf(_numbers(things), "literal")
    if not traced:
        small = session.written_out(array := _numbers(things))
        return small or (session.untraced(array) if array.size > 16 else _observed_stack(things))
    key = _signature(things)
    if key not in session.kept:
        session.kept[key] = _merged(session, things, entries) if is_fresh else _observed_stack(things), entries
    return session.kept[key][0]  # type: ignore[no-any-return, unused-ignore]


def _signature(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return tuple(map(_signature, thing))
    if isinstance(thing, Traced):
        return as_value(thing) if isinstance(thing, Array) else ("number", id(thing))
    return (type(thing), thing) if isinstance(thing, SCALARS) else as_value(thing)


def _is_fresh(entry: Any) -> bool:
    """Whether an entry of a list is a mere number, on which nothing else depends yet."""
    if not isinstance(entry, Number):
        return isinstance(entry, SCALARS)
    if entry.is_constant:
        return entry.size_expression is None
    if entry.is_used or entry.known is None:
        return False
    has_variable = (entry.known.name or "").isidentifier()  # Then it may be a weight.
    return isinstance(entry.known.op, Leaf) and not has_variable


def _numbers(things: Sequence[Any]) -> np.ndarray:
    if not is_numeric(array := np.array(plain(list(things)))):
        raise Unmodelled
    return array


def _merged(session: Session, things: Sequence[Any], entries: list[Any]) -> Value:
    leaf = session.leaf(_numbers(things), "literal")
    for position, entry in enumerate(entries):
        if isinstance(entry, Number) and entry.is_constant:
            entry.release(session, "a list of numbers")
        elif isinstance(entry, Number) and entry.known is not None:
            entry.known, entry.entry = None, (leaf, position)
    return leaf


def _observed_stack(things: Sequence[Any]) -> Value:
    value = renamed(_stacked(things))
    value.observed = _numbers(things)
    if any(isinstance(each, Number) and each.type_varies for each in _entries(things)):
        value.observed = value.observed.astype(float)
    return value


def _stacked(things: Sequence[Any]) -> Value:
    return build.stack([_stacked(each) if isinstance(each, list | tuple) else as_value(each) for each in things])


def renamed(value: Value, inherited: Iterable[Value] = ()) -> Value:
    """In a whole program, give each literal or compound size that is new here a name.

    If the value only prepares data, the name is then free. If not, it is tied to the size, and pinned or replaced.
    """
    trace = value.trace
    if not trace.names_axes or all(size == 1 or getattr(size, "is_Symbol", False) for size in value.shape):
        return value
    old = {size for each in inherited for size in each.shape}
    kept = [size in old or getattr(size, "is_Symbol", False) or length < 2 for size, length in lengths(value)]
    shape = [size if keep else trace.axis(length) for keep, (size, length) in zip(kept, lengths(value))]
    return build.broadcast(value, shape)


def lengths(value: Value) -> list[tuple[Size, int]]:
    return list(zip(value.shape, value.dimensions))


def length(size: Size) -> int:
    """The number that a size is in this run."""
    return measure(size, active().trace.sizes)


def pinned(size: Size, reason: str) -> int:
    active().trace.pin([size], reason)
    return length(size)


def as_size(thing: Any) -> Size:
    if isinstance(thing, Number) and thing.belongs_to(Session.current) and thing.size_expression is not None:
        return thing.size_expression
    return operator.index(thing)


def as_shape(thing: Any) -> Shape:
    return tuple(map(as_size, thing)) if np.ndim(plain(thing)) else (as_size(thing),)


def new_shape(shape: Shape) -> Shape:
    """The shape of an array that is being made. In a whole program, each literal is a new named axis."""
    return tuple(active().trace.axis(size) if isinstance(size, int) else size for size in shape)


def counted(start: Size, stop: Size, step: Size) -> Value:
    """The integers of `range(start, stop, step)`."""
    count = quotient(canonical_size(stop - start), step)
    if count is None or length(count) <= 0:
        count = len(range(*(pinned(bound, "it bounds a range with a step") for bound in (start, stop, step))))
    (count,) = new_shape((count,))
    value = build.positions(active().trace.constant(0), count)
    value = value if step == 1 else value * step
    value = value if start == 0 else value + start
    value.observed = np.arange(*map(length, (start, stop, step)))
    return value


def _kind(value: Value) -> str:
    dtype = value.dtype if value.observed is None else value.observed.dtype
    return "f" if dtype is None else dtype.kind


def is_truth(value: Value) -> bool:
    op = value.op
    is_test = isinstance(op, Apply) and op.function in f.TESTS
    return _kind(value) == "b" or is_test or isinstance(op, Leaf) and op.domain.kind == "mask"


def is_whole(value: Value) -> bool:
    return _kind(value) != "f" or is_truth(value)


def truth(value: Value) -> Value:
    return value if is_truth(value) else 1 - value.apply(f.EQUAL, value, 0)


def truncated(value: Value) -> Value:
    return value.apply(f.SIGN, value) * value.apply(f.FLOOR, value.apply(f.ABS, value))


def cast(value: Value, dtype: np.dtype[Any], sources: Iterable[Value] | None = None) -> Value:
    """`value` as it is stored in this type. It is whole if the `sources` that it is made from are."""
    if dtype.kind == "b":
        return truth(value)
    is_kept = dtype.kind == "f" or all(map(is_whole, [value] if sources is None else sources))
    return value if is_kept else truncated(value)
