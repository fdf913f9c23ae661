"""Perfetto's protobuf traces. tests/python/frames compares with Perfetto's own message definitions."""

import gzip
import json
import random
import zlib

import pytest

from support import perfetto_traces as pf
from support.corpus import GPU_TRACE
from support.generators import entry, iteration, kernel, kineto, launch, put, span, step_mark, training_trace
from support.perfetto_traces import (
    BASE,
    BEGIN,
    BOOTTIME,
    COUNTER,
    END,
    INSTANT,
    MONOTONIC,
    REALTIME,
    event,
    field,
    message,
    packet,
    whole,
)
from support.round_trips import assert_survives_conversion, cells
from support.tool import SANITIZED, STRIDE, capped, info, rows, run

MIB = 1 << 20
THREAD = pf.thread(1, 7, 8)


def trace(*packets):
    return put("trace", b"".join(packets))


def ops(path):
    return cells("pivot", path, "kernel,cpu_start,cpu_end")


def events(path, columns, kind):
    return [row[1:] for row in cells("events", path, f"event,{columns}") if row[0] == kind]


def test_slices_are_ops_in_any_order_of_packets():
    packets = [event(BEGIN, 10, name="outer"), event(BEGIN, 20, name="inner"), event(END, 50), event(END, 90), THREAD]
    for seed in range(3):
        random.Random(seed).shuffle(packets)
        assert cells("summary", trace(*packets), "name,self_ns,total_ns") == [("outer", 50, 80), ("inner", 30, 30)]
        assert cells("pivot", "trace", "sess")[0] == ("pid7",)
    assert info("trace")["format"] == "perfetto"


def test_of_two_slices_with_the_same_times_the_first_is_the_outer():
    path = trace(event(BEGIN, 10, name="outer"), whole("inner", 10, 20), event(END, 20), whole("next", 20, 25))
    assert cells("summary", path, "name,self_ns") == [("inner", 10), ("next", 5), ("outer", 0)]


def test_loose_edges_are_counted():
    facts = info(trace(event(END, 5), whole("a", 10, 20), event(BEGIN, 30, name="open"), event(9, 31)))
    assert [facts[key] for key in ("cpu_ops", "unfinished_spans", "unmatched_ends", "unknown")] == ["2", "1", "1", "1"]


def test_each_sequence_has_its_own_names_defaults_and_clock():
    first = [pf.sdk_start(2, 1, 1_000_000, {1: "a"}), pf.sdk_event(2, BEGIN, 1, 1), pf.sdk_event(2, END, 5)]
    first += [pf.sdk_start(2, 1, 3_000_000, {1: "c"}), pf.sdk_event(2, BEGIN, 0, 1), pf.sdk_event(2, END, 1)]
    second = [pf.sdk_start(3, 2, 1_000_500, {1: "b"}), pf.sdk_event(3, BEGIN, 2, 1)]
    second += [packet({8: 10, 9: b""}, 3), pf.sdk_event(3, END, 20), b"", b""]  # Any packet moves the clock on.
    path = trace(THREAD, pf.thread(2, 7, 9), *(one for pair in zip(first, second, strict=True) for one in pair))
    assert ops(path) == [("a", 1_001_000, 1_006_000), ("b", 1_002_500, 1_032_500), ("c", 3_000_000, 3_001_000)]
    assert events(path, "thread", "cpu_start") == [(8,), (9,), (8,)]
    assert info(path)["lost"] == "0"


def on_clock(clock, kind, time, name=None):
    return packet({8: time, 58: clock, 11: message({9: kind, 11: 1, 23: name})})


def test_snapshots_put_all_clocks_on_the_wall_clock():
    before = packet({6: pf.clocks({BOOTTIME: 1000, MONOTONIC: 100, REALTIME: BASE})})
    after_sleep = packet({6: pf.clocks({BOOTTIME: 9000, MONOTONIC: 200})})
    own = packet({6: pf.clocks({200: 0, MONOTONIC: 300})})
    times = [(MONOTONIC, 150), (MONOTONIC, 250), (200, 5), (REALTIME, BASE + 9500), (BOOTTIME, 20_000), (5, 1)]
    path = trace(before, after_sleep, own, *(on_clock(clock, INSTANT, time, "m") for clock, time in times))
    assert events(path, "timestamp", "m") == [(BASE + n,) for n in (50, 8050, 8105, 9500, 19_000)]
    assert info(path)["bad_times"] == "1"


