"""Eight layers of 1 MiB under DDP or FSDP2, for torchrun with two ranks. usage: memory_parallel.py ddp|fsdp"""

import sys

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
model = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(8)))
if sys.argv[1] == "ddp":
    model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=2)
else:
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    for part in [*model, model]:
        fully_shard(part, mesh=mesh, reshard_after_forward=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for _ in range(4):
    output = model(torch.ones(2, 512))
    if sys.argv[1] == "fsdp":
        torch.empty(32 << 20, dtype=torch.uint8)  # Puts the peak where all the weights are gathered.
    output.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
