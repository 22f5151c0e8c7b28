import compileall
import gc
import sys
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # Imports and checks make many objects, and little garbage.


def pytest_configure(config):
    """Workers and subprocesses then compile nothing, even under PYTHONDONTWRITEBYTECODE."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "symnet", quiet=2)


def pytest_collection_finish():
    """What each forked child would otherwise import for itself, and each collection would walk."""
    for name in (*import_module("symnet.checks.files")._FOR_CHILDREN, "sympy.tensor.tensor", "numpy.random"):
        import_module(name)
    gc.freeze()


@pytest.fixture(autouse=True)
def forked_children(monkeypatch):
    """The idle threads of pytest-xdist, or of an earlier test, would make every check start a new interpreter."""
    monkeypatch.setattr("symnet.sandbox.child.can_fork", lambda: sys.platform == "linux")


@pytest.fixture
def no_diagnosis(monkeypatch):
    """For tests of the verdict alone, which the search for a patch would only slow down."""
    monkeypatch.setattr("symnet.checks.conclusion._diagnose", lambda *arguments: None)
    monkeypatch.setattr("symnet.diagnosis.Reruns", lambda *arguments: None)
