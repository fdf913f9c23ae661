"""`whatif` against real GPU runs, and against plain second models of the allocator."""

import itertools
import json
import pickle
import random
import re
import shutil

import pytest

from support import allocator_model as model
from support import allocator_runs as runs
from support.allocator_model import MIB, round_up
from support.generators import put
from support.jobs import cells, play
from support.tool import ROOT, parse, rows, run


def recorded_segments(path):
    events = [
        row for row in rows("events", path) if row["event"].startswith("segment") and "earlier" not in row["args"]
    ]
    return cells(events, "event", "size")


def dump(*allocators, **more):
    return put("snapshot.pickle", pickle.dumps(model.snapshot(*allocators, **more)))


def placed(stderr):
    return tuple(map(int, re.search(r"(\d+) of (\d+) blocks", stderr).groups()))


@pytest.mark.parametrize(
    "name, reserved, alike, requests",
    [
        ("whole_history", 3781165056, 36, 36),
        ("forward_growing", 47234154496, 4138, 4138),
        ("small", 14180941824, 1721, 1721),
        ("transformer_inference", 1763704832, 1280, 1280),
        ("transformer_training", 12660506624, 6690, 7591),
    ],
)
def test_a_real_run_is_reproduced_in_every_segment(shared, name, reserved, alike, requests):
    path = shared / "traces" / "snapshot" / f"{name}.pickle.gz"
    done = run("whatif", path)
    assert cells(parse(done.stdout)[:1], "setting", "peak_reserved", "oom", "estimate") == [
        ("default", str(reserved), "0", "0")
    ]
    assert placed(done.stderr) == (alike, requests) and "PYTORCH_CUDA_ALLOC_CONF" in done.stderr.splitlines()[-1]
    ours = [row for row in rows("whatif", "--segments", path) if row["setting"] == "default"]
    assert cells(ours, "event", "size") == recorded_segments(path)
    # The others start in mid-run, and take no more segments.
    assert bool(ours) == (name in ("whole_history", "transformer_training"))


@pytest.mark.parametrize("seed", range(4))
def test_streams_waiting_frees_and_an_emptied_cache_are_those_of_the_snapshots_model(seed):
    allocator = model.Allocator()
    empty = allocator.empty_cache

    def synchronise_and_empty():
        if not any(block.state == model.PENDING for block in allocator.blocks.values()):
            empty()

    allocator.empty_cache = synchronise_and_empty
    path = dump(model.churn(allocator, 3000, seed))
    assert sorted(cells(rows("whatif", "--segments", path), "event", "size")) == sorted(recorded_segments(path))
    alike, requests = placed(run("whatif", path).stderr)
    assert alike == requests > 1000


