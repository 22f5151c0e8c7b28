"""Finding what a module claims: forward and backward pairs, losses with their gradients, and layer classes."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

from symnet.readers.python.modules import names
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.names import BACKWARD, FORWARD, GRADIENT, LOSS, SWITCH, words

_DEFINITION = re.compile(r"\bdef +(\w+)")
_TESTS = frozenset("numerical numeric num check checking test finite approx".split())
# With no function to go with, `clip_gradients` and the like use gradients, and are none.
_TOOLS = frozenset("descent clip clipping zero reset clear update apply get set to flush eval plot step init".split())
_VARIANTS = frozenset({"alt"})  # `batchnorm_backward_alt` goes with `batchnorm_forward`.
_SCALARS = LOSS | {"penalty"}
_OTHER_FORWARDS = ("__call__", "propagate", "loss", "fn", "function", "activation", "activate", "f")
_OTHER_SIGNS = re.compile(
    r"\breturn\b.*\b(loss|cost)\b.*,|\bdef +d_?\w|custom_(vjp|jvp|op|gradient)\b|\bdef +vjp\b"
    rf"|\b(?i:{SWITCH.pattern})(: *bool)? *= *False"
)
_SETS_UP = re.compile(r"init.*|build|setup|set_input.*")


@dataclass(frozen=True)
class Pair:
    """A loss that returns its own gradient is both passes. A backward pass whose forward was not found has none.

    A function such as `sigmoid(x, derivative=False)` is both too, and is the second with its `switch` on.
    """

    name: str
    forward: UserFunction | None
    backward: UserFunction
    switch: str | None = field(default=None, kw_only=True)

    @property
    def owner(self) -> type | None:
        return self.backward.owner

    @property
    def is_one_function(self) -> bool:
        return self.forward == self.backward and not self.switch

    @property
    def constructor(self) -> UserFunction | None:
        method = inspect.getattr_static(self.owner, "__init__", None) if self.owner else None
        return UserFunction(method, self.owner) if isinstance(method, FunctionType) else None

    @property
    def builders(self) -> tuple[UserFunction, ...]:
        return (self.constructor, *self.setups) if self.constructor else self.setups

    @cached_property
    def setups(self) -> tuple[UserFunction, ...]:
        """Methods such as `initialize(input_shape)`, which a network calls before a layer's first pass."""
        methods = methods_of(self.owner) if self.owner else {}
        found = (code for name, code in methods.items() if _SETS_UP.fullmatch(name) and not code.is_unfinished)
        unused = (code for code in found if not any(each.calls(code.name) for each in methods.values()))
        return tuple(sorted(filter(_makes_layer, unused), key=lambda code: not code.name.startswith("set")))

    @cached_property
    def awaits_input_shape(self) -> bool:
        """Whether it is left to a network to set `input_shape`, as in Keras."""
        methods = methods_of(self.owner) if self.owner else {}
        return not any(code.stores("input_shape") for name, code in methods.items() if name != "__init__")

    @property
    def backward_parts(self) -> tuple[UserFunction, ...]:
        """The backward pass, and the other derivatives that its class offers, such as `tanh_prime`."""
        methods = methods_of(self.owner) if self.owner else {}
        others = (code for name, code in methods.items() if _is_backward(name) and not _is_tool(name))
        return self.backward, *(code for code in others if code != self.backward and not code.is_unfinished)

    @property
    def is_container(self) -> bool:
        """Whether its backward pass runs those of other layers in a loop."""
        return self.owner is not None and self.backward.has_loop and self.backward.mentions(self.backward.name)

    @property
    def has_cache(self) -> bool:
        """A layer has other places for one, so its backward pass must ask for it by name."""
        may_have = self.owner is None or any("cache" in name.lower() for name in self.backward.required)
        return may_have and self.forward is not None and len(self.forward.returned) > 1

    @property
    def is_called_backward(self) -> bool:
        """As against `gradient` or `prime`, which take no upstream gradient."""
        return not BACKWARD.isdisjoint(words(self.backward.name))

    @property
    def may_be_loss(self) -> bool:
        is_named_so = not LOSS.isdisjoint(words(f"{self.name} {self.declared_as}"))
        arguments = self.forward.required if self.forward else []
        takes_logarithms = self.forward is not None and self.forward.mentions("log")
        has_targets = any(map(names.is_like_target if takes_logarithms else names.is_clearly_target, arguments))
        has_upstream = any(map(names.is_upstream, self.backward.required))
        return is_named_so or has_targets or self.is_one_function or not has_upstream

    @property
    def is_for_batches(self) -> bool:
        return any(code.is_for_batches for code in (self.forward, self.backward) if code)

    @property
    def gradient_names(self) -> list[str]:
        """The names of what the backward pass returns, or the keys if that is a dict."""
        found = self.backward.returned_names
        if self.is_one_function:
            del found[loss_position(self.backward) or 0]
        return self.backward.keys_written(found[0]) or found if len(found) == 1 else found or [""]

    @property
    def declared_as(self) -> str:
        """The name under which a comment declares its inputs."""
        return self.owner.__name__ if self.owner else (self.forward or self.backward).name


