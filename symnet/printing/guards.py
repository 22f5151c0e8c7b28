"""What generated code tests before it starts: outside what was declared, its formulas may be wrong with no error."""

from collections.abc import Iterable, Iterator

import sympy

from symnet.kernel.graph import build, matrices
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.sizes import symbols_in
from symnet.printing.listing import AxisLength, Listing
from symnet.printing.names import in_ascii, plain
from symnet.printing.spelling import Speller

_ROUNDING = sympy.Rational(1, 100)  # Enough for floats of 16 bits.


def shapes(program: Listing, speller: Speller, length: AxisLength, arrays: Iterable[Node]) -> dict[str, list[str]]:
    """Code for the sizes that each argument must have. An axis whose size no argument gives may have any length."""
    arrays = list(arrays)
    known = program.solved(speller, length, arrays).keys()
    return {
        program.arguments[x]: [
            speller.number(size).text if symbols_in(size) <= known else length(program.arguments[x], axis)
            for axis, size in enumerate(x.shape)
        ]
        for x in arrays
    }


def shape_refusal(program: Listing, speller: Speller, arrays: Iterable[Node]) -> str:
    declared = "; ".join(program.shape(x, speller) for x in arrays)
    pinned = ", ".join(f"{in_ascii(plain(name))} = {size}" for name, size in program.model.pinned.items())
    if pinned:
        return f"this code holds only for {pinned} ({declared}): derive it again for other sizes"
    return f"this code holds only for these shapes: {declared}"


def violations(program: Listing, speller: Speller, arrays: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """Tests of the arguments that hold at each entry that is outside its domain, each with its message."""
    for each in arrays:
        x, domain = program.argument(each), each.leaf.domain
        name = x.leaf.name
        if domain.kind == "labels":
            message = f"{name} must be less than {speller.number(domain.classes).text}"
            yield x.apply(f.GREATER, 0, x), f"{name} must not be negative"
            yield x.apply(f.AT_LEAST, x, domain.classes), message
        if domain.kind == "simplex":
            error = x.apply(f.ABS, build.total(x, domain.axis) - 1)
            yield x.apply(f.GREATER, error, _ROUNDING), f"{name} must sum to 1"
        if domain.kind == "mask":
            yield x.apply(f.GREATER, x.apply(f.ABS, x * x - x), 0), f"{name} must be 0 or 1"
        if domain.is_symmetric:
            allowed = _ROUNDING * build.largest(x.apply(f.ABS, x))
            yield x.apply(f.GREATER, x - matrices.transposed(x), allowed), f"{name} must be symmetric"
