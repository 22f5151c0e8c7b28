"""From a trace to what can be said of each training: every distinct step is read, given its loss and judged.

Three principles decide. What was not judged cannot pass. A guess never decides. An assumption is held against the run.
"""

import itertools
import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from symnet.errors import InputError, Site, Undecided
from symnet.kernel import admit
from symnet.kernel.trace.record import Trace
from symnet.losses import loss_named
from symnet.phrases import quoted
from symnet.search.results import SEVERITY
from symnet.steps.doubts.against_proving import NeverMoves, doubts_about, never_moves
from symnet.steps.doubts.against_refuting import excuse_for, is_cut_by_guess, second_look
from symnet.steps.doubts.pairing import other_examples
from symnet.steps.doubts.targets import skips_its_activation
from symnet.steps.doubts.unjudged import unjudged_training
from symnet.steps.doubts.untrained import find_unapplied, find_untrained, require_followed, unfollowed_in
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.names import Names
from symnet.steps.finding.trainings import Trainings, find_trainings
from symnet.steps.lifting.decay import doubtful_decay
from symnet.steps.lifting.later_steps import has_zero_rate, require_whole, stands_still, steering
from symnet.steps.loss.cases import Case
from symnet.steps.loss.fitting import LossFitter
from symnet.steps.loss.objectives import Objectives
from symnet.steps.loss.other_losses import unlike_descent
from symnet.steps.loss.same_examples import has_same_targets, is_attached
from symnet.steps.optimiser.around_update import Leniency
from symnet.steps.optimiser.optimisers import Optimisers
from symnet.steps.training import Training

_MOST_DOUBTS = 3


class Wishes(NamedTuple):
    """What the user has said: the name of the `loss`, and the arrays that are meant to stay `frozen`."""

    loss: str | None = None
    frozen: tuple[str, ...] = ()


@dataclass
class Examination:
    """All that is known of one training.

    `cases` are its distinct steps. `doubts` are what could not be judged. A `guess` is a step that is wrong only if
    its loss is the nearest standard one.
    """

    phases: list["Phase"]
    cases: list[Case] = field(default_factory=list)
    doubts: list[Undecided] = field(default_factory=list)
    guess: Case | None = None

    @property
    def site(self) -> Site | None:
        return self.phases[0].run.steps[0].news[0].site

    @property
    def key(self) -> tuple[object, ...]:
        """What two runs of one training have in common."""
        judged = [
            (case.candidate.label, [(o.verdict, o.factor) for o in case.judgement.outcomes]) for case in self.cases
        ]
        return self.site, repr(judged), *self.optimisers, *(doubt.site for doubt in self.doubts)

    @property
    def optimisers(self) -> list[str]:
        names = (name for case in self.cases for name in case.candidate.reading.optimiser.names.values())
        return list(filter(None, dict.fromkeys(names)))

    @property
    def worst(self) -> Case | None:
        """Among proved steps, the one that moves most weights: a layer may be unfrozen late."""
        if all(case.judgement.verdict == "proved" for case in self.cases):
            return max(self.cases, key=lambda case: len(case.rules), default=None)
        return max(self.cases, key=lambda case: SEVERITY.index(case.judgement.verdict))

    @property
    def verdict(self) -> str:
        verdict = self.worst.judgement.verdict if self.worst else "unknown"
        if verdict == "refuted" or any(isinstance(doubt, NeverMoves) for doubt in self.doubts):
            return "refuted"
        return "unknown" if self.doubts else verdict


