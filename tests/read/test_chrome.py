"""Chrome trace JSON, against the oracle on real and random traces, and against answers worked out by hand."""

import csv
import gzip
import io
import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support.corpus import traces_matching
from support.generators import kernel, kineto, launch, memory, put, span, step_mark, training_trace
from support.kineto_oracle import Oracle, union_length
from support.tool import SANITIZED, info, rows, run

EXACT = ("--time", "ns", "--no-formula-guard")
TIMES = "cpu_start,launch,cpu_end,gpu_start,gpu_end"
CORPUS = traces_matching("kineto-*/**/*.json.gz", "torch-cpu/**/*.json.gz")


def csv_lines(table):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(table)
    return out.getvalue().split("\n")


def pivot_lines(*args):
    return run("pivot", *args, *EXACT).stdout.decode().split("\n")[1:]


def cells(command, source, columns, *flags):
    """Rows as tuples, with numbers as numbers, and times and durations in microseconds like the inputs."""

    def value(column, cell):
        if not re.fullmatch(r"-?\d+", cell):
            return cell or None
        return int(cell) / 1000 if re.search("start|end|launch|timestamp|_ns", column) else int(cell)

    path = put("trace.json", kineto(source) if isinstance(source, list) else source)
    table = rows(command, path, "--columns", columns, *EXACT, *flags)
    return [tuple(value(*item) for item in row.items()) for row in table]


def ops(source, *flags):
    return [op for (op,) in cells("pivot", source, "op", *flags)]


def counts(*keys):
    facts = info("trace.json")
    return [int(facts[key]) for key in keys]


def test_no_real_trace_has_dropped_out_of_the_cases(shared):
    with open(shared / "traces/expected.tsv") as table:
        known = {row["file"] for row in csv.DictReader(table, delimiter="\t")}
    known |= {f"torch-cpu/{model}.json.gz" for model in ("mlp", "convnet", "transformer")}
    assert known - set(CORPUS) == set()


@pytest.mark.parametrize("name", CORPUS)
def test_a_real_trace_and_its_log_agree(shared, name):
    run("import", shared / "traces" / name, "-o", "log.bin")
    assert run("pivot", "log.bin", "--durations").stdout == run("pivot", shared / "traces" / name, "--durations").stdout


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="its time goes on the oracle; the test above takes the same paths")
@pytest.mark.parametrize("name", CORPUS)
def test_a_real_trace_and_its_log_give_the_oracles_pivot_and_the_known_counts(shared, name):
    path = shared / "traces" / name
    trace = json.loads(gzip.decompress(path.read_bytes()), parse_float=str)
    oracle = Oracle(trace)
    expected = oracle.pivot()
    assert len({(step, op) for _, step, _, op, *_ in expected}) == len(expected)
    lines = csv_lines(expected)
    assert pivot_lines(path) == lines
    run("import", path, "-o", "log.bin")
    assert pivot_lines("log.bin") == lines
    if len(expected) < 25_000:
        assert pivot_lines("log.bin", "--top-level") == csv_lines(oracle.pivot(top_level=True))
        assert pivot_lines("log.bin", "--durations") == csv_lines(oracle.durations())
        for step in {row[1] for row in expected} - {None}:
            assert pivot_lines("log.bin", "--steps", step) == csv_lines(row for row in expected if row[1] == step)

    facts = info("log.bin")
    assert [facts[key] for key in ("complete", "malformed", "bad_times", "unfinished_spans")] == ["1", "0", "0", "0"]
    assert int(facts["device_events_without_launch"]) == sum(call is None for call, _ in oracle.loose)
    with open(shared / "traces/expected.tsv") as table:
        known = {row["file"]: row for row in csv.DictReader(table, delimiter="\t")}.get(name)
    assert known or name.startswith("torch-cpu")
    if known:
        for key in ("cpu_ops", "device_events", "steps", "memory_events"):
            assert facts[key] == known[key], key
        assert sum(row[5] is not None for row in expected) == int(known["cpu_ops"])
        edges = run("events", "log.bin", "--columns", "event,timestamp,duration_ns", *EXACT).stdout
        work = [(int(end) - int(length), int(end)) for end, length in re.findall(rb"\ngpu_end,(\d+),(\d+)", edges)]
        assert union_length(work) == int(known["device_busy_ns"])
        assert (max(end for _, end in work) - min(work)[0] if work else 0) == int(known["device_span_ns"])


