"""`export --as perfetto` reads back as its source."""

import pytest

from support import perfetto_traces, specimens
from support.corpus import GPU_TRACE, traces_matching
from support.generators import kineto, put, span, training_trace
from support.nsys_exports import export, two_processes
from support.tool import EXHAUSTIVE, info, rows, run

SUMMARIES = [f"summary --by {by}" for by in ("class", "signature", "node", "scope", "module", "phase", "gap")]
SOURCES = {
    "pytorch": lambda: kineto(training_trace(2, roots=12)),
    "collectives": specimens.pytorch,
    "recorded": specimens.recorded,
    "salus": specimens.salus,
    "tensorflow": specimens.tensorflow,
    "onnxruntime": specimens.onnxruntime,
    "jax": specimens.jax,
    "timeline": specimens.timeline,
    "csv": specimens.own_csv,
    "rocprof": lambda: perfetto_traces.rocprof(5) + perfetto_traces.rocprof(6, scale=2),
    "perfetto": perfetto_traces.general,
}


def assert_reads_back(path, commands, *selection):
    run("export", path, "-o", "back.pftrace", *selection)
    for command in commands:
        done = run(*command.split(), path, *selection, status=(0, 1))
        assert run(*command.split(), "back.pftrace", status=done.returncode).stdout == done.stdout, command
        assert done.stdout.count(b"\n") > 1 or command != "summary"


@pytest.mark.parametrize("source", SOURCES)
def test_every_summary_is_that_of_the_source(source):
    assert_reads_back(put("source", SOURCES[source]()), ["summary", *SUMMARIES[1:], "pivot", "gpu", "comms"])


def test_processes_keep_their_launches_apart():
    assert_reads_back(export(two_processes()), ["summary", "summary --per-sess", "pivot", "gpu", "steps"])


def test_ranks_keep_their_names_and_collectives():
    for rank in 0, 1:
        put(f"run/{rank}.json", specimens.pytorch(rank, steps=3))
    assert_reads_back("run", ["summary", "ranks --columns rank,step_ns,compute_ns,comm_ns,wait_ns,late_ns", "comms"])


def test_chosen_steps_read_back_as_those_steps():
    assert_reads_back(put("source", SOURCES["pytorch"]()), ["summary", "gpu --kernels"], "--steps", "6-7")


def test_a_slice_that_never_ended_still_has_not():
    path = put(
        "source", kineto([span("a", 5, 9), {"ph": "B", "cat": "cpu_op", "name": "b", "pid": 9, "tid": 1, "ts": 1}])
    )
    assert_reads_back(path, ["summary"])
    assert info("back.pftrace")["unfinished_spans"] == "1"


def test_the_text_of_a_program_stays_out():
    assert b"y @ y" not in run("export", put("source", specimens.recorded()), "--as", "perfetto").stdout


def test_joined_exports_are_refused():
    one = run("export", put("source", specimens.pytorch()), "--as", "perfetto").stdout
    assert f"byte {len(one)}: another export starts here" in run("info", put("both", one * 2), status=1).stderr
    assert rows("summary", put("one", one))


REAL = traces_matching("nsys/*.gz", "torch-cpu/*.gz", "tf-timeline/gpu_one_step*")
if EXHAUSTIVE:
    REAL = traces_matching("kineto-*/**/*.gz", "nsys/*", "torch-cpu/*", "tf-timeline/*", "jax/*", "onnxruntime/*")


@pytest.mark.parametrize("path", [GPU_TRACE, "executor-logs/salus.log.gz", *(f"traces/{path}" for path in REAL)])
def test_real_traces_read_back(shared, path):
    assert_reads_back(shared / path, ["summary", "summary --by node", "gpu"])
