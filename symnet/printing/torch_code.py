"""A derivation as a `torch.autograd.Function`."""

import re
from collections.abc import Sequence

import sympy

from symnet.kernel.graph import functions as f
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.nodes import Node, leaves
from symnet.kernel.graph.sizes import Shape
from symnet.model import Model
from symnet.printing import patterns
from symnet.printing.composites import LOGADDEXP, Along, Call
from symnet.printing.expressions import numpy_length
from symnet.printing.lines import RESERVED, Line, Routine
from symnet.printing.listing import Listing, indented
from symnet.printing.lookups import bounds
from symnet.printing.names import Namer, in_ascii
from symnet.printing.patterns import ReducedArray
from symnet.printing.spelling import Form, Phrase, Speller
from symnet.printing.typed_numpy import TypedNumPy, assigned, is_number, raising

_RENAMED = {"concatenate": "cat", "max": "amax", "transpose": "permute"}
_OF_NUMBERS = {"abs": "abs", "maximum": "max", "minimum": "min"}  # Others are in `math`.
_LIKE = "like"


class Torch(TypedNumPy):
    LANGUAGE = "PyTorch"
    CONSTANTS = {sympy.pi: "math.pi", sympy.E: "math.e", sympy.oo: "math.inf"}
    FORMS = (
        {
            name: form._replace(template=form.template.replace("np.", "torch."))
            for name, form in TypedNumPy.FORMS.items()
        }
        | {name: Form(f"torch.{name}({{}})") for name in ("erf", "erfc", "sigmoid")}
        | {name: Form(f"torch.special.{name}({{}})") for name in ("gammaln", "digamma")}
        | {"trigamma": Form("torch.special.polygamma(1, {})")}
        | {"softplus": Form("softplus({})"), "cast": Form(f"torch.as_tensor({{}}, **{_LIKE})")}
    )
    HELPERS = {
        "softplus": "def softplus(z):\n    return torch.logaddexp(z, torch.zeros_like(z))",
        "scatter": (
            "def scatter(shape, index, values):\n"
            "    index = index if isinstance(index, tuple) else (index,)\n"
            "    return values.new_zeros(shape).index_put(index, values, accumulate=True)"
        ),
    }
    AXIS = "dim"

    def call(self, name: str, *args: str) -> Phrase:
        return Phrase(f"torch.{_RENAMED.get(name, name)}({', '.join(args)})")

    def method(self, x: Node, name: str, *args: str) -> Phrase:
        return super().method(x, _RENAMED.get(name, name), *args)

    def of_numbers(self, name: str, *args: Phrase) -> Phrase:
        if name in _OF_NUMBERS or name in ("exp", "log", "tanh", "sin", "cos", "atan", "asin", "erf", "floor"):
            return Phrase(f"{_OF_NUMBERS.get(name, 'math.' + name)}({', '.join(arg.text for arg in args)})")
        tensors = [Phrase(f"torch.tensor({arg.text}, dtype=torch.float64)") for arg in args]
        return super().of_numbers(name, *tensors)

    def made(self, name: str, *args: str) -> Phrase:
        placed = f'device={_LIKE}["device"]' if self.is_whole else f"**{_LIKE}"
        return self.call("tensor" if name == "array" else name, *args, placed)

    def range(self, x: Node, op: ops.Range) -> Phrase:
        return self.made("arange", self.shape(x.shape))

    def filled(self, x: Node, shape: Shape) -> Phrase:
        return Phrase(f"{self.array(x).text if is_number(x) else f'({self.source(x)})'}.expand({self.shape(shape)})")

    def broadcast(self, x: Node, op: ops.Broadcast) -> Phrase:
        if x.args[0].shape and patterns.filling(x) is None:
            return self.method(x.args[0], "expand", *self.listed(x.shape))
        return super().broadcast(x, op)

    def entrywise(self, x: Node, args: Sequence[Phrase], scalars: Sequence[bool]) -> Phrase:
        numbers = [is_number(arg) and not self.is_scalar for arg in x.args]
        if x.function in (f.MAXIMUM, f.MINIMUM) and any(numbers):
            limit = numbers.index(True)
            side = "min" if x.function is f.MAXIMUM else "max"
            return self.call("clamp", args[1 - limit].text, f"{side}={args[limit].text}")
        if x.function is LOGADDEXP or isinstance(x.function, Call):
            args = [self.array(arg) for arg in x.args]
        if x.function is f.WHERE and (numbers[0] or not self.is_truth(x.args[0], x)):
            args = [Phrase(Speller.form(self, "greater", self.array(x.args[0]), Phrase("0")).text), *args[1:]]
        return super().entrywise(x, args, scalars)

    def shape_of(self, name: str, sizes: Sequence[str]) -> str:
        return f"{name}.shape" if sizes else f"torch.as_tensor({name}).shape"

    def casts(self, program: Listing, arrays: Sequence[Node]) -> list[str]:
        """An input whose gradient was derived is of floats already."""
        lines = []
        for x in arrays:
            name = program.arguments[x]
            if bounds(x):
                lines.append(f"{name} = torch.as_tensor({name}).long()")
            elif x.leaf.domain.kind == "mask" or not x.shape:
                lines.append(f"{name} = {self.cast(Phrase(name)).text}")
            elif x not in program.model.parameters:
                lines.append(f"{name} = {name} if {name}.is_floating_point() else {self.cast(Phrase(name)).text}")
        return lines

    def along(self, z: Node, function: Along) -> Phrase:
        axes = self.shape(function.axes)
        if len(function.axes) == 1:
            return self.call(function.name, self.source(z), f"dim={axes}")
        logarithm = self.form("subtract", self(z), self.call("logsumexp", self.source(z), axes, "keepdim=True"))
        return self.form("exp", logarithm) if function.name == "softmax" else logarithm

    def along_axes(self, total: ReducedArray) -> Phrase:
        args = [self.source(total.operand)]
        if total.kept or len(total.axes) < total.operand.ndim:
            args.append(f"dim={self.shape(total.axes)}")
        if total.kept:
            args.append("keepdim=True")
        return self.call(total.kind, *args)


