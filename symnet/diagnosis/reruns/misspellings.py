"""A wrong index, name, sign or axis, where the right value was never computed or the loss has no such term."""

import difflib
import itertools
import re
from collections.abc import Iterator

from symnet.diagnosis.reruns.script import EVIDENT, Script, Suggestion, Suggestions, replaced
from symnet.readers.terms import ATOM, SUM, SourceTerm, Splice, spliced

_SHARED = 1.0  # Added to the cost of an edit in a statement that right updates depend on too.


def misspellings(script: Script) -> Suggestions:
    for statement, is_own in script.suspects.items():
        terms = [each for each in statement.walk() if each.statement is statement]
        for term in terms:
            # `X @ w + y` is a part of neither pass, though it holds the forward one.
            found = [] if script.forward.intersection(term.ancestors()) else list(_signs(script, term))
            if not script.is_forward(term):
                twins = [each for each in terms if each.text == term.text and not script.is_forward(each)]
                found += [*other_indices(script, twins), *other_axes(term), *_names(script, twins)]
                found += [*_decays(script, term), *_numbers(script, term)]
            yield from (each._replace(cost=each.cost + (0 if is_own else _SHARED)) for each in found)


def other_indices(script: Script, twins: list[SourceTerm]) -> Suggestions:
    """`Q[u]`, where the rest of the program has `Q[i]`; `X[:, 0]`, in a loop over `j`."""
    term = twins[0]
    if term.kind != "index" or re.search(r"""\.shape\[|\[["']""", term.text):
        return
    indexed = [each for each in script.dialect.terms if each.kind == "index"]
    used = {name.text for each in indexed for index in each.children[1:] for name in index.walk()}
    around = [name for loop in term.ancestors() if loop in script.loops for name in loop.given if name in used]
    alike = (each for each in indexed if each.children[0].text == term.children[0].text)
    found = [(1.2 if each in script.forward else 1.6, each.text) for each in alike]
    for index in term.children[1:]:
        for part in index.children if index.label == "Tuple" else [index]:
            for cost, text in _other_positions(part, around):
                found.append((cost, spliced(term.source, term.span, replaced([part], text))))
    for cost, text in found:
        if _varies(text) or not _varies(term.text):  # With `W[0]` for `W[c]`, the other rows would never be trained.
            yield Suggestion(cost, term, replaced(twins, text), "wrong-index", "formula")


def _varies(item: str) -> bool:
    return bool(re.search(r"\[.*[^\W\d]", item))


def _other_positions(index: SourceTerm, names: list[str]) -> Iterator[tuple[float, str]]:
    if index.kind in ("name", "number") or index.is_operator("+", "-"):
        yield from ((1.4 + 0.2 * depth, name) for depth, name in enumerate(names))
    if index.text.isdigit():
        yield from ((1.8, str(abs(int(index.text) + step))) for step in (1, -1))
    elif index.text in names:
        yield from ((2.6, f"{index.text} {sign} 1") for sign in "+-")


def other_axes(term: SourceTerm) -> Suggestions:
    if term.kind != "call" or term.label not in ("sum", "mean", "max", "min", "var", "std"):
        return
    for axis in (each for each in term.children if re.fullmatch(r"(axis ?= ?)?\d", each.text)):
        for other in {"0": "1", "1": "02"}.get(axis.text[-1], "1"):
            yield Suggestion(1.7, term, replaced([axis], axis.text[:-1] + other), "wrong-reduction", "formula")


def _names(script: Script, twins: list[SourceTerm]) -> Suggestions:
    """An array gives way to one that is spelled alike, or that nothing reads."""
    twins = [each for each in twins if not _is_stored(each)]
    if not twins or (term := twins[0]).kind != "name" or not (own := script.value_of(term)):
        return
    for name in (each for each in script.names.visible(term) if "[" not in each):
        history = script.names.history(name, term)
        held, is_unread = history[-1].value, name not in script.read_names
        is_setting = not held.shape and held not in script.step.earlier  # Another would change the training.
        if held is own or is_setting or term.statement.holds(history[0].site):
            continue
        likeness = difflib.SequenceMatcher(None, name.lower(), term.text.lower()).ratio()
        if is_unread + (likeness >= 0.4) + (held.dimensions == own.dimensions != ()) >= 2:
            yield Suggestion(2.4 - likeness - 0.6 * is_unread, term, replaced(twins, name), "wrong-operand", "formula")


