"""Right programs whose steps are easily misread. None may be refuted, and a fault in one may not be proved."""

import pytest
from steps.harness import check, examined

START = """
import numpy as np
rng = np.random.default_rng(0)
X, y, w, b = rng.normal(size=(12, 3)), 2 * rng.normal(size=12), np.zeros(3), 0.0
A, c, labels, W = X.T @ X / 12, X.T @ y / 12, (y > 0) * 1.0, np.zeros((31, 3))
for k in range(30):
"""
SQUARES = "loss = np.sum((X @ w + b - y) ** 2)"
# The body of the loop, and a change that makes it wrong.
PROVED = {
    "target first": ("r = y - X @ w - b; w += 0.1 * X.T @ r; b += 0.1 * r.sum()", ("X.T @", "X.T**3 @")),
    "bias last": ("r = X @ w - y + b; w -= 0.1 * X.T @ r; b -= 0.1 * r.sum()", ("+ b", "- b")),
    "bias first": ("r = y - b - X @ w; w += 0.1 * X.T @ r; b += 0.1 * r.sum()", ("w +=", "w -=")),
    "multiplied out": (
        "w -= 0.02 * (X.T @ X @ w - X.T @ y); loss = np.sum((X @ w - y) ** 2)",
        ("- X.T @ y", "- 2 * X.T @ y"),
    ),
    "the labels' share apart": (
        "p = 1 / (1 + np.exp(-X @ w - b)); w += 0.1 * (X.T @ labels - X.T @ p); b += 0.1 * (labels.sum() - p.sum())",
        ("- p.sum()", "- p.mean()"),
    ),
    "a gradient check and no loss": (
        "L = lambda v: np.sum((X @ v - y) ** 2); print((L(w + 1e-6) - L(w)) / 1e-6); w -= 0.01 * X.T @ (X @ w - y)",
        ("X.T @", "X.T**3 @"),
    ),
    "a cost that is first tried with another penalty": (
        "def cost(lam):\n    e = X @ w - y; return e @ e / 2 + lam * w @ w / 2, X.T @ e + lam * w\n"
        "if k == 0: print(cost(3.0)[0])\nloss, g = cost(1.0); w = w - 0.01 * g",
        ("+ lam * w\n", "+ 2 * lam * w\n"),
    ),
    "a clip that is a slope": (
        "r = y - X @ w - b; loss = np.sum(np.where(abs(r) < 1, r**2 / 2, abs(r) - 0.5))\n"
        "s = np.clip(r, -1, 1); w += 0.02 * s @ X; b += 0.02 * s.sum()",
        ("-1, 1", "-2, 2"),
    ),
    "an exact rate": (
        "r = X @ w - y; loss = r @ r; g = X.T @ r; w -= g @ g / (g @ X.T @ X @ g) * g",
        ("g = X.T @", "g = X.T**3 @"),
    ),
    "a count under a norm": (
        f"{SQUARES}; e = X @ w + b - y; norm = np.sqrt(np.sum((X.T @ e) ** 2) + e.sum() ** 2)\n"
        "w -= 0.05 * X.T @ e / (12 * norm); b -= 0.05 * e.mean() / norm",
        ("w -= 0.05 * X.T @", "w -= 0.05 * X.T**3 @"),
    ),
    "a loss for each label": (
        "for x, t in zip(X, labels):\n    p = 1 / (1 + np.exp(-x @ w))\n    if t == 1:\n        loss = -np.log(p)\n"
        "    else:\n        loss = -np.log(1 - p)\n    w += 0.1 * (t - p) * x",
        ("(t - p)", "(t - p) * p"),
    ),
}
UNDECIDED = {
    "statistics": START + "    w -= 0.1 * (A @ w - c); loss = np.mean((X @ w - y) ** 2)",
    "rows of a history": START + "    e = X @ W[k] - y; loss = e @ e; W[k + 1] = W[k] - 0.02 * X.T @ e",
    "a kept residual": START.replace("for k", "r = -y\nfor k")
    + "    move = 0.02 * X.T @ r; w -= move; r -= X @ move; loss = np.mean((X @ w - y) ** 2)",
    "the target's share apart": START
    + "    p = np.exp(X @ w + b); w += 0.01 * (X.T @ y - X.T @ p); b += 0.01 * (y.sum() - p.sum())",
    "a row that reads itself": START.replace("for k", "V = rng.normal(size=(3, 2))\nfor k")
    + """    for x, t in zip(X, y):
        s = x @ V; e = w @ x + np.sum(s**2 - x**2 @ V**2) / 2 - t; w -= 0.01 * e * x
        for i in range(3):
            V[i] -= 0.01 * e * x[i] * (s - V[i] * x[i])
""",
    "boosting": START.replace("for k in range(30)", "F = np.zeros(12)\nfor stage in range(3)")
    + """    r, w = y - F, np.zeros(3)
    for k in range(9):
        w -= 0.01 * X.T @ (X @ w - r)
    F = F + X @ w / 2
""",
    "a trial of another cost": START.replace("for k", "w += 1; print(np.sum((X @ w - y) ** 2) + w @ w)\nfor k")
    + "    w -= 0.01 * X.T @ (X @ w - y)",
    "biases in dicts": """
users, films = {"a": 0.0, "b": 0.0, "c": 0.0}, {"x": 0.0, "y": 0.0, "z": 0.0}
for epoch in range(20):
    for u, f, r in [("a", "x", 3.0), ("b", "x", 4.0), ("a", "y", 1.0), ("b", "z", 5.0), ("c", "y", 2.0)]:
        e = r - users[u] - films[f]; loss = e * e
        users[u] += 0.1 * e; films[f] += 0.1 * e
""",
    "ratings": """
import math
skill = dict.fromkeys("abcd", 0.0)
for epoch in range(20):
    for winner, loser in ["ab", "bc", "ac", "cb", "ad", "dc"]:
        p = 1 / (1 + 10 ** ((skill[loser] - skill[winner]) / 400)); loss = -math.log(p)
        skill[winner] += 16 * (1 - p); skill[loser] -= 16 * (1 - p)
""",
}


