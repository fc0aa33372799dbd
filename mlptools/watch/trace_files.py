"""The files in which the ranks of one try leave their fingerprints. They last only as long as the comparison."""

from pathlib import Path
from typing import Any, Literal

import msgspec

Part = Literal["conditions", "problems", "weights", "batch", "output"]


class Entry(msgspec.Struct, array_like=True):
    """One line of a rank's file."""

    step: int  # the training forward passes before it
    part: Part
    values: dict[str, Any]  # the fingerprints or the conditions by name, or the problems as keys


def append(folder: Path, rank: int, entry: Entry) -> None:
    """Add an entry to a rank's file."""
    with open(folder / f"{rank}.trace", "ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


def read(folder: Path) -> dict[int, list[Entry]]:
    """Return each rank's entries, without a last one that was cut short."""
    decode = msgspec.json.Decoder(Entry).decode
    lines = {int(path.stem): path.read_bytes().split(b"\n")[:-1] for path in folder.glob("*.trace")}
    return {rank: list(map(decode, lines[rank])) for rank in sorted(lines)}


def mark_ended(folder: Path, rank: int) -> None:
    """Note that a rank has done all the steps that were asked for."""
    (folder / f"{rank}.ended").touch()


def has_ended(folder: Path, ranks: int) -> bool:
    """Tell whether that many ranks have done all their steps."""
    return len(list(folder.glob("*.ended"))) >= ranks
