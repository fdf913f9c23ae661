"""Our statistics and `whatif` against PyTorch's real CUDA allocator, on a stand-in for CUDA. `make allocator-check`.

TRACETOOL_TORCH_WHEELS has CUDA wheels of PyTorch, or folders that they were unpacked in, with colons between them.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import allocator_runs as runs
from support.allocator_runs import MIB
from support.tool import BUILD, ROOT, TOOL, rows, run

HERE = Path(__file__).parent
SEEDS = range(int(os.environ.get("TRACETOOL_SEEDS", "10")))


def unpack(wheel):
    if wheel.is_dir():
        return wheel / "torch"
    folder = BUILD / "allocator" / wheel.stem
    with zipfile.ZipFile(wheel) as files:
        wanted = "torch/include/c10/", "torch/include/torch/headeronly/", "torch/lib/libc10", "torch/version.py"
        files.extractall(folder, [name for name in files.namelist() if name.startswith(wanted)])
    return folder / "torch"


def execute(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[:2000]


class Allocator:
    """One release's, built against the stand-in."""

    def __init__(self, torch, folder):
        self.folder = folder
        self.release = re.search(r"__version__ = '([\d.]+)", (torch / "version.py").read_text())[1]
        self.version, self.settings = runs.version(self.release), runs.settings_of(self.release)
        runtime = re.search(rb"libcudart\.so\.\d+", (torch / "lib/libc10_cuda.so").read_bytes())[0].decode()
        stand_in = [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            HERE / "stand_in_cuda.c",
            f"-Wl,-soname,{runtime},--default-symver",
        ]
        execute(*stand_in, "-o", folder / runtime)
        for name in "libcuda.so.1", "libnvidia-ml.so.1":
            (folder / name).symlink_to(runtime)
        has_new_abi = b"get_backtraceB5cxx11" in (torch / "lib/libc10.so").read_bytes()
        flags = ["-O1", "-DNDEBUG", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
        flags += ["-std=c++20" if self.version >= (2, 10) else "-std=c++17", f"-I{ROOT}/capture/include"]
        flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(has_new_abi)}", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
        flags += ["-isystem", torch / "include", *shlex.split(os.environ.get("TRACETOOL_CUDA_FLAGS", ""))]
        links = [f"-L{torch}/lib", "-lc10", "-lc10_cuda", f"-Wl,-rpath,{torch}/lib", f"-L{BUILD}/lib"]
        adapter = [ROOT / "capture/adapters/torch/cuda_memory.cpp", "-fvisibility=hidden", "-ltracetool-capture"]
        for source, *more in [HERE / "bindings.cpp"], adapter:
            execute("c++", *flags, source, *links, *more, "-o", folder / f"{source.stem}.so")

    def play(self, plan, *recorder, **variables):
        environment = os.environ | {"LD_LIBRARY_PATH": str(self.folder)} | variables
        words = [*recorder, sys.executable, HERE / "stand_in_job.py", self.folder, self.release]
        return runs.play(lambda *args: execute(*words, *args, env=environment), plan)

    def record(self, plan, *flags, **variables):
        return self.play(plan, TOOL, "record", *flags, "--", **variables)

    def play_each_setting(self, script, **more):
        script = [action for action in script if action != ("watch",)]
        return self.play([{"script": script, "conf": runs.conf_of(setting), **more} for setting in self.settings])


@pytest.fixture(scope="module", params=os.environ["TRACETOOL_TORCH_WHEELS"].split(":"), ids=os.path.basename)
def allocator(request, tmp_path_factory):
    return Allocator(unpack(ROOT / request.param), tmp_path_factory.mktemp("allocator"))


def script_of(allocator, seed, **options):
    """Before 2.8 the allocator does not say which segments are a graph's."""
    return runs.random_script(seed, graphs=seed % 2 and allocator.version >= (2, 8), **options)


def report(allocator, what, text):
    print(f"\n{allocator.release}, {what}: {text}")


def test_the_statistics_are_the_allocators_own_under_each_setting(allocator):
    compared = 0
    for seed in SEEDS:
        for setting in allocator.settings:
            plan = {"script": runs.random_script(seed, graphs=seed % 2), "goes_on": True}
            if seed % 3 == 1:
                plan["capacity"] = 900 * MIB
            if seed % 3 == 2:
                plan["script"].insert(1, ("limit", 900 * MIB))
            result = allocator.record(plan, PYTORCH_CUDA_ALLOC_CONF=runs.conf_of(setting))
            wrong, count = runs.wrong_statistics(result)
            assert not wrong, (seed, setting)
            compared += count
    report(allocator, "statistics", f"all {compared} are equal")


