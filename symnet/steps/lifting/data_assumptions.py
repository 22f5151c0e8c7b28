"""Facts about a program's data on which its rule may rely. Each is offered only if all the data seen satisfy it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.exact import exact
from symnet.kernel.graph.matrix_values import symmetric_kind
from symnet.kernel.graph.nodes import Node, constant, node, rewrite
from symnet.kernel.graph.operations import ArgMax, Broadcast, Constant, Domain, Leaf
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array, compute
from symnet.kernel.trace.record import Value
from symnet.phrases import quoted
from symnet.steps.flow import as_floats
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.updates import viewed

_MOST_RELATED = 12  # Inputs that are compared in pairs. A step with more works entry by entry.


class DataFact(NamedTuple):
    """The input `name` is what `make` builds from the inputs, by name. `sentence` has `{}` for the name."""

    name: str
    make: Callable[[Callable[[str], Node]], Node]
    sentence: str
    kind: str = "relation"


def find_facts(reading: LiftedStep, feeds: Sequence[Mapping[str, Value]]) -> list[DataFact]:
    """`feeds` has the inputs of each step that follows the rule."""
    leaves = {name: reading.lifted.nodes[value] for name, value in reading.data.items()}
    leaves = {name: leaf for name, leaf in leaves.items() if isinstance(leaf.op, Leaf)}
    values = {name: [feed[name] for feed in feeds if name in feed] or [reading.data[name]] for name in leaves}
    seen = {name: [as_floats(value) for value in each] for name, each in values.items()}
    found = [*_relations(leaves, seen), *_entries(leaves, values), *_scalar_targets(reading, seen), *_sides(reading)]
    tested = {_tested(each.args[0]) for each in reading.lifted.nodes.values() if each.function is f.WHERE}
    features = set(walk(output for output, _ in reading.pairs)) or set(leaves.values())
    for name, leaf in leaves.items():
        if reading.inputs[name].role == "data":
            found += _facts_of(leaf, values[name], seen[name], leaf in tested, leaf in features)
    for rule, old, new in zip(reading.rules, reading.step.olds, reading.step.news):
        if old.ndim > 1 and symmetric_kind(
            as_floats(new) - as_floats(old)
        ):  # A small move leaves any matrix nearly so.
            found += _symmetry(rule.parameter, [old.number(), new.number()])
    # An input is described once, its bias aside, and one that another is built from stays an input.
    return list({(fact.name, fact.kind in ("bias", "labels")): fact for fact in reversed(found)}.values())[::-1]


def _facts_of(
    leaf: Node, values: list[Value], arrays: list[Array], is_tested: bool, is_feature: bool
) -> list[DataFact]:
    facts = list(_domains(leaf, values, arrays))
    kinds = [fact.kind for fact in facts]
    if is_tested and kinds == ["simplex", "mask"]:
        return [facts[0]._replace(sentence="every entry of {} is 0 or 1", kind="one-hot")]
    if kinds == ["simplex", "mask"] and not is_feature:
        axis = facts[0].make(lambda name: leaf).leaf.domain.axis
        facts.append(DataFact(leaf.leaf.name, partial(_as_one_hot, leaf.leaf.name, axis), "{} is one-hot", "labels"))
    if is_feature and "simplex" not in kinds:
        facts += itertools.islice(_bias_columns(leaf, values, arrays), 1)
    return facts


def _as_one_hot(name: str, axis: int, inputs: Callable[[str], Node]) -> Node:
    """`log(sum(t * y))` is `sum(t * log(y))` only if a label picks the entry."""
    if not isinstance((leaf := inputs(name)).op, Leaf):  # It is made from another input, which has facts of its own.
        return leaf
    leaf = node(replace(leaf.op, domain=Domain("mask")))
    rest = [i for i in range(leaf.ndim) if i != axis]
    labels = build.reshape(node(ArgMax(axis), leaf), [leaf.shape[i] for i in rest])
    return build.transpose(build.one_hot(labels, leaf.shape[axis]), np.argsort([*rest, axis]).tolist())


def _tested(condition: Node, wanted: tuple[int, ...] = (0, 1)) -> Node:
    """The `t` of a condition that is `t` itself wherever that is 0 or 1, such as `t == 1` or `t > 0`."""
    if isinstance(condition.op, Broadcast):
        return _tested(condition.args[0], wanted)
    if condition.function is f.SUBTRACT and condition.args[0] is constant(1):  # As in `t.astype(bool)`.
        return tested if (tested := _tested(condition.args[1], wanted[::-1])) is not condition.args[1] else condition
    bound = condition.args[1].op if condition.function in f.TESTS and len(condition.args) == 2 else None
    if not (isinstance(bound, Constant) and bound.value.is_number):
        return condition
    results = compute(condition.op, [np.arange(2.0), np.array(float(bound.value))], {})
    return condition.args[0] if tuple(results) == wanted else condition


def _with_domain(name: str, domain: Domain) -> DataFact:
    """A report states the domains of its inputs unasked."""
    return DataFact(name, lambda inputs: node(replace(inputs(name).leaf, domain=domain)), "", domain.kind)


def _tables(values: list[Value]) -> Iterator[Array]:
    """The arrays that these batches are cut from. They may be large, so look at the batches first."""
    return (table.number() for table in set(map(viewed, values)))


def _is_binary(array: Array) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in (np.atleast_1d(array)[:1], array))


def _domains(leaf: Node, values: list[Value], arrays: list[Array]) -> Iterator[DataFact]:
    name = leaf.leaf.name
    if not leaf.shape:
        if all(array == arrays[0] for array in arrays) and abs(arrays[0]) == 1:
            yield DataFact(name, lambda inputs: constant(exact(arrays[0])), f"{{}} is {arrays[0]:g}")
        return
    for axis in (axis for axis in reversed(range(leaf.ndim)) if leaf.shape[axis] != 1):
        if all((array >= 0).all() and np.allclose(array.sum(axis), 1, rtol=0, atol=1e-6) for array in arrays):
            size = arrays[0].shape[axis]
            sums = [[t.sum(a, float) for a in range(t.ndim) if t.shape[a] == size] for t in _tables(values)]
            if all(not each or any(np.allclose(total, 1, rtol=0, atol=1e-6) for total in each) for each in sums):
                yield _with_domain(name, Domain("simplex", axis=axis))
    if all(map(_is_binary, itertools.chain(arrays, _tables(values)))):
        yield _with_domain(name, Domain("mask"))
    yield from _symmetry(leaf, arrays)


def _symmetry(leaf: Node, arrays: list[Array]) -> Iterator[DataFact]:
    """`2 * A @ x` is the gradient of `x @ A @ x`, and a covariance stays symmetric as it is trained."""
    if leaf.ndim > 1 and leaf.shape[-1] == leaf.shape[-2] != 1 and all(map(symmetric_kind, arrays)):
        is_definite = all(symmetric_kind(array) == "spd" for array in arrays)
        yield _with_domain(leaf.leaf.name, Domain("spd" if is_definite else "symmetric"))


def _bias_columns(leaf: Node, values: list[Value], arrays: list[Array]) -> Iterator[DataFact]:
    """The first or last feature of every example may be 1 or -1."""
    for axis, end, number in itertools.product(reversed(range(leaf.ndim)), (0, -1), (1, -1)):
        size, name = arrays[0].shape[axis], leaf.leaf.name
        if size < 2 or not all((array.take(end, axis) == number).all() for array in arrays):
            continue
        sides = [[t.take(end, a) for a in range(t.ndim) if t.shape[a] == size] for t in _tables(values)]
        if all(not each or any((side == number).all() for side in each) for each in sides):
            line = "entry" if sum(length != 1 for length in leaf.shape) == 1 else "column" if axis else "row"
            sentence = f"the {'last' if end else 'first'} {line} of {{}} is {number}"
            yield DataFact(name, partial(_with_bias, name, axis, end, number), sentence, "bias")


def _with_bias(name: str, axis: int, end: int, number: int, inputs: Callable[[str], Node]) -> Node:
    leaf = inputs(name)
    rest = build.section(leaf, axis, 1 + end, leaf.shape[axis] + end)
    bias = build.full(leaf, (*leaf.shape[:axis], 1, *leaf.shape[axis + 1 :]), number)
    return build.concatenate([rest, bias] if end else [bias, rest], axis)


# How one input may have been made from another outside the step: on arrays, on nodes, and in words.
_RELATIONS: list[tuple[Callable[[Array, Array], Array], Callable[[Node, Node], Node], str]] = [
    (lambda a, like: a, lambda a, like: a, "{}"),
    (lambda a, like: a.T, lambda a, like: build.transpose(a), "the transpose of {}"),
    (lambda a, like: 1 - a, lambda a, like: 1 - a, "1 - {}"),
    (
        lambda a, like: a[..., None] == np.arange(like.shape[-1]),
        lambda a, like: build.one_hot(a, like.shape[-1]),
        "{} as one-hot rows",
    ),
]


def _relations(leaves: dict[str, Node], seen: dict[str, list[Array]]) -> Iterator[DataFact]:
    arrays = [name for name, leaf in leaves.items() if leaf.shape]
    derived: set[str] = set()
    for source, name in itertools.permutations(arrays, 2) if len(arrays) <= _MOST_RELATED else ():
        for on_arrays, on_nodes, words in _RELATIONS if derived.isdisjoint((source, name)) else ():
            if on_nodes(leaves[source], leaves[name]).shape == leaves[name].shape and all(
                np.array_equal(on_arrays(a, b), b) for a, b in zip(seen[source], seen[name])
            ):
                derived.add(name)
                make = lambda inputs, how=on_nodes, a=source, b=name: how(inputs(a), leaves[b])  # noqa: E731
                yield DataFact(name, make, "{} is " + words.format(f"`{source}`"))
                break


def _entries(leaves: dict[str, Node], values: dict[str, list[Value]]) -> Iterator[DataFact]:
    """`X[i, 0]`, beside `X[i]`."""
    scalars, rows = ([name for name, leaf in leaves.items() if leaf.ndim == ndim] for ndim in (0, 1))
    for name, row in itertools.product(scalars, rows) if len(rows) <= _MOST_RELATED else ():
        pairs = list(zip(values[name], values[row]))
        if all(viewed(entry) is viewed(whole) for entry, whole in pairs):
            places = (set(np.flatnonzero(whole.number() == entry.number()).tolist()) for entry, whole in pairs)
            if len(common := set.intersection(*places)) == 1:
                at = common.pop()
                yield DataFact(name, partial(_entry, row, at), f"{{}} is entry {at} of `{row}`")


def _entry(row: str, at: int, inputs: Callable[[str], Node]) -> Node:
    return build.reshape(build.section(inputs(row), 0, at, at + 1), ())


def _sides(reading: LiftedStep) -> Iterator[DataFact]:
    """Under `if t == 1:`, a label is known. The other side makes a step of its own."""
    labels = {each: name for name, each in reading.data.items() if not each.shape and abs(each.number()) in (0, 1)}
    escapes = reading.step.olds[0].trace.escapes if labels else []
    tested = walk((each.value for each in escapes if each.kind == "branch"), reading.step.earlier.union(labels))
    for label in filter(labels.__contains__, tested):
        number = float(label.number())
        sentence = f"{{}} is {number:g} on this side of the branch"
        yield DataFact(labels[label], lambda inputs, number=number: constant(exact(number)), sentence)  # type: ignore[misc]


def _scalar_targets(reading: LiftedStep, seen: dict[str, list[Array]]) -> Iterator[DataFact]:
    targets = [target.op.name for _, target in reading.pairs if isinstance(target.op, Leaf) and not target.shape]
    if len(targets) > 1 and all(abs(sum(each) - 1) < 1e-9 for each in zip(*(seen[name] for name in targets))):
        make = lambda inputs: 1 - sum(map(inputs, targets[1:-1]), inputs(targets[0]))  # noqa: E731
        yield DataFact(targets[-1], make, "the targets sum to 1")


def assuming(reading: LiftedStep, facts: Sequence[DataFact]) -> LiftedStep:
    if not facts:
        return reading
    known: dict[str, list[DataFact]] = {}
    subjects: dict[str, list[str]] = {}
    for fact in facts:
        known.setdefault(fact.name, []).append(fact)
        subjects.setdefault(fact.sentence, []).append(fact.name)

    def made(name: str) -> Node:
        current = reading.lifted.nodes[reading.admitted.proposal.given[name]]
        for fact in known.get(name, ()):
            current = fact.make(lambda other: current if other == name else made(other))  # noqa: B023
        return current

    def rule(old: Node, args: list[Node]) -> Node:
        op = _tested(old.args[0] if old.function is f.WHERE else old).op if old.function else None
        if isinstance(op, Leaf) and any(fact.kind == "one-hot" for fact in known.get(op.name, ())):
            # Its domain only makes it sum to 1. That it is 0 or 1 turns the choice into arithmetic.
            yes, no = args[1:] if old.function is f.WHERE else (1, 0)
            return build.broadcast(no + made(op.name) * (yes - no), old.shape)
        return made(old.op.name) if isinstance(old.op, Leaf) and old.op.name in known else node(old.op, *args)

    said = (text.replace("{}", "each of " * (len(names) > 1) + quoted(names), 1) for text, names in subjects.items())
    return reading.mapped(
        rewrite(reading.lifted.nodes.values(), rule), *(f"{text}, as in the program's data" for text in said if text)
    )
