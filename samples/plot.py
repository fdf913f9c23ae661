#!/usr/bin/env python3
"""Draw the CSV of `tracetool pivot`, `steps` or `memmap`. Which of them it is, is seen from its columns.

tracetool pivot --context | samples/plot.py -o ops.png
tracetool steps | samples/plot.py -o steps.png
tracetool memmap | samples/plot.py -o memory.png
"""

import argparse
import csv
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise, product, takewhile

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Row = dict[str, str]

# Okabe and Ito's palette, which stays distinct with colour blindness, and two greys.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555", "#aaaaaa"]
SPAN_INTERVALS = [("cpu_start", "cpu_end"), ("gpu_start", "gpu_end")]
BACKWARD_PREFIX = "autograd::engine::evaluate_function: "
MOST_LABELS = 60
MOST_TYPES = 24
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


def extent(rows: list[Row], times: list[str]) -> tuple[int, int]:
    moments = [nanoseconds(row[time]) for row in rows for time in times if row[time]]
    return min(moments), max(moments)


def steady_step(rows: list[Row], times: list[str]) -> list[Row]:
    """Of the steps that run the same ops and together run most, the one of median length. So it is no warm-up."""
    steps: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        steps[row.get("sess", ""), row["step"]].append(row)
    alike: dict[tuple[str, int], list[list[Row]]] = defaultdict(list)
    for (sess, step), ops in steps.items():
        if step:
            alike[sess, len(ops)].append(ops)
    if not alike:
        return max(steps.values(), key=len)
    usual = max(reversed(alike.values()), key=lambda group: (len(group) > 1, len(group) * len(group[0])))
    usual.sort(key=lambda ops: extent(ops, times)[1] - extent(ops, times)[0])
    return usual[(len(usual) - 1) // 2]


def type_of(row: Row) -> str:
    return row["kernel"].removeprefix(BACKWARD_PREFIX)


def lanes_by_type(rows: list[Row], intervals: list[tuple[str, str]]) -> dict[str, list[Row]]:
    """The types that take most time, in order of first use, and one lane for the rest."""
    spent: Counter[str] = Counter()
    for row in rows:
        lengths = [
            nanoseconds(row[end]) - nanoseconds(row[start]) for start, end in intervals if row[start] and row[end]
        ]
        spent[type_of(row)] += max(lengths, default=0)
    named = dict(spent.most_common(MOST_TYPES))
    lanes: dict[str, list[Row]] = {name: [] for name in spent if name in named}
    others = f"{len(spent) - len(named)} other types"
    for row in rows:
        lanes.setdefault(type_of(row) if type_of(row) in named else others, []).append(row)
    return {f"{plain(name, 44)} \N{MULTIPLICATION SIGN}{len(ops)}": ops for name, ops in lanes.items()}


def part_of(row: Row) -> str:
    """What colours a span: its phase where the table has `--context`, or else whether it is of the backward pass."""
    return row.get("phase") or ("backward" if row["kernel"].startswith(BACKWARD_PREFIX) else "other ops")


def draw_ops(rows: list[Row], figure: Figure) -> None:
    """A Gantt chart of one steady step: a lane for each op if there are few, and else for each type of outermost op."""
    columns = list(rows[0])
    times = list(takewhile(lambda column: column != "module", columns[columns.index("kernel") + 1 :]))
    if not times or times[0].endswith("_ns"):
        sys.exit("plot.py: the chart needs the times of events, so leave out --durations")
    has_spans = times[0] == "cpu_start"
    intervals = SPAN_INTERVALS if has_spans else list(pairwise(times))
    rows = steady_step(rows, times)
    sess, step = rows[0].get("sess", ""), rows[0]["step"]
    origin, _ = extent(rows, times)
    if len(rows) <= MOST_LABELS:
        lanes = [(plain(row["op"]), [row]) for row in rows]
    else:
        outermost = [row for row in rows if "@" not in row["op"].removesuffix("@device")]
        lanes = list(lanes_by_type(outermost or rows, intervals).items())

    has_device = has_spans and any(row["gpu_start"] for row in rows)
    bars: dict[str, list[tuple[float, float, float, float]]] = defaultdict(list)
    for y, (_, ops) in enumerate(lanes):
        for row, (start, end) in product(ops, intervals):
            if not row[start] or not row[end]:
                continue
            label, low, high = part_of(row) if has_spans else f"{start} to {end}", y - 0.4, y + 0.4
            if start == "gpu_start":
                label, low = "on the GPU", y
            elif has_device:
                high = y
            left, right = ((nanoseconds(row[time]) - origin) / 1e6 for time in (start, end))
            bars[label].append((left, right, low, high))

    figure.set_size_inches(12, 1.5 + 0.2 * len(lanes))
    axes = figure.subplots()
    for number, (label, corners) in enumerate(bars.items()):
        axes.add_collection(boxes(corners, COLOURS[number % len(COLOURS)], plain(label)))
    axes.autoscale()
    axes.set_ylim(len(lanes), -1)
    axes.set_yticks(range(len(lanes)), [name for name, _ in lanes], fontsize=9)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    title = f"Ops of step {step}" if step else "Ops outside any step"
    axes.set(title=plain(f"{title}, {sess}" if sess else title), xlabel="time (ms)")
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
