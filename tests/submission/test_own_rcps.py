"""References of one's own, with the official checker's --custom_rcps as the oracle."""

import json
import math
import random
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from compliance.make_samples import EVAL_INTERVAL, llama_run, write, write_result
from mlptools.spec import rounds, upstream
from mlptools.spec.benchmarks import benchmark_named
from tests.helpers import changed, cli, cli_json, succeeded, without

SIZE = 256  # above every official reference
KEY = "Epochs to converge"


def runs(lengths, first_seed=0, size=SIZE):
    return [llama_run(first_seed + n, 50 + n, length, global_batch_size=size) for n, length in enumerate(lengths)]


def folder_of(events, name="reference"):
    for number, each in enumerate(events):
        write(Path(name, f"seed_{number}.out"), each)
    return name


def entry(size, lengths):
    return {"Benchmark": "llama31_8b", "BS": size, "Hyperparams": {}, KEY: [each * EVAL_INTERVAL for each in lengths]}


def saved(*entries):
    Path("own.json").write_text(json.dumps({f"entry {number}": each for number, each in enumerate(entries)}))
    return "own.json"


def official_verdict(folder):
    shutil.rmtree("copy", ignore_errors=True)
    return official.rcp(shutil.copytree(folder, "copy"), "6.1.0", own="own.json")


def test_written_references_let_a_new_batch_size_pass_and_the_verdict_is_labelled():
    Path("own.json").write_text(succeeded(cli("score", folder_of(runs([20, 21] * 10)), "--format", "rcp")).stdout)
    (made,) = json.loads(Path("own.json").read_text()).values()
    assert (made["BS"], made[KEY]) == (SIZE, [20 * EVAL_INTERVAL, 21 * EVAL_INTERVAL] * 10)
    assert (made["Creator"], made["Hyperparams"]["opt_base_learning_rate"]) == ("SampleOrg", 0.0008)

    folder = write_result(Path("Org"), runs([20, 20, 21] * 3 + [20], 100))
    assert "no reference for batch size 256" in cli("check", "Org").stdout
    (folder / "scaling.json").write_text('{"scaling_factor": 2}')
    (score,) = mlptools.score_results("Org", rcps="own.json")
    assert official_verdict(folder) == (True, pytest.approx(score.scaling_factor)) and score.scaling_factor > 1
    for command in ("check Org", "score Org", f"rules llama31_8b --batch-size {SIZE}", f"check {folder}/result_0.txt"):
        printed = succeeded(cli(*command.split(), "--rcps", "own.json")).stdout
        assert "not official" in printed and "no-reference" not in printed
        assert "PASS " not in printed.replace("PASS (not official", "")
    document = cli_json("check", "Org", "--rcps", "own.json")
    assert {each["official"] for each in document["logs"] + document["folders"]} == {score.official} == {False}


def test_the_other_checks_of_a_result_still_hold():
    write_result(Path("Org"), runs([20] * 9))
    done = cli("check", "Org", "--rcps", saved(entry(SIZE, [20] * 20)))
    assert done.returncode == 1 and "9 of 10 runs" in done.stdout


@pytest.mark.parametrize("seed", range(8))
def test_the_verdict_and_factor_are_the_official_checkers(seed):
    draw = random.Random(seed)
    sizes = draw.choices([16, 32, 64, 128], k=draw.randint(1, 4))
    saved(*(entry(size, draw.choices(range(3, 7), k=draw.choice([3, 10, 20]))) for size in sizes))
    for size in (8, 32, 48):
        folder = write_result(Path("Org"), runs(draw.choices(range(3, 6), k=10), size=size))
        (score,) = mlptools.score_results(folder, rcps="own.json")
        assert (score.rcp.verdict == "pass", pytest.approx(score.rcp.factor)) == official_verdict(folder)


def test_too_few_runs_are_written_and_said_to_be_too_few():
    events = runs([20] * 6)
    events[1] = changed(events[1], "run_stop", meta={"status": "aborted"})
    events[2] = changed(events[2], "opt_base_learning_rate", value=0.001)
    done = cli("score", folder_of([*events, events[0]]), folder_of(runs([9] * 20, 50, 64), "small"), "--format", "rcp")
    made = json.loads(done.stdout)
    assert done.returncode == 1 and [len(each[KEY]) for each in made.values()] == [20, 5]
    assert done.stderr.splitlines() == [
        'mlptools: reference/seed_1.out is left out: it did not converge with the status "success"',
        "mlptools: reference/seed_6.out is left out: it is a copy of reference/seed_0.out",
        "mlptools: llama31_8b_ref_256: too few runs: it has 5, and a reference needs 20 (training rules §13)",
        "mlptools: llama31_8b_ref_256: its runs differ in opt_base_learning_rate; a reference is of one set of "
        "hyperparameters",
    ]
    Path("own.json").write_text(done.stdout)
    assert "256 has only 5 of the 20 runs" in cli("score", "small", "--rcps", "own.json").stdout


