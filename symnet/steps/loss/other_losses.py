"""Reasons not to refute a step that fits no loss: it may descend one that was not tried, or be no descent at all."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node, constant, leaf, leaves, rebuild, size_symbols
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.sampling import random_point, small_sizes
from symnet.kernel.graph.sizes import measure_shape, symbols_in
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array, Point, evaluate
from symnet.kernel.trace.record import Value
from symnet.losses import LOSSES
from symnet.search import Claim, measure_ratios
from symnet.steps.finding.history import WeightHistory
from symnet.steps.finding.outputs import ACTIVATIONS, OutputAndTarget
from symnet.steps.flow import Region, downstream, in_order, is_constant, is_square, unscaled
from symnet.steps.lifting.data_assumptions import DataFact
from symnet.steps.lifting.decay import data_free_parts, decays
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.loss.as_run import is_a_gradient
from symnet.steps.loss.candidates import Candidate, descends
from symnet.steps.updates import SUMS, viewed

ASK = f"name it with `--loss` ({', '.join(LOSSES)}), or compute it in the program"
_COMPUTE = "compute the whole loss in the program, on the step's data"
_MOST_OUTPUT_ENTRIES = 300


def unlike_descent(run: WeightHistory, candidate: Candidate) -> Undecided | None:
    """The marks of learning rules that are right, yet are not the gradient of the loss that they report."""
    step, objective = candidate.reading.step, candidate.objective
    meetings = candidate.reading.meetings or (objective.meetings if objective else ())
    if _runs_on_outputs(step.region, meetings):
        reason = "the step feeds its outputs to the weights again, as contrastive divergence does"
    elif any(map(_is_drawn_late, meetings)):
        reason = "the step draws its target after it has computed the output, as a policy gradient does"
    elif objective and not meetings and _compares_passes(run, objective.part, step.region):
        reason = "the loss compares the outputs for two inputs, and the step may hold one fixed, as Q-learning does"
    else:
        return None
    return Undecided(f"{reason}: it fits no loss that symnet can find, and may not be meant to", step.news[0].site)


def untried_loss(
    chosen: Candidate, tried: Sequence[Candidate], facts: Callable[[LiftedStep], list[DataFact]]
) -> tuple[Undecided | None, bool]:
    """A sign that the step descends some loss that was not tried; and whether only its output error is in doubt."""
    reading = chosen.reading
    site = reading.meetings[0].error.site if reading.meetings else reading.step.news[0].site
    informed = [replace(each, facts=tuple(facts(each.bare))) for each in tried if facts(each.bare) and not each.facts]
    if reason := next(_signs_of_further_terms([*tried, *informed]), None):
        return Undecided(reason, site), False
    computes_loss = any(each.is_credible or each.objective and each.objective.is_metric for each in tried)
    if computes_loss or not chosen.misfits[1] or _is_settled(chosen) or is_delta_rule(reading):
        return None, False
    if not _is_exact_below_outputs(chosen):
        return None, False
    exact = "the step fits no standard loss, but the numbers agree that it hands its output error down exactly"
    return Undecided(f"{exact}; only the loss is in doubt: {ASK}", site), True


def _signs_of_further_terms(tried: Sequence[Candidate]) -> Iterator[str]:
    own = [each for each in tried if each.objective]
    if len({each.objective for each in own}) > 1 and all(any(map(descends, r)) for r in zip(*(c.ratios for c in own))):
        yield "different weights descend different losses, as if several networks shared one step"
    if any(_fits_with_other_shares(each) for each in own if each.objective and each.objective.is_unadded):
        yield f"the numbers agree that the step descends these terms, each with a share of its own: {_COMPUTE}"
    for each in (each for each in tried if not (each.objective and each.objective.has_penalty)):
        others = decays(each.reading)[1]
        if others and each.fits_without(others):
            yield f"the step fits {each.label} but for a penalty that is not plain L2: {_COMPUTE}"
        if each.standard and _decays_some_entries(each):
            yield f"the step fits {each.label} but for a decay of the entries that it moves: {_COMPUTE}"
        if each.standard and (each.objective or not own) and _has_further_term(each):
            yield f"the numbers agree that the step descends {each.standard} plus some further term: {_COMPUTE}"


def _fits_with_other_shares(candidate: Candidate) -> bool:
    """`print(first, second)`, beside a step that descends `first + 0.3 * second`."""
    reading = candidate.reading
    is_term = Where(lambda each: each.function is not f.ADD)
    terms = [each for each in walk([candidate.loss], is_term) if each in is_term]
    parameters, written = [rule.parameter for rule in reading.rules], [rule.written for rule in reading.rules]
    if any(a.shape != b.shape for a, b in zip(written, parameters)):
        return False
    slopes = [gradients(term, parameters) for term in terms]
    roots = [*written, *(slope for row in slopes for slope in row)]
    known = Point(small_sizes(walk(roots), 3), reading.settings.inputs)
    values = evaluate(roots, random_point(leaves(roots), known, np.random.default_rng(0)))
    shares = _shares([[values[each] for each in row] for row in slopes], [values[each] for each in written])
    return shares is not None and bool((shares > 1e-9 * abs(shares).max()).all())


def _is_settled(candidate: Candidate) -> bool:
    """A weight that all the outputs read, and that fits, leaves no room for another loss, only for a penalty."""
    reading = candidate.reading
    reads = [reading.step.region.reads.get(each.output, 0) for each in reading.meetings]
    fitting = [i for i, ratio in enumerate(candidate.ratios) if ratio and ratio > 0]
    is_read_by_all = any(all(bits >> i & 1 for bits in reads) for i in fitting)
    return is_read_by_all and not _rests(candidate)[0]


def is_delta_rule(reading: LiftedStep) -> bool:
    """Whether a single layer's error is `(y - t) * slope(y)`, for a polynomial slope. That states squared error."""
    step, part = reading.step, reading.step.region
    if len(reading.meetings) != 1 or len(step.forward.intersection(part.layers)) != 1:
        return False
    output, error = reading.meetings[0].output, reading.meetings[0].error
    backward = [value for value in part.moving if value not in step.forward and value is not error]
    operands = [arg for value in backward for arg in value.args]
    is_polynomial = all(value.function in (None, *SUMS, f.MULTIPLY, f.NEGATE) or is_square(value) for value in backward)
    examples = {viewed(arg) for value in step.forward for arg in value.args}
    data = {viewed(unscaled(arg)) for arg in operands if arg.shape and arg not in part.reads and not is_constant(arg)}
    is_linear = operands.count(error) == 1 and not any(map(is_square, downstream([error], part.moving)))
    return is_polynomial and is_linear and output in operands and data <= examples


