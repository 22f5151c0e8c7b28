"""The trainings in a trace, each cut into steps.

Loops play no part here. A step is whatever takes some weights to their next versions: it ends where a weight is updated
again. A training has one history for each set of weights that its steps update, as when a layer is unfrozen late.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from symnet.errors import Undecided
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Trace, Value
from symnet.steps.finding.hidden_weights import hidden_weights
from symnet.steps.finding.history import Step, WeightHistory, steps_of
from symnet.steps.finding.no_step import is_forward_pass, why_no_step
from symnet.steps.finding.weights import find_networks
from symnet.steps.flow import Originals, downstream, extent, in_order, is_scaling
from symnet.steps.updates import UpdateChain, Updates, is_product, passed_on


class Trainings(NamedTuple):
    """`chains` are all that the trace has, whether or not they are the weights of a training that was `found`."""

    found: list[list[WeightHistory]]
    chains: list[UpdateChain]


def find_trainings(trace: Trace) -> Trainings:
    updates = Updates(trace)
    updates.scan()
    networks = [network for network in find_networks(updates.chains) if not all(map(is_forward_pass, network))]
    if not networks:
        raise why_no_step(trace, updates.chains)
    networks = list(map(_pulled_apart, networks))
    versions = {chain: [*chain.olds, last] for network in networks for chain, last in _last_versions(network).items()}
    everyone, original = {value for each in versions.values() for value in each}, Originals()
    trainings = []
    for network in networks:
        rounds = _rounds(network)
        by_round = {chain: [versions[chain][k] for k in _counts(chain, rounds)] for chain in network}
        numbers: dict[frozenset[UpdateChain], list[int]] = defaultdict(list)
        for number, members in enumerate(rounds):
            numbers[frozenset(members)].append(number)
        phases = [([by_round[chain] for chain in network if chain in moved], each) for moved, each in numbers.items()]
        histories = [_history(weights, each, everyone, original) for weights, each in phases]
        for history, other in itertools.permutations(histories, 2):
            history.other_steps += other.steps
        trainings.append(histories)
    return Trainings(trainings, updates.chains)


def _pulled_apart(network: list[UpdateChain]) -> list[UpdateChain]:
    """After `b1 = b2 = 0`, the first step only shows that there are two weights."""
    if len({chain.olds[0] for chain in network}) == len(network):
        return network
    if any(len(chain.updates) < 2 for chain in network):
        raise Undecided("one value is updated in two places, and no second step shows which is which")
    return [UpdateChain(chain.olds[1:], chain.updates[1:]) for chain in network]


def _rounds(network: list[UpdateChain]) -> list[dict[UpdateChain, Value]]:
    """For each step, the update of each weight that it moves."""
    rounds: list[dict[UpdateChain, Value]] = [{}]
    updates = [(update, chain) for chain in network for update in chain.updates]
    for update, chain in sorted(updates, key=lambda pair: pair[0].serial):
        if chain in rounds[-1]:
            regular = rounds[-2] if len(rounds) > 1 else {chain}
            rounds.append(_joining_early(rounds[-1], regular, rounds[-1][chain], update))
        rounds[-1][chain] = update
    return rounds


def _joining_early(
    ended: dict[UpdateChain, Value], regular: Container[UpdateChain], last: Value, update: Value
) -> dict[UpdateChain, Value]:
    """Takes from the round that has `ended` the updates of new weights that come from the next forward pass.

    That is the one between the `last` update of some weight and its next `update`.
    """
    newcomers = {chain: each for chain, each in ended.items() if chain not in regular and each.serial > last.serial}
    if not newcomers:
        return {}
    ends = set(ended.values())
    is_end = Where(lambda value: value.serial <= last.serial or value in ends)
    fresh = downstream([last], in_order(walk([update], is_end))) - ends
    products = {value for value in fresh if is_product(value) and not is_scaling(value)}
    early = [chain for chain, each in newcomers.items() if not products.isdisjoint(walk(each.args, is_end))]
    return {chain: ended.pop(chain) for chain in early}


def _counts(chain: UpdateChain, rounds: list[dict[UpdateChain, Value]]) -> Iterable[int]:
    """How often the weight has been updated before each step, and after the last."""
    return itertools.accumulate((chain in each for each in rounds), initial=0)


def _last_versions(network: list[UpdateChain]) -> dict[UpdateChain, Value]:
    """What each last update became through the lines that the earlier ones went through, such as a decay or a clip."""
    last = {chain: chain.updates[-1] for chain in network}
    lines = {
        chain: {old.site for old, update in zip(chain.olds[1:], chain.updates) if old is not update}
        for chain in network
    }
    owners = {last[chain]: chain for chain in network if lines[chain] or len(chain.olds) == 1}
    values = network[0].olds[0].trace.values
    for value in values[min((update.serial for update in owners), default=len(values)) :]:
        for chain in {owners[arg] for arg in passed_on(value) if arg in owners and value not in owners}:
            if not lines[chain] and _repeats(value, chain.updates[0]):
                continue
            owners[value] = chain
            is_next = value.site in lines[chain] if lines[chain] else _completes(value, chain)
            if is_next and value.dimensions == chain.olds[-1].dimensions:
                last[chain] = value
    return last


def _repeats(value: Value, update: Value) -> bool:
    return value.site == update.site and value.function is update.function and bool(value.site)


def _completes(value: Value, chain: UpdateChain) -> bool:
    """Whether a value is on the line of a weight's only update, or takes the weight's name."""
    site = chain.updates[0].site
    return bool(value.site and site and value.site[:2] == site[:2] or value.name and value.name == chain.olds[0].name)


def _history(
    versions: list[list[Value]], numbers: list[int], everyone: set[Value], original: Originals
) -> WeightHistory:
    others = everyone.difference(*versions)
    steps, lost = steps_of(versions, numbers, others), None
    if hidden := hidden_weights(steps):
        versions = versions + [each[:1] * numbers[0] + each for each in hidden]
        steps = steps_of(versions, numbers, others)
        lost = min(hidden, key=len)[-1] if len(steps) < len(numbers) - 1 else None
    if len(steps) > 1 and _only_takes_shape(steps[0]):
        steps = steps[1:]
    return WeightHistory(versions[0][0].trace, versions, steps, original, lost)


def _only_takes_shape(step: Step) -> bool:
    """Whether the step gives a weight that starts as `0` the shape of a bias, or only changes its axes of size 1."""
    widths = {size for old in step.olds for size in old.dimensions}
    changed = [(old, new) for old, new in zip(step.olds, step.news) if old.dimensions != new.dimensions]
    return bool(changed) and all(
        extent(old) == extent(new) or not old.shape and len(extent(new)) == 1 and math.prod(extent(new)) in widths
        for old, new in changed
    )
