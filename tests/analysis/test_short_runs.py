"""Comparisons of runs that are cut short, and the gate for regressions."""

import json
import random
import statistics
import sys
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import llama_run, write, write_result
from mlptools.analysis.compare import PARTS
from mlptools.spec import upstream
from tests.analysis.helpers import compared, delayed
from tests.helpers import ROOT, changed, cli, index_of, run, succeeded, without
from tests.short_runs import head, stepping, then

STEADY = [30, 6] + [2] * 18
PACE_OF_A_WHOLE_RUN = 55 * 60 / (15 * 384)  # seconds a step, in llama_run()


def expected_minutes(seconds, batch_size=32):
    """The RCP's olympic mean at that pace, and a third of a step for each sample of each evaluation."""
    (runs,) = (
        each.runs for each in upstream.rcp_entries("training", "6.1.0", "llama31_8b") if each.batch_size == batch_size
    )
    return statistics.fmean(sorted(runs)[1:-1]) / batch_size * seconds / 60 * (1 + 1024 / 3 / 12288)


def gate(*runs, percent=2):
    logs = [write(Path(f"{index}.log"), events) for index, events in enumerate(runs)]
    return cli("compare", *logs, "--fail-if-slower", percent)


@pytest.mark.parametrize(
    "ending",
    [
        lambda events: events,
        lambda events: then(events, "run_stop", status="aborted", interrupted_by="SIGTERM"),
        lambda events: then(then(events, "block_stop", samples_count=640), "run_stop", status="aborted"),
        lambda events: then(events, "run_stop", status="success"),
    ],
)
def test_twenty_steps_give_a_score_however_the_log_ends(ending):
    comparison = compared(ending(stepping(STEADY)), ending(stepping([5] + [2.2] * 19)))
    scores = [side.projected_minutes for side in comparison.sides]
    assert scores == pytest.approx([expected_minutes(2), expected_minutes(2.2)])
    assert [(side.minutes, side.progress_so_far) for side in comparison.sides] == [(each, 640) for each in scores]
    (gap,) = comparison.gaps
    assert sum(getattr(gap, part) for part in PARTS) == pytest.approx(gap.minutes) and gap.slowdown == pytest.approx(
        0.1
    )
    text = succeeded(cli("compare", "0.log", "1.log")).stdout
    assert "A is projected to be 19.15 min (9.1%) faster than B" in text and "this is a projection" in text


def test_two_batch_sizes_are_weighed_by_their_references():
    comparison = compared(stepping(STEADY), stepping([3.6] * 20, global_batch_size=64))
    one, other = comparison.sides
    assert other.throughput > one.throughput and other.projected_minutes == pytest.approx(expected_minutes(3.6, 64))
    assert comparison.gaps[0].throughput < 0 < comparison.gaps[0].minutes
    assert cli("compare", "0.log", "1.log", "--fail-if-slower", 2).returncode == 1


def test_a_finished_side_keeps_its_time_and_lends_its_evaluations():
    finished, short = compared(llama_run(), stepping([PACE_OF_A_WHOLE_RUN] * 200)).sides
    assert (finished.minutes, finished.projected_minutes, finished.is_finished) == (60, None, True)
    assert short.projected_minutes == pytest.approx(short.progress / 12288 * 4, rel=1e-3)


def test_a_run_that_gave_up_is_not_credited_with_its_short_time():
    events = llama_run()
    aborted = then(events[: index_of(events, "block_start", 3)], "run_stop", status="aborted")
    side = compared(events, aborted).sides[1]
    assert side.minutes == side.projected_minutes == pytest.approx(side.progress / 12288 * 4)


def test_a_folder_with_too_few_runs_is_projected():
    few = write_result(Path("Org"), [llama_run(1, 60), llama_run(2, 66), head(), head()], "few")
    side = mlptools.compare_runs(write(Path("a.log"), llama_run()), few).sides[1]
    assert side.runs == 2 and side.projected_minutes == pytest.approx(side.progress / 12288 * 4.2)
    two = write_result(Path("Org"), [llama_run(1, 60), llama_run(2, 66)], "two")
    text = succeeded(cli("compare", few, two)).stdout
    assert (
        "A: 2 logs with no steady pace left out: result_2.txt and" in text
        and "its 2 finished runs took 63.00 min on average" in text
    )


