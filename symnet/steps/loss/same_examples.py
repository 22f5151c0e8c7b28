"""How a loss that the program computes stands to one step: on the same examples, on some of them, or on others."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory, first_inputs, tables_of
from symnet.steps.finding.outputs import OutputAndTarget, forward_pass
from symnet.steps.flow import Region, as_floats, extent, in_order, is_constant, labels_in, rearranged
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.scalars import is_data
from symnet.steps.updates import SUMS, is_product, is_view, viewed

_ENOUGH_TARGETS = 8  # To show all the values that labels take.


def is_attached(objective: Objective, run: WeightHistory, step: Step) -> bool:
    """Whether the objective is computed on the very examples that the step reads, with the same dropout."""

    def arrays(values: Sequence[Value] | set[Value], part: Region) -> set[Value]:
        operands = [arg for value in values if value in part.reads for arg in value.args]
        return {run.original(_source(arg)) for arg in operands if arg not in part.reads and is_data(arg, run)}

    def weighed(part: Region) -> set[Value]:
        return {value for value in arrays(part.layers, part) if value.shape or not part.roots[0].shape}

    if any(is_precomputed(meeting.target, objective) for meeting in step.meetings):
        return True
    theirs, ours = arrays(objective.part.moving, objective.part), arrays(step.region.moving, step.region)
    # Nesterov's `w + 0.9 * velocity` reads no examples.
    shifted = {each for each in step.forward if each.function in SUMS and step.earlier.issuperset(each.args)}
    needed = arrays(step.forward - set(step.olds) - shifted, step.region) if step.meetings else weighed(step.region)
    if any(value.shape and value in step.earlier for value in theirs - ours):  # Such as running means, in evaluation.
        return False
    if any(old.shape for old in step.olds):
        return {value for value in needed if value.shape} <= theirs and weighed(objective.part) <= ours
    return weighed(objective.part) <= ours and (needed <= theirs or not step.meetings)


def is_precomputed(target: Value, objective: Objective) -> bool:
    """Whether what looks like a target is a product of the objective's data, as in `X.T @ X @ W - X.T @ T`."""
    if not is_product(target):
        return False
    return all(rearranged(arg) in objective.part.data and arg.shape for arg in target.args)


def _source(value: Value) -> Value:
    """The data under a rearrangement, or under the constant that is put beside them."""
    value = rearranged(value)
    while len(kept := [arg for arg in value.args if not is_constant(arg)]) == 1 and not is_view(value):
        value = rearranged(kept[0])
    return value


def at_weights(objective: Objective, step: Step) -> Value:
    """The objective as it would be at the weights from which a step starts, whichever version it was computed from."""
    return _copies_at(objective, step).get(objective.value, objective.value)


def meetings_at_weights(objective: Objective, step: Step) -> list[OutputAndTarget]:
    made = _copies_at(objective, step)
    return [OutputAndTarget(*(made.get(value, value) for value in each)) for each in objective.meetings]


def _copies_at(objective: Objective, step: Step) -> dict[Value, Value]:
    part = objective.part
    made = {version: step.olds[i] for version, i in part.versions.items() if version is not step.olds[i]}
    for value in dict.fromkeys([*part.moving, objective.value]):
        if any(arg in made for arg in value.args):
            value.trace.site = value.site
            copy = made[value] = value.build(value.op, *(made.get(arg, arg) for arg in value.args))
            copy.ties += value.ties
    for version in made.keys() & part.versions.keys() if objective.value in made else ():
        made[objective.value].ties += tuple(zip(version.shape, made[version].shape))
    return made


class Rows(NamedTuple):
    """The step's examples are these `rows` of the `total` on which the loss is computed."""

    rows: Array
    total: int


def find_rows(objective: Objective, step: Step) -> Rows | None:
    """By the numbers that the first layer reads, so that shuffling and batching may be done in any way."""
    widths = {size for old in step.olds for size in old.dimensions}
    for theirs, ours in itertools.product(first_inputs(objective.part), first_inputs(step.region)):
        for table in sorted(_as_tables(theirs), key=lambda each: each.width not in widths):
            for batch in (each for each in _as_tables(ours) if each.width == table.width):
                if (found := _matched(table, batch, objective, step)) is not None:
                    return Rows(found, len(table.keys))
    return None


def other_terms(objective: Objective, step: Step, run: WeightHistory) -> Undecided | None:
    """A sign that a standard loss is the step's by its formula alone."""
    ours, theirs = ({each.output for each in side} for side in (step.meetings, objective.meetings))
    if objective.standard and ours < theirs and len(set(map(run.original, theirs))) > len(ours):
        return Undecided("the loss sums over more outputs than the step's gradient does", objective.value.site)
    return None


def other_pairs(objective: Objective, step: Step, run: WeightHistory) -> Undecided | None:
    """A sign that the loss and the step do not agree on which inputs go with which targets."""
    targets = [[each.target for each in side] for side in (step.meetings, objective.meetings)]
    passes = step.forward, forward_pass(list(objective.meetings), objective.part)
    our_targets, their_targets, our_inputs, their_inputs = (
        {run.original(viewed(value)) for value in side if value not in step.earlier} for side in (*targets, *passes)
    )
    if our_targets and our_targets <= their_inputs - our_inputs - their_targets and their_targets & our_inputs:
        return Undecided("the step's targets are this loss's inputs, and the other way round", objective.value.site)
    if is_paired_anew(first_inputs(step.region), targets[0], first_inputs(objective.part), targets[1], step):
        return Undecided("the loss pairs the step's targets with other inputs than the step does", objective.value.site)
    return None


