"""run.accuracy and run.stop on several real ranks, and a whole job that sets no option."""

import math
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import EXAMPLES, TESTS, cli, keys, metadata, succeeded, values
from tests.logger.jobs import stops
from tests.ranks import answers, outcomes
from tests.warm import warm_cli, warm_python

PROGRAM = TESTS / "logger/programs/run_ranks.py"


def warnings():
    lines = (line for path in Path().glob("output-*") for line in path.read_text().splitlines())
    return [line for line in lines if "mlptools: warning" in line]


def test_the_lowest_rank_with_a_value_gives_it_exactly_in_one_collective():
    given = [[None, None, 3.3000000000000003], [None, 1 / 3 + 3, 1 / 3 + 3 + 1e-7], [math.inf] * 3, [None, 3.3, None]]
    assert answers(3, PROGRAM, "evaluate", "llama31_8b", given) == [[False, False, False, True]] * 3
    assert values("eval_accuracy") == [3.3000000000000003, 1 / 3 + 3, math.inf, 3.3]
    assert stops() == [("success", None)] and warnings() == []


@pytest.mark.parametrize(
    ("benchmark", "given", "verdicts"),
    [
        ("maskrcnn", [[None, {"BBOX": 0.4, "SEGM": segm}] for segm in (0.3, 0.35)], [False, True]),
        ("llama31_8b", [[None, None], [math.nan, math.nan]], [False, False]),
    ],
)
def test_other_values_than_numbers(benchmark, given, verdicts):
    assert answers(2, PROGRAM, "evaluate", benchmark, given) == [verdicts] * 2
    assert repr(values("eval_accuracy")) == repr([last for _, last in given if last is not None])
    assert ["None on every rank" in line for line in warnings()] == [True] * (benchmark == "llama31_8b")


@pytest.mark.parametrize(
    ("given", "words"),
    [([-1, 5.7], "from -1 to 5.7"), ([3.301, 3.299], "from 3.299 to 3.301"), ([4.0, math.nan], "such as 4 and NaN")],
)
def test_values_that_differ_are_said_once(given, words):
    assert answers(2, PROGRAM, "evaluate", "llama31_8b", [given, [6.0, 7.0]]) == [[False, False]] * 2
    (warning,) = warnings()
    assert words in warning and "pipeline" in warning and values("eval_accuracy") == [given[0], 6.0]


def test_in_strict_mode_they_stop_every_rank():
    found = outcomes(3, PROGRAM, "evaluate", "llama31_8b", [[0, None, 3.0]], "strict")
    assert [(status, "DoomedRunError: stopped: the ranks gave" in output) for status, output in found] == [
        (1, True)
    ] * 3
    assert "eval_accuracy" not in keys() and stops() == [("aborted", "DoomedRunError")]


def test_a_callback_does_not_average_the_loss_with_another_stages_stand_in():
    assert (
        answers(2, PROGRAM, "agree_on_a_callbacks_metric_in_megatrons_pipeline") == [[5.0, 4.0]] * 2
        and warnings() == []
    )


def test_a_late_loaders_fault_on_one_rank_stops_a_strict_callback_on_all():
    found = outcomes(2, PROGRAM, "watch_a_late_loader_with_a_typed_seed_on_rank_1")
    assert all("DoomedRunError" in output and "shuffles with seed 42" in output for _, output in found)


def test_a_rank_that_fails_does_not_help_the_others_to_a_success():
    assert [status for status, _ in outcomes(2, PROGRAM, "stop_while_rank_1_fails")] == [1, 1]
    assert [status for status, _ in stops()] == ["aborted"]


def test_two_ranks_that_set_no_option_seed_log_check_and_pack_truly():
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    result, code = "Acme/results/box/llama31_8b", "Acme/benchmarks/llama31_8b/implementations/box"
    succeeded(cli("init", "Acme", "--system", "box", "--benchmark", "llama31_8b", "--ruleset", "6.1.0"))
    shutil.copy(EXAMPLES / "system.json", "Acme/systems/box.json")
    job = shutil.copy(PROGRAM.with_name("whole_job.py"), code)
    Path("password").write_text("a long password\n")
    launch = ["launch", "--nproc", 2, "--", *warm_python(), job, result]
    assert "mlptools: warning" not in succeeded(warm_cli(*launch, env={"PYTHONPATH": str(TESTS.parent)})).stderr
    assert metadata("seed", "streams", f"{result}/result_0.txt") == ["per_replica"]
    assert official.package_verdict(Path("Acme"), "6.1.0") == "pass" and mlptools.check_submission("Acme").ok
    pack = ["pack", "Acme", "--out", "upload", "--password-file", "password", "--ruleset", "6.1.0"]
    Path(code, "env.sh").write_text("HF_TOKEN=hf_" + "aBcDeFgHiJkLmNoPq" * 2)
    assert cli(*pack).returncode == 1 and not Path("upload").exists()
    Path(code, "env.sh").write_text("HF_TOKEN=$1")
    succeeded(cli(*pack))
