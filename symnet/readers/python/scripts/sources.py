"""The text of a Python file or notebook."""

import json
import os
import re
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import Any, TypeAlias

from symnet.errors import InputError
from symnet.readers.python.forms.markdown import code_blocks, is_markdown

Place: TypeAlias = tuple[str, int | None]  # A file, and the cell if it is a notebook.
LARGEST_CODE_MB = 2


def read_sources(path: str) -> dict[Place, str]:
    """The code in a file. A notebook's cells are counted from 1, those that hold no code included."""
    try:
        if os.path.splitext(path)[1].lower() == ".ipynb":
            sources = _cells(path, json.loads(Path(path).read_text(encoding="utf-8-sig")))
        elif is_markdown(path):
            sources = {(path, None): Path(path).read_text(encoding="utf-8-sig")}
        else:
            sources = {(path, None): decode_source(Path(path).read_bytes())}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, SyntaxError) as error:
        raise InputError(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a notebook: its JSON is broken ({error})") from None
    if sum(map(len, sources.values())) > LARGEST_CODE_MB * 2**20:
        raise InputError(f"{path} holds more than the limit of {LARGEST_CODE_MB} MB of code; move its data to a file")
    if is_markdown(path) and not code_blocks(sources[path, None]).text.strip():
        raise InputError(f"{path} has no block of Python code")
    return sources


def states_python2(path: str) -> bool:
    """Whether a file's `#!` line, or a notebook's record of its kernel, names Python 2."""
    try:
        with open(path, "rb") as file:
            if not path.lower().endswith(".ipynb"):
                return bool(re.match(rb"#!.*python2", file.readline(200)))
            return _has_old_kernel(file.read())
    except (OSError, ValueError, RecursionError):
        return False


@lru_cache(maxsize=1)
def _has_old_kernel(notebook: bytes) -> bool:
    """Each run of a search asks, and a notebook with its plots is slow to parse."""
    match json.loads(notebook):
        case {"metadata": {"kernelspec": {"name": "python3"}}}:  # PyCharm writes the version 2.7.6 beside this.
            return False
        case {"metadata": {"language_info": {"version": str(version)}}}:
            return version.startswith("2.")
        case {"metadata": {"kernelspec": {"name": "python2"}}}:
            return True
    return False


def _language(notebook: Any) -> str:
    match notebook:
        case (
            {"metadata": {"kernelspec": {"language": str(language)}}}
            | {"metadata": {"language_info": {"name": str(language)}}}
            | {"metadata": {"language": str(language)}}
        ):
            return language
    return "python"


def _cells(path: str, notebook: Any) -> dict[Place, str]:
    if not (language := _language(notebook)).lower().startswith("python"):
        raise InputError(f"{path} is a notebook in {language[:1].upper()}{language[1:]}, not in Python")
    match notebook:
        case {"cells": list(cells)}:
            key = "source"
        case {"worksheets": [{"cells": list(cells)}]}:
            key = "input"
        case _:
            raise InputError(f"{path} is not a notebook of format 3 or 4: it has no single list of cells")
    sources: dict[Place, str] = {}
    for number, cell in enumerate(cells, 1):
        match (cell.get("cell_type"), cell.get(key)) if isinstance(cell, dict) else None:
            case "code", str(text):
                sources[path, number] = text
            case "code", list(lines) if all(isinstance(line, str) for line in lines):
                # The first writers of format 3 left out the ends of lines.
                has_ends = key == "source" or any(line.endswith("\n") for line in lines[:1])
                sources[path, number] = "".join(lines) if has_ends else "\n".join(lines)
            case str(kind), _ if kind != "code":
                pass
            case _:
                raise InputError(f"{path} is not a notebook: cell {number} has no type or no source")
    if not sources:
        raise InputError(f"{path} has no code cell")
    return sources


def imports_framework(text: str) -> bool:
    return bool(re.search(r"\b(import|from) +(torch|jax)\b", text))


def may_hold_custom_rules(text: str) -> bool:
    """Of PyTorch or JAX. This is quick, so that a file with none is not run again."""
    marks = r"Function\)|\.def(vjp|jvp)|register_autograd|custom_gradient"
    return imports_framework(text) and bool(re.search(marks, text))
