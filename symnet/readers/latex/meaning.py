"""The value of each kind of tree."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, constant
from symnet.kernel.graph.sizes import Size, at_least, canonical_size
from symnet.readers.latex import arithmetic, calls, differentiation, points
from symnet.readers.latex import syntax as s
from symnet.readers.latex.arithmetic import MATRIX, entrywise
from symnet.readers.latex.inputs import size_of
from symnet.readers.latex.reading import Inapplicable, Reading
from symnet.readers.latex.scope import Scope, positions
from symnet.readers.latex.section import Doubt, Fact
from symnet.readers.latex.spelling import spell, tex
from symnet.readers.latex.syntax import Name, StepIndex
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label, Misshapen, scalar

_TESTS: dict[str, Callable[[Node, Node], Node]] = {
    ">": lambda a, b: a.apply(f.GREATER, a, b),
    "<": lambda a, b: a.apply(f.GREATER, b, a),
    "≥": lambda a, b: a.apply(f.AT_LEAST, a, b),
    "≤": lambda a, b: a.apply(f.AT_LEAST, b, a),
    "=": lambda a, b: a.apply(f.EQUAL, a, b),
    "≠": lambda a, b: 1 - a.apply(f.EQUAL, a, b),
}


def outermost(reading: Reading) -> Scope:
    return Scope(reading, _RULES)


def _number(scope: Scope, tree: s.Numeral) -> IndexedValue:
    if tree.is_decimal and tree.value.q > 8 and 100 % tree.value.q:
        scope.reading.doubts.append(Doubt(f"{spell(tree)} may be rounded"))
    if not tree.is_bold or tree.value != 1:
        return scalar(tree.value)
    ways = {"a column": (ROW,), "a row": (COLUMN,), "a matrix": MATRIX, "1": ()}
    taken = scope.reading.choose(tree, [f"the bold 1 is {way}" for way in ways][: 2 if tree.is_vector else None])
    return scope.sizes.filled(tree, list(ways.values())[taken], 1)


def _entry(scope: Scope, tree: s.IndexedName) -> IndexedValue:
    name = scope.alias(tree)
    if found := _constant(scope, tree, name):
        return found
    plain, section = name._replace(base=name.base.removesuffix("'")), scope.section
    is_own = section.shape(name) or section.definition(name) or name in section.variables or tree.indices
    if plain != name and not is_own and (shape := section.shape(plain)) and shape.sizes:
        return calls.primed(scope, tree, scope.array(plain))
    array = scope.array(name)
    if len(tree.indices) > len(positions(array)) + len(array.axes):
        scope.reading.promote(array.open, (ROW,) if len(tree.indices) == 1 else MATRIX, is_guess=False)
    return scope.picked(array, tree.indices, name)


def _constant(scope: Scope, tree: s.IndexedName, name: Name) -> IndexedValue | None:
    """Kronecker's delta, the identity, π or e, unless the document gives that letter a meaning."""
    section = scope.section
    is_own = name in scope.bound or section.definition(name) or section.shape(name) or name in section.variables
    is_kronecker = name in (Name("δ"), Name("I"), Name("δ", (), (s.EXAMPLE,))) and len(tree.indices) == 2
    if is_kronecker and not (name.upper and is_own):
        if scope.leads or any(s.letter_and_shift(index)[1] for index in tree.indices):
            raise Unread(f"symnet has no rule for `{spell(tree)}` with a shifted index")
        has_two_axes = is_own and len(scope.array(name).labels) > 1
        return None if has_two_axes else scope.sizes.identity(tree, *tree.indices)
    if is_own:
        return None
    if name.base == "I" and not name.upper and set(tree.indices).isdisjoint("ij"):
        return scope.sizes.identity(tree, ROW, COLUMN)
    if name in (Name("π"), Name("e")) and name not in section.index_counts:
        return scalar(sympy.pi if name.base == "π" else sympy.E)
    return None


def _subscripted(scope: Scope, tree: s.Subscripted) -> IndexedValue:
    value = scope.value(tree.inner)
    arithmetic.as_array(scope, value)
    axes = [*positions(value), *value.axes]
    if len(tree.indices) != len(axes):
        raise Unread(f"`{spell(tree)}` does not have one index for each axis")
    picks = {axis: index for axis, index in zip(axes, tree.indices) if index != ":"}
    for axis, index in picks.items():
        value = scope.moved(value, axis, index)
    return scope.sizes.relabelled(value, {axis: s.letter_and_shift(index)[0] for axis, index in picks.items()})


