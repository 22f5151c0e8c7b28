"""Checking a proposed training step against the trace, before it is judged.

Heuristics say which values are the weights and the inputs. That is a `Proposal`, and it may be wrong. `admit` checks
it, and builds the step's graph from the trace itself. `replay` and `audit` then hold that graph, and whatever else was
assumed, against the values of the run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.exact import exact
from symnet.kernel.graph.guards import TINY
from symnet.kernel.graph.matrix_values import symmetric_kind
from symnet.kernel.graph.nodes import Node, constant, leaves, node, rebuild, without_zeros
from symnet.kernel.graph.operations import Domain, Leaf, resized
from symnet.kernel.graph.sizes import Size, Sizes, measure, measure_shape, substitute
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array, Point, evaluate
from symnet.kernel.trace.lift import Lifted, lift
from symnet.kernel.trace.record import Value

# A `setting` is any positive number, and a `fraction` any between 0 and 1. A `number` goes into the graph as its exact
# value, `rows` as 0, 1, 2, ..., and an optimiser's `resting` state as zeros.
Role = Literal["data", "labels", "mask", "setting", "fraction", "number", "rows", "resting"]

_DOMAINS = {"setting": Domain("positive"), "fraction": Domain("unit"), "mask": Domain("mask")}
FIXED_ROLES: dict[Role, Callable[[Node, Value], Node]] = {
    "number": lambda leaf, value: constant(exact(value.number())),
    "rows": lambda leaf, value: build.positions(leaf, leaf.shape[0]),
    "resting": lambda leaf, value: build.full(leaf, leaf.shape, 0),
}
_IS_IN_DOMAIN: dict[str, Callable[[Array, Domain, Sizes], Array]] = {
    "positive": lambda x, domain, sizes: x > 0,
    "unit": lambda x, domain, sizes: (x > 0) & (x < 1),
    "mask": lambda x, domain, sizes: (x == 0) | (x == 1),
    "simplex": lambda x, domain, sizes: (x >= 0) & (abs(x.sum(domain.axis, keepdims=True) - 1) <= 1e-6),
    "symmetric": lambda x, domain, sizes: np.array(symmetric_kind(x) is not None),
    "spd": lambda x, domain, sizes: np.array(symmetric_kind(x) == "spd"),
    "labels": lambda x, domain, sizes: (x >= 0) & (x < measure(domain.classes, sizes)) & (x == np.round(x)),
}
_ASSUMPTION_TOLERANCE = 1e-2  # Of a move, by which a guard may change it.
_REPLAY_TOLERANCE = 1e-3  # Of a move. The run may have been in single precision.


@dataclass(eq=False)
class Input:
    """One input of the graph, and the values of the trace that it stands for."""

    role: Role
    values: list[Value] = field(default_factory=list)
    classes: Size = 0

    @property
    def is_setting(self) -> bool:
        return self.role in ("setting", "fraction")

    def leaf(self, name: str) -> Leaf:
        shape = (self.classes,) if self.role == "rows" else self.values[0].shape
        domain = Domain("labels", self.classes) if self.role == "labels" else _DOMAINS.get(self.role, Domain())
        return Leaf(name, shape, domain, self.is_setting)


class Weight(NamedTuple):
    """`move` is what is judged: old minus new or, where an optimiser rescales each entry, the gradient fed to it."""

    name: str
    old: Value
    move: Value


def move_between(old: Value, new: Value) -> Value:
    """Old minus new, without `old` in it where the program adds a change to it."""
    old.trace.site = new.site
    if new.function in (f.ADD, f.SUBTRACT) and new.args[0] is old and new.args[1].dimensions == old.dimensions:
        change = new.args[1]
        if change.shape == old.shape or new.ties:
            # The update ties the change's axes to the weight's, and a broadcast keeps those ties.
            return build.broadcast(change if new.function is f.SUBTRACT else -change, old.shape)
    move = old - new
    return build.broadcast(move, old.shape) if move.dimensions == old.dimensions else move


@dataclass(frozen=True, eq=False)
class Proposal:
    """`ends` are the other values that the graph must hold: the outputs, their targets and the program's loss.

    Each key of `skipped`, such as a clipped gradient, is replaced by its value, and the report says so.
    `name_sizes` gives the graph's sizes the letters that the report uses.
    """

    weights: Sequence[Weight]
    inputs: Mapping[str, Input]
    ends: Sequence[Value]
    skipped: Mapping[Value, Value]
    name_sizes: Callable[[Lifted], Mapping[sympy.Symbol, sympy.Symbol]]

    @property
    def moves(self) -> list[Value]:
        return [weight.move for weight in self.weights]

    @property
    def given(self) -> dict[str, Value]:
        """The value that each input of the graph had in the run."""
        return {name: each.values[0] for name, each in self.inputs.items()} | {w.name: w.old for w in self.weights}


@dataclass(frozen=True, eq=False)
class Admitted:
    """`as_run` is the step as it was traced. `lifted` has the fixed inputs put in, and the skipped parts left out."""

    proposal: Proposal
    as_run: Lifted
    lifted: Lifted


def admit(proposal: Proposal) -> Admitted:
    """Raises `Undecided` if the proposal is not the program's step."""
    cut = {weight.old: Leaf(weight.name, weight.old.shape) for weight in proposal.weights}
    _require_independent(proposal)
    for name, each in proposal.inputs.items():
        _require_one_value(name, each)
        cut |= dict.fromkeys(each.values, each.leaf(name))
    if len(proposal.given) < len(proposal.inputs) + len(proposal.weights):
        raise _not_the_step("two inputs have one name", proposal.weights[0].old)
    as_run = lift([*proposal.moves, *proposal.ends, *(weight.old for weight in proposal.weights)], cut)
    for value, lifted in as_run.nodes.items():
        if 0 in value.dimensions and value in cut:
            raise Undecided("this array is empty in one of the steps", value.site)
        if measure_shape(lifted.shape, as_run.sizes) != value.dimensions:
            raise _not_the_step("it ties two sizes that differ in the run", value)
    return Admitted(proposal, as_run, _settled(proposal, as_run))


