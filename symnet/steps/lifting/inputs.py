"""Where the graph of a step ends: at its weights, its settings and its data.

However data were prepared, they become free inputs, so that a proof holds for all data. What the step itself does to
them stays in the graph, and so does whatever links two inputs: one array read twice, or beside its transpose.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from symnet.kernel.admit import Input, Role
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.guards import TINY
from symnet.kernel.graph.operations import (
    Apply,
    Broadcast,
    Concatenate,
    Constant,
    Einsum,
    Foreign,
    Leaf,
    Range,
    Reshape,
    Slice,
)
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory, tables_of
from symnet.steps.flow import (
    Region,
    downstream,
    extent,
    filler,
    in_order,
    is_constant,
    is_selector,
    labels_in,
    rearranged,
    unscaled,
)
from symnet.steps.updates import (
    CLIPS,
    SCALINGS,
    SUMS,
    is_plain_scalar,
    is_product,
    is_renaming,
    is_transpose,
    is_view,
    viewed,
)

DOUBTFUL_SHIFT = 1e-2  # `np.log(y + 0.01)` may be meant as a guard, but changes the loss.
_ARITHMETIC = (*SUMS, *SCALINGS, f.POWER)
_LONGEST_DERIVATION = 60


def find_inputs(
    run: WeightHistory, step: Step, part: Region, resting: set[Value], untrained: Collection[Value] = ()
) -> list[Input]:
    """`part` holds the step, and perhaps a loss that the program computes on the same data.

    Each of the `untrained` arrays is an input, even if it is all zeros or lies below every weight.
    """
    finder = _InputFinder(run, step, part, resting, untrained)
    while True:
        finder.visit_all()
        if not (linked := finder.linked()):
            return finder.inputs()
        finder.entered |= linked


class _InputFinder:
    def __init__(
        self, run: WeightHistory, step: Step, part: Region, resting: set[Value], untrained: Collection[Value]
    ) -> None:
        self.run, self.step, self.part, self.resting, self.original = run, step, part, resting, run.original
        self.start = part.moving[0].serial if part.moving else 0
        self.targets = {meeting.target for meeting in step.meetings}
        self.untrained = untrained
        self.step_inputs = {self.original(value): value for value in reversed(step.region.inputs)}
        self.entered: set[Value] = set()
        if untrained:
            self.entered.update(map(self.original, downstream(untrained, in_order(walk(part.inputs, step.earlier)))))
        self.ends: dict[Value, Input] = {}
        self.users: dict[Value, list[Value]] = defaultdict(list)
        self.parents: dict[Value, list[Value]] = defaultdict(list)
        for value in part.moving:
            for arg in value.args:
                if arg not in part.reads:
                    self.users[arg].append(value)
        self.compared = {arg for value in part.moving if value.function in CLIPS for arg in value.args}
        others = [_scalars(other.region.inputs, other) for other in _alike_steps(run, step)]
        self.own_scalars = _scalars(step.region.inputs, step)
        self.steady = set.intersection(*others) if others else None

    def visit_all(self) -> None:
        self.ends.clear()
        self.parents.clear()
        stack, seen = self.part.inputs[::-1], set()
        while stack:
            if (value := stack.pop()) in seen:
                continue
            seen.add(value)
            if value in self.resting:
                self.end(value, "resting")
            elif value not in self.step.earlier and (found := labels_in(value)) and self.end_at_labels(*found):
                continue
            elif self.is_entered(value):
                stack += value.args[::-1]
                for arg in value.args:
                    self.parents[arg].append(value)
            else:
                self.end(value, "mask" if self.is_drawn_mask(value) else "data")

    def end(self, value: Value, role: Role, classes: Size = 0) -> None:
        found = self.ends.setdefault(value if role in ("resting", "rows") else self.original(value), Input(role))
        if classes != 0:
            found.role, found.classes = role, found.classes or classes
        if value not in found.values:
            found.values.append(value)

    def end_at_labels(self, labels: Value, classes: Value) -> bool:
        numbers, count = labels.number(), classes.dimensions[0]
        is_counting = labels.dimensions == (count,) and np.array_equal(numbers, np.arange(count))
        if is_counting and (isinstance(viewed(labels).op, Range) or not labels.name and not labels.args):
            if labels is not classes:
                self.end(labels, "rows", classes.shape[0])
        elif _is_mirror(labels):
            self.entered.update(map(self.original, walk([labels])))
            return False
        elif ((numbers >= 0) & (numbers < count) & (numbers == np.round(numbers))).all():
            labels = viewed(labels) if self.original(labels) in self.entered else labels
            self.end(labels, "labels", classes.shape[0])
            # A letter is one step's target and the next one's input, so both layers have as many classes.
            tie = self.ends[self.original(labels)].classes, classes.shape[0]
            if tie[0] != tie[1] and classes.agree(*tie) and tie not in classes.ties:
                classes.ties += (tie,)
        else:
            return False
        return True

    def is_entered(self, value: Value) -> bool:
        op = value.op
        if isinstance(op, Leaf | Foreign) or value in self.untrained:
            return False
        if value in self.step.earlier:  # Such as `h.T`, of a state that was carried over from the step before.
            return value.serial >= self.start and is_transpose(unscaled(value))
        if is_selector(value):
            self.entered.update(map(self.original, walk([value])))
        if isinstance(op, Constant | Range) or self.original(value) in self.entered:
            return True
        if (first := self.step_inputs.get(self.original(value), value)) is not value and value.shape:
            return self.is_entered(first)  # The loss computes a frozen layer's output again.
        if not value.shape:
            return not self.is_scheduled(value) and (is_constant(value) or self.is_arithmetic(value))
        return self.is_array_entered(value)

    def is_array_entered(self, value: Value) -> bool:
        op = value.op
        whole = viewed(value) if self.is_in_step(value) else value  # The rows of `np.zeros` that are not yet written.
        if (scalar := filler(whole)) and is_plain_scalar(scalar) and (extent(value) or _is_cleared(value)):
            return True
        if is_constant(value) or _is_padded(value) or _is_scaled_mask(value) and value not in self.targets:
            return True
        if not self.is_in_step(value) or self.is_drawn_mask(value):
            return False
        is_repeated = isinstance(op, Broadcast) and not is_renaming(value)
        return isinstance(op, Apply) or is_repeated or _is_scattered_constant(value) or rearranged(value) is not value

    def is_scheduled(self, scalar: Value) -> bool:
        """`0.1 / np.sqrt(t)` is made of plain numbers alone, but of others in each step."""
        if not is_constant(scalar) or self.is_steady(scalar) or _fingerprint(scalar) not in self.own_scalars:
            return False
        return all(each.op.value.is_number for each in walk([scalar]) if isinstance(each.op, Constant))

    def is_arithmetic(self, scalar: Value) -> bool:
        """`-t` and `rate / n` stay in the graph. A named scalar that changes, such as a scheduled rate, is an input."""
        is_signed_target = scalar.function is f.NEGATE and scalar.args[0] in self.targets
        is_formula = scalar.function in _ARITHMETIC and (not scalar.name or self.is_steady(scalar))
        return (is_signed_target or is_formula) and _is_short(scalar)

    def is_in_step(self, value: Value) -> bool:
        """What the step computes before it reads a weight, as the `-X` of `-X @ W`, has no name."""
        return value.serial >= self.start or not value.name and not isinstance(value.op, Slice | Reshape)

    def is_drawn_mask(self, value: Value) -> bool:
        return value.function in f.TESTS and any(self.run.trace.origins.get(arg) == "random" for arg in value.args)

    def is_steady(self, value: Value) -> bool:
        return self.steady is None or _fingerprint(value) in self.steady

    def linked(self) -> set[Value]:
        """The inputs that are computed from other inputs, or that rearrange one array."""
        data = {key: found.values[0] for key, found in self.ends.items() if found.role == "data"}
        data = {key: value for key, value in data.items() if value.args and value not in self.step.earlier}
        linked, is_end = self.rearrangements(data), Where(lambda value: self.original(value) in self.ends)
        for found in self.ends.values():
            linked.update(each for value in found.values if found.role == "data" for each in _windows(value))
            # `tokens[:, j]`, beside `tokens`.
            parts = (
                value for value in found.values if found.role == "labels" and isinstance(value.op, Slice | Reshape)
            )
            linked.update(
                value for value in parts if is_view(value) and self.original(viewed(value.args[0], is_end)) in self.ends
            )
        linked = linked or self.other_windows(data.values())
        if not linked:
            made_here = [value for value in data.values() if self.is_in_step(value) or isinstance(value.op, Einsum)]
            linked.update(each for value in made_here for each in self.derivation(value))
        return set(map(self.original, linked)) - self.entered

    def rearrangements(self, data: dict[Value, Value]) -> set[Value]:
        """The values that turn or reshape an array which is also read in another way, as `X.T` is beside `X`."""
        bases: dict[Value, list[Value]] = defaultdict(list)
        for key, value in data.items():
            bases[self.original(_unshaped(value))].append(key)
        is_base = Where(lambda value: _unshaped(value) is value)
        shared = [keys for base, keys in bases.items() if len(keys) > 1 or base in self.ends and base not in keys]
        return {each for each in walk((data[key] for keys in shared for key in keys), is_base) if each not in is_base}

    def other_windows(self, data: Iterable[Value]) -> set[Value]:
        """`x[i : i + 3]` for each pixel, beside `x[a : a + 26]` for each offset. One alone stays an input."""
        ways: dict[Value, list[list[Value]]] = defaultdict(list)
        for steps in filter(None, map(_cutting, data)):
            ways[self.original(viewed(steps[-1]))].append(steps[:-1])
        linked: set[Value] = set()
        for found in (found for found in ways.values() if len(found) > 1):
            shared = set.intersection(*(set(map(self.original, steps)) for steps in found))
            linked.update(each for steps in found for each in steps if self.original(each) not in shared)
        return linked

    def derivation(self, value: Value) -> list[Value]:
        """The values that make `value` from other inputs, if that is how it is made."""
        made, stack, is_linked = [value], list(value.args), False
        while stack:
            each = stack.pop()
            end = self.ends.get(self.original(each))
            if end and (end.role == "labels" or not is_plain_scalar(each)):
                is_linked = True
            elif not is_plain_scalar(each) and each not in made:
                if isinstance(each.op, Leaf | Foreign) or each in self.step.earlier or len(made) > _LONGEST_DERIVATION:
                    return []
                made.append(each)
                stack += each.args
        return made if is_linked and not isinstance(value.op, Foreign) else []

    def inputs(self) -> list[Input]:
        """The inputs, with one for each setting: a rate that is passed to each layer is boxed anew for each."""
        merged: dict[object, Input] = {}
        for key, found in self.ends.items():
            value = found.values[0]
            if found.role == "data" and not value.shape and value not in self.untrained:
                found.role = self.scalar_role(found.values)
            is_shared = found.role in ("setting", "fraction", "number") and value.name
            first = merged.setdefault((value.name, float(value.number())) if is_shared else key, found)
            if first is not found:
                first.values += found.values
                first.role = "number" if found.role == "number" else first.role
        return list(merged.values())

    def scalar_role(self, values: Sequence[Value]) -> Role:
        number = float(values[0].number())
        derived, direct, users, forward = self.uses(values)
        is_steady = self.is_steady(values[0])
        is_in_loss_alone = _fingerprint(values[0]) not in self.own_scalars
        if 0 < abs(number) <= (DOUBTFUL_SHIFT if is_in_loss_alone else TINY if is_steady else 0):
            return "number"
        if self.is_example(derived, forward, is_steady) or self.is_entry_of_data(values[0]):
            return "data"
        is_unit = number == 1 and values[0].number().dtype.kind == "i"
        if is_unit or not 0 < number < np.inf or self.shapes_a_function(derived, direct, users, forward, is_steady):
            return "number" if is_steady or values[0] not in self.step.earlier else "data"
        is_taken_away = any(user.function is f.SUBTRACT for user in direct)
        return "fraction" if number < 1 and (forward or is_taken_away) else "setting"

    def uses(self, values: Sequence[Value]) -> tuple[list[Value], list[Value], list[Value], list[Value]]:
        """The inputs made from these; what reads these; what reads any of those; and the forward part of that."""
        derived = list(values)
        for value in derived:
            derived += [parent for parent in self.parents.get(value, ()) if parent not in derived]
        direct = [user for value in values for user in (*self.users.get(value, ()), *self.parents.get(value, ()))]
        users = [user for value in derived for user in self.users.get(value, ())]
        return derived, direct, users, list(filter(self.is_forward, users))

    def is_forward(self, value: Value) -> bool:
        """With no outputs to go by, any scalar may be, but for a bias's `rate * db`."""
        return value in self.step.forward if self.step.meetings else not value.shape and value not in self.updating

    @cached_property
    def updating(self) -> set[Value]:
        return set().union(*self.step.tails)

    def is_example(self, derived: Sequence[Value], forward: Sequence[Value], is_steady: bool) -> bool:
        """A scalar is data if it meets a weight, as in `w * x`, is a target, or is new in each forward pass."""
        is_weighed = any(is_product(user) and not user.shape and self.part.weights_in(user) for user in forward)
        is_target = any(not each.shape for each in self.targets.intersection(derived))
        return is_weighed or is_target or bool(forward) and not is_steady

    def is_entry_of_data(self, scalar: Value) -> bool:
        """`X[i, 0]` is no rate, where the step also reads `X[i]`."""
        arrays = (each.values[0] for each in self.ends.values() if each.role == "data" and each.values[0].shape)
        return _is_entry(scalar) and not tables_of([scalar], self.step).isdisjoint(tables_of(arrays, self.step))

    def shapes_a_function(
        self, derived: list[Value], direct: list[Value], users: list[Value], forward: list[Value], is_steady: bool
    ) -> bool:
        """An exponent, a threshold or the slope of `max(z, slope * z)` cannot be just any positive number."""
        is_exponent = any(user.function is f.POWER and user.args[1] in derived for user in [*direct, *users])
        is_threshold = any(user.function in (*CLIPS, *f.TESTS) for user in users if user.shape or is_steady)
        return is_exponent or is_threshold or not self.compared.isdisjoint(forward)


