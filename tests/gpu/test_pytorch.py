"""PyTorch under `record`, against its own profiler. Without a GPU, the jobs that can run on the CPU do."""

import json
from pathlib import Path

import pytest

from support.device_work import by_profiler, by_tracetool, events, worst_error
from support.tool import BUILD, ROOT, info, rows

JOB = ROOT / "tests/jobs/cuda/torch_job.py"


@pytest.fixture
def job(python, device):
    return [python, JOB, device]


def kernels():
    return sum(row["category"] == "kernel" for row in events("gpu_start"))


def test_kernels_their_ops_and_their_times_are_torch_profilers(job, device, record, unrecorded, keep_log, figure):
    recorded = record(*job, "train")
    keep_log("train")
    assert recorded.stdout == unrecorded(*job, "train_in_profile").stdout
    ours, theirs = by_tracetool("logs.bin"), by_profiler(Path("trace.json").read_text())
    assert ours.ops == theirs.ops and ours.ops["aten::linear"] > 0
    assert ours.kernels == theirs.kernels and set(ours.op_ns) == set(theirs.op_ns)
    assert "not recorded" not in recorded.stderr and info("logs.bin")["lost"] == "0"
    if device != "cuda":
        pytest.skip("the ops are the same; kernels and their times take a real GPU")
    errors = worst_error(ours.kernel_ns, theirs.kernel_ns), worst_error(ours.op_ns, theirs.op_ns)
    figure("kernels, the same as torch.profiler's", f"{ours.kernels.total()}")
    figure("largest difference in time from torch.profiler", "{:.1%} for a kernel, {:.1%} for an op".format(*errors))
    assert max(errors) < 0.1 and info("logs.bin")["device_events_without_launch"] == "0"
    assert sum(row["category"] == "nvtx" and row["name"] == "forward" for row in events("scope_start")) == 6


def test_chosen_steps_are_whole_though_the_host_runs_ahead(job, record, device):
    record(*job, "train", flags=["--steps", "2,4"])
    table = [row for row in rows("steps", "logs.bin", "--steps", "all") if row["step"]]
    assert [row["step"] for row in table] == ["2", "4"] and table[0]["ops"] == table[1]["ops"]
    assert table[0]["device_events"] == table[1]["device_events"] and info("logs.bin")["lost"] == "0"
    assert device != "cuda" or int(table[0]["device_events"]) > 0


def test_a_block_attaches_to_a_running_process_twice(job, unrecorded, device):
    unrecorded(*job, "attach", env={"PYTHONPATH": BUILD})
    first, second = by_tracetool("first.bin"), by_tracetool("second.bin")
    assert first.ops == second.ops and first.kernels == second.kernels
    assert first.kernels if device == "cuda" else first.ops


def test_a_graphs_kernels_have_the_ops_that_were_captured(gpu, job, record, keep_log):
    record(*job, "graph", flags=["--cuda-graphs"])
    keep_log("graph")
    nodes = [row for row in rows("pivot", "logs.bin", "--context", "--steps", "all") if row["captured_op"]]
    products = [row for row in nodes if row["captured_op"] == "aten::addmm"]
    assert len({row["module"] for row in products}) == 2 and len(nodes) % 5 == 0


@pytest.mark.parametrize("backend", ["kineto", "cupti_monitor"])
def test_torch_profiler_takes_over_and_sees_what_it_sees_alone(gpu, job, record, unrecorded, backend):
    alone = unrecorded(*job, "hand_over", backend, status=(0, 77))
    if alone.returncode:
        pytest.skip(f"this PyTorch has no such profiler: {alone.stderr.strip()[-200:]}")
    theirs = by_profiler(Path("trace.json").read_text()).kernels
    done = record(*job, "hand_over", backend)
    assert by_profiler(Path("trace.json").read_text()).kernels == theirs != {}
    assert "CUPTI serves one profiler" in done.stderr and kernels()


def test_nothing_leaks_after_a_profile_of_the_cpu(job, record, figure):
    growth = int(record(*job, "after_cpu_profile").stdout)
    figure("growth over 300,000 ops after a profile of the CPU", f"{growth / 1e6:.1f} MB")
    assert growth < 20e6


def test_a_forked_worker_can_start_cuda_and_keeps_its_last_kernels(gpu, job, record):
    record(*job, "forked")
    assert sum("sin_kernel" in row["kernel"] for row in events("gpu_start")) == 150


def test_torch_can_be_imported_after_cuda_has_started(gpu, job, record):
    record(*job, "late_import")
    assert kernels() and "meta.notice.cuda" not in info("logs.bin")


def test_cupti_takes_little_of_the_devices_memory(gpu, job, record, unrecorded, figure):
    taken = json.loads(unrecorded(*job, "free_memory").stdout) - json.loads(record(*job, "free_memory").stdout)
    figure("device memory that recording takes, after a million kernels of graphs", f"{taken / 1e6:.0f} MB")
    assert taken < 128e6 and info("logs.bin")["lost"] == "0"
