"""System description files."""

from mlptools.check.findings import Finding, Rule
from mlptools.spec.rounds import Round
from mlptools.spec.upstream import system_fields
from mlptools.submission.load.system import read_json_object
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
