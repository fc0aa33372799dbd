"""The flags that a round's verify script takes from package_checker_params in an organisation's root."""

import argparse
import os
import re
from typing import NoReturn

from msgspec import Struct, structs

from mlptools.errors import os_reason
from mlptools.submission.load.options import SubmissionOptions

PARAMS_FILE = "package_checker_params"
SWITCHES = ("rcp-bypass", "seed-checker-bypass", "rcp-bert-train-samples", "werror", "quiet")


class RootFlags(Struct):
    """What the script makes of the file. If the package checker refuses a line, no switch is on."""

    path: str
    lines: list[str] = []  # the last is what follows the last newline, which the script drops
    switches: set[str] = set()
    refused_line: int | None = None
    read_error: str | None = None

    def added_to(self, options: SubmissionOptions) -> SubmissionOptions:
        """Return the options with these switches turned on too."""
        werror = options.logs.werror or (options.for_verdict and "werror" in self.switches)
        return structs.replace(
            options,
            logs=structs.replace(options.logs, werror=werror),
            rcp_bypass=options.rcp_bypass or "rcp-bypass" in self.switches,
            seed_checker_bypass=options.seed_checker_bypass or "seed-checker-bypass" in self.switches,
            rcp_bert_train_samples=options.rcp_bert_train_samples or "rcp-bert-train-samples" in self.switches,
        )


def read_root_flags(organisation: str) -> RootFlags:
    """Read the file as the script does: two dashes go before each whole line, and the shell splits it into words."""
    flags = RootFlags(os.path.join(organisation, PARAMS_FILE))
    if not os.path.isfile(flags.path):
        return flags
    try:
        with open(flags.path, encoding="utf-8", errors="replace", newline="") as file:
            flags.lines = file.read().split("\n")
    except OSError as error:
        flags.read_error = os_reason(error)
    words, parser = ["folder", "usage", "ruleset"], _PackageCheckerParser()
    for number, line in enumerate(flags.lines[:-1], 1):
        words += re.findall(r"[^ \t]+", f"--{line}")
        try:
            given = vars(parser.parse_args(words))
        except ValueError:
            return structs.replace(flags, switches=set(), refused_line=number)
        flags.switches = {switch for switch in SWITCHES if given[switch]}
    return flags


class _PackageCheckerParser(argparse.ArgumentParser):
    """The official checker's arguments, so that shortened flags and blank lines mean here what they mean there."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        for name in ("folder", "usage", "ruleset", "--log_output"):
            self.add_argument(name)
        for switch in SWITCHES:
            self.add_argument(f"--{switch}", dest=switch, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)
