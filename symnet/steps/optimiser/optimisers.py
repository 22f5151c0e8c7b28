"""What lies between a weight's gradient and its move. The gradient and the update are two theorems.

This finds, for each step, what the gradient's theorem is to be about, and has the kernel name the optimiser.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import sympy

from symnet.errors import Undecided
from symnet.kernel.graph.operations import Concatenate
from symnet.kernel.optimisers import (
    DESCENT,
    GRADIENT,
    WEIGHT,
    Difference,
    Recurrence,
    identify_adaptive,
    identify_linear,
)
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory, is_history
from symnet.steps.flow import depends_on, extent, in_order
from symnet.steps.optimiser.around_update import Around, Leniency, find_around
from symnet.steps.optimiser.recurrences import Formula, RecurrenceReader, Update
from symnet.steps.updates import SUMS, is_renaming


@dataclass
class StepOptimiser:
    """How one step turns gradients into moves. Weights are given by their numbers.

    `fed` has the gradient of each weight that moves adaptively, and its sign in the move, old minus new. Any other
    weight's move is judged from rest: with the `resting` values at zero, and each key of `skipped` as its value.
    `rescaled` are the weights whose gradient's factor is cancelled, and `gains` those of momentum.
    `paces` are the adaptive moves from rest, for a gradient of 1.
    `uncleared` are sums that are never reset. `doubt` says why the update is no named optimiser's.
    """

    news: list[Value]
    skipped: dict[Value, Value]
    rescaled: set[int]
    notes: dict[str, None]
    leniency: Leniency
    names: dict[int, str] = field(default_factory=dict)
    fed: dict[int, tuple[Value, int]] = field(default_factory=dict)
    paces: dict[int, float] = field(default_factory=dict)
    resting: set[Value] = field(default_factory=set)
    gains: dict[int, sympy.Expr] = field(default_factory=dict)
    uncleared: list[Value] = field(default_factory=list)
    doubt: Undecided | None = None
    decays_apart: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.notes or self.uncleared) and set(self.names.values()) == {DESCENT}

    def is_like(self, other: "StepOptimiser") -> bool:
        """Whether a theorem about the other's gradients serves this step too. A rate may reach 0."""
        are_signs_alike = all(sign in (0, other.fed[i][1]) for i, (_, sign) in self.fed.items() if i in other.fed)
        return self.doubt is None and not self.uncleared and self.fed.keys() == other.fed.keys() and are_signs_alike


