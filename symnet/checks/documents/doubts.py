"""Why a link that fails in every reading may yet be what its author meant. Any such doubt makes it `unknown`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from symnet.checks.documents.equality import (
    changed,
    counterexample,
    holds_in_places,
    is_root,
    looks_equal,
    with_true_one_hots,
)
from symnet.kernel.graph import build
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import constant, leaf, leaves, size_symbols
from symnet.kernel.graph.operations import Domain
from symnet.kernel.graph.tensor import walk
from symnet.readers.latex.declarations import FUNCTION_FACTS
from symnet.readers.latex.gradients import naming
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.links import Attempt, Equation, Sides
from symnet.readers.latex.section import Doubt, Fact, Link, Section
from symnet.readers.latex.spelling import spell, tex
from symnet.readers.latex.syntax import (
    EXAMPLE,
    FunctionCall,
    IndexedName,
    Letter,
    Name,
    Power,
    Product,
    Standard,
    Test,
    Transposed,
    Tree,
    derivatives,
    entries,
    free_indices,
    subtrees,
    values_in,
)
from symnet.readers.latex.values import COLUMN, ROW, Misshapen

_KINKS = f.TESTS - {f.EQUAL} | {f.MAXIMUM, f.MINIMUM, f.ABS, f.SIGN}
_CONSTANTS = frozenset("eπIδ")
# What a definition of each may be written with: functions, and kinds of tree.
_MARKS = {
    "sigmoid": {"sigmoid", "exp"},
    "tanh": {"tanh", "sinh", "exp"},
    "softmax": {"softmax", "rowsoftmax", "colsoftmax", "logsumexp", "exp"},
    "relu": {"relu", "max", Test.__name__},
    "cross-entropy": {"log", "logsumexp", "softplus"},
    "squared error": {Power.__name__, Transposed.__name__},
}
_MOST_NAMES = 3  # For which facts are tried.


def holds(equation: Equation, has_dependence: bool = False) -> bool:
    """Whether numbers agree in some reading. If it `has_dependence`, each numerator in that depends on its variable."""
    return any(
        looks_equal(with_true_one_hots(each.result, each.reading))
        for each in equation.attempts()
        if each and isinstance(each.result, Sides) and not (has_dependence and each.reading.has_constant_numerator)
    )


def names_under(equation: Equation) -> set[Name]:
    section = equation.section
    found = section.under(each.name for tree in (equation.left, equation.right) for each in entries(tree))
    return found | section.under(last for name in found for last in section.losses.get(name.family, []))


def doubts_about(
    link: Link, equation: Equation, attempts: Sequence[Attempt], hypotheses: Mapping[Name, int]
) -> Iterator[Doubt]:
    """Those with a cure that has been tried come first."""
    yield from _missing_facts(equation, attempts)
    yield from _special_cases(link, equation, attempts)
    for attempt in attempts:
        yield from attempt.reading.doubts
    yield from link.doubts
    yield from _unsettled(equation, {**hypotheses, **link.unsettled, **equation.section.restricted})
    yield from _other_meanings(equation)
    yield from _other_models(link, equation)
    for sides in (each.result for each in attempts[:4] if isinstance(each.result, Sides)):
        yield from _narrower_claims(link, equation, sides)
    yield from _strangers(equation, attempts)
    yield from _namesakes(equation, attempts)
    yield from _guessed_shapes(equation, attempts)


def _missing_facts(equation: Equation, attempts: Sequence[Attempt]) -> Iterator[Doubt]:
    section = equation.section
    functions = sorted({name for each in attempts for name in each.reading.functions}, key=str)[:_MOST_NAMES]
    kinds = ["sigmoid", "tanh", *sorted(section.hinted & {"relu", "softmax", "identity"})]
    trials: list[dict[Name, Fact]] = [{name: Fact(kind)} for name in functions for kind in kinds]
    if len(functions) == 2:
        trials += [dict(zip(functions, map(Fact, pair))) for pair in product(kinds, kinds)]
    inputs = sorted({name.family for each in attempts for name in each.reading.inputs.values()}, key=str)
    inputs = [name for name in inputs if name not in section.facts and name not in equation.facts]
    targets = [name for name in inputs if name.base[0] in "ytYTpq" and name not in section.variables]
    for name in targets[:_MOST_NAMES]:
        for fact in (Fact("one-hot"), Fact("one-hot", 0)):
            trials += [{name: fact}, *({name: fact, each: Fact("softmax")} for each in functions)]
    trials += [{name: Fact("mask")} for name in targets[:_MOST_NAMES] if name.base[0] in "ytY"]
    if "symmetric" in section.hinted:
        trials += [{name: Fact("symmetric")} for name in inputs if _may_be_square(section, name)]
    for facts in trials:
        told = replace(equation, facts={**equation.facts, **facts})
        if holds(told) or _holds_in_another_rank(told, facts):
            texts = [
                (name, fact.kind.replace("mask", "binary") + (" by columns" if fact.axis == 0 else ""))
                for name, fact in facts.items()
            ]
            cause = " and ".join(f"`{name}` is {kind}" for name, kind in texts)
            yield Doubt(f"it holds if {cause}, but the text does not say so", f"${tex(texts[0][0])}$ is {texts[0][1]}")


def _holds_in_another_rank(equation: Equation, facts: Mapping[Name, Fact]) -> bool:
    """A fact and a guessed shape may both be at fault. With every size 1, shapes play no part."""
    section = equation.section
    values = [name for name, fact in facts.items() if fact.kind not in FUNCTION_FACTS]
    if not section.uncertain.issuperset(values) or any(fact.kind == "softmax" for fact in facts.values()):
        return False
    for reading, sides in filter(None, equation.attempts()):
        if isinstance(sides, Sides) and any(name.family in section.uncertain for name in reading.open):
            return looks_equal(_at_size_one(with_true_one_hots(sides, reading)))
    return False


def _at_size_one(sides: Sides) -> Sides:
    return changed(sides, {}, dict.fromkeys(size_symbols([sides.left, sides.right]), 1))


def _may_be_square(section: Section, name: Name) -> bool:
    if shape := section.shape(name):
        return len(shape.sizes) == 2 and spell(shape.sizes[0]) == spell(shape.sizes[1])
    return section.guesses.get(name) == (ROW, COLUMN) or section.index_counts.get(name) == 2


def _special_cases(link: Link, equation: Equation, attempts: Sequence[Attempt]) -> Iterator[Doubt]:
    is_general = any(each.reading.window and each.reading.window.anchor.islower() for each in attempts)
    if is_general and holds(replace(equation, is_at_last_step=True)):
        yield Doubt("it holds for the last layer or time, but not for the others; write it for the last")
    is_narrowed = _may_be_narrowed(link, equation)
    if is_narrowed and not entries(equation.right):
        yield Doubt("it may be about particular numbers", "skip")
    if (equation.section.has_cases or is_narrowed) and not equation.where and not _has_test(equation.right):
        labels = [x for each in attempts if isinstance(each.result, Sides) for x in each.result.labels]
        inner = [each for each in labels if isinstance(each, str) and each not in (ROW, COLUMN)]
        indices = list(dict.fromkeys(free_indices(equation.left) + free_indices(equation.right) + inner))
        letters = tuple(IndexedName(Name(index), (), Letter(index)) for index in indices[:2])
        is_one_entry = any(set(each.indices) >= set(indices[:2]) for each in entries(equation.left))
        for relation in ("=", "≠") if equation.section.has_cases or not is_one_entry else ():
            if len(letters) == 2 and holds(replace(equation, where=[Test(letters, (relation,))])):
                yield Doubt(f"it holds where {f' {relation} '.join(indices[:2])}; if that is meant, write it beside it")
    for attempt in attempts[:4]:
        if isinstance(attempt.result, Sides):
            yield from _unstated_domains(attempt.result, attempt)


def _may_be_narrowed(link: Link, equation: Equation) -> bool:
    """Whether words that symnet does not understand may say for which inputs it is meant."""
    return "some inputs" in link.topics or "another language" in equation.section.hinted


def _has_test(tree: Tree) -> bool:
    return any(isinstance(each, Test) for each in subtrees(tree))


def _unstated_domains(sides: Sides, attempt: Attempt) -> Iterator[Doubt]:
    order, names = walk([sides.left, sides.right]), attempt.reading.inputs
    inputs = [each for each in leaves(order) if each.leaf.name in names and each.leaf.domain.kind == "real"]
    if any(map(is_root, order)) and not _is_piecewise(sides):
        positive = {each: leaf(each.leaf.name, each.shape, Domain("positive")) for each in inputs}
        if positive and looks_equal(changed(sides, positive)):
            yield Doubt("it holds if its inputs are positive", f"${tex(names[inputs[0].leaf.name])}$ is positive")
    for each in inputs:
        name = names[each.leaf.name]
        if not each.shape and name.base in "nmNMBTKDdk":
            for size in size_symbols(order):
                if looks_equal(changed(sides, {each: constant(size)})):
                    yield Doubt(
                        f"it holds if `{name}` is the size `{size}`", f"$... \\in \\mathbb{{R}}^{{{tex(name)}}}$"
                    )
    if attempt.reading.has_symmetric_variable:
        yield from _other_conventions(sides)


def _is_piecewise(sides: Sides) -> bool:
    return any(each.function in _KINKS for each in walk([sides.left, sides.right]))


def _other_conventions(sides: Sides) -> Iterator[Doubt]:
    """For a symmetric matrix, some books take G + G' - diag G for the gradient."""
    if sides.left.ndim == 2 and sides.left.shape[0] == sides.left.shape[1]:
        doubled = 2 - build.identity(sides.left, sides.left.shape[0])
        if looks_equal(sides._replace(left=sides.left * doubled)) or looks_equal(
            sides._replace(right=sides.right * doubled)
        ):
            yield Doubt(
                "it holds in the convention that counts each pair of equal entries of a symmetric matrix as one"
            )


