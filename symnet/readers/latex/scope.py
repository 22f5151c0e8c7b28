"""The values of names.

To differentiate by a name, or to call a function, a formula is read again in a scope where some names are bound.
"""

import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from symnet.kernel.deadline import seconds_left
from symnet.kernel.graph import build
from symnet.kernel.graph.nodes import constant, leaf, rebuild
from symnet.kernel.graph.sizes import Size, at_least, canonical_size, named
from symnet.readers.latex.gradients import naming
from symnet.readers.latex.inputs import declared_axes, input_value, shifted
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.reading import Reading
from symnet.readers.latex.section import OUT_OF_TIME, Definition, Doubt, Section
from symnet.readers.latex.spelling import in_tex, spell, tex
from symnet.readers.latex.syntax import (
    EXAMPLE,
    IndexedName,
    Name,
    SlidingIndex,
    StepIndex,
    Tree,
    free_indices,
    letter_and_shift,
    summed_over,
)
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label, Misshapen, Sizes, scalar

Made = TypeVar("Made", bound=Tree)
_MOST_DEPTH = 160
_AT_THE_ENDS = "it fails as read, but the index `{}` may be meant otherwise at the ends of its array"
_COUNTERS = frozenset("ijklmn")  # Another letter may be an index in one formula, and a value in the next.


class OtherStep(Unread):
    """A formula about one layer or time uses a value at another, whose distance is not known."""


class _Sliding(NamedTuple):
    """The label of one letter of the index that picks along an axis."""

    axis: Label
    letter: str


class Cut(NamedTuple):
    """A derivative is being taken by `name`, or by the formula that is spelt so, for which `value` stands.

    If it `is_direct`, the other names in a definition that has it are held fixed. If it `is_per_step`, it is the
    copy of a shared weight that one step uses.
    """

    name: Name | str
    value: IndexedValue
    original: IndexedValue
    outer: "Scope"
    is_direct: bool = False
    is_per_step: bool = False


