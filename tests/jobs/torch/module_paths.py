"""module_paths.py NAME: two steps of a model whose modules are shared, or wrapped by a framework."""

import sys

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.fc = nn.Linear(8, 8)
        self.act = activation

    def forward(self, x):
        return self.act(self.fc(x))


def blocks():
    activation = nn.Mish()
    return nn.Sequential(*[Block(activation) for _ in range(3)])


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        model(torch.ones(4, 8)).sum().backward()
        optimizer.step()


def shared():
    squash = nn.Tanh()

    class Layer(nn.Module):
        def __init__(self, tied):
            super().__init__()
            self.tied = tied

        def forward(self, x, gate, borrowed):
            return squash(borrowed(gate(self.tied(x))))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            activation = nn.Mish()
            tied = Block(activation)
            self.layers = nn.ModuleList([Layer(tied), Layer(tied)])
            self.gate, self.borrowed, self.last = nn.Sigmoid(), nn.Linear(8, 8), activation

        def forward(self, x):
            for layer in self.layers:
                x = layer(x, self.gate, self.borrowed)
            return self.last(x)

    train(Model())


def join_a_group_of_one():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)


def ddp():
    join_a_group_of_one()
    train(nn.parallel.DistributedDataParallel(blocks()))


def fsdp():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    join_a_group_of_one()
    model, mesh = blocks(), init_device_mesh("cpu", (1,))
    for part in *model, model:
        fully_shard(part, mesh=mesh)
    train(model)


def compiled_blocks():
    model = blocks()
    train(nn.Sequential(*[torch.compile(block, backend="eager") for block in model]))


def trainer_with_lora():
    import peft
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=3, num_attention_heads=2
    )
    lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"])
    model = peft.get_peft_model(transformers.LlamaForCausalLM(config), lora)
    data = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
    arguments = transformers.TrainingArguments("output", max_steps=2, save_strategy="no", report_to=[], use_cpu=True)
    transformers.Trainer(model, arguments, train_dataset=data).train()


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = blocks()

        def training_step(self, batch):
            return self.net(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False)
    trainer.fit(Task(), torch.utils.data.DataLoader(torch.ones(8, 8), 4))


globals()[sys.argv[1]]()
