"""usage: make_perfetto.py pytorch|rocprof COPIES

Prints a trace in that producer's layout. Encoding is slow, so some steps are copied, with later times and numbers.
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import perfetto_traces
from support.generators import kernel, launch, span, step_mark

OPS = 100
BASE = perfetto_traces.BASE >> 35 << 35
FIRST_STEP = 1_000_000


def events(steps):
    for step in range(steps):
        yield step_mark(FIRST_STEP + step, 20 * OPS * step, 20 * OPS)
        for n in range(OPS * step, OPS * (step + 1)):
            shapes = {"Input Dims": [[64, n % OPS], []], "Input type": ["float", "Scalar"], "External id": n}
            yield span(f"aten::op{n % 30}", 20 * n + 1, 15, **shapes)
            yield launch(n + 1, 20 * n + 3, 5)
            yield kernel(f"void gemm<float, {n % 30}>(float const*, float*, int)", n + 1, 20 * n + 9, 12)


def write_copies(packets, count):
    """A time's last four bytes stand for its bits from 35 up."""
    high = [perfetto_traces.varint(BASE + (copy << 35))[5:] for copy in range(count)]
    for copy in range(count):
        sys.stdout.buffer.write(packets.replace(high[0], high[copy]).replace(b"Step#1000", b"Step#%d" % (1000 + copy)))


if __name__ == "__main__":
    copies = int(sys.argv[2])
    if sys.argv[1] == "rocprof":
        short_steps = perfetto_traces.rocprof(5, 1000, base=BASE, first=FIRST_STEP)
        write_copies(re.sub(rb"ProfilerStep#1000\d(?!00)\d\d", b"a range, and no step", short_steps), copies)
    else:
        head, *sections = perfetto_traces.pytorch_sections(list(events(100)), BASE)
        sys.stdout.buffer.write(head)
        for section in sections:
            write_copies(section, copies)
