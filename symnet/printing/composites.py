"""Sigmoid, softplus and softmax as single functions, which can be printed by name and computed without overflow.

They exist only in printing. `unfold` writes them out again before anything is proved.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import Any

import mpmath
import numpy as np
import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, node, rewrite
from symnet.kernel.graph.operations import Leaf, Range, Reshape, Slice
from symnet.kernel.graph.sizes import Size
from symnet.printing.patterns import operands, permutation, reduction

SIGMOID = f.Function(
    "sigmoid", lambda z: 1 / (1 + sympy.exp(-z)), lambda z: np.exp(-np.logaddexp(0, -z)), mpmath.sigmoid
)
SOFTPLUS = f.Function(
    "softplus",
    lambda z: sympy.log(1 + sympy.exp(z)),
    lambda z: np.logaddexp(0, z),
    lambda z: mpmath.log1p(mpmath.exp(z)),
)
SIGMOID_SLOPE = f.Function(
    "sigmoid_slope",
    lambda z: SIGMOID.form(z) * SIGMOID.form(-z),
    lambda z: SIGMOID.fast(z) * SIGMOID.fast(-z),
    lambda z: mpmath.sigmoid(z) * mpmath.sigmoid(-z),
)
LOGADDEXP = f.Function(
    "logaddexp",
    lambda a, b: sympy.log(sympy.exp(a) + sympy.exp(b)),
    np.logaddexp,
    lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
)


@dataclass(frozen=True, eq=False, repr=False)
class Along(f.Function):
    """`softmax` or `log_softmax`. It keeps its operand's shape, as any applied function does, but mixes `axes`."""

    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Call(f.Function):
    """A library's function, which only generated code has. `shares` give each operand's share of a gradient."""

    formula: Callable[..., Node]
    shares: tuple[Callable[..., Node], ...]


def library_call(name: str, formula: Callable[..., Node], *shares: Callable[..., Node]) -> Call:
    def unavailable(*args: Any) -> Any:
        raise TypeError(f"{name} stands for a formula; unfold it first")

    return Call(name, unavailable, unavailable, unavailable, formula, shares)


@cache
def along(name: str, axes: tuple[int, ...]) -> Along:
    def fast(z: Any) -> Any:
        shifted = z - z.max(axes, keepdims=True)
        logarithm = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
        return np.exp(logarithm) if name == "softmax" else logarithm

    def of_one_entry(z: Any) -> Any:
        raise TypeError(f"{name} is no function of a single entry; unfold it first")

    return Along(name, of_one_entry, fast, of_one_entry, axes)


def _softmax(z: Node, function: Along) -> Node:
    return build.exp(z) / build.total(build.exp(z), function.axes, keepdims=True)


DEFINITIONS: dict[str, Callable[..., Node]] = {
    "sigmoid": lambda z, function: 1 / (1 + build.exp(-z)),
    "sigmoid_slope": lambda z, function: build.exp(-z) / (1 + build.exp(-z)) ** 2,
    "softplus": lambda z, function: build.log(1 + build.exp(z)),
    "logaddexp": lambda a, b, function: build.log(build.exp(a) + build.exp(b)),
    "softmax": _softmax,
    "log_softmax": lambda z, function: z - build.log(build.total(build.exp(z), function.axes, keepdims=True)),
}


def is_composite(function: f.Function | None) -> bool:
    return function in (SIGMOID, SIGMOID_SLOPE, SOFTPLUS, LOGADDEXP) or isinstance(function, Along)


def definition(x: Node) -> Node:
    function = x.function
    if isinstance(function, Call):
        return function.formula(*x.args)
    return DEFINITIONS[function.name](*x.args, function) if function and is_composite(function) else x


def unfold(roots: Iterable[Node], whole: Iterable[Node] = ()) -> dict[Node, Node]:
    """Each composite as its definition. Nodes in `whole` stay as they are."""
    return rewrite(roots, lambda old, args: definition(node(old.op, *args)), {each: each for each in whole})


def picked_softmax(x: Node) -> tuple[Node, Node, int] | None:
    """The softmax, the one-hot rows or columns, and the classes' axis, if `x` is the probability of each label."""
    total = reduction(x)
    if not total or total.kind != "sum" or len(total.axes) != 1:
        return None
    (axis,) = total.axes
    for p, one_hot in permutations(operands(total.operand, f.MULTIPLY), 2):
        is_softmax = p.function is along("softmax", total.axes) and p.ndim == total.operand.ndim
        is_turned = permutation(one_hot) == (1, 0)
        is_along_classes = axis == p.ndim - 1 - is_turned
        if is_softmax and is_along_classes and _classes(one_hot.args[0] if is_turned else one_hot) == p.shape[axis]:
            return p, one_hot, axis
    return None


def _classes(one_hot: Node) -> Size | None:
    """How many there are, if these are the one-hot rows of some or all of an input's labels."""
    pair = operands(one_hot, f.EQUAL)
    if not pair or not isinstance(pair[1].op, Range) or pair[0].shape[-1:] != (1,):
        return None
    labels = pair[0]
    while isinstance(labels.op, Reshape | Slice):
        labels = labels.args[0]
    return labels.op.domain.classes if isinstance(labels.op, Leaf) else None
