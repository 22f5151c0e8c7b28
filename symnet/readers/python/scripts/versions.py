"""Which of a program's files are Python 2, and their trees with Python 2's meaning."""

import ast
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from symnet.errors import InputError
from symnet.readers.python.forms.old_meanings import (
    ClassicDivision,
    WholeLiterals,
    divides_truly,
    leak_loop_names,
    read_old_pickles,
)
from symnet.readers.python.scripts.parsing import only_version, parse
from symnet.readers.python.scripts.sources import Place, read_sources

_MOST_NEIGHBOURS = 40


def uses_old_names(sources: Mapping[Place, str]) -> bool:
    """Whether code uses an `xrange` that nothing defines. Of functions that nothing calls, no run can show that."""
    trees = (parse(place, text) for place, text in sources.items() if "xrange" in text)
    nodes = [node for tree in trees for node in ast.walk(tree)]
    uses = [type(node.ctx) for node in nodes if isinstance(node, ast.Name) and node.id == "xrange"]
    is_defined = any("xrange" in (getattr(node, "name", None), getattr(node, "asname", None)) for node in nodes)
    return ast.Load in uses and ast.Store not in uses and not is_defined


def _is_quotient(node: ast.AST) -> bool:
    """Whether Python 3 makes a float of it, as it does of `1 + (h - k) / stride`."""
    return isinstance(node, ast.BinOp) and (
        isinstance(node.op, ast.Div) or _is_quotient(node.left) or _is_quotient(node.right)
    )


def _counts_to_quotient(function: ast.FunctionDef) -> bool:
    nodes = list(ast.walk(function))
    stores = Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    quotients = (node.targets[0] for node in nodes if isinstance(node, ast.Assign) and _is_quotient(node.value))
    floats = {each.id for each in quotients if isinstance(each, ast.Name) and stores[each.id] == 1}
    ranges = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "range")
    return any(_is_quotient(arg) or getattr(arg, "id", None) in floats for each in ranges for arg in each.args)


def needs_old_division(path: str, sources: Mapping[Place, str]) -> bool:
    """Whether a function loops over `range(n / 2)`, in a folder of Python 2. Anywhere else, that is a mistake."""
    nodes = (node for place, text in sources.items() if place[0] == path for node in ast.walk(parse(place, text)))
    if not any(isinstance(node, ast.FunctionDef) and _counts_to_quotient(node) for node in nodes):
        return False
    for file in sorted(Path(path).parent.glob("*.py"))[:_MOST_NEIGHBOURS]:
        with suppress(InputError):
            beside = read_sources(str(file)) if file.is_file() else {}
            if uses_old_names(beside) or any(only_version(*source) == 2 for source in beside.items()):
                return True
    return False


@lru_cache(maxsize=1024)
def _prints_with_keywords(place: Place, text: str) -> bool:
    """Python 2 reads `print(x, end="")` only after an import. A translated `print x,` does not count."""
    if only_version(place, text) == 2:
        return False
    calls = (node for node in ast.walk(parse(place, text)) if isinstance(node, ast.Call))
    return any(call.keywords and getattr(call.func, "id", None) == "print" for call in calls)


class Versions:
    """A program is Python 2 as a whole, but for any file with syntax that only Python 3 has, and for its driver."""

    def __init__(self, sources: Mapping[Place, str], is_known_old: bool) -> None:
        self.sources, self.is_known_old = sources, is_known_old
        self.drivers: list[str] = []

    @property
    def is_old(self) -> bool:
        """It can turn true during a run, when a module is imported."""
        return self.is_known_old or any(only_version(place, text) == 2 for place, text in self.sources.items())

    def is_python2(self, place: Place) -> bool:
        if only_version(place, self.sources[place]) == 2:
            return True
        if not self.is_known_old or place[0] in self.drivers:
            return False
        texts = {each: text for each, text in self.sources.items() if each[0] == place[0]}
        if any(only_version(*source) == 3 for source in texts.items()):
            return False
        has_print_function = any("print_function" in text for text in texts.values())
        return has_print_function or not any(_prints_with_keywords(*source) for source in texts.items())

    def divides_classically(self, place: Place) -> bool:
        """A notebook's `from __future__ import division` holds for the cells after it too."""
        so_far = (each for each in self.sources if each[0] == place[0] and (each[1] or 0) <= (place[1] or 0))
        mentioning = (each for each in so_far if "__future__" in self.sources[each])
        return not any(divides_truly(parse(each, self.sources[each])) for each in mentioning)

    def tree(self, place: Place, text: str) -> ast.Module:
        """Of the text at a place, or of a patched one, with the meaning that it has in a run."""
        tree = parse(place, text, is_python2 := self.is_python2(place))
        if is_python2:
            give_old_meaning(tree, self.divides_classically(place))
            if self.divides_classically(place):
                ClassicDivision().visit(tree)
        return tree


def give_old_meaning(tree: ast.Module, divides_classically: bool) -> None:
    read_old_pickles(tree)
    leak_loop_names(tree)
    if divides_classically:
        WholeLiterals().visit(tree)
