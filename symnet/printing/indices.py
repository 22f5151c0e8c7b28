"""Index form: one entry of an array, in terms of single entries of others."""

import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import Size, at_least, product, reshape_groups
from symnet.printing.composites import Along, definition
from symnet.printing.patterns import moves_ones

P = TypeVar("P")
Indices = Sequence[sympy.Expr]


class IndexRange(NamedTuple):
    """An index and the first and last value that it takes."""

    letter: sympy.Symbol
    first: Size
    last: Size


class Scalars(Protocol[P]):
    """What a language needs for index form."""

    def entry(self, x: Node, indices: Indices) -> P: ...
    def number(self, value: Size) -> P: ...
    def entrywise(self, x: Node, args: Sequence[P], scalars: Sequence[bool]) -> P: ...
    def form(self, name: str, *args: P) -> P: ...
    def over(self, kind: str, spans: Sequence[IndexRange], body: P) -> P: ...
    def cases(self, index: sympy.Expr, parts: Sequence[tuple[P, IndexRange]]) -> P: ...


class Indexer(Generic[P]):
    """`origin` gives the first index of an axis of some size. No index takes a letter that is in `taken`.

    The entries of a node in `stored` are read, as those of an input are.
    """

    def __init__(
        self,
        scalars: Scalars[P],
        origin: Callable[[Size], int],
        taken: Container[str] = (),
        stored: Container[Node] = (),
    ) -> None:
        self.scalars, self.origin, self.taken, self.stored = scalars, origin, taken, stored
        self.alphabet = "ijklmpqrs"
        self.in_use: set[str] = set()
        self.ranges: dict[sympy.Expr, IndexRange] = {}

    def __call__(self, x: Node) -> tuple[list[sympy.Expr], list[IndexRange], P]:
        """A typical entry of `x`: its indices, the spans of those that vary, and its value."""
        with self.fresh(x.shape) as (indices, spans):
            return indices, spans, self.entry(x, indices)

    @contextmanager
    def fresh(self, shape: Sequence[Size]) -> Iterator[tuple[list[sympy.Expr], list[IndexRange]]]:
        """Indices whose letters are free again afterwards, so that sums side by side share theirs."""
        every = itertools.chain(self.alphabet, (f"i{number}" for number in itertools.count(1)))
        letters = (letter for letter in every if letter not in self.taken and letter not in self.in_use)
        indices, spans, before = [], [], self.in_use
        for size in shape:
            first = self.origin(size)
            indices.append(sympy.S(first) if size == 1 else sympy.Symbol(next(letters), integer=True))
            if size != 1:
                spans.append(IndexRange(indices[-1], first, first + size - 1))
        self.in_use = before | {span.letter.name for span in spans}
        outer, self.ranges = self.ranges, self.ranges | {span.letter: span for span in spans}
        try:
            yield indices, spans
        finally:
            self.in_use, self.ranges = before, outer

    def entry(self, x: Node, at: Indices) -> P:
        if x in self.stored:
            return self.scalars.entry(x, at)
        spell: Callable[[Node, Any, Indices], P] = getattr(self, type(x.op).__name__.lower())
        return spell(x, x.op, at)

    def stretched(self, x: Node, at: Indices) -> P:
        """An entry of an operand that is repeated along the axes that it lacks."""
        own = at[len(at) - x.ndim :]
        return self.entry(x, [sympy.S(self.origin(1)) if size == 1 else i for i, size in zip(own, x.shape)])

    def leaf(self, x: Node, op: ops.Leaf, at: Indices) -> P:
        return self.scalars.entry(x, at)

    def constant(self, x: Node, op: ops.Constant, at: Indices) -> P:
        return self.scalars.number(op.value)

    def range(self, x: Node, op: ops.Range, at: Indices) -> P:
        return self.scalars.number(at[0] - self.origin(op.size))

    def apply(self, x: Node, op: ops.Apply, at: Indices) -> P:
        if isinstance(op.function, Along):
            return self.entry(definition(x), at)
        args = self._compared_positions(x, at) or [self.stretched(arg, at) for arg in x.args]
        return self.scalars.entrywise(x, args, [op.function is not f.MULTIPLY or not arg.shape for arg in x.args])

    def _compared_positions(self, x: Node, at: Indices) -> list[P]:
        """The indices themselves, if `x` compares two positions: `[i = j]`, and not `[i - 1 = j - 1]`."""
        ranges = [arg.args[0] if moves_ones(arg) else arg for arg in x.args]
        sizes = [each.op.size for each in ranges if isinstance(each.op, ops.Range) and each.op.size != 1]
        if x.function not in f.TESTS or len(sizes) < 2 or self.origin(sizes[0]) != self.origin(sizes[1]):
            return []
        return [self.scalars.number(at[arg.shape.index(size) - arg.ndim]) for arg, size in zip(x.args, sizes)]

    def broadcast(self, x: Node, op: ops.Broadcast, at: Indices) -> P:
        return self.stretched(x.args[0], at)

    def einsum(self, x: Node, op: ops.Einsum, at: Indices) -> P:
        sizes = ops.label_sizes(op, [arg.shape for arg in x.args], lambda a, b: a)
        summed = [label for label in sizes if label not in op.output]
        with self.fresh([sizes[label] for label in summed]) as (indices, spans):
            body = self.summand(x, op, dict(zip((*op.output, *summed), (*at, *indices))))
        return self.scalars.over("sum", spans, body) if spans else body

    def summand(self, x: Node, op: ops.Einsum, index: Mapping[int, sympy.Expr]) -> P:
        """One term of a sum of products, given the index that each label has."""
        body, *rest = (self.stretched(arg, [index[a] for a in labels]) for arg, labels in zip(x.args, op.inputs))
        for factor in rest:
            body = self.scalars.form("times", body, factor)
        return body

    def max(self, x: Node, op: ops.Max | ops.ArgMax, at: Indices) -> P:
        axes = op.axes if isinstance(op, ops.Max) else (op.axis,)
        with self.fresh([x.args[0].shape[axis] for axis in axes]) as (indices, spans):
            inner = dict(zip(axes, indices))
            body = self.entry(x.args[0], [inner.get(axis, index) for axis, index in enumerate(at)])
        if isinstance(op, ops.Max):
            return self.scalars.over("max", spans, body) if spans else body
        return self.scalars.over("argmax", spans, body) if spans else self.scalars.number(0)

    argmax = max

    def matrix(self, x: Node, op: ops.Matrix, at: Indices) -> P:
        return self.scalars.entry(x, at)

    def slice(self, x: Node, op: ops.Slice, at: Indices) -> P:
        shift = op.start + self.origin(x.args[0].shape[op.axis]) - self.origin(x.shape[op.axis])
        return self.entry(x.args[0], [*at[: op.axis], at[op.axis] + shift, *at[op.axis + 1 :]])

    def concatenate(self, x: Node, op: ops.Concatenate, at: Indices) -> P:
        index, first, parts = at[op.axis], self.origin(x.shape[op.axis]), []
        for arg in x.args:
            size = arg.shape[op.axis]
            own = sympy.S(self.origin(size) + (0 if size == 1 else index - first))
            if span := self._reached(IndexRange(index, first, first + size - 1)):
                outer, self.ranges = self.ranges, self.ranges | {span.letter: span}
                parts.append((self.entry(arg, [*at[: op.axis], own, *at[op.axis + 1 :]]), span))
                self.ranges = outer
            first += size
        return self.scalars.cases(parts[0][1].letter, parts) if parts[1:] else parts[0][0]

    def _reached(self, part: IndexRange) -> IndexRange | None:
        """The values of a letter at which an index such as `i + 1` lies in a part, unless there are surely none."""
        letters = {each for each in sympy.S(part.letter).free_symbols if not each.is_positive}  # Sizes are positive.
        if not letters:
            is_outside = at_least(part.first, part.letter + 1) or at_least(part.letter, part.last + 1)
            return None if is_outside else part
        letter = min(letters, key=str)
        shift, whole = part.letter - letter, self.ranges.get(letter)
        if not whole or shift.free_symbols & letters:
            return part
        first, last = part.first - shift, part.last - shift
        first = whole.first if at_least(whole.first, first) else first
        last = whole.last if at_least(last, whole.last) else last
        return None if at_least(first, last + 1) else IndexRange(letter, first, last)

    def reshape(self, x: Node, op: ops.Reshape, at: Indices) -> P:
        before = x.args[0].shape
        inner = [sympy.S(self.origin(size)) for size in before]
        for old, new in reshape_groups(before, x.shape):
            flat = sympy.S.Zero
            for place, axis in enumerate(new):
                flat += (at[axis] - self.origin(x.shape[axis])) * product(x.shape[a] for a in new[place + 1 :])
            for place, axis in enumerate(old):
                whole = flat if axis == old[-1] else sympy.floor(flat / product(before[a] for a in old[place + 1 :]))
                inner[axis] += sympy.Mod(whole, before[axis], evaluate=False) if place else whole
        return self.entry(x.args[0], inner)
