"""Measure tracetool beside its peers, in one run. usage: bench.py BUILD [CORPUS]

Each time is the best of several interleaved rounds, with the input in the page cache and the output going to a file.
Ours is the whole process; a peer's leaves out Python's start and its imports. CORPUS is a folder of .json.gz traces
from PyTorch's profiler.
"""

import filecmp
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from analyses import bench_false_alarms, bench_summary
from frames import bench_frames
from gpu import bench_gpu
from heap import bench_heap
from lines import bench_lines
from memory import bench_memory
from pytorch import LONG_LOG, bench_pytorch
from ranks import bench_ranks
from snapshot import bench_snapshot
from week import bench_budget, bench_week

HERE = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1]).resolve()
CORPUS = Path(sys.argv[2]).resolve() if len(sys.argv) > 2 else None
TOOL = BUILD / "bin" / "tracetool"
ROUNDS = 7
JSON_LOAD = (
    "import json, sys, time; file = open(sys.argv[1]); start = time.perf_counter(); trace = json.load(file); "
    "open('seconds', 'w').write(str(time.perf_counter() - start))"
)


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
        return f"{self.name} {self.seconds * 1e3:,.0f} ms, {self.megabytes:,.0f} MB"


def ours(*args, name="tracetool", rounds=2 * ROUNDS):
    return Job(name, [TOOL, *args], rounds)


def peer(name, path, rounds=ROUNDS):
    return Job(name, [sys.executable, HERE / "peers.py", name, path], rounds)


def race(*jobs):
    for done in range(max(job.rounds for job in jobs)):
        for job in jobs:
            if done < job.rounds:
                job.run()
    return jobs


def report(what, figure, target="", met=None):
    verdict = "" if met is None else f"  [{'met' if met else 'MISSED'}: {target}]"
    print(f"  {what:<58} {figure}{verdict}", flush=True)


def report_speedup(us, them, least):
    ratio = them.seconds / us.seconds
    report(str(them), f"{ratio:.1f} times ours", f"{least} times", ratio >= least)


def generate(path, script, *args):
    if not Path(path).exists():
        with open("draft", "wb") as out:
            subprocess.run([sys.executable, HERE / script, *map(str, args)], stdout=out, check=True)
        os.rename("draft", path)
    return path


def megabytes(path):
    return os.path.getsize(path) / 1e6


def tracetool(*args):
    return subprocess.run([TOOL, *args], check=True, capture_output=True, text=True).stdout


def require_same_table(us, *peers):
    def cells(path):  # DuckDB leaves the trailing zeros off a time.
        lines = path.read_text().splitlines()
        return [[c.rstrip("0").rstrip(".") if "." in c else c for c in line.split(",")] for line in lines]

    for them in peers:
        if not filecmp.cmp(us.output, them.output, shallow=False) and cells(us.output) != cells(them.output):
            sys.exit(f"{them.name} gave another table than tracetool")


def bench_text(text):
    print(f"Salus text to pivot CSV ({megabytes(text):.0f} MB)")
    us, pandas, polars = race(ours("pivot", text), peer("pandas", text, 2), peer("polars", text))
    require_same_table(us, pandas, polars)
    report(str(us), f"{megabytes(text) / us.seconds:,.0f} MB/s", "under 100 MB", us.megabytes < 100)
    report_speedup(us, pandas, 50)
    report_speedup(us, polars, 5)


def bench_log(text, log):
    peer("to-parquet", text).run()
    parquet = f"{text}.parquet"
    print(f"The same from our log ({megabytes(log):.2f} MB) and Parquet ({megabytes(parquet):.2f} MB)")
    us, *peers = race(ours("pivot", log), peer("polars-parquet", parquet), peer("duckdb-parquet", parquet))
    require_same_table(us, *peers)
    report(str(us), "")
    for them in peers:
        report_speedup(us, them, 3)


def real_traces():
    """The name and path of each of PyTorch's traces in the corpus that has over 10,000 events."""
    for path in sorted(CORPUS.rglob("*.json.gz")) if CORPUS else []:
        trace = json.loads(gzip.decompress(path.read_bytes()))
        if len(trace["traceEvents"] if isinstance(trace, dict) else trace) > 10_000:
            yield "/".join(path.parts[-2:])[:40], path


def bench_json(generated, real):
    print("Kineto JSON to our log, against Python's json.load alone")
    for name, path in [("generated", None), *real]:
        if path:
            with gzip.open(path) as packed, open("real.json", "wb") as plain:
                shutil.copyfileobj(packed, plain)
        trace = "real.json" if path else generated
        load = Job("json.load", [sys.executable, "-c", JSON_LOAD, trace], 3)
        us, _ = race(ours("import", trace, "-o", "out.bin", rounds=ROUNDS), load)
        ratio = load.seconds / us.seconds
        rate = megabytes(trace) / us.seconds
        figure = f"{us.seconds * 1e3:3.0f} ms ({rate:5,.0f} MB/s) against {load.seconds * 1e3:5,.0f}"
        report(f"{name}, {megabytes(trace):.0f} MB", f"{figure}: {ratio:.1f} times", "5 times", ratio >= 5)


