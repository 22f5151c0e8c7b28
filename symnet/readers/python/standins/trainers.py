"""Which classes and functions of a file look as if they train, and how each might be called."""

import ast
import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter
from typing import Any, NamedTuple

from symnet.readers.numpy import plain
from symnet.readers.python.functions.source import names_in_code
from symnet.readers.python.scripts.unreached import ProgramFlow
from symnet.readers.python.standins.calls import NET, Callee, TrainingCall
from symnet.readers.python.standins.parameters import Role, role_by_words, role_of
from symnet.readers.python.standins.uses import Uses

_TRAINS = re.compile(
    r"(?!.*(test|split|load|save|data))(.*_)?(fit|train|training|learn|sgd|gd|descent)(_.*)?|(.*_)?model"
)
_FORWARD, _BACKWARD = re.compile(r"(feed_?)?forw.*|fprop"), re.compile(r"back_?(ward|prop|pass).*|bprop")
_GRADIENTS = re.compile(rf"{_BACKWARD.pattern}|(compute_?|get_?)?grad(ient)?s?")
_UPDATE = re.compile(r"update.*|step|gradient_des?cent")
_SETS_UP = re.compile(r"init.*|build|setup|compile|use|set_loss")


class Trainer(NamedTuple):
    """The `calls` to try, likeliest first, and `others` of the same class that may train in another way.

    One that `is_named_so` is a training left out if no call runs. Any other may only look like one.
    """

    calls: list[TrainingCall]
    is_named_so: bool
    others: tuple[Callee, ...] = ()


def _has_role(key: str) -> bool:
    return key.isidentifier() and not keyword.iskeyword(key) and role_of(key, False) is not None


def _keys_read(code: ProgramFlow, function: str, parameter: str) -> Iterator[str]:
    for node in (node for _, definition in code.functions(function) for node in ast.walk(definition)):
        match node:
            case ast.Subscript(ast.Name(holder), ast.Constant(str(key))) if holder == parameter and _has_role(key):
                yield key


def _role_by_use(code: ProgramFlow, function: str, parameter: str) -> Role | None:
    for node in (node for _, definition in code.functions(function) for node in ast.walk(definition)):
        match node:
            case ast.For(iter=ast.Call(ast.Name("range" | "xrange"), [ast.Name(name)])) if name == parameter:
                return "epochs"
            case ast.While(ast.Compare(ast.Name(), [ast.Gt()], [ast.Name(name)])) if name == parameter:
                return "tolerance"
            case ast.Assign([ast.Tuple([_, _])], ast.Name(name)) if name == parameter:
                return "both"
    return None


def _data_by_position(first: dict[str, Role | None]) -> dict[str, Role | None]:
    """A training takes its inputs first, and then its targets."""
    given = list(first.values())
    is_open = len(given) == 2 and given[0] in (None, "inputs") and given[1] in (None, "targets")
    return dict(zip(first, ("inputs", "targets"))) if is_open else {}


def _callee(text: str, function: Callable[..., Any], code: ProgramFlow, is_method: bool) -> Callee:
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    named = (each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY))
    parameters = [each.replace(default=plain(each.default)) for each in named]
    takes_sizes = function.__name__ == "__init__" or bool(_SETS_UP.fullmatch(function.__name__.lower()))
    roles = {each.name: role_of(each.name, takes_sizes) for each in parameters}
    keys = {}
    for name in (each.name for each in parameters if each.default is Parameter.empty):
        if found := tuple(dict.fromkeys(_keys_read(code, function.__name__, name))):
            keys[name], roles[name] = found, None
            roles |= {key: role_of(key, takes_sizes) for key in found}
        elif roles[name] in (None, "pairs", "held out"):
            by_use = None if takes_sizes else _role_by_use(code, function.__name__, name)
            roles[name] = by_use or roles[name] or role_by_words(name)
        if takes_sizes and name not in keys and (roles[name] is None or name == "n"):
            roles[name] = Uses(code.trees.values()).role_of(name) or roles[name]
    if _TRAINS.fullmatch(function.__name__.lower()):
        roles |= _data_by_position({name: role for name, role in list(roles.items())[:2] if name not in keys})
    first = next((role for role in roles.values() if role in ("pairs", "both")), None)
    roles = {name: first if role == "held out" else role for name, role in roles.items()}
    if "targets" in roles.values():  # As in `train(data, labels)`.
        roles = {name: "inputs" if role == "pairs" else role for name, role in roles.items()}
    elif "inputs" in roles.values():  # As in `train(inputs, outputs)`.
        roles = {name: "targets" if role == "result" else role for name, role in roles.items()}
    return Callee(text, parameters, roles, keys)


