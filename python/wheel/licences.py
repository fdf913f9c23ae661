"""Puts the licences of others' code in an unpacked wheel: licences.py WHEEL ENVIRONMENT FILE...

Each FILE is in the wheel in some form, and comes from that conda environment or is the system's libcsv.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

# As Debian and as Fedora keep them.
LIBCSV_LICENCES = [
    ["/usr/share/doc/libcsv3/copyright", "/usr/share/common-licenses/LGPL-2.1"],
    ["/usr/share/licenses/libcsv/COPYING.LESSER"],
]
PREFACE = """\
This wheel has the following libraries of others, each under the licence in the folder of its name.
Those in tracetool/lib are linked dynamically. The names of their files and symbols have a prefix, which
python/wheel/bundle.py in tracetool's source adds; they are otherwise unchanged.

"""


def cached(package: dict[str, Any]) -> Path:
    """conda leaves a package's licences in its cache."""
    info = Path(package["extracted_package_dir"], "info")
    if not info.is_dir():
        sys.exit(f"the licence of {package['name']} has left micromamba's cache; run 'make clean-wheel' first")
    return info


def copy_from_conda(package: dict[str, Any], folder: Path) -> str:
    info = cached(package)
    texts = [path for path in (info / "licenses").rglob("*") if path.is_file()]
    # SQLite is in the public domain, and has a blessing in place of a licence.
    if not texts and package["license"] != "blessing":
        sys.exit(f"the package {package['name']} has no licence file")
    if texts:
        shutil.copytree(info / "licenses", folder / package["name"])
    home = json.loads((info / "about.json").read_text())["home"]
    return f"{package['name']} {package['version']} ({package['license']}), as conda-forge builds it: {home}"


def copy_libcsv(folder: Path) -> str:
    texts = next((paths for paths in LIBCSV_LICENCES if all(Path(path).exists() for path in paths)), None)
    if texts is None:
        sys.exit("libcsv's licence was not found; install its package with the documentation")
    (folder / "libcsv").mkdir(parents=True)
    for text in texts:
        shutil.copy(text, folder / "libcsv")
    return "libcsv (LGPL-2.1-or-later): https://github.com/rgamble/libcsv"


def main(wheel: Path, environment: Path, *files: Path) -> None:
    folder = next(wheel.glob("*.dist-info")) / "licenses"
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    packages = {package["name"]: package for package in records}
    owners = {environment / file: name for name, package in packages.items() for file in package["files"]}
    names = {"libcsv" if file.name.startswith("libcsv.") else owners[file] for file in files}
    lines = [copy_libcsv(folder) if name == "libcsv" else copy_from_conda(packages[name], folder) for name in names]
    # Version 3 of the LGPL is a supplement to the GPL, which elfutils' package lacks and the linker's has.
    linker = next(package for name, package in packages.items() if name.startswith("ld_impl_"))
    shutil.copy(cached(linker) / "licenses/COPYING3", folder / "elfutils/COPYING-GPLV3")
    (folder / "README").write_text(PREFACE + "\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
