"""Edits that people and programs really make to logs, for comparing verdicts on logs that nobody has seen."""

import copy
import random
from typing import Any

from compliance.make_samples import Event, text

ODD_VALUES: list[Any] = [
    *(None, True, False, 0, -1, 1, 2.5, 1e308, 10**30, 10**400, float("nan"), float("inf")),
    *("", "1", "text", "é", "open", "closed", "llama31_8b", "../x", "\x1b[2J"),
    *([], [1, 2], {}, {"samples_count": "x"}, {"status": None}, ["samples_count", "status"], "samples_count status"),
]
_NOISE = (
    b" ",
    b"\r",
    b"\n",
    b"\t",
    b"\x00",
    b"\xa0",
    b"\x85",
    b"\x1c",
    b"\xff",
    b"}",
    b'"',
    b"\\",
    b":::MLLOG ",
    b"50%|##",
)


def edited(events: list[Event], chance: random.Random) -> bytes:
    events = copy.deepcopy(events)
    for _ in range(chance.choice((1, 1, 1, 2, 3))):
        _edit(events, chance)
    data = text(events).encode()
    if chance.random() < 0.15:
        ends = [index for index, byte in enumerate(data) if byte == 10]
        place = chance.choice(ends) if chance.random() < 0.7 else chance.randrange(len(data))
        data = data[:place] + chance.choice((b"", *_NOISE)) + data[place + chance.choice((0, 0, 1)) :]
    return data


def _edit(events: list[Event], chance: random.Random) -> None:
    index = chance.randrange(len(events))
    chosen = events[index]
    match chance.choice(("drop", "double", "conflict", "move", "value", "value", "nudge", "field", "metadata")):
        case "drop":
            del events[index]
        case "double":
            events.insert(chance.randrange(len(events)), copy.deepcopy(chosen))
        case "conflict":
            events.insert(chance.randrange(len(events)), chosen | {"value": chance.choice(ODD_VALUES)})
        case "move":
            events.insert(chance.randrange(len(events)), events.pop(index))
        case "value":
            chosen[chance.choice(("value", "value", "value", "metadata", "time_ms", "key"))] = chance.choice(ODD_VALUES)
        case "nudge" if isinstance(chosen.get("value"), int | float) and abs(chosen["value"]) < 1e300:
            chosen["value"] *= chance.choice((1 + 1e-15, 1.0, 0.5, 2, 1.001, -1))
        case "field" if chosen:
            del chosen[chance.choice(list(chosen))]
        case "metadata" if isinstance(chosen.get("metadata"), dict) and chosen["metadata"]:
            metadata, name = dict(chosen["metadata"]), chance.choice(list(chosen["metadata"]))
            del metadata[name]
            chosen["metadata"] = metadata | ({name: chance.choice(ODD_VALUES)} if chance.random() < 0.5 else {})
