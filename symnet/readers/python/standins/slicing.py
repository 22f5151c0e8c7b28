"""The statements that a program's trainings need, if its data are given: a backward slice that ends at the data.

The lines that load and prepare data are where most programs fail or are slow, and a proof for all data needs none.
"""

import ast
import itertools
from collections.abc import Collection, Container, Iterator
from functools import cached_property
from pathlib import Path

from symnet.readers.python.forms.markdown import is_markdown
from symnet.readers.python.rewriting.effects import called_name, raises
from symnet.readers.python.scripts.unreached import Part, ProgramFlow, looks_like_update
from symnet.readers.python.standins import variables
from symnet.readers.python.standins.parameters import data_role
from symnet.readers.python.standins.variables import DEFINITIONS, IMPORTS


def _sides(statement: ast.AST) -> list[list[ast.stmt]]:
    if isinstance(statement, ast.If):
        return [statement.body, statement.orelse]
    return [statement.body] if isinstance(statement, ast.With) else []


def _name(node: ast.AST) -> str:
    """`self.W[i]` and `W.T` go by `W`."""
    while isinstance(node, ast.Subscript) or isinstance(node, ast.Attribute) and node.attr == "T":
        node = node.value
    return str(getattr(node, "id", getattr(node, "attr", "")))


def _factors(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, ast.MatMult(), right):
            return [left, right]
        case ast.Call(ast.Attribute(owner, "dot" | "matmul"), arguments):
            return [owner, *arguments]
    return []


class Outline:
    """The program in `file`. `code` also has the modules that it imports."""

    def __init__(self, code: ProgramFlow, file: str) -> None:
        self.code = code
        trees = ((place, tree) for place, tree in code.trees.items() if place[0] == file)
        self.statements: list[Part] = [(place, each) for place, tree in trees for each in tree.body]
        nodes = [node for _, statement in self.statements for node in ast.walk(statement)]
        self.imported = set().union(*(variables.bound_by(node) for node in nodes if isinstance(node, IMPORTS)))
        constants = (node for node in nodes if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant))
        others = (node for node in nodes if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant))
        self.constants = set().union(*map(variables.bound_by, constants)).difference(*map(variables.bound_by, others))
        self.definitions: dict[str, list[Part]] = {}
        for place, statement in self.statements:
            if isinstance(statement, DEFINITIONS):
                self.definitions.setdefault(statement.name, []).append((place, statement))

    @cached_property
    def _matrices(self) -> set[str]:
        nodes = (node for tree in self.code.trees.values() for node in ast.walk(tree))
        return {name for node in nodes for each in _factors(node) if (name := _name(each)) and not data_role(name)}

    def is_update(self, node: ast.AST) -> bool:
        """A training that is left out goes unjudged, so any step that is added to a factor of a product counts."""
        is_step = isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub)
        return looks_like_update(node) or is_step and _name(next(ast.iter_child_nodes(node))) in self._matrices

    def could_train(self, part: Part) -> bool:
        return any(self.is_update(node) for _, node in self.code.reached([part]))

    def sets_up(self, part: Part) -> bool:
        """Whether it changes what other modules do, or which are found."""
        match part[1]:
            case ast.ImportFrom(module, [ast.alias(name), *_]):
                return module == "__future__" or name == "*"
            case ast.Assign([ast.Attribute() | ast.Subscript() as target]):
                return not self.imported.isdisjoint(variables.changed_by(target, ()))
            case ast.Expr() as statement:
                sets_global = any(isinstance(node, ast.Global) for _, node in self.code.reached([part]))
                return sets_global or ast.unparse(statement).startswith("sys.path")
        return False

    @cached_property
    def mains(self) -> list[Part]:
        """The functions that train and are given no data, so that they may load their own."""
        functions = (part for parts in self.definitions.values() for part in parts)
        return [
            (place, node)
            for place, node in functions
            if isinstance(node, ast.FunctionDef) and not any(data_role(each.arg) for each in node.args.args)
            if self.could_train((place, node))
        ]

    def calls(self, statement: ast.AST) -> Iterator[Part]:
        """The `mains` that a simple statement calls."""
        if isinstance(statement, ast.Expr | ast.Assign | ast.Return):
            names = {called_name(node) for node in ast.walk(statement) if isinstance(node, ast.Call)}
            yield from (part for name in sorted(names) for part in self.definitions.get(name, ()) if part in self.mains)

    def trainings(self, statements: list[Part]) -> list[Part]:
        """The innermost of these statements that could train, short of entering a loop."""
        found, pending, entered = [], statements[::-1], set[ast.AST]()
        while pending:
            place, statement = part = pending.pop()
            if isinstance(statement, DEFINITIONS) or not self.could_train(part):
                continue
            inner: list[Part] = [(place, each) for side in _sides(statement) for each in side]
            called = list(self.calls(statement))
            for home, function in called:
                if function not in entered:
                    entered.add(function)
                    inner += [(home, each) for each in ast.iter_child_nodes(function) if isinstance(each, ast.stmt)]
            pending += inner[::-1]
            if not inner and not called:
                found.append(part)
        return found

    def changed_by(self, statement: ast.AST) -> set[str]:
        """Also by the functions that it calls."""
        found = variables.changed_by(statement, self.code.definitions)
        for name in variables.read_by(statement) if not isinstance(statement, DEFINITIONS) else ():
            for _, each in self.definitions.get(name, ()):
                if isinstance(each, ast.FunctionDef):
                    found |= variables.changed_by(each, ()) - variables.local_to(each)
                found |= variables.declared_global(each)
        return set() if isinstance(statement, DEFINITIONS) else found - self.imported - self.constants

    def imports_from_project(self, statement: ast.AST) -> bool:
        modules = {each.removesuffix(".py") for file, _ in self.code.trees for each in Path(file).parts[-2:]}
        words = ast.unparse(statement).replace(".", " ").replace(",", " ").split()
        return isinstance(statement, IMPORTS) and not modules.isdisjoint(words)