def _unsettled(equation: Equation, lines: Mapping[Name, int]) -> Iterator[Doubt]:
    section = equation.section
    for name in sorted(names_under(equation), key=str):
        is_constant = name in (Name("I"), Name("e")) and name not in section.index_counts
        is_input = not section.definition(name) and name.family not in section.size_names and not is_constant
        if name.family in lines and is_input:
            yield Doubt(f"line {lines[name.family]} may say more about `{name}`; if it does not, skip it", "skip")


def _other_meanings(equation: Equation) -> Iterator[Doubt]:
    section = equation.section
    for name in sorted({each.family for each in names_under(equation)} & section.held.keys(), key=str):
        yield Doubt(f"line {section.held[name]} may say that no gradient passes through `{name}`", "skip")
    for name in sorted({each.family for each in names_under(equation)} & section.doubtful.keys(), key=str):
        yield section.doubtful[name]
    for base in sorted({each.base for each in names_under(equation)} & section.circular):
        yield Doubt(f"it is false if the letter of its index says which layer's `{base}` is meant; give each a name")
    if "penalty" in section.hinted and (losses := sorted(names_under(equation) & section.losses.keys(), key=str)):
        yield Doubt(f"`{losses[0]}` is never defined, and may have a penalty", f"${tex(losses[0])} = ...$")
    yield from _unknown_functions(equation)
    yield from _reused_letters(equation)


