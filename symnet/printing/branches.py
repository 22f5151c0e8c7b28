"""Choices whose other branch does no harm, for generated code.

`where(x > 0, log(x), 0)` has a value for every `x`. Its gradient by the chain rule has none where the branch that was
not taken has none, since 0 times NaN is NaN. So that branch is given a harmless operand. The same goes for a bound
that cuts off an infinity, as in `minimum(1, 1 / norm)`.
"""

from collections.abc import Container

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import where
from symnet.kernel.graph.nodes import Node, leaves, node, rewrite
from symnet.kernel.graph.tensor import Where, walk
from symnet.printing.composites import Along
from symnet.printing.patterns import number_of
from symnet.printing.proving import if_proved, is_opaque, near
from symnet.printing.ties import as_choice

# The functions that have no value or no slope somewhere: which operand decides, and a value at which they have both.
_PARTIAL = {
    "divide": (1, 1),
    **dict.fromkeys(("log", "log1p", "power", "open_power", "gammaln"), (0, 1)),
    **dict.fromkeys(("asin", "arccos", "arctanh", "exp", "expm1"), (0, 0)),
    "arccosh": (0, 2),
}
_DEEPEST_TEST = 4  # Operations between a test and the values that it compares.
_CUT_OFF = {f.MINIMUM: {"divide", "exp", "expm1"}, f.MAXIMUM: {"log", "log1p"}}
_DEEPEST_CUT = 3  # Operations between a bounded value and the one that may be infinite.


def _is_partial(x: Node) -> bool:
    exponent = number_of(x.args[1]) if x.function is f.POWER else None
    is_polynomial = exponent is not None and exponent.is_integer and exponent.is_positive
    return x.function is not None and x.function.name in _PARTIAL and not is_polynomial


def _may_fail(x: Node, positive: Container[Node]) -> bool:
    """Whether it is partial, and its operand is not known to be harmless. Only an exponential fails above 0."""
    if not x.function or not _is_partial(x):
        return False
    operand = x.args[_PARTIAL[x.function.name][0]]
    return bool(leaves([operand])) and (operand not in positive or x.function.name in ("exp", "expm1"))


def with_harmless_bound(x: Node, side: int, keep: Container[Node], positive: Container[Node]) -> Node | None:
    """A `where` for a `maximum` or `minimum` with a number, if what that cuts off may be infinite."""
    bounded = [arg for arg in x.args if number_of(arg) is None]
    if not x.function or x.function not in _CUT_OFF or len(bounded) != 1:
        return None
    close, names = near(bounded[0], _DEEPEST_CUT), _CUT_OFF[x.function]
    if not any(each.function and each.function.name in names and _may_fail(each, positive) for each in close):
        return None
    return _guarded(as_choice(x, x.args, side), Where(lambda each: each in keep or each not in close), positive)


def with_harmless_branches(choice: Node, keep: Container[Node], positive: Container[Node]) -> Node:
    """An equal `where`. Nodes in `keep`, and those that the test reads, stay as they are."""
    tested = near(choice.args[0], _DEEPEST_TEST)
    return _guarded(choice, Where(lambda x: x in keep or x in tested), positive)


def _guarded(choice: Node, keep: Container[Node], positive: Container[Node]) -> Node:
    test, *branches = choice.args
    whole = Where(lambda x: x in keep or not x.function or isinstance(x.function, Along))
    ends = {x: x for x in walk(branches, stop=whole) if x in whole}

    def guarded(branch: Node, is_first: bool) -> Node:
        def rule(old: Node, args: list[Node]) -> Node | None:
            if old.function and _may_fail(old, positive):
                position, harmless = _PARTIAL[old.function.name]
                if (operand := args[position]).shape or not test.shape:
                    args[position] = where(test, operand, harmless) if is_first else where(test, harmless, operand)
            return node(old.op, *args)

        return rewrite([branch], rule, ends)[branch]

    proposal = node(choice.op, test, guarded(branches[0], True), guarded(branches[1], False))
    return if_proved(proposal, choice, {test, *filter(is_opaque, ends)})
