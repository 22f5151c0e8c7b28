"""The pass that spells a `while` loop over windows or entries as a `for` loop, which can be read from one pass."""

import ast
from collections import Counter
from typing import Any

from symnet.readers.python.rewriting.rewriter import RewritePass, Visit
from symnet.readers.python.rewriting.syntax import hook_name

_FORMULA = ast.Name | ast.Constant | ast.BinOp | ast.Attribute | ast.Subscript | ast.operator | ast.expr_context
_JUMPS = ast.Break | ast.Continue | ast.Return | ast.Yield | ast.YieldFrom


def _names(tree: ast.AST, context: type = ast.expr_context) -> list[str]:
    return [part.id for part in ast.walk(tree) if isinstance(part, ast.Name) and isinstance(part.ctx, context)]


def _is_steady(formula: ast.expr, loop: ast.While) -> bool:
    """Whether it is arithmetic on names, attributes and shapes to which the loop assigns nothing."""
    stored = {ast.unparse(part) for part in ast.walk(loop) if isinstance(getattr(part, "ctx", None), ast.Store)}
    return all(
        isinstance(part, _FORMULA)
        and ast.unparse(part) not in stored
        and (not isinstance(part, ast.Subscript) or ast.unparse(part.value).endswith(".shape"))
        for part in ast.walk(formula)
    )


def _strides(loop: ast.While) -> dict[str, ast.expr]:
    """The indices that each pass moves on by a fixed stride. Being indices, they are whole numbers."""
    stores = Counter(_names(loop, ast.Store))
    indices = {name for part in ast.walk(loop) if isinstance(part, ast.Subscript) for name in _names(part.slice)}
    found = {}
    for statement in loop.body:
        match statement:
            case ast.AugAssign(ast.Name(name), ast.Add(), stride) if stores[name] == 1 and _is_steady(stride, loop):
                found[name] = stride
    return {name: stride for name, stride in found.items() if name in indices}


def _stop(loop: ast.While) -> tuple[str, str] | None:
    """For `while y + size <= height`, the counter and the end of its range."""
    match loop.test:
        case ast.Compare(ast.Name(name), [ast.Lt() | ast.LtE() as op], [bound]):
            width: ast.expr = ast.Constant(0)
        case ast.Compare(ast.BinOp(ast.Name(name), ast.Add(), width), [ast.Lt() | ast.LtE() as op], [bound]):
            pass
        case _:
            return None
    is_steady = _is_steady(bound, loop) and _is_steady(width, loop)
    stop = f"({ast.unparse(bound)}) - ({ast.unparse(width)}) + {int(isinstance(op, ast.LtE))}"
    return (name, stop) if is_steady else None


def _has_several_axes(loop: ast.While) -> bool:
    """A loop over batches, which has one, may be the training loop, and is followed as it stands."""
    indices = (part.slice for part in ast.walk(loop) if isinstance(part, ast.Subscript))
    return any(sum(bool(_names(each)) for each in index.elts) > 1 for index in indices if isinstance(index, ast.Tuple))


class Windows(RewritePass):
    def visit_While(self, node: ast.While, descend: Visit) -> Any:
        """The body stays as it is, so each counter ends as it would. Each pass first works its counters out afresh."""
        found, strides = _stop(node), _strides(node)
        is_plain = not node.orelse and not any(isinstance(part, _JUMPS) for part in ast.walk(node))
        if not found or found[0] not in strides or not is_plain or not _has_several_axes(node):
            return descend(node)
        leader, stop = found
        starts = {name: hook_name(f"{name}_{node.lineno}") for name in strides}
        steps = {name: f"({ast.unparse(stride)})" for name, stride in strides.items()}
        passes = f"({leader} - {starts[leader]}) // {steps[leader]}"
        lines = [
            *(f"{start} = {name}" for name, start in starts.items()),
            f"for {leader} in range({leader}, {stop}, {steps[leader]}):",
            *(f" {name} = {starts[name]} + {passes} * {steps[name]}" for name in strides if name != leader),
            " pass",
        ]
        *before, loop = (_placed(each, node) for each in ast.parse("\n".join(lines)).body)
        loop.body[-1:] = node.body
        return self.rewritten_all([*before, ast.copy_location(loop, node)])


def _placed(statement: Any, loop: ast.While) -> Any:
    for part in ast.walk(statement):
        ast.copy_location(part, loop.test)
    return statement
