"""A term of the backward pass that might be changed, with everything that could be written there."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from symnet.diagnosis.acceptance import SoundCode
from symnet.diagnosis.audit import Audit, multiple, same
from symnet.diagnosis.formulas import Composer, Formula, TermUse, length, named, number
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.kernel.graph.operations import Constant, Leaf
from symnet.kernel.graph.sizes import Size
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.readers.terms import ATOM, SourceTerm, root_name

Changes = Iterator[Change]
_MOST_NAMES = 48


class KnownText(NamedTuple):
    """Text that is known to have a value wherever the edit site is evaluated. `value` is the one at its first use."""

    text: str
    formula: Formula
    value: Value
    shape: tuple[int, ...]


class EditSite:
    """`rules` are those that depend on it. It `is_plain` if it computes nothing."""

    def __init__(self, term: SourceTerm, uses: list[Use], audit: Audit, compose: Composer) -> None:
        self.term, self.uses, self.audit, self.compose = term, uses, audit, compose
        self.source_map, self.trial, self.dialect = audit.source_map, audit.trial, audit.source_map.dialect
        self.value = uses[0].value
        self.shape = self.trial[self.value].shape[:-1]
        returns = {index for use in uses for taker, index in use.edges if taker is None}
        affected = [value for use in uses for value in use.affected if not use.is_returned]
        suspects = [value.serial for value in affected if value not in audit.sound]
        self.is_suspect = bool(suspects) or any(not same(self.trial.ratios[index], 1) for index in returns)
        self.time = min(suspects or [value.serial for value in affected] or [uses[0].time])
        self.rules = returns.union(*(audit.faulty.feeds.get(value, ()) for value in affected))
        self.is_plain = term.kind in ("name", "index") or not uses[0].made or isinstance(self.value.op, Constant)
        self.is_statement = term.kind == "assign"
        parent = term.parent
        self.is_target = bool(parent and parent.kind == "assign" and parent.children[0] is term)

    @cached_property
    def takes_factors(self) -> bool:
        """A factor is put on a whole product, since it would do the same on any part of one."""
        parent = self.term.parent
        is_factor = parent and parent.is_operator("*", "negate")
        is_scalar_alias = parent and parent.label == "=" and not self.uses[0].made and not self.shape
        is_indexed = parent and parent.kind == "index"
        return not (is_factor or is_scalar_alias or is_indexed or self.term.kind == "number")

    @cached_property
    def is_whole(self) -> bool:
        """Whether the term is no operand."""
        parent, vocabulary = self.term.parent, self.dialect.vocabulary
        taker = parent.parent if parent and parent.label in vocabulary.lists else parent
        return not taker or taker.kind not in ("operator", "call", "index") or taker.label in vocabulary.tables

    @cached_property
    def is_in_first_wrong_step(self) -> bool:
        return any(not self.audit.entry.isdisjoint(use.affected) for use in self.uses)

    @property
    def is_result(self) -> bool:
        return self.is_whole and not self.is_target and not self.is_plain

    def change(self, formula: Formula, cause: str, **words: str) -> Change:
        return Change(self.term, self.uses, formula, cause, words=words)

    def _updates(self, roots: list[Value]) -> set[SourceTerm]:
        made = self.source_map.made
        return {use.term.statement for root in roots for new in root.args[-1:] for use in made.get(new, ())}

    @property
    def is_common_rate(self) -> bool:
        """Whether every update has this very number. Then rates that differ do so for another reason."""
        updates = self._updates(self.audit.faulty.roots) if self.audit.faulty.is_step else set()
        is_in_all = all(any(each.text == self.term.text for each in update.walk()) for update in updates)
        return len(updates) > 1 and self.term.statement in updates and is_in_all and "." in self.term.text

    def is_rate(self, value: Value) -> bool:
        """Whether this is an update's only learning rate, which no patch should take away to match another update."""
        faulty = self.audit.faulty
        roots = [faulty.roots[index] for index in self.rules] if faulty.is_step else []
        updates = self._updates(roots)
        times = sum(each.args.count(value) for each in walk(roots, faulty.forward) if each not in faulty.forward)
        return isinstance(value.op, Leaf) and not value.shape and self.term.statement in updates and times == len(roots)

    def may_even_out(self, change: Change) -> bool:
        """Where only sizes are wrong: whether a change scales its term, and by one of the factors that would help."""
        old, ratios = self.trial[self.value], [1.0, *filter(None, self.trial.ratios)]
        try:
            new = change.formula.value(TermUse(self.trial, self.uses[0], old)) if change.formula else None
        except (ValueError, KeyError, IndexError):
            return False
        is_update = self.is_statement or any(self.value in root.args for root in self.audit.faulty.roots)
        if new is None or is_update or new.shape != old.shape:
            return True
        if (size := multiple(new, old)) is None:
            return False
        is_direct = self.is_whole and len(self.uses) == 1
        return size < 0 or not is_direct or any(same(size, a / b) for a in ratios for b in ratios)

    @cached_property
    def counters(self) -> dict[int, str]:
        """In a loop that was read as one operation on whole arrays: the counter that runs over each size."""
        found: dict[int, str] = {}
        if not self.dialect.reads_loops_whole:
            return found
        for term in self.term.statement.walk():
            if term.kind == "index" and (uses := self.source_map.uses.get(term)):
                array, *indices = term.children
                whole = self.source_map.lookup(array.text, uses[0])
                if whole and uses[0].value.ndim >= whole.ndim == len(indices) and self.trial.samples.reach(whole):
                    found |= {size: each.text for size, each in zip(self.trial[whole].shape, indices)}
        return found

    def _as_written_here(self, known_text: KnownText) -> KnownText | None:
        """A whole array takes the counters of the loop around it, as `h` becomes `h[[j]]`."""
        if self.counters and known_text.shape and known_text.text.isidentifier():
            if not self.counters.keys() >= set(known_text.shape):
                return None
            text = self.dialect.entry(known_text.text, [self.counters[size] for size in known_text.shape])
        else:
            text = self.dialect.as_seen_from(self.term, known_text.text)
        return known_text._replace(text=text, formula=known_text.formula.spelled(text))

    @property
    def operands(self) -> list[SourceTerm]:
        """The children whose values are known."""
        return [child for child in self.term.children if all(child in use.operands for use in self.uses)]

    def known_text(self, text: str, find: Callable[[Use], Value | None], precedence: int = ATOM) -> KnownText | None:
        values = {use: value for use in self.uses if (value := find(use)) and self.trial.samples.reach(value)}
        if len(values) < len(self.uses):
            return None
        first = values[self.uses[0]]
        return KnownText(text, named(text, values, precedence), first, self.trial[first].shape[:-1])

    def _nearest(self, term: SourceTerm) -> Callable[[Use], Value | None]:
        """What other text gave at about the same time, provided that its variables have not changed in between."""
        lookup, variables = self.source_map.lookup, {each.text for each in term.walk() if each.kind == "name"}

        def find(use: Use) -> Value | None:
            first = min((value.serial for value in use.affected), default=use.time)
            earlier = [each for each in self.source_map.uses[term] if each.value.serial < first]
            other = min(earlier, key=lambda each: abs(each.time - use.time), default=None)
            return (
                other.value if other and all(lookup(name, other) is lookup(name, use) for name in variables) else None
            )

        return find

    @cached_property
    def _neighbours(self) -> list[SourceTerm]:
        """The other terms of the same function that were evaluated, the nearest first."""
        term = self.term
        terms = [
            each for each in self.source_map.evaluated[term.function] if each.source is term.source and each is not term
        ]
        return sorted(terms, key=lambda each: abs(each.span.start - term.span.start))

    @cached_property
    def names(self) -> list[KnownText]:
        """Variables, and paths such as `acts[i]` that are written nearby. Local and recent ones come first."""
        found: dict[str, KnownText | None] = {}
        for term in self._neighbours:
            is_path = term.kind in ("index", "name") or term.label in self.dialect.vocabulary.end_items
            if is_path and not term.text.isidentifier() and term.precedence == ATOM:
                found[term.brief] = found.get(term.brief) or self.known_text(term.brief, self._nearest(term))
        for name in reversed(self.source_map.names.visible(self.term)):
            found[name] = found.get(name) or self.known_text(name, lambda use: self.source_map.lookup(name, use))  # noqa: B023
        if not self.uses[0].made and (alias := self.term.parent) and alias.label == "=":
            found.pop(alias.children[0].brief, None)
        return self._ranked(list(filter(self._is_at_home, filter(None, found.values()))))

    def _ranked(self, found: list[KnownText]) -> list[KnownText]:
        nearby = {term.text for term in self._neighbours}

        def remoteness(each: KnownText) -> tuple[int, ...]:
            return each.text not in nearby, not self._is_local(each.text), not self._is_weight(each), -each.value.serial

        ranked = sorted(filter(None, map(self._as_written_here, found)), key=remoteness)
        # An item with a literal index, such as `acts[2]`, cannot serve a loop over the layers.
        is_in_loop = len(self.uses) > 1 or re.search(r"\[-?[^\W\d]\w*( ?[-+] ?\d+)?\]", self.term.statement.text)
        general = [
            each for each in ranked if not is_in_loop or each.text in nearby or not re.search(r"\[\d", each.text)
        ]
        return general[:_MOST_NAMES]

    def _is_at_home(self, each: KnownText) -> bool:
        """A function that is handed its data must not reach for the caller's `batch`, though Python would let it."""
        function = self.term.function
        if not function or not each.shape or self._is_local(each.text) or self._is_weight(each):
            return True
        is_computed = each.value not in self.audit.faulty.inputs and self._reads_globals
        return is_computed or root_name(each.text) in re.findall(r"\w+", function.text)

    @cached_property
    def _reads_globals(self) -> bool:
        """A function of its arguments alone is to stay one."""
        names = (each for each in (self.term, *self._neighbours) if each.kind == "name")
        uses = self.source_map.uses
        return any(not self._is_local(each.text) and uses[each][0].value.shape for each in names)

    def _is_weight(self, each: KnownText) -> bool:
        return self.audit.faulty.nodes.get(each.value) in self.audit.faulty.weights

    def _is_local(self, name: str) -> bool:
        return name.startswith("self.") or self.source_map.names.owner(self.term, name) is self.term.function

    def items_near(self, text: str, find: Callable[[Use], Value | None]) -> Iterator[tuple[KnownText, bool]]:
        """For an item of a list: those before and after it, and, with False, those at its place in other lists."""
        if not (found := re.fullmatch(r"(.*?\[+)([^\[\]:,;]*?)([+-]? ?\d+|)(\]+(?:\.\w+)?)", text)):
            return
        (own, variable, offset, tail), names = found.groups(), self.source_map.names

        def item(use: Use, head: str, step: int) -> Value | None:
            """The list may have been filled under another name, in another function."""
            known = names.of.get(value, ()) if (value := find(use)) else ()
            paths = filter(None, (re.fullmatch(r"(.*\[)(\d+)(\]+(?:\.\w+)?)", name) for name in known))
            path = min(paths, key=lambda path: path[1] != own, default=None)
            if not path:
                return None
            # `zs[i - 1]` is the last item when `i` is 0, and the first comes after it.
            places = [int(path[2]) + step, 0] if step > 0 and offset.startswith("-") else [int(path[2]) + step]
            held = (names.anywhere(f"{path[1].replace(own, head)}{place}{path[3]}", use.time) for place in places)
            return next(filter(None, held), None)

        lists = {each[0] for name in names.visible(self.term) if (each := re.match(r"[^\[]*\[+(?=\d)", name))}
        # The activations start with the input, so their list is one longer than that of the sums.
        shifts, counts_back = (0, -1, 1), (variable or offset).startswith("-")
        for head, step in [(own, 1), (own, -1), *itertools.product(sorted(lists - {own}), shifts)]:
            moved = int(offset.replace(" ", "") or 0) + step
            index = f"{variable.strip()} {'+-'[moved < 0]} {abs(moved)}".removesuffix(" + 0") if variable else moved
            new = f"{head}{index}{tail}" if head == own or not counts_back else head + text[len(own) :]
            if known_text := self.known_text(new, partial(item, head=head, step=step)):
                yield known_text, head == own

    @cached_property
    def items(self) -> list[KnownText]:
        """Items of lists that are written nowhere, but are next to one that is."""
        terms = {term.brief: term for term in reversed(self._neighbours[:_MOST_NAMES]) if term.kind == "index"}
        found = (
            known_text for text, term in terms.items() for known_text, _ in self.items_near(text, self._nearest(term))
        )
        return list({known_text.text: known_text for known_text in found if known_text.text not in terms}.values())

    @cached_property
    def phrases(self) -> list[KnownText]:
        """Longer expressions that are written nearby."""
        terms = {
            term.brief: term for term in reversed(self._neighbours[:_MOST_NAMES]) if term.kind in ("operator", "call")
        }
        return [
            known_text
            for text, term in terms.items()
            if (known_text := self.known_text(text, self._nearest(term), term.precedence))
        ]

    @cached_property
    def sizes(self) -> list[Formula]:
        """One spelling for each named size and for the term's entries, if possible by an array of this statement."""
        found: dict[Size, Formula] = {}
        entries: list[Formula] = []
        forward, written = self.audit.faulty.forward, re.findall(r"\w+", self.term.statement.text.split("=", 1)[-1])

        def strangeness(each: KnownText) -> tuple[bool, ...]:
            is_measured = self.dialect.size_of(each.text, 0) in self.term.source.text
            return each.text not in written, not is_measured, each.value not in forward

        for each in sorted(self.names, key=strangeness):
            if (node := self.source_map.faulty.nodes.get(each.value)) is None:
                continue
            for axis, size in enumerate(node.shape):
                if size != 1 and not (axis and isinstance(size, int)):  # A fixed width may be a number by chance.
                    found.setdefault(size, length(self.dialect.size_of(each.text, axis), size))
            if each.shape == self.shape and sum(size != 1 for size in node.shape) > 1:
                entries.append(length(self.dialect.entries_of(each.text), math.prod(node.shape)))
        return [*found.values(), *entries[:1]]

    @cached_property
    def lengths(self) -> list[str]:
        """The counts that another statement of the block divides by, and that have no traced value: `len(batch)`."""
        statement = self.term.statement
        others = (each for each in (statement.parent or statement).children if each is not statement)
        divisors = (each.children[1] for other in others for each in other.walk() if each.is_operator("/"))
        counts = (each for each in divisors if each.kind == "call" and self.dialect.size_query.search(each.text))
        arrays = {each.text for each in self.names}
        return list({each.text: None for each in counts if arrays.isdisjoint(part.text for part in each.children)})

    @cached_property
    def scalars(self) -> list[Formula]:
        """Named numbers."""
        names = sorted(self.names, key=lambda each: not each.text.isidentifier())
        found = {each.text: each.formula for each in names if not each.shape}
        for name, value in self.constants.items():
            found.setdefault(name, number(value).spelled(name))
        return list(found.values())

    @cached_property
    def constants(self) -> dict[str, float]:
        """The names of plain numbers: those defined at the top level, and those that this function has."""
        known = {term.text for term in self._neighbours}.union(self.term.function.locals if self.term.function else ())
        numbers, roots = self.source_map.numbers, set(map(root_name, known))
        return self.source_map.constants | {
            name: numbers[name] for name in numbers if name in known or name.startswith("self.") and "self" in roots
        }

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape can multiply the term, entry by entry, without growing it."""
        mine = (
            self.shape[: len(shape)] if self.dialect.aligns_first_axes else self.shape[len(self.shape) - len(shape) :]
        )
        return len(shape) <= len(self.shape) and all(size in (1, own) for size, own in zip(shape, mine))


def edit_sites(audit: Audit, compose: Composer, sound: SoundCode, file: str | None) -> list[EditSite]:
    """Each term of the backward pass that may be changed, in the order in which the run reached it."""
    faulty, found = audit.faulty, []
    backward, files = set(faulty.backward), {name for name, _ in faulty.trace.sources}
    for term, uses in audit.source_map.uses.items():
        if file in files and term.source.file != file or sound.holds(term):
            continue
        if reaching := [use for use in uses if use.is_returned or not backward.isdisjoint(use.affected)]:
            found.append(EditSite(term, reaching, audit, compose))
    in_helpers = [each for each in found if each.term.function in sound.wrong_helpers and not audit.trial.changes]
    found = [each for each in in_helpers or found if each.term.kind != "number" or not each.is_common_rate]
    # A statement takes effect when its first suspect result is known, which is after any helper that it calls.
    by_time = sorted(found, key=lambda each: each.time)
    ends = {each.term.statement: each.time for each in by_time}
    ends |= {each.term.statement: each.time for each in reversed(by_time) if each.is_suspect and each.is_result}
    return sorted(
        found, key=lambda s: (ends[s.term.statement], s.term.statement.span, not s.is_whole, s.is_target, s.time)
    )
