"""What symnet prints is proved when it is read back, which holds the printers to what is on the paper."""

import numpy as np
import pytest
from hunting import EFFORT
from hypothesis import given, settings
from hypothesis import strategies as st
from printing import layers
from scipy import special

import symnet
from symnet.checks.documents import check_text

ACTIVATIONS = ["sigmoid", "sigmoid(4)", "tanh", "relu", "leaky-relu", "softplus", "linear", "softmax"]
OUTPUTS = {"squared-error": ACTIVATIONS, "binary-cross-entropy": ["sigmoid"], "cross-entropy": ["softmax"]}


@st.composite
def networks(draw):
    loss = draw(st.sampled_from(list(OUTPUTS)))
    activations = [*draw(st.lists(st.sampled_from(ACTIVATIONS), max_size=2)), draw(st.sampled_from(OUTPUTS[loss]))]
    sizes = st.sampled_from(["d", "h", "k", "n", 1, 2, 3, 7])
    bias = draw(st.sampled_from([-1, 1, "vector", None]))
    return symnet.Network([draw(sizes) for _ in range(len(activations) + 1)], activations, loss, bias)


BOOKS = st.fixed_dictionaries({"notation": st.sampled_from(["nielsen", "bishop", "goodfellow"])})
PLAIN = st.fixed_dictionaries({"vectors": st.sampled_from(["rows", "columns"]), "sign": st.sampled_from([1, -1])})


def assert_proved(page):
    report = check_text(page, "page.tex")
    assert report.verdict == "proved", f"{page}\n{report}"
    return report


@settings(max_examples=6 * EFFORT)
@given(networks(), PLAIN | BOOKS, st.booleans(), st.booleans(), st.booleans())
def test_the_page_of_a_network_is_proved(network, options, steps, index, standalone):
    assert_proved(network.derive(steps=steps, **options).latex(index, standalone))


@pytest.mark.parametrize(
    "network",
    [(["d", 1, 1], "softmax", "cross-entropy", None), (["d", 1, "k"], "tanh", "squared-error", 1)],
    ids=["softmax", "beside a bias"],
)
def test_the_page_of_a_layer_of_one_unit_is_proved(network):
    assert_proved(symnet.Network(*network).derive().latex(index=True))


def batch_norm(x, gamma):
    return gamma * (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5)


def last_state(x, h, W):
    for t in range(len(x)):
        h = np.tanh(W @ h + x[t])
    return h


def gated(x, h, W):
    joined = np.concatenate([x, h])
    return np.tanh(W @ joined) * h


def lstm(x, h, c, W):
    i, f, o, g = np.split(np.concatenate([x, h], axis=1) @ W, 4, axis=1)
    return special.expit(o) * np.tanh(special.expit(f) * c + special.expit(i) * np.tanh(g))


def convolution(x, w):
    return np.stack([np.sum(x[i : i + len(w)] * w) for i in range(len(x) - len(w) + 1)])


def flattened(x, W):
    return np.tanh(x.reshape(len(x), -1) @ W)


def roughness(x):
    return np.sum((x[1:] - x[:-1]) ** 2)


def gaussian(x, S):
    return x @ np.linalg.solve(S, x) + np.linalg.slogdet(S)[1]


def smooth_maximum(z):
    return np.mean(special.logsumexp(z, axis=1))


def gru(x, h, U, W):
    r = special.expit(U @ x + W @ h)
    return (1 - r) * h + r * np.tanh(U @ x + W @ (r * h))


def distances(x):
    return np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))


def hidden_scores(z, m):
    return special.softmax(np.where(m > 0, z, -1e30), axis=1) * m


def filtered(x, k):
    return np.tanh(sum(k[a, b] * x[a : a + 2, b : b + 2] for a in range(2) for b in range(2)))


def padded(x, w):
    return np.correlate(np.pad(x, 1), w, mode="valid")


