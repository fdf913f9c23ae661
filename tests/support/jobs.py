"""Running programs under `tracetool record`."""

import os
import select
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

from support.tool import BUILD, TOOL, info, rows, run

LOG = "logs.bin"
JOB = BUILD / "tests" / "programs" / "capture_job"
SCRIPT = BUILD / "tests" / "programs" / "capture_script"
PATIENCE = 60


def environment(**settings):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("TRACETOOL_", "PYTHON"))}
    inherited["TSAN_OPTIONS"] = inherited.get("TSAN_OPTIONS", "") + ":atexit_sleep_ms=0"
    return inherited | {key: str(value) for key, value in settings.items()}


def record(*program, flags=(), settings=None, **options):
    return run("record", *flags, "--", *program, env=environment(**settings or {}), **options)


def script(commands):
    """Commands for capture_script, as a list or separated by semicolons."""
    commands = commands.split(";") if isinstance(commands, str) else commands
    return "".join(command.strip() + "\n" for command in commands).encode()


def play(commands, *flags, **options):
    return record(SCRIPT, flags=flags, input=script(commands), **options)


def play_alone(commands, **settings):
    """The same with no recorder: the program writes its own log."""
    env = environment(TRACETOOL_LOG=LOG, **settings)
    return subprocess.run([SCRIPT], input=script(commands), env=env, capture_output=True, check=True, timeout=PATIENCE)


def read_line(pipe):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], PATIENCE)[0], f"nothing came after {line}"
        if not (byte := os.read(pipe.fileno(), 1)):
            break
        line += byte
    return line.decode().strip()


@contextmanager
def recording(*program, flags=(), settings=None, prefix=(), **options):
    """The recorder, in a process group of its own, of which nothing is left afterwards."""
    command = list(map(str, [*prefix, TOOL, "record", *flags, "--", *program]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=environment(**settings or {}), process_group=0, **pipes | options) as recorder:
        try:
            yield recorder
        finally:
            with suppress(ProcessLookupError):
                os.killpg(recorder.pid, signal.SIGKILL)


def tell(recorder, commands, pipe=None):
    """Have capture_script carry out commands. Returns its id, and whether it is capturing afterwards."""
    (pipe or recorder.stdin).write(script(commands) + b"answer\n")
    pid, capturing = read_line(recorder.stdout).split()
    return int(pid), capturing == "1"


def finish(recorder, status=0):
    """End the program's input, and return the standard error of the whole job."""
    said = recorder.communicate(timeout=PATIENCE)[1].decode()
    assert "Sanitizer" not in said and "runtime error" not in said, said
    assert recorder.returncode == status, said
    return said


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return answer


def state_of(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "gone"


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    until(lambda: state_of(pid) == "T")


def events(*args):
    return rows("events", *args, "--time", "ns")


def cells(table, *columns):
    return [tuple(row[column] for column in columns) for row in table]


def story(*args):
    """Each event's kind, or its name if it is a mark."""
    return [row["event"] for row in events(*args)]


def counters(by="name"):
    values = defaultdict(list)
    for row in rows("events", "--columns", f"event,{by},value"):
        if row["event"] == "counter":
            values[row[by]].append(int(float(row["value"])))
    return values


def is_whole(log=LOG):
    facts = info(log)
    return (facts["complete"], facts["lost"]) == ("1", "0")


def open_files(pid):
    """By their names, which /proc also has for those that are in no folder."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found[os.readlink(link)] = link.stat()
    return found
