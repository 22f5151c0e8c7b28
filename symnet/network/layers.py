"""A network is its forward pass and its loss. Everything else is derived from those two."""

import itertools
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import sympy

from symnet.errors import InputError
from symnet.kernel.graph import build
from symnet.kernel.graph.nodes import Node, leaf, leaves
from symnet.kernel.graph.operations import REAL, Domain
from symnet.kernel.graph.sizes import Shape, Size, named, symbols_in
from symnet.kernel.graph.values import Array
from symnet.losses import LOSSES, total_loss
from symnet.model import Model
from symnet.network import explicit
from symnet.network.activations import Activation, activate, entrywise

Loss: TypeAlias = str | Callable[[sympy.Symbol, sympy.Symbol], sympy.Expr]


class Layers:
    """The sizes, parameters and graph of a `Network`, which describes the arguments."""

    def __init__(
        self,
        sizes: Sequence[int | str],
        activations: Activation | Sequence[Activation],
        loss: Loss = "squared-error",
        bias: float | str | None = -1,
        weights: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(sizes, str) or not hasattr(sizes, "__len__") or len(sizes) < 2:
            raise InputError(f'`sizes` must list the input and each layer, such as ["d", "h", "k"], not {sizes!r}')
        self.sizes = tuple(map(_size, sizes))
        self.depth = len(self.sizes) - 1
        is_list = isinstance(activations, list | tuple)
        self.activations: tuple[Activation, ...] = tuple(
            cast(Any, activations if is_list else [activations] * self.depth)
        )
        if len(self.activations) != self.depth:
            raise InputError(
                f"{len(self.sizes)} sizes make {self.depth} layers, which need one activation each, "
                f"not {len(self.activations)} in all"
            )
        if not callable(loss) and loss not in tuple(LOSSES):
            raise InputError(f"there is no loss {loss!r}; use {', '.join(LOSSES)}, or a SymPy function of (y, t)")
        self._loss = loss
        self.bias = _bias(bias)
        self.matrices = ("v", "w") if self.depth == 2 else tuple(f"w{n}" for n in range(1, self.depth + 1))
        self.model, self.sums, self.layers = self._unfold(())
        self.shapes = {each.leaf.name: each.shape for each in self.model.parameters}
        self.settings = {each.leaf.name: each for each in leaves([self.model.loss]) if each.leaf.setting}
        for name in self.settings:
            if name in self.shapes or re.fullmatch(r"[xty]|alpha|(sum|layer|delta|w)\d+", name):
                raise InputError(f"the network already uses the name `{name}`; give that SymPy symbol another")
        self.weights = {name: self._exact(name, values) for name, values in self.by_parameter(weights).items()}

    @property
    def has_bias_input(self) -> bool:
        return self.bias not in (None, "vector")

    def with_bias(self, layer: Node) -> Node:
        if not self.has_bias_input:
            return layer
        return build.concatenate([build.full(layer, (*layer.shape[:-1], 1), self.bias), layer], -1)

    def batch_model(self, rows: Size) -> Model:
        """The same network on a matrix of examples, with their losses summed."""
        return self._unfold((rows,))[0]

    def _unfold(self, rows: Shape) -> tuple[Model, tuple[Node, ...], tuple[Node, ...]]:
        x = leaf("x", (*rows, self.sizes[0]))
        t = leaf("t", (*rows, self.sizes[-1]), Domain("simplex") if self._loss == "cross-entropy" else REAL)
        parameters: list[Node] = []
        sums: list[Node] = []
        layers = [x]
        names: dict[Node, str] = {}
        for n, (matrix, width, activation) in enumerate(zip(self.matrices, self.sizes[1:], self.activations), 1):
            below = self.with_bias(layers[-1])
            parameters.append(leaf(matrix, (below.shape[-1], width)))
            sums.append(build.matmul(below, parameters[-1]))
            if self.bias == "vector":
                parameters.append(leaf(f"b{n}", (width,)))
                sums[-1] += parameters[-1]
            layers.append(activate(activation, sums[-1]))
            names |= {layers[-1]: f"layer{n}", sums[-1]: f"sum{n}"}
        y = layers[-1]
        if callable(self._loss):
            loss, title = build.total(entrywise(self._loss, y, t)), "the given loss"
        else:
            loss, title = total_loss(LOSSES[self._loss], y, t), self._loss
        names[y] = "y"
        model = Model(loss, tuple(parameters), (y,), (x,), t, names=names, loss_name=title, sign=-1)
        return model, tuple(sums), tuple(layers[1:])

    def by_parameter(self, weights: Any) -> Mapping[str, Any]:
        """A user's `weights` argument, once it is known to name this network's parameters."""
        known = f"this network's parameters are {', '.join(self.shapes)}"
        if not isinstance(weights, Mapping | None):
            raise InputError(f"`weights` must be a dict by name, not a {type(weights).__name__}; {known}")
        if strangers := [name for name in weights or {} if name not in self.shapes]:
            raise InputError(f"`weights` sets `{strangers[0]}`, but {known}")
        return weights or {}

    def _exact(self, name: str, values: Any) -> Array:
        self.require_integer_sizes("hand-set weights")
        return explicit.exact_array(values, self.shapes[name], name)

    def require_integer_sizes(self, purpose: str) -> None:
        if names := sorted(map(str, symbols_in(*self.sizes))):
            example = ", ".join(f"{name}={size}" for size, name in enumerate(names, 2))
            raise InputError(f"for {purpose} every size must be an integer: use `net.with_sizes({example})`")

    def with_sizes(self, **sizes: int | str) -> Self:
        """The same network with some named sizes replaced."""
        if strangers := set(sizes).difference(map(str, symbols_in(*self.sizes))):
            raise InputError(f"this network has no size named `{min(strangers)}`; its sizes are {list(self.sizes)}")
        chosen = [sizes.get(str(size), str(size)) for size in self.sizes]
        return type(self)(chosen, self.activations, self._loss, self.bias, self.weights)

    def generalised(self) -> Self:
        """The same network with a name for each integer size but 1, and no hand-set weights."""
        fresh = (f"n{i}" for i in itertools.count() if named(f"n{i}") not in self.sizes)
        sizes = [next(fresh) if isinstance(size, int) and size > 1 else size for size in self.sizes]
        return type(self)(sizes, self.activations, self._loss, self.bias)

    def with_weights(self, weights: Mapping[str, Any]) -> Self:
        """The same network with these parameters set by hand."""
        return type(self)(
            self.sizes, self.activations, self._loss, self.bias, {**self.weights, **self.by_parameter(weights)}
        )

    @cached_property
    def entry_symbols(self) -> dict[str, Array]:
        self.require_integer_sizes("a matrix of symbols")
        shapes = {"x": (self.sizes[0],), "t": (self.sizes[-1],), **self.shapes}
        return {
            name: explicit.symbols_for(name, shape, self.has_bias_input and name in self.matrices)
            for name, shape in shapes.items()
        }


def _size(size: Any) -> Size:
    text = str(size).strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if text.isidentifier() and isinstance(size, str | sympy.Symbol):
        return named(text)
    raise InputError(f'a size is a positive integer or a name such as "h", not {size!r}')


def _bias(bias: Any) -> Any:
    if isinstance(bias, str | None) and bias in (None, "none", "vector"):
        return "vector" if bias == "vector" else None
    if isinstance(bias, bool) or not isinstance(bias, numbers.Real) or not bias:
        raise InputError(f'`bias` is a constant extra input such as -1, or "vector", or None, not {bias!r}')
    return explicit.exact_entry(bias, "bias")
