"""What the checks of check.py share: the machine, a time limit, and the report."""

import contextlib
import ctypes
import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.tool import TOOL

OUT = Path(os.environ["GPU_CHECK_OUT"])
BEGAN, SECONDS, SECONDS_FOR_ONE = time.monotonic(), 460, 150
LARGEST_LOG, MOST_LOGS = 1 << 20, 12
# The cheapest and the most basic first, in case time runs out.
ORDER = ["test_program", "test_pytorch", "test_overhead", "test_allocator", "test_compile"]
outcomes, figures, kept = {}, [], []


@functools.cache
def has_gpu():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    # In a child, since CUDA would take some of the device's memory from the checks.
    if (child := os.fork()) == 0:
        os._exit(0 if driver.cuInit(0) == driver.cuDeviceGetCount(ctypes.byref(count)) == 0 < count.value else 1)
    return os.waitpid(child, 0)[1] == 0


def seconds_left():
    return SECONDS - (time.monotonic() - BEGAN)


def execute(*command, env=None, status=(0,)):
    """A job that hangs is ended with its children, so that it leaves the GPU to the next."""
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            out, errors = job.communicate(timeout=max(min(seconds_left(), SECONDS_FOR_ONE), 1))
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            raise
    assert job.returncode in status, errors[-3000:]
    return subprocess.CompletedProcess(command, job.returncode, out, errors)


@pytest.fixture(scope="session")
def unrecorded():
    return execute


@pytest.fixture(scope="session")
def record():
    return lambda *command, flags=(), **options: execute(TOOL, "record", *flags, "--", *command, **options)


@pytest.fixture(scope="session")
def python():
    return sys.executable


@pytest.fixture(scope="session")
def device():
    return "cuda" if has_gpu() else "cpu"


@pytest.fixture
def gpu():
    if not has_gpu():
        pytest.skip("it takes a real GPU")


@pytest.fixture
def figure():
    return lambda name, text: figures.append((name, text))


@pytest.fixture
def keep_log():
    """Stripped of the command, paths and the host, so that it can be sent in."""

    def keep(name):
        OUT.mkdir(parents=True, exist_ok=True)
        execute(TOOL, "import", "--strip", "logs.bin", "-o", "stripped.bin")
        if Path("stripped.bin").stat().st_size <= LARGEST_LOG and len(kept) < MOST_LOGS:
            kept.append(shutil.copy("stripped.bin", OUT / f"gpu-check-{name}.bin"))

    return keep


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    if seconds_left() < 10:
        pytest.skip("the eight minutes are up")
    monkeypatch.chdir(tmp_path)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: ORDER.index(item.path.stem))


def describe_machine():
    about = "import torch; print('PyTorch', torch.__version__, 'for CUDA', torch.version.cuda or '(none)')"
    commands = [[TOOL, "--version"], [sys.executable, "-V"], [sys.executable, "-c", about]]
    if shutil.which("nvidia-smi"):
        commands.append(["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"])
    return [subprocess.run(words, capture_output=True, text=True).stdout.strip() for words in commands]


def write_report():
    """After each check, so that a run that is ended early leaves what it had."""
    counts = {it: sum(outcome == it for outcome, *_ in outcomes.values()) for it in ("passed", "failed", "skipped")}
    lines = ["# GPU check", "", *(f"- {fact}" for fact in machine()), ""]
    if not has_gpu():
        lines += ["**There is no GPU here.** This is a rehearsal, and says nothing of one.", ""]
    lines += [
        ", ".join(f"{count} {it}" for it, count in counts.items()) + f", in {SECONDS - seconds_left():.0f} s.",
        "",
    ]
    lines += ["| figure | |", "| --- | --- |", *(f"| {name} | {text} |" for name, text in figures), ""]
    lines += ["| check | outcome | seconds |", "| --- | --- | --- |"]
    for name, (outcome, seconds, detail) in outcomes.items():
        said = f"skipped: {detail}" if outcome == "skipped" else outcome.replace("failed", "**failed**")
        lines.append(f"| {name} | {said} | {seconds:.1f} |")
    for name, (outcome, _, detail) in outcomes.items():
        if outcome == "failed":
            lines += ["", f"## {name}", "", *(f"    {line}" for line in detail.splitlines()[-60:])]
    OUT.mkdir(parents=True, exist_ok=True)
    (OUT / "report.md").write_text("\n".join(lines) + "\n")


machine = functools.cache(describe_machine)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        name = report.nodeid.rpartition("::test_")[2].replace("_", " ")
        detail = report.longrepr[2].removeprefix("Skipped: ") if report.skipped else report.longreprtext
        outcomes[name] = report.outcome, report.duration, detail
        write_report()


def pytest_terminal_summary(terminalreporter):
    for name, text in figures:
        terminalreporter.write_line(f"{name}: {text}")
    for name, (outcome, _, detail) in outcomes.items():
        if outcome == "skipped":
            terminalreporter.write_line(f"skipped '{name}': {detail}")
    terminalreporter.write_line(f"The report is {OUT / 'report.md'}, beside {len(kept)} logs.")
    if any(outcome == "failed" for outcome, *_ in outcomes.values()):
        terminalreporter.write_line("Its failures may show paths of this machine, so read it before you pass it on.")


def pytest_sessionfinish(session):
    if not any(outcome == "passed" for outcome, *_ in outcomes.values()):
        session.exitstatus = session.exitstatus or pytest.ExitCode.NO_TESTS_COLLECTED
