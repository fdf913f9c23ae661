"""A recording leaves the disk to the job."""

import os
import re
import resource
import signal
import subprocess
import time

import pytest

from support.disks import MB, small_disk
from support.jobs import (
    LOG,
    SCRIPT,
    counters,
    environment,
    finish,
    is_whole,
    recording,
    script,
    stop,
    story,
    tell,
    until,
)
from support.tool import SANITIZE, column, info

# These mostly wait. On one worker they leave the others to keep the cores busy.
pytestmark = pytest.mark.xdist_group("waiting")

ON_DISK = "disk/logs.bin"
NOISE = 2000  # Events in a step, of about ten bytes each.
# The first thinning takes a fraction of a second, but under a sanitizer on a busy machine longer than a flush waits.
FLUSH = "flush patiently" if SANITIZE else "flush"


def steps(first, count):
    return [line for n in range(first, first + count) for line in (f"start - {n}", f"noise - {NOISE}", f"end - {n}")]


def on_disk(disk, *flags):
    return recording(SCRIPT, flags=("-o", ON_DISK, *flags), prefix=disk.prefix)


def run_steps(recorder, disk, count, first=0):
    """Returns the least that was free meanwhile."""
    least = disk.free()
    for at in range(first, first + count, 10):
        tell(recorder, [*steps(at, 10), FLUSH])
        least = min(least, disk.free())
    return least


def test_a_log_with_ample_room_keeps_everything():
    with small_disk(64 * MB) as disk, on_disk(disk) as recorder:
        run_steps(recorder, disk, 300)  # Enough for a thinner to have begun to follow it.
        assert "thinned" not in finish(recorder)
        assert int(info(disk.path / LOG)["events"]) == 300 * (NOISE + 2) and os.listdir(disk.path) == [LOG]


@pytest.mark.parametrize("earlier", [0, 2 * MB])
def test_a_log_takes_at_most_a_quarter_with_the_earlier_ones_and_keeps_every_step(earlier):
    with small_disk(24 * MB) as disk:
        with on_disk(disk, "--max-size", "none") as recorder:
            tell(recorder, f"noise - {earlier // 10}")
            finish(recorder)
        before, at_start = (disk.path / LOG).read_bytes(), disk.free()
        with on_disk(disk) as recorder:
            least = run_steps(recorder, disk, 600)
            said = finish(recorder)
        assert at_start - least + len(before) <= at_start / 4
        assert said.count("is thinned from here on") == 1 and ", thinned)" in said and "lost" not in said
        assert column("step", "steps", disk.path / LOG) == list(map(str, range(600))) and is_whole(disk.path / LOG)
        assert (disk.path / "logs.bin.1").read_bytes() == before


def test_the_tasks_of_a_job_share_the_quarter():
    settings = {"RANK": 0, "WORLD_SIZE": 8}
    with small_disk(64 * MB) as disk:
        with recording(SCRIPT, flags=("-o", ON_DISK), settings=settings, prefix=disk.prefix) as recorder:
            least = run_steps(recorder, disk, 200)
            finish(recorder)
        assert 64 * MB - least <= 64 * MB / 4 / 8


def test_no_size_means_no_thinning():
    with small_disk(16 * MB) as disk, on_disk(disk, "--max-size", "none") as recorder:
        run_steps(recorder, disk, 400)
        finish(recorder)
        assert os.path.getsize(disk.path / LOG) > 4 * MB
        assert int(info(disk.path / LOG)["events"]) == 400 * (NOISE + 2)


def test_a_log_gives_room_back_when_others_fill_the_disk():
    with small_disk(128 * MB) as disk, on_disk(disk) as recorder:
        run_steps(recorder, disk, 400)
        assert os.path.getsize(disk.path / LOG) > 6 * MB
        disk.fill(leaving=6 * MB)
        until(lambda: os.path.getsize(disk.path / LOG) < 3 * MB)
        assert run_steps(recorder, disk, 200, first=400) > 6 * MB
        finish(recorder)
        assert len(column("step", "steps", disk.path / LOG)) == 600 and is_whole(disk.path / LOG)


def test_a_log_makes_way_for_the_next_checkpoint():
    with small_disk(64 * MB) as disk, on_disk(disk) as recorder:
        for number in range(6):
            run_steps(recorder, disk, 70, first=70 * number)
            (disk.path / f"checkpoint{number}").write_bytes(bytes(10 * MB))
        finish(recorder)
        assert info(disk.path / LOG)["complete"] == "1"


