"""Logs that keep to a size: a real run of 100,000 steps, and questions to a generated run of a million."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

from harness import BUILD, JOBS, TOOL, TORCH_PYTHON, facts, ours, output, race, report, table, tracetool

JOB = JOBS / "week_job.py"
STEPS, BUDGET = 100_000, 50_000_000


def resident(pid):
    """In MB, or 0 for a process that has just ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1e3 for line in lines if line.startswith("VmRSS")), 0)


def processor_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf(
        "SC_CLK_TCK"
    )


def bench_budget():
    log, slow = Path("budget.bin"), random.randrange(100, STEPS)
    log.unlink(missing_ok=True)
    sizes, memory, start = [], [], time.perf_counter()
    command = [TOOL, "record", "-q", "--max-size", str(BUDGET), "-o", log, TORCH_PYTHON, JOB, str(STEPS), str(slow)]
    with subprocess.Popen(command) as recorder:
        while recorder.poll() is None:
            sizes.append(log.stat().st_size if log.exists() else 0)
            memory.append(resident(recorder.pid))
            share = processor_seconds(recorder.pid) / (time.perf_counter() - start)
            time.sleep(0.02)
    steps, outliers = table("steps", log), table("outliers", log)
    causes = [row["name"] for row in outliers if row["step"] == str(slow)]
    ops = len(table("pivot", log, "--steps", str(slow)))
    lost = facts(log)["lost"]
    if recorder.returncode or len(steps) != STEPS or not causes or "wait_for_data" not in causes[0]:
        sys.exit(f"the budgeted log lacks a step, or the cause of step {slow}")
    if ops != int(steps[slow]["ops"]) or lost != "0":
        sys.exit(f"step {slow} is not whole, or events were lost")
    rss = [int(row["rss"]) / 1e6 for row in table("memory", "--by-step", log)]
    halves = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
    detailed = sum(row["detail"] == "1" for row in steps)
    print(f"{STEPS:,} steps of PyTorch under --max-size, of {ops} ops each; {detailed:,} kept their events")
    report("the recorder's share of a core", f"{share:.0%}")
    report("the log at its largest", f"{max(sizes) / 1e6:.1f} MB", f"{BUDGET / 1e6:.0f} MB", max(sizes) <= BUDGET)
    report(
        "the recorder's memory in each half",
        "{:.0f} and {:.0f} MB".format(*halves),
        "flat",
        halves[1] < 1.2 * halves[0],
    )
    report(
        "the job's at step 1,000 and the last", f"{rss[1000]:.1f} and {rss[-1]:.1f} MB", "flat", rss[-1] < rss[1000] + 5
    )


def bench_week():
    log = Path("week.bin")
    if not log.exists():
        output(BUILD / "tests/programs/make_run", "whole.bin", 1_000_000, 100, "memory", "eval")
        tracetool("thin", "whole.bin", "--max-size", "200MiB", "-o", log)
        Path("whole.bin").unlink()
    print("A generated run of a million steps, thinned to 200 MiB")
    for job in race(
        *(ours(command, log, name=f"{command} of a week", rounds=5) for command in ("summary", "steps", "outliers"))
    ):
        report(str(job), f"{job.seconds:.2f} s", "1 s", job.seconds < 1)
