"""The pass that spells a loop over a grid as one loop for each axis, which can be cut short or read from one pass."""

import ast
from typing import Any

from symnet.readers.python.rewriting.rewriter import RewritePass, Visit
from symnet.readers.python.rewriting.syntax import at, hook_name


def _is_range(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "range"


def _axes(items: ast.expr) -> tuple[ast.expr, bool] | None:
    """What holds the axes of `np.ndindex(...)` or `product(range(...), ...)`, and whether they are lengths."""
    if not isinstance(items, ast.Call) or items.keywords:
        return None
    name, together = ast.unparse(items.func), ast.Tuple(items.args, ast.Load())
    if name in ("np.ndindex", "numpy.ndindex"):
        is_shape = len(items.args) == 1 and not isinstance(items.args[0], ast.Starred)
        return items.args[0] if is_shape else together, True
    is_product = name in ("product", "itertools.product") and all(map(_is_range, items.args))
    return (together, False) if is_product else None


class Grids(RewritePass):
    def visit_For(self, node: ast.For, descend: Visit) -> Any:
        """`for i, j in np.ndindex(shape)` becomes `m, n = shape`, and `for i in range(m): for j in range(n)`."""
        counters = node.target.elts if isinstance(node.target, ast.Tuple) else []
        is_grid = len(counters) > 1 and all(isinstance(each, ast.Name) for each in counters) and not node.orelse
        if not is_grid or not (found := _axes(node.iter)) or not _keeps_to_its_counters(node):
            return descend(node)
        axes, are_lengths = found
        names = [hook_name(f"axis_{each.lineno}_{each.col_offset}") for each in counters]
        body = node.body
        for counter, name in zip(counters[::-1], names[::-1]):
            axis: ast.expr = ast.Name(name, ast.Load())
            items = ast.Call(ast.Name("range", ast.Load()), [axis], []) if are_lengths else axis
            body = [at(node if counter is counters[0] else counter, ast.For(counter, at(node.iter, items), body, []))]
        targets = ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
        return self.rewritten_all([at(node.iter, ast.Assign([targets], axes)), *body])


def _keeps_to_its_counters(loop: ast.For) -> bool:
    """Nested loops would take a `break` for the innermost's, and would not reset an outer counter in each pass."""
    counters = {each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)}
    return not any(
        isinstance(part, ast.Break)
        or isinstance(part, ast.Name)
        and isinstance(part.ctx, ast.Store)
        and part.id in counters
        for statement in loop.body
        for part in ast.walk(statement)
    )
