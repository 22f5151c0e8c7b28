"""From nodes to terms. A tensor becomes one view for each combination of its axes' blocks.

A view's label `(axis, k)` is the kth index of the block on that axis.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.matrices import symmetric_part
from symnet.kernel.graph.nodes import Node, rebuild
from symnet.kernel.graph.sizes import Shape, Size, canonical_size, is_one, reshape_groups
from symnet.kernel.graph.tensor import walk
from symnet.kernel.proof import maxima
from symnet.kernel.proof.layout import Block, Layout, Misfit, coarsest_layout
from symnet.kernel.proof.matrix_terms import by_cofactors, is_later, of_matrix, swapped
from symnet.kernel.proof.terms import MOST_TERMS, Terms, View

Key: TypeAlias = tuple[int, ...]
Blocks: TypeAlias = dict[Key, View]
_LARGEST_EXPANDED = 3  # The size of a matrix whose determinant may be written out.


def is_setting(leaf: ops.Leaf) -> bool:
    return leaf.setting and leaf.domain.kind in ("real", "positive", "unit") and all(size == 1 for size in leaf.shape)


_INTO_DOMAIN: dict[str, Callable[[Node], Node]] = {
    "simplex": lambda x: x / build.total(x, x.leaf.domain.axis, keepdims=True),
    "symmetric": symmetric_part,
    "spd": symmetric_part,
}


def _is_constrained(node: Node) -> bool:
    return isinstance(node.op, ops.Leaf) and node.op.domain.kind in _INTO_DOMAIN


def normalised(roots: Sequence[Node]) -> list[Node]:
    """Each simplex input divided by its sum, and each symmetric one averaged with its transposition.

    That changes nothing, and makes the fact plain algebra.
    """
    shares = {each: _INTO_DOMAIN[each.leaf.domain.kind](each) for each in filter(_is_constrained, walk(roots))}
    rebuilt = rebuild(roots, shares) if shares else {}
    return [rebuilt.get(root, root) for root in roots]


def flatten(roots: Sequence[Node], terms: Terms) -> list[Blocks]:
    order = walk(roots)
    if any(map(_is_constrained, order)):
        order = walk(roots := normalised(roots))
    try:
        flat = _Flattener(coarsest_layout(order), terms).run(order)
    except Misfit as misfit:
        if misfit.symbols:
            raise
        flat = _Flattener(Layout(order, explode=True), terms).run(order)
    return [flat[root] for root in roots]


def _moved(view: View, axes: Any) -> View:
    return View(view.term, tuple([(axes[axis], k) for axis, k in view.labels]))


def _unshaped(node: Node) -> Node:
    while isinstance(node.op, ops.Reshape):
        node = node.args[0]
    return node


class _Flattener:
    def __init__(self, layout: Layout, terms: Terms) -> None:
        self.layout, self.terms = layout, terms
        self.flat: dict[Node, Blocks] = {}

    def run(self, order: Iterable[Node]) -> dict[Node, Blocks]:
        for node in order:
            self.flat[node] = _RULES[type(node.op)](self, node, node.op)
        return self.flat

    def keys(self, shape: Iterable[Size]) -> Iterable[Key]:
        counts = [len(self.layout.blocks(size)) for size in shape]
        if math.prod(counts) > MOST_TERMS:
            raise Undecided(f"an array is cut into more than the limit of {MOST_TERMS:,} blocks")
        return itertools.product(*map(range, counts))

    def extents(self, axes: Iterable[Any], shape: Iterable[Size], key: Key) -> dict[Any, Size]:
        blocks = (self.layout.blocks(size)[number] for size, number in zip(shape, key))
        return {(axis, k): extent for axis, block in zip(axes, blocks) for k, extent in enumerate(block.extents)}

    def aligned(self, arg: Node, key: Key) -> View:
        """The block of `arg` that broadcasts to the block `key` of the result."""
        extra = len(key) - arg.ndim
        view = self.block(arg, key[extra:])
        return _moved(view, range(extra, len(key))) if extra else view

    def block(self, arg: Node, key: Key) -> View:
        """An axis of size 1 has one block, whatever the key says."""
        blocks = self.flat[arg]
        return blocks.get(key) or blocks[tuple([0 if is_one(size) else i for size, i in zip(arg.shape, key)])]

    def leaf(self, node: Node, op: ops.Leaf) -> Blocks:
        if is_setting(op):
            return {(0,) * node.ndim: self.terms.constant(op.symbol)}
        found = {}
        for key in self.keys(node.shape):
            extents = self.extents(range(node.ndim), node.shape, key)
            found[key] = View(self.terms.source("input", (op, key), tuple(extents.values())), tuple(extents))
        return found

    def constant(self, node: Node, op: ops.Constant) -> Blocks:
        return {(): self.terms.constant(op.value)}

    def arange(self, node: Node, op: ops.Range) -> Blocks:
        return {(number,): self.positions(block, 0) for number, block in enumerate(self.layout.blocks(op.size))}

    def positions(self, block: Block, axis: Any) -> View:
        terms = self.terms
        indices = [View(terms.source("range", None, (extent,)), ((axis, k),)) for k, extent in enumerate(block.extents)]
        steps = [terms.map(f.MULTIPLY, terms.constant(stride), index) for stride, index in zip(block.strides, indices)]
        return terms.add([terms.constant(block.offset), *steps])

    def apply(self, node: Node, op: ops.Apply) -> Blocks:
        if op.function is f.EQUAL and (hot := self.one_hot_argmax(node) or self.one_hot_labels(node)):
            return hot
        is_test = op.function is f.AT_LEAST
        make = partial(maxima.not_below, self.terms) if is_test else partial(self.terms.map, op.function)
        return {key: make(*[self.aligned(arg, key) for arg in node.args]) for key in self.keys(node.shape)}

    def broadcast(self, node: Node, op: ops.Broadcast) -> Blocks:
        return {key: self.aligned(node.args[0], key) for key in self.keys(node.shape)}

    def transposition(self, node: Node, op: ops.Einsum) -> Blocks:
        new, old = [op.output.index(i) for i in op.inputs[0]], [op.inputs[0].index(i) for i in op.output]
        return {tuple([key[i] for i in old]): _moved(view, new) for key, view in self.flat[node.args[0]].items()}

    def einsum(self, node: Node, op: ops.Einsum) -> Blocks:
        if len(op.inputs) == 1 and sorted(op.inputs[0]) == sorted(op.output):
            return self.transposition(node, op)
        sizes = ops.label_sizes(op, [arg.shape for arg in node.args], lambda a, b: a)
        summed = [label for label in sizes if label not in op.output]
        axes = {label: axis for axis, label in enumerate([*op.output, *summed])}
        inner_shape = [sizes[label] for label in summed]
        inner = [(key, self.extents(range(node.ndim, len(axes)), inner_shape, key)) for key in self.keys(inner_shape)]
        operands = [(arg, [axes[label] for label in labels]) for arg, labels in zip(node.args, op.inputs)]

        def factors(key: Key) -> list[View]:
            return [_moved(self.block(arg, tuple([key[axis] for axis in own])), own) for arg, own in operands]

        found = {}
        for key in self.keys(node.shape):
            products = [(factors(key + rest), over) for rest, over in inner]
            count = len(operands) == 1 and maxima.winner_count(self.terms, [(v[0], over) for v, over in products])
            found[key] = count or self.terms.add(self.terms.sum(*each) for each in products)
        return found

    def reshape(self, node: Node, op: ops.Reshape) -> Blocks:
        (arg,) = node.args
        if 0 in node.shape:
            return {}
        groups = [
            (
                old,
                new,
                self.layout.joined([arg.shape[a] for a in old]),
                self.layout.joined([node.shape[a] for a in new]),
            )
            for old, new in reshape_groups(arg.shape, node.shape)
        ]
        for old, _, before, after in groups:
            if before.keys() != after.keys():
                raise Misfit(*(arg.shape[axis] for axis in old))
        found = {}
        for blocks in itertools.product(*(group[2] for group in groups)):
            old_key, new_key = [0] * arg.ndim, [0] * node.ndim
            for block, (old, new, before, after) in zip(blocks, groups):
                for key, axes, numbers in ((old_key, old, before[block]), (new_key, new, after[block])):
                    for axis, number in zip(axes, numbers):
                        key[axis] = number
            old_labels = self.extents(range(arg.ndim), arg.shape, tuple(old_key))
            new_labels = self.extents(range(node.ndim), node.shape, tuple(new_key))
            found[tuple(new_key)] = self.flat[arg][tuple(old_key)].renamed(dict(zip(old_labels, new_labels)))
        return found

    def places(self, whole: Size, start: Size, length: Size) -> list[int]:
        """For each block of a part of an axis, its number among the blocks of the whole."""
        numbers = {block: number for number, block in enumerate(self.layout.blocks(whole))}
        shifted = [block.shifted(start) for block in self.layout.blocks(length)]
        if not all(block in numbers for block in shifted):
            raise Misfit(whole, start, length)
        return [numbers[block] for block in shifted]

    def section(self, node: Node, op: ops.Slice) -> Blocks:
        (arg,), axis = node.args, op.axis
        places = self.places(arg.shape[axis], op.start, node.shape[axis])
        return {
            key: self.flat[arg][(*key[:axis], places[key[axis]], *key[axis + 1 :])] for key in self.keys(node.shape)
        }

    def concatenate(self, node: Node, op: ops.Concatenate) -> Blocks:
        found: Blocks = {}
        axis = op.axis
        start: Size = 0
        for arg in node.args:
            places = self.places(node.shape[axis], start, arg.shape[axis])
            found |= {(*key[:axis], places[key[axis]], *key[axis + 1 :]): v for key, v in self.flat[arg].items()}
            start = canonical_size(start + arg.shape[axis])
        return found

    def parts(self, arg: Node, axes: Sequence[int], key: Key) -> list[maxima.Part]:
        """The blocks of `arg` that a reduction along `axes` draws on for the block `key` of its result."""
        shape: Shape = tuple(arg.shape[axis] for axis in axes)
        found = []
        for numbers in self.keys(shape):
            chosen = dict(zip(axes, numbers))
            view = self.flat[arg][tuple(chosen.get(axis, number) for axis, number in enumerate(key))]
            found.append((view, self.extents(axes, shape, numbers)))
        return found

    def maximum(self, node: Node, op: ops.Max) -> Blocks:
        return {
            key: maxima.largest(self.terms, self.parts(node.args[0], op.axes, key)) for key in self.keys(node.shape)
        }

    def argmax(self, node: Node, op: ops.ArgMax) -> Blocks:
        (x,) = node.args
        size = x.shape[op.axis]
        positions = [self.positions(block, op.axis) for block in self.layout.blocks(size)]
        return {
            key: maxima.argmax(self.terms, self.parts(x, [op.axis], key), positions, size)
            for key in self.keys(node.shape)
        }

    def matrix(self, node: Node, op: ops.Matrix) -> Blocks:
        (arg,), terms = node.args, self.terms
        size, found = arg.shape[-1], dict[Key, View]()
        for batch in self.keys(arg.shape[:-2]):
            places = range(len(self.layout.blocks(size)))
            rows = [[self.flat[arg][(*batch, i, j)] for j in places] for i in places]
            parts = self.of_blocks("det" if op.is_scalar else op.kind, rows, size, arg.ndim - 2)
            found |= {(*batch, *key): view for key, view in parts.items()}
        if op.kind == "logdet":
            return {key: terms.map(f.LOG, terms.map(f.ABS, view)) for key, view in found.items()}
        return found

    def of_blocks(self, kind: str, rows: list[list[View]], size: Size, axis: int) -> Blocks:
        """A function of one matrix, which must be one block, or else a few single entries."""
        terms, blocks = self.terms, self.layout.blocks(size)
        if [block.extents for block in blocks] == [(size,)]:
            whole, row, column = rows[0][0], (axis, 0), (axis + 1, 0)
            if kind == "cholesky":
                whole = terms.map(f.WHERE, is_later(terms, column, row, size), swapped(whole, row, column), whole)
            return {() if kind == "det" else (0, 0): of_matrix(terms, kind, whole, row, column)}
        if kind == "cholesky" and size == 1:
            return {(0, 0): terms.map(f.POWER, rows[0][0], terms.constant(sympy.S.Half))}
        if isinstance(size, int) and (kind == "cholesky" or size > _LARGEST_EXPANDED):
            raise Undecided("a matrix that is inverted or factorised is also cut into blocks")
        if len(blocks) != size:
            raise Misfit(size)
        det, inverse = by_cofactors(terms, rows)
        return {(): det} if kind == "det" else dict(inverse.items())

    def one_hot_labels(self, node: Node) -> Blocks | None:
        """`one_hot(y)` where the classes fall into blocks: a label is the number of a block, and indices within it.

        Those are new inputs. A proof for all their values covers the values that the labels give them.
        """
        labels, classes = sorted(node.args, key=lambda arg: isinstance(_unshaped(arg).op, ops.Range))
        size = _unshaped(classes).shape[0] if isinstance(_unshaped(classes).op, ops.Range) else 1
        blocks = self.layout.blocks(size)
        if size not in classes.shape or all(block.extents in ((), (size,)) for block in blocks):
            return None
        terms, axis, found = self.terms, classes.shape.index(size) + node.ndim - classes.ndim, {}
        for key in self.keys(node.shape):
            y, block = self.aligned(labels, key), blocks[key[axis]]
            if y.term.kind != "input" or y.term.data[0].domain != ops.Domain("labels", size):
                return None
            found[key] = terms.map(f.EQUAL, self.label_part(y, "block", len(blocks)), terms.constant(key[axis]))
            for k, extent in enumerate(block.extents):
                index = View(terms.source("range", None, (extent,)), ((axis, k),))
                is_there = terms.map(f.EQUAL, self.label_part(y, (block, k), extent), index)
                found[key] = terms.map(f.MULTIPLY, found[key], is_there)
        return found

    def label_part(self, y: View, which: Hashable, classes: Size) -> View:
        leaf, key = y.term.data
        data = replace(leaf, domain=ops.Domain("labels", classes)), key, leaf.domain.classes, which
        return View(self.terms.source("input", data, y.term.extents), y.labels)

    def one_hot_argmax(self, node: Node) -> Blocks | None:
        """`one_hot(argmax(x))` in terms of `x == max(x)`, where the ties of x are known."""
        labels, classes = node.args
        source = _unshaped(labels)
        if not isinstance(source.op, ops.ArgMax) or labels.shape[-1:] != (1,):
            return None
        (x,), axis = source.args, source.op.axis
        old, new = ([a for a, size in enumerate(each.shape) if size != 1] for each in (source, labels))
        if classes.op != ops.Range(x.shape[axis]) or [source.shape[a] for a in old] != [labels.shape[a] for a in new]:
            return None
        axes, found = dict(zip(old, new)) | {axis: node.ndim - 1}, {}
        for key in self.keys(node.shape):
            parts = self.parts(x, [axis], tuple(key[axes[a]] if a in old else 0 for a in range(x.ndim)))
            is_first = self.terms.map(f.EQUAL, _moved(self.flat[classes][key[-1:]], [axis]), self.terms.zero)
            if (winner := maxima.first_winner(self.terms, parts, key[-1], is_first)) is None:
                return None
            found[key] = _moved(winner, axes)
        return found


_RULES: dict[type, Callable[[_Flattener, Node, Any], Blocks]] = {
    ops.Leaf: _Flattener.leaf,
    ops.Constant: _Flattener.constant,
    ops.Range: _Flattener.arange,
    ops.Apply: _Flattener.apply,
    ops.Einsum: _Flattener.einsum,
    ops.Broadcast: _Flattener.broadcast,
    ops.Reshape: _Flattener.reshape,
    ops.Slice: _Flattener.section,
    ops.Concatenate: _Flattener.concatenate,
    ops.Max: _Flattener.maximum,
    ops.ArgMax: _Flattener.argmax,
    ops.Matrix: _Flattener.matrix,
}
