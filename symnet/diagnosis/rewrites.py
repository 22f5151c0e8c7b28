"""Faults of statements rather than of formulas: their order, and what they overwrite.

Most have no formula to screen, so each is proposed only on evidence from the run, and goes straight to the proof.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from symnet.diagnosis.edit_sites import EditSite
from symnet.diagnosis.faulty_problem import MOVES
from symnet.diagnosis.formulas import Formula, named
from symnet.diagnosis.source_map import Use
from symnet.diagnosis.trial import Change
from symnet.kernel.graph.operations import Broadcast, Einsum, Reshape
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import ATOM, SourceTerm, Splice


def _before_update(here: EditSite, value: Value) -> Value | None:
    """The weight of which `value` is the updated version."""
    faulty = here.audit.faulty
    if isinstance(value.op, Broadcast):  # An update in place keeps the weight's shape.
        value = value.args[0]
    if value.op not in MOVES or value in faulty.forward:
        return None
    kept = [value.args[0], *value.args[0].args]  # The old weight may have been shrunk on the way.
    return next(
        (each for each in kept if faulty.nodes.get(each) in faulty.weights and each.dimensions == value.dimensions),
        None,
    )


def stale_weights(here: EditSite) -> Iterator[Change]:
    """`W2 -= rate * dW2`, and only then `dh = dout @ W2.T`, or `dh = helper(dout, rows)`."""
    term = here.term
    reads = here.uses if term.kind in ("name", "index") else list(_reads_within(here))
    olds = {use: old for use in reads if (old := _before_update(here, use.value))}
    if not olds or not (made := here.source_map.made.get(next(iter(olds)).value)):
        return
    update = made[-1].term.statement
    formula = named(term.text, {use: olds.get(use, use.value) for use in reads})
    # Even if no way to write it is known, the fault is still found.
    for splices in [*_ways_to_read_old_weights(here, update), []]:
        subject = f"`{term.brief}` is used" if reads is here.uses else f"`{term.label}` reads a weight"
        yield Change(term, reads, formula, "stale-weight", splices, {"read": subject, "line": str(update.site.line)})


def _reads_within(here: EditSite) -> Iterator[Use]:
    """The updated weights that a call of the user's own function reads, which may have no name on this line."""
    is_own = any(each.kind == "function" and each.label == here.term.label for each in here.source_map.terms)
    for use in (use for use in here.uses if use.made and is_own):
        for taker in use.value.trace.values[use.time : use.value.serial + 1]:
            for position, arg in enumerate(taker.args):
                if _before_update(here, arg):
                    yield Use(here.term, arg, use.time, edges=[(taker, position)])


def _ways_to_read_old_weights(here: EditSite, update: SourceTerm) -> Iterator[list[Splice]]:
    term, dialect = here.term, here.dialect
    statement = next((each for each in term.ancestors() if each.parent is update.parent), None)
    if statement is None or term.kind == "call":
        yield from filter(None, [_moved_before(term.statement, update, dialect)])
        return
    copy = dialect.copied(term.text) if here.shape else term.text
    if term.span.start >= update.span.start:
        if moved := _moved_after(update, statement):
            yield moved
        yield _saved_before(update, term, copy, dialect)
        return
    loop = update.parent and update.parent.parent
    if loop and term.kind == "index":  # Updated a pass earlier.
        weights = term.children[0]
        yield _saved_before(loop.statement, weights, dialect.copied_items(weights.text), dialect)
    yield [Splice(term.source, term.span.end, term.span.end, copy.removeprefix(term.text))]


def _moved_before(statement: SourceTerm, update: SourceTerm, dialect: Dialect) -> list[Splice]:
    """The statement, put before the loop that holds the update."""
    loop = next((each for each in update.ancestors() if each.parent is statement.parent), None)
    if not loop or loop.span.start >= statement.span.start:
        return []
    start = loop.span.start
    return [Splice(loop.source, start, start, statement.text + dialect.separator(loop)), *dialect.deleted(statement)]


