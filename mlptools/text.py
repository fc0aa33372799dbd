"""Turn values from a log into short, harmless text."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

_LONGEST_VALUE = 80


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot steer a terminal or start a new line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def readable(text: str) -> str:
    """Undo the Latin-1 reading of UTF-8 that the checker shares with the official one."""
    try:
        return text.encode("latin-1").decode("utf-8")
    except UnicodeError:
        return text


def clip(text: str) -> str:
    """Return text from a log as it may be printed: decoded, shortened and without control characters."""
    text = readable(text)
    return printable(text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "...")


def show(value: Any) -> str:
    """Return a value as the log spells it, shortened, so that 1, 1.0, "1" and true stay apart."""
    return clip(json.dumps(value, ensure_ascii=False, default=str))


def is_number(value: Any) -> TypeGuard[float]:
    """Return whether a value can be computed with: not a bool, nor an integer too large for a float."""
    return isinstance(value, float) or (type(value) is int and abs(value) < 1e300)


def is_size(value: Any) -> bool:
    """Return whether a value is a positive whole number, as an int or as a float."""
    return is_number(value) and value > 0 and float(value).is_integer()


def is_finite(value: Any) -> bool:
    """Return False if a value, or one of its several metrics, is NaN or infinite."""
    if isinstance(value, dict):
        return all(math.isfinite(part) for part in value.values() if isinstance(part, float))
    return not isinstance(value, float) or math.isfinite(value)


def rounded(value: Any) -> str:
    """Return a measurement as text, to the digits worth reading."""
    if isinstance(value, dict):
        return ", ".join(f"{clip(name)} {rounded(part)}" for name, part in list(value.items())[:4])
    if not is_number(value):
        return show(value)
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def duration(milliseconds: float) -> str:
    """Return a length of time in seconds, minutes or hours, such as "2.5 min"."""
    seconds = milliseconds / 1000
    for unit, size in (("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 log" or "2 logs"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def likewise(others: int, noun: str) -> str:
    """Return the ending for a finding that stands for `others` more, or "" if there are none."""
    return f" (likewise {count(others, noun)})" if others else ""


def times(number: int) -> str:
    """Return "once", "twice", "3 times" and so on."""
    return {1: "once", 2: "twice"}.get(number, f"{number} times")


def listing(items: Sequence[str], word: str = "and", most: int = 6) -> str:
    """Join items as in "a, b and c". Those beyond the first `most` are only counted."""
    if len(items) > most:
        return f"{', '.join(items[:most])} {word} {len(items) - most} more"
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `name` is probably a misspelling of, or None."""
    import difflib

    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name[:200].strip().lower(), by_lower_case, 1)
    return by_lower_case[matches[0]] if matches else None


def natural_order(name: str) -> list[tuple[int, int | str]]:
    """Return a sort key that puts result_2 before result_10."""
    import re

    pieces = re.split(r"([0-9]+)", name)
    return [(1, int(piece)) if index % 2 else (0, piece) for index, piece in enumerate(pieces)]
