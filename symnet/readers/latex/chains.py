"""Cutting formulas into chains of members, such as `a = b = c`, which may run over rows and displays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from symnet.readers.latex.passages import Passage
from symnet.readers.latex.tokens import DECLARE, Cursor, Token, Unread, joined, spelt
from symnet.readers.latex.typography import GAP, IMPLIES, POINT, SET_TO, plain

COMPARISONS = frozenset("≠<>≤≥")
RELATIONS = COMPARISONS | {"=", "←", "∈", ":", "→", SET_TO, r"\approx", r"\propto", r"\sim", r"\simeq", r"\cong"}
_OPERATORS = frozenset("+-·×⊙⊗*/" + POINT)
_EQUATION_NUMBER = re.compile(r"[ -]([([]\d[\d.]*[])])$")
_ROW_END = r"\\"
_HOLDERS = {"{": "}", r"\begin{array}": r"\end{array}", r"\begin{cases}": r"\end{cases}"}
_SLOPE = re.compile(r"[∂∇]|\\frac\{d|/d|'\(")
_IS = re.compile(r"(is|equals)( (equal to|given by|just|simply|then|therefore))?")
_PROVISO = re.compile(r"\W*(if|when|whenever|for|at|provided|unless|otherwise|assuming)\b(?! (example|instance))")


class Member(NamedTuple):
    """`relation` is the sign before it, and `line` is that sign's."""

    relation: str
    line: int
    tokens: list[Token]


@dataclass(eq=False)
class Chain:
    """`provisos` are the formulas after it in its row, as in `\\quad (i \\ne j)`. `remark` is the text there.

    It `is_uncertain` if it is not plain that its members are equated, or which rows belong to it.
    """

    members: list[Member]
    passage: Passage
    provisos: list["Chain"] = field(default_factory=list)
    remark: str = ""
    is_uncertain: bool = False
    is_skipped: bool = False
    failure: str | None = None

    @property
    def line(self) -> int:
        return self.members[min(1, len(self.members) - 1)].line

    @property
    def is_qualified(self) -> bool:
        """Whether the text goes on with "if", "when" or "for"."""
        ends_sentence = joined(self.passage.tokens[-1:]) == "."
        following = "" if ends_sentence else self.passage.after.lstrip(".").lstrip()
        goes_on = following[:1].islower() or following[:1] in ",("
        return bool(_PROVISO.match(self.remark.lower()) or goes_on and _PROVISO.match(following))

    @property
    def has_aside(self) -> bool:
        """Whether words or a comparison stand beside it, which may say for which inputs it is meant."""
        return bool(self.remark) or self.passage.has_condition

    def misreadings(self, is_last: bool) -> Iterator[str]:
        """Why one of its links may not be the one that its author sees."""
        if self.is_uncertain or self._may_be_several():
            yield "the text does not make plain what the two sides are"
        if is_last and (number := _EQUATION_NUMBER.search(spelt(self.members[-1].tokens))):
            yield f"`{number[1]}` is read as a factor; if it is the equation's number, use `\\tag`"
        if any(a.relation == "=" and b.relation == ":" and b.tokens for a, b in pairwise(self.members)):
            yield "what follows the colon is left out, but the colon may be a product or a quotient"
        if any(token.text.endswith("cancel") for token in self.passage.tokens):
            yield "what is struck out is read as if it were not"

    def _may_be_several(self) -> bool:
        """Whether a sentence or a source line starts within a member, as where a `\\\\` is lost."""
        for member, following in zip(self.members[1:], self.members[2:]):
            for (before, _), (token, depth) in pairwise(depths(member.tokens)):
                is_joined = depth or {before.text, token.text} & _OPERATORS
                ends_sentence = before.text == POINT and not depth and token.spaced and not before.spaced
                if ends_sentence or before.line < token.line == following.line and not is_joined:
                    return True
        return False


class _Cell(NamedTuple):
    """Tokens between two separators, and the separator before them."""

    separator: str
    tokens: list[Token]


