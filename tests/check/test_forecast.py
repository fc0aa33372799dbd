"""The forecast for a run that has not ended."""

import math
import random
import statistics
import sys
from pathlib import Path

import pytest

import mlptools
from benchmarks.habits import case_of, fit, forecasts
from benchmarks.published_runs import accepted_runs, company_of
from compliance.make_samples import EVAL_INTERVAL, event, llama_run, text, write, write_result
from mlptools.check.silence import longest_silence_seconds
from mlptools.spec import references, rounds
from mlptools.spec.convergence import reference_runs
from mlptools.spec.curves import Habits
from mlptools.spec.habits import HABITS
from tests.helpers import (
    MLPTOOLS,
    ROOT,
    TESTS,
    changed,
    cli,
    cli_json,
    line_of,
    matrix,
    python,
    run,
    started,
    succeeded,
)

RUN = llama_run(minutes=60, evaluations=15)
START_MS = RUN[line_of(RUN, "run_start") - 1]["time_ms"]
OUR_RULES = {"converging-too-fast", "past-slowest-reference"}


def cut(events, evaluations):
    return events[: line_of(events, "eval_accuracy", evaluations - 1)]


def result_of(events):
    write(Path("run.log"), events)
    return mlptools.check_log("run.log", "5.1.0")


def warnings(events):
    return {each.rule for each in result_of(events).findings} & OUR_RULES


def typical(needed, evaluations):
    """A run on the typical curve that takes 4 minutes an evaluation, and would converge at the `needed`th."""
    events = cut(llama_run(minutes=4 * needed, evaluations=needed), evaluations)
    for index in range(evaluations):
        distance = math.exp(HABITS["llama31_8b"].by_batch_size[32].curve.at((index + 1) / needed)[0])
        events = changed(events, "eval_accuracy", index, value=3.3 + distance)
    return events


def begun(benchmark, batch_size, *timeline):
    """A log whose clock has started. Each of `timeline` is a key, a minute, a value and metadata."""
    values = {"submission_benchmark": benchmark, "submission_division": "closed", "global_batch_size": batch_size}
    events = [event(key, value, START_MS) for key, value in (values | {"run_start": None}).items()]
    return events + [event(key, value, START_MS + minute * 60_000, **meta) for key, minute, value, meta in timeline]


@pytest.mark.parametrize(("needed", "within"), [(14, 0.01), (15, 0.01), (21, 0.1)])
def test_the_forecast_follows_the_runs_own_curve(needed, within):
    forecast = result_of(typical(needed, 12)).forecast
    assert forecast.minutes == pytest.approx(4 * needed, rel=within)
    assert 48 < forecast.low < forecast.minutes < forecast.high < 5 * needed
    rcps = references.Rcps(rounds.matching("5.1", "training")[0], "llama31_8b")
    assert forecast.rcp_minimum == references.limit_for(rcps, 32).minimum


def steps(batch_size, count):
    """A llama31_8b run that takes a minute for 1,024 samples, and has not evaluated yet."""
    counts = [batch_size * step for step in range(1, count + 1)]
    return begun("llama31_8b", batch_size, *(("tracked_stats", n / 1024, {}, {"samples_count": n}) for n in counts))


def test_the_first_steps_give_no_interval():
    early = result_of(steps(32, 99)).forecast
    assert early.minutes > 0 and early.low is early.high is None
    assert "rough, from the first steps" in (printed := cli("check", "run.log").stdout) and "interval" not in printed
    later = result_of(steps(32, 100)).forecast
    assert later.low < later.minutes < later.high


@pytest.mark.parametrize("batch_size", [16, 32, 128])
def test_a_run_that_converges_a_little_before_the_reference_ends_above_the_low_end(batch_size):
    rcps = references.Rcps(rounds.matching("5.1", "training")[0], "llama31_8b")
    assert result_of(steps(batch_size, 150)).forecast.low < 0.92 * reference_runs(rcps, batch_size).median / 1024


def test_text_and_json_give_it():
    write(Path("run.log"), typical(15, 5))
    assert "run.log: forecast: time to train 60.00 min (80% interval " in cli("check", "run.log").stdout
    (log,) = cli_json("check", "run.log")["logs"]
    assert log["forecast"]["low"] < log["forecast"]["minutes"] == pytest.approx(60)
    assert log["pace"]["per_minute"] == pytest.approx(EVAL_INTERVAL / 4)


