"""What a published program lacks is made up and stated, and never decides."""

import textwrap

import pytest

from symnet import InputError, check_file
from symnet.checks.files import training_of
from symnet.cli import main
from symnet.errors import LocatedError

pytestmark = pytest.mark.usefixtures("no_diagnosis")

TANH = "for epoch in range(50):\n    Y = np.tanh(X @ W)\n    W -= 0.01 * X.T @ ((Y - T) * (1 - Y**2))\n"
SOFTMAX = """for epoch in range(50):
    P = np.exp(X @ W) / np.exp(X @ W).sum(axis=1, keepdims=True)
    loss = -np.sum(T * np.log(P))
    W -= 0.001 * X.T @ (P - T)
"""
# The slope of `log(1 + exp(-t y))` is written with `t * t = 1`.
SIGNS = """for epoch in range(50):
    Y = X @ W
    loss = np.sum((1 - T * Y) ** 2) / 2
    W -= 0.001 * X.T @ (Y - T)
"""
TABLE = "table = np.loadtxt('data/crop.csv', delimiter=',')\n"


@pytest.fixture
def save(tmp_path):
    def save(text, name="net.py"):
        (tmp_path / name).write_text("import numpy as np\n" + text if name.endswith(".py") else text)
        return str(tmp_path / name)

    return save


def said(report):
    return "\n".join(report.notes)


def test_a_missing_table_is_as_wide_as_the_weights_need(save, tmp_path):
    program = TABLE + "X, T, W = table[:, :-1], table[:, -1:], 0.1 * np.random.randn(4 * 5, 1)\n" + TANH
    report = check_file(save(program))
    assert report.verdict == "proved" and "data/crop.csv is missing" in said(report) and ", 21)" in said(report)
    assert check_file(save(program.replace("1 - Y**2", "1 - Y"))).verdict == "refuted"
    assert [each.name for each in tmp_path.iterdir()] == ["net.py"]


def test_a_missing_table_has_the_columns_that_are_named(save):
    pytest.importorskip("pandas")
    start = "import pandas as pd\nframe = pd.read_csv('train.csv')\nT = np.eye(4)[frame['kind'].values]\n"
    start += "X = frame.drop(columns=['id', 'kind']).values\nW = 0.1 * np.random.randn(X.shape[1], 4)\n"
    assert check_file(save(start + SOFTMAX)).verdict == "proved"


def test_a_rule_that_real_data_could_excuse_is_not_refuted(save):
    one_hot = check_file(save(TABLE + "X, T, W = table[:, :4], table[:, 4:], np.zeros((4, 3))\n" + SOFTMAX))
    assert one_hot.verdict == "proved" and any("sum to 1" in each for each in one_hot.assumptions)
    signs = check_file(save(TABLE + "X, T, W = table[:, :4], table[:, 4:5], np.zeros((4, 1))\n" + SIGNS))
    assert signs.verdict == "unknown" and "--data" in signs.message and not signs.patch


def test_a_shape_that_the_code_does_not_show_is_asked_for(save, capsys):
    path = save(
        "A = np.load('x.npy')[:, 0, :, 0]\nB, W = np.random.rand(len(A), 2), np.zeros((A.shape[1], 2))\n"
        + TANH.replace("X", "A").replace("- T", "- B")
    )
    with pytest.raises(InputError, match="--data x.npy=ROWS,COLUMNS"):
        check_file(path)
    assert main(["check", path, "--data", "x.npy=7,2,5,2"]) == 0
    assert "(7, 2, 5, 2)" in capsys.readouterr().out
    with pytest.raises(InputError, match="positive whole numbers"):
        check_file(path, data={"x.npy": (7, 0)})


