"""Ordinary training scripts, which know nothing of tracetool. usage: job.py KIND"""

import os
import signal
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Noise(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return torch.randn(4).tanh()


class Fatal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        os.kill(os.getpid(), signal.SIGKILL)


def dawdle():
    until = time.monotonic() + 0.03
    while time.monotonic() < until: pass  # fmt: skip # noqa: E701 # line of dawdle


def main(kind):
    model = nn.Linear(4, 1)
    if kind == "ranks":
        torch.distributed.init_process_group("gloo", init_method=f"file://{os.path.abspath('store')}", **rank())
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    workers = {"num_workers": 2, "multiprocessing_context": kind} if kind in ("fork", "spawn") else {}
    for step, batch in enumerate(DataLoader(Noise(), 4, **({"num_workers": 1} if kind == "ranks" else workers))):
        output = model(batch)  # line of forward
        if step == 7 and kind == "killed":
            Fatal.apply(output)
        if step == 7 and kind == "raises":
            model(torch.ones(9))
        output.sum().backward()
        dawdle()
        optimizer.step()
    if kind == "ranks":
        torch.distributed.destroy_process_group()


def rank():
    return {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}


if __name__ == "__main__":
    main(sys.argv[1])