def _span(scope: Scope, tree: s.Span) -> IndexedValue:
    value = scope.sizes.value(scope.value(tree.inner))
    axes = value.axes if tree.axis is None else MATRIX[tree.axis : tree.axis + 1]
    if len(axes) != 1 or axes[0] not in value.axes:
        raise Unread(f"`{spell(tree)}` does not have one range for each axis")
    (axis,) = axes
    first, last = (_bound(scope, each) for each in (tree.first, tree.last))
    size = value.size(axis)
    ways = {
        "positions count from 1": (first - 1, last),
        "positions count from 0": (first, last + 1),
        "a range is as in Python": (first, last + int(tree.first is tree.last)),
    }
    fitting = [(a, b) for a, b in ways.values() if at_least(a, 0) and at_least(b, a) and a != b and at_least(size, b)]
    if not fitting:
        raise Unread(f"`{spell(tree)}` is not known to lie within an axis of size {size}")
    start, stop = list(ways.values())[scope.reading.choose(("positions", size), list(ways))]
    if (start, stop) not in fitting:
        raise Inapplicable
    part = value.mapped(lambda node: build.section(node, value.labels.index(axis), start, stop))
    return part.summed([axis]) if tree.first is tree.last else part


def _bound(scope: Scope, tree: s.Tree) -> Size:
    size = size_of(tree, scope.resolve)
    return scope.sizes.resolved(scope.sizes.general(size) if size != 0 else size)


def _blocks(scope: Scope, tree: s.Blocks) -> IndexedValue:
    """Scalars, or vectors or matrices, side by side or one above another."""
    along, across = (COLUMN, ROW) if tree.is_row else (ROW, COLUMN)
    parts = [_block(scope, part, along) for part in tree.parts]
    values = scope.sizes.fitted([part.renamed({along: (along, i)}) for i, part in enumerate(parts)])
    if any(arithmetic.number_of(each) == 0 for each in values) and any(each.labels for each in values):
        scope.reading.doubts.append(
            Doubt(f"a 0 in `{spell(tree)}` is read as one entry; give a block its size, as `0_n`")
        )
    if any(each.open for each in values):
        scope.reading.doubts.append(Doubt(f"the parts of `{spell(tree)}` are taken for scalars"))
    lacking = [each for each in values if across not in each.labels]
    if len(lacking) < len(values) and any(arithmetic.number_of(each) is None for each in lacking):
        raise Misshapen(f"the parts of `{spell(tree)}` do not fit together", is_certain=False)
    return _concatenated(values, along)


def _block(scope: Scope, tree: s.Tree, along: Label) -> IndexedValue:
    """`0_n` lies along the others."""
    value = scope.value(tree)
    is_line = isinstance(tree, s.Standard) and tree.function == "zeros" and len(tree.arguments) == 1
    return value.renamed({ROW: along}) if is_line else value


def _standard(scope: Scope, tree: s.Standard) -> IndexedValue:
    """Some have sizes among their arguments, which are no values."""
    if tree.function == "zeros" and len(tree.arguments) <= 2:
        return _shaped(scope, tree.arguments, lambda shape: build.broadcast(constant(0), shape))
    if tree.function == "reshape":
        return _reshaped(scope, tree)
    if tree.function == points.AT:
        return points.value_at(scope, tree)
    return calls.standard(scope, tree)


def _shaped(scope: Scope, trees: Sequence[s.Tree], make: Callable[[list[Size]], Node]) -> IndexedValue:
    sizes = [_bound(scope, each) for each in trees]
    labels: Sequence[Label] = MATRIX[: len(sizes)] if len(sizes) <= 2 else range(len(sizes))
    kept = {label: size for label, size in zip(labels, sizes) if size != 1}
    return IndexedValue(make(list(kept.values())), tuple(kept))


