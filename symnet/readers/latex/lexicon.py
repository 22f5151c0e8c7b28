"""What an author's letters are: names, functions, indices, layers or labels.

One symbol does not show it: `x^2` may be a square or a second layer. So the formulas are parsed twice. The first
pass knows nothing, and the lexicon for the second is made from what it finds.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from symnet.readers.latex.syntax import (
    EXAMPLE,
    LETTERS,
    STEP,
    Blocks,
    Cases,
    Derivative,
    Extreme,
    FunctionCall,
    IndexedName,
    Letter,
    Name,
    Numeral,
    Power,
    Script,
    SlidingIndex,
    Span,
    Standard,
    StepIndex,
    Subscripted,
    Summation,
    Tree,
    derivatives,
    entries,
    letter_and_shift,
    subtrees,
    unbracketed,
    values_in,
    without_logarithm,
)
from symnet.readers.latex.tokens import Unread

_OFFSET = re.compile(r"([^-+\d(][^-+]*)([-+]\d{1,2})?")
_MAY_BE_INDEX = re.compile(r"[a-dh-np-wyα-ω]'*|[ijkyt]_\w")
_COUNTERS = frozenset("ijklmpqrs")
_NUMBER_OF_LAYERS = "n_l"  # As a script, it is the last layer.
_FUNCTION_LETTERS = frozenset("fghσφψΓ")
_GATE = FunctionCall | Standard | Span
_LOSS_NAMES = frozenset("L J C E ℓ l loss cost error".split())


def is_loss_letter(base: str) -> bool:
    return base in _LOSS_NAMES or base.lower() in _LOSS_NAMES and len(base) > 1


@dataclass
class Lexicon:
    """`steps` are the letters that count layers or times. `numbers` gives some of them values, for one instance."""

    is_first_pass: bool = False
    words: set[str] = field(default_factory=set)
    indices: set[str] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)
    numbers: Mapping[str, int] = field(default_factory=dict)
    indexed: set[str] = field(default_factory=set)  # Bases whose subscripts are indices.
    labelled: set[tuple[str, Script]] = field(default_factory=set)  # Bases, with subscripts that are not.
    headed: set[tuple[str, Script]] = field(default_factory=set)  # The same for superscripts.
    layered: set[str] = field(default_factory=set)  # Bases whose raised numbers are layers.
    raised: set[tuple[str, str]] = field(default_factory=set)  # Powers that are names, such as σ².
    lettered: dict[str, set[Script]] = field(default_factory=dict)  # Bases whose index letters tell layers apart.
    circular: set[str] = field(default_factory=set)  # Those of them that nothing but a circle shows to be such.
    families: set[Name] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    bare: set[str] = field(default_factory=set)
    transposed: set[str] = field(default_factory=set)  # Inputs with a prime before a bracket, as in X'(y - b).
    defined: set[str] = field(default_factory=set)
    gates: set[str] = field(default_factory=set)  # Bases that a function gives, as an LSTM's `i`.
    parameters: dict[str, Letter] = field(default_factory=dict)  # Of the functions that have just one.
    variables: dict[str, Letter] = field(default_factory=dict)  # Of what is differentiated by just one.
    sizes: set[str] = field(default_factory=set)  # Bases in shapes, and at which sums end.
    numbered: set[tuple[str, Script]] = field(default_factory=set)  # Arrays whose lowered numbers are positions.
    totals: set[str] = field(default_factory=set)  # Losses that are made of their own terms, as in L = Σ L_i.
    shifts_indices: bool = False  # Then `z_{j-1}` is an entry of `z`, and not the value at another time.

    def is_label(self, symbol: Letter) -> bool:
        """Whether what is raised belongs to the name, and is no exponent."""
        base, text = symbol.base, symbol.raised
        if base == "e" and base not in self.defined:
            return False
        if text.isdigit():
            return base in self.layered or (base, text) in self.raised
        match = _OFFSET.fullmatch(text.replace("ℓ", "l"))
        return bool(match and (match[1] in self.steps | {"l", "L"} or text in self.indices))

    def application(
        self, symbol: Letter, arguments: Sequence[Tree], is_transposed: bool, is_raised: bool
    ) -> Literal["call", "product", "either"]:
        """What `a(b)` is."""
        base = symbol.base
        is_value = base in self.bare and (symbol.lower or base not in self.functions)
        if self.is_first_pass or len(arguments) > 1:
            return "call"
        if any(each.symbol[:3] == symbol[:3] for each in values_in(arguments[0])):  # As in σ(1 - σ).
            return "product"
        if _function_key(symbol) in self.functions:
            return "call"
        if not is_value:
            is_usual = base in _FUNCTION_LETTERS or base in self.functions or is_loss_letter(base) or len(base) > 2
            return "call" if is_usual else "either"
        if isinstance(arguments[0], IndexedName) and (base in self.defined or is_loss_letter(base)):
            return "product" if is_transposed else "either" if is_raised else "call"
        return "either" if base in _FUNCTION_LETTERS and not symbol.lower and base not in self.defined else "product"

    def entry(self, symbol: Letter) -> IndexedName:
        if self.is_first_pass:
            return IndexedName(Name(symbol.base), (), symbol)
        base, upper = symbol.base, symbol.upper
        if (base, symbol.raised) in self.raised and base not in self.layered:
            base += "²" if symbol.raised == "2" else f"^{symbol.raised}"
        elif symbol.raised and self.is_label(symbol):
            upper += ((symbol.raised,),)
        name, indices = Name(base), list[str]()
        for piece in upper:
            text = "".join(piece)
            is_index = text in self.indices and (symbol.base, symbol.upper) not in self.headed
            indices += [text] if is_index else []
            name = self._labelled(name, "upper", EXAMPLE if is_index else text)
        for piece in symbol.lower:
            if position := self._position(symbol, "".join(piece)):
                indices.append(position)
                continue
            if self.are_indices(symbol, piece):
                indices += [self._position(symbol, atom) or atom for atom in piece if not atom.isdigit()]
                piece = tuple(atom for atom in piece if atom.isdigit())
            if piece:
                name = self._labelled(name, "lower", "".join(piece))
        if indices and symbol.base in self.lettered and name == Name(symbol.base):
            if symbol.lower not in self.lettered[symbol.base]:
                raise Unread(f"letters tell the layers of `{base}` apart, and no definition has `{''.join(indices)}`")
            name = name._replace(lower=(LETTERS + "".join(indices),))
        elif indices and symbol.base in self.totals and name == Name(symbol.base):
            name = name._replace(lower=(LETTERS + "i",))
        return IndexedName(self._in_family(name), tuple(indices), symbol)

    def step(self, text: str, is_upper: bool = False) -> StepIndex | None:
        match = _OFFSET.fullmatch(text.replace("ℓ", "l").replace(_NUMBER_OF_LAYERS, "L"))
        if match and match[1] in self.numbers:
            return StepIndex("", self.numbers[match[1]] + int(match[2] or 0))
        if match and (match[1] in self.steps or is_upper and match[1] in ("l", "L")):
            return StepIndex(match[1], int(match[2] or 0))
        return None

    def _labelled(self, name: Name, place: Literal["lower", "upper"], text: str) -> Name:
        step = self.step(text, place == "upper")
        if step and not step.anchor:
            text = str(step.offset)
        elif step and name.step:
            raise Unread(f"`{name.base}` has both a layer and a time")
        elif step:
            name, text = name._replace(step=step), STEP
        elif re.search(r"^\w[-+]|[-+]\w$|[=≠<>]", text):
            raise Unread(f"the script `{text}` is neither an index nor a layer")
        return (
            name._replace(upper=(*name.upper, text)) if place == "upper" else name._replace(lower=(*name.lower, text))
        )

    def _in_family(self, name: Name) -> Name:
        """`W^{(2)}` is one of the `W^{(l)}`, if there are such."""
        for label in (*name.upper, *name.lower):
            if label.isdigit() and len(label) < 4 and not name.step:
                lower, upper = (tuple(STEP if x == label else x for x in each) for each in (name.lower, name.upper))
                if Name(name.base, lower, upper) in self.families:
                    return Name(name.base, lower, upper, StepIndex("", int(label)))
        return name

    def shifted_index(self, text: str) -> str | None:
        """`j+d` for `d+j`, in a document whose indices may be shifted."""
        terms = re.findall(r"[-+]\w+", f"+{text}")
        letters = [each for each in terms if each[1:] in _COUNTERS - self.sizes and each[0] == "+"]
        if not self.shifts_indices or len(letters) != 1 or len(terms) < 2 or "".join(terms) != f"+{text}":
            return None
        return letters[0][1:] + "".join(each for each in terms if each not in letters)

    def _position(self, symbol: Letter, text: str) -> str | None:
        if text.isdigit():
            return text if _array(symbol) in self.numbered else None
        is_from_end = (size := re.fullmatch(r"([a-z])(-\d)?", text)) and size[1] in self.sizes - self.indices
        if is_from_end and self.shifts_indices and _array(symbol) in self.numbered:
            return f"+{text}"
        return self.sliding_index(text) or self.shifted_index(text)

    def sliding_index(self, text: str) -> SlidingIndex | None:
        """One of its letters is summed somewhere, and the other may be free."""
        if not re.fullmatch(r"\d?[a-zα-ω][-+]\d?[a-zα-ω]([-+]\d)?", text):
            return None
        letters = set((index := SlidingIndex(text)).letters)
        others = letters - self.indices
        is_free = others <= _COUNTERS | set("ntuv") and others.isdisjoint(self.sizes | self.steps | self.defined)
        return index if len(letters) == 2 and len(others) < 2 and is_free and not self.shifts_indices else None

    def are_indices(self, symbol: Letter, piece: tuple[str, ...]) -> bool:
        letters = [atom for atom in piece if not atom.isdigit()]
        if not letters or (symbol.base, symbol.lower) in self.labelled or any(map(self.step, letters)):
            return False
        if len(symbol.lower) > 1 and set(letters) <= self.gates - self.indices:
            return False
        if symbol.base in self.indexed:
            return all(letter in self.indices or _MAY_BE_INDEX.fullmatch(letter) for letter in letters)
        return all(letter.rstrip("'") in self.indices for letter in letters)


def _function_key(symbol: Letter) -> str:
    return symbol.base + "".join(atom for piece in symbol.lower for atom in piece)


def written(tree: Tree) -> IndexedName | None:
    """The symbol that a tree of the first pass is, if it is just one. It may have a power, or arguments."""
    while isinstance(tree := unbracketed(tree), Subscripted):
        tree = tree.inner
    if isinstance(tree, Power) and isinstance(tree.base, IndexedName) and tree.base.symbol.raised:
        return tree.base
    if (
        isinstance(tree, FunctionCall)
        and not tree.primes
        and all(isinstance(each, IndexedName) for each in tree.arguments)
    ):
        return tree.head
    return tree if isinstance(tree, IndexedName) else None


def survey(lexicon: Lexicon, equations: Sequence[Sequence[Tree]], shapes: Mapping[IndexedName, Sequence[Tree]]) -> None:
    """Fill a lexicon from the first pass: each equation's members, and the sizes of the symbols that have shapes."""
    shaped, sizes = list(shapes), [x for shape in shapes.values() for size in shape for x in entries(size)]
    trees = [each for members in equations for member in members for each in subtrees(member)]
    symbols = [each.symbol for each in (*trees, *shaped) if isinstance(each, IndexedName)]
    equations = [[without_logarithm(members[0]), *members[1:]] for members in equations]
    targets = [(members, target.symbol) for members in equations if (target := written(members[0]))]
    variables = [found.symbol for each in trees if isinstance(each, Derivative) and (found := written(each.by))]
    lexicon.defined = {symbol.base for _, symbol in targets}
    lexicon.gates = {symbol.base for members, symbol in targets if isinstance(members[1], _GATE)}
    _find_functions(lexicon, trees, [members[0] for members, _ in targets], shaped)
    ends = [x for each in trees if isinstance(each, Summation) and each.last for x in entries(each.last)]
    lexicon.sizes = {each.symbol.base for each in (*sizes, *ends)}
    inputs = {each.symbol.base for each in shaped if not each.symbol.lower} - lexicon.defined
    looks_ahead = any(re.fullmatch(r"[ij]\+\d", text) for x in symbols if x.base in inputs for text in _scripts(x))
    lexicon.shifts_indices = looks_ahead or any(isinstance(each, Cases) and _joins_vectors(each) for each in trees)
    middles = [members[1] for members, _ in targets if members[2:]]  # As in `p = s(z) = ...`.
    lexicon.functions |= {
        _function_key(x.head.symbol)
        for x in middles
        if isinstance(x, FunctionCall) and x.head.symbol.base not in lexicon.bare
    }
    _find_steps(lexicon, trees, targets)
    _find_indices(lexicon, trees, symbols, [symbol for _, symbol in targets], [each.symbol for each in shaped])
    lexicon.labelled |= {(each.symbol.base, each.symbol.lower) for each in sizes}
    _find_sliding(lexicon, symbols)
    _pass_indices_on(lexicon, targets)
    _find_layers(lexicon, symbols, [symbol for _, symbol in targets], [*variables, *(each.symbol for each in shaped)])
    _find_lettered(lexicon, [members for members, _ in targets], {x.symbol.base for x in shaped if not x.symbol.lower})
    _find_numbered(lexicon, symbols, targets, shapes)
    lexicon.totals = {symbol.base for members, symbol in targets if _is_total(symbol, members[1])}
    lexicon.is_first_pass = False
    for symbol in (*symbols, *(each.symbol for each in sizes)):
        try:
            if (name := lexicon.entry(symbol).name).step:
                lexicon.families.add(name.family)
        except Unread:
            continue


