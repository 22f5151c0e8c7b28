"""Faults in what a step is fed, each beside the right program that is nearest to it."""

import pytest
from steps.harness import check, examined, says

LISTS = """
import random
xs, ys, m, c = [0.5, 1.5, 2.2, 3.1, 4.0, 5.5], [1.1, 2.9, 4.6, 6.3, 8.0, 9.9], 0.0, 0.0
{}
for epoch in range(40):
    for i in range(6):
        e = m * xs[i] + c - ys[i]
        m, c = m - 0.01 * e * xs[i], c - 0.01 * e
"""
ARRAYS = """
import numpy as np
rng = np.random.default_rng(0)
X, labels = rng.normal(size=(12, 4)), np.arange(12) % 3
W, w, y = rng.normal(size=(4, 3)), np.zeros(4), (X[:, 0] > 0) * 1.0
"""
ONE_HOT = (
    ARRAYS
    + """
target = np.zeros(3)
for epoch in range(20):
    for x, label in zip(X, labels):
        {}
        target[label] = 1
        W -= 0.1 * np.outer(x, x @ W - target)
"""
)
WHOLE = ARRAYS + "total, b = np.zeros(12), 0.0\nfor epoch in range(60):\n    {}\n"
COLUMNS = """for j in range(4):
        total += w[j] * X[:, j]
    e = total + b - y; w -= 0.01 * X.T @ e; b -= 0.01 * e.sum()"""
