"""The pace of a run, from whichever records show it."""

import math
import random
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import write
from mlptools.check.silence import longest_silence_seconds
from tests.helpers import changed, without
from tests.short_runs import BATCH, head, stepping, then

SHAPES = ["counts", "losses", "times", "times and steps", "times and samples as steps"]


def checked(events):
    return mlptools.check_log(write(Path("run.log"), events), "6.1.0")


def seconds_a_step(events):
    return 60 * BATCH / checked(without(events, "eval_samples")).pace.per_minute


@pytest.mark.parametrize("shape", SHAPES)
def test_steps_give_the_pace_without_their_warm_up(shape):
    events = stepping([30, 9, 4, 2.5] + [2] * 16, shape)
    result = checked(events)
    assert (result.pace.progress, result.pace.unit) == (20 * BATCH, "samples")
    assert seconds_a_step(events) == pytest.approx(2)
    left = (result.forecast.progress - 20 * BATCH) / BATCH * 2 + result.forecast.progress / 12288 * 1024 / 3 / BATCH * 2
    assert result.forecast.minutes == pytest.approx((77.5 + left) / 60)


def test_one_stall_is_left_out_and_stalls_that_recur_are_not():
    assert seconds_a_step(stepping([2] * 12 + [60] + [2] * 8)) == pytest.approx(2)
    assert seconds_a_step(stepping([2] + [2, 2, 2, 6] * 5)) == pytest.approx(3)


def test_an_evaluation_and_its_own_steps_are_not_training():
    steps = stepping([2] * 20)
    events = then(steps[:-10], "eval_start")
    events = then(events, "tracked_stats", {"validation_step_time": 100}, 100, samples_count=1024)
    events = then(then(events, "eval_accuracy", 7.0, samples_count=320), "eval_stop")
    events += [each | {"time_ms": each["time_ms"] + 100_000} for each in steps[-10:]]
    assert checked(events).pace.per_minute == pytest.approx(320 / (20 + 100) * 60)


def test_a_block_that_is_cut_short_does_not_count_its_planned_size():
    def ended(events):  # as mlperf-common ends a block
        events = then(events, "tracked_stats", {"train_step_time": 2.0}, samples_count=12288)
        return then(events, "block_stop", samples_count=12288, step=20)

    for events in ended(stepping([2] * 20)), ended(then(head(), "note", seconds=40)):
        assert checked(events).pace.progress == 20 * BATCH and seconds_a_step(events) == pytest.approx(2)


def test_a_resumed_run_counts_from_its_checkpoint():
    events = then(head(), "resumed_from_checkpoint", True, samples_count=100 * BATCH)
    assert seconds_a_step(then(events, "block_stop", seconds=20, samples_count=110 * BATCH)) == pytest.approx(2)


def test_samples_become_epochs_where_the_reference_counts_those():
    events = stepping([2] * 20, submission_benchmark="retinanet", global_batch_size=256, train_samples=256_000)
    result = mlptools.check_log(write(Path("run.log"), without(events, "eval_samples")), "5.1.0")
    assert (result.pace.unit, result.pace.progress) == ("epochs", pytest.approx(0.02))
    assert (result.forecast.progress, result.forecast.minutes) == pytest.approx((4, 4000 * 2 / 60))


def test_noisy_steps_widen_the_interval():
    def width(seconds):
        events = stepping(seconds, submission_benchmark="qwen35_397b_grpo", global_batch_size=256)
        forecast = checked(events).forecast
        assert (forecast.progress, forecast.minutes) == (4608, pytest.approx(90))
        return forecast.high - forecast.low

    assert width([300, 200, 400, 200, 400]) > 1.5 * width([300] * 5)


def test_a_run_that_is_evaluated_afterwards_ends_at_a_checkpoint():
    events = head(submission_benchmark="qwen35_397b_grpo", global_batch_size=512)
    trained = then(events, "block_stop", seconds=6600, samples_count=5632, step=11)
    missed, reached = (then(trained, "eval_accuracy", value, 1500, samples_count=5120) for value in (0.5, 0.753))
    assert [checked(each).forecast.minutes for each in (trained, missed, reached)] == pytest.approx([100, 110, 100])


def test_odd_steps_give_a_pace_or_none():
    noise, odd = random.Random(0), [None, "x", True, -1, 0, 1e-8, 1e17, 1e308, 10**400, math.nan, math.inf, [], {}]
    for _ in range(200):
        events = stepping([2] * noise.randint(1, 4), noise.choice(SHAPES[2:] + SHAPES[:1]))
        meta = {noise.choice(["samples_count", "step"]): noise.choice(odd)}
        value = noise.choice([{"train_step_time": noise.choice(odd)}, {"train_step_time": 2}, *odd])
        time_ms = events[-1]["time_ms"] + noise.choice([0, 0, -(10**6), 10**15])
        events = changed(events, "tracked_stats", noise.choice([0, -1]), meta=meta, value=value, time_ms=time_ms)
        key = noise.choice(["global_batch_size", "eval_samples", "train_samples", "seed"])
        result = checked(changed(events, key, value=noise.choice(odd)))
        assert result.pace is None or 0 < result.pace.per_minute < math.inf
        if forecast := result.forecast:
            assert forecast.minutes > 0 and (
                forecast.low is None or 0 < forecast.low <= forecast.minutes <= forecast.high
            )


def test_patience_follows_the_steps_within_a_block_and_the_block_after_it():
    def patience(events):
        return longest_silence_seconds(mlptools.read_run(write(Path("run.log"), events)).records)

    steps = stepping([8] + [4] * 50)
    assert (patience(stepping([8, 4])), patience(steps)) == (None, 5 * 8)
    assert patience(then(then(steps, "block_stop"), "eval_start")) == 5 * 208


def test_the_grpo_references_runs_get_a_forecast_from_their_steps(reference_logs):
    logs = sorted(reference_logs.glob("llm_post_training/rcp_logs/*/*.out"))
    for log in logs:
        lines, run = log.read_bytes().splitlines(keepends=True), mlptools.read_run(log)
        last = [index for index, line in enumerate(lines) if b"tracked_stats" in line][-6]
        Path("run.log").write_bytes(b"".join(lines[:last]))
        trained = (run.blocks[0].stop_ms - run.clock.start_ms) / 60_000
        assert mlptools.check_log("run.log").forecast.minutes == pytest.approx(trained, rel=0.12)
    assert len(logs) == 12
