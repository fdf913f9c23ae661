"""Three models to train on random data, for the tests and the benchmark. It runs in a Python that has torch."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.norm2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        self.relu = nn.ReLU(inplace=True)
        self.shortcut = None
        if stride > 1:
            self.shortcut = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x):
        y = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        y += x if self.shortcut is None else self.shortcut(x)
        return self.relu(y)


def resnet():
    """ResNet-18, on a batch of four images of 64 pixels."""
    layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for before, after in (64, 64), (64, 128), (128, 256), (256, 512):
        layers += [Block(before, after, after // before), Block(after, after, 1)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))
    return model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), torch.randn(4, 3, 64, 64)


def mlp():
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10))
    return model, torch.optim.Adam(model.parameters()), torch.randn(4, 16)


def transformer():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
    model = nn.Sequential(nn.Embedding(50, 16), encoder, nn.Flatten(), nn.Linear(8 * 16, 10))
    return model, torch.optim.AdamW(model.parameters()), torch.randint(50, (4, 8))


def trainer(name):
    """A function that takes one step from a fixed seed, and returns the loss."""
    torch.manual_seed(0)
    model, optimizer, batch = {"mlp": mlp, "resnet": resnet, "transformer": transformer}[name]()
    labels = torch.randint(10, (4,))

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step
