"""The calls of adapter.h, under a recorder and without one."""

import json
import random
from pathlib import Path

import pytest

from support import log_reference as ref
from support.jobs import LOG, cells, events, is_whole, play, play_alone, script, story
from support.tool import SANITIZED, info, rows, run

both_writers = pytest.mark.parametrize("write", [play, play_alone], ids=["recorder", "alone"])
EXACT = ("--time", "ns")


@both_writers
def test_a_process_can_be_named_after_its_first_events(write):
    write("mark early; flush; session other; mark apart; name rank0; name rank3")
    assert cells(events(), "event", "sess") == [("early", "rank3"), ("apart", "other")]


def test_a_child_does_not_inherit_the_name():
    Path("child").write_bytes(script("mark child; answer"))
    pid = play("name rank3; mark parent; fork child; wait").stdout.split()[0].decode()
    assert cells(events(), "event", "sess") == [("parent", "rank3"), ("child", f"pid{pid}")]


def test_a_notice_is_said_once_for_the_whole_job():
    Path("child").write_bytes(script("notice trouble"))
    assert play("fork child; wait; notice trouble; notice trouble; mark a", "-q").stderr == "tracetool: trouble\n"
    assert {value for key, value in info().items() if key.endswith("notice.test")} == {"trouble"}


@both_writers
@pytest.mark.parametrize("cancelled, steps", [(2, ["1"]), (1, ["1", "2"]), (3, ["1", "2"])])
def test_only_the_open_step_can_be_taken_back(write, cancelled, steps):
    write(f"start - 1; mark a; end - 1; start - 2; flush; mark b; cancel - {cancelled}")
    run("import", LOG, "-o", "copy.bin")
    for log in LOG, "copy.bin":
        assert [row["step"] for row in rows("steps", log)] == steps
        assert cells(events(log), "event", "step")[-1] == ("b", "".join(steps[1:]))


@both_writers
def test_tensors_follow_their_op(write):
    write("tensors none 0 0; tensors add 2 1; tensors cat 100 100")
    expected = []
    for op, inputs, outputs in ("none", 0, 0), ("add", 2, 1), ("cat", 100, 100):
        tensors = [("input", n + 1) for n in range(inputs)] + [("output", n + 101) for n in range(outputs)]
        expected.append(("cpu_start", op, "", {"sequence": 7, "sequence_thread": 9}))
        expected += [(edge, op, str(4096 * n), {"tensor": n}) for edge, n in tensors]
        expected.append(("cpu_end", op, "", {}))
    found = [(*row[:3], json.loads(row[3] or "{}")) for row in cells(events(), "event", "kernel", "address", "args")]
    assert [(*row[:3], {} if row[0] == "cpu_end" else row[3]) for row in found] == expected


def test_an_op_may_have_more_tensors_than_a_buffer_holds():
    play("tensors cat 100 100; mark after", settings={"TRACETOOL_BUFFER_SIZE": 4096})
    assert story() == ["cpu_start", *["input"] * 100, *["output"] * 100, "cpu_end", "after"]


@both_writers
def test_a_sample_belongs_to_the_thread_that_it_is_about(write):
    write("start - 4; sample here 4242 1500; end - 4")
    assert cells(events(), "event", "name", "thread", "duration_ns", "step")[1] == (
        "sample",
        "here",
        "4242",
        "1500",
        "4",
    )


@both_writers
def test_losses_of_a_source_and_impossible_spans_are_counted(write):
    write("now - 1; mark a; now - 2; lost - 5; past backwards 36 2 1; past timeless 36 0 1")
    assert (info()["lost"], [event for event in story() if event != "lost"]) == ("9", ["a"])


