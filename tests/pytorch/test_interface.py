"""What `check_autograd` and `symnet check` take, and what they give back."""

import subprocess
import sys

import pytest
import torch
from torch_functions import function, verdict

import symnet
from symnet.errors import InputError
from symnet.readers.torch import nodes, self_test

MODULE = """\
import torch as th


class Norm(th.autograd.Function):
    @staticmethod
    def forward(x, gain):
        size = x.norm(dim=1, keepdim=True)
        return x / size * gain

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, gain = ctx.saved_tensors
        size = x.norm(dim=1, keepdim=True)
        unit = x / size
        dunit = grad * gain
        return (dunit - unit * (dunit * unit).sum(dim=1, keepdim=True)) / size, None


class SafeLog(th.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.log()

    @staticmethod
    def backward(ctx, grad):
        return grad / ctx.saved_tensors[0].clamp(min=1e-12)


class Round(th.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, grad):
        return -grad


def identity(x):
    return x


# symnet: Round(x="n", like="identity")
"""


def test_a_file_has_a_part_for_each_function_and_its_fix_is_proved(tmp_path):
    path = tmp_path / "layers.py"
    path.write_text(MODULE)
    report = symnet.check_file(path)
    assert {each.name: each.verdict for each in report.parts} == {
        "Norm": "proved",
        "SafeLog": "proved",
        "Round": "refuted",
    }
    assert any("no gradient is wanted for `gain`" in each for each in report.assumptions)
    assert any("overflow guard" in each for each in report.assumptions)
    report.apply_patch()
    assert path.read_text() == MODULE.replace("-grad", "grad")


