"""The malloc adapter on programs with a known heap, and the resolving of its call sites."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import log_reference
from support.jobs import environment
from support.tool import BUILD, ROOT, SANITIZED, TOOL, info, rows, run

LOG = "logs.bin"
HEAP = BUILD / "tests" / "heap"
SOURCES = ROOT / "tests" / "jobs" / "heap"
ADAPTER = BUILD / "lib" / "tracetool" / "libtracetool-malloc.so"
LABELS = {
    label: (str(source), number)
    for source in SOURCES.iterdir()
    for number, line in enumerate(source.read_text().splitlines(), 1)
    for label in re.findall(r" @(\w+)", line)
}
LABEL_AT = {place: label for label, place in LABELS.items()}
MOST = 2**63 - 1

preloads = pytest.mark.skipif(SANITIZED, reason="a sanitizer's runtime must be the first malloc in its process")
both_unwinders = pytest.mark.parametrize("adapter", [ADAPTER, HEAP / "portable.so"], ids=["native", "portable"])


def record(program, *args, adapter=ADAPTER, preload="", says="", **settings):
    """Record a program that must end well, with only `says` on standard error, and return its output."""
    Path(LOG).unlink(missing_ok=True)
    command = [TOOL, "record", "-o", LOG, "--", "env", f"LD_PRELOAD={adapter} {preload}", program, *args]
    done = subprocess.run(list(map(str, command)), env=environment(**settings), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    notices = [line for line in done.stderr.decode().splitlines() if LOG not in line]
    assert re.fullmatch(says, "\n".join(notices)), done.stderr
    return done.stdout.decode()


def events(log=LOG, **settings):
    """Each row with its site's attributes, and the label of its line; a free has the label of its block."""
    table, live = rows("events", log, env=environment(**settings)), {}
    for row in table:
        row |= json.loads(row["args"] or "{}")
        row["label"] = LABEL_AT.get((row.get("file"), row.get("line")))
        block = row["sess"], row["address"]
        if row["event"] == "alloc":
            assert block not in live, "an address was handed out twice"
            live[block] = row
        elif row["event"] == "dealloc" and block in live:
            taken = live.pop(block)
            row |= {"label": taken["label"], "size": taken["size"]}
    return table


def heap(table, event="alloc"):
    """How often each labelled line has this event, by size."""
    return Counter((row["label"], int(row["size"])) for row in table if row["event"] == event and row["label"])


def sized(table, size):
    return [row for row in table if row["event"] == "alloc" and row["size"] == str(size)]


def frame(function, label):
    return "{} ({}:{})".format(function, *LABELS[label])


EITHER_END = Counter([("constructor", 501), ("destructor", 502)])
FUNCTIONS = {
    "malloc": 101,
    "calloc": 102,
    "realloc": 103,
    "reallocarray": 104,
    "posix_memalign": 105,
    "aligned_alloc": 128,
    "memalign": 107,
    "valloc": 108,
    "pvalloc": 109,
    "strdup": 10,
    "empty": 0,
    "free_sized": 110,
    "free_aligned_sized": 192,
}


@preloads
@pytest.mark.parametrize("preload", ["", HEAP / "allocator.so"], ids=["libc", "preloaded"])
def test_every_function_is_recorded_once_at_its_line(preload):
    assert record(HEAP / "cases", "functions", preload=preload, says=".*own operator new.*" if preload else "") == ""
    table = events()
    freed = Counter(FUNCTIONS.items()) + EITHER_END
    assert heap(table) == freed + Counter([("leak", 111)])
    assert heap(table, "dealloc") == freed
    assert {row["size"] for row in table if not row["label"]} == ({"5"} if preload else set())
    assert {(row["name"], row["device"]) for row in table} == {("malloc", "cpu")}