class Slice:
    """`given` has, for each statement that is not needed, the variables among the `data` that it would have set.

    The `arguments` are data too, so what they read is not needed.
    """

    def __init__(
        self,
        outline: Outline,
        statements: list[Part],
        trainings: Collection[Part],
        data: Container[str],
        arguments: Container[ast.AST],
    ) -> None:
        self.outline, self.trainings, self.data, self.arguments = outline, trainings, data, arguments
        self.given: dict[Part, set[str]] = {}
        self.kept: list[Part] = []
        self._reads: dict[ast.AST, set[str]] = {}
        unset = {name for name in self._needed_before(statements, set()) - outline.imported if name in data}
        # A page may leave its data to the reader. The first statement that is left out then sets them.
        before = itertools.takewhile(lambda part: not self._trains(part), statements)
        if first := next((part for part in before if part in self.given and is_markdown(part[0][0])), None):
            self.given[first] |= unset

    @property
    def variables(self) -> set[str]:
        return set().union(*self.given.values())

    @property
    def has_own_update(self) -> bool:
        """As against the `fit` of a library's model, which may share its name with the user's."""
        nodes = (node for _, statement in self.kept for node in ast.walk(statement))
        return any(map(self.outline.is_update, nodes)) or any(
            self.outline.imports_from_project(s) for _, s in self.kept
        )

    def _trains(self, part: Part) -> bool:
        is_definition = isinstance(part[1], DEFINITIONS)
        return not is_definition and any(each in self.trainings for each in self.outline.code.reached([part]))

    def _with_functions(self, names: set[str]) -> set[str]:
        """A function needs its global variables when it is called, and not where it is defined."""
        found = list(names)
        for name in found:
            for part in self.outline.definitions.get(name, ()):
                found += self._read_by_definition(part).difference(found)
        return set(found)

    def _read_by_definition(self, part: Part) -> set[str]:
        place, node = part
        if node not in self._reads:
            self._reads[node] = variables.read_by(node)
            if isinstance(node, ast.FunctionDef) and part in self.outline.mains:
                body: list[Part] = [(place, each) for each in node.body]
                if any(map(self._trains, body)):
                    local, parameters = variables.local_to(node), {each.arg for each in node.args.args}
                    outer = variables.declared_global(node) | variables.changed_by(node, ()) - local
                    needed = self._needed_before(body, parameters | outer - self.outline.imported)
                    self._reads[node] = needed - local | variables.read_by(node.args)
        return self._reads[node]

    def _from_weights(self, statements: list[Part]) -> set[ast.AST]:
        """The statements that compute with what is trained. The `y` of `y = net.forward(x)` is no datum."""
        trained, found = set[str](), set[ast.AST]()
        for _, statement in filter(self._trains, statements):
            updated = variables.bound_by(statement) & variables.read_by(statement)
            trained |= {name for name in updated | self.outline.changed_by(statement) if name not in self.data}
        for _, statement in statements:
            if not isinstance(statement, DEFINITIONS) and variables.read_by(statement) & trained:
                found.add(statement)
                trained |= variables.bound_by(statement)
        return found

    def _needed_before(self, statements: list[Part], needed: set[str]) -> set[str]:
        from_weights = self._from_weights(statements)
        for part in reversed(statements):
            place, statement = part
            bound = variables.bound_by(statement) & needed
            is_number = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
            is_computed = statement in from_weights or is_number or isinstance(statement, (*DEFINITIONS, *IMPORTS))
            data = set() if is_computed else {name for name in bound if name in self.data}
            changed = not data and any(name not in self.data for name in self.outline.changed_by(statement) & needed)
            leaves = any(isinstance(each, ast.Return | ast.Global) for each in _within_function(statement))
            if (
                isinstance(statement, ast.If)
                and raises(statement.body)
                and not (statement.orelse or self._trains(part))
            ):
                self.given[part] = set()
            elif bound == data and not (changed or leaves or self.outline.sets_up(part) or self._trains(part)):
                self.given[part] = data
                needed = needed - data
            elif sides := _sides(statement):
                header = (each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt))
                inner = [self._needed_before([(place, each) for each in side], needed) for side in sides]
                needed = self._with_functions(set().union(*map(variables.read_by, header))).union(*inner)
            else:
                self.kept.append(part)
                needed = needed - variables.always_bound_by(statement) | self._read_when_run(statement)
        return needed

    def _read_when_run(self, statement: ast.AST) -> set[str]:
        if isinstance(statement, ast.FunctionDef):
            return self._with_functions(
                set().union(*map(variables.read_by, [statement.args, *statement.decorator_list]))
            )
        return self._with_functions(variables.read_by(statement, self.arguments))


def _within_function(statement: ast.AST) -> Iterator[ast.AST]:
    return iter(()) if isinstance(statement, DEFINITIONS) else ast.walk(statement)
