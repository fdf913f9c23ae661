"""Steps for `schedule`, each kind recorded into a log of its own name."""

import models
import torch
import tracetool

MB = 1_000_000
state, spare, variance = torch.ones(1), torch.ones(1), torch.ones(1)
library = torch.library.Library("mine", "DEF")
library.define("touch(Tensor(a!) x, Tensor y) -> ()")
library.impl("touch", lambda x, y: None, "CPU")
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)


def megabytes(count):
    return state.expand(count * MB // 4).clone()


def around(middle):
    """1 MB is live while `middle` has 4 MB. Unless it writes to `state`, a better order keeps the two apart."""
    small = megabytes(1)
    middle(torch.ones(MB))
    torch.dot(small, state.expand(MB // 4))


def each_in_turn(act):
    """The same, where only the order of the calls of `act` keeps them together."""
    small = torch.ones(MB // 4)
    act(small)
    act(torch.ones(MB))
    act(small)


def normalise(large):
    torch.nn.functional.batch_norm(large[:2].view(2, 1), state, variance, training=True)


HAZARDS = {
    "reads": lambda: around(lambda large: state.contiguous().to("cpu") + large[:1]),
    "writes_another": lambda: around(lambda large: spare.add_(large[:1])),
    "sums": lambda: each_in_turn(torch.sum),
    "in_place": lambda: around(lambda large: state.add_(large[:1])),
    "through_a_view": lambda: around(lambda large: state.view(1, 1).copy_(large[:1])),
    "foreach": lambda: around(lambda large: torch._foreach_add_([spare, state], [large[:1], large[:1]])),
    "out": lambda: around(lambda large: torch.neg(large[:1], out=state)),
    "running_statistics": lambda: around(normalise),
    "custom_op": lambda: around(lambda large: torch.ops.mine.touch(state, large)),
    "random": lambda: each_in_turn(lambda tensor: tensor[:1].uniform_()),
    "item": lambda: each_in_turn(lambda tensor: tensor[0].item()),
    "collective": lambda: each_in_turn(torch.distributed.all_reduce),
}


def forgetful(layer, carried):
    early = torch.ones(2 * MB // 4)  # line of the forgotten
    total = early.sum()
    hidden = layer(torch.ones(MB // 16, 1))
    carried[0] = carried[0] + hidden[:10]  # line of the carried
    carried[1] = torch.ones(MB // 4)  # line of the leftover
    return torch.ones(5 * MB // 4).sum() + total


for name, hazard in HAZARDS.items():
    with tracetool.record(f"{name}.bin", manual_steps=True):
        tracetool.step()
        hazard()
        tracetool.step()

with tracetool.record("held.bin", manual_steps=True), torch.no_grad():
    layer, carried = torch.nn.Linear(1, 12), [torch.zeros(10, 12), None]
    for _ in range(4):
        tracetool.step()
        forgetful(layer, carried)
    tracetool.step()

for name in "resnet", "transformer":
    with tracetool.record(f"{name}.bin"):
        step = models.trainer(name)
        for _ in range(3):
            step()
torch.distributed.destroy_process_group()
