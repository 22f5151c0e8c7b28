"""Faults in what surrounds the chain rule: clips, loops over layers, sums, and the arrays that a step is given."""

import pytest

import symnet
from symnet.report import write_patch

PROGRAM = """\
import numpy as np

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 3)), rng.normal(size=(12, 2))
Ws = [rng.normal(size=(3, 4)), rng.normal(size=(4, 2))]
rate, cap, training = 0.01, 0.5, True
for epoch in range(8):
    z = X @ Ws[0]
    h = np.where(z > 0, z, np.exp(z) - 1)
    if training:
        mask = rng.random(h.shape) < 0.5
        h = h * mask
    out = h @ Ws[1]
    loss = np.sum((out - Y) ** 2) / 2
    d = out - Y
    dh = d @ Ws[1].T * mask
    dz = dh * np.where(z > 0, 1, np.exp(z))
    dV = X.T @ dz
    dW = h.T @ d
    dW = np.clip(dW, -cap, cap)
    grads = [dV, dW]
    for i in range(len(Ws)):
        Ws[i] -= rate * grads[i]
    training = True
"""

SUMS = """\
import numpy as np

rng = np.random.default_rng(0)
X, y = rng.normal(size=(12, 4)), rng.integers(0, 3, 12)
W, b = rng.normal(size=(4, 3)), rng.normal(size=3)
dW, db, rate = np.zeros_like(W), np.zeros_like(b), 0.01
for epoch in range(8):
    dW.fill(0)
    db.fill(0)
    xb, yb = X[:6], y[:6]
    e = np.exp(xb @ W + b)
    d = e / e.sum(axis=1, keepdims=True)
    loss = -np.sum(np.log(d[np.arange(len(yb)), yb]))
    d[np.arange(len(yb)), yb] -= 1
    dW += xb.T @ d
    db += d.sum(axis=0)
    W -= rate * dW
    b -= rate * db
"""

SHARED_NORM = """\
import numpy as np

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 4)), rng.normal(size=(12, 3))
W, b, rate, cap = rng.normal(size=(4, 3)), rng.normal(size=3), 0.01, 2.0
for epoch in range(8):
    d = X @ W + b - Y
    loss = np.sum(d**2) / 2
    dW = X.T @ d
    db = d.sum(axis=0)
    norm = np.sqrt(np.sum(dW**2) + np.sum(db**2))
    dW = dW * min(1.0, cap / (norm + 1e-12))
    db = db * min(1.0, cap / (norm + 1e-12))
    W -= rate * dW
    b -= rate * db
"""


SCHEDULED = SUMS.replace("    dW.fill(0)\n", "    rate = 0.01 * (1 - epoch / 8)\n    dW.fill(0)\n")
CLIPPED_APART = PROGRAM.replace(
    "    dW = np.clip(dW, -cap, cap)\n",
    "    norm = np.linalg.norm(dV)\n    if norm > cap:\n        dV = dV * cap / norm\n",
)


@pytest.fixture
def planted(tmp_path):
    def plant(text, right, wrong):
        assert text.count(right) == 1
        (path := tmp_path / "net.py").write_text(text.replace(right, wrong))
        return symnet.check_file(path), path

    return plant


@pytest.mark.parametrize(
    ("text", "right", "wrong", "line", "cause"),
    [
        (PROGRAM, "-cap, cap", "0, cap", 20, "broken-clip"),
        (PROGRAM, "h.T @ d\n", "h.T @ np.abs(d)\n", 19, "mismatch"),
        (PROGRAM, "range(len(Ws))", "range(len(Ws) - 1)", 22, "unapplied-gradient"),
        (PROGRAM, "dh * np.where(z > 0, 1, np.exp(z))", "dh", 17, "missing-slope"),
        (PROGRAM, ".T * mask", ".T * (rng.random(h.shape) < 0.5)", 16, "unshared-input"),
        (SUMS, "d[np.arange(len(yb)), yb] -=", "d[:, yb] -=", 14, "wrong-index"),
        (SHARED_NORM, "d.sum(axis=0)", "d.sum()", 10, "wrong-reduction"),
        (CLIPPED_APART, "dh * np.where(z > 0, 1, np.exp(z))", "dh", 17, "missing-slope"),
        (PROGRAM, "Ws[i] -= rate * grads[i]", "Ws[i] += rate * grads[i]", 23, "wrong-sign"),
    ],
    ids=[
        "clip",
        "before a clip",
        "short loop",
        "ELU",
        "second draw",
        "columns",
        "before a shared norm",
        "before a norm",
        "ascent",
    ],
)
def test_the_patch_gives_back_the_program_as_it_was(planted, text, right, wrong, line, cause):
    report, path = planted(text, right, wrong)
    assert (report.findings[0].site.line, report.findings[0].cause) == (line, cause), report
    write_patch(path, report.patch, path.read_bytes())
    assert path.read_text() == text


