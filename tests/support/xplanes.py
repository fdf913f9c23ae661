"""Writes XPlanes by xplane.proto and hlo.proto, and the JSON that XLA's profiler would make of them."""

import json
import struct
from dataclasses import dataclass, field

from support.perfetto_traces import varint

START = 1_700_000_000 * 10**9
US = 10**6  # Picoseconds.
F32, BF16, S8, TUPLE = 11, 16, 2, 13


def put_field(number, value):
    if isinstance(value, list):
        return b"".join(put_field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(fields):
    return b"".join(put_field(number, value) for number, value in fields.items())


@dataclass
class Event:
    name: str
    start: int
    length: int
    stats: dict
    shown: str = ""
    constant: dict = field(default_factory=dict)  # The stats of its type.


def event(name, start, length, /, shown="", constant=None, **stats):
    """Times are microseconds."""
    return Event(name, round(start * US), round(length * US), stats, shown, constant or {})


@dataclass
class Plane:
    name: str
    lines: dict  # Events by the line's name.
    id: int = 0
    stats: dict = field(default_factory=dict)
    programs: dict = field(default_factory=dict)

    def __bytes__(self):
        names, types = {}, {}

        def name_id(name):
            return names.setdefault(name, len(names) + 1)

        def stats(values):
            def value_of(value):
                if isinstance(value, str):  # Short ones stand in place.
                    return {5: value} if len(value) < 6 else {7: name_id(value)}
                return {2 if isinstance(value, float) else 6 if isinstance(value, bytes) else 4: value}

            return [message({1: name_id(key), **value_of(value)}) for key, value in values.items()]

        def type_id(e):
            return types.setdefault(message({2: e.name, 4: e.shown, 5: stats(e.constant)}), len(types) + 1)

        lines = []
        for number, (name, events) in enumerate(self.lines.items(), 1):
            written = [message({1: type_id(e), 2: e.start, 3: e.length, 4: stats(e.stats)}) for e in events]
            lines.append(message({1: number, 2: name, 3: 1000, 4: written}))
        for number, proto in self.programs.items():
            type_id(event(f"jit_f({number})", 0, 0, constant={"Hlo Proto": proto, "program_id": number}))
        own = stats(self.stats)
        return message(
            {
                **({1: self.id} if self.id else {}),
                2: self.name,
                3: lines,
                4: [message({1: n, 2: put_field(1, n) + body}) for body, n in types.items()],
                5: [message({1: n, 2: message({1: n, 2: name})}) for name, n in names.items()],
                6: own,
            }
        )


def space(*planes, start=START):
    environment = Plane("Task Environment", {}, stats={"profile_start_time": start})
    return message({1: [bytes(plane) for plane in (*planes, environment)], 4: "secret-host"})


def as_json(*planes, perfetto=False):
    hidden, events = {"_p", "_c", "_r", "flops", "program_id"}, []
    for plane in planes:
        pid = 701 if plane.name.startswith("/host:") else plane.id + 1
        events.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane.name}})
        for tid, (name, spans) in enumerate(plane.lines.items(), 1):
            events.append({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name}})
            for e in spans:
                args = {key: str(value) for key, value in (e.constant | e.stats).items() if key not in hidden}
                args |= {"long_name": e.name} if e.shown else {}
                times = {"ts": (e.start + US) / US, "dur": max(e.length, 1) / US}
                events.append({"ph": "X", "pid": pid, "tid": tid, **times, "name": e.shown or e.name, "args": args})
    head = {"displayTimeUnit": "ns"} | ({} if perfetto else {"metadata": {"highres-ticks": True}})
    return json.dumps(head | {"traceEvents": [*events, {}]})


def shape(*dims, of=F32):
    return message({2: of, 3: b"".join(map(varint, dims))})


def with_workspace(result):
    return message({2: TUPLE, 4: [result, shape(1 << 20, of=S8)]})


def program(*computations):
    """Each is a list of instructions: a name, an opcode, a shape, the operands' places in the list, further fields."""

    def instruction(place, name, opcode, result, operands=(), more=None):
        return message({1: name, 2: opcode, 3: result, 35: place, 36: b"".join(map(varint, operands)), **(more or {})})

    written = [
        message({2: [instruction(place, *one) for place, one in enumerate(instructions)], 5: number})
        for number, instructions in enumerate(computations, 1)
    ]
    return message({1: message({1: "jit_f", 3: written})})


def matmul_program():
    """[8, 32] by [32, 16]: alone, in a fusion, and by a library."""
    inputs = [("a", "parameter", shape(8, 32)), ("b", "parameter", shape(32, 16))]
    dot = ("dot.1", "dot", shape(8, 16), [0, 1], {30: message({1: varint(1), 2: varint(0)})})
    config = json.dumps({"gemm_backend_config": {"dot_dimension_numbers": {"lhs_contracting_dimensions": ["1"]}}})
    gemm = ("custom-call.3", "custom-call", with_workspace(shape(8, 16)), [0, 1], {28: "__cublas$gemm", 43: config})
    fusion = ("gemm_fusion.2", "fusion", shape(8, 16), [0, 1], {38: varint(1)})
    return program([*inputs, ("dot.0", *dot[1:])], [*inputs, dot, fusion, gemm])


