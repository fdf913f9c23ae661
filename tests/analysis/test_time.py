"""summary, outliers and report on traces whose answers are known. test_torch.py has them on recorded runs."""

import collections
import csv
from pathlib import Path

import pytest

from support.generators import kernel, kineto, launch, span, step_mark, timed_run, training_trace
from support.tool import rows, run

US = 1000


def write(events, name="trace.json"):
    Path(name).write_text(kineto(events))
    return name


def summary(*args, columns):
    def cell(text):
        return float(text) if text else None

    return {row["name"]: tuple(cell(row[key]) for key in columns.split()) for row in rows("summary", *args)}


@pytest.mark.parametrize("model", ["mlp", "convnet", "transformer"])
def test_a_real_trace_gives_the_known_calls_and_times(shared, model):
    folder = shared / "traces" / "torch-cpu"
    got = rows("summary", folder / f"{model}.json.gz", "--columns", "name,calls,self_ns,total_ns", "--sort", "name")
    with open(folder / f"{model}.summary.csv", newline="") as expected:
        assert [row for row in got if row["name"] != "(outside ops)"] == list(csv.DictReader(expected))


def test_a_real_trace_gives_the_flop_counters_total_and_its_modules(shared):
    trace = shared / "traces/torch-cpu/convnet.json.gz"
    for by in "class", "phase", "module":
        assert sum(int(row["flops"] or 0) for row in rows("summary", trace, "--by", by)) == 84_965_376
    assert summary(trace, "--by", "module", columns="calls")["nn.Module: Conv2d_0"] == (4,)


def brute_force(events):
    ops = [e for e in events if e["cat"] == "cpu_op"]

    def around(inner):
        """Outermost first. The generator writes an op before what is inside it."""
        return [
            op
            for op in ops
            if op is not inner and op["tid"] == inner["tid"] and op["ts"] <= inner["ts"]
            if inner["ts"] + max(inner["dur"], 1) <= op["ts"] + op["dur"]
        ]

    table, lengths = collections.defaultdict(lambda: [0, 0, 0, 0]), collections.defaultdict(list)
    for op in ops:
        outer, row = around(op), table[op["name"]]
        row[0] += 1
        row[1] += op["dur"] * US
        row[2] += 0 if any(other["name"] == op["name"] for other in outer) else op["dur"] * US
        lengths[op["name"]].append(op["dur"] * US)
        if outer:
            table[outer[-1]["name"]][1] -= op["dur"] * US
    calls = {e["args"]["correlation"]: e for e in events if e["cat"] == "cuda_runtime"}
    for work in (e for e in events if e["cat"] in ("kernel", "gpu_memcpy")):
        outer = around(calls[work["args"]["correlation"]]) if work["args"]["correlation"] in calls else []
        row = table[outer[-1]["name"] if outer else work["name"]]
        row[3] += work["dur"] * US
        row[0] += not outer
        row[2] += 0 if outer else work["dur"] * US
    busy = {t for op in ops for t in range(op["ts"], op["ts"] + op["dur"])}
    steps = [e for e in events if e["name"].startswith("ProfilerStep")]
    return table, lengths, US * sum(t not in busy for e in steps for t in range(e["ts"], e["ts"] + e["dur"]))


