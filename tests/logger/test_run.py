"""A whole Run, from the check before its clock to its stop. Each test is a real process, without torch."""

from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import keys, python, records, succeeded
from tests.logger.jobs import RUNS

pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")

RUN = "import llama\nwith llama.new_run() as run:\n    run.start()\n    llama.train(run)\n"


def test_a_run_passes_the_official_checker():
    done = succeeded(python(RUN + "    run.stop()"))
    assert official.log_verdict("mlperf_compliance.log", "6.1.0") == "pass" and done.stderr == ""
    assert mlptools.check_log("mlperf_compliance.log", "6.1.0").findings == []
    for record in records():
        kind = (
            "INTERVAL_START"
            if record.key.endswith("_start")
            else "INTERVAL_END"
            if record.key.endswith("_stop")
            else "POINT_IN_TIME"
        )
        assert record.event_type == kind and Path(record.metadata["file"]).name in ("script.py", "llama.py")


def test_a_run_states_nothing_that_it_does_not_know():
    done = succeeded(python("import mlptools\nwith mlptools.Run('llama31_8b') as run: run.start()"))
    assert keys() == [
        "init_start",
        "submission_benchmark",
        "submission_division",
        "seed",
        "init_stop",
        "run_start",
        "run_stop",
    ]
    assert records()[-1].metadata["status"] == "aborted"
    assert "still missing" in done.stderr and "cache_clear" in done.stderr and "opt_adamw_beta_1" in done.stderr


def test_a_forgotten_stop_is_a_success_if_the_target_was_reached():
    succeeded(python(RUN))
    assert records()[-1].metadata["status"] == "success"


def test_a_stop_can_be_dated_back():
    succeeded(python(RUN + "    run.stop(time_ms=123)"))
    assert records()[-1].time_ms == 123


def test_epochs():
    succeeded(python(RUNS, "in_epochs"))
    logged = [(each.key, each.meta("epoch_num")) for each in records()[-8:]]
    assert logged == [
        ("block_start", None),
        ("epoch_start", 1),
        ("epoch_stop", 1),
        ("block_stop", 1),
        ("eval_start", 1.5),
        ("eval_accuracy", 1.5),
        ("eval_stop", 1.5),
        ("run_stop", 1),
    ]


@pytest.mark.slow
def test_an_earlier_run_is_kept_under_another_name():
    for _ in range(3):
        succeeded(python(RUN))
    logs = sorted(Path().glob("mlperf_compliance.log*"))
    assert len({next(each.value for each in records(log) if each.key == "seed") for log in logs}) == 3
    assert all(mlptools.check_log(log, "6.1.0").ok for log in logs)


def test_two_runs_in_one_process_and_a_job_scripts_record():
    succeeded(python("from mlptools import ssd_print; ssd_print('cache_clear', 'by the job script')"))
    succeeded(python(RUN + RUN))
    assert (keys("mlperf_compliance.log.1").count("cache_clear"), keys().count("cache_clear")) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("by_a_job_script", [False, True])
def test_what_is_logged_just_before_a_run_stays_with_it(by_a_job_script):
    succeeded(python(RUN))
    earlier, before = Path("mlperf_compliance.log").read_bytes(), "from mlptools import ssd_print\n"
    if by_a_job_script:
        succeeded(python(before + "ssd_print('cache_clear', 'early')"))
    succeeded(python(RUN if by_a_job_script else before + "ssd_print('note', 'early')\n" + RUN))
    first_line = Path("mlperf_compliance.log").read_bytes().splitlines(keepends=True)[0]
    assert records()[0].value == "early" and Path("mlperf_compliance.log.1").read_bytes() == earlier + first_line


@pytest.mark.slow
def test_an_earlier_run_that_cannot_be_read_to_its_end_is_kept_too():
    succeeded(python(RUN))
    with open("mlperf_compliance.log", "a") as file:
        file.write("console output\n" * 100_000 + ":::MLLOG " + "[" * 1000 + "\n")
    earlier = Path("mlperf_compliance.log").read_bytes()
    succeeded(python(RUN))
    assert Path("mlperf_compliance.log.1").read_bytes() == earlier


def test_a_run_takes_mllogs_habits():
    succeeded(python(RUN + "    run.accuracy(9, metadata={'epoch_num': 7})\n    run.stop('aborted')"))
    assert (records()[-2].meta("epoch_num"), records()[-1].meta("status")) == (7, "aborted")


def test_an_exception_leaves_an_aborted_stop():
    done = python(RUN + "    with run.block(): 1 / 0")
    assert "ZeroDivisionError" in done.stderr and keys()[-2:] == ["block_start", "run_stop"]
    assert records()[-1].metadata["status"] == "aborted"


@pytest.mark.slow
def test_a_child_that_is_terminated_does_not_abort_the_run():
    succeeded(python(RUNS, "with_children_that_are_terminated"))
    assert [each.metadata["status"] for each in records() if each.key == "run_stop"] == ["success"]


@pytest.mark.parametrize(("mode", "status"), [("warn", 0), ("strict", 1)])
def test_a_doomed_run_is_known_before_the_clock_starts(mode, status):
    done = python(RUN, "opt_adamw_beta_2=0.999", env={"MLPTOOLS_CHECK": mode})
    assert done.returncode == status and "opt_adamw_beta_2 is 0.999, expected 0.95" in done.stderr
    assert ("run_start" in keys()) == (mode == "warn")


@pytest.mark.parametrize(
    "start", ["ssd_print(key='run_start')", "mllogger.start(key='run_start')", "check_so_far(strict=True)"]
)
def test_ssd_print_users_get_the_same_check(start):
    source = f"""
        from mlptools import *
        for key, value in dict(submission_benchmark="llama31_8b", submission_division="closed", opt_name="sgd").items():
            ssd_print(key, value)
        {start}
    """
    done = python(source, env={} if "check" in start else {"MLPTOOLS_CHECK": "strict"})
    assert "DoomedRunError" in done.stderr and 'opt_name is "sgd"' in done.stderr and "run_start" not in keys()
