"""`tracetool record` on C programs: whole jobs, crashes, chosen steps, and failures of its own."""

import os
import re
import resource
import signal
import socket
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.heap_model import Heap, replay
from support.jobs import (
    JOB,
    LOG,
    SCRIPT,
    cells,
    counters,
    environment,
    events,
    finish,
    is_whole,
    play,
    play_alone,
    read_line,
    record,
    recording,
    script,
    state_of,
    stop,
    story,
    tell,
    until,
)
from support.tool import BUILD, SANITIZED, info, rows, run

SHARED_LIBRARY = BUILD / "lib" / "libtracetool-capture.so"
SMALL_BUFFERS = {"TRACETOOL_BUFFER_SIZE": 4096}
GOES_ON = "the program goes on without capture"


# The command


def test_the_last_word_describes_the_log():
    said = play("start - 1; open a; close; start auxiliary 9; end auxiliary 9; end - 1; start - 2; end - 2").stderr
    assert said == f"tracetool: wrote logs.bin ({os.path.getsize(LOG) / 1000:.1f} kB): 2 steps, 1 op, 1 process\n"
    assert is_whole()
    assert play("mark a", "--quiet").stderr == ""


def test_the_log_notes_the_job_but_not_its_environment():
    record("sh", "-c", f"{SCRIPT}; exit 3", "it's", "", input=script("note mine"), settings={"KEY": "s3cret"}, status=3)
    facts = {key.removeprefix("meta."): value for key, value in info().items()}
    words = subprocess.check_output(["sh", "-c", "printf '%s\\n' " + facts["command"]], text=True).splitlines()
    assert words == ["sh", "-c", f"{SCRIPT}; exit 3", "it's", ""]
    assert (facts["directory"], facts["host"]) == (os.getcwd(), socket.gethostname())
    assert (facts["exit_status"], facts["mine"]) == ("3", "noted")
    assert facts["tracetool"] == run("--version").stdout.split()[1].decode()
    assert "s3cret" not in str(facts)


def test_earlier_logs_are_set_aside():
    said = [play(f"mark {name}").stderr for name in "abc"]
    assert [story(log) for log in ("logs.bin.1", "logs.bin.2", LOG)] == [["a"], ["b"], ["c"]]
    assert "the earlier logs.bin is now logs.bin.2" in said[2]


@pytest.mark.parametrize(
    "program, status, says",
    [("absent", 127, "No such file"), ("/", 126, "Permission denied"), ("./train.py", 126, "python ./train.py")],
)
def test_a_program_that_cannot_run_leaves_the_earlier_log(program, status, says):
    Path("train.py").touch()
    Path(LOG).write_text("earlier")
    assert says in record(program, status=status, settings={"PATH": "/usr/bin"}).stderr
    assert (sorted(os.listdir()), Path(LOG).read_text()) == ([LOG, "train.py"], "earlier")


@pytest.mark.parametrize(
    "flags", ["-o -", "--steps 5-3", "--steps 3,", "--steps steady", "--sample-rate 1001", "--when-full never"]
)
def test_wrong_usage_runs_nothing(flags):
    record("touch", "ran", flags=flags.split(), status=2)
    assert not os.listdir()


@pytest.mark.parametrize(
    "commands, flags, cause",
    [
        ("answer", (), "no process used Python, CUDA, NVTX or the capture library"),
        ("start - 1; end - 1", ("--warmup", "1"), "ended before the steps that were chosen"),
        ("mark a", ("--steps", "1"), "none was found"),
        ("notice trouble", (), "see above"),
    ],
)
def test_an_empty_log_comes_with_its_cause(commands, flags, cause):
    assert cause in play(commands, "--quiet", *flags).stderr
    assert (info()["events"], info()["complete"]) == ("0", "1")


@pytest.mark.skipif(SANITIZED, reason="the adapter would need its own sanitizer's runtime")
def test_malloc_reaches_a_program_with_address_sanitizer():
    source = b"#include <stdlib.h>\nint main(void) { free(malloc(12345)); }"
    if subprocess.run("gcc -fsanitize=address -fno-builtin -xc -", shell=True, input=source).returncode:
        pytest.skip("gcc has no AddressSanitizer here")
    fixed = ["setarch", "-R"] if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else []
    record(*fixed, "./a.out", flags=["--malloc"], settings={"ASAN_OPTIONS": "detect_leaks=0"})
    assert ("alloc", "12345") in cells(events(), "event", "size")


