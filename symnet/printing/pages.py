"""A derivation as a page, in words and formulas: sections of equations, with their shapes, notes and numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from string import digits
from typing import Any, NamedTuple

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, size_symbols
from symnet.kernel.graph.sizes import Shape, Size
from symnet.kernel.graph.tensor import walk
from symnet.printing.assignments import Page
from symnet.printing.conventions import is_extended
from symnet.printing.figures import Figures, with_numbers
from symnet.printing.indices import Indexer
from symnet.printing.latex import Latex
from symnet.printing.lines import Line
from symnet.printing.mathematics import Mathematics, Text
from symnet.printing.names import labels_in, plain
from symnet.printing.notations import Book
from symnet.printing.numbering import Numbering
from symnet.printing.patterns import filling, number_of, regroups
from symnet.printing.spelling import NeedsIndices, Phrase
from symnet.printing.worked import Worked

HEADINGS = {
    "forward": "Forward pass",
    "loss": "Loss",
    "backward": "Backward pass",
    "gradient": "Gradients",
    "update": "Updates",
}
_A, _B = Phrase("a"), Phrase("b")  # The operands in a note.
_DECLARED = {
    "mask": "is binary",
    "positive": "is positive",
    "unit": "is positive",
    "symmetric": "is symmetric",
    "spd": "is positive definite",
}

Note = tuple[str, ...]  # Words and formulas in turn.


@dataclass(frozen=True)
class Handout:
    """All that is printed. Vectors are `rows` or else columns, and the lines hold only at the `pinned` sizes."""

    page: Page
    rows: bool
    title: str = ""
    pinned: Mapping[str, int] = field(default_factory=dict)
    book: Book | None = None
    numbering: Numbering | None = None
    worked: Worked | None = None


class PageEquation(NamedTuple):
    """`span` is the range of a general layer or time."""

    left: str
    right: str
    is_update: bool = False
    reason: Note = ()
    span: str = ""
    tag: str = ""


class SpelledPage:
    """A handout's parts as text or as LaTeX."""

    def __init__(self, handout: Handout, latex: bool, index: bool) -> None:
        self.handout, self.page, self.index = handout, handout.page, index
        self.nodes = walk([*self.page.inputs, *(line.formula for line in self.page.lines)])
        self.from_zero = self._from_zero()
        self.parts = [x for x in self.nodes if isinstance(x.op, ops.Slice) and not self.from_zero]
        self.speller = self._speller(latex)
        self.speller.labels_above = index
        self.indexer = self._indexer()
        self.sections = self._sections()

    def _sections(self) -> dict[str, list[PageEquation]]:
        # Whether a subscript may be a position.
        self.has_entries = any(isinstance(x.op, ops.Slice) and x.shape[x.op.axis] == 1 for x in self.parts)
        sections = {heading: self._section(lines) for heading, lines in self._headed().items()}
        if self.has_entries and not self.speller.labels_above:
            self.speller.labels_above = True  # A name must look the same with its indices as without them.
            return self._sections()
        return sections

    def _speller(self, latex: bool) -> Mathematics:
        return (Latex if latex else Text)(self.handout.rows, self.page.loss, self.page.gradients, self.origin)

    def _indexer(self) -> Indexer[Phrase]:
        names = {each.leaf.name for each in self.page.inputs} | {line.name for line in self.page.lines}
        sizes = {size.name for size in size_symbols(self.nodes)}
        return Indexer(self.speller, self.origin, names | sizes | labels_in(names), self.reshaped)

    @property
    def reshaped(self) -> set[Node]:
        """An entry of one of these is shown as such, and not by a quotient and a remainder of its indices."""
        return {x for x in self.nodes if regroups(x) and not x.args[0].args}

    def _headed(self) -> dict[str, list[Line]]:
        found = {heading: [line for line in self.page.lines if line.role == role] for role, heading in HEADINGS.items()}
        return {heading: lines for heading, lines in found.items() if lines}

    def _section(self, lines: list[Line]) -> list[PageEquation]:
        return [equation for line in lines for equation in self._equations(line)]

    def _from_zero(self) -> set[Size]:
        """The sizes of axes that start with a bias entry, which books give the index 0."""
        extended: list[Any] = [x for x in self.nodes if is_extended(x) and filling(x.args[0]) not in (None, 0)]
        sizes = {x.shape[x.op.axis] for x in extended}
        return set() if any(x.args[1].shape[x.op.axis] in sizes for x in extended) else sizes

    def origin(self, size: Size) -> int:
        return 0 if size in self.from_zero else 1

    def _sides(self, symbol: Node, formula: Node, index: bool) -> tuple[str, str]:
        has_stack = isinstance(self.speller, Latex) and any(each.ndim > 2 for each in walk([formula]))
        self.has_entries |= has_stack
        self.speller.by_entry = index = index or has_stack  # A book has no signs for stacks of matrices.
        if index:
            indices, _, value = self.indexer(formula)
            return self.speller.entry(symbol, indices).text, value.text
        try:
            return self.speller.source(symbol), self.speller.source(formula)
        except NeedsIndices:
            self.has_entries = True
            return self._sides(symbol, formula, index=True)

    def _by_entry(self, line: Line) -> bool:
        return self.index

    def _equations(self, line: Line) -> Iterator[PageEquation]:
        left, right = self._sides(line.symbol, line.formula, self._by_entry(line))
        index = self.speller.by_entry
        yield PageEquation(left, right, line.role == "update", self._reason(line))
        if line.short is not None:
            again, short = self._sides(line.symbol, line.short, index)
            yield PageEquation("" if again == left else again, short, reason=(line.short_reason,))

    def _reason(self, line: Line) -> Note:
        by_entry, self.speller.by_entry = self.speller.by_entry, False
        through = ", ".join(self.speller.symbol(name).text for name in line.through)
        note = ["from ", through, ": "] if through else [""]
        for part in line.reason:
            if isinstance(part, str):
                note[-1] += part.replace(", transposed", "") if by_entry else part
                continue
            try:
                note += [self.speller.source(part), ""]
            except NeedsIndices:
                note[-1] += "the forward pass"
        return tuple(note) if line.reason else ()

    def _typical(self, name: str) -> str:
        """A name in a remark that may speak of all its family."""
        return self.speller.value(name).text

    def _listed(self, names: Sequence[str]) -> str:
        return ", ".join(dict.fromkeys(map(self._typical, names)))

    def _shape(self, x: Node) -> Shape:
        if x.ndim == 1 and not self.index:
            return (1, *x.shape) if self.speller.rows else (*x.shape, 1)
        return x.shape

    def shapes(self, most: int = 8) -> list[tuple[str, str]]:
        """Up to `most` names with one shape, and that shape. A gradient has its value's shape, and is left out."""
        page = self.page
        groups: dict[str, dict[str, None]] = {}
        lines = [line.symbol for line in page.lines if line.role != "update"]
        for each in (*page.inputs, *lines):
            if each.shape and each.leaf.name not in page.gradients:
                shape = self.speller.shape(self._shape(each)).text
                groups.setdefault(shape, {})[self._typical(each.leaf.name)] = None
        return [
            (", ".join([*names][i : i + most]), shape)
            for shape, names in groups.items()
            for i in range(0, len(names), most)
        ]

    def definitions(self, heading: str) -> list[str]:
        """What the deltas of a section stand for. The first of a numbered family speaks for the rest."""
        page, found = self.page, dict[object, str]()
        for line in page.lines:
            if HEADINGS[line.role] == heading and line.name in page.deltas:
                family = line.name.rstrip(digits), page.deltas[line.name][0].rstrip(digits)
                found.setdefault(family, self._meaning(line.name, is_general=True))
        return list(dict.fromkeys(found.values()))

    def _meaning(self, delta: str, is_general: bool = False) -> str:
        speller, (value, sign) = self.speller, self.page.deltas[delta]
        gradient = speller.form("partial", speller.symbol(self.page.loss), speller.symbol(value))
        return f"{speller.symbol(delta).text} = {(speller.form('negate', gradient) if sign < 0 else gradient).text}"

    def declarations(self) -> Iterator[str]:
        """What `symnet check` must be told, to read the page as LaTeX."""
        speller = self.speller
        for each in self.page.inputs:
            name, domain = f"${speller.symbol(each.leaf.name).text}", each.leaf.domain
            shape = self._shape(each) if speller.rows else each.shape
            yield name + (rf" \in \mathbb{{R}}^{{{speller.shape(shape).text}}}$" if shape else r" \in \mathbb{R}$")
            if domain.kind == "simplex":
                along = (" by rows" if domain.axis % 2 else " by columns") if each.ndim == 2 else ""
                yield f"{name}$ sums to 1{along}"
            elif domain.kind in _DECLARED:
                yield f"{name}$ {_DECLARED[domain.kind]}"
        if speller.used & {"sigmoid", "sigmoid_slope"}:
            yield r"$\sigma$ is sigmoid"
        yield from (f"${self._meaning(delta)}$" for delta in self.page.deltas)
        if outside := self.page.outside:  # Only this loss has just these gradients from outside.
            products = (speller.form("multiply", speller.symbol(g), speller.symbol(x)) for g, x in outside.items())
            terms = " + ".join(rf"\sum ({product.text})" for product in products)
            yield f"${speller.symbol(self.page.loss).text} = {terms}$"

    def notes(self) -> Iterator[Note]:
        self.speller.by_entry = False
        yield from self.notes_on_scope()
        yield from self._notes_on_operations()
        yield from self._notes_on_names()
        if self.speller.used & {"greater", "at_least", "equal"}:
            bracket = self.speller.form("greater", _A, _B)
            yield "A bracket such as ", bracket.text, " is 1 where it holds, and otherwise 0."
        yield from self._notes_on_positions()

    def notes_on_scope(self) -> Iterator[Note]:
        if pinned := self.handout.pinned:
            sizes = ", ".join(f"{self.speller.symbol(plain(name)).text} = {size}" for name, size in pinned.items())
            yield "The page is written out for ", sizes, "."

    def _notes_on_positions(self) -> Iterator[Note]:
        slices = [each for each in self.nodes if isinstance(each.op, ops.Slice)]
        if isinstance(self.speller, Text) and not self.index and slices:
            yield ("A part such as a[1:] is as in Python: all but the first entry.",)
        elif self.index or slices:
            yield ("Positions count from 1" + (", and a bias has position 0." if self.from_zero else "."),)
        if self.index and any(each.leaf.domain.kind == "labels" for each in self.page.inputs):
            yield ("Labels count from 0.",)

    def _notes_on_operations(self) -> Iterator[Note]:
        speller, used, by_entry = self.speller, self.speller.used, self.index
        if not by_entry and any(each.ndim == 1 for each in self.nodes):
            yield (f"Vectors are {'rows' if speller.rows else 'columns'}.",)
        if "multiply" in used:
            yield (
                "The product ",
                speller.form("multiply", _A, _B).text,
                ", like functions, powers and quotients, acts entry by entry.",
            )
        if not by_entry and any(_is_stretched(each) for each in self.nodes):
            yield ("A row or column that meets a matrix is repeated to fit it.",)
        if any(map(_is_norm, self.nodes)):
            yield ("Where a norm is 0, its slope is taken to be 0.",)
        if "reshape" in used:
            yield ("A reshaped array has the same entries, taken row by row.",)
        if "total" in used:
            yield "The sum ", speller.form("total", _A).text, " is over all entries."
        for side, whole in (("col", "column"), ("row", "row")):
            for kind, word in (("sum", "sum"), ("mean", "mean"), ("max", "largest entry")):
                if side + kind in used:
                    yield f"Each {whole}'s {word} is in ", speller.named(side + kind, _A).text, "."
        if "sigmoid" in used:
            sigmoid, exponential = speller.form("sigmoid", Phrase("z")), speller.form("exp", Phrase("-z"))
            yield "The sigmoid is ", f"{sigmoid.text} = 1 / (1 + {exponential.text})", "."
        if "sigmoid_slope" in used:
            slope, sigmoid = (speller.form(name, Phrase("z")) for name in ("sigmoid_slope", "sigmoid"))
            yield "Its slope is ", f"{slope.text} = {sigmoid.text} (1 - {sigmoid.text})", "."

    def _notes_on_names(self) -> Iterator[Note]:
        page = self.page
        if given := [x.leaf.name for x in page.inputs if x.leaf.name in page.gradients]:
            loss = self.speller.symbol(page.loss).text
            yield "The loss ", loss, " is computed later, and ", self._listed(given), " is given."
        if outside := self.page.outside:
            values, gradients = self._listed([*outside.values()]), self._listed([*outside])
            yield "The gradient that reaches ", values, " from outside is ", gradients, "."
        if simplexes := [each.leaf.name for each in self.page.inputs if each.leaf.domain.kind == "simplex"]:
            yield "For each example, the entries of ", self._listed(simplexes), " sum to 1."

    def notes_on_example(self) -> Iterator[Note]:
        assert self.handout.worked
        yield ("Values are rounded to six significant digits.",)
        if made_up := self.handout.worked.made_up:
            yield "The numbers for ", self._listed(made_up), " are made up."

    def example(self) -> dict[str, list[Figures]]:
        """The first example's numbers: what is given, and then each section."""
        assert self.handout.worked
        step = self.handout.worked.steps[0]
        numbers, given = with_numbers(self.speller, step), [each.leaf.name for each in self.page.inputs]
        if step.after:
            given.append(self.page.rate.leaf.name)
        found = {"Given": [Figures(self.speller.value(x).text, "", numbers.array(step.values[x]).text) for x in given]}
        for heading, lines in self._headed().items():
            found[heading] = [numbers.line(self.speller.value(line.name).text, line, step) for line in lines]
        return found

    def outcome(self) -> Note:
        assert self.handout.worked
        step = self.handout.worked.steps[0]
        if step.loss_after is None:
            return ()
        before, after = map(
            with_numbers(self.speller, step).figure, (float(step.values[self.page.loss]), step.loss_after)
        )
        return "The step takes this example's loss from ", before.text, " to ", after.text, "."

    def every_example(self, width: Callable[[str], int], room: int) -> Iterator[list[tuple[str, ...]]]:
        """If there are several, tables with a row for each, and as many of the values that differ as have `room`."""
        assert self.handout.worked
        steps, page = self.handout.worked.steps, self.page
        if len(steps) == 1:
            return
        names = [each.leaf.name for each in page.inputs if each.leaf.name not in page.parameters]
        names += [line.name for line in page.lines if line.role not in ("gradient", "update")]
        numbers, columns = with_numbers(self.speller, steps[0]), list[list[str]]()
        for name in names:
            column = [self.speller.value(name).text, *(numbers.array(step.values[name]).text for step in steps)]
            if columns and sum(max(map(width, each)) + 2 for each in (*columns, column)) > room:
                yield list(zip(*columns))
                columns = []
            columns.append(column)
        yield list(zip(*columns))


def _is_norm(x: Node) -> bool:
    """A root of a sum, with nothing added that would keep it from 0."""
    if x.function is not f.POWER or number_of(x.args[1]) != sympy.S.Half or x.args[0].function is f.ADD:
        return False
    return any(isinstance(each.op, ops.Einsum) for each in walk([x]))


def _is_stretched(x: Node) -> bool:
    return isinstance(x.op, ops.Apply) and any(arg.shape not in ((), x.shape) for arg in x.args)
