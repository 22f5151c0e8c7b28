"""Calls to try, for the arguments that nothing declares. An argument's name says which shapes it may have."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symnet.errors import InputError
from symnet.readers.python.functions.private_copy import belongs_to_user
from symnet.readers.python.functions.shapes import Word, is_shape
from symnet.readers.python.modules import names
from symnet.readers.python.modules.calls import PairCall
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.containers import activations_for, layers_for
from symnet.readers.python.modules.declarations import InputDeclaration
from symnet.readers.python.modules.layouts import HEADS, LAYOUTS, ONE_OUTPUT, ShapeGuesses, of_width
from symnet.readers.python.modules.pairs import Pair
from symnet.readers.python.modules.slopes import slope_lines

_MOST_CALLS = 96  # Of one layout.
_WINDOWS = "pool_height pool_width pool_h pool_w pool_size size f".split()
# The values of a setting, the first being the one that is proved. None is 1 in both, which would hide faults.
_SETTINGS: dict[str, tuple[Any, ...]] = {
    "stride": (2, 1),
    **dict.fromkeys(("pad", "padding"), (1, 2)),
    **dict.fromkeys(_WINDOWS, (2, 2)),
    **dict.fromkeys(("kernel_size", "filter_size", "kH", "h_filter"), (3, 3)),
    **dict.fromkeys(("kW", "w_filter"), (2, 3)),
    "kernel_shape": ((3, 2), (2, 3)),
    "pool_shape": ((2, 2), (3, 2)),
    **dict.fromkeys(("G", "groups"), (2, 1)),
    **dict.fromkeys("p p_dropout keep_prob dropout_ratio drop_prob rate ratio momentum".split(), (0.75, 0.375)),
    "drop_probability": (0.25, 0.375),
    **dict.fromkeys("reg lambd lam lambda_ reg_strength alpha slope temperature".split(), (0.375, 1.5)),
    **dict.fromkeys(("lr", "learning_rate", "eta"), (0.25, 0.125)),
    **dict.fromkeys(("eps", "epsilon"), (1e-5, 1e-5)),
}
_SMALL = 1e-3  # A default below this is a guard, and stays as it is.


def sine(x: Any, **switch: bool) -> Any:
    return np.cos(x) if any(switch.values()) else np.sin(x)


def _other_value(name: str, default: Any) -> Any:
    """A default such as `alpha=1.0` or `stride=1` hides a fault that another value shows."""
    if name in _SETTINGS and type(default) in (int, float) and not 0 < default < _SMALL:
        return next((value for value in _SETTINGS[name] if value != default), default)
    if name == "stride" and default is None:  # A pool's windows then overlap.
        return 1
    if name in _SETTINGS and type(default) is tuple and type(_SETTINGS[name][0]) is int:  # As in `stride=(1, 1)`.
        return tuple(_other_value(name, each) for each in default)
    if type(default) is float and not 0 < abs(default) < _SMALL:
        return 0.375 if default != 0.375 else 0.75
    return default


def _like(default: Any) -> list[Any]:
    """The other truth value, or the other classes with the same base of the user's."""
    if type(default) is bool:
        return [not default]
    if not isinstance(default, type) or not (base := default.__base__) or not belongs_to_user(base):
        return []
    siblings: list[type] = base.__subclasses__()
    return [each for each in siblings if each is not default]


