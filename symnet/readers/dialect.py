"""How a language is parsed into `SourceTerm`s, and how a patch is spelled in it."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from symnet.errors import Site
from symnet.kernel.graph.nodes import Node
from symnet.readers.terms import (
    ATOM,
    COMPARISON,
    LOOSE,
    POWER,
    PRECEDENCE,
    PRODUCT,
    SUM,
    NewExpression,
    Source,
    SourceTerm,
    Splice,
    TextSpan,
)
from symnet.report.data import Sources


class Vocabulary(NamedTuple):
    """The labels of terms, by what they do."""

    sums: frozenset[str]
    means: frozenset[str]
    products: frozenset[str]
    transposes: frozenset[str]
    lists: frozenset[str]
    lookups: frozenset[str]  # These give a copy or a length, and compute nothing.
    end_items: frozenset[str] = frozenset()  # These take the first or the last item of a list.
    tables: frozenset[str] = frozenset()  # These make a list from a formula for its items.


class ReductionRequest(NamedTuple):
    """The `sum` or `mean` over some axes, or with None over all."""

    kind: str
    axes: tuple[int, ...] | None
    keeps_axes: bool


class OtherCall(NamedTuple):
    """What may have been meant by a call. `words` fill in the explanation of the `cause`."""

    text: str
    cause: str
    words: dict[str, str]


class Dialect(ABC):
    """One program's text, parsed. New code follows its habits, such as its name for NumPy or its sign for a product."""

    printed_as: ClassVar[str]  # The format in which `printing` spells a whole graph.
    vocabulary: ClassVar[Vocabulary]
    calls: ClassVar[Mapping[str, str]]  # Templates. `{0.}` is an operand that a method is called on.
    other_ends: ClassVar[Mapping[str, str]]  # Patterns that drop a list's entry at one end, and their opposites.
    longer_loops: ClassVar[Mapping[str, str]] = {}  # Patterns in a loop's head, and what gives it a further pass.
    size_query: ClassVar[re.Pattern[str]]
    dot: ClassVar[str]
    power: ClassVar[str]
    first_axis: ClassVar[int]  # The number by which users know it.
    aligns_first_axes: ClassVar[bool]  # Where arrays of different ranks meet. If not, their last axes line up.
    compares_entries: ClassVar[bool]  # Whether `x > 0` is a mask.
    reads_loops_whole: ClassVar[bool]  # Whether a loop over entries is traced as one operation on whole arrays.
    shares_arrays: ClassVar[bool]  # Whether two names can hold one array, which changes in place.
    adds_statements: ClassVar[bool]  # Whether a definition may be put before any statement.
    multiplies_by_space: ClassVar[bool]  # If so, parentheses may be all that parts two factors.
    times = " * "

    def __init__(self, sources: Sources) -> None:
        self.trees = {key: self.parse(Source(*key, text)) for key, text in sources.items()}
        self.terms = [term for tree in self.trees.values() for term in tree.walk()]
        self._spans = {(term.source, span): term for term in self.terms for span in (term.outer, term.span)}
        self._found: dict[Site, SourceTerm | None] = {}
        self._temporaries: dict[Node, str] = {}
        names = (f"part{n}" for n in itertools.count(1))
        self._unused = (name for name in names if not any(name in text for text in sources.values()))

    def term_at(self, site: Site) -> SourceTerm | None:
        if site not in self._found and (tree := self.trees.get((site.file, site.cell))):
            self._found[site] = self._spans.get((tree.source, tree.source.span(site)))
        return self._found.get(site)

    @abstractmethod
    def parse(self, source: Source) -> SourceTerm: ...

    @abstractmethod
    def size_of(self, name: str, axis: int) -> str: ...

    @abstractmethod
    def entries_of(self, name: str) -> str:
        """How many entries an array has."""

    @abstractmethod
    def entry(self, name: str, indices: Sequence[str]) -> str: ...

    @abstractmethod
    def reduced(self, reduction: ReductionRequest, operand: NewExpression, as_method: bool) -> NewExpression | None:
        """None if the language has no short way to write it."""

    @abstractmethod
    def separator(self, statement: SourceTerm) -> str:
        """What goes between a statement and a new one before it."""

    @abstractmethod
    def old_name(self, stem: str) -> str:
        """The name for a weight as it was before its update."""

    @abstractmethod
    def reset(self, name: str, is_array: bool, after: SourceTerm) -> Splice:
        """A new statement that sets a sum back to zero."""

    def deleted(self, statement: SourceTerm) -> list[Splice]:
        """Takes a statement out with its `;`, and with its comment if it has its lines to itself."""
        source, (start, end) = statement.source, statement.span
        if not statement.parent or statement.parent.kind != "block":
            return []
        before = source.text[source.starts[source.line_of(start) - 1] : start]
        after = source.text[end : source.starts[source.line_of(end)] - 1]
        rest = after.lstrip("; \t")
        if rest and not rest.startswith("#"):
            return [Splice(source, start, end + len(after) - len(rest), "")]
        kept = before.rstrip() if ";" in after else before.rstrip("; \t")
        return [Splice(source, start - len(before) + len(kept), end + len(after), "")]

    def moved(self, statements: Sequence[SourceTerm], place: SourceTerm, is_after: bool) -> list[Splice]:
        """Puts statements of one block before or after another statement. Nothing, if that cannot be written."""
        return []

    def calls_for(self, label: str) -> bool:
        """Whether the program writes this operator as a call."""
        return False

    def copied(self, code: str) -> str:
        return code

    def copied_items(self, code: str) -> str:
        return code

    def scattered(self, array: SourceTerm, index: SourceTerm, value: SourceTerm, sign: str) -> str | None:
        """The statement that adds at an index as often as it occurs, where `array[index] += value` does not."""
        return None

    def other_calls(self, term: SourceTerm) -> Iterable[OtherCall]:
        """For a call that writes, as `a.scatter_(...)` does: the one that adds, or that leaves `a` alone."""
        return ()

    def as_seen_from(self, term: SourceTerm, path: str) -> str:
        """How the code around `term` refers to what has this name elsewhere."""
        return path

    def localised(self, code: str) -> str:
        """With the program's own names for its libraries."""
        return code

    def imports(self, splices: Sequence[Splice]) -> list[Splice]:
        """What the new text needs and the program lacks."""
        return []

    def temporary(self, node: Node) -> str:
        """A name that the program does not use, the same each time for the same value."""
        if node not in self._temporaries:
            self._temporaries[node] = next(self._unused)
        return self._temporaries[node]

    def spell(self, node: Node, names: Mapping[Node, str]) -> str:
        """A whole graph as one expression. Raises `Undecided` if it cannot be one."""
        from symnet.printing.expressions import spell  # Slow to load, and few faults need it.

        return self.localised(spell(node, names, self.printed_as))

    def code(self, text: str) -> NewExpression:
        """An expression, with the precedence of its loosest operator outside brackets."""
        outside, count = text, 1
        while count:
            outside, count = re.subn(r"[(\[{][^()\[\]{}]*[)\]}]", "", outside)
        if re.fullmatch(r"(np\.)?[\w']*", outside):
            return NewExpression((text,))
        if re.search("[<>=&]", outside):
            return NewExpression((text,), LOOSE)
        return NewExpression((text,), SUM if re.search("[-+@]", outside) else PRODUCT)

    def symbol(self, label: str) -> str:
        return {"*": self.times, "^": self.power, ".": "."}.get(label, f" {label} ")

    def infix(self, label: str, left: NewExpression, right: NewExpression, commutes: bool) -> NewExpression:
        """A scalar `left` that `commutes` may stand before a product without parentheses."""
        level = PRECEDENCE[label]
        before = left.within(level + 1 if level in (POWER, COMPARISON) else level)
        after = right.within(level if commutes else level + 1)
        return NewExpression((*before, self.symbol(label), *after), level)

    def call(self, name: str, *operands: NewExpression) -> NewExpression:
        return self.filled(self.calls[name], *operands)

    def filled(self, template: str, *operands: NewExpression) -> NewExpression:
        pieces: list[str | TextSpan] = []
        for position, text in enumerate(re.split(r"\{(\d\.?)\}", self.localised(template))):
            pieces += operands[int(text[0])].within(ATOM if "." in text else LOOSE) if position % 2 else [text]
        return NewExpression(tuple(pieces))
