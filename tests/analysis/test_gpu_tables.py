"""`gpu`: generated traces against brute force, small ones worked out by hand, and the corpus."""

import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

from support.generators import kernel, kineto, launch, put, span, step_mark, training_trace
from support.mock_cuda import needs_cupti, play
from support.tool import SANITIZED, TOOL, parse, rows, run

TABLES = [[], *([f"--{name}"] for name in ("kernels", "idle", "launches", "queue", "copies"))]
TABLES += [["--critical-path"], ["--critical-summary"]]
TIMES = "span_ns", "idle_ns", "compute_ns", "non_compute_ns", "comm_ns"
T0 = 1_000_000


def cells(table, *names):
    """Numbers as numbers, and durations in microseconds."""

    def value(row, name):
        if not re.fullmatch(r"[\d.]+", row[name]):
            return row[name]
        return float(row[name]) / (1000 if name.endswith("_ns") else 1)

    return [tuple(value(row, name) for name in names) for row in table]


def write(events, name="t.json", **members):
    return put(name, kineto([{**event, "ts": event["ts"] + T0} for event in events], **members))


class Work(NamedTuple):
    name: str
    kind: str
    device: int
    stream: int
    start: int
    end: int
    size: int
    call: tuple | None  # Its number, start and end.
    op: str
    step: int | None


KINDS = {
    "gemm": ("compute", "kernel"),
    "relu": ("compute", "kernel"),
    "ncclDevKernel_AllReduce": ("communication", "kernel"),
    "Memcpy HtoD": ("memory", "gpu_memcpy"),
    "Memset": ("memory", "gpu_memset"),
}


def generate(seed):
    """Work that overlaps, takes no time, shares a launch, has none, or by its own clock comes before it."""
    rng, events, work, now = random.Random(seed), [], [], 10

    def add(number, earliest, call, op, step):
        name, start = rng.choice(list(KINDS)), earliest + rng.choice([0, 3, 9, rng.randrange(300)])
        length, size = rng.choice([0, 1, 5, rng.randrange(60)]), rng.randrange(10**6)
        if call and any((w.call, w.start, w.end) == (call, start, start + length) for w in work):
            return  # Either could be called the launch's first.
        device, stream = rng.randrange(2), rng.choice([7, 7, 20])
        events.append(kernel(name, number, start, length, KINDS[name][1], stream, device))
        events[-1]["args"]["bytes"] = size
        work.append(Work(name, KINDS[name][0], device, stream, start, start + length, size, call, op, step))

    for number in range(1, 5):
        add(number, now, None, "", None)
    for step in 1, 2, 3:
        first = now
        for number in range(100 * step, 100 * step + 40):
            op, length = rng.choice(["aten::mm", "aten::add"]), rng.randrange(12)
            events += [span(op, now, length + 4), span("inner", now + 1, length + 2), launch(number, now + 2, length)]
            for _ in range(rng.choice([0, 1, 1, 1, 4])):
                add(number, now, (number, now + 2, now + 2 + length), op, step)
            now += length + rng.choice([5, 5, 50])
        events.append(step_mark(step, first, now - first))
    events.append(kernel("a scope's echo", 0, 0, now, "gpu_user_annotation"))
    rng.shuffle(events)
    write(events)
    return work


def grouped(work, key):
    groups = defaultdict(list)
    for each in work:
        groups[key(each)].append(each)
    return sorted(groups.items())


def covered(work, *kinds):
    return {t for w in work if not kinds or w.kind in kinds for t in range(w.start, w.end)}


def by_stream(work):
    return grouped(work, lambda w: (f"cuda:{w.device}", w.stream))


def in_order(work):
    return sorted(work, key=lambda w: (w.start, w.end, w.call or ()))


