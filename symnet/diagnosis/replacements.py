"""Edits that put one thing in place of another, or take it away: a name, number, operator, axis or function."""

import itertools
from functools import partial, reduce

from symnet.diagnosis.activations import reads_only
from symnet.diagnosis.derived import spelled_slopes
from symnet.diagnosis.edit_sites import Changes, EditSite
from symnet.diagnosis.fitting import fitted
from symnet.diagnosis.formulas import Formula, TermUse, applied, number, part
from symnet.diagnosis.insertions import functions_of, reductions, slopes
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Constant, Einsum
from symnet.kernel.graph.values import Array
from symnet.readers.dialect import Dialect
from symnet.readers.terms import ATOM, PRECEDENCE, PRODUCT, NewExpression, SourceTerm, Splice, TextSpan

_ARITHMETIC = ("+", "-", "*", "/", "^", "@", ".")
_RIVALS = {">": ("<", ">="), ">=": (">", "<="), "<": (">", "<="), "<=": ("<", ">"), "==": ("!=",), "!=": ("==",)}
_RIVALS |= {"&": ("|",), "|": ("&",)}
_INVERSES = {"+": "-", "-": "+", "*": "/", "/": "*"}
_OPERATOR_CAUSES = {"+-": "wrong-sign", "*@": "wrong-product", "*.": "wrong-product"}
_FUNCTIONS = {"+": f.ADD, "-": f.SUBTRACT, "*": f.MULTIPLY, "/": f.DIVIDE}
_OPPOSITES = {"maximum": "minimum", "minimum": "maximum", "max": "min", "min": "max"}
_IDLE_NUMBERS = {"*": (0, 1), "^": (0, 1), "+": (0,)}  # Nobody writes `1 * x`: such a number is taken out instead.
_MOST_DIGITS = 3  # Of a number that is simply replaced.
_REMOVAL_CAUSES = {"negate": "wrong-sign", "^": "wrong-constant"}
_REMOVAL_CAUSES |= {"*": "extra-factor", "/": "extra-factor", "+": "extra-term", "-": "extra-term"}


def other_arrays(here: EditSite) -> Changes:
    """`dW = h.T @ d`, where the layer's input is `x`."""
    if here.shape and here.is_plain:
        for each in here.names:
            if each.shape == here.shape and each.text != here.term.brief:
                change = here.change(each.formula, "wrong-operand")
                if here.term.kind == "operator" and not here.dialect.multiplies_by_space:
                    change.text = [Splice(here.term.source, *here.term.outer, each.text)]  # The parentheses go too.
                yield change


def other_arrays_throughout(here: EditSite) -> Changes:
    """One wrong name that a formula uses several times, as in `z * (1 - z)`."""
    term, uses = here.term, here.source_map.uses
    twins = [each for each in term.statement.walk() if each.text == term.text and uses.get(each)]
    if here.shape and here.is_plain and len(twins) > 1 and twins[0] is term:
        every = EditSite(term, [use for each in twins for use in uses[each] if use.affected], here.audit, here.compose)
        for change in other_arrays(every):
            assert change.formula
            change.text = [splice for each in twins for splice in change.formula.splices(each)]
            yield change


def other_shapes(here: EditSite) -> Changes:
    """Broadcasting lets an array of quite another shape through."""
    if here.is_plain:
        yield from (here.change(each.formula, "wrong-operand") for each in here.names if each.shape != here.shape)


def other_scalars(here: EditSite) -> Changes:
    """Also a size for a number that only happens to equal it, or the size of another axis."""
    if not here.shape and (here.is_plain or here.term.kind == "number"):
        is_count = isinstance(here.value.op, Constant) and here.value.op.value.free_symbols
        yield from (here.change(each, "wrong-size" if is_count else "wrong-operand") for each in here.scalars)
        yield from (here.change(each, "wrong-size") for each in here.sizes)


def other_items(here: EditSite) -> Changes:
    """`acts[i]`, where `acts[i - 1]` is the layer's input."""
    for known_text, is_shifted in here.items_near(here.term.brief, lambda use: use.value):
        yield here.change(known_text.formula, "wrong-index" if is_shifted else "wrong-operand")


def round_numbers(here: EditSite) -> Changes:
    """`3 * x`, as the slope of `x ** 2`."""
    if here.term.kind != "number":
        return
    parent = here.term.parent
    idle = _IDLE_NUMBERS.get(parent.label, ()) if parent else ()
    guesses = dict.fromkeys([0, 1, 2, 3, 0.5, *map(abs, here.audit.faulty.thresholds), *here.source_map.decimals])
    for guess in guesses:
        if guess not in idle:
            yield here.change(number(guess), "wrong-constant")
    if len(here.term.text.strip("0.")) > _MOST_DIGITS:  # `3 * 0.044715` shows where it comes from.
        yield from (here.change(here.compose.scaled(number(power), here.term), "wrong-constant") for power in (2, 3))


