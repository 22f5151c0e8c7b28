"""Finding, by trial, tables with which a program runs. Its own numbers and its failures say what to try."""

import ast
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from symnet.errors import InputError, ProgramRaises
from symnet.readers.python.rewriting.effects import called_name
from symnet.readers.python.scripts.modules import project_of
from symnet.readers.python.scripts.parsing import parse
from symnet.readers.python.scripts.sources import Place
from symnet.readers.python.standins.facade import absent_library
from symnet.readers.python.standins.probing import Guess, Probe, Prober, StandInChoice
from symnet.readers.python.standins.supply import StandIns
from symnet.readers.python.standins.tables import ARCHIVES, StandInTable, ending_of

_ENDINGS = ("", ".csv", ".tsv", ".txt", ".data", ".dat", ".npy")
_ROWS, _COLUMNS = 211, 11  # Primes, so that no batch divides the rows and no layer is likely to be as wide.
_ROUND_ROWS = 960
_MOST_COLUMNS, _MOST_CLASSES, _MOST_ENTRIES = 4100, 100, 2_000_000
_MOST_PROBES, _MOST_OUTPUT_SIZES = 120, 3
_ANSWERS = ("3", "2", "1")


class _Hints(NamedTuple):
    """The program's whole `numbers`; those that are `rows` and `columns` in an index; and `splits`, as in `[:, 4:]`.

    `reshaped` are the products of the numbers in a call such as `reshape(-1, 28, 28)`.
    """

    numbers: list[int]
    rows: list[int]
    columns: list[int]
    splits: list[int]
    reshaped: list[int]


def _whole(node: ast.AST | None) -> int | None:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return -number
        case ast.BinOp(left, ast.Mult(), right) if (a := _whole(left)) and (b := _whole(right)):
            return a * b
    return None


def _hints(sources: Mapping[Place, str]) -> _Hints:
    hints = _Hints([], [], [], [], [])
    for node in (node for place, text in sources.items() for node in ast.walk(parse(place, text))):
        if isinstance(node, ast.Subscript):
            first, *others = node.slice.elts or [node] if isinstance(node.slice, ast.Tuple) else [node.slice]
            hints.rows.extend(filter(None, map(_whole, ast.walk(first))))
            hints.columns.extend(filter(None, (_whole(each) for other in others for each in ast.walk(other))))
        elif isinstance(node, ast.Slice):
            hints.splits.extend(each for each in map(_whole, (node.lower, node.upper)) if each and abs(each) > 1)
        elif isinstance(node, ast.List):
            hints.numbers.append(len(node.elts))
        elif isinstance(node, ast.Call) and called_name(node) == "reshape":
            sizes = (_whole(size) for each in node.args for size in getattr(each, "elts", [each]))
            hints.reshaped.append(math.prod(size for size in sizes if size and size > 0))
        elif number := _whole(node):
            hints.numbers.append(number)
    splits = [each for each in hints.splits if each in hints.columns]
    return _Hints(*(sorted(set(each), reverse=True) for each in hints._replace(splits=splits)))


def reshaped_sizes(sources: Mapping[Place, str]) -> list[int]:
    return [size for size in _hints(sources).reshaped if 1 < size <= _MOST_COLUMNS]


def _missing_path(probe: Probe) -> str | None:
    """NumPy's text readers do not put the path in their exception."""
    if not isinstance(probe.error, FileNotFoundError):
        return None
    paths = (variables.get("path") for variables in reversed(probe.library_variables()))
    path = probe.error.filename or next(paths, None)
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def _delimiter(probe: Probe) -> str:
    """The one that pandas or NumPy was given. Where they split at any white space, a space will do."""
    for variables in probe.library_variables():
        if "delimiter" in variables:
            given = next((each for key in ("delimiter", "sep") if isinstance(each := variables.get(key), str)), None)
            default = "," if "sep" in variables else " "
            return default if given is None else " " if given.startswith("\\s") else given
    return ","


