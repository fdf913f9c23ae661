"""Inference servers: steps without marks, the work of CUDA graphs, and requests that overlap."""

import collections

import pytest

from support import mock_cuda, python_jobs
from support.generators import kernel, kineto, launch, put, span
from support.jobs import cells, events, play
from support.python_jobs import needs_package
from support.tool import TOOL, rows, run

AUTO = ("--step-marker", "auto")


def replayed(plan, launch_name="cudaGraphLaunch"):
    """Each letter is a launch of the graph of that name, 100 microseconds after the last; a dot copies to the host."""
    found = []
    for n, graph in enumerate(plan, 1):
        if graph == ".":
            found += [launch(n, 100 * n), kernel("Memcpy DtoH (Device -> Pinned)", n, 100 * n + 5, 1, "gpu_memcpy")]
        else:
            found.append(launch(n, 100 * n) | {"name": launch_name})
            found += [kernel(name, n, 100 * n + 150 + i, 1) for i, name in enumerate(["gemm", graph])]
    return put("trace.json", kineto(found))


@pytest.mark.parametrize("steps", ["a a a", "ab ab ab", "abbbc. abbbc. d. a"])
def test_a_step_begins_where_the_graphs_repeat_or_the_host_has_read_back(steps):
    path = replayed(steps.replace(" ", ""), "hipGraphLaunch" if "." in steps else "cudaGraphLaunch")
    plain = run("steps", path)
    assert len(plain.stdout.splitlines()) == 1 and "--step-marker auto" in plain.stderr
    assert [int(row["device_events"]) for row in rows("steps", path, *AUTO)] == [
        2 * len(step) - step.count(".") for step in steps.split()
    ]


def test_auto_says_when_it_finds_nothing_and_is_a_name_where_something_has_it():
    assert "finds no range" in run("steps", replayed(".."), *AUTO, status=1).stderr
    assert len(rows("steps", put("named.json", kineto([span("auto", 10, 1), span("auto", 20, 1)])), *AUTO)) == 2


def test_a_servers_ranges_give_steps_kinds_and_tokens_and_add_up_under_one_name():
    names = ["execute_context_2(900)_generation_0(0)", "execute_context_1(50)_generation_2(2)"]
    names += ["execute_context_0(0)_generation_3(3)", "execute_4_context_0(sq0sk0)_generation_4(sq4sk99)"]
    names += ["step[EXTEND bs=2 toks=70]", "step[DECODE bs=8]", "step[TARGET_VERIFY bs=1]", "execute_model"]
    ranges = [span(name, 100 * n, 50, "user_annotation") for n, name in enumerate(names, 1)]
    path = put("trace.json", kineto([*ranges, span("step[DECODE bs=4]", 410, 9, "user_annotation")]))
    assert cells(rows("steps", path, *AUTO), "kind", "tokens") == [
        *[("prefill", "900"), ("mixed", "52"), ("decode", "3"), ("decode", "4")],
        *[("prefill", "70"), ("decode", "8"), ("main", "")],
    ]
    scopes = dict(cells(rows("summary", path, "--by", "scope"), "name", "calls"))
    assert (scopes["execute_decode"], scopes["execute_decode > step[DECODE]"], scopes["execute_model"]) == (
        "2",
        "1",
        "1",
    )


@pytest.mark.parametrize(
    "name, step, top",
    [
        ("sglang_decode", ("decode", "32", "558"), "Cijk_MT256x32x64"),
        ("vllm_decode_full", ("decode", "32", "434"), "Rmsnorm2dFwd"),
        ("vllm_prefilldecode_piecewise", ("mixed", "8192", "423"), "rotary_embedding_kernel"),
    ],
)
def test_real_servers_have_their_step_found_and_their_kernels_named_for_people(shared, name, step, top):
    (path,) = (shared / "traces/kineto-tracelens/inference" / name).glob("*.gz")
    assert cells(rows("steps", path, *AUTO), "kind", "tokens", "device_events") == [step]
    for command in "summary", "pivot":
        assert top in [word.split("[")[0] for word in run(command, path, "--format", "table").stdout.decode().split()]
        assert top not in [row["name"] for row in rows(command, path)]


