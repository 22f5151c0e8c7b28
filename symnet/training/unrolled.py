"""The back end for tiny networks: one line of plain Python for each entry, since a NumPy call costs thirty products."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.values import Array
from symnet.training.nests import Nest, Nests
from symnet.training.spelling import INLINE, FlatEntry, applied, lambdified
from symnet.training.step import StepGraph, Stepper, size_of
from symnet.training.vectorised import numpy_stepper

_NAMESPACE = vars(math) | {"power": math.pow}
_COMBINE = {
    "=": lambda old, new: new,
    "+=": lambda old, new: old + new,
    "-=": lambda old, new: old - new,
    "max=": lambda old, new: new if old is -sympy.oo else applied(f.MAXIMUM, [old, new]),
}


class _Lines:
    """Runs the loops on symbols. An entry becomes a line when it is first read, so unread entries cost nothing."""

    def __init__(self, nests: Nests) -> None:
        self.nests = nests
        self.names = sympy.numbered_symbols("e")
        self.entries: dict[tuple[sympy.Symbol, int], sympy.Expr] = {}
        self.assignments: list[tuple[sympy.Symbol, sympy.Expr]] = []

    def declare(self, inputs: Sequence[Node]) -> list[sympy.Symbol]:
        fresh = {place: next(self.names) for place in self.places(inputs)}
        self.entries |= fresh
        return list(fresh.values())

    def places(self, arrays: Sequence[Node]) -> list[tuple[sympy.Symbol, int]]:
        return [(self.nests.arrays[each], i) for each in arrays for i in range(size_of(each))]

    def read(self, place: tuple[sympy.Symbol, int]) -> sympy.Expr:
        if not self.entries[place].is_Atom:
            self.assignments.append((next(self.names), self.entries[place]))
            self.entries[place] = self.assignments[-1][0]
        return self.entries[place]

    def run(self, nest: Nest) -> None:
        reads = sorted(nest.value.atoms(FlatEntry), key=sympy.default_sort_key)
        for values in itertools.product(*map(range, nest.loops.values())):
            at = dict(zip(nest.loops, map(sympy.Integer, values)))
            new = nest.value.xreplace({entry: self.read(_place(entry, at)) for entry in reads} | at)
            target = _place(nest.target, at)
            self.entries[target] = _COMBINE[nest.how](self.entries.get(target), new)


def _place(entry: FlatEntry, at: dict[sympy.Symbol, sympy.Integer]) -> tuple[sympy.Symbol, int]:
    return entry.args[0], int(entry.args[1].xreplace(at))


@lru_cache(maxsize=64)
def unrolled_stepper(step: StepGraph, dtype: np.dtype[Any]) -> Stepper:
    lines = _Lines(nests := Nests(step, use_blas=False))
    # Two lists are handed over much faster than all their entries.
    arguments = [lines.declare(step.state), lines.declare([*step.data, *step.settings])]
    for nest in nests.statements:
        assert isinstance(nest, Nest)
        lines.run(nest)
    results = [[lines.entries[place] for place in lines.places(step.state)], lines.entries[nests.arrays[step.loss], 0]]
    function = lambdified(arguments, lines.assignments, results, _NAMESPACE, INLINE)
    ends = np.cumsum([size_of(each) for each in step.state])[:-1]

    def stepper(
        state: Sequence[Array], data: Sequence[Array], settings: Sequence[Any], order: Array, losses: Array
    ) -> None:
        weights = np.concatenate([array.ravel() for array in state]).tolist()
        columns = [column for array in data for column in array[order].reshape(len(order), -1).T.tolist()]
        seen = []
        try:
            for given in zip(*columns, *(itertools.repeat(float(each), len(order)) for each in settings)):
                weights, loss = function(weights, given)
                seen.append(loss)
            losses[:] = seen
            if not np.isfinite(np.concatenate([weights, losses]).astype(dtype)).all():
                raise OverflowError  # In float32 it came sooner.
        except (ArithmeticError, ValueError):
            # Python's floats raise where NumPy's become infinite, which may be harmless, as in 1 / (1 + exp(800)).
            numpy_stepper(step, dtype)(state, data, settings, order, losses)
            return
        for array, values in zip(state, np.split(np.array(weights), ends)):
            array[...] = values.reshape(array.shape)

    return stepper
