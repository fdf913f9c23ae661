"""PyTorch on a GPU, for test_gpu.py: torch_job.py train|out_of_memory|profile. It knows nothing of tracetool."""

import sys

import torch


def train(steps=3):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        with torch.cuda.nvtx.range("forward"):
            loss = model(torch.randn(64, 256).cuda()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def out_of_memory():
    train(1)
    try:
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        return "refused"


def profile():
    train(1)
    with torch.profiler.profile(activities=torch.profiler.supported_activities()) as profiler:
        train()
    return sorted(event.name for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA)


if __name__ == "__main__":
    print({"train": train, "out_of_memory": out_of_memory, "profile": profile}[sys.argv[1]]())
