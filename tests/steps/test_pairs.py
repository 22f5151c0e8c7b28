"""A step and a loss that are computed apart must agree on what goes with what, also in lists of plain numbers."""

import pytest
from steps.harness import check

LINE = """
xs, ys, m, c = [0.5, 1.5, 2.2, 3.1], [1.1, 2.9, 4.6, 6.3], 0.0, 0.0
for epoch in range(40):
    for i in range(4):
        x, y = xs[i], ys[i]
        e = m * x + c - y
        m, c = m - 0.01 * e * x, c - 0.01 * e
    loss = sum((m * u + c - v) ** 2 for u, v in zip(xs, ys))
"""
SPREAD = """
import numpy as np
rng = np.random.default_rng(0)
X, y, w, s = rng.normal(size=(9, 3)), rng.normal(size=9), np.zeros(3), 0.0
for epoch in range(40):
    e, variance = X @ w - y, np.exp(2 * s)
    loss = np.mean(s + e**2 / (2 * variance))
    dw, ds = X.T @ e / variance / len(y), 1 - np.mean(e**2) / variance
    w, s = w - 0.05 * dw, s - 0.05 * ds
"""


@pytest.mark.parametrize(
    "pair, reason",
    [
        ("xs[i], ys[i - 1]", "with other targets"),
        ("xs[i], ys[0]", "every target"),
        ("xs[i] / 2, ys[i]", "other outputs"),
        ("ys[i], xs[i]", "the other way round"),
    ],
)
def test_a_step_on_other_pairs_than_the_loss_is_not_proved(pair, reason):
    report = check(LINE.replace("xs[i], ys[i]", pair))
    assert report.verdict == "unknown" and reason in report.message


@pytest.mark.parametrize("examples", ["xs, ys", "xs[::-1], ys[::-1]", "xs[2:], ys[2:]", "[0.7, 1.9], [1.4, 3.7]"])
def test_a_loss_may_take_the_pairs_in_any_order_or_be_held_out(examples):
    assert check(LINE.replace("zip(xs, ys)", f"zip({examples})")).verdict == "proved"


def test_a_trained_scale_that_only_the_loss_reads_is_not_passed_over():
    assert check(SPREAD).verdict == "proved"
    assert check(SPREAD.replace("np.mean(e**2) /", "np.mean(e) ** 2 /")).verdict in ("unknown", "refuted")
