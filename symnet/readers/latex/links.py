"""The two sides of a link as nodes of one shape, in each of its readings."""

import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from symnet.errors import InputError, Undecided
from symnet.kernel.graph import build
from symnet.kernel.graph.nodes import Node
from symnet.readers.latex import syntax
from symnet.readers.latex.arithmetic import AS_ROW, number_of
from symnet.readers.latex.differentiation import TooManyAxes, as_factor
from symnet.readers.latex.inputs import shifted
from symnet.readers.latex.meaning import outermost, truth
from symnet.readers.latex.reading import Inapplicable, Reading, Window, all_readings
from symnet.readers.latex.scope import Scope
from symnet.readers.latex.section import SUMS_MAY_AGREE, Fact, Layout, Section
from symnet.readers.latex.spelling import spell
from symnet.readers.latex.syntax import Derivative, Name, StepIndex, Summation, Test, Tree, entries, free_indices
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label, Misshapen

_MOST_NUMBERED_STEPS = 40


class Sides(NamedTuple):
    left: Node
    right: Node
    labels: tuple[Label, ...]


class UnreadSide(NamedTuple):
    error: Unread
    is_left: bool


class Attempt(NamedTuple):
    reading: Reading
    result: Sides | Misshapen | UnreadSide


@dataclass(frozen=True)
class Equation:
    """Two members, and what is settled for reading them. If it `is_at_last_step`, a general step is the last."""

    section: Section
    left: Tree
    right: Tree
    where: Sequence[Test] = ()
    layout: Layout = "default"
    is_layout_declared: bool = False
    facts: Mapping[Name, Fact] = field(default_factory=dict)
    is_at_last_step: bool = False

    def attempts(self) -> Iterator[Attempt | None]:
        """None says that there are too many."""
        return (found and Attempt(*found) for found in all_readings(self._begin, self._read))

    def _begin(self, given: Mapping[Hashable, int]) -> Reading:
        facts = {**self.facts, **self.section.facts}
        return Reading(self.section, self.layout, facts, given, self.section.sizes.copy(), self.is_layout_declared)

    def _read(self, reading: Reading) -> Sides | Misshapen | UnreadSide:
        result = self._sides(reading)
        if reading.is_spare and not isinstance(result, Sides):
            raise Inapplicable
        return result

    def _sides(self, reading: Reading) -> Sides | Misshapen | UnreadSide:
        is_left = False
        try:
            scope = self._scope(reading)
            right = scope.value(self.right)
            is_left = True
            try:
                left = scope.value(self.left)
            except TooManyAxes as error:
                if error.tree is not self.left or not right.axes or right.indices or reading.is_spare:
                    raise
                left, right = as_factor(scope, error.tree, right)
            is_left = False
            return self._compared(scope, left, right)
        except Unread as error:
            return UnreadSide(error, is_left)
        except (InputError, Undecided) as error:
            return UnreadSide(Unread(error.message), is_left)
        except Misshapen as error:
            return error

    def _scope(self, reading: Reading) -> Scope:
        section, trees = self.section, (self.left, self.right)
        steps = [step for tree in trees for step in _steps(section, tree)]
        sums = [each for tree in trees for each in _sums_over_steps(section, tree)]
        steps += [StepIndex(str(each.index), 0) for each in sums]
        anchors = {step.anchor for step in steps}
        if len(anchors) > 1:
            raise Unread("it is about two layers or times whose distance is not known")
        below = section.under(each.name for tree in trees for each in entries(tree))
        if not anchors - {""}:
            others = [name.step for name in below if name.step and name.step.anchor in ("", *section.last_letters)]
            steps += [step for step in others if step.anchor == (steps or others)[0].anchor]
        if sums and all(_is_sum_of_steps(section, tree) for tree in trees):
            reading.is_per_step = True
            reading.note("the terms of one step are compared, with a copy of the weight for that step")
            reading.doubts.append(SUMS_MAY_AGREE)
        if steps:
            reading.window = self._window(reading, steps)
        scope = outermost(reading)
        if self.is_at_last_step and reading.window and (last := min(section.last_letters, default=None)):
            step = StepIndex(last, -max(step.offset for step in steps))
            reading.window = Window(last, reading.window.low + step.offset, 0)
            return Scope(reading, scope.rules, pattern=StepIndex(steps[0].anchor, 0), step=step)
        return scope

    def _window(self, reading: Reading, steps: Sequence[StepIndex]) -> Window:
        anchor, low, high = steps[0].anchor, min(each.offset for each in steps), max(each.offset for each in steps)
        if high - low > _MOST_NUMBERED_STEPS or high > _MOST_NUMBERED_STEPS:
            raise Unread(f"it is about more than {_MOST_NUMBERED_STEPS} layers or times")
        if not anchor:
            return Window(anchor, 1, high)
        if anchor in self.section.last_letters:
            return Window(anchor, low - 1, 0)
        further = reading.choose(self.right, ["", f"step {StepIndex(anchor, high + 1)} is not past the last"])
        return Window(anchor, low - 1, high + further)

    def _compared(self, scope: Scope, left: IndexedValue, right: IndexedValue) -> Sides:
        left, right = self._summed(scope, self.left, left, right), self._summed(scope, self.right, right, left)
        if {left.axes, right.axes} == {(ROW,), (COLUMN,)} and AS_ROW in scope.reading.notes:
            right = right.transposed  # The document itself uses a vector both ways.
        if left.axes != right.axes and not any(number_of(each) is not None for each in (left, right)):
            shapes = [scope.sizes.value(each).shape_text for each in (left, right)]
            may_be_entry = left.indices and not (left.axes and right.axes)  # As in `z_j = W x`.
            is_certain = set(left.indices) == set(right.indices) and not may_be_entry
            raise Misshapen("the left side is {}, and the right side is {}".format(*shapes), is_certain)
        for condition in self.where:
            mask = truth(scope, condition)
            if set(mask.labels) <= {*left.labels, *right.labels}:
                scope.reading.note(f"where {spell(condition)[1:-1]}")
                left, right = (scope.sizes.entrywise(operator.mul, [each, mask]) for each in (left, right))
        try:
            left, right = scope.sizes.fitted([left, right])
        except Misshapen as error:
            shapes = [scope.sizes.value(each).shape_text for each in (left, right)]
            reason = "the left side is {}, and the right side is {}".format(*shapes)
            raise Misshapen(reason if shapes[0] != shapes[1] else error.reason, error.is_certain, True) from None
        sizes = {label: each.size(label) for each in (left, right) for label in each.labels}
        labels = (*(label for label in sizes if label not in (axes := left.axes or right.axes)), *axes) if sizes else ()
        nodes = [build.broadcast(each.laid_out(labels), [sizes[label] for label in labels]) for each in (left, right)]
        return Sides(scope.sizes.node(nodes[0]), scope.sizes.node(nodes[1]), labels)

    def _summed(self, scope: Scope, tree: Tree, value: IndexedValue, other: IndexedValue) -> IndexedValue:
        """An index on one side alone is free, or summed. A sum can prove the link only by Einstein's convention.

        A document that writes its other sums does not follow that, unless it says so.
        """
        free, is_allowed = free_indices(tree), "implicit sums" in self.section.hinted or not self.section.writes_sums
        named = {each.name.base for condition in self.where for each in entries(condition)}
        for index in dict.fromkeys(free):
            if index in value.labels and index not in other.labels and index not in named:
                ways = ["", f"there is a sum over {index}"]
                if scope.reading.choose(
                    (tree, index, self.right), ways, None if is_allowed and free.count(index) > 1 else 1
                ):
                    value = scope.value(tree := scope.made((tree, index), syntax.summed_over(tree, index)))
        return value


