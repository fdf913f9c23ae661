"""Facts for the log, and notices for the user."""

from . import _native


def encode(text: object) -> bytes:
    return str(text).replace("\0", " ").encode(errors="replace")


def note(key: str, value: object) -> None:
    _native.note(key, encode(value))


def notice(topic: str, text: str) -> None:
    _native.notice(topic, encode(text))