def time_oracle(work):
    for device, own in grouped(work, lambda w: f"cuda:{w.device}"):
        length, busy = max(w.end for w in own) - min(w.start for w in own), covered(own)
        compute, comm, memory = (covered(own, kind) for kind in ("compute", "communication", "memory"))
        streams = [in_order(on_it) for _, on_it in by_stream(own)]
        overlapping = sum(any(v.end > w.start for v in s[:i]) for s in streams for i, w in enumerate(s))
        share = pytest.approx(100 * len(comm & compute) / len(comm), abs=0.0051) if comm else ""
        times = length, length - len(busy), len(compute), len(busy - compute), len(comm)
        yield device, *times, share, len(memory), len(comm - compute), len(own), overlapping


def kernels_oracle(work):
    for (name, kind), own in grouped(work, lambda w: (w.name, w.kind)):
        lengths = [w.end - w.start for w in own]
        yield name, kind, sum(lengths), len(own), min(lengths), max(lengths)


def idle_oracle(work):
    for key, own in by_stream(work):
        own, waits = in_order(own), Counter()
        for i, w in enumerate(own[1:], 1):
            free = max(v.end for v in own[:i])
            gap = max(w.start - free, 0)
            waits["host" if w.call and w.call[1] > free else "kernel" if gap < 30 else "other"] += gap
        length = max(w.end for w in own) - own[0].start
        yield *key, length, length - len(covered(own)), waits["host"], waits["kernel"], waits["other"]


def launches_oracle(work):
    totals = defaultdict(list)
    for (_, start, end), own in grouped([w for w in work if w.call], lambda w: w.call):
        first = min(own, key=lambda w: (w.start, w.end))
        totals[first.name].append((end - start, sum(w.end - w.start for w in own), max(first.start - end, 0)))
    for name, each in totals.items():
        calls, lengths, delays = zip(*each, strict=True)
        yield name, len(each), sum(calls), sum(lengths), sum(delays), max(delays), sum(b < a for a, b, _ in each)


def queue_oracle(work):
    for key, own in by_stream([w for w in work if w.call]):
        waits = [(min(w.call[1], w.start), w.start) for w in own]
        whole = range(min(waits)[0], max(end for _, end in waits))
        waiting = [t for start, end in waits for t in range(start, end)]
        longest = max(sum(start <= t <= end for start, end in waits) for t, _ in waits)
        mean = pytest.approx(len(waiting) / len(whole), abs=0.0051) if whole else ""
        yield *key, len(own), longest, mean, len(whole) - len(set(waiting))


def copies_oracle(work):
    for name, own in grouped([w for w in work if w.kind == "memory"], lambda w: w.name):
        length, sizes = sum(w.end - w.start for w in own), [w.size for w in own]
        yield name, length, len(own), sum(sizes), max(sizes), pytest.approx(sum(sizes) / length / 1000, abs=1e-4)


ORACLES = [
    ([], time_oracle, "device " + " ".join(TIMES) + " overlap_percent memory_ns exposed_comm_ns events overlapping"),
    (["--kernels"], kernels_oracle, "name kind total_ns calls min_ns max_ns"),
    (["--idle"], idle_oracle, "device stream span_ns idle_ns host_wait_ns kernel_wait_ns other_ns"),
    (["--launches"], launches_oracle, "name launches call_ns gpu_ns delay_ns max_delay_ns shorter_than_call"),
    (["--queue"], queue_oracle, "device stream queued max_queue mean_queue empty_ns"),
    (["--copies"], copies_oracle, "name total_ns calls bytes max_bytes gb_per_s"),
]
SELECTIONS = {
    "": lambda w: True,
    "--memory 1K": lambda w: True,
    "--steps 2-3": lambda w: w.step in (2, 3),
    "--op aten::mm": lambda w: w.op == "aten::mm",
    "--drop aten::add#* --drop relu": lambda w: w.op != "aten::add" and w.name != "relu",
    "--kernel Mem* --kernel aten::add --device cuda:1": lambda w: (
        w.device == 1 and (w.kind == "memory" or w.op == "aten::add")
    ),
}


