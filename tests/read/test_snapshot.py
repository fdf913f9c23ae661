"""PyTorch's CUDA memory snapshots as an input."""

import copy
import gzip
import io
import json
import pickle
import pickletools
import random
import struct
from pathlib import Path

import pytest

from support import allocator_model as model
from support.allocator_model import FREE, LIVE, MIB, PENDING, SITE_PACKAGES, Allocator, churn, frame
from support.round_trips import tables
from support.tool import SANITIZED, info, parse, rows, run

STACKS = model.make_stacks(12, 4)
TORCH = f"{SITE_PACKAGES}/torch"


def put(data, name="snapshot.pickle"):
    Path(name).write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
    return name


def events_of(path, *flags):
    events = rows("events", path, *flags)
    for event in events:
        event["args"] = json.loads(event["args"] or "{}")
        event.update({key: int(event[key]) for key in ("address", "size") if event[key]})
    return events


def of(events, name):
    return [event for event in events if event["event"] == name]


def entry(action, addr, size, **more):
    return {"action": action, "addr": addr, "size": size, "stream": 0, **more}


def segment(address, *blocks, **more):
    """Each block is a size, or its negative for a free one."""
    blocks = [{"size": abs(size), "state": LIVE if size > 0 else FREE} for size in blocks]
    return {"address": address, "total_size": sum(block["size"] for block in blocks), "blocks": blocks, **more}


def only_history(*entries, **more):
    return {"segments": [], "device_traces": [list(entries)], **more}


def state_of(data):
    """By device and address: the segments' sizes, and each block's request and state."""
    segments, blocks = {}, {}
    for each in data["segments"]:
        device, address = f"cuda:{each['device']}", each["address"]
        segments[device, address] = each["total_size"]
        for block in each["blocks"]:
            if block["state"] != FREE:
                blocks[device, address] = (block["requested_size"], block["state"])
            address += block["size"]
    return segments, blocks


def replay(events):
    """The state after the events, as `state_of` gives it. Each event has to be possible where it comes."""
    segments, blocks = {}, {}
    for event in events:
        key, size = (event["device"], event["address"]), event["size"]
        if event["event"] == "segment_alloc":
            assert key not in segments
            segments[key] = size
        elif event["event"] == "segment_free":
            assert segments.pop(key) == size
            assert not any(device == key[0] and key[1] <= address < key[1] + size for device, address in blocks)
        elif event["event"] == "alloc":
            assert key not in blocks
            blocks[key] = (size, LIVE)
        elif event["event"] == "dealloc":
            assert blocks[key] == (size, LIVE)
            blocks[key] = (size, PENDING)
        elif event["event"] == "reusable":
            assert blocks.pop(key)[1] == PENDING
    return segments, blocks


def map_of(data):
    chunks = []
    for each in sorted(data["segments"], key=lambda each: (each["device"], each["address"])):
        address = each["address"]
        for block in each["blocks"]:
            chunks.append((f"cuda:{each['device']}", address, block["size"], block["state"] != FREE, each["address"]))
            address += block["size"]
    return chunks


def shown_map(*args):
    return [
        (row["allocator"], int(row["origin"]), int(row["size"]), row["in_use"] == "1", int(row["segment"]))
        for row in rows("memmap", *args)
    ]


