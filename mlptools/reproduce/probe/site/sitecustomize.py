"""Start the probe, and then run the sitecustomize that this one hides. A try has this folder first on PYTHONPATH."""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _import_mlptools() -> None:
    """Import the job's own mlptools, or else the one around this file. In a try, that starts the probe."""
    if (spec := importlib.util.find_spec("mlptools")) and spec.origin:
        importlib.import_module("mlptools")
        return
    spec = importlib.util.spec_from_file_location("mlptools", os.path.abspath(f"{_HERE}/../../../__init__.py"))
    assert spec and spec.loader
    sys.modules["mlptools"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["mlptools"])


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
if sys.version_info >= (3, 10):  # noqa: UP036 (a job script may call the system's Python too)
    _import_mlptools()
del sys.modules["sitecustomize"]
importlib.import_module("sitecustomize")  # Python takes it quietly if there is no other
