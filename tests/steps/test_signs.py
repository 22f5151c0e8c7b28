"""Programs whose steps are right though their training is not, and right ones that are not plain descent."""

import pytest
from steps.harness import check, refuted, says

import symnet

START = """
import numpy as np
rng = np.random.default_rng(0)
X, y = rng.normal(size=(12, 3)), rng.normal(size=12)
w, b, v, rate = rng.normal(size=3), 0.1, np.zeros(3), 0.05
for epoch in range(40):
"""
ERROR, LOSS = "e = X @ w + b - y", "loss = np.mean(e**2)"
SLOPES, UPDATE = "gw, gb = X.T @ e, e.sum()", "w -= rate * gw; b -= rate * gb"


def program(error=ERROR, loss=LOSS, slopes=SLOPES, update=UPDATE):
    return START + "".join(f"    {line}\n" for part in (error, loss, slopes, update) for line in part.split("\n"))


ONE_BY_ONE = "gw, gb = np.zeros(3), 0.0\nfor x, t in zip(X, y):\n    e = x @ w + b - t\n    gw, gb = e * x, e"
SECOND = "V = rng.normal(size=(3, 2)); T = rng.normal(size=(12, 2)); E = X @ V - T\nfor epoch in range(9):\n    "
USED_UP = "batches = iter(range(3))\nfor epoch in range(9):\n  for batch in batches"
CACHED = """
Z, z = rng.normal(size=(12, 3)), rng.normal(size=12)
def forward(x):
    global seen, out
    seen, out = x, x @ w + b
for epoch"""
FAULTY = {
    "left in its first pass": program(update=f"{UPDATE}\nif loss > 1e-6:\n    break"),
    "outside the loop that trains": program(update="w -= rate * gw") + "b -= rate * gb",
    "this update is outside": START
    + "    for x, t in zip(X, y):\n        e = x @ w + b - t; w -= rate * e * x\n    b -= rate * e",
    "a blend of a weight's versions": program(
        "e = X @ v - y", "", "", "w = w - rate * X.T @ e / 12; v = 0.9 * v + 0.1 * w"
    ),
    "anew for each pass over": START
    + "    w = np.zeros(3)\n    for i in range(0, 12, 4):\n        x = X[i : i + 4]"
    + "; w -= rate * x.T @ (x @ w - y[i : i + 4])",
    "while the others go on": START
    + "    b = np.zeros(1)\n    for i in range(0, 12, 4):\n        x = X[i : i + 4]; e = x @ w + b - y[i : i + 4]"
    + "\n        w -= rate * x.T @ e; b -= rate * e.sum()",
    "its targets from other rows": START.replace("for epoch", "for t in y: pass\nfor epoch")
    + "    for x, target in zip(X, y):\n        p = 1 / (1 + np.exp(-w @ x)); w -= rate * (p - t) * p * (1 - p) * x",
    "each step has changed further": START.replace("for epoch", "A = rng.normal(size=(3, 3))\nfor epoch")
    + "    noisy = X; noisy += 0.1 * rng.normal(size=X.shape); A -= 0.01 * noisy.T @ (noisy @ A - X)",
    "`V` is trained here": program() + SECOND + "V -= 0.1 * (X.T @ E)",
    "cannot follow its steps": START.partition("for")[0] + SECOND + "V -= 0.1 * (X.T @ E)" + program(),
    "no step adds to its weights": program() + SECOND + "E = X @ V - T\n    V = -0.1 * (X.T @ E)",
    "another network keep running": program() + SECOND + "E = X @ V - T\n    G = X.T @ E",
    "other weights than its own": program()
    + "u = rng.normal(size=3)\nfor epoch in range(9):\n    v = 0.9 * v - 0.01 * X.T @ (X @ w - y)\n    u += v",
    "made anew for each pass": START
    + "    w = rng.normal(size=3)\n    for x, t in zip(X, y):\n        w -= rate * x * (x @ w - t)",
    "The nearest is Adam": START.replace("for epoch", "t = 0\nfor epoch")
    + """    m, v = np.zeros(3), np.zeros(3)
    for i in (0, 4, 8):
        t, g = t + 1, X[i : i + 4].T @ (X[i : i + 4] @ w - y[i : i + 4])
        m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g**2
        w -= rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.99**t)) + 1e-8)
""",
    "is zeros in every step": program(update="u = 0.0\nu = 0.9 * u - rate * gw; w += u; b -= rate * gb"),
    "are -1 or 1": program(
        "p = 1 / (1 + np.exp(-X @ w - b)); e = p - y", "loss = -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))"
    ).replace("for epoch", "y = np.sign(y)\nfor epoch"),
    "that each step has changed further": START
    + "    for i in (0, 6):\n        x = X[i : i + 6]; x /= 2; w -= rate * x.T @ (x @ w - y[i : i + 6])",
    "in the place of a weight": program("e = X @ w - y", "", "v = 0.9 * v + X.T @ e", "w = -rate * v"),
    "examples of `val_loss`": program(
        "e = Z @ w + b - z; val_loss = np.mean(e**2)",
        "loss = np.mean((X @ w + b - y) ** 2)",
        "gw, gb = Z.T @ e, e.sum()",
    ).replace("\nfor epoch", CACHED),
    "two sets of inputs": program("forward(X); forward(Z); e = out - y", "", "gw, gb = seen.T @ e, e.sum()").replace(
        "\nfor epoch", CACHED
    ),
    "the other way round": """
xs, ys, m, c = [1.0, 2.5, 3.0, 4.0], [3.1, 4.9, 7.2, 8.8], 0.0, 0.0
for epoch in range(40):
    loss = sum((m * x + c - y) ** 2 for x, y in zip(xs, ys))
    dm = sum((m * y + c - x) * y for x, y in zip(xs, ys))
    dc = sum(m * y + c - x for x, y in zip(xs, ys))
    m, c = m - 0.01 * dm, c - 0.01 * dc
""",
    "and not the other": program(
        error="x = X[rng.permutation(12)]; e = x @ w + b - y", slopes="gw, gb = x.T @ e, e.sum()"
    ),
    "only some of the results": program(error=ONE_BY_ONE, loss="", slopes=""),
    "its new value is not kept": program(update="u = 0.9 * v - rate * gw; w += u; b -= rate * gb"),
    "almost nothing": program(update=f"rate = 0.1 * (1 // (1 + epoch)); {UPDATE}"),
    "with targets that come from": program(error="y -= X @ w + b; e = -y"),
    "left in its": START.replace("for epoch", "def fit(w, b):\n  for epoch")
    + f"    {ERROR}; {SLOPES}; {UPDATE}; return\nfit(w, b)",
    "no step after its first pass": program().replace("for epoch in range(40)", USED_UP),
    "not its sum with this term": program(loss="data_loss, penalty = np.mean(e**2), 0.1 * np.sum(w**2)"),
    "starts as zeros": program(
        "e = np.tanh(X @ W) @ v + b - y",
        "",
        "d = np.outer(e, v) * (1 - np.tanh(X @ W) ** 2)",
        "v -= rate * np.tanh(X @ W).T @ e; W -= rate * X.T @ d; b -= rate * e.sum()",
    ).replace("for epoch", "W = np.zeros((3, 3))\nfor epoch"),
    "too strong for a decay": program(update="w -= rate * gw + (1 - 1e-3) * w; b -= rate * gb"),
    "no larger array of weights": program(update="w -= rate * gw; b -= rate * (gb + 0.9 * b)"),
    "which several updates read": program(
        "e = X @ w + X**2 @ u - y",
        slopes="gw, gu = X.T @ e, X.T**2 @ e",
        update="for p, g in (w, gw), (u, gu):\n    v = 0.9 * v + 0.1 * g**2; p -= rate * g / np.sqrt(v + 1e-8)",
    ).replace("for epoch", "u = rng.normal(size=3)\nfor epoch"),
    "or the targets, and not the other": program(
        "x = X[fold][rng.permutation(8)][:4]; e = x @ w + b - y[fold][:4]", slopes="gw, gb = x.T @ e, e.sum()"
    ).replace("for epoch", "fold = np.arange(2, 10)\nfor epoch"),
    "changed further": program(error=f"X = X / 2; {ERROR}"),
    "the network's own outputs": program(update=f"y = np.round(X @ w + b); {UPDATE}"),
    "puts the targets in another order": program("order = rng.permutation(12); X = X[order]; e = X @ w + b - y[order]"),
    "another order than the inputs": program(error=f"rng.shuffle(X); rng.shuffle(y); {ERROR}"),
    "from other rows than its inputs": program(
        error="x = X[epoch % 3 * 4 :][:4]; e = x @ w + b - y[:4]", slopes="gw, gb = x.T @ e, e.sum()"
    ),
    "has shape (12, 12)": program(error="e = (X @ w + b)[:, None] - y", slopes="gw, gb = X.T @ e.sum(1), e.sum()"),
    "--frozen c": program(error="e = X @ w + c + b - y").replace("for epoch", "c = np.ones(1)\nfor epoch"),
    "it has no minimum": program(loss="loss = np.mean(e * 2)"),
    "not this other loss": program(loss="loss, mse = np.mean(np.arange(12) * e**2), np.mean(e**2)"),
    "with other inputs": program(
        error="Z = rng.normal(size=(12, 3)) if epoch == 0 else Z; e = Z @ w + b - y",
        loss="loss = np.mean((X @ w + b - y) ** 2)",
        slopes="gw, gb = Z.T @ e, e.sum()",
    ),
}
UNUSUAL = {
    "but what is then done to it": program(update="w -= rate * np.tanh(gw); b -= rate * np.tanh(gb)"),
    "a share of its own": program(
        "e, f = X @ w - y, X @ v + b - y",
        "first, second = np.sum(e**2), np.sum(w**2 * v**2) + np.sum(f**2)",
        "gw, gv = X.T @ e + 0.3 * w * v**2, 0.3 * (X.T @ f + v * w**2)",
        "w -= rate * gw; v -= rate * gv; b -= rate * 0.3 * f.sum()",
    ).replace("np.zeros(3)", "rng.normal(size=3)"),
    "cannot show that this": program(loss="print(np.sum(e[:3] ** 2))"),
    "for training and validation": program(
        loss="loss = np.mean(e[8:] ** 2)", slopes="gw, gb = X[:8].T @ e[:8], e[:8].sum()"
    ),
    "is the state of an update": program(
        "x = X[epoch % 12]; e = x @ w - y[epoch % 12]",
        "loss = e**2",
        "gain = P @ x / (1 + x @ P @ x)",
        "w = w - gain * e; P = P - np.outer(gain, x @ P)",
    ).replace("for epoch", "P = 100 * np.eye(3)\nfor epoch"),
    "no known optimiser's rule": program(update="w -= rate * (gw - gw.mean()); b -= rate * gb"),
    "the gradient is right": program(update="w -= rate * (X.T @ X) @ gw / 100; b -= rate * gb"),
    "not plain L2": program(
        "p = np.exp(X @ W); p /= p.sum(1, keepdims=True); e = p - (0.9 * T + 0.1 / 3)",
        "",
        "",
        "W -= rate * (X.T @ e + 0.1 * np.sign(W))",
    ).replace("for epoch", "W, T = rng.normal(size=(3, 3)), np.eye(3)[X.argmax(1)]\nfor epoch"),
    "coordinate descent": program(update="w[epoch % 3] -= rate * gw[epoch % 3]; b -= rate * gb"),
    "between its updates": program(update="w -= rate * gw; b -= rate * (X @ w + b - y).sum()"),
    "no projection": program(update=f"{UPDATE}; w = np.sign(w) * np.maximum(abs(w) - 0.01, 0)"),
    "what is then done to it is": program(update="n = np.linalg.norm(gw); w -= rate * gw * n / 99; b -= rate * gb"),
    "a decay of the entries": START.replace("for epoch", "P = rng.random((4, 3))\nfor epoch")
    + "    for i in y[:4].nonzero()[0]:\n        e = P[i] @ w - y[i]; g = e * P[i]; P[i] -= rate * (e * w + 0.1 * P[i])"
    + "; w -= rate * g",
    "only the loss is in doubt": program(
        loss="", slopes="s = np.where(e > 0, 0.1, -0.9); gw, gb = X.T @ s / 12, s.mean()"
    ),
    "is rounded": program(update=f"{UPDATE}; w = w.round(2)"),
    "the step before back": program(update=f"{UPDATE}\nif epoch == 2:\n    w += rate * gw; b += rate * gb"),
    "cannot show that this is the loss": program(loss="") + "print(np.mean((X @ w + b - np.sin(y)) ** 2))",
    "a second error": program(slopes="e = X @ (w + 0.01 * X.T @ e) + b - y; gw, gb = X.T @ e, e.sum()"),
    "other entries of this error": program(slopes="i = epoch % 12; gw, gb = X[i] * e[i], e[i]"),
}
RIGHT = {
    "validation first": program(
        "forward(Z); print(np.mean(abs(out - z))); forward(X); e = out - y",
        "",
        "gw, gb = seen.T @ e, e.sum()",
    ).replace("\nfor epoch", CACHED),
    "a surface of costs": program() + "J = [np.mean((y - X @ (w + k) - (b + k)) ** 2) for k in (-1, 0.5)]",
    "a sum of gradients afterwards": program() + "for x, t in zip(X, y):\n    v += (x[None] @ w - t) @ x[None] / 12",
    "a search for the rate": program(slopes=f"{SLOPES}; trial = w - 0.3 * gw"),
    "the last rows": program(f"X, y = ALL[4:], every[4:]; {ERROR}").replace(
        "for epoch", "ALL, every = X, X[:, 0] ** 2\nfor epoch"
    ),
    "a forecast": program(f"X, y = ALL[epoch % 5 :][:6], every[epoch % 5 + 1 :][:6]; {ERROR}").replace(
        "for epoch", "ALL, every = X, y\nfor epoch"
    ),
    "a score": program(loss="r2 = 1 - np.sum(e**4) / np.sum(y**4)"),
    "noise": program(update="w -= rate * (gw + 0.01 * rng.normal(size=3)); b -= rate * gb"),
    "decay": program(update=f"{UPDATE}; w *= 0.99"),
    "decibels": program(loss="loss = 10 * np.log10(np.mean(e**2))"),
    "deviation": program(loss="print(np.std(e))"),
    "polyak": program(update="step = loss / (gw @ gw + gb**2); w -= step * gw; b -= step * gb"),
    "average": program(update=f"{UPDATE}; v = 0.9 * v + 0.1 * w"),
    "rates": program(update="w -= rates * gw; b -= rate * gb").replace("for epoch", "rates = rng.random(3)\nfor epoch"),
    "unreached clip": program(slopes="e = np.clip(e, -50, 50); gw, gb = X.T @ e, e.sum()"),
}


