"""`diff` of times, on traces whose answers are known."""

import random

import pytest

from support import log_reference as ref
from support.generators import kineto, memory, put, span, step_mark, timed_run
from support.tool import rows, run

US = 1000
CLOSING = ["(common shift)", "(step)"]


def write(events, name="trace.json"):
    return put(name, kineto(events))


def test_diff_says_what_a_run_lacks():
    trace = write([span("a", 10, 5)])
    assert "the whole trace counts as one" in run("diff", trace, trace).stderr
    assert "no device work" in run("diff", trace, trace, "--clock", "device", status=1).stderr
    assert "no modules" in run("diff", trace, trace, "--by", "module", status=1).stderr
    assert "--memory" in run("diff", trace, write([memory(10, 512, 4096)], "blocks.json"), status=1).stderr


def changes(*args, **options):
    return {row["name"]: row for row in rows("diff", "--steps", "1-", *args, **options)}


def flagged(table):
    return [name for name, row in table.items() if row["significant"] == "1"]


def test_a_drift_is_the_common_shift_and_raises_no_alarm():
    got = changes(timed_run("a.json", 1), timed_run("b.json", 2, drift=1.3))
    assert flagged(got) == [] and float(got["(common shift)"]["ratio"]) == pytest.approx(1.3, rel=0.05)
    assert float(got["(step)"]["ratio"]) == pytest.approx(1.3, rel=0.05)


@pytest.mark.parametrize(("op", "factor"), [(3, 2), (11, 20), (7, 0.5)])
def test_one_changed_op_ranks_first_through_a_drift(op, factor):
    got = changes(timed_run("a.json", 1), timed_run("b.json", 2, drift=1.15, factors={op: factor}))
    assert next(iter(got)) == f"op{op}" and [name for name in flagged(got) if name != "(step)"] == [f"op{op}"]
    row = got[f"op{op}"]
    assert float(row["adjusted_ratio"]) == pytest.approx(factor, rel=0.1)
    assert float(row["ratio"]) == pytest.approx(int(row["b_ns"]) / int(row["a_ns"]), rel=1e-4)
    assert all(int(row["delta_ns"]) == int(row["b_ns"]) - int(row["a_ns"]) for row in got.values())


def test_a_gap_that_is_only_sampled_on_another_line_raises_no_alarm():
    def sampled(name, line, gap):
        records = [(ref.TRACK, "s", "1", "", "9"), *((ref.SITE, site, "", "", "") for site in ("", "op", line))]
        events = []
        for step in range(1, 9):
            at = 1000 * US * step
            events += [
                ref.Event(ref.ITER_START, at, step=step),
                ref.Event(ref.OP, at, site=1, step=step, far_id=step),
                ref.Event(ref.SPAN_END, at + 100 * US, far_id=step),
                ref.Event(ref.SAMPLE, at + 101 * US, site=2, step=step),
                ref.Event(ref.ITER_END, at + (100 + gap) * US, step=step),
            ]
        return put(name, ref.write([ref.names_block(records), ref.events_block(events)]))

    before = sampled("a.bin", "train.py:1", 50)
    assert flagged(changes(before, sampled("b.bin", "train.py:2", 50), "--by", "gap")) == []
    assert flagged(changes(before, sampled("b.bin", "train.py:2", 150), "--by", "gap")) == ["(train.py:2)", "(step)"]


def test_several_runs_a_side_find_what_one_cannot():
    a = [timed_run(f"a{i}.json", i) for i in range(3)]
    b = [timed_run(f"b{i}.json", 9 + i, drift=1.25) for i in range(3)]
    assert flagged(changes(a[0], b[0])) == []
    assert flagged(changes(*a, "--vs", *b)) == ["(common shift)", "(step)"]


def test_exact_changes_are_always_significant_and_a_missing_op_counts_as_zero():
    got = changes(timed_run("a.json", 1), timed_run("b.json", 1, calls={0: 2, 1: 0}))
    assert [(got[op]["a_calls"], got[op]["b_calls"], got[op]["changed"]) for op in ("op0", "op1", "op2")] == [
        ("1", "2", "calls"),
        ("1", "0", "calls"),
        ("1", "1", ""),
    ]
    assert got["op1"]["b_ns"] == "0"
    for name, size in ("a.json", 8), ("b.json", 9):
        write([span("aten::add", 10, 5, **{"Input Dims": [[size]], "Input type": ["float"]})], name)
    row = rows("diff", "a.json", "b.json")[0]
    assert (row["changed"], row["significant"], row["a_bytes"], row["b_bytes"]) == ("shapes", "1", "32", "36")


