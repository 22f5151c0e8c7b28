"""The text of a faulty program, parsed once for every search, and its reader after an edit."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from symnet.kernel.trace.record import Trace
from symnet.readers.dialect import Dialect
from symnet.readers.interface import AnyReader
from symnet.readers.terms import Splice, patched

_parsed: WeakKeyDictionary[Trace, Dialect] = WeakKeyDictionary()


def parsed(trace: Trace, reader: AnyReader) -> Dialect:
    if trace not in _parsed:
        _parsed[trace] = reader.dialect(trace.sources)
    return _parsed[trace]


def afresh(reader: AnyReader, trace: Trace, splices: Sequence[Splice]) -> AnyReader:
    """Reads the edited text as a check of that file would.

    A reader that has run hands on its plan of the loops, which may miss a step of the new text. One that has not run
    has none to hand on.
    """
    sources = patched(trace.sources, splices)
    return reader.patched(sources).patched(sources)
