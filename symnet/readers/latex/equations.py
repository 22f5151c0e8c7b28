"""What the form of one equation shows, without the rest of its document."""

import re
from collections.abc import Iterable, Sequence
from itertools import permutations

from symnet.readers.latex.chains import Chain
from symnet.readers.latex.section import Definition, Fact, Side
from symnet.readers.latex.spelling import spell
from symnet.readers.latex.syntax import (
    Derivative,
    FunctionCall,
    IndexedName,
    Name,
    Numeral,
    Standard,
    Subscripted,
    Summands,
    Summation,
    Transposed,
    Tree,
    derivatives,
    entries,
    letter_and_shift,
    subtrees,
    unbracketed,
    values_in,
)
from symnet.readers.latex.tokens import ACCENTS, Unread, joined
from symnet.readers.latex.typography import REALS

BAR = ACCENTS[r"\bar"]
_WHOLE_SET = rf"{re.escape(REALS)}(\^[^+>]+)?|\\\{{[01],.*|\[\w\]"
_RANGE = re.compile(rf"\w'?(,\w'?)*(∈({_WHOLE_SET}))?|\w=[01],.*|[01]≤\w≤.*")


def target_of(tree: Tree | Unread) -> Definition | None:
    """What an equation with this left side would define, as yet with no body."""
    indices: tuple[str, ...] = ()
    parameters: tuple[Name, ...] = ()
    if isinstance(tree, Subscripted):
        indices, tree = tree.indices, tree.inner
    if isinstance(tree, FunctionCall) and not tree.primes:
        names = [each for each in tree.arguments if isinstance(each, IndexedName)]
        is_entry = len(names) == 1 and len(names[0].indices) == 1 and not tree.head.indices + indices
        if len(names) < len(tree.arguments) or any(each.indices for each in names) and not is_entry:
            return None
        tree, parameters, indices = tree.head, tuple(each.name for each in names), indices + names[0].indices
    if not isinstance(tree, IndexedName):
        return None
    indices = tree.indices + indices
    if len(set(indices)) < len(indices) or any(letter_and_shift(index)[1] for index in indices):
        return None
    return Definition(tree.name, indices, parameters, Unread(""), 0)


def is_named_derivative(tree: Tree | Unread) -> bool:
    if isinstance(tree, Summands) and len(tree.terms) == 1:
        tree = tree.terms[0]
    return isinstance(tree, Tree) and isinstance(unbracketed(tree), Derivative)


def names_in(sides: Iterable[Side]) -> list[Name]:
    return [each.name for side in sides if isinstance(side.formula, Tree) for each in entries(side.formula)]


def text_of_sides(sides: Sequence[Side]) -> str:
    return " = ".join(spell(each.formula) if isinstance(each.formula, Tree) else "?" for each in sides)


def has_derivative(sides: Iterable[Side]) -> bool:
    return any(isinstance(each.formula, Tree) and derivatives(each.formula) for each in sides)


def is_number(side: Side) -> bool:
    """Whether it has no variable, as `\\sigma(0.5)` and `e^{-1}` have none."""
    constants = (Name("e"), Name("π"))
    return isinstance(side.formula, Tree) and all(
        x.name in constants and not x.indices for x in values_in(side.formula)
    )


def is_zero(side: Side) -> bool:
    return isinstance(side.formula, Numeral) and side.formula.value == 0


def is_update(sides: Sequence[Side]) -> bool:
    left, right = sides[0].formula, sides[1].formula
    if isinstance(left, Standard) and left.function == "primed":  # The new value, as in `(w)' = w - g`.
        left = left.arguments[0]
    if not isinstance(left, IndexedName) or not isinstance(right, Tree):
        return False
    inside = {each for derivative in derivatives(right) for each in entries(derivative)}
    if any((x.name, x.indices) == (left.name, left.indices) and x not in inside for x in values_in(right)):
        return True
    if not isinstance(right, Summands) or not isinstance(old := right.terms[0], IndexedName):
        return False
    is_step = inside and right.signs == ("+", "-") or any(each.name in (old.name, left.name) for each in inside)
    has_rate = is_step or any(each.name.base[0] in "αηΔ" for each in entries(right))
    return old.name.base[0] == left.name.base[0] and old.name.base not in ("δ", "d") and bool(has_rate)


