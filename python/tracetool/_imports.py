"""Runs a function just after a module is imported, if it ever is."""

from __future__ import annotations

import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_waiting: dict[str, Callable[[ModuleType], None]] = {}


class _Finder:
    """Lets the other finders find the module. It stays until the import has run, since libraries also merely look."""

    searching: set[str] = set()

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name in cls.searching:
            return None
        cls.searching.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next((spec for spec in specs if spec is not None), None)
        except Exception:  # Python meets it again by itself, without this frame in the traceback.
            return None
        finally:
            cls.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            if isinstance(spec.loader, type) or not hasattr(spec.loader, "__dict__"):
                spec.loader = _StandIn(spec.loader)  # type: ignore[assignment]
            _follow(spec.loader)
        return spec


class _StandIn:
    """For a loader that can take no attribute of ours."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_loader"), name)


def _follow(loader: Any) -> None:
    def after_running(module: ModuleType) -> None:
        action = _waiting.get(module.__name__)
        if action is None:
            return
        vars(loader).pop("exec_module", None)
        if isinstance(loader, _StandIn) and module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = loader._loader
        forget(module.__name__)
        action(module)

    vars(loader)["exec_module"] = _native.Follower(loader.exec_module, "", "exec_module", after_running, True)


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    if sys.modules.get(name) is not None:
        action(sys.modules[name])
        return
    _waiting[name] = action
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def forget(name: str) -> None:
    _waiting.pop(name, None)
    if not _waiting and _Finder in sys.meta_path:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _Finder]
