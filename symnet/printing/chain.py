"""The chain rule, stopping at a few forward values: the gradient at each stop is written in terms of the later ones.

A short form is proposed for each stop. It is kept if it is proved equal to what the kernel derives, in which
the gradients at the later stops have been given the same names. Otherwise the derived form itself stands.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from symnet.kernel.graph import build, derivatives
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, constant, leaf, rebuild
from symnet.kernel.graph.tensor import Where, walk
from symnet.printing import reasons, shortcuts
from symnet.printing.algebra import is_arithmetic, shorten, split_scalar
from symnet.printing.composites import SIGMOID, SOFTPLUS, Along, along, unfold
from symnet.printing.contractions import added
from symnet.printing.lines import length
from symnet.printing.patterns import filling, labels_of, permutation, reduction
from symnet.printing.proving import gradient_factor, if_proved, same
from symnet.printing.reasons import Reason
from symnet.printing.recognition import Dominators, dominators_of


class ChainStop(NamedTuple):
    """`formula` is `sign` times the gradient at a forward value. Later formulas call it `symbol`."""

    symbol: Node
    formula: Node
    sign: int
    through: tuple[Node, ...]  # The stops that it is written in terms of.
    reason: Reason


class _Backflow(NamedTuple):
    """A gradient on its way back: the forward nodes and the stops that it has come through since it last had a name.

    It `is_direct` if some of it comes from the loss through no stop.
    """

    gradient: Node
    path: frozenset[Node] = frozenset()
    stops: tuple[Node, ...] = ()
    reasons: tuple[Reason, ...] = ()
    is_direct: bool = False

    def join(self, other: "_Backflow") -> "_Backflow":
        stops = tuple(dict.fromkeys(self.stops + other.stops))
        both = tuple(dict.fromkeys(self.reasons + other.reasons))
        is_direct = self.is_direct or other.is_direct
        return _Backflow(added(self.gradient, other.gradient), self.path | other.path, stops, both, is_direct)


class ChainRule:
    """The forward pass under a `loss` that holds composites, and what every sweep back through it needs.

    If there are `outputs`, the loss only stands for the gradients that are given at them.
    """

    def __init__(self, loss: Node, wrt: Iterable[Node], outputs: Collection[Node] = ()) -> None:
        self.loss, self.wrt, self.outputs = loss, list(wrt), outputs
        self.outside = set(walk([loss], stop=outputs)).difference(outputs) if outputs else set()
        self.order = walk([loss, *self.wrt])
        self.position = {each: position for position, each in enumerate(self.order)}
        self.uses = Counter(arg for each in self.order for arg in set(each.args))
        self.unfolded = unfold(self.order)
        self.true = derivatives.adjoints(self.unfolded[loss], [self.unfolded[each] for each in self.wrt])
        self.moving = {each for each in self.order if self.unfolded[each] in self.true}
        self.targets = [each for each in self.order if _is_distribution(each) and each not in self.moving]
        dominators: Dominators = {each: None for each in self.order if each not in self.moving}
        for each in self.order:
            if each in self.moving and isinstance(each.op, ops.Apply):
                dominators[each] = dominators_of(each, dominators)
        # Where the gradient splits in two, other than inside the slope of an entrywise function of one value.
        self.forks = {each for each in self.order if self._splits(each) and not dominators.get(each)}
        self.shortcuts = dict(self._shortcuts(dominators))

    def _splits(self, each: Node) -> bool:
        return len(self.moving.intersection(each.args)) > 1

    def _shortcuts(self, dominators: Dominators) -> Iterable[tuple[Node, shortcuts.Shortcut]]:
        for y in self.order:
            if y in self.moving and (found := shortcuts.shortcut(y, dominators.get(y) or ())):
                yield y, found

    def skipped(self, y: Node) -> set[Node]:
        """The nodes that the shortcut from `y`, if there is one, passes over."""
        found = self.shortcuts.get(y)
        return set(walk([y], stop=[found.source])) - {y, found.source} if found else set()

    def atoms(self, named: Collection[Node]) -> Where:
        """What algebra leaves whole: named values, and forward values that are more than arithmetic."""

        def is_atom(x: Node) -> bool:
            if x in named:
                return True
            return x in self.position and not is_arithmetic(x) and not isinstance(x.op, ops.Constant | ops.Broadcast)

        return Where(is_atom)

    def sweep(
        self, named: Collection[Node], required: Mapping[Node, int], welcome: Collection[Node]
    ) -> dict[Node, ChainStop]:
        """The stops, from the loss back. `required` ones come with a sign; `welcome` ones are made where they help."""
        required = dict.fromkeys(self.wrt, 1) | dict(required)
        named = {*named, *required}
        atoms = self.atoms(named)
        names = {self.unfolded[each]: each for each in self.order}
        stops: dict[Node, ChainStop] = {}
        settled: dict[Node, _Backflow] = {}
        flows = {self.loss: _Backflow(build.full(self.loss, self.loss.shape, 1), is_direct=True)}
        for each in reversed(self.order):
            if each not in flows and not (each in required and each in self.moving):
                continue
            true = self.true[self.unfolded[each]]
            flow = settled.get(true) or flows.get(each) or _Backflow(build.full(each, each.shape, 0))
            if each in required or self._helps(each, flow, welcome, atoms):
                sign = required.get(each, 1)
                named.add(each)
                symbol = leaf(f"\0{self.position[each]}", each.shape)
                derived = rebuild([true], names)[true]
                formula, reason = self._shortest(each, flow, _signed(sign, derived), sign, atoms)
                stops[each] = ChainStop(symbol, formula, sign, self._through(flow), reason)
                flow = settled.get(true) or _Backflow(_signed(sign, symbol), stops=(each,))
                if true not in settled and each.args and filling(true) is None:
                    settled[true], names[true] = flow, flow.gradient
            for arg, passed in self._passed(each, flow, required):
                flows[arg] = flows[arg].join(passed) if arg in flows else passed
        return stops

    def _through(self, flow: _Backflow) -> tuple[Node, ...]:
        if not flow.stops:
            return tuple(x for x in self.outputs if x in flow.path)
        return (*flow.stops, self.loss) if flow.is_direct and not self.outputs else flow.stops

    def _helps(self, each: Node, flow: _Backflow, welcome: Collection[Node], atoms: Where) -> bool:
        """Whether the gradient here is worth a line: it is more than a name, and is needed twice or was asked for."""
        is_norm = each in self.shortcuts and bool(self.shortcuts[each].named)
        feeds_gates = isinstance(each.op, ops.Concatenate) and len(flow.stops) > 1
        is_reused = each in self.forks or is_norm or feeds_gates or isinstance(each.function, Along)
        if not is_reused and each not in welcome:
            return False
        gradient = shorten(flow.gradient, atoms)
        rest = split_scalar(gradient, atoms)[1]
        while isinstance(rest.op, ops.Broadcast | ops.Reshape):
            rest = rest.args[0]
        is_a_name = not rest.args or rest in atoms
        is_a_number = not rest.shape and (length(rest) <= 2 or bool(each.shape))
        if is_a_name or is_a_number:
            return False
        if flow.stops or each in self.forks and not self.targets:
            return True
        # Within the loss, a gradient is left open for the slope that comes next to cancel against.
        cancels = isinstance(each.function, Along) and length(shorten(gradient * each, atoms)) < length(gradient)
        return not (self.targets or cancels)

    def _passed(self, each: Node, flow: _Backflow, required: Collection[Node]) -> Iterable[tuple[Node, _Backflow]]:
        found = self.shortcuts.get(each)
        skipped = self.skipped(each)
        if found and not any(x in required for x in skipped):
            gradient, path = found.share(flow.gradient), flow.path | skipped | {each}
            yield found.source, flow._replace(gradient=gradient, path=path, reasons=((found.reason,),))
            return
        for position, arg in enumerate(each.args):
            if arg in self.moving and (share := shortcuts.share(each, flow.gradient, position)) is not None:
                why = dict.fromkeys([*flow.reasons, *self._reasons(each, position, flow)])
                yield arg, flow._replace(gradient=share, path=flow.path | {each}, reasons=tuple(why))

    def _reasons(self, each: Node, position: int, flow: _Backflow) -> list[Reason]:
        """None within the loss, which is differentiated in one go, or within a mean, whose sum is no step."""
        is_within_loss = each in self.outside if self.outputs else not flow.stops
        is_within_mean = any(each in x.args and reduction(x) for x in flow.path) and reduction(each)
        return [] if is_within_loss or is_within_mean else reasons.reasons_for(each, position)

    def _shortest(self, each: Node, flow: _Backflow, derived: Node, sign: int, atoms: Where) -> tuple[Node, Reason]:
        near = flow.path | {each}

        def is_behind(x: Node) -> bool:
            is_elsewhere = x not in near and near.isdisjoint(x.args)
            return x is each or is_elsewhere and x in self.moving and x in atoms

        behind = Where(is_behind)
        if not flow.stops:
            for error in self._output_errors(each, flow):
                if (factor := gradient_factor(derived, error, each, behind)) is not None:
                    multiple = constant(factor) * error
                    return if_proved(shorten(multiple, atoms), multiple, behind), reasons.CANCELS
        short = shorten(sign * flow.gradient, atoms)
        is_of_loss = not flow.stops and not self.outputs
        paths = len(flow.stops) + flow.is_direct
        reason = reasons.LOSS if is_of_loss and flow.path else reasons.joined(flow.reasons, paths)
        return (short, reason) if same(short, derived, behind) else (derived, reasons.CHAIN_RULE)

    def _output_errors(self, z: Node, flow: _Backflow) -> Iterable[Node]:
        """softmax(z) - t and sigmoid(z) - t, for each t that the loss may compare such an output with."""
        for function in {each.function for each in flow.path if each.args == (z,)}:
            if isinstance(function, Along):
                output = z.apply(along("softmax", function.axes), z)
                used = set(walk([flow.gradient], stop=[z]))  # In a sequence, this step's own target is tried first.
                targets = sorted(self.targets, key=lambda target: target not in used)
                yield from (output - target for target in targets if target.shape == z.shape)
        if any(each.function is SOFTPLUS for each in flow.path):
            data = {arg for each in flow.path for arg in each.args if not arg.args and arg not in self.moving}
            yield from (z.apply(SIGMOID, z) - target for target in data if target.shape == z.shape)


def _signed(sign: int, x: Node) -> Node:
    return x if sign > 0 else -x


def _is_distribution(x: Node) -> bool:
    """Whether `x` may be rows that sum to 1: one-hot rows or a simplex, perhaps transposed, or some of their rows."""
    while labels_of(x) is None and (permutation(x) or isinstance(x.op, ops.Slice | ops.Reshape)):
        x = x.args[0]
    return labels_of(x) is not None or isinstance(x.op, ops.Leaf) and x.op.domain.kind == "simplex"
