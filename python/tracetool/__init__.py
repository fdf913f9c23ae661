"""Record where a program's time and memory go. With capture off, all of this does nothing, at next to no cost.

with tracetool.record("logs.bin"):
    for batch in loader:
        with tracetool.span("augment"):
            ...
"""

import sys

if sys.hexversion < 0x30A0000:
    raise ImportError("tracetool takes Python 3.10 or later")

from . import _native, _session
from ._marks import disable_recording, enable_recording, profile, reset, span, step
from ._session import record

__all__ = ["disable_recording", "enable_recording", "profile", "record", "reset", "span", "step"]
__version__ = _native.version

_session.join_running_capture()
