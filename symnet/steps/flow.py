"""Questions about how values flow through a trace, which every part of the analysis asks."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Broadcast, Constant, Einsum, Foreign, Leaf, Range, Reshape, Slice
from symnet.kernel.graph.sizes import measure
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array, compute
from symnet.kernel.trace.record import Value
from symnet.steps.updates import SCALINGS, carried, is_plain_scalar, is_product, is_transpose, viewed


@dataclass(eq=False)
class Region:
    """What some roots compute from the weights. `reads` has, for each such value, one bit for each weight it reads.

    `moving` lists those values in the order of the run, and `inputs` their other operands.
    """

    roots: Sequence[Value]
    versions: Mapping[Value, int]
    reads: dict[Value, int]
    moving: list[Value]
    inputs: list[Value]

    @cached_property
    def data(self) -> set[Value]:
        """The inputs, as they were before any rearrangement."""
        return {rearranged(value) for value in self.inputs}

    @cached_property
    def layers(self) -> list[Value]:
        """The products that read a weight."""
        return [value for value in self.moving if is_product(value) and self.weights_in(value)]

    def weights_in(self, value: Value) -> list[Value]:
        """The weights that a value's operands are, or show a part of. `np.exp(-W @ x)` negates one first."""
        operands = (arg.args[0] if arg.function is f.NEGATE and arg not in self.versions else arg for arg in value.args)
        return [weight for arg in operands if (weight := viewed(arg, self.versions)) in self.versions]


def region(roots: Sequence[Value], versions: Mapping[Value, int], others: Container[Value] = ()) -> Region:
    """`versions` gives the number of the weight that each of its values is a version of. The `others` are data."""
    earliest = min(version.serial for version in versions)
    reads: dict[Value, int] = {}
    moving = []
    is_end = Where(lambda value: value in versions or value.serial < earliest or value in others)
    for value in in_order(walk(roots, is_end)):
        if value in versions:
            reads[value] = 1 << versions[value]
        elif value not in others and (bits := union(reads.get(arg, 0) for arg in value.args)):
            reads[value] = bits
            moving.append(value)
    operands = [*(arg for value in moving for arg in value.args), *roots]
    return Region(roots, versions, reads, moving, [value for value in dict.fromkeys(operands) if value not in reads])


def union(bits: Iterable[int]) -> int:
    result = 0
    for each in bits:
        result |= each
    return result


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.serial)


def downstream(sources: Iterable[Value], among: Iterable[Value]) -> set[Value]:
    """The sources, and those of `among`, which is in order, that are computed from them."""
    found = set(sources)
    for value in among:
        if not found.isdisjoint(value.args):
            found.add(value)
    return found


def ends_under(roots: Iterable[Value], is_end: Callable[[Value], bool]) -> list[Value]:
    """The first values that pass the test, on each way down from the roots."""
    return list(filter(is_end, walk(roots, Where(is_end))))


def depends_on(value: Value, source: Value) -> bool:
    return source in walk([value], stop=Where(lambda each: each.serial <= source.serial))


def is_carried_from(value: Value, source: Value) -> bool:
    level = {value}
    while level and source not in level:
        level = {arg for each in level for arg in carried(each) if arg.serial >= source.serial}
    return bool(level)


def extent(value: Value) -> tuple[int, ...]:
    """The dimensions other than 1."""
    return tuple(size for size in value.dimensions if size != 1)


def rearranged(value: Value) -> Value:
    """The value that this one only transposes, or gives further axes of size 1."""
    while is_transpose(value) or (
        isinstance(value.op, Reshape) and value.ndim >= value.args[0].ndim and extent(value) == extent(value.args[0])
    ):
        value = value.args[0]
    return value


def filler(value: Value) -> Value | None:
    """The scalar that fills this array, if one does."""
    while value.shape and (isinstance(value.op, Broadcast | Reshape) or is_transpose(value)):
        value = value.args[0]
    return None if value.shape else value


def is_constant(value: Value) -> bool:
    """Whether one number that the program spells out fills this value."""
    if (scalar := filler(value)) is None or not scalar.args:
        return scalar is not None and not isinstance(scalar.op, Leaf)
    return is_plain_scalar(scalar) and not any(isinstance(v.op, Leaf) for v in walk([scalar]))


def is_number(value: Value, number: int) -> bool:
    return is_constant(value) and bool((value.number() == number).all())


def is_square_matrix(value: Value) -> bool:
    return value.ndim == 2 and value.dimensions[0] == value.dimensions[1]


def is_root(value: Value) -> bool:
    """A square root, or one over it."""
    return value.function is f.POWER and bool(np.all(abs(value.args[1].number()) == 0.5))


def rates_in(change: Value) -> set[float]:
    """The plain scalars that multiply a change, also as in `0.1 * X.T @ delta`."""

    def is_end(value: Value) -> bool:
        is_factored = value.function in SCALINGS or is_product(value)
        return not is_factored or value is not change and (not value.shape or bool(value.name))

    return {abs(float(value.number())) for value in walk([change], Where(is_end)) if is_plain_scalar(value)}


