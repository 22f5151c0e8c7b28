"""What a program does around its update: clipping, projection, masks, noise, and rates that vary.

None of these changes which way is down. Each is left out of the step that is judged, and the report says so. They are
known by what they do to some numbers, so any spelling will do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Apply, Einsum
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, find_tails, is_history, sources
from symnet.steps.finding.outputs import backward_pass
from symnet.steps.flow import (
    as_floats,
    depends_on,
    downstream,
    ends_under,
    extent,
    filler,
    has_just,
    is_carried_from,
    is_constant,
    is_root,
    is_square,
    rearranged,
    replay,
    unscaled,
)
from symnet.steps.updates import CLIPS, SCALINGS, SUMS, carried, is_plain_scalar, is_renaming

CLIPPED = "the gradient is clipped: the verdict is on the gradient before the clip"
_NORMALISED = "the gradient is rescaled by its norm: the verdict is on the gradient before that"
_PROJECTED = "the weights are clipped, projected or masked after the step: the verdict is on the step before that"
_DECAYED = "the weights decay after the step, which is part of the optimiser: the verdict is on the step before that"
_MASKED = "a fixed mask keeps some weights as they are: the verdict is on the gradient before the mask"
_RATES = "each entry has a rate of its own: the verdict is on the gradient before those"
_NOISE = "noise is added to the gradient: the verdict is on the step without it"
_RATE = "the rate depends on the loss: the verdict is on the step without that factor"
_SEARCHED = "the rate depends on the gradient: the verdict is on the step without that factor"
_KINKS = frozenset({*CLIPS, *f.TESTS, f.WHERE})
_PROBES = np.concatenate([sign * np.logspace(-12, 12, 97) for sign in (1, -1)])
_DRAWS = 12
_LONGEST_CLIP = 10  # Operations.


@dataclass
class Around:
    """`news` are the new weights before any projection. Each key of `skipped` stands for its value.

    `rescaled` are the weights whose gradients have a positive factor that the others lack.
    """

    news: list[Value]
    tails: list[list[Value]]
    skipped: dict[Value, Value] = field(default_factory=dict)
    rescaled: set[int] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)

    def skip(self, value: Value, kept: Value, note: str) -> None:
        self.skipped[value] = kept
        self.notes[note] = None


class Leniency(Enum):
    """How much is left out, in the order in which the readings are tried."""

    STRICT = auto()  # Clips and norms of gradients.
    LENIENT = auto()  # Also a clipped error, which may be Huber's loss, and factors that may be part of the gradient.
    LITERAL = auto()  # Nothing before the projection: what looks like a gradient's clip may be its loss's slope.


def find_around(step: Step, leniency: Leniency) -> Around:
    is_lenient = leniency is Leniency.LENIENT
    news = [_before_projection(step, new) for new in step.news]
    found = Around(news, find_tails(step, news))
    if news != step.news:
        found.notes[_PROJECTED] = None
    if leniency is Leniency.LITERAL:
        return found
    if is_lenient and (undecayed := list(map(_before_decay, news))) != news:
        found = Around(undecayed, find_tails(step, undecayed), notes={**found.notes, _DECAYED: None})
    _skip_clips(step, found, is_lenient)
    _skip_factors(step, found, is_lenient)
    if is_lenient:
        _skip_clips_of_examples(step, found)
        _skip_fixed_factors(step, found)
        _skip_noise(step, found)
    return found


def _before_projection(step: Step, new: Value) -> Value:
    """A projection does nothing the second time: `np.clip(W, -1, 1)`, `W * mask`, `W / norm(W)`."""
    if new.function in SUMS or new not in step.region.reads:
        return new
    best = new
    for source, between in sources(new, step):
        if source.dimensions == new.dimensions and source not in step.region.versions:
            best = source if _is_projection(source, between) else best
            if source.function in SUMS:
                break
    return best


def _before_decay(new: Value) -> Value:
    """`W *= 0.99`, after the step."""
    kept = carried(new) if new.function is f.MULTIPLY else ()
    shrinks = kept and all(arg is kept[0] or arg.number() <= 1 for arg in new.args)
    return kept[0] if shrinks and kept[0].function in SUMS else new


def _is_projection(source: Value, between: list[Value]) -> bool:
    functions = {value.function for value in between}
    has_mask = any(value.function is f.MULTIPLY and all(map(extent, value.args)) for value in between)
    if f.FLOOR in functions or f.SIGN in functions or not (has_mask or functions & {*_KINKS, f.POWER}):
        return False

    def applied(array: Array) -> Array:
        return replay(between[-1:], {source: array}, between)[0]

    rng = np.random.default_rng(0)
    once = [applied(scale * rng.standard_normal(source.dimensions)) for scale in (1e-2, 1, -1, 1e3)]
    is_constant_map = all(np.array_equal(each, once[0]) for each in once)
    return not is_constant_map and all(np.allclose(applied(each), each, rtol=1e-4, atol=0) for each in once)


def _skip_clips(step: Step, found: Around, is_lenient: bool) -> None:
    unprojected = step.region if found.news == step.news else step.region_of(found.news)
    later = [value for value in unprojected.moving if value not in step.forward]
    if _KINKS.isdisjoint(value.function for value in later):
        return
    gradients = backward_pass(step.meetings, step.region)
    if is_lenient:
        gradients |= downstream((each.error for each in step.meetings), later)
    for old, tail in zip(step.olds, found.tails):
        inside = (value for each in tail for value in (each, *each.args) if value.dimensions == old.dimensions)
        gradients.update(value for value in inside if value not in step.forward and not is_carried_from(value, old))
    for value in later:
        if value.function in (*CLIPS, f.WHERE, f.MULTIPLY, f.DIVIDE):
            source, between = next(sources(value, step, _LONGEST_CLIP), (None, []))
            if source in gradients and source and _is_clip(source, between):
                found.skip(value, source, CLIPPED)


def _is_clip(source: Value, between: list[Value]) -> bool:
    """A clip leaves small entries as they are, and never turns or enlarges one: `g[g > 1] = 1`."""
    if _KINKS.isdisjoint(value.function for value in between):
        return False
    numbers = {source: _PROBES}
    for value in between:
        fillers = {arg: filler(arg) for arg in value.args if arg not in numbers}
        if not all(fillers.values()) or not (isinstance(value.op, Apply) or is_renaming(value)):
            return False
        args = [numbers[arg] if arg in numbers else as_floats(fillers[arg] or arg) for arg in value.args]
        with np.errstate(all="ignore"):
            numbers[value] = value.function.fast(*args) if value.function else args[0]
    shares = numbers[between[-1]] / _PROBES
    return bool(np.allclose(shares[abs(_PROBES) < 1e-9], 1) and ((shares >= 0) & (shares <= 1 + 1e-9)).all())


def _skip_factors(step: Step, found: Around, is_lenient: bool) -> None:
    """`g * min(1, c / norm(g))`, and `rate * loss * g`."""
    factors: list[set[Value]] = [set() for _ in found.tails]
    for own, tail in zip(factors, found.tails):
        for value, kept, factor in _products(tail):
            if kept not in step.region.reads or factor not in step.region.reads or value in found.skipped:
                continue
            if _spoils(value, kept, factor, step):
                continue
            if _is_norm_of(factor, kept, step):
                found.skip(*_without_norm(value, kept, factor, step), _NORMALISED)
                if _has_bound(kept, factor):
                    found.skip(kept, unscaled(kept), _NORMALISED)
                elif not (factor.function is f.DIVIDE and _has_bound(factor, factor.args[1])):
                    own.update(_unclipped(factor))
            elif is_lenient and _is_like_loss(factor, step) and not _is_like_loss(kept, step):
                found.skip(*_without_norm(value, kept, factor, step), _RATE)
                own.update(_unclipped(factor))
            elif is_lenient and _is_searched_rate(factor, kept, step):
                found.skip(value, kept, _SEARCHED)
                own.update(_unclipped(factor))
    shared = set.intersection(*factors)
    found.rescaled = {i for i, own in enumerate(factors) if own and not shared}


def _without_norm(product: Value, kept: Value, factor: Value, step: Step) -> tuple[Value, Value]:
    """What to leave out, and what stands for it. The `n` of `g / (n * norm)` stays."""
    numbers = [arg for arg in factor.args if arg not in step.region.reads] if factor.function is f.MULTIPLY else []
    return (factor, numbers[0]) if numbers and product.function is f.DIVIDE else (product, kept)


def _is_searched_rate(factor: Value, gradient: Value, step: Step) -> bool:
    """`g @ g / (g @ H @ g)`, which is positive whatever the gradient is."""
    if extent(factor) or not extent(gradient) or gradient in step.forward or not depends_on(factor, gradient):
        return False
    after, rng = downstream([gradient], step.region.moving), np.random.default_rng(0)
    draws = (rng.standard_normal(gradient.dimensions) for _ in range(_DRAWS))
    return all((replay([factor], {gradient: sign * each}, after)[0] > 0).all() for each in draws for sign in (1, -1))


def _spoils(product: Value, kept: Value, factor: Value, step: Step) -> bool:
    """`g * norm(g) / bound` is a clip upside down: twice the gradient gives more than twice the move.

    `g * (bound - norm(g))` turns a large gradient round, even if the step that was traced has a small one.
    """
    gradient = kept if kept.name else unscaled(kept)
    if extent(factor) or gradient in step.forward or not depends_on(factor, gradient):
        return False
    after = downstream([gradient], step.region.moving)
    (doubled,) = replay([product], {gradient: 2 * as_floats(gradient)}, after)
    (far_out,) = replay([factor], {gradient: 1e6 * as_floats(gradient)}, after)
    return bool(np.abs(doubled).max() > 2.001 * np.abs(product.number()).max() or (far_out < 0).any())


def _has_bound(product: Value, norm: Value) -> bool:
    """Whether this is the `g * bound`, or the `bound / norm`, of `if norm > bound: g = g * bound / norm`.

    That is a clip, which hides no wrong rate.
    """
    tests = (each.value for each in norm.trace.escapes if each.value.function in f.TESTS and norm in each.value.args)
    bounds = {float(arg.number()) for test in tests for arg in test.args if is_plain_scalar(arg)}
    factors = [float(arg.number()) for arg in product.args if is_plain_scalar(arg)]
    is_product = product.function is f.MULTIPLY and not product.name or product.args[1:] == (norm,)
    return is_product and bool(factors) and factors[0] in bounds


def _skip_clips_of_examples(step: Step, found: Around) -> None:
    """`g / np.maximum(1, norm(g, axis=1))`, for each example's gradient, before their sum."""
    for value, kept, factor in _products([each for each in step.region.moving if each not in step.forward]):
        is_factor = kept in step.region.reads and factor in step.region.reads and value not in found.skipped
        if is_factor and _is_norm_of(factor, kept, step) and not _unclipped(factor):
            found.skip(value, kept, CLIPPED)


