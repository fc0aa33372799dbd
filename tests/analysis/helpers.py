"""What the tests of comparisons share."""

from pathlib import Path

import mlptools
from compliance.make_samples import write
from tests.helpers import index_of


def compared(*runs):
    return mlptools.compare_runs(*(write(Path(f"{index}.log"), events) for index, events in enumerate(runs)))


def delayed(events, key, occurrence, minutes):
    """Everything from that record on comes later."""
    start = index_of(events, key, occurrence)
    return events[:start] + [each | {"time_ms": each["time_ms"] + minutes * 60_000} for each in events[start:]]