def _unknown_functions(equation: Equation) -> Iterator[Doubt]:
    """The `H` of `H(z)` may be Heaviside's step, and `f ∘ g` a composition."""
    section = equation.section
    for tree, other in ((equation.right, equation.left), (equation.left, equation.right)):
        known = _families(section, other) | section.facts.keys() | section.said.keys()
        for name in (each.head.name for each in subtrees(tree) if isinstance(each, FunctionCall) and not each.primes):
            if name.family not in known and not section.definition(name) and not section.is_used(name):
                yield Doubt(f"`{name}` is on one side only, and is never defined", f"${tex(name)}(x) = ...$")
        for each in (each for each in subtrees(tree) if isinstance(each, Product) and "⊙" in each.operators):
            if all(_is_function(section, factor) for factor in each.factors):
                yield Doubt(f"`{spell(each)}` may be a composition; write it with brackets")


def _is_function(section: Section, tree: Tree) -> bool:
    name = tree.name if isinstance(tree, IndexedName) else None
    definition = section.definition(name) if name else None
    return bool(definition.parameters) if definition else name in section.functions


def may_be_other_base(equation: Equation) -> Doubt | None:
    """Unless its formulas write `log_2` where they mean it."""
    marks = _marks(equation)
    if "another base" in equation.section.hinted and "log" in marks and marks.isdisjoint({"log2", "log10"}):
        return Doubt("`log` is read as the natural logarithm, and the text mentions another base")
    return None


def _marks(equation: Equation) -> set[str]:
    """The functions and kinds of tree in its left side, and in the definitions under it."""
    trees = [each for body in (equation.left, *_bodies(equation)) for each in subtrees(body)]
    return {each.function if isinstance(each, Standard) else type(each).__name__ for each in trees}