def fitted_numbers(here: EditSite) -> Changes:
    """`keep / 0.7`, where the forward pass divides by a computed 0.8."""
    if here.term.kind == "number":
        start = float(here.trial[here.value].flat[0])
        yield from fitted(here.trial, lambda value: here.change(number(max(value, -value)), "wrong-constant"), start)


def _run_of(here: EditSite, labels: tuple[str, ...] = _ARITHMETIC) -> tuple[list[SourceTerm], list[SourceTerm]]:
    """The operands and operators of arithmetic as it reads, left to right, as far as it has no parentheses."""
    operands, operators = [], []

    def read(term: SourceTerm, uses: list[Use]) -> None:
        is_open = term.is_operator(*labels) and (term is here.term or term.span == term.outer)
        if is_open and all(len(use.operands) == 2 for use in uses):
            left, right = term.children
            read(left, [use.operands[left] for use in uses])
            operators.append(term)
            read(right, [use.operands[right] for use in uses])
        else:
            operands.append(term)

    read(here.term, here.uses)
    return operands, operators


def _whole_run(here: EditSite) -> tuple[list[SourceTerm], list[SourceTerm]]:
    """Nothing, if the term is only a part of a run."""
    term = here.term
    is_part = term.span == term.outer and term.parent and term.parent.is_operator(*_ARITHMETIC)
    return ([], []) if is_part else _run_of(here)


def _grouped(here: EditSite, parts: list[Formula], labels: list[str]) -> Formula:
    if not labels:
        return parts[0]
    split = min(reversed(range(len(labels))), key=lambda position: PRECEDENCE[labels[position]])
    left = _grouped(here, parts[: split + 1], labels[:split])
    return here.compose.infix(labels[split], left, _grouped(here, parts[split + 1 :], labels[split + 1 :]))


def other_operators(here: EditSite) -> Changes:
    """Changing one operator can regroup its neighbours, so the whole run of arithmetic is read again."""
    term, dialect = here.term, here.dialect
    operands, operators = _whole_run(here)
    for position, operator in enumerate(operators):
        for label in ("+", "-", "*", "/", dialect.dot, "^"):
            if label == operator.label or label == "^" and operands[position + 1].kind != "number":
                continue
            labels = [label if each is operator else each.label for each in operators]
            formula = _grouped(here, [part(each) for each in operands], labels)
            text = None if dialect.calls_for(label) else _with_operator(operator, label, dialect)
            yield Change(term, here.uses, formula, _operator_cause(label, operator.label), text, blamed=operator)


def brackets(here: EditSite) -> Changes:
    """`e * h * 1 - h`, for `e * h * (1 - h)`."""
    operands, operators = _whole_run(here)
    parts, labels = [part(each) for each in operands], [each.label for each in operators]
    for first, last in itertools.combinations(range(len(parts)), 2):
        if last - first < len(labels) and not {"+", "-"}.isdisjoint(labels[first:last]):
            inner = _grouped(here, parts[first : last + 1], labels[first:last])
            formula = _grouped(here, [*parts[:first], inner, *parts[last + 1 :]], labels[:first] + labels[last:])
            start, end, source = operands[first].outer.start, operands[last].outer.end, here.term.source
            text = [Splice(source, start, start, "("), Splice(source, end, end, ")")]
            yield Change(here.term, here.uses, formula, "missing-brackets", text)


def _with_operator(term: SourceTerm, label: str, dialect: Dialect) -> list[Splice]:
    gap = term.source.text[slice(*term.gap)]
    old = term.label.removesuffix("=") if term.kind == "assign" else term.label
    is_alike = (
        old in gap
        and not {"^", "."} & {old, label}
        and (term.kind == "assign" or dialect.symbol(label) != " " or "\n" in gap)
    )
    return [Splice(term.source, *term.gap, gap.replace(old, label, 1) if is_alike else dialect.symbol(label))]


def _operator_cause(*labels: str) -> str:
    return _OPERATOR_CAUSES.get("".join(sorted(labels)), "wrong-operator")


def other_comparisons(here: EditSite) -> Changes:
    """`dout * (z < 0)`, as the slope of a ReLU."""
    if len(here.operands) != 2:
        return
    for label in _RIVALS.get(here.term.label, ()):
        formula = here.compose.infix(label, *map(part, here.operands))
        yield Change(here.term, here.uses, formula, "wrong-comparison", _with_operator(here.term, label, here.dialect))


