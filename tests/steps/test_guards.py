import pytest
import sympy
from steps.harness import DATA, examined

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.guards import strip_guards
from symnet.kernel.graph.nodes import leaf

x, y = leaf("x", [3]), leaf("y", [3])
TINY, SMALL = sympy.Rational(1, 10**8), sympy.Rational(1, 100)


def clip(value, low, high):
    return value.apply(f.MINIMUM, value.apply(f.MAXIMUM, value, low), high)


@pytest.mark.parametrize(
    ("guarded", "plain"),
    [
        (build.log(x + TINY), build.log(x)),
        (build.log(1 + TINY - x), build.log(1 - x)),
        (build.log(clip(x, TINY, 1)), build.log(x)),
        (y / (x * (1 - x) + TINY), y / (x * (1 - x))),
        (y / build.sqrt(x + TINY), y / build.sqrt(x)),
        (clip(x, TINY, 1 - TINY) - y, x - y),
        (build.exp(-clip(x, -30, 30)), build.exp(-x)),
    ],
)
def test_a_guard_is_stripped_and_stated(guarded, plain):
    stripped, assumptions = strip_guards([guarded])
    assert stripped[guarded] is plain
    assert assumptions


@pytest.mark.parametrize(
    "formula",
    [build.log(x + SMALL), x + TINY, (x + TINY) / y, build.exp(clip(x, -6, 6)), clip(x, 0, 1), clip(x, -50, 50) * y],
)
def test_what_is_no_guard_stays(formula):
    stripped, assumptions = strip_guards([formula])
    assert (stripped[formula], assumptions) == (formula, [])


@pytest.mark.parametrize("shift, verdict", [(1e-8, "proved"), (1e-5, "proved"), (1e-3, "unknown"), (0.1, "refuted")])
def test_a_loss_with_a_penalty_may_have_a_named_guard(shift, verdict):
    program = f"""
        W = np.zeros((3, 2))
        for epoch in range(9):
            P, eps = 1 / (1 + np.exp(-X @ W)), {shift}
            loss = -np.sum(T * np.log(P + eps) + (1 - T) * np.log(1 - P + eps)) + 0.05 * np.sum(W**2)
            W -= 0.01 * (X.T @ (P - T) + 0.1 * W)
    """
    assert examined(DATA, program.replace("+ eps", f"+ {shift}")).verdict == verdict
    assert examined(DATA, program).verdict == verdict