class Optimisers:
    """The optimisers of the steps of one history."""

    def __init__(self, history: WeightHistory) -> None:
        self.history = history
        self.around = cache(find_around)
        self.update = cache(self._update)
        self.shown_by = cache(self._shown_by)
        self.of = cache(self._of)

    def _update(self, step: Step, i: int, leniency: Leniency) -> Update:
        return Update(step, i, self.around(step, leniency))

    def _shown_by(self, step: Step) -> Step | None:
        """If some weight's state is still zeros, which hides the optimiser: a later step of that line that shows it."""
        stateless = [i for i in range(len(step.olds)) if not self.update(step, i, Leniency.STRICT).kept]
        after = [other for other in self.history.steps if other is not step and other.previous][:2]
        if following := self.history.after(step):
            after.insert(0, following)

        def shows(other: Step) -> bool:
            return any(
                self.update(other, i, Leniency.STRICT).kept and other.news[i].site == step.news[i].site
                for i in stateless
            )

        return next(filter(shows, after), None)

    def is_spoken_for(self, step: Step) -> bool:
        """Whether a step is from rest, and a later one is the same code."""
        later = self.shown_by(step)
        return later is not None and self._code(step) == self._code(later)

    def _code(self, step: Step) -> set[object]:
        values = set(step.region.moving).difference(*self.around(step, Leniency.STRICT).tails)
        return {(value.site, value.function) for value in values if not is_renaming(value)}

    def _of(self, step: Step, leniency: Leniency) -> StepOptimiser:
        if step.handed:
            return StepOptimiser(list(step.news), {}, set(), {}, leniency, fed={0: (step.handed.gradient, 1)})
        around = self.around(step, leniency)
        found = StepOptimiser(around.news, dict(around.skipped), set(around.rescaled), dict(around.notes), leniency)
        updates = [self.update(step, i, leniency) for i in range(len(step.olds))]
        shifts = _shifts(step, around, updates)
        for i, update in enumerate(updates):
            found.names[i] = DESCENT
            if not update.kept and (later := self.shown_by(step)) and self.update(later, i, leniency).kept:
                _add_from_rest(found, i, update, self.of(later, leniency))
            elif update.kept or update.is_adaptive:
                self._add(found, i, update, shifts.get(update.old), leniency)
        found.doubt = found.doubt or _uneven_pace(found)
        if not found.uncleared:
            found.resting.update(shift.args[1] for shift in shifts.values())
        return found

    def _reader(self, i: int, update: Update, leniency: Leniency) -> RecurrenceReader | None:
        """None if no next step shows what this one leaves."""
        after = self.history.after(update.step)
        following = self.update(after, i, leniency) if after else None
        if update.kept and not (
            following and following.shape == update.shape and len(following.states) == len(update.states)
        ):
            return None
        return RecurrenceReader(self.history, update, following, self._start(i, update.step))

    def _start(self, i: int, step: Step) -> Step:
        while step.previous and self.update(step, i, Leniency.STRICT).kept:
            step = step.previous
        return step

    def _add(self, found: StepOptimiser, i: int, update: Update, shift: Value | None, leniency: Leniency) -> None:
        """The last step of a stretch is the same code as an earlier one, which shows the recurrence."""
        alike = (self.update(step, i, leniency) for step in reversed(self.history.steps))
        readers = (
            self._reader(i, each, leniency) for each in itertools.chain([update], alike) if each.shape == update.shape
        )
        if (reader := next(filter(None, readers), None)) is None:
            raise Undecided("the step reads earlier steps, and the program takes too few to show how", update.new.site)
        recurrence = reader.recurrence(_shift_formula(reader, shift) if reader.update is update else 0.0)
        if any(_is_never_cleared(state, formula) for state, formula in recurrence.states):
            found.uncleared += update.states
            return
        if update.is_adaptive:
            answer = identify_adaptive(recurrence)
            own = reader if reader.update is update else RecurrenceReader(self.history, update, None, reader.start)
            gradient, found.paces[i] = _fed(own if own is reader else _with_gradient_of(reader, own))
            if extent(gradient) != extent(update.old) and any(isinstance(v.op, Concatenate) for v in update.values):
                raise Undecided("this optimiser is fed entry by entry, which symnet cannot follow", update.new.site)
            found.fed[i] = gradient, int(np.sign(found.paces[i]))
            found.rescaled.add(i)
            found.resting.update(update.kept)
        else:
            answer = identify_linear(_from_rest(recurrence, update, found))
        if isinstance(answer, Difference):
            found.names[i], found.doubt = "", found.doubt or _doubt(answer, reader)
        else:
            found.names[i], found.gains[i] = answer.name, answer.gain
            found.decays_apart |= answer.decays_apart
            if shift and reader.update is not update:
                found.names[i] = self.of(reader.step, leniency).names[i]


