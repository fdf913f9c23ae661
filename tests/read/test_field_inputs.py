"""The small inputs in ../shared that each stand for a kind of misreading, with the values that come with them."""

import pytest

from support.round_trips import cells
from support.tool import run

SUMMARY, GPU, SCOPES = (
    "summary name,self_ns,gpu_ns,calls",
    "gpu span_ns,compute_ns,comm_ns,memory_ns,events",
    "summary name,total_gpu_ns --by scope",
)
JAX_OPS = [("dot", 1_200_000, 3), ("tanh", 300_000, 3)]
CASES = [
    ("merged.json", SUMMARY, [("aten::mm", 60_000, 300_000, 3), ("aten::bmm", 60_000, 1_200_000, 3)]),
    ("merged.json", "gpu sess,device", [("[TP00]", "cuda:0"), ("[TP01]", "cuda:1")]),
    ("ascend.json", GPU, [(700_000, 600_000, 0, 0, 2)]),
    ("ascend.json", "summary name,gpu_ns", [("aten::mm", 500_000), ("aten::relu", 100_000)]),
    ("rocprof.json", GPU, [(740_000, 500_000, 0, 200_000, 2)]),
    ("legacy.json", SUMMARY, [("aten::mm", 30_000, 500_000, 1)]),
    ("deepep.json", "gpu compute_ns,comm_ns", [(300_000, 700_000)]),
    ("pools.pickle", "whatif oom --capacity 400MiB --top 1", [(1,)]),
    ("pools.pickle", "whatif peak_reserved --top 1", [(838_860_800,)]),
    ("clock.json", "gpu span_ns,idle_ns,events", [(1_800_000, 600_000, 4)]),
    ("lostkernels.json", "info key,value", [("launches_without_kernel", 3)]),
    ("nvtxthread.sqlite", SCOPES, [("fwd", 100_000), ("bwd", 300_000)]),
    ("nvtxoverlap.sqlite", SCOPES, [("reqA", 100_000), ("reqB", 300_000)]),
    ("ranksdrop.json", "ranks rank,compute_ns", [(0, 300_000), (1, 900_000)]),
    ("xpu.json", "gpu device", [("xpu:0",)]),
    ("winpath.json", SUMMARY, [("aten::mm", 40_000, None, 1)]),
    ("winpath.json", "info key,value", [("repaired", 1)]),
    ("barena.json", "gpu compute_ns,events", [(70_000, 2)]),
    ("ortcomma.json", "summary name,self_ns", [("SequenceInsert", 30_000)]),
    ("jaxperfetto.json.gz", "info key,value", [("format", "jax"), ("steps", 3)]),
    ("jaxperfetto.json.gz", "summary name,self_ns,calls", JAX_OPS),
    ("jaxfolder", "summary name,self_ns,calls", JAX_OPS),
    ("jax.xplane.pb", "summary name,self_ns,calls", [("dot.1", 400_000, 1)]),
    ("pftrace.pftrace", "summary name,self_ns,calls", [("forward", 300_000, 1)]),
    ("rocprofv3.json", "gpu compute_ns", [(300_000,)]),
    ("rocpd.db", "gpu compute_ns", [(300_000,)]),
]


@pytest.mark.parametrize(("name", "question", "expected"), CASES)
def test_each_gives_its_right_value(shared, name, question, expected):
    command, columns, *flags = question.split()
    assert set(expected) <= set(cells(command, shared / "field/inputs" / name, columns, *flags))


@pytest.mark.parametrize(("name", "said"), [("nvprof.nvvp", "nvprof"), ("kernelcsv.csv", "nsys stats")])
def test_those_that_are_not_read_are_named(shared, name, said):
    error = run("gpu", shared / "field/inputs" / name, status=1).stderr
    assert said in error and "nsys export --type sqlite" in error
