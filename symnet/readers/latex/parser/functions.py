"""Standard functions and sums."""

import re
from collections.abc import Sequence
from dataclasses import replace

from symnet.readers.latex.chains import members_of, split
from symnet.readers.latex.lexicon import Lexicon
from symnet.readers.latex.parser.descent import (
    BRACKETS,
    ONE,
    PARSED,
    Suffix,
    product,
    with_suffixes,
)
from symnet.readers.latex.parser.symbols import Symbols
from symnet.readers.latex.scripts import enclosed, script, without_braces
from symnet.readers.latex.syntax import (
    Bracket,
    Either,
    Extreme,
    IndexedName,
    Letter,
    Numeral,
    Power,
    Standard,
    Summands,
    Summation,
    Tree,
)
from symnet.readers.latex.tokens import ACCENTS, Cursor, Token, Unread, joined


class Functions(Symbols):
    def _standard(self, function: str) -> Tree:
        if function in ("max", "min") and self.cursor.accept("_"):
            return self._extreme(function)
        primes, powers, picked = 0, list[Suffix](), list[Suffix]()
        while self.cursor.peek() in ("'", "^", "_") and len(powers) + len(picked) < 3:
            mark = self.cursor.take().text
            tokens = [] if mark == "'" else without_braces(self.cursor.argument())
            if mark == "'" or joined(tokens) == "'":
                primes += 1
            elif mark == "^" and joined(tokens).isdigit():
                powers.append(self._raised(tokens))
            elif mark == "_" and function == "softmax":
                picked.append(self._lowered(tokens))
            elif (function, mark) == ("log", "_") and joined(tokens) in ("2", "10"):
                function += joined(tokens)
            elif (function, mark, joined(tokens)) != ("log", "_", "e"):
                raise Unread(f"symnet has no rule for `{function}{mark}{{{joined(tokens)}}}`")
        if self.cursor.peek() == "{":
            inside = self.cursor.argument()
            self.cursor.put_back(inside if enclosed(inside) else [Token("(", 0), *inside, Token(")", 0)])
        if function == "log" and self._ahead().startswith(("1-", "1+")):
            raise Unread("it is not plain how much of a sum is under its logarithm; add brackets")
        if self.cursor.peek() not in BRACKETS:
            return self._without_brackets(lambda operand: with_suffixes(Standard(function, (operand,), primes), powers))
        if function == "reshape" and self.cursor.accept("("):
            pieces = split(self.cursor.until(")", "("), ",", "×")
            return self._suffixed(Standard(function, tuple(map(self.whole, pieces))))
        arguments, later = self._arguments(), self._suffixes()
        if function == "prod" and arguments[1:]:  # The chain rule's product, whatever the shapes.
            return with_suffixes(Bracket(product([("", each) for each in arguments])), later)
        outside = with_suffixes(Standard(function, tuple(arguments), primes), [*picked, *later, *powers])
        if later and function in ("log", "tr", "det"):
            inside_tree = Standard(function, (with_suffixes(Bracket(arguments[0]), later),), primes)
            return Either(outside, with_suffixes(inside_tree, powers), is_unlikely=function != "log")
        return outside

    def _extreme(self, kind: str) -> Tree:
        below = joined(without_braces(self.cursor.argument()))
        if not re.fullmatch(r"[i-np-s](,[i-np-s])*", below):
            raise Unread(f"symnet has no rule for `{kind}_{{{below}}}`")
        tree = product(self.factors())
        for index in reversed(below.split(",")):
            tree = Extreme(kind, index, tree)
        return tree

    def _without_brackets(self, applied: Suffix) -> Tree:
        """`\\log 2 \\pi` is the logarithm of a product, and `\\tanh z \\, x` may not be."""
        run = [self.factor()]
        while self.cursor.token().is_letter and self.cursor.peek() != "d" or self.cursor.peek() in (*ACCENTS, PARSED):
            run.append(self.factor())
        wide = applied(product([("", each) for each in run]))
        if len(run) == 1 and isinstance(power := run[0], Power):  # `\tanh z^2` may be the square of tanh z.
            return Either(wide, replace(power, base=applied(power.base)), is_unlikely=True)
        return Either(wide, product([("", applied(run[0])), *(("", each) for each in run[1:])])) if run[1:] else wide

    def _sum(self, token: Token) -> Tree:
        limits = {"_": list[Token](), "^": list[Token]()}
        while self.cursor.peek() in limits and not limits[self.cursor.peek()]:
            mark = self.cursor.take().text
            limits[mark] = self.cursor.argument()
        if not limits["_"]:
            (_, first), *rest = self.factors()
            narrow, wide = (
                product([("", Summation(None, first)), *rest]),
                Summation(None, product([("", first), *rest])),
            )
            if not rest:
                return wide
            return Either(narrow, wide) if isinstance(first, Bracket) else wide
        sums = self._limits(limits["_"], limits["^"])
        if sums[0].index in self.lexicon.steps and self.lexicon.numbers:
            return self._unrolled(sums[0])
        tree = product(self.factors())
        for each in reversed(sums):
            tree = replace(each, body=tree)
        return tree

    def _limits(self, lower: Sequence[Token], upper: Sequence[Token]) -> list[Summation]:
        """A sum for each index, as yet with no body."""
        sums: dict[str, Summation] = {}
        last = self.whole(upper) if upper else None
        lower = lower[1:-1] if lower[0].text == "{" and lower[-1].text == "}" else lower
        for piece in split(lower, ",", r"\\", ";"):
            first, *others = members_of(piece)
            letters = [atom.replace("ℓ", "l") for each in script(first.tokens) for atom in each]
            relations = "".join(member.relation for member in others)
            if not all(re.fullmatch(r"[a-zα-ω]('*|_\w)", letter) for letter in letters):
                raise Unread(f"symnet has no rule for a sum over `{joined(piece)}`")
            for letter in letters:
                sums.setdefault(letter, Summation(letter, ONE, last=last))
            each = sums[letters[-1]]
            if relations == "=":
                sums[letters[-1]] = replace(each, first=self.whole(others[0].tokens))
            elif relations == "≠" and not each.condition:
                sums[letters[-1]] = replace(each, condition=self.test(piece))
            elif relations == "∈":
                size = self.lexicon.entry(Letter(f"|{joined(without_braces(others[0].tokens)).strip()}|"))
                sums[letters[-1]] = replace(each, last=size)
            elif relations:
                raise Unread(f"symnet has no rule for a sum over `{joined(piece)}`")
        return list(sums.values())

    def _unrolled(self, total: Summation) -> Tree:
        """A sum over the layers or times, where their number is declared."""
        lexicon, tokens, terms = self.lexicon, self.cursor.rest(), []
        first = whole_number(total.first or ONE, lexicon)
        last = whole_number(total.last, lexicon) if total.last else max(lexicon.numbers.values())
        if not 0 <= last - first < 50:
            raise Unread("a sum over layers must have 1 to 50 terms")
        for number in range(first, last + 1):
            self.lexicon = replace(lexicon, numbers={**lexicon.numbers, str(total.index): number})
            self.cursor = Cursor(tokens)
            terms.append(product(self.factors()))
        self.lexicon = lexicon
        return Bracket(Summands(tuple(terms), ("+",) * len(terms)))


def whole_number(tree: Tree, lexicon: Lexicon) -> int:
    """The value of `L - 1`, where the number of layers is declared."""
    if isinstance(tree, Summands):
        return sum(whole_number(term, lexicon) * int(sign + "1") for term, sign in zip(tree.terms, tree.signs))
    if isinstance(tree, Numeral) and tree.value.is_Integer:
        return int(tree.value)
    if isinstance(tree, IndexedName) and (step := lexicon.step(tree.name.base)) and not step.anchor:
        return step.offset
    raise Unread("a range of layers is not given in numbers")
