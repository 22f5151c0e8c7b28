"""The objects that users' code holds in place of arrays and numbers: NumPy's real result, and its `Value`.

None is a subclass of `ndarray`, `float` or `int`, since C code would read those without the trace noticing. This
module holds their state; `protocols` gives them their operators and methods.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph.operations import Constant, Foreign
from symnet.kernel.graph.sizes import Size
from symnet.kernel.trace.record import Trace, Value
from symnet.readers.numpy import views
from symnet.readers.numpy.memory import SIZEABLE, Memory, digest
from symnet.readers.numpy.session import Session, Unmodelled

FILLING = "assignment to a large array, piece by piece"


class Traced:
    """`owner` is None for a constant such as pi, which belongs to every trace."""

    __slots__ = ("real_value", "owner", "__weakref__")
    real_value: Any
    owner: Trace | None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def value_in(self, trace: Trace) -> Value:
        raise NotImplementedError

    def belongs_to(self, session: Session | None) -> bool:
        return session is not None and (self.owner is session.trace or self.owner is None)

    def release(self, session: Session, how: str, kind: Literal["branch", "leak"] = "leak") -> None:
        """Note that the real value is about to be used where the trace cannot follow it."""
        raise NotImplementedError


class Number(Traced):
    """A Python or NumPy scalar, which never changes.

    `exact` is what it is known to be: a size, a constant, or the integer in a boxed literal. One that `is_constant`
    depends on no input. One that was copied into an array before any other use is from then on its `entry`.
    """

    __slots__ = ("known", "exact", "is_constant", "is_used", "entry", "type_varies")

    def __init__(
        self, real: Any, trace: Trace | None, value: Value | None, exact: Size | None = None, is_constant: bool = False
    ) -> None:
        self.real_value, self.owner, self.known, self.exact, self.is_constant = real, trace, value, exact, is_constant
        self.is_used = self.type_varies = False
        self.entry: tuple[Value, int] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` and the classes of `numbers` see the real type, in any library."""
        return type(self.real_value)

    @property
    def size_expression(self) -> Size | None:
        return self.exact if isinstance(self.real_value, int | np.integer) else None

    def value_in(self, trace: Trace) -> Value:
        if self.known is not None:
            return self.known
        if self.entry is None:
            value = trace.record(Constant(sympy.S(self.exact)))
        else:
            value, position = self.entry
            for axis, at in enumerate(np.unravel_index(position, value.dimensions)):
                value = build.section(value, axis, int(at), int(at) + 1)
            value = self.known = build.reshape(value, ())
        value.observed = np.asarray(self.real_value)
        return value

    def release(self, session: Session, how: str, kind: Literal["branch", "leak"] = "leak") -> None:
        if self.exact is not None and kind == "leak":
            session.pin([self.exact], f"it is used in {how}")
        else:
            session.release(kind, self.value_in(session.trace), how)


class NumpyNumber(Number):
    """NumPy's scalars, unlike Python's, can be indexed."""

    __slots__ = ()


def number(
    real: Any, trace: Trace | None, value: Value | None, exact: Size | None = None, is_constant: bool = False
) -> Number:
    if value is not None and value.observed is None:
        value.observed = np.asarray(real)
    return (NumpyNumber if isinstance(real, np.generic) else Number)(real, trace, value, exact, is_constant)


def size_number(size: Size, real: int, trace: Trace) -> Any:
    """A length as users' code sees it. A literal one stays plain."""
    return real if isinstance(size, int) else Number(real, trace, None, size, True)


