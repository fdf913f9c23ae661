"""The orderly ways for a process to end that run no exit handlers, and so would look like crashes."""

from __future__ import annotations

import os
import sys

from . import _cuda, _imports, _native
from ._follow import follow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

    from ._follow import Undo


def stop_quietly() -> None:
    try:  # noqa: SIM105
        _native.stop()
    except OSError:
        pass


def _end_log(*, failed: bool) -> None:
    """Other threads may be in the hooks, so those stay."""
    if not failed:
        _native.finish_steps()
    _cuda.finish()
    if "TRACETOOL_RECORDER" not in os.environ:
        stop_quietly()


def _before_exec(path: str | int, *_: object, **__: object) -> None:
    if isinstance(path, int) or (os.path.isfile(path) and os.access(path, os.X_OK)):
        _end_log(failed=False)


def start(owner: object, end_child: Callable[[], None], undo: Undo) -> None:
    """`end_child` runs in a process that multiprocessing has forked, for as long as `owner` lives."""

    def begin_child(util: ModuleType) -> None:
        util.Finalize(None, end_child, exitpriority=-(1 << 30))
        _native.complete_on_sigterm()

    def follow_pools(module: ModuleType) -> None:
        follow(module.Popen, "terminate", lambda process: _native.expect_end(process.pid), undo)

    follow(os, "execv", _before_exec, undo)
    follow(os, "execve", _before_exec, undo)
    follow(os, "_exit", lambda status: _end_log(failed=status != 0), undo)
    _imports.after_import(
        "multiprocessing.util", lambda util: util.register_after_fork(owner, lambda _: begin_child(util))
    )
    _imports.after_import("multiprocessing.popen_fork", follow_pools)
    undo.append(lambda: _imports.forget("multiprocessing.util"))
    undo.append(lambda: _imports.forget("multiprocessing.popen_fork"))
    if "--multiprocessing-fork" in sys.orig_argv:
        _native.complete_on_sigterm()
