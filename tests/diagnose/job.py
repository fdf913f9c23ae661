"""job.py CASE TRUTH.json: trains as the case says, and writes what its own timers measured.

job.py CASE --prepare trains up to the step from which the case resumes.
"""

import contextlib
import importlib
import inspect
import json
import os
import sys
import time
import zlib
from pathlib import Path

import torch
from cases import all_cases
from models import Samples
from timers import Timers


class Run:
    """What the training loops and the faults share."""

    def __init__(self, case, preparing):
        self.case = case
        self.preparing = preparing
        self.first_step = 0 if preparing else case.resume
        self.last_step = case.resume if preparing else case.steps
        self.save_every = case.resume if preparing else case.save_every
        self.timers = Timers()
        self.model = None
        self.kept = {}
        self.cleanup = contextlib.ExitStack()
        self.fault = None
        self.fault_seconds = 0
        if case.plant and not preparing:
            self.fault = getattr(importlib.import_module(case.plant.module), case.plant.function)
        self.train_data = Samples(self, case.steps * case.accumulate * case.batch)
        self.eval_data = Samples(self, case.eval_batches * case.batch)

    @property
    def step(self):
        return self.first_step + len(self.timers.step_ends)

    def reach(self, point, value=None):
        """Run the fault, if it is planted at this point of training."""
        plant = self.case.plant
        if not self.fault or plant.point != point or "eval" in self.timers.open:
            return value
        between_passes = point in ("loss", "step_end")
        start = time.perf_counter()
        with self.timers.timing(plant.cause) if between_passes else contextlib.nullcontext():
            value = self.fault(self, value, **plant.arguments)
        self.fault_seconds += time.perf_counter() - start
        return value

    def make_optimizer(self, parameters):
        if self.case.optimizer == "sgd":
            return torch.optim.SGD(parameters, 1e-3)
        return torch.optim.AdamW(parameters, 1e-4, fused=self.case.optimizer == "fused_adam" or None)

    def exact_causes(self):
        causes = {"data", "forward", "backward", "optimizer", "eval", "checkpoint", "gc"}
        # A framework runs ops of its own between the passes, which no timer here tells from its Python.
        if self.case.framework == "plain":
            causes.add("python")
        # Nor do they tell compiling or communication from the passes that have it inside.
        if self.case.compiled or self.case.ranks > 1:
            causes -= {"forward", "backward"}
        if self.case.compiled:
            causes.remove("gc")
        return causes

    def truth(self):
        seconds = self.timers.seconds()
        truth = {
            "steps_seconds": self.timers.last_end - self.timers.first_start,
            "causes": {cause: seconds.get(cause, 0) for cause in sorted(self.exact_causes())},
            "first_step": self.first_step,
            "step_seconds": self.timers.step_lengths(),
            "fault_seconds": self.fault_seconds,
            "shift": self.case.shift,
        }
        if self.fault:
            lines, first = inspect.getsourcelines(self.fault)
            file = Path(inspect.getsourcefile(self.fault)).name
            truth["planted"] = {"function": self.fault.__name__, "file": file, "lines": [first, first + len(lines) - 1]}
        return truth


def main(name, output):
    case = next(case for case in all_cases(held_out=True) if case.name == name)
    torch.set_num_threads(1)
    torch.manual_seed(zlib.crc32(name.encode()))
    loop = importlib.import_module(f"train_{case.framework}")
    run = Run(case, preparing=output == "--prepare")
    run.timers.start()
    with run.cleanup:
        run.reach("start")
        loop.train(run)
    assert run.step == run.last_step
    if not run.preparing and os.environ.get("RANK", "0") == "0":
        Path(output).write_text(json.dumps(run.truth(), indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
