"""Running the program that calls a mock driver and a mock CUPTI."""

import os
import re
import subprocess

import pytest

from support.tool import BUILD

ADAPTER = BUILD / "lib" / "tracetool" / "libtracetool-cupti.so"
PROGRAM = BUILD / "tests" / "cuda" / "mock_program"
CUPTI = BUILD / "tests" / "cuda" / "mock" / "libcupti.so.13"
MOCKS = {"MOCK_ADAPTER_PATH": ADAPTER, "MOCK_CUPTI_PATH": CUPTI, "TRACETOOL_CUPTI": CUPTI}
needs_cupti = pytest.mark.skipif(not PROGRAM.exists(), reason="built without CUPTI's headers")


def play(actions, status=0, under=(), program=(PROGRAM,), **settings):
    """Run the program; `facts` has the last value of each key=value that it printed."""
    alone = {} if under else {"CUDA_INJECTION64_PATH": ADAPTER, "TRACETOOL_LOG": "logs.bin"}
    env = {key: str(value) for key, value in {**os.environ, **MOCKS, **alone, **settings}.items()}
    done = subprocess.run([*under, *program, *actions.split()], env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == status and "Sanitizer" not in done.stderr, done.stderr
    done.facts = {key: int(value) for key, value in re.findall(r"(\w+)=(-?\d+)", done.stdout)}
    return done