def metadata(programs):
    return Plane("/host:metadata", {}, programs=programs)


def on_cpu(steps=3):
    main, pool = [], []
    for step in range(steps):
        t = 100 * step
        main += [
            event("train", t, 90, step_num=step, _r=1),
            event("$a.py:1 f", t + 1, 80),
            event("mine", t + 2, 70, k=2.5),
        ]
        for name, start, length in ("dot.1", 10, 40.0004), ("gemm_fusion.2", 55, 10.0007):
            pool.append(event(name, t + start, length, hlo_op=name, hlo_module="jit_f", program_id=7, run_id=step))
            pool.append(event(f"end: {name}", t + start + 9, 1, _c=step))
    return [metadata({7: matmul_program()}), Plane("/host:CPU", {"python": main, "tf_XLAEigen/1": pool})]


def on_gpu(steps=3, device=2):
    """The device is a step behind the host. The library's op has two kernels, and runs twice in a row."""
    main, launches, stream, copies = [], [], [], []
    for step in range(steps):
        t = 100 * step
        main.append(event("train", t, 90, step_num=step))
        for n, name in enumerate(["split_k", "reduce_k"] * 2):
            stats = {"correlation_id": 10 * step + n + 1, "hlo_op": "custom-call.3", "program_id": 7}
            launches.append(event("hipModuleLaunchKernel", t + 5 * n + 1, 2, **stats))
            stream.append(event(name, t + 110 + 10 * n, 8, scope_range_id=step, **stats))
        launches.append(event("cuMemcpy", t + 30, 2, correlation_id=10 * step + 5))
        details = "kind_src:pinned kind_dst:device size:4096 dest:0 async:1"
        copies.append(event("MemcpyH2D", t + 160, 5, correlation_id=10 * step + 5, memcpy_details=details))
    lines = {"Stream #7(Compute)": stream, "Stream #9(MemcpyH2D)": copies, "XLA Ops": [event("dot.1", 110, 30)]}
    host = Plane("/host:CPU", {"python": main, "Host Threads/5": launches})
    return [metadata({7: matmul_program()}), Plane(f"/device:GPU:{device}", lines, device), host]


def tpu_op(name, category, start, length, flops=0, size=0, **own):
    constant = {"hlo_category": category, "flops": 2 * flops, "model_flops": flops, "bytes_accessed": size}
    return event(f"%{name} = f32[8] op()", start, length, name, constant, **own)


def on_tpu(steps=3):
    """The host asks for every step at once, and another thread enqueues each when the device has room."""
    main, issuer, programs, ops, marks = [], [], [], [], []
    for step in range(steps):
        t = 1000 * (step + 1)
        main += [
            event("train", 10 * step, 9, step_num=step),
            event("tpu::System::Execute", 10 * step + 1, 2, _p=50 + step),
        ]
        issuer.append(event("tpu::System::Execute=>IssueSequencedEvent", t - 20, 10, _c=50 + step))
        issuer.append(event("DoEnqueueProgram", t - 18, 5, _p=-900 - step, run_id=step))
        programs.append(event("jit_f(7)", t, 500, _c=-900 - step, run_id=step))
        marks.append(event(str(20 + step), t, 500, group_id=step))
        ops += [tpu_op("while.1", "while", t, 200, 999), tpu_op("fusion.3", "convolution fusion", t, 200, 4000, 64)]
        ops += [tpu_op("psum.4", "all-reduce", t + 200, 70), tpu_op("copy-done.5", "copy-done", t + 300, 30, size=16)]
    lines = {"Steps": marks, "XLA Modules": programs, "XLA Ops": ops}
    return [Plane("/device:TPU:1", lines, 10), Plane("/host:CPU", {"main/1": main, "queue/2": issuer})]


def memory_event(name, time, address, size, total):
    stats = {"bytes_allocated": total, "allocation_bytes": size, "addr": address, "fragmentation": time / 99}
    return event(name, time, 0, allocator_name="GPU_0_bfc", **stats)


def of_tensorflow():
    main = [event("train", 0, 90, step_num=4), event("EagerLocalExecute: AddV2", 1, 3)]
    main += [event("EagerLocalExecute: __inference_step_9", 5, 50), event("PrefetchConsume", 60, 1, element_id=3)]
    main += [
        memory_event("MemoryAllocation", 11, 4096, 512, 768),
        memory_event("MemoryDeallocation", 40, 4096, 512, 256),
    ]
    pool = [event("dense/MatMul:MatMul", 10, 20, "MatMul"), event("Iterator::Root::Map", 40, 5, "Iterator::Map")]
    launches = [event("sgemm", 12, 2, correlation_id=1, tf_op="dense/MatMul:MatMul")]
    stream = [event("sgemm", 20, 30, correlation_id=1, tf_op="dense/MatMul:MatMul")]
    host = Plane("/host:CPU", {"python": main, "tf_Compute/1": pool, "Host Threads/1": launches})
    return [host, Plane("/device:GPU:0", {"Stream #7(Compute)": stream})]


def seeds():
    return {
        "gpu": space(*on_gpu(1)),
        "cpu": space(*on_cpu(1)),
        "tpu": space(*on_tpu(2)),
        "tf2": space(*of_tensorflow()),
    }
