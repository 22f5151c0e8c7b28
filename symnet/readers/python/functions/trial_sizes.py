"""Choosing the numbers that named sizes have in the traced run.

They are small, and all different, so that no two axes fit together by luck. If the forward pass cannot run at them
(it halves an axis, or meets a weight of its own), the numbers that occur in the user's code and arrays are tried.
"""

import itertools
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import sympy

from symnet.errors import InputError
from symnet.kernel.graph.operations import REAL
from symnet.kernel.graph.sampling import distinct_sizes
from symnet.kernel.graph.sizes import Sizes, measure_shape, substitute, symbols_in
from symnet.readers.python.functions.calling import Raised
from symnet.readers.python.functions.framework import NUMPY
from symnet.readers.python.functions.plain import random_inputs, run_plainly
from symnet.readers.python.functions.private_copy import PrivateCopy
from symnet.readers.python.functions.shapes import size_names
from symnet.readers.python.functions.subject import Subject

SMALLEST = 3  # At 2, a sample variance, a reversal and a shift are all special.
MOST_ENTRIES = 20_000_000  # In all inputs together.
_MOST_DISTINCT = 9  # More sizes than this differ only where they share a shape.
_MOST_TRIES = 600
_INVERTING = frozenset("inv pinv inverse solve det slogdet logdet cholesky cho_factor lu_factor lstsq I".split())
_MOST_ORDERS, _SINGULAR = 24, 1e10
_MULTIPLES = (2, 4, 12)
_FOREIGN_KEYWORDS = frozenset({"dim", "keepdim"})


class Explained(Raised):
    """The message says `what` happened, and then the shapes and a cure."""

    what: str


class SizeSurvey(PrivateCopy):
    """Notes the whole numbers that a run meets: the sizes of arrays, and the integers in objects and in code."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject.packages, subject.patched, subject.framework)
        self.axes: set[int] = set()
        self.integers: set[int] = set()
        self.inverts = False

    def code(self, function: FunctionType) -> CodeType:
        self._note(function.__code__)
        self.inverts |= not _INVERTING.isdisjoint(function.__code__.co_names)
        return super().code(function)

    def outside(self, thing: Any, name: str) -> Any:
        self._note(thing)
        return super().outside(thing, name)

    def _note(self, thing: Any) -> None:
        if isinstance(thing, np.ndarray):
            self.axes.update(thing.shape)
        elif type(thing) is int:
            self.integers.add(thing)
        elif isinstance(thing, CodeType | tuple):
            for part in thing.co_consts if isinstance(thing, CodeType) else thing:
                self._note(part)


def apart(subject: Subject, symbols: Sequence[sympy.Symbol], fixed: Sizes, step: int = 1) -> dict[sympy.Symbol, int]:
    """`fixed`, and for each other symbol the least multiple of `step` that gives no two axes the same size."""
    shapes = [(*leaf.shape, leaf.domain.classes) for leaf in subject.leaves.values()]
    if len(symbols) > _MOST_DISTINCT:
        return {symbol: step * size for symbol, size in distinct_sizes(shapes, SMALLEST).items()} | dict(fixed)
    axes = {*symbols, *(size for shape in shapes for size in shape)}

    def clashes(sizes: Sizes) -> int:
        known = [size for axis in axes if isinstance(size := substitute(axis, sizes), int)]
        return len(known) - len(set(known))

    sizes = dict(fixed)
    for symbol in symbols:
        if symbol not in sizes:
            choices = [size for size in range(SMALLEST, step * 4 * _MOST_DISTINCT) if size % step == 0]
            before = clashes(sizes)
            sizes[symbol] = next((size for size in choices if clashes({**sizes, symbol: size}) == before), choices[0])
    return sizes


def entries(subject: Subject, sizes: Sizes) -> int:
    return sum(int(np.prod(measure_shape(leaf.shape, sizes), dtype=object)) for leaf in subject.leaves.values())


def try_forward(subject: Subject, sizes: Sizes, private: PrivateCopy | None = None) -> Raised | None:
    try:
        with run_plainly(subject, random_inputs(subject, sizes), private=private) as run:
            return None if all(output.size for output in run.outputs) else Raised("the output is empty")
    except Raised as error:
        return error


def _candidates(subject: Subject, symbols: list[sympy.Symbol], survey: SizeSurvey) -> Iterator[Sizes]:
    own = subject.own_sizes
    axes = sorted(size for size in survey.axes.union(own.values()) if size > 1)
    integers = sorted(size for size in survey.integers.difference(axes) if size > 1)
    # Arrays that the code holds itself most often meet the last axes of its inputs.
    order = symbols[::-1]

    def choices(count: int, numbers: list[int]) -> Iterator[Sizes]:
        for chosen in itertools.combinations(order, count):
            for sizes in itertools.product(numbers, repeat=count):
                # Two names for axes that must be equal are a mistake to report, unless an array of the code's says so.
                if all(size in axes or sizes.count(size) == 1 for size in sizes):
                    yield apart(subject, symbols, own | dict(zip(chosen, sizes)))

    yield from choices(1, axes)
    for step in _MULTIPLES:
        yield apart(subject, symbols, own, step)
    yield apart(subject, order, own)  # As for a signal that must be longer than its filter.
    yield from choices(1, integers)
    for count in range(2, len(symbols) + 1):
        yield from choices(count, axes + integers)


def _with_all_classes(subject: Subject, sizes: Sizes, survey: SizeSurvey) -> Sizes:
    """Labels that no input has an axis for index a table of the code's own, and should reach all of it."""
    axes = symbols_in(*(size for leaf in subject.leaves.values() for size in leaf.shape))
    for symbol in sizes.keys() - axes:
        trials = ({**sizes, symbol: size} for size in sorted(survey.axes, reverse=True) if size)
        sizes = next((trial for trial in trials if try_forward(subject, trial) is None), sizes)
    return sizes


