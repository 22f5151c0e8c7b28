"""Which of the user's values are gradients, and which steps between them are sound.

An *anchor* is a value that is a multiple of the true gradient at some node of the forward pass. The values between an
anchor and the anchors before it are one step of the chain rule, which is sound if it leaves the multiple as it was.
The error enters in the earliest step that is not.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from math import isclose, isnan

import numpy as np

from symnet.diagnosis.activations import Activation, activations, outermost
from symnet.diagnosis.samples import Samples, rounded
from symnet.diagnosis.source_map import SourceMap, Use
from symnet.diagnosis.trial import Trial
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.operations import Apply, Concatenate
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.readers.terms import SourceTerm
from symnet.search.proportion import proportion

_CLOSE = 1e-6


def multiple(a: Array, b: Array, tolerance: float = _CLOSE) -> float | None:
    """The number c for which a = c b, where axes of size 1 and a transpose make no difference."""
    for other in (b, b.swapaxes(0, 1)) if b.ndim == 3 else (b,):
        if a.squeeze().shape == other.squeeze().shape and (factor := proportion(a, other, tolerance)):
            return factor
    return None


def same(a: float | None, b: float) -> bool:
    return a is not None and isclose(a, b, rel_tol=_CLOSE)


def is_rearranged(value: Value) -> bool:
    return (
        len(value.args) == 1
        and not isinstance(value.op, Apply)
        and np.prod(value.dimensions) == np.prod(value.args[0].dimensions)
    )


def _is_whole_statement(term: SourceTerm) -> bool:
    if not term.parent or term.kind == "assign":
        return True
    return term.parent.kind in ("assign", "return") and term is term.parent.children[-1]


class MultipleIndex:
    """Finds the nodes of which an array is a multiple, by a number that neither scaling nor transposing changes."""

    def __init__(self, samples: Samples, entries: Iterable[tuple[Node, Node]]) -> None:
        self.tolerance = 10 * samples.tolerance
        self._buckets: dict[tuple[int, float], list[tuple[Node, Array]]] = defaultdict(list)
        for key, node in entries:
            if (array := samples.arrays[node]).size and (array[..., 0] != array[..., -1]).any():
                self._buckets[self._fingerprint(array)].append((key, array))

    @staticmethod
    def _fingerprint(array: Array) -> tuple[int, float]:
        squares = np.square(array.ravel())
        return array.size, round(float(squares @ squares / squares.sum() ** 2), 5)

    def find(self, array: Array) -> dict[Node, float]:
        bucket = self._buckets.get(self._fingerprint(array), ())
        return {key: factor for key, other in bucket if (factor := multiple(array, other, self.tolerance))}


class Audit:
    """`anchors` gives each anchor's multiple of the gradient at each node that it may be meant for.

    `before` holds the anchors that each one's step starts from, and `jumps` the factor by which that step is off.
    """

    def __init__(self, trial: Trial, source_map: SourceMap) -> None:
        samples = trial.samples
        faulty = self.faulty = samples.faulty
        self.trial, self.source_map = trial, source_map
        self.forward = MultipleIndex(samples, ((node, node) for node in walk([faulty.model.loss])))
        self.anchors = self._find_anchors()
        self.recomputed = {
            value
            for value in faulty.backward
            if not is_rearranged(value) and 1 in map(rounded, self.forward.find(trial[value]).values())
        }
        self._borders = faulty.forward | self.anchors.keys()
        steps = {value: [] if value in faulty.forward else self.step(value) for value in self.anchors}
        self.before = {value: [each for each in step if each in self.anchors] for value, step in steps.items()}
        self.jumps = {value: self._jump(value) for value in self.anchors}
        self.sound = (self._in_sound_steps(steps) | self._in_right_rules()) - self.copies

    def _find_anchors(self) -> dict[Value, dict[Node, float]]:
        faulty, anchors = self.faulty, {}
        gradients = MultipleIndex(self.trial.samples, faulty.adjoints.items())
        named = {faulty.nodes.get(value) for value in self.source_map.names.of} | {*faulty.weights, *faulty.model.names}
        # The output error may be a part of the loss, or an input.
        errors = [arg for value in faulty.backward for arg in value.args if arg in faulty.forward]
        for value in dict.fromkeys([*errors, *faulty.backward]):
            if found := self._gradients_in(value, gradients):
                # The gradients at z and at 4 z are multiples of each other; the user means the one that has a name.
                anchors[value] = {node: factor for node, factor in found.items() if node in named} or found
        return anchors

    def _gradients_in(self, value: Value, gradients: MultipleIndex) -> dict[Node, float]:
        faulty = self.faulty
        is_data = faulty.is_step and not faulty.nodes[value].args
        found = {} if is_data else gradients.find(self.trial[value])
        if faulty.nodes[value] in faulty.model.upstream:
            return {node: factor for node, factor in found.items() if same(factor, 1)} or found
        if value in faulty.forward:
            return {node: found[node] for node in found if node in faulty.model.outputs and value.args}
        return found

    def _jump(self, anchor: Value) -> float:
        before = self.before[anchor]
        starts = self.anchors[before[0]].values() if before else [1.0]
        jumps = [factor / start for factor in self.anchors[anchor].values() for start in starts]
        return min(jumps, key=lambda jump: (rounded(abs(np.log(abs(jump)))), jump < 0))

    def step(self, value: Value) -> list[Value]:
        """The values from which one is computed, back to the anchors before it and with them."""
        return walk(value.args, self._borders)

    def _keeps_its_multiple(self, anchor: Value, before: list[Value]) -> bool:
        faulty, factors = self.faulty, self.anchors[anchor]
        if anchor in faulty.roots or faulty.is_step and factors.keys() <= faulty.weights:
            return False  # Sums and means, and learning rates, are judged against each other's.
        if not before and faulty.is_step:
            return any((ratio or 0) > 0 for ratio in self.trial.ratios)
        starts = [list(self.anchors[each].values()) for each in before] or [[1.0]]
        return any(all(any(same(start, factor) for start in each) for each in starts) for factor in factors.values())

    def _in_sound_steps(self, steps: dict[Value, list[Value]]) -> set[Value]:
        faulty = self.faulty
        # Within a line, factors may come and go again: what lies between two named anchors is one step too.
        named = {value for value in self.anchors if value in self.source_map.names.of or not self.before[value]}
        borders = faulty.forward | named
        lines = [(value, walk(value.args, borders), named) for value in named - faulty.forward]
        sound = self.recomputed.difference(faulty.roots, self.anchors if faulty.is_step else ())
        for value, step, limits in [*((value, step, self.anchors.keys()) for value, step in steps.items()), *lines]:
            if self._keeps_its_multiple(value, before := [each for each in step if each in limits]):
                sound.update([value], set(step).difference(before))
        return sound

    def _in_right_rules(self) -> set[Value]:
        """The values that lead to a rule or an anchor that is right."""
        faulty, ratios = self.faulty, self.trial.ratios
        # One part of a stack says nothing about the others.
        ends = faulty.forward | {
            value for value in faulty.backward if isinstance(value.op, Concatenate) and len(faulty.feeds[value]) > 1
        }
        if faulty.is_step:
            rules = {index for index, ratio in enumerate(ratios) if (ratio or 0) > 0 and None in ratios}
            descending = (each for each in walk([faulty.roots[i] for i in rules], ends) if faulty.feeds[each] & rules)
            return {*descending, *walk(self._even_gradients(), ends), *self._usual_updates(ends)}
        # A rule may be a right gradient at the wrong node. If it is returned, it can be mended there and stay as it is.
        returned = {use.value for uses in self.source_map.uses.values() for use in uses if use.is_returned}
        inner = self.anchors.keys() - (set(faulty.roots) - returned)
        right = [root for root, ratio in zip(faulty.roots, ratios) if same(ratio, 1)]
        return set(walk([*filter(self.is_right, inner), *right], ends))

    @cached_property
    def copies(self) -> set[Value]:
        """Gradients that repeat an earlier one and lead to no right rule, as a `dgh` written just like `dgx`."""
        faulty, firsts = self.faulty, dict[Node, Value]()
        named = [each for each in faulty.backward if each in self.anchors and each in self.source_map.names.of]
        repeats = [each for each in named if firsts.setdefault(faulty.nodes[each], each) is not each]
        return {each for each in repeats if all(self.trial.ratios[rule] is None for rule in faulty.feeds[each])}

    @cached_property
    def last_sound(self) -> set[Value]:
        """Anchors from which only unsound steps go on. What those lack may belong on the anchor's own line."""
        taken = {arg for value in self.faulty.backward if value in self.sound for arg in value.args}
        # A function that returns the gradient of its output, as it is given it, lacks something on that line too.
        ends = [root for root, ratio in zip(self.faulty.roots, self.trial.ratios) if self.faulty.is_step or ratio]
        return (self.anchors.keys() & self.sound) - taken - set(ends)

    def _even_gradients(self) -> list[Value]:
        """The weights' named gradients, if all are one multiple of the true ones. Then the fault is in an update."""
        found: dict[Node, Value] = {}
        for value in (each for each in self.faulty.backward if each in self.source_map.names.of):
            for weight in self.faulty.weights.intersection(self.anchors.get(value, ())):
                found.setdefault(weight, value)
        multiples = {rounded(self.anchors[value][weight]) for weight, value in found.items()}
        is_even = len(found) == len(self.faulty.weights) > 1 and len(multiples) == 1
        rules = zip(self.trial.ratios, self.trial.written, self.trial.samples.true)
        if any(ratio is None and multiple(written, true) for ratio, written, true in rules):
            return []  # A transposed gradient passes for a right one.
        has_right_sign = any((ratio or 0) > 0 for ratio in (*self.trial.ratios, *multiples))
        return list(found.values()) if is_even and has_right_sign else []

    def _usual_updates(self, ends: set[Value]) -> list[Value]:
        """The values between the deltas and the steps, for the weights that have the commonest learning rate there."""
        deltas = self.anchors.keys() & self.source_map.names.of.keys()
        groups: dict[float, list[list[Value]]] = defaultdict(list)
        for root, ratio in zip(self.faulty.roots, self.trial.ratios):
            values = walk([root], ends | deltas)
            delta = next((value for value in values if value in deltas and value is not root), None)
            if ratio and delta and not isnan(ratio):  # A bias before a normalisation has no rate.
                groups[rounded(ratio / next(iter(self.anchors[delta].values())))].append(values)
        # Of two rates, one that is 1 is more likely to have been forgotten than meant.
        if len(groups) == 2 and any(abs(rate) != 1 for rate in groups):
            groups = {rate: group for rate, group in groups.items() if abs(rate) != 1}
        most, *rest = sorted([*groups.values(), []], key=len, reverse=True)
        is_usual = len(most) > max(map(len, rest), default=0) and any((ratio or 0) > 0 for ratio in self.trial.ratios)
        return [value for values in most for value in values if value not in deltas] if is_usual else []

    def is_plausible(self, value: Value) -> bool:
        """Whether a value is a multiple of something that the true backward pass computes too."""
        return value not in self.faulty.roots and bool(self.true_values.find(self.trial[value]))

    def wrong_results(self) -> Iterator[Use]:
        """The results of statements that have no place in the true backward pass, in the order of the run."""
        faulty = self.faulty
        for value in faulty.backward:
            if not faulty.feeds[value] or value in self.sound:  # The norm in a clip feeds no rule.
                continue
            results = [use for use in self.source_map.made.get(value, ()) if _is_whole_statement(use.term)]
            if results and not self.is_plausible(value) and not faulty.weights.isdisjoint(walk([faulty.nodes[value]])):
                yield from results

    @cached_property
    def entry(self) -> set[Value]:
        """The first wrong result, and what it is computed from, back to the last sound values."""
        first = [use.value for use in islice(self.wrong_results(), 1)]
        borders = self.faulty.forward | self.sound
        return set(walk(first, borders)) - borders

    @cached_property
    def true_values(self) -> MultipleIndex:
        faulty, samples = self.faulty, self.trial.samples
        samples.evaluate(faulty.partial_sums)
        nodes = [*walk([faulty.model.loss, *faulty.true]), *faulty.partial_sums]
        return MultipleIndex(samples, ((node, node) for node in nodes))

    def is_right(self, anchor: Value) -> bool:
        """Whether an anchor, and every step that leads to it, is as it should be."""
        if not self.faulty.is_step:
            return any(same(factor, 1) for factor in self.anchors[anchor].values())
        chain = walk([anchor], self.faulty.forward)
        return all(same(self.jumps[each], 1) or not self.before[each] for each in chain if each in self.anchors)

    def activation_at(self, anchor: Value) -> Activation | None:
        """The activation that an anchor's step goes back through."""
        return next((each for each in self.activations if each.argument in self.anchors[anchor]), None)

    @cached_property
    def activations(self) -> list[Activation]:
        """The outermost function of each array: `2 * tanh(z)`, rather than `tanh(z)`."""
        return outermost(self.nested_activations)

    @cached_property
    def nested_activations(self) -> list[Activation]:
        return activations(self.source_map)

    def is_mask(self, node: Node) -> bool:
        """Whether a node is two-valued and does not depend on the weights, as dropout's mask is."""
        faulty = self.faulty
        draws = [
            each for each in faulty.inputs if faulty.nodes[each] is node and faulty.trace.origins.get(each) == "random"
        ]
        entries = draws[0].number() if draws else self.trial.samples.arrays[node]
        return node not in faulty.adjoints and len(np.unique_counts(entries).values) == 2

    @cached_property
    def masks(self) -> list[Node]:
        return list(filter(self.is_mask, walk([self.faulty.model.loss])))

    def role(self, value: Value) -> str | None:
        """What an anchor is, in words."""
        names = [name for node in self.anchors.get(value, ()) if (name := self.source_map.name_for(node))]
        return f"the gradient at `{names[0]}`" if names else None

    def next_anchor(self, values: Iterable[Value]) -> Value | None:
        """The first anchor that is, or depends on, one of the values."""
        reached = set(values)
        for value in self.faulty.backward:
            if value in reached or not reached.isdisjoint(value.args):
                if value in self.anchors:
                    return value
                reached.add(value)
        return None