# Crashes


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_crash_loses_no_event(number, threads):
    record(JOB, "dies", threads, int(number), status=-number)
    found = counters()
    for thread, count in enumerate(struct.unpack(f"{threads}q", Path("counts").read_bytes())):
        assert found[str(thread)] in (list(range(count)), list(range(count + 1)))
    facts = info()
    assert (facts["complete"], facts["unfinished_spans"], facts["lost"]) == ("0", "1", "0")
    assert [value for key, value in facts.items() if key.endswith("exit_signal")] == [str(int(number))]
    assert cells(rows("pivot", "--steps", "all"), "step", "kernel", "cpu_end") == [("2", "Op", "")]
    assert cells(rows("steps", "--steps", "steady"), "step", "selected") == [("1", "1"), ("2", "0")]
    assert b"last words" in run("events", "--columns", "event").stdout


@pytest.mark.parametrize(
    "commands, complete",
    [
        ("start - 1; end - 1", "1"),
        ("start - 1", "0"),
        ("start - 1; start auxiliary 2; end auxiliary 2", "0"),
        ("session a; start - 1; session b; start - 1; end - 1", "0"),
    ],
)
def test_leaving_without_exit_cuts_only_an_open_step(commands, complete):
    play(commands + "; _exit")
    assert (len(events()), info()["complete"]) == (commands.count("start") + commands.count("end"), complete)


