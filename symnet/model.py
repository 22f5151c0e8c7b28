"""A forward pass and its loss: what derivations are printed from and what is trained, wherever it came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import sympy

from symnet.kernel.graph.functions import GREATER
from symnet.kernel.graph.nodes import Node, constant, node
from symnet.kernel.graph.operations import Apply


@dataclass(frozen=True)
class Model:
    """`loss` is a scalar, and `parameters` are the nodes that it is differentiated with respect to.

    For a function with an array result, `loss` is the sum of each output times its `upstream` gradient, an input.
    `names` holds the user's names for nodes that are not inputs; an input has its name in its `Leaf`.
    `sign` is 1 or -1 if the author calls that multiple of the gradient at a weighted sum a delta. `gradient_names`
    has the author's name for the gradient or delta at a node; a product with a weight stands for its weighted sum.

    `arguments` names a function's inputs in its own order. The graph holds only at the integer sizes in its shapes;
    `pinned` has those of them that the user had left open. It holds only where each of the `branches`, a test on
    sizes, has the outcome beside it.
    """

    loss: Node
    parameters: tuple[Node, ...]
    outputs: tuple[Node, ...] = ()
    inputs: tuple[Node, ...] = ()
    target: Node | None = None
    upstream: tuple[Node, ...] = ()
    names: Mapping[Node, str] = field(default_factory=dict)
    loss_name: str = ""
    sign: int | None = None
    gradient_names: Mapping[Node, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    pinned: Mapping[str, int] = field(default_factory=dict)
    branches: tuple[tuple[Node, bool], ...] = ()

    def above_one(self, sizes: Iterable[sympy.Symbol]) -> "Model":
        """The same model, which holds only where each of these sizes is more than 1."""
        tests = ((node(Apply(GREATER), constant(size), constant(1)), True) for size in sizes)
        return replace(self, branches=(*self.branches, *tests))
