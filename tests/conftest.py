import compileall
import contextlib
import copy
import functools
import gc
import importlib.util
import os
import re
import sys
import tarfile
import types
from pathlib import Path

import pytest
import yaml
from mlperf_logging.compliance_checker import mlp_compliance

from mlptools.distributed.launcher_variables import LAUNCHERS
from tests import warm
from tests.helpers import PROGRAMS, ROOT, SHARED, TESTS, python_path

_JOB_VARIABLES = (
    *(name for launcher in LAUNCHERS for name in launcher[1:]),
    "SLURM_NODEID",
    "SLURM_JOB_ID",
    "CROSS_RANK",
)
_LEAKY_PREFIXES = (
    "MASTER_",
    "MLPTOOLS_",
    "NCCL_",
    "OMP_NUM",
    "TORCHELASTIC",
    "COMPLIANCE_FILE",
    "NO_COLOR",
    "FORCE_COLOR",
)

# Tests that need torch are in folders named with_torch. Without torch they are left out, and all others still run.
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["with_torch", "*/with_torch"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips, unless it needs a GPU")
    parser.addoption("--matrices", action="store_true", help="also run the cases marked matrix, as CI does")


def pytest_configure(config):
    config.addinivalue_line("markers", "published: reads published logs in ../shared")
    config.addinivalue_line("markers", "browser: opens a page in a browser")
    config.addinivalue_line("markers", "slow: starts many processes, waits, or needs a browser or a large input")
    config.addinivalue_line(
        "markers", "matrix: a further case of a behaviour, or a long rehearsal of a rare one; needs --matrices"
    )
    pytest.register_assert_rewrite("tests.every_benchmark", "tests.integrations", "tests.logger", "tests.submission")
    # Idle threads of numpy and torch would spin, and take the cores from other tests' processes.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
    # Under PYTHONDONTWRITEBYTECODE, each of the suite's processes would compile the package again.
    sys.dont_write_bytecode = False
    for package in ("mlptools", "compliance"):
        compileall.compile_dir(ROOT / package, quiet=2)
    if not hasattr(config, "workerinput"):  # xdist's workers share the servers of the process that starts them
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(warm.servers())


def pytest_itemcollected(item):
    if is_published := {"published", "forecast_logs", "reference_logs"} & set(item.fixturenames):
        item.add_marker("published")
    if has_browser := "browser" in item.fixturenames:
        item.add_marker("browser")
    if is_published or has_browser:
        item.add_marker("slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--matrices"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("matrix")])
        items[:] = [item for item in items if not item.get_closest_marker("matrix")]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that the tests have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not item.get_closest_marker("cuda"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_folder_and_environment(tmp_path, monkeypatch):
    """Each test starts in an empty folder, outside any job, and leaves the environment as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mlptools.messages._warned", set())
    before = dict(os.environ)
    for name in before:
        if name in _JOB_VARIABLES or name.startswith(_LEAKY_PREFIXES):
            del os.environ[name]
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session", autouse=True)
def official_rules_are_parsed_once():
    """The official checker parses its rule files again for each log, which takes longer than the check."""
    parse = functools.cache(yaml.load)
    remembering = types.SimpleNamespace(
        BaseLoader=yaml.BaseLoader, load=lambda file, Loader: copy.deepcopy(parse(file.read(), Loader))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mlp_compliance, "yaml", remembering)
        yield


@pytest.fixture
def llama_is_importable_and_torch_is_not(own_folder_and_environment):
    os.environ.update(python_path(TESTS / "stand_in/no_torch", PROGRAMS))


@pytest.fixture
def unflushed_cache_is_ignored(own_folder_and_environment):
    """The examples log truly that they flush no cache, which would draw a warning, and stop a strict run."""
    Path("pyproject.toml").write_text('[tool.mlptools]\nignore = ["cache-not-cleared"]\n')


@pytest.fixture
def messages():
    """What mlptools says through loguru in this process."""
    from loguru import logger

    said = []
    sink = logger.add(lambda message: said.append(re.sub("^mlptools: (warning: )?", "", message.rstrip())))
    yield said
    logger.remove(sink)


def _unpacked(archive, factory):
    if not archive.exists():
        pytest.skip(f"needs {archive.name} from the shared reference data")
    folder = factory.mktemp("shared")
    with tarfile.open(archive) as contents:
        contents.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    return _unpacked(SHARED / "published/results.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def forecast_logs(tmp_path_factory):
    return _unpacked(SHARED / "published/forecast.tar.xz", tmp_path_factory)


@pytest.fixture(scope="session")
def reference_logs(tmp_path_factory):
    return _unpacked(SHARED / "published/reference.tar.xz", tmp_path_factory)