@pytest.mark.parametrize("words", [1, 4, 60])
def test_a_process_that_scribbles_on_its_buffers_spoils_only_its_own_events(words):
    seeds = range(1, 1 + int(os.environ.get("TRACETOOL_MUTATIONS", 40)) // 2)
    spoilers = "".join(f"{JOB} scribbles {seed * 100 + words} {words} && " for seed in seeds)
    record("sh", "-c", f"{spoilers} {SCRIPT}", input=script("count sound 100"))
    table = rows("events", "--columns", "name,value")
    assert [float(row["value"]) for row in table if row["name"] == "sound"] == list(range(100))
    assert info()["damaged"] == "0"
    run("pivot")


# Whole jobs


def test_hundreds_of_short_processes_are_one_input():
    count = 40 if SANITIZED else 200
    assert f"{count} processes" in record(JOB, "swarm", count, 8).stderr
    assert sorted(counters("sess").values()) == [list(range(n)) for n in range(1, count + 1)]
    assert is_whole()


def test_a_process_stays_one_across_exec():
    Path("second").write_bytes(script("mark after"))
    assert "1 process\n" in play("mark before; exec second").stderr
    assert [row["event"] for row in events()] == ["before", "after"]
    assert len({row["sess"] for row in events()}) == 1


def test_two_copies_of_the_library_share_a_process_and_its_steps():
    commands = f"load {SHARED_LIBRARY}; alloc2 heap 16 8; start - 5; alloc2 heap 32 8; end - 5"
    assert "1 process\n" in play(commands).stderr
    table = events()
    assert cells(table, "event", "step") == [("alloc", ""), ("start_iter", "5"), ("alloc", "5"), ("end_iter", "5")]
    assert len({row["sess"] for row in table}) == 1


@pytest.mark.parametrize("recorded", [True, False])
def test_the_child_of_a_bare_clone_leaves_its_parents_capture_alone(recorded):
    if recorded:
        assert "clone" not in record(JOB, "clones").stderr
    else:
        subprocess.run([JOB, "clones"], env=environment(TRACETOOL_LOG=LOG), check=True, timeout=60)
    assert counters() == {"before": list(range(10)), "after": list(range(20000))}
    assert os.listdir() == [LOG]


def test_closing_every_descriptor_does_not_end_the_capture():
    record(JOB, "closes", 0, 10000)
    assert counters() == {"after": list(range(10000))}
    assert is_whole()


@pytest.mark.parametrize("threads, count, rounds", [(48, 100, 3), (3, 20000, 1)], ids=["many", "growing"])
def test_no_thread_loses_or_swaps_an_event(threads, count, rounds):
    record(JOB, "threads", threads, count, rounds)
    assert counters() == {f"{r}.{t}": list(range(count)) for r in range(rounds) for t in range(threads)}
    assert is_whole()


def test_a_thread_may_record_in_its_last_destructor_during_a_pause():
    record(JOB, "ends_in_pause")
    assert story() == ["alloc", "dealloc"]


def test_a_busy_thread_gets_a_larger_buffer():
    def largest_buffer():
        ranges = re.findall(r"^(\w+)-(\w+) .*memfd:tracetool", Path(f"/proc/{pid}/maps").read_text(), re.M)
        return max(int(end, 16) - int(start, 16) for start, end in ranges)

    with recording(SCRIPT) as recorder:
        pid, _ = tell(recorder, "mark quiet; flush")
        assert largest_buffer() < 1 << 22
        stop(recorder.pid)
        tell(recorder, "count busy 30000")
        assert largest_buffer() > 1 << 22
        os.kill(recorder.pid, signal.SIGCONT)
        finish(recorder)
    assert counters() == {"busy": list(range(30000))}


def test_names_may_be_larger_than_a_part_of_the_journal():
    lengths = 200_000, 200_001, 1 << 20, 3
    record(JOB, "long_names", *lengths)
    assert story() == [letter * length for letter, length in zip("abcd", lengths, strict=True)]


def test_a_process_that_outlives_the_job_goes_on_quietly():
    os.mkfifo("helper")
    with recording(SCRIPT, settings=SMALL_BUFFERS) as recorder:
        tell(recorder, "fork helper")
        with open("helper", "wb", buffering=0) as helper:
            tell(recorder, "start - 1", helper)
            recorder.stdin.write(b"_exit\n")
            assert recorder.wait(60) == 0
            assert not tell(recorder, "count late 1000", helper)[1]
        said = finish(recorder).splitlines()
    assert len(said) == 2 and "1 of the program's processes outlived it" in said[0]
    assert story() == ["start_iter"]


# A log that is being written, and a recorder in trouble


def test_a_flush_makes_everything_readable():
    with recording(SCRIPT) as recorder:
        for step in 1, 2, 3:
            tell(recorder, f"start - {step}; open op{step}; close; end - {step}; flush")
            stop(recorder.pid)
            assert [row["kernel"] for row in rows("pivot", "--steps", "all")] == [f"op{n + 1}" for n in range(step)]
            os.kill(recorder.pid, signal.SIGCONT)
        assert info()["complete"] == "0"
        tell(recorder, "mark unflushed")
        until(lambda: "unflushed" in story())
        finish(recorder)
    assert is_whole()


def test_a_program_waits_for_a_stopped_recorder():
    with recording(SCRIPT, settings=SMALL_BUFFERS) as recorder:
        pid, _ = tell(recorder, "mark first; flush")
        stop(recorder.pid)
        recorder.stdin.write(script("answer; count n 5000; answer"))
        read_line(recorder.stdout)
        until(lambda: state_of(pid) == "S")
        os.kill(recorder.pid, signal.SIGCONT)
        finish(recorder)
    assert counters() == {"n": list(range(5000))}
    assert is_whole()


def test_a_program_may_drop_events_and_count_them():
    with recording(SCRIPT, flags=("--when-full", "drop"), settings=SMALL_BUFFERS) as recorder:
        tell(recorder, "open op; flush")
        stop(recorder.pid)
        tell(recorder, "count n 5000; close")
        os.kill(recorder.pid, signal.SIGCONT)
        finish(recorder)
    kept, facts = counters()["n"], info()
    assert 0 < len(kept) < 4096 / 16 and kept == list(range(len(kept)))
    assert (int(facts["lost"]), facts["unfinished_spans"]) == (5000 - len(kept), "0")


@pytest.mark.parametrize("when_full", ["wait", "drop"])
def test_a_killed_recorder_ends_the_capture_and_not_the_job(when_full):
    with recording(SCRIPT, flags=("--when-full", when_full), settings=SMALL_BUFFERS) as recorder:
        tell(recorder, "mark kept; flush")
        recorder.kill()
        recorder.wait()
        assert not tell(recorder, "count n 5000")[1]
        assert re.fullmatch(f"tracetool: the recorder has gone.*{GOES_ON}\n", finish(recorder, -signal.SIGKILL))
    assert (story(), info()["complete"]) == (["kept"], "0")


def test_a_recorder_that_is_killed_while_the_program_waits_lets_it_go():
    with recording(SCRIPT, settings=SMALL_BUFFERS) as recorder:
        pid, _ = tell(recorder, "mark kept; flush")
        stop(recorder.pid)
        recorder.stdin.write(script("answer; count n 5000; answer"))
        read_line(recorder.stdout)
        until(lambda: state_of(pid) == "S")
        recorder.kill()
        assert read_line(recorder.stdout) == f"{pid} 0"


@pytest.mark.parametrize("status", [0, 7])
def test_a_write_that_fails_ends_the_capture_and_not_the_job(status):
    with recording(SCRIPT, settings=SMALL_BUFFERS) as recorder:
        tell(recorder, "mark kept; flush")
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (os.path.getsize(LOG) + 100,) * 2)
        assert not tell(recorder, "count n 100; flush in-vain; count n 5000")[1]
        recorder.stdin.write(script(f"_exit - {status}"))
        assert re.fullmatch(
            f"tracetool: cannot write .*logs.bin: File too large; {GOES_ON}\n.* lacks the end of the run\n",
            finish(recorder, status),
        )
    assert story() == ["kept"]


