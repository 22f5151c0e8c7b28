"""How much of a file another program's training uses: which lines run, and which of them reach an update."""

import ast
import itertools
import os
import sys
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from symnet.errors import Site
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Value
from symnet.readers.numpy import Session, value_of
from symnet.readers.python.modules import names
from symnet.readers.python.modules.code import UserFunction
from symnet.readers.python.modules.slopes import curved, slope_lines
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.standins.probing import Prober


class _Invocation(NamedTuple):
    """A function by its first line, with the names of the classes of its `self`, and the values that it made."""

    line: int
    classes: list[str]
    values: list[Value]
    by_line: list[tuple[int, int]]  # Each line as it begins, with the number of values made before it.


def _words_in(test: ast.expr) -> list[str]:
    return [node.value for node in ast.walk(test) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _forward_side(branch: ast.If) -> list[ast.stmt] | None:
    """Of `if derivative:`, in a function that is both passes."""
    match branch.test:
        case ast.Name(name) if names.SWITCH.fullmatch(name):
            return branch.orelse
        case ast.UnaryOp(ast.Not(), ast.Name(name)) if names.SWITCH.fullmatch(name):
            return branch.body
    return None


def _options(definition: ast.FunctionDef, is_backward: bool) -> Iterator[list[ast.stmt]]:
    """The sides of `if activation == "tanh"`. In a backward pass, also any other side that has arithmetic."""
    for branch in (node for node in ast.walk(definition) if isinstance(node, ast.If)):
        words = _words_in(branch.test)
        if any(map(names.is_mode_flag, words)):
            continue
        for side in (branch.body, branch.orelse):
            steps = [each for each in side if isinstance(each, ast.Assign | ast.AugAssign | ast.Return)]
            has_arithmetic = any(isinstance(n, ast.BinOp | ast.AugAssign) for each in steps for n in ast.walk(each))
            has_call = any(isinstance(each, ast.Expr) and "print" not in ast.unparse(each) for each in side)
            is_gradient = is_backward and side is not _forward_side(branch)
            if words and (steps or has_call) or is_gradient and has_arithmetic:
                yield side


@dataclass
class Usage:
    """Of the file at `path`, by all the programs that were watched. Functions are known by their first lines.

    `computing` are the lines that made an array, and `feeding` those with one that reached an update.
    The `curving` lines have called a function that fed it one which is not piecewise linear.
    """

    path: str
    ran: set[int] = field(default_factory=set)
    computing: set[int] = field(default_factory=set)
    feeding: set[int] = field(default_factory=set)
    curving: set[int] = field(default_factory=set)
    trained_with: set[tuple[int, str | None]] = field(default_factory=set)

    def __post_init__(self) -> None:
        real = os.path.realpath(self.path)  # A program runs in its own folder.
        self.is_own = cache(lambda file: os.path.realpath(file) == real)

    def watch(self, program: ScriptReader) -> None:
        invocations: list[_Invocation] = []
        before = sys.gettrace()
        sys.settrace(lambda frame, event, result: self._tracer(frame, invocations))
        try:
            probe = Prober(program).probe(program.standins)
        finally:
            sys.settrace(before)
        assert probe.run.hooks
        used = set(walk([update for chain in probe.run.hooks.budget.watcher.chains for update in chain.updates]))
        curves = curved(probe.trace.values) & used
        for each in invocations:
            if not used.isdisjoint(each.values):
                self.trained_with.update((each.line, name) for name in (None, *each.classes))
                for (line, start), (_, stop) in itertools.pairwise([*each.by_line, (0, len(each.values))]):
                    sites = (value.site for value in curves.intersection(each.values[start:stop]) if value.site)
                    if any(site.line != line or not self.is_own(site.file) for site in sites):
                        self.curving.add(line)
        for value in probe.trace.values:
            if value.shape and value.site and self.is_own(value.site.file):
                (self.feeding if value in used else self.computing).add(value.site.line)

    def _tracer(self, frame: FrameType, invocations: list[_Invocation]) -> Callable[..., Any] | None:
        if Session.current is None or not self.is_own(frame.f_code.co_filename):
            return None
        values = Session.current.trace.values
        start, by_line = len(values), []

        def note(frame: FrameType, event: str, result: object) -> Callable[..., Any]:
            if event == "line":
                self.ran.add(frame.f_lineno)
                by_line.append((frame.f_lineno, len(values) - start))
            elif event == "return":
                classes = [kind.__name__ for kind in type(frame.f_locals.get("self")).__mro__]
                made = values[start:] or list(filter(None, [value_of(result)]))  # As in `return dout`.
                invocations.append(_Invocation(frame.f_code.co_firstlineno, classes, made, by_line))
            return note

        return note

    def has_trained_with(self, code: UserFunction) -> bool:
        owner = code.owner.__name__ if code.owner and code.takes_self else None
        return self.is_own(code.site.file) and (code.site.line, owner) in self.trained_with

    def gap(self, code: UserFunction, is_backward: bool, proved: Container[int]) -> Site | None:
        """A line of the function or of its helpers that no training has put to the test.

        The helpers that start at the lines in `proved` need no training.
        """
        if not self.has_trained_with(code):
            return code.site
        for each in code.with_helpers:
            if each.definition and self.has_trained_with(each) and (each is code or each.site.line not in proved):
                for side in _options(each.definition, is_backward):
                    if self.ran.isdisjoint(range(side[0].lineno, (side[-1].end_lineno or 0) + 1)):
                        return Site(code.site.file, side[0].lineno)
                if straight := self.ran.intersection(slope_lines(each, is_backward)) - self.curving:
                    return Site(code.site.file, min(straight))
        # A network's first layer computes a gradient for its input, and nothing uses that.
        if is_backward and code.definition and any(map(names.is_upstream, code.required)):
            own = range(code.definition.lineno, (code.definition.end_lineno or 0) + 1)
            if idle := sorted((self.computing - self.feeding).intersection(own)):
                return Site(code.site.file, idle[0])
        return None