@pytest.mark.parametrize("seed", range(3))
def test_a_random_trace_gives_the_brute_force_profile_under_every_grouping(seed):
    events = training_trace(seed, roots=12)
    for event in events:  # A call of no length at an op's edge could be on either side of it.
        event["dur"] = event["dur"] or int(event["cat"] == "cuda_runtime")
    table, lengths, outside = brute_force(events)
    trace = write(events)
    got = summary(trace, columns="calls self_ns total_ns gpu_ns p50_ns p95_ns max_ns percent cum_percent")
    assert got.pop("(outside ops)")[1] == outside
    assert {name: list(row[:4]) for name, row in got.items()} == table
    device = sum(row[3] for row in table.values())
    for name, values in lengths.items():
        ranked = [sorted(values)[-(-len(values) * percent // 100) - 1] for percent in (50, 95, 100)]
        assert got[name][4:8] == pytest.approx([*ranked, 100 * table[name][3] / device], rel=0.01)
    assert list(got.values())[-1][8] == pytest.approx(100)
    assert [row[3] for row in got.values()] == sorted((row[3] for row in got.values()), reverse=True)
    host = sum(row[1] for row in table.values()) + outside
    for by in "signature", "node", "scope", "phase":
        grouped = summary(trace, "--by", by, columns="self_ns gpu_ns").values()
        assert [sum(column) for column in zip(*grouped, strict=True)] == [host, device], by
    assert sum(row[0] for row in summary(trace, "--by", "gap", columns="self_ns").values()) == outside
    twice = summary(trace, write(events, "again.json"), columns="calls self_ns")
    assert all(twice[name] == (2 * row[0], 2 * row[1]) for name, row in table.items())
    assert len(rows("summary", trace, "again.json", "--per-sess")) == 2 * len(twice)


def test_a_recursive_op_counts_once_and_nodes_are_counted_across_steps():
    events = [step_mark(step, 1000 * step, 200) for step in (1, 2)]
    events += [span("A", 1000 * step + start, length) for step in (1, 2) for start, length in ((0, 100), (10, 80))]
    got = summary(write(events), columns="calls nodes self_ns total_ns percent per_call_ns")
    assert got["A"] == (4, 2, 200 * US, 200 * US, 50, 50 * US) and got["(outside ops)"][2] == 200 * US
    assert "remaining 1 row accounts for 50.00%" in run("summary", "trace.json", "--top", "1").stderr


def test_work_is_charged_to_its_op_even_if_its_clock_is_behind():
    shapes = {"Input Dims": [[100, 200], [200, 50]], "Input type": ["c10::Half", "c10::Half"]}
    events = [span("aten::mm", 100, 10, **shapes), launch(1, 105), kernel("gemm", 1, 90, 4), span("slow", 200, 900)]
    first = rows("summary", write(events), "--by", "signature")[0]
    assert first["name"] == "aten::mm(float16[100, 200], float16[200, 50])"
    assert (first["gpu_ns"], first["impl"], first["flops"], first["gflops_per_s"]) == ("4000", "GPU", "2000000", "500")
    assert (first["bytes"], first["gb_per_s"]) == ("60000", "15")
    assert rows("summary", "trace.json", "--clock", "host")[0]["name"] == "slow"


def test_scopes_and_compiled_regions_form_a_tree_whose_names_do_not_depend_on_hashes():
    def trace(digest):
        return [
            span("train", 1000, 100, "user_annotation"),
            span("aten::a", 1005, 10),
            span(f"## Call CompiledFxGraph {digest} ##", 1020, 50),
            span("aten::b", 1030, 20),
            span("autograd::engine::evaluate_function: X", 1080, 15, tid=2),
            span("aten::c", 1200, 5),
        ]

    for digest in "fabc", "fxyz":
        assert summary(write(trace(digest)), "--by", "scope", columns="calls self_ns total_ns") == {
            "train > CompiledFxGraph 0": (1, 50 * US, 50 * US),
            "train": (1, 25 * US, 100 * US),
            "(no scope)": (None, 5 * US, 5 * US),
        }
    assert summary("trace.json", "--inside", "CompiledFxGraph 0", columns="calls self_ns total_ns") == {
        "CompiledFxGraph 0": (1, 30 * US, 50 * US),
        "aten::b": (1, 20 * US, 20 * US),
    }
    lines = run("summary", "trace.json", "--by", "scope", "--format", "table").stdout.decode().splitlines()
    assert [line[:19].rstrip() for line in lines[2:5]] == ["train", "  CompiledFxGraph 0", "(no scope)"]


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        (["--by", "module"], 1, "with_stack"),
        (["--by", "node", "--graph"], 1, "tracetool record"),
        (["--graph"], 2, "--by node"),
        (["--clock", "device"], 1, "no device work"),
        (["--steps", "9"], 0, "no rows"),
    ],
)
def test_what_a_source_lacks_is_said(flags, status, reason):
    assert reason in run("summary", write([step_mark(1, 10, 9), span("A", 10, 0)]), *flags, status=status).stderr


def test_outliers_names_the_op_or_the_gap_of_each_slow_step_after_the_warm_up():
    got = rows("outliers", timed_run("run.json", 1, factors={(4, 30): 41}, stall=(6, 12)))
    assert [(row["step"], row["name"]) for row in got] == [("30", "op4"), ("12", "(from op6 to op7)")]
    assert [int(row["excess_ns"]) for row in got] == pytest.approx([20_000 * US, 8990 * US], rel=0.1)
    assert int(got[0]["median_ns"]) == pytest.approx(7920 * US, rel=0.03)
    quiet = run("outliers", timed_run("run.json", 2))
    assert len(quiet.stdout.splitlines()) == 1 and "no step is much slower" in quiet.stderr


@pytest.mark.parametrize(
    "steps, slow",
    [
        ([(100 + 10 * (n % 5), 3) for n in range(20)] + [(300, 3), (120, 3)], {"20": 120}),
        ([(100, 3), (40, 3), (400, 3), (400, 3), (40, 3), (100, 3)], {"2": 100, "3": 100}),
        (([(300, 9)] * 6 + [(50, 3)] * 9) * 2 + [(300, 9), (600, 9), (50, 3), (100, 3)], {"31": 300, "33": 50}),
        (([(100, 3)] * 5 + [(200, 9)]) * 2 + [(100, 3)], {"5": 100, "11": 100}),
    ],
    ids=["a noisy run", "a short run", "training and evaluation", "extra work now and then"],
)
def test_outliers_goes_by_the_usual_steps_of_the_same_kind(steps, slow):
    events = []
    for step, (length, ops) in enumerate(steps):
        events += [step_mark(step, 1000 * (step + 1), length)] + [
            span("a", 1000 * (step + 1) + n, 1) for n in range(ops)
        ]
    assert {row["step"]: int(row["median_ns"]) // US for row in rows("outliers", write(events))} == slow


def test_phases_are_found_without_steps_and_without_the_engines_ops():
    def iteration(at, node, first):
        return [
            span("aten::t", at, 1, **{"Sequence number": first}),
            span("aten::mm", at + 10, 20, **{"Sequence number": first + 1}),
            span(node, at + 100, 300, tid=2),
            span("aten::add", at + 410, 4, tid=2),
            span("aten::norm", at + 500, 50, **{"Sequence number": first + 2}),
        ]

    for node in "autograd::engine::evaluate_function: MmBackward0", "MmBackward", "ReluBackward1":
        trace = write(iteration(1000, node, 0) + iteration(2000, node, 3))
        got = summary(trace, "--by", "phase", columns="self_ns")
        assert got == {"forward": (42 * US,), "backward": (608 * US,), "optimizer": (100 * US,)}, node


def test_bytes_count_once_also_inside_an_op_that_moves_none():
    shapes = {"Input Dims": [[100]], "Input type": ["float"]}
    events = [
        span(name, 10 + n, 10 - 2 * n, **shapes) for n, name in enumerate(["aten::to", "aten::clone", "aten::copy_"])
    ]
    for by in "scope", "phase":
        assert list(summary(write(events), "--by", by, columns="bytes").values()) == [(400,)]


def test_sessions_are_in_the_order_of_their_names():
    trace = write([span("a", 10 + n, 1, pid=pid) for n, pid in enumerate((10, 9, 11))])
    assert [row["sess"] for row in rows("summary", trace, "--per-sess")] == ["pid9", "pid10", "pid11"]


def test_the_report_begins_with_the_run_and_is_a_table_on_request():
    events = [step_mark(step, 1000 * step, length) for step, length in ((1, 900), (2, 100), (3, 100))]
    events += [span("enumerate(DataLoader)#_Iter.__next__", 1000 * step, 20, "user_annotation") for step in (1, 2, 3)]
    events += [span("A", 1000 * step + 30, 60) for step in (1, 2, 3)] + [span("load", 500, 1)]
    got = {
        row["item"]: int(row["time_ns"]) // US
        for row in rows("report", write(events), "--steps", "2-", "--format", "csv")
    }
    assert got == {
        "run": 2600,
        "before the first step": 500,
        "first step": 900,
        "median step": 100,
        "mean step": 100,
        "mean step: in ops": 60,
        "mean step: between ops": 40,
        "mean step: data loading": 20,
        "bound": 100,
        "cause: forward": 60,
        "cause: data": 20,
        "cause: python": 20,
    }
    filtered = rows("report", "trace.json", "--steps", "2-", "--kernel", "A", "--format", "csv")
    assert {row["item"]: int(row["time_ns"]) // US for row in filtered} == got
    page = run("report", "trace.json").stdout
    run("report", "trace.json", "-o", "report.txt")
    assert (
        page.startswith(b"A step takes 367 \xc2\xb5s, bound by Python")
        and b"(from A to the step's end)" in page
        and Path("report.txt").read_bytes() == page
    )