@pytest.mark.parametrize("seed, selection", enumerate(SELECTIONS))
def test_every_table_equals_brute_force(seed, selection):
    work = list(filter(SELECTIONS[selection], generate(seed)))
    for flags, oracle, columns in ORACLES:
        table = cells(rows("gpu", "t.json", *flags, *selection.split()), *columns.split())
        assert sorted(table) == sorted(oracle(work)), flags


def test_a_window_cuts_the_work_at_its_edges():
    work = generate(9)
    middles = sorted(w.start + 5 for w in work if w.end - w.start > 10)
    first, last = middles[3], middles[-3]
    window = "--from", f"{first}us", "--to", f"{last}us"
    work = [w for w in work if w.start <= last and (w.end > first or w.start >= first)]
    cut = [w._replace(start=max(w.start, first), end=min(w.end, last)) for w in work]
    assert cells(rows("gpu", "t.json", *window), *ORACLES[0][2].split()) == list(time_oracle(cut))


def test_a_converted_trace_gives_the_same_tables():
    generate(10)
    run("import", "t.json", "-o", "t.bin")
    for flags in TABLES:
        assert run("gpu", "t.bin", *flags).stdout == run("gpu", "t.json", *flags).stdout


def test_kernels_that_overrun_count_once_and_are_reported():
    write([kernel("k", 1, 0, 1000), kernel("k", 2, 10, 10), kernel("k", 3, 990, 20)])
    done = run("gpu", "t.json")
    assert done.stdout.startswith(b"sess,device,span_ns,idle_ns,compute_ns,non_compute_ns,comm_ns,overlap_percent,")
    assert cells(parse(done.stdout), *TIMES, "overlapping") == [(1010, 0, 1010, 0, 0, 2)]
    assert "2 device events began before" in done.stderr


def test_steps_that_are_left_out_are_not_idle_time():
    events = []
    for step in 1, 2, 3:
        at = 100 * step
        events += [step_mark(step, at, 100), launch(at, at + 1), launch(at + 1, at + 3)]
        events += [kernel("a", at, at + 10, 20), kernel("b", at + 1, at + 35, 10)]
    chosen = write(events), "--steps", "1,3"
    assert cells(rows("gpu", *chosen), "span_ns", "idle_ns") == [(70, 10)]
    assert cells(rows("gpu", *chosen, "--idle"), "span_ns", "host_wait_ns", "kernel_wait_ns") == [(70, 0, 10)]
    assert cells(rows("gpu", *chosen, "--queue"), "empty_ns") == [(0,)]
    assert sum(length for (length,) in cells(rows("gpu", *chosen, "--critical-path"), "duration_ns")) == 2 * 44


def test_names_add_up_over_sessions_unless_kept_apart():
    for rank in 0, 1:
        events = [kernel("small", 1, 0, 10), kernel("large", 2, 10, 30 + 60 * rank)]
        write(events, f"ranks/{rank}.json", distributedInfo={"rank": rank})
    shown = "name", "percent", "cum_percent", "per_call_ns"
    assert cells(rows("gpu", "ranks", "--kernels"), *shown) == [("large", 85.71, 85.71, 60), ("small", 14.29, 100, 10)]
    assert cells(rows("gpu", "ranks", "--kernels", "--per-sess"), "sess", *shown) == [
        ("rank0", "large", 75, 75, 30),
        ("rank0", "small", 25, 100, 10),
        ("rank1", "large", 90, 90, 90),
        ("rank1", "small", 10, 100, 10),
    ]
    assert cells(rows("gpu", "ranks", "--sess", "rank1"), "sess", "span_ns") == [("rank1", 100)]


@pytest.mark.parametrize("flags", TABLES, ids=str)
def test_an_empty_table_says_why(flags):
    for events, more, reason in (
        ([span("aten::mm", 0, 5)], [], "has no device work"),
        ([launch(1, 0), kernel("Memcpy", 1, 2, 5, "gpu_memcpy")], ["--device", "cuda:5"], "filters leave no"),
    ):
        done = run("gpu", write(events), *flags, *more)
        assert done.stdout.count(b"\n") == 1 and reason in done.stderr


