"""What producers write though it is not valid, times whose unit is not given, and files that no reader takes."""

import gzip
import io
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from support.generators import kernel, kineto, put, span
from support.round_trips import cells
from support.tool import column, info, rows, run


def as_written(events, value):
    return put("trace.json", kineto(events).replace('"HERE"', value))


@pytest.mark.parametrize(
    "path",
    [r"models\vision\head.py", r"src\train\net.py", r"C:\Users\a\utils\b.py", r"\\host\share\x.py", r"a\u00e9\x.py"],
)
def test_a_windows_path_keeps_its_backslashes(path):
    name = f"{path}(12): go"
    trace = as_written([span("HERE", 1, 9, "python_function"), span("aten::mm", 2, 3, stack="HERE")], f'"{name}"')
    frame, op = rows("events", trace)[:2]
    assert frame["name"] == json.loads(op["args"])["stack"] == name
    assert info(trace)["repaired"] == "1"


@pytest.mark.parametrize(
    "name", [r"src\train\net.py(1): f", "a\tb", "/a.py(1): f;\r\n/b.py(2): g", "one\ntwo in x.py(3)"]
)
def test_valid_escapes_mean_what_they_say(name):
    trace = put("trace.json", kineto([span("aten::mm", 2, 3, stack=name)]))
    assert json.loads(column("args", "events", trace)[0])["stack"] == name


@pytest.mark.parametrize(
    ("written", "meant"),
    [("N/A", "N/A"), ("[N/A, 1]", ["N/A", 1]), ("[1, [2,] , ]", [1, [2]]), ('[{"a":[]},]', [{"a": []}])],
)
def test_a_bare_word_and_a_last_comma_are_taken(written, meant):
    trace = as_written([span("aten::mm", 2, 3, rate="HERE"), kernel("gemm", 1, 9, 7)], written)
    assert json.loads(column("args", "events", trace)[0])["rate"] == meant
    assert cells("gpu", trace, "compute_ns") == [(7000,)]


def test_a_node_with_a_sequence_keeps_its_other_shapes():
    node = span("ins_kernel_time", 20, 30, "Node", op_name="SequenceInsert", input_type_shape="HERE")
    text = json.dumps([node, span("model_run", 10, 60, "Session")]).replace('"HERE"', '[{"float":[2,3]},]')
    assert ("SequenceInsert(float32[2, 3])", 30_000) in cells(
        "summary", put("p.json", text), "name,self_ns", "--by", "signature"
    )


@pytest.mark.parametrize(
    ("first", "second", "unit"),
    [
        ("1711755233088", "1711755234088", "milliseconds"),
        ("1711755233088.000", "1711755234088", "milliseconds"),
        ("1711755233088000", "1711755234088000", "microseconds"),
        ("1711755233088000000", "1711755234088000000", "nanoseconds"),
    ],
)
def test_times_since_1970_have_the_unit_that_their_size_shows(first, second, unit):
    trace = put("events.csv", f"timestamp,event\n{first},a\n{second},b\n")
    assert cells("events", trace, "timestamp") == [(1711755233088000000,), (1711755234088000000,)]
    assert f"read as {unit}" in run("events", trace).stderr


def test_whole_seconds_since_1970_are_not_taken_for_nanoseconds():
    trace = put("events.csv", "timestamp,event\n1711755233,a\n1711755234,b\n")
    assert cells("events", trace, "timestamp") == [(1711755233 * 10**9,), (1711755234 * 10**9,)]


@pytest.mark.parametrize("first", [1200000000, 2500000000000, 3100000000000000, 171175523308])
def test_other_whole_numbers_are_nanoseconds(first):
    assert cells("events", put("events.csv", f"timestamp,event\n{first},a\n"), "timestamp") == [(first,)]


def test_a_column_of_two_units_is_refused_and_our_own_is_in_nanoseconds():
    said = run("events", put("events.csv", "timestamp,event\n1711755233088,a\n1711755233088000,b\n"), status=1).stderr
    assert "events.csv: line 3" in said and "timestamp_ms" in said
    trace = put("trace.json", kineto([span("aten::mm", 1711755233, 5)]))
    run("events", trace, "--time", "ns", "-o", "own.csv")
    assert cells("events", "own.csv", "timestamp") == cells("events", trace, "timestamp")


def database(table):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE {table} (value)")
        return db.serialize()


def archive(layout):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=layout) as tar:
        member, text = tarfile.TarInfo("trace.json"), kineto([span("aten::mm", 1, 2)]).encode()
        member.size = len(text)
        tar.addfile(member, io.BytesIO(text))
    return out.getvalue()


FOREIGN = {
    "nvprof": (database("StringTable"), "nvprof", "nsys profile"),
    "rpd": (database("rocpd_op"), "RPD", "rocprofv3"),
    "nvprof_csv": ('==7== Profiling result:\n"Type","Time(%)","Time","Calls","Avg"\n', "nvprof", "nsys profile"),
    "nsys_trace": ("Start (ns),Duration (ns),CorrId,GrdX,Name\n1,2,3,4,gemm\n", "nsys stats", "nsys export"),
    "nsys_sum": ("Processing...\nTime (%),Total Time (ns),Instances,Name\n", "nsys stats", "nsys export"),
    "rocprof": ("Index,KernelName,gpu-id,queue-id,BeginNs,EndNs\n", "rocprof", "--hip-trace"),
    "rocprofv3": ('"Kind","Agent_Id","Dispatch_Id","Kernel_Name"\n', "rocprofv3", "--output-format rocpd"),
    "tar": (archive(tarfile.GNU_FORMAT), "tar archive", "tar -xf"),
    "tgz": (gzip.compress(archive(tarfile.PAX_FORMAT)), "tar archive", "tar -xf"),
    "noise": (bytes(range(256)) * 9, "binary data", "unknown kind"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_what_is_not_read_is_named_with_a_way_on(kind):
    content, name, way = FOREIGN[kind]
    said = run("gpu", put("input", content), status=1).stderr
    assert name in said and way in said and "recover" not in said


def test_a_log_whose_start_is_gone_is_sent_to_recover():
    log = run("import", put("trace.json", kineto([span("aten::mm", 1, 2)])), "-o", "-").stdout
    assert "tracetool recover" in run("info", put("log.bin", b"\1" * 70 + log[70:]), status=1).stderr
