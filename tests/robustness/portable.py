"""The portable wheel, on systems that have none of our libraries. `make test-wheel` runs this, as root."""

import bz2
import gzip
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support.installing import assert_pip_installs, assert_pip_installs_in_a_folder, attempt, sh
from support.tool import BUILD, ROOT, TOOL, parse
from support.torch_jobs import needs_torch

(WHEEL,) = BUILD.glob("wheel/*.whl")
TOOLS, SYSTEMS = BUILD / "wheel/tools", BUILD / "wheel/systems"
OLD_CC = TOOLS / f"bin/{os.uname().machine}-conda-linux-gnu-gcc"
OURS = "sqlite3", "csv", "isal", "zstd", "bz2", "jansson", "utf8proc", "z", "dw", "elf", "lzma"
USER = 1000
EVENTS = "timestamp,event,step,op\n1,running,1,conv\n2,done,1,conv\n"
# The mounts end with the command, in whose namespace they are.
ENTER = f"""
root=$1 home=$2 python=$3; shift 3
mkdir -p "$root/proc" "$root/dev" "$root/tmp" "$root/home/user" "$root/opt/python" &&
mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev" && mount -t tmpfs tmp "$root/tmp" &&
mount --bind "$home" "$root/home/user" && mount --bind -o ro "$python" "$root/opt/python" &&
exec env -i HOME=/home/user PATH=/home/user/.local/bin:/opt/python/bin \
    "$(command -v unshare)" --root "$root" --wd /home/user --setuid {USER} --setgid {USER} "$@"
"""


@pytest.fixture(scope="module", params=["debian", "glibc-2.28"])
def system(request, tmp_path_factory):
    """Runs a command there as an ordinary user, who has installed the wheel in the folder `home`."""
    root, home = SYSTEMS / request.param, tmp_path_factory.mktemp("home")
    os.chown(home, USER, USER)

    def run(*command):
        return sh("unshare", "--mount", "sh", "-c", ENTER, "sh", root, home, SYSTEMS / "python", *command)

    run.root, run.home = root, home
    shutil.copy(WHEEL, home)
    run("python", "-m", "pip", "install", "--user", "--no-index", WHEEL.name)
    return run


def test_the_system_is_what_it_is_meant_to_be(system):
    assert [path for name in OURS for path in system.root.rglob(f"lib{name}.so*")] == []
    glibc = {"debian": "2.36", "glibc-2.28": "2.28"}[system.root.name]
    about = system("python", "-c", "import os; print(os.getuid(), os.confstr('CS_GNU_LIBC_VERSION'))")
    assert about == f"{USER} glibc {glibc}\n"


def test_an_ordinary_user_records_a_job_and_pivots_its_log(system):
    """The job is the sample, on the wheel's capture library. The ordinary build's sample says what to expect."""
    (libraries,) = system.home.glob(".local/lib/python3*/site-packages/tracetool/lib")
    flags = "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/capture/include", f"-L{libraries}", "-ltracetool-capture", "-lm"
    place = f"-Wl,-rpath,$ORIGIN/{libraries.relative_to(system.home)}"
    sh(OLD_CC, *ROOT.glob("samples/train-mlp/*.c"), *flags, place, "-o", system.home / "train-mlp")
    system("tracetool", "record", "./train-mlp", "--steps", "3")
    sh(TOOL, "record", BUILD / "bin/train-mlp", "--steps", "3")

    def ops(table):
        return sorted((row["step"], row["op"]) for row in parse(table.encode()))

    expected = ops(sh(TOOL, "pivot"))
    assert len(expected) > 20 and ops(system("tracetool", "pivot")) == expected


def test_python_is_recorded_and_reads_the_log(system):
    job = "import tracetool\nfor n in range(3): tracetool.step(); sum(range(10**6))"
    system("tracetool", "record", "-o", "python.bin", "python", "-c", job)
    query = "import tracetool; print(*tracetool.load('python.bin').sql('select count(*) as n from steps'))"
    assert system("python", "-c", query) == "{'n': 3}\n"


def test_it_reads_every_compression_and_encoding(system):
    (system.home / "a.csv").write_text(EVENTS)
    (system.home / "a.csv.gz").write_bytes(gzip.compress(EVENTS.encode()))
    (system.home / "a.csv.bz2").write_bytes(bz2.compress(EVENTS.encode()))
    (system.home / "wide.csv").write_text(EVENTS, "utf-16")
    sh(TOOLS / "bin/zstd", system.home / "a.csv")
    for name in "a.csv", "a.csv.gz", "a.csv.bz2", "a.csv.zst", "wide.csv":
        assert [row["op"] for row in parse(system("tracetool", "pivot", name).encode())] == ["conv"], name


