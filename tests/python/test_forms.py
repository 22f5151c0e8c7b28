"""A file is judged in the form in which it was published, and reports and patches refer to its own text."""

import ast
import json

import pytest

from symnet import check_file
from symnet.errors import InputError
from symnet.readers.python.scripts import read_program, read_sources
from symnet.readers.python.scripts.parsing import parse

DATA = "import numpy as np\nX, T, W = np.random.randn(6, 3), np.random.rand(6, 2), np.random.randn(3, 2)\n"
TRAIN = "for epoch in range(99):\n    Y = np.tanh(X.dot(W))\n    W -= 0.01 * X.T.dot((Y - T) * (1 - Y**2))\n"
FAULTY = TRAIN.replace("1 - Y", "1 + Y")


@pytest.fixture
def save(tmp_path):
    def save(text, name="net.py"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return str(path)

    return save


@pytest.fixture
def runs(save):
    """The program's own assertions are the test."""
    return lambda text, name="net.py": read_program(path := save(text, name), read_sources(path))


def notebook(*cells, **metadata):
    return json.dumps({"cells": [{"cell_type": "code", "source": text} for text in cells], "metadata": metadata})


def assert_mended(path, right):
    report = check_file(path, "squared-error")
    assert report.verdict == "refuted" and "1 + Y**2" in report.findings[0].excerpt
    report.apply_patch()
    with open(path, "rb") as file:
        assert file.read() == right.encode()


# Python 2.7 runs each of these without an error.
PYTHON_2 = [
    "assert 1 / 2 == 0 and -1 / 2 == -1 and 1 / 2.0 == 0.5 and 7 / 2 * 1.0 == 3",
    "n = 7\nassert n / 2 == 3 and float(n) / 2 == 3.5\nn /= 2\nassert n == 3",
    "import numpy as np\na = np.arange(4)\nassert (a / 2).tolist() == [0, 0, 1, 1] and len(a) / 3 == 1",
    "import numpy as np\na = b = np.ones(2)\na /= 2\nassert b[0] == 0.5",
    "from __future__ import division\nassert 1 / 2 == 0.5",
    "x = 0\nif x:\n        x = 1\n\tx = 2\nassert x == 0",
    "a = range(3)\na.reverse()\nassert len(zip(a, map(abs, a))) == 3 and {1: 2}.keys()[0] == 1",
    "f = lambda (a, b): a <> b\nassert f((010, 10L)) and {1: 2}.has_key(1) and reduce(max, [1, 2]) == 2",
    "i = 0\nsquares = [i * i for i in xrange(4)]\nassert i == 3 and squares[2] == 4",
    "import cPickle\nassert cPickle.loads(b\"S'\\\\xe9'\\n.\") == '\\xe9'",
    "try:\n    raise ValueError, 'no'\nexcept ValueError, error:\n    exec 'x = 1'",
]


@pytest.mark.parametrize("text", PYTHON_2)
def test_python_2_has_its_own_meaning(runs, text):
    assert "the program is read as Python 2" in runs(f"{text}\nprint 'done'").notes


def test_what_both_read_is_python_3_unless_the_file_says_otherwise_or_only_python_2_runs_it(runs):
    assert not runs("def unused():\n    xrange(2)\nassert 1 / 2 == 0.5").notes
    assert not runs("#!/usr/bin/python2\nprint(1, end='')\nassert 1 / 2 == 0.5").notes
    cells = "from __future__ import print_function", "for i in xrange(2): print(i, end='')\nassert 1 / 2 == 0"
    assert runs(notebook(*cells), "net.ipynb").notes
    assert runs("half = 1 / 2\nfor i in xrange(2):\n    assert half == 0").notes
    assert runs("#!/usr/bin/env python2\nassert 1 / 2 == 0").notes
    assert runs(notebook("assert 1 / 2 == 0", language_info={"version": "2.7.9"}), "net.ipynb").notes
    from_pycharm = {"language_info": {"version": "2.7.6"}, "kernelspec": {"name": "python3"}}
    assert not runs(notebook("assert 1 / 2 == 0.5", **from_pycharm), "net.ipynb").notes
    assert not runs("#!/usr/bin/python2\ndef f(x: int): pass\nassert 1 / 2 == 0.5").notes


def test_a_program_is_python_2_as_a_whole(runs, save):
    save("half = 1 / 2", "halves.py")
    runs("from halves import half\nassert half == 0\nprint half")
    cells = "assert 1 / 2 == 0", "from __future__ import division", "%ls\nassert 1 / 2 == 0.5\nprint 1"
    runs(notebook(*cells), "net.ipynb")


def test_what_neither_python_reads_is_refused(runs):
    with pytest.raises(InputError, match="line 2: SyntaxError"):
        runs("x = f'{1}'\nprint x")


def test_a_rate_that_python_2_rounds_to_zero_is_not_proved(save):
    text = DATA + TRAIN.replace("0.01", "1 / len(X)")
    assert check_file(save(text)).verdict == "proved"
    assert check_file(save(text + "print W")).verdict in ("refuted", "unknown")


def test_each_name_of_a_translated_tree_is_where_the_user_wrote_it():
    text = "%ls\nif a:\n\tprint >>b, 'é', c(d,\n e),\n\tf = map(g, xrange(h)) + `i`; j = k.has_key(l)\n%time m = n"
    lines = [line.encode() for line in text.split("\n")]
    names = [node for node in ast.walk(parse(("net.ipynb", 1), text)) if isinstance(node, ast.Name)]
    found = {node.id: lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode() for node in names}
    assert all(found[name] == name for name in "abcdefghijklmn") and found["range"] == "xrange"


def test_a_patch_to_python_2_changes_only_the_fault(save):
    def old(train):
        return DATA + train.replace("range", "xrange").replace("    W -=", "\tprint epoch; W -=").replace(
            "    ", " " * 8
        )

    assert_mended(save(old(FAULTY)), old(TRAIN))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("net.py", "#!/usr/bin/python2\n{}"),
        ("net.py", "{}def f(): xrange(2)"),
        ("net.md", "Some prose.\n```python\n{}print 1\n```"),
    ],
)
def test_functions_with_no_training_have_python_2s_division_too(save, name, form):
    right = "def f_forward(x):\n    k = 1\n    return x * (k / 2) + x * x, x\n"
    right += "def f_backward(dout, x):\n    return dout * (x + x)\n"
    report = check_file(path := save(form.format(right), name))
    assert report.verdict == "proved" and "the program is read as Python 2" in report.notes
    if name == "net.md":
        check_file(save(form.format(right.replace("x + x)", "x - x)")), name)).apply_patch()
        assert check_file(path).verdict == "proved"


