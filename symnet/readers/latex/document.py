"""From a file's text to its sections."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from symnet.errors import InputError, Site
from symnet.readers.latex.chains import COMPARISONS, Chain, Chains
from symnet.readers.latex.declarations import FUNCTION_FACTS, Declaration, declaration
from symnet.readers.latex.gradients import unchecked_gradients
from symnet.readers.latex.lexicon import Lexicon, is_loss_letter
from symnet.readers.latex.macros import expand
from symnet.readers.latex.markdown import markdown_tokens
from symnet.readers.latex.passages import Passage, passages_of
from symnet.readers.latex.prose import (
    called,
    depends_on_next,
    introduces_gradient,
    is_held_fixed,
    mentioned,
    said_of,
)
from symnet.readers.latex.roles import Roles
from symnet.readers.latex.section import GAMMA, Fact, Layout, Section, Shape
from symnet.readers.latex.spelling import spell
from symnet.readers.latex.stamps import drop_stamps
from symnet.readers.latex.standard import function_named
from symnet.readers.latex.statements import Shaped, Statement, instances, lexicon_of, parsed, shapes_in, statements_of
from symnet.readers.latex.survey import find_shapes
from symnet.readers.latex.syntax import (
    Blocks,
    Cases,
    Derivative,
    FunctionCall,
    IndexedName,
    Name,
    Numeral,
    Quotient,
    SlidingIndex,
    Span,
    Summation,
    Test,
    Tree,
    entries,
    subtrees,
    unbracketed,
)
from symnet.readers.latex.tokens import Token, Unread, joined, tokenise
from symnet.readers.latex.typography import REALS, plain

LARGEST_DOCUMENT_KB = 1000
MOST_CHAINS = 5000
_MOST_LAYERS = 20
_VALUE_FACTS = ("one-hot", "simplex", "positive definite", "symmetric")


@dataclass
class Document:
    """`inclusions` are the lines at which other files are brought in. Those are not read."""

    sections: list[Section] = field(default_factory=list)
    layout: Layout | None = None
    inclusions: list[tuple[int, str]] = field(default_factory=list)
    has_declarations: bool = False


def read_text(path: str) -> str:
    if Path(path).stat().st_size > LARGEST_DOCUMENT_KB * 1000:
        raise InputError(f"{path} is larger than the limit of {LARGEST_DOCUMENT_KB} kB for a document")
    return Path(path).read_text(encoding="utf-8-sig", errors="replace")


def read_document(text: str, file: str, lengths: Mapping[str, int] | None = None) -> Document:
    """`lengths` give the last layer or time a number, as a declaration would."""
    tokens = markdown_tokens(text, file) if file.lower().endswith(".md") else tokenise(text)
    document, parts = Document(), [list[tuple[Passage, Declaration | None]]()]
    for passage in passages_of(expand(list(tokens), file), file):
        declared = declaration(passage, file) if passage.kind == "declaration" else None
        document.has_declarations |= declared is not None
        if passage.kind == "inclusion":
            document.inclusions.append((passage.line, joined(passage.tokens)))
        elif declared and declared.kind == "reset":
            parts.append([])
        elif declared and declared.kind in ("numerator layout", "denominator layout"):
            document.layout = "numerator" if declared.kind == "numerator layout" else "denominator"
        else:
            parts[-1].append((passage, declared))
    document.sections = [_section(part, file, lengths or {}) for part in parts]
    return document


def _chains(part: Sequence[tuple[Passage, Declaration | None]], file: str) -> list[Chain]:
    chains, declared_chains, is_skipping = Chains(), Chains(), False
    has_passed = False  # Whether a formula has come since `skip`. Only the very next one may be a comparison.
    for passage, declared in part:
        if declared is None:
            before = len(chains.found)
            chains.add(passage, passage.tokens)
            new = [each for each in chains.found[before:] if any(member.relation == "=" for member in each.members)]
            if is_skipping and not new and not has_passed and any(map(_compares, chains.found[before:])):
                new = chains.found[before:]
            has_passed = True
            if is_skipping and not new and chains.found and passage.tokens[:1] and "=" in joined(passage.tokens[:2]):
                chains.found[-1].is_skipped, is_skipping = True, False
            for chain in new:
                chain.is_skipped |= is_skipping
            is_skipping = is_skipping and not new
        elif declared.kind == "skip":
            is_skipping, has_passed = True, False
        elif declared.kind == "formulas":
            for formula in declared.formulas:
                declared_chains.add(passage, formula)
        if len(chains.found) > MOST_CHAINS:
            raise InputError(f"a document may have at most {MOST_CHAINS} formulas", Site(file, passage.line))
    return declared_chains.found + chains.found


def _compares(chain: Chain) -> bool:
    return any(member.relation in COMPARISONS for member in chain.members)


def _last_steps(part: Sequence[tuple[Passage, Declaration | None]], file: str) -> dict[str, int]:
    numbers = {}
    for passage, declared in part:
        for formula in declared.formulas if declared and declared.kind == "last" else []:
            match = re.fullmatch(r"(\w)=(\d{1,2})", joined(_plain(formula, passage, file)).replace("ℓ", "l"))
            if not match or not 0 < int(match[2]) <= _MOST_LAYERS:
                message = (
                    f"give the last layer as a letter and a number up to {_MOST_LAYERS}, as in `last layer $L = 3$`"
                )
                raise InputError(message, Site(file, passage.line))
            numbers[match[1]] = int(match[2])
    return numbers


def _plain(tokens: Sequence[Token], passage: Passage, file: str) -> list[Token]:
    try:
        return plain(tokens)
    except Unread as error:
        raise InputError(f"cannot read this declaration: {error.reason}", Site(file, passage.line)) from None


def _section(part: Sequence[tuple[Passage, Declaration | None]], file: str, lengths: Mapping[str, int]) -> Section:
    chains = _chains(part, file)
    drop_stamps(chains)
    shapes = list(shapes_in(chains))
    lexicon = lexicon_of(chains, shapes, _last_steps(part, file) or dict(lengths))
    section = Section(index_letters=lexicon.indices, step_letters=lexicon.steps | {"l"} - lexicon.indices)
    section.last_letters = {"L"} | {each for each in lexicon.steps if not each.islower() or not each.isascii()}
    section.sizes.joins_vectors = lexicon.shifts_indices
    section.circular = lexicon.circular
    section.shaping = {each.chain for each in shapes}
    _add_shapes(section, shapes, lexicon)
    for passage, declared in part:
        if declared and declared.fact:
            for formula in declared.formulas:
                section.facts[_subject(_plain(formula, passage, file), lexicon, Site(file, passage.line))] = (
                    declared.fact
                )
    statements = [each for each in statements_of(chains, lexicon) if not _names_function(section, each)]
    _require_declarations(section, statements, file)
    _add_uses(section, statements)
    section.hinted = mentioned(passage for passage, declared in part if not declared)
    section.has_cases |= "cases" in section.hinted
    Roles(section, statements).run()
    _keep_declared_ranks(section)
    _add_prose(section, statements)
    section.gradient_lines = {each.chain.line for each in statements if introduces_gradient(each.chain.passage)}
    find_shapes(section)
    section.links += unchecked_gradients(section)
    return section


def _subject(tokens: Sequence[Token], lexicon: Lexicon, site: Site) -> Name:
    tree = parsed(tokens, lexicon)
    if not isinstance(tree := tree.head if isinstance(tree, FunctionCall) else tree, IndexedName):
        raise InputError(f"a fact must be about one name, and `{joined(tokens)}` is none", site)
    return _key(tree.name)


def _key(name: Name) -> Name:
    """What is said of `W^l` holds for each layer."""
    return name.family if name.step and name.step.anchor.islower() else name


def _require_declarations(section: Section, statements: Sequence[Statement], file: str) -> None:
    for statement in statements:
        chain = statement.chain
        if chain.passage.kind != "declaration" or chain in section.shaping or not statement.relations:
            continue
        errors = [side.formula.reason for side in statement.sides if isinstance(side.formula, Unread)]
        if errors or statement.relations[0] != "=":
            reason = errors[0] if errors else "it is neither a shape nor a definition"
            raise InputError(f"cannot read this declaration: {reason}", Site(file, chain.passage.line))


def _add_shapes(section: Section, shapes: Sequence[Shaped], lexicon: Lexicon) -> None:
    for shaped in shapes:
        for each in instances(shaped.chain, lexicon, is_range=False):
            sizes = [tree for tokens in shaped.sizes if isinstance(tree := parsed(tokens, each), Tree)]
            for tree in (parsed(tokens, each) for tokens in shaped.names):
                if isinstance(tree, IndexedName) and len(sizes) == len(shaped.sizes):
                    _add_shape(section, Shape(tree.name, len(tree.indices), tuple(sizes)), shaped)


def _add_shape(section: Section, shape: Shape, shaped: Shaped) -> None:
    key = _key(shape.name)
    if shaped.fact:
        section.facts.setdefault(key, shaped.fact)
    old = section.shapes.get(key)
    if old is None or len(shape.sizes) > len(old.sizes) + old.indices - shape.indices and old.indices:
        section.shapes[key] = shape
        section.has_unit_sizes |= "1" in map(spell, shape.sizes)
        section.size_names |= {each.name.family for size in shape.sizes for each in entries(size)}
    elif (old.name, old.indices) == shape[:2] and _sizes_text(old) != _sizes_text(shape):
        section.changed.setdefault(key, shaped.chain.line)


def _sizes_text(shape: Shape) -> str:
    """A column's is that of a vector."""
    return " × ".join(map(spell, shape.sizes)).removesuffix(" × 1")


