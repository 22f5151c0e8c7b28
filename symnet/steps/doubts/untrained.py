"""Arrays that a step uses as weights, and does not train."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symnet.errors import Site, Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.operations import Einsum, Leaf, Slice
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array, Point, evaluate
from symnet.kernel.trace.record import Value
from symnet.search.proportion import proportion
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import (
    Region,
    as_floats,
    downstream,
    ends_under,
    extent,
    in_order,
    is_constant,
    is_selector,
    labels_in,
    rearranged,
)
from symnet.steps.lifting.reading import LiftedStep, read_step
from symnet.steps.loss.candidates import Candidate
from symnet.steps.updates import SCALINGS, SUMS, is_product, is_transpose, viewed

_SINGLE_PRECISION = 1e-3


class Untrained(NamedTuple):
    """`is_like_weight` if it is drawn at random, typed in, filled with one number, or kept beside trained weights."""

    name: str
    value: Value
    is_like_weight: bool


def find_untrained(run: WeightHistory, reading: LiftedStep) -> list[Untrained]:
    """Fixed arrays that act on an activation, or on each example afresh, as a matrix, a bias or a gain does."""
    step = reading.step
    others = [other for other in run.steps if other is not step][-1:]
    again = set(walk((value for other in others for value in other.region.inputs), step.earlier))
    found = {}
    for value, is_gain in _operands(reading, again):
        is_steady = not others or value in again
        if is_steady and value not in step.others and (name := reading.names.own(value)):
            found[value] = Untrained(name, value, _is_like_weight(value, is_gain, reading))
    return list(found.values())


def _operands(reading: LiftedStep, again: set[Value]) -> Iterator[tuple[Value, bool]]:
    """Each fixed operand of the forward pass, and whether it only multiplies entry by entry."""
    step, nodes = reading.step, reading.lifted.nodes
    forward = step.forward or _under_loss(reading)
    weighed = forward.intersection(step.region.layers, nodes)
    examples = _example_sizes(reading, weighed)
    rows = [each for each in step.region.moving if isinstance(each.op, Slice)]  # An example may only pick a row.
    with_data = downstream([*rows, *(each for each in step.region.inputs if not is_constant(each))], step.region.moving)
    # A graph's matrix mixes the examples, so what it multiplies is data.
    matrices = (each for each in step.region.inputs if each in nodes and each.ndim == 2)
    graphs = {each for each in matrices if examples.issuperset(nodes[each].shape)}
    layers = [each for each in step.region.moving if each in forward and (each.function in SUMS or is_product(each))]
    firsts = {each for each in filter(is_product, layers) if any(_is_weight(a, step, with_data) for a in each.args)}
    if all(_is_row_by_matrix(each, step) for each in firsts) and _is_one_lookup(step):
        firsts, examples = set(), set()
    data = {rearranged(arg) for each in firsts for arg in each.args}  # A later layer may read the inputs again.
    for value in layers:
        is_bias = value.function in SUMS and not weighed.isdisjoint(value.args)
        for arg in (arg for arg in value.args if arg not in step.earlier and arg in nodes):
            if graphs.isdisjoint(arg.args):
                yield from _operands_below(arg, again, {reading.own.sizes.get(size) for size in examples})
            is_fixed = examples.isdisjoint(nodes[arg].shape) and not _picks(arg)
            if rearranged(arg) not in data and is_fixed and (arg.shape or is_bias or not value.shape):
                yield rearranged(arg), value.function is f.MULTIPLY and bool(value.shape)


def _is_weight(value: Value, step: Step, with_data: set[Value]) -> bool:
    """Whether a value is made of weights alone, or is such a one that is masked or shifted."""
    value = viewed(value, step.region.versions)
    moving = [arg for arg in value.args if arg in step.region.reads]
    is_entrywise = (
        value.function in (*SUMS, f.MULTIPLY) and len(moving) == 1 and moving[0].dimensions == value.dimensions
    )
    is_masked = bool(value.shape) and is_entrywise and _is_weight(moving[0], step, with_data)
    return is_masked or value in step.region.reads and value not in with_data


def _is_row(value: Value, step: Step) -> bool:
    whole = viewed(value, step.region.versions)
    return whole in step.region.versions and len(extent(value)) == 1 < len(extent(whole))


def _is_row_by_matrix(product: Value, step: Step) -> bool:
    return any(_is_row(arg, step) for arg in product.args) and any(len(extent(arg)) == 2 for arg in product.args)


def _is_one_lookup(step: Step) -> bool:
    """Whether `E[word] @ W` is the output for one example. In `X @ W[label]`, it has one entry for each target."""
    has_row = any(_is_row(each, step) for each in step.forward)
    targets = [each.target for each in step.meetings if each.target not in step.region.reads]
    sources = set(walk(targets, step.earlier))
    classes = {found[1] for found in map(labels_in, sources) if found}
    counts = {each.dimensions[:1] for each in sources - classes if not each.args}
    outputs = {extent(each.output) for each in step.meetings}
    return has_row and {len(each) for each in outputs} == {1} and outputs.isdisjoint(counts)


def _under_loss(reading: LiftedStep) -> set[Value]:
    reads = reading.step.region.reads
    return set(walk(filter(None, [reading.loss]), Where(lambda value: value not in reads))) & reads.keys()


def _example_sizes(reading: LiftedStep, layers: set[Value]) -> set[Size]:
    """The sizes that the layers' results have, and no weight. The width of an untrained last layer is none."""
    nodes = reading.lifted.nodes
    sizes = {size for value in layers for size in nodes[value].shape}
    if reading.meetings:
        in_outputs = {size for each in reading.meetings for size in nodes[each.output].shape}
        sizes = in_outputs & sizes if sizes else in_outputs
    return sizes - {size for rule in reading.rules for size in rule.parameter.shape} - {1}


