"""A wheel's `tracetool/__init__.py`, which turns into the package's own.

This folder is laid out like the prefix of `make install`. That keeps the package in a folder by itself, which
`tracetool record` can put on any job's PYTHONPATH without the rest of this environment.
"""

import os
import sys
from importlib.machinery import SourceFileLoader

__path__ = [os.path.join(os.path.dirname(__file__), "lib", "tracetool", "python", "tracetool")]
__file__ = os.path.join(__path__[0], "__init__.py")
if __spec__:
    __spec__.origin, __spec__.submodule_search_locations = __file__, __path__
SourceFileLoader(__name__, __file__).exec_module(sys.modules[__name__])
