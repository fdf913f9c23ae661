"""Tests against the packages that take tracetool's tables. They run in the first Python of TRACETOOL_TORCH."""

import os
import subprocess
import sys

import pytest

from support.corpus import GPU_TRACE
from support.generators import SALUS_PHASES, executor_phases, kineto, put, text, training_trace
from support.tool import BUILD, ROOT, TOOL


@pytest.fixture(autouse=True)
def adapter_cache(monkeypatch):
    monkeypatch.setenv("TRACETOOL_CACHE", str(BUILD / "adapters"))


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    log = tmp_path_factory.mktemp("recorded") / "logs.bin"
    command = [TOOL, "record", "--lines", "--steps", "0-9", "-o", log, "--", sys.executable, ROOT / "samples/train.py"]
    subprocess.run(command, check=True, env=os.environ | {"TRACETOOL_CACHE": str(BUILD / "adapters")})
    return log


@pytest.fixture(params=["recorded", "gpu", "generated", "executor"])
def source(request, tmp_path):
    if request.param == "generated":
        return put(tmp_path / "trace.json", kineto(training_trace(1, roots=10)))
    if request.param == "executor":
        return put(tmp_path / "salus.txt", text(executor_phases(1, SALUS_PHASES)))
    if request.param == "gpu":
        return request.getfixturevalue("shared") / GPU_TRACE
    return request.getfixturevalue("recorded")
