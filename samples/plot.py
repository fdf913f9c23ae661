#!/usr/bin/env python3
"""Draw the CSV of `tracetool pivot`, `steps` or `memmap`. Which of them it is, is seen from its columns.

tracetool pivot --steps 300 | samples/plot.py -o ops.png
tracetool steps | samples/plot.py -o steps.png
tracetool memmap | samples/plot.py -o memory.png
"""

import argparse
import csv
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Row = dict[str, str]

# Okabe and Ito's palette, which stays distinct with colour blindness, and two greys.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555", "#aaaaaa"]
SPAN_INTERVALS = [("cpu_start", "cpu_end"), ("gpu_start", "gpu_end")]
MOST_LABELS = 60
MOST_ALLOCATORS = 8


def nanoseconds(cell: str) -> int:
    """A time in any of tracetool's three styles."""
    if ":" not in cell:
        return int(cell)
    whole, fraction = cell.split(".")
    seconds = datetime.fromisoformat(whole).replace(tzinfo=UTC).timestamp()
    return int(seconds) * 10**9 + int(fraction.ljust(9, "0"))


def plain(text: str, width: int = 48) -> str:
    """Text for a label: short, and with no dollar sign that matplotlib would take for mathematics."""
    short = text if len(text) <= width else f"{text[: width // 2]}…{text[-width // 2 :]}"
    return short.replace("$", r"\$")


def boxes(corners: Iterable[tuple[float, float, float, float]], colour: str, label: str) -> PolyCollection:
    outlines = [[(left, low), (right, low), (right, high), (left, high)] for left, right, low, high in corners]
    return PolyCollection(outlines, facecolors=colour, edgecolors=colour, linewidths=0.3, label=label)


def draw_ops(rows: list[Row], figure: Figure) -> None:
    """A Gantt chart of one step: the last of those with the most ops."""
    columns = list(rows[0])
    times = columns[columns.index("kernel") + 1 :]
    if not times or times[0].endswith("_ns"):
        sys.exit("plot.py: the chart needs the times of events, so leave out --durations")
    sizes = Counter((row.get("sess", ""), row["step"]) for row in rows)
    sess, step = max(reversed(sizes), key=lambda key: (key[1] != "", sizes[key]))
    rows = [row for row in rows if (row.get("sess", ""), row["step"]) == (sess, step)]
    origin = min(nanoseconds(row[time]) for row in rows for time in times if row[time])

    figure.set_size_inches(11, 2 + 0.17 * min(len(rows), MOST_LABELS))
    axes = figure.subplots()
    for number, (start, end) in enumerate(SPAN_INTERVALS if times[0] == "cpu_start" else pairwise(times)):
        corners = [
            ((nanoseconds(row[start]) - origin) / 1e6, (nanoseconds(row[end]) - origin) / 1e6, y - 0.4, y + 0.4)
            for y, row in enumerate(rows)
            if row[start] and row[end]
        ]
        if corners:
            axes.add_collection(boxes(corners, COLOURS[number % len(COLOURS)], plain(f"{start} to {end}")))
    axes.autoscale()
    axes.set_ylim(len(rows), -1)
    if len(rows) <= MOST_LABELS:
        axes.set_yticks(range(len(rows)), [plain(row["op"]) for row in rows], fontsize=8)
    title = f"Ops of step {step}" if step else "Ops outside any step"
    axes.set(title=plain(f"{title}, {sess}" if sess else title), xlabel="time (ms)", ylabel="op, in order of start")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw_steps(rows: list[Row], figure: Figure) -> None:
    axes = figure.subplots()
    for number, sess in enumerate(dict.fromkeys(row["sess"] for row in rows)):
        own = [row for row in rows if row["sess"] == sess]
        steps, lengths = [int(row["step"]) for row in own], [int(row["duration_ns"]) / 1e6 for row in own]
        axes.plot(steps, lengths, ".-", linewidth=0.6, color=COLOURS[number % len(COLOURS)], label=plain(sess) or "run")
    axes.set(title="Step time", xlabel="step", ylabel="duration (ms)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def draw_maps(rows: list[Row], figure: Figure) -> None:
    """For each allocator, its chunks by address in one map after another."""
    maps: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row["origin"]:
            maps[row["allocator"]][row["timestamp"], row["sess"]].append(row)
    if not 0 < len(maps) <= MOST_ALLOCATORS:
        sys.exit(f"plot.py: there are {len(maps)} allocators with maps; choose 1 to {MOST_ALLOCATORS} with --device")
    figure.set_size_inches(11, 1 + 2.2 * len(maps))
    for number, (allocator, moments) in enumerate(maps.items()):
        axes = figure.add_subplot(len(maps), 1, number + 1)
        chunks = [(x, row) for x, own in enumerate(moments.values(), 1) for row in own]
        base = min(int(row["origin"]) for _, row in chunks)
        for in_use, colour, label in ("0", "#dddddd", "free"), ("1", COLOURS[0], "in use"):
            extents = [(x, int(row["origin"]) - base, int(row["size"])) for x, row in chunks if row["in_use"] == in_use]
            corners = ((x - 0.5, x + 0.5, low / 2**20, (low + size) / 2**20) for x, low, size in extents)
            axes.add_collection(boxes(corners, colour, label))
        axes.autoscale()
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=plain(allocator), xlabel="map, in order of time", ylabel="offset (MiB)")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("csv", nargs="?", help="default: standard input")
    parser.add_argument("-o", "--output", required=True, help="a .png, .svg or .pdf file")
    args = parser.parse_args()
    csv.field_size_limit(sys.maxsize)
    try:
        with open(args.csv or sys.stdin.fileno(), newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
    except OSError as error:
        sys.exit(f"plot.py: {error}")
    if not rows:
        sys.exit("plot.py: the table has no rows")
    figure = Figure(figsize=(11, 4), layout="constrained")
    if {"step", "op", "kernel"} <= rows[0].keys() and "timestamp" not in rows[0]:
        draw_ops(rows, figure)
    elif {"sess", "step", "duration_ns", "selected"} <= rows[0].keys():
        draw_steps(rows, figure)
    elif {"timestamp", "sess", "allocator", "origin", "size", "in_use"} <= rows[0].keys():
        draw_maps(rows, figure)
    else:
        sys.exit("plot.py: these are not the columns of tracetool pivot, steps or memmap")
    figure.savefig(args.output, dpi=120)


if __name__ == "__main__":
    main()
