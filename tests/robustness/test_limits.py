"""What is past a limit is refused in little memory, and no shape of input takes quadratic time."""

import bz2
import gzip
import json
import os
import resource
import subprocess
import zlib

import pytest

from support import log_reference as ref
from support.generators import Phase, entry, kernel, kineto, launch, memory, put, span, step_mark, text
from support.logs import crafted, step_events
from support.specimens import DEVICE, EVENTS, MEMORY, TIME, questions
from support.tool import EXHAUSTIVE, SANITIZED, capped, info, run, tried

pytestmark = pytest.mark.skipif(SANITIZED, reason="sanitizers cannot run under a limit on address space")
MIB = 1 << 20
EVENT = '{"ph":"X","ts":1,"dur":1,"name":'


def zstd(data, *flags):
    return subprocess.run(["zstd", *flags], input=data, capture_output=True, check=True).stdout


def long_block():
    block = ref.events_block(step_events(9))
    return crafted(extra=[block]).replace(block.header(), block.header(size=2**32 - 1))[:-80]


def inflating_block():
    packed = zlib.compress(bytes(MIB), wbits=-15)
    payload = ref.varint(2**40) + ref.varint(len(packed)) + packed
    return crafted(extra=[ref.Block(ref.EVENTS, raw_size=2**31, count=1, payload=payload)])


def sparse_graph():
    put("input", '{"tensors": [' + " " * MIB)
    os.truncate("input", 257 * MIB)


PAST = {
    "a line": (lambda: entry(1, "x" * 33 * MIB), "a line is longer than the limit of 32 MiB"),
    "a JSON value": (lambda: f'[{EVENT}"{"x" * 33 * MIB}"}}]', "longer than the limit of 32 MiB"),
    "a row": (lambda: "time,event\n1," + "x" * 33 * MIB, "a row is longer than the limit of 32 MiB"),
    "a pickle's string": (lambda: b"\x80\x04X\xff\xff\xff\x7f" + bytes(MIB), "32 MiB"),
    "a name in JSON": (lambda: f'[{EVENT}"{"x" * 9 * MIB}"}}]', "8 MiB"),
    "a name in text": (lambda: str(Phase(1, "done", "x" * 9 * MIB)), "8 MiB"),
    "a name in CSV": (lambda: "time,event,op\n1,done," + "x" * 9 * MIB + "\n", "8 MiB"),
    "arguments": (lambda: kineto([span("a", 1, 1, **{f"k{n}": n for n in range(5000)})]), "4096"),
    "nesting in JSON": (lambda: f'[{EVENT}"a","args":{{"a":' + "[" * 10**6, "nest"),
    "nesting in a pickle": (lambda: b"\x80\x04" + b"](" * 10**5 + b"e" * 10**5 + b".", "nest"),
    "nesting in a graph": (lambda: '{"tensors":' + "[" * 10**6, "depth"),
    "a graph file": (sparse_graph, "256 MiB"),
    "a block": (long_block, "damaged"),
    "a block, unpacked": (inflating_block, "larger than 32 MiB"),
    "gzip's ratio": (lambda: gzip.compress(b"\n" * 8 * MIB) * 128, "1000 times its size"),
    "bzip2's ratio": (lambda: bz2.compress((b" " * 999 + b"\n") * 1000) * 10**4, "1000 times its size"),
    "zstd's ratio": (lambda: zstd(crafted()) + zstd(bytes(8 * MIB)) * 10**4, "1000 times its size"),
    "the ratio of layers": (lambda: gzip.compress(gzip.compress(b"0" * 99 + b"\n") * 10**4) * 999, "1000 times"),
    "layers": (lambda: zstd(zstd(zstd(zstd(zstd(b"[]"))))), "more than 4 times"),
    "zstd's window": (lambda: b"\x28\xb5\x2f\xfd\x00\xa0" + bytes(99), "window is over the limit of 128 MiB"),
}