def test_a_threshold_gives_status_three_and_wrong_usage_two():
    a, b = timed_run("a.json", 1, steps=4), timed_run("b.json", 1, drift=1.2, steps=4)
    assert changes(a, b, "--fail-above", "10", status=3) == changes(a, b, "--fail-above", "30%")
    run("diff", b, a, "--fail-above", "0")
    for words in [a], [a, b, a], [a, b, "--vs"], [a, b, "--fail-above", "much"]:
        run("diff", *words, status=2)


def op(name, length, size=100, calls=1):
    return [(name, length, size)] * calls


def shaped_run(name, ops_of_step, steps=33):
    """`ops_of_step(step)` gives each op's name, its length, and the size of its input."""
    events, now = [], 1e6
    for step in range(steps):
        start = now
        for op_name, length, size in ops_of_step(step):
            events.append(span(op_name, now, round(length), **{"Input Dims": [[size]], "Input type": ["float"]}))
            now += round(length) + 1
        events.append(step_mark(step, start, now - start))
    return write(events, name)


def batch_run(name, batch, drift=1, fixed_ops=6):
    """Ten ops whose time goes with the batch, and some small ones, like an optimizer's, whose time does not."""
    ops = [(f"aten::batched{n}", 4 * batch * drift, batch) for n in range(10)]
    ops += [(f"aten::fixed{n}", 100 * drift, 7) for n in range(fixed_ops)]
    return shaped_run(name, lambda _: ops)


def verdict(*args):
    return run("diff", "--steps", "1-", *args).stderr.splitlines()[-1]


def test_the_common_shift_comes_only_from_ops_whose_work_is_the_same():
    got = changes(batch_run("a.json", 256), batch_run("b.json", 128, drift=1.1))
    assert float(got["(common shift)"]["ratio"]) == pytest.approx(1.1)
    row = got["aten::batched0"]
    assert [float(row["ratio"]), float(row["adjusted_ratio"])] == pytest.approx([0.55, 0.5], rel=0.01)
    assert got["(step)"]["significant"] == "1" and got["aten::fixed0"]["significant"] == "0"


def test_no_shift_is_taken_out_where_all_the_work_changed():
    a, b = batch_run("a.json", 128, fixed_ops=0), batch_run("b.json", 72, fixed_ops=0)
    got = changes(a, b)
    assert got["(common shift)"]["ratio"] == "1" and got["(step)"]["significant"] == "1"
    assert float(got["(step)"]["adjusted_ratio"]) == pytest.approx(72 / 128, rel=0.01)
    assert "none is taken out" in run("diff", a, b).stderr


@pytest.mark.parametrize("fixed_ops", [0, 6])
def test_a_slight_change_of_shapes_does_not_make_a_drift_significant(fixed_ops):
    a, b = batch_run("a.json", 128, 1, fixed_ops), batch_run("b.json", 127, 1.2, fixed_ops)
    assert changes(a, b)["(step)"]["significant"] == "0" and "cannot tell" in verdict(a, b)


def test_with_too_few_rows_for_a_shift_one_must_stand_out_from_the_others():
    def three_ops(name, *lengths):
        return shaped_run(name, lambda _: [(f"aten::op{n}", length, 8) for n, length in enumerate(lengths)])

    a = three_ops("a.json", 1000, 2000, 500)
    assert flagged(changes(a, three_ops("b.json", 1400, 2800, 800))) == []
    assert flagged(changes(a, three_ops("b.json", 1400, 2000, 500))) == ["aten::op0", "(step)"]


def test_no_change_is_claimed_only_where_the_step_has_not_moved():
    a = timed_run("a.json", 1)
    assert "no change" in verdict(a, timed_run("b.json", 1, drift=1.01))
    assert "cannot tell" in verdict(a, timed_run("b.json", 1, drift=0.7))
    assert "significant" in verdict(a, timed_run("b.json", 1, factors={11: 3}))


