"""The network's outputs and their targets: where a value computed from all the weights first meets data of its size."""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Broadcast, Concatenate, Constant, Einsum, Range, Reshape
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.flow import (
    Region,
    as_floats,
    depends_on,
    downstream,
    extent,
    in_order,
    is_constant,
    is_number,
    labels_in,
    rearranged,
    union,
)
from symnet.steps.updates import CLIPS, SCALINGS, SUMS, is_plain_scalar, is_product, is_transpose, viewed

ACTIVATIONS = (f.EXP, f.TANH, f.ERF, f.SIN)


class OutputAndTarget(NamedTuple):
    """`error` is the first value computed from both the `output` and its `target`, which have the same dimensions."""

    output: Value
    target: Value
    error: Value


def _unsigned(value: Value) -> tuple[Value, int]:
    if value.function is f.NEGATE:
        return value.args[0], -1
    if value.function is f.MULTIPLY:
        for factor, other in (value.args, value.args[::-1]):
            if isinstance(factor.op, Constant) and factor.op.value == -1:
                return other, -1
    return value, 1


def _differences(value: Value, moving: Value, data: Value) -> Iterator[tuple[Value, Value]]:
    """`y - t`, however it is signed. The 0 from which `loss -= np.log(p)` starts is no target."""
    if value.name and value.name == data.name and not data.shape and not data.args and data.number() == 0:
        return
    (output, sign), (target, other_sign) = _unsigned(moving), _unsigned(data)
    if value.function is (f.SUBTRACT if sign == other_sign else f.ADD):
        yield output, target


def _picks(value: Value, moving: Value, data: Value) -> Iterator[tuple[Value, Value]]:
    """`y[rows, labels]`, whose target is one-hot."""
    found = labels_in(rearranged(data)) if isinstance(value.op, Einsum) else None
    if found and not (isinstance(viewed(found[0]).op, Range) and found[0].number().size <= found[1].number().size):
        labels, classes = found
        output = _under_logarithm(moving) or moving
        if sorted(extent(output)) == sorted(extent(rearranged(data))):
            assert isinstance(value.op, Einsum)
            indices = dict(zip(value.args, value.op.inputs))
            is_turned = output.ndim == 2 and labels.ndim == 1 and indices[data][-1] == indices[moving][0]
            target = build.one_hot(labels, classes.shape[0])
            yield output, build.transpose(target) if is_turned else target


def _quotients(value: Value, moving: Value, data: Value) -> Iterator[tuple[Value, Value]]:
    """`t / y`, the slope of a cross-entropy."""
    if value.function is f.DIVIDE and value.args[1] is moving:
        yield unguarded(moving), _unsigned(data)[0]


def _logarithms(value: Value, moving: Value, data: Value) -> Iterator[tuple[Value, Value]]:
    """`t * log(y)`."""
    if is_product(value) and (output := _under_logarithm(moving)):
        yield output, _unsigned(data)[0]


def _weighed_sums(value: Value, moving: Value, data: Value) -> Iterator[tuple[Value, Value]]:
    """`np.sum(y * t, axis=1)`, which picks a probability if `t` is one-hot."""
    if value.function is f.MULTIPLY and moving.function is f.DIVIDE and data.dimensions == moving.dimensions:
        numbers = data.number()
        if np.isin(numbers, (0, 1)).all() and any((numbers.sum(axis) == 1).all() for axis in range(data.ndim)):
            yield moving, data


def _under_logarithm(value: Value) -> Value | None:
    value = rearranged(_unsigned(value)[0])
    return unguarded(value.args[0]) if value.function is f.LOG else None


def unguarded(value: Value) -> Value:
    while value.function in (f.ADD, *CLIPS):
        kept = [arg for arg in value.args if not is_plain_scalar(arg)]
        if len(kept) != 1 or value.function is f.ADD and any(a.number() > 1e-3 for a in value.args if a not in kept):
            break
        value = kept[0]
    return value


