"""Durations, dates, numbers and encodings, which are each read in one place."""

import pytest

from support.generators import put
from support.round_trips import cells
from support.tool import ROOT, run

MORNING = 1711706400 * 10**9  # 2024-03-29 10:00:00 UTC.
SECOND = 10**9


def marks(*times, column="timestamp"):
    return put("own", "".join([f"{column};event\n", *(f"{time};a\n" for time in times)]))


def times_in(path, *flags):
    lines = run("events", path, "--time", "ns", "--columns", "timestamp", *flags).stdout.split()
    return [int(line) for line in lines[1:]]


@pytest.mark.parametrize("text", ["1.5s", "1.5 s", "1500ms", "1500000us", "1500000µs", "15e8ns", "0.025m", ".025min"])
def test_every_flag_takes_the_same_durations(text):
    path = marks(0, 1_499_999_999, 1_500_000_000, column="timestamp_ns")
    assert times_in(path, "--from", text) == [1_500_000_000]
    run("record", "--write-every", text, "--", "true")
    run("top", ROOT / "tests/data/v1-captured.bin", "--once", "--interval", text)
    assert "--time-limit" not in run("schedule", path, "--time-limit", text, status=1).stderr


@pytest.mark.parametrize("text", ["-1s", "s", "1.5.1s", "1,5s", "nan", "nans", "1 week"])
def test_every_flag_refuses_what_is_no_duration(text):
    path = marks(0, column="timestamp_ns")
    for command, flag in ("events", "--from"), ("top", "--interval"), ("schedule", "--time-limit"):
        assert flag in run(command, path, f"{flag}={text}", status=2).stderr
    assert "--write-every" in run("record", f"--write-every={text}", "--", "true", status=2).stderr


def test_a_long_offset_keeps_every_nanosecond():
    year = 365 * 86400 * SECOND
    path = marks(0, year, year + 1, column="timestamp_ns")
    assert times_in(path, "--from", "31536000.000000001s") == [year + 1]
    assert times_in(path, "--from", "365d") == [year, year + 1]


@pytest.mark.parametrize(
    "text, seconds",
    [
        ("2024-03-29T10:00:00Z", 0),
        ("2024/3/29 10:00", 0),
        ("20240329T100000", 0),
        ("2024-Mar-29 10 AM", 0),
        ("29. 3. 2024, 11:00:00 GMT+1", 0),
        ("3/29/24 10:00:01\u202fp.m.", 12 * 3600 + 1),
        ("29/3/2024 15:30 +05:30", 0),
        ("Friday, March 29, 2024 02:00:00 -0800", 0),
        ("29-Mar-24", -10 * 3600),
        ("29 Sept 2024 10:00", 184 * 86400),
    ],
)
def test_dates_as_programs_write_them(text, seconds):
    assert times_in(marks(text)) == [MORNING + seconds * SECOND]


@pytest.mark.parametrize(
    "text", ["24-03-29", "3/4/24", "2024-111 10:00", "Mar 2024 10:00", "2024-03-29 2500", "45/3/2024"]
)
def test_a_date_is_never_guessed(text):
    assert f"the timestamp '{text}'" in run("info", marks(text), status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_half_a_surrogate_pair_is_replaced(encoding):
    content = "\ufefftimestamp_ns,event\n1,a\ud83db\udc00😀\n".encode(encoding, "surrogatepass")
    assert cells("events", put("own", content), "name") == [("a\ufffdb\ufffd😀",)]