def _find_numbered(
    lexicon: Lexicon,
    symbols: Sequence[Letter],
    targets: Sequence[tuple[Sequence[Tree], Letter]],
    shapes: Mapping[IndexedName, Sequence[Tree]],
) -> None:
    """`x_2` is an entry if nothing introduces it, and `x` is joined from others, or is used and has room for it."""
    found = {_array(x) for x in symbols if lexicon.shifts_indices and x.base in lexicon.indexed}
    for members, symbol in targets:
        is_joined = isinstance(members[1], Blocks) and not symbol.lower
        if is_joined and _array(symbol) not in (_array(x.symbol) for x in entries(members[1])):
            found.add(_array(symbol))
    declared = Counter(each.symbol for each in shapes)
    for name, shape in shapes.items():
        lengths = [x.value if isinstance(x, Numeral) else 1 for x in shape if not isinstance(x, Numeral) or x.value > 1]
        scripts = [["".join(piece) for piece in x.lower] for x in symbols if _array(x) == _array(name.symbol)]
        is_used_whole = sum(not any(map(str.isdigit, script)) for script in scripts) > declared[name.symbol]
        if not name.symbol.lower and is_used_whole and all(_is_within(script, lengths) for script in scripts):
            found.add(_array(name.symbol))
    introduced = [*(symbol for _, symbol in targets), *(each.symbol for each in shapes)]
    lexicon.numbered = found - {_array(x) for x in introduced if any(map(str.isdigit, sum(x.lower, ())))}