def _first_table(path: str, probe: Probe, others: tuple[StandInTable, ...], key: str | None = None) -> StandInTable:
    hints = _hints(probe.run.sources)
    columns = max([_COLUMNS, *(each + 3 for each in hints.columns if each < _MOST_COLUMNS)])
    rows = _ROWS + max((each for each in hints.rows if each <= _MOST_ENTRIES / _MOST_COLUMNS * 5), default=0)
    table = StandInTable(path, (others[-1].shape[0] if others else rows, columns), key=key)
    if alike := [each for each in others if each.holds_targets == table.holds_targets]:
        table = replace(alike[-1], path=path, key=key, is_given=False)
    elif table.holds_targets:
        table = replace(table, shape=table.shape[:1])
    return replace(table, delimiter=_delimiter(probe))


def _widths(probe: Probe, hints: _Hints) -> Iterator[int]:
    """A layer's inputs and a target; with no target; with an index too; or so many targets, as in `[:, 10:]`."""
    for sizes in (sorted(probe.sizes, reverse=True), [each for each in hints.reshaped if each > 1], hints.numbers):
        yield from (abs(split) + size for split in hints.splits for size in sizes if size > 1)
        yield from (size + extra for extra in (1, 0, 2, -1) for size in sizes)
    yield 1


def _wanted_names(probe: Probe) -> tuple[str, ...]:
    """The columns that the failing line may ask for, as in `frame.drop(columns=["id"])` or `frame.label`."""
    if isinstance(probe.error, AttributeError):
        return (probe.error.name,) if probe.error.name and hasattr(probe.error.obj, "columns") else ()
    if not isinstance(probe.error, KeyError) or not probe.stack:
        return ()
    site = probe.stack[-1]
    nodes = ast.walk(parse((site.file, site.cell), probe.run.sources[site.file, site.cell]))
    lines = (each for each in nodes if isinstance(each, ast.Assign | ast.Expr | ast.Return | ast.Delete))
    statements = (each for each in lines if each.lineno <= site.line <= (each.end_lineno or 0))
    constants = (each.value for line in statements for each in ast.walk(line) if isinstance(each, ast.Constant))
    return tuple(each for each in constants if isinstance(each, str) and each.isprintable())


def _changes(table: StandInTable, probe: Probe, hints: _Hints) -> Iterator[dict[str, Any]]:
    """Ways to change a table in one respect. `rows` is the first axis of its shape, and `entry` the others."""
    columns = math.prod(table.shape[1:])
    if table.key is None and (new := [name for name in _wanted_names(probe) if name not in table.names]):
        names = tuple(dict.fromkeys([*table.names, *new]))
        yield {"names": names, "entry": (max(columns, len(names)),)}
    yield {"entries": "labels"}
    classes = [each for each in [*probe.sizes, 2, *hints.numbers] if 1 < each <= _MOST_CLASSES]
    yield from ({"classes": each} for each in classes[:3])
    is_text = ending_of(table.path) not in (".npy", *ARCHIVES)
    widths = [width for width in _widths(probe, hints) if max(len(table.names), 1) <= width <= _MOST_COLUMNS]
    if not is_text:
        yield from ({"entry": (side, side)} for each in (28 * 28, *widths) if (side := math.isqrt(each)) ** 2 == each)
    yield from ({"entry": (width,)} for width in widths)
    yield {"entry": ()}
    counts = (count for count in [*hints.numbers, *(each + 1 for each in hints.numbers)] if count > 2)
    yield from ({"rows": count} for count in counts if count * columns <= _MOST_ENTRIES)
    if is_text:
        yield from ({"delimiter": each} for each in ", \t;")
    yield from ({"classes": each} for each in classes[3:])


def _changed(table: StandInTable, rows: int = 0, entry: tuple[int, ...] | None = None, **others: Any) -> StandInTable:
    shape = rows or table.shape[0], *(table.shape[1:] if entry is None else entry)
    return replace(table, shape=table.shape if table.is_given else shape, **others)


def _other_targets(tables: tuple[StandInTable, ...], probe: Probe) -> Iterator[tuple[tuple[StandInTable, ...], str]]:
    """The wrong one of these may well run, by broadcasting."""
    forms: dict[str, dict[str, Any]] = {
        "a vector": {"entry": (), "one_hot": None},
        "a column": {"entry": (1,), "one_hot": None},
    }
    for k in sorted(size for size in probe.sizes if 1 < size <= _MOST_CLASSES)[:_MOST_OUTPUT_SIZES]:
        forms[f"one-hot, with {k} classes"] = {"entry": (k,), "one_hot": (0, k)}
    for form, change in forms.items():
        yield (
            tuple(_changed(each, **change) if each.holds_targets and not each.is_given else each for each in tables),
            form,
        )


