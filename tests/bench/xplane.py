"""An XPlane to a summary of its ops, against XProf's own conversion."""

import csv
import json
import shutil
import sys
from pathlib import Path

from harness import BUILD, HERE, Job, generate, megabytes, ours, race, report, report_speedup

XPROF = BUILD / "venv-xprof/bin/python"


def require_same_kernel_time(us, them):
    own = sum(int(row["gpu_ns"] or 0) for row in csv.DictReader(us.output.read_text().splitlines()))
    table = json.loads(them.output.read_text())
    column = [column["id"] for column in table["cols"]].index("total_duration_us")
    theirs = 1000 * sum(row["c"][column]["v"] for row in table["rows"])
    if abs(own - theirs) > own * 1e-6:
        sys.exit(f"XProf's kernels take {theirs:.0f} ns, and tracetool's {own}")


def bench_xplane():
    small, large = (generate(f"jax-{steps}.xplane.pb", "make_xplane.py", steps) for steps in (80, 800))
    print(
        f"XPlane to a summary: {megabytes(small):.0f} MB and {megabytes(large):.0f} MB of a GPU's kernels and launches"
    )
    Path("xprof").mkdir(exist_ok=True)  # It writes beside its input.
    alone = shutil.copy(large, "xprof/host.xplane.pb")
    shorter, us, to_json, to_table = race(
        ours("summary", small, "--steps", "all", name="a tenth", rounds=5),
        ours("summary", large, "--steps", "all", rounds=5),
        Job("XProf to JSON", [XPROF, HERE / "xplane_peer.py", alone, "trace_viewer"], 1),
        Job("XProf to its table of kernels", [XPROF, HERE / "xplane_peer.py", alone, "kernel_stats"], 2),
    )
    require_same_kernel_time(us, to_table)
    report(str(us))
    report_speedup(us, to_json, 10)
    report_speedup(us, to_table)
    growth = us.megabytes / shorter.megabytes
    report(str(shorter), f"ten times the size takes {growth:.2f} times the memory", "2 times", growth <= 2)
