"""A patch that deletes a step of the backward pass, where it is likelier that the forward pass has lost that step.

People leave out far more often than they make up. So what a patch deletes must be explained: it is a second copy of
something true, a count or a number in front, or it belongs to the loss or the update. A slope, mask, scale or shortcut
with no counterpart in a hidden layer was written for a forward pass that had one, and the network needs it.
"""

from collections.abc import Iterator

import numpy as np

from symnet.diagnosis.audit import Audit, multiple
from symnet.diagnosis.causes import CAUSES
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.errors import Site
from symnet.kernel.graph.functions import DIVIDE, MULTIPLY
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.report import Finding

DELETING = ("extra-factor", "extra-term", "wrong-operand")


def left_out(audit: Audit, mended: Audit) -> Finding | None:
    """The place in the forward pass that lacks what the changes of the `mended` program delete."""
    faulty = audit.faulty
    for change in (each for each in mended.trial.changes if each.formula and each.uses):
        for whole, deleted in _deletions(change, audit):
            nodes = _gradient_at(whole, deleted, audit, mended)
            made = [each for each in faulty.forward - faulty.inputs if faulty.nodes[each] in nodes]
            if site := _place(max(made, key=lambda each: each.serial), audit) if made else None:
                words = {"term": f"`{deleted.term.brief}`", "line": deleted.term.site.line}
                return Finding(CAUSES["unmatched-step"].format(**words), site, "unmatched-step")
    return None


def _deletions(change: Change, audit: Audit) -> Iterator[tuple[Use, Use]]:
    """An operation and the operand that it loses. To read `dh` in place of `dz = dh * slope` deletes the slope too."""
    use = change.uses[0]
    if change.cause == "wrong-operand":
        name = "".join(each.text for each in change.splices)
        for whole in audit.source_map.made.get(use.value, ())[:1]:
            others = [each for term, each in whole.operands.items() if term.brief != name]
            if whole.term.is_operator("*", "/") and len(others) == 1 < len(whole.operands):
                yield whole, others[0]
    elif change.cause in DELETING and change.blamed in use.operands:
        yield use, use.operands[change.blamed]


def _gradient_at(whole: Use, deleted: Use, audit: Audit, mended: Audit) -> set[Node]:
    """The values of the forward pass through which the deleted operand would go back, if nothing else explains it."""
    if whole.term.label in ("+", "-"):
        return set(audit.anchors.get(deleted.value, ())) - audit.faulty.weights
    kept = [each.value for each in whole.operands.values() if each is not deleted and each.value in mended.anchors]
    anchor = kept[0] if kept else mended.next_anchor([whole.value])
    if whole.term.label[0] not in "*/" or not anchor or _is_explained(whole, deleted.value, audit):
        return set()
    if not deleted.value.shape and isinstance(anchor.op, Einsum) and anchor not in audit.source_map.names.of:
        anchor = next(iter(mended.before[anchor]), anchor)  # `ds @ k * scale` belongs to `q @ k.T`, and not to `q`.
    return _inner(set(mended.anchors[anchor]), audit)


def _place(value: Value, audit: Audit) -> Site | None:
    """Where a value last gets a name in its own function, which may be a later line such as `out = h`."""
    made = audit.source_map.made.get(value)
    if not made:
        return None
    term, names = made[-1].term, audit.source_map.names.of.get(value, ())
    stores = (each.children for each in audit.source_map.terms if each.label == "=" and each.function is term.function)
    return [term, *(side for target, side in stores if side.text in names and target.text in names)][-1].site


def _inner(nodes: set[Node], audit: Audit) -> set[Node]:
    """Nothing, for a gradient at the last layer's output or at a weight."""
    faulty = audit.faulty
    if not faulty.problem.is_program:
        return nodes
    is_below_a_layer = {
        below
        for each in walk([faulty.model.loss])
        if not faulty.weights.isdisjoint(each.args)
        for below in walk(each.args)
        if below.args and below.shape
    }
    return nodes if nodes <= is_below_a_layer else set()


def _is_explained(whole: Use, deleted: Value, audit: Audit) -> bool:
    faulty, samples, array = audit.faulty, audit.trial.samples, audit.trial[deleted]
    if deleted.shape:
        slopes = [each.slope for each in audit.nested_activations]
        samples.evaluate(slopes)
        known = [*slopes, *walk([faulty.model.loss, *faulty.true])]
        return any(multiple(array, samples.arrays[each]) for each in known)
    is_literal = whole.term.label[0] == "*" and any(each.kind == "number" for each in whole.term.children)
    counts = [*samples.sizes.values(), *(faulty.problem.own.sizes.values() if faulty.problem.own else ())]
    scalings = (each for each in walk([faulty.model.loss]) if each.function in (MULTIPLY, DIVIDE))
    numbers = [samples.arrays[arg] for each in scalings for arg in each.args if not arg.shape]
    numbers += [samples.repeated(count) for count in counts]
    return is_literal or any(np.allclose(array, each) or np.allclose(array * each, 1) for each in numbers)