@pytest.mark.parametrize("reason", FAULTY)
def test_a_right_step_in_a_faulty_training_is_not_proved(reason):
    report = check(FAULTY[reason])
    assert report.verdict == "unknown" and says(report, reason)


@pytest.mark.parametrize("reason", UNUSUAL)
def test_a_right_rule_that_is_not_descent_is_not_refuted(reason):
    report = check(UNUSUAL[reason])
    assert report.verdict == "unknown" and says(report, reason)


@pytest.mark.parametrize("name", RIGHT)
def test_what_lies_around_a_right_gradient_neither_refutes_it_nor_hides_a_fault(name):
    assert check(RIGHT[name]).verdict == "proved"
    assert "w" in refuted(RIGHT[name].replace(".T @ e", ".T**3 @ e"))


def test_a_training_that_has_lost_its_update_is_not_checked_as_a_module(tmp_path):
    functions = "def forward(x, w):\n    return x @ w, x\ndef backward(e, x):\n    return x.T @ e\n"
    (path := tmp_path / "net.py").write_text(functions + START + "    out, x = forward(X, w); backward(out - y, x)\n")
    with pytest.raises(symnet.InputError, match="both passes run again and again"):
        symnet.check_file(path)


def test_labels_that_are_drawn_at_random_are_no_shuffle():
    error = "p = np.exp(X @ W); p /= p.sum(1, keepdims=True); p[np.arange(12), labels] -= 1"
    start = "labels, W = rng.integers(5, size=12), np.zeros((3, 5))\nfor epoch"
    assert check(program(error, "", "", "W -= rate * X.T @ p").replace("for epoch", start)).verdict == "proved"


