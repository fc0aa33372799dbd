"""run.stop() says what happened. Each test is a real process, without torch."""

import sys

import pytest

from tests.helpers import cli, metadata, script, succeeded
from tests.logger.jobs import in_run, job, stops

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")]

SHORT, REACHED = (f"run.start(); run.accuracy({loss}, samples_count=8)" for loss in (4.45, 3.2))


@pytest.mark.parametrize(
    ("lines", "stop"),
    [
        ([REACHED, "run.stop()"], ("success", None)),
        ([SHORT, "run.stop()"], ("aborted", None)),
        (["run.start(); run.stop()"], ("aborted", None)),
        ([REACHED, "run.accuracy(3.4, samples_count=16)", "run.stop()"], ("success", None)),
        (["run.start(); mlptools.mllogger.event('eval_accuracy', 3.2); run.stop()"], ("success", None)),
        (
            ["run.accuracy(1.0, samples_count=0); run.start()", "assert not run.accuracy(9.0)", "run.stop()"],
            ("aborted", None),
        ),
        ([REACHED, "run.stop()", "run.stop(False)"], ("success", None)),
        ([SHORT, "run.stop(True)"], ("success", None)),
        ([REACHED, "run.stop(False)"], ("aborted", None)),
        ([SHORT, "try: {}[0]", "finally: run.stop()"], ("aborted", "KeyError")),
        ([REACHED, "try: {}[0]", "except KeyError: run.stop()"], ("aborted", "KeyError")),
        ([REACHED, "try: raise KeyboardInterrupt", "finally: run.stop()"], ("aborted", "KeyboardInterrupt")),
        ([REACHED, "try: sys.exit(3)", "finally: run.stop()"], ("aborted", "SystemExit")),
        ([REACHED, "try: sys.exit(0)", "finally: run.stop()"], ("success", None)),
        ([REACHED, "try: {}[0]", "except KeyError: pass", "run.stop()"], ("success", None)),
        ([REACHED, "try: next(iter(()))", "except StopIteration: run.stop(True)"], ("success", None)),
        ([SHORT, "try: 1 / 0", "except ArithmeticError: run.stop(False)"], ("aborted", None)),
    ],
)
def test_the_status_follows_the_argument_then_an_exception_then_the_target(lines, stop):
    in_run(*lines)
    assert stops() == [stop]


@pytest.mark.parametrize(
    ("lines", "stop"),
    [
        (["run.stop()"], ("success", None)),
        (["try: {}[0]", "finally: run.stop()"], ("aborted", "KeyError")),
        (["import atexit; atexit.register(run.stop); {}[0]"], ("aborted", "KeyError")),
    ],
)
def test_without_a_target_only_an_exception_aborts(lines, stop):
    job("run = mlptools.Run('toy', check='off').open(); run.start()", *lines)
    assert stops() == [stop]


def test_an_exception_from_before_the_run_is_not_its_own():
    succeeded(job("try: import absent", "except ImportError: whole_run()"))
    assert stops() == [("success", None)]


def test_a_resumed_run_that_fails_is_not_stopped_by_its_finally():
    succeeded(in_run("run.start(); run.advance(8); run.suspend()"))
    job("with mlptools.Run.resume() as run:", "    try: {}[0]", "    finally: run.stop()")
    assert stops() == []
    succeeded(job("with mlptools.Run.resume() as run: run.accuracy(3.2); run.stop()"))
    assert stops() == [("success", None)]


def test_a_series_does_a_run_again_that_has_crashed_past_its_stop():
    source = """
        import os, llama
        with llama.new_run() as run:
            run.start()
            try:
                if "CRASH" in os.environ:
                    raise OSError("the data's disk has gone")
                llama.train(run)
            finally:
                run.stop()
    """
    launch = ["launch", "--runs", 1, "--out", "results", "--", sys.executable, script(source)]
    assert cli(*launch, env={"CRASH": "1"}).returncode == 1
    succeeded(cli(*launch))
    statuses = [metadata("run_stop", "status", f"results/result_0.txt{end}") for end in (".1", "")]
    assert statuses == [["aborted"], ["success"]]
