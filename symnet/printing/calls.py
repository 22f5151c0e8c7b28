"""Library calls that a reader has written out as formulas, put together again for generated code.

The formula for `hypot` overflows, and that for `sinh` loses its digits, where the calls do neither. A call is known by
the very shape of its formula. Its shares of a gradient are guesses, which the chain rule proves like any short form.
"""

from collections.abc import Callable, Container, Iterable
from functools import cache
from inspect import signature
from typing import Any

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import exp, log, sqrt, where
from symnet.kernel.graph.nodes import Node, constant, leaf, node, rewrite
from symnet.kernel.graph.operations import Leaf
from symnet.kernel.graph.scalars import pointwise
from symnet.kernel.graph.tensor import Exact, walk
from symnet.printing.composites import Call, library_call
from symnet.printing.edges import Edges
from symnet.printing.patterns import number_of, operands
from symnet.printing.powers import nonzero
from symnet.printing.proving import if_proved

_X = sympy.Symbol("x")
Formula = Callable[..., Node]


def _as_in_kernel(function: Any) -> Formula:
    return lambda x: pointwise(function(_X), {_X: x})


def _of(function: f.Function, x: Node, *others: Node | Exact) -> Node:
    return x.apply(function, x, *others)


def _angle(y: Node, x: Node) -> Node:
    return _of(f.ATAN, y / x) + _of(f.GREATER, -x, 0) * (2 * _of(f.AT_LEAST, y, 0) - 1) * sympy.pi


def _truncated(x: Node) -> Node:
    return _of(f.SIGN, x) * _of(f.FLOOR, _of(f.ABS, x))


def _are_positive(x: Node, y: Node) -> Node:
    return _of(f.GREATER, x, 0) * _of(f.GREATER, y, 0)


def _relative_entropy(x: Node, y: Node) -> Node:
    edge = where(_of(f.EQUAL, x, 0) * _of(f.AT_LEAST, y, 0), 0, sympy.oo)
    return where(_are_positive(x, y), x * log(x / y), edge)


# A share is in terms of the gradient `g` at the call, and of the operands.
HYPOT: Call = library_call(
    "hypot",
    lambda a, b: sqrt(a**2 + b**2),
    lambda g, a, b: g * (a / nonzero(_of(HYPOT, a, b))),
    lambda g, a, b: g * (b / nonzero(_of(HYPOT, a, b))),
)
SINH: Call = library_call("sinh", _as_in_kernel(sympy.sinh), lambda g, x: g * _of(COSH, x))
COSH: Call = library_call("cosh", _as_in_kernel(sympy.cosh), lambda g, x: g * _of(SINH, x))
LOG1P = library_call("log1p", lambda x: log(1 + x), lambda g, x: g / (1 + x))
ERFC = library_call("erfc", _as_in_kernel(sympy.erfc), lambda g, x: -2 / sympy.sqrt(sympy.pi) * (g * exp(-(x**2))))
CALLS = (
    HYPOT,
    SINH,
    COSH,
    LOG1P,
    ERFC,
    library_call("expm1", lambda x: exp(x) - 1, lambda g, x: g * exp(x)),
    library_call("gumbel", lambda x: exp(-exp(x)), lambda g, x: -g * exp(x - exp(x))),
    library_call("arcsinh", _as_in_kernel(sympy.asinh), lambda g, x: g / _of(HYPOT, x, 1)),
    library_call("arccosh", _as_in_kernel(sympy.acosh), lambda g, x: g / sqrt(x**2 - 1)),
    library_call("arctanh", _as_in_kernel(sympy.atanh), lambda g, x: g / (1 - x**2)),
    library_call("arccos", _as_in_kernel(sympy.acos), lambda g, x: -g / sqrt(1 - x**2)),
    library_call(
        "arctan2",
        _angle,
        lambda g, y, x: g * x / _of(HYPOT, y, x) ** 2,
        lambda g, y, x: -g * y / _of(HYPOT, y, x) ** 2,
    ),
    library_call(
        "remainder",
        lambda a, b: a - b * _of(f.FLOOR, a / b),
        lambda g, a, b: g,
        lambda g, a, b: -g * _of(f.FLOOR, a / b),
    ),
    library_call(
        "fmod", lambda a, b: a - b * _truncated(a / b), lambda g, a, b: g, lambda g, a, b: -g * _truncated(a / b)
    ),
    library_call(
        "rel_entr",
        _relative_entropy,
        lambda g, x, y: where(_are_positive(x, y), g * (log(x / y) + 1), 0),
        lambda g, x, y: where(_are_positive(x, y), -g * x / y, 0),
    ),
)


