import ast
import re
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from symnet.kernel.verdict import Theorem

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "symnet").rglob("*.py")
}


def documented_layers():
    table = (
        (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("| Package | Job |")[1].split("\n\n")[0]
    )
    return [name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])]


@cache
def imports_in(path):
    """Each name that a file imports from symnet, with its module."""
    statements = (each for each in statements_in(ast.parse(path.read_bytes())) if isinstance(each, ast.ImportFrom))
    return [(each.module, name.name) for each in statements if each.module.startswith("symnet") for name in each.names]


def statements_in(node):
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, field, ()):
            yield statement
            yield from statements_in(statement)


def imported_packages(path):
    return (f"{module}.{name}".split(".")[1] for module, name in imports_in(path) if name != "__version__")


def test_imports_point_one_way():
    layers = [*documented_layers(), "__main__"]
    upward = {
        (str(path.relative_to(ROOT)), other)
        for path in (ROOT / "symnet").rglob("*.py")
        for other in imported_packages(path)
        if layers.index(other) > layers.index(path.relative_to(ROOT / "symnet").parts[0].removesuffix(".py"))
    }
    assert upward == set()


def test_imports_within_steps_point_one_way():
    layers = re.findall(r"\w+", ast.get_docstring(ast.parse(MODULES["symnet.steps"].read_bytes())).split("\n\n")[1])
    upward = {
        (name, module)
        for name, path in MODULES.items()
        for module, _ in imports_in(path)
        if name.startswith("symnet.steps.") and module.startswith("symnet.steps.")
        if layers.index(module.split(".")[2]) > layers.index(name.split(".")[2])
    }
    assert upward == set()


def imported_modules(path):
    return (f"{module}.{name}" if f"{module}.{name}" in MODULES else module for module, name in imports_in(path))


def test_no_modules_import_each_other_in_a_circle():
    imports = {name: set(imported_modules(path)) - {"symnet"} for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(imports).static_order())) == len(MODULES)


def test_the_kernel_imports_nothing_else_of_symnet_but_its_errors():
    imported = {other for path in (ROOT / "symnet" / "kernel").rglob("*.py") for other in imported_packages(path)}
    assert imported == {"kernel", "errors"}


def test_only_the_kernel_makes_a_theorem():
    with pytest.raises(TypeError, match="only the kernel"):
        Theorem(None, "proved", 1, None)
    makers = [name for name, path in MODULES.items() if "_KERNEL" in path.read_text(encoding="utf-8")]
    assert makers == ["symnet.kernel.verdict"]


@pytest.mark.parametrize("arguments", [["-c", "import symnet"], ["-m", "symnet", "--help"]])
def test_starting_does_not_load_sympy(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    assert "symnet" in done.stderr
    assert "sympy" not in done.stderr