@mock_cuda.needs_cupti
def test_a_graphs_kernels_are_charged_to_the_ops_and_modules_of_its_capture():
    mock_cuda.play("init replays=4", under=(TOOL, "record", "--cuda-graphs", "--"))
    nodes = collections.Counter()
    for row in events():
        if row["event"] == "gpu_end":
            nodes[int(row["kernel"])] += int(row["duration_ns"])
    run("import", "--steps", "1-", "-o", "replays.bin")

    def charged(*flags):
        table = rows("summary", "replays.bin", "--steps", "all", *flags)
        return {row["name"]: int(row["gpu_ns"]) for row in table if int(row["gpu_ns"])}

    def total(*numbers):
        return sum(nodes[n] for n in numbers)

    products = total(1, 2, 4, 5)
    by_class = charged()
    assert (by_class.pop("aten::mm"), by_class.pop("aten::sum")) == (products, total(7))
    assert set(by_class) == {"3", "6", "8", "replay"} and sum(by_class.values()) == total(3, 6, 8)
    by_module = charged("--by", "module")
    assert by_module.pop("(graph replay)") + by_module.pop("(no module)") == total(7, 8)
    assert by_module == {"Net.a": total(1, 2, 3), "Net.b": total(4, 5, 6)}
    # A class is known from the module's calls, which only the whole log has.
    classes = rows("summary", "--by", "module-class", "--steps", "1-")
    assert [int(row["gpu_ns"]) for row in classes if row["name"] == "Linear"] == [total(1, 2, 3, 4, 5, 6)]
    assert charged("--by", "signature", "--kernel", "aten::mm") == {"aten::mm(float32[2, 3], float32[3, 5])": products}
    # Work with no phase of its own goes by its launch, and every other replay is inside an op that is no model's.
    assert charged("--by", "phase")["forward"] == pytest.approx(products + total(3, 6, 7, 8) / 2, rel=1e-3)
    assert cells(rows("summary", "replays.bin", "--kernel", "aten::mm", "--steps", "all"), "calls", "flops") == [
        ("8", str(8 * 2 * 2 * 3 * 5))
    ]
    assert collections.Counter(cells(rows("pivot", "--context", "--steps", 1), "module", "captured_op")) == {
        **{("Net.a", "aten::mm"): 2, ("Net.b", "aten::mm"): 2},
        **dict.fromkeys([("Net.a", ""), ("Net.b", ""), ("", "aten::sum"), ("", "")], 1),
    }


@mock_cuda.needs_cupti
def test_graphs_take_cuptis_subscription_only_on_request_and_until_it_gives_way():
    assert mock_cuda.play("init replays=1 state").facts["subscribed"] == 0
    assert "record --cuda-graphs" in run("summary").stderr
    assert mock_cuda.play("init state", TRACETOOL_CUDA_GRAPHS=1).facts["subscribed"] == 1
    mock_cuda.play("init give-way rival", TRACETOOL_CUDA_GRAPHS=1)


def lengths_by_name():
    lengths = collections.defaultdict(list)
    for row in events():
        if row["event"] == "scope_end":
            lengths[row["name"]].append(int(row["duration_ns"]))
    return {name: sorted(values) for name, values in lengths.items()}


def test_requests_overlap_without_nesting_and_have_a_p99():
    commands = [f"request get {n}" for n in range(400)] + ["open op 999", "close - 999"]
    play(commands + [f"close - {n * 7 % 400}" for n in range(400)])
    table = {row["name"]: row for row in rows("summary", "--by", "scope")}
    assert list(table["get"])[-1] == "p99_ns" and list(rows("summary", "--per-sess")[0])[-2:] == ["sess", "p99_ns"]
    assert set(table) == {"get", "(no scope)"} and table["get"]["calls"] == "400"
    assert int(table["get"]["p99_ns"]) == pytest.approx(lengths_by_name()["get"][395], rel=0.01)


@needs_package
def test_the_spans_of_coroutines_nest_within_their_own_task_and_a_request_ends_on_any_thread():
    source = """
        import asyncio, threading, tracetool

        @tracetool.profile
        async def decode(n):
            await asyncio.sleep(0.001 * (n % 7))

        async def serve(n):
            queued = tracetool.begin("queued")
            with tracetool.span("request"):
                await asyncio.sleep(0.001 * (n % 3))
                with tracetool.span("prefill"):
                    await asyncio.to_thread(queued.end)
                await decode(n)

        async def main():
            await asyncio.gather(*map(serve, range(300)))

        with tracetool.span("server"):
            asyncio.run(main())
    """
    python_jobs.unrecorded(source)
    python_jobs.recorded(source)
    lengths = lengths_by_name()
    paths = ["queued", "server", "server > request", "server > request > prefill", "server > request > decode"]
    assert {row["name"]: (int(row["calls"]), int(row["total_ns"])) for row in rows("summary", "--by", "scope")} == {
        path: (len(lengths[path.split()[-1]]), sum(lengths[path.split()[-1]])) for path in paths
    }
    assert len(lengths["queued"]) == 300
    run("events", "-o", "again.csv")
    assert rows("summary", "again.csv", "--by", "scope") == rows("summary", "--by", "scope")
