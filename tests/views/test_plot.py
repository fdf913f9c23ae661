"""`plot`: what the pictures show, read off their axes, against the tables."""

import os
import pty
import re
import resource
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from support import torch_jobs
from support.generators import SALUS_PHASES, Phase, kernel, kineto, launch, put, span, step_mark, text
from support.jobs import play
from support.pictures import BLUE, GREY, HOSTILE, MIB, ORANGE, SKY, UNFIT, Picture, host_ahead, long_run, loop, training
from support.tool import ROOT, SANITIZED, TOOL, rows, run


def near(value, scale, pixels=0.5):
    return approx(value, abs=pixels * abs(scale.pixel))


def test_steps_are_at_their_lengths_and_the_outliers_are_marked():
    log = training(slow=(5, 9))
    picture, steps = Picture("steps", log), rows("steps", log)
    drawn = [point.split(",") for point in picture.all("line")[0].get("points").split()]
    assert [(picture.x(x), picture.y(y)) for x, y in drawn] == [
        (near(int(step["step"]), picture.x), near(int(step["duration_ns"]), picture.y)) for step in steps
    ]
    marked = {round(picture.x(dot.get("cx"))): dot[0].text for dot in picture.all("outlier")}
    assert set(marked) == {int(row["step"]) for row in rows("outliers", log)} == {5, 9}
    assert marked[5].endswith("more in mm")
    assert list(picture.legend) == ["pid9", "outlier"] and picture.y.label == "step time (ms)"
    assert [round(Picture("steps", log, "--steps", "2-4").x.ticks[i][1]) for i in (0, -1)] == [2, 4]


def test_one_huge_step_makes_the_axis_logarithmic():
    lengths = [900_000, 100, 110, 120]
    marks = [step_mark(i, 1 + sum(lengths[:i]), length) for i, length in enumerate(lengths)]
    picture = Picture("steps", put("t.json", kineto(marks)))
    assert [picture.y(dot.get("cy")) for dot in picture.all("step")] == approx([1000 * n for n in lengths], rel=0.01)
    assert picture.y.is_log


@pytest.mark.parametrize("flags, step", [((), 5), (("--steps", "7"), 7), (("--steps", "1-3"), 2)])
def test_chosen_ops_of_a_typical_step_are_shown_on_the_host_and_the_device(flags, step):
    log = training()
    picture = Picture("ops", log, *flags, *(word for name in ("mm", "relu", "add") for word in ("--kernel", name)))
    assert picture.all("title")[0].text == f"Ops of step {step}"
    start = int(rows("steps", log, "--time", "ns")[step]["start"])
    expected = rows("pivot", log, "--steps", step, "--top-level", "--time", "ns")
    assert len(expected) == 3
    for group, op in zip(picture.all("op"), expected, strict=True):
        assert group.find("text").text == op["op"]
        ends = {GREY: ("launch", "gpu_start"), BLUE: ("cpu_start", "cpu_end"), ORANGE: ("gpu_start", "gpu_end")}
        assert {bar.get("fill"): picture.across(bar) for bar in group.findall("rect")} == {
            colour: tuple(near(int(op[end]) - start, picture.x) for end in pair) for colour, pair in ends.items()
        }
    assert (picture.legend["host"], picture.legend["device"]) == (BLUE, ORANGE)


def test_a_filter_on_ops_reaches_inside_others():
    picture = Picture("ops", training(), "--op", "inner")
    assert [group.find("text").text for group in picture.all("op")] == [
        f"inner#1@{op}#1" for op in ("mm", "relu", "add")
    ]