def test_a_finished_log_has_none_and_loads_no_code_for_it():
    write(Path("finished.log"), RUN)
    write(Path("run.log"), cut(RUN, 5))
    source = """
        import sys, mlptools
        result = mlptools.check_log("finished.log")
        assert (result.forecast, result.pace) == (None, None) and "mlptools.check.forecast.estimate" not in sys.modules
        assert mlptools.check_log("run.log").forecast and not {"numpy", "scipy"} & set(sys.modules)
    """
    succeeded(python(source))


def test_the_time_on_the_clock_is_told_apart_from_the_last_count():
    events = cut(RUN, 5)
    later = events[-1] | {"key": "tracked_stats", "time_ms": events[-1]["time_ms"] + 3 * 60_000}
    write(Path("run.log"), [*events, later])
    assert "23.00 min on the clock; last counted at 61440 samples, at a pace of 3072" in cli("check", "run.log").stdout


@pytest.mark.parametrize("change", [("global_batch_size", 10**6), ("submission_benchmark", "mine")])
def test_without_a_reference_there_is_only_the_pace(change):
    result = result_of(changed(cut(RUN, 5), change[0], value=change[1]))
    assert result.forecast is None and result.pace.per_minute == pytest.approx(EVAL_INTERVAL / 4)
    assert "at a pace of 3072 a minute; no reference applies" in cli("check", "run.log").stdout


def test_a_run_on_target_that_has_not_stopped_ends_now():
    forecast = result_of(RUN[:-1]).forecast
    assert (forecast.low, forecast.minutes, forecast.high) == pytest.approx((60, 60, 60))


def test_skipped_evaluations_take_no_time():
    timeline = [("eval_start", 16, None, {}), ("eval_accuracy", 17, 0.94, {"samples_count": 1536})]
    forecast = result_of(begun("llama2_70b_lora", 8, *timeline)).forecast
    assert (forecast.progress, forecast.minutes) == (3072, pytest.approx(17 + 4 * (4 + 1)))


def test_epochs_serve_in_place_of_samples():
    result = result_of(begun("retinanet", 256, ("eval_accuracy", 10, 0.24, {"epoch_num": 1})))
    assert (result.pace.unit, result.forecast.minutes) == ("epochs", pytest.approx(40))


def test_progress_in_another_unit_than_the_references_gives_no_forecast():
    result = result_of(begun("retinanet", 256, ("eval_accuracy", 10, 0.24, {"samples_count": 10**6})))
    assert result.forecast is None and result.pace.unit == "samples"


@pytest.mark.parametrize("counts", [(384, 768, 1152), (384, 384, 384)])
def test_blocks_give_the_pace_before_the_first_evaluation(counts):
    timeline = [("block_stop", 4 * done, None, {"samples_count": count}) for done, count in enumerate(counts, 1)]
    result = result_of(begun("llama2_70b_lora", 8, *timeline))
    assert (result.pace.progress, result.forecast.minutes) == (1152, pytest.approx(32))


def test_a_block_whose_stop_repeats_its_starts_count_is_counted_by_the_next_start():
    timeline = [
        (key, 4 * done + minutes, None, {"samples_count": 384 * done})
        for done in range(3)
        for key, minutes in (("block_start", 0), ("block_stop", 4))
    ]
    assert result_of(begun("llama2_70b_lora", 8, *timeline)).forecast.minutes == pytest.approx(32)


def test_with_offline_evaluation_the_run_may_have_converged_already():
    timeline = [("block_stop", done, None, {"samples_count": 512_000 * done}) for done in range(1, 9)]
    write(Path("run.log"), begun("stable_diffusion", 512, *timeline))
    forecast = mlptools.check_log("run.log", "5.0.0").forecast
    assert 0 < forecast.low < forecast.minutes < forecast.high < 8  # the minutes that it has run
    assert forecast.minutes == pytest.approx(forecast.progress / 512_000)


def test_warnings_are_for_runs_far_from_the_references():
    assert warnings(typical(9, 6)) == warnings(llama_run(evaluations=9)[:-1]) == {"converging-too-fast"}
    assert warnings(typical(30, 21)) == {"past-slowest-reference"}
    assert warnings(changed(typical(30, 21), "submission_division", value="open")) == set()
    assert not any(warnings(typical(needed, done)) for needed in (14, 16) for done in range(1, needed))


