"""A loop that is read from one pass computes what all its passes do. One whose passes differ is not read so."""

import pytest
from loop_runs import SETUP, run_both

from symnet.readers.python.scripts import Script
from symnet.steps.exploration import Plan


def nest(counts, *lines):
    """`i:3 j:1,5` is a loop over `range(1,5)` in one over `range(3)`."""
    heads = [" " * depth + "for {} in range({}):".format(*each.split(":")) for depth, each in enumerate(counts.split())]
    return "\n".join([*heads, *(" " * len(heads) + line for line in lines)]) + "\n"


WINDOWS = "def windows(x):\n for i in range(3):\n  for j in range(3):\n   yield x[2*i:2*i+2, 2*j:2*j+2], i, j\n"
POOLING = WINDOWS + "out = x[1] * 2\nfor w, i, j in windows(x[0]):\n "
ALIKE = [
    "out = np.ones(4)\n" + nest("j:4", "out[j] = 0", "for i in range(6): out[j] += v[i] * A[i, j]", "out[j] *= out[j]"),
    POOLING + "out[i, j] = w.max()",
    POOLING + "a, b = np.unravel_index(w.argmax(), w.shape)\n out[2*i + a, 2*j + b] = A[i, j]",
    POOLING + "k = w.argmax()\n out[2*i + k % 2, 2*j + k // 2] = A[i, j]",
    POOLING + "a, b = divmod(int(np.argmax(w)), 2)\n out[2*i + a, 2*j + b] += A[i, j]",
    POOLING + "for a in range(2):\n  for b in range(2):\n   if w[a, b] == w.max(): out[2*i + a, 2*j + b] += A[i, j]",
    "out = np.array([[v[i] * A[i, j] for j in range(4)] for i in range(6)]) + 1",
    "out = np.array([A[i] * sum(v[j] * x[0, i, j] for j in range(6)) for i in range(6)])",
    "out = np.zeros((3, 4, 4))\n" + nest("i:4 j:4", "out[:, i, j] = np.einsum('nab,ab->n', x[:, i:i+3, j:j+3], k)"),
    "out = np.zeros((3, 4, 4))\n" + nest("n:3 j:4 i:4", "w = x[n, i:i+3, j:j+3]", "out[n][i][j] = np.sum(w * k)"),
    "out = np.ones((3, 4, 4))\n" + nest("n:3 i:4 j:4 a:3 b:3", "out[n, i, j] += x[n, i + a, j + b] * k[a, b]"),
    "out = x * 2\n" + nest("i:4 j:4", "out[:, i:i+3, j:j+3] -= k * x[:, i, j, None, None]"),
    "out = x * 2\n" + nest("n:3 a:3 i:4 j:4 b:3", "out[n, i + a, j + b] += k[a, b] * x[n, i, j]"),
    "out = np.zeros((3, 3))\n" + nest("i:2 j:2", "out += x[0, 2*i:2*i+3, 3*j:3*j+3] * A[i, j]"),
    "out = np.zeros((3, 3, 3))\n" + nest("i:3 j:3", "out[:, i, j] = x[:, 2*i:2*i+2, 2*j:2*j+2].max(axis=(1, 2))"),
    "out = np.zeros((6, 6))\n"
    + nest("i:0,6,2 j:0,6,2", "w = x[1, i:i+2, j:j+2]", "out[i:i+2, j:j+2] = (w == np.max(w)) * v[i]"),
    "out = np.ones(6)\n" + nest("i:3", "out[2*i] = v[i]", "out[2*i + 1] += out[2*i]"),
    "out = np.ones(6)\n" + nest("i:1,len(v)-1", "out[i - 1] += v[i]", "out[i + 1] -= v[i] * i"),
    "out = np.zeros(4)\n"
    + nest("j:4", "s = 0.5", "for i in range(len(v)): s += v[i] * A[i, j]", "out[j] = np.tanh(s)"),
    "out = np.zeros(4)\nfor j in range(4): out[j] = sum(v[i] * A[i][j] for i in range(6))",
    "out, m = A + 0, A * A\n" + nest("i:6 j:4", "m[i, j] = 0.9 * m[i, j] + v[i]", "out[i, j] -= m[i, j] * out[i, j]"),
    "out = 0\nfor row, y in zip(A, v): out = out + np.outer(row, row) * y",
    "out = np.zeros(4)\nfor i, row in enumerate(A): out += row * v[i] + 1",
    "out = 0.0\n" + nest("i:6", "out -= A[i, labels[i]] * x[0, i, i]"),
    "out = np.zeros((6, 4))\n" + nest("i:6 j:4", "out[i, j] = A[i, j] if A[i, j] > 0 else 0.0"),
    nest("i:6 j:4", "y = v[i] * A[:, j]") + "out = y + j",
    "out = np.zeros((7, 4))\npart = out[1:]\n" + nest("i:6", "part[i, :2] = A[i, 2:] + part[i, :2]"),
    "out = v * 2\nfirst = out\n" + nest("i:6", "out = first + v[i]") + "out = out + 0",
]
UNLIKE = [
    "out = A.max(axis=1)\n" + nest("i:6", "out[i] = out.max() + 1"),
    "out = v * 2\nout[0] = 1\n" + nest("i:6", "out[i] = out[0] + v[i]"),
    "out = v * 2\nmore = out + 1\n" + nest("i:6", "out[:] = more + v[i]"),
    POOLING + "out = out + w.max()",
    POOLING + "out[i, j] = out.sum()",
    WINDOWS + "out = 0.0\nfor w, i, j in windows(x[0]): out += w.max()",
    "def rows():\n yield v\n for i in range(6): yield x[0, i]\nout = v * 2\nfor row in rows(): out += row",
    "out = np.array([v[i] > 0 for i in range(6)])",
    "out = v + 0\n" + nest("i:1,6", "out[i] += out[i - 1]"),
    "out = v + 0\nbefore = out[:-1]\n" + nest("i:5", "out[i + 1] = 2 * before[i]"),
    "out = v + 0\n" + nest("i:4", "out[i:i+3] = k[0] * v[i]"),
    "out = v + 0\ncopy = out.copy()\n" + nest("i:4", "out[i:i+3] = copy[i:i+3] + k[0]"),
    "out = v + 0\n" + nest("i:6", "out[i] = out.sum()"),
    "out, s = v + 0, 0.0\n" + nest("i:6", "s += v[i]", "out[i] = s"),
    "out, last = v + 0, 0.0\n" + nest("i:6", "out[i] = last", "last = v[i]"),
    "out, last = v + 0, v * 2\n" + nest("i:6", "out[i] = last[0]", "last = A[:, 0] * v[i]"),
    "out, n = v + 0, 0\n" + nest("i:3", "out[n] += v[i]", "n += 2"),
    "out = 1.0\n" + nest("i:6", "out = out + out * v[i]"),
    "out = v + 0\n" + nest("i:6", "out[i] = v[i] * (2 if i == 0 else 3)"),
    "out = v + 0\n" + nest("i:6", "out[i] = v[i - 1]"),
    "out = v + 0\n" + nest("i:6", "out[i] = v[i:i+3].sum()"),
    "out = v + 0\n" + nest("i:6", "out[i] = v[:i + 1].sum()"),
    "out = v + 0\n" + nest("i:6", "out[i] = rng.normal()"),
    "out = v + 0\n" + nest("i:6", "out[labels[i]] = v[i]"),
    "out, p = v + 0, {'0': 2.0, '1': 3.0}\n" + nest("i:2", "out[i] = p[f'{i}']"),
    "out, p = v + 0, {'0': 2.0, '1': 3.0}\n" + nest("i:2", "out[i] = p['%d' % i]"),
    "p = {'s': 0.0}\n" + nest("i:6", "p['s'] += v[i]") + "out = p['s']",
    "kept = []\n" + nest("i:6", "kept.append(v[i])") + "out = np.array(kept)",
    "out = 0.0\ndef add(y):\n global out\n out += y\n" + nest("i:6", "add(v[i])"),
    "w = v + 0\n" + nest("i:6", "w += v[i]", "y = w * 2") + "out = y + 1",
    "out = v * 2\n" + nest("i:6", "out[i] += v[i]", "out = out + 1"),
    "out, last = v * 2, None\n" + nest("i:6", "out[i] += 1 if last is None else 2", "last = 0"),
    "out = v * 2\n" + nest("i:6", "for j in range(i - 2): out[i] += 1"),
    "p = {'s': 0.0}\ndef get(): return p\n" + nest("i:6", "get()['s'] += 1.5") + "out = p['s'] * v",
]