@dataclass(frozen=True)
class Scope:
    """Within a general formula about the step `pattern`, that step is `step`.

    An index is ahead of the position that its label counts by its number in `leads`. It takes as many values as
    `lengths` says, which may be fewer than an axis has.
    """

    reading: Reading
    rules: Mapping[type, Callable[["Scope", Any], IndexedValue]]
    bound: Mapping[Name, IndexedValue] = field(default_factory=dict)
    cuts: tuple[Cut, ...] = ()
    known: dict[Name, IndexedValue | None] = field(default_factory=dict)
    pattern: StepIndex | None = None
    step: StepIndex | None = None
    holds_others: bool = False
    is_in_definition: bool = False
    leads: Mapping[str, Size] = field(default_factory=dict)
    lengths: Mapping[str, Size | None] = field(default_factory=dict)

    @property
    def section(self) -> Section:
        return self.reading.section

    @property
    def sizes(self) -> Sizes:
        return self.reading.sizes

    def value(self, tree: Tree) -> IndexedValue:
        if self.reading.depth > _MOST_DEPTH:
            raise Unread("its definitions are nested too deeply")
        if seconds_left() < 0:
            raise Unread(OUT_OF_TIME.cause)
        for cut in self.cuts:
            if isinstance(cut.name, str) and spell(tree) == cut.name:
                return cut.value
        self.reading.depth += 1
        try:
            return self.rules[type(tree)](self, tree)
        finally:
            self.reading.depth -= 1

    def binding(self, values: Mapping[Name, IndexedValue]) -> "Scope":
        return replace(self, bound={**self.bound, **values}, known={})

    def cutting(self, cut: Cut) -> "Scope":
        bound = {name: value for name, value in self.bound.items() if name != cut.name}
        return replace(self, bound=bound, cuts=(*self.cuts, cut), known={}, holds_others=False)

    def resolve(self, name: Name) -> Name:
        return shifted(name, self.pattern, self.step)

    def alias(self, entry: IndexedName) -> Name:
        """The name that an entry is of. `w_{ij}` is in `W`, if nothing else is called `w`.

        `y^{(i)}` is one of many such as `y`, or a part of it.
        """
        name, section = self.resolve(entry.name), self.section
        if name in self.bound or section.definition(name) or section.shape(name):
            return name
        plain = name._replace(upper=tuple(label for label in name.upper if label != EXAMPLE))
        if plain != name and len(entry.indices) == 1 and (shape := section.shape(plain)) and shape.sizes:
            is_entry = self.reading.choose((name.family, EXAMPLE), ["", f"`{name}` is part of `{plain}`"])
            return plain if is_entry else name
        if len(entry.indices) != 2:
            return name
        capital = name._replace(base=name.base.upper())
        is_known = section.definition(capital) or section.shape(capital) or section.is_used(capital)
        is_known = is_known or capital.family in section.entered
        return capital if is_known and capital.family not in section.size_names | section.scalars else name

    def array(self, name: Name) -> IndexedValue:
        """All of a name's value. The axes that its indices pick along are labelled 0, 1, ..."""
        if name in self.bound:
            return self.bound[name]
        if cut := next((cut for cut in reversed(self.cuts) if cut.name == name), None):
            if cut.is_per_step and not self.step:
                raise Unread(f"`{name}` is used outside the steps too")
            return cut.outer.array(name) if cut.is_per_step and self.step and self.step.offset else cut.value
        if cut := next((cut for cut in self.cuts if _is_square_of(name, cut.name)), None):
            return cut.value.mapped(lambda node: node**2)
        if self.holds_others:
            return self.cuts[-1].outer.array(name)
        if name not in self.known:
            self.known[name] = None
            try:
                self.known[name] = self._new_array(name)
            finally:
                if self.known[name] is None:
                    del self.known[name]
        if (found := self.known[name]) is None:
            raise Unread(f"`{name}` is defined by itself")
        return found

    def _new_array(self, name: Name) -> IndexedValue:
        definition = self.section.definition(name)
        if name.step and not self._is_in_window(name, name.step, definition):
            definition = None
        if definition:
            return self._defined(name, definition)
        if name.family in self.section.losses:
            return self._undefined_loss(name)
        if name.family in self.section.size_names or name in self.section.size_names:
            return scalar(self.sizes.resolved(named(str(name))))
        variance = name._replace(base=name.base + "²")
        if variance in self.section.variables or self.section.definition(variance):
            return self.array(variance).mapped(build.sqrt)
        if (
            name.base in self.section.index_letters & _COUNTERS
            and name == Name(name.base)
            and not self.section.shape(name)
        ):
            raise Unread(f"the index `{name}` is used as a number")
        return input_value(self.reading, name)

    def _is_in_window(self, name: Name, step: StepIndex, definition: Definition | None) -> bool:
        window = self.reading.window
        if not step.anchor and not (definition and definition.is_general):
            return True
        if window is None or step.anchor != window.anchor:
            raise OtherStep(f"it is about one layer or time, and uses `{name}`, which is at another")
        if definition and step.offset > window.high:
            raise Unread(
                f"`{definition.name}` is defined only by the steps after it", naming(self.section, definition.name)
            )
        if definition and definition.is_general and step.offset < window.low:
            if step.anchor:
                self.require_local_cuts()
            return False
        return True

    def require_local_cuts(self) -> None:
        """Steps outside the window may be left out only if the variable is not in them."""
        window = self.reading.window
        for cut in self.cuts:
            step = cut.name.step if isinstance(cut.name, Name) else None
            if not cut.is_per_step and not (step and window and step.anchor == window.anchor):
                raise Unread(f"the derivative by `{cut.name}` passes through a number of steps that is not known")

    def _defined(self, name: Name, definition: Definition) -> IndexedValue:
        self.reading.defined.add(name)
        if isinstance(definition.body, Unread):
            reason = f"the definition of `{name}` on line {definition.line} is not read: {definition.body.reason}"
            raise Unread(reason, definition.body.cure)
        inner = replace(self, pattern=definition.name.step, step=name.step, is_in_definition=True, leads={})
        shape = self.section.shape(name)
        axes = declared_axes(self.section, shape, name) if shape and definition.indices and not shape.indices else {}
        inner = replace(inner, lengths=dict(zip(definition.indices, axes.values())))
        if self.cuts and self.cuts[-1].is_direct:
            inner = replace(inner, holds_others=self.cuts[-1].name in [inner.resolve(x) for x in definition.uses])
        may_learn = self.reading.is_survey or bool(name.step)
        self.sizes.in_definition += may_learn
        try:
            return inner._as_declared(name, inner.body(definition, definition.body))
        except Misshapen as error:
            error.definition = error.definition or name
            raise
        except OtherStep:
            if not self._is_above(name):
                raise
            return self.above(name)
        finally:
            self.sizes.in_definition -= may_learn

    def body(self, definition: Definition, body: Tree) -> IndexedValue:
        value, name, reading = self.value(body), definition.name, self.reading
        free = free_indices(body)
        for index in dict.fromkeys(free):
            if index in value.labels and index not in definition.indices:
                options = [f"`{name}` is summed over {index}", f"`{name}` depends on {index}"]
                order = options if free.count(index) > 1 else options[::-1]
                if order[reading.choose((definition, index), order)] == options[0]:
                    value = self.value(body := self.made((body, index), summed_over(body, index)))
        is_loss = is_loss_letter(name.base) and not definition.parameters and not self.section.is_used(name)
        summing = ["", f"`{name}` is the sum of its formula's entries"]
        if value.axes and is_loss and reading.choose((definition, ROW), summing):
            value = value.summed(value.axes)
        if missing := [index for index in definition.indices if index not in value.labels]:
            ones = self.sizes.filled(definition, missing, 1)
            for index in missing:
                self.sizes.meet(ones.size(index), self.lengths.get(index) or ones.size(index))
            value = self.sizes.entrywise(operator.mul, [value, ones])
        return value.renamed({index: position for position, index in enumerate(definition.indices)})

    def _as_declared(self, name: Name, value: IndexedValue) -> IndexedValue:
        shape, definition = self.section.shape(name), self.section.definition(name)
        if not shape or not definition or definition.is_derivative or definition.parameters:
            return value
        axes = declared_axes(self.section, shape, name)
        if not value.axes and axes and not positions(value):
            self.reading.promote(value.open, tuple(axis for axis in (ROW, COLUMN) if axis in axes), is_guess=False)
        own = positions(value)[shape.indices :] + list(value.axes)
        units = [label for label in own if self.sizes.resolved(value.size(label)) == 1]
        value, own = value.summed(units) if units else value, [label for label in own if label not in units]
        if len(own) != len(axes):
            raise Misshapen(f"its formula is {value.shape_text}, which is not its declared shape", is_certain=False)
        for label, size in zip(own, axes.values()):
            value = self.sizes.within(value, label, [size]) if self.sizes.joins_vectors else value
            self.sizes.meet(value.size(label), size)
        return value if value.axes else value.renamed(dict(zip(own, axes)))

    def _is_above(self, name: Name) -> bool:
        """Whether this is a loss that the window's steps reach only through those after them."""
        window, section = self.reading.window, self.section
        if not window or window.anchor in section.last_letters or not is_loss_letter(name.base):
            return False
        pending, seen = [name], set[Name]()
        while pending:
            seen.add(each := pending.pop())
            if each.step and each.step.anchor not in section.last_letters:
                return False
            if (definition := section.definition(each)) and not definition.is_general:
                pending += [used for used in definition.uses if used not in seen]
        return not any(cut.name in seen for cut in self.cuts)

    def above(self, name: Name) -> IndexedValue:
        """Any function of what the window hands on to the steps after it."""
        window = self.reading.window
        assert window
        self.require_local_cuts()
        if window.anchor == "" and self.section.definition(name):
            self.reading.doubts.append(Doubt("it may be about the last layer", "last layer $L = 3$"))
        handed: dict[Name, None] = {}
        for definition in self.section.definitions.values():
            own = definition.name.step
            if own and definition.is_general and not self.section.is_backward(definition.name):
                for used in definition.uses:
                    gap = own.offset - used.step.offset if used.step and used.step.anchor == own.anchor else 0
                    handed |= {used._replace(step=StepIndex(window.anchor, window.high - i)): None for i in range(gap)}
        for output in self.section.losses.get(name.family, []):
            if _is_general(self.section, output) and not self.section.is_used(output, forward_only=True):
                steps = (StepIndex(window.anchor, offset) for offset in range(window.low, window.high + 1))
                handed |= {output._replace(step=step): None for step in steps}
        return self.arbitrary(str(name), {str(each): self.array(each) for each in handed})

    def _undefined_loss(self, name: Name) -> IndexedValue:
        window, candidates = self.reading.window, self.section.losses[name.family]
        if not candidates:
            raise Unread(
                f"`{name}` is never defined, and nor is any value that it could depend on", f"${tex(name)} = ...$"
            )
        outputs = _outputs(self.section, candidates)
        if len(candidates) > 1 or name.family in self.section.supposed:
            cure = f"${tex(name)} = \\ell({', '.join(map(tex, outputs))})$"
            self.reading.doubts.append(Doubt(f"`{name}` is never defined, and may depend on other values", cure))
        last = candidates[-1]
        is_general = window and (
            window.anchor not in ("", *self.section.last_letters) or _is_general(self.section, last)
        )
        if name.step and last.step:
            outputs = [last._replace(step=name.step)]
        elif is_general and any(each.is_general and _looks_back(each) for each in self.section.definitions.values()):
            return self.above(name)
        return self.arbitrary(str(name), {str(each): self.array(each) for each in outputs})

    def arbitrary(self, title: str, arguments: Mapping[str, IndexedValue], kept: Sequence[Label] = ()) -> IndexedValue:
        """Any smooth function, as its value and slopes at the point in hand. That is enough for first derivatives."""
        if len(self.cuts) > 1:
            raise Unread(
                f"`{title}` is not given by a formula, so it has no second derivative", f"${in_tex(title)} = ...$"
            )
        if arguments:
            self.reading.assume(f"`{title}` is any smooth function of `{', '.join(arguments)}`")
        values = {text: each.mapped(self.sizes.node) for text, each in arguments.items()}
        sizes = {label: each.size(label) for each in values.values() for label in each.labels if label in kept}
        total = IndexedValue(leaf(title, sizes.values()), tuple(sizes))
        for cut in self.cuts:
            at_point = {self.sizes.node(cut.value.node): self.sizes.node(cut.original.node)}
            for text, value in values.items():
                change = replace(value, node=value.node - rebuild([value.node], at_point)[value.node])
                shape = sizes | dict(zip(value.labels, value.node.shape))
                slope = IndexedValue(leaf(f"∂{title}/∂{text}", shape.values()), tuple(shape))
                share = self.sizes.contracted([slope, change], [label for label in shape if label not in sizes])
                total = self.sizes.entrywise(operator.add, [total, share])
        return total

    def at_point(self, value: IndexedValue) -> IndexedValue:
        """What a value is, whatever derivatives are being taken."""
        node = self.sizes.node(value.node)
        for cut in reversed(self.cuts):
            node = rebuild([node], {self.sizes.node(cut.value.node): self.sizes.node(cut.original.node)})[node]
        return IndexedValue(node, value.labels)

    def made(self, place: Hashable, tree: Made) -> Made:
        """A tree that the text only implies. It must be the same one in each reading, since choices go by trees."""
        return cast(Made, self.section.implied.setdefault(place, tree))

    def picked(self, array: IndexedValue, indices: Sequence[Label], name: Name) -> IndexedValue:
        """The part of an array at some indices. What is left of it is a scalar, a vector or a matrix."""
        if len(indices) > len(positions(array)) + len(array.axes):
            array = self._with_unit_axes(array, len(indices), name)
        order: list[Label] = [*positions(array), *array.axes]
        for label, index in zip(order, indices):
            array = (self._slid if isinstance(index, SlidingIndex) else self.moved)(array, label, index)
        indices = [letter_and_shift(index)[0] if isinstance(index, str) else index for index in indices]
        left = order[len(indices) :]
        names: dict[Label, Label] = {label: index for label, index in zip(order, indices) if index}
        letters = {label: label.letter for label in array.labels if isinstance(label, _Sliding)}
        if left and left != list(array.axes):
            if len(left) > 2 or array.axes and left != [COLUMN]:
                raise Unread(f"`{name}` is used with too few indices")
            names |= dict(zip(left, (ROW, COLUMN)))
            if self.section.has_row_vectors and len(left) == 1:
                names[left[0]] = COLUMN
            if len(order) == 2 and indices and EXAMPLE not in name.upper:
                names = self._line_of_matrix(order, indices[0], name)
        return replace(self.sizes.relabelled(array, names | letters), open=frozenset() if left else array.open)

    def _with_unit_axes(self, array: IndexedValue, count: int, name: Name) -> IndexedValue:
        """A value has no axis where its shape has a 1, but an index may still run along that."""
        if array.open or positions(array) or count > 2 or not self.section.has_unit_sizes:
            raise Unread(f"`{name}` has more indices than axes", f"${tex(name)} \\in \\mathbb{{R}}^{{n}}$")
        self.reading.doubts.append(Doubt(f"an index of `{name}` is taken to have only one value"))
        labels = (*(label for label in array.labels if label not in array.axes), *(ROW, COLUMN)[:count])
        shape = [array.size(label) if label in array.labels else 1 for label in labels]
        return IndexedValue(build.broadcast(array.laid_out(labels), shape), labels)

    def moved(self, array: IndexedValue, label: Label, index: Label) -> IndexedValue:
        """Without the positions that an index such as `j + 1` passes over. A number leaves one, and no axis."""
        letter, text = letter_and_shift(index) if isinstance(index, str) else ("<none>", "")
        length = None if self.sizes.counts_from_zero else self.lengths.get(letter)
        if not text and letter not in self.leads and not length:
            return array
        array, shift = self.sizes.value(array), canonical_size(self._shift(text) + self.leads.get(letter, 0))
        size, axis = array.size(label), array.labels.index(label)
        if not letter:
            self.reading.doubts.append(Doubt(f"the subscript {text} is read as a position"))
            shift = canonical_size(shift - int(not self.sizes.counts_from_zero))
        if not at_least(shift, 0) or not at_least(size, shift if letter and shift != size else shift + 1):
            raise Unread(f"the index `{index}` may lie outside its axis")
        stop = canonical_size(shift + length) if length and at_least(size, shift + length) else size
        if letter and (text or stop != size):
            self.reading.doubts.append(Doubt(_AT_THE_ENDS.format(index)))
        part = array.mapped(lambda node: build.section(node, axis, shift, stop if letter else shift + 1))
        return part if letter else part.summed([label])

    def _slid(self, array: IndexedValue, label: Label, index: Label) -> IndexedValue:
        """With an axis for each letter of `i + a` in place of the one that it runs along."""
        assert isinstance(index, SlidingIndex)
        first = int(not self.sizes.counts_from_zero)
        self.reading.note(f"indices count from {first}")
        self.reading.assume("an entry outside its array is 0")
        self.reading.doubts.append(Doubt(_AT_THE_ENDS.format(index)))
        position = scalar(-first)
        for count, letter in index.terms:
            if len(self.section.starts.get(letter, ())) > 1:
                raise Unread(f"the sums over {letter} do not start alike, and `{index}` depends on that")
            term = scalar(1)
            if letter:
                steps = build.positions(constant(0), self.sizes.any_size((id(index), letter)))
                term = IndexedValue(steps + first, (_Sliding(label, letter),))
            position = self.sizes.entrywise(operator.add, [position, term.mapped(partial(operator.mul, count))])
        array = self.sizes.value(array)
        picks = IndexedValue(build.one_hot(position.node, array.size(label)), (*position.labels, label))
        return self.sizes.contracted([array, picks], [label])

    def _shift(self, text: str) -> Size:
        """The value of `+d-1` or `+2m`."""
        total: Size = 0
        for sign, count, letter in re.findall(r"([-+]?)(?=\w)(\d*)([^-+]*)", text):
            size = self.sizes.resolved(named(letter)) if letter else 1
            total += int(sign + (count or "1")) * size
        return total

    def _line_of_matrix(self, order: Sequence[Label], index: Label, name: Name) -> dict[Label, Label]:
        ways = {
            "a row of it, as a column": (index, ROW),
            "a row of it": (index, COLUMN),
            "a column of it": (ROW, index),
        }
        taken = self.reading.choose((name.family, "line"), [f"`{name}` with one index is {way}" for way in ways])
        return dict(zip(order, list(ways.values())[taken]))


def positions(array: IndexedValue) -> list[Label]:
    return [label for label in range(len(array.labels)) if label in array.labels]


def _outputs(section: Section, candidates: Sequence[Name]) -> list[Name]:
    """A loss that is never defined depends on each last value by which the document differentiates."""
    return [each for each in candidates if each in section.variables and not each.step] or [candidates[-1]]


def _is_square_of(name: Name, other: Name | str) -> bool:
    return isinstance(other, Name) and name == other._replace(base=other.base + "²")


def _is_general(section: Section, name: Name) -> bool:
    return bool((definition := section.definition(name)) and definition.is_general)


def _looks_back(definition: Definition) -> bool:
    own = definition.name.step
    return any(used.step and own and used.step.offset < own.offset for used in definition.uses)
