"""The tables other than pivot's, the choice of steps, filters, several inputs and import."""

import gzip
import json
import random
import re
from collections import Counter

import pytest

from support.generators import (
    EPOCH,
    SALUS_PHASES,
    TF_PHASES,
    Phase,
    at,
    entry,
    executor_phases,
    iteration,
    json_entry,
    kernel,
    kineto,
    launch,
    memory,
    put,
    span,
    step_mark,
    text,
    training_trace,
)
from support.kineto_oracle import Oracle
from support.round_trips import tables
from support.tool import info, rows, rows_also_imported, run


def save(source):
    return put("input", kineto(source) if isinstance(source, list) else source)


def table(command, source, columns, *flags):
    found = rows_also_imported(command, save(source), "--columns", columns, *flags)
    return [",".join(row.values()) for row in found]


def steps_of(command, source, *flags):
    return sorted({int(step) for step in table(command, source, "step", *flags) if step})


def block(micros, event, ptr, size, allocator="bfc", sess="s"):
    return json_entry(micros, event, ptr=ptr, size=size, allocator=allocator, sess=sess)


def failure(micros, size, chunks):
    return entry(micros, f"MismatchedResRequest of size {size} mem map: {chunks}")


def timed_steps(lengths, ops=10, pid=9):
    events, now = [], 1000
    for step, length in enumerate(lengths):
        count = ops if isinstance(ops, int) else ops[step]
        events += [step_mark(step, now, length, pid=pid)] + [span("a", now + i, 1, pid=pid) for i in range(count)]
        now += length
    return events


# steps, iters, failures


def test_steps_counts_what_the_oracle_finds_in_each():
    events = training_trace(2)
    oracle, expected = Oracle(events), []
    for step, mark in enumerate(oracle.marks, 5):
        ops = [op for op in oracle.ops if op.step == step]
        calls = {call.correlation for call in oracle.calls if call.step == step}
        counts = len(ops), len({op.name for op in ops}), 1, 1, sum(work.correlation in calls for work in oracle.work)
        expected.append(",".join(map(str, ["pid9", step, mark.start, mark.end, mark.end - mark.start, *counts])))
    columns = "sess,step,start,end,duration_ns,ops,kernels,selected,complete,device_events"
    assert table("steps", events, columns, "--time", "ns") == expected


def test_steps_without_marks_span_their_events_and_count_internal_ops():
    phases, steps = executor_phases(3, SALUS_PHASES), {}
    for phase in phases:
        steps.setdefault((phase.sess, phase.step), []).append(phase)
    expected = []
    for (sess, step), own in steps.items():
        ops, kernels = {phase.op for phase in own}, {phase.kernel for phase in own}
        expected.append(f"{sess},{step},{at(own[0].micros)},{at(own[-1].micros)},{len(ops)},{len(kernels)}")
    assert table("steps", text(phases), "sess,step,start,end,ops,kernels") == expected


def test_a_step_with_one_mark_is_incomplete():
    source = iteration(1, "end", 1) + iteration(2, "start", 2) + iteration(5, "end", 2) + iteration(6, "start", 3)
    expected = ["1,0,0", "2,3000,1", "3,2000,0"]
    assert table("steps", source + str(Phase(8, "done", step=3)), "step,duration_ns,complete") == expected


def test_the_step_in_which_a_text_was_cut_is_incomplete():
    whole = gzip.compress(text(Phase(step, "done", step=step) for step in (1, 2)).encode())
    assert table("steps", whole[:-4], "step,complete") == ["1,1", "2,0"]


def test_iters_leaves_out_a_graph_that_never_ends_in_its_session():
    source = (
        iteration(1, "start", 1, "t") + iteration(1, "start", 1, mainIter=False) + iteration(2, "start", 2, graph=8)
    )
    source += iteration(3, "end", 1, mainIter=False) + iteration(3, "start", 3)
    expected = [f"{at(1)},start_iter,s,7,1,0", f"{at(3)},end_iter,s,7,1,0", f"{at(3)},start_iter,s,7,3,1"]
    assert table("iters", source, "timestamp,evt,sess,graph,step,main") == expected


