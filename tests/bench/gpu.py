"""`tracetool gpu` beside HolisticTraceAnalysis (HTA). bench.py calls it, and it runs itself in HTA's environment."""

import csv
import gzip
import shutil
import sys
import time
from pathlib import Path

from harness import BUILD, CORPUS, Job, ours, race, report

COLUMNS = {
    "span_ns": "kernel_time(us)",
    "idle_ns": "idle_time(us)",
    "compute_ns": "compute_time(us)",
    "non_compute_ns": "non_compute_time(us)",
}


def their_breakdown(trace):
    from hta.trace_analysis import TraceAnalysis

    start = time.perf_counter()
    analysis = TraceAnalysis(trace_dir=str(Path(trace).resolve().parent), include_last_profiler_step=True)
    table = analysis.get_temporal_breakdown(visualize=False)
    Path("seconds").write_text(str(time.perf_counter() - start))
    table.to_csv("hta.csv")


def first_row(path):
    return next(csv.DictReader(Path(path).read_text().splitlines()))


def bench_gpu():
    print("Device time of a Kineto file, against HolisticTraceAnalysis")
    packed = next(CORPUS.rglob("control.json.gz"), None) if CORPUS else None
    if not packed:
        report("control", "not measured: give make a CORPUS")
        return
    plain, copy = Path("hta-plain/control.json"), Path("hta-gzip/control.json.gz")  # HTA reads whole folders.
    for trace in plain, copy:
        trace.parent.mkdir(exist_ok=True)
    plain.write_bytes(gzip.decompress(packed.read_bytes()))
    shutil.copyfile(packed, copy)
    for trace in plain, copy:
        us, them = race(ours("gpu", trace), Job("HTA", [BUILD / "venv-hta/bin/python", __file__, trace], 3))
        own, theirs = first_row(us.output), first_row("hta.csv")
        if any(int(own[column]) != 1000 * float(theirs[name]) for column, name in COLUMNS.items()):
            sys.exit("HTA gave other times than tracetool")
        speed, memory = them.seconds / us.seconds, them.megabytes / us.megabytes
        figure = f"{speed:.1f} times as fast, in 1/{memory:.1f} of the memory"
        report(f"{trace.name}: {us}; {them}", figure, "30 times, and 1/5", speed >= 30 and memory >= 5)


if __name__ == "__main__":
    their_breakdown(sys.argv[1])