def _makes_layer(code: UserFunction) -> bool:
    """As against one that prepares an optimiser, which a check does not use."""
    return not any("optim" in name.lower() for name in (code.name, *code.required))


def may_hold_pairs(text: str) -> bool:
    """Quick, so that a file with none is not run again."""
    is_named_so = any((BACKWARD | GRADIENT | LOSS).intersection(words(name)) for name in _DEFINITION.findall(text))
    return is_named_so or bool(_OTHER_SIGNS.search(text))


def _is_backward(name: str) -> bool:
    found = set(words(name))
    return bool(found & (BACKWARD | GRADIENT)) and not found & _TESTS


def _is_tool(name: str) -> bool:
    return BACKWARD.isdisjoint(words(name)) and not _TOOLS.isdisjoint(words(name))


def loss_position(code: UserFunction) -> int | None:
    """In `return loss, dx` or `return grads, cost`, which item is the loss."""
    items = code.returned_names
    named = [i for i, name in enumerate(items) if LOSS.intersection(words(name)) and not names.is_upstream(name)]
    if len(items) < 2 or not (named or LOSS.intersection(words(code.name))):
        return None
    position = named[0] if named else 0
    rest = [each for i, each in enumerate(zip(items, code.returned)) if i != position]
    are_gradients = all(names.is_upstream(name) if name else not isinstance(node, ast.Tuple) for name, node in rest)
    return position if are_gradients else None


def _forward_of(name: str, functions: Mapping[str, FunctionType]) -> str | None:
    own = set(words(name))
    stem = own - BACKWARD - GRADIENT - _VARIANTS
    others = {other: set(words(other)) for other in functions if not _is_backward(other)}
    rules: list[Callable[[set[str]], bool]] = [
        lambda found: bool(found & FORWARD) and found - FORWARD == stem,
        lambda found: found == stem,
        lambda found: bool(own & GRADIENT and found & _SCALARS) and found - _SCALARS == stem,
    ]
    return next((other for rule in rules for other, found in others.items() if rule(found)), None)


def _function_pairs(functions: Mapping[str, FunctionType], own: Callable[[Any], bool]) -> Iterator[Pair]:
    codes = {name: UserFunction(function) for name, function in functions.items()}
    forwards = {name: _forward_of(name, functions) for name in functions if _is_backward(name)}
    forwards |= {d + name: name for name in functions for d in ("d", "d_") if d + name in functions}
    for name, code in codes.items():
        if not own(code.function) or code.name != name:
            continue
        is_loss = bool(LOSS.intersection(words(name))) and name not in forwards.values()
        switches = (key for key, each in code.parameters.items() if each.default is False and SWITCH.fullmatch(key))
        if (switch := next(switches, None)) and len(code.returned) == 1:
            yield Pair(name, code, code, switch=switch)
        elif loss_position(code) is not None and name not in forwards.values():
            yield Pair(name, code, code)
        elif name in forwards and (forwards[name] or not _is_tool(name)):
            yield Pair(name, codes.get(forwards[name] or ""), code)
        elif is_loss and code.is_unfinished:
            yield Pair(name, code, code)


def _forward_method(backward: str, methods: Mapping[str, UserFunction]) -> UserFunction | None:
    public = (name for name in methods if not name.startswith("_"))
    forwards = sorted((name for name in public if FORWARD.intersection(words(name))), key=len)
    forwards += [name for name in _OTHER_FORWARDS if name in methods]
    if BACKWARD.isdisjoint(words(backward)):  # `grad` goes with `loss` or `fn`, which `__call__` only wraps.
        forwards.sort(key=lambda name: name == "__call__")
    stem = set(words(backward)) - BACKWARD - GRADIENT
    if not BACKWARD.isdisjoint(words(backward)):
        stem -= {"delta", "loss"}  # These say what goes back, and not through what.
    return next((methods[name] for name in forwards if set(words(name)) >= stem), None)


