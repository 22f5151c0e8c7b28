"""The losses that a program computes for itself.

An *objective* is a scalar that depends smoothly on all the weights at one version, and is no part of the backward pass
or of a larger scalar.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from symnet.errors import Site
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.guards import TINY
from symnet.kernel.graph.operations import Apply, Einsum, Foreign, Leaf, Max, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.names import Names
from symnet.steps.finding.outputs import OutputAndTarget, find_meetings, forward_pass, unguarded
from symnet.steps.flow import (
    Region,
    as_floats,
    downstream,
    extent,
    filler,
    is_square,
    labels_in,
    rearranged,
    region,
    replay,
    union,
)
from symnet.steps.loss.scalars import Flow, core_of, find_scalars, is_data, is_whole, maximal
from symnet.steps.loss.standard_losses import LOSS, NEITHER, SCORE, by_growth, by_targets, identify
from symnet.steps.updates import CLIPS, SCALINGS, SUMS, is_plain_scalar, is_product, viewed

_MOST_LINES = 12
_MOST_TERMS = 4
_NEARLY = 1e-3
_LOSS_WORDS = re.compile(r"loss|cost|objective|err|energy|nll|^[rs]?ms?[ae]e?$|^sse$|^[jel]$", re.IGNORECASE)
_PENALTY_WORDS = re.compile(r"(^|[_.])(reg|regulari[sz]\w*|penalty|kld?|l[12]|prior|sparsity)($|_)|loss|cost", re.I)
_SCORE_WORDS = re.compile(r"(^|[_.])(r2|r_?squared?|score)($|_)", re.IGNORECASE)
_HELD_OUT_WORDS = re.compile(r"(^|[_.])(val|valid|validation|test)($|_)", re.IGNORECASE)
_GAIN_WORDS = re.compile(r"(?<!neg_)(?<!negative_)(log_?)lik|^lik|^ll$|reward|elbo|utility|fitness", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Objective:
    """`standard` names the loss of which `value` is a positive multiple, apart from a penalty if it `has_penalty`.

    `meetings` are its own outputs and targets, and `fit` the values that compare the two.
    """

    value: Value
    name: str | None
    part: Region
    meetings: Sequence[OutputAndTarget]
    fit: Collection[Value]
    standard: str | None
    has_penalty: bool
    is_unadded: bool = False  # The program computes its terms, but not their sum.
    is_oriented: bool = True  # Otherwise it may as well be a score, which the program means to raise.
    reads_targets: bool = False

    @property
    def is_named_as_loss(self) -> bool:
        return bool(self.name and _LOSS_WORDS.search(re.split(r"\W+", self.name.strip("[]\"'0123456789"))[-1]))

    @property
    def is_called_the_loss(self) -> bool:
        return _is_called_the_loss(self.name)

    @property
    def may_have_guards(self) -> bool:
        is_shifted = any(0 < abs(value.number()) % 1 <= TINY for value in self.part.inputs if not value.shape)
        return is_shifted or any(value.function in CLIPS and value.args[1].number().all() for value in self.part.moving)

    @property
    def is_metric(self) -> bool:
        """A mean absolute error, or a largest one, or a deviation, is often printed and seldom descended."""
        is_absolute = any(value.function is f.ABS or isinstance(value.op, Max) for value in self.fit)
        is_curved = any(value.function in (f.POWER, f.LOG, f.EXP) or is_square(value) for value in self.fit)
        is_about_mean = any(extent(each.target) and filler(each.target) for each in self.meetings)  # `p - y.mean()`
        is_centred = is_about_mean or not self.standard and any(map(_is_centred, self.fit))
        is_spread = is_centred and not self.is_named_as_loss
        is_score = not self.standard and bool(_SCORE_WORDS.search(self.name or ""))
        return (is_absolute and not is_curved or is_spread or is_score) and not self.has_penalty

    @property
    def is_partial(self) -> bool:
        """Whether it leaves out some rows or columns of what its last layer computes: `np.mean(error[16:] ** 2)`."""
        layers = self.part.layers[-1:]
        slices = (each for each in downstream(layers, self.part.moving) if isinstance(each.op, Slice))
        taken = Counter[Value]()
        for each in slices:
            taken[each.args[0]] += math.prod(each.dimensions)
        return any(count < math.prod(whole.dimensions) for whole, count in taken.items())

    @property
    def is_binding(self) -> bool:
        """Whether the program states by this that it is meant to descend it."""
        compares = self.meetings or self.reads_targets and self.is_oriented  # `y * z - np.exp(z)` shows no error.
        return not self.is_metric and bool(compares or self.has_penalty or self.is_named_as_loss)

    @property
    def label(self) -> str:
        return self.standard if self.standard and not self.has_penalty else self.name or "own loss"


class Objectives:
    """Each line that computes a loss does so many times, at many versions of the weights."""

    def __init__(self, run: WeightHistory, names: Names) -> None:
        self.run, self.names = run, names
        found = find_scalars(run)
        called = set(walk((each for each in found if _is_called_the_loss(each.name)), Where(lambda v: v not in found)))
        self.scalars = {value: flow for value, flow in found.items() if value in called or not flow.reads_deltas}
        self._of_deltas = {value: flow for value, flow in found.items() if value not in self.scalars}
        self.lines: dict[Site | None, dict[Value, int]] = {}
        whole = {value: flow.version for value, flow in self.scalars.items() if is_whole(flow, run)}
        checks = _gradient_checks(whole)
        for value in maximal([value for value in whole if not _is_running_mean(value) and value not in checks]):
            is_read = any(value in step.region.reads for step in run.steps)  # Then a root around it may matter.
            core = value if is_read else core_of(value, run.steps[0].earlier)
            self.lines.setdefault(core.site, {})[core] = whole[value]
        self.read = cache(lambda value, version: _objective(value, version, run, names))
        self.of = cache(self._of)

    def _of(self, step: Step) -> list[Objective]:
        """Of each line, what it computed for this step, and the first and last of what it computed for the others.

        Where the weights are trained by several loops, a loss belongs to the loop that computes it.
        """
        numbers = [other.number for other in self.run.steps if other.news[0].site == step.news[0].site]
        is_first = numbers[0] == self.run.steps[0].number
        lines = list(self.lines.values())[:_MOST_LINES]

        def is_ours(versions: Collection[int]) -> bool:
            # The loop's last weights count only for a line that does not go on in the next loop.
            last = numbers[-1] + (max(versions) <= numbers[-1] + 1)
            return any((is_first or numbers[0] < k) and k <= last for k in versions)

        ours = [line for line in lines if is_ours(line.values())]
        found, own = [], _after_forward_pass(step) if lines else set()
        for line in ours or lines:
            instances = list(line.items())
            near = [(value, k) for value, k in instances if k in (step.number, step.number + 1)]
            # A cost may be tried with other settings first, so those from the step's own forward pass lead.
            near.sort(key=lambda each: each[0] not in own)
            found += [self.read(*each) for each in dict.fromkeys([*near[:3], instances[0], instances[-1]])]
        return [each for each in found if each]

    def of_deltas(self) -> Iterator[Objective]:
        """Scalars that may be statistics of the backward pass. One is the loss only if the step descends it."""
        whole = maximal([value for value, flow in self._of_deltas.items() if is_whole(flow, self.run)])
        cores = ((core_of(value, self.run.steps[0].earlier), self._of_deltas[value].version) for value in whole[::-1])
        firsts = {core.site: (core, version) for core, version in cores}
        return filter(None, itertools.starmap(self.read, itertools.islice(firsts.values(), _MOST_TERMS)))

    def held_out_name(self, objective: Objective) -> str | None:
        """A name of this loss that says that its examples are not trained on."""
        return next(filter(_HELD_OUT_WORDS.search, self.names.bound.get(objective.value, ())), None)

    def linear_loss(self) -> Value | None:
        """A value that is called the loss, though it is a mere sum of outputs or errors."""
        firsts = (next(iter(line.items())) for line in self.lines.values())
        named = ((value, k) for value, k in firsts if _is_called_the_loss(value.name))
        return next((value for value, k in named if _is_linear(value, k, self.run)), None)

    def sums_of_terms(self, step: Step) -> Iterator[Objective]:
        """The losses whose terms the program prints apart and never adds, such as a likelihood and a penalty."""
        terms = self._terms(step)
        for count in range(len(terms), 1, -1):
            for chosen in map(dict, itertools.combinations(terms.items(), count)):
                (first, *others), flows = zip(*chosen.values())
                together = Flow(union(flow.weights for flow in flows), flows[0].version, any(f.has_data for f in flows))
                if is_whole(together, self.run) and sum(is_whole(flow, self.run) for flow in flows) < 2:
                    self.run.trace.site = first.site
                    if found := self.read(sum(others, first), together.version):
                        yield replace(found, name=" + ".join(chosen), standard=None, has_penalty=False, is_unadded=True)

    def penalty_apart(self) -> Value | None:
        """A further term that is called one, and is added to nothing: `print(data_loss, reg_loss)`."""
        for step in (self.run.steps[0], self.run.steps[-1]):  # It is 0 while the weights are.
            for name, (value, flow) in self._terms(step).items():
                part = _part_of(value, flow.version, self.run) if _PENALTY_WORDS.search(name) else None
                if part and value.number() and not is_whole(flow, self.run) and _is_curved(set(part.moving), part):
                    return value
        return None

    def _terms(self, step: Step) -> dict[str, tuple[Value, Flow]]:
        versions: dict[int, dict[str, tuple[Value, Flow]]] = {}
        for value in maximal(list(self.scalars)):
            core, flow = core_of(value, step.earlier), self.scalars[value]
            if name := self.names.of([core]) or self.names.of([value]):
                versions.setdefault(flow.version, {}).setdefault(name, (core, flow))
        version = step.number if step.number in versions else min(versions, default=0)
        return dict(itertools.islice(versions.get(version, {}).items(), _MOST_TERMS))


def _after_forward_pass(step: Step) -> set[Value]:
    during = step.olds[0].trace.values[step.region.moving[0].serial : step.news[0].serial]
    return downstream([each.output for each in step.meetings] or step.region.layers[:1], during)


def _is_called_the_loss(name: str | None) -> bool:
    return bool(name and name.lower().endswith(("loss", "cost", "objective", "nll"))) or name in ("J", "L")


def _gradient_checks(scalars: Collection[Value]) -> set[Value]:
    """The parts and results of `(L(w + h) - L(w)) / h`, where two numbers that are made alike nearly agree."""
    pairs = (each for each in scalars if each.function is f.SUBTRACT and all(arg in scalars for arg in each.args))
    twins = (each for each in pairs if each.args[0].op == each.args[1].op)
    near = [each for each in twins if 0 < abs(each.number()) < _NEARLY * abs(each.args[0].number())]
    return downstream(near, scalars).union(walk(near, Where(lambda value: value not in scalars)))


def _is_running_mean(value: Value) -> bool:
    """`loss = 0.9 * loss + 0.1 * error**2`, or the first term of the next."""
    if value.function is f.MULTIPLY:
        return any(arg.function is f.ADD and _is_running_mean(arg) for arg in value.args)
    if value.function is not f.ADD or not value.name or any(arg.function is not f.MULTIPLY for arg in value.args):
        return False
    factors = [factor for term in value.args for factor in term.args]
    shares = [float(each.number()) for each in factors if each.name != value.name and is_plain_scalar(each)]
    return any(each.name == value.name for each in factors) and len(shares) == 2 and math.isclose(sum(shares), 1)


def _is_centred(value: Value) -> bool:
    """`error - error.mean()`, as in a standard deviation or a correlation."""
    if value.function is not f.SUBTRACT:
        return False
    mean = viewed(value.args[1])
    mean = rearranged(mean.args[0]) if mean.function is f.DIVIDE else mean
    return isinstance(mean.op, Einsum) and mean.args == value.args[:1]


def _under_logarithm(value: Value, part: Region) -> list[Value]:
    """The scalars of which this is a function, if it takes a logarithm or an exponential: decibels, or a perplexity."""
    chain = [value]
    while len(kept := [arg for arg in chain[-1].args if arg in part.reads]) == 1 and not extent(kept[0]):
        chain.append(kept[0])
    last = max((i for i, each in enumerate(chain[:-1]) if each.function in (f.LOG, f.EXP)), default=len(chain))
    return chain[last + 1 :]


def _part_of(value: Value, version: int, run: WeightHistory) -> Region | None:
    """What a value computes from the weights at this version, or at later ones."""
    later = {each: i for i, versions in enumerate(run.versions) for each in versions[version:]}
    stop = Where(lambda each: each in later or each in run.steps[0].others)
    versions = {each: later[each] for each in walk([value], stop) if each in later}
    if not versions or any(each.dimensions != run.steps[0].olds[i].dimensions for each, i in versions.items()):
        return None
    return region([value], versions, run.steps[0].others)


def _is_linear(value: Value, version: int, run: WeightHistory) -> bool:
    if (part := _part_of(value, version, run)) is None:
        return False
    meetings, _, fit = _comparison(part, run)
    return any(each.error.function in SUMS for each in meetings) and not _is_curved(fit, part)


def _objective(value: Value, version: int, run: WeightHistory, names: Names) -> Objective | None:
    if (part := _part_of(value, version, run)) is None:
        return None
    meetings, twins, fit = _comparison(part, run)
    is_read = any(value in step.region.reads for step in run.steps)
    # What is done to a plain sum of errors, such as the clip of a bias's gradient, does not make it a loss.
    is_unnamed_total = any(extent(each.error) for each in meetings) and not _is_called_the_loss(value.name)
    early = {each for each in fit if any(map(extent, each.args))} if is_unnamed_total else fit
    if not _is_curved(early, part) and (is_read or not _picks_logarithms(meetings)):
        return None
    is_readable = not any(isinstance(each.op, Foreign) for each in part.moving)
    standard, sign = identify(value, meetings, twins, fit) if meetings and is_readable else (None, NEITHER)
    for inner in _under_logarithm(value, part) if meetings and is_readable and not (standard or is_read) else ():
        if (found := _objective(inner, version, run, names)) and (found.standard or found.is_called_the_loss):
            return found
    standard = None if _weighs_examples(meetings, fit, part) else standard
    found = Objective(value, value.name or names.of([value]), part, meetings, fit, standard, False)
    if not is_readable:
        return found
    found = _with_penalty(replace(found, reads_targets=not meetings and _reads_targets(part, run)), twins, run)
    return found and _oriented(found, sign or _orientation(found, twins))


def _reads_targets(part: Region, run: WeightHistory) -> bool:
    """Whether it reads an array that the steps' targets come from, and their inputs do not."""
    step, versions = run.steps[0], run.weight_of
    targets = set(walk((each.target for each in step.meetings), versions)).difference(walk(step.forward, versions))
    arrays = walk(part.inputs, Where(lambda value: value in versions or not extent(value)))  # Not `y.var()`.
    return any(extent(each) and each in targets for each in arrays)