def _saved_before(statement: SourceTerm, term: SourceTerm, copy: str, dialect: Dialect) -> list[Splice]:
    saved, start = dialect.old_name(term.text), statement.span.start
    saving = f"{saved} = {copy}{dialect.separator(statement)}"
    return [Splice(term.source, start, start, saving), Splice(term.source, *term.span, saved)]


def _moved_after(update: SourceTerm, statement: SourceTerm) -> list[Splice]:
    """Nothing, unless the update starts its line and the statement is an assignment on later ones."""
    source, last = update.source, update.site.end_line or 0
    start = source.starts[update.site.line - 1]
    lines = source.text[start : source.starts[last] - 1]
    is_later_assignment = statement.kind == "assign" and (statement.site.end_line or 0) > last
    if not (lines.lstrip().startswith(update.text) and is_later_assignment):
        return []
    end = source.starts[statement.site.end_line or 0] - 1
    stop = start + len(lines) + (statement.site.line == last + 1)  # Neighbours swap, and leave no blank line.
    return [Splice(source, start, stop, ""), Splice(source, end, end, "\n" + lines)]


def uncleared_sums(here: EditSite) -> Iterator[Change]:
    """A sum that starts from where the last step left it. It is cleared after the update that uses it."""
    term, faulty, first = here.term, here.audit.faulty, here.uses[0]
    is_state = first.value in faulty.inputs and faulty.nodes[first.value] not in faulty.weights
    if term.kind not in ("name", "index") or not is_state or not _is_sum(first.value):
        return
    total = here.uses[-1].affected
    updates = [
        root.args[1]
        for root in faulty.roots
        if root.args[1:] and not set(total).isdisjoint(walk([root], faulty.inputs))
    ]
    for update in [made[-1].term.statement for each in updates if (made := here.source_map.made.get(each))][-1:]:
        reset = here.dialect.reset(term.text, bool(here.shape), update)
        yield Change(
            term, [first], Formula(lambda term_use: 0 * term_use.own), "uncleared-sum", [reset], {"name": term.text}
        )
    # Behind momentum or Adam the numbers show nothing. A sum of one term need not be a sum.
    sums = [each for each, uses in here.source_map.uses.items() if each.label == "+=" and _is_carried(here, each, uses)]
    if term.parent in sums:
        splices = [Splice(each.source, *each.gap, " = ") for each in sums]
        yield Change(term, [first], None, "uncleared-sum", splices, {"name": term.text})


def _is_sum(value: Value) -> bool:
    """Whether an earlier step left a sum, which it may have clipped or rescaled since."""
    earlier = walk([value], Where(lambda each: each.op in MOVES))
    return any(each.op in MOVES and each.dimensions == value.dimensions for each in earlier)


def _is_carried(here: EditSite, statement: SourceTerm, uses: list[Use]) -> bool:
    """Whether a statement adds a gradient to what an earlier step left."""
    pairs = ([use.operands.get(each) for each in statement.children] for use in uses)
    faulty, anchors = here.audit.faulty, here.audit.anchors
    inputs = {each for each in faulty.inputs if faulty.nodes[each] not in faulty.weights}
    return any(
        old and new and old.value in inputs and _is_sum(old.value) and new.value in anchors for old, new in pairs
    )


def _rewritten(term: SourceTerm, text: str, cause: str, **words: str) -> Change:
    return Change(term, (), None, cause, [Splice(term.source, *term.span, text)], words)


