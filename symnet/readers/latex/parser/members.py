"""From the tokens of one member of a chain to its tree, by recursive descent."""

import re
from collections.abc import Callable, Sequence

import sympy

from symnet.readers.latex.chains import depths, split
from symnet.readers.latex.lexicon import Lexicon
from symnet.readers.latex.parser.derivatives import Derivatives
from symnet.readers.latex.parser.descent import (
    BRACKETS,
    ONE,
    PARSED,
    Suffix,
    with_suffixes,
)
from symnet.readers.latex.scripts import enclosed, with_words, without_braces
from symnet.readers.latex.standard import SPELLINGS, function_named
from symnet.readers.latex.syntax import (
    Blocks,
    Bracket,
    Cases,
    IndexedName,
    Numeral,
    Power,
    Quotient,
    Standard,
    Summands,
    Test,
    Tree,
)
from symnet.readers.latex.tokens import ACCENTS, Token, Unread, joined

MOST_TOKENS = 4000


def parse(tokens: Sequence[Token], lexicon: Lexicon, is_first: bool = False) -> Tree:
    """In the first member of a chain, a derivative's sign acts on all of its term."""
    if len(tokens) > MOST_TOKENS:
        raise Unread(f"it is longer than {MOST_TOKENS} tokens")
    return _Parser(lexicon, is_first).whole(with_words(tokens, lexicon.words, SPELLINGS))


