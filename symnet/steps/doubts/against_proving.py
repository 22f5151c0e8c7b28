"""Signs that a step, though it descends its loss, is not the training that its author meant. Each gives `unknown`.

Only a training that `never_moves`, whatever its data are, is refuted.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.phrases import quoted
from symnet.steps.doubts import pairing, targets
from symnet.steps.finding.history import ENOUGH_STEPS, Step, WeightHistory, first_inputs, tables_of
from symnet.steps.flow import downstream, extent, in_order, is_constant, is_number, is_scaling, rates_in, unscaled
from symnet.steps.lifting.later_steps import rates_of, stands_still
from symnet.steps.updates import SUMS, is_plain_scalar, is_product, is_view, linear_parts, passed_on, viewed

_CONVERGED = 1e-2  # Of the first gradient.


def doubts_about(run: WeightHistory) -> Iterator[Undecided]:
    return filter(None, (next(sign(run), None) for sign in _SIGNS))


def _is_never_read(run: WeightHistory) -> Iterator[Undecided]:
    """`b -= rate * db`, where the forward pass is `X @ W`."""
    step = run.steps[0]
    rates = {abs(float(rate.number())) for rate in rates_of(step)} - {0, 1, 2, 0.5}
    if not any(old.shape for old in step.olds):  # Among scalars, a rate is what all the updates share.
        rates = rates.intersection(*(rates_in(new.args[-1]) for new in step.news))
    unused = downstream(step.errors, run.trace.values).difference(run.applied, step.others)

    for value in in_order(unused):
        old = value.args[0]
        is_update = value.function in SUMS and old.name and old.name == value.name and old not in step.earlier
        if is_update and (rates & rates_in(value.args[1]) if rates else _sums_a_delta(value.args[1], step)):
            reason = (
                f"each step changes `{value.name}` as it would a weight, but the next forward pass does not read it"
            )
            yield Undecided(reason, value.site)


def _trains_in_one_pass(run: WeightHistory) -> Iterator[Undecided]:
    """A `return` that is indented into the loop, a reversed test for `break`, or a generator that is used up."""
    for loop in run.trace.first_passes:
        older = [versions for versions in run.versions if versions[0].serial < loop.start]
        holds = [loop.start <= version.serial < loop.end for versions in older for version in versions[1:]]
        # A loop of unknown length may have had a single batch to offer.
        if any(holds) and (all(holds) or loop.is_last and loop.length):
            how = "is left in its first pass, or soon after" if loop.is_last else "takes no step after its first pass"
            yield Undecided(f"this training loop {how}", loop.site)


def _updates_after_its_loop(run: WeightHistory) -> Iterator[Undecided]:
    """One weight's update has lost its indentation, and so applies only the last of its gradients."""
    for updates in (in_order(step.news) for step in run.steps):
        if any(loop.start <= updates[0].serial < loop.end <= updates[-1].serial for loop in run.trace.loops):
            yield Undecided("this update is outside the loop that trains the other weights", updates[-1].site)


def _sums_a_delta(change: Value, step: Step) -> bool:
    """`b += delta.sum(0)`, in a program that has no rate."""
    total = viewed(change)
    is_sum = isinstance(total.op, Einsum) and len(total.args) == 1
    return is_sum and total.args[0] in step.region.reads and total.args[0] not in (*step.errors, *step.forward)


def _broadcasts_its_error(run: WeightHistory) -> Iterator[Undecided]:
    """A column of predictions less a flat `y`, or one example's less a batch's, compares each with every target."""
    part = run.steps[0].region
    predictions = downstream(first_inputs(part), part.moving)
    for value in (each for each in part.moving if each.function is f.SUBTRACT and 0 < each.ndim <= 2):
        count, sides = value.dimensions[0], sorted((arg.dimensions for arg in value.args), key=len)
        has_data = any(arg not in part.reads and not is_constant(arg) for arg in value.args)
        is_one_row = any(arg.dimensions == (1, *value.dimensions[1:]) for arg in predictions.intersection(value.args))
        if has_data and count > 1 and (is_one_row or sides == [(count,), (count, 1)]):
            reason = f"an output is broadcast against several targets here, so the error has shape {value.dimensions}"
            yield Undecided(reason, value.site)


def _drops_gradients(run: WeightHistory) -> Iterator[Undecided]:
    """`total = gradient` for `total += gradient`, or an update that is outside the loop over batches."""
    step, last = run.steps[0], run.steps[-1]
    if step is last:  # `zip(weights, gradients)`, where `weights` is an iterator that the first step has used up.
        found = [_dropped_again(step, step.news, run.trace.values[step.news[0].serial :])]
    else:  # A gradient check drops many too, but only before the first step.
        found = [_dropped_again(each, each.olds, _during(each)) for each in (run.steps[1], last)]
    reason = "this is computed for several examples or batches, and only some of the results reach the weights"
    if found[0] and found[-1]:
        yield Undecided(reason, found[0].site)