def valley(x):
    return np.sum((x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


LSTM = {"x": "n d", "h": "n m", "c": "n m", "W": "d+m 4*m"}


def test_a_page_with_joined_vectors_is_proved_entry_by_entry_and_a_wrong_shift_is_not():
    page = symnet.derive(gated, {"x": "d", "h": "m", "W": "m d+m"}, ["x", "h", "W"]).latex(index=True)
    assert_proved(page)
    assert check_text(page.replace("_{d + i}", "_{i}"), "page.tex").verdict != "proved"


@pytest.mark.parametrize(
    ("function", "inputs", "options"),
    [
        (batch_norm, {"x": "n d", "gamma": "d"}, {"steps": True}),
        (last_state, {"x": "T m", "h": "m", "W": "m m"}, {"notation": "goodfellow"}),
        (lstm, LSTM, {}),
        (lstm, LSTM, {"notation": "bishop"}),
        (convolution, {"x": "5", "w": "3"}, {}),
        (convolution, {"x": "5", "w": "3"}, {"notation": "bishop"}),
        (flattened, {"x": "n a b", "W": "a*b k"}, {}),
        (layers.pooled, layers.INPUTS[layers.pooled], {}),
        (roughness, {"x": "n"}, {}),
        (roughness, {"x": "n"}, {"notation": "bishop"}),
        (gaussian, {"x": "d", "S": "spd: d d"}, {}),
        (smooth_maximum, {"z": "n k"}, {"notation": "bishop"}),
        (gru, {"x": "d", "h": "m", "U": "m d", "W": "m m"}, {"notation": "bishop"}),
        (lambda x: x[::-1] * x, {"x": "n"}, {}),
        (lambda a: np.sum(special.gammaln(a)), {"a": "positive: k"}, {}),
        (lambda x: np.sum(x[::2] * x[1::2]), {"x": "2*n"}, {"notation": "bishop"}),
        (distances, {"x": "n d"}, {}),
        (lambda x: np.maximum(0, 1 - distances(x)), {"x": "n d"}, {}),
        (hidden_scores, {"m": "mask: n k", "z": "n k"}, {"wrt": ["z"]}),
        (filtered, {"x": "3 3", "k": "2 2"}, {}),
        (filtered, {"x": "3 3", "k": "2 2"}, {"notation": "bishop"}),
        (padded, {"x": "5", "w": "3"}, {"notation": "goodfellow"}),
        (padded, {"x": "5", "w": "3"}, {"notation": "bishop"}),
        (valley, {"x": "n"}, {"notation": "goodfellow"}),
        (valley, {"x": "n"}, {"notation": "bishop"}),
        (lambda x: np.tanh(x[-1]) * x[0], {"x": "n d"}, {"notation": "bishop"}),
        (lambda x: x.reshape(2, 2, 2, 2).mean(axis=(1, 3)), {"x": "4 4"}, {}),
        (lambda a, b: np.tanh(a[:, None] - b), {"a": "n", "b": "k"}, {}),
        (lambda x: np.trace(x @ x.T @ x @ x.T), {"x": "n d"}, {"notation": "nielsen"}),
        (layers.gelu, layers.INPUTS[layers.gelu], {}),
        (layers.masked_heads, layers.INPUTS[layers.masked_heads], {}),
    ],
)
def test_the_page_of_a_function_is_proved(function, inputs, options):
    assert_proved(symnet.derive(function, inputs, **{"wrt": list(inputs)[-2:], **options}).latex(standalone=True))


def test_a_page_with_a_worked_example_is_proved_and_a_misprint_is_found():
    page = symnet.Network([2, 3, 2], "tanh", bias="vector").derive(numbers=True).latex()
    assert len(assert_proved(page).parts) >= 6
    assert check_text(page.replace("(1 - y^{2})", "(1 - y)", 1), "page.tex").verdict == "refuted"


def test_a_misprint_in_a_reshaped_array_or_a_block_of_zeros_is_not_proved():
    page = symnet.derive(flattened, {"x": "n a b", "W": "a*b k"}, ["x"]).latex()
    assert check_text(page.replace("_{i, j, l}", "_{i, l, j}"), "page.tex").verdict != "proved"
    page = symnet.derive(convolution, {"x": "5", "w": "3"}, ["x"]).latex()
    assert check_text(page.replace(r"\mathbf{0}_{2}", r"\mathbf{0}_{3}", 1), "page.tex").verdict != "proved"
