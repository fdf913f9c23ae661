"""Sees what no op shows: saving, compiling, starting a loader's workers, and a trainer's own step numbers.

A range named "tracetool.CAUSE:WHAT" gives its time to that cause.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _imports, _native
from ._follow import follow

Undo = list[Callable[[], object]]


def _follow_serialization(module: ModuleType, undo: Undo) -> None:
    """torch.save itself stays as it is, since torch.compile knows it by identity."""
    for name in ("_open_zipfile_writer", "_save"):
        follow(module, name, "tracetool.checkpoint:torch.save", undo)


def _follow_safetensors(module: ModuleType, undo: Undo) -> None:
    follow(module, "save_file", "tracetool.checkpoint:safetensors.save_file", undo)


def _follow_distributed_saves(module: ModuleType, undo: Undo) -> None:
    follow(module, "_save_state_dict", "tracetool.checkpoint:torch.distributed.checkpoint.save", undo)


def _follow_workers(module: ModuleType, undo: Undo) -> None:
    iterator = getattr(module, "_MultiProcessingDataLoaderIter", None)
    follow(iterator, "__init__", "tracetool.data:starting workers", undo)
    follow(iterator, "_reset", "tracetool.data:starting workers", undo)
    follow(iterator, "_shutdown_workers", "tracetool.data:stopping workers", undo)


def _follow_compiler(module: ModuleType, undo: Undo) -> None:
    running: dict[int, _native.Span] = {}

    def end(*args: object) -> None:
        if span := running.pop(threading.get_ident(), None):
            span.end()

    def begin(*args: object) -> None:
        end()
        span = running[threading.get_ident()] = _native.Span("tracetool.compile:torch.compile")
        span.__enter__()

    handler = getattr(module, "CompilationCallbackHandler", None)
    follow(handler, "run_start_callbacks", begin, undo)
    follow(handler, "run_end_callbacks", end, undo)


def _follow_saves(trainer: object, name: str, undo: Undo) -> None:
    follow(trainer, name, f"tracetool.checkpoint:{name}", undo)
    follow(trainer, name, lambda *_, **__: _native.end_evaluation(), undo)


def _follow_hugging_face(module: ModuleType, undo: Undo) -> None:
    def number(handler: object, arguments: object, state: Any, *args: object, **kwargs: object) -> None:
        _native.follow_trainer(state.global_step)

    handler = getattr(module, "CallbackHandler", None)
    follow(handler, "on_train_begin", number, undo)
    follow(handler, "on_step_begin", number, undo)
    _follow_saves(getattr(module, "Trainer", None), "_save_checkpoint", undo)


def _follow_lightning(module: ModuleType, undo: Undo) -> None:
    def number(loop: Any, *args: object, **kwargs: object) -> None:
        _native.follow_trainer(loop.global_step)

    follow(getattr(module, "_TrainingEpochLoop", None), "advance", number, undo)
    _follow_saves(getattr(module, "Trainer", None), "save_checkpoint", undo)


_FOLLOWED = {
    "torch.serialization": _follow_serialization,
    "torch.utils.data.dataloader": _follow_workers,
    "torch.distributed.checkpoint.state_dict_saver": _follow_distributed_saves,
    "torch._dynamo.callback": _follow_compiler,
    "safetensors.torch": _follow_safetensors,
    "transformers.trainer": _follow_hugging_face,
    "lightning.pytorch.trainer.trainer": _follow_lightning,
    "pytorch_lightning.trainer.trainer": _follow_lightning,
}


def start(undo: Undo) -> None:
    for name, action in _FOLLOWED.items():
        _imports.after_import(name, functools.partial(action, undo=undo))
        undo.append(functools.partial(_imports.forget, name))