def _operands_below(value: Value, again: set[Value], counts: set[int | None]) -> Iterator[tuple[Value, bool]]:
    """The matrices and biases of layers that lie below every trained one, and that each step applies again.

    An operand with one of the `counts` of examples is data.
    """
    if not again:
        return

    def likeness_to_a_weight(arg: Value) -> tuple[bool, bool, int]:
        return arg in again, counts.isdisjoint(arg.dimensions), rearranged(arg).serial

    fresh = [each for each in walk([value], again) if each not in again and len(each.args) == 2]
    layers = {each for each in fresh if isinstance(each.op, Einsum) and not any(map(_picks, each.args))}
    layers = {each for each in layers if len(set(map(rearranged, each.args))) == 2}  # `X.T @ X` is none.
    for each in fresh:
        if each in layers:
            yield rearranged(max(each.args, key=likeness_to_a_weight)), False
        elif each.function is f.MULTIPLY and not each.shape and each.args[0] is not each.args[1]:
            yield from ((arg, False) for arg in each.args[:1] if arg in again)
        elif each.function in SUMS and not layers.isdisjoint(each.args):
            yield from ((rearranged(arg), False) for arg in each.args if arg in again)


def _picks(value: Value) -> bool:
    return labels_in(rearranged(value)) is not None or is_selector(value)


def _is_like_weight(value: Value, is_gain: bool, reading: LiftedStep) -> bool:
    """A fixed mask or scale multiplies too, so of gains only all ones count. Data may lie beside weights."""
    numbers, origins = as_floats(value), value.trace.origins
    if is_gain:
        return bool(value.shape and (numbers == 1).all())
    sources = [each for each in walk([value]) if isinstance(each.op, Leaf) and (each.shape or not value.shape)]
    draws = [each for each in sources if origins.get(each) == "random"]
    is_rescaled_draw = any(each.dimensions == value.dimensions for each in draws)  # As by its own norm.
    if is_rescaled_draw or draws and not any(map(_is_statistic, walk([value]))) or not numbers.any():
        return True
    if sources:
        return value.ndim > 1 and all(origins.get(each) == "literal" for each in sources)
    return bool(value.shape) and (np.ptp(numbers) == 0 or _is_beside(value, reading))


def _is_statistic(value: Value) -> bool:
    """The mean of random data is no random weight."""
    return isinstance(value.op, Einsum) and len(value.args) == 1 and not is_transpose(value)


def _is_beside(value: Value, reading: LiftedStep) -> bool:
    """Whether a value is in the same container, object or line as a trained weight."""
    names = reading.names
    homes = {_home(name) for old in reading.step.olds for name in names.bound.get(old, ())} | set(
        map(_home, names.weights)
    )
    return any(_home(name) in homes - {""} for name in names.bound.get(value, ()))


def _home(name: str) -> str:
    """`net` for `net.layers[0].W`, and nothing for a plain name."""
    root = name.replace("[", ".").partition(".")
    return root[0] if root[1] else ""


class Unapplied(NamedTuple):
    """`candidate` has the untrained array as an input. `last_use` is the last value computed from its gradient."""

    candidate: Candidate
    last_uses: dict[Value, Value]


