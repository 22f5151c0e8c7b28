"""A program with some of its statements left out or replaced. All others stay at their lines."""

import ast
import os
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from symnet.readers.python.scripts.sources import Place
from symnet.report.data import LINE_END


class Anchor(NamedTuple):
    """Where a node starts. A patch may move its line, so that is known by its text, and by the like lines above it.

    A run may know the `file` by another path, so that is only its name.
    """

    file: str
    cell: int | None
    kind: type
    line: str
    repeats: int
    column: int


# The code that takes the place of each statement or expression.
Excerpt: TypeAlias = tuple[tuple[Anchor, str], ...]


class Anchors:
    """Of one file or cell."""

    def __init__(self, place: Place, text: str) -> None:
        self.place, self.lines = (os.path.basename(place[0]), place[1]), LINE_END.split(text)

    def of(self, node: ast.stmt | ast.expr) -> Anchor:
        line = self.lines[node.lineno - 1]
        return Anchor(*self.place, type(node), line, self.lines[: node.lineno].count(line), node.col_offset)


class _Replacer(ast.NodeTransformer):
    def __init__(self, anchors: Anchors, changes: Mapping[Anchor, str]) -> None:
        self.anchors, self.changes = anchors, changes

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if not isinstance(node, ast.stmt | ast.expr) or (code := self.changes.get(self.anchors.of(node))) is None:
            return self.generic_visit(node)
        new: ast.Module | ast.Expression
        new = ast.parse(code) if isinstance(node, ast.stmt) else ast.parse(code, mode="eval")
        for part in ast.walk(new):
            ast.copy_location(part, node)
        return new.body


def excerpted(tree: ast.Module, place: Place, text: str, excerpt: Excerpt) -> ast.Module:
    """`tree` is changed in place."""
    if excerpt:
        _Replacer(Anchors(place, text), dict(excerpt)).visit(tree)
    return tree
