"""Ten million pivot rows into a Polars frame: from our log, against Polars reading the same table from CSV."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROWS = 10_000_000


def bench_frames(build, log, make_job, race, report):
    tool = build / "bin/tracetool"
    with open("frame.csv", "wb") as out:
        subprocess.run([tool, "pivot", log, "--top", str(ROWS), "--no-formula-guard"], stdout=out, check=True)
    print(f"Pivot rows to a Polars frame ({os.path.getsize('frame.csv') / 1e6:,.0f} MB of CSV)")
    command = ["env", f"PYTHONPATH={build}/lib/tracetool/python", sys.executable, __file__]
    jobs = [make_job(way, [*command, way, log], 3) for way in ("tracetool", "CSV with types", "CSV, times as text")]
    us, *peers = race(*jobs)
    os.unlink("frame.csv")
    if us.output.read_text() != peers[0].output.read_text():
        sys.exit("Polars read another table from the CSV")
    report(str(us), f"{int(us.output.read_text().split()[0]):,} rows")
    for them in peers:
        report(str(them), f"{them.seconds / us.seconds:.2f} times ours", "over 1", them.seconds > us.seconds)


def main(way, log):
    import polars as pl
    import tracetool

    times = dict.fromkeys(["cpu_start", "launch", "cpu_end", "gpu_start", "gpu_end"], pl.Datetime("ns"))
    start = time.perf_counter()
    if way == "tracetool":
        frame = tracetool.load(log).pivot(top=ROWS).to_polars()
    else:
        frame = pl.read_csv("frame.csv", schema_overrides={"step": pl.Int64} | (times if "types" in way else {}))
    Path("seconds").write_text(str(time.perf_counter() - start))
    print(frame.height, [frame[name].to_physical().hash().sum() for name in frame.columns])


if __name__ == "__main__":
    main(*sys.argv[1:])
