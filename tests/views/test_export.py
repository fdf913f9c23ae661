"""`export` as Chrome JSON and as folded stacks. tests/python/frames reads the Perfetto files."""

import gzip
import json
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.corpus import GPU_TRACE
from support.generators import SALUS_PHASES, executor_phases, kernel, kineto, launch, put, span, text, training_trace
from support.kineto_oracle import spans_of
from support.tool import BUILD, rows, run


def exported(*args):
    return json.loads(run("export", "--as", "chrome", *args).stdout, parse_float=str)


def assert_nested(spans):
    ends = defaultdict(list)
    for each in spans:
        open_ends = ends[each.thread] = [end for end in ends[each.thread] if end > each.start]
        assert not open_ends or each.end <= open_ends[-1], each
        open_ends.append(each.end)


def check_chrome(source, original):
    def work(trace):
        kinds = ("cpu_op", "kernel", "gpu_memcpy", "gpu_memset", "cuda_runtime")
        return Counter((s.name, s.category, s.start, s.end) for s in spans_of(trace) if s.category in kinds)

    def times(path):
        return sorted(run("pivot", path, "--time", "ns", "--columns", columns).stdout.splitlines())

    columns = "step,op,cpu_start,launch,cpu_end,gpu_start,gpu_end"
    run("export", source, "-o", "out.json")
    trace = json.loads(Path("out.json").read_text(), parse_float=str)
    assert work(trace) == work(json.loads(original, parse_float=str))
    assert_nested(spans_of(trace))
    assert times("out.json") == times(source)
    flows = Counter((event["id"], event["ph"]) for event in trace["traceEvents"] if event["ph"] in "sf")
    assert flows and all(flows[number, "s"] == flows[number, "f"] == 1 for number, _ in flows)


@pytest.mark.parametrize("seed", range(3))
def test_chrome_json_has_every_span_and_reads_back(seed):
    original = kineto(training_trace(seed, roots=15))
    check_chrome(put("trace.json", original), original)


def test_chrome_json_of_a_real_gpu_trace(shared):
    check_chrome(shared / GPU_TRACE, gzip.decompress((shared / GPU_TRACE).read_bytes()))


def test_chosen_steps_come_with_the_kernels_that_they_launched():
    source = put("trace.json", kineto(training_trace(4, roots=15)))
    spans = spans_of(exported(source, "--steps", "6"))
    ops = [row for row in rows("pivot", source, "--steps", "6", "--time", "ns") if row["cpu_start"]]
    assert sorted(s.start for s in spans if s.category == "cpu_op") == sorted(int(row["cpu_start"]) for row in ops)
    assert [s.name for s in spans if s.category == "user_annotation"] == ["ProfilerStep#6"]
    calls = {s.correlation for s in spans if s.category == "cuda_runtime"}
    everything = spans_of(json.loads(source.read_text()))
    on_device = ("kernel", "gpu_memcpy")
    assert sorted(s.start for s in spans if s.category in on_device) == sorted(
        s.start for s in everything if s.category in on_device and s.correlation in calls
    )


def test_an_executors_overlapping_ops_get_lanes_of_their_own():
    source = put("salus.txt", text(executor_phases(2, SALUS_PHASES)))
    spans = spans_of(exported(source))
    assert_nested(spans)
    ran = [row for row in rows("pivot", source, "--steps", "all", "--time", "ns") if row["running"] and row["done"]]
    assert ran and {(row["op"], int(row["running"]), int(row["done"])) for row in ran} <= {
        (s.name, s.start, s.end) for s in spans
    }


def test_the_memory_counter_reaches_the_peak():
    subprocess.run([BUILD / "bin/train-mlp", "--steps", "3", "--log", "logs.bin"], check=True, capture_output=True)
    counters = [e for e in exported()["traceEvents"] if e["ph"] == "C" and e["name"].endswith(" allocated")]
    assert max(e["args"]["bytes"] for e in counters) == max(int(row["allocated"]) for row in rows("memory"))


def folded(*args):
    lines = run("export", "--as", "folded", *args).stdout.decode().splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def test_folded_stacks_have_own_times_and_put_kernels_under_their_ops():
    events = [span("a;b", 0, 100), span("in\nner", 10, 30), launch(1, 12, 2), kernel("gemm", 1, 500, 7)]
    source = put("t.json", kineto([*events, span("a;b", 200, 5), kernel("loose", 2, 600, 3)]))
    assert folded(source, "--clock", "host") == {
        "pid9;a,b": 75_000,
        "pid9;a,b;in ner": 28_000,
        "pid9;a,b;in ner;cudaLaunchKernel": 2000,
    }
    assert folded(source) == {"pid9;a,b;in ner;gemm": 7000, "pid9 cuda:0;loose": 3000}


def test_folded_stacks_of_a_real_gpu_trace_add_up_to_its_device_time(shared):
    spans = spans_of(json.loads(gzip.decompress((shared / GPU_TRACE).read_bytes()), parse_float=str))
    work = [s.end - s.start for s in spans if s.category in ("kernel", "gpu_memcpy", "gpu_memset")]
    assert sum(folded(shared / GPU_TRACE).values()) == sum(work)


def test_the_extension_chooses_the_format_and_an_empty_file_has_its_reason():
    source = put("t.json", kineto([span("a", 0, 100)]))
    for name, kind in ("o.json", "chrome"), ("o.folded", "folded"), ("o.pftrace", "perfetto"):
        run("export", source, "-o", name)
        assert Path(name).read_bytes() == run("export", source, "--as", kind).stdout != b""
    assert "nothing to show" in run("export", source, "--op", "b").stderr
    assert "--as folded" in run("export", source, "--clock", "host", status=2).stderr


def test_parquet_is_framed_and_does_not_depend_on_threads():
    source = put("trace.json", kineto(training_trace(5)))
    file = run("events", source, "--format", "parquet").stdout
    assert file[:4] == file[-4:] == b"PAR1" and b"timestamp" in file[-8 - int.from_bytes(file[-8:-4], "little") :]
    assert run("events", source, "--format", "parquet", "--threads", "1").stdout == file
