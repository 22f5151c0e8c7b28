"""Which loss a step is judged against. Numbers choose it; the kernel then judges.

A loss that the program computes is binding. The standard ones are tried only where it computes none.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.admit import audit
from symnet.kernel.graph.guards import TINY, WIDEST_SHIFT
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.losses import LOSSES
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.names import Names
from symnet.steps.finding.outputs import OutputAndTarget, are_probabilities
from symnet.steps.flow import as_floats, depends_on, extent, replay
from symnet.steps.lifting.data_assumptions import DataFact, find_facts
from symnet.steps.lifting.decay import decays
from symnet.steps.lifting.inputs import DOUBTFUL_SHIFT
from symnet.steps.lifting.later_steps import repetition
from symnet.steps.lifting.reading import LiftedStep, read_step, without_guards_of_loss
from symnet.steps.loss.candidates import Candidate
from symnet.steps.loss.objectives import Objective, Objectives
from symnet.steps.loss.other_losses import ASK, untried_loss
from symnet.steps.loss.rebatching import NotRebatched, Weighing, on_batch
from symnet.steps.loss.regrouping import regrouped_meetings
from symnet.steps.loss.same_examples import (
    at_weights,
    find_rows,
    has_same_targets,
    is_attached,
    is_precomputed,
    meetings_at_weights,
    other_pairs,
    other_terms,
)
from symnet.steps.loss.standard_losses import prove_standard, widest_guard
from symnet.steps.optimiser.optimisers import StepOptimiser

_FEW_FACTS = 6
_OWN_ROWS = "the batch is weighed against the penalty as it is with the numbers of rows that the program has"


@dataclass(frozen=True, eq=False)
class Fit:
    """`feeds` has the data of each step that is the same graph.

    `against_refuting` and `against_proving` stand in the way of those verdicts. With `is_guess`, the chosen loss is
    only the nearest one. `instead` is a standard loss that the step descends in place of the program's own.
    """

    chosen: Candidate
    feeds: Mapping[Step, Mapping[str, Value]]
    others: Sequence[Candidate] = ()
    against_refuting: Undecided | None = None
    against_proving: Undecided | None = None
    is_guess: bool = False
    instead: str | None = None
    unread: Objective | None = None

    def doubt_about(self, descended: Candidate) -> Undecided | None:
        """No standard loss may stand in for one that the program computes, and that is `unread`."""
        if self.unread and not descended.objective:
            return _is_not_shown(descended, self.unread)
        return self.against_proving


class LossFitter:
    def __init__(
        self, run: WeightHistory, names: Names, objectives: Objectives, step: Step, optimiser: StepOptimiser
    ) -> None:
        self.run, self.step, self.optimiser, self.all_objectives = run, step, optimiser, objectives
        self.objectives = objectives.of(step)
        self.attached = [each for each in self.objectives if is_attached(each, run, step)]
        meetings = regrouped_meetings(step, run.original) or _meetings(step, self.attached)
        self.reading = read_step(run, names, step, optimiser, meetings)
        self.feeds = self._feeds(self.reading)
        self.facts = cache(lambda bare: find_facts(bare, list(self.feeds.values())))
        self.unread: list[Objective] = []  # Binding, but not in a form that can be compared with the step.
        self.unstated: list[Candidate] = []  # Honest readings of a loss, but not the one that the program states.

    def fit(self, named: str | None) -> Fit:
        if self.step.handed:
            fit = self._fit_handed(self.step.handed.loss)
        else:
            fit = self._fit_named(named) if named else self._fit_any()
        is_reread = fit.chosen.bare.admitted is not self.reading.admitted
        return replace(fit, feeds=self._feeds(fit.chosen.bare)) if is_reread else fit

    def _feeds(self, reading: LiftedStep) -> dict[Step, dict[str, Value]]:
        repeats = {other: repetition(reading, self.run, other) for other in self.run.steps if other is not self.step}
        return {self.step: reading.data} | {other: feed for other, feed in repeats.items() if feed is not None}

    def _fit_any(self) -> Fit:
        own, found = self._first_fitting(self._own())
        if found:
            doubt = self._other_binding_loss(found) or self._term_left_out(found) or self._trains_on_held_out()
            doubt = doubt or _may_be_climbed(found, "descends")
            # A loss with a wide clip fits at ordinary inputs, and may be refuted only far out.
            honest = None if found.standard else self._first_fitting(self.unstated)[1]
            excuse = _is_not_shown(honest, honest.objective) if honest and honest.objective else None
            return Fit(self._unless_climbing(found), self.feeds, against_refuting=excuse, against_proving=doubt)
        if self.unread or any(each.objective and each.objective.is_binding for each in own):
            return self._fit_binding(own)
        standards, found = self._first_fitting(itertools.chain(self._standards(), self._sums_of_terms()))
        if found:
            return Fit(found, self.feeds)
        if found := self._first_fitting(self._of_deltas())[1]:
            return Fit(found, self.feeds, against_proving=_may_be_climbed(found, "descends"))
        return self._nearest([*own, *standards])

    def _fit_handed(self, loss: Value | None) -> Fit:
        if loss is None or len(self.step.olds) > 1:
            raise Undecided("symnet cannot follow the function that is minimised here", self.step.news[0].site)
        return Fit(self._first_fitting([Candidate(self._read(loss), None, may_decay=False)])[0][0], self.feeds)

    def _other_binding_loss(self, found: Candidate) -> Undecided | None:
        """The step fits one loss. But the program may call another its loss, or compute this one on other terms."""
        signs = (other_pairs, other_terms) if found.standard else (other_pairs,)
        for each, sign in itertools.product(self.objectives, signs):
            if mismatch := sign(each, self.step, self.run):
                return mismatch
        own = found.objective
        assert own
        shared = [each for each in self.objectives if not self.step.region.reads.keys().isdisjoint(each.part.moving)]
        stated = next((each for each in self.objectives if each.is_called_the_loss and each.is_binding), None)
        if stated and own.is_metric and not own.is_called_the_loss:
            reason = "the step descends a metric that the program prints, and not this loss"
            return Undecided(reason, stated.value.site)
        for each in {each.value.site: each for each in reversed([*self.attached, *shared])}.values():
            is_rival = each.is_called_the_loss or each.standard is not None and each.standard == own.standard
            is_rival = is_rival or each in self.attached and own not in self.attached
            is_other = each.value.site != own.value.site and each.has_penalty == own.has_penalty
            if is_rival and is_other and each.is_binding and not self._fits(each):
                reason = f"the step descends {found.label}, but not this other loss on the same examples"
                return Undecided(f"{reason}; if that is only a metric, name the loss with `--loss`", each.value.site)
        return None

    def _trains_on_held_out(self) -> Undecided | None:
        """`val_loss, gradients = both(X_val, Y_val)` overwrites the gradients of the training set."""
        names = list(map(self.all_objectives.held_out_name, self.attached))
        others = [each for each in self.objectives if not self.all_objectives.held_out_name(each)]
        if names and all(names) and (other := next((each for each in others if each.is_called_the_loss), None)):
            reason = f"the step trains on the examples of `{names[0]}`, and not on those of this loss"
            return Undecided(reason, other.value.site)
        return None

    def _term_left_out(self, found: Candidate) -> Undecided | None:
        assert found.objective
        if found.objective.has_penalty or not (term := self.all_objectives.penalty_apart()):
            return None
        sums, summed = self._first_fitting(self._sums_of_terms())
        if summed or not sums and found.decay:
            return None
        reason = f"the step descends {found.label}, but not its sum with this term; if that is only a metric, {ASK}"
        return Undecided(reason, term.site)

    def _fits(self, objective: Objective) -> bool:
        if objective in self.attached:
            with suppress(NotRebatched):
                return self._first_fitting(self._readings(objective))[1] is not None
            return False
        return bool(objective.standard) or Candidate(self._read(at_weights(objective, self.step)), None, objective).fits

    def _fit_named(self, named: str) -> Fit:
        own = next((each for each in self.attached if each.standard == named and not each.has_penalty), None)
        if self.reading.meetings:
            candidate = Candidate(self.reading, named, own)
        elif own:
            candidate = Candidate(self._read(at_weights(own, self.step)), None, own)
        else:
            raise Undecided(f"{_NO_OUTPUTS}, so it cannot apply `{named}`", self.step.news[0].site)
        return Fit(self._first_fitting([candidate])[0][0], self.feeds)

    def _fit_binding(self, own: list[Candidate]) -> Fit:
        """The step fits none of the losses that the program computes, as far as those could be read."""
        sums, summed = self._first_fitting(self._sums_of_terms())
        if summed:
            return Fit(summed, self.feeds)
        standards, standard = self._first_fitting(self._standards())
        standard = None if standard and standard.lacks_a_domain else standard
        stated_losses = [each.objective for each in own if each.objective]
        is_in_doubt = self.unread or standard and all(self._may_be_a_score(each, standard) for each in stated_losses)
        if honest := self._first_fitting(self.unstated)[1] or (standard if is_in_doubt else None):
            stated = self.unread[0] if self.unread else honest.objective or stated_losses[0]
            assert stated
            doubt = _is_not_shown(honest, stated)
            return Fit(honest, self.feeds, against_refuting=doubt, against_proving=doubt)
        if self.unread:
            fit = replace(self._nearest([*own, *standards]), unread=self.unread[0])
            reason = "symnet cannot compare the loss that is computed here with the step, which fits no other"
            is_standard = all(each.standard for each in self.unread) and not decays(self.reading)[1]
            if is_standard:
                return fit
            return replace(fit, against_refuting=Undecided(f"{reason}: {ASK}", self.unread[0].value.site))
        fit = replace(self._nearest([*own, *sums]), instead=standard.standard if standard else None)
        return self._unless_misaligned(fit)

    def _unless_misaligned(self, fit: Fit) -> Fit:
        is_rebatched = fit.chosen.standard is None and fit.chosen.objective in set(self.objectives) - set(self.attached)
        has_unmatched_rows = is_rebatched and len(fit.chosen.bare.data) > len(self.reading.data)
        if has_unmatched_rows and any(len(set(sizes := extent(m.output))) < len(sizes) for m in self.step.meetings):
            reason = "this batch has as many examples as outputs, so symnet cannot line it up with the loss's rows"
            return replace(fit, against_refuting=Undecided(reason, self.step.meetings[0].error.site))
        return fit

    def _may_be_a_score(self, objective: Objective, descended: Candidate) -> bool:
        """`print(ssr / sst)`, or the error to a noise-free curve: once, after the training, and not called a loss.

        A loss on some of the rows or outputs may be one of several, and one before the training a trial of the formula.
        """
        if objective.is_partial:
            return True
        line = [each for each in self.objectives if each.value.site == objective.value.site]
        read = {version for each in line for version in each.part.versions}
        is_at_start, is_afterwards = (read <= {versions[end] for versions in self.run.versions} for end in (0, -1))
        is_in_loop = any(loop.start <= each.value.serial < loop.end for each in line for loop in self.run.trace.loops)
        is_trial = is_at_start and not is_in_loop and len(self.run.steps) > 1
        is_no_rival = objective.standard in (None, descended.standard) and not objective.has_penalty
        return (is_trial or is_afterwards and is_no_rival) and not objective.is_called_the_loss

    def _nearest(self, tried: list[Candidate]) -> Fit:
        site = self.step.news[0].site
        if not tried:
            raise Undecided(f"{_NO_OUTPUTS}, and no loss that the program computes on the step's own data", site)
        own = [each for each in tried if each.is_credible]
        chosen = min(own or tried, key=lambda each: (each.misfits, not own and each.standard is None))
        if not own and chosen.standard is None:
            raise Undecided(f"the step fits no loss that symnet can find: {ASK}", site)
        doubt, is_guess = (None, False) if self.optimiser.uncleared else untried_loss(chosen, tried, self.facts)
        if all(ratio and ratio < 0 for ratio in chosen.ratios):
            doubt = doubt or _may_be_climbed(chosen, "climbs")
        return Fit(chosen, self.feeds, [each for each in tried if each is not chosen], doubt, is_guess=is_guess)

    def _first_fitting(self, candidates: Iterable[Candidate]) -> tuple[list[Candidate], Candidate | None]:
        """Those that were tried, and the first that fits: as it stands, or else with facts about the data."""
        tried = []
        for candidate in candidates:
            tried.append(candidate)
            if not any(candidate.misfits):
                return tried, candidate
        for i, candidate in enumerate(tried):
            tried[i] = _with_needed(candidate, self.facts(candidate.bare))
            if not any(tried[i].misfits):
                return tried, tried[i]
        return tried, next((each for each in tried if each.fits), None)

    def _unless_climbing(self, found: Candidate) -> Candidate:
        """A scalar that the rule descends is no loss if it is minus a standard one, as a log-likelihood is."""
        if found.standard is None:
            for other in self._standards():
                other = _with_needed(other, self.facts(self.reading)) if other.standard == "cross-entropy" else other
                if all(ratio is not None and ratio < 0 for ratio in other.ratios):
                    return other
        return found

    def _read(self, loss: Value) -> LiftedStep:
        reading = self.reading
        return read_step(self.run, reading.names, self.step, self.optimiser, reading.meetings, loss)

    def _standards(self) -> list[Candidate]:
        names = list(LOSSES) if are_probabilities(self.reading.meetings) else ["squared-error"]
        return [Candidate(self.reading, name) for name in names if self.reading.meetings]

    def _sums_of_terms(self) -> Iterator[Candidate]:
        for each in self.all_objectives.sums_of_terms(self.step):
            if is_attached(each, self.run, self.step):
                yield Candidate(self._read(at_weights(each, self.step)), None, each, may_decay=False)

    def _of_deltas(self) -> Iterator[Candidate]:
        for each in self.all_objectives.of_deltas():
            if is_attached(each, self.run, self.step):
                yield Candidate(self._read(at_weights(each, self.step)), None, each)

    def _own(self) -> Iterator[Candidate]:
        """One reading of each line, on the step's own examples if it was computed on them. A penalty must be there."""
        lines = {each.value.site: each for each in [*reversed(self.objectives), *reversed(self.attached)]}
        # Metrics come last: where all errors are large, Huber's loss has the gradient of a mean absolute error.
        objectives = sorted(
            lines.values(), key=lambda each: (each.is_metric, each.standard is not None, each not in self.attached)
        )
        # The loss on the step's own examples speaks for the same loss on others.
        stated = {each.standard for each in self.attached if each.standard and not each.has_penalty}
        objectives = [
            each for each in objectives if each in self.attached or each.has_penalty or each.standard not in stated
        ]
        penalised = [each for each in objectives if each.has_penalty]
        for objective in [each for each in penalised if each in self.attached] or penalised or objectives:
            try:
                yield from self._readings(objective)
            except NotRebatched:
                if objective.is_binding:
                    self.unread.append(objective)

    def _readings(self, objective: Objective) -> Iterator[Candidate]:
        step, meetings, attached = self.step, self.reading.meetings, objective in self.attached
        name = None if objective.has_penalty or not meetings else objective.standard
        if name and has_same_targets(objective, meetings, step, attached):
            assumed = prove_standard(objective.value, name, objective.meetings, objective.fit, self.run.original)
            reading = self._with_guards(objective) if attached else self.reading
            further = [each for each in assumed or () if each not in reading.assumptions]
            standard = Candidate(replace(reading, assumptions=(*reading.assumptions, *further)), name, objective)
            is_same_pass = not attached or self._is_in_other_mode(objective) or self._has_same_outputs(objective)
            if assumed is None or not is_same_pass:
                self.unstated.append(standard)
            else:
                yield standard
                if widest_guard(objective.fit) <= TINY:  # A wider one stays in a step that has it too.
                    return
        if self._reads_other_versions(objective):
            raise NotRebatched
        reading = self._read(at_weights(objective, step) if attached else on_batch(objective, step, Weighing.BY_SIZES))
        yield Candidate(reading, None, objective, may_decay=False)
        if not objective.has_penalty and decays(self.reading)[0]:
            yield Candidate(reading, None, objective)
        if bare := without_guards_of_loss(reading, WIDEST_SHIFT):
            yield Candidate(bare, None, objective, may_decay=False)
        elif bare := without_guards_of_loss(reading, DOUBTFUL_SHIFT):
            self.unstated.append(Candidate(bare, None, objective, may_decay=False))
        if not attached and (objective.has_penalty or objective.standard is None):
            yield from self._other_weighings(objective)

    def _reads_other_versions(self, objective: Objective) -> bool:
        """Whether the loss is computed once a layer that this step leaves frozen has been trained."""
        others = self.step.others
        theirs, ours = (others.intersection(walk(part.inputs, others)) for part in (objective.part, self.step.region))
        return not theirs <= ours

    def _other_weighings(self, objective: Objective) -> Iterator[Candidate]:
        by_numbers, as_written = (
            self._read(on_batch(objective, self.step, each)) for each in (Weighing.BY_NUMBERS, Weighing.AS_WRITTEN)
        )
        by_numbers = replace(by_numbers, assumptions=(*by_numbers.assumptions, _OWN_ROWS))
        if (candidate := Candidate(by_numbers, None, objective, may_decay=False)).fits:
            yield candidate
        if find_rows(objective, self.step):
            self.unstated.append(Candidate(as_written, None, objective, may_decay=False))
        else:
            yield Candidate(as_written, None, objective, may_decay=False)

    def _is_in_other_mode(self, objective: Objective) -> bool:
        """Whether the loss is computed without the step's dropout, or with running statistics for its batch's."""
        step, origins = self.step, self.run.trace.origins
        start = step.start if step.previous else step.region.moving[0].serial
        is_earlier = Where(lambda value: value.serial < start)
        drawn = {v for v in walk(step.forward, is_earlier) if v not in is_earlier and origins.get(v) == "random"}
        is_without_noise = bool(drawn) and drawn.isdisjoint(walk([objective.value], objective.part.versions))
        return is_without_noise or any(each.shape and each in step.earlier for each in objective.part.inputs)

    def _has_same_outputs(self, objective: Objective) -> bool:
        """Whether the loss runs the step's own forward pass. Losses that overflow show nothing."""
        theirs = {each.output for each in objective.meetings}
        ours = {each.output for each in self.reading.meetings}
        if theirs == ours or len(theirs) != len(ours):
            return True
        weights = {version: as_floats(self.step.olds[i]) for version, i in objective.part.versions.items()}
        numbers = replay(list(theirs), weights, objective.part.reads), [as_floats(each) for each in ours]
        in_loss, in_step = (np.sort(np.concatenate([each.ravel() for each in side])) for side in numbers)
        return np.allclose(in_loss, in_step, rtol=1e-3, atol=1e-5, equal_nan=True)

    def _with_guards(self, objective: Objective) -> LiftedStep:
        """A standard loss stands for the program's own, whose overflow guards are still listed and audited."""
        if not objective.may_have_guards:
            return self.reading
        own = self._read(at_weights(objective, self.step))
        audit(own.admitted, own.lifted, own.admitted.proposal.given)
        return replace(self.reading, assumptions=(*self.reading.assumptions, *own.assumptions))


