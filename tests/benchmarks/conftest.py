from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def import_benchmark(monkeypatch):
    """Return a function that imports a script of benchmarks/ by name."""
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    return import_module
