"""Marked functions that take and free memory at random, in every kind of control flow. usage: allocations.py SEED"""

import contextlib
import ctypes
import itertools
import random
import sys
import threading

import tracetool

capture = ctypes.CDLL("libtracetool-capture.so.0")
POOL = capture.tt_define_allocator(b"pool", b"cpu")
rng, addresses, live = random.Random(int(sys.argv[1])), itertools.count(4096, 4096), []


def churn():
    for _ in range(rng.randrange(3)):
        with contextlib.suppress(IndexError):
            if rng.random() < 0.5:
                capture.tt_emit_mem_free(POOL, ctypes.c_uint64(live.pop()))
                continue
        address = next(addresses)
        capture.tt_emit_mem_alloc(POOL, ctypes.c_uint64(address), ctypes.c_uint64(rng.randint(1, 10_000)))
        live.append(address)


@tracetool.profile
def recurse(depth):
    churn()
    for _ in range(rng.randrange(3) if depth else 0):
        recurse(depth - 1)
    if rng.random() < 0.1:
        raise ValueError(churn())


@tracetool.profile
def generate():
    try:
        while True:
            churn(), (yield), churn()
    finally:
        churn()


@tracetool.profile
def work():
    for _ in zip(range(6), generate(), strict=False):
        try:
            recurse(3)
        except ValueError:
            churn()
        [churn() for _ in range(2)]


@tracetool.profile
def main():
    for _ in range(5):
        tracetool.step()
        helper = threading.Thread(target=work)
        helper.start()
        work()
        helper.join()


sys.setswitchinterval(1e-5)
main()
