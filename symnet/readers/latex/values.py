"""Arrays whose axes have names: an index, or the rows or columns of a matrix.

A column has only `ROW`, and a row has only `COLUMN`. An axis whose size the text does not give has a size of its own,
until it meets another.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeAlias

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph.nodes import Node, constant, rebuild
from symnet.kernel.graph.sizes import Size, at_least, canonical_size, named, substitute, symbols_in
from symnet.readers.latex.syntax import Name
from symnet.readers.latex.tokens import Unread

Label: TypeAlias = Hashable
ROW, COLUMN = "<row>", "<column>"
_MOST_AXES = 7


class Misshapen(Exception):
    """Shapes do not fit. That `is_certain` if all of them are stated in the text.

    It `is_of_sizes`, or else of the number of axes.
    """

    def __init__(self, reason: str, is_certain: bool = True, is_of_sizes: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.is_certain, self.is_of_sizes = reason, is_certain, is_of_sizes
        self.definition: Name | None = None  # The innermost one in which it happens.


@dataclass(frozen=True)
class IndexedValue:
    """`open` are the inputs that are taken for scalars until their use shows more, and whose shape this has."""

    node: Node
    labels: tuple[Label, ...] = ()
    open: frozenset[Name] = frozenset()

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in (ROW, COLUMN) if axis in self.labels)

    @property
    def indices(self) -> tuple[Label, ...]:
        return tuple(label for label in self.labels if label not in (ROW, COLUMN))

    def size(self, label: Label) -> Size:
        return self.node.shape[self.labels.index(label)]

    def renamed(self, names: Mapping[Label, Label]) -> "IndexedValue":
        """The new labels must stay distinct."""
        return replace(self, labels=tuple(names.get(label, label) for label in self.labels))

    @property
    def transposed(self) -> "IndexedValue":
        return self.renamed({ROW: COLUMN, COLUMN: ROW})

    def laid_out(self, labels: Sequence[Label]) -> Node:
        """Its node with the axes in this order, and of size 1 for those that it lacks."""
        node = build.einsum([self.node], [self.labels], [label for label in labels if label in self.labels])
        if not self.labels:
            return node
        return build.reshape(node, [self.size(label) if label in self.labels else 1 for label in labels])

    def summed(self, labels: Sequence[Label]) -> "IndexedValue":
        kept = tuple(label for label in self.labels if label not in labels)
        return IndexedValue(build.einsum([self.node], [self.labels], kept), kept)

    def mapped(self, function: Callable[[Node], Node]) -> "IndexedValue":
        return replace(self, node=function(self.node))

    @property
    def shape_text(self) -> str:
        if not self.axes:
            return "a scalar"
        return " × ".join(str(self.size(axis)) if axis in self.labels else "1" for axis in (ROW, COLUMN))


def scalar(value: int | sympy.Expr) -> IndexedValue:
    return IndexedValue(constant(value))


@dataclass
class Sizes:
    """Which sizes have been found equal.

    An `unnamed` one belongs to an input, and an `elastic` one to a constant such as I, which has any size that fits.
    `tied` are the sizes of inputs that a claim, and no definition, has made equal.
    `counted` are the numbers in formulas, or None if any size may matter.
    """

    same: dict[sympy.Symbol, Size] = field(default_factory=dict)
    unnamed: set[sympy.Symbol] = field(default_factory=set)
    elastic: dict[Hashable, sympy.Symbol] = field(default_factory=dict)
    stated: set[sympy.Symbol] = field(default_factory=set)  # Those in declared shapes.
    settled: set[sympy.Symbol] = field(default_factory=set)  # Those that definitions have a say in.
    counts_from_zero: bool = False
    joins_vectors: bool = False
    slides: bool = False  # Then a sum from 0 is over a window, and shows no bias.
    counted: frozenset[int] | None = frozenset()
    in_definition: int = 0
    tied: list[tuple[Size, Size]] = field(default_factory=list)

    def copy(self) -> "Sizes":
        return replace(
            self,
            same=dict(self.same),
            unnamed=set(self.unnamed),
            elastic=dict(self.elastic),
            settled=set(self.settled),
            tied=[],
        )

    def general(self, size: Size) -> Size:
        """A number above 4 is read as any size, which keeps counterexamples small, unless a formula depends on it."""
        if isinstance(size, int) and size < 1 or not isinstance(size, int) and not at_least(size, 0):
            raise Unread(f"the size {size} may not be positive")
        if not isinstance(size, int) or size <= 4 or self.counted is None:
            return size
        is_counted = any(number % size == 0 or size % number == 0 or abs(number - size) == 1 for number in self.counted)
        return size if is_counted else named(f"n{size}")

    def of_input(self, title: str) -> Size:
        self.unnamed.add(symbol := named(title))
        if self.in_definition:
            self.settled.add(symbol)
        return self.resolved(symbol)

    def any_size(self, place: Hashable) -> Size:
        return self.resolved(self.elastic.setdefault(place, named(f"size{len(self.elastic) + 1}")))

    def resolved(self, size: Size) -> Size:
        return substitute(size, self.same)

    def node(self, node: Node) -> Node:
        return rebuild([node], sizes=self.same)[node] if self.same else node

    def value(self, value: IndexedValue) -> IndexedValue:
        is_stale = not symbols_in(*value.node.shape).isdisjoint(self.same)
        return value.mapped(self.node) if is_stale else value

    def meet(self, a: Size, b: Size) -> None:
        a, b = sorted((self.resolved(a), self.resolved(b)), key=self._firmness)
        if a == b:
            return
        if self._firmness(a) > 2 or a in symbols_in(b):
            raise Misshapen(f"an axis of size {a} meets one of size {b}", symbols_in(a, b) <= self.stated, True)
        if a in self.settled and not self.in_definition and not self._is_only_a_name(b):
            self.tied.append((a, b))
        self.same = {symbol: substitute(size, {a: b}) for symbol, size in self.same.items()} | {a: b}

    def _is_only_a_name(self, size: Size) -> bool:
        """A sum's bound may name an axis that nothing else has named."""
        is_used = size in self.same.values() or size in self.stated or size in self.unnamed
        return isinstance(size, sympy.Symbol) and not is_used

    def _firmness(self, size: Size) -> int:
        if size in self.elastic.values():
            return 0
        return 1 + (size in self.settled) if size in self.unnamed else 3

    def could_meet(self, a: Size, b: Size) -> bool:
        a, b = self.resolved(a), self.resolved(b)
        return bool(a == b or min(self._firmness(a), self._firmness(b)) < 3)

    def fitted(self, values: Sequence[IndexedValue]) -> list[IndexedValue]:
        """The same values, with one size for each label."""
        values = [self.value(each) for each in values]
        for label in dict.fromkeys(label for each in values for label in each.labels):
            sizes = [self.resolved(each.size(label)) for each in values if label in each.labels]
            if label not in (ROW, COLUMN) and isinstance(label, str):
                values = [self.within(each, label, sizes) for each in values]
            first, *others = (each.size(label) for each in values if label in each.labels)
            for size in others:
                self.meet(first, size)
        return [self.value(each) for each in values]

    def within(self, value: IndexedValue, index: Label, others: Sequence[Size]) -> IndexedValue:
        """The part of an axis that an index reaches, which also runs along axes of the `others` sizes.

        One that runs from 1 passes over position 0, which is a bias's. In a joined vector, it may end early.
        """
        if index not in value.labels:
            return value
        value = self.value(value)
        size, axis = value.size(index), value.labels.index(index)
        if self.counts_from_zero and not self.slides and canonical_size(size - 1) in others:
            return value.mapped(lambda node: build.section(node, axis, 1, size))
        shorter = [each for each in others if at_least(size, each + 1) and self._firmness(each) > 2]
        may_have_bias = self.counts_from_zero and sympy.S(size).as_coeff_Add()[0] != 0
        if self.joins_vectors and not may_have_bias and shorter:
            least = reduce(lambda a, b: b if at_least(a, b) else a, shorter)
            return value.mapped(lambda node: build.section(node, axis, 0, least))
        return value

    def entrywise(self, function: Callable[..., Node], values: Sequence[IndexedValue]) -> IndexedValue:
        """A function of each entry. A value is repeated along the labels that it lacks."""
        values = self.fitted(values)
        labels = _union(values)
        opened = frozenset().union(*(each.open for each in values))
        return IndexedValue(function(*(each.laid_out(labels) for each in values)), labels, opened)

    def contracted(self, values: Sequence[IndexedValue], summed: Sequence[Label] = ()) -> IndexedValue:
        """The product, summed over some labels."""
        values = self.fitted(values)
        labels = tuple(label for label in _union(values) if label not in summed)
        return IndexedValue(
            build.einsum([each.node for each in values], [each.labels for each in values], labels), labels
        )

    def relabelled(self, value: IndexedValue, names: Mapping[Label, Label]) -> IndexedValue:
        """With new labels. Where two axes get one, only their diagonal is left."""
        labels = [names.get(label, label) for label in value.labels]
        if len(set(labels)) == len(labels):
            return value.renamed(names)
        for label, size in zip(labels, value.node.shape):
            self.meet(value.node.shape[labels.index(label)], size)
        distinct = tuple(dict.fromkeys(labels))
        return IndexedValue(build.einsum([self.value(value).node], [labels], distinct), distinct)

    def identity(self, place: Hashable, first: Label, second: Label) -> IndexedValue:
        if first == second:
            return scalar(1)
        return IndexedValue(build.identity(constant(0), self.any_size(place)), (first, second))

    def filled(self, place: Hashable, labels: Sequence[Label], number: int) -> IndexedValue:
        return IndexedValue(
            build.broadcast(constant(number), [self.any_size((place, each)) for each in labels]), tuple(labels)
        )


def _union(values: Sequence[IndexedValue]) -> tuple[Label, ...]:
    labels = tuple(
        dict.fromkeys(label for each in sorted(values, key=lambda v: -len(v.labels)) for label in each.labels)
    )
    if len(labels) > _MOST_AXES:
        raise Misshapen(f"a value has more than {_MOST_AXES} axes", is_certain=False)
    return labels
