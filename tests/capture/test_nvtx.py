"""The NVTX adapter, under a program that uses NVIDIA's own headers."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.tool import BUILD, SANITIZE, TOOL, info, rows

ADAPTER = BUILD / "lib" / "tracetool" / "libtracetool-nvtx.so"
PROGRAM = BUILD / "tests" / "cuda" / "nvtx_program"

pytestmark = pytest.mark.skipif(not ADAPTER.exists(), reason="built without NVTX's headers")


def play(scene, log="logs.bin"):
    """The levels that the program was given."""
    env = {**os.environ, "NVTX_INJECTION64_PATH": str(ADAPTER), "TRACETOOL_LOG": log}
    done = subprocess.run([PROGRAM, scene], env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return [int(word) for word in done.stdout.split()]


def story(*logs):
    """Events as "+domain/name" for a start, "-" for an end and "!" for a mark."""
    told = []
    for row in rows("events", *(logs or ["logs.bin"])):
        if row["category"] == "nvtx":
            sign = {"scope_start": "+", "scope_end": "-"}.get(row["event"], "!")
            domain = json.loads(row["args"] or "{}").get("domain")
            told.append(sign + (f"{domain}/" if domain else "") + row["name"])
    return told


def test_every_variant_is_recorded_and_levels_are_returned():
    assert play("variants") == [0, 1, 2, 2, 1, 0, -1]
    wide = "push w é世😀"
    assert story() == [
        *["+push a", f"+{wide}", "+push ex", "!mark a", "!mark w", "!mark ex", "-push ex", f"-{wide}", "-push a"],
        *["+start a", "+start w", "+start ex", "-start a", "-start ex", "-start w"],
    ]


def test_levels_are_the_same_with_capture_off():
    assert play("variants", log="") == [0, 1, 2, 2, 1, 0, -1]
    assert not list(Path().iterdir())


def test_each_domain_has_a_stack_that_shared_objects_share():
    assert play("domains") == [0, 0, 0, 1, 0, 0, 0]
    assert story() == [
        *["+net/wait", "+disk/wait", "+net/from the plugin", "+from the plugin"],
        *["-from the plugin", "-wait", "-from the plugin", "!disk/full", "+net/send", "-send", "-wait"],
    ]


def test_threads_have_their_own_stacks_and_names_and_can_end_anothers_range():
    assert play("threads") == [0, 0, 0]
    assert story() == ["+handed over", "+outer", "+never popped", "-handed over", "-never popped", "-outer"]
    starts = [row for row in rows("events", "logs.bin") if row["event"] == "scope_start"]
    assert [row["thread_name"] for row in starts] == ["boss", "boss", "loader"]


def test_numbered_names_come_to_share_one_and_leave_room_for_others():
    play("numbered")
    starts = Counter(event for event in story() if not event.startswith("-"))
    assert starts.pop("!layer 7") == 1 and starts.total() == 6000
    assert starts["+step 0"] == 2 and starts["+step #"] >= 4000 and len(starts) <= 1001


def test_names_are_bounded():
    play("unending")
    marks = Counter(story())
    assert marks.pop("!(other names)") == 20000 - 16384 and len(marks) == 16384


def test_careless_use_is_survived_and_what_is_left_out_is_counted():
    assert play("careless") == [1499, 0]
    told = story()
    assert told[:6] == ["!x" + "é" * 511, "!\ufffd\ufffd", "!", "!", "!", "!"]
    assert told[6:306] == [f"!domain {i}/in a domain" for i in range(254)] + ["!(other domains)/in a domain"] * 46
    assert told[306:] == ["+deep"] * 1024 + ["-deep"] * 1024
    assert info("logs.bin")["lost"] == str(2 * (1500 - 1024))


@pytest.mark.skipif(SANITIZE == "thread", reason="a child cannot start a thread")
def test_a_forked_child_does_not_end_its_parents_range(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # It misses the threads in a child.
    assert play("fork") == [0, 0]
    assert story() == ["+parent", "-parent"]
    assert story(*Path().glob("logs.*.bin")) == ["+child", "-child"]


@pytest.mark.parametrize("flags", [[], ["--no-cuda"]])
def test_record_finds_the_adapter(flags):
    done = subprocess.run([TOOL, "record", *flags, "--", PROGRAM, "threads"], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"0 0 0 "), done.stderr
    assert len(story()) == 6
