"""Printed code computes the gradient, does not overflow, and trains."""

import itertools
import re

import numpy as np
import pytest
import sympy
from hunting import EFFORT
from hypothesis import assume, given, settings
from printing import layers
from scipy import special

import symnet
from symnet.checks.programs import check_program
from symnet.kernel.graph.sizes import measure_shape
from symnet.kernel.trace.record import Trace
from symnet.printing import conventions
from symnet.printing.derivation import Derivation
from symnet.readers import wolfram
from symnet.readers.wolfram.reader import WolframReader
from symnet.testing import assert_proved, networks

each_layer = pytest.mark.parametrize("function", layers.INPUTS, ids=lambda function: function.__name__)


def assert_gradients(function, model, arrays, gradients):
    for parameter, gradient in zip(model.parameters, gradients[-len(model.parameters) :], strict=True):
        expected = layers.differences(function, arrays, parameter.leaf.name)
        np.testing.assert_allclose(gradient, expected, atol=1e-6, strict=True)


@each_layer
def test_numpy_code_computes_the_gradient(function):
    derived = layers.derivation(function)
    sizes, arrays = layers.example(derived.model)
    named = {symbol.name: size for symbol, size in sizes.items()}
    assert_gradients(function, derived.model, arrays, layers.run_numpy(derived, named | arrays))


@each_layer
def test_wolfram_code_computes_the_gradient(function):
    derived = layers.derivation(function)
    sizes, arrays = layers.example(derived.model)
    source, trace = derived.wolfram(), Trace(names_axes=False)
    given = {name.lower(): array for name, array in ({s.name: np.array(n) for s, n in sizes.items()} | arrays).items()}
    given |= {name + name: array for name, array in given.items()}  # K is built in, and is printed as kK.
    names = re.findall(r"(\w+)_", re.search(r"backward\[(.*)\]", source)[1])
    lists = [np.vectorize("{:.17f}".format if a.dtype == float else str)(a) for a in (given[n.lower()] for n in names)]
    call = ", ".join(str(each.tolist()) for each in lists).translate(str.maketrans("[]", "{}", "'"))
    results = [f"r{i}" for i in range(len(derived.model.parameters) + (not derived.model.upstream))]
    values = wolfram.read_rules(f"{source}\n{{{', '.join(results)}}} = backward[{call}]", trace, {})
    assert_gradients(function, derived.model, arrays, [values[name].number() for name in results])


@pytest.mark.parametrize("function", [layers.layer_norm, layers.classifier, layers.gates, layers.pooled])
def test_index_form_in_sympy_computes_the_gradient(function):
    derived = layers.derivation(function)
    sizes, arrays = layers.example(derived.model)
    sizes = dict.fromkeys(sizes, 2)
    shapes = {each.leaf.name: measure_shape(each.shape, sizes) for each in derived.page.inputs}
    arrays = {name: array[tuple(map(slice, shapes[name]))] for name, array in arrays.items()}
    arrays |= {name: array % 2 for name, array in arrays.items() if array.dtype == int}
    if function is layers.pooled:
        with pytest.raises(symnet.errors.Undecided, match="SymPy has no expression for the `max`"):
            derived.sympy()
        return
    values = dict(arrays)
    for name, equation in derived.sympy().items():
        indices = equation.lhs.indices if equation.lhs.is_Indexed else ()
        shape = measure_shape(equation.lhs.shape, sizes) if indices else ()
        entry = equation.rhs.xreplace(sizes).replace(sympy.Sum, _added)
        entries = []
        for at in itertools.product(*map(range, shape)):
            here = entry.xreplace({i: sympy.S(n) for i, n in zip(indices, at) if i.is_Symbol})
            known = {x: values[x.base.name][tuple(map(int, x.indices))] for x in here.atoms(sympy.Indexed)}
            entries.append(float(here.xreplace({x: sympy.S(value) for x, value in known.items()})))
        values[name] = np.reshape(entries, shape)
    gradients = [values[f"d{each.leaf.name}"] for each in derived.model.parameters]
    assert_gradients(function, derived.model, arrays, gradients)


def _added(body, *spans):
    ranges = [[(letter, sympy.S(value)) for value in range(first, last + 1)] for letter, first, last in spans]
    return sum(body.xreplace(dict(values)) for values in itertools.product(*ranges))


