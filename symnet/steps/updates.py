"""Finding the updates in a trace as it grows.

An *update* is `old ± change`, where the change was computed from `old` in earnest: not as a mere multiple of it. A
*carry* hands a value on nearly as it is: a sum, a clip, a slice, a slight decay. Following carries from an update's
`old` back to an earlier update links updates into *chains*, and the chains hold a program's weights.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from symnet.errors import Site
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Broadcast, Concatenate, Constant, Einsum, Reshape, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Trace, Value

SUMS = (f.ADD, f.SUBTRACT)
SCALINGS = (f.MULTIPLY, f.DIVIDE, f.NEGATE)
CLIPS = (f.MAXIMUM, f.MINIMUM)
_VIEWS = (Reshape, Slice, Broadcast)
_LOOK_BACK = 2  # Carries between `old` and its update, as in `decay * w + momentum - change`.
_LONGEST_AVERAGE = 8  # Terms.
_FAR = 1000  # Values recorded between two others.
_EARNEST = 2  # Sums that a change must pass through, if it meets nothing else: `w - mean` is only a running average.


def is_transpose(value: Value) -> bool:
    op = value.op
    return isinstance(op, Einsum) and len(op.inputs) == 1 and len(op.output) == len(op.inputs[0])


def is_renaming(value: Value) -> bool:
    """Whether this is a broadcast that repeats nothing, and only gives an axis another name."""
    return isinstance(value.op, Broadcast) and math.prod(value.dimensions) == math.prod(value.args[0].dimensions)


def is_view(value: Value) -> bool:
    if value.function:
        return False
    return isinstance(value.op, _VIEWS) and bool(value.args[0].shape) or is_transpose(value)


def viewed(value: Value, stop: Container[Value] = ()) -> Value:
    """The array of which `value` shows some entries."""
    while value not in stop and is_view(value):
        value = value.args[0]
    return value


def is_product(value: Value) -> bool:
    return value.function is f.MULTIPLY or isinstance(value.op, Einsum) and len(value.args) > 1


def is_plain_scalar(value: Value, depth: int = 4) -> bool:
    """Whether this is a number, or short arithmetic on numbers, such as a rate."""
    if value.shape or value.args and not (depth and isinstance(value.op, Apply)):
        return False
    return all(is_plain_scalar(arg, depth - 1) for arg in value.args)


def carried(value: Value) -> tuple[Value, ...]:
    """The operands that `value` hands on."""
    function, args = value.function, value.args
    if function is f.ADD or isinstance(value.op, Concatenate | Reshape) or is_view(value):
        return args
    if function is f.SUBTRACT:
        return args[:1]
    if function is f.WHERE:
        return args[1:]
    if function is f.MULTIPLY or function in CLIPS:
        for kept, other in (args, args[::-1]):
            is_scalar = not other.shape if kept.shape and function is f.MULTIPLY else is_plain_scalar(other)
            is_factor = is_scalar and not isinstance(kept.op, Constant)
            least, most = (0.5, 1.1) if kept.shape else (0.9, 1)  # A decay grows once its rate is negative.
            if is_factor and (function in CLIPS or least < other.number() <= most):
                return (kept,)
    return ()


def passed_on(value: Value) -> tuple[Value, ...]:
    """The operands that `value` hands on, or only masks or rescales, as in `W * mask` and `W / norm`."""
    if kept := carried(value):
        return kept
    operands = {f.MULTIPLY: value.args, f.DIVIDE: value.args[:1]}.get(value.function, ())  # type: ignore[arg-type]
    return tuple(arg for arg in operands if arg.shape and arg.dimensions == value.dimensions)


@dataclass(eq=False)
class UpdateChain:
    """`updates[k]` changes `olds[k]`. An array that is changed entry by entry has one update for all of them."""

    olds: list[Value] = field(default_factory=list)
    updates: list[Value] = field(default_factory=list)

    def looks_trained(self) -> bool:
        """Whether what multiplies the weight is used again on the way to its change, as in any backward pass.

        A simulation that makes data, or a stack of residual blocks, has updates too, but seldom this mark.
        """
        old = self.olds[0]
        moving = {old}
        forward: set[Value] = set()
        backward: set[Value] = set()
        for value in walk([self.updates[0]], stop=Where(lambda each: each.serial <= old.serial)):
            if not moving.isdisjoint(value.args):
                moving.add(value)
                if is_product(value):
                    fixed = [arg for arg in value.args if arg not in moving and not isinstance(arg.op, Constant)]
                    is_direct = any(viewed(old) in _parts(arg) for arg in value.args)
                    (forward if is_direct else backward).update(source for arg in fixed for source in _sources(arg))
        return not forward.isdisjoint(backward)


def _parts(value: Value) -> list[Value]:
    """An array, those that it joins, and the weight that it shifts: `w + 0.9 * velocity`."""
    value = viewed(value.args[0] if value.function is f.NEGATE else value)  # `np.exp(-W @ x)` negates first.
    is_shifted = (
        value.function in SUMS and value.args[1].function is f.MULTIPLY and is_plain_scalar(value.args[1].args[0])
    )
    parts = value.args if isinstance(value.op, Concatenate) else value.args[:1] if is_shifted else ()
    return [value, *map(viewed, parts)]


def _sources(value: Value) -> Iterator[Value]:
    """The arrays that `value` shows, pads, scales or picks rows from."""
    value = viewed(value)
    yield value
    if isinstance(value.op, Einsum) and len(value.args) == 2 and value.args[1].function is f.EQUAL:
        yield from _sources(value.args[0])  # Windows are picked along one axis after another.
    arrays = [arg for arg in value.args if arg.shape]
    if value.function in SCALINGS and len(arrays) == 1 and not arrays[0].function:
        yield from _sources(arrays[0])
    if isinstance(value.op, Concatenate | Apply) or is_product(value):
        yield from (viewed(arg) for arg in value.args if arg.shape or not value.shape)


class Updates:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.chains: list[UpdateChain] = []
        self._chain_of: dict[Value, UpdateChain] = {}
        self._versions: set[Value] = set()
        self._read: set[Value] = set()
        self._scalar_sites: set[tuple[Site | None, int]] = set()
        self._settled: dict[tuple[Site | None, Value], Value | None] = {}
        self._unrelated: dict[tuple[Value, ...], set[Value]] = {}
        self._scanned = 0

    def scan(self) -> list[UpdateChain]:
        """Look at the values recorded since the last call, and return the chains that grew."""
        grown = []
        for value in self.trace.values[self._scanned :]:
            if value.function in SUMS and self._is_average(value):
                self._versions.add(value)
            elif value.function in SUMS and (old := self._old_of(value)):
                grown.append(self._extend(old, value))
            self._read.update(value.args)
        self._scanned = len(self.trace.values)
        return grown

    def _is_average(self, value: Value) -> bool:
        """`slow += 0.5 * (w - slow)` mixes two versions of a weight, with shares that add up to 1."""
        shares: dict[Value, float] = defaultdict(float)
        terms = [(value, 1.0)]
        for each, share in terms:
            if each in self._versions:
                shares[each] += share
            elif len(terms) > _LONGEST_AVERAGE or not (parts := linear_parts(each)):
                return False
            else:
                terms += [(part, share * factor) for part, factor in parts]
        return len(shares) == 2 and min(shares.values()) > 0 and math.isclose(sum(shares.values()), 1)

    def _old_of(self, value: Value) -> Value | None:
        is_running_total = value.site is not None and value.args[0].site == value.site and value.args[0].op == value.op
        for side in (0, 1) if value.function is f.ADD and not is_running_total else (0,):
            kept, change = value.args[side], value.args[1 - side]
            undecayed = carried(kept)[0] if kept.function is f.MULTIPLY and kept.name and carried(kept) else kept
            if self._goes_on(undecayed, value):
                return kept if kept in self._read else undecayed  # The decay came after the last step, or before this.
            olds = [
                old for old in self._candidates(kept, value.site) if old in self._read and old.serial < change.serial
            ]
            # A search for each of many scalar weights would take quadratic time, so one search speaks for its line.
            if olds[:1] == [kept] and not viewed(kept).shape and (value.site, side) in self._scalar_sites:
                return kept
            if olds and (old := self._search(value, change, olds, kept)):
                if old is kept and not kept.shape and value.site:
                    self._scalar_sites.add((value.site, side))
                return old
        return None

    def _goes_on(self, kept: Value, value: Value) -> bool:
        """A line that has updated a weight twice updates it again, even if its change has gone stale."""
        last = kept.args[0] if is_renaming(kept) else kept
        chain = self._chain_of.get(last)
        lines = [each.site for each in chain.updates[-2:]] if chain and chain.updates[-1] is last else []
        return bool(value.site) and lines == [value.site] * 2

    def _search(self, value: Value, change: Value, olds: list[Value], kept: Value) -> Value | None:
        """A line that takes row after row of an old table, as `T[i] - y` does, searches all that lies between once."""
        table = viewed(kept)
        if table is kept or change.serial - table.serial < _FAR:
            return self._reached(change, olds, kept)
        if (key := (value.site, table)) in self._settled:
            return self._settled[key]
        old = _reached(change, olds, kept, set())
        if old is None or old is table:
            self._settled[key] = old
        return old

    def _reached(self, change: Value, olds: list[Value], kept: Value) -> Value | None:
        """`W @ h + b` at each time of a sequence would search all earlier times for `b`, in vain."""
        if change.serial - kept.serial < _FAR:
            return _reached(change, olds, kept, set())
        return _reached(change, olds, kept, self._unrelated.setdefault((kept, *olds), set()))

    def _candidates(self, kept: Value, site: Site | None) -> list[Value]:
        """What `kept` hands on, back to an earlier update or to the last result of the same line."""
        found: list[Value] = []
        level = [kept]
        for _ in range(_LOOK_BACK + 1):
            wholes = []
            for value in level:
                found.append(value)
                while is_view(value):
                    found.append(value := value.args[0])
                wholes.append(value)
            passed = (each for each in wholes if each not in self._chain_of and isinstance(each.op, Apply))
            level = [arg for each in passed if each.site != site or site is None for arg in carried(each)]
        return [value for value in found if not isinstance(value.op, Constant) or value is kept and value.name]

    def _extend(self, old: Value, update: Value) -> UpdateChain:
        chain = self._continued(old, update)
        if chain is None:
            self.chains.append(chain := UpdateChain())
        chain.olds.append(old)
        chain.updates.append(update)
        self._chain_of[update] = chain
        self._versions.update((old, update))
        return chain

    def _continued(self, old: Value, update: Value) -> UpdateChain | None:
        """The chain whose last update is carried into `old`.

        A forward pass also carries a bias into `z - max(z)`, so a link through a sum or a product must come from the
        same line. Such an update also ousts a rival, such as the bracket in `w - rate * (w - pull)`.
        """
        queue, seen = [(-old.serial, old, False)], {old}
        while queue:
            _, value, is_summed = heapq.heappop(queue)
            if chain := self._chain_of.get(value):
                if value in chain.updates[-2:-1] and value.site == update.site:
                    del self._chain_of[chain.updates.pop()], chain.olds[-1]
                if value is chain.updates[-1] and (not is_summed or value.site == update.site):
                    return chain
                continue
            is_loose = value.function in SUMS or not carried(value)
            for arg in passed_on(value):
                if arg not in seen:
                    seen.add(arg)
                    heapq.heappush(queue, (-arg.serial, arg, is_summed or is_loose))
        return None


def linear_parts(value: Value) -> list[tuple[Value, float]]:
    """The terms of a sum or the array in a multiple, each with its factor."""
    if value.function in SUMS:
        return list(zip(value.args, (1, 1 if value.function is f.ADD else -1)))
    if value.function is f.MULTIPLY and value.shape and not all(arg.shape for arg in value.args):
        scalar, array = sorted(value.args, key=lambda arg: arg.ndim)
        return [(array, float(scalar.number()))]
    return []


def _reached(change: Value, olds: list[Value], kept: Value, unrelated: set[Value]) -> Value | None:
    """The first of `olds` from which `change` is computed in earnest, other than through the value that is `kept`.

    `unrelated` are known to read none of them, and are added to.
    """
    earliest = min(old.serial for old in olds)
    is_scalar = not any(old.shape for old in olds)
    best: dict[Value, int] = {change: 0}
    queue = [(-change.serial, change)]  # Latest first, so that the search ends before it enters earlier steps.
    while queue and best.get(olds[0], 0) < _EARNEST:
        _, value = heapq.heappop(queue)
        if (depth := best[value]) < _EARNEST:
            depth = min(_deepened(depth, value, is_scalar), _EARNEST)
        if value is kept and not is_view(kept):
            continue
        for arg in value.args:
            if arg.serial >= earliest and best.get(arg, -1) < depth and arg not in unrelated:
                if arg not in best:
                    heapq.heappush(queue, (-arg.serial, arg))
                best[arg] = depth
    if best.keys().isdisjoint(olds):
        unrelated.update(best)
    return next((old for old in olds if best.get(old, 0) >= _EARNEST), None)


def _deepened(depth: int, value: Value, is_scalar: bool) -> int:
    """How far a path is from a mere multiple, once it has passed through `value` too."""
    function = value.function
    if function in SUMS:
        return depth + 1
    if function in (f.MULTIPLY, f.DIVIDE) and is_scalar:
        return 2 * depth  # Among scalars, a rate and an input look alike. A product under a sum may be either.
    if function in (f.MULTIPLY, f.DIVIDE):
        return depth if any(map(is_plain_scalar, value.args)) else _EARNEST
    return depth if function is f.NEGATE or is_view(value) or isinstance(value.op, Concatenate | Reshape) else _EARNEST
