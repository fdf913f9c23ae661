"""Traces in the layouts of Ascend's profiler, rocprof, and PyTorch's without Kineto. Times are in microseconds."""

import json

NPU, COMMUNICATOR, CANN, OVERLAP = ((4711 << 10 | section << 5) + 3 for section in (8, 9, 7, 10))


def process_name(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}


def npu_span(name, ts, dur, pid, tid=1, **args):
    return {"name": name, "pid": pid, "tid": tid, "ts": f"{ts:.3f}", "dur": dur, "args": args, "ph": "X"}


def ascend(padding=0):
    """PyTorch's ops come first, then the device's rows with their names last, and then the flows."""
    ops = [("ProfilerStep#4", 0, 2000), ("aten::linear", 10, 50), ("aten::mm", 20, 30), ("aten::copy_", 70, 10)]
    ops += [("c10d::allreduce_", 100, 20)] + [("aten::view", 200 + n / 1000, 0.001) for n in range(padding)]
    events = [npu_span(*op, pid=4711) | {"cat": "cpu_op"} for op in ops]
    events.append(npu_span("Enqueue@MatMul", 25, 2, 4711, correlation_id=1) | {"cat": "enqueue"})
    tasks = [("MatMulV2", 100, 500, 3, "AI_CORE"), ("MEMCPY_ASYNC", 100, 40, 4, "SDMA_SQE")]
    tasks += [("NOTIFY_WAIT", 500, 900, 5, "NOTIFY_WAIT_SQE"), ("AivKernel", 700, 300, 5, "KERNEL_AIVEC")]
    for number, (name, ts, dur, stream, kind) in enumerate(tasks):
        events.append(npu_span(name, ts, dur, NPU, stream, **{"Task Type": kind, "Task Id": number}))
    events.append(npu_span("hcom_allReduce__503_0_1", 700, 300, COMMUNICATOR, count=8))
    events += [npu_span("Computing", 100, 500, OVERLAP), npu_span("AscendCL@aclrtLaunchKernel", 30, 5, CANN, 2, id=9)]
    events += [process_name(NPU, "Ascend Hardware"), process_name(OVERLAP, "Overlap Analysis")]
    for number, (start, pid, tid, ts) in enumerate([(20, NPU, 3, 100), (70, NPU, 4, 100), (100, COMMUNICATOR, 1, 700)]):
        flow = {"bp": "e", "name": "torch_to_npu", "id": number, "cat": "async_npu"}
        events.append(flow | {"ph": "s", "pid": 4711, "tid": 1, "ts": f"{start:.3f}"})
        events.append(flow | {"ph": "f", "pid": pid, "tid": tid, "ts": f"{ts:.3f}"})
    return json.dumps(events)


ROCPROF_START = 5_000_000_000_123


def rocprof_span(name, begin_ns, end_ns, pid, tid, **args):
    times = {"BeginNs": str(ROCPROF_START + begin_ns), "EndNs": str(ROCPROF_START + end_ns)}
    ts, dur = str(begin_ns // 1000), str(max((end_ns - begin_ns) // 1000, 1))
    return {
        "ph": "X",
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": times | {"Name": name, **args},
    }


def rocprof():
    names = {0: "Markers and Ranges", 2: "CPU HIP API", 1: "COPY", 8: "GPU2", 520: "GPU Barriers2"}
    events = [{}, *(process_name(*item) for item in names.items())]
    events += [rocprof_span("fwd", 0, 40_000, 0, 40), rocprof_span("bwd", 50_000, 90_000, 0, 40)]
    events += [rocprof_span("hipLaunchKernel", at, at + 8000, 2, 40, args="(secret)") for at in (10_400, 60_900)]
    events.append(rocprof_span("hipDeviceSynchronize", 95_000, 900_000, 2, 40))
    events += [rocprof_span("gemm", 30_700, 330_707, 8, 1), rocprof_span("scale", 330_900, 331_311, 8, 1)]
    events += [
        rocprof_span("<barrier packet>", 0, 900_000, 520, 1),
        rocprof_span("async-copy:7", 400_000, 600_000, 1, 0),
    ]
    for number, (start, end) in enumerate([(14, 30), (64, 330)]):
        flow = {"cat": "DataFlow", "id": number, "name": "dep"}
        events += [
            flow | {"ts": start, "ph": "s", "pid": 2, "tid": 40},
            flow | {"ts": end, "ph": "t", "pid": 8, "tid": 0},
        ]
    return json.dumps({"traceEvents": events, "otherData": {"host": "secret"}})


def autograd_profile(with_device=True):
    """On the device, linear's 700 hold addmm's 500."""
    events = []
    ops = [("aten::linear", 10, 50, 20, 700), ("aten::addmm", 20, 30, 120, 500), ("aten::relu", 70, 10, 720, 90)]
    for number, (name, ts, dur, device_ts, device_dur) in enumerate(ops):
        host, device = (
            {"name": name, "pid": "CPU functions", "tid": 1},
            {"name": name, "pid": "CUDA functions", "tid": 2},
        )
        flow = {"id": number, "cat": "cpu_to_cuda"}
        events += [host | {"ph": "X", "ts": ts, "dur": dur}, host | flow | {"ph": "s", "ts": ts}]
        if with_device:
            events += [
                device | flow | {"ph": "f", "ts": device_ts},
                device | {"ph": "X", "ts": device_ts, "dur": device_dur},
            ]
    return json.dumps(events)