def _of_full_rank(subject: Subject, sizes: Sizes, free: set[sympy.Symbol]) -> Sizes | None:
    """The same numbers, in an order in which `inv(X.T @ X)` has enough rows."""
    symbols = [symbol for symbol in sizes if symbol in free]
    largest_first = sorted((sizes[symbol] for symbol in symbols), reverse=True)
    for numbers in itertools.islice(itertools.permutations(largest_first), _MOST_ORDERS):
        trial = {**sizes, **dict(zip(symbols, numbers))}
        with suppress(Raised), run_plainly(subject, random_inputs(subject, trial)) as run:
            gradients = run.finish([np.ones_like(output) for output in run.outputs])
            if all((np.abs(array) < _SINGULAR).all() for array in (*run.outputs, *gradients.values())):
                return trial
    return None


def fit_sizes(subject: Subject, known: Sizes | None = None) -> tuple[Sizes, set[int]]:
    """Sizes at which the forward pass runs, with any that are `known` to, and the integers in the user's code."""
    symbols = [symbol for symbol in size_names(subject.leaves.values()) if symbol not in subject.own_sizes]
    first, survey = apart(subject, symbols, subject.own_sizes | dict(known or {})), SizeSurvey(subject)
    if entries(subject, first) > MOST_ENTRIES:
        raise InputError(f"the inputs have over {MOST_ENTRIES:,} entries, which is the limit; name their large axes")
    error = try_forward(subject, first, survey)
    if survey.inverts and (sizes := _of_full_rank(subject, first, set(symbols).difference(known or ()))):
        first, error = dict(sizes), None
    if error is None:
        return _with_all_classes(subject, first, survey), survey.integers
    if any(leaf.domain.kind == "mask" for leaf in subject.leaves.values()):
        # A mask is given as floats, which suit arithmetic, unless the code inverts it or indexes with it.
        subject.mask_type = bool
        if try_forward(subject, first) is None:
            return first, survey.integers
        subject.mask_type = float
    for sizes in itertools.islice(_candidates(subject, symbols, survey), _MOST_TRIES):
        if entries(subject, sizes) <= MOST_ENTRIES and try_forward(subject, sizes) is None:
            return sizes, survey.integers
    raise explained(error, subject, first)


def expects_tensors(cause: BaseException | None) -> bool:
    """Whether code failed on NumPy's arrays for calling a framework's methods, as in `x.exp()` or `x.sum(dim=0)`."""
    lacks_method = isinstance(cause, AttributeError) and isinstance(cause.obj, np.ndarray)
    return lacks_method or (isinstance(cause, TypeError) and _passes_foreign_keyword(cause))


def _passes_foreign_keyword(error: BaseException) -> bool:
    """Whether a function in the traceback has a call such as `x.sum(dim=0)`."""
    constants = (each for frame, _ in traceback.walk_tb(error.__traceback__) for each in frame.f_code.co_consts)
    return any(isinstance(each, tuple) and not _FOREIGN_KEYWORDS.isdisjoint(each) for each in constants)


def _cure(cause: BaseException | None, subject: Subject) -> str:
    if subject.framework is NUMPY and expects_tensors(cause):
        return "write it with NumPy, or import PyTorch or JAX in its file"
    cure = "mend the code, or the shapes in `inputs` (axes that must be equal need the same name)"
    has_real_data = any(leaf.domain == REAL for name, leaf in subject.leaves.items() if name not in subject.wrt)
    if isinstance(cause, IndexError) and has_real_data:
        return f'declare indices in `inputs` as labels, as in "labels k: n", or {cure}'
    return cure


def explained(error: Raised, subject: Subject, sizes: Sizes) -> Raised:
    """The error, with what the function was given."""
    shown = [name for name in subject.arguments if name in subject.leaves][:12]
    declared = [subject.leaves[name] for name in shown if name not in subject.examples]
    shapes = ", ".join(f"`{name}` {measure_shape(subject.leaves[name].shape, sizes)}" for name in shown)
    cure = _cure(error.__cause__, subject)
    if any(
        len(leaf.shape) == 1 and len(str(leaf.shape[0])) > 3 and isinstance(leaf.shape[0], sympy.Symbol)
        for leaf in declared
    ):
        cure += "; every string in `inputs` is a shape, so pass a word as a setting with `functools.partial`"
    raised = Explained(f"{error.message}. It was run on the shapes {shapes}; {cure}", error.site)
    raised.what, raised.__cause__ = error.message, error.__cause__
    return raised
