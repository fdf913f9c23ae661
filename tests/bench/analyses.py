"""The time analyses on recorded logs: `summary`'s speed, and how often `diff` cries wolf."""

import csv
import itertools
import subprocess
from pathlib import Path

from pytorch import JOB


def table(tool, *args):
    return list(
        csv.DictReader(subprocess.run([tool, *args], check=True, capture_output=True, text=True).stdout.splitlines())
    )


def bench_summary(tool, log, ours, race, report):
    events = int(next(row["value"] for row in table(tool, "info", log) if row["key"] == "events"))
    print(f"summary of a recorded log of {events / 1e6:.0f} million events")
    for name, flags in ("steady steps, the default", []), ("--steps all", ["--steps", "all"]):
        (job,) = race(ours("summary", log, *flags, name=name, rounds=2))
        rate = events / job.seconds / 1e6
        report(
            str(job), f"{rate:.0f} million events a second", "50 million, 100 MB", rate >= 50 and job.megabytes < 100
        )


def bench_false_alarms(tool, python, report):
    logs = [Path(f"same-{i}.bin") for i in range(6)]
    for log in logs:
        log.unlink(missing_ok=True)
        subprocess.run(
            [tool, "record", "-q", "-o", log, python, JOB, "plain", "transformer", "200"],
            check=True,
            capture_output=True,
        )
    pairs = [table(tool, "diff", a, b) for a, b in itertools.combinations(logs, 2)]
    ratios = [float(rows[-1]["ratio"]) for rows in pairs]
    alarms = sum(row["significant"] == "1" for rows in pairs for row in rows)
    print("diff between identical runs")
    what = f"{len(pairs)} pairs, whose steps differ by up to {100 * max(max(r, 1 / r) - 1 for r in ratios):.0f}%"
    report(what, f"{alarms} false alarms in {sum(map(len, pairs))} rows")
