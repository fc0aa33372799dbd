"""What a newcomer sees of `mlptools demo`."""

import os
from pathlib import Path

from tests.helpers import cli, keys, run, succeeded, values
from tests.warm import warm_cli


def test_the_demo_is_short_and_its_next_steps_work_without_an_activated_environment():
    env = {"PATH": os.defpath}
    done = succeeded(cli("demo", "--nproc", 1, "--seed", 1, "--out", "my demo", env=env))
    shown, _, steps = done.stdout.partition("The log is my demo/run.log. Try next:\n")
    assert len(shown.splitlines()) < 12 and "MLLOG" not in shown and done.stderr == ""
    assert "reaches the target\n" in shown and "\nPASS" in shown and keys("my demo/run.log")[-1] == "run_stop"
    succeeded(run("sh", "-ec", steps, env=env))
    assert Path("my demo/report.html").exists()


def test_the_demo_trains_and_passes_on_two_ranks():
    done = succeeded(warm_cli("demo", "--seed", 2, "--out", "demo"))
    assert "\nPASS (not official" in done.stdout and "mlptools: warning" not in done.stderr
    accuracies = values("eval_accuracy", "demo/run.log")
    assert values("seed", "demo/run.log") == [2] and accuracies[0] < 0.97 <= accuracies[-1]
    succeeded(cli("check", "demo/run.log", "--strict"))
