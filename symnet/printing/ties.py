"""Kinks that meet at one point, for generated code.

`maximum(a, b) + log1p(exp(-abs(a - b)))` is smooth at `a = b`, since its kinks cancel. The chain rule finds its slope
there only if each kink takes its slope from the same side. So a kink that would not is written as a `where`.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import permutations

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import full, where
from symnet.kernel.graph.nodes import Node, constant, leaf, node, rebuild
from symnet.kernel.graph.operations import Constant
from symnet.kernel.graph.tensor import walk
from symnet.printing.patterns import chained, number_of, operands
from symnet.printing.proving import is_proved

_SIGNS = {f.ADD: (1, 1), f.SUBTRACT: (1, -1), f.NEGATE: (-1,)}
_TESTS = {f.GREATER: -1, f.AT_LEAST: 1}
_ONE = constant(1)


def own_side(x: Node) -> int:
    """1 if `x` treats a tie as if its first operand were the greater, -1 as if the less, and 0 as neither."""
    if x.function not in (f.MAXIMUM, f.MINIMUM):
        return _TESTS.get(x.function, 0) if x.function else 0
    first, second = (isinstance(arg.op, Constant) for arg in x.args)
    return 1 if first or x.function is f.MINIMUM and not second else -1


def as_choice(x: Node, args: Sequence[Node], side: int) -> Node:
    """The kink `x` of the new `args`, as a `where` that treats a tie as on that `side`."""
    if x.function is f.MULTIPLY:
        product = node(x.op, *args)
        signs = {each: where(_above(each.args[0], 0, side), 1, -1) for each in _sign_factors(product)}
        return rebuild([product], signs)[product]
    if x.function is f.ABS:
        return where(_above(args[0], 0, side), args[0], -args[0])
    # The operand that is no number goes last, so that its NaN, which fails any test, is passed on.
    value, bound = args
    if isinstance(value.op, Constant):
        value, bound, side = bound, value, -side
    if x.function is f.MINIMUM:
        return where(_above(value, bound, side), bound, value)
    return where(_above(bound, value, -side), bound, value)


def _above(a: Node, b: Node | int, side: int) -> Node:
    return a.apply(f.AT_LEAST if side > 0 else f.GREATER, a, b)


def sides_under(roots: Iterable[Node], keep: Container[Node]) -> dict[Node, int]:
    """The side for each kink that must leave its own. A test cannot, so it decides for the others."""
    order = walk(roots)
    position = {each: place for place, each in enumerate([*order, _ONE])}
    meetings: dict[Hashable, list[tuple[Node, int]]] = defaultdict(list)
    for x in order:
        if terms := _gap(x, keep):
            lead = terms[min(terms, key=position.__getitem__)]
            place = frozenset((term, weight / lead) for term, weight in terms.items())
            meetings[place].append((x, 1 if lead > 0 else -1))
    sides: dict[Node, int] = {}
    for met in (each for each in meetings.values() if len(each) > 1):
        first, direction = min(met, key=lambda each: (each[0].function not in _TESTS, not own_side(each[0])))
        common = direction * own_side(first) or 1
        sides |= {x: common * own for x, own in met if x.function not in _TESTS and own_side(x) != common * own}
    return sides


def _gap(x: Node, keep: Container[Node]) -> dict[Node, sympy.Expr]:
    """What is 0 at the kink that `x` has, if it has one."""
    if x.function in (f.MAXIMUM, f.MINIMUM, *_TESTS):
        return _combined(x.args, (1, -1))
    if x.function is f.ABS:
        return _terms(x.args[0])
    signs = _sign_factors(x) if x.function is f.MULTIPLY else []
    return _terms(signs[0].args[0]) if len(signs) == 1 and _is_smooth_through(x, signs[0], keep) else {}


def _sign_factors(x: Node) -> list[Node]:
    return [each for each in chained(x, f.MULTIPLY) if each.function is f.SIGN]


def _is_smooth_through(product: Node, sign: Node, keep: Container[Node]) -> bool:
    """As `sign(x) * log1p(abs(x))` is, which is 0 at 0 whatever the sign. A root has no slope there."""
    magnitude = sign.apply(f.ABS, sign.args[0])
    inside = walk([product], stop=[magnitude, sign])
    if magnitude not in inside or any(x.function is f.POWER or x.args and x in keep for x in inside):
        return False
    start = rebuild([product], {magnitude: full(sign, sign.shape, 0), sign: leaf("\0sign", sign.shape)})[product]
    return is_proved(start, full(product, product.shape, 0), ())


@lru_cache(maxsize=4096)
def _terms(x: Node) -> dict[Node, sympy.Expr]:
    """`x` as a sum of other values, each with its weight."""
    if (number := number_of(x)) is not None and number.is_Rational:
        return {_ONE: number} if number else {}
    if x.function and x.function in _SIGNS:
        return _combined(x.args, _SIGNS[x.function])
    for factor, rest in permutations(operands(x, f.MULTIPLY), 2):
        if (number := number_of(factor)) is not None and number.is_Rational:
            return _combined([rest], [number])
    return {x: sympy.S.One}


def _combined(parts: Sequence[Node], weights: Sequence[sympy.Expr | int]) -> dict[Node, sympy.Expr]:
    total: Counter[Node] = Counter()
    for part, weight in zip(parts, weights):
        total.update({term: weight * own for term, own in _terms(part).items()})
    return {term: weight for term, weight in total.items() if weight}
