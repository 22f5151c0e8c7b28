"""The last resort: put the true value in place of a wrong one, written in the names that the user has at hand."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from symnet.diagnosis.activations import Activation
from symnet.diagnosis.audit import MultipleIndex, multiple, same
from symnet.diagnosis.edit_sites import EditSite, KnownText
from symnet.diagnosis.fitting import spellings
from symnet.diagnosis.formulas import Formula, TermUse, itself, number
from symnet.diagnosis.screening import next_values
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.errors import Undecided
from symnet.kernel.graph.functions import ADD, MULTIPLY
from symnet.kernel.graph.nodes import Node, constant, leaf, rebuild, size_symbols
from symnet.kernel.graph.operations import Apply, Constant, Leaf
from symnet.kernel.graph.sizes import measure
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.readers.terms import ATOM, SUM, NewExpression, Splice

_MOST_PROBED_USES = 3
_MOST_SPELLINGS = 3
_LONGEST_TEXT = 400
_LARGEST_REPEATED_PART = 4  # Nodes.


class Mending(NamedTuple):
    """The `probe` puts in `factor * scale * node`, which is the gradient `at` some node, or else another true value."""

    probe: Change
    node: Node
    at: Node | None
    factor: float
    scale: sympy.Expr


def _factors(here: EditSite, use: Use) -> list[float]:
    """The multiples of a gradient that a term may be meant to hold."""
    audit, faulty = here.audit, here.audit.faulty
    units = [1.0, -1.0] if faulty.is_step else [1.0]
    if any(use.value in root.args[-1].args for root in faulty.roots if root.args and faulty.is_step):
        # An update keeps its rate, which only a right update can tell.
        rates = [ratio for ratio in here.trial.ratios if ratio and ratio > 0][:1]
        return [sign * rate for rate in rates for sign in units]
    before = [each for each in (*audit.step(use.value), use.value) if each in audit.anchors]
    before = before[-1:] if use.value in audit.anchors and not use.made else before
    factors = [factor for each in before[:1] for factor in audit.anchors[each].values()]
    return [*factors, *units] if here.trial.has_a_rate or not faulty.is_step else [*units, *factors]


def _candidates(here: EditSite, use: Use) -> Iterator[tuple[Node, Node | None, float]]:
    """What might have been meant: a true node, the node at which it is the gradient if it is one, and a factor."""
    audit, faulty = here.audit, here.audit.faulty
    for factor in dict.fromkeys(_factors(here, use)):
        yield from ((adjoint, node, factor) for node, adjoint in faulty.adjoints.items())
    others = [each.slope for each in audit.activations] + walk([faulty.model.loss])
    yield from ((node, None, 1.0) for node in others)


def _carries_state(here: EditSite) -> bool:
    """The verdict leaves momentum out, so `v = 0.9 * v - g` could lose it in a patch and be proved all the same."""
    statement, faulty = here.term.assignment, here.audit.faulty
    if not statement or not faulty.is_step:
        return False
    if not any(each.text == statement.children[0].text for each in here.term.walk()):
        return False
    old = here.source_map.lookup(statement.children[0].text, here.uses[0])
    return old not in faulty.backward or faulty.weights.isdisjoint(walk([faulty.nodes[old]]))


def _only_rescales(here: EditSite) -> bool:
    """`d /= len(x)` hands on a wrong `d`, and is not where it goes wrong."""
    audit, own = here.audit, here.trial[here.value]
    wrong = [use.value for use in here.uses[0].operands.values() if use.value not in audit.anchors]
    wrong = wrong if audit.faulty.is_step else []  # In a function, the division may be the rule's last line.
    return any(each not in audit.faulty.forward and multiple(own, here.trial[each]) for each in wrong)


def _may_be_replaced(here: EditSite) -> bool:
    """Whether a term is a whole formula, which is a rule, or else is not known to be right."""
    faulty = here.audit.faulty
    # In `w = w - change`, the change is as much a whole as in `w -= change`.
    if faulty.is_step and any(here.value in root.args[-1].args[1:] for root in faulty.roots if root.args):
        return True
    is_last = any(use.is_returned or len(here.rules) == 1 and use.value in here.audit.anchors for use in here.uses)
    is_alias = here.is_plain and here.is_in_first_wrong_step
    is_suspect = is_alias or here.is_suspect and any(use.value not in here.audit.anchors for use in here.uses)
    return here.is_whole and (is_last or is_suspect or not all(here.audit.is_plausible(use.value) for use in here.uses))


def _mending(here: EditSite) -> list[Mending]:
    """The candidates that help most. Several may be one value, as the gradients at `y` and at `y - t` are."""
    best, found = here.trial, list[Mending]()
    for each in (each for use in here.uses[:_MOST_PROBED_USES] for each in _probes(here, use)):
        if not (trial := here.trial.after(each.probe)):
            continue
        if trial.improves(best):
            best, found = trial, [each]
        elif found and trial.ratios == best.ratios:
            found.append(each)
    return found[:_MOST_SPELLINGS]


def _mending_one_pass(here: EditSite) -> list[Mending]:
    """In a loop, one true value mends no rule. The one that is meant makes the most of the next values true."""
    audit, probes = here.audit, list(_probes(here, here.uses[0]))
    order, wrong = next_values(audit, here.uses[:1])

    def mended(each: Mending) -> int:
        trial = here.trial.after(each.probe, order=order)
        return sum(bool(audit.true_values.find(trial[value])) for value in wrong) if trial else 0

    counts = list(map(mended, probes))
    return [each for each, count in zip(probes, counts) if count == max(counts) > 1][:_MOST_SPELLINGS]


def _probes(here: EditSite, use: Use) -> Iterator[Mending]:
    samples = here.trial.samples
    samples.evaluate(each.slope for each in here.audit.activations)
    for node, at, factor in _candidates(here, use):
        if samples.arrays[node].shape == here.trial[use.value].shape or at in samples.faulty.weights:
            scale = _own_scale(here, node, at) if abs(factor) == 1 else sympy.S.One
            probe = Change(here.term, [use], _numbers(node, factor, scale), "mismatch", text=[])
            yield Mending(probe, node, at, factor, scale)


def _numbers(node: Node, factor: float = 1, scale: sympy.Expr = sympy.S.One) -> Formula:
    def value(term_use: TermUse) -> Array:
        term_use.samples.evaluate([node])
        return factor * measure(scale, term_use.samples.sizes) * term_use.samples.arrays[node]

    return Formula(value)


def _spelled(
    here: EditSite, node: Node, at: Node | None, factor: float, scale: sympy.Expr = sympy.S.One
) -> tuple[Formula, list[Splice]]:
    """A gradient is written in terms of the user's own gradients above it, and so keeps their factor.

    Parts that would be written twice get lines of their own, which the splices put before the statement.
    """
    from symnet.printing.expressions import short_adjoint

    if here.counters or here.is_statement:
        raise Undecided("the true value is a whole array, and one entry or one factor is wanted here")
    faulty = here.audit.faulty
    above = _gradients_at_hand(here, at, factor)
    if at:
        model = faulty.model if above or scale == 1 else replace(faulty.model, loss=faulty.model.loss * scale)
        node = short_adjoint(model, at, {each: faulty.adjoints[each] for each in above})
    for activation in (each for each in here.audit.activations if each.slope is node):
        with suppress(Undecided):
            node = activation.short_slope
    lost = _lost_addend(here, node, factor) if at and above else None
    node = lost or node
    gradients = {faulty.adjoints[each]: known_text for each, known_text in above.items()}
    names = _parts_at_hand(here, node) | gradients
    if any(isinstance(each.op, Leaf) and each not in names for each in walk([node], names)):
        node = _from_multiples(node, names)
    used = walk([node], names)
    if any(isinstance(each.op, Leaf) and each not in names for each in used):
        raise Undecided("the true value needs an array that has no name here")
    if gradients.keys().isdisjoint(used):
        node = _times(here, node, factor, names)
    texts = {key: names[key].text for key in sorted(names, key=lambda key: len(names[key].text))}
    definitions = _defined_apart(here, used, texts) if here.dialect.adds_statements else []
    if len(text := here.dialect.spell(node, texts)) > _LONGEST_TEXT:
        raise Undecided("the true value is too long for one line")
    holes = [each for each in walk([node], names) if each in names]

    def value(term_use: TermUse) -> Array:
        return term_use.samples.computed(node, {each: names[each].formula.value(term_use) for each in holes})

    formula = Formula(value, here.dialect.code(text))
    if lost:
        pieces = (*itself(here.term).code.within(SUM), f" + {text}".replace("+ -", "- ", text.startswith("-")))
        formula = Formula(here.compose.infix("+", itself(here.term), formula).value, NewExpression(pieces, SUM))
    return formula, definitions


def _lost_addend(here: EditSite, node: Node, factor: float) -> Node | None:
    """The one term of a true sum that the written sum lacks. The others then stay as their author wrote them."""
    addends = [node]
    for each in addends:
        addends += each.args if each.op == Apply(ADD) else ()
    samples, written = here.trial.samples, here.trial[here.value]
    samples.evaluate(addends)
    rests = ((each, factor * (samples.arrays[node] - samples.arrays[each])) for each in addends[1:])
    return next((each for each, rest in rests if same(multiple(written, rest), 1)), None)


def _from_multiples(node: Node, names: dict[Node, KnownText]) -> Node:
    """If only `capped = cap * np.tanh(z)` has a name, `np.tanh(z)` is written as `capped / cap`."""
    quotients = {}
    for multiple_of in (each for each in names if each.op == Apply(MULTIPLY)):
        factor, part = sorted(multiple_of.args, key=lambda each: not isinstance(each.op, Constant))
        if isinstance(factor.op, Constant) and factor.op.value.is_nonzero and part not in names:
            quotients[part] = multiple_of / factor
    return rebuild([node], {each: each for each in names} | quotients)[node]


def _gradients_at_hand(here: EditSite, at: Node | None, factor: float) -> dict[Node, KnownText]:
    """The other nodes at which one of the user's names holds `factor` times the gradient."""
    return {
        node: each
        for each in reversed(here.names)
        for node, times in here.audit.anchors.get(each.value, {}).items()
        if same(times, factor) and here.trial.samples.arrays[node].shape == here.trial[each.value].shape
        if node is not at
    }