@pytest.mark.parametrize(
    ("edit", "status", "words"),
    [
        (lambda n, run: changed(run, "seed", value=max(n, 2)), 1, "3 of its runs share their seed"),
        (lambda n, run: changed(run, "opt_adamw_epsilon", value=math.nan), 1, "opt_adamw_epsilon"),
        (lambda n, run: without(run, "opt_adamw_epsilon") if n else run, 1, "differ in opt_adamw_epsilon"),
        (lambda n, run: changed(run, "expert_parallelism", value=1 + n % 2), 0, "leaves out expert_parallelism"),
    ],
)
def test_runs_that_are_no_sample_of_one_reference_are_named(edit, status, words):
    done = cli("score", folder_of([edit(*each) for each in enumerate(runs([20] * 20))]), "--format", "rcp")
    assert done.returncode == status and words in done.stderr and "NaN" not in done.stdout


def test_no_converged_run_gives_no_file():
    done = cli("score", folder_of([llama_run()[:-1]]), "--format", "rcp")
    assert (done.returncode, done.stdout) == (2, "") and "no run has converged" in done.stderr


def test_each_benchmarks_runs_are_listed_under_the_official_key():
    pairs = [(each, name) for each in rounds.installed() for name in each.benchmarks]
    folder = Path(upstream.RULES_FOLDER).with_name("rcp_checker")
    files = {(name, folder / each.folder / f"rcps_{name}.json") for each, name in pairs}
    entries = [(name, each) for name, file in files if file.exists() for each in json.loads(file.read_text()).values()]
    assert len(entries) > 500 and all(benchmark_named(name).rcp_runs_key in each for name, each in entries)


def test_the_references_runs_give_the_official_entries(reference_logs):
    made = json.loads(cli("score", *sorted(reference_logs.glob("**/rcp_logs/*")), "--format", "rcp").stdout)
    assert len(made) == 4
    for each in made.values():
        entries = upstream.rcp_entries("training", "6.1.0", each["Benchmark"])
        assert sorted(each[KEY]) == sorted(next(one.runs for one in entries if one.batch_size == each["BS"]))


GOOD = entry(32, [15] * 20)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("", "it is not valid JSON"),
        ("{}", "expected entries by name"),
        (json.dumps(GOOD), "expected entries by name"),
        (json.dumps([GOOD]), "expected entries by name"),
        *(
            (json.dumps({"mine": GOOD | change}), words)
            for change, words in (
                ({"Benchmark": "llama3_8b"}, "the nearest is llama31_8b"),
                ({"Benchmark": "flux1"}, 'in the entry "mine", "samples to converge" is missing'),
                ({"Benchmark": "bert"}, "it holds references for bert, not for llama31_8b"),
                ({"BS": "32"}, '"BS" is "32", expected a positive whole number, without quotes'),
                ({KEY: [1, 2]}, "2 runs cannot give a mean"),
                ({KEY: [1, 2, float("nan")]}, "expected a list of numbers"),
                ({KEY: [1, 2, 1e300]}, "expected a list of numbers"),
                ({"Hyperparams": None}, "expected an object"),
            )
        ),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(contents, words):
    Path("own.json").write_text(contents)
    log = write(Path("run.log"), llama_run())
    for command in (("check", log), ("score", log), ("rules", "llama31_8b")):
        done = cli(*command, "--rcps", "own.json")
        assert done.returncode == 2 and "--rcps own.json: " in done.stderr and words in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_shell_is_read(encoding):
    Path("own.json").write_text(json.dumps({"mine": GOOD}), encoding=encoding)
    assert (
        cli_json("rules", "llama31_8b", "--batch-size", 32, "--rcps", "own.json")["rcp"]["mean"] == 15 * EVAL_INTERVAL
    )


def test_no_unofficial_factor_is_written():
    folder = write_result(Path("Org"), runs([20] * 10))
    done = cli("score", "Org", "--rcps", saved(entry(SIZE, [20, 21] * 10)), "--write-scaling")
    assert done.returncode == 2 and not (folder / "scaling.json").exists()