def bench_capture():
    print("A captured event, on the calling thread")
    lines = subprocess.run([BUILD / "tests/programs/bench_capture"], check=True, capture_output=True, text=True).stdout
    got = {key: float(value) for key, value in map(str.split, lines.splitlines()) if key != "clock"}
    bare = got["counter_read_ns"]
    report("a bare read of the counter", f"{bare:.1f} ns")
    for what, key in (
        ("in a burst, the slowest kind", "event_ns"),
        ("alloc or free, with several threads recording", "memory_among_threads_ns"),
    ):
        report(what, f"{got[key]:.1f} ns, {got[key] / bare:.2f} times", "1.5 times", got[key] <= 1.5 * bare)
    report("with capture off", f"{got['off_ns']:.2f} ns", "under 1 ns", got["off_ns"] < 1)
    report("sustained, with the writer", f"{got['sustained_events_per_s'] / 1e6:.1f} million events a second")


def bench_size(real):
    print("Log size")
    subprocess.run([BUILD / "bin/train-mlp", "--log", "sample.bin"], check=True, capture_output=True)
    events = int(dict(line.split(",", 1) for line in tracetool("info", "sample.bin").splitlines())["events"])
    each = os.path.getsize("sample.bin") / events
    report(f"the sample program, {events:,} events", f"{each:.2f} bytes an event", "3 bytes", each <= 3)
    for name, path in real:
        tracetool("import", path, "-o", "out.bin")
        ratio = megabytes(path) / megabytes("out.bin")
        figure = f"{megabytes('out.bin') * 1e3:3.0f} kB against gzip's {megabytes(path) * 1e3:5,.0f}: 1/{ratio:.1f}"
        report(name, figure, "1/6", ratio >= 6)
    if not real:
        report("real traces", "not measured: give make a CORPUS")


def bench_growth(cases):
    print("Ten times the input")
    for name, command, small, large in cases:
        one, ten = race(ours(*command, small, name="1x"), ours(*command, large, name="10x", rounds=ROUNDS))
        times, memory = ten.seconds / one.seconds, ten.megabytes / one.megabytes
        figure = f"{times:.1f} times the time, {memory:.1f} times the memory"
        report(f"{name}: {one}; {ten}", figure, "10 and 2 times", times <= 10 and memory <= 2)


def main():
    (BUILD / "bench").mkdir(exist_ok=True)
    os.chdir(BUILD / "bench")
    peers = ", ".join(f"{name} {version(name)}" for name in ("pandas", "polars", "duckdb"))
    print(f"{len(os.sched_getaffinity(0))} cores; Python {sys.version.split()[0]}, {peers}")
    texts = [generate(f"salus-{n}.log", "make_log.py", "salus", "--steps", n, "--ops", 1000) for n in (40, 400)]
    traces = [generate(f"kineto-{n}.json", "make_trace.py", n) for n in (40, 400)]
    logs = [f"{text}.bin" for text in texts]
    for text, log in zip(texts, logs, strict=True):
        tracetool("import", text, "-o", log)
    real = list(real_traces())
    torch_python = os.environ["TRACETOOL_TORCH"].split(":")[0]
    bench_ranks(TOOL, ours, race, report)
    bench_budget(TOOL, torch_python, report)
    bench_week(BUILD, ours, race, report)
    bench_frames(BUILD, torch_python, Job, race, report)
    bench_heap(BUILD, Job, race, report)
    bench_lines(TOOL, [sys.executable, torch_python], report)
    bench_text(texts[0])
    bench_log(texts[0], logs[0])
    bench_json(traces[0], real)
    bench_gpu(BUILD, CORPUS, Job, race, report)
    bench_snapshot(BUILD, Job, race, report)
    bench_capture()
    bench_pytorch(TOOL, torch_python, report)
    bench_summary(TOOL, LONG_LOG, ours, race, report)
    bench_false_alarms(TOOL, torch_python, report)
    bench_memory(BUILD, LONG_LOG, ours, race, report)
    bench_size(real)
    bench_growth(
        [
            ("text to pivot", ["pivot"], *texts),
            ("log to pivot", ["pivot"], *logs),
            ("JSON to log", ["import", "-o", "out.bin"], *traces),
            ("JSON to pivot", ["pivot"], *traces),
        ]
    )


if __name__ == "__main__":
    main()
