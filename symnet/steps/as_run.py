"""A second look before a refutation, at the run's own operations and data, with nothing left out or made free.

A refutation is about the step as it was read. If the step that ran descends the loss that ran, the reading is at fault.
"""

import math
from collections.abc import Iterator

import numpy as np

from symnet.errors import Undecided
from symnet.steps.flow import as_floats, replay
from symnet.steps.history import Step
from symnet.steps.objectives import Objective

_POINTS, _DIRECTIONS = 3, 2
_SHIFT, _TOLERANCE = 1e-5, 1e-7


def descends_as_run(step: Step, objectives: list[Objective]) -> Undecided | None:
    for objective in {each.value.site: each for each in reversed(objectives) if each.is_binding}.values():
        ratios = _ratios(step, objective)
        first = next(ratios)
        if 0 < first < math.inf and all(math.isclose(each, first, rel_tol=_TOLERANCE) for each in ratios):
            agree = "the numbers agree that the step descends this loss on the program's own data, but not on all data"
            return Undecided(f"{agree}, and symnet cannot tell which fact the rule needs", objective.value.site)
    return None


def _ratios(step: Step, objective: Objective) -> Iterator[float]:
    """Of the move to the loss's slope, at random weights and in random directions."""
    rng, part = np.random.default_rng(0), objective.part
    if any(new.dimensions != old.dimensions for old, new in zip(step.olds, step.news)):
        yield math.nan
    for _ in range(_POINTS):
        weights = [as_floats(old) + rng.uniform(-0.5, 0.5, old.dimensions) for old in step.olds]
        news = replay(step.news, dict(zip(step.olds, weights)), step.region.reads)
        for _ in range(_DIRECTIONS):
            direction = [rng.standard_normal(old.dimensions) for old in step.olds]
            move = sum(np.vdot(old - new, each) for old, new, each in zip(weights, news, direction))
            ends = ({v: weights[i] + by * direction[i] for v, i in part.versions.items()} for by in (_SHIFT, -_SHIFT))
            above, below = (replay([objective.value], given, part.reads)[0].item() for given in ends)
            yield 2 * _SHIFT * move / (above - below) if above != below else math.nan
