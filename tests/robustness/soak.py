"""`make soak`: jobs are recorded while their disk fills, their recorder is stopped and their log is moved."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import log_reference as ref
from support.disks import MB, small_disk
from support.jobs import environment, recording
from support.tool import BUILD, ROOT, info, rows

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
TORCH = os.environ.get("TRACETOOL_TORCH", "").split(":")[0]
DISK = 192 * MB


def harass(recorder, disk):
    """Returns what was done, and the most of the disk that the log was seen to take."""
    rng, done, most = random.Random(SEED), Counter(), 0

    def wait(seconds):
        nonlocal most
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            most = max(most, 0 if (disk.path / "filler").exists() else DISK - disk.free())
            time.sleep(0.02)

    end = time.monotonic() + SECONDS
    while wait(rng.uniform(3, 8)) or time.monotonic() < end:
        action = rng.choice(["stop", "stop", "fill", "fill", "move", "delete"])
        (log,) = disk.path.glob("*.bin")
        done[action] += 1
        if action == "stop":
            os.kill(recorder.pid, signal.SIGSTOP)
            wait(rng.uniform(0.5, 9))
            os.kill(recorder.pid, signal.SIGCONT)
        elif action == "fill":
            disk.fill(rng.choice([0, MB, 30 * MB]))
            wait(rng.uniform(1, 8))
            disk.clear()
        elif action == "move":
            log.rename(disk.path / f"moved{done[action]}.bin")
        else:
            log.unlink()
            time.sleep(3)  # It is on the disk twice while it is copied.
    return done, most


def soak(*job):
    """Leaves the log as logs.bin, and returns the job's output and the count of lost events."""
    job = [*map(str, job), str(SEED), str(SECONDS * 9)]
    settings = {"TRACETOOL_CACHE": BUILD / "adapters"}
    with open("plain", "wb") as out:
        plain = subprocess.Popen(job, stdin=subprocess.DEVNULL, stdout=out, env=environment())
    with small_disk(DISK) as disk, open("recorded", "wb") as out, open("said", "wb") as said:
        options = {"flags": ("-o", "disk/logs.bin"), "prefix": disk.prefix, "stdout": out, "stderr": said}
        with recording(*job, settings=settings, **options) as recorder:
            done, most = harass(recorder, disk)
            recorder.communicate()
        (log,) = disk.path.glob("*.bin")
        Path("logs.bin").write_bytes(log.read_bytes())
    facts, closing = info(), Path("said").read_text().splitlines()[-1]
    print(f"\n{dict(done)}; at most {most / DISK:.1%} of the disk\n{closing}")
    assert recorder.returncode == plain.wait() == 7 and Path("recorded").read_bytes() == Path("plain").read_bytes()
    assert most <= DISK / 4 and facts["complete"] == "1" and not rows("check") and f"{log.name} (" in closing
    assert facts["lost"] == (re.search(r"(\d+) events were lost", closing) or [0, "0"])[1]
    return Path("plain").read_text(), facts


def test_every_missing_event_is_counted():
    printed, facts = soak(BUILD / "tests/programs/soak_job")
    kept = ref.count_events(Path("logs.bin").read_bytes())
    emitted, lost, left_out = int(printed.split()[-1]), int(facts["lost"]), int(facts.get("events_left_out", 0))
    print(f"{emitted:,} events: {kept:,} kept, {left_out:,} thinned, {lost:,} lost")
    assert kept + left_out + lost == emitted


@pytest.mark.skipif(not TORCH, reason="needs TRACETOOL_TORCH")
def test_a_training_job_is_none_the_worse():
    soak(TORCH, ROOT / "tests/jobs/torch/soak_job.py")
