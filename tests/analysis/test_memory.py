"""`memory` and `diff --memory` on inputs whose answers are known. test_memory_torch.py has them on recorded runs."""

import collections
import gzip
import json
import pickle
import random

import pytest

from support import allocator_model as model
from support import log_reference as ref
from support.allocator_model import FREE, LIVE, MIB
from support.generators import entry, iteration, json_entry, kineto, memory, put, span, step_mark, text, tf_entry
from support.jobs import LOG, cells, play
from support.tool import parse, rows, run

POOLS = {"all": ("small", "large"), "small_pool": ("small",), "large_pool": ("large",)}
MEASURES = ("current", "peak", "allocated", "freed")


def numbers(row, *columns):
    return tuple(float(row[column]) if row[column] else None for column in columns)


def figures(table, *columns):
    return [numbers(row, *columns) for row in table]


def stats(*args):
    return {(row["stat"], row["pool"]): numbers(row, *MEASURES) for row in rows("memory", "--stats", *args)}


def dump(data, name="snapshot.pickle"):
    return put(name, pickle.dumps(data))


# The statistics, against a model that counts everything anew after each action


class Counted(model.Allocator):
    def __init__(self, **options):
        super().__init__(**options)
        self.states = [(self.time_us, self.count())]

    def count(self):
        levels = collections.Counter()
        for segment in self.segments.values():
            blocks = list(segment.blocks())
            active = [block for block in blocks if block.state != FREE]
            for name, size_name, sizes in (
                ("segment", "reserved_bytes", [segment.size]),
                ("allocation", "allocated_bytes", [block.size for block in blocks if block.state == LIVE]),
                ("active", "active_bytes", [block.size for block in active]),
                ("inactive_split", "inactive_split_bytes", [b.size for b in blocks if b.state == FREE and blocks[1:]]),
            ):
                levels[name, segment.pool] += len(sizes)
                levels[size_name, segment.pool] += sum(sizes)
            levels["requested_bytes", segment.pool] += sum(block.requested for block in active)
        return levels

    def record(self, action, *args, **fields):
        super().record(action, *args, **fields)
        if action != "free_completed":
            self.states.append((self.time_us, self.count()))

    def complete(self, *args):
        super().complete(*args)
        self.states.append((self.time_us, self.count()))

    def expected(self, first=0, last=float("inf")):
        before = [levels for time, levels in self.states if time < first][-1:]
        states = before + [levels for time, levels in self.states if first <= time <= last]
        table = {}
        for stat in {stat for _, levels in self.states for stat, _ in levels}:
            for pool, parts in POOLS.items():
                series = [sum(levels[stat, part] for part in parts) for levels in states]
                moves = [after - earlier for earlier, after in zip(series, series[1:], strict=False)]
                gained, lost = sum(move for move in moves if move > 0), -sum(move for move in moves if move < 0)
                table[stat, pool] = (series[-1], max(series), gained, lost)
        return table


@pytest.mark.parametrize("seed", range(6))
def test_every_statistic_is_the_naive_models(seed):
    allocator = model.churn(Counted(capacity=[1 << 36, 300 * MIB][seed % 2]), 600, seed)
    path, expected = dump(model.snapshot(allocator)), allocator.expected()
    assert len(expected) * len(MEASURES) == 96 + 12
    assert stats(path) == expected
    run("import", path, "-o", LOG)
    assert stats(LOG) == expected
    start = allocator.states[1][0]
    first, last = sorted(random.Random(seed).sample(range(start + 1, allocator.time_us), 2))
    window = ["--from", f"{first - start}us", "--to", f"{last - start}us"]
    assert stats(path, *window) == allocator.expected(first, last)


def test_a_history_that_begins_late_ends_at_the_allocators_own_levels():
    allocator = model.churn(Counted(ring=150), 900, 3)
    got = stats(dump(model.snapshot(allocator)))
    assert {key: row[0] for key, row in got.items()} == {key: row[0] for key, row in allocator.expected().items()}
    assert got["allocation", "all"][2] == sum(action["action"] == "alloc" for action in allocator.history)