def test_the_log_of_a_large_real_trace_is_a_sixth_of_its_gzip(shared):
    with open(shared / "traces/MANIFEST.tsv") as table:
        events = {row["file"]: row["events"] for row in csv.DictReader(table, delimiter="\t")}
    events["torch-cpu/transformer.json.gz"] = "14094"
    ratios = {}
    for name in CORPUS:
        if int(events.get(name, 0)) > 10_000:
            run("import", shared / "traces" / name, "-o", "log.bin")
            ratios[name] = (shared / "traces" / name).stat().st_size / Path("log.bin").stat().st_size
    assert len(ratios) > 10
    assert {name: ratio for name, ratio in ratios.items() if ratio < 6} == {}


def in_nanoseconds(events):
    """The same trace a thousand times as fast, at times that a double cannot hold."""

    def decimal(n):
        return f"{n // 1000}.{n % 1000:03}".rstrip("0").rstrip(".")

    return [{**e, "ts": decimal(1708722576381804123 + e["ts"]), "dur": decimal(e["dur"])} for e in events]


def reordered(events, rng):
    return [dict(rng.sample(list(event.items()), len(event))) for event in rng.sample(events, len(events))]


LAYOUTS = {
    "compact": lambda events, _: json.dumps({"traceEvents": events}, separators=(",", ":")),
    "pretty": lambda events, _: json.dumps({"traceEvents": events, "distributedInfo": {"rank": 3}}, indent=2),
    "array": lambda events, _: json.dumps(events, separators=(" ,\r\n", " : "), ensure_ascii=False),
    "reordered": lambda events, rng: json.dumps({"traceEvents": reordered(events, rng), "baseTimeNanoseconds": 2**60}),
    "decimal": lambda events, _: re.sub(r'("ts": |"dur": )"([\d.]+)"', r"\1\2", kineto(in_nanoseconds(events))),
    "more arrays": lambda events, _: json.dumps({"before": events[:900], "traceEvents": events, "after": events}),
}


@pytest.mark.parametrize("seed, layout", list(enumerate(LAYOUTS)))
def test_a_random_trace_gives_the_oracles_pivot_however_it_is_written_and_read(seed, layout):
    source = LAYOUTS[layout](training_trace(seed, roots=200), random.Random(seed))
    assert len(source) > 3 * 256 * 1024
    oracle = Oracle(json.loads(source, parse_float=str))
    expected = csv_lines(oracle.pivot())
    put("trace.json", source)
    run("import", "trace.json", "-o", "log.bin")
    for flags in (("--threads", 1), ("--threads", 5), ("--memory", "1K")):
        assert pivot_lines("trace.json", *flags) == expected, flags
        assert pivot_lines("log.bin", *flags) == expected, flags
    assert pivot_lines("trace.json", "--top-level") == csv_lines(oracle.pivot(top_level=True))
    assert pivot_lines("trace.json", "--durations") == csv_lines(oracle.durations())
    assert pivot_lines("log.bin", "--steps", "6,8") == csv_lines(row for row in oracle.pivot() if row[1] in (6, 8))


def crowded_trace(rng):
    """Well nested ops and calls on a clock so coarse that most edges coincide."""
    events = [step_mark(step, 100 + 20 * step, rng.choice([17, 20])) for step in range(30)]

    def fill(now, end, tid, depth):
        while now <= end and (depth == 0 or rng.random() < 0.7):
            length = min(rng.choice([0, 0, 1, 1, 2, 5]), end - now)
            if rng.random() < 0.3:
                events.append(launch(len(events), now, length, tid=tid))
                events.append(kernel(rng.choice("kl"), len(events) - 1, now + rng.randrange(-3, 9), rng.randrange(3)))
            else:
                events.append(span(rng.choice("ab"), now, length, tid=tid))
                if length and depth < 3:
                    fill(now, now + length, tid, depth + 1)
            now += length + rng.randrange(2)

    for step in range(30):
        for tid in (1, 2):
            fill(100 + 20 * step, 116 + 20 * step, tid, 0)
    return events


