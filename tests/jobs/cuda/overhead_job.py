"""Prints the seconds that a step of each workload takes: overhead_job.py cuda|cpu plain|torch.profiler."""

import contextlib
import json
import statistics
import sys
import time

import torch

device, way = sys.argv[1:]
on_gpu = device == "cuda"
finish = torch.cuda.synchronize if on_gpu else lambda: None


def trainer(model, batch, **settings):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, **settings)

    def step():
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()

    return step


def large_transformer():
    """400 million parameters on 8,192 tokens, which takes under 16 GB. The CPU gets a toy."""
    width, layers, shape = (2048, 8, (8, 1024)) if on_gpu else (64, 2, (2, 32))
    with torch.device(device):
        blocks = [torch.nn.TransformerEncoderLayer(width, 16, 4 * width, 0, batch_first=True) for _ in range(layers)]
        dtype = torch.bfloat16 if on_gpu else torch.float32
        return trainer(torch.nn.Sequential(*blocks).to(dtype), torch.randn(*shape, width, dtype=dtype), fused=on_gpu)


def launch_bound(**settings):
    with torch.device(device):
        layers = [layer for _ in range(40) for layer in (torch.nn.Linear(64, 64), torch.nn.GELU())]
        return trainer(torch.nn.Sequential(*layers), torch.randn(16, 64), **settings)


def graph_replay():
    step, graph, side = launch_bound(capturable=True), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    finish()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def time_of(step, count):
    """The median of five rounds. A profiler's stop and export are left out, in its favour."""
    rounds = []
    with (
        torch.profiler.profile(record_shapes=True, profile_memory=True)
        if way == "torch.profiler"
        else contextlib.nullcontext()
    ):
        for _ in range(1 + 5):
            began = time.perf_counter()
            for _ in range(count):
                step()
            finish()
            rounds.append((time.perf_counter() - began) / count)
    return statistics.median(rounds[1:])


workloads = {"large transformer": (large_transformer, 3), "launch-bound model": (launch_bound, 10)}
if on_gpu:
    workloads["graph replay"] = graph_replay, 50
print(json.dumps({name: time_of(make(), count) for name, (make, count) in workloads.items()}))
