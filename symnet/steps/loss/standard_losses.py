"""Whether a scalar is a loss or a score, and whether it is a standard loss. Numbers suggest that, and the kernel
proves it.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy

from symnet.errors import InputError, Undecided
from symnet.kernel.claims import gradient_claims
from symnet.kernel.graph import build
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.exact import exact
from symnet.kernel.graph.guards import WIDEST_SHIFT, strip_guards
from symnet.kernel.graph.nodes import Node, constant, leaf, rebuild
from symnet.kernel.graph.operations import Broadcast, Constant, Domain, Foreign, Leaf, Range, Reshape
from symnet.kernel.graph.sizes import Size, substitute
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.graph.values import Array, Point
from symnet.kernel.trace.lift import Lifted, lift
from symnet.kernel.trace.record import Value
from symnet.kernel.verdict import Rates
from symnet.losses import LOSSES, total_loss
from symnet.search import judge_steps
from symnet.steps.finding.outputs import OutputAndTarget, are_probabilities
from symnet.steps.flow import (
    Originals,
    Region,
    as_floats,
    downstream,
    in_order,
    is_constant,
    labels_in,
    rearranged,
    replay,
)
from symnet.steps.updates import SUMS, is_plain_scalar

_WITH_GUARDS, _WITHOUT_GUARDS = 1e-2, 1e-6  # By which a loss may differ from a standard one.
LOSS, SCORE, NEITHER = 1, -1, 0
_DRAWS = 4
_NEAR, _FAR = 0.1, 5.0  # Scales of random weights.


def widest_guard(values: Collection[Value]) -> float:
    """The `1e-8` of `np.log(y + 1e-8)` or of `np.log(1.00000001 - y)`; 0 if there is none."""
    terms = (arg for value in values if value.function in SUMS for arg in value.args if is_plain_scalar(arg))
    shifts = (abs(float(term.number())) % 1 for term in terms)
    return max((shift for shift in shifts if shift <= WIDEST_SHIFT), default=0)


@cache
def _standard(name: str) -> Any:
    y, t = sympy.symbols("y t")
    return sympy.lambdify((y, t), LOSSES[name](y, t), [{"log": np.log}])


def identify(
    value: Value, meetings: Sequence[OutputAndTarget], twins: dict[Value, Value], after: Collection[Value]
) -> tuple[str | None, int]:
    """The standard loss that changes in proportion to `value` when the outputs are changed, and the factor's sign."""
    rng = np.random.default_rng(0)
    targets = {each.output: as_floats(each.target) for each in meetings}
    draws: list[dict[Value, Array]] = [{y: rng.uniform(0.1, 0.9, y.dimensions) for y in targets} for _ in range(4)]
    draws.append({y: rng.uniform(-20, 20, y.dimensions) for y in targets})  # Huber's loss is squared near its minimum.
    drawn = {twins[y]: y for y in targets}
    draws = [{y: draw[drawn[first]] for y, first in twins.items()} for draw in draws]
    own = np.array([replay([value], draw, after)[0].item() for draw in draws])
    tolerance = _WITH_GUARDS if widest_guard(after) else _WITHOUT_GUARDS
    for name in LOSSES if are_probabilities(meetings) else ["squared-error"]:
        with np.errstate(all="ignore"):
            theirs = np.array([sum(_standard(name)(draw[y], t).sum() for y, t in targets.items()) for draw in draws])
            count = len(draws) if np.isfinite(theirs[-1]) else -1
            ratios = (own[1:count] - own[0]) / (theirs[1:count] - theirs[0])
        if np.isfinite(ratios).all() and ratios[0] and np.allclose(ratios, ratios[0], rtol=tolerance, atol=0):
            return name, int(np.sign(ratios[0]))
    return None, NEITHER


def prove_standard(
    value: Value, name: str, meetings: Sequence[OutputAndTarget], fit: Collection[Value], original: Originals
) -> tuple[str, ...] | None:
    """Over the outputs, `value` has a positive multiple of the standard loss's gradient, under these assumptions."""
    with suppress(Undecided, InputError):
        lifted, targets = _over_outputs(value, meetings, fit, original)
        roots = [lifted.nodes[each] for each in (value, *(end for each in meetings for end in each[:2]))]
        for known, said in (({}, ()), (_as_bits(targets), ("every target is 0 or 1",))):
            loss, *ends = map(rebuild(roots, known).__getitem__, roots)
            bare, guards = strip_guards([loss], WIDEST_SHIFT)
            pairs = tuple(dict.fromkeys(zip(ends[::2], ends[1::2])))
            if _is_multiple(build.total(bare[loss]), name, pairs, tuple(lifted.sizes.items())):
                return *guards, *said
    return None


@lru_cache(maxsize=16)  # Each distinct step, and each patched program, has the same loss again.
def _is_multiple(
    loss: Node, name: str, pairs: Sequence[tuple[Node, Node]], sizes: Sequence[tuple[sympy.Symbol, int]]
) -> bool:
    outputs = list(dict.fromkeys(output for output, _ in pairs))
    first, *others = (total_loss(LOSSES[name], *pair) for pair in pairs)
    slopes = zip((y.leaf.name for y in outputs), outputs, gradients(loss, outputs))
    return judge_steps(gradient_claims(sum(others, first), slopes), Rates(Point(dict(sizes), {}))).verdict == "proved"