@each_layer
def test_the_other_convention_transposes_every_array(function):
    model = layers.derivation(function).model
    sizes, arrays = layers.example(model)
    derived = Derivation(conventions.transposed(model))
    given = {symbol.name: size for symbol, size in sizes.items()} | {name: array.T for name, array in arrays.items()}
    assert_gradients(function, model, arrays, [np.transpose(each) for each in layers.run_numpy(derived, given)])


def test_a_bias_moves_between_a_vector_and_a_row_of_the_matrix():
    inside, apart = (symnet.Network([2, 3, 2], "tanh", bias=bias) for bias in (-1, "vector"))
    _, arrays = layers.example(inside.model)
    split = arrays | {"v": arrays["v"][1:], "b1": -arrays["v"][0], "w": arrays["w"][1:], "b2": -arrays["w"][0]}
    loss, dv, dw = layers.run_numpy(apart.derive(bias=-1), arrays)
    assert loss == pytest.approx(layers.run_numpy(inside.derive(), arrays)[0])
    expected = loss, dv[1:], -dv[0], dw[1:], -dw[0]
    for found, wanted in zip(layers.run_numpy(inside.derive(bias="vector"), split), expected, strict=True):
        np.testing.assert_allclose(found, wanted)


@pytest.mark.parametrize("last, loss", [("sigmoid", "binary-cross-entropy"), ("softmax", "cross-entropy")])
def test_numpy_code_is_exact_where_the_output_saturates(last, loss):
    derived = symnet.Network([1, 1, 2], ["softplus", last], loss, bias=None).derive()
    arrays = {"x": [1000.0], "t": [0.0, 1.0], "v": [[1.0]], "w": [[1.0, -1.0]]}
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        value, dv, dw = layers.run_numpy(derived, {name: np.array(each) for name, each in arrays.items()})
    assert (value, dv.tolist(), dw.tolist()) == (2000, [[2000]], [[1000, -1000]])


@settings(max_examples=10 * EFFORT)
@given(networks())
def test_check_proves_the_standalone_wolfram_program(net):
    derived = net.derive()
    # A softmax of one unit is constant, so that there is nothing to descend.
    assume(not any(line.formula.shape == (1,) and "softmax" in str(line.formula.op) for line in derived.code.lines))
    sources = {("net.wl", None): derived.wolfram(standalone=True)}
    assert_proved(check_program(WolframReader("net.wl", sources=sources), "net.wl"))


def test_check_proves_the_standalone_numpy_program(tmp_path):
    net = symnet.Network(["d", "h", "m", "k"], ["sigmoid(4)", "relu", "softmax"], "cross-entropy")
    path = tmp_path / "net.py"
    path.write_text(net.derive().numpy(standalone=True))
    assert_proved(symnet.check_file(path), scope="all-sizes")


def test_a_training_program_needs_a_loss():
    with pytest.raises(symnet.InputError, match="needs a loss"):
        layers.derivation(layers.gelu).numpy(standalone=True)


def test_a_training_program_makes_up_no_symmetric_matrix():
    with pytest.raises(symnet.InputError, match="symmetric matrix `S`"):
        symnet.derive(lambda x, S: x @ S @ x, {"x": "d", "S": "spd: d d"}, ["x"]).numpy(standalone=True)


def test_the_largest_entry_is_found_with_the_forward_pass_own_rounding():
    def function(x):
        return np.max(0.07 * x / len(x) * 3, axis=1)

    x = np.random.default_rng(0).normal(size=(50, 3))
    (dx,) = layers.run_numpy(symnet.derive(function, {"x": "n d"}, ["x"]), {"x": x, "dout": np.ones(50)})
    np.testing.assert_allclose(dx, np.eye(3)[x.argmax(axis=1)] * 0.21 / 50)


def test_the_logarithm_of_a_softmax_is_not_divided_by_a_vanishing_probability():
    derived = symnet.derive(lambda z: np.log(layers.softmax(z)), {"z": "k"}, ["z"])
    (dz,) = layers.run_numpy(derived, {"z": np.array([0.0, 1000.0]), "dout": np.array([1.0, 0.0])})
    assert dz.tolist() == [1, -1]


def recurrence(x, h, W, U):
    for t in range(len(x)):
        h = np.tanh(h @ W + x[t] @ U)
    return h


def convolution(x, w):
    return np.stack([np.sum(x[i : i + len(w)] * w) for i in range(len(x) - len(w) + 1)])