def test_a_trace_on_one_clock_needs_no_snapshot():
    assert ops(trace(on_clock(MONOTONIC, BEGIN, 5, "a"), on_clock(MONOTONIC, END, 9))) == [("a", 5, 9)]


def test_what_follows_a_loss_is_left_out_until_the_state_is_cleared():
    good = pf.sdk_event(2, BEGIN, 1, 1) + pf.sdk_event(2, END, 1)
    full = packet({35: message({1: message({18: 40})})})
    start, again = pf.sdk_start(2, 1, 1000, {1: "a"}), pf.sdk_start(2, 1, 9000, {1: "b"})
    path = trace(start, good, packet({42: True}, 2), good, again, good)
    assert [name for name, _, _ in ops(path)] == ["a", "b"] and info(path)["lost"] == "3"
    assert "lost 40 events" in run("summary", trace(start, good, full, full)).stderr


def test_a_track_needs_no_state():
    early = packet({13: pf.NEEDS_STATE, 42: True, 60: message({1: 1, 2: "queue"})}, 2)
    path = trace(early, whole("a", 1, 2))
    assert events(path, "thread", "cpu_start") == [("queue",)] and info(path)["lost"] == "0"


def test_legacy_asynchronous_events_nest_by_id_and_need_no_name_to_end():
    old = [pf.legacy("b", 1, "outer", id=1), pf.legacy("b", 1, "other", id=2), pf.legacy("b", 1, "inner", id=1)]
    old += [pf.legacy("e", 1, id=1, tid=3), pf.legacy("e", 3, id=1), pf.legacy("e", 1, id=2)]
    assert events(trace(*old), "name,duration_ns", "scope_end") == [("inner", 1000), ("outer", 6000), ("other", 6000)]


def test_a_slice_whose_name_is_missing_takes_its_end_with_it():
    path = trace(event(BEGIN, 1, name="a"), whole(None, 2, 3, more=field(10, 77)), event(END, 9))
    assert ops(path) == [("a", 1, 9)] and info(path)["malformed"] == "1"


def test_annotations_are_arguments():
    args = {"n": -3, "r": 0.25, "yes": True, "t": 'a"\n数', "dims": [[2, 3], []], "d": {"k": [{"x": 1}]}}
    old = message({1: 1, 2: ["p", "q"], 3: [message({5: 1}), message({1: 2, 4: [message({8: "s"}), message({7: 0})]})]})
    others = [{1: 1, 17: 1}, {10: "u", 3: 2**64 - 1}, {10: "p", 7: 255}, {10: "j", 9: '{"a": [1]}'}]
    others += [{10: "bad", 9: "{"}, {10: "old", 8: old}]
    tables = packet({12: message({3: pf.interned({1: "key"}), 29: pf.interned({1: "text"})})})
    path = trace(tables, whole("a", 1, 2, args=args, more=field(4, [message(other) for other in others])))
    args |= {
        "key": "text",
        "u": 2**64 - 1,
        "p": "0xff",
        "j": {"a": [1]},
        "bad": "{",
        "old": {"p": 1, "q": ["s", False]},
    }
    assert json.loads(events(path, "args", "cpu_start")[0][0]) == args


def test_counters_are_scaled_and_added_up():
    tracks = pf.process(9, 7) + pf.track(2, "bytes", 9, {4: 1024, 5: True}) + pf.track(3, "loss", 9, {})
    values = [event(COUNTER, 1, 2, more=field(30, 2)), event(COUNTER, 2, 3, more=field(44, 0.5))]
    values += [event(INSTANT, 3, name="m", more=message({31: 2, 12: pf.varint(3)})), packet({13: pf.CLEARED})]
    path = trace(THREAD, tracks, *values, event(COUNTER, 4, 2, more=field(30, 1)))
    assert events(path, "name,value", "counter") == [("bytes", 2048), ("loss", "0.5"), ("bytes", 5120), ("bytes", 1024)]
    assert info(path)["sessions"] == "1"


def test_nested_tracks_belong_to_their_process_and_do_not_nest_in_each_other():
    tracks = pf.track(3, "queue", 2), pf.track(4, "queue", 2), pf.track(2, "group", 1), pf.process(1, 7)
    path = trace(whole("a", 0, 10, 3), whole("b", 2, 4, 4), *tracks)
    assert cells("summary", path, "name,self_ns") == [("a", 10), ("b", 2)]
    assert set(events(path, "sess,thread", "cpu_start")) == {("pid7", "queue")}


