"""Salus and TensorFlow executor text."""

import bz2
import gzip
import json
import random
import re
import subprocess

import pytest

from support.generators import (
    SALUS_PHASES,
    TF_PHASES,
    Phase,
    at,
    entry,
    executor_phases,
    iteration,
    json_entry,
    put,
    text,
    tf_entry,
)
from support.tool import info, rows, rows_also_imported, run

TASK = "ExecTask(name=a, type=Add, session=s, graphHandle=07, step_id=3)"
NODE = "4 step 3 a = Add[T=DT_FLOAT](x, y)"
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "bzip2": lambda data: bz2.compress(data, 1),
    "zstd": lambda data: subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout,
}


def table(command, source, columns, *flags):
    path = put("in.log", source) if isinstance(source, str | bytes) else source
    return [tuple(row.values()) for row in rows_also_imported(command, path, "--columns", columns, *flags)]


def python_pivot(phases, columns, keep_last, with_sess=True):
    times = {}
    for phase in sorted(phases, key=lambda phase: phase.micros, reverse=not keep_last):
        if phase.op != "_SOURCE" and phase.kernel not in ("_Send", "_Recv"):
            times.setdefault((phase.step, phase.op, phase.kernel, phase.sess), {})[phase.event] = phase.micros
    lines = [["sess", "step", "name", "op", "kernel", *columns]]
    for key in sorted(times, key=lambda key: ([times[key].get(column, 2**64) for column in columns], key)):
        step, op, kernel, sess = key
        stamps = [at(times[key][column]) if column in times[key] else "" for column in columns]
        lines.append([sess, str(step), f"{op}[{kernel}]", op, kernel, *stamps])
    return [",".join(line[not with_sess :]) for line in lines]


def pivot_lines(*args, **options):
    return run("pivot", *args, **options).stdout.decode().splitlines()


@pytest.mark.parametrize(
    "expected, command",
    [
        ("salus.pivot", "pivot"),
        ("salus.pivot-all-steps", "pivot --steps all"),
        ("salus.failures", "failures"),
        ("salus.iters", "iters"),
        ("salus.memmap-iter-end", "memmap --iter end"),
        ("salus.memmap-failed", "memmap --failed"),
        ("tf.pivot", "pivot"),
    ],
)
def test_the_tables_of_the_pandas_loaders_come_out_byte_for_byte(shared, expected, command):
    source = shared / f"executor-logs/{expected.split('.')[0]}.log.gz"
    run("import", source, "-o", "log.bin")
    for path in (source, "log.bin"):
        assert run(*command.split(), path).stdout == (shared / f"executor-logs/expected/{expected}.csv").read_bytes()


@pytest.mark.parametrize("order", ["sorted", "shuffled", "reversed"])
@pytest.mark.parametrize("dialect", ["salus", "tensorflow"])
def test_a_random_log_gives_the_python_pivot_in_any_order(dialect, order):
    salus = dialect == "salus"
    columns = SALUS_PHASES if salus else list(TF_PHASES)
    phases = executor_phases(len(order), columns, **({"ops": 60} if salus else {"ops": 400, "sessions": [""]}))
    random.Random(1).shuffle(phases) if order == "shuffled" else phases.sort(reverse=order == "reversed")
    assert put("in.log", text(phases)).stat().st_size > 3 * 256 * 1024
    run("import", "in.log", "-o", "log.bin")
    expected = python_pivot(phases, columns, keep_last=salus, with_sess=salus)
    for flags in (("in.log", "--threads", 1), ("in.log", "--threads", 5), ("in.log", "--memory", "1K"), ("log.bin",)):
        assert pivot_lines(*flags) == expected, flags
    other = python_pivot(phases, columns, keep_last=not salus, with_sess=salus)
    assert other != expected
    assert pivot_lines("in.log", "--repeat", "first" if salus else "last") == other


