"""What a graph's `Node` and a trace's `Value` share, so that each composite operation is written once for both."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, Self, TypeAlias, TypeVar

import sympy

from symnet.kernel.graph import functions
from symnet.kernel.graph.operations import Apply, Constant, Operation
from symnet.kernel.graph.sizes import Shape, Size

Exact: TypeAlias = int | Fraction | sympy.Expr

_application = cache(Apply)


@lru_cache(maxsize=1024, typed=True)
def constant_operation(value: Exact) -> Constant:
    return Constant(sympy.sympify(value, strict=True))


class Tensor:
    """An operation on other tensors. `==` is identity; arithmetic operators build new tensors."""

    __slots__ = ("op", "args", "shape", "function")
    op: Operation
    args: tuple[Self, ...]
    shape: Shape
    function: functions.Function | None  # What it applies to each entry, if that is its operation.

    def __init__(self, op: Operation, args: tuple[Self, ...], shape: Shape) -> None:
        self.op, self.args, self.shape = op, args, shape
        self.function = op.function if isinstance(op, Apply) else None

    def build(self, op: Operation, *args: Self) -> Self:
        """A new tensor of the same kind as this one."""
        raise NotImplementedError

    def agree(self, a: Size, b: Size) -> bool:
        """Whether two sizes may be taken as equal."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def operand(self, value: Self | Exact) -> Self:
        """`value` as a tensor of this kind. A float is refused: only a reader knows which number it stands for."""
        if isinstance(value, Tensor):
            return value  # type: ignore[return-value, unused-ignore]
        if isinstance(value, float):
            raise TypeError(f"{value!r} is not exact")
        return self.build(constant_operation(value))

    def apply(self, function: functions.Function, *args: Self | Exact) -> Self:
        """`function(*args)`; this tensor gives only the kind."""
        return self.build(_application(function), *map(self.operand, args))

    def __add__(self, other: Self | Exact) -> Self:
        return self.apply(functions.ADD, self, other)

    def __radd__(self, other: Exact) -> Self:
        return self.apply(functions.ADD, other, self)

    def __sub__(self, other: Self | Exact) -> Self:
        return self.apply(functions.SUBTRACT, self, other)

    def __rsub__(self, other: Exact) -> Self:
        return self.apply(functions.SUBTRACT, other, self)

    def __mul__(self, other: Self | Exact) -> Self:
        return self.apply(functions.MULTIPLY, self, other)

    def __rmul__(self, other: Exact) -> Self:
        return self.apply(functions.MULTIPLY, other, self)

    def __truediv__(self, other: Self | Exact) -> Self:
        return self.apply(functions.DIVIDE, self, other)

    def __rtruediv__(self, other: Exact) -> Self:
        return self.apply(functions.DIVIDE, other, self)

    def __pow__(self, other: Self | Exact) -> Self:
        return self.apply(functions.POWER, self, other)

    def __neg__(self) -> Self:
        return self.apply(functions.NEGATE, self)


T = TypeVar("T", bound=Tensor)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Where:
    """The tensors that pass a test, such as those at which a walk is to stop."""

    test: Callable[[Any], bool]

    def __contains__(self, tensor: object) -> bool:
        return self.test(tensor)


def walk(roots: Iterable[T], stop: Container[T] = ()) -> list[T]:
    """Everything that the roots depend on, operands first. Tensors in `stop` are listed but not entered."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        for tensor in pending[-1]:
            if tensor not in seen:
                seen.add(tensor)
                if tensor.args and tensor not in stop:
                    path.append(tensor)
                    pending.append(iter(tensor.args))
                    break
                order.append(tensor)
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def fold(
    roots: Iterable[T], combine: Callable[[T, list[Result]], Result], known: Mapping[T, Result] | None = None
) -> dict[T, Result]:
    """A result for everything under the roots, from those of its operands. A tensor in `known` has the one given."""
    results = dict(known or {})
    for tensor in walk(roots, stop=results):
        if tensor not in results:
            results[tensor] = combine(tensor, [results[arg] for arg in tensor.args])
    return results
