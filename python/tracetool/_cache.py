"""Where built adapters are kept. Code is loaded from there, so no other user may be able to change it."""

from __future__ import annotations

import contextlib
import grp
import hashlib
import os
import pwd
import stat
import tempfile
from pathlib import Path

from . import _log

_DIGEST_SIZE = hashlib.sha256().digest_size


def _folders() -> list[Path]:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = [os.environ.get("TRACETOOL_CACHE"), os.path.join(home, "tracetool")]
    with contextlib.suppress(OSError):
        folders.append(os.path.join(tempfile.gettempdir(), f"tracetool-{os.geteuid()}"))
    return [Path(os.path.realpath(folder)) for folder in folders if folder]


def _is_private_group(gid: int) -> bool:
    """Many systems give each user a group of their own, and a umask that lets it write."""
    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(gid)
    except KeyError:
        return False
    return (gid, group.gr_name) == (user.pw_gid, user.pw_name) and set(group.gr_mem) <= {user.pw_name}


def _others_can_write(path: Path, is_outer_folder: bool) -> bool:
    about = path.lstat()
    # In a user namespace, root's files have the owner that / has. In a read-only image, the owner can change nothing.
    if about.st_uid not in (0, os.geteuid(), os.stat("/").st_uid) and not os.statvfs(path).f_flag & os.ST_RDONLY:
        return True
    if is_outer_folder and about.st_mode & stat.S_ISVTX:  # As in /tmp, nobody can replace another's entry.
        return False
    return bool(about.st_mode & stat.S_IWOTH or (about.st_mode & stat.S_IWGRP and not _is_private_group(about.st_gid)))


def _is_safe(folder: Path) -> bool:
    """An OSError if it is not there."""
    exposed = [path for path in (folder, *folder.parents) if _others_can_write(path, path != folder)]
    if exposed:
        _log.notice("cache", f"no adapter is taken from {folder}, since other users can write to {exposed[0]}")
    return not exposed


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def is_sound(adapter: Path) -> bool:
    """The loader maps a file that was cut short, and the process then dies of SIGBUS."""
    try:
        if _others_can_write(adapter, False):
            return False
        whole = adapter.read_bytes()
    except OSError:
        return False
    return whole[-_DIGEST_SIZE:] == _digest(adapter.name, whole[:-_DIGEST_SIZE])


def _is_writable(folder: Path) -> bool:
    """It is made if need be."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(mode=0o755, exist_ok=True)
    return _is_safe(folder) and os.access(folder, os.W_OK, effective_ids=True)


def find(name: str) -> Path | None:
    """A later place is for when an earlier one cannot be written, so that it is built where it was asked for."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            if folder.exists() and _is_safe(folder) and is_sound(folder / name):
                return folder / name
            if _is_writable(folder):
                break
    return None


def writable_folder() -> Path | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            if _is_writable(folder):
                return folder
    return None


def store(built: Path, adapter: Path) -> None:
    """The loader ignores the checksum at the file's end."""
    with open(built, "r+b") as file:
        file.write(_digest(adapter.name, file.read()))
        file.flush()
        os.fchmod(file.fileno(), built.stat().st_mode & 0o755)
        os.fsync(file.fileno())
    built.replace(adapter)
