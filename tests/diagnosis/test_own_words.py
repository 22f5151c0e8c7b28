"""Fixes and assumptions use the author's names for things, and not the values or the names that a check gave them."""

import pytest

from symnet import check_file

ELU = """import numpy as np
def elu_forward(x, alpha=0.7):
    out = np.where(x > 0, x, alpha * (np.exp(x) - 1))
    return out, (x, out, alpha)
def elu_backward(dout, cache):
    x, out, alpha = cache
    return dout * np.where(x > 0, 1, out)
"""

HINGE = """import numpy as np
# symnet: hinge_loss(W="d k", X="n d", y="labels k: n", reg=0.375)
def hinge_loss(W, X, y, reg):
    rows, scores = np.arange(len(X)), X @ W
    margins = np.maximum(0, scores - scores[rows, y][:, None] + 1)
    margins[rows, y] = 0
    loss = margins.sum() + reg * np.sum(W * W)
    hits = (margins > 0).astype(float)
    hits[rows, y] = -1
    dW = X.T @ hits + 2 * reg * W
    return loss, dW
"""

PENALTY = """data = RandomReal[{-1, 1}, {12, 3}]; labels = RandomInteger[1, 12];
w = RandomReal[{-1, 1}, 3]; lambda = 0.1; rate = 0.2;
Do[p = LogisticSigmoid[data . w];
  cost = -Mean[labels Log[p] + (1 - labels) Log[1 - p]] + lambda w . w;
  grad = (p - labels) . data/Length[data] + lambda w;
  w = w - rate grad, {5}]
"""

LAYERS = """import numpy as np
rng = np.random.default_rng(0)
X, T = rng.normal(size=(2, 5, 3))
Ws = [rng.normal(size=(3, 3)) for _ in range(3)]
def tanh_slope(z):
    return 1 - np.tanh(z) ** 2
for epoch in range(4):
    hs, zs = [X], []
    for W in Ws:
        zs.append(hs[-1] @ W)
        hs.append(np.tanh(zs[-1]))
    d = hs[-1] - T
    for i in (2, 1, 0):
        slope = tanh_slope(zs[i - 1])
        dz = d * slope
        d = dz @ Ws[i].T
        Ws[i] -= 0.01 * hs[i].T @ dz
"""

LETTERS = """import numpy as np
rng = np.random.default_rng(0)
text, W, X = rng.integers(0, 4, 12), rng.normal(size=(4, 5)), rng.normal(size=(12, 5))
for start in range(0, 12, 3):
    loss, gW = 0, np.zeros_like(W)
    for t in range(3):
        e = np.exp(W @ X[start + t])
        p = e / e.sum()
        loss -= np.log(p[text[start + t]])
        p -= np.eye(4)[text[start + t]]
        gW += np.outer(p, X[start + t])
    W -= 0.1 * gW
"""


def checked(text, tmp_path, name="net.py"):
    (path := tmp_path / name).write_text(text)
    return check_file(path)


@pytest.mark.parametrize(
    ("text", "name", "lines"),
    [
        (ELU, "net.py", ["return dout * np.where(x > 0, 1, alpha * np.exp(x))"]),
        (HINGE, "net.py", []),
        (PENALTY, "net.wl", ["grad = (p - labels) . data/Length[data] + 2 lambda w;"]),
        (LAYERS, "net.py", ["slope = tanh_slope(zs[i])"]),
    ],
    ids=["a setting", "a multiple of a setting", "a penalty of half the rate", "a slope with a name"],
)
def test_a_fix_keeps_the_names_that_its_line_needs(text, name, lines, tmp_path):
    report = checked(text, tmp_path, name)
    assert (report.verdict, [edit.text.strip() for edit in report.patch]) == ("refuted", lines)


def test_an_assumption_describes_an_unnamed_value_once_for_each_place(tmp_path):
    assumption = checked(LETTERS, tmp_path).assumptions[-1]
    assert assumption.startswith("the entries of the one-hot array that line 10 implies are not negative")
