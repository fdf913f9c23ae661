"""How fast `memory` and `whatif` replay allocations, and in how much memory."""

from harness import BUILD, ours, race, record, report, table
from pytorch import recorded_log

BLOCKS = 10_000_000


def bench_memory():
    logs, torch_log = {count: f"churn-{count}.bin" for count in (BLOCKS // 10, BLOCKS)}, recorded_log(10_400)
    for count, log in logs.items():
        record(log, "--malloc", "--", BUILD / "tests/heap/churn", count, 0, 1)
    print(f"memory, on a heap of {2 * BLOCKS / 1e6:.0f} million allocations and frees, and on a tenth of that")
    for flag in "--stats", "--peak", "--leaks":
        short, long = race(*(ours("memory", flag, log, name=flag[2:], rounds=5) for log in logs.values()))
        rate = 2 * BLOCKS / long.seconds / 1e6
        figure = f"{rate:.0f} million events a second; {long.megabytes / short.megabytes:.1f} times the memory"
        report(str(long), figure, "20 million", rate >= 20)

    stats = table("memory", "--stats", torch_log)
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
