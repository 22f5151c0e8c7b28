import pytest
from steps.harness import DATA, NETWORK, assert_proved, check, refuted, says, verdicts

from symnet import InputError


def program(delta, printed="pass", top="1 / (1 + np.exp(-z))", decay="0 * B", rows=":", after=""):
    return f"""{NETWORK}
def forward(x):
    h = np.tanh(x @ A)
    z = h @ B
    return h, z, {top}
for epoch in range(500):
    x, t = X[{rows}], T[{rows}]
    h, z, y = forward(x)
    {printed}
    e = {delta}
    A, B = A - 0.1 * x.T @ (e @ B.T * (1 - h * h)), B - 0.1 * (h.T @ e + {decay})
{after}
"""


SQUARES = "loss = np.mean((y - t) ** 2)"
ENTROPY = "loss = -np.sum(t * np.log(y) + (1 - t) * np.log(1 - y))"
BATCH = "epoch % 3 * 2 : epoch % 3 * 2 + 2"


@pytest.mark.parametrize(
    ("delta", "loss"),
    [
        ("(y - t) * y * (1 - y)", "squared-error"),
        ("y - t", "binary-cross-entropy"),
        ("-(t / y - (1 - t) / (1 - y)) * y * (1 - y)", "binary-cross-entropy"),
    ],
)
def test_the_report_names_the_loss_that_is_descended(delta, loss):
    assert_proved(check(program(delta)), loss=loss)


def test_a_loss_that_is_printed_but_not_descended_is_refuted_unless_it_is_only_a_metric():
    report = check(program("y - t", SQUARES))
    assert (report.verdict, report.loss) == ("refuted", "squared-error")
    assert says(report, "--loss binary-cross-entropy")
    assert_proved(check(program("y - t", SQUARES), loss="binary-cross-entropy"), loss="binary-cross-entropy")


def test_a_rule_that_is_exact_below_its_output_error_needs_a_loss():
    report = check(program("(y - t) * y"))
    assert report.verdict == "unknown" and says(report, "--loss")
    assert refuted(program("(y - t) * y", SQUARES)) == {"A", "B"}
    assert refuted(program("(y - t) * y", "print(np.mean((y > 0.5) == (t > 0.5)))"), loss="squared-error") == {"A", "B"}


@pytest.mark.parametrize("statistic", ["np.mean(y.round() == t)", "np.mean(y)", "np.mean(y - t)"])
def test_a_statistic_is_no_loss(statistic):
    assert check(program("(y - t) * y", f"print({statistic})")).verdict == "unknown"


def test_an_error_taken_before_the_activation_is_refuted():
    assert refuted(program("z - t", SQUARES)) == {"A", "B"}


def test_a_log_likelihood_must_be_climbed():
    printed = "print(np.sum(t * np.log(y) + (1 - t) * np.log(1 - y)))"
    assert_proved(check(program("y - t", printed)))
    assert refuted(program("t - y", printed)) == {"A", "B"}


@pytest.mark.parametrize("rows", [":", BATCH])
def test_an_own_loss_counts_even_after_training_and_on_other_rows(rows):
    after = "cost = np.log(np.cosh(forward(X)[2] - T)).mean()"
    assert_proved(check(program("np.tanh(y - t)", top="z", rows=rows, after=after)), loss="cost")
    assert refuted(program("np.sinh(y - t)", top="z", rows=rows, after=after)) == {"A", "B"}


def test_a_clipped_residual_is_hubers_loss_and_no_gradient_clipping():
    printed = "r = np.abs(y - t); loss = np.where(r < 1, r**2 / 2, r - 0.5).sum()"
    assert_proved(check(program("np.clip(y - t, -1, 1)", printed, top="z")), loss="loss")


def test_weight_decay_is_an_l2_term_that_the_report_states():
    report = check(program("y - t", decay="0.02 * B"))
    assert_proved(report, loss="binary-cross-entropy + L2")
    assert says(report, "1/100 times the sum of squares of `B`")
    assert refuted(program("y - t", decay="-0.02 * B")) == {"B"}


