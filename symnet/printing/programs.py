"""A derivation as source code: one function for both passes, or a whole program that trains on random examples."""

import re
import textwrap
from collections.abc import Callable

from symnet.errors import InputError
from symnet.kernel.graph import build
from symnet.kernel.graph.nodes import Node, leaf, rebuild
from symnet.kernel.graph.sizes import Shape
from symnet.model import Model
from symnet.printing import guards, wolfram_code
from symnet.printing.expressions import numpy_length, wolfram_length
from symnet.printing.lines import RESERVED, Routine
from symnet.printing.listing import WIDTH, Listing, indented, spaced
from symnet.printing.names import Namer, in_ascii
from symnet.printing.patterns import reduction, without_ones
from symnet.printing.spelling import Speller
from symnet.printing.typed_numpy import TypedNumPy, assigned
from symnet.printing.wolfram_code import Wolfram

_EXAMPLES, _EPOCHS, _RATE, _SETTING = 8, 200, "0.1", "0.01"
_STAND_INS = "Random examples stand in for yours."


_NUMPY_DRAWS = {
    "weight": "rng.normal(scale=0.5, size={shape})",
    "real": "rng.normal(size={shape})",
    "positive": "rng.uniform(0.5, 1.5, size={shape})",
    "unit": "rng.uniform(0.1, 0.9, size={shape})",
    "mask": "1.0 * (rng.uniform(size={shape}) < 0.8)",
    "labels": "rng.integers({classes}, size={shape})",
    "simplex": "np.eye({last})[rng.integers({last}, size={but_last})]",
    "columns": "np.eye({second_last})[rng.integers({second_last}, size={but_second_last})].swapaxes(-1, -2)",
}
_WOLFRAM_DRAWS = {
    "weight": "RandomReal[{{-0.7, 0.7}}, {shape}]",
    "real": "RandomReal[{{-1, 1}}, {shape}]",
    "positive": "RandomReal[{{0.5, 1.5}}, {shape}]",
    "unit": "RandomReal[{{0.1, 0.9}}, {shape}]",
    "mask": "RandomInteger[1, {shape}]",
    "labels": "RandomInteger[{classes} - 1, {shape}]",
    "simplex": "Table[UnitVector[{last}, RandomInteger[{{1, {last}}}]]{each_but_last}]",
    "columns": (
        "Table[Transpose[Table[UnitVector[{second_last}, RandomInteger[{{1, {second_last}}}]], {{{last}}}]]"
        "{each_but_two}]"
    ),
}


def _draw(program: Listing, x: Node, speller: Speller, template: str, listed: Callable[[list[str]], str]) -> str:
    shape: Shape = (_EXAMPLES, *x.shape) if program.is_online and x in program.data else x.shape
    sizes = [speller.number(size).text for size in shape]
    return template.format(
        shape=listed(sizes),
        classes=speller.number(x.leaf.domain.classes).text,
        last="".join(sizes[-1:]),
        second_last="".join(sizes[-2:-1]),
        but_last=listed(sizes[:-1]),
        but_second_last=listed(sizes[:-2] + sizes[-1:]),
        each_but_last="".join(f", {{{size}}}" for size in sizes[:-1]),
        each_but_two="".join(f", {{{size}}}" for size in sizes[:-2]),
    )


def _setup(
    program: Listing, speller: Speller, draws: dict[str, str], listed: Callable[[list[str]], str]
) -> tuple[dict[Node, str], list[list[str]]]:
    """The name of each input's table of examples; and the assignments of numbers, of examples and of weights."""
    if program.model.upstream:
        raise InputError("a training program needs a loss, but this function returns an array")
    program.require_weights("a training program")
    if unfit := [name for x, name in program.arguments.items() if x.shape and program.kind(x) not in draws]:
        raise InputError(f"a training program cannot make up the symmetric matrix `{unfit[0]}`; leave out `standalone`")
    names = program.arguments
    tables = {x: program.namer.take(f"{names[x]}_all") if program.is_online else names[x] for x in program.data}
    numbers = {**program.own_sizes(), program.rate: _RATE, **{names[x]: _SETTING for x in program.settings}}
    drawn = [
        {tables.get(x, names[x]): _draw(program, x, speller, draws[program.kind(x)], listed) for x in arrays}
        for arrays in (program.data, program.model.parameters)
    ]
    return tables, [[f"{name} = {value}" for name, value in block.items()] for block in (numbers, *drawn)]


