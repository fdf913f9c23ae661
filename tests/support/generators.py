"""Small seeded makers of inputs, which keep what they wrote as plain data so that tests know the answers."""

import gc
import json
import random
from pathlib import Path
from typing import NamedTuple

from support.kineto_oracle import iso

gc.set_threshold(1_000_000)  # Collecting among millions of live events would double the tests' time.

EPOCH = 1_522_540_799 * 10**9  # One second before a month ends.
SALUS_PHASES = ["queued", "inspected", "prealloced", "running", "afterDevCtx", "afterPrepInput", "afterCompute"]
SALUS_PHASES += ["afterClearInput", "afterPropOut", "done"]
TF_PHASES = {"task_ready": "NodeReady", "task_start": "Process node", "task_done": "NodeDone"}


def put(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def at(micros):
    """The time that `entry` writes for this offset."""
    return iso(EPOCH + 1000 * micros, 6)


def entry(micros, message, thread=100):
    return f"[{at(micros)}] [{thread}] [optracing] [T] {message}\n"


def tf_entry(micros, message):
    return f"{at(micros)}: I tensorflow/core/executor.cc:12] {message}\n"


def json_entry(micros, event, **fields):
    return entry(micros, f"event: {event} {json.dumps(fields)}")


def iteration(micros, edge, step, sess="s", graph=7, **more):
    fields = {"sess": sess, "stepId": step, "graphId": graph, "mainIter": True, "device": "/job:a/device:GPU:0"}
    return json_entry(micros, f"{edge}_iter", **{**fields, **more})


class Phase(NamedTuple):
    micros: int
    event: str
    op: str = "a"
    kernel: str = "Add"
    step: int = 1
    sess: str = "s"
    failed: int = 0

    def __str__(self):
        if self.event in TF_PHASES:
            node = f"3 step {self.step} {self.op} = {self.kernel}[T=DT_FLOAT](x, y)"
            return tf_entry(self.micros, f"{TF_PHASES[self.event]}: {node}")
        task = f"name={self.op}, type={self.kernel}, session={self.sess}, graphHandle=07, step_id={self.step}"
        failed = f"failed={self.failed} " * (self.event == "done")
        return entry(self.micros, f"OpItem Event ExecTask({task}) {failed}event: {self.event}", 101 + len(self.op) % 3)


def text(entries):
    return "".join(map(str, entries))


def executor_phases(seed, phases, steps=6, ops=40, sessions=("b2", "a1")):
    """Overlapping ops with equal times, retries and missing events, in order of time."""
    rng = random.Random(seed)
    kernels = ["Conv2D", "Relu", "Add", "_Send", "_Recv", "MatMul"]
    graph = [("_SOURCE", "NoOp")] + [(f"v.{i}/n-{'x' * rng.randrange(90)}", rng.choice(kernels)) for i in range(ops)]
    out = []
    for sess in sessions:
        now = 999_000
        for step in range(8, 8 + steps):
            for op, kernel in graph:
                micros = now = now + rng.choice([0, 0, 1, 7])
                failed = rng.choice([0] * 9 + [1, 2])
                for event in phases[:2] * failed + phases:
                    micros += rng.choice([0, 1, 5]) + bool(failed)
                    if rng.random() > 0.05:
                        out.append(Phase(micros, event, op, kernel, step, sess, failed))
    return sorted(out, key=lambda phase: phase.micros)


def span(name, ts, dur, cat="cpu_op", tid=1, pid=9, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def step_mark(step, ts, dur, **more):
    return span(f"ProfilerStep#{step}", ts, dur, **{"cat": "user_annotation", **more})


def launch(correlation, ts, dur=1, **more):
    return span("cudaLaunchKernel", ts, dur, **{"cat": "cuda_runtime", "correlation": correlation, **more})


def kernel(name, correlation, ts, dur, cat="kernel", stream=7, device=0):
    return span(name, ts, dur, cat, stream, device, device=device, stream=stream, correlation=correlation)


def memory(ts, size, address, tid=1, device=0, **more):
    args = {"Device Type": int(device >= 0), "Device Id": device, "Addr": address, "Bytes": size, **more}
    return {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 9, "tid": tid, "ts": ts, "args": args}


def kineto(events, **members):
    return json.dumps({"schemaVersion": 1, **members, "traceEvents": events})


OP_NAMES = ["aten::linear", "aten::addmm", "aten::mul", "a},{b", '},\n{"ph":"X"', "back\\slash\\", "é ü 数", "x]|[y"]


def training_trace(seed, steps=4, roots=60):
    """Events of steps that run the same code on two threads with other timings, their kernels running behind."""
    rng, events, correlations = random.Random(seed), [], iter(range(1, 10**9))

    def code(depth):
        inside = [rng.choice([None, code(depth - 1)]) for _ in range(rng.randrange(4))] if depth else [None]
        return rng.choice(OP_NAMES), inside

    def launch_work(now, tid):
        correlation = next(correlations)
        events.append(launch(correlation, now, rng.randrange(3), tid=tid))
        for _ in range(rng.choice([0, 1, 1, 1, 3])):
            name, cat = rng.choice([("gemm<a, b>", "kernel"), ("relu", "kernel"), ("Memcpy HtoD", "gpu_memcpy")])
            events.append(kernel(name, correlation, now + rng.randrange(3, 4000), rng.randrange(30), cat))
        return now + 3

    def execute(op, now, tid):
        args = {"Input Dims": [[rng.randrange(9)], []], "nested": [{"a": [{"ts": 1}, {"ph": "X"}]}, {"b": "},{"}]}
        events.append(event := span(op[0], now, 0, tid=tid, **args))
        for inner in op[1]:
            now += rng.randrange(2)
            now = execute(inner, now, tid) if inner else launch_work(now, tid)
        event["dur"] = now + rng.randrange(1, 4) - event["ts"]
        return event["ts"] + event["dur"]

    program = [(code(3), 1 + (2 * i > roots)) for i in range(roots)]
    events += [kernel("early", 10**9 + i, 1_000_000 + 40 * i, 30) for i in range(3)]
    now = execute(code(3), 1_000_000, 1)
    for step in range(5, 5 + steps):
        start = now
        for op, tid in program:
            now = execute(op, now + rng.randrange(3), tid)
            if rng.random() < 0.1:
                now = launch_work(now + 1, tid)
        events.append(step_mark(step, start, now - start))
        now = execute(code(1), now + 1, 1)
    return events


def timed_run(name, seed, drift=1, factors=None, calls=None, stall=None, steps=40):
    """Twelve ops of 100 to 1200 us, each with a bias of its own for the run, and noise."""
    rng, events, now = random.Random(seed), [], 1e6
    biases = [rng.gauss(1, 0.03) for _ in range(12)]
    for step in range(steps):
        start = now
        for op, bias in enumerate(biases):
            for _ in range((calls or {}).get(op, 1)):
                factor = (factors or {}).get((op, step), (factors or {}).get(op, 1)) * (5 if step == 0 else 1)
                length = round(100 * (op + 1) * bias * drift * factor * rng.gauss(1, 0.03))
                events.append(span(f"op{op}", now, length))
                now += length + (9000 if (op, step) == stall else 10)
        events.append(step_mark(step, start, now - start))
    return put(name, kineto(events))
