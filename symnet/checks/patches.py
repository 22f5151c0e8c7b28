"""Whether a patched program still trains as its author meant. Being proved is not enough: `W -= g` is, too."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import sympy

from symnet.checks.patch_rates import keeps_rates
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.optimisers import DESCENT
from symnet.kernel.trace.record import Value
from symnet.readers.terms import Source
from symnet.report.data import MOST_SERIOUS_FIRST, Edit
from symnet.steps.flow import is_scaling, unscaled
from symnet.steps.lifting.decay import decays
from symnet.steps.lifting.later_steps import rates_of
from symnet.steps.loss.cases import Case
from symnet.steps.propose import Examination
from symnet.steps.updates import SUMS


def verdict_after_patch(before: Sequence[Examination], mended: Examination, after: Sequence[Examination]) -> str:
    """On the training that is to be mended, and on each that was right. A proof of another training is "altered"."""
    if len(after) != len(before):
        return "unknown"
    pairs = [(old, new) for old, new in zip(before, after) if old.key == mended.key or old.verdict == "proved"]
    verdict = min((new.verdict for _, new in pairs), key=MOST_SERIOUS_FIRST.index)
    if verdict != "proved":
        return verdict
    is_kept = all(_passes(test, old, new) for old, new in pairs for test in _TESTS)
    is_kept = is_kept and all(test(old, new) for old, new in pairs for test in _TESTS_OF_ALL_STEPS)
    keeps_settings = all(_passes(_reads_same_settings, old, new) for old, new in zip(before, after) if new.cases)
    return verdict if is_kept and keeps_settings else "altered"


def edits_a_forward_pass(patch: Sequence[Edit], found: Examination) -> bool:
    """In a step that skips a layer, the lines below it look like a part of the backward pass."""

    def lines(values: Iterable[Value]) -> set[tuple[object, ...]]:
        return {(each.site.file, each.site.cell, each.site.line) for each in values if each.site}

    step = found.cases[0].candidate.reading.step
    forward = lines(step.forward) - lines(set(step.region.moving) - step.forward)
    return found.worst is not found.cases[0] and any((edit.file, edit.cell, edit.line) in forward for edit in patch)


def _passes(test: Callable[[Case, Case], bool], old: Examination, new: Examination) -> bool:
    faulty = old.guess or old.worst
    return faulty is None or any(test(faulty, case) for case in new.cases)


def _has_same_loss(old: Case, new: Case) -> bool:
    """The outputs are known by the error that is taken of them, which may be wrong or missing."""
    before, after = old.candidate, new.candidate
    has_same_outputs = _code(before.reading.step.forward, old) <= _code(after.reading.step.forward, new)
    formulas = [_code(loss.part.moving, each) for each in (old, new) if (loss := each.candidate.objective)]
    has_same_formula = len(formulas) == 2 and formulas[0] == formulas[1]
    return before.label == after.label and (bool(old.unapplied) or has_same_outputs or has_same_formula)


def _code(values: Iterable[Value], case: Case) -> set[str]:
    """The text that computes these values from the weights."""
    step = case.candidate.reading.step
    sources = {key: Source(*key, text) for key, text in step.news[0].trace.sources.items()}
    inputs = {*step.olds, *step.region.inputs}
    sites = {each.site for each in values if each not in inputs and each.args and each.site}
    places = ((sources[site.file, site.cell], site) for site in sites if (site.file, site.cell) in sources)
    return {source.text[slice(*source.span(site))] for source, site in places}


def _has_same_optimiser(old: Case, new: Case) -> bool:
    """A faulty optimiser has no name, or that of plain descent if its sums are never cleared. Clips must stay too."""
    before, after = old.candidate.reading.optimiser, new.candidate.reading.optimiser
    old_names, new_names = set(filter(None, before.names.values())), set(after.names.values())
    # `v = v + g`, beside weights that have momentum, has lost its decay. It is no sum to be cleared.
    meant = old_names - {DESCENT}
    # A wrong update, such as one that reads another weight's velocity, passes for plain descent.
    right = (_optimisers(old).get(each.name) for each in old.judgement.outcomes if each.verdict != "refuted")
    kept = meant.union(filter(None, right)) or old_names
    is_same = (not meant or new_names == meant) if before.uncleared else kept <= new_names
    # Nor is `m = m + (1 - mu) * g`.
    has_share = any(each.factor and each.factor.has(sympy.Add) for each in new.judgement.outcomes)
    return is_same and not (before.uncleared and has_share) and before.notes.keys() <= after.notes.keys()


def _is_no_coincidence(old: Case, new: Case) -> bool:
    """Dropping `1 - mu` makes up for a stray 0.1 only while `mu` is 0.9."""
    before, after = ({each.factor for each in case.judgement.outcomes} for case in (old, new))
    evens_out = old.judgement.verdict != "scaled" or len(after) < max(len(before), 2)
    # `/ batch`, beside a mean, is right only for that size, and was so before.
    own = old.candidate.reading.own
    sizes = [size for size in own.sizes.values() if size > 2]
    counts = {name for name, number in own.inputs.items() if not number.shape and number in sizes}
    return evens_out and counts.issuperset(map(str, new.judgement.pinned_settings - old.judgement.pinned_settings))


def _keeps_momentum(old: Examination, new: Examination) -> bool:
    """A momentum of 1.9, or one velocity for two weights, is no known optimiser's. It is still meant to stay."""
    phase = old.phases[0]
    step = phase.run.steps[-1]
    decayed = {each for each in step.region.inputs if each in step.fed_back and is_scaling(each)}
    with_velocity = {
        name
        for name, weight in zip(phase.names.weights, step.news)
        if any(each in decayed and each.dimensions == weight.dimensions for each in step.region_of([weight]).inputs)
    }
    rules = [_optimisers(case) for case in new.cases]
    return not any(all(each.get(name) == DESCENT for each in rules) for name in with_velocity)