def find_unapplied(run: WeightHistory, candidate: Candidate, untrained: Sequence[Untrained]) -> Unapplied | None:
    """The untrained arrays whose gradients the step computes, and then drops."""
    reading, step = candidate.reading, candidate.reading.step
    in_loss = candidate.objective.part.reads if candidate.objective else ()  # `abs(error)` may be a gradient by chance.
    dropped = [each for each in _dropped(run, step) if each not in in_loss]
    values = [
        each.value
        for each in untrained
        if any(extent(v) in (extent(each.value), extent(each.value)[::-1]) for v in dropped)
    ]
    if not values:
        return None
    opened = read_step(run, reading.names, step, reading.optimiser, reading.meetings, reading.loss, values)
    candidate = replace(
        candidate, bare=opened, facts=tuple(fact for fact in candidate.facts if fact.name in opened.data)
    )
    nodes = candidate.reading.lifted.nodes
    values = [value for value in values if value in nodes and isinstance(nodes[value].op, Leaf)]
    slopes = gradients(candidate.loss, [nodes[value] for value in values])
    given = {name: value.number() for name, value in opened.admitted.proposal.given.items()}
    true = evaluate(slopes, Point(opened.lifted.sizes, given))
    last_uses = {}
    for value, slope in zip(values, slopes):
        multiples = (each for each in dropped if _is_multiple(as_floats(each), true[slope]))
        if computed := [each for each in multiples if _may_be_gradient(each, step)]:
            last_uses[value] = in_order(downstream(computed, dropped))[-1]
    return Unapplied(candidate, last_uses) if last_uses else None


def _dropped(run: WeightHistory, step: Step) -> list[Value]:
    """What is computed from this step's errors, or else from its backward pass, and moves no weight."""
    used = step.region.reads.keys()
    values = [
        v
        for v in run.trace.values[min(old.serial for old in step.olds) :]
        if v not in step.news and v not in step.others
    ]
    sources = step.errors or [value for value in step.region.moving if value not in step.news and extent(value)]
    return in_order(downstream(sources, values) - used - run.applied)


def _may_be_gradient(value: Value, step: Step) -> bool:
    """Any number is a multiple of a gradient with one entry. So that must come straight from the backward pass."""
    if extent(value):
        return True
    reads = step.region.reads.keys()
    ends = step.earlier.intersection(ends_under([value], lambda v: v in reads or v.function not in (None, *SCALINGS)))
    return value.function not in SUMS and ends <= reads and not ends <= step.forward


def _is_multiple(written: Array, true: Array) -> bool:
    return written.size == true.size and any(proportion(written, each, _SINGLE_PRECISION) for each in (true, true.T))


def require_followed(run: WeightHistory) -> None:
    """Whatever the error changes and the next forward pass reads is a weight, and must be known as one."""
    changed = _changed_by_errors(run)
    for step in run.steps[1:]:
        unknown = [value for value in step.region.inputs if value in changed]
        if any(value not in step.forward for value in unknown):  # Nesterov's method shifts the weights by such a state.
            sums = (value for value in step.region.moving if value.function in SUMS)
            shifts = {value.args[1] for value in sums if value.args[0] in step.region.versions} & step.earlier
            unknown = [value for value in unknown if value not in shifts]
        if read := next((value for value in unknown if value in step.forward), None):
            reason = "the forward pass reads a value that training changes in a way symnet cannot follow"
            raise Undecided(reason, read.site)


def unfollowed_in(losses: Sequence[Region], run: WeightHistory) -> Undecided | None:
    """A scale such as `log_sigma` is no part of the forward pass, but the loss reads it and the errors change it."""
    scalars = [value for part in losses for value in part.inputs if not value.shape and value in run.steps[0].earlier]
    if scalars and (read := next(filter(_changed_by_errors(run).__contains__, scalars), None)):
        return Undecided("the loss reads a value that training changes in a way symnet cannot follow", read.site)
    return None


def _changed_by_errors(run: WeightHistory) -> set[Value]:
    """Other than through known weights. It includes what a library computes, as in `safe_sparse_dot(X, W)`."""
    known = run.weight_of.keys() | run.steps[0].others
    changed = {*run.steps[0].errors, *(each.error for step in run.steps for each in step.meetings)}
    given: dict[tuple[Site | None, int], list[Value]] = defaultdict(list)
    for escape in run.trace.escapes:
        if escape.kind == "leak" and extent(escape.value):
            given[escape.site, escape.time].append(escape.value)
    for value in run.trace.values:
        operands = value.args or given.get((value.site, value.serial), ())
        if value not in known and not changed.isdisjoint(operands):
            changed.add(value)
    return changed
