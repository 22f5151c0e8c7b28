"""Files that train nothing. Each file holds several parts, so that one check serves several theorems."""

import json
import re
from pathlib import Path
from textwrap import dedent

import pytest

import symnet
from symnet.errors import InputError, NoTrainingStep

DENSE = """
def dense_forward(x, w, b):
    return x @ w + b, (x, w)

def dense_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(axis=0)
"""
SQUARE = """
def square_forward(x):
    return x * x, x

def square_backward(dout, cache):
    return 2 * dout * cache
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def checked(*texts, reference=None):
        Path("layers.py").write_text("import numpy as np\n" + "".join(map(dedent, texts)))
        if reference:
            Path("solution.py").write_text("import numpy as np\n" + dedent(reference))
        return symnet.check_file("layers.py", reference=reference and "solution.py")

    return checked


def verdicts(report):
    return {part.name: part.verdict for part in report.parts}


def test_the_manuals_example_is_refuted_in_one_part_and_proved_after_its_fix(check):
    manual = (Path(__file__).parents[2] / "docs" / "modules.md").read_text(encoding="utf-8")
    report = check(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    assert verdicts(report) == {"dense_backward": "proved", "Tanh": "refuted"}
    assert any('dense_forward(x="n d", w="d m", b="m")' in each for each in report.assumptions)
    report.apply_patch()
    assert symnet.check_file("layers.py").verdict == "proved"


def test_a_guess_refutes_nothing_that_other_inputs_excuse(check):
    report = check("""
        def softmax_loss(z, t):
            p = np.exp(z) / np.exp(z).sum(axis=0)
            return -np.sum(t * np.log(p)), p - t

        def margin_loss(s, y):
            return np.sum((1 - y * s) ** 2), 2 * (s - y)

        def sigmoid(x):
            return 1 / (1 + np.exp(-x))

        def sigmoid_derivative(x):
            return x * (1 - x)

        def shift_forward(x, beta):
            return x + beta, None

        def shift_backward(dout, cache):
            return dout, dout.sum(axis=0, keepdims=True)

        class Network:
            def forward(self, x):
                self.p = np.tanh(x)
                return self.p

            def backward(self, y):
                return (self.p - y) * (1 - self.p**2)
    """)
    assert verdicts(report) == {
        "softmax_loss": "proved",
        "margin_loss": "unknown",
        "sigmoid_derivative": "unknown",
        "shift_backward": "proved",
        "Network": "unknown",
    }


def test_a_guess_proves_nothing_that_a_less_degenerate_call_loses(check):
    report = check("""
        def flat_forward(x, w):
            return x.reshape(len(x), -1) @ w, (x, w)

        def flat_backward(dout, cache):
            x, w = cache
            return dout @ w.T, x.reshape(len(x), -1).T @ dout

        def leaky_forward(x, alpha=1.0):
            return np.where(x > 0, x, alpha * x), x

        def leaky_backward(dout, cache):
            return dout

        def product_forward(x, w):
            return x @ w, (x, w)

        def product_backward(dout, cache):
            x, w = cache
            return dout @ w.T, x.T @ dout * len(x) / len(w)

        product_forward(np.ones((4, 4)), np.ones((4, 4)))

        def column_forward(x, W, b):
            return W @ x + b, (x, W)

        def column_backward(dout, cache):
            x, W = cache
            return W.T @ dout, dout @ x.T, dout

        class Doubling:
            def __init__(self, twice=False):
                self.factor = 2 if twice else 1

            def forward(self, x):
                return self.factor * x

            def backward(self, dout):
                return dout
    """)
    assert [part.verdict for part in report.parts] == ["unknown"] * 5
    assert all("# symnet:" in part.message for part in report.parts)


def test_a_layer_may_return_its_weights_gradients(check):
    layer = """
        class Gain:
            def __init__(self, width):
                self.W = np.ones(width)

            def forward(self, x):
                self.x = x
                return x * self.W

            def backward(self, dout):
                dW = (dout * self.x).mean(axis=0)
                return dout * self.W, [dW]
    """
    report, scope = check(layer.replace("mean(axis=0)", "sum(axis=0) + 1")), {}
    assert {each.name: each.verdict for each in report.parameters} == {"x": "proved", "W": "refuted"}
    exec(Path("layers.py").read_text() + report.reproduction, scope)
    assert scope["reproduce"]()[1][tuple(report.counterexample["index"])] == report.counterexample["claimed"]


def test_a_training_that_nothing_calls_is_not_passed_with_its_helpers(check):
    text = """
        def model(X, Y, w):
            for _ in range(100):
                w -= 0.1 * X.T @ (square_forward(X @ w)[0] - Y)
    """
    assert check(SQUARE, text).verdict == "unknown"


def test_a_declaration_decides_what_a_guess_cannot(check):
    text = """
        # symnet: margin_loss(s="n", y="n")
        def margin_loss(s, y):
            return np.sum((1 - y * s) ** 2), 2 * (s - y)
    """
    report = check(text)
    assert report.verdict == "refuted"
    scope = {}
    exec(Path("layers.py").read_text() + report.reproduction, scope)
    slope = (scope["reproduce"](1e-6)[0] - scope["reproduce"](-1e-6)[0]) / 2e-6
    assert slope == pytest.approx(report.counterexample["true"], rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("comment", ["square_forward(x=__import__('os'))", 'cube_forward(x="n")'])
def test_a_bad_declaration_is_refused_at_its_line(check, comment):
    with pytest.raises(InputError, match="line 2"):
        check(f"# symnet: {comment}\n", SQUARE)


def test_what_was_not_judged_cannot_pass_and_costs_the_others_nothing(check):
    unjudged = """
        def step_forward(x):
            return x, x

        def step_backward(dout, cache):
            dx = None
            return dx

        def lonely_backward(dout, cache):
            return dout

        class Frozen:
            def __init__(self, n_in, n_out):
                self.A = np.random.randn(n_in, n_out)

            def forward(self, x):
                return x @ self.A

            def backward(self, dout):
                return dout @ self.A.T

        assert step_backward(1, 1) is not None
    """
    assert verdicts(check(unjudged, SQUARE)) == {
        "the program": "refused",
        "step_backward": "refused",
        "lonely_backward": "unknown",
        "Frozen": "unknown",
        "square_backward": "proved",
    }


def test_a_file_with_no_backward_pass_is_refused(check):
    with pytest.raises(NoTrainingStep):
        check("def mean_loss(x):\n    return x.mean()\n")


def test_each_part_must_be_the_references_function_on_the_references_inputs(check):
    other = SQUARE.replace("x * x, x", "x * x + (x > 9), x")
    missing = "\ndef twice(x):\n    return 2 * x\n\ndef twice_prime(x):\n    return 0 * x + 2\n"
    report = check(DENSE.replace("x, w, b", "x, w, c").replace("+ b", "+ c"), other, reference=DENSE + SQUARE + missing)
    assert verdicts(report) == {"dense_backward": "proved", "square_backward": "refuted", "twice_prime": "refused"}


def test_a_notebook_is_fixed_in_its_cell(tmp_path):
    texts = ["import numpy as np", "%matplotlib inline" + SQUARE.replace("dout * cache", "dout * cache**2")]
    path = tmp_path / "layers.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": text} for text in texts]}))
    report = symnet.check_file(path)
    assert (report.verdict, report.findings[0].site.cell, report.findings[0].site.line) == ("refuted", 2, 6)
    report.apply_patch()
    assert symnet.check_file(path).verdict == "proved"


def test_a_forward_pass_may_use_a_module_of_the_users_package(check):
    Path("common").mkdir()
    Path("common/__init__.py").touch()
    Path("common/maths.py").write_text("def square(x):\n    return x * x\n")
    assert check("from common.maths import square\n", SQUARE.replace("x * x", "square(x)")).verdict == "proved"


def test_a_package_needs_no_init_file_and_a_library_that_is_not_used_need_not_be_installed(check):
    Path("nn").mkdir()
    Path("nn/maths.py").write_text("import no_such_library\ndef square(x):\n    return x * x\n")
    imports = "from past.builtins import xrange\nfrom .maths import square\n"
    Path("nn/layers.py").write_text(imports + SQUARE.replace("x * x", "square(x)"))
    assert symnet.check_file("nn/layers.py").verdict == "proved"


UPDATING = """
class {name}:
    def __init__(self, n_in, n_out):
        self.W, self.b = np.random.randn(n_in, n_out), np.zeros((1, n_out))

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout, learning_rate):
        dx = dout @ self.W.T
        self.W -= learning_rate * self.x.T @ dout
        self.b -= learning_rate * dout.sum(axis=0)
        return dx