def _products(tail: Sequence[Value]) -> Iterator[tuple[Value, Value, Value]]:
    """Each product, an operand that it may keep, and the other."""
    for value in tail:
        if value.function in (f.MULTIPLY, f.DIVIDE):
            yield value, value.args[0], value.args[1]
        if value.function is f.MULTIPLY:
            yield value, value.args[1], value.args[0]


def _unclipped(factor: Value) -> list[Value]:
    """The sums that a factor is made of; or nothing if it is often 1, and so hides no wrong rate."""
    parts = walk([factor], Where(lambda value: isinstance(value.op, Einsum)))
    is_capped = any(value.function in _KINKS for value in parts)
    return [] if is_capped else [value for value in parts if isinstance(value.op, Einsum)] or [factor]


def _is_norm_of(factor: Value, gradient: Value, step: Step) -> bool:
    is_entrywise = bool(extent(factor)) and extent(factor) == extent(gradient)
    if is_entrywise or (factor.number() < 0).any():  # It may be 0 in a pass that is made to take the clip's branch.
        return False
    while gradient.function in SCALINGS and not gradient.name:
        if len(kept := [arg for arg in gradient.args if arg in step.region.reads]) != 1:
            break
        gradient = kept[0]
    parts = walk([factor], stop=Where(lambda value: value.serial <= gradient.serial))
    is_size = any(is_root(part) or part.function is f.ABS for part in parts)
    if not extent(gradient):  # Then only the sum tells a norm from Adagrad's root.
        is_size = is_size and any(isinstance(part.op, Einsum) and part.serial > gradient.serial for part in parts)
    return is_size and gradient in parts and gradient not in step.forward and gradient not in step.region.versions


