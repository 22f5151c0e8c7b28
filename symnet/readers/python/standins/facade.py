"""A library with some of its names replaced. It need not be installed, unless the program uses another of them."""

import dis
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Number
from types import ModuleType
from typing import Any, NoReturn

from symnet.readers.libraries import library_of
from symnet.readers.numpy import plain

Import = Callable[[str, Sequence[str]], Any]  # From a module's name and a `fromlist`, as `__import__` has them.


def _leads_to(name: str, replaced: Mapping[str, Any]) -> bool:
    return any(each.startswith(f"{name}.") for each in replaced)


class Facade(ModuleType):
    def __init__(self, name: str, replaced: Mapping[str, Any], load: Import) -> None:
        super().__init__(name)
        self.__replaced, self.__load = replaced, load

    def __getattr__(self, attribute: str) -> Any:
        name = f"{self.__name__}.{attribute}"
        if name in self.__replaced:
            return self.__replaced[name]
        if _leads_to(name, self.__replaced):
            return Facade(name, self.__replaced, self.__load)
        if attribute.startswith("__") and attribute not in ("__all__", "__version__"):
            raise AttributeError(attribute)
        return getattr(self.__load(self.__name__, [attribute]), attribute)


class Absent:
    """A library that is not installed, or a name in it, or a result of it. No value can be got from it.

    A call such as `drive.mount("/content")` or `log({"loss": loss})` passes, since it is given nothing to change.
    """

    def __init__(self, package: str) -> None:
        self.__package = package

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _fail(self, *args: Any, **keywords: Any) -> NoReturn:
        raise ModuleNotFoundError(f"No module named {self.__package!r}", name=self.__package)

    def __call__(self, *args: Any, **keywords: Any) -> "Absent":
        return self if _is_inert([*args, *keywords.values()]) else self._fail()

    __bool__ = __eq__ = __mro_entries__ = __iter__ = __getitem__ = __len__ = __enter__ = _fail
    __array__ = __float__ = __index__ = __fspath__ = _fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __matmul__ = _fail
    __hash__ = object.__hash__


def _is_inert(arguments: Iterable[Any]) -> bool:
    """Whether they are only words and numbers. A list of numbers may hold weights, so it is not."""
    items = (item for each in arguments for item in (each.values() if type(each) is dict else [each]))
    return all(item is None or isinstance(plain(item), str | Number | Absent) for item in items)


def absent_library(error: BaseException | None) -> str | None:
    """The package that an import lacks, or the dotted name that a library no longer has."""
    if isinstance(error, ModuleNotFoundError):
        return error.name if error.name and "." not in error.name else None
    if not isinstance(error, ImportError) or not error.name or not error.path or not library_of(error.path):
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    failed = (each for each in dis.get_instructions(frame.f_code) if each.offset == frame.f_lasti)
    return next((f"{error.name}.{each.argval}" for each in failed if each.opname == "IMPORT_FROM"), None)


def imported(name: str, fromlist: Sequence[str], replaced: Mapping[str, Any], load: Import) -> Any:
    """What `import` gives, where `replaced` has objects by their dotted names."""
    bound = name if fromlist else name.partition(".")[0]
    if not _leads_to(bound, replaced):
        return load(name, fromlist)
    if not _leads_to(name, replaced):
        load(name, fromlist)
    return Facade(bound, replaced, load)