def test_segments_bound_the_free_memory_of_a_map():
    commands = [
        "map gpu 65536 65536; map gpu 262144 4096; start - 1; alloc gpu 69632 4096; end - 1",
        "start - 2; unmap gpu 262144 4096; unmap gpu 98304 8192; end - 2",
        "start - 3; free gpu 69632; reusable gpu 69632; end - 3",
    ]
    expected = {
        1: [(65536, 4096, 0), (69632, 4096, 1), (73728, 57344, 0), (262144, 4096, 0)],
        2: [(65536, 4096, 0), (69632, 4096, 1), (73728, 24576, 0), (106496, 24576, 0)],
        3: [(65536, 32768, 0), (106496, 24576, 0)],
    }

    def chunks(*flags):
        return [tuple(map(int, row)) for row in cells(rows("memmap", *flags), "origin", "size", "in_use")]

    play(";".join(commands))
    for step, chunks_of_step in expected.items():
        assert chunks("--steps", step) == chunks_of_step
    for step, chunks_of_step in expected.items():
        play(";".join(commands), "--steps", step)
        assert chunks() == chunks_of_step


def launch(number, name="op"):
    """An op that launches one kernel. It takes the four slots of ticks from 4 * `number` on."""
    return [f"open {name}{number}", f"now - {4 * number}", f"now - {4 * number + 1}", "close"]


def execute(number):
    return [f"now - {4 * number + 2}", f"mark during{number}", f"now - {4 * number + 3}"]


def report_call(number):
    return f"past cudaLaunchKernel {ref.CALL} {4 * number} {4 * number + 1} {number}"


def report_kernel(number):
    return f"past gemm {ref.KERNEL} {4 * number + 2} {4 * number + 3} {number} 7"


@both_writers
def test_a_past_span_joins_its_op_however_late_it_comes(write):
    commands = ["start - 1", *launch(1), "end - 1", "start - 2", *execute(1), "end - 2"]
    write([*commands, "flush", report_kernel(1), "flush", report_call(1)])
    (row,) = rows("pivot", "--steps", "all", *EXACT)
    times = {row["event"]: int(row["timestamp"]) for row in events()}
    assert (row["step"], row["kernel"]) == ("1", "op1")
    cpu_start, launched, cpu_end, gpu_start, gpu_end = map(int, list(row.values())[5:])
    assert cpu_start <= launched <= cpu_end <= times["start_iter"] <= gpu_start <= times["during1"] <= gpu_end
    assert gpu_end <= times["end_iter"]
    assert cells([row for row in events() if row["event"] == "gpu_start"], "thread", "device") == [("7", "cuda:0")]


@both_writers
def test_work_that_was_launched_in_a_pause_is_left_out(write):
    commands = ["pause", *launch(1), "resume", *launch(2), *execute(1), "pause", *execute(2), "resume"]
    write([*commands, *map(report_call, (1, 2)), *map(report_kernel, (1, 2))])
    table = events()
    assert [json.loads(row["args"])["correlation"] for row in table if row["event"] == "gpu_start"] == [2]
    assert sum(row["event"] == "call_start" for row in table) == 1


def test_work_of_steps_that_were_not_chosen_is_left_out():
    commands = []
    for step in 1, 2, 3:
        commands += [f"start - {step}", *launch(step), *execute(step - 1), f"end - {step}"]
    play([*commands, *execute(3), *map(report_call, (1, 2, 3)), *map(report_kernel, (1, 2, 3))], "--steps", 2)
    assert [(row["kernel"], bool(row["gpu_end"])) for row in rows("pivot", "--steps", "all")] == [("op2", True)]
    assert story().count("gpu_start") == 1


def long_run(seed, steps, ops):
    """A device that runs some steps behind, and whose calls and kernels are reported in either order."""
    chance, commands, queued, calls, kernels = random.Random(seed), [], [], [], []
    for step in range(1, steps + 1):
        commands += [f"start - {step}", f"alloc gpu {4096 * step} {step}"]
        if step % 2:
            commands += [f"start auxiliary {1000 + step}", f"end auxiliary {1000 + step}"]
        for number in range(step * ops, (step + 1) * ops):
            commands += launch(number)
            queued.append(number)
            calls.append(report_call(number))
        commands.append("count filler 1500")
        while len(queued) > chance.randrange(2 * ops, 5 * ops) * (step < steps):
            commands += execute(queued[0])
            kernels.append(report_kernel(queued.pop(0)))
        commands.append(f"end - {step}")
        for reports, likelihood in (calls, 0.3), (kernels, 0.8):
            if chance.random() < likelihood or step == steps:
                commands += reports
                reports.clear()
        commands.append("flush")
    return commands


