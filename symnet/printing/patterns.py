"""Familiar shapes of graph: a transpose, a sum, a matrix product. Every printer asks these same questions."""

from typing import NamedTuple

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, constant
from symnet.kernel.graph.sizes import Shape, Size, product


def operands(x: Node, function: f.Function) -> tuple[Node, ...]:
    """The operands of `x` if it applies this function, and otherwise none."""
    return x.args if x.function is function else ()


def chained(x: Node, function: f.Function) -> list[Node]:
    """The terms of a sum, or the factors of a product."""
    parts, waiting = [], [x]
    while waiting:
        each = waiting.pop()
        if each.function is function:
            waiting += each.args[::-1]
        else:
            parts.append(each)
    return parts


def number_of(x: Node) -> sympy.Expr | None:
    return x.op.value if isinstance(x.op, ops.Constant) else None


def filling(x: Node) -> sympy.Expr | None:
    """The constant that every entry of `x` is, if there is one."""
    while isinstance(x.op, ops.Broadcast | ops.Reshape):
        x = x.args[0]
    return number_of(x)


def negated(x: Node) -> Node:
    """`-x`, without a second minus sign."""
    if inner := operands(x, f.NEGATE):
        return inner[0]
    for function in (f.MULTIPLY, f.DIVIDE):
        if pair := operands(x, function):
            if (number := number_of(pair[0])) is not None and (number.is_negative or function is f.MULTIPLY):
                return x.apply(function, constant(-number), pair[1])
            if inner := operands(pair[0], f.NEGATE):
                return x.apply(function, inner[0], pair[1])
    return -x


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def moves_ones(x: Node) -> bool:
    """Whether `x` is a reshape that only adds or removes axes of length 1."""
    return isinstance(x.op, ops.Reshape) and without_ones(x.shape) == without_ones(x.args[0].shape)


def regroups(x: Node) -> bool:
    """Whether `x` is a reshape that joins or splits axes."""
    return isinstance(x.op, ops.Reshape) and not moves_ones(x)


def added_axes(x: Node) -> list[int] | None:
    """The new axes, if `x` is its operand with more axes of length 1."""
    if not moves_ones(x):
        return None
    waiting, added = list(x.args[0].shape), []
    for axis, size in enumerate(x.shape):
        if waiting and waiting[0] == size:
            waiting.pop(0)
        else:
            added.append(axis)
    return None if waiting else added


def permutation(x: Node) -> tuple[int, ...] | None:
    """For a transpose, the operand's axis that each axis comes from."""
    if not isinstance(x.op, ops.Einsum) or len(x.args) != 1 or x.args[0].ndim != x.ndim:
        return None
    return tuple(map(x.op.inputs[0].index, x.op.output))


def row_of(x: Node) -> Size | None:
    """The position, if `x` is one row, or one entry, of an array."""
    inner = x.args[0] if isinstance(x.op, ops.Reshape) else x
    is_row = isinstance(inner.op, ops.Slice) and inner.op.axis == 0 and inner.shape == (1, *x.shape)
    return inner.op.start if is_row and isinstance(inner.op, ops.Slice) else None


def is_identity(x: Node) -> bool:
    return x.ndim == 2 and x.function is f.EQUAL and x is build.identity(x, x.shape[0])


def is_mask(x: Node) -> bool:
    """Whether `x` only rearranges the outcomes of a test."""
    while len(x.args) == 1 and x.function is None and not reduction(x):
        x = x.args[0]
    return x.function in f.TESTS


def labels_of(x: Node) -> Node | None:
    """The labels, if `x` is their one-hot rows."""
    pair = operands(x, f.EQUAL)
    if pair and isinstance(pair[1].op, ops.Range) and added_axes(pair[0]) == [x.ndim - 1]:
        return pair[0].args[0]
    return None


class ReducedArray(NamedTuple):
    kind: str  # sum, mean, max or argmax
    operand: Node
    axes: tuple[int, ...]
    kept: bool