_KINDS: tuple[Callable[[Value, Value, Value], Iterator[tuple[Value, Value]]], ...] = (
    _differences,
    _picks,
    _quotients,
    _logarithms,
    _weighed_sums,
)


def find_meetings(part: Region, is_data: Callable[[Value], bool]) -> list[OutputAndTarget]:
    """There are several if the program works entry by entry, or example by example."""
    operands = list(_with_data(part, is_data))
    best: list[OutputAndTarget] = []
    everything = union(part.reads[version] for version in part.versions if version in part.reads)
    for kind in _KINDS:
        found = [
            OutputAndTarget(output, fitted, value)
            for value, moving, data in operands
            for output, target in kind(value, moving, data)
            if output in part.reads and (fitted := _fitted(target, output, value))
        ]
        found = _widest(found, part)
        found = _in_place(found, part) or _first(found, part)
        if _reach(found, part).bit_count() > _reach(best, part).bit_count():
            best = found
        if _reach(best, part) == everything:
            break
    return best or list(_subtracted_ones(part)) or list(_multiplied_out(part, is_data))


def _with_data(part: Region, is_data: Callable[[Value], bool]) -> Iterator[tuple[Value, Value, Value]]:
    """Each value that joins data with one result of the weights; that result; and the data."""
    for value in part.moving:
        moving = [arg for arg in value.args if arg in part.reads]
        if len(moving) == 1 and viewed(moving[0], part.versions) not in part.versions:
            data = (arg for arg in value.args if arg not in part.reads)
            yield from ((value, moving[0], each) for each in data if is_data(each) and not is_constant(each))


def _multiplied_out(part: Region, is_data: Callable[[Value], bool]) -> Iterator[OutputAndTarget]:
    """`(1 - t) * y - t * (1 - y)`."""

    def factors(term: Value) -> set[tuple[Value, Value]]:
        """Each `a` and `b` for which this is `a * (1 - b)`, or its negative."""
        term = _unsigned(term)[0]
        pairs = permutations(_unsigned(arg)[0] for arg in term.args) if term.function is f.MULTIPLY else ()
        return {(a, b.args[1]) for a, b in pairs if b.function is f.SUBTRACT and is_number(b.args[0], 1)}

    for value in (value for value in part.moving if value.function in SUMS):
        for output, target in factors(value.args[0]) | factors(value.args[1]):
            is_pair = all(factors(term) & {(output, target), (target, output)} for term in value.args)
            is_target = target not in part.reads and is_data(target) and target.dimensions == output.dimensions
            if is_pair and is_target and output in part.reads:
                yield OutputAndTarget(output, target, value)


def _in_place(meetings: list[OutputAndTarget], part: Region) -> list[OutputAndTarget]:
    """One line may take the targets off an array row by row. The target is then what the whole array has lost."""
    if len(meetings) < 2 or len({each.error.site for each in meetings}) > 1:
        return []
    whole, *later = (viewed(each.output) for each in meetings)
    if not all(isinstance(each.op, Concatenate) and each.dimensions == whole.dimensions for each in later):
        return []
    if not depends_on(later[0], meetings[0].error):
        return []
    after = in_order(downstream([meetings[-1].error], part.moving))
    final = next((each for each in after if each.dimensions == whole.dimensions and not is_product(each)), None)
    return [OutputAndTarget(whole, whole - final, final)] if final else []


def _subtracted_ones(part: Region) -> Iterator[OutputAndTarget]:
    """`y[3] -= 1`, with a plain index, or `y[t == 1] -= 1`. The target is what that takes away from `y`."""
    dented: dict[Value, OutputAndTarget] = {}
    for value in part.moving:
        if value.function in SUMS and is_number(value.args[1], 1 if value.function is f.SUBTRACT else -1):
            output = viewed(value.args[0])
            if not extent(value) and extent(output) and output not in part.versions:
                dented[value] = OutputAndTarget(output, output, value)
        elif value.function is f.WHERE and value.args[0] not in part.reads and (output := value.args[2]) in part.reads:
            lost = (as_floats(output) - as_floats(value)).round(6)
            if output.dimensions == value.dimensions and set(lost.flat) == {0, 1}:
                yield OutputAndTarget(output, output - value, value)
        elif isinstance(value.op, Reshape | Concatenate | Broadcast):
            for meeting in (dented[arg] for arg in value.args if arg in dented):
                if value.dimensions == meeting.output.dimensions:
                    yield OutputAndTarget(meeting.output, meeting.output - value, value)
                else:
                    dented[value] = meeting


