"""One weight's update as a scalar recurrence, which the kernel can compare with those of named optimisers."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import permutations
from typing import Any, TypeAlias

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.exact import exact
from symnet.kernel.graph.operations import Apply, Concatenate, Constant, Einsum, Reshape, Slice
from symnet.kernel.optimisers import GRADIENT, WEIGHT, Recurrence, power
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory, kept_values
from symnet.steps.flow import extent, filler, in_order, is_carried_from, unscaled
from symnet.steps.optimiser.around_update import Around
from symnet.steps.updates import SCALINGS, SUMS, is_renaming, viewed

# A symbol, a number, or a function with its operands. It is hashable, so equal updates reach SymPy once.
Formula: TypeAlias = Any
_EXACT_DEPTH = 4  # Of arithmetic on numbers that is kept exact, as the `1 - beta` of a running mean must be.


class Update:
    """The update of weight `i` in one step. `kept` are the tail's operands that come from earlier steps."""

    def __init__(self, step: Step, i: int, around: Around) -> None:
        self.step, self.old, self.new, self.skipped = step, step.olds[i], around.news[i], around.skipped
        self.kept = kept_values(step, self.new, around.tails[i])
        self.tail = set(around.tails[i])

    def operands(self, value: Value) -> Sequence[Value]:
        """Without what is skipped. Of an array that is changed entry by entry, the last entry speaks for all."""
        if value in self.skipped:
            return (self.skipped[value],)
        if isinstance(value.op, Concatenate):
            written = (arg for arg in value.args if not isinstance(arg.op, Slice))
            return (max(written, key=lambda arg: arg.serial, default=value.args[0]),)
        return value.args

    def is_weight(self, value: Value) -> bool:
        base = viewed(value, (self.old,))
        is_part = base is not value and isinstance(base.op, Concatenate) and is_carried_from(base, self.old)
        return base is self.old or value is self.old or is_part and extent(value) != extent(self.old)

    @cached_property
    def values(self) -> list[Value]:
        """The tail and its operands, without what is skipped, operands first."""
        found, waiting = {self.new}, [self.new]
        for value in waiting:
            if value in self.tail and not self.is_weight(value):
                waiting += [arg for arg in self.operands(value) if arg not in found]
                found.update(waiting)
        return in_order(found)

    @cached_property
    def states(self) -> list[Value]:
        """What the earlier steps really left: `velocity`, for the operand `0.9 * velocity`."""
        users = (value for value in self.values if value in self.tail)
        return list(
            dict.fromkeys(self.state_in(arg) for user in users for arg in self.operands(user) if arg in self.kept)
        )

    def state_in(self, value: Value) -> Value:
        while value.serial > self.step.start and (isinstance(value.op, Apply) or is_renaming(value)):
            earlier = [arg for arg in value.args if arg in self.step.earlier and extent(arg) == extent(value)]
            if len(earlier) != 1 or value.function in SUMS and value.name:
                break
            value = earlier[0]
        return value

    @cached_property
    def stateful(self) -> set[Value]:
        found = set(self.kept)
        for value in self.values:
            if value in self.tail and not found.isdisjoint(self.operands(value)):
                found.add(value)
        return found

    @property
    def shape(self) -> tuple[object, ...]:
        """The same for two steps whose optimisers are the same code."""
        return tuple(
            (value.site, value.function) for value in self.values if value in self.stateful and value in self.tail
        )

    @cached_property
    def signed(self) -> Value | None:
        """The `g` of `w -= rate * np.sign(g)`, where g is a sum over examples."""
        signs = (value.args[0] for value in self.values if value.function is f.SIGN and value in self.tail)
        return next(
            (each for each in signs if isinstance(unscaled(each).op, Einsum) and each in self.step.region.reads), None
        )

    @property
    def is_adaptive(self) -> bool:
        """Whether the move is no linear function of the states."""
        entrywise = (value for value in self.stateful if value in self.tail and value not in self.skipped)
        return not all(map(self._is_linear, entrywise)) if self.kept else self.signed is not None

    def _is_linear(self, value: Value) -> bool:
        varying = [arg for arg in value.args if arg in self.stateful or arg in self.step.region.reads]
        if value.function in (f.MULTIPLY, f.DIVIDE):
            return len(varying) == 1 and (value.function is f.MULTIPLY or varying[0] is value.args[0])
        return value.function in (None, f.NEGATE, *SUMS)


