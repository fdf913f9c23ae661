"""Controls the CUPTI adapter, which the driver loads by itself under `tracetool record`."""

from __future__ import annotations

import os
import sys

from . import _log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import CDLL

LIBRARIES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_ADAPTER = os.path.join(LIBRARIES, "libtracetool-cupti.so")
_MISSING = "this tracetool was built without CUPTI's headers; install it with pip, which fetches them"


def _load(path: str, mode: int = 0) -> CDLL | None:
    try:
        import ctypes

        return ctypes.CDLL(path, mode)
    except (ImportError, OSError):
        return None


def has_driver() -> bool:
    """Loading it starts nothing, so a fork is as safe as before."""
    return _load("libcuda.so.1") is not None


def _tell_not_recorded(reason: str) -> None:
    _log.notice("cuda", f"CUDA kernels, copies and calls are not recorded: {reason}")


def share_path() -> None:
    """The adapter looks there for CUPTI first, since PyTorch will need that copy. `os.environ` does not show it."""
    os.putenv("TRACETOOL_PYTHON_PATH", ":".join(folder for folder in sys.path if "-packages" in folder)[: 1 << 15])


def _torch_is_profiling() -> bool:
    """Its profiler has CUPTI from its warm-up on, and need not hold the subscription that would tell us so."""
    import gc

    profiler = sys.modules.get("torch.autograd.profiler")
    return profiler is not None and (
        getattr(profiler, "_is_profiler_enabled", False)
        or any(
            issubclass(type(found), profiler.profile)
            and getattr(found, "entered", False)
            and getattr(found, "kineto_results", None) is None
            for found in gc.get_objects()
        )
    )


def attach(level: bool | str, undo: list[Callable[[], object]]) -> None:
    """For a capture that begins in mid-run."""
    if not has_driver():
        return
    adapter = _load(_ADAPTER) if level else None
    if adapter is None:
        _tell_not_recorded(_MISSING if level else "cuda=False was given")
        return
    if _torch_is_profiling():
        adapter.tt_cuda_give_way(b"torch.profiler")
    share_path()
    if isinstance(level, str):
        adapter.tt_cuda_start_at(level.encode())
    else:
        adapter.tt_cuda_start()
    undo.append(adapter.tt_cuda_stop)


def _taken() -> str:
    """Why the driver will load another's library in place of the adapter, or nothing."""
    path = os.environ.get("CUDA_INJECTION64_PATH", "")
    return f"CUDA_INJECTION64_PATH gives them to {path}" if path and os.path.basename(_ADAPTER) not in path else ""


def ensure() -> None:
    """Once CUDA has started: if the driver has not loaded the adapter, it starts now, or says why it cannot."""
    adapter = None if _taken() else _load(_ADAPTER)
    if adapter is None:
        _tell_not_recorded(_taken() or _MISSING)
    else:
        adapter.tt_cuda_start()


def finish() -> None:
    """Before an ending that runs no exit handlers."""
    adapter = _load(_ADAPTER, os.RTLD_NOLOAD)
    if adapter is not None:
        adapter.tt_cuda_finish()


def give_way(to_whom: str) -> None:
    adapter = _load(_ADAPTER) if has_driver() else None
    if adapter is not None:
        adapter.tt_cuda_give_way(to_whom.encode())


def check() -> tuple[str, str]:
    """A verdict for `tracetool doctor`, and its reason."""
    import ctypes

    adapter = _load(_ADAPTER)
    if adapter is None:
        verdict = "FAILED" if has_driver() else "absent"
        return verdict, _MISSING
    if _taken():
        return "FAILED", f"no kernels would be recorded: {_taken()}"
    share_path()
    text = ctypes.create_string_buffer(4096)
    result: int = adapter.tt_cuda_check(text, ctypes.c_size_t(len(text)))
    return ("ok", "absent", "FAILED")[result], text.value.decode(errors="replace")
