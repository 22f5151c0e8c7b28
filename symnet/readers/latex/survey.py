"""Shapes from definitions: which inputs are vectors or matrices, and which of their sizes are equal."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial

from symnet.readers.latex.arithmetic import MATRIX, looks_like_matrix
from symnet.readers.latex.meaning import outermost
from symnet.readers.latex.reading import Promotion, Reading, Window, all_readings
from symnet.readers.latex.scope import Scope
from symnet.readers.latex.section import Definition, Link, Section
from symnet.readers.latex.syntax import Name, Tree, entries
from symnet.readers.latex.tokens import Unread
from symnet.readers.latex.values import COLUMN, ROW, Misshapen, Sizes


def find_shapes(section: Section) -> None:
    """Vectors are columns, unless the definitions fit only if they are rows."""
    start = section.sizes
    _survey(section, start)
    if section.misfits and "rows" in section.hinted:
        section.has_row_vectors = True
        _survey(section, start)
        if section.misfits:
            section.has_row_vectors = False
            _survey(section, start)


def _survey(section: Section, start: Sizes) -> None:
    section.guesses, section.uncertain, section.sizes = {}, set(), start
    squares = {name for name, fact in section.facts.items() if fact.kind in ("symmetric", "positive definite")}
    section.guesses |= dict.fromkeys(squares - section.shapes.keys() - section.index_counts.keys(), MATRIX)
    _promote_all(section, start)
    trees = [each.body for each in section.definitions.values() if isinstance(each.body, Tree)]
    trees += [side.formula for link in section.links for side in link.sides if isinstance(side.formula, Tree)]
    bold = {each.name.family for tree in trees for each in entries(tree) if each.symbol.is_bold and not each.indices}
    vector = (COLUMN,) if section.has_row_vectors else (ROW,)
    kinds = {name: "matrix" if looks_like_matrix(name) else "vector" for name in bold} | section.called
    known = {*section.guesses, *section.index_counts, *section.shapes, *section.functions, *section.losses}
    if added := kinds.keys() - known:
        section.guesses |= {name: MATRIX if kinds[name] == "matrix" else vector for name in added}
        section.uncertain |= added
        _promote_all(section, start)


def _promote_all(section: Section, start: Sizes) -> None:
    """Each promotion makes a scalar an array for good, so this ends. The sizes come from a pass that makes none."""
    steps = [partial(_fit, section, each) for each in section.definitions.values()]
    steps += [partial(_promote_in_claim, section, link) for link in section.links]
    count = None
    while count != len(section.guesses):
        section.sizes, section.misfits, count = start.copy(), [], len(section.guesses)
        for step in steps:
            while _promotes(section, step):
                continue


def _promotes(section: Section, step: Callable[[], None]) -> bool:
    try:
        step()
    except Promotion as found:
        if found.name not in section.guesses:
            section.guesses[found.name] = found.axes
            section.uncertain |= {found.name} if found.is_guess else set()
            return True
    return False


def _first_fit(section: Section, window: Window | None, work: Callable[[Scope], object]) -> Reading | Misshapen | None:
    def begin(given: Mapping[Hashable, int]) -> Reading:
        return Reading(section, "default", section.facts, given, section.sizes.copy(), is_survey=True, window=window)

    def attempt(reading: Reading) -> Unread | Misshapen | None:
        try:
            work(outermost(reading))
        except (Unread, Misshapen) as error:
            return error
        return None

    errors = []
    for found in all_readings(begin, attempt):
        if found is None or isinstance(found[1], Unread):
            return None
        if found[1] is None:
            return found[0]
        is_certain = found[1].is_certain and not found[0].open and not found[0].doubts
        errors.append(found[1] if is_certain else None)
    return errors[0] if errors and all(errors) else None


def _window(name: Name) -> Window | None:
    return Window(name.step.anchor, name.step.offset - 1, name.step.offset + 1) if name.step else None


def _fit(section: Section, definition: Definition) -> None:
    """A function's own parameters have no shapes, so it is surveyed where it is called."""
    is_alone = (
        not definition.parameters
        or any(map(section.shape, definition.parameters))
        or not section.is_used(definition.name)
    )
    if definition.is_derivative or not is_alone:
        return
    name = definition.name
    steps = [each for each in section.under([name]) if each.step and each.step.anchor in section.last_letters]
    window = _window(name if name.step or not steps else steps[0])
    found = _first_fit(section, window, partial(Scope.array, name=name))
    if isinstance(found, Reading):
        section.sizes = found.sizes
    elif found and found.definition == name:
        section.misfits.append((definition, found.reason))


def _promote_in_claim(section: Section, link: Link) -> None:
    """An identity such as `\\nabla_x x^T A x = ...` has no definitions. Its inputs' ranks are guessed, but no sizes."""

    def is_new(name: Name) -> bool:
        return not section.is_used(name) and name.family not in section.shapes

    for tree in (side.formula for side in link.sides[-2:] if isinstance(side.formula, Tree)):
        names = {each.name.family for each in entries(tree) if not section.definition(each.name)}
        if any(map(is_new, names - section.guesses.keys() - section.losses.keys())):
            try:
                _first_fit(section, None, partial(Scope.value, tree=tree))
            except Promotion as found:
                if is_new(found.name):
                    raise Promotion(found.name, found.axes, is_guess=True) from None