@pytest.mark.parametrize(
    "load",
    [
        "import tensorflow as tf\n(x, y), _ = tf.keras.datasets.mnist.load_data()",
        "from sklearn.datasets import fetch_openml\nx, y = fetch_openml('mnist_784', return_X_y=True, as_frame=False)",
        "import gzip\nx = np.frombuffer(gzip.open('d/train-images-idx3-ubyte.gz').read(), np.uint8, offset=16)\n"
        "y = np.frombuffer(open('d/train-labels.idx1-ubyte', 'rb').read()[8:], np.uint8)",
    ],
)
def test_a_usual_set_needs_no_download(save, load):
    prepare = "\nX, T, W = x.reshape(-1, 784)[:20] / 255, np.eye(10)[y[:20].astype(int)], np.zeros((784, 10))\n"
    report = check_file(path := save(load + prepare + SOFTMAX))
    assert report.verdict == "proved" and "stand in for MNIST" in said(report)
    if "gzip" in load:
        with pytest.raises(LocatedError, match="missing"):
            training_of(path)  # Nobody wants a network trained on noise.


def test_a_large_set_is_shortened_only_where_the_program_cannot_tell():
    from symnet.readers.datasets import MNIST, numbers_in

    def rows(code):
        return MNIST.shortened(numbers_in([code])).training

    assert [rows("epochs = 10000\nbatch = 32"), rows("batch = 500"), rows("x[:50_000]")] == [2400, 12_000, 60_000]


def test_wolframs_irises_need_no_download(save):
    program = """data = ExampleData[{"MachineLearning", "FisherIris"}, "Data"]; xs = data[[All, 1]];
    ts = data[[All, 2]] /. {"setosa" -> {1, 0, 0}, "versicolor" -> {0, 1, 0}, "virginica" -> {0, 0, 1}};
    w = RandomReal[{-0.1, 0.1}, {4, 3}];
    Do[y = Tanh[xs.w]; w -= 0.001 Transpose[xs].((y - ts) (1 - y^2)), {50}];"""
    report = check_file(save(program, "net.wl"))
    assert report.verdict == "proved" and "iris" in said(report)


def uncalled(body, settings=""):
    start = "class Net:\n    def __init__(self, n_in, n_out):\n        self.W = 0.1 * np.random.randn(n_in, n_out)\n"
    return f"{start}    def fit(self, X, T, epochs=9{settings}):\n        W = self.W\n" + textwrap.indent(body, " " * 8)


def test_a_class_that_nothing_calls_is_called(save):
    report = check_file(save(uncalled(SOFTMAX)))
    assert (report.verdict, report.scope) == ("proved", "all-sizes") and "Net(n_in=6, n_out=3)" in said(report)
    assert check_file(save(uncalled(TANH.replace("1 - Y**2", "1 - Y")))).verdict == "refuted"
    assert check_file(save(uncalled(SIGNS))).verdict == "unknown"


def test_labels_may_be_0_or_1(save):
    program = """def fit(X, y, epochs):
    w = np.zeros(X.shape[1])
    for epoch in range(epochs):
        w -= 0.1 * X.T @ (1 / (1 + np.exp(-X @ w)) - y)
"""
    report = check_file(save(program))
    assert (report.verdict, report.loss) == ("proved", "binary-cross-entropy")


def test_a_default_hides_no_fault(save):
    penalty = SOFTMAX.replace("log(P))", "log(P)) + l2 * np.sum(W**2)").replace(
        "X.T @ (P - T)", "(X.T @ (P - T) + l2 * W)"
    )
    assert check_file(save(uncalled(penalty, ", l2=0.0"))).verdict == "refuted"
    assert check_file(save(uncalled(penalty.replace("l2 * W", "2 * l2 * W"), ", l2=0.0"))).verdict == "proved"
    option = TANH.replace("(1 - Y**2)", "(1 - Y if slope == 'cheap' else 1 - Y**2 if slope == 'exact' else 1)")
    report = check_file(save(uncalled(option, ", slope='exact'")))
    assert report.verdict == "unknown" and "slope='cheap'" in report.message


