"""Random draws. Each is an input of the graph, with the narrowest domain that is known to hold it."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from symnet.kernel.graph.operations import REAL, Broadcast, Constant, Domain, Reshape
from symnet.kernel.graph.sizes import Shape, Size, canonical_size
from symnet.kernel.trace.record import Shuffle, Value
from symnet.readers.numpy.dispatch import UNFORESEEN, Operation, call, recording
from symnet.readers.numpy.operands import adopt, as_shape, as_size, as_traced, as_value, is_numeric, length, new_shape
from symnet.readers.numpy.session import Session, Unmodelled
from symnet.readers.numpy.traced import Array, Number, Traced, plain, traced_in, unbox

GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
UNIT, MASK, POSITIVE = Domain("unit"), Domain("mask"), Domain("positive")


class Draw(NamedTuple):
    """`size` is the shape that was asked for, and `parameters` give it if none was.

    A draw is `shift + scale * standard`, where `standard` is drawn with these arguments in place of the user's.
    """

    domain: Domain
    size: Any = None
    parameters: tuple[Any, ...] = ()
    standard: tuple[float, float] | None = None
    shift: Any = 0
    scale: Callable[[], Any] = lambda: 1


def _labels(classes: Size) -> Domain:
    return Domain("labels", *new_shape((canonical_size(classes),)))


def _integers(low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False) -> Draw:
    low, high = (0, low) if high is None else (low, high)
    if np.ndim(plain(low)) or np.ndim(plain(high)) or as_size(low) != 0:
        return Draw(REAL, size, (low, high))
    classes = as_size(high) + int(endpoint)
    return Draw(MASK if classes == 2 else _labels(classes), size)


def _choice(a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Draw:
    if np.ndim(plain(a)) == 0:
        return _integers(a, size=size)
    if isinstance(a, Traced) or np.ndim(plain(a)) > 1 or not set(unbox(list(a), "a random choice")) <= {0, 1}:
        raise Unmodelled
    return Draw(MASK, size)


def _normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Draw:
    return Draw(REAL, size, (loc, scale), (0.0, 1.0), loc, lambda: scale)


def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Draw:
    return Draw(UNIT, size, (low, high), (0.0, 1.0), low, lambda: high - low)


def _is_one(trials: Any) -> bool:
    """An array of ones is that at all sizes. Any other number of trials is read off, and so leaves the trace."""
    value = as_value(trials)
    while isinstance(value.op, Broadcast | Reshape):
        value = value.args[0]
    return value.op == Constant(sympy.S.One) or bool(np.all(np.equal(unbox(trials, "a random draw"), 1)))


def _permutation(x: Any) -> Draw:
    if np.ndim(plain(x)):
        raise Unmodelled
    return Draw(_labels(as_size(x)), x)


# A discrete draw is piecewise constant in its parameters, so it is an input even if they are traced.
NUMPY_DRAWS: dict[str, Any] = {
    "rand": lambda *size: Draw(UNIT, size or None),
    "randn": lambda *size: Draw(REAL, size or None),
    "random": lambda size=None, dtype=None: Draw(UNIT, size),
    "random_sample": lambda size=None: Draw(UNIT, size),
    "ranf": lambda size=None: Draw(UNIT, size),
    "sample": lambda size=None: Draw(UNIT, size),
    "standard_normal": lambda size=None, dtype=None: Draw(REAL, size),
    "standard_exponential": lambda size=None: Draw(POSITIVE, size),
    "normal": _normal,
    "laplace": _normal,
    "logistic": _normal,
    "gumbel": _normal,
    "uniform": _uniform,
    "binomial": lambda n, p, size=None: Draw(MASK if _is_one(n) else REAL, size, (n, p)),
    "poisson": lambda lam=1.0, size=None: Draw(REAL, size, (lam,)),
    "randint": _integers,
    "integers": _integers,
    "choice": _choice,
    "permutation": _permutation,
}
PYTHON_DRAWS: dict[str, Any] = {
    "random": lambda: Draw(UNIT),
    "uniform": lambda a, b: _uniform(a, b),
    "gauss": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
    "normalvariate": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
    "randint": lambda a, b: _integers(a, b, endpoint=True),
    "randrange": lambda start, stop=None: _integers(start, stop),
}


def seeded(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Make or seed a generator. With no seed it is given one, so that the run can be repeated."""
    session = Session.current
    if session and all(each is None for each in (*args, *keywords.values())):
        session.seeds += 1
        args, keywords = (2**31 + session.seeds,), {}
    return function(*plain(args), **plain(keywords))


