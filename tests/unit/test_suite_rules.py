"""The rules that the tests themselves keep."""

import ast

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