def test_a_pytorch_step_ends_before_the_next_starts():
    expected = ["start_iter,0", "end_iter,0", "start_iter,1", "end_iter,1"]
    assert table("iters", timed_steps([50, 50])[::-1], "evt,step") == expected


def test_failures_are_the_done_events_in_the_sources_order_among_equal_times():
    phases = executor_phases(4, SALUS_PHASES, ops=100)
    random.Random(4).shuffle(phases)
    done = sorted((phase for phase in phases if phase.event == "done"), key=lambda phase: phase.micros)
    expected = [f"{at(p.micros)},{p.sess},{p.step},{p.op}[{p.kernel}],{p.failed}" for p in done]
    assert table("failures", text(phases), "timestamp,sess,step,name,failed") == expected


def test_many_events_at_one_time_keep_the_sources_order():
    ops = [("x" * (n % 5)) + str(n % 997) for n in range(70_000)]
    assert table("failures", text(Phase(1, "done", op) for op in ops), "op") == ops


# memmap

MAPS = text(
    [
        iteration(1, "start", 1, memMap="a\t0x10, 7, 0;"),
        failure(2, 900, "0x10, 1, 1;0x20, 2, 0;"),
        failure(2, 800, ""),
        iteration(3, "end", 1, memMap="b\t0x10, 5, 1;0x20, 30, 0;0x80, 6, 1;0x90, 10, 0;&a\t0x10, 7, 1;"),
        iteration(3, "end", 1, "t", memMap="a\t0x10, 8, 0;"),
    ]
)


def test_each_kind_of_map_has_its_own_flag():
    columns = "sess,step,request,allocator,origin,size,in_use"
    assert table("memmap", MAPS, columns, "--iter", "start") == ["s,1,,a,16,7,0"]
    assert table("memmap", MAPS, columns, "--failed") == [",,900,default,16,1,1", ",,900,default,32,2,0", ",,800,,,,"]
    ends = ["s,1,,b,16,5,1", "s,1,,b,32,30,0", "s,1,,b,128,6,1", "s,1,,b,144,10,0", "s,1,,a,16,7,1", "t,1,,a,16,8,0"]
    assert table("memmap", MAPS, columns) == table("memmap", MAPS, columns, "--iter", "end") == ends


def test_a_summary_has_a_row_for_each_map_and_allocator():
    found = table("memmap", MAPS, "sess,allocator,used,free,largest_free,fragmentation", "--summary")
    expected = [("s,b,11,40,30", 0.25), ("s,a,7,0,0", 0), ("t,a,0,8,8", 0)]
    assert [(row.rsplit(",", 1)[0], float(row.rsplit(",", 1)[1])) for row in found] == expected


def runs_of(cells, unit):
    """[origin, size] of each run of consecutive numbers."""
    runs = []
    for cell in sorted(cells):
        if cell - 1 not in cells:
            runs.append([cell * unit, 0])
        runs[-1][1] += unit
    return runs


@pytest.mark.parametrize("edge", ["start", "end"])
def test_a_rebuilt_map_is_what_a_replay_cell_by_cell_gives(edge):
    rng, source, expected, unit = random.Random(5), [], [], 1024
    live, freed = {"a": {}, "b": {}}, {"a": set(), "b": set()}

    def mark(name, step):
        source.append(iteration(len(source), name, step))
        for allocator in live if name == edge else ():
            chunks = [(cell * unit, count * unit, 1) for cell, count in live[allocator].items()]
            chunks += [(*free, 0) for free in runs_of(freed[allocator], unit)]
            expected.extend((step, allocator, *chunk) for chunk in sorted(chunks))

    for step in range(1, 30):
        mark("start", step)
        for _ in range(80):
            allocator, cell, count = rng.choice("ab"), rng.randrange(1, 300), rng.randrange(1, 9)
            blocks, wanted = live[allocator], set(range(cell, cell + count))
            if blocks and rng.random() < 0.35:
                count = blocks.pop(cell := rng.choice(list(blocks)))
                freed[allocator] |= set(range(cell, cell + count))
                source.append(block(len(source), "dealloc", cell * unit, count * unit, allocator))
            elif not any(wanted & set(range(start, start + n)) for start, n in blocks.items()):
                blocks[cell] = count
                freed[allocator] -= wanted
                source.append(block(len(source), "alloc", cell * unit, count * unit, allocator))
        mark("end", step)

    def rebuilt(*flags):
        found = table("memmap", text(source), "step,allocator,origin,size,in_use", "--iter", edge, *flags)
        return sorted(found, key=lambda row: (int(row.split(",")[0]), row.split(",")[1]))

    assert rebuilt() == [",".join(map(str, row)) for row in expected]
    assert rebuilt("--steps", "20-21") == [",".join(map(str, row)) for row in expected if row[0] in (20, 21)]


