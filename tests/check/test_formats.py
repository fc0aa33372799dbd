"""The table of output formats, and that each format agrees with the exit status."""

import importlib
import sys
from pathlib import Path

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
