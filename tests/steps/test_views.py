"""Weights that are views of one array."""

import pytest
from steps.harness import DATA, check, refuted

TRAINING = """
{}
for epoch in range(60):
    H = np.tanh(X @ A + a); E = H @ B - T
    loss = np.sum(E**2) / 2
    D = E @ B.T * (1 - H**2)
    for p, g in zip((A, a, B), (X.T @ D, D.sum(0), H.T @ E)):
        p -= 0.01 * g
"""
STORES = [
    "flat = rng.normal(size=24); A, a, B = flat[:12].reshape(3, 4), flat[12:16], flat[16:].reshape(4, 2)",
    "both = rng.normal(size=(4, 4)); A, a, B = both[:3], both[3], rng.normal(size=(4, 2))",
    "A, B = np.split(rng.normal(size=(6, 2)), 2); B, a = B[:2], np.zeros(2)",
]
ROWS = """
W = rng.normal(size=(4, 2)); V, b = W[:3], W[3]
for epoch in range(60):
    E = {} - T
    loss = np.sum(E**2) / 2 + 0.05 * np.sum(W**2)
    G = np.vstack([X.T @ E, E.sum(0)]) + 0.1 * W
    V -= 0.01 * G[:3]; b -= 0.01 * G[3]
"""


@pytest.mark.parametrize("store", STORES)
def test_views_that_do_not_overlap_are_weights_of_their_own(store):
    assert check(DATA, TRAINING.format(store)).verdict == "proved"
    assert refuted(DATA, TRAINING.format(store).replace("H**2", "H")) == {"A", "a"}


def test_views_that_overlap_are_not_proved():
    assert check(DATA, TRAINING.format(STORES[0].replace("12:16", "11:15"))).verdict != "proved"


def test_an_array_that_is_only_updated_through_views_is_one_weight():
    assert check(DATA, ROWS.format("X @ W[:3] + W[3]")).verdict == "proved"


def test_an_array_that_is_read_both_whole_and_through_views_refutes_nothing():
    assert check(DATA, ROWS.format("X @ V + b")).verdict != "refuted"


def test_a_penalty_on_the_whole_array_binds_its_views():
    assert check(DATA, ROWS.format("X @ V + b").replace(" + 0.1 * W", "")).verdict != "proved"
