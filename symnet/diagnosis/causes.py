"""Why a line is wrong, read from the edit that mends it and from what that edit does to the numbers.

An explanation names the fault and never the edit, so that it can stand alone as a hint. What would give the edit away
is said apart, as the answer.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from symnet.diagnosis.activations import Activation, reads_only
from symnet.diagnosis.audit import Audit, multiple, same
from symnet.diagnosis.formulas import TermUse
from symnet.diagnosis.trial import Change
from symnet.errors import Undecided
from symnet.kernel.graph.nodes import Node, leaves, rebuild
from symnet.kernel.graph.operations import Concatenate
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.phrases import in_words
from symnet.readers.terms import SourceTerm, TextSpan
from symnet.report import Finding

# The names are stable: programs read them from the JSON. `{term}` is the text that is blamed.
CAUSES = {
    "slope-at-wrong-value": "{slope} expects the {expected} but is given the {given}",
    "missing-slope": "the error goes back through {function} here, so it must be multiplied by that function's slope",
    "extra-slope": "the slope of {function} is applied once too often",
    "wrong-slope": "this is not the slope of {function}",
    "softmax-as-pointwise": "softmax is treated entry by entry, but each of its outputs depends on all of its inputs",
    "missing-mask": "the forward pass multiplies by {mask}, so the error that comes back must be masked too",
    "dropout-scale": "the forward pass rescales what the mask {term} lets through, and the backward pass does not",
    "stale-weight": "{read} here after line {line} has updated it; the gradient needs the old weights",
    "wrong-reduction": "{whole} is not summed or averaged as the forward pass requires: a value that is shared "
    "along an axis gets the sum of the gradients along that axis, and along no other",
    "wrong-sign": "a sign is wrong in {term}{off}",
    "missing-factor": "{whole} lacks a factor of the chain rule{off}",
    "extra-factor": "{term} is a factor that the chain rule does not have here{off}",
    "missing-term": "{whole} lacks a term of the gradient",
    "extra-term": "{term} is a term that the gradient does not have here",
    "wrong-constant": "the number {term} is not the one that differentiating the forward pass gives",
    "uneven-rate": "for the same gradient, this update takes a {step} step than the others; all must share one rate",
    "wrong-size": "{term} is not the count that the forward pass uses here",
    "wrong-operand": "{term} is not the value that the chain rule needs here{role}",
    "wrong-index": "{term} has the wrong index: it belongs to another unit, layer or step",
    "wrong-operator": "the operator in {term} is not the one that the chain rule gives",
    "wrong-comparison": "{term} does not pick out the entries that the forward pass lets through",
    "wrong-product": "{term} is the wrong kind of product: entrywise, matrix and outer products differ, "
    "even where the shapes allow more than one",
    "wrong-order": "the operands of {term} are the wrong way round",
    "wrong-place": "{term} are in another order than elsewhere in the program: `{order}`",
    "missing-brackets": "{term} lacks a pair of brackets, so a factor or a sign reaches only some of its terms",
    "dropped-carry": "each pass computes `{name}` for the one after it, and this line does not add it in",
    "short-loop": "this loop makes too few passes, so a part of the gradient is lost",
    "penalised-bias": "the loss's penalty leaves a part of {term} out, and this gradient of it does not",
    "wrong-transpose": "{term} has its rows and columns the wrong way round",
    "wrong-broadcast": "{term} is repeated along the wrong axis",
    "wrong-function": "{term} applies the wrong function",
    "missing-function": "{term} is used as it is, where the chain rule needs a function of it",
    "wrong-end": "{term} drops the entry at the wrong end: the bias unit is at the other one",
    "overwritten-sum": "each pass overwrites what the earlier ones put here; a gradient is the sum of them all",
    "uncleared-sum": "`{name}` is never reset, so every step also applies the gradients of all the earlier ones",
    "missing-reset": "`{call}` is not called here, so every step also applies the gradients of all the earlier ones",
    "repeated-index": "where `{index}` holds an index twice, only one of the two contributions is kept",
    "aliased-array": "this changes the array in place, and `{other}`, which is used later, is the same array",
    "changed-argument": "this changes the caller's array in place, and the caller goes on to use it",
    "missing-copy": "this makes no copy, so when line {line} changes `{name}` in place, it changes both",
    "shared-object": "{term} gives one object several places, so what is stored for one of them overwrites the others",
    "misplaced-line": "this runs {when}",
    "forward-slip": "in the forward pass, {term} {fault}; but for that, the backward pass is right",
    "unmatched-step": "the backward pass has {term} on line {line}, and the forward pass has nothing to match it here",
    "unapplied-gradient": "this loop leaves out a layer, so no step applies that layer's gradients",
    "broken-clip": "a clip may only shorten the gradient, and this one reverses or drops entries",
    "stale-value": "because of this, some steps skip line {line}, and use the value that an earlier step left there",
    "unshared-input": "the backward pass reads {term}, and the loss is computed from another array in its place",
    "overwritten-cache": "this runs the forward pass on other data, and the backward pass then reads those values",
    "negative-rate": "{rate} becomes {value:g} here, so from then on the steps go uphill",
    "skipped-layer": "the forward pass skips a layer: it goes on from {term}, and not from `{name}` of line {line}",
    "mismatch": "{whole} is not what the chain rule gives",
}
_PART_OF_A_FORMULA = {
    *("wrong-sign", "missing-term", "extra-term", "wrong-constant", "wrong-operator", "wrong-function"),
    *("missing-function", "missing-factor", "extra-factor", "wrong-comparison", "wrong-slope", "mismatch"),
}

Words = dict[str, str]


class Evidence:
    """A change, between the audits of the program with all the other changes, and with this one too."""

    def __init__(self, change: Change, before: Audit, after: Audit) -> None:
        self.change, self.before, self.after = change, before, after
        self.source_map, self.faulty, self.samples = before.source_map, before.faulty, before.trial.samples
        self.use = change.uses[0] if change.uses and change.formula else None
        self.anchor = after.next_anchor(self.use.affected) if self.use else None
        self.span = (change.blamed or change.term).span  # What the report marks.
        self.activation = after.activation_at(self.anchor) if self.anchor else None

    @cached_property
    def values(self) -> tuple[Array, Array]:
        """The term's value without the change and with it."""
        assert self.use and self.change.formula
        old = self.before.trial[self.use.value]
        return old, self.change.formula.value(TermUse(self.before.trial, self.use, old))

    def is_factor(self, node: Node, inverse: bool = False) -> bool:
        """Whether the change multiplies, or divides, its term or the next anchor by a constant times this node."""
        self.samples.evaluate([node])
        factor = self.samples.arrays[node]
        at_anchor = [(self.before.trial[self.anchor], self.after.trial[self.anchor])] if self.anchor else []
        pairs = [(new, old) if inverse else (old, new) for old, new in (self.values, *at_anchor)]
        return any(
            old.shape == new.shape == factor.shape and not multiple(new, old) and multiple(new, old * factor)
            for old, new in pairs
        )

    def equals(self, array: Array, node: Node) -> bool:
        self.samples.evaluate([node])
        return same(multiple(array, self.samples.arrays[node]), 1)

    def is_slope(self, term: SourceTerm, activation: Activation) -> bool:
        return term.kind in ("operator", "call") and reads_only(self.source_map, term, activation)

    def name(self, node: Node) -> str | None:
        """The name of a forward value, as the changed statement would write it if it can."""
        terms = [each for each in self.change.term.statement.walk() if each.kind in ("name", "index")]
        for term in terms:
            for use in self.source_map.uses.get(term, ()):
                held = self.faulty.nodes.get(use.value)
                if held is node or held and isinstance(held.op, Concatenate) and node in held.args:
                    return term.brief
        return self.source_map.name_for(node)


