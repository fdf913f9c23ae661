"""What a profiled line costs, beside line_profiler."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness import JOBS, TOOL, TORCH_PYTHON, output, report

JOB = JOBS / "lines_job.py"
ROUNDS = 4
CASES = {
    "straight": "a line",
    "calling": "with a call to every three lines",
    "sustained": "two million lines on end",
    "around_unmarked": "a line of an unmarked callee",
}


def with_line_profiler(python, release):
    """That Python, or an environment made from it in the current folder."""
    if not subprocess.run([python, "-c", "import line_profiler"], capture_output=True).returncode:
        return python
    folder = Path(f"venv-lines-{release}").absolute()
    output(python, "-m", "venv", folder)
    output(folder / "bin/pip", "install", f"line_profiler=={version('line_profiler')}")
    return folder / "bin/python"


def bench_lines():
    """A burst of lines fits in the thread's buffer. Lines on end also wait for the recorder."""
    print(f"Lines, against line_profiler {version('line_profiler')}")
    pythons = sys.executable, TORCH_PYTHON
    releases = {output(python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"): python for python in pythons}
    for release, given in releases.items():
        python = with_line_profiler(given, release)
        prefixes = {"bare": [], "tracetool": [TOOL, "record", "-q", "-o", "lines.bin", "--"], "line_profiler": []}
        times = {way: [] for way in prefixes}
        for _ in range(ROUNDS):
            Path("lines.bin").unlink(missing_ok=True)
            for way, prefix in prefixes.items():
                times[way].append(json.loads(output(*prefix, python, JOB, way)))
        for case, what in CASES.items():
            bare, us, them = (min(result[case] for result in times[way]) for way in prefixes)
            met = None if case == "around_unmarked" else us - bare <= (them - bare) / 4
            report(f"Python {release}: {what}", f"adds {us - bare:.0f} ns against {them - bare:.0f}", "a quarter", met)