def test_legacy_events_mean_what_they_do_in_json():
    old = [pf.legacy("B", 1, "a"), pf.legacy("X", 1, "x", duration=2), pf.legacy("b", 1, "s", id=4)]
    old += [pf.legacy("E", 5, args={"k": 1}), pf.legacy("e", 1, "s", id=4), pf.legacy("C", 1, "c", {"v": 2, "w": 0.5})]
    old += [pf.legacy("I", 1, "m", tid=3), pf.legacy("s", 0, "flow")]
    path = trace(packet({44: message({1: 7, 2: 8, 6: 100})}, 5), *old)
    same = [("B", 101, "a", {}), ("X", 102, "x", {"dur": 2}), ("b", 103, "s", {"id": 4})]
    same += [("E", 108, "a", {"args": {"k": 1}}), ("e", 109, "s", {"id": 4}), ("I", 111, "m", {"tid": 3})]
    same += [("C", 110, "c", {"args": {"v": 2, "w": 0.5}})]
    listed = [
        {"ph": ph, "ts": ts, "name": name, "cat": "old", "pid": 7, "tid": 8} | more for ph, ts, name, more in same
    ]
    columns = "timestamp,event,sess,thread,name,value,args"
    assert set(cells("events", path, columns)) == set(cells("events", put("same.json", json.dumps(listed)), columns))


TABLES = [
    "summary --by signature",
    "summary --by scope",
    "summary --by phase",
    "steps",
    "pivot",
    "gpu",
    "gpu --kernels",
]


def assert_same_tables(path, other):
    for command in TABLES:
        flags = *command.split(), "--time", "ns"
        assert (found := rows(*flags, path)) == rows(*flags, other) and (found or "scope" in command), command


def test_pytorchs_layout_gives_the_tables_of_its_json():
    """Many of these slices begin just as another ends, where a stack would pair the wrong edges."""
    spans = training_trace(3, roots=12)
    path = put("trace.pftrace.gz", gzip.compress(pf.pytorch(spans)))
    assert_same_tables(path, put("trace.json", kineto(spans, baseTimeNanoseconds=BASE)))
    assert_survives_conversion(put("trace", pf.pytorch(spans)), refused=["memory"])
    assert pf.SECRET.encode() not in run("events", path).stdout + run("info", path).stdout


def test_a_real_trace_in_pytorchs_layout_gives_the_tables_of_its_json(shared):
    kept = "cpu_op", "user_annotation", "cuda_runtime", *pf.STAGES
    listed = json.loads(gzip.decompress((shared / GPU_TRACE).read_bytes()))["traceEvents"]
    spans = [{"args": {}} | it for it in listed if it.get("cat") in kept and it["ph"] == "X"]
    assert_same_tables(trace(pf.pytorch(spans, 0)), put("trace.json", kineto(spans)))


def one_launch(pid, length):
    spans = [step_mark(1, 0, 50, pid=pid), span("aten::mm", 1, 9, pid=pid), launch(5, 2, pid=pid)]
    return pf.pytorch([*spans, kernel("gemm", 5, 20, length)])


def test_pytorchs_waits_and_overhead_are_no_ops_and_no_sessions():
    wait = whole("Stream Sync", BASE + 20_000, BASE + 30_000, 51, args={"cuda_sync_kind": "Stream Sync", "device": 1})
    tracks = pf.process(50, 1), pf.thread(51, 1, 7, parent=50), pf.thread(52, 2**31 - 1, 0)
    path = trace(one_launch(9, 10), *tracks, wait, whole("Buffer Flush", BASE, BASE + 9, 52))
    assert [info(path)[key] for key in ("cpu_ops", "sessions", "device_events")] == ["1", "1", "1"]
    found = set(cells("events", path, "name,category,device", "--keep-internal"))
    assert {("Stream Sync", "cuda_sync", "cuda:1"), ("Buffer Flush", "overhead", None)} <= found


def test_joined_files_keep_their_processes_launches_apart():
    path = trace(gzip.compress(one_launch(9, 10)), gzip.compress(one_launch(11, 25)))
    found = cells("summary", path, "sess,name,gpu_ns", "--per-sess")
    assert {row for row in found if row[2]} == {("pid9", "aten::mm", 10_000), ("pid11", "aten::mm", 25_000)}


