"""Taking out of a formula what only changes its look, and giving each sign one spelling."""

import re
from collections.abc import Callable, Sequence
from itertools import count

from symnet.readers.latex.passages import DISPLAYS
from symnet.readers.latex.tokens import MOST_NESTING, PARAGRAPH, Cursor, Token, Unread, greek, joined, spelt


def _commands(names: str) -> list[str]:
    return ["\\" + name for name in names.split()]


GAP, IMPLIES, REALS, SET_TO = "<gap>", "<implies>", "ℝ", "<set to>"
POINT = "∙"  # A full stop between two factors.
_SPELLINGS = {
    **dict.fromkeys(_commands("quad qquad hfill eqno"), GAP),
    **dict.fromkeys(_commands("Rightarrow Longrightarrow implies iff Leftrightarrow Longleftrightarrow"), IMPLIES),
    **dict.fromkeys(_commands("therefore"), IMPLIES),
    **dict.fromkeys(_commands("coloneqq coloneq triangleq equiv doteq defeq eqqcolon"), "="),
    **dict.fromkeys(_commands("gets leftarrow longleftarrow Leftarrow"), "←"),
    **dict.fromkeys(_commands("dfrac tfrac cfrac"), r"\frac"),
    **dict.fromkeys(_commands("odot circ"), "⊙"),
    **dict.fromkeys(_commands("cdot cdotp bullet centerdot"), "·"),
    **dict.fromkeys(_commands("top intercal"), "⊤"),
    **dict.fromkeys(_commands("| Vert lVert rVert parallel"), "‖"),
    **dict.fromkeys(_commands("vert lvert rvert mid"), "|"),
    **dict.fromkeys(_commands("dots ldots cdots hdots vdots ddots dotsc dotsb"), "…"),
    **dict.fromkeys(_commands("cr newline"), r"\\"),
    **dict.fromkeys(_commands("ne neq"), "≠"),
    **dict.fromkeys(_commands("le leq leqslant"), "≤"),
    **dict.fromkeys(_commands("ge geq geqslant"), "≥"),
    **dict.fromkeys(_commands("to rightarrow longrightarrow mapsto"), "→"),
    **dict.fromkeys(_commands("triangle vartriangle bigtriangleup"), "Δ"),
    **dict.fromkeys(_commands("triangledown bigtriangledown"), "∇"),
    r"\Box": r"\square",
    r"\lt": "<",
    r"\gt": ">",
    r"\times": "×",
    r"\otimes": "⊗",
    r"\ast": "*",
    r"\star": "*",
    r"\ell": "ℓ",
    r"\colon": ":",
    r"\lbrack": "[",
    r"\rbrack": "]",
    r"\lbrace": r"\{",
    r"\rbrace": r"\}",
    r"\prime": "'",
    r"\in": "∈",
    r"\widehat": r"\hat",
    r"\widetilde": r"\tilde",
    r"\overline": r"\bar",
    r"\Re": REALS,
    r"\div": "/",
    r"\imath": "i",
    r"\jmath": "j",
    r"\partial": "∂",
    r"\nabla": "∇",
    "ϵ": "ε",
    "ϕ": "φ",
}
_PAIRS = {(":", "="): "=", ("=", ":"): "=", ("+", "="): "←", ("-", "="): "←", (r"\not", "="): "≠", ("!", "="): "≠"}
_PAIRS |= {("<", "="): "≤", (">", "="): "≥", ("=", "="): "=", ("=", ">"): IMPLIES}
_PAIRS |= {(".", "*"): "⊙", (".", "/"): "/", (".", "^"): "^"}  # MATLAB's.
_SPACES = (r"\ ", r"\;", "~")  # Two in a row set formulas apart.
_SIZES = _commands("left right middle big Big bigg Bigg bigl Bigl biggl Biggl bigr Bigr biggr Biggr bigm")
_INVISIBLE = {
    *_commands(", ; : ! > / displaystyle textstyle scriptstyle limits nolimits nonumber notag thinspace enspace space"),
    *_commands("rm bf it cal sf boldmath small large Large footnotesize normalsize allowbreak hline relax qedhere fi"),
    *_commands("enskip medspace thickspace negthinspace mathstrut strut displaybreak protect xspace"),
    *(r"\ ", "~", PARAGRAPH, "$", "\u200b"),
}
_WITH_HIDDEN_ARGUMENT = set(_commands("label tag color phantom hphantom vphantom vspace mspace eqref ref"))
# Each shows its last argument. The number is of those before it.
_WRAPPERS = {
    **dict.fromkeys(
        _commands("boxed fbox framebox ensuremath mathord mathop mathbin mathrel smash underline cancel bcancel"), 0
    ),
    **dict.fromkeys(_commands("mathcal mathscr mathsf mathfrak mathnormal mathclap lefteqn substack Aboxed"), 0),
    r"\textcolor": 1,
    r"\colorbox": 1,
    r"\scalebox": 1,
    r"\resizebox": 2,
    r"\mathcolor": 1,
}
_BOLD = _commands("mathbf boldsymbol bm pmb vec bold mathbfit symbf overrightarrow")
_UPRIGHT = _commands("mathrm operatorname mathit mathtt")
_TEXT = _commands("text textsc textup textsl textrm textit textbf textsf texttt textnormal mbox hbox emph")
_CONNECTIVES = frozenset(
    "and or where if for with otherwise else since so then when thus hence because let but by as while is at "
    "from using substitute substituting therefore si sinon falls wenn sonst".split()
)
_STARTS_FACTOR = re.compile(
    r"[\w([{|]|\\(?!(q?quad|hspace|text|mbox|label|tag|no|end|cr|newline|qed|hfill|eqno|Box|square|blacksquare))[A-Za-z]+"
)