def test_a_penalty_in_the_programs_own_loss_must_be_the_one_descended():
    printed = ENTROPY + " + 0.01 * np.sum(B**2)"
    assert_proved(check(program("y - t", printed, decay="0.02 * B")))
    assert refuted(program("y - t", printed, decay="0.01 * B")) == {"B"}
    assert refuted(program("y - t", printed)) == {"B"}


def test_another_penalty_needs_the_programs_own_loss():
    assert check(program("y - t", decay="0.01 * np.sign(B)")).verdict == "unknown"
    assert_proved(check(program("y - t", ENTROPY + " + 0.01 * np.abs(B).sum()", decay="0.01 * np.sign(B)")))


def test_guards_are_left_out_and_listed():
    printed = ENTROPY.replace("log(y)", "log(y + 1e-9)")
    report = check(program("y - t", printed, top="1 / (1 + np.exp(-np.clip(z, -50, 50)))"))
    assert_proved(report)
    assert says(report, "1e-09 in a logarithm") and says(report, "clip at ±50")
    assert refuted(program("y - t", ENTROPY, top="1 / (1 + np.exp(-np.clip(z, -3, 3)))")) == {"A", "B"}


SOFTMAX = "np.exp(z) / np.exp(z).sum(1, keepdims=True)"


def test_targets_sum_to_one_only_if_the_programs_own_do():
    text = program("y - t", "loss = -np.sum(t * np.log(y))", top=SOFTMAX)
    report = check(text.replace("def forward", "T = T / T.sum(1, keepdims=True)\ndef forward"))
    assert_proved(report, loss="cross-entropy")
    assert says(report, "sum to 1")
    assert refuted(text) == {"A", "B"}


def test_labels_and_their_one_hot_rows_are_one_input():
    text = program("y - t", "loss = -np.log(y[np.arange(6), labels]).sum() + np.sum(B**2)", SOFTMAX, "2 * B")
    text = text.replace("def forward", "labels = np.array([0, 1, 1, 0, 1, 0])\nT = np.eye(2)[labels]\ndef forward")
    assert_proved(check(text.replace("X[:], T[:]", "X, T")))


def test_products_of_the_data_may_be_worked_out_beforehand():
    loop = """
        W, gram, cross = rng.normal(size=(3, 2)), X.T @ X, X.T @ T
        for epoch in range(99):
            loss = np.sum((X @ W - T) ** 2)
            W -= 0.01 * (gram @ W - cross)
    """
    assert_proved(check(DATA, loop))
    assert refuted(DATA, loop.replace("W -=", "W +=")) == {"W"}


def test_a_rule_that_rests_on_an_unknown_fact_about_the_data_is_not_refuted():
    loop = """
        X[:, 0] = 2
        w = np.zeros(3)
        for epoch in range(99):
            e = X @ w - T[:, 0]
            w -= 0.1 * np.r_[2 * e.sum(), e @ X[:, 1:]]
    """
    report = check(DATA, loop, loss="squared-error")
    assert report.verdict == "unknown" and says(report, "on the program's own data")
    assert refuted(DATA, loop.replace("= 2", "= 3"), loss="squared-error") == {"w"}


def test_a_literal_divisor_that_equals_a_size_fixes_it():
    loop = """
        for epoch in range(99):
            e = X @ W + b - T
            W, b = W - X.T @ e / {}, b - e.mean(0)
    """
    start = "W, b = rng.normal(size=(3, 2)), np.zeros(2)"
    report = check(DATA, start, loop.format(6))
    assert_proved(report, scope="fixed-sizes")
    assert "the number of rows of `T` is 6" in report.findings[0].message
    assert set(verdicts(DATA, start, loop.format(5)).values()) == {"scaled"}


def test_an_unknown_loss_is_refused():
    with pytest.raises(InputError, match="no loss `hinge`"):
        check(program("y - t"), loss="hinge")


def test_a_log_likelihood_written_with_logits_must_be_climbed_too():
    printed = "print(np.sum(t * z - np.log(1 + np.exp(z))))"
    assert_proved(check(program("y - t", printed)))
    assert refuted(program("t - y", printed)) == {"A", "B"}


