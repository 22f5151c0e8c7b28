"""Reverse-mode differentiation of a graph.

The adjoint of a node is the gradient of the loss with respect to it, and has the node's shape. Each rule gives one
operand's share of it. Results hold wherever the loss is differentiable, except on a set of measure zero.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import sympy

from symnet.kernel.graph import build, matrices
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, constant
from symnet.kernel.graph.scalars import pointwise
from symnet.kernel.graph.sizes import Shape, canonical_size
from symnet.kernel.graph.tensor import walk

_ADJOINT = sympy.Symbol("g")
_OPERANDS = sympy.symbols("a b")


def adjoints(loss: Node, wrt: Iterable[Node]) -> dict[Node, Node]:
    """The gradient of the sum of `loss` with respect to each of `wrt`, and to every node between them and the loss."""
    wanted = set(wrt)
    order = walk([loss])
    moving = set(wanted)
    for each in order:
        if not _is_piecewise_constant(each) and not moving.isdisjoint(each.args):
            moving.add(each)
    found = {loss: build.full(loss, loss.shape, 1)}
    for each in reversed(order):
        if each not in found or _is_piecewise_constant(each):
            continue
        for position, arg in enumerate(each.args):
            if arg in moving and (share := ADJOINTS[type(each.op)](each, found[each], position)) is not None:
                found[arg] = found[arg] + share if arg in found else share
    return found | {each: build.full(each, each.shape, 0) for each in wanted if each not in found}


def gradients(loss: Node, wrt: Iterable[Node]) -> list[Node]:
    wrt = list(wrt)
    found = adjoints(loss, wrt)
    return [found[each] for each in wrt]


def _is_piecewise_constant(node: Node) -> bool:
    return isinstance(node.op, ops.ArgMax) or node.function in f.PIECEWISE_CONSTANT


def unbroadcast(adjoint: Node, shape: Shape) -> Node:
    """Sum over the axes along which an operand of this shape was repeated."""
    aligned = (1,) * (adjoint.ndim - len(shape)) + shape
    repeated = [axis for axis, size in enumerate(aligned) if size == 1 and adjoint.shape[axis] != 1]
    return build.reshape(build.total(adjoint, repeated), shape)


def _smooth(node: Any, adjoint: Node, position: int) -> Node:
    """The adjoint times the slope that SymPy derives from the function's form."""
    if (share := _chain_rule(node.op.function, len(node.args), position)) is _ADJOINT:
        return adjoint
    return pointwise(share, dict(zip(_OPERANDS, node.args)) | {_ADJOINT: adjoint})


@cache
def _chain_rule(function: f.Function, arity: int, position: int) -> sympy.Expr:
    form = function.form(*_OPERANDS[:arity])
    # `diff` also asks whether the slope is zero, which for tanh takes longer than a whole proof.
    is_plain = isinstance(form, sympy.Function) and form.args == _OPERANDS[:1]
    slope = form.fdiff() if is_plain else form.diff(_OPERANDS[position])
    # SymPy writes the slope of a**b as b * a**b / a, which has no value at a = 0.
    return _ADJOINT * (sympy.powsimp(slope) if function is f.POWER else slope)


def _wins(node: Node, position: int) -> Node:
    """Where one operand of a maximum or minimum is the result. A constant operand takes the ties."""
    strict = 1 if isinstance(node.args[0].op, ops.Constant) else 0
    pair = node.args[strict], node.args[1 - strict]
    wins = node.apply(f.ABOVE, *(pair if node.function is f.MAXIMUM else pair[::-1]))
    return wins if position == strict else 1 - wins


def _chosen(node: Node, adjoint: Node, position: int) -> Node | None:
    if position == 0:
        return None
    return build.where(node.args[0], adjoint, 0) if position == 1 else build.where(node.args[0], 0, adjoint)