def _array(symbol: Letter) -> tuple[str, Script]:
    return symbol.base, symbol.upper


def _is_within(script: Sequence[str], lengths: Sequence[int]) -> bool:
    if not any(map(str.isdigit, script)):
        return True
    return len(script) == len(lengths) and all(not x.isdigit() or 0 < int(x) <= n for x, n in zip(script, lengths))


def _find_functions(
    lexicon: Lexicon, trees: Sequence[Tree], targets: Iterable[Tree], shaped: Sequence[IndexedName]
) -> None:
    calls = [each for each in trees if isinstance(each, FunctionCall)]
    not_values = {each.head for each in calls} | {each.of for each in trees if isinstance(each, Derivative)}
    lexicon.bare = {
        each.symbol.base for each in (*trees, *shaped) if isinstance(each, IndexedName) and each not in not_values
    }
    values = lexicon.bare - _FUNCTION_LETTERS - {each.head.symbol.base for each in calls if not each.primes}
    lexicon.transposed = {each.head.symbol.base for each in calls if each.primes == 1} & values - lexicon.defined
    heads = [each.head for each in calls if each.primes and each.head.symbol.base not in lexicon.transposed]
    for target in targets:
        call = target.inner if isinstance(target, Subscripted) else target
        if isinstance(call, FunctionCall):
            heads.append(call.head)
            if len(call.arguments) == 1 and isinstance(parameter := call.arguments[0], IndexedName):
                lexicon.parameters.setdefault(call.head.symbol.base, parameter.symbol)
    lexicon.functions = {_function_key(head.symbol) for head in heads}
    variables: dict[str, set[Letter]] = {}
    for each in trees:
        if isinstance(each, Derivative) and isinstance(each.of, IndexedName) and (by := written(each.by)):
            variables.setdefault(each.of.symbol.base, set()).add(by.symbol)
    lexicon.variables = {base: min(found) for base, found in variables.items() if len(found) == 1}


