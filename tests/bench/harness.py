"""Times commands against each other, and prints the figures.

Each time is the best of several interleaved rounds, with the input in the page cache and the output going to a file.
Ours is the whole process. A peer that writes the file `seconds` leaves out Python's start and its imports.
"""

import csv
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
JOBS = HERE.parent / "jobs/bench"
BUILD = Path(os.environ["TRACETOOL_BUILD"])
TOOL = BUILD / "bin/tracetool"
CORPUS = Path(os.environ["TRACETOOL_CORPUS"]) if os.environ["TRACETOOL_CORPUS"] else None
TORCH_PYTHON = os.environ["TRACETOOL_TORCH"].split(":")[0]
CORES = len(os.sched_getaffinity(0))
ROUNDS = 7


@dataclass
class Job:
    name: str
    command: list
    rounds: int = ROUNDS
    seconds: float = float("inf")
    megabytes: float = 0

    @property
    def output(self):
        return Path(self.name.replace(" ", "-") + ".out")

    def run(self):
        for stale in self.output, Path("seconds"):
            stale.unlink(missing_ok=True)
        with self.output.open("wb") as out:
            start = time.perf_counter()
            # A child of this process would inherit its peak memory; a child of `time` does not.
            done = subprocess.run(["time", "-f%M", "-opeak", *self.command], stdout=out, stderr=subprocess.PIPE)
            seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{self.name} failed: {done.stderr.decode()}")
        self.seconds = min(self.seconds, float(Path("seconds").read_text()) if Path("seconds").exists() else seconds)
        self.megabytes = max(self.megabytes, int(Path("peak").read_text()) * 1024 / 1e6)

    def __str__(self):
        return f"{self.name} {self.seconds * 1e3:,.{int(self.seconds < 0.1)}f} ms, {self.megabytes:,.0f} MB"


def ours(*args, name="tracetool", rounds=2 * ROUNDS):
    return Job(name, [TOOL, *args], rounds)


def race(*jobs):
    for done in range(max(job.rounds for job in jobs)):
        for job in jobs:
            if done < job.rounds:
                job.run()
    return jobs


def report(what, figure="", target="", met=None):
    verdict = "" if met is None else f"  [{'met' if met else 'MISSED'}: {target}]"
    print(f"  {what:<58} {figure}{verdict}", flush=True)


def report_speedup(us, them, least=None):
    ratio = them.seconds / us.seconds
    report(str(them), f"{ratio:.1f} times ours", f"{least} times", least and ratio >= least)


def report_limit(us, what, seconds, most=None):
    ratio = us.seconds / seconds
    report(f"the limit: {what}", f"ours is {ratio:.2f} times", f"{most} times", most and ratio <= most)


def generate(path, script, *args):
    """What the script prints, kept from one run to the next."""
    if not Path(path).exists():
        with open("draft", "wb") as out:
            subprocess.run([sys.executable, HERE / script, *map(str, args)], stdout=out, check=True)
        os.rename("draft", path)
    return Path(path)


def megabytes(path):
    return os.path.getsize(path) / 1e6


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout.strip()


def tracetool(*args):
    return output(TOOL, *args)


def record(log, *args):
    Path(log).unlink(missing_ok=True)
    return tracetool("record", "-q", "-o", log, *args)


def table(*args):
    return list(csv.DictReader(tracetool(*args).splitlines()))


def facts(trace):
    return {row["key"]: row["value"] for row in table("info", trace)}
