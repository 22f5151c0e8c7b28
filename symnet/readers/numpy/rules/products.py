"""Products, contractions and convolutions. Each is an einsum; a product of truths is their `or`, hence `casts`."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from symnet.kernel.graph import build
from symnet.kernel.graph.matrices import inverse
from symnet.kernel.graph.sizes import Size, at_least, canonical_size
from symnet.kernel.trace.record import Value
from symnet.readers.numpy.operands import as_shape, length, pinned
from symnet.readers.numpy.rules.axes import (
    MOST_UNROLLED,
    flattened,
    listed_axes,
    padded,
    reversed_axis,
    sized,
    window_selector,
)
from symnet.readers.numpy.rules.joins import bordered
from symnet.readers.numpy.rules.masks import padded_factors
from symnet.readers.numpy.rules.table import RULES, Raw, rule
from symnet.readers.numpy.session import Unmodelled

_WIDEST_IMAGE = 128


def _meeting(a: Value, b: Value, pairs: Sequence[tuple[int, int]]) -> tuple[Value, Value]:
    """A literal 1 broadcasts in an einsum but not in a product, so the axis that meets it must be 1 too."""
    for i, j in pairs:
        if 1 in (a.shape[i], b.shape[j]):
            a, b = sized(a, i, 1), sized(b, j, 1)
    return a, b


def _contract(a: Value, b: Value, pairs: Sequence[tuple[int, int]]) -> Value:
    return build.contract(*_meeting(a, b, pairs), pairs)


@rule("matmul numpy.linalg.matmul", casts=True)
def matmul(a: Value, b: Value) -> Value:
    a, b = padded_factors(a, b)
    return build.matmul(*_meeting(a, b, [(-1, max(b.ndim - 2, 0))]))


@rule("dot .dot", casts=True)
def dot(a: Value, b: Value) -> Value:
    a, b = padded_factors(a, b)
    return _contract(a, b, [(-1, max(b.ndim - 2, 0))]) if a.ndim and b.ndim else a * b


def matrix_product(a: Value, b: Value) -> Value:
    """`a * b` where one is an `np.matrix`, which reads a vector on its right as a row."""
    return dot(a, padded(b, 2) if b.ndim else b)


@rule("numpy.linalg.matrix_power", casts=True)
def matrix_power(a: Value, n: int) -> Value:
    if not 1 <= abs(n) <= MOST_UNROLLED:
        raise Unmodelled
    return reduce(matmul, [a if n > 0 else inverse(a)] * abs(n))


@rule("numpy.linalg.multi_dot", casts=True)
def _multi_dot(arrays: list[Value]) -> Value:
    return reduce(dot, arrays)


@rule("inner", casts=True)
def _inner(a: Value, b: Value) -> Value:
    return _contract(a, b, [(-1, -1)]) if a.ndim and b.ndim else a * b


@rule("vdot", casts=True)
def _vdot(a: Value, b: Value) -> Value:
    return dot(flattened(a), flattened(b))


@rule("vecdot numpy.linalg.vecdot", casts=True)
def _vecdot(a: Value, b: Value) -> Value:
    a, b = _meeting(a, b, [(-1, -1)])
    return build.total(a * b, -1)


@rule("outer numpy.linalg.outer", casts=True)
def _outer(a: Value, b: Value) -> Value:
    return build.contract(flattened(a), flattened(b), [])


@rule("tensordot", casts=True)
def _tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    left, right = axes if hasattr(axes, "__len__") else (range(-axes, 0), range(axes))
    return _contract(a, b, list(zip(listed_axes(left, a.ndim), listed_axes(right, b.ndim))))


@rule("kron", casts=True)
def _kronecker(a: Value, b: Value) -> Value:
    a, b = padded(a, b.ndim), padded(b, a.ndim)
    left, right = range(a.ndim), range(a.ndim, 2 * a.ndim)
    blocks = build.einsum([a, b], [left, right], [label for pair in zip(left, right) for label in pair])
    return build.reshape(blocks, [m * n for m, n in zip(a.shape, b.shape)])


@rule("einsum", casts=True)
def _einsum(subscripts: Raw, *operands: Value) -> Value:
    if not isinstance(subscripts, str):
        raise Unmodelled
    left, arrow, right = subscripts.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    depths = [x.ndim - len(term) + 1 if "." in term else 0 for term, x in zip(terms, operands)]
    if not arrow:
        right = "." + "".join(sorted(c for c, uses in Counter(left).items() if uses == 1 and c.isalpha()))

    def labels(term: str, depth: int) -> list[object]:
        return [label for c in term for label in (range(-depth, 0) if c == "." else (c,))]

    return build.einsum(operands, list(map(labels, terms, depths)), labels(right, max(depths)))


def _outer_of(name: str) -> Callable[..., Value]:
    return lambda a, b: RULES[name].lower(build.reshape(a, a.shape + (1,) * b.ndim), b)


for _name in ("add", "subtract", "multiply", "divide", "equal", "maximum", "minimum"):
    rule(f"numpy.{_name}.outer", casts=_name in ("add", "subtract", "multiply"))(_outer_of(f"numpy.{_name}"))


def _windows(x: Value, axis: int, width: Size) -> Value:
    """A new last axis, along which `x` is shifted by 0, 1, ..., width - 1."""
    is_image = x.trace.names_axes and x.ndim > 1 and x.dimensions[axis] <= _WIDEST_IMAGE
    if length(width) > MOST_UNROLLED and not is_image:
        raise Unmodelled
    width = pinned(width, "it is the width of a sliding window")
    steps = canonical_size(x.shape[axis] - width + 1)
    if is_image:  # A program's are too large to be taken apart entry by entry, as overlapping slices are.
        output = [*("window" if each == axis else each for each in range(x.ndim)), "place"]
        selector = window_selector(x, x.shape[axis], steps, width)
        return build.einsum([x, selector], [range(x.ndim), ["window", "place", axis]], output)
    return build.stack([build.section(x, axis, shift, shift + steps) for shift in range(width)], -1)


@rule("numpy.lib.stride_tricks.sliding_window_view")
def _sliding_windows(x: Value, window_shape: Raw, axis: Any = None) -> Value:
    widths = as_shape(window_shape)
    axes = range(x.ndim) if axis is None else listed_axes(axis, x.ndim)
    for along, width in zip(axes, widths):
        x = _windows(x, along, width)
    return x


def _correlation(x: Value, kernel: Value, borders: Sequence[tuple[Size, Size]]) -> Value:
    x = bordered(x, borders)
    for axis, width in enumerate(kernel.shape):
        x = _windows(x, axis, width)
    return _contract(x, kernel, [(kernel.ndim + axis, axis) for axis in range(kernel.ndim)])


def _flipped(x: Value) -> Value:
    for axis, size in enumerate(x.shape):
        x = reversed_axis(sized(x, axis, pinned(size, "it is the width of a sliding window")), axis)
    return x


def _is_shorter(a: Value, b: Value) -> bool:
    """Whether `b` covers `a`, in which case NumPy and SciPy swap the two. The answer holds only at these sizes."""
    if all(m >= n for m, n in zip(a.dimensions, b.dimensions)):
        a.trace.pin([m for m, n in zip(a.shape, b.shape) if not at_least(m, length(n))], "a kernel must fit in it")
        return False
    a.trace.pin(a.shape + b.shape, "it is shorter than its kernel")
    return True


def _borders(kernel: Value, mode: str, is_late: bool = False) -> list[tuple[Size, Size]]:
    """The zeros around the signal. With `same` and an even kernel, the larger border is first unless `is_late`."""
    widths = [pinned(size, "it is the width of a sliding window") for size in kernel.shape]
    if mode == "same":
        return [((w - 1) // 2, w // 2) if is_late else (w // 2, (w - 1) // 2) for w in widths]
    return [{"valid": (0, 0), "full": (w - 1, w - 1)}[mode] for w in widths]


@rule("correlate", casts=True)
def _correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    if mode != "full" and _is_shorter(a, v):
        return _flipped(_correlation(v, a, _borders(a, mode)))
    return _correlation(a, v, _borders(v, mode))


@rule("convolve", casts=True)
def _convolve(a: Value, v: Value, mode: str = "full") -> Value:
    a, v = padded(a, 1), padded(v, 1)
    if mode != "full" and _is_shorter(a, v):
        a, v = v, a
    return _correlation(a, _flipped(v), _borders(v, mode))


@rule("scipy.signal.convolve scipy.signal.convolve2d scipy.signal.fftconvolve")
def _signal_convolve(in1: Value, in2: Value, mode: str = "full", *, result: Any) -> Value:
    if result.dtype.kind == "b":
        raise Unmodelled
    if mode == "valid" and _is_shorter(in1, in2):
        in1, in2 = in2, in1
    return _correlation(in1, _flipped(in2), _borders(in2, mode))


def _signal_correlation(is_late: bool) -> Callable[..., Value]:
    def lower(in1: Value, in2: Value, mode: str = "full") -> Value:
        if mode == "valid" and _is_shorter(in1, in2):
            return _flipped(_correlation(in2, in1, _borders(in1, mode)))
        return _correlation(in1, in2, _borders(in2, mode, is_late))

    return lower


rule("scipy.signal.correlate", casts=True)(_signal_correlation(is_late=False))
rule("scipy.signal.correlate2d", casts=True)(_signal_correlation(is_late=True))
