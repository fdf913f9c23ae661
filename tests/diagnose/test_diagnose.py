"""A sample of `make diagnose`, and the rules by which it scores."""

import diagnose
import pytest
import scoring
from cases import CASES

from support.frameworks import needs_frameworks

BY_NAME = {case.name: case for case in CASES}
TRUTH = {
    "steps_seconds": 10,
    "causes": {"forward": 3, "backward": 6, "data": 0.4},
    "shift": None,
    "planted": {"function": "write_metrics_file", "file": "faults.py", "lines": [20, 23]},
}


@pytest.mark.slow
@needs_frameworks
@pytest.mark.parametrize(
    "name", ["plain-json_logging", "plain-keeps_tensors", "trainer-slow_collate", "lightning-saving"]
)
def test_a_planted_fault_is_found_with_its_place(name, tmp_path):
    case = BY_NAME[name]
    diagnose.record(case, tmp_path / name)
    score, tips = diagnose.judge(case, tmp_path / name)
    # Other tests take the processor, which is rightly a finding too.
    own = [tip for tip in tips if tip["tip"] not in ("cpu_contention", "slowdown")]
    assert scoring.score(case, diagnose.read_truth(tmp_path / name), own, []).right, tips
    assert score.errors and all(abs(error) < 0.25 for error in score.errors.values()), score.errors


@pytest.mark.parametrize(
    "findings, right",
    [
        ([("slow_line", "40% at /a/faults.py:23 in <genexpr>")], True),
        ([("slow_line", "40% in write_metrics_file"), ("float64", "")], True),
        ([("slow_line", "40% at /a/faults.py:230 in write_metrics_file_again")], False),
        ([("data_loader", "40% at faults.py:21")], False),
        ([("float64", ""), ("slow_line", "faults.py:21")], False),
        ([], False),
    ],
)
def test_a_fault_counts_only_as_the_first_finding_and_with_its_place(findings, right):
    tips = [{"tip": tip, "evidence": evidence} for tip, evidence in findings]
    assert scoring.score(BY_NAME["plain-json_logging"], TRUTH, tips, []).right == right
    assert scoring.score(BY_NAME["plain-healthy_mlp"], TRUTH, tips, []).right == (not findings)


def test_only_large_causes_are_compared_and_recomputing_counts_as_backward():
    seconds = {"forward": 3.3, "backward": 4, "recompute": 2, "data": 0.1}
    rows = [{"sess": "pid1", "cause": cause, "time_ns": str(int(time * 1e9))} for cause, time in seconds.items()]
    score = scoring.score(BY_NAME["plain-healthy_mlp"], TRUTH, [], rows)
    assert score.errors == pytest.approx({"forward": 0.1, "backward": 0})
    assert list(score.wrong_causes()) == ["forward"]


@pytest.mark.parametrize("step, placed", [(114, False), (115, True), (125, True), (126, False)])
def test_a_shift_must_be_placed_within_five_steps(step, placed):
    tips = [{"tip": "slowdown", "evidence": f"10% slower from step {step}"}]
    assert scoring.score(BY_NAME["plain-shift"], TRUTH | {"shift": 120}, tips, []).shift_placed == placed
