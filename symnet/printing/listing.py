"""What a derivation's code is in any language: its arguments, lines and results, and the sizes that it holds for."""

import re
import textwrap
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

import sympy

from symnet.errors import InputError
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaf, leaves, node, rebuild, rewrite, size_symbols
from symnet.kernel.graph.operations import Constant
from symnet.kernel.graph.sampling import distinct_sizes
from symnet.kernel.graph.sizes import Size, symbols_in
from symnet.model import Model
from symnet.printing.composites import Call
from symnet.printing.lines import Line, Routine
from symnet.printing.lookups import with_lookups
from symnet.printing.names import Namer, plain
from symnet.printing.patterns import operands, without_ones
from symnet.printing.powers import with_one_for_zero
from symnet.printing.spelling import ATOM, Phrase, Speller

WIDTH = 100
# A short form may be wrong for other values.
_ASSUMED = {"simplex": ", summing to 1", "symmetric": ", symmetric", "spd": ", positive definite"}
AxisLength = Callable[[str, int], str]


def _spellable(code: Routine, forms: Container[str]) -> Routine:
    """The code with what it does at ties and at zeros, and with formulas for the calls that are not among `forms`."""

    def rule(old: Node, args: list[Node]) -> Node | None:
        # At a tie, `maximum(x, 0)` has its left slope. With the same for `minimum(x, 0)`, an ELU is right at 0.
        if old.function is f.ABOVE and isinstance(args[0].op, Constant):
            return old.apply(f.AT_LEAST, *args)
        if old.function is f.WHERE:  # A branch that was made harmless asks the same test again.
            branches = [x.args[i] if operands(x, f.WHERE)[:1] == (args[0],) else x for i, x in enumerate(args)]
            return short if (short := node(old.op, args[0], *branches[1:])).shape == old.shape else None
        if isinstance(old.function, Call) and old.function.name not in forms:
            return with_one_for_zero(old, args) or old.function.formula(*args)
        return None

    made = rewrite([line.formula for line in code.lines], rule)
    return replace(code, lines=[replace(line, formula=made[line.formula]) for line in code.lines])