class Array(Traced):
    """A box around a `Value`. A write puts a new value in the same box, so that every alias sees it."""

    __slots__ = ("memory", "parent", "path", "taken_by", "known", "version", "reads")
    owner: Trace

    def __init__(self, real: np.ndarray, value: Value, parent: "Array | None" = None) -> None:
        self.real_value, self.owner, self.parent = real, value.trace, parent
        self.memory: Memory = Memory(len(value.trace.values)) if parent is None else parent.memory
        if parent is None and real.nbytes >= SIZEABLE and Session.current:
            Session.current.dropped.watch(self.memory, real.nbytes, value.site)
        self.path = value if parent is None else parent.known, value
        self.taken_by: Any = None  # The index, if this is an item of its parent.
        self.reads = 0  # As an operand, other than of its own update.
        self._hold(value)

    def _hold(self, value: Value) -> None:
        self.known: Value = value
        self.version: int = self.memory.version
        if value.observed is None and value.dtype is None:
            value.observed = np.asarray(self.real_value).view()
            self.memory.watchers.append(value)

    @property
    def filler(self) -> Value | None:
        """What stands for the array while a loop fills it. A value of the whole would be copied at the next write."""
        return self.memory.filler if self.version != self.memory.version else None

    def value_in(self, trace: Trace) -> Value:
        if self.version != self.memory.version:
            if self.memory.filler is not None:
                name = self.known.name
                self._hold(trace.record(Foreign(FILLING, self.known.shape), self.memory.filler))
                if name:
                    trace.bind(name, self.known)
            elif self.reads > 0 and self._is_fixed_part() and self.memory.has_spared(self.real_value, self.version):
                self.version = self.memory.version
            elif self.parent is not None:
                self._hold(views.follow(self.path[1], self.path[0], self.parent.value_in(trace)))
        if (session := Session.current) and session.open_passes:
            self._note_read(session)
        return self.known

    def _is_fixed_part(self) -> bool:
        """`W, b = theta[:3], theta[3:]` are two weights of a program. In a function, other sizes may overlap them."""
        if self.parent is None or not self.owner.names_axes:
            return False
        return views.is_fixed(self.path[1], self.path[0]) and (self.parent is self.root or self.parent._is_fixed_part())

    def _note_read(self, session: Session) -> None:
        memory, root = self.memory, self.root
        for each in session.open_passes:
            if memory.made < each.start:
                each.read.add((self.known, memory))
                each.arrays.setdefault(memory, (root, root.known, memory.version))

    def store(self, value: Value) -> None:
        """Take a new value of the same shape, once the real array has been written to."""
        if self.memory.filler is not None and self.parent is not None:
            return self.note_filling([value])
        if (session := Session.current) and session.open_passes:
            self._note_read(session)
        changes = [(self, value)]
        while (parent := (view := changes[-1][0]).parent) is not None:
            old = parent.value_in(self.owner)
            try:
                new = views.put(old, views.follow(view.path[1], view.path[0], old), changes[-1][1])
            except Unmodelled:
                new, changes = self.owner.record(Foreign("a write through a view", old.shape), old, value), []
            changes.append((parent, new))
        self.reads -= 1
        if self._is_fixed_part():
            self.memory.note_part(self.real_value)
        self.memory.version += 1
        self.memory.filler = None
        for twin, sizes in self.memory.twins:
            twin.deciding_sizes += sizes
        for array, new in changes:
            array._hold(new)
        if self.memory.is_shared:
            self.owner.escape("leak", value, "a write to memory that an untraced array shares")
        return None

    def note_uncertain_aliasing(self, source: "Array") -> None:
        """A reshape of scattered memory is a view only where the strides allow, which depends on the sizes."""
        sizes, real = source.known.shape, source.real_value
        if self.memory is not source.memory:
            self.memory.twins += ((source.memory, sizes),)
            source.memory.twins += ((self.memory, sizes),)
        elif self.known.shape != sizes and sum(size != 1 for size in sizes) > 1:
            is_thin = any(n == 1 and size != 1 for size, n in zip(sizes, real.shape))
            if is_thin or not real.flags.c_contiguous and self.real_value.shape == real.shape:
                self.memory.twins += ((self.memory, sizes),)

    @property
    def root(self) -> "Array":
        while self.parent is not None:
            self = self.parent
        return self

    def lend(self) -> None:
        """Before untraced code is given the real array: make sure that what it does to it can be seen."""
        if self.root.filler is None:
            self.root.value_in(self.owner)
        self.memory.detach()
        self.memory.digest = digest(self.root.real_value) if self.root.known.observed is None else None

    def take_changes(self, describe: Callable[[np.ndarray, Value], Value], is_certain: bool = False) -> None:
        """If untraced code has written to the real array, take `describe(real, old value)` as its new value."""
        root = self.root
        real, is_being_filled = np.asarray(root.real_value), root.filler is not None
        old = root.known if is_being_filled else root.value_in(self.owner)
        before, self.memory.digest = self.memory.digest, None
        if is_certain or is_being_filled:
            has_changed = True
        else:
            has_changed = _differs(real, old.number()) if before is None else _differs(digest(real), before)
        if not has_changed and before is not None:
            old.observed = real.view()
            self.memory.watchers.append(old)
        elif has_changed:
            new = describe(real, old)
            new.observed = None  # The array observes it, and so keeps it safe from later writes.
            root.store(new)

    def note_filling(self, written: list[Value]) -> None:
        """Note a write without describing it."""
        self.memory.filler = self.owner.record(Foreign(FILLING, ()), self.memory.filler or self.root.known, *written)
        self.memory.filler.observed = np.zeros(())
        self.memory.version += 1

    def release(self, session: Session, how: str, kind: Literal["branch", "leak"] = "leak") -> None:
        session.release(kind, self.filler or self.value_in(session.trace), how)


