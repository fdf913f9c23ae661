"""What a budget never drops, and shapes that events bring themselves."""

import random
from pathlib import Path

import pytest

from support import log_reference as ref
from support.jobs import LOG, cells, play
from support.tool import info, rows, run

COUNT = 400


def long_run(mode, extra):
    """Some 6 MB. `extra` has commands for some of the turns."""
    commands = ["start - 0"] if mode == "stuck" else []
    for n in range(COUNT):
        turn = ["alloc cpu 4096 64", "noise - 1500", "free cpu 4096", "flush"]
        if mode == "steps":
            commands += [f"start - {n}", *turn, *extra.get(n, []), f"end - {n}", *extra.get(-n, [])]
        else:
            commands += turn + extra.get(n, []) + extra.get(-n, [])
    return commands


def thinned(commands, way):
    play(commands, *(["--max-size", "1MiB"] if way == "record" else ["-o", "whole.bin"]))
    if way == "thin":
        run("thin", "whole.bin", "--max-size", "1MiB", "-o", LOG)
    assert Path(LOG).stat().st_size <= 1 << 20


every_mode = pytest.mark.parametrize("mode", ["steps", "stuck", "no steps"])
every_way = pytest.mark.parametrize("way", ["record", "thin"])


@every_mode
@every_way
def test_the_highest_peak_is_kept_in_a_step_or_not(mode, way):
    thinned(long_run(mode, {-133: ["alloc cpu 1048576 400000000", "free cpu 1048576"]}), way)
    assert cells(rows("memory", "--peak"), "peak", "bytes") == [("400000000", "400000000")]


@pytest.mark.slow
@every_mode
@every_way
def test_every_failed_request_is_kept(mode, way):
    turns = range(3, COUNT, 7)
    thinned(long_run(mode, {n: [f"fail cpu {10**12 + n}"] for n in turns}), way)
    expected = [(str(10**12 + n), {"steps": str(n), "stuck": "0", "no steps": ""}[mode]) for n in turns]
    assert cells(rows("memory", "--oom"), "request", "step") == expected
    assert info()["failed_requests"] == str(len(turns)) and not rows("check")
    emitted = COUNT * (1502 + 2 * (mode == "steps")) + (mode == "stuck") + len(turns)
    assert ref.count_events(Path(LOG).read_bytes()) + int(info()["events_left_out"]) == emitted
    blocks = [(block, inside) for block, inside in ref.read(Path(LOG).read_bytes()) if block.flags & ref.EXCERPT]
    assert any(inside[0].kind == ref.FAILED for block, inside in blocks if block.kind == ref.EVENTS)


def test_steps_cut_out_after_an_empty_checkpoint_are_sound():
    play([line for n in range(9) for line in (f"start - {n}", "noise - 500", f"end - {n}", "flush")])
    run("import", "--steps", "7", "-o", "cut.bin")
    assert not rows("check", "cut.bin") and info("cut.bin")["events"] == "502"


def test_a_request_that_has_lost_its_surroundings_is_not_explained_by_others():
    extra = {n: ["alloc cpu 8192 1000", "fail cpu 5000", "free cpu 8192"] for n in range(3, COUNT, 7)}
    thinned(long_run("steps", extra), "record")
    found = {(row["allocated"], row["holders"][-6:]) for row in rows("memory", "--oom")}
    assert found == {("1000", "1000 B"), ("", "")}


@pytest.mark.parametrize("flags", [(), ("--max-size", "1MiB")])
def test_ops_that_bring_their_own_shapes_have_exact_flops(flags):
    rng = random.Random(1)
    shapes = [[[rng.randrange(1, 500) for _ in "nkm"] for _ in range(100)] for _ in range(COUNT)]
    commands = []
    for step, own in enumerate(shapes):
        commands += [f"start - {step}", *(f"multiply - {n} {k} {m}" for n, k, m in own), "noise - 500", f"end - {step}"]
    play(commands, *flags)
    every = [shape for own in shapes for shape in own]
    (product,) = [row for row in rows("summary", "--steps", "all") if row["name"] == "aten::mm"]
    assert float(product["flops"]) == sum(2 * n * k * m for n, k, m in every)
    if not flags:
        events = ref.merged(ref.read(Path(LOG).read_bytes()))
        assert [event.variant for event in events if event.kind == ref.OUTPUT] == [[f"[{n},{m}]"] for n, _, m in every]
        run("import", "--steps", "7", "-o", "cut.bin")
        (product,) = [row for row in rows("summary", "cut.bin", "--steps", "all") if row["name"] == "aten::mm"]
        assert float(product["flops"]) == sum(2 * n * k * m for n, k, m in shapes[7])