@pytest.mark.parametrize("seed", range(5))
def test_a_trace_of_coinciding_edges_gives_the_oracles_pivot(seed):
    events = crowded_trace(random.Random(seed))
    assert pivot_lines(put("trace.json", kineto(events))) == csv_lines(Oracle(events).pivot())


def test_an_event_longer_than_a_chunk_is_whole():
    lookalikes = [span("not an event", 5, 1)] * 9000
    events = [span("a", 10, 1, nested=lookalikes), span("},{" * 200_000, 20, 1), span("z", 30, 1)]
    assert ops(events, "--threads", 4) == ["a#1", "},{" * 200_000 + "#1", "z#1"]


def test_op_is_unique_in_a_step_and_the_same_in_steps_of_the_same_code():
    steps = defaultdict(list)
    for step, op, start in cells("pivot", training_trace(1), "step,op,cpu_start"):
        steps[step] += [op] * (start is not None)
    assert all(len(set(names)) == len(names) for names in steps.values())
    assert steps[5] and sorted(steps[5]) == sorted(steps[6]) == sorted(steps[7]) == sorted(steps[8])


@pytest.mark.parametrize("model", ["mlp", "convnet", "transformer"])
def test_op_is_the_same_in_every_step_of_real_training(shared, model):
    seen = Counter(row["op"] for row in rows("pivot", shared / f"traces/torch-cpu/{model}.json.gz"))
    assert set(seen.values()) == {4}


def test_op_stays_unique_when_an_op_outlasts_its_step():
    events = [step_mark(1, 10, 10), step_mark(2, 20, 20), span("a", 15, 10, tid=2), span("b", 21, 1, tid=2)]
    table = cells("pivot", [*events, span("a", 30, 5), span("b", 31, 1)], "step,op")
    assert [step for step, _ in table] == [1, 2, 2, 2]
    assert len(set(table)) == 4


def test_the_documented_names():
    events = [span("linear", 10, 5), span("linear", 20, 9), span("matmul", 21, 7), span("addmm", 22, 1)]
    events += [span("addmm", 24, 1), launch(1, 40), kernel("gemm", 1, 50, 1), kernel("gemm", 1, 52, 1)]
    nested = ["matmul#1@linear#2", "addmm#1@linear#2", "addmm#2@linear#2"]
    assert ops(events) == ["linear#1", "linear#2", *nested, "gemm#1@device", "gemm#2@device"]


# Time.


@pytest.mark.parametrize(
    "ts, dur, start, end",
    [
        ("1708722576381804.123", "0.050", 1708722576381804123, 1708722576381804173),
        ('"1708722576381804.123"', '"0.05"', 1708722576381804123, 1708722576381804173),
        ("6520618854008.41", "2", 6520618854008410, 6520618854010410),
        ("47.280999999999999", "9.9999999999999995e-04", 47281, 47282),
        ("1.5E3", "1e+1", 1500000, 1510000),
        ("-2.5", "1", -2500, -1500),
    ],
)
def test_times_are_exact_microseconds_whatever_the_display_unit(ts, dur, start, end):
    source = kineto([span("a", "TS", "DUR")], displayTimeUnit="ns").replace('"TS"', ts).replace('"DUR"', dur)
    (row,) = rows("pivot", put("trace.json", source), *EXACT)
    assert (int(row["cpu_start"]), int(row["cpu_end"])) == (start, end)


def test_siblings_nanoseconds_apart_do_not_nest():
    assert ops([span("a", "1708722576381804.123", 0.05), span("b", "1708722576381804.183", 0.05)]) == ["a#1", "b#1"]


@pytest.mark.parametrize(
    "ts, base, start",
    [(1_000_001, 0, "1970-01-01 00:00:01.000001"), (1.5, 10**18, "2001-09-09 01:46:40.000001500")],
)
def test_times_have_as_many_digits_as_the_source(ts, base, start):
    put("trace.json", kineto([span("a", ts, 1)], baseTimeNanoseconds=base))
    assert rows("pivot", "trace.json")[0]["cpu_start"] == start


def test_nanoseconds_in_the_base_time_are_shown():
    put("trace.json", kineto([span("a", 1, 1)], baseTimeNanoseconds=10**18 + 7))
    assert rows("pivot", "trace.json")[0]["cpu_start"] == "2001-09-09 01:46:40.000001007"


