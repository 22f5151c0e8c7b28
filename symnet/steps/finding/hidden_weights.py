"""Weights that no gradient of their own moves, and that therefore make no chain of updates."""

import itertools
from collections.abc import Iterator

import numpy as np

from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step
from symnet.steps.flow import (
    depends_on,
    downstream,
    in_order,
    is_alike,
    is_carried_from,
    is_number,
    rates_in,
    side_by_side,
    unscaled,
)
from symnet.steps.updates import SUMS, viewed


def hidden_weights(steps: list[Step]) -> list[list[Value]]:
    """The versions of each, from the first of these steps on.

        b -= rate * b
        b =- rate * db

    They show where the forward passes of two steps read different things that are not data.
    """
    first = steps[0]
    if len(steps) == 1:
        return list(_moved_once(first))
    read = first.forward or set(first.region.inputs)
    read = read | set(walk(value for value in read if value not in first.region.reads))
    read -= first.earlier | first.others
    found = [[a, b] for a, b in _differences(first, steps[1], set()) if a in read and _is_moved(a, b, first, steps[1])]
    if not found:
        return list(_never_read(first, steps[1]))
    for count, (before, after) in enumerate(itertools.pairwise(steps[1:]), 2):
        successors = dict(_differences(before, after, {each[-1] for each in found}))
        for each in found:
            if len(each) == count and after.previous is before and each[-1] in successors:
                each.append(successors[each[-1]])
    return list({each[0]: each for each in found}.values())


def _differences(before: Step, after: Step, known: set[Value]) -> Iterator[tuple[Value, Value]]:
    def enters(a: Value, b: Value) -> bool:
        if a is b or a in known or a in before.region.versions or not a.args or not is_alike(a, b):
            return False
        return a in before.region.reads or a.site == b.site and not is_carried_from(b, a)

    pairs = side_by_side(zip(before.news, after.news), enters)
    return ((a, b) for a, b in pairs if a is not b and a not in before.region.reads)


def _is_moved(a: Value, b: Value, step: Step, after: Step) -> bool:
    """Whether `b`, which the next step reads in the place of `a`, is `a` as training has changed it."""
    sums = [user for user in step.users.get(a, []) if user.function in SUMS]
    is_change = any(b in new.args for new in step.news)
    if is_change or any(not step.region.versions.keys().isdisjoint(user.args) for user in sums):
        return False  # A velocity that is added to a weight before the forward pass, as Nesterov does.
    is_added = any(a in user.args for user in sums)
    if b not in step.earlier:
        return _drifts(a, b, is_added)
    if is_added and is_carried_from(b, a) and any(depends_on(b, each.output) for each in step.meetings):
        return True  # A bias that the outputs move, and not their errors.
    if b.function in SUMS and b.args[0] is a and not {*step.olds, *step.news}.isdisjoint(b.args[1].args):
        return True  # `w -= rate * b`
    return b in after.fed_back if step.meetings else is_carried_from(b, a) and a.shape != () and not is_number(a, 0)


def _drifts(a: Value, b: Value, is_added: bool) -> bool:
    """`b = b + 0.01` moves a bias, but `x += noise` and `counts += 1` move no weight."""
    if b.function not in SUMS or not is_carried_from(b, a):
        return False
    change = walk([b], stop=Where(lambda value: value.serial <= a.serial))
    is_noise = any(a.trace.origins.get(value) == "random" and value.serial > a.serial for value in change)
    is_counter = all(np.array_equal(each.number(), np.round(each.number())) for each in (a, b))
    return not is_noise and (is_added or bool(a.shape) and not is_counter)


def _moved_once(step: Step) -> Iterator[list[Value]]:
    """In a program of one step, the inputs of the forward pass that a sum or the error changes under their name."""
    trace = step.olds[0].trace
    inputs = step.forward.intersection(step.region.inputs)
    named = {value.name: value for value in walk(inputs) if value.shape and not unscaled(value).args}
    fed_back = downstream(step.errors, (value for value in trace.values if value not in step.news))
    for name, value, _, _ in trace.bindings:
        old = value.args[0] if value.function in SUMS and value.args[0] in inputs else None
        old = old or (named.get(name) if value in fed_back else None)
        if old and old.name == name and value not in step.forward:
            yield [old, value]


def _never_read(step: Step, after: Step) -> Iterator[list[Value]]:
    """Arrays that are updated at the weights' rate, though the forward pass forgets them. The backward pass may not.

    y = X @ W
    b -= rate * (y - t).sum(0)
    """
    trace, end = step.olds[0].trace, min(new.serial for new in after.news)
    rates = {rate for new in step.news for rate in rates_in(new.args[-1]) if rate != 1}
    fed_back = downstream(step.errors, (value for value in trace.values[:end] if value not in step.news))
    for value in in_order(fed_back - step.region.reads.keys() - after.region.reads.keys()):
        old = value.args[0]
        is_update = value.function in SUMS and old.shape and old.name and old.name == value.name
        is_apart = old not in step.earlier and old not in step.others
        if not (is_update and is_apart and rates & set(rates_in(value.args[1]))):
            continue
        if _hands_down(value, after) or not depends_on(after.news[-1], value) and _is_only_updated(old, value):
            yield [old, value]


def _hands_down(weight: Value, step: Step) -> bool:
    """Whether the step multiplies by this array in its backward pass alone."""
    products = (value for value in step.region.moving if isinstance(value.op, Einsum) and value not in step.forward)
    return weight not in step.forward and any(weight in map(viewed, value.args) for value in products)


def _is_only_updated(old: Value, new: Value) -> bool:
    """A running mean, as in `mean += 0.1 * (batch - mean)`, is read by its own change."""
    return not depends_on(new.args[1], old) and not any(new in each.args[1:] for each in old.trace.values[new.serial :])
