"""What no author would accept, though it makes the gradient right: a change to sound code, or one that does nothing."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from symnet.diagnosis.activations import Activation
from symnet.diagnosis.audit import Audit, multiple, same
from symnet.diagnosis.formulas import Composer, TermUse
from symnet.diagnosis.source_map import SourceMap, Use
from symnet.diagnosis.trial import Change, Trial
from symnet.kernel.graph.nodes import leaves
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.readers.terms import COMPARISON, SourceTerm, spliced

_ENCLOSING_TERMS = 2
_NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(?:e-?\d+)?")
_USUAL_NUMBERS = {0, 0.5, 1, 1.5, 2, 3}
_TWO_SIGNS = re.compile(r"[-+] *-")


class SoundCode:
    """The code that is right by itself, and so is neither blamed nor changed."""

    def __init__(self, audit: Audit, compose: Composer) -> None:
        self._audit, self._source_map = audit, audit.source_map
        self._computed = audit.faulty.forward - audit.faulty.inputs
        slopes = list(self._find_slope_helpers(compose))
        namesakes = {function for function, each in slopes if each.name and each.name in function.label}
        self.wrong_helpers = set(self._find_wrong_helpers()) - namesakes
        self._slope_helpers = {function for function, _ in slopes} - self.wrong_helpers
        # `a >= 0` is a ReLU's slope only from its input. If that has no name, the helper is meant for the output too.
        uses = (use for uses in self._source_map.made.values() for use in uses)
        stored = {audit.faulty.nodes.get(use.value) for use in uses if use.term.parent is use.term.assignment}
        unnamed = (function for function, each in slopes if each.argument not in stored)
        self._ties = {term for function in unnamed for term in function.walk() if term.is_operator(">=", "<")}
        self._results = {
            value: item.function
            for item in self._source_map.returned
            for value in self._source_map.values_of(item)
            if item.function and self._is_right_result(value, item, item.function)
        }

    def holds(self, term: SourceTerm) -> bool:
        """Whether the forward pass evaluates the term too, or it is part of a right slope."""
        uses = (use for use in self._source_map.uses.get(term, ()) if not use.is_returned)
        is_shared = any(value in self._computed for use in uses for value in use.affected)
        return is_shared or term.function in self._slope_helpers and term not in self._ties

    def is_changed_by(self, change: Change, trial: Trial) -> bool:
        """Whether a function no longer returns a right gradient, as `dout @ W.T` would with another layer's mask."""
        if change.term in self._ties:
            return change.cause != "wrong-comparison"
        results = (value for value, function in self._results.items() if function is change.term.function)
        return not all(_equal(trial[value], self._audit.trial[value]) for value in results)

    def is_negated_by(self, trial: Trial) -> bool:
        """Whether a weight's right gradient is turned round to make up for `w += rate * gradient`."""
        audit, faulty = self._audit, self._audit.faulty
        for value, factors in audit.anchors.items():
            rules = [audit.trial.ratios[index] for index in faulty.feeds.get(value, ())]
            if not (faulty.is_step and len(rules) == 1 and rules[0] and factors.keys() & faulty.weights):
                continue
            has_no_rate = not any(same(abs(each), abs(rules[0])) for each in factors.values())
            if has_no_rate and min(factors.values()) > 0 and _equal(trial[value], -audit.trial[value]):
                return not audit.before[value] or audit.jumps[value] > 0
        return False

    def _find_slope_helpers(self, compose: Composer) -> Iterator[tuple[SourceTerm, Activation]]:
        """The functions that give an activation's slope, either from its input or from its output."""
        audit, samples = self._audit, self._audit.trial.samples
        for helper in compose.helpers:
            terms = (self._source_map.term_at(each.site) for each in helper.steps if each.args and each.site)
            functions = {term.function for term in terms if term} - {helper.use.term.function}
            for each in audit.nested_activations if functions else ():
                samples.evaluate([each.slope])
                results = (helper.applied(audit.trial, samples.arrays[end]) for end in (each.argument, each.result))
                if any(same(multiple(result, samples.arrays[each.slope]), 1) for result in results):
                    yield from ((function, each) for function in functions if function)

    def _find_wrong_helpers(self) -> Iterator[SourceTerm]:
        """`relu_prime`, if it does not give the slope of `relu`. No edit elsewhere may make up for that."""
        audit, samples = self._audit, self._audit.trial.samples
        functions = {term.label: term for term in self._source_map.terms if term.kind == "function"}
        for term, uses in self._source_map.uses.items():
            if term.kind != "call" or term.label not in functions or not uses or len(uses[0].operands) != 1:
                continue
            given = audit.faulty.nodes.get(next(iter(uses[0].operands.values())).value)
            named = (each for each in audit.nested_activations if each.name and each.name != term.label)
            slopes = [
                each.slope for each in named if str(each.name) in term.label and given in (each.argument, each.result)
            ]
            samples.evaluate(slopes)
            if slopes and not any(multiple(audit.trial[uses[0].value], samples.arrays[each]) for each in slopes):
                yield functions[term.label]

    def _is_right_result(self, value: Value, item: SourceTerm, function: SourceTerm) -> bool:
        """Whether a function takes one gradient to another by sound steps, and has no more to do with the result."""
        audit = self._audit
        if value not in audit.anchors or not function.holds(value.site):
            return False
        names = [term.text for term in function.walk() if term.kind == "name"]
        is_read_again = item.kind == "name" and names.count(item.text) > 2
        ignores_an_argument = not function.locals <= set(names)
        outside = {each for each in audit.anchors if not function.holds(each.site)}
        inside = [
            each for each in walk([value], audit.faulty.forward | outside) if each in audit.anchors.keys() - outside
        ]
        is_sound = all(audit.before[each] and same(audit.jumps[each], 1) for each in inside)
        given = audit.before[inside[0]] if inside else []
        goes_back = all(audit.anchors[value].keys().isdisjoint(audit.anchors[each]) for each in given)
        is_whole_pass = value in audit.faulty.roots and audit.faulty.forward.issuperset(given)
        return is_sound and goes_back and not is_whole_pass and not is_read_again and not ignores_an_argument