def shared_inputs(here: EditSite) -> Iterator[Change]:
    """`backward(Y[i:j])`, or a mask that is drawn again, where a name holds the very array that the loss reads."""
    faulty, names, stray = here.audit.faulty, here.source_map.names, here.value
    if stray not in faulty.strays or not (term := stray.site and here.source_map.term_at(stray.site)):
        return
    in_loss = set(walk([faulty.model.loss])) - faulty.weights
    meant = [each for each in faulty.inputs if faulty.nodes[each] in in_loss and each.dimensions == stray.dimensions]
    local = (name for name in names.visible(term) if "[" not in name and names.owner(term, name) is term.function)
    held = {each.name: each.value for name in local if (each := names.binding(name, term, stray.serial))}
    held |= {each.text: each.value for each in here.items if term is here.term}
    for text, value in held.items():
        if any(np.array_equal(value.number(), each.number()) for each in meant):
            span = term.outer if term.kind == "operator" and not here.dialect.multiplies_by_space else term.span
            yield Change(term, (), None, "unshared-input", [Splice(term.source, *span, text)])


def lost_additions(here: EditSite) -> Iterator[Change]:
    """An assignment to part of an array that should add to it, or an addition that NumPy does once for each index."""
    statement = here.term
    if not here.is_statement or (target := statement.children[0]).kind != "index":
        return
    array, index = target.children[0], target.children[-1]
    if index.text.startswith(("'", '"')):  # A key of a dict.
        return
    value, sign = statement.children[1], statement.label.removesuffix("=")
    is_gather = any(isinstance(use.value.op, Einsum) for use in here.source_map.uses.get(target, ()))
    is_gather |= any(each.shape and each.text == index.text for each in here.names)
    old = here.source_map.lookup(array.text, here.uses[0])
    is_gather &= old not in here.audit.recomputed and old not in here.audit.faulty.forward - here.audit.faulty.inputs
    if is_gather and sign in ("", "+", "-") and (call := here.dialect.scattered(array, index, value, sign)):
        yield _rewritten(statement, call, "repeated-index", index=index.brief)
    stores = (use.term.statement for use in here.source_map.made.get(old, ())) if old else ()
    follows_a_store = any(each.kind == "assign" and each.children[0].kind == "index" for each in stores)
    if not sign and (follows_a_store or len(here.source_map.uses[here.term]) > 1):
        yield _rewritten(statement, f"{target.text} += {value.text}", "overwritten-sum")


def overwritten_names(here: EditSite) -> Iterator[Change]:
    """`total = x` in a loop computes nothing, so it shows only where the total is read."""
    name = here.term
    if name.kind == "name" and here.is_suspect and here.value not in here.audit.faulty.forward:
        stores = [each for each in here.source_map.terms if each.label == "=" and each.children[0].text == name.text]
        for each in stores:
            # A loop that was read from one pass shows only the last of its assignments, too.
            follows_zeros = each.parent is not stores[0].parent and "zeros" in stores[0].children[1].text
            if each.children[1].kind in ("name", "index") or follows_zeros:
                yield _rewritten(each, f"{name.text} += {each.children[1].text}", "overwritten-sum")


def aliases(here: EditSite) -> Iterator[Change]:
    """An in-place operation whose result is then read under another name."""
    term = here.term
    if not (here.is_statement and here.dialect.shares_arrays and here.shape):
        return
    target, value = term.children
    array = (target.children[0] if target.kind == "index" else target).text
    nearby = here.source_map.evaluated[term.function]
    readers = [
        each for each in nearby if each.kind == "name" and each.text != array and each.span.start > term.span.end
    ]
    for other in [each for each in readers if any(use.value is here.value for use in here.source_map.uses[each])][:1]:
        if target.kind == "name":
            text = f"{array} = {array} {term.label[:-1]} {f'({value.text})' if value.precedence < ATOM else value.text}"
        else:
            text = f"{array} = {here.dialect.copied(array)}{here.dialect.separator(term)}{term.text}"
        yield _rewritten(term, text, "aliased-array", other=other.text)


def other_calls(here: EditSite) -> Iterator[Change]:
    """`b = a.mul_(mask)`, where `a` is used again; or a write by index that should add."""
    if here.term.kind == "call":
        for text, cause, words in here.dialect.other_calls(here.term):
            yield _rewritten(here.term, text, cause, **words)


