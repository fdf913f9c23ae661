"""Loops whose steps differ. Each is recorded into a log of its name."""

import io
import time

import torch
import tracetool
from torch import nn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.data import DataLoader


def train():
    """Four epochs of ten steps, each of three micro-batches, with an evaluation and a checkpoint between them."""
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(4):
        model.train()
        for index, batch in enumerate(DataLoader(torch.ones(30, 8))):
            if epoch and not index:
                torch.save(model.state_dict(), io.BytesIO())
                time.sleep(0.05)
            if (epoch, index) == (2, 15):
                batch.cumsum(0)
                time.sleep(0.3)
            model(batch).sum().backward()
            if index % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()
        model.eval()
        with torch.no_grad():
            for batch in DataLoader(torch.ones(2, 8)):
                model(batch)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 8)

    def forward(self, tokens, cache):
        x = self.embed(tokens)[None, None]
        cache = torch.cat([cache, x], 2)
        return scaled_dot_product_attention(x, cache, cache), cache


def generate():
    model = Decoder()
    with torch.no_grad():
        for prompt in 5, 7:
            cache = torch.zeros(1, 1, 0, 8)
            for length in prompt, 1, 1, 1:
                _, cache = model(torch.zeros(length, dtype=torch.long), cache)


for loop in train, generate:
    with tracetool.record(f"{loop.__name__}.bin"):
        loop()
with torch.profiler.profile(schedule=torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=1)) as profiler:
    model = nn.Linear(8, 1)
    for _ in range(2):
        for _ in range(3):
            model(torch.ones(8)).sum().backward()
        model.weight.grad.norm()
        profiler.step()
profiler.export_chrome_trace("profiled.json")
