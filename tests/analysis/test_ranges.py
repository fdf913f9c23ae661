"""Ranges that do not nest: those that overlap, and those of a whole process."""

import random

import pytest

from support.generators import kernel, kineto, launch, put
from support.nsys_exports import export, global_id
from support.tool import rows_also_imported

PUSH_POP, START_END = 59, 60


def nvtx(name, start, end, kind=START_END, tid=7):
    return [("NVTX_EVENTS", (start, end, kind, name, None, global_id(10, tid)))]


def work(at, length, tid=7):
    return [
        ("RUNTIME", (at, at + 1, global_id(10, tid), at, 2)),
        ("KERNEL", (at + 5, at + 5 + length, 0, 7, at, global_id(10), 3)),
    ]


def totals(path):
    found = rows_also_imported("summary", path, "--by", "scope")
    return {row["name"]: int(row["total_gpu_ns"]) for row in found if int(row["total_gpu_ns"] or 0)}


def test_a_range_of_the_process_has_the_work_of_a_thread_without_one():
    content = nvtx("fwd", 10, 100) + nvtx("bwd", 200, 400) + nvtx("own", 150, 300, PUSH_POP, tid=9)
    content += work(20, 1) + work(250, 20, tid=8) + work(260, 300, tid=9) + work(450, 4000, tid=8)
    assert totals(export(content)) == {"fwd": 1, "bwd": 20, "own": 300, "(no scope)": 4000}


def test_a_pushed_range_has_only_its_own_threads_work():
    content = nvtx("fwd", 10, 100, PUSH_POP) + work(20, 1) + work(30, 20, tid=8)
    assert totals(export(content)) == {"fwd": 1, "(no scope)": 20}


def test_ranges_nest_only_while_both_are_open():
    content = nvtx("all", 0, 900) + nvtx("a", 10, 300) + nvtx("b", 200, 500) + nvtx("layer", 290, 420, PUSH_POP)
    content += work(20, 1) + work(250, 20) + work(400, 300) + work(450, 4000)
    expected = {"all": 4321, "all > a": 21, "all > a > b": 20, "all > b": 4300, "all > b > layer": 300}
    assert totals(export(content)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_no_range_is_charged_work_that_was_launched_outside_it(seed):
    """Each kernel's length is a bit of its own, so a total says which kernels it has."""
    rng = random.Random(seed)
    times = rng.sample(range(1, 2000), 60)
    ranges, launches = {f"r{n}": sorted(times[2 * n : 2 * n + 2]) for n in range(15)}, times[30:]
    events = [
        {"ph": edge, "cat": "request", "name": name, "id": 1, "pid": 9, "tid": 1, "ts": ts}
        for name, both in ranges.items()
        for edge, ts in zip("be", both, strict=True)
    ]
    for bit, at in enumerate(launches):
        events += [launch(bit + 1, at, 0), kernel("k", bit + 1, 3000, 2**bit, stream=bit)]
    found = totals(put("trace.json", kineto(events)))
    assert sum(total for path, total in found.items() if " > " not in path) == (2**30 - 1) * 1000
    for path, total in found.items():
        for at in (at for bit, at in enumerate(launches) if total // 1000 >> bit & 1):
            inside = {name for name, (start, end) in ranges.items() if start < at < end}
            assert set(path.split(" > ")) <= (inside or {"(no scope)"})
