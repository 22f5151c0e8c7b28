"""A loss that is computed on other rows than a step reads, computed again on the step's own.

    loss = np.mean(w * (net(X) - T) ** 2) + lam * np.sum(W**2) / len(X)  # once an epoch
    x, t = X[i : i + 10], T[i : i + 10]                                  # in each step

The loss is cut after its last layer, and goes on from the step's. Each of its arrays with a row for each example is
replaced by the step's array that holds those rows, or by a new input if the step has none.
"""

import math
from collections.abc import Container
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property

import numpy as np
import sympy

from symnet.errors import InputError, Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph.operations import (
    Apply,
    Broadcast,
    Concatenate,
    Constant,
    Einsum,
    Foreign,
    Range,
    Reshape,
    Slice,
    resized,
)
from symnet.kernel.graph.sizes import Size, substitute
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step
from symnet.steps.flow import Region, depends_on, downstream, extent, filler, is_constant, labels_in
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.same_examples import find_rows
from symnet.steps.updates import is_transpose


class NotRebatched(Exception):
    """The loss cannot be told apart by examples."""


class Weighing(Enum):
    """How a sum over the batch is weighed against a penalty."""

    BY_SIZES = auto()  # The batch stands for all the rows: sums over it are scaled up, and `len(X)` stays as it is.
    BY_NUMBERS = auto()  # The same, with the numbers of rows that the program has, as its step may spell them out.
    AS_WRITTEN = auto()  # The same formula on fewer rows.


def on_batch(objective: Objective, step: Step, weighing: Weighing) -> Value:
    return _Rebatcher(objective, step, weighing).rebuilt()


def _layers(part: Region, among: Container[Value]) -> list[Value]:
    """The values that read both a weight and the data."""
    from_data = downstream((value for value in part.inputs if extent(value) and filler(value) is None), part.moving)
    weighed = (value for value in part.moving if part.weights_in(value))
    return [value for value in weighed if value in from_data and value in among]