def other_ends(here: EditSite) -> Iterator[Change]:
    """The bias entry is dropped from one end, and was added at the other."""
    if here.term.kind not in ("call", "index"):
        return
    for pattern, replacement in here.dialect.other_ends.items():
        if (text := re.sub(pattern, replacement, here.term.text, count=1)) != here.term.text:
            yield _rewritten(here.term, text, "wrong-end")


def own_entries(here: EditSite) -> Iterator[Change]:
    """`d[:, y] -= 1` changes whole columns, where each row has its own label."""
    if here.is_statement and (
        found := re.fullmatch(r"([\w.]+)\[(:, ?([^:]+)|([^:]+), ?:)\]", here.term.children[0].text)
    ):
        labels = found[3] or found[4]
        every = here.dialect.localised(f"np.arange({here.dialect.size_of(labels, 0)})")
        if any(each.text == labels and each.shape for each in here.names):
            yield _rewritten(here.term.children[0], found[0].replace(":", every), "wrong-index")


def other_counts(here: EditSite) -> Iterator[Change]:
    """`rows = x.shape[0]`, and then `x.reshape(rows, -1)`, where `x` has three axes. No trace holds such a count."""
    if not (isinstance(here.value.op, Reshape) and here.is_suspect and here.term.kind == "call" and here.operands):
        return
    array = here.operands[0]
    sizes = [here.dialect.size_of(array.text, axis) for axis in range(here.uses[0].operands[array].value.ndim)]
    given = {each.text for each in here.term.walk() if each.kind == "name"}
    block = here.term.statement.parent or here.term
    for target, count in (each.children for each in block.children if each.label == "="):
        if target.text in given and here.dialect.size_query.search(count.text) and count.kind != "operator":
            for run in (sizes[:-1], sizes[1:]):
                yield _rewritten(count, here.dialect.times.join(run), "wrong-size")


def other_indices(here: EditSite) -> Iterator[Change]:
    """An index gives way to another counter that is used as an index in the same block."""
    term, block = here.term, here.term.statement.parent
    if term.kind != "index" or not here.is_suspect or not block:
        return
    indices = (index for each in block.walk() if each.kind == "index" for index in each.children[1:])
    counters = dict.fromkeys(each.text for index in indices for each in index.walk() if each.kind == "name")
    for index in (each for each in term.children[1:] if each.kind in ("name", "number")):
        for counter in counters:
            if counter != index.text:
                yield Change(term, (), None, "wrong-index", [Splice(term.source, *index.span, counter)])


def exchanged_counters(here: EditSite) -> Iterator[Change]:
    """`d[:, j, i]` or `d[j] * x[i]`, where the rest of the block has `i` before `j`."""
    term, block = here.term, here.term.statement.parent
    if not here.is_suspect or not block or here.is_statement or term.kind != "index" and not here.is_whole:
        return
    own, others = _counters(term), Counter[tuple[str, str]]()
    for each in block.walk():
        if each.kind == "index" and term not in each.ancestors() and each not in term.ancestors():
            others.update(itertools.combinations(dict.fromkeys(name.text for name in _counters(each)), 2))
    for first, second in itertools.combinations(dict.fromkeys(name.text for name in own), 2):
        if others[second, first] > others[first, second] + (first < second):  # Of two, trust the alphabetical one.
            other = {first: second, second: first}
            splices = [Splice(term.source, *name.span, other[name.text]) for name in own if name.text in other]
            yield Change(term, (), None, "wrong-index", splices)


def _counters(term: SourceTerm) -> list[SourceTerm]:
    """The names within its indices, from left to right."""
    indices = (index for each in term.walk() if each.kind == "index" for index in each.children[1:])
    return sorted(
        {each for index in indices for each in index.walk() if each.kind == "name"}, key=lambda each: each.span
    )