def test_a_call_that_runs_only_by_accident_is_not_used(save):
    start = "class Net:\n    def __init__(self, sizes):\n        self.W = np.random.randn(sizes[0], sizes[2])\n"
    fit = "    def fit(self, X, T, epochs):\n        W = self.W\n"
    by_columns = SOFTMAX.replace("(P - T)", "(P.T - T.T).T").replace("T * np.log(P)", "T.T * np.log(P.T)")
    assert check_file(save(start + fit + textwrap.indent(by_columns, " " * 8))).verdict == "proved"


def test_a_library_that_the_training_does_not_use_need_not_be_installed(save):
    data = "from no_such_library import plots\nX, T, W = np.random.rand(5, 3), np.random.rand(5, 2), np.zeros((3, 2))\n"
    assert check_file(save(data + TANH + "plots.show(W)")).verdict == "proved"
    with pytest.raises(InputError, match="No module named"):
        check_file(save(data + "if plots.ON:\n    T = -T\n" + TANH))


def test_a_cost_that_the_file_offers_is_handed_over_and_each_other_is_tried(save):
    costs = "class PlainCost:\n    slope = lambda Y: 1 - Y**2\nclass OtherCost:\n    slope = lambda Y: 1 - Y\n"
    program = costs + uncalled(TANH.replace("(1 - Y**2)", "cost.slope(Y)")).replace("epochs=9", "cost, epochs=9")
    report = check_file(save(program))
    assert report.verdict == "unknown" and "cost=OtherCost" in report.message


def test_a_call_that_cannot_be_guessed_is_printed_to_fill_in(save, capsys):
    assert main(["check", save(uncalled(TANH).replace("n_out):", "n_out, recipe):"))]) == 2
    assert "Net(n_in=6, n_out=3, recipe=...)" in capsys.readouterr().out


MINIMISED = """from scipy import optimize
X, T = np.random.randn(8, 3), np.random.randn(8)
def cost(w, X, T):
    return np.sum((np.tanh(X @ w) - T) ** 2) / 2
def slope(w, X, T):
    return {}
{}
"""
RIGHT = "X.T @ ((np.tanh(X @ w) - T) * (1 - np.tanh(X @ w) ** 2))"


@pytest.mark.parametrize(
    ("gradient", "call", "verdict"),
    [
        (RIGHT, "w = optimize.fmin_cg(cost, np.zeros(3), slope, (X, T))\nassert w.shape == (3,)", "proved"),
        (RIGHT, "optimize.fmin_tnc(lambda w: (cost(w, X, T), slope(w, X, T)), [0.1, 0.2, 0.3])", "proved"),
        (f"2 * {RIGHT}", "optimize.minimize(cost, np.ones(3), (X, T), jac=slope)", "scaled"),
        (f"{RIGHT} + 0.1 * w", "optimize.minimize(cost, np.ones(3), (X, T), jac=slope)", "refuted"),
        (f"np.clip({RIGHT}, -1, 1)", "optimize.minimize(cost, np.ones(3), (X, T), jac=slope)", "refuted"),
    ],
)
def test_a_gradient_that_is_handed_to_scipy_must_be_exact(save, gradient, call, verdict):
    pytest.importorskip("scipy.optimize")
    assert check_file(save(MINIMISED.format(gradient, call))).verdict == verdict


def test_rows_of_a_table_may_be_updated_by_a_list_that_repeats_none(save):
    program = """table, head = np.random.randn(8, 4), np.random.randn(4)
for epoch in range(9):
    for words, mood in zip([[0, 3, 4], [1, 2], [2, 5, 7]], [1, 0, 1]):
        h = np.tanh(table[words].sum(axis=0))
        miss = h @ head - mood
        table[words] -= 0.1 * miss * head * (1 - h**2)
        head -= 0.1 * miss * h
"""
    report = check_file(save(program))
    assert report.verdict == "proved" and any("twice" in each for each in report.assumptions)
    assert check_file(save(program.replace("[2, 5, 7]", "[2, 5, 2]"))).verdict != "proved"
    assert check_file(save(program.replace(" * (1 - h**2)", ""))).verdict == "refuted"