def _differs(real: np.ndarray, seen: np.ndarray) -> bool:
    seen = seen.astype(real.dtype, copy=False)
    return not np.array_equal(real, seen) and not np.array_equal(real, seen, equal_nan=True)


LOOPED = "a loop runs over it"


class TracedRange(Traced):
    """A `range` whose bounds are sizes. As an index it is `arange`; as a loop it pins them."""

    __slots__ = ("bounds",)

    def __init__(self, real: range, trace: Trace, bounds: tuple[Size, Size, Size]) -> None:
        self.real_value, self.owner, self.bounds = real, trace, bounds

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return range

    def release(self, session: Session, how: str, kind: Literal["branch", "leak"] = "leak") -> None:
        """What is made of it outside a loop, such as a shuffled order, is data."""
        if session.policy.splits_on_sizes:
            session.pin(self.bounds, LOOPED)


def is_traced(thing: object) -> bool:
    return isinstance(thing, Traced)


_NESTED = frozenset({list, tuple, dict, slice})
_SIMPLE = frozenset({int, float, bool, str, type(None), np.ndarray})


class Wrapper:
    """Something that stands in for `real_value`, and has no part in the trace."""

    real_value: Any


def plain(thing: Any) -> Any:
    """The same thing with real values in place of traced ones, at any depth. Nothing is recorded."""
    kind = type(thing)
    if kind in _SIMPLE:
        return thing
    if kind is tuple or kind is list:
        return kind([each if type(each) in _SIMPLE else plain(each) for each in thing])
    if kind is dict:
        return {key: plain(each) for key, each in thing.items()}
    if kind is slice:
        return slice(plain(thing.start), plain(thing.stop), plain(thing.step))
    return thing.real_value if issubclass(kind, Traced | Wrapper) else thing


def traced_in(thing: Any, session: Session | None) -> Iterator[Traced]:
    kind = type(thing)
    if kind in _NESTED:
        if kind is slice:
            thing = thing.start, thing.stop, thing.step
        for part in thing.values() if kind is dict else thing:
            if type(part) not in _SIMPLE:
                yield from traced_in(part, session)
    elif issubclass(kind, Traced) and thing.belongs_to(session):
        yield thing


def unbox(thing: Any, how: str = "a call to another library") -> Any:
    """As `plain`, for a use that the trace cannot follow: each traced value leaks, or pins its sizes."""
    if type(thing) in _SIMPLE:
        return thing
    session = Session.current
    if session is None:
        return plain(thing)
    for each in traced_in(thing, session):
        if session.paused is not None:
            if id(each) in session.paused:
                continue
            session.paused[id(each)] = each
        session.locate()
        each.release(session, how)
        if isinstance(each, Array) and not session.in_display:
            each.lend()
            if session.paused is not None:
                session.lent[each.memory] = each
    return plain(thing)
