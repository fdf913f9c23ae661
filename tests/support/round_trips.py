"""What every reader owes: the same tables from a pipe, after `import`, and after `events`."""

import gzip
from pathlib import Path

from support.tool import rows, run

TABLES = ["events --keep-internal", "pivot --context", "steps", "gpu", "memory", "summary --steps all --by signature"]


def tables(path, commands=TABLES, empty=(), refused=()):
    """Each command's lines. Two errors are equal, and so are two empty tables, so every command must give rows but
    those in `empty`, which must give a header alone, and those in `refused`, which must fail for want of allocations.
    """
    assert {*empty, *refused} <= set(commands)
    found = {}
    for command in commands:
        done = run(*command.split(), path, status=1 if command in refused else 0)
        if command in refused:
            assert done.stdout == b"" and "no allocations" in done.stderr, (command, done.stderr)
        elif command in empty:
            assert done.stdout.count(b"\n") == 1, command
        else:
            assert done.stdout.count(b"\n") > 1, command
        found[command] = done.stdout.split(b"\n")
    return found


def assert_survives_conversion(path, **outcomes):
    expected = tables(path, **outcomes)
    run("import", "-", "-o", "log.bin", input=gzip.compress(Path(path).read_bytes(), 1))
    assert tables("log.bin", **outcomes) == expected
    run("events", path, "--keep-internal", "-o", "events.csv")
    assert tables("events.csv", **outcomes) == expected


def cells(command, path, columns, *flags):
    """Rows as tuples, with whole numbers as numbers, times in nanoseconds, and None for an empty cell."""
    table = rows(command, path, "--columns", columns, "--time", "ns", "--no-formula-guard", *flags)
    return [tuple(int(c) if c.lstrip("-").isdigit() else c or None for c in row.values()) for row in table]
