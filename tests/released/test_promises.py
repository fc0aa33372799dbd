"""What a release offered stays, and what it wrote still opens. Each folder here was written by the commit it names."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import mlptools
from tests.helpers import PROGRAMS, cli, keys, python, run, succeeded

HERE = Path(__file__).parent
pytestmark = pytest.mark.parametrize("release", sorted(HERE.glob("*/surface.json")), ids=lambda path: path.parent.name)

WITHOUT_A_GROUP = f"""
import sys; sys.path.insert(0, {str(PROGRAMS)!r}); import llama
with llama.new_run() as run:
    run.start(); llama.train(run); run.stop()
"""


def test_nothing_public_has_gone(release):
    today = json.loads(succeeded(run(sys.executable, HERE / "surface.py")).stdout)
    released = json.loads(release.read_text())
    assert {part: sorted(set(names) - set(today[part])) for part, names in released.items()} == {
        part: [] for part in today
    }
    # A new parameter without a default would break old calls too.
    required = [name for name in today["python"] if name.endswith(")") and not set(name) & set("= *")]
    old_functions = {name.partition("(")[0] for name in released["python"]}
    assert [
        name for name in required if name.partition("(")[0] in old_functions and name not in released["python"]
    ] == []


def test_a_stored_log_opens_whole(release):
    log = release.parent / "series/result_0.txt"
    result = mlptools.check_log(log, "6.1.0")
    assert (result.verdict, result.findings, result.best_accuracy) == ("pass", [], 3.2)
    assert len(keys(log)) == log.read_text().count("\n")


def test_a_new_run_keeps_a_stored_log(release):
    stored = shutil.copy(release.parent / "series/result_0.txt", "mlperf_compliance.log")
    before = Path(stored).read_bytes()
    succeeded(python(WITHOUT_A_GROUP))
    assert Path(f"{stored}.1").read_bytes() == before and mlptools.check_log(stored, "6.1.0").ok


@pytest.mark.slow
def test_a_stored_series_goes_on_under_its_stored_settings(release):
    shutil.copytree(release.parent / "series", "series")
    shutil.copy(release.parent / "settings.toml", "pyproject.toml")
    finished, interrupted = (Path(f"series/result_{index}.txt").read_bytes() for index in range(2))
    done = succeeded(cli("launch", "--runs", 3, "--out", "series", "--", sys.executable, "-c", WITHOUT_A_GROUP))
    assert Path("series/result_0.txt").read_bytes() == finished
    assert Path("series/result_1.txt.1").read_bytes() == interrupted
    assert done.stdout.count("PASS series/result_") == 3 and "(as asked)" in done.stdout