def depths(tokens: Sequence[Token]) -> Iterator[tuple[Token, int]]:
    """Each token, and the number of groups, brackets and environments around it."""
    depth = 0
    for token in tokens:
        if token.text in (")", "]", "}", r"\}", r"\rangle") or token.text.startswith(r"\end{"):
            depth = max(depth - 1, 0)
        yield token, depth
        if token.text in ("(", "[", "{", r"\{", r"\langle") or token.text.startswith(r"\begin{"):
            depth += 1


def split(tokens: Sequence[Token], *marks: str) -> list[list[Token]]:
    pieces: list[list[Token]] = [[]]
    for token, depth in depths(tokens):
        if token.text in marks and not depth:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def members_of(tokens: Sequence[Token]) -> list[Member]:
    members = [Member("", tokens[0].line if tokens else 0, [])]
    for token, depth in depths(tokens):
        if token.text in RELATIONS and not depth:
            members.append(Member(token.text, token.line, []))
        else:
            members[-1].tokens.append(token)
    return members


class Chains:
    """The chains of the passages that are added."""

    def __init__(self) -> None:
        self.found: list[Chain] = []
        self.skips_next = False
        self._displayed: list[Chain] = []  # Those of the last row of a display.
        self._above: list[Chain] = []
        self._row: list[Chain] = []
        self._asides: set[Chain] = set()  # They may only give the reason for a step of the chain above them.

    def add(self, passage: Passage, tokens: Sequence[Token]) -> None:
        if passage.kind == "stray":
            self._fail(passage, tokens, "it is not between `$` signs, or in an environment that symnet knows")
            return
        try:
            cells, braces = _cells(_unwrapped(plain(tokens))), list(_labelled_braces(tokens))
        except Unread as error:
            if any(token.text == "=" for token in tokens):
                self._fail(passage, tokens, error.reason)
            return
        if cells[0].tokens and self._is_equated(passage, cells):
            cells[0].tokens.insert(0, Token("=", passage.line))
        elif cells[0].tokens and self._is_added(passage):
            self.found[-1].members[-1].tokens.extend([Token(passage.before, passage.line), *cells[0].tokens])
            self.found[-1].is_uncertain = True
            return
        self._above, self._row = self._displayed if passage.kind == "display" else self.found[-1:], []
        for row in _rows(cells):
            is_led_by_prose = row[0].tokens[0].kind == "prose"
            if is_led_by_prose and not any(_has_relation(cell.tokens) for cell in row):
                continue  # A reason, such as "from $y$: the chain rule".
            self._above, self._row = self._row or self._above, []
            if _is_list_with_shape(row):
                self._above = []
            for i, cell in enumerate(row):
                if not self._takes_rest(row[i:]):
                    self._add_cell(cell, passage)
            if is_led_by_prose and self._row and any(each.passage is passage for each in self._above):
                self._asides.update(self._row)
        self.found += [Chain(members_of(each), passage, is_uncertain=True) for each in braces]
        if passage.kind == "display":
            self._displayed = self._row or self._above

    def _is_equated(self, passage: Passage, cells: Sequence[_Cell]) -> bool:
        """Whether the prose gives the sign, as in `$a$ = $b$`, and in "$dy/dx$ is $2x$."."""
        last, tokens = self.found[-1] if self.found else None, cells[0].tokens
        if not last or passage.kind != "inline" or last.passage.after != passage.before or tokens[0].text in RELATIONS:
            return False
        is_value = len(members_of(tokens)) == 1 and "×" not in joined(tokens) and passage.after[:1] in ("", ".", ",")
        return passage.before == "=" or bool(_is_lone_slope(last) and is_value and _IS.fullmatch(passage.before))

    def _is_added(self, passage: Passage) -> bool:
        """As the `c` of `$a = b$ + $c$` is. At the start of a line, the sign is a list's bullet."""
        last = self.found[-1] if self.found else None
        if not last or passage.before not in ("+", "*", "/") or len(last.members) < 2 or _has_relation(passage.tokens):
            return False
        return last.passage.tokens[-1].line == passage.line

    def _takes_rest(self, cells: Sequence[_Cell]) -> bool:
        """Adds the first to the equation before it, if it is nothing else: `a = b \\quad c` is not `a = b`."""
        chain, (separator, tokens) = self._row[-1] if self._row else None, cells[0]
        if not chain or chain.members[-1].relation != "=" or chain.remark or chain.provisos or chain.failure:
            return False
        is_note = _is_remark(tokens, separator) or _is_aside(tokens) or re.search(f"[×…]|{DECLARE}", joined(tokens))
        is_list = any(_has_relation(cell.tokens) for cell in cells) or _is_open(chain)
        if separator not in (",", GAP) or is_note or is_list or separator == GAP and tokens[0].text in _OPERATORS:
            return False
        chain.members[-1].tokens.extend([tokens[0]._replace(text=","), *tokens] if separator == "," else tokens)
        chain.is_uncertain = True
        return True

    def _add_cell(self, cell: _Cell, passage: Passage) -> None:
        tokens = [token for token in cell.tokens if token.text != DECLARE]
        self.skips_next |= len(tokens) < len(cell.tokens)
        last = next(reversed(self._row or self._above), None)
        if not tokens:
            return
        if _is_remark(tokens, cell.separator):
            if self._row:
                self._row[-1].remark += " ".join(token.text for token in tokens)
        elif tokens[0].text in RELATIONS and last:
            self._continue(members_of(tokens)[1:], cell.separator, passage)
        elif cell.separator == IMPLIES and last and _is_lone_slope(last) and len(members_of(tokens)) == 1:
            last.members.append(Member("=", tokens[0].line, tokens))  # Some write an arrow for it.
            last.is_uncertain = True
        elif last and _runs_on(last, cell, passage):
            first, *others = members_of(tokens)
            last.is_uncertain |= not _is_open(last) and tokens[0].text not in _OPERATORS
            last.members[-1].tokens.extend(first.tokens)
            last.members += others
            self._row = self._row or [last]
        elif self._row and self._row[-1].provisos and cell.separator == "," and len(members_of(tokens)) == 1:
            self._row[-1].provisos[-1].members[-1].tokens.extend([tokens[0]._replace(text=","), *tokens])
        elif self._row and _is_proviso(self._row[-1], tokens):
            inside = tokens[1:-1] if tokens[0].text == "(" else tokens
            inside = inside[1:] if joined(inside[:1]) == r"\forall" else inside
            self._row[-1].provisos.append(Chain(members_of(inside), passage))
        elif _hides_equation(tokens):
            self._fail(passage, tokens, "an equation stands within brackets, or in an environment that has no rule")
        else:
            self._begin(_chain_of(members_of(tokens), passage))

    def _fail(self, passage: Passage, tokens: Sequence[Token], reason: str) -> None:
        members = [Member("", passage.line, []), Member("=", passage.line, list(tokens))]
        self._begin(Chain(members, passage, failure=reason))

    def _begin(self, chain: Chain) -> None:
        self.found.append(chain)
        self._row.append(chain)
        self._note_skip(chain)

    def _note_skip(self, chain: Chain) -> None:
        if self.skips_next and any(member.relation == "=" for member in chain.members):
            chain.is_skipped, self.skips_next = True, False

    def _continue(self, members: Sequence[Member], separator: str, passage: Passage) -> None:
        """A row that starts with `=` continues the chain above it. So does each further column of an alignment."""
        is_column = separator == "&" and len(self._row) < len(self._above)
        if self._row and not is_column:
            chain = self._row[-1]
        else:
            chain = self._above[len(self._row)]
            is_second_remark = len(self._above) > 1 and not chain.remark
            is_new_formula = passage.kind == "inline" and passage.before != "="
            chain.is_uncertain |= is_second_remark or is_new_formula or chain in self._asides
            self._row.append(chain)
        chain.members += members
        self._note_skip(chain)


