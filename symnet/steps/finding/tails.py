"""The *tail* of a weight: the entrywise arithmetic that serves its update alone."""

from collections.abc import Iterator, Sequence

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Concatenate, Reshape, Slice
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step
from symnet.steps.flow import extent
from symnet.steps.updates import CLIPS, SCALINGS, SUMS, is_renaming

_ARITHMETIC = frozenset({*SUMS, *SCALINGS, *CLIPS, *f.TESTS, f.POWER, f.ABS, f.SIGN, f.WHERE})


def is_entrywise(value: Value) -> bool:
    return value.function in _ARITHMETIC or isinstance(value.op, Reshape | Slice | Concatenate) or is_renaming(value)


def find_tails(step: Step, news: Sequence[Value]) -> list[list[Value]]:
    """`news` are the new weights, before any projection."""
    numbers = {new: i for i, new in enumerate(news)}
    owners: dict[Value, int | None] = dict(numbers)
    tails: list[list[Value]] = [[] for _ in news]
    for value in reversed(step.region.moving):
        if value not in owners:
            continue
        owner = owners[value]
        if owner is not None and is_entrywise(value) and value not in step.forward:
            tails[owner].append(value)
        else:
            owner = None
        for arg in value.args:
            if arg not in numbers:
                owners[arg] = owner if owners.get(arg, owner) == owner else None
    return [tail[::-1] for tail in tails]


def is_history(step: Step, value: Value) -> bool:
    """Whether a value comes from earlier steps, and not through this one's weights."""
    return value in step.earlier and value not in step.region.reads and value not in step.others


def kept_values(step: Step, new: Value, tail: Sequence[Value]) -> list[Value]:
    """What the tail reads of the optimiser's state, such as the `0.9 * velocity` of `0.9 * velocity - rate * g`."""
    found = {arg: value for value in tail for arg in value.args if is_history(step, arg)}
    added = [
        arg for arg, user in found.items() if user.function in (*SUMS, *CLIPS) and extent(arg) in (extent(new), ())
    ]
    # Adadelta multiplies by a state too. Alone, such a factor is a recurrent network's state, or a rate.
    factors = [
        arg
        for arg in found
        if arg not in added and extent(arg) == extent(new) and (arg.shape or arg.function is f.POWER)
    ]
    return added + factors if added else []


def sources(out: Value, step: Step, most: int = 40) -> Iterator[tuple[Value, list[Value]]]:
    """Nearest first: each value through which alone `out` depends on the weights, and the values between the two."""
    frontier, between = {out}, list[Value]()
    while len(between) < most and (latest := max(frontier, key=lambda value: value.serial)) not in step.region.versions:
        between.insert(0, latest)
        frontier = frontier - {latest} | {arg for arg in latest.args if arg in step.region.reads}
        if len(frontier) == 1:
            yield next(iter(frontier)), list(between)
