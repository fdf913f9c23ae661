"""Kernels that a profiler has dropped, or given a time that cannot be. Times are in microseconds."""

import sqlite3
from contextlib import closing

import pytest

from support.generators import kernel, kineto, launch, put, span
from support.nsys_exports import export, two_processes
from support.round_trips import cells
from support.tool import info, run

START, SECOND, HOUR = 7 * 10**12, 10**6, 3600 * 10**6


def call(name, correlation, ts, dur=1):
    return span(name, START + ts, dur, "cuda_runtime", correlation=correlation)


def write(shifts=(), dropped=(), more=(), gap=500):
    """Five launches, each with a kernel of 300 that starts 100 later, but for `shifts`."""
    events = list(more)
    for n in range(5):
        at = START + gap * n
        events += [span("aten::mm", at, 20), launch(n + 1, at + 5, 5)]
        events += [] if n in dropped else [kernel("gemm", n + 1, at + 100 + dict(shifts).get(n, 0), 300)]
    return put("trace.json", kineto(events))


def test_launches_without_a_kernel_are_counted_and_noted_also_after_an_import():
    trace = write(dropped={0, 1, 4})
    run("import", trace, "-o", "log.bin")
    for path in trace, "log.bin":
        assert info(path)["launches_without_kernel"] == "3"
        assert "lacks the kernels of 3 launch calls" in run("summary", path).stderr


def test_what_never_has_a_kernel_of_its_own_is_not_counted():
    captured = [call("cudaStreamBeginCapture", 10, 3000), call("cudaLaunchKernel", 11, 3010)]
    captured.append(call("cudaStreamEndCapture", 12, 3020))
    nested = [call("cudaLaunchKernel", 13, 3100, 9), call("cuLaunchKernel", 14, 3102), kernel("k", 14, START + 3200, 1)]
    graph = [call("cudaGraphLaunch", 15, 3300), *(kernel("k", 15, START + 3400 + n, 1) for n in range(3))]
    others = [call("cudaLaunchHostFunc", 16, 3500), call("cudaMemcpyAsync", 17, 3510), call("cudaMalloc", 18, 3520)]
    trace = write(shifts={2: -150}, more=captured + nested + graph + others)
    assert info(trace)["launches_without_kernel"] == "0"


def test_the_count_is_that_of_a_join_in_sql():
    path = export(two_processes(), "DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE (correlationId + deviceId) % 7 = 0")
    with closing(sqlite3.connect(path)) as db:
        (lacking,) = db.execute(
            "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_RUNTIME WHERE (globalTid >> 24, correlationId) NOT IN "
            "(SELECT globalPid >> 24, correlationId FROM CUPTI_ACTIVITY_KIND_KERNEL)"
        ).fetchone()
    assert lacking > 20 and info(path)["launches_without_kernel"] == str(lacking)


@pytest.mark.parametrize("shift", [-28 * HOUR, -SECOND, 28 * HOUR])
def test_a_kernel_with_a_broken_clock_is_set_aside_and_counted(shift):
    trace = write(shifts={0: shift})
    assert cells("gpu", trace, "span_ns,idle_ns,events") == [(1_800_000, 600_000, 4)]
    assert (info(trace)["bad_times"], info(trace)["launches_without_kernel"]) == ("1", "0")


def test_a_broken_clock_is_found_in_the_midst_of_a_long_trace():
    assert cells("gpu", write(shifts={3: -15 * SECOND}, gap=10 * SECOND), "events") == [(4,)]


@pytest.mark.parametrize("shift", [-5000, 60 * SECOND])
def test_a_little_skew_and_a_long_queue_are_no_broken_clock(shift):
    assert cells("gpu", write(shifts={4: shift}), "events") == [(5,)]


def test_clocks_that_disagree_throughout_cost_no_kernel():
    trace = write(shifts={n: -5 * SECOND for n in range(5)})
    assert cells("gpu", trace, "compute_ns,events") == [(1_500_000, 5)]
    assert "clock disagrees" in run("gpu", trace).stderr