def is_scaling(value: Value) -> bool:
    """Whether an operand of this array is a plain scalar."""
    return bool(value.shape) and any(map(is_plain_scalar, value.args))


def is_square(value: Value) -> bool:
    """`x**2`, `x * x`, or `0.1 * x * x`."""
    if value.function is f.POWER:
        return is_plain_scalar(value.args[1]) and value.args[1].number() == 2
    return value.function is f.MULTIPLY and unscaled(value.args[0]) is unscaled(value.args[1])


def unscaled(value: Value) -> Value:
    """The array that this value only negates, or multiplies by a plain scalar."""
    kept = [arg for arg in value.args if not is_plain_scalar(arg)] if value.function in SCALINGS else []
    return kept[0] if len(kept) == 1 else value


def labels_in(value: Value) -> tuple[Value, Value] | None:
    """The labels and the range of classes, if this is a one-hot array."""
    if value.function is f.EQUAL:
        for labels, classes in (value.args, value.args[::-1]):
            if isinstance((classes := rearranged(classes)).op, Range):
                return rearranged(labels), classes
    return None


def is_selector(value: Value) -> bool:
    """Whether this is 1 where some positions add up, as for the windows of a loop over pixels."""
    if value.function is not f.EQUAL or not is_constant(value.args[1]) or value.args[0].function is not f.SUBTRACT:
        return False
    ends = ends_under([value], lambda each: not isinstance(each.op, Apply | Reshape))
    return all(isinstance(each.op, Range | Constant) for each in ends)


def gathered(value: Value) -> tuple[Value, Value] | None:
    """The table and the one-hot picks, if this is rows that are picked from one. `np.eye(k)[labels]` has no table."""
    if isinstance(value.op, Einsum) and len(value.args) == 2:
        for table, picks in (value.args, value.args[::-1]):
            if labels_in(picks) and labels_in(rearranged(table)) is None and filler(table) is None:
                return table, picks
    return None


def signature(value: Value) -> object:
    """The operation of a value, with numbers for its sizes."""
    match op := value.op:
        case Slice():
            return op.axis, measure(op.start, value.trace.sizes), measure(op.stop, value.trace.sizes)
        case Reshape() | Broadcast() | Range():
            return type(op), value.dimensions
        case Constant() if not op.value.is_Number:
            return float(value.number())
        case Leaf() | Foreign():
            return value
    return op


def is_alike(a: Value, b: Value) -> bool:
    """Whether two values come from the same operation, perhaps at other sizes or positions."""
    if type(a.op) is not type(b.op) or len(a.args) != len(b.args):
        return False
    return a.op == b.op or isinstance(a.op, Slice | Reshape | Broadcast | Range | Constant | Foreign)


def side_by_side(
    roots: Iterable[tuple[Value, Value]], enters: Callable[[Value, Value], bool]
) -> Iterator[tuple[Value, Value]]:
    """Walk two computations at once. The pairs that are not entered are given."""
    stack = list(roots)
    seen = set(stack)
    while stack:
        a, b = stack.pop()
        if not enters(a, b):
            yield a, b
            continue
        for pair in zip(a.args, b.args):
            if pair not in seen:
                seen.add(pair)
                stack.append(pair)


class Originals:
    """For each value, the first one asked about that is computed in the same way, as when `X[i]` is written twice."""

    def __init__(self) -> None:
        self._original: dict[Value, Value] = {}
        self._by_key: dict[object, Value] = {}
        self._from_data: set[Value] = set()

    def __call__(self, value: Value) -> Value:
        if value not in self._original:
            for each in walk([value], stop=self._original):
                if each not in self._original:
                    key = (signature(each), *(self._original[arg] for arg in each.args))
                    self._original[each] = self._by_key.setdefault(key, each)
                    if isinstance(each.op, Leaf) or _is_series(each) or not self._from_data.isdisjoint(each.args):
                        self._from_data.add(each)
        # Two targets that are built alike from constants are equal by chance.
        return self._original[value] if value in self._from_data else value


def _is_series(value: Value) -> bool:
    """`0.5 * np.arange(20)` is data, though it is made of constants."""
    return value.function in SCALINGS and any(isinstance(arg.op, Range) for arg in value.args)


def replay(roots: Sequence[Value], given: Mapping[Value, Array], changed: Collection[Value]) -> list[Array]:
    """What the roots would have been, had the `given` values been others. Only values in `changed` are affected."""
    numbers = dict(given)
    with np.errstate(all="ignore"):
        for value in walk(roots, stop=Where(lambda value: value in given or value not in changed)):
            if value not in given:
                is_same = value not in changed or isinstance(value.op, Foreign)
                args = [] if is_same else [numbers[arg] for arg in value.args]
                numbers[value] = as_floats(value) if is_same else compute(value.op, args, value.trace.sizes)
    return [numbers[root] for root in roots]


def has_just(value: Value, low: int, high: int) -> bool:
    """Whether both numbers are among the entries, and no other is."""
    is_low, is_high = value.number() == low, value.number() == high
    return bool(is_low.any() and is_high.any() and (is_low | is_high).all())


def as_floats(value: Value) -> Array:
    return np.asarray(value.number(), dtype=float)
