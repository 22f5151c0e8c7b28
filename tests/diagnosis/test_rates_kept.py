"""A patch keeps the mean, the schedule and the momentum, and blames no right size or clip beside the fault."""

import pytest
from steps.harness import check

START = """
import numpy as np
rng = np.random.default_rng(0)
X, y, w, b, v, m = rng.normal(size=(10, 3)), rng.normal(size=10), rng.normal(size=3), 0.1, 0, 10
A, gamma = rng.normal(size=(3, 3)), 1.9
for t in range(40):
    """
FIT = "e = X @ w - y; loss = e @ e; "


@pytest.mark.parametrize(
    "step, kept",
    [
        (FIT + "g = X.T @ e / 5\n    g = np.minimum(np.abs(g), 1)\n    w -= 0.1 * g", "(g"),
        ("e = X @ w - y; J = (e @ e + 3 * w @ w) / (2 * m); w -= 0.05 * (X.T @ e / m + 3 * w)", "(X.T @ e / m"),
        (FIT + "v = gamma * v + 0.01 * X.T @ e; w = w - v", "gamma * v"),
    ],
)
def test_no_patch_changes_the_rate_or_the_optimiser(step, kept):
    report = check(START + step)
    assert report.verdict == "refuted" and all(kept in edit.text for edit in report.patch)


def test_a_rate_with_no_name_that_turns_negative_is_not_deleted():
    report = check(START + FIT + "w -= 0.01 * np.cos(np.pi * t / 40) * X.T @ e")
    assert (report.findings[0].cause, report.patch) == ("negative-rate", [])


def test_a_right_literal_size_is_left_alone():
    step = "e = X @ w + b - y; loss = e @ e\n    w -= 0.1 * X.T @ e / 10\n    b += 0.1 * e.mean()"
    assert [edit.text.strip() for edit in check(START + step).patch] == ["b -= 0.1 * e.mean()"]


def test_a_right_clip_is_not_blamed_for_a_missing_slope():
    step = """h = np.tanh(X @ A); e = h @ w - y; loss = e @ e
    dA, dw = X.T @ np.outer(e, w), h.T @ e
    scale = min(1, 1 / np.sqrt((dA**2).sum() + (dw**2).sum()))
    A -= 0.1 * dA * scale; w -= 0.1 * dw * scale"""
    assert check(START + step).findings[0].cause == "missing-slope"


def test_a_velocity_that_two_weights_share_is_not_cancelled():
    step = """e = X @ w + X**2 @ u - y; loss = e @ e
    for p, g in zip((w, u), (X.T @ e, X.T**2 @ e)):
        v *= 0.9
        v -= 0.01 * g
        p += v"""
    report = check(START.replace("for t", "u, v = rng.normal(size=3), np.zeros(3)\nfor t") + step)
    assert report.verdict == "refuted" and not report.patch


def test_the_rate_is_not_taken_for_the_bound_of_a_clip():
    start = START.replace("for t", "y = X @ [3, -3, 1]\nfor t")
    report = check(start + FIT + "g = X.T @ e\n    w -= 0.05 * np.clip(g, 0, 5)")
    assert [edit.text.strip() for edit in report.patch] == ["w -= 0.05 * np.clip(g, -5, 5)"]


@pytest.mark.parametrize(
    "loss, mended", [("np.mean(e**2)", "w -= 0.1 * X.T @ e / "), ("np.sum(e**2)", "b -= 0.1 * e.sum()")]
)
def test_a_sum_and_a_mean_are_evened_out_as_the_loss_has_it(loss, mended):
    step = f"e = X @ w + b - y; loss = {loss}\n    w -= 0.1 * X.T @ e\n    b -= 0.1 * e.mean()"
    [edit] = check(START + step).patch
    assert mended in edit.text


def test_of_two_terms_the_one_is_scaled_that_keeps_the_rate():
    step = "e, r = X @ w - y, X @ w - X[:, 0]; loss = (gamma * e @ e + r @ r) / 2\n    w -= 0.01 * X.T @ (e + r)"
    [edit] = check(START + step).patch
    assert "(gamma * e + r)" in edit.text


def test_a_right_gradient_is_not_negated_to_suit_its_update():
    step = "g = 0\n    for x, t in zip(X, y):\n        g += (x @ w - t) * x\n    w += 0.01 * g"
    assert [edit.text.strip() for edit in check(START + step).patch] == ["w -= 0.01 * g"]


@pytest.mark.parametrize(
    "step, mended",
    [
        (
            "e = X @ w + b - y; loss = gamma * e @ e + w @ w\n"
            "    w -= 0.01 * (gamma * X.T @ e + w)\n    b -= 0.01 * e.sum()",
            "b -=",
        ),
        ("e = X @ w + b - y\n    w -= 0.1 * X.T @ e / m\n    b += 0.1 * e.mean()", "b -= 0.1 * e.mean()"),
        ("e = X @ w + b - y\n    w -= 0.1 * (X.T @ e - 0.01 * w)\n    b -= 0.1 * e.sum()", "+ 0.01 * w"),
    ],
)
def test_the_settings_stay_as_they_are(step, mended):
    [edit] = check(START + step).patch
    assert mended in edit.text


def test_a_short_batch_keeps_its_own_length():
    step = """for i in range(0, 10, m - 4):
        x = X[i : i + m - 4]; e = x @ w + b - y[i : i + m - 4]; loss = np.mean(e**2)
        w -= 0.1 * x.T @ e / len(x)
        b -= 0.1 * e.sum() / 6"""
    assert [edit.text.split()[0] for edit in check(START + step).patch] == ["b"]


def test_a_missing_update_joins_those_of_its_own_layer():
    report = check(
        START.replace("for t", "W1, b1, W2, b2 = A, np.zeros(3), w, np.zeros(1)\nfor t")
        + """h = np.tanh(X @ W1 + b1); e = h @ W2 + b2 - y; d = np.outer(e, W2) * (1 - h**2)
    dW1 = X.T @ d; db1 = d.sum(0); dW2 = h.T @ e; db2 = e.sum(keepdims=True)
    if t >= 3:
        W1 -= 0.01 * dW1
    W2 -= 0.01 * dW2
    b2 -= 0.01 * db2"""
    )
    assert [edit.text.split("\n")[0] for edit in report.patch] == ["        b1 -= 0.01 * db1"]
