"""The built wheel works on its own, outside the checkout and without torch."""

import shutil
import sys
import zipfile

import pytest

from tests.helpers import PROGRAMS, ROOT, TESTS, python, python_path, run, succeeded


@pytest.mark.slow
def test_the_wheel():
    for name in ("build", "setuptools"):
        pytest.importorskip(name, reason="needs the dev extra")
    shutil.copytree(ROOT / "mlptools", "source/mlptools", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "examples", "source/examples")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    wheel = succeeded(
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source")
    ).stdout.split()[-1]
    with zipfile.ZipFile(wheel) as contents:
        assert "mlptools/py.typed" in contents.namelist()
        examples = {name.partition("/data/share/mlptools/examples/")[2] for name in contents.namelist()}
        assert examples - {""} == {path.name for path in (ROOT / "examples").iterdir() if path.is_file()}
        contents.extractall("installed")
    done = python(PROGRAMS / "use_the_wheel.py", env=python_path("installed", TESTS / "stand_in/no_torch"))
    assert done.returncode == 2 and done.stderr.endswith("mlptools: torch is not installed: pip install torch\n")