def _chain_of(members: list[Member], passage: Passage) -> Chain:
    """In `i \\ne j : a = b`, what comes before the colon is a proviso."""
    relations = [member.relation for member in members]
    if relations[2:4] != [":", "="] or relations[1] not in {*COMPARISONS, "="} or len(members[1].tokens) > 1:
        return Chain(members, passage)
    return Chain([members[2]._replace(relation=""), *members[3:]], passage, [Chain(members[:2], passage)])


def _unwrapped(tokens: list[Token]) -> list[Token]:
    """Without the braces of a box, or the array or cases, that holds whole equations."""
    cursor, result = Cursor(tokens), list[Token]()
    for _ in range(4 * len(tokens)):
        if not cursor:
            break
        token = cursor.take()
        starts_cell = not result or result[-1].text in (_ROW_END, "&", GAP, IMPLIES, ",") or result[-1].kind == "prose"
        if token.text == r"\{" and starts_cell and cursor.peek() and _opens_system(cursor):
            continue
        if token.text in _HOLDERS and starts_cell:
            closing = token._replace(text=_HOLDERS[token.text])
            inside = cursor.until(closing.text, token.text)
            ends_cell = cursor.peek() in ("", _ROW_END, "&", GAP)
            is_whole = inside and (
                inside[0].kind == "prose" or _is_group(inside) or ends_cell and inside[0].text in _OPERATORS
            )
            first_cell = split(inside, "&", _ROW_END)[0] if token.text == r"\begin{cases}" else inside
            if _has_relation(first_cell) or is_whole:
                cursor.put_back(inside)
            else:
                result += [token, *inside, closing]
        else:
            result.append(token)
    return result + cursor.rest()


