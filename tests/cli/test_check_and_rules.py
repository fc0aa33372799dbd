"""mlptools check and mlptools rules, as commands."""

import os
import pty
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from compliance.make_samples import llama_run, write
from mlptools.check.plan.batch_sizes import reference_sizes
from mlptools.check.plan.solver import Subject
from mlptools.cli import main
from mlptools.report.catalogue import rules_by_name
from mlptools.spec import rounds, upstream
from tests.helpers import MLPTOOLS, cli, cli_json, started


@pytest.fixture(autouse=True)
def logs():
    write(Path("good.log"), llama_run())
    write(Path("bad.log"), llama_run(opt_adamw_beta_2=0.999))
    write(Path("warned.log"), llama_run(cache_clear=False))


def test_the_text_for_one_log():
    assert cli("check", "bad.log").stdout.splitlines() == [
        "bad.log:20: error: opt_adamw_beta_2 is 0.999, expected 0.95 [wrong-value]",
        "  help: Change the setting and run again.",
        f"Rules: training 6.1.0 of mlperf-logging {upstream.release()} (the first round with llama31_8b still open on 2026-08-29)",
        "FAIL bad.log: llama31_8b (closed), time to train 60.00 min, best accuracy 3.28 (target 3.3 or less); 1 error",
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("good.log warned.log", 0),
        ("good.log bad.log", 1),
        ("warned.log --strict", 1),
        ("warned.log --strict --quiet", 1),
        ("--strict warned.log --ignore cache-not-cleared good.log", 0),
        ("bad.log --ignore wrong-value", 1),
        ("bad.log absent.log", 2),
        ("good.log --ruleset 9.9.9", 2),
        ("good.log --ruleset 6.1.0 --usage hpc", 2),
        ("good.log --ignore no-such-rule", 2),
        ("good.log --jobs 0", 2),
        ("good.log bad.log --follow", 2),
        ("", 2),
    ],
)
def test_exit_status(arguments, status):
    assert cli("check", *arguments.split()).returncode == status


def test_json_has_the_fixed_fields():
    document = cli_json("check", "./bad.log", "good.log", "absent.log")
    assert (document["schema"], document["ok"], document["folders"]) == (1, False, [])
    assert document["unchecked"] == [{"path": "absent.log", "reason": "No such file or directory"}]
    fixed = {
        "path": "./bad.log",
        "usage": "training",
        "ruleset": "6.1.0",
        "benchmark": "llama31_8b",
        "division": "closed",
        "verdict": "fail",
    }
    assert fixed.items() <= document["logs"][0].items()
    assert document["logs"][0]["findings"] == [
        {
            "rule": "wrong-value",
            "severity": "error",
            "path": "./bad.log",
            "line": 20,
            "key": "opt_adamw_beta_2",
            "message": "opt_adamw_beta_2 is 0.999, expected 0.95",
            "help": "Change the setting and run again.",
        }
    ]


def test_github_annotations():
    Path("bad.log").rename("a,b%.log")
    first = cli("check", "a,b%.log", "--format", "github").stdout.splitlines()[0]
    assert first.startswith("::error file=a%2Cb%25.log,line=20,title=wrong-value::opt_adamw_beta_2 is 0.999")


