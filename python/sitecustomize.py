"""Starts recording in a Python that `tracetool record` runs, which puts this folder on PYTHONPATH."""

import os
import sys


def _start() -> None:
    if not os.environ.get("TRACETOOL_RECORDER"):
        return
    try:
        if sys.hexversion < 0x30A0000:
            raise ImportError("it takes Python 3.10 or later")
        __import__("tracetool")
    except Exception as error:
        sys.stderr.write("tracetool: " + sys.executable + " is not recorded: " + str(error) + "\n")


def _run_the_one_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    path, this = sys.path[:], sys.modules.pop(__name__)
    sys.path[:] = others = [folder for folder in path if os.path.abspath(folder) != here]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        sys.path[:] = path if sys.path == others else [*sys.path, here]


_start()
_run_the_one_this_hides()
