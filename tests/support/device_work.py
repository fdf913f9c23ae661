"""What ran on a device and for which op, by tracetool and by an independent reading of torch.profiler's JSON."""

import json
from collections import Counter
from dataclasses import dataclass, field

from support.tool import rows


@dataclass
class Work:
    kernels: Counter = field(default_factory=Counter)  # Launches, by name.
    kernel_ns: Counter = field(default_factory=Counter)
    ops: Counter = field(default_factory=Counter)  # Calls of ATen's.
    op_ns: Counter = field(default_factory=Counter)  # The device time of what each launched itself.


def events(event, path="logs.bin"):
    found = [row for row in rows("events", path, "--time", "ns", "--steps", "all") if row["event"] == event]
    return [row | {"args": json.loads(row["args"] or "{}")} for row in found]


def by_tracetool(path):
    work = Work()
    for row in events("gpu_end", path):
        if row["category"] == "kernel":
            work.kernels[row["kernel"]] += 1
            work.kernel_ns[row["kernel"]] += int(row["duration_ns"])
    for row in rows("summary", path, "--steps", "all"):
        if row["name"].startswith("aten::"):
            work.ops[row["name"]] = int(row["calls"])
            work.op_ns += Counter({row["name"]: int(row["gpu_ns"] or 0)})
    return work


def by_profiler(text):
    spans, work = [it for it in json.loads(text)["traceEvents"] if it.get("ph") == "X"], Work()
    ops = {it["args"]["External id"]: it["name"] for it in spans if it.get("cat") == "cpu_op"}
    work.ops.update(name for name in ops.values() if name.startswith("aten::"))
    for it in spans:
        if it.get("cat") == "kernel":
            work.kernels[it["name"]] += 1
            work.kernel_ns[it["name"]] += round(1000 * it["dur"])
        op = ops.get(it.get("args", {}).get("External id"), "")
        if it.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset") and op.startswith("aten::"):
            work.op_ns[op] += round(1000 * it["dur"])
    return work


def worst_error(ours, theirs):
    """Among the names that have a fiftieth of the time. The briefest kernels differ from run to run."""
    large = [name for name in ours | theirs if max(ours[name], theirs[name]) >= theirs.total() / 50]
    return max(abs(ours[name] - theirs[name]) / max(theirs[name], 1) for name in large)