class Listing:
    """With `outputs`, the lines also compute those, and not only the loss and the gradients."""

    def __init__(
        self, model: Model, code: Routine, rate: str, namer: Namer, forms: Container[str], outputs: bool = False
    ) -> None:
        self.model, self.namer, self.code = model, namer, _spellable(with_lookups(code), forms)
        loss, *values = code.results[: 1 + len(model.outputs)]
        self.gradients = code.results[1 + len(model.outputs) :]
        self.values = values if model.upstream else [loss]
        self.results = self.gradients if model.upstream and not outputs else [*self.values, *self.gradients]
        self.lines = self.code.needed(self.results)
        self.function = namer.take("backward")
        self.names = {name: namer.take(name) for name in code.inputs.values()}
        self.names |= {line.name: namer.take(line.name) for line in self.lines}
        ordered = sorted(code.inputs, key=self._place)
        self.arguments = {each: self.names[code.inputs[each]] for each in ordered}
        self.returned = [self.names[each.leaf.name] for each in self.results]
        self.branches = [(test, outcome) for test, outcome in model.branches if size_symbols([test])]
        formulas = [*(line.formula for line in self.lines), *(test for test, _ in self.branches)]
        symbols = size_symbols([*code.inputs, *formulas])
        self.sizes = {symbol: namer.take(name := plain(symbol.name), f"{name}_size") for symbol in symbols}
        self.rate = namer.take(plain(rate))

    @property
    def data(self) -> list[Node]:
        return [each for each in self.arguments if each.shape and each not in self.model.parameters]

    @property
    def settings(self) -> list[Node]:
        return [each for each in self.arguments if not each.shape and each not in self.model.parameters]

    @property
    def is_online(self) -> bool:
        """A model of one example is trained on one example after another; a model of a batch, on one batch."""
        is_single = (len(without_ones(x.shape)) <= 1 and x.leaf.domain.kind != "labels" for x in self.data)
        return bool(self.data) and all(is_single)

    def _place(self, x: Node) -> tuple[int, int]:
        """Upstream gradients, a function's own arguments in its own order, other data, and then other weights."""
        model = self.model
        if x in model.upstream:
            return 0, model.upstream.index(x)
        if x.leaf.name in model.arguments:
            return 1, model.arguments.index(x.leaf.name)
        return (3, model.parameters.index(x)) if x in model.parameters else (2, 0)

    def renamed(self, formula: Node) -> Node:
        named = leaves([formula])
        return rebuild([formula], {x: leaf(self.names[x.leaf.name], x.shape, x.leaf.domain) for x in named})[formula]

    def mentioned(self, body: str) -> list[sympy.Symbol]:
        words = set(re.findall(r"[A-Za-z_]\w*", re.sub(r'"[^"]*"|\.\w+|\w+=(?!=)', " ", body)))
        return [symbol for symbol, name in self.sizes.items() if name in words]

    def argument(self, x: Node) -> Node:
        """An input under the name that it has in the code."""
        return leaf(self.arguments[x], x.shape, x.leaf.domain)

    def solved(self, speller: Speller, length: AxisLength, arrays: Iterable[Node] = ()) -> dict[sympy.Symbol, str]:
        """Code for each size that the arguments' shapes give."""
        ordered = sorted(arrays or self.arguments, key=lambda x: x in self.model.upstream)
        axes = [(size, x, axis) for x in ordered for axis, size in enumerate(x.shape)]
        axes.sort(key=lambda each: (len(symbols_in(each[0])), not isinstance(each[0], sympy.Symbol)))
        solved: dict[sympy.Symbol, str] = {}
        for size, x, axis in axes * 2:  # An axis of size `a + b` may come before the one that gives `a`.
            unknown = symbols_in(size) - solved.keys()
            if len(unknown) != 1:
                continue
            (symbol,) = unknown
            if value := _solved(size, symbol, length(self.arguments[x], axis), speller):
                solved[symbol] = value
        return solved

    def lengths(
        self, body: str, speller: Speller, length: AxisLength, arrays: Iterable[Node] = ()
    ) -> tuple[dict[str, str], list[str]]:
        """The sizes that the body needs: those that the arguments' shapes give, and those that must be passed."""
        solved = self.solved(speller, length, arrays)
        used = set(self.mentioned(body))
        for symbol, value in reversed(solved.items()):
            if symbol in used:
                used.update(self.mentioned(value))
        found = {self.sizes[symbol]: value for symbol, value in solved.items() if symbol in used}
        return found, [name for symbol, name in self.sizes.items() if symbol in used and name not in found]

    def shape(self, x: Node, speller: Speller) -> str:
        return f"{self.arguments[x]}: {' by '.join(speller.number(size).text for size in x.shape) or 'a number'}"

    def shapes(self, speller: Speller, arrays: Iterable[Node] = ()) -> list[str]:
        """Lines of a comment, in which a space that must not end a line is a null."""
        declared = (self.shape(x, speller) + _ASSUMED.get(x.leaf.domain.kind, "") for x in arrays or self.arguments)
        shapes = (each.replace(" ", "\0") for each in declared)
        return textwrap.wrap("; ".join(shapes) + ".", WIDTH)

    def summary(self, speller: Speller) -> list[str]:
        returned = (
            "The gradients, from the gradient at the output." if self.model.upstream else "The loss and its gradients."
        )
        return [returned, *self.shapes(speller)]

    def own_sizes(self) -> dict[str, int]:
        numbers = distinct_sizes(
            [*(each.shape for each in self.arguments), tuple(self.sizes)[:6], *((s,) for s in self.sizes)], 3
        )
        return {name: numbers[symbol] for symbol, name in self.sizes.items()}

    def require_weights(self, purpose: str) -> None:
        if any(each.args for each in self.model.parameters):
            raise InputError(f"{purpose} needs weights, but a gradient here is taken at a computed value")

    def kind(self, x: Node) -> str:
        """How an input is drawn."""
        if x in self.model.parameters and x.leaf.domain.kind == "real":
            return "weight"
        if x.leaf.domain.kind == "simplex":
            return "simplex" if x.leaf.domain.axis % x.ndim == x.ndim - 1 else "columns"
        return "unit" if x is self.model.target and x.leaf.domain.kind == "real" else x.leaf.domain.kind


def _solved(size: Size, symbol: sympy.Symbol, length: str, speller: Speller) -> str | None:
    """Code for `symbol`, from the `length` of an axis whose size is linear in it."""
    rest, term = sympy.S(size).as_independent(symbol, as_Add=True)
    factor = sympy.expand(term / symbol)
    if factor.has(symbol):
        return None
    whole = Phrase(length, ATOM)
    if rest != 0:
        name, other = ("add", -rest) if rest.could_extract_minus_sign() else ("subtract", rest)
        whole = speller.form(name, whole, speller.number(other))
    return (whole if factor == 1 else speller.form("quotient", whole, speller.number(factor))).text


def spaced(lines: Sequence[Line], texts: Iterable[str]) -> list[str]:
    """A blank line between the two passes."""
    result: list[str] = []
    for before, line, text in zip([None, *lines], lines, texts):
        is_first_back = before is not None and before.role == "forward" != line.role
        result += ["", text] if is_first_back else [text]
    return result


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return [("    " * depth + line).replace("\0", " ") if line else "" for line in lines]
