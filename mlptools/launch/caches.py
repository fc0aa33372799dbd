"""Flush the page cache ahead of a run, and log what happened."""

import os
import socket

from mlptools import messages
from mlptools.console import show
from mlptools.errors import os_reason
from mlptools.host.process import flush_page_cache
from mlptools.records.encode import format_record
from mlptools.records.record import now_ms


def clear_caches(log: str) -> None:
    """Flush the page cache, and add a cache_clear record to `log`. Its value is false if the flush failed."""
    was_flushed = flush_page_cache()
    metadata = {"file": "mlptools launch", "lineno": 0, "host": socket.gethostname()}
    line = format_record("", now_ms(), "POINT_IN_TIME", "cache_clear", was_flushed, metadata)
    show([line])
    try:
        os.makedirs(os.path.dirname(os.path.abspath(log)), exist_ok=True)
        with open(log, "a", encoding="ascii") as file:
            file.write(line + "\n")
    except OSError as error:
        messages.warn(f"cannot write to {log}: {os_reason(error)}")
