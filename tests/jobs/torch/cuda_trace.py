"""Builds cuda_trace.cpp as the adapter is built, and plays it into logs.bin. Status 77 without CUDA's headers."""

import ctypes
import subprocess
import sys
from pathlib import Path

import torch
import tracetool
from tracetool import _build

try:
    flags = _build.cuda_flags(torch)
except _build.BuildError:
    sys.exit(77)
subprocess.run(
    [*_build.command(torch, Path(__file__).with_suffix(".cpp"), [*flags, "-O0", "-lc10"]), "-o", "trace.so"], check=True
)
with tracetool.record():
    ctypes.CDLL("./trace.so").play()