def test_an_executors_op_has_a_bar_from_each_event_to_its_next():
    times = {event: 10 * i * i for i, event in enumerate(SALUS_PHASES) if event != "prealloced"}
    log = put("s.log", text(Phase(micros, event) for event, micros in times.items()))
    picture = Picture("ops", log)
    names = {colour: name.split()[0] for name, colour in picture.legend.items()}
    bars = {names[bar.get("fill")]: picture.across(bar) for bar in picture.all("op")[0].findall("rect")}
    edges = [near(1000 * micros, picture.x) for micros in times.values()]
    assert bars == dict(zip(times, zip(edges, edges[1:], strict=False), strict=False))
    cdf = Picture("cdf", log)
    assert list(cdf.legend) == ["running to done (1 op)", "queued to running (1 op)"]
    assert [cdf.x(dot.get("cx")) for dot in cdf.root.findall("circle")[::3]] == approx([720_000, 90_000], rel=0.01)


def test_the_longest_of_many_ops_is_drawn_and_named():
    ops = [span("spike" if i == 3333 else "op", 10 * i + 1, 9 if i == 3333 else 2) for i in range(5000)]
    picture = Picture("ops", put("t.json", kineto(ops)), "--op", "*")
    assert "spike#1" in [label.text for label in picture.all("label")]
    assert len(picture.all("op")) == 625 and "of every 8, the longest" in picture.text()


def bar(picture, cause, start, end):
    return cause, near(1000 * start, picture.x), near(1000 * end, picture.x)


def test_ops_has_a_row_for_each_module_and_one_for_the_time_between_ops():
    picture = Picture("ops", loop()[0])
    data, python = bar(picture, "data", 0, 2000), bar(picture, "python", 8700, 10_200)
    update = bar(picture, "optimizer", 8000, 8700)
    passes = bar(picture, "forward", 2000, 4000), bar(picture, "backward", 4000, 8000)
    assert picture.lanes() == {
        "(everything)": [data, *passes, update, python],
        "Linear_0": [bar(picture, "forward", 2000, 3000), bar(picture, "backward", 6000, 8000)],
        "Linear_1": [bar(picture, "forward", 3000, 4000), bar(picture, "backward", 4000, 6000)],
        "aten::add_": [update],
        "(between ops)": [data, python],
    }


def test_many_layers_share_a_row_and_many_ops_a_bar():
    picture = Picture("ops", loop(steps=3, layers=3000)[0])
    bars = picture.lanes()["Linear_*"]
    for cause, micros in ("forward", 3_000_000), ("backward", 6_000_000):
        own = [(start, end) for name, start, end in bars if name == cause]
        assert own[-1][1] - own[0][0] == near(1000 * micros, picture.x, 2)
    assert len(picture.lanes()) == 4 and picture.size < 300_000


def test_a_trace_of_many_ops_and_no_steps_stays_small_and_keeps_its_long_op():
    ops = [span(f"op{i % 50}", 10 * i + 1, 5) for i in range(60_000)] + [span("long", 700_000, 90_000)]
    picture = Picture("ops", put("t.json", kineto(ops)))
    assert [ends for _, *ends in picture.lanes()["long"]] == [[near(7e8, picture.x), near(7.9e8, picture.x)]]
    assert picture.size < 400_000


def test_a_device_that_is_far_behind_has_its_own_panel_and_sets_the_steps_lengths():
    log = host_ahead()
    host, device = (Picture("ops", log, "--steps", "3", panel=panel) for panel in (0, 1))
    assert host.lanes()["aten::mm"] == [bar(host, "forward", 10, 60)]
    assert device.lanes()["gemm"] == [bar(device, "forward", 14_730, 19_730)]
    picture = Picture("steps", log)
    assert [picture.y(dot.get("cy")) for dot in picture.all("step")[1:]] == [near(5e6, picture.y)] * 5
    picture = Picture("breakdown", log)
    assert [picture.stacks()[step] for step in range(1, 6)] == [{"forward": near(5e6, picture.y)}] * 5