@pytest.mark.parametrize("change", [{"submission_division": "open"}, {"submission_benchmark": "mine"}])
def test_without_a_reference_only_the_paces_are_compared(change):
    comparison = compared(stepping(STEADY, **change), stepping([2.2] * 40, **change))
    assert [(side.projected_minutes, side.progress) for side in comparison.sides] == [(None, 1280)] * 2
    done = cli("compare", "0.log", "1.log", "--fail-if-slower", 5)
    assert done.returncode == 1 and "By pace alone, A is" in done.stdout and "no score is projected" in done.stdout


def test_a_batch_size_above_every_reference_is_compared_by_pace():
    one, other = compared(stepping(STEADY), stepping([2] * 20, global_batch_size=4096)).sides
    assert one.projected_minutes and other.projected_minutes is None and one.progress == other.progress


@pytest.mark.parametrize(("seconds", "status"), [(1.8, 0), (2, 0), (2.04, 0), (2.05, 1)])
def test_the_gate_fails_beyond_its_limit_whatever_the_warm_up(seconds, status):
    done = gate(stepping([3] + [2] * 19), stepping([100, 50] + [seconds] * 18))
    assert done.returncode == status and done.stdout.splitlines()[-1].startswith(["PASS: B", "FAIL: B"][status])


def test_the_gate_judges_each_later_side_and_says_so_in_json():
    gate(stepping(STEADY), stepping([1] * 20), stepping([3] * 20))
    done = cli("compare", "0.log", "1.log", "2.log", "--fail-if-slower", "2.5%", "--format", "json")
    document = json.loads(done.stdout)
    assert (done.returncode, [gap["is_too_slow"] for gap in document["gaps"]]) == (1, [False, True])
    assert succeeded(cli("compare", "0.log", "2.log")) and document["fail_if_slower"] == 2.5


def test_noise_alone_seldom_fails_the_gate_and_does_not_hide_a_clear_loss():
    noise = random.Random(0)

    def fails(slowdown):
        runs = [stepping([factor * noise.lognormvariate(0, 0.15) for _ in range(40)]) for factor in (1, 1 + slowdown)]
        return gate(*runs, percent=0).returncode

    assert sum(fails(0) for _ in range(40)) <= 3 and sum(fails(0.2) for _ in range(10)) == 10


def test_luck_in_converging_neither_fails_the_gate_nor_hides_a_slower_pace():
    lucky, unlucky = llama_run(minutes=52, evaluations=13), llama_run(minutes=68, evaluations=17)
    assert gate(lucky, stepping([PACE_OF_A_WHOLE_RUN] * 200)).returncode == 0
    assert gate(unlucky, stepping([PACE_OF_A_WHOLE_RUN * 1.05] * 200)).returncode == 1


@pytest.mark.parametrize(
    ("other", "status"),
    [
        (llama_run(minutes=61), 0),
        (llama_run(minutes=63), 1),
        (delayed(llama_run(), "block_start", 3, 3), 1),
        (llama_run(minutes=64, evaluations=16), 0),  # as the reference's own runs differ
        (llama_run(minutes=80, evaluations=20), 1),
    ],
)
def test_the_gate_on_finished_runs(other, status):
    assert gate(llama_run(), other).returncode == status


def test_a_slower_evaluation_counts_once_both_sides_have_timed_a_few():
    events = llama_run()[: index_of(llama_run(), "block_start", 4)]
    slower = events
    for index in range(4):
        slower = delayed(slower, "eval_accuracy", index, 0.3)
    assert gate(events, slower).returncode == 1
    assert gate(events, without(events, "eval_start", "block_stop")).returncode == 0  # which hides it in training


@pytest.mark.parametrize("percent", ["-1", "nan", "two", ""])
def test_a_limit_must_be_a_percentage(percent):
    done = cli("compare", "a", "b", f"--fail-if-slower={percent}")
    assert done.returncode == 2 and "is not a percentage" in done.stderr


