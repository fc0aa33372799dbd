"""The records of its pace that a Run logs by itself."""

import itertools

import pytest

import mlptools
from compliance import official
from mlptools.run import step_clock
from tests.helpers import LOG, TESTS, is_of_pace, python, succeeded

PROGRAM = TESTS / "logger/programs/paced_runs.py"
pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")


def paces():
    return list(filter(is_of_pace, mlptools.read_log(LOG)))


def test_twenty_steps_give_a_pace_and_a_forecast():
    python(PROGRAM, "twenty_steps")
    assert [each.meta("samples_count") for each in paces()] == list(range(32, 641, 32))
    assert paces()[-1].value == pytest.approx({"throughput": 16, "train_step_time": 2})
    assert paces()[-1].meta("file").endswith(PROGRAM.name)
    result = mlptools.check_log(LOG, "6.1.0")
    assert result.pace.per_minute == pytest.approx(16 * 60 / (1 + 1024 / 3 / 12288), rel=1e-3) and result.forecast


def test_evaluations_are_no_part_of_a_step_and_the_log_passes():
    succeeded(python(PROGRAM, "steps_and_evaluations"))
    assert {round(each.value["train_step_time"], 4) for each in paces()} == {0.5} and 50 < len(paces()) < 100
    assert official.log_verdict(LOG, "6.1.0") == "pass"


def test_a_long_run_logs_once_a_minute(monkeypatch):
    now = [0]
    monkeypatch.setattr(step_clock.time, "monotonic", lambda: now[0])
    clock, logged = step_clock.StepClock(), []
    for now[0] in range(1, 7201):
        logged += [now[0]] * bool(clock.statistics(now[0], None))
    assert len(logged) < 200 and max(later - earlier for earlier, later in itertools.pairwise(logged)) == 60


def test_a_count_on_a_device_is_not_read():
    succeeded(python(PROGRAM, "a_count_on_a_device"))
    assert paces() == []