def seconds_used():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@pytest.mark.parametrize("limit", PAST)
def test_what_is_past_a_limit_is_refused_by_name_in_little_memory(limit):
    make, words = PAST[limit]
    if content := make():
        put("input", content)
    before = seconds_used()
    said = run("schedule" if "graph" in limit else "info", "input", preexec_fn=capped, status=1).stderr
    assert words in said and "input" in said
    tried(round(1000 * (seconds_used() - before)), f"ms to refuse {limit}")
    os.remove("input")


def test_what_is_just_within_the_limits_is_read():
    nested = json.loads("[" * 250 + "]" * 250)
    put("input", gzip.compress(kineto([span("x" * 3 * MIB, 1, 1, a=nested)]).encode(), 1))
    assert info("input", preexec_fn=capped)["cpu_ops"] == "1"


def nested(count):
    """Each op is inside the one before, launches a kernel and takes memory."""
    kinds = "cpu_op", "cpu_op", "user_annotation", "python_function"
    events = [span(f"a{n % 7}", 10 + 4 * n, 8 * (count - n), kinds[n % 4]) for n in range(count)]
    for n in range(0, count, 4):
        events += [launch(n + 1, 11 + 4 * n), kernel("k", n + 1, 12 + 4 * n, 2), memory(13 + 4 * n, 512, 512 * n + 512)]
    return kineto([step_mark(1, 1, 9 * count), *events])


def distinct(count):
    ops = ",".join(f'{{"ph":"X","cat":"cpu_op","ts":{9 + 2 * n},"dur":1,"name":"a{n}"}}' for n in range(count))
    return f"[{json.dumps(step_mark(1, 1, 3 * count))},{ops}]"


def backwards(count):
    events = []
    for n in range(count // 5):
        events += [span("a", 10 * n + 1, 5), launch(n + 1, 10 * n + 2), kernel("k", n + 1, 10 * n + 4, 3)]
        events += [memory(10 * n + 3, (512, -512)[n % 2], 512 * (count - n // 2)), step_mark(n, 10 * n, 9)]
    return kineto(events[::-1])


def backwards_text(count):
    return text(Phase(n, ("running", "done")[n % 2], f"a{n // 2}", step=n // 100) for n in reversed(range(count)))


def backwards_csv(count):
    edges = (f"{n},cpu_{'start' if n < count // 2 else 'end'},a{min(n, count - 1 - n)}\n" for n in range(count))
    return "time,event,kernel\n" + "".join(reversed(list(edges)))


SHAPES = nested, distinct, backwards, backwards_text, backwards_csv
# How the commands start that need what a shape lacks. Every other must reach its answer.
NO_SOURCE = "summary --by module", "lines"
NO_MEMORY = *NO_SOURCE, "memory", "memmap", "whatif", "plot mem"
REFUSED = {
    nested: NO_SOURCE,
    distinct: NO_MEMORY,
    backwards: NO_SOURCE,
    backwards_text: NO_MEMORY,
    backwards_csv: (*NO_MEMORY, "plot steps"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_shape_takes_quadratic_time(shape):
    """At the full size, that would be hours. Each command is stopped after a minute of the processor's time."""
    count = 10**6 if EXHAUSTIVE else 20_000
    run("import", put("input", shape(count)), "-o", "log.bin")
    assert int(info("log.bin")["events"]) >= count
    asked = questions(EVENTS, TIME, DEVICE, MEMORY) if EXHAUSTIVE else questions("pivot; summary; memory --peak")
    for words in asked:
        limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CPU, (60, 60))}
        fails = " ".join(words).startswith(REFUSED[shape]) and "--failed" not in words
        said = run(*words, "log.bin", "-o", "/dev/null", status=1 if fails else 0, **limit).stderr
        assert "out of memory" not in said
    tried(len(asked), f"commands on {count:,} events: {shape.__name__}")


def test_folded_stacks_are_cut_at_a_depth_and_keep_their_time():
    done = run("export", "--as", "folded", put("input", kineto([span("a", n, 2 * (5000 - n)) for n in range(1, 5000)])))
    stacks = [line.rsplit(b" ", 1) for line in done.stdout.splitlines()]
    assert max(stack.count(b";") for stack, _ in stacks) == 4095 and "4096 frames" in done.stderr
    assert sum(int(weight) for _, weight in stacks) == 2 * 4999 * 1000