def test_entries_of_several_lines_survive_every_chunk_edge():
    chunks = "".join(f"0x{4096 * n:x}, {n}, 1;\n" for n in range(1, 40))
    source = text(entry(i, f"MismatchedResRequest of size {i} mem map: {chunks}") for i in range(1500))
    expected = [(str(i), str(n)) for i in range(1500) for n in range(1, 40)]
    assert table("memmap", source, "request,size", "--failed", "--threads", 4) == expected


def test_an_entry_longer_than_a_chunk_is_whole():
    chunks = "".join(f"0x{4096 * n:x}, 4096, 1;" for n in range(1, 70_000))
    source = text([Phase(0, "done"), iteration(1, "end", 1, memMap=chunks), Phase(2, "done", "b")])
    assert table("memmap", source, "used", "--summary") == [(str(4096 * 69_999),)]


@pytest.mark.parametrize(
    "message, step, failed",
    [
        (f"OpItem Event {TASK} event: done", "3", ""),
        (f"OpItem Event {TASK} failed=2 event: done", "3", "2"),
        (
            "OpItem Event ExecTask(name=a, type=Add, session=s, step_id=3, failures=0, inputsize=8) event: done",
            "3",
            "0",
        ),
        ("OpItem Event ExecTask(step_id=3, session=s, inputsize=8, type=Add, name=a) event: done", "3", ""),
        ("OpItem Event ExecTask(name=a, type=Add, session=s, failures=0) event: done", "", "0"),
        ('event: done {"name":"a","type":"Add","session":"s","graphId":7,"mainIter":true,"stepId":3}', "3", ""),
        ('event: done { "status": "} \\"", "stepId": 3, "session": "s", "type": "Add",\n "name": "\\u0061"}', "3", ""),
    ],
)
def test_an_op_event_is_read_by_key_in_every_form(message, step, failed):
    assert table("pivot", entry(5, message), "sess,step,name,queued,done") == [("s", step, "a[Add]", "", at(5))]
    assert table("failures", entry(5, message), "timestamp,failed") == [(at(5), failed)]


@pytest.mark.parametrize("op", ["a.b-c/d_1", "x:0", "while/(body)", "step_id=9", "é", "a b"])
def test_odd_op_names_are_kept(op):
    for event in ("done", "task_done"):
        assert table("pivot", str(Phase(1, event, op)), "step,op,kernel") == [("1", op, "Add")]


@pytest.mark.parametrize("gap", [" ", "\n  "])
def test_the_old_one_line_form_has_nanoseconds(gap):
    times = {name: f"{at(n)}00{n}" for n, name in enumerate(["queued", "scheduled", "running", "finished"])}
    source = entry(9, gap.join([f"OpItem Stat {TASK}", *(f"{name}: {time}" for name, time in times.items())]))
    expected = (times["queued"], "", times["running"], times["finished"])
    assert table("pivot", source, "queued,inspected,running,done") == [expected]


def test_one_nine_digit_time_gives_every_time_nine():
    source = str(Phase(1, "queued")) + str(Phase(2, "done")).replace(at(2), at(2) + "007")
    assert table("pivot", source, "queued,done") == [(at(1) + "000", at(2) + "007")]


def test_a_retried_op_keeps_its_last_attempt_and_some_events_have_no_column():
    events = ["queued", "scheduled", "running", "failed", "queued", "scheduled", "running", "done"]
    source = text(Phase(n, event) for n, event in enumerate(events))
    expected = f"s,1,a[Add],a,Add,{at(4)},,,{at(6)},,,,,,{at(7)}"
    assert pivot_lines(put("in.log", source))[1:] == [expected]
    assert table("events", source, "event") == [(event,) for event in events]


def test_durations_are_named_for_the_phase_that_each_event_starts():
    names = ["Queuing", "Prealloc", "TPWait", "DevCtx", "PrepInput", "Compute", "ClrInput", "PropOut", "Misc"]
    source = text(Phase(n * n, event) for n, event in enumerate(SALUS_PHASES) if event != "afterCompute")
    expected = ("1000", "3000", "5000", "7000", "9000", "", "", "15000", "17000")
    assert table("pivot", source, ",".join(f"{name}_ns" for name in names), "--durations") == [expected]
    source = text(Phase(n * n, event) for n, event in enumerate(TF_PHASES))
    assert table("pivot", source, "wait_ns,run_ns", "--durations") == [("1000", "3000")]