def _picks_logarithms(meetings: Sequence[OutputAndTarget]) -> bool:
    """A pick of log-probabilities is a loss, though it is linear. One of probabilities is a step of `p[y] -= 1`."""
    return any(isinstance(each.error.op, Einsum) and (each.output.number() < 0).any() for each in meetings)


def _orientation(objective: Objective, twins: dict[Value, Value]) -> int:
    if objective.is_named_as_loss or objective.is_metric:
        return LOSS
    value, meetings = objective.value, objective.meetings
    found = by_targets(value, meetings, twins, objective.fit) if meetings else NEITHER
    found = found or by_growth(value, objective.part)
    return found or (SCORE if _GAIN_WORDS.search(objective.name or "") else NEITHER)


def _oriented(objective: Objective, orientation: int) -> Objective:
    """The loss is minus a likelihood or a reward."""
    value, name = objective.value, objective.name
    if orientation == SCORE:
        value.trace.site = value.site
        return replace(objective, value=-value, name=name and f"-{name}")
    return replace(objective, is_oriented=orientation == LOSS)


def _comparison(part: Region, run: WeightHistory) -> tuple[list[OutputAndTarget], dict[Value, Value], set[Value]]:
    """A loss's outputs and targets; each output that it computes again, with the first; and all that follows them."""
    meetings = [_under_log_ratio(each, part) for each in find_meetings(part, lambda data: True)]
    firsts = {run.original(each.output) for each in meetings}
    twins = {each: run.original(each) for each in part.moving if run.original(each) in firsts}
    after = downstream(twins, part.moving)
    meetings = [each for each in meetings if after.isdisjoint(each.output.args)]
    twins = {each: first for each, first in twins.items() if after.isdisjoint(each.args)}
    return meetings, twins, after - twins.keys() if meetings else set(part.moving)