@pytest.mark.parametrize("gap, free", [(511, ["4096,711"]), (512, ["4096,100", "4708,100"])])
def test_free_chunks_are_joined_across_padding(gap, free):
    source = text(block(1, event, ptr, 100) for event in ("alloc", "dealloc") for ptr in (4096, 4196 + gap))
    assert table("memmap", source + iteration(2, "end", 1), "origin,size") == free


def test_free_chunks_are_not_joined_across_a_small_live_block():
    source = text(block(1, "alloc", ptr, 64) for ptr in (4096, 4160, 4224))
    source += block(2, "dealloc", 4096, 64) + block(2, "dealloc", 4224, 64) + iteration(3, "end", 1)
    assert table("memmap", source, "origin,size,in_use") == ["4096,64,0", "4160,64,1", "4224,64,0"]


def test_an_address_given_out_twice_is_live_once():
    source = block(1, "alloc", 4096, 64) + block(2, "alloc", 4096, 32) + iteration(3, "end", 1)
    assert table("memmap", source, "used", "--summary") == ["32"]


def test_sessions_share_their_processs_allocator():
    source = block(1, "alloc", 4096, 64, sess="t") + block(1, "alloc", 8192, 8, sess="t")
    source += block(2, "dealloc", 8192, 8) + iteration(3, "end", 1)
    assert table("memmap", source, "sess,used", "--summary", "--sess", "s") == ["s,64"]


def test_recorded_maps_win_unless_a_rebuild_is_asked_for():
    source = block(1, "alloc", 4096, 64) + iteration(2, "end", 1, memMap="0x10, 4, 1;")
    assert table("memmap", source, "origin") == ["16"]
    assert table("memmap", source, "origin", "--rebuild") == ["4096"]


def test_a_failure_without_a_map_gets_a_rebuilt_one():
    source = block(1, "alloc", 4096, 64) + failure(2, 900, "")
    assert table("memmap", source, "request,origin,size", "--failed") == ["900,4096,64"]


@pytest.mark.parametrize("flags", [("--warmup", 1), ("--steps", 1), ("--steps", "steady"), ("--from", "5000us")])
def test_memory_from_a_dropped_step_is_still_live(flags):
    events = [*timed_steps([4990, 50, 50, 50]), memory(1001, 512, 4096), memory(6001, 64, 8192)]
    assert table("memmap", events, "step,used", "--summary", *flags)[0] == "1,576"
    run("import", "input", "-o", "part.bin", *flags)
    assert rows("memmap", "part.bin", "--summary")[-1]["used"] == "576"


# info, events


def test_info_counts_a_text():
    source = iteration(1, "start", 1) + str(Phase(2, "done", "_SOURCE")) + str(Phase(3, "done", sess="t")) + "noise\n"
    source += block(4, "alloc", 16, 1) + block(5, "dealloc", 32, 1) + failure(6, 9, "0x10, 1, 1;")
    expected = {"source_format": "salus", "events": 7, "steps": 2, "sessions": 2, "processes": 1, "start": at(1)}
    expected |= {"end": at(6), "duration_ns": 5000, "phase_events": 2, "memory_events": 2, "failed_requests": 1}
    expected |= {"complete": 1, "lost": 0, "skipped": 1, "unmatched_frees": 1}
    run("import", save(source), "-o", "log.bin")
    run("import", "log.bin", "-o", "again.bin")
    for path, form in (("input", "salus"), ("log.bin", "tracetool"), ("again.bin", "tracetool")):
        facts = info(path)
        assert {key: facts[key] for key in expected} == {key: str(value) for key, value in expected.items()}
        assert facts["format"] == form


