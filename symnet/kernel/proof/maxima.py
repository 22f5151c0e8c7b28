"""Maxima are opaque to the normal form. What is known of where they are attained is used here, as terms are made."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from symnet.kernel.graph import functions as f
from symnet.kernel.graph.sizes import Size, at_least, canonical_size, product
from symnet.kernel.proof.terms import Kind, Term, Terms, View

# A view that is to be reduced, and the extent of each label that the reduction runs over.
Part: TypeAlias = tuple[View, dict[Any, Size]]


def largest(terms: Terms, parts: Sequence[Part]) -> View:
    inner, floor = _without_floor(parts)
    if floor is not None:  # max(relu(x)) = relu(max(x))
        return terms.map(f.MAXIMUM, largest(terms, inner), floor)
    if len(parts) == 1 and not parts[0][1]:
        return parts[0][0]
    # A part may lack a label that it runs over, and so be empty without showing it.
    return _reduced(terms, "max", tuple(tuple(over.values()) for _, over in parts), parts, ())


def argmax(terms: Terms, parts: Sequence[Part], positions: Sequence[View], size: Size) -> View:
    """The operands are the parts and then their positions, which keep the order of the entries whatever is merged."""
    return terms.zero if size == 1 else _reduced(terms, "argmax", size, parts, positions)


def not_below(terms: Terms, a: View, b: View) -> View:
    """`x >= max(x)` is `x == max(x)`."""
    if b.term.kind != "max":
        return terms.map(f.AT_LEAST, a, b)
    for arg, extents in zip(b.term.args, b.term.data):
        names = dict(zip(arg.labels, a.labels)) | dict(enumerate(b.labels))
        if arg.term is a.term and arg.renamed(names) == a and all(at_least(extent, 1) for extent in extents):
            return terms.map(f.EQUAL, a, b)
    return terms.map(f.AT_LEAST, a, b)


def winner_count(terms: Terms, parts: Sequence[Part]) -> View | None:
    """The sum of the parts, if they are `x == max(x)` and the ties of x are known."""
    if any(view.term.data is not f.EQUAL for view, _ in parts):
        return None
    sides = [[arg.renamed(view.labels) for arg in view.term.args] for view, _ in parts]
    entries = [(entry, over) for (entry, _), (_, over) in zip(sides, parts)]
    if {other for _, other in sides} != {largest(terms, entries)}:
        return None
    everyone = terms.constant(canonical_size(sum(product(over.values()) for _, over in parts)))
    return _unless_all_tie(terms, entries, terms.one, everyone)


def first_winner(terms: Terms, parts: Sequence[Part], number: int, is_first: View) -> View | None:
    """One part of `one_hot(argmax(x))`, if the ties of x are known."""
    chosen = _unless_all_tie(terms, parts, terms.one, is_first)
    return chosen and terms.map(f.MULTIPLY, terms.map(f.EQUAL, parts[number][0], largest(terms, parts)), chosen)


def picks_a_winner(term: Term) -> bool:
    is_test = term.data in (f.EQUAL, f.AT_LEAST)
    return term.kind == "argmax" or is_test and any(_is_largest(arg) for arg, _ in term.args)


def _is_largest(term: Term) -> bool:
    return term.kind == "max" or term.data is f.MAXIMUM and any(arg.kind == "max" for arg, _ in term.args)


def _unless_all_tie(terms: Terms, parts: Sequence[Part], if_one_wins: View, if_all_tie: View) -> View | None:
    """Distinct entries have one winner. So do those of their ReLU, unless none is positive: then all tie."""
    inner, floor = _without_floor(parts)
    if not any(all(at_least(extent, 1) for extent in over.values()) for _, over in parts):
        return None
    if not _are_distinct(inner):
        terms.has_open_ties = True
        if not terms.excludes_ties:
            return None
    if floor is None:
        return if_one_wins
    return terms.map(f.WHERE, terms.map(f.GREATER, largest(terms, inner), floor), if_one_wins, if_all_tie)


def _without_floor(parts: Sequence[Part]) -> tuple[Sequence[Part], View | None]:
    """x and c, if every part is `maximum(x, c)` for one constant c; and otherwise the parts as they are."""
    if any(view.term.data is not f.MAXIMUM for view, _ in parts):
        return parts, None
    sides = [sorted(view.term.args, key=lambda arg: arg.term.facts.fixed) for view, _ in parts]
    floor = sides[0][1]
    if not floor.term.facts.fixed or any(other != floor for _, other in sides):
        return parts, None
    return [(x.renamed(view.labels), over) for (x, _), (view, over) in zip(sides, parts)], floor


def _reduced(terms: Terms, kind: Kind, data: Hashable, parts: Sequence[Part], positions: Sequence[View]) -> View:
    """Each part runs over labels of its own."""
    apart = [
        view.renamed({a: (i, *a) if a in over else a for a in view.labels})
        for views in ([view for view, _ in parts], positions)
        for i, (view, (_, over)) in enumerate(zip(views, parts))
    ]
    return terms.make(kind, data, apart, [(i, *label) for i, (_, over) in enumerate(parts) for label in over])


def _are_distinct(parts: Sequence[Part]) -> bool:
    """Whether no two entries tie, except on a set of measure zero: of any two, one has a witness to itself."""
    for i, (view, over) in enumerate(parts):
        if not {view.labels[axis] for witness in view.term.facts.witnesses for axis in witness.axes}.issuperset(over):
            return False
        others = (other.term for other, _ in parts[:i])
        if not all(_has_own_witness(view.term, other) or _has_own_witness(other, view.term) for other in others):
            return False
    return True


def _has_own_witness(term: Term, other: Term) -> bool:
    return any(not other.cone >> witness.serial & 1 for witness in term.facts.witnesses)
