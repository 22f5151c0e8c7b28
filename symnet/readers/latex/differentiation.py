"""Derivatives. The numerator is read again with a fresh leaf for the variable, and the kernel's rules do the rest.

A Jacobian is the gradient of the sum of `u * Y`, in which `u` is then an identity.
"""

from dataclasses import replace
from typing import NamedTuple

from symnet.kernel.graph import build, matrices
from symnet.kernel.graph import operations as ops
from symnet.kernel.graph.derivatives import gradients
from symnet.kernel.graph.nodes import Node, leaf, node, rebuild
from symnet.kernel.graph.sizes import Shape
from symnet.kernel.graph.tensor import walk
from symnet.readers.latex.arithmetic import MATRIX, matrix_product
from symnet.readers.latex.lexicon import is_loss_letter
from symnet.readers.latex.reading import Inapplicable
from symnet.readers.latex.scope import Cut, Scope
from symnet.readers.latex.section import Doubt
from symnet.readers.latex.spelling import in_tex, spell, tex
from symnet.readers.latex.syntax import (
    STEP,
    Derivative,
    FunctionCall,
    IndexedName,
    Name,
    StepIndex,
    Transposed,
    Tree,
    entries,
    free_indices,
    unbracketed,
)
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, IndexedValue, Label

_MOST_ORDER = 2


class TooManyAxes(Unread):
    def __init__(self, tree: Derivative) -> None:
        super().__init__(f"`{spell(tree)}` has more than two axes; write it with indices")
        self.tree = tree


class _Parts(NamedTuple):
    """`top` is the numerator in terms of `place`, which stands for the `array` of the variable."""

    top: IndexedValue
    place: Node
    array: IndexedValue
    name: Name
    indices: tuple[str, ...]
    is_transposed: bool


def _named(scope: Scope, tree: Tree) -> IndexedName | None:
    """The name that a numerator or a variable is, as in `y_i` or `J(w)`."""
    tree = unbracketed(tree)
    if not isinstance(tree, FunctionCall):
        return tree if isinstance(tree, IndexedName) else None
    definition = scope.section.definition(tree.head.name)
    given = tuple(each.name for each in tree.arguments if isinstance(each, IndexedName) and not each.indices)
    is_name = definition and definition.parameters in ((), given) and len(given) == len(tree.arguments)
    return tree.head if is_name and not tree.primes else None


def _parts(scope: Scope, tree: Derivative) -> _Parts:
    reading, variable = scope.reading, unbracketed(tree.by)
    if len(scope.cuts) >= _MOST_ORDER:
        raise Unread("a derivative is of a higher order than 2")
    reading.has_derivative = True
    is_transposed = isinstance(variable, Transposed)
    variable = unbracketed(variable.inner) if isinstance(variable, Transposed) else variable
    key: Name | str
    if isinstance(variable, IndexedName):
        key = name = _with_step(scope, scope.alias(variable))
        array, indices = scope.array(name), variable.indices
    elif free_indices(variable):
        raise Unread(f"a derivative is by `{spell(variable)}`, which is no name")
    else:
        key, name, array, indices = spell(variable), Name(spell(variable)), scope.value(variable), ()
        reading.doubts.append(Doubt(f"a derivative is by `{key}`, which is no name"))
    if any(isinstance(label, str) and label not in MATRIX for label in array.labels):
        raise Unread(f"the definition of `{name}` has an index that its left side lacks")
    array = scope.sizes.value(array)
    place = leaf(f"<variable {len(scope.cuts)}>", array.node.shape)
    is_per_step = reading.is_per_step and not name.step and not scope.is_in_definition and not scope.step
    cut = Cut(key, replace(array, node=place), array, scope, _is_direct(scope, tree, name), is_per_step)
    top = scope.cutting(cut).value(_numerator(scope, tree))
    top, array, place = top.mapped(scope.sizes.node), array.mapped(scope.sizes.node), scope.sizes.node(place)
    if place not in walk([top.node]):
        if cut.is_direct:
            raise Inapplicable
        if isinstance(variable, IndexedName) and not is_transposed and (other := _renamed(scope, variable)):
            reading.note(f"`{spell(variable)}` is another name for `{spell(other)}`")
            return _parts(scope, scope.made((tree, other.name), replace(tree, by=other)))
        _note_constant(scope, tree)
    _note_dependences(scope, tree, name)
    return _Parts(top, place, array, name, indices, is_transposed)


