"""PyTorch on a GPU, for tests/gpu: torch_job.py cuda|cpu SCENE [ARGUMENT]."""

import contextlib
import ctypes
import json
import multiprocessing
import os
import sys

device, scene, *arguments = sys.argv[1:]
on_gpu = device == "cuda"
if scene == "late_import":
    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0

import torch  # noqa: E402

finish = torch.cuda.synchronize if on_gpu else lambda: None


def make_model():
    """Its kernels are long enough to time, and to let the host run ahead."""
    torch.manual_seed(0)
    width, rows = (2048, 4096) if on_gpu else (32, 8)
    with torch.device(device):
        layers = (
            torch.nn.Linear(width, width),
            torch.nn.GELU(),
            torch.nn.LayerNorm(width),
            torch.nn.Linear(width, width),
        )
        return torch.nn.Sequential(*layers), torch.randn(rows, width)


def make_step(wrap=lambda model: model):
    model, batch = make_model()
    optimizer, model = torch.optim.SGD(model.parameters(), lr=0.01), wrap(model)

    def step():
        with torch.cuda.nvtx.range("forward") if on_gpu else contextlib.nullcontext():
            loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return step


@contextlib.contextmanager
def profiled(**settings):
    with torch.profiler.profile(**settings) as profile:
        yield
        finish()
    profile.export_chrome_trace("trace.json")


def train():
    step = make_step()
    print(f"{[step() for _ in range(6)][-1].item():.5f}")


def train_in_profile():
    with profiled():
        train()


def compiled(with_profile=False):
    step = make_step(lambda model: torch.compile(model, backend="inductor" if on_gpu else "aot_eager"))
    for _ in range(3):
        step()
    finish()
    with profiled() if with_profile else contextlib.nullcontext():
        print(f"{[step() for _ in range(3)][-1].item():.4f}")


def attach():
    import tracetool

    step = make_step()
    step()
    for log in "first.bin", "second.bin":
        finish()
        with tracetool.record(log):
            step()
            finish()


def capture():
    (model, batch), graph = make_model(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(graph):
            model(batch)
    graph.keeps = model, batch
    return graph


def graph():
    replayed = capture()
    for _ in range(5):
        replayed.replay()
    finish()


def hand_over(backend):
    """The graph is captured while tracetool has CUPTI."""
    replayed, step, settings = capture(), make_step(), {}
    step()
    finish()
    try:
        if backend != "kineto":
            __import__("torch.profiler._cupti.monitor")
            config = torch.profiler._ExperimentalConfig(custom_profiler_config=json.dumps({"backend": backend}))
            settings = {"experimental_config": config}
        with profiled(**settings):
            replayed.replay()
            step()
    except Exception as error:
        if backend == "kineto":
            raise
        print(repr(error), file=sys.stderr)
        sys.exit(77)


def resident():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def after_cpu_profile():
    value = torch.zeros(8, device=device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
        value.add_(1)
    for count in 50_000, 300_000:
        before = resident()
        for _ in range(count):
            value.add_(1)
        finish()
    print(resident() - before)


def forked():
    def work():
        value = torch.zeros(8, device=device)
        for _ in range(150):
            value.sin_()
        finish()

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)


def free_memory():
    value, graph = torch.zeros(8, device=device), torch.cuda.CUDAGraph()
    value.add_(1)
    with torch.cuda.graph(graph):
        for _ in range(500):
            value.add_(1)
    for _ in range(2000):
        graph.replay()
    finish()
    print(torch.cuda.mem_get_info()[0])


late_import = train
globals()[scene](*arguments)
