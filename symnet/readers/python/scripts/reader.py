"""The reader of Python scripts and notebooks."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from symnet.kernel.trace.record import Trace
from symnet.readers.interface import ProgramReader, Start
from symnet.readers.python.dialect import NumPyDialect
from symnet.readers.python.scripts import Script, read_sources
from symnet.readers.python.standins.supply import StandIns
from symnet.readers.python.standins.tables import StandInTable
from symnet.report.data import Sources
from symnet.steps.exploration import Survey


@dataclass(frozen=True)
class ScriptReader(ProgramReader):
    """`survey` is that of the text before it was patched. A run with too much data for its `patience` ends."""

    dialect = NumPyDialect
    needs_child = True
    has_modules = True

    survey: Survey | None = None
    guessed: StandIns | None = None
    patience: float = math.inf

    def read_sources(self) -> Sources:
        return read_sources(self.path)

    @property
    def standins(self) -> StandIns | None:
        if self.guessed or self.data is None:
            return self.guessed
        return StandIns(tuple(StandInTable(path, shape, is_given=True) for path, shape in self.data.items()))

    @cached_property
    def script(self) -> Script:
        """Kept, so that the program is explored once, and a nudged run can follow the same plan."""
        sources = self.sources or self.read_sources()
        return Script(self.path, sources, self.driver, self.limits, self.overlay, self.standins, self.patience)

    def trace(self, start: Start) -> Trace:
        script = self.script
        return script.nudged(start.nudge) if start.nudge else (script.latest or script.explored(self.survey)).trace

    def patched(self, sources: Sources) -> Self:
        latest = self.script.latest
        return replace(super().patched(sources), survey=latest.survey if latest else None, patience=math.inf)
