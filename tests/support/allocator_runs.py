"""Scripts for tests/jobs/cuda/allocator_job.py, and comparisons of our answers with what the allocator said."""

import json
import random
import statistics
from pathlib import Path

from support.tool import rows

MIB = 1 << 20
MEASURES = "current", "peak", "allocated", "freed"
# The stream on which the job captures graphs.
CAPTURE_STREAM = 3
# whatif's columns, and the statistics that they predict.
PREDICTED = {
    "peak_allocated": "allocated_bytes.all.peak",
    "peak_reserved": "reserved_bytes.all.peak",
    "device_allocs": "num_device_alloc",
    "retries": "num_alloc_retries",
}


def settings_of(release):
    """Each setting that the model has and that release takes, as whatif writes it."""
    since = {
        "default": (2, 3),
        "expandable_segments:True": (2, 3),
        "max_split_size_mb:32": (2, 3),
        "roundup_power2_divisions:4": (2, 3),
        "roundup_power2_divisions:[4:8,8:4,>:2]": (2, 3),
        "garbage_collection_threshold:0.6": (2, 3),
        "max_split_size_mb:32,max_non_split_rounding_mb:40": (2, 6),
        "large_segment_size_mb:32": (2, 11),
        "expandable_segments:True,large_segment_size_mb:12": (2, 11),
    }
    return [setting for setting, first in since.items() if version(release) >= first]


def is_predicted(setting, release, has_fraction):
    """The model shows what collecting would do once a fraction is set, and reads a list as PyTorch 2.10 does."""
    return (has_fraction or "garbage" not in setting) and (">" not in setting or version(release) >= (2, 10))


def version(release):
    return tuple(int(part) for part in release.split(".")[:2])


def random_size(rng):
    """Half of them are round, as tensors' are, so that free blocks are often equal."""
    most = rng.choice([4096, MIB, 12 * MIB, 40 * MIB, 100 * MIB])
    return rng.randint(1, most) if rng.random() < 0.5 else most * rng.randint(1, 4) // 4


def random_script(seed, length=1500, *, waits=True, graphs=False, empties=True):
    """Work on three streams. With `waits`, a block that another stream used is not free until a later action."""
    rng, script, live, captured = random.Random(seed), [("watch",)], [], []

    def allocate(stream, into):
        into.append(len(script))
        script.append(("allocate", len(script), random_size(rng), stream))

    def free(among):
        script.append(("free", among.pop(rng.randrange(len(among)))))

    while len(script) < length:
        chance = rng.random()
        if chance < 0.003 and empties:
            script.append(("empty_cache",))
        elif 0.003 <= chance < 0.009 and graphs and len(captured) < 2:
            graph, own = len(script), []
            script += [("synchronize",), ("begin_capture", graph)]
            for _ in range(12):
                free(own) if rng.randrange(4) < len(own) else allocate(CAPTURE_STREAM, own)
            script.append(("end_capture", graph))
            captured.append((graph, own))
        elif 0.009 <= chance < 0.012 and captured:
            graph, own = captured.pop(0)
            script += [*(("free", block) for block in own), ("drop_graph", graph), ("empty_cache",)]
        elif chance > 0.95:
            script.append(("synchronize",))
        elif chance > 0.9 and live:
            block = live.pop(rng.randrange(len(live)))
            script += [("record_stream", block, rng.randrange(3)), ("free", block)]
            script += [] if waits else [("synchronize",)]
        elif rng.randrange(60) < len(live):
            free(live)
        else:
            allocate(rng.choice([0, 0, 0, 0, 1, 2]), live)
    return script


def conf_of(setting):
    return "" if setting == "default" else setting


def play(start, plan):
    """`start` runs the job with the arguments that it is given."""
    Path("plan.json").write_text(json.dumps(plan))
    start("plan.json", "results.json")
    return json.loads(Path("results.json").read_text())


def wrong_statistics(result, measures=MEASURES):
    """Those of logs.bin that are not the allocator's own, as (ours, its), and how many were compared."""
    ours = {
        f"{row['stat']}.{row['pool']}.{measure}": int(row[measure])
        for row in rows("memory", "--stats", "--device", "cuda:0")
        for measure in measures
    }
    assert len(ours) == 27 * len(measures)
    real = result["statistics"]
    return {name: (value, real[name]) for name, value in ours.items() if value != real[name]}, len(ours)


def predictions(settings, *flags):
    """whatif's row for each of the settings, from logs.bin."""
    table = rows("whatif", "--device", "cuda:0", *flags, *(word for it in settings for word in ("--conf", it)))
    by_setting = {row["setting"]: row for row in table}
    return [by_setting[setting] for setting in settings]


def wrong_predictions(row, result):
    """The columns of a row of whatif that the real run does not bear out, as (ours, its)."""
    real = {column: result["statistics"][name] for column, name in PREDICTED.items()}
    real["oom"] = int(bool(result["failed"]))
    return {column: (int(row[column]), value) for column, value in real.items() if int(row[column]) != value}


def judge(outcomes):
    """Of (name, row, result) each: a summary, the rows that are not exact, and whether they are close on the whole.

    A log of a run that was short of memory does not show each retry, nor each call of empty_cache.
    """
    wrong = {name: columns for name, row, result in outcomes if (columns := wrong_predictions(row, result))}
    errors = [
        abs(int(row["peak_reserved"]) / result["statistics"]["reserved_bytes.all.peak"] - 1)
        for _, row, result in outcomes
    ]
    failing = sum(bool(result["failed"]) for *_, result in outcomes)
    misjudged = sum("oom" in columns for columns in wrong.values())
    summary = (
        f"{len(outcomes) - len(wrong)} of {len(outcomes)} runs exact; peak reserved is off by "
        f"{statistics.mean(errors):.2%} on average and {max(errors):.2%} at most; {failing} ran out of memory, and "
        f"the model is wrong about that in {misjudged}"
    )
    return summary, wrong, statistics.mean(errors) < 0.01 and misjudged <= len(outcomes) // 20
