"""Formulas for people: the notation that text and LaTeX share, and its spelling as text."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import walk
from symnet.printing import patterns
from symnet.printing.composites import LOGADDEXP, Along
from symnet.printing.indices import IndexRange, Indices
from symnet.printing.numpy_code import span
from symnet.printing.patterns import MatrixProduct, ReducedArray
from symnet.printing.spelling import (
    ANY,
    ARITHMETIC,
    ATOM,
    MATRIX,
    POWER,
    PRODUCT,
    SUM,
    Form,
    NeedsIndices,
    Phrase,
    Speller,
)


class Mathematics(Speller):
    """`gradients` maps a name that stands for the gradient of `loss` to the value that it is taken at.

    `origin` gives the first index of an axis of some size.
    """

    def __init__(
        self,
        rows: bool = True,
        loss: str = "L",
        gradients: Mapping[str, str] | None = None,
        origin: Callable[[Size], int] = lambda size: 1,
    ) -> None:
        super().__init__({}, rows)
        self.loss, self.gradients, self.origin = loss, gradients or {}, origin
        self.by_entry = False
        self.labels_above = False  # Whether a name's number is a superscript even where there are no indices.

    def symbol(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        raise NotImplementedError

    def named(self, name: str, *args: Phrase) -> Phrase:
        """A function that is known by a word."""
        raise NotImplementedError

    def over(self, kind: str, spans: Sequence[IndexRange], body: Phrase) -> Phrase:
        raise NotImplementedError

    def cases(self, index: sympy.Expr, parts: Sequence[tuple[Phrase, IndexRange]]) -> Phrase:
        raise NotImplementedError

    def value(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        if name not in self.gradients:
            return self.symbol(name, indices)
        return self.form("partial", self.symbol(self.loss), self.symbol(self.gradients[name], indices))

    def leaf(self, x: Node, op: ops.Leaf) -> Phrase:
        return self.value(op.name)

    def entry(self, x: Node, indices: Indices) -> Phrase:
        shown = [self.number(i).text for i, size in zip(indices, x.shape) if size != 1]
        if not x.args:
            return self.value(x.leaf.name, shown)
        return self.form("entry", self(x), Phrase(", ".join(shown))) if shown else self(x)

    def matrix(self, x: Node, op: ops.Matrix) -> Phrase:
        """Its operand is a whole matrix, even within a formula for one entry."""
        by_entry, self.by_entry = self.by_entry, False
        phrase = super().matrix(x, op)
        self.by_entry = by_entry
        return phrase

    def size(self, symbol: sympy.Symbol) -> Phrase:
        return self.symbol(symbol.name)

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        if x.function is LOGADDEXP:
            return self.form("log", self.form("add", *(self.form("exp", arg) for arg in args)))
        if x.function is f.WHERE and x.args[0].function in f.TESTS and [arg.text for arg in args[1:]] == ["1", "0"]:
            return args[0]
        if x.function is f.MULTIPLY and not any(scalars) and self.by_entry:
            return self.form("times", *args)
        return super().entrywise(x, args, scalars)

    def scaled(self, number: sympy.Expr | None, scalar: Phrase, rest: Phrase) -> Phrase:
        phrase = self.form("scale", scalar, rest)
        if rest.binding != MATRIX:
            return phrase
        as_factor = self.form("scale", scalar, Phrase(self.parenthesised(rest.text)))
        return Phrase(phrase.text, min(phrase.binding, MATRIX), as_factor.text if as_factor.binding == PRODUCT else "")

    def undefined(self, function: f.Undefined, arg: Phrase) -> Phrase:
        name = self.symbol(function.family).text + "'" * function.order
        return Phrase(name + self.parenthesised(arg.text))

    def apply(self, x: Node, op: ops.Apply) -> Phrase:
        if patterns.is_identity(x):
            return Phrase("I")
        if (labels := patterns.labels_of(x)) is not None:
            return self.named("onehot", self(labels))
        return super().apply(x, op)

    def operand(self, arg: Node, parent: Node) -> Phrase:
        if isinstance(arg.op, ops.Broadcast):
            return self.operand(arg.args[0], parent)
        return self.lying(arg, as_row=True) if arg.ndim == 1 and parent.ndim == 2 else self(arg)

    def lying(self, vector: Node, as_row: bool) -> Phrase:
        """A vector as a row or as a column. A matrix's column sums are a row, and its row sums a column."""
        total = patterns.reduction(vector)
        is_of_matrix = total is not None and total.operand.ndim == 2
        phrase = self.reduction(total._replace(kept=True)) if total and is_of_matrix else self(vector)
        is_row = total.axes == (0,) if total and is_of_matrix else self.rows
        return phrase if is_row == as_row or vector.shape == (1,) else self.form("transpose", phrase)

    def along(self, z: Node, function: Along) -> Phrase:
        is_usual = z.ndim == 1 or function.axes == (z.ndim - 1,) and self.rows
        is_usual |= z.ndim == 2 and function.axes == (0,) and not self.rows
        inner = self.named("softmax", self(z)) if is_usual else self.across("softmax", z, function.axes)
        return inner if function.name == "softmax" else self.form("log", inner)

    def across(self, kind: str, x: Node, axes: tuple[int, ...]) -> Phrase:
        if len(axes) == x.ndim:
            inner = self.either_way(x)
            return self.form("total", inner) if kind == "sum" else self.named(kind, inner)
        if x.ndim == 2 or axes == (x.ndim - 1,):
            name = ("col" if axes == (0,) else "row") + kind
            self.used.add(name)
            return self.named(name, self(x))
        raise NeedsIndices(f"a {kind} along an inner axis has no matrix form")

    def either_way(self, x: Node) -> Phrase:
        """A vector whose entries are all taken together may be a row or a column, unless it has a name."""
        has_own_way = (isinstance(each.op, ops.Slice) or isinstance(each.function, Along) for each in walk([x]))
        if x.ndim != 1 or any(each.ndim == 1 for each in leaves([x])) or any(has_own_way):
            return self(x)
        turned = copy(self)
        turned.rows = not self.rows
        return min(self(x), turned(x), key=lambda phrase: len(phrase.text))

    def reduction(self, total: ReducedArray) -> Phrase:
        phrase = self.across(total.kind, total.operand, total.axes)
        is_vector = total.operand.ndim == 2 and len(total.axes) == 1 and not total.kept
        return self.form("transpose", phrase) if is_vector and (total.axes == (0,)) != self.rows else phrase

    def product(self, product: MatrixProduct) -> Phrase:
        if product.outer:
            return self.form("matmul", self.lying(product.left, as_row=False), self.lying(product.right, as_row=True))
        return super().product(product)

    def swapped(self, x: Node) -> Phrase:
        return self.form("transpose", self(x))

    def einsum(self, x: Node, op: ops.Einsum) -> Phrase:
        if patterns.permutation(x) == (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2):
            return self.swapped(x.args[0])
        raise NeedsIndices("this product has no matrix form")

    def range(self, x: Node, op: ops.Range) -> Phrase:
        raise NeedsIndices("a position has no matrix form")

    def broadcast(self, x: Node, op: ops.Broadcast) -> Phrase:
        if patterns.filling(x) == 0 or not patterns.without_ones(x.shape):
            return self(x.args[0])
        raise NeedsIndices("a repeated value has no matrix form")

    def reshape(self, x: Node, op: ops.Reshape) -> Phrase:
        (inner,) = x.args
        if not patterns.moves_ones(x):
            self.used.add("reshape")
            is_row = x.ndim == 1 and self.rows and not self.by_entry
            return self.named("reshape", self(inner), self.shape((1, *x.shape) if is_row else x.shape))
        if not patterns.without_ones(x.shape):
            return self(inner)
        if (inner.ndim, x.ndim) == (1, 2):
            return self.lying(inner, as_row=x.shape[0] == 1)
        if max(inner.ndim, x.ndim) > 2:
            if inner.shape == x.shape[x.ndim - inner.ndim :] or x.shape == inner.shape[inner.ndim - x.ndim :]:
                return self(inner)
            raise NeedsIndices("a new axis has no matrix form")
        is_row = self.rows if x.ndim == 1 else x.shape[0] == 1
        return self(inner) if (inner.shape[0] == 1) == is_row else self.swapped(inner)

    def shape(self, shape: Sequence[Size]) -> Phrase:
        sizes = [self.number(size) for size in shape]
        texts = [self.bracketed(size, PRODUCT if len(sizes) > 1 else ANY) for size in sizes]
        return Phrase(self.FORMS["by"].template.join(texts), ANY)

    def concatenate(self, x: Node, op: ops.Concatenate) -> Phrase:
        parts = [self.block(arg, op.axis) for arg in x.args]
        if x.ndim > 2 and op.axis != x.ndim - 1:
            raise NeedsIndices("joining along an inner axis has no matrix form")
        is_beside = self.rows if x.ndim == 1 else op.axis == x.ndim - 1
        joint = self.FORMS["beside" if is_beside else "below"].template
        return self.form("block", Phrase(joint.join(part.text for part in parts)))

    def block(self, x: Node, axis: int) -> Phrase:
        """One of the arrays that are joined. Zeros that fill more than one position show their size."""
        if (value := patterns.filling(x)) is None:
            return self(x)
        if x.shape[axis] == 1:
            return self.number(value)
        if value != 0 or x.ndim > 2:
            raise NeedsIndices("a repeated value has no matrix form")
        return self.form("zeros", self.shape(x.shape))

    def condition(self, part: IndexRange) -> str:
        index, first, last = (self.number(each).text for each in part)
        return f"{index} = {first}" if first == last else self.FORMS["between"].template.format(first, index, last)


