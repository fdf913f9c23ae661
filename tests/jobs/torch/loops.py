"""Records many kinds of loop, each into a log of its name, from a process that has imported torch already.

Each has six iterations, and each iteration makes its data with one `aten::randn`.
"""

import gc
import sys
import threading
import warnings

import torch
import torch.utils.checkpoint
import tracetool
from torch import nn
from torch.utils.data import DataLoader, Dataset

N = 6
LOOPS = {}


def loop(function=None, **options):
    """The function builds what it needs, yields, and then runs under capture."""
    if function is None:
        return lambda function: loop(function, **options)
    LOOPS[function.__name__] = function, options
    return function


class Noise(Dataset):
    transform = nn.Tanh()

    def __len__(self):
        return N

    def __getitem__(self, index):
        return self.transform(torch.randn(4))


def net():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1)


def batches():
    return (torch.randn(2, 4) for _ in range(N))


def train(model, optimizers, data):
    for batch in data:
        model(batch).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
        model.zero_grad()


@loop
def plain():
    model = net()
    optimizer = sgd(model)
    yield
    train(model, [optimizer], batches())
    torch.ones(1).item()


@loop
def built_under_capture():
    yield
    model = net()
    train(model, [sgd(model)], DataLoader(Noise()))


@loop
def two_optimizers():
    model = net()
    optimizers = [sgd(model[0]), sgd(model[2])]
    yield
    train(model, optimizers, batches())


@loop
def unused_optimizer():
    yield
    model = net()
    spare = torch.optim.Adam(model.parameters())
    train(model, [sgd(model)], batches())
    assert spare


@loop
def occasional_optimizer():
    model = net()
    always, sometimes = sgd(model[0]), sgd(model[2])
    yield
    for i, batch in enumerate(batches()):
        train(model, [sometimes, always] if i % 3 == 0 else [always], [batch])


@loop
def adversarial():
    generator, critic = net(), net()
    for_generator, for_critic = sgd(generator), sgd(critic)
    yield
    for batch in batches():
        fake = generator(batch)
        (critic(batch) - critic(fake.detach())).sum().backward()
        for_critic.step()
        critic(fake).sum().backward()
        for_generator.step()


@loop
def accumulation():
    model = net()
    optimizer = sgd(model)
    yield
    for batch in batches():
        for row in batch:
            model(row).sum().backward()
        optimizer.step()


@loop
def scaler_skips():
    model = net()
    optimizers, scaler = [sgd(model[0]), sgd(model[2])], torch.amp.GradScaler("cpu")
    yield
    for i, batch in enumerate(batches()):
        scaler.scale(model(batch).sum() * (float("inf") if i in (0, 1, 4) else 1)).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
        model.zero_grad()


@loop
def inside_backward():
    model = net()
    for weight in model.parameters():
        optimizer = torch.optim.SGD([weight], 0.1)
        weight.register_post_accumulate_grad_hook(lambda _, optimizer=optimizer: optimizer.step())
    yield
    for batch in batches():
        model(batch).sum().backward()


@loop
def closure():
    model = net()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
    yield

    def evaluate(batch):
        loss = model(batch).square().sum()
        loss.backward()
        return loss

    for batch in batches():
        optimizer.step(lambda batch=batch: evaluate(batch))


@loop
def checkpointed():
    model = net()
    optimizer = sgd(model)
    yield
    for batch in batches():
        torch.utils.checkpoint.checkpoint(model, batch, use_reentrant=False).sum().backward()
        optimizer.step()


@loop
def teacher():
    student, frozen = net(), net().eval()
    optimizer = sgd(student)
    yield
    for batch in batches():
        with torch.no_grad():
            target = frozen(batch)
        (student(batch) - target).sum().backward()
        optimizer.step()


@loop
def no_optimizer():
    model = net()
    yield
    for batch in DataLoader(Noise()):
        model(batch).sum().backward()
        for weight in model.parameters():
            weight.data -= 0.1 * weight.grad


@loop
def no_module():
    weight = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.1)
    yield
    for batch in batches():
        loss = (batch @ weight).sum()
        loss.backward()
        optimizer.step()
        loss.item()


@loop
def then_evaluation():
    model = net()
    optimizer, loader = sgd(model), DataLoader(Noise())
    yield
    train(model, [optimizer], loader)
    with torch.no_grad():
        for batch in loader:
            model.eval()(batch).argmax()


@loop
def then_evaluation_of_another():
    model, average = net(), net()
    optimizer, loader = sgd(model), DataLoader(Noise())
    yield
    train(model, [optimizer], loader)
    with torch.no_grad():
        for batch in loader:
            average(batch).argmax()


