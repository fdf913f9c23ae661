"""A seeded training job of threads, forks and changing shapes: soak_job.py SEED ROUNDS. It exits with 7."""

import multiprocessing
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn


def score(size):
    return torch.ones(size, size).matmul(torch.ones(size)).sum().item()


rng = random.Random(int(sys.argv[1]))
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.LayerNorm(16), nn.Linear(16, 1))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(int(sys.argv[2])):
    for _ in range(8):
        batch = torch.randn(rng.randrange(1, 9), rng.randrange(1, 300), 8)
        with ThreadPoolExecutor(1) as thread:
            loss = thread.submit(model, batch).result().square().mean()
        optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(loss.item().hex())
    if rng.random() < 0.02:
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(score, range(1, 9)))
    time.sleep(0.075)
sys.stdin.read()
sys.exit(7)
