"""Inputs for the plots and the report, and a reader of pictures that knows only what their axes say."""

import re
import subprocess
import xml.etree.ElementTree as ET
from math import exp, log

from support.generators import kernel, kineto, launch, memory, put, span, step_mark
from support.tool import BUILD, run

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
BLUE, ORANGE, SKY, GREY = "#0072b2", "#e69f00", "#56b4e9", "#999999"
MIB = 1 << 20
RANGE = "user_annotation"
SCRIPT = "<script>document.title='owned'</script>"
HOSTILE = [SCRIPT, "</script><img src=x onerror=alert(1)>", "]]><!--", "a&amp;b\"'", "</title></svg>", "%s%n"]
UNFIT = {"bell\x07\x1b": "bell\u2407\u241b", "not\uffff": "not\ufffd", "bad\udcff": "bad\ufffd"}


def training(path="t.json", names=("mm", "relu", "add"), steps=12, slow=(7,), pid=9):
    """Each op has one inside it, launches a kernel, and takes memory. The first op of each step leaks its block."""
    events, now = [], 1000
    for step in range(steps):
        start = now
        for i, name in enumerate(names):
            length, number = 100 * (len(names) - i) + step + 5000 * (step in slow and not i), 100 * step + i + 1
            events += [span(name, now + 5, length), span("inner", now + 10, 20), launch(number, now + 12)]
            events += [kernel(f"{name}_kernel", number, now + 40 + 10 * i, 30 + 7 * i)]
            address = (1 + (i or len(names) + step)) * 8 * MIB
            events += [memory(now + 35, (i + 1) * MIB, address)]
            events += [memory(now + 90, -(i + 1) * MIB, address)] if i else []
            now += length + 10
        events.append(step_mark(step, start, now - start))
    text = kineto([{**event, "pid": pid} if event["pid"] == 9 else event for event in events])
    return put(path, text.encode().replace(b"\\udcff", b"\xff"))


def loop(path="t.json", steps=12, stalls=(), layers=2, loading=2000):
    """A training loop on a CPU, in which nothing is left to guess. Gives the file, and each step's µs by cause.

    A step fetches, runs each layer forward and then backward, updates, and logs with no op. It stalls in its fetch.
    """
    events, truth, now = [], [], 1000
    for step in range(steps):
        start, fetch = now, loading + 40_000 * (step in stalls)
        events.append(span("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", now, fetch, RANGE))
        now += fetch
        for layer in range(layers):
            events.append(span(f"nn.Module: Linear_{layer}", now, 1000, "python_function"))
            events.append(span("aten::mm", now, 1000, **{"Sequence number": step * layers + layer}))
            now += 1000
        for layer in reversed(range(layers)):
            link = {"Sequence number": step * layers + layer, "Fwd thread id": 1}
            events.append(span("autograd::engine::evaluate_function: MmBackward0", now, 2000, **link))
            events.append(span("MmBackward0", now, 2000, **link))
            now += 2000
        events += [span("Optimizer.step#SGD.step", now, 700, RANGE), span("aten::add_", now, 700)]
        events.append(span("log", now + 700, 1500, RANGE))
        now += 2200
        events.append(step_mark(step, start, now - start))
        truth.append(
            {"data": fetch, "forward": 1000 * layers, "backward": 2000 * layers, "optimizer": 700, "python": 1500}
        )
    return put(path, kineto(events)), truth


def host_ahead(path="t.json", steps=6):
    """The host takes 100 µs to launch each step's kernel, which takes 5 ms."""
    events = []
    for step in range(steps):
        now = 1000 + 100 * step
        events += [step_mark(step, now, 100), span("aten::mm", now + 10, 50), launch(step + 1, now + 20)]
        events.append(kernel("gemm", step + 1, 1030 + 5000 * step, 5000))
    return put(path, kineto(events))


def long_run(steps, ops, *more):
    subprocess.run([BUILD / "tests/programs/long_run", str(steps), str(ops), *more], check=True)


class Scale:
    """From pixels to values, by the first and the last tick."""

    def __init__(self, axes, which):
        self.label = axes.find(f"text[@class='{which}-label']").text or ""
        self.is_log = "log scale" in self.label
        unit = UNITS.get(self.label.rpartition("(")[2].rstrip(")"), 1)
        self.ticks = []
        for tick in axes.findall(f"text[@class='{which} faint']"):
            number, _, own = tick.text.partition(" ")
            value = float(number) * UNITS.get(own, unit)
            self.ticks.append((float(tick.get(which)), log(value) if self.is_log else value))

    @property
    def pixel(self):
        (a, low), (b, high) = self.ticks[0], self.ticks[-1]
        return (high - low) / (b - a)

    def __call__(self, place):
        value = self.ticks[0][1] + (float(place) - self.ticks[0][0]) * self.pixel
        return exp(value) if self.is_log else value


class Picture:
    def __init__(self, *args, panel=0):
        done = run("plot", *args)
        self.size, self.notes = len(done.stdout), done.stderr
        self.root = ET.fromstring(done.stdout)
        for element in self.root.iter():
            element.tag = element.tag.removeprefix("{http://www.w3.org/2000/svg}")
        axes = self.all("axes")[panel]
        self.x, self.y = Scale(axes, "x"), Scale(axes, "y")
        self.legend = {key[1].text: key[0].get("fill") or key[0].get("stroke") for key in self.all("key")}

    def all(self, kind):
        return self.root.findall(f".//*[@class='{kind}']")

    def text(self):
        return "\n".join(self.root.itertext())

    def stairs(self, path):
        """The level stretches of a path, as the values of (left, right, height)."""
        found = []
        for command, numbers in re.findall(r"([MHV])([-\d. ]+)", path.get("d")):
            if command == "M":
                x, y = numbers.split()
            elif command == "V":
                y = numbers
            else:
                found.append((self.x(x), self.x(numbers), self.y(y)))
                x = numbers
        return found

    def height_at(self, path, x):
        return next((height for left, right, height in self.stairs(path) if left <= x < right), 0)

    def cause_of(self, element, paint="fill"):
        return next(name for name, colour in self.legend.items() if colour == element.get(paint))

    def stacks(self):
        """By step, each cause's time."""
        found = {}
        for layer in self.all("layer"):
            for left, bottom, top, right in re.findall(r"M(\S+) (\S+?)V(\S+?)H(\S+?)V", layer.get("d")):
                step = round((self.x(left) + self.x(right)) / 2)
                found.setdefault(step, {})[self.cause_of(layer)] = self.y(top) - self.y(bottom)
        return found

    def lanes(self):
        """By each row's whole name, its bars as (cause, start, end)."""
        found = {}
        for row in self.all("row"):
            band, *bars = row.findall("rect")
            found[band[0].text] = [(self.cause_of(bar), *self.across(bar)) for bar in bars]
        return found

    def frames(self):
        """By each stack of a flame graph, its time."""
        drawn, above = {}, []
        for frame in sorted(self.all("stack"), key=lambda frame: float(frame.get("y"))):
            (start, end), y = self.across(frame), float(frame.get("y"))
            around = [path for path, top, a, b in above if top < y and a <= (start + end) / 2 <= b]
            path = (*max(around, key=len, default=()), frame[0].text.rsplit(": ", 1)[0])
            above.append((path, y, start, end))
            drawn[path] = end - start
        return drawn

    def across(self, rect):
        return self.x(rect.get("x")), self.x(float(rect.get("x")) + float(rect.get("width")))
