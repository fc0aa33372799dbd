"""The manual's examples run, and its links and generated pages are current."""

import importlib.util
import re
import shlex
from pathlib import Path

import pytest

from mlptools import environment
from mlptools.report.catalogue import rules_by_name
from mlptools.spec.upstream import release
from tests.helpers import ROOT, cli, python, run, succeeded
from tests.warm import WARM_MLPTOOLS, warm
from tools import reference

INDEX = ROOT / "docs/README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "compliance/README.md", *MANUAL]
HAS_TORCH = importlib.util.find_spec("torch") is not None
NEEDS_TORCH = r"mlptools\.(setup_dist|multi_proc_run)"


def blocks(language):
    found = (
        (page, block)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    )
    runnable = ((page, block) for page, block in found if HAS_TORCH or not re.search(NEEDS_TORCH, block))
    return [pytest.param(block, id=page.stem) for page, block in runnable]


def links(page):
    """Yield the file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        yield (page.parent / path).resolve() if path else page, anchor


def is_shown_as(output, shown):
    """Tell whether the manual shows this output, with a line of three dots for any that it leaves out."""
    shown = re.sub(r"mlperf-logging [\d.]+", f"mlperf-logging {release()}", shown)
    return re.fullmatch("(.*\n)*".join(map(re.escape, shown.split("...\n"))), output)


@pytest.fixture(autouse=True)
def samples():
    Path("compliance").symlink_to(ROOT / "compliance")


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples(block):
    succeeded((warm if re.search(NEEDS_TORCH, block) else python)(block))


@pytest.mark.parametrize("block", blocks("console"))
def test_console_examples(block):
    command, _, shown = block.partition("\n")
    output = cli(*shlex.split(command.removeprefix("$ mlptools"))).stdout
    assert is_shown_as(output, shown), output


if HAS_TORCH:  # not a skip, which would fail CI's runs without torch

    @pytest.mark.slow
    @pytest.mark.matrix
    def test_the_guide_finds_the_faults_in_the_demos_log():
        page = (ROOT / "docs/checking.md").read_text("utf-8")
        commands, shown = re.search(r"```sh\n(.*?)```\n\n```text\n(.*?)```", page, re.S).groups()
        done = run("bash", "-ec", f'mlptools() {{ {shlex.join(WARM_MLPTOOLS)} "$@"; }}\n{commands}')
        assert done.returncode == 1 and is_shown_as(done.stdout, shown), done.stdout + done.stderr
        (script,) = re.findall(r"```py\n(.*?)```", page, re.S)
        assert f"# {succeeded(python(script)).stdout.splitlines()[0]}\n" in script


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_examples(block):
    Path("pyproject.toml").write_text(block)
    assert "(as asked)" in succeeded(cli("check", "compliance/samples/clean.log")).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in links(page):
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]


def test_the_index_links_every_page():
    assert {page.resolve() for page in MANUAL if page != INDEX} <= {target for target, _ in links(INDEX)}


def test_each_page_of_the_guide_ends_with_a_link_to_the_next():
    guide = [target.name for target, _ in links(INDEX) if target.parent == INDEX.parent.resolve()]
    for name, following in zip(guide, [*guide[1:], INDEX.name], strict=True):
        assert f"]({following}" in (INDEX.parent / name).read_text("utf-8").splitlines()[-1]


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