HINGE = "loss = np.sum(np.maximum(0, 1 - t * (X @ w))); w += 0.01 * X.T @ (t * (t * (X @ w) < 1))"
LOGISTIC = "z = X @ w; p = 1 / (1 + np.exp(-z)); w -= 0.01 * X.T @ ({} - y)"
CLIP = "g = X.T @ (X @ w - y); n = np.linalg.norm(g)\n    if n > 1:\n        g = g / n\n    {}w -= 0.05 * g"
TWO_BIASES = (
    ARRAYS
    + """
V = rng.normal(size=(3, 3))
{}
for epoch in range(9):
    h = np.tanh(X @ W + a); e = h @ V + b - X[:, :3]; d = e @ V.T * (1 - h**2)
    V -= 0.01 * h.T @ e; W -= 0.01 * X.T @ d; a -= 0.01 * d.sum(0); b -= 0.01 * e.sum(0)
"""
)
FRAME = (
    ARRAYS
    + """
import pandas as pd
frame = pd.DataFrame(X, columns=list("abcd")); frame["t"] = rng.normal(size=12)
for epoch in range(15):
    mixed = frame.sample(frac=1, random_state=epoch)
    A = mixed[list("abcd")].values
    w -= 0.01 * A.T @ (A @ w - {}["t"].values)
"""
)
BATCHES = (
    ARRAYS
    + """
b = 0.0
for epoch in range(20):
    for i in range(0, 12, 4):
        x, t = X[i : i + 4], y[i : i + 4]
        {}
        p = 1 / (1 + np.exp(-x @ w - b))
        w -= 0.1 * x.T @ (p - t); b -= 0.1 * np.sum(p - t)
"""
)
MOMENTUM = ARRAYS + "b, u, v = 0.0, 0.0, np.zeros(4)\nfor epoch in range(20):\n"
MOMENTUM += "    e = X @ w + b - y; v = 0.9 * v + X.T @ e; w -= 0.01 * v; {}"
ALIKE = "random.seed(1); random.shuffle(xs); random.seed(1); random.shuffle(ys)"
ZIPPED = "pairs = list(zip(xs, ys)); random.shuffle(pairs); xs, ys = zip(*pairs)"
FILLED = ARRAYS + "T = np.zeros((12, 3)); T[{}, labels] = 1\nfor epoch in range(9):\n    W -= 0.01 * X.T @ (X @ W - T)"
STEP = "w -= rate * X.T @ (X @ w - y)"
SCHEDULED = ARRAYS + "rate = 0.01\nfor epoch in range(60):\n    {}\n    " + STEP
EPOCHS = ARRAYS + "rate = 0.01\nfor epoch in range(60):\n    for x, t in zip(X, y):\n"
EPOCHS += "        w -= rate * x * (x @ w - t)\n    {}"
LOGGED = "e = X @ w - y\n    if epoch % 20 == 0:\n        print(e)\n    {}w -= 0.01 * X.T @ e"
ROWS = "x = X[:{}]; e = x @ w - y[:4]; loss = e @ e; w -= 0.01 * (x * e[:, None]).sum(0)"
HANDED = ARRAYS + "def fit(w):\n    for i in range(5):\n        w = w - 0.01 * X.T @ (X @ w - y)\n    return w\n"
HANDED += "for epoch in range(20):\n    {}fit(w)"
FOLDS = ARRAYS + "for k in range(3):\n    rows, w = np.arange(4 * k, 4 * k + 8) % 12, np.zeros(4)\n"
FOLDS += "    for i in range(9):\n        w -= 0.01 * X[rows].T @ (1 / (1 + np.exp(-X[rows] @ w)) - y[{}])"
# The reason, the program, and what makes it right and faulty.
TWINS = [
    ("not the other with them", LISTS, ZIPPED, "random.shuffle(xs)"),
    ("not the other with them", LISTS, ALIKE, "random.shuffle(xs); random.shuffle(ys)"),
    ("not the other with them", LISTS, "random.shuffle(xs); ys = [2 * x for x in xs]", "random.shuffle(ys)"),
    ("every target in every step is 2.9", LISTS.format("").replace("ys[i]", "ys[{}]"), "i", "1"),
    ("every target in every step is 1", FILLED, "np.arange(12)", ":"),
    ("keeps earlier examples' entries", ONE_HOT, "target[:] = 0", ""),
    ("keeps earlier examples' entries", ONE_HOT, "target *= 0", ""),
    ("adds to the last", WHOLE, f"total = np.zeros(12)\n    {COLUMNS}", COLUMNS),
    ("a margin needs", WHOLE, f"t = 2 * y - 1; {HINGE}", f"t = y; {HINGE}"),
    ("before this activation", WHOLE, LOGISTIC.format("p"), LOGISTIC.format("z")),
    ("with no update", WHOLE, CLIP.format(""), CLIP.format("    ")),
    ("are one array", TWO_BIASES, "a, b = np.zeros(3), np.zeros(3)", "a = b = np.zeros(3)"),
    ("changed further", BATCHES, "x = x / 2", "x /= 2"),
    ("changed further", BATCHES, "x = x * (rng.random((4, 4)) > 0.2)", "x *= rng.random((4, 4)) > 0.2"),
    ("moves no weight", MOMENTUM, "u = 0.9 * u + e.sum(); b -= 0.01 * u", "u = 0.9 * u + e.sum(); b -= 0.01 * e.sum()"),
    ("is not kept", MOMENTUM, "u = 0.9 * u + e.sum(); b -= 0.01 * u", "U = 0.9 * u + e.sum(); b -= 0.01 * U"),
    ("almost nothing", SCHEDULED, "rate *= 0.9", "rate *= 0.01"),
    ("almost nothing", SCHEDULED, "rate = 0.01 * max(0, 1 - epoch / 40)", "rate = 0.01 * ((70 - epoch) // 60)"),
    ("almost nothing", EPOCHS, "if epoch % 20 == 19: rate /= 10", "if epoch % 20: rate /= 10"),
    ("this same error again", WHOLE, LOGGED.format(""), LOGGED.format("    ")),
    ("is broadcast", WHOLE, ROWS.format(4), ROWS.format(1)),
    ("is its result kept", HANDED, "w = ", ""),
    ("from other rows", FOLDS, "rows", ":8"),
    ("soon after", SCHEDULED, "if epoch and w @ w > 99: break", "if epoch and w @ w < 99: break"),
    ("in another way", FRAME, "mixed", "frame"),
]


@pytest.mark.parametrize("reason, program, right, faulty", TWINS, ids=[each[0] for each in TWINS])
def test_only_the_right_twin_is_proved(reason, program, right, faulty):
    if "pandas" in program:
        pytest.importorskip("pandas")
    assert check(program.format(right)).verdict == "proved"
    report = check(program.format(faulty))
    assert report.verdict == "unknown" and says(report, reason)


