"""Write one record through mllog's own logger and settings."""

import logging
import os
import re
import sys
import time
from types import FrameType
from typing import Any

from mlperf_logging import mllog

from mlptools.logger import outputs
from mlptools.records.encode import format_record, plain

shared_logger: Any = mllog.get_mllogger()

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_CONTEXTLIB = os.path.join(os.path.dirname(os.__file__), "contextlib.py")


def emit(
    event_type: str,
    key: Any,
    value: Any = None,
    metadata: Any = None,
    namespace: Any = None,
    time_ms: Any = None,
    stack_offset: int | None = None,
    clear_line: bool | None = None,
) -> None:
    """mllog's `event`, `start` and `end` in one, without their costly reading of the caller's source."""
    mllogger = shared_logger
    # Before the time is taken: reading a tensor waits for the device to produce it.
    key, value = plain(key, "a key"), plain(value, key)
    metadata = None if metadata is None else plain(metadata, key)
    time_ms = int(time.time() * 1e3) if time_ms is None else plain(time_ms, key)
    namespace = mllogger.default_namespace if namespace is None else plain(namespace, key)

    frame = _caller(mllogger.default_stack_offset if stack_offset is None else stack_offset)
    file = frame.f_code.co_filename
    if mllogger.root_dir is not None:
        file = _without_root(file, mllogger.root_dir)
    fields = {"file": file, "lineno": frame.f_lineno}

    logger = mllogger.logger
    if isinstance(metadata, dict):
        if "file" in metadata or "lineno" in metadata:
            outputs.write(
                logger, logging.WARNING, f"\nMetadata fields overridden: {', '.join(fields.keys() & metadata.keys())}"
            )
        fields.update(metadata)
    elif metadata:
        outputs.write(logger, logging.WARNING, "\nMetadata is not dictionary, ignored.")
    line = format_record(namespace, time_ms, event_type, key, value, fields)
    is_cleared = mllogger.default_clear_line if clear_line is None else clear_line
    outputs.write(logger, logging.INFO, "\n" + line if is_cleared else line)


def _caller(stack_offset: int) -> FrameType:
    """Offset 1 is the first frame outside the logger, however many helpers lie between."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith((_OWN_FOLDER, _CONTEXTLIB)):
        frame = frame.f_back
    for _ in range(stack_offset - 1):
        frame = frame.f_back or frame
    return frame


def _without_root(file: str, root_dir: str) -> str:
    try:
        return re.sub(f"^{root_dir}/", "", file)  # mllog takes it as a pattern
    except re.error:
        return file.removeprefix(f"{root_dir}/")
