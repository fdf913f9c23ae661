"""A small log out of a large one, and one that does not tell whose it is."""

import json
import os
import socket
from pathlib import Path

import pytest

from support import log_reference as ref
from support import python_jobs
from support.generators import kineto, put, span
from support.heap_model import Heap
from support.jobs import LOG, cells, play, record
from support.logs import leaks, unpacked
from support.python_jobs import needs_package
from support.tool import info, rows, run

MIB = 1 << 20


@pytest.fixture(scope="module")
def long_log(tmp_path_factory):
    """Weights from before the first step, a block that each step leaves, and much that comes and goes."""
    heap, log = Heap(3), tmp_path_factory.mktemp("long") / LOG
    commands = ["map weights 65536 65536", "alloc weights 65536 4096", "weight layer 65536 4096"]
    # As PyTorch's allocator would, it gives all of a free block of 5.5 MiB to a request for 5.
    base, half = 64 * MIB, MIB // 2
    commands += [f"map cached {base} {20 * MIB}", f"alloc cached {base} {11 * half}"]
    commands += [f"alloc cached {base + 11 * half} {5 * MIB}", f"free cached {base}", f"reusable cached {base}"]
    commands += [
        f"alloc cached {base} {5 * MIB}",
        f"free cached {base + 11 * half}",
        f"reusable cached {base + 11 * half}",
    ]
    for step in range(400):
        commands += [f"start - {step}", f"kind {'eval' if step % 100 == 50 else 'train'}", "open op 1"]
        commands += [f"alloc leak {MIB + 64 * step} 64", *heap.churn(40), "close - 1", f"end - {step}"]
        commands += ["flush"] * (step % 10 == 9)
    play(commands, "-o", log)
    return log