def _names_function(section: Section, statement: Statement) -> bool:
    """Takes `f = \\tanh` as a fact, and `f: R^n \\to R` as a function that is not known."""
    members, name = statement.chain.members, statement.sides[0].formula
    if not isinstance(name, IndexedName):
        return False
    if statement.relations == [":", "→"] and joined(members[1].tokens) != REALS:
        section.opaque.add(name.name)
    function = (
        function_named(members[1].tokens[0]) if statement.relations == ["="] and len(members[1].tokens) == 1 else None
    )
    if function in FUNCTION_FACTS:
        section.facts.setdefault(_key(name.name), Fact(str(function)))
    return function in FUNCTION_FACTS


def _trees(statements: Sequence[Statement]) -> Iterator[Tree]:
    for statement in statements:
        if "=" in statement.relations or "←" in statement.relations:
            for side in statement.sides:
                yield from subtrees(side.formula) if isinstance(side.formula, Tree) else []


def _add_uses(section: Section, statements: Sequence[Statement]) -> None:
    """What the formulas show of their names: how many indices each has, and which are sizes, divisors or variables."""
    for tree in _trees(statements):
        match tree:
            case IndexedName(name, indices) if indices and (name, len(indices)) not in ((Name("δ"), 2), (Name("I"), 2)):
                section.subscripts.update(indices)
                section.sizes.slides |= any(isinstance(index, SlidingIndex) for index in indices)
                section.index_counts[name.family] = max(len(indices), section.index_counts.get(name.family, 0))
            case Summation(index=index, first=first, last=last, condition=condition):
                section.has_cases |= condition is not None
                if index and first:
                    section.starts.setdefault(index, set()).add(spell(first))
                section.writes_sums |= index is not None
                section.size_names |= {each.name.family for each in entries(last)} if last else set()
                section.sizes.counts_from_zero |= isinstance(first, Numeral) and first.value == 0
            case Test((_, Numeral(value)), ("=",)) if value == 0:
                section.sizes.counts_from_zero = True
            case Quotient(below=below) if (
                isinstance(divisor := unbracketed(below), IndexedName) and not divisor.indices
            ):
                if not divisor.symbol.is_bold and divisor.name.base in "nmNMBTKDd":
                    section.scalars.add(divisor.name.family)
            case Derivative(of=top, by=variable, is_total=is_total):
                section.totals |= {(spell(top), spell(variable))} if is_total else set()
                section.variables |= {each.name for each in entries(variable)}
            case FunctionCall(head, arguments, primes):
                section.arguments |= {
                    (head.name.family, x.name.family) for x in arguments if isinstance(x, IndexedName)
                }
                section.functions.add(head.name.family)
                if primes:
                    section.with_slopes.add(head.name)
    section.sizes.counted = _counted(list(_trees(statements)))
    wholes = {each.name.family for each in _trees(statements) if isinstance(each, IndexedName) and not each.indices}
    for name, count in list(section.index_counts.items()):
        if count == 2:
            section.index_counts.setdefault(capital := name._replace(base=name.base.upper()), 2)
            if capital != name and capital in wholes and not is_loss_letter(capital.base):
                section.entered.add(capital)


