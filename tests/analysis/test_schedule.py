"""`schedule` on graph files and recorded steps. tests/unit/test_schedule.c compares it with brute force."""

import copy
import gzip
import json
import time
from pathlib import Path

import pytest

from support import graphs
from support.tool import SANITIZED, parse, rows, run
from support.torch_jobs import PROGRAMS, execute, line_of, needs_torch, once

MB = 1_000_000
EXAMPLE = {
    "tensors": [
        {"name": "x", "bytes": 400},
        {"name": "a", "bytes": 800, "shape": [10, 20]},
        {"name": "v", "bytes": 600, "view_of": "a"},
        {"name": "b", "bytes": 500, "inplace_of": "v", "device": "cpu"},
    ],
    "nodes": [
        {"name": "f", "inputs": ["x"], "outputs": ["a"]},
        {"name": "g", "inputs": ["a"], "outputs": ["v"]},
        {"name": "h", "inputs": ["v"], "outputs": ["b"]},
    ],
    "outputs": ["b"],
}
FIGURES = {
    "peak": 800,
    "peak_without_inplace": 1300,
    "peak_without_gc": 800,
    "saved_by_views": 600,
    "saved_by_inplace": 500,
    "min_peak": 800,
    "min_peak_lower_bound": 800,
}


def write(graph, **options):
    Path("graph.json").write_text(json.dumps(graph, **options))
    return "graph.json"


def figures(table, device="all"):
    return {row["metric"]: int(row["bytes"]) for row in table if row["device"] == device}


def metrics(*args, **options):
    return figures(rows("schedule", *args, **options))


def replay(graph, order):
    """The bytes live at each node of an order, which must be valid, of a graph with no views."""
    nodes, sizes = {node["name"]: node for node in graph["nodes"]}, {t["name"]: t["bytes"] for t in graph["tensors"]}
    assert sorted(order) == sorted(nodes)
    last = {name: node for node in order for name in nodes[node]["outputs"] + nodes[node]["inputs"]}
    live, levels = {"x": 0}, []
    for node in order:
        assert set(nodes[node]["inputs"]) <= set(live)
        live |= {name: sizes[name] for name in nodes[node]["outputs"]}
        levels.append(sum(live.values()))
        live = {name: size for name, size in live.items() if last[name] != node or name in graph["outputs"]}
    return levels


# Graph files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_graph_file_is_known_by_its_content(encoding):
    table = rows("schedule", "-", input=gzip.compress(json.dumps(EXAMPLE, indent=1).encode(encoding)))
    assert figures(table) == figures(table, "cpu") == FIGURES
    assert list(table[0])[:3] == ["metric", "device", "bytes"]


@pytest.mark.parametrize("command", ["info", "memory"])
def test_other_commands_say_what_a_graph_file_is(command):
    assert "graph.json: this is a graph file" in run(command, write(EXAMPLE), status=1).stderr


def test_a_trace_without_tensors_is_refused_and_is_not_taken_for_a_graph():
    event = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 1, "dur": 2, "pid": 1, "tid": 1}
    trace = write({"nodes": [{"tensors": "x" * 100_000}], "traceEvents": [event]})
    assert "does not say which tensors" in run("schedule", trace, status=1).stderr
    assert len(rows("pivot", trace)) == 1


def test_tensors_come_largest_first_with_their_kinds():
    table = rows("schedule", write(EXAMPLE), "--tensors", "--min-size", 0)
    assert [(row["tensor"], row["bytes"], row["kind"], row["shape"], row["node"]) for row in table] == [
        ("a", "800", "created", "[10, 20]", "f"),
        ("v", "600", "view", "", "g"),
        ("b", "500", "in-place", "", "h"),
    ]
    assert rows("schedule", "graph.json", "--tensors", "--min-size", 600) == table[:2]
    assert "no rows" in run("schedule", "graph.json", "--tensors", "--min-size", "1KiB").stderr


def tensor(index, **changes):
    return lambda graph: graph["tensors"][index].update(changes)


def node(index, **changes):
    return lambda graph: graph["nodes"][index].update(changes)


def second_writer(graph):
    graph["tensors"].append({"name": "c", "bytes": 8, "inplace_of": "a"})
    graph["nodes"].append({"name": "k", "inputs": ["a"], "outputs": ["c"]})


def late_reader(*inputs):
    return lambda graph: graph["nodes"].append({"name": "k", "inputs": inputs})