def test_events_has_both_edges_of_every_span_in_order_of_time():
    events = training_trace(6)
    oracle = Oracle(events)
    expected = Counter()
    for prefix, spans in (("cpu", oracle.ops), ("call", oracle.calls), ("gpu", oracle.work)):
        for s in spans:
            expected[f"{s.start},{prefix}_start,{s.thread[1]},"] += 1
            expected[f"{s.end},{prefix}_end,{s.thread[1]},{s.end - s.start}"] += 1
    found = table("events", events, "timestamp,event,thread,duration_ns", "--time", "ns")
    assert found == sorted(found, key=lambda row: int(row.split(",")[0]))
    assert Counter(row for row in found if "_iter" not in row) == expected
    assert info("input")["events"] == str(len(found))


def test_relative_times_count_from_the_first_event_whatever_is_selected():
    assert table("pivot", timed_steps([50, 50], ops=1), "cpu_start", "--time", "rel", "--steps", 1) == ["50000"]


# Choosing steps


def salus_step(step, ops=201, kernels=11, sess="s", first=0):
    return text(Phase(1000 * step + n, "done", f"op{n}", f"K{n % kernels}", step, sess) for n in range(first, ops))


@pytest.mark.parametrize(
    "source, chosen",
    [
        (text(map(salus_step, (10, 11, 12, 13))), [12, 13]),
        (salus_step(10) + salus_step(11), [11]),
        (salus_step(11, ops=200) + salus_step(12, kernels=10) + salus_step(13), [13]),
        (salus_step(1) + salus_step(11, ops=100) + salus_step(11, sess="t", first=100), [11]),
        (salus_step(1) + salus_step(11, ops=150) + salus_step(11, ops=150, sess="t"), [1, 11]),
        (salus_step(1) + salus_step(11, 200, 10) + str(Phase(11_500, "done", "_SOURCE", "NoOp", 11)), [11]),
    ],
    ids=["several", "one", "thresholds", "sessions add up", "none", "internal ops count"],
)
def test_salus_steps_are_the_default_and_ignore_filters(source, chosen):
    assert steps_of("pivot", source) == steps_of("failures", source) == chosen
    assert steps_of("pivot", source, "--op", "op0") == steps_of("events", source, "--steps", "salus") == chosen
    assert steps_of("pivot", source, "--sess", "s") == chosen
    selected = table("steps", source, "step,selected", "--steps", "salus")
    assert sorted({int(row[:-2]) for row in selected if row.endswith(",1")}) == chosen


def test_salus_steps_are_counted_over_all_files():
    put("in/a.log", salus_step(1) + salus_step(11, ops=100))
    put("in/b.log", salus_step(11, sess="t", first=100))
    assert {row["step"] for row in rows("pivot", "in")} == {"11"}


@pytest.mark.parametrize(
    "flags, chosen",
    [
        (("--steps", "3,7,10-12,18-"), [3, 7, 10, 11, 12, 18, 19]),
        (("--steps", "5-6,0,6,5-5"), [0, 5, 6]),
        (("--warmup", 17), [17, 18, 19]),
        (("--warmup", 4, "--steps", "2-5"), [4, 5]),
    ],
)
def test_every_table_covers_the_same_steps(flags, chosen):
    events = [*timed_steps([50] * 20), memory(1001, 8, 4096)]
    for command in ("pivot", "events", "iters", "memmap"):
        assert steps_of(command, events, *flags) == chosen, command
    assert table("steps", events, "selected", *flags) == [str(int(step in chosen)) for step in range(20)]


@pytest.mark.parametrize("flags", [("--warmup", 9), ("--steps", 77), ("--op", "nothing"), ("--sess", "nobody")])
def test_selecting_nothing_says_so(flags):
    done = run("pivot", save(timed_steps([50, 50])), *flags)
    assert done.stdout.count(b"\n") == 1 and "no rows" in done.stderr


def test_warmup_counts_in_each_session_and_drops_what_came_before():
    source = text(
        Phase(step, "done", step=step, sess=sess) for sess, step in zip("ssttt", (1, 2, 7, 8, 9), strict=True)
    )
    assert table("pivot", source, "sess,step", "--warmup", 1) == ["s,2", "t,8", "t,9"]
    events = [span("before", 900, 1), *timed_steps([50, 50], ops=1), span("after", 2000, 1)]
    assert table("pivot", events, "step,kernel", "--warmup", 1) == ["1,a", ",after"]


