"""A clip that turns a right gradient round. What a clip should do is no part of the chain rule, so no numbers help."""

import itertools
from collections.abc import Iterator

from symnet.diagnosis.audit import Audit
from symnet.diagnosis.source_map import SourceMap
from symnet.diagnosis.trial import Change
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import NewExpression, SourceTerm, Splice


def broken_clip(audit: Audit) -> list[SourceTerm]:
    """The statements that make a wrong rule from a right gradient and numbers alone: `g = np.clip(g, 0, limit)`."""
    faulty, source_map = audit.faulty, audit.source_map
    wrong = [root for root, ratio in zip(faulty.roots, audit.trial.ratios) if ratio is None and faulty.is_step]
    gradients = _gradients(audit, {root.dimensions for root in wrong})
    judged = set(walk(faulty.nodes[root] for root in wrong))  # A right clip is no part of a rule.
    ends, statements = gradients | faulty.inputs, []
    for value in walk(wrong, faulty.forward | gradients):
        node = faulty.nodes[value]
        is_left_out = node not in judged or any(node is faulty.nodes.get(arg) for arg in value.args)
        if value in gradients or is_left_out or node.op != value.op or not _limits(value, ends):
            continue
        arrays = {each for each in walk([value], ends) if each in ends and each.shape}
        if arrays and arrays <= gradients and value.site and (term := source_map.term_at(value.site)):
            statements.append(term.statement)
    return list(dict.fromkeys(statements))


def _gradients(audit: Audit, shapes: set[tuple[int, ...]]) -> set[Value]:
    """With weight decay in the update, a right gradient is no anchor. It is still a product that one rule reads."""
    faulty = audit.faulty
    products = (each for each in faulty.backward if isinstance(each.op, Einsum) and each.dimensions in shapes)
    anchors = {each for each, at in audit.anchors.items() if not faulty.weights.isdisjoint(at)}
    return anchors | {each for each in products if each.name and len(faulty.feeds[each]) == 1}


def _limits(value: Value, ends: set[Value]) -> bool:
    """Whether an array is a choice between entries, or is scaled by a number that comes from arrays, as a norm does."""
    if value.function in (f.MULTIPLY, f.DIVIDE) and value.shape:
        return any(each.shape for each in walk((arg for arg in value.args if not arg.shape), ends))
    return value.function in (f.MAXIMUM, f.MINIMUM, f.WHERE) and bool(value.shape)


def mended_clips(statements: list[SourceTerm], source_map: SourceMap) -> Iterator[Change]:
    """Each way to make the clip treat both signs alike. Any of its numbers may be the bound."""
    scalars = {each.name for each in source_map.trace.bindings if not each.value.shape} | source_map.constants.keys()
    terms = [term for statement in statements for term in statement.walk() if term.text.strip("0.")]
    numbers = [term for term in terms if term.kind == "number" or term.text in scalars]
    numbers.sort(key=lambda term: bool(term.parent and term.parent.is_operator("*")))  # Such a one may be the rate.
    for bound, statement in itertools.product(dict.fromkeys(term.text for term in numbers), reversed(statements)):
        for splices in _symmetric(statement, bound, source_map.dialect):
            yield Change(statement, (), None, "broken-clip", splices)


def _symmetric(statement: SourceTerm, bound: str, dialect: Dialect) -> Iterator[list[Splice]]:
    if zeros := [term for term in statement.walk() if term.kind == "number" and not term.text.strip("0.")]:
        yield [Splice(each.source, *each.span, f"-{bound}") for each in zeros]
    bounds = [each for each in statement.walk() if each.text.lstrip("-") == bound]
    bounds = [each for each in bounds if each.parent not in bounds]
    if len(bounds) == 2 and bounds[0].text != bounds[1].text:  # `np.clip(g, limit, -limit)`
        yield [Splice(old.source, *old.span, new.text) for old, new in zip(bounds, bounds[::-1])]
    sizes = [term.children[0] for term in statement.walk() if term.label.lower() == "abs"]
    for term in (each for each in statement.walk() if each.text == bound):
        if term.parent and term.parent.is_operator("-"):  # `g * (limit - norm) / norm`
            yield [Splice(term.source, *term.parent.outer, bound)]
        elif term.parent and term.parent.kind != "operator" and sizes:  # `np.where(abs(g) > limit, limit, g)`
            yield dialect.infix(
                "*", NewExpression((term.span,)), dialect.call("sign", NewExpression((sizes[0].span,))), False
            ).splices(term)
        elif term.parent and term.parent.kind != "operator":
            yield [Splice(term.source, *term.span, f"-{bound}")]
