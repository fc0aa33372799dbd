"""Thread counts, the open-file limit and OpenCV."""

import importlib.util
import os
import sys

from mlptools import environment, messages
from mlptools.distributed.file_limit import raise_file_limit
from mlptools.host.defaults import announce, set_defaults, user_set_threads


def configure_omp(num_threads: int = 1) -> dict[str, str]:
    """Set OMP_NUM_THREADS unless the user has, also for a torch that is imported already."""
    changes = set_threads(num_threads)
    announce(changes)
    return changes


def set_threads(num_threads: int) -> dict[str, str]:
    """Do what `configure_omp` does without announcing it, and return what changed."""
    if not isinstance(num_threads, int) or num_threads < 1:
        raise ValueError(f"num_threads is {num_threads!r}, expected a whole number of 1 or more")
    if user_set_threads():
        return {}
    changes = {} if os.environ.get("OMP_NUM_THREADS") == str(num_threads) else {"OMP_NUM_THREADS": str(num_threads)}
    os.environ["OMP_NUM_THREADS"] = os.environ[environment.DEFAULT_THREADS] = str(num_threads)
    torch = sys.modules.get("torch")  # which read the variable at its import
    if torch and torch.get_num_threads() != num_threads:
        torch.set_num_threads(num_threads)
        changes["torch.num_threads"] = str(num_threads)
    return changes


def configure_module(ulimit_value: int = 8192) -> dict[str, str]:
    """Raise the open-file limit to `ulimit_value`, and turn off OpenCV's threads and OpenCL if it is installed."""
    limit = raise_file_limit(ulimit_value, needed=ulimit_value)
    changes = ({"RLIMIT_NOFILE": str(limit)} if limit else {}) | _quieten_opencv()
    announce(changes)
    return changes


def _quieten_opencv() -> dict[str, str]:
    """Turn off OpenCV's threads, which compete with a DataLoader's workers, and OpenCL, which takes GPU memory."""
    if not (sys.modules["cv2"] if "cv2" in sys.modules else importlib.util.find_spec("cv2")):
        return {}
    changes = set_defaults({"OPENCV_OPENCL_RUNTIME": "disabled"})
    try:
        cv2 = importlib.import_module("cv2")
    except ImportError as error:
        messages.warn(f"OpenCV is installed but cannot be imported: {error}")
        return changes
    if os.environ["OPENCV_OPENCL_RUNTIME"] == "disabled":
        cv2.ocl.setUseOpenCL(False)
    if "OPENCV_FOR_THREADS_NUM" not in os.environ:
        cv2.setNumThreads(0)
        changes["cv2.num_threads"] = "0"
    return changes
