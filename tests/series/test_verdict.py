"""`mlptools launch --runs` judges its series as a result, and gives up on it only when that is certain."""

import os
import random
import shutil
from pathlib import Path

import pytest
from msgspec import structs

from compliance import official
from compliance.make_samples import START_MS, llama_run, write, write_result
from mlptools.check.options import check_options
from mlptools.series.series_verdict import verdict_on
from mlptools.submission.load.discover import discover
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import read_results
from tests.helpers import cli, first_of, matrix, without

pytestmark = pytest.mark.slow

GIVEN_UP = "The result can no longer pass:"
PRINT_NEXT_LOG = ["sh", "-c", 'cat "planned/$(basename "$COMPLIANCE_FILE" .records)"']


def runs_of(number, evaluations=15):
    return [llama_run(index, 50 + index, evaluations, START_MS + index * 10**7) for index in range(number)]


def failing(seed):
    return llama_run(seed, 50, opt_name="sgd")


def launch(runs, *options, out="out"):
    for index, events in enumerate(runs):
        write(Path(f"planned/result_{index}.txt"), events)
    return cli("launch", "--runs", len(runs), "--out", out, "--ruleset", "6.1.0", *options, "--", *PRINT_NEXT_LOG)


def passes_officially(runs):
    shutil.rmtree("Org", ignore_errors=True)
    write_result(Path("Org"), runs)
    return official.package_verdict(Path("Org"), "6.1.0") == "pass"


def runs_until_given_up(done):
    assert done.stdout.count(GIVEN_UP) == 1
    return done.stdout.partition(GIVEN_UP)[0].count("So far")


def test_runs_that_each_pass_but_converge_too_fast_fail_together():
    runs = runs_of(10, evaluations=9)
    done = launch(runs)
    assert not passes_officially(runs) and done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("FAIL: 10 of 10 logs pass; 0 of 1 result pass")
    assert "with 1 run (a result has 10): mean time 50.00 min, RCP margin -36.3% (too fast" in done.stdout
    assert "with 4 runs (a result has 10): score 51.50 min, RCP margin -36.3% (too fast" in done.stdout
    assert runs_until_given_up(done) == 9  # until then, two very slow runs would lift the mean enough
    assert passes_officially([*runs[:8], llama_run(8, 60, 70), llama_run(9, 60, 70)])


@pytest.mark.parametrize(
    ("replaced", "given_up_after", "words"),
    [
        ({}, None, "1 of 1 result pass"),
        ({2: failing(2)}, None, "result_2.txt failed, which is tolerated"),
        ({2: failing(2), 4: failing(4)}, 5, "2 failed runs, the limit is 1"),
        ({3: llama_run(1, 53)}, 4, "2 runs share seed 1"),
        ({0: without(llama_run(0), "seed")}, 1, "result_0.txt logs no seed"),
    ],
)
def test_a_whole_series_gets_the_official_verdict(replaced, given_up_after, words):
    runs = [replaced.get(index, events) for index, events in enumerate(runs_of(10))]
    done = launch(runs)
    assert (done.returncode == 0) == passes_officially(runs) == (given_up_after is None)
    assert words in done.stdout
    assert runs_until_given_up(done) == given_up_after if given_up_after else GIVEN_UP not in done.stdout


def test_fail_fast_stops_where_the_result_is_lost():
    runs = runs_of(10)
    runs[2] = llama_run(0, 52)
    done = launch(runs, "--fail-fast")
    assert done.returncode == 1 and len(os.listdir("out")) == 3 and "share seed 0" in done.stdout


@pytest.mark.parametrize(
    ("runs", "status"),
    [
        (runs_of(1), 0),
        matrix(runs_of(4), 0),
        (runs_of(4, evaluations=9), 0),
        ([*runs_of(3), failing(3)], 0),
        ([*runs_of(2), failing(2), failing(3)], 1),
        ([*runs_of(2), llama_run(0, 70)], 1),
        ([failing(0)], 1),
        matrix([*runs_of(1), failing(1)], 1),
    ],
)
def test_a_short_series_is_not_failed_for_its_length(runs, status):
    done = launch(runs)
    assert done.returncode == status and "[run-count]" not in done.stdout
    assert done.stdout.splitlines()[-1].startswith("FAIL" if status else "PASS")


def test_a_long_series_is_judged_by_its_median_window():
    runs = runs_of(12)
    runs[0] = llama_run(1, 50)  # it shares a seed with the next run, but is not among those to submit
    done = launch(runs)
    assert done.returncode == 0 and passes_officially(runs[1:11]) and GIVEN_UP not in done.stdout
    assert "to submit, is result_1.txt, result_2.txt," in done.stdout and "and result_10.txt\n" in done.stdout
    assert launch(runs_of(11, evaluations=9), out="fast").returncode == 1


def test_a_series_inside_a_submission_heeds_its_waiver():
    folder = write_result(Path("Org"), runs_of(10, evaluations=9))
    (folder / "package_checker_params").write_text("rcp-bypass")
    done = launch(runs_of(10), out=folder)
    assert done.returncode == 0 and "RCP failure waived" in done.stdout and GIVEN_UP not in done.stdout


@pytest.mark.parametrize("seed", first_of(4, range(12)))
def test_a_series_is_given_up_only_if_the_best_remaining_runs_cannot_save_it(seed):
    choose = random.Random(seed)
    faults = [
        lambda index: failing(index),
        lambda index: llama_run(0, 70),
        lambda index: llama_run(index, 50, 2),
        lambda index: llama_run(index)[:-1],
        lambda index: without(llama_run(index), "global_batch_size", "eval_accuracy"),
    ]
    done = choose.choice([2, 5, 8, 9, 9])
    runs = runs_of(done, choose.choice([9, 14, 15]))
    for index in choose.sample(range(done), choose.randrange(3)):
        runs[index] = choose.choice(faults)(index)
    is_saved = passes_officially(runs + [llama_run(index, 60, 150) for index in range(done, 10)])
    folder = "Org/results/sample/llama31_8b"
    logs = [f"{folder}/result_{index}.txt" for index in range(done)]
    options = SubmissionOptions(logs=check_options("6.1.0"))
    (found,) = discover(folder, None).results
    (result,) = read_results([([structs.replace(found, logs=logs)], None)], options, lambda _: None)
    can_pass = verdict_on(result, 10, options).can_pass
    # Whether a log without a batch size is let through depends on the order in which the folder lists its files.
    has_batch_sizes = all(without(events, "global_batch_size") != events for events in runs)
    assert can_pass == is_saved if has_batch_sizes else can_pass >= is_saved
