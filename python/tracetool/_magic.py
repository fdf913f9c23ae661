"""The cell magic %%tracetool."""

from __future__ import annotations

import os
import shlex
import tempfile
from typing import Any

from . import _lines
from ._session import record
from ._table import Table


def register(shell: Any) -> None:
    def tracetool(line: str, cell: str) -> Table | None:
        """Record the cell, and show its lines; or another table, as in `%%tracetool summary --top 10`.

        The whole trace is left in `last_trace`.
        """
        words = shlex.split(line)
        words = words if words and not words[0].startswith("-") else ["lines", *words]
        with tempfile.TemporaryDirectory(prefix="tracetool-") as folder:
            _lines.watches_running_frames = False
            try:
                with record(os.path.join(folder, "cell.bin"), lines=words[0] == "lines") as run:
                    succeeded = shell.run_cell(cell).success
            finally:
                _lines.watches_running_frames = True
            trace = shell.user_ns["last_trace"] = run.load()  # An open log outlasts its name.
        return Table([trace._source], [*words, *trace._source.paths], True) if succeeded else None

    shell.register_magic_function(tracetool, magic_kind="cell")