def test_a_rate_that_is_lowered_now_and_then_may_not_turn_negative():
    lowered = program(update=f"{UPDATE}\nif epoch % 15 == 1:\n    rate -= 0.03")
    assert refuted(lowered) == {"w", "b"}
    assert check(lowered.replace("0.03", "0.01")).verdict == "proved"


def test_each_example_may_be_clipped_before_the_sum():
    slopes = "g = X * e[:, None]; gw = (g / np.maximum(1, np.linalg.norm(g, axis=1, keepdims=True))).sum(0)"
    text = program("e = X @ w - y", slopes=slopes, update="w -= rate * gw")
    assert check(text).verdict == "proved" and refuted(text.replace("X * e", "X**3 * e")) == {"w"}


@pytest.mark.parametrize("change", ["gw * np.cosh(w)", "gw.sum()", "-np.tanh(gw)", "gw[::-1]"])
def test_a_true_gradient_does_not_excuse_what_spoils_it(change):
    assert refuted(program(update=f"w -= rate * {change}; b -= rate * gb")) == {"w"}


def test_gradients_may_be_added_up_over_batches_of_one_size():
    slopes = "f = Z @ w + b - z; gw, gb = X.T @ e / len(X) + Z.T @ f / len(Z), e.mean() + f.mean()"
    report = check(program(loss="", slopes=slopes).replace("\nfor epoch", CACHED))
    assert (report.verdict, report.scope) == ("proved", "fixed-sizes")


