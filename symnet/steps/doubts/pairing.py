"""Signs that a training pairs its inputs with the wrong targets. Each step may still descend its own loss."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.operations import Foreign, Leaf, Slice
from symnet.kernel.graph.sizes import measure
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory, first_inputs, tables_of
from symnet.steps.finding.outputs import OutputAndTarget, forward_pass
from symnet.steps.flow import (
    Region,
    as_floats,
    depends_on,
    downstream,
    extent,
    gathered,
    labels_in,
    rearranged,
    replay,
)
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.same_examples import is_attached, is_paired_anew
from symnet.steps.updates import is_product, viewed

_FEW, _MOST_COMPARED = 3, 1_000_000  # Examples, and entries.
_MOST_OUTPUTS, _MOST_STEPS = 2000, 6


def _shuffles_apart(run: WeightHistory) -> Iterator[Undecided]:
    """`X[order[i : i + 8]]` beside `Y[i : i + 8]`; `shuffle(X)` alone; or `shuffle(X)` and then `shuffle(Y)`."""
    step = run.steps[-1]
    sides = first_inputs(step.region), [each.target for each in step.meetings]
    if not all(sides) or any(value in step.earlier for side in sides for value in side):
        return
    rows_of = cache(lambda table: _checksums(table.number()))
    for ours, theirs in (sides, sides[::-1]):
        rows = {size for each in walk(theirs, step.region.versions) for size in each.dimensions}
        shuffles, others = [each for each in _shuffles(ours) if _length(each) in rows], _shuffles(theirs)
        if shuffles and not others:
            yield Undecided("this shuffles the inputs or the targets, and not the other", shuffles[-1].site)
        for each in shuffles:
            if each not in others and not any(_are_alike(each, other, rows_of) for other in others):
                yield Undecided("this puts the targets in another order than the inputs", each.site)


def _shuffles(values: Iterable[Value]) -> list[Value]:
    """The calls of `shuffle` under these values, and the drawn rows that pick from a table."""
    found = []
    for value in walk(values):
        if isinstance(value.op, Foreign) and value.op.call.endswith(("shuffle", "permutation")):
            found.append(value)
        elif (rows := gathered(value)) and _draws(rows[1]):
            found.append(rows[1])
    return found


def _length(shuffle: Value) -> int:
    """The number of rows that are shuffled."""
    found = labels_in(shuffle)
    return next(iter((found[1] if found else shuffle).dimensions), 0)


def _draws(value: Value) -> set[bytes]:
    """The random whole numbers that a value comes from."""
    drawn = (each.number() for each in walk([value]) if value.trace.origins.get(each) == "random")
    return {each.tobytes() for each in drawn if each.dtype.kind in "iu"}


def _are_alike(one: Value, other: Value, rows_of: Callable[[Value], list[int]]) -> bool:
    """False only if the run shows that two shuffles differ."""
    calls = [each for each in (one, other) if isinstance(each.op, Foreign)]
    if not calls:
        return not _draws(one).isdisjoint(_draws(other))
    if len(calls) == 1:
        return False
    if not all(each.args and each.shape for each in calls):
        return True
    before, after = (list(map(rows_of, side)) for side in ([each.args[0] for each in calls], calls))
    if len({len(each) for each in (*before, *after)}) > 1:
        return True
    return set(zip(*before)) == set(zip(*after))


def _checksums(table: Array) -> list[int]:
    """One for each row."""
    return [zlib.crc32(np.asarray(row, float).tobytes()) for row in table]


def _shuffles_a_list_apart(run: WeightHistory) -> Iterator[Undecided]:
    """`random.shuffle(xs)`, where `ys` was made before, and is not put in the same order."""
    step = run.steps[-1]
    if not run.trace.shuffles or not step.meetings:
        return
    data = [each for each in step.region.inputs if each in step.forward], [each.target for each in step.meetings]
    sides = [set(walk(side, step.earlier)) for side in data]
    sources = [{each for each in side if isinstance(each.op, Leaf)} for side in sides]
    read = [[each for each in run.trace.shuffles if any(map(side.issuperset, each.items))] for side in sides]
    for ours, theirs in ((0, 1), (1, 0)):
        for shuffle in (each for each in read[ours] if all(each.order != other.order for other in read[theirs])):
            is_older = all(each.serial < shuffle.time for each in sources[theirs])
            if sources[theirs] and is_older and all(map(sides[theirs].isdisjoint, shuffle.items)):
                yield Undecided("this shuffles the inputs or the targets, and not the other with them", shuffle.site)


def _pairs_anew(run: WeightHistory) -> Iterator[Undecided]:
    """Two steps have the same inputs and the same targets, each in some order, but not the same pairs.

    Once pairs have been repeated, others may be another class's, against the rest.
    """
    seen: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for step in (each for each in run.steps if each.has_one_output):
        inputs, target = first_inputs(step.region)[:1], step.meetings[0].target
        sizes = (size for each in inputs if each.number().size <= _MOST_COMPARED for size in extent(each))
        count = next((size for size in sizes if size in extent(target)), 0)
        if not count or inputs[0].dimensions.count(count) > 1 or target.dimensions.count(count) > 1:
            continue
        xs, ts = (_checksums(np.moveaxis(each.number(), each.dimensions.index(count), 0)) for each in (*inputs, target))
        pairs = sorted(zip(xs, ts))
        if len(set(xs)) == count > _FEW and (first := seen.setdefault((*sorted(xs), *sorted(ts)), pairs)) is not pairs:
            if first != pairs:
                yield Undecided("this step pairs an earlier step's inputs and targets in another way", inputs[0].site)
            return


def _picks_apart(run: WeightHistory) -> Iterator[Undecided]:
    """`X[i]` beside `Y[j]`. The two may be a fixed number of rows apart, as in a forecast, but not now one, now two."""
    steps = [step for step in run.steps if step.has_one_output and first_inputs(step.region)]
    picks = [(_picks(first_inputs(step.region)), _picks([step.meetings[0].target])) for step in steps]
    if len(picks) < 2:
        return
    settled = (picks[0][0].keys() | picks[0][1].keys()) & (picks[-1][0].keys() | picks[-1][1].keys())
    common: set[int | None] | None = None
    for step, (of_inputs, of_targets) in zip(steps, picks):
        lags = {
            _lag(ours, theirs)
            for (a, (count, ours)), (b, (other_count, theirs)) in product(of_inputs.items(), of_targets.items())
            if count == other_count and not {a, b} <= settled
        }
        if not lags:
            return
        if not (common := (lags if common is None else common & lags) - {None}):
            reason = "this step takes its targets from other rows than its inputs"
            yield Undecided(reason, step.meetings[0].error.site)


def _picks(values: Iterable[Value]) -> dict[Value, tuple[int, Array]]:
    """The slices and gathers under these values, each with the length of its axis and the positions that it takes."""
    found: dict[Value, tuple[int, Array]] = {}
    for value in walk(values, Where(lambda each: is_product(each) and not any(map(labels_in, each.args)))):
        if isinstance(value.op, Slice):
            start, axis = measure(value.op.start, value.trace.sizes), value.op.axis
            found[value] = value.args[0].dimensions[axis], start + np.arange(value.dimensions[axis])
        elif (rows := gathered(value)) and (labels := labels_in(rows[1])):
            found[value] = labels[1].dimensions[0], labels[0].number().ravel()
    return {value: (count, rows) for value, (count, rows) in found.items() if 0 < len(rows) < count}


def _lag(ours: Array, theirs: Array) -> int | None:
    """By how many rows the second are later, if all agree. A window of rows may have one target."""
    lags = theirs - ours if len(ours) == len(theirs) else theirs[:1] - ours[:1]
    return int(lags[0]) if (lags == lags[0]).all() else None


def _swaps_a_side(run: WeightHistory) -> Iterator[Undecided]:
    """`net.forward(X_val)` overwrites the activations, and the next backward pass takes them with `Y`."""
    first, *later = run.steps
    if not first.has_one_output or not first_inputs(first.region):
        return
    for step in (each for each in later if each.has_one_output and first_inputs(each.region)):
        if reason := _swapped(first, step):
            yield Undecided(f"this step pairs the first step's {reason}", step.meetings[0].error.site)


def _swapped(first: Step, step: Step) -> str | None:
    (x, t), (new_x, new_t) = ((first_inputs(each.region)[0], each.meetings[0].target) for each in (first, step))
    if is_paired_anew([x], [t], [new_x], [new_t], step):
        return "targets with other inputs"
    has_same_targets = viewed(t) is viewed(new_t) or (x, new_x) == (t, new_t)
    if (_wears_away(viewed(x), viewed(new_x)) or _is_changed_again(x, new_x)) and has_same_targets:
        return "targets with inputs that each step has changed further"
    if x is new_x and t not in step.earlier and new_t in step.earlier:
        return "inputs with targets that come from the network's own outputs"
    return None


def _wears_away(table: Value, later: Value) -> bool:
    """`X[dropped] = 0` or `X = X / 255`, within the loop."""
    if later is table or later.site != table.site:
        return False
    between = walk([later], Where(lambda value: value.function is None or value is table))
    return table in between and not np.array_equal(table.number(), later.number())


def _is_changed_again(batch: Value, later: Value) -> bool:
    """`batch /= 255` writes through to the table, of which the batch is a view."""
    is_end = Where(lambda value: not value.function and rearranged(value) is value)
    earlier = {each.site: each for each in walk([batch], is_end) if each.function and extent(each)}
    for each in (each for each in walk([later], is_end) if each.function and each.site in earlier):
        first = earlier[each.site]
        is_fed = first.dimensions == each.dimensions and np.array_equal(each.args[0].number(), first.number())
        if is_fed and each is not first and not np.allclose(each.number(), first.number()) and depends_on(each, first):
            return True
    return False


def _overwrites_its_forward_pass(run: WeightHistory) -> Iterator[Undecided]:
    """`net.forward(X)`, `net.forward(X_val)`, `net.backward(Y)`: the first pass meets no targets of its own."""
    if len(run.steps) < 2 or not (dropped := _dropped_pass(run.steps[0])) or not _dropped_pass(run.steps[1]):
        return
    reason = "each step runs this layer on two sets of inputs, and pairs its targets with the second; is that meant?"
    yield Undecided(reason, dropped.site)


def _dropped_pass(step: Step) -> Value | None:
    """The step's first layer, as it ran just before on other inputs."""
    inputs = first_inputs(step.region)
    if not step.has_one_output or not inputs:
        return None
    ours = next(layer for layer in step.region.layers if inputs[0] in layer.args)
    values, position = ours.trace.values, ours.args.index(inputs[0])
    for theirs in values[step.start : ours.serial]:
        is_twin = theirs.site == ours.site and theirs.op == ours.op and _may_share_targets(theirs, ours, step)
        if not is_twin or theirs in step.region.reads or step.region.weights_in(theirs) != step.region.weights_in(ours):
            continue
        if not np.array_equal(theirs.args[position].number(), inputs[0].number()):
            results = downstream([theirs], values[theirs.serial : step.end])
            met = tables_of(
                (arg for value in results - {theirs} for arg in value.args if arg not in step.earlier), step
            )
            own = tables_of([step.meetings[0].target, *step.region.inputs], step)
            return None if any(each.serial < theirs.serial for each in met - own) else theirs
    return None


def _may_share_targets(earlier: Value, layer: Value, step: Step) -> bool:
    """The targets of the earlier pass fit the step's if it has the same shape, or one example that is broadcast."""
    targets = as_floats(step.meetings[0].target)
    is_broadcast = targets.ndim == 2 and len(targets) > 1 and (targets == targets[:1]).all()
    return earlier.dimensions == layer.dimensions or bool(is_broadcast) and extent(earlier) == extent(layer)[1:]


def other_examples(objective: Objective, step: Step, run: WeightHistory) -> Undecided | None:
    """At the same random weights, the loss's outputs equal the step's only if their inputs do, however they are stored.

    A loss on held-out examples shares neither outputs nor targets with a step, and is no sign.
    """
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


SIGNS = [
    _shuffles_apart,
    _shuffles_a_list_apart,
    _picks_apart,
    _swaps_a_side,
    _pairs_anew,
    _overwrites_its_forward_pass,
]
