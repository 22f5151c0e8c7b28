"""The printed `torch.autograd.Function` is the function, with its gradient."""

import inspect
import runpy

import numpy as np
import pytest
from printing import layers

import symnet

torch = pytest.importorskip("torch")


def printed(derived):
    namespace = {}
    exec(derived.torch(), namespace)
    return namespace.get("Layer") or namespace["Loss"]


@pytest.mark.parametrize("function", layers.INPUTS, ids=lambda function: function.__name__)
def test_the_function_has_the_value_and_the_gradient_in_its_arguments_type(function):
    derived = layers.derivation(function)
    arrays = layers.example(derived.model)[1]
    given = {name: arrays[name] for name in inspect.signature(function).parameters}
    tensors = {name: torch.tensor(x, requires_grad=x.dtype != int) for name, x in layers.in_float32(given).items()}
    out = printed(derived).apply(*tensors.values())
    (out * torch.tensor(arrays.get("dout", 1.0))).sum().backward()
    assert out.dtype == torch.float32
    np.testing.assert_allclose(out.detach(), function(**given), atol=1e-4)
    for name, tensor in tensors.items():
        if tensor.requires_grad:
            np.testing.assert_allclose(tensor.grad, layers.differences(function, arrays, name), atol=1e-3)


@pytest.mark.parametrize("function, point, gradient", layers.EXTREMES)
def test_a_library_call_keeps_its_range_in_float32(function, point, gradient):
    x, y = (torch.tensor([float(each)], requires_grad=True) for each in point)
    out = printed(symnet.derive(function, {"x": "n", "y": "n"}, ["x", "y"])).apply(x, y)
    out.backward()
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out.item(), function(x.item(), y.item()), rtol=1e-4, atol=1e-40)
    np.testing.assert_allclose([x.grad.item(), y.grad.item()], gradient, rtol=1e-4)


def test_a_shape_that_would_only_broadcast_is_refused():
    layer = printed(symnet.derive(lambda x, b: x + b, {"x": "n k", "b": "n k"}, ["b"]))
    with pytest.raises(ValueError, match="b: n by k"):
        layer.apply(torch.ones(3, 2), torch.ones(1, 2, requires_grad=True))


def test_pixels_do_not_wrap_round():
    layer = printed(symnet.derive(lambda w, x: np.sum(w * (x.astype(float) - 3) ** 2), {"w": "n", "x": "n"}, ["w"]))
    w = torch.ones(2, requires_grad=True)
    layer.apply(w, torch.tensor([0, 103], dtype=torch.uint8)).backward()
    assert w.grad.tolist() == [9, 10000]


def test_an_input_whose_gradient_was_not_derived_is_refused_rather_than_given_zero():
    layer = printed(symnet.derive(lambda x, w: x * w, {"x": "n", "w": "n"}, ["w"]))
    with pytest.raises(ValueError, match="no gradient was derived for x"):
        layer.apply(torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("function", layers.INPUTS, ids=lambda function: function.__name__)
def test_the_function_is_proved_when_read_back(function, tmp_path):
    inputs = layers.INPUTS[function]
    wrt = [name for name in inputs if "labels" not in inputs[name]]
    (tmp_path / "layer.py").write_text(layers.derivation(function).torch())
    names = runpy.run_path(str(tmp_path / "layer.py"))
    assert symnet.check_autograd(names.get("Layer") or names["Loss"], inputs, wrt).verdict == "proved"
