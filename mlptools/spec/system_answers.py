"""The fields of a system file that the submission rules want answered. The official checker only asks to see them."""

from collections.abc import Mapping
from typing import Any

SYSTEM_TYPES = ("datacenter", "edge")  # for system_type, which only the written rules ask for

_NEED_AN_ANSWER = (
    "submitter",
    "division",
    "system_type",
    "status",
    "system_name",
    "number_of_nodes",
    "host_processors_per_node",
    "host_processor_model_name",
    "host_processor_core_count",
    "host_memory_capacity",
    "host_memory_configuration",
    "host_storage_type",
    "host_storage_capacity",
    "host_networking",
    "host_networking_topology",
    "accelerators_per_node",
    "accelerator_model_name",
    "accelerator_host_interconnect",
    "accelerator_memory_configuration",
    "accelerator_memory_capacity",
    "accelerator_interconnect",
    "cooling",
    "framework",
    "other_software_stack",
    "operating_system",
)
_ANSWERED_BY = {"host_processor_core_count": "host_processor_vcpu_count"}


def is_blank(value: Any) -> bool:
    """Return whether a field's value is empty, or only a reminder to fill it in."""
    return value in (None, [], {}) or str(value).strip().lower() in ("", "todo", "tbd")


def unanswered(system: Mapping[str, Any]) -> list[str]:
    """Return the fields of a system file that need an answer and are blank. It may have no accelerators."""
    blank = {field for field, value in system.items() if is_blank(value)}
    answered = system.keys() - blank
    if str(system.get("accelerators_per_node")).strip() == "0":
        blank = {field for field in blank if not field.startswith("accelerator_")}
    return [field for field in _NEED_AN_ANSWER if field in blank and _ANSWERED_BY.get(field) not in answered]


def flattened(system: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that are not blank, with the parts of one like other_software_stack as fields too."""
    fields: dict[str, Any] = {}
    for field, value in system.items():
        inner = value[0] if isinstance(value, list) and len(value) == 1 else value
        fields |= {f"{field}.{part}": inner[part] for part in inner} if isinstance(inner, dict) else {field: value}
    return {field: value for field, value in fields.items() if not is_blank(value)}
