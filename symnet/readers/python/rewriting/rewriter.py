"""One walk over a syntax tree, which shows each node to a list of passes."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

Visit: TypeAlias = Callable[[Any], Any]
_NOT_EVALUATED = frozenset({"annotation", "returns", "pattern", "type_params"})


class RewritePass:
    """A method `visit_For(node, descend)` returns what replaces a `For`: a node, or a list of statements.

    It gets the node as the user wrote it. `descend(node)` applies the later passes to it, and then all passes to its
    children. A pass that treats some children in its own way calls `self.visit` on the others instead.
    """

    def __init__(self, visit: Visit) -> None:
        self.visit = visit

    def rewritten_all(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """For a pass that spells one statement as others, which all passes then see."""
        visited = map(self.visit, statements)
        return [part for each in visited for part in (each if isinstance(each, list) else [each])]


Passes: TypeAlias = tuple[Callable[[Visit], RewritePass], ...]


class _Rewriter:
    def __init__(self, passes: Passes) -> None:
        self.visitors: dict[type, Visit] = {}
        for each in (kind(self.visit) for kind in reversed(passes)):
            for method in dir(each):
                if method.startswith("visit_"):
                    kind = getattr(ast, method.removeprefix("visit_"))
                    descend = self.visitors.get(kind, self.visit_children)
                    self.visitors[kind] = partial(getattr(each, method), descend=descend)

    def visit(self, node: ast.AST) -> Any:
        return self.visitors.get(type(node), self.visit_children)(node)

    def visit_children(self, node: ast.AST) -> ast.AST:
        for field in node._fields:
            if field in _NOT_EVALUATED:
                continue
            old = getattr(node, field, None)
            if isinstance(old, ast.AST):  # Not through `visit`, whose frames would lower the limit on nesting.
                setattr(node, field, self.visitors.get(type(old), self.visit_children)(old))
            elif isinstance(old, list):
                setattr(node, field, self.visit_each(old))
        return node

    def visit_each(self, items: list[Any]) -> list[Any]:
        result = []
        for item in items:
            new = self.visit(item) if isinstance(item, ast.AST) else item
            result += new if isinstance(new, list) else [new]
        return result


def rewritten(tree: ast.Module, passes: Passes) -> ast.Module:
    """`tree` is changed in place."""
    _Rewriter(passes).visit(tree)
    return tree
