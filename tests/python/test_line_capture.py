"""Lines, weights, resets and the resident size, as `events` shows them. Hits are checked against sys.settrace."""

import json
import os
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from support import torch_jobs
from support.jobs import LOG, environment, events, record, story
from support.python_jobs import PACKAGE, PYTHON, every_python, line_of, needs_package, recorded, save, unrecorded
from support.tool import ROOT, rows, run

pytestmark = needs_package

PROGRAM = ROOT / "tests" / "jobs" / "python" / "control_flow.py"
every_torch = pytest.mark.parametrize("python", torch_jobs.as_cases(torch_jobs.PYTHONS))


class Profile:
    """Replays a log's frames and lines, and insists that they nest."""

    def __init__(self, log=LOG):
        self.hits, self.time, self.entries, self.frames = Counter(), Counter(), Counter(), {}
        self.outermost = Counter()  # Hits in the bodies of modules and classes.
        self.story, stacks = [], defaultdict(list)
        for row in events(log):
            stack, now = stacks[row["sess"], row["thread"]], int(row["timestamp"])
            args = json.loads(row["args"] or "{}")
            if row["event"] in ("line", "frame_end") and stack[-1]["running"]:
                self.time[stack[-1]["running"]] += now - stack[-1]["since"]
            if row["event"] == "frame_start":
                stack.append(args | {"name": row["name"], "running": None})
                self.frames[row["name"]] = args
                self.entries[row["name"]] += 1
                self.story.append("(" + row["name"])
            elif row["event"] == "frame_end":
                assert stack.pop()["name"] == row["name"]
                self.story.append(")")
            elif row["event"] == "line":
                assert (args["file"], args["function"]) == (stack[-1]["file"], stack[-1]["function"])
                assert row["name"] == f"{Path(args['file']).name}:{args['line']}"
                assert not (args.get("resumed") and stack[-1]["running"])
                stack[-1] |= {"running": args["line"], "since": now}
                self.hits[args["line"]] += not args.get("resumed")
                self.outermost[args["line"]] += args["function"] == "<module>" or args["function"].istitle()
                self.story.append(f"{'~' if args.get('resumed') else ''}{args['line']}")
        self.story, self.open = " ".join(self.story), sum(map(len, stacks.values()))


def by_settrace(python, *args):
    env = environment(PYTHONPATH=PACKAGE)
    hits, entries = json.loads(subprocess.run([python, PROGRAM, *args], env=env, capture_output=True).stdout)
    return Counter({int(line): count for line, count in hits.items()}), Counter(entries)


@every_python
@pytest.mark.parametrize("scope, flags", [("marked", []), ("all", ["--lines"])])
def test_hits_and_frames_are_those_that_settrace_counts(python, scope, flags):
    hits, entries = by_settrace(python, "count", scope)
    assert not record(python, PROGRAM, "run", scope, flags=["-q", *flags]).stderr
    profile = Profile()
    assert len(hits) > 50 and not profile.open
    assert profile.hits - profile.outermost == hits
    ours = Counter()
    for name, count in profile.entries.items():
        ours[profile.frames[name]["function"]] += count
    assert ours - Counter(["<module>", "Worker"]) == entries


@every_python
def test_a_frame_has_its_name_and_its_text(python):
    marked = (
        "    @tracetool.profile\n"
        "    @plain\n"
        "    def method(self):\n"
        "        return (lambda: 'é')(), [\n"
        "            1,\n"
        "        ]\n"
    )
    source = (
        "import functools, tracetool\n"
        "def plain(function):\n"
        "    return functools.wraps(function)(lambda *args: function(*args))\n"
        f"class Model:\n{marked}\n"
        "Model().method()\n"
        "exec('@tracetool.profile\\ndef lost(): pass\\nlost()')\n"
    )
    recorded(source, python=python)
    frames, file = Profile().frames, str(Path("main.py").resolve())
    assert list(frames) == ["Model.method", "Model.method.<locals>.<lambda>", "lost"]
    assert frames["Model.method"] == {"file": file, "line": 5, "function": "method", "source": marked}
    assert frames["lost"] == {"file": "<string>", "line": 1, "function": "lost", "source": ""}
    recorded(source, "--lines", python=python)
    frames = Profile().frames
    assert frames["<module>"] == {"file": file, "line": 1, "function": "<module>", "source": source}
    assert {"Model", "plain.<locals>.<lambda>", "Model.method"} < set(frames)


@every_python
def test_generated_code_is_not_the_users(python):
    save("pass", kernel := "xy/cxy" + "z" * 49 + ".py")
    body = f"collections.namedtuple('T', 'a')(1), runpy.run_path('{kernel}')"
    command = f"import collections, runpy\ndef own(): {body}\nown()"
    record(python, "-c", command, flags=["--lines"])
    assert Profile().story == "(<module> 1 2 3 (own 2 ) )"


def test_a_programs_own_dash_c_makes_no_generated_code_the_users():
    record(PYTHON, save("exec('pass')"), "-c", "settings", flags=["--lines"])
    assert Profile().story == "(<module> 1 )"
    record(PYTHON, "-W", "ignore", "-Bcpass", flags=["--lines"])
    assert Profile().story == "(<module> 1 )"


