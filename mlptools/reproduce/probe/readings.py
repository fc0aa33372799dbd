"""Write down the fingerprints of one part of a step."""

from collections.abc import Sequence
from typing import Any

from mlptools.distributed.ranks import current_group
from mlptools.reproduce.probe.journal import journal
from mlptools.reproduce.trace_files import DIGITS, OF_OPTIMIZER, UNREAD, Layout, Part
from mlptools.watch import fingerprints


def write_reading(step: int, part: Part, layout: Layout, values: Sequence[Any]) -> None:
    """Read the values that a layout names. One of an optimizer's that cannot be read leaves the try without proof."""
    own = journal()
    own.note("rank", current_group().rank)
    readings = fingerprints.read(values, with_samples := own.wants_samples())
    for name, reading in zip(layout.names, readings, strict=True):
        if reading.failure and part in OF_OPTIMIZER:
            own.note("unreadable", f"{'the gradient of ' if part == 'gradients' else ''}{name}: {reading.failure}")
            break
    offset = own.writer.write_samples([each.sample for each in readings]) if with_samples else None
    joined = "".join((each.fingerprint or UNREAD)[:DIGITS] for each in readings)
    own.writer.write(step, part, [own.writer.number_of(layout), joined, offset])
