"""A small DDP job over gloo, for torchrun. usage: ddp.py STEPS [slow RANK SECONDS | hang RANK STEP]"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

dist.init_process_group("gloo")
steps, *fault = sys.argv[1:]
fault = fault if fault and int(fault[1]) == dist.get_rank() else [None]


class Batches(Dataset):
    def __len__(self):
        return int(steps)

    def __getitem__(self, step):
        if fault[0] == "slow":
            time.sleep(float(fault[2]))  # the slow line
        if fault[0] == "hang" and step == int(fault[2]):
            print("hanging", flush=True)
            time.sleep(600)  # the hanging line
        return torch.randn(8, 64)


model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Linear(64, 1)))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in DataLoader(Batches(), batch_size=None):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
