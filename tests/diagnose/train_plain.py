"""A training loop written by hand."""

import torch
from models import BUILDERS
from torch.nn.functional import cross_entropy


@torch.no_grad()
def validate(model, loader):
    model.eval()
    right = sum((model(x).argmax(1) == labels).sum().item() for x, labels in loader)
    model.train()
    return right / len(loader.dataset)


def save_checkpoint(model, optimizer):
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")


def update_weights(model, optimizer, clip):
    if clip:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()


def is_due(step, every):
    return every and step % every == 0


def train(run):
    case = run.case
    model = run.model = BUILDERS[case.model](run)
    if case.ranks > 1:
        torch.distributed.init_process_group("gloo")
        run.cleanup.callback(torch.distributed.destroy_process_group)
        model = torch.nn.parallel.DistributedDataParallel(model)
    if case.compiled:
        model = torch.compile(model, backend="eager", dynamic=False)
    optimizer = run.make_optimizer(model.parameters())
    eval_loader = run.eval_data.loader(shuffle=False)

    for index, (x, labels) in enumerate(run.train_data.loader(shuffle=True), 1):
        with run.timers.timing("forward"), torch.autocast("cpu", enabled=case.autocast):
            loss = cross_entropy(model(x), labels) / case.accumulate
        run.reach("loss", loss)
        loss.backward()
        if index % case.accumulate:
            continue
        update_weights(model, optimizer, case.clip)
        if run.step == run.last_step:
            break
        run.reach("step_end")
        if is_due(run.step, case.log_every):
            print(f"step {run.step}: loss {loss.item():.3f}")
        if is_due(run.step, case.eval_every):
            with run.timers.timing("eval"):
                print(f"accuracy {validate(model, eval_loader):.3f}")
        if is_due(run.step, case.save_every):
            with run.timers.timing("checkpoint"):
                save_checkpoint(model, optimizer)