@loop
def inference():
    model, loss = net(), nn.MSELoss()
    yield
    for batch in DataLoader(Noise()):
        loss(model(batch), batch)


@loop
def twice_for_each_batch():
    model = net()
    yield
    for batch in DataLoader(Noise()):
        model(batch) @ model(batch).t()


@loop
def one_batch_again_and_again():
    model = net()
    yield
    batch = next(iter(DataLoader(Noise())))
    for _ in range(N):
        model(batch)


@loop
def frozen_features():
    frozen, head = net().eval(), net()
    optimizer = sgd(head)
    yield
    for batch in DataLoader(Noise()):
        with torch.no_grad():
            features = frozen(batch) + frozen(-batch)
        train(head, [optimizer], [features])


@loop
def two_stage_inference():
    encoder, decoder = net(), net()
    yield
    with torch.inference_mode():
        for batch in batches():
            decoder(encoder(batch))


@loop
def by_hand_at_the_top():
    model = net()
    optimizer = sgd(model)
    yield
    for _ in range(N):
        tracetool.step()
        batch = torch.randn(2, 4)
        train(model, [optimizer], [batch, batch])


@loop
def by_hand_at_the_foot():
    model = net()
    optimizer = sgd(model)
    yield
    for batch in DataLoader(Noise()):
        train(model, [optimizer], [batch])
        tracetool.step()
    torch.ones(1).item()


@loop(steps="2-3")
def chosen():
    model = net()
    optimizer = torch.optim.Adam(model.parameters())
    yield
    train(model, [optimizer], batches())


@loop
def not_chosen():
    yield from chosen()


@loop(warmup=2)
def warmed():
    yield from built_under_capture()


@loop
def warmed_function():
    model = net()
    optimizer = sgd(model)
    yield
    one = tracetool.profile(warmup=2)(lambda: train(model, [optimizer], [torch.randn(2, 4)]))
    for _ in range(N):
        one()


@loop
def names():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([net(), net()])

        def forward(self, x):
            return nn.Sigmoid()(self.blocks[1](self.blocks[0](x))).exp()

    first, second, x = Model(), Model(), torch.ones(4)
    yield
    first(x), second(x)
    try:
        first(torch.ones(5))
    except RuntimeError:
        x.cos()
    for _ in range(3):
        nn.Softmax(0)(x)


@loop
def names_in_a_model_that_is_never_called():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleList([nn.Linear(4, 4)])

        def training_step(self, x):
            return nn.Sigmoid()(self.parts[0](x))

        def generate(self, x):
            return (lambda: self.parts[1](x))()

    model, x = Model(), torch.ones(4)
    yield
    model.training_step(x)
    model.parts.append(nn.Tanh())
    (lambda model: model.generate(x))(model)


@loop
def tensors():
    yield
    made = torch.ones(2, 3, dtype=torch.float64)  # line of made
    view = made.t()
    view.mul_(2)
    torch.cat([made, made])
    try:
        torch.empty(1 << 60, dtype=torch.uint8)  # line of refused
    except RuntimeError:
        print("address", made.data_ptr())


@loop
def diamond():
    yield
    top, other = torch.ones(2, 3), torch.zeros(3, 2)
    bottom = top.sin() + top.cos()
    bottom.t().mul_(other)
    bottom.sum()


@loop
def awkward_tensors():
    dense = torch.eye(3)
    yield
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (dense.to_sparse() * 2).to_dense().sum()
        (dense.to_sparse_csr() @ dense).sum()
        torch.nested.nested_tensor([dense, dense[:2]]) * 2
        torch.vmap(torch.dot)(dense, dense)
        torch.empty(3, device="meta") + 1
        dense.to_mkldnn().to_dense()
        copy = torch._lazy_clone(dense)
        copy.sum()
        assert torch._C._is_cow_tensor(copy)


@loop
def threads():
    yield
    kept = []

    def work():
        for _ in range(100):
            kept.append(torch.full((8,), 1.0).sinh())

    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    kept.clear()
    handle = torch.ops.profiler._record_function_enter_new("handed over", None)
    closer = threading.Thread(target=torch.ops.profiler._record_function_exit, args=[handle])
    closer.start()
    closer.join()


def main():
    sgd(net())  # This imports much, which is then left out of every collection.
    gc.collect()
    gc.freeze()
    for name in sys.argv[1:] or LOOPS:
        function, options = LOOPS[name]
        running = function()
        next(running)
        with tracetool.record(f"{name}.bin", **options):
            next(running, None)
        del running
        gc.collect()
    gc.unfreeze()


if __name__ == "__main__":
    main()
