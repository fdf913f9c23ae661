"""The name and the text of a code object, for the per-line profile."""

from __future__ import annotations

import gc
import linecache
import opcode
import os
import sys
import tokenize  # noqa: F401  (or else linecache would import it in the middle of the program's call)
from collections.abc import Iterator
from types import CodeType, FunctionType

from . import _native
from ._log import encode

MOST_CHARACTERS = 1 << 20
_IS_FUNCTION, _IS_RESUMABLE = 0x1, 0x20 | 0x80 | 0x200  # Of co_flags.
_INDUCTOR_NAME_LENGTH = 55
_NEVER = (1 << 31) - 1
# Code knows its qualified name from Python 3.11 on.
_HAS_NAMES = sys.hexversion >= 0x30B0000
_names: dict[tuple[str, int, str], str] = {}
_command: set[CodeType] = set()  # What was given with -c.


def _key(code: CodeType) -> tuple[str, int, str]:
    return code.co_filename, code.co_firstlineno, code.co_name


def family(code: CodeType, name: str) -> Iterator[CodeType]:
    """The code with that qualified name, and all that is nested in it, whose names are learnt on the way."""
    if not _HAS_NAMES:
        _names.setdefault(_key(code), name)
    yield code
    has_locals = code.co_flags & _IS_FUNCTION and (code.co_name == "<lambda>" or not code.co_name.startswith("<"))
    prefix = "" if name == "<module>" else name + (".<locals>." if has_locals else ".")
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from family(nested, prefix + nested.co_name)


def learn_names() -> None:
    """Of the functions that were defined before anything was watched."""
    for found in () if _HAS_NAMES else gc.get_objects():
        if type(found) is not FunctionType or not _native.follow_code(code := found.__code__):
            continue
        if found.__qualname__.rpartition(".")[2] == code.co_name:  # A decorator's wrapper has another's name.
            _names.setdefault(_key(code), found.__qualname__)


def _lines_of(code: CodeType) -> list[str]:
    if os.path.exists(code.co_filename) and not os.path.isfile(code.co_filename):
        return []  # What is left in a pipe is the program's.
    try:
        linecache.checkcache(code.co_filename)
        # Python 3.13 and later keep what was typed, or given with -c, by its code.
        typed = getattr(linecache, "_getlines_from_code", None)
        return linecache.getlines(code.co_filename) or (typed(code) if typed else [])
    except ValueError:  # Not a path, or not text.
        return []


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _text(code: CodeType, first: int, last: int) -> str:
    lines = _lines_of(code)
    if code.co_name == "<module>":
        last = len(lines)
    elif not code.co_name.startswith("<"):  # A body may end in lines that hold no code, such as a closing bracket.
        for index in range(last, len(lines)):
            if lines[index].strip():
                if _indent(lines[index]) <= _indent(lines[first - 1]):
                    break
                last = index + 1
    text = "".join(lines[first - 1 : last])
    return text if len(text) <= MOST_CHARACTERS else text[: text.rfind("\n", 0, MOST_CHARACTERS) + 1]


def _start(code: CodeType) -> int:
    if not code.co_flags & _IS_RESUMABLE:
        return _NEVER
    return 2 * code.co_code[::2].find(opcode.opmap["RESUME"]) if "RESUME" in opcode.opmap else -1


def _is_generated(code: CodeType) -> bool:
    """It only seems to be the user's: Inductor's in a cache that was moved, or what `exec` runs under `python -c`."""
    folder, file = os.path.split(code.co_filename)
    if code.co_filename != "<string>":
        return len(file) == _INDUCTOR_NAME_LENGTH and file[1:3] == os.path.basename(folder)
    if not _command:
        frame = sys._getframe()
        while frame.f_back is not None:
            frame = frame.f_back
        _command.update(family(frame.f_code, "<module>") if frame.f_code.co_filename == "<string>" else ())
    return code not in _command


def describe(code: CodeType, is_marked: bool) -> tuple[bytes, bytes, bytes, bytes, int, int] | None:
    """Its qualified name, file, name, text and first line, and the offset beyond which a frame has run before."""
    if not is_marked and _is_generated(code):
        return None
    name = getattr(code, "co_qualname", None) or _names.get(_key(code), code.co_name)
    first = 1 if code.co_name == "<module>" else max(code.co_firstlineno, 1)
    last = max(first, *(line or 0 for nested in family(code, name) for *_, line in nested.co_lines()), 0)
    file = os.path.abspath(code.co_filename) if os.path.isfile(code.co_filename) else code.co_filename
    text = _native.mask_source(encode(_text(code, first, last)))
    return encode(name), encode(file), encode(code.co_name), text, first, _start(code)