@pytest.mark.parametrize(
    "events, expected",
    [
        ([span("a", 10, 5), span("b", 10, 5)], ["a#1", "b#1@a#1"]),
        ([span("b", 10, 4), span("a", 10, 5)], ["b#1@a#1", "a#1"]),
        ([span("a", 10, 5), span("b", 15, 5)], ["a#1", "b#1"]),
        ([span("a", 10, 5), span("z", 15, 0)], ["a#1", "z#1@a#1"]),
        ([span("a", 10, 5), span("z", 15, 0), span("b", 15, 5)], ["a#1", "z#1@b#1", "b#1"]),
        ([span("a", 10, 5), span("b", 11, 1, tid=2)], ["a#1", "b#1"]),
        ([span("a", 10, 5, tid="25738"), span("b", 11, 1, tid=25738)], ["a#1", "b#1@a#1"]),
        ([span("a", 10, 5, tid=2**32 + 1), span("b", 11, 1, tid=1), span("c", 12, 1, tid=-5)], ["a#1", "b#1", "c#1"]),
        ([span("a", 10, 9), span("scope", 11, 7, "user_annotation"), span("b", 12, 1)], ["a#1", "b#1@a#1"]),
    ],
)
def test_ops_nest_by_time_on_each_thread(events, expected):
    assert ops(events) == expected


@pytest.mark.parametrize("number, expected", [(2, "z#1@a#1"), (4, "z#1@b#1")])
def test_external_ids_say_which_neighbour_holds_an_op_of_no_length(number, expected):
    spans = [("a", 10, 5, 1), ("z", 15, 0, number), ("b", 15, 5, 3)]
    assert ops([span(*where, **{"External id": n}) for *where, n in spans]) == ["a#1", expected, "b#1"]


def test_ops_nest_deeply():
    events = [span("a", 1000 + depth, 1000 - 2 * depth) for depth in range(300)]
    expected = [("a#1", 1000, 2000)] + [(f"a#{n}@a#1", 1000 + n, 2000 - n) for n in range(1, 300)]
    assert cells("pivot", events, "op,cpu_start,cpu_end") == expected


def test_lost_starts_are_set_aside_and_counted():
    now = 1_700_000_000_000_000
    events = [span("good", now + i, 1) for i in range(5)] + [span("lost", 0, 0)] * 5 + [kernel("k", 1, 0, 7)]
    assert cells("pivot", events, "kernel") == [("good",)] * 5
    assert counts("bad_times", "duration_ns") == [6, 5000]
    assert "6" in run("pivot", "trace.json").stderr


def test_a_lost_start_is_not_the_base_time():
    assert ops(kineto([span("lost", 0, 9), span("good", 5e12, 1)], baseTimeNanoseconds=10**18)) == ["good#1"]


def test_a_trace_may_really_start_at_zero():
    assert cells("pivot", [span("a", 0, 100), span("b", 10, 80)], "op,cpu_start") == [("a#1", 0), ("b#1@a#1", 10)]


@pytest.mark.parametrize("ts, dur", [(5, -1), (None, 1), (1e300, 1), (5, 1e300), (2**63, 1), (float("nan"), 1)])
def test_an_impossible_time_costs_only_its_event(ts, dur):
    assert ops([span("bad", ts, dur), span("good", 10, 1)]) == ["good#1"]
    assert sum(counts("bad_times", "malformed")) == 1


# Device work.


@pytest.mark.parametrize(
    "op, call, work",
    [
        ("cpu_op", "cuda_runtime", "kernel"),
        ("cpu_op", "cuda_driver", "gpu_memcpy"),
        ("cpu_op", "cuda_runtime", "gpu_memset"),
        ("Operator", "Runtime", "Kernel"),
        ("Operator", "Runtime", "Memcpy"),
        ("Operator", "Runtime", "Memset"),
        ("cpu_op", "xpu_runtime", "kernel"),
    ],
)
def test_work_is_joined_by_correlation_whatever_the_call_is_named(op, call, work):
    decoy = {"External id": 2}
    events = [span("a", 10, 10, op, **{"External id": 1}), span("b", 30, 10, op, **decoy)]
    events += [span("anyName", 12, 1, call, correlation=2, **decoy), kernel("k", 2, 32, 3, work)]
    assert cells("pivot", events, f"op,{TIMES}") == [("a#1", 10, 12, 20, 32, 35), ("b#1", 30, None, 40, None, None)]


