"""Logs to cut and damage, and what to look for in them afterwards."""

import os
import subprocess
from pathlib import Path

from support import log_reference as ref
from support.generators import (
    EPOCH,
)
from support.log_reference import EVENTS, Event, events_block, names_block
from support.tool import BUILD, parse

EXACT = ("--time", "ns", "--no-formula-guard", "--keep-internal")


def capture(path, steps, **environment):
    command = [BUILD / "bin/train-mlp", "--steps", str(steps)]
    subprocess.run(
        command, env={**os.environ, "TRACETOOL_LOG": str(path), **environment}, stdout=subprocess.PIPE, check=True
    )
    return path


RECORDS = [
    (ref.TRACK, "s", "1", "main", "9"),
    (ref.SITE, "conv", "Conv2D", "", ""),
    (ref.PHASE_NAME, "done", "", "column"),
    (ref.SITE, "pool", "", "", "cpu"),
]


def step_events(step, site=0):
    time = EPOCH + 1000 * step
    return [
        Event(ref.ITER_START, time, site=1, step=step),
        Event(ref.ALLOC, time + 1, site=1, step=step, values=(4096 * step, 64, None, None)),
        Event(ref.PHASE, time + 20, site=site, step=step),
        Event(ref.ITER_END, time + 300, site=1, step=step),
    ]


def crafted(steps=3, extra=(), **options):
    """One block a step, between two copies of the names."""
    body = [events_block(step_events(step)) for step in range(1, steps + 1)]
    return ref.write([names_block(RECORDS), body[0], *extra, names_block(RECORDS), *body[1:]], **options)


def times(done):
    return [int(row["timestamp"]) for row in parse(done.stdout)]


def times_in(blocks):
    return sorted(event.time for block in blocks if block.kind == EVENTS for event in ref.decode(block))


def flipped(data, *offsets):
    data = bytearray(data)
    for offset in offsets:
        data[offset] ^= 0x10
    return bytes(data)


def unpacked(log):
    names = [block for block in ref.blocks(Path(log).read_bytes()) if block.kind == ref.NAMES]
    return b"".join(block.sections()[0] for block in names).decode(errors="replace").split("\ufffd")


def leaks(log, secrets):
    texts = unpacked(log)
    return [secret for secret in secrets if any(secret in text for text in texts)]
