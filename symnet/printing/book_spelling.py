"""Text and LaTeX in a book's letters, with each layer or time as a number, or counted from a general one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.tensor import walk
from symnet.printing.book_forms import Series
from symnet.printing.indices import Indexer, IndexRange, Indices
from symnet.printing.latex import Latex
from symnet.printing.mathematics import Mathematics, Text
from symnet.printing.names import GREEK, latex_parts, latex_symbol
from symnet.printing.notations import Book
from symnet.printing.numbering import Numbering, Place
from symnet.printing.patterns import ReducedArray, number_of, operands, reduction
from symnet.printing.spelling import MATRIX, POWER, Form, Phrase


class InBook(Mathematics):
    """While `counted_from` is a stage and its letter, as (3, "l"), the stages 2, 3 and 4 are l-1, l and l+1."""

    book: Book
    numbering: Numbering
    arrays: Collection[str]  # The names that are bold.
    counted_from: tuple[int, str] | None = None
    shows_limits = False  # A sum may be over a part of an array.

    def letter(self, name: str) -> str:
        raise NotImplementedError

    def scripted(self, letter: str, script: str, indices: Sequence[str], is_bold: bool) -> Phrase:
        raise NotImplementedError

    @contextmanager
    def counting(self, start: tuple[int, str] | None) -> Iterator[None]:
        before, self.counted_from = self.counted_from, start
        try:
            yield
        finally:
            self.counted_from = before

    def stage(self, stage: int) -> str:
        if self.counted_from is None:
            return str(stage)
        start, letter = self.counted_from
        if letter == self.numbering.general[1] and stage < start - 1:
            return str(stage)
        return self.letter(letter) + (f"{stage - start:+}" if stage != start else "")

    def limit(self, stage: int) -> str:
        """The end of a range: L, L-1 or a number."""
        short = self.numbering.last - stage
        return str(stage) if short > 1 else self.letter(self.numbering.general[1]) + ("-1" if short else "")

    def symbol(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        letter, stage = self.numbering.places.get(name, Place(name))
        script = "" if stage is None else self.numbering.script.format(self.stage(stage))
        return self.scripted(letter, script, indices, name in self.arrays and not indices)

    def size(self, symbol: sympy.Symbol) -> Phrase:
        return self.scripted(self.sizes.get(symbol, symbol.name), "", (), is_bold=False)

    def value(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        if self.book.has_nabla and self.gradients.get(name) in self.arrays and not indices:
            return self.form("nabla", self.symbol(self.gradients[name]), self.symbol(self.loss))
        return super().value(name, indices)

    def form(self, name: str, *args: Phrase) -> Phrase:
        return self.named(self.book.logarithm, *args) if name == "log" else super().form(name, *args)

    def apply(self, x: Node, op: ops.Apply) -> Phrase:
        if isinstance(op.function, Series):
            with self.counting((op.function.first, self.numbering.general[0])):
                term = self(x.args[0])
            return self.series(op.function, term)
        return super().apply(x, op)

    def series(self, function: Series, term: Phrase) -> Phrase:
        limits = self.letter(self.numbering.general[0]), str(function.first), self.limit(function.last)
        return self.form("series", *map(Phrase, limits), term)

    def reduction(self, total: ReducedArray) -> Phrase:
        square = operands(total.operand, f.POWER)
        if total.kind == "sum" and total.operand.ndim == 1 and square and number_of(square[1]) == 2:
            return self.form("power", self.form("norm", self(square[0])), Phrase("2"))
        return super().reduction(total)

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        if self.by_entry and x.function is f.MULTIPLY and _has_sum(x.args[0]) and not _has_sum(x.args[1]):
            return self.form("times", *args[::-1])  # A sum that comes last needs no brackets.
        return super().entrywise(x, args, scalars)

    def over(self, kind: str, spans: Sequence[IndexRange], body: Phrase) -> Phrase:
        """With no limits, which would differ from layer to layer."""
        if kind != "sum" or self.shows_limits:
            return super().over(kind, spans, body)
        return self.form("over", Phrase(",".join(span.letter.name for span in spans)), body)

    def cases(self, index: sympy.Expr, parts: Sequence[tuple[Phrase, IndexRange]]) -> Phrase:
        """What follows a bias is `j > 0`, whatever the layer's width."""
        if len(parts) == 2 and parts[0][1].first == parts[0][1].last == 0 and parts[1][1].last != 1:
            parts = [parts[0], (parts[1][0], parts[1][1]._replace(last=sympy.oo))]
        return super().cases(index, parts)

    def condition(self, part: IndexRange) -> str:
        return f"{self.number(part.letter).text} > 0" if part.last == sympy.oo else super().condition(part)


