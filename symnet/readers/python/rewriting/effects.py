"""What a piece of code could do to a training, as far as its text shows."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from symnet.steps.exploration import Effect

_EXITS = frozenset({"exit", "quit", "_exit"})
# Called by these names, a function or a method shows or keeps a number, or else only computes one.
_LOGGING = frozenset(
    """print pprint display write flush format join info debug warning warn error append set_description set_postfix
    time perf_counter sleep str repr round len float int item tolist copy deepcopy save savez savetxt dump""".split()
)
_COMPUTING = frozenset("sum mean abs min max argmax dot std ravel flatten reshape astype zip range enumerate".split())
_SHOWING = frozenset({"plt", "logging", "logger", "ax", "fig"})
_LIBRARIES = frozenset({"np", "numpy", "math"})


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def only_shows(call: ast.Call) -> bool:
    return _root(call.func) in _SHOWING or called_name(call) in _LOGGING


def _parts(block: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (part for statement in block for part in ast.walk(statement))


def _reads(block: Sequence[ast.AST]) -> Counter[str]:
    return Counter(part.id for part in _parts(block) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load))


def raises(block: Sequence[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.Raise()]:
            return True
        case [ast.Expr(ast.Call() as call)]:
            return called_name(call) in _EXITS
    return False


def _stop_flags(module: ast.Module) -> set[str]:
    """The variables and attributes that are read only to end a loop, as in `if self.has_converged: break`."""
    tests: set[ast.AST] = set()
    for node in ast.walk(module):
        if isinstance(node, ast.While) or isinstance(node, ast.If) and isinstance(node.body[-1], ast.Break):
            tests.update(ast.walk(node.test))
    variables = (node for node in ast.walk(module) if isinstance(node, ast.Name | ast.Attribute))
    reads = [(ast.unparse(node).rpartition(".")[2], node in tests) for node in variables if type(node.ctx) is ast.Load]
    return {name for name, _ in reads} - {name for name, ends_loop in reads if not ends_loop}


class Effects:
    """Of the blocks in one module."""

    def __init__(self, module: ast.Module) -> None:
        self._reads = _reads([module])
        self._module = module
        self._defined = {part.name for part in ast.walk(module) if isinstance(part, ast.FunctionDef)}

    def of(self, block: Sequence[ast.stmt], is_in_loop: bool) -> Effect:
        if raises(block) or is_in_loop and block and isinstance(block[-1], ast.Break | ast.Return):
            return Effect.LEAVES
        reads, others = _reads(block), [each for each in block if not self._sets_stop_flag(each)]
        return max((self._of_part(part, reads) for part in _parts(others)), default=Effect.LOGS)

    @cached_property
    def _flags(self) -> set[str]:
        return _stop_flags(self._module)

    def _sets_stop_flag(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], ast.Constant(bool())):
                return name in self._flags
        return False

    def _of_part(self, part: ast.AST, reads: Counter[str]) -> Effect:
        match part:
            case ast.Name(name, ast.Store()):
                return Effect.LOGS if reads[name] == self._reads[name] else Effect.ACTS
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                return Effect.ACTS
            case ast.AugAssign() | ast.Break() | ast.Continue() | ast.Return() | ast.Yield() | ast.YieldFrom():
                return Effect.ACTS
            case ast.Expr(ast.Call() as call) if self._of_call(call) is not Effect.LOGS:
                return Effect.ACTS  # Such as `np.clip(g, -1, 1, out=g)`.
            case ast.Call():
                return self._of_call(part)
            case ast.BinOp(op=ast.Pow() | ast.MatMult()):
                return Effect.COMPUTES
        return Effect.LOGS

    def _of_call(self, call: ast.Call) -> Effect:
        name, root = called_name(call), _root(call.func)
        if root in _SHOWING or name in _LOGGING and name not in self._defined:
            return Effect.LOGS
        if root in _LIBRARIES or name in _COMPUTING and name not in self._defined:
            return Effect.COMPUTES
        return Effect.ACTS