def test_a_cell_has_its_text_and_a_long_file_is_cut_at_a_line():
    cell = "@tracetool.profile\ndef typed():\n    pass\n"
    source = (
        f"""import linecache, tracetool
linecache.cache["<ipython-input-1>"] = (0, None, {cell!r}.splitlines(True), "<ipython-input-1>")
exec(compile({cell!r}, "<ipython-input-1>", "exec"))
typed()
"""
        + ("#" * 999 + "\n") * 1100
    )
    recorded(source, "--lines")
    assert Profile().frames["typed"]["source"] == cell
    texts = [json.loads(row["args"])["source"] for row in events() if row["event"] == "frame_start"]
    assert source.startswith(texts[0]) and texts[0].endswith("\n") and 2**20 - 1000 < len(texts[0]) <= 2**20


@every_python
def test_a_generator_goes_on_in_the_middle_of_its_line(python):
    source = """
    import tracetool
    @tracetool.profile
    def pair():
        try:
            yield 1
        except KeyError:
            yield 2
    items = pair()
    next(items), items.throw(KeyError), list(items)
    """
    recorded(source, python=python)
    assert Profile().story == "(pair 4 5 ) (pair ~5 6 7 ) (pair ~7 )"


@every_python
def test_no_line_of_any_thread_runs_during_a_pause(python):
    source = """
    import threading, time, tracetool
    waiting, done = threading.Event(), threading.Event()
    @tracetool.profile
    def sleeper():
        waiting.set(), done.wait()
    @tracetool.profile(warmup=1)
    def warm(seconds):
        time.sleep(seconds)
    @tracetool.profile
    def main():
        thread = threading.Thread(target=sleeper)
        thread.start(), waiting.wait()
        warm(0.3), warm(0), time.sleep(0.02)
        done.set(), thread.join()
    main()
    """
    recorded(source, python=python)
    profile = Profile()
    assert profile.hits == dict.fromkeys([5, 8, 11, 12, 13, 14], 1) and not profile.open
    assert profile.entries == {"main": 2, "sleeper": 2, "warm": 1}
    stamps = [int(row["timestamp"]) for row in events() if row["event"].startswith("frame")]
    for line in 5, 13:
        assert 0.02e9 < profile.time[line] < stamps[-1] - stamps[0] - 0.3e9


@every_python
@pytest.mark.parametrize("steps", ["0", "1,3"])
def test_running_frames_appear_in_the_chosen_steps(python, steps):
    source = """
    import tracetool
    def train():
        for _ in range(5):
            tracetool.step()
            pass
    train()
    """
    recorded(source, "--lines", "--steps", steps, python=python)
    assert Profile().story == " ".join(["(<module> ~6 (train ~4 5 3 4 ) )"] * len(steps.split(",")))
    assert {row["step"] for row in events() if row["event"] in ("line", "frame_start")} == set(steps.split(","))


def test_a_helper_that_sleeps_through_the_chosen_step_has_its_line_for_just_that_long():
    source = """
    import os, time, tracetool
    (ready, tell_ready), (done, tell_done) = os.pipe(), os.pipe()
    @tracetool.profile
    def helper():
        os.write(tell_ready, b"."), os.read(done, 1)
    tracetool.step()
    if not os.fork():
        helper(), os._exit(0)
    os.read(ready, 1)
    for _ in range(3):
        time.sleep(0.02), tracetool.step()
    os.write(tell_done, b"."), os.wait()
    """
    recorded(source, "--steps", "1")
    profile, (step,) = Profile(), rows("steps")
    assert profile.story == "(helper ~5 )"
    assert profile.time[5] == pytest.approx(int(step["duration_ns"]), abs=5e6)


@every_python
def test_a_block_records_the_frames_around_it_and_leaves_nothing_behind(python):
    source = """
    import sys, threading, tracetool
    class Job:
        def work(self):
            pass
    def main(log):
        with tracetool.record(log, lines=True):
            Job().work()
        Job().work()
    main("first.bin"), main("second.bin")
    @tracetool.profile
    def marked():
        with tracetool.record("third.bin"):
            Job().work()
    marked()
    assert not threading.gettrace() and not (hasattr(sys, "monitoring") and any(map(sys.monitoring.get_tool, range(6))))
    """
    unrecorded(source, python)
    for log in "first.bin", "second.bin":
        assert Profile(log).story == "(<module> ~9 (main ~6 7 (Job.work 4 ) 6 ) )"
    assert Profile("third.bin").story == "(marked ~12 13 12 )"


@every_python
def test_a_forked_child_has_frames_of_its_own(python):
    source = """
    import os, tracetool
    @tracetool.profile
    def split():
        if os.fork():
            return os.wait()
        pass
    split()
    """
    recorded(source, python=python)
    profile = Profile()
    assert (profile.hits, profile.entries, profile.open) == ({4: 1, 5: 1, 6: 1}, {"split": 2}, 0)