def _runs_on_outputs(part: Region, meetings: Sequence[OutputAndTarget]) -> bool:
    """Whether the first layer, activation and all, acts again on the outputs themselves and not on their errors."""
    backward = downstream((each.error for each in meetings), part.moving)
    places = {(each.output.site, each.output.function) for each in meetings}  # A loss may be another step's.
    outputs = [each.output for each in meetings if each.output in part.reads]
    outputs = outputs or [value for value in part.moving if (value.site, value.function) in places][:1]
    after = downstream(outputs, part.moving) - backward
    products = [value for value in part.layers if isinstance(value.op, Einsum)]
    first = {viewed(arg) for value in products if not all(a in part.reads for a in value.args) for arg in value.args}
    layers = (v for v in products if not after.isdisjoint(v.args) and not first.isdisjoint(map(viewed, v.args)))
    return any(value.function in ACTIVATIONS for value in downstream(layers, part.moving) - backward)


def _is_drawn_late(meeting: OutputAndTarget) -> bool:
    is_early = Where(lambda value: value.serial <= meeting.output.serial)
    late = (value for value in walk([meeting.target], is_early) if value not in is_early)
    return any(value.trace.origins.get(value) == "random" for value in late)


def _compares_passes(run: WeightHistory, part: Region, step: Region) -> bool:
    """Whether a loss compares the outputs for two inputs, and the step goes back through only one of them."""
    passes: dict[Value, list[Value]] = {}
    for layer in part.layers:
        for data in (arg for arg in layer.args if arg not in part.reads and arg.shape):
            passes.setdefault(run.original(viewed(data)), []).append(layer)
    backward = (value for value in step.moving if isinstance(value.op, Einsum) and not step.weights_in(value))
    if passes.keys() <= {run.original(viewed(unscaled(arg))) for value in backward for arg in value.args}:
        return False
    differences = [v.args for v in part.moving if v.function is f.SUBTRACT and all(a in part.reads for a in v.args)]
    reaches = [downstream(layers, part.moving) for layers in passes.values()]
    differences = [pair for pair in differences if all(any(each in reach for reach in reaches) for each in pair)]
    return any((a in reach) != (b in reach) for reach in reaches for a, b in differences)