def _parts_at_hand(here: EditSite, node: Node) -> dict[Node, KnownText]:
    """The parts of a node, and of the forward pass, that the user already has short text for."""
    faulty, samples = here.audit.faulty, here.trial.samples
    names = dict(_named_numbers(here, node))
    samples.evaluate([node])
    parts = MultipleIndex(samples, ((each, each) for each in walk([node, faulty.model.loss])))
    calls = [each for each in here.phrases if each.formula.code.precedence == ATOM]
    for each in reversed([*here.names, *here.items, *calls]):
        array = here.trial[each.value]
        equal = [part for part, times in parts.find(array).items() if same(times, 1)]
        # A setting that happens to be 0 is no name for every zero.
        if each.value in faulty.forward and faulty.nodes[each.value] not in (constant(0), constant(1)):
            equal.append(faulty.nodes[each.value])
        names |= {part: each for part in equal if samples.arrays[part].shape == array.shape}
    return names


def _named_numbers(here: EditSite, node: Node) -> Iterator[tuple[Node, KnownText]]:
    """`alpha`, for the 0.7 that a function was given. A whole number may equal a setting by chance."""
    names = {value: name for name, value in here.constants.items() if not value.is_integer()}
    for each in walk([node]):
        if isinstance(each.op, Constant) and each.op.value.is_number and (value := float(each.op.value)) in names:
            yield each, KnownText(names[value], number(value).spelled(names[value]), here.value, ())


