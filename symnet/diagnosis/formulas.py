"""A candidate expression is a graph with holes and its code at once, so that what is screened is what is proposed."""

import operator
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from symnet.diagnosis.samples import Samples
from symnet.diagnosis.source_map import Edge, SourceMap, Use
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaf
from symnet.kernel.graph.operations import Apply
from symnet.kernel.graph.sizes import Size, measure
from symnet.kernel.graph.tensor import fold, walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import ReductionRequest
from symnet.readers.terms import ATOM, DOT, LOOSE, PRECEDENCE, PRODUCT, NewExpression, SourceTerm, Splice, TextSpan


class Arrays(Protocol):
    """The values of the backward pass, after some changes."""

    samples: Samples

    def __getitem__(self, value: Value) -> Array: ...

    def altered(self, key: Value | Edge, array: Array) -> Array: ...


class TermUse(NamedTuple):
    """One use of a term, whose value would be `own` but for the formula that is being read."""

    trial: Arrays
    use: Use
    own: Array

    @property
    def samples(self) -> Samples:
        return self.trial.samples

    def part(self, term: SourceTerm) -> Array:
        use = self.use
        while use.term is not term:
            use = {child in term.ancestors(): each for child, each in use.operands.items()}[True]
        array = self.trial[use.value]
        return self.trial.altered(use.edges[0], array) if use.edges and not use.made else array


Hole: TypeAlias = Callable[[TermUse], Array]
Form: TypeAlias = Callable[..., Node] | ReductionRequest


class Graph(NamedTuple):
    """`form` makes nodes from the operands. That waits until the holes are filled, since their shapes vary by use."""

    form: Form
    operands: tuple["Graph | Hole", ...]
    aligns_first_axes: bool = False

    def nodes(self, shapes: tuple[tuple[int, ...], ...]) -> tuple[Node, list[Node]]:
        """The result for operands of these shapes, and the inputs that stand for them."""
        return _nodes(self.form, shapes, self.aligns_first_axes)

    def __call__(self, term_use: TermUse) -> Array:
        arrays = [operand(term_use) for operand in self.operands]
        root, holes = self.nodes(tuple([array.shape[:-1] for array in arrays]))
        return term_use.samples.computed(root, dict(zip(holes, arrays)))


@lru_cache(maxsize=4096)
def _nodes(form: Form, shapes: tuple[tuple[int, ...], ...], aligns_first_axes: bool) -> tuple[Node, list[Node]]:
    operands = holes = [leaf(f"hole{position}", shape) for position, shape in enumerate(shapes)]
    if aligns_first_axes:
        rank = max(map(len, shapes))
        operands = [build.reshape(each, each.shape + (1,) * (rank - each.ndim)) for each in holes]
    if isinstance(form, ReductionRequest):
        reduce = build.total if form.kind == "sum" else build.mean
        return reduce(operands[0], form.axes, form.keeps_axes), holes
    return form(*operands), holes


def _applying(function: f.Function) -> Form:
    return lambda *args: args[0].apply(function, *args)


def _lower_triangle(a: Node) -> Node:
    rows, columns = (build.positions(a, size) for size in (a.shape[-2], a.shape[-1]))
    return build.where(a.apply(f.AT_LEAST, build.insert_axis(rows, 1), columns), a, 0)


# By an operator's label, or by the name under which a dialect has a template for the call.
FORMS: dict[str, Form] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    ">": _applying(f.GREATER),
    ">=": _applying(f.AT_LEAST),
    "<": lambda a, b: a.apply(f.GREATER, b, a),
    "<=": lambda a, b: a.apply(f.AT_LEAST, b, a),
    "==": _applying(f.EQUAL),
    "!=": lambda a, b: 1 - a.apply(f.EQUAL, a, b),
    "&": operator.mul,
    "|": _applying(f.MAXIMUM),
    **dict.fromkeys(("@", ".", "dot"), build.matmul),
    **{
        each.name: _applying(each) for each in (f.EXP, f.LOG, f.TANH, f.SIN, f.COS, f.ABS, f.SIGN, f.MAXIMUM, f.MINIMUM)
    },
    "sqrt": build.sqrt,
    "step": lambda a: a.apply(f.AT_LEAST, a, 0),
    "multiply": operator.mul,
    "outer": lambda a, b: build.einsum([a, b], ["i", "j"], "ij"),
    "transpose": build.transpose,
    "swap": lambda a: build.transpose(a, [*range(a.ndim - 2), -1, -2]),
    "column": lambda a: build.reshape(a, (a.shape[0], 1, *a.shape[1:])),
    "tril": _lower_triangle,
}


class Formula(NamedTuple):
    """One with no `code` serves a change that brings its own text, or has none."""

    value: Graph | Hole
    code: NewExpression = NewExpression(())

    def spelled(self, text: str) -> "Formula":
        return Formula(self.value, NewExpression((text,), self.code.precedence))

    def splices(self, term: SourceTerm) -> list[Splice]:
        return self.code.splices(term)


def itself(term: SourceTerm) -> Formula:
    return Formula(lambda term_use: term_use.own, NewExpression((term.span,), term.precedence))


def part(term: SourceTerm, bare: bool = False) -> Formula:
    """A term inside the one that is being changed, with its parentheses unless `bare`."""
    span = term.span if bare else term.outer
    return Formula(
        lambda term_use: term_use.part(term), NewExpression((span,), term.precedence if span == term.span else ATOM)
    )


def named(text: str, values: Mapping[Use, Value], precedence: int = ATOM) -> Formula:
    return Formula(lambda term_use: term_use.trial[values[term_use.use]], NewExpression((text,), precedence))


