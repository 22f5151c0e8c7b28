"""A step beside one loss that it may descend, and how well the numbers say that they fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import sympy

from symnet.kernel.claims import compared_part
from symnet.kernel.graph import build
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.values import Point
from symnet.losses import LOSSES, total_loss
from symnet.search import Claim, measure_ratios
from symnet.steps.lifting.data_assumptions import DataFact, assuming
from symnet.steps.lifting.decay import decays
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.loss.objectives import Objective

_SMALL = 32


@dataclass(frozen=True, eq=False)
class Candidate:
    """A loss for a step: the `standard` one of this name, or else the one that was read with the step.

    `objective` is the program's own loss, if this is it. `may_decay` allows an L2 term beside it.
    """

    bare: LiftedStep
    standard: str | None
    objective: Objective | None = None
    may_decay: bool = True
    facts: tuple[DataFact, ...] = ()

    @cached_property
    def reading(self) -> LiftedStep:
        return assuming(self.bare, self.facts)

    @cached_property
    def loss(self) -> Node:
        if self.standard is None:
            assert self.reading.loss is not None
            return build.total(self.reading.lifted.nodes[self.reading.loss])
        terms = [total_loss(LOSSES[self.standard], output, target) for output, target in self.reading.pairs]
        return sum(terms[1:], terms[0])

    @cached_property
    def decay(self) -> dict[int, Node]:
        return decays(self.reading)[0] if self.may_decay else {}

    def claims(self, left_out: Mapping[int, Node] | None = None) -> list[Claim]:
        """The rules without their decay."""
        rules, left_out = self.reading.rules, {**self.decay, **(left_out or {})}
        written = [rule.written - left_out[i] if i in left_out else rule.written for i, rule in enumerate(rules)]
        return [Claim(rule.name, ours, true, self.loss) for rule, ours, true in zip(rules, written, self._gradients)]

    @cached_property
    def _gradients(self) -> list[Node]:
        parameters = [rule.parameter for rule in self.reading.rules]
        return list(map(compared_part, gradients(self.loss, parameters), parameters))

    @cached_property
    def ratios(self) -> list[float | None]:
        """A rule may also need one of the program's own sizes, as `t * 0.9 + 0.1 / 3` needs three classes."""
        if None not in self._general_ratios or not (self.facts or self.decay):
            return self._general_ratios
        at_own_sizes = measure_ratios(self.claims(), Point(self.small_sizes, self.reading.own.inputs))
        return min(self._general_ratios, at_own_sizes, key=lambda ratios: ratios.count(None))

    @cached_property
    def _general_ratios(self) -> list[float | None]:
        return measure_ratios(self.claims(), self.reading.settings)

    @property
    def small_sizes(self) -> dict[sympy.Symbol, int]:
        return {symbol: size for symbol, size in self.reading.own.sizes.items() if size <= _SMALL}

    @property
    def misfits(self) -> tuple[int, int, int]:
        """How many weights do not move down the gradient; along no multiple of it; and so at other sizes."""
        climbing = sum(not descends(ratio) for ratio in self.ratios)
        return climbing, self.ratios.count(None), self._general_ratios.count(None) + self.lacks_a_domain

    @cached_property
    def lacks_a_domain(self) -> bool:
        """The numbers show nothing until a matrix is known to be definite, or `mask` in `mask * -1e9` to be 0 or 1."""
        return all(ratio is not None and math.isnan(ratio) for ratio in self._general_ratios)

    @property
    def fits(self) -> bool:
        return not self.misfits[0]

    def fits_without(self, terms: Mapping[int, Node]) -> bool:
        """Whether the rules would fit without these terms, at all sizes or at the program's own."""
        points = self.reading.settings, Point(self.small_sizes, self.reading.own.inputs)
        return any(all(map(descends, measure_ratios(self.claims(terms), point))) for point in points)

    @property
    def is_credible(self) -> bool:
        """Whether a scalar that the rule does not descend is the program's loss all the same, and no statistic."""
        is_partly_descended = any(ratio and not math.isnan(ratio) for ratio in self.ratios)
        return self.objective is not None and (self.objective.is_binding or is_partly_descended)

    @property
    def label(self) -> str:
        return self.standard or (self.objective.label if self.objective else "own loss")


def descends(ratio: float | None) -> bool:
    return ratio is not None and (ratio > 0 or math.isnan(ratio))