def _times(here: EditSite, node: Node, factor: float, names: dict[Node, KnownText]) -> Node:
    """The node times a factor. If the user has a name for that, as for a learning rate, it is added to `names`."""
    rates = [each for each in here.names if not each.shape and same(here.trial[each.value].flat[0], abs(factor))]
    if rates and abs(factor) != 1:
        names[rate := leaf("rate")] = rates[0]
        return rate * node if factor > 0 else -(rate * node)
    return spellings(factor)[0] * node if factor != -1 else -node


def _defined_apart(here: EditSite, used: list[Node], texts: dict[Node, str]) -> list[Splice]:
    """A statement for each large part that is used twice. Its name is added to `texts`."""
    dialect, statement, splices = here.dialect, here.term.statement, []
    takers = Counter(arg for each in used if each not in texts for arg in each.args)
    for shared in used:
        if takers[shared] > 1 and shared not in texts and len(walk([shared], texts)) > _LARGEST_REPEATED_PART:
            name = dialect.temporary(shared)
            line = f"{name} = {dialect.spell(shared, texts)}{dialect.separator(statement)}"
            splices.append(Splice(statement.source, statement.span.start, statement.span.start, line))
            texts[shared] = name
    return splices


def spelled_slopes(here: EditSite, activation: Activation) -> Iterator[Formula]:
    with suppress(Undecided):
        formula, lines = _spelled(here, activation.short_slope, None, 1)
        if not lines:
            yield formula


