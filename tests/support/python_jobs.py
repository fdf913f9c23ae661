"""Running Python programs that have no PyTorch. TRACETOOL_PYTHONS lists more interpreters, with colons between them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.jobs import PATIENCE, environment, record
from support.tool import BUILD, SANITIZED

PACKAGE = BUILD / "lib" / "tracetool" / "python"
PYTHON = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable
OTHERS = [python for python in os.environ.get("TRACETOOL_PYTHONS", "").split(":") if python]
TOO_OLD = [
    python
    for python in OTHERS
    if subprocess.run([python, "-c", "import sys; sys.exit(sys.version_info < (3, 10))"]).returncode
]
every_python = pytest.mark.parametrize("python", [PYTHON, *(python for python in OTHERS if python not in TOO_OLD)])
needs_package = pytest.mark.skipif(
    SANITIZED or not PACKAGE.is_dir(), reason="built without Python's headers, or with a sanitizer that Python lacks"
)


def save(source, path="main.py"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(textwrap.dedent(source).lstrip())
    return path


def recorded(source, *flags, python=PYTHON, **options):
    return record(python, save(source), flags=("--quiet", *flags), **options)


def unrecorded(source, python=PYTHON, status=0):
    done = subprocess.run(
        [python, save(source)], env=environment(PYTHONPATH=PACKAGE), capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == status, done.stderr
    return done


def line_of(text, path="main.py"):
    (number,) = [n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line]
    return number