class _Parser(Derivatives):
    """Chooses the rule for each factor, and parses brackets."""

    def factor(self) -> Tree:
        self._descend()
        token = self.cursor.take()
        if token.kind == "prose":
            raise Unread(f"it holds the text `{token.text.strip()}`")
        if token.text in _RULES:
            tree = _RULES[token.text](self, token)
        elif token.is_digit or token.text == "." and self.cursor.token().is_digit:
            tree = self._number(token)
        elif (function := function_named(token)) and not self._is_own_name(token):
            tree = self._standard(function)
        elif token.text == "Σ" and re.match(r"(\^(\w|\{[^{}]*\}))?_\{\w=", self._ahead()):
            tree = self._sum(token)
        elif token.text == "d" and self._is_slashed():
            tree = self._slashed(token)
        elif token.is_letter or token.kind == "word":
            tree = self._symbol(token)
        else:
            raise Unread(f"symnet has no rule for `{token.text}`")
        self.depth -= 1
        return tree

    def _is_own_name(self, token: Token) -> bool:
        """A document may call a value `sum` or `mean`, and still use that function."""
        is_call = self.cursor.peek() == "("
        return token.text in self.lexicon.functions or token.text in self.lexicon.defined and not is_call

    def _group(self, token: Token) -> Tree:
        """Braces round a symbol, as in `{W^{(2)}}^T` or `{\\bf x}_i`, mean nothing."""
        inside = self.cursor.until("}")
        outer = [each for each, depth in depths(inside) if not depth and each.text not in "{}"]
        letters = [each for before, each in zip([token, *outer], outer) if before.text not in "^_"]
        is_symbol = sum(each.text not in ("^", "_", "'", *ACCENTS) for each in letters) <= 1
        is_scripted = self.cursor.peek() in ("^", "_")
        if is_symbol and not (is_scripted and inside and inside[0].text in ("(", "[")) or inside[0].text == r"\sum":
            self.cursor.put_back(inside)
            return self.factor()
        return self._suffixed(Bracket(self.whole(inside)))

    def _bracket(self, token: Token) -> Tree:
        inside = self.cursor.until(BRACKETS[token.text], token.text)
        inner = self._inside(inside)
        if isinstance(inner, IndexedName) and re.match(r"_(\w|\{[\w,']*\})", self._ahead()):
            self.cursor.put_back(inside)  # `(x^{(l)})_i` is `x^{(l)}_i`.
            return self.factor()
        if self.cursor.accept("'"):
            return self._suffixed(Standard("primed", (inner,)))
        return self._suffixed(inner if isinstance(inner, Test) else Bracket(inner))

    def _inner_product(self, token: Token) -> Tree:
        parts = split(self.cursor.until(r"\rangle", token.text), ",")
        return self._suffixed(Standard("inner", tuple(map(self.whole, parts))))

    def _bars(self, token: Token) -> Tree:
        mark = "||" if token.text == "|" and self.cursor.accept("|") else token.text
        self.bars.append(mark)
        inner = self.expression()
        self.bars.pop()
        if not all(self.cursor.accept(each) for each in mark):
            raise Unread("a bar is not closed")
        function, power = "bars" if mark == "|" else "norm", list[Suffix]()
        while self.cursor.peek() in ("_", "^") and len(power) < 2:
            if self.cursor.take().text == "^":
                power.append(self._raised(self.cursor.argument()))
            else:
                function = "norm" + joined(without_braces(self.cursor.argument()))
        return with_suffixes(Standard(function, (inner,)), power)

    def _root(self, token: Token) -> Tree:
        degree = self.cursor.optional()
        exponent = Quotient(ONE, self.whole(degree)) if degree else Numeral(sympy.S.Half)
        return self._suffixed(Power(Bracket(self.whole(self._argument())), exponent, is_entrywise=True))

    def _negative(self, token: Token) -> Tree:
        return Bracket(Summands((self.factor(),), ("-",)))

    def _rows(self, token: Token) -> list[list[Token]]:
        inside = self.cursor.until(token.text.replace("begin", "end"), token.text)
        return [row for row in split(inside, r"\\") if row]

    def _matrix(self, token: Token) -> Tree:
        rows = [split(row, "&") for row in self._rows(token)]
        if not rows or len(rows) > 1 and any(len(row) > 1 for row in rows):
            raise Unread("a matrix is written out")
        return self._suffixed(Blocks(tuple(self.whole(cell) for row in rows for cell in row), len(rows) == 1))

    def _brace(self, token: Token) -> Tree:
        if self.cursor.peek() in (r"\begin{array}", r"\begin{matrix}"):
            return self._cases(self.cursor.take())
        return self._bracket(token)

    def _cases(self, token: Token) -> Tree:
        values, conditions = list[Tree](), list[Test]()
        for row in self._rows(token):
            marked = [each._replace(text="&") if each.kind == "prose" else each for each in row]
            marked = marked[:-1] if marked[-1].text == "." else marked
            cells = [cell for cell in split(marked, "&", ",", ";", "<gap>", ":") if cell]
            is_last = any(re.search("otherwise|else|sinon|sonst", each.text) for each in row)
            if len(cells) != 2 - is_last or len(values) > len(conditions):
                raise Unread("a case is not a value and one condition")
            values.append(self.whole(cells[0]))
            if not is_last:
                conditions.append(self.test(cells[1][1:-1] if enclosed(cells[1]) else cells[1]))
        if not conditions:
            raise Unread("the cases have no condition")
        return Cases(tuple(values), tuple(conditions))


_RULES: dict[str, Callable[[_Parser, Token], Tree]] = {
    **dict.fromkeys(ACCENTS, _Parser._accent),
    **dict.fromkeys(("(", "["), _Parser._bracket),
    **dict.fromkeys(("|", "‖"), _Parser._bars),
    PARSED: _Parser._parsed,
    "{": _Parser._group,
    "-": _Parser._negative,
    "𝟙": _Parser._indicator,
    "∇": _Parser._nabla,
    "∂": _Parser._slashed,
    r"\{": _Parser._brace,
    r"\langle": _Parser._inner_product,
    r"\infty": lambda parser, token: Numeral(sympy.oo),
    r"\sqrt": _Parser._root,
    r"\frac": _Parser._fraction,
    r"\sum": _Parser._sum,
    r"\begin{matrix}": _Parser._matrix,
    r"\begin{cases}": _Parser._cases,
}