def test_it_names_the_lines_of_a_c_programs_allocations(system):
    Path("heap.c").write_text("#include <stdlib.h>\nint main(void) {\nreturn !malloc(12345); }\n")
    sh(OLD_CC, "-g", "-Wl,--build-id", "heap.c", "-o", system.home / "heap")
    system("tracetool", "record", "--malloc", "-o", "heap.bin", "./heap")
    assert "heap.c,3,main" in system("tracetool", "memory", "--peak", "--by", "line", "heap.bin")
    query = "import tracetool; print(*tracetool.load('heap.bin').memory(peak=True, by='line'))"
    assert "heap.c', 'line': 3," in system("python", "-c", query)


def test_the_adapters_for_cuda_load_there(system):
    job = (
        "import ctypes, os\nfor api, entry in ('CUDA', 'InitializeInjection'), ('NVTX', 'InitializeInjectionNvtx2'):\n"
    )
    job += "    print(hasattr(ctypes.CDLL(os.environ[api + '_INJECTION64_PATH']), entry))"
    assert system("tracetool", "record", "-o", "cuda.bin", "python", "-c", job).split() == ["True", "True"]


def test_pip_installs_it_in_an_environment_and_in_a_folder():
    assert_pip_installs(WHEEL)
    assert_pip_installs_in_a_folder(WHEEL)


@needs_torch
def test_as_a_tool_of_uv_it_records_pytorch_in_another_environment(python):
    folders = {f"UV_{name}_DIR": str(Path(name.lower()).resolve()) for name in ("TOOL", "TOOL_BIN", "CACHE")}
    sh(SYSTEMS / "python/bin/uv", "tool", "install", "--offline", "--python", sys.executable, WHEEL, **folders)
    sh("tool_bin/tracetool", "record", python, ROOT / "samples/train.py", TRACETOOL_CACHE=str(BUILD / "adapters"))
    table = parse(sh("tool_bin/tracetool", "pivot", "--steps", "50", "--top-level").encode())
    assert {"aten::conv2d#1", "aten::conv2d#2"} <= {row["op"] for row in table}
    query = "import tracetool; print(len(list(tracetool.load('logs.bin').steps())))"
    assert sh("tool/tracetool/bin/python", "-c", query) == "100\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    target = tmp_path_factory.mktemp("folder")
    sh(sys.executable, "-m", "pip", "install", "--target", target, WHEEL)
    return target


def test_a_jobs_own_sqlite_and_zlib_are_never_called_in_place_of_the_wheels(folder):
    names = "sqlite3_prepare_v2", "sqlite3_step", "sqlite3_malloc", "deflate", "crc32", "ZSTD_createDCtx"
    Path("own.c").write_text("#include <stdlib.h>\n" + "".join(f"void {name}(void) {{ abort(); }}\n" for name in names))
    sh("cc", "-shared", "-fPIC", "own.c", "-o", "own.so")
    job = "import tracetool\nwith tracetool.record() as run: tracetool.step()\n"
    job += "print(*run.sql('select count(*) as n from steps'))"
    assert sh(sys.executable, "-c", job, PYTHONPATH=str(folder), LD_PRELOAD="./own.so") == "{'n': 1}\n"


def test_the_wheel_answers_to_no_name_of_another_library_and_names_no_folder_of_the_build(folder):
    libraries = [*folder.rglob("*.so*")]
    assert len(libraries) > len(OURS)
    for library in libraries:
        dynamic = sh("readelf", "-d", library)
        assert all(name.startswith("libtracetool") for name in re.findall(r"soname: \[(.*)]", dynamic)), library
        assert re.fullmatch(r"\$ORIGIN[/.]*", re.search(r"runpath: \[(.*)]", dynamic)[1]), library
        if library.name.startswith("libtracetool_"):
            symbols = map(str.split, sh("nm", "-DP", "--defined-only", library).splitlines())
            assert {name[:10] for name, kind, *_ in symbols if kind != "A"} == {"tracetool_"}, library


def test_the_licences_of_the_bundled_libraries_are_in_it():
    with zipfile.ZipFile(WHEEL) as wheel:
        names = wheel.namelist()
    assert {found[1] for name in names if (found := re.search(r"/libtracetool_(\w+)\.so", name))} == set(OURS)
    licensed = {found[1] for name in names if (found := re.search(r"/licenses/(.+)/.", name))}
    assert " ".join(sorted(licensed)) == "bzip2 elfutils isa-l jansson libcsv liblzma libutf8proc libzlib xxhash zstd"


def test_a_copy_of_the_command_says_what_to_do(folder):
    Path("bin").mkdir()
    done = attempt(shutil.copy(folder / "bin/tracetool", "bin"), "--version")
    assert done.returncode == 127 and "link to this file instead of copying it" in done.stderr
