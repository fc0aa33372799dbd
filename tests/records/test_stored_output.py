"""Logs as a container runtime stores them: wrapped, split and rotated."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from compliance.make_samples import llama_run, text
from tests.helpers import checked, findings, index_of, run, succeeded, without

RUN = llama_run()
LINES = text(RUN).splitlines(keepends=True)
PREFIX = "2026-10-03T04:00:00.123456789Z stdout"


def as_docker_stores_it():
    return "".join(json.dumps({"log": line, "stream": "stdout"}) + "\n" for line in LINES).encode()


def as_containerd_stores_it(key, column):
    lines = [f"{PREFIX} F {line}" for line in LINES]
    line = LINES[index := index_of(RUN, key)]
    lines[index] = f"{PREFIX} P {line[:column]}\n{PREFIX[:-3]}err P a warning\n{PREFIX} F {line[column:]}"
    return "".join(lines).encode()


def as_a_csv_export():
    output = io.StringIO()
    csv.writer(output).writerows([PREFIX, line.strip()] for line in LINES)
    return output.getvalue().encode()


@pytest.mark.parametrize(("log", "words"), [(as_docker_stores_it(), "container runtime"), (as_a_csv_export(), "CSV")])
def test_wrapped_records(log, words):
    (finding,) = checked(log).findings
    assert words in finding.message and "kubectl logs" in finding.help


@pytest.mark.parametrize("column", [12, 85, 92, 130, -8, -2])
@pytest.mark.parametrize("key", ["eval_accuracy", "global_batch_size", "run_stop"])
def test_a_record_that_the_runtime_has_split(key, column):
    (finding,) = checked(as_containerd_stores_it(key, column)).findings
    assert finding.message == f"the container runtime has split the {key} record over several lines"


def test_a_progress_bar_in_a_record_is_not_the_runtimes_doing():
    log = as_containerd_stores_it("eval_accuracy", 85).replace(b"stdout P", b"stdout F")
    log = log.replace(f"\n{PREFIX[:-3]}err".encode(), f'" 50%|##\n{PREFIX[:-3]}err'.encode())
    assert "progress bars" in checked(log).findings[0].help


@pytest.mark.parametrize(
    ("tool", "log"), [("perl", as_containerd_stores_it("eval_accuracy", 85)), ("jq", as_docker_stores_it())]
)
def test_the_command_in_the_help_gives_the_plain_log(tool, log):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    (finding,) = checked(log).findings
    Path("FILE").write_bytes(log)
    succeeded(run("bash", "-c", re.search(f"{tool} .* > run.log", finding.help)[0]))
    assert Path("run.log").read_text() == text(RUN)


@pytest.mark.parametrize(
    "key", ["submission_division", "opt_name", "init_stop", "block_start", "eval_accuracy", "run_stop"]
)
def test_a_lost_beginning_is_one_finding(key):
    expected = ("error", "lost-beginning", 2)
    log = LINES[0][40:] + text(RUN[index_of(RUN, key) :])
    ((*found, message),) = findings(log.encode())
    assert tuple(found) == expected and f"its first record is {key}" in message


def test_a_lost_beginning_of_a_job_that_names_itself_at_its_end():
    names = [each for each in RUN if each["key"].startswith("submission_")]
    assert [rule for _, rule, _, _ in findings([*RUN[60:], *names])] == ["lost-beginning"]


def test_a_log_that_starts_before_the_clock_is_told_all_that_it_lacks():
    ((*_, message),) = findings(RUN[index_of(RUN, "init_stop") :])
    assert all(key in message for key in ("cache_clear", "submission_org", "micro_batch_size", "config_filename"))


def test_a_log_that_is_cut_among_its_settings_may_have_lost_its_beginning():
    def notes(log):
        return [
            message for severity, rule, _, message in findings(log) if (severity, rule) == ("note", "lost-beginning")
        ]

    assert "beginning may be lost" in notes(RUN[index_of(RUN, "submission_benchmark") :])[0]
    assert notes(without(RUN, "init_start")) == notes(without(RUN, "opt_name")) == []


def test_a_log_that_has_lost_both_ends():
    assert [rule for _, rule, _, _ in findings(RUN[60:-9])] == ["lost-beginning", "unfinished-run"]


def test_a_job_that_only_logs_too_little_is_told_what_to_log():
    few = [each for each in RUN if each["key"] in ("run_start", "eval_accuracy", "run_stop")]
    for log in (few, without(RUN, "cache_clear", "init_start", "submission_org")):
        assert {rule for severity, rule, _, _ in findings(log) if severity == "error"} == {"missing-key"}
