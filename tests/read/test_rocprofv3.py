"""rocprofv3's JSON and its database."""

import json
import os
import re

import pytest

from support.generators import put
from support.rocprofv3 import BOOT, CPU, GPU0, GPU1, Record, as_database, as_json, json_process, training
from support.round_trips import assert_survives_conversion, cells, tables
from support.tool import SANITIZED, STRIDE, capped, info, run

WRITERS = {
    "json": lambda processes: as_json(*(json_process(records, pid) for pid, records in processes.items())),
    "json with names last": lambda processes: as_json(
        *(json_process(records, pid, names_last=True) for pid, records in processes.items()), indent=1
    ),
    "rocpd 3": as_database,
    "rocpd 4": lambda processes: as_database(processes, 4),
}


@pytest.fixture(params=WRITERS)
def write(request):
    return lambda *processes: put("results", WRITERS[request.param](dict(enumerate(processes, 40))))


def by_scope(path):
    return dict(cells("summary", path, "name,total_gpu_ns", "--by", "scope", "--steps", "all"))


def test_work_is_on_its_gpu_and_in_the_step_and_range_of_its_hip_call(write):
    path = write(training(3))
    assert cells("gpu", path, "sess,device,compute_ns,comm_ns,memory_ns") == [("pid40", "cuda:1", 45000, 90000, 21000)]
    assert cells("steps", path, "step,device_events") == [(0, 3), (1, 3), (2, 3)]
    assert by_scope(path)["forward"] == 45000
    assert cells("pivot", path, "kernel,launch", "--steps", "0") == [
        ("gemm<0>", BOOT + 2000),
        ("Memcpy HtoD (Host -> Device)", BOOT + 30000),
        ("ncclDevKernel_AllReduce", BOOT + 41000),
    ]
    assert cells("memory", path, "device,allocated", "--steps", "all") == [("cuda:1", 1 << 20), ("cuda:1", 0)] * 3
    events = cells("events", path, "event,name,args")
    assert sum('a "mark"' in event for event in events) == 3
    assert all(json.loads(args)["grid"] == [4, 2, 1] for _, name, args in events if name == "gemm<0>" and args)
    facts = info(path)
    assert facts["launches_without_kernel"] == facts["device_events_without_launch"] == facts["ignored"] == "0"
    assert "secret" not in str(facts) + str(events)


def test_every_form_gives_the_same_tables_and_so_does_its_log():
    paths = [put(name, writer({40: training(2, 400)})) for name, writer in WRITERS.items()]
    assert os.path.getsize(paths[0]) > 2 * (256 << 10)  # The JSON is read in pieces of that size.
    expected = tables(paths[0])
    assert all(tables(path) == expected for path in paths[1:])
    assert [info(path)["format"] for path in paths[1:3]] == ["rocprofv3", "rocpd"]
    assert_survives_conversion(paths[0])
    assert_survives_conversion(paths[2])


def test_processes_do_not_share_ids(write):
    def process(scope, kernel, length, agent):
        yield Record("marker_api", 1, scope, 0, 10)
        yield Record("hip_api", 2, "hipLaunchKernel", 1, 2)
        yield Record("kernel_dispatch", 2, kernel, 20, length, agent=agent)

    path = write(process("a", "first", 5, GPU0), process("b", "second", 7, GPU1))
    assert cells("gpu", path, "sess,device,compute_ns") == [("pid40", "cuda:0", 5000), ("pid41", "cuda:1", 7000)]
    assert by_scope(path) == {"a": 5000, "b": 7000}
    assert dict(cells("summary", path, "name,gpu_ns")) == {"first": 5000, "second": 7000}


def test_without_calls_a_kernel_is_in_the_range_whose_id_it_has(write):
    kernels = [Record("kernel_dispatch", 1, "k", 20 + 10 * n, 4) for n in range(2)]
    assert by_scope(write([Record("marker_api", 1, "a", 0, 10), *kernels])) == {"a": 8000}


def test_a_started_range_has_the_launches_of_other_threads(write):
    records = [Record("marker_api", 1, "request", 0, 10, function="roctxProcessRangeA")]
    records += [Record("hip_api", 2, "hipLaunchKernel", 1, 2, thread=9), Record("kernel_dispatch", 2, "k", 20, 4)]
    assert by_scope(write(records)) == {"request": 4000}


def test_pytorchs_ranges_are_ops(write):
    records = [Record("marker_api", 1, "aten::mm, seq = 3, op_id = 7, sizes = [[2, 3], [3, 4]]", 0, 10)]
    records += [Record("hip_api", 2, "hipLaunchKernel", 1, 2), Record("kernel_dispatch", 2, "k", 20, 4)]
    assert cells("summary", write(records), "name,gpu_ns,flops") == [("aten::mm", 4000, 48)]


def test_copies_are_on_their_gpu_and_what_is_left_out_is_counted(write):
    ways = [(GPU0, CPU), (GPU0, GPU1), (CPU, CPU)]
    records = [Record("memory_copy", n + 1, "", 10 * n, 1 + n, source=a, agent=b) for n, (a, b) in enumerate(ways)]
    records += [Record("kernel_dispatch", 7, "k", 50, -1), Record("memory_allocation", 8, "FREE", 60, 1, address=64)]
    path = write(records)
    assert cells("gpu", path, "device,memory_ns") == [("cuda:0", 1000), ("cuda:1", 2000)]
    assert [name[:11] for (name,) in cells("pivot", path, "kernel")] == ["Memcpy DtoH", "Memcpy DtoD"]
    assert (info(path)["ignored"], info(path)["bad_times"]) == ("2", "1")