def _joins_vectors(cases: Cases) -> bool:
    """Whether its first case is for the first positions, as `j = 0` and `1 \\le j \\le d` are."""
    first = cases.conditions[0]
    if first.relations not in (("=",), ("≤", "≤")):
        return False
    index, start = first.operands if first.relations == ("=",) else first.operands[1::-1]
    return isinstance(index, IndexedName) and index.symbol.base in _COUNTERS and isinstance(start, Numeral)


def _summed_symbols(total: Summation) -> list[Letter]:
    """Those whose only subscript is the sum's index."""
    return [each.symbol for each in entries(total.body) if each.symbol.lower == ((total.index,),)]


def _is_total(symbol: Letter, formula: Tree) -> bool:
    terms = {x.base for each in subtrees(formula) if isinstance(each, Summation) for x in _summed_symbols(each)}
    return is_loss_letter(symbol.base) and not symbol.lower and symbol.base in terms


def _scripts(symbol: Letter) -> list[str]:
    return ["".join(piece).replace("ℓ", "l") for piece in (*symbol.lower, *symbol.upper, (symbol.raised,)) if piece]


def _find_steps(lexicon: Lexicon, trees: Sequence[Tree], targets: Sequence[tuple[Sequence[Tree], Letter]]) -> None:
    """A letter counts steps if a name at one of them is given by names at another."""
    for members, target in targets:
        others = [
            text
            for member in members[1:]
            for each in entries(member)
            for text in _scripts(each.symbol)
            if not lexicon.shifted_index(text) or (text,) not in each.symbol.lower
        ]
        for own in filter(None, map(_OFFSET.fullmatch, _scripts(target))):
            if any((found := _OFFSET.fullmatch(text)) and found[1] == own[1] and text != own[0] for text in others):
                lexicon.steps.add(own[1])
    for symbol in (each.symbol for each in trees if isinstance(each, IndexedName)):
        for found in filter(None, map(_OFFSET.fullmatch, _scripts(symbol._replace(raised="")))):
            is_bracketed = (found[0],) in symbol.upper
            if found[2] and len(found[1]) == 1 and (is_bracketed or found[1] in "lt" and not lexicon.shifts_indices):
                lexicon.steps.add(found[1])
    lexicon.steps |= {letter.upper() for letter in lexicon.steps}
    for each in trees:
        if isinstance(each, Summation) and each.index in lexicon.steps and isinstance(each.last, IndexedName):
            lexicon.steps.add(each.last.symbol.base)


