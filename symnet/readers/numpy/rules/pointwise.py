"""Functions of each entry. A truth value is 0 or 1, and a cast between floats changes nothing."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.build import exp, insert_axis, log, positions, sqrt, total, where
from symnet.kernel.graph.scalars import pointwise
from symnet.kernel.graph.sizes import Size
from symnet.kernel.trace.record import Value
from symnet.readers.numpy.operands import is_whole, truncated, truth
from symnet.readers.numpy.rules.masks import positions_in
from symnet.readers.numpy.rules.table import rule
from symnet.readers.numpy.session import Unmodelled, active

_X = sympy.Symbol("x")
HALF = sympy.S.Half


def _direct(function: f.Function) -> Callable[..., Value]:
    return lambda x: x.apply(function, x)


def _binary(function: f.Function) -> Callable[..., Value]:
    return lambda a, b: a.apply(function, a, b)


def _formula(function: Any) -> Callable[..., Value]:
    return lambda x: pointwise(function(_X), {_X: x})


floor, absolute, erf, log_gamma = map(_direct, (f.FLOOR, f.ABS, f.ERF, f.LOG_GAMMA))
gamma = _formula(sympy.gamma)
maximum, minimum, greater, at_least, equal = map(_binary, (f.MAXIMUM, f.MINIMUM, f.GREATER, f.AT_LEAST, f.EQUAL))


def _nearest(x: Value) -> Value:
    """A half goes to the even neighbour."""
    up = floor(x + HALF)
    return up - equal(up, x + HALF) * (up - 2 * floor(up / 2))


def normal_distribution(x: Value) -> Value:
    return (1 + erf(x / sympy.sqrt(2))) / 2


def log_beta(a: Value, b: Value) -> Value:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def _copy_sign(a: Value, b: Value) -> Value:
    active().trace.assume("`copysign` is given no negative zero")
    return absolute(a) * (2 * at_least(b, 0) - 1)


def _times_log(x: Value, y: Value) -> Value:
    return where(equal(x, 0), 0, x * log(y))


FORMULAS: dict[str, Callable[..., Value]] = {
    "subtract": _binary(f.SUBTRACT),
    "multiply": _binary(f.MULTIPLY),
    "divide": _binary(f.DIVIDE),
    "power float_power math.pow": _binary(f.POWER),
    "floor_divide": lambda a, b: floor(a / b),
    "remainder": lambda a, b: a - b * floor(a / b),
    "fmod math.fmod": lambda a, b: a - b * truncated(a / b),
    "negative": _direct(f.NEGATE),
    "positive conjugate real .real .conj .conjugate": lambda x: x,
    "square": lambda x: x**2,
    "sqrt math.sqrt": lambda x: sqrt(x),
    "cbrt math.cbrt": lambda x: x.apply(f.SIGN, x) * absolute(x) ** sympy.Rational(1, 3),
    "hypot math.hypot": lambda a, b: sqrt(a**2 + b**2),
    "absolute fabs math.fabs": absolute,
    "copysign math.copysign": _copy_sign,
    "sign": _direct(f.SIGN),
    "floor math.floor": floor,
    "ceil math.ceil": lambda x: -floor(-x),
    "trunc fix math.trunc": lambda x: truncated(x),
    "rint": _nearest,
    "heaviside": lambda x, at_zero: greater(x, 0) + at_zero * equal(x, 0),
    "maximum fmax": maximum,
    "minimum fmin": minimum,
    "exp math.exp": _direct(f.EXP),
    "exp2 math.exp2": lambda x: x.operand(2) ** x,
    "expm1 math.expm1 scipy.special.expm1": lambda x: exp(x) - 1,
    "log": _direct(f.LOG),
    "math.log": lambda x, base=None: log(x) if base is None else log(x) / log(base),
    "log2 math.log2": lambda x: log(x) / sympy.log(2),
    "log10 math.log10": lambda x: log(x) / sympy.log(10),
    "log1p math.log1p scipy.special.log1p": lambda x: log(1 + x),
    "logaddexp": lambda a, b: log(exp(a) + exp(b)),
    "logaddexp2": lambda a, b: log(exp(a * sympy.log(2)) + exp(b * sympy.log(2))) / sympy.log(2),
    "tanh math.tanh": _direct(f.TANH),
    "sinh math.sinh": _formula(sympy.sinh),
    "cosh math.cosh": _formula(sympy.cosh),
    "arcsinh math.asinh": _formula(sympy.asinh),
    "arccosh math.acosh": _formula(sympy.acosh),
    "arctanh math.atanh": _formula(sympy.atanh),
    "sin math.sin": _direct(f.SIN),
    "cos math.cos": _direct(f.COS),
    "tan math.tan": _formula(sympy.tan),
    "arcsin math.asin": _direct(f.ASIN),
    "arccos math.acos": _formula(sympy.acos),
    "arctan math.atan": _direct(f.ATAN),
    "arctan2 math.atan2": lambda y, x: x.apply(f.ATAN, y / x) + greater(-x, 0) * (2 * at_least(y, 0) - 1) * sympy.pi,
    "deg2rad radians math.radians": lambda x: x * (sympy.pi / 180),
    "rad2deg degrees math.degrees": lambda x: x * (180 / sympy.pi),
    "math.erf scipy.special.erf": erf,
    "math.erfc scipy.special.erfc": _formula(sympy.erfc),
    "math.lgamma scipy.special.gammaln scipy.special.loggamma": log_gamma,
    "math.gamma scipy.special.gamma": gamma,
    "scipy.special.psi scipy.special.digamma": _direct(f.polygamma(0)),
    "scipy.special.betaln": log_beta,
    "scipy.special.beta": lambda a, b: gamma(a) * gamma(b) / gamma(a + b),
    "scipy.special.ndtr": normal_distribution,
    "scipy.special.expit": lambda x: 1 / (1 + exp(-x)),
    "scipy.special.log_expit": lambda x: -log(1 + exp(-x)),
    "scipy.special.softplus": lambda x: log(1 + exp(x)),
    "scipy.special.logit": lambda x: log(x / (1 - x)),
    "scipy.special.xlogy": _times_log,
    "scipy.special.xlog1py": lambda x, y: _times_log(x, 1 + y),
    "scipy.special.entr": lambda x: where(greater(x, 0), -x * log(x), where(equal(x, 0), 0, -sympy.oo)),
    "scipy.special.rel_entr": lambda x, y: where(
        greater(x, 0) * greater(y, 0), x * log(x / y), where(equal(x, 0) * at_least(y, 0), 0, sympy.oo)
    ),
    "scipy.special.huber": lambda delta, r: where(
        at_least(delta, 0), where(at_least(delta, absolute(r)), r**2 / 2, delta * (absolute(r) - delta / 2)), sympy.oo
    ),
    "greater": greater,
    "greater_equal": at_least,
    "less": lambda a, b: greater(b, a),
    "less_equal": lambda a, b: at_least(b, a),
    "equal": equal,
    "not_equal": lambda a, b: 1 - equal(a, b),
    "logical_not": lambda x: 1 - truth(x),
    "logical_and": lambda a, b: truth(a) * truth(b),
    "logical_or": lambda a, b: 1 - (1 - truth(a)) * (1 - truth(b)),
    "logical_xor": lambda a, b: 1 - equal(truth(a), truth(b)),
}
for _names, _lower in FORMULAS.items():
    rule(_names, pointwise=True)(_lower)
rule("add", pointwise=True, casts=True)(_binary(f.ADD))  # The sum of two truths is their `or`.


def _bitwise(logical: str) -> Callable[..., Value]:
    def lower(*operands: Value, result: Any) -> Value:
        if np.asarray(result).dtype.kind != "b":
            raise Unmodelled
        return FORMULAS[logical](*operands)

    return lower


for _name, _logical in {"invert": "not", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}.items():
    rule(_name, pointwise=True)(_bitwise(f"logical_{_logical}"))


@rule("reciprocal", pointwise=True)
def _reciprocal(x: Value, *, result: Any) -> Value:
    if result.dtype.kind != "f":
        raise Unmodelled
    return 1 / x


@rule("round around .round", pointwise=True)
def _round(a: Value, decimals: int | None = 0) -> Value:
    if is_whole(a) and (decimals or 0) >= 0:
        return a
    scale = sympy.Integer(10) ** int(decimals or 0)
    return _nearest(a * scale) / scale if decimals else _nearest(a)


@rule("clip .clip", pointwise=True)
def _clip(
    a: Value,
    a_min: Value | None = None,
    a_max: Value | None = None,
    *,
    min: Value | None = None,
    max: Value | None = None,
) -> Value:
    low, high = a_min or min, a_max or max
    raised = a if low is None else maximum(a, low)
    return raised if high is None else minimum(raised, high)  # type: ignore[no-any-return, unused-ignore]


@rule("scipy.special.polygamma")
def _polygamma(n: int, x: Value) -> Value:
    if np.ndim(n) or n != int(n) or n < 0:
        raise Unmodelled
    return x.apply(f.polygamma(int(n)), x)


@rule("scipy.special.multigammaln")
def _log_multivariate_gamma(a: Value, d: Size) -> Value:
    terms = log_gamma(insert_axis(a, -1) - positions(a, d) / 2)
    return total(terms, -1) + d * (d - 1) * sympy.log(sympy.pi) / 4


@rule("isclose", pointwise=True)
def _is_close(a: Value, b: Value, rtol: float = 1e-5, atol: float = 1e-8) -> Value:
    return at_least(active().constant(atol) + active().constant(rtol) * absolute(b), absolute(a - b))


def _finite(x: Value, call: str) -> Value:
    if not np.isfinite(x.number()).all():
        raise Unmodelled
    active().trace.assume(f"`{call}` is given only finite numbers")
    return x


@rule("nan_to_num", pointwise=True)
def _nan_to_num(x: Value, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    return _finite(x, "nan_to_num")


def _kind_test(name: str) -> Callable[..., Value]:
    def lower(x: Value) -> Value:
        if active().policy.prepares_data:  # A whole program uses it to clean its data, or to stop.
            raise Unmodelled
        # With no operand that varies, a test of the result is no branch.
        zero = active().constant(0) if _finite(x, name).ndim == 0 else x
        return (at_least if name == "isfinite" else greater)(zero, zero)

    return lower


for _name in ("isnan", "isinf", "isfinite"):
    rule(f"{_name} math.{_name}", pointwise=True)(_kind_test(_name))


@rule("nonzero .nonzero")
def nonzero(a: Value, *, result: Any) -> list[Value]:
    return positions_in(truth(a), result)


@rule("where", pointwise=True)
def _where(condition: Value, x: Value | None = None, y: Value | None = None, *, result: Any) -> Value | list[Value]:
    return where(truth(condition), x, y) if x and y else nonzero(condition, result=result)


@rule("select")
def _select(condlist: list[Value], choicelist: list[Value], default: Value | None = None) -> Value:
    cases = reversed(list(zip(condlist, choicelist)))
    return reduce(lambda rest, case: where(case[0], case[1], rest), cases, default or condlist[0].operand(0))


@rule("polyval")
def _polyval(p: list[Value], x: Value) -> Value:
    return reduce(lambda value, coefficient: value * x + coefficient, p, 0 * x)
