"""Cutting each axis into blocks, so that slices, concatenations and reshapes only rearrange whole blocks.

A layer of size 1 + h, with its bias entry, becomes a block of 1 and a block of h; a reshaped axis of size g*c becomes
one block with two indices. Where the cuts go is only a proposal: blocks are matched by their exact positions.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import (
    Shape,
    Size,
    at_least,
    canonical_size,
    product,
    quotient,
    reshape_groups,
    symbols_in,
)

FEW_CLASSES = 16  # A label with no more values than this can be taken case by case.
_MOST_CUTS = 2000


class Misfit(Exception):
    """An axis is cut or regrouped in ways that agree only at particular sizes."""

    def __init__(self, *sizes: Size) -> None:
        self.symbols = symbols_in(*sizes)


class Block(NamedTuple):
    """The positions `offset + sum(index * stride)`, with one index below each extent. No extent is 1."""

    offset: Size
    extents: Shape
    strides: Shape

    def shifted(self, by: Size) -> "Block":
        return self._replace(offset=canonical_size(self.offset + by))

    def times(self, inner: "Block", inner_size: Size) -> "Block":
        """The block that this one and `inner` form when their two axes are flattened into one."""
        strides = tuple(canonical_size(stride * inner_size) for stride in self.strides)
        return Block(
            canonical_size(self.offset * inner_size + inner.offset),
            self.extents + inner.extents,
            strides + inner.strides,
        )


def coarsest_layout(nodes: Sequence[Node]) -> "Layout":
    """Axes are known by their sizes. The tail of (n, 12, 12, 30) clashes with 30 * 12 * 12, but no head of it does."""
    layouts, misfits = [], []
    for by_heads in (False, True):
        try:
            layouts.append(Layout(nodes, by_heads=by_heads))
        except Misfit as misfit:
            misfits.append(misfit)
        if layouts and not layouts[0].has_clash or misfits and misfits[0].symbols:
            break
    if not layouts:
        raise misfits[0]
    return min(layouts, key=lambda layout: layout.has_clash)


class Layout:
    """The blocks of each size in a graph. With `explode`, rearranged literal sizes fall into single entries.

    Several axes that are flattened into one are grouped from the last, or `by_heads` from the first.
    """

    def __init__(self, nodes: Iterable[Node], explode: bool = False, by_heads: bool = False) -> None:
        self._by_heads, self.has_clash = by_heads, False
        self._cuts: dict[Size, list[Size]] = defaultdict(list)
        self._parts: dict[tuple[Size, Size, Size], None] = {}  # (whole, start, length)
        self._products: dict[Size, dict[Size, Size]] = defaultdict(dict)  # whole -> outer size -> inner size
        self._classes: set[int] = set()
        self._blocks: dict[Size, list[Block]] = {0: [], 1: [Block(0, (), ())]}
        for node in nodes:
            self._note(node)
        if explode:
            sizes = [size for whole, _, length in self._parts for size in (whole, length)]
            sizes += [size for whole, ways in self._products.items() for size in (whole, *ways, *ways.values())]
            for size in sizes:
                if isinstance(size, int):
                    self._cut_everywhere(size)
        state = None
        while state != (state := self._count()):
            for whole, start, length in list(self._parts):
                self._align_part(whole, start, length)
            for whole, ways in list(self._products.items()):
                self._align_product(whole, dict(ways))
            for classes in self._classes:  # So that a label can be compared both with positions and with literals.
                if self._cuts[classes]:
                    self._cut_everywhere(classes)

    def blocks(self, size: Size) -> list[Block]:
        if size not in self._blocks:
            if self._cuts[size]:
                found = [
                    block.shifted(start) for start, length in self._segments(size) for block in self.blocks(length)
                ]
            elif self._products[size]:
                found = list(self.joined(next(iter(self._products[size].items()))))
            else:
                found = [Block(0, (size,), (1,))]
            self._blocks[size] = found
        return self._blocks[size]

    def joined(self, sizes: Sequence[Size]) -> dict[Block, tuple[int, ...]]:
        """The blocks of several axes flattened into one, each with the number of its block on each axis."""
        found: dict[Block, tuple[int, ...]] = {Block(0, (), ()): ()}
        for size in sizes:
            blocks = list(enumerate(self.blocks(size)))
            found = {outer.times(block, size): (*key, i) for outer, key in found.items() for i, block in blocks}
        return found

    def _note(self, node: Node) -> None:
        op = node.op
        if isinstance(op, ops.Leaf) and isinstance(op.domain.classes, int) and op.domain.classes <= FEW_CLASSES:
            self._classes.add(op.domain.classes)
        elif isinstance(op, ops.Slice):
            self._parts[node.args[0].shape[op.axis], op.start, node.shape[op.axis]] = None
        elif isinstance(op, ops.Concatenate):
            start: Size = 0
            for arg in node.args:
                self._parts[node.shape[op.axis], start, arg.shape[op.axis]] = None
                start = canonical_size(start + arg.shape[op.axis])
        elif isinstance(op, ops.Reshape) and 0 not in node.shape:
            for groups in reshape_groups(node.args[0].shape, node.shape):
                for shape, axes in zip((node.args[0].shape, node.shape), groups):
                    sizes = [shape[axis] for axis in axes]
                    for i in range(1, len(sizes)):
                        outer, inner = (
                            (sizes[:i], sizes[i : i + 1]) if self._by_heads else (sizes[i - 1 : i], sizes[i:])
                        )
                        self._factor(product(outer), product(inner))

    def _count(self) -> int:
        return sum(map(len, self._cuts.values())) + len(self._parts) + sum(map(len, self._products.values()))

    def _factor(self, outer: Size, inner: Size) -> None:
        if outer != 1 and inner != 1:
            self._products[canonical_size(outer * inner)][outer] = inner

    def _segments(self, size: Size) -> list[tuple[Size, Size]]:
        return [
            (start, canonical_size(stop - start)) for start, stop in itertools.pairwise([0, *self._cuts[size], size])
        ]

    def _cut(self, size: Size, position: Size) -> None:
        cuts = self._cuts[size]
        if position in (0, size) or position in cuts:
            return
        place = sum(at_least(position, cut) for cut in cuts)
        below, above = [0, *cuts, size][place : place + 2]
        if len(cuts) > _MOST_CUTS or not (at_least(position, below) and at_least(above, position)):
            raise Misfit(size, position)
        cuts.insert(place, position)

    def _cut_everywhere(self, size: Size) -> None:
        if not isinstance(size, int) or size > _MOST_CUTS:
            raise Misfit(size)
        self._cuts[size] = list(range(1, size))

    def _align_part(self, whole: Size, start: Size, length: Size) -> None:
        stop = canonical_size(start + length)
        for position in [start, stop, *(canonical_size(start + cut) for cut in self._cuts[length])]:
            self._cut(whole, position)
        cuts = [0, *self._cuts[whole], whole]
        for position in cuts[cuts.index(start) + 1 : cuts.index(stop)]:
            self._cut(length, canonical_size(position - start))

    def _align_product(self, whole: Size, ways: dict[Size, Size]) -> None:
        for outer, inner in ways.items():
            for position in list(self._cuts[whole]):
                if (row := quotient(position, inner)) is None:
                    self._cut_everywhere(outer)
                else:
                    self._cut(outer, row)
            if self._cuts[outer]:
                for start, length in self._segments(outer):
                    self._parts[whole, canonical_size(start * inner), canonical_size(length * inner)] = None
                    self._factor(length, inner)
        if not self._cuts[whole]:
            for pair in itertools.combinations(ways, 2):
                self._reconcile(whole, ways, pair)

    def _reconcile(self, whole: Size, ways: dict[Size, Size], outers: tuple[Size, Size]) -> None:
        """Two ways to factor one size, such as g by h*c and g*h by c, need a finer one: g by h by c."""
        for small, large in (outers, outers[::-1]):
            if (middle := quotient(large, small)) is not None:
                self._factor(small, middle)
                self._factor(middle, ways[large])
                return
        if not isinstance(whole, int):
            raise Misfit(whole)
        self.has_clash = True
        self._cut_everywhere(outers[0])