@pytest.mark.parametrize(
    "function, inputs, message",
    [
        (recurrence, {"x": "T d", "h": "d", "W": "d d", "U": "d d"}, "only for T = 3"),
        (recurrence, {"x": "2 d", "h": "d", "W": "d d", "U": "d d"}, "x: 2 by d"),
        (convolution, {"x": "n", "w": "k"}, "n = "),
    ],
)
def test_code_that_is_unrolled_at_one_size_refuses_every_other(function, inputs, message):
    derived = symnet.derive(function, inputs, list(inputs))
    _, arrays = layers.example(derived.model)
    assert_gradients(function, derived.model, arrays, layers.run_numpy(derived, arrays))
    with pytest.raises(ValueError, match=message):
        layers.run_numpy(derived, arrays | {"x": np.concatenate([arrays["x"], arrays["x"]])})
    assert re.search(f"Dimensions.x. != .*{message}.*Abort", derived.wolfram())


@pytest.mark.parametrize(
    "changed",
    [{"b": np.ones((1, 2))}, {"b": np.ones(2)}, {"dout": np.ones((3, 1))}, {"scale": np.ones(2)}],
    ids=["one row", "one axis", "upstream", "number"],
)
def test_code_refuses_a_shape_that_would_only_broadcast(changed):
    derived = symnet.derive(lambda x, b, scale: scale * np.tanh(x + b), {"x": "n k", "b": "n k", "scale": ""}, ["b"])
    arrays = {"dout": np.ones((3, 2)), "x": np.ones((3, 2)), "b": np.ones((3, 2)), "scale": 2.0}
    assert layers.run_numpy(derived, arrays)[0].shape == (3, 2)
    with pytest.raises(ValueError, match="b: n by k"):
        layers.run_numpy(derived, arrays | changed)


@pytest.mark.parametrize(
    "domain, good, bad",
    [
        ("labels n", [[0, 1], [1, 1]], [[0, -1], [1, 1]]),
        ("labels n", [[0, 1], [1, 1]], [[0, 2], [1, 1]]),
        ("simplex", [[0.3, 0.7], [1, 0]], [[1, 1], [1, 0]]),
        ("mask", [[True, False], [True, True]], [[0, 2], [1, 1]]),
        ("symmetric", [[1, 2], [2, 3]], [[1, 2], [0, 3]]),
    ],
)
def test_code_refuses_values_outside_their_domain(domain, good, bad):
    derived = symnet.derive(lambda x, t: np.sum(x * t), {"x": "n n", "t": f"{domain}: n n"}, ["x"])
    np.testing.assert_allclose(layers.run_numpy(derived, {"x": np.eye(2), "t": np.array(good)})[1], good)
    with pytest.raises(ValueError, match="t must"):
        layers.run_numpy(derived, {"x": np.eye(2), "t": np.array(bad)})


def test_pixels_do_not_wrap_round():
    derived = symnet.derive(lambda w, x: np.sum(w * (x.astype(float) - 3) ** 2), {"w": "n", "x": "n"}, ["w"])
    _, dw = layers.run_numpy(derived, {"w": np.ones(2), "x": np.array([0, 103], "uint8")})
    assert dw.tolist() == [9, 10000]


def test_code_for_a_square_array_refuses_another():
    derived = symnet.derive(lambda x: np.mean(x**2), {"x": "n n"}, ["x"])
    np.testing.assert_allclose(layers.run_numpy(derived, {"x": np.ones((2, 2))})[1], 0.5)
    with pytest.raises(ValueError, match="x: n by n"):
        layers.run_numpy(derived, {"x": np.ones((2, 3))})


@pytest.mark.parametrize(
    "function", [lambda x: np.squeeze(x).sum(axis=0), lambda x: np.cov(x), lambda x: x.T * np.linspace(0, 1, len(x))]
)
def test_code_refuses_a_size_of_one_at_which_the_function_does_something_else(function):
    generated = {}
    exec(symnet.derive(function, {"x": "n d"}, ["x"]).numpy(), generated)
    x = np.arange(6.0).reshape(2, 3)
    assert generated["backward"](function(x), x).shape == x.shape
    with pytest.raises(ValueError, match="holds only"):
        generated["backward"](function(x[:1]), x[:1])


def test_code_from_one_side_of_a_branch_on_sizes_refuses_the_other():
    def loss(x):
        return np.sum(x**2) if len(x) > 2 else np.sum(x)

    report = symnet.check_gradient(loss, lambda x: 2 * x if len(x) > 2 else np.ones_like(x), {"x": "n"}, ["x"])
    outcomes = []
    for x in (np.full(2, 3.0), np.full(5, 3.0)):
        try:
            outcomes.append(layers.run_numpy(report.derive(), {"x": x})[0] == loss(x))
        except ValueError:
            outcomes.append("refused")
    assert set(outcomes) == {True, "refused"}


