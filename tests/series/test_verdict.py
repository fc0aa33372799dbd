"""`mlptools launch --runs` judges its series as a result, and gives up on it only when that is certain."""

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
from tests.series.jobs import SEEDED, files, series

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
    assert done.stdout.count(", under 1% chance of passing the RCP check\n") == 8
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
    assert done.returncode == 1 and len(files()) == 3 and "share seed 0" in done.stdout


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


def missing_its_target(seed):
    return [each | {"value": 4.0} if each["key"] == "eval_accuracy" else each for each in llama_run(seed, 55)]


FAULTY_RUNS = [
    failing,
    missing_its_target,
    lambda seed: llama_run(0, 70),
    lambda seed: llama_run(seed, 50, 2),
    lambda seed: llama_run(seed)[:-1],
    lambda seed: without(llama_run(seed), "seed"),
]
EARLIER_FILES = [
    dict,
    lambda: {f"result_{index}.txt": llama_run(100 + index, 60 + index) for index in range(1, 11)},
    lambda: {f"result_{index}.txt": llama_run(100 + index, 60 + index) for index in range(11)},
    lambda: {"result_10.txt": failing(100), "result_3.txt": llama_run(101)[:50]},
    lambda: {"result_20270101_1.txt": llama_run(100), "result_20270101_2.txt": llama_run(101)[:50]},
    lambda: {"result_summary.txt": ["all went well"]},
    lambda: {"result_0.txt": [], "result_0.txt.1": failing(100), "notes.log": llama_run(101)},
]


@pytest.mark.parametrize("seed", first_of(len(EARLIER_FILES), range(4 * len(EARLIER_FILES))))
def test_the_closing_verdict_is_the_official_one_whatever_was_in_the_folder(seed):
    choose, folder, runs = random.Random(seed), write_result(Path("Org"), []), runs_of(10)
    for name, events in EARLIER_FILES[seed % len(EARLIER_FILES)]().items():
        write(folder / name, events)
    for index in choose.sample(range(10), choose.choice([0, 1, 1, 2])):
        runs[index] = choose.choice(FAULTY_RUNS)(index)
    for index, events in enumerate(runs):
        write(Path(f"planned/result_{index}.txt"), events)
        if choose.random() < 0.2:
            write(Path(f"planned/result_{index}.txt.first"), events[:50])
    job = f"""planned=planned/$(basename "$COMPLIANCE_FILE" .records)
        if [ -e $planned.first ]; then cat $planned.first; rm $planned.first; else cat $planned; fi
        grep -q '"eval_accuracy", "value": 4.0,' $planned || exit {choose.choice([0, 0, 1])}"""
    done = cli("launch", "--runs", 10, "--out", folder, "--ruleset", "6.1.0", "--", "sh", "-c", job)
    checked = cli("check", folder, "--ruleset", "6.1.0")
    assert done.stdout.splitlines()[-1] == checked.stdout.splitlines()[-1] and done.returncode == checked.returncode
    assert (done.returncode == 0) == (official.package_verdict(Path("Org"), "6.1.0") == "pass")
    assert len(list(folder.glob("result_*.txt"))) == (11 if seed % len(EARLIER_FILES) == 2 else 10)


def test_the_closing_verdict_is_on_the_files_as_they_are_by_then():
    done = series(f"[ -e out/result_1.txt ] && sed -i s/adamw/sgd/ out/result_0.txt; {SEEDED}", "--runs", 2)
    assert done.returncode == 1 and "FAIL out/result_0.txt" in done.stdout


def test_a_run_that_counts_without_run_stop_is_not_still_to_come():
    runs = runs_of(10)
    done = launch([*runs[:9], runs[9][:-1]])
    assert done.stdout.count("chance of passing") == 9 and "still to come" not in done.stdout
