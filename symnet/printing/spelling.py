"""What the printers share: a table of forms for each language, and brackets wherever precedence calls for them."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import Size
from symnet.printing import patterns
from symnet.printing.composites import Along
from symnet.printing.patterns import MatrixProduct, ReducedArray, number_of

# How tightly a phrase holds together. A matrix product is bracketed inside an entrywise one, for the reader's sake.
ANY, SUM, NEGATIVE, MATRIX, PRODUCT, POWER, ATOM = range(7)


class Phrase(NamedTuple):
    text: str
    binding: int = ATOM
    as_factor: str = ""  # For a multiple of a matrix product: 4 (A B), which needs no further brackets in a product.


class Form(NamedTuple):
    """A template, how tightly it holds, and how tightly each operand must hold to go without brackets."""

    template: str
    binding: int = ATOM
    needs: tuple[int, ...] = ()


class NeedsIndices(Undecided):
    """The language has no way to write this for whole arrays, but has one entry by entry."""


ARITHMETIC = {
    "add": Form("{} + {}", SUM, (SUM, MATRIX)),
    "subtract": Form("{} - {}", SUM, (SUM, MATRIX)),
    "negate": Form("-{}", NEGATIVE, (MATRIX,)),
    "divide": Form("{} / {}", PRODUCT, (PRODUCT, POWER)),
}
_SIGN_PASSES_THROUGH = ("multiply", "times", "scale", "dotted", "divide")
_ONLY_SIMPLE_FRACTIONS = 8  # Above this denominator, a fraction that is a decimal is printed as one.


class Speller:
    """Calling it spells a node. A subclass gives `FORMS`, and a method for each operation on whole arrays."""

    LANGUAGE: ClassVar[str]
    FORMS: Mapping[str, Form]
    CONSTANTS: Mapping[sympy.Expr, str]

    def __init__(self, sizes: Mapping[sympy.Symbol, str] | None = None, rows: bool = True) -> None:
        self.sizes, self.rows = dict(sizes or {}), rows
        self.used: set[str] = set()

    def source(self, x: Node) -> str:
        return self(x).text

    def __call__(self, x: Node) -> Phrase:
        if total := patterns.reduction(x):
            return self.reduction(total)
        if product := patterns.matrix_product(x, self.rows):
            return self.product(product)
        if (row := patterns.row_of(x)) is not None:
            return self.row(x.args[0].args[0], row)
        spell: Callable[[Node, Any], Phrase] = getattr(self, type(x.op).__name__.lower())
        return spell(x, x.op)

    def bracketed(self, phrase: Phrase, needed: int) -> str:
        if phrase.binding >= needed:
            return phrase.text
        return phrase.as_factor if phrase.as_factor and needed == PRODUCT else self.parenthesised(phrase.text)

    def parenthesised(self, text: str) -> str:
        return f"({text})"

    def form(self, name: str, *args: Phrase) -> Phrase:
        if name not in self.FORMS:
            raise Undecided(f"`{name}` cannot be printed as {self.LANGUAGE}")
        self.used.add(name)
        template, binding, needs = self.FORMS[name]
        if name in _SIGN_PASSES_THROUGH and args[0].binding == NEGATIVE:
            # (-a) b is written -a b.
            return Phrase(self.form(name, args[0]._replace(binding=ATOM), *args[1:]).text, NEGATIVE)
        texts = [self.bracketed(arg, needed) for arg, needed in zip(args, (*needs, *[ANY] * len(args)))]
        return Phrase(template.format(*texts), binding)

    def leaf(self, x: Node, op: ops.Leaf) -> Phrase:
        return Phrase(op.name)

    def constant(self, x: Node, op: ops.Constant) -> Phrase:
        return self.number(op.value)

    def size(self, symbol: sympy.Symbol) -> Phrase:
        if symbol not in self.sizes:
            raise Undecided(f"the size `{symbol}` is no axis of a named array, so {self.LANGUAGE} cannot refer to it")
        return Phrase(self.sizes[symbol])

    def number(self, value: Size) -> Phrase:
        """An exact scalar, whose symbols are sizes or indices."""
        value = sympy.S(value)
        if value in self.CONSTANTS:
            return Phrase(self.CONSTANTS[value])
        if value.is_Add:
            first, *rest = sorted(value.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
            phrase = self.number(first)
            for term in rest:
                name, size = ("subtract", -term) if term.could_extract_minus_sign() else ("add", term)
                phrase = self.form(name, phrase, self.number(size))
            return phrase
        if value.could_extract_minus_sign():
            return self.form("negate", self.number(-value))
        if value.is_Symbol:
            return self.size(value)
        if value.is_Integer:
            return Phrase(str(value))
        if value.is_Rational and (digits := decimal(value)):
            return self.decimal(digits)
        coefficient, rest = value.as_coeff_Mul()
        if rest != 1 and coefficient.is_Rational and decimal(coefficient):
            return self.scaled(coefficient, self.number(coefficient), self.number(rest))
        above, below = sympy.fraction(value)
        if below != 1:
            return self.form("divide", self.number(above), self.number(below))
        if value.is_Mul:
            return reduce(lambda a, b: self.form("scale", a, b), map(self.number, value.as_ordered_factors()))
        if value.is_Pow and value.exp == sympy.S.Half:
            return self.form("sqrt", self.number(value.base))
        return self.form("power" if value.is_Pow else value.func.__name__.lower(), *map(self.number, value.args))

    def decimal(self, digits: Decimal) -> Phrase:
        """Plain digits, or for a small number the language's own scientific notation."""
        return Phrase(f"{digits:f}") if digits.adjusted() >= -4 else self.scientific(*f"{digits:e}".split("e"))

    def scientific(self, mantissa: str, exponent: str) -> Phrase:
        return Phrase(f"{mantissa}e{exponent}")

    def apply(self, x: Node, op: ops.Apply) -> Phrase:
        if isinstance(op.function, Along):
            return self.along(x.args[0], op.function)
        return self.entrywise(x, [self.operand(arg, x) for arg in x.args], [not arg.shape for arg in x.args])

    def operand(self, arg: Node, parent: Node) -> Phrase:
        """`arg` as an operand of an entrywise function."""
        return self(arg)

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        function = x.function
        assert function is not None
        numbers = [number_of(arg) for arg in x.args]
        if isinstance(function, f.Undefined):
            return self.undefined(function, args[0])
        if function is f.POWER and numbers[1] == sympy.S.Half:
            return self.form("sqrt", args[0])
        if function is f.MULTIPLY and any(scalars):
            first = 0 if scalars[0] and (not scalars[1] or numbers[1] is None) else 1
            return self.scaled(numbers[first], args[first], args[1 - first])
        if function is f.MAXIMUM and 0 in numbers and "ramp" in self.FORMS:
            return self.form("ramp", args[1 - numbers.index(0)])
        return self.form("greater" if function is f.ABOVE else function.name, *args)

    def scaled(self, number: sympy.Expr | None, scalar: Phrase, rest: Phrase) -> Phrase:
        """Code divides by n, rather than multiply by 1 / n."""
        if number is not None and not (number.is_Rational and decimal(abs(number))):
            above, below = sympy.fraction(number)
            if below != 1:
                numerator = rest if above == 1 else self.form("scale", self.number(above), rest)
                return self.form("divide", numerator._replace(binding=_loosened(numerator)), self.number(below))
        return self.form("scale", scalar, rest)

    def undefined(self, function: f.Undefined, arg: Phrase) -> Phrase:
        raise Undecided(f"`{function.family}` is never defined, so it cannot be printed as {self.LANGUAGE}")

    def row(self, x: Node, position: Size) -> Phrase:
        """One position of the first axis, counted from 0."""
        return Phrase(f"{self.bracketed(self(x), ATOM)}[{self.number(position).text}]")

    def matrix(self, x: Node, op: ops.Matrix) -> Phrase:
        return self.form(op.kind, self(x.args[0]))

    def along(self, z: Node, function: Along) -> Phrase:
        raise NotImplementedError

    def reduction(self, total: ReducedArray) -> Phrase:
        raise NotImplementedError

    def product(self, product: MatrixProduct) -> Phrase:
        left = self.swapped(product.left) if product.left_swapped else self(product.left)
        right = self.swapped(product.right) if product.right_swapped else self(product.right)
        return self.form("outer" if product.outer else "matmul", left, right)

    def swapped(self, x: Node) -> Phrase:
        return self.form("transpose" if x.ndim == 2 else "swap", self(x))


def _loosened(numerator: Phrase) -> int:
    """A matrix product needs no brackets before a division by a scalar."""
    return PRODUCT if numerator.binding == MATRIX else numerator.binding


def decimal(value: sympy.Rational) -> Decimal | None:
    """The exact digits of a fraction that reads better as a decimal."""
    places = value.q.bit_length()
    if value.q <= _ONLY_SIMPLE_FRACTIONS or 10**places % value.q or (value.q % 5 and value.q <= 64):
        return None
    digits = str(value.p * 10**places // value.q)
    return Decimal(f"{digits.rstrip('0')}e{len(digits) - len(digits.rstrip('0')) - places}")