def test_what_a_trace_does_not_say_is_missing_and_noted():
    write([kernel("Memcpy", 1, 0, 5, "gpu_memcpy")])
    done = run("gpu", "t.json", "--copies")
    assert cells(parse(done.stdout), "calls", "bytes", "gb_per_s") == [(1, "", "")] and "no size" in done.stderr
    assert "left out 1 device event whose launch" in run("gpu", "t.json", "--launches").stderr


def path(events, *flags):
    return cells(rows("gpu", write(events), "--critical-path", *flags), "kind", "name", "duration_ns")


def synchronize(number, ts, dur):
    return span("cudaStreamSynchronize", ts, dur, "cuda_runtime", correlation=number)


def test_the_path_goes_to_the_device_and_back():
    events = [span("mm", 0, 20), launch(1, 5, 5), launch(2, 12, 5), kernel("a", 1, 14, 100), kernel("b", 2, 116, 50)]
    events += [span("item", 30, 150), synchronize(3, 35, 135), span("add", 190, 10)]
    assert path(events) == [
        ("host", "mm", 5),
        ("host", "cudaLaunchKernel", 5),
        ("launch_delay", "a", 4),
        ("compute", "a", 100),
        ("kernel_wait", "b", 2),
        ("compute", "b", 50),
        ("sync", "cudaStreamSynchronize", 4),
        ("host", "item", 10),
        ("host", "(outside ops)", 10),
        ("host", "add", 10),
    ]
    assert path(events, "--kernel", "b") == [("kernel_wait", "b", 2), ("compute", "b", 50)]
    assert cells(rows("gpu", "t.json", "--critical-summary", "--top", 2), "name", "percent") == [("a", 50), ("b", 25)]


def test_the_path_crosses_to_the_stream_that_was_waited_for():
    events = [launch(1, 0), launch(2, 2), launch(3, 4), kernel("grad", 1, 1, 200), kernel("later", 3, 202, 3)]
    events += [kernel("nccl", 2, 250, 100, stream=20)]
    assert path(events)[1:] == [("compute", "grad", 200), ("other_wait", "nccl", 49), ("communication", "nccl", 100)]


def test_a_wait_for_one_stream_is_not_put_down_to_another():
    events = [launch(1, 0), launch(2, 2), kernel("mine", 1, 1, 90), kernel("other", 2, 3, 95, stream=20)]
    events += [synchronize(3, 10, 90)]
    assert path(events)[-2][1] == "other"
    assert path([*events, kernel("Stream Sync", 3, 11, 88, "cuda_sync")])[-2][1] == "mine"


