"""The same values in forms that do not overflow or round to 0, for generated code. Each rewrite is proved."""

import operator
from collections.abc import Callable, Container, Iterable
from functools import reduce
from itertools import permutations

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaves, node, rewrite
from symnet.printing.composites import SIGMOID, SOFTPLUS, Along, along, picked_softmax
from symnet.printing.patterns import chained, negated, number_of, operands, reduction
from symnet.printing.proving import if_proved, is_opaque


def with_stable_logarithms(roots: Iterable[Node]) -> dict[Node, Node]:
    return _rewritten(roots, _stable_logarithm)


def with_unweighted_logarithms(roots: Iterable[Node]) -> dict[Node, Node]:
    return rewrite(roots, lambda old, args: _weighted_logarithm(node(old.op, *args)))


def with_shifted_softmaxes(roots: Iterable[Node]) -> dict[Node, Node]:
    return _rewritten(roots, _shifted_softmax)


def _rewritten(roots: Iterable[Node], propose: Callable[[Node], Node]) -> dict[Node, Node]:
    def rule(old: Node, args: list[Node]) -> Node:
        plain = node(old.op, *args)
        return if_proved(propose(plain), plain)

    return rewrite(roots, rule)


def _stable_logarithm(x: Node) -> Node:
    """The logarithm of a sigmoid or a softmax, taken from its operand: the value itself may have rounded to 0 or 1."""
    for inner in operands(x, f.LOG):
        function, difference = inner.function, operands(inner, f.SUBTRACT)
        if function is SIGMOID:
            return -x.apply(SOFTPLUS, negated(inner.args[0]))
        if difference and number_of(difference[0]) == 1 and difference[1].function is SIGMOID:
            return -x.apply(SOFTPLUS, difference[1].args[0])
        if isinstance(function, Along) and function.name == "softmax":
            return x.apply(along("log_softmax", function.axes), inner.args[0])
        if picked := picked_softmax(inner):
            return build.reshape(build.total(_stable_logarithm(build.log(picked[0])) * picked[1], picked[2]), x.shape)
        if (total := reduction(inner)) and total.kind in ("sum", "mean") and _may_overflow(total.operand):
            (z,), add_up = total.operand.args, build.total if total.kind == "sum" else build.mean
            largest = build.largest(z, total.axes, keepdims=True)
            return build.log(add_up(build.exp(z - largest), total.axes, total.kept)) + build.reshape(largest, x.shape)
    return x


def _may_overflow(x: Node) -> bool:
    """Whether `x` is an exponential from whose operand no largest entry has been taken."""
    subtracted = [each for z in operands(x, f.EXP) for each in operands(z, f.SUBTRACT)[1:]]
    return x.function is f.EXP and not any((total := reduction(each)) and total.kind == "max" for each in subtracted)


def _weighted_logarithm(x: Node) -> Node:
    """log Σ b exp(z) = log Σ b softmax(z) + log Σ exp(z), both of which have stable values and gradients."""
    for total in filter(None, map(reduction, operands(x, f.LOG))):
        for weights, power in permutations(operands(total.operand, f.MULTIPLY), 2):
            if total.kind == "sum" and _may_overflow(power) and power.shape == total.operand.shape:
                whole = build.total(power, total.axes, keepdims=True)
                mixed = build.total(weights * (power / whole), total.axes, total.kept)
                proposal = build.log(mixed) + build.reshape(build.log(whole), x.shape)
                return if_proved(proposal, x, {each for each in (weights, *power.args) if is_opaque(each)})
    return x


def _shifted_softmax(x: Node) -> Node:
    """Softmax and its logarithm in terms of exponentials, which they then share."""
    if not isinstance(function := x.function, Along):
        return x
    shifted = x.args[0] - build.largest(x.args[0], function.axes, keepdims=True)
    total = build.total(build.exp(shifted), function.axes, keepdims=True)
    return build.exp(shifted) / total if function.name == "softmax" else shifted - build.log(total)


def with_single_divisions(roots: Iterable[Node], named: Container[Node]) -> dict[Node, Node]:
    """`a / b / b` for `a / b ** 2`, the slope of a quotient: the square may overflow, or round to 0."""

    def rule(old: Node, args: list[Node]) -> Node | None:
        if old in named or old.function is not f.DIVIDE:
            return old if old in named else None
        factors = [each for factor in chained(args[1], f.MULTIPLY) for each in _repeated(factor)]
        if len(factors) == len(set(factors)):
            return None
        return if_proved(reduce(operator.truediv, factors, args[0]), node(old.op, *args), {args[0], *factors})

    return rewrite(roots, rule)


def _repeated(x: Node) -> list[Node]:
    pair = operands(x, f.POWER)
    return [pair[0]] * 2 if pair and number_of(pair[1]) == 2 and leaves([x]) else [x]
