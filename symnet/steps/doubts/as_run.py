"""A second look before a refutation, at the run's own operations and data, with nothing left out or made free.

A refutation is about the step as it was read. If the step that ran descends the loss that ran, the reading is at fault.
So it may be if there is no loss, and the step that ran is the gradient of something.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.values import Array
from symnet.search import measure_ratios
from symnet.steps.flow import as_floats, replay
from symnet.steps.lifting.decay import data_free_parts
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.loss.candidates import Candidate
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.other_losses import ASK, is_delta_rule

Weights: TypeAlias = list[Array]
_DISTANCES, _DIRECTIONS = (0.5, 1, 1, 2, 2, 2), 2  # A fault may show only beyond a kink.
_SHIFT, _TOLERANCE = 1e-5, 1e-7
_FEW_ENTRIES = 10


def descends_as_run(candidate: Candidate, objectives: Sequence[Objective]) -> Undecided | None:
    reading, binding = candidate.reading, [each for each in objectives if each.is_binding]
    if candidate.fits or any(move.dimensions != old.dimensions for _, old, move in reading.admitted.proposal.weights):
        return None
    if _has_equal_draws(reading):
        return None
    for objective in binding:
        if _is_one_positive(_ratios(reading, objective)):
            agree = "the numbers agree that the step descends this loss on the program's own data, but not on all data"
            return Undecided(f"{agree}, and symnet cannot tell which fact the rule needs", objective.value.site)
    may_be_other_loss = not binding and candidate.misfits[1] and not is_delta_rule(reading)
    if (
        may_be_other_loss
        and not reading.optimiser.uncleared
        and _is_a_gradient(reading)
        and not _has_stray_term(candidate)
    ):
        reason = "the step fits no standard loss, but the numbers agree that it is the gradient of some loss"
        return Undecided(f"{reason}: {ASK}", reading.step.news[0].site)
    return None


def _has_equal_draws(reading: LiftedStep) -> bool:
    """Two small masks may be equal by chance, and then this step's numbers cannot tell one from the other."""
    origins = reading.step.news[0].trace.origins
    draws = [value.number() for value in reading.data.values() if origins.get(value) == "random"]
    small = [(each.shape, each.tobytes()) for each in draws if each.size <= _FEW_ENTRIES]
    return len(set(small)) < len(small)


def _has_stray_term(candidate: Candidate) -> bool:
    """A decay with the wrong sign is a gradient too."""
    terms = {i: part for i, part in enumerate(data_free_parts(candidate.reading)) if part}
    return bool(terms) and None not in measure_ratios(candidate.claims(terms), candidate.reading.settings)


def _is_one_positive(ratios: Iterator[float]) -> bool:
    first = next(ratios)
    return 0 < first < math.inf and all(math.isclose(each, first, rel_tol=_TOLERANCE) for each in ratios)


def _ratios(reading: LiftedStep, objective: Objective) -> Iterator[float]:
    """Of the move to the loss's slope, at random weights and in random directions."""
    part, move = objective.part, _move_of(reading)

    def loss(weights: Weights) -> float:
        return float(replay([objective.value], {v: weights[i] for v, i in part.versions.items()}, part.reads)[0].item())

    for weights, *directions in _trials(reading):
        moves = move(weights)
        for direction in directions:
            slope = _slope(loss, weights, direction)
            yield _along(direction, moves) / slope if slope else math.nan


def _is_a_gradient(reading: LiftedStep) -> bool:
    """Then its Jacobian J is symmetric: u . J v = v . J u."""
    move = _move_of(reading)

    def product(weights: Weights, left: Weights, right: Weights) -> float:
        return _slope(lambda at: _along(left, move(at)), weights, right)

    for weights, u, v in _trials(reading):
        forth, back = product(weights, u, v), product(weights, v, u)
        if not forth or not math.isclose(forth, back, rel_tol=10 * _TOLERANCE):
            return False
    return True


def _trials(reading: LiftedStep) -> Iterator[list[Weights]]:
    """Weights near the step's own, each with some directions."""
    rng, olds = np.random.default_rng(0), reading.step.olds
    for distance in _DISTANCES:
        directions = [[rng.standard_normal(old.dimensions) for old in olds] for _ in range(_DIRECTIONS)]
        yield [[as_floats(old) + rng.uniform(-distance, distance, old.dimensions) for old in olds], *directions]


def _move_of(reading: LiftedStep) -> Callable[[Weights], Weights]:
    """The move from rest, or what an adaptive optimiser is fed."""
    step, moves = reading.step, reading.admitted.proposal.moves
    changed = step.region_of(moves).reads
    at_rest = {state: np.zeros(state.dimensions) for state in reading.optimiser.resting}
    return lambda weights: replay(moves, at_rest | dict(zip(step.olds, weights)), changed)


def _along(direction: Weights, moves: Weights) -> float:
    return sum(map(np.vdot, moves, direction))


def _slope(function: Callable[[Weights], float], weights: Weights, direction: Weights) -> float:
    above, below = (function([a + by * b for a, b in zip(weights, direction)]) for by in (_SHIFT, -_SHIFT))
    return (above - below) / (2 * _SHIFT)
