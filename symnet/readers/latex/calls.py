"""Functions: the standard ones, those that a document defines, and those that it leaves open."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import sympy

from symnet.kernel.graph import build, matrices
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node, leaf, rebuild
from symnet.kernel.graph.scalars import pointwise
from symnet.readers.latex import syntax
from symnet.readers.latex.arithmetic import MATRIX, as_array, entrywise, is_square, on_square
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.scope import Scope
from symnet.readers.latex.section import GAMMA, Definition, Doubt
from symnet.readers.latex.spelling import in_tex, spell, tex
from symnet.readers.latex.standard import ENTRYWISE
from symnet.readers.latex.syntax import FunctionCall, IndexedName, Name, Standard, Tree
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label

_X = sympy.Symbol("x", real=True)
_NOT_ENTRYWISE = (
    syntax.Transposed | syntax.Summation | syntax.Extreme | syntax.Subscripted | syntax.Derivative | syntax.Blocks
)


def _slope(
    scope: Scope, function: Callable[[IndexedValue], IndexedValue], argument: IndexedValue, order: int
) -> IndexedValue:
    """A derivative of a function that acts on each entry."""
    if not order:
        return function(argument)
    if order > 3:
        raise Unread("a function has more than three primes")
    argument = scope.sizes.value(argument)
    place = leaf(f"<argument {scope.reading.depth}>", argument.node.shape)
    result = function(replace(argument, node=place))
    if set(result.labels) != set(argument.labels):
        raise Unread("a function with a prime does not act on each entry")
    node, place = scope.sizes.node(result.node), scope.sizes.node(place)
    for _ in range(order):
        (node,) = gradients(node, [place])
    return replace(argument, node=rebuild([node], {place: scope.sizes.node(argument.node)})[node])


def standard(scope: Scope, tree: Standard) -> IndexedValue:
    match tree:
        case Standard("log", (Standard("bars", (Standard("det", (matrix,)),)),), 0):
            if (value := scope.value(matrix)).axes == MATRIX:
                return on_square(scope, matrices.logdet, value)
        case Standard("log", (FunctionCall(head, arguments, 0),), 0) if scope.reading.facts.get(head.name) == GAMMA:
            scope.reading.assume(f"`{head.name}` is the gamma function")
            return standard(scope, scope.made((tree, "gammaln"), Standard("gammaln", arguments)))
    values = [scope.value(each) for each in tree.arguments]
    if tree.function in ENTRYWISE and len(values) == 1:
        form = ENTRYWISE[tree.function](_X)
        return _slope(scope, lambda x: x.mapped(lambda node: pointwise(form, {_X: node})), values[0], tree.primes)
    if tree.function in ("max", "min") and len(values) > 1 and not tree.primes:
        function = f.MAXIMUM if tree.function == "max" else f.MINIMUM
        return entrywise(scope, lambda *nodes: reduce(lambda a, b: a.apply(function, a, b), nodes), values, tree)
    if tree.function == "inner" and len(values) == 2:
        for value in values:
            as_array(scope, value)
        both = entrywise(scope, operator.mul, values, tree)
        return both.summed(both.axes)
    if tree.function not in _ON_ARRAYS or len(values) != 1 or tree.primes:
        raise Unread(f"symnet has no rule for `{spell(tree)}`")
    if tree.function == "softmax" and values[0].open and (name := _vector_of(tree.arguments[0])):
        cause = f"`{spell(tree)}` is read as an entry of the softmax of `{name}`"
        scope.reading.doubts.append(Doubt(cause, f"${tex(name)} \\in \\mathbb{{R}}^{{n}}$"))
    elif tree.function not in ("bars", "primed"):
        as_array(scope, values[0])
    return _ON_ARRAYS[tree.function](scope, tree, values[0])


def _vector_of(tree: Tree) -> Name | None:
    """`z`, for `z_i`."""
    if isinstance(tree, IndexedName) and len(tree.indices) == 1 and syntax.EXAMPLE not in tree.name.upper:
        return tree.name
    return None


def _direction(scope: Scope, tree: Tree, value: IndexedValue, has_all: bool = False) -> tuple[Label, ...]:
    """The axes along which a function of a vector acts."""
    if not value.axes:
        if len(value.indices) != 1:
            raise Unread(f"`{spell(tree)}` is taken of a scalar")
        return value.indices
    if len(value.axes) == 1:
        return value.axes
    ways: dict[str, tuple[Label, ...]] = {"all entries": MATRIX} if has_all else {}
    ways |= {"each row": (COLUMN,), "each column": (ROW,)}
    return list(ways.values())[scope.reading.choose(tree, [f"`{spell(tree)}` acts on {way}" for way in ways])]


def _reduced(kind: str, value: IndexedValue, along: tuple[Label, ...]) -> IndexedValue:
    axes = [value.labels.index(label) for label in along]
    if kind == "softmax":
        return IndexedValue(build.softmax(value.node, axes[0]), value.labels)
    reductions: dict[str, Callable[[Node], Node]] = {
        "sum": lambda x: build.total(x, axes),
        "mean": lambda x: build.mean(x, axes),
        "max": lambda x: build.largest(x, axes),
        "min": lambda x: -build.largest(-x, axes),
        "logsumexp": lambda x: build.log(build.total(build.exp(x), axes)),
    }
    return IndexedValue(reductions[kind](value.node), tuple(label for label in value.labels if label not in along))


def reduction(scope: Scope, tree: Tree, value: IndexedValue, kind: str) -> IndexedValue:
    if kind == "sum" and not value.labels:
        return value
    if not value.labels and not value.open and scope.section.has_unit_sizes:  # A vector of one entry.
        result = _reduced(kind, IndexedValue(build.reshape(value.node, (1,)), (ROW,)), (ROW,))
        return result.summed([ROW])
    return _reduced(kind, value, _direction(scope, tree, value, has_all=kind not in ("softmax", "logsumexp")))


def extreme(scope: Scope, tree: syntax.Extreme) -> IndexedValue:
    value = scope.value(tree.body)
    if tree.index not in value.labels:
        raise Unread(f"nothing in `{spell(tree)}` has the index {tree.index}")
    return _reduced(tree.kind, value, (tree.index,))


def _of_lines(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    """`rowsum` is a column of the rows' sums."""
    along = COLUMN if tree.function.startswith("row") else ROW
    if along not in value.axes:
        raise Unread(f"`{spell(tree)}` is not taken of a matrix")
    return _reduced(tree.function[3:], value, (along,))


