"""`memory` and `lines` on real PyTorch. The program is tests/jobs/torch/memory.py."""

import json

import pytest

from support.jobs import cells
from support.tool import parse, rows, run
from support.torch_jobs import PROGRAMS, execute, line_of, needs_torch, once, record

pytestmark = needs_torch

MB = 1_000_000


@pytest.fixture(scope="session")
def runs(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    return folder, json.loads(execute(python, PROGRAMS / "memory.py", cwd=folder).stdout)


def by_line(*args):
    return {f"{row['file']}:{row['line']}": row for row in rows(*args)}


def at(mark):
    return line_of("memory.py", mark)


def test_a_line_has_its_callees_peak_and_views_count_once(runs):
    row = by_line("lines", runs[0] / "callee.bin")[at("the call")]
    assert (int(row["active_bytes.all.peak"]), int(row["net_bytes"])) == (100 * MB, MB)


def test_a_loop_that_keeps_its_losses_leaks_at_that_line_and_its_twin_does_not(runs):
    leaks = by_line("memory", "--leaks", runs[0] / "leaky.bin", "--device", "cpu")
    assert {line: row["bytes_per_step"] for line, row in leaks.items()} == {at("the loss"): "4"}
    assert "kept with their autograd graph" in leaks[at("the loss")]["cause"]
    assert not rows("memory", "--leaks", runs[0] / "fixed.bin")


def test_a_graph_that_is_never_run_backward_is_named_as_the_holder(runs):
    leaks = by_line("memory", "--leaks", runs[0] / "graph.bin", "--device", "cpu")
    assert {line: row["bytes_per_step"] for line, row in leaks.items()} == {
        at("the evaluation"): str(2 * 512 * 1024 + 4)
    }
    assert "an autograd graph holds these" in leaks[at("the evaluation")]["cause"]


def test_a_leak_has_the_op_that_grows_and_blames_no_graph_for_what_is_detached(runs):
    def found(name):
        return cells(rows("memory", "--leaks", runs[0] / name, "--device", "cpu"), "op", "bytes_per_step", "cause")

    assert found("detached.bin") == [("aten::cross_entropy_loss", "4", "")]
    assert [op for op, _, _ in found("joined.bin")] == ["aten::cat"]


def test_a_leak_without_steps_is_found_although_its_function_returns(runs):
    assert list(by_line("memory", "--leaks", runs[0] / "stepless.bin")) == [at("the results")]


@once
@pytest.mark.parametrize(
    "way, flags, device, mark",
    [
        ("in place", [], "rss", "the sum in place"),
        pytest.param("anew", [], "rss", "the new sum", marks=pytest.mark.slow),
        pytest.param("in place", ["--malloc"], "malloc", "the sum in place", marks=pytest.mark.slow),
    ],
)
def test_a_sum_of_losses_is_one_leak_at_its_line(python, way, flags, device, mark):
    record(python, "process_leaks.py", way, flags=flags)
    (row,) = rows("memory", "--leaks")
    assert (row["device"], f"{row['file']}:{row['line']}") == (device, line_of("process_leaks.py", mark))
    assert "carries every step's autograd graph" in row["cause"]


@once
def test_python_objects_that_are_kept_are_growth_of_the_process_at_no_guessed_line(python):
    record(python, "process_leaks.py", "bytes")
    (row,) = rows("memory", "--leaks")
    assert (row["device"], row["line"]) == ("rss", "")
    assert float(row["bytes_per_step"]) == pytest.approx(1 << 20, rel=0.05)


@once
def test_reading_through_a_mapped_data_set_is_no_leak(python):
    record(python, "process_leaks.py", "mapped")
    resident = [int(row["rss"]) for row in rows("memory", "--by-step")]
    done = run("memory", "--leaks")
    assert resident[-1] - resident[0] > 90 * MB
    assert not parse(done.stdout) and "nothing keeps growing" in done.stderr


def test_only_what_is_trained_is_a_parameter(runs):
    table = rows("memory", "--peak", "--by", "kind", runs[0] / "resumed.bin", "--steps", "2")
    kinds = {row["kind"]: int(row["bytes"]) for row in table}
    assert (kinds["parameter"], kinds["optimizer state"]) == (4000, 4000 + 4)


def test_the_peaks_kinds_have_the_sizes_of_pytorchs_own_tensors(runs):
    folder, sizes = runs
    table = rows("memory", "--peak", folder / "fixed.bin", "--steps", "5-9")
    kinds = {row["kind"]: 0 for row in table}
    for row in table:
        kinds[row["kind"]] += int(row["bytes"])
    assert (kinds["parameter"], kinds["optimizer state"]) == (sizes["all"], sizes["trained"])
    assert 0 < kinds["gradient"] <= sizes["trained"] and kinds["activation"] >= 512 * 1024 and kinds["temporary"]
    assert {f"{row['file']}:{row['line']}" for row in table if row["kind"] == "gradient"} == {at("the forward pass")}
    assert {row["module"][-2:] for row in table if row["kind"] == "parameter"} == {".0", ".2", ".4"}
    steps = rows("memory", "--by-step", folder / "fixed.bin", "--steps", "5-9")
    assert {row["peak"] for row in steps} == {str(sum(kinds.values()))}
    assert all(int(row["rss"]) > 50 * MB for row in steps)


def test_the_backward_pass_can_be_charged_to_the_forward_lines(runs):
    def allocated(*flags):
        table = by_line("lines", runs[0] / "fixed.bin", "--columns", "allocated_bytes.all.allocated", *flags)
        marks = "the forward pass", "the loss", "the backward pass"
        return [int(table[at(mark)]["allocated_bytes.all.allocated"]) for mark in marks]

    plain, charged = allocated(), allocated("--charge-forward")
    assert sum(plain) == sum(charged) and charged[0] > plain[0] and charged[1] > plain[1]
    assert charged[2] == 12 * 4  # The loss's own gradient, which no forward op made.