@pytest.mark.parametrize("flags", [("--steps", "300-302"), ("--steps", "7,200,399"), ("--kind", "eval")])
def test_a_cut_is_small_and_has_the_memory_of_the_whole(long_log, flags):
    run("import", long_log, *flags, "-o", "part.bin")
    assert os.path.getsize("part.bin") < long_log.stat().st_size / 10
    steps = ",".join(row["step"] for row in rows("steps", long_log, *flags) if row["selected"] == "1")
    assert ",".join(row["step"] for row in rows("steps", "part.bin")) == steps
    run("import", "part.bin", "-o", "again.bin")

    def answers(log):
        maps = [
            row for row in rows("memmap", log, "--steps", steps, "--sort", "step,allocator") if row["in_use"] == "1"
        ]
        levels = rows("memory", log, "--steps", steps, "--columns", "timestamp,step,allocated,reserved")
        stats = rows("memory", log, "--steps", steps, "--stats", "--device", "cuda:0", "--columns", "stat,pool,current")
        assert {"stat": "allocated_bytes", "pool": "all", "current": str(11 * MIB // 2)} in stats
        return maps, levels, stats, rows("pivot", log, "--steps", steps)

    assert answers("part.bin") == answers("again.bin") == answers(long_log) and all(answers(long_log))
    assert info("part.bin")["unmatched_frees"] == "0"
    assert any(event.kind == ref.WEIGHT for _, block in ref.read(Path("part.bin").read_bytes()) for event in block)


def test_a_cut_reads_only_the_blocks_that_it_needs(long_log):
    data = bytearray(long_log.read_bytes())
    for block in ref.blocks(bytes(data)):
        if block.kind == ref.EVENTS and not 200 <= block.least_step <= 310:
            data[data.index(block.payload) + len(block.payload) // 2] ^= 0xFF
    put("holed.bin", bytes(data))
    run("events", "holed.bin", status=1)
    for name, log in ("a.bin", long_log), ("b.bin", "holed.bin"):
        run("import", log, "--steps", "300-302", "-o", name)
    assert Path("a.bin").read_bytes() == Path("b.bin").read_bytes()


@needs_package
def test_a_stripped_recording_has_no_source_folder_command_host_or_user(monkeypatch):
    folder = Path("home/zelda/top secret")
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    source = """
        import os, socket, threading, tracetool

        tracetool._native.note("env.CUDA_VISIBLE_DEVICES", b"GPU-f00d")
        for name in os.getcwd(), f"sync with {socket.gethostname()} now", "zelda_model", "plain/name":
            tracetool.step()
            with tracetool.span(name):
                riddle = "hunter2"
    """
    record(
        python_jobs.PYTHON,
        python_jobs.save(source),
        "--word=xyzzy",
        flags=("--lines", "--malloc", "--steps", "0-", "-o", LOG),
    )
    secrets = ["zelda", "top secret", "hunter2", "xyzzy", "f00d", "/home/", "/usr/", f"with {socket.gethostname()} "]
    run("import", "-o", "whole.bin")
    assert leaks("whole.bin", secrets) == secrets
    assert "left out" in run("import", "--strip", "-o", "shared.bin").stderr
    assert leaks("shared.bin", secrets) == [] and socket.gethostname() not in unpacked("shared.bin")
    scopes = {row["name"] for row in rows("summary", "shared.bin", "--by", "scope", "--steps", "all")}
    assert scopes >= {"(path)", "sync with (host) now", "(user)_model", "plain/name"}
    lines = [cells(rows("lines", log), "line", "function", "hits", "time_ns") for log in (LOG, "shared.bin")]
    assert lines[0] == lines[1] != [] and cells(rows("lines", "shared.bin"), "file", "code")[0] == ("main.py", "")


def test_paths_are_found_in_any_name_and_unknown_text_is_left_out():
    names = {
        "proj/models/net.py(37): forward": "net.py(37): forward",
        "/data/my big (old) project/net.py(1): f": "net.py(1): f",
        "C:\\Users\\ganon\\net.py(2): g": "net.py(2): g",
        "ganon's run": "(user)'s run",
        "get https://db.example.org": "get (path)",
        "--out=/scratch/run7": "--out=(path)",
        "Torch-Compiled Region: 0/1": "Torch-Compiled Region: 0/1",
        "/job:a/device:GPU:0": "/job:a/device:GPU:0",
    }
    args = {
        "cmd": "ssh there",
        "peer": "10.0.0.7",
        "n": 1.5,
        "ranks": "[0, 1]",
        "Call stack": "/a/b.py(1): f;/c/d.py(2): g",
    }
    path = put(
        "trace.json", kineto([span(name, 10 * n, 1, "user_annotation", **args) for n, name in enumerate(names, 1)])
    )
    assert "left out cmd, peer" in run("import", path, "--strip", "-o", "shared.bin").stderr
    starts = rows("events", "shared.bin", "--no-formula-guard")[::2]
    assert [row["name"] for row in starts] == list(names.values())
    assert json.loads(starts[0]["args"]) == {"n": 1.5, "ranks": "[0, 1]", "Call stack": "b.py(1): f;d.py(2): g"}


@pytest.mark.parametrize(
    "pattern, secret, commands",
    [
        ("kineto-hta/triton_example/*", "bcoutinho", ["summary", "pivot", "gpu"]),
        ("kineto-hta/nccl_parser_config/*", None, ["comms"]),
        ("snapshot/small*", "assignment2", ["memory --stats", "memmap"]),
        ("onnxruntime/*", None, ["pivot"]),
    ],
)
def test_a_stripped_real_trace_gives_the_same_answers(shared, pattern, secret, commands):
    path = min((shared / "traces").glob(pattern))
    run("import", path, "-o", "whole.bin")
    run("import", path, "--strip", "-o", "shared.bin")
    assert not secret or (leaks("whole.bin", [secret]), leaks("shared.bin", [secret])) == ([secret], [])
    for words in map(str.split, commands):
        assert rows(*words, "shared.bin") == rows(*words, path) != []