def test_ties_go_by_step_as_a_number_and_then_bytewise():
    keys = [(9, "z", "K", "s"), (10, "B", "K", "s"), (10, "a", "J", "t"), (10, "a", "K", "s"), (10, "a", "K", "t")]
    keys += [(10, "a0", "A", "s"), (10, "é", "A", "s")]
    source = text(Phase(1, "done", op, kernel, step, sess) for step, op, kernel, sess in reversed(keys))
    assert table("pivot", source, "step,op,kernel,sess") == [(str(step), *rest) for step, *rest in keys]


@pytest.mark.parametrize(
    "line, column",
    [
        (tf_entry(5, f"NodeReady: {NODE}"), "task_ready"),
        (tf_entry(5, f"Process node: {NODE} is dead: 0"), "task_start"),
        (tf_entry(5, f"NodeDone: {NODE}"), "task_done"),
        (tf_entry(5, f"[1403] NodeDone: {NODE}"), "task_done"),
        (tf_entry(5, f"Synchronous kernel done: {NODE} device: /job:a/device:CPU:0"), "task_done"),
        (tf_entry(5, "Process node: 4 step 3 {{node a}} = Add[T=DT_FLOAT](x) device: /device:CPU:0"), "task_start"),
        (tf_entry(5, "NodeDone: 4 step 3 a = Add[]()"), "task_done"),
        (tf_entry(5, 'NodeDone: 4 step 3 a = Add[value=<b = C[1]>, note="step 9"](x)'), "task_done"),
        (" 40%|███   | 4/10 [00:01<00:02]\r" + tf_entry(5, f"NodeDone: {NODE}"), "task_done"),
        ("[1,0]<stderr>:" + tf_entry(5, f"NodeDone: {NODE}"), "task_done"),
        ("2020-01-02T03:04:05.678Z worker " + tf_entry(5, f"NodeDone: {NODE}"), "task_done"),
        ("2020-01-02 03:04:05.678901: launcher " + tf_entry(5, f"NodeDone: {NODE}"), "task_done"),
    ],
)
def test_tensorflow_lines_in_every_form(line, column):
    times = [at(5) * (name == column) for name in TF_PHASES]
    assert pivot_lines(put("in.log", line))[1:] == [",".join(["3,a[Add],a,Add", *times])]


def test_a_step_is_any_signed_64_bit_number():
    steps = [-(2**63), -1, 0, 2**63 - 1]
    source = text(Phase(1, "task_done", step=step) for step in reversed(steps))
    assert table("pivot", source, "step") == [(str(step),) for step in steps]
    assert table("steps", source, "step") == [(str(step),) for step in reversed(steps)]


def test_the_dialects_share_a_file_and_keep_their_own_rule_for_repeats():
    source = text([Phase(1, "done"), Phase(2, "task_done", "b"), Phase(3, "done"), Phase(4, "task_done", "b")])
    assert table("pivot", source, "op,done,task_done") == [("a", at(3), ""), ("b", "", at(2))]


def test_an_event_without_a_step_is_in_its_sessions_iteration():
    def done(micros, sess):
        return entry(micros, f"OpItem Event ExecTask(name=a, type=Add, session={sess}) event: done")

    source = iteration(1, "start", 4) + done(2, "s") + done(3, "t") + iteration(4, "end", 4) + done(5, "s")
    assert table("failures", source, "sess,step") == [("s", "4"), ("t", ""), ("s", "")]


OLD_ALLOCATOR = "using allocator GPU_0_bfc@0x55aa with AllocationTicket(12, device=GPU:0, sess=s)"


