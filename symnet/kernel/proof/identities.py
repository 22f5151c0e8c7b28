"""Proving, for all sizes and inputs, that one node is a fixed multiple of another."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from symnet.errors import Undecided
from symnet.kernel.deadline import Deadline
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.tensor import walk
from symnet.kernel.proof.flatten import Blocks, flatten
from symnet.kernel.proof.kinks import TIES, rewritten
from symnet.kernel.proof.layout import Misfit
from symnet.kernel.proof.maxima import picks_a_winner
from symnet.kernel.proof.merging import MakeGuide, Merger
from symnet.kernel.proof.normal_form import ANY_FACTOR
from symnet.kernel.proof.shifts import as_products
from symnet.kernel.proof.signs import POSITIVE
from symnet.kernel.proof.terms import Term, Terms, below

_SECONDS_FOR_SHIFTS = 1.5
NO_TIES = "no two entries tie for a maximum, except at the floor of a ReLU"
_OF_MATRICES = {
    "inverse": "each matrix whose inverse or determinant is taken is invertible",
    "cholesky": "each matrix whose Cholesky factor is taken is positive definite",
}


@dataclass(frozen=True)
class Proof:
    """For each pair its factor, `ANY_FACTOR` if both sides are zero, or None; and what the proof assumes."""

    factors: list[Any]
    assumptions: list[str]


def prove(
    pairs: Sequence[tuple[Node, Node]],
    guide: MakeGuide,
    deadline: Deadline,
    losses: Sequence[Node] = (),
    has_run: bool = False,
) -> Proof:
    """Raises `Misfit` if a size must be pinned first, and `Undecided` at a limit. Each pair has one shape.

    `losses` are given if the second of each pair is a derivative of one of them. If there is a run against which to
    check it, the proof may assume that maxima have no ties.
    """
    with np.errstate(all="ignore"):
        proof = _prove_shifted(pairs, guide, deadline, has_run)
        factors, tried = proof.factors, []
        if not losses or None not in factors:
            return proof
        for ties in TIES:
            left = [pair for pair, factor in zip(pairs, factors) if factor is None]
            slopes = rewritten([true for _, true in left], set(walk(losses)), ties)
            others = [(written, true) for (written, _), true in zip(left, slopes)]
            if others != left and others not in tried:
                tried.append(others)
                retried = _prove_shifted(others, guide, deadline, has_run)
                found = iter(retried.factors)
                factors = [next(found) if factor is None else factor for factor in factors]
                proof.assumptions.extend(retried.assumptions)
    return Proof(factors, proof.assumptions)


def multiples(pairs: Sequence[tuple[Node, Node]], guide: MakeGuide, deadline: Deadline) -> list[sympy.Expr | None]:
    """For each pair (a, b), the proved c in a = c b, or None. It is 1 if both are zero."""
    fitting = [(a, b) for a, b in pairs if a.shape == b.shape and a is not b]
    try:
        factors = dict(zip(fitting, prove(fitting, guide, deadline).factors)) if fitting else {}
    except (Misfit, Undecided):
        factors = {}
    return [sympy.S.One if a is b or factors.get((a, b)) is ANY_FACTOR else factors.get((a, b)) for a, b in pairs]


def same_factor(a: sympy.Expr, b: sympy.Expr) -> bool:
    return bool(a == b or (a.has(sympy.Add) or b.has(sympy.Add)) and sympy.cancel(a - b) == 0)


def _prove_shifted(pairs: Sequence[tuple[Node, Node]], guide: MakeGuide, deadline: Deadline, has_run: bool) -> Proof:
    """Where blocks do not fit, try products before a size is given up."""
    try:
        return _prove(pairs, guide, deadline, has_run)
    except Misfit as misfit:
        roots = [side for pair in pairs for side in pair]
        with suppress(Misfit, Undecided):
            if (sides := as_products(roots, misfit.symbols)) != roots:
                products = list(zip(sides[::2], sides[1::2]))
                proof = _prove_shifted(products, guide, deadline.within(_SECONDS_FOR_SHIFTS), has_run)
                if None not in proof.factors:
                    return proof
        raise


def _prove(pairs: Sequence[tuple[Node, Node]], guide: MakeGuide, deadline: Deadline, has_run: bool) -> Proof:
    # The second of each pair comes first, so that its terms are the ones that are kept.
    sides = [pair[side] for side in (1, 0) for pair in pairs]
    flat = flatten(sides, terms := Terms())
    # As in pooling after a second convolution, where no entry has an input to itself.
    if has_run and terms.has_open_ties:
        written = below(view.term for blocks in flat[len(pairs) :] for view in blocks.values())
        if any(map(picks_a_winner, written)):
            proof = _compared(flatten(sides, untied := Terms(excludes_ties=True)), untied, guide, deadline)
            if None not in proof.factors:
                return Proof(proof.factors, [*proof.assumptions, NO_TIES])
    return _compared(flat, terms, guide, deadline)


def _compared(flat: Sequence[Blocks], terms: Terms, guide: MakeGuide, deadline: Deadline) -> Proof:
    """The second half of `flat` against the first."""
    roots = [view for blocks in flat for view in blocks.values()]
    merger = Merger(terms, roots, guide([root.term for root in roots], deadline), deadline)
    factors = [_common_factor(merger, a, b) for a, b in zip(flat[len(flat) // 2 :], flat)]
    assumptions = [text for term in below(view.term for view in roots) for text in _assumptions(term)]
    divisors = {factor.as_numer_denom()[1] for factor in merger.factors if not factor.is_Rational}
    assumptions += sorted(f"{divisor} is not zero" for divisor in divisors if not divisor.is_positive)
    return Proof(factors, list(dict.fromkeys(assumptions)))


def _common_factor(merger: Merger, a: Blocks, b: Blocks) -> Any:
    common = ANY_FACTOR
    for key in a:
        factor = merger.factor(a[key], b[key])
        if factor is None or ANY_FACTOR not in (common, factor) and not same_factor(common, factor):
            return None
        common = common if factor is ANY_FACTOR else factor
    return common


def _assumptions(term: Term) -> Iterable[str]:
    """Read off the graph before anything cancels."""
    function, signs = term.data, [arg.term.facts.sign for arg in term.args]
    if term.kind == "max" or term.kind == "map" and function in (*f.PIECEWISE_CONSTANT, f.MAXIMUM, f.MINIMUM, f.ABS):
        if not _is_discrete(term):
            yield "inputs outside a set of measure zero (kinks and ties)"
        if term.kind == "max" and any(arg.facts.infinite for arg, _ in term.args):
            yield "each maximum is finite"
    elif term.kind == "matrix" and function[0] in _OF_MATRICES:
        yield _OF_MATRICES[function[0]]
    elif function is f.DIVIDE and signs[1] != POSITIVE:
        yield "no divisor is zero"
    elif function is f.LOG and signs[0] != POSITIVE:
        yield "the argument of each logarithm is positive"
    elif isinstance(function, f.Gamma) and signs[0] != POSITIVE:
        yield "no gamma function is taken at a pole"
    elif function is f.POWER and signs[0] != POSITIVE:
        exponent = term.args[1].term
        if exponent.kind != "constant" or not exponent.data.is_Integer:
            yield "the base of each root or real power is positive"
        elif exponent.data < 0:
            yield "no divisor is zero"


def _is_discrete(term: Term) -> bool:
    """Whether a test compares positions and labels, and so has no kink."""
    return all(
        arg.facts.fixed or arg.kind == "range" or arg.kind == "input" and not arg.facts.witnesses
        for arg, _ in term.args
    )
