"""The calls on which a pair is judged. Finite differences choose among guesses, and prove nothing.

A guess never decides. So a proof must survive the `stricter` calls, and a fault must show in all the `excuses`.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symnet.checks.functions.numbers import AGREEMENT, errors_at
from symnet.errors import InputError, LocatedError, Undecided
from symnet.readers.python.functions.calling import Raised
from symnet.readers.python.functions.plain import random_inputs, run_plainly
from symnet.readers.python.functions.reader import FunctionReader
from symnet.readers.python.functions.shapes import is_shape
from symnet.readers.python.functions.wiring import ArgumentSource
from symnet.readers.python.modules import names, variants
from symnet.readers.python.modules.calls import PairCall
from symnet.readers.python.modules.trial import Arguments
from symnet.readers.python.modules.wirings import real_arrays, rewired, target_of, wired

_WITH_A_CURVE = "call it with one such as tanh, in a `--driver FILE`"
_ONE_EXAMPLE = "with one example at a time, since the backward pass raises for a batch"


@dataclass
class Sample:
    """What finite differences find on one call. `obstacle` is why there is nothing to find."""

    call: PairCall
    obstacle: LocatedError | None = None
    errors: Sequence[float] = ()

    def __post_init__(self) -> None:
        try:
            subject = self.call.subject()
            # A new layer's biases are 0 and its gains 1, which would hide faults.
            rng = np.random.default_rng(0)
            weights = [name for name in subject.wrt if name in subject.examples]
            drawn = {name: np.asarray(rng.normal(size=subject.examples[name].shape)) for name in weights}
            self._reader = FunctionReader(replace(subject, examples=subject.examples | drawn))
            self.errors = list(errors_at(self._reader, subject.sizes).values())
        except LocatedError as error:
            self.obstacle = error
            return
        if self.call.pair.owner:
            self.call = replace(self.call, returns=tuple(name for name in self.call.returns if name in subject.wrt))

    @property
    def is_right(self) -> bool:
        return self.obstacle is None and all(error <= AGREEMENT for error in self.errors)

    @property
    def has_square_weight(self) -> bool:
        weights = [] if self.obstacle else self._reader.subject.examples.values()
        return any(each.ndim == 2 and each.shape[0] == each.shape[1] > 1 for each in weights)

    @property
    def updated(self) -> list[str]:
        """The weights that the backward pass moves itself."""
        return list(getattr(self._reader.subject, "updated", ()))

    @property
    def is_fused(self) -> bool:
        """Whether it is a softmax that hands its upstream gradient on, or a cross-entropy that returns `p - t`."""
        subject, target, forward = self._reader.subject, target_of(self.call), self.call.pair.forward
        if len(subject.wrt) != 1 or forward is None:
            return False
        point = random_inputs(subject, subject.sizes)
        with run_plainly(subject, point) as run:
            out = run.outputs[0]
            upstream = np.asarray(np.random.default_rng(0).normal(size=out.shape))
            gradient = run.finish([upstream] * len(run.outputs))[subject.wrt[0]]
        if target is None:
            is_softmax = any(np.allclose(out.sum(axis), 1) for axis in (None, *range(out.ndim)))
            return is_softmax and np.array_equal(gradient, upstream)
        p, t = point.inputs[subject.wrt[0]], point.inputs[target]
        if subject.leaves[target].domain.kind == "labels":
            t = 1.0 * (t[..., None] == np.arange(p.shape[-1]))
        if not forward.mentions("log") or forward.mentions("exp") or not gradient.shape == p.shape == t.shape:
            return False
        ratios = gradient / (p - t)
        return bool(ratios.flat[0] > 0 and np.allclose(ratios, ratios.flat[0]))

    @property
    def is_right_for_one_entry(self) -> bool:
        """Whether it is wrong, but right for the upstream gradient of `-log(p[label])`, which has one entry."""
        if self.is_right or not self.call.wiring.count(ArgumentSource.UPSTREAM):
            return False
        sizes = self._reader.subject.sizes
        trials = (errors_at(self._reader, sizes, only_at=entry) for entry in range(self.call.output().size))
        return all(error <= AGREEMENT for errors in trials for error in errors.values())

    def reshaped(self, keeps_entries: bool) -> list[PairCall]:
        """The call in which no gradient has the wrong shape. With `keeps_entries`, only axes of size 1 may change."""
        if np.inf not in self.errors:
            return []
        subject = self._reader.subject
        point = random_inputs(subject, subject.sizes)
        with run_plainly(subject, point) as run:
            gradients = run.finish([np.ones_like(output) for output in run.outputs])
        wrong = {name: each for name, each in gradients.items() if each.shape != np.shape(point.inputs[name])}
        if keeps_entries and any(each.squeeze().shape != point.inputs[n].squeeze().shape for n, each in wrong.items()):
            return []
        call = variants.shaped_like(self.call, {name.lstrip("_"): each.shape for name, each in wrong.items()})
        return [call] if call and call.runs() else []

    @cached_property
    def faults(self) -> tuple[float, float]:
        """How many gradients are no multiple of the true one, and how many are not the true one."""
        if self.is_right:
            return 0, 0
        with suppress(LocatedError):
            if self.obstacle is None:
                beyond_factors = errors_at(self._reader, self._reader.subject.sizes, up_to_factor=True).values()
                return sum(not e <= AGREEMENT for e in beyond_factors), sum(not e <= AGREEMENT for e in self.errors)
        return np.inf, np.inf


@dataclass
class Readings:
    """`origin` says where the shapes of `chosen` come from, unless they are all declared.

    With a declaration or a reference, the pair `is_by_itself`: it is not excused as the half of another.
    """

    chosen: Sample
    origin: str | None = None
    stricter: Iterable[PairCall] = field(default_factory=list)
    excuses: Iterable[PairCall] = field(default_factory=list)
    is_by_itself: bool = False


def _defined(call: PairCall) -> PairCall | None:
    """The call on a domain where the forward pass gives finite numbers, if it runs at all."""
    call = variants.in_its_domain(call)
    try:
        if np.isfinite(call.output()).all():
            return call
    except InputError:
        return None
    return next(filter(PairCall.runs, variants.where_it_is_defined(call)), None)


def _runnable(calls: Iterable[PairCall]) -> Iterator[PairCall]:
    """Raises `Undecided` if the forward pass runs, and the backward pass's signature suits no call."""
    seen, has_any, obstacle = set(), False, None
    for call in calls:
        if call.key not in seen and (defined := _defined(call)):
            try:
                yield wired(defined)
                has_any = True
            except Undecided as error:
                obstacle = obstacle or error
        seen.add(call.key)
    if obstacle and not has_any:
        raise obstacle


