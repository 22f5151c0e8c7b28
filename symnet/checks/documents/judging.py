"""The verdict on each link. `proved` needs one reading, and `refuted` needs every reading to fail."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from symnet.checks.documents.doubts import doubts_about, may_be_other_base, names_under
from symnet.checks.documents.equality import (
    counterexample,
    generalised,
    looks_equal,
    looks_zero,
    proof,
    with_raised_roots,
    with_true_one_hots,
)
from symnet.kernel.deadline import seconds_left
from symnet.readers.latex.equations import names_in, text_of_sides
from symnet.readers.latex.links import Attempt, Equation, Sides, UnreadSide
from symnet.readers.latex.reading import MOST_READINGS, Reading
from symnet.readers.latex.section import OUT_OF_TIME, Definition, Doubt, Layout, Link, Section
from symnet.readers.latex.spelling import spell, tex
from symnet.readers.latex.syntax import Derivative, FunctionCall, Name, Numeral, Standard, Tree, subtrees
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import Misshapen


@dataclass
class LinkOutcome:
    """`text` is the link as it was read, and `notes` are the choices of its reading."""

    link: Link
    verdict: Literal["proved", "refuted", "unknown"]
    text: str
    notes: Sequence[str] = ()
    doubt: Doubt | None = None
    reason: str = ""
    is_unread: bool = False
    assumptions: Sequence[str] = ()
    counterexample: dict[str, Any] | None = None


@dataclass
class EquationReadings:
    """The readings of one equation, each made and looked at when it is first needed."""

    equation: Equation
    made: list[Attempt] = field(default_factory=list)
    agreeing: list[Attempt] = field(default_factory=list)
    is_cut_short: bool = False

    @cached_property
    def _pending(self) -> Iterator[Attempt | None]:
        return self.equation.attempts()

    def that_hold(self) -> Iterator[Attempt]:
        yield from list(self.agreeing)
        for attempt in self._pending:
            if attempt is None:
                self.is_cut_short = True
                return
            self.made.append(attempt)
            if isinstance(attempt.result, Sides) and looks_equal(with_true_one_hots(attempt.result, attempt.reading)):
                self.agreeing.append(attempt)
                yield attempt

    @property
    def holds(self) -> bool:
        return next(self.that_hold(), None) is not None

    @property
    def is_vacuous(self) -> bool:
        """Whether it holds only with sides that are zero or undefined."""
        return all(isinstance(each.result, Sides) and looks_zero(each.result) for each in self.agreeing)

    @property
    def unread(self) -> UnreadSide | None:
        """Why no reading gives two sides to compare, unless that is their shapes."""
        results = [] if self.holds else [each.result for each in self.made]
        errors = [each for each in results if isinstance(each, UnreadSide)]
        return errors[0] if errors and not any(isinstance(each, Sides) for each in results) else None

    @property
    def is_misshapen(self) -> bool:
        return not self.holds and not any(isinstance(each.result, Sides) for each in self.made) and not self.unread


def trial_of(section: Section, link: Link, layout: Layout, is_declared: bool) -> EquationReadings | Unread:
    """With the nearest earlier member that can be read, and with what the prose says if that is needed."""
    right, failure = link.sides[-1].formula, Unread("nothing comes before it")
    if isinstance(right, Unread):
        return right
    for left in (side.formula for side in reversed(link.sides[-4:-1])):
        if isinstance(left, Unread):
            failure = left
            continue
        trial = EquationReadings(Equation(section, left, right, link.where, layout, is_declared))
        is_told = any(section.said.keys() & {x, x.family} for x in names_under(trial.equation))
        if is_told and (not trial.holds or trial.is_vacuous):
            told = EquationReadings(replace(trial.equation, facts=section.said))
            trial = trial if told.unread else told
        if not (unread := trial.unread):
            return trial
        failure = unread.error
        if not unread.is_left:
            break
    return failure


class Judge:
    """Judges a section's links in order. One text is read in one way throughout, so proofs share their choices."""

    def __init__(self, section: Section) -> None:
        self.section = section
        self.hypotheses: dict[Name, int] = {}
        self.twice: dict[Name, int] = dict(section.changed)
        self.proved: list[tuple[EquationReadings, Attempt, LinkOutcome]] = []
        self.has_counterexample = False

    def outcomes(
        self, trials: Sequence[EquationReadings | Unread], other_layouts: dict[Link, Doubt]
    ) -> list[LinkOutcome]:
        links = self.section.links
        for link, trial in zip(links, trials):
            if (
                link.redefines
                and self.section.definition(link.redefines)
                and not (isinstance(trial, EquationReadings) and trial.holds)
            ):
                self.twice.setdefault(link.redefines.family, link.line)
        found = []
        for link, trial in zip(links, trials):
            if link.guess:
                found.append(self._guessed(link, trial, *link.guess))
                continue
            found.append(outcome := self._outcome(link, trial, other_layouts.get(link)))
            is_identity = isinstance(trial, EquationReadings) and trial.holds
            if outcome.verdict == "unknown" and not is_identity and (self._may_be_hypothesis(link) or link.redefines):
                for name in names_in(link.sides[-2:]):
                    self.hypotheses.setdefault(name.family, link.line)
        return found

    def _guessed(
        self, link: Link, trial: EquationReadings | Unread, definition: Definition, doubt: Doubt
    ) -> LinkOutcome:
        if isinstance(trial, EquationReadings) and trial.holds:
            outcome = self._outcome(link, trial, None)
            if outcome.verdict == "proved":
                outcome.notes = [*outcome.notes, f"`{definition.name}` is taken to be this derivative"]
                return outcome
        text = f"{definition.name.with_indices(definition.indices)} = {text_of_sides(link.sides[1:])}"
        return LinkOutcome(link, "unknown", text, doubt=doubt)

    def _may_be_hypothesis(self, link: Link) -> bool:
        trees = [side.formula for side in link.sides if isinstance(side.formula, Tree)]
        has_defined = any(map(self.section.definition, [*names_in(link.sides), *link.context]))
        return (
            link.may_be_hypothesis
            and not link.context
            or not has_defined
            and not any(_has_slope(self.section, x) for x in trees)
        )

    def _outcome(self, link: Link, trial: EquationReadings | Unread, other_layout: Doubt | None) -> LinkOutcome:
        if isinstance(trial, Unread):
            return LinkOutcome(
                link, "unknown", text_of_sides(link.sides[-2:]), doubt=Doubt(trial.reason, trial.cure), is_unread=True
            )
        equation = trial.equation
        unknown = LinkOutcome(link, "unknown", f"{spell(equation.left)} = {spell(equation.right)}")
        if seconds_left() < 0:
            return replace(unknown, doubt=OUT_OF_TIME)
        twice = self._defined_twice(link, equation, is_later_only=trial.holds)
        if trial.holds:
            return replace(unknown, doubt=twice) if twice else self._proved(trial, unknown)
        attempts = [each for each in trial.made if not (isinstance(each.result, Misshapen) and each.result.definition)]
        doubt = other_layout or twice or self._incomplete(trial, attempts)
        doubt = doubt or next(doubts_about(link, equation, attempts, self.hypotheses), None)
        if not doubt and self._may_be_hypothesis(link):
            doubt = Doubt("it does not hold for all inputs, but may be a hypothesis", "skip")
        if not doubt and seconds_left() < 0:  # Then some doubts were not tried.
            doubt = OUT_OF_TIME
        return replace(unknown, doubt=doubt) if doubt else self._refuted(attempts, unknown)

    def _defined_twice(self, link: Link, equation: Equation, is_later_only: bool) -> Doubt | None:
        for name in sorted(names_under(equation), key=str):
            line = self.twice.get(name.family)
            if line and (not is_later_only or line <= link.line and name.family not in self.section.declared):
                advice = "skip that line, unless a new derivation starts there"
                return Doubt(f"line {line} gives `{name}` a second meaning, or is false; {advice}", "reset")
        if link.redefines and not is_later_only:
            return Doubt(f"it may define `{link.redefines}`, which is already in use", "reset")
        return None

    def _incomplete(self, trial: EquationReadings, attempts: Sequence[Attempt]) -> Doubt | None:
        if not attempts:
            errors = [each.result for each in trial.made if isinstance(each.result, Misshapen)]
            if not errors or not (name := errors[0].definition):
                return Doubt("it has no reading")
            cause = f"the shapes in the definition of `{name}` do not fit: {errors[0].reason}"
            return Doubt(cause, f"${tex(name)} = ...$")
        if trial.is_cut_short:
            return Doubt(f"it fails in {MOST_READINGS} readings, but has more; add brackets, and use ⊙")
        for result in (each.result for each in attempts):
            if isinstance(result, UnreadSide):
                return Doubt(
                    f"it fails in one reading, and another cannot be followed: {result.error.reason}", result.error.cure
                )
        return None

    def _proved(self, trial: EquationReadings, unknown: LinkOutcome) -> LinkOutcome:
        doubts = []
        for attempt in trial.that_hold():
            doubt = _bar(trial, attempt)
            outcome = unknown if doubt else _with_theorem(attempt, unknown)
            if outcome.verdict == "proved" and self._settle(attempt):
                self.proved.append((trial, attempt, outcome))
                return outcome
            doubts.append(
                doubt or outcome.doubt or Doubt("it holds only if a formula is read otherwise than in an earlier link")
            )
            if len(doubts) > 3:
                break
        return replace(unknown, doubt=doubts[0])

    def _settle(self, attempt: Attempt) -> bool:
        """Proves again, with this reading's choices, each earlier link that made others. False if one is then lost."""
        again = {}
        for i, (trial, old, outcome) in enumerate(self.proved):
            if _conflict(old, attempt):
                others = [attempt, *(each for _, each, _ in self.proved if not _conflict(each, attempt))]
                fitting = (
                    x for x in trial.that_hold() if not _bar(trial, x) and not any(_conflict(x, y) for y in others)
                )
                new = next(fitting, None)
                if (
                    new is None
                    or (proved := _with_theorem(new, replace(outcome, verdict="unknown"))).verdict != "proved"
                ):
                    return False
                again[i] = new, proved
        for i, (new, proved) in again.items():
            trial, _, outcome = self.proved[i]
            outcome.notes, outcome.assumptions = proved.notes, proved.assumptions
            self.proved[i] = trial, new, outcome
        return True

    def _refuted(self, attempts: Sequence[Attempt], unknown: LinkOutcome) -> LinkOutcome:
        fitting = [(each, each.result) for each in attempts if isinstance(each.result, Sides)]
        if not fitting:
            error = attempts[0].result
            assert isinstance(error, Misshapen)
            return replace(unknown, verdict="refuted", reason=f"its shapes do not fit: {error.reason}")
        examples: list[dict[str, Any]] = []
        for attempt, sides in fitting:
            shrink = not examples and not self.has_counterexample
            if not (found := counterexample(with_true_one_hots(sides, attempt.reading), shrink)):
                return replace(unknown, doubt=Doubt("its sides differ in floats, but no counterexample was confirmed"))
            examples.append(found)
        self.has_counterexample = True
        reading = fitting[0][0].reading
        reason = "its sides differ" + (f", in each of its {len(fitting)} readings" if fitting[1:] else "")
        return replace(
            unknown,
            verdict="refuted",
            notes=reading.notes,
            reason=reason,
            counterexample=examples[0],
            assumptions=reading.assumptions,
        )