def _under_log_ratio(meeting: OutputAndTarget, part: Region) -> OutputAndTarget:
    """`t * (log(t) - log(y))` compares `y` with `t`, as any cross-entropy does."""
    output, target, error = meeting
    is_ratio = output.function is f.LOG and target.function is f.LOG and error.function is f.SUBTRACT
    if is_ratio and not any(is_square(user) for user in part.moving if error in user.args):
        return OutputAndTarget(unguarded(output.args[0]), unguarded(target.args[0]), error)
    return meeting


def _weighs_examples(meetings: Sequence[OutputAndTarget], fit: Collection[Value], part: Region) -> bool:
    """With one example, `w[y] * loss` is a multiple of a standard loss, but not the same multiple in each step."""
    targets = set(walk((each.target for each in meetings), Where(lambda value: bool(value.name))))
    factors = (arg for value in fit if is_product(value) for arg in value.args if arg not in part.reads)
    sources = walk((factor for factor in factors if labels_in(factor) is None), targets)
    return any(isinstance(each.op, Leaf) and each.shape and each not in targets for each in sources)


def _with_penalty(objective: Objective, twins: dict[Value, Value], run: WeightHistory) -> Objective | None:
    value, meetings, fit = objective.value, objective.meetings, objective.fit
    outputs = set(twins) or _fit_terms(objective.part, run)
    has_penalty = bool(outputs) and _is_penalised(value, outputs, objective.part)
    if has_penalty and objective.standard is None:  # The `b` of `(y - a * x - b)**2` comes late, but is no penalty.
        part = objective.part
        with_data = downstream((each for each in part.inputs if is_data(each, run)), part.moving)
        has_penalty = _is_curved(set(part.moving) - with_data, part) or _is_curved(set(part.moving) - set(fit), part)
    if objective.standard is None and meetings and _hands_errors_down(meetings, objective.part):
        return None
    if meetings and objective.standard is None and not has_penalty and value.function in SUMS:
        terms = [term for term in value.args if term in fit and not extent(term)]
        has_penalty = len(terms) == 2 and any(identify(term, meetings, twins, fit)[0] for term in terms)
    return replace(objective, has_penalty=has_penalty)


