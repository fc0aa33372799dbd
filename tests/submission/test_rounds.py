"""A verdict under an inferred round says when another round was probably meant."""

import html
import shutil
from pathlib import Path

import pytest

import mlptools
from compliance import official
from compliance.make_samples import START_MS, llama_run, write, write_result
from tests.helpers import checked, cli, cli_json, succeeded, without

NEW_IN_6_1 = ("micro_batch_size", "config_filename", "tensor_parallelism")
IN_5_1_MS = 1_759_000_000_000


def older_code(index=0, start_ms=START_MS, **settings):
    return without(llama_run(index, 50 + index, start_ms=start_ms, **settings), *NEW_IN_6_1)


def hints(findings):
    return [each.message for each in findings if each.rule == "earlier-round"]


def test_a_log_that_breaks_only_new_rules_names_the_round_before():
    result = mlptools.check_log(write(Path("run.log"), older_code()))
    (hint,) = hints(result.findings)
    assert not result.ok and "new in 6.1.0" in hint and "--ruleset 6.0.0" in hint
    assert official.log_verdict("run.log", "6.0.0") == "pass"


@pytest.mark.parametrize(
    "log",
    [older_code(opt_adamw_beta_1=0.5), older_code()[:-1], [*older_code(), ":::MLLOG {"], llama_run(opt_name="sgd")],
)
def test_an_error_that_the_round_before_has_too_gives_no_hint(log):
    result = mlptools.check_log(write(Path("run.log"), log))
    assert not result.ok and hints(result.findings) == []


def test_a_wrong_value_for_a_new_key_shows_that_the_new_round_was_meant():
    result = mlptools.check_log(write(Path("run.log"), llama_run(tensor_parallelism=0)))
    assert not result.ok and hints(result.findings) == []


def test_a_round_that_was_asked_for_gives_no_hint():
    assert hints(checked(older_code(), "6.1.0").findings) == []


def test_old_logs_beside_new_ones_name_the_round_of_their_date():
    write_result(Path("Org"), [llama_run(index, 50 + index) for index in range(10)])
    write_result(Path("Org"), [older_code(index, IN_5_1_MS) for index in range(10, 20)], "old")
    found = hints(mlptools.check_submission("Org").findings())
    assert len(found) == 10 and "new since 5.1.0: was --ruleset 5.1.0 meant?" in found[0]
    assert hints(mlptools.check_submission("Org", "6.1.0").findings()) == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize(
    ("runs", "flags", "words"),
    [
        ([older_code(index, IN_5_1_MS) for index in range(10)], [], "6.1.0, the submission fails"),
        ([llama_run(index, 50 + index, start_ms=IN_5_1_MS) for index in range(10)], [], "6.1.0, the submission passes"),
        ([older_code(index, IN_5_1_MS) for index in range(10)], ["--ruleset", "5.1"], None),
        ([llama_run(index, 50 + index) for index in range(10)], [], None),
    ],
)
def test_pack_gives_the_open_rounds_verdict_when_the_inferred_one_has_closed(runs, flags, words):
    write_result(Path("Org"), runs)
    Path("password").write_text("a password\n")
    done = cli("pack", "Org", "--out", "up", "--password-file", "password", *flags)
    assert done.returncode == 0 and done.stdout.count("Rules: ") == (2 if words else 1)
    assert (words in done.stderr and "closed on 2025-10-19" in done.stderr) if words else done.stderr == ""


@pytest.mark.parametrize("places", [["logs/a.log", "logs/b.log"], ["logs/a/run.log", "logs/b/run.log"]])
@pytest.mark.parametrize("third", [None, [], llama_run()[:2], llama_run(global_batch_size=2**20)])
def test_report_judges_each_loose_log_as_check_does(places, third):
    write(Path(places[0]), older_code(0, IN_5_1_MS))
    write(Path(places[1]), llama_run(1))
    if third is not None:
        write(Path("logs/c.log"), third)
    checked, done = cli_json("check", "logs"), succeeded(cli("report", "logs"))
    assert done.stdout.startswith("PASS" if checked["ok"] else "FAIL")
    page, logs = html.unescape(Path("report.html").read_text("utf-8")), checked["logs"]
    assert f"{sum(log['verdict'] == 'pass' for log in logs)} of {len(logs)} logs pass" in page
    assert all(finding["message"] in page for log in logs for finding in log["findings"])
    assert "training 5.1.0" in page and "training 6.1.0" in page