@pytest.mark.parametrize("source", ALIKE, ids=range(len(ALIKE)))
def test_one_pass_stands_for_passes_that_are_alike(source):
    assert run_both(source) == 0


@pytest.mark.parametrize("source", UNLIKE, ids=range(len(UNLIKE)))
def test_passes_that_differ_or_depend_on_each_other_stay_unrolled(source):
    assert run_both(source) > 0


GRIDS = ["np.ndindex(4, 3)", "np.ndindex(out.shape)", "np.ndindex(*out.shape)", "product(range(1, 4), range(0, 3, 2))"]


@pytest.mark.parametrize("grid", GRIDS)
def test_a_loop_over_a_grid_is_read_from_one_pass(grid):
    setup = f"from itertools import product\nout = np.zeros((4, 3))\nfor i, j in {grid}:\n"
    script = Script("loop.py", {("loop.py", None): SETUP + setup + " out[i, j] = np.sum(x[0, i:i+3, j:j+3] * k)"})
    script.needs = script.needs._replace(unrolled=frozenset())
    assert len(script.run_traced(Plan())[0].hooks.vectorising.done) == 2
    assert run_both(setup + " out[i, j] = np.sum(x[0, i:i+3, j:j+3] * k)") == 0


@pytest.mark.parametrize("line", ["if j == 1: break", "i += 1", "n = 2"])
def test_a_loop_over_a_grid_keeps_its_meaning(line):
    run_both(f"out, n = A + 0, 3\nfor i, j in np.ndindex(3, n):\n {line}\n out[i, j] += v[j]")