def test_settings_that_change_in_the_run_are_followed(allocator):
    for seed in SEEDS:
        script = runs.random_script(seed)
        settings = allocator.settings[seed % len(allocator.settings) :] + allocator.settings
        for place, setting in zip(range(1400, 0, -200), settings, strict=False):
            script.insert(place, ("configure", runs.conf_of(setting) or "expandable_segments:False"))
        result = allocator.record({"script": script})
        assert not runs.wrong_statistics(result)[0], seed
        own = rows("whatif")[0]
        assert own["setting"] == "default (then changed)"
        assert not runs.wrong_predictions(own, result), seed


def test_a_capture_that_starts_late_has_the_levels_pools_and_ages(allocator):
    for seed in SEEDS:
        script = script_of(allocator, seed)[1:]
        script.insert(script.index(("synchronize",), 700), ("watch",))
        setting = allocator.settings[seed % len(allocator.settings)]
        result = allocator.record({"script": script, "conf": runs.conf_of(setting)})
        assert not runs.wrong_statistics(result, ["current"])[0], (seed, setting)
        placed = re.search(r"(\d+) of (\d+) blocks", run("whatif").stderr)
        if allocator.version != (2, 12):  # There, each free block has an age that nothing tells.
            assert placed[1] == placed[2], (seed, setting)


@pytest.mark.parametrize("bound", ["none", "device", "fraction"])
def test_the_model_repeats_the_run_itself_under_each_setting(allocator, bound):
    outcomes = []
    for seed in SEEDS:
        for setting in allocator.settings:
            plan = {"script": script_of(allocator, seed), "conf": runs.conf_of(setting), "goes_on": True}
            if bound == "device":
                plan["capacity"] = 900 * MIB
            if bound == "fraction":
                plan["script"].insert(1, ("limit", 900 * MIB))
            result = allocator.record(plan)
            own = rows("whatif", "--conf", "default")[0]
            assert own["setting"] == setting or ">" in setting
            outcomes.append(((seed, setting), own, result))
    judge(allocator, f"its own setting, bounded by {bound}", outcomes, is_exact=bound == "none")


@pytest.mark.parametrize("bound", ["none", "device", "fraction"])
def test_other_settings_are_predicted_from_a_run_with_the_default(allocator, bound):
    if bound == "fraction" and allocator.version < (2, 6):
        pytest.skip("this release does not tell its fraction, so a run that does not fail shows none")
    outcomes = []
    for seed in SEEDS:
        script = script_of(allocator, seed)
        peak = allocator.record({"script": script})["statistics"]["reserved_bytes.all.peak"]
        size = peak * (70 + seed % 5 * 6) // 100 // MIB * MIB
        flags, more = (["--capacity", size], {"capacity": size}) if bound == "device" else ([], {})
        if bound == "fraction":
            script.insert(1, ("limit", size))
            script = script[: allocator.record({"script": script})["played"]]
        predicted, real = runs.predictions(allocator.settings, *flags), allocator.play_each_setting(script, **more)
        for setting, row, result in zip(allocator.settings, predicted, real, strict=True):
            if runs.is_predicted(setting, allocator.release, has_fraction=bound == "fraction"):
                outcomes.append(((seed, setting), row, result))
    # Where ties go by address, they depend on where the driver would have put segments that the run never took.
    is_exact = bound != "fraction" and allocator.version >= (2, 12)
    judge(allocator, f"other settings, bounded by {bound}", outcomes, is_exact)


@pytest.mark.skipif("TRACETOOL_SAMPLES" not in os.environ, reason="it writes tests/data/allocator only when asked")
@pytest.mark.parametrize("changes", [False, True])
def test_samples_for_the_plain_suite_are_written(allocator, changes):
    script = script_of(allocator, 1, length=500)
    if changes:
        script.insert(350, ("configure", "expandable_segments:False,roundup_power2_divisions:4"))
        script.insert(200, ("configure", "expandable_segments:True,large_segment_size_mb:32"))
        script = [("limit", 1500 * MIB), *script, ("allocate", -1, 1500 * MIB, 0)]
    real = {"run": allocator.record({"script": script}), "others": {}}
    if not changes and allocator.version >= (2, 12):
        for setting, result in zip(allocator.settings, allocator.play_each_setting(script), strict=True):
            result["statistics"] = {name: result["statistics"][name] for name in runs.PREDICTED.values()}
            real["others"] |= {setting: result} if "garbage" not in setting else {}
    name = ROOT / os.environ["TRACETOOL_SAMPLES"] / ("{}.{}".format(*allocator.version) + "-changing" * changes)
    run("import", "--strip", "logs.bin", "-o", "sample.bin")
    assert run("memory", "--stats", "sample.bin").stdout == run("memory", "--stats").stdout
    Path(f"{name}.bin").write_bytes(Path("sample.bin").read_bytes())
    Path(f"{name}.json").write_text(json.dumps(real) + "\n")


def judge(allocator, what, outcomes, is_exact):
    summary, wrong, is_close = runs.judge(outcomes)
    report(allocator, what, summary)
    assert is_close and not (is_exact and wrong), wrong
