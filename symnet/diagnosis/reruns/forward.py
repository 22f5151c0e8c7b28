"""Slips of the forward pass, which show because the backward pass is right without them. They get no patch."""

import re

from symnet.diagnosis.reruns.misspellings import other_axes, other_indices
from symnet.diagnosis.reruns.script import EVIDENT, Script, Suggestion, Suggestions, replaced, writes
from symnet.readers.terms import SourceTerm, Splice
from symnet.steps.flow import is_square_matrix


def _slip(cost: float, term: SourceTerm, splices: list[Splice], fault: str) -> Suggestion:
    return Suggestion(cost, term, splices, "forward-slip", "forward", {"fault": fault})


def in_activations(script: Script) -> Suggestions:
    """A sigmoid that lacks its minus, or a softmax over the examples."""
    for term in (each for each in script.dialect.terms if each in script.forward and each.is_operator("/")):
        top, bottom = term.children
        if re.fullmatch(r"1\.?0* ?\+ ?[\w.]*exp\([^-]*\)", bottom.text) and top.kind == "number":
            power = bottom.children[1].children[0]
            negated = script.dialect.code(power.text).within(bottom.precedence + 1)
            yield _slip(EVIDENT, term, replaced([power], "-" + "".join(map(str, negated))), "has the wrong sign inside")
        for each in other_axes(bottom):
            yield _slip(1.5, bottom, each.splices, "runs over the wrong axis")


def applied_twice(script: Script) -> Suggestions:
    """A loss that takes a softmax of what is a softmax already."""
    for name, function in script.functions.items():
        given = (each.value for own in function.given[:1] for each in script.names.history(own, function))
        if any(function.holds(each.site) and each in script.step.forward for each in given):
            for call in (each for each in script.dialect.terms if each in script.forward and each.label == name):
                if len(call.children) == 1:
                    cost = 1 if call.function else 0.9  # The caller is likelier to be at fault than the loss.
                    yield _slip(cost, call, replaced([call], f"({call.children[0].text})"), "is applied twice")


def dropped_results(script: Script) -> Suggestions:
    """`h * mask`, on a line of its own."""
    for statement in (each for each in script.dialect.terms if each.label == "Expr" and each in script.ran):
        value = statement.children[0]
        if value.kind == "operator" or value.label in script.functions and len(value.children) == 1:
            for name in [each for each in value.children[:1] if each.kind == "name"]:
                stored = replaced([statement], f"{name.text} = {value.text}")
                yield _slip(EVIDENT, statement, stored, "is computed, but its result is not kept")


def fixed_indices(script: Script) -> Suggestions:
    """`X @ W[0]`, where the update is of `W[c]`."""
    updated = {each.text for update in script.updates for each in update.statement.children[:1]}
    for term in (each for each in script.dialect.terms if each in script.forward and each.text not in updated):
        if term.kind == "index" and term.children[-1].text.isdigit():
            for each in other_indices(script, [term]):
                if each.splices[0].text in updated:
                    yield _slip(1.5, term, each.splices, "is not the part that the step updates")


def odd_signs(script: Script) -> Suggestions:
    """`X @ W1 - b1`, where every other bias is added."""
    sums = (each for each in script.dialect.terms if each in script.forward and each.is_operator("+", "-"))
    biased = [each for each in sums if script.is_weight(each.children[1])]
    subtracted = [each for each in biased if each.label == "-"]
    if len(subtracted) == 1 < len(biased):
        term = subtracted[0]
        plus = Splice(term.source, *term.gap, term.source.text[slice(*term.gap)].replace("-", "+"))
        yield _slip(EVIDENT, term, [plus], "subtracts its bias, unlike the other layers")


def repeated_inputs(script: Script) -> Suggestions:
    """`w1 * a + w2 * a`, where the step moves `w2` by `b`."""
    inputs = {each.text for term in script.forward for each in term.children}
    for term in (each for each in script.dialect.terms if each in script.forward and each.is_operator("+")):
        earlier, last = term.children
        products = [each for each in earlier.walk() if each.is_operator("*", "@", ".")]
        if not last.is_operator("*", "@", ".") or sum(map(script.is_weight, last.children)) != 1:
            continue
        given, weight = sorted(last.children, key=script.is_weight)
        if any(given.text == each.text for product in products for each in product.children):
            updates = (each for each in script.suspects if weight.text in writes(each))
            for name in (each for update in updates for each in update.walk() if each.kind == "name"):
                if name.text in inputs and not script.is_weight(name):
                    yield _slip(EVIDENT, given, replaced([given], name.text), "is the input of two weights in one sum")


def transposed_weights(script: Script) -> Suggestions:
    """`h @ W.T`, where `W` is square and both of its gradients are those of `h @ W`."""
    for term in (each for each in script.dialect.terms if each.parent in script.forward and script.is_weight(each)):
        value, parent = script.value_of(term), term.parent
        if parent and value and is_square_matrix(value):
            if parent.label in script.dialect.vocabulary.transposes:
                term, text = parent, term.text
            else:
                text = "".join(map(str, script.dialect.call("transpose", script.dialect.code(term.text)).pieces))
            yield _slip(0.9, term, replaced([term], text), "has its rows and columns the wrong way round")


def unused_weights(script: Script) -> Suggestions:
    """`h @ W2 + b1`, or `h @ W2` alone, where `b2` is updated and never used."""
    read = [each for each in script.dialect.terms if each.parent in script.forward and script.is_weight(each)]
    updated = (each for each in script.dialect.terms if each.parent and each.parent.statement in script.suspects)
    taken = {arg for value in script.step.forward for arg in value.args}
    unused = [each for each in updated if script.is_weight(each) and taken.isdisjoint(script.values_of(each))]
    for position, term in reversed(list(enumerate(read))):
        for other in unused if term.text in {each.text for each in read[:position]} else ():
            yield _slip(1, term, replaced([term], other.text), f"is used twice, and `{other.text}` not at all")
        product = term.parent
        if product and product.label in ("*", "@", ".", *script.dialect.vocabulary.products):
            for other in unused if not (product.parent and product.parent.is_operator("+")) else ():
                yield _slip(
                    1.1, product, replaced([product], f"({product.text} + {other.text})"), f"lacks `{other.text}`"
                )
