"""Finding, by trial, data with which a program's own training lines run, in place of the lines that make its data."""

import ast
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from symnet.errors import Site
from symnet.phrases import in_words, quoted
from symnet.readers.python.rewriting.effects import called_name
from symnet.readers.python.scripts.excerpts import Anchor, Anchors, Excerpt
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.scripts.sources import Place
from symnet.readers.python.scripts.unreached import Part, ProgramFlow, spans
from symnet.readers.python.standins.call_search import CallSearch, kinder_calls
from symnet.readers.python.standins.calls import (
    BATCH,
    FEW_HIDDEN,
    FEW_ROWS,
    INPUTS,
    LABELS,
    LAYOUTS,
    OUTPUTS,
    ROWS,
    TABLE,
    T,
    TrainingCall,
    X,
)
from symnet.readers.python.standins.parameters import Role, data_role, is_held_out, role_of
from symnet.readers.python.standins.probing import Guess, Probe, Prober
from symnet.readers.python.standins.slicing import Outline, Slice
from symnet.readers.python.standins.supply import DRIVER, StandIns

_CURE = "check the program with its own data, or with a few of their examples"
_CODE: dict[Role, str] = {"inputs": X, "targets": T, "pairs": f"list(zip({X}, {T}))"}
_PAIR: tuple[Role, Role] = ("inputs", "targets")
_BEYOND_DATA = (AttributeError, ImportError, NameError, OSError, SystemExit)  # No other layout or size would help.
_MANY_ROWS = 263  # More than two batches of any usual size that was not made small.
_MOST_TRAININGS, _MOST_CLASSES = 3, 100
_SHARE = 0.4  # Of the time limit, for the searches in one program.
_PICTURES, _DIGITS = ((28, 28), (1, 28, 28), (28, 28, 1), (3, 32, 32), (32, 32, 3)), 10
_CONVOLUTION = r"(?i:conv(olution(al)?|\dd)?_?(layer)?)"
_LAYOUTS = [each for each in LAYOUTS if not each.is_single]
_FRAME_LAYOUTS = [LAYOUTS[0], LAYOUTS[2]]  # The examples are rows.


def _bindings(code: ProgramFlow, node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """The names that a node gives values, as an assignment, a default or an argument does."""
    match node:
        case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], value) | ast.keyword(str(name), value):
            yield name, value
        case ast.arguments(args=parameters, defaults=defaults):
            yield from zip((each.arg for each in reversed(parameters)), reversed(defaults))
        case ast.Call(args=arguments):
            for _, function in code.definitions.get(called_name(node), [])[:1]:
                if isinstance(function, ast.FunctionDef):
                    yield from zip((each.arg for each in function.args.args if each.arg != "self"), arguments)


def _is_looked_up(node: ast.AST) -> bool:
    names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
    return isinstance(node, ast.Subscript | ast.Attribute) and all(data_role(name) not in _PAIR for name in names)


def _settings(code: ProgramFlow, role: Role, least: int) -> Iterator[tuple[Place, ast.Constant]]:
    """The large numbers with this role that can be made small. One is not if the program divides by it elsewhere."""
    nodes = [(place, node) for place, tree in code.trees.items() for node in ast.walk(tree)]
    quotients = (node for _, node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div))
    divisors = [each.right.value for each in quotients if isinstance(each.right, ast.Constant)]
    for place, node in nodes:
        for name, value in _bindings(code, node):
            match value:
                case ast.Constant(int(size)) if size > least and size not in divisors and role_of(name, False) == role:
                    yield place, value


