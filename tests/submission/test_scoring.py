"""Scores, RCP limits and energy are the official tools'."""

import csv
import io
import json
import random
import sys
from pathlib import Path

import pytest
import scipy.stats
from mlperf_logging.rcp_checker.rcp_checker import RCP_Checker

import mlptools
from compliance import compare, official
from compliance.make_samples import SAMPLES, START_MS, llama_run, write, write_samples
from mlptools.spec import references, rounds
from tests.helpers import ROOT, cli, cli_json, python_path, run, succeeded, without
from tests.submission.helpers import ORG, result, ten_runs, with_power

A_LITTLE_FAST = [llama_run(index, 50 + index, 14 + index % 2) for index in range(10)]


def score(path=ORG, **options):
    (found,) = mlptools.score_results(path, **options)
    return found


@pytest.mark.parametrize("seed", range(8))
def test_random_results_score_as_they_do_officially(seed):
    chance, batch_size = random.Random(seed), (16, 32, 48, 64, 100, 8, 32, 4096)[seed]
    runs = [
        llama_run(
            index,
            chance.uniform(40, 60),
            chance.randint(13, 15 + batch_size % 1000 // 12),
            global_batch_size=batch_size,
        )
        for index in range(10)
    ]
    for index in chance.sample(range(10), seed % 3):
        runs[index] = without(runs[index], chance.choice(("run_stop", "max_steps")))
    folder = result(runs)
    ours = score()
    passed, factor = official.rcp(folder, "6.1.0")
    assert (ours.rcp.verdict == "pass", ours.rcp.factor) == (passed, pytest.approx(factor, rel=1e-9))
    minutes = official.score(folder, "llama31_8b", "6.1.0")["minutes"]
    assert ours.minutes == (minutes and pytest.approx(minutes, rel=1e-9))


@pytest.mark.parametrize(
    ("ruleset", "benchmark"),
    [("5.1.0", "llama31_405b"), ("5.1.0", "dlrm_dcnv2"), ("4.0.0", "unet3d"), ("6.1.0", "flux1")],
)
def test_limits_are_the_official_ones(ruleset, benchmark):
    (ours,) = rounds.matching(ruleset, "training")
    for record in RCP_Checker("training", ruleset, benchmark, False).pruned_rcp_data.values():
        limit = references.limit_for(references.Rcps(ours, benchmark), record["BS"])
        minimum = record["Min Epochs"] - 46080 * (benchmark == "llama31_405b")
        assert (limit.basis, limit.mean, limit.minimum) == (
            "exact",
            pytest.approx(record["RCP Mean"]),
            pytest.approx(minimum, rel=1e-9),
        )


def test_the_t_quantile_is_scipys():
    freedoms = range(1, 200)
    assert list(map(references.t_quantile, freedoms)) == pytest.approx(scipy.stats.t.ppf(0.95, freedoms), rel=1e-9)


def test_the_rule_texts_pruning_goes_back_over_earlier_points():
    points = [references.Point(size, mean, 1, 8) for size, mean in ((1, 10), (2, 14), (3, 19), (4, 16))]
    assert [point.batch_size for point in references.pruned(points)] == [1, 2, 4]
    assert [point.batch_size for point in references.pruned(points, to_envelope=True)] == [1, 4]


def test_the_json_has_the_fixed_fields_and_never_changes():
    folder = result(A_LITTLE_FAST)
    document = cli_json("score", ORG)
    (found,) = document["results"]
    assert (document["schema"], found["path"], found["benchmark"], found["raw_minutes"]) == (
        1,
        str(folder),
        "llama31_8b",
        54.5,
    )
    assert found["scaling_factor"] == found["rcp"]["factor"] > 1 and found["scaling_source"] == "rcp"
    assert (found["minutes"], found["energy_joules"]) == (54.5 * found["scaling_factor"], None)
    assert [each["dropped"] for each in found["runs"]] == ["fastest", *[None] * 8, "slowest"]
    assert cli_json("score", ORG) == document


@pytest.mark.slow
def test_energy():
    folder = with_power(result())
    assert score().energy_joules == pytest.approx((0.5 * 1000 + 100) * 54.5 * 60)
    assert score().energy_joules == pytest.approx(
        official.score(folder, "llama31_8b", "6.1.0")["energy_joules"], rel=1e-9
    )
    (folder / "power/result_4/node_0.txt").write_text("")
    assert (score().minutes, score().energy_joules) == (54.5, None)
    assert "holds no MLLOG record" in score().notes[0]


def test_any_folder_of_logs_is_scored_provisionally():
    for index in range(4):
        write(Path(f"logs/job-{index}.out"), llama_run(index, 50 + index**2))
    Path("logs/README").write_text("no log")
    assert (score("logs").minutes, score("logs").provisional) == (52.5, True)
    assert "52.5 min (provisional)" in cli("score", *sorted(Path("logs").glob("*.out"))).stdout
    done = cli("score", "logs/job-0.out", "logs/job-1.out")
    assert done.returncode == 1 and "no result" in done.stdout and "job-1.out" in done.stdout


def test_runs_in_a_folder_each_with_one_that_died_early():
    for index, events in enumerate(ten_runs()):
        write(Path(f"logs/{index}/train.log"), events if index else events[:1])
    for paths in (["logs"], sorted(Path("logs").glob("*/train.log"))):
        (found,) = cli_json("score", *paths)["results"]
        assert (found["path"], found["raw_minutes"], found["provisional"]) == ("logs", 55.5, False)
    assert "0/train.log" in cli("score", "logs").stdout


def test_logs_under_other_names_in_a_results_folder():
    logs = sorted(result().iterdir())
    logs[0].rename(logs[0].with_suffix(".log"))
    assert any("1 log not named result_*.txt" in note for note in score().notes)
    for log in logs[1:]:
        log.rename(log.with_suffix(".log"))
    assert score().minutes == 54.5 and "are runs, rename them" in cli("check", ORG).stdout


def test_with_more_runs_the_median_window_is_named():
    result([llama_run(index, 50 + index, start_ms=START_MS - index * 10**7) for index in range(12)])
    window = score().median_window
    assert [Path(path).name for path in window.runs] == [f"result_{index}.txt" for index in range(10, 0, -1)]
    assert window.raw_minutes == 55.5


def test_the_median_window_has_the_score_that_its_runs_alone_get_officially():
    runs = [llama_run(index, 50 + index, 14 + index % 2, START_MS + index * 10**7) for index in range(14)]
    runs[1], runs[12] = runs[1][:-9], runs[12][:-9]
    folder = result(runs)
    window, text = score().median_window, succeeded(cli("score", folder)).stdout
    assert score().minutes is None and "no result" not in text and "RCP of the window: pass, factor 1.00" in text
    assert f"Score: {window.minutes:.7g} min (of the window)" in text
    succeeded(cli("report", folder))
    assert f"Median window:</b> {window.minutes:.7g} min" in Path("report.html").read_text("utf-8")
    (row,) = csv.DictReader(io.StringIO(cli("score", folder, "--format", "csv").stdout))
    assert (float(row["window_minutes"]), row["window_rcp_verdict"]) == (window.minutes, "pass")

    for log in set(map(str, folder.iterdir())) - set(window.runs):
        Path(log).unlink()
    assert official.rcp(folder, "6.1.0") == (True, pytest.approx(window.scaling_factor)) and window.scaling_factor > 1
    assert official.score(folder, "llama31_8b", "6.1.0")["minutes"] == pytest.approx(window.minutes)


def test_a_window_that_fails_the_rcp_check_fails_the_command():
    folder = result([llama_run(index, 50 + index, 8, START_MS + index * 10**7) for index in range(11)])
    done = cli("score", folder)
    assert done.returncode == 1 and "RCP of the window: fail" in done.stdout


@pytest.mark.parametrize(("empty", "window"), [([4], range(2, 12)), ([4, 5], None)])
def test_a_run_that_logged_nothing_keeps_its_place(empty, window):
    runs = [[] if index in empty else llama_run(index, 50 + index, 15, START_MS + index * 10**7) for index in range(14)]
    result(runs)
    found = score().median_window
    assert (found and [Path(path).name for path in found.runs]) == (window and [f"result_{n}.txt" for n in window])
    assert any("no time is logged in result_4.txt" in note for note in score().notes)


def test_scaling_json_is_written_only_when_asked_and_replaced_only_by_force():
    path = result(A_LITTLE_FAST) / "scaling.json"
    factor = score().rcp.factor
    assert cli("score", ORG).returncode == 0 and not path.exists()
    succeeded(cli("score", ORG, "--write-scaling"))
    assert json.loads(path.read_text()) == {"scaling_factor": factor}

    path.write_text('{"scaling_factor": 1.25}')
    done = cli("score", ORG, "--write-scaling")
    assert done.returncode == 2 and "--force" in done.stderr and score().minutes == 54.5 * 1.25
    assert cli_json("score", ORG, "--write-scaling", "--force")["results"][0]["scaling_factor"] == factor
    assert json.loads(path.read_text()) == {"scaling_factor": factor}


@pytest.mark.parametrize("contents", ["", '{"scaling_factor": "1.2"}', '{"scaling_factor": NaN}', "{}"])
def test_an_unusable_scaling_json_gives_no_scaled_score(contents):
    (result() / "scaling.json").write_text(contents)
    assert (score().raw_minutes, score().minutes) == (54.5, None) and "scaling.json cannot be used" in score().notes[0]


def test_a_csv_cell_never_becomes_a_formula():
    for index in range(3):
        write(Path(f"=cmd/-{index}.log"), llama_run(index, 50 + index, submission_benchmark="@SUM(1)"))
    (row,) = csv.DictReader(io.StringIO(cli("score", "=cmd", "--format", "csv").stdout))
    assert (row["path"], row["benchmark"]) == ("'=cmd", "'@SUM(1)") and row["dropped_runs"].startswith("'-")


def test_published_scores(published):
    weak = score(published / "hpc_3.0/HPE+LBNL/results/perlmutter_10x128x4_ngc21.09_pytorch/weak/deepcam")
    assert (weak.minutes, weak.throughput.models, weak.throughput.instance_scale) == (pytest.approx(4.846933), 10, 512)
    powered = {each.benchmark: each for each in mlptools.score_results(published / "training_4.0/smc-ac-power")}
    assert (powered["resnet"].minutes, powered["resnet"].energy_joules) == pytest.approx((13.425142, 5_671_887.21))
    assert (powered["ssd"].minutes, powered["ssd"].energy_joules) == pytest.approx((36.177739, 14_890_637.67))


@pytest.mark.slow
def test_the_samples_are_current_and_the_comparison_passes_on_them():
    write_samples(Path("fresh"))
    for path in Path("fresh").rglob("*.*"):
        assert path.is_dir() or path.read_bytes() == (SAMPLES / path.relative_to("fresh")).read_bytes()
    output = succeeded(run(sys.executable, "-m", "compliance.compare", "fresh", env=python_path(ROOT))).stdout
    assert "log: 10 compared, 0 different" in output and "RCP: 1 compared, 0 different" in output


def test_the_comparison_notices_a_difference(monkeypatch):
    (organisation,) = compare.organisations(SAMPLES)
    real = mlptools.check_log
    monkeypatch.setattr(mlptools, "check_log", lambda log, ruleset, usage: real(SAMPLES / "wrong.log"))
    assert not any(comparison.agrees for comparison in compare.compare_logs(organisation))
