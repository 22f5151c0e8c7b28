"""The numeric value of each operation, in floats or in mpmath's high precision. Numbers propose; they never prove."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeAlias

import mpmath
import numpy as np
import sympy

from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.functions import Function
from symnet.kernel.graph.matrix_values import matrix_value
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import Sizes, measure, measure_shape
from symnet.kernel.graph.tensor import fold, walk

Array: TypeAlias = np.ndarray[Any, Any]
DIGITS = 60
UNDERFLOW = 1e-250  # A float below this may have lost digits on its way.
_LARGEST_INTERMEDIATE = 10_000_000
_WORTH_PLANNING = 2000  # Entries in an operand above which choosing a contraction order, and BLAS, repay their cost.


@dataclass(frozen=True)
class Point:
    """A value for each named size, and an array for each input, by the input's name."""

    sizes: Sizes
    inputs: Mapping[str, Array] = field(default_factory=dict)


def constant_value(value: sympy.Expr, sizes: Sizes, digits: int = 17) -> sympy.Expr:
    """An exact scalar as a SymPy float; NaN where it is undefined or not real."""
    return _rounded(value, tuple((symbol, sizes[symbol]) for symbol in value.free_symbols), digits)


@lru_cache(maxsize=4096)
def _rounded(value: sympy.Expr, sizes: tuple[tuple[sympy.Symbol, int], ...], digits: int) -> sympy.Expr:
    number = value.xreplace({symbol: sympy.Integer(size) for symbol, size in sizes}).evalf(digits)
    return number if number.is_Number else sympy.nan


def float_value(value: sympy.Expr, sizes: Sizes) -> float:
    if value.is_Rational and value.p.bit_length() < 1000:
        return float(value.p / value.q)
    return float(constant_value(value, sizes))


def contract(op: ops.Einsum, args: Sequence[Array]) -> Array:
    if len(args) == 1:
        return np.einsum(args[0], op.inputs[0], op.output)
    operands = [part for arg, labels in zip(args, op.inputs) for part in (arg, labels)]
    sizes = [arg.size for arg in args]
    is_large = max(sizes) > _WORTH_PLANNING or len(args) > 2 and math.prod(sizes) > _WORTH_PLANNING**2
    planned = is_large and args[0].dtype != object
    # By itself NumPy allows no product on the way that is larger than the operands, and then takes all at once.
    return np.einsum(*operands, op.output, optimize=planned and ("greedy", max(_LARGEST_INTERMEDIATE, *sizes)))


def _section(op: ops.Slice, args: Sequence[Array], sizes: Sizes) -> Array:
    return args[0][(slice(None),) * op.axis + (slice(measure(op.start, sizes), measure(op.stop, sizes)),)]


VALUES: dict[type, Callable[[Any, Sequence[Array], Sizes], Any]] = {
    ops.Constant: lambda op, args, sizes: float_value(op.value, sizes),
    ops.Range: lambda op, args, sizes: np.arange(measure(op.size, sizes)),
    ops.Apply: lambda op, args, sizes: op.function.fast(*args),
    ops.Einsum: lambda op, args, sizes: contract(op, args),
    ops.Broadcast: lambda op, args, sizes: np.broadcast_to(args[0], measure_shape(op.shape, sizes)),
    ops.Reshape: lambda op, args, sizes: args[0].reshape(measure_shape(op.shape, sizes)),
    ops.Slice: _section,
    ops.Concatenate: lambda op, args, sizes: np.concatenate(args, op.axis),
    ops.Max: lambda op, args, sizes: args[0].max(op.axes, keepdims=True),
    ops.ArgMax: lambda op, args, sizes: args[0].argmax(op.axis, keepdims=True),
    ops.Matrix: lambda op, args, sizes: matrix_value(op, args[0]),
}


def compute(op: ops.Operation, args: Sequence[Array], sizes: Sizes) -> Array:
    """One operation on arrays of floats. The caller silences NumPy's warnings: NaN and infinity are values here."""
    return np.asarray(VALUES[type(op)](op, args, sizes), dtype=float)


def evaluate(
    roots: Iterable[Node], point: Point, known: Mapping[Node, Array] | None = None, order: Sequence[Node] = ()
) -> dict[Node, Array]:
    """The value in floats of everything under `roots`. Nodes in `known` take the value given there.

    A caller that has `walk(roots)` at hand can give it as `order`.
    """
    values = dict(known or {})
    with np.errstate(all="ignore"):
        for each in order or walk(roots, stop=values):
            if each in values:
                continue
            if isinstance(each.op, ops.Leaf):
                values[each] = np.asarray(point.inputs[each.op.name], dtype=float)
            else:
                values[each] = compute(each.op, [values[arg] for arg in each.args], point.sizes)
    return values


def evaluate_precisely(
    roots: Iterable[Node], point: Point, digits: int = DIGITS, shifts: Mapping[Node, Array] | None = None
) -> dict[Node, Array]:
    """As `evaluate`, in arrays of mpmath numbers, with `shifts` added to some nodes.

    Arithmetic on the results needs `mpmath.workdps` to stay precise.
    """

    def precise(each: Node, args: list[Array]) -> Array:
        op = each.op
        if isinstance(op, ops.Leaf):
            value = _to_decimal(np.asarray(point.inputs[op.name]).astype(object))
        elif isinstance(op, ops.Constant):
            number = constant_value(op.value, point.sizes, digits)
            value = mpmath.mpf(number if number.is_finite else float(number))
        elif isinstance(op, ops.Apply):
            value = _precise(op.function, len(args))(*args)
        else:
            value = _to_precise(np.asarray(VALUES[type(op)](op, args, point.sizes)).astype(object))
        return np.asarray(value + shifts[each] if shifts and each in shifts else value, dtype=object)

    with mpmath.workdps(digits), np.errstate(all="ignore"):
        return fold(roots, precise)


_to_precise = np.frompyfunc(mpmath.mpmathify, 1, 1)
_to_decimal = np.frompyfunc(lambda x: mpmath.mpf(repr(x) if isinstance(x, float) else x), 1, 1)  # 0.1 is 1/10.
_LARGEST_EXPONENT = 10**6  # Of 2. Beyond it, a tower of exponentials would exhaust the memory.


@cache
def _precise(function: Function, arity: int) -> Callable[..., Any]:
    def real_or_nan(*args: Any) -> Any:
        try:
            result = function.precise(*args)
        except (ArithmeticError, ValueError):
            return mpmath.nan
        is_usable = isinstance(result, mpmath.mpf) and (not result or mpmath.mag(result) < _LARGEST_EXPONENT)
        return result if is_usable or result in (math.inf, -math.inf) else mpmath.nan

    return np.frompyfunc(real_or_nan, arity, 1)
