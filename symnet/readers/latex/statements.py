"""A section's chains, parsed: its shapes, and its equations with a tree for each member."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from symnet.readers.latex.chains import Chain, Member, depths, split
from symnet.readers.latex.lexicon import Lexicon, survey
from symnet.readers.latex.parser.functions import whole_number
from symnet.readers.latex.parser.members import parse
from symnet.readers.latex.scripts import enclosed, without_braces, words_in
from symnet.readers.latex.section import Fact, Side
from symnet.readers.latex.standard import SPELLINGS
from symnet.readers.latex.syntax import Tree, entries
from symnet.readers.latex.tokens import Cursor, Token, Unread, joined
from symnet.readers.latex.typography import REALS

_SETS = {r"\{0,1\}": Fact("mask"), "(0,1)": Fact("unit"), "[0,1]": Fact("unit"), REALS + "_+": Fact("positive")}
_SETS |= {REALS + "_{+}": Fact("positive"), REALS + "_{>0}": Fact("positive"), REALS + "^+": Fact("positive")}
_IS_SHAPED = re.compile(
    r",?\s*(is|be|are|as|has|of|with)( an?| of)?( matrix| vector)?( of| with)?( shape| size| dimensions?)?\s*"
)


class Shaped(NamedTuple):
    """`x, y \\in R^{n}`, as tokens."""

    names: list[list[Token]]
    sizes: list[list[Token]]
    fact: Fact | None
    chain: Chain


@dataclass
class Statement:
    """A chain, or one instance of a chain that stands for each layer. `relations[i]` follows `sides[i]`."""

    chain: Chain
    sides: list[Side]
    relations: list[str]
    lexicon: Lexicon


def shapes_in(chains: Sequence[Chain]) -> Iterator[Shaped]:
    for i, chain in enumerate(chains):
        first, last = chain.members[0], chain.members[-1]
        found = _set(last) if len(chain.members) > 1 else None
        if (
            len(chain.members) == 1
            and "×" in joined(first.tokens)
            and i
            and _is_followed_by_shape(chains[i - 1], chain)
        ):
            yield Shaped([chains[i - 1].members[0].tokens], _sizes(first.tokens), None, chain)
        if found is None:
            continue
        names, passage = [first.tokens], chain.passage
        for other in reversed(chains[max(i - 30, 0) : i]):
            is_listed = other.passage is passage or re.fullmatch(r"\s*(,|and|, and)\s*", other.passage.after)
            if len(other.members) > 1 or len(chain.members) > 2 or not is_listed:
                break
            names, passage = [other.members[0].tokens, *names], other.passage
        yield Shaped(names, *found, chain)


def _is_followed_by_shape(name: Chain, shape: Chain) -> bool:
    """As in "`X` is an `n \\times d` matrix"."""
    is_next = name.passage is not shape.passage and name.passage.after == shape.passage.before
    return len(name.members) == 1 and is_next and bool(_IS_SHAPED.fullmatch(shape.passage.before))


def _set(member: Member) -> tuple[list[list[Token]], Fact | None] | None:
    tokens = member.tokens
    if member.relation == ":" and all(each.is_letter or each.is_digit or each.text in "×()+-_{}" for each in tokens):
        return (_sizes(tokens), None) if tokens and not re.search("[a-z]{3}", joined(tokens)) else None
    if member.relation != "∈":
        return None
    cut = next((i for i, each in enumerate(tokens) if each.text == "^" and joined(tokens[i + 1 :]) != "+"), len(tokens))
    base, cursor = joined(tokens[:cut]), Cursor(tokens[cut + 1 :])
    if base not in (REALS, "R", *_SETS):
        return None
    with suppress(Unread):
        sizes = _sizes(cursor.argument()) if cursor else []
        return None if cursor else (sizes, _SETS.get(base))
    return None


def _sizes(tokens: list[Token]) -> list[list[Token]]:
    if enclosed(tokens):
        tokens = tokens[1:-1]
    is_letter_x = len(tokens) == 3 and tokens[1].text == "x"
    return [tokens[:1], tokens[2:]] if is_letter_x else split(tokens, "×", ",", "*")


def parsed(tokens: Sequence[Token], lexicon: Lexicon, is_first: bool = False) -> Tree | Unread:
    try:
        return parse(tokens, lexicon, is_first)
    except Unread as error:
        return error


def lexicon_of(chains: Sequence[Chain], shapes: Sequence[Shaped], numbers: dict[str, int]) -> Lexicon:
    lexicon = Lexicon(is_first_pass=True, steps=set(numbers), numbers=numbers)
    equations = [
        each for each in chains if not each.failure and any(x.relation in ("=", "←") for x in each.members[1:])
    ]
    for chain in equations:
        lexicon.steps |= _bounded_letters(chain, numbers)
        lexicon.defined |= _value_named(chain.members[0].tokens)
        for i, member in enumerate(chain.members):
            lexicon.words |= words_in(member.tokens, is_target=i == 0) - SPELLINGS.keys()
    if any(len(word) == 2 and word[0] == "d" for word in lexicon.words):
        firsts = [token for chain in equations for token in without_braces(chain.members[0].tokens)[:1]]
        lexicon.words |= {"d" + token.text for token in firsts if token.is_letter}

    def trees(texts: Sequence[Sequence[Token]]) -> list[Tree]:
        return [tree for each in texts if isinstance(tree := parsed(each, lexicon), Tree)]

    unread = parse([Token("0", 0)], lexicon)
    members = [
        [next(iter(trees([x.tokens])), unread) for x in chain.members if x.relation != "∈"] for chain in equations
    ]
    shaped = {found[0]: trees(each.sizes) for each in shapes for tree in trees(each.names) if (found := entries(tree))}
    survey(lexicon, [each for each in members if len(each) > 1], shaped)
    return lexicon


def _bounded_letters(chain: Chain, last_letters: Collection[str]) -> set[str]:
    """`(1 \\le k \\le L)` shows that k counts layers."""
    ranges = [[joined(member.tokens) for member in each.members] for each in chain.provisos]
    return {texts[-2] for texts in ranges if len(texts) > 1 and texts[-1] in last_letters and texts[-2].isalpha()}


def _value_named(tokens: Sequence[Token]) -> set[str]:
    """The word that a left side such as `\\mathrm{sum}_1` is."""
    outer = [token for token, depth in depths(tokens) if not depth]
    rest = re.sub(r"[_^](\{\}|\w)", "", joined(outer[1:]))
    return {outer[0].text} if outer and outer[0].kind == "word" and not rest else set()


def instances(chain: Chain, lexicon: Lexicon, is_range: bool = True) -> list[Lexicon]:
    """Where the last layer is declared, a formula in a general layer stands for one in each layer of its range."""
    if not lexicon.numbers:
        return [lexicon]
    tokens = [token for member in chain.members for token in member.tokens]
    text = joined(tokens).replace("ℓ", "l")
    summed = set(re.findall(r"\\sum_\{?(\w)", text))
    letters = [each for each in sorted(lexicon.steps - lexicon.numbers.keys() - summed) if _is_in_script(each, text)]
    if not letters:
        return [lexicon]
    first, last = _range(chain, letters[0], lexicon) if is_range else (0, max(lexicon.numbers.values()))
    return [replace(lexicon, numbers={**lexicon.numbers, letters[0]: number}) for number in range(first, last + 1)]


def _is_in_script(letter: str, text: str) -> bool:
    return bool(re.search(rf"[_^](\{{[(\[]?(\w+,)?)?{re.escape(letter)}(?![a-z]{{2}})", text))


def _range(chain: Chain, letter: str, lexicon: Lexicon) -> tuple[int, int]:
    """From `(2 \\le l < L)`, or `l = 1, \\dots, L - 1`."""
    first, last = 1, max(lexicon.numbers.values())
    for members in (each.members for each in chain.provisos):
        texts = [joined(each.tokens).replace("ℓ", "l") for each in members]
        if letter not in texts:
            continue
        at = texts.index(letter)
        if members[at + 1 :] and members[at + 1].relation == "=":
            ends = [split(members[at + 1].tokens, ",")[i] for i in (0, -1)]
            first, last = sorted(whole_number(parse(each, lexicon), lexicon) for each in ends)
            continue
        for other, sign in ((at - 1, members[at].relation.translate(str.maketrans("<>≤≥", "><≥≤"))), (at + 1, "")):
            if 0 <= other < len(members):
                bound, sign = (
                    whole_number(parse(members[other].tokens, lexicon), lexicon),
                    sign or members[other].relation,
                )
                first = {">": bound + 1, "≥": bound}.get(sign, first)
                last = min(last, {"<": bound - 1, "≤": bound}.get(sign, last))
    return first, last


def statements_of(chains: Sequence[Chain], lexicon: Lexicon) -> Iterator[Statement]:
    for chain in chains:
        relations = [member.relation for member in chain.members[1:]]
        try:
            if chain.failure:
                raise Unread(chain.failure)
            for each in instances(chain, lexicon):
                sides = [Side(x.line, parsed(x.tokens, each, is_first=i == 0)) for i, x in enumerate(chain.members)]
                yield Statement(chain, sides, relations, each)
        except Unread as error:
            yield Statement(chain, [Side(member.line, error) for member in chain.members], relations, lexicon)
