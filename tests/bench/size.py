"""The size of a log, beside other ways to store the same trace."""

import io
import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
from harness import BUILD, CORES, facts, output, report, tracetool
from kineto import real_traces


def zstd_size(trace):
    packed = Path(f"{trace}.zst")
    if not packed.exists():
        subprocess.run(["zstd", "-q", "-19", trace], check=True)
    return packed.stat().st_size


def parquet_size(events):
    """Only what the log keeps, each number in a column of its own, in the better of Parquet's two encodings."""
    size = 0
    for column in events:
        tried = []
        for options in {}, {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}:
            if not options or column.dtype.is_integer():
                out = io.BytesIO()
                pq.write_table(column.to_frame().to_arrow(), out, compression="zstd", compression_level=19, **options)
                tried.append(pq.read_metadata(out).row_group(0).column(0).total_compressed_size)
        size += min(tried)
    return size


def timestamps_entropy(events):
    """An estimate in bytes: each gap on a thread is in one of four bins to an octave, as likely as that is for its
    event's name, and anywhere in its bin. The table of those odds is not charged for."""
    gaps = events.select("event", "name", gap=pl.col("timestamp").diff().over("sess", "thread")).drop_nulls("gap")
    gap = pl.col("gap") // math.gcd(*gaps["gap"])
    noise = (gap.clip(1).log(2).floor().cast(pl.Int64) - 2).clip(0)
    binned = gaps.select("event", "name", noise=noise, bin=gap // pl.lit(2).pow(noise).cast(pl.Int64))
    odds = pl.len().over("event", "name", "noise", "bin") / pl.len().over("event", "name")
    return binned.select((pl.col("noise") - odds.log(2)).sum()).item() / 8


def bench_size():
    print("Log size, in kB")
    output(BUILD / "bin/train-mlp", "--log", "sample.bin")
    count = int(facts("sample.bin")["events"])
    each = os.path.getsize("sample.bin") / count
    report(f"the sample program, {count:,} events", f"{each:.2f} bytes an event", "3 bytes", each <= 3)
    with ThreadPoolExecutor(CORES) as threads:
        zstd = dict(zip(real_traces(), threads.map(zstd_size, real_traces()), strict=True))
    for trace, packed in real_traces().items():
        tracetool("import", trace, "-o", "out.bin")
        tracetool("events", "out.bin", "--keep-internal", "--time", "ns", "-o", "events.parquet")
        events, log = pl.read_parquet("events.parquet"), os.path.getsize("out.bin")
        peers = {"gzip": packed.stat().st_size, "zstd -19": zstd[trace], "Parquet": parquet_size(events)}
        sizes = {"ours": log, **peers, "timestamps": timestamps_entropy(events)}
        figure = ", ".join(f"{name} {size / 1e3:,.0f}" for name, size in sizes.items())
        met = 9 * log <= peers["gzip"] and log < min(peers.values())
        report(trace.stem, f"{figure}: 1/{peers['gzip'] / log:.1f}", "a ninth of gzip, and the smallest", met)
    if not zstd:
        report("real traces", "not measured: give make a CORPUS")
