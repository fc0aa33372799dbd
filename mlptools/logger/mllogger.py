"""`mlptools.mllogger`, in a module of its own, so that only a script which asks for it hooks into mllog."""

from typing import Any

from mlptools.logger.attach import hook_mllog

mllogger: Any = hook_mllog()
"""The shared logger of mllog. It logs on every rank that calls it, converts tensors, and writes to the log file too."""
