"""A document as a list of formulas and declarations, each with the prose around it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from symnet.errors import InputError, Site
from symnet.readers.latex.tokens import DECLARE, END_DECLARE, PARAGRAPH, Cursor, Token, Unread, joined, spelt

Kind: TypeAlias = Literal["inline", "display", "declaration", "inclusion", "stray"]
DISPLAYS = frozenset(
    "equation align alignat flalign gather multline eqnarray displaymath math dmath IEEEeqnarray "
    "empheq numcases aligned alignedat split gathered multlined".split()
)
_CLOSING = {r"\(": r"\)", r"\[": r"\]", "$": "$"}
_HEADINGS = {r"\chapter", r"\section", r"\subsection", r"\subsubsection", r"\paragraph"}
_LONGEST_SENTENCE = 300
_LONGEST_DERIVATIVE = 20  # Tokens.
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.;!?](?:\s|$)|\n")
_CONDITION = re.compile(r"[≠<>≤≥∈]|\\(neq?|[lg]eq?(slant)?|[lg]t|in|not|notin) |(set|stackrel|tag) \{[^{}]*=")


@dataclass(eq=False)
class Passage:
    """`before` and `after` are the prose up to the next passage. In them, a line break ends a paragraph.

    `sentence` has all the words of its sentence that come before it, across any inline formulas.
    A `stray` is an equation for a derivative that stands in the prose.
    """

    kind: Kind
    tokens: list[Token]
    line: int
    before: str = ""
    after: str = ""
    sentence: str = ""

    @property
    def lead_in(self) -> str:
        """The words of its sentence that come just before it."""
        return _SENTENCE_END.split(self.before.rstrip() if self.kind == "display" else self.before)[-1].lower()

    @cached_property
    def has_condition(self) -> bool:
        """Whether it has a comparison anywhere, or an equation in a tag or over a sign."""
        return bool(_CONDITION.search(" ".join(token.text for token in self.tokens)))

    @property
    def follow_up(self) -> str:
        return _SENTENCE_END.split(self.after)[0].lower()


def passages_of(tokens: Sequence[Token], file: str) -> list[Passage]:
    cursor, found, prose = Cursor(tokens), list[Passage](), list[Token]()
    is_preamble = r"\documentclass" in (token.text for token in tokens)
    while cursor:
        token = cursor.take()
        try:
            name = joined(cursor.argument()).rstrip("*") if token.text in (r"\begin", r"\end") else ""
            passages = _passages_at(token, name, cursor)
        except Unread:
            raise InputError("the mathematics that opens here is never closed", Site(file, token.line)) from None
        if name == "document" and token.text == r"\end":
            for passage in _declarations_left(cursor):
                _append(found, passage, prose)
                prose = []
            break
        is_preamble = is_preamble and name != "document"
        if not passages:
            prose.append(token)
            passages = [Passage("stray", [], token.line)] if token.text == "=" and _ends_in_derivative(prose) else []
        for passage in passages:
            if passage.kind == "declaration" or not is_preamble:
                _append(found, passage, prose)
                prose = []
    if found:
        found[-1].after = _text(prose)
    return found


def _ends_in_derivative(prose: Sequence[Token]) -> bool:
    return any(token.text in (r"\partial", r"\nabla") for token in prose[-_LONGEST_DERIVATIVE:])


def _declarations_left(cursor: Cursor) -> Iterator[Passage]:
    """TeX reads nothing after the document's end, but that is where people add comments."""
    while cursor:
        if (token := cursor.take()).text == DECLARE:
            yield from _passages_at(token, "", cursor)


def _append(found: list[Passage], passage: Passage, prose: Sequence[Token]) -> None:
    passage.before = _text(prose)
    passage.sentence = passage.lead_in
    if found:
        found[-1].after = passage.before
        if found[-1].kind != "display" and not _SENTENCE_END.search(passage.before.rstrip()):
            passage.sentence = f"{found[-1].sentence[-_LONGEST_SENTENCE:]} {passage.lead_in}"
    found.append(passage)


def _text(prose: Sequence[Token]) -> str:
    words = []
    for token in prose:
        if token.text in (PARAGRAPH, r"\item", r"\\") or token.text in _HEADINGS:
            words.append(token._replace(text="\n"))
        elif token.text[0] in "\\{}~":
            words.append(token._replace(text=" "))
        else:
            words.append(token)
    return "." + spelt(words) if words and words[0].text == "\n" else spelt(words)


def _passages_at(token: Token, environment: str, cursor: Cursor) -> list[Passage]:
    if token.text == DECLARE:
        return [Passage("declaration", _until(cursor, END_DECLARE), token.line)]
    if token.text in (r"\input", r"\include", r"\subfile"):
        return [Passage("inclusion", cursor.argument(), token.line)]
    if token.text == r"\ensuremath":
        return [Passage("inline", cursor.argument(), token.line)]
    if token.text == r"\begin" and environment in DISPLAYS:
        if environment == "empheq":
            cursor.optional()
        if environment.startswith(("alignat", "alignedat", "IEEE", "empheq", "numcases")):
            cursor.argument()
        return _formula("display", _environment(cursor), token.line)
    if token.text == "$" and cursor.peek() == "$" and not cursor.token().spaced:
        cursor.take()
        inside = cursor.until("$")
        if not cursor.accept("$"):
            raise Unread("a `$` is missing")
        return _formula("display", inside, token.line)
    if token.text in _CLOSING:
        inside = cursor.until("$") if token.text == "$" else _until(cursor, _CLOSING[token.text])
        if token.text == "$" and any(each.text == PARAGRAPH for each in inside):
            raise Unread("a `$` is missing")
        return _formula("display" if token.text == r"\[" else "inline", inside, token.line)
    return []


def _until(cursor: Cursor, closing: str) -> list[Token]:
    tokens = []
    while not cursor.accept(closing):
        tokens.append(cursor.take())
    return tokens


def _environment(cursor: Cursor) -> list[Token]:
    tokens, depth = list[Token](), 1
    while True:
        token = cursor.take()
        depth += {r"\begin": 1, r"\end": -1}.get(token.text, 0)
        if not depth:
            if joined(cursor.argument()).rstrip("*") not in DISPLAYS:
                raise Unread("another environment ends first")
            return tokens
        tokens.append(token)


def _formula(kind: Kind, tokens: Sequence[Token], line: int) -> list[Passage]:
    """Declarations within a formula come before it. A `skip` stays, since it is about the next row."""
    cursor, declarations, kept = Cursor(tokens), [], []
    while cursor:
        token = cursor.take()
        if token.text != DECLARE or joined(inside := _until(cursor, END_DECLARE)) == "skip":
            kept.append(token)
        else:
            declarations.append(Passage("declaration", inside, token.line))
    return [*declarations, Passage(kind, kept, line)]