def _conventions(call: PairCall) -> Iterator[PairCall]:
    """Authors differ on whether `backward(x)` takes an upstream gradient, and on whether a loss is summed.

    Those who keep the examples in columns follow a course in which each layer averages over them.
    """
    count = call.wiring.count(ArgumentSource.UPSTREAM)
    others = (each for each in rewired(call) if each.wiring.count(ArgumentSource.UPSTREAM) != count)
    for each in (call, *(each for each in others if not each.wiring.count(ArgumentSource.OUTPUT))):
        is_loss = not each.wiring.count(ArgumentSource.UPSTREAM) and target_of(each) and not each.pair.is_one_function
        if is_loss and each.output().size > 1:
            mean = replace(each, wiring=replace(each.wiring, is_mean=True))
            # If both are wrong, the first is mended, and a fix should not take out a division by the examples.
            yield from (mean, each) if each.pair.backward.mentions("len", "shape") else (each, mean)
        else:
            yield from (*variants.with_averaged_weights(each, axis=1), each)


def _best(calls: Iterable[PairCall]) -> Sample:
    """The first that is right, or else the one with the fewest faults."""
    conventions = [each for call in calls for each in _conventions(call)]
    narrower = (each for call in conventions for each in variants.with_distributions(call))
    samples = []
    for call in itertools.chain(conventions, filter(PairCall.runs, narrower)):
        samples.append(sample := Sample(call))
        if sample.is_right:
            return sample
    return min(samples, key=lambda sample: sample.faults)


