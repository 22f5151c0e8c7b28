"""The variables that a piece of code reads and changes, as far as its text shows."""

import ast
from collections.abc import Container, Iterator

from symnet.readers.python.rewriting.effects import called_name, only_shows

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def declared_global(code: ast.AST) -> set[str]:
    return {name for node in ast.walk(code) if isinstance(node, ast.Global) for name in node.names}


def local_to(scope: ast.AST) -> set[str]:
    parameters = {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
    return parameters.union(*map(bound_by, ast.iter_child_nodes(scope))) - declared_global(scope)


def bound_by(node: ast.AST) -> set[str]:
    """Those that it may bind, in its own scope."""
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.alias(name, other):
            return {other or name.partition(".")[0]}
    if isinstance(node, _SCOPES):
        return set()
    return set().union(*map(bound_by, ast.iter_child_nodes(node)))


def always_bound_by(node: ast.AST) -> set[str]:
    """A loop is taken to make a pass."""
    if isinstance(node, ast.If):
        first, second = (set().union(*map(always_bound_by, side)) for side in (node.body, node.orelse))
        return first & second
    if isinstance(node, ast.Import):  # `import a.b` adds to the `a` of an earlier `import a.c`.
        return {each.asname for each in node.names if each.asname}
    return bound_by(node)


def read_by(node: ast.AST, without: Container[ast.AST] = ()) -> set[str]:
    """Those that it reads before it binds them. A function reads what its body takes from outside."""
    if node in without:
        return set()
    match node:
        case ast.Name(name, ast.Load()):
            return {name}
        case ast.AugAssign(ast.Name(name), _, value):
            return {name} | read_by(value)
    found: set[str] = set()
    for field, content in ast.iter_fields(node):
        bound = bound_by(node.target) if isinstance(node, ast.For) and field == "body" else set()
        for child in content if isinstance(content, list) else [content]:
            if isinstance(child, ast.AST):
                found |= read_by(child, without) - bound
                bound |= always_bound_by(child) if not isinstance(node, ast.ClassDef) else set()
    if isinstance(node, _SCOPES):
        found -= local_to(node)
    return found | read_by(node.args) if isinstance(node, ast.FunctionDef) else found


def _holder(node: ast.AST) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        yield node.id


def changed_by(code: ast.AST, functions: Container[str]) -> set[str]:
    """Those whose objects it may change: by a store, or by a call of a method, of one of the user's `functions`, or of
    any function whose result is not used.
    """
    found: set[str] = set()
    statements = (node.value for node in ast.walk(code) if isinstance(node, ast.Expr))
    for_effect = {call for call in statements if isinstance(call, ast.Call) and not only_shows(call)}
    for node in ast.walk(code):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Call(ast.Attribute()):
                found.update(_holder(node))
        if isinstance(node, ast.Call) and (called_name(node) in functions or node in for_effect):
            arguments = (*node.args, *(each.value for each in node.keywords))
            found.update(holder for each in arguments if type(each) is not ast.Call for holder in _holder(each))
    return found
