"""The `Trace`: each value that a run computed, with its place in the source.

A `Value` is one occurrence of an operation. Unlike nodes, equal values stay apart, and their sizes are symbols whose
numbers in this run the trace knows. Two axes are joined only where they meet, never because their sizes are equal.
"""

import math
from bisect import bisect
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import sympy

from symnet.errors import InputError, Site, Undecided
from symnet.kernel.deadline import clock, seconds_left
from symnet.kernel.graph.exact import read_number
from symnet.kernel.graph.operations import REAL, SHAPES, Broadcast, Constant, Domain, Foreign, Leaf, Operation
from symnet.kernel.graph.sizes import Shape, Size, measure, measure_shape, named, symbols_in
from symnet.kernel.graph.tensor import Exact, Tensor, constant_operation
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.numbers import LARGE, operands, recomputed

Origin = Literal["literal", "random", "data"]
# A `guard` is a branch that only raises, and a `squeeze` one that only drops an axis of size 1.
EscapeKind = Literal["branch", "guard", "squeeze", "leak"]
_MOST_FLOATS_LISTED = 6
_OTHER_FLOATS = "other floats within rounding error of a simple number stand for that number"


class Value(Tensor):
    """`ties` are the sizes that had to be equal for this value to exist. `observed` is what the real run computed.

    Once that has been forgotten, to save memory, `dtype` is the type that it had.
    """

    __slots__ = ("trace", "serial", "site", "ties", "dimensions", "name", "observed", "dtype", "__weakref__")
    trace: "Trace"
    serial: int
    site: Site | None
    ties: tuple[tuple[Size, Size], ...]
    dimensions: tuple[int, ...]  # The shape in this run.
    name: str | None
    observed: Array | None
    dtype: np.dtype[Any] | None

    def build(self, op: Operation, *args: "Value") -> "Value":
        return self.trace.record(op, *args)

    def agree(self, a: Size, b: Size) -> bool:
        return measure(a, self.trace.sizes) == measure(b, self.trace.sizes)

    def number(self) -> Array:
        """The value in this run, worked out from the operands if no reader observed it."""
        if self.observed is None:
            with np.errstate(all="ignore"):
                _work_out(self)
        return np.asarray(self.observed)

    def replace(self, op: Broadcast | Foreign, *args: Self) -> None:
        """Make a scalar of a value that has served its turn, and that no step may read. It keeps its place in time."""
        self.op, self.args, self.function, self.shape, self.ties = op, args, None, (), ()
        self.name, self.observed = None, args[0].number() if args else np.zeros(())

    def forget(self) -> None:
        """Drop the numbers of a value that is no leaf."""
        self.dtype, self.observed = self.number().dtype, None

    def __repr__(self) -> str:
        return f"<value {self.serial} {self.name or ''}: {self.op} of shape {self.shape}>"


def _work_out(root: Value) -> None:
    """The values on the way keep their numbers too, unless those are large or were forgotten."""
    found: dict[Value, Array] = {}
    stack = [root]
    while stack:
        value = stack[-1]
        needed = () if value in found or value.observed is not None else operands(value)
        if missing := [each for each in needed if each.observed is None and each not in found]:
            stack += missing
            continue
        stack.pop()
        if value not in found and value.observed is None:
            args = [found[each] if each in found else np.asarray(each.observed) for each in needed]
            found[value] = recomputed(value, args, root.trace.sizes, value.dtype or float)
    for value, numbers in found.items():
        if value is root or value.dtype is None and numbers.nbytes < LARGE:
            value.observed = numbers


class Binding(NamedTuple):
    """From `time`, the number of values recorded so far, the user's `name` holds `value`."""

    name: str
    value: Value
    site: Site | None
    time: int


class Call(NamedTuple):
    """One operator or built-in as the user wrote it. An operand that is no array or number is None.

    Its values are those from serial `start` up to the result. `callers` are the calls of user functions in progress.
    """

    operator: str
    operands: tuple[Value | None, ...]
    result: Value
    site: Site
    start: int
    callers: tuple[Site, ...] = ()


class Escape(NamedTuple):
    """A value that steered control flow or, as a `leak`, left the trace as a plain number. `how` is for messages."""

    kind: EscapeKind
    value: Value
    how: str
    site: Site | None
    time: int


class Shuffle(NamedTuple):
    """At this `time`, position i of a user's list got `items[order[i]]`. Each item holds values alone."""

    items: list[list[Value]]
    order: list[int]
    site: Site | None
    time: int