def draw(method: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A call of a generator's method."""
    name, generator = method.__name__, getattr(method, "__self__", None)
    if Session.current:
        Session.current.note_effect()
    if name == "seed":
        return seeded(method, args, keywords)
    is_python = isinstance(generator, random.Random)
    shuffles_list = name == "shuffle" and bool(args) and not isinstance(args[0], Traced)
    if shuffles_list and type(args[0]) is list and (session := recording()) and (items := _values_in(args[0])):
        order = list(range(len(items)))
        method(order, *args[1:], **keywords)
        args[0][:] = [args[0][i] for i in order]
        session.trace.shuffles.append(Shuffle(items, order, session.trace.site, len(session.trace.values)))
        return None
    if shuffles_list or (is_python and name not in PYTHON_DRAWS):
        return method(*args, **keywords)  # It rearranges or picks from the user's own list.
    describe, session = (PYTHON_DRAWS if is_python else NUMPY_DRAWS).get(name), recording()
    try:
        if describe is None or session is None:
            raise Unmodelled
        found = describe(*args, **keywords)
        shape = _shape(session, found)
    except UNFORESEEN:
        return call(Operation(name, method, None), args, keywords)
    return _drawn(session, method, args, keywords, found, shape)


def _values_in(items: list[Any]) -> list[list[Value]]:
    """Of each number, array or row of numbers. Nothing, if an item holds anything else, which may be its label."""
    found = []
    for item in items:
        parts = item if type(item) in (list, tuple) and all(type(each) is not Array for each in item) else [item]
        values = [each.known for each in parts if isinstance(each, Array | Number) and each.known is not None]
        if len(values) < len(parts):
            return []
        found.append(values)
    return found


def _drawn(session: Session, method: Any, args: Any, keywords: Any, found: Draw, shape: Shape) -> Any:
    is_traced = bool(list(traced_in(found.parameters, session)))
    is_standard = not is_traced and all(np.ndim(each) == 0 for each in found.parameters)
    is_standard = is_standard and found.parameters == found.standard
    if found.standard is None or is_standard:
        return _leaf(session, method, plain(args), plain(keywords), shape, found.domain)
    if session.policy.prepares_data and not is_traced:
        return _leaf(session, method, args, plain(keywords), shape, REAL)
    size = {}
    if not isinstance(getattr(method, "__self__", None), random.Random):
        size["size"] = tuple(map(length, shape)) if shape or found.size is not None else None
    return found.shift + found.scale() * _leaf(session, method, found.standard, size, shape, found.domain)


def _shape(session: Session, found: Draw) -> Shape:
    if found.size is not None:
        return new_shape(as_shape(found.size))
    arrays = [as_value(each) for each in found.parameters if np.ndim(plain(each))]
    return session.shape_of(sum(arrays[1:], arrays[0])) if arrays else ()


def _state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if isinstance(generator, random.Random):
        return repr(generator.getstate())
    _, key, *rest = (generator or np.random).get_state()
    return repr((key.tobytes(), rest))


def _leaf(session: Session, method: Any, args: Any, keywords: Any, shape: Shape, domain: Domain) -> Any:
    """In a pair of functions, a draw that is made again from the same state is the same input."""
    key = None
    if session.policy.repeats_draws:
        key = method.__name__, _state(getattr(method, "__self__", None)), repr((args, keywords)), shape, domain
    real = method(*plain(args), **keywords)
    if not is_numeric(real):
        return real
    if key in session.kept and np.array_equal(session.kept[key].observed, real):
        return as_traced(session.kept[key], real)
    drawn = adopt(session, session.nudged(real), "random", shape, domain)
    if key is not None:
        session.kept[key] = drawn.value_in(session.trace)
    return drawn
