"""What a document says, up to a `reset`: its definitions, shapes and claims."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from symnet.readers.latex.chains import Chain
from symnet.readers.latex.syntax import Name, Test, Tree, derivatives, entries
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import Sizes

Layout: TypeAlias = Literal["default", "numerator", "denominator"]


class Doubt(NamedTuple):
    """Why a link that fails may yet be right, and the declaration that would settle it."""

    cause: str
    cure: str | None = None


SUMS_MAY_AGREE = Doubt("the sums differ step by step, but may be equal in all", "last step $T = 3$")
OUT_OF_TIME = Doubt("the time ran out; raise --time-limit")


class Fact(NamedTuple):
    """What a name is: `sigmoid`, `one-hot`, `positive` and so on. `axis` is the one along which it sums to 1."""

    kind: str
    axis: int = -1


GAMMA = Fact("gammafunction")


class Shape(NamedTuple):
    """The sizes that are declared for `name` with so many `indices`."""

    name: Name
    indices: int
    sizes: tuple[Tree, ...]


@dataclass(eq=False)
class Definition:
    """`parameters` are those of a function. A `general` one holds for each layer or time."""

    name: Name
    indices: tuple[str, ...]
    parameters: tuple[Name, ...]
    body: Tree | Unread
    line: int
    is_general: bool = False

    @cached_property
    def uses(self) -> list[Name]:
        return [each.name for each in entries(self.body)] if isinstance(self.body, Tree) else []

    @cached_property
    def is_derivative(self) -> bool:
        return isinstance(self.body, Tree) and bool(derivatives(self.body))


class Side(NamedTuple):
    """A member of a chain, and the line of the `=` before it."""

    line: int
    formula: Tree | Unread


@dataclass(eq=False)
class Link:
    """The claim that the last of `sides` equals the one before it, or the nearest one before it that can be read.

    It is made only `where` those conditions on its indices hold. `unsettled` are the names in earlier hypotheses,
    conditions and unread equations, each with its line. `topics` are those of the sentence that leads to it.
    A link that is only a `guess` at what a definition claims has that, and what to say unless it is proved.
    """

    sides: list[Side]
    where: tuple[Test, ...] = ()
    doubts: list[Doubt] = field(default_factory=list)
    unsettled: dict[Name, int] = field(default_factory=dict)
    redefines: Name | None = None
    may_be_hypothesis: bool = False
    topics: set[str] = field(default_factory=set)
    context: tuple[Name, ...] = ()
    guess: tuple[Definition, Doubt] | None = None

    @property
    def line(self) -> int:
        return self.sides[-1].line


class Remark(NamedTuple):
    """An equation that is no claim, and what it is."""

    line: int
    status: str
    text: str


@dataclass
class Section:
    """Most tables are by family, so that they hold for each layer.

    `facts` are declared, `said` are in the prose, and `hinted` are kinds of fact that the prose only mentions.
    `losses` maps each loss that is never defined to the values that it may be a function of, the likeliest last.
    By the prose, `held` names count as constants, `restricted` ones have a property that symnet cannot use, and the
    first of each of the `dependences` is a function of the second. `totals` are the derivatives written with d.
    `circular` bases would be defined by themselves, unless their index letters tell layers apart.
    `changed` has the line at which a name gets a second shape or value.
    `arguments` has each function with each name that it is applied to.
    `called` has the names that the prose calls a matrix or a vector, and `gradient_lines` follow "the gradient is".
    `guesses` are the axes of inputs with no declared shape, and `uncertain` are those that rest on the look of a name.
    """

    definitions: dict[Name, Definition] = field(default_factory=dict)
    shapes: dict[Name, Shape] = field(default_factory=dict)
    facts: dict[Name, Fact] = field(default_factory=dict)
    said: dict[Name, Fact] = field(default_factory=dict)
    hinted: set[str] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    losses: dict[Name, list[Name]] = field(default_factory=dict)
    size_names: set[Name] = field(default_factory=set)
    scalars: set[Name] = field(default_factory=set)
    index_counts: dict[Name, int] = field(default_factory=dict)
    index_letters: set[str] = field(default_factory=set)
    subscripts: set[str] = field(default_factory=set)  # All letters that some formula has as an index.
    step_letters: set[str] = field(default_factory=set)
    last_letters: set[str] = field(default_factory=set)
    variables: set[Name] = field(default_factory=set)
    functions: set[Name] = field(default_factory=set)
    with_slopes: set[Name] = field(default_factory=set)
    guesses: dict[Name, tuple[str, ...]] = field(default_factory=dict)
    called: dict[Name, str] = field(default_factory=dict)
    gradient_lines: set[int] = field(default_factory=set)
    uncertain: set[Name] = field(default_factory=set)
    entered: set[Name] = field(default_factory=set)  # Each `W` that formulas have, and also a `w_{ij}`.
    declared: set[Name] = field(default_factory=set)  # Defined by declarations, which overrule the text.
    supposed: set[Name] = field(default_factory=set)  # Taken for losses, since they are only differentiated.
    doubtful: dict[Name, Doubt] = field(default_factory=dict)  # Those whose definitions may be misread.
    circular: set[str] = field(default_factory=set)
    starts: dict[str, set[str]] = field(default_factory=dict)  # At which the sums over each index begin.
    has_cases: bool = False
    has_row_vectors: bool = False
    has_unit_sizes: bool = False
    writes_sums: bool = False
    totals: set[tuple[str, str]] = field(default_factory=set)
    held: dict[Name, int] = field(default_factory=dict)
    restricted: dict[Name, int] = field(default_factory=dict)
    dependences: set[tuple[Name, Name]] = field(default_factory=set)
    arguments: set[tuple[Name, Name]] = field(default_factory=set)
    sizes: Sizes = field(default_factory=Sizes)
    changed: dict[Name, int] = field(default_factory=dict)
    shaping: set[Chain] = field(default_factory=set)
    opaque: set[Name] = field(default_factory=set)
    implied: dict[Hashable, Tree] = field(default_factory=dict)
    misfits: list[tuple[Definition, str]] = field(default_factory=list)

    def definition(self, name: Name) -> Definition | None:
        return self.definitions.get(name) or (self.definitions.get(name.family) if name.step else None)

    def shape(self, name: Name) -> Shape | None:
        return self.shapes.get(name) or (self.shapes.get(name.family) if name.step else None)

    def under(self, names: Iterable[Name]) -> set[Name]:
        """These names, and all that their definitions use."""
        found, pending = set[Name](), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += definition.uses if (definition := self.definition(name)) else []
        return found

    def is_backward(self, name: Name) -> bool:
        """Whether it is a derivative, or is made from one."""
        return any(each and each.is_derivative for each in map(self.definition, self.under([name])))

    def is_used(self, name: Name, forward_only: bool = False) -> bool:
        definitions = (each for each in self.definitions.values() if not (forward_only and each.is_derivative))
        return any(used.family == name.family for each in definitions for used in each.uses)