@preloads
def test_realloc_frees_and_allocates_and_a_refusal_keeps_the_block():
    usable = int(record(HEAP / "cases", "resizing"))
    story = [(row["event"], row["label"], int(row["size"])) for row in events() if row["label"]]
    assert [entry for entry in story if entry[1:] not in EITHER_END] == [
        ("alloc", "first", 5),
        ("dealloc", "first", 5),
        ("alloc", "grown", 1 << 20),
        ("dealloc", "grown", 1 << 20),
        ("alloc", "shrunk", 24),
        ("dealloc", "shrunk", 24),
        ("alloc", "refused", usable),
        ("request_failed", "refused", MOST // 2),
        ("request_failed", "overflowed", MOST),
        ("dealloc", "refused", usable),
    ]


@preloads
def test_a_failure_is_recorded_and_a_bad_alignment_is_not():
    record(HEAP / "cases", "failures")
    failed = [(row["label"], int(row["size"])) for row in events() if row["event"] == "request_failed"]
    assert failed == [("no_malloc", MOST // 2), ("no_calloc", MOST), ("no_memalign", MOST // 2)]


@preloads
@pytest.mark.parametrize("program", ["objects", "objects-O0"])
def test_cpp_comes_out_at_the_users_line_and_its_exceptions_work(program):
    record(HEAP / program)
    table = events()
    sites = {row["label"]: row for row in reversed(table)}
    sizes = {"new": 4, "nothrow": 702, "aligned": 768, "reserve": 704, "string": 706, "lambda": 707}
    assert {label: int(sites[label]["size"]) for label in sizes} == sizes
    assert 7000 < int(sites["throw"]["size"]) < 7200
    assert sites["bad_alloc"]["event"] == "request_failed"
    functions = [sites[label]["function"] for label in ("new", "reserve", "string", "lambda")]
    assert functions == ["main", "shop::Shelf<>::stock", "shop::Shelf<>::operator<", "main::{lambda#1}::operator()"]
    stack = sites["reserve"]["stack"]
    at = stack.index(frame("shop::Shelf<>::stock", "reserve"))
    assert stack[0].startswith("operator new (") and stack[at - 1].startswith("std::vector<>::reserve (")
    assert stack[at + 1] == frame("main", "stock")


@preloads
def test_every_kind_of_frame_is_followed_as_the_compilers_unwinder_does():
    stacks = []
    for adapter in ADAPTER, HEAP / "portable.so":
        record(HEAP / "cases", "frames", adapter=adapter)
        stacks += [row["stack"] for row in sized(events(), 201)]
    native, portable = stacks
    assert native == portable and native[-1].startswith("_start (")
    names = "inlined", "compare", "large_frame", "variable_frame", "realigned_frame", "frames", "main"
    assert [text for text in native if "cases.c" in text and not text.startswith("drop")] == [
        frame(name, name) for name in names
    ]


@preloads
def test_a_real_programs_stacks_are_those_of_the_compilers_unwinder():
    def stacks(adapter):
        script = "import json, decimal, xml.etree.ElementTree"
        settings = {"PYTHONHASHSEED": "0", "TRACETOOL_MALLOC_DEPTH": "40"}
        record(sys.executable, "-SBc", script, adapter=adapter, **settings)
        return {row["args"] for row in rows("events", LOG)}

    native, portable = stacks(ADAPTER), stacks(HEAP / "portable.so")
    assert len(native) > 100
    assert len(native ^ portable) < len(native) / 20  # Some of Python's allocations depend on addresses.


@preloads
def test_coroutines_and_signal_handlers_have_their_line():
    record(HEAP / "cases", "other_stacks")
    assert heap(events()) == Counter([("coroutine", 202), ("handler", 203)]) + EITHER_END


@preloads
def test_threads_pass_blocks_to_each_other_and_lose_nothing():
    record(HEAP / "cases", "threads")
    table = events()
    expected = Counter({("specific", 301): 12, ("worker", 302): 6000, ("regrown", 3030): 6000}) + EITHER_END
    assert heap(table) == heap(table, "dealloc") == expected
    assert len({row["thread"] for row in sized(table, 302)}) == 12


@preloads
def test_threads_that_come_and_go_leave_no_buffers_behind():
    assert int(record(HEAP / "cases", "passing_threads")) < 20_000


@preloads
def test_a_forked_child_has_its_call_sites_while_its_parent_loads_libraries():
    record(HEAP / "cases", "forks", HEAP / "plugin1.so")
    table = events()
    assert heap(table)["both", 401] == 10 and len({row["sess"] for row in sized(table, 401)}) == 6
    assert heap(table)["child", 16] == 5


@preloads
def test_record_malloc_follows_exec():
    run("record", "--malloc", "-o", LOG, "--", HEAP / "cases", "executes", env=environment())
    assert heap(events()).items() >= {("before_exec", 402): 1, ("inlined", 201): 1, ("constructor", 501): 2}.items()


@preloads
def test_the_adapter_needs_no_recorder_and_idles_without_a_capture():
    command, preloading = [HEAP / "cases", "functions"], environment(LD_PRELOAD=str(ADAPTER))
    subprocess.run(command, env=preloading, check=True)
    assert not os.listdir()
    subprocess.run(command, env=preloading | {"TRACETOOL_LOG": LOG}, check=True)
    assert Counter(int(row["size"]) for row in events() if row["event"] == "alloc") == Counter(
        [*FUNCTIONS.values(), 111, 501, 502]
    )


@preloads
@both_unwinders
def test_a_library_at_the_address_of_an_unloaded_one_is_told_apart(adapter):
    for name in "plugin1.so", "plugin2.so":
        shutil.copy(HEAP / name, name)
    addresses = record(HEAP / "cases", "plugins", *["./plugin1.so", "./plugin2.so"] * 3, adapter=adapter).split()
    assert len(set(addresses[-2:])) == 1
    found = [row["stack"][:2] for row in events() if row["event"] == "alloc" and row["size"] in ("601", "602")]
    assert found == [[frame("run", label), frame("plugins", "host")] for label in ("plugin1", "plugin2") * 3]


@preloads
def test_a_shell_keeps_its_descriptors():
    Path("in").write_text("one\ntwo\n")
    script = 'exec 3<in 4>out; f() { (($1)) && f $(($1 - 1)); }; f 50; read -u3 x; echo "$x" | cat >&4; echo done'
    assert record("bash", "-c", script) == "done\n"
    assert Path("out").read_text() == "one\n"


@preloads
def test_a_million_allocations_store_each_of_their_hundred_sites_once():
    record(HEAP / "churn", 1_000_000, 4, 1)
    assert info(LOG)["memory_events"] == "2000002"
    names = log_reference.Names()
    for block in log_reference.blocks(Path(LOG).read_bytes()):
        if block.kind == log_reference.NAMES:
            names.read(block)
    assert len(names.sites) == 100 + 2  # And that of the list of blocks, and the one for frees.
    assert not any("allocate" in text for text in names.strings)


@preloads
@pytest.mark.parametrize(("depth", "frames"), [("", 16), ("0", 0), ("3", 3), ("129", 16), ("x", 16)])
def test_depth_is_bounded(depth, frames):
    says = ".*TRACETOOL_MALLOC_DEPTH is not a number.*" if depth in ("129", "x") else ""
    record(HEAP / "cases", "many_stacks", 0, 30, says=says, TRACETOOL_MALLOC_DEPTH=depth)
    (leaf,) = sized(events(), 204)
    assert len(leaf.get("stack", [])) == frames


@preloads
def test_past_the_limit_on_stacks_only_those_that_take_enough_are_kept():
    record(HEAP / "cases", "many_stacks", 17, 17, says=".*many distinct stacks.*", TRACETOOL_MALLOC_DEPTH="18")
    with subprocess.Popen([TOOL, "events", LOG, "--columns", "size,args"], stdout=subprocess.PIPE) as table:
        found = Counter((line.partition(b",")[0], b"cases.c" in line) for line in table.stdout)
    assert found[b"204", True] + found[b"204", False] == 1 << 17 and 65_000 < found[b"204", True] <= 1 << 16
    assert found[b"4096", True] == 1 and 69 <= found[b"128", True] < 100


@preloads
def test_a_program_with_its_own_malloc_is_reported():
    record(HEAP / "cases", "frames", adapter=HEAP / "allocator.so", preload=ADAPTER, says=".*malloc of its own.*")


@preloads
def test_a_file_with_no_build_id_is_known_by_its_size_and_date():
    subprocess.run(["cc", "-g", "-shared", "-fPIC", "-Wl,--build-id=none", SOURCES / "plugin.c"], check=True)
    record(HEAP / "cases", "plugins", "./a.out")
    assert sized(events(), 601)[0]["label"] == "plugin1"
    os.utime("a.out", (1, 1))
    assert "a.out has changed" in run("events", LOG).stderr
    (row,) = sized(events(), 601)
    assert "line" not in row and row["stack"][1] == frame("plugins", "host")


# The rest needs no adapter, and so also runs under the sanitizers.


def forge(*sites):
    words = [word for site in sites for word in (*(text for pair in site.items() for text in pair), "--")]
    subprocess.run([HEAP / "forge", *words], env=environment(TRACETOOL_LOG=LOG), check=True)


def build_id(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True, check=True).stdout
    return re.search(r"Build ID: (\w+)", notes)[1]


def site(path, identity, *addresses):
    return {"calls": json.dumps(" ".join(f"0+{at}" for at in addresses)), "module0": json.dumps(f"{identity} {path}")}


@pytest.fixture
def call():
    """A copy of a program, and a log with one call in it. Gives that call's address."""
    shutil.copy(HEAP / "cases", "program")
    address = subprocess.run(["./program", "address"], capture_output=True, text=True, check=True).stdout.strip()
    forge(site(Path("program").resolve(), build_id("program"), address))
    return address


def resolved(log=LOG, **settings):
    (row,) = rows("events", log, env=environment(**settings))
    return json.loads(row["args"])


AT_ADDRESS = dict(zip(("file", "line"), LABELS["address"], strict=True)) | {
    "function": "address",
    "stack": [frame("address", "address")],
}


def test_an_imported_log_needs_no_binary(call):
    assert resolved() == AT_ADDRESS
    run("import", LOG, "-o", "imported.bin")
    os.remove("program")
    assert resolved("imported.bin") == AT_ADDRESS
    assert not run("events", "imported.bin").stderr


@pytest.mark.parametrize("fate", ["has changed", "cannot be read"])
def test_a_changed_or_missing_binary_gives_an_offset_and_a_note(call, fate):
    os.mkdir("kept")
    os.rename("program", "kept/program")
    if fate == "has changed":
        shutil.copy(HEAP / "churn", "program")
    assert resolved() == {"function": f"program+0x{call}", "stack": [f"program+0x{call}"]}
    assert f"program {fate}" in run("events", LOG).stderr
    assert resolved(TRACETOOL_SYMBOLS="nowhere::kept") == AT_ADDRESS


def test_a_stripped_binary_gives_what_it_has_until_its_debug_file_is_found(call):
    identity = build_id("program")
    subprocess.run(["objcopy", "--only-keep-debug", "--compress-debug-sections", "program", "lines"], check=True)
    subprocess.run(["strip", "-g", "program"], check=True)
    assert resolved() == {"function": "address", "stack": [f"address (program+0x{call})"]}
    subprocess.run(["strip", "program"], check=True)
    assert resolved() == {"function": f"program+0x{call}", "stack": [f"program+0x{call}"]}
    by_id = Path("debug", ".build-id", identity[:2], f"{identity[2:]}.debug")
    by_id.parent.mkdir(parents=True)
    shutil.copy("lines", by_id)
    assert resolved(TRACETOOL_SYMBOLS="debug") == AT_ADDRESS
    subprocess.run(["objcopy", "--add-gnu-debuglink=lines", "program"], check=True)
    assert resolved() == AT_ADDRESS


@pytest.mark.parametrize("program", ["cases", "objects"])
def test_lines_and_inlining_agree_with_addr2line(program):
    path = HEAP / program
    code = subprocess.run(["objdump", "-d", path], capture_output=True, text=True, check=True).stdout
    addresses = re.findall(r"^ *([0-9a-f]+):.*\t(?:call|bl)\s", code, re.MULTILINE)
    forge(*(site(path, identity, at) for identity in [build_id(path)] for at in addresses))
    theirs = subprocess.run(["addr2line", "-aie", path, *addresses], capture_output=True, text=True, check=True).stdout
    expected = [re.findall(r"([^/]+:[1-9]\d*)", part) for part in re.split(r"^0x\w+$", theirs, flags=re.MULTILINE)[1:]]
    assert sum(len(lines) > 1 for lines in expected) > 10
    assert [re.findall(r"([^/]+:\d+)\)$", "\n".join(row["stack"]), re.MULTILINE) for row in events()] == expected


def test_only_commands_that_show_call_sites_load_libdw(call):
    def loads(*args, status=0):
        return "libdw.so" in run(*args, status=status, env=environment(LD_DEBUG="files")).stderr

    assert loads("events", LOG)
    assert not any(loads(command, LOG) for command in ("info", "pivot", "steps", "iters"))
    assert not loads("memmap", LOG, status=1)  # The log has no allocations.
    forge({"line": "1"})
    assert not loads("events", LOG)


def test_a_log_cannot_make_it_open_what_is_not_a_binary():
    os.mkfifo("fifo")
    os.symlink("fifo", "link")
    Path("text").write_text("no ELF\n" * 100)
    Path("header").write_bytes((HEAP / "cases").read_bytes()[:100])
    paths = [*(Path(name).resolve() for name in ("fifo", "link", "text", "header", ".")), "", "x" * 10_000, "%s%n"]
    forge(*(site(path, identity, "10") for path in paths for identity in ("?", "abcdef", "../fifo")))
    with subprocess.Popen(["sh", "-c", "echo >fifo"]) as writer:  # It waits for as long as nobody opens the FIFO.
        try:
            table = events()
            assert writer.poll() is None
        finally:
            writer.kill()
    assert len(table) == 24 and all(row["function"].endswith("+0x10") and "line" not in row for row in table)


def test_a_malformed_stack_is_shown_as_it_is():
    module = json.dumps("? /nowhere")
    texts = ["", "0", "0+", "1+10", "0+10 ", "0+10  0+10", "0+" + "f" * 17, "-1+10", " ".join(["0+1"] * 129)]
    sites = [{"calls": json.dumps(text), "module0": module} for text in texts]
    sites += [{"calls": '"0+1"'}, {"calls": "7", "module0": module}, {"calls": '"0+1"', "module1": module}]
    forge(*sites)
    assert [json.loads(row["args"]) for row in rows("events", LOG)] == [
        {key: json.loads(text) for key, text in attributes.items()} for attributes in sites
    ]
    forge(*({"calls": '"0+ffffffffffffffff"', "module0": text} for text in ('"\\', '"\\u12"', "7", '""', '"\\u0000"')))
    assert [row["function"] for row in events()] == ["?+0xffffffffffffffff"] * 5


def test_a_damaged_binary_does_no_harm(call):
    whole = Path("program").read_bytes()
    for seed in range(1, 9):
        damaged = bytearray(whole)
        for at in range(len(whole) // 3 + seed, len(whole), 97 * seed):
            damaged[at] ^= 1 << seed % 8
        Path("program").write_bytes(damaged)
        assert resolved()["stack"]
