"""Finding the programs of a project that import one of its files, such as the `train.py` beside a `network.py`."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from symnet.errors import InputError
from symnet.readers.python.scripts.modules import project_of
from symnet.readers.python.scripts.parsing import parse
from symnet.readers.python.scripts.sources import Place, read_sources

_MOST_FILES = 200
_ENDINGS = (".py", ".ipynb", ".md")
_IMPORT = re.compile(r"^[ \t]*(?:from +([.\w]+) +)?import +(\([^)]*|[^\n#;]*)", re.MULTILINE)
_RUNS = re.compile(r"^(?:if __name__|for |while |[\w(][\w., ()]*= *[\w.]+\(|[\w.]+\()", re.MULTILINE)
_TRAINER = re.compile(r"\bdef +\w*(?:fit|train|learn|model|sgd)", re.IGNORECASE)
# A search for the best settings only repeats a training, often in many processes, where no trace follows it.
_SEARCH = re.compile(r"(?<!re)search|tuning", re.IGNORECASE)
_LIKELIEST_FIRST = tuple(map(re.compile, ("train|main|example|demo|run|driver", "^(?!.*test)", "")))


def _text(file: Path) -> str:
    try:
        return "\n".join(read_sources(str(file)).values())
    except InputError:
        return ""


def _dotted_names(text: str) -> Iterator[str]:
    """In `from a import b`, either may be a module."""
    for module, listed in _IMPORT.findall(text):
        names = [words[0] for each in listed.strip("(").split(",") if (words := each.split())]
        if module:
            yield module
            names = [f"{module.removesuffix('.')}.{name}" for name in names]
        yield from names


def _files_of(name: str, roots: list[Path]) -> list[Path]:
    """The module and the packages that hold it, under the first root that has any."""
    parts = list(filter(None, name.split(".")))
    for root in roots:
        stems = [root.joinpath(*parts[: count + 1]) for count in range(len(parts))]
        files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
        if found := list(filter(os.path.isfile, files)):
            return found
    return []


def _folders(module: Path) -> list[Path]:
    """The module's own, and within a project, those above it and the folders in them."""
    around = list(module.parents)
    if (project := project_of(module)) is None:
        return around[:1]
    above = around[: around.index(project) + 1]
    inner = (each for folder in above for each in sorted(folder.glob("[!.]*")) if os.path.isdir(each))
    return list(dict.fromkeys([*above, *(each for each in inner if not each.is_symlink())]))


def _defines_trainer(text: str) -> bool:
    return bool(_TRAINER.search(text)) and not _RUNS.search(text)


def callers_of(path: str) -> list[str]:
    """The programs that import the file, directly or not. The likeliest to train come first."""
    return [each for each in _importers(path, _RUNS.search) if not _SEARCH.search(os.path.basename(each))]


def trainers_of(path: str) -> list[str]:
    """The modules that import the file and define a training, but do not start it."""
    return _importers(path, _defines_trainer)


class _Imports:
    """Among the files of the project that holds `module`."""

    def __init__(self, module: Path) -> None:
        self.module, self.project = module, project_of(module) or module.parent
        self.text, self.imported_by = cache(_text), cache(self._imported_by)

    def _imported_by(self, file: Path) -> list[Path]:
        roots = [folder for folder in file.parents if folder.is_relative_to(self.project)]
        if "sys.path" in (text := self.text(file)):
            roots += [each for each in self.module.parents if each.is_relative_to(self.project) and each.name in text]
        return [each for name in _dotted_names(text) for each in _files_of(name, roots)]

    def reached_from(self, program: Path) -> list[Path]:
        reached = [program]
        for file in reached:
            reached += [each for each in dict.fromkeys(self.imported_by(file)) if each not in reached]
        return reached[1:]


def with_imports(program: str, module: str) -> dict[Place, str]:
    """The code of a program and of the user's modules that it imports."""
    sources = read_sources(program)
    for file in _Imports(Path(os.path.abspath(module))).reached_from(Path(os.path.abspath(program))):
        with suppress(InputError):
            found = read_sources(str(file))
            parse(*next(iter(found.items())))
            sources |= found
    return sources


def _importers(path: str, is_wanted: Callable[[str], object]) -> list[str]:
    imports = _Imports(module := Path(os.path.abspath(path)))

    def rank(file: Path) -> int:
        name = str(file.relative_to(imports.project)).lower()
        return next(i for i, pattern in enumerate(_LIKELIEST_FIRST) if pattern.search(name))

    files = (file for folder in _folders(module) for file in sorted(folder.glob("[!_.]*")) if file.suffix in _ENDINGS)
    nearest = list(filter(os.path.isfile, files))[:_MOST_FILES]
    wanted = (file for file in nearest if is_wanted(imports.text(file)))
    found = sorted((file for file in wanted if module in imports.reached_from(file)), key=rank)
    return [str(file) if os.path.isabs(path) else os.path.relpath(file) for file in found]
