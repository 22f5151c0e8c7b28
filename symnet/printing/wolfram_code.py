"""Formulas as Wolfram Language. Its arithmetic threads over the first axes of arrays, where NumPy's aligns the last."""

from collections.abc import Container, Sequence

import sympy

from symnet.errors import Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaf
from symnet.kernel.graph.sizes import Shape, Size
from symnet.printing import patterns
from symnet.printing.composites import Along
from symnet.printing.indices import Indexer, IndexRange, Indices
from symnet.printing.lookups import lookup
from symnet.printing.patterns import ReducedArray
from symnet.printing.spelling import ARITHMETIC, ATOM, MATRIX, POWER, PRODUCT, SUM, Form, NeedsIndices, Phrase, Speller

_BUILT_IN = {
    name: name.capitalize()
    for name in "exp log tanh sinh cosh sin cos erf erfc abs sign floor sqrt ramp transpose".split()
} | {
    "atan": "ArcTan",
    "asin": "ArcSin",
    "arccos": "ArcCos",
    "arcsinh": "ArcSinh",
    "arccosh": "ArcCosh",
    "arctanh": "ArcTanh",
    "gammaln": "LogGamma",
    "digamma": "PolyGamma",
    "inverse": "Inverse",
    "det": "Det",
    "sigmoid": "LogisticSigmoid",
}
_HELPERS = {
    "softmax": "softmax[z_] := With[{e = Exp[z - Max[z]]}, e / Total[e]];",
    "logSoftmax": "logSoftmax[z_] := With[{s = z - Max[z]}, s - Log[Total[Exp[s]]]];",
    "scatter": (
        "scatter[size_, positions_, values_] := Module[{total = ConstantArray[0, size]},\n"
        "    Do[total[[positions[[i]]]] += values[[i]], {i, Length[positions]}]; total];"
    ),
    "cholesky": (
        "lowerFactor[m_] := With[{below = LowerTriangularize[m, -1]},\n"
        "  Transpose[CholeskyDecomposition[LowerTriangularize[m] + Transpose[below]]]];"
    ),
}
HELPER_NAMES = (*_HELPERS, "lowerFactor")


