"""Running programs that need the packages of tests/requirements-frameworks.txt, which `make downloads` installs."""

import pytest

from support.tool import BUILD, SANITIZED, TOOL
from support.torch_jobs import PROGRAMS, PYTHONS, execute

FRAMEWORKS_PYTHON = PYTHONS[0] if PYTHONS else None
PACKAGES = BUILD / "frameworks" / "site-packages"
VARIABLES = {"PYTHONPATH": str(PACKAGES), "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}
needs_frameworks = pytest.mark.skipif(
    SANITIZED or not PYTHONS or not PACKAGES.exists(),
    reason="needs TRACETOOL_TORCH, `make downloads` and a plain build",
)


def record_with_frameworks(program, *args, flags=(), **options):
    return execute(TOOL, "record", *flags, "--", FRAMEWORKS_PYTHON, PROGRAMS / program, *args, **VARIABLES, **options)