class Naive:
    """One stream. It searches everything at each request; a pool is a list of [start, end, live blocks by address]."""

    def __init__(self, capacity, split=None, divisions=1, threshold=None):
        self.capacity, self.split, self.divisions = capacity, split * MIB if split else 1 << 62, divisions
        self.threshold, self.pools, self.calls, self.next = threshold, ([], []), [], 0
        self.peak = self.retries = self.clock = 0
        self.idle_since = {}

    def rounded(self, size):
        stepped = self.divisions > 1 and size > 512 * self.divisions
        return round_up(size, (1 << size.bit_length() - 1) // self.divisions if stepped else 512)

    def call(self, size):
        if granted := sum(self.calls) + size <= self.capacity:
            self.calls.append(size)
        return granted

    @staticmethod
    def gaps(start, end, live):
        edges = [start, *(edge for at in sorted(live) for edge in (at, at + live[at])), end]
        return [(high - low, low) for low, high in zip(edges[::2], edges[1::2], strict=True) if high > low]

    def idle(self, large):
        return sorted((segment for segment in self.pools[large] if not segment[2]), key=lambda s: (s[1] - s[0], s[0]))

    def release(self, large, segment):
        self.pools[large].remove(segment)
        self.call(segment[0] - segment[1])

    def grow(self, large, size):
        size = 2 * MIB if not large else 20 * MIB if size < 10 * MIB else round_up(size, 2 * MIB)
        if not self.call(size):
            return None
        self.next -= size
        self.pools[large].append([self.next, self.next + size, {}])
        return size, self.next, self.pools[large][-1]

    def collect(self):
        while sum(self.calls) > int(self.threshold * self.capacity) and (idle := self.idle(True)):
            ages = [self.clock - self.idle_since[segment[0]] for segment in idle]
            for segment, age in zip(idle, ages, strict=True):
                if age * len(ages) >= sum(ages):
                    self.release(True, segment)

    def release_oversize(self, large, size):
        wanted, oversize = max(size, self.split), [s for s in self.idle(large) if s[1] - s[0] >= self.split]
        for segment in [s for s in oversize if s[1] - s[0] >= wanted][:1] or reversed(oversize):
            if wanted > 0:
                wanted -= segment[1] - segment[0]
                self.release(large, segment)
        return wanted <= 0

    def empty(self):
        for large in True, False:
            for segment in self.idle(large):
                self.release(large, segment)

    def find(self, large, size):
        fits = [(*gap, segment) for segment in self.pools[large] for gap in self.gaps(*segment) if gap[0] >= size]
        best = min(fits, default=None)
        return best if best and best[0] < (self.split if size < self.split else size + 20 * MIB) else None

    def splits(self, large, size, rest):
        return rest >= 512 if not large else size < self.split and rest > MIB

    def malloc(self, size):
        size = self.rounded(size)
        self.clock += (large := size > MIB)
        if not (found := self.find(large, size)):
            if self.threshold:
                self.collect()
            found = self.grow(large, size) or (self.release_oversize(large, size) and self.grow(large, size))
        if not found:
            self.retries += 1
            self.empty()
            if not (found := self.grow(large, size)):
                return None
        room, address, segment = found
        segment[2][address] = size if self.splits(large, size, room - size) else room
        self.peak = max(self.peak, sum(sum(each[2].values()) for pool in self.pools for each in pool))
        return segment, address

    def free(self, segment, address):
        del segment[2][address]
        self.idle_since[segment[0]] = self.clock


class NaivePages(Naive):
    """Expandable segments: a pool is one endless range, and the set of its pages that are mapped."""

    def __init__(self, capacity):
        super().__init__(capacity)
        self.pools, self.mapped = ([[0, 1 << 60, {}]], [[0, 1 << 60, {}]]), (set(), set())

    def pieces(self, large):
        """For each gap between live blocks, its stretches as (start, end, whether mapped)."""
        page = (20 if large else 2) * MIB
        for size, start in self.gaps(*self.pools[large][0]):
            last = min((start + size - 1) // page, max(self.mapped[large], default=-1) + 1)
            runs = itertools.groupby(range(start // page, last + 1), self.mapped[large].__contains__)
            pieces = [
                [max(start, (pages := list(run))[0] * page), (pages[-1] + 1) * page, is_in] for is_in, run in runs
            ]
            pieces[-1][1] = start + size
            yield page, pieces

    def find(self, large, size):
        fits = sorted(
            (end - start, start, (pieces[n + 1][1] if pieces[n + 1 :] else end) - start)
            for _, pieces in self.pieces(large)
            for n, (start, end, is_mapped) in enumerate(pieces)
            if is_mapped and end - start >= size
        )
        while fits[1:] and fits[1][2] < fits[0][2]:
            del fits[0]
        return (*fits[0][:2], self.pools[large][0]) if fits else None

    def grow(self, large, size):
        for page, pieces in self.pieces(large):
            start = pieces[0][0]
            if pieces[-1][1] - start >= size and not all(piece[2] for piece in pieces):
                for low, high, is_mapped in pieces:
                    pages = range(low // page, -(-min(high, start + size) // page))
                    if pages and not is_mapped:
                        if not self.call(len(pages) * page):
                            return None
                        self.mapped[large].update(pages)
                return size, start, self.pools[large][0]

    def empty(self):
        for large in True, False:
            free = [(e - s, s, page) for page, pieces in self.pieces(large) for s, e, is_mapped in pieces if is_mapped]
            for size, start, page in sorted(free):
                if pages := range(-(-start // page), (start + size) // page):
                    self.mapped[large].difference_update(pages)
                    self.call(-len(pages) * page)

    def release_oversize(self, large, size):
        return False

    def splits(self, large, size, rest):
        return True


SETTINGS = {
    "default": Naive,
    "expandable_segments:True": NaivePages,
    "max_split_size_mb:32": lambda capacity: Naive(capacity, split=32),
    "roundup_power2_divisions:4": lambda capacity: Naive(capacity, divisions=4),
    "garbage_collection_threshold:0.6": lambda capacity: Naive(capacity, threshold=0.6),
    "max_split_size_mb:64,roundup_power2_divisions:2": lambda capacity: Naive(capacity, split=64, divisions=2),
}


@pytest.mark.parametrize("seed, megabytes", enumerate([100_000, 900, 700, 600, 500, 400]))
def test_every_setting_makes_the_naive_models_calls_to_the_device(seed, megabytes):
    rng, live, actions = random.Random(seed), [], []
    for address in range(1, 900):
        if rng.randrange(30) < len(live):
            actions.append((live.pop(rng.randrange(len(live))), 0))
        else:
            live.append(address)
            actions.append((address, rng.randint(1, rng.choice([4096, MIB, 12 * MIB, 40 * MIB, 100 * MIB]))))
    play(";".join(f"open op{at} 1;alloc pool {at} {n};close - 1" if n else f"free pool {at}" for at, n in actions))
    flags = ["--capacity", f"{megabytes}MiB", *(word for setting in SETTINGS for word in ("--conf", setting))]
    table, calls = rows("whatif", *flags), rows("whatif", "--segments", *flags)
    assert [row["setting"] for row in table] == list(SETTINGS)
    for row, make in zip(table, SETTINGS.values(), strict=True):
        naive, blocks, failure = make(megabytes * MIB), {}, ""
        for at, size in actions:
            if not size:
                naive.free(*blocks.pop(at))
            elif not blocks.setdefault(at, naive.malloc(size)):
                failure = f"op{at}"
                break
        own = [call for call in calls if call["setting"] == row["setting"]]
        assert [int(call["reserved"]) for call in own] == list(itertools.accumulate(naive.calls)), row["setting"]
        expected = naive.peak, max(itertools.accumulate(naive.calls)), int(bool(failure)), naive.retries, failure, 1
        columns = "peak_allocated", "peak_reserved", "oom", "retries", "op", "estimate"
        assert cells([row], *columns) == [tuple(map(str, expected))]


def test_a_run_that_failed_from_fragmentation_gets_the_setting_that_saves_it():
    allocator = model.Allocator(capacity=200 * MIB)
    allocator.free(allocator.malloc(120 * MIB))
    allocator.malloc(2 * MIB)
    assert not allocator.malloc(150 * MIB, frames=(model.frame("step", "/home/user/train.py", 7),))
    path = dump(allocator)
    done = run("whatif", path)
    table = {row["setting"]: row for row in parse(done.stdout)}
    assert cells([table["default"]], "oom", "request", "line", "capacity") == [
        ("1", str(150 * MIB), "7", str(200 * MIB))
    ]
    (best,) = [setting for setting, row in table.items() if row["best"] == "1"]
    assert table[best]["oom"] == "0" and done.stderr.endswith(f"memory, try PYTORCH_CUDA_ALLOC_CONF={best}\n")
    assert "it fits in 1 GiB" in run("whatif", path, "--capacity", "1GiB").stderr
    assert "it does not fit" in run("whatif", path, "--capacity", "100MiB").stderr


def test_a_late_history_goes_on_from_its_segments_and_the_others_start_afresh():
    allocator = model.Allocator()
    allocator.free(allocator.malloc(500 * MIB))
    allocator.malloc(30 * MIB)
    allocator.history.clear()
    allocator.malloc(12 * MIB)
    path = dump(allocator, conf="pinned_use_cuda_host_register:True, backend:native")
    done = run("whatif", path, "--conf", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments: True")
    assert cells(parse(done.stdout), "setting", "peak_reserved") == [
        ("default", str(500 * MIB)),
        ("default (afresh)", str(42 * MIB)),
        ("expandable_segments:True", str(60 * MIB)),
    ]
    assert done.stderr.count("is not modelled") == 2
    assert cells(rows("whatif", path, "--capacity", "100MiB")[:2], "oom", "op") == [
        ("1", "(before the trace)"),
        ("0", ""),
    ]


@pytest.mark.parametrize(
    "conf, said",
    [
        ("max_split_size:64", "did you mean max_split_size_mb"),
        ("max_split_size_mb:5", "from 20 on"),
        ("roundup_power2_divisions:3", "power of two"),
        ("roundup_power2_divisions:[3:2]", "a list of them"),
        ("roundup_power2_divisions:[4:2", "a list of them"),
        ("large_segment_size_mb:10", "above 10"),
        ("max_split_size_mb:32,large_segment_size_mb:64", "from large_segment_size_mb on"),
        ("garbage_collection_threshold:1.5", "between 0 and 1"),
        ("expandable_segments", "True or False"),
        ("backend:cudaMallocAsync", "the model has no setting"),
    ],
)
def test_a_wrong_setting_is_named(conf, said):
    allocator = model.Allocator()
    allocator.malloc(1)
    assert said in run("whatif", dump(allocator), "--conf", conf, status=2).stderr


@pytest.mark.parametrize(
    "commands, said",
    [
        ("alloc pool 4096 1000; weight pool 4096 1000", "it fits in 64 MiB"),
        ("alloc pool 4096 1000; weight pool 8192 1000", "cannot tell whether 64 MiB is enough"),
        ("alloc pool 4096 1000; lost - 5", "cannot tell whether 64 MiB is enough"),
        ("alloc pool 4096 100000000; weight pool 8 1000", "it does not fit in 64 MiB"),
    ],
    ids=["all is known", "a weight in no block", "lost events", "too large anyway"],
)
def test_it_fits_only_if_nothing_is_missing(commands, said):
    play(commands)
    assert said in run("whatif", "--capacity", "64MiB").stderr


def graph_segment(number, pool):
    size = 200 * MIB
    blocks = [{"size": size, "state": "inactive"}]
    return {
        "address": number << 30,
        "total_size": size,
        "segment_type": "large",
        "segment_pool_id": pool,
        "blocks": blocks,
    }


def use_of(number, *actions, **more):
    return [{"action": action, "addr": number << 30, "size": 200 * MIB, "stream": 0, **more} for action in actions]


CAPTURE = "segment_alloc", "alloc", "free_requested", "free_completed"


@pytest.mark.parametrize("has_history", [True, False])
def test_private_pools_are_neither_shared_nor_given_back(has_history):
    segments = [graph_segment(number, (number, 0)) for number in range(1, 5)]
    history = [entry for number in range(1, 5) for entry in use_of(number, *CAPTURE)] * has_history
    put("pools.pickle", pickle.dumps({"segments": segments, "device_traces": [history]}))
    run("import", "pools.pickle", "-o", "pools.bin")
    for path in "pools.pickle", "pools.bin":
        assert min(int(row["peak_reserved"]) for row in rows("whatif", path)) == 800 * MIB
        done = run("whatif", path, "--capacity", "400MiB")
        assert {row["oom"] for row in parse(done.stdout)} == {"1"}
        assert "does not fit" in done.stderr and "graphs', hold 800 MiB" in done.stderr
        assert "itself reserved 800 MiB" in done.stderr


def test_a_pool_goes_with_its_graph_and_graphs_can_share_one():
    history = use_of(1, *CAPTURE, "segment_free", pool_id=(1, 0)) + use_of(2, *CAPTURE) + use_of(2, *CAPTURE[1:])
    put("pools.pickle", pickle.dumps({"segments": [graph_segment(2, (0, 7))], "device_traces": [history]}))
    assert rows("whatif", "pools.pickle", "--capacity", "200MiB")[0]["oom"] == "0"


@pytest.mark.parametrize("name", ["2.10", "2.12", "2.14", "2.14-changing"])
def test_a_recording_of_the_real_allocator_gives_its_statistics_and_its_other_runs(name):
    """`make allocator-check` made them. The three releases order equal blocks in three ways."""
    shutil.copy(ROOT / "tests" / "data" / "allocator" / f"{name}.bin", "logs.bin")
    real = json.loads((ROOT / "tests" / "data" / "allocator" / f"{name}.json").read_text())
    assert not runs.wrong_statistics(real["run"])[0]
    done = run("whatif")
    assert not runs.wrong_predictions(parse(done.stdout)[0], real["run"])
    alike, requests = placed(done.stderr)
    assert alike == requests > 100
    for row, result in zip(runs.predictions(real["others"]), real["others"].values(), strict=True):
        assert not runs.wrong_predictions(row, result), row["setting"]
    if "changing" in name:
        assert "memory fraction allows 1.46 GiB" in done.stderr and b"(then changed)" in done.stdout


def entries(address, size, *actions, **more):
    return [{"action": action, "addr": address, "size": size, "stream": 0, **more} for action in actions]


def dump_history(history, **settings):
    return put(
        "history.pickle", pickle.dumps({"segments": [], "device_traces": [history], "allocator_settings": settings})
    )


@pytest.mark.parametrize("settings, chosen", [({}, 1 << 30), ({"max_round_threshold": -1}, 2 << 30)])
def test_a_snapshots_release_decides_between_equal_blocks(settings, chosen):
    older, newer, size = 2 << 30, 1 << 30, 30 * MIB
    history = [entry for at in (older, newer) for entry in entries(at, size, "segment_alloc", "alloc")]
    history += [entry for at in (older, newer) for entry in entries(at, size, "free_requested", "free_completed")]
    history += entries(chosen, size, "alloc")
    assert placed(run("whatif", dump_history(history, **settings)).stderr) == (3, 3)


def test_a_snapshot_that_failed_with_room_on_the_device_had_a_memory_fraction():
    history = entries(1 << 30, 100 * MIB, "segment_alloc", "alloc")
    history += entries(0, 60 * MIB, "oom", device_free=10 << 30)
    done = run("whatif", dump_history(history))
    assert set(cells(parse(done.stdout), "oom", "request")) == {("1", str(60 * MIB))}
    assert "memory fraction that allows between 100 MiB and 160 MiB" in done.stderr
    assert "it fits in 1 GiB" in run("whatif", "history.pickle", "--capacity", "1GiB").stderr


def test_segments_given_back_for_lack_of_memory_are_a_retry_and_stay_on_a_larger_card():
    allocator = model.Allocator(capacity=200 * MIB)
    allocator.free(allocator.malloc(120 * MIB))
    allocator.malloc(150 * MIB)
    assert not allocator.malloc(100 * MIB)
    path = dump(allocator)
    assert cells(rows("whatif", path)[:1], "retries", "peak_reserved") == [("2", str(150 * MIB))]
    assert cells(rows("whatif", path, "--capacity", "1GiB")[:1], "retries", "segments") == [("0", "2")]


def test_a_snapshots_large_segment_size_decides_its_pools():
    history = entries(1 << 30, 32 * MIB, "segment_map") + entries(1 << 30, 5 * MIB, "alloc")
    path = dump_history(history, PYTORCH_CUDA_ALLOC_CONF="large_segment_size_mb:32")
    peaks = {(row["stat"], row["pool"]): int(row["peak"]) for row in rows("memory", "--stats", path)}
    assert (peaks["reserved_bytes", "large_pool"], peaks["reserved_bytes", "small_pool"]) == (32 * MIB, 0)
    assert cells(rows("whatif", path)[:1], "setting", "peak_reserved") == [
        ("expandable_segments:True,large_segment_size_mb:32", str(32 * MIB))
    ]


def test_a_snapshot_says_what_its_release_made_of_a_list_of_divisions():
    history = entries(1 << 30, 20 * MIB, "segment_alloc") + entries(1 << 30, 9 * MIB, "alloc")
    made = {str(1 << n): 8 if n < 3 else 2 for n in range(16)}
    conf = "roundup_power2_divisions:[4:8,8:4,>:2]"
    for more, size in ({}, 10 * MIB), ({"roundup_power2_divisions": made}, 12 * MIB):
        path = dump_history(history, PYTORCH_CUDA_ALLOC_CONF=conf, **more)
        assert cells(rows("memory", "--stats", path)[12:13], "stat", "peak") == [("allocated_bytes", str(size))]
        assert rows("whatif", path)[0]["peak_allocated"] == str(size)


def test_a_private_pool_keeps_the_pages_on_both_sides_of_those_it_gave_back():
    page, pool = 20 * MIB, {"pool_id": (1, 0)}
    history = entries(1 << 30, 3 * page, "segment_map", **pool) + entries(1 << 30, page, "alloc")
    history += entries((1 << 30) + page, page, "segment_unmap", **pool)
    segments = [
        {**graph_segment(1, (1, 0)), "address": at, "total_size": page, "is_expandable": True, "blocks": [block]}
        for at, block in [
            (1 << 30, {"size": page, "state": "active_allocated"}),
            ((1 << 30) + 2 * page, {"size": page, "state": "inactive"}),
        ]
    ]
    put("pools.pickle", pickle.dumps({"segments": segments, "device_traces": [history]}))
    assert "graphs', hold 40 MiB" in run("whatif", "pools.pickle").stderr