def _optimisers(case: Case) -> dict[str, str]:
    reading = case.candidate.reading
    return {reading.names.weights[i]: name for i, name in reading.optimiser.names.items()}


def _keeps_weights(old: Case, new: Case) -> bool:
    """An array whose update reads no error may pass for no weight at all."""
    return len(old.rules) <= len(new.rules)


def _keeps_penalties(old: Case, new: Case) -> bool:
    """A decay with the wrong sign is not deleted or cancelled. Nor is an L1 term, which no standard loss has."""
    if (objective := old.candidate.objective) and objective.has_penalty:
        return True
    before, after = (decays(case.candidate.reading) for case in (old, new))
    keeps_others = objective is not None or len(before[1]) <= sum(map(len, after))
    had, has = _decay_terms(old), _decay_terms(new)
    return keeps_others and all(0 < has[name] <= count for name, count in had.items())


def _decay_terms(case: Case) -> Counter[str]:
    """How often a multiple of each weight is added to something. `b -= rate * b` has lost its gradient instead."""
    reading = case.candidate.reading
    updates = zip(reading.step.olds, reading.step.news, reading.names.weights)
    names = {old: name for old, new, name in updates if not all(unscaled(arg) is old for arg in new.args)}
    sums = (each for each in reading.step.region.moving if each.function in SUMS and each not in reading.step.forward)
    scaled = (unscaled(arg) for each in sums for arg in each.args if arg not in reading.step.olds)
    return Counter(names[each] for each in scaled if each in names)


def _reads_same_settings(old: Case, new: Case) -> bool:
    """No update loses a setting. Nor does it gain a use of a rate, as in `d / lr`, that no other update has."""
    before, after, in_loss = _settings(old), _settings(new), _in_loss(old)
    most = reduce(operator.or_, before.values())
    keeps_all = all(counts.keys() <= after.get(weight, counts).keys() for weight, counts in before.items())
    gained = {name for counts in after.values() for name in counts - most}
    reading = old.candidate.reading
    factors = {reading.names.of([each]) for each in walk(rates_of(reading.step))}
    return keeps_all and (bool(old.unapplied) or gained & factors <= in_loss)


def _settings(case: Case) -> dict[str, Counter[str]]:
    """How often each weight's update reads each named number. A count may give way to the length of an array."""
    step, names = case.candidate.reading.step, case.candidate.reading.names
    states = Where(lambda value: bool(value.shape) and value in step.earlier and value not in step.region.reads)
    arrays = Where(lambda value: value in step.olds or value in step.news or value in states or value in case.unapplied)
    rates = set(walk(rates_of(step)))
    found: dict[str, Counter[str]] = {}
    for weight, new in zip(names.weights, step.news):
        operands = [*new.args, *(arg for each in walk(new.args, arrays) if each not in arrays for arg in each.args)]
        scalars = (each for each in operands if not each.shape and (not each.args or each in rates))
        settings = (
            each for each in scalars if each.number() and (each.number().dtype.kind == "f" or each.number() < 2)
        )
        found[weight] = Counter(filter(None, (names.of([each]) for each in settings)))
    return found


def _in_loss(case: Case) -> set[str | None]:
    """The names of the numbers that the chain rule may well need more often."""
    reading = case.candidate.reading
    ends = [value for each in reading.meetings for value in (each.output, each.target)]
    parts = walk([*ends, *filter(None, [reading.loss])], reading.step.olds)
    return {reading.names.of([each]) for each in parts if not each.shape}


_TESTS = (_has_same_loss, _has_same_optimiser, _is_no_coincidence, _keeps_weights, _keeps_penalties)
_TESTS_OF_ALL_STEPS = (keeps_rates, _keeps_momentum)
