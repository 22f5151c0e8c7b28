"""Choices whose other branch does no harm, for generated code.

`where(x > 0, log(x), 0)` has a value for every `x`. Its gradient by the chain rule has none where the branch that was
not taken has none, since 0 times NaN is NaN. So that branch is given a harmless operand.
"""

from collections.abc import Container

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import where
from symnet.kernel.graph.nodes import Node, node, rewrite
from symnet.kernel.graph.tensor import walk
from symnet.printing.composites import Along
from symnet.printing.patterns import NodeSet, number_of
from symnet.printing.proving import if_proved, near

# The functions that have no value or no slope somewhere: which operand decides, and a value at which they have both.
_PARTIAL = {
    "divide": (1, 1),
    **dict.fromkeys(("log", "log1p", "power", "open_power", "gammaln"), (0, 1)),
    **dict.fromkeys(("asin", "arccos", "arctanh"), (0, 0)),
    "arccosh": (0, 2),
}
_DEEPEST_TEST = 4  # Operations between a test and the values that it compares.


def _is_partial(x: Node) -> bool:
    exponent = number_of(x.args[1]) if x.function is f.POWER else None
    is_polynomial = exponent is not None and exponent.is_integer and exponent.is_positive
    return x.function is not None and x.function.name in _PARTIAL and not is_polynomial


def with_harmless_branches(choice: Node, keep: Container[Node], positive: Container[Node]) -> Node:
    """An equal `where`. Nodes in `keep`, and those that the test reads, stay as they are."""
    test, *branches = choice.args
    tested = near(test, _DEEPEST_TEST)
    whole = NodeSet(lambda x: x in keep or x in tested or not x.function or isinstance(x.function, Along))
    ends = {x: x for x in walk(branches, stop=whole) if x in whole}

    def guarded(branch: Node, is_first: bool) -> Node:
        def rule(old: Node, args: list[Node]) -> Node | None:
            if old.function and _is_partial(old):
                position, harmless = _PARTIAL[old.function.name]
                if (operand := args[position]).shape and old.args[position] not in positive:
                    args[position] = where(test, operand, harmless) if is_first else where(test, harmless, operand)
            return node(old.op, *args)

        return rewrite([branch], rule, ends)[branch]

    return if_proved(node(choice.op, test, guarded(branches[0], True), guarded(branches[1], False)), choice)
