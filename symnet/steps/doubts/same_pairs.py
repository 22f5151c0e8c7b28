"""Whether the steps pair outputs with targets as the program's loss does, however either stores its examples.

Both forward passes are run at the same random weights. Two outputs are then equal only if their inputs are.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.outputs import OutputAndTarget, forward_pass
from symnet.steps.flow import Region, as_floats, replay
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.same_examples import is_attached

_MOST_OUTPUTS, _MOST_STEPS = 2000, 6


def other_examples(objective: Objective, step: Step, run: WeightHistory) -> Undecided | None:
    """A loss on held-out examples shares neither outputs nor targets with a step, and is no sign."""
    sides = objective.meetings, step.meetings
    if not all(0 < sum(math.prod(each.output.dimensions) for each in side) <= _MOST_OUTPUTS for side in sides):
        return None
    if not objective.standard or any(is_attached(objective, run, each) for each in run.steps):
        return None
    rng = np.random.default_rng(0)
    weights = [as_floats(old) + rng.uniform(-0.5, 0.5, old.dimensions) for old in step.olds]
    outputs, targets = _pairs(objective.meetings, objective.part, weights)
    for each in (each for each in run.steps[:_MOST_STEPS] if each.meetings):
        our_outputs, our_targets = _pairs(each.meetings, each.region, weights)
        same_output, same_target = _equal(our_outputs, outputs), _equal(our_targets, targets)
        if (same_output & same_target).any(axis=1).all():
            continue
        if same_output.any(axis=1).all() and _are_telling(our_outputs):
            return Undecided("the loss pairs the step's inputs with other targets", objective.value.site)
        if objective.standard != "squared-error" or not _are_telling(our_targets) or not _is_plain(each, objective):
            continue
        is_whole = len(our_targets) == 1 or same_target.any(axis=0).all()  # A batch may have statistics of its own.
        if same_target.any(axis=1).all() and is_whole:
            return Undecided("the loss has other outputs for the step's targets", objective.value.site)
    return None


def _pairs(meetings: Sequence[OutputAndTarget], part: Region, weights: Sequence[Array]) -> tuple[Array, Array]:
    given = {version: np.resize(weights[i], version.dimensions) for version, i in part.versions.items()}
    outputs = replay([each.output for each in meetings], given, part.reads)
    return _joined(outputs), _joined(np.resize(as_floats(m.target), y.shape) for m, y in zip(meetings, outputs))


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.ravel(each) for each in arrays])


def _equal(ours: Array, theirs: Array) -> Array:
    return np.isclose(ours[:, None], theirs, rtol=1e-9, atol=0)


def _are_telling(numbers: Array) -> bool:
    """Labels, and the outputs of dead or saturated units, are equal by chance."""
    return not np.allclose(numbers, numbers.round(), rtol=0, atol=1e-6)


def _is_plain(step: Step, objective: Objective) -> bool:
    """Whether neither forward pass reads noise, a state, or the weights of another training."""
    passes = step.forward | forward_pass(list(objective.meetings), objective.part)
    inputs: list[Value] = [each for each in (*step.region.inputs, *objective.part.inputs) if each in passes]
    origins = step.olds[0].trace.origins
    has_noise = any(origins.get(each) == "random" and each.serial > step.training_start for each in walk(inputs))
    is_first = step.previous is None  # Its noise may have been drawn before the training began.
    return not (has_noise or is_first or step.others) and step.earlier.isdisjoint(inputs)