def _keep_declared_ranks(section: Section) -> None:
    """An index too many in a claim is that claim's fault, and gives no further axis to a name that has a shape."""
    trees = [each.body for each in section.definitions.values() if isinstance(each.body, Tree)]
    used = [each for tree in trees for each in entries(tree)]
    for family, count in section.index_counts.items():
        own = [len(each.indices) for each in used if each.name.family == family]
        if own and (shape := section.shape(family)):
            section.index_counts[family] = min(count, max(*own, shape.indices + len(shape.sizes)))


def _counted(trees: Sequence[Tree]) -> frozenset[int] | None:
    """The numbers that formulas compute with, and their neighbours. None if they join arrays, or cut them."""
    conditions = [each.conditions[0] for each in trees if isinstance(each, Cases)]
    if any(isinstance(each, Blocks | Span) for each in trees) or any(x.relations == ("=",) for x in conditions):
        return None
    bounds = {each.last for each in trees if isinstance(each, Summation)}
    numbers = [
        each.value for each in trees if isinstance(each, Numeral) and each not in bounds and each.value.is_finite
    ]
    return frozenset(int(part) for each in numbers for part in each.as_numer_denom() if part > 3)


def _inline_name(statement: Statement) -> Name | None:
    tree = statement.sides[0].formula
    tree = tree.head if isinstance(tree, FunctionCall) else tree
    return tree.name if isinstance(tree, IndexedName) and statement.chain.passage.kind == "inline" else None


