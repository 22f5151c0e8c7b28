"""Large arrays cost about what they cost the program, and hide no fault."""

import tracemalloc

import numpy as np
import pytest
from numpy_reading import run_traced
from steps.harness import examined, reader

from symnet.readers.interface import Start

ROWS, WIDTH = 20_001, 60
DATA = f"""
import numpy as np
rng = np.random.default_rng(0)
X = rng.integers(0, 256, ({ROWS}, {WIDTH}), dtype=np.uint8) / 255
T = rng.random(({ROWS}, 2))
W = rng.normal(size=({WIDTH}, 2))
"""
SHUFFLED = """
for epoch in range(50):
    order = rng.permutation(len(X))
    Xs, Ts = X[order], T[{rows}]
    for i in range(0, len(X), 100):
        x, t = Xs[i : i + 100], Ts[i : i + 100]
        W -= 0.001 * x.T @ (x @ W - {target})
    print(np.sum((X @ W - T) ** 2))
"""


def test_a_shuffled_copy_is_proved_unless_its_targets_are_left_behind_or_its_short_batch_is_wrong():
    assert examined(DATA, SHUFFLED.format(rows="order", target="t")).verdict == "proved"
    assert examined(DATA, SHUFFLED.format(rows=":", target="t")).verdict != "proved"
    assert examined(DATA, SHUFFLED.format(rows="order", target="(t if len(t) > 1 else -t)")).verdict != "proved"


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(12): Y = X[rng.permutation(len(X))]; first = Y[:5] @ W",
        "Y = np.zeros(X.shape)\nfor i in range(len(X)): Y[i] = X[i] * 2",
        "pairs = list(zip(X, T))",
    ],
)
def test_the_trace_keeps_no_copy_of_the_data_for_each_pass_or_row(source):
    tracemalloc.start()
    trace = reader(DATA, source).trace(Start())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * ROWS * WIDTH * 8 and len(trace.values) < 3000


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numbers_that_were_forgotten_come_back_as_they_were(dtype):
    run = run_traced(
        f"X = np.random.rand(3000, 800).astype('{dtype}') / 7\nY = X[np.random.permutation(3000)] - 0.1",
        {},
        {},
        names_axes=True,
    )
    value, before = run.value("Y"), run.real("Y").copy()
    with run.session:
        run.names["Y"] *= 2
    assert value.observed is None
    assert value.number().dtype == before.dtype and np.array_equal(value.number(), before)


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_change_to_one_entry_of_a_lent_array_is_seen(is_changed):
    run = run_traced("X = np.random.rand(3000, 400) / 7", {}, {}, names_axes=True)
    before = run.value("X")
    with run.session:
        run.session.pause()
        run.names["X"][2999][399] += 1e-6 if is_changed else 0
        run.session.resume()
    assert (run.value("X") is not before) == is_changed


def test_a_loop_that_makes_labels_one_hot_is_no_step():
    one_hot = "labels, H = rng.integers(0, 2, len(X)), np.zeros((2, len(X)))\n"
    one_hot += "for i in range(len(X)):\n    H[labels[i]][i] = 1.0\n"
    assert len(reader(DATA, one_hot).trace(Start()).values) < 2000


def test_a_loop_that_scores_each_row_after_an_epoch_is_not_traced_to_its_end():
    scored = SHUFFLED.format(rows="order", target="t") + "    for row in X[:3000]:\n        score = np.tanh(row @ W)\n"
    assert len(reader(DATA, scored).trace(Start()).values) < 8000


def test_a_wide_first_layer_in_lists_is_part_of_the_first_step():
    source = """
import random
data = [([random.random() for _ in range(34)], random.random()) for _ in range(4)]
v = [[random.random() for _ in range(34)] for _ in range(16)]
for step in range(40):
    x, t = data[step % 4]
    error = sum([sum(row[j] * x[j] for j in range(34)) for row in v]) - t
    for row in v:
        for j in range(34):
            row[j] -= 0.001 * error * x[j]
"""
    assert examined(source).verdict == "proved"


def test_a_last_batch_keeps_its_numbers_when_its_table_is_shuffled_again():
    loop = """
table = np.c_[X, T]
def batches():
    rng.shuffle(table)
    for i in range(0, len(table), 70):
        yield table[i : i + 70, :-2], table[i : i + 70, -2:]
for epoch in range(9):
    for x, t in batches():
        W -= 0.001 * x.T @ (x @ W - t)
"""
    assert examined(DATA + loop).verdict == "proved"


def test_a_row_is_one_input_both_whole_and_entry_by_entry():
    loop = """
W, T = rng.normal(size=(60, 900)), rng.normal(size=(9, 900))
for x, t in zip(X[:9], T):
    error = np.array([np.dot(x, W[:, k]) for k in range(900)]) - t
    for i in range(60):
        for k in range(900):
            W[i, k] -= 0.001 * error[k] * x[i]
"""
    assert examined(DATA + loop).verdict == "proved"
