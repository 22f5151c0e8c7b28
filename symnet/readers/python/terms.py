"""Python's syntax tree, turned into `SourceTerm`s."""

import ast
import re
from typing import Any

from symnet.readers.python.scripts.parsing import parse
from symnet.readers.terms import ATOM, LOOSE, PRECEDENCE, Kind, Source, SourceTerm, TextSpan, root_name

_PYTHON_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.MatMult: "@",
    ast.Pow: "^",
    ast.USub: "negate",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.BitAnd: "&",
    ast.BitOr: "|",
}
_CLOSING = re.compile(r"\s*\)")


def python_terms(source: Source, modules: dict[str, str]) -> SourceTerm:
    """`modules` holds the names under which modules are imported, and gains those that this source imports."""

    def offset(line: int, column: int) -> int:
        text = source.lines[line - 1]  # Python counts columns in bytes.
        return source.starts[line - 1] + (column if text.isascii() else len(text.encode()[:column].decode()))

    def within(node: ast.AST) -> list[SourceTerm]:
        inner = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr_context | ast.alias)]
        return [term for each in inner for term in ([convert(each)] if hasattr(each, "lineno") else within(each))]

    def block(statements: list[ast.stmt]) -> SourceTerm:
        terms = [convert(each) for each in statements]
        span = TextSpan(terms[0].span.start, terms[-1].span.end) if terms else TextSpan(0, 0)
        return SourceTerm(source, "block", "", span, span, terms)

    def operand(node: ast.expr, around: TextSpan) -> SourceTerm:
        term = convert(node)
        while closing := _CLOSING.match(source.text, term.outer.end, around.end):
            before = source.text[around.start : term.outer.start].rstrip()
            if not before.endswith("("):
                break
            term.outer = TextSpan(around.start + len(before) - 1, closing.end())
        term.needs = ATOM if term.outer == term.span else LOOSE
        return term

    def convert(node: Any) -> SourceTerm:
        span = TextSpan(offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset))

        def term(
            kind: Kind, label: str = "", children: list[SourceTerm] | None = None, precedence: int = ATOM
        ) -> SourceTerm:
            return SourceTerm(source, kind, label, span, span, children or [], precedence)

        def operation(op: ast.AST, *operands: ast.expr) -> SourceTerm:
            parts, label = [operand(each, span) for each in operands], _PYTHON_OPERATORS.get(type(op))
            return term("operator", label, parts, PRECEDENCE[label]) if label else term("other", "", parts, LOOSE)

        match node:
            case ast.Constant(value=int() | float()):
                return term("number")
            case ast.Attribute(attr="T"):
                return term("call", "transpose", [operand(node.value, span)])
            case ast.Name() | ast.Attribute():
                return term("name")
            case ast.Subscript():
                return term("index", "", [operand(node.value, span), convert(node.slice)])
            case ast.BinOp():
                return operation(node.op, node.left, node.right)
            case ast.UnaryOp():
                return operation(node.op, node.operand)
            case ast.Compare(ops=[op], comparators=[right]):
                return operation(op, node.left, right)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                is_module = isinstance(owner, ast.Name | ast.Attribute) and root_name(ast.unparse(owner)) in modules
                receiver = [] if is_module else [operand(owner, span)]
                return term("call", name, receiver + [convert(each) for each in (*node.args, *node.keywords)])
            case ast.Call():
                return term("call", convert(node.func).brief, [convert(each) for each in (*node.args, *node.keywords)])
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                return term("assign", "=", [convert(target), convert(value)])
            case ast.AugAssign():
                label = _PYTHON_OPERATORS.get(type(node.op), "?") + "="
                return term("assign", label, [convert(node.target), convert(node.value)])
            case ast.Return():
                return term("return", "", within(node))
            case ast.FunctionDef() | ast.Lambda():
                body = block(node.body) if isinstance(node, ast.FunctionDef) else convert(node.body)
                function = term("function", getattr(node, "name", ""), [body], LOOSE)
                function.locals = _python_locals(node)
                function.given = [each.arg for each in (*node.args.posonlyargs, *node.args.args) if each.arg != "self"]
                return function
            case ast.For() | ast.While() | ast.If() | ast.With() | ast.ClassDef():
                heads = [convert(getattr(node, part)) for part in ("iter", "test") if hasattr(node, part)]
                suites = [block(suite) for suite in (node.body, getattr(node, "orelse", None)) if suite]
                compound = term("other", type(node).__name__, heads + suites)
                if isinstance(node, ast.For):
                    compound.given = [each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)]
                return compound
            case ast.ImportFrom(module="numpy", names=[ast.alias(name="*")]):
                modules.setdefault("", "numpy")
            case ast.Import():
                modules.update({alias.asname or root_name(alias.name): alias.name for alias in node.names})
        is_loose = isinstance(node, ast.IfExp | ast.BoolOp | ast.Compare)
        return term("other", type(node).__name__, within(node), LOOSE if is_loose else ATOM)

    return block(parse((source.file, source.cell), source.text).body)


def _python_locals(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    stored = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    shared = {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    # Attributes of `self` outlive a call, so they count as global.
    return (stored | {each.arg for each in nodes if isinstance(each, ast.arg)}) - shared - {"self"}
