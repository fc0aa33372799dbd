"""Read the file that describes a system."""

import json
import os
from typing import Any

from mlptools.errors import os_reason


def read_json_object(path: str) -> dict[str, Any]:
    """Read a file as strictly as the official tools do. Raise ValueError with the cause where they would crash."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError("it is not a regular file")
        with open(path, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        raise ValueError("it is missing") from None
    except OSError as error:
        raise ValueError(f"it cannot be read: {os_reason(error)}") from None
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        encoding = "starts with a byte order mark" if data[0] == 0xEF else "is UTF-16"
        raise ValueError(f"it {encoding}, which the official tools cannot read; save it as plain UTF-8")
    try:
        contents = json.loads(data.decode("utf-8"))
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8, which the official tools need") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError("it is not a JSON object")
    return contents


def read_system(path: str | None) -> dict[str, Any] | None:
    try:
        return read_json_object(path) if path else None
    except ValueError:
        return None


def count_in(system: dict[str, Any], field: str) -> int | None:
    """Return a field's value as a whole number, whether or not it is in quotes, or None if it is none."""
    text = str(system.get(field)).strip()
    return int(text) if text.isdecimal() and len(text) < 9 else None


def accelerators_of(system: dict[str, Any]) -> tuple[str | None, int | None]:
    """Return the model of a system's accelerators and their number on all nodes, where its file gives them."""
    total = (count_in(system, "number_of_nodes") or 0) * (count_in(system, "accelerators_per_node") or 0)
    return str(system.get("accelerator_model_name") or "").strip() or None, total or None
