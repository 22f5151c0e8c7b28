"""Numbers from the run's own operations and data, with nothing left out or made free. They can only stop a verdict."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from symnet.kernel.graph.values import Array
from symnet.steps.flow import as_floats, replay
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.loss.objectives import Objective

Weights: TypeAlias = list[Array]
_DISTANCES, _DIRECTIONS = (0.5, 1, 1, 2, 2, 2), 2  # A fault may show only beyond a kink.
_SHIFT, _TOLERANCE = 1e-5, 1e-7


def descends_as_run(reading: LiftedStep, objective: Objective) -> bool:
    first = next(ratios := _ratios(reading, objective))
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


def is_a_gradient(reading: LiftedStep, rates: Sequence[float]) -> bool:
    """Whether the move is one, once each weight's rate is divided out. Its Jacobian J then has u . J v = v . J u."""
    move = _move_of(reading)

    def product(weights: Weights, left: Weights, right: Weights) -> float:
        unscaled = [each / rate for each, rate in zip(left, rates)]
        return _slope(lambda at: _along(unscaled, move(at)), weights, right)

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
