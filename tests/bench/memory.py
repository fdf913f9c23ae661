"""How fast `memory` and `whatif` replay allocations, and in how much memory. bench.py calls it."""

import subprocess
from pathlib import Path

from analyses import table

BLOCKS = 10_000_000


def bench_memory(build, torch_log, ours, race, report):
    tool, logs = build / "bin/tracetool", {count: Path(f"churn-{count}.bin") for count in (BLOCKS // 10, BLOCKS)}
    for count, log in logs.items():
        log.unlink(missing_ok=True)
        program = [build / "tests/heap/churn", str(count), "0", "1"]
        subprocess.run([tool, "record", "-q", "--malloc", "-o", log, "--", *program], check=True)
    print(f"memory, on a heap of {2 * BLOCKS / 1e6:.0f} million allocations and frees, and on a tenth of that")
    for flag in "--stats", "--peak", "--leaks":
        short, long = race(*(ours("memory", flag, log, name=flag[2:], rounds=5) for log in logs.values()))
        rate = 2 * BLOCKS / long.seconds / 1e6
        figure = f"{rate:.0f} million events a second; {long.megabytes / short.megabytes:.1f} times the memory"
        report(str(long), figure, "20 million", rate >= 20)

    stats = table(tool, "memory", "--stats", torch_log)
    requests = next(int(row["allocated"]) for row in stats if (row["stat"], row["pool"]) == ("allocation", "all"))
    print("whatif: requests, each with its free")
    for what, log, count in ("that heap", logs[BLOCKS], BLOCKS), ("a recorded transformer", torch_log, requests):
        one, usual = race(
            ours("whatif", log, "--conf", "default", name="one setting", rounds=3),
            ours("whatif", log, name="seven", rounds=2),
        )
        rate = count / one.seconds / 1e6
        figure = f"{rate:.1f} million a second; {7 * count / usual.seconds / 1e6:.1f} over seven settings"
        report(f"{what}, {count:,}: {one}; {usual}", figure, "5 million", rate >= 5)
