"""`make install`, the wheel, the man page and the shells' completion."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.jobs import environment, read_line
from support.tool import BUILD, EXHAUSTIVE, ROOT, SANITIZED, parse, run

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="what uses the libraries would have to be built with the sanitizer"),
    pytest.mark.xdist_group("install"),
]


def sh(*command, **settings):
    env = {key: value for key, value in environment().items() if not key.startswith("MAKE")} | settings
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """Installed for /opt/tt, by a user who lets nobody read new files."""
    stage = tmp_path_factory.mktemp("stage") / "a folder"
    make = "make", "-s", "-C", ROOT, "-o", "all", "install", f"BUILD={BUILD}", f"DESTDIR={stage}", "PREFIX=/opt/tt"
    sh("sh", "-c", 'umask 077 && exec "$@"', "sh", *make)
    return stage / "opt/tt"


@pytest.fixture(scope="module")
def helps():
    """The flags of each command, by its --help."""
    listed = run("--help").stdout.decode().split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listed.splitlines()]
    return {name: re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", run(name, "--help").stdout.decode()) for name in names}


def test_everyone_can_read_what_is_installed_and_nothing_names_the_staging_folder(staged):
    paths = list(staged.rglob("*"))
    assert len(paths) > 50 and [path for path in paths if not path.stat().st_mode & 0o004] == []
    assert "prefix=/opt/tt\n" in (staged / "lib/pkgconfig/tracetool.pc").read_text()
    assert sh("find", staged.parents[1], "-maxdepth", "2", "-mindepth", "1", "-printf", "%f ") == "opt tt "


@pytest.mark.parametrize("name, headers, abi", [("tracetool", "lib", 1), ("tracetool-capture", "capture", 0)])
def test_a_library_is_versioned_and_exports_its_headers_and_nothing_else(staged, name, headers, abi):
    library = staged / f"lib/lib{name}.so"
    version = sh(staged / "bin/tracetool", "--version").split()[1]
    assert library.resolve().name == f"lib{name}.so.{abi}.{version.partition('.')[2]}"
    assert library.with_suffix(f".so.{abi}").exists()
    assert f"[lib{name}.so.{abi}]" in sh("readelf", "-d", library)
    assert sh("pkg-config", "--modversion", name, PKG_CONFIG_PATH=str(staged / "lib/pkgconfig")) == version + "\n"
    source = "".join(
        (staged / "include/tracetool" / h.name).read_text() for h in ROOT.glob(f"{headers}/include/tracetool/*")
    )
    exported = {line.split()[-1] for line in sh("nm", "-D", "--defined-only", library).splitlines()}
    assert exported == set(re.findall(r"(?m)^TT_API .*?(tt_\w+)[(;]", source))


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_manuals_programs_build_with_pkg_config_alone(staged, linking):
    shutil.copytree(
        staged, "tt", symlinks=True, ignore=shutil.ignore_patterns("python", "*.so*" * (linking == "static"))
    )
    for name, page in ("tracetool-capture", "capture"), ("tracetool", "library"):
        Path(f"{page}.c").write_text(re.search(r"```c\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)[1])
        asked = "--define-prefix", "--cflags", "--libs", *["--static"] * (linking == "static"), name
        flags = shlex.split(sh("pkg-config", *asked, PKG_CONFIG_PATH="tt/lib/pkgconfig"))
        sh("cc", f"{page}.c", *flags, "-o", page)
    sh("tt/bin/tracetool", "record", "./capture", LD_LIBRARY_PATH="tt/lib")
    longest = max(int(row["duration_ns"]) for row in parse(run("steps").stdout))
    assert sh("./library", "logs.bin", LD_LIBRARY_PATH="tt/lib") == f"the longest step took {longest} ns\n"


def test_the_man_page_is_well_formed_and_has_every_command_and_flag(staged, helps):
    page = staged / "share/man/man1/tracetool.1"
    lint = subprocess.run(["mandoc", "-T", "lint", "-W", "warning", page], capture_output=True, text=True).stdout
    assert [line for line in lint.splitlines() if "missing date" not in line] == []
    text = re.sub(".\b", "", sh("mandoc", "-T", "ascii", page))
    commands, shared = text.split("\nOPTIONS\n")
    for name, flags in helps.items():
        own = re.search(rf"(?s)\n   tracetool {name} .*?(?=\n   tracetool |$)", commands)[0]
        groups = "".join(group for group in re.split(r"\n   (?=\S)", shared) if re.search(rf"\b{name}[,.]", group))
        assert set(re.findall(r"(?m)^ {7}(?:-\w, )?(--[\w-]+)", own + groups)) >= set(flags), name


def test_bash_completes_commands_flags_and_their_values(staged, helps):
    expected = {f"{name} --": flags for name, flags in helps.items()}
    expected |= {"mem": ["memory", "memmap"], "pivot --format j": ["json", "jsonl"], "plot f": ["flame"]}
    expected |= {"pivot --time = r": ["rel"], "pivot -o ": [], "pivot lo": [], "record -- ls --": []}
    script = 'source "$1"; shift; for line; do read -ra COMP_WORDS <<< "tracetool $line"; [[ $line == *" " ]] && '
    script += 'COMP_WORDS+=(""); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tracetool; echo "${COMPREPLY[@]}"; done'
    replies = sh("bash", "-c", script, "bash", staged / "share/bash-completion/completions/tracetool", *expected)
    assert dict(zip(expected, map(str.split, replies.splitlines()), strict=True)) == expected


def test_zsh_completes_them_too(staged, helps):
    Path("a.trace").touch()
    expected = {f"{name} --versi": f"{name} --version" for name in helps}
    expected |= {"recov": "recover", "pivot --format mark": "pivot --format markdown", "plot fl": "plot flame"}
    expected |= {"info a.tr": "info a.trace", "pivot --dura": "pivot --durations"}
    setup = f"fpath=('{staged}/share/zsh/site-functions' $fpath); autoload compinit; compinit -uD; bindkey -e\n"
    Path(".zshrc").write_text(setup + 'tracetool() { print -r -- "$*" >&$REPLIES }\n')
    ours, theirs = pty.openpty()
    reader, writer = os.pipe()
    env = environment(ZDOTDIR=Path.cwd(), REPLIES=writer, TERM="dumb")
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "pass_fds": [writer], "start_new_session": True}
    with subprocess.Popen(["zsh", "-di"], env=env, **streams) as shell, open(reader, "rb", 0) as replies:
        try:
            for typed, completed in expected.items():
                os.write(ours, f"tracetool {typed}\t\n".encode())
                assert read_line(replies) == completed
                os.read(ours, 1 << 16)
        finally:
            shell.kill()
    for fd in ours, theirs, writer:
        os.close(fd)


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
    assert Path("env/share/man/man1/tracetool.1").exists()
    sh(*pip, "uninstall", "-y", "tracetool")
    assert [path for path in Path("env").rglob("*") if "tracetool" in str(path) and path.is_file()] == []


@pytest.mark.slow
def test_pip_installs_a_wheel_that_works_outside_the_checkout():
    sh(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, BUILD=os.path.relpath(BUILD, ROOT))
    (wheel,) = Path().glob("tracetool-*-cp310-abi3-linux_*.whl")
    assert_pip_installs(wheel)


@pytest.mark.skipif(not EXHAUSTIVE, reason="it builds everything again; `make test-install` runs it")
def test_pip_installs_from_a_git_url():
    assert_pip_installs(f"git+file://{ROOT}")
