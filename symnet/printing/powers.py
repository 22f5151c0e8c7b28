"""Roots and powers whose gradients are finite where their base is 0, for generated code.

The chain rule gives 0/0 for a norm at 0, and 0 times infinity for `sqrt(maximum(d, 0))` at any negative `d`, or for
`x ** y` at `x = 0`. In each the gradient is 0. That of a plain `sqrt(x)` at 0 is infinite, and stays so.
"""

from collections.abc import Container

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import log, sqrt, where
from symnet.kernel.graph.nodes import Node
from symnet.printing.composites import Call, library_call
from symnet.printing.patterns import number_of, operands

# To a proof it is its operand, since proofs leave out the points at which a divisor is 0.
_NONZERO = library_call("nonzero", lambda x: x)


def nonzero(x: Node) -> Node:
    return x.apply(_NONZERO, x)


def with_one_for_zero(x: Node, args: list[Node]) -> Node | None:
    """What `nonzero` is in code."""
    return where(x.apply(f.EQUAL, args[0], 0), 1, args[0]) if x.function is _NONZERO else None


_SQUARE_ROOT: Call = library_call("square_root", sqrt, lambda g, u: g / (2 * nonzero(u.apply(_SQUARE_ROOT, u))))
_ROOT = library_call("root", lambda u, p: u**p, lambda g, u, p: g * p * nonzero(u) ** (p - 1))
_OPEN_POWER: Call = library_call(
    "open_power",
    lambda x, y: x**y,
    lambda g, x, y: g * y * x ** (nonzero(y) - 1),
    lambda g, x, y: g * x.apply(_OPEN_POWER, x, y) * log(nonzero(x)),
)


def as_call(x: Node, args: list[Node], floored: Container[Node]) -> Node | None:
    """The power `x` of the new `args`, as a call, if its base may be 0."""
    if x.function is not f.POWER or number_of(x.args[0]) is not None:
        return None
    exponent = number_of(x.args[1])
    if exponent is None:
        return x.apply(_OPEN_POWER, *args)
    if exponent == 2 and (root := operands(args[0], _SQUARE_ROOT)):
        return root[0]
    if x.args[0] not in floored or not (exponent.is_positive and (1 - exponent).is_positive):
        return None
    return x.apply(_SQUARE_ROOT, args[0]) if exponent == sympy.S.Half else x.apply(_ROOT, *args)
