"""Refuse a framework that is too old when its callback is made, and not once the clock runs."""

import re
import sys

from mlptools.errors import MlptoolsError

OLDEST = {"transformers": "4.38", "accelerate": "0.27", "lightning": "2.0", "pytorch_lightning": "2.0"}


def is_supported(package: str) -> bool:
    """Tell whether an imported package is at least the oldest release that the callbacks work with."""
    return _numbers(sys.modules[package].__version__) >= _numbers(OLDEST[package])


def require_supported(*packages: str) -> None:
    """Raise MlptoolsError if one of these imported packages is too old."""
    for package in packages:
        if not is_supported(package):
            raise MlptoolsError(
                f"MLPerfCallback needs {package} {OLDEST[package]} or later, but {sys.modules[package].__version__} is "
                "installed; upgrade it, or log with mlptools.Run"
            )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:2]]