def _with_step(scope: Scope, name: Name) -> Name:
    """In `\\nabla_a C \\odot f'(z^L)`, an `a` that nothing introduces is the `a^L` of the formula's own layer."""
    section, window = scope.section, scope.reading.window
    if not window or not window.anchor or name != Name(name.base) or name in scope.bound:
        return name
    staged = name._replace(upper=(STEP,), step=scope.step or StepIndex(window.anchor, 0))
    is_introduced = section.definition(name) or section.shape(name) or section.is_used(name)
    if is_introduced or not (section.definition(staged) or section.is_used(staged)):
        return name
    scope.reading.note(f"`{name}` is `{staged}`")
    scope.reading.doubts.append(Doubt(f"`{name}` is taken for `{staged}`; if it is that, write it so"))
    return staged


def _renamed(scope: Scope, variable: IndexedName) -> IndexedName | None:
    """`z`, for a `Z` whose definition is `Z = z`."""
    definition = scope.section.definition(scope.resolve(variable.name))
    body = definition.body if definition and not definition.parameters else None
    if not definition or not isinstance(body, IndexedName) or body.indices != definition.indices:
        return None
    if body.name.step != definition.name.step and definition.is_general:
        return None
    name = body.name._replace(step=variable.name.step) if definition.is_general else body.name
    return IndexedName(name, variable.indices, body.symbol)


def _numerator(scope: Scope, tree: Derivative) -> Tree:
    """In `∂σ/∂z` it is `σ(z)`, if the document applies `σ` to `z`."""
    top, variable = unbracketed(tree.of), unbracketed(tree.by)
    if (
        not isinstance(top, IndexedName)
        or not isinstance(variable, IndexedName)
        or top.indices
        or is_loss_letter(top.name.base)
    ):
        return tree.of
    definition = scope.section.definition(top.name)
    is_function = not definition or len(definition.parameters) == 1
    if is_function and (top.name.family, variable.name.family) in scope.section.arguments:
        return scope.made((tree, "call"), FunctionCall(top, (variable,)))
    return tree.of


def _note_dependences(scope: Scope, tree: Derivative, variable: Name) -> None:
    section = scope.section
    for name, other in sorted(section.dependences, key=str):
        is_input = other == variable.family and name not in section.losses and name not in section.functions
        if is_input and name in {each.family for each in section.under(x.name for x in entries(tree.of))}:
            doubt = Doubt(f"the text says that `{name}` depends on `{other}`, but not how", f"${tex(name)} = ...$")
            scope.reading.doubts.append(doubt)
            scope.reading.bars.append(doubt)


def _note_constant(scope: Scope, tree: Derivative) -> None:
    """The author may have a dependence in mind that the text does not give."""
    cure = f"${in_tex(spell(tree.of))} = ...$" if _named(scope, tree.of) else None
    doubt = Doubt(f"`{spell(tree.of)}` does not depend on `{spell(tree.by)}`, as the document defines them", cure)
    scope.reading.has_constant_numerator = True
    scope.reading.doubts.append(doubt)
    if cure:
        scope.reading.bars.append(doubt)


def _is_direct(scope: Scope, tree: Derivative, variable: Name) -> bool:
    """An inner value's derivative may hold the other names fixed, as in ∂x̂/∂μ.

    One that is written with d is total. So is the loss's, unless the document sets it against one with d.
    """
    section, top = scope.section, _named(scope, tree.of)
    if not top or tree.is_total or not section.definition(top.name):
        return False
    is_last = not section.is_used(top.name) and not top.indices and not top.name.base.islower()
    is_loss = (is_last or is_loss_letter(top.name.base)) and not top.name.step
    if is_loss and (spell(tree.of), spell(tree.by)) not in section.totals:
        return False
    for name in section.under([top.name]):
        uses = definition.uses if (definition := section.definition(name)) else []
        others = [used for used in uses if used.family != variable.family and section.definition(used)]
        has_other_path = any(each.family == variable.family for each in section.under(others))
        if has_other_path and any(used.family == variable.family for used in uses):
            ways = [f"`{spell(tree)}` is total", f"`{spell(tree)}` holds the other names fixed"]
            return bool(scope.reading.choose(tree, ways))
    return False