def test_each_steps_bar_is_stacked_by_cause():
    log, truth = loop(stalls=[7])
    picture = Picture("breakdown", log)
    assert picture.stacks() == {
        step: {cause: near(1000 * micros, picture.y) for cause, micros in causes.items()}
        for step, causes in enumerate(truth)
    }
    assert list(Picture("breakdown", log, "--steps", "2,5").stacks()) == [2, 5]


def test_a_cause_has_one_colour_in_every_picture():
    log, truth = loop()
    first, *others = (Picture(kind, log).legend for kind in ("breakdown", "ops", "flame"))
    assert others == [first, first] and set(first) == set(truth[0]) and len(set(first.values())) == len(first)


def test_a_bar_that_would_flatten_the_others_is_cut_and_labelled():
    lengths = [900_000, 100, 110, 120]
    marks = [step_mark(i, 1 + sum(lengths[:i]), length) for i, length in enumerate(lengths)]
    picture = Picture("breakdown", put("t.json", kineto(marks)))
    assert picture.stacks()[1] == {"python": approx(100_000, rel=0.02)} and "↑ 900 ms" in picture.text()


def test_a_stall_among_many_steps_keeps_its_height_and_its_cause():
    log, truth = loop(steps=3000, stalls=[1234])
    picture = Picture("breakdown", log)
    (stall,) = picture.all("stall")
    x, top = re.fullmatch(r"M(\S+) \S+V(\S+)", stall.get("d")).groups()
    assert (picture.x(x), picture.y(top)) == (
        near(1234, picture.x, 2),
        near(1000 * sum(truth[1234].values()), picture.y),
    )
    assert picture.cause_of(stall, "stroke") == "data" and picture.size < 150_000


def test_sessions_have_a_panel_each():
    logs = [training(f"{pid}.json", pid=pid, steps=3) for pid in range(10, 16)]
    picture = Picture("breakdown", *logs)
    assert [caption.text for caption in picture.all("caption")] == ["pid10", "pid11", "pid12", "pid13"]
    assert "--sess chooses others" in picture.notes


def test_a_thinned_log_is_drawn_from_its_totals_and_says_so():
    long_run(20_000, 20, "scattered")
    run("thin", "--max-size", "1M", "logs.bin", "-o", "thin.bin")
    picture = Picture("breakdown", "thin.bin")
    assert "thinned" in picture.notes and min(picture.stacks()) < 100 and max(picture.stacks()) > 19_900
    assert f"step {20_000 // 3} took" in picture.text()
    assert Picture("breakdown", ROOT / "tests/data/v1.2-thinned.bin").notes  # Its totals have no causes.


EVALUATES = """
import time, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.utils.data.DataLoader(torch.ones(8, 8))
def write_metrics():
    time.sleep(0.05)
for step in range(6):
    write_metrics()
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
    if step == 2:
        model.eval()
        with torch.no_grad():
            for batch in batches:
                model(batch)
                time.sleep(0.01)
        model.train()
"""


@torch_jobs.needs_torch
def test_a_run_that_evaluates_is_drawn_in_order_of_time():
    torch_jobs.record(torch_jobs.PYTHONS[0], put("job.py", EVALUATES).resolve())
    picture = Picture("steps")
    assert [picture.x(dot.get("cx")) for dot in picture.all("step")] == [near(n, picture.x) for n in range(6)]
    batches = [picture.x(dot.get("cx")) for dot in picture.all("evaluation")]
    assert len(batches) == 8 and batches == sorted(batches) and 2 < batches[0] < batches[-1] < 3
    stacks = Picture("breakdown").stacks()
    assert sorted(stacks) == list(range(6)) and stacks[2]["eval"] > 70e6 and "eval" not in stacks[4]
    picture = Picture("ops")  # Most of the steps are evaluation's.
    assert re.fullmatch(r"Ops of step \d", picture.all("title")[0].text)
    assert [cause for cause, *_ in picture.lanes()["Sequential.0"]][0] == "forward"
    frames = Picture("flame", "--steps", "4-5").frames()
    (sleep,) = [
        time for path, time in frames.items() if path[1:] == ("python", "(between ops)", "job.py:7 in write_metrics")
    ]
    assert 0.6 * 100e6 < sleep <= max(frames.values())


