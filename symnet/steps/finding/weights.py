"""Which chains of updates are the weights of which network."""

import math
from bisect import bisect
from collections.abc import Container

from symnet.errors import InputError, Site, Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Concatenate, Einsum, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import is_entrywise
from symnet.steps.finding.no_step import NO_STEP
from symnet.steps.flow import (
    depends_on,
    downstream,
    ends_under,
    extent,
    filler,
    is_scaling,
    is_square,
    region,
    union,
    unscaled,
)
from symnet.steps.updates import (
    SCALINGS,
    SUMS,
    UpdateChain,
    carried,
    is_plain_scalar,
    is_product,
    is_transpose,
    is_view,
    linear_parts,
    passed_on,
    viewed,
)


def find_networks(chains: list[UpdateChain]) -> list[list[UpdateChain]]:
    """The weights of each training, in the order of the program."""
    chains = list(map(_without_forward_pass, chains))
    repeated = [chain for chain in chains if len(chain.updates) > 1]
    unmixed = _not_from_products(chains, repeated)
    # A program's only training may lack the mark of a backward pass.
    last_line = [chain.updates[0].site for chain in _repeated(unmixed)[-1:]]
    if not (leader := _leader(unmixed, ()) or _leader(unmixed, last_line)):
        return [network] if (network := _single_step(_fresh(_not_from_products(chains, chains)))) else []
    networks = []
    while leader:
        connected = _connected(leader, _beside(leader, unmixed))
        networks.append(_without_states(connected))
        used = {*connected, *_within_steps(leader, unmixed)}
        later = [each for each in unmixed if each not in used and each.updates[-1].serial > leader.updates[0].serial]
        states = _states_of(networks[-1], later)
        unmixed = [chain for chain in later if chain not in states]
        lines = {chain.updates[0].site for network in networks for chain in network}
        leader = _leader(unmixed, lines) or next(filter(_is_bias, _repeated(unmixed)), None)
    return networks + _later_single_steps(unmixed, networks)


def _without_forward_pass(chain: UpdateChain) -> UpdateChain:
    """After the training, `b + w * x` looks like one more update of `b`."""
    *earlier, last = chain.updates
    is_familiar = any(each.site == last.site or last.name and each.name == last.name for each in earlier + chain.olds)
    name, soon = chain.olds[-1].name, last.trace.values[last.serial : last.serial + 20]
    is_kept = bool(name) and any(value.name == name and last in passed_on(value) for value in soon)
    return chain if not earlier or is_familiar or is_kept else UpdateChain(chain.olds[:-1], earlier)


def _not_from_products(chains: list[UpdateChain], sources: list[UpdateChain]) -> list[UpdateChain]:
    """Without the chains that start from a product with a source's start, as `z -= max(z)` does.

    Weights that start as copies or multiples of each other, or as another training left them, are still weights.
    """
    starts = {chain.olds[0] for chain in sources}
    if not starts:
        return []
    versions = {value for chain in sources for value in (*chain.olds, *chain.updates)}
    touched = set(starts)
    derived: set[Value] = set()
    for value in chains[0].olds[0].trace.values[: max(chain.olds[0].serial for chain in chains) + 1]:
        if not touched.isdisjoint(value.args):
            touched.add(value)
            is_mixed = is_product(value) and not is_scaling(value) or not derived.isdisjoint(value.args)
            if is_mixed and not (value in versions and not derived.issuperset(carried(value)[:1])):
                derived.add(value)
    return [chain for chain in chains if chain.olds[0] not in derived]


def _fresh(chains: list[UpdateChain]) -> list[UpdateChain]:
    """Without the chains that start from what another's first update made."""
    if not chains:
        return []
    values = chains[0].olds[0].trace.values[: max(chain.olds[0].serial for chain in chains) + 1]
    updated = downstream((chain.updates[0] for chain in chains), values)
    return [chain for chain in chains if chain.olds[0] not in updated]


def _leader(chains: list[UpdateChain], lines: Container[Site | None]) -> UpdateChain | None:
    """The first chain with the mark of a backward pass, or from one of the `lines` that are known to train."""
    return next((each for each in _repeated(chains) if each.updates[0].site in lines or each.looks_trained()), None)


def _repeated(chains: list[UpdateChain]) -> list[UpdateChain]:
    return _fresh([chain for chain in chains if len(chain.updates) > 1])


def _is_bias(chain: UpdateChain) -> bool:
    """`b -= rate * error.sum(0)`, in a training that has lost its other updates."""
    total = viewed(unscaled(chain.updates[0].args[1]))
    is_sum = isinstance(total.op, Einsum) and len(total.args) == 1 and not is_transpose(total)
    return is_sum and is_scaling(chain.updates[0].args[1]) and chain.olds[0].name == chain.updates[0].name


