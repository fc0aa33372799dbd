"""Waivers, from package_checker_params files and from the command line."""

import os
from collections.abc import Iterator

from msgspec import Struct

from mlptools.check.findings import Finding, Rule
from mlptools.errors import os_reason
from mlptools.spec.rounds import Round
from mlptools.submission.load.discover import UNREADABLE_PATH, ResultFolder
from mlptools.submission.load.options import SubmissionOptions
from mlptools.submission.load.results import options_in
from mlptools.submission.load.root_flags import PARAMS_FILE, SWITCHES, read_root_flags
from mlptools.text import nearest, show

WAIVED = Rule(
    "waived",
    "warning",
    why="A failed RCP or seed check is bypassed, by a flag or by package_checker_params.",
    fix="Be ready to have the review committee look at it.",
)
IGNORED_WAIVER = Rule(
    "ignored-waiver",
    "warning",
    why="In a result's or a system's folder, the official checker takes only the last line of "
    "package_checker_params, and only without a newline. In the organisation's root, the verify script takes only "
    "the lines that end in one.",
    fix="In a result's or a system's folder: printf rcp-bypass > package_checker_params. A second waiver goes in "
    "the other folder. In the organisation's root, use echo.",
)
REFUSED_FLAG = Rule(
    "refused-flag",
    "error",
    why="The verify script gives each line of the organisation's package_checker_params to the package checker as "
    "a flag. One that the checker does not know stops it before it has checked anything.",
    fix="Write one flag a line, without dashes, comments or blank lines: echo rcp-bypass > package_checker_params.",
)

_RCP, _SEEDS = "rcp-bypass", "seed-checker-bypass"


class Waivers(Struct):
    rcp: bool
    seeds: bool
    findings: list[Finding]


def read_waivers(folder: ResultFolder, options: SubmissionOptions) -> Waivers:
    """Return the waivers that hold for a result, with the findings on its own and its system's file of them."""
    granted, findings, options = set(), [], options_in(folder, options)
    for holder in filter(None, (folder.system_folder, folder.path)):
        path = os.path.join(holder, PARAMS_FILE)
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
            elif (meant := _meant(line)) in (_RCP, _SEEDS):
                flaw = "ends in a newline" if line == meant + "\n" else "is not spelt exactly, alone on the last line"
                message = f"the official checker ignores the waiver {meant}, because it {flaw}"
                help = IGNORED_WAIVER.fix.replace(_RCP, meant)
                findings.append(IGNORED_WAIVER.found(path, message, line=number, help=help))
    return Waivers(options.rcp_bypass or _RCP in granted, options.seed_checker_bypass or _SEEDS in granted, findings)


def root_findings(organisation: str, ruleset: Round) -> Iterator[Finding]:
    """Yield what is wrong with the package_checker_params in an organisation's root."""
    if not ruleset.checks_rcp:
        return
    flags = read_root_flags(organisation)
    if flags.read_error:
        yield UNREADABLE_PATH.found(flags.path, f"the waivers cannot be read: {flags.read_error}")
    elif number := flags.refused_line:
        message = f"the verify script stops here, as {_why_refused(flags.lines[:number])}"
        yield REFUSED_FLAG.found(flags.path, message, line=number)
    elif flags.lines and (meant := nearest(_meant(flags.lines[-1]), SWITCHES)) and meant not in flags.switches:
        message = f"the verify script ignores {meant}, because the line does not end in a newline"
        help = f"In the organisation's root, each line needs one: echo {meant} > {PARAMS_FILE}."
        yield IGNORED_WAIVER.found(flags.path, message, line=len(flags.lines), help=help)


def _why_refused(lines: list[str]) -> str:
    """Say why the package checker refuses the last of these lines."""
    line = lines[-1]
    if "\0" in line:
        return "the file is not plain UTF-8"
    if line.startswith("\ufeff"):
        return "the file starts with a byte order mark"
    if line.endswith("\r"):
        return "the line ends in a carriage return"
    if not line.strip():
        return "the line is blank"
    if not all(each.strip() for each in lines):
        return "the line follows a blank one"
    hint = f"; did you mean {meant}?" if (meant := nearest(_meant(line), SWITCHES)) else ""
    return f"the package checker refuses {show('--' + line)}{hint}"


def _meant(line: str) -> str:
    return line.strip().strip("\ufeff-").lower().replace("_", "-")
