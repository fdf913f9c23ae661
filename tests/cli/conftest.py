"""Fixtures for tests that run the built programs. TRACETOOL_BUILD names the build folder."""

import os
import signal

import pytest
from support import SANITIZE, SHARED

# A shell starts a background job with these ignored, which the programs under test would inherit.
for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# In a cluster's job, `record` would name its logs after that.
for name in list(os.environ):
    if name.startswith(
        ("SLURM_", "PBS_", "LSB_", "FLUX_", "SGE_", "PMI", "OMPI_COMM_", "JOB_COMPLETION_", "WORLD_SIZE")
    ):
        del os.environ[name]


@pytest.fixture
def shared():
    """The folder of real traces beside the checkout; tests that need it are skipped without it."""
    if not (SHARED / "traces").is_dir():
        pytest.skip("the corpus of real traces is not here")
    if SANITIZE in ("thread", "coverage", "emulator"):
        pytest.skip("too slow in this build; generated inputs take the same threaded paths")
    return SHARED


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
