"""The search for the cheapest edits that make every rule right. Numbers choose them; only the proof accepts them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter

from symnet.diagnosis.acceptance import SoundCode, is_idle, writes_in_a_setting
from symnet.diagnosis.audit import Audit, multiple, same
from symnet.diagnosis.budget import MOST_OPERATIONS, affordable_checks
from symnet.diagnosis.clips import broken_clip, mended_clips
from symnet.diagnosis.edit_kinds import EDIT_KINDS, EditKind
from symnet.diagnosis.edit_sites import EditSite, edit_sites
from symnet.diagnosis.fitting import spellings
from symnet.diagnosis.formulas import Composer, TermUse
from symnet.diagnosis.insertions import times
from symnet.diagnosis.ranking import FURTHER_EDIT, Ranking
from symnet.diagnosis.samples import Samples
from symnet.diagnosis.screening import Screen
from symnet.diagnosis.source_map import SourceMap, Use
from symnet.diagnosis.trial import Change, Trial
from symnet.kernel.deadline import seconds_left
from symnet.kernel.graph.nodes import leaves
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import SourceTerm, Splice, spliced

_PATIENCE = 1.0  # How much dearer than an edit that helps may one be that is still worth waiting for.
_REWORKING = ("wrong-transpose", "wrong-slope", "wrong-sign", "missing-function", "mismatch")
_MOST_STARTS = 8
_MOST_PROOFS = 16
_ALTERED = 3  # A patch that trains otherwise counts as this many, since the next ones tend to say the same anew.


class PatchSearch:
    """After `run`, `best` holds the best edits found, and `is_proved` says whether the patched text was proved."""

    def __init__(
        self,
        samples: Samples,
        others: Iterator[Samples],
        dialect: Dialect,
        recheck: Callable[[Sequence[Splice]], str],
        file: str | None,
    ):
        self.samples, self.others, self.recheck, self.file = samples, others, recheck, file
        self.source_map = SourceMap(samples, dialect)
        self.compose = Composer(self.source_map)
        values = [each for each in samples.arrays if isinstance(each, Value) and each not in samples.faulty.forward]
        self.start = Trial(samples, sorted((value for value in values if value.args), key=lambda value: value.serial))
        self.audit = Audit(self.start, self.source_map)
        self.sound = SoundCode(self.audit, self.compose)
        self.clip = broken_clip(self.audit)
        self.best, self.is_proved = self.start, False
        self.located: Change | None = None  # The first change that alone makes the numbers right.
        self.verdicts: dict[frozenset[Splice], str] = {}  # On each patch that was tried.

    @cached_property
    def _at_other_sizes(self) -> list[Trial]:
        return [Trial(samples, self.start.order) for samples in self.others]

    @property
    def _is_spent(self) -> bool:
        most_proofs = min(_MOST_PROOFS, affordable_checks(self.samples.faulty.trace))
        proofs = sum(_ALTERED if each == "altered" else 1 for each in self.verdicts.values())
        return self.samples.work > MOST_OPERATIONS or proofs >= most_proofs or seconds_left() < 0

    def run(self) -> None:
        """Each round ends with a proof, with edits that mend some of the faults, or with nothing."""
        if self.clip:  # Any other edit that is proved takes the clip away, in whole or in part.
            for change in mended_clips(self.clip, self.source_map):
                if self._is_spent or self._proves(Trial(self.samples, self.start.order, self.start, change)):
                    break
            return
        audit = self.audit
        while (trial := self._round(audit)) and not self.is_proved and all(change.splices for change in trial.changes):
            audit = Audit(trial, self.source_map)
        causes = [change.cause for change in self.best.changes]
        if self.is_proved and (len(causes) > 2 or len(set(causes)) > 1):
            self._prefer_one_edit()
        if self.is_proved:
            self._prefer_definition()
        if self.is_proved and self._spoils(self.best):
            self._prefer_one_edit(lambda trial: not self._spoils(trial))
        if self.is_proved and self.samples.faulty.problem.is_program:
            self._prefer_written_rate()
            self._keep_literal_sizes()

    def _keep_literal_sizes(self) -> None:
        """At other sizes, the 20 of `/ 20` looks like a second fault. The program may be proved at its own."""
        whole = self.best
        rest = [each for each in whole.changes if each.cause != "wrong-size"]
        trial = self.start.after(*rest) if 0 < len(rest) < len(whole.changes) else None
        if trial and not self._proves(trial):
            self.best, self.is_proved = whole, True

    def _prefer_written_rate(self) -> None:
        """Of two terms that are out of proportion, the one to scale is that which leaves the rate as it is written."""
        change, *others = self.best.changes
        if others or self.start.has_a_rate or not change.formula or not change.uses:
            return
        is_addend = any(each.is_operator("+", "-") for each in list(change.term.ancestors())[1:])
        old = self.start[change.uses[0].value]
        if not is_addend or (multiple(change.formula.value(TermUse(self.start, change.uses[0], old)), old) or 0) <= 0:
            return
        faulty = self.samples.faulty
        scalars = (each for each in faulty.inputs if not each.shape and not each.args)
        in_loss = leaves([faulty.model.loss])  # A penalty's weight may happen to be half the rate.
        rates = (float(each.number()) for each in scalars if faulty.nodes[each] not in in_loss)
        written = [*self.source_map.decimals, *rates]

        def has_written_rate(trial: Trial) -> bool:
            return any(same(trial.ratios[0], each) for each in written)

        if not has_written_rate(self.best):
            self._prefer_one_edit(has_written_rate)

    def _prefer_definition(self) -> None:
        """A name that needs a transpose, a sign or a function wherever it is read was given the wrong value."""
        found, names = self.best, self.source_map.names
        read = [use for change in found.changes for use in _changed_names(change)]
        sites = {binding.site for use in read if (binding := names.binding(use.term.text, use.term, use.time))}
        changed = {each.term.statement for each in found.changes}
        others = (each for each in self.source_map.terms if each.label == "=" and each not in changed)
        for definition in (each for each in others if any(map(each.holds, sites)) and self.best is found):
            self._prefer_one_edit(lambda trial: _growth(trial) <= _growth(found), definition)

    def _spoils(self, trial: Trial) -> bool:
        """Whether a statement that gave a true value no longer does, so that it can make up for a later one."""
        find = self.audit.true_values.find
        results = (use.value for change in trial.changes for use in change.uses[:1] if change.cause == "missing-term")
        return any(find(self.start[each]) and not find(trial[each]) for each in results)

    def _prefer_one_edit(self, suits: Callable[[Trial], bool] = bool, within: SourceTerm | None = None) -> None:
        """Several edits may only make up for one fault, whose own edit is dearer than each of them."""
        found = self.best
        for change in (change for _, changes in self._levels(self.audit, within) for change in changes):
            if self._is_spent:
                break
            trial = self._helping(change, self.start) if change.formula and change.cause != "mismatch" else None
            if trial and trial.grade.solved and suits(trial) and self._proves(trial):
                return
        self.best, self.is_proved = found, True

    def _round(self, audit: Audit) -> Trial | None:
        base = combined = audit.trial
        helpful: list[tuple[Change, Trial]] = []
        for cost, changes in self._levels(audit):
            if helpful and cost > (_cost(combined, base) if combined.grade.solved else helpful[0][0].cost + _PATIENCE):
                if not combined.grade.solved:
                    break
                if self._proves(combined) or self._proves_a_part(combined):
                    return self.best
                helpful, combined = [], base
            for change in changes:
                if self._is_spent:
                    return None
                change.cost = cost
                if not (trial := self._helping(change, base)):
                    continue
                if change.formula and not trial.grade.solved:
                    helpful.append((change, trial))
                elif self._proves(trial):
                    return trial
            combined = self._combined(base, helpful)
        if combined.grade.solved and not self._proves(combined):
            self._proves_a_part(combined)
        return combined if combined is not base and not combined.grade.solved else None

    def _helping(self, change: Change, base: Trial) -> Trial | None:
        """The trial with one more change, unless the numbers show that it is no help, or no fix to offer."""
        if any(change.conflicts(other) for other in base.changes) or not (trial := base.after(change)):
            return None
        if not change.formula:
            return trial
        if not trial.improves(base) or not self._holds_elsewhere(trial, base):
            return None
        if self.sound.is_changed_by(change, trial) or is_idle(change, base, trial, self.source_map.uses):
            return None
        if self.sound.is_negated_by(trial) or writes_in_a_setting(change, self.source_map):
            return None
        if self.located and change.cause == "mismatch" and not trial.grade.solved:
            return None  # One fault is not made up for at each place that it reaches.
        if trial.grade.solved and base is self.start:
            self.located = self.located or change
        return trial

    def _levels(self, audit: Audit, within: SourceTerm | None = None) -> Iterator[tuple[float, Iterator[Change]]]:
        """The edits in order of cost, and at each cost in the order of the run, so that the earliest place wins."""
        found = edit_sites(audit, self.compose, self.sound, self.file)
        ranking, screen = Ranking(audit, found), Screen(audit)

        def changes(kind: EditKind, edit_site: EditSite) -> Iterator[Change]:
            keeps_direction = kind.rescales and not ranking.misdirected and edit_site.shape
            proposed = () if self._is_spent else kind.changes(edit_site)
            return filter(edit_site.may_even_out if keeps_direction else screen.passes, proposed)

        found = [each for each in found if within in (None, each.term.statement)]
        pairs = [(kind, edit_site) for edit_site in found for kind in EDIT_KINDS if ranking.may_help(kind, edit_site)]
        for level, group in itertools.groupby(sorted(pairs, key=ranking.cost), ranking.cost):
            yield level, (change for kind, edit_site in group for change in changes(kind, edit_site))

    def _holds_elsewhere(self, trial: Trial, base: Trial) -> bool:
        for start in self._at_other_sizes:
            before, after = start.after(*base.changes), start.after(*trial.changes)
            if not after or before and after.grade <= before.grade:
                return False
        return True

    def _combined(self, base: Trial, helpful: Sequence[tuple[Change, Trial]]) -> Trial:
        """As many helpful edits as go on helping. Rates can be evened up or down, so several starts are tried."""
        by_cost = sorted(helpful, key=lambda pair: pair[0].cost)
        ranked, best = sorted(by_cost, key=lambda pair: pair[1].grade, reverse=True), base
        for _, current in ranked[:_MOST_STARTS]:
            for change, _ in ranked:
                if best.grade.solved:
                    break
                taken = current.changes[len(base.changes) :]
                is_free = not any(change.conflicts(other) or change.term is other.term for other in taken)
                if is_free and (trial := current.after(change)) and trial.improves(current):
                    current = trial
            best = max(best, current, key=lambda trial: trial.grade)
        self.best = max(self.best, best, key=lambda trial: trial.grade)
        return best

    def splices_of(self, trial: Trial) -> list[Splice]:
        splices = list(dict.fromkeys(splice for change in trial.changes for splice in self._text_of(change)))
        # A function's imports are not run again.
        return splices + self.source_map.dialect.imports(splices) if self.samples.faulty.problem.is_program else splices

    def _text_of(self, change: Change) -> list[Splice]:
        """A statement that would become `x = x` is deleted."""
        statement = change.term.assignment
        if statement and statement.label == "=" and change.splices:
            target, value = (spliced(each.source, each.outer, change.splices) for each in statement.children)
            if target == value.strip("()"):
                return self.source_map.dialect.deleted(statement) or change.splices
        return change.splices

    def _proves(self, trial: Trial) -> bool:
        if trial.grade.solved:
            trial = self._with_like_steps(trial)
        earlier, self.best = self.best, max(self.best, trial, key=lambda each: each.grade)
        splices = frozenset(self.splices_of(trial))
        if splices in self.verdicts or not all(change.splices for change in trial.changes):
            return False
        self.verdicts[splices] = "refused"
        with suppress(Exception):  # A patch with which the program fails in any way is no fix.
            verdict = self.recheck(self.splices_of(trial))
            self.verdicts[splices] = verdict if seconds_left() > 0 else "unknown"  # A check cut short says nothing.
        self.is_proved = self.verdicts[splices] == "proved"
        if self.is_proved or self.verdicts[splices] in ("refused", "altered"):  # Such text locates nothing.
            self.best = trial if self.is_proved else earlier
        return self.is_proved

    def _proves_a_part(self, trial: Trial) -> bool:
        """A fault can hide a program's penalty or clip, which then looks like a second one. So it is tried alone."""
        if not self.samples.faulty.problem.is_program:
            return False
        causes = list(dict.fromkeys(each.cause for each in sorted(trial.changes, key=attrgetter("entry"))))
        parts = (self.start.after(*(each for each in trial.changes if each.cause == cause)) for cause in causes[:2])
        return any(part and not self._is_spent and self._proves(part) for part in parts)

    def _with_like_steps(self, trial: Trial) -> Trial:
        """Mend a wrong slope in the last layer too, where it scales all rates alike and the verdict would allow it."""
        audit = self.audit
        mended = [
            audit.next_anchor(change.uses[0].affected) for change in trial.changes if change.cause == "missing-factor"
        ]
        jumps = [audit.jumps[anchor] for anchor in mended if anchor and audit.activation_at(anchor)]
        for anchor, jump in audit.jumps.items():
            is_alike = any(same(jump, other) for other in jumps) and not same(jump, 1) and audit.before[anchor]
            if not (is_alike and audit.activation_at(anchor) and audit.faulty.is_step):
                continue
            if not same(Audit(trial, self.source_map).jumps.get(anchor), jump):
                continue
            for use in self.source_map.made.get(anchor, [])[-1:]:
                edit_site = EditSite(use.term, self.source_map.uses[use.term], audit, self.compose)
                change = edit_site.change(times(edit_site, spellings(1 / jump)[0]), "missing-factor")
                if not edit_site.is_statement and (longer := trial.after(change)) and longer.grade.solved:
                    trial = longer
        return trial


def _changed_names(change: Change) -> list[Use]:
    """The names that a change transposes, negates or works out anew."""
    is_signed = change.cause == "wrong-sign" and change.term.is_operator("+", "-")
    if change.cause not in _REWORKING or not change.uses:
        return []
    uses = list(change.uses[0].operands.values())[1:] if is_signed else [change.uses[0]]
    for use in uses:
        if use.term.is_operator("*", "@", ".") or use.term.label == "transpose":
            uses += use.operands.values()
    return [use for use in uses if use.term.kind == "name"]


def _growth(trial: Trial) -> int:
    """In characters."""
    return sum(len(each.text) - (each.end - each.start) for change in trial.changes for each in change.splices)


def _cost(trial: Trial, base: Trial) -> float:
    costs = [change.cost for change in trial.changes[len(base.changes) :]]
    return max(costs) + FURTHER_EDIT * min(len(costs) - 1, 3)
