"""Forms for generated code that are right where a proof says nothing: at zeros, at ties and in a branch not taken."""

from collections.abc import Container, Sequence

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, node
from symnet.printing.branches import with_harmless_bound, with_harmless_branches
from symnet.printing.powers import as_call
from symnet.printing.signs import signs_under
from symnet.printing.ties import as_choice, own_side, sides_under


class Edges:
    """For one rewrite of the graph under `roots`, which must `note` what each node has become."""

    def __init__(self, roots: Sequence[Node], keep: Container[Node]) -> None:
        self._keep, self._signs, self._sides = keep, signs_under(roots), sides_under(roots, keep)
        self._kept: set[Node] = set()  # These two are of the new nodes.
        self._positive: set[Node] = set()

    def note(self, old: Node, new: Node) -> None:
        if old in self._keep:
            self._kept.add(new)
        if old in self._signs.positive:
            self._positive.add(new)

    def safer(self, old: Node, args: list[Node]) -> Node | None:
        """Another form for `old` of the new `args`, if it needs one."""
        plain, side = node(old.op, *args), self._sides.get(old, own_side(old))
        if old.function is f.WHERE:
            return with_harmless_branches(plain, self._kept, self._positive)
        if bound := with_harmless_bound(plain, side, self._kept, self._positive):
            return bound
        return as_choice(old, args, side) if old in self._sides else as_call(old, args, self._signs.floored)
