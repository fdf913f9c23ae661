"""Builds the wheel with `make install`, whose prefix becomes the folder `tracetool` in site-packages."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
# Python runs this line at each start, so a job is recorded even if it sets PYTHONPATH anew or runs under -I or -E.
START_UNDER_RECORD = 'import os; os.environ.get("TRACETOOL_RECORDER") and __import__("tracetool")\n'
# Type checkers cannot follow forward.py.
FORWARD_TYPES = "".join(
    f"from .lib.tracetool.python.tracetool import {names}\n" for names in ("*", "__version__ as __version__")
)
# The PyTorch adapter is linked with the one name, and loads the other. C programs need `make install`.
SHIPPED = "bin/tracetool", "lib/libtracetool-capture.so", "lib/libtracetool-capture.so.?", "lib/tracetool"


def build_environment() -> dict[str, str]:
    """The headers of this Python and of NVIDIA's packages, unless the user has named others."""
    found = {"PYTHON_INCLUDE": sysconfig.get_path("include")}
    if nvidia := importlib.util.find_spec("nvidia"):
        folders = [path for root in nvidia.submodule_search_locations or () for path in Path(root).glob("*/include")]
        # Without build isolation they may be PyTorch's, which lack these; make then searches by itself.
        if any((folder / "crt").is_dir() for folder in folders):
            found["CUDA_INCLUDE"] = " ".join(map(str, folders))
    return found | dict(os.environ)


def run(command: list[str], environment: dict[str, str]) -> None:
    """A command that fails has said why, and a traceback would bury that."""
    if status := subprocess.run(command, env=environment).returncode:
        sys.exit(status)


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        environment = build_environment()
        run([sys.executable, str(HERE / "prerequisites.py")], environment)
        self.stage = tempfile.TemporaryDirectory(prefix="tracetool-wheel-")
        stage = Path(self.stage.name)
        make = ["make", "-s", "-C", self.root]
        # An empty CUDA_INCLUDE asks for no adapters, and NVIDIA has headers for these processors only.
        if environment.get("CUDA_INCLUDE") != "" and os.uname().machine in ("x86_64", "aarch64"):
            run([*make, "need-adapters"], environment)
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        run([*make, jobs, "install", "install-launcher", f"PREFIX={stage}", "DESTDIR="], environment)

        (stage / "tracetool.pth").write_text(START_UNDER_RECORD)
        (stage / "__init__.pyi").write_text(FORWARD_TYPES)
        (stage / "py.typed").touch()
        shutil.copy(HERE / "forward.py", stage / "__init__.py")
        shipped = [path for pattern in (*SHIPPED, "__init__.py*", "py.typed") for path in stage.glob(pattern)]
        for link in filter(Path.is_symlink, shipped):  # A wheel has none.
            target = link.resolve()
            link.unlink()
            shutil.copy(target, link)
        build_data["force_include"] = {str(path): f"tracetool/{path.relative_to(stage)}" for path in shipped}
        build_data["force_include"][str(stage / "tracetool.pth")] = "tracetool.pth"
        build_data["shared_data"] = {
            str(path): str(path.relative_to(stage)) for path in stage.glob("share/**/*") if path.is_file()
        }
        build_data["shared_scripts"] = {str(stage / "bin/launcher"): "tracetool"}
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
