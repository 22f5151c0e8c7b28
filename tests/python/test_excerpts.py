"""A program that cannot reach its training is cut down to the lines that the training needs, with made-up data."""

import json
import textwrap
from pathlib import Path

import pytest

from symnet import InputError, check_file
from symnet.sandbox import Limits

LOAD = """import numpy as np
import picture_store
raw = picture_store.load("cats")
X_train = np.array([each.pixels for each in raw]) / 255
y_train = picture_store.encode(raw)
picture_store.show(X_train[0])
"""
TRAIN = """W = 0.1 * np.random.randn(20, 7)
batch_size = 100
for epoch in range(50):
    for start in range(0, len(X_train), batch_size):
        x, t = X_train[start : start + batch_size], y_train[start : start + batch_size]
        y = np.tanh(x @ W)
        W -= 0.01 * x.T @ ((y - t) * (1 - y**2))
"""
WRONG = TRAIN.replace("1 - y**2", "1 - y")


@pytest.fixture
def checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def checked(text, **options):
        Path("net.py").write_text(text)
        return check_file("net.py", **options)

    return checked


def test_the_data_take_their_sizes_from_the_weights_and_are_stated(checked):
    report = checked(LOAD + TRAIN)
    notes = "\n".join(report.notes)
    assert report.verdict == "proved" and "`X_train` and `y_train`" in notes
    assert "rand(14, 20)" in notes and "np.eye(7)" in notes and "picture_store" in notes


def test_a_fault_is_shown_and_fixed_at_the_programs_own_line(checked):
    report = checked(LOAD + WRONG)
    assert (report.verdict, report.findings[0].site.line) == ("refuted", 13)
    report.apply_patch()
    assert Path("net.py").read_text().startswith(LOAD) and check_file("net.py").verdict == "proved"


@pytest.mark.usefixtures("no_diagnosis")
class TestNothingThatMattersIsLeftOut:
    def test_a_second_training(self, checked):
        assert checked(LOAD + TRAIN + WRONG).verdict == "refuted"

    def test_a_training_with_no_rate(self, checked):
        second = "syn = np.zeros((20, 7))\nfor epoch in range(50):\n    out = np.tanh(X_train @ syn)\n"
        second += "    change = X_train.T @ ((out - y_train) * (1 - out**2))\n    syn += change\n"
        assert checked(LOAD + TRAIN + second).verdict == "refuted"

    def test_a_setting_of_another_module(self, checked):
        Path("curves.py").write_text("POWER = 2\ndef slope(y):\n    return 1 - y**POWER\n")
        start = LOAD + "import curves\nfrom curves import slope\ncurves.POWER = 1\n"
        assert checked(start + TRAIN.replace("(1 - y**2)", "slope(y)")).verdict != "proved"

    def test_a_line_that_changes_the_network(self, checked):
        start = LOAD + "class Options:\n    power = 2\n    def spoil(self):\n        self.power = 1\nmine = Options()\n"
        train = TRAIN.replace("y**2", "y**mine.power") + "        loss = np.sum((y - t) ** 2)\n"
        assert checked(start + train).verdict == "proved"
        assert checked(start + "done = mine.spoil()\n" + train).verdict == "refuted"
        helper = "def score(options):\n    options.spoil()\nresult = score(mine)\n"
        assert checked(start + helper + train).verdict == "refuted"

    def test_a_second_batch(self, checked):
        """The gradient is cleared once in each epoch, and so is wrong from the second batch on."""
        train = TRAIN.replace("batch_size = 100\n", "").replace("batch_size", "32")
        train = train.replace("    for start", "    dW = 0\n    for start").replace("W -= 0.01 *", "dW +=")
        assert checked(LOAD + train + "        W -= 0.01 * dW\n").verdict != "proved"

    def test_an_output_that_is_named_like_data(self, checked):
        step = "W = np.random.randn(20, 7)\ny = np.tanh(X_train @ W)\n"
        step += "W -= 0.1 * X_train.T @ ((y - y_train) * (1 - y**2))\n"
        assert checked(LOAD + step).verdict == "proved"

    def test_a_mistake_of_the_programs_own(self, checked):
        with pytest.raises(InputError, match="NameError"):
            checked("import numpy as np\nX_train, y_train = lod()\n" + TRAIN)

    def test_a_training_that_fails_on_the_programs_own_data(self, checked):
        start = "import numpy as np  # As from pandas.\nX_train, y_train = np.ones((300, 21)), np.ones((300, 7))\n"
        with pytest.raises(InputError, match="ValueError"):
            checked(start + TRAIN)

    def test_data_that_could_excuse_a_fault(self, checked):
        signs = TRAIN.replace("np.tanh(x @ W)", "x @ W\n        loss = np.sum((1 - t * y) ** 2) / 2")
        assert checked(LOAD + signs.replace(" * (1 - y**2)", "")).verdict == "unknown"