def test_top_keeps_the_closing_rows():
    a, b = timed_run("a.json", 1), timed_run("b.json", 2, factors={3: 3, 5: 4})
    assert list(changes(a, b, "--top", 2)) == ["op5", "op3", *CLOSING]
    assert list(changes(a, b, "--top", 0)) == CLOSING
    assert changes(a, b, "--top", 99) == changes(a, b)
    assert list(changes(a, b, "--top", 2, "--sort", "-b_ns")) == ["(step)", "(common shift)"]


def test_fail_on_change_goes_by_the_work_and_not_by_the_time():
    def status(ops, *flags, expected):
        changes("a.json", shaped_run("b.json", lambda _: ops), "--fail-on-change", *flags, status=expected)

    shaped_run("a.json", lambda _: op("aten::add", 10, calls=200) + op("aten::mm", 900), steps=4)
    status(op("aten::add", 30, calls=200) + op("aten::mm", 2700), expected=0)
    status(op("aten::add", 10, calls=201) + op("aten::mm", 900), "--top", 0, expected=3)
    status(op("aten::add", 10, calls=200) + op("aten::mm", 900, size=101), expected=3)
    assert "--fail-above" in run("diff", "--memory", "--fail-on-change", "a.json", "b.json", status=2).stderr


def test_batches_of_random_length_change_only_if_their_usual_length_does():
    def padded(name, seed, longest):
        rng = random.Random(seed)
        return shaped_run(name, lambda _: op("aten::add", 50, rng.randint(longest // 2, longest)), steps=100)

    a = padded("a.json", 0, 128)
    for seed in range(1, 6):
        assert changes(a, padded("b.json", seed, 128))["aten::add"]["changed"] == ""
    assert changes(a, padded("b.json", 1, 72))["aten::add"]["changed"] == "bytes"


def random_side(rng, prefix, ops_forward):
    """Runs whose ops differ from the usual by about as much as the thresholds, with their own share of evaluation."""
    factors = [rng.choice([1] * 6 + [0.7, 0.85, 1.12, 1.3]) for _ in range(10)]
    sizes = [rng.choice([100] * 9 + [90]) for _ in range(10)]
    period, drift = rng.choice([2, 3, 8]), rng.choice([1, 1, 1.15, 1.5])

    def ops(step):
        forward = [
            (f"aten::f{n}", 40 * 1.6**n * factors[n] * drift * rng.gauss(1, 0.02), sizes[n]) for n in range(ops_forward)
        ]
        return forward + op("autograd::engine::evaluate_function: MmBackward0", 3000 * drift) * (step % period > 0)

    return [shaped_run(f"{prefix}{n}.json", ops, steps=17) for n in range(rng.choice([1, 1, 2, 3]))]


def test_swapping_the_sides_changes_no_verdict():
    step_verdicts = set()
    for seed in range(40):
        rng = random.Random(seed)
        ops_forward = 10 if seed % 4 else 3  # Three are too few for a common shift.
        a, b = random_side(rng, "a", ops_forward), random_side(rng, "b", ops_forward)
        there, back = changes(*a, "--vs", *b), changes(*b, "--vs", *a)
        assert list(there) == list(back) and flagged(there) == flagged(back), seed
        for name, row in there.items():
            assert row["changed"] == back[name]["changed"]
            for ratio in "ratio", "adjusted_ratio":
                assert float(row[ratio]) * float(back[name][ratio]) == pytest.approx(1, rel=1e-4), (seed, name)
        step_verdicts.add(there["(step)"]["significant"])
    assert step_verdicts == {"0", "1"}


def test_a_rare_variant_that_only_one_run_tells_apart_changes_no_work():
    def with_extra(name, extra):
        backward = op("autograd::engine::evaluate_function: MmBackward0", 300)
        return shaped_run(name, lambda step: backward + op("aten::add", 5) * (2 + 30 * (step in extra)), steps=64)

    a, b = with_extra("a.json", range(30, 34)), with_extra("b.json", range(30, 35))
    assert [len({row["kind"] for row in rows("steps", name)}) for name in (a, b)] == [1, 2]
    assert [row["changed"] for row in changes(a, b).values() if row["changed"]] == []