_NO_OUTPUTS = "symnet finds no place where the step compares the network's output with a target"


def _is_not_shown(descended: Candidate, stated: Objective) -> Undecided:
    reason = f"the step descends {descended.label}, but symnet cannot show that this is the loss computed here"
    return Undecided(f"{reason}; if it is, {ASK}", stated.value.site)


def _may_be_climbed(candidate: Candidate, verb: str) -> Undecided | None:
    """`dice = 2 * overlap / total` is to be made large, and `dice = 1 - 2 * overlap / total` small."""
    if candidate.objective is None or candidate.objective.is_oriented:
        return None
    reason = f"the step {verb} this number, but symnet cannot tell whether it is meant to be small or large"
    return Undecided(f"{reason}: call the one that is meant to be small `loss`", candidate.objective.value.site)


def _meetings(step: Step, attached: Sequence[Objective]) -> Sequence[OutputAndTarget]:
    """The step's outputs, unless it takes its error too early: from a sum whose activation the loss reads."""
    if len(step.meetings) != 1:
        return step.meetings
    ours = step.meetings[0]
    for objective in attached:
        if is_precomputed(ours.target, objective):
            return meetings_at_weights(objective, step)
        for theirs in objective.meetings:
            is_later = theirs.output is not ours.output and ours.output in objective.part.reads
            is_same_target = np.array_equal(theirs.target.number(), ours.target.number())
            if objective.standard and is_later and is_same_target and depends_on(theirs.output, ours.output):
                return [theirs]
    return step.meetings


def _with_needed(candidate: Candidate, facts: list[DataFact]) -> Candidate:
    """The candidate with those of the facts that make more of its rules fit."""
    best = replace(candidate, facts=tuple(facts)) if facts else candidate
    if best.misfits >= candidate.misfits:
        return candidate
    # The many facts of a step that loops over its examples stand or fall by kind.
    key = (lambda fact: fact.name + fact.kind) if len(facts) <= _FEW_FACTS else (lambda fact: fact.kind)
    groups = list(dict.fromkeys(map(key, facts)))
    if len(groups) > 1:
        for group in reversed(groups):
            fewer = replace(best, facts=tuple(each for each in best.facts if key(each) != group))
            best = fewer if fewer.misfits <= best.misfits else best
    return best