def _find_indices(
    lexicon: Lexicon,
    trees: Sequence[Tree],
    symbols: Sequence[Letter],
    targets: Sequence[Letter],
    shaped: Sequence[Letter],
) -> None:
    summed = {each.index for each in trees if isinstance(each, Summation | Extreme) and each.index}
    picked = {index for each in trees if isinstance(each, Subscripted) for index in each.indices}
    picked = {letter_and_shift(index)[0] for index in picked} - {":", ""}
    counters = lexicon.steps | lexicon.numbers.keys()
    lexicon.indices = ({"i", "j"} - lexicon.gates | summed | picked) - counters
    if any("l" in _scripts(symbol._replace(lower=())) for symbol in targets):
        lexicon.indices.discard("l")
    in_sums = {x[:2] for each in trees if isinstance(each, Summation) for x in _summed_symbols(each)}
    for symbol in shaped:  # Shapes for `W_i` and `W_f` show that i is no index there.
        has_kin = any(other.base == symbol.base and () != other.lower != symbol.lower != () for other in shaped)
        if has_kin and symbol[:2] not in in_sums:
            lexicon.labelled.add((symbol.base, symbol.lower))
        labels = ["".join(sum(other.upper, ())) for other in shaped if other.base == symbol.base]
        if any(label.isalpha() and label not in lexicon.indices | counters | {"l", "L"} for label in labels):
            lexicon.headed.add((symbol.base, symbol.upper))
    whole = {symbol.base for symbol in (*shaped, *targets) if not symbol.lower}
    named = {(symbol.base, symbol.lower) for symbol in (*shaped, *targets)}
    spare = set("kmnpqrs") - lexicon.gates - (lexicon.sizes if lexicon.shifts_indices else set())
    for _ in range(2):
        for symbol in symbols:
            letters = {atom for piece in symbol.lower for atom in piece if not atom.isdigit()} - counters
            is_own_name = (symbol.base, symbol.lower) in named and not letters & lexicon.indices
            is_part = symbol.base in whole and letters and letters <= set("klmnpqrs") and not is_own_name
            if (symbol.base, symbol.lower) in lexicon.labelled:
                continue
            if is_part or letters & lexicon.indices and all(map(_MAY_BE_INDEX.fullmatch, letters - lexicon.indices)):
                lexicon.indexed.add(symbol.base)
            if symbol.base in lexicon.indexed and is_own_name and symbol.base not in whole:
                lexicon.indices |= letters & spare
            elif symbol.base in lexicon.indexed and is_own_name and not letters <= set("klmnpqrs"):
                lexicon.labelled.add((symbol.base, symbol.lower))
            elif symbol.base in lexicon.indexed and all(map(_MAY_BE_INDEX.fullmatch, letters)):
                lexicon.indices |= letters & spare


