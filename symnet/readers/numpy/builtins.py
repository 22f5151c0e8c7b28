"""Python's built-in functions, where their own versions would turn a traced number into a plain number."""

import builtins
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Constant
from symnet.kernel.graph.sizes import canonical_size, quotient, symbols_in
from symnet.kernel.trace.record import Value
from symnet.readers.numpy.dispatch import Operation, as_number, call, recording
from symnet.readers.numpy.operands import SCALARS, as_size, as_value, retyped
from symnet.readers.numpy.rules import RULES, Lowering
from symnet.readers.numpy.rules.axes import fitted
from symnet.readers.numpy.shape_queries import shape
from symnet.readers.numpy.traced import Array, Number, Traced, TracedRange, plain, size_number, unbox
from symnet.readers.numpy.varying_types import differ_in_type, marked, varies


def _len(thing: Any, /) -> Any:
    if isinstance(thing, Array) and thing.real_value.ndim:
        return shape(thing)[0]
    if (
        isinstance(thing, TracedRange)
        and thing.bounds[::2] == (0, 1)
        and thing.real_value.stop > 0
        and (session := recording())
    ):
        return size_number(thing.bounds[1], len(thing.real_value), session.trace)
    return builtins.len(thing)


def _sum_rows(rows: Value) -> Value:
    return RULES["numpy.sum"].lower(rows, 0)


def _sum(things: Any, /, start: Any = 0) -> Any:
    """Over an array it is one sum, whatever the number of rows."""
    if not isinstance(things, Array) or not things.real_value.ndim or not things.real_value.size:
        return builtins.sum(things, start)
    total = call(Operation("sum", builtins.sum, Lowering(_sum_rows)), (things,), {})
    return total if type(start) is int and start == 0 else start + total


def _is_size(thing: Any) -> bool:
    return thing.size_expression is not None if isinstance(thing, Number) else type(thing) is int


def _are_traced_numbers(things: tuple[Any, ...]) -> bool:
    return any(isinstance(each, Traced) for each in things) and all(isinstance(real, SCALARS) for real in plain(things))


def _extreme(choose: Callable[..., Any], pair: str, whole: str) -> Callable[..., Any]:
    of_numbers = Lowering(lambda *numbers: reduce(RULES[pair].lower, numbers))
    of_vector = Lowering(lambda vector: RULES[whole].lower(vector, 0))

    def extreme(*things: Any, **keywords: Any) -> Any:
        if keywords or not things:
            return choose(*things, **keywords)
        if len(things) == 1 and isinstance(things[0], Array) and things[0].real_value.shape[1:] in ((), (1,)):
            return call(Operation(choose.__name__, lambda a: np.array(choose(a))[()], of_vector), things, {})
        numbers = things if len(things) > 1 else tuple(things[0])
        if len(numbers) < 2 or all(map(_is_size, numbers)) or not _are_traced_numbers(numbers):
            return choose(numbers)
        session = recording()
        if session is None or not differ_in_type(numbers):
            return call(Operation(choose.__name__, choose, of_numbers), numbers, {})
        if session.branches_on_types:
            return choose(numbers)
        return marked(session, call(Operation(choose.__name__, choose, of_numbers), numbers, {}))

    return extreme


def _range(*bounds: Any) -> Any:
    session = recording() if any(isinstance(each, Traced) for each in bounds) else None
    if session is None:
        return range(*bounds)
    real = range(*plain(bounds))
    start, stop, step = map(as_size, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    return TracedRange(real, session.trace, (start, stop, step)) if symbols_in(start, stop, step) else real


def _isinstance(thing: Any, kinds: Any, /) -> bool:
    return isinstance(thing.real_value if isinstance(thing, Traced) else thing, kinds)


def _only_entry(x: Value) -> Value:
    return fitted(x, ())


_TO_FLOAT = Operation("float", float, Lowering(_only_entry))
_TO_INT = Operation("int", int, Lowering(_only_entry, casts=True))


def _float(*args: Any) -> Any:
    args = tuple(map(as_number, args))
    if not args or not isinstance(args[0], Traced):
        return float(*args)
    return retyped(args[0], float(plain(args[0]))) if isinstance(args[0], Number) else call(_TO_FLOAT, args, {})


def _int(*args: Any, **keywords: Any) -> Any:
    args = tuple(map(as_number, args))
    if len(args) != 1 or keywords or not isinstance(thing := args[0], Traced):
        return int(*args, **keywords)
    if isinstance(thing, Number) and isinstance(thing.real_value, int | np.integer) and not varies(thing):
        return retyped(thing, int(thing.real_value))
    if isinstance(thing, Number) and (size := _as_size(thing)) is not None:
        return size
    if isinstance(thing, Number) and thing.is_constant:
        return int(unbox(thing, "`int`"))
    return call(_TO_INT, args, {})


def _rational_form(value: Value, depth: int = 6) -> Any:
    """Short arithmetic on sizes, constants and whole literals, as a SymPy expression. Anything else gives None."""
    if isinstance(value.op, Constant):
        return value.op.value
    if value.trace.origins.get(value) == "literal" and not value.shape and value.number().dtype.kind == "i":
        return sympy.Integer(int(value.number()))
    if depth and value.function and value.function in (f.ADD, f.SUBTRACT, f.MULTIPLY, f.DIVIDE):
        operands = [_rational_form(arg, depth - 1) for arg in value.args]
        return None if None in operands else value.function.form(*operands)
    return None


def _as_size(ratio: Number) -> Number | None:
    """`int(n / 2)` is `n // 2`."""
    if (session := recording()) is None or not ratio.belongs_to(session):
        return None
    if (form := _rational_form(as_value(ratio))) is None:
        return None
    parts = [canonical_size(part) for part in sympy.fraction(sympy.together(form))]
    if not symbols_in(*parts) or any(quotient(part, 1) is None for part in parts) or ratio.real_value % 1:
        return None
    size = session.divide(*parts)
    return None if size is None else Number(int(ratio.real_value), session.trace, None, size, True)


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    len: _len,
    sum: _sum,
    max: _extreme(max, "numpy.maximum", "numpy.max"),
    min: _extreme(min, "numpy.minimum", "numpy.min"),
    range: _range,
    isinstance: _isinstance,
    float: _float,
    int: _int,
}