def _not_the_step(why: str, value: Value) -> Undecided:
    return Undecided(f"symnet's reading of the step is not the program's: {why}", value.site)


def _require_independent(proposal: Proposal) -> None:
    """An input that was computed from the weights would hide part of the chain rule."""
    olds = {weight.old for weight in proposal.weights}
    names = {value: name for name, each in proposal.inputs.items() for value in each.values}
    first, last = min(old.serial for old in olds), max((value.serial for value in names), default=0)
    for value in proposal.weights[0].old.trace.values[first : last + 1]:
        if not olds.isdisjoint(value.args):
            olds.add(value)
    for value in olds.intersection(names):
        raise _not_the_step(f"`{names[value]}` is taken for an input, but is computed from the weights", value)


def _require_one_value(name: str, each: Input) -> None:
    first = each.values[0].number()
    if each.role == "rows" and not np.array_equal(first, np.arange(len(first))):
        raise _not_the_step("an index is taken to count the rows, but does not", each.values[0])
    for value in each.values[1:]:
        if not np.array_equal(value.number(), first, equal_nan=True):
            raise _not_the_step(f"`{name}` stands for two different values", value)


def _settled(proposal: Proposal, as_run: Lifted) -> Lifted:
    sizes, nodes = proposal.name_sizes(as_run), as_run.nodes
    if len({sizes[symbol] for symbol in as_run.sizes}) < len(as_run.sizes):
        raise _not_the_step("two sizes have one name", proposal.weights[0].old)
    bypass = {nodes[value]: nodes[kept] for value, kept in proposal.skipped.items() if value in nodes}
    made: dict[Node, Node] = {}
    for old in walk([*(weight for weight in nodes.values() if not weight.args), *nodes.values()]):
        if bypass.get(old, old) is not old:
            made[old] = made[bypass[old]]
            continue
        made[old] = without_zeros(node(resized(old.op, sizes), *(made[arg] for arg in old.args)))
        if isinstance(old.op, Leaf) and (each := proposal.inputs.get(old.op.name)) and each.role in FIXED_ROLES:
            made[old] = FIXED_ROLES[each.role](made[old], each.values[0])
    solution = {symbol: substitute(size, sizes) for symbol, size in as_run.solution.items()}
    solution |= {symbol: sizes[symbol] for symbol in as_run.sizes}
    numbers = {sizes[symbol]: size for symbol, size in as_run.sizes.items()}
    return Lifted({value: made[old] for value, old in nodes.items()}, solution, numbers, as_run.pins)