def _reshaped(scope: Scope, tree: s.Standard) -> IndexedValue:
    """`reshape(x, n × a b)`, which takes the entries row by row."""
    if len(tree.arguments) < 2:
        raise Unread(f"`{spell(tree)}` does not give the new shape")
    value = _whole(scope, tree.arguments[0])
    if value.open or any(not isinstance(label, int) for label in value.indices):
        raise Unread(f"`{spell(tree)}` is not taken of a whole array whose shape is declared")
    scope.reading.note("`reshape` goes row by row")
    scope.reading.doubts.append(Doubt("`reshape` is read row by row, and may go column by column"))
    count = sympy.prod(_bound(scope, each) for each in tree.arguments[1:])
    shape = scope.sizes.value(value).node.shape
    for size in set(shape) & set(scope.sizes.elastic.values()):  # Along such an axis, one value is repeated.
        if (needed := sympy.cancel(count * size / sympy.prod(shape))).is_integer:
            scope.sizes.meet(size, canonical_size(needed))
    node = scope.sizes.value(value).laid_out([*positions(value), *value.axes])
    if sympy.expand(sympy.prod(node.shape) - count) != 0:
        raise Misshapen(f"`{spell(tree)}` changes the number of entries", is_certain=False)
    return _shaped(scope, tree.arguments[1:], lambda shape: build.reshape(node, shape))


def _whole(scope: Scope, tree: s.Tree) -> IndexedValue:
    """Its value, even if it is a name or a gradient with more axes than a matrix."""
    if isinstance(tree, s.IndexedName) and not tree.indices:
        return scope.array(scope.alias(tree))
    return differentiation.whole_gradient(scope, tree) if isinstance(tree, s.Derivative) else scope.value(tree)


def _index(scope: Scope, tree: s.Tree) -> str | None:
    """The index that a bare letter in a condition is."""
    if isinstance(tree, s.IndexedName) and tree.name.base.rstrip("'") in scope.section.index_letters | {"y"}:
        text = tree.name.with_indices(tree.indices)
        return text if not tree.indices or tree.name.base == "y" else None
    return None


def truth(scope: Scope, tree: s.Test) -> IndexedValue:
    indices = [_index(scope, each) for each in tree.operands]
    if any(scope.leads.get(spell(each)) for each in tree.operands):
        raise Unread("symnet has no rule for such a case after position 1")
    letters = [index or spell(each) for index, each in zip(indices, tree.operands)]
    are_indices = all(index or letter in scope.section.subscripts for index, letter in zip(indices, letters))
    if len(indices) == 2 and are_indices and tree.relations[0] in "=≠":
        same = scope.sizes.identity(tree, *letters)
        return same if tree.relations[0] == "=" else same.mapped(lambda node: 1 - node)
    if len(indices) == 2 and all(index and index[0] != "y" for index in indices) and indices[0] != indices[1]:
        places = [IndexedValue(build.positions(constant(0), scope.sizes.any_size((tree, i))), (i,)) for i in indices]
        if scope.sizes.counts_from_zero:
            raise Unread(f"`{spell(tree)}` compares indices that may not start alike")
        return scope.sizes.entrywise(_TESTS[tree.relations[0]], places)
    if counters := {x.name: index for x in s.entries(tree) if (index := _index(scope, x)) and index[0] != "y"}:
        scope = _counting(scope, tree, counters)
    values = [scope.value(each) for each in tree.operands]
    if tree.relations[0] in "=≠" and (name := _undeclared_label(scope, tree)):
        cause = f"a proof would leave out the case `{spell(tree)[1:-1]}`, since `{name}` may be any real"
        scope.reading.bars.append(Doubt(cause, f"${tex(name)}$ is binary"))
    tests = [entrywise(scope, _TESTS[sign], values[i : i + 2], tree) for i, sign in enumerate(tree.relations)]
    return tests[0] if len(tests) == 1 else entrywise(scope, operator.mul, tests[:2], tree)


def _undeclared_label(scope: Scope, tree: s.Test) -> Name | None:
    """The `y` of `y = 1`. For a variable, such a case is a mere kink, but for a label it is half of the claim."""
    section, names = scope.section, [each.name for each in s.entries(tree)]
    if any(name in section.variables or name in scope.bound or section.definition(name) for name in names):
        return None
    is_binary = any(scope.reading.facts.get(name.family, Fact("")).kind == "mask" for name in names)
    return names[0] if names and not is_binary else None