def derivative(scope: Scope, tree: Derivative) -> IndexedValue:
    parts = _parts(scope, tree)
    top, reading = parts.top, scope.reading
    bottom = scope.picked(parts.array, parts.indices, parts.name)
    if top.axes and bottom.axes and _acts_on_entries(parts):
        is_jacobian = len(top.axes) == len(bottom.axes) == 1
        if not is_jacobian or reading.choose((tree, "entries"), ["", f"`{spell(tree)}` is taken entry by entry"]):
            return _gradient(scope, parts, top.node)
    if top.axes and bottom.axes and len(top.axes) + len(bottom.axes) > 2:
        name = _named(scope, tree.of)
        if name and is_loss_letter(name.name.base) and any(each.taken for each in reading.choices.values()):
            raise Inapplicable  # An unusual reading has made the loss an array.
        raise TooManyAxes(tree)
    hidden = tuple(("top", label) for label in top.labels)
    whole = IndexedValue(_jacobian(top.node, parts.place, parts.array.node), (*hidden, *parts.array.labels))
    value = scope.picked(_symmetrised(scope, parts, whole), parts.indices, parts.name)
    names: dict[Label, Label] = dict(zip(hidden, top.labels))
    if top.axes and bottom.axes:
        reading.depends_on_layout = True
        names |= {("top", top.axes[0]): ROW, bottom.axes[0]: COLUMN}
        return _turned(scope, tree, scope.sizes.relabelled(value, names), reading.layout == "denominator")
    value = scope.sizes.relabelled(value, names)
    if top.axes and reading.layout == "denominator":
        return value.transposed if reading.choose((tree, "row"), ["", f"`{spell(tree)}` is transposed"]) else value
    return _oriented(scope, tree, parts, value) if bottom.axes else value


def whole_gradient(scope: Scope, tree: Derivative) -> IndexedValue:
    """A number's gradient, with all the axes of its variable."""
    parts = _parts(scope, tree)
    if parts.top.labels or parts.indices or parts.is_transposed or len(parts.array.labels) <= 2:
        return derivative(scope, tree)
    return IndexedValue(_jacobian(parts.top.node, parts.place, parts.array.node), parts.array.labels)


def _turned(scope: Scope, tree: Derivative, value: IndexedValue, is_turned: bool) -> IndexedValue:
    """Authors differ on whether ∇ follows the layout of ∂."""
    if tree.is_gradient:
        is_turned = bool(scope.reading.choose((tree, "∇"), ["", f"`{spell(tree)}` is transposed"]))
    return value.transposed if is_turned else value


def _oriented(scope: Scope, tree: Derivative, parts: _Parts, value: IndexedValue) -> IndexedValue:
    scope.reading.depends_on_layout = True
    scope.reading.has_matrix_variable |= value.axes == MATRIX
    if parts.is_transposed:
        return value.transposed
    return _turned(scope, tree, value, True) if scope.reading.layout == "numerator" else value


def _symmetrised(scope: Scope, parts: _Parts, value: IndexedValue) -> IndexedValue:
    """A symmetric matrix can move only in symmetric directions."""
    op = parts.array.node.op
    if not (isinstance(op, ops.Leaf) and op.domain.is_symmetric):
        return value
    scope.reading.has_symmetric_variable = True
    return value.mapped(matrices.symmetric_part)


def _acts_on_entries(parts: _Parts) -> bool:
    """Whether each entry of the numerator depends on the variable only through the entry in the same place."""
    moving = {parts.place}
    for each in walk([parts.top.node]):
        if not moving.isdisjoint(each.args):
            if not isinstance(each.op, ops.Apply) or each.shape != parts.place.shape:
                return False
            moving.add(each)
    is_alike = parts.top.labels == parts.array.labels or len(parts.top.labels) == len(parts.array.labels) == 1
    return parts.top.node in moving and is_alike and not parts.indices and not parts.top.indices


def _gradient(scope: Scope, parts: _Parts, total: Node) -> IndexedValue:
    (found,) = gradients(scope.sizes.node(total), [place := scope.sizes.node(parts.place)])
    found = rebuild([found], {place: scope.sizes.node(parts.array.node)})[found]
    return scope.picked(_symmetrised(scope, parts, IndexedValue(found, parts.array.labels)), parts.indices, parts.name)


def is_chain_factor(scope: Scope, tree: Tree) -> bool:
    """Whether this is the derivative of an array by an array."""
    if not isinstance(tree := unbracketed(tree), Derivative):
        return False
    try:
        return bool(scope.value(tree.by).axes and scope.value(tree.of).axes)
    except Unread:  # A loss over all steps has a derivative, but no value.
        return False


