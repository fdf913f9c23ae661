"""Every text input, in every form that consoles, editors and Windows give it, has the table of the clean file."""

import bz2
import gzip
import json
import re

import pytest

from support import specimens
from support.generators import kineto, put, span
from support.tool import info, rows, run


def pretty(source, **style):
    return json.dumps(json.loads(source), **{"indent": 1, "ensure_ascii": False, **style}) + "\n"


def reordered(source):
    return json.dumps(json.loads(source, object_pairs_hook=lambda pairs: dict(reversed(pairs))))


TEXT = {"salus": specimens.salus, "tensorflow": specimens.tensorflow, "csv": specimens.own_csv}
JSON = {name: getattr(specimens, name) for name in ("pytorch", "onnxruntime", "jax", "timeline", "graph")}
SOURCES = TEXT | {name: lambda make=make: pretty(make()) for name, make in JSON.items()}
PREAMBLE = '{"lr": 0.1, "layers": [\n2]}\n' + "Collecting a package, at the time of no event [1/3] {\n" * 3000


def each_line(before, after=""):
    return lambda source: "".join(f"{before}{line}{after}\n" for line in source.splitlines())


def members(compress):
    return lambda source: b"".join(compress(source.encode()[at : at + 97]) for at in range(0, 3 * len(source), 97))


FORMS = {
    "CRLF": lambda s: s.replace("\n", "\r\n"),
    "BOM": lambda s: "\ufeff" + s,
    "coloured lines": each_line("\x1b[1;32m", "\x1b[0m"),
    "coloured words": lambda s: re.sub(r"\w+|[{[]", "\x1b[34m\\g<0>\x1b[m", s),
    "torchrun's prefix": each_line("[rank0]: "),
    "mpirun's prefix": each_line("[1,0]<stdout>:"),
    "srun's prefix": each_line(" 3: "),
    "Ray's prefix": each_line("\x1b[36m(Trainer pid=12)\x1b[0m "),
    "Compose's prefix": each_line("trainer-1  | "),
    "blank lines": lambda s: "\n \n" + s.replace("\n", "\n\n"),
    "thousands of lines first": lambda s: PREAMBLE + s,
    "no final newline": lambda s: s.rstrip(),
    "gzip members": members(gzip.compress),
    "bzip2 streams": members(bz2.compress),
    "UTF-16": lambda s: s.replace("\n", "\r\n").encode("utf-16"),
    "all at once": lambda s: gzip.compress(each_line("[rank0]: \x1b[2m", "\x1b[0m\r")(PREAMBLE + s).encode("utf-16")),
}
JSON_FORMS = {
    "one line": lambda s: pretty(s, indent=None, separators=(",", ":")),
    "tabs and escapes": lambda s: pretty(s, indent="\t", ensure_ascii=True),
    "sorted keys": lambda s: pretty(s, sort_keys=True),
    "reversed keys": reordered,
}


def table(kind, content):
    command = ["schedule", "--order"] if kind == "graph" else ["events", "--keep-internal"]
    found = rows(*command, put("input", content))
    return [row | {"args": row.get("args") and json.loads(row["args"])} for row in found]


@pytest.mark.parametrize("kind", SOURCES)
def test_each_form_gives_the_table_of_the_clean_file(kind):
    source = SOURCES[kind]()
    expected = table(kind, source)
    assert len(expected) > 3
    for name, form in (FORMS | (JSON_FORMS if kind in JSON else {})).items():
        assert table(kind, form(source)) == expected, name


@pytest.mark.parametrize("kind", SOURCES)
def test_names_may_be_in_any_script(kind):
    source = SOURCES[kind]().replace("dot", "数").replace("fc", "数")
    name = "층_طبقة_слой_परत_😀"
    expected = json.loads(json.dumps(table(kind, source), ensure_ascii=False).replace("数", name))
    assert name in str(expected)
    for encoding in "utf-8", "utf-16":
        assert table(kind, source.replace("数", name).encode(encoding)) == expected


def test_a_consoles_other_lines_are_counted():
    lines = each_line("[rank0]: ")(specimens.own_csv()).splitlines(keepends=True)
    lines.insert(2, "[rank1]: 2024-03-29 23:33:53.088091,queued,1,other,Conv,\n")
    done = run("info", put("out.txt", "starting\n\n" + "".join(lines)))
    assert b"\nevents,4\n" in done.stdout and "skipped 2 lines with no event, starting at out.txt:1" in done.stderr


def test_a_long_line_behind_a_prefix_is_whole():
    source = kineto([span(f"op{n}", n, 1) for n in range(50_000)])
    assert len(source) > 4 << 20 and info(put("out.txt", f"\x1b[2m0: {source}\x1b[0m"))["cpu_ops"] == "50000"


def test_an_error_in_a_consoles_text_says_where_its_places_count_from():
    said = run("info", put("out.txt", 'one\ntwo\n0: {"traceEvents": [{"ph": ?}]}\n'), status=1).stderr
    assert re.search(r"out\.txt: byte 24: invalid JSON.*from line 3", said)


@pytest.mark.parametrize("header", ["note: a,time,event,op", "id|time|event|op"])
def test_a_first_column_is_not_taken_for_a_prefix_nor_a_name_for_a_colour(header):
    row = "x,1,done,\x1b[1mbold".replace(",", "|" if "|" in header else ",")
    assert [row["op"] for row in rows("events", put("own", f"{header}\n{row}\n" * 2))] == ["\x1b[1mbold"] * 2
