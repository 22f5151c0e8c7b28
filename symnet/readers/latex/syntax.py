"""Formulas as trees. A tree is equal only to itself, so it can stand for its place in the document."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, TypeAlias

import sympy

Script: TypeAlias = tuple[tuple[str, ...], ...]  # `ij,t-1` is (("i", "j"), ("t-1",)).
STEP, EXAMPLE = "#", "·"  # Among a name's labels: the place of its layer or time, and that of an index.
LETTERS = "@"  # Begins a label that is made of index letters, where `w_{ji}` and `w_{kj}` are two matrices.


class Letter(NamedTuple):
    """A letter with its scripts, as written. `raised` is a superscript with no brackets, which may be a power."""

    base: str
    lower: Script = ()
    upper: Script = ()
    raised: str = ""
    is_bold: bool = False


class StepIndex(NamedTuple):
    """A layer or time, such as l + 1. A number has no `anchor`."""

    anchor: str
    offset: int

    def __str__(self) -> str:
        if not self.anchor:
            return str(self.offset)
        return f"{self.anchor}{self.offset:+}" if self.offset else self.anchor


class SlidingIndex(str):
    """One that is made of two, as `i+a`, `j-a+1` and `2i+a` are in a convolution."""

    @property
    def terms(self) -> list[tuple[int, str]]:
        """Each letter with its multiple. A number has no letter."""
        found = re.findall(r"([-+]?)(?=\w)(\d*)([^-+]?)", self)
        return [(int(sign + (count or "1")), letter) for sign, count, letter in found]

    @property
    def letters(self) -> list[str]:
        return [letter for _, letter in self.terms if letter]


class Name(NamedTuple):
    """What a symbol stands for, without its indices. The names of a `family` differ only in their step."""

    base: str
    lower: tuple[str, ...] = ()
    upper: tuple[str, ...] = ()
    step: StepIndex | None = None

    @property
    def family(self) -> "Name":
        return self._replace(step=None)

    def __str__(self) -> str:
        return self.with_indices(())

    def with_indices(self, indices: tuple[str, ...]) -> str:
        left = [index.removeprefix("+") for index in indices]
        upper = [left.pop(0) if label == EXAMPLE and left else label for label in self.upper]
        own = [label.removeprefix(LETTERS) for label in self.lower if not (left and label.startswith(LETTERS))]
        joint = "," if any(letter_and_shift(index)[1] for index in left) else ""
        lower = ",".join(filter(None, [*own, joint.join(left)])).replace(STEP, str(self.step or "l"))
        above = ",".join(upper).replace(STEP, str(self.step or "l")).replace(EXAMPLE, "i")
        below = f"_{lower}" if len(lower) == 1 else f"_{{{lower}}}"
        return self.base + (f"^({above})" if above else "") + (below if lower else "")


@dataclass(frozen=True, eq=False)
class Tree:
    @cached_property
    def children(self) -> list["Tree"]:
        found = []
        for each in fields(self):
            value = getattr(self, each.name)
            found += [part for part in (value if type(value) is tuple else [value]) if isinstance(part, Tree)]
        return found


def subtrees(tree: Tree) -> Iterator[Tree]:
    seen, pending = {tree}, [tree]
    while pending:
        yield (each := pending.pop())
        new = [child for child in reversed(each.children) if child not in seen]
        seen.update(new)
        pending += new


@dataclass(frozen=True, eq=False)
class Numeral(Tree):
    value: sympy.Expr
    is_bold: bool = False
    is_decimal: bool = False
    is_vector: bool = False  # As `1_n` is.


@dataclass(frozen=True, eq=False)
class IndexedName(Tree):
    """A name, or with `indices` a part of its array."""

    name: Name
    indices: tuple[str, ...]
    symbol: Letter


@dataclass(frozen=True, eq=False)
class Summands(Tree):
    terms: tuple[Tree, ...]
    signs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Product(Tree):
    """`operators[i]` follows `factors[i]`, and is empty where two factors stand side by side."""

    factors: tuple[Tree, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Quotient(Tree):
    above: Tree
    below: Tree


@dataclass(frozen=True, eq=False)
class Power(Tree):
    base: Tree
    exponent: Tree
    is_entrywise: bool = False


@dataclass(frozen=True, eq=False)
class Transposed(Tree):
    inner: Tree


@dataclass(frozen=True, eq=False)
class Bracket(Tree):
    inner: Tree


@dataclass(frozen=True, eq=False)
class FunctionCall(Tree):
    """A function of the author's, or its derivative of order `primes`."""

    head: IndexedName
    arguments: tuple[Tree, ...]
    primes: int = 0


