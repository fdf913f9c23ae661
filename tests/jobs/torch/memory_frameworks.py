"""transformers' `generate` and Trainer on a model from safetensors, each recorded into a log of its own name. It
prints the sizes of their tensors."""

import json

import peft
import torch
import tracetool
import transformers


def size(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def generate(**options):
    model = transformers.AutoModelForCausalLM.from_pretrained("model")
    options |= {"min_new_tokens": 40, "max_new_tokens": 40, "do_sample": False, "return_dict_in_generate": True}
    cache = model.generate(torch.randint(100, (4, 2)), **options).past_key_values
    tensors = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
    return {"parameter": size([*model.parameters(), *model.buffers()]), "kv cache": size(tensors)}


def train(lora=False, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained("model")
    if lora:
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM"))
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=14,
        gradient_accumulation_steps=2,
        per_device_train_batch_size=2,
        eval_strategy="epoch",
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
        **options,
    )
    texts = [{"input_ids": text, "labels": text} for text in torch.randint(100, (56, 32))]
    trainer = transformers.Trainer(model, arguments, train_dataset=texts, eval_dataset=texts * 2)
    trainer.train()  # line of the training
    return {
        "parameter": size([*model.parameters(), *model.buffers()]),
        "gradient": size(weight for weight in model.parameters() if weight.requires_grad),
        "optimizer state": size(tensor for state in trainer.optimizer.state.values() for tensor in state.values()),
    }


config = transformers.LlamaConfig(
    vocab_size=100,
    hidden_size=64,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)
transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")
runs = {
    "dynamic": generate,
    "static": lambda: generate(cache_implementation="static"),
    "beams": lambda: generate(num_beams=2),
    "autocast": lambda: train(bf16=True),
    "lora": lambda: train(lora=True, gradient_checkpointing=True),
}
sizes = {}
for name, program in runs.items():
    with tracetool.record(f"{name}.bin"):
        sizes[name] = program()
print(json.dumps(sizes))