class _Rebatcher:
    def __init__(self, objective: Objective, step: Step, weighing: Weighing) -> None:
        self.objective, self.part, self.step, self.weighing = objective, objective.part, step, weighing
        self.trace, self.start = objective.value.trace, objective.part.moving[0].serial
        self.ends = self._last_layers()
        found = find_rows(objective, step)
        self.rows = found.rows if found else None
        theirs, ours = next(iter(self.ends.items()))
        axis = self._example_axis(theirs, ours, found.total if found else None)
        self.count = theirs.dimensions[axis]
        self.length = math.prod(ours.dimensions) * self.count // math.prod(theirs.dimensions)
        self.batch = self._batch_size(ours, axis if ours.ndim == theirs.ndim else None)
        self.total, self.share = self._rows_and_share(theirs.shape[axis])
        self.made = {version: step.olds[i] for version, i in self.part.versions.items()}
        self.made |= {theirs: self._shaped(ours, theirs) for theirs, ours in self.ends.items()}

    def _batch_size(self, ours: Value, axis: int | None) -> Size:
        axes = [i for i, size in enumerate(ours.dimensions) if size == self.length > 1]
        if not axes:
            return 1
        return ours.shape[axis if axis is not None and len(axes) > 1 else axes[0]]

    def _rows_and_share(self, rows: Size) -> tuple[Size, sympy.Expr]:
        """What stands for the loss's number of rows, and the batch's share of those."""
        if self.weighing is Weighing.AS_WRITTEN:
            return self.batch, sympy.S.One
        if self.weighing is Weighing.BY_NUMBERS:
            return self.count, sympy.Rational(self.length, self.count)
        constants = (each.op for each in walk(self.step.region.inputs, self.step.earlier))
        counted = (size for op in constants if isinstance(op, Constant) for size in op.value.free_symbols)
        total = next((size for size in counted if self.trace.sizes[size] == self.count), rows)
        return total, sympy.S(self.batch) / total if self.length != self.count else sympy.S.One

    def _last_layers(self) -> dict[Value, Value]:
        """Each layer of the loss that no other follows, and the same layer of the step."""
        part, step = self.part, self.step
        layers = _layers(part, set(part.moving) - set(self.objective.fit if self.objective.meetings else ()))
        below = set(walk((arg for layer in layers for arg in layer.args), Where(lambda value: value not in part.reads)))
        ours = _layers(step.region, step.forward or step.region.reads)
        found = {}
        for layer in (each for each in layers if each not in below):
            weight = step.olds[part.versions[part.weights_in(layer)[0]]]
            alike = [
                each for each in ours if step.region.weights_in(each)[0] is weight and each.function is layer.function
            ]
            if not alike or len(step.meetings) > 1 and len(alike) > 1:
                raise NotRebatched
            found[layer] = alike[-1] if step.forward else alike[0]
        if not found or len(found) > 2 and len(set(found.values())) == 1:  # The loss has a loop over its examples.
            raise NotRebatched
        return found

    def _example_axis(self, theirs: Value, ours: Value, count: int | None) -> int:
        widths = {size for old in self.step.olds for size in old.dimensions}
        axes = [
            axis
            for axis, size in enumerate(theirs.dimensions)
            if size == count or count is None and size not in widths and size > 1
        ]
        if len(axes) != 1 or theirs.dimensions[axes[0]] in widths and theirs.dimensions != ours.dimensions:
            raise NotRebatched
        return axes[0]

    def _shaped(self, ours: Value, theirs: Value) -> Value:
        """Our array in the layout of theirs."""
        wanted = tuple(self.length if size == self.count else size for size in theirs.dimensions)
        for turned in (ours, build.transpose(ours)):
            if turned.dimensions == wanted:
                return turned
            if extent(turned) == tuple(size for size in wanted if size != 1):
                sizes = (size for size, n in zip(turned.shape, turned.dimensions) if n != 1)
                return build.reshape(turned, [1 if n == 1 else next(sizes) for n in wanted])
        raise NotRebatched

    def rebuilt(self) -> Value:
        for value in walk(
            [self.objective.value], Where(lambda value: value in self.made or not self._is_entered(value))
        ):
            if value not in self.made:
                self.trace.site = value.site
                self.made[value] = self._again(value) if self._is_entered(value) else self._input(value)
        result = self.made[self.objective.value]
        for version, i in self.part.versions.items():
            result.ties += tuple(zip(version.shape, self.step.olds[i].shape))
        return result

    def _is_entered(self, value: Value) -> bool:
        if isinstance(value.op, Foreign) and value in self.part.reads:
            raise Undecided(f"symnet has no rule for `{value.op.call}`, which the program's loss uses", value.site)
        if value in self.part.reads or isinstance(value.op, Range | Constant):
            return True
        is_formula = (
            isinstance(value.op, Apply | Reshape | Broadcast | Einsum | Concatenate) and value not in self.step.earlier
        )
        is_ours = value.serial >= self.start or not value.name or labels_in(value) is not None
        return (
            is_formula and (is_ours or not value.shape) and not self._is_selection(value) and not self._is_read(value)
        )

    def _is_read(self, value: Value) -> bool:
        """Whether the step makes these rows itself, under the same name: `weights = class_weights[y]`.

        One-hot rows need no name, if the step has them without their labels.
        """
        if self.rows is None or self.count not in value.dimensions:
            return False
        if one_hot := labels_in(value):
            has_labels = self.count not in one_hot[0].dimensions or self._equal(one_hot[0], self.known) is not None
            return not has_labels and self._equal(value, self.known) is not None
        namesakes = [each for each in self.known if each.name == value.name] if value.name else []
        return bool(namesakes) and self._equal(value, namesakes) is not None

    def _equal(self, value: Value, among: list[Value]) -> Value | None:
        """The step's array that holds the batch's rows of this one."""
        assert self.rows is not None
        for ours in among:
            numbers = value.number().take(self.rows, value.dimensions.index(self.count))
            if ours.number().size == numbers.size:
                with suppress(NotRebatched):
                    if np.array_equal((shaped := self._shaped(ours, value)).number(), numbers):
                        return shaped
        return None

    def _is_selection(self, value: Value) -> bool:
        """Whether a value picks or joins rows, as `X[order]` does. Picking by labels, as in `w[y]`, is a formula."""
        if isinstance(value.op, Concatenate):
            return self.count in value.dimensions and any(self.count not in arg.dimensions for arg in value.args)
        return isinstance(value.op, Einsum) and any(arg.dimensions.count(self.count) > 1 for arg in value.args)

    def _again(self, value: Value) -> Value:
        args = [self.made[arg] for arg in value.args]
        op = value.op
        if isinstance(op, Constant):
            op = resized(op, {s: self.total for s in op.value.free_symbols if self.trace.sizes[s] == self.count})
        elif isinstance(op, Range):
            op = Range(self._resized(op.size))
        elif isinstance(op, Reshape | Broadcast):
            op = type(op)(tuple(map(self._resized, op.shape)))
        elif isinstance(op, Slice) and value.args[0].dimensions[op.axis] == self.count:
            raise NotRebatched
        if op == value.op and args == list(value.args):
            return value
        try:
            made = value.build(op, *args)
        except InputError:
            raise NotRebatched from None
        drops_rows = self.count not in value.dimensions and any(self.count in arg.dimensions for arg in value.args)
        is_total = isinstance(op, Einsum) and drops_rows
        return made * self.trace.constant(1 / self.share) if is_total and self.share != 1 else made

    def _resized(self, size: Size) -> Size:
        if isinstance(size, int):
            return self.batch if size == self.count else size
        return substitute(size, {s: self.batch for s in size.free_symbols if self.trace.sizes[s] == self.count})

    def _input(self, value: Value) -> Value:
        if self.count not in value.dimensions:
            return value
        axis = value.dimensions.index(self.count)
        if np.array_equal(value.number().ravel(), np.arange(self.count)):
            return self._shaped(build.positions(value, self.batch), value)
        if self.rows is None:
            return self._by_role(value)
        if ours := self._equal(value, sorted(self.known, key=lambda each: each.name != value.name)):
            return ours
        shape = tuple(self.batch if i == axis else size for i, size in enumerate(value.shape))
        made = self.trace.leaf(value.number().take(self.rows, axis), "data", shape)
        made.name = value.name
        return made

    @cached_property
    def known(self) -> list[Value]:
        """The step's data and what they are made from: its targets first, and the sources of each before it."""
        roots = [*(each.target for each in self.step.meetings), *self.step.region.inputs]

        def is_end(value: Value) -> bool:
            is_formula = isinstance(value.op, Apply | Reshape | Broadcast) or is_transpose(value)
            is_one_hot = isinstance(value.op, Einsum) and all(labels_in(arg) or is_constant(arg) for arg in value.args)
            return value in self.step.earlier or not (is_formula or is_one_hot)

        found = walk(roots, Where(is_end))
        return [value for value in found if value not in self.step.region.reads and not is_constant(value)]

    def _by_role(self, value: Value) -> Value:
        """On other examples altogether, such as a validation set, only the targets or labels can be matched."""
        if len(self.step.meetings) != 1 or not any(depends_on(each.target, value) for each in self.objective.meetings):
            raise NotRebatched
        is_labels = value.number().dtype.kind in "iu"
        target = self.step.meetings[0].target
        # What has no name may be only a step on the way to the targets, as `X[:, 0]` is in `Y = np.sin(X[:, 0])`.
        sources = (
            each for each in self.known if depends_on(target, each) and (each.name or each is target or is_labels)
        )
        for ours in sorted(sources, key=lambda each: each is not value):
            if ours.shape and (ours.number().dtype.kind in "iu") == is_labels:
                with suppress(NotRebatched):
                    return self._shaped(ours, value)
        raise NotRebatched