def test_odd_values_give_an_ordered_forecast_or_none():
    noise, odd = random.Random(0), [None, "x", True, -1, 0, 1e-8, 1e17, 1e308, 10**400, math.nan, math.inf, [], {}]
    for _ in range(150):
        events = changed(cut(RUN, noise.randint(1, 3)), "eval_accuracy", -1, value=noise.choice([4.0, 4.0, *odd]))
        events = changed(events, "eval_accuracy", noise.choice([0, -1]), meta={"samples_count": noise.choice(odd)})
        events = changed(events, "global_batch_size", value=noise.choice([32] * 20 + odd))
        events = changed(events, "eval_accuracy", -1, time_ms=START_MS + noise.choice([-1, 0, 1, 10**6, 10**15]))
        forecast = result_of(events).forecast
        if forecast:
            times = [each for each in (forecast.low, forecast.minutes, forecast.high) if each is not None]
            assert times == sorted(times) and times[0] > 0 and times[-1] < math.inf


def test_patience_follows_the_runs_own_pace():
    def patience(events):
        write(Path("run.log"), events)
        return longest_silence_seconds(mlptools.read_run("run.log").records)

    assert patience(cut(RUN, 3)) == 5 * 220
    assert patience(RUN) is None and patience(RUN[: line_of(RUN, "block_start")]) is None


@pytest.mark.slow
def test_a_silent_run_may_hang_when_followed_and_when_launched():
    quick = llama_run(minutes=0.01)
    write(Path("run.log"), cut(quick, 5))
    Path("rest").write_text(text(quick[len(cut(quick, 5)) :]))
    job = TESTS / "check/programs/pausing_job.py"
    launch = "launch", "--nproc", 1, "--runs", 1, "--out", "out", "--fail-fast", "--", sys.executable, job
    with started(*MLPTOOLS, "check", "--follow", "run.log") as follower, started(*MLPTOOLS, *launch) as launcher:
        for process in follower, launcher:
            assert any("forecast: time to train" in line for line in process.stderr)
            assert any("it may hang [may-hang]" in line for line in process.stdout)
        Path("go").touch()
        assert "PASS" in launcher.stdout.read()  # a warning does not stop the job


def test_the_benchmark_measures_the_sample():
    done = succeeded(run(sys.executable, "-m", "benchmarks.forecast", "compliance/samples", cwd=ROOT))
    assert "| llama31_8b | 10 | 1 | " in done.stdout
    assert company_of("QCT") == company_of("Quanta_Cloud_Technology") != company_of("Dell")


@pytest.mark.parametrize("loss", [8, 16.6, 1e3, 1e30])
def test_a_run_far_above_every_curve_is_not_said_to_converge_too_fast(loss):
    for evaluations in range(1, 13):
        events = cut(RUN, evaluations)
        for index in range(evaluations):
            events = changed(events, "eval_accuracy", index, value=loss)
        result = result_of(events)
        assert result.forecast.progress >= result.forecast.fastest_reference
        assert "converging-too-fast" not in {each.rule for each in result.findings}


@pytest.mark.parametrize("benchmark", [matrix("flux1"), "llama31_8b"])
def test_the_interval_holds_about_four_published_runs_in_five(forecast_logs, benchmark):
    cases = [case_of(run) for run in accepted_runs([forecast_logs], "5.1") if run.log.benchmark == benchmark]
    by_cut = zip(
        *([(case.minutes, each) for each in forecasts(case, HABITS[benchmark])] for case in cases), strict=True
    )
    for trials in by_cut:
        # The low end allows for whole rounds, whose runs scatter more widely than this sample's.
        assert 0.75 <= statistics.fmean(each.low <= real <= each.high for real, each in trials) <= 0.95
        assert statistics.median(abs(each.minutes / real - 1) for real, each in trials) < 0.04


def test_fitting_learns_where_runs_end():
    runs = [llama_run(seed, 4 * (17 + seed % 2), 17 + seed % 2, START_MS + seed) for seed in range(30)]
    write_result(Path("training_6.1/Org"), runs)
    cases = [case_of(run) for run in accepted_runs([Path("training_6.1")], "6.1")]
    habits = fit(cases, with_curve=False)
    assert habits.usual.end[0] == pytest.approx(17.5 / 15, abs=0.001)
    assert forecasts(cases[0], Habits())[0].minutes == pytest.approx(60)
    assert 68 <= round(forecasts(cases[0], habits)[0].minutes) <= 72
