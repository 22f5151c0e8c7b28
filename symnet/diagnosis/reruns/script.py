"""A program's text, with the part that each piece of it played in the faulty step."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from symnet.diagnosis.names import NameHistory
from symnet.errors import Site
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import SourceTerm, Splice, root_name
from symnet.steps.lifting.decay import decays
from symnet.steps.loss.cases import Case

EVIDENT = 0.5  # The cost of an edit whose evidence outweighs any patch that the numbers have found.


class Suggestion(NamedTuple):
    """An edit, with the term that it blames. `words` fill in the explanation of the `cause`.

    It `changes` a formula of the backward pass; or the wiring, which leaves every formula as it is; or the forward
    pass, and then it only shows where the fault is.
    """

    cost: float
    term: SourceTerm
    splices: list[Splice]
    cause: str
    changes: Literal["formula", "wiring", "forward"]
    words: dict[str, str] = {}  # noqa: RUF012


Suggestions = Iterator[Suggestion]


class Script:
    """`forward` are the terms that the outputs and the loss are computed by, and `updates` those that move a weight."""

    def __init__(self, case: Case, dialect: Dialect) -> None:
        self.case, self.dialect, self.step = case, dialect, case.candidate.reading.step
        self.trace = self.step.news[0].trace
        self.end = max(new.serial for new in self.step.news) + 1
        self.names = NameHistory((each for each in self.trace.bindings if each.time <= self.end), dialect)
        part = case.candidate.objective and case.candidate.objective.part
        forward = self.step.forward.union(part.moving, part.inputs) if part else self.step.forward
        self.forward = self.terms_of(forward.difference(self.step.olds, part.versions if part else ()))
        self.updates = self.terms_of(self.step.news)

    @cached_property
    def _callers(self) -> dict[Value, tuple[Site, ...]]:
        calls = (each for each in self.trace.calls if each.callers)
        return {
            value: each.callers for each in calls for value in self.trace.values[each.start : each.result.serial + 1]
        }

    def terms_of(self, values: Iterable[Value]) -> set[SourceTerm]:
        """The terms that made these values, and the calls that led there."""
        sites = {site for each in values for site in (each.site, *self._callers.get(each, ()))}
        terms = filter(None, map(self.dialect.term_at, filter(None, sites)))
        return {each.children[0] if each.label == "For" else each for each in terms if each.kind != "function"}

    @cached_property
    def ran(self) -> set[SourceTerm]:
        return {each for term in self.terms_of(self.trace.values) for each in term.ancestors()}

    @cached_property
    def feeding(self) -> set[SourceTerm]:
        """The terms on which the step's new weights depend, however long ago they ran."""
        return self.terms_of(walk(self.step.news))

    @cached_property
    def suspects(self) -> dict[SourceTerm, bool]:
        """The statements that lead to every wrong update, each with whether it leads to no other.

        One fault can hide a penalty, and so make right updates look wrong. Then it is enough to lead to one.
        """
        step, is_wrong = self.step, [each.verdict == "refuted" for each in self.case.judgement.outcomes]
        ends = step.forward.union(step.olds, step.region.inputs)
        wrong, right = (
            set(walk((new for new, flag in zip(step.news, is_wrong) if flag is side), ends)) for side in (True, False)
        )
        own = {term.statement for term in self.terms_of(wrong - right - step.forward - set(step.olds))}
        each_wrong = (set(walk([new], ends)) for new, flag in zip(step.news, is_wrong) if flag)
        paths = [wrong] if any(decays(self.case.candidate.reading)) or not wrong else each_wrong
        found = ({term.statement for term in self.terms_of(path - step.forward - set(step.olds))} for path in paths)
        shared = set.intersection(*found)
        return {each: each in own for each in self.dialect.terms if each in shared}

    def is_forward(self, term: SourceTerm) -> bool:
        """Whether a term is a part of the forward pass or the loss, or has one."""
        return not self.forward.isdisjoint([*term.ancestors(), *term.walk()])

    def value_of(self, term: SourceTerm) -> Value | None:
        """What a name held last, or the array of which the term is a part."""
        history = self.names.history(term.text, term)
        return history[-1].value if history else self.value_of(term.children[0]) if term.kind == "index" else None

    def is_array(self, term: SourceTerm) -> bool:
        return bool((value := self.value_of(term)) and value.shape)

    def values_of(self, term: SourceTerm) -> list[Value]:
        """All that a name has held."""
        return [each.value for each in self.names.history(term.text, term)] if term.kind in ("name", "index") else []

    def is_weight(self, term: SourceTerm) -> bool:
        return any(each in self.step.olds or each in self.step.news for each in self.values_of(term))

    @cached_property
    def stores(self) -> list[list[SourceTerm]]:
        """The target and the value of each plain assignment."""
        return [each.children for each in self.dialect.terms if each.label == "="]

    @cached_property
    def read_names(self) -> set[str]:
        targets = {each[0] for each in self.stores}
        return {each.text for each in self.dialect.terms if each.kind == "name" and each not in targets}

    @cached_property
    def functions(self) -> dict[str, SourceTerm]:
        """The program's own, by name."""
        found = (each for each in self.dialect.terms if each.kind == "function")
        return {each.label or (each.assignment or each).statement.children[0].text: each for each in found}

    @cached_property
    def loops(self) -> list[SourceTerm]:
        return [
            each for each in self.dialect.terms if each.label == "For" and each.kind == "other" and each in self.ran
        ]


def replaced(terms: Iterable[SourceTerm], text: str) -> list[Splice]:
    return [Splice(each.source, *each.span, text) for each in terms]


def siblings(statement: SourceTerm) -> tuple[list[SourceTerm], list[SourceTerm]]:
    """The statements of the same block that come before this one, and those after it."""
    block = statement.parent.children if statement.parent else [statement]
    return block[: block.index(statement)], block[block.index(statement) + 1 :]


def variable(term: SourceTerm) -> str:
    """`self.W` for `self.W[i][j]`."""
    return variable(term.children[0]) if term.kind == "index" else term.text


def reads(statement: SourceTerm) -> set[str]:
    """Each name in it, and `layer` for `layer.W`. A name that is only given a value does not count."""
    targets = [each.children[0] for each in statement.walk() if each.label == "="]
    given = {item for each in targets for item in (each.children if each.kind == "other" else [each])}
    names = {each.text for each in statement.walk() if each.kind == "name" and each not in given}
    return names | set(map(root_name, names))


def writes(statement: SourceTerm, labels: Iterable[str] = ("=", "+=", "-=", "*=", "/=")) -> set[str]:
    targets = [each.children[0] for each in statement.walk() if each.kind == "assign" and each.label in labels]
    targets += statement.children[:-1] if statement.label == "Assign" and "=" in labels else []  # `a = b = 0`
    return {variable(item) for each in targets for item in (each.children if each.kind == "other" else [each])}
