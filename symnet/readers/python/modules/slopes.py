"""Where a pass asks an activation that it was given for its slope, and whether a training puts that to the test.

The slope of ReLU is the same at its input and at its output, and that of the identity may even be left out.
"""

import ast
import re
from collections.abc import Iterable, Iterator

import numpy as np

from symnet.kernel.graph import functions
from symnet.kernel.graph.operations import Apply, Leaf
from symnet.kernel.trace.record import Value
from symnet.readers.python.modules import names
from symnet.readers.python.modules.code import UserFunction

_SLOPE = re.compile(r"(?i)deriv|prime|slope")
_ACTIVATION = re.compile(r"(?i)activ|nonlin|transfer|(\b|_)act(\b|_)")
_STRAIGHT = {
    *(functions.ADD, functions.SUBTRACT, functions.NEGATE),
    *(functions.ABS, functions.MAXIMUM, functions.MINIMUM, functions.WHERE),
}


def _is_given(callee: ast.expr, code: UserFunction) -> bool:
    """As against a function that the code names, or a method of an array."""
    match callee:
        case ast.Attribute(ast.Name("self"), method) if callable(getattr(code.owner, method, None)):
            return False
        case ast.Attribute(attr=method) if hasattr(np.ndarray, method):
            return False
    while isinstance(callee, ast.Attribute):
        callee = callee.value
    own = code.function.__code__
    return not isinstance(callee, ast.Name) or callee.id in (*own.co_varnames, *own.co_cellvars, *own.co_freevars)


def _factors(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, ast.Mult(), right) | ast.Call(ast.Attribute(attr="multiply"), [left, right]):
            return [left, right]
        case ast.AugAssign(op=ast.Mult(), value=value):
            return [value]
    return []


def slope_lines(code: UserFunction, is_backward: bool) -> Iterator[int]:
    """Such a call is known by its name, or in a backward pass by being a factor, at once or through a variable."""
    nodes = list(ast.walk(code.definition)) if code.definition else []
    factors = {ast.unparse(factor) for node in nodes for factor in _factors(node)}
    factors |= {
        ast.unparse(n.value) for n in nodes if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) in factors
    }
    for call in (node for node in nodes if isinstance(node, ast.Call) and _is_given(node.func, code)):
        name = ast.unparse(call.func)
        is_slope = _SLOPE.search(name) or is_backward and (_ACTIVATION.search(name) or ast.unparse(call) in factors)
        if is_slope and names.LOSS.isdisjoint(names.words(name)):
            yield call.func.end_lineno or call.lineno


def curved(values: Iterable[Value]) -> set[Value]:
    """Of values in the order of time, those whose last step is not piecewise linear, such as `y * (1 - y)`."""
    varying, found = set[Value](), set[Value]()
    for value in values:
        function = value.op.function if isinstance(value.op, Apply) else None
        moving = [each in varying for each in value.args[function is functions.WHERE :]]
        if not value.shape or function in functions.PIECEWISE_CONSTANT:
            continue
        if isinstance(value.op, Leaf) or any(moving):
            varying.add(value)
        is_scaled = function is functions.MULTIPLY and not all(moving) or function is functions.DIVIDE and not moving[1]
        if function and any(moving) and function not in _STRAIGHT and not is_scaled:
            found.add(value)
    return found
