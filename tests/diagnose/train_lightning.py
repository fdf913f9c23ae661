"""Training with Lightning."""

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.loops import _EvaluationLoop
from lightning.pytorch.plugins.precision import Precision
from models import BUILDERS
from torch.nn.functional import cross_entropy


class Task(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.run = run
        self.net = BUILDERS[run.case.model](run)

    def training_step(self, batch, _index):
        x, labels = batch
        with self.run.timers.timing("forward"):
            loss = cross_entropy(self.net(x), labels)
        self.run.reach("loss", loss)
        self.log("loss", loss, prog_bar=True)
        return loss

    def on_train_batch_end(self, _outputs, _batch, index):
        if (index + 1) % self.run.case.accumulate == 0:
            self.run.reach("step_end")

    def validation_step(self, batch, _index):
        x, labels = batch
        self.log("accuracy", (self.net(x).argmax(1) == labels).float().mean())

    def configure_optimizers(self):
        return self.run.make_optimizer(self.parameters())


def train(run):
    case = run.case
    run.model = Task(run)
    # The optimizer calls the whole step as its closure.
    run.timers.watch(Precision._wrap_closure, "python")
    run.timers.watch(_EvaluationLoop.run, "eval")
    run.timers.watch(lightning.Trainer.save_checkpoint, "checkpoint")
    saving = ModelCheckpoint("saved", "{step}", every_n_train_steps=run.save_every)
    trainer = lightning.Trainer(
        accelerator="cpu",
        precision="bf16-mixed" if case.autocast else "32-true",
        max_steps=run.last_step,
        accumulate_grad_batches=case.accumulate,
        gradient_clip_val=1.0 if case.clip else None,
        num_sanity_val_steps=2 if case.sanity_check else 0,
        val_check_interval=case.eval_every * case.accumulate or None,
        limit_val_batches=None if case.eval_every else 0,
        log_every_n_steps=case.log_every,
        logger=CSVLogger("logs"),
        enable_checkpointing=run.save_every > 0,
        callbacks=[saving] if run.save_every else [],
    )
    resumed = f"saved/step={run.first_step}.ckpt" if run.first_step else None
    trainer.fit(run.model, run.train_data.loader(shuffle=True), run.eval_data.loader(shuffle=False), ckpt_path=resumed)