def _wrong_value(evidence: Evidence) -> Words | None:
    """The activation stands for the weighted sum, or the reverse: as an operand, or inside a helper that is changed."""
    if not (each := evidence.activation):
        return None
    term, (old, new) = evidence.change.term, evidence.values
    roles = {each.result: "activation", each.argument: "weighted sum"}
    for given, expected in ((each.result, each.argument), (each.argument, each.result)):
        if evidence.equals(old, given) and evidence.equals(new, expected) and term.parent:
            label = term.parent.label
            is_helper = label.endswith("'") or any(
                t.kind == "function" and t.label == label for t in evidence.source_map.terms
            )
            slope = f"`{label}`" if is_helper else f"this slope of {each.described(evidence.source_map)}"
            return {"slope": slope, "expected": roles[expected], "given": f"{roles[given]} `{term.brief}`"}
    return _slope_of_activation(evidence, each)


def _slope_of_activation(evidence: Evidence, each: Activation) -> Words | None:
    """`sigmoid_prime(a)`, where `a = sigmoid(z)` and the helper applies `sigmoid` itself."""
    term = evidence.change.term
    twice = rebuild([each.slope], {each.argument: each.result})[each.slope]
    for use in (use for whole in term.ancestors() for use in evidence.source_map.uses.get(whole, ())):
        array = evidence.before.trial[use.value]
        if evidence.equals(array, twice) and not evidence.equals(array, each.slope):
            helper = use.term.label if use.term.kind == "call" else term.function and term.function.label
            is_in_helper = term.function is not None and use.term.kind != "call"
            name = evidence.source_map.name_for(each.result) if is_in_helper else evidence.name(each.result)
            actual = f"activation `{name}`" if name else "activation"
            return {"slope": f"`{helper}`" if helper else "this slope", "expected": "weighted sum", "given": actual}
    return None