def _is_like_loss(factor: Value, step: Step) -> bool:
    """Whether this is a positive scalar, made from sums of squares, absolute values or logarithms alone."""
    if extent(factor) or not (factor.number() > 0).all():
        return False

    def is_squared(value: Value) -> bool:
        return is_square(value) or isinstance(value.op, Einsum) and value.args == value.args[:1] * 2

    scalars = walk(
        [factor], Where(lambda value: bool(extent(value)) or value not in step.region.reads or is_squared(value))
    )
    arrays = [value for value in scalars if extent(value) and value in step.region.reads]
    entrywise = Where(
        lambda value: value.function not in (*SUMS, *SCALINGS) or value in step.forward or is_square(value)
    )

    def is_never_negative(array: Value) -> bool:
        parts = walk([array], entrywise)
        return any(is_square(each) or each.function in (f.ABS, f.LOG) for each in parts if each not in step.forward)

    return bool(arrays) and all(map(is_never_negative, arrays))


def _skip_fixed_factors(step: Step, found: Around) -> None:
    """`W -= rate * g * mask` and `W -= rates * g`, for an array from before the training that no forward pass reads."""
    start = step.training_start
    data = set(walk(value for value in step.region.inputs if value in step.forward))
    data.update(walk(each.target for each in step.meetings))
    for i, tail in enumerate(found.tails):
        for value, kept, factor in _products(tail):
            is_fixed = (
                rearranged(factor).serial < start and rearranged(factor) not in data and not is_history(step, factor)
            )
            is_applied = value.function is f.MULTIPLY and kept in step.region.reads and kept not in step.region.versions
            if not (is_applied and is_fixed and extent(factor) and kept.dimensions == value.dimensions):
                continue
            if has_just(factor, 0, 1):
                found.skip(value, kept, _MASKED)
            elif (factor.number() > 0).all() and not is_constant(factor):
                found.skip(value, kept, _RATES)
                found.rescaled.add(i)


def _skip_noise(step: Step, found: Around) -> None:
    """`g + 0.01 * rng.normal(size=g.shape)`, for a draw that nothing else reads."""
    start, origins = step.start, step.olds[0].trace.origins
    for value in (value for tail in found.tails for value in tail if value.function in SUMS):
        for kept, noise in (value.args, value.args[::-1])[: 1 + (value.function is f.ADD)]:
            ends = ends_under([noise], lambda each: each.function not in SCALINGS)
            drawn = [each for each in ends if origins.get(each) == "random" and each.serial > start]
            drawn = [each for each in drawn if each.dimensions == noise.dimensions]
            if noise not in step.earlier and drawn and step.forward.isdisjoint(drawn):
                found.skip(value, kept, _NOISE)
