"""What a program says about itself: steps, spans and pauses."""

from __future__ import annotations

import sys

from . import _lines, _native
from ._native import capturing

TYPE_CHECKING = False  # Every process of a job imports this, so it imports nothing that it can do without.
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Generator
    from contextlib import AbstractContextManager
    from typing import Any, SupportsFloat, SupportsIndex, TypeVar, overload

    Function = TypeVar("Function", bound=Callable[..., Any])

_OFF, _ON, _COMPILING = range(3)
_modules = sys.modules


def _mode() -> int:
    guards = _modules.get("torch._guards") if "torch._dynamo" in _modules else None
    if guards is not None and guards.TracingContext.try_get() is not None:
        return _COMPILING
    return capturing()


# torch.compile calls such a function once and sets no guard on it. So the marks vanish from compiled code, and
# switching capture on or off recompiles nothing.
_mode._dynamo_marked_constant = True  # type: ignore[attr-defined]

_NO_SPAN = _native.Span("")


def step(n: SupportsIndex | None = None, kind: str | None = None, **amounts: SupportsFloat | None) -> None:
    """End the open step and begin the next. From the first call on, steps no longer come by themselves.

    The arguments are those of the step that begins: the program's own number for it, its kind, and amounts such as
    `tokens=512`. With the open step's number and kind, that step goes on, and the amounts add up.
    """
    if _mode() == _ON:
        _native.step(n, kind, amounts)


def reset() -> None:
    """Have the log's memory statistics start afresh here. Nothing in the process is reset."""
    if _mode() == _ON:
        _native.reset()


def _task() -> object:
    asyncio = _modules.get("asyncio")
    try:
        return asyncio and asyncio._get_running_loop() and asyncio.current_task()
    except AttributeError:  # It is still being imported.
        return None


class _Unrecorded:
    def end(self) -> None:
        pass


def begin(name: str) -> _native.Span | _Unrecorded:
    """Begin a range that belongs to no thread, such as a request. Any thread or task may call its `end()`."""
    if _mode() != _ON:
        return _Unrecorded()
    request = _native.Span(name, False, False)
    request.__enter__()
    return request


def span(name: str) -> AbstractContextManager[None]:
    """Name a range of time: `with tracetool.span("decode"): ...`."""
    mode = _mode()
    if mode == _COMPILING:
        import contextlib

        return contextlib.nullcontext()
    return _native.Span(name, False, _task()) if mode else _NO_SPAN


def disable_recording() -> None:
    """Pause recording on all threads, until as many calls of `enable_recording`. Memory is still followed."""
    if _mode() != _COMPILING:
        _native.pause()


def enable_recording() -> None:
    """Undo one call of `disable_recording`."""
    if _mode() != _COMPILING:
        _native.resume()


class _Calls:
    """The span of each call of one function, or a pause while it is warming up."""

    def __init__(self, name: str, warmup: int) -> None:
        self.name, self.warmup = name, warmup

    def next(self) -> AbstractContextManager[None]:
        if self.warmup <= 0:
            return _native.Span(self.name, True, _task())
        self.warmup -= 1
        return _Pause()


class _Pause:
    def __enter__(self) -> None:
        _native.pause()

    def __exit__(self, *exception: object) -> None:
        _native.resume()


def _wrap(function: Callable[..., Any], calls: _Calls) -> Callable[..., Any]:
    import inspect

    def call(*args: Any, **kwargs: Any) -> Any:
        if _mode() != _ON:
            return function(*args, **kwargs)
        with calls.next():
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with calls.next() if _mode() == _ON else span(""):
            return (yield from function(*args, **kwargs))

    async def wait(*args: Any, **kwargs: Any) -> Any:
        with calls.next() if _mode() == _ON else span(""):
            return await function(*args, **kwargs)

    async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        from contextlib import aclosing

        with calls.next() if _mode() == _ON else span(""):
            async with aclosing(function(*args, **kwargs)) as items:
                resume, value = items.asend, None
                while True:
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                    try:
                        resume, value = items.asend, (yield item)
                    except Exception as error:
                        resume, value = items.athrow, error

    if inspect.isasyncgenfunction(function):
        return stream
    return (
        generate if inspect.isgeneratorfunction(function) else wait if inspect.iscoroutinefunction(function) else call
    )


if TYPE_CHECKING:

    @overload
    def profile(function: Function, /) -> Function: ...
    @overload
    def profile(*, warmup: int = 0) -> Callable[[Function], Function]: ...


def profile(function: Callable[..., Any] | None = None, /, *, warmup: int = 0) -> Callable[..., Any]:
    """Record a function's calls and lines. Nothing is recorded during its first `warmup` calls under capture."""
    import functools

    if not isinstance(warmup, int) or warmup < 0:
        raise ValueError(f"warmup is a number of calls, 0 or more, not {warmup!r}")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(decorate(function.__func__))
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"@tracetool.profile is for functions, not {function!r}; for a warm-up, write warmup=N")
        if _mode() != _COMPILING:
            _lines.mark(function)
        wrapper = _wrap(function, _Calls(getattr(function, "__qualname__", type(function).__name__), warmup))
        # torch.compile keeps its cache, and counts recompilations, for each code object.
        wrapper.__code__ = wrapper.__code__.replace(co_name=getattr(function, "__name__", "call"))
        return functools.wraps(function)(wrapper)

    return decorate if function is None else decorate(function)
