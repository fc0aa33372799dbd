"""The table of output formats, and that each format agrees with the exit status."""

import importlib
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from compliance.make_samples import llama_run, write
from mlptools.cli import main
from mlptools.report.formats import OUTPUTS_BY_FORMAT, formats_with
from tests.helpers import python, succeeded


@pytest.fixture(autouse=True)
def logs():
    write(Path("good.log"), llama_run())
    write(Path("bad.log"), llama_run(opt_adamw_beta_2=0.999))


@pytest.mark.parametrize("format", OUTPUTS_BY_FORMAT)
def test_the_table_lists_what_each_module_prints(format):
    module = importlib.import_module(f"mlptools.report.{format}")
    every_output = {output for outputs in OUTPUTS_BY_FORMAT.values() for output in outputs}
    assert {output for output in every_output if hasattr(module, output)} == set(OUTPUTS_BY_FORMAT[format])


def test_a_new_format_is_a_module_and_its_row(monkeypatch, capsys):
    Path("tap.py").write_text(
        "def follow(finding, style): yield f'# {finding.rule}\\n'\n"
        "def check(summary, style): yield f'{summary.ok} {style.followed}\\n'\n"
        "def score(scores, style): yield f'{len(scores)} scored\\n'\n"
    )
    package = sys.modules["mlptools.report"]
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(Path.cwd())])
    monkeypatch.setitem(OUTPUTS_BY_FORMAT, "tap", ("check", "follow", "score"))
    for command in ("check good.log", "check bad.log --follow", "score good.log"):
        main([*command.split(), "--format", "tap"])
    assert capsys.readouterr().out.splitlines() == ["True False", "# wrong-value", "False True", "1 scored"]


@pytest.mark.parametrize("format", formats_with("check"))
def test_only_the_format_in_use_is_loaded(format):
    source = f"""
        import sys
        from mlptools.cli import main
        main(["check", "good.log", "--format", {format!r}])
        print(*sys.modules, file=sys.stderr)
    """
    loaded = succeeded(python(source)).stderr.split()
    closing_text = {"text"} if format == "github" else set()
    assert {name for name in OUTPUTS_BY_FORMAT if f"mlptools.report.{name}" in loaded} == {format} | closing_text
    assert "mlptools.submission" not in loaded


def junit_status(output):
    suite = ElementTree.fromstring(output)[0]
    return 2 if int(suite.get("errors")) else 1 if int(suite.get("failures")) else 0


def json_status(output):
    document = json.loads(output)
    return 2 if document["unchecked"] else 0 if document["ok"] else 1


def text_status(output):
    return ["PASS", "FAIL", "INCOMPLETE"].index(re.match(r"[A-Z]+", output.splitlines()[-1])[0])


STATUS_READERS = {"text": text_status, "github": text_status, "json": json_status, "junit": junit_status}


@pytest.fixture
def folders():
    write(Path("loose/bad.log"), llama_run(opt_adamw_beta_2=0.999))
    Path("loose/circle").symlink_to("circle")
    write(Path("warned.log"), llama_run(cache_clear=False))
    for index in range(10):  # the result tolerates its one failing run
        run = llama_run(index, 50 + index)
        write(Path(f"result/result_{index}.txt"), run if index else run[:-3])


@pytest.mark.parametrize("format", formats_with("check"))
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("good.log", 0),
        ("good.log bad.log", 1),
        ("good.log absent.log", 2),
        ("good.log warned.log --quiet", 0),
        ("good.log warned.log --quiet --strict", 1),
        pytest.param("bad.log --follow", 1, marks=pytest.mark.slow),
        ("loose", 1),
        ("result", 0),
        (".//result//", 0),
        ("result result/result_0.txt", 1),
    ],
)
def test_every_format_agrees_with_the_exit_status(folders, capsys, format, arguments, status):
    assert main(["check", *arguments.split(), "--format", format]) == status
    assert STATUS_READERS[format](capsys.readouterr().out) == status


def test_a_folder_is_not_said_to_pass_beside_its_failing_log(folders, capsys):
    main(["check", "loose"])
    assert "PASS" not in capsys.readouterr().out


def test_github_annotates_a_path_that_could_not_be_checked(capsys):
    assert main(["check", "absent.log", "--format", "github"]) == 2
    assert capsys.readouterr().out.startswith("::error file=absent.log,title=not-checked::")
