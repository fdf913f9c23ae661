"""Starts recording in a Python that `tracetool record` runs, which puts this folder on PYTHONPATH.

Every Python of a job runs it, so it keeps to syntax that Python 2 can read.
"""

import os
import sys

if os.environ.get("TRACETOOL_RECORDER"):
    try:
        if sys.hexversion < 0x3060000:
            raise ImportError("recording takes Python 3.10 or later")
        __import__("tracetool")
    except Exception as error:
        sys.stderr.write("tracetool: " + sys.executable + " is not recorded: " + str(error) + "\n")

# Runs the sitecustomize that this one hides.
_here = os.path.dirname(os.path.abspath(__file__))
_path, _this = sys.path[:], sys.modules.pop(__name__)
sys.path[:] = _others = [_folder for _folder in _path if os.path.abspath(_folder) != _here]
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
    sys.path[:] = _path if sys.path == _others else sys.path + [_here]