def _during(step: Step) -> list[Value]:
    return step.olds[0].trace.values[step.start : step.end]


def _dropped_again(step: Step, weights: list[Value], among: list[Value]) -> Value | None:
    """A product of the backward pass that its line computes more often, from the same table, to no effect."""
    products = (value for value in step.backward if value in step.region.reads and is_product(value))
    used = {(value.site, value.function) for value in products if not is_scaling(value)}
    current, tables = downstream(weights, among), tables_of(first_inputs(step.region), step)
    if weights is step.olds:  # A used error has unused results too: for a frozen layer, or for the inputs.
        current -= downstream((each.error for each in step.meetings), among)
    dropped: dict[object, list[Value]] = defaultdict(list)
    for each in among:
        if each in current and each not in step.region.reads and (each.site, each.function) in used:
            dropped[each.site, each.function].append(each)
    return next((first for first, *again in dropped.values() if again and tables & tables_of([first], step)), None)


def _forgets_its_state(run: WeightHistory) -> Iterator[Undecided]:
    """`for w, g, v in zip(...): v = 0.9 * v - rate * g` rebinds `v`, so that the velocity stays at zero."""

    def decayed_zeros(step: Step) -> Value | None:
        operands = ((user, arg) for tail in step.tails for user in tail for arg in user.args)
        for user, value in (pair for pair in operands if pair[1].function is f.MULTIPLY):
            for state, share in (value.args, value.args[::-1]):
                is_state = is_constant(state) or is_plain_scalar(state) and state.name and user.function in SUMS
                is_share = is_plain_scalar(share) and share not in step.earlier and 0 < share.number() < 1
                if is_state and is_share and not state.number().any() and state not in step.forward:
                    return value
        return None

    if len(run.steps) >= ENOUGH_STEPS and (found := decayed_zeros(run.steps[-1])) and decayed_zeros(run.steps[1]):
        yield Undecided("this state of the optimiser is zeros in every step: its new value is not kept", found.site)


def _ignores_its_state(run: WeightHistory) -> Iterator[Undecided]:
    """`v = 0.9 * v + g`, and then `w -= rate * g`."""
    last = run.steps[-1]
    if not (step := last.previous) or not step.previous:
        return
    start = min(old.serial for old in step.olds)
    used = set(walk(last.news, Where(lambda value: value.serial < start)))  # Lion's state serves the next step.
    shapes, gradients = {extent(old) for old in step.olds}, step.backward
    unused = (each for each in _during(step) if each.function in SUMS and each not in used)
    for value in (each for each in unused if each.name and extent(each) in shapes):
        for kept, fed in (value.args, value.args[::-1]):
            state = unscaled(kept) if kept.shape else next((arg for arg in kept.args if arg.site == value.site), kept)
            is_decayed = kept.function is f.MULTIPLY and (state.site, state.function) == (value.site, value.function)
            if is_decayed and state not in step.others and not gradients.isdisjoint([fed, *fed.args]):
                yield Undecided(f"`{value.name}` is kept like an optimiser's state, but moves no weight", value.site)


def _stands_still(run: WeightHistory) -> Iterator[Undecided]:
    """A network that starts from zeros and stays there. If only its layers do, the last bias still learns."""
    if len(run.steps) > ENOUGH_STEPS and all(map(stands_still, run.steps)):
        yield Undecided("no weight moves in any step that symnet followed", run.steps[0].news[0].site)
    for first, *later in run.versions:
        is_matrix = len(extent(first)) > 1 and len(later) > ENOUGH_STEPS
        if is_matrix and is_constant(first) and not any(each.number().any() for each in (first, *later)):
            yield Undecided("this weight starts as zeros, and no step that symnet followed moves it", first.site)


def _reads_an_average(run: WeightHistory) -> Iterator[Undecided]:
    """The forward pass reads `average = 0.9 * average + 0.1 * w`, and the update changes `w`."""
    step, versions = run.steps[-1], run.weight_of.keys()
    mixtures = set(versions)
    for value in run.trace.values[: step.news[0].serial]:
        parts = [part for part, _ in linear_parts(value) if part in step.earlier] if value in step.earlier else []
        if parts and mixtures.issuperset(parts):
            mixtures.add(value)
    blends = mixtures - versions
    for value in in_order(blends & step.forward):
        if any(arg in blends and arg not in step.region.reads for arg in value.args):
            yield Undecided("the forward pass reads a blend of a weight's versions, and not the weight", value.site)


