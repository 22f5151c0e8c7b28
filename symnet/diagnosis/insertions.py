"""Edits that add what was forgotten: a factor, a term, a sign, a transpose or a call."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from functools import partial, reduce

from symnet.diagnosis.edit_sites import Changes, EditSite
from symnet.diagnosis.fitting import fitted
from symnet.diagnosis.formulas import Formula, itself, number, part
from symnet.diagnosis.trial import Change
from symnet.kernel.graph.operations import Constant
from symnet.readers.dialect import ReductionRequest
from symnet.readers.terms import DOT, PRODUCT, Splice

_MOST_UNUSED = 3
_ENTRYWISE = ("exp", "log", "tanh", "sqrt", "sin", "cos", "abs", "sign")


def reductions(here: EditSite, operand: Formula, rank: int, kinds: list[str], method: bool) -> Changes:
    subsets = [axes for count in range(1, rank) for axes in itertools.combinations(range(rank), count)]
    keeps = "keepdims" in here.term.text
    for kind, axes, keep in itertools.product(kinds, [*subsets, None], (keeps, not keeps)):
        if formula := here.compose.reduced(ReductionRequest(kind, axes, keep), operand, method):
            yield here.change(formula, "wrong-reduction")


def added_reductions(here: EditSite) -> Changes:
    """`db = dout`, for a bias that all rows share."""
    has_wrong_shape = any(a.shape != b.shape for a, b in zip(here.trial.written, here.trial.samples.true))
    if here.shape and here.is_whole and has_wrong_shape:
        yield from reductions(here, itself(here.term), len(here.shape), ["sum", "mean"], here.term.kind == "name")


def functions_of(here: EditSite, operand: Formula) -> Iterator[Formula]:
    yield from (helper(operand) for helper in here.compose.helpers)
    yield from (here.compose.call(name, operand) for name in _ENTRYWISE if name in here.audit.faulty.functions)


def added_functions(here: EditSite) -> Changes:
    """`dout * z`, where the slope is `np.cos(z)`."""
    if here.is_plain:
        own, array = itself(here.term), here.trial[here.value]
        is_fixed = not here.shape and (array == array[0]).all()  # `np.log(0.01)` is only a way to spell a sign.
        for formula in (
            [here.compose.call("sqrt", own)] if is_fixed else [*functions_of(here, own), here.compose.mask(own)]
        ):
            yield here.change(formula, "missing-function")
        yield here.change(here.compose.infix("^", itself(here.term), number(2)), "missing-function")


def negations(here: EditSite) -> Changes:
    """`dx = dout`, where `out = 1 - x`."""
    if here.takes_factors:
        yield here.change(here.compose.negated(itself(here.term)), "wrong-sign")


def transposes(here: EditSite) -> Changes:
    """`dx = dout @ W`, which runs if `W` is square."""
    term, rank = here.term, len(here.shape)
    if rank == 2 or rank > 2 and "swap" in here.dialect.calls:
        change = here.change(here.compose.call("transpose" if rank == 2 else "swap", itself(term)), "wrong-transpose")
        if here.counters and term.kind == "index" and len(indices := term.children[1:]) == 2:
            change.text = [Splice(term.source, *old.span, new.text) for old, new in zip(indices, indices[::-1])]
        yield change
    if "column" in here.dialect.calls and rank < 3:
        yield here.change(here.compose.call("column", itself(term)), "wrong-broadcast")
        if term.kind == "index" and here.operands:
            yield here.change(here.compose.call("column", part(here.operands[0])), "wrong-broadcast")


def times(here: EditSite, factor: Fraction | float) -> Formula:
    """The term times a number, as a person would write it: `x / 3`, `-2 * x`, and `0.1 * x` if they do so elsewhere."""
    compose, formula = here.compose, itself(here.term)
    is_negative, factor = factor < 0, -factor if factor < 0 else factor
    if isinstance(factor, Fraction) and factor.denominator > 1 and float(factor) not in here.source_map.decimals:
        is_no_decimal = number(factor).code.precedence == PRODUCT
        if factor.numerator == 1 or is_no_decimal:
            formula, factor = compose.infix("/", formula, number(factor.denominator)), Fraction(factor.numerator)
    formula = formula if factor == 1 else compose.scaled(number(factor), here.term, formula)
    return compose.negated(formula) if is_negative else formula


def constant_factors(here: EditSite) -> Changes:
    """`dx = x`, where the loss is `np.sum(x ** 2)`."""
    if not here.takes_factors:
        return

    factors: list[Fraction | float] = []

    def scaled(factor: Fraction | float) -> Change:
        factors.append(factor)
        return here.change(times(here, factor), "missing-factor")

    for change in fitted(here.trial, scaled, 1.0):
        # The trace does not hold a list's length, so only the proof can tell whether that is the number.
        for text in here.lengths if (count := Fraction(1 / factors[-1])).denominator == 1 < count else ():
            length = number(count).spelled(text)
            yield here.change(here.compose.infix("/", itself(here.term), length), "missing-factor")
        yield change


def named_factors(here: EditSite) -> Changes:
    """`X.T @ d`, where the loss is a mean over `len(X)` rows."""
    if not here.takes_factors:
        return
    compose = here.compose
    for factor in [*here.scalars, *here.sizes, *(compose.call("sqrt", size) for size in here.sizes)]:
        scalars = (each for each in here.names if not each.shape and factor.code.pieces == (each.text,))
        if not any(here.is_rate(each.value) for each in scalars):
            yield here.change(compose.infix("/", itself(here.term), factor), "missing-factor")
        yield here.change(compose.scaled(factor, here.term), "missing-factor")


def further_sizes(here: EditSite) -> Changes:
    """`count = N`, where the mean runs over `N * H * W` entries."""
    if not here.shape and here.is_whole and isinstance(here.value.op, Constant):
        sizes = [each.formula for each in here.names if not each.shape and isinstance(each.value.op, Constant)]
        for others in (*itertools.combinations(sizes[::-1], 1), *itertools.combinations(sizes[::-1], 2)):
            yield here.change(reduce(partial(here.compose.infix, "*"), others, itself(here.term)), "wrong-size")


def rescaled_masks(here: EditSite) -> Changes:
    """`dh = dout * keep`, where the forward pass has `h * keep / 0.8`."""
    node, compose = here.audit.faulty.nodes.get(here.value), here.compose
    if node and here.value in here.audit.faulty.forward and here.audit.is_mask(node):
        for share in (*here.scalars, *(compose.infix("-", number(1), each) for each in here.scalars)):
            yield here.change(compose.infix("/", itself(here.term), share), "dropout-scale")

        def divided(factor: Fraction | float) -> Change:
            share = 1 / (factor or 1)
            is_written = float(share) in here.source_map.decimals
            formula = compose.infix("/", itself(here.term), number(share)) if is_written else times(here, factor)
            return here.change(formula, "dropout-scale")

        yield from fitted(here.trial, divided, 1.0)


def array_factors(here: EditSite) -> Changes:
    """`dh = dout`, where the forward pass has `out = h * gate`."""
    if not here.takes_factors:
        return
    may_grow = not here.is_whole or here.is_plain or not here.shape
    for each in here.names:
        if each.shape and (may_grow or here.fits(each.shape)):
            # A divisor that can be zero would put NaN where there was a number.
            for label in "*/" if (here.trial[each.value] > 0).all() else "*":
                yield here.change(here.compose.infix(label, itself(here.term), each.formula), "missing-factor")
        if here.is_whole and len(here.shape) == 2 and each.shape == here.shape[:1] and "column" in here.dialect.calls:
            for_each_row = here.compose.call("column", each.formula)
            yield here.change(here.compose.infix("*", itself(here.term), for_each_row), "missing-factor")


def matrix_factors(here: EditSite) -> Changes:
    """`carry = d`, where the forward pass has `W @ h`. Only a square matrix can be forgotten without an error."""
    compose, own, dot = here.compose, itself(here.term), here.dialect.dot
    if not (here.shape and here.takes_factors and here.is_in_first_wrong_step):
        return
    for each in here.names:
        if len(each.shape) == 2 and each.shape[0] == each.shape[1] and each.value in here.audit.faulty.forward:
            for matrix in (compose.call("transpose", each.formula), each.formula):
                yield here.change(compose.infix(dot, matrix, own), "missing-factor")
                yield here.change(compose.infix(dot, own, matrix), "missing-factor")


def added_terms(here: EditSite) -> Changes:
    """`dx = dh @ W.T`, where `out = x + h` has a residual connection."""
    term, compose, one = here.term, here.compose, number(1)
    is_apart = here.is_whole or term.span != term.outer or term.parent and term.parent.kind == "call"
    if term.kind != "number" and (is_apart or here.is_plain or term.is_operator("+", "-")):
        others = [each.formula for each in here.names if here.fits(each.shape)] if is_apart or not here.is_plain else []
        for other, label in itertools.product([*others, one], "+-"):
            yield here.change(compose.infix(label, itself(term), other), "missing-term")
        for other in (*others, one):
            yield here.change(compose.infix("-", other, itself(term)), "missing-term")


def unused_terms(here: EditSite) -> Changes:
    """`dx - shift`, after a line that computes `stretch` for `dx - shift - xhat * stretch`."""
    term, compose, faulty = here.term, here.compose, here.audit.faulty
    if not (here.is_whole or term.span != term.outer and term.is_operator("+", "-")):
        return
    arrays = [each for each in here.names if each.shape and here.fits(each.shape)]
    unused = [
        each for each in arrays if each.value not in faulty.nodes and each.value.serial > faulty.backward[0].serial
    ]
    gradients = [each for each in arrays if each.value in here.audit.anchors and here.is_in_first_wrong_step]
    for forgotten in (*unused[:_MOST_UNUSED], *gradients[:_MOST_UNUSED]):
        products = [compose.infix("*", other.formula, forgotten.formula) for other in arrays]
        means = [compose.infix("/", forgotten.formula, count) for count in (*here.scalars, *here.sizes)]
        for addend, label in itertools.product([*products, *means], "+-"):
            yield here.change(compose.infix(label, itself(term), addend), "missing-term")


def accumulations(here: EditSite) -> Changes:
    """`total = x` in a loop, where `total += x` was meant. The passes whose result was lost count too."""
    statement = here.term.parent
    if statement and statement.label == "=" and statement.kind == "assign":
        target, uses = statement.children[0].brief, here.source_map.uses[here.term]
        every = EditSite(here.term, uses, here.audit, here.compose)
        if total := every.known_text(target, lambda use: here.source_map.lookup(target, use)):
            for label in "+-" if here.audit.faulty.nodes.get(total.value) in here.audit.faulty.weights else "+":
                gap = Splice(statement.source, *statement.gap, f" {label}= ")
                formula = here.compose.infix(label, total.formula, itself(here.term))
                yield Change(here.term, uses, formula, "overwritten-sum", [gap], blamed=statement)


def slopes(here: EditSite) -> Iterator[Formula]:
    """The usual slopes, of each value of the forward pass that has the term's shape."""
    compose, one = here.compose, number(1)
    for each in (*here.names, *here.items):
        if each.shape == here.shape and (
            each.value in here.audit.faulty.forward or each.value in here.audit.recomputed
        ):
            value = each.formula
            yield from (helper(value) for helper in here.compose.helpers)
            yield compose.infix("-", one, value)
            yield compose.infix("*", value, compose.infix("-", one, value))
            yield compose.infix("-", one, compose.infix("^", value, number(2)))
            yield compose.mask(value)
            if "sign" in here.audit.faulty.functions:
                yield compose.call("sign", value)
            if here.dialect.compares_entries:
                above, below = (
                    [compose.infix(label, value, number(c)) for c in here.audit.faulty.thresholds] for label in "><"
                )
                yield from (*above, *below, *(compose.infix("&", low, high) for low in above for high in below))
    yield from (each.formula for each in here.phrases if here.fits(each.shape))