def _find_sliding(lexicon: Lexicon, symbols: Sequence[Letter]) -> None:
    """`x_{t-a}` shows that `x` has entries, and that `t` is an index."""
    for symbol in symbols:
        for index in filter(None, (lexicon.sliding_index("".join(piece)) for piece in symbol.lower)):
            lexicon.indexed.add(symbol.base)
            lexicon.indices.update(index.letters)


def _pass_indices_on(lexicon: Lexicon, targets: Sequence[tuple[Sequence[Tree], Letter]]) -> None:
    """In `p_a = e^{h_a} / ...`, an `a` that is an index of `h` is one of `p`."""
    for members, target in targets:
        symbols = [each.symbol for each in entries(members[1])]
        indices = {atom for x in symbols for piece in x.lower if lexicon.are_indices(x, piece) for atom in piece}
        if target.lower and set(sum(target.lower, ())) <= {each for each in indices if not each.isdigit()}:
            lexicon.indexed.add(target.base)


def _find_layers(
    lexicon: Lexicon, symbols: Sequence[Letter], targets: Sequence[Letter], named: Sequence[Letter]
) -> None:
    is_layer = re.compile(r"[01]|[lℓL]([-+]\d)?").fullmatch
    lexicon.layered = {each.base for each in symbols if is_layer(each.raised) and each.base != "e"}
    whole = {each.base for each in targets if not each.raised}
    for symbol in (*targets, *named):
        if symbol.raised.isdigit() and not symbol.upper and symbol.base not in whole:
            is_variance = symbol.base in ("σ", "s") and symbol.raised == "2"
            if is_variance or symbol.base not in lexicon.layered and not _has_plain_use(symbol, symbols):
                lexicon.raised.add((symbol.base, symbol.raised))


