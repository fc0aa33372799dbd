"""The checker on whichever mlperf-logging is installed. CI runs these on the oldest release that is allowed too."""

from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import write
from compliance.solve import passing_log
from mlptools.spec import rounds, upstream
from tests.helpers import checked, cli, python, succeeded

ROUND = "5.0.0"  # the newest of the oldest release
# No log can be made from the rules of a benchmark whose rule file merges records.
BENCHMARKS = [name for name in rounds.matching(ROUND, "training")[0].benchmarks if name != "stable_diffusion"]


@pytest.fixture
def oldest_release(monkeypatch):
    """Hide the rounds that the oldest release lacks, if they are installed."""
    kept = tuple(each for each in rounds.installed() if not each.is_at_least("5.1.0"))
    monkeypatch.setattr(rounds, "installed", lambda: kept)
    monkeypatch.setattr(rounds, "_choose", rounds._choose.__wrapped__)


@pytest.mark.parametrize("division", ["closed", "open"])
@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_verdicts_are_the_installed_checkers(benchmark, division):
    events = passing_log(ROUND, benchmark, division)
    assert checked(events, ROUND).ok
    verdicts = [checked([*events[:index], *events[index + 1 :]], ROUND).ok for index in range(len(events))]
    assert verdicts.count(False) > 5


def test_a_run_of_a_later_round_is_told_so(oldest_release):
    write(Path("run.log"), passing_log(ROUND, "llama2_70b_lora", "closed"))  # it is dated in round 6.1
    expected = f"the run dates from round 6.1.0, which mlperf-logging {upstream.release()} lacks"
    assert (
        expected in cli("check", "run.log").stdout and "lacks" not in cli("check", "run.log", "--ruleset", ROUND).stdout
    )
    assert "a newer release has it" in cli("check", "run.log", "--ruleset", "6.1").stderr


def test_a_later_benchmark_is_told_so(oldest_release, messages):
    with mlptools.Run("llama31_8b") as run:
        run.start()
    expected = f"mlperf-logging {upstream.release()} has no round with llama31_8b; a newer release has it"
    assert any(expected in each for each in messages) and expected in cli("check", "mlperf_compliance.log").stdout
    assert expected in cli("rules", "llama31_8b").stderr
    with pytest.raises(mlptools.MlptoolsError, match="a newer release has it"):
        mlptools.settings_for("llama31_8b", 32)


def test_the_demos_rules_need_no_particular_round(oldest_release):
    succeeded(
        python(
            "from mlptools import Run\nwith Run('mlptools_demo') as run: run.start(); run.accuracy(1, samples_count=1)"
        )
    )
    assert mlptools.check_log("mlperf_compliance.log").ruleset == ROUND
