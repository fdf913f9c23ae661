"""A CUDA program with known counts. Without a GPU, the same program runs on the mocks."""

import json
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from support.device_work import events
from support.tool import ROOT, info, run

KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


@pytest.fixture(scope="module")
def scene(device, record, unrecorded, tmp_path_factory):
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin")
    if not nvcc:
        pytest.skip("nvcc was not found; set CUDA_HOME")
    flags, variables, program = ["-arch=native"], {}, tmp_path_factory.mktemp("program") / "gpu_program"
    if device != "cuda":
        mocks = Path(os.environ["GPU_CHECK_MOCKS"])
        if not (mocks / "libcudart.so").exists():
            pytest.skip("there is no GPU, and no build with the mocks")
        flags = ["-cudart", "none", "-cudadevrt", "none", f"-L{mocks}", "-lcudart", "-Xlinker", f"-rpath-link={mocks}"]
        variables = {"LD_LIBRARY_PATH": mocks, "TRACETOOL_CUPTI": mocks / "libcupti.so.13"}
    unrecorded(nvcc, ROOT / "tests/jobs/cuda/gpu_program.cu", *flags, "-ldl", "-o", program)
    return lambda name, *flags, **options: record(program, name, flags=flags, env=variables, **options)


def launched():
    calls = {row["args"].get("correlation"): row["name"].lstrip("_") for row in reversed(events("call_start"))}
    return Counter((calls.get(row["args"].get("correlation")), row["kernel"]) for row in events("gpu_start"))


EAGER = {
    ("cudaMemcpy", "Memcpy HtoD (Pageable -> Device)"): 1,
    ("cudaMemset", "Memset (Device)"): 1,
    ("cudaLaunchKernel", "void add<1>(int*)"): 10,
    ("cudaLaunchKernel", "void add<2>(int*)"): 10,
    ("cudaLaunchKernel", "spin(unsigned long long)"): 1,
    ("cudaMemcpy", "Memcpy DtoH (Device -> Pageable)"): 1,
}
NODE = ("cudaGraphLaunch", "void add<100>(int*)")


@pytest.mark.parametrize("name", ["counts", "reset"])
def test_the_driver_loads_the_adapter_and_all_work_has_its_launch(scene, device, keep_log, name):
    assert scene(name).stdout == "610\n" or device != "cuda"
    keep_log(name)
    facts = info("logs.bin")
    assert "meta.notice.cuda" not in facts and (facts["lost"], facts["device_events_without_launch"]) == ("0", "0")
    assert json.loads(facts["meta.deviceProperties"])[0]["totalGlobalMem"] > 1 << 30
    assert launched() == EAGER | {NODE: 6}
    work = events("gpu_start")
    adds = [row for row in work if "add<" in row["kernel"]]
    assert all((row["args"]["grid"], row["args"]["block"]) == ([8, 1, 1], [128, 1, 1]) for row in adds)
    assert len({row["thread"] for row in adds}) == 2
    assert len({row["args"]["graph node id"] for row in adds if "<100>" in row["kernel"]}) == 2
    assert {row["args"]["bytes"] for row in work if row["category"] != "kernel"} == {4096}
    assert {"Context Sync", "Stream Sync"} <= {row["name"] for row in events("span_start")}


def test_device_times_and_thread_ids_agree_with_the_hosts(scene, figure):
    scene("counts")
    (opening,), (closing,) = events("scope_start"), events("scope_end")
    (spin,) = [row for row in events("gpu_end") if row["kernel"].startswith("spin")]
    figure("a kernel of 20 ms", f"{int(spin['duration_ns']) / 1e6:.4f} ms")
    assert int(spin["duration_ns"]) == pytest.approx(20_000_000, rel=0.01)
    inside = [row for row in events("gpu_start") if opening["timestamp"] < row["timestamp"] < closing["timestamp"]]
    assert sum(row["category"] == "kernel" for row in inside) == 21
    assert {row["thread"] for row in events("call_start")} == {opening["thread"]}


def test_light_has_whole_graphs_and_only_launches(scene, keep_log):
    scene("counts", "--cuda", "light")
    keep_log("light")
    found = launched()
    (graph,) = [key for key in found if key[1].startswith("CUDA graph ")]
    assert found == EAGER | {graph: 3} and graph[0] == "cudaGraphLaunch"
    assert not [row for row in events("call_start") if "Synchronize" in row["name"] or "Malloc" in row["name"]]


def test_polls_are_left_out(scene):
    assert int(scene("polls").stdout) > 100
    assert [row["name"] for row in events("span_start")] == ["Context Sync"]
    assert not [row for row in events("call_start") if "Query" in row["name"]]


def test_a_pause_spares_running_work_and_an_earlier_graph(scene):
    scene("paused")
    assert launched() == {("cudaLaunchKernel", "spin(unsigned long long)"): 1, NODE: 4}
    assert info("logs.bin")["lost"] == "0"


def test_no_cuda_keeps_nvtx_and_says_what_is_missing(scene):
    assert "--no-cuda" in scene("counts", "--no-cuda").stderr
    assert len(events("scope_start")) == 1 and not events("gpu_start") and not events("call_start")


def test_a_kill_loses_under_a_second(scene, figure):
    scene("killed", status=KILLED)
    missing = 600 - len(events("gpu_start"))
    figure("lost to a kill", f"{missing} of 600 kernels of 5 ms")
    assert missing < 200 and "the last GPU work may be missing" in run("info", "logs.bin").stderr


def test_an_exit_does_not_wait_for_running_work_and_counts_it(scene):
    scene("unfinished")
    assert launched() == {("cudaLaunchKernel", "void add<1>(int*)"): 5} and info("logs.bin")["lost"] == "2"
