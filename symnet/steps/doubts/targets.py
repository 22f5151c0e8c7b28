"""Signs that a step's data are not what its author meant: targets that its outputs cannot learn, or stale buffers."""

import itertools
from collections.abc import Iterator

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import ENOUGH_STEPS, Step, WeightHistory
from symnet.steps.flow import as_floats, depends_on, has_just, in_order, is_constant, is_number, rearranged, unscaled
from symnet.steps.updates import CLIPS, SUMS, is_product, is_view, viewed

_ENOUGH_EXAMPLES = 6


def _has_signs_for_bits(run: WeightHistory) -> Iterator[Undecided]:
    """Labels of -1 and 1, where a sigmoid's output is meant to reach them."""
    for output, target, error in run.steps[0].meetings:
        is_squashed = output.function is f.DIVIDE and is_number(output.args[0], 1)
        if is_squashed and (output.number() > 0).all() and has_just(viewed(target), -1, 1):
            yield Undecided("these targets are -1 or 1, but the outputs lie between 0 and 1", error.site)


def _has_bits_for_signs(run: WeightHistory) -> Iterator[Undecided]:
    """Labels of 0 and 1 in a margin, as in `1 - y * z` or `np.exp(y * z)`. One class then plays no part."""
    step = run.steps[0]
    for value in () if step.meetings else step.region.moving:
        is_hinge = value.function in (f.SUBTRACT, *f.TESTS) and any(is_number(arg, 1) for arg in value.args)
        margins = map(unscaled, value.args) if is_hinge or value.function is f.EXP else ()
        factors = (arg for each in margins if each.function is f.MULTIPLY for arg in each.args)
        labels = (viewed(unscaled(each)) for each in factors if each not in step.earlier)
        if any(each.serial < step.training_start and has_just(each, 0, 1) for each in labels):
            yield Undecided("these labels are 0 or 1, but a margin needs -1 or 1", value.site)


def _has_one_target(run: WeightHistory) -> Iterator[Undecided]:
    """`Y[:, labels] = 1`, or `T[j]` for an index that an inner loop has left behind."""
    first, last = run.steps[0], run.steps[-1]
    if not first.meetings or not all(step.meetings for step in run.steps):
        return
    targets = [each.target for step in run.steps for each in step.meetings]
    number = as_floats(targets[0]).flat[0]
    if not all((each.number() == number).all() for each in targets):
        return
    # Sorted classes may begin with one target too, but then in a table that has others.
    is_one_entry = len(set(map(run.original, targets))) == 1 and len(run.steps) >= _ENOUGH_EXAMPLES
    table = viewed(targets[0]).number()
    is_one_table = table.ndim > 1 and len(table) >= _ENOUGH_EXAMPLES and (table == number).all()
    if is_one_table or is_one_entry and any(_has_other_inputs(first, step) for step in run.steps[1:]):
        yield Undecided(f"every target in every step is {number:g}", last.meetings[0].error.site)


def _has_other_inputs(step: Step, other: Step) -> bool:
    """Whether two steps read other examples, of those that were there before the training."""
    ours, theirs = (
        [each for each in side.region.inputs if each in side.forward and viewed(each).serial < step.training_start]
        for side in (step, other)
    )
    return not all(any(np.array_equal(a.number(), b.number()) for a in ours) for b in theirs)


def skips_its_activation(run: WeightHistory) -> Undecided | None:
    """`z - y`, for `sigmoid(z) - y`, descends squared error. Only a loss in the program could say that it should."""
    step = run.steps[0]
    if not step.meetings or not has_just(viewed(step.meetings[0].target), 0, 1):
        return None
    numbers = run.weight_of

    def last_layer(value: Value) -> set[int]:
        """The weights that a value is a weighted sum with."""
        is_end = Where(
            lambda each: each in numbers or not (each.function in (*SUMS, *CLIPS, f.NEGATE) or is_view(each))
        )
        products = (each for each in walk([value], is_end) if is_product(each))
        return {
            numbers[w] for each in products for arg in each.args if (w := viewed(unscaled(arg), numbers)) in numbers
        }

    if not (ours := last_layer(step.meetings[0].output)):
        return None
    lines = {each.site: each for each in in_order(step.earlier) if each.function is f.EXP}
    if found := next((each for each in lines.values() if ours & last_layer(each.args[0])), None):
        reason = "the step takes its error before this activation, and the program computes no loss"
        return Undecided(f"{reason}; if that is meant, say so: `--loss squared-error`", found.site)
    return None


def _adds_to_old_outputs(run: WeightHistory) -> Iterator[Undecided]:
    """`total += w * x`, where `total` still holds the last forward pass's. A recurrent state meets a weight."""
    step = run.steps[-1]
    for value in step.region.inputs if step.previous else ():
        if value in step.forward and value.function in SUMS and step.previous and value in step.previous.forward:
            users = [user for user in step.users.get(value, ()) if user in step.forward]
            if all(user.function in SUMS and user.site == value.site for user in users):
                yield Undecided("this sum is never cleared, so each forward pass adds to the last", value.site)


def _keeps_old_entries(run: WeightHistory) -> Iterator[Undecided]:
    """`target[label] = 1`, for one example after another, in an array or a list that is made only once."""
    for side in (_targets, _inputs):
        pairs = itertools.pairwise(map(side, run.steps))
        growing = list(itertools.takewhile(lambda pair: _is_kept(*pair), pairs))
        if len(growing) >= ENOUGH_STEPS - 1:
            for before, after in (pair for pair in growing if any(_entries(each).any() for each in pair[0])):
                if grown := next((b for a, b in zip(before, after) if _entries(b).sum() > _entries(a).sum()), None):
                    yield Undecided("this array is never cleared, so it keeps earlier examples' entries", grown.site)


def _targets(step: Step) -> list[Value]:
    return [each.target for each in step.meetings if each.target not in step.earlier]


def _inputs(step: Step) -> list[Value]:
    data = (each for each in step.region.inputs if each in step.forward and each not in step.earlier)
    return [each for each in data if each.shape and not is_constant(each)]


def _entries(value: Value) -> Array:
    return np.asarray(value.number() != 0)


def _is_kept(before: list[Value], after: list[Value]) -> bool:
    """Whether each entry that is not 0 is handed on to the next step, in its place."""
    if not before or [each.dimensions for each in before] != [each.dimensions for each in after]:
        return False
    filled = [(a, b) for a, b in zip(before, after) if a is not b and _entries(a).any()]
    return all(
        depends_on(b, rearranged(a)) and b.site == a.site and (_entries(b) >= _entries(a)).all() for a, b in filled
    )


SIGNS = [_has_signs_for_bits, _has_bits_for_signs, _adds_to_old_outputs, _keeps_old_entries, _has_one_target]
