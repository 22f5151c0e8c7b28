"""An outline written out: each value gets a name of its own, and each line its place."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from symnet.errors import InputError
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node, leaf
from symnet.kernel.graph.tensor import walk
from symnet.printing.algebra import shorten
from symnet.printing.chain import ChainStop
from symnet.printing.lines import RESERVED, Line, Role, Routine, Writer, length
from symnet.printing.names import Namer, in_ascii, latex_symbol, numbered, plain, stem_of
from symnet.printing.outline import EXTENDED_NAME, PART_NAME, SUM_NAME, Outline
from symnet.printing.patterns import filling, operands
from symnet.printing.proving import if_proved
from symnet.printing.reasons import CANCELS
from symnet.printing.stability import with_single_divisions, with_stable_logarithms

_LONGEST_INLINED_GRADIENT = 5


@dataclass(frozen=True)
class Page:
    """`lines` in reading order. `gradients` maps a name that is printed as ∂L/∂z to z.

    `deltas` maps one that is printed as itself to z and its sign. `outside` maps an upstream gradient that is only
    a part of ∂L/∂z to z. `sources` has the model's own node for each input's name.
    """

    inputs: list[Node]
    lines: list[Line]
    loss: str
    gradients: Mapping[str, str]
    deltas: Mapping[str, tuple[str, int]]
    outside: Mapping[str, str]
    sources: Mapping[str, Node]
    parameters: list[str]
    rate: Node
    outputs: list[str]
    target: str | None


class _Writing:
    """Settles the names, and writes the lines."""

    def __init__(self, outline: Outline, namer: Namer, steps: bool = False, whole_sums: bool = False) -> None:
        self.outline, self.namer, self.steps, self.whole_sums = outline, namer, steps, whole_sums
        stops = outline.every_step() if steps else outline.stops
        weights = {each: stops[each] for each in outline.chain.wrt if not each.args}
        self.stops = {each: stop for each, stop in stops.items() if each not in weights} | weights
        self.renamed: set[str] = set()
        self.names = self._forward_names()
        self.gradients: dict[str, str] = {}
        self.outside: dict[str, str] = {}
        self.deltas: dict[str, tuple[str, int]] = {}
        is_whole = all(outline.chain.uses[each] == 1 for each in outline.outputs)
        for each, upstream in zip(outline.outputs, outline.model.upstream):
            if upstream in self.names and each.args:
                (self.gradients if is_whole else self.outside)[self.names[upstream]] = self.names[each]
        wishes = self._delta_names()
        for each, stop in self.stops.items():
            if each in wishes and (outline.sign or self.namer.is_free(self._lettered(wishes[each]))):
                name = self._take(wishes[each])
                self.deltas[name] = self.names[each], stop.sign
            else:
                name = self._take(f"d{self.names[each]}")
                self.gradients[name] = self.names[each]
            self.names[stop.symbol] = name
        self.rate = leaf(self._take(plain(outline.rate)))
        if unknown := sorted(outline.letters.keys() - self.renamed):
            known = ", ".join(dict.fromkeys(name.rstrip("0123456789_") for name in self.names.values()))
            raise InputError(f"no value is called `{unknown[0]}`, so it cannot be renamed; the names are {known}")

    def _delta_names(self) -> dict[Node, str]:
        """The author's own. A weighted sum's is numbered by its layer if it is not that layer's alone."""
        outline, names = self.outline, dict(self.outline.called)
        counts = Counter(names.values())
        if not outline.sign:
            return names
        for number, each in enumerate(outline.sums, 1):
            name = names.get(each)
            if name is None or counts[name] > 1 or not self.namer.is_free(name):
                names[each] = numbered(name if name and counts[name] > 1 else "delta", number)
        return names

    def _take(self, wish: str) -> str:
        return self.namer.take(self._lettered(wish))

    def _lettered(self, name: str) -> str:
        """A name in the user's letters, which may replace all of it or the part before its number."""
        stem = name.rstrip("0123456789")
        for old in (name, stem, stem.rstrip("_")):
            if old in self.outline.letters:
                self.renamed.add(old)
                return plain(self.outline.letters[old]) + name[len(old) :]
        return name

    def _holders(self, inputs: Mapping[Node, str]) -> dict[str, list[Node]]:
        """Each name that is wished for, and the computed values that wish for it, in order."""
        outline = self.outline
        wishes = {x: SUM_NAME if x in outline.sums else PART_NAME for x in self.stops if x not in inputs}
        wishes |= (outline.statistics if self.steps else {}) | outline.wishes
        holders = defaultdict(list)
        for each in walk([outline.chain.loss, *outline.outputs, *outline.chain.wrt]):
            if each in wishes:
                holders[wishes[each]].append(each)
        if len(holders[SUM_NAME]) > 1 and numbered(SUM_NAME[:-1], 1) in holders:  # z1 would be followed by z1_2.
            stems = {stem_of(name.rstrip("#")) for name in (*holders, *inputs.values())}
            spare = next((f"{letter}#" for letter in "aso" if letter not in stems), SUM_NAME)
            holders[spare] = holders.pop(SUM_NAME)
        return holders

    def _forward_names(self) -> dict[Node, str]:
        outline = self.outline
        raw = {each: outline.model.names.get(each, each.leaf.name) for each in outline.inputs}
        shared = Counter(map(plain, raw.values()))
        names = {each: self._take(plain(name, whole=shared[plain(name)] > 1)) for each, name in raw.items()}
        holders = self._holders(names)
        for wish, nodes in sorted(holders.items(), key=lambda item: (item[0] == EXTENDED_NAME, "#" in item[0])):
            for number, each in enumerate(nodes, 1):
                if wish == EXTENDED_NAME:
                    inner = next(arg for arg in each.args if filling(arg) is None)
                    names[each] = self._take(f"{names.get(inner, 'a')}_tilde")
                elif len(nodes) > 1 or not self.namer.is_free(self._lettered(wish.rstrip("#"))):
                    names[each] = self._take(numbered(wish.rstrip("#"), number))
                else:
                    names[each] = self._take(wish.rstrip("#"))
        return names

    def _write(self, forms: dict[Node, Node]) -> tuple[Writer, dict[Node, int]]:
        """Every line, with each node in the form given; and the place of each stop's line."""
        outline = self.outline
        forward = [*outline.outputs, *(each for each in self.stops if each.args)]
        names = {forms.get(each, each): name for each, name in self.names.items()}
        if not outline.model.upstream:
            forward.append(outline.chain.loss)
            loss = forms.get(outline.chain.loss, outline.chain.loss)
            atoms = names.keys() - {loss}
            short = if_proved(shorten(loss, atoms), loss, {x for x in atoms if x.args})
            if short not in names:
                forms[outline.chain.loss], names[short] = short, names.pop(loss)
        roots = [forms.get(each, each) for each in (*forward, *(stop.formula for stop in self.stops.values()))]
        writer = Writer(roots, names, self.namer, self.whole_sums)
        for root in roots[: len(forward)]:
            writer.write(root, "forward")
        places = {}
        for (each, stop), root in zip(self.stops.items(), roots[len(forward) :]):
            role: Role = "backward" if each.args else "gradient"
            writer.assign(self.names[stop.symbol], writer.write(root, role), role)
            places[each] = len(writer.lines) - 1
        return writer, places

    def page(self) -> Page:
        outline = self.outline
        writer, places = self._write({})
        if self.steps:
            self._explain(writer, places)
        loss, lines = "L", writer.lines
        if not outline.model.upstream:
            loss = self.names.get(outline.chain.loss, "L")
            updates = [self._update(each, lines[places[each]], writer) for each in outline.chain.wrt if not each.args]
            lines = [*(replace(line, role="loss") if line.name == loss else line for line in lines), *updates]
        inputs = [writer.write(each, "forward") for each in outline.inputs]
        sources = {self.names[each]: each for each in outline.inputs}
        parameters = [self.names[each] for each in outline.chain.wrt]
        outputs = [
            self.names[each] for each in outline.outputs if each in self.names and each is not outline.chain.loss
        ]
        target = self.names.get(outline.model.target) if outline.model.target else None
        meanings = self.gradients, self.deltas, self.outside
        return Page(inputs, lines, loss, *meanings, sources, parameters, self.rate, outputs, target)

    def _explain(self, writer: Writer, places: Mapping[Node, int]) -> None:
        """Give each gradient's line its reason, and its short form if that needs no further lines."""
        lines = writer.lines
        for each, place in places.items():
            stop, brief = self.stops[each], self.outline.stops.get(each)
            through = tuple(self.names[x] for x in stop.through)
            reason = tuple(x if isinstance(x, str) else writer.written.get(x) or _unwritten(x) for x in stop.reason)
            lines[place] = replace(lines[place], through=through, reason=reason)
            if brief and brief.formula is not stop.formula:
                count = len(lines)
                short = writer.write(brief.formula, "backward")
                if len(lines) == count:
                    why = self._short_reason(each, brief, is_shorter=length(short) < length(lines[place].formula))
                    lines[place] = replace(lines[place], short=short, short_reason=why)
                del lines[count:]

    def _short_reason(self, value: Node, brief: ChainStop, is_shorter: bool) -> str:
        outline = self.outline
        if any(operands(x, f.SUBTRACT)[:1] == (value,) for x in outline.statistics):
            return "substitute; the centred values sum to 0"
        if brief.reason == CANCELS and not set(outline.chain.targets).isdisjoint(walk([brief.formula], stop=[value])):
            return "substitute; the target's entries sum to 1"
        return "substitute, and simplify" if is_shorter else "substitute"

    def _update(self, weight: Node, gradient: Line, writer: Writer) -> Line:
        formula = gradient.short or gradient.formula
        is_short = length(formula) <= _LONGEST_INLINED_GRADIENT and formula.function is not f.ADD
        is_inlined = self.outline.sign and is_short
        moved = writer.write(weight, "update") - self.rate * (formula if is_inlined else gradient.symbol)
        return Line(self.names[weight], if_proved(shorten(moved, ()), moved, ()), "update")

    def code(self) -> Routine:
        outline = self.outline
        formulas = [stop.formula for stop in self.stops.values()]
        safe = with_stable_logarithms([outline.chain.loss, *outline.outputs, *formulas])
        forward = {safe[each] for each in outline.chain.order if each in safe}
        divided = with_single_divisions([safe[each] for each in formulas], forward)
        safe |= {each: divided[safe[each]] for each in formulas}
        writer, places = self._write(safe)
        values = [writer.write(safe[each], "forward") for each in (outline.chain.loss, *outline.outputs)]
        results = [*values, *(writer.lines[places[each]].symbol for each in outline.chain.wrt)]
        return Routine({each: self.names[each] for each in outline.inputs}, writer.lines, results)


def _unwritten(x: Node) -> Node | str:
    """Stands in a reason for a value that no line has, since its line was shortened."""
    return x if filling(x) is not None else "the forward pass"


def page_of(outline: Outline, steps: bool, whole_sums: bool = False) -> Page:
    return _Writing(outline, Namer(key=latex_symbol), steps, whole_sums).page()


def code_of(outline: Outline) -> Routine:
    return _Writing(outline, Namer(RESERVED, in_ascii)).code()
