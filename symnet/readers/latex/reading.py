"""One way to read a formula, and the search through all of them."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from symnet.readers.latex.section import Doubt, Fact, Layout, Section
from symnet.readers.latex.syntax import Name
from symnet.readers.latex.values import IndexedValue, Sizes

Result = TypeVar("Result")
MOST_READINGS = 64


class Window(NamedTuple):
    """The layers or times from `anchor + low` to `anchor + high`. Below them values are free."""

    anchor: str
    low: int
    high: int


class Choice(NamedTuple):
    taken: int
    options: int


class Promotion(Exception):
    """A definition shows that an input, so far taken for a scalar, has these axes."""

    def __init__(self, name: Name, axes: tuple[str, ...], is_guess: bool) -> None:
        super().__init__()
        self.name, self.axes, self.is_guess = name, axes, is_guess


class Inapplicable(Exception):
    """These choices are no reading of the text."""


@dataclass
class Reading:
    """`given` are the choices to make; any other is the first. What follows `sizes` is filled in on the way.

    `bars` are doubts that keep it from proving, as well as from refuting. `inputs` are by the names of their leaves.
    `calls` has each value of an arbitrary function by its title, with the texts and values of its arguments.
    """

    section: Section
    layout: Layout
    facts: Mapping[Name, Fact]
    given: Mapping[Hashable, int]
    sizes: Sizes
    is_layout_declared: bool = False
    is_survey: bool = False
    window: Window | None = None
    is_per_step: bool = False
    choices: dict[Hashable, Choice] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    bars: list[Doubt] = field(default_factory=list)
    inputs: dict[str, Name] = field(default_factory=dict)
    calls: dict[str, tuple[Hashable, list[str], list[IndexedValue]]] = field(default_factory=dict)
    functions: set[Name] = field(default_factory=set)
    one_hot: set[Name] = field(default_factory=set)
    defined: set[Name] = field(default_factory=set)
    open: set[Name] = field(default_factory=set)
    has_derivative: bool = False
    has_constant_numerator: bool = False
    has_matrix_variable: bool = False
    has_symmetric_variable: bool = False
    depends_on_layout: bool = False
    is_spare: bool = False  # Then it counts only if it gives two sides to compare.
    depth: int = 0

    def choose(self, place: Hashable, options: Sequence[str], unlikely: int | None = None) -> int:
        """One of several ways, each as a note for the report. From position `unlikely` on, they cannot prove."""
        if len(options) == 1:
            return 0
        taken = self.given.get(place, 0)
        if taken >= len(options):
            raise Inapplicable
        if place not in self.choices:
            self.choices[place] = Choice(taken, len(options))
            self.note(options[taken])
            if unlikely is not None and taken >= unlikely:
                self.bars.append(Doubt(f"it holds only if {options[taken]}; write it so"))
        return taken

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def promote(self, names: frozenset[Name], axes: tuple[str, ...], is_guess: bool = True) -> None:
        if self.is_survey and names:
            raise Promotion(min(names, key=str), axes, is_guess)


def all_readings(
    begin: Callable[[Mapping[Hashable, int]], Reading], work: Callable[[Reading], Result]
) -> Iterator[tuple[Reading, Result] | None]:
    """What `work` makes of each reading, those with the fewest unusual choices first. None ends a list that is cut."""
    pending: list[dict[Hashable, int]] = [{}]
    for count, given in enumerate(pending):
        if count == MOST_READINGS:
            yield None
            return
        reading = begin(given)
        with contextlib.suppress(Inapplicable):
            yield reading, work(reading)
        settled = dict(given)
        for place, choice in reading.choices.items():
            if place not in given:
                pending += [settled | {place: other} for other in range(1, choice.options)]
                settled[place] = 0
