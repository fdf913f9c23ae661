"""Trains each model under torch.profiler, and prints its raw events' counts, its flops and the losses as JSON."""

import collections
import json
import sys

import torch
from models import trainer
from torch.utils.flop_counter import FlopCounterMode

result = {}
for name in sys.argv[1:]:
    step = trainer(name)
    losses = [step().item()]
    with (
        torch.profiler.profile(record_shapes=True, profile_memory=True) as profiler,
        torch.profiler.record_function(name),
    ):
        kept = [step() for _ in range(2)]
    events = profiler.profiler.kineto_results.events()
    ops = [event for event in events if event.name() != "[memory]"]
    result[name] = {
        "losses": [loss.hex() for loss in losses + [loss.item() for loss in kept]],
        "calls": collections.Counter(event.name() for event in ops),
        "allocated": [event.nbytes() for event in events if event.name() == "[memory]" and event.nbytes() > 0],
    }
    profiler.export_chrome_trace(f"{name}.json")
for name in sys.argv[1:]:
    with FlopCounterMode(display=False) as counter:
        trainer(name)()
    result[name]["flops"] = {str(op).replace(".", "::"): n for op, n in counter.get_flop_counts()["Global"].items()}
print(json.dumps(result))
