"""Whether code that a run did not reach could train."""

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias

from symnet.errors import Site
from symnet.readers.python.modules.names import is_weight
from symnet.readers.python.rewriting.effects import called_name
from symnet.readers.python.rewriting.loops import loop_key
from symnet.readers.python.scripts.parsing import parse
from symnet.readers.python.scripts.sources import Place

Part: TypeAlias = tuple[Place, ast.AST]
Line: TypeAlias = tuple[Place, int]
_LOOPS = (ast.For, ast.While)
_shared_tree = lru_cache(maxsize=1024)(parse)  # Nothing here changes a tree.


def spans(node: ast.AST, line: int) -> bool:
    return isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or node.lineno)


def _has_product(formula: ast.expr) -> bool:
    return any(isinstance(part, ast.Mult | ast.Div) for part in ast.walk(formula))


def _is_weight(target: ast.expr) -> bool:
    while isinstance(target, ast.Subscript):
        target = target.value
    return is_weight(getattr(target, "id", getattr(target, "attr", "")))


def looks_like_update(node: ast.AST) -> bool:
    """`w -= rate * g`, `w = w + rate * g`, or `[w - rate * g for ...]`. One that is named as a weight needs no rate."""
    match node:
        case ast.AugAssign(op=ast.Add() | ast.Sub()):
            return _has_product(node.value) or _is_weight(node.target)
        case ast.Assign([target], ast.BinOp(left, ast.Add() | ast.Sub(), right)):
            return ast.unparse(left) == ast.unparse(target) and (_has_product(right) or _is_weight(target))
        case ast.Assign([target], ast.Call(args=[first, _, *_])):  # As in `w = optimiser.step(w, g)`.
            return _is_weight(target) and ast.unparse(first) == ast.unparse(target)
        case ast.BinOp(ast.Name() | ast.Attribute() | ast.Subscript(), ast.Sub(), ast.BinOp(op=ast.Mult())):
            return True
    return False


def is_definition(statement: ast.stmt) -> bool:
    """Of a function, a class or a constant, or an import."""
    if isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets):
        return not any(isinstance(node, ast.Name) for node in ast.walk(statement.value))
    return isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)


def is_left_out(place: Place, statement: ast.stmt, stop: Site) -> bool:
    """Whether a statement of a file's own is at the line `stop` or after it, and is no definition."""
    is_later = (place[1] or 0, statement.end_lineno or 0) >= (stop.cell or 0, stop.line)
    return place[0] == stop.file and is_later and not is_definition(statement)


def _after(tree: ast.Module, line: int) -> Iterator[ast.AST]:
    """The statement at a line, which may be half done, and the code of its function that could run after it."""
    around: list[ast.AST] = [tree, *(node for node in ast.walk(tree) if spans(node, line))]
    functions = [depth for depth, node in enumerate(around) if isinstance(node, ast.FunctionDef)]
    for node in around[max(functions, default=0) :]:
        if isinstance(node, _LOOPS):
            yield node
        statements = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt))
        yield from (each for each in statements if each.lineno >= line)


class ProgramFlow:
    """A `stack` has the line at which each of the user's frames stood at an exception, outermost first."""

    def __init__(self, sources: Mapping[Place, str]) -> None:
        self.trees = {place: _shared_tree(place, text) for place, text in sources.items()}

    def loops(self, stack: Sequence[Site]) -> set[str]:
        """The keys of the loops that were in progress."""
        return {
            loop_key((site.file, site.cell), node)
            for site in stack
            for node in ast.walk(self.trees[site.file, site.cell])
            if isinstance(node, _LOOPS) and spans(node, site.line)
        }

    def is_in_function(self, site: Site) -> bool:
        nodes = ast.walk(self.trees[site.file, site.cell])
        return any(isinstance(node, ast.FunctionDef) and spans(node, site.line) for node in nodes)

    def unreached(self, stack: Sequence[Site], files: Sequence[str]) -> Iterator[Part]:
        """`files` are those that run one after the other."""
        places = [(site.file, site.cell) for site in stack]
        for place, site in zip(places, stack):
            yield from ((place, code) for code in _after(self.trees[place], site.line))
        cells = [place for file in files for place in self.trees if place[0] == file]
        done = cells.index(places[0]) + 1 if places and places[0] in cells else 0
        yield from ((place, self.trees[place]) for place in cells[done:])

    def side(self, test: Site, outcome: bool) -> Iterator[Part]:
        """What an `if` statement runs when its test has this outcome."""
        place = test.file, test.cell
        for node in ast.walk(self.trees[place]):
            if isinstance(node, ast.If) and (node.test.lineno, node.test.col_offset) == (test.line, test.column):
                yield from ((place, statement) for statement in (node.body if outcome else node.orelse))

    def left_out(self, stop: Site) -> list[Part]:
        statements = ((place, each) for place, tree in self.trees.items() for each in tree.body)
        return [(place, each) for place, each in statements if is_left_out(place, each, stop)]

    def functions(self, name: str) -> list[Part]:
        """The definitions of all the functions and methods of that name."""
        nodes = ((place, node) for place, tree in self.trees.items() for node in ast.walk(tree))
        return [(place, node) for place, node in nodes if isinstance(node, ast.FunctionDef) and node.name == name]

    def called_in_functions(self) -> set[str]:
        functions = (
            node for tree in self.trees.values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)
        )
        return {called_name(node) for each in functions for node in ast.walk(each) if isinstance(node, ast.Call)}

    def could_train(self, parts: Iterable[Part], updates: Collection[Line], ran: Collection[Line]) -> bool:
        """The lines that `ran` are known: they train only if they are among the `updates`."""
        for place, node in self.reached(parts):
            line = place, getattr(node, "lineno", 0)
            if line in updates or line not in ran and looks_like_update(node):
                return True
        return False

    @cached_property
    def definitions(self) -> dict[str, list[Part]]:
        """What a call of each name may run: a function, a method, or the special methods of a class.

        After `self.step = self.adam`, so may a call of `step`.
        """
        found: dict[str, list[Part]] = {}
        aliases: list[tuple[str, str]] = []
        for place, tree in self.trees.items():
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef):
                    found.setdefault(node.name, []).append((place, node))
                elif isinstance(node, ast.ClassDef):
                    special = [each for each in node.body if getattr(each, "name", "").endswith("__")]
                    found.setdefault(node.name, []).extend((place, each) for each in special)
                match node:
                    case ast.Assign([ast.Attribute(attr=alias)], ast.Attribute(attr=name) | ast.Name(name)):
                        aliases.append((alias, name))
        for alias, name in dict.fromkeys(aliases):
            if alias != name and name in found:
                found.setdefault(alias, []).extend(found[name])
        return found

    def reached(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Each node of these parts, and of the functions that they may call."""
        definitions = dict(self.definitions)
        pending = list(parts)
        while pending:
            place, code = pending.pop()
            for node in ast.walk(code):
                yield place, node
                if isinstance(node, ast.Call):
                    pending += definitions.pop(called_name(node), [])