def _counting(scope: Scope, tree: s.Test, counters: Mapping[Name, str]) -> Scope:
    """Within a condition such as `i + j = n`, each index is a number."""
    if scope.sizes.counts_from_zero or scope.leads or not scope.section.writes_sums:
        raise Unread(f"symnet has no rule for the condition `{spell(tree)}` on an index")
    scope.reading.note("indices count from 1")
    scope.reading.doubts.append(Doubt(f"the indices in `{spell(tree)}` may not count from 1"))
    places = {index: build.positions(constant(0), scope.sizes.any_size((tree, index))) for index in counters.values()}
    return scope.binding({name: IndexedValue(places[index] + 1, (index,)) for name, index in counters.items()})


def _cases(scope: Scope, tree: s.Cases) -> IndexedValue:
    if joined := _joined_cases(scope, tree):
        return joined
    values = [scope.value(each) for each in tree.values]
    if len(tree.values) == len(tree.conditions) and not _are_exhaustive(tree.conditions):
        raise Unread("the cases may not cover every value; end them with `otherwise`")
    result = values[-1]
    for value, condition in reversed(list(zip(values[:-1], tree.conditions))):
        result = entrywise(scope, build.where, [truth(scope, condition), value, result], tree)
    return result


def _are_exhaustive(conditions: tuple[s.Test, ...]) -> bool:
    """Whether they compare the same two things in opposite ways."""
    first = [spell(each) for each in conditions[0].operands]
    covered = set()
    for condition in conditions:
        operands = [spell(each) for each in condition.operands]
        if len(operands) != 2 or operands not in (first, first[::-1]):
            return False
        signs = {"≠": "<>", "≤": "<", "≥": ">"}.get(condition.relations[0], condition.relations[0])
        covered |= set(signs if operands == first else signs.translate(str.maketrans("<>", "><")))
    return covered >= {"<", ">"}


def _joined_cases(scope: Scope, tree: s.Cases) -> IndexedValue | None:
    """Cases for ranges of an index that follow one another, as `i = 0` and `1 \\le i \\le d` do, join vectors."""
    first = tree.conditions[0]
    at = int(first.relations == ("≤", "≤"))
    index, origin = _index(scope, first.operands[at]), spell(first.operands[1 - at])
    if not index or index[0] == "y" or not at and first.relations != ("=",):
        return None
    if scope.leads.get(index):  # These cases are within one for a later range of the same index.
        start = canonical_size(scope.leads[index] + 1)
    elif origin in ("0", "1"):
        start = int(origin)
    else:
        return None
    parts = []
    for i, (formula, condition) in enumerate(zip_longest(tree.values, tree.conditions)):
        size = _case_length(scope, condition, index, start)
        if size is None and (formula is not tree.values[-1] or not _is_rest(condition, index, start)):
            raise Unread(f"the cases for `{index}` are not ranges that follow one another")
        lead = canonical_size(start - 1) if start else 0
        if lead and any(isinstance(x, s.Summation | s.Extreme) and x.index == index for x in s.subtrees(formula)):
            raise Unread("symnet has no rule for such a case after position 1")
        value = replace(scope, leads={**scope.leads, index: lead}, lengths={**scope.lengths, index: size}).value(
            formula
        )
        if not start and index in value.labels:
            raise Unread("the case for position 0 depends on its index")
        size = size or scope.sizes.any_size(tree)
        ones = IndexedValue(build.broadcast(constant(1), [size]), (index,))
        parts.append(scope.sizes.entrywise(operator.mul, [value, ones]).renamed({index: (index, i)}))
        start = canonical_size(start + size)
    return _concatenated(scope.sizes.fitted(parts), index)


def _case_length(scope: Scope, condition: s.Test | None, index: str, start: Size) -> Size | None:
    """If the condition is that the index is `start`, or runs from there to some end."""
    if condition is None or condition.relations not in (("=",), ("≤", "≤")):
        return None
    operands = list(condition.operands)
    if spell(operands.pop(len(operands) - 2)) != index:
        return None
    first, last = (_bound(scope, each) for each in (operands[0], operands[-1]))
    return (
        canonical_size(last + 1 - first) if first == start and at_least(last + 1, first) and last + 1 != first else None
    )


