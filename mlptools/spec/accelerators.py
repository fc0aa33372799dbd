"""Give an accelerator one plain name, however a system file spells it."""

import re

# Each family's pattern and its name, in which \1 stands for the model in capitals.
_FAMILIES = (
    (r"\b(?:instinct\W*)?(mi\d{2,3}[ax]?)\b", r"\1"),
    (r"gaudi\W*(\d?)(?!\d)", r"Gaudi\1"),
    (r"\brtx\W*((?:pro )?a?\d{4})", r"RTX \1"),
    (r"\b(?:[hd]gx)?(g?[bh][1-9]\d{2}|[avp]100|[al][1-4]0s?|[lt]4|[ah]800|h20)(?!\d)", r"\1"),
    (r"\bbow\b()", "Bow IPU"),
    (r"\b(gc\d{3})\b", r"\1 IPU"),
    (r"ascend\W*(\d{3}[a-z]?)\b", r"Ascend \1"),
)
_TPU = r"tpu\W*(?:v?(\d[a-z]?)\b|(trillium|ironwood))"
_TPU_NAMES = {"trillium": "6e", "ironwood": "7x"}
_NO_ANSWERS = ("", "n/a", "na", "none", "-")


def plain_name(model: str | None) -> str | None:
    """Return a name such as "H100" or "TPU v5p", without maker, memory or form. One that is not known stays whole."""
    words = " ".join((model or "").split())
    return None if words.lower() in _NO_ANSWERS else known_name(words) or words


def known_name(model: str) -> str | None:
    """Return an accelerator's plain name, or None if it is of no family that is known here."""
    text = re.sub(r"\((r|tm)\)", "", model.lower()).replace("_", " ")
    if tpu := re.search(_TPU, text):
        return f"TPU v{tpu[1] or _TPU_NAMES[tpu[2]]}"
    for pattern, name in _FAMILIES:
        if found := re.search(pattern, text):
            return name.replace(r"\1", found[1].upper())
    return None