def test_a_shift_inside_the_activation_is_no_target():
    for shift in ("shift = 0.0", "shift = np.ones(2) * rng.random(2)"):
        text = program("(y - t) * y * (1 - y)", top="1 / (1 + np.exp(-(z - shift)))")
        report = check(text.replace("def forward", f"{shift}\ndef forward"), frozen=["shift"])
        assert_proved(report, loss="squared-error")


def test_a_rule_that_takes_its_loss_for_its_error_is_refuted():
    assert refuted(program("loss * y * (1 - y)", SQUARES)) == {"A", "B"}


def test_a_test_for_convergence_does_not_hide_the_loss():
    printed = "old, loss = (loss if epoch else np.inf), np.sum((y - t) ** 4)\n    if abs(old - loss) < 1e-12: break"
    assert_proved(check(program("(y - t) ** 3", printed, top="z")), loss="loss")


def test_a_hinge_loss_needs_no_difference_from_a_target():
    loop = """
        y, w, b = np.sign(X[:, 0]), np.zeros(3), 0.0
        for epoch in range(99):
            margin = 1 - y * (X @ w + b)
            loss = w @ w / 2 + np.maximum(0, margin).sum()
            w, b = w - 0.01 * (w - (margin > 0) * y @ X), b + 0.01 * np.sum((margin > 0) * y)
    """
    assert_proved(check(DATA, loop))
    assert refuted(DATA, loop.replace("b + 0.01", "b - 0.01")) == {"b"}


def test_a_class_may_be_a_plain_index():
    loop = """
        W = rng.normal(size=(3, 4))
        for i in range(600):
            p = np.exp(X[i % 6] @ W)
            p /= p.sum()
            p[i % 4] -= 1
            W -= 0.1 * np.outer(X[i % 6], p)
    """
    report = check(DATA, loop)
    assert (report.verdict, report.loss) == ("proved", "cross-entropy")


def test_a_loss_may_take_its_penalty_from_the_updated_weights():
    text = program("y - t", decay="0.01 * B", after=f"    strength = 0.01\n    {ENTROPY} + strength * np.sum(B**2)")
    assert refuted(text) == {"B"}
    assert_proved(check(text.replace("+ 0.01 * B", "+ 0.02 * B")))


def test_a_column_of_ones_is_a_fact_about_the_data():
    loop = """
        X[:, 0] = 1
        w = np.zeros(3)
        for epoch in range(99):
            e = X @ w - T[:, 0]
            w -= 0.1 * np.r_[e.sum(), e @ X[:, 1:]]
    """
    report = check(DATA, loop)
    assert report.verdict == "proved" and says(report, "the first column of `X` is 1")
    assert refuted(DATA, loop.replace("X[:, 0] = 1", ""), loss="squared-error") == {"w"}


def test_a_loss_computed_after_the_update_hides_no_weight_that_is_updated_too_soon():
    loop = """
        W, U = rng.normal(size=(3, 4)), rng.normal(size=(4, 2))
        for epoch in range(99):
            h = np.tanh(X @ W)
            e = np.tanh(h @ U - T)
            U -= 1e-6 * h.T @ e
            W -= 1e-6 * X.T @ (e @ U.T * (1 - h**2))
            if epoch == 0:
                loss = np.sum(np.log(np.cosh(np.tanh(X @ W) @ U - T)))
    """
    assert refuted(DATA, loop) == {"W"}


def test_the_margins_of_a_hinge_loss_are_no_backward_pass():
    loop = """
        W, rows, labels = rng.normal(size=(3, 4)), np.arange(len(X)), rng.integers(4, size=6)
        for epoch in range(99):
            scores = X @ W
            margins = np.maximum(0, scores - scores[rows, labels][:, None] + 1)
            margins[rows, labels] = 0
            loss = margins.sum()
            active = (margins > 0).astype(float)
            active[rows, labels] -= active.sum(1)
            W -= 0.01 * X.T @ active
    """
    assert_proved(check(DATA, loop), loss="loss")


def test_a_convolution_of_the_data_keeps_its_windows_linked():
    loop = """
        from scipy.signal import correlate2d
        K, target = rng.normal(size=(2, 2)), rng.normal(size=(5, 2))
        for epoch in range(99):
            K -= 0.01 * correlate2d(X, correlate2d(X, K, "valid") - target, "valid")
    """
    assert check(DATA, loop).verdict == "proved"