def test_a_small_further_term_makes_a_loss_no_standard_one():
    assert refuted(program(loss="loss = np.mean(e**2) + 1e-4 * np.mean((X @ w + b) ** 2)")) == {"w", "b"}


def test_a_loss_may_compute_a_frozen_layer_again():
    loss = "loss = np.sum(np.arange(12) * (np.tanh(X @ F) @ w + b - y) ** 2)"
    text = program("H = np.tanh(X @ F); e = np.arange(12) * (H @ w + b - y)", loss, "gw, gb = H.T @ e, e.sum()")
    assert check(text.replace("for epoch", "F = rng.normal(size=(3, 3))\nfor epoch"), frozen=["F"]).verdict == "proved"


def test_a_rate_that_is_halved_to_nothing_at_each_return_to_the_best_weights_refutes_nothing():
    back = "val = np.mean((Z @ w - z) ** 2)\nif val < least:\n    least, best, wait = val, w, 0\nelse:\n    wait += 1"
    back += "\n    if wait == 3:\n        w, wait = best, 0\n        rate /= 2"
    text = program("e = X @ w - y", "", "", f"w = w - rate * X.T @ e\n{back}").replace("range(40)", "range(300)")
    setup = "Z, z, least = rng.normal(size=(5, 3)), rng.normal(size=5), np.inf\nfor epoch"
    report = check(text.replace("for epoch", setup))
    assert report.verdict == "unknown" and "at a rate of 0" in report.message


def test_an_entry_of_the_inputs_is_no_rate():
    updates = "; ".join(f"w[{j}] -= 0.01 * e * X[i, {j}]" for j in range(3))
    text = (
        START.replace("for epoch", "X = abs(X)\nfor epoch") + "    for i in range(12):\n        e = X[i] @ w - y[i]; "
    )
    assert check(text + updates).verdict == "proved"
    assert refuted(text + updates.replace("X[i, 2]", "X[i, 1]")) == {"w"}
    assert check(text + "w -= 0.01 * e * X[i] * X[i, 0]").verdict == "unknown"
