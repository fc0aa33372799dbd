"""The built wheel works on its own, outside the checkout and without torch."""

import shutil
import sys
import zipfile

import pytest

from tests.helpers import ROOT, python, run, succeeded

FROM_WHEEL = """
    import sys
    sys.path.insert(0, "installed")
    sys.modules["torch"] = None
    import mlptools
    from mlptools.cli import main
    assert "installed" in mlptools.__file__
    with mlptools.Run("mlptools_demo", check="off") as run:
        mlptools.ssd_print("opt_name", "sgd")
    assert 'expected "adam"' in str(mlptools.check_log("mlperf_compliance.log").findings)
    assert main(["report", "mlperf_compliance.log"]) == 0
    sys.exit(main(["demo"]))
"""


@pytest.mark.slow
def test_the_wheel():
    for name in ("build", "setuptools"):
        pytest.importorskip(name, reason="needs the dev extra")
    shutil.copytree(ROOT / "mlptools", "source/mlptools", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    wheel = succeeded(
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source")
    ).stdout.split()[-1]
    with zipfile.ZipFile(wheel) as contents:
        assert "mlptools/py.typed" in contents.namelist()
        contents.extractall("installed")
    done = python(FROM_WHEEL)
    assert done.returncode == 2 and done.stderr.endswith("mlptools: torch is not installed: pip install torch\n")