def length(text: str, size: Size) -> Formula:
    return Formula(
        lambda term_use: term_use.samples.repeated(measure(size, term_use.samples.sizes)), NewExpression((text,))
    )


def number(value: Fraction | float) -> Formula:
    text = np.format_float_positional(float(value), trim="-")
    if isinstance(value, Fraction) and Fraction(text) != value:
        text = str(value)
    precedence = PRODUCT if "/" in text or value < 0 else ATOM
    return Formula(lambda term_use: term_use.samples.repeated(float(value)), NewExpression((text,), precedence))


def applied(name: str, *operands: Formula) -> Graph:
    return Graph(FORMS[name], tuple(each.value for each in operands))


class Helper(NamedTuple):
    """An entrywise function that the program calls. It is applied by replaying one `use`, with the text `around` it."""

    use: Use
    argument: Value
    around: tuple[str, str]

    @property
    def steps(self) -> list[Value]:
        return [value for value in walk([self.use.value], {self.argument}) if value is not self.argument]

    def applied(self, trial: Arrays, array: Array) -> Array:
        def step(each: Value, args: list[Array]) -> Array:
            return trial.samples.compute(each.op, args) if args else trial[each]

        return fold([self.use.value], step, {self.argument: array})[self.use.value]

    def __call__(self, operand: Formula) -> Formula:
        before, after = self.around
        code = NewExpression((before, *operand.code.within(LOOSE if after else ATOM), after))
        return Formula(lambda term_use: self.applied(term_use.trial, operand.value(term_use)), code)


def _after_leading_number(term: SourceTerm) -> int | None:
    while term.is_operator("*", "@", "/") and (first := term.children[0]).span == first.outer:
        if term.label == "*" and re.fullmatch(r"-?[\d.]+", first.text):
            return term.gap.end
        term = first
    return None


class Composer:
    """Makes larger formulas from smaller ones. The graph gives their values, and the program's dialect their code."""

    def __init__(self, source_map: SourceMap) -> None:
        self._source_map, self._dialect = source_map, source_map.dialect

    @cached_property
    def helpers(self) -> list[Helper]:
        found: dict[tuple[str, str], Helper] = {}
        firsts = {(use.term, use.value.site): use for uses in self._source_map.uses.values() for use in reversed(uses)}
        for use in firsts.values():
            if use.term.kind == "call" and use.made and len(use.operands) == 1:
                ((child, operand),), (start, end), text = use.operands.items(), use.term.span, use.term.source.text
                helper = Helper(use, operand.value, (text[start : child.span.start], text[child.span.end : end]))
                is_entrywise = all(isinstance(each.op, Apply) or not (each.shape or each.args) for each in helper.steps)
                if helper.around[0][:1].isalpha() and is_entrywise:
                    helper = self._by_own_name(helper)
                    found.setdefault(helper.around, helper)
        return list(found.values())

    def _by_own_name(self, helper: Helper) -> Helper:
        """`sigmoid(z)` for `activation(z)`, where `activation` is a local variable."""
        call, site = helper.use.term, helper.use.value.site
        body = self._source_map.term_at(site) if site else None
        if call.function and call.label in call.function.locals and body and body.function and body.function.label:
            return helper._replace(around=(helper.around[0].replace(call.label, body.function.label), helper.around[1]))
        return helper

    def infix(self, label: str, left: Formula, right: Formula, *, commutes: bool = False) -> Formula:
        """A scalar `left` that `commutes` may stand before a product without parentheses."""
        aligns_first_axes = self._dialect.aligns_first_axes and PRECEDENCE[label] != DOT
        graph = Graph(FORMS[label], (left.value, right.value), aligns_first_axes)
        return Formula(graph, self._dialect.infix(label, left.code, right.code, commutes))

    def scaled(self, factor: Formula, term: SourceTerm, formula: Formula | None = None) -> Formula:
        product = self.infix("*", factor, formula or itself(term), commutes=True)
        if not formula and (gap := _after_leading_number(term)):  # `-2 * C * x`, and not `C * -2 * x`.
            before, after = TextSpan(term.span.start, gap), TextSpan(gap, term.span.end)
            pieces = (before, *factor.code.within(PRODUCT), self._dialect.times, after)
            return Formula(product.value, NewExpression(pieces, PRODUCT))
        if term.text.startswith("-"):  # `2 -x` would be a difference.
            starred = tuple(" * " if piece == " " else piece for piece in product.code.pieces)
            return Formula(product.value, NewExpression(starred, PRODUCT))
        return product

    def negated(self, formula: Formula) -> Formula:
        return Formula(
            Graph(operator.neg, (formula.value,)), NewExpression(("-", *formula.code.within(PRODUCT)), PRODUCT)
        )

    def call(self, name: str, *operands: Formula) -> Formula:
        return Formula(applied(name, *operands), self._dialect.call(name, *(each.code for each in operands)))

    def call_or_infix(self, name: str, label: str, left: Formula, right: Formula) -> Formula:
        return self.call(name, left, right) if name in self._dialect.calls else self.infix(label, left, right)

    def mask(self, formula: Formula) -> Formula:
        return self.infix(">", formula, number(0)) if self._dialect.compares_entries else self.call("step", formula)

    def reduced(self, reduction: ReductionRequest, operand: Formula, as_method: bool) -> Formula | None:
        code = self._dialect.reduced(reduction, operand.code, as_method)
        return None if code is None else Formula(Graph(reduction, (operand.value,)), code)
