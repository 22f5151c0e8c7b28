"""One step of a program as a graph that holds for all sizes, under the program's own names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy

from symnet.errors import Site
from symnet.kernel.admit import FIXED_ROLES, Admitted, Input, Proposal, Weight, admit, move_between
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.guards import strip_guards
from symnet.kernel.graph.nodes import Node, leaves, node, rebuild
from symnet.kernel.graph.operations import REAL, Broadcast, Domain, Leaf
from symnet.kernel.graph.sizes import Shape, named
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Point
from symnet.kernel.trace.lift import Lifted
from symnet.kernel.trace.record import Pin, Value
from symnet.problem import WrittenGradient
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.names import Names, depths, size_names, symbol_name, unused
from symnet.steps.finding.outputs import OutputAndTarget
from symnet.steps.flow import as_floats
from symnet.steps.lifting.inputs import find_inputs
from symnet.steps.optimiser.optimisers import StepOptimiser
from symnet.steps.updates import is_product, viewed


@dataclass(frozen=True, eq=False)
class LiftedStep:
    """`lifted` is the admitted graph with the `assumptions` put in. `loss` is the program's own, if it was read too."""

    step: Step
    names: Names
    optimiser: StepOptimiser
    meetings: Sequence[OutputAndTarget]
    loss: Value | None
    admitted: Admitted
    lifted: Lifted
    assumptions: tuple[str, ...] = ()

    @property
    def inputs(self) -> Mapping[str, Input]:
        return self.admitted.proposal.inputs

    @property
    def rules(self) -> tuple[WrittenGradient, ...]:
        nodes, weights = self.lifted.nodes, self.admitted.proposal.weights
        return tuple(WrittenGradient(name, nodes[old], nodes[move], move) for name, old, move in weights)

    @property
    def pairs(self) -> list[tuple[Node, Node]]:
        """Each output and its target, once."""
        nodes = self.lifted.nodes
        return list(dict.fromkeys((nodes[each.output], nodes[each.target]) for each in self.meetings))

    @property
    def settings(self) -> Point:
        return Point({}, {name: as_floats(each.values[0]) for name, each in self.inputs.items() if each.is_setting})

    @property
    def own(self) -> Point:
        return Point(self.lifted.sizes, self.settings.inputs)

    @property
    def data(self) -> dict[str, Value]:
        free = {name: each for name, each in self.inputs.items() if each.role not in FIXED_ROLES}
        return {name: each.values[0] for name, each in free.items() if not each.is_setting}

    def mapped(self, nodes: Mapping[Node, Node], *assumptions: str) -> "LiftedStep":
        lifted = replace(self.lifted, nodes={value: nodes[old] for value, old in self.lifted.nodes.items()})
        return replace(self, lifted=lifted, assumptions=(*self.assumptions, *assumptions))


def read_step(
    run: WeightHistory,
    names: Names,
    step: Step,
    optimiser: StepOptimiser,
    meetings: Sequence[OutputAndTarget],
    loss: Value | None = None,
    untrained: Collection[Value] = (),
) -> LiftedStep:
    """Propose the step to the kernel."""
    weights = [Weight(name, step.olds[i], _move(step, i, optimiser)) for i, name in enumerate(names.weights)]
    ends = [value for each in meetings for value in (each.output, each.target)]
    if loss:
        ends.append(loss)
    part = step.region_of([*(weight.move for weight in weights), *ends, *step.olds])
    inputs = _named(find_inputs(run, step, part, optimiser.resting, untrained), names, meetings)
    name_sizes = partial(_size_names, step, meetings, inputs, names)
    admitted = admit(Proposal(weights, inputs, ends, optimiser.skipped, name_sizes))
    pins = admitted.lifted.pins
    counts = [each for each in _unrolled(step, names, admitted.as_run) if all(each.size != pin.size for pin in pins)]
    lifted = replace(admitted.lifted, pins=[*pins, *counts])
    reading = LiftedStep(step, names, optimiser, meetings, loss, admitted, lifted)
    if masks := _tested_masks(reading):
        reading = reading.mapped(rebuild(lifted.nodes.values(), masks))
    stripped, guards = strip_guards(list(reading.lifted.nodes.values()))
    return reading.mapped(stripped, *guards) if guards else reading