class BookIndexer(Indexer[Phrase]):
    scalars: InBook

    def apply(self, x: Node, op: ops.Apply, at: Indices) -> Phrase:
        if not isinstance(op.function, Series):
            return super().apply(x, op, at)
        with self.scalars.counting((op.function.first, self.scalars.numbering.general[0])):
            term = self.stretched(x.args[0], at)
        return self.scalars.series(op.function, term)

    def entry(self, x: Node, at: Indices) -> Phrase:
        """A number stays in front, where a sum moves to the end."""
        pair = operands(x, f.MULTIPLY)
        inner = operands(pair[0], f.MULTIPLY) if pair else ()
        if inner and not inner[0].shape and _has_sum(inner[1]) and not _has_sum(pair[1]):
            x = inner[0] * pair[1] * inner[1]
        return super().entry(x, at)

    def summand(self, x: Node, op: ops.Einsum, index: Mapping[int, sympy.Expr]) -> Phrase:
        """A matrix comes first, and in an outer product the factor with the first index."""
        factors = sorted(
            zip(x.args, op.inputs), key=lambda factor: (-factor[0].ndim, set(op.output[:1]).isdisjoint(factor[1]))
        )
        body, *rest = (self.stretched(arg, [index[label] for label in labels]) for arg, labels in factors)
        return reduce(lambda a, b: self.scalars.form("times", a, b), rest, body)


def _has_sum(x: Node) -> bool:
    return any(isinstance(each.op, ops.Einsum) and (len(each.args) > 1 or reduction(each)) for each in walk([x]))


class BookText(InBook, Text):
    FORMS = Text.FORMS | {
        "nabla": Form("∇[{}] {}", MATRIX),
        "norm": Form("‖{}‖"),
        "before": Form("{} ≤ {} < {}"),
        "series": Form("Σ_({}={}..{}) {}", MATRIX, (0, 0, 0, MATRIX)),
        "over": Form("Σ_{} {}", MATRIX, (0, MATRIX)),
    }

    def letter(self, name: str) -> str:
        return GREEK.get(name, "ŷ" if name == "y_hat" else name)

    def scripted(self, letter: str, script: str, indices: Sequence[str], is_bold: bool) -> Phrase:
        if not script:
            return Text.symbol(self, self.letter(letter), indices)
        above = script if script.isalnum() or script.startswith("(") else f"({script})"
        return Text.symbol(self, f"{self.letter(letter)}^{above}", indices)._replace(binding=POWER)


class BookLatex(InBook, Latex):
    FORMS = Latex.FORMS | {
        "nabla": Form(r"\nabla_{{{}}} {}", MATRIX),
        "before": Form(r"{} \le {} < {}"),
        "norm": Form(r"\left\| {} \right\|"),
        "series": Form(r"\sum_{{{}={}}}^{{{}}} {}", MATRIX, (0, 0, 0, MATRIX)),
        "over": Form(r"\sum_{{{}}} {}", MATRIX, (0, MATRIX)),
    }

    def letter(self, name: str) -> str:
        return latex_symbol(name)

    def scripted(self, letter: str, script: str, indices: Sequence[str], is_bold: bool) -> Phrase:
        symbol, label = latex_parts(letter)
        staged = {latex_parts(each.letter)[0] for each in self.numbering.places.values() if each.stage is not None}
        looks_staged = label.isdigit() and symbol in staged  # Raised, its number would pass for a layer or a time.
        if is_bold and self.book.bold:
            is_greek = any(f"\\{name}" in symbol for name in GREEK)
            symbol = rf"\{'boldsymbol' if is_greek else self.book.bold}{{{symbol}}}"
        if self.labels_above and label and not script and not looks_staged:
            script, label = f"({label})", ""
        joint = "" if not label and all(len(index) == 1 and index.isalpha() for index in indices) else ","
        below = joint.join(filter(None, [label, *indices]))
        text = symbol + (f"^{{{script}}}" if script else "") + (f"_{{{below}}}" if below else "")
        return Phrase(text, POWER) if script else Phrase(text)