def inverse_operators(here: EditSite) -> Changes:
    """Worked out from the traced operation, which need not be the text's: a scatter, or a whole loop at once."""
    term, old = here.term, here.term.label.removesuffix("=")

    def recomputed(term_use: TermUse, label: str) -> Array:
        value, trial = term_use.use.value, term_use.trial
        if value.op == Apply(f.NEGATE):  # All that a rule keeps of an adaptive optimiser's update.
            return -term_use.own
        first, second = (trial.altered((value, position), trial[arg]) for position, arg in enumerate(value.args))
        return term_use.samples.compute(Apply(_FUNCTIONS[label]), [first, second])

    if old in _INVERSES and isinstance(here.value.op, Apply):
        for label in sorted(_INVERSES.keys() - {old}) if here.is_statement else _INVERSES[old]:
            formula = Formula(partial(recomputed, label=label))
            yield Change(
                term, here.uses, formula, _operator_cause(old, label), _with_operator(term, label, here.dialect)
            )


def other_orders(here: EditSite) -> Changes:
    """`t - y` for `y - t`, or `np.outer(d, x)` for `np.outer(x, d)`."""
    term, operands = here.term, here.operands
    if len(operands) != 2 or here.is_statement:
        return
    left, right = map(part, operands)
    if term.is_operator("-", "/", "@", "."):
        yield here.change(
            here.compose.infix(term.label, right, left), "wrong-sign" if term.label == "-" else "wrong-order"
        )
    elif term.label in here.dialect.vocabulary.products:
        is_outer = len(here.shape) == 2 and not any(here.uses[0].operands[each].value.ndim > 1 for each in operands)
        formula = (
            here.compose.call("outer", right, left) if is_outer else here.compose.infix(here.dialect.dot, right, left)
        )
        yield here.change(formula, "wrong-order")


def exchanged_factors(here: EditSite) -> Changes:
    """`Y @ A @ B @ Y`, where `Y @ B @ A @ Y` is meant. Square matrices fit in any order."""
    term, dot = here.term, here.dialect.dot
    factors = _run_of(here, (dot,))[0]
    if len(factors) < 3 or term.span == term.outer and term.parent and term.parent.is_operator(dot):
        return
    for a, b in itertools.combinations(factors, 2):
        order = [b if each is a else a if each is b else each for each in factors]
        yield here.change(reduce(partial(here.compose.infix, dot), map(part, order)), "wrong-order")


def other_products(here: EditSite) -> Changes:
    """`*` between np.matrix values is a matrix product, and `dot` is often taken for `outer` or for `*`."""
    term, compose, dialect = here.term, here.compose, here.dialect
    is_call = term.label in dialect.vocabulary.products
    is_overloaded = term.is_operator("*") and "multiply" in dialect.calls
    if len(here.operands) != 2 or not (is_call or is_overloaded):
        return
    left, right = (part(each, bare=True) for each in here.operands)
    if is_call or isinstance(here.value.op, Einsum):
        yield here.change(compose.call_or_infix("multiply", "*", left, right), "wrong-product")
    if is_call:
        yield here.change(compose.infix(dialect.dot, left, right), "wrong-product")
    yield here.change(compose.call("outer", left, right), "wrong-product")


def _is_reduction(here: EditSite) -> bool:
    return here.term.label in here.dialect.vocabulary.sums | here.dialect.vocabulary.means


def other_reductions(here: EditSite) -> Changes:
    """`db = dout.mean(0)`, or `db = dout[0]`, where the sum of the rows is meant."""
    term, vocabulary = here.term, here.dialect.vocabulary
    is_row = term.kind == "index" or term.label in vocabulary.end_items
    if (_is_reduction(here) or is_row and here.is_suspect and not here.counters) and here.operands:
        operand = here.operands[0]
        kinds = ["mean", "sum"] if term.label in vocabulary.means else ["sum", "mean"]
        is_method, rank = operand.outer.start == term.span.start, here.uses[0].operands[operand].value.ndim
        yield from reductions(here, part(operand, not is_method), rank, kinds, is_method)


def whole_products(here: EditSite) -> Changes:
    """`np.vdot(u, g)`, where each row needs its own sum."""
    if here.term.label == "vdot" and len(here.operands) == 2:
        rank = here.uses[0].operands[here.operands[0]].value.ndim
        product = here.compose.infix("*", *(part(each, bare=True) for each in here.operands))
        yield from reductions(here, product, rank, ["sum"], False)


def other_functions(here: EditSite) -> Changes:
    """`np.sin(z)`, as the slope of `np.sin(z)`."""
    term = here.term
    if term.label in _OPPOSITES and len(here.operands) == 2:
        label = _OPPOSITES[term.label]
        formula = Formula(applied("maximum" if label.startswith("max") else "minimum", *map(part, here.operands)))
        start = term.span.start + term.text.index(term.label)
        renaming = Splice(term.source, start, start + len(label), label)
        yield Change(term, here.uses, formula, "wrong-function", [renaming])
    if here.term.kind == "call" and len(here.operands) == 1 and not _is_reduction(here):
        for formula in functions_of(here, part(here.operands[0], bare=True)):
            if not (term.parent and term.parent.label == "^" and "abs(" in str(formula.code.pieces[0])):  # Idle there.
                yield here.change(formula, "wrong-function")