def _family(call: PairCall) -> object:
    """Calls that differ only in how biases and targets are laid out are equally general."""
    values = {**call.built_with, **call.inputs}
    kept = {name: value for name, value in values.items() if not names.is_bias(name) and name != target_of(call)}
    return str(kept), call.sizes, call.is_narrow


def _changed(call: PairCall, arguments: Arguments, settings: Mapping[str, Any]) -> PairCall:
    """What was a mean stays one."""
    other = wired(arguments.call({**call.built_with, **call.inputs, **settings}, call.sizes))
    return replace(other, wiring=replace(call.wiring, takes=other.wiring.takes))


def _with_a_curve(call: PairCall, arguments: Arguments) -> Iterator[PairCall]:
    """Raises `Undecided` if only ReLU or the identity can be had, which hide a slope taken at the wrong value."""
    if not arguments.open_activations or not call.arrays or call.is_curved():
        return
    smooth = (_changed(call, arguments, each) for each in arguments.smooth_choices)
    if (found := next(filter(PairCall.is_curved, smooth), None)) is None:
        raise Undecided(f"it is right for `{call}`, but symnet found no smooth activation to try; {_WITH_A_CURVE}")
    yield found


def _stricter(call: PairCall, arguments: Arguments) -> Iterator[PairCall]:
    if call.layer is None:
        yield from _with_a_curve(call, arguments)
    if call.layer is None and str(varied := _changed(call, arguments, arguments.settings(is_other=True))) != str(call):
        yield varied
    for name, other in arguments.alternatives:
        flipped = _changed(call, arguments, {name: other})
        if call.layer is None and flipped.runs() and Sample(flipped).obstacle is None:
            yield flipped
    for variant in (variants.less_square, variants.with_more_examples, variants.of_higher_rank):
        yield from (each for each in variant(call) if _keeps_declared(each, arguments))


def _keeps_declared(call: PairCall, arguments: Arguments) -> bool:
    return all(call.shapes.get(name) == value for name, value in arguments.declared.items() if is_shape(value))


def _excuses(calls: Iterable[PairCall], arguments: Arguments) -> Iterator[PairCall]:
    for call in calls:
        yield from (each for one in _conventions(call) for each in (one, *rewired(one)))
        yield from variants.with_averaged_weights(call, axis=0)
        special = {each.key: each for each in variants.with_special_values(call)}
        for key, each in special.items():
            if key != call.key and _keeps_declared(each, arguments) and each.runs():
                yield from _conventions(each)


def _fits(sample: Sample) -> bool:
    """A loss whose gradients have other shapes than its inputs may be meant for one output, which comes later."""
    return sample.obstacle is None and not (sample.call.pair.may_be_loss and np.inf in sample.errors)


def _backward_runs(call: PairCall) -> bool:
    return not isinstance(Sample(call).obstacle, Raised)


def _never_runs(arguments: Arguments, mode: Mapping[str, Any]) -> Undecided:
    """With the error at the likeliest shapes, which is often a fault that any input would meet."""
    message = f"`{arguments.forward.name}` runs on none of the usual shapes"
    for call in itertools.islice(arguments.calls(mode), 1):
        try:
            call.output()
        except InputError as error:
            return Undecided(f"{message}: for `{call}`, {error.message}; mend it, or {arguments.cure}", error.site)
    return Undecided(f"{message}; {arguments.cure}")


