"""Overflow guards: small changes to a formula that keep floats finite, and that its author leaves out of the gradient.

A guard is known by its size and by the place where it acts: in a logarithm, a divisor or an exponent.
"""

from collections.abc import Iterable, Sequence

import sympy

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, node, rewrite
from symnet.kernel.graph.operations import Constant, Einsum, Reshape
from symnet.kernel.graph.tensor import walk

TINY = 1e-6
WIDEST_SHIFT = 1e-4  # In a loss's `np.log(y + 1e-5)`. In a step, so wide a shift may be a normalisation's.
LARGE_EXPONENT = 30
_LINEAR_FROM = 20  # Above this, log(1 + exp(x)) and x differ by less than 3e-9.
_WIDEST_MARGIN = 1e-3  # Of a clip to [ε, 1-ε]. A wider clip is part of the model.
_CLIPS = (f.MAXIMUM, f.MINIMUM)


def strip_guards(
    roots: Sequence[Node], widest_shift: float = TINY, kept: Iterable[Node] = ()
) -> tuple[dict[Node, Node], list[str]]:
    """What each node under `roots` becomes without guards, and one sentence for each kind of guard left out."""
    stripper = _Stripper(widest_shift)
    return rewrite(roots, stripper.strip, {each: each for each in kept}), list(dict.fromkeys(stripper.assumptions))


def strip_softplus_thresholds(roots: Sequence[Node]) -> tuple[dict[Node, Node], list[str]]:
    """As `strip_guards`, for the one guard that is too faint for any input to show."""
    assumptions: list[str] = []

    def strip(old: Node, args: list[Node]) -> Node | None:
        if old.function is f.WHERE and (test := _threshold(args[0])) and _is_softplus(test[0], *args[1:]):
            assumptions.append(
                f"softplus is smooth beyond its threshold of {test[1]:g}, which changes it by under 3e-9"
            )
            return args[2]
        return None

    return rewrite(roots, strip), list(dict.fromkeys(assumptions))


def _threshold(test: Node) -> tuple[Node, float] | None:
    """The x and c of `x > c`, where c is far out."""
    bound = _number(test.args[1]) if test.function in (f.GREATER, f.AT_LEAST) else None
    return (test.args[0], bound) if bound and bound >= _LINEAR_FROM else None


def _is_softplus(z: Node, linear: Node, smooth: Node) -> bool:
    """Whether these are x and log(1 + exp(z)) / b, where z is b x."""
    if smooth.function is f.DIVIDE and (gain := smooth.args[1]).shape == ():
        return z in (gain * linear, linear * gain) and _is_softplus(z, z, smooth.args[0])
    return linear is z and smooth in (build.log(1 + build.exp(z)), build.log(build.exp(z) + 1))


def _number(each: Node) -> float | None:
    is_number = isinstance(each.op, Constant) and each.op.value.is_number and each.op.value.is_extended_real
    return float(each.op.value) if isinstance(each.op, Constant) and is_number else None


def _with_number(each: Node, *functions: f.Function) -> tuple[Node, float] | None:
    """The other operand and the number, if `each` applies one of the functions to a number and something else."""
    if each.function in functions:
        for other, operand in (each.args, each.args[::-1]):
            if (number := _number(operand)) is not None:
                return other, number
    return None


