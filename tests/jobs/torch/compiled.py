"""Runs compiled models, and prints what the compiler did and what they computed as JSON."""

import gc
import json
import sys

import torch
import tracetool
from torch import nn
from torch._dynamo.utils import counters

BACKEND = sys.argv[1]
torch._dynamo.config.error_on_recompile = True


class Marked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))

    @tracetool.profile
    def forward(self, x):
        tracetool.step(len(x), kind="inside", tokens=x.numel())
        tracetool.disable_recording()
        tracetool.enable_recording()
        tracetool.begin("request").end()
        with tracetool.span("inside"):
            return self.layers(x)


def whole_model():
    model = Marked()
    optimizer, compiled = (
        torch.optim.SGD(model.parameters(), 0.1),
        torch.compile(model, fullgraph=True, backend=BACKEND),
    )

    def step(batch):
        loss = compiled(batch).sum()
        loss.backward()
        optimizer.step()
        return loss

    return step


def whole_step():
    model = nn.Sequential(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    @torch.compile(backend=BACKEND)
    def step(batch):
        with tracetool.span("with a break inside"):
            loss = model(batch).sum()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def inference():
    model = nn.Sequential(nn.Linear(4, 1))
    return torch.no_grad()(torch.compile(lambda batch: model(batch).sum(), fullgraph=True, backend=BACKEND))


def whole_loop():
    model = nn.Linear(4, 1)

    @torch.compile(backend="eager")
    def fit(batch):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for rows in torch.utils.data.DataLoader(batch):
            model(rows).sum().backward()
            optimizer.step()

    fit(torch.ones(2, 4))


losses = []
for build in (whole_model, whole_step, inference) if BACKEND != "inductor" else (whole_model,):
    torch.manual_seed(0)
    step = build()
    if sys.argv[2] == "blocks":  # Compiled under capture, and then run without it and under it again.
        for path in f"{build.__name__}.bin", None, "again.bin":
            with tracetool.record(path) if path else tracetool.span("off"):
                losses += [step(torch.randn(2, 4)).item() for _ in range(5)]
    else:
        losses += [step(torch.randn(2, 4)).item() for _ in range(15)]
    del step
    gc.collect()
if BACKEND != "inductor":
    torch._dynamo.config.error_on_recompile = False
    with tracetool.record("whole_loop.bin") if sys.argv[2] == "blocks" else tracetool.span("off"):
        whole_loop()
breaks = sum(counters["graph_break"].values())
print(json.dumps({"losses": losses, "breaks": breaks, "graphs": counters["stats"]["unique_graphs"]}))