def test_a_page_is_the_program_in_its_code_blocks(save):
    def page(train):
        listed = "".join(f"   {line}\n" for line in f"```python\n%matplotlib inline\n{train}```".split("\n"))
        return f"# Nets\n```\n{DATA}```\n```sh\npip install numpy\n```\n1. Train:\n\n{listed}\n```\nloss: 0.1\n```\n"

    assert_mended(save(page(FAULTY), "net.md"), page(TRAIN))


def test_a_session_on_a_page_is_read_without_its_answers(runs):
    runs("```pycon\n>>> for i in (1, 2):\n...     i\n1\n2 3\n>>> assert i == np.sqrt(4)\n```", "net.md")


def test_only_a_block_that_cannot_train_may_be_an_illustration(runs):
    assert "line 2" in runs("```py\nloss = np.sum(later)\n```\n```py\nlater = 1\n```", "net.md").notes[0]
    with pytest.raises(InputError, match="line 5: the program raises NameError"):
        runs("```py\ndef fit(x): pass\n```\n```py\nfit(later)\n```", "net.md")


def test_a_notebook_of_format_3_is_read_and_patched(save):
    def old(train):
        cells = [{"cell_type": "heading"}, {"cell_type": "code", "input": (DATA + train).splitlines(True)}]
        return json.dumps({"nbformat": 3, "worksheets": [{"cells": cells}]})

    assert_mended(save(old(FAULTY), "net.ipynb"), old(TRAIN))