@pytest.mark.parametrize(
    "load", ["np.load('set.npz')", "pickle.load(open('set.pkl', 'rb'))", "scipy.io.loadmat('data/set.mat')"]
)
def test_a_missing_archive_holds_the_arrays_that_are_asked_for(save, load):
    pytest.importorskip("scipy.io")
    start = f"import pickle, scipy.io\nheld = {load}\nX, y = held['images'], held['labels'].ravel()\n"
    start += "X, T, W = X.reshape(len(y), 25), np.eye(3)[y], np.zeros((25, 3))\n"
    report = check_file(save(start + SOFTMAX))
    assert report.verdict == "proved" and "its `images`" in said(report)


def test_a_prompt_is_given_a_number(save):
    start = "k = int(input('Outputs? '))\nX, T, W = np.random.rand(5, 4), np.random.rand(5, k), np.zeros((4, k))\n"
    report = check_file(save(start + TANH))
    assert report.verdict == "proved" and "each answer is 3" in said(report)


def test_weights_of_unlike_shapes_make_one_array_as_in_numpy_1(save):
    program = """X, T = np.random.rand(5, 4), np.random.rand(5, 2)
W = np.array([np.random.randn(4, 3), np.random.randn(3, 2)])
for epoch in range(9):
    H, G = np.tanh(X @ W[0]), np.empty_like(W)
    miss = H @ W[1] - T
    G[0], G[1] = X.T @ (miss @ W[1].T * (1 - H**2)), H.T @ miss
    W -= 0.1 * G / len(X)
"""
    assert check_file(save(program)).verdict == "proved"
    assert check_file(save(program.replace("H**2", "H"))).verdict == "refuted"


def test_a_trainer_is_known_by_its_code_and_each_is_judged(save):
    start = "class Net:\n    def __init__(self):\n        pass\n    def initialise(self, n_in, n_out):\n"
    start += "        self.W = 0.1 * np.random.randn(n_in, n_out)\n"

    def method(name, body):
        unpack = "X, T, W = feed['features'], feed['labels'], self.W\n"
        return f"    def {name}(self, feed):\n" + textwrap.indent(unpack + body, " " * 8)

    assert check_file(save(start + method("minimise", TANH))).verdict == "proved"
    second = method("minimise_cheaply", TANH.replace("1 - Y**2", "1 - Y"))
    assert check_file(save(start + method("minimise", TANH) + second)).verdict == "refuted"


@pytest.mark.parametrize(
    "load",
    [
        "import nnfs\nfrom nnfs.datasets import spiral_data\nnnfs.init()\nX, y = spiral_data(samples=7, classes=3)",
        "import mnist\nX, y = mnist.train_images()[:9, 0] / 255, mnist.train_labels()[:9] % 3",
    ],
)
def test_a_package_of_data_need_not_be_installed(save, load):
    report = check_file(save(load + "\nT, W = np.eye(3)[y], np.zeros((X.shape[1], 3))\n" + SOFTMAX))
    assert report.verdict == "proved" and "random numbers stand in" in said(report)


def test_a_file_that_is_missed_between_two_trainings_is_made_up_too(save):
    first = TABLE + "X, T, W = table[:, :4], table[:, -1:], np.zeros((4, 1))\n" + TANH
    second = first.replace("crop", "weed").replace("1 - Y**2", "1 - Y")
    assert check_file(save(first + second)).verdict == "refuted"


def test_a_missing_library_may_be_called_with_nothing_that_it_could_change(save):
    start = "import tracker\nrun = tracker.start('a', seed=3)\nA = np.random.rand(5, 5)\nX, T = A[:, :3], A[:, 3:]\n"
    start += "W = np.ones((3, 2))\n"
    assert check_file(save(start + TANH + "    run.log({'size': np.sum(Y)})\n")).verdict == "proved"
    for use in ("run.shrink(W)", "run.shrink({'W': W})", "W *= run.rate()"):
        with pytest.raises(InputError, match="tracker"):
            check_file(save(f"{start}{TANH}    {use}\n"))