def slope_factors(here: EditSite) -> Changes:
    """`dz = dh`, where `h = tanh(z)`."""
    if not here.takes_factors:
        return
    for slope in slopes(here):
        commutes = slope.code.precedence < DOT and not slope.code.has_matrix_product
        yield here.change(here.compose.infix("*", itself(here.term), slope, commutes=commutes), "missing-factor")


def triangles(here: EditSite) -> Changes:
    """`dscores = dout`, where the forward pass has `np.tril(scores)`."""
    is_square = len(here.shape) > 1 and here.shape[-1] == here.shape[-2]
    if (here.is_whole or here.is_plain) and is_square and "tril" in here.dialect.calls:
        yield here.change(
            here.compose.call("tril", itself(here.term)), "missing-mask", mask="the mask of the lower triangle"
        )


def scaled_terms(here: EditSite) -> Changes:
    """A forgotten penalty: some multiple of a weight."""
    compose, weights = here.compose, here.audit.faulty.weights
    if not here.is_whole:
        return
    for each in here.names:
        if each.shape == here.shape and here.audit.faulty.nodes.get(each.value) in weights:

            def change(term: Formula) -> Change:
                return here.change(compose.infix("+", itself(here.term), term), "missing-term")

            products = [compose.infix("*", scalar, each.formula) for scalar in here.scalars]
            yield from map(
                change, [*products, *(compose.infix("*", number(2), product, commutes=True) for product in products)]
            )
            yield from fitted(here.trial, lambda c: change(compose.infix("*", number(c), each.formula)), 0.0)  # noqa: B023