@pytest.mark.parametrize(
    "events, chosen",
    [
        (timed_steps([10_000, 200, 100, 101, 99, 100]), [2, 3, 4, 5]),
        (timed_steps([120, 100, 100, 900, 100, 100, 100, 100]), list(range(8))),
        ([*timed_steps([100] * 4), span("init", 1050, 1), span("init", 1060, 1)], [1, 2, 3]),
        (timed_steps([100] * 6)[:-6], [0, 1, 2, 3, 4]),
        ([*timed_steps([100] * 3), {**step_mark(3, 1300, 0), "ph": "B"}, span("a", 1301, 1)], [0, 1, 2]),
        (timed_steps([10_000, 100]), [1]),
        (timed_steps([900] + [300] * 6 + [50] * 9, ops=[30] * 7 + [10] * 9), list(range(1, 16))),
        (timed_steps([300] * 5 + [50] * 20, ops=[30] * 5 + [10] * 20), list(range(5, 25))),
        (timed_steps([300] * 9 + [50] * 2, ops=[30] * 9 + [10] * 2), list(range(11))),
        ([{**step_mark(3, 1300, 0), "ph": "B"}, span("a", 1301, 1)], [3]),
    ],
    ids=["slow start", "later spike", "other ops", "stub", "no end", "two steps"]
    + ["a long evaluation", "a short start of another kind", "a short evaluation", "only an unfinished one"],
)
def test_steady_drops_warmup_and_an_unfinished_end(events, chosen):
    assert steps_of("pivot", events, "--steps", "steady") == chosen
    if steps_of("pivot", events) != chosen:
        assert re.search(r"\d", run("pivot", "input", "--steps", "steady").stderr)


def test_steady_never_selects_nothing():
    assert table("pivot", [span("a", 10, 1)], "op", "--steps", "steady") == ["a#1"]


@pytest.mark.parametrize("cat", ["user_annotation", "cpu_op", "python_function"])
def test_any_named_span_can_cut_the_steps_anew(cat):
    events = [step_mark(40, 1, 999), span("a", 5, 1)]
    events += [event for t in (100, 200, 300) for event in (span("Adam.step", t, 9, cat), span("a", t + 20, 1))]
    flags = ("--step-marker", "Adam.*")
    assert table("pivot", events, "step,op", "--kernel", "a", *flags) == [",a#1", "0,a#1", "1,a#1", "2,a#1"]
    assert table("pivot", events, "cpu_start", "--kernel", "a", "--steps", 1, "--time", "ns", *flags) == ["220000"]
    assert table("steps", events, "step,start,end", "--time", "ns", *flags)[:2] == [
        "0,100000,200000",
        "1,200000,300000",
    ]


def test_a_kernel_cuts_the_steps_at_its_launch():
    events = []
    for n in (1, 2, 3):
        events += [launch(n, 100 * n), kernel("first", n, 100 * n + 250, 5), span("a", 100 * n + 10, 1)]
    expected = [f"{step},a#1" for step in range(3)] + [f"{step},first#1@device" for step in range(3)]
    assert table("pivot", events, "step,op", "--step-marker", "first") == expected


def test_an_op_with_phases_cuts_the_steps_once_each_time_it_runs():
    events = [(op, event) for _ in range(2) for op in ("load", "b") for event in TF_PHASES]
    source = text(Phase(n, event, op, step=-1) for n, (op, event) in enumerate(events))
    expected = [f"{n // 2},{('load', 'b')[n % 2]},{at(3 * n + 2)}" for n in range(4)]
    assert table("pivot", source, "step,op,task_done", "--step-marker", "load") == expected


def test_a_marker_that_matches_nothing_says_so():
    assert "nothing" in run("steps", save(timed_steps([50])), "--step-marker", "nothing", status=1).stderr


# Filters


