"""Installing the package, and checking what that gives."""

import subprocess
import sys
from pathlib import Path

from support.jobs import environment
from support.tool import ROOT, parse


def attempt(*command, **settings):
    env = {key: value for key, value in environment().items() if not key.startswith("MAKE")} | settings
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)


def sh(*command, **settings):
    done = attempt(*command, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_pip_installs(what):
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = sys.executable, "-m", "pip", "--python", "env/bin/python"
    sh(*pip, "install", what)
    path = f"{Path.cwd()}/env/bin:/usr/bin:/bin"
    job = "import tracetool\nprint(tracetool.__file__, open('/proc/self/maps').read()); tracetool.step()"
    printed = sh("tracetool", "record", "python", "-c", job, PATH=path)
    assert printed.startswith(f"{Path.cwd()}/env/") and str(ROOT) not in printed
    assert len(parse(sh("tracetool", "steps", PATH=path).encode())) == 1
    for launch in "PYTHONPATH=. python", "python -I":
        sh("tracetool", "record", "sh", "-c", launch + " -c 'import tracetool; tracetool.step()'", PATH=path)
        assert len(parse(sh("tracetool", "steps", PATH=path).encode())) == 1
    Path("own.csv").write_text("timestamp,event,step,op\n1,running,1,conv\n2,done,1,conv\n")
    assert parse(sh("tracetool", "pivot", "own.csv", PATH=path).encode())[0]["op"] == "conv"
    alone = "import importlib.metadata as m, tracetool as t; print(m.version('tracetool'), t.__version__)\n"
    alone += "with t.record('b.bin'): t.step()\nprint(len(list(t.load('b.bin').steps())))"
    version = sh("tracetool", "--version", PATH=path).split()[1]
    assert sh("python", "-c", alone, PATH=path).split() == [version, version, "1"]
    (site,) = Path("env").glob("lib/python3*/site-packages")
    assert {path.name for path in site.iterdir()} == {"tracetool", "tracetool.pth", f"tracetool-{version}.dist-info"}
    assert all((site / f"tracetool/lib/tracetool/libtracetool-{name}.so").exists() for name in ("cupti", "nvtx"))
    assert Path("env/share/man/man1/tracetool.1").exists()
    sh(*pip, "uninstall", "-y", "tracetool")
    assert [path for path in Path("env").rglob("*") if "tracetool" in str(path) and path.is_file()] == []


def assert_pip_installs_in_a_folder(wheel):
    """The folder is moved afterwards, to a name with characters that mean something to glob."""
    sh(sys.executable, "-m", "pip", "install", "--no-compile", "--target", "first", wheel)
    folder = Path("first").rename("a [folder]").resolve()
    (folder / "neighbour.py").touch()
    job = "import importlib.util as u, tracetool; tracetool.step(); print(u.find_spec('neighbour'))"
    assert sh(folder / "bin/tracetool", "record", "-o", "c.bin", sys.executable, "-c", job) == "None\n"
    query = "import tracetool; print(len(list(tracetool.load('c.bin').steps())))"
    assert sh(sys.executable, "-c", query, PYTHONPATH=str(folder)) == "1\n"