def as_numpy(model: Model, code: Routine, rows: bool, rate: str, standalone: bool) -> str:
    program = Listing(model, code, rate, Namer((*RESERVED, "rng", "epoch", "zip", "each"), in_ascii), TypedNumPy.FORMS)
    speller = TypedNumPy(program.sizes, rows)
    texts = [speller.assignment(program, line.name, line.formula) for line in program.lines]
    arrays = list(program.arguments)
    typed = [program.arguments[x] for x in _typed(arrays)]
    checks = [*speller.guards(program, arrays), f"dtype = np.result_type({', '.join(typed)}, 1.0)"]
    checks += [*speller.casts(program, arrays), *speller.value_guards(program, arrays)]
    lengths, passed = program.lengths("\n".join([*checks, *texts]), speller, numpy_length)
    call = f"{program.function}({', '.join([*program.arguments.values(), *passed])})"
    first, *shapes = program.summary(speller)
    body = [f'"""{first}', "", *shapes, '"""', *assigned(lengths), *checks, ""]
    body += [*spaced(program.lines, texts), f"return {', '.join(program.returned)}"]
    parts = ["import numpy as np", speller.helpers(), "\n".join([f"def {call}:", *indented(body)])]
    if standalone:
        parts.append("\n".join(_numpy_training(program, speller, call)))
    return "\n\n\n".join(filter(None, parts)).replace("\n\n\nfrom", "\nfrom") + "\n"


def _typed(arguments: list[Node]) -> list[Node]:
    """The arguments that decide the type of float."""
    reals = [x for x in arguments if x.leaf.domain.kind not in ("labels", "mask")]
    return [x for x in reals if x.shape] or reals


def _numpy_training(program: Listing, speller: Speller, call: str) -> list[str]:
    def listed(sizes: list[str]) -> str:
        return sizes[0] if len(sizes) == 1 else f"({', '.join(sizes)})"

    names, (loss, *gradients) = program.arguments, program.returned
    tables, blocks = _setup(program, speller, _NUMPY_DRAWS, listed)
    lines = ["rng = np.random.default_rng(0)", *blocks[0], "", f"# {_STAND_INS}", *blocks[1], "", *blocks[2]]
    step = [f"{', '.join(program.returned)} = {call}"]
    step += [f"{names[each]} -= {program.rate} * {name}" for each, name in zip(program.model.parameters, gradients)]
    if program.is_online:
        examples = ", ".join(tables.values())
        header = (
            f"for {', '.join(names[each] for each in tables)} in {f'zip({examples})' if len(tables) > 1 else examples}:"
        )
        step = [header, *indented(step)]
    return [*lines, "", f"for epoch in range({_EPOCHS}):", *indented(step), f'print("last loss:", {loss})']


def _wolfram_name(name: str) -> str:
    """An underscore makes a pattern, and a capitalised word or one of a few letters may be built in."""
    first, *rest = in_ascii(name).split("_")
    word = first + "".join(
        f"x{part}" if part[:1].isdigit() and first[-1].isdigit() else part[:1].upper() + part[1:] for part in rest
    )
    is_safe = word[0].islower() or re.fullmatch(r"[^CDEIKNO]|[A-Z]\d+", word)
    return word if is_safe else f"{word[0].lower()}{word[1:]}" if len(word) > 1 else f"{word.lower()}{word}"


