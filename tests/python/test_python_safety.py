"""A Python job goes on as it would have, and its log tells the truth about how it went."""

import subprocess
from pathlib import Path

import pytest

from support.jobs import LOG, cells, environment, finish, is_whole, read_line, record, recording
from support.python_jobs import PACKAGE, PYTHON, needs_package, recorded, save, unrecorded
from support.tool import BUILD, info, rows, run

pytestmark = needs_package

FREE_THREADED = BUILD / "python-free" / "bin" / "python"
needs_free_threads = pytest.mark.skipif(not FREE_THREADED.exists(), reason="needs conda-forge's free-threaded Python")
MARKS = """
    import tracetool

    @tracetool.profile(warmup=1)
    def work(n):
        with tracetool.span("part"):
            tracetool.begin("request").end()
            return n * n

    with tracetool.record("block.bin"):
        for n in range(3):
            tracetool.step(n, kind="train", tokens=3)
            tracetool.disable_recording(), tracetool.enable_recording(), tracetool.reset()
            print(work(n))
    raise SystemExit(3)
"""


def calls(*logs):
    table = rows("summary", *logs, "--by", "scope", "--steps", "all")
    return {row["name"]: int(row["calls"]) for row in table if not row["name"].startswith("(")}


@needs_free_threads
def test_a_free_threaded_python_runs_on_with_one_line():
    done = recorded(MARKS, python=FREE_THREADED, status=3)
    assert done.stdout == b"0\n1\n4\n" and done.stderr.count("free-threaded") == 1
    assert unrecorded(MARKS, python=FREE_THREADED, status=3).stdout == "0\n1\n4\n"
    assert b"free-threaded" in run("doctor", "--python", FREE_THREADED, status=1).stdout


@pytest.mark.parametrize("path", ["absent/logs.bin", "main.py"])
def test_a_block_runs_though_its_log_cannot_be_made_there(path):
    done = unrecorded(f"""
        import tracetool
        with tracetool.record({path!r}) as run, tracetool.span("work"):
            pass
        print(run.path)
    """)
    assert done.stdout in done.stderr and calls(done.stdout.strip()) == {"work": 1}
    assert Path("main.py").read_text().startswith("import tracetool")


def test_a_picture_does_not_replace_a_log():
    source = """
        import tracetool
        with tracetool.record():
            pass
        from tracetool._trace import Picture
        Picture("<svg/>").save("logs.bin")
    """
    assert "is a log" in unrecorded(source, status=1).stderr and is_whole()


@pytest.mark.slow
def test_hundreds_of_busy_threads_take_little_memory_and_lose_nothing():
    done = recorded("""
        import threading, tracetool

        def work():
            for _ in range(3):
                for _ in range(2500):
                    with tracetool.span("part"):
                        pass
                barrier.wait()

        def rss():
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        before, sizes = rss(), []
        barrier = threading.Barrier(500, lambda: sizes.append(rss()))
        threads = [threading.Thread(target=work) for _ in range(500)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(max(sizes) - before)
    """)
    assert int(done.stdout) < 100e6 and calls() == {"part": 500 * 3 * 2500} and is_whole()


@pytest.mark.slow
def test_a_thread_for_each_task_grows_neither_the_job_nor_the_recorder():
    done = recorded("""
        import os, threading, time, tracetool

        def work():
            with tracetool.span("task"):
                pass

        for count in 20000, 40000:
            for _ in range(count):
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
            time.sleep(1)
            print(*(int(open(f"/proc/{pid}/statm").read().split()[1]) * 4096 for pid in ("self", os.getppid())))
    """)
    job, recorder, job_later, recorder_later = map(int, done.stdout.split())
    assert job_later - job < 1e6 and recorder_later - recorder < 3e6
    assert calls() == {"task": 60000} and len({row["thread"] for row in rows("events")}) < 1100