class _Stripper:
    def __init__(self, widest_shift: float) -> None:
        self.widest_shift = widest_shift
        self.assumptions: list[str] = []

    def strip(self, old: Node, args: list[Node]) -> Node:
        function = old.function
        if function is f.LOG:
            args[0] = self.without_floor(args[0], "a logarithm")
        elif function is f.DIVIDE:
            args[1] = self.without_floor(args[1], "a divisor")
        elif function is f.POWER and (_number(args[1]) or 0) < 0:
            args[0] = self.without_floor(args[0], "a divisor")
        elif function in (f.EXP, f.TANH):
            args[0] = self.without_limits(args[0])
        elif function is f.POWER and _number(args[0]) is not None:
            args[1] = self.without_limits(args[1])
        elif function is f.WHERE and (test := _threshold(args[0])) and build.exp(test[0]) in walk(args[2:]):
            self.assumptions.append(f"an exponent never passes its threshold of {test[1]:g}")
            return build.broadcast(args[2], old.shape)
        new = node(old.op, *args)
        return self.without_margins(self.without_clamp(new)) if function in _CLIPS else new

    def without_clamp(self, each: Node) -> Node:
        """`max(log(p), -100)` and `max(sum(x), ε)`, wherever they are used."""
        if not (found := _with_number(each, f.MAXIMUM)):
            return each
        inner = found[0].args[0] if isinstance(found[0].op, Reshape) else found[0]
        is_sum = isinstance(inner.op, Einsum) and len(inner.args) == 1 and inner.ndim < inner.args[0].ndim
        if is_sum and 0 < found[1] <= TINY or inner.function is f.LOG and found[1] <= -LARGE_EXPONENT:
            self.assumptions.append(f"a {'sum' if is_sum else 'logarithm'} never reaches its clip at {found[1]:g}")
            return found[0]
        return each

    def without_floor(self, each: Node, place: str) -> Node:
        """`x + ε`, `max(x, ε)` and `clip(x, ε, 1)` are `x`, also as a factor or under a root."""
        function = each.function
        if (found := _with_number(each, f.ADD, f.MAXIMUM)) and 0 < found[1] <= self.widest_shift:
            self.assumptions.append(f"the overflow guard {found[1]:g} in {place} is left out")
            return self.without_floor(found[0], place)
        if function is f.SUBTRACT and (number := _number(each.args[0])) and 1 < number <= 1 + self.widest_shift:
            self.assumptions.append(f"the overflow guard {number - 1:.1g} in {place} is left out")
            return 1 - each.args[1]
        if (found := _with_number(each, f.MINIMUM)) and found[1] >= 1 - TINY:
            inner = self.without_floor(found[0], place)
            if inner is not found[0]:
                self.assumptions.append(f"the cap at {found[1]:g} in {place} is never reached")
                return inner
        if function is f.MULTIPLY:
            return node(each.op, *(self.without_floor(arg, place) for arg in each.args))
        if function is f.POWER and each.args[1].op == Constant(sympy.S.Half):
            return node(each.op, self.without_floor(each.args[0], place), each.args[1])
        return each

    def without_limits(self, each: Node) -> Node:
        """An exponent without its clips beyond ±30, which may lie under a sign or a gain."""
        function = each.function
        if (found := _with_number(each, *_CLIPS)) and found[1] * (1 if function is f.MINIMUM else -1) >= LARGE_EXPONENT:
            self.assumptions.append(f"an exponent never reaches its clip at ±{abs(found[1]):g}")
            return self.without_limits(found[0])
        if function is f.NEGATE or function is f.MULTIPLY and any(not arg.args for arg in each.args):
            return node(each.op, *map(self.without_limits, each.args))
        return each

    def without_margins(self, each: Node) -> Node:
        """A clip to [ε, 1-ε] keeps a probability off 0 and 1, wherever it is used."""
        outer = _with_number(each, *_CLIPS)
        inner = outer and _with_number(outer[0], f.MAXIMUM if each.function is f.MINIMUM else f.MINIMUM)
        if outer and inner:
            low, high = (inner[1], outer[1]) if each.function is f.MINIMUM else (outer[1], inner[1])
            if 0 < low <= _WIDEST_MARGIN and 0 <= 1 - high <= _WIDEST_MARGIN:
                clip = f"clip to [{low:g}, 1 - {low:g}]"
                self.assumptions.append(
                    f"the overflow guard, a {clip}, is left out" if low <= TINY else f"the {clip} is never reached"
                )
                return inner[0]
        return each