def test_the_cdf_gives_the_share_of_ops_up_to_each_length():
    log = training()
    picture, table = Picture("cdf", log), rows("pivot", log, "--durations")
    for curve, name, column in zip(picture.all("line"), ("host", "device"), ("cpu_ns", "gpu_ns"), strict=True):
        lengths = [int(row[column]) for row in table]
        assert picture.legend[f"{name} ({len(lengths)} ops)"] == curve.get("stroke")
        stairs = [(left * right) ** 0.5 for left, right, _ in picture.stairs(curve) if right > 1.05 * left]
        assert len(stairs) >= 2
        for length in stairs:
            share = 100 * sum(each <= length for each in lengths) / len(lengths)
            assert picture.height_at(curve, length) == near(share, picture.y)


def test_memory_stacks_the_sessions_of_a_device():
    logs = [training("a.json", steps=3), training("b.json", ("x", "y"), steps=4, pid=10)]
    picture, table = Picture("memory", *logs), rows("memory", *logs, "--time", "rel")
    upper, lower = picture.all("layer")
    assert (picture.legend["pid9"], picture.legend["pid10"]) == (lower.get("fill"), upper.get("fill"))
    levels, checked = {"pid9": 0, "pid10": 0}, 0
    for row, after in zip(table, table[1:], strict=False):
        levels[row["sess"]] = int(row["allocated"])
        start, end = int(row["timestamp"]), int(after["timestamp"])
        if end - start > 4 * picture.x.pixel:
            checked += 1
            assert picture.height_at(lower, (start + end) / 2) == near(levels["pid9"], picture.y)
            assert picture.height_at(upper, (start + end) / 2) == near(sum(levels.values()), picture.y)
    assert checked > 10
    starts = [int(step["start"]) for step in rows("steps", *logs, "--time", "rel") if step["sess"] == "pid9"]
    marks = [picture.x(mark.get("d")[1:].split()[0]) for mark in picture.all("mark")]
    assert marks == [near(start, picture.x) for start in starts[1:]]


def test_steps_that_are_left_out_are_blank_and_their_memory_stays_live():
    log = training()
    picture, steps = Picture("memory", log, "--steps", "2,4"), rows("steps", log, "--time", "rel")
    early = [picture.height_at(picture.all("layer")[0], int(steps[step]["start"]) + 20_000) for step in (2, 3, 4)]
    assert early == [near(level * MIB, picture.y) for level in (2, 0, 4)]


def layers_at_the_peak(picture):
    layers = picture.all("layer")
    left, right, _ = max(picture.stairs(layers[0]), key=lambda stair: stair[2])
    tops = [picture.height_at(layer, (left + right) / 2) for layer in layers]
    sizes = {layer[0].text.split(":")[0]: a - b for layer, a, b in zip(layers, tops, [*tops[1:], 0], strict=True)}
    return {name: size for name, size in sizes.items() if size > abs(picture.y.pixel)}


def check_kinds(log):
    picture = Picture("memory", log, "--by", "kind")
    peak = {row["kind"]: int(row["bytes"]) for row in rows("memory", log, "--peak", "--by", "kind")}
    expected = {kind: near(size, picture.y) for kind, size in peak.items() if size > abs(picture.y.pixel)}
    assert len(expected) > 1 and layers_at_the_peak(picture) == expected
    return picture


def test_the_kinds_at_the_peak_are_those_of_the_table():
    check_kinds(training())


def test_a_real_snapshot_has_its_kinds_and_its_reserve(shared):
    log = shared / "traces/snapshot/transformer_training.pickle.gz"
    picture = check_kinds(log)
    reserved = max(int(row["reserved"]) for row in rows("memory", log))
    assert max(stair[2] for stair in picture.stairs(picture.all("reserved")[0])) == near(reserved, picture.y)


