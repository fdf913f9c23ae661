"""Writes one run as rocprofv3's JSON and as its database, rocpd, in versions 3 and 4 of AMD's schema."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass

BOOT = 5 * 10**12
# By id: the type, and the index among agents of that type.
AGENTS = {10: ("CPU", 0), 11: ("CPU", 1), 12: ("GPU", 0), 13: ("GPU", 1)}
CPU, GPU0, GPU1 = 10, 12, 13
KINDS = {"hip_api": "HIP_RUNTIME_API_EXT", "hsa_api": "HSA_CORE_API", "rccl_api": "RCCL_API"}
KINDS["marker_api"] = "MARKER_CORE_RANGE_API"


@dataclass
class Record:
    """Times are microseconds."""

    list: str
    id: int
    name: str
    start: float
    length: float
    thread: int = 1
    agent: int = GPU1
    source: int = CPU
    stream: int = 3
    size: int = 0
    address: int = 0
    function: str = "roctxThreadRangeA"

    @property
    def times(self):
        return BOOT + round(1000 * self.start), BOOT + round(1000 * (self.start + self.length))

    @property
    def operation(self):
        return self.function if self.list == "marker_api" else self.name


def training(steps=2, kernels=1):
    """The device is a step behind. HSA is traced too, so work has the ids of its calls."""
    period = 100 + 20 * kernels
    for step in range(steps):
        t, n = period * step, (20 + 2 * kernels) * step
        yield Record("marker_api", n + 1, f"ProfilerStep#{step}", t, period - 5)
        yield Record("marker_api", n + 2, "forward", t + 1, 20 * kernels + 5)
        for k in range(kernels):
            yield Record("hip_api", n + 3 + 2 * k, "hipLaunchKernel", t + 2 + 20 * k, 6)
            yield Record("hsa_api", n + 4 + 2 * k, "hsa_signal_store_screlease", t + 4 + 20 * k, 1)
            yield Record("kernel_dispatch", n + 4 + 2 * k, f"gemm<{k % 50}>", t + period + 20 * k, 15)
        t, n = t + 20 * kernels, n + 2 * kernels
        yield Record("hip_api", n + 5, "hipMemcpyAsync", t + 10, 4)
        yield Record("memory_copy", n + 5, "", t + period + 1, 7, size=4096)
        yield Record("rccl_api", n + 6, "ncclAllReduce", t + 20, 9)
        yield Record("hip_api", n + 7, "hipExtLaunchKernel", t + 21, 3)
        yield Record("kernel_dispatch", n + 7, "ncclDevKernel_AllReduce", t + period + 10, 30, stream=4)
        yield Record("memory_allocation", n + 8, "ALLOC", t + 40, 2, size=1 << 20, address=0x7F00 << 32)
        yield Record("marker_api", n + 9, 'a "mark"', t + 50, 0, function="roctxMarkA")
        yield Record("memory_allocation", n + 10, "FREE", t + 60, 2, address=0x7F00 << 32)


def numbered(names):
    return {name: n for n, name in enumerate(dict.fromkeys(names), 1)}


def json_process(records, pid=40, names_last=False):
    records = list(records)
    symbols = numbered(r.name for r in records if r.list == "kernel_dispatch")
    operations = {kind: numbered(r.operation for r in records if r.list == kind) for kind in KINDS}
    lists = {}
    for r in records:
        it = {"thread_id": r.thread, "correlation_id": {"internal": r.id, "external": 0}}
        it |= dict(zip(("start_timestamp", "end_timestamp"), r.times, strict=True))
        it["stream_id"] = {"handle": r.stream}
        if r.list in KINDS:
            it |= {"kind": list(KINDS).index(r.list), "operation": operations[r.list][r.operation]}
        elif r.list == "kernel_dispatch":
            sizes = {"workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 1024, "y": 2, "z": 1}}
            ids = {"agent_id": {"handle": r.agent}, "queue_id": {"handle": 1}, "kernel_id": symbols[r.name]}
            it["dispatch_info"] = ids | sizes
        elif r.list == "memory_copy":
            it |= {"dst_agent_id": {"handle": r.agent}, "src_agent_id": {"handle": r.source}, "bytes": r.size}
        else:
            frees = r.name == "FREE"
            it |= {"operation": 3 if frees else 1, "agent_id": {"handle": 0 if frees else r.agent}}
            it |= {"address": f"{r.address:#018x}", "allocation_size": r.size}
        lists.setdefault(r.list, []).append(it)
    parts = {
        "metadata": {"node": {"hostname": "secret-host"}, "pid": pid, "command": ["secret-command"]},
        "agents": [
            {
                "id": {"handle": n},
                "type": 1 + (kind == "GPU"),
                "logical_node_id": n - CPU,
                "logical_node_type_id": index,
            }
            for n, (kind, index) in AGENTS.items()
        ],
        "strings": {
            "buffer_records": [{"kind": KINDS[kind], "operations": ["", *operations[kind]]} for kind in KINDS],
            "marker_api": [{"key": r.id, "value": r.name} for r in reversed(records) if r.list == "marker_api"],
        },
        "kernel_symbols": [
            {"kernel_id": n, "kernel_name": "_Z.kd", "formatted_kernel_name": name} for name, n in symbols.items()
        ],
        "buffer_records": lists,
    }
    return dict(reversed(parts.items())) if names_last else parts


def as_json(*processes, indent=None):
    return json.dumps({"rocprofiler-sdk-tool": processes}, indent=indent)


class Tables:
    """One process's set. A table has the columns of its first row."""

    def __init__(self, database, suffix):
        self.database, self.suffix, self.ids, self.made = database, suffix, {}, set()

    def create(self, table, columns):
        if table not in self.made:
            self.made.add(table)
            names = ", ".join(f"[{column}]" for column in columns if column != "id")
            self.database.execute(f"CREATE TABLE [rocpd_{table}{self.suffix}] (id INTEGER PRIMARY KEY, {names})")

    def add(self, table, **row):
        self.create(table, row)
        names, marks = ", ".join(f"[{column}]" for column in row), ", ".join("?" * len(row))
        statement = f"INSERT INTO [rocpd_{table}{self.suffix}] ({names}) VALUES ({marks})"
        return self.database.execute(statement, list(row.values())).lastrowid

    def once(self, table, **row):
        key = table, *row.values()
        if key not in self.ids:
            self.ids[key] = self.add(table, **row)
        return self.ids[key]


