"""Python around the mock's actions: mock_job.py MOCK_PROGRAM.so SCENE."""

import ctypes
import multiprocessing
import os
import sys
from unittest import mock

program = ctypes.CDLL(sys.argv[1])


def act(words):
    for word in words.split():
        action, _, number = word.partition("=")
        program.mock_act(action.encode(), ctypes.c_long(int(number or 1)))


def work():
    act("init launch=100 sleep=300 launch=50")


def forked_worker():
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()


def sudden_exit():
    work()
    os._exit(0)


def fork_of_cuda():
    act("init launch")
    worker = multiprocessing.get_context("fork").Process(target=act, args=["rank=1 op"])
    worker.start()
    worker.join()


def cuda_before_torch():
    act("init")
    with open("/proc/self/maps") as maps:
        print(*{line.split()[-1] for line in maps if "libcupti.so" in line and os.getcwd() in line})


def import_torch_for_cuda():
    import torch
    from tracetool import _build

    def refuse(torch):
        raise _build.BuildError("this PyTorch is for the CPU")

    torch.version.cuda, _build.cuda_memory_adapter = "13.0", refuse
    return torch


def profile_of_cpu():
    import tracetool

    torch = import_torch_for_cuda()
    with tracetool.record():
        act("init launch=2")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            act("kineto=0")
        act("launch=500 rival-report state")


def monitor():
    import tracetool

    import_torch_for_cuda()
    with tracetool.record():
        act("init launch=2")
        # Its bindings are generated only in a build for CUDA, and need NVIDIA's.
        for name in "torch.profiler._cupti._cupti_stubs", "cupti", "cupti.cupti":
            sys.modules[name] = mock.MagicMock()
        from torch.profiler._cupti import cupti_python

        class Library:
            def __getattr__(self, name):
                act("state")
                raise SystemExit

        cupti_python._PyLibCupti(Library()).subscribe()


def inside_a_profile():
    import tracetool

    torch = import_torch_for_cuda()
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1)
    with torch.profiler.profile(schedule=schedule):
        act("init kineto launch=2")
        with tracetool.record():
            act("launch=3")
        act("rival-report")


def block(level):
    import tracetool

    with tracetool.record(cuda={"off": False}.get(level, level)):
        act("init graph" if level != "off" else "init op")


globals()[sys.argv[2]](*sys.argv[3:])