class _Excerpts:
    """Of the program in `file`. With `entry`, a function that nothing calls starts its training."""

    def __init__(self, sources: Mapping[Place, str], file: str, entry: str = "") -> None:
        self.code = ProgramFlow(sources)
        self.outline = Outline(self.code, file)
        self.anchors = {place: Anchors(place, text) for place, text in sources.items()}
        self.statements = [*self.outline.statements, *(((DRIVER, None), each) for each in ast.parse(entry).body)]
        self.entry, self.uses_pandas = entry, any("pandas" in text for text in sources.values())

    def trainings(self) -> list[Part]:
        found = self.outline.trainings(self.statements)
        return [each for each in found if self._slice([each], self._roles([each])).has_own_update]

    def _slice(self, trainings: list[Part], roles: Mapping[str, Role]) -> Slice:
        return Slice(self.outline, self.statements, trainings, roles, {node for _, node in self.arguments(trainings)})

    def arguments(self, trainings: Collection[Part]) -> dict[Part, Role]:
        """The data that no variable holds, as in `net.fit(sets["train"], table[:, 0])`."""
        found: dict[Part, Role] = {}
        for place, statement in trainings:
            call = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
            nodes = [call, *call.keywords] if isinstance(call, ast.Call) else []
            for name, value in (each for node in nodes for each in _bindings(self.code, node)):
                role, pair = data_role(name), getattr(value, "elts", ())
                parts = zip(pair, _PAIR) if role == "pairs" and len(pair) == 2 else [(value, role)]
                found |= {(place, part): each for part, each in parts if part and each in _PAIR and _is_looked_up(part)}
        return found

    def _roles(self, trainings: list[Part]) -> dict[str, Role]:
        """By a variable's name, or by that of the parameter which the training gives it to."""
        nodes = (node for _, statement in self.statements for node in ast.walk(statement))
        roles = {node.id: role for node in nodes if isinstance(node, ast.Name) and (role := data_role(node.id))}
        calls = (node for _, each in trainings for node in ast.walk(each) if isinstance(node, ast.Call))
        bindings = (each for call in calls for node in (call, *call.keywords) for each in _bindings(self.code, node))
        for name, value in bindings:
            if isinstance(value, ast.Name) and roles.get(value.id, "pairs") == "pairs" and (role := data_role(name)):
                roles[value.id] = role
        return roles

    def given(self, trainings: list[Part]) -> tuple[Slice, dict[str, Role]]:
        """A name such as `train_data` is taken for data only if the slice ends at no inputs without it."""
        roles = self._roles(trainings)
        found = self._slice(trainings, {name: role for name, role in roles.items() if role != "pairs"})
        if "inputs" not in (*map(roles.get, found.variables), *self.arguments(trainings).values()):
            found = self._slice(trainings, roles)
        if any(roles[name] == "targets" for name in found.variables):
            roles = {name: "inputs" if role == "pairs" else role for name, role in roles.items()}
        return found, {name: roles[name] for name in sorted(found.variables)}

    def changes(self, found: Slice, values: Mapping[str, str]) -> Excerpt:
        def anchor(part: Part) -> Anchor:
            assert isinstance(part[1], ast.stmt | ast.expr)
            return self.anchors[part[0]].of(part[1])

        lines = {part: [f"{name} = {values[name]}" for name in sorted(names)] for part, names in found.given.items()}
        codes = {part: "; ".join(each) or "pass" for part, each in lines.items()}
        codes |= {part: _CODE[role] for part, role in self.arguments(found.trainings).items()}
        return tuple((anchor(part), code) for part, code in codes.items())

    def names(self, trainings: list[Part]) -> list[str]:
        """Of all that is made up."""
        return [*self.given(trainings)[1], *(ast.unparse(node) for _, node in self.arguments(trainings))]

    def small_batches(self) -> Excerpt:
        return tuple((self.anchors[place].of(size), str(BATCH)) for place, size in _settings(self.code, "batch", BATCH))

    def small_layers(self) -> Excerpt:
        """Sizes that were equal stay so, and others do not become so."""
        found = list(_settings(self.code, "hidden size", max(FEW_HIDDEN)))
        small = dict(zip(dict.fromkeys(size.value for _, size in found), FEW_HIDDEN))
        return tuple((self.anchors[place].of(size), str(small.get(size.value, size.value))) for place, size in found)

    def forms(self, trainings: list[Part]) -> list[TrainingCall]:
        """Arrays, and then frames, with the columns that the trainings ask their inputs for."""
        start, columns = TrainingCall(None, (), entry=self.entry), []
        if not self.uses_pandas:
            return [start]
        for _, node in self.code.reached(trainings):
            match node:
                case ast.Subscript(ast.Name(name), ast.Constant(str(column))) if data_role(name) == "inputs":
                    columns.append(column)
        named = tuple(dict.fromkeys(columns))
        framed = replace(start, columns=named, inputs=len(named) or INPUTS)
        return [*([] if named else [start]), replace(framed, frames=(X,)), replace(framed, frames=(X, T))]


def _values(roles: Mapping[str, Role]) -> Iterator[dict[str, str]]:
    """An example may be a row that ends in its label. Beside one-hot targets, labels may be kept to count hits."""
    values = {name: _CODE[role] for name, role in roles.items()}
    yield values
    if pairs := [name for name, role in roles.items() if role == "pairs"]:
        yield from (values | dict.fromkeys(pairs, code) for code in (TABLE, f"({X}, {T})"))
    targets = [name for name, role in roles.items() if role == "targets"]
    encoded = [name for name in targets if any(word in name.lower() for word in ("hot", "enc", "cat", "_oh"))]
    for one_hot in (encoded, [name for name in targets if not is_held_out(name)]):
        if 0 < len(one_hot) < len(targets):
            yield values | {name: LABELS for name in targets if name not in one_hot}


def _sizes(call: TrainingCall, probe: Probe) -> Iterator[tuple[int, int]]:
    """The first weight has the width of the inputs, perhaps with a bias, and the last that of the outputs."""
    shapes = [[size for size in shape if size != ROWS] for shape in probe.weight_shapes] or [[]]
    first = sorted(shapes[0], reverse=True)
    inputs = [call.inputs, *first, *(size - 1 for size in first if size > 1)]
    outputs = [size for size in sorted(shapes[-1]) if size <= _MOST_CLASSES]
    return itertools.product(dict.fromkeys(inputs), dict.fromkeys([OUTPUTS, *outputs, 1]))


