"""Which kernels count as communication."""

import pytest

from support.generators import kernel, kineto, launch, put, span, step_mark
from support.round_trips import cells


def write(name):
    events = [step_mark(1, 0, 1000), span("Dispatch", 10, 20), launch(1, 15), launch(2, 20)]
    return put("trace.json", kineto([*events, kernel("gemm", 1, 100, 300), kernel(name, 2, 400, 500)]))


@pytest.mark.parametrize(
    ("name", "communicates"),
    [
        ("void deep_ep::intranode::dispatch<8, 512>(int4*)", True),
        ("void deep_ep::internode_ll::combine<false, 7168>(void*)", True),
        ("void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int const*)", True),
        ("void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>()", True),
        ("void userbuffers_fp16_sum_inplace_gpu_mc<8>(int)", True),
        ("void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", False),
        ("void block_all_reduce_sum(float*)", False),
    ],
)
def test_the_libraries_own_are_known(name, communicates):
    assert cells("gpu", write(name), "comm_ns") == [(500_000 * communicates,)]


def test_users_can_name_more_for_every_table():
    trace, more = write("void my::exchange<2>(int*)"), ("--comm", "none", "--comm", "*::exchange*")
    assert cells("gpu", trace, "compute_ns,comm_ns", *more) == [(300_000, 500_000)]
    assert ("communication", 500_000) in cells("breakdown", trace, "cause,time_ns", *more)
    assert cells("ranks", trace, "comm_ns", *more) == [(500_000,)]
    assert cells("gpu", trace, "comm_ns") == [(0,)]
