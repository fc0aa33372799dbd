"""The records of its pace that a Run logs by itself."""

import itertools

import pytest

import mlptools
from compliance import official
from mlptools.logger import step_clock
from tests.helpers import LOG, is_of_pace, python, succeeded

pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")

# Time passes only where the script says so, for the logger and for the records alike.
FAKE_TIME = """
import time, llama
now = [time.time()]
time.time = time.monotonic = lambda: now[0]
def work(seconds): now[0] += seconds
"""


def paces():
    return list(filter(is_of_pace, mlptools.read_log(LOG)))


def test_twenty_steps_give_a_pace_and_a_forecast():
    source = """
with llama.new_run() as run:
    run.start()
    for seconds in [30] + [2] * 19:
        work(seconds)
        run.advance(32)
    raise SystemExit(1)
"""
    python(FAKE_TIME + source)
    assert [each.meta("samples_count") for each in paces()] == list(range(32, 641, 32))
    assert paces()[-1].value == pytest.approx({"throughput": 16, "train_step_time": 2})
    assert paces()[-1].meta("file").endswith("script.py")
    result = mlptools.check_log(LOG, "6.1.0")
    assert result.pace.per_minute == pytest.approx(16 * 60 / (1 + 1024 / 3 / 12288), rel=1e-3) and result.forecast


def test_evaluations_are_no_part_of_a_step_and_the_log_passes():
    source = """
with llama.new_run() as run:
    run.start()
    for loss in (4.0, 3.2):
        with run.block():
            for _ in range(384):
                work(0.5)
                run.advance(32)
        with run.evaluation():
            work(100)
            run.accuracy(loss)
    run.stop()
"""
    succeeded(python(FAKE_TIME + source))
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
    source = """
class OnDevice:
    def __radd__(self, other): return self
    __add__ = __radd__
    def __float__(self): raise AssertionError("this waits for the device")
with llama.new_run() as run:
    run.start()
    work(5)
    run.advance(OnDevice())
"""
    succeeded(python(FAKE_TIME + source))
    assert paces() == []