_KINKS: dict[f.Function, Callable[[Node, Node, int], Node | None]] = {
    f.MAXIMUM: lambda node, adjoint, position: adjoint * _wins(node, position),
    f.MINIMUM: lambda node, adjoint, position: adjoint * _wins(node, position),
    f.ABS: lambda node, adjoint, position: adjoint * node.apply(f.SIGN, node.args[0]),
    f.WHERE: _chosen,
}


def _apply(node: Any, adjoint: Node, position: int) -> Node | None:
    share = _KINKS.get(node.function, _smooth)(node, adjoint, position)
    return None if share is None else unbroadcast(share, node.args[position].shape)


def _einsum(node: Any, adjoint: Node, position: int) -> Node:
    """Swap the operand with the output. An identity restores a repeated label, and a broadcast one summed away."""
    shape, spare = node.args[position].shape, -1
    operands = [adjoint if i == position else arg for i, arg in enumerate(node.args)]
    inputs = [node.op.output if i == position else labels for i, labels in enumerate(node.op.inputs)]
    wanted: list[int | None] = []
    for label, size in zip(node.op.inputs[position], shape):
        if size != 1 and label in wanted:
            operands.append(build.identity(node, size))
            inputs.append((label, spare))
            label, spare = spare, spare - 1
        wanted.append(None if size == 1 else label)
    present = {label for arg, labels in zip(operands, inputs) for label, size in zip(labels, arg.shape) if size != 1}
    share = build.einsum(operands, inputs, [label for label in wanted if label in present])
    share = build.reshape(share, [size if label in present else 1 for label, size in zip(wanted, shape)])
    return build.broadcast(share, shape)


def _slice(node: Any, adjoint: Node, position: int) -> Node:
    op, shape = node.op, node.args[0].shape
    before, after = (
        ops.with_size(shape, op.axis, size) for size in (op.start, canonical_size(shape[op.axis] - op.stop))
    )
    zero = constant(0)
    return build.concatenate([build.broadcast(zero, before), adjoint, build.broadcast(zero, after)], op.axis)


def _concatenate(node: Any, adjoint: Node, position: int) -> Node:
    axis = node.op.axis
    start = sum(arg.shape[axis] for arg in node.args[:position])
    return build.section(adjoint, axis, start, start + node.args[position].shape[axis])


def _max(node: Any, adjoint: Node, position: int) -> Node:
    """Entries that tie on an open set have one derivative there, so they can share the adjoint equally."""
    winners = node.apply(f.EQUAL, node.args[0], node)
    return adjoint * winners / build.total(winners, node.op.axes, keepdims=True)


def _matrix(node: Any, adjoint: Node, position: int) -> Node:
    if node.op.kind == "cholesky":
        return _cholesky(node, adjoint)
    undo = matrices.transposed(matrices.inverse(node.args[0]))
    if node.op.kind == "inverse":
        return -build.matmul(build.matmul(undo, adjoint), undo)
    weight = adjoint * node if node.op.kind == "det" else adjoint
    return (build.reshape(weight, (*node.shape, 1, 1)) if node.shape else weight) * undo


def _cholesky(factor: Node, adjoint: Node) -> Node:
    """Each entry below the diagonal stands for two of the symmetric matrix, and those above it are never read."""
    undo = matrices.inverse(factor)
    middle = matrices.mirrored(build.matmul(matrices.transposed(factor), adjoint))
    twice = build.matmul(build.matmul(matrices.transposed(undo), middle), undo)
    return twice * (matrices.triangle_mask(factor) - build.identity(factor, factor.shape[-1]) / 2)


ADJOINTS: dict[type, Callable[[Any, Node, int], Node | None]] = {
    ops.Apply: _apply,
    ops.Einsum: _einsum,
    ops.Broadcast: lambda node, adjoint, position: unbroadcast(adjoint, node.args[0].shape),
    ops.Reshape: lambda node, adjoint, position: build.reshape(adjoint, node.args[0].shape),
    ops.Slice: _slice,
    ops.Concatenate: _concatenate,
    ops.Max: _max,
    ops.Matrix: _matrix,
}
