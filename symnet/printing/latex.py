"""Formulas as LaTeX that needs only amsmath, and that MathJax and KaTeX also read."""

import re
from collections.abc import Sequence
from decimal import Decimal

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import Size
from symnet.printing.indices import IndexRange
from symnet.printing.mathematics import Mathematics
from symnet.printing.names import latex_parts, latex_symbol
from symnet.printing.patterns import is_identity, labels_of
from symnet.printing.spelling import ARITHMETIC, ATOM, MATRIX, NEGATIVE, POWER, PRODUCT, SUM, Form, NeedsIndices, Phrase

_ROUND = 10**6  # Its multiples are written with a power of ten.
_TALL = re.compile(r"\\frac|\\sum|\\begin")
_FUNCTIONS = {name: f"\\{name}" for name in ("exp", "log", "tanh", "sin", "cos")} | {
    "atan": r"\arctan",
    "asin": r"\arcsin",
    "sigmoid": r"\sigma",
    "sigmoid_slope": r"\sigma'",
    "maximum": r"\max",
    "minimum": r"\min",
    "ln": r"\ln",
    "max": r"\max",
    "erf": r"\operatorname{erf}",
    "gammaln": r"\log\Gamma",
    "digamma": r"\psi",
    "trigamma": r"\psi'",
    "det": r"\det",
    "cholesky": r"\operatorname{chol}",
    "sign": r"\operatorname{sign}",
    "softplus": r"\operatorname{softplus}",
}


