"""Device work in the traces of Ascend's profiler, rocprof, XPUs and PyTorch without Kineto."""

import json

import pytest

from support import other_devices
from support.generators import kernel, kineto, launch, memory, put, span, step_mark
from support.round_trips import cells
from support.tool import info, rows_also_imported, run

US = 1000
DEVICE = "device,span_ns,compute_ns,comm_ns,memory_ns,events"


def device_times(path):
    return {row["name"]: int(row["gpu_ns"]) for row in rows_also_imported("summary", path) if int(row["gpu_ns"])}


@pytest.mark.parametrize("padding", [0, 3000])
def test_ascends_tasks_are_the_work_of_the_ops_that_their_flows_start_in(padding):
    trace = put("trace_view.json", other_devices.ascend(padding))
    assert info(trace)["format"] == "ascend"
    assert cells("gpu", trace, DEVICE) == [("npu:3", 900 * US, 500 * US, 300 * US, 40 * US, 3)]
    assert device_times(trace) == {"aten::mm": 500 * US, "aten::copy_": 40 * US, "c10d::allreduce_": 300 * US}
    assert cells("comms", trace, "step,kind") == [(4, "all_reduce")]
    assert "Computing" not in run("summary", trace).stdout.decode()


def test_a_timeline_of_the_npu_alone_has_no_ops():
    events = [event for event in json.loads(other_devices.ascend()) if "cat" not in event]
    assert device_times(put("msprof.json", json.dumps(events))).keys() == {"MatMulV2", "MEMCPY_ASYNC", "hcom_allReduce"}
    assert info("msprof.json")["cpu_ops"] == "0"


def test_rocprofs_work_has_its_exact_times_and_the_range_of_its_launch():
    trace = put("results.json", other_devices.rocprof())
    assert cells("gpu", trace, DEVICE) == [("cuda:2", 569_300, 300_418, 0, 200_000, 3)]
    by_scope = dict(cells("summary", trace, "name,total_gpu_ns", "--by", "scope"))
    assert (by_scope["fwd"], by_scope["bwd"]) == (300_007, 411)
    assert device_times(trace) == {"gemm": 300_007, "scale": 411, "async-copy": 200_000}
    assert b"secret" not in run("events", trace).stdout + run("info", trace).stdout


def test_without_kineto_an_ops_device_time_leaves_out_that_of_the_ops_inside():
    trace = put("trace.json", other_devices.autograd_profile())
    assert device_times(trace) == {"aten::linear": 200 * US, "aten::addmm": 500 * US, "aten::relu": 90 * US}
    assert ("aten::addmm", 30 * US, 1) in cells("summary", trace, "name,self_ns,calls")
    assert cells("gpu", trace, "device,compute_ns") == [("cuda:2", 790 * US)]
    lacking = put("new.json", other_devices.autograd_profile(with_device=False))
    assert "use torch.profiler" in run("summary", lacking).stderr


@pytest.mark.parametrize(("runtime", "kind"), [("xpu", 12), ("mtia", 19), ("privateuse1", 20), ("cuda", 1)])
def test_work_is_on_the_device_that_has_its_memory(runtime, kind):
    events = [step_mark(1, 0, 900), span("aten::mm", 10, 20), kernel("gemm", 1, 100, 300, device=2)]
    events += [launch(1, 15, cat=f"{runtime}_runtime"), memory(12, 512, 4096, device=2, **{"Device Type": kind})]
    trace = put("trace.json", kineto(events))
    assert cells("gpu", trace, "device,compute_ns", "--device", f"{runtime}:2") == [(f"{runtime}:2", 300 * US)]
    assert cells("memory", trace, "device") == [(f"{runtime}:2",)]
