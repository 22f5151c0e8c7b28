"""One way to call a pair, and the subject that it makes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any, Self

import numpy as np

from symnet.errors import InputError
from symnet.kernel.graph.sizes import Sizes
from symnet.kernel.graph.values import Point
from symnet.phrases import in_words, quoted
from symnet.readers.python.functions.calling import Raised, Verbatim, call, is_array, keywords_code, parts_of
from symnet.readers.python.functions.plain import drawn_inputs, untraced
from symnet.readers.python.functions.private_copy import PrivateCopy
from symnet.readers.python.functions.shapes import declare, is_shape, size_names
from symnet.readers.python.functions.subject import Subject
from symnet.readers.python.functions.trial_sizes import fit_sizes
from symnet.readers.python.functions.wiring import ArgumentSource, Wiring
from symnet.readers.python.layers.layer import OUTPUTS, Manner
from symnet.readers.python.layers.probing import probe_layer
from symnet.readers.python.layers.weights import Path, fetch, is_named_like_weight, numbers_in
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.containers import LayerList, NewObject
from symnet.readers.python.modules.names import differentiated, is_training_flag, is_weight_gradient
from symnet.readers.python.modules.pairs import Pair, loss_position
from symnet.readers.python.modules.subject import WiredPair


def _spelled(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return "<an array of signs>" if value.min() < 0 else "<distributions>" if np.any(value % 1) else "<one-hot>"
    if isinstance(value, np.ufunc):
        return f"np.{value.__name__}"
    if isinstance(value, type | FunctionType):
        return value.__name__
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _taken(values: Mapping[str, Any], code: UserFunction | None) -> dict[str, Any]:
    return {name: value for name, value in values.items() if code and name in code.parameters}


def _weights_of(layer: Any) -> set[Path]:
    return {
        path for path, each in numbers_in(layer, PrivateCopy()).items() if np.ndim(each) and is_named_like_weight(path)
    }


@dataclass(frozen=True)
class PairCall:
    """`inputs` are the forward pass's, and `built_with` the constructor's: shape strings and settings.

    The keys of a dict such as `conv_param` are inputs too, and are listed in `packed`. `sizes` has a number for each
    named size, or is empty if they are to be found. `layer` is an object that the `caller` has made.
    """

    pair: Pair
    inputs: Mapping[str, Any]
    sizes: Mapping[str, int]
    built_with: Mapping[str, Any] = field(default_factory=dict)
    packed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    wiring: Wiring = Wiring(())
    returns: tuple[str | None, ...] = ()
    layer: Any = None
    is_narrow: bool = False
    caller: str = "the file"

    @property
    def shapes(self) -> dict[str, str]:
        return {name: value for name, value in {**self.built_with, **self.inputs}.items() if is_shape(value)}

    @property
    def arrays(self) -> list[str]:
        return [name for name, value in self.inputs.items() if is_shape(value) or isinstance(value, np.ndarray)]

    @property
    def key(self) -> object:
        examples = [value.tobytes() for value in self.inputs.values() if isinstance(value, np.ndarray)]
        return str(self), *self.sizes.values(), *examples, self.wiring, self.returns

    @property
    def convention(self) -> str:
        """What the backward pass is taken to be given and to return, as a clause."""
        given = [
            f"{s.value if isinstance(s, ArgumentSource) else f'the input `{s}`'} as `{n}`" for n, s in self.wiring.takes
        ]
        takes = f"is given {in_words(given)}, and " if given else ""
        whose = "the mean's gradient" if self.wiring.is_mean else "the gradient"
        means = ", with the weights' gradients as means over the examples" if self.wiring.averaged_over else ""
        return f"`{self.pair.backward.name}` {takes}returns {whose} for {quoted(filter(None, self.returns))}{means}"

    def drawn(self) -> dict[str, Any]:
        return self._values(self.inputs)

    def changed(self, values: Mapping[str, Any], **sizes: int) -> Self:
        inputs, built_with = ({n: values.get(n, v) for n, v in each.items()} for each in (self.inputs, self.built_with))
        return replace(self, inputs=inputs, built_with=built_with, sizes={**self.sizes, **sizes})

    def __str__(self) -> str:
        """As a comment would declare it."""
        values = {**self.built_with, **self.inputs}
        listed = (f"{name}={_spelled(value)}" for name, value in values.items())
        return f"{self.pair.declared_as}({', '.join(listed)})"

    def _values(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        leaves = declare(inputs)
        sizes = {symbol: self.sizes.get(symbol.name, 3) for symbol in size_names(leaves.values())}
        return {**inputs, **drawn_inputs(leaves, Point(sizes))}

    def _layer(self) -> Any:
        if self.layer is not None:
            return PrivateCopy().copy(self.layer)
        assert self.pair.owner
        with untraced(0):
            values = self._values(self.built_with)
            values |= {
                name: call(repr(each), each.kind) for name, each in values.items() if isinstance(each, NewObject)
            }
            name = next((name for name, each in values.items() if isinstance(each, LayerList)), None)
            make = partial(values.pop(name).in_container, self.pair.owner, name) if name else self.pair.owner
            layer = call(self.pair.name, make, **_taken(values, self.pair.constructor))
            if getattr(layer, "input_shape", ()) is None and self.pair.awaits_input_shape and self.arrays:
                layer.input_shape = np.shape(self.drawn()[self.arrays[0]])[1:]
            for setup in self.pair.setups:
                call(setup.name, getattr(layer, setup.name), **_taken(values, setup))
        # With `self.training = False`, dropout is the identity, and its backward pass would go unjudged.
        attributes = getattr(layer, "__dict__", {})
        attributes |= {name: True for name, value in attributes.items() if value is False and is_training_flag(name)}
        return layer

    @property
    def held_axes(self) -> int:
        """How many of the input's last axes the layer has been told: all, those of one example, or none."""
        shape = np.shape(self.drawn()[self.arrays[0]])
        tuples = (each for each in getattr(self._layer(), "__dict__", {}).values() if type(each) is tuple)
        held = [each for each in tuples if all(type(size) is int for size in each)]
        return next((len(each) for each in (shape, shape[1:]) if each in held), 0)

    @property
    def own_widths(self) -> list[int]:
        """The sizes of the layer's weights, if it can be made."""
        with suppress(InputError):
            layer = self._layer()
            return sorted({size for each in numbers_in(layer, PrivateCopy()).values() for size in np.shape(each)})
        return []

    def output(self, **changes: Any) -> np.ndarray:
        """The first array of a plain forward pass at random inputs. Raises `InputError` if there is none."""
        forward = self.pair.forward
        assert forward
        values = PrivateCopy().copy(self.drawn() | changes)
        for name, keys in self.packed.items():
            values[name] = {key: values.pop(key) for key in keys}
        layer = self._layer() if self.pair.owner else None
        function = getattr(layer, forward.name) if self.pair.owner else PrivateCopy().copy(forward.function)
        with untraced(0):
            result = call(forward.name, function, **values)
        if result is None:
            result = next((getattr(layer, name) for name in OUTPUTS if is_array(getattr(layer, name, None))), None)
        parts = list(parts_of(result).values())
        first = parts[(loss_position(forward) or 0) % len(parts)] if parts else None
        if not is_array(first) or not np.asarray(first).size:
            raise Raised(f"`{forward.name}` gives no array")
        return np.asarray(first)

    def runs(self) -> bool:
        """Whether the forward pass gives finite numbers."""
        try:
            return bool(np.isfinite(self.output()).all())
        except InputError:
            return False

    def is_curved(self) -> bool:
        """Whether the forward pass is more than piecewise linear in its first array."""
        name = self.arrays[0]
        try:
            low, middle, high = (self.output(**{name: factor * self.drawn()[name]}) for factor in (0.99, 1, 1.01))
        except InputError:
            return False
        return bool(np.mean(np.abs(low + high - 2 * middle) > 1e-9) >= 0.5)

    def subject(self) -> Subject:
        forward, backward = self.pair.forward, self.pair.backward
        assert forward
        wrt = [name for name in self.returns if name]
        if self.pair.owner:
            layer, made_by = self._with_weights()
            manner = Manner(forward.name, backward.name, self.wiring, tuple(wrt), made_by, *self._handed_back())
            return probe_layer(layer, self.inputs, None, manner, self._sizes(self.inputs))
        takes = [name for name in forward.parameters if name in self.inputs or name in self.packed]
        subject = WiredPair(
            {"forward": forward.function, "backward": backward.function},
            takes=takes,
            packed=self.packed,
            wiring=self.wiring,
            returns=self.returns,
            loss_at=(loss_position(forward) or 0) if self.pair.is_one_function else None,
        )
        subject.take_inputs(self.inputs, wrt)
        subject.sizes, subject.integers = fit_sizes(subject, self._sizes(self.inputs))
        return subject

    def _with_weights(self) -> tuple[Any, str]:
        """The layer, after a first pass if that draws its weights, and code that makes it for a counterexample."""
        assert self.pair.forward
        layer = self._layer()
        if self.layer is not None:
            return layer, "layer"
        steps = [(code.name, _taken(self.built_with, code)) for code in self.pair.setups]
        if not _weights_of(layer) and not self.packed:
            used = self._layer()
            with untraced(0), suppress(InputError):
                first_pass = partial(call, self.pair.forward.name, getattr(used, self.pair.forward.name))
                first_pass(**self.drawn())
                drawn = {path: fetch(used, path) for path in _weights_of(used)}
                first_pass(**self.drawn())
                if any(fetch(used, path) is weight for path, weight in drawn.items()):
                    layer = used
                    steps.append((self.pair.forward.name, dict(self.inputs)))
        own = _taken(self.built_with, self.pair.constructor) if self.pair.setups else self.built_with
        made = f"{self.pair.declared_as}({self._code(own)})"
        later = "".join(f", made.{name}({self._code(arguments)})" for name, arguments in steps)
        is_told = self.pair.awaits_input_shape and "input_shape" not in self.built_with
        if is_told and type(shape := getattr(layer, "input_shape", None)) is tuple:
            later = f", setattr(made, 'input_shape', {shape}){later}"
        return layer, f"[made := {made}{later}][0]" if later else made

    def _code(self, arguments: Mapping[str, Any]) -> str:
        values = self._values(arguments)
        arrays = {name: Verbatim(f"np.ones({np.shape(values[name])})") for name in values if name in self.shapes}
        return keywords_code(values | arrays)

    def _handed_back(self) -> tuple[dict[Path, str] | None, int | None]:
        """A layer of one input that returns more than one thing returns its weights' gradients too.

        The input's is the one that is named after it, or else the first that is not named after a weight.
        """
        code = self.pair.backward
        if len(self.arrays) != 1 or len(code.returned) < 2:
            return None, 0
        names = dict(enumerate(code.returned_names))
        own = [i for i, name in names.items() if differentiated(name, self.arrays)]
        own += [i for i, name in names.items() if not is_weight_gradient(name)]
        input_at = next(iter(own), None)
        return {place: name for place, name in code.returned_by_place.items() if place[0] != input_at}, input_at

    def _sizes(self, inputs: Mapping[str, Any]) -> Sizes:
        symbols = size_names(declare(inputs).values())
        return {symbol: self.sizes[symbol.name] for symbol in symbols if symbol.name in self.sizes}
