"""What the text of a function shows: whether it is finished, what it returns, and what it expects to be given."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import TypeVar

from symnet.errors import Site
from symnet.readers.python.functions.source import first_line, source_of, statements
from symnet.readers.python.modules.names import is_rate
from symnet.readers.python.rewriting.effects import raises

_ANY_RANK = frozenset("ndim prod flatten ravel swapaxes moveaxis tensordot".split())
_OVER_EXAMPLES = frozenset("sum mean shape len einsum average size".split())

Defined = TypeVar("Defined", ast.FunctionDef, ast.Lambda)


def _starting_with(function: FunctionType, kind: type[Defined]) -> Iterator[Defined]:
    """The nodes of this kind that start on the function's first line."""
    line = function.__code__.co_firstlineno
    body = statements(source_of(function), function.__code__.co_filename)
    around = (each for each in body if first_line(each) <= line <= (each.end_lineno or 0))
    found = (node for each in around for node in ast.walk(each) if isinstance(node, kind))
    return (node for node in found if (node.lineno if isinstance(node, ast.Lambda) else first_line(node)) == line)


def _lambda_results(function: FunctionType) -> list[ast.expr]:
    """Lambdas on one line are told apart by their parameters."""
    names = list(function.__code__.co_varnames[: function.__code__.co_argcount])
    return [each.body for each in _starting_with(function, ast.Lambda) if [x.arg for x in each.args.args] == names]


def _is_none(node: ast.AST | None) -> bool:
    if isinstance(node, ast.Tuple):
        return all(map(_is_none, node.elts))
    return node is None or isinstance(node, ast.Constant) and node.value is None


def _name_of(node: ast.expr) -> str:
    return str(getattr(node, "id", getattr(node, "attr", "")))


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def _is_update(node: ast.AST) -> bool:
    """`w -= 0.1 * g` or `w = w - 0.1 * g`. With `+`, as in `w += rate * g`, a rate tells it from a running sum."""
    match node:
        case ast.AugAssign(op=sign, value=step):
            pass
        case ast.Assign([target], ast.BinOp(left, sign, step)) if ast.unparse(left) == ast.unparse(target):
            pass
        case _:
            return False
    has_rate = any(is_rate(_name_of(each)) for each in ast.walk(step) if isinstance(each, ast.expr))
    has_product = any(isinstance(each, ast.Mult) for each in ast.walk(step))
    return isinstance(sign, ast.Sub) and has_product or isinstance(sign, ast.Add) and has_rate


def _is_last(node: ast.AST) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(1)) | ast.Tuple([ast.UnaryOp(ast.USub(), ast.Constant(1))]):
            return True
    return False


def _suits_any_rank(node: ast.AST) -> bool:
    """`axis=-1`, `x[..., 0]`, `x.shape[1:]`, or `x.reshape(n, -1)`, but not `b.reshape(-1, 1)`."""
    match node:
        case ast.keyword("axis", value):
            return _is_last(value)
        case ast.Subscript(ast.Attribute(attr="shape"), index):
            return isinstance(index, ast.Slice) or _is_last(index)
        case ast.Call(ast.Attribute(attr="reshape"), [*_, ast.Tuple(sizes) | ast.List(sizes)] | sizes):
            return any(map(_is_last, sizes)) and not any(isinstance(size, ast.Constant) for size in sizes)
        case ast.Call(ast.Attribute(attr="sum" | "mean" | "max" | "var"), [*_, axis]):
            return _is_last(axis)
        case ast.Constant(value):
            return value is ... or isinstance(value, str) and "...," in value
    return isinstance(node, ast.Attribute) and node.attr in _ANY_RANK


