"""Wolfram's syntax tree, turned into `SourceTerm`s."""

from collections.abc import Iterator
from typing import Any

from symnet.errors import InputError
from symnet.readers.terms import ATOM, LOOSE, PRECEDENCE, Kind, Source, SourceTerm, TextSpan
from symnet.readers.wolfram import parse
from symnet.readers.wolfram.syntax import Expr, Symbol, has_head, subterms

_OPERATORS = {
    "Plus": "+",
    "Subtract": "-",
    "Times": "*",
    "Divide": "/",
    "Dot": ".",
    "Power": "^",
    "Minus": "negate",
    "Greater": ">",
    "GreaterEqual": ">=",
    "Less": "<",
    "LessEqual": "<=",
    "Equal": "==",
    "Unequal": "!=",
}
_ASSIGNMENTS = {"Set": "=", "AddTo": "+=", "SubtractFrom": "-=", "TimesBy": "*=", "DivideBy": "/="}
_KINDS: dict[str, Kind] = {"CompoundExpression": "block", "Part": "index", "List": "other"}
_SCOPES = ("Module", "With", "Block", "Function", "Pattern")


def wolfram_terms(source: Source) -> SourceTerm:
    def declared(function: Any) -> Iterator[str]:
        for scope in (each for each in subterms(function) if has_head(each, *_SCOPES) and each.args[1:]):
            for item in scope.args[0].args if has_head(scope.args[0], "List") else scope.args[:1]:
                yield getattr(item.args[0] if has_head(item, "Set") else item, "name", "")

    def convert(node: Any) -> SourceTerm:
        span, outer = source.span(node.site), source.span(node.outer)

        def term(
            kind: Kind, label: str = "", children: list[SourceTerm] | None = None, precedence: int = ATOM
        ) -> SourceTerm:
            return SourceTerm(source, kind, label, span, outer, children or [], precedence)

        if not isinstance(node, Expr):
            is_text = not isinstance(node, Symbol) and isinstance(node.value, str)
            return term("other" if is_text else "name" if isinstance(node, Symbol) else "number")
        name, parts = node.name, [convert(arg) for arg in node.args if arg.site and getattr(arg, "name", "") != "Null"]
        if node.operator and parts and (label := _OPERATORS.get(name)):
            return term("operator", label, parts, PRECEDENCE[label])
        if name == "Function" or name in ("Set", "SetDelayed") and "_" in parts[0].text:
            function = term("function", parts[0].label, parts[-1:], LOOSE)
            function.locals = set(declared(node))
            heads = parts[0].walk() if len(parts) > 1 else ()
            names = (each.text.partition("_")[0] for each in heads)
            function.given = [each for each in dict.fromkeys(names) if each in function.locals]
            return function
        if name in _ASSIGNMENTS and len(parts) == 2:
            return term("assign", _ASSIGNMENTS[name], parts, LOOSE)
        if name in _KINDS:
            return term(_KINDS[name], name, parts)
        if parts and all(part.text.startswith('"') and not part.children for part in parts):
            return term("name")  # A key of an association.
        if node.operator:
            for part in parts:
                part.needs = ATOM if part.span == part.outer else LOOSE
        precedence = LOOSE if node.operator and node.operator not in ("@", "/@") else ATOM
        if name == "Map" and parts[1:] and parts[0].kind == "name":
            return term("call", parts[0].brief, parts[1:2], precedence)
        if not name and (head := convert(node.head)).kind == "function":
            return term("other", "", sorted([head, *parts], key=lambda part: part.span), precedence)
        return term("call", name or head.brief, parts, precedence)

    try:
        trees = parse(source.text, source.file, source.cell)
    except InputError:  # The user had to say what `//` means. Where both readings parse, this one hides no code.
        trees = parse(source.text, source.file, source.cell, "postfix")
    span = TextSpan(0, len(source.text))
    return SourceTerm(source, "block", "", span, span, [convert(each) for each in trees])
