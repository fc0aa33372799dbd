"""What a newcomer sees of `mlptools demo`."""

import os
from pathlib import Path

from tests.helpers import cli, keys, run, succeeded


def test_the_demo_is_short_and_its_next_steps_work_without_an_activated_environment():
    env = {"PATH": os.defpath}
    done = succeeded(cli("demo", "--nproc", 1, "--seed", 1, "--out", "my demo", env=env))
    shown, _, steps = done.stdout.partition("The log is my demo/run.log. Try next:\n")
    assert len(shown.splitlines()) < 12 and "MLLOG" not in shown and done.stderr == ""
    assert "reaches the target\n" in shown and "\nPASS" in shown and keys("my demo/run.log")[-1] == "run_stop"
    succeeded(run("sh", "-ec", steps, env=env))
    assert Path("my demo/report.html").exists()
