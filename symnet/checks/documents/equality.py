"""Whether two sides are equal: by a quick look at numbers, by the kernel's proof, or by a counterexample."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from symnet.checks.conclusion import counterexample_data
from symnet.kernel.deadline import Deadline
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, constant, leaf, leaves, rebuild, rewrite
from symnet.kernel.graph.operations import ArgMax, Constant, Domain
from symnet.kernel.graph.sampling import random_point, small_sizes
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Point, evaluate
from symnet.readers.latex.links import Sides
from symnet.readers.latex.reading import Reading
from symnet.readers.latex.values import COLUMN, ROW
from symnet.search import Claim, Judgement, judge_gradients, measure_ratios
from symnet.search.counterexamples import Search
from symnet.search.trials import Trials

_SECONDS = 8.0
_PLACES = 40
_HUGE = 10**4
_LITTLE = sympy.Rational(1, 10**6)


def looks_equal(sides: Sides) -> bool:
    """A small sample of a mask may be all ones, so its opposite is tried too."""
    opposites = {each: 1 - each for each in leaves([sides.left, sides.right]) if each.leaf.domain.kind == "mask"}
    if (general := generalised(sides)) is not sides and looks_equal(general):
        return True
    return _agree(sides) and (not opposites or _agree(changed(sides, opposites)))


def _agree(sides: Sides) -> bool:
    """A side that is 0 may be computed as a rounding error, so the two are also compared with a little added."""
    claims = [Claim("link", sides.right + shift, sides.left + shift) for shift in (0, _LITTLE)]
    ratio, shifted = measure_ratios(claims)
    is_one = any(each is not None and math.isclose(each, 1, rel_tol=1e-6) for each in (ratio, shifted))
    return is_one or ratio is not None and math.isnan(ratio)


def looks_zero(sides: Sides) -> bool:
    (ratio,) = measure_ratios([Claim("link", sides.left, sides.left)])
    return ratio is not None and math.isnan(ratio)


def holds_in_places(sides: Sides) -> bool:
    """Whether the sides are equal, and not 0, at any of a few random inputs. All sizes must be numbers."""
    rng, roots = np.random.default_rng(0), [sides.left, sides.right]
    for _ in range(_PLACES):
        values = evaluate(roots, random_point(leaves(roots), Point({}), rng))
        if values[sides.left].any() and np.allclose(values[sides.left], values[sides.right], atol=0):
            return True
    return False


def proof(sides: Sides) -> Judgement:
    return judge_gradients([Claim("link", sides.right, sides.left)], seconds=_SECONDS)


def changed(sides: Sides, nodes: Mapping[Node, Node], sizes: Mapping[sympy.Symbol, Size] | None = None) -> Sides:
    new = rebuild([sides.left, sides.right], nodes, sizes)
    return sides._replace(left=new[sides.left], right=new[sides.right])


def with_true_one_hots(sides: Sides, reading: Reading) -> Sides:
    """A proof for all that sums to 1 covers one-hot targets, but a counterexample must have one."""
    replacements = {}
    for each in leaves([sides.left, sides.right]):
        name = reading.inputs.get(each.leaf.name)
        if each.leaf.domain.kind == "simplex" and name in reading.one_hot:
            axis = each.leaf.domain.axis % each.ndim
            others = [i for i in range(each.ndim) if i != axis]
            labels = leaf(
                f"the place of the 1 in {name}", [each.shape[i] for i in others], Domain("labels", each.shape[axis])
            )
            ones = build.one_hot(labels, each.shape[axis])
            replacements[each] = build.einsum([ones], [[*others, axis]], range(each.ndim))
    return changed(sides, replacements) if replacements else sides


def generalised(sides: Sides) -> Sides:
    """The same claim about any number in place of one such as -1e9, whose exponential no float can hold."""
    numbers = {each: each.op.value for each in walk([sides.left, sides.right]) if isinstance(each.op, Constant)}
    huge = [each for each, value in numbers.items() if value.is_Rational and abs(value) >= _HUGE]
    return changed(sides, {each: leaf(f"<number {i}>", ()) for i, each in enumerate(huge)}) if huge else sides


def is_root(node: Node) -> bool:
    exponent = node.args[1].op if node.function is f.POWER else None
    return exponent is not None and not (isinstance(exponent, Constant) and exponent.value.is_Integer)


def with_raised_roots(sides: Sides) -> Sides:
    """With a positive number added under each root that is always 0 somewhere, as a point's distance from itself is."""
    roots = [sides.left, sides.right]
    if not (bases := [each.args[0] for each in walk(roots) if is_root(each)]):
        return sides
    little = leaf("<little>", (), Domain("positive"))
    values = evaluate(roots, random_point(leaves(roots), Point(small_sizes(roots)), np.random.default_rng(0)))

    def raised(old: Node, args: list[Node]) -> Node | None:
        is_zero = old.function is f.POWER and old.args[0] in bases and not values[old.args[0]].all()
        return (args[0] + little) ** args[1] if is_zero else None

    # A jump keeps its own roots, since its limit need not be its value at 0.
    jumps = {each: each for each in values if each.function in f.PIECEWISE_CONSTANT or isinstance(each.op, ArgMax)}
    new = rewrite(roots, raised, jumps)
    return sides._replace(left=new[sides.left], right=new[sides.right])


def counterexample(sides: Sides, shrink: bool) -> dict[str, Any] | None:
    """In the form that it has in a report. The search allows any positive factor, so it is given the difference."""
    claim = Claim("link", sides.right - sides.left, build.broadcast(constant(0), sides.left.shape))
    found = Search(Trials([claim], None, Deadline(_SECONDS)), 0, exact=True).find(shrink)
    if found is None:
        return None
    values = evaluate([sides.left, sides.right], found.entry.point)
    left, right = (float(values[each][found.entry.position]) for each in (sides.left, sides.right))
    words = {ROW: "row", COLUMN: "column"}
    place = [f"{words.get(str(label), f'{label} =')} {i + 1}" for label, i in zip(sides.labels, found.entry.position)]
    return counterexample_data(found) | {"claimed": right, "true": left, "second": None, "sides": ", ".join(place)}
