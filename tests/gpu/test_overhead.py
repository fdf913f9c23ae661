"""What recording costs at each level. The figures go in the report, and a missed target is said there."""

import json
import statistics

from support.tool import ROOT, info

JOB = ROOT / "tests/jobs/cuda/overhead_job.py"
LEVELS = {"ops alone": ["--no-cuda"], "light": ["--cuda", "light"], "full": ["--cuda", "full"]}


def verdict(way, excess, noise):
    if way not in ("light", "full"):
        return ""
    return " (too noisy to tell)" if abs(excess) <= noise else " (misses)" if excess > 0 else " (meets)"


def test_overhead(python, device, record, unrecorded, figure):
    def measure(way):
        if way not in LEVELS:
            return unrecorded(python, JOB, device, way)
        done = record(python, JOB, device, "plain", flags=LEVELS[way])
        facts = info("logs.bin")
        assert facts["lost"] == "0" and (int(facts["device_events"]) > 0) == (device == "cuda" and way != "ops alone")
        return done

    # There and back, so that a drift of the clocks or the heat falls on all alike.
    ways, runs = ["plain", *LEVELS, "torch.profiler"], {}
    for way in ways + ways[::-1]:
        for workload, seconds in json.loads(measure(way).stdout).items():
            runs.setdefault(workload, {}).setdefault(way, []).append(seconds)
    for workload, times in runs.items():
        plain = statistics.mean(times["plain"])
        added = {way: statistics.mean(times[way]) / plain - 1 for way in ways[1:]}
        target = 0.01 if workload == "large transformer" else added["torch.profiler"] / 5
        noise = abs(times["plain"][0] - times["plain"][1]) / plain
        said = [f"{way} {share:+.1%}{verdict(way, share - target, noise)}" for way, share in added.items()]
        figure(
            f"overhead on {device}, {workload}",
            f"{plain * 1e3:.2f} ms a step, ±{noise:.1%}; {', '.join(said)}; the target is {target:+.1%}",
        )
