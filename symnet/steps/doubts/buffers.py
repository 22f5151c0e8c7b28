"""Signs that a step reads what earlier steps left in a variable that should have been cleared."""

import itertools

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import ENOUGH_STEPS, Step, WeightHistory
from symnet.steps.flow import depends_on, is_constant, rearranged
from symnet.steps.updates import SUMS


def adds_to_old_outputs(run: WeightHistory) -> Undecided | None:
    """`total += w * x`, where `total` still holds the last forward pass's. A recurrent state meets a weight."""
    step = run.steps[-1]
    for value in step.region.inputs if step.previous else ():
        if value in step.forward and value.function in SUMS and step.previous and value in step.previous.forward:
            users = [user for user in step.users.get(value, ()) if user in step.forward]
            if all(user.function in SUMS and user.site == value.site for user in users):
                return Undecided("this sum is never cleared, so each forward pass adds to the last", value.site)
    return None


def keeps_old_entries(run: WeightHistory) -> Undecided | None:
    """`target[label] = 1`, for one example after another, in an array or a list that is made only once."""
    for side in (_targets, _inputs):
        pairs = itertools.pairwise(map(side, run.steps))
        growing = list(itertools.takewhile(lambda pair: _is_kept(*pair), pairs))
        if len(growing) >= ENOUGH_STEPS - 1:
            for before, after in (pair for pair in growing if any(_entries(each).any() for each in pair[0])):
                if grown := next((b for a, b in zip(before, after) if _entries(b).sum() > _entries(a).sum()), None):
                    return Undecided("this array is never cleared, so it keeps earlier examples' entries", grown.site)
    return None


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
