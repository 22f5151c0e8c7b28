"""Patches for a gradient that is computed and never applied. No numbers can screen them, so each goes to the proof."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from symnet.diagnosis.budget import in_time, longest_search
from symnet.diagnosis.causes import CAUSES
from symnet.diagnosis.rereading import afresh, parsed
from symnet.diagnosis.slips import longer_loop
from symnet.errors import Site
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import Dialect
from symnet.readers.interface import AnyReader
from symnet.readers.terms import SourceTerm, Splice, TextSpan, edits_of
from symnet.report import Edit, Finding
from symnet.steps.finding.history import Step
from symnet.steps.flow import in_order
from symnet.steps.updates import SUMS

_MOST_PROOFS = 2


def applying(
    last_uses: Mapping[Value, Value], step: Step, reader: AnyReader, recheck: Callable[[AnyReader], str]
) -> tuple[list[Finding], list[Edit]]:
    """`last_uses` has the last value computed from each weight's gradient."""
    news = step.news
    dialect = parsed(trace := news[0].trace, reader)
    ways = [_ways_to_apply(each, use, [*news, *_frozen_with(each, step)], dialect) for each, use in last_uses.items()]
    loops = [(each,) for each in _whole_loops(news, dialect)]
    seconds = longest_search(trace)
    for way in [*loops, *islice(zip(*ways), _MOST_PROOFS)]:
        splices = list(dict.fromkeys(way))
        with (
            suppress(Exception),
            in_time(reader, seconds),
        ):  # A patch with which the program fails in any way is no fix.
            if recheck(afresh(reader, trace, splices)) == "proved":
                site = way[0].source.site(TextSpan(way[0].start, way[0].end))
                short_loop = Finding(CAUSES["unapplied-gradient"], site, "unapplied-gradient")
                return [short_loop] if way in loops else [], edits_of(splices)
    return [], []


def _frozen_with(weight: Value, step: Step) -> list[Value]:
    """The updates that other steps make to this weight's layer."""
    updates = {each.site: each for each in in_order(step.others) if each.function in SUMS}
    layer = _layer(weight)
    return [each for each in updates.values() if layer and _layer(each) == layer]


def _whole_loops(news: Sequence[Value], dialect: Dialect) -> Iterator[Splice]:
    """`for layer in layers[:-1]` or `for i in range(1, n)`, around the updates, is made to take in every layer."""
    for loop in (term for term in dialect.terms if term.label == "For" and any(term.holds(new.site) for new in news)):
        yield from longer_loop(loop, dialect)


def _ways_to_apply(weight: Value, last_use: Value, news: Sequence[Value], dialect: Dialect) -> Iterator[Splice]:
    """`w1 = W1 - rate * dW1` gets its proper target. Otherwise another weight's update is copied."""
    names = _names(weight)
    if not (statement := _assignment_at(last_use.site, dialect)):
        return
    target, value = statement.children
    is_update = last_use.function in SUMS and last_use.args[0] is weight and value.is_operator("+", "-")
    for own in value.children[:1] if is_update else [each for each in value.walk() if each.text in names][:1]:
        yield Splice(target.source, *target.span, own.text)
    # The update of the same layer comes first, since it may stand under that layer's `if epoch >= unfreeze_at`.
    for new in sorted(news, key=lambda each: (_layer(each) != _layer(weight), each.ndim != weight.ndim, -each.serial)):
        if not (update := _assignment_at(new.site, dialect)):
            continue
        other = update.children[0].text
        arrays = {each.name for each in new.trace.bindings if each.value.shape} - {other}
        gradients = {each.text for each in update.children[1].walk() if each.text in arrays}
        name = min(names, key=lambda name: _style(name) != _style(other), default=None)
        if name and (lists := _other_lists(update, name, target)):
            yield _copy_of(update, lists, statement, dialect)
        elif name and len(gradients) == 1:
            gradient = min(_names(last_use), key=lambda each: _style(each) != _style(*gradients), default=target.text)
            yield _copy_of(update, {other: name, gradients.pop(): gradient}, statement, dialect)
        elif name and name[-1].isalnum():  # With `dW` and `v_W` beside `W`, there are `db` and `v_b` beside `b`.
            stem, own_stem = (each.removeprefix(_style(each)) for each in (other, name))
            relatives = {each.text for each in update.walk() if each.kind == "name" and each.text.endswith(stem)}
            yield _copy_of(
                update,
                {other: name} | {each: each.removesuffix(stem) + own_stem for each in relatives},
                statement,
                dialect,
            )


def _other_lists(update: SourceTerm, weight: str, gradient: SourceTerm) -> dict[str, str]:
    """In a loop, `bs[i] -= rate * dbs[i]` is copied with the lists that hold this weight and its gradient."""
    items = [each.children for each in update.walk() if each.kind == "index"]
    lists = list(dict.fromkeys(held.text for held, *indices in items if indices[0].kind == "name"))
    own = [text.partition("[")[0] for text in (weight, gradient.text) if "[" in text]
    return dict(zip(lists, own)) if len(lists) == len(own) == 2 and lists != own else {}


def _names(value: Value) -> list[str]:
    return list(dict.fromkeys(each.name for each in value.trace.bindings if each.value is value))


def _layer(value: Value) -> list[str]:
    """`1` for `W1` and for `bs[1]`."""
    return re.findall(r"\d+", " ".join(_names(value)))[:1]


def _style(name: str) -> str:
    """`self.` for `self.W`, and `grads[` for `grads["W"]`."""
    return re.sub(r"[^.\[]*$", "", name)


def _assignment_at(site: Site | None, dialect: Dialect) -> SourceTerm | None:
    return next((term for term in reversed(dialect.terms) if term.kind == "assign" and term.holds(site)), None)


def _copy_of(update: SourceTerm, names: Mapping[str, str], last_use: SourceTerm, dialect: Dialect) -> Splice:
    pattern = "|".join(rf"(?<![\w.]){re.escape(name)}(?!\w)" for name in names)
    text = re.sub(pattern, lambda found: names[found[0]], update.text)
    if last_use.parent is update.parent and last_use.span > update.span:  # It must follow `m = mu * m - g`.
        return Splice(update.source, last_use.span.end, last_use.span.end, dialect.separator(last_use) + text)
    place = _projection_before(update, names.get(update.children[0].text), last_use) or update
    return Splice(update.source, place.span.start, place.span.start, text + dialect.separator(place))


def _projection_before(update: SourceTerm, weight: str | None, last_use: SourceTerm) -> SourceTerm | None:
    """Where `norm = length(W); W /= norm` begins. The missing step belongs before it, but after a decay."""
    block = update.parent.children if update.parent else []
    between = [each for each in block if each.kind == "assign" and last_use.span < each.span < update.span]
    chain, needed = [], {weight}
    for statement in reversed(between):
        mentioned = {each.text for each in statement.walk()}
        if statement.children[0].text in needed and weight in mentioned:
            chain.append(statement)
            needed |= mentioned
    return chain[-1] if any(term.kind == "call" for each in chain for term in each.walk()) else None
