"""Handing stand-ins to a running program, in place of the files, downloads and libraries that it asks for."""

import io
import ntpath
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from symnet.errors import Site
from symnet.readers.datasets import DataSet, numbers_in
from symnet.readers.python.forms.old_libraries import old_names
from symnet.readers.python.scripts.excerpts import Excerpt
from symnet.readers.python.standins import known_files, tables
from symnet.readers.python.standins.facade import Absent
from symnet.readers.python.standins.loaders import LOADERS
from symnet.readers.python.standins.optimisers import Passes, minimisers
from symnet.readers.python.standins.tables import StandInTable
from symnet.report.data import Sources
from symnet.sandbox.overlay import Overlay

DRIVER, DATA = "<symnet's call>", "<symnet's data>"


@dataclass(frozen=True)
class StandIns:
    """`call` is the text of a driver, and `absent` are libraries that are not installed, or names that they lack.

    `archives` are missing files that hold tables by name, and `answer` is typed at each prompt. The well-known data
    sets are stood in for unasked. From the statement at `stops_at` on, only a file's definitions run.
    `misplaced` has the paths at which the program looks for files that its project holds, and their real paths.
    A program that is cut down to an `excerpt` runs after the code in `data`.
    """

    tables: tuple[StandInTable, ...] = ()
    call: str | None = None
    absent: tuple[str, ...] = ()
    archives: tuple[str, ...] = ()
    answer: str = ""
    allows_ragged: bool = False
    stops_at: Site | None = None
    misplaced: tuple[tuple[str, str], ...] = ()
    excerpt: Excerpt = ()
    data: str = ""


class Supply:
    """For one run. With no `standins`, as for `symnet train`, no data are made up."""

    def __init__(self, standins: StandIns | None, overlay: Overlay | None, sources: Sources, notes: list[str]) -> None:
        self.standins, self.sources, self.notes = standins or StandIns(), sources, notes
        self._sets: dict[DataSet, DataSet] = {}
        self.folder = ""  # The program's.
        self.knows_sets = standins is not None and not (overlay and overlay.network.is_allowed)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def answer(self) -> str:
        if self.standins.answer:
            self.note(f"the program asks for input, and each answer is {self.standins.answer}")
        return self.standins.answer

    def replaced_in(
        self, package: str, is_mentioned: Callable[[str], Any], passes: Passes, range_function: Any
    ) -> dict[str, Any]:
        """What stands in for a package's names. It stays whole unless the program mentions one of them."""
        names = old_names(package, is_mentioned, range_function)
        for name in (each for each in self.standins.absent if each.startswith(f"{package}.")):
            self.note(f"the installed `{package}` has no `{name}`, and the training does not use it")
            names[name] = Absent(name)
        if package == "scipy":
            names |= minimisers(passes, self.note)
        elif package in LOADERS and self.knows_sets:
            names |= LOADERS[package](self.use, is_mentioned)
        return names if any(is_mentioned(name.rpartition(".")[2]) for name in names) else {}

    def use(self, data: DataSet, is_whole: bool = False) -> DataSet:
        if data not in self._sets:
            self._sets[data] = data if is_whole else data.shortened(numbers_in(self.sources.values()))
            self.note(self._sets[data].note)
        return self._sets[data]

    def _known(self, name: str) -> DataSet | None:
        return known_files.data_set_in(name) if self.knows_sets else None

    def place_file(self, overlay: Overlay, path: Any) -> None:
        name = ntpath.basename(os.fsdecode(path))  # It splits at both kinds of slash.
        missing = (*self.standins.archives, *(table.path for table in self.standins.tables))
        namesakes = [each for each in missing if ntpath.basename(each) == name]
        real = dict(self.standins.misplaced).get(os.fsdecode(path))
        if not namesakes and not real and not self._known(name):
            return
        if os.path.lexists(overlay.current(located := overlay.locate(path))):
            return
        if real:
            self.note(f"{os.fsdecode(path)} is missing, so {os.path.relpath(real, self.folder)} is read in its place")
            content = Path(real).read_bytes()
        elif file := next(
            (each for each in namesakes if overlay.locate(os.path.join(self.folder, each)) == located), ""
        ):
            held = tuple(table for table in self.standins.tables if table.path == file)
            for table in held:
                self.note(table.note)
            content = tables.content_of(file, held)
        elif data := self._known(name):
            # A project may hold the labels and leave out the images, which are large.
            folder = os.path.dirname(located)
            is_partly_real = os.path.isdir(folder) and known_files.has_partner(name, os.listdir(folder))
            content = known_files.content_of(name, self.use(data, is_partly_real))
        else:
            return
        copy = Path(overlay.shadow(located))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)

    def download(self, urlopen: Callable[..., Any], url: Any, *args: Any, **keywords: Any) -> Any:
        address = getattr(url, "full_url", url)
        if (data := self._known(name := address.rpartition("/")[2])) is None:
            return urlopen(url, *args, **keywords)
        content = io.BytesIO(known_files.content_of(name, self.use(data)))
        return import_module("urllib.response").addinfourl(
            content, import_module("email.message").Message(), address, 200
        )