def test_each_column_of_the_map_has_its_iterations_bytes():
    log = training()
    picture, table = Picture("memmap", log), rows("memmap", log, "--summary")
    assert len(table) == 12
    for column, row in zip(picture.all("map"), table, strict=True):
        assert picture.x(re.search(r"\((\S+)", column.get("transform"))[1]) == near(int(row["step"]), picture.x, 1)
        runs = {path.get("stroke"): [int(n) for n in re.findall(r"v(\d+)", path.get("d"))] for path in column}
        edges = sum(runs[SKY]) + 1
        assert sum(runs[BLUE]) * -picture.y.pixel == near(int(row["used"]), picture.y, edges)
        assert sum(runs[GREY]) * -picture.y.pixel == near(int(row["free"]), picture.y, edges)
        assert edges <= 3


def test_the_map_of_a_run_that_leaks_takes_time_in_proportion_to_its_steps():
    def seconds(steps):
        play([f"start - {n}\nalloc pool {64 * (n + 1)} 64\nend - {n}" for n in range(steps)])
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        assert f"after step {steps - 1}" in Picture("memmap").text()
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    assert seconds(20_000) < 25 * max(seconds(2_000), 0.02)


@pytest.mark.parametrize("clock", ["host", "device"])
def test_the_flame_graph_of_chosen_ops_adds_up_the_folded_stacks(clock):
    log, totals, flags = training(), Counter(), ("--clock", clock, "--op", "*")
    for line in run("export", log, "--as", "folded", *flags).stdout.decode().splitlines():
        stack, weight = line.rsplit(" ", 1)
        names = tuple(stack.split(";"))
        totals.update({names[: depth + 1]: int(weight) for depth in range(len(names))})
    picture = Picture("flame", log, *flags)
    assert picture.frames() == {
        path: near(total, picture.x, 1) for path, total in totals.items() if total > picture.x.pixel / 2
    }


def test_the_flame_graph_is_as_wide_as_the_steps_and_has_the_time_between_ops():
    log, truth = loop()
    picture = Picture("flame", log)
    frames, totals = picture.frames(), sum(map(Counter, truth), Counter())
    expected = {("pid9", cause): micros for cause, micros in totals.items()} | {
        ("pid9",): sum(totals.values()),
        ("pid9", "python", "(between ops)", "log"): totals["python"],
        ("pid9", "data", "(between ops)"): totals["data"],
        ("pid9", "forward", "nn.Module: Linear_1", "aten::mm"): totals["forward"] / 2,
    }
    assert {path: frames[path] for path in expected} == {
        path: near(1000 * micros, picture.x, 1) for path, micros in expected.items()
    }


def test_the_flame_graph_of_a_device_has_its_idle_time():
    picture = Picture("flame", training(steps=1, slow=()))  # Ops of 300, 200 and 100 µs, each with 10 more around it.
    frames = picture.frames()
    assert frames["pid9",] == near(630_000, picture.x, 1)
    assert frames["pid9", "forward", "mm", "inner", "mm_kernel"] == near(30_000, picture.x, 1)
    assert frames["pid9", "forward", "(device idle)", "mm"] == near(270_000, picture.x, 1)


def test_work_that_seems_to_run_before_its_launch_is_still_under_its_op():
    events = [step_mark(0, 1, 900), span("Optimizer.step#SGD.step", 400, 300, "user_annotation")]
    events += [span("aten::add_", 500, 100), launch(1, 510), kernel("early", 1, 100, 200)]
    log = put("t.json", kineto(events))
    picture = Picture("flame", log)
    path = "pid9", "optimizer", "Optimizer.step#SGD.step", "aten::add_", "early"
    assert picture.frames()[path] == near(200_000, picture.x, 1)
    assert [cause for cause, *_ in Picture("ops", log).lanes()["early"]] == ["optimizer"]