def _has_plain_use(symbol: Letter, symbols: Iterable[Letter]) -> bool:
    return any(each.base == symbol.base and not each.raised for each in symbols)


def _find_lettered(lexicon: Lexicon, equations: Sequence[Sequence[Tree]], shaped: set[str]) -> None:
    """In `a_j = \\sum_i w_{ji} x_i` and `a_k = \\sum_j w_{kj} z_j`, each `a` and each `w` is another layer's."""
    targets: dict[str, set[Script]] = {}
    used: dict[str, set[Script]] = {}
    sources: dict[str, set[str]] = {}
    for members in equations:
        if not isinstance(members[0], IndexedName) or not _is_plain(members[0].symbol, lexicon):
            continue
        if any(each.symbol == members[0].symbol for each in entries(members[1])):  # An update.
            continue
        targets.setdefault(members[0].symbol.base, set()).add(members[0].symbol.lower)
        for each in entries(members[1]):
            if _is_plain(each.symbol, lexicon) and not derivatives(members[1]) and each.symbol.base not in shaped:
                used.setdefault(each.symbol.base, set()).add(each.symbol.lower)
                if each.symbol[:2] != members[0].symbol[:2]:
                    sources.setdefault(members[0].symbol.base, set()).add(each.symbol.base)
    lexicon.lettered = _lettered_deltas(lexicon, equations)
    pairs = [{sum(lower, ()) for lower in each if len(sum(lower, ())) == 2} for each in used.values()]
    if any(a[0] == b[1] and a[1] != b[0] and a != b for each in pairs for a in each for b in each):
        named = {each[0].symbol.base for each in equations if isinstance(each[0], IndexedName) and derivatives(each[1])}
        lexicon.lettered = {base: found for base, found in (used | targets).items() if len(found) > 1 or base in named}
        for base in lexicon.lettered.keys() & {base for base, found in sources.items() if base in found}:
            lexicon.lettered[base] = targets[base] | used[base]
        return
    # In `x_j = \sum_i w_{ji} y_i` and `y_j = f(x_j)`, `y_i` is below the layer and `y_j` is in it.
    for base, own in targets.items():
        is_circular = any(base in sources.get(each, ()) for each in sources.get(base, ()))
        if is_circular and len(own) == 1 and used.get(base, own) - own:
            lexicon.lettered[base] = own | used[base]
            lexicon.circular.add(base)


def _lettered_deltas(lexicon: Lexicon, equations: Sequence[Sequence[Tree]]) -> dict[str, set[Script]]:
    """`\\delta_k = \\partial E / \\partial y_k` and `\\delta_j = \\partial E / \\partial a_j` are two deltas."""
    variables: dict[str, dict[Script, tuple[str, Script]]] = {}
    for target, formula, *_ in equations:
        found = derivatives(formula)
        by = written(found[0].by) if len(found) == 1 else None
        is_entry = isinstance(target, IndexedName) and _is_plain(target.symbol, lexicon)
        if by and is_entry and (own := entries(target)[0].symbol).lower == by.symbol.lower:
            variables.setdefault(own.base, {})[own.lower] = by.symbol.base, by.symbol.upper
    return {base: set(found) for base, found in variables.items() if len(set(found.values())) > 1}


def _is_plain(symbol: Letter, lexicon: Lexicon) -> bool:
    """Whether its only scripts are indices."""
    atoms = sum(symbol.lower, ())
    has_layer = bool(symbol.upper or symbol.raised) and symbol.raised != "2"
    return bool(atoms) and set(atoms) <= lexicon.indices and not has_layer
