"""The rules that the tests themselves keep."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.tool import ROOT


def imported_test_modules(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names += [alias.name for alias in node.names] + [getattr(node, "module", None) or ""]
    return [part for name in names for part in name.split(".") if part.startswith("test_") or part == "conftest"]


def test_no_module_imports_a_test_module():
    """What two modules need belongs in tests/support, or in conftest.py if it is a fixture."""
    found = {path: imported_test_modules(path.read_text()) for path in (ROOT / "tests").rglob("*.py")}
    assert len(found) > 100
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    ["import test_a as a", "from test_a import b", "from read import test_a", "def f():\n import read.test_a"],
)
def test_each_way_to_import_a_test_module_is_seen(source):
    assert imported_test_modules(source) == ["test_a"]


def test_the_corpus_is_reached_only_through_its_fixture():
    naming = {path.name for path in (ROOT / "tests").rglob("*.py") if "CORPUS_FOLDER" in path.read_text()}
    assert naming == {"corpus.py", "test_suite_rules.py"}


SKIPS = """
import pytest

@pytest.mark.skipif(True, reason="a file was renamed")
def test_mark(shared): pass

def test_call(shared): pytest.skip("a file was renamed")

@pytest.mark.parametrize("name", [])
def test_no_cases(shared, name): pass

def test_plain(shared): pass

def test_of_something_else(): pytest.skip("no GPU")
"""


@pytest.mark.parametrize(
    "has_corpus, status, counts", [(True, 1, "1 failed, 1 passed, 1 skipped, 2 errors"), (False, 0, "5 skipped")]
)
def test_a_skipped_test_of_the_corpus_fails_if_the_corpus_is_here(has_corpus, status, counts):
    shutil.copytree(ROOT / "tests/support", "checkout/tests/support", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "tests/conftest.py", "checkout/tests")
    Path("checkout/tests/test_skips.py").write_text(SKIPS)
    if has_corpus:
        os.mkdir("shared")
    command, env = [sys.executable, "-m", "pytest", "-q", "checkout/tests"], os.environ | {"TRACETOOL_SANITIZE": ""}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == status and done.stdout.splitlines()[-1].startswith(f"{counts} in "), done.stdout