@pytest.mark.parametrize("limit", ["NOFILE, (16, hard)", "FSIZE, (1024, hard)"])
@pytest.mark.parametrize("helper", ["threading.Thread", "multiprocessing.get_context('fork').Process"])
def test_a_moment_without_descriptors_is_counted_and_the_capture_goes_on(limit, helper):
    source = f"""
        import multiprocessing, os, resource, threading, time, tracetool

        def work(name):
            for _ in range(10):
                with tracetool.span(name):
                    pass

        def starve():
            kind = resource.RLIMIT_{limit.split(",")[0]}
            before, held = resource.getrlimit(kind), []
            hard = before[1]
            resource.setrlimit(resource.RLIMIT_{limit})
            try:
                while kind == resource.RLIMIT_NOFILE:
                    held.append(os.open("/dev/null", os.O_RDONLY))
            except OSError:
                pass
            work("starved")
            [os.close(fd) for fd in held], resource.setrlimit(kind, before), time.sleep(0.1)
            work("afterwards")

        work("before")
        helper = {helper}(target=starve)
        helper.start(), helper.join()
        work("last")
    """
    said, found = recorded(source, "--sample-rate", 0).stderr, calls()
    assert found.items() >= {"before": 10, "afterwards": 10, "last": 10}.items() and info()["complete"] == "1"
    assert (
        int(info()["lost"]) == 2 * (10 - found.get("starved", 0)) > 0 and f"{info()['lost']} events were lost" in said
    )


POOL = """
    import multiprocessing, sys, tracetool

    def work(n):
        for _ in range(n):
            with tracetool.span("work"):
                pass
            tracetool.step()

    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            pool.map(work, [3, 3, 3], 1)
            [pool.apply_async(__import__("time").sleep, [30]) for _ in range(2)]
            __import__("time").sleep(0.2)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_that_is_terminated_is_not_cut_off(method):
    record(PYTHON, save(POOL), method)
    assert is_whole() and calls() == {"work": 9} and {row["complete"] for row in rows("steps")} == {"1"}


def test_nor_are_its_logs_without_a_recorder():
    subprocess.run([PYTHON, save(POOL), "fork"], env=environment(PYTHONPATH=PACKAGE, TRACETOOL_LOG=LOG), check=True)
    assert is_whole(".") and calls(".") == {"work": 9}


@pytest.mark.parametrize(
    "ending, steps",
    [
        ("os.execv(sys.executable, [sys.executable, 'main.py', 'again'])", 6),
        ("os.execlp('true', 'true')", 3),
        ("os._exit(0)", 3),
    ],
)
def test_an_exec_or_a_bare_exit_is_not_cut_off(ending, steps):
    recorded(f"""
        import os, sys, tracetool
        for _ in range(3):
            tracetool.step()
            with tracetool.span("work"):
                pass
        if len(sys.argv) == 1:
            {ending}
    """)
    assert is_whole() and cells(rows("steps"), "complete") == [("1",)] * steps


def test_a_worker_that_is_killed_is_still_cut_off():
    recorded("""
        import multiprocessing, os, tracetool

        def work():
            tracetool.step()
            os.kill(os.getpid(), 9)

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start(), worker.join()
    """)
    assert info()["complete"] == "0"


def test_a_process_that_outlives_the_program_is_noted_on_every_table():
    source = """
        import os, time, tracetool
        tracetool.step()
        if not os.fork():
            tracetool.step(), os.close(1), os.close(2), time.sleep(2)
        time.sleep(0.5)
    """
    assert "outlived" in recorded(source).stderr and "outlived" in run("steps").stderr


@pytest.mark.parametrize(
    "launch, cause",
    [("PYTHONPATH=. {}", "replaced PYTHONPATH"), ("env -i {}", "was cleared"), ("{} -W ignore -uE", "-I or -E")],
)
def test_a_python_out_of_reach_is_named_while_it_runs(launch, cause):
    with recording("sh", "-c", launch.format(PYTHON) + " -c 'import sys; sys.stdin.read()'; true") as recorder:
        assert cause in read_line(recorder.stderr) and recorder.poll() is None
        finish(recorder)


def test_a_python_within_reach_is_not():
    assert recorded("import time, tracetool; tracetool.step(); time.sleep(1.6); tracetool.step()").stderr == ""
