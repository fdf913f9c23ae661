"""An ordinary PyTorch script, which knows nothing of tracetool: a small network learns to tell stripes' directions."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"

labels = torch.randint(2, (3200,))
stripes = torch.randn(len(labels), 1, 1, 32).expand(-1, -1, 32, -1)
images = torch.where(labels.bool().view(-1, 1, 1, 1), stripes, stripes.mT) + torch.randn(stripes.shape)

model = nn.Sequential(
    nn.Conv2d(1, 16, 3),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 2),
).to(device)
optimizer = torch.optim.Adam(model.parameters(), 0.01)

for image, label in DataLoader(TensorDataset(images, labels), batch_size=32):
    loss = nn.functional.cross_entropy(model(image.to(device)), label.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.4f}")
