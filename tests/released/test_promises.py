"""What a release offered stays, and what it wrote still opens. Each folder here was written by the commit it names."""

import functools
import importlib.util
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import mlptools
from compliance import official
from tests.helpers import LLAMA, PROGRAMS, ROOT, cli, cli_json, keys, python, run, succeeded

HERE = Path(__file__).parent
HAS_TORCH = importlib.util.find_spec("torch") is not None
# Each has its upgrade step in the changelog.
CHANGED = {"Run(per_rank=True)": "Run(per_rank=None)", "Run.stop(success=True)": "Run.stop(success=None)"} | {
    f"mlperf_common.MLLoggerWrapper.log_run_stop({name} at {old})": f"mlperf_common.MLLoggerWrapper.log_run_stop({name} at {new})"
    for name, old, new in (("sync", 4, 2), ("unique", 2, 3), ("unique_log_rank", 3, 4))
}


def in_each_release(name):
    return pytest.mark.parametrize("release", sorted(HERE.glob(f"*/{name}")), ids=lambda path: path.parent.name)


@functools.cache
def todays_surface():
    return json.loads(succeeded(python(HERE / "surface.py")).stdout)


@pytest.mark.slow
@in_each_release("surface.json")
def test_nothing_public_has_gone(release):
    today = todays_surface()
    released = json.loads(release.read_text())
    gone = [name for part in today for name in released.get(part, ()) if name not in today[part]]
    assert [name for name in gone if not any(CHANGED.get(name) in names for names in today.values())] == []
    # A new parameter without a default would break old calls too.
    required = [name for name in today["python"] if name.endswith(")") and not set(name) & set("= *")]
    old_functions = {name.partition("(")[0] for name in released["python"]}
    assert [
        name for name in required if name.partition("(")[0] in old_functions and name not in released["python"]
    ] == []


@in_each_release("surface.json")
def test_a_stored_log_opens_whole(release):
    log = release.parent / "series/result_0.txt"
    result = mlptools.check_log(log, "6.1.0")
    assert (result.verdict, result.findings, result.best_accuracy) == ("pass", [], 3.2)
    assert len(keys(log)) == log.read_text().count("\n")


@in_each_release("surface.json")
@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_new_run_keeps_a_stored_log(release):
    stored = shutil.copy(release.parent / "series/result_0.txt", "mlperf_compliance.log")
    before = Path(stored).read_bytes()
    succeeded(python(PROGRAMS / "llama.py"))
    assert Path(f"{stored}.1").read_bytes() == before and mlptools.check_log(stored, "6.1.0").ok


@pytest.mark.slow
@in_each_release("surface.json")
@pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")
def test_a_stored_series_goes_on_under_its_stored_settings(release):
    shutil.copytree(release.parent / "series", "series")
    shutil.copy(release.parent / "settings.toml", "pyproject.toml")
    finished, interrupted = (path.read_bytes() for path in sorted(Path("series").iterdir()))
    done = succeeded(cli("launch", "--runs", 3, "--out", "series", *LLAMA))
    assert Path("series/result_0.txt").read_bytes() == finished
    assert Path("series/result_1.txt.1").read_bytes() == interrupted
    assert done.stdout.count("PASS series/result_") == 3 and "(as asked)" in done.stdout


@in_each_release("system.json")
def test_a_stored_system_file_is_kept_and_read(release):
    shutil.copytree(ROOT / "compliance/samples/training_6.1/SampleOrg", "Acme")
    stored = Path(shutil.copy(release, "Acme/systems/sample.json"))
    succeeded(cli("init", "Acme", "--system", "sample", "--benchmark", "llama31_8b", "--ruleset", "6.1.0"))
    assert stored.read_bytes() == release.read_bytes()
    assert cli_json("check", "Acme", "--ruleset", "6.1.0")["ok"]


@in_each_release("upload")
def test_a_stored_upload_opens_and_passes(release):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    succeeded(run("sha1sum", "-c", "mlperf_submission_Acme.sha1", cwd=release))
    opened = f"openssl enc -d -aes256 -pass pass:released -in '{release}/mlperf_submission_Acme.tar.gz' | tar -xz"
    succeeded(run("sh", "-c", opened))
    assert cli_json("check", "Acme", "--ruleset", "6.1.0")["ok"]
    logs = list(Path("Acme/results/sample/llama31_8b").iterdir())
    assert [official.log_verdict(log, "6.1.0") for log in logs] == ["pass"] * 10


@pytest.mark.slow
@in_each_release("draws.json")
def test_a_seed_gives_each_rank_the_streams_that_it_gave(release):
    today, released = (
        json.loads(succeeded(run(sys.executable, HERE / "draws.py")).stdout),
        json.loads(release.read_text()),
    )
    pinned = {name: draws for name, draws in released.items() if HAS_TORCH or "torch" not in name}
    assert {name: today[name] for name in pinned} == pinned


if HAS_TORCH:  # not a skip, which would fail CI's runs without torch

    @pytest.mark.slow
    @in_each_release("states.pt")
    def test_a_stored_state_goes_on_bit_for_bit(release):
        import torch

        today = json.loads(succeeded(python(HERE / "states.py", "resume", release)).stdout)
        assert today == {key: each["draws"] for key, each in torch.load(release, weights_only=True).items()}


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))[1] == mlptools.__version__
