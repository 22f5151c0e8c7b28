"""A fault is mended where it enters. One that enters in the forward pass is shown there, and is not made up for."""

import pytest
from steps.harness import check, reader

from symnet.diagnosis.rereading import afresh
from symnet.readers.interface import Start

DATA = """import numpy as np
rng = np.random.default_rng(0)
X, T = rng.normal(size=(7, 3)), rng.normal(size=(7, 2))
U, V, W = rng.normal(size=(3, 4)), rng.normal(size=(4, 4)), rng.normal(size=(4, 2))
a, b, gain = np.zeros(4), np.zeros(2), 0.7
"""
RESIDUAL = """for epoch in range(9):
    u = np.tanh(X @ U + a)
    v = np.maximum(u @ V, 0) * gain
    w = v + u
    e = w @ W + b - T
    loss = np.sum(e**2) / 2
    dw = e @ W.T
    dv = dw * (v > 0) * gain
    du = dv @ V.T + dw
    dz = du * (1 - u**2)
    W -= 0.01 * w.T @ e
    b -= 0.01 * e.sum(0)
    V -= 0.01 * u.T @ dv
    U -= 0.01 * X.T @ dz
    a -= 0.01 * dz.sum(0)
"""
GATED = """S, R = rng.normal(size=(4, 7, 3)), rng.normal(size=(4, 4))
for epoch in range(9):
    h, tape = np.zeros((7, 4)), []
    for x in S:
        f = 1 / (1 + np.exp(-(h @ R)))
        g = np.tanh(x @ U + h @ V)
        tape.append((x, h, f, g))
        h = f * h + g
    e = h @ W - T
    loss = np.sum(e**2) / 2
    dU, dV, dR = np.zeros_like(U), np.zeros_like(V), np.zeros_like(R)
    dh = e @ W.T
    for x, old, f, g in reversed(tape):
        df = dh * old * f * (1 - f)
        dg = dh * (1 - g**2)
        dU += x.T @ dg
        dV += old.T @ dg
        dR += old.T @ df
        kept = dh * f
        through = dg @ V.T
        dh = kept + through + df @ R.T
    W -= 0.01 * h.T @ e
    U -= 0.01 * dU
    V -= 0.01 * dV
    R -= 0.01 * dR
"""
ONE_BY_ONE = """A = rng.normal(size=(3, 2))
for epoch in range(9):
    sums, loss = [np.zeros((3, 2)), np.zeros(2)], 0
    for x, t in zip(X, T):
        e = x @ A + b - t
        loss += e @ e / 2
        sums[0] += np.outer(x, e)
        sums[1] += e
    A -= 0.1 * sums[0] / 7
    b -= 0.1 * sums[1] / 7
"""


def spoiled(program, right, wrong):
    """The report, the number of the faulty line, and that line as it should be."""
    lines = (DATA + program).split("\n")
    (index,) = (index for index, line in enumerate(lines) if right in line)
    return check(DATA + program.replace(right, wrong)), index + 1, lines[index]


@pytest.mark.parametrize(
    "right, wrong, cause",
    [
        ("np.tanh(X @ U + a)", "X @ U + a", "unmatched-step"),
        ("V, 0) * gain", "V, 0)", "unmatched-step"),
        ("w = v + u", "w = v", "unmatched-step"),
        ("U + a", "U - a", "forward-slip"),
        ("W + b", "W", "forward-slip"),
        ("u @ V,", "u @ V.T,", "forward-slip"),
    ],
)
def test_the_backward_pass_is_not_cut_down_to_a_faulty_forward_pass(right, wrong, cause):
    report, line, _ = spoiled(RESIDUAL, right, wrong)
    assert (report.findings[0].cause, report.findings[0].site.line, report.patch) == (cause, line, [])


@pytest.mark.parametrize(
    "program, right, wrong",
    [
        (RESIDUAL, "du * (1 - u**2)", "du * (1 - u**2) * (1 - u**2)"),
        (RESIDUAL, "dw * (v > 0) * gain", "dw * (v > 0) * gain * gain"),
        (RESIDUAL, "dw = e @ W.T", "dw = 2 * e @ W.T"),
        (GATED, "kept = dh * f", "kept = dh"),
        (GATED, "through = dg @ V.T", "through = dg"),
        (GATED, "through + df @ R.T", "through"),
        (ONE_BY_ONE, "sums[1] / 7", "sums[1]"),
    ],
    ids=["slope twice", "scale twice", "stray number", "lost gate", "lost matrix", "lost term", "lost mean"],
)
def test_the_faulty_line_is_given_back_as_it_was(program, right, wrong):
    report, line, text = spoiled(program, right, wrong)
    assert (report.findings[0].site.line, [(edit.line, edit.text) for edit in report.patch]) == (line, [(line, text)])


def test_a_patch_is_proved_without_the_plan_of_the_faulty_run():
    faulty = reader(DATA + RESIDUAL.replace("range(9):", "range(99):\n    if epoch == 50: gain = 0.5"))
    trace = faulty.trace(Start())
    assert faulty.patched(trace.sources).survey and not afresh(faulty, trace, []).survey