@pytest.mark.parametrize("traced", [False, True])
def test_kernels_whose_counters_were_collected_count_once(traced):
    process = json_process([Record("kernel_dispatch", 1, "k", 0, 5)])
    counted = [
        {"dispatch_data": it, "records": [{"value": 1.5}]} for it in process["buffer_records"]["kernel_dispatch"]
    ]
    process |= {"callback_records": {"counter_collection": counted}} | ({} if traced else {"buffer_records": {}})
    assert cells("summary", put("results", as_json(process)), "name,gpu_ns,calls") == [("k", 5000, 1)]


def test_an_older_file_has_queues_and_may_list_no_agents():
    process = json_process([Record("kernel_dispatch", 1, "k", 0, 5)])
    del process["agents"], process["buffer_records"]["kernel_dispatch"][0]["stream_id"]
    assert set(cells("events", put("results", as_json(process)), "device,thread")) == {("cuda:0", 1)}


def test_cut_json_is_read_to_its_last_whole_record():
    whole = as_json(json_process(Record("kernel_dispatch", n + 1, "k", 10 * n, 5) for n in range(3)))
    ends = [found.end() for found in re.finditer(r'"z": 1}}}', whole)]
    assert len(ends) == 3
    for cut in [*range(24, len(whole), 23 * STRIDE), len(whole) - 1]:
        facts = info("-", input=whole[:cut].encode())
        assert (facts["cut_off"], int(facts["device_events"])) == ("1", sum(end < cut for end in ends))


@pytest.mark.parametrize(
    "good, bad", [('"pid": 40', '"pid": ?'), ('"x": 256', '"x" ?'), (', "agents"', "?"), ("]}}]}", "]}}]}?")]
)
def test_bad_json_is_an_error_with_its_place(good, bad):
    text = as_json(json_process(training(1))).replace(good, bad, 1)
    assert f"results: byte {text.index('?')}: " in run("info", put("results", text), status=1).stderr


def test_what_is_passed_over_may_be_longer_than_any_value():
    process = {"summary": [{"a": "x" * 1000}] * 35000} | json_process(training(1))
    assert info(put("results", as_json(process)))["device_events"] == "3"


def test_a_damaged_table_is_named_with_its_row():
    data = bytearray(as_database({40: [Record("kernel_dispatch", n, "k", n, 1) for n in range(1, 99)]}))
    page = data.index((BOOT + 50000).to_bytes(6, "big")) // 512 * 512
    data[page : page + 8] = b"\xff" * 8
    assert re.search(
        r"row \d+ of rocpd_kernel_dispatch_0000-40: .*malformed", run("info", put("a.db", bytes(data)), status=1).stderr
    )


COUNT = "WITH n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n LIMIT {})"
LONG = Record("marker_api", 1, "x" * (9 << 20), 0, 1)


def kernels(count):
    return [Record("kernel_dispatch", n + 1, "k", n, 1) for n in range(count)]


PAST = {
    "a record": (lambda: as_json({"agents": ["x" * (33 << 20)]}), "32 MiB"),
    "a range in JSON": (lambda: as_json(json_process([LONG])), "8 MiB"),
    "a range in rocpd": (lambda: as_database({40: [LONG]}), "8 MiB"),
    "nesting": (lambda: '{"rocprofiler-sdk-tool": [{"a":' + "[" * 10**6, "nest"),
    "processes": (lambda: as_json(*[{}] * 4097), "4096 processes"),
    "names in JSON": (lambda: as_json({"strings": {"buffer_records": [{"operations": [""] * 1000001}]}}), "1,000,000"),
    "names in rocpd": (
        lambda: as_database(
            {40: []}, then=f"{COUNT.format(10**6)} INSERT INTO [rocpd_info_agent_0000-40] (id) SELECT i FROM n"
        ),
        "1,000,000",
    ),
    "streams": (
        lambda: as_database(
            {40: kernels(1)},
            then=f"{COUNT.format(1 << 18)} INSERT INTO [rocpd_kernel_dispatch_0000-40] "
            "(pid, stream_id, start, end) SELECT 1, i, 1, 1 FROM n",
        ),
        "262,144",
    ),
    "a table with no key": (
        lambda: as_database(
            {40: kernels(4000)},
            then="DROP VIEW rocpd_kernel_dispatch; ALTER TABLE [rocpd_event_0000-40] RENAME TO old;"
            "CREATE TABLE [rocpd_event_0000-40] AS SELECT * FROM old",
        ),
        "5,000,000",
    ),
}


@pytest.mark.skipif(SANITIZED, reason="sanitizers cannot run under a limit on address space")
@pytest.mark.parametrize("limit", PAST)
def test_what_is_past_a_limit_is_refused_in_little_memory(limit):
    make, words = PAST[limit]
    said = run("info", put("input", make()), preexec_fn=capped, status=1).stderr
    assert words in said and re.search(r"input: (byte|row|correlation id) \d+", said)
    os.remove("input")


def test_a_real_file_has_the_kernels_that_its_makers_count(shared):
    found = cells("summary", shared / "field/real/rocprofv3.json.gz", "calls,gpu_ns")
    assert [sum(column) for column in zip(*found, strict=True)] == [43915, 4441741378]