class Latex(Mathematics):
    LANGUAGE = "LaTeX"
    CONSTANTS = {sympy.pi: r"\pi", sympy.E: "e", sympy.oo: r"\infty"}
    FORMS = ARITHMETIC | {
        "multiply": Form(r"{} \odot {}", PRODUCT, (PRODUCT, PRODUCT)),
        "times": Form(r"{} \, {}", PRODUCT, (PRODUCT, MATRIX)),
        "scale": Form(r"{} \, {}", PRODUCT, (PRODUCT, MATRIX)),
        "dotted": Form(r"{} \cdot {}", PRODUCT, (PRODUCT, MATRIX)),
        "divide": Form(r"\frac{{{}}}{{{}}}", POWER),
        "power": Form("{}^{{{}}}", POWER, (ATOM,)),
        "sqrt": Form(r"\sqrt{{{}}}", POWER),
        "matmul": Form(r"{} \, {}", MATRIX, (POWER, POWER)),
        "transpose": Form(r"{}^{{\top}}", POWER, (ATOM,)),
        "entry": Form(r"\left( {} \right)_{{{}}}"),
        "inverse": Form("{}^{{-1}}", POWER, (ATOM,)),
        "logdet": Form(r"\log \left| \det {} \right|", MATRIX, (ATOM,)),
        "partial": Form(r"\frac{{\partial {}}}{{\partial {}}}", POWER),
        "total": Form(r"\sum {}", MATRIX, (MATRIX,)),
        "abs": Form(r"\left| {} \right|"),
        "floor": Form(r"\left\lfloor {} \right\rfloor"),
        "mod": Form(r"({} \bmod {})", ATOM, (POWER, POWER)),
        "greater": Form(r"\left[ {} > {} \right]"),
        "at_least": Form(r"\left[ {} \ge {} \right]"),
        "equal": Form(r"\left[ {} = {} \right]"),
        "where": Form(r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}", SUM),
        "block": Form(r"\begin{{bmatrix}} {} \end{{bmatrix}}"),
        "zeros": Form(r"\mathbf{{0}}_{{{}}}"),
        "beside": Form(" & "),
        "below": Form(r" \\ {}"),
        "by": Form(r" \times "),
        "between": Form(r"{} \le {} \le {}"),
    }

    def parenthesised(self, text: str) -> str:
        return rf"\left( {text} \right)" if _TALL.search(text) else f"({text})"

    def symbol(self, name: str, indices: Sequence[str] = ()) -> Phrase:
        if not indices and not self.labels_above:
            return Phrase(latex_symbol(name))
        symbol, label = latex_parts(name)
        joint = "" if all(len(index) == 1 and index.isalpha() for index in indices) else ","
        below = f"_{{{joint.join(indices)}}}" if indices else ""
        return Phrase(f"{symbol}^{{({label})}}{below}", POWER) if label else Phrase(symbol + below)

    def named(self, name: str, *args: Phrase) -> Phrase:
        function = _FUNCTIONS.get(name, rf"\operatorname{{{name}}}")
        inside = self.parenthesised(", ".join(arg.text for arg in args))
        return Phrase(function + (r"\!" if inside.startswith(r"\left") else "") + inside)

    def number(self, value: Size) -> Phrase:
        if sympy.S(value).is_Integer and value > 0 and value % _ROUND == 0:
            return self.scientific(*f"{Decimal(int(value)).normalize():e}".split("e+"))
        return super().number(value)

    def apply(self, x: Node, op: ops.Apply) -> Phrase:
        is_matrix = x.ndim == 2 and 1 not in x.shape and not is_identity(x) and labels_of(x) is None
        if is_matrix and all(arg.shape != x.shape for arg in x.args):
            raise NeedsIndices("a row that meets a column has no matrix form")
        return super().apply(x, op)

    def scientific(self, mantissa: str, exponent: str) -> Phrase:
        power = f"10^{{{exponent}}}"
        return Phrase(power, POWER) if mantissa == "1" else Phrase(rf"{mantissa} \cdot {power}", PRODUCT)

    def form(self, name: str, *args: Phrase) -> Phrase:
        if name in _FUNCTIONS:
            self.used.add(name)
            return self.named(name, *args)
        if name == "where":
            test = re.fullmatch(r"\\left\[ ([^][]*) \\right\]", args[0].text)
            args = (Phrase(test[1] if test else rf"{args[0].text} \ne 0"), *args[1:])
        if name == "total" and (args[0].binding < POWER or not args[0].text.startswith(("(", r"\left("))):
            args = (Phrase(self.parenthesised(args[0].text)),)  # With no index to show where the sum ends.
        if name == "divide" and args[0].binding == NEGATIVE and args[0].text.startswith("-"):
            return self.form("negate", self.form(name, Phrase(args[0].text[1:]), args[1]))
        if name in ("scale", "times") and re.match(r"\d|\\frac{\d", args[1].text) and args[1].binding >= MATRIX:
            name = "dotted"
        return super().form(name, *args)

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        if (
            x.function is f.DIVIDE
            and r"\frac" in args[0].text
            and args[1].binding >= POWER
            and r"\frac" not in args[1].text
        ):
            # A fraction within a fraction is set too small to read.
            inverse = self.form("divide", Phrase("1"), args[1])
            is_product = args[0].binding == PRODUCT or bool(args[0].as_factor)
            factors = (args[0], inverse) if is_product and not scalars[1] else (inverse, args[0])
            return self.form("scale" if scalars[1] or self.by_entry else "multiply", *factors)
        return super().entrywise(x, args, scalars)

    def row(self, x: Node, position: Size) -> Phrase:
        phrase = self(build.section(x, 0, position, position + 1))
        return self.form("transpose", phrase) if x.ndim == 2 and not self.rows else phrase

    def slice(self, x: Node, op: ops.Slice) -> Phrase:
        parts = [":"] * x.ndim
        while isinstance(cut := x.op, ops.Slice) and parts[cut.axis] == ":":
            x = x.args[0]
            origin = self.origin(x.shape[cut.axis])
            first, last = (self.number(sympy.expand(origin + each)).text for each in (cut.start, cut.stop - 1))
            parts[cut.axis] = first if first == last and first.isdigit() else f"{first}:{last}"
        inner = self(x)
        is_bare = inner.binding == ATOM and "_" not in inner.text
        return Phrase(f"{inner.text if is_bare else self.parenthesised(inner.text)}_{{{','.join(parts)}}}")

    def over(self, kind: str, spans: Sequence[IndexRange], body: Phrase) -> Phrase:
        def sign(span: IndexRange) -> str:
            letter, first, last = (self.number(each).text for each in span)
            return rf"\sum_{{{letter}={first}}}^{{{last}}}"

        letters = ",".join(self.size(span.letter).text for span in spans)
        signs = " ".join(map(sign, spans)) if kind == "sum" else rf"\operatorname*{{{kind}}}_{{{letters}}}"
        return Phrase(f"{signs} {self.bracketed(body, MATRIX)}", MATRIX if kind == "sum" else SUM)

    def cases(self, index: sympy.Expr, parts: Sequence[tuple[Phrase, IndexRange]]) -> Phrase:
        rows = r" \\ {}".join(f"{value.text} & {self.condition(part)}" for value, part in parts)
        return Phrase(rf"\begin{{cases}} {rows} \end{{cases}}", SUM)