@pytest.mark.parametrize(
    "line, expected",
    [
        (json_entry(1, "alloc", ptr=4096, size=64, allocator="bfc", sess="s", alignment=64), "alloc,s,bfc,4096,64"),
        (json_entry(1, "dealloc", ptr=2**64 - 1, size=64, allocator="bfc"), f"dealloc,,bfc,{2**64 - 1},64"),
        (tf_entry(1, "+64, 0x1000"), "alloc,,default,4096,64"),
        (tf_entry(1, "[77] -64, 0x1000"), "dealloc,,default,4096,64"),
        (tf_entry(1, "+64, 4096"), "alloc,,default,4096,64"),
        (
            entry(1, f"TFAllocator allocated 64 bytes of memory at 0x1000 with alignment 32 {OLD_ALLOCATOR}"),
            "alloc,s,GPU_0_bfc,4096,64",
        ),
        (entry(1, f"TFAllocator deallocating memory at 0x1000 size 64 {OLD_ALLOCATOR}"), "dealloc,s,GPU_0_bfc,4096,64"),
    ],
)
def test_memory_events_in_every_form(line, expected):
    assert table("events", line, "event,sess,name,address,size") == [tuple(expected.split(","))]


def test_a_null_pointer_is_no_block():
    blocks = [json_entry(1, "alloc", ptr=ptr, size=64, allocator="bfc", sess="s") for ptr in (0, 4096)]
    source = text([*blocks, json_entry(2, "dealloc", ptr=0, size=0, allocator="bfc"), iteration(3, "end", 1)])
    assert table("memmap", source, "origin,size,in_use") == [("4096", "64", "1")]
    assert info("in.log")["unmatched_frees"] == "0"


@pytest.mark.parametrize("name", ["new_graph", "sess_add_time", "lane_assigned", "skip_iter", "made.up"])
def test_any_other_event_is_kept_with_its_fields(name):
    ((event, sess, args),) = table("events", json_entry(1, name, sess="s", lane={"id": [1]}), "event,sess,args")
    assert (event, sess, json.loads(args)) == (name, "s", {"lane": {"id": [1]}})


@pytest.mark.parametrize(
    "chunks, expected",
    [
        ("0x10, 4, 1;0x14, 8, 0;", ["default,16,4,1", "default,20,8,0"]),
        ("big one\t0xFF, 4, 1;&0x10, 8, 0;&empty\t&b\t0x1, 1, 1;&", ["big one,255,4,1", "default,16,8,0", "b,1,1,1"]),
        ("a\t0xffffffffffffff00, 8589934592, 0; 0x10, 4, 1", [f"a,{2**64 - 256},{2**33},0", "a,16,4,1"]),
    ],
)
def test_maps_keep_their_allocators_and_their_order(chunks, expected):
    source = iteration(1, "end", 1, memMap=chunks) + entry(2, f"MismatchedResRequest of size 9 mem map: {chunks}")
    for flags in ((), ("--failed",)):
        assert table("memmap", source, "allocator,origin,size,in_use", *flags) == [
            tuple(e.split(",")) for e in expected
        ]


def training_output(steps):
    lines = [f"{at(n * 10**6)}: Step {n}, loss=2.3 (91.2 examples/sec; 0.274 sec/batch)\n" for n in steps]
    return f"Using GPU 0\n{at(0)}: Session initialized\n" + text(lines)


def test_a_training_scripts_output_gives_iterations():
    folder = put("run/mem-iter.output", training_output([1, 2])).parent
    expected = [(str(n), at(n * 10**6 - 274_000), at(n * 10**6), "274000000") for n in (1, 2)]
    assert table("steps", folder, "step,start,end,duration_ns") == expected
    assert table("events", folder, "timestamp,event")[0] == (at(0), "session_start")


