"""What a program finds around it in a check: plots that draw nothing, no waiting, and the same random numbers."""

import dis
import inspect
import itertools
import os
import random
import sys
import time
import warnings
from collections.abc import Container, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from types import FrameType, FunctionType, ModuleType
from typing import Any, Self

import numpy as np

DISPLAYS = frozenset(
    "matplotlib mpl_toolkits pylab seaborn plotly bokeh graphviz IPython ipywidgets terminaltables".split()
)
_PLOTTING = """annotate axes axhline axis axvline bar clf close cm colorbar contour contourf draw figure gca gcf grid
    hist imshow ioff ion legend loglog matshow pause pcolormesh plot plt rc rcParams savefig scatter semilogx semilogy
    show subplot subplots suptitle text tight_layout title xlabel xlim xticks ylabel ylim yticks
    arrow barh boxplot cla clabel clim errorbar figsize fill_between gray hlines hold mpl pcolor quiver set_cmap
    stem subplots_adjust twinx vlines xscale yscale""".split()


class Nothing:
    """Stands for a plotting library and for all that it returns."""

    __all__ = [*_PLOTTING, "imread"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _itself(self, *args: Any, **keywords: Any) -> Self:
        return self

    def imread(self, *args: Any, **keywords: Any) -> Any:
        """The one call that brings data."""
        from matplotlib.image import imread

        return imread(*args, **keywords)

    def _ignore(self, *args: Any) -> None:
        return None

    __call__ = __getitem__ = __enter__ = __neg__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _itself
    __setitem__ = __setattr__ = __exit__ = _ignore

    def __iter__(self) -> Iterator[Self]:
        """As many items as the caller is unpacking, as in `figure, (left, right) = plt.subplots(1, 2)`."""
        caller = sys._getframe(1)
        operation, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        return iter([self] * count if dis.opname[operation] == "UNPACK_SEQUENCE" else [])

    def __len__(self) -> int:
        return 1

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (Nothing,)


NOTHING = Nothing()


class Progress(Nothing):
    """A `tqdm` bar, which lets a loop see what it really runs over."""

    def __init__(self, iterable: Any = (), *args: Any, **keywords: Any) -> None:
        vars(self)["iterable"] = iterable

    def __iter__(self) -> Iterator[Any]:
        return iter(self.iterable)

    def __len__(self) -> int:
        return len(self.iterable)

    write = pandas = NOTHING


def failed_on_stub(error: BaseException, users_files: Container[str]) -> bool:
    """Whether the user's expression that raised holds a stub, as `float(plt.xlim()[0])` does."""
    entry, innermost = error.__traceback__, None
    while entry:
        if entry.tb_frame.f_code.co_filename in users_files:
            innermost = entry
        entry = entry.tb_next
    if innermost is None or not isinstance(error, TypeError | AttributeError):
        return False
    return any(each is NOTHING for each in _named_in(innermost.tb_frame, innermost.tb_lasti))


def _named_in(frame: FrameType, offset: int) -> Iterator[Any]:
    """The values of the names, such as `ax` or `self.ax`, in the expression whose instruction is at `offset`."""
    instructions = [each for each in dis.get_instructions(frame.f_code) if each.offset <= offset]
    whole, value = instructions[-1].positions, None
    if not whole or whole.col_offset is None:
        return
    for each in instructions:
        part = each.positions
        if not part or part.col_offset is None or (part.lineno, part.col_offset) < (whole.lineno, whole.col_offset):
            continue
        if each.opname == "LOAD_ATTR":
            value = inspect.getattr_static(value, each.argval, None)
        elif each.opname.startswith(("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")):
            names = each.argval if isinstance(each.argval, tuple) else [each.argval]
            *others, value = (frame.f_locals.get(name, frame.f_globals.get(name)) for name in names)
            yield from others
        yield value


def progress_module() -> ModuleType:
    module = ModuleType("tqdm")

    def trange(*bounds: int, **keywords: Any) -> Progress:
        return Progress(range(*bounds))

    vars(module).update(tqdm=Progress, tqdm_notebook=Progress, trange=trange, tnrange=trange)
    vars(module).update(auto=module, autonotebook=module, notebook=module)
    return module


def progressbar_module() -> ModuleType:
    """Its bars are made first, and then called on what the loop runs over."""
    module = ModuleType("progressbar")
    vars(module).update(ProgressBar=lambda *args, **options: _Bar(), progressbar=Progress)
    vars(module).update(__getattr__=NOTHING.__getattr__)
    return module


class _Bar(Nothing):
    def __call__(self, iterable: Any = (), *args: Any, **keywords: Any) -> Any:
        return Progress(iterable)

    def __getattr__(self, name: str) -> Any:
        return getattr(NOTHING, name)


def numba_module(range_function: Any) -> ModuleType:
    """Compiled code could not be traced, so Numba's decorators leave a function as it is."""
    module = ModuleType("numba")

    def jit(function: Any = None, *args: Any, **options: Any) -> Any:
        return function if isinstance(function, FunctionType) else jit

    vars(module).update(jit=jit, njit=jit, prange=range_function, __getattr__=NOTHING.__getattr__)
    return module


def pylab_module(numpy: Any) -> ModuleType:
    """`from pylab import *` brings NumPy's names along with the plots."""
    module = ModuleType("pylab")
    vars(module).update(
        dict.fromkeys(_PLOTTING, NOTHING), imread=NOTHING.imread, np=numpy, __getattr__=NOTHING.__getattr__
    )
    for real, source in ((np.random, numpy.random), (np.linalg, numpy.linalg), (np, numpy)):
        loaded = {name for name in source.__all__ if name in vars(real) or name in vars(source)}
        names = loaded - {"max", "min", "round", "abs", "pow", "bool"}
        vars(module).update({name: getattr(source, name) for name in names if not name.startswith("_")})
    return module


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _restore_environment(before: dict[str, str]) -> None:
    if os.environ != before:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def as_main(module: ModuleType, path: str) -> Iterator[None]:
    """The state of `python path`, started in the file's folder, with nobody watching."""
    folder = os.path.dirname(path)
    first_folders = (
        ["", folder] if path.lower().endswith(".ipynb") else [folder]
    )  # IPython looks in the working folder.
    seeds = itertools.count(2**31 + 1)
    with ExitStack() as stack:
        nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8", errors="replace"))
        for change in (
            chdir(folder),
            redirect_stdout(nowhere),
            redirect_stderr(nowhere),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            np.printoptions(),
            _replaced(sys, "argv", [path]),
            _replaced(sys, "path", [*first_folders, *sys.path]),
            _replaced(time, "sleep", NOTHING),
            # Where an untraced generator with no seed gets one. These are the seeds that traced ones are given.
            _replaced(np.random.bit_generator, "randbits", lambda bits: next(seeds)),
        ):
            stack.enter_context(change)
        stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        stack.callback(_restore_environment, dict(os.environ))
        stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        sys.modules["__main__"] = module
        random.seed(0)
        np.random.seed(0)
        yield