def test_launch_is_the_first_call_that_has_work_and_the_device_times_span_all_of_it():
    events = [span("a", 10, 10), span("b", 14, 3), launch(1, 11), launch(2, 12), launch(3, 15)]
    events += [kernel("k", 2, 40, 5), kernel("k", 3, 30, 50, stream=8), kernel("k", 3, 60, 1)]
    assert cells("pivot", events, TIMES) == [(10, 12, 20, 30, 80), (14, 15, 17, 30, 80)]


def test_work_belongs_to_the_step_of_its_launch():
    events = [step_mark(n, 100 * n, 100) for n in (1, 2, 3)]
    events += [launch(1, 110), kernel("late", 1, 310, 5), kernel("orphan", 99, 210, 5)]
    expected = [(1, "late#1@device", None, 110, None, 310, 315), (None, "orphan#1@device", None, None, None, 210, 215)]
    assert cells("pivot", events, f"step,op,{TIMES}") == expected
    assert cells("steps", events, "step,device_events") == [(1, 1), (2, 0), (3, 0)]
    assert counts("device_events_without_launch") == [1]


@pytest.mark.parametrize("start", [5, 11, 12])
def test_work_that_a_skewed_clock_puts_before_its_launch_is_still_joined(start):
    events = [span("a", 10, 10), launch(1, 12), kernel("k", 1, start, 1)]
    assert cells("pivot", events, TIMES) == [(10, 12, 20, start, start + 1)]


@pytest.mark.parametrize("cat", ["gpu_user_annotation", "cuda_sync", "cuda_profiler_range", "mtia_ccp_events"])
def test_what_only_lies_on_a_devices_row_is_not_work(cat):
    events = [span("a", 10, 10), launch(1, 12), kernel("k", 1, 33, 4), kernel("range", 1, 30, 10, cat)]
    events.append(kernel("ProfilerStep#4", 1, 30, 10, "gpu_user_annotation"))
    assert cells("pivot", events, TIMES) == [(10, 12, 20, 33, 37)]
    assert counts("device_events", "steps") == [1, 0]


def test_a_stream_argument_does_not_make_device_work():
    events = [span("triton", 10, 10, stream=0), launch(1, 12, stream="0x0"), kernel("k", 1, 30, 1, device=2)]
    assert cells("pivot", events, TIMES, "--device", "cuda:2") == [(10, 12, 20, 30, 31)]
    assert counts("cpu_ops", "device_events") == [1, 1]


def test_ranks_do_not_share_correlation_ids():
    for rank in (0, 1):
        events = [span("a", 10, 10), launch(1, 12 + rank), kernel("k", 1, 40 - 10 * rank, 1)]
        put(f"ranks/named-{1 - rank}.json", kineto(events, distributedInfo={"rank": rank}))
    table = [(row["sess"], row["launch"], row["gpu_start"]) for row in rows("pivot", "ranks", *EXACT)]
    assert table == [("rank0", "12000", "40000"), ("rank1", "13000", "30000")]


# Steps, threads and memory.


@pytest.mark.parametrize("op, mark", [("cpu_op", "user_annotation"), ("cpu_op", "cpu_op"), ("Operator", "Operator")])
def test_an_op_is_in_the_step_in_which_it_starts_on_any_thread(op, mark):
    events = [step_mark(1009, 10, 10, cat=mark), step_mark(1010, 20, 10, cat=mark)]
    events += [span("a", start, 1, op, tid=tid) for start in (9, 10, 19, 20, 30) for tid in (1, 2)]
    expected = [(step,) for step in (None, 1009, 1009, 1010, None) for _ in range(2)]
    assert cells("pivot", events, "step") == expected


def test_frames_that_straddle_a_step_do_not_disturb_it():
    frames = [span("f", 0, 10, "python_function"), span("g", 45, 10, "python_function")]
    events = [*frames, step_mark(1, 5, 45), span("a", 8, 4), span("b", 46, 2)]
    assert cells("pivot", events, "step,op") == [(1, "a#1"), (1, "b#1")]
    assert cells("steps", events, "start,end,complete") == [(5, 50, 1)]
    ends = [row for row in cells("events", events, "event,name,duration_ns") if row[0] == "frame_end"]
    assert ends == [("frame_end", "f", 10), ("frame_end", "g", 10)]