def _is_stored(term: SourceTerm) -> bool:
    """Whether this is what an assignment changes: the first `d` of `d[d < 0] = 0`."""
    return bool(term.assignment and term.assignment.span.start == term.span.start)


def _numbers(script: Script, term: SourceTerm) -> Suggestions:
    """`slope[z < 0] = 0`, where the forward pass has `0.01 * z`."""
    if term.kind == "number" and term.parent and term.parent.label == "=" and term.parent.children[0].kind == "index":
        numbers = (each for whole in script.dialect.terms if whole in script.forward for each in whole.children)
        for text in (each.text for each in numbers if each.kind == "number"):
            yield Suggestion(1.5, term, replaced([term], text), "wrong-constant", "formula")


def _signs(script: Script, term: SourceTerm) -> Suggestions:
    """The numbers know only the loss, so a wrong sign on a decay or a velocity looks to them like a term too many."""
    if term.is_operator("+", "-") or term.label in ("+=", "-="):
        sign = term.source.text[slice(*term.gap)].translate(str.maketrans("+-", "-+"))
        cost = 1.3 if term in script.updates or _is_decay(script, term.children[1]) else 1.9
        yield Suggestion(cost, term, [Splice(term.source, *term.gap, sign)], "wrong-sign", "formula")
    if term.is_operator("-") and all(each.precedence > SUM and script.is_array(each) for each in term.children):
        left, right = term.children
        yield Suggestion(
            1.2, term, replaced([left], right.text) + replaced([right], left.text), "wrong-sign", "formula"
        )


def _is_decay(script: Script, term: SourceTerm) -> bool:
    """Whether a term is a product of numbers and a weight."""
    arrays = [each for each in term.walk() if each.kind == "name" and script.is_array(each)]
    return term.is_operator("*", "/") and bool(arrays) and all(map(script.is_weight, arrays))


def _decays(script: Script, term: SourceTerm) -> Suggestions:
    """`lam * w`, where the loss divides its penalty by `m`; or `lam * np.sum(w)`."""
    is_addend = term.parent and (term.parent.is_operator("+", "-") or term.parent.label in ("+=", "-="))
    if is_addend and _is_decay(script, term):
        divisors = (each.children[1] for each in script.dialect.terms if each.is_operator("/"))
        counts = (each for each in divisors if each.statement in script.suspects and each.precedence == ATOM)
        for count in (each for each in counts if not script.is_array(each)):
            yield Suggestion(1.5, term, replaced([term], f"{term.text} / {count.text}"), "missing-factor", "formula")
    elif (
        term.label in script.dialect.vocabulary.sums and len(term.children) == 1 and script.is_weight(term.children[0])
    ):
        yield Suggestion(1.3, term, replaced([term], term.children[0].text), "wrong-reduction", "formula")


def swapped_arguments(script: Script) -> Suggestions:
    """`gradient(b, a)`, after `def gradient(a, b)`."""
    for call in (each for each in script.dialect.terms if each.kind == "call" and each.label in script.functions):
        order, given = script.functions[call.label].given, call.children
        for (first, a), (second, b) in itertools.combinations(zip(order[::-1], given[::-1]), 2):
            if (a.text, b.text) == (second, first):
                splices, words = replaced([a], first) + replaced([b], second), {"order": ", ".join(order)}
                yield Suggestion(EVIDENT, call, splices, "wrong-place", "wiring", words)


def swapped_results(script: Script) -> Suggestions:
    """`db, dw = gradients(...)`, where the function ends in `return grad_w, grad_b`."""
    for targets, call in (each.children for each in script.dialect.terms if each.label == "=" and each in script.ran):
        if targets.label == "Tuple" and call.label in script.functions and not script.is_forward(targets):
            for a, b in itertools.combinations(targets.children, 2):
                splices = replaced([a], b.text) + replaced([b], a.text)
                words = {"order": spliced(targets.source, targets.span, splices)}
                yield Suggestion(1 + len(targets.children) / 10, targets, splices, "wrong-place", "formula", words)


def drawn_again(script: Script) -> Suggestions:
    """`dh * dropout_mask(shape)`, after `mask = dropout_mask(shape)`."""
    names = {made.text: name.text for name, made in script.stores if made.kind == "call" and made in script.forward}
    for term in (each for statement in script.suspects for each in statement.walk()):
        if term.text in names and not script.is_forward(term):
            yield Suggestion(1, term, replaced([term], names[term.text]), "unshared-input", "formula")
