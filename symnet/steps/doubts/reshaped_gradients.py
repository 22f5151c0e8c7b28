"""Steps that have the true gradient, and then do something to it that still leads down. They are not refuted.

w -= np.linalg.solve(H, g)
w -= rate * np.tanh(g)
w -= rate * (g - g.mean(0))
"""

from collections.abc import Iterator

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Concatenate
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Point, evaluate
from symnet.kernel.trace.record import Value
from symnet.search.proportion import proportion
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import as_floats, downstream, extent, in_order, is_scaling, replay
from symnet.steps.loss.cases import Case
from symnet.steps.updates import SCALINGS, SUMS, is_view

_SINGLE_PRECISION = 1e-4
_TRIALS = 12


def reshapes_its_gradient(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    reading = case.candidate.reading
    if reading.optimiser.uncleared or step.handed:
        return
    outcomes = zip(case.judgement.outcomes, step.olds, step.news, case.claims)
    faulty = {new: (old, claim.true) for outcome, old, new, claim in outcomes if outcome.verdict == "refuted"}
    candidates = {new: _reshaped(old, new, step) for new, (old, _) in faulty.items()}
    # Any number is a multiple of a gradient with one entry.
    if not any(map(extent, faulty)) or not all(candidates.values()):
        return
    # At the run's own weights a wrong factor may be 1, as a gain is at first.
    rng = np.random.default_rng(0)
    weights = {old: as_floats(old) * rng.uniform(0.8, 1.2, old.dimensions) for old in step.olds}
    given = {name: weights.get(value, value.number()) for name, value in reading.admitted.proposal.given.items()}
    slopes = evaluate([true for _, true in faulty.values()], Point(reading.lifted.sizes, given))
    for new, (_, true) in faulty.items():
        written = zip(candidates[new], replay(candidates[new], weights, step.region.reads))
        factors = {each: proportion(own.ravel(), slopes[true].ravel(), _SINGLE_PRECISION) for each, own in written}
        if not any(factor and _leads_down(each, factor, new, step) for each, factor in factors.items()):
            return
    reason = "the numbers agree that the gradient is right, but what is then done to it is no known optimiser's rule"
    yield Undecided(reason, next(iter(faulty)).site)


def _reshaped(old: Value, new: Value, step: Step) -> list[Value]:
    """The arrays like a weight that only its update reads, and changes without the network's other values."""
    if new.dimensions != old.dimensions:
        return []
    is_end = Where(lambda value: value in step.forward or value not in step.region.reads or value is old)
    others = walk((each for each in step.news if each is not new), is_end)
    own = in_order(set(walk([new], is_end)).difference(others))
    if not any(old in each.args for each in own):  # `w = -rate * g`
        return []
    found = []
    for gradient in (each for each in own if extent(each) == extent(old) and each not in is_end and each is not new):
        after = downstream([gradient], own)
        changes = [each for each in after - {gradient} if not _is_plain(each, after)]
        if changes and not any(_reads_the_network(each, after, step) for each in changes):
            found.append(gradient)
    return found


def _is_plain(value: Value, after: set[Value]) -> bool:
    """A rate, or a sum with the weight or its decay, perhaps for only some of the entries."""
    is_linear = (
        value.function in (*SUMS, f.NEGATE) or is_view(value) or value.function in SCALINGS and is_scaling(value)
    )
    return is_linear and sum(arg in after for arg in value.args) == 1 or isinstance(value.op, Concatenate)


def _reads_the_network(value: Value, after: set[Value], step: Step) -> bool:
    """`g * slope(w)` has a factor too many. Only a matrix, such as a Hessian's inverse, may come from the weights."""
    others = [arg for arg in value.args if arg not in after]
    if isinstance(value.op, Apply):
        return any(arg in step.region.reads or arg in step.forward for arg in others)
    return bool(step.region.weights_in(value)) or any(map(step.forward.__contains__, others))


def _leads_down(gradient: Value, factor: float, new: Value, step: Step) -> bool:
    """Whether any other gradient, in place of this multiple of the true one, would be descended too, entry by entry."""
    own = as_floats(gradient)
    after, rng = downstream([gradient], step.region.moving), np.random.default_rng(0)
    falls, varies = [], np.zeros(new.ndim, bool)
    # The move at a gradient of zero, which a rule that divides by the gradient's size does not have.
    still = sum(replay([new], {gradient: sign * own}, after)[0] for sign in (-1, 1)) / 2
    for _ in range(_TRIALS):
        other = np.abs(own).mean() * rng.standard_normal(own.shape)
        back, forth = (replay([new], {gradient: sign * other}, after)[0] for sign in (-1, 1))
        if not np.allclose(back + forth, 2 * still):  # `np.clip(g, 0, 1)` never raises a weight.
            return False
        falls.append(factor * ((back - forth) * other.reshape(back.shape)).sum())
        scale = np.abs(back - forth).max()
        varies |= np.array([np.ptp(back - forth, axis).max() > 1e-6 * scale for axis in range(new.ndim)], bool)
    # `b -= rate * g.sum()` moves all entries alike, which no optimiser means to.
    return min(falls) > 0 and all(each or size == 1 for each, size in zip(varies, new.dimensions))
