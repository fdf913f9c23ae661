"""Copies the libraries that an unpacked wheel needs into it: bundle.py WHEEL PREFIX FOLDER...

auditwheel would rename their files only. A job that has its own SQLite or zlib among its global symbols would then
answer our calls with those, so the symbols get PREFIX as well. auditwheel also cannot see what is loaded with dlopen.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LOADED_ON_DEMAND = ["libdw.so.1"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def needed(binary: Path) -> list[str]:
    return output("patchelf", "--print-needed", binary).split()


def find_libraries(binaries: list[Path], folders: list[Path]) -> dict[str, Path]:
    """By soname, those in the folders that the binaries need, directly or not. auditwheel judges the others."""
    found: dict[str, Path] = {}
    wanted = LOADED_ON_DEMAND + [name for binary in binaries for name in needed(binary)]
    while wanted:
        name = wanted.pop()
        path = next((folder / name for folder in folders if (folder / name).exists()), None)
        if path and name not in found:
            found[name] = path
            wanted += needed(path)
    if absent := [name for name in LOADED_ON_DEMAND if name not in found]:
        sys.exit(f"cannot bundle {', '.join(absent)}: not found")
    return found


def exported(library: Path) -> set[str]:
    """Symbols of type A are the names of versions."""
    rows = map(str.split, output("nm", "-DP", "--defined-only", library).splitlines())
    return {name.partition("@")[0] for name, kind, *_ in rows if kind != "A"}


def relink(binary: Path, home: Path, new_names: dict[str, str], symbol_map: str) -> None:
    """One change in each run of patchelf, which has damaged files when it made several."""
    for name in needed(binary):
        if name in new_names:
            output("patchelf", "--replace-needed", name, new_names[name], binary)
    output("patchelf", "--rename-dynamic-symbols", symbol_map, binary)
    output("patchelf", "--remove-rpath", binary)
    output("patchelf", "--set-rpath", "$ORIGIN/" + os.path.relpath(home, binary.parent), binary)


def bundle(wheel: Path, prefix: str, folders: list[Path]) -> dict[str, Path]:
    """Returns where each library came from."""
    home = wheel / "tracetool/lib"
    binaries = list(filter(is_elf, (wheel / "tracetool").rglob("*")))
    libraries = find_libraries(binaries, folders)
    new_names = {name: name.replace("lib", "lib" + prefix, 1) for name in libraries}
    for name, source in libraries.items():
        copy = home / new_names[name]
        shutil.copyfile(source, copy)
        output("strip", "--strip-unneeded", copy)
        output("patchelf", "--set-soname", copy.name, copy)
        binaries.append(copy)
    symbols = set().union(*map(exported, libraries.values()))
    with tempfile.NamedTemporaryFile("w") as symbol_map:
        symbol_map.writelines(f"{symbol} {prefix}{symbol}\n" for symbol in sorted(symbols))
        symbol_map.flush()
        for binary in binaries:
            relink(binary, home, new_names, symbol_map.name)
    return libraries


if __name__ == "__main__":
    print(*bundle(Path(sys.argv[1]), sys.argv[2], list(map(Path, sys.argv[3:]))).values(), sep="\n")