def _over_outputs(
    value: Value, meetings: Sequence[OutputAndTarget], fit: Collection[Value], original: Originals
) -> tuple[Lifted, dict[Node, Value]]:
    """The graph of a loss from its outputs and its data on; and those of its inputs that are targets."""
    outputs = {original(each.output) for each in meetings}
    targets = {original(_source(each.target)) for each in meetings}
    roots = [value, *(end for each in meetings for end in (each.output, each.target))]
    is_given = Where(lambda each: original(each) in outputs or original(each) in targets)
    near = in_order(walk(roots, is_given))
    made = downstream((each for each in near if each in is_given), near)
    classes = {original(found[0]): found[1].shape[0] for each in near if (found := labels_in(each))}

    def is_end(each: Value) -> bool:
        if each in is_given or isinstance(each.op, Leaf | Foreign):
            return True
        is_formula = each in made and (each in fit or bool(each.shape)) or not each.shape and each in roots
        is_fixed = is_constant(each) or isinstance(each.op, Constant | Range) or labels_in(each) is not None
        return not (is_formula or is_fixed or rearranged(each) is not each)

    ends = [each for each in walk(roots, Where(is_end)) if is_end(each)]
    firsts = {original(each): each for each in reversed(ends)}
    inputs = {key: Leaf(f"input{i}", each.shape) for i, (key, each) in enumerate(firsts.items())}
    lifted = lift(roots, {each: inputs[original(each)] for each in ends})
    known = {}
    for key, each in firsts.items():
        free = lifted.nodes[each]
        if key in classes:
            known[free] = _as_labels(free, each, substitute(classes[key], lifted.solution))
        elif not (each.shape or each in is_given):
            known[free] = constant(exact(each.number()))
    rebuilt = rebuild(lifted.nodes.values(), known)
    nodes = {each: rebuilt[old] for each, old in lifted.nodes.items()}
    free_targets = (targets & firsts.keys()) - classes.keys()
    return replace(lifted, nodes=nodes), {nodes[firsts[key]]: firsts[key] for key in free_targets}


def _source(target: Value) -> Value:
    """The data that a target shows: in another layout, or as one-hot rows."""
    while (below := rearranged(target)) is not target or isinstance(target.op, Broadcast | Reshape):
        target = below if below is not target else target.args[0]
    return found[0] if (found := labels_in(target)) else target


def _as_labels(free: Node, value: Value, classes: Size) -> Node:
    if free.shape == (classes,) and np.array_equal(value.number(), np.arange(value.dimensions[0])):
        return build.positions(free, classes)
    return leaf(free.leaf.name, free.shape, Domain("labels", classes))


def _as_bits(targets: Mapping[Node, Value]) -> dict[Node, Node]:
    """Some spellings of a cross-entropy, such as `log(sum(y * t))`, need targets that are one-hot, or 0 or 1."""
    bits = {free: value.number() for free, value in targets.items() if np.isin(value.number(), (0, 1)).all()}
    return {
        free: _as_one_hot(free, numbers) or leaf(free.leaf.name, free.shape, Domain("mask"))
        for free, numbers in bits.items()
    }


def _as_one_hot(free: Node, numbers: Array) -> Node | None:
    for axis in reversed(range(free.ndim)):
        if free.shape[axis] != 1 and (numbers.sum(axis) == 1).all():
            rest = [i for i in range(free.ndim) if i != axis]
            labels = leaf(free.leaf.name, (free.shape[i] for i in rest), Domain("labels", free.shape[axis]))
            return build.transpose(build.one_hot(labels, free.shape[axis]), np.argsort([*rest, axis]).tolist())
    return None


def by_targets(
    value: Value, meetings: Sequence[OutputAndTarget], twins: Mapping[Value, Value], fit: Collection[Value]
) -> int:
    """A loss falls as its outputs near their targets. `twins` has each output, with the first that equals it."""
    rng = np.random.default_rng(0)
    targets = {twins[each.output]: as_floats(each.target) for each in meetings}

    def at(share: float) -> float:
        outputs = {y: share * t + (1 - share) * rng.uniform(0.1, 0.9, t.shape) for y, t in targets.items()}
        return _replayed(value, {y: outputs[first] for y, first in twins.items()}, fit)

    return _sign([at(0) - at(0.99) for _ in range(_DRAWS)])


def by_growth(value: Value, part: Region) -> int:
    """With large random weights a loss is far above what it is with small ones, and a likelihood far below."""
    rng = np.random.default_rng(0)

    def at(scale: float) -> float:
        return _replayed(value, {w: scale * rng.standard_normal(w.dimensions) for w in part.versions}, part.reads)

    near = [at(_NEAR) for _ in range(_DRAWS)]
    moves = (at(_FAR) - each for each in near)
    return _sign([move for move in moves if abs(move) > 2 * np.abs(near).max()])


def _replayed(value: Value, given: Mapping[Value, Array], changed: Collection[Value]) -> float:
    return float(replay([value], given, changed)[0].item())


def _sign(differences: Sequence[float]) -> int:
    signs = {int(np.sign(each)) for each in differences if not np.isnan(each)}
    return signs.pop() if len(signs) == 1 else NEITHER
