"""Several processes' traces in one file give the answers of the files that they came in."""

import json
import random

import pytest

from support.generators import kernel, kineto, launch, put, span, step_mark
from support.round_trips import cells
from support.tool import column, info, rows_also_imported, run

RANKS = range(3)


def rank_events(rank, first_id=1, device=None):
    """The ranks run at the same time, and their kernels wait in a queue."""
    rng, events, work = random.Random(rank), [], []
    for step in range(3):
        events.append(step_mark(step, 1000 + 1000 * step, 900, pid=50 + rank))
        for n in range(8):
            start, number = 1010 + 1000 * step + 100 * n + rng.randrange(30), first_id + 8 * step + n
            events += [span(f"aten::op{rank}", start, 20, pid=50 + rank), launch(number, start + 5, pid=50 + rank)]
            work.append(kernel("gemm", number, start + 150, 10 + rank, device=rank if device is None else device))
    return events + work


def relabelled(rank, pid):
    return [event | {"pid": pid(event["pid"])} for event in rank_events(rank, device=0)]


def by_time(events):
    return sorted(events, key=lambda event: event["ts"])


MERGES = {
    "labels": lambda: by_time(e for r in RANKS for e in relabelled(r, lambda pid, r=r: f"[TP0{r}] {pid}")),
    "prefixes": lambda: by_time(e for r in RANKS for e in relabelled(r, lambda pid, r=r: f"rank{r}_{pid}")),
    "offsets": lambda: [e for r in RANKS for e in relabelled(r, lambda pid, r=r: pid + 1000 * r)],
    "joined": lambda: [e for r in RANKS for e in rank_events(r)],
    "own_ids": lambda: by_time(e for r in RANKS for e in rank_events(r, 100 * r + 1, device=0)),
    "work_last": lambda: sorted(
        (e for r in RANKS for e in rank_events(r, 100 * r + 1)), key=lambda event: event["cat"] == "kernel"
    ),
}


@pytest.mark.parametrize("how", MERGES)
def test_each_kernel_goes_to_the_process_that_launched_it(how):
    trace = put("merged.json", kineto(MERGES[how](), distributedInfo={"rank": 0}))
    expected = {f"aten::op{rank}": 24 * (10 + rank) * 1000 for rank in RANKS}
    found = {row["name"]: int(row["gpu_ns"]) for row in rows_also_imported("summary", trace)}
    assert found == expected | {"(outside ops)": 0}
    assert sorted(cells("gpu", trace, "compute_ns")) == [(time,) for time in expected.values()]
    assert len(set(column("sess", "gpu", trace))) == len(column("rank", "ranks", trace)) == len(RANKS)
    assert info(trace)["launches_without_kernel"] == info(trace)["device_events_without_launch"] == "0"


def test_a_label_names_its_session():
    assert sorted(column("sess", "gpu", put("merged.json", kineto(MERGES["labels"]())))) == [
        "[TP00]",
        "[TP01]",
        "[TP02]",
    ]


@pytest.mark.parametrize("arrange", [by_time, list])
def test_where_nothing_shows_whose_the_work_is_the_file_is_refused(arrange):
    trace = put("merged.json", kineto(arrange([e for rank in RANKS for e in rank_events(rank, device=0)])))
    said = run("summary", trace, status=1).stderr
    assert "merged.json: byte " in said and "3 processes" in said and "give the files that were merged" in said


def test_ranks_merged_under_one_pid_are_told_of():
    events = [event | {"pid": 50, "tid": rank} for rank in RANKS for event in rank_events(rank)]
    assert "share a correlation id" in run("summary", put("merged.json", kineto(events))).stderr


def test_every_process_of_a_timeline_is_a_rank():
    events = [span("forward", 1000, 300 * (rank + 1), "compute", pid=rank) for rank in RANKS]
    assert cells("ranks", put("timeline.json", json.dumps(events)), "rank,compute_ns") == [
        (rank, 300_000 * (rank + 1)) for rank in RANKS
    ]
    events = rank_events(0) + [event for event in rank_events(1) if event["cat"] != "user_annotation"]
    assert column("steps", "ranks", put("uneven.json", kineto(events))) == ["3", "0"]
