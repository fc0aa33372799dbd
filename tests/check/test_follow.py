"""Checking a log while it is written."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from compliance.make_samples import llama_run, text, write
from compliance.solve import passing_log
from mlptools.check.log import LogChecker
from mlptools.check.options import CheckOptions
from tests.check.helpers import RECENT
from tests.helpers import MLPTOOLS, PATIENCE_SECONDS, changed, cli, line_of, moved, started, without

RUN, WRONG = llama_run(), llama_run(opt_name="sgd")
START = line_of(RUN, "run_start")


def append(contents):
    with open("run.log", "a") as file:
        file.write(contents)


def following(*options, **streams):
    return started(*MLPTOOLS, "check", "--follow", *options, **streams)


@pytest.mark.parametrize(("ruleset", "benchmark", "division"), RECENT)
def test_no_part_of_a_passing_log_draws_an_error(ruleset, benchmark, division):
    events = moved(passing_log(ruleset, benchmark, division), "submission_benchmark", "run_start")
    data, checker = text(events).encode(), LogChecker("run.log", CheckOptions(ruleset=ruleset))
    for start in range(0, len(data), 170):
        checker.feed(data[start : start + 170])
        assert [finding for finding in checker.so_far() if finding.severity == "error"] == []
    assert checker.finish().ok


def test_a_finding_comes_once_while_the_run_goes_on():
    with following("run.log") as process:
        assert "waiting for run.log" in process.stderr.readline()
        append(text(WRONG[:START]) + text(WRONG[START:])[:50])
        assert 'opt_name is "sgd"' in process.stdout.readline()
        append(text(WRONG[START:])[50:])
        output, errors = process.stdout.read(), process.stderr.read()
        assert process.wait() == 1
    assert "opt_name" not in output and output.splitlines()[-1].startswith("FAIL run.log")
    assert "best 3.28, target 3.3 or less" in errors


def test_fail_fast_does_not_wait_for_the_end():
    write(Path("run.log"), WRONG[:20])
    done = cli("check", "run.log", "--follow", "--fail-fast", "--format", "json")
    assert done.returncode == 1 and [each["key"] for each in json.loads(done.stdout)["logs"][0]["findings"]] == [
        "opt_name"
    ]


@pytest.mark.slow
def test_a_key_that_may_still_come_is_only_a_note():
    append(text(without(RUN[:START], "max_steps")))
    with following("run.log", "--fail-fast", "--strict") as process:
        assert "note: required settings are still missing: max_steps" in process.stdout.readline()
        append(text([each for each in RUN if each["key"] == "max_steps"] + RUN[START:]))
        assert process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.slow
@pytest.mark.parametrize("how", ["renamed", "rewritten"])
def test_a_replaced_file_is_checked_from_its_start(how):
    append(text(WRONG[:START]))
    with following("run.log") as process:
        assert "opt_name" in process.stdout.readline()
        if how == "renamed":
            os.rename("run.log", "run.log.1")
        write(Path("run.log"), RUN)
        assert process.wait(PATIENCE_SECONDS) == 0
        assert "was replaced" in process.stderr.read()


@pytest.mark.slow
def test_a_pipe_ends_at_run_stop_or_when_it_closes():
    with following("-", stdin=subprocess.PIPE) as process:
        process.stdin.write(text(RUN))
        process.stdin.flush()
        assert process.wait(PATIENCE_SECONDS) == 0
    done = cli("check", "-", "--follow", input=text(RUN[:60]))
    assert done.returncode == 1 and "ends before run_stop" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (text(RUN).rstrip().encode(), "PASS"),
        (text(RUN).encode("utf-16"), "UTF-16"),
        (text(RUN).replace("run_stop", "run_end").encode(), "run_stop is missing; run_end"),
    ],
    ids=["no last newline", "UTF-16", "another name"],
)
def test_a_log_that_has_ended_without_a_plain_run_stop(data, words):
    Path("run.log").write_bytes(data)
    assert words in cli("check", "run.log", "--follow").stdout


def test_a_run_that_a_warning_stops_early_has_not_passed():
    write(Path("run.log"), changed(RUN, "cache_clear", value=False)[:START])
    done = cli("check", "run.log", "--follow", "--fail-fast", "--strict")
    assert done.returncode == 1 and done.stdout.splitlines()[-1].startswith("FAIL")
