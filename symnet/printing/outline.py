"""The one outline of a derivation: which values have names, and which lines there are. Printers only spell it."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.tensor import walk
from symnet.model import Model
from symnet.printing.algebra import is_arithmetic
from symnet.printing.calls import with_calls
from symnet.printing.chain import ChainRule, ChainStop
from symnet.printing.composites import Along
from symnet.printing.conventions import biased_products, is_extended
from symnet.printing.lines import work
from symnet.printing.names import plain
from symnet.printing.patterns import filling, labels_of, operands, reduction
from symnet.printing.recognition import with_composites

# A name that ends in # is taken after those that do not. An extended value is named after its operand: x_tilde.
SUM_NAME, PART_NAME, EXTENDED_NAME = "z#", "u#", "~"
_SLOPE_NEEDS_VALUE = ("sigmoid", "tanh", "softmax")


def _factors(x: Node) -> tuple[Node, ...]:
    """What is multiplied, if `x` is a product of matrices, of two vectors or of two variables."""
    if isinstance(x.op, ops.Einsum) and len(x.args) > 1:
        return x.args
    entries = total.operand if (total := reduction(x)) and total.kind == "sum" and total.operand.ndim == 1 else x
    pair = operands(entries, f.MULTIPLY) if not x.shape else ()
    return pair if all(filling(factor) is None for factor in pair) else ()


class Outline:
    """If the model has a `sign`, the gradients at the weighted sums, times that sign, are the deltas."""

    def __init__(self, model: Model, rate: str, letters: Mapping[str, str], has_calls: bool = False) -> None:
        self.model, self.sign, self.rate, self.letters = model, model.sign, rate, letters
        recognised = with_composites(
            [model.loss, *model.outputs, *model.parameters], set(model.parameters), model.names
        )
        if has_calls:  # Only now, since the formula of a softplus has that of `log1p` in it.
            called = with_calls(recognised.values(), {recognised[each] for each in model.parameters})
            recognised = {old: called[new] for old, new in recognised.items()}
        self.outputs = [recognised[each] for each in model.outputs]
        wrt = [recognised[each] for each in model.parameters]
        self.chain = ChainRule(recognised[model.loss], wrt, self.outputs if model.upstream else ())
        self.inputs = leaves([*model.inputs, self.chain.loss, *self.outputs, *self.chain.wrt])
        self.called = {
            recognised[each]: plain(name) for each, name in model.gradient_names.items() if each in recognised
        }
        self.sums = self._weighted_sums()
        given = {recognised[each]: name for each, name in model.names.items() if each in recognised}
        self.given = {each: given[each] for each in walk([self.chain.loss, *self.outputs]) if each in given}
        self.wishes = self._wishes()

    def _weighted_sums(self) -> list[Node]:
        """Each product with a weight, with whatever bias or further product is added to it."""
        chain, parameters = self.chain, {each for each in self.chain.wrt if not each.args}
        sums: dict[Node, None] = {}
        biased = biased_products(chain.order, parameters) if self.sign else set()
        for each in chain.order:
            factors = _factors(each)
            weights = [factor for factor in factors if factor in parameters]
            # Of `h0 @ W`, with both gradients wanted, the weight is the one that is used again.
            has_shared_weight = self.sign and any(chain.uses[weight] > 1 for weight in weights)
            if 0 < len(weights) < len(factors) or has_shared_weight or each in biased:
                sums[each] = None
            elif isinstance(each.op, ops.Reshape) or each.function in (f.ADD, f.SUBTRACT):
                parts = [arg for arg in each.args if arg in sums and chain.uses[arg] == 1 and arg not in self.outputs]
                if parts and all(self._is_term(arg, each) for arg in each.args):
                    self._absorb(each, parts, sums)
        return [each for each in sums if each in chain.moving and each not in chain.outputs]

    def _absorb(self, total: Node, parts: list[Node], sums: dict[Node, None]) -> None:
        """`total` takes the place of its `parts` among the sums, and the name of their delta."""
        for part in parts:
            sums.pop(part, None)
            if self.sign and part in self.called:
                self.called.setdefault(total, self.called.pop(part))
        sums[total] = None

    def _is_term(self, x: Node, total: Node) -> bool:
        """Whether `x` can be part of a weighted sum, as a bias and another product can, but a target cannot."""
        return x in self.chain.moving or total.function is f.ADD and bool(_factors(x))

    def _wishes(self) -> dict[Node, str]:
        """The forward values that get a line, and the name that each would like."""
        chain = self.chain
        wishes = self._given_wishes()
        products = [x for x in chain.order if isinstance(x.op, ops.Einsum | ops.Concatenate) and len(x.args) > 1]
        fed = {arg for each in products for arg in each.args}
        scores = {x.args[0] for x in chain.order if isinstance(x.function, Along) and x.args[0].args}
        is_sequence = len(scores) > 1 and not self.sign  # Then z1, z2 and o1, o2 are numbered by their steps.
        for each in chain.order:
            if each in scores:
                wishes.setdefault(each, "o#" if is_sequence else SUM_NAME)
            if found := chain.shortcuts.get(each):
                wishes |= {x: wishes.get(x, name) for x, name in zip(found.named, ("x_hat", "s"))}
            if name := self._usual_name(each, is_fed=each in fed):
                wishes.setdefault(each, name)
        for each in chain.order:
            if chain.uses[each] > 1 and is_arithmetic(each) and any(work(x) and x not in wishes for x in each.args):
                wishes.setdefault(each, self.statistics.get(each, PART_NAME))
        if not self.model.upstream and chain.loss.args:
            wishes[chain.loss] = "L"
        return wishes

    def _given_wishes(self) -> dict[Node, str]:
        """The author's names, except where one is used again: `x = np.append(x, -1)`, or `z1` in a loop over layers."""
        wishes = {each: plain(name) for each, name in self.given.items() if each.args and filling(each) is None}
        repeated = Counter(wishes.values())
        for each in filter(is_extended, self.chain.order):
            if each not in wishes or repeated[wishes[each]] > 1:
                repeated[wishes.get(each, "")] -= 1
                wishes[each] = EXTENDED_NAME
        if self.sign:
            for each in self.sums:
                wish = wishes.get(each)
                is_misnumbered = wish is not None and repeated[wish] > 1 and wish[-1].isdigit()
                if is_misnumbered or wish is None and each not in self.outputs:
                    wishes[each] = SUM_NAME
        return wishes

    def _usual_name(self, x: Node, is_fed: bool) -> str | None:
        """What a book calls an output, one-hot labels or an activation. `is_fed` if a later layer takes `x` in."""
        if x in self.outputs and x.args:
            return "out" if self.model.upstream else "y"
        if labels_of(x) in self.inputs:
            return "Y"
        if x.function and x in self.chain.moving and (x.function.name in _SLOPE_NEEDS_VALUE or is_fed):
            return "p" if x.function.name == "softmax" else "a#"
        return None

    @cached_property
    def stops(self) -> dict[Node, ChainStop]:
        def is_welcome(x: Node) -> bool:
            is_activation = x.function is not None and not is_arithmetic(x) or x in self.outputs
            is_statistic = not x.shape or reduction(x)
            return x in self.wishes and not (is_activation or is_statistic or is_extended(x))

        softmaxed = {x.args[0] for x in self.chain.order if isinstance(x.function, Along)}
        softmaxed |= {found.source for found in self.chain.shortcuts.values() if not found.named}
        welcome = set() if self.sign or self.called else set(filter(is_welcome, self.given))
        return self.chain.sweep(self.wishes, dict.fromkeys(softmaxed, 1) | self._deltas, welcome)

    @cached_property
    def _deltas(self) -> dict[Node, int]:
        """The values whose gradients must have lines, and the sign that each is printed with."""
        return dict.fromkeys(self.sums, self.sign) if self.sign else dict.fromkeys(self.called, 1)

    @cached_property
    def statistics(self) -> dict[Node, str]:
        """Names for what a normalisation computes on its way, which its short form passes over but its steps do not."""
        chain, names = self.chain, dict[Node, str]()
        for y, way in chain.shortcuts.items():
            if way.named:
                inside = chain.skipped(y)
                names |= {x: name for x in chain.order if x in inside and (name := _statistic(x, way.source))}
        return names

    def every_step(self) -> dict[Node, ChainStop]:
        """The stops of a derivation that goes back one forward line at a time."""
        chain, named = self.chain, self.statistics | self.wishes
        # A term of the loss has a constant gradient, and an output's is given.
        given = {chain.loss, *(each for each in chain.outputs if chain.uses[each] == 1)}
        moving = [each for each in named if each in chain.moving and each not in given]
        every = [*(each for each in moving if not _is_constant(chain.true[chain.unfolded[each]])), *self.stops]
        return chain.sweep(named, dict.fromkeys(every, 1) | self._deltas, ())


def _is_constant(x: Node) -> bool:
    return not leaves([x])


def _statistic(x: Node, source: Node) -> str | None:
    if operands(x, f.SUBTRACT)[:1] == (source,):
        return "x_c"
    total = reduction(x)
    if total and total.kind == "mean":
        return "mu" if total.operand is source else "var"
    return None
