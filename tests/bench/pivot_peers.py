"""The Salus pivot as users of other tools would write it.

usage: pivot_peers.py pandas|polars|duckdb|to-parquet|polars-parquet|duckdb-parquet FILE

Writes CSV to standard output, and the seconds spent after imports to the file `seconds`.
"""

import re
import sys
import time
from pathlib import Path

SALUS = [
    "queued",
    "inspected",
    "prealloced",
    "running",
    "afterDevCtx",
    "afterPrepInput",
    "afterCompute",
    "afterClearInput",
    "afterPropOut",
    "done",
]
PATTERN = (
    r"^\[([^\]]+)\].*OpItem Event ExecTask\(name=([^,]+), type=([^,]+), session=(\w+),"
    r".*step_id=(-?\d+)\).* event: (\w+)$"
)
FIELDS = ["time", "op", "kernel", "sess", "step", "event"]
KEY = ["sess", "step", "op", "kernel"]


def pandas(path):
    entry = re.compile(
        r"\[(?P<time>[^\]]+)\] \[(?P<thread>\d+)\] \[(?P<logger>\w+)\] \[(?P<level>\w)\] (?P<message>.*)"
    )
    task = re.compile(
        r"OpItem Event ExecTask\(name=(?P<op>[^,]+), type=(?P<kernel>[^,]+), session=(?P<sess>\w+),"
        r".*step_id=(?P<step>-?\d+)\).* event: (?P<event>\w+)"
    )
    rows = []
    with open(path) as lines:
        for line in lines:
            if (m := entry.match(line)) and (t := task.match(m["message"])):
                rows.append({**m.groupdict(), **t.groupdict()})
    df = pd.DataFrame(rows).astype({"step": int})
    df["time"] = pd.to_datetime(df.time)
    sizes = (
        df.groupby("step").agg({"kernel": "nunique", "op": "nunique"}).query("step > 10 and kernel > 10 and op > 200")
    )
    df = df[df.step.isin(sizes.index[1:]) & ~df.kernel.isin(["_Send", "_Recv"]) & (df.op != "_SOURCE")]
    df = df.pivot_table(values="time", index=KEY, columns="event", aggfunc="last").reset_index()
    df["name"] = df.op + "[" + df.kernel + "]"
    df.sort_values(SALUS)[["sess", "step", "name", "op", "kernel", *SALUS]].to_csv(sys.stdout, index=False)


def polars_events(path):
    lines = pl.scan_csv(path, separator="\x01", has_header=False, quote_char=None, new_columns=["line"])
    line = pl.col("line")
    parts = lines.filter(line.str.contains("OpItem Event", literal=True)).select(
        time=line.str.slice(1, 26), task=line.str.splitn("(", 2).struct[1].str.split_exact(", ", 4)
    )

    def field(n):
        return pl.col("task").struct[n]

    return parts.select(
        "time",
        op=field(0).str.slice(5),
        kernel=field(1).str.slice(5),
        sess=field(2).str.slice(8),
        step=field(4).str.slice(8).str.splitn(")", 2).struct[0].cast(pl.Int64),
        event=field(4).str.splitn("event: ", 2).struct[1],
    ).collect(engine="streaming")


def polars_pivot(events):
    steps = (
        events.group_by("step")
        .agg(pl.col("kernel", "op").n_unique())
        .filter(pl.col("step") > 10, pl.col("kernel") > 10, pl.col("op") > 200)
    )
    kept = events.filter(
        pl.col("step").is_in(steps["step"].sort()[1:].implode()),
        ~pl.col("kernel").is_in(["_Send", "_Recv"]),
        pl.col("op") != "_SOURCE",
    )
    wide = kept.pivot("event", index=KEY, values="time", aggregate_function="last").sort(
        [*SALUS, "step", "op"], nulls_last=True
    )
    wide.select("sess", "step", pl.format("{}[{}]", "op", "kernel").alias("name"), "op", "kernel", *SALUS).write_csv(
        sys.stdout.buffer, datetime_format="%Y-%m-%d %H:%M:%S%.6f"
    )


def duckdb_pivot(source):
    columns = ", ".join(f"max(time) filter (event = '{e}') as \"{e}\"" for e in SALUS)
    duckdb.sql(f"""copy (with e as materialized ({source}),
        s as (select step from e group by step
              having step > 10 and count(distinct kernel) > 10 and count(distinct op) > 200 order by step offset 1)
        select sess, step, op || '[' || kernel || ']' as name, op, kernel, {columns} from e semi join s using (step)
        where kernel not in ('_Send', '_Recv') and op != '_SOURCE'
        group by all order by {", ".join(f'"{e}"' for e in SALUS)}, step, op)
        to '/dev/stdout' (format csv)""")


if __name__ == "__main__":
    peer, path = sys.argv[1:]
    if peer == "pandas":
        import pandas as pd
    elif peer.startswith("duckdb"):
        import duckdb
    else:
        import polars as pl
    start = time.perf_counter()
    if peer == "pandas":
        pandas(path)
    elif peer == "polars":
        polars_pivot(polars_events(path))
    elif peer == "to-parquet":
        polars_events(path).with_columns(pl.col("time").str.to_datetime("%Y-%m-%d %H:%M:%S%.f")).write_parquet(
            path + ".parquet"
        )
    elif peer == "polars-parquet":
        polars_pivot(pl.read_parquet(path))
    elif peer == "duckdb-parquet":
        duckdb_pivot(f"from '{path}'")
    else:
        duckdb_pivot(f"""select m.* replace (m.step::bigint as step)
            from (select regexp_extract(line, '{PATTERN}', {FIELDS}) as m
            from read_csv('{path}', columns = {{line: 'varchar'}}, delim = '\x01', quote = '', auto_detect = false)
            where contains(line, 'OpItem Event'))""")
    Path("seconds").write_text(str(time.perf_counter() - start))