def busy_snapshot(actions=300, seed=0):
    """Two devices, one of them too small and the other with a ring that has wrapped."""
    return model.snapshot(
        churn(Allocator(0, capacity=120 * MIB), actions, seed, STACKS),
        churn(Allocator(2, ring=actions // 3), actions, seed + 1, STACKS),
    )


# The pickle


def dump(data, protocol, pickler=pickle.Pickler, memo=True):
    out = io.BytesIO()
    writer = pickler(out, protocol)
    writer.fast = not memo
    writer.dump(data)
    return out.getvalue()


def test_every_protocol_and_pickler_gives_the_same_events():
    data = busy_snapshot(900)  # Over a thousand entries, which picklers write in several batches.
    data["extra"] = [None, 1.5, -1, 1 << 70, -(1 << 3000), (), (1,), (1, 2, 3), (1, 2, 3, 4), "é" * 70_000, {}]
    data.update({f"key {n}": n for n in range(1001)})
    data["segments"] = data.pop("segments")
    expected = run("events", put(data)).stdout
    assert replay(events_of("snapshot.pickle")) == state_of(data)
    for protocol in range(2, 6):
        data["extra"] += {3: [b"bytes", bytes(300)], 4: [{1, 2}, frozenset([3])], 5: [bytearray(3)]}.get(protocol, [])
        plain = dump(data, protocol)
        for variant in plain, dump(data, protocol, pickle._Pickler), dump(data, protocol, memo=False):
            assert run("events", put(variant)).stdout == expected, protocol
    assert run("events", put(pickletools.optimize(plain))).stdout == expected
    assert run("events", "-", input=gzip.compress(plain, 1)).stdout == expected


def test_a_pickle_is_not_taken_for_text_with_old_line_ends():
    data = pickle.dumps(only_history())
    assert b"\r" in data and b"\n" not in data
    assert info(put(data))["format"] == "snapshot"


class MakesAFile:
    def __reduce__(self):
        return open, ("made", "w")


@pytest.mark.parametrize("protocol", range(2, 6))
def test_a_pickle_that_would_run_code_is_refused_at_its_byte(protocol):
    data = pickle.dumps({**only_history(), "extra": MakesAFile()}, protocol)
    name, at = next((op.name, at) for op, _, at in pickletools.genops(data) if "GLOBAL" in op.name)
    said = run("info", put(data), status=1).stderr
    assert f"snapshot.pickle: byte {at}: the pickle names or calls a Python object (opcode {name})" in said
    assert not Path("made").exists()


def test_every_opcode_for_objects_is_refused_by_name():
    names = "GLOBAL STACK_GLOBAL REDUCE BUILD INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4 PERSID BINPERSID NEXT_BUFFER"
    for name in names.split():
        said = run("info", put(b"\x80\x05))" + getattr(pickle, name) + b"\0\0\0\0."), status=1).stderr
        assert "byte 4:" in said and f"(opcode {name})" in said


def test_other_pickles_are_no_trace_and_a_folder_passes_over_them():
    Path("in").mkdir()
    others = [{"weights": [1.0]}, [1, 2], [], "text", {"segments": [{"start": 0.5}]}, MakesAFile()]
    for n, data in enumerate(others):
        assert "_dump_snapshot" in run("info", put(data, f"in/{n}.pickle"), status=1).stderr
    for name in "in/a.pickle", "in/b.pickle":
        put(busy_snapshot(20), name)
    done = run("memmap", "--summary", "in")
    assert f"passed over {len(others)} files" in done.stderr
    assert {row["sess"] for row in parse(done.stdout)} == {"snapshot", "snapshot#2"}


def looped():
    data = only_history()
    data["device_traces"].append(data)
    return pickle.dumps(data)


BROKEN = {
    "loop": (looped(), "contains itself"),
    "deep": (b"\x80\x04" + b"](" * 100_000, "nested over 256 deep"),
    "deep without marks": (b"\x80\x04" + b"]" * 100_000 + b"a" * 99_999 + b".", "no memory snapshot"),
    "long string": (b"\x80\x04\x8d" + struct.pack("<Q", 1 << 62), "claims over 32 MiB"),
    "short string": (b"\x80\x04X" + struct.pack("<I", 1 << 24) + b"abc", "byte 10: the pickle is cut off"),
    "far store": (b"\x80\x02]r\xff\xff\xff\x7f.", "byte 3: the pickle is damaged: it stores"),
    "far fetch": (b"\x80\x02]q\0h\0h\1.", "byte 7: the pickle is damaged: it refers"),
    "no mark": (b"\x80\x04]e.", "never began"),
    "no container": (b"\x80\x04(K\1e.", "adds items to nothing"),
    "odd items": (b"\x80\x04}(K\1u.", "do not fit"),
    "short tuple": (b"\x80\x04K\1(\x85.", "lacks its items"),
    "no value": (b"\x80\x04.", "other than one value"),
    "no opcode": (b"\x80\x04\xff", "byte 2: the pickle is damaged"),
    "overlap": ({"segments": [segment(0, 1024), segment(512, 512)]}, "overlap at address 512"),
    "outside": ({"segments": [segment(0, 1024, total_size=512)]}, "segments[0] has blocks that"),
    "no address": (only_history(entry("alloc", 0, 1), {"action": "alloc", "size": 1}), "device_traces[0][1]"),
    "negative": (only_history(entry("alloc", 0, -1)), "device_traces[0][0]"),
    "one segment often": ({"segments": [segment(0, *range(1, 2000))] * 20_000}, "repeats"),
    "one history often": ({"segments": [], "device_traces": [[entry("alloc", 0, 1)] * 20_000] * 1000}, "repeats"),
    "one large entry often": (
        only_history(*[{**entry("alloc", 0, 1), **dict.fromkeys(range(20_000))}] * 20_000),
        "repeats its own parts",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_pickle_says_what_is_wrong(case):
    data, message = BROKEN[case]
    assert message in run("info", put(data), status=1).stderr


def test_a_stack_that_many_entries_share_is_worked_out_once():
    frames = [frame("f", "/home/user/train.py", 1 + n % 1000) for n in range(100_000)]
    history = [entry("alloc", 512 * (n % 8), 512, frames=frames) for n in range(50_000)]
    assert info(put(only_history(*history)))["memory_events"] == "100000"


def test_a_cut_pickle_is_an_error_at_its_end():
    data = pickle.dumps(busy_snapshot(6))
    for cut in [2, 10, 11, 15, len(data) - 1, *random.Random(1).sample(range(2, len(data)), 5 if SANITIZED else 100)]:
        assert f"byte {cut}: the pickle is cut off" in run("info", put(data[:cut]), status=1).stderr
    assert "ignored what follows" in run("info", put(data + data)).stderr


def test_changed_bytes_give_an_answer_or_an_error():
    rng, outcomes = random.Random(2), set()
    data = pickle.dumps(busy_snapshot(15))
    numbers = [at + 1 for op, _, at in pickletools.genops(data) if op.name.startswith(("BININT", "BINGET", "LONG1"))]
    for n in range(24 if SANITIZED else 150):
        changed = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            changed[rng.choice(numbers) + rng.randrange(2) if n % 2 else rng.randrange(2, len(data))] ^= (
                1 << rng.randrange(8)
            )
        done = run("events", put(bytes(changed)), status=(0, 1))
        outcomes.add(done.returncode)
        assert done.returncode == 0 or "snapshot.pickle: " in done.stderr
        assert all(json.loads(row["args"] or "{}") is not None for row in parse(done.stdout))
    assert outcomes == {0, 1}


# The history


@pytest.mark.parametrize("seed", range(4))
def test_a_history_that_starts_late_is_undone_to_the_state_before_it(seed):
    allocator = churn(Allocator(capacity=200 * MIB), 300, seed, STACKS)
    allocator.free(next(address for address, block in allocator.blocks.items() if block.state == LIVE), pending=True)
    before = state_of(model.snapshot(allocator))
    allocator.history.clear()
    data = model.snapshot(churn(allocator, 40 * 3**seed, seed + 10, STACKS))
    assert not run("info", put(data)).stderr
    events = events_of("snapshot.pickle")
    earlier = [event for event in events if event["args"].get("earlier")]
    assert events[: len(earlier)] == earlier and replay(earlier) == before
    for event in earlier:
        if event["event"] == "segment_alloc":
            start, above = event["address"], event["address"] + event["size"]
            assert event["args"]["pool"] == ("small" if event["size"] == 2 * MIB else "large")
        elif event["event"] == "alloc":
            assert start <= event["address"] < above
            above = event["address"]
    names = {"free_requested": "dealloc", "free_completed": "reusable", "oom": "request_failed"}
    assert [
        (event["event"], event["address"], event["args"]["stream"])
        for event in events[len(earlier) :]
        if event["event"] not in ("counter", "final_state", "chunk")
    ] == [(names.get(e["action"], e["action"]), e.get("addr", ""), e["stream"]) for e in data["device_traces"][0]]
    assert replay(events) == state_of(data)
    assert shown_map("snapshot.pickle") == map_of(data)


@pytest.mark.parametrize("seed", range(6))
def test_a_history_that_stops_early_is_made_up_to_the_dump(seed):
    allocator = churn(Allocator(ring=None if seed % 2 else 150), 300, seed)
    allocator.recording = False
    data = model.snapshot(churn(allocator, 10 * 3**seed, seed + 10))
    assert "does not lead to the state at the dump" in run("info", put(data)).stderr
    events = events_of("snapshot.pickle")
    assert replay(events) == state_of(data)
    live = {}  # At no time may two blocks share memory.
    for event in events:
        if event["event"] == "alloc":
            assert all(event["address"] + event["size"] <= at or end <= event["address"] for at, end in live.items())
            live[event["address"]] = event["address"] + event["size"]
        elif event["event"] == "reusable":
            del live[event["address"]]


@pytest.mark.parametrize("skipped", ["free_requested", "free_completed"])
def test_skipped_actions_are_put_back(skipped):
    data = model.snapshot(churn(Allocator(), 400, 3))
    assert PENDING in {state for _, state in state_of(data)[1].values()}
    data["device_traces"][0] = [e for e in data["device_traces"][0] if e["action"] != skipped]
    assert replay(events_of(put(data))) == state_of(data)


def test_the_old_layout_has_no_times_and_its_stacks_elsewhere():
    new = model.snapshot(churn(Allocator(ring=30), 200, 4, STACKS))
    old = {key: copy.deepcopy(new[key]) for key in ("segments", "device_traces")}
    for block in (block for each in old["segments"] for block in each["blocks"]):
        block["history"] = [{"addr": block.pop("address"), "real_size": block.pop("requested_size")}]
        block["history"][0]["frames"] = block.pop("frames")
    history = old["device_traces"][0] = [e for e in old["device_traces"][0] if e["action"] != "free_completed"]
    for e in history:
        e["action"] = e["action"].removesuffix("_requested")
        del e["time_us"]
    events = events_of(put(old))
    assert replay(events) == state_of(new) and shown_map("snapshot.pickle") == map_of(new)
    assert [e["address"] for e in of(events, "dealloc") if "earlier" not in e["args"]] == [
        e["addr"] for e in history if e["action"] == "free"
    ]
    assert any(e["args"].get("earlier") and "file" in e["args"] for e in events)
    assert info("snapshot.pickle")["meta.times"] == "none" and "meta.times" not in info(put(new))


def test_segments_alone_are_a_snapshot():
    data = busy_snapshot(100)
    assert replay(events_of(put(data["segments"]))) == state_of(data)


def test_the_order_holds_where_time_stands_still_or_runs_back():
    times = [None, 50, 50, 20, 1 << 63, 60]
    path = put(only_history(*(entry("alloc", 9000 - 512 * n, 8, time_us=time) for n, time in enumerate(times))))
    events = of(events_of(path, "--time", "ns"), "alloc")
    assert [event["address"] for event in events] == [9000 - 512 * n for n in range(6)]
    assert [int(event["timestamp"]) for event in events] == [50_000] * 5 + [60_000]


def test_an_expandable_segment_is_undone_piece_by_piece():
    page = 20 * MIB
    changes = [("segment_map", 3, 2), ("segment_unmap", 1, 1), ("segment_unmap", 6, 1), ("segment_map", 7, 1)]
    history = [entry(action, at * page, pages * page) for action, at, pages in changes]
    history.append({"action": "oom", "size": 1 << 40, "stream": 0, "device_free": 5})
    final = [(0, 1), (2, 4), (7, 2)]
    segments = [segment(at * page, -pages * page, is_expandable=True, segment_type="large") for at, pages in final]
    events = events_of(put({"segments": segments, "device_traces": [history]}))
    earlier = [event for event in events if event["args"].get("earlier")]
    assert [(e["address"] // page, e["size"] // page) for e in earlier] == [(0, 3), (5, 2), (8, 1)]
    assert all(e["args"]["expandable"] and e["args"]["pool"] == "large" for e in earlier)
    assert shown_map("--failed", "snapshot.pickle") == [
        ("cuda:0", at * page, pages * page, False, at * page) for at, pages in final
    ]


def test_a_block_that_is_not_its_rounded_request_has_its_size():
    allocator = Allocator(ring=4)
    for size in 1000, 19 * MIB + 5, 19 * MIB + 6, 1001, 3 * MIB:
        allocator.malloc(size)
    data = model.snapshot(allocator)
    data["segments"].append(segment(1 << 30, 19 * MIB, -MIB, segment_type="large"))
    sizes = {e["size"]: e["args"].get("block_size") for e in of(events_of(put(data)), "alloc")}
    whole = {19 * MIB + 5: 20 * MIB, 19 * MIB + 6: 20 * MIB}
    assert sizes == {1000: None, 1001: None, 3 * MIB: None, **whole, 19 * MIB: 19 * MIB}


def test_a_failed_request_has_its_line_and_a_map_whose_segments_stay_apart():
    allocator = Allocator(1, capacity=50 * MIB)
    first = [allocator.malloc(8 * MIB) for _ in range(4)]
    for address in first[1:3]:
        allocator.free(address)
    assert allocator.malloc(16 * MIB, frames=STACKS[0]) is None
    data = model.snapshot(allocator, conf="max_split_size_mb:64")
    data["device_traces"][1] += [entry("snapshot", 0, 0), entry("annotate", first[0], 0)]
    counter, failure, mark = events_of(put(data))[-len(map_of(data)) - 4 :][:3]
    assert (counter["name"], counter["device"], counter["value"]) == ("device_free", "cuda:1", str(10 * MIB))
    assert (failure["event"], failure["size"], failure["args"]["line"]) == ("request_failed", 16 * MIB, 10)
    assert mark["event"] == "snapshot"
    assert shown_map("--failed", "snapshot.pickle") == shown_map("--rebuild", "snapshot.pickle") == map_of(data)
    facts = info("snapshot.pickle")
    assert (facts["meta.env.PYTORCH_CUDA_ALLOC_CONF"], facts["ignored"]) == ("max_split_size_mb:64", "1")


# Stacks


def args_for(*stacks):
    history = [entry("alloc", 512 * n, 512, frames=list(stack)) for n, stack in enumerate(stacks)]
    return [event["args"] for event in of(events_of(put(only_history(*history))), "alloc")]


def test_the_line_is_the_innermost_of_the_users_or_else_of_a_library():
    never = [
        frame("at::native::add(at::Tensor const&)", "/build/aten/BinaryOps.cpp", 40),
        frame("_PyEval_EvalFrameDefault", "/usr/src/Python/ceval.c", 4181),
        frame("_start"),
        frame("linear", f"{TORCH}/nn/functional.py", 1),
        frame("linear", r"D:\work\.venv\Lib\site-packages\torch\nn\functional.py", 2),
        frame("run", "/usr/lib/python3.12/threading.py", 3),
        frame("run", r"C:\Python312\Lib\threading.py", 4),
        frame("call", "/tmp/torchinductor_me/ab/cab.py", 5),
        frame("_run_code", "<frozen runpy>", 6),
        frame("<module>", "/opt/env/bin/torchrun", 7),
    ]
    library = frame("attend", f"{SITE_PACKAGES}/transformers/bert.py", 8)
    users = [frame("step", r"D:\work\train.py", 9), frame("<module>", "<ipython-input-3-ab>", 10)]
    found = args_for(never, [*never, library], [*never, library, *users], [library, *reversed(users)])
    assert [args.get("line") for args in found] == [None, 8, 9, 10] and "file" not in found[0]
    assert (found[2]["file"], found[2]["function"]) == (r"D:\work\train.py", "step")
    assert found[2]["stack"] == [f"{f['name']} ({f['filename']}:{f['line']})" for f in [*never[3:], library, *users]]


def test_frames_give_the_op_the_phase_and_the_kind():
    def op(name):
        return frame(f"at::_ops::{name}::call(at::Tensor const&)")

    def torch(name, file):
        return frame(name, f"{TORCH}/{file}.py", 1)

    call, step = torch("_call_impl", "nn/modules/module"), torch("wrapper", "optim/optimizer")
    node = frame("torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)")
    cases = [
        ([op("empty_memory_format"), op("addmm"), op("linear"), call], ("aten::linear", "forward", None)),
        ([op("add__Tensor"), step], ("aten::add_", "optimizer", None)),
        ([op("take_along_dim")], ("aten::take_along_dim", None, None)),
        ([op("sum_dim_IntList"), node], ("aten::sum", "backward", None)),
        ([node, frame("torch::autograd::Engine::thread_main()")], ("MmBackward0", "backward", None)),
        ([call, torch("backward", "utils/checkpoint")], (None, "backward", None)),
        ([call, step], (None, "forward", None)),
        ([call, torch("fetch", "utils/data/_utils/fetch")], (None, "data", None)),
        ([op("to_dtype_layout"), torch("_apply", "nn/modules/module")], ("aten::to", None, "parameter")),
        ([frame("__init__", r"C:\e\Lib\site-packages\torch\nn\modules\linear.py", 1)], (None, None, "parameter")),
        ([frame("__init__", "/home/user/buffer.py", 1)], (None, None, None)),
        ([torch("_init_group", "optim/adam"), step], (None, "optimizer", "optimizer state")),
        ([], (None, "backward", None)),
    ]
    found = args_for(*(stack for stack, _ in cases))
    assert [(args.get("op"), args.get("phase"), args.get("kind")) for args in found] == [said for _, said in cases]
    assert args_for([], []) == [{"stream": 0}] * 2


def test_any_text_in_a_frame_gives_valid_json():
    odd, long, _ = args_for([frame('a"\\\n\0', "/é\udc80.py", 3)], [frame("é" * 9000 + "x", "/a.py", 1)], [7, {}, None])
    assert odd["function"] == 'a"\\\n\0' and odd["file"].startswith("/é\ufffd")
    assert long["function"] == "é" * 512


# Steps and the other commands


def annotated():
    """Three steps that each keep a block, after one whose history is gone. The last has not ended."""
    allocator, notes = Allocator(ring=3), []

    def note(stage, name):
        allocator.time_us += 1
        notes.append({"stage": stage, "name": name, "device": 0, "time_us": allocator.time_us})

    for step in range(4, 8):
        note("START", f"ProfilerStep#{step}")
        note("START", "work")
        allocator.malloc(512 * step)
        if step == 6:
            note("END", "never started")
        if step < 7:
            note("END", "work")
            note("END", f"ProfilerStep#{step}")
    return model.snapshot(allocator, annotations=notes)


def test_annotations_are_scopes_and_steps():
    path = put(annotated())
    assert [(row["step"], row["complete"]) for row in rows("steps", path)] == [("5", "1"), ("6", "1"), ("7", "0")]
    assert len(rows("iters", path)) == 5
    assert [(e["size"] // 512, e["step"]) for e in of(events_of(path), "alloc")] == [(4, "")] + [
        (step, str(step)) for step in (5, 6, 7)
    ]
    assert [(e["name"], e["duration_ns"]) for e in of(events_of(path), "scope_end")] == [
        ("work", "4000"),
        ("work", "5000"),
    ]
    facts = info(path)
    assert (facts["unfinished_spans"], facts["unmatched_ends"]) == ("1", "1")
    assert shown_map(path) == map_of(annotated())
    maps = rows("memmap", "--summary", "--step-marker", "work", path)
    assert [(row["step"], int(row["used"]) // 512) for row in maps] == [("0", 9), ("1", 15), ("2", 22)]


def test_the_dump_is_no_step():
    path = put(busy_snapshot(30))
    assert not rows("steps", path) and not rows("iters", path)
    facts = info(path)
    assert (facts["format"], facts["steps"], facts["sessions"], facts["unmatched_frees"]) == ("snapshot", "0", "1", "0")


@pytest.mark.parametrize("make", [busy_snapshot, annotated])
def test_an_imported_snapshot_gives_the_same_tables(make):
    path = put(make())
    run("import", path, "-o", "log.bin")
    commands = ["events", "steps", "memmap", "memmap --failed", "memmap --rebuild"]
    empty = ["steps" if make is busy_snapshot else "memmap --failed"]
    assert tables("log.bin", commands, empty) == tables(path, commands, empty)
    assert info("log.bin") == {**info(path), "format": "tracetool"}


# Real snapshots

# Segments, live blocks, reserved, allocated, requested, the largest free block, allocations; then what was requested at
# the start and at the peak.
REAL = {
    "forward_growing": (1722, 3478, 47234154496, 44607570432, 43727739906, 65011712, 4138, 32009290754, 43754773506),
    "no_history": (12, 105, 109051904, 90861056, 90861056, 11534336, 0, 90861056, 90861056),
    "old_layout_at_oom": (176, 460, 11844714496, 11840159744, 11840159744, 2080768, 0, 11840159744, 11840159744),
    "small": (216, 229, 14180941824, 1377753600, 1373919236, 329252864, 1721, 1373919236, 13923997700),
    "transformer_inference": (98, 223, 1763704832, 1703276544, 1701310464, 20971520, 1280, 1701310464, 1736962048),
    "transformer_training": (400, 885, 12660506624, 6838108672, 6829260804, 83886080, 7591, 5095567360, 12426629128),
    "whole_history": (9, 10, 3781165056, 31719936, 31719428, 536870912, 36, 0, 3249143816),
}


@pytest.mark.parametrize("name", REAL)
def test_real_snapshots_give_the_allocators_own_totals(shared, name):
    path = shared / "traces" / "snapshot" / f"{name}.pickle.gz"
    events = events_of(path)
    segments, blocks = replay(events)
    requested = peak = at_start = allocations = 0
    sizes = {}
    for event in events:
        requested += {"alloc": 1, "dealloc": -1}.get(event["event"], 0) * (event["size"] or 0)
        peak = max(peak, requested)
        at_start = requested if "earlier" in event["args"] else at_start
        if event["event"] == "alloc":
            allocations += "earlier" not in event["args"]
            sizes[event["address"]] = event["args"].get("block_size", model.round_up(event["size"], 512))
    done = run("memmap", "--summary", path)
    (summary,) = parse(done.stdout)
    reserved, allocated = sum(segments.values()), sum(sizes[address] for _, address in blocks)
    totals = len(segments), len(blocks), reserved, allocated, requested, int(summary["largest_free"])
    assert (*totals, allocations, at_start, peak) == REAL[name] and not done.stderr
    assert (int(summary["used"]), int(summary["free"])) == (allocated, reserved - allocated)
