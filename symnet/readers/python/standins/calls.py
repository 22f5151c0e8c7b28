"""The text of a driver for a file in which nothing calls the training, written from the signatures."""

from dataclasses import dataclass, replace
from inspect import Parameter
from typing import NamedTuple

from symnet.errors import Site
from symnet.readers.python.scripts.excerpts import Excerpt
from symnet.readers.python.standins.parameters import Role

# No two sizes are equal, even with a bias added, and the last batch comes short.
INPUTS, OUTPUTS, ROWS = 6, 3, 14
_HIDDEN, BATCH, _EPOCHS, _REPEATS = (9, 11, 13, 15), 4, 20, 5
# For code that goes entry by entry, and takes time for each weight.
FEW_INPUTS, FEW_HIDDEN, FEW_ROWS = 4, (6, 2, 8, 10), 7
# A default of 0 would hide the code that these steer.
_SETTINGS: dict[Role, float] = {"rate": 0.1, "penalty": 0.01, "momentum": 0.5, "dropout": 0.2, "keep": 0.8}
_TOLERANCE = "1e-9"
NET, X, T, RETURNED = "made_up_net", "made_up_x", "made_up_t", "made_up_result"
LABELS, TABLE = "made_up_labels", "made_up_table"
UNKNOWN = "..."


class ExampleFormat(NamedTuple):
    """How examples are handed over: code for the inputs and the targets, from rows `x` and classes `labels`."""

    description: str
    inputs: str
    targets: str
    is_single: bool = False
    has_labels: bool = False
    has_signs: bool = False


_ROWS_OF = "np.random.rand({n}, {d})", "np.eye({classes})[{labels}]{cut}"
_COLUMNS_OF = f"{_ROWS_OF[0]}.T", f"{_ROWS_OF[1]}.T"
_STACKS_OF = f"{_ROWS_OF[0]}[:, :, None]", f"{_ROWS_OF[1]}[:, :, None]"
LAYOUTS = (
    ExampleFormat("the examples are rows", *_ROWS_OF),
    ExampleFormat("the examples are columns", *_COLUMNS_OF),
    ExampleFormat("the targets are labels", _ROWS_OF[0], "np.array({labels})", has_labels=True),
    ExampleFormat("the examples are columns, with labels", _COLUMNS_OF[0], "np.array({labels})", has_labels=True),
    ExampleFormat("the targets are one row", _ROWS_OF[0], "np.array([{labels}])", has_labels=True),
    ExampleFormat("each example is a column", *_STACKS_OF),
    ExampleFormat("it is given one example at a time", *_ROWS_OF, is_single=True),
    ExampleFormat("it is given one column at a time", *_STACKS_OF, is_single=True),
)


class Callee(NamedTuple):
    """`text` calls it. `roles` are by its parameters' names, and by the `keys` of those that are dicts."""

    text: str
    parameters: list[Parameter]
    roles: dict[str, Role | None]
    keys: dict[str, tuple[str, ...]]

    @property
    def required(self) -> list[str]:
        return [each.name for each in self.parameters if each.default is Parameter.empty]


class Update(NamedTuple):
    """Code for a `weight` and its `gradient`, which was computed at `site`. A change such as `delta_w` `is_added`."""

    weight: str
    gradient: str
    is_added: bool
    site: Site | None

    @property
    def text(self) -> str:
        return f"{self.weight} = {self.weight} {'+' if self.is_added else '-'} {self.gradient}"