@dataclass(frozen=True)
class Arguments:
    """The arguments of a pair's forward pass and constructor, some of which a comment may have declared."""

    pair: Pair
    declaration: InputDeclaration | None = None

    @property
    def forward(self) -> UserFunction:
        assert self.pair.forward
        return self.pair.forward

    @cached_property
    def _codes(self) -> list[UserFunction]:
        return [*self.pair.builders, self.forward]

    @cached_property
    def declared(self) -> dict[str, Any]:
        if self.declaration is None:
            return {}
        given = self.declaration.inputs
        known = {name for code in self._codes for name in (*code.parameters, *self._keys(code))}
        if unknown := [name for name in given if name not in known]:
            problem = f"this declares `{unknown[0]}`, but `{self.pair.declared_as}` has no such argument"
            raise InputError(problem, self.declaration.site)
        return {name: Word(value) if self._words(name) else value for name, value in given.items()}

    def _keys(self, code: UserFunction) -> list[str]:
        return [key for name in code.required for key in code.keys_of(name)]

    def _words(self, name: str) -> list[str]:
        aliases = [name, *(self.pair.constructor.attributes_given(name) if self.pair.constructor else ())]
        codes = (*self._codes, self.pair.backward)
        return list(dict.fromkeys(word for code in codes for each in aliases for word in code.words_for(each)))

    @cached_property
    def packed(self) -> dict[str, tuple[str, ...]]:
        """`conv_param` is made of `stride` and `pad`. An empty dict suits `ln_param.get("eps", 1e-5)`."""
        found = {name: tuple(self.forward.keys_of(name)) for name in self.forward.required if name not in self.declared}
        return {name: keys for name, keys in found.items() if keys or name.endswith("_param")}

    def _needed(self, code: UserFunction) -> list[str]:
        packed = self.packed if code is self.forward else {}
        given = [name for name in code.parameters if name in code.required or name in self.declared]
        return [key for name in given for key in packed.get(name, [name])]

    @cached_property
    def guessed(self) -> list[str]:
        return [name for code in self._codes for name in self._needed(code) if name not in self.declared]

    @property
    def cure(self) -> str:
        blanks = ", ".join(f"{name}=..." for name in (*self.declared, *self.guessed))
        example = f"# symnet: {self.pair.declared_as}({blanks})"
        return f'declare its inputs with `{example}`, giving each a value or a shape such as "n d"'

    @cached_property
    def modes(self) -> list[dict[str, Any]]:
        """`activation="relu"` and `activation="sigmoid"` are two claims. `mode="test"` has no backward pass."""
        choices: dict[str, list[Word | None]] = {}
        for name in dict.fromkeys([*self.guessed, *(each for code in self._codes for each in code.parameters)]):
            if name not in self.declared and (found := self._words(name)):
                defaults = [code.parameters[name].default for code in self._codes if name in code.parameters]
                found += [each for each in defaults if isinstance(each, str) and each not in found]  # For the `else`.
                choices[name] = [Word("train")] if "train" in found else [*map(Word, found)]
                if any(each is None for each in defaults):
                    choices[name].append(None)
        return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]

    @cached_property
    def _functions(self) -> dict[str, Any]:
        """For `Activation(f, f_prime)`, which is handed a function and its derivative, or one function for both."""
        given = self.pair.constructor.required if self.pair.constructor else []
        slopes = [name for name in given if names.is_derivative_of(name, given[0])]
        if len(given) == 2 and slopes:
            return {given[0]: np.sin, slopes[0]: np.cos}
        has_switch = any(map(names.SWITCH.fullmatch, self.pair.backward.keywords_given))
        return dict.fromkeys(filter(names.is_activation, given), sine) if has_switch else {}

    @cached_property
    def _activations(self) -> tuple[Any, ...]:
        """Smooth ones only, since ReLU's slope is the same at its input and at its output, which hides faults."""
        return *activations_for(self.pair), Word("tanh"), Word("sigmoid")

    @cached_property
    def open_activations(self) -> list[str]:
        """The constructor's arguments for a function that the backward pass asks for its slope, and that may be any."""
        given = self.pair.constructor.parameters if self.pair.constructor else {}
        asks = any(line for code in self.pair.backward.with_helpers for line in slope_lines(code, is_backward=True))
        is_open = (name for name in given if name not in self.declared and not self._words(name))
        return list(filter(names.is_activation, is_open)) if asks else []

    @property
    def smooth_choices(self) -> Iterator[dict[str, Any]]:
        """An activation may be given as a function beside its derivative, or as a class, an object or a word."""
        for name in self.open_activations:
            slopes = (each for each in self._codes[0].parameters if names.is_derivative_of(each, name))
            yield from ({name: np.sin, slope: np.cos} for slope in slopes)
            classes = (other for each, other in self.alternatives if each == name)
            yield from ({name: each} for each in (*classes, *self._activations))

    @cached_property
    def _layers(self) -> dict[str, Any]:
        return dict(layers_for(self.pair))

    @cached_property
    def decays(self) -> list[str]:
        """Options such as `l2=0.01` that only the backward pass reads. They add a gradient from outside the layer."""
        options = self.pair.constructor.parameters if self.pair.constructor else {}
        penalties = filter(names.is_penalty, options)
        read = (name for name in penalties if self.pair.backward.mentions(name) and not self.forward.mentions(name))
        return [name for name in read if not self._words(name)]

    @cached_property
    def _heads(self) -> list[str]:
        """Even a default is replaced, since `heads=8` divides none of the sizes that are tried."""
        return [name for code in self._codes for name in code.parameters if "heads" in names.words(name)]

    def _as_taken(self, name: str, value: Any) -> Any:
        """`kernel_size` may be a height and a width."""
        is_pair = type(value) is int and any(code.takes_apart(name) for code in self._codes)
        return (value, min(value, 2)) if is_pair else value

    def settings(self, is_other: bool = False) -> dict[str, Any]:
        """The arguments that are no arrays. Those with a default are given only their other value."""
        found: dict[str, Any] = {}
        is_alone = {"p", "f"}.intersection(self.forward.required)  # As arguments, these are arrays.
        if self.pair.constructor and "size" in self.pair.constructor.required and "stride" not in self.guessed:
            is_alone.add("size")  # A layer's width, and not a pool's.
        for name in self.guessed:
            if name in _SETTINGS and name not in is_alone:
                found[name] = self._as_taken(name, _SETTINGS[name][is_other])
        found |= dict.fromkeys(self._heads, 2)
        found |= self._functions | self._layers
        for name, parameter in (item for code in self._codes for item in code.parameters.items()):
            default = parameter.default
            if names.is_training_flag(name) and (type(default) is bool or default is parameter.empty):
                found[name] = True
            elif is_other and default is not parameter.empty and (other := _other_value(name, default)) is not default:
                found[name] = other
        found |= dict.fromkeys(self.decays, 0.0)
        return {name: value for name, value in found.items() if name not in self.declared}

    @property
    def alternatives(self) -> Iterator[tuple[str, Any]]:
        """Other values for defaults such as `bias=False` or `activation=Identity`, behind which there is other code."""
        defaults = {name: each.default for code in self._codes for name, each in code.parameters.items()}
        for name, default in defaults.items():
            if name not in (*self.declared, self.pair.switch) and not names.is_mode_flag(name):
                yield from ((name, other) for other in _like(default))

    def call(self, values: Mapping[str, Any], sizes: Mapping[str, int]) -> PairCall:
        values = {**values, **self.declared}
        own = [key for name in self.forward.parameters for key in self.packed.get(name, [name])]
        inputs = {name: values[name] for name in own if name in values}
        built_with = {name: values[name] for code in self.pair.builders for name in code.parameters if name in values}
        built_with |= {name: values[name] for name in self._layers if name in values}
        return PairCall(self.pair, inputs, sizes, built_with, self.packed)

    def _shapes(self, open_names: list[str], layout: ShapeGuesses) -> dict[str, tuple[str, ...]]:
        passed = self._needed(self.forward)
        arrays = [name for name in passed if name in open_names or is_shape(self.declared.get(name))]
        target = names.target_among(arrays) if len(arrays) > 1 and self.pair.may_be_loss else None
        has_weights = any(map(names.is_weight, arrays))
        is_loss = not names.LOSS.isdisjoint(names.words(self.pair.name))
        is_distance = not has_weights and (is_loss or "a" in arrays)  # As `mse(y, b)` and `cosine(a, b)` are.
        biases = [] if is_distance else list(filter(names.is_bias, open_names + arrays))
        data = [name for name in arrays if not (names.is_weight(name) or name in biases or name == target)]
        roles: list[tuple[Callable[[str], bool], tuple[str, ...]]] = [
            (lambda name: name in (data or arrays)[:1], (layout.data,)),
            (lambda name: name == target, layout.targets),
            (lambda name: "mask" in names.words(name), layout.masks),
            (names.is_weight, layout.weights),
            (biases.__contains__, layout.biases),
            (lambda name: name in passed and not names.is_count(name), layout.others),
        ]
        found = {name: next((shapes for has_role, shapes in roles if has_role(name)), None) for name in open_names}
        return {name: tuple(dict.fromkeys(shapes)) for name, shapes in found.items() if shapes is not None}

    def _options(self, open_names: list[str], layout: ShapeGuesses) -> dict[str, tuple[Any, ...]]:
        """What is no array is a size. The first is likeliest to be that of the input, and the others not."""
        options: dict[str, tuple[Any, ...]] = dict(self._shapes(open_names, layout))
        numbers = tuple(layout.sizes[each] for each in layout.counts)
        for position, name in enumerate([name for name in open_names if name not in options]):
            options[name] = numbers[::-1] if position else numbers
            if "in" in names.words(name) or "input" in names.words(name):
                options[name] = numbers
            if names.is_activation(name):
                options[name] = (*self._activations, *options[name])
            if "shape" in names.words(name):
                shapes = [layout.shape[1:], layout.shape]
                if not {"out", "output"}.isdisjoint(names.words(name)):  # Unlike the input's, to show a mix-up.
                    shapes = [*((math.prod(each), 1) for each in shapes), *shapes]
                options[name] = (*shapes, *options[name])
        if "filters" in open_names and "filters" not in self.forward.parameters:  # As in Keras, it may be their number.
            options["filters"] += numbers[::-1]
        return options

    def calls(self, mode: Mapping[str, Any]) -> Iterator[PairCall]:
        """Every call to try, the likeliest first. The forward pass runs on only a few."""
        settings = self.settings() | dict(mode)
        open_names = [name for name in self.guessed if name not in settings]
        if not open_names:
            yield self.call(settings, {})
            return
        layouts = [*LAYOUTS, *ONE_OUTPUT] if self.pair.may_be_loss else list(LAYOUTS)
        if self.pair.may_be_loss and not {"w", "theta"}.isdisjoint(open_names):  # As against `W`, a matrix.
            layouts.insert(0, ONE_OUTPUT[0])
        if self.pair.owner and set(open_names) <= set(self.forward.parameters):
            layouts[:0] = [each for width in self.call(settings, {}).own_widths for each in of_width(width)]
        if self._heads:
            layouts = list(HEADS)
        for layout in sorted(layouts, key=lambda each: each.narrow):
            options = self._options(open_names, layout)
            for chosen in itertools.islice(itertools.product(*options.values()), _MOST_CALLS):
                values = dict(zip(options, chosen))
                counts = [value for value in chosen if type(value) is int]
                is_square = len(counts) == 2 and counts[0] == counts[1]
                if not is_square and (not layout.is_one_example or not self.pair.is_for_batches):
                    yield replace(self.call(settings | values, layout.sizes), is_narrow=layout.narrow)