def plain(tokens: Sequence[Token], depth: int = 0) -> list[Token]:
    if depth > MOST_NESTING:
        raise Unread(f"it is nested more than {MOST_NESTING} deep")
    cursor, result = Cursor(tokens), list[Token]()
    while cursor:
        token = cursor.take()
        if token.text in _RULES:
            result += _RULES[token.text](token, cursor, depth + 1)
        elif token.text + cursor.peek() == "{}" and not (result and result[-1].text in ("^", "_")):
            cursor.take()  # It only gives the sign beside it its spacing.
        elif (token.text, cursor.peek()) in _PAIRS:
            result.append(token._replace(text=_PAIRS[token.text, cursor.take().text]))
        elif token.text in _SPACES and cursor.peek() in _SPACES:
            result.append(token._replace(text=GAP))
        elif token.text == ".":
            result.append(token._replace(text=_point(joined(result[-1:]), cursor)))
        elif token.text not in _INVISIBLE:
            result.append(token._replace(text=_SPELLINGS.get(token.text) or greek(token.text) or token.text))
        elif cursor:
            cursor.put_back([cursor.take()._replace(spaced=True)])
    return result


def _point(before: str, cursor: Cursor) -> str:
    """Between two factors it multiplies, and three are an ellipsis."""
    if cursor.peek() == ".":
        while cursor.accept("."):
            continue
        return "…"
    after = next(text for i in count() if (text := cursor.peek(i)) not in (r"\,", r"\;", *_SIZES))
    ends_factor = before[-1:].isalnum() and len(before) == 1 or before in (")", "]", "}", "'", "⊤", "|", "‖")
    is_decimal = before.isdigit() and after.isdigit()
    return POINT if ends_factor and not is_decimal and _STARTS_FACTOR.fullmatch(after) else "."


def _argument(cursor: Cursor) -> list[Token]:
    """In `\\mathbf\\hat{y}`, which MathJax allows, the argument is not one token."""
    inside = cursor.argument()
    if joined(inside) in (r"\hat", r"\tilde", r"\bar"):
        inside += _grouped(inside[0], cursor.argument())
    return inside


def _grouped(at: Token, tokens: Sequence[Token]) -> list[Token]:
    if len(tokens) == 1:
        return [tokens[0]._replace(spaced=True)]
    return [Token("{", at.line, True), *tokens, Token("}", at.line)]


