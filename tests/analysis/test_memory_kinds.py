"""What memory is for, and whose it is, on real PyTorch: mapped weights, caches, buckets, shards and trainers."""

import json
from collections import Counter

import pytest

from support.frameworks import FRAMEWORKS_PYTHON, PACKAGES, VARIABLES, needs_frameworks
from support.tool import TOOL, rows, run
from support.torch_jobs import ENVIRONMENT, PROGRAMS, execute, line_of, needs_torch, once

pytestmark = needs_torch

MIB = 1 << 20


def kinds(*args):
    return Counter({row["kind"]: int(row["bytes"]) for row in rows("memory", "--peak", "--by", "kind", *args)})


@pytest.fixture(scope="session")
def plain(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    return folder, json.loads(execute(python, PROGRAMS / "memory_kinds.py", cwd=folder).stdout)


@pytest.mark.parametrize("log", ["mapped.bin", "early.bin"])
def test_weights_that_no_recorded_allocation_gave_count_while_they_live(plain, log):
    folder, sizes = plain
    assert kinds(folder / log)["parameter"] == sizes["weights"]
    assert "it does not fit" in run("whatif", "--capacity", sizes["weights"] // 2, folder / log).stderr
    assert "it fits" in run("whatif", "--capacity", 2 * sizes["weights"], folder / log).stderr


def test_a_cache_of_a_fixed_size_is_a_kv_cache_although_it_is_a_buffer(plain):
    folder, sizes = plain
    assert kinds(folder / "static.bin")["kv cache"] == sizes["cache"]


def test_a_cache_that_grows_is_there_twice_as_it_is_lengthened(plain):
    folder, sizes = plain
    assert kinds(folder / "growing.bin")["kv cache"] == 2 * sizes["cache"] - sizes["token"]


def test_each_chunk_of_a_map_has_its_owner(plain):
    folder, sizes = plain
    chunks = rows("memmap", "--context", "--steps", "0", folder / "static.bin")
    (cache,) = (chunk for chunk in chunks if chunk["kind"] == "kv cache")
    assert (int(cache["size"]), cache["op"], cache["module"]) == (sizes["cache"], "aten::zeros", "Attention")
    assert f"{cache['file']}:{cache['line']}" == line_of("memory_kinds.py", "the cache")
    assert [chunk["module"] for chunk in chunks if chunk["kind"] == "parameter"] == ["Attention.project"]
    assert all(bool(chunk["kind"]) == (chunk["in_use"] == "1") for chunk in chunks)


def record_two_ranks(python, way):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    job = [python, *launcher, PROGRAMS / "memory_parallel.py", way]
    execute(TOOL, "record", "--", *job, PYTHONPATH="", GLOO_SOCKET_IFNAME="lo")


@pytest.mark.slow
@once
def test_ddps_buckets_are_communication_buffers(python):
    record_two_ranks(python, "ddp")
    for step in 0, 3:  # The buckets are made anew after the first.
        found = kinds("--sess", "rank0", "--steps", step)
        assert [found[kind] for kind in ("parameter", "gradient", "communication buffer")] == [8 * MIB] * 3
        assert found["activation"] < MIB


@pytest.mark.slow
@once
def test_fsdps_shards_and_gathered_weights_are_parameters(python):
    record_two_ranks(python, "fsdp")
    assert kinds("--sess", "rank0", "--steps", "2")["parameter"] == (4 + 8) * MIB


@pytest.fixture(scope="session")
def frameworks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    variables = VARIABLES | {"PYTHONPATH": f"{ENVIRONMENT['PYTHONPATH']}:{PACKAGES}"}
    done = execute(FRAMEWORKS_PYTHON, PROGRAMS / "memory_frameworks.py", cwd=folder, **variables)
    return folder, json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@needs_frameworks
@pytest.mark.parametrize("name", ["dynamic", "static", "beams"])
def test_generate_has_its_weights_and_its_cache(frameworks, name):
    folder, sizes = frameworks
    found, true = kinds(folder / f"{name}.bin", "--steps", "39"), sizes[name]
    assert found["parameter"] == true["parameter"]
    # Of its four tensors, one may be there twice as it is replaced, or one layer may be a token short.
    assert 0.97 * true["kv cache"] <= found["kv cache"] <= 1.25 * true["kv cache"]


@pytest.mark.slow
@needs_frameworks
@pytest.mark.parametrize("name", ["autocast", "lora"])
def test_a_trainers_kinds_have_the_sizes_of_its_tensors_and_nothing_leaks(frameworks, name):
    folder, sizes = frameworks
    log, true = folder / f"{name}.bin", sizes[name]
    found = kinds(log, "--steps", "5")
    assert found["parameter"] == true["parameter"] and not found["kv cache"]
    assert found["optimizer state"] == pytest.approx(true["optimizer state"], abs=16)
    # Checkpointing makes the embeddings a leaf, which gets a gradient too.
    assert found["gradient"] - true["gradient"] in (0, 2 * 32 * 64 * 4)
    assert not rows("memory", "--leaks", log)


@pytest.mark.slow
@needs_frameworks
def test_memory_behind_one_line_is_named_by_the_librarys_functions(frameworks):
    log, line = frameworks[0] / "autocast.bin", line_of("memory_frameworks.py", "the training")

    def behind(by):
        return [row for row in rows("memory", "--peak", "--by", by, log) if f"{row['file']}:{row['line']}" == line]

    (whole,), parts = behind("line"), behind("library")
    assert sum(int(part["bytes"]) for part in parts) == int(whole["bytes"])
    assert any("forward (modeling_llama.py:" in part["library"] for part in parts)
    assert any("(trainer.py:" in part["library"] for part in parts)