def methods_of(kind: type) -> dict[str, UserFunction]:
    members = {name: getattr(kind, name, None) for name in dir(kind)}
    return {
        name: UserFunction(each, kind, None if members.get(each.__name__) is each else name)
        for name, each in members.items()
        if isinstance(each, FunctionType)
    }


def _slope_pairs(kind: type, methods: Mapping[str, UserFunction], backwards: Sequence[str]) -> list[Pair]:
    """A class with no weights may only hold functions, such as `tanh` and `tanh_prime`. Each must have its pair."""
    functions = {name: code.function for name, code in methods.items()}
    forwards = {name: _forward_of(name, functions) for name in backwards}
    has_weights = any(names.is_weight(name) for each in functions.values() for name in each.__code__.co_names)
    if has_weights or not all(forwards.values()):
        return []
    codes = {name: code if code.takes_self else UserFunction(code.function) for name, code in methods.items()}
    labels = {name: f"{kind.__name__}.{name}" if len(backwards) > 1 else kind.__name__ for name in backwards}
    return [Pair(labels[name], codes[forward], codes[name]) for name, forward in forwards.items() if forward]


def _class_pairs(kind: type, is_base: bool) -> Iterator[Pair]:
    methods = methods_of(kind)
    backwards = [name for name in methods if _is_backward(name) and not _is_tool(name) and not name.startswith("_")]
    if not backwards:
        yield from (Pair(kind.__name__, None, each) for each in methods.values() if loss_position(each) is not None)
        return
    name = min(backwards, key=lambda name: (BACKWARD.isdisjoint(words(name)), len(name)))
    forward, backward = _forward_method(name, methods), methods[name]
    if forward is None and (slopes := _slope_pairs(kind, methods, backwards)):
        yield from (each for each in slopes if not (is_base and each.backward.is_unfinished))
        return
    is_unfinished = backward.is_unfinished or forward is None or forward.is_unfinished
    if inspect.isabstract(kind) or is_base and is_unfinished:
        return
    has_other_passes = any(_may_be_pass(each, kind) for each in methods.values() if each not in (forward, backward))
    if has_other_passes and forward and forward.is_unfinished and forward.name not in vars(kind):
        own = (each for each in methods.values() if _may_be_pass(each, kind))
        yield Pair(kind.__name__, None, next(own) if backward.is_unfinished else backward)
    else:
        yield Pair(kind.__name__, forward, backward)


def _may_be_pass(code: UserFunction, kind: type) -> bool:
    """A class that leaves its base's blank `forward` as it is may have passes under names of its own."""
    return code.name in vars(kind) and not code.name.startswith("_") and bool(code.returned) and not code.is_unfinished


def find_trainers(
    namespace: Mapping[str, Any], pairs: Sequence[Pair], is_own: Callable[[FunctionType], bool]
) -> Iterator[FunctionType]:
    """The functions and methods such as `fit`, outside the pairs, which would train if anything called them."""
    classes = [each for each in namespace.values() if isinstance(each, type)]
    members = [(each, kind) for kind in classes for each in vars(kind).values()]
    passes = [code for pair in pairs for code in (pair.forward, pair.backward) if code]
    for function, kind in (*((each, None) for each in namespace.values()), *members):
        if isinstance(function, FunctionType) and is_own(function):
            code, name = UserFunction(function, kind), function.__name__
            is_switch = (
                name == "train" and hasattr(kind, "eval") and not code.required and not code.mentions("backward")
            )
            is_named_so = not {"fit", "train", "optimize"}.isdisjoint(words(name)) and code.has_loop and not is_switch
            is_in_a_pair = any(each.function is function or each.mentions(name) for each in passes)
            if is_named_so or (code.trains and not is_in_a_pair):
                yield function


def find_pairs(namespace: Mapping[str, Any], is_own: Callable[[FunctionType], bool]) -> list[Pair]:
    """`is_own` says whether a function is written in the checked file. A forward pass may be imported."""
    functions = {name: each for name, each in namespace.items() if isinstance(each, FunctionType)}
    classes = [each for name, each in namespace.items() if isinstance(each, type) and each.__name__ == name]
    pairs = list(_function_pairs(functions, is_own))
    used = {name for pair in pairs for name in pair.backward.function.__code__.co_names}
    pairs = [pair for pair in pairs if not (pair.name.startswith("_") and pair.name in used)]  # Judged in its callers.
    for kind in classes:
        members = (getattr(each, "__func__", each) for each in vars(kind).values())
        if any(isinstance(each, FunctionType) and is_own(each) for each in members):
            is_base = any(other is not kind and kind in other.__mro__ for other in classes)
            pairs += _class_pairs(kind, is_base)
    return pairs