MISTAKES = [
    (node(0, inputs=["v"]), "a cycle: 'f' -> 'g' -> 'f'"),
    (node(0, inputs=["a"]), "a cycle: 'f' -> 'f'"),
    (late_reader("a", "b"), "a cycle: 'h' -> 'k' -> 'h'"),
    (second_writer, "a cycle: nodes 'h' and 'k' both overwrite 'a'"),
    (tensor(1, view_of="b"), "tensor 'a' is in a cycle"),
    (late_reader("a"), "node 'h' overwrites tensor 'a' before node 'k' reads it"),
    (lambda graph: graph["nodes"].reverse(), "node 'h' reads tensor 'v' before node 'g' makes it"),
    (node(1, inputs=["y"]), "node 'g': unknown tensor 'y'"),
    (tensor(2, view_of="y"), "tensor 'v': unknown tensor 'y'"),
    (lambda graph: graph.update(outputs=["y"]), "unknown tensor 'y' in \"outputs\""),
    (tensor(1, bytes=-8), "tensor 'a': a negative size, -8"),
    (tensor(1, bytes="8"), "tensor 'a': \"bytes\" must be a whole number"),
    (tensor(1, bytes=0.5), "tensor 'a': \"bytes\" must be a whole number"),
    (tensor(1, bytes=1e30), "with tensor 'a' the sizes add up to over"),
    (tensor(1, name="x"), "tensor 'x': a duplicate name"),
    (tensor(1, name=7), "tensors[1]: a tensor must be an object with"),
    (tensor(1, device="all"), "tensor 'a': \"device\" must be"),
    (tensor(2, inplace_of="a"), "tensor 'v': it has both"),
    (node(1, name="f"), "node 'f': a duplicate name"),
    (node(1, outputs=["a"]), "node 'g': tensor 'a' is made twice, first by node 'f'"),
    (node(1, inputs="a"), "node 'g': \"inputs\" must be a list"),
    (lambda graph: graph.pop("tensors"), '"tensors" is missing'),
]


@pytest.mark.parametrize(("spoil", "words"), MISTAKES)
def test_a_mistake_is_named(spoil, words):
    spoil(graph := copy.deepcopy(EXAMPLE))
    said = run("schedule", write(graph), status=1).stderr
    assert "graph.json: " in said and words in said


def test_cut_json_and_mistyped_keys_do_not_pass_in_silence():
    assert "line 1, column 99" in run("schedule", "-", input=json.dumps(EXAMPLE)[:99].encode(), status=1).stderr
    assert (
        "\"viewof\" in tensor 'v'"
        in run("schedule", "-", input=json.dumps(EXAMPLE).replace("w_o", "wo").encode()).stderr
    )


@pytest.mark.parametrize(
    ("flags", "status"),
    [("--time-limit=-1", 2), ("--time-limit=soon", 2), ("--by=line", 2), ("--held", 1), ("--device=cuda", 1)],
)
def test_flags_that_cannot_work_are_refused(flags, status):
    assert flags.split("=")[0] in run("schedule", write(EXAMPLE), flags, status=status).stderr


def test_a_graph_with_no_nodes_has_no_peak():
    assert set(metrics(write({"tensors": [], "nodes": []})).values()) == {0}
    assert "no rows" in run("schedule", "graph.json", "--order").stderr


# The search


@pytest.mark.parametrize("kind", ["branches", "tree", "cells"])
def test_graphs_with_astronomically_many_orders_are_proved_the_same_way_each_time(kind):
    graph = graphs.make(kind, 200 if SANITIZED else 1500)
    found = metrics(write(graph, sort_keys=True), "--time-limit", "1h")
    assert found["min_peak_lower_bound"] == found["min_peak"] < found["peak"]
    order = rows("schedule", "graph.json", "--order", "--time-limit", 200)
    levels = replay(graph, [row["node"] for row in order])
    assert levels == [int(row["live_bytes"]) for row in order] and max(levels) == found["min_peak"]
    assert order == rows("schedule", "graph.json", "--order", "--time-limit", 100)


def test_the_time_limit_is_for_all_devices_together():
    graph = graphs.make("tangle", 1000)
    for i, made in enumerate(graph["tensors"]):
        made["device"] = f"cuda:{i % 40}"
    start = time.monotonic()
    done = run("schedule", write(graph), "--time-limit", "300ms")
    assert 0.3 < time.monotonic() - start < 6
    found = figures(table := parse(done.stdout))
    assert found["min_peak_lower_bound"] < found["min_peak"] <= found["peak"] and "not proved" in done.stderr
    assert [row["device"] for row in table if row["metric"] == "peak"] == ["all", *(f"cuda:{i}" for i in range(40))]


