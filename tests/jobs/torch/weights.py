"""Calls models of many kinds. Prints, for each case, the storages that its weights had at each call."""

import json

import torch
import tracetool
from torch import nn

seen = {}


def storages(model, name):
    with torch._C.DisableTorchFunction():
        return sorted(
            [".".join(filter(None, [name, path])), storage.data_ptr(), storage.nbytes()]
            for path, module in model.named_modules()
            for tensor in [*module.parameters(recurse=False), *module.buffers(recurse=False)]
            if not nn.parameter.is_lazy(tensor) and type(tensor) is not Hollow
            if tensor.layout == torch.strided and not tensor.is_meta
            for storage in [tensor.untyped_storage()]
        )


def check(case, model, name, call):
    seen[case] = storages(model, name)
    with tracetool.span(f"case {case}"), torch.no_grad():
        call()


class Touchy(torch.Tensor):
    touched = 0

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        Touchy.touched += 1
        return super().__torch_function__(function, types, args, kwargs)

    @property
    def _cdata(self):
        raise SystemExit("a subclass's attribute was read")


class Hollow(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise SystemExit("a subclass was dispatched to")


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.lazy, self.meta = nn.LazyLinear(2), nn.Linear(2, 2, device="meta")
        self.frozen = nn.Linear(4, 4, bias=False).requires_grad_(False)
        self.again = self.frozen
        self.register_module("absent", None)
        self.register_buffer("sparse", torch.eye(3).to_sparse())
        self.register_buffer("view", torch.zeros(100)[10:20])
        self.register_buffer("touchy", torch.ones(5).as_subclass(Touchy))
        self.register_buffer("hollow", torch.Tensor._make_wrapper_subclass(Hollow, (3,)))

    def forward(self):
        pass


class Talker(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused = nn.Linear(4, 4), nn.Embedding(3, 4)

    def generate(self, x):
        return self.used(x)


class Shared(nn.Module):
    def forward(self):
        pass


x = torch.ones(2, 4)
model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.BatchNorm1d(4)))
for call in range(1, 10):
    if call == 3:
        model.double()
        model[1].append(nn.Linear(4, 1).double())
    check(f"call {call}", model, "Sequential", lambda: model(x.to(model[0].weight.dtype)))

odd = Odd()
before = Touchy.touched
check("odd", odd, "Odd", odd)
assert Touchy.touched == before and odd.lazy.has_uninitialized_params()

talker = Talker()
check("method", talker, "Talker", lambda: talker.generate(x))

shared, original = Shared(), torch.ones(7)
seen["copy on write"] = [["Shared", original.untyped_storage().data_ptr(), 28]]
shared.register_buffer("copy", torch._lazy_clone(original))
with tracetool.span("case copy on write"):
    shared()
assert torch._C._is_cow_tensor(shared.copy)

compiled = torch.compile(nn.Linear(4, 3), backend="eager", fullgraph=True)
check("compiled", compiled, "OptimizedModule", lambda: compiled(x))

torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
parallel = nn.parallel.DistributedDataParallel(nn.Linear(4, 5))
check("parallel", parallel, "DistributedDataParallel", lambda: parallel(x))
torch.distributed.destroy_process_group()

print(json.dumps(seen))