def test_processes_of_two_machines_may_have_one_pid():
    found = cells("summary", trace(one_launch(9, 10), one_launch(9, 25)), "sess,gpu_ns", "--per-sess")
    assert {row for row in found if row[1]} == {("pid9", 10_000), ("pid9#2", 25_000)}
    path = trace(pf.rocprof(5), pf.rocprof(5, scale=2, root=70))
    assert cells("gpu", path, "sess,compute_ns", "--device", "cuda:2") == [("pid5", 600), ("pid5#2", 1200)]


def test_a_files_name_gives_its_rank():
    for rank in 0, 1:
        put(f"run/rank{rank}.pftrace", one_launch(9, 10 + rank))
    assert sorted(cells("ranks", "run", "rank,compute_ns")) == [(0, 10_000), (1, 11_000)]


def test_flows_join_launches_to_work_and_memory_is_read():
    host = whole("aten::mm", 1, 9, 1, "cpu_op") + whole("cudaLaunchKernel", 2, 3, 1, "cuda_runtime", more=pf.flow(77))
    work = pf.thread(2, 1, 7) + whole("gemm", 20, 50, 2, "kernel", {"device": 1}, pf.flow(77))
    block = {"Device Type": 1, "Device Id": 1, "Addr": 4096}
    memory = [event(INSTANT, 4 + n, 1, "[memory]", args=block | {"Bytes": size}) for n, size in enumerate([512, -512])]
    path = trace(THREAD, host, work, *memory)
    assert cells("summary", path, "name,self_ns,gpu_ns") == [("aten::mm", 8, 30)]
    assert cells("gpu", path, "sess,device") == [("pid7", "cuda:1")]
    assert events(path, "device,address,size", "dealloc") == events(path, "device,address,size", "alloc") != []


def test_rocprofs_kernels_and_copies_are_device_work():
    path = trace(pf.rocprof(5), pf.rocprof(6, scale=2))
    assert [info(path)[key] for key in ("cpu_ops", "steps", "device_events_without_launch")] == ["0", "4", "0"]
    assert cells("gpu", path, "sess,device,compute_ns,memory_ns") == [
        (f"pid{pid}", device, scale * compute, scale * copying)
        for pid, scale in ((5, 1), (6, 2))
        for device, compute, copying in (("cuda:2", 600, 100), ("cuda:3", 200, 0))
    ]
    scopes = cells("summary", path, "sess,name,total_gpu_ns", "--by", "scope", "--per-sess")
    assert {("pid5", "forward", 700), ("pid6", "forward", 1400)} <= set(scopes)
    assert {"gemm0", "gemm1", "Memcpy HtoD (Host -> Device)"} <= {name for (name,) in cells("summary", path, "name")}
    run("import", path, "-o", "log.bin")
    assert rows("gpu", "log.bin") == rows("gpu", path)
    assert pf.SECRET.encode() not in run("events", "log.bin").stdout + run("info", "log.bin").stdout


def test_other_render_stages_and_gpu_counters():
    stage = packet({8: 9000, 53: message({2: 40, 11: 1, 3: 0, 17: "Surface"})})
    path = trace(pf.general(), stage)
    assert cells("gpu", path, "device,compute_ns") == [("gpu:1", 40)]
    assert ("Power (W)", "70.5", "gpu:1") in events(path, "name,value,device", "counter")


@pytest.mark.parametrize("pack", [pf.deflated, pf.zstd_packed])
def test_compressed_packets_are_the_same_packets(pack):
    many = b"".join(whole(f"op{n % 50}", 10**5 + 10 * n, 10**5 + 10 * n + 5, 3) for n in range(5000))
    expected = run("events", trace(pf.general(), many)).stdout
    assert run("events", "-", input=pack(pf.general()) + pack(many)).stdout == expected


def test_a_first_packet_may_be_longer_than_what_is_looked_at():
    noise = random.Random(1).randbytes(100_000).hex()
    assert ops(trace(pf.deflated(whole("a", 1, 2, args={"x": noise})))) == [("a", 1, 2)]


def test_a_cut_trace_is_read_to_its_last_whole_packet():
    first, second = whole("a", 1, 2), whole("b" * 130, 3, 4)
    begun = len(event(BEGIN, 3, name="b" * 130))
    for cut in [1, 2, 3, *range(4, len(second), 20 * STRIDE), begun + 1]:
        facts = info(trace(first, second[:cut]))
        assert (facts["cut_off"], facts["cpu_ops"]) == (str(int(cut != begun)), str(1 + (cut >= begun)))


