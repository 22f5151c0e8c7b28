"""From graphs to a list of short assignments, in which a value that is needed twice is named once."""

import keyword
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaf, leaves, node
from symnet.kernel.graph.tensor import fold, walk
from symnet.printing.algebra import is_arithmetic
from symnet.printing.composites import DEFINITIONS
from symnet.printing.names import Namer
from symnet.printing.patterns import permutation, reduction, regroups

Role = Literal["forward", "loss", "backward", "gradient", "update"]
RESERVED = (*keyword.kwlist, *DEFINITIONS, "np", "erf", "erfc", "scatter", "dtype", "int", "float", "range", "print")
RESERVED += ("gammaln", "digamma", "polygamma")
_LONGEST_LINE = 26  # Operations and names.
_WORTH_A_NAME = 3  # Work, in arithmetic operations.


@dataclass(frozen=True)
class Line:
    """`name = formula`. The formula's leaves are inputs, or earlier lines by their names.

    In a derivation step by step, a line has a `reason`, and may go on `= short`.
    """

    name: str
    formula: Node
    role: Role = "forward"
    through: tuple[str, ...] = ()
    reason: tuple[str | Node, ...] = ()
    short: Node | None = None
    short_reason: str = ""

    @property
    def symbol(self) -> Node:
        return leaf(self.name, self.formula.shape)


@dataclass(frozen=True)
class Routine:
    """Assignments whose names are identifiers. `inputs` gives the identifier of each of the graph's leaves."""

    inputs: Mapping[Node, str]
    lines: list[Line]
    results: list[Node]

    def needed(self, results: Iterable[Node]) -> list[Line]:
        """The lines that these results depend on."""
        wanted = {each.leaf.name for each in leaves(results)}
        for line in reversed(self.lines):
            if line.name in wanted:
                wanted.update(each.leaf.name for each in leaves([line.formula]))
        return [line for line in self.lines if line.name in wanted]


def work(x: Node) -> int:
    if not x.args or isinstance(x.op, ops.Reshape | ops.Broadcast | ops.Slice) or permutation(x):
        return 0
    return 1 if is_arithmetic(x) or x.function in f.TESTS else _WORTH_A_NAME


class Writer:
    """Writes nodes under `roots` as lines. `names` must hold every leaf; `namer` names whatever else needs it.

    With `whole_sums`, a sum is not split however many terms it has, since they will be printed as one.
    """

    def __init__(
        self, roots: Iterable[Node], names: Mapping[Node, str], namer: Namer, whole_sums: bool = False
    ) -> None:
        self.names, self.namer, self.whole_sums = names, namer, whole_sums
        self.uses = Counter(arg for each in walk(roots) for arg in each.args)
        self.written: dict[Node, Node] = {}
        self.lines: list[Line] = []

    def write(self, root: Node, role: Role) -> Node:
        """A short formula for `root`, after whatever lines it needs."""
        for each in walk([root], stop=self.written):
            if isinstance(each.op, ops.Leaf) and each not in self.written:
                self.written[each] = node(replace(each.op, name=self.names[each]))
            if each in self.written:
                continue
            self._make_room(each, role)
            formula = self.written[each] = node(each.op, *(self.written[arg] for arg in each.args))
            if each in self.names:
                self.written[each] = self.assign(self.names[each], formula, role)
            elif self.uses[each] > 1 and sum(map(work, walk([formula]))) >= _WORTH_A_NAME and formula.args:
                self._name(each, role)
        return self.written[root]

    def assign(self, name: str, formula: Node, role: Role) -> Node:
        self.lines.append(Line(name, formula, role))
        return self.lines[-1].symbol

    def _name(self, each: Node, role: Role) -> None:
        self.written[each] = self.assign(self.namer.next("u"), self.written[each], role)

    def _make_room(self, each: Node, role: Role) -> None:
        is_series = self.whole_sums and role != "backward" and any(x.function is f.ADD for x in (each, *each.args))
        if is_series or reduction(each) and reduction(each.args[0]):
            return
        if regroups(each) and self.written[each.args[0]].args:  # Index form can then speak of its operand as a whole.
            self._name(each.args[0], role)
        lengths = {arg: length(self.written[arg]) for arg in each.args}
        while lengths and sum(lengths.values()) >= _LONGEST_LINE:
            longest = max(lengths, key=lengths.__getitem__)
            if lengths.pop(longest) > 3:
                self._name(longest, role)


def length(formula: Node) -> int:
    """How many operations and names are printed for a formula, which repeats what it shares."""

    def count(x: Node, operands: list[int]) -> int:
        return sum(operands) if isinstance(x.op, ops.Reshape) else sum(operands) + 1

    return fold([formula], count)[formula]
