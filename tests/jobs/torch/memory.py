"""Runs whose memory is known, each recorded into a log of its own name. It prints the sizes that PyTorch gives."""

import json

import torch
import tracetool
from torch import nn

MB = 1_000_000
kept = []


def take_and_keep():
    torch.empty(100 * MB, dtype=torch.uint8)
    whole = torch.empty(MB, dtype=torch.uint8)
    kept.extend([whole[:10], whole.view(1000, -1)])


@tracetool.profile
def callee():
    take_and_keep()  # line of the call


@tracetool.profile
def train(keep):
    model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 8))
    model[0].requires_grad_(False)
    optimizer = torch.optim.SGD(model[2:].parameters(), lr=0.01, momentum=0.9)
    x, y, results = torch.randn(512, 64), torch.randint(8, (512,)), []
    for _ in range(12):
        optimizer.zero_grad()
        out = model(x)  # line of the forward pass
        loss = nn.functional.cross_entropy(out, y)  # line of the loss
        loss.backward()  # line of the backward pass
        optimizer.step()
        results.append(keep(model, x, loss))
    return model


def evaluated(model, x, loss):
    return model(x).sum()  # line of the evaluation


def resumed():
    """Adagrad makes its state ahead, as loading a checkpoint does."""
    weight, x, hits = torch.ones(1000, requires_grad=True), torch.ones(3000), torch.zeros(3000)
    optimizer = torch.optim.Adagrad([weight])
    for _ in range(4):
        (weight * x[:1000]).sum().backward()
        hits += x
        optimizer.step()


def joined():
    model, whole = nn.Linear(64, 8), torch.zeros(0, 8)
    for _ in range(8):
        whole = torch.cat([whole, model(torch.ones(16, 64)).detach()])


def stepless():
    results = []
    for _ in range(100):
        results.append(torch.ones(100))  # line of the results


for program in resumed, joined, stepless:
    with tracetool.record(f"{program.__name__}.bin"):
        program()
with tracetool.record("callee.bin"):
    callee()
kept.clear()
for name, keep in {
    "leaky": lambda m, x, loss: loss,
    "fixed": lambda m, x, loss: loss.item(),
    "graph": evaluated,
    "detached": lambda m, x, loss: loss.detach(),
}.items():
    with tracetool.record(f"{name}.bin"):
        model = train(keep)
sizes = {"all": model.parameters(), "trained": model[2:].parameters()}
print(json.dumps({name: sum(tensor.nbytes for tensor in tensors) for name, tensors in sizes.items()}))