"""


def test_a_layer_may_take_its_own_step_of_plain_descent(check):
    momentum = "self.v = 0.9 * getattr(self, 'v', 0) + self.x.T @ dout; self.W -= learning_rate * self.v"
    changes = {
        "Plain": ("", ""),
        "Single": ("dout.sum(axis=0)", "dout"),
        "Stale": ("return dx", "return dout @ self.W.T"),
        "Uneven": ("dout.sum", "dout.mean"),
        "Momentum": ("self.W -= learning_rate * self.x.T @ dout", momentum),
        "Negated": ("-=", "+="),
    }
    report = check(*(UPDATING.format(name=name).replace(*change) for name, change in changes.items()))
    assert list(verdicts(report).values()) == ["proved", "proved", "refuted", "scaled", "unknown", "unknown"]
    assert any("one example at a time" in each for each in report.assumptions)


def test_a_convention_that_spans_two_parts_refutes_neither(check):
    report = check("""
        class Softmax:
            def forward(self, x):
                return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

            def backward(self, dout):
                return dout

        def entropy_loss(p, y):
            return -np.sum(y * np.log(p)), p - y

        def rows_forward(x, w, b):
            return x @ w + b, (x, w)

        def rows_backward(dout, cache):
            x, w = cache
            return dout @ w.T, x.T @ dout / len(x), dout.mean(axis=0)

        def columns_forward(A, W, b):
            return W @ A + b, (A, W)

        def columns_backward(dZ, cache):
            A, W = cache
            return W.T @ dZ, dZ @ A.T / A.shape[1], dZ.mean(axis=1, keepdims=True)

        def mse(a, b):
            return np.mean((a - b) ** 2)

        def mse_prime(a, b):
            return 2 * (b - a) / a.size

        class Decaying:
            def __init__(self, n_in, n_out, l2=0.01):
                self.W, self.l2 = np.random.randn(n_in, n_out), l2

            def forward(self, x):
                self.x = x
                return x @ self.W

            def backward(self, dout):
                self.dW = self.x.T @ dout + self.l2 * self.W
                return dout @ self.W.T

        class Activation:
            def __init__(self, f, f_prime):
                self.f, self.f_prime = f, f_prime

            def forward(self, x):
                self.x = x
                return self.f(x)

            def backward(self, dout):
                return dout * self.f_prime(self.x)
    """)
    proved = [name for name, verdict in verdicts(report).items() if verdict != "unknown"]
    assert report.verdict == "unknown" and proved == ["columns_backward", "Decaying", "Activation"]


def test_a_method_may_be_given_its_cache_and_arguments_that_it_ignores(check):
    layer = """
        offset = np.zeros(3)
        class Exp:
            def forward(self, x):
                return np.exp(x), {"x": x}
            def backward(self, cache, dout, _):
                return dout * np.exp(cache["x"]) + offset.sum()
        """
    assert check(layer).verdict == "proved"
    assert check(layer.replace("dout * np", "np")).verdict != "proved"


@pytest.mark.parametrize("returned", ["dW, db, dx", "db, dW"])
def test_a_layers_gradients_are_matched_by_name_in_any_order(check, returned):
    layer = f"""
    class Linear:
        def __init__(self, n_in, n_out):
            self.W, self.b = np.random.randn(n_in, n_out), np.zeros(n_out)
        def forward(self, x):
            return x @ self.W + self.b
        def backward(self, dout, x):
            dW, db, dx = x.T @ dout, dout.sum(axis=0), dout @ self.W.T
            return {returned}
    """
    assert check(layer).verdict == "proved"
    assert check(layer.replace("x.T @", "np.cos(x.T) @")).verdict == "refuted"


def test_an_option_is_followed_into_the_attribute_that_keeps_it(check):
    layer = """
    class Activation:
        def __init__(self, name="sin"):
            self.kind = name
        def forward(self, x):
            self.x = x
            return np.exp(x) if self.kind == "exp" else np.sin(x)
        def backward(self, dout):
            return dout * np.cos(self.x)
    """
    assert check(layer).verdict == "refuted"


def test_classes_that_are_called_alike_are_read_alike(check):
    layers = """
    class Sine:
        def forward(self, x):
            return np.sin(x)
        def backward(self, x):
            return np.cos(x)
    class Identity:
        def forward(self, x):
            return x
        def backward(self, x):
            return x
    """
    assert verdicts(check(layers)) == {"Sine": "proved", "Identity": "unknown"}


def test_a_default_class_does_not_hide_what_another_would_show(check):
    layer = """
    class Activation: ...
    class Identity(Activation):
        value, slope = staticmethod(np.positive), staticmethod(np.ones_like)
    class Sine(Activation):
        value, slope = staticmethod(np.sin), staticmethod(np.cos)
    class Layer:
        def __init__(self, act=Identity):
            self.act = act()
        def forward(self, x):
            self.x, self.y = x, self.act.value(x)
            return self.y
        def backward(self, dout):
            return dout * self.act.slope(self.x)
    """
    assert check(layer).verdict == "proved"
    report = check(layer.replace("slope(self.x)", "slope(self.y)"))
    assert report.verdict == "unknown" and "act=Sine" in report.message


@pytest.mark.parametrize("first_pass", ["pass", "self.W is None and self.build(x.shape[1:])"])
def test_a_layer_is_given_its_weights_before_it_is_judged(check, first_pass):
    layer = f"""
    class Dense:
        def __init__(self, units):
            self.units, self.W = units, None
        def build(self, input_shape):
            self.W = np.random.randn(input_shape[0], self.units)
        def forward(self, x):
            {first_pass}
            self.x = x
            return x @ self.W
        def backward(self, dout):
            self.dW = self.x.T @ dout
            return dout @ self.W.T
    """
    assert [each.name for each in check(layer).parameters if each.verdict == "proved"] == ["x", "W"]
    assert check(layer.replace("self.x.T @", "np.cos(self.x.T) @")).verdict == "refuted"


def test_passes_under_other_names_than_the_bases_hide_no_fault(check):
    layers = """
    class Module:
        def forward(self, x):
            pass
        def backward(self, dout):
            pass
    class Dropout(Module):
        def drop(self, x):
            return x / 2
        def backward(self, dout):
            return dout / 2
    """
    report = check(layers, SQUARE.replace("2 * dout * cache", "dout"))
    assert verdicts(report) == {"Dropout": "unknown", "square_backward": "refuted"}


def test_a_loop_over_a_quotient_is_python_2_only_beside_python_2(check):
    halves = SQUARE.replace("return x * x", "for _ in range(2 / 2): pass\n    return x * x")
    report = check(halves)
    assert report.verdict == "unknown" and "TypeError" in report.message
    Path("solver.py").write_text("print 'done'\n")
    assert check(halves).verdict == "proved"


def test_a_function_may_give_its_own_slope_when_asked(check):
    sine = "def sine(x, deriv=False):\n    return np.cos(x) if deriv else np.sin(x)\n"
    assert check(sine).verdict == "proved"
    assert verdicts(check(SQUARE, sine.replace("np.cos", "-np.cos"))) == {
        "square_backward": "proved",
        "sine": "refuted",
    }


def test_an_option_that_only_the_backward_pass_reads_is_tried(check):
    layer = """
    class Sine:
        def __init__(self, method=None):
            self.method = method
        def forward(self, x):
            self.x = x
            return np.sin(x)
        def backward(self, dout):
            return dout * np.cos(2 * self.x if self.method == "fast" else self.x)
    """
    assert check(layer).verdict == check(layer.replace("2 * ", "").replace("else ", "else 2 * ")).verdict == "refuted"


def test_a_layer_that_the_file_has_made_can_use_numpy(check):
    report = check("""
        class Tanh:
            def forward(self, x):
                self.y = np.tanh(x)
                return self.y

            def backward(self, dout):
                return dout * (1 - np.square(self.y))

        Tanh().forward(np.random.randn(4, 3))
    """)
    assert report.verdict == "proved" and any("as the file calls it" in each for each in report.assumptions)


def test_a_backward_pass_for_the_gradient_of_one_picked_output_is_not_refuted(check):
    softmax = """
        class Softmax:
            def forward(self, z):
                self.p = np.exp(z) / np.exp(z).sum()
                return self.p

            def backward(self, dout):
                i = np.argmax(np.abs(dout))
                return dout[i] * self.p[i] * (np.eye(len(dout))[i] - self.p)

        Softmax().forward(np.random.randn(4))
    """
    assert check(softmax).verdict == "unknown"
    assert check(softmax.replace("- self.p)", "+ self.p)")).verdict == "refuted"


def test_a_mode_that_does_not_run_hides_no_fault_in_another(check):
    report = check("""
        def ridge_penalty(w, kind=None):
            return np.sum(TABLE * w) if kind == "weighted" else np.sum(w**2)

        def ridge_derivative(w, kind=None):
            return w
    """)
    assert report.verdict == "scaled"


def test_the_fix_of_a_loss_for_each_example_keeps_its_mean(check):
    report = check("""
        class AbsoluteLoss:
            def forward(self, y_pred, y_true):
                return np.abs(y_true - y_pred).sum(axis=1)

            def backward(self, y_pred, y_true):
                return np.sign(y_true - y_pred) / len(y_true)
    """)
    report.apply_patch()
    assert report.verdict == "refuted" and "len(y_true)" in Path("layers.py").read_text()


def test_layers_that_a_network_would_tell_their_input_shape(check):
    report = check("""
        class Base:
            def __init__(self):
                self.input_shape = None

        class Flatten(Base):
            def forward(self, x):
                return x.reshape(-1, np.prod(self.input_shape))

            def backward(self, dout):
                return dout.reshape(-1, *self.input_shape)

        class Shift(Base):
            def initialize(self):
                self.b = np.zeros((1, *self.input_shape))

            def forward(self, x):
                return x + self.b

            def backward(self, dout):
                self.db = dout.sum(axis=0)
                return dout

        class Activation:
            def __init__(self, function):
                self.function = function

            def forward(self, x):
                self.x = x
                return self.function(x)

            def backward(self, dout):
                return dout * self.function(self.x, derivative=True)
    """)
    assert verdicts(report) == dict.fromkeys(("Flatten", "Shift", "Activation"), "proved")


def test_a_layer_is_given_one_of_the_files_activations(check):
    layers = """
        class Tanh:
            def forward(self, z):
                return np.tanh(z)

            def backward(self, z, dout):
                return dout * (1 - np.tanh(z) ** 2)

        class Dense:
            def __init__(self, n_in, n_out, activation):
                self.W, self.activation = np.random.randn(n_in, n_out), activation

            def forward(self, x):
                self.x, self.z = x, x @ self.W
                return self.activation.forward(self.z)

            def backward(self, dout):
                dz = self.activation.backward(self.z, dout)
                self.dW = self.x.T @ dz
                return dz @ self.W.T
    """
    assert check(layers).verdict == "proved"
    assert verdicts(check(layers.replace("(self.z, dout)", "(np.tanh(self.z), dout)")))["Dense"] == "refuted"


def test_a_reshape_is_judged_at_the_shapes_that_it_was_told_and_they_differ(check):
    layer = """
        class Reshape:
            def __init__(self, input_shape, output_shape):
                self.input_shape, self.output_shape = input_shape, output_shape

            def forward(self, x):
                return x.reshape(self.output_shape)

            def backward(self, dout):
                return dout.reshape(self.input_shape)
    """
    assert check(layer).verdict == "proved"
    assert check(layer.replace("dout.reshape(self.input_shape", "dout.reshape(self.output_shape")).verdict != "proved"


def test_heads_and_their_width_are_told_apart(check):
    layer = """
        class Scaling:
            def __init__(self, d_model, num_heads=8):
                assert d_model % num_heads == 0
                self.heads, self.width = num_heads, d_model // num_heads

            def forward(self, x):
                return x / self.width

            def backward(self, dout):
                return dout / self.width
    """
    assert check(layer).verdict == "proved"
    assert check(layer.replace("dout / self.width", "dout / self.heads")).verdict == "scaled"


def test_an_array_of_one_entry_may_stand_for_a_number(check):
    report = check("""
        # symnet: shift_forward(x="n d", b="1 1")
        def shift_forward(x, b):
            return x.astype(float) + float(b), None

        def shift_backward(dout, cache):
            return dout, dout.sum(keepdims=True)
    """)
    assert report.verdict == "proved"


def test_a_class_may_only_hold_functions_and_their_slopes(check):
    report = check("""
    class Curves:
        def cube(x):
            return x**3
        def cube_prime(x):
            return 3 * x**2
        def line(self, x):
            return x
        def line_prime(self, x):
            return 1
        def double(x):
            return 2 * x
        def double_prime(x):
            return -2
    """)
    found = {part.name: part.verdict for part in report.parts}
    assert found == {"Curves.cube_prime": "proved", "Curves.line_prime": "proved", "Curves.double_prime": "refuted"}


def test_passes_are_found_in_names_that_run_together(check):
    layer = "class Square:\n    def forwardpass(self, x):\n        self.x = x\n        return x * x\n"
    assert (
        check(SQUARE, layer + "    def backwardpass(self, dout):\n        return dout / self.x\n").verdict == "refuted"
    )


STORING = """
class {name}:
    def __init__(self, n_in, n_out):
        self.W = np.random.randn(n_in, n_out)

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.dW = self.x.T @ dout
        {last}
