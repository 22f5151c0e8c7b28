"""The pass that reports where the passes of a loop can differ: branches, functions, slices and scalars."""

import ast
import copy
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from symnet.errors import Site
from symnet.readers.python.rewriting.effects import Effects, called_name, raises
from symnet.readers.python.rewriting.loops import loop_key
from symnet.readers.python.rewriting.names import bindings
from symnet.readers.python.rewriting.rewriter import RewritePass, Visit
from symnet.readers.python.rewriting.syntax import at, hook, hook_name, is_key, is_pure, loaded
from symnet.steps.exploration import ChoicePoint, Effect, Points

_FORMULAS = (ast.BinOp, ast.Call, ast.IfExp, ast.Compare, ast.BoolOp)
_INQUIRIES = frozenset({"len", "isinstance", "hasattr", "callable", "type", "lower", "startswith", "get"})
_PLAIN_TEST = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Tuple, ast.List)


def _is_variable(target: ast.expr) -> bool:
    """`rate`, `self.rate` or `state["rate"]`, but not an entry of an array."""
    if isinstance(target, ast.Subscript):
        return isinstance(getattr(target.slice, "value", None), str) and is_key(target.value)
    return isinstance(target, ast.Name | ast.Attribute) and is_key(target)


def _mentions(formula: ast.expr, target: ast.expr) -> bool:
    text = ast.unparse(target)
    return any(type(part) is type(target) and ast.unparse(part) == text for part in ast.walk(formula))


def _subtracted(node: ast.Assign | ast.AugAssign, target: ast.expr) -> ast.expr | None:
    match node:
        case ast.AugAssign(op=ast.Sub()):
            return node.value
        case ast.Assign(value=ast.BinOp(left, ast.Sub(), right)) if ast.unparse(left) == ast.unparse(target):
            return right
    return None


def _name(variable: ast.AST) -> str | None:
    return getattr(variable, "id", None) or getattr(variable, "attr", None)


def _read_by(test: ast.expr) -> dict[str, Any]:
    """Apart from what only picks an array whose shape is asked for, as in `sums["Z" + str(last)].shape`."""
    shapes = (part for part in ast.walk(test) if isinstance(part, ast.Attribute) and part.attr in ("shape", "ndim"))
    picking = {each for part in shapes for each in ast.walk(part.value)}
    parts = [part for part in ast.walk(test) if part not in picking]
    calls = any(isinstance(part, ast.Call) and called_name(part) not in _INQUIRIES for part in parts)
    return {"names": frozenset(filter(None, map(_name, parts))), "calls": calls}


