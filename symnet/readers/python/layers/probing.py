"""Learning how a layer object works, from one plain run of a copy: what it reads, what it writes, what it returns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from symnet.errors import InputError, Undecided
from symnet.kernel.graph.sizes import Sizes, measure_shape
from symnet.kernel.graph.tensor import walk
from symnet.phrases import quoted, suggestion
from symnet.readers.python.functions.calling import Claimed, Raised, described, is_array, parameters_of, positional
from symnet.readers.python.functions.plain import random_inputs, run_plainly, upstream_generator
from symnet.readers.python.functions.shapes import DISCRETE
from symnet.readers.python.functions.tracing import Recording
from symnet.readers.python.functions.trial_sizes import explained, fit_sizes
from symnet.readers.python.functions.wiring import ArgumentSource
from symnet.readers.python.layers.layer import Layer, Manner
from symnet.readers.python.layers.weights import (
    Path,
    dotted,
    fetch,
    is_named_like_rate,
    is_named_like_weight,
    match_gradients,
    numbers_in,
)

_AS_A_PROGRAM = "check a program that trains it, or give a `--driver` that does"
NO_PLAIN_DESCENT = f"and not by plain descent; {_AS_A_PROGRAM}"
_INPUTS = ("inputs", "input", "in", "x")
_HUGE, _CLIPS = 1e9, (1e-3, 1e4)  # An upstream gradient, and the bounds between which a clip lies.


@dataclass
class _Probe(Layer):
    result: Any = None

    def claimed(self, layer: Any, result: Any) -> dict[str, Claimed]:
        self.result = result
        return {}


def _begun(layer: Any, inputs: Mapping[str, Any], manner: Manner | None) -> _Probe:
    if isinstance(layer, type):
        raise InputError(
            f"`layer` is the class `{layer.__name__}`; pass an object of it, such as `{layer.__name__}(...)`"
        )
    probe = _Probe({"layer": layer}, manner=manner)
    probe.take(inputs, None)
    for method in (probe.method, probe.backward_method):
        if not callable(getattr(layer, method, None)):
            raise InputError(
                f"`layer` has no `{'forward' if method != 'backward' else method}` method; it needs "
                "`forward(...)` and `backward(dout)`. For a pair of functions, use `check_backward`"
            )
    forward = getattr(layer, probe.method)
    names = [parameter.name for parameter in parameters_of(forward)]
    is_by_order = set(names).isdisjoint(inputs) and len(inputs) <= len(names)
    by_position = positional("forward", forward, names[: len(inputs)] if is_by_order else probe.arguments)
    probe.by_position["forward"] = probe.arguments if is_by_order else by_position
    return probe


def _is_real(thing: Any) -> bool:
    return np.asarray(thing).dtype.kind == "f" and np.size(thing) > 0


def probe_layer(
    layer: Any,
    inputs: Mapping[str, Any],
    grads: Mapping[str, str | None] | None,
    manner: Manner | None = None,
    known_sizes: Sizes | None = None,
) -> Layer:
    probe = _begun(layer, inputs, manner)
    sizes, integers = fit_sizes(probe, known_sizes)
    private = probe.private()
    before = numbers_in(layer, private)
    try:
        with run_plainly(probe, random_inputs(probe, sizes), private=private) as run:
            own = private.copy(layer)
            between = numbers_in(own, private)
            # What the forward pass replaces is a cache or a running mean, whatever its name.
            steady = [path for path, old in before.items() if between.get(path) is private.copy(old)]
            kept = _weights_among(steady, between) if manner else {}
            run.finish([np.ones_like(output) for output in run.outputs])
            after, result = numbers_in(own, private), probe.result
            if moved := _moved(kept, after):
                once = _weights_among(moved, after)
                run.finish([np.zeros_like(output) for output in run.outputs])
                drifting = _moved(once, numbers_in(own, private))
    except Raised as error:
        raise explained(error, probe, sizes) from error.__cause__
    subject = Layer(**{each.name: getattr(probe, each.name) for each in fields(Layer)})
    _find_returned(subject, result, own, after)
    written = {path: thing for path, thing in after.items() if path not in subject.kept.values()}
    weights = [path for path in steady if _is_real(before[path]) or is_named_like_weight(path)]
    places = match_gradients(weights, [path for path in written if type(written[path]) is not int])
    places |= _given_places(grads, before, written)
    if updated := [path for path in moved if path not in places.values()]:
        subject.rate = _rate_of(subject, updated[0], before, has_drifted=not set(updated).isdisjoint(drifting))
        places |= {path: path for path in updated}
    _refuse_late_weights(before, between, written)
    subject.unclaimed = _unclaimed(written, between, places.values(), result)
    _hold(subject, before, {path: place for path, place in places.items() if place})
    subject.updated = [name for name, path in subject.held.items() if path in updated]
    if not subject.wrt:
        raise InputError(
            f"`backward` gives no gradient: it returned {described(result)}, and no weight has one under a usual "
            'name; return the input\'s gradient, or name the weights, as in grads={"W": "dW"}'
        )
    subject.assumptions += _duties_for_tied_weights(subject, after)
    if subject.buffers():
        subject.assumptions.append("the weights' gradients start at zero")
    subject.sizes, subject.integers = dict(sizes) | subject.own_sizes, integers
    if manner and manner.wiring.count(ArgumentSource.UPSTREAM):
        _require_input_gradient(subject, manner.wrt)
        _require_no_clip(subject)
    return subject


def _require_input_gradient(subject: Layer, inputs: Collection[str]) -> None:
    """A first layer needs none, but one that is stored under an unusual name must not pass unjudged."""
    for name in (each for each in inputs if each not in subject.wrt):
        shape = measure_shape(subject.leaves[name].shape, subject.sizes)
        if place := next((path for path, each in subject.unclaimed.items() if each == shape), None):
            raise Undecided(
                f"`{dotted(place)}` may be the gradient for `{name}`; if so, return it, or name it `d{name}`"
            )


def _require_no_clip(subject: Layer) -> None:
    """A clipped gradient is bounded, and still vanishes with the upstream one. It is no fault of a training."""

    def largest(scale: float) -> dict[str, float]:
        with run_plainly(subject, random_inputs(subject, subject.sizes)) as run:
            upstream = [np.asarray(upstream_generator(0).normal(0, scale, each.shape)) for each in run.outputs]
            gradients = run.finish(upstream)
        return {name: np.abs(each).max(initial=0) for name, each in gradients.items()}

    low, high = _CLIPS
    bounded = [name for name, size in largest(_HUGE).items() if low < size < high]
    if clipped := [name for name in bounded if largest(1 / _HUGE)[name] < 1 / high]:
        raise Undecided(f"the backward pass clips the gradient for {quoted(clipped)}; {_AS_A_PROGRAM}")


def _duties_for_tied_weights(subject: Layer, after: Mapping[Path, Any]) -> Iterator[str]:
    """After `decoder.W = encoder.W`, no one of `decoder.dW` and `encoder.dW` is the gradient, unless they are one."""
    for name, places in subject.places.items():
        shares = {id(after[place]): f"`{dotted(place)}`" for place in places}
        if len(shares) > 1:
            yield f"`{name}` is shared, so whoever updates it adds up {' and '.join(shares.values())}"
        elif len(places) > 1:
            yield f"`{name}` is shared with its gradient `{dotted(places[0])}`: whoever updates it applies that once"


def _weights_among(paths: Collection[Path], numbers: Mapping[Path, Any]) -> dict[Path, Any]:
    return {path: np.copy(numbers[path]) for path in paths if is_named_like_weight(path)}


def _moved(weights: Mapping[Path, Any], after: Mapping[Path, Any]) -> list[Path]:
    return [path for path, old in weights.items() if not np.array_equal(old, after.get(path, old))]


def _rate_of(subject: Layer, weight: Path, numbers: Mapping[Path, Any], has_drifted: bool) -> Path | None:
    """A weight that moves on with no gradient, by momentum or decay, has an optimiser that only a training shows."""
    assert subject.manner
    is_given = subject.manner.wiring.count(ArgumentSource.RATE)
    own = [path for path, number in numbers.items() if is_named_like_rate(path) and type(number) is float and number]
    if has_drifted or not (is_given or len(own) == 1):
        raise Undecided(f"the backward pass updates `{dotted(weight)}` itself, {NO_PLAIN_DESCENT}")
    return None if is_given else own[0]


def _refuse_late_weights(before: Collection[Path], between: Mapping[Path, Any], written: Collection[Path]) -> None:
    held = {id(between.get(path)) for path in before}  # A recurrent layer may hand its weights to a cell for each step.
    created = [path for path in between if id(between[path]) not in held]
    for path in match_gradients(created, written):
        if is_named_like_weight(path):
            raise InputError(f"`forward` creates the weight `{dotted(path)}`; call it once before the check")


def _unclaimed(
    written: Mapping[Path, Any], between: Mapping[Path, Any], places: Collection[Path], result: Any
) -> dict[Path, tuple[int, ...]]:
    """The shapes of the arrays that the backward pass stores, and that are no known gradient."""
    new = {path: thing for path, thing in written.items() if np.ndim(thing) and thing is not between.get(path)}
    return {path: np.shape(thing) for path, thing in new.items() if path not in places and thing is not result}


def _differentiable(subject: Layer, result: Any) -> list[str]:
    """The arguments that may have a gradient. An example of whole numbers has one only if `result` has its shape."""
    if subject.manner:
        return list(subject.manner.wrt)
    arrays = [name for name in subject.arguments if name in subject.leaves]
    real = [name for name in arrays if subject.leaves[name].domain.kind not in DISCRETE]
    floats = [name for name in real if _is_real(subject.examples.get(name, 0.0))]
    return floats or [name for name in real if np.shape(result) == subject.examples[name].shape]


def _paths_in(result: Any, wanted: list[str], arguments: list[str]) -> dict[str, Path]:
    """Where the gradient of each wanted argument would be in the result of `backward`."""
    if isinstance(result, Mapping):
        return {name: (key,) for name in wanted for key in (f"d{name}", name) if key in result}
    if not isinstance(result, tuple | list):
        return dict.fromkeys(wanted[:1], ())
    if len(result) > len(arguments):
        raise InputError(
            f"`backward` returned {len(result)} values, but `forward` takes only {quoted(arguments)}; "
            "keep the weights' gradients in attributes, as in `self.dW`, or use `check_backward`"
        )
    order = wanted if len(result) <= len(wanted) else arguments
    return {name: (i,) for i, name in enumerate(order[: len(result)]) if name in wanted}


def _find_returned(subject: Layer, result: Any, own: Any, stored: Collection[Path]) -> None:
    wanted = _differentiable(subject, result)
    if result is not None:
        subject.returned = _paths_in(result, wanted, subject.arguments)
    elif wanted:
        places = [path for path in stored if is_array(fetch(own, path))]
        found = (place for name in (wanted[0], *_INPUTS) for place in match_gradients([(name,)], places).values())
        if place := next(found, None):
            subject.kept = {wanted[0]: place}
    subject.returned = {name: path for name, path in subject.returned.items() if is_array(fetch(result, path))}
    subject.wrt = [*subject.returned, *subject.kept]
    for name in subject.wrt:
        subject.leaves[name] = replace(subject.leaves[name], setting=False)
    if skipped := [name for name in wanted if name not in subject.wrt and subject.leaves[name].shape]:
        subject.notes.append(f"`backward` returns no gradient for {quoted(skipped)}, so none is checked")


def _given_places(grads: Any, before: Collection[Path], written: Collection[Path]) -> dict[Path, Any]:
    if not isinstance(grads or {}, Mapping):
        raise InputError('`grads` must map each weight\'s attribute to its gradient\'s, as in {"W": "dW"}')
    weights, gradients = ({dotted(path): path for path in paths} for paths in (before, written))
    places = {}
    for weight, gradient in (grads or {}).items():
        if weight not in weights:
            known = quoted(list(weights)[:12]) or "none"
            raise InputError(
                f"`grads` lists `{weight}`{suggestion(str(weight), weights)}, but the layer holds no such array; "
                f"it holds {known}"
            )
        if gradient is not None and gradient not in gradients:
            raise InputError(
                f"`grads` puts the gradient of `{weight}` in `{gradient}`{suggestion(str(gradient), gradients)}, "
                "but `backward` leaves no array there; store it there, or correct `grads`"
            )
        places[weights[weight]] = gradient and gradients[gradient]
    return places


def _hold(subject: Layer, before: Mapping[Path, Any], places: Mapping[Path, Path]) -> None:
    """Make an input of each weight, and of each other array of reals, which then stands for any values."""
    names: dict[Any, str] = {}
    gradients = {id(before.get(place)) for place in places.values()}
    others = [
        path for path, thing in before.items() if np.ndim(thing) and _is_real(thing) and id(thing) not in gradients
    ]
    for path in (*places, *others):
        thing = before[path]
        key = id(thing) if isinstance(thing, np.ndarray) else path
        if key not in names:
            names[key] = name = subject.name_at(path)
            subject.held[name] = path
            if path in places:
                subject.wrt.append(name)
            subject.add_example(name, np.asanyarray(thing))
        if path in places and places[path] not in subject.places.setdefault(names[key], []):
            subject.places[names[key]].append(places[path])
    arrays = {name: subject.examples[name] for name in subject.held}
    for view, array in ((name, array) for name, array in arrays.items() if array.base is not None):
        for other in arrays.keys() - {view}:
            if {view, other} & subject.places.keys() and np.shares_memory(array, arrays[other]):
                subject.overlaps.append((view, other))


def review(subject: Layer, recording: Recording, explicit: Collection[str]) -> None:
    """Forget the held arrays that no pass touches, and account for each that the output depends on."""
    reached, operands = set(walk([recording.loss])), {arg for value in recording.trace.values for arg in value.args}
    read, used = ({name for name, value in recording.inputs.items() if value in each} for each in (reached, operands))
    for view, other in subject.overlaps:
        if view in used and other in used:
            raise Undecided(f"`{view}` is a view of `{other}`; take the view inside `forward`, so that it is traced")
    for name, path in list(subject.held.items()):
        if name in subject.places:
            continue
        if name not in used:
            del subject.held[name], subject.leaves[name]
        elif name in read:
            _account_for_constant(subject, name, path, explicit)


def _account_for_constant(subject: Layer, name: str, path: Path, explicit: Collection[str]) -> None:
    if subject.manner:
        raise Undecided(
            f"the output depends on `{name}`, and no gradient was found for it; store one under a usual name, "
            f"such as `d{path[-1]}`, or use `check_layer` to say that it is not trained"
        )
    rivals = [dotted(place) for place, shape in subject.unclaimed.items() if shape == subject.examples[name].shape]
    rival, key = min(rivals, key=lambda place: not place.endswith(str(path[-1])), default=""), dotted(path)
    if key not in explicit and (rival or is_named_like_weight(path)):
        raise InputError(
            f"the output depends on `{name}`, but no gradient was found for it; store one in `backward` and name "
            f'it, as in grads={{"{key}": "{rival or f"d{path[-1]}"}"}}, or say that it is not trained with '
            f'grads={{"{key}": None}}'
        )
    subject.notes.append(f"`{name}` has no gradient, so it is taken as a constant")
