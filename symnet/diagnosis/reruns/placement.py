"""Right statements in the wrong place: in or out of a loop, or on the wrong side of a neighbour."""

import itertools
import re

from symnet.diagnosis.reruns.script import (
    EVIDENT,
    Script,
    Suggestion,
    Suggestions,
    reads,
    replaced,
    siblings,
    writes,
)
from symnet.diagnosis.slips import longer_loop
from symnet.readers.terms import SourceTerm, Splice

_SUMS = ("+=", "-=")
_ZERO = re.compile(r"zero|(=|fill\()[\s\[]*0\.?0*(?![\w.])")


def _move(
    script: Script, cost: float, run: list[SourceTerm], place: SourceTerm, is_after: bool, when: str
) -> Suggestions:
    if run and (splices := script.dialect.moved(run, place, is_after)):
        yield Suggestion(cost, run[0], splices, "misplaced-line", "wiring", {"when": when})


def _body(loop: SourceTerm) -> list[SourceTerm]:
    return loop.children[1].children


def _updates(script: Script, statement: SourceTerm) -> bool:
    return not script.updates.isdisjoint(statement.walk())


def _feeds(script: Script, statement: SourceTerm) -> bool:
    return not script.feeding.isdisjoint(statement.walk())


def _of_one_pass(loop: SourceTerm) -> set[str]:
    """The names that each pass gives a value that owes nothing to their last one."""
    stores = (each for each in loop.walk() if each.label == "=" and each.children[0].kind != "index")
    return set(loop.given).union(*(writes(each) - reads(each) for each in stores))


def _clears(script: Script, statement: SourceTerm) -> bool:
    """Whether a statement sets to zero something that the step is computed from."""
    terms, names = list(statement.walk()), writes(statement)
    if not _ZERO.search(statement.text) or any(each.kind == "operator" or each.label in _SUMS for each in terms):
        return False
    if script.is_forward(statement) or any(each.text in names and script.is_weight(each) for each in terms):
        return False
    return _feeds(script, statement) or any(names & writes(each, _SUMS) for each in script.feeding)


def left_outside(script: Script) -> Suggestions:
    """`db += error`, after the loop that computes each `error`."""
    for loop in script.loops:
        before, after = siblings(loop)
        # `g = term`, after `g = 0`, is a sum that has lost its `+`.
        started = set().union(*(writes(each) for each in before if _ZERO.search(each.text)))
        names, run = set(loop.given).union(writes(loop, ["="])) - started, []
        for statement in after:
            if names.isdisjoint(reads(statement)) or script.is_forward(statement) or statement not in script.ran:
                break
            run.append(statement)
            when = f"once, after the loop of line {loop.site.line}, so it sees only the last pass"
            yield from _move(script, 1 + 1 / (1 + len(run)), list(run), _body(loop)[-1], True, when)


def taken_inside(script: Script) -> Suggestions:
    """`w -= rate * total / n`, in the loop that is still adding to `total`."""
    for loop in script.loops:
        names, body = _of_one_pass(loop), _body(loop)
        rest = list(itertools.takewhile(lambda each: names.isdisjoint(reads(each)), body[:0:-1]))[::-1]  # noqa: B023
        when = f"in every pass of the loop of line {loop.site.line}, and belongs after it"
        for start, first in enumerate(rest):
            is_update = _updates(script, first)
            if is_update and not _sums_examples(script, loop):
                continue
            if first.kind == "return" or _feeds(script, first):
                yield from _move(script, EVIDENT if is_update else 1, rest[start:], loop, True, when)


def _sums_examples(script: Script, loop: SourceTerm) -> bool:
    """Whether the sums are cleared just before the loop, and each pass adds one example. Batches may each be a step."""
    is_cleared = any(_clears(script, each) for each in siblings(loop)[0])
    step = script.step
    data = (each for each in step.region.inputs if each in step.forward)
    is_single = all(sum(size > 1 for size in each.dimensions) < 2 for each in data)
    return is_cleared and is_single and len({each.output for each in step.meetings}) < 2


def misplaced_resets(script: Script) -> Suggestions:
    """Sums that are cleared once an epoch and applied once a batch, or cleared in the loop that adds to them."""
    for loop in script.loops:
        if not _updates(script, loop):
            when = f"in every pass of the loop of line {loop.site.line}, so the sum keeps only its last term"
            resets = [each for each in _body(loop) if _clears(script, each) and writes(each) & writes(loop, _SUMS)]
            yield from _move(script, EVIDENT, resets, loop, False, when)
        elif any(each.label in ("For", "While") or each.kind == "function" for each in list(loop.ancestors())[1:]):
            # The optimiser must stay as it is, since a velocity that has lost its decay is no sum to be cleared.
            yield from (each._replace(changes="formula") for each in _cleared_each_step(script, loop))


