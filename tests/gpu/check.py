"""Checks tracetool's wheel on this machine's GPU, and leaves report.md and a few small logs to send in.

It needs PyTorch and pytest in this Python, and nvcc; no network, root or -dev packages. Without a GPU it rehearses
with PyTorch on the CPU, and with the mock driver if there is a build, and says what it skipped.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="the folder for the report and the logs")
    parser.add_argument("--mocks", type=Path, help="the build's folder of mocks, for a machine without a GPU")
    args, for_pytest = parser.parse_known_args()
    for earlier in args.out.glob("gpu-check-*.bin"):
        earlier.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        installed = Path(scratch, "installed")
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--target", installed]
        if subprocess.run([*pip, args.wheel]).returncode:
            return 1
        variables = {
            "TRACETOOL_BUILD": installed,
            "TRACETOOL_CACHE": Path(scratch, "adapters"),
            "TORCHINDUCTOR_CACHE_DIR": Path(scratch, "inductor"),
            "GPU_CHECK_OUT": args.out.resolve(),
            "GPU_CHECK_MOCKS": args.mocks.resolve() if args.mocks else "",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])),
        }
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--confcutdir", HERE]
        pytest += ["--basetemp", Path(scratch, "tests"), HERE, *for_pytest]
        # A profiler that the shell has set up would take CUPTI, and settings of ours would change the jobs.
        plain = {key: it for key, it in os.environ.items() if not re.match("TRACETOOL_|(CUDA|NVTX)_INJECTION", key)}
        return subprocess.run(pytest, env=plain | {key: str(it) for key, it in variables.items()}).returncode


if __name__ == "__main__":
    sys.exit(main())
