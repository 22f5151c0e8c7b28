"""What would pass beside trainings whose steps are all proved: one that was not found, or one that gets nowhere."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import ENOUGH_STEPS, Step, WeightHistory, first_inputs, tables_of
from symnet.steps.finding.no_step import is_forward_pass, runs_idly
from symnet.steps.flow import downstream, extent, in_order, is_constant
from symnet.steps.lifting.later_steps import rates_of, stands_still
from symnet.steps.updates import SUMS, UpdateChain, is_product

_LOW, _NOTHING = 0.11, 0.011  # Of the highest rate.


def unjudged_training(
    trainings: Sequence[Sequence[WeightHistory]], chains: Sequence[UpdateChain]
) -> Iterator[Undecided]:
    """`chains` are all that the trace has."""
    values = trainings[0][0].trace.values
    versions = {value for histories in trainings for run in histories for value in run.weight_of}
    touched, applied = downstream(versions, values), set(walk(versions))
    judged = touched | applied
    for histories in trainings:
        yield from _starts_from_an_error(histories[0], chains)
    yield from _goes_on(versions, values)
    yield from _starts_and_is_lost([chain for chain in chains if chain.updates[0] not in judged], applied)
    yield from _follows_another(versions, touched, touched - applied, values)
    if product := runs_idly([value for value in values if value not in judged]):
        reason = "both passes of another network keep running here, but no step adds to its weights"
        yield Undecided(reason, product.site)
    for histories in trainings:
        yield from _resets_one_weight(histories)
        yield from _loses_its_rate(histories[-1])
    yield from _starts_anew_each_epoch([histories[0] for histories in trainings])


def _starts_from_an_error(run: WeightHistory, chains: Sequence[UpdateChain]) -> Iterator[Undecided]:
    """After `v = 0.9 * v + g` and `w = -rate * v`, it is `v` that looks like a weight, from the second step on."""
    step, starts = run.steps[0], {chain.olds[0] for chain in chains}
    lines = {each.error.site for each in step.meetings} - {None}
    for first in (versions[0] for versions in run.versions if versions[0] in starts):
        if any(value.site in lines and value not in step.others for value in walk([first], step.others)):
            reason = "the later steps read this in the place of a weight: is one replaced by its change, as by `=-`?"
            yield Undecided(reason, first.site)


def _goes_on(versions: Collection[Value], values: Sequence[Value]) -> Iterator[Undecided]:
    """The line that made a weight's last known version changes it again."""
    for value in values:
        if value.function in SUMS and value not in versions:
            old = value.args[0]
            if old in versions and old.site == value.site and old.function is value.function and value.name:
                yield _lost(value, value)


def _starts_and_is_lost(chains: Sequence[UpdateChain], applied: set[Value]) -> Iterator[Undecided]:
    """Whatever else keeps being updated from the same data. With a cached forward pass, only one update is true."""
    for chain in chains:
        old = chain.olds[0]
        data = (each for each in walk(chain.updates[:1], applied) if each in applied and extent(each))
        is_trained = chain.looks_trained() or len(chain.updates) > 1 and any(data)
        if (extent(old) or old.name) and is_trained and not is_forward_pass(chain):
            yield _lost(old, chain.updates[0])


def _follows_another(
    versions: Collection[Value], touched: set[Value], unused: set[Value], values: Sequence[Value]
) -> Iterator[Undecided]:
    """A second network, copied from the first, whose forward pass still reads the first one's weights."""
    shapes = {each.dimensions for each in versions if extent(each)}
    products = [each for each in unused if isinstance(each.op, Einsum) and is_product(each)]
    moved = downstream((each for each in products if each.dimensions in shapes), values)
    for value in (each for each in values if each in moved and each.function in SUMS and each.dimensions in shapes):
        old = value.args[0]
        is_repeated = old in moved and old.site == value.site and value.name and value.name == old.name
        if is_repeated and _starts_as_a_weight(old, touched):
            reason = f"`{value.name}` is trained here by the gradient of other weights than its own"
            yield Undecided(reason, value.site)


def _starts_as_a_weight(version: Value, touched: set[Value]) -> bool:
    """A sum of gradients starts as zeros, and is added to."""
    start = version
    while start in touched and start.function in SUMS:
        start = start.args[0]
    return version.function is f.SUBTRACT or not is_constant(start) and start not in touched