def test_odd_values_give_a_comparison_or_a_refusal():
    noise, odd = random.Random(0), [None, "x", True, -1, 0, 1e-8, 1e17, 1e308, 10**400, float("nan"), [], {}]
    for _ in range(150):
        runs = []
        for events in noise.choices([stepping([2] * 3), stepping([2], "times"), llama_run(evaluations=2)], k=2):
            key = noise.choice(["global_batch_size", "eval_samples", "train_samples", "micro_batch_size", "seed"])
            events = changed(events, key, value=noise.choice(odd))
            events = changed(events, events[-1]["key"], -1, meta={"samples_count": noise.choice([64, *odd])})
            runs.append(changed(events, noise.choice(events[-5:])["key"], -1, time_ms=noise.choice([0, 2e12, 1e300])))
        assert gate(*runs).returncode in (0, 1, 2)
        assert cli("table", "--runs", "0.log", "1.log").returncode == 0


def test_the_benchmark_measures_the_sample():
    done = succeeded(run(sys.executable, "-m", "benchmarks.projection", "compliance/samples", cwd=ROOT))
    assert "| first block | llama31_8b | 10 | " in done.stdout


def test_a_regression_does_not_excuse_itself_by_its_noise():
    assert gate(stepping([1] * 100), stepping([1] * 60 + [20] + [1] * 20 + [3] + [1] * 18)).returncode == 1
    uneven = write_result(Path("Org"), [stepping([seconds] * 20) for seconds in (1, 1.01, 3)])
    assert cli("compare", "0.log", uneven, "--fail-if-slower", 2).returncode == 1


@pytest.mark.parametrize(("crashed", "words"), [(head(), "shows no pace"), (stepping([60]), "has only one count")])
def test_a_run_that_ends_at_its_start_does_not_pass_the_gate(crashed, words):
    base = write(Path("base.log"), stepping(STEADY))
    folder = write_result(Path("Org"), [stepping(STEADY), crashed])
    for sides in (base, folder), (folder, base):
        done = cli("compare", *sides, "--fail-if-slower", 2)
        assert done.returncode == 2 and f"result_1.txt {words}" in done.stderr
    assert mlptools.compare_runs(base, folder).gaps[0].minutes == pytest.approx(0)


def test_the_gate_says_what_it_has_judged():
    assert "33.3% slower than A in its time to train" in gate(llama_run(), llama_run(minutes=80, evaluations=20)).stdout
    assert "than A in its time for the same progress" in gate(llama_run(), llama_run(minutes=64, evaluations=16)).stdout
    done = gate(stepping([2] + [1.5, 2.5] * 4), stepping([2] + [1.6, 2.6] * 4))
    assert (
        done.returncode == 0
        and "in steady training, without evaluation" in done.stdout
        and "leaves it open" in done.stdout
    )


def test_an_open_run_is_finished_only_at_the_target():
    def stopped(steps, loss):
        events = then(
            stepping([2] * steps, submission_division="open"), "eval_accuracy", loss, samples_count=32 * steps
        )
        return then(events, "run_stop", status="success")

    assert [side.is_finished for side in compared(stopped(20, 7.0), stopped(20, 3.2)).sides] == [False, True]
    assert gate(stopped(20, 7.0), stopped(40, 7.0)).returncode == 0


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (stepping([2] * 10 + [200] + [2] * 9), "its pace leaves out one stall that cost 3.3 min"),
        (stepping([3] * 9 + [2] * 11), "its pace leaves out a warm-up that cost 9 s"),
        (
            then(stepping([2] * 20), "block_stop", seconds=18_000, samples_count=288_640),
            "it has trained past the RCP's mean",
        ),
    ],
)
def test_what_the_projection_leaves_out_is_named(events, words):
    (note,) = (note for note in compared(stepping([2] * 20), events).sides[1].notes if "evaluated" not in note)
    assert note.startswith(words)


def test_steps_of_two_lengths_are_noise_too():
    assert gate(stepping([1.6, 2.4] * 10), stepping([1.68, 2.52] * 10)).returncode == 0