def _is_rest(condition: s.Test | None, index: str, start: Size) -> bool:
    return condition is None or spell(condition) in (f"[{index} > {start - 1}]", f"[{index} ≥ {start}]")


def _concatenated(parts: Sequence[IndexedValue], along: Label) -> IndexedValue:
    """The axis of the part number `i` is labelled `(along, i)`, and has the size 1 if the part lacks it."""
    own = [(along, i) for i in range(len(parts))]
    shared = {label: each.size(label) for each in parts for label in each.labels if label not in own}
    nodes = []
    for label, part in zip(own, parts):
        length = part.size(label) if label in part.labels else 1
        nodes.append(build.broadcast(part.laid_out([*shared, label]), [*shared.values(), length]))
    return IndexedValue(build.concatenate(nodes, -1), (*shared, along))


def _summation(scope: Scope, tree: s.Summation) -> IndexedValue:
    if tree.index in scope.section.step_letters:
        return _sum_over_steps(scope, tree, StepIndex(str(tree.index), 0))
    operands = {x for each in s.subtrees(tree) if isinstance(each, s.Test) for x in s.entries(each)}
    if any(x.name == Name(str(tree.index)) and not x.indices and x not in operands for x in s.values_in(tree.body)):
        raise Unread(f"the index `{tree.index}` is used as a number")
    length = _length(scope, tree)
    value = replace(scope, lengths={**scope.lengths, str(tree.index): length}).value(tree.body)
    if tree.index is None:
        if not value.labels:
            arithmetic.as_array(scope, value)
            if scope.section.has_unit_sizes and not value.open:
                return value
            raise Unread(f"`{spell(tree)}` has nothing to sum over")
        return calls.reduction(scope, tree, value, "sum")
    if tree.condition:
        value = scope.sizes.entrywise(operator.mul, [value, truth(scope, tree.condition)])
    if any(isinstance(label, str) and label.endswith(f"_{tree.index}") for label in value.labels):
        raise Unread("a sum runs over an index that has an index")
    if tree.index not in value.labels:
        if length is None or value.axes or scope.section.under(each.name for each in s.values_in(tree.body)):
            raise Unread(f"nothing in `{spell(tree)}` has the index {tree.index}")
        return value.mapped(lambda node: node * constant(length))
    if length is not None:
        value = scope.sizes.within(value, tree.index, [length])
        scope.sizes.meet(value.size(tree.index), length)
    return replace(scope.sizes.value(value).summed([tree.index]), open=value.open)


def _length(scope: Scope, tree: s.Summation) -> Size | None:
    first = size_of(tree.first, scope.resolve) if tree.first else 1
    if first not in (0, 1):
        raise Unread(f"a sum starts at {first}, and not at 0 or 1")
    if tree.last is None:
        return None
    if any(
        each.name.base in scope.section.index_letters - {x.base for x in scope.section.size_names}
        for each in s.entries(tree.last)
    ):
        raise Unread("a sum ends at an index")
    last = size_of(tree.last, scope.resolve)
    return scope.sizes.resolved(
        canonical_size((scope.sizes.general(last) if isinstance(last, int) else last) + 1 - first)
    )


def _sum_over_steps(scope: Scope, tree: s.Summation, pattern: StepIndex) -> IndexedValue:
    """In a claim, the term of one step. In a loss, those of the window, and any function of what it hands on."""
    reading, window = scope.reading, scope.reading.window
    is_whole = spell(tree.first) == "1" if tree.first else True
    if (
        not window
        or not window.anchor
        or not is_whole
        or tree.last
        and spell(tree.last) not in scope.section.last_letters
    ):
        raise Unread("a sum over steps must run from the first to the last", "last step $T = 3$")
    if not scope.cuts:
        if not reading.is_per_step or scope.is_in_definition or scope.step:
            raise Unread("a sum over steps is read only in a loss, or as a weight's gradient", "last step $T = 3$")
        return replace(scope, pattern=pattern, step=StepIndex(window.anchor, 0)).value(tree.body)
    if any(each.name.step and each.name.step != pattern for each in s.entries(tree.body)):
        raise Unread("the terms of the loss are not each about one step")
    steps = [StepIndex(window.anchor, offset) for offset in range(window.low + 1, window.high + 1)]
    values = [replace(scope, pattern=pattern, step=step).value(tree.body) for step in steps]
    if any(value.labels for value in values):
        raise Unread("the terms of the loss are not scalars")
    scope.require_local_cuts()
    if window.anchor not in scope.section.last_letters:
        values.append(scope.above(Name("the rest of the sum")))
    else:
        values.append(scope.arbitrary("the rest of the sum", {}))
    return entrywise(scope, lambda *nodes: sum(nodes[1:], nodes[0]), values, tree)


