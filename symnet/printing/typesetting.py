"""A page as LaTeX: a fragment to paste, or a document in which nothing sticks out into the margin."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from symnet.printing.book_pages import spelled
from symnet.printing.figures import Figures
from symnet.printing.names import in_ascii
from symnet.printing.pages import Handout, Note, PageEquation, SpelledPage

# The last resort for a line that long names have made wider than the page: it is shrunk to fit.
_PREAMBLE = r"""\documentclass[11pt,fleqn]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath, graphicx}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\newsavebox{\formula}
\newcommand{\fit}[2]{\sbox{\formula}{$\displaystyle #2$}%
  \ifdim\wd\formula>#1\linewidth \resizebox{#1\linewidth}{!}{\usebox{\formula}}\else\usebox{\formula}\fi}
\newcommand{\heading}[1]{\par\smallskip{\large\bfseries #1}}
\setlength{\jot}{5pt}
\raggedright
\begin{document}"""
_LEFT, _RIGHT, _WIDE, _SPAN, _NAMES, _SHAPE = 0.2, 0.66, 0.72, 0.16, 0.6, 0.25  # Shares of the line's width.
_WIDEST_GLYPHS_IN_A_LINE, _GLYPHS_IN_A_LINE, _GLYPHS_IN_A_FULL_LINE = 40, 56, 80
_GLYPHS_TOO_SMALL_TO_READ = 100  # Once their row is shrunk to fit.
_ROWS_KEPT_TOGETHER = 4
_LONGEST_REASON = 72  # Glyphs.
_NO_GLYPH = re.compile(r"\\(left|right|frac|mathrm|mathbf|boldsymbol|operatorname|begin{\w+}|end{\w+}|[,!])|[\s{}^_]")
_TOKEN = re.compile(r" [-+] | \\odot |\\[a-zA-Z]+|.")
_OPENING, _CLOSING = ("(", "{", r"\left", r"\begin"), (")", "}", r"\right", r"\end")
_SIGNS = " + ", " - "
_BREAK, _GAP = " \\\\\n", " \\\\[1ex]\n"
_STRUT = r"\rule{0pt}{3ex}"
_SKIP = "% symnet: skip\n"
_EVERY = "Every example, from the same weights"

Fit = Callable[[str, float], str]


def _glyphs(formula: str) -> int:
    return len(re.sub(r"\\(\w\w)\w*", r"\1", _NO_GLYPH.sub(lambda _: ";", formula)).replace(";", ""))


def _fitted(formula: str, share: float) -> str:
    return formula if _glyphs(formula) <= share * _WIDEST_GLYPHS_IN_A_LINE else rf"\fit{{{share:.2g}}}{{{formula}}}"


def _as_it_is(formula: str, share: float) -> str:
    return formula


def _in_prose(note: Note) -> str:
    return "".join(f"${part}$" if i % 2 else part for i, part in enumerate(note))


def _in_mathematics(note: Note) -> str:
    return " ".join(
        part.replace(", ", r",\, ") if i % 2 else rf"\text{{{part}}}" for i, part in enumerate(note) if part
    )


def _rows(equations: Sequence[PageEquation], fit: Fit, before_reason: str) -> Iterator[str]:
    before_span = r" \qquad " if fit is _as_it_is or any(equation.reason for equation in equations) else " && "
    for left, right, is_update, reason, span, tag in equations:
        relation = r"\leftarrow" if is_update else "="
        share = _RIGHT - _SPAN if tag or span else _RIGHT
        row = f"{fit(left, _LEFT)} &{relation} {_folded(right, fit, share, _SIGNS)}".lstrip()
        if span:
            row += f"{before_span}({span})"
        if tag:
            row += rf" \tag{{{tag}}}"
        for clause in _clauses(reason):
            row += before_reason + r"  &\qquad " + fit(rf"{{\scriptstyle {_in_mathematics(clause)}}}", _RIGHT)
        yield row


def _folded(formula: str, fit: Fit, share: float, signs: Sequence[str]) -> str:
    """A formula that is too wide goes on in further rows, each of which starts with one of the `signs`."""
    parts, depth = [["", ""]], 0  # Each is a sign, and what follows it.
    for token in _TOKEN.findall(formula):
        if depth == 0 and token in signs:
            parts.append([token, ""])
        else:
            parts[-1][1] += token
        depth += (token in _OPENING) - (token in _CLOSING)
    rows = parts[:1]
    for sign, part in parts[1:]:
        if _width(rows[-1][1] + sign + part) > share * _GLYPHS_IN_A_FULL_LINE:
            rows.append([sign, part])
        else:
            rows[-1][1] += sign + part
    return (" \\\\*\n" + r"  &\qquad {}").join(sign + fit(row, share) for sign, row in rows)


def _clauses(reason: Note) -> list[Note]:
    """A long reason in several rows, each of which ends at a semicolon."""
    if _glyphs("".join(reason)) < _LONGEST_REASON:
        return [reason] if reason else []
    rows: list[list[str]] = [[]]
    for place, part in enumerate(reason):
        first, *others = [part] if place % 2 else re.split("(?<=;) ", part)
        rows[-1].append(first)
        rows += [[other] for other in others]
    return [tuple(row) for row in rows]


def _figures(figures: Iterable[Figures], fit: Fit) -> Iterator[str]:
    for left, substituted, value, is_update in figures:
        start = fit(left, _LEFT) + (r" &\leftarrow " if is_update else " &= ")
        both = rf"{substituted} \approx {value}" if substituted else value
        if _width(both) < _GLYPHS_IN_A_LINE or not substituted:
            yield start + fit(both, _WIDE)
        else:
            folded = _folded(substituted, fit, _WIDE, (*_SIGNS, r" \odot "))
            if max(map(_width, folded.splitlines())) > _GLYPHS_TOO_SMALL_TO_READ:
                yield start + fit(value, _WIDE)
            else:
                yield rf"{start}{folded} \\*" + "\n" + rf"  &\approx {fit(value, _WIDE)}"


def _width(formula: str) -> int:
    """Roughly, in glyphs. A matrix is as wide as its first row."""
    return _glyphs(re.sub(r"\\\\ .*?\\end", r"\\end", formula))


def _tables(page: SpelledPage) -> Iterator[str]:
    for head, *rows in page.every_example(_width, _GLYPHS_IN_A_FULL_LINE):
        body = " \\\\[2pt]\n  ".join(" & ".join(row) for row in rows)
        top = " & ".join(rf"\displaystyle {name}" for name in head)
        yield f"\\begin{{array}}{{{'c' * len(head)}}}\n  {top} \\\\[2ex] \\hline\n  {_STRUT}{body}\n  \\end{{array}}"


def _joined(rows: Iterable[str]) -> str:
    """A page does not break before a row that continues a chain."""
    return _BREAK.join(f"  {row}" for row in rows).replace(f"{_BREAK}  &= ", " \\\\*\n  &= ")


def _together(rows: Iterable[str]) -> str:
    """A short section stays on one page."""
    rows = list(rows)
    return _joined(rows).replace(_BREAK, " \\\\*\n") if len(rows) <= _ROWS_KEPT_TOGETHER else _joined(rows)


def _aligned(body: str) -> str:
    return f"\\begin{{align*}}\n{body}\n\\end{{align*}}\n"


def _declared(page: SpelledPage) -> list[str]:
    return [f"% symnet: {declaration}" for declaration in page.declarations()]


def as_fragment(handout: Handout, index: bool, declared: bool = True) -> str:
    """One `align*`, and another for a worked example, which LaTeX with amsmath, MathJax and KaTeX all accept."""
    page, blocks = spelled(handout, latex=True, index=index), []
    for heading, equations in page.sections.items():
        where = r",\; ".join(page.definitions(heading))
        where = where and rf"\text{{, where }} {where}"
        blocks.append([rf"&\textbf{{{heading}}}{where}", *_rows(equations, _as_it_is, _BREAK)])
    if shapes := page.shapes(most=4):
        blocks.append([r"&\textbf{Shapes}", *(f"{names} &: {shape}" for names, shape in shapes)])
    if remarks := [*page.notes_on_scope()]:
        blocks.append([f"&{_in_mathematics(note)}" for note in remarks])
    comments = _declared(page) if declared else []
    fragment = _aligned("\n".join([*comments, _GAP.join(map(_joined, blocks))]))
    if not handout.worked:
        return fragment
    blocks = [[r"&\textbf{Worked example}", *(f"&{_in_mathematics(note)}" for note in page.notes_on_example())]]
    blocks += [[rf"&\textbf{{{heading}}}", *_figures(rows, _as_it_is)] for heading, rows in page.example().items()]
    if tables := [*_tables(page)]:
        blocks.append([rf"&\textbf{{{_EVERY}}}", *(f"&{table}" for table in tables)])
    return fragment + (_SKIP if declared else "") + _aligned(_GAP.join(map(_joined, blocks)))


def as_document(handout: Handout, index: bool) -> str:
    page = spelled(handout, latex=True, index=index)
    is_in_time = handout.numbering and handout.numbering.is_time
    title = handout.title or ("Backpropagation through time" if is_in_time else "Backpropagation")
    parts = [_PREAMBLE, *_declared(page), rf"\section*{{{_escaped(title)}}}"]
    parts += [*map(_in_prose, page.notes()), "\\medskip\n"]
    for heading, equations in page.sections.items():
        parts.append(rf"\heading{{{heading}}}")
        if definitions := [f"${_fitted(each, _RIGHT)}$" for each in page.definitions(heading)]:
            has_more = not handout.book and len(page.page.deltas) > len(definitions)
            parts.append(rf"\quad Here {', '.join(definitions)}{', and so on' if has_more else ''}.")
        parts.append(_aligned(_together(_rows(equations, _fitted, " \\\\*[-3pt]\n"))))
    if shapes := page.shapes():
        table = _joined(f"{_fitted(names, _NAMES)} &: {_fitted(shape, _SHAPE)}" for names, shape in shapes)
        parts += [r"\heading{Shapes}", r"\quad A gradient has the shape of its value.", _aligned(table)]
    if handout.worked:
        parts += _example(page)
    return "\n".join([*parts, "\\end{document}\n"])


def _example(page: SpelledPage) -> Iterator[str]:
    yield from (r"\section*{Worked example}", *map(_in_prose, page.notes_on_example()), "\\medskip\n")
    for heading, figures in page.example().items():
        yield from (rf"\heading{{{heading}}}", _SKIP + _aligned(_joined(_figures(figures, _fitted))))
    yield _in_prose(page.outcome())
    if tables := [*_tables(page)]:
        yield rf"\heading{{{_EVERY}}}"
        yield from (_SKIP + _aligned(rf"  \fit{{0.9}}{{{table}}}") for table in tables)


def _escaped(text: str) -> str:
    """Letters, digits and a few signs, as text that can break within a long word. Anything else becomes a space."""
    words = re.sub(r"[^A-Za-z0-9_.,:()-]", " ", in_ascii(text)).split()
    pieces = (textwrap.wrap(word, 24, break_on_hyphens=False) for word in words)
    return " ".join(map(r"\allowbreak{}".join, pieces)).replace("_", r"\_")
