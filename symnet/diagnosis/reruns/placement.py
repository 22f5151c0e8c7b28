"""Right statements in the wrong place: in or out of a loop, or on the wrong side of a neighbour."""

import itertools
import re

from symnet.diagnosis.reruns.script import (
    EVIDENT,
    Script,
    Suggestion,
    Suggestions,
    counters,
    reads,
    replaced,
    siblings,
    writes,
)
from symnet.diagnosis.slips import longer_loop
from symnet.readers.terms import SourceTerm

_ZERO = re.compile(r"zero|(=|fill\()[\s\[]*0\.?0*(?![\w.])")


def _move(
    script: Script, cost: float, run: list[SourceTerm], place: SourceTerm, is_after: bool, when: str
) -> Suggestions:
    if run and (splices := script.dialect.moved(run, place, is_after)):
        yield Suggestion(cost, run[0], splices, "misplaced-line", "wiring", {"when": when})


def _body(loop: SourceTerm) -> list[SourceTerm]:
    return loop.children[1].children


def _of_one_pass(loop: SourceTerm) -> set[str]:
    """The names that each pass gives a value that owes nothing to their last one."""
    stores = (each for each in loop.walk() if each.label == "=" and each.children[0].kind != "index")
    return set(counters(loop)).union(*(writes(each) - reads(each) for each in stores))


def _clears(script: Script, statement: SourceTerm) -> bool:
    """Whether a statement sets to zero something that the step is computed from."""
    is_plain = not any(each.kind == "operator" or each.label in ("+=", "-=") for each in statement.walk())
    is_read = not script.feeding.isdisjoint(statement.walk()) and not script.is_forward(statement)
    return (
        is_plain and is_read and not any(map(script.is_weight, statement.walk())) and bool(_ZERO.search(statement.text))
    )


def left_outside(script: Script) -> Suggestions:
    """`db += error`, after the loop that computes each `error`."""
    for loop in script.loops:
        before, after = siblings(loop)
        # `g = term`, after `g = 0`, is a sum that has lost its `+`.
        started = set().union(*(writes(each) for each in before if _ZERO.search(each.text)))
        names, run = set(counters(loop)).union(writes(loop, ["="])) - started, []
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
            is_update = not script.updates.isdisjoint(first.walk())
            if is_update and not _sums_examples(script, loop):
                continue
            if first.kind == "return" or not script.feeding.isdisjoint(first.walk()):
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
        (before, after), body = siblings(loop), _body(loop)
        updates = [each for each in body if not script.updates.isdisjoint(each.walk())]
        if not updates:
            when = f"in every pass of the loop of line {loop.site.line}, so the sum keeps only its last term"
            resets = [each for each in body if _clears(script, each) and writes(each) & writes(loop, ["+=", "-="])]
            yield from _move(script, EVIDENT, resets, loop, False, when)
        elif any(each.label in ("For", "While") or each.kind == "function" for each in list(loop.ancestors())[1:]):
            when = f"once for all the steps of the loop of line {loop.site.line}, so each repeats the earlier gradients"
            resets = [each for each in (*before, *after) if _clears(script, each) and not _is_decayed(each, loop)]
            if updates[-1].label == "If":
                yield from _move(script, EVIDENT, resets, _body(updates[-1])[-1], True, when)
            elif resets and resets[0] in before:
                yield from _move(script, EVIDENT, resets, body[0], False, when)
            else:
                yield from _move(script, EVIDENT, resets, updates[-1], True, when)


def _is_decayed(reset: SourceTerm, loop: SourceTerm) -> bool:
    """A velocity starts at zero too, and so may a weight."""
    return bool(writes(reset) - writes(loop, ["+="])) and not writes(reset).isdisjoint(writes(loop))


def out_of_order(script: Script) -> Suggestions:
    """`cache.append(h)` after `h` has been overwritten; a weight's update before the last statement that needs it."""
    for block in (each for each in script.dialect.terms if each.kind == "block" and each in script.ran):
        for first, second in itertools.combinations(block.children, 2):
            changed = writes(first) & reads(first) & reads(second)
            if not changed or script.is_forward(second) or not script.updates.isdisjoint(second.walk()):
                continue
            when = f"after line {first.site.line} has changed `{min(changed)}`, and needs the value from before"
            is_saving = second.label == "Expr" and second.children[0].label == "append"
            if is_saving or not script.updates.isdisjoint(first.walk()):
                yield from _move(script, 1.5, [second], first, False, when)


def other_ranges(script: Script) -> Suggestions:
    """A loop of the backward pass or the update that leaves entries out."""
    heads = [each.children[0] for each in script.loops if each.children[0].label == "range"]
    for loop in (each for each in script.loops if not script.feeding.isdisjoint(each.walk())):
        head, step = loop.children[0], script.step
        is_training = script.is_forward(loop) and not script.updates.isdisjoint(loop.walk())
        if script.is_forward(loop) and not is_training:
            continue
        cost = 2.5 if is_training else 1
        for splice in longer_loop(loop, script.dialect):
            yield Suggestion(cost, head, [splice], "short-loop", "wiring")
        if is_training or head not in heads or len(head.children) > 1:
            continue
        others = [each.text for each in heads if script.forward & {*(each.parent or each).walk()} and each is not head]
        others = [
            each.text for each in heads if each.text in others and script.updates.isdisjoint(each.statement.walk())
        ]
        if head.children[0].text.isdigit():
            sizes = {size for each in (*step.olds, *step.forward) for size in each.dimensions}
            others += [f"range({size})" for size in sorted(sizes) if size > int(head.children[0].text)][:2]
        for text in others:
            yield Suggestion(1.6, head, replaced([head], text), "short-loop", "wiring")