"""


def test_an_inputs_gradient_that_is_stored_does_not_pass_unjudged(check):
    lasts = {"Right": "self.d_inputs = dout @ self.W.T", "Wrong": "self.x_grad = dout**2 @ self.W.T"}
    lasts |= {"Odd": "self.onward = dout**2 @ self.W.T", "First": "pass"}
    report = check(*(STORING.format(name=name, last=last) for name, last in lasts.items()))
    assert verdicts(report) == {"Right": "proved", "Wrong": "refuted", "Odd": "unknown", "First": "proved"}


def test_a_layer_that_clips_its_gradient_is_not_refuted(check):
    lasts = {"Clips": "self.dW /= max(1, np.linalg.norm(self.dW))", "Forgets": "self.dW = np.sign(self.dW)"}
    report = check(*(STORING.format(name=name, last=last) for name, last in lasts.items()))
    assert verdicts(report) == {"Clips": "unknown", "Forgets": "refuted"}


@pytest.mark.parametrize("width", [3, 5, 6, 16])
def test_a_layer_that_chooses_its_own_width_is_given_rows_of_it(check, width):
    layer = f"""
    class Gain:
        def __init__(self, dim={width}):
            self.gamma = np.ones(dim)
        def forward(self, x):
            self.x = x
            return x * self.gamma
        def backward(self, dout):
            self.dgamma = (dout * self.x).sum(0)
            return dout * self.gamma
    """
    report = check(layer)
    assert report.verdict == "proved" and 'the inputs are `Gain(x="n d")`, found by trial' in report.assumptions


def test_b_beside_a_is_no_bias(check):
    pair = """
    def product_forward(a, b):
        return a * b, (a, b)
    def product_backward(dout, cache):
        a, b = cache
        db = dout * b
        return dout * b, db
    """
    assert [edit.text.strip() for edit in check(pair).patch] == ["db = dout * a"]


def test_a_gradient_that_is_a_mean_over_columns_stays_one_with_another_setting(tmp_path):
    (tmp_path / "layers.py").write_text(
        "import numpy as np\n"
        "class Dense:\n"
        "    def __init__(self, n_in, n_out, scale=0.5):\n"
        "        self.W = scale * np.random.randn(n_out, n_in)\n"
        "    def forward(self, x):\n"
        "        self.x = x\n"
        "        return self.W @ x\n"
        "    def backward(self, dout):\n"
        "        self.dW = dout @ self.x.T / self.x.shape[1]\n"
        "        return self.W.T @ dout\n"
    )
    assert symnet.check_file(tmp_path / "layers.py").verdict == "proved"


OPTIONAL_ACTIVATION = """import numpy as np
class Straight:
    def value(self, z):
        return z
    def slope(self, z):
        return np.ones_like(z)
