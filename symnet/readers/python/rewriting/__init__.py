"""Rewriting the user's source, so that it reports what traced arrays cannot see: literals, names, loops and calls.

Each pass adds calls to hooks, and keeps the code's meaning and the position of every expression.
"""

import ast
from collections.abc import Container
from functools import partial
from typing import Any

from symnet.readers.python.rewriting.arithmetic import HugePowers, PlainOperands
from symnet.readers.python.rewriting.branches import CaughtExceptions, Conditionals
from symnet.readers.python.rewriting.calls import Calls, PlainData
from symnet.readers.python.rewriting.grids import Grids
from symnet.readers.python.rewriting.literals import Literals
from symnet.readers.python.rewriting.loops import Loops
from symnet.readers.python.rewriting.names import NameRecorder
from symnet.readers.python.rewriting.pandas import Pandas
from symnet.readers.python.rewriting.points import Watched
from symnet.readers.python.rewriting.rewriter import Passes, RewritePass, Visit, rewritten
from symnet.readers.python.rewriting.syntax import hook_name
from symnet.readers.python.rewriting.vectorising import Vectorised
from symnet.readers.python.rewriting.windows import Windows
from symnet.steps.exploration import Points

__all__ = ["FOR_FUNCTIONS", "Passes", "for_script", "for_survey", "hook_name", "rewritten"]

FOR_FUNCTIONS: Passes = (NameRecorder, PlainOperands, CaughtExceptions)


class _Respelled(RewritePass):
    def visit_Module(self, node: ast.Module, descend: Visit) -> Any:
        """In a walk of its own, since the other passes look into a loop's inner loops before they visit them."""
        return descend(rewritten(node, (Grids, Windows)))


def for_script(place: tuple[str, int | None], points: Points, uses_pandas: bool, vectorises: bool) -> Passes:
    """Pandas needs a hook on each operator, which would only slow other programs down."""
    watched, loops = partial(Watched, place=place, points=points, ignored=None), partial(Loops, place=place)
    pandas = (Pandas,) if uses_pandas else ()
    vectorised = (partial(Vectorised, place=place),) if vectorises else ()
    values = Conditionals, NameRecorder, PlainData, Calls, *pandas, Literals, HugePowers
    return (_Respelled, watched, *vectorised, loops, *values)


def for_survey(place: tuple[str, int | None], points: Points, ignored: Container[Any]) -> Passes:
    return _Respelled, partial(Watched, place=place, points=points, ignored=ignored), partial(Loops, place=place)
