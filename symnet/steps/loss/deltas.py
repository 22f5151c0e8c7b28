"""What a program calls its deltas, and which sign it gives them. Only the wording of a derivation rests on this.

A weight that multiplies x moves by x times a delta. So a delta is known by its place in the step, even if it is wrong.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.operations import Apply, Broadcast, Constant, Einsum, Leaf, Reshape
from symnet.kernel.graph.tensor import walk
from symnet.model import Model
from symnet.problem import WrittenGradient

_SUMS: dict[object, tuple[int, int]] = {Apply(f.ADD): (1, 1), Apply(f.SUBTRACT): (1, -1)}
_SCALINGS = (Apply(f.NEGATE), Apply(f.MULTIPLY), Apply(f.DIVIDE))


def with_deltas(model: Model, rules: Sequence[WrittenGradient]) -> Model:
    forward = set(walk([model.loss]))
    products: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
    for each in forward:
        if isinstance(each.op, Einsum) and len(set(each.args)) == 2:
            for weight, x in (each.args[:2], each.args[1::-1]):
                products[_bare(weight)].append((each, _bare(x)))
    found: dict[Node, tuple[str, int]] = {}
    for rule in rules:
        uses = products[rule.parameter]
        if len(uses) == 1 and (delta := next(_deltas(rule.written, uses[0][1], model.names, forward), None)):
            found[uses[0][0]] = delta
    sign = next((sign for _, sign in found.values()), None) or _sign_of_error(model, rules)
    return replace(model, sign=sign, gradient_names={at: name for at, (name, own) in found.items() if own == sign})


def _deltas(step: Node, x: Node, names: Mapping[Node, str], forward: Container[Node]) -> Iterator[tuple[str, int]]:
    """The names of what multiplies `x` in a step, each with the sign that it has there."""
    for term, sign in _terms(step, add=True):
        if len(term.args) == 2 and (isinstance(term.op, Einsum) or term.op == Apply(f.MULTIPLY)):
            for factor, other in (term.args, term.args[::-1]):
                *_, (bare, own) = _terms(factor)
                for delta, turn in _terms(other) if bare is x else ():
                    if delta in names and delta not in forward:
                        yield names[delta], sign * own * turn


def _bare(x: Node) -> Node:
    return list(_terms(x))[-1][0]


def _terms(root: Node, add: bool = False) -> Iterator[tuple[Node, int]]:
    """`root` and what it only reshapes, transposes, scales, negates or, with `add`, adds up; each with its sign."""
    waiting, seen = [(root, 1)], {root}
    for each, sign in waiting:
        yield each, sign
        for arg, turn in zip(each.args, _signs(each, add)):
            if turn and arg not in seen:
                seen.add(arg)
                waiting.append((arg, sign * turn))


def _signs(x: Node, add: bool) -> Sequence[int]:
    if len(x.args) == 1:
        return (-1 if x.op in _SCALINGS else int(isinstance(x.op, Reshape | Broadcast | Einsum)),)
    if x.op in _SCALINGS:
        first, second = map(_sign_of_rate, x.args)
        return (second, 0) if second or x.op == Apply(f.DIVIDE) else (0, first)
    return _SUMS.get(x.op, ()) if add else ()


def _sign_of_rate(x: Node, depth: int = 3) -> int:
    """0 unless `x` is made of numbers, sizes and settings."""
    if isinstance(x.op, Constant):
        return -1 if x.op.value.is_negative else 1
    if x.op in _SCALINGS and depth and not x.shape:
        return math.prod(_sign_of_rate(arg, depth - 1) for arg in x.args) * (-1 if len(x.args) == 1 else 1)
    return int(isinstance(x.op, Leaf) and x.op.setting)


def _sign_of_error(model: Model, rules: Sequence[WrittenGradient]) -> int:
    """-1 if the step takes the output from the target, t - y."""
    trained = set(model.parameters)
    for each in walk(rule.written for rule in rules):
        is_error = each.op == Apply(f.SUBTRACT) and each.args[1] in trained and each.args[0] not in trained
        if is_error and leaves(each.args[:1]):
            return -1
        if not trained.isdisjoint(each.args):
            trained.add(each)
    return 1