def _steps(section: Section, tree: Tree) -> Iterator[StepIndex]:
    """Those that a formula mentions, itself or through a name for a derivative."""
    for name in (each.name for each in entries(tree)):
        if name.step and name.family not in section.size_names:
            yield name.step
            if (definition := section.definition(name)) and definition.is_derivative:
                moved = (shifted(used, definition.name.step, name.step) for used in definition.uses)
                yield from (each.step for each in moved if each.step and each.step.anchor == name.step.anchor)


def _sums_over_steps(section: Section, tree: Tree) -> list[Summation]:
    return [
        each for each in syntax.subtrees(tree) if isinstance(each, Summation) and each.index in section.step_letters
    ]


def _is_sum_of_steps(section: Section, tree: Tree) -> bool:
    """Whether it is linear in sums over the steps and in derivatives by shared weights, which are such sums."""
    if isinstance(tree, syntax.Summands | syntax.Bracket):
        return all(_is_sum_of_steps(section, each) for each in tree.children)
    if isinstance(tree, syntax.Product):
        *factors, last = tree.factors
        names = [each.name for factor in factors for each in entries(factor)]
        are_fixed = not any(name.step or section.definition(name) for name in names)
        return are_fixed and not any(map(syntax.derivatives, factors)) and _is_sum_of_steps(section, last)
    if isinstance(tree, Derivative):
        return not any(each.name.step for each in entries(tree.by)) and not syntax.derivatives(tree.of)
    return isinstance(tree, Summation) and tree.index in section.step_letters
