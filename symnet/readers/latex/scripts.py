"""Reading subscripts and superscripts, and the words that are written as rows of letters."""

import re
from collections.abc import Collection, Sequence

from symnet.readers.latex.chains import split
from symnet.readers.latex.syntax import Script
from symnet.readers.latex.tokens import Cursor, Token, Unread, joined

_ENCLOSED = {"(": ")", "[": "]", "<": ">", r"\langle": r"\rangle"}
_INDICES = re.compile("[i-np-s]+")  # As in `x_{ijkl}`, which is no word.
_MARKED = re.compile(r"([dδ])(?:\\[a-z]+)?\{?([^\W_])\}?([_^\d].*)?")


def without_braces(tokens: Sequence[Token]) -> list[Token]:
    return [token for token in tokens if token.text not in ("{", "}")]


def script(tokens: Sequence[Token]) -> Script:
    tokens = without_braces(tokens)
    if enclosed(tokens):
        tokens = tokens[1:-1]
    if not tokens:
        raise Unread("a script is empty")
    return tuple(_atoms(piece) for piece in split(tokens, ","))


def enclosed(tokens: Sequence[Token]) -> bool:
    """Whether this is one pair of brackets with something in it."""
    is_pair = len(tokens) > 2 and _ENCLOSED.get(tokens[0].text) == tokens[-1].text
    return is_pair and tokens[0].text not in (token.text for token in tokens[1:-1])


def _atoms(tokens: Sequence[Token]) -> tuple[str, ...]:
    """`ij'` is two atoms, and so is `y_ik`. Arithmetic, and a word, are one."""
    tokens = [token._replace(text="l") if token.text == "ℓ" else token for token in tokens]
    text = joined(tokens)
    is_word = re.search("[a-z]{4}", text) and not _INDICES.fullmatch(text)
    if is_word or re.search("[-+:=≠<>]", text) or text in ("in", "out", "new", "old", "hid", "max", "min", "net"):
        return (text,)
    atoms: list[str] = []
    for token in tokens:
        last = atoms[-1] if atoms else ""
        if last and (token.text in "'_^" or last[-1] in "_^" or token.is_digit and last.isdigit()):
            atoms[-1] += token.text.replace("^", "")
        else:
            atoms.append(token.text.strip())
    return tuple(atoms)


def letter_run(cursor: Cursor) -> str:
    """The letters that come next, up to a space."""
    length = 0
    while (token := cursor.token(length)).is_letter and length < 24 and not (length and token.spaced):
        length += 1
    return "".join(cursor.peek(ahead) for ahead in range(length))


def words_in(tokens: Sequence[Token], is_target: bool) -> set[str]:
    """Rows of letters that are one name: `net` or `dW` alone on the left of an equation, or `out` after ∂."""
    cursor, found = Cursor(tokens), set()
    run = letter_run(cursor)
    is_alone = re.fullmatch(r"[^-+()]*", re.sub(r"[_^]\{[^{}]*\}|\([\w,]*\)$", "", joined(tokens)))
    follows = joined(tokens[len(run) : len(run) + 1])
    if is_target and is_alone and re.fullmatch(r"[A-Za-z][a-z]{2,}|[A-Z]{3}", run) and follows in ("", "_", "^", "("):
        found.add(run)
    if is_target and is_alone and (match := _MARKED.fullmatch(joined(tokens))):
        found.add(match[1] + match[2])
    while cursor:
        if cursor.take().text == "∂" and re.fullmatch(r"[A-Za-z][a-z]{2,}", run := letter_run(cursor)):
            found.add(run)
    return found


def with_words(tokens: Sequence[Token], words: Collection[str], functions: Collection[str]) -> list[Token]:
    """Each known word as one token. A function's name may end a row of letters, as in `ylog(p)`, or begin it."""
    cursor, result = Cursor(tokens), list[Token]()
    while cursor:
        run = letter_run(cursor)
        run = run[:3] if len(run) == 4 and run[:3] in ("log", "exp") else run
        starts_run = not result or not result[-1].is_letter or cursor.token().spaced
        is_call = run.lower() in functions and len(run) > 1 and cursor.peek(len(run)) in ("(", "'", "{", "[", "^")
        is_word = (
            run in words
            and len(run) > 2
            or starts_run
            and re.fullmatch(r"[A-Za-z][a-z]{3,}", run)
            and re.search("[aeiou]", run)
            and not _INDICES.fullmatch(run)
        )
        ends_in_call = any(run[start:].lower() in functions for start in (1, 2) if len(run) > start + 2)
        if is_call or run.lower() in functions and len(run) > 2 or is_word and not ends_in_call:
            first, *_ = [cursor.take() for _ in run]
            result.append(first._replace(text=run, kind="word"))
        else:
            result.append(cursor.take())
    return result
