"""A folder in which a profiler wrote one run in several forms."""

import gzip
import os

import pytest

from support import perfetto_traces, rocprofv3, xplanes
from support.generators import kineto, put, span
from support.round_trips import cells
from support.tool import info, run


def jax():
    planes = xplanes.on_cpu()
    return {
        "host.xplane.pb": xplanes.space(*planes),
        "host.trace.json.gz": gzip.compress(xplanes.as_json(*planes).encode()),
        "perfetto_trace.json.gz": gzip.compress(xplanes.as_json(*planes, perfetto=True).encode()),
    }


def rocm():
    return {
        "40_results.json": rocprofv3.as_json(rocprofv3.json_process(rocprofv3.training())),
        "40_results.db": rocprofv3.as_database({40: rocprofv3.training()}),
        "40_results.pftrace": perfetto_traces.rocprof(40),
    }


def sglang():
    return {"17.5-TP-0.trace.json": kineto([span("own", 1, 5)]), "merged-17.5.trace.json": kineto([span("copy", 1, 5)])}


def write(files):
    os.makedirs("run", exist_ok=True)
    return [put(f"run/{name}", content) for name, content in files.items()]


def ops(*paths):
    return cells("summary", paths[0], "name,self_ns,gpu_ns,calls", *paths[1:])


@pytest.mark.parametrize("forms", [jax, rocm, sglang])
def test_the_fullest_form_is_read_alone_with_a_note(forms):
    paths = write(forms())
    while len(paths) > 1:
        assert ops("run") == ops(paths[0]) and info("run")["format"] == info(paths[0])["format"]
        assert f"passed over {len(paths) - 1} " in run("info", "run").stderr
        os.remove(paths.pop(0))


def test_other_hosts_and_named_files_are_all_read():
    paths = write(jax() | {"other.trace.json.gz": jax()["host.trace.json.gz"]})
    assert info("run")["processes"] == "2"
    assert "processes,3" in run("info", *paths[:3]).stdout.decode()


def test_of_a_hosts_profiles_the_latest_is_read():
    for time, host, steps in ("10_00_01", "a", 2), ("10_00_02", "b", 4), ("10_00_09", "a", 3):
        os.makedirs(folder := f"run/plugins/profile/2026_01_01_{time}")
        put(f"{folder}/{host}.xplane.pb", xplanes.space(*xplanes.on_cpu(steps)))
    assert len(cells("steps", "run", "step")) == 4 + 3 and "1 file of earlier runs" in run("info", "run").stderr


@pytest.mark.parametrize("form", ["chrome", "perfetto"])
def test_our_own_export_is_no_second_run(form):
    original, *_ = write(jax())
    run("export", original, "--as", form, "-o", "run/export")
    assert ops("run") == ops(original)