def _slope_factor(inverse: bool) -> Callable[[Evidence], Words | None]:
    def find(evidence: Evidence) -> Words | None:
        if evidence.change.cause not in (
            "extra-factor" if inverse else "missing-factor",
            "wrong-operand",
            "missing-function",
        ):
            return None
        if (
            evidence.change.cause == "wrong-operand"
            and evidence.use
            and evidence.use.value not in evidence.before.anchors
        ):
            return None
        if any(evidence.is_slope(evidence.change.term, each) for each in evidence.before.activations):
            return None
        each = next((each for each in evidence.before.activations if evidence.is_factor(each.slope, inverse)), None)
        return each and {"function": each.described(evidence.source_map)}

    return find


def _mask(evidence: Evidence) -> Words | None:
    """`dh = dout`, where the forward pass has `h * keep`."""
    masks = list(filter(evidence.is_factor, evidence.before.masks))
    names = [f"the mask `{name}`" for node in masks if (name := evidence.name(node))]
    return {"mask": [*names, "a mask"][0]} if masks else None


def _softmax(evidence: Evidence) -> Words | None:
    """The written gradient at z is the one at y times y (1 - y), where y is the softmax of z."""
    arrays, adjoints = evidence.samples.arrays, evidence.faulty.adjoints
    if not evidence.anchor:
        return None
    for node in evidence.after.anchors[evidence.anchor]:
        powers = np.exp(arrays[node])
        for y in (powers / powers.sum(axis, keepdims=True) for axis in range(node.ndim)):
            for output in adjoints.keys() & evidence.before.forward.find(y):
                if multiple(evidence.before.trial[evidence.anchor], arrays[adjoints[output]] * y * (1 - y)):
                    return {}
    return None


def _factors(term: SourceTerm) -> list[SourceTerm]:
    return [factor for child in term.children for factor in _factors(child)] if term.is_operator("*") else [term]


def _wrong_slope(evidence: Evidence) -> Words | None:
    """`dz = dh * (1 - h)`, where `h = tanh(z)`."""
    change, activation, anchor = evidence.change, evidence.activation, evidence.anchor
    is_in_formula = change.cause in _PART_OF_A_FORMULA or change.term.kind == "number"
    if not (activation and anchor and evidence.use and is_in_formula):
        return None
    terms = [change.term, change.term.parent or change.term]
    if change.cause == "missing-factor" and _lacks_factor_of_slope(evidence, activation, anchor):
        terms += change.term.walk()
    if change.cause != "wrong-slope" and not any(evidence.is_slope(term, activation) for term in terms):
        return None
    product = next((each for each in change.term.walk() if each.is_operator("*")), change.term)
    factors = _factors(change.term if evidence.is_slope(change.term, activation) else product)
    if factors := [term for term in factors if reads_only(evidence.source_map, term, activation)]:
        evidence.span = TextSpan(factors[0].outer.start, factors[-1].outer.end)
    words = {"function": activation.described(evidence.source_map)}
    with suppress(Undecided):
        words["answer"] = f"the slope of {words['function']} is {_true_slope(evidence, activation)}"
    return words


def _lacks_factor_of_slope(evidence: Evidence, activation: Activation, anchor: Value) -> bool:
    """A factor on a whole product is the slope's only if this step goes through the activation and nothing else."""
    if same(evidence.before.jumps.get(anchor), 1):
        return False
    above = [node for each in evidence.before.before.get(anchor, ()) for node in evidence.before.anchors[each]]
    with_bias = [arg for node in above if isinstance(node.op, Concatenate) for arg in node.args[:2]]
    is_count = any(evidence.source_map.dialect.size_query.search(each.text) for each in evidence.change.splices)
    return activation.result in (*above, *with_bias) and not is_count