def add_record(t, r, pid, version):
    is_range, (start, end) = r.list == "marker_api", r.times
    # The two versions have a range's text and its function the other way round.
    name, message = (r.name, r.operation) if version == 4 else (r.operation, r.name)
    category = t.once("info_category", name=r.list) if version == 4 else t.once("string", string=KINDS.get(r.list, ""))
    data = json.dumps({"message": message} if is_range else {})
    row = {"event_id": t.add("event", category_id=category, stack_id=r.id, correlation_id=0, extdata=data)}
    place = {
        "pid": t.once("info_process", pid=pid, command="secret-command"),
        "tid": t.once("info_thread", tid=r.thread),
    }
    place |= {"agent_id": None if r.name == "FREE" else r.agent, "queue_id": 1, "stream_id": r.stream}
    if version == 4:
        row |= {"start_id": t.add("timestamp", value=start), "end_id": t.add("timestamp", value=end)}
        row["track_id"] = t.once("track", **place)
    elif is_range and start == end:
        t.add("sample", track_id=t.once("track", **place), timestamp=start, **row)
        return
    else:
        row |= {"start": start, "end": end, **place}
    if r.list in KINDS:
        t.add("region", name_id=t.once("string", string=name), **row)
    elif r.list == "kernel_dispatch":
        row |= {f"workgroup_size_{axis}": size for axis, size in zip("xyz", (256, 1, 1), strict=True)}
        row |= {f"grid_size_{axis}": size for axis, size in zip("xyz", (1024, 2, 1), strict=True)}
        t.add(r.list, kernel_id=t.once("info_kernel_symbol", kernel_name="_Z.kd", display_name=r.name), **row)
    elif r.list == "memory_copy":
        t.add(r.list, dst_agent_id=r.agent, src_agent_id=r.source, size=r.size, **row)
    else:
        t.add("memory_allocate", type=r.name, level="REAL", address=r.address, size=r.size, **row)


def as_database(processes, version=3, then=""):
    """`processes` has records by pid. `then` is SQL to run at the end."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA page_size = 512")
        for pid, records in processes.items():
            t = Tables(database, f"_0000-{pid}")
            for n, (kind, index) in AGENTS.items():
                t.add("info_agent", id=n, type=kind, logical_index=n - CPU, type_index=index)
            for record in records:
                add_record(t, record, pid, version)
            t.create("kernel_dispatch", ["kernel_id"])
        database.execute("CREATE VIEW rocpd_kernel_dispatch AS SELECT no_such_function()")
        database.executescript(then)
        return database.serialize()


def seeds():
    return {
        "rocprofv3": {"run": as_json(json_process(training(1)))},
        "rocpd": {f"version{n}": as_database({40: training(1)}, n) for n in (3, 4)},
    }
