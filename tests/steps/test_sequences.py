"""Recurrent networks over letters: one proof for all letters, in which each time costs the same."""

from pathlib import Path

import pytest
from steps.harness import examined

import symnet
from symnet.kernel.proof.ring import Ring

LETTERS = {
    "array": "codes = rng.integers(0, 7, 400)",
    "list": "codes = ['abcdefg'.index(letter) for letter in 'cabbagefacedbadge' * 24]",
}
NETWORK = """
import numpy as np
rng = np.random.default_rng(0)
{letters}
A, B, C = rng.normal(size=(5, 7)), rng.normal(size=(5, 5)) / 3, rng.normal(size=(7, 5))
state = np.zeros((5, 1))
for start in range(0, 300, {length}):
    now, then = codes[start : start + {length}], codes[start + 1 : start + {length} + 1]
    xs, hs, ps, loss = {{}}, {{-1: state}}, {{}}, 0
    for t in range({length}):
        xs[t] = np.zeros((7, 1))
        xs[t][now[t]] = 1
        hs[t] = np.tanh(A @ xs[t] + B @ hs[t - 1])
        ps[t] = np.exp(C @ hs[t]) / np.sum(np.exp(C @ hs[t]))
        loss -= np.log(ps[t][then[t], 0])
    gA, gB, gC, later = 0, 0, 0, 0
    for t in reversed(range({length})):
        miss = ps[t].copy()
        miss[{target}] -= 1
        inner = (C.T @ miss + later) * (1 - hs[t] ** 2)
        gA, gB, gC = gA + inner @ xs[t].T, gB + inner @ hs[{before}].T, gC + miss @ hs[t].T
        later = B.T @ inner
    A, B, C, state = A - 0.1 * gA, B - 0.1 * gB, C - 0.1 * gC, hs[{length} - 1]
"""


def verdict(letters="list", length=4, target="then[t]", before="t - 1"):
    return examined(NETWORK.format(letters=LETTERS[letters], length=length, target=target, before=before)).verdict


@pytest.mark.parametrize("letters", LETTERS)
def test_the_work_of_a_proof_grows_as_the_length_does(letters, monkeypatch):
    work, spend = [], Ring.spend
    monkeypatch.setattr(Ring, "spend", lambda ring, amount: (work.append(amount), spend(ring, amount)))
    assert verdict(letters, 4) == "proved"
    short = sum(work)
    assert verdict(letters, 12) == "proved"
    assert sum(work) - short < 4 * short


@pytest.mark.parametrize("fault", [{"target": "then[t] if t < 3 else now[t]"}, {"before": "max(t - 1, 0)"}])
def test_a_fault_at_the_last_or_the_first_time_alone_is_refuted(fault):
    assert verdict(**fault) == "refuted"


def test_states_may_be_rows_of_an_array_of_zeros():
    program = """
import numpy as np
rng = np.random.default_rng(0)
X, T, W, U = (rng.normal(size=shape) for shape in [(3, 5, 2), (5, 4), (2, 4), (4, 4)])
for step in range(20):
    h = np.zeros((4, 5, 4))
    for t in range(3):
        h[t + 1] = np.tanh(X[t] @ W + h[t] @ U)
    dh, gW, gU = h[3] - T, 0, 0
    for t in (2, 1, 0):
        dz = dh * (1 - h[t + 1] ** 2)
        dh, gW, gU = dz @ U.T, gW + X[t].T @ dz, gU + h[t].T @ dz
    W, U = W - 0.1 * gW, U - 0.1 * gU
"""
    assert examined(program).verdict == "proved"
    assert examined(program.replace("h[t].T @ dz", "h[t + 1].T @ dz")).verdict == "refuted"


def test_a_target_that_is_taken_off_at_its_label_needs_no_further_fact(tmp_path):
    text = (Path(__file__).parents[2] / "benchmarks" / "programs" / "rnn.py").read_text()
    (path := tmp_path / "rnn.py").write_text(text.replace("STEPS = 25", "STEPS = 3"))
    report = symnet.check_file(path)
    assert report.verdict == "proved" and not any("sum to 1" in each for each in report.assumptions)
