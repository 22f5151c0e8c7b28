"""The versions that some weights go through, and the steps that take them from one version to the next."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Concatenate, Leaf, Reshape, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Handed, Trace, Value
from symnet.steps.finding.outputs import OutputAndTarget, find_meetings, forward_pass
from symnet.steps.flow import Originals, Region, downstream, extent, region, unscaled
from symnet.steps.updates import CLIPS, SCALINGS, SUMS, is_renaming

ENOUGH_STEPS = 3  # To tell what every step does from what the first does.
_ARITHMETIC = frozenset({*SUMS, *SCALINGS, *CLIPS, *f.TESTS, f.POWER, f.ABS, f.SIGN, f.WHERE})


@dataclass(eq=False)
class Step:
    """`earlier` holds everything in the run that was computed from any version of these weights.

    `others` are the versions of all weights that this step leaves alone, in this training or in another.
    """

    number: int
    olds: list[Value]
    news: list[Value]
    earlier: set[Value]
    others: set[Value]
    previous: "Step | None" = None

    @property
    def handed(self) -> Handed | None:
        return self.olds[0].trace.handed.get(self.olds[0])

    @cached_property
    def start(self) -> int:
        """The time at which the last of its weights was made."""
        return max(old.serial for old in self.olds)

    @property
    def end(self) -> int:
        return max(new.serial for new in self.news)

    @cached_property
    def region(self) -> Region:
        return self.region_of(self.news)

    def region_of(self, roots: Sequence[Value]) -> Region:
        # Earlier steps have read a layer that is only now unfrozen, at this very version.
        start = self.start if self.number and not self.previous else 0
        return region(roots, {old: i for i, old in enumerate(self.olds)}, Where(lambda value: value.serial < start))

    @cached_property
    def training_start(self) -> int:
        """The time at which a weight was first read."""
        return min(value.serial for value in self.earlier if not self.earlier.isdisjoint(value.args))

    @cached_property
    def meetings(self) -> list[OutputAndTarget]:
        return find_meetings(self.region, lambda value: value not in self.earlier or value in self._targets_allowed)

    @property
    def has_one_output(self) -> bool:
        """The program may write its error out more than once."""
        return len({each.output for each in self.meetings}) == 1

    @cached_property
    def _targets_allowed(self) -> set[Value]:
        """A target may come from an earlier step, as in Q-learning, but an optimiser's state is none."""
        shapes = {old.dimensions for old in self.olds}
        return {value for value in self.region.inputs if value.dimensions not in shapes}

    @cached_property
    def forward(self) -> set[Value]:
        return forward_pass(self.meetings, self.region)

    @cached_property
    def backward(self) -> set[Value]:
        return downstream(self.errors, self.region.moving)

    @cached_property
    def tails(self) -> list[list[Value]]:
        return find_tails(self, self.news)

    @cached_property
    def users(self) -> dict[Value, list[Value]]:
        """The values of the step that read each value, or a multiple of it."""
        found: dict[Value, list[Value]] = {}
        for value in self.region.moving:
            for arg in value.args:
                found.setdefault(unscaled(arg), []).append(value)
        return found

    @cached_property
    def errors(self) -> list[Value]:
        """The error, as often as the program writes it out."""
        kinds = {(each.error.function, arg) for each in self.meetings for arg in (each.output, each.target)}
        sums = (value for value in self.earlier if value.function in SUMS)
        again = [value for value in sums if any((value.function, arg) in kinds for arg in value.args)]
        return [*(each.error for each in self.meetings), *again]

    @cached_property
    def fed_back(self) -> set[Value]:
        """What the errors of the step before have changed, other than through the weights."""
        errors = self.previous.errors if self.previous else []
        values = self.olds[0].trace.values[: self.end]
        return downstream(
            errors, (value for value in values if value not in self.region.versions and value not in self.others)
        )


@dataclass(eq=False)
class WeightHistory:
    """The steps of a training that update one set of weights. `versions[i][k]` is weight i before step number k.

    `lost` is a weight whose later versions could not be followed, so that later steps are missing.
    `other_steps` are those of the same training that update another set of weights.
    """

    trace: Trace
    versions: list[list[Value]]
    steps: list[Step]
    original: Originals
    lost: Value | None = None
    other_steps: list[Step] = field(default_factory=list)

    @cached_property
    def weight_of(self) -> dict[Value, int]:
        return {version: i for i, versions in enumerate(self.versions) for version in versions}

    @cached_property
    def applied(self) -> set[Value]:
        """All that has a part in the last weights."""
        return set(walk(each[-1] for each in self.versions))

    def after(self, step: Step) -> Step | None:
        return next((other for other in self.steps if other.previous is step), None)


def steps_of(versions: Sequence[Sequence[Value]], numbers: Iterable[int], others: set[Value]) -> list[Step]:
    earlier = downstream((each[0] for each in versions), versions[0][0].trace.values)
    steps: dict[int, Step] = {}
    for k in numbers:
        if all(k + 1 < len(each) for each in versions):
            olds, news = ([each[j] for each in versions] for j in (k, k + 1))
            steps[k] = Step(k, olds, news, earlier, others, steps.get(k - 1))
    return list(steps.values())


def first_inputs(part: Region) -> list[Value]:
    """The arrays of data that the first layer multiplies."""
    for layer in part.layers:
        if data := [arg for arg in layer.args if arg not in part.reads and extent(arg)]:
            return data
    return []


def tables_of(values: Iterable[Value], step: Step) -> set[Value]:
    """The arrays of data that these values come from."""
    sources = walk(values, step.region.versions)
    return {each for each in sources if isinstance(each.op, Leaf) and extent(each) and each not in step.earlier}


def is_entrywise(value: Value) -> bool:
    return value.function in _ARITHMETIC or isinstance(value.op, Reshape | Slice | Concatenate) or is_renaming(value)


def find_tails(step: Step, news: Sequence[Value]) -> list[list[Value]]:
    """The *tail* of each new weight: the entrywise arithmetic that serves its update alone."""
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