def pulled_back(scope: Scope, upstream: IndexedValue, tree: Derivative) -> IndexedValue:
    """`upstream` times a derivative, as the chain rule means it: summed over the entries of the numerator."""
    parts = _parts(scope, tree)
    if scope.reading.layout == "numerator" and upstream.axes != parts.top.axes:
        upstream = upstream.transposed
    if upstream.axes != parts.top.axes or upstream.indices or parts.top.indices:
        raise Inapplicable
    upstream, top = scope.sizes.fitted([upstream, parts.top])
    weights = leaf(f"<upstream {len(scope.cuts)}>", upstream.node.shape)
    total = scope.sizes.contracted([IndexedValue(weights, upstream.labels), top], top.axes)
    gradient = _gradient(scope, parts, total.node)
    gradient = gradient.mapped(lambda found: rebuild([found], {weights: upstream.node})[found])
    return _oriented(scope, tree, parts, gradient)


def as_factor(scope: Scope, tree: Derivative, factor: IndexedValue) -> tuple[IndexedValue, IndexedValue]:
    """`∂z/∂W = a` is short for what the chain rule does with it. These are the two sides for any gradient G at z."""
    top = scope.sizes.value(scope.value(tree.of))
    upstream = IndexedValue(leaf("<gradient>", top.node.shape), top.labels)
    scope.reading.doubts.append(Doubt(TooManyAxes(tree).reason))
    ways = {
        "G times it": (upstream, factor),
        "G times its transpose": (upstream, factor.transposed),
        "it times G": (factor, upstream),
        "its transpose times G": (factor.transposed, upstream),
    }
    notes = [f"as a shorthand: a gradient G at `{spell(tree.of)}` is passed back as {way}" for way in ways]
    pair = list(ways.values())[scope.reading.choose((tree, "factor"), notes)]
    return pulled_back(scope, upstream, tree), matrix_product(scope, *pair)


def _jacobian(top: Node, place: Node, value: Node) -> Node:
    """Its axes are those of `top`, and then those of `place`, which is then given its `value`."""
    if not top.shape:
        (found,) = gradients(top, [place])
    else:
        weights = leaf("<weights>", top.shape)
        (found,) = gradients(build.total(weights * top), [place])
        count = top.ndim
        eyes = [build.identity(top, size) for size in top.shape]
        identity = build.einsum(eyes, [(i, count + i) for i in range(count)], range(2 * count))
        found = _for_each(found, weights, identity, top.shape)
    return rebuild([found], {place: value})[found]


def _for_each(root: Node, weights: Node, stack: Node, batch: Shape) -> Node:
    """`root` with each of a stack of arrays in place of `weights`, in which it is linear."""
    stacked = {weights: stack}
    for each in walk([root]):
        if not stacked.keys().isdisjoint(each.args):
            stacked[each] = _stacked(each, [stacked.get(arg, arg) for arg in each.args], batch)
    return stacked.get(root) or build.broadcast(root, (*batch, *root.shape))


def _stacked(old: Node, args: list[Node], batch: Shape) -> Node:
    op, count = old.op, len(batch)
    moved = [new is not arg for new, arg in zip(args, old.args)]
    if isinstance(op, ops.Einsum):
        extra = [("batch", i) for i in range(count)]
        inputs = [[*extra, *labels] if is_moved else list(labels) for labels, is_moved in zip(op.inputs, moved)]
        return build.einsum(args, inputs, [*extra, *op.output])
    if isinstance(op, ops.Reshape):
        return build.reshape(args[0], (*batch, *op.shape))
    if isinstance(op, ops.Slice):
        return node(replace(op, axis=op.axis + count), *args)
    if isinstance(op, ops.Concatenate):
        return build.concatenate(
            [build.broadcast(x, (*batch, *arg.shape)) for x, arg in zip(args, old.args)], op.axis + count
        )
    aligned = [
        build.reshape(new, (*batch, *[1] * (old.ndim - arg.ndim), *arg.shape)) if is_moved else new
        for new, arg, is_moved in zip(args, old.args, moved)
    ]
    return build.broadcast(aligned[0], (*batch, *op.shape)) if isinstance(op, ops.Broadcast) else node(op, *aligned)