def _bodies(equation: Equation) -> list[Tree]:
    definitions = map(equation.section.definition, names_under(equation))
    return [each.body for each in definitions if each and isinstance(each.body, Tree)]


def _other_models(link: Link, equation: Equation) -> Iterator[Doubt]:
    """In "For ReLU, ...", the definitions so far may be those of a sigmoid."""
    section, names = equation.section, names_under(equation)
    facts, bodies, marks = {**section.said, **section.facts}, _bodies(equation), _marks(equation)
    marks |= {facts[key].kind for name in names for key in (name, name.family) if key in facts}
    for topic in sorted(link.topics & _MARKS.keys()):
        if bodies and marks.isdisjoint(_MARKS[topic]) and not (Name("e") in names and "exp" in _MARKS[topic]):
            yield Doubt(f"its sentence is about {topic}, which the definitions do not use", "reset")


def _narrower_claims(link: Link, equation: Equation, sides: Sides) -> Iterator[Doubt]:
    """By the sentence that leads to it."""
    order = walk([sides.left, sides.right])
    is_one_case = not link.where and not _has_test(equation.right)
    if "condition" in link.topics and is_one_case and _is_piecewise(sides):
        yield Doubt("it comes after a condition, and may be about one of its cases", "skip")
    is_narrowed = _may_be_narrowed(link, equation)
    if is_narrowed and is_one_case and _is_piecewise(sides) and holds_in_places(_at_size_one(sides)):
        yield Doubt("it holds for some inputs, and the text may say that it is about those", "skip")
    yield from filter(None, [may_be_other_base(equation)])
    is_one_term = set(free_indices(equation.right)) - set(free_indices(equation.left))
    counts = {str(name) for name in equation.section.scalars}
    alone = changed(sides, {each: constant(1) for each in leaves(order) if each.leaf.name in counts and not each.shape})
    if is_one_term and (is_narrowed or "one example" in link.topics) and looks_equal(_at_size_one(alone)):
        yield Doubt("it may be about one example's term of the loss; if so, give that term a name")


def _reused_letters(equation: Equation) -> Iterator[Doubt]:
    """A name from an earlier derivation may be a mere input of this one."""
    section = equation.section
    definitions = [each for name in sorted(names_under(equation), key=str) if (each := section.definitions.get(name))]
    forward = [each for each in definitions if not each.is_derivative and not each.parameters]
    last = max((each.line for each in forward), default=0)
    earlier = [each for each in forward if any(each.line <= link.line < last for link in section.links)]
    for old in earlier[-_MOST_NAMES:]:
        others = {name: each for name, each in section.definitions.items() if each is not old}
        if holds(replace(equation, section=replace(section, definitions=others)), has_dependence=True):
            yield Doubt(f"it holds if `{old.name}` is no longer what line {old.line} makes it", "reset")


def _strangers(equation: Equation, attempts: Sequence[Attempt]) -> Iterator[Doubt]:
    """A name that nothing introduces may stand for anything. So may a loss that is never defined."""
    section = equation.section
    sides = [_families(section, tree) for tree in (equation.left, equation.right)]
    losses = [name for name in section.losses if name in sides[0] | sides[1]]
    if losses[1:]:
        yield Doubt(f"`{losses[0]}` and `{losses[1]}` are never defined", f"${tex(losses[0])} = {tex(losses[1])}$")
    for tree, other in ((equation.right, sides[0]), (equation.left, sides[1])):
        for name in sorted(
            section.under(each.name for each in values_in(tree)) - _differentiated(section, tree), key=str
        ):
            users = [each for each in section.definitions.values() if name.family in (x.family for x in each.uses)]
            is_known = (
                section.definition(name)
                or (section.shape(name) and not losses)
                or name.family in section.entered
                or name.family in other | section.size_names | section.functions
            )
            is_used = any(each.name.family in other or each.is_derivative for each in users)
            is_index = name.base in section.index_letters | section.subscripts and name not in section.index_counts
            is_given = name.family in section.losses or name.base in _CONSTANTS or is_index
            if not is_known and not is_used and not is_given:
                yield Doubt(f"`{name}` is on one side only, and is never defined", f"${tex(name)} = ...$")
            if name.base[0] == "δ" and not is_known and not (name == Name("δ") and name not in section.index_counts):
                yield Doubt(f"`{name}` is never defined", naming(section, name))
    for attempt in attempts:
        if isinstance(attempt.result, Sides):
            slopes = [any(x.leaf.name.startswith("∂") for x in leaves([node])) for node in attempt.result[:2]]
            if slopes[0] != slopes[1] and losses:
                yield Doubt(
                    f"it may hold for a particular `{losses[0]}`, which is never defined", f"${tex(losses[0])} = ...$"
                )