def _hidden(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    cursor.accept("*")
    cursor.optional()
    cursor.argument()
    return []


def _gap(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    _hidden(token, cursor, depth)
    return [token._replace(text=GAP)]


def _size(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    if cursor.peek() in ("<", ">"):
        return [token._replace(text=r"\langle" if cursor.take().text == "<" else r"\rangle")]
    cursor.accept(".")
    return []


def _wrapper(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    for _ in range(_WRAPPERS[token.text]):
        cursor.argument()
    return _grouped(token, plain(_argument(cursor), depth))


def _brace(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    inside = plain(cursor.argument(), depth)
    if cursor.accept("_", "^") and joined(cursor.argument()) in (*_TEXT, *_UPRIGHT, *_BOLD):
        cursor.argument()
    return _grouped(token, inside)


def _stacked(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    note, inside = joined(cursor.argument()), plain(cursor.argument(), depth)
    if joined(inside) == "=" and re.search("!|set", note):
        return [token._replace(text=SET_TO)]
    if joined(inside) == "=" and note == "?":
        return [token._replace(text=r"\simeq")]
    return _grouped(token, inside)


def _bold(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    inside = plain(_argument(cursor), depth)
    if len(inside) > 2 and all(each.is_letter and each.text.islower() for each in inside):
        return [Token(joined(inside), token.line, True, "word")]
    return _grouped(token, [each._replace(kind="bold") if each.kind == "plain" else each for each in inside])


def _blackboard(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    letter = joined(cursor.argument())
    return [token._replace(text={"R": REALS, "1": "𝟙", "I": "𝟙"}.get(letter, rf"\mathbb{{{letter}}}"))]


def _upright(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    cursor.accept("*")
    inside = cursor.argument()
    text = spelt(each for each in inside if each.text not in _INVISIBLE).replace(r"\_", "-")
    if text.lower() in _CONNECTIVES:
        return [Token(text, token.line, True, "prose")]
    if text == "x" and token.text not in _UPRIGHT and inside[0].spaced:  # As in `a \text{ x } b`.
        return [token._replace(text="×")]
    if re.fullmatch(r"[^\W\d_][^\W_]+(-[^\W_]+)*", text):
        return [Token(text, token.line, True, "word")]
    is_formula = token.text in _UPRIGHT or len(text) == 1 and text.isalnum() or _holds_only_maths(inside)
    if is_formula and not re.search(r"[a-z]{2} [a-z]{2}", text):
        return _grouped(token, plain(inside, depth))
    return _prose(token, inside, depth)


def _holds_only_maths(tokens: Sequence[Token]) -> bool:
    """As `$x$` does, or `\\fbox{$x$}`."""
    texts = [each.text for each in tokens]
    return texts.count("$") == 2 and texts[0] in ("$", *_WRAPPERS) and joined(tokens).rstrip("}").endswith("$")


def _prose(at: Token, tokens: Sequence[Token], depth: int) -> list[Token]:
    """Text, and the formulas within it, as in `\\text{if $i = j$}`."""
    cursor, result = Cursor([*tokens, Token("$", at.line)]), []
    while cursor:
        if words := spelt(cursor.until("$")):
            result.append(Token(words + " ", at.line, True, "prose"))
        if cursor:
            result += plain(cursor.until("$"), depth)
    return result


def _between_rows(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    row_end = token._replace(text=r"\\")
    return [row_end, Token(spelt(cursor.argument()) + " ", token.line, True, "prose"), row_end]


def _row_end(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    cursor.accept("*")
    if re.match(r"\[-?[\d.]+(pt|ex|em|mm|cm|in)\]", joined(cursor.token(ahead) for ahead in range(10))):
        cursor.optional()
    return [token]


def _environment(token: Token, cursor: Cursor, depth: int) -> list[Token]:
    name = joined(cursor.argument()).rstrip("*")
    if token.text == r"\begin" and name in ("array", "alignat", "alignedat"):
        cursor.argument()
    if name in DISPLAYS:
        return []
    return [token._replace(text=f"{token.text}{{{re.sub('^[bp]?matrix', 'matrix', name).removeprefix('d')}}}")]


_RULES: dict[str, Callable[[Token, Cursor, int], list[Token]]] = {
    **dict.fromkeys(_WITH_HIDDEN_ARGUMENT, _hidden),
    **dict.fromkeys(_SIZES, _size),
    **dict.fromkeys(_WRAPPERS, _wrapper),
    **dict.fromkeys(_commands("underbrace overbrace"), _brace),
    **dict.fromkeys(_commands("stackrel overset underset"), _stacked),
    **dict.fromkeys(_BOLD, _bold),
    **dict.fromkeys(_commands("mathbb mathbbm mathds Bbb"), _blackboard),
    **dict.fromkeys((*_UPRIGHT, *_TEXT), _upright),
    **dict.fromkeys(_commands("intertext shortintertext"), _between_rows),
    **dict.fromkeys(_commands("begin end"), _environment),
    r"\hspace": _gap,
    r"\\": _row_end,
}
