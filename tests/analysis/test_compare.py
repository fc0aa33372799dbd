"""Comparisons of made-up runs whose gaps are known, and of published results."""

import itertools
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlptools
from compliance.make_samples import event, llama_run, write, write_result
from mlptools.analysis.compare import PARTS
from tests.analysis.helpers import compared, delayed
from tests.helpers import changed, cli, cli_json, succeeded, without
from tests.short_runs import head


def parts(gap):
    return {part: round(getattr(gap, part), 3) for part in PARTS if abs(getattr(gap, part)) > 1e-3}


def result(system, minutes, **fields):
    runs = [llama_run(seed, minutes + seed / 10) for seed in range(10)]
    return write_result(Path("Org"), runs, system, **fields)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (llama_run(minutes=72, evaluations=18), {"convergence": 11, "evaluation": 1}),
        (llama_run(minutes=72), {"throughput": 11, "evaluation": 1}),
        (delayed(llama_run(), "eval_accuracy", 3, 5), {"evaluation": 5}),
        (delayed(llama_run(), "block_start", 3, 5), {"other": 5}),
        (delayed(llama_run(), "init_stop", 0, 5), {}),
    ],
)
def test_each_cause_lands_in_its_own_part(other, expected):
    assert parts(compared(llama_run(), other).gaps[0]) == expected


RUNS = st.tuples(st.integers(1, 500), st.integers(1, 30), st.sampled_from([(), ("eval_start",), ("block_start",)]))