@pytest.mark.parametrize("suffix, pack", [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
def test_an_experiment_folder_is_one_input(suffix, pack):
    allocations = tf_entry(900_000, "+64, 0x1000") + tf_entry(1_900_000, "+32, 0x2000")
    folder = put(f"run/alloc.output{suffix}", pack(allocations.encode())).parent
    assert table("events", folder, "size") == [("64",), ("32",)]
    put(f"run/mem-iter.output{suffix}", pack(training_output([1, 2]).encode()))
    put("run/other.output", tf_entry(5, "+999, 0x9000"))
    assert table("memmap", folder, "step,used", "--summary") == [("1", "64"), ("2", "96")]
    assert [row for row in table("events", folder, "step,size") if row[1]] == [("1", "64"), ("2", "32")]


def test_the_scripts_iterations_hold_a_salus_sessions_allocations():
    put("run/alloc.output", json_entry(900_000, "alloc", ptr=4096, size=64, allocator="bfc", sess="s"))
    folder = put("run/mem-iter.output", training_output([1])).parent
    assert table("memmap", folder, "step,used", "--summary") == [("1", "64")]


SMALL = executor_phases(1, SALUS_PHASES, steps=2, ops=12)
SMALL_PIVOT = python_pivot(SMALL, SALUS_PHASES, keep_last=True)
DISGUISES = {
    "CRLF": lambda s: s.replace("\n", "\r\n"),
    "BOM": lambda s: "\ufeff" + s,
    "UTF-16LE": lambda s: ("\ufeff" + s.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16BE": lambda s: ("\ufeff" + s).encode("utf-16-be"),
    "coloured lines": lambda s: re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", s),
    "coloured levels": lambda s: s.replace("[T]", "[\x1b[37mT\x1b[m]"),
    "launcher": lambda s: re.sub(r"(?m)^\[", "[rank0]: (worker pid=12) [", s),
    "trailing spaces": lambda s: s.replace("\n", "  \n"),
    "junk": lambda s: s.replace("\n", "\n\nTraceback: {[ 2018-13\n").encode().replace(b"back", b"\xff\xfe"),
    "long preamble": lambda s: "Collecting a package\n" * 50_000 + s,
    "a hole of zeros": lambda s: s.replace("\n", "\n" + "\0" * 5000, 1),
    "no final newline": lambda s: s[:-1],
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_how_the_text_was_saved_makes_no_difference(disguise):
    assert pivot_lines(put("in.log", DISGUISES[disguise](text(SMALL)))) == SMALL_PIVOT


def test_utf16_is_whole_across_chunk_edges():
    phases = [Phase(n, "done", "😀" * (40 + n % 7) + str(n)) for n in range(4000)]
    put("in.log.gz", gzip.compress(text(phases).encode("utf-16"), 1))
    assert pivot_lines("in.log.gz") == python_pivot(phases, SALUS_PHASES, keep_last=True)


def test_other_lines_are_counted_with_the_place_of_the_first():
    source = text([Phase(n, "done", f"op{n}") for n in range(4000)]) + entry(1, "State:\n  pending: 0") + "noise\n"
    assert re.search(r"\b3 lines.*in\.log:4001\b", run("pivot", put("in.log", source)).stderr)
    assert [info("in.log")[key] for key in ("events", "skipped", "malformed")] == ["4000", "3", "0"]


@pytest.mark.parametrize(
    "line",
    [
        entry(2, "OpItem Event ExecTask(name=b, type=Add, sess"),
        entry(2, f"OpItem Event {TASK.replace('=3', '=99999999999999999999')} event: done"),
        entry(2, 'event: start_iter {"sess": "s", "stepId": '),
        entry(2, "MismatchedResRequest of size many mem map: 0x10, 4, 1;"),
        json_entry(2, "alloc", ptr="here", size=[]),
        tf_entry(2, "NodeDone: 4 step"),
        str(Phase(2, "done", "b")).replace("2018-03-31", "2018-13-31"),
        str(Phase(2, "done", "b")).replace("2018-03-31", "2018-02-30"),
        str(Phase(2, "done", "b")).replace("2018", "9999"),
    ],
)
def test_a_broken_entry_is_counted_and_costs_only_itself(line):
    assert table("events", text([Phase(1, "queued"), line, Phase(3, "done")]), "event") == [("queued",), ("done",)]
    assert sum(int(info("in.log")[key]) for key in ("skipped", "malformed", "bad_times")) == 1


def test_a_cut_last_line_never_gives_a_wrong_event():
    whole = str(Phase(1, "queued"))
    for last in (str(Phase(2, "done")), str(Phase(2, "task_done", "b", "Conv2D")), tf_entry(2, "+64, 0x1000")):
        full = run("events", "-", input=(whole + last).encode()).stdout
        for cut in range(len(last) - 25, len(last)):
            done = run("events", "-", input=(whole + last[:cut]).encode())
            assert full.startswith(done.stdout) or "cut" in done.stderr, last[:cut]
            assert done.stdout == full or done.stderr, last[:cut]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_compressed_members_are_joined_wherever_they_were_split(codec):
    data = text(SMALL).encode()
    packed = b"".join(map(COMPRESSORS[codec], [data[:10], b"", data[10:9999], data[9999:]]))
    assert pivot_lines(put("misnamed.json", packed)) == SMALL_PIVOT
    assert pivot_lines("-", input=packed) == SMALL_PIVOT


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_cut_compressed_file_gives_a_true_beginning_and_a_warning(codec):
    phases = executor_phases(2, SALUS_PHASES)
    packed = COMPRESSORS[codec](text(phases).encode())
    for cut, least in ((len(packed) // 2, 0.2), (len(packed) - 1, 0.8)):
        assert "cut" in run("events", put("cut.log", packed[:cut])).stderr
        found = rows("events", "cut.log", "--keep-internal")
        assert len(found) > least * len(phases)
        expected = [(at(phase.micros), phase.event, phase.op) for phase in phases[: len(found)]]
        assert [(row["timestamp"], row["event"], row["op"]) for row in found] == expected
        assert [info("cut.log")[key] for key in ("complete", "cut_off")] == ["0", "1"]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_corrupt_compressed_file_is_an_error_with_a_place(codec):
    packed = bytearray(COMPRESSORS[codec](text(SMALL).encode()))
    packed[len(packed) // 2] ^= 0x55
    done = run("pivot", put("bad.log", bytes(packed)), status=1)
    assert re.search(r"bad\.log.*byte \d+", done.stderr) and done.stdout == b""


@pytest.mark.parametrize(
    "garbage",
    [random.Random(1).randbytes(5000), bytes(5000), b"Dear reader,\nno trace here.\n", b"\x1f\x8b" + b"x" * 99],
)
@pytest.mark.parametrize("command", ["pivot", "info"])
def test_garbage_is_an_error_with_a_place(command, garbage):
    done = run(command, put("bad.log", garbage), status=1)
    assert re.search(r"bad\.log(:\d+|.*(byte|line) \d+)", done.stderr) and done.stdout == b""


def test_an_empty_file_says_so():
    assert "empty" in run("pivot", put("in.log", ""), status=1).stderr


def test_mangled_lines_never_crash():
    rng = random.Random(1)
    forms = [str(Phase(1, "done")), str(Phase(1, "task_done")), iteration(1, "end", 1, memMap="a\t0x10, 4, 1;&")]
    forms += [entry(1, "MismatchedResRequest of size 9 mem map: 0x10, 4, 1;"), tf_entry(1, "+64, 0x1000")]
    forms += [entry(1, f"OpItem Stat {TASK} queued: {at(1)}000 finished: {at(2)}000"), training_output([1])]
    forms += [entry(1, f"TFAllocator allocated 64 bytes of memory at 0x1000 {OLD_ALLOCATOR}")]
    lines = [form.encode() for form in forms]
    for _ in range(20_000):
        line, other = rng.choices(lines[: len(forms)], k=2)
        a, b = sorted(rng.choices(range(len(line)), k=2))
        lines.append(line[:a] + rng.choice([b"", b"9" * 20, rng.randbytes(1), other[b:-1]]) + line[b:])
    put("in.log", b"".join(lines))
    for command in ("pivot", "events", "steps", "iters", "failures", "memmap", "memmap --rebuild --summary"):
        run(*command.split(), "in.log").stdout.decode()
