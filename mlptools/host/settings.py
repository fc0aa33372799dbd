"""Set what the user has not, and say so."""

import os
from collections.abc import Mapping

from mlptools import messages

DEFAULTED_THREADS_VARIABLE = "MLPTOOLS_DEFAULT_OMP_NUM_THREADS"  # the value that mlptools set, not the user


def set_defaults(defaults: Mapping[str, object]) -> dict[str, str]:
    """Set the environment variables that are not set yet, and return those."""
    changes = {name: str(value) for name, value in defaults.items() if value is not None and name not in os.environ}
    os.environ.update(changes)
    return changes


def announce(changes: Mapping[str, object]) -> None:
    """Tell the user what was changed, if anything was."""
    if changes:
        messages.info("set " + ", ".join(f"{name}={value}" for name, value in changes.items()))


def user_set_threads() -> bool:
    """Tell whether OMP_NUM_THREADS was set by the user, and not as a default by torchrun or mlptools."""
    value = os.environ.get("OMP_NUM_THREADS")
    if not value or value == os.environ.get(DEFAULTED_THREADS_VARIABLE):
        return False
    if value != "1" or "TORCHELASTIC_RUN_ID" not in os.environ:
        return True
    try:
        with open(f"/proc/{os.getppid()}/environ", "rb") as file:  # as torchrun was started
            return b"\0OMP_NUM_THREADS=" in b"\0" + file.read()
    except OSError:
        return True
