"""Faults of the forward pass, which no patch may mend: it skips a layer or a line, or reads other data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from symnet.diagnosis.causes import CAUSES
from symnet.diagnosis.faulty_problem import FaultyProblem
from symnet.diagnosis.source_map import SourceMap
from symnet.errors import Site
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Einsum
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Binding, Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import SourceTerm, Splice
from symnet.report import Finding
from symnet.steps.flow import in_order
from symnet.steps.updates import viewed


class Skip(NamedTuple):
    """`reads` are the places, in one statement, where the layer's input stands in place of its `result`."""

    result: Binding
    reads: list[SourceTerm]


def skipped_layer(
    faulty: FaultyProblem, dialect: Dialect, is_right: Callable[[Sequence[Splice]], bool]
) -> Finding | None:
    """`h = tanh(z)`, and then `y = z @ W`.

    A slope that is kept for later looks the same. So the layer must hold a weight that the loss lacks, or else the
    backward pass must be right for the forward pass that includes it.
    """
    if not (skip := next(_skips(faulty, dialect), None)):
        return None
    (name, value, site, _), first = skip.result, skip.reads[0]
    lost = faulty.weights.difference(walk([faulty.model.loss]))
    is_meant = not lost.isdisjoint(map(faulty.nodes.get, walk([value], faulty.inputs)))
    with suppress(Exception):  # The other forward pass may fail in any way.
        splices = [Splice(each.source, *each.span, name) for each in skip.reads]
        is_meant = is_meant or is_right(splices)
    message = CAUSES["skipped-layer"].format(term=f"`{first.brief}`", name=name, line=site and site.line)
    return Finding(message, first.site, "skipped-layer") if is_meant else None


def _skips(faulty: FaultyProblem, dialect: Dialect) -> Iterator[Skip]:
    computed = faulty.forward - faulty.inputs
    times = [value.serial for value in computed]
    first, last = min(times, default=0), max(times, default=0)
    for binding in faulty.trace.bindings:
        value = binding.value
        if not first < value.serial < last or value in faulty.forward or value.function in f.TESTS:
            continue
        inputs = [each for each in walk([value], faulty.forward) if each in computed]
        for source in (each for each in inputs if each.shape and each.dimensions == value.dimensions):
            takers = [each for each in computed if each.serial > value.serial and source in each.args]
            if takers and (reads := _reads(source, min(takers, key=lambda each: each.serial), binding, dialect)):
                yield Skip(binding, reads)


def _sites(value: Value) -> list[Site]:
    """Where a value is made, and then each call that leads there."""
    calls = (each for each in value.trace.calls if each.start <= value.serial <= each.result.serial)
    return next(([each.site, *reversed(each.callers)] for each in calls), [])


def _reads(source: Value, taker: Value, result: Binding, dialect: Dialect) -> list[SourceTerm]:
    """The names of `source` in the statement that takes it, or that calls the function that does."""
    trace = source.trace
    names = {each.name for each in trace.bindings if each.value is source and each.time <= result.time}
    blocks = [term for term in dialect.terms if term.kind == "block" and term.holds(result.site)]
    for site in _sites(taker) if blocks else []:
        for statement in (each for each in blocks[-1].children if each.holds(site) and not each.holds(result.site)):
            side = statement.children[-1] if statement.kind in ("assign", "return") else None
            if side and (reads := [each for each in side.walk() if each.text in names]):
                return reads
    return []


def unpatchable(source_map: SourceMap) -> Iterator[Finding]:
    """The backward pass is given values of another forward pass. What mends this step would spoil the others."""
    faulty = source_map.faulty
    in_loss = set(walk([faulty.model.loss]))
    layers = {each.site for each in faulty.forward if _is_first_layer(each, faulty)}
    for value, term in _arrays(source_map):
        if faulty.nodes[value] in in_loss:
            continue
        has_other_data = not in_loss.issuperset(faulty.nodes.get(viewed(arg, faulty.inputs)) for arg in value.args)
        is_first = value.site in layers and _is_first_layer(value, faulty)
        if is_first and has_other_data and _sites(value)[1:] and faulty.is_step:
            yield Finding(CAUSES["overwritten-cache"], _sites(value)[-1], "overwritten-cache")
        yield from _stale(value, term, source_map)
    yield from _cached(source_map)


def _cached(source_map: SourceMap) -> Iterator[Finding]:
    """`if epoch % 4 == 0: z = X @ W`. What the step computes from the old `z` passes for its data."""
    faulty = source_map.faulty
    start = max(each.serial for each in faulty.inputs if faulty.nodes[each] in faulty.weights) if faulty.is_step else 0
    is_earlier = Where(lambda value: value.serial <= start)
    for value in walk(in_order(each for each in faulty.strays if each not in is_earlier), is_earlier):
        if value in is_earlier and value.shape and value.site and (term := source_map.term_at(value.site)):
            yield from _stale(value, term, source_map)


def _is_first_layer(value: Value, faulty: FaultyProblem) -> bool:
    """Whether this is a product of a weight and data."""
    operands = [viewed(arg, faulty.inputs) for arg in value.args]
    is_of_inputs = isinstance(value.op, Einsum) and len(operands) == 2 and faulty.inputs.issuperset(operands)
    return is_of_inputs and sum(faulty.nodes[each] in faulty.weights for each in operands) == 1


def stray_inputs(source_map: SourceMap) -> Iterator[Finding]:
    for value, term in _arrays(source_map):
        yield from _stale(value, term, source_map)
        if value in source_map.faulty.strays:
            yield Finding(CAUSES["unshared-input"].format(term=f"`{term.brief}`"), term.site, "unshared-input")


def _stale(value: Value, term: SourceTerm, source_map: SourceMap) -> Iterator[Finding]:
    if branch := _skipped_branch(value, term, source_map):
        message = CAUSES["stale-value"].format(line=term.site.line)
        yield Finding(message, _switch(branch.children[0], source_map).site, "stale-value")


def _arrays(source_map: SourceMap) -> Iterator[tuple[Value, SourceTerm]]:
    for value in sorted(source_map.faulty.nodes, key=lambda each: each.serial):
        if value.site and value.shape and (term := source_map.term_at(value.site)):
            yield value, term


def _skipped_branch(value: Value, term: SourceTerm, source_map: SourceMap) -> SourceTerm | None:
    """`if self.training: self.mask = ...`, which ran in an earlier step and not in the one that reads the mask."""
    faulty = source_map.faulty
    branch = next((each for each in term.ancestors() if each.label == "If"), None)
    olds = [each for each in faulty.inputs if faulty.nodes[each] in faulty.weights]
    start = max((each.serial for each in olds), default=0)
    if not (branch and faulty.is_step) or value.serial > start or faulty.nodes.get(value) in faulty.weights:
        return None
    runs_again = any(each.site == value.site for each in faulty.trace.values[start : source_map.end + 1])
    return None if runs_again or any(branch.holds(each.site) for each in olds) else branch


def _switch(test: SourceTerm, source_map: SourceMap) -> SourceTerm:
    """The last statement that sets the flag which a test reads, as `net.training = False`; or else the test."""
    flag = test.text.rpartition(".")[2]
    stores = (term for term in source_map.terms if term.label == "=")
    setting = [term for term in stores if term.children[0].text.rpartition(".")[2] == flag]
    return setting[-1] if setting else test