@pytest.mark.parametrize("leaving", [0, MB // 4])
@pytest.mark.parametrize("flags", [(), ("--max-size", "none"), ("--max-size", "8MiB")])
def test_a_full_disk_costs_events_that_are_counted_and_the_log_goes_on(flags, leaving):
    with small_disk(64 * MB) as disk, on_disk(disk, *flags) as recorder:
        tell(recorder, "mark before; flush")
        disk.fill(leaving)
        time.sleep(1.2)
        tell(recorder, "noise - 300000")
        time.sleep(1.2)
        assert disk.free() >= leaving - 16384
        disk.clear()
        time.sleep(1.2)
        tell(recorder, "mark after")
        said, facts = finish(recorder), info(disk.path / LOG)
        assert [event for event in story(disk.path / LOG) if event != "lost"] == ["before", "after"]
        assert (facts["complete"], facts["lost"]) == ("1", "300000")
        assert re.search("wrote .*; 300000 events were lost for want of room on the disk", said)


def test_a_disk_that_fills_unnoticed_does_not_end_the_log():
    with small_disk(64 * MB) as disk, on_disk(disk, "--max-size", "1MiB", "--write-every", "20s") as recorder:
        run_steps(recorder, disk, 40)
        disk.fill(leaving=MB // 4)  # The recorder does not look at the disk again before it has more to write.
        tell(recorder, [*steps(40, 60), "flush in-vain"])
        assert disk.free() >= MB // 4
        disk.clear()
        time.sleep(1)
        assert "left to the job" in finish(recorder)
        assert len(column("step", "steps", disk.path / LOG)) == 100 and is_whole(disk.path / LOG)


@pytest.mark.parametrize("flags", [(), ("--max-size", "1MiB")])
def test_a_log_whose_disk_is_still_full_at_the_end_is_finished_elsewhere(flags):
    with small_disk(64 * MB) as disk, on_disk(disk, *flags) as recorder:
        tell(recorder, "mark before; flush")
        disk.fill()
        time.sleep(1.2)
        tell(recorder, ["noise - 300000", *(f"note key{n}{'x' * n}" for n in range(2000))])
        log = re.search("wrote (.*) [(].* 300000 events were lost", finish(recorder))[1]
        assert (info(log)["complete"], info(log)["lost"], os.listdir(disk.path)) == ("1", "300000", ["filler"])


def test_a_disk_that_is_full_at_the_start_gets_no_log():
    with small_disk(8 * MB) as disk:
        disk.fill(leaving=MB // 8)
        with on_disk(disk) as recorder:
            tell(recorder, "mark kept")
            spare = re.search("No space left on device; the log is (.*)", finish(recorder))[1]
        assert story(spare) == ["kept"] and os.listdir(disk.path) == ["filler"]


def test_a_limit_on_the_size_of_files_is_kept_by_thinning():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 * MB, 5 * MB))

    with recording(SCRIPT, preexec_fn=limit) as recorder:
        tell(recorder, steps(0, 500))
        finish(recorder)
    assert len(column("step", "steps")) == 500 and is_whole()


def test_a_program_with_no_recorder_stops_at_a_quarter_and_counts_the_rest():
    with small_disk(16 * MB) as disk:
        done = subprocess.run(
            [*disk.prefix, SCRIPT],
            input=script(["noise - 10000", "flush"] * 100),
            env=environment(TRACETOOL_LOG=ON_DISK),
            capture_output=True,
            check=True,
        )
        os.symlink(disk.path / LOG, LOG)
        assert os.path.getsize(LOG) <= 4 * MB and done.stderr.count(b"dropped and counted") == 1
        assert 0 < int(info()["lost"]) == 1_000_000 - len(counters()["noise"]) and info()["complete"] == "1"


def test_the_closing_line_blames_the_disk_for_its_own_share_of_the_losses():
    with small_disk(64 * MB) as disk, on_disk(disk) as recorder:
        tell(recorder, "mark before; flush")
        disk.fill(leaving=0)
        time.sleep(1.2)
        tell(recorder, "noise - 300000")
        time.sleep(1.2)
        disk.clear()
        time.sleep(1.2)
        stop(recorder.pid)
        tell(recorder, "count stalled 400000")
        os.kill(recorder.pid, signal.SIGCONT)
        said, lost = finish(recorder), int(info(disk.path / LOG)["lost"])
        os.symlink(disk.path / LOG, LOG)
        assert lost == 300_000 + 400_000 - len(counters()["stalled"]) > 300_000
        assert said.splitlines()[-1].endswith(
            f"; {lost} events were lost, 300000 of them for want of room on the disk"
            " and others while the recorder was stopped or stuck"
        )
