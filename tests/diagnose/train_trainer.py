"""Training with Hugging Face's Trainer."""

from models import hugging_face
from transformers import Trainer, TrainerCallback, TrainingArguments

OPTIMIZERS = {"sgd": "sgd", "adam": "adamw_torch", "fused_adam": "adamw_torch_fused"}


class AfterStep(TrainerCallback):
    def __init__(self, run):
        self.run = run

    def on_step_end(self, args, state, control, **_):
        self.run.reach("step_end")


def make_model(run):
    model = hugging_face(run.case.model)

    def after_embedding(_module, _inputs, output):
        run.reach("forward", output)

    if run.case.plant and run.case.plant.point == "forward":
        model.get_input_embeddings().register_forward_hook(after_embedding)
    if not run.case.lora:
        return model
    import peft

    if run.case.model == "llama":
        config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"])
    else:
        config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query", "value"])
    return peft.get_peft_model(model, config)


def train(run):
    case = run.case

    def collate(pairs):
        x, labels = run.train_data.collate(pairs)
        if case.model == "vit":
            return {"pixel_values": x, "labels": labels}
        return {"input_ids": x, "labels": x if case.model == "llama" else labels}

    arguments = TrainingArguments(
        "output",
        max_steps=run.last_step,
        per_device_train_batch_size=case.batch,
        per_device_eval_batch_size=case.batch,
        gradient_accumulation_steps=case.accumulate,
        gradient_checkpointing=case.recompute,
        bf16=case.autocast,
        optim=OPTIMIZERS[case.optimizer],
        max_grad_norm=1.0 if case.clip else 0,
        dataloader_num_workers=case.workers,
        logging_steps=case.log_every,
        eval_strategy="steps" if case.eval_every else "no",
        eval_steps=case.eval_every or None,
        save_strategy="steps" if run.save_every else "no",
        save_steps=run.save_every or 500,
        prediction_loss_only=True,
        remove_unused_columns=False,
        report_to=[],
        use_cpu=True,
    )
    run.model = make_model(run)
    run.timers.watch(Trainer.compute_loss, "forward")
    run.timers.watch(Trainer.evaluate, "eval")
    run.timers.watch(Trainer._save_checkpoint, "checkpoint")
    trainer = Trainer(run.model, arguments, collate, run.train_data, run.eval_data, callbacks=[AfterStep(run)])
    trainer.train(resume_from_checkpoint=run.first_step > 0)
