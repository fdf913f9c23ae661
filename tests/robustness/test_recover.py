"""`check` finds every damaged block, and `recover` keeps all the others."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from support import log_reference as ref
from support import specimens
from support.generators import put
from support.log_reference import EVENTS, NAMES, Block, Event, events_block, names_block
from support.logs import EXACT, RECORDS, capture, crafted, flipped, step_events, times, times_in
from support.tool import EXHAUSTIVE, ROOT, info, parse, rows, run, tried


def events_in(data):
    """The payloads of the events blocks of a sound log, by the reference reader."""
    return [block.payload for block in ref.blocks(data) if block.kind == EVENTS]


def assert_found_and_salvaged(whole, damaged, start, end):
    """The damage is between these bytes, and what lies outside them must be saved."""
    found = rows("check", put("bad.bin", damaged), status=1)
    assert any(int(r["offset"]) < end and int(r["offset"]) + int(r["bytes"]) > start for r in found), (start, found)
    run("recover", "bad.bin", "-o", "saved.bin")
    assert rows("check", "saved.bin") == []
    kept, every = events_in(Path("saved.bin").read_bytes()), events_in(whole)
    spared = [b.payload for b in ref.blocks(whole) if b.kind == EVENTS and (b.end <= start or b.offset >= end)]
    assert kept in (spared, every), start
    assert kept == every or info("saved.bin")["complete"] == "0"


def test_a_sound_log_has_no_rows_and_is_recovered_as_it_is(imported):
    done = run("check", imported)
    assert parse(done.stdout) == [] and f"with {info(imported)['events']} events" in done.stderr
    run("recover", imported, "-o", "saved.bin")
    before, after = (ref.blocks(Path(path).read_bytes())[:-2] for path in (imported, "saved.bin"))
    assert before == after and info("saved.bin")["complete"] == "1"


@pytest.mark.parametrize("ending", ["whole", "cut"])
def test_every_changed_byte_is_found_and_costs_at_most_its_block(ending):
    data = crafted(extra=[Block(77, payload=b"of a later release")])
    data = data if ending == "whole" else data[: ref.blocks(data)[-3].offset]
    offsets = range(0, len(data), 1 if EXHAUSTIVE else 53)
    for offset in offsets:
        assert_found_and_salvaged(data, flipped(data, offset), offset, offset + 1)
    tried(len(offsets), "changed bytes")


def spoilt(data, block, rng):
    """Each way to damage a block."""
    start, end = block.offset, block.end
    inside = rng.randrange(start + 1, end - 1)
    yield flipped(data, start + rng.randrange(72))
    yield flipped(data, end - 1)
    yield data[:start] + rng.randbytes(end - start) + data[end:]
    if block.kind != ref.END:  # Otherwise these are a cut.
        yield data[:start] + bytes(end - start) + data[end:]
        yield data[:inside] + data[inside + 1 :]
    yield data[:inside] + b"\r" + data[inside:]


@pytest.mark.parametrize("source", ["imported", "captured", "joined", "thinned"])
def test_every_kind_of_damage_to_any_block_is_found_and_the_rest_is_saved(source, imported, tmp_path):
    data = {
        "imported": imported.read_bytes,
        "captured": lambda: capture(tmp_path / "whole.bin", 1000 if EXHAUSTIVE else 300).read_bytes(),
        "thinned": (ROOT / "tests/data/v1.2-thinned.bin").read_bytes,
        "joined": lambda: crafted() + specimens.recorded(),
    }[source]()
    rng = random.Random(1)
    cases = [(block, damaged) for block in ref.blocks(data) for damaged in spoilt(data, block, rng)]
    cases = cases if EXHAUSTIVE else rng.sample(cases, 4)
    for block, damaged in cases:
        assert_found_and_salvaged(data, damaged, block.offset, block.end)
    tried(len(cases), "damaged blocks")


def test_a_row_has_the_place_and_the_events_that_are_lost():
    data = crafted()
    names, events = ref.blocks(data)[:2]
    done = run("check", put("log.bin", flipped(data, names.end - 1, events.end - 1)), status=1)
    assert [list(row.values()) for row in parse(done.stdout)] == [
        ["log.bin", str(block.offset), str(block.end - block.offset), kind, lost, "its checksum is wrong"]
        for block, kind, lost in ((names, "names", "0"), (events, "events", "4"))
    ]
    assert "with 8 events" in done.stderr and "tracetool recover" in done.stderr


def test_the_saved_log_gives_the_damaged_ones_tables_and_says_what_it_lacks(imported):
    data = imported.read_bytes()
    second = [block for block in ref.blocks(data) if block.kind == EVENTS][1]
    run("recover", put("bad.bin", flipped(data, second.end - 1)), "-o", "saved.bin")
    for command in ("memmap", "--summary"), ("steps",):
        done = run(*command, "saved.bin")
        assert done.stdout == run(*command, "bad.bin", status=1).stdout and "1 damaged block" in done.stderr


def test_damage_to_a_copy_costs_nothing():
    data = crafted()
    run("recover", put("bad.bin", flipped(data, ref.blocks(data)[0].end - 1)), "-o", "saved.bin")
    assert times(run("events", "saved.bin", *EXACT)) == times_in(ref.blocks(data))
    assert info("saved.bin")["complete"] == "1"


def test_a_block_of_an_unknown_kind_is_kept():
    new = Block(77, codec=9, flags=5, count=3, a=-1, payload=b"of a later release")
    data = crafted(extra=[new])
    run("recover", put("bad.bin", flipped(data, ref.blocks(data)[1].end - 1)), "-o", "saved.bin")
    assert bytes(new) in Path("saved.bin").read_bytes()


def test_a_lost_start_is_no_obstacle():
    data = crafted()
    lost = ref.blocks(data)[1].end - 5
    damaged = random.Random(1).randbytes(lost) + data[lost:]
    assert "tracetool recover" in run("info", put("bad.bin", damaged), status=1).stderr
    assert_found_and_salvaged(data, damaged, 0, lost)


def test_what_has_a_right_checksum_and_makes_no_sense_is_damage():
    unnamed = events_block([Event(ref.MARK, step_events(2)[0].time, site=9)])
    backwards = replace(events_block(step_events(5)), b=0)
    found = rows("check", put("bad.bin", crafted(extra=[unnamed, backwards])), status=1)
    assert [row["lost_events"] for row in found] == ["1", "4"]
    run("recover", "bad.bin", "-o", "saved.bin")
    assert events_in(Path("saved.bin").read_bytes()) == events_in(crafted())


def test_a_block_that_is_missing_altogether_is_noticed():
    data = crafted()
    gone = ref.blocks(data)[3]
    (row,) = rows("check", put("bad.bin", data[: gone.offset] + data[gone.end :]), status=1)
    assert "removed" in row["problem"]
    run("recover", "bad.bin", "-o", "saved.bin")
    assert info("saved.bin")["complete"] == "0"


def test_a_cut_is_no_damage_and_stays_known():
    data = ref.write([names_block(RECORDS), events_block(step_events(1)), events_block(step_events(2))])
    for block in ref.blocks(data)[2:]:
        for cut in block.offset, block.end - 1:
            done = run("check", put("log.bin", data[:cut]))
            assert parse(done.stdout) == [] and "cut off" in done.stderr
            run("recover", "log.bin", "-o", "saved.bin")
            assert events_in(Path("saved.bin").read_bytes()) == events_in(data[:cut])
            assert info("saved.bin")["cut_off"] == "1", cut


def test_several_logs_and_a_pipe():
    data = crafted()
    put("in/a.bin", data), put("in/b.bin", flipped(data, ref.blocks(data)[1].end - 1))
    put("in/c.json", specimens.pytorch())
    done = run("check", "in", status=1)
    assert [row["file"] for row in parse(done.stdout)] == ["in/b.bin"] and "in/c.json" in done.stderr
    saved = run("recover", "in/a.bin", "-", "-o", "-", input=Path("in/b.bin").read_bytes()).stdout
    assert events_in(saved) == events_in(data) + events_in(data)[1:]


def test_what_cannot_be_done_says_why_and_writes_nothing():
    data = crafted()
    put("nameless.bin", flipped(data, *(block.end - 1 for block in ref.blocks(data) if block.kind == NAMES)))
    put("trace.json", specimens.pytorch()), put("newer.bin", crafted(header=ref.file_header(major=2)))
    for path, cause in (
        ("nameless.bin", "no event can be"),
        ("trace.json", "no tracetool log"),
        ("newer.bin", "version 2"),
    ):
        run("check", path, status=1)
        assert cause in run("recover", path, "-o", "saved.bin", status=1).stderr
    assert not Path("saved.bin").exists()
    assert "both an input and the output" in run("recover", "nameless.bin", "-o", "nameless.bin", status=2).stderr
