"""Which kinds of edit are worth trying where, and how far-fetched each is there."""

from collections.abc import Sequence
from math import inf

from symnet.diagnosis.audit import Audit, same
from symnet.diagnosis.edit_kinds import EditKind
from symnet.diagnosis.edit_sites import EditSite

_UNSUSPECTED = 1.3  # Added to the cost of an edit in a step that looks sound.
_INHERITED = 2.3  # Added instead where a loop only passes on an error that has entered elsewhere.
_LINE_BEFORE = 0.2  # Added instead for a factor at the very end of the last sound step.
_BESIDE_THE_POINT = 1.5  # Added to the cost of changing a direction when only sizes are wrong.
_AFTER_A_WRONG_SIGN = 0.7  # Added for making up later for a named gradient that has the wrong sign.
_AT_THE_RETURN = 0.5  # Added for changing a returned name, rather than the line that gives it its value.
FURTHER_EDIT = 0.3  # Added for each further edit, and for a factor on a mere operand.


class Ranking:
    """`misdirected` are the rules that are no multiple of their gradients."""

    def __init__(self, audit: Audit, edit_sites: Sequence[EditSite]) -> None:
        self._audit = audit
        self.misdirected = {index for index, ratio in enumerate(audit.trial.ratios) if ratio is None}
        # One fault must lie before every rule that points the wrong way, and cannot lie before one that does not.
        suspects = {each for each in edit_sites if each.is_suspect}
        self._likely = {each for each in suspects if each.rules >= self.misdirected} or suspects
        self._heirs = set(filter(_inherits_the_error, edit_sites))
        self._first_wrong_sign = _first_wrong_sign(audit)

    def may_help(self, kind: EditKind, edit_site: EditSite) -> bool:
        if not kind.suits(edit_site):
            return False
        is_harmless = kind.rescales or kind.on_statements or edit_site.is_suspect or edit_site.rules <= self.misdirected
        return not self.misdirected or is_harmless and not self.misdirected.isdisjoint(edit_site.rules)

    def cost(self, pair: tuple[EditKind, EditSite]) -> float:
        kind, edit_site = pair
        extra = 0.0
        if edit_site in self._heirs:
            extra = _INHERITED
        elif edit_site not in self._likely:
            ends_sound_step = (
                edit_site.is_whole and edit_site.value in self._audit.last_sound and edit_site.rules >= self.misdirected
            )
            extra = _LINE_BEFORE if kind.multiplies and ends_sound_step else _UNSUSPECTED
        if kind.multiplies and edit_site.is_plain and not edit_site.is_whole:
            extra += FURTHER_EDIT
        if edit_site.is_plain and edit_site.uses[0].is_returned:
            extra += _AT_THE_RETURN
        if not self.misdirected and not kind.rescales:
            extra += _BESIDE_THE_POINT
        if edit_site.time > self._first_wrong_sign:
            extra += _AFTER_A_WRONG_SIGN
        return round(kind.cost + extra, 1)


def _inherits_the_error(edit_site: EditSite) -> bool:
    """In a loop: whether a term has been a part of a sound step, and is no part of the first wrong one."""
    audit = edit_site.audit
    was_sound = any(not audit.sound.isdisjoint(use.affected) for use in edit_site.uses)
    return was_sound and edit_site.is_suspect and bool(audit.entry) and not edit_site.is_in_first_wrong_step


def _first_wrong_sign(audit: Audit) -> float:
    """The time of the first named value that is minus a gradient, or in a step turns all that follows uphill."""
    named = audit.anchors.keys() & audit.source_map.names.of.keys()
    negated = [each for each in named if all(same(factor, -1) for factor in audit.anchors[each].values())]
    if (faulty := audit.faulty).is_step:
        uphill = {rule for rule, ratio in enumerate(audit.trial.ratios) if (ratio or 0) < 0}
        deltas = (each for each in named if faulty.weights.isdisjoint(audit.anchors[each]))
        negated = [each for each in deltas if same(audit.jumps[each], -1) and faulty.feeds[each] <= uphill]
    return min((each.serial for each in negated if audit.before[each]), default=inf)
