"""Runs with mapped weights and with KV caches, each recorded into a log of its own name. It prints their sizes."""

import json

import torch
import tracetool
from torch import nn

WIDTH, LAYERS, TOKENS = 512, 4, 20


def layers():
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS)))


def infer(model):
    for _ in range(3):
        model(torch.ones(2, WIDTH))


def mapped():
    """One model after another, so that the first must be seen to go."""
    for _ in range(2):
        with torch.device("meta"):
            model = layers()
        model.load_state_dict(torch.load("weights.pt", mmap=True), assign=True)
        infer(model)
        del model


class Attention(nn.Module):
    def __init__(self, is_static):
        super().__init__()
        self.is_static = is_static
        self.register_buffer("cache", torch.zeros(1, 1, TOKENS if is_static else 0, WIDTH))  # line of the cache
        self.project = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x, position):
        key = self.project(x)
        key = torch.cat(key.chunk(2, -1)[::-1], -1)  # As a rotary embedding does. This is no cache.
        if self.is_static:
            self.cache.index_copy_(2, torch.tensor([position]), key)
        else:
            self.cache = torch.cat([self.cache, key], 2)
        return nn.functional.scaled_dot_product_attention(x, self.cache, self.cache)


def decode(is_static):
    model = Attention(is_static)
    for position in range(TOKENS):
        model(torch.ones(1, 1, 1, WIDTH), position)


torch.set_grad_enabled(False)
early = layers()
torch.save(early.state_dict(), "weights.pt")
runs = {
    "early": lambda: infer(early),
    "mapped": mapped,
    "static": lambda: decode(True),
    "growing": lambda: decode(False),
}
for name, program in runs.items():
    with tracetool.record(f"{name}.bin"):
        program()
print(json.dumps({"weights": LAYERS * WIDTH * WIDTH * 4, "cache": TOKENS * WIDTH * 4, "token": WIDTH * 4}))
