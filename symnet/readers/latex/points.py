"""The bracket of `df/dx (a)` or `(f g)(a)`, which may be a factor, or the point at which a function is taken."""

from dataclasses import replace

from symnet.readers.latex import syntax as s
from symnet.readers.latex.scope import Scope
from symnet.readers.latex.spelling import spell
from symnet.readers.latex.values import IndexedValue

AT = "at"  # The function of a formula, a name and that name's value.


def with_point(scope: Scope, tree: s.Product) -> s.Tree | None:
    """The product with its first bracket that this reading takes for a point, if there is one."""
    for i, (formula, following) in enumerate(zip(tree.factors, tree.factors[1:])):
        bracket = following.children[0] if isinstance(following, s.Transposed | s.Power) else following
        if tree.operators[i] or not isinstance(bracket, s.Bracket):
            continue
        if not (taken := _taken_at(scope, formula, bracket)):
            continue
        if isinstance(following, s.Transposed):
            taken = s.Transposed(taken)
        elif isinstance(following, s.Power):
            taken = replace(following, base=taken)
        factors = (*tree.factors[:i], taken, *tree.factors[i + 2 :])
        shorter = s.Product(factors, (*tree.operators[:i], *tree.operators[i + 1 :]))
        return scope.made((tree, bracket), shorter if shorter.operators else taken)
    return None


def _taken_at(scope: Scope, formula: s.Tree, bracket: s.Bracket) -> s.Tree | None:
    if not isinstance(formula, s.Derivative | s.Bracket | s.Quotient | s.Either):
        return None
    definitions = (scope.section.definition(each.name) for each in s.values_in(formula))
    parameters = [each.parameters[0] for each in definitions if each and len(each.parameters) == 1]
    variables = [each.by.name for each in s.derivatives(formula) if isinstance(each.by, s.IndexedName)]
    if not (names := variables or parameters):
        return None
    name, point = names[0], bracket.inner
    is_function = name in parameters
    is_name = isinstance(point, s.IndexedName) and not point.indices
    is_own = is_name and s.entries(point)[0].name == name
    may_be_value = isinstance(point, s.Numeral) or is_name and s.entries(point)[0].name.base == name.base
    if not is_function and not may_be_value:
        return None
    ways = ["", f"`{spell(formula)}` is taken at `{spell(point)}`"]
    if not scope.reading.choose((bracket, AT), ways, unlikely=None if is_function or is_own else 1):
        return None
    return formula if is_own else s.Standard(AT, (formula, s.IndexedName(name, (), s.Letter(name.base)), point))


def gradient_at(scope: Scope, tree: s.Derivative) -> s.Tree | None:
    """`\\nabla_w J(w + v)` may be the gradient of J, taken at that point."""
    call = tree.of
    if not tree.is_gradient or not isinstance(call, s.FunctionCall) or not isinstance(tree.by, s.IndexedName):
        return None
    definition, point = scope.section.definition(call.head.name), call.arguments[0]
    if not definition or definition.parameters != (tree.by.name,) or spell(point) == spell(tree.by):
        return None
    may_lack_factor = tree.by.name in scope.section.under(each.name for each in s.entries(point))
    ways = ["", f"the gradient of `{definition.name}` is taken at `{spell(point)}`"]
    if not scope.reading.choose((tree, AT), ways, unlikely=1 if may_lack_factor else None):
        return None
    gradient = replace(tree, of=replace(call, arguments=(tree.by,)))
    return scope.made((tree, AT), s.Standard(AT, (gradient, tree.by, point)))


def value_at(scope: Scope, tree: s.Standard) -> IndexedValue:
    formula, variable, point = tree.arguments
    return scope.binding({scope.resolve(s.entries(variable)[0].name): scope.value(point)}).value(formula)