def _within_steps(leader: UpdateChain, chains: list[UpdateChain]) -> list[UpdateChain]:
    """Residual blocks also make chains, but each between two updates of a weight."""
    times = [update.serial for update in leader.updates]

    def is_within(chain: UpdateChain) -> bool:
        first, last = (bisect(times, chain.updates[end].serial) for end in (0, -1))
        return len(chain.updates) > 1 and first == last < len(times)

    return [chain for chain in chains if chain is not leader and is_within(chain)]


def _beside(leader: UpdateChain, chains: list[UpdateChain]) -> list[UpdateChain]:
    """The chains that are updated while the leader is: from the start, or from some later step on."""
    excluded, (first, *_, last) = set(_within_steps(leader, chains)), leader.updates
    repeated = [chain for chain in chains if len(chain.updates) > 1 and chain not in excluded]
    during = [
        each for each in repeated if each.updates[0].serial < last.serial and each.updates[-1].serial > first.serial
    ]
    found = _fresh(_not_from_products(during, [leader]))
    for chain in (each for each in found if len(each.updates) > len(leader.updates) + 1):
        if not (chain.looks_trained() or chain.olds[0].ndim < 2 and len(found) > 2):
            reason = "this value is updated several times in each step, but not as a weight is"
            raise Undecided(reason, chain.updates[0].site)
    # A layer that is unfrozen late may show in the last step alone.
    late = [
        each for each in chains if each.olds[0].serial < first.serial < each.updates[0].serial and _is_kept_once(each)
    ]
    late = [each for each in late if depends_on(first, each.olds[0]) and depends_on(each.updates[0], leader.olds[1])]
    return sorted([*found, *late], key=lambda chain: chain.updates[0].serial)


def _is_kept_once(chain: UpdateChain) -> bool:
    """Whether a chain is one update, whose result takes the old value's name."""
    if len(chain.updates) > 1:
        return False
    names = (
        {each.name for each in value.trace.bindings if each.value is value} for value in (*chain.olds, *chain.updates)
    )
    return bool(set.intersection(*names))


def _later_single_steps(chains: list[UpdateChain], networks: list[list[UpdateChain]]) -> list[list[UpdateChain]]:
    """Trainings of one step beside the others, from weights of their own."""
    if not chains:
        return []
    starts = downstream((chain.olds[0] for network in networks for chain in network), chains[0].olds[0].trace.values)
    left = [chain for chain in chains if chain.olds[0] not in starts and _is_kept_once(chain)]
    found = []
    while leader := next((chain for chain in left if chain.looks_trained()), None):
        found.append(network := _connected(leader, _fresh(left) or [leader]))
        left = [chain for chain in left if chain not in network]
    return found


def _single_step(chains: list[UpdateChain]) -> list[UpdateChain]:
    """The chains of a program that takes one step, which is not one that fails to keep or to renew its steps."""
    leader = next((chain for chain in chains if chain.looks_trained()), None)
    leader = leader or next(filter(_is_worked_by_hand, chains), None)
    if leader is None:
        return []
    old, update = leader.olds[0], leader.updates[0]
    name = f"`{old.name}`" if old.name else "the weight"
    again = [
        each for each in old.trace.values[update.serial + 1 :] if each.site == update.site and each.op == update.op
    ]
    _require_kept(name, old, update, again)
    network = _connected(leader, list({chain.olds[0]: chain for chain in [*chains, leader]}.values()))
    if any(chain not in network and chain.updates[0] in again for chain in chains):
        raise Undecided(f"{name} is updated here, but the next step does not start from the result", update.site)
    return network


def _require_kept(name: str, old: Value, update: Value, again: list[Value]) -> None:
    """`again` are the later results of the update's line."""
    later = downstream([update], old.trace.values)
    if any(old in value.args for value in again) or not update.name and not _is_read(update):
        if leak := next((each for each in old.trace.escapes if each.kind == "leak" and each.value in later), None):
            raise Undecided(f"symnet cannot follow the numbers that leave the trace here ({leak.how})", leak.site)
        raise InputError(f"{NO_STEP}: a new value of {name} is computed here, but not kept", update.site)
    if any(update in value.args for value in again):
        raise Undecided(f"{name} is updated again and again with no new forward pass in between", update.site)
    if any(value.args[0] in later and not is_view(value.args[0]) for value in again):
        raise Undecided(f"after this update, {name} is rounded or changed in a way that is no descent", update.site)


