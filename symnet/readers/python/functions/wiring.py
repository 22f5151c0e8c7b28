"""What a backward pass is given, where it is not just `(dout, cache)`."""

import enum
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symnet.errors import InputError
from symnet.readers.python.functions import calling
from symnet.readers.python.functions.calling import Claimed, Verbatim
from symnet.readers.python.functions.private_copy import PrivateCopy

RATE = 0.25  # For a backward pass that also updates the weights. It is exact in binary.


class ArgumentSource(enum.Enum):
    UPSTREAM = "the gradient of the output"
    CACHE = "the cache"
    OUTPUT = "the output"
    RATE = "the learning rate"
    NONE = "`None`"
    TRUE = "`True`"


@dataclass(frozen=True)
class Wiring:
    """`takes` has each parameter's source, which may be an input's name.

    With no upstream gradient, the claim is about the sum of the output, or with `is_mean` about its mean. The
    weights' gradients may be means over the examples, which are the axis of the input that `averaged_over` gives.
    """

    takes: tuple[tuple[str, ArgumentSource | str], ...]
    is_mean: bool = False
    averaged_over: tuple[str, int] | None = None

    def summed(self, gradients: dict[str, Claimed], value: Callable[[str], Any]) -> dict[str, Claimed]:
        is_slope = len(self.takes) - self.count(ArgumentSource.TRUE) <= 1 and not self.count(ArgumentSource.UPSTREAM)
        if is_slope and all(type(each.gradient) in (int, float) for each in gradients.values()):
            # The identity's slope is often written as 1, and is spread over the entries where it is used.
            return {
                name: Claimed(each.gradient + 0 * value(name), f"{each.code} + 0 * out")
                for name, each in gradients.items()
            }
        if self.averaged_over is None:
            return gradients
        data, axis = self.averaged_over
        count = value(data).shape[axis]
        return {
            name: each if name == data else Claimed(each.gradient * count, f"{each.code} * out.shape[{axis}]")
            for name, each in gradients.items()
        }

    def count(self, source: ArgumentSource) -> int:
        return sum(each is source for _, each in self.takes)

    def split(self, result: Any, forward: str) -> tuple[Any, Any, str]:
        """The output and the cache, and the target of the assignment that takes them apart."""
        if not self.count(ArgumentSource.CACHE):
            return result, None, "out"
        if not isinstance(result, tuple | list) or len(result) < 2:
            raise InputError(f"`{forward}` returns no cache: its result is {calling.described(result)}")
        if len(result) == 2:
            return result[0], result[1], "out, cache"
        return tuple(result[:-1]), result[-1], "*out, cache"

    def reduced(self, outputs: dict[str, Any], private: PrivateCopy) -> dict[str, Any]:
        if not self.is_mean:
            return outputs
        return {f"np.mean({code})": private.copy(np).mean(output) for code, output in outputs.items()}

    def _arguments(self, upstream: Sequence[Any], out: Any, cache: Any, value: Callable[[str], Any]) -> dict[str, Any]:
        douts, known = (
            iter(upstream),
            {ArgumentSource.CACHE: cache, ArgumentSource.OUTPUT: out, ArgumentSource.RATE: RATE},
        )
        known |= {ArgumentSource.NONE: None, ArgumentSource.TRUE: True}

        def argument(source: ArgumentSource | str) -> Any:
            if isinstance(source, str):
                return value(source)
            return next(douts) if source is ArgumentSource.UPSTREAM else known[source]

        return {name: argument(source) for name, source in self.takes}

    def bound(
        self, backward: Callable[..., Any], out: Any, cache: Any, value: Callable[[str], Any], taken: Collection[str]
    ) -> tuple[Callable[[Sequence[Any]], Any], str]:
        """The backward pass as a function of the upstream gradients, and its arguments as code."""
        count, outputs, name = self.count(ArgumentSource.UPSTREAM), len(calling.parts_of(out)), backward.__name__
        if count and count != outputs:
            raise InputError(f"the forward pass has {outputs} outputs, and `{name}` takes gradients for {count}")

        def finish(upstream: Sequence[Any]) -> Any:
            return calling.call(name, backward, **self._arguments(upstream, out, cache, value))

        douts = list(map(Verbatim, calling.upstream_names(outputs, taken)))
        code = self._arguments(douts, Verbatim("out"), Verbatim("cache"), lambda key: Verbatim(f"fresh[{key!r}]"))
        return finish, calling.keywords_code(code)
