"""Weight decay: the part of a written step that reads no data, and the L2 term of which it is the gradient."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node, constant, is_zero, leaves, node, rebuild, without_zeros
from symnet.kernel.graph.operations import Apply, Broadcast, Concatenate, Leaf, Reshape, Slice
from symnet.kernel.graph.scalars import pointwise
from symnet.kernel.graph.tensor import Where, walk
from symnet.problem import WrittenGradient
from symnet.search import Claim, measure_ratios, prove_multiples
from symnet.steps.flow import extent
from symnet.steps.lifting.reading import LiftedStep

_MOST_SLICES = 4
_STRONGEST = 0.5  # Share of a weight that a decay may take in one step.
_SUMS = {Apply(f.ADD), Apply(f.SUBTRACT), Apply(f.NEGATE)}


def data_free_parts(reading: LiftedStep) -> list[Node | None]:
    """For each rule, the terms that read its own weight and settings alone, if it has any."""
    rules = reading.rules
    order, rows = walk(output for output, _ in reading.pairs), {rule.parameter for rule in rules}
    rows.update(each for each in order if isinstance(each.op, Slice | Reshape) and each.args[0] in rows)
    forward = set(order) - rows
    reads: dict[Node, frozenset[Node]] = {}  # At most two of the inputs under a node, settings aside.
    for each in walk(rule.written for rule in rules):
        own = [each] if isinstance(each.op, Leaf) and not each.op.setting else []
        reads[each] = frozenset(list(frozenset(own).union(*(reads[arg] for arg in each.args)))[:2])
    return [_data_free(rule, reads, forward) for rule in rules]


def _data_free(rule: WrittenGradient, reads: dict[Node, frozenset[Node]], forward: set[Node]) -> Node | None:
    def is_linear(each: Node) -> bool:
        if each in forward or len(reads[each]) < 2:
            return False
        if each.op == Apply(f.MULTIPLY) or each.op == Apply(f.DIVIDE):
            return not reads[each.args[1]] or each.op == Apply(f.MULTIPLY) and not reads[each.args[0]]
        return each.op in _SUMS or isinstance(each.op, Reshape | Broadcast | Slice | Concatenate)

    order = walk([rule.written], stop=Where(lambda each: not is_linear(each)))
    parts: dict[Node, Node] = {}
    for each in order:
        if is_linear(each):
            is_scaling = each.op in (Apply(f.MULTIPLY), Apply(f.DIVIDE))
            args = [arg if is_scaling and not reads[arg] else parts[arg] for arg in each.args]
            if not all(is_zero(parts[arg]) for arg in each.args):
                parts[each] = without_zeros(node(each.op, *args))
                continue
        parts[each] = (
            each if reads[each] == {rule.parameter} and each not in forward else build.full(each, each.shape, 0)
        )
    part = parts[rule.written]
    return None if is_zero(part) or part.shape != rule.parameter.shape else part


def decays(reading: LiftedStep) -> tuple[dict[int, Node], dict[int, Node]]:
    """The data-free terms that shrink a weight in proportion, and those that do something else to it.

    A term that takes the whole weight away, as in `b =- rate * db`, is neither.
    """
    rules = reading.rules
    parts = {i: part for i, part in enumerate(data_free_parts(reading)) if part}
    claims = [_claim(rules[i], part) for i, part in parts.items()]
    ratios = dict(zip(parts, measure_ratios(claims, reading.settings))) if claims else {}
    shrinking = {i: parts[i] for i, ratio in ratios.items() if ratio and 1e-12 < ratio < 1 - 1e-9}
    return shrinking, {i: parts[i] for i, ratio in ratios.items() if ratio is None}


@lru_cache(maxsize=64)
def _shrunk(part: Node, weight: Node) -> Node:
    """The weight, or the one slice of it that a decay acts on: `theta[1:]`, without the bias, or `P[user]`."""
    slices = [each for each in walk([part]) if isinstance(each.op, Slice) and each.args[0] is weight][:_MOST_SLICES]
    ratios = measure_ratios([Claim("", part, _pull(each, weight)) for each in slices]) if slices else []
    return next((each for each, ratio in zip(slices, ratios) if ratio and not math.isnan(ratio)), weight)


def _pull(shrunk: Node, weight: Node) -> Node:
    """What a decay is a multiple of."""
    return weight if shrunk is weight else gradients(build.total(shrunk**2) / 2, [weight])[0]


def _claim(rule: WrittenGradient, part: Node) -> Claim:
    return Claim(rule.name, part, _pull(_shrunk(part, rule.parameter), rule.parameter))


def doubtful_decay(reading: LiftedStep, decay: Mapping[int, Node]) -> Undecided | None:
    """`w = decay * w - rate * g`, where `1 - decay` is meant; or `vb = 0.9 * b + g`, where `0.9 * vb` is."""
    ranks = [len(extent(old)) for old in reading.step.olds]
    if decay and all(ranks[i] < max(ranks) for i in decay):
        first = min(decay)
        reason = f"`{reading.rules[first].name}` decays, and no larger array of weights does"
        return Undecided(f"{reason}; if that is meant, add its penalty to the loss", reading.step.news[first].site)
    for i in decay.keys() - reading.optimiser.fed.keys():
        claim = _claim(reading.rules[i], decay[i])
        # At its own sizes, which may be large, a decay such as `lam / len(X)` is only weaker.
        if all((measure_ratios([claim], at)[0] or 0) > _STRONGEST for at in (reading.settings, reading.own)):
            reason = f"each step keeps less than half of `{claim.name}`, which is too strong for a decay"
            return Undecided(f"{reason}; if it is meant, add its penalty to the loss", reading.step.news[i].site)
    return None


def penalty(
    rules: Sequence[WrittenGradient],
    decay: dict[int, Node],
    claims: Sequence[Claim],
    fitting: Sequence[bool],
    sizes: Mapping[sympy.Symbol, int],
) -> tuple[Node, str] | None:
    """The L2 term, and its description. `claims` are the rules without their decay, against the loss without it."""
    known = [i for i in decay if fitting[i]]
    pairs = [(each.written, each.true) for i in known for each in (claims[i], _claim(rules[i], decay[i]))]
    factors = prove_multiples(pairs) if pairs else []
    if None in factors:  # The rule may need the program's own sizes, which the verdict then names.
        made = rebuild([side for pair in pairs for side in pair], {}, sizes)
        factors = prove_multiples([(made[a], made[b]) for a, b in pairs])
    if any(factor is None or factor == 0 for factor in factors):
        raise Undecided("the numbers fit a loss with an L2 term, but no proof was found")
    strengths = {i: sympy.cancel(shrink / rate / 2) for i, rate, shrink in zip(known, factors[::2], factors[1::2])}  # type: ignore[operator]
    if not strengths:
        return None
    groups: dict[sympy.Expr, dict[str, Node]] = {}
    for i in decay:
        shrunk = _shrunk(decay[i], rules[i].parameter)
        name = f"`{rules[i].name}`" if shrunk is rules[i].parameter else f"a part of `{rules[i].name}`"
        groups.setdefault(strengths.get(i, strengths[known[0]]), {})[name] = shrunk
    return _squares(groups, rules)


def _squares(groups: dict[sympy.Expr, dict[str, Node]], rules: Sequence[WrittenGradient]) -> tuple[Node, str]:
    """`groups` has the weights whose squares have each strength."""
    settings = {each.leaf.name: each for each in leaves(rule.written for rule in rules) if each.leaf.setting}
    terms, words = [], []
    for strength, members in groups.items():
        operands = {symbol: settings[symbol.name] for symbol in strength.free_symbols if symbol.name in settings}
        squares = [build.total(each**2) for each in members.values()]
        terms.append((pointwise(strength, operands) if operands else constant(strength)) * sum(squares[1:], squares[0]))
        words.append(f"{strength} times the sum of squares of " + ", ".join(members))
    note = f"the weight decay is part of the optimiser; it adds to the loss {'; '.join(words)}"
    return sum(terms[1:], terms[0]), note