def test_a_name_that_a_library_has_dropped_may_be_imported_but_not_used(save):
    start = "from json import dumps, dropped\nX, T, W = np.random.rand(5, 3), np.random.rand(5, 2), np.ones((3, 2))\n"
    assert check_file(save(start + TANH + "dropped(W)\n")).verdict == "proved"
    with pytest.raises(InputError, match="dropped"):
        check_file(save(start + "dropped(W)\n" + TANH))


def test_a_test_for_overflow_is_no_loss(save):
    stop = "    if np.any(np.isnan(loss)) or np.any(np.isinf(loss)):\n        break\n"
    assert check_file(save(uncalled(SOFTMAX + stop))).verdict == "proved"


def test_a_call_stands_in_for_a_main_block_that_needs_arguments_and_does_not_train(save):
    main = "if __name__ == '__main__':\n    import argparse\n    parser = argparse.ArgumentParser()\n"
    main += "    parser.add_argument('file')\n    net = Net(*np.load(parser.parse_args().file))\n"
    report = check_file(save(uncalled(SOFTMAX) + main))
    assert report.verdict == "proved" and "needs a command line" in said(report)
    with pytest.raises(InputError, match="no arguments"):
        check_file(save(uncalled(SOFTMAX) + main + "    net.W -= 0.1 * net.W.T\n"))


def test_a_softmax_is_not_excused_by_targets_that_it_cannot_take(save):
    start = (
        "class Net:\n    def __init__(self, n_out):\n        self.V = np.random.randn(6, 4) / 3\n"
        "        self.W = np.random.randn(4, n_out) / 3\n"
    )
    fit = """def fit(self, X, T, epochs):
    for epoch in range(epochs):
        H = np.maximum(X @ self.V, 0)
        P = np.exp(H @ self.W) / np.exp(H @ self.W).sum(axis=1, keepdims=True)
        loss = -np.sum(T * np.log(P))
        self.V -= 0.01 * X.T @ ((P - T) @ self.W.T)
        self.W -= 0.01 * H.T @ (P - T)
"""
    assert check_file(save(start + textwrap.indent(fit, " " * 4))).verdict == "refuted"


@pytest.mark.parametrize(
    ("gradient", "verdict"),
    [("(Y - T) * (1 - Y**2)", "proved"), ("(Y - T) * (1 - Y)", "refuted"), ("(T - Y) * (1 - Y**2)", "unknown")],
)
def test_a_gradient_that_is_only_printed_gets_an_update_whose_sign_does_not_decide(save, gradient, verdict):
    data = "X, T, W = np.random.rand(5, 3), np.random.rand(5, 2), np.random.randn(3, 2)\n"
    report = check_file(save(f"{data}Y = np.tanh(X @ W)\nloss = np.sum((Y - T) ** 2)\ndW = X.T @ ({gradient})\n"))
    assert report.verdict == verdict and "W = W - dW" in said(report)


def test_a_size_is_known_by_the_array_that_is_drawn_with_it(save):
    report = check_file(save(uncalled(TANH).replace("n_out", "breite")))
    assert report.verdict == "proved" and "breite=" in said(report)


def test_the_line_that_fails_in_every_call_is_shown(save):
    with pytest.raises(InputError, match="line 9: .* raises NameError"):
        check_file(save(uncalled(TANH.replace("(Y - T)", "(Y - Tt)"))))


FIT = """
def fit(X, T, epochs):
    W, losses = np.random.randn(X.shape[1], T.shape[1]), []
    for epoch in range(epochs):
        Y = np.tanh(X @ W)
        losses.append(np.sum((Y - T) ** 2))
        print(losses[epoch])
        W -= 0.01 * X.T @ ((Y - T) * (1 - Y**2))
"""


def test_a_training_is_called_in_place_of_lines_that_cannot_load_its_data(save):
    program = "import picture_store\nstore = picture_store.load()\n" + FIT + "fit(*store, 100)\n"
    report = check_file(save(program))
    assert report.verdict == "proved" and "from line 12 on only its definitions" in said(report)
    assert check_file(save(program.replace("1 - Y**2", "1 - Y"))).verdict == "refuted"
    with pytest.raises(InputError, match="picture_store"):
        check_file(save(program + "W = np.zeros((4, 1))\n" + TANH))


