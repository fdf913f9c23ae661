"""What an event costs a C program, beside LTTng-UST, uftrace and fprintf."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time

from harness import BUILD, CORES, facts, output, report


@contextlib.contextmanager
def lttng_session():
    """Under a daemon of its own, with buffers that no burst fills."""

    def lttng(*args):
        return output("lttng", "--no-sessiond", *args)

    shutil.rmtree("lttng", ignore_errors=True)
    with subprocess.Popen(["lttng-sessiond", "--quiet", "--no-kernel"]) as daemon:
        try:
            time.sleep(1)
            if daemon.poll() is not None:
                sys.exit("lttng-sessiond did not start; is another one running?")
            lttng("create", "bench", "--output", os.path.abspath("lttng"))
            lttng("enable-channel", "--userspace", "--subbuf-size", "1M", "--num-subbuf", "8", "wide")
            lttng("enable-event", "--userspace", "--channel", "wide", "bench:phase")
            lttng("start")
            yield
            lttng("destroy")
        finally:
            daemon.terminate()


def recorded_events(way):
    if way == "tracetool":
        return int(facts("event_cost.bin")["events"])
    if way == "lttng":
        return int(
            re.search(r"(\d+) Event messages", output("babeltrace2", "lttng", "-csink.utils.counter", "-pstep=+0"))[1]
        )
    return 2 * int(re.search(r"(\d+) +traced", output("uftrace", "report", "--no-pager", "-f", "call"))[1])


def event_cost(way, threads):
    prefix = ["uftrace", "record", "--no-libcall", "--no-event", "--no-pager"] if way == "uftrace" else []
    with lttng_session() if way == "lttng" else contextlib.nullcontext():
        cost, events = output(*prefix, BUILD / f"tests/bench/event_cost_{way}", threads).split()
    if way not in ("counter", "fprintf") and recorded_events(way) != int(events):
        sys.exit(f"{way} did not record every event")
    return float(cost)


def bench_capture():
    for threads in sorted({1, CORES}):
        print(f"A captured event, on {'every core at once' if threads > 1 else 'one thread'}")
        bare, us = (event_cost(way, threads) for way in ("counter", "tracetool"))
        report(
            f"ours, {us:.1f} ns", f"{us / bare:.2f} times the counter's {bare:.1f} ns", "1.5 times", us <= 1.5 * bare
        )
        for way in "lttng", "uftrace", "fprintf":
            them = event_cost(way, threads)
            report(f"{way}, {them:.1f} ns", f"{them / us:.1f} times ours", "5 times", them >= 5 * us)

    print("Other kinds of event")
    lines = output(BUILD / "tests/programs/bench_capture").splitlines()
    got = {key: float(value) for key, value in map(str.split, lines) if key != "clock"}
    bare = got["counter_read_ns"]
    for what, key in (
        ("in a burst, the slowest kind", "event_ns"),
        ("alloc or free, with several threads recording", "memory_among_threads_ns"),
    ):
        report(what, f"{got[key]:.1f} ns, {got[key] / bare:.2f} times", "1.5 times", got[key] <= 1.5 * bare)
    report("with capture off", f"{got['off_ns']:.2f} ns", "under 1 ns", got["off_ns"] < 1)
    report("sustained, with the writer", f"{got['sustained_events_per_s'] / 1e6:.1f} million events a second")
