"""Letters, with their accents, labels, indices and arguments; and numbers."""

import re
from collections.abc import Sequence

import sympy

from symnet.readers.latex.chains import COMPARISONS, members_of, split
from symnet.readers.latex.parser.descent import (
    BRACKETS,
    PARSED,
    TRANSPOSES,
    Descent,
    Suffix,
    with_suffixes,
)
from symnet.readers.latex.scripts import enclosed, script, without_braces
from symnet.readers.latex.syntax import (
    Bracket,
    Either,
    FunctionCall,
    Letter,
    Numeral,
    Product,
    Standard,
    Summands,
    Test,
    Transposed,
    Tree,
)
from symnet.readers.latex.tokens import ACCENTS, Token, Unread, joined


class Symbols(Descent):
    def _symbol(self, token: Token) -> Tree:
        base = token.text
        if base in ("Δ", "d", "δ") and (prefixed := self._prefixed(base)):
            base = prefixed
        elif base == "d" and self._is_differential():
            raise Unread("symnet has no rule for a differential")
        symbol, primes, suffixes = Letter(base, is_bold=token.kind == "bold"), 0, list[Suffix]()
        if label := self._label():
            symbol = symbol._replace(lower=((label,),))
        while self._opens_script():
            self._descend()
            mark = self.cursor.take().text
            if base + mark == "e^" and self.cursor.token().is_digit and self._is_joined_letter(1):
                raise Unread("it is not plain where the exponent of `e` ends; add braces")
            tokens = [] if mark == "'" else self._argument()
            if mark == "^" and (label_and_primes := re.fullmatch(r"(.*[])])('+)", joined(without_braces(tokens)))):
                primes += (count := len(label_and_primes[2]))  # As in `\sigma^{[l]'}`.
                tokens = without_braces(tokens)[:-count]
            if mark == "'" or set(joined(without_braces(tokens))) == {"'"}:
                primes += len(without_braces(tokens)) or 1
            elif mark == "_" and ":" in joined(tokens):
                suffixes.append(self._lowered(tokens))
            elif mark == "_":
                symbol = symbol._replace(lower=symbol.lower + script(tokens))
            else:
                symbol = self._with_superscript(symbol, tokens, suffixes)
            self.depth -= 1
        if base in ("E", "Var", "Cov") and self.cursor.peek() == "[" and base not in self.lexicon.defined:
            raise Unread("symnet has no rule for an expectation")
        is_order = base in ("O", "o") and base not in self.lexicon.bare | self.lexicon.defined
        if is_order and self.cursor.peek() == "(" and not self.lexicon.is_first_pass:
            raise Unread("symnet has no rule for an order of magnitude")
        if len(suffixes) > 4:
            raise Unread("a symbol has too many scripts")
        return self._applied(symbol, primes, suffixes)

    def _is_joined_letter(self, ahead: int) -> bool:
        return self.cursor.token(ahead).is_letter and not self.cursor.token(ahead).spaced

    def _opens_script(self) -> bool:
        """NumPy's `A[i, :]` becomes a subscript."""
        if re.match(r"\[([ijk]|[a-z:],[a-z:0])\]", self._ahead()):
            opening = self.cursor.take()
            inside = self.cursor.until("]")
            self.cursor.put_back([opening._replace(text="_"), Token("{", 0), *inside, Token("}", 0)])
        return self.cursor.peek() in ("'", "_", "^")

    def _label(self) -> str:
        """The number in `W1`, which is no factor."""
        digits = ""
        while self.cursor.token().is_digit and not self.cursor.token().spaced:
            digits += self.cursor.take().text
        if digits and self.cursor.peek() == "." and self.cursor.token(1).is_digit:
            raise Unread("a name ends in a decimal")
        return digits

    def _is_differential(self) -> bool:
        """Whether the `d` that has just been taken is one, and no value."""
        is_followed = self.cursor.token().is_letter or self.cursor.peek() in ("(", "{", *ACCENTS, r"\log")
        values = self.lexicon.defined | self.lexicon.indexed | self.lexicon.sizes
        return is_followed and not self.lexicon.is_first_pass and "d" not in values

    def _prefixed(self, prefix: str) -> str | None:
        """`Δw` and `∇w` are names. So is `dW` or `δh`, in a document that has an equation for it."""
        ahead = 0
        while self.cursor.peek(ahead) in ("{", *ACCENTS):
            ahead += 1
        letter = self.cursor.token(ahead)
        if not letter.is_letter or prefix in "dδ" and prefix + letter.text not in self.lexicon.words:
            return None
        inside = self._accented() if self.cursor.peek() in ACCENTS else self.cursor.argument()
        self.cursor.put_back(inside[1:])
        return prefix + inside[0].text

    def _with_superscript(self, symbol: Letter, tokens: Sequence[Token], suffixes: list[Suffix]) -> Letter:
        bare = without_braces(tokens)
        if len(bare) > 1 and bare[-1].text in TRANSPOSES and bare[-2].text not in "-+/*·":
            head = bare[: -2 if bare[-2].text == "^" else -1]
            if enclosed(head) or self.lexicon.is_label(symbol._replace(raised=joined(head))):
                suffixes.append(Transposed)
                bare = head
        text = joined(bare)
        is_exponential = symbol.base == "e" and not symbol.lower and not re.fullmatch(r".\w.", text)
        if text in ("*", "+"):
            return symbol._replace(base=symbol.base + text)
        is_word = len(bare) == 1 and bare[0].kind == "word" or text in ("new", "old", "in", "out")
        if (enclosed(bare) or is_word) and not is_exponential and not re.match(r"\(-|.*/", text):
            return symbol._replace(upper=symbol.upper + script(bare))
        if not symbol.raised and text not in TRANSPOSES and not suffixes:
            symbol = symbol._replace(raised=text)
            if self.lexicon.is_label(symbol):
                return symbol
        elif not symbol.raised and self.lexicon.is_label(symbol._replace(raised=text)) and suffixes == [Transposed]:
            return symbol._replace(raised=text)
        suffixes.append(self._raised(tokens))
        return symbol

    def _applied(self, symbol: Letter, primes: int, suffixes: list[Suffix]) -> Tree:
        """A symbol, with the bracket after it if that may hold its arguments."""
        is_opened = self.cursor.peek() == "(" or self.cursor.peek() == "[" and symbol.base in self.lexicon.parameters
        is_transposed = Transposed in suffixes or primes == 1 and symbol.base in self.lexicon.transposed
        arguments = self._arguments() if is_opened and not is_transposed else []
        if arguments and symbol.base == "I" and isinstance(arguments[0], Test):
            return arguments[0]
        if not arguments:
            return with_suffixes(self.lexicon.entry(symbol._replace(base=symbol.base + "'" * primes)), suffixes)
        head, later = self.lexicon.entry(symbol), self._suffixes()
        call = with_suffixes(FunctionCall(head, tuple(arguments), primes), [*later, *suffixes])
        kind = "call" if primes else self.lexicon.application(symbol, arguments, Transposed in later, bool(later))
        if kind == "call" and symbol.raised == "-1":
            raise Unread("symnet has no rule for the inverse of a function")
        if kind == "call" and symbol.raised == "2" and suffixes and not primes:  # It may be applied twice.
            twice = FunctionCall(head, (FunctionCall(head, tuple(arguments)),))
            return Either(call, twice, is_unlikely=True) if symbol.base in "fg" and len(arguments) == 1 else call
        if kind == "product":
            self.cursor.put_back([Token(PARSED, 0)])
            self.parsed = with_suffixes(Bracket(arguments[0]), later)
            return with_suffixes(head, suffixes)
        multiple = Product((with_suffixes(head, suffixes), with_suffixes(Bracket(arguments[0]), later)), ("",))
        return call if kind == "call" else Either(multiple, call, topic=head.name.family)

    def _parsed(self, token: Token) -> Tree:
        return self.parsed

    def _arguments(self) -> list[Tree]:
        opening = self.cursor.take().text
        return [self._inside(piece) for piece in split(self.cursor.until(BRACKETS[opening], opening), ",", ";")]

    def _inside(self, tokens: Sequence[Token]) -> Tree:
        return self.test(tokens) if len(members_of(tokens)) > 1 else self.whole(tokens)

    def test(self, tokens: Sequence[Token]) -> Test:
        members = members_of(tokens)
        relations = tuple(member.relation for member in members[1:])
        if not relations or not set(relations) <= COMPARISONS | {"="}:
            raise Unread(f"`{joined(tokens)}` is no condition that symnet can read")
        return Test(tuple(self.whole(member.tokens) for member in members), relations)

    def _accented(self) -> list[Token]:
        accents = ""
        while self.cursor.peek() in (*ACCENTS, "{") and len(accents) < 3:
            accents += ACCENTS[self.cursor.take().text] if self.cursor.peek() != "{" else ""
            self.cursor.put_back(self.cursor.argument())
        letter = self.cursor.take()
        if not letter.is_letter and letter.kind != "word":
            raise Unread("an accent is not on a letter")
        return [letter._replace(text=letter.text + accents, kind="bold" if letter.kind == "bold" else "word")]

    def _accent(self, token: Token) -> Tree:
        self.cursor.put_back([token])
        return self._symbol(self._accented()[0])

    def _number(self, token: Token) -> Tree:
        text = token.text
        while (self.cursor.token().is_digit or self.cursor.peek() == ".") and not self.cursor.token().spaced:
            text += self.cursor.take().text
        if not re.fullmatch(r"\d{1,30}\.?|\d{0,30}\.\d{1,30}", text):
            raise Unread(f"`{text[:30]}` is no number")
        is_indicator = text == "1" and (token.kind == "bold" or self.cursor.peek() in ("_", r"\{", "["))
        if is_indicator:
            return self._indicator(token)
        if text == "0" and self.cursor.accept("_"):
            return Standard("zeros", tuple(map(self.whole, split(self.cursor.argument(), "×"))))
        if text.isdigit() and (mixed := re.match(r"\\\{([1-9])\}\{([2-9])\}", self._ahead())) and mixed[1] < mixed[2]:
            whole, part = Numeral(sympy.Integer(text)), self.factor()  # It may be a number such as 1½.
            return Either(Product((whole, part), ("",)), Summands((whole, part), ("+", "+")), is_unlikely=True)
        suffixes = self._suffixes()
        if text == "1" and suffixes == [Transposed]:
            return Transposed(Numeral(sympy.S.One, is_bold=True, is_vector=True))
        number = Numeral(sympy.Rational(text.rstrip(".")), token.kind == "bold", "." in text[:-1])
        if not (factors := re.fullmatch(r"([1-9]\d*|)\.([1-9]\d*)", text)):
            return with_suffixes(number, suffixes)
        first, second = (Numeral(sympy.Integer(each or 1)) for each in factors.groups())  # `3.2x` may be 3 · 2x.
        multiple = Product((first, with_suffixes(second, suffixes)), ("·",))
        return Either(with_suffixes(number, suffixes), multiple, is_unlikely=True)

    def _indicator(self, token: Token) -> Tree:
        """`1[i = j]`, `1_{z > 0}`, or an array of ones."""
        if self.cursor.accept("_"):
            inside = self.cursor.argument()
            inside = inside[1:-1] if inside and BRACKETS.get(inside[0].text) == inside[-1].text else inside
            if len(members_of(inside)) > 1:
                return self.test(inside)
            if token.kind != "bold" and token.text == "1" and joined(inside) in self.lexicon.indices:
                raise Unread("a 1 has an index")
            are_sizes = all(each.text in {*self.lexicon.sizes, *"×+-_{}"} or each.is_digit for each in inside)
            if self.cursor.peek() == "(" and not are_sizes and not self.lexicon.is_first_pass:
                raise Unread("symnet has no rule for the indicator of a set; write its condition, as in `1[z > 0]`")
            return self._suffixed(Numeral(sympy.S.One, is_bold=True, is_vector=len(without_braces(inside)) == 1))
        if self.cursor.peek() in BRACKETS:
            tree = self.factor()
            return (
                tree if isinstance(tree, Test) else Product((Numeral(sympy.S.One, token.kind == "bold"), tree), ("",))
            )
        return self._suffixed(Numeral(sympy.S.One, is_bold=True))