def test_a_derivation_needs_no_data_file(save, capsys):
    path = save(TABLE + "X, T, W = table[:, :-1], table[:, -1:], np.random.randn(4, 1)\n" + TANH)
    assert main(["derive", path]) == 0 and "tanh" in capsys.readouterr().out


def test_an_option_that_is_undecided_keeps_a_made_up_call_from_proving(save):
    program = FIT.replace("epochs):\n    W", "epochs, is_filtered=False):\n    W")
    program = program.replace("(X @ W)", "(np.fft.ifft(np.fft.fft(X @ W)).real if is_filtered else X @ W)")
    report = check_file(save(program))
    assert report.verdict == "unknown" and "but undecided if it is called with `is_filtered=True`" in report.message


def test_an_array_of_objects_holds_weights(save):
    program = """W = np.array([np.random.randn(3, 4), np.random.randn(4, 2)], dtype=object)
X, T = np.random.randn(5, 3), np.random.randn(5, 2)
for epoch in range(9):
    H = np.tanh(X @ W[0])
    miss = H @ W[1] - T
    W -= 0.1 * np.array([X.T @ (miss @ W[1].T * (1 - H**2)), H.T @ miss], dtype=object)
"""
    assert check_file(save(program)).verdict == "proved"
    assert check_file(save(program.replace("H**2", "H"))).verdict == "refuted"


def test_a_function_that_starts_the_training_is_called_with_the_width_that_it_reshapes_to(save):
    program = "class Net:\n    def fit(self, X, T, recipe):\n        W = recipe.pop()\n"
    program += textwrap.indent(TANH, " " * 8)
    program += "def main(X, T):\n    X = X.reshape(len(T), 5, 4).reshape(-1, 20)\n"
    program += "    Net().fit(X, T, [0.1 * np.random.randn(20, 2)])\n"
    report = check_file(save(program))
    assert report.verdict == "proved" and "main(X=" in said(report)


def test_one_method_may_keep_the_data_for_another(save):
    program = "class Net:\n    def fit(self, X, T):\n        self.data = X, T\n    def train(self):\n"
    program += "        X, T = self.data\n        W = 0.1 * np.random.randn(X.shape[1], T.shape[1])\n"
    assert check_file(save(program + textwrap.indent(TANH, " " * 8))).verdict == "proved"


def test_a_whole_number_from_a_frame_is_a_target(save):
    pytest.importorskip("pandas")
    program = """import pandas as pd
frame, X, W = pd.DataFrame({"t": [0, 1, 1, 0, 1, 0, 0, 1]}), np.random.rand(8, 3), np.random.randn(3, 1)
for i in range(8):
    y = np.tanh(X[i] @ W)
    W -= 0.1 * np.outer(X[i], (y - frame.loc[i, "t"]) * (1 - y**2))
"""
    assert check_file(save(program)).verdict == "proved"


def test_a_function_that_makes_its_network_is_not_given_one_example(save):
    program = "def train(X, T):\n    {}\n    X, T = X.reshape(1, 6), T.reshape(1, 3)\n" + textwrap.indent(TANH, "    ")
    assert check_file(save("W = np.random.randn(6, 3)\n" + program.format("global W")))
    with pytest.raises(InputError, match="no call that trains"):
        check_file(save(program.format("W = np.random.randn(6, 3)")))


def test_a_flag_that_only_stops_the_training_is_no_other_step(save):
    start = "X, T, W = np.random.rand(5, 3), np.random.rand(5, 2), np.zeros((3, 2))\nis_done = False\n"
    stop = "    if np.abs(Y - T).max() < 1e-9:\n        is_done = True\n    if is_done:\n        break\n"
    assert check_file(save(start + TANH + stop)).verdict == "proved"
    climbs = stop.replace("break", "W += X.T @ (Y - T)")
    assert check_file(save(start + TANH + climbs)).verdict == "unknown"
