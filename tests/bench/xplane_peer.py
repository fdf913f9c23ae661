"""usage: xplane_peer.py FILE TOOL

Prints what one of XProf's tools makes of an XPlane, and writes the time that it took to `seconds`."""

import sys
import time
from pathlib import Path

from xprof.convert import raw_to_tool_data

start = time.perf_counter()
table, _ = raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], sys.argv[2], {"use_saved_result": False})
Path("seconds").write_text(str(time.perf_counter() - start))
print(table.decode() if isinstance(table, bytes) else table)