@pytest.mark.parametrize("seed, write", [(1, play), (2, play_alone)], ids=["recorder", "alone"])
def test_a_part_of_a_long_log_has_the_same_rows_as_the_whole(seed, write):
    steps, ops = 24, 5
    write(long_run(seed, steps, ops))
    blocks = ref.blocks(Path(LOG).read_bytes())
    assert sum(block.kind == ref.CHECKPOINT for block in blocks) > 2
    late = [block for block in blocks if block.kind == ref.EVENTS and block.flags == ref.LATE]
    assert len(late) > 10 and late[-1].least_step > 1
    whole = rows("pivot", "--steps", "all", *EXACT)
    assert cells(whole, "step", "kernel") == [(str(n // ops), f"op{n}") for n in range(ops, (steps + 1) * ops)]
    assert all(row["launch"] and row["gpu_end"] for row in whole)
    run("import", LOG, "-o", "copy.bin")
    assert rows("pivot", "copy.bin", "--steps", "all", *EXACT) == whole
    for step in range(1, steps + 1, 8 if SANITIZED else 1):
        expected = [row for row in whole if row["step"] == str(step)]
        run("import", LOG, "--steps", step, "-o", "part.bin")
        assert rows("pivot", "--steps", step, *EXACT) == expected
        assert rows("pivot", "copy.bin", "--steps", step, *EXACT) == expected
        work = [row for row in events("--steps", step, "--kernel", "gemm") if row["event"] == "gpu_start"]
        assert [row["timestamp"] for row in work] == [row["gpu_start"] for row in expected]
        assert rows("pivot", "part.bin", "--steps", "all", *EXACT) == expected


def test_the_reference_reader_agrees_on_a_recorded_log():
    Path("child").write_bytes(script("mark child; sample here 9 1000"))
    commands = ["map gpu 4096 8192", "start - 1", *launch(1), "tensors add 1 1", "fork child", "wait", "end - 1"]
    commands += ["start - 2", *execute(1), "flush", report_call(1), report_kernel(1), "reusable gpu 4096"]
    play([*commands, "unmap gpu 4096 8192", "name rank1", "cancel - 2"])
    data = Path(LOG).read_bytes()
    assert data.startswith(ref.file_header(1, 3)) and is_whole()
    decoded = ref.read(data)
    words = {ref.ITER_START: "start_iter", ref.ITER_END: "end_iter", ref.INPUT: "input", ref.OUTPUT: "output"}
    words |= {ref.SAMPLE: "sample", ref.SEGMENT_ALLOC: "segment_alloc", ref.SEGMENT_FREE: "segment_free"}
    words |= {ref.REUSABLE: "reusable", ref.OP: "cpu_start", ref.CALL: "call_start", ref.KERNEL: "gpu_start"}

    def describe(event):
        names = event.names
        word = words.get((event.begin or event).kind) or names.sites[event.site][0]
        address = event.values[0] if event.kind in range(ref.INPUT, ref.REUSABLE + 1) else None
        return (
            str(event.time),
            word.replace("_start", "_end") if event.begin else word,
            names.session(event.track),
            names.tracks[event.track][1],
            "" if address is None or event.kind == ref.SAMPLE else str(address),
        )

    table = cells(events(), "timestamp", "event", "sess", "thread", "address")
    assert sorted(map(describe, ref.merged(decoded))) == sorted(table)
    assert {row[1] for row in table} >= set(words.values())
    (late,) = [(block, inside) for block, inside in decoded if block.kind == ref.EVENTS and block.flags == ref.LATE]
    assert [event.kind for event in late[1]] == [ref.CALL, ref.SPAN_END, ref.KERNEL, ref.SPAN_END]
    assert late[0].least_step <= 1 <= late[0].greatest_step