class Wolfram(Speller):
    LANGUAGE = "Wolfram Language"
    CONSTANTS = {sympy.pi: "Pi", sympy.E: "E", sympy.oo: "Infinity"}
    FORMS = (
        ARITHMETIC
        | {name: Form(head + "[{}]") for name, head in _BUILT_IN.items()}
        | dict.fromkeys(("multiply", "times", "scale"), Form("{} {}", PRODUCT, (PRODUCT, PRODUCT)))
        | {
            "power": Form("{}^{}", POWER, (ATOM, ATOM)),
            "matmul": Form("{} . {}", MATRIX, (POWER, POWER)),
            "outer": Form("Outer[Times, {}, {}]"),
            "softplus": Form("Log[1 + Exp[{}]]"),  # A number too large for the machine becomes a big one.
            "logaddexp": Form("Log[Exp[{}] + Exp[{}]]"),
            "quotient": ARITHMETIC["divide"],
            "trigamma": Form("PolyGamma[1, {}]"),
            "logdet": Form("Log[Abs[Det[{}]]]"),
            "cholesky": Form("lowerFactor[{}]"),
            "mod": Form("Mod[{}, {}]"),
            # Max, Greater and If do not thread over arrays, so these go through functions that do.
            "maximum": Form("{1} + Ramp[{0} - {1}]", SUM, (SUM, MATRIX)),
            "minimum": Form("{0} - Ramp[{0} - {1}]", SUM, (SUM, MATRIX)),
            "positive": Form("Sign[Ramp[{}]]"),
            "greater": Form("Sign[Ramp[{} - {}]]", ATOM, (SUM, MATRIX)),
            "at_least": Form("UnitStep[{} - {}]", ATOM, (SUM, MATRIX)),
            "equal": Form("1 - Abs[Sign[{} - {}]]", SUM, (SUM, MATRIX)),
            "where": Form("{0} {1} + (1 - {0}) {2}", SUM, (PRODUCT, PRODUCT, PRODUCT)),
            "if": Form("If[{} == 1, {}, {}]"),
        }
    )
    by_entry = False

    def helpers(self) -> str:
        """The definitions that the formulas spelled so far call."""
        return "\n".join(source for name, source in _HELPERS.items() if name in self.used)

    def __call__(self, x: Node) -> Phrase:
        found = lookup(x)
        if not found or found.skipped or len(found.indices) > 1 or found.indices[0].ndim != 1:
            return super().__call__(x)
        (index,) = found.indices
        positions = self.source(index + 1)
        if found.scatters:
            values = self.source(build.broadcast(found.array, (*index.shape, *found.shape[1:])))
            result = self.call("scatter", self.listed(found.shape), positions, values)
        else:
            result = self.part(self(found.array), [positions])
        return self(found.finish(leaf(result.text, found.shape)))

    def whole(self, x: Node, taken: Container[str]) -> str:
        """Code for `x`: on whole arrays where there is such a way, and otherwise a Table of its entries."""
        try:
            return self.source(x)
        except NeedsIndices:
            self.by_entry = True
            indices, _, body = Indexer(self, lambda size: 1, taken)(x)
            self.by_entry = False
            iterators = [self.listed([index, size] if size != 1 else [1]) for index, size in zip(indices, x.shape)]
            return self.call("Table", body.text, *iterators).text if iterators else body.text

    def call(self, head: str, *args: str) -> Phrase:
        self.used.add(head)
        return Phrase(f"{head}[{', '.join(args)}]")

    def listed(self, sizes: Shape | Indices) -> str:
        return "{" + ", ".join(self.number(size).text for size in sizes) + "}"

    def size(self, symbol: sympy.Symbol) -> Phrase:
        return super().size(symbol) if symbol.is_positive else Phrase(symbol.name)  # Only a size is positive.

    def scientific(self, mantissa: str, exponent: str) -> Phrase:
        return Phrase(f"{mantissa}*^{exponent}")

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        function = x.function
        if function in (f.GREATER, f.ABOVE) and patterns.number_of(x.args[1]) == 0:
            return self.form("positive", args[0])
        if function is f.WHERE and self.by_entry:
            return self.form("if", *args)
        if function is f.WHERE and any(patterns.filling(arg) in (sympy.oo, -sympy.oo) for arg in x.args):
            raise NeedsIndices("0 times Infinity has no value")
        if function is f.WHERE and patterns.number_of(x.args[2]) == 0:
            return self.form("multiply", *args[:2])
        return super().entrywise(x, args, scalars)

    def apply(self, x: Node, op: ops.Apply) -> Phrase:
        if patterns.is_identity(x):
            return self.call("IdentityMatrix", self.number(x.shape[0]).text)
        labels = patterns.labels_of(x)
        if labels and labels.ndim == 1 and isinstance(labels.op, ops.Leaf) and labels.op.domain.classes == x.shape[1]:
            return self.part(self(build.identity(x, x.shape[1])), [self.source(labels + 1)])
        return super().apply(x, op)

    def matrix(self, x: Node, op: ops.Matrix) -> Phrase:
        if x.args[0].ndim > 2:
            raise Undecided(f"`{op.kind}` of a batch of matrices cannot be printed as {self.LANGUAGE}")
        by_entry, self.by_entry = self.by_entry, False
        phrase = super().matrix(x, op)
        self.by_entry = by_entry
        return phrase

    def operand(self, arg: Node, parent: Node) -> Phrase:
        return self.threaded(arg, parent.shape, [each.shape for each in parent.args])

    def threaded(self, x: Node, shape: Shape, beside: Sequence[Shape]) -> Phrase:
        """`x`, repeated as far as it must be to thread over an array of this shape, which one of `beside` has."""
        if x.shape == shape or not x.shape:
            return self(x)
        own = patterns.without_ones(x.shape)
        aligned = (1,) * (len(shape) - x.ndim) + x.shape
        if shape in beside and aligned[: len(own)] == own:
            return self.squeezed(x)
        if own and aligned[-len(own) :] == own == shape[-len(own) :]:
            return self.filled(self.squeezed(x), shape[: -len(own)])
        if len(shape) == 2 and own:
            return self.form("transpose", self.filled(self.squeezed(x), shape[1:]))
        raise NeedsIndices("an array is repeated along an inner axis")

    def filled(self, value: Phrase, shape: Shape) -> Phrase:
        return self.call(
            "ConstantArray", value.text, self.number(shape[0]).text if len(shape) == 1 else self.listed(shape)
        )

    def squeezed(self, x: Node) -> Phrase:
        """`x` without its axes of length 1."""
        own = patterns.without_ones(x.shape)
        if own == x.shape:
            return self(x)
        if (total := patterns.reduction(x)) and total.kept and len(own) == x.ndim - len(total.axes):
            return self.reduction(total._replace(kept=False))
        if patterns.moves_ones(x) or isinstance(x.op, ops.Broadcast) and not own:
            return self.squeezed(x.args[0])
        is_entrywise = x.function and not isinstance(x.function, Along) and not total
        if is_entrywise and all(arg.shape == x.shape or not patterns.without_ones(arg.shape) for arg in x.args):
            return self.entrywise(x, [self.squeezed(arg) for arg in x.args], [not arg.shape for arg in x.args])
        if len(own) == 1:
            return self.call("Flatten", self.source(x))
        return self.part(self(x), ["1" if size == 1 else "All" for size in x.shape])

    def part(self, x: Phrase, positions: Sequence[str]) -> Phrase:
        return Phrase(f"{self.bracketed(x, ATOM)}[[{', '.join(positions)}]]")

    def row(self, x: Node, position: Size) -> Phrase:
        return self.part(self(x), [self.number(position + 1).text])

    def shaped(self, squeezed: Phrase, shape: Shape) -> Phrase:
        """An array that has no axis of length 1, with such axes put in."""
        if 1 not in shape:
            return squeezed
        if shape[0] == 1:
            return Phrase(f"{{{self.shaped(squeezed, shape[1:]).text}}}")
        if len(shape) == 2:
            return self.form("transpose", Phrase(f"{{{squeezed.text}}}"))
        return self.call("ArrayReshape", squeezed.text, self.listed(shape))

    def mapped(self, head: str, x: Node, axes: tuple[int, ...]) -> Phrase:
        """A function of vectors, applied along one axis; along a matrix's columns, the results are rows."""
        self.used.add(head)
        if len(axes) != 1 or axes[0] != x.ndim - 1 and x.ndim != 2:
            raise NeedsIndices(f"{head} is taken along an inner axis")
        if x.ndim == 1:
            return self.call(head, self.source(x))
        rows = self(x) if axes[0] else self.swapped(x)
        if x.ndim == 2:
            return self.call("Map", head, rows.text)
        return self.call("Map", head, rows.text, self.listed([x.ndim - 1]))

    def along(self, z: Node, function: Along) -> Phrase:
        result = self.mapped(function.name.replace("_s", "S"), z, function.axes)
        return self.form("transpose", result) if z.ndim == 2 and function.axes == (0,) else result

    def reduction(self, total: ReducedArray) -> Phrase:
        x, axes = total.operand, total.axes
        if total.kind == "argmax":
            raise NeedsIndices("there is no built-in for the position of the largest entry")
        head = {"sum": "Total", "mean": "Mean", "max": "Max"}[total.kind]
        if len(axes) == x.ndim > 1:
            result = self.call(head, self.call("Flatten", self.source(x)).text)
        elif axes == (0,) and head != "Max":
            result = self.call(head, self.source(x))
        else:
            result = self.mapped(head, x, axes)
        if total.kept and any(size == 1 for axis, size in enumerate(x.shape) if axis not in axes):
            raise NeedsIndices("an axis of length 1 lies beside a summed one")
        return (
            self.shaped(result, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
            if total.kept
            else result
        )

    def product(self, product: patterns.MatrixProduct) -> Phrase:
        if product.right.ndim > 2 or product.left.ndim > 2 and product.left_swapped:
            raise NeedsIndices("Dot does not multiply matrices batch by batch")
        return super().product(product)

    def einsum(self, x: Node, op: ops.Einsum) -> Phrase:
        if order := patterns.permutation(x):
            if x.ndim <= 2:
                return self.call("Transpose", self.source(x.args[0]))
            places = [order.index(axis) + 1 for axis in range(x.ndim)]
            return self.call("Transpose", self.source(x.args[0]), self.listed(places))
        raise NeedsIndices("there is no built-in for this product")

    def range(self, x: Node, op: ops.Range) -> Phrase:
        return self.call("Range", "0", self.number(op.size - 1).text)

    def broadcast(self, x: Node, op: ops.Broadcast) -> Phrase:
        if not patterns.without_ones(x.args[0].shape):
            return self.filled(self.squeezed(x.args[0]), x.shape)
        return self.threaded(x.args[0], x.shape, ())

    def reshape(self, x: Node, op: ops.Reshape) -> Phrase:
        if patterns.moves_ones(x):
            return self.shaped(self.squeezed(x.args[0]), x.shape)
        return self.call("ArrayReshape", self.source(x.args[0]), self.listed(x.shape))

    def slice(self, x: Node, op: ops.Slice) -> Phrase:
        (inner,), after = x.args, sympy.S(x.args[0].shape[op.axis] - op.stop)
        if op.axis == 0 and (op.start, after) in ((1, 0), (0, 1)):
            return self.call("Rest" if op.start else "Most", self.source(inner))
        last = -after - 1 if after.is_Integer and not isinstance(op.stop, int) else op.stop
        return self.part(
            self(inner), [*["All"] * op.axis, f"{self.number(op.start + 1).text} ;; {self.number(last).text}"]
        )

    def concatenate(self, x: Node, op: ops.Concatenate) -> Phrase:
        if x.ndim == 1 and len(x.args) == 2:
            for head, (entry, rest) in (("Prepend", x.args), ("Append", x.args[::-1])):
                if entry.shape == (1,) and patterns.filling(entry) is not None:
                    return self.call(head, self.source(rest), self.squeezed(entry).text)
        parts = [self.source(arg) for arg in x.args]
        return self.call("Join", *parts, str(op.axis + 1)) if op.axis else self.call("Join", *parts)

    def entry(self, x: Node, indices: Indices) -> Phrase:
        return self.part(self(x), [self.number(index).text for index in indices]) if indices else self(x)

    def over(self, kind: str, spans: Sequence[IndexRange], body: Phrase) -> Phrase:
        iterators = [self.listed([span.letter, span.last]) for span in spans]
        if kind == "sum":
            return self.call("Sum", body.text, *iterators)
        if kind == "max":
            return self.call("Max", self.call("Table", body.text, *iterators).text)
        # Ordering puts equal elements in their own order, so the least of the negatives is the first largest.
        negatives = self.call("Table", self.form("negate", body).text, *iterators)
        return Phrase(f"First[Ordering[{negatives.text}, 1]] - 1", SUM)

    def cases(self, index: sympy.Expr, parts: Sequence[tuple[Phrase, IndexRange]]) -> Phrase:
        result = parts[-1][0]
        for value, part in reversed(parts[:-1]):
            result = self.call(
                "If", f"{self.number(index).text} <= {self.number(part.last).text}", value.text, result.text
            )
        return result


class WolframFormula(Wolfram):
    """Among a user's formulas, a function may stay undefined, and none is defined."""

    def __call__(self, x: Node) -> Phrase:
        return Speller.__call__(self, x)

    def undefined(self, function: f.Undefined, arg: Phrase) -> Phrase:
        return self.call(function.name, arg.text)
