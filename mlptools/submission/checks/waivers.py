"""Waivers, from package_checker_params files and from the command line."""

import os

from msgspec import Struct

from mlptools.check.findings import Finding, Rule
from mlptools.errors import os_reason
from mlptools.submission.discover import UNREADABLE_PATH, ResultFolder
from mlptools.submission.options import SubmissionOptions

WAIVED = Rule(
    "waived",
    "warning",
    why="A failed RCP or seed check is bypassed, by a flag or by package_checker_params.",
    fix="Be ready to have the review committee look at it.",
)
IGNORED_WAIVER = Rule(
    "ignored-waiver",
    "warning",
    why="The official checker takes only the last line of package_checker_params, and only without a newline.",
    fix="Write it with printf, not echo: printf rcp-bypass > package_checker_params. A second waiver goes in "
    "the system's folder.",
)

_RCP, _SEEDS = "rcp-bypass", "seed-checker-bypass"


class Waivers(Struct):
    rcp: bool
    seeds: bool
    findings: list[Finding]


def read_waivers(folder: ResultFolder, options: SubmissionOptions) -> Waivers:
    granted, findings = set(), []
    for holder in filter(None, (folder.system_folder, folder.path)):
        path = os.path.join(holder, "package_checker_params")
        if not os.path.exists(path):
            continue
        try:
            with open(path, encoding="utf-8") as file:
                lines = file.readlines()
        except (OSError, UnicodeError) as error:
            reason = os_reason(error) if isinstance(error, OSError) else "it is not UTF-8"
            findings.append(UNREADABLE_PATH.found(path, f"the waivers cannot be read: {reason}"))
            continue
        for number, line in enumerate(lines, 1):
            if line in (_RCP, _SEEDS):
                granted.add(line)
            elif (meant := line.strip().strip("\ufeff-").lower().replace("_", "-")) in (_RCP, _SEEDS):
                flaw = "ends in a newline" if line == meant + "\n" else "is not spelt exactly, alone on the last line"
                message = f"the official checker ignores the waiver {meant}, because it {flaw}"
                findings.append(IGNORED_WAIVER.found(path, message, line=number))
    return Waivers(options.rcp_bypass or _RCP in granted, options.seed_checker_bypass or _SEEDS in granted, findings)
