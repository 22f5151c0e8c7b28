"""How much a search for a patch may do. It counts its work, so that a slow machine finds the same patch."""

import math
from contextlib import AbstractContextManager

from symnet.kernel.deadline import allowance, clock, seconds_left
from symnet.kernel.trace.record import Trace
from symnet.readers.interface import ProgramReader, Reader

MOST_OPERATIONS = 400_000  # On arrays, in all the edits that are replayed.
_MOST_VALUES = 60_000  # In all the checks of patched text.
_OVERHEAD = 2000  # What a check costs beside its trace, in values.
_FEWEST_CHECKS = 4
_SECONDS, _CHECKS = 12.0, 6


def affordable_checks(trace: Trace) -> int:
    return max(_FEWEST_CHECKS, _MOST_VALUES // (_OVERHEAD + len(trace.values)))


def longest_search(trace: Trace) -> float:
    """In seconds, for the rare program whose work these counts do not measure. Ask just after it has been checked."""
    return _SECONDS + _CHECKS * (clock() - trace.started)


def in_time(reader: Reader[object], seconds: float) -> AbstractContextManager[None]:
    """A search ends well before the limit on the whole check, at which the verdict would be lost."""
    last_patch = reader.last_patch if isinstance(reader, ProgramReader) else math.inf
    return allowance(min(seconds, seconds_left() / 2, last_patch - clock()))
