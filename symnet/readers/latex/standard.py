"""The functions that a document may use without defining them."""

from collections.abc import Callable

import sympy

from symnet.readers.latex.tokens import Token


def _sigmoid(z: sympy.Expr) -> sympy.Expr:
    return 1 / (1 + sympy.exp(-z))


ENTRYWISE: dict[str, Callable[[sympy.Expr], sympy.Expr]] = {
    **{
        name: getattr(sympy, name) for name in "exp log tanh sin cos tan sinh cosh sech erf sign atan asin sqrt".split()
    },
    "log2": lambda z: sympy.log(z) / sympy.log(2),
    "log10": lambda z: sympy.log(z) / sympy.log(10),
    "gammafunction": sympy.gamma,
    "gammaln": sympy.loggamma,
    "digamma": lambda z: sympy.polygamma(0, z),
    "abs": sympy.Abs,
    "sigmoid": _sigmoid,
    "relu": lambda z: sympy.Max(z, 0),
    "softplus": lambda z: sympy.log(1 + sympy.exp(z)),
    "logit": lambda p: sympy.log(p / (1 - p)),
}
_ON_ARRAYS = (
    "softmax logsumexp sum mean rowsum colsum rowmean colmean rowmax colmax rowsoftmax colsoftmax max min tr det diag"
)
SPELLINGS = {
    **{name: name for name in (*ENTRYWISE, *_ON_ARRAYS.split())},
    "ln": "log",
    "sigm": "sigmoid",
    "logistic": "sigmoid",
    "sgn": "sign",
    "arctan": "atan",
    "arcsin": "asin",
    "trace": "tr",
    "lse": "logsumexp",
    "prod": "prod",
    "reshape": "reshape",
    "logdet": "logdet",
}


def function_named(token: Token) -> str | None:
    if token.text in (r"\sum", r"\prod") or token.kind != "word" and not token.text.startswith("\\"):
        return None
    return SPELLINGS.get(token.text.removeprefix("\\").lower())