def _lean(program: Listing) -> list[tuple[str, Node]]:
    """The lines, with a statistic of each row kept as a plain vector, which threads over the rows as it is."""
    shaped: dict[Node, Node] = {}
    lines = []
    for line in program.lines:
        name, formula = program.names[line.name], program.renamed(line.formula)
        inside = rebuild([formula], shaped)
        formula, own = inside[formula], without_ones(formula.shape)
        is_statistic = any(each in shaped or (total := reduction(each)) and total.kept for each in inside)
        if is_statistic and own != formula.shape and name not in program.returned:
            shaped[leaf(name, formula.shape)] = build.reshape(leaf(name, own), formula.shape)
            formula = build.reshape(formula, own)
        lines.append((name, formula))
    return lines


def _wolfram_guards(program: Listing, speller: Wolfram, taken: set[str]) -> list[str]:
    """Lines that abort at shapes and values for which the code does not hold."""
    shapes = guards.shapes(program, speller, wolfram_length, program.arguments)
    unfit = " || ".join(f"Dimensions[{name}] != {{{', '.join(sizes)}}}" for name, sizes in shapes.items())
    tests = {unfit: guards.shape_refusal(program, speller, program.arguments)}
    for test, message in guards.violations(program, speller, program.arguments):
        tests[f"Max[{speller.whole(test, taken)}] > 0"] = message
    for branch, outcome in program.branches:
        tests[f"{speller.whole(branch, taken)} != {int(outcome)}"] = (
            "this code holds only on one side of a branch on sizes"
        )
    return [f'If[{test}, Print["{message}"]; Abort[]];' for test, message in tests.items()]


def as_wolfram(model: Model, code: Routine, rows: bool, rate: str, standalone: bool) -> str:
    namer = Namer((*wolfram_code.HELPER_NAMES, "epoch", "example"), _wolfram_name)
    program = Listing(model, code, rate, namer, Wolfram.FORMS)
    speller = Wolfram(program.sizes, rows)
    taken = {*program.names.values(), *program.sizes.values()}
    texts = [f"{name} = {speller.whole(formula, taken)};" for name, formula in _lean(program)]
    checks = _wolfram_guards(program, speller, taken)
    lengths, passed = program.lengths("\n".join([*checks, *texts]), speller, wolfram_length)
    arguments = [*program.arguments.values(), *passed]
    local = textwrap.wrap(", ".join([*lengths, *(program.names[line.name] for line in program.lines)]), WIDTH)
    body = [*(f"{name} = {length};" for name, length in lengths.items()), *checks, *spaced(program.lines, texts)]
    function = [
        "(* " + "\n   ".join(program.summary(speller)).replace("\0", " ") + " *)",
        f"{program.function}[{', '.join(f'{name}_' for name in arguments)}] := Module[",
        "    {" + "\n     ".join(local) + "},",
        *indented([*body, f"{{{', '.join(program.returned)}}}"]),
        "];",
    ]
    parts = [speller.helpers(), "\n".join(function)]
    if standalone:
        parts.append("\n".join(_wolfram_training(program, speller, passed)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _wolfram_training(program: Listing, speller: Wolfram, passed: list[str]) -> list[str]:
    names, (loss, *gradients) = program.arguments, program.returned
    tables, blocks = _setup(program, speller, _WOLFRAM_DRAWS, lambda sizes: f"{{{', '.join(sizes)}}}")
    numbers, data, weights = ([f"{line};".replace(", {}]", "]") for line in block] for block in blocks)
    lines = ["SeedRandom[0];", *numbers, "", f"(* {_STAND_INS} *)", *data, "", *weights]
    given = [
        f"{tables[each]}[[example]]" if program.is_online and each in tables else name for each, name in names.items()
    ]
    step = [f"{{{', '.join(program.returned)}}} = {program.function}[{', '.join([*given, *passed])}]"]
    step += [f"{names[each]} -= {program.rate} {name}" for each, name in zip(program.model.parameters, gradients)]
    loops = f"{{epoch, {_EPOCHS}}}" + (f", {{example, {_EXAMPLES}}}" if program.is_online else "")
    body = ";\n".join(indented(step)) + ","
    return [*lines, "", "Do[", body, *indented([loops]), "];", f'Print["last loss: ", {loss}];']
