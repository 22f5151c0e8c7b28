"""Signs that a training's targets are not ones that its outputs could learn. Each step may still descend its loss."""

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import as_floats, has_just, in_order, is_constant, unscaled
from symnet.steps.updates import CLIPS, SUMS, Where, is_product, is_view, viewed

_ENOUGH_EXAMPLES = 6


def has_signs_for_bits(run: WeightHistory) -> Undecided | None:
    """Labels of -1 and 1, where a sigmoid's output is meant to reach them."""
    for output, target, error in run.steps[0].meetings:
        is_squashed = output.function is f.DIVIDE and _is_one(output.args[0])
        if is_squashed and (output.number() > 0).all() and has_just(viewed(target), -1, 1):
            return Undecided("these targets are -1 or 1, but the outputs lie between 0 and 1", error.site)
    return None


def has_bits_for_signs(run: WeightHistory) -> Undecided | None:
    """Labels of 0 and 1 in a margin, as in `1 - y * z` or `np.exp(y * z)`. One class then plays no part."""
    step = run.steps[0]
    for value in () if step.meetings else step.region.moving:
        is_hinge = value.function in (f.SUBTRACT, *f.TESTS) and any(map(_is_one, value.args))
        margins = map(unscaled, value.args) if is_hinge or value.function is f.EXP else ()
        factors = (arg for each in margins if each.function is f.MULTIPLY for arg in each.args)
        labels = (viewed(unscaled(each)) for each in factors if each not in step.earlier)
        if any(each.serial < step.training_start and has_just(each, 0, 1) for each in labels):
            return Undecided("these labels are 0 or 1, but a margin needs -1 or 1", value.site)
    return None


def _is_one(value: Value) -> bool:
    return is_constant(value) and value.number().max() == 1


def overwrites_its_targets(run: WeightHistory) -> Undecided | None:
    """`y -= prediction` leaves the error in place of the targets."""
    step = run.steps[-1]
    for meeting in step.meetings:
        if step.previous and meeting.target in step.previous.errors:
            return Undecided("the targets of each step are the errors of the step before", meeting.error.site)
    return None


def has_one_target(run: WeightHistory) -> Undecided | None:
    """`Y[:, labels] = 1`, or `T[j]` for an index that an inner loop has left behind."""
    first, last = run.steps[0], run.steps[-1]
    if not first.meetings or not all(step.meetings for step in run.steps):
        return None
    targets = [each.target for step in run.steps for each in step.meetings]
    number = as_floats(targets[0]).flat[0]
    if not all((each.number() == number).all() for each in targets):
        return None
    # Sorted classes may begin with one target too, but then in a table that has others.
    is_one_entry = len(set(map(run.original, targets))) == 1 and len(run.steps) >= _ENOUGH_EXAMPLES
    table = viewed(targets[0]).number()
    is_one_table = table.ndim > 1 and len(table) >= _ENOUGH_EXAMPLES and (table == number).all()
    if is_one_table or is_one_entry and any(_has_other_inputs(first, step) for step in run.steps[1:]):
        return Undecided(f"every target in every step is {number:g}", last.meetings[0].error.site)
    return None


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
    numbers = {version: i for i, versions in enumerate(run.versions) for version in versions}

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