class Pin(NamedTuple):
    """A named size that the run used as a plain number, so that the trace holds for that number alone."""

    symbol: sympy.Symbol
    size: int
    reason: str
    site: Site | None


class Handed(NamedTuple):
    """What a program hands to a library's minimiser. The `gradient` must be exactly that of the `loss`."""

    loss: Value | None
    gradient: Value


class FirstPass(NamedTuple):
    """The first pass of a loop that was to make more, from time `start` to `end`. Its `length` may be unknown."""

    start: int
    end: int
    is_last: bool
    length: int | None
    site: Site | None


class TrainingLoop(NamedTuple):
    """A loop that takes steps: the times of its `start`, of the `cut` that made it short, and of its `end`."""

    start: int
    cut: int
    end: int
    length: int | None


class IncidentalTie(tuple[Size, Size]):
    """Two sizes that were equal in the run, though no arrays must fit: `Sum[y[[k]], {k, Length[h]}]` ties `y` to `h`.

    Unless other ties make them equal anyway, a theorem that needs it leaves sizes out, and must say so.
    """

    reason: str
    site: Site | None

    def __new__(cls, a: Size, b: Size, reason: str, site: Site | None) -> "IncidentalTie":
        tie = super().__new__(cls, (a, b))
        tie.reason, tie.site = reason, site
        return tie


class Assumption(NamedTuple):
    """What a reader took for granted. If that is how a float was read, `constant` is the number that it stands for."""

    text: str
    constant: Constant | None = None


@dataclass(eq=False)
class SizeLoop:
    """A loop whose number of passes is made of sizes. `starts` are the times at which its passes began.

    Where a reader cannot see the passes, it gives one start for all of them.
    """

    trace: "Trace"
    sizes: Sequence[Size]
    reason: str
    site: Site | None
    starts: list[int] = field(default_factory=list)
    end: float = math.inf

    def begin_pass(self) -> None:
        self.trace.size_loops[self] = None
        self.starts.append(len(self.trace.values))
        if not self.trace.names_axes:  # A function may count the passes in a plain number, which no trace shows.
            self.trace.pin(self.sizes, self.reason)

    def finish(self) -> None:
        self.end = min(self.end, len(self.trace.values))

    def is_unrolled_in(self, values: Iterable[Value]) -> bool:
        """A loop that prints records none of a step's values, and one that trains records them all in one pass."""
        passes = {bisect(self.starts, each.serial) for each in values if self.starts[0] <= each.serial < self.end}
        return len(passes) > 1 or bool(passes) and len(self.starts) == 1


