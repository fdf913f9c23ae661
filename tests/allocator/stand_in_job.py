"""allocator_job.py without a GPU: stand_in_job.py FOLDER RELEASE PLAN RESULTS, with check_allocator.py's FOLDER."""

import ctypes
import itertools
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "jobs" / "cuda"))
import allocator_job

STATS = "allocation", "segment", "active", "inactive_split"
STATS += "allocated_bytes", "reserved_bytes", "active_bytes", "inactive_split_bytes", "requested_bytes"
PARTS = STATS, ("all", "small_pool", "large_pool"), ("current", "peak", "allocated", "freed")
NAMES = [*map(".".join, itertools.product(*PARTS)), "num_alloc_retries", "num_device_alloc"]
CONTEXT = 512 << 20
FOLDER, RELEASE = Path(sys.argv.pop(1)), sys.argv.pop(1)


def load(name):
    """ctypes would bind every function at once, and the stand-in has only those that are called."""
    system = ctypes.CDLL(None)
    system.dlopen.restype, system.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    handle = system.dlopen(os.fsencode(FOLDER / name), os.RTLD_LAZY | os.RTLD_GLOBAL)
    assert handle, system.dlerror()
    return ctypes.CDLL(name, handle=handle)


class StandIn:
    def __init__(self, conf, capacity):
        capacity = capacity or 79 << 30
        self.total = capacity + CONTEXT
        self.cuda = load("libcuda.so.1")
        self.cuda.stand_in_set_memory(ctypes.c_size_t(self.total), ctypes.c_size_t(capacity))
        self.c10 = load("bindings.so")
        self.c10.allocate.restype = ctypes.c_void_p
        if conf:
            self.configure(conf)
        self.c10.start()
        self.empty_cache, self.drop_graph = self.c10.empty_cache, self.c10.drop_graph
        self.synchronize = self.cuda.cudaDeviceSynchronize

    def watch(self):
        """What the Python package does once PyTorch has started CUDA."""
        from tracetool import _log, _native

        _log.note("torch", RELEASE)
        _log.note("cuda:0", f"stand-in, {self.total} bytes")
        _native.load_cuda_memory(FOLDER / "cuda_memory.so")
        _native.watch_cuda_memory()

    def configure(self, conf):
        self.c10.configure(conf.encode())

    def limit(self, size):
        self.c10.set_fraction(ctypes.c_double(size / self.total))

    def allocate(self, size, stream):
        return self.c10.allocate(ctypes.c_size_t(size), ctypes.c_size_t(stream))

    def free(self, block):
        self.c10.release(ctypes.c_void_p(block))

    def record_stream(self, block, stream):
        self.c10.record_stream(ctypes.c_void_p(block), ctypes.c_size_t(stream))

    def begin_capture(self, graph):
        self.c10.begin_capture(ctypes.c_size_t(graph))
        self.cuda.stand_in_set_capturing(1)

    def end_capture(self, graph):
        self.cuda.stand_in_set_capturing(0)
        self.c10.end_capture(ctypes.c_size_t(graph))

    def statistics(self):
        values = (ctypes.c_int64 * len(NAMES))()
        self.c10.read_statistics(values)
        return dict(zip(NAMES, values, strict=True))


allocator_job.main(StandIn)