def test_junit():
    suite = ElementTree.fromstring(cli("check", "good.log", "bad.log", "absent.log", "--format", "junit").stdout)[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "0.999" in suite.find("testcase[@name='bad.log']/failure").get("message")


def test_silenced_advice_is_counted_and_errors_stay():
    Path("sub").mkdir()
    Path("pyproject.toml").write_text('[tool.mlptools]\nignore = ["cache-not-cleared", "wrong-value"]\nstrict = true\n')
    done = cli("check", "../warned.log", cwd="sub")
    assert done.returncode == 0 and "1 silenced (cache-not-cleared)" in done.stdout
    assert "expected 0.95" in cli("check", "bad.log").stdout


@pytest.mark.parametrize(
    ("setting", "words"),
    [("ignor = []", "did you mean ignore"), ("strict = 'yes'", "true or false"), ("ignore = [", "not valid TOML")],
)
def test_bad_settings(setting, words):
    Path("pyproject.toml").write_text(f"[tool.mlptools]\n{setting}\n")
    done = cli("check", "good.log")
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(("encoding", "status"), [("utf-8", 0), ("utf-8-sig", 0), ("utf-16", 2), ("cp1252", 2)])
def test_settings_are_utf_8(encoding, status):
    Path("pyproject.toml").write_text('# é\r\ntool = {mlptools = {ignore = ["cache-not-cleared"]}}\r\n', encoding)
    done = cli("check", "warned.log")
    assert done.returncode == status and ("is not UTF-8" in done.stderr if status else "1 silenced" in done.stdout)


def test_colour_is_for_terminals():
    def on_terminal(**env):
        controller, terminal = pty.openpty()
        cli("check", "bad.log", env={"TERM": "xterm"} | env, capture_output=False, stdout=terminal)
        os.close(terminal)
        with open(controller, "rb", buffering=0) as screen:
            return screen.read(4096)

    assert b"\x1b[1;31m" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")
    assert "\x1b" not in cli("check", "bad.log").stdout


def test_a_closed_pipe_keeps_the_status_and_prints_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    done = cli("check", *["bad.log"] * 300, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_the_output_is_the_same_with_any_number_of_jobs():
    paths = ["good.log", "bad.log", "warned.log"] * 20
    assert cli("check", *paths, "--jobs", "3").stdout == cli("check", *paths, "--jobs", "1").stdout


def test_a_folder_of_logs_under_any_names():
    Path("notes.txt").write_text("no log")
    Path("good.log").rename("slurm-12.out")
    assert [log["path"] for log in cli_json("check", ".")["logs"]] == ["./bad.log", "./slurm-12.out", "./warned.log"]


def test_fail_fast_stops_at_the_first_failing_log():
    assert [log["path"] for log in cli_json("check", "good.log", "bad.log", "warned.log", "--fail-fast")["logs"]] == [
        "good.log",
        "bad.log",
    ]


def test_a_worker_that_dies_is_reported():
    os.mkfifo("stuck.log")
    with started(*MLPTOOLS, "check", "stuck.log", "stuck.log", "--jobs", "2") as process, open("stuck.log", "wb"):
        worker = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0])
        os.kill(worker, signal.SIGKILL)
        _, errors = process.communicate()
    assert process.returncode == 2 and "a worker process died" in errors


def test_rules_for_a_benchmark():
    output = " ".join(cli("rules", "llama31_8b", "--ruleset", "6.1.0", "--batch-size", "36").stdout.split())
    for words in (
        "opt_adamw_beta_2 once 0.95",
        "opt_learning_rate_decay_steps once 1200000 - opt_learning_rate_warmup_steps",
        "Target: eval_accuracy 3.3 or less",
        "every 12288 samples",
        "Evaluate at 12312 samples",
        "interpolated between the references for batch sizes 32 and 64",
    ):
        assert words in output


@pytest.mark.parametrize(
    "ruleset", [each for each in rounds.installed() if each.is_at_least("5.0.0") or each.usage == "hpc"], ids=str
)
def test_rules_are_put_in_words_for_every_benchmark(ruleset, capsys):
    for benchmark in ruleset.benchmarks:
        for division in ("closed", "open"):
            size = str(reference_sizes(Subject(ruleset, benchmark))[0])
            assert (
                main(["rules", benchmark, "--ruleset", ruleset.version, "--division", division, "--batch-size", size])
                == 0
            )
            output = capsys.readouterr().out
            assert "run_stop" in output and "v['" not in output and "s['" not in output


def test_rules_lists_and_explains():
    assert "llama31_8b" in cli("rules").stdout
    assert rules_by_name()["late-start"].fix in cli("rules", "late-start").stdout
    assert "the nearest is late-start" in cli("rules", "late-strat").stderr
    assert "only in training" in cli("rules", "resnet", "--ruleset", "6.1.0").stderr


def test_rules_lists_the_keys_that_a_value_selects():
    lines = cli("rules", "deepcam").stdout.splitlines()
    assert any(line.split()[:1] == ["opt_max_grad_norm"] and 'only with opt_name "LAMB"' in line for line in lines)
    assert "aggregated" not in cli("rules", "stable_diffusion").stdout


def test_failures_are_not_buried_among_many_passes():
    paths = [write(Path(f"{index}.log"), llama_run(opt_name="sgd" if index == 7 else "adamw")) for index in range(60)]
    lines = cli("check", *paths).stdout.splitlines()
    assert len(lines) < 6 and "FAIL 7.log" in lines[-3] and lines[-1].startswith("FAIL: 59 of 60 logs pass")