def _is_hook(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in map(hook_name, names)


class Watched(RewritePass):
    """Enters each point in `points`, and gives it a hook unless it is `ignored`.

    In a traced run, hooks also see the operands of tests, and may change a scalar.
    """

    def __init__(
        self, visit: Visit, place: tuple[str, int | None], points: Points, ignored: Container[Any] | None
    ) -> None:
        super().__init__(visit)
        self.place, self.points = place, points
        self.is_traced, self.ignored = ignored is None, ignored or ()
        self.loops: list[ast.For | ast.While] = []  # Those around the node, within its function.
        self.in_tests: set[ast.AST] = set()

    def visit_Module(self, node: ast.Module, descend: Visit) -> Any:
        self.effects = Effects(node)
        self.shared = {name for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names}
        return descend(node)

    def enter(self, kind: Literal["branch", "handler", "function", "slice", "scalar"], node: Any, **facts: Any) -> str:
        file, cell = self.place
        site = Site(file, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, cell)
        key = f"{kind} {site if kind == 'function' else tuple(site)}"  # A patch may move the end of a function.
        self.points[key] = ChoicePoint(kind, site, **facts)
        return key

    @contextmanager
    def within(self, loops: list[ast.For | ast.While]) -> Iterator[None]:
        before, self.loops = self.loops, loops
        yield
        self.loops = before

    def visit_For(self, node: ast.For | ast.While, descend: Visit) -> Any:
        with self.within([*self.loops, node]):
            return descend(node)

    def visit_While(self, node: ast.While, descend: Visit) -> Any:
        self.in_tests.update(ast.walk(node.test))
        return self.visit_For(node, descend)

    def visit_Assert(self, node: ast.Assert, descend: Visit) -> Any:
        self.in_tests.update(ast.walk(node.test))
        return descend(node)

    def visit_Compare(self, node: ast.Compare, descend: Visit) -> Any:
        """A comparison of plain values chooses with no `if`, as in `step * (epoch % 10 != 5)`."""
        if node in self.in_tests:
            return descend(node)
        key, solver = self.enter("branch", node, **_read_by(node)), self.solver(node)
        new = descend(node)
        if self.is_traced:
            new = self.operands(key, new)
        return new if key in self.ignored else hook("compared", node, key, new, *solver)

    def visit_FunctionDef(self, node: ast.FunctionDef, descend: Visit) -> Any:
        key, start = self.enter("function", node), 0 if ast.get_docstring(node) is None else 1
        with self.within([]):
            new = descend(node)
        node.body.insert(start, at(node, ast.Expr(hook("event", node, key, True))))
        return new

    def sides(self, otherwise: list[ast.stmt], chosen: list[ast.stmt]) -> dict[str, Any]:
        sides = tuple(self.effects.of(block, bool(self.loops)) for block in (otherwise, chosen))
        leaves_loop = any(
            side is Effect.LEAVES and not raises(block) for side, block in zip(sides, (otherwise, chosen))
        )
        return {"sides": sides, "left": loop_key(self.place, self.loops[-1]) if leaves_loop else None}

    def visit_If(self, node: ast.If, descend: Visit) -> Any:
        self.in_tests.update(ast.walk(node.test))
        key = self.enter("branch", node.test, **self.sides(node.orelse, node.body), **_read_by(node.test))
        solver = self.solver(node.test)
        only_logs = self.points[key].sides == (Effect.LOGS, Effect.LOGS)
        is_watched = not (only_logs or raises(node.body) or raises(node.orelse))
        return self.tested(key, node, descend(node), solver, is_watched)

    def visit_IfExp(self, node: ast.IfExp, descend: Visit) -> Any:
        self.in_tests.update(ast.walk(node.test))
        key, solver = self.enter("branch", node.test, **_read_by(node.test)), self.solver(node.test)
        return self.tested(key, node, descend(node), solver, True)

    def tested(self, key: str, node: ast.If | ast.IfExp, new: Any, solver: list[Any], is_watched: bool) -> Any:
        """`new` is what the later passes made of `node`, which may be an attempt to read both sides as one."""
        attempt: Any = new if isinstance(new, ast.Call) else new.test
        if _is_hook(attempt, "choose", "merges"):
            attempt.args[0] = self.operands(key, attempt.args[0])
            attempt.args.insert(0, at(attempt, ast.Constant(key)))
        elif self.is_traced and is_watched:
            node.test = self.operands(key, node.test)
        if is_watched and key not in self.ignored and not isinstance(new, ast.Call):
            node.test = hook("branch", node.test, key, node.test, *solver)
        return new

    def operands(self, key: str, test: ast.expr) -> ast.expr:
        match test:
            case ast.BoolOp():
                test.values = [self.operands(key, each) for each in test.values]
            case ast.UnaryOp(ast.Not()):
                test.operand = self.operands(key, test.operand)
            case ast.Compare():
                test.left = hook("tested", test.left, key, test.left)
                test.comparators = [hook("tested", each, key, each) for each in test.comparators]
            case _:
                return hook("tested", test, key, test)
        return test

    def solver(self, test: ast.expr) -> list[Any]:
        """For a test of one loop's counter alone: that loop, and the test as a function of the counter."""
        parts = [part for part in ast.walk(test) if isinstance(part, ast.expr)]
        if self.is_traced or not all(isinstance(part, _PLAIN_TEST) for part in parts):
            return []
        names = {part.id for part in parts if isinstance(part, ast.Name)}
        for loop in self.loops:
            if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and loop.target.id in names:
                inside = (part for statement in loop.body for part in ast.walk(statement))
                stored = {part.id for part in inside if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
                if names.isdisjoint(stored | self.shared):
                    counter = ast.arguments([], [ast.arg(loop.target.id)], None, [], [], None, [])
                    return [loop_key(self.place, loop), ast.Lambda(counter, copy.deepcopy(test))]
        return []

    def visit_Try(self, node: ast.Try, descend: Visit) -> Any:
        return self.handled(node, node.handlers, descend)

    def visit_Match(self, node: ast.Match, descend: Visit) -> Any:
        return self.handled(node, node.cases, descend)

    def handled(self, node: ast.stmt, cases: list[Any], descend: Visit) -> list[ast.stmt]:
        """A case or a handler is not taken where its statement starts, and taken where its own body does."""
        keys = [self.enter("handler", case.body[0], **self.sides([], case.body)) for case in cases]
        new = descend(node)
        for key, case in zip(keys, cases):
            case.body.insert(0, at(case.body[0], ast.Expr(hook("event", case.body[0], key, True))))
        return [*(at(node, ast.Expr(hook("event", node, key, False))) for key in keys), new]

    def visit_Subscript(self, node: ast.Subscript, descend: Visit) -> Any:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        starts = [index.lower for index in indices if isinstance(index, ast.Slice) and index.lower and index.upper]
        if not isinstance(node.ctx, ast.Load) or all(isinstance(start, ast.Constant) for start in starts):
            return descend(node)
        return hook("sliced", node, self.enter("slice", node), descend(node))

    def visit_Assign(self, node: ast.Assign | ast.AugAssign, descend: Visit) -> Any:
        target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
        is_formula = isinstance(node, ast.AugAssign) or isinstance(node.value, _FORMULAS)
        if not is_formula or not _is_variable(target):
            return descend(node)
        is_state = isinstance(node, ast.AugAssign) or _mentions(node.value, target)
        step = _subtracted(node, target)
        is_lowered = step is not None and is_pure(step) and not _mentions(step, target)
        names = frozenset(filter(None, [_name(target) or _name(getattr(target, "value", target))]))
        key = self.enter("scalar", node, is_state=is_state, is_lowered=is_lowered, names=names)
        if key in self.ignored:
            return descend(node)
        target = copy.deepcopy(target)
        report = hook("scalar", node, key, loaded(target))
        after: ast.stmt = ast.Expr(report)
        if self.is_traced and is_state:
            after = ast.If(report, [ast.Assign([target], hook("held", node)), *bindings(target)], [])
        new = descend(node)
        return [*(new if isinstance(new, list) else [new]), at(node, after)]

    visit_AugAssign = visit_Assign