def test_a_named_loss_allows_an_error_before_the_activation():
    assert check(WHOLE.format(LOGISTIC.format("z")), loss="squared-error").verdict == "proved"


def test_one_hot_targets_may_be_made_from_labels_that_start_at_one():
    step = "T = ((labels + 1)[:, None] == np.arange(1, 4)) * 1.0\nfor epoch in range(9):\n    P = np.exp(X @ W)"
    assert check(ARRAYS, step, "; W -= 0.1 * X.T @ (P / P.sum(1, keepdims=True) - T)").verdict == "proved"


def test_balanced_classes_may_be_trained_each_against_the_rest():
    steps = "for k in range(3):\n    t = (labels == k) * 1.0\n    for epoch in range(9):\n"
    assert check(ARRAYS, steps + "        W[:, k] -= 0.01 * X.T @ (X @ W[:, k] - t)").verdict == "proved"


def test_sorted_labels_are_no_buffer_that_fills():
    assert check(LISTS.format("ys = [0, 0, 0, 1, 1, 1]")).verdict == "proved"


def test_a_rate_may_drop_a_hundredfold_after_a_first_phase():
    assert check(SCHEDULED.format("rate = 0.01 if epoch < 20 else 0.0001")).verdict == "proved"


@pytest.mark.parametrize("inputs", ["-X[:8]", "np.tanh(X[:8] / 2 + 1)"])
def test_an_earlier_training_that_computes_its_inputs_twice_is_not_passed_over(inputs):
    loop = f"w = np.zeros(4)\nfor i in range(9):\n    w {{}}= 0.01 * ({inputs}).T @ ({inputs} @ w - y[:8])\n"
    assert check(ARRAYS, loop.format("+"), loop.format("-")).verdict in ("refuted", "unknown")


def test_a_doubt_belongs_to_the_training_that_it_is_in():
    loop = f"w, rate = np.zeros(4), 0.01\nfor i in range(30):\n    {STEP}\n"
    report = check(ARRAYS + loop + loop + "    if w.sum() > 1e9:\n        w += rate * X.T @ (X @ w - y)")
    assert [part.verdict for part in report.parts] == ["proved", "unknown"]


def test_the_features_of_a_graph_are_no_untrained_weight():
    start = "A, V = rng.random((12, 12)), rng.normal(size=3)\nfor i in range(9):\n"
    step = "    H = np.tanh(A @ X @ W); e = A.T @ (A @ H @ V - y)\n"
    step += "    W -= 0.001 * (A @ X).T @ (np.outer(e, V) * (1 - H**2)); V -= 0.001 * H.T @ e"
    assert check(ARRAYS + start + step).verdict == "proved"


def test_the_inputs_of_a_layer_that_is_made_of_two_weights_are_no_untrained_weight():
    step = "a = np.ones(4)\nfor i in range(9):\n    g = X.T @ (X @ (a * w) - y)\n"
    assert check(ARRAYS + step + "    a, w = a - 0.01 * g * w, w - 0.01 * g * a").verdict == "proved"


def test_an_untrained_weight_is_not_named_after_a_loop_variable():
    start = "Ws = [W, rng.normal(size=3)]\ndel W\nfor i in range(9):\n    hs = [X]\n    for M in Ws:\n"
    step = "        hs.append(hs[-1] @ M)\n    Ws[0] -= 0.001 * X.T @ np.outer(hs[2] - y, Ws[1])"
    assert "--frozen 'Ws[1]'" in check(ARRAYS + start + step).message


def test_a_training_whose_errors_pass_through_a_table_is_not_refused():
    pytest.importorskip("pandas")
    start = "import pandas as pd\nframe = pd.DataFrame({'x': X[:, 0], 'y': y})\na = b = 0.0\nfor i in range(9):\n"
    step = "    frame['e'] = frame.y - b - sum([frame.x * a])\n"
    step += "    a += 0.1 * (frame.e * frame.x).mean(); b += 0.1 * frame.e.mean()"
    assert check(ARRAYS + start + step).verdict in ("proved", "unknown")


