"""Reading Perfetto traces: the speed, and the memory at ten times the size."""

from harness import Job, facts, generate, megabytes, ours, race, report, report_speedup, tracetool
from kineto import OPS_SQL, PERFETTO


def traces(layout, copies):
    if layout != "export":
        return generate(f"{layout}-{copies}.pftrace", "make_perfetto.py", layout, copies)
    tracetool("export", traces("pytorch", copies), "-o", f"export-{copies}.pftrace")
    return f"export-{copies}.pftrace"


def bench_perfetto():
    """The smaller ones already fill the buffers of fixed size."""
    print("Perfetto traces to a summary, at two sizes")
    for layout, copies in ("pytorch", 10), ("rocprof", 40), ("export", 10):
        paths = traces(layout, copies), traces(layout, 10 * copies)
        small, large = race(*(ours("summary", path, name=layout, rounds=3) for path in paths))
        for path, job in zip(paths, (small, large), strict=True):
            size = f"{megabytes(path):,.0f} MB, {int(facts(path)['events']):,} events"
            report(f"{job} for {size}", f"{megabytes(path) / job.seconds:,.0f} MB/s")
        growth = large.megabytes / small.megabytes
        report(f"{layout}: memory at ten times the size", f"{growth:.2f} times", "2 times", growth <= 2)
        if PERFETTO:
            report_speedup(large, *race(Job("Perfetto", [PERFETTO, "-Q", OPS_SQL, paths[1]], 2)))
