"""Nsight Systems' SQLite export."""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support import log_reference
from support.generators import put
from support.nsys_exports import BASE, SECRET, export, global_id, nvtx, two_processes
from support.round_trips import assert_survives_conversion, cells
from support.tool import info, run

JOIN = """
    SELECT 'pid' || (n.globalTid >> 24 & 0xffffff), substr(text, 1, instr(text, ',') - 1),
           n.start + t, r.start + t, n.end + t, k.start + t, k.end + t
    FROM NVTX_EVENTS n, (SELECT utcEpochNs AS t FROM TARGET_INFO_SESSION_START_TIME)
    JOIN CUPTI_ACTIVITY_KIND_RUNTIME r ON r.globalTid = n.globalTid AND r.start BETWEEN n.start AND n.end
    JOIN CUPTI_ACTIVITY_KIND_KERNEL k ON k.correlationId = r.correlationId AND k.globalPid >> 24 = r.globalTid >> 24
    WHERE text LIKE 'aten%'
"""


def test_pivot_is_what_sql_joins_within_each_process():
    path = export(two_processes())
    with closing(sqlite3.connect(path)) as db:
        expected = db.execute(JOIN).fetchall()
    assert len(expected) == 160
    assert sorted(cells("pivot", path, "sess,kernel,cpu_start,launch,cpu_end,gpu_start,gpu_end")) == sorted(expected)
    assert sorted(cells("gpu", path, "sess,device,events")) == [("pid10", "cuda:0", 80), ("pid11", "cuda:1", 80)]
    steps = cells("steps", path, "sess,step,ops,device_events", "--step-marker", "batch")
    assert sorted(steps) == [(f"pid{pid}", step, 20, 20) for pid in (10, 11) for step in range(4)]
    assert ("cudaLaunchKernel", "python") in cells("events", path, "name,thread_name")
    assert_survives_conversion(path, empty=["steps"], refused=["memory"])


def test_copies_fills_and_graphs_are_device_work():
    on_device = (0, 7, None, global_id(10))
    path = export(
        [
            ("MEMCPY", (0, 10, *on_device, 4096, 1, 1, 2)),
            ("MEMSET", (20, 25, *on_device, 64, 2)),
            ("GRAPH_TRACE", (30, 70, *on_device, 3)),
            ("KERNEL", (90, 80, *on_device, 3)),
        ]
    )
    copies = [("Memcpy HtoD (Pinned -> Device)", 10, 4096), ("Memset (Device)", 5, 64)]
    assert cells("gpu", path, "name,total_ns,bytes", "--copies") == copies
    assert cells("gpu", path, "span_ns,idle_ns,compute_ns") == [(70, 15, 40)]
    assert "1 event with an impossible timestamp, starting at run.sqlite, row 1 of" in run("info", path).stderr


def test_ranges_are_ops_only_where_pytorch_wrote_them_for_ops():
    path = export(
        [
            nvtx("ProfilerStep#4, op_id = 1", 0, 100),
            nvtx("my::block, with a comma", 1, 90, kind=60),
            nvtx("FSDP::pre_forward, op_id = 2", 2, 80),
            nvtx("aten::mm, seq = 9, op_id = 3, sizes = [[2, 3], [3, 4]], input_op_ids = [(0,0), (0,0)]", 3, 10),
            nvtx("MmBackward0, seq = 9, op_id = 4", 20, 30),
            nvtx("checkpoint", 40, None, kind=34),
            nvtx("never closed", 50, None),
            nvtx("a domain", 60, None, kind=75),
        ]
    )
    assert cells("pivot", path, "step,op,forward,input_dims", "--context") == [
        (4, "aten::mm#1", None, "[[2,3],[3,4]]"),
        (4, "MmBackward0#1", "aten::mm#1", None),
    ]
    events = cells("events", path, "event,name")
    scopes = ["my::block, with a comma", "FSDP::pre_forward", "never closed"]
    assert [name for event, name in events if event == "scope_start"] == scopes
    assert ("checkpoint", "checkpoint") in events
    assert (info(path)["unfinished_spans"], info(path)["ignored"]) == ("1", "1")