def test_arguments_keep_the_functions_order_and_sizes_come_from_shapes():
    derived = symnet.derive(lambda W, x, b: layers.pooled(x @ W) + b, {"b": "k", "x": "n d", "W": "d 2*k"}, ["b", "W"])
    assert "def backward(dout, W, x, b):" in derived.numpy()
    assert "def backward(dout, x):" in layers.derivation(layers.pooled).numpy()


@each_layer
def test_float32_stays_float32(function):
    derived = layers.derivation(function)
    results = layers.run_numpy(derived, layers.in_float32(layers.example(derived.model)[1]))
    assert {each.dtype.name for each in results} == {"float32"}


@pytest.mark.parametrize(
    "function, z, gradient",
    [
        (lambda z: special.logsumexp(z), [1000, 0], [1, 0]),
        (lambda z: special.logsumexp(z, b=1 + np.arange(len(z))), [-1000, -2000], [1, 0]),
        (lambda z: np.sum(np.logaddexp(z, 2 * z[::-1])), [1000, 0], [3, 0]),
        (lambda z: np.sum(np.log1p(z) + np.expm1(z)), [1e-20, 0], [2, 2]),
    ],
)
def test_code_is_as_stable_as_the_calls_that_it_was_derived_from(function, z, gradient):
    z = np.array(z, dtype=float)
    value, found = layers.run_numpy(symnet.derive(function, {"z": "n"}, ["z"]), {"z": z})
    np.testing.assert_allclose([value, *found], [function(z), *gradient])


@pytest.mark.parametrize("function, point, gradient", layers.EXTREMES)
def test_a_library_call_keeps_its_range_in_float32(function, point, gradient):
    derived = symnet.derive(function, {"x": "n", "y": "n"}, ["x", "y"])
    x, y = np.float32(point)[:, None]
    found = layers.run_numpy(derived, {"dout": np.ones(1, "float32"), "x": x, "y": y})
    np.testing.assert_allclose(np.ravel(found), gradient, rtol=1e-4)


def test_an_infinite_slope_is_not_hidden():
    derived = symnet.derive(lambda x: np.sqrt(x), {"x": "n"}, ["x"])
    with np.errstate(divide="ignore"):
        assert np.ravel(layers.run_numpy(derived, {"dout": np.ones(2), "x": np.array([0.0, 4.0])})).tolist() == [
            np.inf,
            0.25,
        ]


@pytest.mark.parametrize(
    "function, inputs",
    [
        (lambda E, ids: np.tanh(E[ids]), {"E": "v d", "ids": "labels v: n m"}),
        (lambda E, ids: E[:, ids[:, 0]] ** 2, {"E": "d v", "ids": "labels v: n m"}),
        (lambda E, ids: np.sum(E[ids].mean(axis=1) ** 2), {"E": "v d", "ids": "labels v: n m"}),
        (lambda E, ids: E[ids, ids[::-1]] ** 2, {"E": "v v", "ids": "labels v: n"}),
    ],
)
def test_an_embedding_builds_no_one_hot_rows(function, inputs):
    derived = symnet.derive(function, inputs, ["E"])
    _, arrays = layers.example(derived.model)
    assert "==" not in derived.numpy()
    assert_gradients(function, derived.model, arrays, layers.run_numpy(derived, arrays))


def test_a_word_at_a_time_is_looked_up_and_a_tiny_probability_is_not_divided_by():
    def next_word(words, E, V):
        return -np.log(layers.softmax(V @ E[words[0]])[words[1]])

    derived = symnet.derive(next_word, {"words": "labels v: 2", "E": "v m", "V": "v m"}, ["E"])
    arrays = {"words": np.array([2, 0]), "E": np.array([[0.0], [0], [1]]), "V": np.array([[-1000.0], [0], [0]])}
    with np.errstate(divide="ignore"):  # The loss is infinite, as the function's own is.
        _, dE = layers.run_numpy(derived, arrays)
    assert dE.tolist() == [[0], [0], [1000]]
    assert "outer" not in derived.numpy()


def test_two_kinks_that_cancel_give_the_true_slope():
    scope = {}
    exec(symnet.derive(lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)), {"x": "n"}, ["x"]).numpy(), scope)
    assert scope["backward"](np.ones(2), np.zeros(2)).tolist() == [1, 1]
