"""Why no training step was found. A program is refused only if nothing in it behaves like a weight."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from symnet.errors import InputError, NoTrainingStep, Site, Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Concatenate, Einsum, Foreign
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Trace, Value
from symnet.steps.flow import (
    as_floats,
    depends_on,
    downstream,
    is_constant,
    is_scaling,
    is_square_matrix,
    labels_in,
    rearranged,
    unscaled,
)
from symnet.steps.updates import SUMS, UpdateChain, is_product, viewed

NO_STEP = "no training step: no weight is ever updated"
_REPEATS = 5
_STEP = 0.02  # The most by which finite differences move an operand.
_DRIVER = "If the file only defines a network, put the lines that train it in a second file, and name that with"


def why_no_step(trace: Trace, chains: Sequence[UpdateChain]) -> InputError | Undecided:
    forward = {value for chain in chains if is_forward_pass(chain) for value in chain.updates}
    if mover := _keeps_moving([value for value in trace.values if value not in forward]):
        start, update = mover
        name = f"`{update.name or start.name}`" if update.name or start.name else "a value"
        affected = downstream([start], trace.values[: update.serial])
        for value in trace.values[: update.serial]:
            if isinstance(value.op, Foreign) and value in affected:
                return Undecided(f"{name} keeps changing, but symnet has no rule for `{value.op.call}`", value.site)
        for escape in (escape for escape in trace.escapes if escape.value in affected):
            how = "a branch" if escape.kind != "leak" else f"numbers that leave the trace ({escape.how})"
            return Undecided(f"{name} keeps changing, by a rule that rests on {how}", escape.site)
        return Undecided(f"{name} keeps changing, but symnet finds no gradient of its own in the change", update.site)
    if replaced := _keeps_being_replaced(trace.values):
        return replaced
    if product := runs_idly(trace.values):
        return InputError(f"{NO_STEP}, though both passes run again and again", product.site)
    return NoTrainingStep(f"{NO_STEP}. {_DRIVER} `--driver FILE`")


def is_forward_pass(chain: UpdateChain) -> bool:
    """Whether a chain is a value on its way through residual blocks, each with a random matrix of its own.

    for W in blocks: x = x + np.tanh(x @ W)
    """
    matrices = []
    for old, update in zip(chain.olds, chain.updates):
        inside = walk([update], Where(lambda value: value.serial <= old.serial))  # noqa: B023
        partners = (
            rearranged(arg) for value in inside if is_product(value) and old in value.args for arg in value.args
        )
        matrices.append({each for each in partners if each is not old and each.ndim > 1 and _is_drawn(each)})
    is_own = len(set().union(*matrices)) == sum(map(len, matrices))
    return len(matrices) > 1 and all(matrices) and is_own and not chain.looks_trained()


def runs_idly(values: Sequence[Value]) -> Value | None:
    """A product of a training loop that has lost its update: two lines keep multiplying the same array.

    A gradient check does so too, but with operands that differ by a little.
    """
    lines: dict[Site | None, list[Value]] = defaultdict(list)
    for value in values:
        if isinstance(value.op, Einsum) and len(value.args) == 2 and all(labels_in(arg) is None for arg in value.args):
            lines[value.site].append(value)
    if any(_is_nudged(a, b) for line in lines.values() for a, b in itertools.pairwise(line)):
        return None
    users: dict[Value, list[Value]] = defaultdict(list)
    for line in lines.values():
        counts = Counter(viewed(arg) for value in line for arg in value.args)
        for operand in (each for each, count in counts.items() if count >= _REPEATS):
            users[operand].append(line[-1])
    return next((found[-1] for found in users.values() if len(found) > 1 and depends_on(found[-1], found[0])), None)


def _is_nudged(product: Value, again: Value) -> bool:
    pairs = ((a, b) for a, b in zip(product.args, again.args) if a is not b and a.dimensions == b.dimensions)
    return any(0 < np.abs(as_floats(a) - as_floats(b)).max(initial=0) < _STEP for a, b in pairs)


def _is_drawn(value: Value) -> bool:
    return value.trace.origins.get(unscaled(value)) == "random"


def _keeps_moving(values: Sequence[Value]) -> tuple[Value, Value] | None:
    """The start and the latest change of a value that one line adds to again and again, and that is multiplied."""
    multiplied = {viewed(arg) for value in values if is_product(value) and not is_scaling(value) for arg in value.args}
    starts: dict[Value, Value] = {}
    for value in values:
        if _undecayed(value) in starts and value.function is f.MULTIPLY:
            starts[value] = starts[_undecayed(value)]
        elif value.function in SUMS and (old := _first_part(_undecayed(value.args[0]))) in multiplied:
            is_counter = not value.shape and is_constant(value.args[1])
            is_repeated = old in starts and old.site == value.site and not is_counter
            if is_repeated and not np.array_equal(old.number(), value.number()):
                return starts[old], value
            starts[value] = starts.get(old, old)
    return None


def _undecayed(value: Value) -> Value:
    """The `w` of `(1 - rate * lam) * w`, as in Pegasos, or of `(I - rate * A) @ w`."""
    factors = value.args if is_product(value) else ()
    arrays = [arg for arg in factors if arg.shape and not _is_square_difference(arg)]
    return arrays[0] if len(arrays) == 1 else value


def _is_square_difference(value: Value) -> bool:
    return value.function is f.SUBTRACT and is_square_matrix(value)


def _first_part(value: Value) -> Value:
    """The array that a value shows, or the first that it joins, as when all weights are packed into one vector."""
    value = viewed(value)
    return viewed(value.args[0]) if isinstance(value.op, Concatenate) else value


def _keeps_being_replaced(values: Sequence[Value]) -> Undecided | None:
    """The other factor of an array that two lines multiply in turn, as forward and backward passes do the inputs."""
    products: dict[Value, list[Value]] = {}
    for value in (value for value in values if isinstance(value.op, Einsum) and len(value.args) == 2):
        for shared, other in (value.args, value.args[::-1]):
            uses = products.setdefault(viewed(unscaled(shared)), [])
            uses.append(value)
            is_in_turn = len(uses) == 3 and uses[0].site == value.site != uses[1].site
            if is_in_turn and depends_on(other, uses[1]) and depends_on(uses[1], uses[0]):
                weight = viewed(other)
                name = f"`{weight.name}`" if weight.name else "a weight"
                reason = f"{name} is replaced in each step, not added to, as when `-=` is typed `=-`"
                return Undecided(reason, weight.site)
    return None
