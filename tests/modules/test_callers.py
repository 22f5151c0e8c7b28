"""What a file leaves undecided, the programs beside it settle, as far as their trainings use it."""

import textwrap
from pathlib import Path

import pytest

import symnet
from symnet.readers.python.modules.callers import callers_of

NETWORK = """import numpy as np

class Net:
    def __init__(self, recipe):
        self.kind, self.W = recipe["kind"], np.random.randn(*recipe["shape"])

    def forward(self, batch):
        self.x, self.t = batch["x"], batch["t"]
        self.y = self.x @ self.W
        if self.kind == "tanh":
            self.y = np.tanh(self.y)
        return np.sum((self.y - self.t) ** 2) / 2

    def backward(self):
        miss = self.y - self.t
        if self.kind == "tanh":
            miss = miss * (1 - self.y**2)
        self.dW = self.x.T @ miss
"""
TRAINING = """import numpy as np
from nets.network import *
net = Net({"kind": "tanh", "shape": (3, 2)})
batch = {"x": np.random.randn(5, 3), "t": np.random.randn(5, 2)}
for epoch in range(9):
    loss = net.forward(batch)
    net.backward()
    net.W -= 0.1 * net.dW
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (".git", "nets", "examples"):
        Path(folder).mkdir()

    def checked(network=NETWORK, training=TRAINING):
        Path("nets/network.py").write_text(network)
        Path("examples/train.py").write_text(training)
        return symnet.check_file("nets/network.py")

    return checked


def test_a_fault_that_a_caller_shows_is_found_and_fixed_in_the_file(project):
    report = project(NETWORK.replace("y**2)\n", "y)\n"))
    assert (report.verdict, report.findings[0].site.file) == ("refuted", "nets/network.py")
    report.apply_patch()
    report = symnet.check_file("nets/network.py")
    assert report.verdict == "proved" and "train.py" in report.message


def test_an_option_that_no_caller_uses_is_not_proved(project):
    report = project(training=TRAINING.replace("tanh", "linear"))
    assert report.verdict == "unknown" and any("line 17" in note for note in report.notes)


def test_the_callers_own_fault_does_not_refute_the_file(project):
    assert project(training=TRAINING.replace("net.W -=", "net.W +=")).verdict == "unknown"


def test_a_first_layers_gradient_for_its_input_is_not_proved_with_the_rest(project):
    network = NETWORK.replace("backward(self)", "backward(self, dout)") + "        return miss @ self.W.T + dout\n"
    report = project(network, TRAINING.replace("backward()", "backward(1)"))
    assert report.verdict == "unknown" and any("line 19" in note for note in report.notes)


def test_only_programs_of_the_project_that_import_this_very_file_are_run(tmp_path):
    files = {
        "ann/layers.py": "",
        "ann/model.py": "from layers import Dense\n",
        "ann/train.py": "import model\nmodel.fit()\n",
        "bob/layers.py": "",
        "bob/train.py": "import layers\nlayers.fit()\n",
        "demo.py": "from ann import layers\nlayers.fit()\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert callers_of(str(tmp_path / "ann/layers.py")) == [str(tmp_path / "ann/train.py")]
    (tmp_path / "setup.py").touch()
    assert callers_of(str(tmp_path / "ann/layers.py")) == [str(tmp_path / each) for each in ("ann/train.py", "demo.py")]


def test_a_training_that_another_module_only_defines_is_called(project):
    start, loop = TRAINING.replace("(3, 2)", "(X.shape[1], T.shape[1])").split("net = ")
    body = "net = " + loop.replace("np.random.randn(5, 3)", "X").replace("np.random.randn(5, 2)", "T")
    report = project(training=start + "def train(X, T):\n" + textwrap.indent(body, "    "))
    assert report.verdict == "proved" and any("made up these lines" in note for note in report.notes)


def test_a_file_with_a_training_and_no_pair_is_settled_too(project):
    network = NETWORK.replace("def backward", "def learn") + "        self.W -= 0.1 * self.dW\n"
    training = TRAINING.replace("backward", "learn").replace("    net.W -= 0.1 * net.dW\n", "")
    assert project(network.replace("y**2)\n", "y)\n"), training).verdict == "refuted"


def test_a_file_is_found_as_it_was_on_the_authors_machine(project):
    Path("nets/Shapes.py").write_text("NAME = 'tanh'\n")
    Path("examples/width.json").write_text("3")
    training = "import json\nimport nets.shapes\nwidth = json.load(open('examples\\\\width.json'))\n" + TRAINING
    report = project(training=training.replace("(3, 2)", "(width, 2)"))
    assert report.verdict == "proved" and any("read in its place" in note for note in report.notes)


def test_an_option_in_a_helper_that_is_proved_by_itself_needs_no_training(project):
    helpers = """
def curve_forward(z, kind):
    return np.tanh(z) if kind == "tanh" else z, z

def curve_backward(dout, cache, kind):
    if kind == "tanh":
        dout = dout * (1 - np.tanh(cache) ** 2)
    return dout
"""
    network = NETWORK.split("        self.y = self.x @ self.W")[0]
    network += "        self.y, self.z = curve_forward(self.x @ self.W, self.kind)\n"
    network += "        return np.sum((self.y - self.t) ** 2) / 2\n"
    network += (
        "    def backward(self):\n        self.dW = self.x.T @ curve_backward(self.y - self.t, self.z, self.kind)\n"
    )
    assert project(network + helpers, TRAINING.replace("tanh", "linear")).verdict == "proved"


CURVED = """import numpy as np
class Dense:
    def __init__(self, recipe, curve):
        self.W, self.curve = np.random.randn(*recipe.pop()), curve
    def forward(self, x):
        self.x = x
        return self.curve.value(x @ self.W)
    def backward(self, dout):
        dz = dout * self.curve.slope(self.x @ self.W)
        self.dW = self.x.T @ dz
        return dz @ self.W.T