def _uneven_pace(found: StepOptimiser) -> Undecided | None:
    """An adaptive optimiser cancels a factor in its gradient, but not one in its rate."""
    paces = {i: abs(pace) for i, pace in found.paces.items()}
    usual = sorted(paces.values())[len(paces) // 2] if paces else 0
    for i, pace in paces.items():
        if not math.isclose(pace, usual, rel_tol=1e-2):
            reason = f"the gradients are fed to {found.names[i]}, but this update has another rate than the others"
            return Undecided(reason, found.news[i].site)
    return None


def _add_from_rest(found: StepOptimiser, i: int, update: Update, later: StepOptimiser) -> None:
    """The optimiser is the later step's, and is fed from the same line."""
    found.names[i], found.decays_apart = later.names[i], later.decays_apart
    if i in later.gains:
        found.gains[i] = later.gains[i]
    if i in later.fed:
        gradient, sign = later.fed[i]
        if (alike := _from_same_line(gradient, update)) is None:
            raise Undecided("symnet cannot tell which gradient this optimiser is fed at first", update.new.site)
        found.fed[i] = alike, sign
        found.rescaled.add(i)


def _from_same_line(gradient: Value, update: Update) -> Value | None:
    """The last value of an update that is made where another step's gradient is."""
    return next(
        (each for each in reversed(update.values) if (each.site, each.op) == (gradient.site, gradient.op)), None
    )


def _with_gradient_of(model: RecurrenceReader, reader: RecurrenceReader) -> RecurrenceReader:
    """Without a next step, the gradient is the value from the line that feeds the same optimiser in another step."""
    assert model.gradient
    if (alike := _from_same_line(model.gradient, reader.update)) is not None:
        reader.gradient = alike
    return reader


def _fed(reader: RecurrenceReader) -> tuple[Value, float]:
    """The gradient, and the move from rest where the gradient is 1."""
    assert reader.gradient
    move = reader.recurrence().move
    at_rest = {symbol: sympy.S.Half if symbol.is_positive else sympy.S.Zero for symbol in move.free_symbols}
    number = sympy.S(move.xreplace(at_rest | {GRADIENT: sympy.Float(1)}))
    if not (number.is_finite and number.is_comparable):
        raise Undecided("from rest, the optimiser's move has no value", reader.update.new.site)
    return reader.gradient, float(number)


def _is_never_cleared(state: sympy.Symbol, formula: sympy.Expr) -> bool:
    """`total += g`. Adagrad rightly keeps its sum of squares."""
    if formula.has(sympy.Pow, sympy.Max, sympy.Abs):
        return False
    share = formula.diff(state)
    return bool(share.is_number and share >= 1 and formula.free_symbols - {state, WEIGHT})


def _from_rest(recurrence: Recurrence, update: Update, found: StepOptimiser) -> Recurrence:
    """Puts the state at rest. A copy of the earlier weights is at rest where it equals the present ones."""
    copies = [state for state, formula in recurrence.states if formula == WEIGHT]
    at_rest = recurrence.move.xreplace(dict.fromkeys(dict(recurrence.states), sympy.S.Zero))
    if at_rest.free_symbols <= {WEIGHT} and recurrence.move != at_rest and not copies and not _has_zero_rate(update):
        raise Undecided("the move reads the optimiser's state, but not the new gradient", update.new.site)
    if not copies:
        found.resting.update(update.kept)
        return recurrence
    if len(recurrence.states) > 1 or update.kept != update.states:
        raise Undecided("the step reads earlier weights in a way that symnet does not understand", update.new.site)
    found.skipped[update.kept[0]] = update.old
    move = recurrence.move.xreplace({copies[0]: WEIGHT + copies[0]})  # The state is now the last move.
    return Recurrence(move, ((copies[0], move),))


def _has_zero_rate(update: Update) -> bool:
    return any(not value.shape and not value.number() for value in update.values)


def _shifts(step: Step, around: Around, updates: Sequence[Update]) -> dict[Value, Value]:
    """By weight, where Nesterov's method takes the gradient: `w + 0.9 * velocity`. Nothing else may read a state."""
    states = {value for update in updates for value in (*update.kept, *update.states)}
    if not states:
        return {}
    passes = set(step.region.moving).difference(*around.tails)
    shifts = {
        v.args[0]: v for v in passes if v.function in SUMS and v.args[0] in step.olds and is_history(step, v.args[1])
    }
    # A weight that is read both with its shift and without would look right at rest.
    hidden = states | shifts.keys()
    for value in in_order(passes - set(shifts.values())):
        if not hidden.isdisjoint(value.args) and not any(depends_on(value, new) for new in around.news):
            raise Undecided(
                "the gradient depends on the optimiser's state, and not as in Nesterov's method", value.site
            )
    return shifts


def _shift_formula(reader: RecurrenceReader, shift: Value | None) -> Formula:
    if shift is None:
        return 0.0
    return (shift.function, 0.0, reader.formula(shift.args[1]))


def _doubt(difference: Difference, reader: RecurrenceReader) -> Undecided:
    stored = dict(zip(reader.symbols.values(), reader.nexts))
    value = stored.get(difference.state, reader.update.new)
    return Undecided(
        f"the update is no known optimiser's. The nearest is {difference.nearest}, but {difference.how}", value.site
    )
