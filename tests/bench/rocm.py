"""rocprofv3's JSON and database to a summary, at a size and at ten times that."""

from harness import generate, megabytes, ours, race, report


def bench_rocm():
    print("rocprofv3 to a summary: 30,000 and 300,000 kernels, with their HIP and HSA calls")
    for form in "json", "rocpd":
        paths = [generate(f"rocprofv3-{steps}.{form}", "make_rocprofv3.py", form, steps) for steps in (60, 600)]
        jobs = [ours("summary", path, name=f"{megabytes(path):.0f} MB of {form}", rounds=3) for path in paths]
        small, large = race(*jobs)
        growth = large.megabytes / small.megabytes
        report(str(small))
        report(str(large), f"{growth:.2f} times the memory", "2 times", growth <= 2)
