"""Start the probe, and then run the sitecustomize that this one hides. A try has this folder first on PYTHONPATH."""

import contextlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_probe() -> None:
    """Start the probe of the job's own mlptools, or else that of the package around this file."""
    if not ((spec := importlib.util.find_spec("mlptools")) and spec.origin):
        spec = importlib.util.spec_from_file_location("mlptools", os.path.abspath(f"{_HERE}/../../../__init__.py"))
        assert spec and spec.loader
        sys.modules["mlptools"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["mlptools"])
    with contextlib.suppress(ModuleNotFoundError):  # an earlier release has none, and the answer then says so
        importlib.import_module("mlptools.reproduce.probe.start").start()


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
if sys.version_info >= (3, 10):  # noqa: UP036 (a job script may call the system's Python too)
    _start_probe()
del sys.modules["sitecustomize"]
importlib.import_module("sitecustomize")  # Python takes it quietly if there is no other