@dataclass(frozen=True)
class UserFunction:
    """A function, and the class of which it is a method. A decorator's wrapper is `known_as` what it replaces."""

    function: FunctionType
    owner: type | None = None
    known_as: str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.known_as or self.function.__name__

    @property
    def site(self) -> Site:
        return Site(self.function.__code__.co_filename, self.function.__code__.co_firstlineno)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        found = list(inspect.signature(self.function).parameters.values())
        if self.owner and found and found[0].name in ("self", "cls"):
            found = found[1:]
        return {each.name: each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}

    @property
    def takes_self(self) -> bool:
        return self.function.__code__.co_varnames[:1] == ("self",)

    @property
    def required(self) -> list[str]:
        return [name for name, each in self.parameters.items() if each.default is each.empty]

    @cached_property
    def definition(self) -> ast.FunctionDef | None:
        return next(_starting_with(self.function, ast.FunctionDef), None)

    @cached_property
    def with_helpers(self) -> list["UserFunction"]:
        """The function, and those that it calls."""
        found = [self]
        for code in found:
            if code.definition:
                for name in code.function.__code__.co_names:
                    helper = code.function.__globals__.get(name, getattr(self.owner, name, None))
                    if isinstance(helper, FunctionType) and UserFunction(helper, self.owner) not in found:
                        found.append(UserFunction(helper, self.owner))
        return found

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for code in self.with_helpers if code.definition for node in ast.walk(code.definition)]

    @cached_property
    def _mentioned(self) -> set[str | None]:
        return {getattr(node, "attr", getattr(node, "id", None)) for node in self._nodes}

    def mentions(self, *names: str) -> bool:
        return not self._mentioned.isdisjoint(names)

    def calls(self, method: str) -> bool:
        return self.name != method and method in self.function.__code__.co_names

    @property
    def keywords_given(self) -> list[str]:
        return [node.arg for node in self._nodes if isinstance(node, ast.keyword) and node.arg]

    def takes_apart(self, name: str) -> bool:
        """As `size[0]`, `(n, *size)` and `h, w = self.size` do."""
        for node in self._nodes:
            match node:
                case ast.Subscript(whole, ast.Constant(int())) | ast.Starred(whole) | ast.Assign([ast.Tuple()], whole):
                    if _name_of(whole) == name:
                        return True
        return False

    def stores(self, attribute: str) -> bool:
        targets = (node for node in self._nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        return any(node.attr == attribute for node in targets)

    def reads(self, name: str) -> bool:
        nodes = [node for node in ast.walk(self.definition) if isinstance(node, ast.Name)] if self.definition else []
        targets = {id(node.target) for node in self._nodes if isinstance(node, ast.AugAssign)}
        uses = (node for node in nodes if isinstance(node.ctx, ast.Load) or id(node) in targets)
        return self.definition is None or any(node.id == name for node in uses)

    @property
    def is_for_any_rank(self) -> bool:
        return any(map(_suits_any_rank, self._nodes))

    @property
    def divides(self) -> bool:
        return self.mentions("mean") or any(isinstance(node, ast.Div) for node in self._nodes)

    @property
    def is_for_batches(self) -> bool:
        return self.mentions(*_OVER_EXAMPLES)

    @cached_property
    def returned(self) -> list[ast.expr]:
        """The items of its last `return`."""
        values = (
            [each.value for each in ast.walk(self.definition) if isinstance(each, ast.Return)]
            if self.definition
            else _lambda_results(self.function)
        )
        last = max(filter(None, values), key=lambda value: value.lineno, default=None)
        if isinstance(last, ast.Call) and isinstance(last.func, ast.Name):  # As in `return _pool_forward(x, np.max)`.
            helper = self.function.__globals__.get(last.func.id)
            if isinstance(helper, FunctionType) and self.name not in helper.__code__.co_names:
                return UserFunction(helper).returned if len(UserFunction(helper).returned) > 1 else [last]
        return list(last.elts) if isinstance(last, ast.Tuple | ast.List) else list(filter(None, [last]))

    @property
    def returned_names(self) -> list[str]:
        """An item that is no variable or attribute has an empty name."""
        return list(map(_name_of, self.returned))

    @property
    def returned_by_place(self) -> dict[tuple[int, ...], str]:
        """The names in `return dx, dW, db` or `return dx, [dW, db]`, by their places."""
        found: dict[tuple[int, ...], str] = {}
        for i, item in enumerate(self.returned):
            if isinstance(item, ast.Tuple | ast.List):
                found |= {(i, j): _name_of(each) for j, each in enumerate(item.elts)}
            else:
                found[(i,)] = _name_of(item)
        return {place: name for place, name in found.items() if name}

    @property
    def is_unfinished(self) -> bool:
        """It is empty, raises at once, or returns a variable that holds the skeleton's `None`."""
        if self.definition is None:
            return False
        body = [each for each in self.definition.body if not isinstance(getattr(each, "value", None), ast.Constant)]
        before = itertools.takewhile(lambda each: not _returns(each), body)
        if any(isinstance(each, ast.Raise) for each in before):
            return True
        is_empty = all(isinstance(each, ast.Pass) for each in body) and all(map(_is_none, self.returned))
        return is_empty or any(map(self._stays_none, self.returned_names[:1]))

    def _stays_none(self, name: str) -> bool:
        assert self.definition
        nodes = list(ast.walk(self.definition))
        blanks = [each for each in nodes if isinstance(each, ast.Assign) and _is_none(each.value)]
        blanked = {id(node) for each in blanks for node in ast.walk(each)}
        stores = [each for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
        stores = [each for each in stores if each.id == name]
        return bool(stores) and all(id(each) in blanked for each in stores)

    @property
    def has_loop(self) -> bool:
        return self.definition is not None and any(
            isinstance(node, ast.For | ast.While) for node in ast.walk(self.definition)
        )

    @property
    def has_branch(self) -> bool:
        """Other than one that only raises."""
        nodes = (node for node in self._nodes if not (isinstance(node, ast.If) and raises(node.body)))
        return self.definition is None or any(isinstance(node, ast.If | ast.IfExp | ast.Match) for node in nodes)

    @property
    def trains(self) -> bool:
        """It runs a network and updates it. An optimiser's `update` only does the second."""
        has_product = self.mentions("dot", "matmul") or any(isinstance(node, ast.MatMult) for node in self._nodes)
        return has_product and any(map(_is_update, self._nodes))

    def keys_written(self, name: str) -> list[str]:
        """Those of `grads = {"dw": dw}`, or with no name those of `return {"dw": dw}`."""
        values = list(self.returned)
        for node in self._nodes:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                values.append(node.value)
        keys = (key for each in values if isinstance(each, ast.Dict) for key in each.keys)
        return [str(key.value) for key in keys if isinstance(key, ast.Constant)]

    def keys_of(self, name: str) -> list[str]:
        """The keys that a dict must have: `stride` of `param["stride"]`, but not `seed` after `if "seed" in param`."""
        read, optional = [], set()
        for node in self._nodes:
            match node:
                case ast.Subscript(ast.Name(holder), ast.Constant(str(key)), ast.Load()) if holder == name:
                    read.append(key)
                case ast.Call(ast.Attribute(ast.Name(holder), "get"), [ast.Constant(str(key))]) if holder == name:
                    read.append(key)
                case ast.Compare(ast.Constant(str(key)), [ast.In()]):
                    optional.add(key)
        return [key for key in dict.fromkeys(read) if key not in optional]

    def attributes_given(self, name: str) -> list[str]:
        """`kind` after `self.kind = name`."""
        stores = (node for node in self._nodes if isinstance(node, ast.Assign) and _name_of(node.value) == name)
        return [target.attr for node in stores for target in node.targets if isinstance(target, ast.Attribute)]

    def words_for(self, name: str) -> list[str]:
        """The strings that a setting is compared with, as in `if activation == "relu"`."""
        return list(dict.fromkeys(self._compared(name)))

    def _compared(self, name: str) -> Iterator[str]:
        for node in self._nodes:
            match node:
                case ast.Compare(ast.Name(key) | ast.Attribute(attr=key), [ast.Eq()], [ast.Constant(str(word))]):
                    if key == name:
                        yield word
                case ast.Compare(ast.Subscript(slice=ast.Constant(key)), [ast.Eq()], [ast.Constant(str(word))]):
                    if key == name:
                        yield word