def _own_scale(here: EditSite, node: Node, at: Node | None) -> sympy.Expr:
    """The count by which an error is larger than the gradient. It may be averaged later, or in the rate."""
    audit, samples = here.audit, here.trial.samples
    old, new = here.trial[here.value], samples.arrays[node]
    if not (at and audit.faulty.is_step and old.shape == new.shape) or here.trial.has_a_rate:
        return sympy.S.One
    ratio = np.nanmedian(np.abs(old / new))
    divisors = set(size_symbols(each for each in walk([audit.faulty.model.loss]) if isinstance(each.op, Constant)))
    counts = map(sympy.S, [1, *node.shape, math.prod(node.shape)])
    scales = [each for each in counts if each.free_symbols <= divisors]
    return min(scales, key=lambda scale: abs(np.log(ratio / measure(scale, samples.sizes))))


def true_values(here: EditSite) -> Iterator[Change]:
    """A value that cannot be written gives no patch. It still shows where the error enters."""
    if not _may_be_replaced(here) or _carries_state(here) or _only_rescales(here):
        return
    mending, written = _mending(here), list[Change]()
    if not mending and len(here.uses) > 1 and here.is_in_first_wrong_step:
        wrong_first = sorted(here.uses, key=lambda use: here.audit.entry.isdisjoint(use.affected))
        here = EditSite(here.term, wrong_first, here.audit, here.compose)
        mending = _mending_one_pass(here)
    for _, node, at, factor, scale in mending:
        with suppress(Undecided, KeyError):  # A node inside a composite, such as a normalisation, has no short form.
            formula, parts = _spelled(here, node, at, factor, scale)
            cause = "missing-term" if here.term.span in formula.code.pieces else "mismatch"
            written.append(Change(here.term, here.uses, formula, cause, [*parts, *formula.splices(here.term)]))
    written.sort(key=lambda change: sum(len(each.text) for each in change.splices))
    yield from written[:1]
    yield from (probe for probe, *_ in mending[:1])


def true_slopes(here: EditSite) -> Iterator[Change]:
    """A forgotten slope that is none of the usual ones, such as that of a clip."""
    if not here.is_whole:
        return
    for activation in here.audit.activations:
        numbers = _numbers(activation.slope)
        trial = here.trial.after(
            Change(here.term, here.uses[:1], here.compose.infix("*", itself(here.term), numbers), "")
        )
        if trial and trial.improves(here.trial):
            with suppress(Undecided):
                factor, parts = _spelled(here, activation.short_slope, None, 1)
                formula = here.compose.infix("*", itself(here.term), factor)
                yield Change(here.term, here.uses, formula, "missing-factor", [*parts, *formula.splices(here.term)])