def test_a_missing_gradient_is_written_in_the_files_own_names_and_spelling(tmp_path, monkeypatch):
    (tmp_path / "norms.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    (edit,) = symnet.check_autograd(__import__("norms").Norm, {"x": "n d", "gain": "d"}, ["x", "gain"]).patch
    assert edit.text.endswith("/ size, th.sum(grad * x / size, dim=0)")


def test_a_counterexample_is_shown_by_its_script(capsys):
    cube = function(lambda x: x**3, lambda g, x: 3 * g * x)
    exec(symnet.check_autograd(cube, {"x": "n"}, "x").reproduction, {"Custom": cube})
    claimed, true = map(float, capsys.readouterr().out.split())
    assert claimed != pytest.approx(true, rel=1e-3)


@pytest.mark.parametrize(("power", "expected"), [(2, "proved"), (3, "refuted")])
def test_a_custom_op_is_read_through_its_kernel_and_its_rule(power, expected):
    @torch.library.custom_op(f"symnet_tests::cube{power}", mutates_args=())
    def cube(x: torch.Tensor, gain: float) -> torch.Tensor:
        return gain * x**3

    def keep(ctx, inputs, output):
        ctx.x, ctx.gain = inputs

    cube.register_autograd(lambda ctx, g: (3 * ctx.gain * g * ctx.x**power, None), setup_context=keep)
    assert verdict(cube, {"x": "n", "gain": 0.5}) == expected


@pytest.mark.parametrize(("slope", "expected"), [(torch.cos, "proved"), (torch.sin, "refuted")])
def test_a_module_is_checked_for_its_parameters_and_is_left_as_it_was(slope, expected):
    sine = function(torch.sin, lambda g, x: g * slope(x))

    class Layer(torch.nn.Linear):
        def forward(self, x):
            return sine.apply(super().forward(x))

    layer = Layer(3, 2)
    assert verdict(layer, {"x": "n d"}, ["x", "weight", "bias"]) == expected
    assert (layer.weight.grad, layer.weight.dtype, torch.get_default_dtype()) == (None, torch.float32, torch.float32)


def test_a_pair_of_functions_may_be_written_in_pytorch():
    def forward(x):
        return torch.tanh(x), torch.tanh(x)

    assert symnet.check_backward(forward, lambda g, y: g * (1 - y.square()), {"x": "n d"}, "x")
    assert symnet.check_backward(forward, lambda g, y: g * (1 - y.abs()), {"x": "n d"}, "x").verdict == "refuted"


def test_a_version_that_loses_track_of_sizes_gets_no_verdict(monkeypatch):
    self_test.require_working_interfaces.cache_clear()
    monkeypatch.setattr(nodes.TracedSizeNode, "bool_", lambda self: self.hint)
    with pytest.raises(InputError, match=r"private interfaces that PyTorch \d"):
        verdict(torch.sin)


def test_no_framework_is_imported_for_code_that_has_none():
    check = "symnet.check_gradient(lambda x: (x * x).sum(), lambda x: 2 * x, {'x': 'n'}, 'x')"
    script = (
        f"import sys, symnet; symnet.check_autograd; assert {check}; assert not {{'torch', 'jax'}} & {{*sys.modules}}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_wrong_variable_is_blamed_and_no_patch_goes_round_it():
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := x.softmax(1))
            return y

        @staticmethod
        def backward(ctx, g):
            (y,) = ctx.saved_tensors
            weighted = (g * y).mean(0, keepdim=True)
            total = weighted.sum(1, keepdim=True)
            return weighted - y * total

    report = symnet.check_autograd(Softmax, {"x": "n d"}, "x")
    assert report.comparisons and not report.patch
    assert report.findings[0].excerpt.strip().startswith("weighted =")


SCALE = """\
import torch


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain, negates=False):
        ctx.gain = gain
        return -x * gain if negates else x * gain

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.gain, None, None
"""
LAYER = """
class Layer(torch.nn.Module):
    def __init__(self):
        self.gain = torch.nn.Parameter(torch.ones(3))

    def forward(self, x):
        return Scale.apply(x, self.gain)
"""


@pytest.mark.parametrize(("text", "expected"), [(SCALE, "unknown"), (SCALE + LAYER, "refuted")], ids=["flag", "weight"])
def test_a_file_is_not_proved_for_a_call_that_hides_its_fault(tmp_path, text, expected):
    (path := tmp_path / "layers.py").write_text(text)
    assert symnet.check_file(path).verdict == expected


BASE = """\
import torch


class Entrywise(torch.autograd.Function):
    @classmethod
    def forward(cls, ctx, x):
        ctx.x = x
        return cls.value(x)

    @classmethod
    def backward(cls, ctx, grad):
        return grad * cls.slope(ctx.x)
"""
SPELLINGS = """\
from functools import partial

import torch
from entrywise import Entrywise


class Sine(Entrywise):
    value, slope = staticmethod(torch.sin), staticmethod(torch.cos)


class Cosine(Entrywise):
    value, slope = staticmethod(torch.cos), staticmethod(torch.sin)


class Triple(torch.autograd.Function):
    forward = staticmethod(partial(lambda ctx, x, gain: gain * x, gain=3))
    backward = staticmethod(partial(lambda ctx, grad, gain: gain * grad, gain=2))


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, *others):
        return x + sum(others)

    @staticmethod
    def backward(ctx, grad):
        return grad, *[-grad for _ in ctx.needs_input_grad[1:]]


class Difference(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y, eps):
        return x - y + eps

    @staticmethod
    def backward(ctx, grad):
        return *(grad, grad), None
"""


def test_no_function_and_no_argument_is_passed_over_for_the_way_it_is_written(tmp_path):
    (tmp_path / "entrywise.py").write_text(BASE)
    (path := tmp_path / "layers.py").write_text(SPELLINGS)
    assert {each.name: each.verdict for each in symnet.check_file(path).parts} == {
        "Sine": "proved",
        "Cosine": "refuted",
        "Triple": "scaled",
        "Sum": "unknown",
        "Difference": "refuted",
    }


def test_a_training_by_hand_on_tensors_is_not_said_to_be_missing(tmp_path):
    lines = (
        "import torch",
        "x, w = torch.randn(8, 3), torch.randn(3)",
        "for _ in range(9):",
        "    w -= 0.1 * (x @ w) @ x",
    )
    (path := tmp_path / "net.py").write_text("\n".join(lines))
    report = symnet.check_file(path)
    assert report.verdict == "unknown" and "line 3: this loop may train without autograd" in report.message
