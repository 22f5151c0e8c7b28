"""The code of a file or cell, rewritten for one kind of run. A check makes many runs, so it is kept."""

import ast
import sys
from collections.abc import Callable, Hashable
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from symnet.errors import InputError, Site
from symnet.readers.python.forms.old_meanings import ClassicDivision
from symnet.readers.python.rewriting import for_script, for_survey, rewritten
from symnet.readers.python.scripts.excerpts import Excerpt, excerpted
from symnet.readers.python.scripts.parsing import syntax_refusal
from symnet.readers.python.scripts.sources import Place
from symnet.readers.python.scripts.unreached import is_left_out
from symnet.readers.python.scripts.versions import give_old_meaning
from symnet.steps.exploration import Points


class Recipe(NamedTuple):
    """All that the code depends on. Only a survey has points that are `unwatched`."""

    name: str
    place: Place
    text: str
    read: Callable[[Place, str, bool], ast.Module]
    excerpt: Excerpt
    stops_at: Site | None
    is_python2: bool = False
    divides_classically: bool = False
    is_traced: bool = False
    pandas: bool = False
    vectorises: bool = False
    unwatched: frozenset[Hashable] | None = None


@lru_cache(maxsize=1024)
def compiled(recipe: Recipe) -> tuple[CodeType, Points]:
    place, points = recipe.place, Points()
    file, cell = place
    tree = excerpted(recipe.read(place, recipe.text, recipe.is_python2), place, recipe.text, recipe.excerpt)
    if stop := recipe.stops_at:
        tree = ast.Module([each for each in tree.body if not is_left_out(place, each, stop)], [])
    try:
        if recipe.is_python2:
            give_old_meaning(tree, recipe.divides_classically)
        if recipe.is_traced:
            rewritten(tree, for_script(place, points, recipe.pandas, recipe.vectorises))
        elif recipe.unwatched is not None:
            rewritten(tree, for_survey(place, points, recipe.unwatched))
        if recipe.divides_classically:
            ClassicDivision().visit(tree)
        ast.fix_missing_locations(tree)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if cell else 0
        return compile(tree, recipe.name, "exec", flags, dont_inherit=True), points
    except SyntaxError as error:
        raise syntax_refusal(error, place, recipe.text.split("\n")) from None
    except RecursionError:
        limit = f"the code is nested more than {sys.getrecursionlimit() // 4} levels deep, the limit"
        raise InputError(limit, Site(file, 1, cell=cell)) from None
