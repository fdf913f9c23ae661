"""Our statistics and `whatif` against PyTorch's allocator on a real GPU. Each run takes under 3 GiB of it."""

import pytest

from support import allocator_runs as runs
from support.allocator_runs import MIB
from support.tool import ROOT, info, rows, run

JOB = ROOT / "tests" / "jobs" / "cuda" / "allocator_job.py"

pytestmark = pytest.mark.usefixtures("gpu")


def script_of(seed, **options):
    """A real stream is done when it likes, so the script waits for it at once."""
    return runs.random_script(seed, waits=False, **options)


@pytest.fixture
def record_plan(record, python):
    return lambda plan, **options: runs.play(lambda *args: record(python, JOB, *args, **options), plan)


@pytest.fixture
def compare_settings(unrecorded, python, figure):
    """Runs the script under each setting, beside whatif's rows from logs.bin. Gives the rows that are not exact."""

    def compare(name, script, has_fraction):
        release = info()["meta.torch"]
        settings = [it for it in runs.settings_of(release) if runs.is_predicted(it, release, has_fraction)]
        plan = [{"script": script, "conf": runs.conf_of(setting)} for setting in settings]
        results = runs.play(lambda *args: unrecorded(python, JOB, *args), plan)
        outcomes = list(zip(settings, runs.predictions(settings), results, strict=True))
        summary, wrong, is_close = runs.judge(outcomes)
        figure(name, summary)
        assert is_close, wrong
        return wrong

    return compare


def test_a_default_run_gives_the_statistics_and_predicts_the_other_settings(record_plan, compare_settings, figure):
    script = script_of(0)
    wrong, count = runs.wrong_statistics(record_plan({"script": script}))
    figure("memory statistics", f"{count - len(wrong)} of {count} equal torch.cuda.memory_stats")
    assert not wrong
    wrong = compare_settings("whatif", script, has_fraction=False)
    # Before 2.12, ties between blocks depend on where the driver would have put segments that the run never took.
    assert not wrong or runs.version(info()["meta.torch"]) < (2, 12)


def test_settings_from_the_environment_and_from_the_program_are_followed(record_plan):
    script = script_of(1)
    script.insert(1000, ("configure", "roundup_power2_divisions:4"))
    script.insert(500, ("configure", "expandable_segments:False,max_split_size_mb:32"))
    result = record_plan({"script": script}, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
    assert not runs.wrong_statistics(result)[0]
    own = rows("whatif", "--device", "cuda:0")[0]
    assert own["setting"] == "expandable_segments:True (then changed)"
    assert not runs.wrong_predictions(own, result)


def test_a_request_for_more_than_the_device_has_fails_in_the_model_too(record_plan):
    size = 1 << 42
    result = record_plan({"script": [*script_of(2, length=200), ("allocate", -1, size, 0)]})
    assert result["failed"] == [size]
    assert not runs.wrong_statistics(result)[0]
    (failure,) = rows("memory", "--oom")
    assert (failure["request"], failure["fragmented"]) == (str(size), "0") and failure["file"] == str(JOB)
    table = rows("whatif", "--device", "cuda:0")
    assert {(row["oom"], row["request"]) for row in table} == {("1", str(size))}
    assert not runs.wrong_predictions(table[0], result)


def test_a_memory_fraction_bounds_every_setting(record_plan, compare_settings):
    limit = 1400 * MIB
    script = [("limit", limit), *script_of(0), ("allocate", -1, limit, 0)]
    result = record_plan({"script": script})
    assert result["failed"] and result["statistics"]["num_alloc_retries"] > 1
    assert not runs.wrong_statistics(result)[0]
    own = rows("whatif", "--device", "cuda:0")[0]
    assert own["oom"] == "1" and int(own["peak_reserved"]) == result["statistics"]["reserved_bytes.all.peak"]
    if runs.version(info()["meta.torch"]) < (2, 6):
        pytest.skip("this PyTorch does not tell its memory fraction")
    assert abs(int(own["capacity"]) - limit) <= 1
    compare_settings("whatif under a memory fraction", script[: result["played"]], has_fraction=True)


def test_a_graphs_pool_is_its_own_until_the_graph_goes(record_plan):
    size, stream = 200 * MIB, runs.CAPTURE_STREAM
    script = []
    for graph in 1, 2:
        script += [("begin_capture", graph), ("allocate", graph, size, stream), ("free", graph), ("end_capture", graph)]
    script += [("allocate", 3, size, stream), ("free", 3), ("drop_graph", 1), ("empty_cache",)]
    result = record_plan({"script": script})
    assert result["statistics"]["reserved_bytes.large_pool.peak"] == 3 * size
    assert not runs.wrong_statistics(result)[0]
    if runs.version(info()["meta.torch"]) < (2, 8):
        pytest.skip("this PyTorch does not name a segment's pool")
    assert not runs.wrong_predictions(rows("whatif", "--device", "cuda:0")[0], result)
    assert "CUDA graphs', hold 20" in run("whatif").stderr  # 200 MiB, and perhaps a small segment.
