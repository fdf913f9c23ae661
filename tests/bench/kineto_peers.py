"""usage: kineto_peers.py hta|orjson|json TRACE

HolisticTraceAnalysis prints each op's calls and time as CSV; the two parsers only parse. The seconds spent after
imports go to the file `seconds`.
"""

import gzip
import importlib
import sys
import time
from pathlib import Path


def hta(module, path):
    _, frame, symbols = module.parse_trace_file(str(path))
    ids = symbols.get_sym_id_map()
    ops = frame[frame.cat.isin([ids.get("cpu_op"), ids.get("Operator")])].groupby("name").dur.agg(["count", "sum"])
    ops.rename(index=symbols.get_sym_table().__getitem__).to_csv(sys.stdout, header=["calls", "total_us"])


def parse(module, path):
    return module.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


if __name__ == "__main__":
    peer, trace = sys.argv[1:]
    imported = importlib.import_module("hta.common.trace" if peer == "hta" else peer)
    start = time.perf_counter()
    kept = (hta if peer == "hta" else parse)(imported, Path(trace))
    Path("seconds").write_text(str(time.perf_counter() - start))