@pytest.mark.parametrize(
    "cell",
    [
        "%time for i in (0, 1): x = i",
        "x = %time 3 - 2",
        "\n  x = 1\n  np?",
        ">>> x = 1",
        "!echo a \\\n  b\nx = 3 \\\n% 2",
        "import asyncio\nx = await asyncio.sleep(0, 1)",
        "pip install numpy\nx = 1",
    ],
)
def test_a_cell_is_what_ipython_makes_of_it(runs, cell):
    assert not runs(notebook(cell, "assert x == 1"), "net.ipynb").notes


def test_a_magic_in_a_script_is_one_in_a_notebook(save):
    assert check_file(save(f"%matplotlib inline\n{DATA}%%time\n{TRAIN}")).verdict == "proved"
    assert check_file(save(f"!cp a.py b.py\n{DATA}{TRAIN}")).verdict == "unknown"


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        (notebook("x = 1", language_info={"name": "julia"}), "net.ipynb", "notebook in Julia"),
        ("Prose.\n```julia\nx = 1\n```", "net.md", "no block of Python"),
    ],
)
def test_another_language_is_refused_as_what_it_is(runs, text, name, words):
    with pytest.raises(InputError, match=words):
        runs(text, name)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("nets/deep/train.py", "from nets.units import slope"),
        ("nets/deep/train.py", "from ..units import slope"),
        ("nets/scripts/train.py", "import nets.units"),
        ("examples/train.py", "from nets import units"),
        ("examples/small/train.py", "from nets import units"),
    ],
)
def test_a_files_own_package_is_found_and_traced(runs, save, name, line):
    for empty in ("setup.py", "nets/__init__.py", "nets/deep/__init__.py"):
        save("", empty)
    save(units := "def slope(y):\n    return 1 - y**2", "nets/units.py")
    assert units in runs(line, name).sources.values()


def test_the_names_of_numpy_1_are_traced(save):
    start = "from numpy import *\nX = asfarray(X).astype(np.float); T = T * np.float_(1); assert np.Inf > np.int(2.5)\n"
    report = check_file(save(DATA + start + TRAIN.replace("X.dot(W)", "np.asfarray(X.dot(W))")))
    assert (report.verdict, report.scope) == ("proved", "all-sizes")


def test_a_progress_bar_need_not_be_installed(runs):
    runs("import progressbar as p\nbar = p.ProgressBar(widgets=[p.ETA()])\nassert list(bar([1, 2])) == [1, 2]")


def test_a_picture_that_is_read_is_data(save, tmp_path):
    pytest.importorskip("PIL.Image").new("L", (3, 6), 90).save(tmp_path / "digit.png")
    text = f"{DATA}import matplotlib.pyplot as plt\nX = plt.imread('digit.png')\nassert X.shape == (6, 3)\n{TRAIN}"
    assert check_file(save(text)).verdict == "proved"


def test_an_array_of_one_entry_serves_as_a_number_as_in_numpy_1(tmp_path):
    (path := tmp_path / "net.py").write_text(
        "import math\nimport numpy as np\n"
        "x, t, w, outputs = np.random.rand(1, 3), 0.5, np.random.randn(3), np.zeros(9)\n"
        "for i in range(9):\n"
        "    y = np.tanh(x @ w)\n"
        "    outputs[i] = y\n"
        "    w -= 0.1 * float(y - t) * (1 - math.pow(y, 2)) * x[0]\n"
    )
    assert check_file(path).verdict == "proved"


def test_a_package_goes_before_its_own_module_of_that_name(runs, save):
    save("", "model/__init__.py"), save("SIZE = 3", "model/model.py")
    runs("from model.model import SIZE\nassert SIZE == 3", "model/mlp.py")
    runs("from model import SIZE\nassert SIZE == 3", "model/mlp.py")
    runs("from .model import SIZE\nassert SIZE == 3", "model/mlp.py")
