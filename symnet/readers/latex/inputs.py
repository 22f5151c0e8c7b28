"""The names that a document never defines: their shapes, and their leaves in the graph."""

from collections.abc import Callable
from dataclasses import replace

import sympy

from symnet.kernel.graph.nodes import leaf
from symnet.kernel.graph.operations import REAL, Domain
from symnet.kernel.graph.sizes import Size, canonical_size, named
from symnet.readers.latex.reading import Reading
from symnet.readers.latex.section import Fact, Section, Shape
from symnet.readers.latex.syntax import EXAMPLE, Bracket, IndexedName, Name, Numeral, Product, StepIndex, Summands, Tree
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label, scalar

_DOMAINS = {
    "positive": Domain("positive"),
    "unit": Domain("unit"),
    "mask": Domain("mask"),
    "symmetric": Domain("symmetric"),
    "positive definite": Domain("spd"),
}
_ALWAYS_SCALAR = frozenset("εληατπ")


def shifted(name: Name, pattern: StepIndex | None, step: StepIndex | None) -> Name:
    """A name in a general formula about the step `pattern`, when that is `step`."""
    if not (name.step and pattern and step and name.step.anchor == pattern.anchor):
        return name
    return name._replace(step=StepIndex(step.anchor, step.offset + name.step.offset - pattern.offset))


def size_of(tree: Tree, resolve: Callable[[Name], Name]) -> Size:
    if isinstance(tree, IndexedName) and not tree.indices:
        return named(str(resolve(tree.name)))
    if isinstance(tree, Numeral) and tree.value.is_Integer and tree.value <= 10**6:
        return int(tree.value)
    if isinstance(tree, Bracket | Product | Summands):
        parts = [size_of(each, resolve) for each in tree.children]
        if isinstance(tree, Summands):
            return canonical_size(sum(part * int(sign + "1") for part, sign in zip(parts, tree.signs)))
        return canonical_size(sympy.prod(parts))
    raise Unread("a size is not a name, a number, or a sum or product of such")


def declared_axes(section: Section, shape: Shape, name: Name) -> dict[Label, Size]:
    sizes = [
        section.sizes.general(size_of(each, lambda x: shifted(x, shape.name.step, name.step))) for each in shape.sizes
    ]
    section.sizes.stated.update(symbol for size in sizes for symbol in sympy.S(size).free_symbols)
    labels: list[Label] = [COLUMN if section.has_row_vectors else ROW] if len(sizes) == 1 else [ROW, COLUMN]
    if len(sizes) > 2:
        sizes = [size for size in sizes if size != 1]
        labels = list(range(shape.indices, shape.indices + len(sizes)))
    return {label: size for label, size in zip(labels, sizes) if size != 1}


def shape_for(section: Section, name: Name) -> Shape | None:
    """Each example `x^{(i)}` has the shape of `x`."""
    plain = name._replace(upper=tuple(label for label in name.upper if label != EXAMPLE))
    if (shape := section.shape(name)) or plain == name or not (shape := section.shape(plain)):
        return shape
    return shape._replace(indices=shape.indices + 1)


def input_value(reading: Reading, name: Name) -> IndexedValue:
    section, family = reading.section, name.family
    count, shape = section.index_counts.get(family, 0), shape_for(section, name)
    if shape:
        axes = declared_axes(section, shape, name)
        count = max(shape.indices, count - len(shape.sizes))
    else:
        guessed = section.guesses.get(family, ())
        titles = {ROW: "rows", COLUMN: "columns"} if len(guessed) == 2 else dict.fromkeys(guessed, "length")
        axes = {axis: reading.sizes.of_input(f"{titles[axis]}({name})") for axis in guessed}
    outer: dict[Label, Size] = {
        i: reading.sizes.of_input(f"length({name})" if count == 1 and not axes else f"axis{i + 1}({name})")
        for i in range(count)
    }
    sizes = outer | axes
    if shape and not sizes and (fact := _fact(reading, name)) and fact.kind in ("one-hot", "simplex"):
        reading.assume(f"`{name}` has one entry, which is 1")
        return scalar(1)
    reading.inputs[str(name)] = name
    domain = _domain(reading, name, list(sizes.values()))
    value = IndexedValue(leaf(str(name), map(reading.sizes.resolved, sizes.values()), domain), tuple(sizes))
    may_grow = not shape and not axes and family not in section.scalars and name.base not in _ALWAYS_SCALAR
    if not shape:
        reading.open.add(name)
    return replace(value, open=frozenset([family])) if may_grow else value


def _fact(reading: Reading, name: Name) -> Fact | None:
    plain = Name(name.base, name.lower, tuple(label for label in name.upper if label != EXAMPLE))
    return reading.facts.get(name) or reading.facts.get(name.family) or reading.facts.get(plain)


def _domain(reading: Reading, name: Name, sizes: list[Size]) -> Domain:
    fact = _fact(reading, name)
    if fact is None:
        return Domain("positive") if name.base.endswith("²") else REAL
    if fact.kind in ("one-hot", "simplex"):
        if not sizes:
            reading.promote(frozenset([name.family]) - reading.section.shapes.keys(), (ROW,), is_guess=False)
            raise Unread(f"`{name}` is a scalar, and cannot sum to 1")
        if fact.kind == "one-hot":
            reading.one_hot.add(name)
        along = ("column", "row")[fact.axis] if len(sizes) > 1 else ""
        subject = f"each {along} of `{name}`" if along else f"`{name}`"
        reading.assume(f"{subject} {'is one-hot' if fact.kind == 'one-hot' else 'is not negative, and sums to 1'}")
        return Domain("simplex", axis=fact.axis if len(sizes) > 1 else -1)
    domain = _DOMAINS.get(fact.kind, REAL)
    if domain.is_symmetric:
        if len(sizes) < 2:
            reading.promote(frozenset([name.family]) - reading.section.shapes.keys(), (ROW, COLUMN), is_guess=False)
            raise Unread(f"`{name}` is no matrix, and cannot be {fact.kind}")
        reading.sizes.meet(*sizes[-2:])
    if domain != REAL:
        reading.assume(f"`{name}` is {({'mask': '0 or 1', 'unit': 'between 0 and 1'}).get(fact.kind, fact.kind)}")
    return domain
