"""Fixtures for tests that run the built programs. TRACETOOL_BUILD names the build folder."""

import os
import signal

import pytest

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

# The support package comes after that, since it copies the environment.
pytest.register_assert_rewrite("support")

from support import log_reference as ref
from support.corpus import pytest_runtest_makereport, shared  # noqa: F401
from support.generators import kineto, memory, put, span, training_trace
from support.log_reference import EVENTS
from support.tool import run
from support.torch_jobs import PYTHONS, as_cases

# Fixtures that run PyTorch once for many tests. Each worker would run it again, so those tests go to one.
SHARED_RECORDINGS = {"adapters", "dill", "logs", "loops", "profiled", "runs"}


def torch_python(item):
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((param for param in params if isinstance(param, str) and param in PYTHONS), None)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(items):
    """Groups and PyTorch's jobs take longest, so they start first and short tests fill the end of the run."""
    for item in items:
        if (python := torch_python(item)) and (fixtures := SHARED_RECORDINGS.intersection(item.fixturenames)):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{min(fixtures)}-{PYTHONS.index(python)}"))
    yield
    items.sort(key=lambda item: (not item.get_closest_marker("xdist_group"), not torch_python(item)))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", params=as_cases(PYTHONS or ["none"]))
def python(request):
    return request.param


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    """A log of three events blocks and eight steps, with a span and memory that outlive them."""
    folder = tmp_path_factory.mktemp("imported")
    events = training_trace(7, steps=8, roots=1200)
    times = range(1_000_000, max(event["ts"] for event in events), 500)
    events += [memory(ts, 512, 4096 + 512 * n) for n, ts in enumerate(times)]
    events += [memory(ts + 20_001, -512, 4096 + 512 * n) for n, ts in enumerate(times) if n % 3]
    events.append(span("whole run", 999_999, 10**6, "user_annotation"))
    run("import", put(folder / "trace.json", kineto(events)), "-o", folder / "log.bin")
    assert sum(block.kind == EVENTS for block in ref.blocks((folder / "log.bin").read_bytes())) >= 3
    return folder / "log.bin"
