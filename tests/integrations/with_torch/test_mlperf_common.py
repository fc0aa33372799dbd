"""Code that is written for mlperf-common's wrapper, with its import changed or one line added."""

from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import (
    ROOT,
    TESTS,
    keys,
    line_with,
    python,
    python_path,
    records,
    run,
    succeeded,
)
from tests.ranks import outputs
from tests.warm import warm_cli, warm_python, warm_torchrun

PROGRAMS = TESTS / "integrations/programs"
HANDLERS = PROGRAMS / "own_handlers.py"
IMPORT = "from mlptools.integrations.mlperf_common import *\n"


def test_the_example_passes_on_two_ranks():
    environment = {"MLPERF_SUBMISSION_ORG": "Org", "MLPERF_SUBMISSION_PLATFORM": "box"}
    succeeded(
        warm_cli("launch", "--nproc", 2, "--", *warm_python(), ROOT / "examples/common_wrapper.py", env=environment)
    )
    by_key = {record.key: record for record in records()}
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
    assert [finding.rule for finding in mlptools.check_log("mlperf_compliance.log").findings] == ["cache-not-cleared"]
    assert (by_key["submission_org"].value, by_key["submission_platform"].value) == ("Org", "1xbox")
    assert {Path(record.metadata["file"]).name for record in records()} == {"common_wrapper.py"}
    assert (by_key["run_start"].event_type, by_key["run_stop"].event_type) == ("INTERVAL_START", "INTERVAL_END")


def test_its_defaults_ranks_and_groups():
    outputs(2, PROGRAMS / "wrapper_ranks.py", "log_on_ranks_and_groups")
    assert sorted(keys()) == ["before_the_group", "everyone", "everyone", "in_a_group", "last", "run_stop"]
    by_key = {record.key: record for record in records()}
    assert (by_key["before_the_group"].value, by_key["last"].value, by_key["last"].namespace) == (2, 1, "n")
    assert (by_key["run_stop"].meta("status"), by_key["run_stop"].meta("epoch_num")) == ("aborted", 3)


def test_a_doomed_run_is_warned_of_unasked():
    source = "mllogger.mlperf_submission_log('llama31_8b'); mllogger.event('opt_name', 'sgd'); mllogger.log_init_stop_run_start()"
    assert 'opt_name is "sgd"' in succeeded(python(IMPORT + source)).stderr and keys()[-1] == "run_start"


def test_a_handler_and_a_logger_of_the_scripts_own():
    lines = succeeded(
        python(HANDLERS, "log_through_a_helper", env={"RANK": "1", "WORLD_SIZE": "2"})
    ).stdout.splitlines()
    assert lines.count("barrier") == 2 and '"value": 1' in lines[-1]
    first = line_with("helper(MLLoggerWrapper", HANDLERS)
    assert f'"lineno": {first}}}' in lines[1] and f'"lineno": {first + 1}}}' in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "barriers", "logged"),
    [
        ("", 1, 0),
        ("sync=False", 0, 0),
        ("False, False", 0, 1),
        ("True, True, 1", 1, 1),
        ("False, True, 1", 0, 1),
        ("False", 0, 0),
        ("unique=False", 1, 1),
    ],
)
def test_run_stop_takes_its_flags_in_mlperf_commons_order(arguments, barriers, logged):
    output = succeeded(python(HANDLERS, "stop_on_rank_1", arguments)).stdout
    assert (output.count("barrier\n"), output.count(":::MLLOG")) == (barriers, logged) and '"sync"' not in output


@pytest.mark.parametrize("beta", [0.95, 0.999])
def test_one_line_serves_a_job_that_logs_through_its_own_callback(beta):
    pytest.importorskip("lightning", reason="needs Lightning")
    done = run(
        *warm_torchrun("lightning"),
        PROGRAMS / "common_callback_job.py",
        beta,
        env=python_path(TESTS / "stand_in/common", ROOT) | {"MLPTOOLS_RULESET": "6.1.0"},
    )
    if beta == 0.95:
        assert "mlptools:" not in succeeded(done).stderr and done.stdout.count(":::MLLOG") == len(records())
        assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass"
        assert {Path(record.metadata["file"]).name for record in records()} == {"callbacks.py"}
    else:
        assert (
            done.returncode and "opt_adamw_beta_2 is 0.999, expected 0.95" in done.stderr and keys()[-1] == "init_stop"
        )


@pytest.mark.parametrize(
    "doomed",
    [
        "mllogger.mlperf_submission_log('llama31_8b'); mllogger.log_init_stop_run_start()",
        "mlptools.ssd_print('submission_benchmark', 'llama31_8b'); mlptools.ssd_print('run_start')",
        "mlptools.Run('llama31_8b').open().start()",
    ],
    ids=["wrapper", "ssd_print", "Run"],
)
@pytest.mark.parametrize(("mode", "status"), [("'off'", 0), (None, 1)])
@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_attach_chooses_the_mode_for_every_way_to_log(doomed, mode, status):
    Path("pyproject.toml").write_text("[tool.mlptools]\nstrict = true\n")
    done = python(f"{IMPORT}import mlptools; mlptools.attach(check={mode}); {doomed}")
    assert (done.returncode, "DoomedRunError" in done.stderr, "run_start" in keys()) == (status, status, not status)
