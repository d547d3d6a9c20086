"""Runs every example in the docstrings, the README and the manual."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import lssvm_fast

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)")


def docstrings():
    found = pkgutil.walk_packages(lssvm_fast.__path__, "lssvm_fast.")
    modules = [importlib.import_module(module.name) for module in found]
    finder = doctest.DocTestFinder()
    return [test for module in modules for test in finder.find(module) if test.examples]


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def empty_folder_and_no_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("docstring", docstrings(), ids=lambda docstring: docstring.name)
def test_docstring_examples(docstring):
    assert doctest.DebugRunner(verbose=False).run(docstring).attempted


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(read(page))], ids=lambda page: page.name
)
def test_python_blocks_run_from_top_to_bottom(page):
    text, names = read(page), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        blank_lines = "\n" * text.count("\n", 0, block.start(1))  # for a traceback's line numbers
        exec(compile(blank_lines + block[1], page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = LINK.findall(PYTHON_BLOCK.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
