"""Sums, products, quotients and powers, where each may be a matrix's or act on each entry."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce

import sympy

from symnet.kernel.graph import build, matrices
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.operations import Constant
from symnet.readers.latex.reading import Inapplicable
from symnet.readers.latex.scope import Scope
from symnet.readers.latex.section import Doubt
from symnet.readers.latex.spelling import in_tex, spell
from symnet.readers.latex.syntax import (
    FunctionCall,
    IndexedName,
    Name,
    Numeral,
    Power,
    Product,
    Quotient,
    Standard,
    Summands,
    Transposed,
    Tree,
    unbracketed,
    values_in,
)
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Misshapen

MATRIX = (ROW, COLUMN)
AS_ROW = "a vector goes with each row of a matrix"
_INNER = ("inner",)
_PRODUCTS = {
    "matrix": "is a matrix product",
    "entries": "acts on each entry",
    "dot": "is a dot product",
    "outer": "is an outer product",
}
_MOST_BITS = 2000
_ROW_LETTERS = frozenset("xahvuzδ")  # Before a matrix these are rows, where other letters are scalars.


def number_of(value: IndexedValue) -> sympy.Expr | None:
    return value.node.op.value if isinstance(value.node.op, Constant) else None


def looks_like_matrix(name: Name) -> bool:
    return name.base.removeprefix("d").removeprefix("∇")[:1].isupper() and sum(map(str.isalpha, name.base)) < 3


def as_array(scope: Scope, value: IndexedValue) -> None:
    """An input that is transposed, or has a norm, is no scalar."""
    for name in sorted(value.open, key=str):
        scope.reading.promote(frozenset([name]), MATRIX if looks_like_matrix(name) else (ROW,))


def entrywise(scope: Scope, function: Callable[..., Node], values: Sequence[IndexedValue], place: Tree) -> IndexedValue:
    """A scalar goes with any shape, and a vector with each row or column of a matrix."""
    widest = max(values, key=lambda each: len(each.axes))
    for value in values:
        if value.open and widest.axes:
            _promote_beside(scope, min(value.open, key=str), widest, place)
    if len(widest.axes) == 2:
        values = [_along(scope, each, widest, (place, i)) for i, each in enumerate(values)]
    elif any(each.axes not in ((), widest.axes) for each in values):
        raise Misshapen(f"`{spell(place)}` joins a row and a column")
    result = scope.sizes.entrywise(function, values)
    return replace(result, open=frozenset()) if result.axes else result


def _promote_beside(scope: Scope, name: Name, other: IndexedValue, place: Tree) -> None:
    if len(other.axes) == 1 or looks_like_matrix(name):
        scope.reading.promote(frozenset([name]), other.axes, is_guess=False)
    has_weights_first = values_in(place)[0].name.base in "WwΘθUV"  # `W X + b`, and not `X W + b`.
    scope.reading.promote(frozenset([name]), (ROW if has_weights_first else COLUMN,))


def _along(scope: Scope, value: IndexedValue, matrix: IndexedValue, place: Hashable) -> IndexedValue:
    """In `X W + b`, a column `b` is added to each row."""
    if value.axes != (ROW,):
        return value
    size = scope.sizes.resolved(value.size(ROW))
    fits = [axis for axis in MATRIX if scope.sizes.resolved(matrix.size(axis)) == size]
    fits = fits or [axis for axis in MATRIX if scope.sizes.could_meet(matrix.size(axis), size)] or [ROW]
    notes = ["" if axis == ROW else AS_ROW for axis in fits]
    scope.reading.note(notes[taken := scope.reading.choose(place, notes)])
    return value.renamed({ROW: fits[taken]})


def terms(scope: Scope, tree: Summands) -> IndexedValue:
    def total(first: Node, *others: Node) -> Node:
        result = -first if tree.signs[0] == "-" else first
        for sign, each in zip(tree.signs[1:], others):
            result = result + each if sign == "+" else result - each
        return result

    values = [scope.value(term) for term in tree.terms]
    ones = [i for i, value in enumerate(values) if number_of(value) == 1 and not value.labels]
    may_be_identity = ones and any(is_square(scope, value) for value in values)
    if may_be_identity and scope.reading.choose("1", ["", "1 is the identity matrix"], unlikely=1):
        values[ones[0]] = scope.sizes.identity(tree, ROW, COLUMN)
    return entrywise(scope, total, values, tree)


def quotient(scope: Scope, tree: Quotient) -> IndexedValue:
    above, below = scope.value(tree.above), scope.value(tree.below)
    if number_of(below) == 0:
        raise Unread("it divides by zero")
    if below.axes == MATRIX and above.axes != MATRIX and is_square(scope, below):
        scope.reading.doubts.append(Doubt(f"`{spell(tree)}` may mean an inverse; write that with `^{{-1}}`"))
    if not below.axes and not above.open:
        below = replace(below, open=frozenset())
    return entrywise(scope, operator.truediv, [above, below], tree)


def transposed(scope: Scope, tree: Transposed) -> IndexedValue:
    value = scope.value(tree.inner)
    as_array(scope, value)
    inner = unbracketed(tree.inner)
    if not value.axes and isinstance(inner, IndexedName) and len(inner.indices) == 2:  # `W^T_{ij}`
        scope.reading.doubts.append(Doubt(f"`{spell(tree)}` may be an entry of the transposed matrix"))
    elif not value.axes and isinstance(inner, IndexedName) and inner.indices:
        raise Unread(
            f"`{spell(inner)}` is one entry, but is transposed", f"${in_tex(spell(inner))} \\in \\mathbb{{R}}^{{d}}$"
        )
    return value.transposed


def is_square(scope: Scope, value: IndexedValue) -> bool:
    return value.axes == MATRIX and scope.sizes.resolved(value.size(ROW)) == scope.sizes.resolved(value.size(COLUMN))


def on_square(scope: Scope, function: Callable[[Node], Node], value: IndexedValue) -> IndexedValue:
    """A function of each matrix, such as its inverse or determinant."""
    scope.sizes.meet(value.size(ROW), value.size(COLUMN))
    labels = (*value.indices, *MATRIX)
    node = function(scope.sizes.value(value).laid_out(labels))
    return IndexedValue(node, labels[: node.ndim])


def power(scope: Scope, tree: Power) -> IndexedValue:
    exponent, inner = scope.value(tree.exponent), unbracketed(tree.base)
    number = number_of(exponent)
    if isinstance(inner, IndexedName) and inner.name == Name("e") and not _is_own(scope, inner.name):
        return exponent.mapped(build.exp)
    if isinstance(inner, Standard) and inner.function in ("norm", "norm2", "normF") and number == 2:
        return scope.value(replace(inner, function=inner.function + "²"))
    base = scope.value(tree.base)
    if number == -1 and base.open:
        scope.reading.promote(frozenset(filter(looks_like_matrix, base.open)), MATRIX)
    if any(_is_huge(each) for each in (number_of(base), number)) or number_of(base) == 0:
        raise Unread("a number in a power is too large, or is zero")
    may_be_length = len(base.axes) == 1 and number == 2 and not tree.is_entrywise
    if may_be_length and scope.reading.choose("²", ["", "a vector's square is its dot product with itself"]):
        scope.reading.is_spare = True
        return scope.sizes.contracted([base, base], base.axes)
    may_be_matrix_power = base.axes == MATRIX and not tree.is_entrywise
    if may_be_matrix_power and number is not None and (found := _matrix_power(scope, tree, base, number)):
        return found
    return entrywise(scope, operator.pow, [base, replace(exponent, open=frozenset())], tree)


def _is_own(scope: Scope, name: Name) -> bool:
    return name in scope.bound or bool(scope.section.definition(name) or scope.section.shape(name))


def _is_huge(number: sympy.Expr | None) -> bool:
    parts = () if number is None else number.atoms(sympy.Rational)
    return any(max(abs(each.p), each.q).bit_length() > _MOST_BITS // 64 for each in parts)


def _matrix_power(scope: Scope, tree: Power, base: IndexedValue, number: sympy.Expr) -> IndexedValue | None:
    if number == -1 and not isinstance(tree.base, FunctionCall | Standard):
        return on_square(scope, matrices.inverse, base)
    if not scope.sizes.could_meet(base.size(ROW), base.size(COLUMN)):
        return None
    if not number.is_Integer or not 0 < abs(number) <= 6:
        scope.reading.doubts.append(Doubt(f"`{spell(tree)}` may be a matrix's power, which symnet cannot form"))
        return None
    ways = [f"`{spell(tree)}` is a matrix's power", f"`{spell(tree)}` acts on each entry"]
    order = ways if is_square(scope, base) else ways[::-1]
    if order[scope.reading.choose(tree, order)] != ways[0]:
        return None
    factor = on_square(scope, matrices.inverse, base) if number < 0 else base
    return reduce(lambda a, b: matrix_product(scope, a, b), [factor] * abs(int(number)))


def product(scope: Scope, tree: Product, values: Sequence[IndexedValue]) -> IndexedValue:
    """Of the values of its factors. Scalars are set aside, and the rest multiplied in order."""
    if "⊗" not in tree.operators:
        _promote_factors(scope, tree, values)
    elif [len(each.axes) for each in values if each.axes] != [1, 1] or tree.operators.count("⊗") > 1:
        raise Unread("symnet reads ⊗ only as the outer product of two vectors")
    arrays = [i for i, value in enumerate(values) if value.axes]
    kinds = [_kind(scope, tree, values, i, j) for i, j in zip(arrays, arrays[1:])]
    result = _grouped(scope, tree, [values[i] for i in arrays], kinds) if arrays else None
    factors = [value for value in values if not value.axes] + ([result] if result else [])
    whole = scope.sizes.entrywise(lambda *nodes: reduce(operator.mul, nodes), factors)
    opened = [value.open for value in values if value.open]
    return replace(whole, open=opened[-1] if opened and not arrays else frozenset())


def _promote_factors(scope: Scope, tree: Product, values: Sequence[IndexedValue]) -> None:
    promote, nothing = scope.reading.promote, IndexedValue(values[0].node)
    varying = [each for each in values if number_of(each) is None and not each.indices]
    for i, value in enumerate(values):
        before, after = values[i - 1] if i else nothing, values[i + 1] if values[i + 1 :] else nothing
        beside = [each for each, k in ((before, i - 1), (after, i)) if tree.operators[max(k, 0) : k + 1] == ("⊙",)]
        if not value.open:
            continue
        for other in beside:
            promote(value.open, other.axes or (ROW,), is_guess=not other.axes)
        if len(varying) > 1 and not value.indices:
            promote(frozenset(filter(looks_like_matrix, value.open)), MATRIX)
        if COLUMN in before.axes:
            promote(value.open, (ROW,), is_guess=False)
        if after.axes == MATRIX:
            promote(frozenset(name for name in value.open if name.base in _ROW_LETTERS), (COLUMN,))


def _kind(scope: Scope, tree: Product, values: Sequence[IndexedValue], i: int, j: int) -> str:
    """How two neighbouring arrays are multiplied: one of `_PRODUCTS`."""
    signs, a, b = set(tree.operators[i:j]) - {""}, values[i], values[j]
    if "⊙" in signs:
        return "entries"
    if "⊗" in signs:
        scope.reading.note("⊗ is an outer product")
        scope.reading.doubts.append(Doubt("⊗ is read as an outer product; if it is one, write `a b^T`"))
        return "outer"
    if not signs:
        is_slope = a.axes == b.axes == MATRIX and (_is_slope(tree.factors[i]) or _is_slope(tree.factors[j]))
        kinds = ["matrix", "entries"] if is_slope else ["matrix"]
    elif a.axes == b.axes != MATRIX:
        kinds = ["entries", "dot", "outer"]
    else:
        kinds = ["entries", "matrix"] if "*" in signs else ["matrix", "entries"]
    sign = f"`{min(signs)}`" if signs else "a product with no sign"
    if "*" in signs and "convolution" in scope.section.hinted:
        scope.reading.doubts.append(Doubt("`*` may be a convolution; write that as a sum over indices"))
    ways = [f"{sign} {_PRODUCTS[kind]}" for kind in kinds]
    kind = kinds[scope.reading.choose((tree, i), ways, unlikely=None if "×" in signs else 2)]
    scope.reading.is_spare |= kind == "outer"
    return kind


def _is_slope(tree: Tree) -> bool:
    """Authors often leave out the ⊙ before `\\sigma'(Z)` and `(1 - A)`."""
    tree = unbracketed(tree)
    if isinstance(tree, Summands):
        return isinstance(tree.terms[0], Numeral) and not tree.terms[0].is_bold
    return isinstance(tree, FunctionCall | Standard) and tree.primes > 0


def _grouped(scope: Scope, tree: Product, arrays: Sequence[IndexedValue], kinds: Sequence[str]) -> IndexedValue:
    """`A B ⊙ C` is `(A B) ⊙ C`, or `A (B ⊙ C)`; and `A ⊙ B C` is `A ⊙ (B C)`, or `(A ⊙ B) C`."""
    order = 0
    if "entries" in kinds and len(set(kinds)) > 1:
        ways = ["matrix products come before ⊙", "⊙ comes before matrix products", "products go from left to right"]
        order = scope.reading.choose(tree, ways if len(kinds) > 2 or kinds[0] == "entries" and kinds[1:2] else ways[:2])
    values, kinds = list(arrays), list(kinds)
    while kinds:
        ranks = [_rank(kind, order, values[i], values[i + 1]) for i, kind in enumerate(kinds)]
        i = ranks.index(min(ranks))
        values[i : i + 2] = [_multiplied(scope, tree, kinds.pop(i), values[i], values[i + 1])]
    return values[0]


def _rank(kind: str, order: int, a: IndexedValue, b: IndexedValue) -> int:
    """Which product comes first. A row times a column is a scalar, which any neighbour can take."""
    if kind == "dot" or kind == "matrix" and (a.axes, b.axes) == ((COLUMN,), (ROW,)) and order == 0:
        return 0
    return 1 + (order < 2 and (kind == "entries") != (order == 1))


def _multiplied(scope: Scope, tree: Product, kind: str, a: IndexedValue, b: IndexedValue) -> IndexedValue:
    if kind == "dot" and a.axes == b.axes:
        return scope.sizes.contracted([a, b], a.axes)
    if kind == "outer":
        if len(a.axes) != 1 or len(b.axes) != 1:
            raise Inapplicable
        return scope.sizes.contracted([a.renamed({COLUMN: ROW}), b.renamed({ROW: COLUMN})])
    if kind == "matrix" and a.axes == b.axes and len(a.axes) == 1:
        scope.reading.note("vectors side by side are multiplied entry by entry")
    elif kind != "entries" and a.axes and b.axes:
        return matrix_product(scope, a, b)
    return entrywise(scope, operator.mul, [a, b], tree)


def matrix_product(scope: Scope, a: IndexedValue, b: IndexedValue) -> IndexedValue:
    reason = f"{scope.sizes.value(a).shape_text} times {scope.sizes.value(b).shape_text} is no matrix product"
    if (COLUMN in a.axes) != (ROW in b.axes):
        raise Misshapen(reason)
    try:
        return scope.sizes.contracted([a.renamed({COLUMN: _INNER}), b.renamed({ROW: _INNER})], [_INNER])
    except Misshapen as error:
        raise Misshapen(reason, error.is_certain, True) from None