class Dense:
    def __init__(self, n_in, n_out, activation=None):
        self.W, self.curve = np.random.randn(n_in, n_out), activation or Straight()
    def forward(self, x):
        self.x, self.z = x, x @ self.W
        self.y = self.curve.value(self.z)
        return self.y
    def backward(self, dout):
        dz = dout * self.curve.slope(self.z)
        self.dW = self.x.T @ dz
        return dz @ self.W.T
"""
TANH = """class Tanh:
    def value(self, z):
        return np.tanh(z)
    def slope(self, z):
        return 1 - np.tanh(z) ** 2
"""


@pytest.mark.parametrize(
    ("at", "rest", "verdict"),
    [
        ("z", TANH, "proved"),
        ("y", TANH, "unknown"),
        ("y", "", "unknown"),
        ("y", "Dense(3, 2).forward(np.ones((5, 3)))", "unknown"),
        ("z", TANH + "Dense(3, 2).forward(np.ones((5, 3)))", "proved"),
    ],
)
def test_the_identity_does_not_prove_a_layer_that_may_be_given_another_activation(tmp_path, at, rest, verdict):
    (tmp_path / "layers.py").write_text(OPTIONAL_ACTIVATION.replace("slope(self.z)", f"slope(self.{at})") + rest)
    assert symnet.check_file(tmp_path / "layers.py").verdict == verdict


@pytest.mark.parametrize(("at", "verdict"), [("z", "proved"), ("y", "unknown")])
def test_a_default_function_and_its_derivative_are_replaced_by_smooth_ones(tmp_path, at, verdict):
    layer = OPTIONAL_ACTIVATION.replace("activation=None", "f=lambda z: z, f_prime=np.ones_like")
    layer = layer.replace("activation or Straight()", "(f, f_prime)").replace("curve.value", "curve[0]")
    (tmp_path / "layers.py").write_text(layer.replace("curve.slope(self.z)", f"curve[1](self.{at})"))
    assert symnet.check_file(tmp_path / "layers.py").verdict == verdict


def test_a_switch_between_modes_is_no_training(check):
    modes = """
    class Modes:
        def train(self):
            for layer in self.layers:
                layer.training = True
        def eval(self):
            pass
    """
    assert check(DENSE, modes).verdict == "proved"
    assert check(DENSE, modes.replace("def eval", "def other")).verdict == "unknown"