def test_the_path_follows_the_backward_thread_and_no_watchdog():
    events = [span("forward", 0, 10), launch(1, 1), span("optimizer", 100, 10), kernel("k", 1, 3, 1)]
    events += [span("backward", 15, 80, tid=2), launch(2, 15, tid=2), kernel("k", 2, 17, 1)]
    events += [span("cudaEventQuery", ts, 2, "cuda_runtime", tid=3, correlation=ts) for ts in (96, 500)]
    assert [piece[1:] for piece in path(events)[3:]] == [
        ("(outside ops)", 5),
        ("cudaLaunchKernel", 1),
        ("backward", 79),
        ("(outside ops)", 5),
        ("optimizer", 10),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_path_has_no_holes_and_only_what_ran(seed):
    events = [event for event in training_trace(seed, steps=2, roots=20) if event["name"] != "early"]
    pieces = rows("gpu", put("t.json", kineto(events)), "--critical-path", "--time", "ns", "--memory", "1K")
    spans, now = defaultdict(list), min(event["ts"] for event in events) * 1000
    for event in events:
        spans[event["name"]].append((event["ts"] * 1000, (event["ts"] + event["dur"]) * 1000))
    for piece in pieces:
        start, now = now, now + int(piece["duration_ns"])
        assert int(piece["start"]) == start < now
        if piece["kind"] in ("host", "compute", "memory") and piece["name"] != "(outside ops)":
            assert any(a <= start and now <= b for a, b in spans[piece["name"]])
    assert now == max(end for each in spans.values() for _, end in each)


@needs_cupti
def test_a_recorded_log_defaults_to_its_steady_steps():
    play("init launch=5 steps=4", under=[TOOL, "record", "--"])
    default, steady, everything = (run("gpu", *steps) for steps in ([], ["--steps", "steady"], ["--steps", "all"]))
    assert (default.stdout, default.stderr) == (steady.stdout, steady.stderr)
    assert 0 < int(parse(default.stdout)[0]["events"]) <= 8 and parse(everything.stdout)[0]["events"] == "13"


def corpus_file(shared, name):
    """By its name in EXPECTED.md: a folder or the start of a file's name, and perhaps a rank."""
    start, _, rank = name.partition(" rank ")
    paths = sorted(shared.glob("traces/kineto-*/**/*.json.gz"))
    inside = {"/" + str(path.relative_to(shared)): path for path in paths}
    found = [name for name in inside if f"/{start}/" in name] or [name for name in inside if f"/{start}" in name]
    return inside[found[int(rank or 0)]]


def expected(shared, heading):
    """The rows of one table of EXPECTED.md, each with its file. Sanitizers get three small ones."""
    section = (shared / "traces/EXPECTED.md").read_text().split(f"### {heading}")[1].split("###")[0]
    for line in re.findall(r"^\| (.*) \|$", section, re.MULTILINE)[2:]:
        name, *values = (cell.strip() for cell in line.split("|"))
        if not SANITIZED or name in ("alexnet", "cuda_event_sync", "dlrm rank 0"):
            yield name, corpus_file(shared, name), values


def test_the_corpus_gives_its_exact_times(shared):
    found = list(expected(shared, "Device time"))
    assert len(found) >= (3 if SANITIZED else 36)
    for name, trace, values in found:
        (row,) = rows("gpu", trace)
        got = [row[column] for column in TIMES] + [row["overlap_percent"] and f"{float(row['overlap_percent']):.2f}"]
        if name == "b200":  # The table takes multimem_all_reduce_kernel for compute.
            (rest,) = rows("gpu", trace, "--drop", "*multimem_all_reduce*")
            assert got[:2] == values[:2] and rest["comm_ns"] == values[4] and int(got[4]) > int(values[4])
        else:
            assert got == values[:6], name
        top = next(row for row in rows("gpu", trace, "--kernels") if row["kind"] != "memory")
        assert [top["calls"], top["total_ns"]] == values[6:], name


def test_the_corpus_agrees_with_holistic_trace_analysis(shared):
    """On files of whole microseconds in which it knows every launch. It leaves out the last of several steps."""
    steps = {"control": "1009-1013", "trace_filter rank 0": "551"}
    steps |= dict.fromkeys(["alexnet", "cuda_event_sync", "simple_add", "dlrm rank 0", "dlrm rank 7"], "all")
    found = [row for row in expected(shared, "Idle, queue and launches") if row[0] in steps]
    assert len(found) == (3 if SANITIZED else len(steps))
    for name, trace, (stream, *values) in found:
        idle, queue, launches = (
            rows("gpu", trace, flag, "--steps", steps[name]) for flag in ("--idle", "--queue", "--launches")
        )
        (got,) = cells([row for row in idle if row["stream"] == stream], "host_wait_ns", "kernel_wait_ns", "other_ns")
        got += cells([row for row in queue if row["stream"] == stream], "max_queue")[0]
        got += tuple(map(sum, zip(*cells(launches, "launches", "call_ns", "gpu_ns", "delay_ns"), strict=True)))
        assert got == tuple(map(int, values)), name
