"""Patches in Python with NumPy."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from symnet.kernel.graph.nodes import Node
from symnet.readers.dialect import Dialect, ReductionRequest, Vocabulary
from symnet.readers.python.respelling import Respelling
from symnet.readers.python.terms import python_terms
from symnet.readers.terms import NewExpression, Source, SourceTerm, Splice, root_name
from symnet.report.data import Sources

_ENTRYWISE = ("exp", "log", "tanh", "sqrt", "sin", "cos", "abs", "sign")
_CALLS = {
    **{name: f"np.{name}({{0}})" for name in (*_ENTRYWISE, "tril")},
    **{name: f"np.{name}({{0}}, {{1}})" for name in ("outer", "multiply", "dot")},
    "transpose": "{0.}.T",
    "swap": "{0.}.swapaxes(-1, -2)",
    "column": "{0.}[:, None]",
}
_OTHER_ENDS = {r"(?<=[\[, ])1:(?=[\],])": ":-1", r"(?<=[\[, ]):-1(?=[\],])": "1:"}


class NumPyDialect(Dialect):
    printed_as = "numpy"
    vocabulary = Vocabulary(
        sums=frozenset({"sum"}),
        means=frozenset({"mean", "average"}),
        products=frozenset({"dot", "matmul", "outer", "multiply", "inner"}),
        transposes=frozenset({"transpose"}),
        lists=frozenset({"List", "Tuple"}),
        lookups=frozenset({"copy", "len"}),
    )
    calls = _CALLS
    other_ends = _OTHER_ENDS
    longer_loops = {
        r"\[1:\]|\[:-1\]|(?<=range\()1, ?|(?<=[\w\])]) ?- ?1(?=\))": "",
        r"0(, ?-1\))": r"-1\1",
        r"(range\(1, ?[^,]*[^1,])\)$": r"\1 + 1)",
    }
    size_query = re.compile(r"len\(|shape")
    dot, power = "@", "**"
    first_axis = 0
    aligns_first_axes = reads_loops_whole = multiplies_by_space = False
    compares_entries = shares_arrays = adds_statements = True

    def __init__(self, sources: Sources) -> None:
        self._modules = {"np": "numpy"}  # By the names under which they are imported. A star import has an empty one.
        super().__init__(sources)
        alias = next((name for name, module in reversed(self._modules.items()) if module == "numpy"), "np")
        self._prefix = f"{alias}." if alias else ""
        imports = [term for term in self.terms if term.label in ("Import", "ImportFrom")]
        has_module = any(re.match(r"import .*\bnumpy\b|from numpy import \*", each.brief) for each in imports)
        self._by_name = [] if has_module else [each for each in imports if each.brief.startswith("from numpy import")]
        self._imported = {name for each in self._by_name for name in re.findall(r"\w+", each.text)}
        self._labels = {term.label for term in self.terms}
        self._prefers_shape = "len" not in self._labels and any(".shape[0]" in text for text in sources.values())

    @cached_property
    def _dot(self) -> str:
        """As a method or as a function, whichever the program writes more often."""
        dots = [term for term in self.terms if term.kind == "call" and term.label == "dot"]
        is_method = [term.children[0].outer.start == term.span.start for term in dots if term.children]
        return "{0.}.dot({1})" if 2 * sum(is_method) > len(dots) else _CALLS["dot"]

    def parse(self, source: Source) -> SourceTerm:
        return python_terms(source, self._modules)

    def size_of(self, name: str, axis: int) -> str:
        return f"{name}.shape[{axis}]" if axis or self._prefers_shape else f"len({name})"

    def entries_of(self, name: str) -> str:
        return f"{name}.size"

    def entry(self, name: str, indices: Sequence[str]) -> str:
        return f"{name}[{', '.join(indices)}]"

    def reduced(self, reduction: ReductionRequest, operand: NewExpression, as_method: bool) -> NewExpression:
        kind, axes, keeps_axes = reduction
        options = [f"axis={axes if axes[1:] else axes[0]}"] if axes else []
        if keeps_axes:
            options.append("keepdims=True")
        needs_import = self._by_name and kind not in self._imported
        if as_method or needs_import:
            return self.filled(f"{{0.}}.{kind}({', '.join(options)})", operand)
        return self.filled(f"np.{kind}({', '.join(['{0}', *options])})", operand)

    def separator(self, statement: SourceTerm) -> str:
        source, start = statement.source, statement.span.start
        before = source.text[source.starts[source.line_of(start) - 1] : start]
        return "; " if before.strip() else "\n" + before

    def old_name(self, stem: str) -> str:
        return re.sub(r"[\W_]", "", stem.removeprefix("self.")) + "_old"

    def reset(self, name: str, is_array: bool, after: SourceTerm) -> Splice:
        source = after.source
        line, end = source.lines[after.site.line - 1], source.starts[after.site.end_line or 0] - 1
        zeros = self.localised(f"np.zeros_like({name})") if is_array else "0.0"
        return Splice(source, end, end, f"\n{line[: len(line) - len(line.lstrip())]}{name} = {zeros}")

    def deleted(self, statement: SourceTerm) -> list[Splice]:
        """An `if` or a loop goes with its only statement."""
        block = statement.parent
        if not (block and block.parent) or len(block.children) > 1:
            return super().deleted(statement)
        has_one_block = [each.kind for each in block.parent.children].count("block") == 1
        if has_one_block and block.parent.label in ("If", "For"):
            return self.deleted(block.parent)
        return [Splice(statement.source, *statement.span, "pass")]

    def moved(self, statements: Sequence[SourceTerm], place: SourceTerm, is_after: bool) -> list[Splice]:
        """Whole lines are moved, with their comments. Where no code lies between, only their indentation changes."""
        source, old, new = place.source, _indentation(statements[0]), _indentation(place)
        numbers = sorted({number for each in statements for number in _lines(each)})
        block = statements[0].parent.children if statements[0].parent else []
        shares_a_line = any(set(_lines(each)) & set(numbers) for each in block if each not in statements)
        if old is None or new is None or shares_a_line or statements[0].source is not source:
            return []
        spans = [(source.starts[number - 1], source.starts[number] - 1) for number in numbers]
        lines = [(new + source.lines[number - 1].removeprefix(old)).rstrip() for number in numbers]
        gap = _lines(place)[-1] if is_after else place.site.line - 1
        reach = range(min(gap + 1, numbers[0]), max(gap, numbers[-1]) + 1)
        between = [source.lines[number - 1] for number in reach if number not in numbers]
        if all(line.lstrip()[:1] in ("", "#") for line in between):
            return [Splice(source, *span, line) for span, line in zip(spans, lines)]
        if len(between) == 1:  # Neighbours swap, and leave no blank line.
            swapped = [*lines, *between] if gap < numbers[0] else [*between, *lines]
            return [Splice(source, source.starts[reach[0] - 1], source.starts[reach[-1]] - 1, "\n".join(swapped))]
        at = source.starts[gap] - is_after
        text = "\n".join(["", *lines] if is_after else [*lines, ""])
        return [*(Splice(source, *span, "") for span in spans), Splice(source, at, at, text)]

    def calls_for(self, label: str) -> bool:
        return label == "@" and "@" not in self._labels and "dot" in self._labels

    def infix(self, label: str, left: NewExpression, right: NewExpression, commutes: bool) -> NewExpression:
        if self.calls_for(label):
            return self.filled(self._dot, left, right)
        return super().infix(label, left, right, commutes)

    def spell(self, node: Node, names: Mapping[Node, str]) -> str:
        from symnet.printing.expressions import spell  # Slow to load, and few faults need it.

        text = spell(node, names, self.printed_as)
        respelled = Respelling(self._dot if self.calls_for("@") else None, "einsum" in self._labels)
        return self.localised(respelled.of(text))

    def copied(self, code: str) -> str:
        return f"{code}.copy()"

    def copied_items(self, code: str) -> str:
        return f"[each.copy() for each in {code}]"

    def scattered(self, array: SourceTerm, index: SourceTerm, value: SourceTerm, sign: str) -> str | None:
        if ":" in index.text:
            return None
        indices = f"({index.text})" if index.label == "Tuple" and not index.text.startswith("(") else index.text
        return self.localised(f"np.{'subtract' if sign == '-' else 'add'}.at({array.text}, {indices}, {value.text})")

    def as_seen_from(self, term: SourceTerm, path: str) -> str:
        """A method knows `net.W` as `self.W`."""
        method = term.function
        if method and "(self" in method.text and not re.search(rf"\b{re.escape(root_name(path))}\b", method.text):
            return re.sub(r"^\w+\.", "self.", path)
        return path

    def localised(self, code: str) -> str:
        """With the user's name for NumPy, or with none for a function that the file imports by name."""
        return re.sub(r"\bnp\.(?=(\w+))", lambda found: "" if found[1] in self._imported else self._prefix, code)

    def imports(self, splices: Sequence[Splice]) -> list[Splice]:
        if not self._by_name or not any(re.search(r"\bnp\.", each.text) for each in splices):
            return []
        first = self._by_name[0]
        return [Splice(first.source, first.span.start, first.span.start, "import numpy as np" + self.separator(first))]


def _lines(statement: SourceTerm) -> range:
    return range(statement.site.line, (statement.site.end_line or 0) + 1)


def _indentation(statement: SourceTerm) -> str | None:
    """That of its block; or None if the block follows its colon on the same line."""
    first = statement.parent or statement
    before = first.source.lines[first.site.line - 1][: first.site.column]
    return None if before.strip() else before
