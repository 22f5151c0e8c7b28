"""Forward functions of many kinds, with their inputs, and an independent way to their gradients."""

import inspect

import numpy as np
from scipy import special

import symnet
from symnet.kernel.graph.nodes import leaves
from symnet.kernel.graph.sampling import random_point, small_sizes
from symnet.kernel.graph.values import Point


def softmax(z, axis=-1):
    e = np.exp(z - z.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def layer_norm(x, gamma, beta):
    mu = x.mean(axis=1, keepdims=True)
    sigma = np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    xhat = (x - mu) / sigma
    return gamma * xhat + beta


def batch_norm(x, gamma):
    return gamma * (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5)


def attention(Q, K, V):
    S = Q @ K.T / np.sqrt(Q.shape[1])
    P = softmax(S)
    return P @ V


def masked_heads(x, A):
    q = np.einsum("td,hde->hte", x, A)
    visible = np.tril(np.ones((x.shape[0], x.shape[0]))) > 0
    return softmax(np.where(visible, q @ q.swapaxes(1, 2), -np.inf)) @ q


def classifier(X, labels, W, b):
    p = softmax(np.maximum(X, 0) @ W + b)
    return -np.mean(np.log(p[np.arange(len(X)), labels]))


def columns(X, T, W, b):
    A = 1 / (1 + np.exp(-(W @ X + b)))
    return -np.sum(T * np.log(A) + (1 - T) * np.log(1 - A)) / X.shape[1]


def gates(x, c, W):
    z = x @ W
    h = c.shape[1]
    keep, new = 1 / (1 + np.exp(-z[:, :h])), np.tanh(z[:, h:])
    return keep * c + (1 - keep) * new


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def pooled(x):
    return np.clip(x, -0.5, 0.5).reshape(x.shape[0], -1, 2).mean(axis=2) + x.max(axis=1, keepdims=True)


def embedding(E, tokens):
    return np.abs(E[tokens])


INPUTS = {
    layer_norm: {"x": "n d", "gamma": "d", "beta": "d"},
    batch_norm: {"x": "n d", "gamma": "d"},
    attention: {"Q": "n d", "K": "m d", "V": "m e"},
    masked_heads: {"x": "t d", "A": "h d e"},
    classifier: {"X": "n d", "labels": "labels k: n", "W": "d k", "b": "k"},
    columns: {"X": "d m", "T": "k m", "W": "k d", "b": "k 1"},
    gates: {"x": "n d", "c": "n h", "W": "d 2*h"},
    gelu: {"x": "n"},
    pooled: {"x": "n 2*d"},
    embedding: {"E": "v d", "tokens": "labels v: n"},
}


# A function, a point at which its formula or that formula's slope fails in float32, and the gradient there.
EXTREMES = [
    (lambda x, y: np.hypot(x, y), [3e20, 4e20], [0.6, 0.8]),
    (lambda x, y: np.hypot(x, 2) + np.arcsinh(y), [1e20, -1e20], [1, 1e-20]),
    (lambda x, y: np.arctan2(x, y), [2, 0], [0, -0.5]),
    (lambda x, y: x / y, [1e-25, 1e-25], [1e25, -1e25]),
    (lambda x, y: np.logaddexp2(x, y), [200, 200], [0.5, 0.5]),
    (lambda x, y: np.sinh(x) * np.arctanh(y), [1e-10, 1e-12], [1e-12, 1e-10]),
    (lambda x, y: np.cosh(x) + np.log(np.expm1(y)), [1e-10, 1e-10], [1e-10, 1e10]),
    (lambda x, y: np.arccosh(x) * y, [1e20, 0], [0, 46.7448]),
    (lambda x, y: np.arccos(x) * y, [1 - 2**-24, 0], [0, 3.45267e-4]),
    (lambda x, y: special.ndtr(x) * y, [-10, 0], [0, 7.61985e-24]),
    (lambda x, y: special.xlogy(x, y), [0, np.e], [1, 0]),
    (lambda x, y: special.xlog1py(x, y), [0, 1e-20], [1e-20, 0]),
    (lambda x, y: special.rel_entr(x - 1, y), [1, 0.5], [0, 0]),
    (lambda x, y: special.beta(x, y), [40, 1], [-1 / 1600, -0.1069636]),
    (lambda x, y: special.huber(1.0, x) + y, [1e20, 0], [1, 1]),
    (lambda x, y: x**y, [0, 30], [0, 0]),
    (lambda x, y: x**y, [0, 1], [1, 0]),
    (lambda x, y: x**y, [0, 0], [0, 0]),
    (lambda x, y: np.hypot(x, y), [0, 0], [0, 0]),
    (lambda x, y: np.linalg.norm(x - y) + y, [2, 2], [0, 1]),
    (lambda x, y: np.linalg.norm(x - y) ** 2 + y, [2, 2], [0, 1]),
    (lambda x, y: np.sum(np.abs(x) ** 3) ** (1 / 3) + y, [0, 2], [0, 1]),
    (lambda x, y: np.std(x) + y, [3, 2], [0, 1]),
    (lambda x, y: np.sqrt(np.maximum(x, 0)) + y, [-3, 2], [0, 1]),
    (lambda x, y: np.sqrt(special.expit(x)) + y, [-200, 2], [0, 1]),
    (lambda x, y: np.where(x > 0, np.sqrt(x) * y, y), [-3, 2], [0, 1]),
    (lambda x, y: np.where(x > 0, np.sqrt(x) * y, y), [4, 2], [0.5, 2]),
    (lambda x, y: np.where(x <= y, 3 * y, np.log(x - y)), [2, 2], [0, 3]),
    (lambda x, y: np.where(y != 0, np.divide(x, y), x), [2, 0], [1, 0]),
    (lambda x, y: np.where(x > 0, x, y * np.expm1(x)), [200, 2], [1, 0]),
    (lambda x, y: np.minimum(np.exp(x) - 1, 0) + y, [200, 2], [0, 1]),
    (lambda x, y: np.clip(np.exp(x), 0.1, 5) * y, [200, 2], [0, 5]),
    (lambda x, y: np.maximum(np.log(x), -9) * y, [0, 2], [0, -9]),
    (lambda x, y: x * np.minimum(1, np.divide(1, np.linalg.norm(x))) + y, [0, 2], [1, 1]),
    (lambda x, y: np.exp(-np.exp(x)) + y, [200, 2], [0, 1]),
    # Kinks that cancel, at the point where they meet.
    (lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))), [2, 2], [0.5, 0.5]),
    (lambda x, y: np.maximum(x, y) + np.minimum(x, y), [2, 2], [1, 1]),
    (lambda x, y: np.maximum(x, 0) - np.maximum(-x, 0) + y, [0, 2], [1, 1]),
    (lambda x, y: np.where(x >= 0, np.maximum(x, 0), np.expm1(np.minimum(x, 0))) + y, [0, 2], [1, 1]),
    (lambda x, y: np.where(x >= 0, special.expit(np.abs(x)), special.expit(-np.abs(x))) + y, [0, 2], [0.25, 1]),
    (lambda x, y: y * np.sign(x) * np.log1p(np.abs(x)), [0, 2], [2, 0]),
    (lambda x, y: np.sign(x) * (np.abs(x) + y), [0, 2], [0, 0]),
    (lambda x, y: np.abs(x) + y, [0, 2], [0, 1]),
]


