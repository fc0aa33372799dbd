"""Run's methods for code made of hooks, its knowledge of the target, and the settings that it shares with the CLI."""

from pathlib import Path

import pytest

from compliance import official
from tests.helpers import LOG, ROOT, cli, cli_json, keys, records, succeeded
from tests.logger.jobs import is_clean, job, stops

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")]


def test_hooks_log_what_with_blocks_do():
    def timeline():
        return [(each.key, each.event_type, each.meta("samples_count"), each.meta("status")) for each in records()]

    succeeded(job("whole_run()"))
    expected = timeline()
    assert (
        succeeded(job("run = run_of_hooks()", "run.stop(); run.close(); run.close()")).stderr.count("\n") == 1
    )  # the earlier run
    assert timeline() == expected and is_clean() and official.log_verdict(LOG, "6.1.0") == "pass"


@pytest.mark.parametrize(
    ("ending", "stop"),
    [("run.close(KeyError())", ("aborted", "KeyError")), ("{}[0]", ("aborted", "KeyError")), ("", ("success", None))],
)
def test_a_run_of_hooks_ends_truly_even_if_nothing_closes_it(ending, stop):
    job("run = run_of_hooks()", ending)
    assert stops() == [stop]


def test_an_end_without_its_beginning_is_refused():
    done = job("run = llama.new_run().open(); run.start(); run.begin_epoch(1); run.end_epoch(); run.end_block()")
    assert "no block_start" in done.stderr and keys()[-3:] == ["epoch_start", "epoch_stop", "run_stop"]


@pytest.mark.parametrize(
    ("options", "calls", "answers"),
    [
        ("'llama31_8b'", "3.31|3.3|float('nan')|None|numpy.float32(3)", "False True False False True"),
        ("'llama31_8b', division='open'", "3.4|3.2", "False True"),
        ("'resnet'", "0.75|0.76", "False True"),
        ("'mlptools_demo'", "0.9|0.98", "False True"),
        ("'maskrcnn'", "dict(BBOX=0.4, SEGM=0.3)|dict(BBOX=0.4, SEGM=0.35)", "False True"),
        ("'stable_diffusion'", "80, metric='FID'|0.1, metric='CLIP'|0.2, metric='CLIP'", "False False True"),
        ("'unknown'", "0|1", "False False"),
    ],
)
def test_accuracy_says_whether_the_target_is_reached(options, calls, answers):
    asked = ", ".join(f"run.accuracy({call})" for call in calls.split("|"))
    body = f"run.start(); run.advance(8); print(*[{asked}])"
    done = succeeded(job("import numpy", f"with mlptools.Run({options}, check='off') as run: {body}"))
    assert answers in done.stdout.splitlines() and ("no target is known" in done.stderr) == ("unknown" in options)


@pytest.mark.parametrize(("value", "warnings"), [("numpy.array([3.0])", 1), ("'3.0'", 1), ("numpy.array(3.0)", 0)])
def test_an_accuracy_that_can_reach_no_target_draws_one_warning(value, warnings):
    body = f"run.start(); run.advance(8); run.accuracy({value}); run.accuracy({value})"
    done = succeeded(job("import numpy", f"with mlptools.Run('llama31_8b', check='off') as run: {body}"))
    assert done.stderr.count("run.accuracy() needs a number") == warnings


def test_an_accuracys_metadata_is_converted_once():
    body = "run.start(); run.accuracy(9.0, samples_count=8, note=object())"
    done = succeeded(job("import numpy", f"with mlptools.Run('llama31_8b', check='off') as run: {body}"))
    assert done.stderr.count("cannot be encoded as JSON") == 1


@pytest.mark.parametrize("division", ["closed", "open"])
@pytest.mark.parametrize(("loss", "status"), [(3.2, "success"), (3.4, "aborted")])
def test_leaving_gives_the_answer_that_accuracy_gave(division, loss, status):
    for call in (
        f"print(run.accuracy({loss}))",
        f"mlptools.ssd_print('eval_accuracy', {loss}, {{'samples_count': 8}})",
    ):
        source = f"with mlptools.Run('llama31_8b', division={division!r}) as run: run.start(); run.advance(8); {call}"
        said = succeeded(job(source)).stdout.splitlines()
        assert stops() == [(status, None)] and str(status != "success") not in said


def test_run_reads_the_settings_file():
    def whole_run(**variables):
        setting = 'tensor_parallelism="not a key of round 5.1"'
        return job("whole_run(ruleset=None, cache_cleared=False)", arguments=[setting], env=variables)

    Path("pyproject.toml").write_text('[tool.mlptools]\nstrict = true\nruleset = "5.1.0"')
    assert "DoomedRunError: stopped before run_start: cache_clear is false, expected true\n" in whole_run().stderr
    succeeded(whole_run(MLPTOOLS_CHECK="warn"))
    with open("pyproject.toml", "a") as file:
        file.write('\nignore = ["cache-not-cleared"]')
    assert "cache_clear" not in succeeded(whole_run()).stderr


def test_a_broken_settings_file_ends_no_job():
    Path("pyproject.toml").write_text("[tool.mlptools]\nstrikt = true")
    assert succeeded(job("whole_run()")).stderr.count("did you mean strict") == 1 and is_clean()


def test_the_command_line_reads_the_ruleset_variable(monkeypatch):
    log = ROOT / "compliance/samples/clean.log"
    Path("pyproject.toml").write_text('[tool.mlptools]\nruleset = "6.1.0"')
    monkeypatch.setenv("MLPTOOLS_RULESET", "5.1.0")
    assert cli_json("check", log)["logs"][0]["ruleset"] == "5.1.0"
    assert "training 6.0.0" in cli("check", log, "--ruleset", "6.0.0").stdout