def history(*actions, segments=(), conf=""):
    trace = [{"action": a, "addr": at, "size": size, "stream": 0, "frames": []} for a, at, size in actions]
    trace = [action | {"time_us": 10**15 + n} for n, action in enumerate(trace)]
    settings = {"PYTORCH_CUDA_ALLOC_CONF": conf}
    return dump({"segments": list(segments), "device_traces": [trace], "allocator_settings": settings})


def freed(address, size):
    return ("free_requested", address, size), ("free_completed", address, size)


def test_expandable_segments_join_split_and_are_no_inactive_splits():
    base, page = 1 << 40, 20 * MIB
    got = stats(
        history(
            ("segment_map", base, page),
            ("segment_map", base + 2 * page, page),
            ("segment_map", base + page, page),
            ("alloc", base, 3 * page - 1024),
            *freed(base, 3 * page - 1024),
            ("segment_unmap", base + page, page),
            ("alloc", base + 2 * page, 2 * MIB),
            *freed(base + 2 * page, 2 * MIB),
            ("segment_unmap", base, page),
            ("segment_unmap", base + 2 * page, page),
        )
    )
    assert got["reserved_bytes", "large_pool"] == (0, 3 * page, 3 * page, 3 * page)
    assert got["allocated_bytes", "all"][:3] == (0, 3 * page - 1024, 3 * page - 1024 + 2 * MIB)
    assert got["segment", "all"] == got["inactive_split_bytes", "all"] == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "conf, size", [("", 33 * MIB), ("max_split_size_mb:32", 64 * MIB), ("roundup_power2_divisions: 4", 40 * MIB)]
)
def test_a_blocks_size_follows_the_allocators_settings(conf, size):
    at = 1 << 40
    actions = ("segment_alloc", at, 64 * MIB), ("alloc", at, 33 * MIB), *freed(at, 33 * MIB)
    assert stats(history(*actions, ("segment_free", at, 64 * MIB), conf=conf))["allocated_bytes", "all"][1] == size


@pytest.mark.parametrize("seed", range(12))
def test_a_history_that_makes_no_sense_gives_no_negative_level(seed):
    rng = random.Random(seed)
    kinds = [
        "alloc",
        "alloc",
        "free_requested",
        "free_completed",
        "segment_alloc",
        "segment_map",
        "segment_free",
        "segment_unmap",
    ]
    unit = rng.choice([256, MIB, 1 << 55])
    path = history(*((rng.choice(kinds), unit * rng.randint(1, 60), unit * rng.randrange(12)) for _ in range(400)))
    if unit <= MIB:
        assert all(min(row) >= 0 and row[0] <= row[1] for row in stats(path).values())
    for flags in [], ["--peak"], ["--leaks"], ["--stats"]:
        run("memory", path, *flags)
    run("whatif", path, "--capacity", 50 * unit)


# Real traces


@pytest.mark.parametrize(
    "name, segments, blocks, reserved, allocated, requested, allocs, at_start, peak",
    [
        ("forward_growing", 1722, 3478, 47234154496, 44607570432, 43727739906, 4138, 32009290754, 43754773506),
        ("no_history", 12, 105, 109051904, 90861056, 90861056, 0, 90861056, 90861056),
        ("old_layout_at_oom", 176, 460, 11844714496, 11840159744, 11840159744, 0, 11840159744, 11840159744),
        ("small", 216, 229, 14180941824, 1377753600, 1373919236, 1721, 1373919236, 13923997700),
        ("transformer_inference", 98, 223, 1763704832, 1703276544, 1701310464, 1280, 1701310464, 1736962048),
        ("transformer_training", 400, 885, 12660506624, 6838108672, 6829260804, 7591, 5095567360, 12426629128),
        ("whole_history", 9, 10, 3781165056, 31719936, 31719428, 36, 0, 3249143816),
    ],
)
def test_a_real_snapshot_has_its_known_totals(
    shared, name, segments, blocks, reserved, allocated, requested, allocs, at_start, peak
):
    path = shared / "traces" / "snapshot" / f"{name}.pickle.gz"
    got = {stat: row for (stat, pool), row in stats(path).items() if pool == "all"}
    assert (got["segment"][0], got["allocation"][0], got["allocation"][2]) == (segments, blocks, allocs)
    assert (got["reserved_bytes"][:2], got["allocated_bytes"][0]) == ((reserved, reserved), allocated)
    assert got["requested_bytes"][:2] == (requested, peak)
    timeline = figures(rows("memory", path), "allocated", "reserved", "requested")
    assert timeline[0][2] == at_start and timeline[-1][:2] == (allocated, reserved)
    assert sum(int(row["bytes"]) for row in rows("memory", "--peak", path)) == got["allocated_bytes"][1]
    assert bool(rows("memory", "--leaks", path)) == (name == "forward_growing")