GOOD = whole("a", 1, 2)
DAMAGE = {
    "expected a packet": (b"\x12\x00", 0),
    "a field is longer than the message that holds it": (field(1, field(11, b"\x22\x7f")), 4),
    "a field has an unknown wire type": (field(1, b"\x40\x01\x0f"), 4),
    "compressed packets are damaged": (field(1, field(50, b"\x78\x9c\xff\xff")), 0),
    "in these compressed packets, a field is longer": (pf.deflated(GOOD[:-1]), 0),
    "inside compressed packets": (pf.deflated(pf.deflated(GOOD)), 0),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_an_error_with_its_place(cause):
    bad, into = DAMAGE[cause]
    said = run("info", trace(GOOD, GOOD, bad, GOOD), status=1).stderr
    assert f"trace: byte {2 * len(GOOD) + into}: " in said and cause in said


def test_packets_of_other_kinds_are_counted_and_named():
    ftrace, settings = packet({1: message({1: 0})}), packet({33: b""})
    said = run("info", trace(settings, ftrace, ftrace), status=1).stderr
    assert "ftrace events, in 3 packets" in said and "recover" not in said
    facts = info(trace(settings, ftrace, ftrace, GOOD))
    assert (facts["unknown"], facts["ignored"]) == ("2", "1")


def test_neither_text_nor_an_xplane_is_taken_for_one():
    plane = message({1: 1, 2: "/host:CPU", 3: message({1: 1, 4: message({1: 1, 3: 9})}), 4: message({1: 1}), 6: b""})
    looks_like_packets = "\n" + " " + "@1P2" * 8 + "\n"
    for content in field(1, plane) * 2, looks_like_packets + iteration(1, "start", 1), "\n\n" + entry(1, "+8, 0x10"):
        done = run("info", put("input", content), status=(0, 1))
        assert "perfetto" not in (done.stdout.decode() + done.stderr).lower()
        assert done.returncode == 0 or isinstance(content, bytes)


def nested(depth):
    value = field(4, 1)
    for _ in range(depth):
        value = field(12, value)
    return whole("a", 1, 2, more=field(4, field(10, "k") + value))


def numbered(count, make):
    """`make(0)` for each of so many numbers, which all take four bytes."""
    before, after = make(1 << 21).split(pf.varint(1 << 21))
    return b"".join(before + bytes([n & 127 | 128, n >> 7 & 127 | 128, n >> 14 | 128, 1]) + after for n in range(count))


PAST = {
    "a packet is longer than the limit of 32 MiB": lambda: GOOD + b"\x0a" + pf.varint(2**40) + bytes(99),
    "unpacks to over 64 MiB": lambda: field(1, field(50, zlib.compress(bytes(65 * MIB), 1))),
    "over 1000 times their size": lambda: pf.zstd_packed(packet({36: bytes(8 * MIB)})) * 999,
    "8 MiB of names and arguments": lambda: whole("x" * 9 * MIB, 1, 2),
    "interned names unpack to over 1000": lambda: (
        packet({12: field(2, pf.interned({1: "x" * 50_000}))}) + event(INSTANT, 1, more=field(10, 1)) * 10**5
    ),
    "over 4096 arguments": lambda: whole("a", 1, 2, more=field(4, pf.annotation("k", 1)) * 10**5),
    "over 4096 counters": lambda: whole("a", 1, 2, more=field(12, bytes(MIB))),
    "nested over 256 deep": lambda: nested(300),
    "over 262144 tracks": lambda: numbered(2**18 + 1, pf.track),
    "over 524288 slices are open": lambda: event(BEGIN, 1) * (2**19 + 1),
    "over 4096 processes": lambda: b"".join(pf.thread(n, n, n) + whole("a", 1, 2, n) for n in range(1, 4099)),
    "names take over 128 MiB": lambda: GOOD + numbered(2**21, lambda n: packet({12: field(2, field(1, n))})),
    "sequences, clocks": lambda: GOOD + numbered(2**16 + 1, lambda n: packet({}, n)),
}


@pytest.mark.skipif(SANITIZED, reason="sanitizers cannot run under a limit on address space")
@pytest.mark.parametrize("words", PAST)
def test_what_is_past_a_limit_is_refused_by_name_in_little_memory(words):
    assert words in run("info", trace(PAST[words]()), preexec_fn=capped, status=1).stderr


def test_what_is_just_within_the_limits_is_read():
    assert info(trace(nested(250), whole("x" * 7 * MIB, 3, 4)))["cpu_ops"] == "2"