def sliding(test, *lines, start="y = row = 0"):
    return f"out, f = np.zeros((4, 6)), 2\n{start}\nwhile {test}:\n " + "\n ".join(lines) + "\nout = out + y * row"


ROW = "out[row, :f] = x[0, y:y+2, :f].sum(0)"


@pytest.mark.parametrize(
    "source",
    [
        sliding("y + f <= x.shape[1]", ROW, "y += f", "row += 1"),
        sliding("y + f < 6", ROW, "y += 2", "row += 1", start="y, row = 1, 2"),
        sliding("y < 4", "y += 1", ROW, "row += 1"),
        sliding("y < 0", ROW, "y += 1", "row += 1", start="y, row = 1, 2"),
        sliding("y < f", ROW, "y += 1", "row += 1", "f = 3"),
        sliding("y < 4", ROW, "y += 1", "row += 1", "if row == 1: y += 1"),
        sliding("y < 5", ROW, "y += row + 1", "row += 1"),
    ],
)
def test_a_while_loop_over_windows_keeps_its_meaning(source):
    run_both(source)


@pytest.mark.parametrize(
    "source",
    [
        "out = np.zeros((4, 4))\nr = 0\nwhile r + 3 <= 6:\n c = 0\n while c + 3 <= 6:\n"
        "  out[r, c] = np.sum(x[0, r:r+3, c:c+3] * k)\n  c += 1\n r += 1",
        "out, n = np.zeros((4, 4)), int((x.shape[1] - 3) / 1) + 1\n"
        + nest("r:n c:n", "out[r, c] = np.sum(x[0, r:r+3, c:c+3] * k)"),
    ],
)
def test_both_loops_of_a_convolution_are_read_from_one_pass(source):
    script = Script("loop.py", {("loop.py", None): SETUP + source})
    script.needs = script.needs._replace(unrolled=frozenset())
    assert len(script.run_traced(Plan())[0].hooks.vectorising.done) == 2 and run_both(source) == 0


def test_a_loop_over_channels_sends_each_gradient_to_its_own_winner():
    winner = "a, b = np.unravel_index(x[c, 2*i:2*i+2, 2*j:2*j+2].argmax(), (2, 2))"
    assert run_both("out = x * 0\n" + nest("c:3 i:3 j:3", winner, "out[c, 2*i+a, 2*j+b] = x[c, i, j]")) == 0


def test_a_long_loop_that_no_single_pass_can_stand_for_is_not_tried():
    loop = "out, parts = v + 0, [v * 2, v * 3]\nfor t in reversed(range(200)):\n for a, b in zip(parts, parts):\n"
    script = Script("loop.py", {("loop.py", None): SETUP + loop + "  out = np.tanh(out * a + b * out)[:6]\n"})
    assert script.run_traced(Plan())[1] is None and script.needs.unrolled is None
