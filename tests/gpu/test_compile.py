"""torch.compile under `record`. It goes last, since compiling takes longest."""

from pathlib import Path

from support.device_work import by_profiler, by_tracetool
from support.tool import ROOT, info

JOB = ROOT / "tests/jobs/cuda/torch_job.py"


def test_compiled_code_has_its_result_its_steps_and_tritons_kernels(python, device, record, unrecorded, keep_log):
    alone = unrecorded(python, JOB, device, "compiled", "profile")
    assert record(python, JOB, device, "compiled", flags=["--warmup", "3"]).stdout == alone.stdout
    keep_log("compiled")
    facts = info("logs.bin")
    assert (facts["steps"], facts["lost"], facts["device_events_without_launch"]) == ("3", "0", "0")
    ours, theirs = by_tracetool("logs.bin").kernels, by_profiler(Path("trace.json").read_text()).kernels
    made = {name: count for name, count in theirs.items() if name.startswith("triton_")}
    assert {name: ours[name] for name in made} == made and (made or device != "cuda")