def without_guards_of_loss(reading: LiftedStep, widest_shift: float) -> LiftedStep | None:
    """None if its loss has no such guard, apart from those that the step has too."""
    step = walk(rule.written for rule in reading.rules)
    stripped, guards = strip_guards(list(reading.lifted.nodes.values()), widest_shift, step)
    return reading.mapped(stripped, *guards) if guards else None


def _tested_masks(reading: LiftedStep) -> dict[Node, Node]:
    """The data of `where(mask, a, b)` and `mask == 0`, as masks. A proof may take any other reals never to be 0."""
    nodes = reading.lifted.nodes
    stack = [each.args[0] for each in nodes.values() if each.function is f.WHERE]
    stack += [each.args[0] for each in nodes.values() if each.function is f.EQUAL and not leaves(each.args[1:])]
    tested: set[Node] = set()
    while stack:
        if (each := stack.pop()) not in tested and each.function in (None, f.SUBTRACT, f.MULTIPLY):
            tested.add(each)
            stack += each.args
    data = {nodes[value]: value.number() for value in reading.data.values() if nodes[value] in tested}
    return {
        each: node(replace(each.op, domain=Domain("mask")))
        for each, array in data.items()
        if isinstance(each.op, Leaf) and each.op.domain == REAL and each.shape and np.isin(array, (0, 1)).all()
    }


def _move(step: Step, i: int, optimiser: StepOptimiser) -> Value:
    if i not in optimiser.fed:
        return move_between(step.olds[i], optimiser.news[i])
    gradient, sign = optimiser.fed[i]
    gradient.trace.site, old = step.news[i].site, step.olds[i]
    if gradient.shape != old.shape and gradient.dimensions == old.dimensions:  # The update made these sizes one.
        gradient = gradient.build(Broadcast(old.shape), gradient)
    if sign == 0:
        return gradient * 0
    return gradient if sign > 0 else -gradient


def _named(inputs: list[Input], names: Names, meetings: Sequence[OutputAndTarget]) -> dict[str, Input]:
    targets = {viewed(each.target) for each in meetings} | {each.target for each in meetings}
    found: dict[str, Input] = {}
    taken = set(names.weights)
    for each in inputs:
        name = names.of(each.values)
        if each.is_setting:
            name = symbol_name(name or "rate")
        elif each.role in FIXED_ROLES:
            name = "_fixed"
        elif name is None:
            name = each.role if each.role != "data" else "x" if targets.isdisjoint(each.values) else "t"
        found[name := unused(name, taken)] = each
        taken.add(name)
    return found


def _size_names(
    step: Step, meetings: Sequence[OutputAndTarget], inputs: Mapping[str, Input], names: Names, lifted: Lifted
) -> dict[sympy.Symbol, sympy.Symbol]:
    def shapes(values: Iterable[Value]) -> list[Shape]:
        return [lifted.nodes[value].shape for value in values if value.shape]

    weights = [old for _, old in sorted(zip(depths(step), step.olds), key=lambda pair: pair[0])]
    targets = {viewed(each.target) for each in meetings}
    data = [each.values[0] for each in inputs.values() if each.role not in FIXED_ROLES]
    data.sort(key=lambda value: viewed(value) in targets)
    outputs = [each.output for each in meetings]
    return size_names(shapes(weights), shapes(outputs), shapes(data), lifted.sizes, {*inputs, *names.weights})


def _unrolled(step: Step, names: Names, lifted: Lifted) -> list[Pin]:
    """A loop that the trace has unrolled, such as `for x, t in examples: total += slope(x, t)`, fixes a size too."""
    pools = names.pools
    if len(set(pools)) < len(pools) or not any(old.shape for old in step.olds) and len(pools) > 2:
        return [Pin(named("weights"), len(pools), "they are stored and updated one by one", step.news[0].site)]
    uses: dict[tuple[Value, Site | None], set[Node]] = {}
    for value in filter(is_product, (step.forward or set(step.region.moving)) & lifted.nodes.keys()):
        for weight in step.region.weights_in(value):
            uses.setdefault((weight, value.site), set()).add(lifted.nodes[value])
    count, site = max(((len(nodes), site) for (_, site), nodes in uses.items()), key=lambda p: p[0], default=(1, None))
    reason = "the step has a loop over examples, entries or time, which is followed pass by pass"
    return [Pin(named("passes"), count, reason, site)] if count > 1 else []
