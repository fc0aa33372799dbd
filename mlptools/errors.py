"""The exceptions that mlptools raises on purpose. Each message names the cause."""

import importlib
from types import ModuleType


class MlptoolsError(Exception):
    """The base of mlptools' errors. It is raised itself for a missing extra or an unusable setting."""


class CheckError(MlptoolsError):
    """A log or folder could not be checked, so it has no verdict."""


class DoomedRunError(MlptoolsError):
    """The strict check before `run_start` found that the run would be refused."""


class DistError(MlptoolsError, RuntimeError):
    """Ranks could not be identified, or could not meet."""


class LaunchError(MlptoolsError, RuntimeError):
    """A rank failed. `rank` is None when the job failed as a whole."""

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a package that only `mlptools[extra]` installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MlptoolsError(f"{error.name} is not installed: pip install 'mlptools[{extra}]'") from None


def os_reason(error: OSError) -> str:
    """Return the system's words for an error, without its number and path."""
    return error.strerror or str(error)