def _add_prose(section: Section, statements: Sequence[Statement]) -> None:
    functions = {name for name in section.functions if not section.definition(name)}
    subjects = [(each.chain.passage, name) for each in statements if (name := _inline_name(each))]
    for (passage, name), (_, following) in zip(subjects, [*subjects[1:], *subjects[:1]]):
        if section.definition(name):
            if is_held_fixed(passage):
                section.held.setdefault(name.family, passage.line)
            continue
        kinds = FUNCTION_FACTS if name.family in functions else _VALUE_FACTS
        if kind := said_of(passage, kinds):
            # Any other function acts on each entry, so a proof for all functions covers it.
            (section.facts if kind == "softmax" else section.said).setdefault(_key(name), Fact(kind))
        if said_of(passage, ["restricted"]):
            section.restricted.setdefault(name.family, passage.line)
        if noun := called(passage):
            section.called.setdefault(name.family, noun)
        if depends_on_next(passage):
            section.dependences.add((name.family, following.family))
    if Name("σ") in functions and section.hinted & set(FUNCTION_FACTS) == {"sigmoid"}:
        section.said.setdefault(Name("σ"), Fact("sigmoid"))
    if Name("Γ") in functions:
        section.said |= {Name("Γ"): GAMMA} | ({Name("ψ"): Fact("digamma")} if Name("ψ") in functions else {})