def _unless_both_fail(x: Node, y: Node, lowest: int) -> Node:
    """`y`, or a harmless value where it has no logarithm and is multiplied by 0."""
    return where(_of(f.EQUAL, x, 0) * _of(f.AT_LEAST, constant(lowest), y), lowest + 1, y)


# Other formulas that stand for calls, each with a better form. That form is used where it is proved.
_BETTER: tuple[tuple[Formula, Formula], ...] = (
    (lambda x: log(x + 1), lambda x: _of(LOG1P, x)),
    (lambda x: 1 + _of(f.ERF, x), lambda x: _of(ERFC, -x)),  # ndtr
    (  # xlog1py, and then xlogy, whose slopes in x are not 0 where x is
        lambda x, y: where(_of(f.EQUAL, x, 0), 0, x * log(1 + y)),
        lambda x, y: x * _of(LOG1P, _unless_both_fail(x, y, -1)),
    ),
    (lambda x, y: where(_of(f.EQUAL, x, 0), 0, x * log(y)), lambda x, y: x * log(_unless_both_fail(x, y, 0))),
    (  # beta, a quotient of gamma functions, each of which is an exponential times a sign
        lambda a, r, b, s, c, t: exp(a) * r * (exp(b) * s) / (exp(c) * t),
        lambda a, r, b, s, c, t: exp(a + b - c) * (r * s / t),
    ),
)


@cache
def _template(formula: Formula) -> tuple[Node, list[Node]]:
    holes = [leaf(name) for name in signature(formula).parameters]
    return formula(*holes), holes


def _operands_in(x: Node, formula: Formula, keep: Container[Node]) -> list[Node] | None:
    """What `formula` must be given to make `x`, if nothing in between is to be kept."""
    template, holes = _template(formula)
    found: dict[Node, Node] = {}

    def fits(part: Node, each: Node) -> bool:
        if isinstance(part.op, Leaf):
            return found.setdefault(part, each) is each
        return part.op == each.op and (each is x or each not in keep) and all(map(fits, part.args, each.args))

    return [found[hole] for hole in holes] if fits(template, x) else None


def _with_number(x: Node, keep: Container[Node]) -> list[Node] | None:
    """The operands of a `hypot` of which one is a number, whose square has been worked out."""
    if x.function is not f.POWER or number_of(x.args[1]) != sympy.S.Half or x.args[0] in keep:
        return None
    roots = []
    for term in operands(x.args[0], f.ADD):
        if (number := number_of(term)) is not None and sympy.sqrt(number).is_Rational:
            roots.append(constant(sympy.sqrt(number)))
        elif term.function is f.POWER and number_of(term.args[1]) == 2 and term not in keep:
            roots.append(term.args[0])
    return roots if len(roots) == 2 else None


def with_calls(roots: Iterable[Node], keep: Container[Node]) -> dict[Node, Node]:
    """Each node under `roots`, and an equal one that has calls in place of their formulas."""
    roots = list(roots)
    varying: set[Node] = set()
    for each in walk(roots):
        if isinstance(each.op, Leaf) or not varying.isdisjoint(each.args):
            varying.add(each)
    new: dict[Node, Node] = {}
    edges = Edges(roots, keep)

    def called(old: Node) -> Node | None:
        for call in CALLS:
            if args := _operands_in(old, call.formula, keep):
                return old.apply(call, *map(new.__getitem__, args))
        if args := _with_number(old, keep):
            return old.apply(HYPOT, *(new.get(arg, arg) for arg in args))
        for formula, better in _BETTER:
            if (args := _operands_in(old, formula, keep)) and if_proved(better(*args), old, args) is not old:
                return better(*map(new.__getitem__, args))
        return edges.safer(old, [new[arg] for arg in old.args])

    def rule(old: Node, args: list[Node]) -> Node:
        new[old] = old.function and old in varying and called(old) or node(old.op, *args)
        edges.note(old, new[old])
        return new[old]

    return rewrite(roots, rule)
