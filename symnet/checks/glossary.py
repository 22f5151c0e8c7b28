"""What each name in a report stands for, where it is not one of the user's own."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import sympy

from symnet.kernel.graph.nodes import Node, leaves, size_symbols
from symnet.kernel.graph.operations import Leaf
from symnet.kernel.graph.sizes import symbols_in
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.lift import Lifted
from symnet.kernel.trace.record import Binding, Value
from symnet.problem import Problem
from symnet.search import Judgement
from symnet.steps.flow import labels_in, rearranged

_LONGEST_QUOTE = 50


def glossary(problem: Problem, judgement: Judgement, first_axis: int, assumptions: Sequence[str]) -> dict[str, str]:
    """For the names in the factors, the counterexample and the assumptions."""
    if not (problem.trace and problem.lifted):
        return {}
    shown = {str(symbol) for each in judgement.outcomes if each.factor for symbol in each.factor.free_symbols}
    shown.update(name for each in assumptions for name in re.findall(r"`([^`]+)`", each))
    if found := judgement.counterexample:
        shown |= {*map(str, found.entry.point.sizes), *found.entry.point.inputs}
    meanings = {}
    if problem.is_program and judgement.verdict != "proved":
        symbols = sorted((each for each in size_symbols([problem.model.loss]) if each.name in shown), key=str)
        meanings = {each.name: described_size(each, problem, first_axis) for each in symbols}
    return meanings | made_up(shown.difference(meanings), problem)


def made_up(names: Collection[str], problem: Problem) -> dict[str, str]:
    """What each of these inputs is, unless the user's code gives it that name."""
    if not (names and problem.trace and problem.lifted):
        return {}
    bindings: dict[Value, list[Binding]] = defaultdict(list)
    for binding in problem.trace.bindings:
        bindings[binding.value].append(binding)
    meanings = {}
    for leaf, values in _values_of(names, problem.lifted).items():
        given = [each for value in values for each in (*bindings[value], *bindings[rearranged(value)])]
        own = {*(each.name for each in given), *filter(None, (value.name for value in values))}
        name = leaf.leaf.name
        is_own = any(name in (each, *re.findall(r"[^\W\d]\w*", each)[-1:]) for each in own)
        if leaf in problem.model.upstream and not _is_written(name, problem):
            meanings[name] = "the gradient that the backward pass is given"
        elif not is_own and leaf not in problem.model.parameters and _is_unnamed(values[0], name, problem):
            meanings[name] = _described_input(values[0], given)
    return meanings


def _values_of(names: Collection[str], lifted: Lifted) -> dict[Node, list[Value]]:
    """The values that each input stands for. Labels may stand only within the one-hot rows that were made of them."""
    found: dict[Node, list[Value]] = defaultdict(list)
    for value, each in lifted.nodes.items():
        if isinstance(each.op, Leaf) and each.op.name in names:
            found[each].append(value)
    seen: set[Node] = set()
    for value, whole in lifted.nodes.items():
        seen.update(parts := walk([whole], seen))
        for each in (each for each in parts if isinstance(each.op, Leaf) and each.op.name in names):
            found.setdefault(each, [value])
    return found


def _is_unnamed(value: Value, name: str, problem: Problem) -> bool:
    """A function's caller has named all of its inputs but the random draws."""
    return problem.is_program or value.trace.origins.get(value) == "random" and not _is_written(name, problem)


def _is_written(name: str, problem: Problem) -> bool:
    text = "\n".join(problem.trace.sources.values()) if problem.trace else ""
    return all(re.search(rf"\b{word}\b", text) for word in re.findall(r"[^\W\d]\w*", name))


def _described_input(value: Value, bindings: Sequence[Binding]) -> str:
    if binding := next((each for each in bindings if each.site), None):
        return f"a value of `{binding.name}` from line {binding.site and binding.site.line}"
    if not (site := value.site):
        return "an unnamed value of the program"
    if any(map(labels_in, (value, *value.args))):  # No text computes what `p[label] -= 1` takes away.
        return f"the one-hot array that line {site.line} implies"
    lines = value.trace.sources.get((site.file, site.cell), "").splitlines()[site.line - 1 : site.line]
    text = lines[0][site.column : site.end_column] if lines and site.end_line == site.line else ""
    return f"`{text}` on line {site.line}" if 0 < len(text) <= _LONGEST_QUOTE else f"a value made on line {site.line}"


def described_size(symbol: sympy.Symbol, problem: Problem, first_axis: int) -> str:
    """A size in the user's terms: by its name if the user gave it one, or else by an array that has it."""
    if not symbol.name.startswith("_") and not problem.is_program:
        return f"`{symbol}`"
    arrays = [(each.leaf.name, each.shape) for each in leaves([problem.model.loss])]
    if problem.trace:
        arrays += [(binding.name, binding.value.shape) for binding in problem.trace.bindings]
    axes = [(name, shape, i) for name, shape in arrays for i, size in enumerate(shape) if symbol in symbols_in(size)]
    if not axes:
        return "a size" if symbol.name.startswith("_") else f"the number of {symbol}"
    axes = [each for each in axes if each[1][each[2]] == symbol] or axes
    own = (each for each in axes if not problem.is_program or _is_written(each[0], problem))
    name, shape, axis = next(own, axes[0])
    part = "" if shape[axis] == symbol else "part of "
    if len(shape) > 2:
        return f"{part}axis {axis + first_axis} of `{name}`"
    return f"{part}the {'length' if len(shape) == 1 else ('number of rows', 'number of columns')[axis]} of `{name}`"
