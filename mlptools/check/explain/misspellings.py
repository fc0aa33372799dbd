"""Tell a misspelt key from another key with a similar name."""

import difflib
import re
from collections.abc import Collection

_ABBREVIATIONS = {"lr": "learning_rate", "eps": "epsilon"}
_ALIKE = 0.75
_ALIKE_BUT_FOR_A_WORD = 0.8


def misspellings(wanted: Collection[str], unknown_keys: Collection[str]) -> dict[str, str]:
    """Map each wanted key to the unknown key that is probably its misspelling. No unknown key is used twice."""
    pairs = sorted((-_likeness(key, unknown), key, unknown) for key in wanted for unknown in unknown_keys)
    found: dict[str, str] = {}
    for unlikeness, key, unknown in pairs:
        if unlikeness and key not in found and unknown not in found.values():
            found[key] = unknown
    return found


def _likeness(key: str, unknown: str) -> float:
    """Return how alike two keys are, from 0 to 1.

    It is 0 when a word is swapped for another: warmup_factor is no misspelling of warmup_steps.
    """
    wanted, logged = _words(key), _words(unknown)
    letters = difflib.SequenceMatcher(a="_".join(wanted), b="_".join(logged))
    if letters.quick_ratio() < _ALIKE:
        return 0
    for edit, *ends in difflib.SequenceMatcher(a=wanted, b=logged).get_opcodes():
        one, other = "".join(wanted[ends[0] : ends[1]]), "".join(logged[ends[2] : ends[3]])
        if edit == "replace" and not _is_same_word(one, other):
            return 0
        if edit in ("insert", "delete") and letters.ratio() < _ALIKE_BUT_FOR_A_WORD:
            return 0
    return letters.ratio()


def _words(key: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", key[:100]).lower()
    return "_".join(_ABBREVIATIONS.get(word, word) for word in re.findall(r"[^\W_]+", spaced)).split("_")


def _is_same_word(one: str, other: str) -> bool:
    is_shortened = one.startswith(other) or other.startswith(one)
    return is_shortened or difflib.SequenceMatcher(a=one, b=other).ratio() >= _ALIKE
