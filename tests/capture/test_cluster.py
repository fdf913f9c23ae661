"""`record` on a cluster: the logs' names, a scheduler's signal, a disk that stalls; and `control` from outside."""

import fcntl
import os
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support import log_reference as ref
from support.heap_model import Heap, replay
from support.jobs import (
    JOB,
    LOG,
    SCRIPT,
    cells,
    counters,
    events,
    finish,
    is_whole,
    play,
    read_line,
    record,
    recording,
    state_of,
    stop,
    story,
    tell,
    until,
)
from support.tool import TOOL, info, rows, run

AFTER_GAP = 4


def slurm(rank, tasks=2, **more):
    return {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": tasks} | more


def logs():
    return {str(path): story(path)[0] for path in Path().rglob("*.bin*")}


def steps(*numbers, heap=None):
    for n in numbers:
        yield from [f"start - {n}", *(heap.churn(20) if heap else ()), f"mark in{n}", f"end - {n}"]


def test_tasks_and_requeues_each_get_a_log():
    play("mark a", settings=slurm(0))
    play("mark b", settings=slurm(1))
    play("mark c", settings=slurm(1, SLURM_RESTART_COUNT=1))
    play("mark d", settings={"PBS_JOBID": "9[2].head", "OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 4})
    play("mark e", settings=slurm(0, RANK=5, WORLD_SIZE=8, TORCHELASTIC_RESTART_COUNT=2))
    play("mark f", "-o", "runs/%j.%s/%t-%r-%q{WHO}-%N%%.bin", settings=slurm(1, WHO="a/b"))
    play("mark g", settings={"JOB_ID": 1, "RANK": 1})
    assert logs() == {
        "logs.job77-0.rank0.restart0.bin": "a",
        "logs.job77-0.rank1.restart0.bin": "b",
        "logs.job77-0.rank1.restart1.bin": "c",
        "logs.job9_2_.head.rank3.restart0.bin": "d",
        "logs.job77-0.rank5.restart0-2.bin": "e",
        f"runs/77.0/1-0-a_b-{socket.gethostname().split('.')[0]}%.bin": "f",
        LOG: "g",
    }
    facts = info("logs.job77-0.rank1.restart1.bin")
    assert [facts[f"meta.{key}"] for key in ("job", "task", "restart")] == ["77", "1", "1"]


def test_tasks_that_are_given_one_name_all_run_and_move_nothing():
    with recording(SCRIPT, flags=("-o", "one.bin"), settings=slurm(0)) as first:
        tell(first, "mark a")
        assert "may be another task's" in play("mark b", "-o", "one.bin", settings=slurm(1)).stderr
        finish(first)
    found = logs()
    assert found.pop("one.bin") == "a" and [name[:22] for name in found] == ["one.job77-0.rank1.rest"]
    play("mark c", "-o", "one.bin", settings=slurm(0, tasks=1))
    assert (logs()["one.bin"], logs()["one.bin.1"]) == ("c", "a")


@pytest.mark.parametrize(
    "flag", ["-o=%x.bin", "-o=a%", "-o=%q{UNSET}", "-o=%qA", "--resolution=100", "--resolution=2ms", "--write-every=0s"]
)
def test_a_wrong_pattern_or_time_runs_nothing(flag):
    assert flag.split("=")[0] in record("touch", "ran", flags=flag.split("="), status=2).stderr and not os.listdir()


def test_writes_wait_to_be_large_and_the_buffers_are_not_in_dev_shm():
    with recording(SCRIPT, flags=("--write-every", "60min")) as recorder:
        pid, _ = tell(recorder, "mark first; flush")
        size = os.path.getsize(LOG)
        tell(recorder, "count n 300000")  # Several blocks, and more than the buffer holds.
        maps = Path(f"/proc/{pid}/maps").read_text()
        assert os.path.getsize(LOG) == size and "memfd:tracetool" in maps and "/dev/shm" not in maps
        finish(recorder)
    assert is_whole() and info()["events"] == "300001"


def test_a_schedulers_signal_gives_a_complete_log_with_the_last_words_of_those_that_catch_it():
    os.mkfifo("lasting")
    shell = f"trap '' TERM; {SCRIPT} lasting & trap - TERM; {SCRIPT}; :"
    with recording("sh", "-c", shell) as recorder, open("lasting", "wb", buffering=0) as lasting:
        tell(recorder, [*steps(1), "start - 2", "open op 1"])
        tell(recorder, "mark before", lasting)
        os.killpg(recorder.pid, signal.SIGTERM)
        until(lambda: len(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()) == 2)
        tell(recorder, "mark saved", lasting)
        lasting.close()
        finish(recorder, -signal.SIGTERM)
    assert is_whole() and story()[-2:] == ["before", "saved"]
    assert cells(rows("steps"), "step", "complete") == [("1", "1"), ("2", "0")]


def test_a_stalled_disk_holds_up_nothing_and_what_is_lost_is_counted():
    os.mkfifo("pipe")
    heap, later = Heap(1), {}
    with recording(SCRIPT, flags=("-o", "pipe", "--queue-size", "8k")) as recorder, open("pipe", "rb") as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        commands = [*steps(1, heap=heap), "open outer 1", "count n 900000", *heap.churn(99), "open in-the-gap 2"]
        commands += ["count n 200000"]
        tell(recorder, commands)
        Path("child").write_text("mark child\n")
        tell(recorder, "fork child; wait")
        assert "recording" in run("control", "status", "pipe").stdout.decode()
        reader = threading.Thread(target=lambda: Path(LOG).write_bytes(pipe.read()))
        reader.start()
        tell(recorder, "flush")
        for n in 2, 3:
            commands += (step := list(steps(n, heap=heap)))
            tell(recorder, step)
            later[n] = heap.state()[0]
        tell(recorder, "close - 2; close - 1")
        said = finish(recorder)
        reader.join()
    facts = info()
    kept = int(rows("sql", "select count(*) n from events where event != 'lost'")[0]["n"])
    assert (
        kept + int(facts["lost"]) == 1_100_000 + len(commands) - 2 + 3 and f"{facts['lost']} events were lost" in said
    )
    ends = rows("sql", "select op, duration_ns from events where event = 'cpu_end' and op like 'in-the-gap%'")
    assert [row["duration_ns"] for row in ends] == [""]
    assert int(facts["lost"]) > 500_000 and (facts["complete"], facts["unmatched_ends"]) == ("1", "0")
    assert any(block.kind == ref.CHECKPOINT and block.flags & AFTER_GAP for block in ref.blocks(Path(LOG).read_bytes()))
    maps = rows("memmap", "--steps", "2-3")
    for n, blocks in later.items():
        in_use = [row for row in maps if (row["step"], row["in_use"]) == (str(n), "1")]
        assert {(row["allocator"], int(row["origin"])): int(row["size"]) for row in in_use} == blocks


def test_a_stalled_disk_holds_up_no_signal():
    os.mkfifo("pipe")
    with recording(JOB, "signals", flags=("-o", "pipe")) as recorder, open("pipe", "rb", buffering=0) as pipe:
        read_line(recorder.stdout)
        with open(os.open("pipe", os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as stuffing:
            while stuffing.write(b"\0" * 4096) or stuffing.write(b"\0"):
                pass
        for _ in range(2):  # The first makes the recorder write.
            recorder.send_signal(signal.SIGTERM)
            assert int(read_line(recorder.stdout)) == signal.SIGTERM
        reader = threading.Thread(target=pipe.read)
        reader.start()
        finish(recorder)
        reader.join()


def control(*words):
    return run("control", *words).stdout.decode()


@pytest.mark.parametrize("flags", [(), ("--steps", "1-")])
def test_a_job_is_paused_between_steps_with_its_memory_and_its_helpers_followed(flags):
    heap, expected = Heap(2), {}
    os.mkfifo("helper")
    with recording(SCRIPT, flags=flags) as recorder:

        def run_steps(*numbers, recorded=()):
            for n in numbers:
                *commands, end = steps(n, heap=heap)
                tell(recorder, commands + [f"recording - {int(n in recorded)}"] * (n < 7))
                tell(recorder, f"count helped{n} 1", helper)
                if n == 2:
                    assert control("pause") == "logs.bin: paused, 2 processes, 1 with steps\n"
                tell(recorder, end)
                expected.update({f"in{n}": heap.state()} if n in recorded else {})

        tell(recorder, "fork helper")
        with open("helper", "wb", buffering=0) as helper:
            run_steps(1, 2, 3, 4, recorded=(1, 2))
            assert control("keep", 2).endswith("paused, 2 processes, 1 with steps; keeping the next 2 in full\n")
            run_steps(5, 6, 7, 8, recorded=(5, 6))
            os.rename(LOG, "moved.bin")
            until(lambda: run("control", "resume", Path("moved.bin").absolute(), status=(0, 1)).returncode == 0)
            os.rename("moved.bin", LOG)
            until(lambda: run("control", "status", status=(0, 1)).returncode == 0)
            run_steps(9, recorded=[9])
            control("keep", 30)
            run_steps(10, recorded=[10])
        tell(recorder, "wait")
        finish(recorder)
    table = events()
    assert replay(table) == expected and is_whole()
    assert cells(rows("steps"), "step", "complete") == [(mark[2:], "1") for mark in expected]
    assert counters() == {f"helped{mark[2:]}": [0] for mark in expected} | {"tracetool.keep": [2, 30]}
    table = [row for row in table if not row["address"]]
    following = [table[i + 1] for i, row in enumerate(table) if row["name"] == "tracetool.keep"]
    assert cells(following, "event", "step") == [("start_iter", "5"), ("start_iter", "10")]


def test_an_order_may_come_as_a_helpers_leader_ends():
    for name in "leader", "helper":
        os.mkfifo(name)
    with recording(SCRIPT, flags=["--warmup", 1]) as recorder:
        tell(recorder, "mark first; fork leader")
        with open("leader", "wb", buffering=0) as leader:
            tell(recorder, "start - 1; end - 1; start - 2; end - 2; fork helper", leader)
            with open("helper", "wb", buffering=0) as helper:
                tell(recorder, "mark helping; flush", helper)
                stop(recorder.pid)  # So that it learns of both in one round.
                leader.close()
                tell(recorder, "wait")
                with subprocess.Popen([TOOL, "control", "pause"], stdout=subprocess.PIPE, text=True) as order:
                    until(lambda: state_of(order.pid) == "S")
                    os.kill(recorder.pid, signal.SIGCONT)
                    assert order.communicate()[0] == "logs.bin: paused, 2 processes, 0 with steps\n"
        finish(recorder)
    assert [row["step"] for row in rows("steps")] == ["2"]


def test_a_program_without_steps_is_paused_at_once_and_so_is_one_that_starts_meanwhile():
    Path("child").write_text("mark child\n")
    with recording(SCRIPT) as recorder:
        tell(recorder, "mark a")
        control("pause")
        tell(recorder, "mark b; alloc heap 16 4; fork child; wait")
        control("resume")
        tell(recorder, "mark c")
        finish(recorder)
    assert story() == ["a", "alloc", "c"]


def test_control_says_what_is_wrong():
    assert "no 'tracetool record' on this host" in run("control", "pause", status=1).stderr
    for words in [], ["stop"], ["keep"], ["keep", "0"], ["keep", LOG]:
        run("control", *words, status=2)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_only_the_owner_is_obeyed():
    with tempfile.TemporaryDirectory() as folder, recording(SCRIPT, flags=("-o", f"{folder}/{LOG}")) as recorder:
        os.chmod(folder, 0o755)
        tell(recorder, "mark a")
        with open(TOOL, "rb") as tool:  # Its folder may be closed to the other user.
            words = [f"/proc/self/fd/{tool.fileno()}", "control", "pause"]
            other = subprocess.run(words, user=65534, cwd=folder, pass_fds=[tool.fileno()], capture_output=True)
        assert other.returncode == 1 and b"only its owner" in other.stderr
        assert "recording" in control("status", f"{folder}/{LOG}")
        finish(recorder)


def test_a_resolution_rounds_every_time_and_keeps_the_order():
    commands = ["start - 1", "now - 1", "count n 5000", "now - 2", "past kernel 36 1 2 0 7", "end - 1"]
    play(commands, "--resolution", "1us")
    assert {int(row["timestamp"]) % 1000 for row in events()} == {0}
    assert counters() == {"n": list(range(5000))} and "gpu_end" in story()
