"""The corpus of real traces, in ../shared. Tests reach it only through the `shared` fixture, so that the hook below
knows them all. conftest.py imports both."""

import pytest

from support.tool import ROOT, SANITIZE, SANITIZED

CORPUS_FOLDER = ROOT.parent / "shared"
GPU_TRACE = "traces/kineto-hta/ns_resolution_trace/rank-0.Apr_03_18_51_38.1102.pt.trace.json.gz"


def traces_matching(*patterns):
    """Their paths inside the folder of traces, as parameters for a test."""
    traces = CORPUS_FOLDER / "traces"
    return sorted(str(path.relative_to(traces)) for pattern in patterns for path in traces.glob(pattern))


@pytest.fixture
def shared():
    if not CORPUS_FOLDER.is_dir():
        pytest.skip("the corpus of real traces is not here")
    if SANITIZE in ("thread", "coverage", "emulator"):
        pytest.skip("too slow in this build; generated inputs take the same threaded paths")
    return CORPUS_FOLDER


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """With the corpus here, a plain build skips none of its tests, whether by a mark, a call or a lack of cases."""
    report = (yield).get_result()
    if report.skipped and "shared" in item.fixturenames and CORPUS_FOLDER.is_dir() and not SANITIZED:
        report.outcome = "failed"
        report.longrepr = f"{CORPUS_FOLDER} is here, but this test of it was skipped: {report.longrepr}"
