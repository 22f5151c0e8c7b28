"""Which names on a page are one value at successive times. It is read from the formulas, since names may be anything.

Only the layout rests on this: a line is printed for a general time only if it reads the same at each.
"""

from collections import defaultdict
from itertools import pairwise

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaf, leaves, rebuild
from symnet.kernel.graph.tensor import walk
from symnet.printing.assignments import Page
from symnet.printing.layers import names_in
from symnet.printing.patterns import chained


class _Successors:
    """`after` maps a name to the one that plays its part in the next step."""

    def __init__(self, page: Page) -> None:
        self.formulas = {line.name: line.formula for line in page.lines if line.role == "forward"}
        self.after: dict[str, str] = {}
        self.taken: set[str] = set()
        self.depths: dict[str, int] = {}
        for name, formula in self.formulas.items():
            self.depths[name] = self._depth(formula)
        self.products = self._products(page)
        products = [sorted(uses, key=lambda use: self.depths[use[0]]) for uses in self.products.values()]
        self.steps = max(map(len, products), default=0)
        for uses in sorted(products, key=lambda uses: -self.depths[uses[-1][0]]):
            for (early, a), (late, b) in pairwise(uses):
                self._link([(early, late), *_counterparts(a, b)])
        if products:
            self._link_terms([line.formula for line in page.lines if line.role == "loss"])
            self._link_results()

    def _depth(self, formula: Node) -> int:
        return 1 + max((self.depths.get(name, 0) for name in names_in(formula)), default=0)

    def _link_terms(self, losses: list[Node]) -> None:
        """The terms of the loss follow one another, and so do the targets in them."""
        total = next((x for x in reversed(walk(losses)) if x.function is f.ADD and not x.shape), None)
        terms = sorted(chained(total, f.ADD), key=self._depth) if total else []
        for a, b in pairwise(terms):
            self._link(_counterparts(a, b))

    def _link_results(self) -> None:
        """What is computed alike from values that follow one another does so too."""
        users = defaultdict(list)
        for name, formula in self.formulas.items():
            for used in names_in(formula):
                users[used].append(name)
        for name, formula in self.formulas.items():
            later = [user for used in names_in(formula) if used in self.after for user in users[self.after[used]]]
            self._link([(name, user) for user in later if self._follows(formula, self.formulas[user])][:1])

    def _follows(self, early: Node, late: Node) -> bool:
        """Whether `late` is `early` in other names, which are the successors wherever those are known."""
        pairs = dict(_counterparts(early, late))
        if any(self.after.get(a, b) != b for a, b in pairs.items()):
            return False
        renamed = {x: leaf(pairs.get(x.leaf.name, ""), x.shape, x.leaf.domain) for x in leaves([early])}
        return rebuild([early], renamed)[early] is late

    def _products(self, page: Page) -> dict[tuple[Node, object], list[tuple[str, Node]]]:
        """For each weight that is used again and again, its products, each with the name of its line."""
        found = defaultdict(list)
        inputs = {each.leaf.name for each in page.inputs if each.ndim == 2} | set(page.parameters)
        for name, formula in self.formulas.items():
            for x in walk([formula]):
                if isinstance(x.op, ops.Einsum) and len(x.args) > 1 or x.function is f.MULTIPLY:
                    for weight in {arg for arg in x.args if isinstance(arg.op, ops.Leaf) and arg.leaf.name in inputs}:
                        found[weight, x.op].append((name, x))
        return {key: uses for key, uses in found.items() if len(uses) > 1}

    def _link(self, pairs: list[tuple[str, str]]) -> None:
        """If two values follow one another, so do those that they are computed from."""
        while pairs:
            early, late = pairs.pop()
            if early == late or early in self.after or late in self.taken or self._leads(late, early):
                continue
            self.after[early] = late
            self.taken.add(late)
            if early in self.formulas and late in self.formulas:
                pairs += _counterparts(self.formulas[early], self.formulas[late])

    def _leads(self, start: str, end: str) -> bool:
        while start != end and start in self.after:
            start = self.after[start]
        return start == end

    def chains(self) -> list[list[str]]:
        found = [[name] for name in self.after if name not in self.taken]
        for chain in found:
            while chain[-1] in self.after:
                chain.append(self.after[chain[-1]])
        return found

    def is_recurrent(self) -> bool:
        """Whether a value is computed from its own past, and not only alike for one example after another."""
        for (weight, _), uses in self.products.items():
            if any(self.after.get(weight.leaf.name) in names_in(x) for _, x in uses):  # As in a power of a matrix.
                return False
        for chain in self.chains():
            reached = {chain[-2]}
            for name, formula in self.formulas.items():
                if not reached.isdisjoint(names_in(formula)):
                    reached.add(name)
            if chain[-1] in reached:
                return True
        return False


def _counterparts(a: Node, b: Node) -> list[tuple[str, str]]:
    """The names that stand in the same places of two formulas, as far as those are alike."""
    if isinstance(a.op, ops.Leaf) and isinstance(b.op, ops.Leaf):
        return [(a.op.name, b.op.name)] if a.shape == b.shape else []
    return [pair for x, y in zip(a.args, b.args) for pair in _counterparts(x, y)] if a.op == b.op else []


def recurrence_of(page: Page) -> tuple[list[list[str]], int]:
    """Each value's names, up to that of the last step, and the number of steps; or none, without a recurrence."""
    successors = _Successors(page)
    return (successors.chains(), successors.steps) if successors.is_recurrent() else ([], 0)