@dataclass(frozen=True)
class TrainingCall:
    """`options` are arguments by name, as code. `network` makes the object that a trainer's constructor takes.

    `setups` are called once, before the `methods`. A `stack` has the code of each layer, with `{d}` and `{k}` for the
    outer sizes. It is an argument, unless there is a method that `adds` one layer. Methods that update no weight
    are called once, and the `updates` follow them. With an `excerpt`, the program's own lines make the call, and only
    the data are made up. Its `entry` calls a function that holds those lines. An input may be a `picture`.
    The data in `frames` are those of pandas, and the inputs may then have named `columns`.
    """

    constructor: Callee | None
    methods: tuple[Callee, ...]
    network: Callee | None = None
    layout: ExampleFormat = LAYOUTS[0]
    inputs: int = INPUTS
    outputs: int = OUTPUTS
    rows: int = ROWS
    lists_hidden: bool = False
    is_small: bool = False
    options: tuple[tuple[str, str], ...] = ()
    setups: tuple[Callee, ...] = ()
    stack: tuple[str, ...] = ()
    adds: Callee | None = None
    updates: tuple[Update, ...] | None = None
    excerpt: Excerpt = ()
    entry: str = ""
    picture: tuple[int, ...] = ()
    frames: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @property
    def callees(self) -> list[Callee]:
        return [each for each in (self.network, self.constructor, *self.setups, *self.methods) if each]

    @property
    def subject(self) -> str:
        """The class or function whose training this is."""
        return (self.constructor or self.methods[0]).text if self.callees else ""

    @property
    def roles(self) -> set[Role | None]:
        return {role for each in self.callees for role in each.roles.values()}

    @property
    def takes_data(self) -> bool:
        return bool(self.excerpt or self.roles & {"pairs", "both"}) or {"inputs", "targets"} <= self.roles

    @property
    def is_for_two_classes(self) -> bool:
        return self.layout.has_signs or self.outputs == 1 and not self.layout.has_labels

    @property
    def _layers(self) -> list[str]:
        return [each.format(d=self.inputs, k=self.outputs) for each in self.stack]

    def with_option(self, name: str, code: str) -> "TrainingCall":
        return replace(self, options=(*self.options, (name, code)))

    @property
    def text(self) -> str:
        cut = "[:, :1]" if self.outputs == 1 else ""
        classes = max(self.outputs, 2)
        labels = str([row % classes for row in range(self.rows)])  # Spelled out, since a formula would be no data.
        if self.rows > ROWS + BATCH:
            labels = f"({list(range(classes))} * {self.rows})[:{self.rows}]"
        entry = ", ".join(map(str, self.picture)) or self.inputs
        sizes = {"n": self.rows, "d": entry, "classes": classes, "labels": labels, "cut": cut}
        lines = ["import numpy as np", f"{X} = {self.layout.inputs}", f"{T} = {self.layout.targets}"]
        lines = [line.format(**sizes) for line in lines] if self.takes_data else []
        others = {LABELS: f"np.array({labels})", TABLE: f"[[*x, t] for x, t in zip({X}.tolist(), {T}.tolist())]"}
        lines += [f"{name} = {code}" for name, code in others.items() if any(name in each for _, each in self.excerpt)]
        lines += self._as_frames()
        if self.constructor:
            lines.append(f"{NET} = {self._called(self.constructor)}")
        if self.adds:
            lines += [f"{self.adds.text}({layer})" for layer in self._layers]
        lines += map(self._called, self.setups)
        return "\n".join([*lines, *self._steps(), *(each.text for each in self.updates or ())]) + "\n"

    def _as_frames(self) -> list[str]:
        columns = f", columns={list(self.columns)}" if self.columns else ""
        frames = {X: f"pd.DataFrame({X}{columns})", T: f"pd.{'Series' if self.layout.has_labels else 'DataFrame'}({T})"}
        return ["import pandas as pd", *(f"{name} = {frames[name]}" for name in self.frames)] if self.frames else []

    def _steps(self) -> list[str]:
        steps = [self._called(each) for each in self.methods]
        if len(steps) > 1:
            steps[0] = f"made_up_y = {steps[0]}"
        if not steps:
            return []
        if self.updates is not None:
            first = [f"{X}_i, {T}_i = {X}[0], {T}[0]"] if self.layout.is_single else []
            return [*first, *steps[:-1], f"{RETURNED} = {steps[-1]}"]
        if self.layout.is_single:
            loop = f"for {X}_i, {T}_i in zip({X}, {T}):"
        elif "epochs" not in self.roles or len(steps) > 1:
            loop = f"for _ in range({_REPEATS}):"
        else:
            return steps
        return [loop, *(f"    {step}" for step in steps)]

    def _called(self, callee: Callee) -> str:
        values = ((each.name, self._argument(callee, each)) for each in callee.parameters)
        return f"{callee.text}({', '.join(f'{name}={value}' for name, value in values if value is not None)})"

    def _argument(self, callee: Callee, parameter: Parameter) -> str | None:
        """None leaves it at its default."""
        role, default = callee.roles[parameter.name], parameter.default
        is_required = default is Parameter.empty
        if option := dict(self.options).get(parameter.name):
            return option
        if keys := callee.keys.get(parameter.name):
            values = (self._argument(callee, Parameter(key, Parameter.KEYWORD_ONLY)) for key in keys)
            return "{" + ", ".join(f"{key!r}: {value}" for key, value in zip(keys, values)) + "}"
        if self.stack and role in ("layers", "network"):
            return f"[{', '.join([] if self.adds else self._layers)}]"
        if role in _SETTINGS:
            is_off = type(default) in (int, float) and default == (1 if role == "keep" else 0)
            return str(_SETTINGS[role]) if is_required or is_off else None
        if (size := self._size(callee, parameter)) is not None:
            return str(size)
        is_first = role is not None and parameter.name == next(k for k, each in callee.roles.items() if each == role)
        if is_required or is_first and role in ("inputs", "targets", "pairs") and "train" in parameter.name:
            return self._data(callee, role)
        return None

    def _size(self, callee: Callee, parameter: Parameter) -> object:
        role, default = callee.roles[parameter.name], parameter.default
        hidden = FEW_HIDDEN if self.is_small else _HIDDEN
        if role in ("hidden size", "hidden layers"):
            is_list = isinstance(default, list) or type(default) is not int and self.lists_hidden
            earlier = list(callee.roles.values())[: list(callee.roles).index(parameter.name)].count(role)
            if isinstance(default, tuple):
                return hidden[:2]
            return list(hidden[:2]) if is_list else hidden[earlier % len(hidden)]
        sizes: dict[Role | None, object] = {
            "layers": [self.inputs, *hidden[: 2 - self.lists_hidden], self.outputs],
            "input size": self.inputs,
            "output size": self.outputs,
            "depth": 3,
            "batch": BATCH,
            "epochs": _EPOCHS if type(default) is not int or default < 2 else None,
        }
        return sizes.get(role)

    def _data(self, callee: Callee, role: Role | None) -> str:
        suffix = "_i" if self.layout.is_single and callee in self.methods else ""
        data: dict[Role | None, str] = {"inputs": X + suffix, "targets": T + suffix, "pairs": f"list(zip({X}, {T}))"}
        data |= {"both": f"({X}, {T})", "tolerance": _TOLERANCE}
        if callee in self.methods[1:]:
            data["result"] = "made_up_y"
        if self.network and callee is self.constructor:
            data["network"] = self._called(self.network)
        return data.get(role, UNKNOWN)
