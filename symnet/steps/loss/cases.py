"""One step beside one loss, as the kernel judges it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.admit import audit
from symnet.kernel.claims import Claim, gradient_claims
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.operations import Constant, Leaf
from symnet.kernel.graph.sizes import measure_shape, symbols_in
from symnet.kernel.graph.values import Point
from symnet.kernel.recheck import Recheck
from symnet.kernel.trace.record import Value
from symnet.kernel.verdict import Rates
from symnet.model import Model
from symnet.problem import Problem, WrittenGradient
from symnet.search import Judgement, judge_steps, measure_ratios
from symnet.steps.flow import labels_in
from symnet.steps.lifting.decay import penalty
from symnet.steps.loss.blank_rows import on_blankest_rows
from symnet.steps.loss.candidates import Candidate, descends
from symnet.steps.loss.deltas import with_deltas
from symnet.steps.loss.fitting import Fit
from symnet.steps.updates import CLIPS

_MOST_ROWS = 200  # Of the program's own data, on which a verdict is tried.
_NUDGE = 1e-3
_KINKS = frozenset({*CLIPS, *f.PIECEWISE_CONSTANT, f.ABS})


@dataclass(frozen=True, eq=False)
class Case:
    """`unapplied` are arrays whose gradients are computed and dropped, with the last use of each. Their moves are 0."""

    fit: Fit
    candidate: Candidate
    unapplied: Mapping[Value, Value] = field(default_factory=dict)

    @cached_property
    def penalty(self) -> tuple[Node, str] | None:
        each = self.candidate
        if not each.decay:
            return None
        fitting = [ratio is not None and ratio > 0 for ratio in each.ratios]
        return penalty(each.reading.rules, each.decay, each.claims(), fitting, each.small_sizes)

    @cached_property
    def rules(self) -> tuple[WrittenGradient, ...]:
        reading = self.candidate.reading
        still = (reading.lifted.nodes[value] for value in self.unapplied)
        return (
            *reading.rules,
            *(WrittenGradient(each.leaf.name, each, build.full(each, each.shape, 0)) for each in still),
        )

    @cached_property
    def model(self) -> Model:
        candidate, reading = self.candidate, self.candidate.reading
        loss = candidate.loss + self.penalty[0] if self.penalty else candidate.loss
        parameters = tuple(rule.parameter for rule in self.rules)
        outputs = tuple(dict.fromkeys(output for output, _ in reading.pairs))
        inputs = [each for each in leaves(outputs or [loss]) if each not in parameters and not each.leaf.setting]
        names: dict[Node, str] = {}
        for value, each in reading.lifted.nodes.items():
            name = reading.names.of([value]) if value.name else None
            if name and not isinstance(each.op, Leaf | Constant) and name not in reading.inputs:
                names.setdefault(each, name)
        label = f"{candidate.label} + L2" if self.penalty else candidate.label
        target = reading.pairs[0][1] if len(reading.pairs) == 1 else None
        return with_deltas(Model(loss, parameters, outputs, tuple(inputs), target, (), names, label), reading.rules)

    @cached_property
    def problem(self) -> Problem:
        reading = self.candidate.reading
        weights, optimiser = reading.names.weights, reading.optimiser
        gains = {weights[i]: gain for i, gain in optimiser.gains.items() if gain != 1}
        rates = Rates(reading.own, {weights[i] for i in optimiser.rescaled}, gains, bool(reading.step.handed))
        decays = () if self.penalty else self.candidate.decay.items()
        # `b -= rate * b` has lost its gradient, and is no decay.
        decay = {i: part for i, part in decays if len(leaves([self.rules[i].written])) > len(leaves([part]))}
        return Problem("step", self.model, self.rules, reading.step.olds[0].trace, reading.lifted, rates, decay)

    @cached_property
    def claims(self) -> list[Claim]:
        return gradient_claims(self.model.loss, [(rule.name, rule.parameter, rule.written) for rule in self.rules])

    @cached_property
    def judgement(self) -> Judgement:
        return judge_steps(self.claims, self.problem.rates)

    @property
    def descends(self) -> bool:
        return self.judgement.verdict in ("proved", "scaled")

    def holds_for(self, feed: Mapping[str, Value]) -> bool:
        """Whether the theorem covers another step's inputs: their sizes, and their rates and other settings."""
        for name, value in feed.items():
            each = self.candidate.reading.inputs[name]
            if each.role != "resting" and value.dimensions != each.values[0].dimensions:
                return False
            if each.is_setting and not self.judgement.is_general and value.number() != each.values[0].number():
                return False
        return True

    def point(self, given: Mapping[str, Value]) -> Point:
        """These values of the run, with few enough examples to be quick."""
        reading = self.candidate.reading
        whole = (
            symbols_in(*(size for rule in self.rules for size in rule.parameter.shape)) | self.judgement.pinned.keys()
        )
        sizes = {s: size if s in whole else min(size, _MOST_ROWS) for s, size in reading.own.sizes.items()}
        inputs = dict(reading.own.inputs)
        for each in leaves(node for claim in self.claims for node in claim.nodes):
            if value := given.get(each.leaf.name):
                inputs[each.leaf.name] = np.asarray(
                    value.number()[tuple(map(slice, measure_shape(each.shape, sizes)))], float
                )
        return Point(sizes, inputs)

    def fits_own_data(self) -> bool:
        """Whether the rule is descent on the data that the program really has, at any weights."""
        data = self.candidate.reading.data
        feeds = [data, *(feed for feed in self.fit.feeds.values() if feed is not data and data.keys() <= feed.keys())]
        claims = self.candidate.claims() if self.candidate.decay and not self.penalty else self.claims
        found: list[list[float | None]] = []
        for feed in (feed for feed in feeds if all(feed[name].dimensions == data[name].dimensions for name in data)):
            found.append(measure_ratios(claims, self.point({name: feed[name] for name in data})))
            if not all(map(descends, found[-1])):
                return False
        known = [[ratio for ratio in ratios if ratio and not math.isnan(ratio)] for ratios in zip(*found)]
        # A run of NaNs agrees with nothing.
        return any(known) and all(math.isclose(ratio, ratios[0], rel_tol=1e-6) for ratios in known for ratio in ratios)

    def audit(self, given: Mapping[str, Value]) -> None:
        """Hold the assumptions against the values that one step had."""
        reading = self.candidate.reading
        audit(reading.admitted, reading.lifted, given)
        if self.descends and self.judgement.masks:
            self.judgement.audit_masks(Point(reading.own.sizes, {name: each.number() for name, each in given.items()}))
        if not (self.descends and self._kink and self._needed <= given.keys()):
            return
        if self._fails_at(self.point(given)) or self._fails_on_blank_rows:
            message = "the rule is right unless values tie, but the run's own values do tie here, and there it is wrong"
            raise Undecided(message, self._kink.site)

    def _fails_at(self, point: Point) -> bool:
        """Ties that a start from zeros causes are gone after a step. Those that the data cause stay."""
        rng = np.random.default_rng(0)
        weights = (rule.parameter.leaf.name for rule in self.rules)
        moved = {name: rng.normal(point.inputs[name], _NUDGE) for name in weights if name in point.inputs}
        return self._recheck.fails_plainly(Point(point.sizes, {**point.inputs, **moved}))

    @cached_property
    def _fails_on_blank_rows(self) -> bool:
        """A mask such as `z == z.max()` may meet its ties only in a few examples."""
        reading = self.candidate.reading
        is_masked = self._kink and self._kink.function is f.EQUAL
        if not (is_masked and (blank := on_blankest_rows(reading.data, reading.step))):
            return False
        point = self.point(reading.admitted.proposal.given)
        return point.sizes == reading.own.sizes and self._fails_at(Point(point.sizes, {**point.inputs, **blank}))

    @cached_property
    def _kink(self) -> Value | None:
        """The test that most likely meets ties: one of equality, or else the last."""
        values = self.candidate.reading.lifted.nodes
        kinks = [value for value in values if value.function in _KINKS and labels_in(value) is None]
        return max(kinks, key=lambda value: (value.function is f.EQUAL, value.serial), default=None)

    @cached_property
    def _recheck(self) -> Recheck:
        theorems = [each.theorem for each in self.judgement.outcomes if each.theorem]
        return Recheck([each.claim for each in theorems], [each.factor for each in theorems])

    @cached_property
    def _needed(self) -> set[str]:
        return {each.leaf.name for each in self._recheck.inputs if not each.leaf.setting}
