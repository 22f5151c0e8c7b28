"""The backward pass of a model, ready to be printed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import sympy

from symnet.errors import InputError
from symnet.kernel.graph.exact import exact
from symnet.kernel.graph.nodes import Node
from symnet.model import Model
from symnet.printing import conventions, pictures, plain_text, programs, symbolic, torch_code, typesetting
from symnet.printing.assignments import Page, code_of, page_of
from symnet.printing.book_forms import in_book
from symnet.printing.calls import with_calls
from symnet.printing.layers import layers_of
from symnet.printing.lines import Routine
from symnet.printing.notations import book_named
from symnet.printing.outline import Outline
from symnet.printing.pages import Handout
from symnet.printing.sequences import step_by_step
from symnet.printing.stability import with_unweighted_logarithms
from symnet.printing.worked import Numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_NUMBER = 20  # Characters.


class Derivation:
    """The forward pass, loss, deltas, gradients and updates of a model. Each formula is proved equal to the derivative.

    notation "nielsen", "bishop" or "goodfellow": that book's letters and layout, which the next four may change.
    sign     1 or -1: call that multiple of the gradient at each weighted sum a delta. The default is the source's own.
    rate     The learning rate's name.
    vectors  "rows" or "columns". Where the model has the other, every matrix is replaced by its transpose.
    bias     "vector", or the constant of an extra first input whose weights are the bias.
    letters  New names for old ones, such as {"sum": "z"}, which renames sum1, sum2 and so on.
    steps    Apply the chain rule to one forward line at a time, and give the reason for each step.
    numbers  Add a worked example, with these values of inputs and of the rate, or with True made-up ones.
    known    Values for a worked example or a picture, where `numbers` has none.
    """

    def __init__(
        self,
        model: Model,
        *,
        notation: str | None = None,
        sign: int | None = None,
        rate: str | None = None,
        vectors: str | None = None,
        bias: str | float | None = None,
        letters: Mapping[str, str] | None = None,
        steps: bool = False,
        numbers: Mapping[str, Any] | bool | None = None,
        known: Mapping[str, Any] | None = None,
        title: str = "",
    ) -> None:
        self.book = book = None if notation is None else book_named(notation)
        self.rate = rate if rate is not None else book.letters["rate"] if book else "alpha"
        _require_valid(sign, vectors, letters, self.rate, numbers)
        self.steps, self.title, self._letters = steps, title, letters or {}
        self._source, self._has_example = model, numbers not in (None, False)
        self._given = {**(known or {}), **(numbers if isinstance(numbers, Mapping) else {})}
        self._conversions: list[Mapping[Node, Node]] = []
        if book:
            sign = sign or 1
            vectors = vectors or ("columns" if conventions.has_weighted_product(model) else None)
        if sign is not None:  # The author's names would mislead under the other sign.
            keeps_names = sign == (model.sign or 1) and not book
            model = replace(model, sign=sign, gradient_names=model.gradient_names if keeps_names else {})
        self._outline = self._outlined(self._with_bias(model, bias))
        self.rows = conventions.has_rows(self._outline.chain.order, set(self._outline.chain.wrt))
        if vectors is not None and self.rows != (vectors == "rows"):
            self._conversions.append(conventions.transposes(self._outline.model))
            self._outline, self.rows = self._outlined(conventions.transposed(self._outline.model)), not self.rows
        self.model = self._outline.model
        if self._has_example:
            _ = self._numbers  # Bad numbers are refused at once.

    def _with_bias(self, model: Model, bias: str | float | None) -> Model:
        wanted = self.book.bias if bias is None and self.book else bias
        if wanted is None:
            return model
        if moved := conventions.with_bias(model, bias_entry(wanted)):
            self._conversions.append(moved[1])
            return moved[0]
        if bias is not None:
            raise InputError("`bias` has nothing to change: no weight matrix here has a bias of its own")
        return model

    def _outlined(self, model: Model) -> Outline:
        return Outline(model, self.rate, {} if self.book else self._letters)

    @cached_property
    def _in_steps(self) -> tuple[Outline, Mapping[Node, Node]]:
        """What a page shows, in which each step of a sequence is an input; and those inputs in terms of the model's."""
        model, meanings = step_by_step(self.model)
        return self._outline if model is self.model else self._outlined(model), meanings

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self._source, self._given, (self.rate, "alpha", "rate"))

    def _handout(self, outline: Outline, steps: bool, has_numbers: bool) -> Handout:
        page, numbering = page_of(outline, steps, whole_sums=self.book is not None), None
        if self.book:
            page, numbering = in_book(page, self.book, self._letters)
        worked = self._numbers.worked(page, [*self._conversions, self._in_steps[1]]) if has_numbers else None
        return Handout(page, self.rows, self.title, self.model.pinned, self.book, numbering, worked)

    @cached_property
    def handout(self) -> Handout:
        return self._handout(self._in_steps[0], self.steps, self._has_example)

    @property
    def page(self) -> Page:
        return self.handout.page

    @cached_property
    def code(self) -> Routine:
        """Stable assignments, whose results are the loss, the outputs and then each parameter's gradient."""
        return self._code(has_calls=False)

    @cached_property
    def _code_with_calls(self) -> Routine:
        return self._code(has_calls=True)

    def _code(self, has_calls: bool) -> Routine:
        outline, model = self._outline, self.model
        new = with_unweighted_logarithms([model.loss, *model.outputs, *model.parameters])
        if new[model.loss] is not model.loss:
            outline = self._outlined(conventions.moved_model(model, new, tuple(new[x] for x in model.parameters)))
        if has_calls and with_calls([loss := outline.chain.loss], ())[loss] is not loss:
            outline = Outline(outline.model, outline.rate, outline.letters, has_calls=True)
        return code_of(outline)

    def text(self, index: bool = False) -> str:
        """For a terminal: in matrix form, or with `index` entry by entry."""
        return plain_text.as_text(self.handout, index)

    def latex(self, index: bool = False, standalone: bool = False) -> str:
        """An `align*` environment to paste, or a whole document."""
        return (typesetting.as_document if standalone else typesetting.as_fragment)(self.handout, index)

    def picture(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The network with one step's values going forward and its deltas going back, saved if there is a `path`."""
        pictures.require_picture(path)
        outline = self._in_steps[0]
        with_deltas = outline if outline.sign else self._outlined(replace(outline.model, sign=1, gradient_names={}))
        handout = self._handout(with_deltas, steps=False, has_numbers=True)
        if not layers_of(handout.page):
            handout = self._handout(outline, steps=True, has_numbers=True)
        return pictures.picture(handout, path)

    def numpy(self, standalone: bool = False) -> str:
        """A Python function `backward`, or a whole training program around it."""
        return programs.as_numpy(self.model, self._code_with_calls, self.rows, self.rate, standalone)

    def wolfram(self, standalone: bool = False) -> str:
        """A Wolfram Language function `backward`, or a whole training program around it."""
        return programs.as_wolfram(self.model, self._code_with_calls, self.rows, self.rate, standalone)

    def torch(self) -> str:
        """A `torch.autograd.Function`: `Loss` if the model has a loss, and otherwise `Layer`."""
        return torch_code.as_torch(self.model, self._code_with_calls, self.rows)

    def sympy(self) -> dict[str, sympy.Eq]:
        """Each line's equation for a typical entry, by the line's name. Indices count from 0."""
        return symbolic.equations(page_of(self._outline, steps=False))

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return typesetting.as_fragment(self.handout, index=False, declared=False)


def _require_valid(sign: object, vectors: object, letters: object, rate: object, numbers: object) -> None:
    if sign not in (None, 1, -1):
        raise InputError(f"`sign` is {sign!r}, but must be 1, -1 or None")
    if vectors not in (None, "rows", "columns"):
        raise InputError(f'`vectors` is {vectors!r}, but must be "rows" or "columns"')
    if not isinstance(letters, Mapping | None):
        raise InputError(f'`letters` is {letters!r}, but must map old names to new ones, such as {{"sum": "z"}}')
    for old, new in {**(letters or {}), "rate": rate}.items():
        if not isinstance(new, str) or not new.isidentifier():
            raise InputError(f"{new!r} cannot be the name of `{old}`: use letters, digits and underscores")
    if not isinstance(numbers, Mapping | bool | None):
        raise InputError('`numbers` must be True, or map names to values, such as {"x": [1, 0], "alpha": 0.5}')


def bias_entry(bias: str | float) -> sympy.Expr | None:
    """The constant input that `bias` asks for, or None for a vector."""
    if bias == "vector":
        return None
    with suppress(ValueError, ZeroDivisionError):
        is_short_text = isinstance(bias, str) and len(bias) < _LONGEST_NUMBER and "e" not in bias.lower()
        number = Fraction(bias) if is_short_text else bias
        is_number = isinstance(number, Real) and not isinstance(number, bool)
        if is_number and (entry := exact(number)).is_finite and entry != 0:
            return entry
    raise InputError(f'`bias` is {bias!r}, but must be "vector", or a constant input other than 0, such as 1 or -1')