def _alike_steps(run: WeightHistory, step: Step) -> list[Step]:
    """A few other steps from the same line, which show what changes from step to step."""
    alike = [other for other in run.steps if other is not step and other.news[0].site == step.news[0].site]
    return list(dict.fromkeys([*alike[:3], *alike[-3:]]))


def _is_short(value: Value, depth: int = 4) -> bool:
    """Whether this is short arithmetic on numbers and named scalars, as `-rate / n` is under any schedule."""
    if value.shape or value.args and not (depth and isinstance(value.op, Apply)):
        return False
    return all(not arg.shape and bool(arg.name) or _is_short(arg, depth - 1) for arg in value.args)


def _is_cleared(value: Value) -> bool:
    return isinstance(value.op, Broadcast) and not value.number().any()


def _is_entry(scalar: Value) -> bool:
    """Whether an index picks it from an array, which no sum does."""
    return is_view(scalar) or isinstance(scalar.op, Einsum) and any(map(labels_in, scalar.args))


def _fingerprint(value: Value) -> object:
    return value.site, value.name, float(value.number())


def _scalars(inputs: list[Value], step: Step) -> set[object]:
    stop = Where(
        lambda value: value in step.earlier or not isinstance(value.op, Apply) and filler(value) in (None, value)
    )
    return {_fingerprint(each) for each in walk(inputs, stop) if not each.shape and not isinstance(each.op, Constant)}