def is_idle(change: Change, before: Trial, after: Trial, uses: dict[SourceTerm, list[Use]]) -> bool:
    """Whether a change leaves an operation that does nothing, as in `x / 1`, `(m / m) * x` or `x.T.T`.

    Taking the operation out is an edit too, and is offered instead.
    """
    term = change.term
    if change.cause == "wrong-constant" and term.parent and term.parent.precedence == COMPARISON:
        return False  # No sample may lie beyond a right threshold.
    if change.cause == "wrong-sign" and {each.text.strip() for each in change.splices} in ({"+"}, {"-"}):
        return False  # A velocity is at rest in the samples, so adding it seems to do nothing.
    if change.cause == "missing-factor" and _brings_a_setting(change, before):
        return False  # `T * share * g` is `g` only while the two happen to be 2 and 0.5.
    if _repeats_a_part(change, before) or _doubles_a_sign(change):
        return True
    for outer in itertools.islice(term.ancestors(), 1, 1 + _ENCLOSING_TERMS):
        made = [use for use in uses.get(outer, ()) if use.made and before.samples.faulty.feeds.get(use.value)]
        if made and all(_does_nothing(use, term, after) and not _does_nothing(use, term, before) for use in made):
            return True
        undone = [_equal(after[use.value], before[use.operands[term].value]) for use in made if term in use.operands]
        if undone and all(undone) and len(outer.children) == 1:
            return True
    return False


def writes_in_a_setting(change: Change, source_map: SourceMap) -> bool:
    """A function is proved only at the settings that it was given, where `3 / 4` may pass for `2 * reg`."""
    named = (value for name, value in source_map.numbers.items() if name not in source_map.constants)
    settings = {abs(value) for value in named if not value.is_integer()}
    if source_map.faulty.problem.is_program or not settings:
        return False
    written = {float(each.text) for each in source_map.uses if _NUMBER.fullmatch(each.text)}
    new = {float(number) for each in change.splices for number in _NUMBER.findall(each.text)}
    return not new <= (written | _USUAL_NUMBERS) - settings


def _brings_a_setting(change: Change, before: Trial) -> bool:
    """Whether the new factor is a named number of the loss that the statement does not read yet."""
    faulty, name = before.samples.faulty, "".join(each.text for each in change.splices).strip("*/() ")
    settings = {each.leaf.name for each in leaves([faulty.model.loss]) if each.leaf.setting}
    return name in settings and all(each.text != name for each in change.term.statement.walk())


def _doubles_a_sign(change: Change) -> bool:
    old = change.term.statement
    new = spliced(old.source, old.span, change.splices)
    return len(_TWO_SIGNS.findall(new)) > len(_TWO_SIGNS.findall(old.text))


def _repeats_a_part(change: Change, before: Trial) -> bool:
    """Whether the new text has the value of a shorter part of the old."""
    term, formula = change.term, change.formula
    if not formula or not change.splices or term.kind == "assign":
        return False
    length = len(spliced(term.source, term.outer, change.splices).strip("()"))

    def repeats(use: Use) -> bool:
        new = formula.value(TermUse(before, use, before[use.value]))
        return any(len(each.term.text) < length and _equal(new, before[each.value]) for each in _parts(use))

    return all(map(repeats, change.uses))


def _parts(use: Use) -> Iterator[Use]:
    for operand in use.operands.values():
        yield operand
        yield from _parts(operand)


def _does_nothing(use: Use, changed: SourceTerm, trial: Trial) -> bool:
    """Whether an operation gives a constant, or else gives back a part of itself that the change is not in."""
    result, path = trial[use.value], set(changed.ancestors())
    is_constant = _is_constant(result) and not all(_is_constant(trial[each.value]) for each in use.operands.values())
    return is_constant or any(each.term not in path and _equal(result, trial[each.value]) for each in _parts(use))


def _is_constant(array: Array) -> bool:
    return bool((array == array.flat[:1]).all())


def _equal(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-13, atol=0, equal_nan=True)
