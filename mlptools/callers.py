"""Find the user's code that made a call, however deep inside the logger it has got."""

import sys
import traceback
from types import FrameType

_SKIPPED_MODULES = (
    __name__,
    "mlptools.distributed.",
    "mlptools.logger.",
    "mlptools.run.",
    "mlptools.integrations.mlperf_common",
    "mlperf_logging.mllog",
    "mlptools.untraced",
    "contextlib",
    "torch._dynamo.",
)


def caller(stack_offset: int = 1) -> FrameType:
    """Return the first frame outside the logger, or with a `stack_offset` above 1, one that is further out."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_SKIPPED_MODULES):
        frame = frame.f_back
    for _ in range(stack_offset - 1):
        frame = frame.f_back or frame
    return frame


def mllog_offset(stack_offset: int) -> int:
    """Return the offset that leads mllog to `caller(stack_offset)`, for a call from the function that asks."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe())].index(caller(stack_offset))


def callers_place() -> str:
    """Return the file and line of the code that called the logger."""
    frame = caller()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
