"""A seeded simulation of a data-parallel job on GPUs, as each rank's profiler would write it. It keeps the truth."""

import random
from pathlib import Path
from typing import NamedTuple

from support.generators import kernel, kineto, launch, span, step_mark


class Part(NamedTuple):
    rank: int
    step: int
    kind: str
    group: str
    bytes: int
    wait: int
    transfer: int
    last_rank: int


class Job:
    """Times are in microseconds. `delay(rank, step)` is extra time in `where`: "data", or the kernel "gemm"."""

    def __init__(self, seed, ranks=4, steps=20, delay=lambda rank, step: 0, where="data", pairs=False, layers=2):
        rng = random.Random(seed)
        self.events, self.parts, self.now = [[] for _ in range(ranks)], [], [10**9] * ranks
        self.lengths = [[] for _ in range(ranks)]
        for step in range(steps):
            starts = list(self.now)
            for rank in range(ranks):
                fetch = rng.randrange(500, 900) + delay(rank, step) * (where == "data")
                name = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
                self.events[rank].append(span(name, self.now[rank], fetch, "user_annotation"))
                self.now[rank] += fetch
            for layer in range(layers):
                for rank in range(ranks):
                    extra = delay(rank, step) * (where == "gemm" and not layer)
                    self.run(rank, "aten::mm", "gemm", rng.randrange(4000, 4400) + extra)
                for first in range(0, ranks, 2) if pairs else ():
                    self.meet(rng, step, [first, first + 1], "allgather", str(1 + first // 2), 512)
                self.meet(rng, step, range(ranks), "allreduce", "0", 1000 * (layer + 1))
            for rank, start in enumerate(starts):
                self.events[rank].append(step_mark(step, start, self.now[rank] - start))
                self.lengths[rank].append(self.now[rank] - start)

    def run(self, rank, op, name, length, **args):
        events, now = self.events[rank], self.now[rank]
        events += [span(op, now, 8, **args), launch(len(events), now + 2), kernel(name, len(events), now + 10, length)]
        self.now[rank] += 10 + length

    def meet(self, rng, step, members, kind, group, elements):
        last, transfer = max(members, key=lambda rank: (self.now[rank], rank)), rng.randrange(200, 300)
        arrival, gathered = self.now[last], elements * (len(members) if kind == "allgather" else 1)
        args = {"Collective name": kind, "Process Group Name": group, "Group size": len(members), "dtype": "Float"}
        args |= {"In msg nelems": elements, "Out msg nelems": gathered}
        for rank in members:
            wait = arrival - self.now[rank]
            self.parts.append(Part(rank, step, f"all_{kind[3:]}", group, 4 * gathered, wait, transfer, last))
            self.run(rank, "record_param_comms", "ncclDevKernel_Generic", wait + transfer, **args)

    def save(self, folder="job", name="trace-{}.json", clock=lambda rank, time: 0, knows_ranks=True):
        """`clock` is how far a rank's clock is ahead."""
        Path(folder).mkdir(exist_ok=True)
        for rank, events in enumerate(self.events):
            shifted = [event | {"ts": event["ts"] + clock(rank, event["ts"])} for event in events]
            info = {"distributedInfo": {"rank": rank, "world_size": len(self.events)}} if knows_ranks else {}
            Path(folder, name.format(rank)).write_text(kineto(shifted, **info))
        return folder
