"""Every distinct step of a training is in its trace, or the trace says that it is not."""

import textwrap

import pytest
from steps.harness import reader

from symnet.errors import InputError
from symnet.kernel.graph import functions as f
from symnet.readers import wolfram
from symnet.readers.interface import Start
from symnet.readers.python import scripts
from symnet.steps.exploration import Survey, survey

PYTHON = """\
import numpy as np
rng, rate = np.random.default_rng(), 0.001
X, T, W = rng.normal(size=(50, 3)), rng.normal(size=(50, 2)), rng.normal(size=(3, 2))
def usual(x=X, t=T):
    global W
    W = W - rate * x.T @ (x @ W - t)
def other(x=X, t=T):
    global W
    W = W - rate * x.T @ (x @ W + t)
def batches():
    for i in range(0, 50, 4):
        yield X[i:i + 4], T[i:i + 4]
"""
WOLFRAM = """\
X = RandomReal[1, {6, 3}]; T = RandomReal[1, {6, 2}]; W = RandomReal[1, {3, 2}]; rate = 0.001;
usual[] := (W = W - rate Transpose[X].(X.W - T));
other[] := (W = W - rate Transpose[X].(X.W + T));
"""


@pytest.fixture(autouse=True)
def short_surveys(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_PASSES", 400)


def program(text):
    is_wolfram = text.startswith(("Do[", "For[", "t = 0; "))
    return reader(WOLFRAM if is_wolfram else PYTHON, textwrap.dedent(text), language=wolfram if is_wolfram else scripts)


def read(text):
    return program(text).trace(Start())


def takes_other_step(trace):
    line = 3 if ("net.wl", None) in trace.sources else 9
    return any(value.site and value.site.line == line and value.function is f.ADD for value in trace.values)


def numbers(trace, name):
    return [each.value.number() for each in trace.bindings if each.name == name]


@pytest.mark.parametrize(
    "text",
    [
        "for step in (usual, usual, other, usual, usual):\n for e in range(999): step()",
        "for step in iter([usual] * 5 + [other, usual]):\n W = rng.random((3, 2))\n for e in range(99): step()",
        "for e in range(999):\n (usual, other)[e % 10 == 5]()",
        "for e in range(10**6):\n if e == 500_000: other()\n else: usual()",
        "t = 0\nfor e in range(40):\n for i in range(5):\n  t += 1\n  if t == 123: other()\n  else: usual()",
        "i = 0\nwhile i < 999:\n if i == 200: other()\n else: usual()\n i += 1",
        "for e in range(20):\n for k, b in enumerate(batches()):\n  (other if (k, e) == (7, 9) else usual)(*b)",
        "for e in range(99):\n match e:\n  case 40: other()\n  case _: usual()",
        "for e in range(99):\n try: 1 / (e - 40); usual()\n except ZeroDivisionError: other()",
        "Do[Do[step[], {99}], {step, {usual, usual, other, usual, usual}}]",
        "Do[If[e == 15, other[], usual[]], {e, 30}]",
        "Do[Switch[e, 15, other[], _, usual[]], {e, 30}]",
        "t = 0; Do[t++; If[t == 15, other[], usual[]], {30}]",
    ],
    ids=range(13),
)
def test_a_step_that_is_taken_only_in_the_middle_is_traced(text):
    trace = read(text)
    assert takes_other_step(trace) and not trace.unexplored and not trace.alternatives
    assert trace.skips and len(trace.values) < 1000


@pytest.mark.parametrize(
    "text",
    [
        "for e in range(99):\n for x, t in batches(): usual(x, t)",
        "for e in range(99):\n for i, (x, t) in enumerate(zip(*zip(*batches()))): usual(x, t)",
        "for e in range(99):\n i = 0\n while i < 50:\n  usual(X[i:i + 4], T[i:i + 4])\n  i += 4",
        "for step in range(990):\n i = step * 4 % 52\n usual(X[i:i + 4], T[i:i + 4])",
        "def cycle():\n while True: yield from batches()\nit = cycle()\nfor step in range(990): usual(*next(it))",
    ],
    ids=range(5),
)
def test_the_short_batch_is_traced(text):
    trace = read(text)
    assert {len(x) for x in numbers(trace, "x")} == {4, 2} and not trace.unexplored


@pytest.mark.parametrize(
    "text",
    [
        "for e in range(99):\n if np.linalg.norm(W) > 50: other()\n else: usual()",
        "for e in range(99):\n usual()\n if W.sum() > 50:\n  if W.sum() > 99: other()",
        "t = 0\nfor e in range(10**7):\n t += 1\n if t == 5_000_000: other()\n else: usual()",
        "for e in range(10**7):\n is_late = e == 5_000_000\n if is_late: other()\n else: usual()",
        "def is_late(e): return e == 5_000_000\nfor e in range(10**7):\n if is_late(e): other()\n else: usual()",
        "Do[If[Total[W^2, 2] > 100, other[], usual[]], {20}]",
        "Do[If[e == 4000, other[], usual[]], {e, 5000}]",
    ],
    ids=range(7),
)
def test_a_step_that_could_be_taken_is_an_alternative(text):
    trace = read(text)
    assert not takes_other_step(trace) and not trace.unexplored
    assert any(takes_other_step(each) for _, each in trace.alternatives)


@pytest.mark.parametrize(
    "text",
    [
        "kind = 'tanh'\nfor e in range(10**7):\n if kind == 'relu': other()\n else: usual()",
        "for e in range(10**5):\n if e == 10**6: other()\n else: usual()",
        "for e in range(99):\n usual()\n if W.sum() > 50:\n  other()\n  break",
        "c = {'1': T}\nfor e in range(10**7):\n k = len(c) * 1\n if c[str(k)].shape[1] == 1: other()\n else: usual()",
    ],
    ids=range(4),
)
def test_dead_code_and_early_stopping_cost_nothing(text):
    trace = read(text)
    assert not takes_other_step(trace) and not trace.unexplored and not trace.alternatives


@pytest.mark.parametrize(
    "text",
    [
        "for e in range(10**4):\n usual()\n loss = np.sum((X @ W - T)**2)\n if (e + 1) % 1000 == 0: print(e, loss)",
        "for e in range(99):\n for i in range(0, 50, 4): usual(X[i:i + 4], T[i:i + 4])\n if W.sum() > 50: break",
        "Do[usual[]; If[Mod[e, 100] == 0, Print[Total[(X.W - T)^2, 2]]], {e, 5000}]",
    ],
    ids=range(3),
)
def test_a_textbook_loop_needs_no_survey(text, monkeypatch):
    monkeypatch.setattr(Survey, "__init__", None)
    assert read(text).skips


def test_a_training_that_starts_late_is_cut_like_any_other():
    assert len(read("for e in range(2000):\n if e >= 1000: usual()").values) < 100


def test_a_loss_under_a_rare_branch_is_traced():
    trace = read("for e in range(999):\n usual()\n if e % 100 == 50: print(np.sum((X @ W - T)**2))")
    assert any(value.function is f.POWER for value in trace.values)


@pytest.mark.parametrize(
    "loop", ["for e in range({}):\n usual()\n rate -= 0.0001", "Do[usual[]; rate -= 0.0001, {{{}}}]"]
)
def test_a_rate_is_traced_where_it_turns_negative(loop):
    assert min(numbers(read(loop.format(30)), "rate")) < -1e-5
    assert numbers(read(loop.format(10)), "rate")[-1] == 0


def test_a_rate_that_would_turn_negative_after_the_survey_is_unexplored():
    loop = "for e in range(10**7):\n usual()\n rate -= {}"
    assert [each.site.line for each in read(loop.format(1e-9)).unexplored] == [15]
    assert not read(loop.format(1e-11)).unexplored


def test_a_nudged_run_takes_the_same_passes():
    script = program("for e in range(99):\n if e == 50: other()\n else: usual()")
    plain, nudged = script.trace(Start()), script.trace(Start(nudge=1e-5))
    assert [value.site for value in plain.values] == [value.site for value in nudged.values]
    assert takes_other_step(nudged) and (plain.values[-1].number() != nudged.values[-1].number()).all()


def test_an_exception_after_the_training_matters_only_if_the_rest_could_train():
    start = "for e in range(99): usual()\nprint(accuracy)\n"
    trace = read(start + "print(np.sum(X @ W - T) / 2)")
    assert not trace.unexplored and "accuracy" in trace.notes[0]
    for rest in ("usual()", "other()", "for e in range(9): W -= 0.1 * W"):
        assert [each.site.line for each in read(start + rest).unexplored] == [14]
    with pytest.raises(InputError, match="line 15: the program raises IndexError"):
        read("for e in range(99):\n usual()\n if e == 50: W = W[0, 0, 0]")


def test_a_training_that_depends_on_the_result_of_another_is_unexplored():
    start = "for e in range(99): usual()\n"
    assert [each.site.line for each in read(start + "if W.sum() > 50: other()").unexplored] == [14]
    assert not read(start + "if W.sum() > 50: usual()\nif rate > 1: other()").unexplored


def test_a_patched_text_needs_no_second_survey(monkeypatch):
    script = program("for e in range(99):\n if e == 50: other()\n else: usual()")
    text = script.trace(Start()).sources["net.py", None]
    monkeypatch.setattr(Survey, "__init__", None)
    assert takes_other_step(script.patched({("net.py", None): text.replace("W - t", "W  -  t")}).trace(Start()))


def test_an_exception_that_a_jump_causes_is_avoided():
    trace = read("sums = []\nfor e in range(99):\n usual()\n sums.append(W.sum())\n print(sums[e])")
    assert trace.skips and not trace.unexplored


@pytest.mark.parametrize("power", ["0.9 ** t", "pow(0.9, t)", "0.9 ** float(t)"])
def test_a_power_of_a_plain_number_is_recorded(power):
    trace = read(f"for t in range(1, 999):\n decay = {power}\n usual()")
    assert {each.value.function for each in trace.bindings if each.name == "decay"} == {f.POWER}