@dataclass(frozen=True)
class OwnClass:
    """A class of the program's, under the name by which the program knows it."""

    name: str
    kind: Any
    code: ProgramFlow

    @cached_property
    def _functions(self) -> dict[str, Any]:
        return dict(inspect.getmembers(self.kind, inspect.isfunction))

    @cached_property
    def constructor(self) -> Callee:
        own = self._functions.get("__init__")
        return _callee(self.name, own, self.code, True) if own else Callee(self.name, [], {}, {})

    def methods(self, pattern: re.Pattern[str]) -> dict[str, Callee]:
        """The public ones, those with the shortest names first."""
        names = (name for name in self._functions if not name.startswith("_") and pattern.fullmatch(name.lower()))
        return {name: self._method(name) for name in sorted(names, key=len)}

    def _method(self, name: str) -> Callee:
        return _callee(f"{NET}.{name}", self._functions[name], self.code, True)

    @property
    def has_both_passes(self) -> bool:
        return bool(self.methods(_FORWARD) and self.methods(_BACKWARD))

    def _is_called(self, name: str) -> bool:
        return any(name in names_in_code(each.__code__) for key, each in self._functions.items() if key != name)

    @cached_property
    def _entries(self) -> list[str]:
        """The methods that could update a weight, and that no other calls."""
        names = (name for name in self._functions if name == "__init__" or not name.startswith("_"))
        uncalled = (name for name in names if name == "__init__" or not self._is_called(name))
        return [name for name in uncalled if self.code.could_train(self.code.functions(name), (), ())]

    def _passes(self, start: TrainingCall) -> Iterator[TrainingCall]:
        forward, backward, update = (list(self.methods(each).values()) for each in (_FORWARD, _BACKWARD, _UPDATE))
        if forward and backward and "pairs" not in forward[0].roles.values():  # `forward(data)` is a layer's.
            yield replace(start, methods=(forward[0], backward[0], *update[:1]))

    def without_update(self) -> Iterator[TrainingCall]:
        """The calls that may compute a network's gradients and apply none. A backward pass may run its own forward."""
        forward = list(self.methods(_FORWARD).values())[:1]
        start = TrainingCall(self.constructor, (), setups=self._setups, updates=())
        for backward in self.methods(_GRADIENTS).values():
            calls = (replace(start, methods=(*first, backward)) for first in ([forward, []] if forward else [[]]))
            yield from (call for call in calls if call.takes_data)

    @property
    def _setups(self) -> tuple[Callee, ...]:
        return tuple(each for name, each in self.methods(_SETS_UP).items() if not self._is_called(name))

    def trainer(self, others: list["OwnClass"]) -> Trainer:
        takes_network = len(others) == 1 and "network" in self.constructor.roles.values()
        start = TrainingCall(self.constructor, (), others[0].constructor if takes_network else None)
        entries = [self._method(name) for name in self._entries if name != "__init__"]
        updates = self.methods(_UPDATE).values()
        named = [replace(start, methods=(each,)) for each in self.methods(_TRAINS).values()]
        if not any(call.takes_data and call.methods[0] not in updates for call in named):
            named += self._passes(start)
        by_code = [replace(start, methods=(each,)) for each in entries]
        whole = [call for call in by_code if "epochs" in call.methods[0].roles.values()]
        calls = [call for call in (*whole, *named, *by_code) if call.takes_data]
        # `fit(X, T)` may only keep the data, for a `train()` that takes none.
        keeping = [call.methods[0] for call in named if call.takes_data and call.methods[0] not in entries]
        calls += [replace(call, setups=(each,)) for call in by_code if not call.takes_data for each in keeping[:1]]
        if "__init__" in self._entries:  # After a constructor that trains, any call would seem to.
            calls.insert(0, start)
        if setups := self._setups:
            calls = [each for call in calls for each in (replace(call, setups=(*setups, *call.setups)), call)]
        return Trainer(calls, any(call.takes_data for call in named), tuple(entries))


def _functions(namespace: Mapping[str, Any], code: ProgramFlow) -> Iterator[Trainer]:
    """Those that are named so, and those such as `main(X, y)` that could update a weight and that no other calls."""
    functions = {name: each for name, each in namespace.items() if inspect.isfunction(each)}
    called = code.called_in_functions()
    for name, each in functions.items():
        is_named_so = bool(_TRAINS.fullmatch(name.lower()))
        if is_named_so or name not in called and code.could_train(code.functions(name), (), ()):
            call = TrainingCall(None, (_callee(name, each, code, False),))
            yield Trainer([call] if call.takes_data else [], is_named_so)


def _own(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in namespace.items() if getattr(each, "__module__", None) == "__main__"}


def classes_in(namespace: Mapping[str, Any], code: ProgramFlow) -> list[OwnClass]:
    classes = {name: each for name, each in _own(namespace).items() if inspect.isclass(each)}
    return [OwnClass(name, each, code) for name, each in classes.items() if not inspect.isabstract(each)]


def trainers_in(namespace: Mapping[str, Any], code: ProgramFlow) -> list[Trainer]:
    classes = classes_in(namespace, code)
    found = [each.trainer([other for other in classes if other is not each]) for each in classes]
    return [each for each in (*found, *_functions(_own(namespace), code)) if each.calls]
