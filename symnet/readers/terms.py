"""Source text as a tree that is the same for every language, and changes to that text."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from symnet.errors import Site
from symnet.report import Edit
from symnet.report.data import LINE_END, Sources

Kind = Literal["name", "index", "number", "operator", "call", "assign", "return", "function", "block", "other"]

# How tightly each kind of text binds. Wolfram's `.` binds more tightly than its product; Python's `@` does not.
LOOSE, COMPARISON, AND, SUM, PRODUCT, DOT, POWER, ATOM = range(8)
PRECEDENCE = {
    **dict.fromkeys([">", ">=", "<", "<=", "==", "!="], COMPARISON),
    "&": AND,
    "|": AND,
    "+": SUM,
    "-": SUM,
    "*": PRODUCT,
    "/": PRODUCT,
    "@": PRODUCT,
    "negate": PRODUCT,
    ".": DOT,
    "^": POWER,
}


class TextSpan(NamedTuple):
    start: int
    end: int


class Source:
    """The text of one file or cell. Positions in it are offsets in characters."""

    def __init__(self, file: str, cell: int | None, text: str) -> None:
        self.file, self.cell = file, cell
        self.lines = LINE_END.split(text)
        self.text = "\n".join(self.lines)
        self.starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def line_of(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def span(self, site: Site) -> TextSpan:
        """A site without columns stands for the end of its line."""
        if site.column is None or site.end_column is None:
            return TextSpan(self.starts[site.line] - 1, self.starts[site.line] - 1)
        return TextSpan(
            self.starts[site.line - 1] + site.column, self.starts[(site.end_line or site.line) - 1] + site.end_column
        )

    def site(self, span: TextSpan) -> Site:
        first, last = map(self.line_of, span)
        return Site(
            self.file, first, span.start - self.starts[first - 1], last, span.end - self.starts[last - 1], self.cell
        )


@dataclass(eq=False)
class SourceTerm:
    """`label` is an operator in the spelling of `PRECEDENCE`, a called function's name, or `=`, `+=` and so on.

    `outer` takes in the term's own parentheses. `children` are in source order, and a method's receiver is the first.
    """

    source: Source
    kind: Kind
    label: str
    span: TextSpan
    outer: TextSpan
    children: list["SourceTerm"] = field(default_factory=list)
    precedence: int = ATOM
    needs: int = LOOSE  # The precedence that other text must have to stand here without new parentheses.
    locals: set[str] = field(default_factory=set)  # Of a function.
    given: list[str] = field(default_factory=list)  # A function's parameters, or a loop's counters, in order.
    parent: "SourceTerm | None" = None

    def __post_init__(self) -> None:
        for position, child in enumerate(self.children):
            child.parent = self
            if self.kind == "operator" and child.span == child.outer:
                child.needs = self.precedence + (position != (self.label == "^"))

    @property
    def text(self) -> str:
        return self.source.text[self.span.start : self.span.end]

    @property
    def brief(self) -> str:
        """The text on one line."""
        return " ".join(self.text.split())

    @property
    def site(self) -> Site:
        return self.source.site(self.span)

    @property
    def gap(self) -> TextSpan:
        """The operator between two children, with the spaces around it."""
        return TextSpan(self.children[0].outer.end, self.children[1].outer.start)

    def holds(self, site: Site | None) -> bool:
        if not site or (site.file, site.cell) != (self.source.file, self.source.cell):
            return False
        return self.span.start <= self.source.span(site).start <= self.span.end

    def is_operator(self, *labels: str) -> bool:
        return self.kind == "operator" and self.label in labels

    def walk(self) -> Iterator["SourceTerm"]:
        stack = [self]
        while stack:
            yield (term := stack.pop())
            stack.extend(reversed(term.children))

    def ancestors(self) -> Iterator["SourceTerm"]:
        term: SourceTerm | None = self
        while term:
            yield term
            term = term.parent

    @property
    def function(self) -> "SourceTerm | None":
        return next((term for term in self.ancestors() if term.kind == "function"), None)

    @property
    def statement(self) -> "SourceTerm":
        return next(term for term in self.ancestors() if not term.parent or term.parent.kind in ("block", "function"))

    @property
    def assignment(self) -> "SourceTerm | None":
        """The assignment that this is, or is part of."""
        within = itertools.takewhile(lambda term: term.kind != "function", self.ancestors())
        return next((term for term in within if term.kind == "assign"), None)


def root_name(path: str) -> str:
    """`net` for `net.layers[0]`."""
    return re.split(r"[.\[]", path, maxsplit=1)[0]


class Splice(NamedTuple):
    source: Source
    start: int
    end: int
    text: str

    def overlaps(self, other: "Splice") -> bool:
        return self.source is other.source and self.start < other.end and other.start < self.end


class NewExpression(NamedTuple):
    """A new expression. A `TextSpan` among the `pieces` is source text that stays as it is."""

    pieces: tuple[str | TextSpan, ...]
    precedence: int = ATOM

    @property
    def has_matrix_product(self) -> bool:
        """In its new text. `@` binds no more tightly than `*`, so it takes in a factor that is put before it."""
        return any(isinstance(piece, str) and "@" in piece for piece in self.pieces)

    def within(self, needs: int) -> tuple[str | TextSpan, ...]:
        return self.pieces if self.precedence >= needs else ("(", *self.pieces, ")")

    def splices(self, term: SourceTerm) -> list[Splice]:
        """The least that must change for this to stand in place of `term`."""
        if term.span != term.outer and term.parent and term.parent.kind == "assign" and "(" in self.pieces[:1]:
            # A right side in parentheses of its own needs no second pair.
            return self.splices(replace(term, span=term.outer, children=[]))
        source, cursor, pending, found = term.source, term.span.start, "", []
        # `a * (b / c)` needs no parentheses, unless a matrix product would then take in `a`.
        is_factor = term.parent and term.parent.is_operator("*") and " @ " not in self.pieces
        needs = min(term.needs, PRODUCT) if is_factor and self.pieces[0] != "-" else term.needs
        for piece in (*self.within(needs), TextSpan(term.span.end, term.span.end)):
            if isinstance(piece, str):
                pending += piece
            elif cursor <= piece.start <= piece.end <= term.span.end:
                if pending != source.text[cursor : piece.start]:
                    found.append(Splice(source, cursor, piece.start, pending))
                cursor, pending = piece.end, ""
            else:
                pending += source.text[piece.start : piece.end]
        return found


def spliced(source: Source, span: TextSpan, splices: Iterable[Splice]) -> str:
    """The text of `span` after those of the splices that lie within it."""
    inside = [each for each in splices if each.source is source and span.start <= each.start <= each.end <= span.end]
    parts, cursor = [], span.start
    for each in sorted(inside, key=lambda each: (each.start, each.end)):
        parts += [source.text[cursor : each.start], each.text]
        cursor = each.end
    return "".join([*parts, source.text[cursor : span.end]])


def patched(sources: Sources, splices: Sequence[Splice]) -> Sources:
    changed = {each.source for each in splices}
    return {**sources, **{(s.file, s.cell): spliced(s, TextSpan(0, len(s.text)), splices) for s in changed}}


def edits_of(splices: list[Splice]) -> list[Edit]:
    """The same change as whole lines. Every other line keeps its number, so a line that is removed becomes blank."""
    edits = []
    for source in dict.fromkeys(each.source for each in splices):
        ranges: list[list[int]] = []
        for first, last in sorted(
            (source.line_of(s.start), source.line_of(s.end)) for s in splices if s.source is source
        ):
            if ranges and first <= ranges[-1][1]:
                ranges[-1][1] = max(last, ranges[-1][1])
            else:
                ranges.append([first, last])
        for first, last in ranges:
            new = spliced(source, TextSpan(source.starts[first - 1], source.starts[last] - 1), splices).split(
                "\n", last - first
            )
            for line, text in itertools.zip_longest(range(first, last + 1), new, fillvalue=""):
                if text != (old := source.lines[int(line) - 1]):
                    edits.append(Edit(int(line), text, source.cell, old, source.file))
    return edits