def _cleared_each_step(script: Script, loop: SourceTerm) -> Suggestions:
    (before, after), body = siblings(loop), _body(loop)
    when = f"once for all the steps of the loop of line {loop.site.line}, so each repeats the earlier gradients"
    resets = [each for each in (*before, *after) if _clears(script, each) and not _is_decayed(each, loop)]
    for update in [each for each in body if _updates(script, each)][-1:]:
        if update.label == "If":
            yield from _move(script, EVIDENT, resets, _body(update)[-1], True, when)
        elif resets and resets[0] in before:
            yield from _move(script, EVIDENT, resets, body[0], False, when)
        else:
            yield from _move(script, EVIDENT, resets, update, True, when)


def uncalled_resets(script: Script) -> Suggestions:
    """A `zero_grad` that the training loop never calls, or calls for only some of its layers."""
    resets = [name for name in script.functions if re.search("zero|reset|clear", name)]
    for loop in (each for each in script.loops if _updates(script, each) and script.is_forward(each)):
        calls = [each for each in loop.walk() if each.kind == "call" and each.label in script.functions]
        owners = (each.text.partition(f"{each.label}(")[0] for each in calls)
        for name, owner in itertools.product(resets, dict.fromkeys(owners)):
            alike = [each.statement for each in calls if each.label == name and each.statement in _body(loop)]
            places = alike or [each for each in _body(loop) if _updates(script, each)]
            if places and (call := f"{owner}{name}()") not in loop.text:
                place = _body(places[-1])[-1] if places[-1].label == "If" else places[-1]
                line = Splice(place.source, place.span.end, place.span.end, script.dialect.separator(place) + call)
                yield Suggestion(EVIDENT, place, [line], "missing-reset", "formula", {"call": call})


def _is_decayed(reset: SourceTerm, loop: SourceTerm) -> bool:
    """A velocity starts at zero too, and so may a weight."""
    return bool(writes(reset) - writes(loop, ["+="])) and not writes(reset).isdisjoint(writes(loop))


def _appends(statement: SourceTerm) -> bool:
    return statement.label == "Expr" and statement.children[0].label == "append"


def out_of_order(script: Script) -> Suggestions:
    """`cache.append(h)` after `h` has been overwritten; a weight's update before the last statement that needs it."""
    for block in (each for each in script.dialect.terms if each.kind == "block" and each in script.ran):
        ran = list(enumerate(each for each in block.children if each in script.ran or _appends(each)))
        changing = [(i, each, own) for i, each in ran if (own := writes(each) & reads(each))]
        later = [(i, each) for i, each in ran if _feeds(script, each) or _appends(each)]
        for (i, first, own), (j, second) in itertools.product(changing, later):
            changed = own & reads(second) if i < j else None
            if not changed or script.is_forward(second):
                continue
            if _appends(second):
                when = f"after line {first.site.line} has changed `{min(changed)}`, and needs the value from before"
                yield from _move(script, 1.5, [second], first, False, when)
            elif _updates(script, first) and changed.isdisjoint(writes(second)):
                when = f"too soon: line {second.site.line} needs `{min(changed)}` as it was before the update"
                yield from _move(script, 1.1, [first], second, True, when)


def other_ranges(script: Script) -> Suggestions:
    """A loop of the backward pass or the update that leaves entries out."""
    ahead = [each for each in script.loops if script.is_forward(each) and not _updates(script, each)]
    sizes = sorted({size for each in (*script.step.olds, *script.step.forward) for size in each.dimensions})
    for loop in (each for each in script.loops if _feeds(script, each) and each not in ahead):
        head, is_training = loop.children[0], script.is_forward(loop)
        for splice in longer_loop(loop, script.dialect):
            yield Suggestion(2.5 if is_training else 1, head, [splice], "short-loop", "wiring")
        if head.label == "range" and len(head.children) == 1 and not is_training:
            others = [each.children[0].text for each in ahead if each.children[0].label == "range"]
            if (count := head.children[0].text).isdigit():
                others += [f"range({size})" for size in sizes if size > int(count)][:2]
            for text in others:
                yield Suggestion(1.6, head, replaced([head], text), "short-loop", "wiring")
