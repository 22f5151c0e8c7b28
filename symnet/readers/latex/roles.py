"""Telling definitions from claims, and both from updates and conditions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from symnet.readers.latex.chains import COMPARISONS, Chain
from symnet.readers.latex.equations import (
    BAR,
    are_ranges,
    has_derivative,
    is_function,
    is_named_derivative,
    is_number,
    is_update,
    is_zero,
    names_in,
    numbers_in,
    shows_entries,
    shows_layout,
    stated_fact,
    target_of,
    text_of_sides,
    unmarked,
    variables_in,
)
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.passages import Passage
from symnet.readers.latex.prose import caveats, is_about_optimum, is_other_case, topics_of
from symnet.readers.latex.section import Definition, Doubt, Fact, Link, Remark, Section, Side
from symnet.readers.latex.spelling import spell
from symnet.readers.latex.statements import Statement, parsed
from symnet.readers.latex.syntax import (
    Blocks,
    Derivative,
    FunctionCall,
    IndexedName,
    Letter,
    Name,
    Span,
    Standard,
    StepIndex,
    Test,
    Tree,
    derivatives,
    entries,
    unbracketed,
    without_logarithm,
)
from symnet.readers.latex.tokens import Unread, joined
from symnet.readers.latex.typography import SET_TO

_PROBABILITY = re.compile(r"(p|P|Pr|\\Pr|\\mathbb\{P\})(_\w)?\([^()]*[|=][^()]*\)")
_ONE_HOT = re.compile(r"one-?hot\([^()]*(\(\w+\)[^()]*)?\)|\[([a-z]{2,}[^][=]*=[a-z]|[^][=]*=[a-z]-1)\]", re.IGNORECASE)
_NUMBERS = re.compile(r"[(\[][-\d.]+(,[-\d.]+)+[])](\^\{?[T⊤]\}?)?")
_SUPPOSES = re.compile(r"\b(if|when|whenever|unless|case)\b")
_REQUIRES = re.compile(
    r"\b(if|when|whenever|unless|case|suppos\w+|assum\w+|constrain\w+|subject to|such that|requir\w+|want|solv\w+"
    r"|set|setting)\b"
)
_SOLVES = re.compile(r"\b(solution|solv\w+|m(in|ax)imi[sz]er|optim(al|um)|closed[- ]form|estimat(e|or)|update)\b")


def _opens_case(passage: Passage) -> bool:
    """As "If $i = j$, then" does, and in any language a heading such as "Si $i = j$ :"."""
    is_heading = len(passage.lead_in.split()) == 1 and passage.after.strip() in (":", "")
    return bool(_SUPPOSES.search(passage.lead_in)) or passage.before.endswith("For") or is_heading


def _is_marked(name: Name) -> bool:
    return name.base[0] in "d∇" or name.base.endswith(BAR)


class Roles:
    """Fills a section from its statements, which are added in order."""

    def __init__(self, section: Section, statements: Sequence[Statement]) -> None:
        self.section = section
        self.seen: set[Name] = set(section.shapes)
        self.unsettled: dict[Name, int] = {}
        self.solving: set[str] = set()  # The variables of a derivative that has just been set to 0.
        self.case: tuple[Test, ...] = ()  # From "If $i = j$:", for the next equations.
        self.last_case: tuple[Test, ...] = ()
        self.last_update: Sequence[Side] = ()
        self.forward: list[Name] = []
        self.differentiated: dict[Name, list[Name]] = {}
        self.statements = statements
        self.equations = [
            (target, each)
            for each in statements
            if each.relations[:1] == ["="] and not each.chain.is_skipped and not is_update(each.sides)
            if (target := target_of(each.sides[0].formula))
        ]
        self.targets = {target.name.family for target, _ in self.equations}

    def run(self) -> None:
        self._name_general_derivatives()
        self._name_gradients()
        ordered = sorted(self.statements, key=lambda each: each.chain.passage.kind != "declaration")
        for i, statement in enumerate(ordered):
            self._add(statement, ordered[i + 1 : i + 2])
            self.seen.update(names_in(statement.sides) if statement.relations else [])
        self._find_losses()

    def _name_general_derivatives(self) -> None:
        """`\\delta^l = \\partial C / \\partial z^l` makes a claim of an earlier formula for `\\delta^L`, and back."""
        targets = [(target, each.sides[1]) for target, each in self.equations]
        general = {target.name.family for target, _ in targets if self._is_general(target.name)}
        for target, side in sorted(targets, key=lambda pair: not self._is_general(pair[0].name)):
            step, family = target.name.step, target.name.family
            is_new = step and step.anchor and family in general - self.section.definitions.keys()
            if is_new and is_named_derivative(side.formula):
                self._define(target, side, is_general=True)

    def _name_gradients(self) -> None:
        """`dW` or `∇W`, for an input `W`, is the loss's gradient. Then so is a `dY` that no equation gives.

        Where `\\bar v` is said to be the derivative by `v`, each name with a bar is such.
        """
        targets = [target for target, _ in self.equations]
        named = {target.name.family for target, each in self.equations if is_named_derivative(each.sides[1].formula)}
        losses = [each.name for each in targets if is_loss_letter(each.name.base) and not each.indices]
        trees = [side.formula for _, each in self.equations for side in each.sides[1:]]
        used = [x for tree in trees if isinstance(tree, Tree) for x in map(target_of, entries(tree)) if x]
        inputs = {each.name.family for each in used} - self.targets
        gradients = [each for each in targets if each.name.base[0] in "d∇" and unmarked(each.name).family in inputs]
        if gradients:
            given = [each for each in used if each.name.base[0] in "d∇" and each.name.family in inputs]
            gradients += [each for each in given if unmarked(each.name).family in self.targets]
        if any(name.base.endswith(BAR) for name in named):
            gradients += [each for each in (*targets, *used) if each.name.base.endswith(BAR)]
        loss = (losses or self._given_losses or [Name("L")])[-1]
        for target in [] if "differentials" in self.section.hinted else gradients:
            if target.name.family not in named and not self.section.definition(target.name):
                name = unmarked(target.name)
                variable = IndexedName(name, target.indices, Letter(name.base))
                self._define(target, Side(0, Derivative(IndexedName(loss, (), Letter(loss.base)), variable, True)))

    @cached_property
    def _given_losses(self) -> list[Name]:
        """Each `J` in a `dZ = \\partial J / \\partial Z`."""
        marked = [each.sides[1].formula for target, each in self.equations if _is_marked(target.name)]
        return [each.of.name for each in marked if isinstance(each, Derivative) and isinstance(each.of, IndexedName)]

    def _is_general(self, name: Name) -> bool:
        return bool(name.step and name.step.anchor and name.step.anchor not in self.section.last_letters)

    def _define(self, target: Definition, side: Side, is_general: bool = False) -> None:
        is_general = is_general or self._is_general(target.name)
        definition = Definition(target.name, target.indices, target.parameters, side.formula, side.line, is_general)
        self.section.definitions[target.name.family if is_general else target.name] = definition
        if side.line:
            head = target.name.with_indices(target.indices)
            head += f"({', '.join(map(str, target.parameters))})" if target.parameters else ""
            is_read = isinstance(side.formula, Tree)
            text = f"{head} = {text_of_sides([side])}" if is_read else f"{head}: {side.formula}"
            self.section.remarks.append(Remark(side.line, "definition" if is_read else "definition, not read", text))
        if not definition.is_derivative and not is_function(definition):
            self.forward.append(target.name)

    def _add(self, statement: Statement, following: Sequence[Statement]) -> None:
        chain, sides = statement.chain, statement.sides
        self._note_numerators(sides)
        if chain.passage.kind != "declaration" and self._is_about_indices(statement):
            self.section.has_cases |= bool(self._conditions([chain], statement))
            letters = self.section.index_letters | self.section.subscripts
            self._unsettle((name for name in names_in(sides[:1]) if name.base not in letters), chain.line)
            self.case = self._conditions([chain], statement) if _opens_case(chain.passage) else ()
            return
        if is_other_case(chain.passage) and len(self.last_case) == 1:
            (test,) = self.last_case
            self.case = (replace(test, relations=("≠" if test.relations == ("=",) else "=",)),)
        if chain.is_skipped:
            self._remark(sides[:2], "skipped", text_of_sides(sides))
            return
        if statement.relations == ["="] and shows_layout(chain):
            self._remark(sides, "its entries", text_of_sides(sides[:1]))
            return
        start = 0
        for is_equal, run in groupby(statement.relations, lambda relation: relation == "="):
            count = len(list(run))
            if is_equal:
                self._add_equation(statement, sides[start : start + count + 1], start == 0, following)
            else:
                self._add_relation(statement, start)
            start += count
        ends_passage = not following or following[0].chain.passage is not chain.passage
        if statement.relations and ends_passage:
            self.case, self.last_case = (), self.case

    def _is_number(self, side: Side) -> bool:
        """An `e` that has an equation is an error, and not Euler's."""
        return is_number(side) and Name("e") not in self.targets.intersection(names_in([side]))

    def _remark(self, sides: Sequence[Side], status: str, text: str) -> None:
        self.section.remarks.append(Remark(sides[-1].line, status, text))

    def _unsettle(self, names: Iterable[Name], line: int) -> None:
        for name in names:
            self.unsettled.setdefault(name.family, line)

    def _add_relation(self, statement: Statement, at: int) -> None:
        relation, sides = statement.relations[at], statement.sides[at : at + 2]
        left, text = sides[0].formula, text_of_sides(sides).replace(" = ", f" {relation} ", 1)
        if relation == "←":
            self._update(sides, text)
        elif relation == SET_TO:
            self._set_to_zero(sides)
        elif (
            relation in (">", "≥") and isinstance(left, IndexedName) and is_zero(sides[1]) and len(statement.sides) == 2
        ):
            is_supposed = _SUPPOSES.search(statement.chain.passage.lead_in) or statement.chain.passage.lead_in.endswith(
                "for"
            )
            if is_supposed or self.section.definition(left.name):
                self._unsettle(self.section.under([left.name]), sides[1].line)
            else:
                self.section.said.setdefault(left.name.family, Fact("positive"))
        elif relation == "≠" and has_derivative(sides):  # A warning, which restricts no input.
            self._remark(sides, "no equation", text)
        elif relation in COMPARISONS or relation == r"\sim":
            self._unsettle(self.section.under(names_in(sides)), sides[1].line)
        elif relation == "∈" and statement.chain not in self.section.shaping:
            self._unsettle(names_in(sides[:1]), sides[1].line)
        elif relation not in ("∈", ":", "→"):
            self._remark(sides, "no equation", text)

    def _update(self, sides: Sequence[Side], text: str) -> None:
        """A step of descent leaves each formula as it was. Any other, as `L = L + R`, gives a new meaning."""
        self._remark(sides, "update", text)
        if self._works_out_update(sides):
            doubt = Doubt("it differs from the update before it, but may be another", "skip")
            self.section.links.append(Link([self.last_update[1], sides[1]], doubts=[doubt]))
        self.last_update = sides
        for name in names_in(sides[:1])[:1]:
            if self.section.definition(name):
                self.section.changed.setdefault(name.family, sides[1].line)
            elif not has_derivative(sides) and not any(each.base[0] in "αηΔδ∇dgv" for each in names_in(sides)):
                self._unsettle([name], sides[1].line)

    def _works_out_update(self, sides: Sequence[Side]) -> bool:
        """Whether it is the last update again, with a formula in the same names in place of its derivative."""
        last = self.last_update
        if not has_derivative(last) or has_derivative(sides) or text_of_sides(last[:1]) != text_of_sides(sides[:1]):
            return False
        return isinstance(sides[1].formula, Tree) and set(names_in(sides)) <= self.section.under(names_in(last))

    def _is_about_indices(self, statement: Statement) -> bool:
        """As in `i \\ne j`, `l = L` or `1 \\le i \\le n`."""
        letters = self.section.index_letters | self.section.step_letters | {"k", "l"}
        texts = [joined(member.tokens).replace("ℓ", "l").rstrip("'") for member in statement.chain.members[:2]]
        if not statement.relations or any(len(member.tokens) > 12 for member in statement.chain.members):
            return False
        is_bound = len(texts[0]) == 1 and texts[1] in letters and statement.relations[0] in COMPARISONS
        values = {name.base for name in names_in(statement.sides[1:2])} - letters - set("mnNK")
        is_formula = len(values) > 1 or isinstance(statement.sides[1].formula, Span)
        is_position = not is_formula and re.fullmatch(r"[\w'+-]*|.*….*|.*[,:].*", texts[1])
        return is_bound or texts[0] in letters and bool(is_position)

    def _conditions(self, chains: Iterable[Chain], statement: Statement) -> tuple[Test, ...]:
        found = []
        for chain in chains:
            operands = [parsed(member.tokens, statement.lexicon) for member in chain.members]
            names = [each for each in operands if isinstance(each, IndexedName)]
            are_indices = all(each.name.base.rstrip("'") in self.section.index_letters | {"y"} for each in names)
            if len(operands) == len(names) == 2 and are_indices and chain.members[1].relation in ("=", "≠"):
                found.append(Test(tuple(names), (chain.members[1].relation,)))
        return tuple(found)

    def _add_equation(
        self, statement: Statement, sides: list[Side], is_start: bool, following: Sequence[Statement]
    ) -> None:
        chain = statement.chain
        if is_start and self._is_solving(sides):
            return
        is_conditional = bool(self._where(statement, following))
        if is_start and not is_conditional:
            sides = self._without_first_link(statement, sides)
            if len(sides) > 1 and (self._gives_function(sides) or self._gives_value(statement, sides)):
                sides = self._without_first_link(statement, sides)
        if len(sides) > 1 and not is_conditional and self._is_to_solve(statement, following):
            sides = self._without_zero(sides)
        if len(sides) > 1 and self._names_a_derivative(sides):
            sides = sides[:-1]
        first = target_of(sides[0].formula)
        for i in range(1, len(sides)):
            link = Link(sides[: i + 1], self._where(statement, following), unsettled=dict(self.unsettled))
            link.doubts = self._doubts(statement, sides, i, bool(link.where))
            if not is_conditional and has_derivative(sides) and any(map(is_zero, sides[i - 1 : i + 1])):
                self._unsettle((each.name for each in variables_in(sides)), link.line)
            if first and i == 1 and not is_conditional and self._may_be_redefined(first, sides[1]):
                link.redefines = first.name
            link.may_be_hypothesis = not has_derivative(statement.sides) and bool(
                _REQUIRES.search(chain.passage.lead_in)
            )
            link.topics = topics_of(chain.passage.sentence) | ({"some inputs"} if chain.has_aside else set())
            link.context = tuple(names_in(statement.sides[:1]))
            self.section.links.append(link)
        self._unsettle_unread(statement)

    def _unsettle_unread(self, statement: Statement) -> None:
        chain, target = statement.chain, target_of(statement.sides[0].formula)
        start = 2 if target and shows_entries(target, chain) else 0
        for member, side in zip(chain.members[start:], statement.sides[start:]):
            if isinstance(side.formula, Unread) and member.relation in ("", "="):
                self._unsettle(names_in(statement.sides), side.line)
                letters = {token.text for token in member.tokens}
                self._unsettle(
                    [name for name in self.seen if name.base[0] in letters or name.base in letters], side.line
                )

    def _gives_function(self, sides: Sequence[Side]) -> bool:
        """As the second link of `p = \\sigma(z) = 1 / (1 + e^{-z})` does."""
        target = target_of(sides[0].formula)
        if not target or not target.parameters or self.section.definition(target.name):
            return False
        return isinstance(sides[1].formula, Tree) and is_function(replace(target, body=sides[1].formula))

    def _gives_value(self, statement: Statement, sides: Sequence[Side]) -> bool:
        """As the second link of `y = a = f(z)` does, where nothing else says what `a` is."""
        target = target_of(sides[0].formula)
        if not target or target.parameters or sides[0] is statement.sides[0] or has_derivative(statement.sides):
            return False
        is_open = target.name not in self.seen and target.name not in {each.name for each, _ in self.equations}
        return is_open and isinstance(sides[1].formula, Tree) and self._is_new(target, sides[1])

    def _where(self, statement: Statement, following: Sequence[Statement]) -> tuple[Test, ...]:
        chain = statement.chain
        after = [each.chain for each in following if chain.is_qualified or each.chain.passage is chain.passage]
        return self._conditions([*chain.provisos, *after], statement) or self.case

    def _doubts(self, statement: Statement, sides: Sequence[Side], i: int, has_condition: bool) -> list[Doubt]:
        chain, doubts = statement.chain, list(caveats(statement.chain.passage))
        is_range = bool(statement.lexicon.numbers) and bool(chain.provisos)
        if (chain.is_qualified or chain.provisos and not are_ranges(chain)) and not has_condition and not is_range:
            doubts.append(Doubt("the text goes on with a condition, so it may not be meant for all inputs", "skip"))
        doubts += map(Doubt, chain.misreadings(is_last=i == len(sides) - 1))
        if chain.passage.kind == "inline" and _SUPPOSES.search(chain.passage.lead_in) and not has_condition:
            doubts.append(Doubt("it comes after a condition, or is one", "skip"))
        if any(map(is_zero, sides[i - 1 : i + 1])) and not has_condition:
            doubts.append(Doubt("it does not hold for all inputs, but may be an equation to solve", "skip"))
        if self._is_number(sides[i]) and not has_derivative(sides):
            doubts.append(Doubt("it may be a condition, and no claim", "skip"))
        numbers = [each for side in sides[i - 1 : i + 1] if self._is_number(side) for each in numbers_in(side)]
        if any(each.is_decimal for each in numbers):
            doubts.append(Doubt("it may be about particular numbers", "skip"))
        return doubts

    def _without_first_link(self, statement: Statement, sides: list[Side]) -> list[Side]:
        """If that is an update, a condition or a definition."""
        target, passage = target_of(sides[0].formula), statement.chain.passage
        is_declared = passage.kind == "declaration"
        if (stated := stated_fact(sides)) and stated[0].family not in self.targets:
            self._remark(sides[:2], "condition", text_of_sides(sides[:2]))
            self.section.said.setdefault(*stated)
            return sides[1:]
        if is_update(sides):
            self._update(sides[:2], text_of_sides(sides[:2]))
            return sides[1:]
        if _PROBABILITY.fullmatch(joined(statement.chain.members[0].tokens)):
            self._remark(sides[:2], "definition of a probability", text_of_sides(sides[:2]))
            return sides[1:]
        if not target:
            return self._without_logarithm(sides)
        if _ONE_HOT.fullmatch(joined(statement.chain.members[1].tokens)):
            self._remark(sides[:2], "one-hot", text_of_sides(sides[:2]))
            self.section.said.setdefault(target.name, Fact("one-hot"))
            self._unsettle(names_in(sides[:2]), sides[1].line)  # The axis, and the tie to the labels, are lost.
            return sides[1:]
        if _NUMBERS.fullmatch(joined(statement.chain.members[1].tokens)):
            self._remark(sides[:2], "condition", str(target.name))
            self._unsettle(self.section.under([target.name]), sides[1].line)
            return sides[1:]
        is_joined = isinstance(sides[1].formula, Blocks) and all(map(self.section.definition, names_in(sides[1:2])))
        if shows_entries(target, statement.chain) and not is_joined:
            self._remark(sides[:2], "its entries", str(target.name))
            return sides[1:]
        if (first := target_of(sides[1].formula)) and self._is_first_layer(first, target):
            self._define(first, Side(sides[1].line, sides[0].formula))
            return sides[1:]
        existing = self.section.definition(target.name)
        if existing and existing.body is sides[1].formula:
            return sides[1:]
        if not is_declared and self._is_condition(statement, target, sides):
            self._remark(sides[:2], "condition", text_of_sides(sides[:2]))
            self._unsettle(self.section.under(names_in(sides[:2])), sides[1].line)
            return sides[1:]
        if not self._is_new(target, sides[1]):
            return sides
        read = next((i for i, side in enumerate(sides) if i and isinstance(side.formula, Tree)), 1)
        self._define(target, sides[read])
        if is_declared:
            self.section.declared.add(target.name.family)
        for cause in statement.chain.misreadings(is_last=read == len(sides) - 1):
            self.section.doubtful[target.name.family] = Doubt(f"on line {sides[read].line}, {cause}")
        for side in sides[1:read]:
            self.section.links.append(Link([sides[0], side]))
        return sides[read:]

    def _without_logarithm(self, sides: list[Side]) -> list[Side]:
        """`\\log p(x) = ...` defines a `p` that nothing else does."""
        left, right = sides[0].formula, sides[1].formula
        if not isinstance(left, Tree) or not isinstance(right, Tree):
            return sides
        target = target_of(without_logarithm(left))
        if not target or target.name.family in self.targets or not self._is_new(target, sides[1]):
            return sides
        if target.name in names_in(sides[1:2]):
            return sides
        self._define(target, Side(sides[1].line, Standard("exp", (right,))))
        return sides[1:]

    def _is_first_layer(self, right: Definition, left: Definition) -> bool:
        """`x = a^{(0)}` says what `a^{(0)}` is."""
        is_input = not left.name.step and not left.parameters and not self.section.definition(left.name)
        return is_input and right.name.step in (StepIndex("", 0), StepIndex("", 1)) and left.name.base in "xX"

    def _is_new(self, target: Definition, side: Side) -> bool:
        section, name = self.section, target.name
        plain = Name(name.base.rstrip("'"))
        is_value = not target.parameters and (value := section.definition(plain)) and not value.parameters
        if name.base.endswith("'") and plain in {each.family for each in self.seen} and not is_value:
            return False
        if name in section.facts and target.parameters:
            return False
        if existing := section.definition(name):
            is_special = existing.is_general and not self._is_general(name) and not existing.is_derivative
            return is_special and name not in section.definitions
        if target.parameters or name.step:
            return True
        return name not in section.under(names_in([side]))

    def _may_be_redefined(self, target: Definition, side: Side) -> bool:
        existing = self.section.definition(target.name)
        return not (existing and existing.is_derivative) or is_named_derivative(side.formula)

    def _is_condition(self, statement: Statement, target: Definition, sides: Sequence[Side]) -> bool:
        passage, existing = statement.chain.passage, self.section.definition(target.name)
        if existing and existing.is_derivative:
            return is_zero(sides[1]) and (bool(target.name.step) or is_about_optimum(passage))
        if self._is_number(sides[1]) and (not target.parameters or existing and not is_function(existing)):
            return True
        is_used = self.section.is_used(target.name) or isinstance(sides[1].formula, IndexedName)
        if passage.kind == "inline" and _SUPPOSES.search(passage.lead_in) and is_used and not target.parameters:
            return True
        is_variable = any(target.name == each.name for link in self.section.links for each in variables_in(link.sides))
        return is_variable and not existing and bool(_SOLVES.search(passage.before[-200:].lower()))

    def _is_to_solve(self, statement: Statement, following: Sequence[Statement]) -> bool:
        """Whether a derivative is set to 0, and not found to be 0: the prose says so, or a solution follows."""
        variables = {each.name.base[0] for each in variables_in(statement.sides)}
        after = [each.sides for each in following if "=" in each.relations and not has_derivative(each.sides)]
        goes_on = any(name.base[0] in variables for sides in after for name in names_in(sides))
        return goes_on or is_about_optimum(statement.chain.passage)

    def _without_zero(self, sides: list[Side]) -> list[Side]:
        """The chain without the 0 at either end, to which a derivative at the other end, or next to it, is set."""
        for zero, rest in ((sides[-1], sides[:-1]), (sides[0], sides[1:])):
            if is_zero(zero) and is_named_derivative(rest[0].formula):
                self._set_to_zero([rest[0], zero])
                return rest
        return sides

    def _set_to_zero(self, sides: Sequence[Side]) -> None:
        self._remark(sides, "condition", text_of_sides(sides))
        variables = [each.name for each in variables_in(sides)]
        self.solving = {name.base[0] for name in variables}
        self._unsettle(variables, sides[-1].line)

    def _is_solving(self, sides: Sequence[Side]) -> bool:
        """After a derivative is set to 0 come the equation that this gives, and its solution."""
        if not self.solving:
            return False
        solved = [name for name in names_in(sides) if name.base[0] in self.solving]
        target, letters = target_of(sides[0].formula), {name.base[0] for name in names_in(sides)}
        if has_derivative(sides) or not letters & self.solving or target and target.name.base[0] not in self.solving:
            self.solving = set()
            return False
        if target:
            self.solving = set()
            if target.name not in self.section.variables:
                return False
        self._remark(sides[:2], "solution" if target else "condition", text_of_sides(sides))
        self._unsettle(solved, sides[1].line)
        return True

    def _names_a_derivative(self, sides: Sequence[Side]) -> bool:
        """`\\partial L / \\partial z = \\delta` defines a name that has not been seen, and is not defined elsewhere."""
        target = target_of(sides[-1].formula)
        if not target or target.parameters or not is_named_derivative(sides[0].formula):
            return False
        known = {name.family for name in (*self.seen, *names_in(sides[:-1]), *self.section.definitions)}
        if target.name.family in known or any(each.name == target.name for each, _ in self.equations):
            return False
        is_result = len(sides) > 2 and not target.indices  # As in `\partial L / \partial V = B^T G = \zeta`.
        has_indices = set(target.indices) >= {i for each in variables_in(sides[:1]) for i in each.indices}
        if not has_indices or target.name.base[0] not in "δΔgGd" and not is_result:
            return False
        self._define(target, Side(sides[-1].line, sides[0].formula))
        return True

    def _note_numerators(self, sides: Iterable[Side]) -> None:
        for side in sides:
            for each in derivatives(side.formula) if isinstance(side.formula, Tree) else []:
                top = unbracketed(each.of)
                if isinstance(head := top.head if isinstance(top, FunctionCall) else top, IndexedName):
                    self.differentiated.setdefault(head.name.family, list(self.forward))

    def _is_only_differentiated(self, name: Name) -> bool:
        """Whether no equation has it but as a numerator, over more than one name."""
        trees = [x.formula for each in self.statements if each.relations for x in each.sides]
        formulas = [each for each in trees if isinstance(each, Tree)]
        own = [x for each in formulas for x in derivatives(each) if isinstance(x.of, IndexedName) and x.of.name == name]
        uses = {x for each in formulas for x in entries(each) if x.name.family == name}
        return uses <= {each.of for each in own} and len({spell(each.by) for each in own}) > 1

    def _find_losses(self) -> None:
        """A loss that is never defined is a function of the last value before it is first differentiated."""
        section = self.section
        for definition in section.definitions.values():
            self._note_numerators([Side(0, definition.body)])
        for loss, before in self.differentiated.items():
            shape = section.shape(loss)
            is_defined = any(name.family == loss for name in section.definitions)
            is_loss = is_loss_letter(loss.base) or loss in self._given_losses
            if is_defined or shape and shape.sizes or loss in section.index_counts:
                continue
            if not is_loss:
                if not self._is_only_differentiated(loss):
                    continue
                section.supposed.add(loss)
            values = [name for name in before or self.forward if loss not in {x.family for x in section.under([name])}]
            values = [name for name in values if not section.is_backward(name)]
            used = {each.family for name in values for each in section.under([name]) if each != name}
            section.losses[loss] = [name for name in values if name.family not in used] or values[-1:]
