"""A series remembers its seed and its command, and promises a replay only where it can keep that."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from mlptools.series.runs import seed_of_run
from mlptools.submission.load.discover import SERIES_FILE
from mlptools.submission.pack.contents import list_contents
from tests.helpers import MLPTOOLS, cli, run, succeeded
from tests.series.jobs import CLEAN, FIRST_HALF, SEEDED, SERIES, files, seeds_in, series

pytestmark = pytest.mark.slow

STORED = Path("out", SERIES_FILE)
LOADING = ": config_${SYSTEM}.sh; (cd code; : data.py); echo $MLPTOOLS_SEED > run.yaml"
COMMAND = ["env", "HF_TOKEN=hunter2", "RATE=1", "bash", "code/job.sh", "--config=big model.json"]


@pytest.fixture
def first_run():
    Path("code").mkdir()
    Path("code/job.sh").write_text(f': "$(dirname "$0")/train.py"; date +%N >> power.txt; {LOADING}; {SEEDED}')
    os.environ["SYSTEM"] = "a"
    for name in ("code/train.py", "code/data.py", "config_a.sh", "big model.json", "power.txt", "run.yaml"):
        Path(name).write_text("1\n")
    succeeded(cli(*SERIES, "--", *COMMAND))


def replaced(old, *new):
    return ["--", *(each for word in COMMAND for each in (new if word == old else [word]))]


@pytest.mark.usefixtures("first_run")
@pytest.mark.parametrize(
    ("arguments", "edited", "difference"),
    [
        (replaced("RATE=1", "RATE=2"), None, "`RATE=2` is in the place of other words"),
        (replaced("RATE=1"), None, "something is missing after `HF_TOKEN=...`"),
        (["--", *COMMAND, "--fast"], None, "`--fast` is new"),
        (["--nproc", 2, "--", *COMMAND], None, "`--nproc=2`"),
        (["--", *COMMAND], "code/job.sh", "code/job.sh has changed"),
        (["--", *COMMAND], "code/train.py", "code/train.py has changed"),
        (["--", *COMMAND], "code/data.py", "code/data.py has changed"),
        (["--", *COMMAND], "config_a.sh", "config_a.sh has changed"),
        (["--dry-run", "--", *COMMAND, "--api-key", "hunter2"], None, "`--api-key ...` is new"),
        (["--", *COMMAND], "big model.json", "big model.json has changed"),
    ],
)
def test_finished_runs_of_another_command_are_refused(arguments, edited, difference):
    if edited:
        Path(edited).write_text(f"{Path(edited).read_text()}\n")
    before = STORED.read_bytes()
    done = cli(*SERIES, "--runs", 2, *arguments)
    assert done.returncode == 2 and f"1 finished run of another command: {difference}" in done.stderr
    assert files() == ["result_0.txt"] and STORED.read_bytes() == before
    assert "hunter2" not in done.stderr + STORED.read_text()


@pytest.mark.usefixtures("first_run")
def test_a_series_goes_on_with_its_seed_and_with_another_command_if_told_to():
    succeeded(cli(*SERIES, "--runs", 2, "--", *COMMAND))
    succeeded(cli(*SERIES, "--runs", 3, "--keep-earlier-runs", "--", *COMMAND, "--fast"))
    succeeded(cli(*SERIES, "--runs", 4, "--", *COMMAND, "--fast"))
    assert seeds_in() == [seed_of_run(json.loads(STORED.read_text())["seed"], number) for number in (1, 2, 3, 4)]


def test_an_exported_function_is_a_part_of_the_command():
    def start(rate):
        script = f'one_run() {{ RATE={rate}; cat {CLEAN}; }}; export -f one_run; "$@" -- bash -c one_run'
        return run("bash", "-c", script, "bash", *MLPTOOLS, *SERIES)

    assert [start(1).returncode, start(1).returncode] == [0, 0] and "one_run has changed" in start(2).stderr


def test_code_that_changes_between_two_runs_ends_the_series_but_an_output_does_not():
    for name in ("train.py", "metrics.csv"):
        Path(name).write_text("1\n")
    done = succeeded(series(f"sed -i s/$/0/ metrics.csv; {SEEDED}", "--runs", 3))
    assert done.stderr.count("metrics.csv changed during the run") == 1
    done = series(f"sed -i s/$/0/ train.py; {SEEDED}", "--runs", 2, "--out", "other")
    assert done.returncode == 2 and "train.py has changed" in done.stderr and files("other") == ["result_0.txt"]


def test_an_interrupted_run_cannot_be_given_another_seed():
    series(FIRST_HALF, "--fail-fast", "--seed", 1)
    done = series(SEEDED, "--seed", 2)
    assert done.returncode == 2 and "has the seed 1" in done.stderr
    succeeded(series(SEEDED))
    assert seeds_in()[0] == seed_of_run(1, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\ufeff{\r\n"format": 1, "seed": 7, "command": [], "files": {}\r\n}\r\n', "--seed 7 would replay"),
        ('{"format": 2}', "needs a later release"),
        ('{"format": 1, "seed": "x"}', "cannot read"),
        ("", "cannot read"),
    ],
)
def test_a_stored_file_opens_or_says_why_not(text, words):
    STORED.parent.mkdir()
    STORED.write_bytes(text.encode())
    assert words in series(SEEDED).stderr and (files() or STORED.read_bytes() == text.encode())


def test_pack_leaves_out_all_that_a_series_has_added():
    succeeded(series(f'echo more > "$COMPLIANCE_FILE"; [ -e tried ] && {SEEDED} || {FIRST_HALF}; touch tried'))
    shutil.copytree("out", "Org/results/system/llama31_8b")
    assert len(files()) == 4 and [Path(each.path).name for each in list_contents("Org").files] == ["result_0.txt"]


def test_the_printed_seed_replays_a_series():
    done = succeeded(series(SEEDED, "--runs", 3, env={"MLPTOOLS_SEED": "7"}))
    assert "MLPTOOLS_SEED=7 is not used" in done.stderr
    seed = re.search(r"--seed (\d+) would replay this series", done.stderr)[1]
    succeeded(series(SEEDED, "--runs", 3, "--out", "again", "--seed", seed))
    succeeded(series(SEEDED, "--runs", 3, "--out", "other"))
    assert seeds_in("out") == seeds_in("again") and len({*seeds_in("out"), *seeds_in("other")}) == 6


def test_a_script_that_draws_its_own_seed_is_warned_once_and_promised_no_replay():
    done = succeeded(series(f"MLPTOOLS_SEED=$$; {SEEDED}", "--runs", 3))
    assert done.stderr.count("of MLPTOOLS_SEED") == 1 and "replay" not in done.stderr


def test_a_series_seed_gives_the_same_seeds_in_every_release():
    assert [seed_of_run(0, number) for number in (1, 2, 3)] == [778162986, 707644324, 1851678036]


def test_a_single_job_gets_the_seed_itself():
    assert succeeded(cli("launch", "--seed", 5, "--", "printenv", "MLPTOOLS_SEED")).stdout == "5\n"