class Text(Mathematics):
    LANGUAGE = "text"
    CONSTANTS = {sympy.pi: "π", sympy.E: "e", sympy.oo: "∞"}
    FORMS = (
        ARITHMETIC
        | {name: Form(name + "({})") for name in "exp log tanh sin cos atan asin erf sign floor sqrt".split()}
        | {
            "multiply": Form("{} ⊙ {}", PRODUCT, (PRODUCT, PRODUCT)),
            "times": Form("{} {}", PRODUCT, (PRODUCT, MATRIX)),
            "scale": Form("{} {}", PRODUCT, (PRODUCT, MATRIX)),
            "divide": Form("{} / {}", MATRIX, (PRODUCT, POWER)),
            "power": Form("{}^{}", POWER, (ATOM, ATOM)),
            "matmul": Form("{} · {}", MATRIX, (POWER, POWER)),
            "transpose": Form("{}ᵀ", POWER, (ATOM,)),
            "inverse": Form("{}⁻¹", POWER, (ATOM,)),
            "entry": Form("({})[{}]"),
            "det": Form("det({})"),
            "logdet": Form("log|det({})|"),
            "cholesky": Form("chol({})"),
            "gammaln": Form("logΓ({})"),
            "digamma": Form("ψ({})"),
            "trigamma": Form("ψ'({})"),
            "partial": Form("∂{}/∂{}", POWER),
            "total": Form("Σ({})"),
            "abs": Form("|{}|"),
            "sigmoid": Form("σ({})"),
            "sigmoid_slope": Form("σ'({})"),
            "softplus": Form("softplus({})"),
            "maximum": Form("max({}, {})"),
            "minimum": Form("min({}, {})"),
            "mod": Form("({} mod {})", ATOM, (POWER, POWER)),
            "greater": Form("[{} > {}]"),
            "at_least": Form("[{} ≥ {}]"),
            "equal": Form("[{} = {}]"),
            "where": Form("({1} if {0}, else {2})"),
            "block": Form("[{}]"),
            "zeros": Form("zeros({})"),
            "beside": Form(", "),
            "below": Form("; "),
            "by": Form(" × "),
            "between": Form("{} ≤ {} ≤ {}"),
        }
    )

    def symbol(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        return Phrase(f"{name}[{', '.join(indices)}]" if indices else name)

    def named(self, name: str, *args: Phrase) -> Phrase:
        return Phrase(f"{name}({', '.join(arg.text for arg in args)})")

    def form(self, name: str, *args: Phrase) -> Phrase:
        if name == "power" and args[1].text in ("2", "3"):
            return Phrase(self.bracketed(args[0], ATOM) + "²³"[int(args[1].text) - 2], POWER)
        if name == "divide" and all(re.fullmatch(r"\w{1,3}", arg.text) for arg in args) and args[0].text.isdigit():
            return Phrase(f"{args[0].text}/{args[1].text}", MATRIX)
        if name == "where" and (test := re.fullmatch(r"\[([^][]*)\]", args[0].text)):
            args = (Phrase(test[1]), *args[1:])
        if name in ("scale", "times") and args[1].text[0].isdigit():
            args = (args[0], args[1]._replace(binding=ANY))
        return super().form(name, *args)

    def slice(self, x: Node, op: ops.Slice) -> Phrase:
        parts = [*":" * op.axis, span(self, op, x.args[0].shape)]
        return Phrase(f"{self.bracketed(self(x.args[0]), ATOM)}[{', '.join(parts)}]")

    def over(self, kind: str, spans: Sequence[IndexRange], body: Phrase) -> Phrase:
        letters = ",".join(span.letter.name for span in spans)
        return Phrase(
            f"{'Σ' if kind == 'sum' else kind}_{letters} {self.bracketed(body, MATRIX)}",
            MATRIX if kind == "sum" else SUM,
        )

    def cases(self, index: sympy.Expr, parts: Sequence[tuple[Phrase, IndexRange]]) -> Phrase:
        return Phrase("{" + "; ".join(f"{value.text} if {self.condition(part)}" for value, part in parts) + "}")