def _other_tables(tables: tuple[StandInTable, ...], probe: Probe) -> Iterator[tuple[StandInTable, ...]]:
    """Files for training and for tests change together, and files of features and of targets apart."""
    hints = _hints(probe.run.sources)
    yield from (other for other, _ in _other_targets(tables, probe))
    kinds = [[each for each in tables if each.holds_targets is kind] for kind in (False, True)]
    features, targets = kinds
    for change in _changes((features or targets)[-1], probe, hints):
        groups = list(filter(None, kinds)) if "entry" in change else [list(tables)]
        if len(features) > 1 and all(each.key is None for each in features) and not targets:
            groups += [[each] for each in features]
        for group in groups:
            yield tuple(_changed(each, **change) if each in group else each for each in tables)


def _neighbours(standins: StandIns, probe: Probe) -> Iterator[StandIns]:
    if isinstance(probe.error, ValueError):
        yield replace(standins, allows_ragged=True)
    if probe.run.prompts:
        yield from (replace(standins, answer=each) for each in _ANSWERS)
    if standins.tables:
        yield from (replace(standins, tables=each) for each in _other_tables(standins.tables, probe))


def _cure(tables: tuple[StandInTable, ...]) -> str:
    open_tables = (table for table in tables if not table.is_given and table.key is None)
    options = " ".join(f"--data {table.path}=ROWS,COLUMNS" for table in open_tables)
    return "put the file in place" + (f", or give its shape: `{options}`" if options else "")


def _kinder(standins: StandIns, probe: Probe) -> Iterator[StandInChoice]:
    """What real data could be like, that random data are not."""

    def varied(**changes: Any) -> StandIns:
        return replace(standins, tables=tuple(replace(table, **changes) for table in standins.tables))

    hints = _hints(probe.run.sources)
    for tables, form in _other_targets(standins.tables, probe):
        yield StandInChoice(replace(standins, tables=tables), f"the targets are {form}", is_usual=True)
    for i, table in enumerate(standins.tables):
        width = math.prod(table.shape[1:])
        cuts = sorted({0, width, *(split % width for split in hints.splits if abs(split) < width)})
        if any(each.holds_targets for each in standins.tables) and not table.holds_targets:
            continue
        for start, stop in ((a, b) for a in cuts for b in cuts if b - a > 1):
            tables = *standins.tables[:i], replace(table, one_hot=(start, stop)), *standins.tables[i + 1 :]
            condition = f"columns {start} to {stop - 1} of {table.path} are one-hot"
            yield StandInChoice(replace(standins, tables=tables), condition, is_usual=True)
    has_real_inputs = any(table.entries == "real" for table in standins.tables)
    yield StandInChoice(varied(classes=2), "the targets are 0 or 1", is_usual=has_real_inputs)
    yield StandInChoice(varied(entries="binary"), "the data are 0 or 1, with a column of ones")
    yield StandInChoice(varied(entries="signs"), "the data are 1 or -1")
    whole = (each if each.is_given else replace(each, shape=(_ROUND_ROWS, *each.shape[1:])) for each in standins.tables)
    yield StandInChoice(
        replace(standins, tables=tuple(whole)), f"there are {_ROUND_ROWS} rows, which whole batches fill"
    )


class _TableSearch(NamedTuple):
    prober: Prober
    tried: set[StandIns]
    failures: set[tuple[object, ...]]

    def further(self, standins: StandIns, probe: Probe) -> tuple[StandIns, Probe] | None:
        """The first change with which the program gets past its failure."""
        for changed in _neighbours(standins, probe):
            if len(self.tried) > _MOST_PROBES or not self.prober.has_time:
                break
            if changed not in self.tried and changed != standins:
                self.tried.add(changed)
                other = self.prober.probe(changed)
                has_new_names = any(new.names != old.names for new, old in zip(changed.tables, standins.tables))
                is_new = other.failure not in self.failures or has_new_names
                is_further = other.progress > probe.progress or other.progress == probe.progress and is_new
                if other.error is None or is_further:
                    self.failures.add(other.failure)
                    return changed, other
        return None


