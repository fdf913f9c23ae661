"""What Python does for the CUPTI adapter, with the mock driver and the mock CUPTI."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.mock_cuda import CUPTI, PROGRAM, needs_cupti, play
from support.tool import ROOT, SANITIZED, TOOL, info, rows, run
from support.torch_jobs import ENVIRONMENT, execute, needs_torch, once

pytestmark = [needs_cupti, pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")]
JOB = [ROOT / "tests/jobs/cuda/mock_job.py", f"{PROGRAM}.so"]


def recorded(scene, **settings):
    return play(scene, under=[TOOL, "record", "--"], program=[sys.executable, *JOB], **settings)


def by_itself(scene, python=sys.executable, **settings):
    return play(scene, program=[python, *JOB], **ENVIRONMENT, CUDA_INJECTION64_PATH="", TRACETOOL_LOG="", **settings)


def kernels():
    return Counter(row["kernel"] for row in rows("events", "logs.bin") if row["event"] == "gpu_start")


@pytest.mark.parametrize("scene", ["forked_worker", "sudden_exit"])
def test_an_ending_without_exit_handlers_loses_no_kernel(scene):
    recorded(scene)
    assert kernels() == {"brief": 150} and run("info", "logs.bin").stderr == ""


def test_a_fork_of_a_process_with_cuda_has_no_records_to_miss():
    recorded("fork_of_cuda")
    assert info("logs.bin")["processes"] == "2" and run("info", "logs.bin").stderr == ""


@pytest.mark.parametrize("own", ["site-packages/nvidia/cuda_cupti/lib/libcupti.so.12", "libcupti.so.13"])
def test_the_interpreters_cupti_comes_before_a_toolkits(own):
    packages = Path("env/lib/python3/site-packages").resolve()
    own = (packages.parent if "/" in own else packages.parent.parent) / own
    for path in own, Path("toolkit/lib64/libcupti.so.13"):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CUPTI, path)
    (packages / "torch").mkdir(parents=True)
    done = recorded("cuda_before_torch", PYTHONPATH=packages, CUDA_HOME=Path("toolkit").resolve(), TRACETOOL_CUPTI="")
    assert done.stdout == f"{own}\n"


def test_a_block_has_the_level_that_it_asks_for():
    by_itself("block light")
    assert kernels() == {"CUDA graph 4": 1}
    by_itself("block full", TRACETOOL_CUDA="light")
    assert kernels() == {"node": 3}
    assert "cuda=False" in by_itself("block off").stderr and not kernels()
    assert "'full' or 'light'" in by_itself("block some", status=1).stderr


@needs_torch
@once
def test_a_profile_of_the_cpu_alone_is_not_fed_our_records(python):
    done = by_itself("profile_of_cpu", python)
    assert [done.facts[key] for key in ("kinds", "calls", "rival_kernels")] == [0, 0, 0]
    assert kernels() == {"brief": 2} and "torch.profiler" in run("report", "logs.bin").stderr


@pytest.mark.slow
@needs_torch
@once
def test_cupti_is_free_when_pytorchs_monitor_subscribes(python):
    if execute(python, "-c", "import torch.profiler._cupti", status=None).returncode:
        pytest.skip("this PyTorch has no such backend")
    done = by_itself("monitor", python, TRACETOOL_CUDA_GRAPHS=1)
    assert [done.facts[key] for key in ("kinds", "calls", "subscribed")] == [0, 0, 0] and kernels() == {"brief": 2}


@pytest.mark.slow
@needs_torch
@once
def test_a_block_inside_a_profile_that_is_warming_up_leaves_it_cupti(python):
    done = by_itself("inside_a_profile", python)
    assert done.facts["rival_kernels"] == 5 and "torch.profiler" in done.stderr and not kernels()
