"""Chooses the copy of lssvm_fast that the tests, and any process that they start, will import.

A checkout that is built in place tests itself. Any other tests the installed package.
"""

import contextlib
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent

if PathFinder.find_spec("loops", [str(ROOT / "lssvm_fast" / "_native")]):
    sys.path.insert(0, str(ROOT))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
else:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]


def pytest_report_header() -> str:
    """Say which copy is under test."""
    import lssvm_fast
    from lssvm_fast._native import loops

    return f"lssvm_fast: {lssvm_fast.__path__[0]} ({loops.get_active_isa()})"


@pytest.fixture(scope="session", autouse=True)
def _leave_the_checkout(tmp_path_factory: pytest.TempPathFactory):
    """Leave the checkout, as `python -c` and `python -m` import from the working directory."""
    with contextlib.chdir(tmp_path_factory.mktemp("cwd")):
        yield