def _moves_twice(run: WeightHistory) -> Iterator[Undecided]:
    """The line that updates a weight has run once more, with a change that this weight had no part in."""
    for old, new in (pair for step in run.steps for pair in zip(step.olds, step.news) if extent(pair[0])):
        lines = [each.site for each in _additions(old, new)]
        if twice := next((line for line in lines if lines.count(line) > 1), None):
            yield Undecided("in some steps, this update applies a gradient that is stale", twice)


def _additions(old: Value, new: Value) -> list[Value]:
    """The sums that take a weight to its next version."""
    found = []
    while new.serial > old.serial and (kept := passed_on(new)):
        if new.function in SUMS and new.site and new.dimensions == old.dimensions:
            found.append(new)
        new = kept[0]
    return found


def _is_made_once_for_two(run: WeightHistory) -> Iterator[Undecided]:
    """`b1 = b2 = np.zeros(2)`, and both are changed in place. Weights that are tied on purpose are tied later."""
    step = run.steps[0]
    for old, new in zip(step.olds, step.news):
        if sum(bool(each.name) for each in _additions(old, new)) > 1 and old.site:
            lines = (each for each in run.trace.bindings if each.value is old)
            names = list(dict.fromkeys(each.name for each in lines if each.site and each.site[:2] == old.site[:2]))
            if len(names) > 1 and is_constant(old):
                yield Undecided(f"{quoted(names[:2])} are one array, which is updated for both", old.site)


def _idles(run: WeightHistory) -> Iterator[Undecided]:
    """The update is indented under `if epoch % 100 == 0:`, so most passes only compute the same error again."""
    step = run.steps[-1]
    among = _during(step) if len(run.steps) > 1 else run.trace.values[step.end :]
    for error in (each.error for each in step.meetings[:1]):
        again = [each for each in among if each.site == error.site and each.op == error.op and each not in run.applied]
        if len(again) > ENOUGH_STEPS and all(np.array_equal(each.number(), again[0].number()) for each in again):
            yield Undecided("most passes compute this same error again, and update no weight", error.site)


def _stalls(run: WeightHistory) -> Iterator[Undecided]:
    """The update is indented under a test, such as a clip's, that fails from some step on."""
    first, last = run.steps[0], run.steps[-1]
    spans = [(step, step.olds, _during(step)) for step in run.steps[1:]]
    spans.append((last, last.news, run.trace.values[last.end :]))
    for step, weights, among in (span for span in spans if len(span[2]) > 2 * len(spans[0][2])):
        if dropped := _dropped_again(step, weights, among):
            before, again = (
                [v.number() for v in side if v.site == dropped.site] for side in (first.region.moving, among)
            )
            is_repeated = sum(np.array_equal(each, dropped.number()) for each in again) > 2
            if is_repeated and before and abs(dropped.number()).max() > _CONVERGED * abs(before[-1]).max():
                yield Undecided("later passes compute this gradient again and again, with no update", dropped.site)


class NeverMoves(Undecided):
    """Every move is zero, whatever the data and the weights are. That is a fault under any loss."""


def never_moves(run: WeightHistory, names: Sequence[str]) -> NeverMoves | None:
    products: list[Value] = []
    for step in run.steps:
        zeros = _zeros(step)
        for old, new in zip(step.olds, step.news):
            if not (new.function in SUMS and new.args[0] is old and new.args[1] in zeros):
                return None
        products += filter(is_product, in_order(zeros))
    reason = f"every update of {quoted(names)} is zero, whatever the data are, because this product is"
    return NeverMoves(reason, products[0].site) if products else None


def _zeros(step: Step) -> set[Value]:
    """The values that are multiples of a zero which the program spells out."""
    found: set[Value] = set()
    for value in (each for each in walk(step.news, step.region.versions) if each not in step.region.versions):
        is_multiple = is_product(value) or is_view(value) or value.function in (f.NEGATE, f.DIVIDE)
        factors = value.args[:1] if value.function is f.DIVIDE else value.args
        if is_number(value, 0) or is_multiple and not found.isdisjoint(factors):
            found.add(value)
    return found


_SIGNS = [
    _is_never_read,
    _trains_in_one_pass,
    _updates_after_its_loop,
    _reads_an_average,
    _broadcasts_its_error,
    _drops_gradients,
    _forgets_its_state,
    _ignores_its_state,
    _stands_still,
    _moves_twice,
    _is_made_once_for_two,
    _stalls,
    _idles,
    *pairing.SIGNS,
    *targets.SIGNS,
]
