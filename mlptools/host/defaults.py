"""Set what the user has not, and say so."""

import os
from collections.abc import Mapping

from mlptools import environment, messages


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
    if not value or value == os.environ.get(environment.DEFAULT_THREADS):
        return False
    if value != "1" or "TORCHELASTIC_RUN_ID" not in os.environ:
        return True
    try:
        return "OMP_NUM_THREADS" in environment.at_start_of(os.getppid())  # which is torchrun
    except OSError:
        return True