@pytest.mark.parametrize(
    "flags, keep",
    [
        (("--op", "aten::mul#?@*"), lambda row: re.match(r"aten::mul#.@", row[3])),
        (("--op", "aten::mul"), lambda row: row[4] == "aten::mul"),
        (("--kernel", "x]|[y", "--kernel", "aten::mu[l]"), lambda row: row[4] in ("x]|[y", "aten::mul")),
        (("--kernel", "back\\slash\\"), lambda row: row[4] == "back\\slash\\"),
        (("--kernel", "? ? ?"), lambda row: row[4] == "é ü 数"),
        (("--drop", "aten::*"), lambda row: not row[4].startswith("aten::")),
        (("--device", "CUDA:0"), lambda row: row[8] is not None),
        (("--device", "cpu"), lambda row: row[8] is None),
        (("--from", "1ms", "--to", "2ms"), lambda row: 1001 * 10**6 <= min(filter(None, row[5:])) <= 1002 * 10**6),
    ],
)
def test_a_filter_picks_rows_and_changes_none(flags, keep):
    events = training_trace(8)
    expected = [",".join(str(cell or "") for cell in row) for row in Oracle(events).pivot() if keep(row)]
    columns = "sess,step,name,op,kernel,cpu_start,launch,cpu_end,gpu_start,gpu_end"
    assert expected and table("pivot", events, columns, "--time", "ns", *flags) == expected


def test_a_device_kernels_name_picks_the_ops_that_launched_it_directly():
    events = [span("outer", 10, 10), span("inner", 11, 5), launch(1, 12), kernel("gemm", 1, 40, 1), span("b", 30, 1)]
    events += [launch(2, 35), kernel("gemm", 2, 50, 1)]
    assert table("pivot", events, "op", "--kernel", "gemm") == ["inner#1@outer#1", "gemm#1@device"]


@pytest.mark.parametrize("bound", [at(2), at(2).replace(" ", "T") + "Z", "2018-04-01 01:59:59.000002+02:00", "1us"])
def test_time_bounds_are_inclusive_in_any_form(bound):
    source = text(Phase(n, "done", f"op{n}") for n in (1, 2, 3))
    assert table("failures", source, "op", "--from", bound) == ["op2", "op3"]
    assert table("events", source, "op", "--to", bound) == ["op1", "op2"]
    assert table("pivot", source, "op", "--from", bound, "--to", EPOCH + 2000) == ["op2"]


def test_a_time_bound_does_not_cut_a_pivot_row():
    source = text([Phase(1, "queued"), Phase(3, "queued", "b"), Phase(5, "done"), Phase(9, "done", "b")])
    assert table("pivot", source, "op,queued,done", "--from", at(2), "--to", at(6)) == [f"b,{at(3)},{at(9)}"]


def test_internal_ops_are_dropped_except_from_failures():
    names = [("_SOURCE", "NoOp"), ("in", "_Recv"), ("out", "_Send"), ("_Send", "NoOp"), ("x", "_SOURCE")]
    source = text(Phase(n, "done", *name) for n, name in enumerate(names))
    everything = [op for op, _ in names]
    assert table("pivot", source, "op") == table("events", source, "op") == ["_Send", "x"]
    assert table("pivot", source, "op", "--keep-internal") == table("failures", source, "op") == everything
    assert table("failures", source, "op", "--drop", "NoOp") == ["in", "out", "x"]


def test_a_device_goes_by_the_last_parts_of_its_name():
    devices = ["/job:a/device:GPU:0", "/job:a/device:GPU:10", "/job:a/device:CPU:0"]
    source = text(iteration(n, "end", n, device=device) for n, device in enumerate(devices))
    assert table("iters", source, "device", "--device", "gpu:0") == devices[:1]
    assert table("iters", source, "device", "--device", "GPU:*") == devices[:2]


# Several inputs