def _product(scope: Scope, tree: s.Product) -> IndexedValue:
    if shorter := points.with_point(scope, tree):
        return scope.value(shorter)
    links = [i for i, each in enumerate(tree.factors) if differentiation.is_chain_factor(scope, each)]
    may_chain = links and not scope.reading.is_layout_declared and len(links) < len(tree.factors)
    if may_chain and scope.reading.choose((tree, "chain"), ["", "derivatives are multiplied as the chain rule means"]):
        return _chain_rule(scope, tree, links)
    values = [scope.value(each) for each in tree.factors]
    for i, factor in enumerate(tree.factors):
        is_one = isinstance(factor, s.Numeral) and factor.value == 1 and not factor.is_bold
        may_be_array = "" in tree.operators[max(i - 1, 0) : i + 1] or i and COLUMN in values[i - 1].axes
        if is_one and may_be_array and scope.reading.choose(factor, ["", "1 is a column of ones"]):
            values[i] = scope.sizes.filled(factor, (ROW,), 1)
    return arithmetic.product(scope, tree, values)


def _chain_rule(scope: Scope, tree: s.Product, links: list[int]) -> IndexedValue:
    """`∂L/∂z ∂z/∂W` is no matrix product, but has a plain meaning."""
    factors, operators = list(tree.factors), list(tree.operators)
    if links == list(range(len(factors) - 1)):
        factors, links = factors[::-1], list(range(1, len(factors)))
    if links[0] == 0:
        raise Inapplicable
    start = scope.made((tree, 0), s.Product(tuple(factors[: links[0]]), tuple(operators[: links[0] - 1])))
    value = arithmetic.product(scope, start, [scope.value(each) for each in start.factors])
    for i in range(links[0], len(factors)):
        factor = s.unbracketed(factors[i])
        if i in links and isinstance(factor, s.Derivative):
            value = differentiation.pulled_back(scope, value, factor)
        else:
            pair = scope.made((tree, i), s.Product((start, factor), (operators[i - 1],)))
            value = arithmetic.product(scope, pair, [value, scope.value(factor)])
    return value


def _derivative(scope: Scope, tree: s.Derivative) -> IndexedValue:
    taken = points.gradient_at(scope, tree)
    return scope.value(taken) if taken else differentiation.derivative(scope, tree)


def _either(scope: Scope, tree: s.Either) -> IndexedValue:
    ways = [f"`{spell(each)}` is meant" if tree.topic is None else "" for each in (tree.first, tree.second)]
    if tree.is_unlikely:
        ways[0] = ""
    if tree.topic is not None:
        ways = [f"`{tree.topic}` is a factor", f"`{tree.topic}` is a function"]
    taken = scope.reading.choose(tree.topic or tree, ways, unlikely=1 if tree.is_unlikely else None)
    return scope.value(tree.second if taken else tree.first)


_RULES: dict[type, Callable[[Scope, Any], IndexedValue]] = {
    s.Numeral: _number,
    s.IndexedName: _entry,
    s.Summands: arithmetic.terms,
    s.Product: _product,
    s.Quotient: arithmetic.quotient,
    s.Power: arithmetic.power,
    s.Transposed: arithmetic.transposed,
    s.Bracket: lambda scope, tree: scope.value(tree.inner),
    s.FunctionCall: calls.call,
    s.Standard: _standard,
    s.Subscripted: _subscripted,
    s.Span: _span,
    s.Test: truth,
    s.Summation: _summation,
    s.Extreme: calls.extreme,
    s.Derivative: _derivative,
    s.Cases: _cases,
    s.Blocks: _blocks,
    s.Either: _either,
}
