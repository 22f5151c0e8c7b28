"""The scalars in a trace that may be losses: smooth in the weights, and no part of a backward pass."""

from collections.abc import Mapping
from typing import NamedTuple

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import ArgMax, Einsum, Foreign, Reshape
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.outputs import backward_pass
from symnet.steps.flow import downstream, ends_under, extent, is_constant, is_square, union, unscaled
from symnet.steps.updates import SCALINGS, SUMS, is_plain_scalar, is_product, passed_on, viewed

_MIXED = -1


class Flow(NamedTuple):
    """The weights that a value depends on smoothly, and the version at which they met the data, if they have.

    One that `reads_deltas` comes from an error that was multiplied entry by entry, as `(t - mean) / sigma` is.
    """

    weights: int
    version: int
    has_data: bool
    reads_deltas: bool = False


def find_scalars(run: WeightHistory) -> dict[Value, Flow]:
    first = run.steps[0]
    values = [value for value in run.trace.values if value in first.earlier]
    if all(extent(value) for value in values):
        return {}
    flows = {
        v: Flow(1 << i, k, False) for i, each in enumerate(run.versions) for k, v in reversed(list(enumerate(each)))
    }
    feeding = run.applied.union(walk(first.others, run.applied))
    backward = set().union(*map(_handed_down, [*run.steps, *run.other_steps]))
    deltas = {value for value in backward if value.function and extent(value)}
    ended = (backward - deltas | _other_networks(run)) - flows.keys()
    found = {}
    for value in values:
        if value in flows or value in ended or value in first.others:
            continue
        if isinstance(value.op, ArgMax) or value.function in f.PIECEWISE_CONSTANT or _is_test(value):
            continue
        if not ended.isdisjoint(value.args):
            ended.add(value)
        elif flow := _flow(value, flows, run):
            flow = flows[value] = flow._replace(reads_deltas=True) if value in deltas else flow
            # A rule may use its loss by mistake, but a scalar network's own values are no losses.
            if flow.version != _MIXED and not extent(value) and (value not in feeding or _is_total(value)):
                found[value] = flow
    return found


def _is_test(value: Value) -> bool:
    """`np.isnan(loss)` has no rule, but a truth value is no loss."""
    return isinstance(value.op, Foreign) and value.number().dtype == bool


def _flow(value: Value, flows: Mapping[Value, Flow], run: WeightHistory) -> Flow | None:
    if not (moving := [flows[arg] for arg in value.args if arg in flows]):
        return None
    met = {flow.version for flow in moving if flow.has_data}
    meets_data = any(arg not in flows and _is_given(arg, run) for arg in value.args) or _joins_rows(value, flows)
    # Scalars of two versions make a running total. An array of an earlier one is a recurrent network's state.
    is_mixed = _MIXED in met or len(met) > 1 and not extent(value)
    version = _MIXED if is_mixed else max(met or [flow.version for flow in moving])
    reads_deltas = any(flow.reads_deltas for flow in moving)
    return Flow(union(flow.weights for flow in moving), version, bool(met) or meets_data, reads_deltas)


def _joins_rows(value: Value, flows: Mapping[Value, Flow]) -> bool:
    """`inner[centre] @ outer[context]`, where the data are only the numbers of the rows."""
    rows = [arg for arg in map(unscaled, value.args) if arg in flows and extent(arg) != extent(viewed(arg))]
    return is_product(value) and len({flows[each].weights for each in rows}) > 1


def _is_given(value: Value, run: WeightHistory) -> bool:
    """Data, or what a layer that these steps do not train has made of data."""
    first = run.steps[0]
    return is_data(value, run) and (value not in first.earlier or bool(first.others) and bool(extent(value)))


def _other_networks(run: WeightHistory) -> set[Value]:
    """The weights of other trainings that play no part in these steps. What is computed from them is not our loss."""
    first = run.steps[0]
    if not first.others:
        return set()
    read = first.others.intersection(walk(first.region.inputs, first.others))
    related = downstream(
        read,
        (
            value
            for value in run.trace.values
            if value in first.others or not first.others.isdisjoint(value.args) and passed_on(value)
        ),
    )
    sites = {value.site for value in related} | {value.site for value in read}
    return {
        value
        for value in first.others - related
        if value.site not in sites and value.dimensions not in {each.dimensions for each in read}
    }


def _handed_down(step: Step) -> set[Value]:
    """The backward pass, without what it reads only for a mask, such as the margins of a hinge loss."""
    is_end = Where(lambda value: value not in step.region.reads or value.function in f.PIECEWISE_CONSTANT)
    updates = [value for tail in step.tails for value in tail]  # Lion takes the gradient's sign.
    roots = [*step.news, *(each.args[0] for each in updates if each.function is f.SIGN)]
    return backward_pass(step.meetings, step.region).intersection(walk(roots, is_end))


def _is_total(value: Value) -> bool:
    """Whether a scalar is a sum over an array of squares or logarithms, which no step needs but for its rate."""
    while value.function in (*SCALINGS, f.POWER) and len(kept := [a for a in value.args if a.args]) == 1:
        value = kept[0]
    if not isinstance(value.op, Einsum) or not extent(value.args[0]):
        return False
    ends = ends_under(value.args[:1], lambda each: each.function not in (*SUMS, *SCALINGS) or is_square(each))
    return is_square(value.args[0]) or value.args[0].function is f.POWER or any(each.function is f.LOG for each in ends)


def is_data(operand: Value, run: WeightHistory) -> bool:
    """A plain scalar is a setting, unless the weights are scalars too."""
    return not is_constant(operand) and not (is_plain_scalar(operand) and run.versions[0][0].shape)


def is_whole(flow: Flow, run: WeightHistory) -> bool:
    """Whether it comes from the data and from all the weights that the outputs read."""
    first = run.steps[0]
    needed = union(first.region.reads[each.output] for each in first.meetings) or (1 << len(run.versions)) - 1
    return flow.weights & needed == needed and flow.has_data


def maximal(scalars: list[Value]) -> list[Value]:
    versions = Where(lambda value: value.serial < scalars[0].serial)
    covered = set(walk((arg for value in scalars for arg in value.args), stop=versions))
    return [value for value in scalars if value not in covered]


def core_of(value: Value, earlier: set[Value]) -> Value:
    """The loss inside a running total, an average of past values or a root."""
    core, is_signed = value, True
    while len(kept := [arg for arg in value.args if arg in earlier]) == 1 and not extent(kept[0]):
        function = value.function
        is_root = function is f.POWER and value.args[1].number() == 0.5
        is_shifted = function is f.ADD or function is f.SUBTRACT and (kept[0] is value.args[0] or not is_signed)
        is_signed &= function is not f.ABS
        if is_root or is_shifted or function is f.ABS:
            core = kept[0]
        elif not (function in (*SCALINGS, f.SUBTRACT) or isinstance(value.op, Reshape | Einsum)):
            if function is not f.POWER or kept[0].function is not f.POWER:
                break
            return value  # The square of a norm.
        value = kept[0]
    return core
