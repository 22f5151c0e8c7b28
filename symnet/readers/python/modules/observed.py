"""A call that the file, its driver or its project has made, with a name for each of its sizes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symnet.readers.python.functions.shapes import Word
from symnet.readers.python.modules import names
from symnet.readers.python.modules.calls import PairCall
from symnet.readers.python.modules.loading import LoadedModule
from symnet.readers.python.modules.pairs import Pair
from symnet.readers.python.modules.trial import Arguments

_LETTERS = "ndmtabcefghijklpqrsuvw"


class _Namer:
    """Axes of the same length get the same name, and one that holds flattened data gets a product."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        shapes = [array.shape for array in arrays.values()]
        self.flattened = next((shape[1:] for shape in shapes if len(shape) > 2 and 1 not in shape), ())
        self.letters: dict[int, str] = {}

    def size(self, number: int) -> str:
        if self.flattened and number == math.prod(self.flattened):
            return "*".join(map(self.size, self.flattened))
        if number == 1 or number not in self.letters and len(self.letters) == len(_LETTERS):
            return str(number)
        return self.letters.setdefault(number, _LETTERS[min(len(self.letters), len(_LETTERS) - 1)])

    def shape(self, array: np.ndarray) -> str:
        return " ".join(map(self.size, array.shape))


def _domain(name: str, array: np.ndarray, others: Mapping[str, np.ndarray], namer: _Namer) -> str:
    """Whole numbers are labels if they have fewer axes than the scores, as `y` has in `scores[range(n), y]`."""
    if array.dtype == bool:
        return "mask: "
    wider = [each for each in others.values() if each.ndim > array.ndim or not names.is_like_target(name)]
    tables = [each.shape[-1] if names.is_like_target(name) else each.shape[0] for each in wider if each.ndim > 1]
    if array.dtype.kind in "iu" and array.min() >= 0 and (fitting := [size for size in tables if size > array.max()]):
        return f"labels {namer.size(min(fitting))}: "
    return ""


def _may_hide_a_slope(call: PairCall) -> bool:
    """Whether the layer holds a function such as ReLU, whose slope is the same at its input and at its output."""
    assert call.pair.forward
    held = [getattr(call.layer, "__dict__", {}).get(name) for name in call.pair.forward.function.__code__.co_names]
    return any(callable(each) or hasattr(each, "__dict__") for each in held) and not call.is_curved()


def _borrowed(module: LoadedModule, pair: Pair) -> list[PairCall]:
    """The call that another program of the project makes, for a layer that trial cannot make.

    That is one layer with one set of options, so it speaks only for passes that have no branch.
    """
    assert pair.forward
    has_branch = pair.forward.has_branch or pair.backward.has_branch
    if not pair.owner or pair.is_container or pair.name in module.declarations or has_branch:
        return []
    trial = Arguments(pair)
    if any(call.runs() for mode in trial.modes for call in trial.calls(mode)):
        return []
    program, arguments = module.callers_layers.get((pair.forward.site.line, pair.owner.__name__), ("", {}))
    if arguments:
        arguments["self"].__class__ = pair.owner  # The other run has defined the class anew.
    calls = _calls(pair, dict(arguments))
    if not calls or _may_hide_a_slope(calls[0]):
        return []
    module.notes.append(f"`{pair.name}` is checked as {program} makes it and calls it")
    return [replace(call, caller=program) for call in calls]


def observed_calls(module: LoadedModule, pair: Pair) -> list[PairCall]:
    """The first call of the forward pass."""
    assert pair.forward
    arguments = module.calls.get((pair.forward.function.__code__, pair.owner))
    return _calls(pair, dict(arguments)) if arguments else _borrowed(module, pair)


def _calls(pair: Pair, arguments: dict[str, Any]) -> list[PairCall]:
    """Whole numbers are first read as reals, and then as labels."""
    layer = arguments.pop("self", None)
    packed = {name: tuple(value) for name, value in arguments.items() if _holds_named_arrays(value)}
    for name in packed:
        arguments |= arguments.pop(name)
    arrays = {name: value for name, value in arguments.items() if type(value) is np.ndarray and value.size}
    if not arrays or any(array.dtype.kind not in "biuf" for array in arrays.values()):
        return []
    namer = _Namer(arrays)
    shapes = {name: namer.shape(array) for name, array in arrays.items()}
    labelled = {
        name: _domain(name, array, {key: each for key, each in arrays.items() if key != name}, namer) + shapes[name]
        for name, array in arrays.items()
    }
    settings = {name: Word(value) if isinstance(value, str) else value for name, value in arguments.items()}
    sizes = {letter: number for number, letter in namer.letters.items()}
    call = PairCall(pair, settings | shapes, sizes, packed=packed, layer=layer)
    return [call, replace(call, inputs=settings | labelled)]


def _holds_named_arrays(value: Any) -> bool:
    is_named = isinstance(value, dict) and all(isinstance(key, str) and key.isidentifier() for key in value)
    return is_named and any(names.is_weight(key) for key in value)
