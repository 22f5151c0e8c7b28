"""Whether a scalar that a program prints is a loss, to be made small, or a score, to be made large."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.outputs import OutputAndTarget
from symnet.steps.flow import Region, as_floats, replay

LOSS, SCORE, NEITHER = 1, -1, 0
_DRAWS = 4
_NEAR, _FAR = 0.1, 5.0  # Scales of random weights.


def by_targets(
    value: Value, meetings: Sequence[OutputAndTarget], twins: Mapping[Value, Value], fit: Collection[Value]
) -> int:
    """A loss falls as its outputs near their targets. `twins` has each output, with the first that equals it."""
    rng = np.random.default_rng(0)
    targets = {twins[each.output]: as_floats(each.target) for each in meetings}

    def at(share: float) -> float:
        outputs = {y: share * t + (1 - share) * rng.uniform(0.1, 0.9, t.shape) for y, t in targets.items()}
        return _replayed(value, {y: outputs[first] for y, first in twins.items()}, fit)

    return _sign([at(0) - at(0.99) for _ in range(_DRAWS)])


def by_growth(value: Value, part: Region) -> int:
    """With large random weights a loss is far above what it is with small ones, and a likelihood far below."""
    rng = np.random.default_rng(0)

    def at(scale: float) -> float:
        return _replayed(value, {w: scale * rng.standard_normal(w.dimensions) for w in part.versions}, part.reads)

    near = [at(_NEAR) for _ in range(_DRAWS)]
    moves = (at(_FAR) - each for each in near)
    return _sign([move for move in moves if abs(move) > 2 * np.abs(near).max()])


def _replayed(value: Value, given: Mapping[Value, Array], changed: Collection[Value]) -> float:
    return float(replay([value], given, changed)[0].item())


def _sign(differences: Sequence[float]) -> int:
    signs = {int(np.sign(each)) for each in differences if not np.isnan(each)}
    return signs.pop() if len(signs) == 1 else NEITHER
