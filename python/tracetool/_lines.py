"""Sets up the per-line profile. Nothing here runs for a line or a call."""

from __future__ import annotations

import sys

from . import _imports, _log, _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType, ModuleType
    from typing import Any

    Undo = list[Callable[[], object]]

# The others are for debuggers, coverage, profilers and optimizers, which may come later and insist on theirs.
_TOOL_IDS = (4, 3)
_has_marks = False
watches_running_frames = True  # Around a cell there is only the line that calls the magic.
_put_off: list[Callable[[], None]] = []


def mark(function: object) -> None:
    """Watch the function beneath any decorators, and all that is nested in it."""
    global _has_marks
    import inspect

    from . import _source

    try:
        function = inspect.unwrap(function)  # type: ignore[arg-type]
    except ValueError:  # It is wrapped without end, as a mock is.
        return
    code: CodeType | None = getattr(function, "__code__", None)
    if code is None or not inspect.iscode(code):
        return
    for nested in _source.family(code, getattr(function, "__qualname__", code.co_name)):
        _native.mark_code(nested)
    _has_marks = True
    while _put_off:
        _put_off.pop()()


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None and watches_running_frames:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _adopt_running_frames() -> None:
    for frame in _stack(sys._getframe(1)):
        _native.adopt_frame(frame.f_code, frame.f_lasti)


def _monitor(monitoring: Any, everything: bool, undo: Undo) -> None:
    import functools

    tool = next((tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None), None)
    if tool is None:
        _log.notice("lines", "lines are not recorded: other tools have taken the ids 3 and 4 of sys.monitoring")
        return
    events = monitoring.events
    callbacks = {
        events.PY_START: _native.on_enter,
        events.PY_RESUME: _native.on_enter,
        events.PY_THROW: _native.on_throw,
        events.PY_RETURN: _native.on_leave,
        events.PY_YIELD: _native.on_leave,
        events.PY_UNWIND: _native.on_leave,
        events.LINE: _native.on_line,
        events.JUMP: _native.on_jump,
    }
    # These two cannot be had for single code objects.
    everywhere = events.PY_THROW | events.PY_UNWIND

    def stop() -> None:
        monitoring.set_events(tool, 0)
        _native.stop_monitor()
        for event in callbacks:
            monitoring.register_callback(tool, event, None)
        monitoring.free_tool_id(tool)

    monitoring.use_tool_id(tool, "tracetool")
    undo.append(stop)
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)
    set_local_events = functools.partial(monitoring.set_local_events, tool)
    known = _native.start_monitor(set_local_events, sum(callbacks) - everywhere, monitoring.DISABLE)
    running = [frame.f_code for last in sys._current_frames().values() for frame in _stack(last)] if everything else []
    for code in known + running:
        _native.follow_code(code)
    _adopt_running_frames()
    monitoring.set_events(tool, everywhere | (events.PY_START | events.PY_RESUME if everything else 0))


def _trace(everything: bool, undo: Undo) -> None:
    def trace_new_threads(threading: ModuleType) -> None:
        if threading.gettrace() is None:
            threading.settrace(_native.trace_thread)
            undo.append(lambda: threading.gettrace() is _native.trace_thread and threading.settrace(None))

    _adopt_running_frames()
    if not _native.start_tracer():
        _log.notice("lines", "lines are not recorded: this Python does not export its tracing functions")
    undo.append(_native.stop_tracer)
    if everything:
        _imports.after_import("threading", trace_new_threads)
        undo.append(lambda: _imports.forget("threading"))


def _begin(everything: bool, undo: Undo) -> None:
    from . import _source

    if not _native.watch_lines(_source.describe, everything):
        _log.notice("lines", "lines are not recorded: this Python has no room for a tool's data in its code objects")
        return
    undo.append(lambda: _native.watch_lines(None, False))
    if everything:
        _source.learn_names()
    if hasattr(sys, "monitoring"):
        _monitor(sys.monitoring, everything, undo)
    else:
        _trace(everything, undo)


def start(everything: bool, undo: Undo) -> None:
    """A program that marks nothing is left alone."""
    if everything or _has_marks:
        _begin(everything, undo)
    else:
        _put_off.append(lambda: _begin(False, undo))
        undo.append(_put_off.clear)