@dataclass(frozen=True, eq=False)
class Standard(Tree):
    """A function that needs no definition."""

    function: str
    arguments: tuple[Tree, ...]
    primes: int = 0


@dataclass(frozen=True, eq=False)
class Subscripted(Tree):
    """An index that is `:` leaves its axis whole."""

    inner: Tree
    indices: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Span(Tree):
    """Positions `first` to `last` of a vector, or of the `axis` of a matrix."""

    inner: Tree
    first: Tree
    last: Tree
    axis: int | None


@dataclass(frozen=True, eq=False)
class Test(Tree):
    """1 where the relations hold, and 0 elsewhere. Its operands may be indices."""

    operands: tuple[Tree, ...]
    relations: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Summation(Tree):
    """With no `index`, the sum of an array's entries."""

    index: str | None
    body: Tree
    first: Tree | None = None
    last: Tree | None = None
    condition: Test | None = None


@dataclass(frozen=True, eq=False)
class Extreme(Tree):
    """The `max` or `min` over an index."""

    kind: str
    index: str
    body: Tree


@dataclass(frozen=True, eq=False)
class Derivative(Tree):
    """One that is written with ∇ `is_gradient`, and one with d `is_total`."""

    of: Tree
    by: Tree
    is_gradient: bool = False
    is_total: bool = False


@dataclass(frozen=True, eq=False)
class Cases(Tree):
    """There is one value more than there are `conditions` if the last is for "otherwise"."""

    values: tuple[Tree, ...]
    conditions: tuple[Test, ...]


@dataclass(frozen=True, eq=False)
class Blocks(Tree):
    parts: tuple[Tree, ...]
    is_row: bool


@dataclass(frozen=True, eq=False)
class Either(Tree):
    """Two ways to bracket one text. An `unlikely` second can keep a link from being refuted, but cannot prove it.

    Those with one `topic` are read alike.
    """

    first: Tree
    second: Tree
    is_unlikely: bool = False
    topic: Hashable = None


def unbracketed(tree: Tree) -> Tree:
    while isinstance(tree, Bracket):
        tree = tree.inner
    return tree


def without_logarithm(tree: Tree) -> Tree:
    """`p(x)`, for `\\log p(x)`, which is how a likelihood is defined."""
    is_logarithm = isinstance(tree, Standard) and tree.function == "log" and not tree.primes
    inner = tree.children[0] if is_logarithm else tree
    inner = inner.children[0] if is_logarithm and isinstance(inner, Either) and inner.topic is None else inner
    head = inner.head if isinstance(inner, FunctionCall) else inner
    return inner if isinstance(head, IndexedName) and head.symbol.base in ("p", "P", "L", "ℓ", "q") else tree


def entries(tree: Tree) -> list[IndexedName]:
    return [each for each in subtrees(tree) if isinstance(each, IndexedName)]


def values_in(tree: Tree) -> list[IndexedName]:
    """Its entries, without the names of functions."""
    heads = {each.head for each in subtrees(tree) if isinstance(each, FunctionCall)}
    return [each for each in entries(tree) if each not in heads]


def derivatives(tree: Tree) -> list[Derivative]:
    return [each for each in subtrees(tree) if isinstance(each, Derivative)]


def letter_and_shift(index: str) -> tuple[str, str]:
    """Of an index such as `j+1` or `j-d`. A number, or a size such as `+n`, is a shift with no letter."""
    match = re.fullmatch(r"([^-+\d][^-+]*)?(.*)", index)
    assert match
    return match[1] or "", match[2]


def free_indices(tree: Tree) -> list[str]:
    """Each as often as one term has it."""
    inner = [free_indices(child) for child in tree.children[: 1 if isinstance(tree, Either) else None]]
    if isinstance(tree, Summands | Cases):
        return [
            i for i in dict.fromkeys(i for each in inner for i in each) for _ in range(max(x.count(i) for x in inner))
        ]
    found = [index for each in inner for index in each]
    if isinstance(tree, IndexedName | Subscripted):
        for index in tree.indices:
            found += index.letters if isinstance(index, SlidingIndex) else [letter_and_shift(index)[0]]
        return [index for index in found if index not in ("", ":")]
    return [index for index in found if not (isinstance(tree, Summation | Extreme) and index == tree.index)]


def summed_over(tree: Tree, index: str) -> Tree:
    """With the sum that Einstein's convention leaves out: over those terms that have the index."""
    if not isinstance(tree, Summands):
        return Summation(index, tree)
    return Summands(tuple(Summation(index, x) if index in free_indices(x) else x for x in tree.terms), tree.signs)
