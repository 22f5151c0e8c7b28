"""Fractions, and each way to write a derivative."""

import re
from functools import partial

from symnet.readers.latex.chains import split
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.parser.descent import (
    Suffix,
    product,
)
from symnet.readers.latex.parser.functions import Functions
from symnet.readers.latex.syntax import (
    Bracket,
    Derivative,
    Either,
    FunctionCall,
    IndexedName,
    Power,
    Quotient,
    Standard,
    Summands,
    Tree,
    entries,
)
from symnet.readers.latex.tokens import Cursor, Token, Unread, joined


class Derivatives(Functions):
    def _fraction(self, token: Token) -> Tree:
        above, below = _unwrapped(self._argument()), _unwrapped(self._argument())
        sign = joined(below[:1])
        is_negative = joined(above[:2]) == "-" + sign
        top = above[1:] if is_negative else above
        is_by_name = len(below) > 1 and (below[1].text not in "_^+-(" or joined(below[:2]) == "∂(")
        if sign not in ("∂", "d", "δ") or joined(top[:1]) != sign or not is_by_name:
            if "∂" in (sign, joined(top[:1])) and "/" not in joined(above + below):
                raise Unread("a derivative has `∂` on one side of its bar only, or is not by a name")
            return self._suffixed(Quotient(self.whole(above), self.whole(below)))
        if sign == "δ" and joined(top[1:2]) in ("_", "^"):
            return self._suffixed(Quotient(self.whole(above), self.whole(below)))
        variables, numerator = self._variables(top, below)

        def derivative(of: Tree) -> Tree:
            for variable in reversed(variables):
                of = Derivative(of, variable, is_total=sign == "d")
            return Summands((of,), ("-",)) if is_negative else of

        if not numerator:
            return self._operator(derivative)
        of = self.whole(numerator)
        if isinstance(of, IndexedName) and re.match(r"\([^()]*[,;][^](){}]*\)", self._ahead()):
            of = FunctionCall(of, tuple(self._arguments()))  # Only a point has commas.
        return self._suffixed(derivative(of))

    def _variables(self, above: list[Token], below: list[Token]) -> tuple[list[Tree], list[Token]]:
        """What a derivative is by, and the rest of its numerator."""
        pieces = split(below, below[0].text)[1:] if joined(above[1:2]) == "^" else [below[1:]]
        variables = [self.whole(piece) for piece in pieces]
        if joined(above[1:2]) != "^":
            return variables, above[1:]
        cursor = Cursor(above[2:])
        if joined(cursor.argument()) != "2":
            raise Unread("a derivative is of a higher order than 2")
        if len(variables) == 1 and isinstance(variables[0], Power):
            variables = [variables[0].base] * 2
        if len(variables) != 2:
            raise Unread("a second derivative is not by two names")
        return variables, cursor.rest()

    def _operator(self, derivative: Suffix) -> Tree:
        """What `\\nabla_w` or `\\frac{d}{dx}` acts on: the loss if that comes next, and else the rest of the term."""
        self.cursor.accept("·")
        start = self.cursor.token(1 if self.cursor.peek() == "{" else 0)
        if is_loss_letter(start.text) and self.cursor.peek(1) != "^":
            return derivative(self.factor())
        (_, first), *rest = self.factors()
        operand = product([("", first), *rest])
        tree = derivative(operand)
        if rest and entries(first):  # The derivative of a mere number is never meant.
            is_whole = isinstance(first, Bracket | IndexedName | FunctionCall | Standard)
            is_set_off = is_whole and bool(rest[0][0]) and not self.is_first or isinstance(rest[0][1], Derivative)
            tree = Either(tree, product([("", derivative(first)), *rest]), is_unlikely=not is_set_off)
        if not isinstance(operand, Bracket):
            self.operations[tree] = derivative, operand
        return tree

    def _nabla(self, token: Token) -> Tree:
        scripts: dict[str, list[Token]] = {}
        while (mark := self.cursor.peek()) in ("_", "^") and mark not in scripts:
            self.cursor.take()
            scripts[mark] = self._argument()
        if joined(scripts.get("^", [])) not in ("", "2"):
            raise Unread("a derivative is of a higher order than 2")

        def derivative(of: Tree, by: Tree) -> Tree:
            first = Derivative(of, by, is_gradient=token.text == "∇")
            return Derivative(first, by) if "^" in scripts else first

        if "_" in scripts:
            return self._operator(partial(derivative, by=self.whole(scripts["_"])))
        start = self.cursor.token(1 if self.cursor.peek() == "{" else 0).text
        is_function = is_loss_letter(start) or start in ("f", "g", "h", *self.lexicon.parameters)
        if not scripts and not is_function and (name := self._prefixed("∇")):
            return self._symbol(token._replace(text=name, kind="word"))
        operand = self.factor()
        if isinstance(operand, FunctionCall) and len(operand.arguments) == 1:
            return derivative(operand, operand.arguments[0])
        variables = self.lexicon.variables | self.lexicon.parameters
        if isinstance(operand, IndexedName) and (parameter := variables.get(operand.symbol.base)):
            return derivative(operand, self.lexicon.entry(parameter))
        raise Unread("`∇` does not say by what")

    def _is_slashed(self) -> bool:
        return bool(re.match(r"\w([_^](\w|\{[^{}]*\}))*(\(\w\))?/d[\w\\{]", self._ahead()))

    def _slashed(self, token: Token) -> Tree:
        """`\\partial L / \\partial w`, or `\\partial_w L`."""
        if self.cursor.peek() == "_":
            return self._nabla(token)
        above = self.cursor.until("/", "{")
        if not self.cursor.accept(token.text):
            raise Unread("a differential stands alone")
        if not above:
            variable = self.factor()
            return self._operator(lambda of: Derivative(of, variable))
        return Derivative(self.whole(above), self.factor(), is_total=token.text == "d")


def _unwrapped(tokens: list[Token]) -> list[Token]:
    """`{\\partial x}` and `{d}x` without their first braces."""
    while tokens and tokens[0].text == "{":
        cursor = Cursor(tokens)
        inside = cursor.argument()
        if cursor and joined(inside[:1]) not in ("∂", "d"):
            break
        tokens = inside + cursor.rest()
    return tokens
