"""usage: lengthen_trace.py TRACE TIMES

Prints a PyTorch profiler's trace with its events repeated, each time later and with other ids, as they were spelled.
"""

import re
import sys
from pathlib import Path

IDS = rb'"(?:[Ee]xternal id|correlation|Sequence number|id)": *'


def main(path, times):
    text = Path(path).read_bytes()
    first = re.search(rb'"traceEvents": *\[', text).end()
    last = re.match(rb"(?s).*}(?=\s*\])", text[: text.rindex(b'"ts"') + 1000]).end()
    events = text[first:last]

    def span(label):
        numbers = [int(number) for number in re.findall(label + rb"(\d+)", events) if int(number)]
        return max(numbers, default=0) - min(numbers, default=0) + 1

    labels = {rb'"ts": *': 2 * span(rb'"ts": *'), IDS: span(IDS), rb'"ProfilerStep#': span(rb'"ProfilerStep#')}
    pieces = re.split(b"(?:%s)([1-9]\\d*)" % b"|".join(b"(%s)" % label for label in labels), events)
    width, shifts = len(labels) + 2, list(labels.values())
    sys.stdout.buffer.write(text[:last])
    for turn in range(1, times):
        sys.stdout.buffer.write(b"," + pieces[0])
        for at in range(1, len(pieces), width):
            which = next(i for i in range(len(labels)) if pieces[at + i])
            number = int(pieces[at + width - 2]) + turn * shifts[which]
            sys.stdout.buffer.write(b"%s%d%s" % (pieces[at + which], number, pieces[at + width - 1]))
    sys.stdout.buffer.write(text[last:])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
