"""Builds the wheel with `make install`, so pip lays out an environment as that lays out a prefix."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The package finds the libraries from its own place, so it stays beside them, and site-packages points there.
PACKAGE_FROM_SITE = "../../../lib/tracetool/python"
# Python runs this line at each start, so a job is recorded even if it sets PYTHONPATH anew or runs under -I or -E.
START_UNDER_RECORD = 'import os; os.environ.get("TRACETOOL_RECORDER") and __import__("tracetool")'
# The PyTorch adapter is linked with the one name, and loads the other. C programs need `make install`.
SHIPPED = "lib/libtracetool-capture.so", "lib/libtracetool-capture.so.?", "lib/tracetool", "share"


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stage = stage = Path(tempfile.mkdtemp(prefix="tracetool-wheel-"))
        make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "install", f"PREFIX={stage}", "DESTDIR="]
        if Path(include := sysconfig.get_path("include"), "Python.h").exists():
            make.append(f"PYTHON_INCLUDE={include}")
        try:
            subprocess.run(make, cwd=self.root, check=True)
            if not (stage / "lib/tracetool/python/tracetool/_native.abi3.so").exists():
                raise FileNotFoundError("Python.h was not found")
        except (OSError, subprocess.CalledProcessError) as error:
            shutil.rmtree(stage)
            raise RuntimeError(f"{error}; '.ci/install build' installs what the build needs") from None
        (stage / "tracetool.pth").write_text(f"{PACKAGE_FROM_SITE}\n{START_UNDER_RECORD}\n")
        shipped = [path for pattern in SHIPPED for path in stage.glob(pattern)]
        for link in filter(Path.is_symlink, shipped):  # A wheel has none.
            target = link.resolve()
            link.unlink()
            shutil.copy(target, link)
        build_data["shared_data"] = {str(path): str(path.relative_to(stage)) for path in shipped}
        build_data["shared_scripts"] = {str(stage / "bin/tracetool"): "tracetool"}
        build_data["force_include"] = {str(stage / "tracetool.pth"): "tracetool.pth"}
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.stage)
