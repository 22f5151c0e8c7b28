"""The activations of a forward pass, found from its graph, and their slopes."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from symnet.diagnosis.source_map import SourceMap, Use
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node, constant, rebuild
from symnet.kernel.graph.operations import Apply, Broadcast, Constant, Leaf
from symnet.kernel.graph.tensor import walk
from symnet.model import Model
from symnet.readers.terms import SourceTerm


class Activation(NamedTuple):
    """Each entry of `result` is a nonlinear function of that of `argument`. `name` is the function's, if it has one."""

    name: str | None
    argument: Node
    result: Node
    is_named: bool

    def described(self, source_map: SourceMap) -> str:
        if self.name:
            return f"`{self.name}`"
        result = source_map.name_for(self.result)
        return f"the activation that gives `{result}`" if result else "the activation"

    @property
    def slope(self) -> Node:
        return _slope(self.argument, self.result)

    @property
    def short_slope(self) -> Node:
        """The slope as a person would write it. Raises `Undecided` where that is not known."""
        from symnet.printing.expressions import short_adjoint

        def slope_of(result: Node) -> Node:
            if result is self.argument or self.argument not in walk([result]):
                return constant(int(result is self.argument))
            slope = short_adjoint(Model(result, (self.argument,)), self.argument)
            return slope.args[0] if result is not self.result and isinstance(slope.op, Broadcast) else slope

        if self.result.function is f.WHERE:  # One choice between two slopes, and not a sum of two masked ones.
            test, *sides = self.result.args
            return build.where(test, *map(slope_of, sides))
        return slope_of(self.result)


@lru_cache(maxsize=256)
def _slope(argument: Node, result: Node) -> Node:
    slope = gradients(result, [argument])[0]
    ones = build.full(slope, result.shape, 1)
    products = {each: each.args[1] for each in walk([slope]) if each.op == Apply(f.MULTIPLY) and each.args[0] is ones}
    return rebuild([slope], {each: rest for each, rest in products.items() if rest.shape == each.shape})[slope]


def reads_only(source_map: SourceMap, term: SourceTerm, activation: Activation, masks: Collection[Node] = ()) -> bool:
    """Whether a term is computed from the activation and from no other array, but for the `masks`."""
    ends = {activation.argument, activation.result}
    for node in filter(None, (source_map.faulty.nodes.get(use.value) for use in source_map.uses.get(term, ()))):
        below = set(walk([node], {*ends, *masks})).difference(masks)
        others = [each for each in below if isinstance(each.op, Leaf) and not each.op.setting and each not in ends]
        if not ends.isdisjoint(below) and not others:
            return True
    return False


def activations(source_map: SourceMap) -> list[Activation]:
    faulty = source_map.faulty
    calls = [use for uses in source_map.made.values() for use in uses if _keeps_shape(use)]
    calls.sort(key=lambda use: use.value in faulty.forward)  # A wrong slope may compute the activation again.
    called = {faulty.nodes.get(use.value): use.term.label for use in calls}
    named = {faulty.nodes.get(value) for value in source_map.names.of} | {*faulty.model.outputs, *faulty.model.names}
    return [
        Activation(called.get(result), source, result, result in named)
        for source, result in _nonlinear_functions(faulty.model.loss)
        if (result in named or result in called) and source in faulty.adjoints and source.shape == result.shape
    ]


def outermost(nested: list[Activation]) -> list[Activation]:
    """For each argument, the last activation whose result has a name, or else the last."""
    return list({each.argument: each for each in [*nested, *(each for each in nested if each.is_named)]}.values())


def _keeps_shape(use: Use) -> bool:
    """Whether this is a call on one array, which gives another of that shape."""
    return use.term.kind == "call" and [each.value.shape for each in use.operands.values()] == [use.value.shape]


def _nonlinear_functions(loss: Node) -> Iterator[tuple[Node, Node]]:
    """Each array of the forward pass, with each node that is a nonlinear entrywise function of it alone."""
    fixed: set[Node] = set()
    sources: dict[Node, Node] = {}
    nonlinear: set[Node] = set()
    for node in walk([loss]):
        op, moving = node.op, [arg for arg in node.args if arg not in fixed]
        is_constant = isinstance(op, Constant) or isinstance(op, Leaf) and op.setting
        if is_constant or node.args and not moving:
            fixed.add(node)
        elif isinstance(op, Apply) and len(origins := {sources.get(arg, arg) for arg in moving}) == 1:
            sources[node] = origins.pop()
            if not _is_linear_in(node, moving) or not nonlinear.isdisjoint(moving):
                nonlinear.add(node)
                yield sources[node], node


def _is_linear_in(node: Node, moving: list[Node]) -> bool:
    if node.function is f.MULTIPLY:
        return len(moving) < 2
    if node.function is f.DIVIDE:
        return node.args[1] not in moving
    return node.function in (f.ADD, f.SUBTRACT, f.NEGATE)
