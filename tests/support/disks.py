"""A small disk, in a mount namespace of its own so that it takes no privileges."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

MB = 1 << 20


class Disk:
    """A command that has `prefix` finds it as the folder `disk`. For this process it is `path`."""

    def __init__(self, holder):
        self.prefix = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials", "--wd"]
        self.path = Path(f"/proc/{holder}/cwd/disk")

    def free(self):
        about = os.statvfs(self.path)
        return about.f_bavail * about.f_frsize

    def fill(self, leaving=0):
        """Take what is free, as another job would."""
        with open(self.path / "filler", "ab", buffering=0) as file, suppress(OSError):
            while (room := self.free() - leaving) > 0:
                file.write(bytes(min(room, MB)))

    def clear(self):
        (self.path / "filler").unlink(missing_ok=True)


@contextmanager
def small_disk(size):
    os.makedirs("disk", exist_ok=True)
    mount = f"mount -t tmpfs -o size={size} none disk && echo mounted && read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh", "-c", mount], **pipes) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this system has no user namespaces")
        yield Disk(holder.pid)
