"""Plays scripts of requests to PyTorch's allocator on cuda:0: allocator_job.py PLAN RESULTS, both JSON.

A plan is one run, or a list of them that get a process each. support/allocator_runs.py makes them.
"""

import ctypes
import json
import multiprocessing
import sys
from pathlib import Path


class Gpu:
    def __init__(self, conf, capacity):
        assert not capacity, "a real device has the size that it has"
        if conf:
            self.configure(conf)
        self.streams = [torch.cuda.default_stream(), *(torch.cuda.Stream() for _ in range(3))]
        self.graphs = {}
        self.empty_cache, self.synchronize = torch.cuda.empty_cache, torch.cuda.synchronize
        self.statistics = torch.cuda.memory_stats

    def watch(self):
        """`tracetool record` has seen to it."""

    def configure(self, conf):
        newer = getattr(torch._C, "_accelerator_setAllocatorSettings", None)
        (newer if torch.__version__ >= "2.10" else torch.cuda.memory._set_allocator_settings)(conf)

    def limit(self, size):
        torch.cuda.set_per_process_memory_fraction(size / torch.cuda.get_device_properties(0).total_memory)

    def allocate(self, size, stream):
        torch.cuda.set_stream(self.streams[stream])
        try:
            return [torch.empty(size, dtype=torch.uint8, device="cuda:0")]
        except torch.cuda.OutOfMemoryError:
            return None

    def free(self, block):
        block.clear()

    def record_stream(self, block, stream):
        block[0].record_stream(self.streams[stream])

    def begin_capture(self, graph):
        torch.cuda.set_stream(self.streams[-1])
        self.graphs[graph] = torch.cuda.CUDAGraph()
        self.graphs[graph].capture_begin()

    def end_capture(self, graph):
        self.graphs[graph].capture_end()

    def drop_graph(self, graph):
        del self.graphs[graph]


def play(make_device, run):
    """Gives the statistics, how many actions were played, and the requests that failed."""
    device, blocks, failed, played = make_device(run.get("conf"), run.get("capacity")), {}, [], 0
    for action, *args in run["script"]:
        played += 1
        if action == "allocate":
            blocks[args[0]] = device.allocate(*args[1:])
            if not blocks[args[0]]:
                failed.append(args[1])
                if not run.get("goes_on"):
                    break
        elif action in ("free", "record_stream"):
            if blocks[args[0]]:
                getattr(device, action)(blocks[args[0]], *args[1:])
        else:
            getattr(device, action)(*args)
    # The log must end with the statistics, so nothing may be freed on the way out.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((device, blocks)))
    return {"statistics": device.statistics(), "played": played, "failed": failed}


def play_in_forks(make_device, plan, at_once=4):
    """CUDA has not started yet, so a fork gives each run a new allocator."""

    def child(run, pipe):
        pipe.send(play(make_device, run))

    forks, results = multiprocessing.get_context("fork"), []
    for first in range(0, len(plan), at_once):
        started = []
        for run in plan[first : first + at_once]:
            ours, its = forks.Pipe(duplex=False)
            started.append((forks.Process(target=child, args=(run, its)), ours))
            started[-1][0].start()
            its.close()  # So that reading fails if the child does.
        for process, ours in started:
            results.append(ours.recv())
            process.join()
    return results


def main(make_device):
    plan = json.loads(Path(sys.argv[1]).read_text())
    results = play_in_forks(make_device, plan) if isinstance(plan, list) else play(make_device, plan)
    Path(sys.argv[2]).write_text(json.dumps(results))


if __name__ == "__main__":
    import torch

    main(Gpu)
