"""Faults that only the held-out runs have. Do not read this while working on the rules."""

import copy
import gc
import pickle
import time

import numpy as np
import torch


def snapshot_settings(run, _, entries):
    settings = run.kept.setdefault("settings", {f"key{n}": n for n in range(entries)})
    run.kept["snapshot"] = copy.deepcopy(settings)


def validate_inputs(run, features, count):
    values = features.detach().flatten()[:count].tolist()
    for _ in range(10):
        run.kept["finite"] = all(-1e9 < value < 1e9 for value in values)


def nearest_neighbour_accuracy(run, _, size):
    if "bank" not in run.kept:
        run.kept["bank"] = torch.randn(size, 64)
    run.kept["nearest"] = torch.cdist(run.kept["bank"], run.kept["bank"]).argsort(1)[:, 1].tolist()


def decode_record(run, sample, numbers):
    run.kept["record"] = np.sort(np.random.default_rng(0).random(numbers))
    return sample


def pack_with_pickle(run, batch, repeats):
    for _ in range(repeats):
        run.kept["packed"] = pickle.loads(pickle.dumps(batch.tolist()))
    return batch


def clear_caches(run, _, every):
    if run.step % every == 0:
        gc.collect()


def cache_embeddings(run, features, after):
    if run.step >= after:
        run.kept[run.step] = torch.cat([features.detach()] * 4)


def throttled_read(run, batch, share):
    if run.step >= run.case.shift:
        if "delay" not in run.kept:
            run.kept["delay"] = share * float(np.median(run.timers.step_lengths()[5:]))
        time.sleep(run.kept["delay"])
    return batch


def preprocess_on_one_rank(run, batch, seconds):
    if torch.distributed.get_rank() == 0:
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            pass
    return batch
