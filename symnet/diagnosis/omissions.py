"""A patch that deletes a step of the backward pass, where it is likelier that the forward pass has lost that step.

People leave out far more often than they make up. So what a patch deletes must be explained: it is a second copy of
something true, a count or a number in front, or it belongs to the loss or the update. A slope, mask, scale or shortcut
with no counterpart in a hidden layer was written for a forward pass that had one, and the network needs it.
"""

from typing import NamedTuple

import numpy as np

from symnet.diagnosis.audit import Audit, multiple, same
from symnet.diagnosis.causes import CAUSES
from symnet.diagnosis.formulas import TermUse
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.errors import Site
from symnet.kernel.graph.functions import DIVIDE, MULTIPLY
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.report import Finding

DELETING = ("extra-factor", "extra-term", "wrong-operand")


class Deletion(NamedTuple):
    """The operation `whole` loses a factor or a term, and its value goes from `old` to `new`."""

    whole: Use
    old: Array
    new: Array


def left_out(audit: Audit, mended: Audit) -> Finding | None:
    """The place in the forward pass that lacks what the changes of the `mended` program delete."""
    faulty = audit.faulty
    for change in mended.trial.changes:
        if not (deletion := _deletion(change, audit)):
            continue
        nodes = _shortcut(change, audit) if change.cause == "extra-term" else _scaled(deletion, audit, mended)
        made = [each for each in faulty.forward - faulty.inputs if faulty.nodes[each] in nodes]
        if made and (site := _place(max(made, key=lambda each: each.serial), audit)):
            term = f"`{change.blamed.brief}`" if change.blamed else "a factor"
            message = CAUSES["unmatched-step"].format(term=term, line=deletion.whole.term.site.line)
            return Finding(message, site, "unmatched-step")
    return None


def _deletion(change: Change, audit: Audit) -> Deletion | None:
    """To read `dh` in place of `dz = dh * slope` deletes the slope too."""
    if change.cause not in DELETING or not change.formula:
        return None
    whole = use = change.uses[0]
    if change.cause == "wrong-operand":
        whole = next(iter(audit.source_map.made.get(use.value, ())), use)
        name = "".join(each.text for each in change.splices)
        if not whole.term.is_operator("*", "/") or all(each.text != name for each in whole.term.walk()):
            return None
    old = audit.trial[use.value]
    new = change.formula.value(TermUse(audit.trial, use, old))
    is_number = new.ndim == 1  # `mask * 2` has become `2`.
    return Deletion(whole, old, np.broadcast_to(new, old.shape)) if is_number or old.shape == new.shape else None


def _shortcut(change: Change, audit: Audit) -> set[Node]:
    """The values of the forward pass whose gradient the deleted term is."""
    deleted = change.uses[0].operands.get(change.blamed) if change.blamed and change.term.kind != "assign" else None
    return set(audit.anchors.get(deleted.value, ())) - audit.faulty.weights if deleted else set()


def _scaled(deletion: Deletion, audit: Audit, mended: Audit) -> set[Node]:
    """The values of the forward pass through which the deleted factor would go back, if nothing else explains it."""
    kept = (each for each in audit.step(deletion.whole.value) if each in mended.anchors)
    anchor = next((each for each in kept if same(multiple(mended.trial[each], deletion.new), 1)), None)
    anchor = anchor or mended.next_anchor([deletion.whole.value])
    if not anchor or _is_explained(deletion, audit):
        return set()
    is_scale = multiple(deletion.old, deletion.new)
    if is_scale and isinstance(anchor.op, Einsum) and anchor not in audit.source_map.names.of:
        anchor = next(iter(mended.before[anchor]), anchor)  # `ds @ k * scale` belongs to `q @ k.T`, and not to `q`.
    nodes = set(mended.anchors[anchor])
    return nodes if not audit.faulty.problem.is_program or nodes <= _hidden(audit) else set()


def _hidden(audit: Audit) -> set[Node]:
    """The arrays that are computed before a layer with weights."""
    layers = (each for each in walk([audit.faulty.model.loss]) if not audit.faulty.weights.isdisjoint(each.args))
    return {each for each in walk([arg for layer in layers for arg in layer.args]) if each.args and each.shape}


def _is_explained(deletion: Deletion, audit: Audit) -> bool:
    faulty, samples, (whole, old, new) = audit.faulty, audit.trial.samples, deletion
    if not (scale := multiple(old, new)):
        slopes = [each.slope for each in audit.nested_activations]
        samples.evaluate(slopes)
        known = (samples.arrays[each] for each in (*slopes, *walk([faulty.model.loss, *faulty.true])))
        return any(each.shape == new.shape and multiple(old, new * each) for each in known)
    if whole.term.label[0] == "*" and any(each.kind == "number" for each in whole.term.children):
        return True
    scalings = (each for each in walk([faulty.model.loss]) if each.function in (MULTIPLY, DIVIDE))
    numbers = [samples.arrays[arg].flat[0] for each in scalings for arg in each.args if not arg.shape]
    numbers += [*samples.sizes.values(), *(faulty.problem.own.sizes.values() if faulty.problem.own else ())]
    return any(same(each, scale) or same(each, 1 / scale) for each in numbers)


def _place(value: Value, audit: Audit) -> Site | None:
    """Where a value last gets a name in its own function, which may be a later line such as `out = h`."""
    if not (made := audit.source_map.made.get(value)):
        return None
    term, names = made[-1].term, audit.source_map.names.of.get(value, ())
    stores = (each.children for each in audit.source_map.terms if each.label == "=" and each.function is term.function)
    return [term, *(side for target, side in stores if side.text in names and target.text in names)][-1].site
