"""What every reader owes: the same tables from a pipe, after `import`, and after `events`."""

import gzip
from pathlib import Path

from support.tool import rows, run

TABLES = ["events --keep-internal", "pivot --context", "steps", "gpu", "memory", "summary --steps all --by signature"]


def tables(path, commands=TABLES):
    return {command: run(*command.split(), path, status=(0, 1)).stdout.split(b"\n") for command in commands}


def assert_survives_conversion(path):
    expected = tables(path)
    assert len(expected["pivot --context"]) > 2
    run("import", "-", "-o", "log.bin", input=gzip.compress(Path(path).read_bytes(), 1))
    assert tables("log.bin") == expected
    run("events", path, "--keep-internal", "-o", "events.csv")
    assert tables("events.csv") == expected


def cells(command, path, columns, *flags):
    """Rows as tuples, with whole numbers as numbers, times in nanoseconds, and None for an empty cell."""
    table = rows(command, path, "--columns", columns, "--time", "ns", "--no-formula-guard", *flags)
    return [tuple(int(c) if c.lstrip("-").isdigit() else c or None for c in row.values()) for row in table]