def test_a_mode_left_off_is_blamed_where_it_is_set_and_no_patch_changes_the_forward_pass(planted):
    report, _ = planted(PROGRAM, "    training = True", "    training = False")
    assert (report.findings[0].site.line, report.findings[0].cause, report.patch) == (24, "stale-value", [])


def test_a_rate_that_turns_negative_is_blamed_and_no_patch_divides_it_out(planted):
    report, _ = planted(SCHEDULED.replace("    dW += ", "    d /= len(d)\n    dW += "), "epoch / 8", "epoch / 4")
    assert (report.findings[0].site.line, report.findings[0].cause, report.patch) == (8, "negative-rate", [])


def test_a_patch_keeps_the_decay_that_the_fault_hides(planted):
    text = SUMS.replace("W -= rate * dW", "W -= rate * (dW + lam * W)").replace("for epoch", "lam = 0.1\nfor epoch")
    report, _ = planted(text, "xb.T @ d", "xb.T @ d**2")
    assert [edit.text.strip() for edit in report.patch] == ["dW += xb.T @ d"]


def test_a_missing_update_comes_after_its_weight_has_decayed(planted):
    text = """import numpy as np
X, T, W1, W2 = (np.random.randn(*shape) for shape in [(9, 3), (9, 2), (3, 4), (4, 2)])
for epoch in range(20):
    H = np.tanh(X @ W1)
    dW2 = H.T @ (H @ W2 - T)
    dW1 = X.T @ ((H @ W2 - T) @ W2.T * (1 - H**2))
    W1 *= 0.999
    W2 *= 0.999
    W2 -= 0.01 * dW2
    W1 -= 0.01 * dW1
"""
    report, path = planted(text, "    W2 -= 0.01 * dW2\n", "")
    write_patch(path, report.patch, path.read_bytes())
    assert path.read_text() == text


def test_momentum_that_never_decays_is_blamed_where_it_is_added_to(planted):
    update = "before = m\n    m = 0.9 * m - rate * dW\n    W += -0.9 * before + 1.9 * m"
    text = SUMS.replace("W -= rate * dW", update).replace("for epoch", "m = np.zeros_like(W)\nfor epoch")
    report, _ = planted(text, "0.9 * m - ", "m - ")
    assert (report.findings[0].site.line, report.findings[0].cause) == (19, "uncleared-sum")


def test_a_running_mean_that_the_backward_pass_reads_is_no_weight_to_be_mended(planted):
    layer = (
        "    z = X @ W\n    var = np.mean(z**2, axis=0)\n    seen = 0.9 * seen + 0.1 * var\n    u = z / np.sqrt(var)\n"
    )
    step = (
        "    d = u - Y; loss = np.sum(d**2)\n    W -= rate * X.T @ ((d - u * np.mean(d * u, axis=0)) / np.sqrt(var))\n"
    )
    start = SHARED_NORM.partition("for")[0] + "seen = np.ones(3)\nfor epoch in range(8):\n"
    report, path = planted(start + layer + step, ")) / np.sqrt(var)", ")) / np.sqrt(seen)")
    write_patch(path, report.patch, path.read_bytes())
    assert path.read_text() == start + layer + step


def test_a_forward_pass_that_overwrites_the_cache_is_blamed_where_it_is_called(planted):
    forward = "def forward(x):\n    global h\n    h = np.tanh(x @ W)\n    return h @ b\n"
    step = "    e = forward(X) - Y[:, 0]\n    pass\n    W -= rate * X.T @ (np.outer(e, b) * (1 - h**2))\n"
    text = SHARED_NORM.partition("for")[0] + forward + "for epoch in range(8):\n" + step + "    b -= rate * e @ h\n"
    report, _ = planted(text, "pass", "forward(rng.normal(size=(12, 4)))")
    assert (report.findings[0].site.line, report.findings[0].cause, report.patch) == (12, "overwritten-cache", [])
