"""Folders as people really have them, inputs of several kinds at once, and steps that come back."""

import json
import os
from pathlib import Path

from support.tool import info, rows, run


def span(category, name, start, length, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length, "args": args}


def write_trace(path, *events):
    Path(path).write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def salus_line(micros, step, op, kernel, event):
    task = f"ExecTask(name={op}, type={kernel}, session=s, step_id={step})"
    return f"[2018-03-29 23:33:53.{micros:06}] [1] [optracing] [T] OpItem Event {task} event: {event}\n"


def test_a_folders_notes_metrics_and_links_are_passed_over():
    os.mkdir("run")
    write_trace("run/trace.json", span("cpu_op", "a", 10, 5))
    Path("run/metrics.jsonl").write_text('{"loss": 1.0}\n{"loss": 0.5}\n')
    Path("run/notes.md").write_text("Lines look like\n[2018-03-29 23:33:53.088091] [THREAD] [LOGGER] [L] MESSAGE\n")
    os.symlink("trace.json", "run/latest.json")
    os.symlink(".", "run/self")
    assert info("run").items() >= {"format": "kineto", "processes": "1", "cpu_ops": "1", "skipped": "0"}.items()
    assert "passed over 4 files" in run("info", "run").stderr


def test_saluss_rule_does_not_drop_another_inputs_ops():
    Path("salus.log").write_text("".join(salus_line(n, 11, f"op{n}", f"K{n % 12}", "done") for n in range(201)))
    trace = write_trace("trace.json", span("cpu_op", "a", 10, 5))
    assert len(rows("pivot", "salus.log", trace)) == 202


def test_a_step_that_comes_back_after_a_long_silence_still_has_one_row_an_op():
    between = (salus_line(1 + n, 2 + n // 1000, f"op{n % 1000}", "K", "done") for n in range(200_000))
    first, last = salus_line(0, 1, "slow", "K", "queued"), salus_line(900_000, 1, "slow", "K", "done")
    Path("salus.log").write_text(first + "".join(between) + last)
    table = rows("pivot", "salus.log", "--steps", "all", "--time", "rel", "--columns", "op,queued,done")
    assert table[0] == {"op": "slow", "queued": "0", "done": "900000000"}
    assert len(table) == 200_001


def test_a_device_kernels_name_picks_the_op_that_launched_it():
    trace = write_trace(
        "trace.json",
        span("cpu_op", "outer", 10, 20),
        span("cpu_op", "mm", 11, 5),
        span("cuda_runtime", "launch", 12, 1, correlation=1),
        span("kernel", "gemm_nt", 40, 3, correlation=1),
        span("cpu_op", "add", 20, 5),
    )
    assert [row["op"] for row in rows("pivot", trace, "--kernel", "gemm*")] == ["mm#1@outer#1"]


def test_an_op_that_outlasts_the_one_it_began_in_is_top_level():
    trace = write_trace("trace.json", span("cpu_op", "a", 10, 10), span("cpu_op", "b", 19, 100))
    assert [row["kernel"] for row in rows("pivot", trace, "--top-level")] == ["a", "b"]


def test_whole_numbers_written_with_a_point_mean_the_same():
    events = [
        span("cpu_op", "mm", 11, 5),
        span("cuda_runtime", "launch", 12, 1, correlation=1),
        span("kernel", "gemm", 40, 3, correlation=1, device=2),
    ]
    trace = write_trace("trace.json", *json.loads(json.dumps(events), parse_int=float))
    table = rows("pivot", trace, "--device", "cuda:2", "--time", "ns", "--columns", "sess,launch,gpu_end")
    assert table == [{"sess": "pid1", "launch": "12000", "gpu_end": "43000"}]


def test_lines_may_end_in_a_bare_carriage_return():
    text = "".join(salus_line(n, 1, f"op{n}", "K", "done") for n in range(5000))
    Path("salus.log").write_bytes(text.replace("\n", "\r").encode())
    assert [row["op"] for row in rows("pivot", "salus.log")] == [f"op{n}" for n in range(5000)]
