"""Fixtures for tests that run the built programs. TRACETOOL_BUILD names the build folder."""

import os

import pytest
from support import SHARED


@pytest.fixture
def shared():
    """The folder of real traces beside the checkout; tests that need it are skipped without it."""
    if not (SHARED / "traces").is_dir():
        pytest.skip("the corpus of real traces is not here")
    if os.environ.get("TRACETOOL_SANITIZE") == "thread":
        pytest.skip("too slow under this sanitizer; generated inputs take the same threaded paths")
    return SHARED


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