@settings(derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(RUNS, RUNS)
def test_the_parts_add_up_and_swapping_changes_only_their_signs(one, other):
    runs = [without(llama_run(1, minutes, evaluations), *lost) for minutes, evaluations, lost in (one, other)]
    (gap,), (swapped,) = compared(*runs).gaps, compared(*reversed(runs)).gaps
    assert sum(getattr(gap, part) for part in PARTS) == pytest.approx(gap.minutes, abs=1e-9)
    assert gap.minutes == pytest.approx(other[0] - one[0])
    assert [getattr(swapped, part) for part in PARTS] == [-getattr(gap, part) for part in PARTS]


@pytest.mark.parametrize("lost", [("eval_start",), ("eval_start", "block_start", "block_stop")])
def test_an_evaluation_that_a_log_does_not_show_is_not_invented(lost):
    comparison = compared(llama_run(), without(llama_run(), *lost))
    assert [side.eval_minutes for side in comparison.sides] == [pytest.approx(5), None]
    assert parts(comparison.gaps[0]) == {} and "does not show when it evaluates" in comparison.gaps[0].notes[0]


def test_a_blocks_own_count_and_evaluation_off_the_clock_change_nothing():
    events = llama_run()
    sized = [each | {"metadata": {"samples_count": 12288}} if "block" in each["key"] else each for each in events]
    end = events[-1]["time_ms"]
    late = [*events, event("eval_start", None, end + 1), event("eval_stop", None, end + 600_000)]
    assert [parts(gap) for gap in compared(events, sized, late).gaps] == [{}, {}]


def test_results_with_a_factor_a_spread_and_system_files():
    one, near, larger = result("one", 60), result("near", 60.1), result("larger", 40, number_of_nodes="2")
    (near / "scaling.json").write_text('{"scaling_factor": 1.001}')
    document = cli_json("compare", one, near, larger)
    first, close, far = document["sides"][0], *document["gaps"]
    assert (document["schema"], first["minutes"], first["progress"]) == (1, pytest.approx(60.45), 15 * 12288)
    assert close["scaling"] == pytest.approx(0.06055) and close["is_within_spread"] and not far["is_within_spread"]
    assert first["throughput_per_accelerator"] == pytest.approx(15 * 12288 / (60.45 * 55) / 8, rel=1e-4)
    assert (close["scaling_efficiency"], far["scaling_efficiency"]) == (
        None,
        pytest.approx(60.45 / 40.45 / 2, rel=1e-4),
    )
    text = succeeded(cli("compare", one, near, larger)).stdout
    assert "C is 20.00 min (33.1%) faster than A, mostly by training throughput" in text
    assert text.count("within the spread between runs") == 1


def test_settings_the_reference_step_times_and_a_slow_block():
    steps = [event("tracked_stats", {"train_step_time": seconds}) for seconds in (0.5, 0.6, 9)]
    other = (
        delayed(llama_run(opt_base_learning_rate=0.001, note="\x1b[2J", max_steps=1.2e6), "block_stop", 4, 3) + steps
    )
    comparison = compared(llama_run(), other)
    assert [(each.key, each.values) for each in comparison.settings] == [
        ("note", [None, "\x1b[2J"]),
        ("opt_base_learning_rate", [0.0008, 0.001]),
    ]
    first, second = comparison.sides
    assert (first.differences_from_reference, first.slow_blocks, first.step_seconds) == ([], [], None)
    assert [(each.key, each.reference) for each in second.differences_from_reference] == [
        ("opt_base_learning_rate", 8e-4)
    ]
    (block,) = second.slow_blocks
    assert (block.progress, block.minutes_lost, second.step_seconds) == (5 * 12288, pytest.approx(3), 0.6)
    text = cli("compare", "0.log", "1.log").stdout
    assert "1.8 times as slow as its neighbours" in text and "\x1b" not in text


def in_epochs(events):
    return [each | {"metadata": {"epoch_num": 1}} if each["key"] == "eval_accuracy" else each for each in events]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (changed(llama_run(), "submission_benchmark", value="flux1"), "different benchmarks"),
        (in_epochs(llama_run()), "different units, so their times cannot be compared: samples in a.log and epochs"),
        (head(), "b.log does not show how far it trained, or how fast: no evaluation or block counts its progress"),
        (head() * 2, "b.log does not show how far it trained, or how fast: a second run begins"),
        ([], "the file is empty"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, words):
    done = cli("compare", write(Path("a.log"), llama_run()), write(Path("b.log"), other))
    assert done.returncode == 2 and words in done.stderr and done.stdout == ""


def test_a_folder_without_one_result_or_with_a_broken_factor_is_refused():
    one, two = result("one", 60), result("two", 60)
    assert "holds 2 results; name the folder of one" in cli("compare", one, "Org").stderr
    (two / "scaling.json").write_text("{")
    assert "has no score: scaling.json cannot be used: it is not valid JSON" in cli("compare", one, two).stderr


@pytest.mark.matrix
def test_every_published_result_from_round_4_on(published):
    sides = {}
    for folder in sorted(published.glob("training_[4-9]*/*/results/*/*")):
        if folder.is_dir() and mlptools.score_results(folder)[0].minutes is not None:
            sides.setdefault(folder.name, []).append(folder)
    pairs = [pair for folders in sides.values() for pair in itertools.pairwise([*folders, folders[0]])]
    refusals = []
    for pair in pairs:
        try:
            comparison = mlptools.compare_runs(*pair)
        except mlptools.CheckError as error:
            refusals.append(str(error))
            continue
        side, (gap,) = comparison.sides[0], comparison.gaps
        assert sum(getattr(gap, part) for part in PARTS) == pytest.approx(gap.minutes, abs=1e-9)
        assert side.train_minutes > 0.5 * side.raw_minutes and side.other_minutes > -1e-9, side
    assert len(pairs) > 60 and refusals == []


def test_evaluation_that_a_log_does_not_show_is_unknown_and_not_zero():
    logs = write(Path("a.log"), llama_run()), write(Path("b.log"), without(llama_run(), "eval_start"))
    assert ["evaluation", "unknown"] in [line.split() for line in succeeded(cli("compare", *logs)).stdout.splitlines()]


def test_a_reference_rate_for_one_sample_is_compared_for_the_whole_batch(published):
    folder = published / "training_4.0/Quanta_Cloud_Technology/results/D74H-7U/stable_diffusion"
    (difference,) = mlptools.compare_runs(folder, folder).sides[0].differences_from_reference
    assert (difference.value, difference.reference) == pytest.approx((1e-7 * 512, 1.25e-7 * 512))


def test_runs_with_one_seed_are_named_with_the_evaluation_at_which_they_part():
    assert compared(llama_run(1), llama_run(2)).gaps[0].shared_seeds == []
    (same,) = compared(llama_run(1), llama_run(1, minutes=70)).gaps[0].shared_seeds
    assert (same.seed, same.paths, same.evaluations, same.parting) == (1, ["0.log", "1.log"], 15, None)
    assert "0.log and 1.log share seed 1, and agree on 15 evaluations" in cli("compare", "0.log", "1.log").stdout

    compared(llama_run(1), changed(llama_run(1), "eval_accuracy", 2, value=7.5))
    parting = cli_json("compare", "0.log", "1.log")["gaps"][0]["shared_seeds"][0]["parting"]
    assert (parting["number"], parting["progress"], parting["values"][1]) == (3, [36864, 36864], 7.5)
    text = cli("compare", "0.log", "1.log").stdout
    assert "differ first at evaluation 3: " in text and "against 7.5 at 36864 samples" in text


def with_evaluation_steps_alone(events):
    """As NVIDIA's logs of round 5.0: no block_stop and no eval_start, but a record at the end of each validation step."""
    starts = [each["time_ms"] for each in events if each["key"] == "eval_start"]
    steps = [event("tracked_stats", {"validation_step_time": 2.0}, start + 2000) for start in starts]
    return sorted([*without(events, "block_stop", "eval_start"), *steps], key=lambda each: each["time_ms"])


def test_an_evaluations_own_steps_show_when_it_began():
    slow = with_evaluation_steps_alone(delayed(llama_run(), "eval_accuracy", 3, 3))
    assert parts(compared(slow, llama_run()).gaps[0]) == {"evaluation": -3}


@pytest.mark.parametrize(
    "lost", [("eval_start", "block_stop"), ("eval_start",), ("eval_start", "block_start", "block_stop")]
)
@pytest.mark.parametrize("also_lost", [(), ("eval_start",), ("eval_start", "block_stop")])
def test_time_that_is_gained_in_a_hidden_evaluation_is_never_shown_as_a_loss(lost, also_lost):
    slow = llama_run()
    for index in range(15):
        slow = delayed(slow, "eval_accuracy", index, 0.2)
    (gap,) = compared(without(slow, *lost), without(llama_run(), *also_lost)).gaps
    assert parts(gap) == {gap.evaluation_counts_as: -3}
    assert "and evaluation together" in cli("compare", "0.log", "1.log").stdout


def test_an_evaluation_just_before_the_end_of_its_block_is_a_part_of_that():
    stops = {each["metadata"]["samples_count"]: each["time_ms"] for each in llama_run() if each["key"] == "eval_stop"}
    within = [
        each | {"time_ms": stops[each["metadata"]["samples_count"]] - 1} if each["key"] == "block_stop" else each
        for each in without(llama_run(), "eval_start")
    ]
    assert parts(compared(llama_run(), within).gaps[0]) == {}


def test_nvidias_llama31_405b_gains_in_evaluation(forecast_logs):
    (gap,) = mlptools.compare_runs(*sorted(forecast_logs.glob("*/NVIDIA/results/*/llama31_405b"))).gaps
    assert (gap.evaluation, gap.other) == pytest.approx((-3.05, 0), abs=0.02)


def dated(benchmark, day):
    start_ms = datetime.fromisoformat(f"{day}T00:00+00:00").timestamp() * 1000
    return in_epochs(llama_run(start_ms=int(start_ms), submission_benchmark=benchmark))


@pytest.mark.parametrize(
    ("one", "other", "is_one_model"),
    [
        (("gnn", "2024-05-01"), ("rgat", "2025-10-01"), True),
        (("ssd", "2023-05-01"), ("retinanet", "2025-10-01"), True),
        (("ssd", "2021-10-01"), ("ssd", "2023-05-01"), False),
        (("rnnt", "2021-05-01"), ("rnnt", "2021-10-01"), False),
        (("resnet", "2021-05-01"), ("resnet", "2024-05-01"), True),
    ],
)
def test_the_model_decides_what_can_be_compared(one, other, is_one_model):
    done = cli("compare", write(Path("a.log"), dated(*one)), write(Path("b.log"), dated(*other)))
    assert (done.returncode, "different benchmarks" in done.stderr) == ((0, False) if is_one_model else (2, True))


def test_across_scales_it_speaks_in_ratios():
    (gap,) = compared(llama_run(minutes=100, evaluations=10), llama_run(minutes=11, evaluations=22)).gaps
    assert (gap.ratios.progress, gap.ratios.throughput, gap.ratios.overhead) == pytest.approx((2.2, 20, 1), rel=1e-3)
    for logs in ("0.log", "1.log"), ("1.log", "0.log"):
        text = cli("compare", *logs).stdout
        assert "9.09 times as fast as" in text and "it needs 2.2 times the samples, at 20 times the throughput." in text
        assert "Gap in minutes" not in text and " loses " not in text


def test_figures_are_in_units_that_can_be_read():
    def rows(*runs):
        compared(*runs)
        return [" ".join(line.split()) for line in cli("compare", "0.log", "1.log").stdout.splitlines()]

    assert {"Gap in seconds B - A", "in all +0.12"} <= set(rows(llama_run(minutes=0.01), llama_run(minutes=0.012)))
    assert "samples needed 1.229 million 1.229 million" in rows(*[llama_run(evaluations=100)] * 2)
    assert "epochs an hour 1.091 1.091" in rows(*[in_epochs(llama_run())] * 2)


def test_a_slow_first_block_is_mentioned_once():
    runs = [delayed(llama_run(seed, 60 + seed / 10), "block_stop", 0, 4) for seed in range(10)]
    text = cli("compare", *(write_result(Path("Org"), runs, system) for system in ("one", "two"))).stdout
    (note,) = (line for line in text.splitlines() if "slow" in line)
    assert (
        "the first block is slow: in 10 runs of A it is 2.1 times as slow as its neighbours, which costs 4.00" in note
    )


def test_settings_that_follow_from_the_size_are_left_out():
    def differing(nodes, **settings):
        other = write_result(Path("Org"), [llama_run(**settings)], "other", number_of_nodes=str(nodes))
        return [each.key for each in mlptools.compare_runs(one, other).settings]

    one = write_result(Path("Org"), [llama_run(gradient_accumulation_steps=2)], "one")
    assert differing(2, number_of_ranks=16, micro_batch_size=2) == []
    assert differing(2, global_batch_size=64, gradient_accumulation_steps=4) == [
        "global_batch_size",
        "gradient_accumulation_steps",
    ]
    assert differing(1) == ["gradient_accumulation_steps"]
