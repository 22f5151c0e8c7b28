"""Slips of the forward pass, which show because the backward pass is right without them. They get no patch."""

import re

from symnet.diagnosis.reruns.misspellings import other_axes, other_indices
from symnet.diagnosis.reruns.script import EVIDENT, Script, Suggestion, Suggestions, parameters, replaced
from symnet.readers.terms import SourceTerm, Splice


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
        given = (each.value for own in parameters(function)[:1] for each in script.names.history(own, function))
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


def unused_weights(script: Script) -> Suggestions:
    """`h @ W2 + b1`, where `b2` is updated and never used."""
    read = [each for each in script.dialect.terms if each.parent in script.forward and script.is_weight(each)]
    updated = (each for each in script.dialect.terms if each.parent and each.parent.statement in script.suspects)
    unused = [each for each in updated if script.is_weight(each) and each.text not in {term.text for term in read}]
    for position, term in reversed(list(enumerate(read))):
        for other in unused if term.text in {each.text for each in read[:position]} else ():
            yield _slip(1, term, replaced([term], other.text), f"is used twice, and `{other.text}` not at all")
