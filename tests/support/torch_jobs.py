"""Running the programs of tests/jobs/torch, in each Python that TRACETOOL_TORCH names."""

import os
import subprocess

import pytest

from support.tool import BUILD, ROOT, SANITIZED, TOOL, rows

PYTHONS = [path for path in os.environ.get("TRACETOOL_TORCH", "").split(":") if path]
PROGRAMS = ROOT / "tests" / "jobs" / "torch"
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(BUILD / "lib/tracetool/python"),
    "TRACETOOL_CACHE": str(BUILD / "adapters"),
    "TORCHINDUCTOR_CACHE_DIR": str(BUILD / "inductor"),
    "OMP_NUM_THREADS": "1",
}
needs_torch = pytest.mark.skipif(SANITIZED or not PYTHONS, reason="needs TRACETOOL_TORCH, and a plain build")


def as_cases(pythons):
    """The plain suite takes the first Python, and leaves the others to `make test-slow`."""
    return [pytest.param(path, id=str(i), marks=[pytest.mark.slow] if i else []) for i, path in enumerate(pythons)]


once = pytest.mark.parametrize("python", as_cases(PYTHONS[:1]), indirect=True)


def execute(*words, status=0, cwd=None, **variables):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, cwd=cwd, env=ENVIRONMENT | variables)
    assert status is None or done.returncode == status, done.stderr
    return done


def record(python, program, *args, flags=(), **options):
    return execute(TOOL, "record", *flags, "--", python, PROGRAMS / program, *args, PYTHONPATH="", **options)


def own_tips(*args):
    """Other tests take the processor, which is rightly a finding too, but none of the job's own."""
    return [tip for tip in rows("tips", *args) if tip["tip"] not in ("cpu_contention", "slowdown")]


def line_of(program, mark):
    path = PROGRAMS / program
    return f"{path}:{next(n for n, text in enumerate(path.read_text().splitlines(), 1) if f'line of {mark}' in text)}"
