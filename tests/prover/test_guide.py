"""Numbers that agree by chance must not send a long proof after cut points that are none."""

import numpy as np
import pytest

import symnet
from symnet.kernel.proof.ring import Ring


def states(x, U, W, steps):
    hs = [np.tanh(x[0] @ U)]
    for t in range(1, steps):
        hs.append(np.tanh(x[t] @ U + hs[-1] @ W))
    return hs


def back_through_time(hs, W, errors):
    total, later = 0, 0
    for t in reversed(range(1, len(hs))):
        delta = (errors[t] + later) * (1 - hs[t] ** 2)
        total, later = total + hs[t - 1].T @ delta, delta @ W.T
    return total


def last_state_only(steps):
    """Its gradient vanishes, so the later terms of the running total are lost in rounding."""

    def loss(x, U, W, T):
        return np.sum(states(x, U, W, steps)[-1] * T[0])

    def gradient(x, U, W, T):
        return {"W": back_through_time(states(x, U, W, steps), W, [0] * (steps - 1) + [T[0]])}

    return loss, gradient


def shifted_softmax_at_each_step(steps):
    """Each maximum has one tie, and a mask that some other step has too."""

    def softmax(h):
        e = np.exp(h - h.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    def loss(x, U, W, T):
        return sum(np.sum(softmax(h) * T[t]) for t, h in enumerate(states(x, U, W, steps)))

    def gradient(x, U, W, T):
        hs = states(x, U, W, steps)
        errors = [p * (T[t] - np.sum(p * T[t], axis=1, keepdims=True)) for t, p in enumerate(map(softmax, hs))]
        return {"W": back_through_time(hs, W, errors)}

    return loss, gradient


@pytest.mark.parametrize("network, steps", [(last_state_only, 90), (shifted_softmax_at_each_step, 12)])
def test_each_step_of_a_sequence_costs_little_algebra(network, steps, monkeypatch):
    work, spend = [], Ring.spend
    monkeypatch.setattr(Ring, "spend", lambda ring, amount: (work.append(amount), spend(ring, amount)))
    inputs = {"x": f"{steps} n d", "U": "d h", "W": "h h", "T": f"{steps} n h"}
    assert symnet.check_gradient(*network(steps), inputs, ["W"]).verdict == "proved"
    assert sum(work) < 1000 * steps