def unmarked(name: Name) -> Name:
    """`W`, for `dW` or `\\bar W`."""
    return name._replace(base=name.base[:-1] if name.base.endswith(BAR) else name.base[1:])


def is_function(definition: Definition) -> bool:
    """Whether it uses no name but its parameters, as an activation does."""
    body = definition.body
    return bool(definition.parameters) and (
        isinstance(body, Unread) or {each.name for each in values_in(body)} <= {*definition.parameters, Name("e")}
    )


def shows_entries(target: Definition, chain: Chain) -> bool:
    """Whether its first link only writes out an array, as `x = (x_1, \\dots, x_n)` and `W = (w_{ij})` do."""
    left, right = (joined(member.tokens) for member in chain.members[:2])
    if len(target.indices) == 2 and left[0].swapcase() == right[:1] and sorted(left[1:]) == sorted(right[1:]):
        return re.findall("_.*?[}]", left) == re.findall("_.*?[}]", right)
    if re.fullmatch(rf"[([]{re.escape(left[0].lower())}_\{{\w,?\w\}}[])]", right) and not target.indices:
        return True
    text = re.sub(r"\\(begin|end)\{\w+\}|\\(hat|tilde|bar)", "", joined(chain.members[1].tokens))
    text = re.sub(r"[_^](\{([^{}]|\{[^{}]*\})*\}|.)", "", text)
    own = re.escape(target.name.base[0])
    return bool(re.search(r"[…&,\\]", text) and re.fullmatch(rf"({own}|[][(){{}}…,&;.|\\])+", text, re.IGNORECASE))


def shows_layout(chain: Chain) -> bool:
    """Whether it only writes out a gradient, as `\\nabla f = (\\partial f / \\partial x_1, \\dots)` does."""
    if len(chain.members) != 2:
        return False
    left, right = (re.sub(r"[_^]\{[^{}]*\}|\\(begin|end)\{\w+\}", "", joined(x.tokens)) for x in chain.members)
    rest, count = re.subn(r"\\frac\{∂[^{}+-]*\}\{∂(\{[^{}]*\}|[^{}+-])*\}", "", right)
    return bool(count and "…" in rest and re.search("[∂∇]", left) and re.fullmatch(r"[][(){}…,&;.^T⊤\\]*", rest))


def stated_fact(sides: Sequence[Side]) -> tuple[Name, Fact] | None:
    """What `A = A^T` or `\\sum_k y_k = 1` says."""
    for one, other in permutations(side.formula for side in sides[:2]):
        if isinstance(one, IndexedName) and isinstance(other, Transposed) and spell(other.inner) == spell(one):
            return one.name, Fact("symmetric")
        is_total = isinstance(other, Numeral) and other.value == 1
        match one:
            case Summation(index, IndexedName(name, indices), condition=None) if is_total and index in indices[-1:]:
                return name, Fact("simplex")
    return None


def variables_in(sides: Iterable[Side]) -> list[IndexedName]:
    trees = [side.formula for side in sides if isinstance(side.formula, Tree)]
    return [entry for tree in trees for each in derivatives(tree) for entry in entries(each.by)]


def numbers_in(side: Side) -> list[Numeral]:
    return (
        [each for each in subtrees(side.formula) if isinstance(each, Numeral)] if isinstance(side.formula, Tree) else []
    )


def are_ranges(chain: Chain) -> bool:
    """Whether its provisos only say `\\forall i`, or give the range of an index."""
    texts = ["".join(x.relation + joined(x.tokens) for x in each.members) for each in chain.provisos]
    return all(map(_RANGE.fullmatch, texts))
