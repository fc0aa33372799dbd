"""The exceptions that mlptools raises on purpose. Each message names the cause."""

import importlib
from types import ModuleType

from mlptools.text import listing

# What each optional feature imports, and the name under which pip installs it.
_PACKAGES_BY_EXTRA = {
    "torch": {"torch": "torch"},
    "slurm": {"submitit": "submitit", "hostlist": "python-hostlist"},
    "report": {"jinja2": "jinja2", "plotly": "plotly"},
    "xlsx": {"xlsxwriter": "xlsxwriter"},
    "transformers": {"transformers": "transformers", "accelerate": "accelerate"},
}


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
    """Import a module of one of an extra's packages. The error names every package of the extra that is missing."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MlptoolsError(how_to_install(extra) or f"{module} cannot be imported: {error}") from None


def how_to_install(extra: str) -> str | None:
    """Return the advice that names an extra's missing packages as pip knows them, or None if all are there."""
    missing = [package for module, package in _PACKAGES_BY_EXTRA[extra].items() if not _is_installed(module)]
    if not missing:
        return None
    return f"{listing(missing)} {'is' if len(missing) == 1 else 'are'} not installed: pip install {' '.join(missing)}"


def _is_installed(module: str) -> bool:
    import importlib.util

    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # from an import hook that hides it
        return False


def os_reason(error: OSError) -> str:
    """Return the system's words for an error, without its number and path."""
    return error.strerror or str(error)