def _has_slope(section: Section, tree: Tree) -> bool:
    """Whether it has a derivative, or a prime on a function that is known."""
    trees, known = list(subtrees(tree)), {*section.facts, *section.said}
    calls = [x for x in trees if isinstance(x, Standard) or isinstance(x, FunctionCall) and x.head.name in known]
    return any(isinstance(each, Derivative) for each in trees) or any(each.primes for each in calls)


def _choices(attempt: Attempt) -> dict[Hashable, int]:
    return {place: choice.taken for place, choice in attempt.reading.choices.items()}


def _conflict(a: Attempt, b: Attempt) -> bool:
    first, second = _choices(a), _choices(b)
    return any(first[place] != second[place] for place in first.keys() & second.keys())


def _bar(trial: EquationReadings, attempt: Attempt) -> Doubt | None:
    """Why a reading in which the numbers agree shows nothing."""
    reading, sides = attempt
    assert isinstance(sides, Sides)
    is_zero = any(isinstance(each, Numeral) and each.value == 0 for each in (trial.equation.left, trial.equation.right))
    if reading.has_constant_numerator and not reading.bars and not is_zero and looks_zero(sides):
        return reading.doubts[0]
    if tied := reading.sizes.tied:
        cause = "its shapes fit only if the sizes `{}` and `{}` are equal".format(*tied[0])
        return Doubt(cause, "$... \\in \\mathbb{R}^{...}$")
    return next(iter(reading.bars), None) or may_be_other_base(trial.equation)


def _forms(sides: Sides, reading: Reading) -> Iterator[tuple[Sides, list[str]]]:
    """Claims of which any one proves the link, each with what it assumes."""
    yield from ((each, []) for each in dict.fromkeys([generalised(sides), sides, with_true_one_hots(sides, reading)]))
    if (raised := with_raised_roots(sides)) != sides:
        yield raised, ["a root of 0 is the limit of the roots of small numbers"]


def _with_theorem(attempt: Attempt, unknown: LinkOutcome) -> LinkOutcome:
    reading, sides = attempt
    assert isinstance(sides, Sides)
    reason = "no proof was found"
    for each, assumed in _forms(sides, reading):
        judgement = proof(each)
        (outcome,) = judgement.outcomes
        if outcome.verdict == "proved" and not judgement.pinned:
            assumptions = [*judgement.assumptions, *reading.assumptions, *assumed]
            return replace(unknown, verdict="proved", notes=reading.notes, assumptions=assumptions, doubt=None)
        if outcome.reason and outcome.verdict == "unknown":
            reason = outcome.reason.one
        elif outcome.verdict == "refuted":
            reason = "it holds at ordinary inputs, but not at all of them"
    return replace(unknown, notes=reading.notes, doubt=Doubt(reason))
