"""Lasting shifts and drift, on generated runs with seeded noise. Times are in microseconds."""

import random
import re

import pytest

from support.generators import kineto, put, span, step_mark
from support.tool import rows

FETCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def run_of(seed, steps=200, data=lambda step: 0, speed=lambda step: 1, tokens=lambda step: 64):
    """A step is about 10,000: noise of 3% on each pass, and a wandering machine that slows both."""
    rng, events, now, wander = random.Random(seed), [], 0, 0
    for step in range(steps):
        start, wander = now, 0.9 * wander + rng.gauss(0, 0.015)
        shapes = {"Input type": ["float", "long int"], "Input Dims": [[100, 8], [1, tokens(step)]]}
        for name, length, more in (
            (FETCH, 200 + data(step), {"cat": "user_annotation"}),
            ("aten::embedding", 3300 * (1 + wander) * speed(step) * tokens(step) / 64, shapes),
            ("autograd::engine::evaluate_function: X", 6500 * (1 + wander) * speed(step) * tokens(step) / 64, {}),
        ):
            length = round(length * rng.gauss(1, 0.03) * (4 if rng.random() < 0.01 else 1))
            events.append(span(name, now, length, **more))
            now += length
        events.append(step_mark(step, start, now - start))
    return put("trace.json", kineto(events))


def slowdowns(trace):
    return [tip["evidence"] for tip in rows("tips", trace) if tip["tip"] == "slowdown"]


@pytest.mark.parametrize("seed", range(10))
def test_a_shift_of_a_tenth_is_placed_and_its_cause_named(seed):
    at = random.Random(seed).randint(20, 180)
    (found,) = slowdowns(run_of(seed, data=lambda step: 1000 * (step >= at)))
    assert abs(int(re.match(r"from step (\d+) on", found)[1]) - at) <= 1
    assert re.search(r"data grew by (9\d\d µs|1(\.0\d)? ms)", found)


@pytest.mark.parametrize("seed", range(20))
def test_noise_and_spikes_are_no_slowdown(seed):
    assert slowdowns(run_of(seed)) == []


def test_a_drift_is_told_from_a_shift():
    (found,) = slowdowns(run_of(1, data=lambda step: 10 * step))
    assert found.startswith("steps grow slower all along") and "data grew by 1.3" in found


def test_longer_batches_are_named():
    (found,) = slowdowns(run_of(2, tokens=lambda step: 64 if step < 90 else 80))
    assert found.startswith("from step 90 on") and found.endswith("their tokens went from 64 to 80")


def test_a_slower_machine_is_told_only_past_what_machines_wander():
    assert slowdowns(run_of(3, speed=lambda step: 1.15 if step > 100 else 1)) == []
    assert slowdowns(run_of(3, speed=lambda step: 1.6 if step > 100 else 1))[0].startswith("from step 101 on")


def test_what_passes_or_speeds_up_is_no_slowdown():
    assert slowdowns(run_of(4, data=lambda step: 3000 * (100 < step < 140))) == []
    assert slowdowns(run_of(4, data=lambda step: 3000 * (step < 100))) == []
