"""The text on an organisation or a round shows what needs action, with the gravest last."""

import json
import re
from pathlib import Path

import pytest

from compliance.make_samples import llama_run, write, write_result
from mlptools.cli import main
from mlptools.report.catalogue import rules_by_name
from mlptools.report.selection import ROUTINE_NOTES
from tests.helpers import changed, without


def runs(first_seed, count=10, **settings):
    return [llama_run(first_seed + index, 50 + first_seed + index, **settings) for index in range(count)]


@pytest.fixture
def check(capsys):
    """Check a round with a failing result, one with a failed run, and one with only routine notes."""
    write_result(Path("round/A"), runs(0, count=9), "short")
    write_result(Path("round/B"), [*runs(10, count=9), without(llama_run(19, 69), "run_stop")], "one_failed")
    write_result(Path("round/B"), runs(20, submission_platform="SUBMISSION_PLATFORM_PLACEHOLDER"), "routine")

    def lines(*arguments):
        main(["check", "--ruleset", "6.1.0", *(arguments or ["round"])])
        return capsys.readouterr().out.splitlines()

    return lines


def shown(lines):
    found = (re.match(r"  (?:\S+: |line \d+: )?([a-z ]+): .* \[([a-z-]+)\]$", line) for line in lines)
    return [each.groups() for each in found if each]


def tally(lines):
    found = (re.fullmatch(r" *(\d+)  ([a-z ]+?) +([a-z-]+)", line) for line in lines)
    return [(int(each[1]), each[2], each[3]) for each in found if each]


def test_results_come_with_the_gravest_last_and_passing_ones_are_left_out(check):
    lines = check()
    assert [line for line in lines if "/results/" in line and not line.startswith(" ")] == [
        "round/B/results/one_failed/llama31_8b",
        "FAIL round/A/results/short/llama31_8b (result)",
    ]
    assert shown(lines) == [("tolerated error", "unfinished-run"), ("warning", "failed-runs"), ("error", "run-count")]
    assert any(line.startswith("  result_9.txt:") for line in lines)


def test_the_tally_and_the_counts_are_of_what_is_shown(check):
    lines = check()
    assert tally(lines) == [(1, *each) for each in shown(lines)]
    assert re.search(r"results pass; 1 error; 1 warning; 1 tolerated error; \d routine notes? left out", lines[-1])
    assert check("round", "--quiet")[-1].count("1 warning") == 1
    assert shown(check("round", "--quiet")) == [("tolerated error", "unfinished-run"), ("error", "run-count")]


def test_statistics_are_the_tally_alone(check):
    lines = check("round", "--statistics")
    assert (tally(lines), lines[3:]) == (tally(check()), check()[-2:])
    assert main(["check", "round", "--statistics", "--format", "json"]) == 2


def test_verbose_text_and_json_keep_everything(check):
    lines = check("round", "--verbose")
    assert "PASS round/B/results/routine/llama31_8b (result)" in lines
    assert ("note", "placeholder") in shown(lines) and "left out" not in lines[-1]
    logs = json.loads("".join(check("round", "--format", "json")))["logs"]
    assert sum(finding["rule"] == "placeholder" for log in logs for finding in log["findings"]) == 10


def test_an_error_that_a_results_logs_share_is_shown_once_and_not_called_tolerated(check):
    write_result(Path("C"), [changed(run, "opt_adamw_beta_1", value=0.5) for run in runs(0)])
    (line,) = [line for line in check("C") if "[wrong-value]" in line]
    assert ": error: opt_adamw_beta_1 is 0.5" in line and "(and in 9 more logs of this folder)" in line


def test_a_log_named_beside_an_organisation_keeps_its_own_verdict(check):
    write(Path("loose.log"), without(llama_run(), "run_stop"))
    lines = check("round/B", "loose.log")
    assert "FAIL loose.log (log)" in lines and shown(lines)[-1] == ("error", "unfinished-run")


def test_a_result_checked_alone_calls_its_failed_run_tolerated(check):
    assert "; 1 warning; 1 tolerated error" in check("round/B/results/one_failed/llama31_8b")[-1]


def test_routine_notes_name_real_rules():
    assert rules_by_name().keys() >= ROUTINE_NOTES


def test_round_5_1_fits_on_two_screens(published, capsys):
    assert main(["check", str(published / "training_5.1"), "--ignore=missing-code"]) == 0  # the sample has no code
    assert len(capsys.readouterr().out.splitlines()) <= 100
