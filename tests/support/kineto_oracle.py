"""A second implementation of `pivot` for PyTorch's traces: whole file in memory, exact decimals, and no cleverness."""

import bisect
import functools
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

OPS = {"cpu_op", "Operator"}
CALLS = re.compile(r"Runtime|\w+_(runtime|driver)")
WORK = {"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"}
STEP_MARK = re.compile(r"ProfilerStep#(\d+)")


@dataclass(slots=True)
class Span:
    name: str
    category: str
    thread: tuple
    start: int
    end: int
    place: int
    correlation: int | None
    external_id: int | None
    came_first: bool = False  # It has no length, and ran before the ops that start at its instant.
    around: list = field(default_factory=list)  # The ops that it is in, outermost first.
    step: int | None = None
    op: str = ""
    work: list = field(default_factory=list)  # (call, device event) pairs launched inside it.

    def order(self):
        return self.start, not self.came_first, -self.end, self.place


def nanoseconds(microseconds):
    return round(Decimal(microseconds) * 1000)


@functools.cache
def date(seconds):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def iso(ns, digits=9):
    return f"{date(ns // 10**9)}.{ns % 10**9:09}"[: 20 + digits]


def spans_of(trace):
    top = trace if isinstance(trace, dict) else {"traceEvents": trace}
    spans = []
    for place, event in enumerate(top["traceEvents"]):
        if event.get("ph") == "X":
            start = top.get("baseTimeNanoseconds", 0) + nanoseconds(event["ts"])
            thread, args = (str(event["pid"]), str(event["tid"])), event.get("args", {})
            ids = args.get("correlation"), args.get("External id")
            end = start + nanoseconds(event["dur"])
            spans.append(Span(event["name"], event.get("cat", ""), thread, start, end, place, *ids))
    return sorted(spans, key=Span.order)


def union_length(intervals):
    total, reached = 0, None
    for start, end in sorted(intervals):
        reached = start if reached is None else max(reached, start)
        total += max(0, end - reached)
        reached = max(reached, end)
    return total


class Oracle:
    """`trace` is parsed JSON whose numbers with fractions were kept as text."""

    def __init__(self, trace):
        spans = spans_of(trace)
        hosts = [s for s in spans if s.category in OPS or s.category == "user_annotation"]
        self.marks = [s for s in hosts if STEP_MARK.fullmatch(s.name)]
        self.ops = [s for s in hosts if s.category in OPS and not STEP_MARK.fullmatch(s.name)]
        self.calls = [s for s in spans if CALLS.fullmatch(s.category)]
        self.work = [s for s in spans if s.category in WORK]
        self.lasting = {(s.thread, s.start) for s in spans if s.end > s.start}
        rank = isinstance(trace, dict) and trace.get("distributedInfo", {}).get("rank")
        self.sess = f"rank{rank}" if type(rank) is int else f"pid{(self.ops + self.calls)[0].thread[0]}"
        self.break_ties()
        self.nest()
        self.name_ops()
        self.loose = self.join()

    def break_ties(self):
        outermost = {(op.thread, op.start): op for op in reversed(self.ops) if op.end > op.start}
        for op in self.ops:
            rival = outermost.get((op.thread, op.start))
            if op.start == op.end and rival and op.external_id and rival.external_id:
                op.came_first = op.external_id < rival.external_id
        self.ops.sort(key=Span.order)

    def holds(self, outer, inner):
        if inner.start == inner.end == outer.end and inner.thread == outer.thread:
            if outer.start == outer.end:
                return outer.came_first == inner.came_first
            return inner.came_first or (inner.thread, inner.start) not in self.lasting
        return outer.start <= inner.start < outer.end

    def nest(self):
        starts, open_ops = [mark.start for mark in self.marks], defaultdict(list)
        for span in sorted(self.ops + self.calls, key=Span.order):
            span.around = [op for op in open_ops[span.thread] if self.holds(op, span)]
            if span.category in OPS:
                open_ops[span.thread] = [*span.around, span]
            for mark in self.marks[: bisect.bisect_right(starts, span.start)][-1:]:
                if self.holds(mark, span):
                    span.step = int(mark.name.split("#")[1])

    def name_ops(self):
        seen = Counter()
        for op in self.ops:
            suffix = f"@{op.around[0].op}" if op.around else ""
            seen[op.step, op.name, suffix] += 1
            op.op = f"{op.name}#{seen[op.step, op.name, suffix]}{suffix}"

    def join(self):
        """Give each op its device work, and return the (call, device event) pairs that no op launched."""
        calls = {call.correlation: call for call in self.calls if call.correlation is not None}
        loose = []
        for work in self.work:
            call = calls.get(work.correlation)
            for op in call.around if call else []:
                op.work.append((call, work))
            if not call or not call.around:
                loose.append((call, work))
        return loose

    def pivot(self, top_level=False):
        """Rows of sess, step, name, op, kernel, cpu_start, launch, cpu_end, gpu_start, gpu_end."""
        rows, seen = [], Counter()
        for op in self.ops:
            if not (top_level and op.around):
                launch = min((call.start for call, _ in op.work), default=None)
                gpu_start = min((work.start for _, work in op.work), default=None)
                gpu_end = max((work.end for _, work in op.work), default=None)
                rows.append((op.step, op.op, op.name, op.start, launch, op.end, gpu_start, gpu_end))
        for call, work in self.loose:
            step = call and call.step
            seen[step, work.name] += 1
            op = f"{work.name}#{seen[step, work.name]}@device"
            rows.append((step, op, work.name, None, call and call.start, None, work.start, work.end))
        rows.sort(key=lambda row: ([2**64 if n is None else n for n in (*row[3:], row[0])], row[1].encode()))
        return [(self.sess, step, f"{op}[{kernel}]", op, kernel, *times) for step, op, kernel, *times in rows]

    def durations(self):
        """The same rows, with cpu_ns, to_launch_ns, launch_to_gpu_ns and gpu_ns."""

        def between(start, end):
            return None if start is None or end is None else end - start

        return [
            (*names, between(start, end), between(start, launch), between(launch, first), between(first, last))
            for *names, start, launch, end, first, last in self.pivot()
        ]