@dataclass(eq=False)
class Trace:
    """With `names_axes`, literal sizes are generalised, as in a whole program; without it they stay literal."""

    names_axes: bool = True
    site: Site | None = None  # The source text being evaluated, which new values take as theirs.
    sources: dict[tuple[str, int | None], str] = field(default_factory=dict)  # The text of each (file, cell).
    sizes: dict[sympy.Symbol, int] = field(default_factory=dict)
    # The variable that gave a size its number, as in `n = 3; w = RandomReal[1, n]`.
    counted_by: dict[sympy.Symbol, Value] = field(default_factory=dict)
    windows: set[sympy.Symbol] = field(default_factory=set)
    values: list[Value] = field(default_factory=list)
    origins: dict[Value, Origin] = field(default_factory=dict)
    # For a draw: its seed, and which sequence of draws after that seed it is in. Two such are not independent.
    seeds: dict[Value, tuple[Hashable, Hashable]] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    escapes: list[Escape] = field(default_factory=list)
    shuffles: list[Shuffle] = field(default_factory=list)
    pins: dict[sympy.Symbol, Pin] = field(default_factory=dict)
    size_loops: dict[SizeLoop, None] = field(default_factory=dict)
    loops: list[TrainingLoop] = field(default_factory=list)
    first_passes: list[FirstPass] = field(default_factory=list)
    skips: list[int] = field(default_factory=list)  # The times at which passes of a loop were skipped.
    unexplored: list[Undecided] = field(default_factory=list)  # Why training code may be missing from the trace.
    # Runs that were made to take a branch that the program did not take, each with the place of that branch.
    alternatives: list[tuple[Site, "Trace"]] = field(default_factory=list)
    handed: dict[Value, Handed] = field(default_factory=dict)  # By the point at which each was computed.
    notes: list[str] = field(default_factory=list)
    assumptions: dict[Assumption, None] = field(default_factory=dict)
    started: float = field(default_factory=clock)

    def record(self, op: Operation, *args: Value) -> Value:
        if not len(self.values) % 64 and seconds_left() < 0:
            raise Undecided("the time allowed has run out", self.site)
        ties: list[tuple[Size, Size]] = []

        def meet(a: Size, b: Size) -> Size:
            first, second = measure(a, self.sizes), measure(b, self.sizes)
            if first == second:
                ties.append((a, b))
                return a
            if second != 1 and (first != 1 or isinstance(op, Broadcast)):
                shapes = " and ".join(str(arg.dimensions) for arg in args)
                raise InputError(f"shapes {shapes} do not fit: size {first} meets size {second}", self.site)
            # A named size broadcasts only because it is 1 in this run.
            ties.append((b if second == 1 else a, 1))
            return a if second == 1 else b

        value = Value(op, args, SHAPES[type(op)](op, [arg.shape for arg in args], meet))
        value.ties, value.dimensions = tuple(ties), self._dimensions(value)
        value.trace, value.serial, value.site = self, len(self.values), self.site
        value.name = value.observed = value.dtype = None
        self.values.append(value)
        return value

    def _dimensions(self, value: Value) -> tuple[int, ...]:
        if not value.shape:
            return ()
        for arg in value.args:
            if arg.shape is value.shape:
                return arg.dimensions
        return measure_shape(value.shape, self.sizes)

    def axis(self, size: int) -> Size:
        """A new named size that is `size` in this run. A size of 1 stays 1."""
        return self._symbol(size) if self.names_axes and size > 1 else size

    def window(self, size: int) -> Size:
        """The length of a slice with literal bounds, such as a mini-batch: general if the slice only prepares data."""
        if not self.names_axes or size < 1:
            return size
        self.windows.add(symbol := self._symbol(size))
        return symbol

    def _symbol(self, size: int) -> sympy.Symbol:
        self.sizes[symbol := named(f"_{len(self.sizes)}")] = size
        return symbol

    def constant(self, value: Exact) -> Value:
        return self.record(constant_operation(value))

    def number(self, number: Any) -> Value:
        """The constant that a number of the user's stands for."""
        value, is_rounded = read_number(number)
        op = Constant(value)
        if is_rounded:
            self.assumptions[Assumption(f"{number} stands for {value}", op)] = None
        return self.record(op)

    def leaf(
        self, array: Array, origin: Origin, shape: Shape | None = None, domain: Domain = REAL, name: str | None = None
    ) -> Value:
        """An input that has this value in this run. The trace keeps `array`, so nothing may change it afterwards."""
        shape = tuple(map(self.axis, array.shape)) if shape is None else shape
        value = self.record(Leaf(name or f"_{len(self.values)}", shape, domain))
        value.observed, value.name, self.origins[value] = array, name, origin
        return value

    def foreign(self, call: str, args: Iterable[Value], array: Array, shape: Shape | None = None) -> Value:
        """The result of a call that has no rule. It is harmless unless a weight's update or the loss needs it."""
        value = self.record(Foreign(call, tuple(map(self.axis, array.shape)) if shape is None else shape), *args)
        value.observed = array
        return value

    def bind(self, name: str, value: Value) -> None:
        value.name = value.name or name
        self.bindings.append(Binding(name, value, self.site, len(self.values)))

    def escape(self, kind: EscapeKind, value: Value, how: str) -> None:
        self.escapes.append(Escape(kind, value, how, self.site, len(self.values)))

    def assume(self, text: str) -> None:
        self.assumptions[Assumption(text)] = None

    def assumed(self, values: Iterable[Value] | None = None) -> list[str]:
        """How a float was read matters only if it is among the values that were judged."""
        used = None if values is None else {value.op for value in values if isinstance(value.op, Constant)}
        floats = [each for each in self.assumptions if each.constant and (used is None or each.constant in used)]
        texts = [each.text for each in self.assumptions if not each.constant or each in floats[:_MOST_FLOATS_LISTED]]
        return [*texts, _OTHER_FLOATS] if len(floats) > _MOST_FLOATS_LISTED else texts

    def skips_between(self, earlier: int, later: int) -> bool:
        """Whether passes were skipped after the value with serial `earlier`, and before that with serial `later`."""
        return bisect(self.skips, earlier) < bisect(self.skips, later)

    def size_loop(self, sizes: Sequence[Size], reason: str) -> SizeLoop:
        return SizeLoop(self, sizes, reason, self.site)

    def pin(self, sizes: Sequence[Size], reason: str) -> None:
        for symbol in symbols_in(*sizes):
            self.pins.setdefault(symbol, Pin(symbol, self.sizes[symbol], reason, self.site))
