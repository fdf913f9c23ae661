"""Perfetto traces, written without any package. tests/python/frames checks them against Perfetto's own definitions."""

import struct
import subprocess
import zlib
from decimal import Decimal

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
CLEARED, NEEDS_STATE = 1, 2
REALTIME, MONOTONIC, BOOTTIME = 1, 3, 6
BASE = 17 * 10**17
SECRET = "--token=hunter2"


def varint(number):
    number, out = number % 2**64, bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def field(number, value):
    """A list is a repeated field, and None is no field."""
    if value is None or isinstance(value, list):
        return b"".join(field(number, one) for one in value or [])
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    return b"".join(field(number, value) for number, value in fields.items())


def packet(fields, sequence=1):
    return field(1, message({**fields, 10: sequence}))


def annotation(key, value):
    if isinstance(value, dict):
        return message({10: key, 11: [annotation(*member) for member in value.items()]})
    if isinstance(value, list):
        return message({10: key, 12: [annotation(None, element) for element in value]})
    return message({10: key, {bool: 2, int: 4, float: 5, str: 6}[type(value)]: value})


def event(kind, time, track=1, name=None, category=None, args=None, more=b"", sequence=1, flags=None):
    notes = [annotation(*pair) for pair in (args or {}).items()]
    return packet(
        {8: time, 13: flags, 11: message({9: kind, 11: track, 23: name, 22: category, 4: notes}) + more}, sequence
    )


def whole(name, start, end, track=1, category=None, args=None, more=b""):
    return event(BEGIN, start, track, name, category, args, more) + event(END, end, track)


def flow(number):
    return varint(47 << 3 | 1) + struct.pack("<Q", number)


def track(uuid, name=None, parent=None, counter=None):
    return packet({60: message({1: uuid, 2: name, 5: parent, 8: None if counter is None else message(counter)})})


def process(uuid, pid):
    return packet({60: message({1: uuid, 3: message({1: pid, 2: ["python", SECRET], 6: f"python {SECRET}"})})})


def thread(uuid, pid, tid, name=None, parent=None):
    return packet({60: message({1: uuid, 5: parent, 4: message({1: pid, 2: tid, 5: name})})})


def clocks(readings, primary=None):
    """Each reading is a time, or the fields of a clock."""
    each = [message({1: clock, **(it if isinstance(it, dict) else {2: it})}) for clock, it in readings.items()]
    return message({1: each, 2: primary})


def interned(texts):
    """For a dict from id to text."""
    return [message({1: number, 2: text}) for number, text in texts.items()]


def deflated(packets):
    return field(1, field(50, zlib.compress(packets)))


def zstd_packed(packets):
    return field(1, field(133, subprocess.run(["zstd"], input=packets, capture_output=True, check=True).stdout))


def ns(micros):
    return int(Decimal(str(micros)) * 1000)


STAGES = {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "gpu_memset": "Memset", "gpu_user_annotation": "Annotation"}


def render_stage(span, base, names):
    args = {f"{key} id" if key in ("device", "stream") else key: value for key, value in span["args"].items()}
    extras = [message({1: key, 2: str(value)}) for key, value in (args | {"process_name": SECRET}).items()]
    stage = {2: ns(span["dur"]), 11: span["pid"], 13: 100 + span["tid"], 14: 1 + list(STAGES).index(span["cat"]), 5: 1}
    stage |= {20: names[span["name"]], 6: extras}
    return packet({8: base + ns(span["ts"]), 13: NEEDS_STATE, 53: message(stage)})


def pytorch_sections(events, base):
    """The spans of a Kineto trace, laid out as PyTorch's encoder does it: groups of all the beginnings and then all the
    ends, and the device's work as render stages."""
    spans = [span for span in events if span["ph"] == "X"]
    work = [span for span in spans if span["cat"] in STAGES]
    calls = [span for span in spans if span["cat"] in ("cuda_runtime", "cuda_driver")]
    ops = [span for span in spans if span["cat"] in ("cpu_op", "user_annotation", "python_function")]
    pid = ops[0]["pid"]
    names = {name: n for n, name in enumerate(dict.fromkeys(span["name"] for span in spans), 1)}
    categories = {name: n for n, name in enumerate(dict.fromkeys(span["cat"] for span in spans), 1)}
    threads = {tid: n for n, tid in enumerate(dict.fromkeys(span["tid"] for span in ops + calls), 2)}
    out = [packet({8: base, 6: clocks({BOOTTIME: base, REALTIME: base})}), process(1, pid)]
    out += [thread(uuid, pid, tid, parent=1) for tid, uuid in threads.items()]
    queues = {100 + span["tid"]: f"[{span['tid']:03}] stream {span['tid']}" for span in work}
    tables = {1: interned({n: text for text, n in categories.items()}), 23: message({1: 1, 2: pid})}
    tables |= {2: interned({n: text for text, n in names.items()})}
    tables |= {24: interned(dict(enumerate(STAGES.values(), 1)) | queues)}
    yield b"".join([*out, packet({13: CLEARED, 12: message(tables)})])

    def begin(span):
        name = {23: span["name"]} if "#" in span["name"] else {10: names[span["name"]]}  # The benchmark rewrites these.
        ids = message(name | {3: categories[span["cat"]]})
        return event(BEGIN, base + ns(span["ts"]), threads[span["tid"]], args=span["args"], more=ids, flags=NEEDS_STATE)

    for group in ops, calls:
        yield b"".join(map(begin, group))
        yield b"".join(event(END, base + ns(span["ts"]) + ns(span["dur"]), threads[span["tid"]]) for span in group)
    yield b"".join(render_stage(span, base, names) for span in work)