def _true_slope(evidence: Evidence, activation: Activation) -> str:
    """The slope in the user's names, or else in letters that are then explained."""
    slope, ends = activation.short_slope, {activation.argument: ("z", "input"), activation.result: ("y", "output")}
    names = {node: name for node in (*leaves([slope]), *ends) if (name := evidence.name(node))}
    # An item such as `a[2]` names one layer's value, where the line may serve them all.
    vague = [node for node in ends if node not in names or re.search(r"\[\d", names[node])]
    if not vague and names[activation.argument] == names[activation.result]:
        vague = [activation.argument]
    names |= {node: ends[node][0] for node in vague}
    if names[activation.argument] == names[activation.result]:
        names, vague = names | {node: letter for node, (letter, _) in ends.items()}, list(ends)
    formula = f"`{evidence.source_map.dialect.spell(slope, names)}`"
    meanings = in_words("`{}` is its {}".format(*ends[node]) for node in vague if node in walk([slope], names))
    return f"{formula}, where {meanings}" if meanings else formula


def _uneven_rate(evidence: Evidence) -> Words | None:
    """A number that is wrong in an update itself is a learning rate, of which the chain rule says nothing."""
    faulty, made = evidence.faulty, evidence.source_map.made
    updates = [use.term.assignment for root in faulty.roots for new in root.args[-1:] for use in made.get(new, ())]
    is_number = evidence.change.cause in ("missing-factor", "extra-factor", "wrong-constant", "wrong-operand")
    is_update = (evidence.change.term.assignment or evidence.change.term) in updates
    is_late = (
        evidence.change.cause == "wrong-constant"
        and evidence.anchor
        and evidence.after.anchors[evidence.anchor].keys() <= faulty.weights
    )
    if not (faulty.is_step and is_number and (is_update or is_late)):
        return None
    ratios = [(a, b) for a, b in zip(evidence.before.trial.ratios, evidence.after.trial.ratios) if a != b]
    sizes = [a / b for a, b in ratios if a and b and a / b > 0]
    return {"step": "larger" if sizes[0] > 1 else "smaller"} if sizes and len(sizes) == len(ratios) else None


# The faults that a teacher knows by sight, whichever edit mends them. The first that fits names the cause.
_KNOWN: dict[str, Callable[[Evidence], Words | None]] = {
    "slope-at-wrong-value": _wrong_value,
    "softmax-as-pointwise": _softmax,
    "missing-slope": _slope_factor(inverse=False),
    "extra-slope": _slope_factor(inverse=True),
    "missing-mask": _mask,
    "wrong-slope": _wrong_slope,
    "uneven-rate": _uneven_rate,
}


def described(term: SourceTerm) -> str:
    """A whole right side goes by the name that it is given."""
    statement = term if term.kind == "assign" else term.parent
    return f"`{(statement.children[0] if statement and statement.label == '=' else term).brief}`"


def explain(change: Change, start: Audit, after: Audit) -> Finding:
    others = [each for each in after.trial.changes if each is not change]
    rest = start.trial.after(*others) if others else None
    before = Audit(rest, start.source_map) if rest else start
    evidence, cause, words = Evidence(change, before, after), change.cause, dict(change.words)
    if evidence.use and not words:
        known = ((name, found) for name, find in _KNOWN.items() if (found := find(evidence)) is not None)
        cause, words = next(known, (cause, words))
    blamed = change.blamed or change.term
    words = {"term": f"`{blamed.brief}`", "whole": described(blamed), "function": "the activation", **words}
    words |= {"off": "", "role": ""}
    size = multiple(*evidence.values, tolerance=1e-9) if evidence.use else None
    if size and size < 0:
        words["off"] = ", so the result points the opposite way"
    elif size and cause != "wrong-sign":
        words["off"] = f", so the result points the right way but is too {'large' if size > 1 else 'small'}"
    if evidence.use and (role := before.role(evidence.use.value)):
        words["role"] = f": it is {role}"
    hint = CAUSES[cause].format(**words)
    return Finding(words.get("answer", hint), blamed.source.site(evidence.span), cause, hint=hint)