def _least_broadcast(prober: Prober, standins: StandIns, probe: Probe) -> StandIns:
    """Targets in a vector, where a column is meant, make an error for each pair of examples."""
    is_vector = [each.holds_targets and len(each.shape) == 1 for each in standins.tables]
    columns = (_changed(each, entry=(1,)) if changes else each for each, changes in zip(standins.tables, is_vector))
    as_column = replace(standins, tables=tuple(columns))
    if as_column == standins or not (other := prober.probe(as_column)).trains:
        return standins
    return as_column if other.entries < probe.entries else standins


def _stuck(standins: StandIns, probe: Probe) -> ProgramRaises:
    paths = ", ".join(dict.fromkeys(table.path for table in standins.tables))
    failure = f"with the best stand-in that symnet found, this line raises {type(probe.error).__name__}"
    return ProgramRaises(
        f"a data file is missing ({paths}), and {failure}; {_cure(standins.tables)}", next(reversed(probe.stack), None)
    )


def _in_project(path: str, probe: Probe) -> str | None:
    """The author may have started the program from a folder above it, or on Windows."""
    around = probe.run.modules.around
    folders = around if project_of(Path(probe.run.main.__file__ or "")) else around[:1]
    files = (folder / path.replace("\\", "/") for folder in folders)
    return next((str(file) for file in files if os.path.isfile(file)), None)


def _with_what_is_missing(standins: StandIns, probe: Probe) -> StandIns | None:
    """With the file, the entry of an archive or the library that the failure names."""
    tables, path = standins.tables, _missing_path(probe)
    if path and path not in (*standins.archives, *dict(standins.misplaced), *(each.path for each in tables)):
        if real := _in_project(path, probe):
            return replace(standins, misplaced=(*standins.misplaced, (path, real)))
        if ending_of(path) in ARCHIVES:
            return replace(standins, archives=(*standins.archives, path))
        if ending_of(path) in _ENDINGS:
            return replace(standins, tables=(*tables, _first_table(path, probe, tables)))
    if standins.archives and isinstance(probe.error, KeyError):
        for archive in reversed(standins.archives):
            held = {each.key for each in tables if each.path == archive}
            if keys := [key for key in _wanted_names(probe) if key not in held]:
                return replace(standins, tables=(*tables, _first_table(archive, probe, tables, keys[0])))
    library = absent_library(probe.error)
    if library and library not in standins.absent:
        return replace(standins, absent=(*standins.absent, library))
    return None


def _with_later_files(prober: Prober, standins: StandIns, probe: Probe) -> tuple[StandIns, Probe]:
    """The test data are often read after one training, and before the next."""
    while prober.has_time and _missing_path(late := replace(probe, error=probe.late_error)):
        if not (more := _with_what_is_missing(standins, late)) or (further := prober.probe(more)).error:
            break
        standins, probe = more, further
    return standins, probe


def guess_tables(prober: Prober, standins: StandIns) -> Guess | None:
    """None if nothing is missing that could be done without. Raises if no table lets the program run."""
    probe = prober.probe(standins)
    search = _TableSearch(prober, {standins}, {probe.failure})
    while probe.error:
        if completed := _with_what_is_missing(standins, probe):
            standins, probe = completed, prober.probe(completed)
            search.failures.add(probe.failure)
        elif _missing_path(probe) or isinstance(probe.error, ImportError):
            return None
        elif further := search.further(standins, probe):
            standins, probe = further
        elif standins.tables:
            raise _stuck(standins, probe)
        else:
            return None
    if isinstance(probe.limit, InputError):  # Another run would only wait as long.
        raise probe.limit
    standins, probe = _with_later_files(prober, standins, probe)
    standins = _least_broadcast(prober, standins, probe)
    others = [each for each in _kinder(standins, probe) if each.standins != standins]
    return Guess(StandInChoice(standins), others, [], _cure(standins.tables)) if standins != StandIns() else None
