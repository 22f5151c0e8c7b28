"""What an array and its views share, and how the trace keeps its past without a copy for each write."""

import math
import weakref
from collections import Counter

import numpy as np

from symnet.errors import Site
from symnet.kernel.graph.operations import Foreign, Leaf
from symnet.kernel.graph.sizes import Shape
from symnet.kernel.trace.numbers import LARGE, operands
from symnet.kernel.trace.record import Value

SIZEABLE = 16_000  # Bytes. A smaller array costs little more than its `Value`.
_MOST_PARTS = 256
_FEW_WRITES = 20  # As a weight has in the steps that are traced.


class Memory:
    """Values observe it without a copy, as its `watchers`, until just before it is written to.

    `filler` stands for all that a loop has written, once following each write has cost too much. `twins` are copies
    that would be views at other sizes: to read one after a write to the other pins its `deciding_sizes`.
    """

    __slots__ = (
        *("made", "version", "watchers", "overwritten", "filler", "digest", "is_shared"),
        *("parts_written", "twins", "deciding_sizes", "type_varies", "__weakref__"),
    )

    def __init__(self, made: int) -> None:
        self.made = made  # The time.
        self.version = 0
        self.overwritten = 0  # Bytes that values were observing when they were written to.
        self.watchers: list[Value] = []
        self.filler: Value | None = None
        self.digest: np.ndarray | None = None  # Of an array that is lent to untraced code, and was too large to copy.
        self.parts_written: dict[int, np.ndarray] = {}  # The latest writes to a fixed slice, by the version before.
        self.twins: tuple[tuple[Memory, Shape], ...] = ()
        self.deciding_sizes: Shape = ()
        self.type_varies = False
        self.is_shared = False  # With an untraced array, through which a write can be read.

    def note_part(self, part: np.ndarray) -> None:
        self.parts_written[self.version] = part
        if len(self.parts_written) > _MOST_PARTS:
            del self.parts_written[next(iter(self.parts_written))]

    def has_spared(self, part: np.ndarray, since: int) -> bool:
        """Whether each write after that version is known to have gone to other entries."""
        written = map(self.parts_written.get, range(since, self.version))
        return all(each is not None and not np.shares_memory(each, part) for each in written)

    def detach(self) -> None:
        copied: set[Value] = set()
        for value in self.watchers:
            size = value.number().nbytes
            self.overwritten += size
            is_view_of_copy = not copied.isdisjoint(value.args)  # Such as the `W.T` of each time in a sequence.
            is_spare = size >= SIZEABLE and (is_view_of_copy or self.version > _FEW_WRITES)
            if (size >= LARGE or is_spare) and _can_be_redone(value):
                value.forget()
            else:
                value.observed = np.array(value.observed)
                copied.add(value)
        self.watchers.clear()


def digest(real: np.ndarray) -> np.ndarray:
    """A number for each row, which changes with any of its entries."""
    if real.ndim < 2:
        return real.copy()
    direction = np.cos(np.arange(real.shape[-1]) ** 2).astype(np.result_type(real, 1.0))
    return np.asarray(real @ direction if real.dtype.kind == "f" else np.einsum("...j,j", real, direction))


class DroppedMemories:
    """The trace would otherwise hold each epoch's `X[order]`, and each time's `dz @ h.T`, when the program does not."""

    def __init__(self) -> None:
        self._made: Counter[Site | None] = Counter()  # Bytes, by the operator that made them.
        self._held: dict[weakref.ref[Memory], list[Value]] = {}
        self._dropped: list[weakref.ref[Memory]] = []

    def watch(self, memory: Memory, size: int, site: Site | None) -> None:
        self._made[site] += size
        if self._made[site] >= LARGE:
            self.release()
            self._held[weakref.ref(memory, self._dropped.append)] = memory.watchers

    def release(self) -> None:
        """Not at once, since the data of a function that returns are still wanted for the verdict."""
        while self._dropped:
            watchers = self._held.pop(self._dropped.pop())
            if watchers and _can_be_redone(watchers[0]):
                _let_go(*watchers)


def _let_go(whole: Value, *views: Value) -> None:
    """Only the small parts that were read are kept, such as a step's batch."""
    read: set[Value] = set()
    if views and whole.number().nbytes >= LARGE:
        read = {arg for value in whole.trace.values[whole.serial :] for arg in value.args}
    for view in views:
        is_batch = view in read and view.number().nbytes < LARGE
        if is_batch or not _can_be_redone(view):
            view.observed = np.array(view.observed)
        else:
            view.forget()
    whole.forget()


def _can_be_redone(value: Value) -> bool:
    """Whether it follows from its operands, by way of no array that is far larger than itself."""
    if isinstance(value.op, Leaf | Foreign):
        return False
    most, stack, seen = max(math.prod(value.dimensions), LARGE), [value], set()
    while stack:
        for each in operands(stack.pop()):
            if each.observed is None and each.dtype is None and each not in seen:
                if isinstance(each.op, Foreign) or math.prod(each.dimensions) > most:
                    return False
                seen.add(each)
                stack.append(each)
    return True
