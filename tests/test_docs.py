"""The manual's examples run, and its links and generated pages are current."""

import importlib.util
import re
import shlex
from pathlib import Path

import pytest

from mlptools import environment
from mlptools.report.catalogue import rules_by_name
from mlptools.spec.upstream import release
from tests.helpers import ROOT, cli, python, succeeded
from tools import reference

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "compliance/README.md", *MANUAL]


def blocks(language):
    found = (
        (page, block)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    )
    runnable = (
        (page, block) for page, block in found if "setup_dist" not in block or importlib.util.find_spec("torch")
    )
    return [pytest.param(block, id=page.stem) for page, block in runnable]


@pytest.fixture(autouse=True)
def samples():
    Path("compliance").symlink_to(ROOT / "compliance")


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples(block):
    succeeded(python(block))


@pytest.mark.parametrize("block", blocks("console"))
def test_console_examples(block):
    command, _, shown = block.partition("\n")
    shown = re.sub(r"mlperf-logging [\d.]+", f"mlperf-logging {release()}", shown)
    pattern = "(.*\n)*".join(map(re.escape, shown.split("...\n")))
    output = cli(*shlex.split(command.removeprefix("$ mlptools"))).stdout
    assert re.fullmatch(pattern, output), output


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_examples(block):
    Path("pyproject.toml").write_text(block)
    assert "(as asked)" in succeeded(cli("check", "compliance/samples/clean.log")).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]


def test_the_generated_pages_are_current():
    for path, text in reference.pages().items():
        assert (ROOT / path).read_text("utf-8") == text, f"{path} is stale: run make docs"


def test_a_flag_without_help_stops_the_reference(monkeypatch):
    monkeypatch.setattr("mlptools.cli.env.add_arguments", lambda parser: parser.add_argument("--new"))
    with pytest.raises(SystemExit, match="mlptools env: --new NEW needs a help text"):
        reference.pages()


def test_the_catalogue_is_complete():
    defined = [
        name
        for path in ROOT.glob("mlptools/**/*.py")
        for name in re.findall(r'(?:= Rule|@advice)\(\s*"(.*?)"', path.read_text("utf-8"))
    ]
    assert sorted(defined) == sorted(rules_by_name())


def test_every_variable_is_defined_in_one_module_and_documented():
    defined = {value for name, value in vars(environment).items() if name.isupper()}
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/reference/environment.md").read_text("utf-8"))
    assert set(re.findall(r"\w+", " ".join(rows))) == defined
    spelled_in = [path.name for path in ROOT.glob("mlptools/**/*.py") if '"MLPTOOLS_' in path.read_text("utf-8")]
    assert spelled_in == ["environment.py"]