def _rests(candidate: Candidate) -> tuple[list[Node], list[float | None]]:
    """What the step does at an error of zero, and its ratios without that. Nothing, unless it then fits."""
    reading = candidate.reading
    errors = [reading.lifted.nodes.get(each.error) for each in reading.meetings if each.error.function in SUMS]
    written = [rule.written for rule in reading.rules]
    parameters = [rule.parameter for rule in reading.rules]
    if not errors or any(a.shape != b.shape for a, b in zip(written, parameters)):
        return [], []
    at_zero = rebuild(written, {each: build.full(each, each.shape, 0) for each in errors if each is not None})
    rests = [at_zero[each] for each in written]
    ratios = measure_ratios(candidate.claims(dict(enumerate(rests))), reading.settings)
    return (rests, ratios) if all(ratio and ratio > 0 for ratio in ratios) else ([], [])


def _has_further_term(candidate: Candidate) -> bool:
    """Whether the step fits but for what it does at an error of zero, which is a gradient too."""
    rests, ratios = _rests(candidate)
    claims = [Claim("", rest, rule.parameter) for rest, rule in zip(rests, candidate.reading.rules)]
    # What reaches every weight is a wrong output error, sooner than a penalty on a hidden layer.
    may_be_penalty = bool(rests) and any(each is not None for each in measure_ratios(claims))
    return may_be_penalty and descends_another_loss(candidate, [ratio or 1 for ratio in ratios])


def _decays_some_entries(candidate: Candidate) -> bool:
    """`P[u] += rate * (error * Q[i] - lam * P[u])`: at an error of zero, each entry keeps a fixed share of itself."""
    rests, reading = _rests(candidate)[0], candidate.reading
    parameters, rng = [rule.parameter for rule in reading.rules], np.random.default_rng(0)
    if not rests:
        return False
    data = [each for each in leaves(rests) if each not in parameters]
    known = random_point(data, Point(small_sizes([*rests, *parameters]), reading.settings.inputs), rng)
    draws = [evaluate([*rests, *parameters], random_point(parameters, known, rng)) for _ in range(2)]
    one, other = (np.concatenate([(at[r] / at[w]).ravel() for r, w in zip(rests, parameters)]) for at in draws)
    return bool(np.allclose(one, other) and (one > -1e-12).all() and (one < 1).all() and one.max() > 1e-12)


def descends_another_loss(candidate: Candidate, rates: Sequence[float] = ()) -> bool:
    """A decay with the wrong sign is a gradient too, but of no loss that anyone means."""
    reading = candidate.reading
    if not is_a_gradient(reading, rates or [1] * len(reading.rules)):
        return False
    terms = {i: part for i, part in enumerate(data_free_parts(reading)) if part}
    return not terms or None in measure_ratios(candidate.claims(terms), reading.settings)


