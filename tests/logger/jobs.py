"""Jobs that log through a Run, and what to ask of their logs."""

import sys

import mlptools
from compliance import official
from tests.helpers import LOG, ROOT, TESTS, keys, python, python_path, records

RUNS = TESTS / "logger/programs/runs.py"
TRAIN, EVALUATE = (
    [sys.executable, str(ROOT / "examples/evaluate_afterwards.py"), part] for part in ("train", "evaluate")
)


def job(*lines, arguments=(), env=None):
    """Run a few lines, which can use everything in programs/job_parts.py."""
    source = "\n".join(["import logging, mlptools; from job_parts import *", *lines])
    return python(source, *arguments, env=python_path(RUNS.parent) | (env or {}))


def in_run(*lines, before="", options="", **more):
    return job(before, f"with llama.new_run({options}) as run:", *(f"    {line}" for line in lines), **more)


def stops(path=LOG):
    return [(each.meta("status"), each.meta("interrupted_by")) for each in records(path) if each.key == "run_stop"]


def is_clean(path=LOG):
    return mlptools.check_log(path, "6.1.0").findings == []


def assert_is_one_run_dated_back(path=LOG):
    logged = {record.key: record for record in records(path)}
    assert official.log_verdict(path, "6.1.0") == "pass"
    assert [finding.rule for finding in mlptools.check_log(path).findings] == ["cache-not-cleared"]
    assert [keys(path).count(key) for key in ("seed", "run_start", "block_stop", "run_stop")] == [1, 1, 1, 1]
    assert logged["run_start"].time_ms < logged["run_stop"].time_ms < logged["block_stop"].time_ms
    assert logged["run_stop"].meta("samples_count") == 5632 < logged["block_stop"].meta("samples_count")