"""
CURVE = """import numpy as np
from dense import Dense
class Curve:
    def value(self, z):
        return np.tanh(z)
    def slope(self, z):
        return 1 - np.tanh(z) ** 2
"""
MAKING = CURVE + "Dense([(3, 2)], Curve()).forward(np.ones((5, 3)))\n"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("", "", "proved"),
        ("return dz", "return dout", "refuted"),
        ("        dz =", "        if self.curve is None:\n            return dout\n        dz =", "unknown"),
    ],
)
def test_a_layer_that_trial_cannot_make_is_taken_from_a_caller_unless_it_has_options(tmp_path, old, new, verdict):
    (tmp_path / "dense.py").write_text(CURVED.replace(old, new))
    (tmp_path / "demo.py").write_text(MAKING)
    report = symnet.check_file(tmp_path / "dense.py")
    assert report.verdict == verdict
    assert any("demo.py makes it" in note for note in report.notes) == (verdict != "unknown")


def test_a_callers_relu_does_not_prove_a_layer_that_takes_its_slope_at_the_output(tmp_path):
    (tmp_path / "dense.py").write_text(CURVED.replace("slope(self.x @ self.W)", "slope(self.forward(self.x))"))
    (tmp_path / "demo.py").write_text(
        MAKING.replace("1 - np.tanh(z) ** 2", "z > 0").replace("np.tanh(z)", "z * (z > 0)")
    )
    assert symnet.check_file(tmp_path / "dense.py").verdict == "unknown"


STACKED = f"""{CURVE}\
first, second = Dense([(3, 4)], Curve()), Dense([(4, 2)], Curve())
X, T = np.random.randn(5, 3), np.random.randn(5, 2)
for epoch in range(9):
    first.backward(second.backward(second.forward(first.forward(X)) - T))
    first.W -= 0.1 * first.dW
    second.W -= 0.1 * second.dW
"""


@pytest.mark.parametrize(
    ("at", "value", "slope", "verdict"),
    [
        ("self.x @ self.W", "np.tanh(z)", "1 - np.tanh(z) ** 2", "proved"),
        ("self.y", "1 / (1 + np.exp(-z))", "z * (1 - z)", "proved"),
        ("self.y", "np.maximum(z, 0)", "np.where(z > 0, 1.0, 0.0)", "unknown"),
        ("self.y", "z", "np.ones_like(z)", "unknown"),
    ],
)
def test_only_a_training_with_a_smooth_activation_settles_a_layer_that_is_given_one(
    tmp_path, at, value, slope, verdict
):
    layer = CURVED.replace("slope(self.x @ self.W)", f"slope({at})")
    output = "self.y = self.curve.value(x @ self.W)\n        if self.curve:\n            return self.y"
    (tmp_path / "dense.py").write_text(layer.replace("return self.curve.value(x @ self.W)", output))
    (tmp_path / "train.py").write_text(
        STACKED.replace("1 - np.tanh(z) ** 2", slope).replace("np.tanh(z)\n", value + "\n")
    )
    report = symnet.check_file(tmp_path / "dense.py")
    assert report.verdict == verdict
    assert any("puts line 11 to the test" in note for note in report.notes) == (verdict == "unknown")


@pytest.mark.parametrize(("at", "verdict"), [("self.x @ self.W", "proved"), ("self.forward(self.x)", "refuted")])
def test_a_layer_gets_its_activation_from_a_module_beside_it_that_it_does_not_import(tmp_path, at, verdict):
    layer = CURVED.replace("recipe, curve", "n_in, n_out, activation").replace(
        "W, self.curve = np.random.randn(*recipe.pop()), curve",
        "W = np.random.randn(n_in, n_out)\n        self.curve = activation",
    )
    (tmp_path / "dense.py").write_text(layer.replace("slope(self.x @ self.W)", f"slope({at})"))
    (tmp_path / "activations.py").write_text(CURVE.replace("from dense import Dense", "").replace("Curve", "Tanh"))
    report = symnet.check_file(tmp_path / "dense.py")
    assert report.verdict == verdict and any("activation=Tanh()" in each for each in report.assumptions)


def test_a_page_that_leaves_its_data_to_the_reader_trains_through_a_stored_method(project):
    network = NETWORK.replace("y**2)\n", "y)\n").replace(
        '["shape"])\n', '["shape"])\n        self.step = self.__descend\n'
    )
    network += "    def __descend(self):\n        self.W -= 0.1 * self.dW\n"
    network += "    def fit(self, X, y):\n        for epoch in range(9):\n"
    network += "            self.forward({'x': X, 't': y})\n            self.backward()\n            self.step()\n"
    blocks = (
        "net.fit(X, y)",
        "from nets.network import Net\nnet = Net({'kind': 'tanh', 'shape': (3, 2)})\nnet.fit(X, y)",
    )
    Path("README.md").write_text("".join(f"```python\n{each}\n```\n" for each in blocks))
    report = project(network, "")
    assert report.verdict == "refuted" and any("README.md" in note for note in report.notes)


def test_a_program_may_put_the_folder_above_a_package_on_its_path(tmp_path):
    (tmp_path / ".git").mkdir()
    (package := tmp_path / "src" / "nn").mkdir(parents=True)
    (package / "layers.py").write_text("")
    (tmp_path / "main.py").write_text("import sys\nsys.path.append('src')\nfrom nn.layers import run\nrun()\n")
    assert callers_of(str(package / "layers.py")) == [str(tmp_path / "main.py")]
