"""Controls the CUPTI adapter, which the driver loads by itself under `tracetool record`."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import CDLL

LIBRARIES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_ADAPTER = os.path.join(LIBRARIES, "libtracetool-cupti.so")


def _load(path: str) -> CDLL | None:
    try:
        import ctypes

        return ctypes.CDLL(path)
    except (ImportError, OSError):
        return None


def has_driver() -> bool:
    """Loading it starts nothing, so a fork is as safe as before."""
    return _load("libcuda.so.1") is not None


def attach(undo: list[Callable[[], object]]) -> None:
    adapter = _load(_ADAPTER) if has_driver() else None
    if adapter is not None:
        adapter.tt_cuda_start()
        undo.append(adapter.tt_cuda_stop)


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
        return verdict, "built without CUPTI's headers; install the CUDA Toolkit and build tracetool again"
    text = ctypes.create_string_buffer(4096)
    result: int = adapter.tt_cuda_check(text, ctypes.c_size_t(len(text)))
    return ("ok", "absent", "FAILED")[result], text.value.decode(errors="replace")