def _statement_removals(here: EditSite) -> Changes:
    term = here.term
    if term.label == "+=" and term.children[1] in here.operands and len(here.uses) > 1:
        text = [Splice(term.source, *term.gap, " = ")]
        yield Change(term, here.uses, part(term.children[1]), "extra-term", text, blamed=term.children[0])
    if term.label[:-1] in _INVERSES and here.is_statement and term.children[0] in here.operands:
        target, applied_to_it = term.children
        cause, text = _REMOVAL_CAUSES[term.label[:-1]], here.dialect.deleted(term)
        yield Change(term, here.uses, part(target), cause, text, blamed=applied_to_it)


def removals(here: EditSite) -> Changes:
    """One operand alone: a sign, factor, term, transpose or call goes, or a statement such as `d *= slope`."""
    term = here.term
    if here.is_statement:
        yield from _statement_removals(here)
    if here.is_statement or term.kind == "index":
        return
    for operand in here.operands:
        change = here.change(part(operand, bare=True), _removal_cause(here))
        if operand.precedence == ATOM and term.kind == "operator" and not here.dialect.multiplies_by_space:
            change.text = [Splice(term.source, *term.outer, operand.text)]  # The parentheses go too.
        if term.kind == "operator" and len(term.children) == 2:
            change.blamed = term.children[operand is term.children[0]]
            if term.label == "*" and (gone := here.uses[0].operands.get(change.blamed)) and here.is_rate(gone.value):
                continue
        yield change
        if term.label == "*" and change.blamed and change.blamed.label == "negate":  # `-0.1 * rate` becomes `-rate`.
            yield Change(term, here.uses, here.compose.negated(part(operand)), change.cause, blamed=change.blamed)


def removed_slopes(here: EditSite) -> Changes:
    """`(y - t) * y * (1 - y)`, where the loss cancels the slope: two factors go at once."""
    factors = _run_of(here, ("*",))[0]
    if len(factors) > 2 and here.takes_factors:
        product = reduce(partial(here.compose.infix, "*"), map(part, factors[:-2]))
        yield here.change(part(factors[0], bare=True) if len(factors) == 3 else product, "extra-factor")


def reversals(here: EditSite) -> Changes:
    """A minus or a transpose is taken out sooner than made up for."""
    if here.term.label in ("negate", *here.dialect.vocabulary.transposes):
        yield from removals(here)


def _removal_cause(here: EditSite) -> str:
    if here.term.label in here.dialect.vocabulary.transposes:
        return "wrong-transpose"
    return "wrong-reduction" if _is_reduction(here) else _REMOVAL_CAUSES.get(here.term.label, "mismatch")


def other_slope_factors(here: EditSite) -> Changes:
    """The factors of a product that read one activation alone are its slope, and are replaced as one."""
    term, compose = here.term, here.compose
    if not term.is_operator("*") or not here.takes_factors:
        return
    factors = _run_of(here, ("*",))[0]
    for activation in here.audit.activations:
        own = [each for each in factors if reads_only(here.source_map, each, activation, here.audit.masks)]
        rest = [each for each in factors if each not in own]
        is_formula = len(own) > 1 or own and own[0].kind != "call"  # A helper is better mended, or exchanged.
        if is_formula and rest and factors.index(own[-1]) - factors.index(own[0]) == len(own) - 1:
            before, after = TextSpan(term.span.start, own[0].outer.start), TextSpan(own[-1].outer.end, term.span.end)
            for slope in (*slopes(here), *spelled_slopes(here, activation)):
                product = reduce(partial(compose.infix, "*"), map(part, rest), slope)
                pieces = (before, *slope.code.within(ATOM if slope.code.has_matrix_product else PRODUCT), after)
                yield here.change(Formula(product.value, NewExpression(pieces, PRODUCT)), "wrong-slope")


def inlined_slopes(here: EditSite) -> Changes:
    """`sigmoid_prime(a)`, where the helper is right and the weighted sum that it needs has no name."""
    if here.term.kind == "call" and len(here.operands) == 1:
        given = here.audit.faulty.nodes.get(here.uses[0].operands[here.operands[0]].value)
        for activation in (each for each in here.audit.activations if each.result is given):
            yield from (here.change(slope, "mismatch") for slope in spelled_slopes(here, activation))


def other_slopes(here: EditSite) -> Changes:
    """`h * (1 - h)`, where `h = tanh(z)`."""
    if here.term.kind in ("operator", "call"):
        yield from (here.change(each.formula, "mismatch") for each in here.names if each.shape == here.shape)
    if here.term.kind != "number":
        yield from (here.change(slope, "mismatch") for slope in slopes(here))
