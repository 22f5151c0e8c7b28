"""Two layers of convolution on whole images, in the spellings that need no loop over pixels."""

import pytest
from steps.harness import examined

NETWORK = """
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows
from scipy import signal
rng = np.random.default_rng(0)
X, T = rng.random((9, 28, 28)), rng.random((9, 24, 24))
A, B = rng.normal(size=(3, 3)), rng.normal(size=(3, 3))
{calls}
for epoch in range(5):
    for x, t in zip(X, T):
        h = np.tanh(forward(x, A))
        error = forward(h, B) - t
        loss = np.sum(error**2) / 2
        back = backward(error, B) * (1 - h**2)
        A, B = A - 0.001 * forward(x, back), B - 0.001 * forward(h, error)
"""
SPELLINGS = {
    "SciPy": (
        'forward = lambda x, k: signal.correlate2d(x, k, "valid")\nbackward = lambda d, k: signal.convolve2d(d, k)',
        ("signal.convolve2d", "signal.correlate2d"),
    ),
    "windows": (
        'forward = lambda x, k: np.einsum("ijab,ab->ij", windows(x, k.shape), k)\n'
        "backward = lambda d, k: forward(np.pad(d, 2), k[::-1, ::-1])",
        ("k[::-1, ::-1]", "k[::-1]"),
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_it_is_proved_unless_its_kernel_is_not_flipped(spelling):
    calls, (right, wrong) = SPELLINGS[spelling]
    assert examined(NETWORK.format(calls=calls)).verdict == "proved"
    assert examined(NETWORK.format(calls=calls.replace(right, wrong))).verdict == "refuted"