def replay(admitted: Admitted) -> None:
    """The graph must make the very step that the run made."""
    proposal, nodes = admitted.proposal, admitted.as_run.nodes
    point = Point(admitted.as_run.sizes, {name: value.number() for name, value in proposal.given.items()})
    values = evaluate([nodes[move] for move in proposal.moves], point)
    for name, old, move in proposal.weights:
        if _differs(values[nodes[move]], move.number(), _REPLAY_TOLERANCE, 1e-6 * _largest(old.number()) + 1e-9):
            raise _not_the_step(f"it does not reproduce the change in `{name}`", move)


def audit(admitted: Admitted, assumed: Lifted, given: Mapping[str, Value]) -> None:
    """Hold what is assumed of the data, and of overflow guards, against the values `given` to one step.

    `assumed` is the admitted graph with those assumptions put in. What needs an input that is not given is passed over.
    """
    for leaf in (each.leaf for each in leaves(assumed.nodes.values()) if each.leaf.name in given):
        is_in = _IS_IN_DOMAIN.get(leaf.domain.kind)
        if is_in and not is_in(given[leaf.name].number(), leaf.domain, assumed.sizes).all():
            reason = f"the proof takes `{leaf.name}` for {leaf.domain.kind}, which it is not here"
            raise Undecided(reason, given[leaf.name].site)
    proposal, real, taken = admitted.proposal, admitted.lifted.nodes, assumed.nodes
    if real is taken:
        return
    point = Point(assumed.sizes, {name: value.number() for name, value in given.items()})
    # A clip that is left out has another operation. One within a millionth of its bound is only an overflow guard.
    clips = [value for value in real if value.function in (f.MAXIMUM, f.MINIMUM) and real[value].op != taken[value].op]
    if clip := _first_changed(clips, real, taken, point, 0, 2 * TINY):
        raise Undecided(
            "the proof assumes that this clip is never reached, but the run's own values break that", clip.site
        )
    watched = [*(each.values[0] for each in proposal.inputs.values()), *proposal.moves]
    if value := _first_changed(watched, real, taken, point, _ASSUMPTION_TOLERANCE, 0):
        assumption = "its overflow guards and its data play no part here"
        raise Undecided(f"the proof assumes that {assumption}, but the run's own values break that", value.site)


def _first_changed(
    values: Sequence[Value],
    real: Mapping[Value, Node],
    taken: Mapping[Value, Node],
    point: Point,
    tolerance: float,
    floor: float,
) -> Value | None:
    """The first of the values that the assumptions change at this point."""
    values = [each for each in values if each in real and real[each] is not taken[each]]
    # A domain changes no number, and a step on all of the data is dear to work out.
    named = {each.leaf.name: each for each in leaves(taken[value] for value in values)}
    roots = [real[value] for value in values]
    alike = rebuild(roots, {each: named.get(each.leaf.name, each) for each in leaves(roots)})
    pairs = {each: (real[each], taken[each]) for each in values if alike[real[each]] is not taken[each]}
    pairs = {
        value: pair for value, pair in pairs.items() if all(each.leaf.name in point.inputs for each in leaves(pair))
    }
    numbers = evaluate([each for pair in pairs.values() for each in pair], point)
    return next((value for value, (a, b) in pairs.items() if _differs(numbers[b], numbers[a], tolerance, floor)), None)


def _differs(found: Array, wanted: Array, tolerance: float, floor: float) -> bool:
    with np.errstate(all="ignore"):
        return bool((np.abs(found - wanted) > tolerance * _largest(wanted) + floor).any())


def _largest(array: Array) -> float:
    return float(np.abs(array * 1.0).max(initial=0, where=np.isfinite(array)))