def derivation(function, **options):
    inputs = INPUTS[function]
    return symnet.derive(function, inputs, [name for name in inputs if "labels" not in inputs[name]], **options)


def example(model):
    """Small sizes, and an array for each input by name."""
    inputs = leaves([model.loss])
    point = random_point(inputs, Point(small_sizes([model.loss])), np.random.default_rng(1))
    whole = {each.leaf.name for each in inputs if each.leaf.domain.kind == "labels"}
    return point.sizes, {name: array.astype(int) if name in whole else array for name, array in point.inputs.items()}


def differences(function, arrays, name, step=1e-6):
    """The gradient by central differences of the function itself."""

    def loss(moved):
        given = {key: moved if key == name else arrays[key] for key in inspect.signature(function).parameters}
        return np.sum(function(**given) * arrays.get("dout", 1))

    nudges = step * np.eye(arrays[name].size).reshape(-1, *arrays[name].shape)
    slopes = [(loss(arrays[name] + nudge) - loss(arrays[name] - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, arrays[name].shape)


def run_numpy(derived, arrays):
    """What the printed function returns, as a tuple."""
    namespace = {}
    exec(derived.numpy(), namespace)
    backward = namespace["backward"]
    result = backward(*(arrays[name] for name in inspect.signature(backward).parameters))
    return result if isinstance(result, tuple) else (result,)


def in_float32(arrays):
    return {name: array.astype("float32") if array.dtype == float else array for name, array in arrays.items()}


def lines(derived, **options):
    return [" ".join(line.split()) for line in derived.text(**options).splitlines()]
