"""A small model trained for STEPS steps, one of which waits for its data. usage: week_job.py STEPS SLOW_STEP"""

import sys
import time

import torch

steps, slow = map(int, sys.argv[1:])
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
optimizer = torch.optim.Adam(model.parameters())


def wait_for_data():
    time.sleep(0.25)


for step in range(steps):
    if step == slow:
        wait_for_data()
    inputs, labels = torch.randn(16, 32), torch.randint(4, (16,))
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
