"""The short forms that textbooks give for a gradient. Each is a guess, and is printed only where it is proved."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import sympy

from symnet.kernel.graph import build, derivatives
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaf, rebuild
from symnet.kernel.graph.sizes import Shape, product
from symnet.kernel.graph.tensor import walk
from symnet.printing.composites import LOGADDEXP, SIGMOID, Along, Call, along, is_composite, picked_softmax, unfold
from symnet.printing.patterns import number_of, operands, reduction
from symnet.printing.proving import same


def _sum(x: Node, axes: tuple[int, ...]) -> Node:
    return build.total(x, axes, keepdims=True)


def _mean(x: Node, axes: tuple[int, ...]) -> Node:
    return build.mean(x, axes, keepdims=True)


# The gradient at z, from y = function(z) and the gradient g at y; and the reason in words.
SLOPES: dict[str, tuple[Callable[[Any, Node], Node], str]] = {
    "sigmoid": (lambda y, g: g * y * (1 - y), "a sigmoid's slope is its value times 1 minus its value"),
    "tanh": (lambda y, g: g * (1 - y**2), "the slope of tanh is 1 minus its square"),
    "softplus": (lambda y, g: g * y.apply(SIGMOID, y.args[0]), "the slope of softplus is the sigmoid"),
    "softmax": (lambda y, g: y * (g - _sum(g * y, y.op.function.axes)), "softmax's Jacobian, multiplied out"),
    "log_softmax": (
        lambda y, g: g - build.exp(y) * _sum(g, y.op.function.axes),
        "log-softmax's Jacobian, multiplied out",
    ),
}

# For y = x / s or y = (x - mean x) / s, with one s along the axes: s times the gradient at x.
_NORMS: tuple[Callable[[Node, Node, tuple[int, ...], Any], Node], ...] = (
    lambda y, g, axes, n: g - _mean(g, axes) - y * _mean(g * y, axes),  # s is the standard deviation
    lambda y, g, axes, n: g - y * _mean(g * y, axes),  # the root mean square
    lambda y, g, axes, n: g - y * _sum(g * y, axes),  # the Euclidean length
    lambda y, g, axes, n: g - _sum(g * y, axes),  # the sum
    lambda y, g, axes, n: g - _mean(g, axes) - y * _sum(g * y, axes) / (n - 1),  # the sample's standard deviation
)
_LONGEST_SHORTCUT = 40  # Nodes.


class Shortcut(NamedTuple):
    """The gradient at `source` that comes from the gradient at a later value, skipping the nodes in between."""

    source: Node
    share: Callable[[Node], Node]
    reason: str
    named: tuple[Node, ...] = ()  # Forward values in which the form is written.


def share(y: Node, g: Node, position: int) -> Node | None:
    """As `derivatives.ADJOINTS`, in short forms."""
    function = y.function
    if function in f.PIECEWISE_CONSTANT:
        return None
    if function and function.name in SLOPES and not isinstance(function, f.Undefined):
        return SLOPES[function.name][0](y, g)
    if isinstance(function, Call):
        return derivatives.unbroadcast(function.shares[position](g, *y.args), y.args[position].shape)
    if function is LOGADDEXP:
        own, other = y.args[position], y.args[1 - position]
        return derivatives.unbroadcast(g * y.apply(SIGMOID, own - other), own.shape)
    if function is f.MULTIPLY:
        return derivatives.unbroadcast(g * y.args[1 - position], y.args[position].shape)
    if function is f.POWER and number_of(y.args[1]) == sympy.S.Half:
        return g / (2 * y)
    if isinstance(y.op, ops.Einsum) and len(y.args) > 1:
        # The general rule drops axes of length 1, after which a matrix product no longer looks like one.
        inputs, args, wanted = list(y.op.inputs), list(y.args), y.op.inputs[position]
        inputs[position], args[position] = y.op.output, g
        if len(set(wanted)) == len(wanted) and set(wanted) <= {label for labels in inputs for label in labels}:
            swapped = build.einsum(args, inputs, wanted)
            if swapped.shape == y.args[position].shape:
                return swapped
    return derivatives.ADJOINTS[type(y.op)](y, g, position)


def shortcut(y: Node, dominators: Sequence[Node]) -> Shortcut | None:
    """A proved short way back from `y`, if it has a form below. It is an entrywise function of each source."""
    for guess in (*_norms(y), *_log_sums(y), *_log_softmaxes(y), *_branches(y, dominators)):
        x, g = leaf("\0x", guess.source.shape), leaf("\0g", y.shape)
        claimed = guess.share(g)
        cut = rebuild([y, claimed], {guess.source: x})
        if len(cut) <= 2 * _LONGEST_SHORTCUT:
            (true,) = derivatives.gradients(unfold([cut[y]])[cut[y]] * g, [x])
            if same(cut[claimed], true, ()):
                return guess
    return None


def _norms(y: Node) -> Iterator[Shortcut]:
    function = y.function
    if function not in (f.DIVIDE, f.MULTIPLY):
        return
    u, s = y.args if function is f.DIVIDE or y.args[0].shape == y.shape else y.args[::-1]
    if u.shape != y.shape or s.shape == y.shape or not s.args:
        return
    aligned = (1,) * (y.ndim - s.ndim) + s.shape
    axes = tuple(axis for axis, size in enumerate(aligned) if size != y.shape[axis])
    count = product(y.shape[axis] for axis in axes)

    def scaled(form: Callable[..., Node], g: Node) -> Node:
        return y.apply(function, form(y, g, axes, count), s)

    for x in (*operands(u, f.SUBTRACT)[:1], u):
        behind = walk([s], stop=[x])
        if x in behind and len(behind) <= _LONGEST_SHORTCUT and x.shape == y.shape and count != 1:
            for form in _NORMS:
                yield Shortcut(x, partial(scaled, form), "the paths through the statistics, collected", (y, s))


def _log_sums(y: Node) -> Iterator[Shortcut]:
    """log Σ exp(z), or m + log Σ exp(z - m) with m the largest entry."""
    for term in operands(y, f.ADD) or (y,):
        total = next(map(reduction, operands(term, f.LOG)), None)
        if not total or total.kind not in ("sum", "mean"):
            continue
        for exponent in operands(total.operand, f.EXP):
            z = exponent if term is y else (operands(exponent, f.SUBTRACT) or (exponent,))[0]
            if z.shape == exponent.shape and y.shape == term.shape:
                kept = tuple(1 if axis in total.axes else size for axis, size in enumerate(z.shape))
                softmax = z.apply(along("softmax", total.axes), z)
                yield Shortcut(z, partial(_times, kept, softmax), "the gradient of log-sum-exp is softmax")


def _log_softmaxes(y: Node) -> Iterator[Shortcut]:
    """These forms do not divide by a probability, which may have rounded to 0."""
    for inner in operands(y, f.LOG):
        if isinstance(function := inner.function, Along) and function.name == "softmax":
            reason = SLOPES["log_softmax"][1]
            yield Shortcut(
                inner.args[0], partial(lambda p, axes, g: g - p * _sum(g, axes), inner, function.axes), reason
            )
        if picked := picked_softmax(inner):
            p, one_hot, axis = picked
            kept = ops.with_size(p.shape, axis, 1)
            yield Shortcut(p.args[0], partial(_times, kept, one_hot - p), "a one-hot row sums to 1")


def _branches(y: Node, dominators: Sequence[Node]) -> Iterator[Shortcut]:
    """Where both branches of a choice depend on one value, the slope is a choice too."""
    if y.function is not f.WHERE or not dominators:
        return
    z = dominators[0]
    x = leaf("\0x", z.shape)
    cut = rebuild(y.args[1:], {z: x})
    if z.shape == y.shape and not any(is_composite(each.function) for each in cut if each is not z):
        plain = unfold(cut[branch] for branch in y.args[1:])
        slopes = [derivatives.gradients(plain[cut[branch]], [x])[0] for branch in y.args[1:]]
        back = rebuild(slopes, {x: z})
        choice = build.where(y.args[0], *(back[slope] for slope in slopes))
        yield Shortcut(z, partial(_times, y.shape, choice), "the slope of the branch that was taken")


def _times(shape: Shape, factor: Node, g: Node) -> Node:
    return build.reshape(g, shape) * factor
