"""Checks for what the build needs of the system, and ends with the commands that install what is missing."""

import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple


class Packages(NamedTuple):
    apt: str
    dnf: str
    conda: str


CC = shlex.split(os.environ.get("CC") or "cc")
PYTHON = "python{}.{}".format(*sys.version_info)
MAKE = Packages("make", "make", "make")
COMPILER = Packages("gcc libc6-dev", "gcc", "c-compiler")
# Each header, the flag that links its library, and the packages that have both.
LIBRARIES = {
    "Python.h": ("", Packages(f"{PYTHON}-dev", f"{PYTHON}-devel", "python")),
    "zlib.h": ("-lz", Packages("zlib1g-dev", "zlib-devel", "zlib")),
    "isa-l/igzip_lib.h": ("-lisal", Packages("libisal-dev", "isa-l-devel", "isa-l")),
    "zstd.h": ("-lzstd", Packages("libzstd-dev", "libzstd-devel", "zstd")),
    "bzlib.h": ("-lbz2", Packages("libbz2-dev", "bzip2-devel", "bzip2")),
    "jansson.h": ("-ljansson", Packages("libjansson-dev", "jansson-devel", "jansson")),
    "xxhash.h": ("", Packages("libxxhash-dev", "xxhash-devel", "xxhash")),
    "elfutils/libdw.h": ("", Packages("libdw-dev", "elfutils-devel", "elfutils")),
    "sqlite3.h": ("-lsqlite3", Packages("libsqlite3-dev", "sqlite-devel", "libsqlite")),
    "csv.h": ("-lcsv", Packages("libcsv-dev", "libcsv-devel", "")),
    "utf8proc.h": ("-lutf8proc", Packages("libutf8proc-dev", "utf8proc-devel", "libutf8proc")),
}
NO_CONDA_LIBCSV = "conda-forge has no libcsv: install that in the environment from its source."


def can_build(header: str, library: str) -> bool:
    """With the compiler and the flags that `make` will take from the environment."""
    flags = " ".join(os.environ.get(name, "") for name in ("CPPFLAGS", "CFLAGS", "LDFLAGS"))
    command = CC + shlex.split(f"{flags} -x c - -o /dev/null {library}")
    if include := os.environ.get("PYTHON_INCLUDE"):
        command += ["-isystem", include]
    source = f"#include <{header}>\nint main(void) {{ return 0; }}\n"
    try:
        return subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0
    except OSError:
        return False


def find_missing() -> dict[str, Packages]:
    missing = {} if shutil.which("make") else {"make": MAKE}
    if not can_build("stdio.h", ""):
        # There is no telling which libraries are there, and one command should be enough.
        return missing | {"a C compiler": COMPILER} | {header: row[1] for header, row in LIBRARIES.items()}
    return missing | {header: row[1] for header, row in LIBRARIES.items() if not can_build(header, row[0])}


def uses_condas_compiler() -> bool:
    compiler = shutil.which(CC[0])
    return compiler is not None and os.path.isdir(os.path.join(os.path.dirname(compiler), "../conda-meta"))


def advice(missing: dict[str, Packages]) -> str:
    apt = " ".join(packages.apt for packages in missing.values())
    dnf = " ".join(packages.dnf for packages in missing.values())
    # conda's compiler does not see the system's libraries, nor the system's compiler conda's.
    everything = [MAKE, COMPILER, *(packages for _, packages in LIBRARIES.values())]
    conda = [packages.conda for packages in (missing.values() if uses_condas_compiler() else everything)]
    conda_lines = [f"conda install -c conda-forge {' '.join(filter(None, conda))}"] if any(conda) else []
    if not all(conda):
        conda_lines.append(NO_CONDA_LIBCSV)
    lacks = "a C compiler" if "a C compiler" in missing else ", ".join(missing)
    return "\n".join(
        [
            f"tracetool cannot be built without {lacks}. Install what is missing, and try again.",
            "Debian, Ubuntu:",
            f"    sudo apt-get install {apt}",
            "Fedora, or RHEL with EPEL and CRB:",
            f"    sudo dnf install {dnf}",
            "conda, with no root:",
            *(f"    {line}" for line in conda_lines),
            "A wheel from 'make wheel', built on any other machine, needs none of this.",
        ]
    )


if __name__ == "__main__" and (found := find_missing()):
    sys.exit(advice(found))
