"""A small training loop whose process grows outside its tensors in the way that the argument names, or does not."""

import sys

import torch
from torch import nn

STEPS, MIB = 150, 1 << 20
way = sys.argv[1]
model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(64)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
batch, total, kept = torch.randn(4, 8), 0, []
if way == "mapped":
    data_set = torch.from_file("data_set", shared=True, size=STEPS * MIB, dtype=torch.uint8).view(STEPS, MIB)

for step in range(STEPS):
    loss = model(batch).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if way == "in place":
        total += loss  # line of the sum in place
    elif way == "anew":
        total = total + loss  # line of the new sum
    else:
        total += loss.detach()
    if way == "bytes":
        kept.append(b"x" * MIB)
    elif way == "mapped":
        data_set[step].max()