def _lost(weight: Value, update: Value) -> Undecided:
    name = f"`{weight.name}`" if weight.name else "a weight"
    reason = f"{name} is trained here, but symnet cannot follow its steps: does each run a new forward pass?"
    return Undecided(reason, update.site)


def _starts_anew_each_epoch(runs: Sequence[WeightHistory]) -> Iterator[Undecided]:
    """Weights that are made inside the loop over epochs, or not handed back to it, look like many trainings."""
    for run, again in itertools.pairwise(runs):
        first, other = run.steps[0], again.steps[0]
        loops = [loop for loop in run.trace.loops if first.start < loop.start <= first.news[0].serial]
        is_repeated = first.news[0].site == other.news[0].site and _setting_of(first) == _setting_of(other)
        if is_repeated and len(loops) <= 1 and _takes_batches(run) and _tables(first) & _tables(other):
            yield Undecided("this weight is made anew for each pass over the data", first.olds[0].site)
    for (olds, _, lengths), count in Counter(map(_course, runs)).items():
        if count > ENOUGH_STEPS and None not in lengths:
            yield Undecided("the same training starts here again and again: is its result kept?", olds[0].site)


def _course(run: WeightHistory) -> tuple[tuple[Value, ...], bytes, tuple[int | None, ...]]:
    """Its first weights, where they end up, and the lengths of its loops."""
    first, last = run.steps[0], run.steps[-1]
    around = [loop for loop in run.trace.loops if loop.start <= first.end and last.end <= loop.end]
    return tuple(first.olds), last.news[0].number().tobytes(), tuple(loop.length for loop in around)


def _resets_one_weight(runs: Sequence[WeightHistory]) -> Iterator[Undecided]:
    """`b = np.zeros(2)`, for `db`, at the start of each epoch. The other weights go on."""
    for run, later in itertools.pairwise(runs):
        last, first = run.steps[-1], later.steps[0]
        before = {(new.site, new.name): new for new in last.news}
        for old, new in zip(first.olds, first.news):
            ended = before.get((new.site, new.name))
            is_fresh = new.name and ended and old.serial > ended.serial and old not in last.earlier
            if is_fresh and len(first.olds) == len(last.olds):
                yield Undecided("this weight is made anew, while the others go on training", old.site)


def _setting_of(step: Step) -> tuple[object, ...]:
    """What a search over rates or widths would vary."""
    return {float(rate.number()) for rate in rates_of(step)}, [old.dimensions for old in step.olds]


def _tables(step: Step) -> set[Value]:
    return tables_of(first_inputs(step.region), step)


def _takes_batches(run: WeightHistory) -> bool:
    """Whether the steps read parts of one table, and the first part only once."""
    first, *later = (first_inputs(step.region)[:1] for step in run.steps)
    is_once = all(first and each and not np.array_equal(first[0].number(), each[0].number()) for each in later)
    return bool(later) and is_once and _tables(run.steps[0]) == _tables(run.steps[-1])


def _loses_its_rate(run: WeightHistory) -> Iterator[Undecided]:
    """`rate *= 0.01` in each epoch, or a schedule that `//` rounds to 0. A right schedule falls late or by degrees."""
    trace, steps = run.trace, run.steps
    named = [{rate.name or rate.site: rate for rate in in_order(rates_of(step))} for step in steps]
    outer_skips = [time for time in trace.skips if sum(each.start < time < each.end for each in trace.loops) < 2]
    for name in (name for name in named[0] if all(name in each for each in named)):
        rates = [abs(float(each[name].number())) for each in named]
        live = max((k + 1 for k, rate in enumerate(rates) if rate > _LOW * max(rates)), default=0)
        if not live or rates[-1] > _NOTHING * max(rates):
            continue
        fall = steps[live].end
        is_early = len(set(rates[:live])) <= ENOUGH_STEPS and all(time > fall for time in outer_skips)
        is_sudden = rates[live - 1] > max(rates) / 2 and not trace.skips_between(steps[live - 1].end, fall)
        is_for_long = any(time > fall for time in outer_skips) or len(steps) > ENOUGH_STEPS * live
        if is_for_long and (is_early or is_sudden and all(map(stands_still, steps[live:]))):
            reason = "this rate falls to almost nothing at once, so the later steps do not train"
            yield Undecided(reason, named[live][name].site)
