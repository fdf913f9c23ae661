"""A log that a release wrote opens, whole, in every later one. Never rewrite the files in tests/data: add to them."""

import gzip

import pytest

from support.tool import ROOT, info, parse, rows

DATA = ROOT / "tests" / "data"


@pytest.mark.parametrize("name", ["v1-captured", "v1-imported", "v1.1-captured", "v1.2-thinned", "v1.3-thinned"])
def test_a_released_log_gives_the_same_events(name):
    expected = parse(gzip.decompress((DATA / f"{name}.events.csv.gz").read_bytes()))
    log = DATA / f"{name}.bin"
    assert rows("events", log, "--keep-internal", "--columns", ",".join(expected[0])) == expected
    assert info(log).items() >= {"complete": "1", "unknown": "0", "events": str(len(expected))}.items()


@pytest.mark.parametrize(
    "name, args", [("summary", ["--steps", "all"]), ("memory", ["--by-step", "--steps", "4950-"]), ("outliers", [])]
)
def test_released_totals_give_the_tables_of_the_whole_log_that_they_were_made_from(name, args):
    expected = parse(gzip.decompress((DATA / f"v1.2-whole.{name}.csv.gz").read_bytes()))
    assert rows(name, DATA / "v1.2-thinned.bin", *args, "--columns", ",".join(expected[0])) == expected


def test_a_released_log_keeps_its_failed_requests_and_its_shapes():
    log = DATA / "v1.3-thinned.bin"
    assert [row["step"] for row in rows("memory", log, "--oom")] == [str(step) for step in range(3, 400, 7)]
    (product,) = [row for row in rows("summary", log, "--steps", "399") if row["name"] == "aten::mm"]
    assert float(product["flops"]) == 2 * 400 * 3 * 5
