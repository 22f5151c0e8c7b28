"""The prover's own form of a graph: no slice, reshape, transposition or broadcast, and no axis of size 1.

A `View` is a term with a label on each axis, like `W[j, k]`. It is constant along any label that it lacks. Terms
number their labels in order of appearance, so `(a * b).T` and `a.T * b.T` are views of one term.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.sizes import Shape, Size
from symnet.kernel.proof.signs import Facts, facts_of

Kind = Literal["input", "constant", "range", "map", "sum", "max", "argmax", "matrix"]
MOST_TERMS = 200_000


class View(NamedTuple):
    term: "Term"
    labels: tuple[Any, ...] = ()

    def renamed(self, names: Mapping[Any, Any] | Sequence[Any]) -> "View":
        return View(self.term, tuple([names[label] for label in self.labels]))


class Term:
    """Labels below `len(extents)` in `args` are this term's axes; the others are summed or maximised over.

    `data` is an input's leaf and block, a constant's value, a map's function, or the extents that a max or argmax runs
    over. `cone` has the bit `serial` of every term that this one depends on, its own included.

    Once it is proved, `symmetry` has two axes that may be exchanged, and `triangles` has pairs of axes such that an
    entry is zero where its second index is the larger.
    """

    __slots__ = ("kind", "data", "args", "extents", "bound", "serial", "cone", "facts", "symmetry", "triangles")
    kind: Kind
    data: Any
    args: tuple[View, ...]
    extents: Shape
    bound: Shape
    serial: int
    cone: int
    facts: Facts
    symmetry: tuple[int, int] | None
    triangles: tuple[tuple[int, int], ...]

    @property
    def view(self) -> View:
        return View(self, tuple(range(len(self.extents))))


def below(roots: Iterable[Term], entered: Any = None) -> list[Term]:
    """The roots and what they depend on, operands first. If `entered` is given, only terms in it are looked into."""
    found = set(roots)
    stack = list(found)
    while stack:
        term = stack.pop()
        if entered is None or term in entered:
            for arg, _ in term.args:
                if arg not in found:
                    found.add(arg)
                    stack.append(arg)
    return sorted(found, key=lambda term: term.serial)


class Terms:
    """Makes terms, each once.

    It `has_open_ties` once it has met a maximum whose entries are not known to differ. They are taken to, if it
    `excludes_ties`.
    """

    def __init__(self, excludes_ties: bool = False) -> None:
        self.excludes_ties, self.has_open_ties = excludes_ties, False
        self._known: dict[Hashable, Term] = {}
        self.zero, self.one = self.constant(sympy.S.Zero), self.constant(sympy.S.One)

    def source(self, kind: Kind, data: Hashable, extents: Shape) -> Term:
        return self._term(kind, data, (), extents, ())

    def constant(self, value: Size) -> View:
        """A scalar whose symbols are sizes and settings."""
        return View(self.source("constant", sympy.S(value), ()))

    def map(self, function: f.Function, *args: View) -> View:
        if function is f.MULTIPLY and self.zero in args or function in (f.DIVIDE, f.NEGATE) and args[0] == self.zero:
            return self.zero
        if function is f.MULTIPLY and self.one in args:
            return args[1 - args.index(self.one)]
        if function is f.ADD and self.zero in args:
            return args[1 - args.index(self.zero)]
        if function in (f.SUBTRACT, f.DIVIDE) and args[1] == (self.one if function is f.DIVIDE else self.zero):
            return args[0]
        if function in (f.ADD, f.MULTIPLY, f.EQUAL) and args[0].term.serial > args[1].term.serial:
            args = args[::-1]
        return self.make("map", function, args, ())

    def add(self, views: Iterable[View]) -> View:
        return reduce(lambda a, b: self.map(f.ADD, a, b), views, self.zero)

    def sum(self, factors: Sequence[View], over: Mapping[Any, Size]) -> View:
        """The product of the factors, summed over the labels in `over`, which gives their extents."""
        if self.zero in factors:
            return self.zero
        present = {label for factor in factors for label in factor.labels}
        counts = [self.constant(extent) for label, extent in over.items() if label not in present]
        if not present.isdisjoint(over):
            kept = sorted((factor for factor in factors if factor != self.one), key=lambda view: view.term.serial)
            factors = [self.make("sum", None, kept, over)]
        return reduce(lambda a, b: self.map(f.MULTIPLY, a, b), [*factors, *counts])

    def make(self, kind: Kind, data: Hashable, args: Sequence[View], over: Iterable[Any]) -> View:
        free: dict[Any, Size] = {}
        bound: dict[Any, Size] = {}
        for term, labels in args:
            for label, extent in zip(labels, term.extents):
                (bound if label in over else free)[label] = extent
        numbers = {label: number for number, label in enumerate([*free, *bound])}
        numbered = tuple([arg.renamed(numbers) for arg in args])
        return View(self._term(kind, data, numbered, tuple(free.values()), tuple(bound.values())), tuple(free))

    def remake(self, term: Term, args: Sequence[View]) -> View:
        """`term` with other operands, labelled as its own were."""
        over = dict(enumerate(term.bound, len(term.extents)))
        if term.kind == "map":
            return self.map(term.data, *args)
        assert term.kind != "matrix", "its data name labels, so `of_matrix` makes it"
        return self.sum(args, over) if term.kind == "sum" else self.make(term.kind, term.data, args, over)

    def _term(self, kind: Kind, data: Hashable, args: tuple[View, ...], extents: Shape, bound: Shape) -> Term:
        key = (kind, data, args, extents)
        if (known := self._known.get(key)) is not None:
            return known
        if len(self._known) >= MOST_TERMS:
            raise Undecided(f"the proof needs more than the limit of {MOST_TERMS:,} terms")
        term = Term()
        term.kind, term.data, term.args, term.extents, term.bound = kind, data, args, extents, bound
        term.serial = len(self._known)
        term.cone = 1 << term.serial
        for arg, _ in args:
            term.cone |= arg.cone
        term.facts, term.symmetry, term.triangles = facts_of(term), None, ()
        self._known[key] = term
        return term
