"""From a judged step to a `Training`, which can be printed, compared or run again."""

import math
from collections.abc import Sequence
from dataclasses import replace

from symnet.errors import Undecided
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Point
from symnet.search import measure_ratios
from symnet.steps.examples import find_examples
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import as_floats
from symnet.steps.loss.cases import Case
from symnet.steps.training import Training

_LARGE = 10_000


def export(run: WeightHistory, steps: Sequence[Step], case: Case, computes_loss: bool) -> Training:
    problem, lifted = case.problem, case.candidate.reading
    # Large data are used as they are, to save drawing others.
    large = {name: value.number() for name, value in lifted.data.items() if value.number().size > _LARGE}
    ratios = measure_ratios(case.claims, Point(lifted.own.sizes, {**lifted.own.inputs, **large}))
    rates = {rule.parameter: r for rule, r in zip(problem.rules, ratios) if r is not None and not math.isnan(r)}
    weights = {rule.name: as_floats(old) for rule, old in zip(problem.rules, run.steps[0].olds)}
    origins = ([run.trace.origins.get(each) for each in walk([old])] for old in run.steps[0].olds)
    drawn = tuple(name for name, found in zip(weights, origins) if "random" in found)
    own, examples, obstacle = lifted.own, None, ""
    try:
        if not lifted.optimiser.is_plain:
            raise Undecided("the step is not plain descent: it clips, or keeps something from earlier steps")
        if not all(_is_same(step, case) for step in steps):
            raise Undecided("the step changes as the program runs: its rate or its code is not the same each time")
        examples, fixed = find_examples(run, lifted, case.fit.feeds)
        own = replace(own, inputs={**own.inputs, **fixed})
    except Undecided as error:
        obstacle = error.message
    moves = {rule.parameter: rule.written for rule in problem.rules}
    first = {
        name: as_floats(value) for name, value in (lifted.data | dict(case.fit.feeds.get(run.steps[0], {}))).items()
    }
    return Training(
        problem.model, moves, rates, own, weights, examples, obstacle, lifted.assumptions, drawn, computes_loss, first
    )


def _is_same(step: Step, case: Case) -> bool:
    inputs, feed = case.candidate.reading.inputs, case.fit.feeds.get(step)
    return feed is not None and all(
        value.number() == inputs[name].values[0].number() for name, value in feed.items() if inputs[name].is_setting
    )