def _is_padded(value: Value) -> bool:
    """Whether this is one array with a constant row or column beside it, for a bias."""
    if is_renaming(value):
        value = value.args[0]
    if not isinstance(value.op, Concatenate) or len(value.args) != 2:
        return False
    axis = value.op.axis
    return any(
        is_constant(pad) and pad.shape[axis] == 1 and filler(viewed(rest)) is None
        for pad, rest in (value.args, value.args[::-1])
    )


def _windows(value: Value) -> list[Value]:
    """The values that make this one, if a single call made it from overlapping parts of an array, to convolve it."""
    if not isinstance(value.op, Concatenate):
        return []
    is_end = Where(lambda each: each.site != value.site or not (isinstance(each.op, Concatenate) or is_view(each)))
    parts = walk([value], is_end)
    sources = [each for each in parts if each in is_end]
    is_windows = len(sources) == 1 and value.ndim > sources[0].ndim > 0
    return [each for each in parts if each not in is_end] if is_windows else []


def _unshaped(value: Value) -> Value:
    """As `rearranged`, and through the loss of an axis of size 1, as in the row `X[i]`."""
    while isinstance((value := rearranged(value)).op, Reshape) and extent(value) == extent(value.args[0]):
        value = value.args[0]
    return value


def _is_mirror(value: Value) -> bool:
    """The positions of an axis backwards, as in `kernel[::-1]`."""
    return value.function is f.SUBTRACT and is_constant(value.args[0]) and isinstance(value.args[1].op, Range)


def _cutting(value: Value) -> list[Value]:
    """The values that cut an image into windows, from the last back to the image, if `value` shows such windows."""
    steps, end = [value], 0
    while is_view(value) or isinstance(value.op, Einsum) and is_selector(value.args[-1]):
        end = end if is_view(value) else len(steps) + 1
        steps.append(value := value.args[0])
    return steps[:end]


def _is_scattered_constant(value: Value) -> bool:
    """What `dy[label] -= 1` takes away. As an input of its own, it would need the fact that it sums to 1."""
    if not isinstance(value.op, Einsum) or len(value.args) != 2:
        return False
    found = labels_in(value.args[1])
    return found is not None and not found[0].shape and is_constant(value.args[0])


def _is_scaled_mask(value: Value) -> bool:
    is_scaled = value.function in (f.MULTIPLY, f.DIVIDE) and any(map(is_plain_scalar, value.args))
    operands = [arg for arg in value.args if arg.shape] if is_scaled else []
    return any(arg.function in f.TESTS or _is_coins(arg) for arg in operands)


def _is_coins(value: Value) -> bool:
    return value.trace.origins.get(value) == "random" and bool(np.isin(value.number(), (0, 1)).all())