class RecurrenceReader:
    """`following` is the same weight's update in the next step, whose states are what this one left.

    `start` is the step before which the optimiser was last at rest.
    """

    def __init__(self, history: WeightHistory, update: Update, following: Update | None, start: Step) -> None:
        self.update, self.step, self.original, self.start = update, update.step, history.original, start
        self.nexts = [self._entry(state) for state in following.states] if following else []
        self.feeds: dict[Value, sympy.Symbol] = {}
        self.symbols = {state: sympy.Symbol(f"state{k}", real=True) for k, state in enumerate(update.states)}
        self.is_restarted = start.previous is not None
        since = start.olds[0] if self.is_restarted else history.versions[0][0]
        self.is_after_skip = history.trace.skips_between(since.serial, update.new.serial)
        self.numbers: set[float] = set()
        self.gradient = self._gradient() if update.is_adaptive else None

    def recurrence(self, shift: Formula = 0.0) -> Recurrence:
        new, nexts = self.formula(self.update.new), tuple(map(self.formula, self.nexts))
        return _recurrence(
            new,
            tuple(zip(self.symbols.values(), nexts)),
            frozenset(self.numbers) if self.gradient else frozenset(),
            shift,
        )

    def _entry(self, state: Value) -> Value:
        """A state that is read back from an array, as `last[i, j]` is, is the value that was stored there."""
        if isinstance(viewed(state).op, Concatenate) and not extent(state):
            same = (each for each in self.update.values if not extent(each) and each.number() == state.number())
            return next(same, state)
        return state

    def _gradient(self) -> Value:
        """The last value through which passes all that the optimiser is fed."""
        update, reads = self.update, self.step.region.reads
        if not update.kept and update.signed:
            return update.signed
        frontier = {value for value in (update.new, *self.nexts) if self._is_fed(value)}
        while frontier:
            latest = max(frontier, key=lambda value: value.serial)
            is_one = len({self.original(value) for value in frontier}) == 1
            if is_one and latest in reads and latest not in update.stateful:
                return latest
            if latest in reads and latest not in update.tail:
                break
            frontier = frontier - {latest} | set(filter(self._is_fed, update.operands(latest)))
        raise Undecided("symnet cannot tell which gradient this optimiser is fed", update.new.site)

    def _is_fed(self, value: Value) -> bool:
        """Whether a value is computed from this step's gradient, and not from the weight and the states alone."""
        if self.update.is_weight(value) or value in self.symbols or value not in self.step.earlier:
            return False
        if value in self.step.region.reads and value not in self.update.tail:
            return True
        return value.serial > self.step.start and any(map(self._is_fed, self.update.operands(value)))

    def formula(self, value: Value) -> Formula:
        update, reads = self.update, self.step.region.reads
        if value in self.symbols:
            return self.symbols[value]
        if update.is_weight(value):
            return WEIGHT
        if self.gradient and value in reads and self.original(value) is self.original(self.gradient):
            return GRADIENT
        if (scalar := filler(value)) and not self._is_variable(value):
            return self._scalar(scalar, _EXACT_DEPTH)
        if not self.gradient and value in reads and not self._is_arithmetic(value):
            return self.feeds.setdefault(self.original(value), sympy.Symbol(f"g{len(self.feeds)}", real=True))
        is_entrywise = isinstance(value.op, Apply | Reshape | Concatenate) or is_renaming(value)
        if not is_entrywise or value.serial <= self.step.start or value in reads and value not in update.tail:
            raise Undecided("the update reads a value that is not this weight's own gradient or state", value.site)
        args = tuple(map(self.formula, update.operands(value)))
        return (value.function, *args) if value.function and value not in update.skipped else args[0]

    def _is_variable(self, value: Value) -> bool:
        """Whether a value is made from the gradient or a state. Any other scalar is a number, such as a rate."""
        if value in self.symbols or value in self.step.region.reads:
            return True
        is_recent = value in self.step.earlier and value.serial > self.step.start
        return is_recent and (bool(value.shape) or any(map(self._is_variable, value.args)))

    def _is_arithmetic(self, value: Value) -> bool:
        """A linear update is followed back through sums and rates. What lies behind those is some gradient."""
        if value not in self.update.tail:
            return False
        moving = [arg for arg in self.update.operands(value) if arg in self.step.region.reads]
        others = [arg for arg in self.update.operands(value) if arg not in moving]
        is_scaled = value.function in SCALINGS and len(moving) == 1 and all(map(filler, others))
        is_scaled = is_scaled and (value.function is not f.DIVIDE or moving[0] is value.args[0])
        is_sum = value.function in SUMS and not others
        return value in self.update.stateful or value in self.update.skipped or is_scaled or is_sum

    def _scalar(self, value: Value, depth: int) -> Formula:
        if base := self._base_of_power(value):
            return power(exact(base), self._counts_steps(base, float(value.number())))
        is_arithmetic = value.function in (*SUMS, *SCALINGS) and depth > 0 and not any(arg.shape for arg in value.args)
        if is_arithmetic and not self._is_scheduled(value) or self._holds_power(value, 2 * _EXACT_DEPTH):
            formula = (value.function, *(self._scalar(arg, depth - 1) for arg in value.args))
        else:
            formula = float(value.number())  # type: ignore[assignment]
        if not self._holds_power(value, 2 * _EXACT_DEPTH):
            self.numbers.add(float(value.number()))
        return formula

    def _holds_power(self, value: Value, depth: int) -> bool:
        if not isinstance(value.op, Apply) or value.shape or not depth or self._is_scheduled(value):
            return False
        return bool(self._base_of_power(value)) or any(self._holds_power(arg, depth - 1) for arg in value.args)

    def _is_scheduled(self, value: Value) -> bool:
        """`rate = 0.01 * 0.5 ** (epoch // 3)` corrects no bias. Nadam's `beta * beta**t` does."""
        pairs = permutations(value.args) if value.name and value.function is f.MULTIPLY else ()
        powers = ((first, each) for first, each in pairs if each.function is f.POWER and not first.args)
        return any(self._base_of_power(each) not in (None, first.number()) for first, each in powers)

    def _base_of_power(self, value: Value) -> float | None:
        """The `beta` of `beta**t`, or of `product *= beta`. In a linear update, that is only a part of the rate."""
        if not self.gradient:
            return None
        if value.function is f.POWER and 0 < (base := float(value.args[0].number())) < 1:
            is_root_or_square = isinstance(value.args[1].op, Constant) and value.args[1].number() == 0.5
            return None if is_root_or_square else base
        if value.function is f.MULTIPLY and value.name and any(arg.name == value.name for arg in value.args):
            bases = [float(arg.number()) for arg in value.args if arg.name != value.name]
            if bases and 0 < bases[0] < 1 and self._counts_steps(bases[0], float(value.number())):
                return bases[0]
        return None

    def _counts_steps(self, base: float, number: float) -> bool:
        exponent = math.log(number) / math.log(base) if number > 0 else math.inf
        age = self.step.number - self.start.number + 1
        if self.is_after_skip:  # The passes that were skipped may have been counted.
            return exponent > age - 0.5 and (not number or math.isclose(exponent, round(exponent), abs_tol=1e-3))
        # A layer that is unfrozen late may share the others' count. Moments that are cleared need a new one.
        counts = [age] if self.is_restarted else [age, self.step.number + 1]
        return any(math.isclose(exponent, count, abs_tol=1e-3) for count in counts)


@lru_cache(maxsize=256)
def _recurrence(
    new: Formula, states: tuple[tuple[sympy.Symbol, Formula], ...], numbers: frozenset[float], shift: Formula
) -> Recurrence:
    nexts = tuple((state, _expression(formula)) for state, formula in states)
    return Recurrence(WEIGHT - _expression(new), nexts, frozenset(map(exact, numbers)), _expression(shift))


def _expression(formula: Formula) -> sympy.Expr:
    if isinstance(formula, tuple):
        return formula[0].form(*map(_expression, formula[1:]))
    return exact(formula)