def _norm(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    if value.axes == MATRIX and tree.function.startswith(("norm2", "norm1")):
        scope.reading.doubts.append(Doubt("the norm of a matrix may be an operator norm; write `_F`, or a sum"))
    if tree.function == "norm1":
        return value.mapped(lambda node: node.apply(f.ABS, node)).summed(value.axes)
    square = value.mapped(lambda node: node**2).summed(value.axes)
    return square if tree.function.endswith("²") else square.mapped(build.sqrt)


def _bars(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    ways = {"the absolute value": lambda: value.mapped(lambda node: node.apply(f.ABS, node))}
    if value.axes:
        ways = {"a norm": lambda: _norm(scope, tree, value)} | ways
    if is_square(scope, value):
        ways = {"a determinant": lambda: _determinant(scope, tree, value)} | ways
    notes = [f"`|{spell(tree.arguments[0])}|` is {way}" for way in ways]
    return list(ways.values())[scope.reading.choose((spell(tree), "bars"), notes)]()


def primed(scope: Scope, tree: Tree, value: IndexedValue) -> IndexedValue:
    if not value.axes:
        raise Unread("a prime on a bracket does not say by what to differentiate")
    scope.reading.note("a prime transposes")
    scope.reading.doubts.append(Doubt("a prime is read as a transposition; if it is one, write `^T`"))
    return value.transposed


def _determinant(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    if len(value.axes) == 1:
        raise Unread(f"`{spell(tree)}` is taken of a vector")
    result = on_square(scope, matrices.det, value) if value.axes else value
    return result.mapped(build.log) if tree.function == "logdet" else result


def _trace(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    if len(value.axes) == 1:
        raise Unread(f"`{spell(tree)}` is taken of a vector")
    return scope.sizes.relabelled(value, {COLUMN: ROW}).summed([ROW])


def _diagonal(scope: Scope, tree: Standard, value: IndexedValue) -> IndexedValue:
    if value.axes == MATRIX:
        return scope.sizes.relabelled(value, {COLUMN: ROW})
    if not value.axes:
        raise Unread(f"`{spell(tree)}` is not taken of a vector")
    return scope.sizes.contracted([value, scope.sizes.identity(tree, ROW, COLUMN)])


_ON_ARRAYS: dict[str, Callable[[Scope, Standard, IndexedValue], IndexedValue]] = {
    **{kind: partial(reduction, kind=kind) for kind in ("softmax", "logsumexp", "sum", "mean", "max", "min")},
    **{line + kind: _of_lines for line in ("row", "col") for kind in ("sum", "mean", "max", "softmax")},
    **dict.fromkeys(("norm", "norm2", "normF", "norm1", "norm²", "norm2²", "normF²"), _norm),
    "bars": _bars,
    "primed": primed,
    "det": _determinant,
    "logdet": _determinant,
    "tr": _trace,
    "diag": _diagonal,
}


def call(scope: Scope, tree: FunctionCall) -> IndexedValue:
    name, reading = scope.resolve(tree.head.name), scope.reading
    definition = scope.section.definition(name)
    if definition and definition.parameters:
        return _own_function(scope, tree, name, definition)
    if definition or name.family in scope.section.losses and not tree.primes and _are_names(tree):
        return _annotated(scope, tree, name)
    if name in scope.section.opaque:
        raise Unread(f"`{name}` is a function of a vector, and is never defined", f"${in_tex(spell(tree))} = ...$")
    if fact := reading.facts.get(name) or reading.facts.get(name.family):
        reading.assume(f"`{name}` is {fact.kind}")
        if fact.kind == "identity" and len(tree.arguments) == 1:
            return _slope(scope, lambda x: x, scope.value(tree.arguments[0]), tree.primes)
        known = scope.made((tree, fact.kind), Standard(fact.kind, tree.arguments, tree.primes))
        return _indexed(scope, tree, standard(scope, known))
    if is_loss_letter(name.base) and not tree.primes and name not in scope.section.with_slopes:
        return any_loss(scope, tree)
    if len(tree.arguments) > 1:
        cause, cure = f"`{name}` is never defined, and has several arguments", f"${in_tex(spell(tree))} = ...$"
        if tree.primes or tree.head.indices or any(scope.value(each).axes for each in tree.arguments):
            raise Unread(cause, cure)
        reading.doubts.append(Doubt(cause, cure))
        return any_loss(scope, tree)
    if not set(tree.head.indices) <= set(syntax.free_indices(tree.arguments[0])):
        raise Unread(f"`{spell(tree.head)}` is never defined", f"${in_tex(spell(tree))} = ...$")
    if tree.head.indices:
        reading.assume(f"each `{spell(tree.head)}` is the same function")
        reading.doubts.append(Doubt(f"`{spell(tree.head)}` is never defined", f"${in_tex(spell(tree))} = ...$"))
    reading.functions.add(name)
    reading.assume(f"`{name}` is any smooth function, and acts on each entry")
    function = f.undefined(str(name), tree.primes)
    return scope.value(tree.arguments[0]).mapped(lambda node: node.apply(function, node))


def _indexed(scope: Scope, tree: FunctionCall, value: IndexedValue) -> IndexedValue:
    return scope.picked(value, tree.head.indices, tree.head.name) if tree.head.indices else value


def _are_names(tree: FunctionCall) -> bool:
    return all(isinstance(each, IndexedName) for each in tree.arguments)


def any_loss(scope: Scope, tree: FunctionCall) -> IndexedValue:
    """`\\ell(o, y)` is a scalar for each of the indices in it."""
    values = [scope.value(each) for each in tree.arguments]
    title, texts = _titles(scope, tree, [scope.at_point(each) for each in values])
    return scope.arbitrary(title, dict(zip(texts, values)), syntax.free_indices(tree))


def _titles(scope: Scope, tree: FunctionCall, point: list[IndexedValue]) -> tuple[str, list[str]]:
    """Of a call and its arguments. They go by values, since one text in a function's body stands for many calls."""
    function, calls = (scope.resolve(tree.head.name), tree.head.indices, scope.step), scope.reading.calls
    for title, (other, texts, values) in calls.items():
        if other == function and [each.mapped(scope.sizes.node) for each in values] == point:
            return title, texts
    title = spell(tree) + (f" at {scope.step}" if scope.step else "")
    while title in calls:
        title += "′"
    texts = [spell(each) for each in tree.arguments]
    calls[title] = function, [text + "′" * texts[:i].count(text) for i, text in enumerate(texts)], point
    return title, calls[title][1]


def _annotated(scope: Scope, tree: FunctionCall, name: Name) -> IndexedValue:
    """`L(\\theta)`, where `L` is defined with no arguments. Otherwise the bracket is a factor."""
    if tree.primes:
        raise Unread(f"`{name}` has a prime, but is not defined as a function")
    under = {each.base for each in scope.section.under([name])}
    is_own = all(isinstance(each, IndexedName) and each.name.base in under for each in tree.arguments)
    may_be_factor = not is_loss_letter(name.base) and len(tree.arguments) == 1
    ways = [f"`{spell(tree)}` is `{name}`", f"`{spell(tree)}` is a product"]
    if may_be_factor and (not is_own or scope.reading.choose(tree, ways)):
        return scope.value(scope.made(tree, syntax.Product((tree.head, tree.arguments[0]), ("",))))
    if not _are_names(tree) or syntax.free_indices(tree) != list(tree.head.indices):
        raise Unread(f"`{name}` is given arguments, but is not defined as a function")
    if not is_own:
        scope.reading.doubts.append(Doubt(f"`{spell(tree)}` is read as `{name}`", f"${in_tex(spell(tree))} = ...$"))
    return scope.value(tree.head)


def _own_function(scope: Scope, tree: FunctionCall, name: Name, definition: Definition) -> IndexedValue:
    if len(tree.arguments) != len(definition.parameters):
        raise Unread(f"`{name}` is defined on line {definition.line} with another number of arguments")
    given = [each.name if isinstance(each, IndexedName) and not each.indices else None for each in tree.arguments]
    is_scalar = len(given) == 1 and _is_scalar_function(scope, definition)
    is_direct = is_scalar and definition.parameters[0] in definition.uses
    if tuple(given) == definition.parameters and not is_direct and not tree.primes:
        return scope.value(tree.head)
    if tree.primes and not is_scalar:
        raise Unread(f"`{name}` has a prime, but is no function of one number")
    values = [scope.value(each) for each in tree.arguments]
    if len(values) == 1 and _acts_along_index(definition, values[0]):
        vector = values[0].renamed({values[0].indices[0]: ROW})
        return scope.picked(_applied(scope, name, definition, [vector]), values[0].indices, name)
    if is_scalar:
        hidden: dict[Label, Label] = {axis: (axis, tree) for axis in MATRIX}
        result = _slope(scope, lambda x: _applied(scope, name, definition, [x]), values[0].renamed(hidden), tree.primes)
        return replace(result.renamed({new: old for old, new in hidden.items()}), open=values[0].open)
    return scope.picked(_applied(scope, name, definition, values), tree.head.indices, name)


def _acts_along_index(definition: Definition, value: IndexedValue) -> bool:
    """`softmax(z_i)`, which is written for `softmax(z)_i`."""
    return len(definition.indices) == 1 and not value.axes and len(value.indices) == 1


def _applied(scope: Scope, name: Name, definition: Definition, values: list[IndexedValue]) -> IndexedValue:
    """The indices of the arguments are hidden from the sums in the function's body."""
    hidden: dict[Label, Label] = {index: (index, scope.reading.depth) for each in values for index in each.indices}
    bound = {parameter: value.renamed(hidden) for parameter, value in zip(definition.parameters, values)}
    result = replace(scope.binding(bound), holds_others=False).array(name)
    return scope.sizes.relabelled(result, {new: old for old, new in hidden.items()})


def _is_scalar_function(scope: Scope, definition: Definition, depth: int = 0) -> bool:
    if not isinstance(definition.body, Tree) or definition.indices or depth > 8:
        return False
    for each in syntax.subtrees(definition.body):
        if isinstance(each, _NOT_ENTRYWISE) or isinstance(each, Standard) and not _is_entrywise(each):
            return False
        inner = scope.section.definition(each.name) if isinstance(each, IndexedName) else None
        if isinstance(each, IndexedName) and each.name not in definition.parameters:
            is_array = (shape := scope.section.shape(each.name)) and shape.sizes or each.name in scope.section.guesses
            if is_array or inner and not _is_scalar_function(scope, inner, depth + 1) or each.name.base[0] in "WAXM":
                return False
        if isinstance(each, IndexedName) and each.indices:
            return False
    return True


def _is_entrywise(tree: Standard) -> bool:
    return tree.function in (*ENTRYWISE, "bars") or tree.function in ("max", "min") and len(tree.arguments) > 1
