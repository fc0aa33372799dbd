"""Write one record through mllog's own logger and settings."""

import logging
import re
from typing import Any

from mlptools import messages
from mlptools.callers import caller
from mlptools.logger.process_log import process_log, shared_logger
from mlptools.logger.values import CapturedTensor, plain
from mlptools.records.encode import format_record
from mlptools.records.record import MAX_RECORD_BYTES, now_ms

_LARGE_RECORD_BYTES = 64 * 1024


def emit(
    event_type: str,
    key: Any,
    value: Any = None,
    metadata: Any = None,
    namespace: Any = None,
    time_ms: Any = None,
    stack_offset: int | None = None,
    clear_line: bool | None = None,
    *,
    happened_ms: int | None = None,
) -> None:
    """Log one record, in the bytes that mllog's `event`, `start` or `end` would write for it.

    Its time is the script's `time_ms`, else `happened_ms`, else now.
    """
    mllogger = shared_logger
    try:  # before the time is taken: reading a tensor waits for the device to produce it
        key, value, metadata = plain(key, "a key"), plain(value, key), plain(metadata, key)
    except CapturedTensor as error:
        messages.warn_once(str(error))
        return
    time_ms = (happened_ms or now_ms()) if time_ms is None else plain(time_ms, key)
    namespace = mllogger.default_namespace if namespace is None else plain(namespace, key)

    frame = caller(mllogger.default_stack_offset if stack_offset is None else stack_offset)
    file = frame.f_code.co_filename
    if mllogger.root_dir is not None:
        file = _without_root(file, mllogger.root_dir)
    fields = {"file": file, "lineno": frame.f_lineno}

    if isinstance(metadata, dict):
        if "file" in metadata or "lineno" in metadata:
            overridden = ", ".join(fields.keys() & metadata.keys())
            process_log.send(logging.WARNING, f"\nMetadata fields overridden: {overridden}")
        fields.update(metadata)
    elif metadata:
        process_log.send(logging.WARNING, "\nMetadata is not dictionary, ignored.")
    line = format_record(namespace, time_ms, event_type, key, value, fields)
    if len(line) > _LARGE_RECORD_BYTES:
        _warn_of_size(key, len(line))
    clears_line = mllogger.default_clear_line if clear_line is None else clear_line
    process_log.send(logging.INFO, f"\n{line}" if clears_line else line)


def _warn_of_size(key: Any, size: int) -> None:
    effect = "which mlptools check refuses" if size > MAX_RECORD_BYTES else "which can hold up the official checker"
    messages.warn_once(
        f"{key}: the value is too large, over {_LARGE_RECORD_BYTES // 1024} KiB, {effect}; log a summary"
    )


def _without_root(file: str, root_dir: str) -> str:
    try:
        return re.sub(f"^{root_dir}/", "", file)  # mllog takes it as a pattern
    except re.error:
        return file.removeprefix(f"{root_dir}/")