def test_a_spike_among_a_million_points_survives_in_a_small_file():
    steps = 10_000 if SANITIZED else 100_000
    long_run(steps, 5)
    (slow,) = rows("steps", "--sort", "-duration_ns", "--top", "1")
    spike = rows("memory", "--steps", steps // 3, "--time", "rel", "--sort", "-allocated", "--top", "1")[0]
    for by in "sess", "kind":
        picture = Picture("memory", "--by", by)
        left, right, height = max(picture.stairs(picture.all("layer")[0]), key=lambda stair: stair[2])
        assert height == near(97 * MIB, picture.y) and left == near(int(spike["timestamp"]), picture.x, 2)
        assert right - left < 20 * picture.x.pixel and picture.size < 100_000
    assert layers_at_the_peak(picture) == {"other": near(97 * MIB, picture.y)}

    picture = Picture("steps")
    x, y = min((point.split(",") for point in picture.all("line")[0].get("points").split()), key=lambda p: float(p[1]))
    assert (picture.x(x), picture.y(y)) == (near(int(slow["step"]), picture.x), approx(int(slow["duration_ns"]), 0.02))
    assert picture.size < 450_000

    picture = Picture("breakdown")
    assert f"step {steps // 3} took" in picture.text() and picture.size < 150_000

    picture = Picture("memmap")
    assert f"after step {steps // 3}" in picture.text() and picture.text().count("33 MiB in use") == 1
    assert picture.size < 100_000 and picture.x.label == "step"


@pytest.mark.parametrize("kind", ["ops", "flame"])
def test_hostile_names_stay_text(kind):
    picture = Picture(kind, training(names=[*HOSTILE, *UNFIT], steps=3))
    tooltips = [title.text for title in picture.root.iter("title")]
    for name in *HOSTILE, *UNFIT.values():
        assert any(tooltip.startswith(name) for tooltip in tooltips), name
    assert {element.tag for element in picture.root.iter()} == {"svg", "style", "rect", "text", "g", "path", "title"}


@pytest.mark.parametrize(
    "kind, reason",
    [
        ("ops", "has no ops"),
        ("cdf", "has no ops"),
        ("steps", "has no steps; --step-marker"),
        ("breakdown", "has no steps; --step-marker"),
        ("memory", "has no allocations"),
        ("memmap", "no memory maps"),
        ("flame", "has no ops or scopes"),
    ],
)
def test_a_trace_without_the_data_gives_the_reason_and_no_file(kind, reason):
    log = put("t.json", kineto([{"ph": "i", "name": "mark", "pid": 1, "tid": 1, "ts": 5}]))
    assert reason in run("plot", kind, log, "-o", "p.svg", status=1).stderr
    assert "filters leave no" in run("plot", kind, training(), "--sess", "nobody", "-o", "p.svg", status=1).stderr
    assert os.listdir() == ["t.json"]


@pytest.mark.parametrize(
    "args, words",
    [
        ([], "needs a kind"),
        (["flme"], "did you mean 'flame'"),
        (["t.json"], "before the inputs"),
        (["ops", "--by", "kind"], "plot memory"),
        (["ops", "--clock", "host"], "plot flame"),
        (["ops", "-o", "ops.png"], "is SVG"),
    ],
)
def test_wrong_usage_says_what_to_do(args, words):
    assert words in run("plot", *args, status=2).stderr


def test_a_plot_goes_to_a_file_or_a_pipe_but_not_to_a_terminal():
    log = training()
    run("plot", "cdf", log, "-o", "p.svg")
    assert Path("p.svg").read_bytes() == run("plot", "cdf", log).stdout
    ends = pty.openpty()
    done = subprocess.run([TOOL, "plot", "cdf", log], stdout=ends[1], stderr=subprocess.PIPE, text=True)
    for end in ends:
        os.close(end)
    assert done.returncode == 2 and "terminal" in done.stderr