def _opens_system(cursor: Cursor) -> bool:
    """Whether the brace that has just been taken is never closed."""
    return all(cursor.peek(ahead) != r"\}" for ahead in range(len(cursor)))


def _labelled_braces(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """The equation in each `\\underbrace{dy/dx}_{2x}` and `\\underbrace{a}_{= b}`."""
    cursor = Cursor(tokens)
    while cursor:
        if (brace := cursor.take()).text not in (r"\underbrace", r"\overbrace"):
            continue
        inside = cursor.argument()
        label = cursor.argument() if cursor.accept("_", "^") else []
        label = [] if len(label) == 1 and cursor.peek() == "{" else plain(label)  # As in `_\text{a remark}`.
        cursor.put_back(inside)
        formula, text = plain(inside), joined(label)
        is_remark = any(each.kind in ("prose", "word") for each in label) or re.search(r"×|^\(\w+\)$|^$", text)
        if not is_remark and (text[0] == "=" or len(members_of(label)) == 1 and _SLOPE.search(joined(formula) + text)):
            yield [*formula, brace._replace(text="="), *label[text[0] == "=" :]]


def _has_relation(tokens: Sequence[Token]) -> bool:
    return len(members_of(tokens)) > 1


def _is_group(tokens: Sequence[Token]) -> bool:
    return tokens[0].text == "{" and sum(not depth for _, depth in depths(tokens)) == 2 and tokens[-1].text == "}"


def _cells(tokens: Sequence[Token]) -> list[_Cell]:
    cells, is_prose = [_Cell(_ROW_END, [])], False
    for i, (token, depth) in enumerate(depths(tokens)):
        is_beside_relation = bool(cells[-1].tokens) and (
            cells[-1].tokens[-1].text in RELATIONS or joined(tokens[i + 1 : i + 2]) in RELATIONS
        )
        if token.text in ("&", GAP) and is_beside_relation and not is_prose:
            continue
        if token.text in (_ROW_END, "&", GAP, IMPLIES, ",", ";") and not depth:
            _open_cell(cells, token.text)
        elif token.text == "." and not depth and not any(each.is_digit for each in tokens[i + 1 : i + 2]):
            _open_cell(cells, ";")
        elif token.text not in (_ROW_END, "&", GAP) or _is_in_environment(cells[-1].tokens):
            if not depth and (is_prose or token.kind == "prose"):
                _open_cell(cells, "text")
            cells[-1].tokens.append(token)
        is_prose = token.kind == "prose" and not depth
    return cells


def _rows(cells: Sequence[_Cell]) -> list[list[_Cell]]:
    rows: list[list[_Cell]] = []
    for cell in cells:
        if cell.separator == _ROW_END:
            rows.append([])
        if cell.tokens:
            rows[-1].append(cell)
    return [row for row in rows if row]


def _open_cell(cells: list[_Cell], separator: str) -> None:
    """Of several separators in a row, the end of a row counts, and else the first."""
    if cells[-1].tokens or separator == _ROW_END:
        cells.append(_Cell(separator, []))


def _is_in_environment(tokens: Sequence[Token]) -> bool:
    begun, ended = (sum(token.text.startswith(mark) for token in tokens) for mark in (r"\begin{", r"\end{"))
    return begun > ended


def _is_remark(tokens: Sequence[Token], separator: str) -> bool:
    if tokens[0].kind == "prose" or re.fullmatch(
        r"\([\d.*]*[a-z]?\)|\[\d+\]|\\(blacksquare|square|checkmark)", joined(tokens)
    ):
        return True
    is_aside = tokens[0].text in "([" and any(token.kind == "prose" or token.text == r"\because" for token in tokens)
    words = [token for token in tokens if token.text not in "()[]:"]
    is_word = len(words) == 1 and words[0].kind == "word" and (separator != _ROW_END or len(tokens) == 1)
    return is_word or is_aside and len(members_of(tokens)) == 1 and tokens[0].text not in _OPERATORS


def _is_list_with_shape(row: Sequence[_Cell]) -> bool:
    """As `x, y : n` is, whose `x` is not the rest of the formula above it."""
    relations = [member.relation for cell in row for member in members_of(cell.tokens)[1:]]
    is_list = len(row) > 1 and all(cell.separator == "," for cell in row[1:])
    return is_list and relations in ([":"], ["∈"]) and row[0].tokens[0].text not in _OPERATORS


def _is_lone_slope(chain: Chain) -> bool:
    return len(chain.members) == 1 and bool(_SLOPE.search(joined(chain.members[0].tokens)))


def _hides_equation(tokens: Sequence[Token]) -> bool:
    text = re.sub(r"_\{[^{}]*\}", "", joined(tokens))
    return len(members_of(tokens)) == 1 and "=" in text and bool(_SLOPE.search(text))


def _is_open(chain: Chain) -> bool:
    tokens = chain.members[-1].tokens
    return not tokens or tokens[-1].text in _OPERATORS


def _runs_on(chain: Chain, cell: _Cell, passage: Passage) -> bool:
    """Whether a cell is the rest of the chain's last member."""
    if cell.separator not in (_ROW_END, "&", GAP) or passage.kind == "inline" and chain.passage is not passage:
        return False
    first, has_relation = cell.tokens[0].text, _has_relation(cell.tokens)
    if _is_open(chain) or first in _OPERATORS and (first != "-" or not has_relation and chain.passage is passage):
        return True
    is_equation = len(chain.members) > 1 and chain.members[-1].relation == "=" and chain.passage is passage
    is_next_row = cell.separator == _ROW_END and first != "…"
    goes_on = is_next_row or first in ("(", "[", r"\frac", r"\sum")
    return is_equation and not has_relation and not _is_aside(cell.tokens) and goes_on


def _is_aside(tokens: Sequence[Token]) -> bool:
    is_bracketed = tokens[0].text == "(" and tokens[-1].text == ")"
    return tokens[0].text == r"\forall" or is_bracketed and _has_relation(tokens[1:-1])


def _is_proviso(chain: Chain, tokens: Sequence[Token]) -> bool:
    is_range = re.fullmatch(r"[a-zℓ]=[\dLT]([-+]\d)?|\d[<≤][a-zℓ][<≤].*|[lℓt][<≤>≥][\dLT]", joined(tokens))
    return (
        bool(is_range)
        and len(chain.members[-1].tokens) > 2
        or _is_aside(tokens)
        or bool(_PROVISO.match(chain.remark.lower()))
    )