@pytest.mark.parametrize(
    "pattern, device, events, before, peak, reserved",
    [
        ("*/df_index_resolver/*", "cuda:1", 26770, 4096614400, 6629508096, 12782141440),
        ("*/h100/Qwen*", "cuda:0", 2250, 984742400, 2088508416, 2629828608),
        ("*/h100/gaunernst*", "cuda:0", 218, 91360768, 101305344, 121634816),
        ("*/mi300/Falconsai*", "cuda:0", 620, 181322752, 272628736, 291504128),
        ("*/mi300/gaunernst*", "cuda:0", 234, 57806336, 146394112, 224395264),
    ],
)
def test_a_real_kineto_trace_has_the_allocators_own_totals(shared, pattern, device, events, before, peak, reserved):
    (path,) = (shared / "traces").glob(pattern + ".json.gz")
    got = stats(path, "--device", device)
    current, highest, allocated, released = got["allocated_bytes", "all"]
    assert (current, highest, current - allocated + released) == (before, peak, before)
    assert got["reserved_bytes", "all"][1] == reserved and sum(got["allocation", "all"][2:]) == events
    assert got["allocation", "all"][:2] == got["segment", "all"][:2] == got["active", "all"][2:] == (None, None)
    own = [e for e in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"] if e["name"] == "[memory]"]
    own = [e["args"] for e in sorted(own, key=lambda e: e["ts"]) if e["args"]["Device Type"]]
    timeline = figures(rows("memory", path, "--device", device), "allocated", "reserved")
    assert timeline == [(args["Total Allocated"], args["Total Reserved"]) for args in own]
    holders = rows("memory", "--peak", "--by", "kind", path, "--device", device)
    assert sum(int(row["bytes"]) for row in holders) == peak


# Steps, peaks and the selection, against a replay in Python


def random_run(seed, steps=6):
    """Events as (time, session, what, step, address, size), of two sessions that share an allocator."""
    rng, events, live = random.Random(seed), [], {}
    for sess, now in ("a", 0), ("b", 1):
        for step in range(steps):
            for what in ["block"] * rng.randrange(3) + ["start"] + ["block"] * rng.randrange(12) + ["end"]:
                now += 2 * rng.randint(1, 9)
                own = [address for address, (owner, _) in live.items() if owner == sess]
                if what != "block":
                    events.append((now, sess, what, step, 0, 0))
                elif own and rng.random() < 0.45:
                    address = rng.choice(own)
                    events.append((now, sess, "dealloc", step, address, -live.pop(address)[1]))
                else:
                    live[address := 4096 * (len(events) + 1)] = sess, rng.randint(1, 1000)
                    events.append((now, sess, "alloc", step, address, live[address][1]))
    lines = [
        json_entry(now, what, ptr=address, allocator="gpu", **({"size": size, "sess": sess} if size > 0 else {}))
        if address
        else iteration(now, what, step, sess)
        for now, sess, what, step, address, size in sorted(events)
    ]
    return sorted(events), put("run.log", text(lines))


def levels_by_step(events, sess):
    level, steps, inside = 0, [], False
    for now, owner, what, _, _, size in events:
        if owner == sess:
            level += size
            steps += [[]] * (what == "start")
            if inside or what == "start":
                steps[-1].append((now, level))
            inside = what == "start" or (inside and what != "end")
    return steps


@pytest.mark.parametrize("seed", range(5))
def test_steps_peaks_and_sums_are_those_of_a_plain_replay(seed):
    events, path = random_run(seed)
    for sess in "ab":
        expected, most, steps = [], [0, 0, 0], levels_by_step(events, sess)
        for step, points in enumerate(steps):
            area = sum((end - start) * level for (start, level), (end, _) in zip(points, points[1:], strict=False))
            levels = [level for _, level in points]
            row = max(levels), min(levels), int(area / (points[-1][0] - points[0][0]) + 0.5)
            most = list(map(max, most, row))
            expected.append((step, *row, *most))
        columns = ["step", "peak", "persistent", "mean", "max_peak", "max_persistent", "max_mean"]
        got = figures(rows("memory", "--by-step", path, "--sess", sess), *columns)
        assert got == expected[len(expected) - len(got) :] and not any(row[1] for row in expected[: -len(got)])
        chosen = [level for step in (2, 4) for _, level in steps[step]]
        flags = [path, "--sess", sess, "--steps", "2,4"]
        assert stats(*flags)["allocated_bytes", "all"][:2] == (chosen[-1], max(chosen))
        assert sum(int(row["bytes"]) for row in rows("memory", "--peak", *flags)) == max(chosen)
    sums = [sum(event[5] for event in events[: n + 1]) for n in range(len(events))]
    assert stats(path)["allocated_bytes", "all"][:2] == (sums[-1], max(sums))
    assert {row["sess"] for row in rows("memory", "--stats", "--per-sess", path)} == {"a", "b"}


def test_a_free_with_no_allocation_is_counted_and_takes_nothing_off():
    messages = ["-500, 0x100", "+70, 0x200", "+0, (nil)", "+30, 0x200", "-30, 0x200", "-30, 0x200"]
    done = run("memory", put("tf.log", text(tf_entry(n, message) for n, message in enumerate(messages))))
    assert figures(parse(done.stdout), "allocated", "reserved") == [(70, None), (30, None), (0, None)]
    assert "2 frees had no allocation" in done.stderr


def test_a_statistic_that_the_source_lacks_is_empty():
    play("alloc pool 4096 100; alloc pool 8192 50; free pool 4096")
    got = stats()
    assert len(got) == 27 and got["allocated_bytes", "all"] == got["active_bytes", "all"] == (50, 150, 150, 100)
    assert {key for key, row in got.items() if row == (None,) * 4} == {
        key for key in got if key[1] != "all" or key[0].startswith(("segment", "reserved", "inactive"))
    }
    play("map pool 4096 9000; alloc pool 4096 100; free pool 4096; unmap pool 4096 9000")
    assert stats()["reserved_bytes", "all"] == (0, 9000, 9000, 9000)


def totals(allocated, reserved=8192):
    return {"Total Allocated": allocated, "Total Reserved": reserved}


def test_what_was_taken_before_a_kineto_trace_counts_as_live():
    events = [step_mark(1, 0, 100), span("aten::mul", 40, 20), memory(50, 512, 1, **totals(1536))]
    path = put("trace.json", kineto([*events, memory(75, -1024, 2, **totals(512))]))
    assert figures(rows("memory", "--by-step", path), "peak", "persistent", "mean") == [(1536, 512, 1024)]
    assert cells(rows("memory", "--peak", path), "bytes", "kind", "op") == [
        ("1024", "(before the trace)", ""),
        ("512", "activation", "aten::mul"),
    ]
    assert stats(path)["allocated_bytes", "all"] == (512, 1536, 512, 1024)


def test_blocks_with_no_address_are_matched_by_size():
    events = [memory(n, size, 0) for n, size in enumerate([100, 100, 7, -100, -999, -7])]
    for event in events:
        del event["args"]["Addr"]
    done = run("memory", put("old.json", kineto(events)))
    assert [row["allocated"] for row in parse(done.stdout)] == ["100", "200", "207", "107", "100"]
    assert "1 free had no allocation" in done.stderr and "no totals" in done.stderr


def test_a_kineto_traces_memory_gets_its_kinds_from_the_phases(shared):
    table = rows("memory", "--peak", shared / "traces/torch-cpu/convnet.json.gz")
    assert {"activation", "gradient", "temporary"} <= {row["kind"] for row in table}
    assert {"Conv2d_0", "BatchNorm2d_0"} <= {row["module"] for row in table}


def test_a_gradient_has_its_forward_line_also_beside_the_heap():
    sites = [
        ("forward", "", "", ""),
        ("backward", "", "", "", "Fwd thread id", "phase", "1", '"backward"'),
        ("malloc", "", "", "cpu", "file", "line", '"alloc.cpp"', "1"),
        ("cpu", "", "", "cpu", "file", "line", '"train.py"', "2"),
        ("cpu", "", "", "cpu", "file", "line", '"train.py"', "3"),
    ]
    events = [
        ref.Event(ref.OP, 1, site=0, far_id=1, values=(None, None, 7, 1)),
        ref.Event(ref.ALLOC, 2, site=2, values=(64, 8, None, None)),
        ref.Event(ref.ALLOC, 3, site=3, values=(64, 8, None, None)),
        ref.Event(ref.SPAN_END, 4, far_id=1),
        ref.Event(ref.OP, 5, site=1, far_id=2, values=(None, None, 7, 1)),
        ref.Event(ref.ALLOC, 6, site=4, values=(4096, 100, None, None)),
        ref.Event(ref.SPAN_END, 7, far_id=2),
    ]
    names = ref.names_block([(ref.TRACK, "s", "1", "", "9"), *((ref.SITE, *site) for site in sites)])
    table = rows("memory", "--peak", put("heap.bin", ref.write([names, ref.events_block(events)])))
    assert cells([row for row in table if row["kind"] == "gradient"], "file", "line") == [("train.py", "2")]


def test_a_line_is_one_row_and_its_librarys_functions_are_told_apart():
    keys = "file", "line", "library_function", "library_file", "library_line"
    sites = [
        ("cpu", "", "", "cpu", *keys, '"train.py"', "7", f'"{function}"', '"/lib/trainer.py"', line)
        for function, line in (("_save", "30"), ("_log", "90"))
    ]
    events = []
    for step in range(8):
        events += [
            ref.Event(ref.ITER_START, 10 * step, site=2, step=step),
            ref.Event(ref.ALLOC, 10 * step + 1, site=0, values=(64, 5000, None, None)),
            ref.Event(ref.ALLOC, 10 * step + 2, site=1, values=(8192 * (step + 1), 10, None, None)),
            ref.Event(ref.ITER_END, 10 * step + 3, site=2, step=step),
        ]
        events.insert(-1, ref.Event(ref.FREE, 10 * step + 2, site=0, values=(64, None, None, None)))
    events.insert(-2, ref.Event(ref.FAILED, 72, site=0, values=(999, None, None, None)))
    sites.append(("", "", "", ""))
    names = ref.names_block([(ref.TRACK, "s", "1", "", "9"), *((ref.SITE, *site) for site in sites)])
    log = put("library.bin", ref.write([names, ref.events_block(events)]))
    save, log_line = "_save (trainer.py:30)", "_log (trainer.py:90)"
    assert cells(rows("memory", "--peak", "--by", "line", log), "line", "bytes") == [("7", "5080")]
    for flags in [], ["--by", "library"]:
        assert cells(rows("memory", "--peak", *flags, log), "library", "bytes") == [(save, "5000"), (log_line, "80")]
    assert cells(rows("memory", "--leaks", log), "line", "library") == [("7", log_line)]
    (failure,) = rows("memory", "--oom", log)
    assert failure["library"] == save and f"train.py:7 in {log_line} 80 B" in failure["holders"]


# Leaks


def leaks(held, steps=24, cut=False):
    """`held(step)` gives the sizes that are live as that step ends."""
    commands, live = [], []
    for step in range(steps):
        commands += [f"start - {step}", "open work 1", "alloc pool 1 5000", "free pool 1", "close - 1", "open keep 1"]
        commands += [f"free pool {address}" for address in live]
        live = [4096 * (n + 1) for n in range(len(held(step)))]
        commands += [f"alloc pool {address} {size}" for address, size in zip(live, held(step), strict=True)]
        commands += ["close - 1", f"end - {step}"]
    play([*commands, *([f"start - {steps}", "alloc pool 2 999999"] if cut else [])])
    return cells(rows("memory", "--leaks"), "op", "bytes_per_step")


def varying(seed):
    return lambda step: [random.Random(1000 * seed + step).randint(1, 1000)]


@pytest.mark.parametrize(
    "held, rate",
    [
        (lambda step: [4] * step, "4"),
        (lambda step: [100 + 10 * step], "10"),
        (lambda step: [23] * (step // 5), "4"),
        (lambda step: [23] * max(step - 11, 0), "23"),
        (lambda step: [100 * step + 1, 1 + 300 * (step % 23 % 2)], "100"),
    ],
    ids=["every step", "one block", "now and then", "from the middle on", "beside noise"],
)
def test_what_keeps_growing_is_a_leak(held, rate):
    assert leaks(held) == [("keep", rate)]


@pytest.mark.parametrize(
    "held",
    [lambda step: [64], lambda step: [64] * min(step, 5), lambda step: [64] * min(step, 20)]
    + [lambda step: [64] * (step % 7), lambda step: [64] * (step > 20), *map(varying, range(8))],
    ids=["steady", "a cache", "a slow cache", "emptied each epoch", "once, late", *["sizes that vary"] * 8],
)
def test_what_does_not_is_none(held):
    assert leaks(held, cut=True) == []


def test_growth_that_begins_near_the_end_is_found_at_its_own_pace():
    assert leaks(lambda step: [64, 1 + 100 * max(step - 185, 0)], steps=200) == [("keep", "100")]
    assert leaks(lambda step: [64, 1 + 100 * min(max(step - 170, 0), 15)], steps=200) == []


def test_an_evaluation_hides_no_leak_and_may_gather_its_results():
    def found(kept_in_training):
        commands = []
        for n, step in enumerate([*range(12), *range(-1, -13, -1)], 1):
            op, size = ("train", kept_in_training) if step >= 0 else ("evaluate", 1000)
            commands += [f"start - {step}", f"open {op} 1", f"alloc pool {4096 * n} {size}", "close - 1"]
            commands += [f"end - {step}"]
        play(commands)
        return cells(rows("memory", "--leaks"), "op", "bytes_per_step")

    assert found(8) == [("train", "8")]
    assert found(0) == []
    assert cells(rows("memory", "--leaks", "--steps=-12--1"), "op", "bytes_per_step") == [("evaluate", "1000")]


def process_growth(private, tensors=lambda step: 1, mapped=lambda step: 0, steps=400, is_read=lambda step: True):
    """Each gives the MiB that are resident as a step ends. Gives the rows' devices and MiB a step, and the notes."""
    sites = [("cpu", "", "", "cpu"), ("rss_shared", "", "", ""), ("rss", "", "", ""), ("", "", "", "")]
    events = []
    for step in range(steps):
        held, shared = int(tensors(step) * MIB), int(mapped(step) * MIB)
        resident = 300 * MIB + int(private(step) * MIB) + held + shared
        readings = [(1, shared), (2, resident)] if is_read(step) else []
        events += [
            ref.Event(ref.ITER_START, 10 * step, site=3, step=step),
            ref.Event(ref.ALLOC, 10 * step + 1, site=0, values=(4096, held, None, None)),
            *(ref.Event(ref.COUNTER, 10 * step + 2, site=site, values=(n, None, None, None)) for site, n in readings),
            ref.Event(ref.ITER_END, 10 * step + 3, site=3, step=step),
        ]
    names = ref.names_block([(ref.TRACK, "s", "1", "", "9"), *((ref.SITE, *site) for site in sites)])
    done = run("memory", "--leaks", put("process.bin", ref.write([names, ref.events_block(events)])))
    return [(row["device"], float(row["bytes_per_step"]) / MIB) for row in parse(done.stdout)], done.stderr


def heap_noise(step):
    return random.Random(step).uniform(0, 30)


@pytest.mark.parametrize(
    "private, options",
    [
        (lambda step: step, {}),
        (lambda step: step + heap_noise(step) + 200 * min(step, 20) / 20, {}),
        (lambda step: max(step - 330, 0), {}),
        (lambda step: 8 * (step // 8), {}),
        (lambda step: step, {"steps": 3000, "is_read": lambda step: step < 100 or step % 50 == 0}),
    ],
    ids=["every step", "after a warm-up, beside noise", "late", "in jumps", "seldom read"],
)
def test_a_process_that_grows_outside_its_tensors_has_a_row(private, options):
    assert process_growth(private, **options)[0] == [("rss", pytest.approx(1, rel=0.15))]


@pytest.mark.parametrize(
    "private, options",
    [
        (heap_noise, {}),
        (lambda step: 10 * min(step, 20), {}),
        (lambda step: min(step, 250), {}),
        (lambda step: step % 70, {}),
        (lambda step: 500 * (step == 399), {}),
        (lambda step: 0, {"mapped": lambda step: step}),
    ],
    ids=["noise", "a warm-up", "a cache that has filled", "emptied each epoch", "a last burst", "a mapped data set"],
)
def test_a_healthy_process_is_clear(private, options):
    found, said = process_growth(private, **options)
    assert not found and "nothing keeps growing" in said


def test_growth_that_tensors_explain_has_only_their_row():
    assert process_growth(lambda step: 0, tensors=lambda step: 1 + step)[0] == [("cpu", 1)]


def test_a_lesser_growth_beside_kept_tensors_is_a_note_and_a_greater_one_a_row():
    found, said = process_growth(lambda step: step / 2, tensors=lambda step: 1 + step)
    assert found == [("cpu", 1)] and "counting the heap's gaps" in said
    found = process_growth(lambda step: 4 * step, tensors=lambda step: 1 + step)[0]
    assert found == [("rss", pytest.approx(4, rel=0.15)), ("cpu", 1)]


@pytest.mark.parametrize(
    "private, options, reason",
    [
        (lambda step: 20 * step**0.5, {}, "has not settled"),
        (lambda step: 50 * step, {"steps": 8}, "it takes 12 steps"),
        (lambda step: step, {"is_read": lambda step: False}, "no resident size"),
    ],
    ids=["slowing down", "few steps", "no readings"],
)
def test_a_process_that_cannot_be_judged_is_not_called_clear(private, options, reason):
    found, said = process_growth(private, **options)
    assert not found and reason in said and "nothing keeps growing" not in said


def test_a_cut_log_says_what_was_live_and_calls_it_no_leak():
    growing = [f"alloc pool {4096 * n} 10" for n in range(1, 400)]
    play(growing)
    assert len(rows("memory", "--leaks")) == 1
    with open(LOG, "r+b") as log:
        log.truncate(log.read().index(b"\xb7ttB\x04"))
    done = run("memory", "--leaks")
    assert not parse(done.stdout) and "3.9 KiB was live where the log was cut" in done.stderr


def test_a_last_step_that_lets_go_of_everything_hides_no_leak_unless_the_program_goes_on():
    def held(step):
        return [4] * (step + 1) if step < 7 else []

    assert leaks(held, steps=8) == [("keep", "4")]
    assert cells(rows("memory", "--leaks"), "live_bytes", "live_blocks") == [("28", "7")]
    assert leaks(held, steps=8, cut=True) == []


def test_too_few_steps_are_said_to_be_so():
    play(["alloc pool 4096 10"])
    assert "too few allocations" in run("memory", "--leaks").stderr
    assert leaks(lambda step: [4] * step, steps=3) == []
    assert "it takes 4 whole steps" in run("memory", "--leaks").stderr


# Failed requests

OOM = ("request", "allocated", "free", "largest_free", "device_free", "fragmented")


def test_fragmentation_is_told_from_a_full_device():
    def at(line):
        return (model.frame("step", "/home/user/train.py", line),)

    allocator = model.Allocator(capacity=42 * MIB)
    blocks = [allocator.malloc(4 * MIB, frames=at(10 + n % 4)) for n in range(10)]
    for address in blocks[::2]:
        allocator.free(address)
    assert not allocator.malloc(12 * MIB, frames=at(20)) and not allocator.malloc(30 * MIB, frames=at(21))
    table = rows("memory", "--oom", dump(model.snapshot(allocator)))
    assert figures(table, *OOM, "line") == [
        (12 * MIB, 20 * MIB, 20 * MIB, 4 * MIB, 2 * MIB, 1, 20),
        (30 * MIB, 20 * MIB, 20 * MIB, 4 * MIB, 2 * MIB, 0, 21),
    ]
    assert table[0]["holders"] == "held by train.py:11 12 MiB, train.py:13 8 MiB"
    assert "expandable_segments" in table[0]["cause"] and "8 MiB short" in table[1]["cause"]


def test_a_failed_request_with_a_map_agrees_with_memmap(shared):
    path = shared / "executor-logs" / "salus.log.gz"
    ours = figures(rows("memory", "--oom", path), "allocated", "free", "largest_free")
    assert ours and ours == figures(rows("memmap", "--failed", "--summary", path), "used", "free", "largest_free")


def test_executor_text_and_kineto_have_failed_requests_too():
    taken = json_entry(0, "alloc", ptr=64, size=40, allocator="gpu", sess="big")
    failure = entry(1, "MismatchedResRequest of size 50 mem map: 0x0, 30, 0;0x40, 40, 1;0x80, 30, 0;")
    table = rows("memory", "--oom", put("salus.log", taken + failure))
    assert (figures(table, *OOM), table[0]["holders"]) == ([(50, 40, 60, 30, None, 1)], "held by big 40 B")
    refused = memory(5, 4096, 0, **totals(512)) | {"name": "[OutOfMemory]"}
    path = put("trace.json", kineto([span("aten::cat", 0, 9), memory(1, 512, 1, **totals(512)), refused]))
    table = rows("memory", "--oom", path)
    assert (figures(table, *OOM), table[0]["op"]) == ([(4096, 512, 7680, None, None, 1)], "aten::cat")


# Comparison and usage


def test_diff_compares_peaks_and_their_parts():
    for name, size in ("a.bin", 1000), ("b.bin", 1500):
        blocks = f"open fixed 1; alloc pool 1 1000; close - 1; start - 0; open varied 1; alloc pool 2 {size}"
        play(blocks + "; free pool 2; close - 1; end - 0", "-o", name)
    table = rows("diff", "--memory", "a.bin", "b.bin", "--by", "class", "--fail-above", "30")
    assert [row for row in cells(table, "name", "a_bytes", "b_bytes", "delta_bytes") if row[0] != "(mean)"] == [
        ("(peak)", "2000", "2500", "500"),
        ("(persistent)", "1000", "1000", "0"),
        ("varied", "1000", "1500", "500"),
        ("fixed", "1000", "1000", "0"),
    ]
    run("diff", "--memory", "a.bin", "b.bin", "--fail-above", "20", status=3)
    assert rows("diff", "--memory", "a.bin", "b.bin", "--vs", "b.bin")[0]["a_bytes"] == "2250"


@pytest.mark.parametrize(
    "words, status, said",
    [
        ("memory ops.json", 1, "profile_memory=True"),
        ("memory --by-step blocks.json", 1, "--step-marker"),
        ("lines blocks.json", 1, "--lines"),
        ("lines ops.json", 1, "@tracetool.profile"),
        ("memory --oom blocks.json", 0, "the trace has no failed requests"),
        ("memory --stats blocks.json --device cpu", 0, "no rows"),
        ("memory --by op blocks.json", 2, "--by goes with --peak"),
        ("memory --peak --leaks blocks.json", 2, "--leaks"),
        ("diff --by kind ops.json ops.json", 2, "go with --memory"),
        ("diff --memory --by gap blocks.json blocks.json", 2, "kind, class, module or line"),
        ("lines blocks.json --columns active_byte.all.peak", 2, "did you mean 'active_bytes'"),
    ],
)
def test_what_cannot_be_answered_says_why(words, status, said):
    put("ops.json", kineto([span("aten::mul", 0, 9)]))
    put("blocks.json", kineto([memory(1, 512, 1)]))
    assert said in run(*words.split(), status=status).stderr