def _namesakes(equation: Equation, attempts: Sequence[Attempt]) -> Iterator[Doubt]:
    """`w_t` or `w^{old}`, which nothing introduces, may be the `w` of the definitions."""
    section, inputs = equation.section, {name for each in attempts for name in each.reading.inputs.values()}
    for name in (each.name for tree in (equation.left, equation.right) for each in values_in(tree)):
        is_introduced = section.shape(name) or section.is_used(name) or section.definition(name)
        if not is_introduced and section.is_used(plain := Name(name.base)):
            yield Doubt(f"`{name}` may be `{plain}`", f"${tex(name)} = {tex(plain)}$")
        capital = name._replace(base=name.base.upper())
        is_part = name.family in section.index_counts and capital != name and not is_loss_letter(capital.base)
        is_apart = not any({name, capital} <= section.under([each]) for each in section.definitions)
        if is_part and is_apart and name in inputs and capital in names_under(equation):
            yield Doubt(f"`{name}` with an index may be a part of `{capital}`; use one letter for both")
        example = name._replace(upper=(*name.upper, EXAMPLE))
        if not section.definition(name) and not section.is_used(name) and section.definition(example):
            yield Doubt(f"`{name}` may be made of each `{example}`", f"${tex(name)} = ...$")


def _differentiated(section: Section, tree: Tree) -> set[Name]:
    """The names in its numerators. A right derivative may well lack one of them."""
    definitions = map(section.definition, section.under(each.name for each in entries(tree)))
    trees = [tree, *(each.body for each in definitions if each and isinstance(each.body, Tree))]
    return section.under(x.name for each in trees for found in derivatives(each) for x in entries(found.of))


def _families(section: Section, tree: Tree) -> set[Name]:
    found = section.under(each.name for each in entries(tree))
    found |= section.under(last for name in found for last in section.losses.get(name.family, []))
    return {
        name.family._replace(base=base)
        for name in found
        for base in (name.base, name.base.lower(), name.base + "²", name.base.removesuffix("²"))
    }


def _guessed_shapes(equation: Equation, attempts: Sequence[Attempt]) -> Iterator[Doubt]:
    """A link that fails with every size 1 is false whatever the ranks are."""
    section = equation.section
    for attempt in attempts:
        if isinstance(attempt.result, Misshapen) and not attempt.result.is_certain:
            yield Doubt(f"its shapes may not fit: {attempt.result.reason}", _shape_cure(attempt))
    fitting = [each for each in attempts if isinstance(each.result, Sides)]
    for attempt in fitting or attempts:
        is_of_ranks = isinstance(attempt.result, Misshapen) and not attempt.result.is_of_sizes
        undeclared = [name for name in attempt.reading.open if is_of_ranks or name.family in section.uncertain]
        undeclared = [
            name for name in undeclared if name.family in section.guesses or name.family not in section.index_counts
        ]
        if not fitting:
            undeclared = [
                name for name in undeclared if name.base not in "εληατ" and name.family not in section.scalars
            ]
        if not undeclared:
            continue
        sides = attempt.result
        if isinstance(sides, Sides) and counterexample(_at_size_one(with_true_one_hots(sides, attempt.reading)), False):
            continue
        name = min(undeclared, key=lambda each: (each.family not in section.uncertain, str(each)))
        yield Doubt(f"the shape of `{name}` is only guessed", _shape_of(section, name))


def _shape_cure(attempt: Attempt) -> str | None:
    names = sorted(attempt.reading.open, key=str)
    return _shape_of(attempt.reading.section, names[0]) if names else None


def _shape_of(section: Section, name: Name) -> str:
    sizes = {(ROW, COLUMN): "m \\times n", (COLUMN,): "1 \\times n"}.get(section.guesses.get(name.family, ()), "n")
    return f"${tex(name)} \\in \\mathbb{{R}}^{{{sizes}}}$"
