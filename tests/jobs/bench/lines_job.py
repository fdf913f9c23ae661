"""Times some loops, and prints nanoseconds a line. usage: lines_job.py bare|tracetool|line_profiler"""

import json
import sys
import time

ROUNDS = 4000


def straight():
    for i in range(ROUNDS):
        a = i + 1
        b = a * 2
        a = b - i
        b = a & 7


def calling():
    def marked(i):
        return i + 1

    for i in range(ROUNDS):
        marked(i)


def unmarked():
    for i in range(ROUNDS):
        a = i + 1
        b = a * 2
        a = b - i
        b = a & 7


def around_unmarked():
    unmarked()


if sys.argv[1] == "tracetool":
    from tracetool import profile
elif sys.argv[1] == "line_profiler":
    from line_profiler import LineProfiler

    def profile(function):
        profiler = LineProfiler()
        for code in function.__code__.co_consts:  # It leaves out nested functions unless it is told of them.
            if isinstance(code, type(function.__code__)):
                nested = type(function)(code, {})
                profiler.add_function(nested)
                constants = [nested.__code__ if each is code else each for each in function.__code__.co_consts]
                function.__code__ = function.__code__.replace(co_consts=tuple(constants))
        return profiler(function)
else:

    def profile(function):
        return function


def nanoseconds(function, calls):
    start = time.perf_counter_ns()
    for _ in range(calls):
        function()
    return (time.perf_counter_ns() - start) / calls / ROUNDS


def burst(function):
    time.sleep(0.004)  # For the recorder to catch up.
    return nanoseconds(function, 1)


straight, calling, around_unmarked = map(profile, (straight, calling, around_unmarked))
results = {"sustained": nanoseconds(straight, 100) / 5}
for function, lines in (straight, 5), (calling, 3), (around_unmarked, 5):
    results[function.__name__] = min(burst(function) for _ in range(12)) / lines
print(json.dumps(results))
