"""Cutting training loops short, so that a program that would train for an hour is read at once.

A loop *trains* if it updates the same weight in several passes. It shows a few steps, then the passes of the plan, then
its last steps, and the program runs on to its end. A loop whose passes hold separate trainings *restarts*. No other
loop is ever cut.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import Self

from symnet.errors import Site, Undecided
from symnet.kernel.trace.record import FirstPass, Trace, TrainingLoop
from symnet.steps.exploration.plan import Key, Pass, Plan
from symnet.steps.exploration.sightings import Sightings
from symnet.steps.updates import UpdateChain, Updates

MOST_VALUES = 300_000
_FIRST_STEPS, _LATER_STEPS, _LAST_STEPS = 4, 3, 2  # In a row, so that an optimiser's state shows.
_PATIENCE = 40_000  # Values for which a loop may run on if its updates do not look like training.
_COSTLY = 20_000  # Values after which each stretch of steps is one shorter.
_FEW_PASSES = 8  # So many phases or restarts are all visited.
_NUMBERED_RESTARTS, _LISTED_RESTARTS = 3, 32


def count_updates(chain: UpdateChain, start: float, end: float = math.inf) -> int:
    first, last = (bisect_left(chain.updates, time, key=attrgetter("serial")) for time in (start, end))
    return last - first


class LoopWatcher:
    """What the loops of one traced run share. `failure` is what ended the run within its training."""

    def __init__(self, trace: Trace, plan: Plan) -> None:
        self.trace = trace
        self.plan = plan
        self.seen = Sightings(trace)
        self.open: list[WatchedLoop] = []
        self.trainings: list[WatchedLoop] = []  # Those that train or restart, as they are recognised.
        self.failure: Undecided | None = None
        self.planned_passes = 0
        self.root = Pass()
        self._updates = Updates(trace)
        self._grown: list[tuple[int, UpdateChain]] = []
        self._looks_trained: dict[UpdateChain, bool] = {}
        self._verdicts_at: dict[Site | None, list[bool]] = {}

    @property
    def chains(self) -> list[UpdateChain]:
        return self._updates.chains

    @property
    def last_update(self) -> int:
        """The time of the latest repeated update that has been noticed."""
        return self._grown[-1][1].updates[-1].serial if self._grown else 0

    def loop(self, key: Key, length: int | None, is_listed: bool = False, is_nested: bool = True) -> "WatchedLoop":
        return WatchedLoop(self, key, length, is_listed, is_nested)

    def positions(self, key: Key, count: int, is_listed: bool) -> Iterator[int]:
        """The positions that a loop should visit."""
        with self.loop(key, count, is_listed) as loop:
            while loop.position + 1 < count and loop.advance():
                yield loop.position

    def updated_since(self, time: int) -> set[UpdateChain]:
        """Those that have been updated more than once in all."""
        now = len(self.trace.values)
        self._grown += [(now, chain) for chain in self._updates.scan() if len(chain.updates) > 1]
        recent = self._grown[bisect_left(self._grown, time + 1, key=lambda each: each[0]) :]
        return {chain for _, chain in recent if chain.updates[-1].serial >= time}

    def is_trained(self, chain: UpdateChain) -> bool:
        # A few weights of each line speak for the others, of which there may be thousands.
        if chain not in self._looks_trained:
            alike = self._verdicts_at.setdefault(chain.updates[0].site, [])
            if len(alike) >= _FIRST_STEPS and (any(alike) or not chain.updates[0].shape):
                return any(alike)
            alike.append(self._looks_trained.setdefault(chain, chain.looks_trained()))
        return self._looks_trained[chain]


class WatchedLoop:
    """One execution of a loop. Its `length` may be unknown, or be learnt late.

    One that `is_listed` runs over things, such as names or rates, and not over a count. One that shares its time with
    another, as a generator's does, is not `is_nested`, and has no place in a plan.
    """

    def __init__(self, watcher: LoopWatcher, key: Key, length: int | None, is_listed: bool, is_nested: bool) -> None:
        self.watcher, self.key, self.length, self.is_listed = watcher, key, length, is_listed
        self.site = watcher.trace.site
        self.position = -1
        self.start = self._pass_start = len(watcher.trace.values)
        self.parent = watcher.open[-1] if watcher.open else None
        self.trains = self.restarts = self.holds_training = self.has_skipped = self.was_left = False
        self.weights: list[UpdateChain] = []
        self.ticks = range(watcher.seen.tick(), 0)
        self._earlier_trainings = len(watcher.trainings)
        self._stretch = 0  # Passes since the last skip.
        self.pass_starts = array("q")
        self._period = 1.0  # Passes for each step.
        self._may_skip: bool | None = None
        self._outer_replay = watcher.seen.replay
        self.visit: Pass = self.parent.visit if self.parent else watcher.root
        self._execution = self.visit.execution(key) if is_nested and key in watcher.plan.loops else None
        self.planned = watcher.plan.passes.get(self._execution, {}) if self._execution else {}
        if is_nested:
            watcher.open.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        watcher = self.watcher
        self.ticks = range(self.ticks.start, watcher.seen.tick())
        if self in watcher.open:
            watcher.open.remove(self)
        if self._execution:
            watcher.seen.replay = self._outer_replay
        self._record_first_pass()
        if self.trains:
            end = len(watcher.trace.values)
            cut = end if self.was_left else self._pass_start
            watcher.trace.loops.append(TrainingLoop(self.start, cut, end, self.length))

    def _record_first_pass(self) -> None:
        """Of a loop that was left in it or soon after, or that counts epochs and has not trained in the others."""
        is_early = 0 < self.position < _FIRST_STEPS and (self.length or 0) > 10 * (self.position + 1)
        trace, is_last = self.watcher.trace, (self.position == 0 and self.length != 1 or is_early) and not self.was_left
        is_counted = len(self.pass_starts) > 2 and not self.is_listed
        is_idle = is_counted and self.start < self.watcher.last_update < self.pass_starts[1]
        if is_last or is_idle:
            end = len(trace.values) if is_last else self.pass_starts[1]
            trace.first_passes.append(FirstPass(self.start, end, is_last, self.length, self.site))

    def may_skip(self) -> bool:
        """Whether the passes so far have shown enough. A reader that can find out the `length` should then do so."""
        if self._may_skip is None:
            self._may_skip = self._has_shown_enough() and not self._is_unbroken()
        return self._may_skip

    def advance(self, may_cut: bool = True) -> bool:
        """Move `position` to the next pass to visit. False if the loop should end in its place."""
        watcher, following = self.watcher, self.position + 1
        now = len(watcher.trace.values)
        target = self._target(following) if may_cut and self.may_skip() else following
        if target != following:
            watcher.trace.skips.append(now)
            self.has_skipped, self._stretch = True, 0
        if target is None:
            self.was_left = True
            return False
        if may_cut and now > MOST_VALUES and not watcher.trainings or now > 2 * MOST_VALUES:
            message = f"the program does more than {MOST_VALUES:,} operations, the limit, before its training repeats"
            raise Undecided(message, watcher.trace.site)
        self.position, self._pass_start, self._may_skip = target, now, None
        self._stretch += 1
        self.pass_starts.append(now)
        if self._execution:
            watcher.planned_passes += 1
            self.visit = Pass((self._execution, target))
            watcher.seen.begin(self.planned.get(target))
        return True

    def _is_unbroken(self) -> bool:
        watcher = self.watcher
        return watcher.planned_passes < watcher.plan.unbroken and len(watcher.trace.values) < _COSTLY

    def _has_shown_enough(self) -> bool:
        watcher, now = self.watcher, len(self.watcher.trace.values)
        if self.position < 0 or now == self._pass_start and not self.trains:
            return False
        self.holds_training = len(watcher.trainings) > self._earlier_trainings + (self.trains or self.restarts)
        moved = [c for c in watcher.updated_since(self._pass_start) if count_updates(c, self.start, self._pass_start)]
        weights = [chain for chain in moved if watcher.is_trained(chain)]
        if not weights and (self.trains or now - self.start > _PATIENCE):
            weights = moved
        if weights and (self.trains or any(len(chain.updates) >= _FIRST_STEPS for chain in weights)):
            return self._has_shown_steps(weights)
        if self.trains:
            return self._stretch > _FIRST_STEPS * math.ceil(self._period)
        return self.holds_training and self in watcher.open and self._has_shown_restarts(now)

    def _has_shown_restarts(self, now: int) -> bool:
        self._recognise(trains=False)
        if self.is_listed:
            return self._stretch >= _LISTED_RESTARTS or now > MOST_VALUES // 2
        return self._stretch >= _NUMBERED_RESTARTS

    def _has_shown_steps(self, weights: list[UpdateChain]) -> bool:
        if not self.has_skipped:
            self._period = max(map(self._period_of, weights))
        self._recognise(trains=True)
        self.weights = self.weights or weights
        trace = self.watcher.trace
        # An epoch's steps are in a row within the loop over its batches.
        since = trace.skips[-1] if trace.skips and not self.holds_training else self.start
        enough = _LATER_STEPS - (len(trace.values) > _COSTLY)
        shown = [len(chain.updates) >= _FIRST_STEPS and count_updates(chain, since) >= enough for chain in weights]
        return all(shown) or any(shown) and self._stretch >= _FIRST_STEPS

    def _period_of(self, chain: UpdateChain) -> float:
        """Passes for each of its updates in this loop, which may have begun late."""
        steps = count_updates(chain, self.start)
        first = bisect_right(self.pass_starts, chain.updates[-steps].serial) - 1
        return (self.position - first) / (steps - 1)

    def _recognise(self, trains: bool) -> None:
        if not self.trains and not self.restarts:
            self.watcher.trainings.append(self)
        self.trains, self.restarts = trains, not trains

    def _target(self, following: int) -> int | None:
        watcher, length = self.watcher, self.length
        has_phases = self.restarts or self.holds_training and self.is_listed
        if has_phases and length is not None and length <= _FEW_PASSES:
            return following
        if self.restarts and self.is_listed and not self.has_skipped:
            reason = f"only the first {following} of this loop's trainings were read, which is the limit"
            watcher.trace.unexplored.append(Undecided(reason, self.site))
        targets = [position for position in self.planned if position >= following]
        if length is not None and watcher.plan.jumps:
            steps = _LAST_STEPS - (len(watcher.trace.values) > _COSTLY)
            tail = 1 if self.holds_training else math.ceil(steps * self._period)
            skipped = max(length - tail - following, 0)
            # Gradients that are summed over several passes must stay in step with the test that applies them.
            targets.append(following + skipped - skipped % max(round(self._period), 1))
        return min(targets, default=None)