@pytest.mark.usefixtures("no_diagnosis")
class TestWhereItIsUsed:
    def test_in_a_main_function(self, checked):
        imports, rest = LOAD.split("raw =")
        body = textwrap.indent("raw =" + rest + TRAIN, "    ")
        assert checked(f"{imports}def main():\n{body}if __name__ == '__main__':\n    main()\n").verdict == "proved"

    def test_for_data_that_no_variable_holds(self, checked):
        fit = "def fit(X_train, y_train):\n" + textwrap.indent(TRAIN, "    ")
        report = checked(LOAD + fit + "fit(raw['train'][0], raw.answers)\n")
        assert report.verdict == "proved" and any("`raw.answers`" in note for note in report.notes)

    def test_after_an_earlier_training(self, checked):
        first = "import numpy as np\nX_train, y_train = np.random.rand(9, 20), np.random.rand(9, 7)\n" + TRAIN
        assert checked(first + LOAD + WRONG).verdict == "refuted"

    def test_with_a_shuffle_before_the_weights_are_drawn(self, checked):
        shuffles = "order, some = np.random.permutation(12), np.random.permutation(9)\n"
        train = TRAIN.replace("range(50)", "range(len(order) + len(some))")
        assert checked(LOAD + shuffles + train).verdict == "proved"

    def test_with_as_many_outputs_as_hidden_units(self, checked):
        start = "V, c = np.random.randn(20, 7), np.random.randn(1, 7)\n"
        train = TRAIN.replace("(20, 7)", "(7, 7)").replace("y = np", "x = x @ V\n        y = np")
        assert checked(LOAD + start + train, frozen=["V"]).verdict == "proved"

    def test_for_trainings_that_need_unlike_data(self, checked):
        report = checked(LOAD + TRAIN + LOAD + WRONG.replace("(20, 7)", "(9, 5)"))
        assert [part.verdict for part in report.parts] == ["proved", "refuted"]

    def test_for_rows_that_end_in_their_label(self, checked):
        start = "import numpy as np\nimport store\ntrain_set = list(store.rows())\nW = np.random.randn(5, 3) / 9\n"
        step = "for row in train_set:\n    x, t = np.array(row[:-1]), np.eye(3)[row[-1]]\n"
        assert checked(start + step + "    W -= 0.1 * np.outer(x, x @ W - t)\n").verdict == "proved"

    def test_for_a_frame_whose_targets_must_not_be_spread(self, checked):
        start = LOAD + "import pandas\nw = np.random.randn(2, 1)\nfor epoch in range(50):\n"
        step = "    x = np.stack([X_train['age'].values, X_train['pay'].values], 1)\n"
        report = checked(start + step + "    w -= 0.01 * x.T @ (x @ w - y_train.values)\n")
        assert report.verdict == "proved" and "columns=['age', 'pay']" in "".join(report.notes)

    def test_past_a_notebooks_cell_that_fails(self, checked):
        cells = ["import numpy as np\nX_train, y_train = np.ones((9, 20)), np.ones((9, 7))", "scratch.shape", WRONG]
        book = {"nbformat": 4, "cells": [{"cell_type": "code", "source": each} for each in cells]}
        Path("net.ipynb").write_text(json.dumps(book))
        report = check_file("net.ipynb")
        assert report.verdict == "refuted" and "NameError" in report.notes[-1]

    def test_in_place_of_a_slow_preparation(self, checked):
        slow = "import numpy as np\nX_train, y_train = [], []\nwhile len(X_train) < 10**5:\n"
        slow += "    X_train.append([sum(range(10**5))] * 20)\n    y_train.append([0] * 7)\n"
        report = checked(slow + TRAIN, limits=Limits(4))
        assert report.verdict == "proved" and any("slow" in note for note in report.notes)


def test_a_projects_page_shows_how_to_call_the_file(checked):
    network = "import numpy as np\nclass Net:\n    def __init__(self, recipe):\n        self.W = recipe.pop()\n"
    network += "    def fit(self, X_train, y_train, batch_size):\n        W = self.W\n"
    network += textwrap.indent(TRAIN.split("\n", 2)[2], " " * 8)
    page = "from net import Net\nX, y = read_your_data()\nnet = Net([np.random.randn(20, 7) / 9])\nnet.fit(X, y, 64)"
    Path("README.md").write_text(f"Use it so:\n\n```python\nimport numpy as np\n{page}\n```\n")
    assert checked(network).verdict == "proved"
    assert checked(network.replace("1 - y**2", "1 - y")).verdict == "refuted"
