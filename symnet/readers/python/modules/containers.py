"""The project's own layers, for a class that is given some: a `Sequential`, or a layer with an activation."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from symnet.readers.python.functions.private_copy import belongs_to_user
from symnet.readers.python.modules import names
from symnet.readers.python.modules.pairs import Pair, find_pairs
from symnet.readers.python.standins.stacks import ADDS, DENSE

_HOLDS_LAYERS = re.compile(r"layers|modules")
_PLAIN_ACTIVATION = re.compile(r"(?i)tanh|sigmoid|relu")
_SMOOTH_ACTIVATION = re.compile(r"(?i)(activation_?)?(tanh|sigmoid)(_?activation)?")
_SIZES = (4, 5, 6)  # The first is the width of the usual inputs.


@dataclass(frozen=True)
class LayerList:
    """Calling it makes the layers, from their classes and the arguments of each.

    They are one argument of the constructor, or are spread over its `*layers`, or go to a method that `adds` one.
    """

    recipes: tuple[tuple[type, tuple[int, ...]], ...]
    is_spread: bool = False
    adds: str | None = None

    def __call__(self) -> list[Any]:
        return [kind(*sizes) for kind, sizes in self.recipes]

    def in_container(self, kind: type, name: str, /, **others: Any) -> Any:
        if self.is_spread:
            return kind(*self(), **others)
        if self.adds is None:
            return kind(**{name: self()}, **others)
        container = kind(**others)
        for layer in self():
            getattr(container, self.adds)(layer)
        return container

    def __repr__(self) -> str:
        return f"[{', '.join(f'{kind.__name__}({str(list(sizes))[1:-1]})' for kind, sizes in self.recipes)}]"


@dataclass(frozen=True)
class NewObject:
    """Each layer gets one of its own, since it may keep a cache."""

    kind: type

    def __repr__(self) -> str:
        return f"{self.kind.__name__}()"


def activations_for(pair: Pair) -> list[NewObject]:
    """The classes that the file has or imports, and those that are derived from them."""
    namespace = pair.backward.function.__globals__
    classes = [each for each in namespace.values() if isinstance(each, type) and belongs_to_user(each)]
    for kind in list(classes):
        classes += type.__subclasses__(kind)
    return [NewObject(each) for each in dict.fromkeys(classes) if is_smooth_activation(each)]


def is_smooth_activation(thing: object) -> bool:
    return isinstance(thing, type) and bool(_SMOOTH_ACTIVATION.fullmatch(thing.__name__))


def lacks_activation(pair: Pair) -> bool:
    """Whether the layer must be given an object for its activation, and its file knows no smooth one."""
    if not (pair.constructor and pair.forward) or activations_for(pair):
        return False
    wanted = filter(names.is_activation, pair.constructor.required)
    held = {attribute for name in wanted for attribute in pair.constructor.attributes_given(name)}
    calls = (node for node in ast.walk(pair.forward.definition or ast.Pass()) if isinstance(node, ast.Call))
    return any(held.intersection(ast.unparse(call.func).split(".")) for call in calls)


def _named(pairs: list[Pair], pattern: re.Pattern[str], arguments: int) -> Iterator[type]:
    for pair in pairs:
        count = len(pair.constructor.required) if pair.constructor else 0
        if pair.owner and pattern.search(pair.name) and count == arguments:
            yield pair.owner


def layers_for(pair: Pair) -> dict[str, LayerList]:
    """By the constructor's parameter. A backward pass that treats some layers apart cannot be judged on a few."""
    if not (pair.owner and pair.constructor and pair.is_container) or pair.backward.has_branch:
        return {}
    known = find_pairs(pair.constructor.function.__globals__, lambda function: True)
    dense, activation = next(_named(known, DENSE, 2), None), next(_named(known, _PLAIN_ACTIVATION, 0), None)
    if dense is None or activation is None:
        return {}
    recipes = (dense, _SIZES[:2]), (activation, ()), (dense, _SIZES[1:])
    for name, parameter in inspect.signature(pair.constructor.function).parameters.items():
        if _HOLDS_LAYERS.fullmatch(name):
            return {name: LayerList(recipes, parameter.kind is parameter.VAR_POSITIONAL)}
    adds = next(filter(ADDS.fullmatch, dir(pair.owner)), None)
    return {"layers": LayerList(recipes, adds=adds)} if adds else {}