@every_python
@pytest.mark.parametrize("flags", [[], ["--lines"]])
def test_the_program_sees_no_difference(python, flags):
    source = """
    import sys, traceback, tracetool, weakref
    class Thing: pass
    def spy(frame, event, argument):
        if frame.f_code.co_filename == __file__:
            print(event, frame.f_lineno)
            return spy
    @tracetool.profile
    def plain():
        thing = Thing()
        watcher = weakref.ref(thing)
        del thing
        print(watcher(), sys.gettrace() is None)
    @tracetool.profile
    def debugged():
        sys.settrace(spy)
        plain()
    @tracetool.profile
    def fails():
        raise KeyError
    plain(), debugged(), plain(), sys.settrace(None)
    try:
        fails()
    except KeyError as error:
        print([frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == __file__])
    """
    done, profile = recorded(source, *flags, python=python), Profile()
    assert done.stdout.decode() == unrecorded(source, python).stdout and b"line 11" in done.stdout
    monitors = not subprocess.run([python, "-c", "import sys; sys.monitoring"], capture_output=True).returncode
    assert ("sys.settrace" in done.stderr, profile.hits[11]) == ((False, 3) if monitors else (True, 1))
    assert profile.hits[19] == 1 and not profile.open


@every_python
def test_a_marked_recursion_overflows_as_any_other(python):
    source = """
    import tracetool
    @tracetool.profile
    def main():
        def fall():
            fall()
        try:
            fall()
        except RecursionError:
            print("caught")
    main()
    """
    assert recorded(source, python=python).stdout == b"caught\n"
    assert Profile().story.endswith(") ) 8 9 )") and not Profile().open


def test_a_marked_function_is_one_scope_and_no_module():
    source = """
    import tracetool
    @tracetool.profile
    def work():
        pass
    for _ in range(3):
        tracetool.step(), work()
    """
    recorded(source, "--lines")
    scopes = rows("summary", "--by", "scope", "--steps", "all")
    assert [(row["name"], row["calls"]) for row in scopes if "work" in row["name"]] == [("work", "3")]
    assert len(rows("steps", "--step-marker", "work")) == 3
    assert "no modules" in run("summary", "--by", "module", status=1).stderr


def test_a_reset_is_kept_in_pauses_and_outside_the_chosen_steps():
    source = """
    import tracetool
    tracetool.reset()
    tracetool.step(), tracetool.step()
    tracetool.disable_recording(), tracetool.reset(), tracetool.enable_recording()
    tracetool.step(), tracetool.reset()
    """
    recorded(source, "--steps", "1", "--sample-rate", "0")
    told = [event for event in story() if not event.startswith(("gc", "counter"))]
    assert told == ["tracetool.reset", "start_iter", "tracetool.reset", "end_iter", "tracetool.reset"]
    os.remove(LOG)
    unrecorded(source)
    assert not Path(LOG).exists()


def test_the_resident_size_ends_the_first_steps_and_then_only_some():
    source = """
    import os, time, tracetool
    files = os.listdir("/proc/self/fd")
    for step in range(3000):
        tracetool.step()
        if step == 50:
            kept = b"x" * (50 << 20)
            print(next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmRSS")) << 10)
        if step == 2900:
            time.sleep(0.2)
    assert os.listdir("/proc/self/fd") == files
    """
    resident = int(recorded(source, "--sample-rate", "0").stdout)
    table = events()
    pairs = [(row, after) for row, after in zip(table, table[1:], strict=False) if row["name"] == "rss"]
    sizes = {int(row["step"]): float(row["value"]) for row, _ in pairs}
    assert all(after["event"] == "end_iter" for _, after in pairs)
    assert {*range(100), 2900} <= set(sizes) and len(sizes) < 200
    assert sizes[50] == pytest.approx(resident, abs=2 << 20) and sizes[50] - sizes[49] > 48 << 20


@every_torch
def test_weights_are_the_storages_of_parameters_and_buffers(python):
    expected = json.loads(torch_jobs.record(python, "weights.py").stdout)
    found, case = defaultdict(list), None
    for row in events():
        if row["event"] == "scope_start" and row["name"].startswith("case "):
            case = row["name"].removeprefix("case ")
        elif row["event"] == "weight" and row["name"] != "OptimizedModule.Linear":  # Release 2.4 runs a copy.
            assert row["device"] == "cpu"
            found[case].append([row["name"], int(row["address"], 0), int(row["size"])])
    silent = {f"call {n}" for n in (3, 5, 6, 7, 9)}
    assert {case: sorted(weights) for case, weights in found.items()} == {
        case: weights for case, weights in expected.items() if case not in silent
    }


@pytest.mark.slow
@every_torch
def test_lines_change_nothing_that_is_compiled(python):
    cold, warm, *with_lines = torch_jobs.execute(python, torch_jobs.PROGRAMS / "compiled_lines.py").stdout.splitlines()
    assert with_lines == [warm, cold]
    assert Profile().hits[line_of("line of the calls", torch_jobs.PROGRAMS / "compiled_lines.py")] == 6
    assert "tracetool.reset" not in story()
