"""A page in a book's notation. Lines that differ only in their layer or time are printed once, for a general one.

Such a line is only an abbreviation: with each number of its range put in, it is letter for letter a proved line.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_lowercase

from symnet.kernel.graph.nodes import size_symbols
from symnet.kernel.graph.operations import Constant
from symnet.printing.book_forms import stage_of, with_series
from symnet.printing.book_spelling import BookIndexer, BookLatex, BookText, InBook
from symnet.printing.indices import Indexer
from symnet.printing.layers import names_in
from symnet.printing.lines import Line
from symnet.printing.names import Namer, labels_in
from symnet.printing.pages import Handout, Note, PageEquation, SpelledPage
from symnet.printing.spelling import Phrase

_SPARE_INDICES = "rsuvabc"


class BookPage(SpelledPage):
    speller: InBook

    def __init__(self, handout: Handout, latex: bool, index: bool) -> None:
        assert handout.book and handout.numbering
        self.book, self.numbering = handout.book, handout.numbering
        super().__init__(handout, latex, index or "forward" in self.book.by_entry)
        self._number_equations()

    def _speller(self, latex: bool) -> InBook:
        page, numbering = self.page, self.numbering
        speller = (BookLatex if latex else BookText)(self.handout.rows, page.loss, page.gradients, self.origin)
        speller.book, speller.numbering = self.book, numbering
        speller.shows_limits = bool(self.parts) and numbering.last < numbering.first
        speller.arrays = {x.leaf.name for x in (*page.inputs, *(line.symbol for line in page.lines)) if x.shape}
        self.letters = {place.letter for place in numbering.places.values()}
        if numbering.last >= numbering.first:
            self.letters.update(numbering.general)
        sizes = size_symbols(self.nodes)
        namer = Namer([*self.letters, *(size.name for size in sizes)])
        speller.sizes = {size: namer.take(size.name.upper(), *"NMK") for size in sizes if size.name in self.letters}
        return speller

    def _indexer(self) -> Indexer[Phrase]:
        counts = {size.name for size in size_symbols([x for x in self.nodes if isinstance(x.op, Constant)])}
        return BookIndexer(self.speller, self.origin, self.letters | labels_in(self.letters) | counts, self.reshaped)

    def _by_entry(self, line: Line) -> bool:
        """A book writes a sum over all entries with an index."""
        is_backward = line.role == "backward"
        own = is_backward and self.book.backward_indices or self.book.indices
        self.indexer.alphabet = "".join(dict.fromkeys(own + _SPARE_INDICES))
        is_in_layer = line.role != "gradient" or self.page.gradients.get(line.name) in self.numbering.roles
        if self.index or line.role in self.book.by_entry and is_in_layer:
            return True
        before, self.speller.used = self.speller.used, set()
        self._sides(line.symbol, line.formula, index=False)
        has_total, self.speller.used = "total" in self.speller.used, before
        return has_total and not line.formula.shape

    def _section(self, lines: list[Line]) -> list[PageEquation]:
        if self.numbering.is_time:
            lines = [self._with_series(line) for line in lines]
        elif lines[0].role == "gradient" and self.book.tags:
            lines = sorted(lines, key=lambda line: self._tag(line) or "")
        groups: dict[tuple[PageEquation, ...], list[Line]] = defaultdict(list)
        for line in lines:
            stage = self._stage(line)
            with self.speller.counting(None if stage is None else (stage, self.numbering.general[0])):
                groups[tuple(self._equations(line))].append(line)
        runs = [(general, run) for general, alike in groups.items() for run in self._runs(alike)]
        places = {line.name: place for place, line in enumerate(lines)}
        runs.sort(key=lambda pair: min(places[line.name] for line in pair[1]))
        return [equation for i in self._in_order([run for _, run in runs]) for equation in self._rolled(*runs[i])]

    def _in_order(self, runs: list[list[Line]]) -> list[int]:
        """Each run after those that it uses within one stage."""
        homes = {line.name: i for i, run in enumerate(runs) for line in run if line.role != "update"}
        order: list[int] = []
        seen: set[int] = set()

        def visit(i: int) -> None:
            seen.add(i)
            for line in runs[i]:
                for name in filter(homes.__contains__, names_in(line.formula)):
                    if homes[name] not in seen and stage_of(name, self.page, self.numbering) == self._stage(line):
                        visit(homes[name])
            order.append(i)

        for i in range(len(runs)):
            if i not in seen:
                visit(i)
        return order

    def _runs(self, alike: list[Line]) -> Iterator[list[Line]]:
        """Those whose stages follow one another."""
        staged = sorted(((self._stage(line) or 0, line) for line in alike), key=lambda pair: pair[0])
        for _, run in itertools.groupby(enumerate(staged), key=lambda item: item[1][0] - item[0]):
            yield [line for _, (_, line) in run]

    def _with_series(self, line: Line) -> Line:
        formula, short = (x and with_series(x, self.page, self.numbering) for x in (line.formula, line.short))
        times = [stage_of(name, self.page, self.numbering) for name in line.through]
        through = () if self._stage(line) is None and len(set(times)) > 1 else line.through
        return replace(line, formula=formula or line.formula, short=short, through=through)

    def _stage(self, line: Line) -> int | None:
        return stage_of(line.name, self.page, self.numbering)

    def _rolled(self, general: tuple[PageEquation, ...], run: list[Line]) -> Iterator[PageEquation]:
        """Lines of consecutive stages that are `general` alike. One alone is too, if it is the only hidden layer's."""
        numbering, line = self.numbering, run[0]
        stages = sorted(stage for each in run if (stage := self._stage(each)) is not None)
        if len(stages) > 1 or stages == [numbering.first] == [numbering.last - 1]:
            return _marked(general, self._range(stages[0], stages[-1]), self._tag(line))
        is_last = self._stage(line) in (numbering.last, None) or numbering.first == numbering.last
        with self.speller.counting((numbering.last, numbering.general[1]) if is_last else None):
            return _marked(tuple(self._equations(line)), "", self._tag(line))

    def _range(self, first: int, last: int) -> str:
        general, final = map(self.speller.letter, self.numbering.general)
        if last == self.numbering.last - 1:
            return self.speller.FORMS["before"].template.format(first, general, final)
        return self.speller.FORMS["between"].template.format(first, general, self.speller.limit(last))

    def _tag(self, line: Line) -> str:
        if line.role not in ("backward", "gradient"):
            return ""
        role = self.numbering.roles.get(self.page.gradients.get(line.name, line.name), "")
        is_last_delta = role == "delta" and self._stage(line) == self.numbering.last
        return self.book.tags.get("last delta" if is_last_delta else role, "")

    def _number_equations(self) -> None:
        """Each gets the book's own tag, with a letter if several share it, or else the next number."""
        counts = Counter(equation.tag for equations in self.sections.values() for equation in equations)
        numbers, seen = itertools.count(1), Counter[str]()
        for equations in self.sections.values():
            for place, equation in enumerate(equations):
                tag = equation.tag
                if tag == _NUMBERED or counts[tag] > len(ascii_lowercase) and tag:
                    tag = str(next(numbers))
                elif tag and counts[tag] > 1:
                    seen[tag] += 1
                    tag += ascii_lowercase[seen[tag] - 1]
                equations[place] = equation._replace(tag=tag)

    def _meaning(self, delta: str, is_general: bool = False) -> str:
        stage = stage_of(delta, self.page, self.numbering)
        with self.speller.counting((stage, self.numbering.general[0]) if is_general and stage is not None else None):
            return super()._meaning(delta)

    def _typical(self, name: str) -> str:
        stage = stage_of(name, self.page, self.numbering)
        is_general = self.numbering.is_time and stage is not None
        with self.speller.counting((stage or 0, self.numbering.general[0]) if is_general else None):
            return super()._typical(name)

    def _listed(self, names: Sequence[str]) -> str:
        """One name alone does not speak for its family."""
        if len(names) > 1:
            return super()._listed(names)
        is_last = stage_of(names[0], self.page, self.numbering) == self.numbering.last
        with self.speller.counting((self.numbering.last, self.numbering.general[1]) if is_last else None):
            return self.speller.value(names[0]).text

    def declarations(self) -> Iterator[str]:
        if self.numbering.last >= self.numbering.first:
            yield f"last layer ${self.speller.letter(self.numbering.general[1])} = {self.numbering.last}$"
        yield from super().declarations()

    def notes(self) -> Iterator[Note]:
        yield (f"The notation follows {self.book.title}.",)
        yield from super().notes()

    def notes_on_scope(self) -> Iterator[Note]:
        numbering, speller = self.numbering, self.speller
        general, final = map(speller.letter, numbering.general)
        last = f"{final} = {numbering.last}"
        if numbering.is_time:
            yield "The time ", general, " runs from 1 to ", final, ". Each line is proved for ", last, " steps."
        elif first := next((name for name, role in numbering.roles.items() if role == "activation"), None):
            yield "The first layer takes in ", speller.symbol(first).text, ", and the last layer is ", last, "."
        if not numbering.is_time or len(self.handout.pinned) > 1:
            yield from super().notes_on_scope()


_NUMBERED = "#"


def _marked(equations: tuple[PageEquation, ...], span: str, tag: str) -> Iterator[PageEquation]:
    """The range goes on each row of a chain, since each is read alone, and the tag on the last."""
    for equation in equations[:-1]:
        yield equation._replace(span=span)
    yield equations[-1]._replace(span=span, tag=tag or _NUMBERED)


def spelled(handout: Handout, latex: bool, index: bool) -> SpelledPage:
    return (BookPage if handout.book else SpelledPage)(handout, latex, index)
