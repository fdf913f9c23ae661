"""A recorder or a disk that stands still holds a job up for five seconds, once."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.jobs import SCRIPT, counters, environment, finish, read_line, recording, script, stop, story, tell, until
from support.tool import SANITIZE, info, rows, run

# These mostly wait. On one worker they leave the others to keep the cores busy.
pytestmark = pytest.mark.xdist_group("waiting")

EVENTS = 400_000  # More than a thread's largest buffer holds.


def seconds_for(recorder, commands):
    start = time.monotonic()
    tell(recorder, commands)
    return time.monotonic() - start


def test_a_stopped_recorder_is_waited_for_once_and_what_it_missed_is_counted():
    with recording(SCRIPT, flags=["--quiet"]) as recorder:
        waits = []
        for name in "ab":
            tell(recorder, f"mark before_{name}")
            until(lambda name=name: f"before_{name}" in story())
            stop(recorder.pid)
            waits.append(seconds_for(recorder, f"count {name} {EVENTS}"))
            os.kill(recorder.pid, signal.SIGCONT)
            time.sleep(0.5)
        tell(recorder, "count c 1000")
        said = finish(recorder)
    assert 4.5 < waits[0] < 9 and waits[1] < 4
    kept, lost = counters(), int(info()["lost"])
    assert lost == 2 * EVENTS - len(kept["a"]) - len(kept["b"]) > 0 and kept["c"] == list(range(1000))
    assert said.count("for 5 seconds") == 1
    assert said.splitlines()[-1].endswith(f"; {lost} events were lost while the recorder was stopped or stuck")


@pytest.mark.skipif("thread" in SANITIZE, reason="TSan cannot follow so many forks")
@pytest.mark.parametrize("flags, longest", [((), 9), (("--when-full", "drop"), 4)])
def test_a_job_that_forks_goes_on_past_a_stopped_recorder(flags, longest):
    Path("child").write_bytes(script("count child 10; _exit - 0"))
    children = int(Path("/proc/sys/net/unix/max_dgram_qlen").read_text()) + 20
    with recording(SCRIPT, flags=flags) as recorder:
        tell(recorder, "mark first; flush")
        stop(recorder.pid)
        assert seconds_for(recorder, ["fork child", "wait"] * children) < longest + children / 20
        os.kill(recorder.pid, signal.SIGCONT)
        finish(recorder)
    assert 0 < int(info()["lost"]) == 10 * children - len(counters()["child"])


def test_a_program_that_is_told_to_wait_does():
    with recording(SCRIPT, flags=("--when-full", "wait")) as recorder:
        tell(recorder, "mark first; flush")
        stop(recorder.pid)
        recorder.stdin.write(script(f"count n {EVENTS}; answer"))
        time.sleep(6)
        os.kill(recorder.pid, signal.SIGCONT)
        read_line(recorder.stdout)
        finish(recorder)
    assert info()["lost"] == "0"


@pytest.mark.skipif("thread" in SANITIZE, reason="TSan reports the writer's thread, which is left stuck")
def test_a_program_with_no_recorder_goes_on_and_ends_past_a_stalled_disk():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    done = subprocess.run(
        [SCRIPT],
        input=script("noise - 1000000; answer"),
        env=environment(TRACETOOL_LOG="pipe"),
        capture_output=True,
        timeout=30,
        check=True,
    )
    os.close(reader)
    assert done.stdout and b"dropped and counted" in done.stderr and b"stalled disk" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--when-full", "drop")])
def test_memory_is_right_again_after_events_were_dropped(flags):
    churn = [line for _ in range(3000) for line in ("alloc cpu 65536 7", "free cpu 65536")]
    changes = ["free cpu 4096", "alloc cpu 12288 30", "alloc other 12288 5", "free other 12288", "alloc cpu 4096 400"]
    with recording(SCRIPT, flags=flags) as recorder:
        tell(recorder, "alloc cpu 4096 1000; alloc cpu 8192 2; start - 0; end - 0; start - 1; flush")
        stop(recorder.pid)
        tell(recorder, [f"count filler {EVENTS}", "end - 1", "start - 2", *churn, *changes, *churn])
        os.kill(recorder.pid, signal.SIGCONT)
        until(lambda: info()["lost"] != "0")
        tell(recorder, "end - 2; alloc cpu 65536 7; free cpu 65536")
        tell(recorder, [line for n in (3, 4, 5) for line in (f"start - {n}", f"end - {n}")])
        finish(recorder)
    assert [row["peak"] for row in rows("memory", "--by-step", "--steps", "5")] == ["432"]
    kept = len(counters()["filler"]) + int(info()["memory_events"]) + sum("_iter" in event for event in story())
    assert kept + int(info()["lost"]) == EVENTS + 2 + 2 * len(churn) + len(changes) + 2 + 12
    assert "dropped unfinished" in run("outliers").stderr
