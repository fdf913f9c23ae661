"""Every way in and out of a frame. usage: control_flow.py run|count marked|all

With `count` it prints what sys.settrace makes of the marked functions, or of all: hits by line, and entries by name.
"""

import asyncio
import contextlib
import json
import sys
import threading

import tracetool

profile = tracetool.profile


def unmarked(n):
    return n + 1


@profile
def loops(n):
    total = 0
    for i in range(n):
        if i % 2:
            continue
        total += unmarked(
            i,
        )
    while n: n -= 1  # fmt: skip  # noqa: E701
    squares = [i * i for i in range(4) if i]
    return sum(x for x in squares) + max(squares, key=lambda x: -x) + len({i: i for i in squares})


@profile
def recurse(n):
    if n < 2:
        return n
    return recurse(n - 1) + recurse(n - 2)


@profile
def echo():
    try:
        while True:
            try:
                got = yield 1
                yield from range(got or 0)
            except KeyError:
                yield 2
    finally:
        unmarked(0)


@profile
def generators():
    def local():
        yield from echo()

    for items in echo(), local():
        next(items)
        items.send(2)
        next(items)
        items.throw(KeyError)
        items.close()
    local().close()
    with contextlib.suppress(KeyError):
        local().throw(KeyError)


@profile
def fails(depth):
    try:
        if not depth:
            raise ValueError
        fails(depth - 1)
    finally:
        depth += 1


@profile
def exceptions():
    @contextlib.contextmanager
    def guard():
        try:  # noqa: SIM105
            yield
        except ValueError:
            pass

    for _ in range(2):
        with guard(), guard():
            fails(2)
    try:
        fails(0)
    except KeyError:
        pass
    except ValueError:
        return


@profile
async def ticks(n):
    for i in range(n):
        await asyncio.sleep(0)
        yield i


@profile
async def consume(n):
    async for _ in ticks(n):
        await asyncio.sleep(0)


@profile
async def coroutines():
    doomed = asyncio.ensure_future(consume(100))
    await asyncio.gather(consume(2), consume(3))
    doomed.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await doomed


class Worker(threading.Thread):
    def run(self):
        loops(300)


def main():
    loops(5)
    recurse(6)
    generators()
    exceptions()
    asyncio.run(coroutines())
    threads = [Worker(), Worker(), threading.Thread(target=recurse, args=(8,))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


hits, entries = [], []


def count(frame, event, argument):
    code = frame.f_code
    is_marked = code.co_name not in ("unmarked", "run", "main")
    if code.co_filename != __file__ or not (is_marked or sys.argv[2] == "all"):
        return None
    if event == "line":
        hits.append(frame.f_lineno)
    elif event == "call":
        entries.append(code.co_name)
    return count


if sys.argv[1] == "count":
    threading.settrace(count)
    sys.settrace(count)
main()
if sys.argv[1] == "count":
    sys.settrace(None)
    print(json.dumps([{key: keys.count(key) for key in set(keys)} for keys in (hits, entries)]))
