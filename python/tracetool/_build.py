"""Builds the adapters against the PyTorch in use, once, and keeps them in a cache."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType

from . import _cache, _cuda

_SOURCES = Path(__file__).parent / "adapter"
_OLDEST_TORCH = (2, 3)
# A build takes about ten seconds. These bound the wait for a compiler, or for another rank, that is stuck.
_BUILD_SECONDS, _LOCK_SECONDS = 600, 120
_INSTALL_COMPILER = "install g++ ('apt-get install g++', or 'conda install cxx-compiler'), or name one in CXX"


class BuildError(Exception):
    """Says why, and what to install."""


def _compiler() -> list[str]:
    if os.environ.get("CXX"):
        return shlex.split(os.environ["CXX"])
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise BuildError("its adapter has to be built once, and there is no C++ compiler; " + _INSTALL_COMPILER)


def _version(torch: ModuleType) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", str(torch.__version__))[:2])


def torch_flags(torch: ModuleType) -> list[str]:
    root = Path(str(torch.__file__)).parent
    # conda and Debian keep the headers and libraries with all others.
    prefixes = [root, *root.parents]
    headers = next((path / "include" for path in prefixes if (path / "include/ATen/record_function.h").exists()), None)
    if headers is None:
        raise BuildError(
            f"the PyTorch in {root} has no C++ headers; install the whole package (on Debian, libtorch-dev)"
        )
    groups = headers / "torch/csrc/distributed/c10d/ProcessGroup.hpp"
    has_names = groups.exists() and b"const std::string& getGroupName() const;" in groups.read_bytes()
    return [
        *(["-DTT_GROUPS_HAVE_NAMES"] if has_names else []),
        "-std=c++20" if _version(torch) >= (2, 10) else "-std=c++17",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}",
        *([] if headers == Path("/usr/include") else ["-isystem", str(headers)]),
        f"-L{root / 'lib'}",
        f"-L{headers.parent / 'lib'}",
    ]


def cuda_flags(torch: ModuleType) -> list[str]:
    """PyPI's runtime headers lack some that they include; Triton's copy or a toolkit has those."""
    packages = Path(str(torch.__file__)).parents[1]
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [
        *sorted(packages.glob("nvidia/cu*/include")),
        packages / "triton/backends/nvidia/include",
        *Path(sys.prefix).glob("targets/*/include"),
        *(Path(toolkit, "include") for toolkit in toolkits if toolkit),
    ]
    found = [folder for folder in folders if (folder / "cuda_runtime_api.h").exists() or (folder / "crt").is_dir()]
    if not found and not Path("/usr/include/cuda_runtime_api.h").exists():
        raise BuildError(
            "its adapter needs the CUDA Toolkit's headers; install them, and name their place in CUDA_HOME"
        )
    return ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *(word for folder in found for word in ("-isystem", str(folder)))]


def command(torch: ModuleType, source: Path, flags: list[str]) -> list[str]:
    own = ["-O2", "-DNDEBUG", "-shared", "-fPIC", "-fno-plt", "-fvisibility=hidden", f"-I{_SOURCES}", "-Wl,-z,nodelete"]
    capture = [f"-L{os.path.dirname(_cuda.LIBRARIES)}", "-ltracetool-capture"]
    return [*_compiler(), *own, *torch_flags(torch), str(source), *flags, *capture]


def _name(torch: ModuleType, part: str) -> str:
    digest = hashlib.sha256(repr((torch.version.git_version, torch.__file__, torch._C._GLIBCXX_USE_CXX11_ABI)).encode())
    digest.update(repr((platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"))).encode())
    for path in sorted(_SOURCES.rglob("*.*")):
        digest.update(path.read_bytes())
    return re.sub(r"[^\w.+-]", "_", f"{part}-torch{torch.__version__}-{digest.hexdigest()[:16]}.so")


def _compile(words: list[str], target: Path, report: Path) -> None:
    # The compiler is no part of the job.
    environment = {
        key: value for key, value in os.environ.items() if key not in ("TRACETOOL_RECORDER", "TRACETOOL_LOG")
    }
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        built = Path(scratch, target.name)
        try:
            done = subprocess.run(
                [*words, "-o", built],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment,
                errors="replace",
                timeout=_BUILD_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise BuildError(f"the compiler {words[0]} did not end within {_BUILD_SECONDS} seconds") from None
        except OSError as error:
            raise BuildError(f"cannot run the compiler {words[0]}: {error.strerror}; {_INSTALL_COMPILER}") from None
        if done.returncode == 0 and built.exists():
            _cache.store(built, target)
            report.unlink(missing_ok=True)
        else:
            report.write_text(
                f"{shlex.join(words)}\n{done.stdout}{done.stderr}\nIt ended with status {done.returncode}.\n"
            )


def _failure(report: Path) -> BuildError:
    lines = report.read_text().splitlines()
    cause = next((line for line in lines[1:] if "error" in line), lines[-1])
    return BuildError(
        f"its adapter failed to build: {cause[:400]} (all of it is in {report}); it takes g++ 11 or later: "
        + _INSTALL_COMPILER
    )


def _wait_for_turn(lock: int) -> None:
    """Ranks that start together wait for one of them. Without the lock each builds, which renaming keeps safe."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        except OSError:
            return


def _build(torch: ModuleType, part: str, libraries: list[str], with_cuda: bool) -> Path:
    if _version(torch) < _OLDEST_TORCH:
        raise BuildError(f"it is version {torch.__version__}, and recording takes 2.3 or later")
    name, began = _name(torch, part), time.time()
    if (found := _cache.find(name)) is not None:
        return found
    words = command(torch, _SOURCES / f"{part}.cpp", [*(cuda_flags(torch) if with_cuda else []), *libraries])
    if (folder := _cache.writable_folder()) is None:
        raise BuildError("its adapter needs a folder that only this user can write to; name one in TRACETOOL_CACHE")
    target = folder / name
    report = target.with_suffix(".log")
    try:
        with open(target.with_suffix(".lock"), "w") as lock:
            _wait_for_turn(lock.fileno())
            has_just_failed = report.exists() and report.stat().st_mtime > began
            if not _cache.is_sound(target) and not has_just_failed:
                print(
                    f"tracetool: building an adapter for PyTorch {torch.__version__}, once", file=sys.stderr, flush=True
                )
                _compile(words, target, report)
    except OSError as error:
        raise BuildError(f"cannot write in {folder}: {error.strerror}; name a folder in TRACETOOL_CACHE") from None
    if not _cache.is_sound(target):
        raise _failure(report) if report.exists() else BuildError(f"other users can write to its adapter, {target}")
    return target


def ops_adapter(torch: ModuleType) -> Path:
    return _build(torch, "ops", ["-lc10", "-ltorch_cpu"], with_cuda=False)


def cuda_memory_adapter(torch: ModuleType) -> Path:
    return _build(torch, "cuda_memory", ["-lc10", "-lc10_cuda"], with_cuda=True)
