"""The table of `lines`, on Python programs that allocate through the capture library."""

import collections
import json
import os
import pickle
from pathlib import Path

import pytest

from support import allocator_model as model
from support.generators import put
from support.jobs import cells, events, record
from support.python_jobs import PYTHON, line_of, needs_package, recorded
from support.tool import ROOT, rows, run

pytestmark = needs_package

PROGRAM = ROOT / "tests" / "jobs" / "python" / "allocations.py"
MEASURES = [f"allocated_bytes.all.{measure}" for measure in ("peak", "allocated", "freed")]
ALLOCATOR = """
    import ctypes, tracetool
    capture = ctypes.CDLL("libtracetool-capture.so.0")
    def take(address, size):
        capture.tt_emit_mem_alloc(capture.tt_define_allocator(b"pool", b"cpu"), address, size)
    def give(address):
        capture.tt_emit_mem_free(capture.tt_define_allocator(b"pool", b"cpu"), address)
"""


def brute_force(steps):
    """Looks at every running line at every event."""
    table, stacks = collections.defaultdict(lambda: [0] * 5), collections.defaultdict(list)
    sizes, before, is_inside = {}, 0, steps is None

    def running(thread):
        return {line for line in stacks[thread] if line}

    def raise_peaks():
        for line in set().union(*map(running, stacks)) if is_inside else ():
            table[line][2] = max(table[line][2], sum(sizes.values()))

    for event in events():
        now, thread, kind = int(event["timestamp"]), event["thread"], event["event"]
        for line in [line for each in stacks for line in running(each)] if is_inside else ():
            table[line][1] += now - before
        before, args = now, json.loads(event["args"] or "{}")
        if kind in ("start_iter", "end_iter") and steps:
            is_inside = kind == "start_iter" and int(event["step"]) in steps
        elif kind == "frame_start":
            stacks[thread].append(None)
        elif kind == "frame_end":
            stacks[thread].pop()
        elif kind == "line":
            stacks[thread][-1] = line = args["line"], args["function"]
            if is_inside:
                table[line][0] += "resumed" not in args
        elif kind in ("alloc", "dealloc"):
            size = sizes.pop(event["address"]) if kind == "dealloc" else int(event["size"])
            sizes |= {event["address"]: size} if kind == "alloc" else {}
            for line in running(thread) if is_inside else ():
                table[line][3 + (kind == "dealloc")] += size
        raise_peaks()
    return dict(table)


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_the_brute_force_one(seed):
    record(PYTHON, PROGRAM, seed, flags=["-q", *["--lines"] * (seed == 3)])
    for steps, flags in (None, []), ({1, 3}, ["--steps", "1,3"]):
        table = rows("lines", "--columns", ",".join(MEASURES), *flags)
        got = {(int(r["line"]), r["function"]): [int(r[key]) for key in ("hits", "time_ns", *MEASURES)] for r in table}
        assert len(got) > 15 and got == brute_force(steps)
    source = PROGRAM.read_text().splitlines()
    assert all(row["code"] == source[int(row["line"]) - 1] and row["file"] == str(PROGRAM) for row in table)


def test_a_callees_peak_shows_on_its_callers_line_and_the_source_travels_with_the_log():
    recorded(
        ALLOCATOR
        + """
    @tracetool.profile
    def inner():
        take(1, 100_000); give(1)
        take(2, 1000)

    @tracetool.profile
    def outer():
        # said of nothing
        inner()
        give(2)
    outer()
    """
    )
    first = line_of("# said of nothing")
    os.remove("main.py")
    table = [row for row in rows("lines") if row["function"] == "outer"]
    assert cells(table, "code", "hits", "active_bytes.all.peak", "reserved_bytes.all.peak", "net_bytes") == [
        ("    inner()", "1", "100000", "", "1000"),
        ("    give(2)", "1", "1000", "", "-1000"),
    ]
    listing = [line.split() for line in run("lines", "--format", "table").stdout.decode().splitlines()]
    assert listing[0] == ["line", "hits", "time_ns", "active", "peak", "net", "code"]
    assert listing[2] == [str(Path("main.py").resolve())] and [str(first), "#", "said", "of", "nothing"] in listing
    assert rows("lines", "--sort", "-allocation.all.allocated", "--top", 1)[0]["code"] == "    inner()"


def test_reset_starts_the_lines_and_the_statistics_afresh():
    recorded(
        ALLOCATOR
        + """
    @tracetool.profile
    def work(size):
        take(1, size); give(1)

    @tracetool.profile
    def main():
        take(2, 7)
        work(9000), tracetool.reset(), work(50)
    main()
    """
    )
    assert cells(rows("lines", "--columns", ",".join(MEASURES)), "function", "hits", *MEASURES) == [
        ("work", "1", "57", "50", "50"),
        ("main", "0", "57", "50", "50"),
    ]
    (row,) = [row for row in rows("memory", "--stats") if (row["stat"], row["pool"]) == ("allocated_bytes", "all")]
    assert cells([row], "current", "peak", "allocated", "freed") == [("7", "57", "50", "50")]
    assert rows("memory", "--peak")[0]["peak"] == "57"


def test_processes_add_up_and_a_killed_one_keeps_its_last_line():
    source = """
    import os
    @tracetool.profile
    def work(size):
        take(1, size), size == 500 and os.kill(os.getpid(), 9)
    if os.fork():
        os.wait()
        work(30)
    else:
        work(500)
    """
    recorded(ALLOCATOR + source)
    assert cells(rows("lines"), "hits", "active_bytes.all.peak", "net_bytes") == [("2", "500", "530")]
    assert sorted(row["net_bytes"] for row in rows("lines", "--per-sess")) == ["30", "500"]


def test_a_snapshots_lines_have_what_they_allocated():
    allocator = model.Allocator()
    for line, size in (5, 1024), (7, 4096), (5, 512):
        address = allocator.malloc(size, frames=(model.frame("step", "/home/user/train.py", line),))
        if line == 7:
            allocator.free(address)
    table = rows("lines", put("snapshot.pickle", pickle.dumps(model.snapshot(allocator))))
    assert cells(table[:2], "line", "hits", "active_bytes.all.peak", "reserved_bytes.all.peak", "net_bytes") == [
        ("5", "", "1536", str(2 << 20), "1536"),
        ("7", "", "5120", str(2 << 20), "0"),
    ]


def test_a_line_has_allocated_freed_net_and_peak_apart():
    recorded(
        ALLOCATOR
        + """
    @tracetool.profile
    def f():
        take(1, 10_000_000)
        take(2, 50_000_000); give(2)
    f()
    """
    )
    names = [f"allocated_bytes.all.{measure}" for measure in ("allocated", "freed", "peak")]
    table = [row for row in rows("lines", "--columns", ",".join(names)) if row["function"] == "f"]
    assert [[int(row[name]) / 10**6 for name in names] for row in table] == [[10, 0, 10], [50, 50, 60]]
    assert [int(row["net_bytes"]) / 10**6 for row in rows("lines") if row["function"] == "f"] == [10, 0]