@dataclass(frozen=True, eq=False)
class Program:
    """`read(nudge)` runs the program again, from slightly different weights."""

    trace: Trace
    read: Callable[[float], Trace]
    wishes: Wishes = Wishes()

    @cached_property
    def _histories(self) -> Trainings:
        return find_trainings(self.trace)

    @cached_property
    def trainings(self) -> list[list["Phase"]]:
        if self.wishes.loss:
            loss_named(self.wishes.loss)
        return [[Phase(history, self) for history in histories] for histories in self._histories.found]

    def examine(self, until_refuted: bool = False) -> list[Examination]:
        found = [Examination(phases) for phases in self.trainings]
        for examination in found:
            for phase in examination.phases:
                phase.examine(examination)
            if until_refuted and examination.verdict == "refuted":
                return [examination]
        if all(each.verdict == "proved" for each in found):
            unjudged = itertools.islice(unjudged_training(*self._histories), 1)
            for doubt in [*unjudged, *self.trace.unexplored, *self._other_ways()]:
                min(found, key=lambda each: _distance(each.site, doubt.site)).doubts.append(doubt)
        return found

    def _other_ways(self) -> Iterator[Undecided]:
        """A branch that no run of the program took may never be taken, so a fault in it refutes nothing."""
        for site, trace in self.trace.alternatives:
            try:
                verdicts = {each.verdict for each in replace(self, trace=trace).examine()}
            except Undecided:
                verdicts = {"unknown"}
            if verdicts != {"proved"}:
                state = "cannot be judged" if verdicts <= {"proved", "unknown"} else "is wrong"
                yield Undecided(f"this branch was not taken, and if it ever is, the training {state}", site)