def pytorch(events, base=BASE):
    return b"".join(pytorch_sections(events, base))


def rocprof_slice(name, start, end, uuid, category, correlation, tid, **args):
    times = {"begin_ns": start, "end_ns": end, "delta_ns": end - start}
    return whole(
        name, start, end, uuid, category, times | {"corr_id": correlation, "tid": tid} | args, flow(correlation)
    )


def rocprof(pid, steps=2, scale=1, base=0, first=0, root=None):
    """A step copies for 50 and runs a kernel for 300 on agent 2, and another for 100 on agent 3, times `scale`."""
    root, main, stream = ((root or 10 * pid) + n for n in range(3))
    out = [process(root, pid), thread(main, pid, pid, parent=root), track(stream, 'STREAM [" 0 "] ', root)]
    for n in range(steps):
        t, c = base + 10_000 * (n + 1), base + 10 * n
        out.append(rocprof_slice(f"ProfilerStep#{first + n}", t, t + 9000, main, "marker_api", c + 1, pid))
        out.append(rocprof_slice("forward", t + 10, t + 200, main, "marker_api", c + 2, pid))
        out.append(rocprof_slice("hipMemcpyAsync", t + 20, t + 40, main, "hip_api", c + 3, pid))
        copy = {"src_agent": "Agent-0", "dst_agent": "Agent-2", "copy_bytes": 4096, "stream_ID": 0}
        name = "MEMORY_COPY_HOST_TO_DEVICE"
        out.append(rocprof_slice(name, t + 50, t + 50 + 50 * scale, stream, "memory_copy", c + 3, pid, **copy))
        for k, (agent, length) in enumerate([(2, 300), (3, 100)]):
            start, on = t + 500 + 10 * k, {"agent": f"Agent-{agent}", "stream_ID": 0}
            out.append(
                rocprof_slice("hipLaunchKernel", t + 40 + 200 * k, t + 60 + 200 * k, main, "hip_api", c + 4 + k, pid)
            )
            name, end = f"gemm{k}.kd", start + length * scale
            out.append(rocprof_slice(name, start, end, stream, "kernel_dispatch", c + 4 + k, pid, **on))
    return b"".join(out)


def sdk_start(sequence, uuid, boot, names):
    """A sequence's first packets as Perfetto's SDK writes them: its times are deltas in microseconds."""
    defaults = message({58: 64, 11: message({11: uuid})})
    snapshot = clocks({BOOTTIME: boot, 64: {2: 7, 3: True, 4: 1000}})
    first = packet({8: boot, 58: BOOTTIME, 13: CLEARED, 42: True, 87: True, 59: defaults, 6: snapshot}, sequence)
    return first + packet({13: NEEDS_STATE, 12: message({2: interned(names)})}, sequence)


def sdk_event(sequence, kind, delta, name=None):
    return event(kind, delta, None, more=field(10, name), sequence=sequence, flags=NEEDS_STATE)


def legacy(phase, delta, name=None, args=None, **more):
    numbers = {"duration": 3, "id": 6, "tid": 19}
    old = message({2: ord(phase)} | {numbers[key]: value for key, value in more.items()})
    return event(None, None, None, name, "old", args, message({1: delta, 6: old}), sequence=5)


def general():
    """A little of everything that is neither PyTorch's nor rocprofv3's."""
    out = [packet({6: clocks({BOOTTIME: 1000, MONOTONIC: 0, REALTIME: BASE})}), process(1, 7), thread(2, 7, 8, "数/é")]
    out += [track(3, "queue", 1), track(4, "bytes", 1, {4: 1024, 5: True}), sdk_start(2, 2, 5000, {1: "a"})]
    out += [sdk_event(2, BEGIN, 1, 1), sdk_event(2, INSTANT, 1, 1), sdk_event(2, END, 5)]
    out += [whole("b", 6000, 9000, 3, "c", {"x": [1, {"y": 0.5}], "z": True}, message({31: 4, 12: varint(3)}))]
    out += [event(COUNTER, 7000, 4, more=field(30, 2)), packet({44: message({1: 7, 2: 9, 6: 10})}, 5)]
    out += [legacy("X", 1, "x", duration=3), legacy("b", 1, "y", id=1), legacy("e", 1, "y", id=1)]
    out += [legacy("C", 1, "loss", {"v": 0.5}), packet({1: message({1: 0})})]
    counters = message({1: message({1: message({1: 0, 2: "Power (W)"})}), 2: message({1: 0, 3: 70.5}), 3: 1})
    return b"".join([*out, packet({8: 8000, 52: counters})])


def seeds(events):
    """For the fuzzer. `events` are those of a PyTorch trace."""
    packed = deflated(general()) + zstd_packed(whole("z", 10_000, 11_000, 3))
    return {"general": general(), "packed": packed, "torch": pytorch(events), "rocprof": rocprof(5, steps=1)}
