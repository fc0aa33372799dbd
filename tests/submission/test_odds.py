"""The odds of an incomplete result, and the luck of runs that converge like the reference."""

import itertools
import random
import shutil
import statistics
from pathlib import Path

import pytest
from msgspec import structs

import mlptools
from benchmarks.odds import cases
from compliance.make_samples import llama_run, write_result
from mlptools.spec import rounds
from mlptools.spec.chances import completed_means, odds_against
from mlptools.spec.references import Rcps, limit_for
from tests.helpers import changed, cli, cli_json, without


def score_of(runs, **fields):
    shutil.rmtree("Org", ignore_errors=True)
    events = [llama_run(n, 50 + n, each) if isinstance(each, int) else each for n, each in enumerate(runs)]
    (score,) = mlptools.score_results(write_result(Path("Org"), events, **fields))
    return score


def chance(*runs, **fields):
    return score_of(runs, **fields).rcp_pass_chance


def test_the_chance_rises_with_later_convergence_and_grows_surer_with_each_run():
    # The minimum lies between the 14th evaluation and the 15th.
    assert chance(12, 12, 13) < 0.05 < chance(14, 14, 14) < 0.5 < chance(14, 15, 15) < 0.97 < chance(16, 16, 16)
    assert chance(14) > chance(*[14] * 4) > chance(*[14] * 9) == 0
    assert chance(15) < chance(*[15] * 4) <= chance(*[15] * 9) == 1


def test_runs_that_scatter_widely_are_less_sure():
    assert chance(10, 15, 20) < 0.8 < chance(15, 15, 15)


def test_text_json_and_csv_give_it_with_the_likely_factor():
    score = score_of([14, 14, 15])
    assert 1 < score.rcp_likely_factor < score.rcp.reference_mean / score.rcp.minimum
    words = f"{score.rcp_pass_chance:.0%} chance of passing the RCP check, likely factor {score.rcp_likely_factor:.3f}"
    assert f"  Odds with 10 runs: {words}\n" in cli("score", "Org").stdout
    assert cli_json("score", "Org")["results"][0]["rcp_pass_chance"] == score.rcp_pass_chance
    assert f",{score.rcp_pass_chance}," in cli("score", "Org", "--format", "csv").stdout


def test_there_is_none_for_a_complete_result_or_without_an_rcp():
    assert chance(*[15] * 10) is chance(*[15] * 11) is chance(15, 15, division="open") is None
    assert chance(llama_run(global_batch_size=4096)) is None


def test_what_no_later_run_can_mend_has_no_chance():
    aborted = [changed(llama_run(seed), "run_stop", meta={"status": "aborted"}) for seed in (50, 51)]
    assert chance(16, 16, aborted[0]) > 0.9 and chance(16, 16, *aborted) == 0
    assert chance(16, 16, llama_run(9, 60, 16, global_batch_size=16)) == 0


def test_a_finished_run_without_a_batch_size_leaves_no_chance():
    assert chance(16, 16, without(llama_run(50), "global_batch_size")) == 0


def test_one_fluke_which_the_official_mean_drops_does_not_turn_the_odds():
    assert chance(*[13] * 8, 60) == 0 and chance(*[12] * 4, 60) < 0.1 and chance(*[16] * 4, 2) > 0.9


def test_runs_under_way_are_still_to_come():
    under_way = [llama_run(seed)[:60] for seed in range(50, 58)]
    assert chance(14, 15, *under_way[:2]) == chance(14, 15, *under_way) == chance(14, 15)
    assert "as still to come: result_2.txt and result_3.txt" in " ".join(score_of([14, 15, *under_way[:2]]).notes)
    assert "those of runs like the reference's" in " ".join(score_of(under_way[:1]).notes)


@pytest.mark.parametrize(
    ("benchmark", "size"), [("llama2_70b_lora", 8), ("llama31_8b", 32), ("deepseekv3_671b", 16384)]
)
def test_the_chance_of_bad_luck_is_that_of_drawing_the_references_runs(benchmark, size):
    from mlperf_logging.rcp_checker.rcp_checker import RCP_Checker

    checker, draw = RCP_Checker("training", "6.1.0", benchmark, False), random.Random(1)
    record = checker._find_rcp(size, "full_rcps")
    rules = cli_json("rules", benchmark, "--ruleset", "6.1.0", "--batch-size", size)
    results = (sorted(draw.choices(record["Epochs to converge"], k=checker.submission_runs)) for _ in range(20_000))
    failing = statistics.fmean(statistics.fmean(each[1:-1]) < rules["rcp"]["minimum"] for each in results)
    assert rules["rcp_fail_chance"] == pytest.approx(failing, abs=0.01)
    assert "fail by luck in " in cli("rules", benchmark, "--batch-size", size).stdout


def test_a_reference_without_spread_never_fails_by_luck():
    rcps = Rcps(rounds.matching("6.1.0", "training")[0], "qwen35_397b_grpo")
    assert limit_for(rcps, 256).minimum == limit_for(rcps, 256).mean
    assert cli_json("rules", "qwen35_397b_grpo", "--batch-size", 256)["rcp_fail_chance"] == 0


def test_the_odds_hold_on_published_results_of_which_half_are_made_to_fail(published):
    results = [case for case in cases([published]) if len(case.points) == 10]
    margin = statistics.median(case.mean / case.limit.minimum for case in results)
    trials = []
    for case, first in itertools.product(results, (0, 3, 6)):
        limit = structs.replace(case.limit, minimum=case.limit.minimum * margin)
        means = completed_means(case.rcps, case.reference, case.points[first : first + 3])
        trials.append((odds_against(limit, means).chance, case.mean >= limit.minimum))
    for low, high in ((0.1, 0.3), (0.7, 0.9)):
        assert low - 0.05 <= statistics.fmean(passed for given, passed in trials if low <= given <= high) <= high + 0.05
