"""Which of the user's names held which value, at each moment and in each function."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from symnet.errors import Site
from symnet.kernel.trace.record import Binding, Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import SourceTerm, root_name


class _Scopes:
    """The function that owns each name that is given a value. It depends on the text alone."""

    def __init__(self, dialect: Dialect) -> None:
        self._functions: dict[tuple[str, int | None, int], list[SourceTerm]] = defaultdict(list)
        for function in (term for term in dialect.terms if term.kind == "function"):
            first, last = map(function.source.line_of, function.span)
            for line in range(first, last + 1):
                self._functions[function.source.file, function.source.cell, line].append(function)
        self._owners: dict[tuple[Site | None, str], SourceTerm | None] = {}

    def owner(self, binding: Binding) -> SourceTerm | None:
        name, site = binding.name, binding.site
        if (site, name) not in self._owners:
            self._owners[site, name] = NameHistory.owner(site and self._function_at(site), name)
        return self._owners[site, name]

    def _function_at(self, site: Site) -> SourceTerm | None:
        """The innermost function around a site, or else one on its line."""
        functions = self._functions.get((site.file, site.cell, site.line), [])
        around = [each for each in functions if each.holds(site)]
        return next(reversed(around or [each for each in functions if each.site.line == site.line]), None)


_scopes = lru_cache(maxsize=1)(_Scopes)


class NameHistory:
    """`of` lists every name that each value has had. A name is known by its text and the function that owns it."""

    def __init__(self, bindings: Iterable[Binding], dialect: Dialect) -> None:
        self._history: dict[tuple[SourceTerm | None, str], list[Binding]] = defaultdict(list)
        self.of: dict[Value, list[str]] = {}
        self._order: dict[int, int] = {}
        scopes = _scopes(dialect)
        for binding in bindings:
            self._order[id(binding)] = len(self._order)
            self._history[scopes.owner(binding), binding.name].append(binding)
            self.of.setdefault(binding.value, []).append(binding.name)
        self._owners = list(dict.fromkeys(owner for owner, _ in self._history))

    @staticmethod
    def owner(term: SourceTerm | None, name: str) -> SourceTerm | None:
        """The function of which this name is a local, seen from `term`."""
        root = root_name(name)
        return next((each for each in term.ancestors() if root in each.locals), None) if term else None

    def history(self, name: str, term: SourceTerm) -> list[Binding]:
        return self._history.get((self.owner(term, name), name), [])

    def binding(self, name: str, term: SourceTerm, time: int) -> Binding | None:
        history = self.history(name, term)
        position = bisect_right(history, time, key=lambda binding: binding.time)
        if not position:
            return None
        # A method that computes nothing ends when the next one starts, and each has its own `self.mask`.
        last, function = history[position - 1], term.function
        tied = history[bisect_left(history, last.time, key=lambda binding: binding.time) : position]
        return next((each for each in reversed(tied) if function and function.holds(each.site)), last)

    def before(self, name: str, term: SourceTerm, moment: Binding) -> Binding | None:
        """`carry = d` computes nothing, so it has the same time as the names that the loop's next pass begins with."""
        history = self.history(name, term)
        position = bisect_left(history, self._order[id(moment)], key=lambda binding: self._order[id(binding)])
        return history[position - 1] if position else None

    def anywhere(self, name: str, time: int) -> Value | None:
        """What the name was last given, in whichever function."""
        histories = (self._history.get((owner, name), ()) for owner in self._owners)
        bindings = [binding for history in histories for binding in history if binding.time <= time]
        return max(bindings, key=lambda binding: binding.time).value if bindings else None

    def visible(self, term: SourceTerm) -> list[str]:
        return [name for owner, name in self._history if self.owner(term, name) is owner]