def test_a_mask_whose_first_column_is_full_is_still_a_mask():
    loop = """
        seen, W = T > [0, 0.5], np.zeros((3, 2))
        for epoch in range(99):
            e = seen * (X @ W - T)
            loss = np.sum(e**2)
            W -= 0.01 * X.T @ e
    """
    report = check(DATA, loop)
    assert report.verdict == "proved" and says(report, "0 or 1") and not says(report, "first column")


ROW_BY_ROW = """
    W, labels = rng.normal(size=(3, 3)), np.array([0, 1, 2, 2, 1, 0])
    for epoch in range(99):
        scores = X @ W
        p = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        loss = -np.log(p[np.arange(6), labels]).sum()
        d = p.copy()
        for i in range(6):
            d[i, labels[i]] -= 1
        W -= 0.1 * X.T @ d
"""


def test_targets_may_be_taken_off_row_by_row():
    assert_proved(check(DATA, ROW_BY_ROW), "fixed-sizes", "cross-entropy")
    assert refuted(DATA, ROW_BY_ROW.replace("X.T @ d", "X.T @ (d * p)")) == {"W"}


def test_targets_other_than_those_of_the_programs_loss_are_refuted():
    report = check(DATA, ROW_BY_ROW.replace("i, labels[i]", "i, labels[i] - 1"))
    assert report.verdict == "refuted" and says(report, "on its own outputs and targets")


OWN_ENTROPY = """
    W, Y = rng.normal(size=(3, 3)), np.eye(3)[[0, 1, 2, 2, 1, 0]]
    for epoch in range(99):
        p = np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True)
        loss = {}
        W -= 0.1 * X.T @ (p - Y)
"""


@pytest.mark.parametrize(
    ("loss", "assumption"),
    [("-np.log((p * Y).sum(1)).mean()", "0 or 1"), ("-np.sum(Y * np.log(p + 1e-5))", "1e-05")],
)
def test_a_loss_is_proved_to_be_a_standard_one_under_stated_assumptions(loss, assumption):
    report = check(DATA, OWN_ENTROPY.format(loss))
    assert_proved(report, loss="cross-entropy")
    assert says(report, assumption)


def test_a_loss_that_is_standard_only_at_ordinary_numbers_is_not_taken_for_it():
    report = check(program("y - t", "loss = np.minimum((y - t) ** 2, 1e4).sum()", top="z"))
    assert report.verdict == "unknown" and says(report, "cannot show that this is the loss")


def test_a_decay_may_spare_the_first_row():
    loop = """
        W = rng.normal(size=(3, 2))
        for epoch in range(99):
            gradient = X.T @ (X @ W - T)
            gradient[1:] += 0.1 * W[1:]
            W -= 0.01 * gradient
    """
    assert_proved(check(DATA, loop), loss="squared-error + L2")
    assert refuted(DATA, loop.replace("+=", "-=")) == {"W"}


def test_a_series_that_is_made_from_a_range_is_data():
    loop = """
        series, w = np.sin(np.linspace(0, 5, 20)), rng.normal(size=3)
        for i in range(19):
            h = np.tanh(w * series[i])
            loss = (h.sum() - series[i + 1]) ** 2
            w -= 0.1 * (h.sum() - series[i + 1]) * (1 - h**2) * series[i]
    """
    assert_proved(check(DATA, loop))
    assert refuted(DATA, loop.replace("2) * series[i]", "2) * series[i + 1]")) == {"w"}


def test_a_loss_with_a_penalty_may_pick_its_probabilities_by_one_hot_targets():
    program = """
        T, W = np.eye(2)[rng.integers(2, size=6)], rng.normal(size=(3, 2))
        for epoch in range(9):
            P = np.exp(X @ W) / np.exp(X @ W).sum(1, keepdims=True)
            loss = -np.log((T * P).sum(1)).sum() + 0.05 * np.sum(W**2)
            W -= 0.01 * (X.T @ (P - T) + 0.1 * W)
    """
    report = check(DATA, program)
    assert report.verdict == "proved" and says(report, "one-hot")
    assert refuted(DATA, program.replace("0.1 * W", "0.2 * W")) == {"W"}