def _fit_terms(part: Region, run: WeightHistory) -> set[Value]:
    """In a loss that shows no outputs, whatever reads the data but is no total with a sum over weights alone."""
    fitted = downstream((value for value in part.inputs if is_data(value, run)), part.moving)
    scalars = [value for value in part.moving if not extent(value)]
    sums = [each for each in scalars if isinstance(each.op, Einsum) and extent(each.args[0]) and each not in fitted]
    totals = downstream(sums, scalars)
    is_added = any(each.function in SUMS for each in totals & fitted)  # A margin is divided by a norm.
    return fitted - totals if is_added else set()


def _hands_errors_down(meetings: Sequence[OutputAndTarget], part: Region) -> bool:
    """Then the scalar is a statistic of a gradient, such as its norm."""
    errors = downstream((each.error for each in meetings), part.moving)
    below = forward_pass(list(meetings), part).difference(each.output for each in meetings)
    products = (value for value in errors if isinstance(value.op, Einsum) and is_product(value))
    return any(part.weights_in(value) or not below.isdisjoint(map(viewed, value.args)) for value in products)


def _is_penalised(value: Value, outputs: set[Value], part: Region) -> bool:
    """A penalty whose weight is 0 is none."""
    versions = part.versions
    stop = Where(lambda each: each in outputs or each in versions or each not in part.reads)
    rest = walk([value], stop)
    rng = np.random.default_rng(0)  # A softmax does not notice the same shift in every entry.
    weights = {each: as_floats(each) + rng.uniform(0.5, 1, each.dimensions) for each in rest if each in versions}
    changed = downstream(weights, (each for each in rest if each not in outputs))
    unchanged = {each: as_floats(each) for each in weights}
    return bool(weights and replay([value], weights, changed)[0] != replay([value], unchanged, changed)[0])


def _is_curved(values: set[Value], part: Region) -> bool:
    """A mean of the outputs or of their signed errors is no loss."""
    return any(
        is_product(value) and sum(arg in part.reads for arg in value.args) > 1
        or isinstance(value.op, Apply) and value.function not in (*SUMS, *SCALINGS)
        for value in values
    )  # fmt: skip
