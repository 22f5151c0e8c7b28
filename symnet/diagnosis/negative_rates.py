"""A rate that turns negative. Only the author knows which schedule is meant, so there is no patch."""

import itertools

from symnet.diagnosis.causes import CAUSES
from symnet.kernel.graph.tensor import Where, walk
from symnet.report import Finding
from symnet.steps.finding.history import Step
from symnet.steps.lifting.later_steps import rates_of


def negative_rate(step: Step) -> Finding | None:
    """`rate = base * (1 - epoch / 4)`, in a run of more than four epochs."""
    factors = set(walk(rates_of(step), Where(lambda value: bool(value.shape or value.name))))
    trace, places = step.olds[0].trace, {value.site for value in factors}
    named = ((f"`{name}`", name, value, site) for name, value, site, _ in trace.bindings)
    unnamed = (
        ("a factor of the rate", (v.site, v.function), v, v.site)
        for v in trace.values
        if v.function and v.site in places
    )
    firsts: dict[object, float] = {}
    for rate, key, value, site in itertools.chain(named, unnamed):
        if not value.shape and value not in step.earlier:
            number = float(value.number())
            if firsts.setdefault(key, number) > 0 > number and value in factors:
                return Finding(CAUSES["negative-rate"].format(rate=rate, value=number), site, "negative-rate")
    return None
