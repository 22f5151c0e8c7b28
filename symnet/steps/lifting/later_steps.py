"""Whether other steps follow the rule of the one that was read, and whether the trace shows that rule whole."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.admit import Input
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Constant, Leaf, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Escape, Trace, Value
from symnet.steps.finding.history import Step, WeightHistory, is_entrywise
from symnet.steps.flow import downstream, ends_under, extent, is_alike, is_square, side_by_side, signature
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.updates import SCALINGS, is_plain_scalar, is_product, is_view

_NUDGE = 1e-5


def repetition(reading: LiftedStep, run: WeightHistory, other: Step) -> dict[str, Value] | None:
    """The inputs of another step, by name, if it is the same graph."""
    step = reading.step
    if [new.site for new in step.news] != [new.site for new in other.news]:
        return None
    names = {value: name for name, each in reading.inputs.items() for value in each.values}
    olds = dict(zip(step.olds, other.olds))
    found: dict[str, Value] = {}

    def enters(a: Value, b: Value) -> bool:
        if a in names or a in olds or b in other.region.versions or not is_alike(a, b) or _falls_to_zero(a, b, step):
            return False
        if isinstance(a.op, Constant) and isinstance(b.op, Constant):
            return a.op == b.op or not a.op.value.is_number and not b.op.value.is_number
        return not isinstance(a.op, Slice) or signature(a) == signature(b)

    for a, b in side_by_side(zip(step.news, other.news), enters):
        if olds.get(a) is b or _falls_to_zero(a, b, step):
            continue
        if b in other.region.reads:
            return None
        if a in reading.lifted.nodes:  # Otherwise it is a part of the optimiser, which has a theorem of its own.
            if a not in names or not _may_stand_for(reading.inputs[names[a]], a, b, step):
                return None
            first = found.setdefault(names[a], b)
            if run.original(first) is not run.original(b) and not np.array_equal(first.number(), b.number()):
                return None
    return found


def _falls_to_zero(a: Value, b: Value, step: Step) -> bool:
    """Whether a rate of this step is 0 in the other: `rate = 0.1 * (1 + cos(pi * t / T))` ends so."""
    is_zero_now = not a.shape and not b.shape and a not in step.region.reads and not b.number() and a.number() != 0
    return is_zero_now and a in rates_of(step)


@lru_cache(maxsize=64)
def rates_of(step: Step) -> set[Value]:
    """The scalars that multiply a gradient, and their factors. A decay or a momentum, which may be 0, is none."""
    tails = (tail for old, tail in zip(step.olds, step.tails) if old.shape or len(step.olds) > 1)
    start = min(old.serial for old in step.olds)

    def is_end(value: Value) -> bool:
        is_factored = is_product(value) or value.function in SCALINGS or is_view(value)
        return not is_factored or value in step.forward or bool(value.shape) and value.serial < start

    # `rate * X.T @ delta` scales the data first.
    changes = _from_gradients(step).intersection(arg for tail in tails for each in tail for arg in (each, *each.args))
    factors = walk(changes, Where(is_end))
    factors = [value for value in factors if not is_end(value)]
    operands = {arg for value in factors if value.function is f.MULTIPLY for arg in value.args}
    operands.update(value.args[0] for value in factors if value.function is f.DIVIDE and value.shape)  # `rate / root`
    return {each for each in operands if not each.shape and each not in step.region.reads}


def _from_gradients(step: Step) -> set[Value]:
    moving = step.region.moving
    errors = [each.error for each in step.meetings] or [each for each in moving if not is_entrywise(each)]
    return downstream(errors, moving) if errors else set(moving)


def has_zero_rate(step: Step) -> bool:
    return not all(rate.number() for rate in rates_of(step))


def stands_still(step: Step) -> bool:
    return all(np.array_equal(old.number(), new.number()) for old, new in zip(step.olds, step.news))


def _may_stand_for(each: Input, a: Value, b: Value, step: Step) -> bool:
    """Whether `b` can be the input that `a` is in the step that was read."""
    if each.role == "resting":
        return a.ndim == b.ndim
    if each.is_setting:
        return not b.shape and 0 < float(b.number()) < (1 if each.role == "fraction" else np.inf)
    if each.role in ("number", "rows") and not np.array_equal(a.number(), b.number()):
        return False
    return a.ndim == b.ndim and (a in step.earlier) == (b in step.earlier)


def _escapes(trace: Trace, step: Step) -> Iterator[tuple[Escape, list[Value]]]:
    """The escapes during a step, each with the values of the step that it shows as they are, or nearly so."""
    start, end = min(old.serial for old in step.olds), step.end
    stop = Where(lambda value: value in step.region.reads or value not in step.earlier or value.serial < start)
    for escape in trace.escapes:
        if start < escape.time <= end and escape.value in step.earlier:
            yield escape, [value for value in walk([escape.value], stop) if value in step.region.reads]


def _tested(value: Value, step: Step) -> list[Value]:
    """The values of the step that a condition compares directly, rather than through a loss, a norm or an argmax."""
    passed = (*f.TESTS, f.ABS, f.NEGATE, f.SUBTRACT, f.MULTIPLY, f.SIGN, f.FLOOR)

    def is_end(each: Value) -> bool:
        pairs = (each.args, each.args[::-1]) if each.function is f.SUBTRACT else ()
        if any(new in step.region.versions and old in new.args[:1] for new, old in pairs):
            return True  # How far a weight has just moved, in a test of convergence.
        is_square = each.function is f.MULTIPLY and each.args[0] is each.args[1]
        return each in step.region.reads or is_square or not (each.function in passed or is_view(each))

    ends = [each for each in walk([value], Where(is_end)) if each in step.region.reads]
    return [each for each in ends if each.function is not f.POWER or each in step.forward]


def steering(run: WeightHistory, is_one_rule: bool, on_outputs: bool) -> Escape | None:
    """A branch that may have chosen the steps' operations. One that went both ways and changed nothing did not.

    A branch on the outputs or their errors may hide a path, but cannot make the path taken look wrong. Nor can one on
    a norm or a loss, such as `if norm > 5:`, whose other side is a step of its own.
    """
    outcomes: dict[object, set[bool]] = {}
    found: dict[object, Escape] = {}
    for step in run.steps:
        passes: Counter[object] = Counter()  # A loop over units or examples makes a branch of its own in each pass.
        for escape, _ in _escapes(run.trace, step):
            is_choice = escape.kind == "branch" or escape.kind != "guard" and escape.value.function in f.TESTS
            tested = [each for each in _tested(escape.value, step) if not _is_summary(each, step)] if is_choice else []
            if not on_outputs:
                tested = [each for each in tested if not any(each in (m.output, m.error) for m in step.meetings)]
            if tested:
                passes[escape.site] += 1
                branch = escape.site, passes[escape.site]
                outcomes.setdefault(branch, set()).add(bool(escape.value.number().all()))
                found.setdefault(branch, escape)
    return next((found[branch] for branch, seen in outcomes.items() if len(seen) < 2 or not is_one_rule), None)


def _is_summary(value: Value, step: Step) -> bool:
    """Whether a scalar is made from sums of squares or the like over whole arrays."""
    arrays = list(filter(extent, ends_under([value], lambda each: bool(extent(each)) or each not in step.region.reads)))

    def is_size(array: Value) -> bool:
        return is_square(array) or array.function in (f.ABS, f.LOG) or array not in step.forward and array.ndim > 1

    return not extent(value) and value not in step.forward and bool(arrays) and all(map(is_size, arrays))


def require_whole(reading: LiftedStep, run: WeightHistory, read_nudged: Callable[[float], Trace]) -> None:
    """Numbers that leave the trace may come back as data, and hide part of the rule.

    A constant or a leaf that appears after such a leak is trusted only if it stays as it is when the weights change.
    """
    step = reading.step
    leaks = [escape for escape, shown in _escapes(run.trace, step) if escape.kind == "leak" and shown]
    if not leaks or not (suspects := _made_after(leaks[0].time, step, run)):
        return
    nudged = read_nudged(_NUDGE).values
    for value in suspects:
        twin = nudged[value.serial] if value.serial < len(nudged) else None
        is_literal = run.trace.origins.get(value) == "literal" and is_plain_scalar(value)
        is_unmoved = twin and twin.site == value.site and np.array_equal(twin.number(), value.number())
        if not is_literal and not is_unmoved:
            leak = [each for each in leaks if each.time <= value.serial][-1]
            message = f"numbers computed from the weights leave the trace here ({leak.how}), and may re-enter the step"
            raise Undecided(message, leak.site)


def _made_after(time: int, step: Step, run: WeightHistory) -> list[Value]:
    """The step's constants and leaves from that time on, but for draws and those that another step has too."""
    is_early = Where(lambda value: value.serial < time or value in step.earlier)
    sources = (value for value in walk(step.region.inputs, is_early) if value not in is_early and not value.args)
    suspects = [
        each for each in sources if isinstance(each.op, Leaf | Constant) and run.trace.origins.get(each) != "random"
    ]
    others = [other for other in run.steps if other is not step][:1]
    theirs = walk((value for other in others for value in other.region.inputs), step.earlier)
    again = {(value.site, value.number().tobytes()) for value in theirs if not value.args}
    return [value for value in suspects if (value.site, value.number().tobytes()) not in again]
