"""Formulas as NumPy for a whole function, which keeps its arguments' type of float and looks up where it can."""

import textwrap
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaf
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import walk
from symnet.printing import guards
from symnet.printing.calls import CALLS
from symnet.printing.composites import Call
from symnet.printing.expressions import numpy_length
from symnet.printing.listing import WIDTH, Listing, indented
from symnet.printing.lookups import Lookup, bounds, lookup
from symnet.printing.numpy_code import NumPy
from symnet.printing.patterns import ReducedArray
from symnet.printing.spelling import ATOM, POWER, PRODUCT, Form, Phrase, Speller

_OPERATORS = ("add", "subtract", "negate", "multiply", "scale", "divide", "power")


def is_number(x: Node) -> bool:
    """Whether `x` is made of constants and sizes, so that code has it as a Python number, which promotes no array."""
    return not x.shape and all(isinstance(each.op, ops.Constant | ops.Apply) for each in walk([x]))


def _numpy_form(call: Call) -> Form:
    return Form(f"np.{call.name}({', '.join('{}' for _ in call.shares)})")


class TypedNumPy(NumPy):
    """Every array is of the type `dtype`, but for labels and positions while they index or are compared."""

    FORMS = NumPy.FORMS | {call.name: _numpy_form(call) for call in CALLS if hasattr(np, call.name)} | {
        "quotient": Form("{} // {}", PRODUCT, (PRODUCT, POWER)),
        "erfc": Form("erfc({})"),
        "cast": Form("np.asarray({}, dtype)"),
    }  # fmt: skip
    HELPERS = {"erfc": "from scipy.special import erfc"} | NumPy.HELPERS | {
        "scatter": (
            "def scatter(shape, index, values):\n"
            "    total = np.zeros(shape, values.dtype)\n"
            "    np.add.at(total, index, values)\n"
            "    return total"
        )
    }  # fmt: skip
    is_whole = False  # Whether arrays of whole numbers stay so.
    is_scalar = False  # Whether functions are of Python numbers.

    def __call__(self, x: Node) -> Phrase:
        if not self.is_scalar and is_number(x):
            return self._with(is_scalar=True)(x)
        if found := lookup(x):
            return self(found.finish(leaf(self.lookup(found).text, found.shape)))
        return super().__call__(x)

    def _with(self, **modes: bool) -> Self:
        other = copy(self)
        vars(other).update(modes)
        return other

    def form(self, name: str, *args: Phrase) -> Phrase:
        if not self.is_scalar or name in (*_OPERATORS, "quotient"):
            return super().form(name, *args)
        return self.form("power", args[0], Phrase("0.5")) if name == "sqrt" else self.of_numbers(name, *args)

    def of_numbers(self, name: str, *args: Phrase) -> Phrase:
        return Phrase(f"float({super().form(name, *args).text})")

    def number(self, value: Size) -> Phrase:
        return super().number(value) if self.is_scalar else self._with(is_scalar=True).number(value)

    def cast(self, phrase: Phrase) -> Phrase:
        return phrase if self.is_whole or self.is_scalar else self.form("cast", phrase)

    def array(self, x: Node) -> Phrase:
        """`x` as an array, even if it is a number."""
        return self.cast(self(x)) if is_number(x) else self(x)

    def made(self, name: str, *args: str) -> Phrase:
        return self.call(name, *args, "dtype=int" if self.is_whole else "dtype=dtype")

    def leaf(self, x: Node, op: ops.Leaf) -> Phrase:
        return self.cast(Phrase(op.name)) if op.domain.kind == "labels" else Phrase(op.name)

    def range(self, x: Node, op: ops.Range) -> Phrase:
        return self.cast(super().range(x, op))

    def reduction(self, total: ReducedArray) -> Phrase:
        phrase = self._with(is_whole=False).along_axes(total)
        return self.cast(phrase) if total.kind == "argmax" else phrase

    def along_axes(self, total: ReducedArray) -> Phrase:
        return super().reduction(total)

    def test(self, x: Node) -> Phrase:
        speller = self._with(is_whole=all(map(bounds, x.args)))
        return speller.entrywise(x, [speller(arg) for arg in x.args], [not arg.shape for arg in x.args])

    def truth(self, x: Node) -> Phrase:
        return self.cast(self.test(x))

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        if x.function is f.WHERE and all(map(is_number, x.args[1:])):
            args = [args[0], self.cast(args[1]), args[2]]
        if x.function in f.TESTS and self.is_scalar:
            return Speller.form(self, "greater" if x.function is f.ABOVE else x.function.name, *args)
        return super().entrywise(x, args, scalars)

    def part(self, x: Node) -> str:
        return self.source(x)

    def lookup(self, found: Lookup) -> Phrase:
        indices = [self._with(is_whole=True).source(index) for index in found.indices]
        if not found.scatters:
            return self.subscript(found.array, [*":" * found.skipped, *indices])
        self.used.add("scatter")
        index = indices[0] if len(indices) == 1 else f"({', '.join(indices)})"
        return Phrase(f"scatter({self.shape(found.shape)}, {index}, {self.array(found.array).text})", ATOM)

    def assignment(self, program: Listing, name: str, formula: Node) -> str:
        return f"{program.names[name]} = {self.array(program.renamed(formula)).text}"

    def shape_of(self, name: str, sizes: Sequence[str]) -> str:
        return f"{name}.shape" if sizes else f"np.shape({name})"

    def guards(self, program: Listing, arrays: Sequence[Node]) -> list[str]:
        """Lines that raise at shapes for which the code does not hold."""
        shapes = guards.shapes(program, self, numpy_length, arrays)
        tests = [
            f"{self.shape_of(name, sizes)} != ({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"
            for name, sizes in shapes.items()
        ]
        lines = raising(tests, guards.shape_refusal(program, self, arrays))
        for branch, outcome in program.branches:
            numbers = self._with(is_scalar=True)
            test = (numbers.test(branch) if branch.function in f.TESTS else numbers(branch)).text
            message = f"this code holds only where {test} is {outcome}, since the function branches on that"
            lines += raising([f"not ({test})" if outcome else test], message)
        return lines

    def value_guards(self, program: Listing, arrays: Sequence[Node]) -> list[str]:
        """Lines that raise at values for which the code does not hold."""
        lines = []
        for test, message in guards.violations(program, self, arrays):
            lines += raising([self.call("any", self.test(test).text).text], message)
        return lines

    def casts(self, program: Listing, arrays: Sequence[Node]) -> list[str]:
        """Lines that bring the arguments to one type. In a small type of whole numbers, arithmetic would wrap round."""
        lines = []
        for is_label, dtype in ((False, "dtype"), (True, "int")):
            names = ", ".join(program.arguments[x] for x in arrays if bool(bounds(x)) == is_label)
            if "," in names:
                lines.append(f"{names} = (np.asarray(each, {dtype}) for each in ({names}))")
            elif names:
                lines.append(f"{names} = np.asarray({names}, {dtype})")
        return lines


def assigned(values: Mapping[str, str]) -> list[str]:
    """One line for all, unless it is too long or one of the values uses another."""
    line = f"{', '.join(values)} = {', '.join(values.values())}"
    if values and len(line) <= WIDTH and not any(" " in value for value in values.values()):
        return [line]
    return [f"{name} = {value}" for name, value in values.items()]


def raising(tests: Sequence[str], message: str) -> list[str]:
    """Lines that raise if any of the tests holds."""
    header = [f"if {' or '.join(tests)}:"]
    if len(header[0]) > WIDTH and len(tests) > 1:
        rows = textwrap.wrap(" or\0".join(test.replace(" ", "\0") for test in tests), WIDTH)
        header = ["if (", *indented(rows), "):"]
    return [*header, *indented([f'raise ValueError("{message}")'])]
