"""Faults of order, indentation and sharing. Each program is written as it should be, and one part is then spoiled."""

import pytest
from steps.harness import check

DATA = """import numpy as np
rng = np.random.default_rng(0)
X, y, A, w, b = rng.normal(size=(8, 3)), rng.normal(size=8), rng.normal(size=(3, 3)), rng.normal(size=3), 0.0
"""
SUMMED = """for epoch in range(9):
    gw, gb = np.zeros(3), 0.0
    for i in range(8):
        e = X[i] @ w + b - y[i]
        gw += e * X[i]
        gb += e
    w -= 0.1 * gw / 8
    b -= 0.1 * gb / 8
"""
BATCHES = """for epoch in range(20):
    for k in range(0, 8, 2):
        g = np.zeros(3)
        for i in range(k, k + 2):
            g += X[i] * (X[i] @ w - y[i])
        w -= 0.1 * g
"""
ENTRIES = """for epoch in range(9):
    e = X @ w - y
    loss = e @ e
    for j in range(3):
        w[j] -= 0.1 * np.mean(e * X[:, j])
"""
HELPER = """def slope(z):
    z = z.copy()
    z[z > 0] = 1
    return z
for epoch in range(9):
    h = np.maximum(X @ A, 0)
    e = h @ w - y
    d = np.outer(e, w) * slope(h)
    A -= 0.01 * X.T @ d
    w -= 0.01 * h.T @ e
"""
VELOCITIES = """u = rng.normal(size=3)
vw, vu = np.zeros(3), np.zeros(3)
for epoch in range(9):
    e = X @ w + X**2 @ u - y
    vw *= 0.9
    vw -= 0.01 * X.T @ e
    vu *= 0.9
    vu -= 0.01 * (X**2).T @ e
    w += vw
    u += vu
"""
DECAY = """lam = 0.3
for epoch in range(9):
    e = X @ w - y
    w -= 0.1 * (X.T @ e / 8 + lam * w)
"""
LAYER = """class Layer:
    def __init__(self):
        self.w, self.grad = w, np.zeros(3)
    def zero_grad(self):
        self.grad = np.zeros(3)
    def backward(self, e):
        self.grad += X.T @ e
layer = Layer()
for epoch in range(20):
    layer.backward(X @ layer.w - y)
    layer.w -= 0.01 * layer.grad
    layer.zero_grad()
"""
LOGISTIC = """def sigmoid(z):
    return 1 / (1 + np.exp(-z))
t = 1.0 * (y > 0)
for epoch in range(9):
    p = sigmoid(X @ w)
    loss = -np.sum(t * np.log(p) + (1 - t) * np.log(1 - p))
    w -= 0.1 * X.T @ (p - t)
"""


def fixed(text, report):
    lines = text.split("\n")
    for edit in report.patch:
        lines[edit.line - 1] = edit.text
    return "\n".join(lines)


@pytest.mark.parametrize(
    "program, right, wrong, cause",
    [
        (SUMMED, "    w -= 0.1 * gw / 8\n    b", "        w -= 0.1 * gw / 8\n        b", "misplaced-line"),
        (SUMMED, "        gb += e", "    gb += e", "misplaced-line"),
        (
            BATCHES,
            "    for k in range(0, 8, 2):\n        g = np.zeros(3)",
            "    g = np.zeros(3)\n    for k in range(0, 8, 2):",
            "misplaced-line",
        ),
        (ENTRIES, "range(3)", "range(2)", "short-loop"),
        (ENTRIES, "X[:, j]", "X[:, 0]", "wrong-index"),
        (HELPER, "    z = z.copy()\n", "", "changed-argument"),
        (VELOCITIES, "vw, vu = np.zeros(3), np.zeros(3)", "vw = vu = np.zeros(3)", "shared-object"),
        (DECAY, "+ lam", "- lam", "wrong-sign"),
        (LAYER, "    layer.zero_grad()\n", "", "missing-reset"),
    ],
)
def test_the_patch_gives_the_right_program_back(program, right, wrong, cause):
    report = check(spoiled := DATA + program.replace(right, wrong))
    assert (report.findings[0].cause, fixed(spoiled, report)) == (cause, DATA + program)


@pytest.mark.parametrize(
    "right, wrong, line", [("exp(-z)", "exp(z)", 5), ("p = sigmoid(X @ w)", "p = sigmoid(sigmoid(X @ w))", 8)]
)
def test_a_slip_of_the_forward_pass_is_shown_and_not_made_up_for(right, wrong, line):
    report = check(DATA + LOGISTIC.replace(right, wrong))
    assert (report.findings[0].cause, report.findings[0].site.line, report.patch) == ("forward-slip", line, [])


@pytest.mark.parametrize(
    "function, slope", [("np.log(1 + np.exp(x))", "1 / (1 + np.exp(x))"), ("np.maximum(x, 0)",) * 2]
)
def test_a_wrong_slope_is_mended_in_its_own_function(function, slope):
    report = check(f"""{DATA}def act(x): return {function}
def act_prime(x): return {slope}
for epoch in range(9):
    z = X @ A; h = act(z); e = h @ w - y
    A -= 0.01 * X.T @ (np.outer(e, w) * act_prime(z))
    w -= 0.01 * h.T @ e""")
    assert [report.findings[0].site.line, *(edit.line for edit in report.patch)] == [5, 5]
