"""Which values are never negative, by their form alone."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.tensor import walk
from symnet.printing.composites import SIGMOID, SOFTPLUS, Along
from symnet.printing.patterns import number_of

_Rule = Callable[[Iterable[bool]], bool]
_MOVES = (ops.Einsum, ops.Reshape, ops.Broadcast, ops.Slice, ops.Concatenate)
_OF_ALL = dict.fromkeys((f.MULTIPLY, f.DIVIDE, f.POWER, f.MINIMUM, *_MOVES), all)
# Of which operands it must hold, for it to hold of the result. A positive sum has no negative term either.
_NEVER_NEGATIVE: dict[object, _Rule] = {**_OF_ALL, f.ADD: all, f.MAXIMUM: any}
_POSITIVE: dict[object, _Rule] = {**_OF_ALL, f.ADD: any, f.MAXIMUM: any}


class Signs(NamedTuple):
    """`floored` values can reach 0, if only by rounding, and do not move there. `positive` ones stay clear of it."""

    floored: set[Node]
    positive: set[Node]


def _has_floor(x: Node) -> bool:
    if (number := number_of(x)) is not None:
        return bool(number.is_nonnegative)
    if x.function is f.POWER:
        return bool((exponent := number_of(x.args[1])) and exponent.is_even and exponent.is_positive)
    if x.function is f.MULTIPLY or isinstance(x.op, ops.Einsum) and len(set(x.op.inputs)) == 1:
        return len(x.args) == 2 and x.args[0] is x.args[1]
    is_softmax = isinstance(x.function, Along) and x.function.name == "softmax"
    return is_softmax or x.function in (f.ABS, f.EXP, SIGMOID, SOFTPLUS)


def signs_under(roots: Iterable[Node]) -> Signs:
    never_negative: set[Node] = set()
    positive: set[Node] = set()

    def follows(x: Node, rules: dict[object, _Rule], known: set[Node]) -> bool:
        rule = rules.get(x.function or type(x.op))
        return rule is not None and rule(arg in known for arg in x.args)

    for x in walk(roots):
        if _has_floor(x) or follows(x, _NEVER_NEGATIVE, never_negative):
            never_negative.add(x)
            if number_of(x) or follows(x, _POSITIVE, positive):
                positive.add(x)
    return Signs(never_negative - positive, positive)
