"""The one pass that stands for all, from its start to the arrays and sums that the whole loop leaves behind."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symnet.kernel.graph.operations import Broadcast, Foreign, Leaf, Max, Range, Reshape, Slice, sizes_in
from symnet.kernel.graph.sizes import Size, canonical_size
from symnet.kernel.trace.record import Escape, Value
from symnet.readers.numpy.memory import Memory
from symnet.readers.numpy.operands import as_traced, as_value, length
from symnet.readers.numpy.session import OpenPass, Session
from symnet.readers.numpy.traced import Array, Number, number, plain
from symnet.readers.numpy.vectorising.batching import Batch
from symnet.readers.numpy.vectorising.counter import Counter, NotVectorised
from symnet.readers.numpy.vectorising.writes import Block, Simplified, Write, band_of, written

_MOST_ENTRIES = 20_000_000
_WIDEST_WINDOW = 4  # So short an inner loop keeps its count, which an outer loop may have as its stride.
_ONE_PASS = "one pass of a loop that is read as a whole"


class _State(NamedTuple):
    """What the pass changes. It read that as `seen`, which stands for the value that it had `before` the loop."""

    before: Value
    seen: Value
    after: Value


class GenericPass:
    """It runs as the last pass, so that an index which leaves its axis does so here."""

    def __init__(self, session: Session, count: Size) -> None:
        self.session, self.trace = session, session.trace
        symbol, is_literal = self.trace.axis(length(count)), isinstance(count, int)
        assert isinstance(symbol, sympy.Symbol)
        outer = frozenset(each.symbol for each in session.open_passes)
        is_named = is_literal and not (outer and length(count) <= _WIDEST_WINDOW)
        self.counter = Counter(symbol, self.trace.axis(length(count)) if is_named else count, is_literal, outer)
        self.trace.constant(0)  # An array that is made in the pass is then later than any that was made before it.
        trace = self.trace
        self.start, self._escapes, self._loops = len(trace.values), len(trace.escapes), len(trace.size_loops)
        self._bindings, self._calls = len(trace.bindings), len(trace.calls)
        self._sums: dict[Value, Value] = {}
        self._stacked: set[Value | None] = set()
        self.open = OpenPass(symbol, self.start)
        session.open_passes.append(self.open)

    def position(self, start: Size = 0, step: int = 1) -> Number:
        exact = canonical_size(start + step * (self.counter.symbol - 1))
        return Number(length(exact), self.trace, None, exact, True)

    def carried(self, scalar: Any) -> Number:
        """A variable's number, as the pass before has left it. So it is no known position, even if it starts as one."""
        before = as_value(scalar)
        seen = self.trace.record(Foreign(_ONE_PASS, ()))
        self._sums[seen] = before
        return number(plain(scalar), self.trace, seen)

    def stack(self, total: Number, term: Any) -> None:
        """The variable that starts as `total` is to be the array of all the terms, and not their sum."""
        if np.result_type(plain(term)).kind != "f":
            raise NotVectorised
        self._stacked.add(total.known)

    def abandon(self) -> None:
        """Leave the pass as if it were the loop's only one, so that the loops around it can still be tried."""
        if self.open in self.session.open_passes:
            self.session.open_passes.remove(self.open)
        for seen, before in self._sums.items():
            seen.replace(Broadcast(()), before)

    def finish(self, variables: Sequence[tuple[Any, Any]], keeps_last: bool = False) -> list[Any]:
        """Each variable is given as it was when the pass began and ended. It is now a sum, or else None.

        With `keeps_last`, one that no other pass bears on keeps what this pass, the last, has assigned.
        """
        self.session.open_passes.remove(self.open)
        trace, site = self.trace, self.trace.site
        arrays = [(root, old) for memory, (root, old, version) in self.open.arrays.items() if memory.version != version]
        states = [_State(old, old, root.known) for root, old in arrays]
        sums = [self._sum(*pair) for pair in variables]
        values = self._checked_values(root.memory for root, _ in arrays)
        simplified = Simplified(self.counter, self.start)
        simplified.add(values)
        writes = {
            state: simplified.writes(simplified.of(state.after), state.seen, Block.whole(state.seen))
            for state in filter(None, [*states, *sums])
        }
        # A variable that is only assigned leaves nothing behind, but no pass may read what the last has left in it.
        kept = {state: each for state, each in writes.items() if state in states or all(w.function for w in each)}
        self._require_independent(writes, kept, {*values, *trace.values[self.start :]})
        batch = Batch(self.counter, self._varying(), self.start)
        results = {state: self._result(batch, state, each) for state, each in kept.items()}
        for result in results.values():
            result.ties += tuple(dict.fromkeys(self.counter.ties))
        last = [self._independent(after, writes) if keeps_last else None for _, after in variables]
        dropped = self._unwanted([*results.values(), *(each.known for each in last if each is not None)], batch, writes)
        numbers = {state: result.number() for state, result in results.items()}
        if not all(np.isfinite(each).all() for each in numbers.values()):
            raise NotVectorised  # Some pass may have raised.
        self._hand_on_names(lambda value: batch.made.get(simplified.of(value), simplified.of(value)), dropped)
        for value in dropped:
            value.replace(Foreign(_ONE_PASS, ()))
        trace.site = site
        for (root, _), state in zip(arrays, states):
            root.memory.detach()
            root.real_value[...] = numbers[state]
            results[state].observed = None
            root.store(results[state])
        used = [self.counter.symbol, self.counter.count] if keeps_last else [self.counter.symbol]
        trace.pin(used, "what the last pass of a loop over it leaves is used afterwards")
        ends = zip(sums, variables, last)
        return [_like(results[state], after) if state in results else kept for state, (_, after), kept in ends]

    def _independent(self, thing: Any, states: Iterable[_State]) -> Any:
        if not isinstance(thing, Array | Number) or thing.known is None:
            return None
        made = _reached([thing.known], set(self.trace.values[self.start :]))
        read = {thing.known, *(arg for value in made for arg in value.args)}
        is_stale_view = type(thing) is Array and thing.version != thing.memory.version
        return thing if not is_stale_view and read.isdisjoint(state.seen for state in states) else None

    def _sum(self, before: Any, after: Any) -> Any:
        """The state of a variable that was given a new array or number."""
        if after is before and isinstance(before, Number) and before.known:
            before.known.replace(Broadcast(()), self._sums.pop(before.known))
        if after is before or not isinstance(before, Array | Number):
            return None
        seen = before.known
        assert seen
        if isinstance(before, Array) and before.memory.version != self.open.arrays[before.memory][2]:
            raise NotVectorised  # Only the first pass would write to that array.
        new = after.value_in(self.trace) if isinstance(after, Array | Number) else self.trace.constant(0)
        return _State(self._sums.get(seen, seen), seen, new)

    def _checked_values(self, written_to: Iterable[Memory]) -> list[Value]:
        """Those of the pass, after the views that it has of the arrays that it writes to."""
        trace, memories = self.trace, set(written_to)
        values = trace.values[self.start :]
        has_left_trace = self.counter.symbol in trace.pins or any(map(self._may_differ, trace.escapes[self._escapes :]))
        if self.open.has_effects or has_left_trace or any(map(self._is_new_input, values)):
            raise NotVectorised
        ties = dict.fromkeys(tie for value in values for tie in value.ties)
        if any(self.counter.is_in(*tie) for tie in ties) or any(memory.filler for memory in memories):
            raise NotVectorised
        self.counter.ties.extend(ties)
        for loop in list(trace.size_loops)[self._loops :]:
            trace.pin(loop.sizes, loop.reason)
        if self.counter.symbol in trace.pins:
            raise NotVectorised
        return [*self._earlier_views(memories), *values]

    def _may_differ(self, escape: Escape) -> bool:
        """A number from before the loop, such as the count `int((n - f) / s) + 1`, is the same in each pass."""
        value = escape.value
        is_array = bool(value.shape) or any(old is value for _, old, _ in self.open.arrays.values())
        return is_array or value.serial >= self.start

    def _earlier_views(self, memories: set[Memory]) -> list[Value]:
        """What the pass has read of these memories through views that were made before the loop."""
        olds, views = {self.open.arrays[memory][1] for memory in memories}, set[Value]()
        for value, memory in self.open.read:
            while memory in memories and value.serial < self.start and value not in olds:
                if not isinstance(value.op, Slice | Reshape):
                    raise NotVectorised
                views.add(value)
                value = value.args[0]
        # Some rules look through these at what they were made from, which a pass makes out of date.
        if any(isinstance(_reshaped_from(old).op, Max | Range) for old in olds):
            raise NotVectorised
        # A copy has the value of its original, and would be taken for it.
        others = {value for value, memory in self.open.read if memory not in memories}
        if len(olds) < len(memories) or not others.isdisjoint(olds | views):
            raise NotVectorised
        return sorted(views, key=lambda each: each.serial)

    def _is_new_input(self, value: Value) -> bool:
        """A draw, or a call with no rule, may give another result in each pass."""
        if isinstance(value.op, Leaf):
            return self.trace.origins[value] != "literal"
        return isinstance(value.op, Foreign) and value.op.call != _ONE_PASS

    def _require_independent(
        self, writes: dict[_State, list[Write]], kept: dict[_State, list[Write]], inside: set[Value]
    ) -> None:
        """A pass may add to any entries. To assign them or to read them, it must have them to itself."""
        bands = {state.seen: band_of(self.counter, each) if state in kept else None for state, each in writes.items()}
        if any(bands[state.seen] is None and not all(w.function for w in each) for state, each in kept.items()):
            raise NotVectorised
        operands = [write.value for each in kept.values() for write in each]
        shown = {seen: (seen, Block.whole(seen)) for seen in bands}
        for value in sorted(_reached(operands, inside - bands.keys()), key=lambda each: each.serial):
            viewed = shown.get(value.args[0]) if value.args else None
            if viewed and (part := viewed[1].through(value)):
                shown[value] = viewed[0], part
            else:
                operands += value.args
        for seen, block in (shown[each] for each in operands if each in shown):
            if (band := bands[seen]) is None or not band.holds(block):
                raise NotVectorised

    def _varying(self) -> set[Value]:
        found: set[Value] = set()
        for value in self.trace.values[self.start :]:
            if not found.isdisjoint(value.args) or self.counter.is_in(*sizes_in(value.op)):
                found.add(value)
        return found

    def _result(self, batch: Batch, state: _State, writes: list[Write]) -> Value:
        start, result = len(self.trace.values), state.before
        for write in writes:
            result = batch.of(write.value) if state.seen in self._stacked else written(batch, result, write)
        if result.serial < start or result in batch.made.values():
            result = result.build(Broadcast(result.shape), result)
        return result

    def _unwanted(self, results: Iterable[Value], batch: Batch, states: Iterable[_State]) -> set[Value]:
        """What the one pass computed from the counter or the states. It would look like a step."""
        made = self.trace.values[self.start :]
        needed = _reached(results, set(made))
        if any(math.prod(each.dimensions) > _MOST_ENTRIES for each in needed):
            raise NotVectorised
        dropped = {*(state.seen for state in states), *batch.varying, *batch.made.values()}
        for value in made:
            if not dropped.isdisjoint(value.args):
                dropped.add(value)
        return dropped.intersection(made) - needed

    def _hand_on_names(self, whole: Callable[[Value], Value], dropped: set[Value]) -> None:
        """Reports and patches speak of the user's variables and operators, which now have a value for each pass."""
        trace = self.trace
        bindings, calls = trace.bindings[self._bindings :], trace.calls[self._calls :]
        del trace.bindings[self._bindings :], trace.calls[self._calls :]
        for name, value, site, _ in bindings:
            if whole(value) not in dropped and whole(value).serial >= self.start:
                trace.site = site
                trace.bind(name, whole(value))
        for call in calls:
            result, operands = whole(call.result), tuple(each and whole(each) for each in call.operands)
            if result.function and call.operands == call.result.args and len(result.args) == len(operands):
                operands = result.args
            if result.serial >= self.start and dropped.isdisjoint((result, *operands)):
                start = call.start if result is call.result else result.serial
                trace.calls.append(call._replace(operands=operands, result=result, start=start))


def _reshaped_from(value: Value) -> Value:
    while isinstance(value.op, Reshape):
        value = value.args[0]
    return value


def _reached(roots: Iterable[Value], among: set[Value]) -> set[Value]:
    """The roots and what they are computed from, as far as the way leads through these values."""
    found = among.intersection(roots)
    stack = list(found)
    while stack:
        fresh = among.intersection(stack.pop().args) - found
        found |= fresh
        stack += fresh
    return found


def _like(total: Value, last: Any) -> Any:
    """With the type that the variable had after one pass."""
    real = plain(last)
    if isinstance(real, np.ndarray) or total.shape:
        kind = type(real) if np.ndim(real) == total.ndim else np.ndarray
        numbers, total.observed = np.array(total.number(), np.result_type(real)).view(kind), None
        return Array(numbers, total)
    return as_traced(total, type(real)(total.number()))
