"""Names that a reader of the report knows: the program's own for its values, and the usual letters for its sizes."""

import builtins
import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter

import sympy

from symnet.kernel.graph.sizes import Shape, named, symbols_in
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.flow import is_scaling, rearranged
from symnet.steps.updates import is_product, viewed

INDEX = re.compile(r"\[\[[\d, ]+\]\]|\[[\d, ]+\]")
_ROOT = re.compile(r"[.\[]")
_NAME = attrgetter("name")


def unused(name: str, taken: Collection[str]) -> str:
    return next(each for each in itertools.chain([name], _numbered(name, 2)) if each not in taken)


def _numbered(name: str, start: int) -> Iterator[str]:
    joint = "_" if name[-1].isdigit() else ""
    return (f"{name}{joint}{number}" for number in itertools.count(start))


def symbol_name(name: str) -> str:
    """A name that SymPy reads as a symbol: `lr` for `self.lr`, and `beta_` for `beta`, which is a function there."""
    words = re.findall(r"[^\W\d]\w*", name) or ["rate"]
    is_reserved = keyword.iskeyword(words[-1]) or words[-1] in sympy.__all__ or hasattr(builtins, words[-1])
    return words[-1] + "_" * is_reserved


class Names:
    """`weights` has a name for each weight, and `pools` the name under which it is reported."""

    def __init__(self, run: WeightHistory) -> None:
        self.bound: dict[Value, list[str]] = defaultdict(list)
        updated: set[str] = set()
        lines = {new: new.site and new.site[:2] for new in run.steps[0].news}
        for name, value, site, _ in run.trace.bindings:
            self.bound[value].append(name)
            if value in lines and site and site[:2] == lines[value]:
                updated.add(name)
        held = [[name for version in versions for name in self._of(version)] for versions in run.versions]
        holders: dict[str, set[int]] = defaultdict(set)
        for i, names in enumerate(held):
            for name in names:
                holders[name].add(i)
        shared = {_ROOT.split(name)[0] for name, weights in holders.items() if len(weights) > 1}
        self.weights: list[str] = []
        taken: set[str] = set()
        for i, (names, versions) in enumerate(zip(held, run.versions)):
            counts = {name: sum(name in self._of(each) for each in versions[:4]) for name in dict.fromkeys(names)}
            # The best name is this weight's alone, is not local to a method, is the one updated, and lasts.
            merit = lambda n: (_ROOT.split(n)[0] in shared, n.startswith("self."), -counts[n], n not in updated, len(n))  # noqa: B023, E731
            self.weights.append(unused(min(counts, key=merit, default=f"w{i + 1}"), taken))
            taken.add(self.weights[-1])
        self.pools = _pools(self.weights, run.steps[0])

    def _of(self, value: Value) -> list[str]:
        return self.bound.get(value) or ([value.name] if value.name else [])

    def is_among(self, value: Value, names: Collection[str]) -> bool:
        """Whether the user has named this value, or something that holds it. Quotes make no difference."""
        wanted = {name.replace("'", '"') for name in names}
        return any(
            name == each or name.startswith((f"{each}.", f"{each}[")) or name.endswith(f".{each}")
            for name in self._of(value)
            for each in wanted
        )

    def own(self, value: Value) -> str | None:
        """A name that no other value has had, as a loop's variable has, if there is one."""
        shared = {name for other, names in self.bound.items() if other is not value for name in names}
        return min((name for name in self._of(value) if name not in shared), key=len, default=self.of([value]))

    def of(self, values: Iterable[Value]) -> str | None:
        """The plainest name that any of these values had."""
        values = list(values)
        names = [name for value in values for name in self._of(value)]
        names = names or [name for value in values for name in self._of(rearranged(value))]
        return min(names, key=lambda name: (not name.isidentifier(), len(name)), default=None)


def depths(step: Step) -> list[int]:
    """For each weight, how many products with weights lie under its first use."""
    versions = step.region.versions
    depth: dict[Value, int] = {}
    found: dict[int, int] = {}
    for value in step.region.moving:
        weights = [versions[weight] for weight in step.region.weights_in(value)]
        is_layer = bool(weights) and is_product(value) and not is_scaling(value)
        depth[value] = max(depth.get(arg, 0) for arg in value.args) + is_layer
        for i in weights if viewed(value) is value else ():
            found.setdefault(i, depth[value])
    return [found.get(i, 0) for i in range(len(step.olds))]


def _pools(names: list[str], step: Step) -> list[str]:
    """The entries or rows of one layer that differ only in their indices are reported as one parameter."""
    groups: dict[object, list[int]] = defaultdict(list)
    for i, (name, old, depth) in enumerate(zip(names, step.olds, depths(step))):
        if old.ndim <= 1 and INDEX.search(name):
            groups[INDEX.sub("[]", name), depth, old.dimensions].append(i)
    pools = list(names)
    for members in groups.values():
        indices = zip(*(INDEX.findall(names[i]) for i in members))
        is_kept = iter([len(set(column)) == 1 for column in indices])
        pool = INDEX.sub(lambda found: found[0] if next(is_kept) else "", names[members[0]])  # noqa: B023
        pool = unused(pool, {each for i, each in enumerate(pools) if i not in members})
        for i in members:
            pools[i] = pool
    return pools


def size_names(
    weights: Sequence[Shape],
    outputs: Sequence[Shape],
    inputs: Sequence[Shape],
    others: Iterable[sympy.Symbol],
    taken: set[str],
) -> dict[sympy.Symbol, sympy.Symbol]:
    """n examples, d features, k outputs, and h units in a hidden layer. `weights` come layer by layer."""

    def symbols(shapes: Iterable[Shape]) -> list[sympy.Symbol]:
        return list(dict.fromkeys(s for shape in shapes for size in shape for s in sorted(symbols_in(size), key=_NAME)))

    widths = symbols(weights)
    letters: dict[sympy.Symbol, str] = {}
    for letter, candidates in (
        ("n", [symbol for symbol in symbols([*outputs, *inputs]) if symbol not in widths][:1]),
        ("d", [symbol for symbol in symbols(inputs[:1]) if symbol in widths]),
        ("k", [symbol for symbol in symbols(outputs) if symbol in widths]),
        ("h", widths),
        ("m", [*symbols(inputs), *sorted(others, key=lambda symbol: int(symbol.name[1:]))]),
    ):
        fresh = [symbol for symbol in dict.fromkeys(candidates) if symbol not in letters]
        spellings = _numbered(letter, 1) if len(fresh) > 1 else itertools.chain([letter], _numbered(letter, 1))
        letters |= zip(fresh, (name for name in spellings if name not in taken))
    return {symbol: named(name) for symbol, name in letters.items()}
