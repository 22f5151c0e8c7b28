"""Errors that a program never forms as `output - target`, as in `y - X @ w - b` and `X.T @ y - X.T @ p`."""

from collections import defaultdict

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step
from symnet.steps.finding.outputs import OutputAndTarget
from symnet.steps.flow import Originals, is_constant, union
from symnet.steps.updates import SUMS


def regrouped_meetings(step: Step, original: Originals) -> list[OutputAndTarget]:
    """Nothing, if the step's own will do."""
    factored = [_factored(each, step, original) for each in step.meetings]
    return list(filter(None, factored)) or _with_late_terms(step)


def _factored(meeting: OutputAndTarget, step: Step, original: Originals) -> OutputAndTarget | None:
    """Where an output and its target are each multiplied by the same data, before they meet."""
    output, target, error = meeting
    if not isinstance(output.op, Einsum) or output.op != target.op or len(output.args) != 2:
        return None
    for shared, own in ((0, 1), (1, 0)):
        is_shared = original(output.args[shared]) is original(target.args[shared])
        if is_shared and output.args[own] not in step.region.versions and output.args[own].function:
            return OutputAndTarget(output.args[own], target.args[own], error)
    return None


def _with_late_terms(step: Step) -> list[OutputAndTarget]:
    """Each with an output that the program never computes, where the step's own outputs lack some weights."""
    part, everything = step.region, (1 << len(step.olds)) - 1
    if union(part.reads[each.output] for each in step.meetings) == everything:
        return []
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in part.moving:
        for arg in value.args:
            users[arg].append(value)
    found = []
    for first in (value for value in part.moving if value.function in SUMS):
        targets = [arg for arg in first.args if arg not in step.earlier and not is_constant(arg)]
        sums = [first]
        while len(after := users[sums[-1]]) == 1 and _adds_other_weights(after[0], sums[-1], step):
            sums += after
        if targets and len(sums) > 1 and targets[0].dimensions == sums[-1].dimensions:
            found.append(OutputAndTarget(_output(sums, targets[0]), targets[0], sums[-1]))
    return found if union(part.reads[each.error] for each in found) == everything else []


def _adds_other_weights(value: Value, total: Value, step: Step) -> bool:
    reads = step.region.reads
    terms = [reads.get(arg, 0) for arg in value.args if arg is not total]
    return value.function in SUMS and value not in step.news and any(terms) and not terms[0] & reads[total]


def _output(sums: list[Value], target: Value) -> Value:
    """The other terms, with the signs that they have in `output - target`."""
    signs = {target: 1}
    for total, value in zip([target, *sums], sums):
        first, second = value.args
        turn = -1 if value.function is f.SUBTRACT else 1
        if first is total:
            signs[second] = turn
        else:
            signs = {term: sign * turn for term, sign in signs.items()} | {first: 1}
    target.trace.site, own = sums[-1].site, signs.pop(target)
    output, *others = (-term if sign == own else term for term, sign in signs.items())
    return sum(others, output)
