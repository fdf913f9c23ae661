"""The CUDA adapters on a real GPU. `make test-gpu` runs these."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from support.tool import BUILD, ROOT, TOOL, info, rows

PROGRAM = BUILD / "tests" / "cuda" / "gpu_program"
TORCH_JOB = [os.environ.get("TRACETOOL_TORCH_PYTHON", sys.executable), ROOT / "tests/jobs/cuda/torch_job.py"]


@pytest.fixture(scope="module", autouse=True)
def gpu():
    done = subprocess.run([PROGRAM, "probe"], capture_output=True, text=True)
    if done.returncode:
        pytest.exit(f"these tests need an NVIDIA GPU and its driver, and there is none that works: {done.stderr}", 1)


@pytest.fixture(scope="module")
def torch():
    probe = [TORCH_JOB[0], "-c", "import torch; assert torch.cuda.is_available()"]
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"{TORCH_JOB[0]} has no PyTorch for CUDA; set TORCH_PYTHON")


def record(*command, flags=(), status=(0,)):
    done = subprocess.run([TOOL, "record", *flags, "--", *command], capture_output=True, text=True, timeout=300)
    assert done.returncode in status, done.stderr
    return done


def unrecorded(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def events(event):
    found = [row for row in rows("events", "logs.bin") if row["event"] == event]
    return [row | {"args": json.loads(row["args"] or "{}")} for row in found]


@pytest.mark.parametrize("scene", ["counts", "reset"])
def test_a_program_with_known_counts(scene):
    assert record(PROGRAM, scene).stdout == "610\n"
    facts, work = info("logs.bin"), events("gpu_start")
    assert "meta.notice.cuda" not in facts and (facts["lost"], facts["device_events_without_launch"]) == ("0", "0")
    assert json.loads(facts["meta.deviceProperties"])[0]["totalGlobalMem"] > 1 << 30

    calls = {row["args"]["correlation"]: row for row in reversed(events("call_start"))}
    launched = Counter((calls[row["args"]["correlation"]]["name"].lstrip("_"), row["kernel"]) for row in work)
    assert launched == {
        ("cudaMemcpy", "Memcpy HtoD (Pageable -> Device)"): 1,
        ("cudaMemset", "Memset (Device)"): 1,
        ("cudaLaunchKernel", "void add<1>(int*)"): 10,
        ("cudaLaunchKernel", "void add<2>(int*)"): 10,
        ("cudaLaunchKernel", "spin(unsigned long long)"): 1,
        ("cudaGraphLaunch", "void add<100>(int*)"): 6,
        ("cudaMemcpy", "Memcpy DtoH (Device -> Pageable)"): 1,
    }
    adds = [row for row in work if "add<" in row["kernel"]]
    assert all((row["args"]["grid"], row["args"]["block"]) == ([8, 1, 1], [128, 1, 1]) for row in adds)
    assert len({row["thread"] for row in adds}) == 2
    assert len({row["args"]["graph node id"] for row in adds if "<100>" in row["kernel"]}) == 2
    assert {row["args"]["bytes"] for row in work if row["category"] != "kernel"} == {4096}
    assert {"Context Sync", "Stream Sync"} <= {row["name"] for row in events("span_start")}


def test_device_times_and_thread_ids_agree_with_the_hosts():
    record(PROGRAM, "counts")
    (opening,), (closing,) = events("scope_start"), events("scope_end")
    (spin,) = [row for row in events("gpu_end") if row["kernel"].startswith("spin")]
    assert int(spin["duration_ns"]) == pytest.approx(20_000_000, rel=0.01)
    inside = [row for row in events("gpu_start") if opening["timestamp"] < row["timestamp"] < closing["timestamp"]]
    assert sum(row["category"] == "kernel" for row in inside) == 21
    assert {row["thread"] for row in events("call_start")} == {opening["thread"]}


def test_no_cuda_keeps_nvtx():
    assert record(PROGRAM, "counts", flags=["--no-cuda"]).stdout == "610\n"
    assert len(events("scope_start")) == 1 and not events("gpu_start") and not events("call_start")


def test_a_kill_loses_under_a_second():
    record(PROGRAM, "killed", status=(-signal.SIGKILL, 128 + signal.SIGKILL))
    assert len(events("gpu_start")) > 600 - 200


def test_torchs_ops_have_their_kernels_and_its_segments_are_seen(torch):
    assert record(*TORCH_JOB, "train").stdout == unrecorded(*TORCH_JOB, "train")
    linear = [row for row in rows("pivot", "logs.bin") if row["kernel"] == "aten::linear"]
    assert len(linear) == 6
    assert all(
        row["cpu_start"] < row["launch"] < row["cpu_end"] and row["gpu_start"] < row["gpu_end"] for row in linear
    )
    assert info("logs.bin")["device_events_without_launch"] == "0"
    assert sum(row["category"] == "nvtx" and row["name"] == "forward" for row in events("scope_start")) == 3
    assert any(row["device"] == "cuda:0" for row in events("segment_alloc"))


def test_torchs_out_of_memory_is_recorded(torch):
    assert record(*TORCH_JOB, "out_of_memory").stdout == "refused\n"
    assert info("logs.bin")["failed_requests"] == "1"


def test_torchs_own_profiler_sees_what_it_sees_alone(torch):
    done = record(*TORCH_JOB, "profile")
    assert done.stdout == unrecorded(*TORCH_JOB, "profile") != "[]\n"
    assert "CUPTI serves one profiler" in done.stderr and events("gpu_start")
