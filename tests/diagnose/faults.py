"""The mistakes that are planted in jobs. Each takes the run, and the value at the point where its case plants it."""

import collections
import gc
import json
import os
import re
import statistics
import subprocess
import time

import numpy as np
import torch

TEXT = "The quick brown fox, who wasn't in a hurry, jumped over 12 lazy dogs. " * 40


def write_metrics_file(run, _, records):
    history = [{"step": step, "loss": 1 / (step + 1), "rate": 1e-3} for step in range(records)]
    with open("metrics.json", "w") as file:
        json.dump(history, file, indent=2)


def post_to_dashboard(run, _, seconds):
    time.sleep(seconds)  # Stands for a request that is waited for.


def build_mask_in_python(run, _, size):
    run.kept["mask"] = [[abs(row - column) < 8 for column in range(size)] for row in range(size)]


def score_with_edit_distance(run, _, letters):
    guess, answer = TEXT[:letters], TEXT[7 : 7 + letters]
    above = list(range(len(answer) + 1))
    for i, a in enumerate(guess, 1):
        row = [i]
        for j, b in enumerate(answer, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
        above = row
    run.kept["distance"] = above[-1]


def log_singular_values(run, _, size):
    weight = max(run.model.parameters(), key=torch.numel).detach()
    run.kept["spectrum"] = torch.linalg.svdvals(weight[:size, :size]).tolist()


def log_weight_quantiles(run, _):
    points = torch.tensor([0.01, 0.5, 0.99])
    run.kept["quantiles"] = [torch.quantile(weight.detach(), points).tolist() for weight in run.model.parameters()]


def tokenize_again(run, batch, repeats):
    for _ in range(repeats * len(batch)):
        run.kept["words"] = [word.lower() for word in re.findall(r"\w+|[^\w\s]", TEXT)]
    return batch


def read_from_slow_storage(run, sample, seconds):
    time.sleep(seconds)
    return sample


def augment_at_full_size(run, image, size):
    large = torch.nn.functional.interpolate(image[None], size=size, mode="bicubic")
    return torch.nn.functional.adaptive_avg_pool2d(large, 32)[0]


def free_memory(run, _, every):
    if run.step % every == every - 1:
        gc.collect()


def remember_transitions(run, _, count):
    window = run.kept.setdefault("window", collections.deque(maxlen=2))
    window.append([[[]] for _ in range(count)])


def keep_features(run, features):
    run.kept.setdefault("features", []).append(features.detach().clone())


def add_up_activation_norms(run, features):
    run.kept["norms"] = run.kept.get("norms", 0) + features.tanh().mean()


def keep_weight_history(run, _):
    weight = max(run.model.parameters(), key=torch.numel)
    run.kept.setdefault("weights", []).append(np.array(weight.detach().numpy(), dtype=np.float64))


def check_every_sample(run, _, share):
    """From the case's `shift` on, lengthens each step by a share of what steps took until then."""
    if run.step < run.case.shift:
        return
    if "extra" not in run.kept:
        run.kept["extra"] = share * statistics.median(run.timers.step_lengths()[5:])
    until = time.perf_counter() + run.kept["extra"]
    while time.perf_counter() < until:
        pass


def average_all_losses(run, _, per_step):
    losses = run.kept.setdefault("losses", [])
    losses.extend([0.25] * per_step)
    run.kept["mean"] = statistics.mean(losses)


def lengthen_sequences(run, batch, short):
    return batch if run.step >= run.case.shift else batch[:, :short].contiguous()


def start_neighbour(run, _):
    """A process that spins on the job's one core, and ends with the job."""
    if "neighbour" not in run.kept:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        spin = f"while kill -0 {os.getpid()}; do :; done"
        run.kept["neighbour"] = run.cleanup.enter_context(subprocess.Popen(["/bin/sh", "-c", spin], env={}))
        run.cleanup.callback(run.kept["neighbour"].kill)


def use_the_hosts_core_count(run, _, per_core):
    torch.set_num_threads(per_core * len(os.sched_getaffinity(0)))


def wait_on_one_rank(run, _, seconds):
    if torch.distributed.get_rank() == 1:
        time.sleep(seconds)


def pad_to_longest(run, batch, every):
    """A new length every few steps, for a model that was compiled for fixed shapes."""
    return batch[:, : 64 - run.step // every].contiguous()
