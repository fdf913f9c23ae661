"""`tracetool record --malloc` beside heaptrack."""

import csv
import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD, TOOL, Job, race, report

ALLOCATIONS = 1_000_000
PYTHON_WORK = "import json; text = json.dumps([{'key': [n] * 9} for n in range(50_000)]); json.loads(text)"


def our_count(log):
    with subprocess.Popen([TOOL, "events", log, "--columns", "event"], stdout=subprocess.PIPE, text=True) as table:
        return sum(row == ["alloc"] for row in csv.reader(table.stdout))


def their_count(log):
    summary = subprocess.run(["heaptrack_print", "-p0", "-a0", "-T0", log], capture_output=True, text=True, check=True)
    return int(re.search(r"calls to allocation functions: (\d+)", summary.stdout)[1])


def adapters_count(env):
    """`record` also imports its own package into a Python, which allocates too."""
    idle = [sys.executable, "-c", "pass"]
    subprocess.run([*env, TOOL, "record", "-q", "--malloc", "-o", "idle.bin", "--", *idle], check=True)
    subprocess.run([*env, "heaptrack", "-o", "idle", *idle], check=True, capture_output=True)
    theirs = next(path for path in map(Path, ("idle.zst", "idle.gz")) if path.exists())
    return our_count("idle.bin") - their_count(theirs)


def bench_heap():
    """Added time is that of the whole command, until its log is complete, less the bare program's."""
    print("The heap, against heaptrack")
    churn = BUILD / "tests/heap/churn"
    for what, command in (
        ("100 call sites", [churn, ALLOCATIONS, 0, 1]),
        ("the same, 24 frames deeper", [churn, ALLOCATIONS, 24, 1]),
        ("100 call sites on 4 threads", [churn, ALLOCATIONS, 0, 4]),
        ("Python with every object from malloc", [sys.executable, "-c", PYTHON_WORK]),
    ):
        command = list(map(str, command))
        # heaptrack keeps 64 frames, so we do too.
        env = ["env", "PYTHONMALLOC=malloc", "TRACETOOL_MALLOC_DEPTH=64"]
        bare, us, them = race(
            Job("bare", [*env, *command]),
            Job("tracetool", [*env, TOOL, "record", "--malloc", "-o", "heap.bin", "--", *command]),
            Job("heaptrack", [*env, "heaptrack", "-o", "heaptrack", *command]),
        )
        their_log = next(path for path in map(Path, ("heaptrack.zst", "heaptrack.gz")) if path.exists())
        ours, theirs = our_count("heap.bin"), their_count(their_log)
        own = adapters_count(env) if command[0] == sys.executable else 0
        if abs(ours - own - theirs) > theirs / 500:
            sys.exit(f"heaptrack counted {theirs} allocations, and tracetool {ours}")
        added, their_added = (1e3 * (each.seconds - bare.seconds) for each in (us, them))
        sizes = f"{Path('heap.bin').stat().st_size / 1e6:.2f} MB against {their_log.stat().st_size / 1e6:.2f}"
        figure = f"adds {added:.0f} ms against {their_added:.0f}; {sizes}"
        report(f"{what}, {ours:,} blocks", figure, "half the time", added <= their_added / 2)
        for earlier in Path().glob("*.bin.[0-9]*"):
            earlier.unlink()
