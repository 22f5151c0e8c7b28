"""Gradients vanish in a deep network, and each edit reaches all its layers. A fault is patched all the same."""

from symnet import check_file
from symnet.diagnosis.budget import in_time
from symnet.kernel.deadline import allowance, clock, seconds_left
from symnet.readers.python.scripts.reader import ScriptReader

PROGRAM = """import numpy as np
rng = np.random.default_rng(0)
X, T = rng.normal(size=(2, 5, 4))
Ws, bs = [rng.normal(size=(4, 4)) / 2 for _ in range(30)], [np.zeros(4) for _ in range(30)]
for epoch in range(4):
    hs = [X]
    for W, b in zip(Ws, bs):
        hs.append(np.tanh(hs[-1] @ W + b))
    d = hs[-1] - T
    for i in reversed(range(30)):
        d = d * (1 - hs[i + 1] ** 2)
        gW, gb = hs[i].T @ d, d.sum(axis=0)
        d = d @ Ws[i]
        Ws[i] -= 0.001 * gW
        bs[i] -= 0.001 * gb
"""


def test_a_missing_transpose_is_patched_in_thirty_layers(tmp_path):
    (path := tmp_path / "deep.py").write_text(PROGRAM)
    assert [edit.text.strip() for edit in check_file(path).patch] == ["d = d @ Ws[i].T"]


def test_a_search_ends_while_there_is_time_to_report_the_verdict():
    with in_time(ScriptReader("deep.py", last_patch=clock() + 3), 100):
        assert 2 < seconds_left() <= 3
    with allowance(8), in_time(ScriptReader("deep.py"), 100):
        assert 3 < seconds_left() <= 4