def test_a_closed_pipe_ends_the_capture_and_not_the_job():
    os.mkfifo("pipe")
    with recording(SCRIPT, flags=("-o", "pipe"), settings=SMALL_BUFFERS) as recorder:
        with open("pipe", "rb"):
            tell(recorder, "mark kept; flush")
        assert not tell(recorder, "count n 100; flush in-vain; count n 5000")[1]
        assert re.fullmatch(
            f"tracetool: cannot write .*pipe: Broken pipe; {GOES_ON}\n.* lacks the end.*\n", finish(recorder)
        )


# Chosen steps

CHOICES = [(0, "3"), (0, "2-3,6,8-"), (3, ""), (4, "2-5,9")]


def is_chosen(step, warmup, steps):
    """Steps are numbered from 1."""
    ranges = [part.split("-") for part in steps.split(",") if part]
    return step > warmup and (not steps or any(int(r[0]) <= step <= int(r[-1] or 99) for r in ranges))


def choice_flags(warmup, steps):
    return ["--warmup", warmup, *(["--steps", steps] if steps else [])]


@pytest.mark.parametrize("warmup, steps", CHOICES)
@pytest.mark.parametrize("recorded", [True, False])
def test_only_chosen_steps_are_recorded_and_live_memory_stays_right(warmup, steps, recorded):
    heap, expected = Heap(f"{warmup} {steps}"), {}
    commands = [*heap.churn(200), "mark in-set-up", "open set-up 0"]
    for step in range(1, 11):
        commands += [f"start - {step}", *heap.churn(40), f"mark in{step}", f"open op{step} {step}"]
        if is_chosen(step, warmup, steps):
            expected[f"in{step}"] = heap.state()
        commands += [f"close - {step - 1}", f"end - {step}", *heap.churn(40)]
    commands.append("close - 10")
    if recorded:
        play(commands, *choice_flags(warmup, steps))
    else:
        play_alone(commands, TRACETOOL_WARMUP=warmup, TRACETOOL_STEPS=steps)
    table, chosen = events(), [mark[2:] for mark in expected]
    assert replay(table) == expected
    for edge in "start_iter", "end_iter":
        assert [row["step"] for row in table if row["event"] == edge] == chosen
    for edge in "cpu_start", "cpu_end":
        assert [row["kernel"] for row in table if row["event"] == edge] == [f"op{step}" for step in chosen]
    assert is_whole()


@pytest.mark.parametrize("warmup, steps", CHOICES[1:3])
@pytest.mark.parametrize("generations", [1, 3])
def test_helpers_follow_the_chosen_steps_of_their_nearest_ancestor_with_any(warmup, steps, generations):
    """The helpers record before their parent does. One sleeps through every chosen step, and one flushes."""
    heaps, expected, pids = [Heap(1), Heap(2)], [{}, {}], [0, 0]
    with recording(SCRIPT, flags=choice_flags(warmup, steps)) as recorder, ExitStack() as stack:
        pipes = []
        for name in "busy", "sleepy":
            os.mkfifo(name)
            tell(recorder, f"fork {name} {generations}")
            pipes.append(stack.enter_context(open(name, "wb", buffering=0)))
        pids = [tell(recorder, heap.churn(30), pipe)[0] for heap, pipe in zip(heaps, pipes, strict=True)]
        for step in range(1, 11):
            tell(recorder, f"start - {step}")
            tell(recorder, [*heaps[0].churn(20), f"mark in{step}", *["flush"] * (step % 3 == 0)], pipes[0])
            if is_chosen(step, warmup, steps):
                for states, heap in zip(expected, heaps, strict=True):
                    states[f"in{step}"] = heap.state()
            else:
                tell(recorder, heaps[1].churn(20), pipes[1])
            tell(recorder, f"end - {step}")
        stack.close()
        tell(recorder, "wait; wait")
        finish(recorder)
    table = events()
    assert [replay(table, f"pid{pid}") for pid in pids] == expected


@pytest.mark.parametrize("first", ["alloc2 heap 16 1; start - 1", "start - 1; alloc2 heap 16 1"])
def test_a_second_copy_of_the_library_follows_the_chosen_steps(first):
    commands = "alloc2 heap 16 2; end - 1; start - 2; alloc2 heap 32 3; end - 2; start - 3; alloc2 heap 48 4"
    play(f"load {SHARED_LIBRARY}; {first}; {commands}", "--steps", 2)
    assert [(row["size"], row["step"]) for row in events() if row["event"] == "alloc"] == [("2", ""), ("3", "2")]


def test_a_child_with_steps_of_its_own_chooses_among_those():
    Path("child").write_bytes(script("start - 1; mark c1; end - 1; start - 2; mark c2; end - 2"))
    play("start - 1; mark p1; fork child; wait; end - 1; start - 2; mark p2; end - 2", "--warmup", 1)
    assert [event for event in story() if "iter" not in event] == ["c2", "p2"]