@pytest.mark.parametrize(
    "change, base",
    [
        ("DROP TABLE NVTX_EVENTS; DROP TABLE CUPTI_ACTIVITY_KIND_RUNTIME; DROP TABLE ThreadNames", BASE),
        ("DROP TABLE TARGET_INFO_SESSION_START_TIME", 0),
        ("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME demangledName TO shortName", BASE),
        (f"UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = start + {BASE}, end = end + {BASE}", BASE),
        ("PRAGMA journal_mode = WAL", BASE),
    ],
)
def test_other_versions_and_options_of_the_export(change, base):
    path = export([("KERNEL", (5, 9, 0, 7, 1, global_id(10), 4))], change)
    before = Path(path).read_bytes()
    assert cells("pivot", path, "kernel,gpu_start,gpu_end") == [("relu", base + 5, base + 9)]
    assert os.listdir() == [path] and Path(path).read_bytes() == before


def test_the_stored_environment_reaches_nothing():
    path = export(two_processes(1))
    assert Path(path).read_bytes().count(SECRET.encode()) >= 3
    run("import", path, "-o", "log.bin")
    decoded = log_reference.read(Path("log.bin").read_bytes())
    strings = {string for _, events in decoded for event in events for string in event.names.strings}
    assert "relu" in strings and SECRET not in "".join(strings)
    for source in path, "log.bin":
        for command in "info", "events --keep-internal", "report", "export --as chrome -o -":
            done = run(*command.split(), source)
            assert done.stdout and SECRET not in done.stdout.decode() + done.stderr


KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
FOREVER = "WITH RECURSIVE n(start, end) AS (SELECT 1, 2 UNION ALL SELECT start, end FROM n) SELECT * FROM n"


@pytest.mark.parametrize(
    "change, message",
    [
        (f"DROP TABLE {KERNELS}; CREATE VIEW {KERNELS} AS {FOREVER}", "cannot read this SQLite database"),
        (f"DROP TABLE {KERNELS}; CREATE VIEW {KERNELS} AS SELECT 1 AS start, 2 AS end", "access to view"),
        (f"DROP TABLE {KERNELS}; CREATE TABLE {KERNELS} (start, end AS (start + 1))", "has no column 'end'"),
        ("DROP TABLE StringIds", "neither Nsight Systems' nor"),
    ],
)
def test_no_code_in_the_file_runs_and_a_foreign_one_is_refused(change, message):
    assert message in run("info", export([], change), status=1).stderr


def test_a_cut_export_and_a_report_say_what_to_do():
    whole = Path(export(two_processes())).read_bytes()
    for size in 100, 4096, len(whole) - 4096, len(whole) - 1:
        assert "export it again" in run("info", put("cut", whole[:size]), status=1).stderr
    report = put("report", b"NVIDIA Tegra Profiler Report 2026@4@1@191-264138605071v0.\n\0")
    assert "nsys export --type sqlite" in run("info", report, status=1).stderr


@pytest.mark.parametrize(
    "name, devices",
    [
        ("h100_2gpu_1s", [(1721, 452, 11, 969447605, 962890247), (1721, 452, 11, 969258578, 962810705)]),
        ("power_iteration", [(3689, 89, 0, 1790613909, 1132064724)]),
    ],
)
def test_real_exports_give_the_known_values(shared, name, devices):
    path = put("real", gzip.decompress((shared / f"traces/nsys/{name}.sqlite.gz").read_bytes()))
    run("import", path, "-o", "log.bin")
    for source in path, "log.bin":
        work = run("events", source, "--columns", "event,device,category").stdout.decode()
        found = [
            (
                *(work.count(f"gpu_end,{device},{kind}") for kind in ("kernel", "gpu_memcpy", "gpu_memset")),
                span,
                span - idle,
            )
            for device, span, idle in cells("gpu", source, "device,span_ns,idle_ns")
        ]
        assert found == devices
