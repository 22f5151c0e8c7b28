"""One array or object where two were meant."""

from collections.abc import Iterator

from symnet.diagnosis.reruns.script import (
    EVIDENT,
    Script,
    Suggestion,
    Suggestions,
    reads,
    replaced,
    variable,
)
from symnet.readers.terms import SourceTerm, Splice


def _in_place(script: Script, scope: SourceTerm) -> Iterator[SourceTerm]:
    """The statements that change an array where it is."""
    for each in (each for each in scope.walk() if each.kind == "assign"):
        if (each.label != "=" or each.children[0].kind == "index") and script.is_array(each.children[0]):
            yield each


def _parted(script: Script, term: SourceTerm, splices: list[Splice], made: SourceTerm) -> Suggestion:
    """To part weights that are tied would change the forward pass."""
    weights = (each for each in script.trace.bindings if each.value in script.step.earlier and each.time <= script.end)
    is_tied = any(made.statement.holds(each.site) for each in weights)
    return Suggestion(EVIDENT, term, splices, "shared-object", "forward" if is_tied else "wiring")


def made_once(script: Script) -> Suggestions:
    """`vW = vb = np.zeros(3)`, `[np.zeros(3)] * 2`, or one activation layer at two places of a list."""
    objects = {name.text: made for name, made in script.stores if made.kind == "call" and made.label[:1].isupper()}
    for term in script.dialect.terms:
        if term.label == "Assign" and script.is_array(term.children[0]):
            *targets, made = term.children
            text = f"{', '.join(each.text for each in targets)} = {', '.join(made.text for _ in targets)}"
            if made.kind == "call":
                yield _parted(script, term, replaced([term], text), term)
        elif term.is_operator("*") and term.children[0].label == "List":
            items, count = term.children[0].children, term.children[1]
            if len(items) == 1 and any(each.kind == "call" or each.label == "List" for each in items[0].walk()):
                text = f"[{items[0].text} for _ in range({count.text})]"
                yield _parted(script, term, replaced([term], text), term)
        elif term.label == "List":
            yield from _listed_twice(script, term, objects)


def _listed_twice(script: Script, listed: SourceTerm, objects: dict[str, SourceTerm]) -> Suggestions:
    texts = [each.text for each in listed.children]
    again = [each for i, each in enumerate(listed.children) if each.text in objects and each.text in texts[:i]]
    if again:
        splices = [Splice(each.source, *each.span, objects[each.text].text) for each in again]
        yield _parted(script, again[0], splices, objects[again[0].text])


def changed_arguments(script: Script) -> Suggestions:
    """A helper that writes its result into the caller's array: `z[z > 0] = 1; return z`."""
    dialect = script.dialect
    for function in (each for each in script.dialect.terms if each.kind == "function" and each in script.ran):
        if not script.updates.isdisjoint(function.walk()):
            continue
        returned = {name for each in function.walk() if each.kind == "return" for name in reads(each)}
        for name in returned.intersection(function.given):
            for first in [each for each in _in_place(script, function) if variable(each.children[0]) == name][:1]:
                top = next(each for each in first.ancestors() if each.parent is function.children[0])
                line = f"{name} = {dialect.copied(name)}{dialect.separator(top)}"
                splice = Splice(top.source, top.span.start, top.span.start, line)
                yield Suggestion(1, first, [splice], "changed-argument", "wiring")


def uncopied(script: Script) -> Suggestions:
    """`old = P[u]`, before `P[u]` is changed in place and `old` is read; or the other way round."""
    for term in (each for each in script.dialect.terms if each.label == "=" and each.parent):
        target, value = term.children
        if value.kind not in ("name", "index") or not script.is_array(target):
            continue
        names = {variable(target), variable(value)}
        for change in _in_place(script, term.function or term.parent or term):
            if change.span > term.span and (name := variable(change.children[0])) in names and len(names) == 2:
                words = {"name": name, "line": str(change.site.line)}
                yield Suggestion(
                    1, term, replaced([value], script.dialect.copied(value.text)), "missing-copy", "wiring", words
                )
                break
