"""Short runs of the real trainers: trainers.py huggingface|lightning STEPS [CHECKPOINT]. Prints their steps."""

import json
import sys
import time

import torch

framework, steps, resume = sys.argv[1], int(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else None
seen = []


def mark(step):
    """A range of the trainer's own number, from inside its step."""
    seen.append(step)
    with torch.profiler.record_function(f"global_step {step}"):
        pass


def huggingface():
    from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainerCallback, TrainingArguments

    class Marks(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **kwargs):
            mark(state.global_step)

    class SlowDisk(Trainer):
        def _save_rng_state(self, folder):
            time.sleep(0.2)
            super()._save_rng_state(folder)

    config = LlamaConfig(
        vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2
    )
    data = [{"input_ids": (tokens := torch.randint(64, (10,))), "labels": tokens} for _ in range(200)]
    arguments = TrainingArguments(
        "out",
        max_steps=steps,
        per_device_train_batch_size=3,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        eval_on_start=True,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    model = AutoModelForCausalLM.from_config(config)
    SlowDisk(model, arguments, train_dataset=data, eval_dataset=data[:8], callbacks=[Marks()]).train(resume)


def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(8, 1)

        def training_step(self, batch, index):
            mark(self.global_step)
            return self.net(batch).sum()

        def validation_step(self, batch, index):
            self.net(batch)

        def on_save_checkpoint(self, checkpoint):
            time.sleep(0.2)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    saves = lightning.pytorch.callbacks.ModelCheckpoint("out", "{step}", save_top_k=-1)
    trainer = lightning.Trainer(
        max_epochs=steps // 4, accumulate_grad_batches=2, callbacks=[saves], logger=False, enable_progress_bar=False
    )
    loaders = (torch.utils.data.DataLoader(torch.ones(rows, 8), 3) for rows in (24, 6))
    trainer.fit(Model(), *loaders, ckpt_path=resume)


globals()[framework]()
print(json.dumps(sorted(set(seen))))
