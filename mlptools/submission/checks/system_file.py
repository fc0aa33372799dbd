"""System description files."""

import json
import os
from typing import Any

from mlptools.check.findings import Finding, Rule
from mlptools.errors import os_reason
from mlptools.spec.rounds import Round
from mlptools.spec.upstream import system_fields
from mlptools.text import listing, show

SYSTEM_FILE = Rule(
    "system-file",
    "error",
    why="Each folder under results/ needs systems/<same name>.json, with the official fields, in plain UTF-8.",
    fix="Correct the file.",
)

_JOINED_AS_TEXT = (
    "submitter",
    "system_name",
    "host_processor_model_name",
    "host_processor_core_count",
    "accelerator_model_name",
    "accelerators_per_node",
    "framework",
)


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


def check_system_file(path: str, ruleset: Round) -> list[Finding]:
    """Return a system file's faults. Before round 1.0, the official checker reads only the division."""
    try:
        system = read_json_object(path)
    except ValueError as error:
        return [SYSTEM_FILE.found(path, f"the system file cannot be used: {error}")]
    is_checked = ruleset.checks_system_fields
    required, statuses = system_fields().required, system_fields().statuses
    findings = []
    if missing := [field for field in (required if is_checked else ["division"]) if field not in system]:
        findings.append(
            SYSTEM_FILE.found(path, f"the system file has no {listing(missing, 'or', len(missing))}", key=missing[0])
        )
    for field in _JOINED_AS_TEXT if is_checked else ():
        if not isinstance(value := system.get(field, ""), str):
            message = f"{field} is {show(value)}; the official checker needs it as a string, and crashes otherwise"
            findings.append(SYSTEM_FILE.found(path, message, key=field, help="Put the value in quotes."))
    if ruleset.checks_system_status and system.get("status", statuses[0]) not in statuses:
        message = f"status is {show(system['status'])}, expected {listing([show(each) for each in statuses], 'or')}"
        findings.append(SYSTEM_FILE.found(path, message, key="status"))
    return findings