def _is_worked_by_hand(chain: UpdateChain) -> bool:
    """A worked example may compute an activation afresh for each use, and so lack the mark of a backward pass."""
    old = chain.olds[0]
    return not old.shape and not old.args and old.name is not None and old.name == chain.updates[0].name


def _is_read(value: Value) -> bool:
    return any(value in each.args for each in value.trace.values[value.serial :])


def _without_states(chains: list[UpdateChain]) -> list[UpdateChain]:
    """An optimiser's states are chains too. Each reaches the updates entry by entry, where a weight meets the data.

    Nesterov's velocity does meet the data, but it is also a term of a weight's change.
    """

    def is_end(value: Value) -> bool:
        is_scaled = value.function is f.MULTIPLY and any(is_plain_scalar(arg, 1) for arg in value.args)
        return value in updates or not (is_scaled or value.function in (*SUMS, f.NEGATE))

    # A state that starts as zeros shows from the second step on. Among scalars, a bias then looks like a term too.
    early = {chain: chain.updates[: 2 if extent(chain.olds[0]) else 1] for chain in chains}
    updates = {update for each in early.values() for update in each}
    terms: set[Value] = set()
    for own in early.values():
        terms |= set(walk((arg for update in own for arg in update.args), Where(is_end))).difference(own)
    mixed = _meeting_data(chains)
    return [
        chain
        for chain in (mixed if any(extent(chain.olds[0]) for chain in mixed) else chains)
        if chain.updates[0] not in terms and not _sums_squares(chain.updates[0]) and not _is_running_mean(chain)
    ]


def _is_running_mean(chain: UpdateChain) -> bool:
    """`variance = 0.9 * variance + 0.1 * z.var(0)`, which a faulty backward pass may read."""
    update = chain.updates[0]
    shares = [share for term in update.args for _, share in linear_parts(term) if term.function is f.MULTIPLY]
    is_mean = update.function is f.ADD and len(shares) == 2 and math.isclose(sum(shares), 1) and min(shares) > 0
    return is_mean and not chain.looks_trained()


def _states_of(network: list[UpdateChain], chains: list[UpdateChain]) -> set[UpdateChain]:
    """The chains that a network's steps feed, and that never meet the data: its optimiser's, or a running average."""
    if not chains or not network:
        return set()
    start = network[0].olds[0]
    fed = downstream([start], start.trace.values[start.serial :])
    mixed = _meeting_data([*network, *chains])
    return {chain for chain in chains if chain.updates[0] in fed and chain not in mixed}


def _meeting_data(chains: list[UpdateChain]) -> list[UpdateChain]:
    """The chains that some update reads through more than entrywise arithmetic."""
    versions = {version: i for i, chain in enumerate(chains) for version in (*chain.olds, *chain.updates)}
    part = region([arg for chain in chains for update in chain.updates[:3] for arg in update.args], versions)

    def mixes(value: Value) -> bool:
        is_spread = any(extent(arg) != extent(value) for arg in value.args if arg in part.reads)
        return not is_entrywise(value) or is_spread and not isinstance(value.op, Slice | Concatenate)

    bits = union(part.reads[value] for value in part.moving if mixes(value))
    return [chain for i, chain in enumerate(chains) if bits >> i & 1]


def _sums_squares(update: Value) -> bool:
    """Whether the change is a square, which no gradient is: `0.05 * move**2`, or `0.05 * (move**2 - old)`."""

    def is_linear(value: Value) -> bool:
        return value.function in SUMS or value.function in SCALINGS and any(map(is_plain_scalar, value.args))

    ends = ends_under([update], lambda value: not is_linear(value))
    terms = [value for value in ends if value.args and not is_plain_scalar(value)]
    terms = [value for value in terms if filler(value) is None or not value.shape]
    return bool(terms) and all(map(is_square, terms))


def _connected(leader: UpdateChain, chains: list[UpdateChain]) -> list[UpdateChain]:
    reads = region([chain.updates[0] for chain in chains], {chain.olds[0]: i for i, chain in enumerate(chains)}).reads
    # The outputs of a single layer of scalar weights share nothing, but are one network.
    scalars = sum(1 << i for i, chain in enumerate(chains) if not chain.olds[0].shape)
    links = {reads[chain.updates[0]] for chain in chains} | {scalars}
    members = 1 << chains.index(leader)
    while joined := [link for link in links if link & members and link | members != members]:
        for link in joined:
            members |= link
    return [chain for i, chain in enumerate(chains) if members >> i & 1]