def _ways(search: CallSearch, calls: list[TrainingCall]) -> list[TrainingCall]:
    """The first of the calls that trains, in each layout in which it does."""
    probes, layouts = [], _FRAME_LAYOUTS if calls[0].frames else _LAYOUTS
    for layout in layouts:
        if not search.prober.has_time:
            return []
        probes.append(probe := search.probe_as_installed(replace(calls[0], layout=layout)))
        if isinstance(probe.error, _BEYOND_DATA) or probe.limit:
            return []
        if probe.trains:
            break
    best = max(probes, key=lambda each: each.progress)
    pictures = _PICTURES if not best.trains and best.run.mentions(_CONVOLUTION) else ()

    def tries() -> Iterator[TrainingCall]:
        yield from (replace(call, picture=shape, outputs=_DIGITS) for shape in pictures for call in calls)
        yield from (replace(call, inputs=d, outputs=k) for d, k in _sizes(calls[0], best) for call in calls)
        nearest = search.furthest(calls[0])  # It may only lack the examples to fill a batch.
        for d, k in dict.fromkeys([(nearest.inputs, nearest.outputs), *_sizes(calls[0], best)]):
            if d == nearest.inputs or best.error is None:
                yield from (replace(call, rows=_MANY_ROWS, inputs=d, outputs=k) for call in calls)

    for call in tries():
        if found := [each for layout in layouts if search.trains(each := replace(call, layout=layout))]:
            return found
    return []


def _prober(reader: ScriptReader) -> Prober:
    return Prober(replace(reader, limits=reader.limits._replace(seconds=reader.limits.seconds * _SHARE)))


def _guess(prober: Prober, excerpts: _Excerpts, trainings: list[Part]) -> Guess | None:
    if not (names := excerpts.names(trainings)):
        return None
    found, roles = excerpts.given(trainings)
    search, batches = CallSearch(prober, StandIns()), excerpts.small_batches()
    for start, small in itertools.product(excerpts.forms(trainings), dict.fromkeys([batches, ()])):
        calls = [replace(start, excerpt=excerpts.changes(found, values) + small) for values in _values(roles)]
        if ways := _ways(search, calls):
            break
    else:
        return None
    changes = [f"batches of {BATCH}"] if small else []
    if not search.is_heavy(ways[0]):
        more = [replace(each, rows=_MANY_ROWS) for each in ways]
        ways = more if not small and search.trains(more[0]) and not search.is_heavy(more[0]) else ways
    elif layers := excerpts.small_layers():
        narrow = [replace(each, excerpt=each.excerpt + layers) for each in ways]
        if search.trains(narrow[0]):
            ways, changes = narrow, [*changes, "smaller hidden layers"]
    if search.is_heavy(ways[0]) and (small or not batches) and search.trains(replace(ways[0], rows=FEW_ROWS)):
        ways = [replace(each, rows=FEW_ROWS) for each in ways]
    kinder = [search.reading([call], condition, is_usual) for call, condition, is_usual in kinder_calls(*ways)]
    how = f", with {in_words(changes)}" if changes else ""
    reason = f"only the lines that the training needs were run{how}, and they need {quoted(names)}"
    return Guess(search.reading(ways[:1]), kinder, [], _CURE, reason)


def guess_excerpt(reader: ScriptReader, sources: Mapping[Place, str], raised_at: Collection[Site]) -> list[Guess]:
    """One with all the program's trainings, or else one for each, since they may need unlike data.

    `sources` are those of the program and of the modules that it imports. There is none if it has raised within a
    training, since other data would only hide that.
    """
    excerpts, prober = _Excerpts(sources, reader.path), _prober(reader)
    trainings = excerpts.trainings()
    for place, training in trainings:
        if any(place == (site.file, site.cell) and spans(training, site.line) for site in raised_at):
            return []
    if joint := _guess(prober, excerpts, trainings):
        return [joint]
    found, prober = [], _prober(reader)
    for each in trainings if len(trainings) > 1 else []:
        if (guess := _guess(prober, excerpts, [each])) is None:
            return []
        found.append(guess)
    return found


def guess_excerpts(reader: ScriptReader, sources: Mapping[Place, str]) -> list[Guess]:
    """With one training each. A test or a page may also leave its training in a function."""
    whole = _Excerpts(sources, reader.path)
    functions = (each for _, each in whole.outline.mains if isinstance(each, ast.FunctionDef) and not each.args.args)
    called = (_Excerpts(sources, reader.path, f"{each.name}()") for each in functions)
    programs = [whole] if whole.trainings() else called
    trainings = ((program, each) for program in programs for each in program.trainings() if program.names([each]))
    prober, first = _prober(reader), itertools.islice(trainings, _MOST_TRAININGS)
    return [guess for program, training in first if (guess := _guess(prober, program, [training]))]