class Phase:
    """The steps of one training that update the same weights."""

    def __init__(self, run: WeightHistory, program: Program) -> None:
        self.run, self.program, self.wishes = run, program, program.wishes
        self.names, self.optimisers = Names(run), Optimisers(run)

    @cached_property
    def objectives(self) -> Objectives:
        return Objectives(self.run, self.names)

    @cached_property
    def steps(self) -> list[Step]:
        """A step from rest hides its optimiser, and one at a rate of 0 its gradient. Those come last."""
        steps = [step for step in self.run.steps if not self.optimisers.is_spoken_for(step)] or self.run.steps
        steps = [step for step in steps if not (has_zero_rate(step) and stands_still(step))] or steps
        return sorted(steps, key=lambda step: (has_zero_rate(step), bool(self.optimisers.shown_by(step))))

    @cached_property
    def first(self) -> Case:
        """The first step beside its loss, whatever the verdict on it is."""
        return self._case(self.steps[0], self.wishes.loss)

    def training(self) -> Training:
        from symnet.steps.export import export

        computes_loss = any(each.is_binding for each in self.objectives.of(self.steps[0]))
        return export(self.run, self.steps, self.first, computes_loss)

    def examine(self, found: Examination) -> None:
        if found.verdict == "refuted":
            return
        try:
            require_followed(self.run)
            self._examine_steps(found)
        except Undecided as doubt:
            found.doubts.append(never_moves(self.run, self.names.weights) or doubt)
        except InputError as error:  # The program ran, so it is the proposed step whose shapes do not fit.
            found.doubts.append(Undecided("symnet cannot put this training's steps together", error.site))
        if lost := self.run.lost:
            found.doubts.append(Undecided("symnet cannot follow this weight through the later steps", lost.site))

    def _examine_steps(self, found: Examination) -> None:
        first = self._weighed(self.first, found)
        first = self._with_untrained(first, found)
        cases, waiting = [first], self.steps[1:]
        while cases[-1].descends and len(found.doubts) < _MOST_DOUBTS:
            waiting = [step for step in waiting if not self._is_covered(step, cases[-1], found)]
            if not waiting:
                break
            try:
                cases.append(self._weighed(self._later(waiting.pop(0), first), found))
            except Undecided as doubt:
                found.doubts.append(doubt)
        is_one_rule = len(first.fit.feeds) == len(self.run.steps)
        if branch := steering(self.run, is_one_rule, on_outputs=cases[-1].descends):
            seen = "descend the gradient, but they depend" if cases[-1].descends else "depend"
            raise Undecided(f"the steps that were seen {seen} on this branch on the weights", branch.site)
        if cases[-1].descends:
            found.doubts += doubts_about(self.run)
            found.doubts += filter(None, [self._unstated_loss(first)])
            found.doubts += filter(None, [] if found.doubts else self._other_loss_inputs(first))
        found.cases += cases

    def _other_loss_inputs(self, case: Case) -> Iterator[Undecided | None]:
        """The loss may read what the steps do not: a scale that is trained apart, or other pairs of examples."""
        losses = [each.part for each in self.objectives.of(self.run.steps[-1]) if each.is_binding]
        yield unfollowed_in(losses, self.run)
        if case.candidate.standard and not self.wishes.loss:
            step = case.candidate.reading.step
            lines = {each.value.site: each for each in self.objectives.of(step)}
            yield from (other_examples(each, step, self.run) for each in lines.values())

    def _unstated_loss(self, case: Case) -> Undecided | None:
        """Signs against a loss that symnet has chosen, such as `loss = np.mean(error * 2)`, for `error ** 2`."""
        if self.wishes.loss or case.candidate.objective:
            return None
        if value := self.objectives.linear_loss():
            cure = f"if it is only a metric, say so: `--loss {case.candidate.standard}`"
            return Undecided(f"`{value.name}` is linear in the outputs, so it has no minimum; {cure}", value.site)
        return skips_its_activation(self.run)

    def _case(self, step: Step, loss: str | None) -> Case:
        """The strict reading, unless another fits better."""
        cases: list[Case] = []
        obstacles: list[Undecided] = []
        for leniency in Leniency:
            if cases and not any(min(map(_flaws, cases))):
                break
            around = self.optimisers.around
            if leniency is not Leniency.STRICT and around(step, leniency) == around(step, Leniency.STRICT):
                continue
            try:
                optimiser = self.optimisers.of(step, leniency)
                fit = LossFitter(self.run, self.names, self.objectives, step, optimiser).fit(loss)
                cases.append(Case(fit, fit.chosen))
            except Undecided as error:
                obstacles.append(error)
        if not cases:
            raise obstacles[0]
        case = min(cases, key=_flaws) if len(cases) > 1 else cases[0]
        require_whole(case.candidate.reading, self.run, self.program.read)
        return case

    def _later(self, step: Step, first: Case) -> Case:
        """Where the program computes no loss, a later step must descend the one that the first does."""
        if self.wishes.loss or first.candidate.objective or not first.candidate.standard:
            return self._case(step, self.wishes.loss)
        same = self._case(step, first.candidate.standard)
        if not same.candidate.fits:
            with suppress(Undecided):
                if (other := self._case(step, None)).candidate.fits and other.candidate.objective:
                    return other
                if other.candidate.fits:
                    losses = f"the first steps descend {first.candidate.label}, and this one {other.candidate.label}"
                    doubt = Undecided(
                        f"{losses}; compute the loss in the program to say which is meant", step.news[0].site
                    )
                    return Case(replace(other.fit, against_proving=doubt), other.candidate)
        return same

    def _is_covered(self, step: Step, case: Case, found: Examination) -> bool:
        """Whether the theorem about one step is a theorem about this one too."""
        reading, feed = case.candidate.reading, case.fit.feeds.get(step)
        if feed is None or not case.holds_for(feed):
            return False
        optimiser = reading.optimiser
        try:
            # A rate of 0 hides the optimiser, but `feed` shows that the code is the same.
            is_alike = has_zero_rate(step) or self.optimisers.of(step, optimiser.leniency).is_like(optimiser)
            if not is_alike or not self._has_same_loss(step, case):
                return False
            case.audit({**feed, **dict(zip(self.names.weights, step.olds))})
        except Undecided:
            return False
        return True

    def _has_same_loss(self, step: Step, case: Case) -> bool:
        """Whether the line that computed the case's loss gives this step the same formula and targets."""
        theirs = case.candidate.objective
        if theirs is None or self.wishes.loss:
            return True
        ours = [each for each in self.objectives.of(step) if each.value.site == theirs.value.site]
        attached = [each for each in ours if is_attached(each, self.run, step)]
        if not (own := next(iter(attached or ours), None)):
            return False
        is_alike = (own.standard, own.has_penalty) == (theirs.standard, theirs.has_penalty)
        has_targets = case.candidate.standard and own.meetings and step.meetings
        return is_alike and (not has_targets or has_same_targets(own, step.meetings, step, bool(attached)))

    def _weighed(self, case: Case, found: Examination) -> Case:
        """The case, once the kernel has held it against the run, and with no refutation that is in doubt."""
        admit.replay(case.candidate.reading.admitted)
        if case.judgement.verdict == "refuted":
            case = self._confirmed(case, found)
        reading = case.candidate.reading
        if case.descends:
            case.audit(reading.admitted.proposal.given)
            odd_decay = doubtful_decay(reading, case.candidate.decay)
            found.doubts += filter(None, (case.fit.doubt_about(case.candidate), reading.optimiser.doubt, odd_decay))
        return case

    def _confirmed(self, case: Case, found: Examination) -> Case:
        """A refutation stands only if no honest reading of the step is left."""
        if other := _right_on_own_data(case):
            return other
        if doubt := excuse_for(self.run, case) or not self.wishes.loss and unlike_descent(self.run, case.candidate):
            raise doubt
        if case.fit.against_refuting:
            found.guess = found.guess or (case if case.fit.is_guess else None)
            raise case.fit.against_refuting
        objectives = self.objectives.of(case.candidate.reading.step)
        if not self.wishes.loss and (doubt := second_look(case.candidate, objectives)):
            raise doubt
        return case

    def _with_untrained(self, case: Case, found: Examination) -> Case:
        """A gradient that is computed and never applied is a fault. Any other untrained weight may be meant."""
        reading = case.candidate.reading
        frozen = set(self.wishes.frozen)
        untrained = [each for each in find_untrained(self.run, reading) if not self.names.is_among(each.value, frozen)]
        if not case.descends or not untrained:
            return case
        unapplied = find_unapplied(self.run, case.candidate, untrained)
        if unapplied and (refuted := Case(case.fit, *unapplied)).judgement.verdict == "refuted":
            if doubt := next(is_cut_by_guess(self.run, reading.step, refuted), None):
                raise doubt
            return refuted
        if weights := [each for each in untrained if each.is_like_weight]:
            names = [each.name for each in weights]
            cure = " ".join(f"--frozen {shlex.quote(name)}" for name in names[:3])
            subject = (
                f"{quoted(names)} is used as a weight" if len(names) == 1 else f"{quoted(names)} are used as weights"
            )
            found.doubts.append(
                Undecided(f"{subject}, but never trained. If that is meant, say so: `{cure}`", weights[0].value.site)
            )
        return case


def _distance(a: Site | None, b: Site | None) -> tuple[float, int]:
    """In cells, and then in lines."""
    if a and b and a.file == b.file:
        return abs((a.cell or 0) - (b.cell or 0)), abs(a.line - b.line)
    return math.inf, 0


def _flaws(case: Case) -> tuple[int, bool, bool]:
    candidate = case.candidate
    return (
        candidate.misfits[0],
        bool(candidate.reading.optimiser.doubt),
        not candidate.fits or case.judgement.verdict != "proved",
    )


def _right_on_own_data(case: Case) -> Case | None:
    """Free inputs stand for the program's data, so a counterexample may break a fact that those data satisfy."""
    if case.candidate.fits and not case.candidate.facts:  # The fault lies far out, where the data play no part.
        return None
    for other in (case, *(Case(case.fit, each) for each in case.fit.others)):
        if other.fits_own_data():
            if other.judgement.verdict != "refuted":
                return other
            loss = other.candidate.standard or "the program's loss"
            agree = f"the numbers agree that the step descends {loss} on the program's own data, but not on all data"
            site = case.candidate.reading.step.news[0].site
            raise Undecided(f"{agree}, and symnet cannot tell which fact the rule needs", site)
    return None