def _by_trial(arguments: Arguments, mode: Mapping[str, Any]) -> Readings:
    runnable, again = itertools.tee(_runnable(arguments.calls(mode)))
    misfits: list[Sample] = []
    for _, family in itertools.groupby(runnable, _family):
        calls = list(family)
        if calls[0].is_narrow and misfits:
            if arguments.pair.is_for_batches or not all(isinstance(each.obstacle, Raised) for each in misfits):
                break
            if (sample := _best(calls)).is_right:
                return Readings(sample, _ONE_EXAMPLE, filter(_backward_runs, _stricter(sample.call, arguments)))
            continue
        sample = _best(calls)
        if reshaped := [each for each in sample.reshaped(keeps_entries=True) if _keeps_declared(each, arguments)]:
            sample = min(sample, _best(reshaped), key=lambda each: each.faults)
        if _fits(sample):
            misfits = [sample]
            break
        misfits.append(sample)
    if not misfits:
        raise _never_runs(arguments, mode)
    chosen = next((each for each in misfits if each.obstacle is None), misfits[0])
    other_settings = (each.changed(arguments.settings(is_other=True)) for each in [chosen.call])
    reshaped = [each for each in chosen.reshaped(keeps_entries=False) if _keeps_declared(each, arguments)]
    others = itertools.chain([chosen.call], reshaped, again, filter(PairCall.runs, other_settings))
    excuses = _excuses(others, arguments)
    return Readings(chosen, "found by trial", _stricter(chosen.call, arguments), excuses)


def _as_called(arguments: Arguments, calls: Sequence[PairCall], mode: Mapping[str, Any]) -> Readings | None:
    calls = list(_runnable(call.changed(mode) for call in calls))
    if not calls:
        return None
    chosen = _best(calls)
    stricter = _stricter(chosen.call, arguments)
    if chosen.call.layer is not None:  # The file may have made only `Dense(4, 4)`.
        alike = (each for each in arguments.calls(mode) if _ranks(each) == _ranks(chosen.call))
        made = [_best([each]).call for each in itertools.islice(_runnable(alike), 1)]
        if not made and chosen.has_square_weight:
            raise Undecided(
                f"{chosen.call.caller} makes it only with square weights, which hide faults; {arguments.cure}"
            )
        stricter = itertools.chain(stricter, made)
        if arguments.open_activations and not chosen.call.is_curved():
            stricter = itertools.chain(stricter, _with_a_curve(next(iter(made), chosen.call), arguments))
    return Readings(chosen, f"as {chosen.call.caller} calls it", stricter, _excuses([chosen.call], arguments))


def _ranks(call: PairCall) -> list[int]:
    return [len(call.shapes[name].rpartition(":")[2].split()) for name in call.inputs if name in call.shapes]


def readings_of(arguments: Arguments, observed: Sequence[PairCall], mode: Mapping[str, Any]) -> Readings:
    """From the declaration, or else from a call that the file makes, or else by trial."""
    if arguments.declaration and not set(arguments.guessed).difference(mode):
        call = wired(arguments.call(mode, {}))
        conventions = _conventions(call) if call.runs() else [call]
        best = min(map(Sample, conventions), key=lambda sample: sample.faults)
        return Readings(best, excuses=rewired(call), is_by_itself=True)
    if not arguments.declaration and (called := _as_called(arguments, observed, mode)):
        return called
    return _by_trial(arguments, mode)


def is_elementwise(call: PairCall) -> bool:
    """Only then can `sigmoid_prime(z)`, with no upstream gradient, be the whole backward pass."""
    if len(arrays := real_arrays(call)) != 1:
        return False
    x = np.random.default_rng(0).uniform(0.1, 0.9, call.drawn()[arrays[0]].shape)
    moved = x.copy()
    moved.flat[0] += 0.05
    before, after = (call.output(**{arrays[0]: each}) for each in (x, moved))
    return before.shape == x.shape and np.array_equal(before.ravel()[1:], after.ravel()[1:])