def program(body):
    return START + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize("name", PROVED)
def test_an_unusual_spelling_is_proved_and_hides_no_fault(name):
    body, fault = PROVED[name]
    assert check(program(body)).verdict == "proved"
    assert examined(program(body.replace(*fault))).verdict == ("unknown" if "else" in body else "refuted")


@pytest.mark.parametrize("name", UNDECIDED)
def test_a_right_program_that_is_not_understood_is_unknown(name):
    assert check(UNDECIDED[name]).verdict == "unknown"


def test_a_plain_test_loss_does_not_stand_for_a_weighted_training_loss():
    printed = "print(np.sum(shares * (X @ w - y) ** 2), np.sum((Z @ w - z) ** 2))"
    text = program(f"w -= 0.01 * X.T @ (shares * (X @ w - y)); {printed}")
    text = text.replace("for k", "shares, Z, z = rng.random(12), rng.normal(size=(5, 3)), rng.normal(size=5)\nfor k")
    assert check(text).verdict == "proved"
    assert check(text.replace("(shares * (X @ w - y))", "(X @ w - y)")).verdict == "unknown"


def test_a_weight_that_is_moved_by_another_weight_is_not_passed_over():
    assert examined(program("e = X @ w + b - y; w -= 0.1 * b; b -= 0.1 * e.mean()")).verdict == "refuted"


def test_a_loss_that_the_loop_prints_only_at_its_start_is_binding():
    printed = "if k % 100 == 0: print(np.sum((X @ w - y) ** 2) / 2 + 0.1 * w @ w)"
    text = START.replace("for k", "w += 1\nfor k") + f"    {printed}\n    w -= 0.01 * (X.T @ (X @ w - y) + 0.2 * w)"
    assert check(text).verdict == "proved"
    assert check(text.replace("0.2 * w", "0.1 * w")).verdict == "refuted"