def is_paired_anew(
    inputs: list[Value], targets: list[Value], other_inputs: list[Value], other_targets: list[Value], step: Step
) -> bool:
    """Whether the same table of targets is compared with the outputs for two tables that have nothing in common."""
    ours, theirs = ({_table(target) for target in side} for side in (targets, other_targets))
    sources = tables_of(inputs, step), tables_of(other_inputs, step)
    if ours != theirs or not all(sources) or not sources[0].isdisjoint(sources[1]) or not tables_of(ours, step):
        return False
    # What is made later is noise, and single rows may well have one target.
    return all(each.serial < step.training_start and len(extent(each)) > 1 for side in sources for each in side)


def _table(value: Value) -> Value:
    """The array of which a value is some rows."""
    value = viewed(value)
    tables = [arg for arg in value.args if labels_in(arg) is None] if isinstance(value.op, Einsum) else []
    return _table(tables[0]) if len(tables) == 1 else value


class _Table:
    """An array with an example at each position of one `axis`, or with only one example."""

    def __init__(self, array: Array, axis: int | None) -> None:
        self.array = array[None] if axis is None else np.moveaxis(array, axis, 0)
        self.width = math.prod(self.array.shape[1:])

    @cached_property
    def keys(self) -> Array:
        """For each example a number, which another has too only if it is equal."""
        direction = np.cos(np.arange(1, 1 + self.width) ** 2)
        return np.asarray(np.einsum("ij,j->i", self.array.reshape(len(self.array), -1), direction))


_TABLES: WeakKeyDictionary[Value, list[_Table]] = WeakKeyDictionary()  # Each step looks into the same 60,000 rows.


def _as_tables(value: Value) -> list[_Table]:
    """Each way in which a value may hold examples."""
    if value not in _TABLES:
        _TABLES[value] = [_Table(value.number(), axis) for axis in dict.fromkeys((0, value.ndim - 1, None))]
    return _TABLES[value]


def _matched(table: _Table, batch: _Table, objective: Objective, step: Step) -> Array | None:
    """Of rows with equal inputs, one is taken whose target is the step's too."""
    theirs, ours = table.keys, batch.keys
    if np.array_equal(theirs, ours):
        return np.arange(len(theirs))
    order, slack = np.argsort(theirs), 1e-9 * (1 + abs(ours))
    starts, stops = np.searchsorted(theirs[order], [ours - slack, ours + slack])
    if not (starts < stops).all():
        return None
    rows, targets = order[starts], _target_keys(objective, len(theirs), step, len(ours))
    for i in np.flatnonzero(stops - starts > 1):
        equal = np.sort(order[starts[i] : stops[i]])
        rows[i] = equal[abs(targets[0][equal] - targets[1][i]).argmin() if targets else 0]
    return np.asarray(rows)


def _target_keys(objective: Objective, total: int, step: Step, count: int) -> tuple[Array, Array] | None:
    if not objective.meetings or not step.has_one_output:
        return None
    theirs = as_rows(as_floats(objective.meetings[0].target), total)
    ours = as_rows(as_floats(step.meetings[0].target), count)
    if theirs is None or ours is None or theirs.shape[1] != ours.shape[1]:
        return None
    return _Table(theirs, 0).keys, _Table(ours, 0).keys


def as_rows(array: Array, count: int) -> Array | None:
    """The array with its axis of `count` examples first."""
    if count == 1:
        return array.reshape(1, -1)
    return np.moveaxis(array, array.shape.index(count), 0).reshape(count, -1) if count in array.shape else None


def has_same_targets(objective: Objective, meetings: Sequence[OutputAndTarget], step: Step, is_attached: bool) -> bool:
    """False only if the run shows that the loss compares the step's examples with other targets than the step does."""
    targets = ({each.output: each.target for each in side} for side in (objective.meetings, meetings))
    # A backward pass through time meets its targets in the reverse order.
    theirs, ours = ([as_floats(side[output]) for output in in_order(side)] for side in targets)
    if len(theirs) == len(ours) == 1 and not is_attached and (found := find_rows(objective, step)):
        ways = (
            np.take(theirs[0], found.rows, axis) for axis, size in enumerate(theirs[0].shape) if size == found.total
        )
        return any(_are_equal(way, ours[0]) for way in ways) or found.total == 1
    if is_attached and len(theirs) == len(ours):
        return all(map(_are_equal, theirs, ours))
    return _are_alike(theirs, ours)


def _are_alike(theirs: list[Array], ours: list[Array]) -> bool:
    """On other examples, smoothed labels still differ from plain ones."""
    values = [np.unique(np.concatenate([each.ravel() for each in side]).round(9)) for side in (theirs, ours)]
    are_plain = [bool(np.isin(each, (0, 1)).all()) for each in values]
    if sum(each.size for each in theirs) < _ENOUGH_TARGETS and not any(are_plain):
        return True
    return len(values[0]) > 2 or all(are_plain) or bool(np.isin(values[1], values[0]).all())


def _are_equal(a: Array, b: Array) -> bool:
    return a.size == b.size and any(np.allclose(a.ravel(), turned.ravel(), rtol=1e-6, atol=1e-9) for turned in (b, b.T))
