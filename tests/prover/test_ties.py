"""Pooling after a deeper layer, whose entries no input is seen to tell apart."""

import numpy as np
import pytest

import symnet
from symnet.kernel.proof.identities import NO_TIES

PROGRAM = """
import numpy as np
rng = np.random.default_rng(0)
X, T = rng.normal(size=(9, 5)), rng.normal(size=(9, 4))
V, W = rng.normal(size=(5, 10)), rng.normal(size=(10, 8))
for step in range(50):
    h = np.maximum(X @ V, 0)
    z = (h @ W).reshape(len(X), -1, 2)
    y = z.max(2)
    loss = np.sum((y - T) ** 2) / 2
    dz = ({winners} * (y - T)[:, :, None]).reshape(len(X), -1)
    V -= 0.01 * X.T @ (dz @ W.T * (h > 0))
    W -= 0.01 * h.T @ dz
"""


def checked(tmp_path, winners):
    (path := tmp_path / "net.py").write_text(PROGRAM.format(winners=winners))
    return symnet.check_file(path)


@pytest.mark.parametrize("winners", ["(z == y[:, :, None])", "np.eye(2)[z.argmax(2)]"])
def test_a_program_may_assume_that_there_are_none(tmp_path, winners):
    report = checked(tmp_path, winners)
    assert report.verdict == "proved" and NO_TIES in report.assumptions


def test_that_assumption_hides_no_fault(tmp_path, no_diagnosis):
    assert checked(tmp_path, "np.eye(2)[z.argmin(2)]").verdict == "refuted"


def test_a_function_has_no_run_to_check_it_against():
    def loss(x, W):
        return np.sum((np.maximum(x, 0) @ W).max(1))

    def gradient(x, W):
        z = np.maximum(x, 0) @ W
        return {"W": np.maximum(x, 0).T @ (z == z.max(1, keepdims=True))}

    assert NO_TIES not in symnet.check_gradient(loss, gradient, {"x": "n d", "W": "d k"}, ["W"]).assumptions