def _last_sums(reading: LiftedStep) -> list[Node]:
    """Each output's weighted sum, below its activation."""
    part, nodes = reading.step.region, reading.lifted.nodes
    sums: dict[Node, None] = {}
    for output in (each.output for each in reading.meetings if each.output in part.reads):
        below = in_order(walk([output], stop=Where(lambda v: part.reads.get(v) != part.reads[output])))  # noqa: B023
        alike = [v for v in below if part.reads.get(v) == part.reads[output] and v.dimensions == output.dimensions]
        sums |= dict.fromkeys([nodes[alike[0]], nodes[output]][: len(reading.pairs)])
    return list(sums)


def _is_exact_below_outputs(candidate: Candidate) -> bool:
    """Whether the step is the gradient of some loss, with one rate: a combination of the last sums' gradients."""
    reading = candidate.reading
    sums = _last_sums(reading)
    errors = [leaf(f"_error{i}", each.shape) for i, each in enumerate(sums)]
    terms = [build.total(error * each) for error, each in zip(errors, sums)]
    parameters = [rule.parameter for rule in reading.rules]
    written = [claim.written for claim in candidate.claims()]
    if not terms or any(a.shape != b.shape for a, b in zip(written, parameters)):
        return False
    true = gradients(sum(terms[1:], terms[0]), parameters)
    return any(_some_errors_give(each, true, errors, sums, reading) for each in _with_counts(written, sums, reading))


def _with_counts(written: list[Node], sums: list[Node], reading: LiftedStep) -> Iterator[list[Node]]:
    """The rules as they are, and with the number of examples for a `24` or an `m` that equals it in the run."""
    yield written
    widths = symbols_in(*(size for rule in reading.rules for size in rule.parameter.shape))
    settings = {each: reading.own.inputs[each.leaf.name] for each in leaves(written) if each.leaf.setting}
    for count in symbols_in(*sums[0].shape) - widths:
        number = reading.own.sizes[count]
        spelled = [constant(number), *(each for each, value in settings.items() if value == number)]
        made = rebuild(written, dict.fromkeys(spelled, constant(count)))
        if number > 2 and (counted := [made[each] for each in written]) != written:
            yield counted


def _some_errors_give(
    written: list[Node], true: list[Node], errors: list[Node], sums: list[Node], reading: LiftedStep
) -> bool:
    """Whether, at random inputs, there are `errors` for which `true` is `written`."""
    parameters = [rule.parameter for rule in reading.rules]
    widths = symbols_in(*(size for each in parameters for size in each.shape))
    rng = np.random.default_rng(0)
    inputs = [each for each in leaves([*written, *true]) if each not in errors]
    for rows in (2, 3, 5):  # Few examples leave the test most power. A fault may need many, or a live unit.
        sizes = {s: rows + 1 + i % 3 if s in widths else rows for i, s in enumerate(size_symbols([*written, *true]))}
        count = sum(math.prod(measure_shape(error.shape, sizes)) for error in errors)
        if count > _MOST_OUTPUT_ENTRIES:
            break
        point = random_point(inputs, Point(sizes, reading.settings.inputs), rng)
        known = evaluate([*written, *sums], point)
        draws = [evaluate(true, random_point(errors, point, rng), known) for _ in range(count)]
        if _shares([[draw[each] for each in true] for draw in draws], [known[each] for each in written]) is None:
            return False
    return True


def _shares(vectors: list[list[Array]], wanted: list[Array]) -> Array | None:
    """The factors with which the vectors, each in pieces, add up to the wanted one. Overflow rules nothing out."""
    *span, step = (np.concatenate([piece.ravel() for piece in pieces]) for pieces in (*vectors, wanted))
    matrix = np.array(span).T
    if not (np.isfinite(matrix).all() and np.isfinite(step).all()):
        return np.ones(len(span))
    shares = np.linalg.lstsq(matrix, step)[0]
    return shares if np.abs(matrix @ shares - step).max() <= 1e-7 * np.abs(step).max() else None
