"""Whether a patch keeps the learning rate. Where rates disagree, the one of the weights that take one mean is meant."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import leaves
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.search import Outcome
from symnet.steps.flow import SCALINGS, Region
from symnet.steps.loss.cases import Case
from symnet.steps.propose import Examination
from symnet.steps.updates import is_view


class Averaging(NamedTuple):
    """How often a value has been divided by the number of examples, and how often multiplied by it."""

    divisions: int = 0
    products: int = 0


def keeps_rates(old: Examination, new: Examination) -> bool:
    """Where only a later step is wrong, such as that of a short batch, the first shows which rates are meant."""
    faulty = old.guess or old.worst
    right = next((case for case in old.cases if case.judgement.verdict == "proved"), faulty)
    if not (faulty and right):
        return True
    return any(_keeps_right_rates(right, case) for case in new.cases) and any(
        _keeps_mean(faulty, case) for case in new.cases
    )


def _is_same(a: Outcome, b: Outcome) -> bool:
    return a.factor == b.factor or math.isclose(a.rate or 0, b.rate or 0, rel_tol=1e-6)


def _with_rates(case: Case) -> list[Outcome]:
    """A bias before a normalisation has no gradient, and so no rate."""
    flat = {i for i, ratio in enumerate(case.candidate.ratios) if ratio and math.isnan(ratio)}
    unknown = flat.union(case.candidate.reading.optimiser.rescaled)
    return [each for i, each in enumerate(case.judgement.outcomes) if i not in unknown]


def _keeps_right_rates(old: Case, new: Case) -> bool:
    objective, sizes = old.candidate.objective, old.candidate.reading.own.sizes

    def is_same(a: Outcome, b: Outcome) -> bool:
        # A forgotten mean makes every rate too large, and shows only against the penalty.
        is_averaged = a.factor and b.factor == a.factor.subs(dict.fromkeys(sizes, 1))
        return _is_same(a, b) or bool(objective and objective.has_penalty and is_averaged)

    after = {each.name: [each] for each in new.judgement.outcomes}
    right = (each for each in _with_rates(old) if each.verdict == "proved")
    # A weight that a loop now reaches may change the names by which the others are known.
    return all(any(is_same(each, b) for b in after.get(each.name, new.judgement.outcomes)) for each in right)


def _keeps_mean(old: Case, new: Case) -> bool:
    """No mean is dropped, doubled or cancelled. Nor do the others take the rate of a weight with the wrong means."""
    counts = _counts(old)
    before, after = (_of_weights(case, counts) for case in (old, new))
    meant = _meant_divisions(old, [each.divisions for each in before.values()], counts)
    changed = [(before[name], each) for name, each in after.items() if before.get(name, each) != each]
    if any(now.divisions not in meant or now.products > was.products for was, now in changed):
        return False
    rated = [each for each in _with_rates(old) if each.name in before and old.judgement.verdict == "scaled"]
    averaged = [each for each in rated if before[each.name].divisions in meant]
    models = [each for each in averaged if _is_plain(each, old)] or averaged
    followed = [a in models for a in rated if any(_is_same(a, b) for b in new.judgement.outcomes)]
    return any(followed) or not followed or not models


def _is_plain(outcome: Outcome, case: Case) -> bool:
    """`rate / C` is left where a gradient has lost the loss's `C`, and `rate * n` where it has lost the loss's mean."""
    factor = sympy.S(outcome.factor or 1)
    in_loss = {each.leaf.name for each in leaves([case.model.loss]) if each.leaf.setting}
    has_size = not sympy.numer(factor).free_symbols.isdisjoint(case.candidate.reading.own.sizes)
    return in_loss.isdisjoint(map(str, factor.free_symbols)) and not has_size


def _meant_divisions(case: Case, found: Sequence[int], counts: set[float]) -> set[int]:
    """One mean; or none, if enough weights take none. That is half of them if a batch's loss takes none either."""
    objective, sums = case.candidate.objective, 2 * found.count(0) - len(found)
    parts = _averagings([objective.value], objective.part, set(), counts).values() if objective else ()
    if any(each.divisions for each in parts):
        margin = 2
    else:
        is_one_by_one = len({each.output for each in case.candidate.reading.meetings}) > 1
        margin = 1 if is_one_by_one or not parts else 0
    return {0, 1} if sums >= margin or not any(found) else {1}


def _counts(case: Case) -> set[float]:
    """The number of examples, and of the outputs' entries, also with the 2 of a square worked in. A 2 alone is none."""
    reading = case.candidate.reading
    nodes = reading.lifted.nodes
    widths = {size for rule in reading.rules for size in rule.parameter.shape}
    ends = {each.output for each in reading.meetings} or set(reading.data.values())
    axes = (pair for each in ends if each in nodes for pair in zip(nodes[each].shape, each.dimensions))
    examples = [count for size, count in axes if size not in widths]
    entries = [math.prod(each.dimensions) for each in ends if examples]
    found = (len(ends), *entries, *examples)
    return {each for count in found if count > 2 for each in (count, count / 2, 2 * count) if each > 2}


def _of_weights(case: Case, counts: set[float]) -> dict[str, Averaging]:
    step = case.candidate.reading.step
    found = _averagings(step.news, step.region, step.forward, counts)
    return {name: found[new] for name, new in zip(case.candidate.reading.names.weights, step.news)}


def _averagings(
    roots: Sequence[Value], part: Region, forward: set[Value], counts: set[float]
) -> dict[Value, Averaging]:
    """A sum counts as the least averaged of its terms that read the data. So no penalty or batch norm counts."""

    def is_end(value: Value) -> bool:
        is_factored = value.function in SCALINGS or is_view(value)
        is_given = value in forward or value in part.versions or value.function in f.TESTS
        return is_given or value not in part.reads and not is_factored

    found: dict[Value, Averaging] = {}
    of_data: set[Value] = set()
    for value in walk(roots, Where(is_end)):
        args = () if is_end(value) else value.args
        args = args[1:] if value.function is f.WHERE else args
        parts = [found[arg] for arg in args]
        if value.function is f.DIVIDE and args:
            parts[1] = Averaging(*parts[1][::-1])
        if not args:
            is_count = not value.shape and value not in part.reads and float(value.number()) in counts
            found[value] = Averaging(0, is_count)
        elif value.function in SCALINGS or isinstance(value.op, Einsum):
            found[value] = Averaging(*map(sum, zip(*parts)))
        else:
            found[value] = min(found[arg] for arg in of_data.intersection(args) or args)
        is_output = value in forward and value in part.reads and value not in part.versions
        is_product = isinstance(value.op, Einsum) and len(args) > 1 and not part.reads.keys() >= set(args)
        if is_output or is_product or not of_data.isdisjoint(args):
            of_data.add(value)
    return found
