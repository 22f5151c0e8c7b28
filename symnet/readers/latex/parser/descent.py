"""Recursive descent through sums, products and scripts. Subclasses parse each kind of factor."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import sympy

from symnet.readers.latex.chains import split
from symnet.readers.latex.lexicon import Lexicon
from symnet.readers.latex.scripts import script, without_braces
from symnet.readers.latex.syntax import (
    Either,
    Numeral,
    Power,
    Product,
    Quotient,
    Span,
    Subscripted,
    Summands,
    Summation,
    Transposed,
    Tree,
    derivatives,
    free_indices,
)
from symnet.readers.latex.tokens import ACCENTS, MOST_NESTING, Cursor, Token, Unread, joined
from symnet.readers.latex.typography import POINT

_MOST_STEPS = 30_000  # Of the parser, for one member. A sum over layers is parsed once for each.
BRACKETS = {"(": ")", "[": "]", r"\{": r"\}"}
_TIMES = ("·", "×", "⊙", "⊗", "*", "@", POINT)
TRANSPOSES = ("T", "⊤")
PARSED = "<parsed>"  # Stands for a bracket that was parsed as arguments, and turned out to be a factor.
ONE = Numeral(sympy.S.One)

Factors: TypeAlias = list[tuple[str, Tree]]  # Each with the operator before it.
Suffix: TypeAlias = Callable[[Tree], Tree]


def product(factors: Factors) -> Tree:
    if len(factors) == 1:
        return factors[0][1]
    return Product(tuple(tree for _, tree in factors), tuple(operator for operator, _ in factors[1:]))


class Descent(ABC):
    def __init__(self, lexicon: Lexicon, is_first: bool) -> None:
        self.lexicon, self.is_first = lexicon, is_first
        self.cursor = Cursor([])
        self.bars: list[str] = []
        self.depth = self.steps = 0
        self.parsed: Tree = ONE
        self.operations: dict[Tree, tuple[Suffix, Tree]] = {}  # The sign and operand of each such as `\nabla_w x`.

    def whole(self, tokens: Sequence[Token]) -> Tree:
        outer = self.cursor, self.bars
        self.cursor, self.bars = Cursor(tokens), []
        tree = self.expression()
        if self.cursor:
            raise Unread(f"symnet has no rule for `{self.cursor.peek().strip()}` there")
        self.cursor, self.bars = outer
        return tree

    def expression(self) -> Tree:
        terms, signs = list[Tree](), list[str]()
        while not terms or self.cursor.peek() in ("+", "-"):
            sign = self.cursor.take().text if self.cursor.peek() in ("+", "-") else "+"
            term = product(self.factors())
            if terms and (longer := _extended(terms[-1], "+" if signs[-1] == sign else "-", term)):
                # Under `-\sum_i a_i + b_i`, the first sign may be the sum's or its first term's.
                other = _extended(terms[-1], sign, term)
                terms[-1] = Either(other, longer) if other and signs[-1] == "-" else longer
            else:
                terms.append(term)
                signs.append(sign)
        whole = terms[0] if signs == ["+"] else Summands(tuple(terms), tuple(signs))
        if terms[0] in self.operations and terms[1:] and signs[0] == "+" and not any(map(derivatives, terms[1:])):
            derivative, operand = self.operations[terms[0]]  # `\frac{d}{dx} a + b` may be the derivative of a + b.
            return Either(whole, derivative(Summands((operand, *terms[1:]), tuple(signs))))
        return whole

    def factors(self) -> Factors:
        found: Factors = [("", self.factor())]
        while not self._ends_term():
            if self.cursor.accept("/", r"\oslash"):
                return self._divided(found)
            operator = self.cursor.take().text if self.cursor.peek() in _TIMES else ""
            found.append((operator.replace("@", ""), self.factor()))
        return found

    def _ends_term(self) -> bool:
        text = self.cursor.peek()
        return text in ("", "+", "-", ",") or bool(self.bars) and text == self.bars[-1][0]

    def _divided(self, above: Factors) -> Factors:
        """`a / b c` divides by b, or by b c. In `1/2 x` it is by 2."""
        self._descend()
        (_, below), *rest = self.factors()
        self.depth -= 1
        narrow = [*above[:-1], (above[-1][0], Quotient(above[-1][1], below)), *rest]
        count = next((i for i, (operator, _) in enumerate(rest) if operator), len(rest))
        if not count:
            return narrow
        wide = [("", Quotient(product(above), product([("", below), *rest[:count]]))), *rest[count:]]
        return [("", Either(product(narrow), product(wide)))]

    def _descend(self) -> None:
        self.depth += 1
        self.steps += 1
        if self.depth > MOST_NESTING or self.steps > _MOST_STEPS:
            raise Unread(f"it is nested more than {MOST_NESTING} deep, or is too long")

    @abstractmethod
    def factor(self) -> Tree: ...

    def _argument(self) -> list[Token]:
        if self.cursor.peek() in ACCENTS:
            return [self.cursor.take(), *self.cursor.argument()]
        return self.cursor.argument()

    def _ahead(self) -> str:
        """The first letters of the next few tokens."""
        return "".join(self.cursor.peek(i)[:1] for i in range(16))

    def _suffixed(self, tree: Tree) -> Tree:
        for suffix in self._suffixes():
            tree = suffix(tree)
        return tree

    def _suffixes(self) -> list[Suffix]:
        found: list[Suffix] = []
        while self.cursor.peek() in ("^", "_"):
            self._descend()
            if self.cursor.take().text == "^":
                found.append(self._raised(self._argument()))
            else:
                found.insert(len(found) if found[-1:] == [Transposed] else 0, self._lowered(self._argument()))
        self.depth -= len(found)
        return found

    def _raised(self, tokens: Sequence[Token]) -> Suffix:
        bare = without_braces(tokens)
        text = joined(bare)
        if text in TRANSPOSES:
            return Transposed
        if text in ("-T", "-⊤"):
            return lambda tree: Transposed(Power(tree, Summands((ONE,), ("-",))))
        is_entrywise = text.startswith("⊙")
        exponent = self.whole(bare[1:] if is_entrywise else tokens)
        if text == "t":
            return lambda tree: Either(Transposed(tree), Power(tree, exponent))
        return lambda tree: Power(tree, exponent, is_entrywise)

    def _lowered(self, tokens: Sequence[Token]) -> Suffix:
        pieces = [split(piece, ":") for piece in split(tokens, ",")]
        parts = [(axis, piece) for axis, piece in enumerate(pieces) if piece != [[], []]]
        if parts and all(_is_range(piece) for _, piece in parts):
            spans = [self._span(piece, axis if pieces[1:] else None) for axis, piece in parts]
            return lambda tree: with_suffixes(tree, spans)
        indices = tuple(atom for piece in script(tokens) for atom in piece)
        if not all(re.fullmatch(r"[a-zα-ω]'*([-+]\d)?|\d|:", index) for index in indices):
            raise Unread(f"`{joined(tokens)}` is no index")
        return lambda tree: Subscripted(tree, indices)

    def _span(self, piece: Sequence[Sequence[Token]], axis: int | None) -> Suffix:
        ends = [self.whole(each) for each in piece]
        return lambda tree: Span(tree, ends[0], ends[-1], axis)


def _is_range(piece: Sequence[Sequence[Token]]) -> bool:
    return all(piece) and (len(piece) == 2 or len(piece) == 1 and joined(piece[0]).isdigit())


def with_suffixes(tree: Tree, suffixes: Sequence[Suffix]) -> Tree:
    for suffix in suffixes:
        tree = suffix(tree)
    return tree


def _extended(term: Tree, sign: str, following: Tree) -> Tree | None:
    """In `\\sum_i a_i + b_i` the sum takes the second term too, since that has its index."""
    if isinstance(term, Product) and (longer := _extended(term.factors[-1], sign, following)):
        return Product((*term.factors[:-1], longer), term.operators)
    if isinstance(term, Summation) and (longer := _extended(term.body, sign, following)):
        return replace(term, body=longer)
    if not isinstance(term, Summation) or term.index not in free_indices(following):
        return None
    return replace(term, body=Summands((term.body, following), ("+", sign)))