def reduction(x: Node) -> ReducedArray | None:
    op = x.op
    if isinstance(op, ops.Max):
        return ReducedArray("max", x.args[0], op.axes, True)
    if isinstance(op, ops.ArgMax):
        return ReducedArray("argmax", x.args[0], (op.axis,), True)
    if isinstance(op, ops.Einsum) and len(x.args) == 1:
        return _plain_sum(x.args[0], op)
    if isinstance(op, ops.Reshape) and (inner := reduction(x.args[0])):
        return _reshaped(inner, x.shape)
    if (pair := operands(x, f.DIVIDE)) and (inner := reduction(pair[0])) and inner.kind == "sum":
        count = product(inner.operand.shape[axis] for axis in inner.axes)
        return inner._replace(kind="mean") if number_of(pair[1]) == count else None
    return None


def _plain_sum(operand: Node, op: ops.Einsum) -> ReducedArray | None:
    """A sum that takes no diagonal, and leaves the other axes in their order."""
    (labels,) = op.inputs
    axes = tuple(axis for axis, label in enumerate(labels) if label not in op.output)
    is_plain = len(set(labels)) == len(labels) and op.output == tuple(a for a in labels if a in op.output)
    return ReducedArray("sum", operand, axes, False) if axes and is_plain else None


def _reshaped(total: ReducedArray, shape: Shape) -> ReducedArray | None:
    """The reduction with its axes kept or dropped, if that gives this shape."""
    sizes = list(enumerate(total.operand.shape))
    if shape == tuple(1 if axis in total.axes else size for axis, size in sizes):
        return total._replace(kept=True)
    if shape == tuple(size for axis, size in sizes if axis not in total.axes):
        return total._replace(kept=False)
    return None


class MatrixProduct(NamedTuple):
    """`left @ right`, each with its last two axes swapped if so marked; or the outer product of two vectors."""

    left: Node
    right: Node
    left_swapped: bool = False
    right_swapped: bool = False
    outer: bool = False


def matrix_product(x: Node, rows: bool) -> MatrixProduct | None:
    """`x` as a product in which a vector stands on the left if vectors are `rows`, and otherwise on the right."""
    if not isinstance(x.op, ops.Einsum) or len(x.args) != 2:
        return None
    output, pairs = x.op.output, list(zip(x.args, x.op.inputs))
    if any(len(set(labels)) < len(labels) for labels in x.op.inputs):
        return None
    summed = {label for labels in x.op.inputs for label in labels} - set(output)
    for (a, left), (b, right) in (pairs, pairs[::-1]):
        if not summed and a.ndim == b.ndim == 1 and left + right == output:
            return MatrixProduct(a, b, outer=True)
        if len(summed) != 1 or not summed <= set(left) & set(right):
            continue
        (inner,) = summed
        if a.shape[left.index(inner)] != b.shape[right.index(inner)]:
            return None
        if (a.ndim, b.ndim, x.ndim) == (1, 2, 1):
            first = right[0] == inner
            return MatrixProduct(a, b, right_swapped=not first) if rows else MatrixProduct(b, a, left_swapped=first)
        if _are_matrices(left, right, inner, output):
            return MatrixProduct(a, b, left[-1] != inner, right[-1] == inner)
        if b.ndim == 1 and a.ndim > 2 and left == (*output, inner):
            return MatrixProduct(a, b)
    return None


def _are_matrices(left: tuple[int, ...], right: tuple[int, ...], inner: int, output: tuple[int, ...]) -> bool:
    """Whether these labels are those of a product of two matrices, or of batches of them, each either way round."""
    if min(len(left), len(right), len(output)) < 2:
        return False
    batch, (i, k) = output[:-2], output[-2:]
    aligned = all(labels[:-2] in ((), batch) for labels in (left, right))
    return aligned and set(left[-2:]) == {i, inner} and set(right[-2:]) == {inner, k}