def test_an_unfinished_last_step_is_kept_and_marked():
    events = [event for n in (1, 2, 3) for event in (step_mark(n, 10 * n, 10), span("a", 10 * n + 1, 1))]
    assert cells("steps", events, "step,ops,complete") == [(1, 1, 1), (2, 1, 1), (3, 1, 1)]
    events += [{**step_mark(4, 40, 0), "ph": "B"}, span("a", 41, 1)]
    assert cells("steps", events, "step,ops,complete") == [(1, 1, 1), (2, 1, 1), (3, 1, 1), (4, 1, 0)]


def test_every_threads_ops_are_there():
    events = [span("a", 10 + i, 1, tid=tid) for tid in (4093687616, -77) for i in range(100)]
    starts = Counter(row for row in cells("events", events, "event,thread") if row[0] == "cpu_start")
    assert starts == {("cpu_start", 4093687616): 100, ("cpu_start", -77): 100}
    assert len(set(ops(events))) == 200


def test_the_profilers_own_events_are_no_ops():
    own = [span("PyTorch Profiler (0)", 1, 99, "Trace", "PyTorch Profiler", "Spans"), span("Buffer", 5, 1, "overhead")]
    own.append({"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 100})
    assert cells("pivot", [*own, span("a", 10, 1)], "sess,op") == [("pid9", "a#1")]
    assert cells("events", [*own, span("a", 10, 1)], "event") == [("cpu_start",), ("cpu_end",)]
    assert len(rows("events", "trace.json", "--keep-internal")) == 7


def test_memory_is_followed_across_threads_and_an_unknown_free_is_counted():
    events = [step_mark(1, 10, 10), memory(11, 512, 4096), memory(12, -512, 4096, tid=2), memory(13, -64, 65536)]
    events.append(memory(14, 8, 2**63 + 8, device=-1))
    expected = [("alloc", "cuda:0", 4096, 512), ("dealloc", "cuda:0", 4096, 512), ("dealloc", "cuda:0", 65536, 64)]
    assert cells("events", events, "event,name,address,size")[1:-1] == [*expected, ("alloc", "cpu", 2**63 + 8, 8)]
    assert counts("memory_events", "unmatched_frees") == [4, 1]
    assert dict(cells("memmap", events, "allocator,used", "--summary")) == {"cuda:0": 0, "cpu": 8}


def test_old_and_rocm_memory_events_are_read():
    old = {"ph": "i", "name": "[memory]", "pid": 9, "tid": 1, "ts": 11}
    old["args"] = {"Device Type": 1, "Device Id": 0, "Bytes": -512}
    events = [span("a", 10, 5, "Operator"), old, memory(12, 64, 4096, **{"Device Type": 6})]
    expected = [("dealloc", "cuda:0", None, 512), ("alloc", "cuda:0", 4096, 64)]
    assert cells("events", events, "event,name,address,size")[1:-1] == expected


def test_arguments_are_kept_but_not_the_names_of_users_and_hosts():
    args = {"Input Dims": [[2, 3], []], "Concrete Inputs": ["", "[0, 1]"], "x": {"y": [None, 1.5e-7, 'q"\n']}}
    source = kineto([span("a", 10, 1, **args)], host_name="private-host", INFO={"user": "private-user"})
    assert json.loads(cells("events", source, "args")[0][0]) == args
    assert b"private" not in run("info", "trace.json").stdout


@pytest.mark.parametrize("source", [kineto([]), "[]", kineto([span("a", 5, 0)]), kineto([kernel("k", 1, 5, 0)])])
@pytest.mark.parametrize("command", ["info", "events", "steps", "pivot", "failures", "iters", "memmap"])
def test_an_empty_answer_has_a_reason(command, source):
    for flags in ((), ("--warmup", 9), ("--steps", "steady")):
        done = run(command, put("trace.json", source), *flags, status=1 if command == "memmap" else 0)
        assert done.stdout.count(b"\n") > 1 or done.stderr
        assert b"nan" not in done.stdout


# Names.


@pytest.mark.parametrize("name", ['a"b', "a,b", "a\\b", "a\nb", "a\rb", "a\tb", "😀é", " a ", "x<[|]>, " * 700])
def test_names_come_back_whole_in_csv_and_json(name):
    assert cells("pivot", [span(name, 10, 1)], "name,op,kernel") == [(f"{name}#1[{name}]", f"{name}#1", name)]
    assert json.loads(run("pivot", "trace.json", "--format", "json").stdout)[0]["kernel"] == name


@pytest.mark.parametrize("raw, name", [(b"a\x01b", "a\x01b"), (b"a\xffb", "a\ufffdb"), (b'f("x", y)', 'f("x", y)')])
def test_a_name_that_is_not_valid_json_is_repaired_and_counted(raw, name):
    put("trace.json", kineto([span("NAME", 10, 1), span("z", 20, 1)]).encode().replace(b"NAME", raw))
    done = run("pivot", "trace.json", "--format", "json")
    assert [row["kernel"] for row in json.loads(done.stdout)] == [name, "z"]
    assert done.stderr and counts("repaired") == [1]


def test_an_odd_number_of_bare_quotes_does_not_upset_later_chunks():
    events = [span("5QUOTE disk" if i % 1000 == 7 else "a", 10 + i, 1) for i in range(9000)]
    table = cells("pivot", kineto(events).replace("QUOTE", '"'), "kernel", "--threads", 4)
    assert table == [(event["name"].replace("QUOTE", '"'),) for event in events]


@pytest.mark.parametrize("name", ["a\0b", "a\ud800b"])
def test_odd_escapes_give_valid_output(name):
    put("trace.json", kineto([span(name, 10, 1, x=name, y=float("inf"))]))
    row = json.loads(run("events", "trace.json", "--format", "json").stdout.decode())[0]
    assert re.fullmatch("a.b", row["kernel"])


# The general format.


def edge(ph, ts, name=None, **more):
    return {"ph": ph, "ts": ts, "pid": 1, "tid": 1, **({"name": name} if name else {}), **more}


@pytest.mark.parametrize("ending", ["]", "", ",", ",\n", ",{}]", ",\n]"])
def test_the_array_form_needs_no_closing_bracket(ending):
    source = json.dumps([edge("X", 10, "a", dur=5), edge("X", 20, "b", dur=5)])[:-1] + ending
    assert ops(source) == ["a#1", "b#1"]


def test_begins_and_ends_pair_on_their_thread():
    events = [edge("B", 10, "a"), edge("B", 11, "x", tid=2), edge("B", 12, "b"), edge("E", 13, tid=2), edge("E", 14)]
    events += [edge("X", 15, "c", dur=1), edge("E", 20), edge("B", 20, "d"), edge("E", 20)]
    expected = [("a", 10, 20), ("x", 11, 13), ("b", 12, 14), ("c", 15, 16), ("d", 20, 20)]
    assert cells("pivot", json.dumps(events), "kernel,cpu_start,cpu_end") == expected
    assert ops(json.dumps(events), "--top-level") == ["a#1", "x#1", "d#1"]


def test_begins_and_ends_pair_by_time_not_by_their_place_in_the_file():
    events = [edge("E", 20), edge("B", 12, "b"), edge("B", 10, "a"), edge("E", 14)]
    assert cells("pivot", json.dumps(events), "kernel,cpu_start,cpu_end") == [("a", 10, 20), ("b", 12, 14)]


def test_the_arguments_of_an_end_are_kept():
    source = json.dumps([edge("B", 10, "a", args={"x": 1}), edge("E", 20, args={"y": 2})])
    found = {key for (args,) in cells("events", source, "args") for key in json.loads(args or "{}")}
    assert found == {"x", "y"}


def test_halves_of_spans_are_counted():
    source = json.dumps([edge("E", 5), edge("B", 10, "a")])
    assert cells("pivot", source, "op,cpu_start,cpu_end") == [("a#1", 10, None)]
    assert counts("unfinished_spans", "unmatched_ends") == [1, 1]


def test_asynchronous_spans_pair_by_category_and_id():
    events = [
        edge("b", 10, "a", cat="p", id=1),
        edge("b", 11, "b", cat="q", id=1),
        edge("b", 12, "c", cat="p", id="0x2"),
    ]
    events += [edge("e", 20, "a", cat="p", id=1, tid=2), edge("e", 31, "b", cat="q", id=1)]
    events += [edge("e", 42, "c", cat="p", id="0x2")]
    ends = cells("events", json.dumps(events), "event,name,duration_ns")[3:]
    assert ends == [("scope_end", "a", 10), ("scope_end", "b", 20), ("scope_end", "c", 30)]


def test_counters_instants_and_metadata():
    events = [edge("C", 10, "queue", args={"in": 3, "out": -1.5}), edge("C", 11, "bare", args={"": 7})]
    events += [edge("i", 12, "tick"), edge("I", 13, "tock"), edge("M", 0, "thread_name", args={"name": "main"})]
    events += [edge("s", 12, "flow", id=1, cat="ac2g"), edge("f", 13, "flow", id=2, cat="ac2g")]
    counters = [("counter", "queue.in", 3), ("counter", "queue.out", "-1.5"), ("counter", "bare", 7)]
    expected = [*counters, ("tick", "tick", None), ("tock", "tock", None)]
    assert cells("events", json.dumps(events), "event,name,value,thread_name") == [(*e, "main") for e in expected]
    assert counts("ignored") == [2]


def test_an_integer_counter_too_large_for_a_double_is_exact_in_args():
    ((args,),) = cells("events", json.dumps([edge("C", 10, "bytes", args={"n": 2**53 + 1})]), "args")
    assert json.loads(args)["integer"] == 2**53 + 1


# Broken files.


def test_a_file_cut_at_any_byte_gives_its_whole_events_and_a_warning():
    events = [span('a"\\', 10, 1.5, dims=[[1], {"é": None}]), span("b", 20, 1)]
    source = kineto(events).encode()
    ends = [source.index(json.dumps(event).encode()) + len(json.dumps(event)) for event in events]
    for cut in range(source.index(b"[") + 1, len(source)):
        done = run("pivot", "-", input=source[:cut])
        assert done.stdout.count(b"\n") - 1 == sum(end <= cut for end in ends), cut
        assert "cut" in done.stderr, cut


@pytest.mark.parametrize("before", [1, 9000])
@pytest.mark.parametrize(
    "broken", ['{"ph" "X"}', '{"ts": 1 2}', "{'ph': 1}", '{"args": [1}}', '{"ph": "X"} ?', '{"args": {"a": tru}}', "@"]
)
def test_invalid_json_is_an_error_with_its_offset(broken, before):
    good = json.dumps(span("a", 10, 1)) + ",\n"
    head = '{"traceEvents": [' + good * before
    put("bad.json", head + broken + ",\n" + good * 3000 + "{}]}")
    done = run("pivot", "bad.json", "--threads", 3, status=1)
    assert done.stdout == b"" and "bad.json" in done.stderr
    assert len(head) <= int(re.search(r"byte (\d+)", done.stderr)[1]) <= len(head + broken)


@pytest.mark.parametrize("source", ['{"a": 1}', '{"traceEvents": 5}', '[{"args": ' + "[" * 100_000])
def test_json_that_is_no_trace_is_an_error(source):
    assert "bad.json" in run("pivot", put("bad.json", source), status=1).stderr


def test_joined_json_files_are_not_half_read_in_silence():
    done = run("pivot", put("two.json", kineto([span("a", 10, 1)]) + kineto([span("b", 20, 1)])), status=1)
    assert "byte" in done.stderr and "more text follows the trace's end" in done.stderr


def test_members_of_the_wrong_type_never_crash():
    rng = random.Random(1)
    wrong = [None, True, -1, 2**70, 1e-400, 1.5, "", "x", [], [{}], {}, {"a": []}]
    for _ in range(30):
        events = training_trace(1, steps=2, roots=3) + [memory(1_000_000 + i, 8, 64 * i) for i in range(20)]
        for event in rng.sample(events, 25):
            target = rng.choice([event, event["args"] or event])
            target[rng.choice(list(target))] = rng.choice([*wrong, *"BEbeCiM"])
        for command in ("pivot", "events", "memmap"):
            run(command, "-", input=kineto(events).encode())
