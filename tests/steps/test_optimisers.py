import pytest
from steps.harness import NETWORK, assert_proved, check, examined, refuted, says, verdicts

import symnet

EVERY = {"P[0]", "P[1]", "P[2]", "P[3]"}


def loop(update, before="", gradient="slopes(*P)"):
    lines = [f"{name} = [np.zeros_like(p) for p in P]" for name in "MV"]
    lines += [
        "for t in range(1, 900):",
        f"    G = {gradient}",
        f"    {before or 'pass'}",
        "    for i, g in enumerate(G):",
    ]
    return NETWORK + "\n".join([*lines, *(f"        {line}" for line in update.split("; "))]) + "\n"


ADAM = (
    "M[i] = 0.9 * M[i] + 0.1 * g; V[i] = 0.99 * V[i] + 0.01 * g**2; "
    "P[i] -= 0.01 * (M[i] / (1 - 0.9**t)) / (np.sqrt(V[i] / (1 - 0.99**t)) + 1e-8)"
)
OPTIMISERS = {
    "momentum": ("M[i] = 0.9 * M[i] - 0.01 * g; P[i] += M[i]", "momentum"),
    "averaged": ("M[i] = 0.95 * M[i] + 0.05 * g; P[i] -= 0.01 * M[i]", "momentum"),
    "last change": ("P[i] -= 0.01 * g + 0.005 * M[i]; M[i] = g", "momentum"),
    "nesterov": ("m = M[i]; M[i] = 0.9 * m - 0.01 * g; P[i] += -0.9 * m + 1.9 * M[i]", "momentum"),
    "adagrad": ("V[i] += g * g; P[i] += -0.1 * g / np.sqrt(V[i] + 1e-8)", "Adagrad"),
    "rmsprop": ("V[i] = 0.9 * V[i] + 0.1 * g**2; P[i] -= 0.01 * g / (np.sqrt(V[i]) + 1e-8)", "RMSprop"),
    "adam": (ADAM, "Adam"),
    "clip": ("P[i] -= 0.01 * np.clip(g, -0.5, 0.5)", "clipped"),
    "norm clip": ("P[i] -= 0.01 * g * min(1, 0.5 / np.linalg.norm(g))", "norm"),
    "weight clip": ("P[i][...] = np.clip(P[i] - 0.01 * g, -3, 3)", "weights are clipped"),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_is_judged_by_the_gradient_that_it_is_fed(name):
    update, note = OPTIMISERS[name]
    report = check(loop(update))
    assert_proved(report, loss="squared-error")
    assert says(report, note)
    assert refuted(loop(update, before="G[0] = G[0] * A")) == {"P[0]"}


def test_nesterov_may_look_ahead_in_the_forward_pass():
    ahead = "slopes(*[p + 0.9 * m for p, m in zip(P, M)])"
    assert_proved(check(loop(OPTIMISERS["momentum"][0], gradient=ahead)))


def test_adam_cancels_a_factor_and_momentum_does_not():
    assert_proved(check(loop(ADAM, before="G[0] = 3 * G[0]")))
    assert says(check(loop(ADAM.replace("-= 0.01", "-= (0.01 if i else 0.1)"))), "another rate than the others")
    assert set(verdicts(loop(OPTIMISERS["momentum"][0], before="G[0] = 3 * G[0]")).values()) == {"scaled"}


@pytest.mark.parametrize(
    "update",
    [
        ADAM.replace("P[i] -=", "P[i] +="),
        ADAM.replace("0.9 * M[i]", "M[i]"),
        "M[i] = 0.9 * M[i] + 0.01 * g; P[i] += M[i]",
        "M[i] += g; P[i] -= 0.01 * M[i]",
        "M[i] = 1.1 * M[i] + g; P[i] -= 0.01 * M[i]",
    ],
)
def test_an_optimiser_that_climbs_or_never_forgets_is_refuted(update):
    assert refuted(loop(update)) == EVERY


@pytest.mark.parametrize("rate", ["0.1 / (1 + 0.01 * t)", "0.1 * 0.5 ** (t // 100)", "0.1 * np.exp(-t / 50)"])
def test_the_rate_may_follow_a_schedule(rate):
    assert_proved(check(loop("P[i] -= rate * g", before=f"rate = {rate}")))


def test_a_schedule_that_turns_negative_is_refuted():
    assert refuted(loop("P[i] -= rate * g", before="rate = 0.01 - t / 50000")) == EVERY


def test_a_zero_step_is_refuted():
    assert refuted(loop("P[i] -= rate * g", before="rate = 0.0")) == EVERY


def test_adadelta_is_named():
    adadelta = (
        "V[i] = 0.95 * V[i] + 0.05 * g**2; s = -np.sqrt(M[i] + 1e-6) / np.sqrt(V[i] + 1e-6) * g; "
        "M[i] = 0.95 * M[i] + 0.05 * s**2; P[i] += s"
    )
    report = check(loop(adadelta))
    assert (report.verdict, report.optimiser) == ("proved", "Adadelta")


def test_momentum_may_be_written_with_the_weights_of_the_step_before():
    update = "last = P[i] - M[i]; M[i] = P[i].copy(); P[i] += 0.9 * last - 0.01 * g"
    text = loop(update).replace("M = [np.zeros_like(p)", "M = [p.copy()")
    report = check(text)
    assert report.verdict == "proved" and says(report, "momentum")
    assert refuted(text.replace("- 0.01 * g", "+ 0.01 * g")) == EVERY
    assert check(text.replace("0.9 * last", "1.0 * last")).verdict == "unknown"


@pytest.mark.parametrize("plain_rate, verdict", [(0.01, "proved"), (0.001, "proved"), (0.005, "scaled")])
def test_rates_with_and_without_momentum_agree_from_rest_or_in_the_long_run(plain_rate, verdict):
    text = loop(f"if i % 2: M[i] = 0.9 * M[i] + 0.1 * g; P[i] -= 0.01 * M[i] if i % 2 else {plain_rate} * g")
    assert verdict in verdicts(text).values()


@pytest.mark.parametrize(
    "update",
    [
        "M[i] = 0.9 * M[i - 1].sum() - 0.01 * g; P[i] += M[i]",
        "M[i] = 0.9 * (M[i] + 1) - 0.01 * g; P[i] += M[i]",
        ADAM + " + 0.001",
        ADAM + " - 0.001 * P[i]",
        ADAM.replace("0.01 * (M", "(0.03 - t / 10000) * (M"),
    ],
)
def test_a_fault_that_does_not_show_from_rest_is_not_proved(update):
    assert examined(loop(update)).verdict in ("unknown", "refuted")


def test_a_look_ahead_must_serve_both_passes():
    text = loop(OPTIMISERS["momentum"][0])
    assert check(text.replace("e @ B.T", "e @ (B + M[2]).T")).verdict == "unknown"


def test_negative_momentum_is_not_proved():
    report = check(loop("M[i] = 0.01 * g - 0.9 * M[i]; P[i] -= M[i]"))
    assert report.verdict == "unknown" and says(report, "momentum is negative")


def test_an_optimiser_that_divides_by_the_gradient_is_not_proved():
    assert check(loop(OPTIMISERS["rmsprop"][0].replace("0.01 * g /", "0.01 / g /"))).verdict == "unknown"


def test_rates_that_only_nearly_agree_are_scaled_where_there_is_no_momentum(tmp_path):
    script = tmp_path / "net.py"
    script.write_text(
        "import numpy as np\n"
        "X, T = np.random.randn(6, 3), np.random.randn(6, 2)\n"
        "W, b = np.random.randn(3, 2), np.zeros(2)\n"
        "for epoch in range(100):\n"
        "    error = X @ W + b - T\n"
        "    W -= 0.1 * X.T @ error\n"
        "    b -= 0.10000000001 * error.sum(axis=0)\n"
    )
    assert symnet.check_file(script).verdict == "scaled"


def test_decay_before_the_update_belongs_to_the_same_step():
    report = check(loop(ADAM.replace("P[i] -=", "P[i] *= 1 - 0.001; P[i] -=")))
    assert (report.verdict, report.optimiser) == ("proved", "AdamW")


def test_a_printed_penalty_may_stand_for_a_decay_apart_from_the_gradient():
    loss = "loss = np.sum((np.tanh(X @ A + a) @ B + b - T) ** 2) + 0.1 * (np.sum(A**2) + np.sum(B**2))"
    text = loop(ADAM.replace("P[i] -=", "P[i] *= 1 - 0.001; P[i] -="), before=loss)
    assert (report := check(text)).verdict == "unknown" and "`--loss squared-error`" in report.message
    assert check(text, loss="squared-error").verdict == "proved"
    assert refuted(loop(ADAM, before=loss)) == {"P[0]", "P[2]"}


def test_a_power_in_a_schedule_corrects_no_bias():
    update = "P[i] *= 1 - rate * 0.1; " + ADAM.replace("-= 0.01", "-= rate")
    text = loop(update, before="rate = base * 0.5 ** (t // 300)").replace("for t in", "base = 0.01\nfor t in")
    assert examined(text).verdict == "proved" and examined(text).optimisers == ["AdamW"]
    assert examined(text.replace("(1 - 0.99**t)", "(1 - 0.5**t)")).verdict == "unknown"


def test_a_weight_that_its_move_replaces_is_refuted():
    text = NETWORK + "v = 0 * B\nfor t in range(9):\n    G = slopes(A, a, B, b)\n    A -= 0.1 * G[0]; a -= 0.1 * G[1]"
    assert "B" in refuted(text + "; b -= 0.1 * G[3]\n    v = 0.9 * v + G[2]; B = -0.1 * (G[2] + 0.9 * v)")


@pytest.mark.parametrize("clipped", ["g * 0.001 / n", "g * (0.001 / n)"])
def test_a_clip_that_every_step_reaches_hides_no_wrong_rate(clipped):
    text = loop(f"n = np.linalg.norm(g); if n > 0.001: g = {clipped}; P[i] -= 0.01 * g")
    assert set(verdicts(text).values()) == {"proved"}
    assert "scaled" in verdicts(text.replace("-= 0.01", "-= (0.01 if i else 0.1)")).values()


def test_a_decay_of_zero_hides_no_later_step_that_climbs():
    update = "g = g + lam * P[i]; " + ADAM.replace("0.01 * (M", "rate * (M")
    text = loop(update, "rate = 0.01 if t < 500 else -0.01").replace("for t in", "lam = 0.0\nfor t in")
    assert refuted(text) == EVERY
    assert check(text.replace("-0.01", "0.001")).verdict == "proved"
