"""A training whose every move is zero: `error = (t - y) * y * (1 - y)`, where `y` is still the zeros it started as."""

from collections.abc import Sequence

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.phrases import quoted
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import in_order, is_constant
from symnet.steps.updates import SUMS, is_product, is_view


class NeverMoves(Undecided):
    """Every move is zero, whatever the data and the weights are. That is a fault under any loss."""


def never_moves(run: WeightHistory, names: Sequence[str]) -> NeverMoves | None:
    products: list[Value] = []
    for step in run.steps:
        zeros = _zeros(step)
        for old, new in zip(step.olds, step.news):
            if not (new.function in SUMS and new.args[0] is old and new.args[1] in zeros):
                return None
        products += filter(is_product, in_order(zeros))
    reason = f"every update of {quoted(names)} is zero, whatever the data are, because this product is"
    return NeverMoves(reason, products[0].site) if products else None


def _zeros(step: Step) -> set[Value]:
    """The values that are multiples of a zero which the program spells out."""
    found = set()
    for value in walk(step.news, step.region.versions):
        if value in step.region.versions:
            continue
        if is_constant(value):
            is_zero = not value.number().any()
        elif value.function is f.DIVIDE:
            is_zero = value.args[0] in found
        else:
            is_multiple = is_product(value) or is_view(value) or value.function is f.NEGATE
            is_zero = is_multiple and any(arg in found for arg in value.args)
        if is_zero:
            found.add(value)
    return found
