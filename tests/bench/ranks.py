"""`ranks` and `summary` on a job of 1,024 generated ranks, and on a quarter and a sixteenth of them."""

import csv
import sys
from pathlib import Path

from harness import HERE, facts, ours, race, report, tracetool

sys.path.append(str(HERE.parent))
from support.cluster_job import Job

RANKS, STEPS, LAYERS, SLOW = 1024, 40, 10, 37


def make_logs(folder):
    job = Job(0, RANKS, STEPS, lambda rank, _: 20_000 * (rank == SLOW), layers=LAYERS)
    job.save("draft-ranks", clock=lambda rank, _: 1000 * (rank // 8))
    for trace in Path("draft-ranks").glob("*.json"):
        tracetool("import", trace, "-o", trace.with_suffix(".bin"))
        trace.unlink()
    Path("draft-ranks").rename(folder)


def bench_ranks():
    folder = Path("ranks")
    if not folder.exists():
        make_logs(folder)
    logs = [folder / f"trace-{rank}.bin" for rank in range(RANKS)]
    events = int(facts(logs[0])["events"])
    print(f"Generated ranks, each with {STEPS} steps, {STEPS * LAYERS} collectives and {events:,} events")
    for command in "ranks", "summary":
        counts = RANKS // 16, RANKS // 4, RANKS
        jobs = race(*(ours(command, *logs[:count], name=f"{command} of {count}", rounds=5) for count in counts))
        if command == "ranks":
            table = list(csv.DictReader(jobs[-1].output.read_text().splitlines()))
            if [row["rank"] for row in table if row["straggler"] == "1"] != [str(SLOW)]:
                sys.exit("ranks did not name the slow rank")
        for job, count in zip(jobs, counts, strict=True):
            each, first = job.seconds / count, jobs[0].seconds / counts[0]
            met = each <= 1.25 * first and job.megabytes < 500 if count == RANKS else None
            report(str(job), f"{each * 1e3:.2f} ms a rank, {events / each / 1e6:.1f} M events/s", "linear, 500 MB", met)