def test_an_order_that_is_not_proved_is_valid_all_the_same():
    graph = graphs.make("tangle", 300)
    order = rows("schedule", write(graph), "--order", "--time-limit", "0.2")
    levels = replay(graph, [row["node"] for row in order])
    assert levels == [int(row["live_bytes"]) for row in order]
    assert max(levels) < max(replay(graph, [node["name"] for node in graph["nodes"]]))


def test_only_the_nodes_that_matter_leave_their_places():
    graph = graphs.Graph()
    idle = [graph.add(["x"], 0) for _ in range(5)]
    graph.add([graph.add([name], 1) for name in [graph.add(["x"], 100), graph.add(["x"], 100)]], 1)
    graph.add(idle, 0)
    order = rows("schedule", write(graph.file()), "--order")
    moved = {int(row["position"]) for row in order if row["position"] != row["ran_at"]}
    assert moved and moved <= {5, 6, 7, 8}


# Recorded steps


def recorded(test):
    return needs_torch(once(test))


@pytest.fixture(scope="session")
def logs(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    execute(python, PROGRAMS / "schedule.py", cwd=folder, GLOO_SOCKET_IFNAME="lo")
    return folder


@recorded
def test_no_op_is_moved_across_a_write_or_an_effect(logs):
    free = ["reads", "writes_another", "sums"]
    bound = [
        "in_place",
        "through_a_view",
        "foreach",
        "out",
        "running_statistics",
        "custom_op",
        "random",
        "item",
        "collective",
    ]
    found = {name: metrics(logs / f"{name}.bin", "--steps", 0) for name in free + bound}
    assert {name: (round(f["peak"] / MB), round(f["min_peak"] / MB)) for name, f in found.items()} == {
        name: (5, 4 if name in free else 5) for name in found
    }


@recorded
def test_what_a_del_would_free_is_charged_to_its_line_and_module(logs):
    log = logs / "held.bin", "--steps", 1
    held = {f"{row['file']}:{row['line']}": row for row in rows("schedule", *log, "--held")}
    forgotten, leftover = (held[line_of("schedule.py", mark)] for mark in ("the forgotten", "the leftover"))
    assert (int(forgotten["bytes"]), int(forgotten["at_peak"]), forgotten["last_use"]) == (
        2 * MB,
        2 * MB,
        "aten::sum#1",
    )
    assert int(leftover["bytes"]) == MB
    assert line_of("schedule.py", "the carried") not in held
    modules = {row["module"]: int(row["bytes"]) for row in rows("schedule", *log, "--held", "--by", "module")}
    assert modules["Linear"] == 3 * MB
    found = metrics(*log)
    assert [round(found[name] / MB) for name in ("peak", "held_past_last_use", "measured_peak")] == [5, 6, 11]


@recorded
@pytest.mark.parametrize(("model", "saving"), [("resnet", 0.05), ("transformer", 0.001)])
def test_a_models_peak_is_the_measured_one_and_its_best_order_is_proved(logs, model, saving):
    log = logs / f"{model}.bin", "--steps", 1
    own, level, measured = {}, 0, 0
    for event in rows("events", *log, "--columns", "event,address,size"):
        if event["event"] == "alloc":
            own[event["address"]] = int(event["size"])
            measured = max(measured, level := level + int(event["size"]))
        elif event["event"] == "dealloc":
            level -= own.pop(event["address"], 0)
    found = metrics(*log)
    assert found["measured_peak"] == measured == pytest.approx(found["peak"], rel=0.05)
    assert found["min_peak_lower_bound"] == found["min_peak"] < (1 - saving) * found["peak"]
    order = rows("schedule", *log, "--order")
    assert sorted(row["node"] for row in order) == sorted(row["op"] for row in rows("pivot", *log, "--top-level"))
    assert max(int(row["live_bytes"]) for row in order) == found["min_peak"]


@recorded
def test_recorded_outputs_have_their_kinds_and_shapes(logs):
    table = {row["tensor"]: row for row in rows("schedule", logs / "resnet.bin", "--tensors")}
    picked = (table[name] for name in ("aten::conv2d#1:0", "aten::relu_#1:0", "aten::flatten#1:0"))
    assert [(row["kind"], row["shape"], int(row["bytes"])) for row in picked] == [
        ("created", "float32[4, 64, 32, 32]", 1 << 20),
        ("in-place", "float32[4, 64, 32, 32]", 1 << 20),
        ("view", "float32[4, 512]", 8192),
    ]
