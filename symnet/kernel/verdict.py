"""The only maker of a `Theorem`, without which nothing may be called `proved` or `scaled`.

A claim gets one in four steps. The normal form proves `written = factor * gradient`. Differences of the loss give a
second opinion. The factor is shown to be positive. Last, it is compared with 1 or, in a step, with the other factors.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Literal, NamedTuple

import sympy

from symnet.kernel.claims import Claim, fixed_at, rederived
from symnet.kernel.deadline import Deadline
from symnet.kernel.graph.nodes import leaves
from symnet.kernel.graph.values import Point
from symnet.kernel.proof.factors import is_nearly_one, is_positive, own_values
from symnet.kernel.proof.identities import Proof, prove, same_factor
from symnet.kernel.proof.merging import MakeGuide
from symnet.kernel.proof.normal_form import ANY_FACTOR
from symnet.kernel.recheck import Recheck
from symnet.kernel.triangles import clearing_factors, reading_both_triangles

_KERNEL = object()
REAL_ARITHMETIC = "real arithmetic, without rounding or overflow"

# Why a claim has no theorem. `disagrees`, `undefined` and `silent` are the second opinion's words.
Obstacle = Literal["no proof", "disagrees", "undefined", "silent", "not positive", "nearly equal"]


@dataclass(frozen=True)
class Theorem:
    """`claim.written` is `factor` times the gradient, and the factor is positive.

    `rate` is a step's factor at the program's own sizes and settings.
    """

    claim: Claim
    verdict: Literal["proved", "scaled"]
    factor: sympy.Expr
    rate: float | None
    _: KW_ONLY
    maker: InitVar[object] = None

    def __post_init__(self, maker: object) -> None:
        if maker is not _KERNEL:
            raise TypeError("only the kernel makes a theorem")


class NoTheorem(NamedTuple):
    """`factor` is set if `written = factor * true` is proved."""

    obstacle: Obstacle
    factor: sympy.Expr | None = None


@dataclass(frozen=True)
class Rates:
    """How a step's factors are compared. `own` has a program's sizes and settings.

    The optimiser `cancels` the factors of some claims, as Adam does. Under a steady gradient, momentum multiplies a
    claim's factor by its `gain`. Both are by the claim's name.
    """

    own: Point | None = None
    cancels: Collection[str] = ()
    gains: Mapping[str, sympy.Expr] = field(default_factory=dict)
    is_exact: bool = False  # Whether each factor must be 1.


class Decision(NamedTuple):
    """An answer for each claim. They hold under the `assumptions`, at these values of the `fixed` symbols."""

    answers: list[Theorem | NoTheorem]
    assumptions: list[str]
    fixed: dict[sympy.Symbol, sympy.Expr]


def decide(
    claims: Sequence[Claim],
    fixed: Mapping[sympy.Symbol, sympy.Expr],
    rates: Rates | None,
    guide: MakeGuide,
    deadline: Deadline,
    begun: Recheck | None = None,
) -> Decision:
    """Without `rates`, each factor must be 1. Raises `Misfit` if a size must be fixed, and `Undecided` at a limit.

    A second opinion that the caller has `begun` is finished, if it is about the claims and factors that are proved.
    """
    claims = rederived(claims)
    narrowed = fixed_at(claims, fixed)
    proof = _proof_of(reading_both_triangles(narrowed, guide, deadline), guide, deadline, bool(rates and rates.own))
    answers: list[Theorem | NoTheorem] = [NoTheorem("no proof")] * len(claims)
    decision = Decision(answers, [REAL_ARITHMETIC, *proof.assumptions], dict(fixed))
    factors = {i: factor for i, factor in enumerate(proof.factors) if factor is not None}
    if not factors:
        return decision
    proved = [narrowed[i] for i in factors], [sympy.S.One if c is ANY_FACTOR else c for c in factors.values()]
    recheck = begun if begun and (begun.claims, begun.factors) == proved else Recheck(*proved)
    if recheck.opinion == "agrees":
        _FactorComparison(claims, rates, decision).answer(
            factors, lambda i: recheck.is_ever_nonzero(narrowed[i].written)
        )
    else:
        for i in factors:
            answers[i] = NoTheorem(recheck.opinion)
    return decision


def _proof_of(goals: Sequence[Claim], guide: MakeGuide, deadline: Deadline, has_run: bool) -> Proof:
    def attempt(claims: Sequence[Claim]) -> Proof:
        losses = [claim.loss for claim in claims if claim.loss]
        return prove([(claim.written, claim.true) for claim in claims], guide, deadline, losses, has_run)

    first = attempt(goals)
    if None not in first.factors or not (cleared := clearing_factors(goals)):
        return first
    second = attempt(cleared)
    factors = [b if a is None else a for a, b in zip(first.factors, second.factors)]
    return Proof(factors, list(dict.fromkeys([*first.assumptions, *second.assumptions])))


class _FactorComparison:
    """Turns proved factors into theorems, and adds to the decision what those assume and fix."""

    def __init__(self, claims: Sequence[Claim], rates: Rates | None, decision: Decision) -> None:
        self.claims, self.rates, self.decision = claims, rates, decision
        self.inputs = leaves(node for claim in claims for node in claim.nodes)
        self.own = own_values(rates.own, self.inputs) if rates and rates.own else {}

    def answer(self, factors: Mapping[int, sympy.Expr], is_ever_nonzero: Callable[[int], bool]) -> None:
        answers = self.decision.answers
        positive = {i: factor for i, factor in factors.items() if factor is ANY_FACTOR or self._is_positive(factor)}
        for i in factors.keys() - positive.keys():
            answers[i] = NoTheorem("not positive", factors[i])
        unit, excess = self._compare({i: factor for i, factor in positive.items() if factor is not ANY_FACTOR})
        different = {i for i, ratio in excess.items() if not is_nearly_one(ratio) and is_ever_nonzero(i)}
        for i, factor in positive.items():
            # In a step, one rate that differs makes all of them `scaled`.
            is_scaled = bool(different) if self.rates else i in different
            if i in excess and not is_scaled:
                answers[i] = NoTheorem("nearly equal")
            else:
                answers[i] = self._theorem(
                    i, "scaled" if is_scaled else "proved", unit if factor is ANY_FACTOR else factor
                )

    def _theorem(self, i: int, verdict: Literal["proved", "scaled"], factor: sympy.Expr) -> Theorem:
        rate = sympy.S(factor.xreplace(self.own))
        return Theorem(
            self.claims[i], verdict, factor, float(rate) if self.rates and rate.is_number else None, maker=_KERNEL
        )

    def _is_positive(self, factor: sympy.Expr) -> bool:
        """Where that depends on sizes or settings, it is assumed: of a program only if it holds at its own."""
        certain = is_positive(factor, self.inputs)
        if certain:
            return True
        holds = bool(factor.xreplace(self.own).is_positive) if self.own else certain is None
        if holds:
            self.decision.assumptions.append(f"{factor} is positive")
        return holds

    def _compare(self, factors: Mapping[int, sympy.Expr]) -> tuple[sympy.Expr, dict[int, sympy.Expr]]:
        """What each factor should be, and the ratio to it of each that is not."""
        if self.rates is None or self.rates.is_exact:
            return sympy.S.One, self._excess(factors, sympy.S.One)
        kept = {i: factor for i, factor in factors.items() if self.claims[i].name not in self.rates.cancels}
        unit = next(iter(kept.values()), sympy.S.One)
        excess = self._excess(kept, unit)
        if excess and self.rates.gains:
            steady = {i: factor * self.rates.gains.get(self.claims[i].name, 1) for i, factor in kept.items()}
            if not self._excess(steady, next(iter(steady.values()))):
                return unit, {}
        return unit, excess

    def _excess(self, factors: Mapping[int, sympy.Expr], unit: sympy.Expr) -> dict[int, sympy.Expr]:
        """If the factors agree only at the program's own sizes and settings, those are fixed."""
        ratios = {i: factor / unit for i, factor in factors.items() if not same_factor(factor, unit)}
        at_own = {i: sympy.S(ratio.xreplace(self.own)) for i, ratio in ratios.items()}
        if self.own and all(ratio == 1 for ratio in at_own.values()):
            needed = {symbol for ratio in ratios.values() for symbol in sympy.factor(ratio).free_symbols}
            self.decision.fixed.update({symbol: self.own[symbol] for symbol in sorted(needed, key=str)})
            return {}
        return at_own
