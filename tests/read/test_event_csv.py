"""Events in long form: what `events` writes, a user's own, and either as a spreadsheet saves it."""

import csv
import gzip
import io
import json
import random
from datetime import datetime, timedelta, timezone

import pytest

from support.generators import SALUS_PHASES, TF_PHASES, executor_phases, kineto, memory, put, span, text, training_trace
from support.round_trips import TABLES, assert_survives_conversion, cells, tables
from support.tool import ROOT, info, run


def two_ranks():
    """They use the same correlation ids and addresses."""
    for rank in 0, 1:
        events = [span("early", 2 - rank, 1), *training_trace(rank, steps=2, roots=12)]
        events += [span(name, 900_000 + n, 1) for n, name in enumerate(["=1+1", "'=x", "-5", "'-5", " a ", "a\r\nb"])]
        events += [memory(1_000_000 + 90 * n, 64 - n % 2 * 128, 4096 * (n // 2 + 1)) for n in range(21)]
        put(f"ranks/{rank}.json", kineto(events, distributedInfo={"rank": rank}))
    run("import", "ranks", "-o", "ranks.bin")
    return "ranks.bin"


SOURCES = {
    "pytorch": two_ranks,
    "salus": lambda: put("input", text(executor_phases(1, SALUS_PHASES, steps=2, ops=12))),
    "tensorflow": lambda: put("input", text(executor_phases(1, list(TF_PHASES), steps=2, ops=12, sessions=[""]))),
    "c": lambda: ROOT / "tests/data/v1-captured.bin",
    "adapter": lambda: ROOT / "tests/data/v1.1-captured.bin",
}
NO_FAILED_REQUESTS = {"empty": ["memmap --failed", "failures"]}
ONLY_PHASES = {"empty": ["gpu", "memmap --failed", "iters"], "refused": ["memory", "memory --stats", "memmap"]}
OUTCOMES = {
    "pytorch": NO_FAILED_REQUESTS,
    "salus": ONLY_PHASES,
    "tensorflow": ONLY_PHASES,
    "c": {"empty": ["gpu"]},
    "adapter": NO_FAILED_REQUESTS,
}


@pytest.mark.parametrize("source", SOURCES)
def test_what_events_writes_gives_the_tables_of_its_source(source):
    path = SOURCES[source]()
    commands = [*TABLES, "pivot --durations", "memory --stats", "memmap", "memmap --failed", "failures", "iters"]
    run("events", path, "--keep-internal", "-o", "events.csv")
    assert tables("events.csv", commands, **OUTCOMES[source]) == tables(path, commands, **OUTCOMES[source])


@pytest.mark.parametrize("flags", ["--time ns", "--time rel", "--format tsv"])
def test_any_style_of_events_is_read(flags):
    path = two_ranks()
    written = run("events", path, *flags.split()).stdout
    assert run("pivot", "-", "--time", "rel", input=written).stdout == run("pivot", path, "--time", "rel").stdout


START = datetime(2024, 3, 29, 23, 59, 59, 990_000, timezone.utc)
HEADER = ["timestamp", "event", "step", "op", "kernel", "size", "address", "value"]
PHASES = ["queued", "running", "input", "done"]


def own_events():
    """Rows, and their pivot. The first op has neither the first phase nor the third."""
    rng, table, pivot, now = random.Random(4), [], [], START
    for step in 1, 2:
        for op in "conv", 'fc; "größe", 2', "=sum":
            times = []
            for phase in PHASES:
                now += timedelta(microseconds=rng.randrange(1, 900))
                has_it = pivot or phase in ("running", "done")
                times.append(int(f"{int(now.timestamp())}{now:%f}000") if has_it else None)
                table += [[now, phase, step, op, "K", "", "", ""]] * bool(has_it)
            pivot.append((step, op, *times))
        table += [
            [now, "alloc", step, "", "", 2048000, 4096 * step, ""],
            [now, "loss", step, "", "", "", "", 1234.5 / step],
        ]
    return table, pivot


def spell(table, header=HEADER, time=lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}", number=str, **dialect):
    out = io.StringIO()
    body = [[time(row[0]), *row[1:5], *(cell and number(cell) for cell in row[5:])] for row in table]
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([header, *body])
    return out.getvalue()


def german(number):
    return f"{number:,}".translate({44: ".", 46: ","})


SPELLINGS = {
    "plain": spell,
    "byte order mark, CRLF": lambda t: "\ufeff" + spell(t, lineterminator="\r\n"),
    "UTF-16 with tabs": lambda t: spell(t, delimiter="\t").encode("utf-16"),
    "old Mac": lambda t: spell(t, lineterminator="\r"),
    "German": lambda t: "sep=;\n" + spell(t, HEADER, lambda t: f"{t:%d.%m.%Y %H:%M:%S,%f}", german, delimiter=";"),
    "American": lambda t: spell(t, HEADER, lambda t: f"{t:%-m/%d/%y %I:%M:%S.%f %p}", "{:,}".format),
    "month names": lambda t: spell(t, time=lambda t: f"{t:%a, %d %b %Y %H:%M:%S.%f} GMT"),
    "zones": lambda t: spell(t, time=lambda t: t.astimezone(timezone(timedelta(minutes=-210))).isoformat()),
    "time.time()": lambda t: spell(t, time=lambda t: f"{int(t.timestamp())}.{t:%f}"),
    "a unit": lambda t: spell(t, ["Time (µs)", *HEADER[1:]], lambda t: f"{int(t.timestamp())}{t:%f}"),
    "headers": lambda t: spell(t, [f" {name.title()} " for name in HEADER], quoting=csv.QUOTE_ALL),
    "pandas' floats": lambda t: spell(t, number=lambda n: str(float(n))),
    "blank rows": lambda t: "\n,,,\n" + spell(t).replace("\n", "\n\n,,,,,,,\n"),
    "reversed": lambda t: spell(t[::-1]),
    "no last newline": lambda t: spell(t).rstrip(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_users_own_events_however_they_are_saved(spelling):
    table, pivot = own_events()
    path = put("own", SPELLINGS[spelling](table))
    done = run("pivot", path, "--time", "ns", "--no-formula-guard", "--format", "json")
    found = json.loads(done.stdout)
    assert list(found[0])[5:] == PHASES and not done.stderr
    assert {(row["step"], row["op"], *(row[phase] for phase in PHASES)) for row in found} == set(pivot)
    others = [row for row in cells("events", path, "event,name,size,address,value") if row[0] not in PHASES]
    assert set(others) == {
        *(("alloc", None, 2048000, 4096 * step, None) for step in (1, 2)),
        *(("counter", "loss", None, None, value) for value in ("1234.5", "617.25")),
    }


def test_a_users_own_events_survive_conversion():
    assert_survives_conversion(put("own", spell(own_events()[0])), empty=["gpu"])


def test_spans_pair_by_name_thread_and_duration():
    rows = ["0,start_iter,1,,", "1,cpu_start,1,a,", "2,cpu_start,2,a,", "3,cpu_end,1,a,", "4,cpu_end,2,a,"]
    rows += ["5,cpu_start,1,b,", "6,cpu_start,1,b,", "7,cpu_end,3,b,2", "9,cpu_end,1,b,", "9,cpu_end,1,c,"]
    path = put("own", "\n".join(["timestamp,event,thread,op,duration_ns", *rows, ""]))
    expected = [(0, "a", 1, 3), (0, "a", 2, 4), (0, "b", 5, 7), (0, "b", 6, 9)]
    assert cells("pivot", path, "step,kernel,cpu_start,cpu_end") == expected
    assert info(path)["unmatched_ends"] == "1"


def test_what_is_not_read_is_counted_or_named():
    content = "Run 7\n\ntimestamp,event,op,gpu\n1,a,x,0\n2,b,x\ntimestamp,event,op\nn/a,a,y\n3,b,y\n4,a,x\nTotal,\n5,b"
    done = run("info", put("own", content))
    for words in (
        "skipped 3 lines with no event, starting at own:1",
        "1 event with an impossible timestamp, starting at own:7",
        "cut off or still being written; read up to own:11",
        "columns that are not read: gpu",
        "read as nanoseconds",
        "ops run again with no step (1 time)",
        "in 1 case an op lacks the event that others begin with",
    ):
        assert words in done.stderr
    assert b"\nevents,4\n" in done.stdout


def test_a_file_cut_anywhere_gives_only_whole_rows():
    whole = run("events", two_ranks()).stdout
    lines = run("events", "-", "--columns", "timestamp,event,name", input=whole).stdout.split(b"\n")
    for size in range(len(whole) // 2, len(whole) // 2 + 400, 57):
        for part in whole[:size], gzip.compress(whole)[: size // 20]:
            done = run("events", "-", "--columns", "timestamp,event,name", input=part)
            found = done.stdout.split(b"\n")[:-1]
            assert len(found) > 5 and found == lines[: len(found)]


@pytest.mark.parametrize(
    "rows, message",
    [
        ("03/04/2024 10:00:00,a", "line 2: the timestamp '03/04/2024 10:00:00' could have the day or the month first"),
        ("13/04/2024 10:00:00,a\n04/14/2024 10:00:00,a", "line 3: the timestamp '04/14/2024 10:00:00' has its day and"),
        ("2023-02-29 10:00:00,a", "is no moment"),
        ("33:53.1,a", "has no date"),
        ("1.77963E+18,a", "has been rounded"),
        ("45380.98,a", "has no unit"),
        ('1,"a\nb"\r\n\r\n2,a,1.5', "line 5: the step '1.5' is not a whole number"),
        ("1,a,2.000", "may have decimals or thousands"),
        ("1,a,1,{]", "are not a JSON object"),
        ("1,a,1,,extra", "line 2: the row has 5 cells and the header 4"),
        ('1,a\n2,"b\n3,c', "line 3: a quote is never closed"),
        ('1,a"b', "line 2: a quote is in the middle of a cell"),
    ],
)
def test_bad_input_is_refused_with_its_line_and_cause(rows, message):
    stderr = run("info", put("own", f"timestamp,event,step,args\n{rows}\n"), status=1).stderr
    assert "own: line " in stderr and message in stderr


def test_two_columns_of_one_meaning_are_refused():
    assert "two columns are the timestamp" in run("info", put("own", "time,timestamp,event\n"), status=1).stderr