def test_a_salus_log_split_over_files_is_one_trace():
    lines = list(map(str, executor_phases(9, SALUS_PHASES)))
    for n in range(12):
        put(f"in/part{n}.log", text(lines[n * len(lines) // 12 : (n + 1) * len(lines) // 12]))
    put("in/notes.txt", "no trace")
    for command in ("pivot", "failures", "steps", "events"):
        done = run(command, "in")
        assert done.stdout == run(command, save(text(lines))).stdout
        assert "notes.txt" in done.stderr


def test_processes_with_one_name_are_kept_apart_in_natural_order():
    for n in (10, 2, 1):
        put(f"in/sub/run{n}.json", kineto([span(f"op{n}", 10, 1)], distributedInfo={"rank": 3}))
    expected = {"rank3": "op1", "rank3#2": "op2", "rank3#3": "op10"}
    run("import", "in", "-o", "log.bin")
    for path in ("in", "log.bin"):
        assert {row["sess"]: row["kernel"] for row in rows("pivot", path)} == expected
        assert [row["kernel"] for row in rows("pivot", path, "--sess", "rank3#2,rank3#3")] == ["op10", "op2"]
        assert [info(path)[key] for key in ("cpu_ops", "sessions", "processes")] == ["3", "3", "3"]


def test_tensorflow_files_are_told_apart_by_name():
    paths = [put(name, str(Phase(1, "task_done"))) for name in ("a.log", "b.log", "other/a.log")]
    sessions = [row["sess"] for row in rows("pivot", *paths)]
    assert len(set(sessions)) == 3 and sum("b" in sess for sess in sessions) == 1
    run("import", *paths, "-o", "log.bin")
    assert run("pivot", "log.bin").stdout == run("pivot", *paths).stdout


def test_processes_do_not_share_memory():
    for pid, size in ((1, 64), (2, 32)):
        put(f"in/{pid}.json", kineto([*timed_steps([50], pid=pid), {**memory(1001, size, 4096), "pid": pid}]))
    assert [(row["sess"], row["used"]) for row in rows("memmap", "in", "--summary")] == [("pid1", "64"), ("pid2", "32")]


def test_salus_steps_do_not_drop_another_sources_rows():
    paths = put("a.log", salus_step(11)), put("b.json", kineto(timed_steps([50], ops=1)))
    done = run("pivot", *paths)
    assert b"pid9" in done.stdout or "step" in done.stderr


def test_real_ranks_add_up(shared):
    folder = shared / "traces/kineto-param/dlrm_8_ranks"
    together = run("pivot", folder).stdout.splitlines()[1:]
    assert sorted(together) == sorted(
        line for f in folder.iterdir() for line in run("pivot", f).stdout.splitlines()[1:]
    )
    assert {line.split(b",")[0] for line in together} == {b"rank%d" % n for n in range(8)}


# import

TABLES = ["events --keep-internal", "steps", "pivot", "pivot --durations", "failures", "iters", "memmap", "info"]
TABLES += ["memmap --failed", "memmap --iter start --summary", "pivot --steps steady --time rel", "events --warmup 1"]
MEMORY_MAPS = ["memmap", "memmap --iter start --summary"]
FAILED_REQUESTS = ["failures", "memmap --failed"]
NO_MEMORY = {"empty": FAILED_REQUESTS, "refused": MEMORY_MAPS}


def assert_the_same_tables(source, log, **outcomes):
    expected, found = (tables(path, TABLES, **outcomes) for path in (source, log))
    for answers in expected, found:
        answers["info"] = [line for line in answers["info"] if not line.startswith(b"format,")]
    assert found == expected


def rich_trace():
    return kineto(
        [*training_trace(3), *(memory(1_000_000 + 90 * n, 64 - n % 3 * 64, 4096 * (n // 3 + 1)) for n in range(60))]
    )


def rich_text():
    return MAPS + text(executor_phases(1, SALUS_PHASES, steps=2)) + block(2, "alloc", 16, 4) + "noise\n"


SOURCES = {
    "kineto": rich_trace,
    "cut kineto": lambda: rich_trace()[:100_000],
    "chrome": lambda: json.dumps([{"ph": ph, "ts": n, "name": "a", "id": 1} for n, ph in enumerate("EBbBiEeB")]),
    "salus": rich_text,
    "tensorflow": lambda: text(executor_phases(1, list(TF_PHASES), sessions=[""])),
    "empty": lambda: kineto([]),
}
OUTCOMES = {
    "kineto": {"empty": FAILED_REQUESTS},
    "cut kineto": {"empty": [*FAILED_REQUESTS, *MEMORY_MAPS, "events --warmup 1"]},
    "chrome": {"empty": [*FAILED_REQUESTS, "steps", "iters"], "refused": MEMORY_MAPS},
    "salus": {},
    "tensorflow": {"empty": ["iters", "memmap --failed"], "refused": MEMORY_MAPS},
    "empty": {"empty": set(TABLES) - {"info", *MEMORY_MAPS}, "refused": MEMORY_MAPS},
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_log_gives_the_tables_of_its_source(name):
    run("import", save(SOURCES[name]()), "-o", "log.bin")
    assert_the_same_tables("input", "log.bin", **OUTCOMES[name])


def test_a_log_of_a_mixed_folder_gives_the_folders_tables():
    for name, make in SOURCES.items():
        put(f"in/{name}", make())
    run("import", "in", "-o", "log.bin")
    assert_the_same_tables("in", "log.bin")


REAL_OUTCOMES = {
    "kineto-tracelens/mi300/Falconsai_nsfw_image_detection__1016002": {
        "empty": [*FAILED_REQUESTS, "memmap --iter start --summary", "events --warmup 1"]
    },
    "kineto-hta/trace_filter/sampled_rank-0": NO_MEMORY,
    "torch-cpu/convnet": {"empty": FAILED_REQUESTS},
    "jax/mlp_cpu.trace": NO_MEMORY,
    "tf-timeline/gpu_five_runs": NO_MEMORY,
    "onnxruntime/cnn_cpu": NO_MEMORY,
}


@pytest.mark.parametrize("name", REAL_OUTCOMES)
def test_a_log_gives_the_tables_of_its_real_source(shared, name):
    run("import", shared / f"traces/{name}.json.gz", "-o", "log.bin")
    assert_the_same_tables(shared / f"traces/{name}.json.gz", "log.bin", **REAL_OUTCOMES[name])


@pytest.mark.parametrize(
    "source, flags",
    [
        ("kineto", "--steps 6-7"),
        ("kineto", "--step-marker gemm*"),
        ("salus", "--steps 9"),
        ("salus", "--sess a1"),
        ("salus", "--op v.1*"),
        ("salus", "--drop Relu"),
    ],
)
def test_a_filtered_import_gives_the_filtered_pivot(source, flags):
    run("import", save(SOURCES[source]()), "-o", "part.bin", *flags.split())
    expected = run("pivot", "input", *flags.split()).stdout.split(b"\n")
    assert len(expected) > 2 and run("pivot", "part.bin").stdout.split(b"\n") == expected
    assert info("part.bin")["unfinished_spans"] == info("part.bin")["unmatched_ends"] == "0"


@pytest.mark.parametrize("flag", ["--op", "--kernel", "--drop", "--device"])
def test_an_import_refuses_filters_that_would_change_the_spans_that_remain(flag, tmp_path):
    assert flag in run("import", save(rich_trace()), "-o", "part.bin", flag, "aten::mul", status=2).stderr
    assert not (tmp_path / "part.bin").exists()


def test_an_import_without_warmup_changes_only_the_numbers_of_ops_outside_steps():
    def pivot(*args):
        return [row if row["step"] else {**row, "name": "", "op": ""} for row in rows("pivot", *args)]

    run("import", save(rich_trace()), "-o", "part.bin", "--warmup", 2)
    assert pivot("part.bin") == pivot("input", "--warmup", 2) != []


def test_an_import_of_a_time_range_keeps_ops_whole_with_their_work():
    events = training_trace(3)
    oracle = Oracle(events)
    inside = {op.op + str(op.step) for op in oracle.ops if not op.around and 1001e6 <= op.start <= 1002e6}
    expected = [
        row[4:] for row in oracle.pivot() if row[5] is not None and row[3].split("@")[-1] + str(row[1]) in inside
    ]
    run("import", save(events), "-o", "part.bin", "--from", "1ms", "--to", "2ms")
    found = rows("pivot", "part.bin", "--columns", "kernel,cpu_start,launch,cpu_end,gpu_start,gpu_end", "--time", "ns")
    assert [list(row.values()) for row in found if row["cpu_start"]] == [[str(c or "") for c in r] for r in expected]


def test_steps_chosen_for_an_import_are_not_chosen_again():
    run("import", save(text(map(salus_step, (11, 12, 13)))), "-o", "part.bin", "--steps", "salus")
    assert {row["step"] for row in rows("pivot", "part.bin")} == {"12", "13"}