class _Function:
    """The bodies of `forward` and `backward`. The second takes from the first whatever that has computed."""

    def __init__(self, program: Listing, speller: Torch) -> None:
        self.program, self.speller, model = program, speller, program.model
        self.inputs = [each for each in program.arguments if each not in model.upstream]
        self.upstream = [program.arguments[each] for each in model.upstream] or [program.namer.take("dout")]
        self.early = program.code.needed(program.values)
        done = {line.name for line in self.early}
        self.late = [line for line in program.code.needed(program.gradients) if line.name not in done]
        kept = done | {program.code.inputs[each] for each in self.inputs}
        used = leaves([*(line.formula for line in self.late), *program.gradients])
        self.saved = list(dict.fromkeys(program.names[x.leaf.name] for x in used if x.leaf.name in kept))

    def _assignments(self, lines: Sequence[Line]) -> list[str]:
        return [self.speller.assignment(self.program, line.name, line.formula) for line in lines]

    def _names(self, symbols: Sequence[Node]) -> list[str]:
        return [self.program.names[each.leaf.name] for each in symbols]

    def _typed(self, body: list[str], tensor: str) -> list[str]:
        if not re.search(rf"\b{_LIKE}\b", "\n".join(body)):
            return body
        return [f'{_LIKE} = {{"dtype": {tensor}.dtype, "device": {tensor}.device}}', *body]

    def _refusals(self) -> list[str]:
        """PyTorch takes a gradient of None for 0, which would be silently wrong for an input that wants one."""
        program = self.program
        fixed = [x for x in self.inputs if x not in program.model.parameters and x.leaf.domain.kind != "labels"]
        if not fixed:
            return []
        tests = [f"ctx.needs_input_grad[{self.inputs.index(x)}]" for x in fixed]
        return raising(tests, f"no gradient was derived for {', '.join(program.arguments[x] for x in fixed)}")

    def methods(self) -> list[str]:
        program, speller = self.program, self.speller
        guards, late = speller.guards(program, self.inputs), self._assignments(self.late)
        early = [*speller.casts(program, self.inputs), *speller.value_guards(program, self.inputs)]
        early += self._assignments(self.early)
        lengths, passed = program.lengths("\n".join([*guards, *early, *late]), speller, numpy_length, self.inputs)
        sizes = ", ".join(program.sizes[symbol] for symbol in program.mentioned("\n".join(late)))
        forward = [*self._refusals(), *assigned(lengths), *guards]
        typed = max(program.model.parameters, key=lambda x: bool(x.shape))
        forward += self._typed(early, program.arguments[typed])
        backward = self._typed(late, self.upstream[0])
        if sizes:
            forward.append(f"ctx.sizes = {sizes}")
            backward.insert(0, f"{sizes} = ctx.sizes")
        if self.saved:
            saved = ", ".join(self.saved)
            forward.append(f"ctx.save_for_backward({saved})")
            backward.insert(0, f"{saved if len(self.saved) > 1 else f'({saved},)'} = ctx.saved_tensors")
        forward.append(f"return {', '.join(self._names(program.values))}")
        backward.append(f"return {', '.join([*self._gradients(), *(['None'] * len(passed))])}")
        arguments = [*(program.arguments[each] for each in self.inputs), *passed]
        return [
            "@staticmethod",
            f"def forward(ctx, {', '.join(arguments)}):",
            *indented(forward),
            "",
            "@staticmethod",
            "@torch.autograd.function.once_differentiable",  # The saved values carry no gradients of their own.
            f"def backward(ctx, {', '.join(self.upstream)}):",
            *indented(backward),
        ]

    def _gradients(self) -> list[str]:
        model = self.program.model
        factor = "" if model.upstream else f"{self.upstream[0]} * "
        found = {x: factor + name for x, name in zip(model.parameters, self._names(self.program.gradients))}
        return [found.get(each, "None") for each in self.inputs]


def as_torch(model: Model, code: Routine, rows: bool) -> str:
    name = "Layer" if model.upstream else "Loss"
    reserved = (*RESERVED, *_OF_NUMBERS.values(), "torch", "math", "ctx", _LIKE)
    program = Listing(model, code, "rate", Namer(reserved, in_ascii), Torch.FORMS, outputs=True)
    program.require_weights("a `torch.autograd.Function`")
    speller = Torch(program.sizes, rows)
    function = _Function(program, speller)
    methods = function.methods()
    summary = [f'"""Use it as `{name}.apply(...)`.', "", *program.shapes(speller, function.inputs), '"""', ""]
    source = "\n".join([f"class {name}(torch.autograd.Function):", *indented([*summary, *methods])])
    imports = "import math\n\nimport torch" if "math." in source else "import torch"
    return "\n\n\n".join(filter(None, [imports, speller.helpers(), source])) + "\n"