def test_an_untrained_layer_above_an_embedding_is_not_taken_for_data():
    start = "V = rng.normal(size=(3, 4))\nfor i in range(9):\n    h = np.tanh(W[i % 4]); u = h @ V; e = u @ w - y[i]\n"
    step = "    W[i % 4] -= 0.1 * e * (V @ w) * (1 - h**2); w -= 0.1 * e * u"
    assert "--frozen V" in check(ARRAYS + start + step).message


def test_a_weight_that_is_multiplied_beside_one_that_is_added_to_is_not_refuted():
    step = "e = X @ w + b - y; b -= 0.01 * e.sum(); w = w * np.exp(-0.01 * X.T @ e)"
    assert check(WHOLE.replace("np.zeros(4)", "np.ones(4)").format(step)).verdict == "unknown"


@pytest.mark.parametrize("hidden, slope", [("W[i % 4]", "1"), ("np.tanh(W[i % 4])", "(1 - h**2)")])
def test_an_untrained_output_layer_on_an_embedding_is_not_taken_for_data(hidden, slope):
    start = f"V = rng.normal(size=(3, 2))\nfor i in range(9):\n    h = {hidden}\n"
    step = f"    W[i % 4] -= 0.1 * V @ (h @ V - X[i, :2]) * {slope}"
    assert "--frozen V" in check(ARRAYS + start + step).message


def test_the_inputs_of_one_classifier_after_another_are_data():
    loop = "for i in range(9):\n    W[:, i % 3] -= 0.01 * X.T @ (X @ W[:, i % 3] - y)"
    assert check(ARRAYS + loop).verdict == "proved"


def test_inputs_that_a_later_layer_reads_again_are_data():
    start = "t = rng.normal(size=4)\nfor i in range(9):\n    a = np.tanh(X @ w); e = a @ X - t\n"
    assert check(ARRAYS + start + "    w -= 0.01 * X.T @ (X @ e * (1 - a**2))").verdict == "proved"


def test_a_step_that_is_multiplied_out_is_not_refused():
    loop = "A, r = X.T @ X, X.T @ y\nfor i in range(9):\n    w = (np.eye(4) - 0.01 * A) @ w + 0.01 * r"
    assert check(ARRAYS + loop).verdict == "unknown"


@pytest.mark.parametrize("mean, verdict", [("np.exp(z)", "proved"), ("z", "refuted")])
def test_a_likelihood_binds_though_it_has_no_name_and_shows_no_error(mean, verdict):
    start = "for i in range(9):\n    z = X @ w; print(np.sum(y * z - np.exp(z)))\n"
    assert examined(ARRAYS + start + f"    w += 0.01 * X.T @ (y - {mean})").verdict == verdict


@pytest.mark.parametrize(
    "score",
    [
        "np.mean((2 * y - 1) * (X @ w)) / np.linalg.norm(w)",
        "np.sum((X @ w) ** 2) / y.var()",
        "np.sum((X @ w - y.mean()) ** 2)",
    ],
)
def test_a_margin_or_an_explained_variance_is_no_loss(score):
    start = "for i in range(9):\n    w -= 0.01 * X.T @ (X @ w - y)\n"
    assert check(ARRAYS + start + f"    print({score})").verdict == "proved"


@pytest.mark.parametrize("blank, verdict", [("", "proved"), ("X[9, 1:] = 0", "unknown")])
def test_ties_are_found_in_an_example_that_no_traced_step_reads(blank, verdict):
    text = f"""
    import numpy as np
    rng = np.random.default_rng(0)
    X, y, k, b = rng.normal(size=(20, 3)), rng.normal(size=20), 0.5, 0.1
    X[:, 0] = -abs(X[:, 0]); {blank}
    for x, t in zip(X, y):
        z = k * x + b
        d = (z == z.max()) * (z.max() - t)
        k -= 0.01 * d @ x; b -= 0.01 * d.sum()
    """
    assert check(text).verdict == verdict
