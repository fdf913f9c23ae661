"""`--format html` and the report's page: their content against the CSV tables, and their controls in Chromium."""

import json
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import specimens
from support.browser import Browser
from support.generators import kineto, put, span
from support.pictures import HOSTILE, SCRIPT, UNFIT, long_run, training
from support.python_jobs import PACKAGE, PYTHON, needs_package
from support.tool import ROOT, SANITIZED, rows, run

# One browser serves them all.
pytestmark = pytest.mark.xdist_group("html")
NAMES = [*HOSTILE, *UNFIT, "mm", "relu"]


class Page(HTMLParser):
    """Tables, by the label of their section, as rows of cells. A cell has its attributes, and its `text`."""

    def __init__(self, markup):
        super().__init__()
        self.tables, self.tags, self.label, self.cell = {}, [], "", None
        self.markup = markup if isinstance(markup, str) else markup.decode()
        self.feed(self.markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "section":
            self.label = dict(attributes)["aria-label"]
        elif tag == "tr":
            self.tables.setdefault(self.label, []).append([])
        elif tag in ("td", "th"):
            self.cell = {**dict(attributes), "text": ""}
            self.tables[self.label][-1].append(self.cell)

    def handle_endtag(self, tag):
        self.cell = None

    def handle_data(self, data):
        if self.cell is not None:
            self.cell["text"] += data

    def cells(self, label=""):
        head, *body = self.tables[label]
        return [{name["text"]: cell for name, cell in zip(head, row, strict=True)} for row in body]

    def values(self, label=""):
        return [{name: cell.get("title", cell["text"]) for name, cell in row.items()} for row in self.cells(label)]


def same_rows(shown, table):
    return shown and shown == [{name: row[name] for name in shown[0]} for row in table]


def bar(cell):
    return float(re.fullmatch(r"--bar:([\d.]+)%", cell["style"])[1])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if SANITIZED or not shutil.which("chromium"):
        pytest.skip("needs chromium, which would see the same pages under a sanitizer")
    browser = Browser("chromium", tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def report(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run("report", training(folder / "<b>.json", NAMES), "-o", folder / "report.html")
    return folder / "report.html"


@pytest.mark.parametrize("command", ["summary", "steps", "pivot", "memmap", "gpu", "info"])
def test_a_table_keeps_every_exact_value(command):
    log = training(names=HOSTILE)
    page = Page(run(command, log, "--format", "html").stdout)
    assert same_rows(page.values(), rows(command, log, "--no-formula-guard"))
    assert page.tags.count("script") == 1 and "img" not in page.tags


def test_a_share_has_a_bar_and_a_time_has_its_unit():
    run("summary", training(), "--clock", "host", "-o", "t.html")
    cells = Page(Path("t.html").read_text()).cells()
    assert [bar(row["percent"]) for row in cells] == [round(float(row["percent"]["title"]), 1) for row in cells]
    assert (cells[0]["name"]["text"], cells[0]["self_ns"]["text"]) == ("mm", "8.43 ms")


@needs_package
def test_lines_are_a_listing_with_bars_alone_and_in_the_report():
    source = [
        "import time, tracetool",
        "@tracetool.profile",
        "def f():",
        "    time.sleep(0.02)  # <b>",
        "    time.sleep(0.01)",
        "f()",
    ]
    run("record", "--", PYTHON, put("job.py", "\n".join(source) + "\n"))
    times = {row["line"]: int(row["time_ns"]) for row in rows("lines") if row["time_ns"]}
    for command, label in ("lines", ""), ("report", "Lines"):
        cells = Page(run(command, "--format", "html").stdout).cells(label)
        assert [row["code"]["text"] for row in cells[1:]] == source[1:5]
        bars = {row["line"]["text"]: bar(row["time_ns"]) for row in cells[-2:]}
        assert bars == {line: pytest.approx(100 * times[line] / max(times.values()), abs=0.1) for line in ("4", "5")}


@pytest.mark.parametrize("flags", [[], ["--steps", "2-8", "--drop", "relu"]])
def test_the_report_has_the_commands_own_tables(flags):
    log = training()
    page = Page(run("report", log, "--format", "html", *flags).stdout)
    commands = re.findall(r'class="table" aria-label="(.*)">\n<code>tracetool (.*)</code>', page.markup)
    shown = {label: command.replace("--format table", "--format csv").split() for label, command in commands}
    assert {"The run", "Slow steps", "By type", "Between ops", "Devices", "Kernels", "Live at the peak"} <= set(shown)
    for label in page.tables:
        assert same_rows(page.values(label), rows(*shown[label], log, *flags)), label
    assert page.tags.count("svg") == 6 and " ".join(["report", *flags]) in page.markup
    findings = re.sub("<.*?>", "", page.markup.split('class="findings">')[1].split("</ul>")[0])
    assert "Step 7 took 5.65 ms" in findings and "more in mm" in findings and "cuda:0 of pid9 peaks at" in findings


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_the_report_of_a_thinned_log_covers_the_steps_that_the_commands_do(version):
    log = ROOT / f"tests/data/v{version}-thinned.bin"
    page = Page(run("report", log, "--format", "html").stdout)
    assert same_rows(page.values("By type"), rows("summary", log))
    assert same_rows(page.values("Between ops"), rows("summary", "--by", "gap", log))


def test_lines_are_listed_whatever_other_events_their_pass_has():
    log = put("log.bin", specimens.recorded())
    expected = rows("lines", log)
    assert {row["line"] for row in expected} >= {"2"}
    assert "x = y @ y" in run("report", log, "--format", "html").stdout.decode()
    # A log leaves out the weights and tensors that `lines` has no use for, and a CSV file does not.
    assert rows("lines", put("events.csv", run("events", log).stdout), "--columns", "line,hits") == [
        {"line": row["line"], "hits": row["hits"]} for row in expected
    ]


def test_the_report_says_what_it_cannot_show_and_what_was_lost():
    log = put("t.json", kineto([span("a", 1, 5), span("b", 9, 5)])[:-20])
    done = run("report", log, "--format", "html")
    markup = done.stdout.decode()
    absent = dict(re.findall(r"<li><b>(.*?)</b>: (.*)</li>", markup.split("Not shown</h2>")[1]))
    assert absent["Memory over time"].startswith("the trace has no allocations")
    assert "no steps" in absent["Step time"] and "no device work" in absent["Devices"]
    assert ">Memory</h2>" not in markup and ">Ops</h2>" in markup
    assert unescape(re.search('class="warning">(.*)</li>', markup)[1]) in done.stderr and "cut off" in done.stderr


def test_a_shaped_report_is_still_its_first_table():
    page = Page(run("report", training(), "--format", "html", "--top", "2").stdout)
    assert [row["item"] for row in page.values()] == ["run", "before the first step"]


def test_a_long_log_is_sampled_for_two_plots_but_not_for_its_tables():
    long_run(240, 1000)
    page = Page(run("report", "--format", "html").stdout)
    assert same_rows(page.values("By type"), rows("summary"))
    (first, last), again = re.findall(r"drawn from steps (\d+)-(\d+)", page.markup)
    assert again == (first, last) and f"host ({(int(last) - int(first) + 1) * 1000} ops)" in page.markup
    assert int(first) > 0 and len(page.markup) < 1 << 20


def test_a_table_of_many_rows_is_cut_and_says_so():
    log = put("t.json", kineto([span(f"op{i}", 10 * i + 1, 5) for i in range(5000)]))
    page = Page(run("report", log, "--format", "html").stdout)
    assert 100 < len(page.values("By type")) < 1000 and "the first of 5000 rows" in page.markup


def test_the_report_opens_offline_without_complaint_and_names_stay_text(browser, report):
    browser.open(report)
    assert browser.complaints() == [] and browser.requests() == [report.as_uri()]
    assert browser.value("[document.title, document.scripts.length, document.images.length]") == ["<b>.json", 1, 0]
    assert {*HOSTILE, *UNFIT.values()} <= set(browser.texts("[aria-label='By type'] td:first-child"))
    assert f"{SCRIPT}#1" in browser.texts(".op text")
    assert browser.texts("h2")[0] == "Findings" and SCRIPT in browser.texts(".findings b")
    assert browser.value("[...document.links].every(link => document.querySelector(link.hash))")


def test_a_column_sorts_by_its_values_and_the_filter_hides_rows(browser, report):
    browser.open(report)
    table = Page(report.read_text()).values("By type")
    part, column = "[aria-label='By type']", list(table[0]).index("self_ns") + 1
    ascending = sorted(table, key=lambda row: int(row["self_ns"]))
    for expected in ascending[::-1], ascending, table:
        browser.click(f"{part} th:nth-child({column}) button")
        assert browser.texts(f"{part} td:first-child") == [row["name"] for row in expected]
    browser.click(f"{part} input")
    browser.call("Input.insertText", text="SCRIPT")
    assert sorted(browser.texts(f"{part} td:first-child")) == sorted(HOSTILE[:2])
    assert browser.texts(f"{part} output") == [f"2 of {len(table)} rows"] and browser.complaints() == []


def test_the_slider_moves_through_the_maps(browser, report):
    browser.open(report)
    areas = []
    for across, step in (0.001, 0), (0.45, 5), (0.999, 11):
        browser.click(".maps input", across)
        (label,) = browser.texts(".maps output")
        assert f"after step {step} of pid9: {step + 1} MiB in use" in label
        assert label.endswith(*browser.texts(".hover.current"))
        shape = browser.value("document.querySelector('.maps path:last-child').getAttribute('d')")
        areas.append(sum(map(int, re.findall(r"h(\d+)", shape))))
    assert [area / areas[0] for area in areas] == pytest.approx([1, 6, 12], rel=0.1)
    assert browser.complaints() == []


def brightness(browser, selector, style):
    colour = browser.value(f"getComputedStyle(document.querySelector({json.dumps(selector)})).{style}")
    return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3


def is_dark(browser, paper=("body", "backgroundColor"), inks=(("td", "color"), ("svg text", "fill"))):
    ground = brightness(browser, *paper)
    assert all(abs(brightness(browser, *ink) - ground) > 150 for ink in inks)
    return ground < 128


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_and_then_the_button(browser, report, scheme):
    browser.open(report, scheme)
    assert is_dark(browser) == (scheme == "dark")
    browser.click("nav button")
    assert is_dark(browser) != (scheme == "dark")
    run("plot", "steps", training(), "-o", "p.svg")
    browser.open(Path("p.svg"), scheme)
    assert is_dark(browser, (".paper", "fill"), [("text", "fill")]) == (scheme == "dark")


@needs_package
def test_what_a_notebook_shows_takes_its_colours_and_leaves_it_alone(browser):
    program = "import tracetool; t = tracetool.load('t.json'); t.report('r.html'); "
    program += "print(t.summary()._repr_html_(), t.plot('steps')._repr_svg_())"
    training()
    settings = {"PYTHONPATH": str(PACKAGE), "PYTHONUTF8": "1"}
    shown = subprocess.run([PYTHON, "-c", program], env=settings, check=True, capture_output=True).stdout.decode()
    assert Path("r.html").read_bytes() == run("report", "t.json", "--format", "html").stdout
    assert "script" not in Page(shown).tags
    own = "<div id=own><p class='note title label'>a</p><table><tr><th>b<td class='text bar'>c</table></div>"
    styles = """[...document.querySelectorAll('html, body, #own *')].map(e => getComputedStyle(e)).map(style =>
        [...style].filter(name => !/size$|height|width|origin/.test(name)).map(name => style.getPropertyValue(name)))"""
    for ground, ink in ("#fff", "#000"), ("#111", "#eee"):
        notebook = f"<!DOCTYPE html><meta charset=utf-8><body style='background:{ground};color:{ink}'>{own}"
        browser.open(put("plain.html", notebook))
        before = browser.value(styles)
        browser.open(put("notebook.html", notebook + shown))
        assert browser.value(styles) == before
        assert is_dark(browser, inks=[(".tt-table td", "color"), (".tt-table th", "color")]) == (ground == "#111")