def _fitted(target: Value, output: Value, meeting: Value) -> Value | None:
    """The target in the output's shape. One that is broadcast against the output in both directions is fitted too."""
    if target.dimensions == output.dimensions:
        return target
    if extent(target) == extent(output):
        return build.reshape(target, output.shape)
    if target.dimensions[::-1] == output.dimensions:
        return build.transpose(target)
    is_shared = meeting.function is f.SUBTRACT and meeting.dimensions == output.dimensions
    return build.broadcast(target, output.shape) if is_shared and not is_plain_scalar(target) else None


def _reach(meetings: list[OutputAndTarget], part: Region) -> int:
    return union(part.reads[meeting.output] for meeting in meetings)


def _widest(meetings: list[OutputAndTarget], part: Region) -> list[OutputAndTarget]:
    """Without those, such as a fixed threshold's, that read only some of the weights that another reads."""
    reaches = {part.reads[meeting.output] for meeting in meetings}
    narrow = {reach for reach in reaches if any(reach != other and reach | other == other for other in reaches)}
    return [meeting for meeting in meetings if part.reads[meeting.output] not in narrow]


def _first(meetings: list[OutputAndTarget], part: Region) -> list[OutputAndTarget]:
    """Without those whose output is computed from another's, unless that other only shifts an activation's input."""
    if len({each.error.site for each in meetings}) > 1:
        shifts = {target for target in {each.target for each in meetings} if _is_shift(target, meetings, part)}
        meetings = [meeting for meeting in meetings if meeting.target not in shifts]
    outputs = {meeting.output for meeting in meetings}
    later = downstream((value for value in part.moving if not outputs.isdisjoint(value.args)), part.moving)
    return [meeting for meeting in meetings if meeting.output not in later]


def _is_shift(target: Value, meetings: list[OutputAndTarget], part: Region) -> bool:
    """The `shift` of `y = sigmoid(z - shift)` is no target."""
    shifted = downstream((each.error for each in meetings if each.target is target), part.moving)
    activated = downstream((value for value in shifted if value.function in ACTIVATIONS), part.moving)
    activated -= downstream(part.roots, part.moving)
    return any(each.output in activated and each.target is not target for each in meetings)


def are_probabilities(meetings: Sequence[OutputAndTarget]) -> bool:
    """Whether a cross-entropy makes sense for these outputs and targets."""
    arrays = [as_floats(value) for each in meetings for value in (each.output, each.target)]
    return not any((array < -1e-6).any() or (array > 1 + 1e-6).any() for array in arrays)


def forward_pass(meetings: list[OutputAndTarget], part: Region) -> set[Value]:
    """The outputs, what they are computed from in this region, and its inputs."""
    stop = Where(lambda value: value not in part.reads or value in part.versions)
    return set(walk([meeting.output for meeting in meetings], stop=stop))


def backward_pass(meetings: list[OutputAndTarget], part: Region) -> set[Value]:
    """What is computed from the errors but is no part of a loss: their sums, and their products with other things."""
    multiples = {meeting.error for meeting in meetings}
    errors = set(multiples)
    for value in part.moving:
        ours, others = ([arg for arg in value.args if (arg in errors) is side] for side in (True, False))
        is_linear = len(ours) == 1 and ours[0] in multiples and value.function in (None, *SCALINGS)
        is_contraction = isinstance(value.op, Einsum) and not is_transpose(value) and (is_linear or bool(others))
        if ours and not is_contraction and all(a not in part.reads and (value.shape or is_constant(a)) for a in others):
            errors.add(value)
            multiples.update([value] * is_linear)
    return downstream(errors, part.moving) - errors
