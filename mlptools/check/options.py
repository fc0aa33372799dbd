"""How logs are to be checked."""

import os
from typing import NamedTuple

from msgspec import Struct

from mlptools import settings
from mlptools.check.official import rulefile
from mlptools.errors import CheckError
from mlptools.records.reader import StrPath
from mlptools.spec import rounds, upstream
from mlptools.spec.own_rcps import OwnRcps, read_own_rcps


class CheckOptions(Struct, frozen=True, kw_only=True):
    ruleset: str | None = None
    is_ruleset_inferred: bool = False  # from the logs beside this one, and not given by the user
    usage: str | None = None
    config: str | None = None  # replaces common.yaml
    rules: str | None = None  # a benchmark's own rules, on top of the common ones
    rcps: OwnRcps | None = None  # in place of the installed references
    werror: bool = False
    as_submitted: bool = False  # as the package checker sees it: no gzip, and no benchmark but MLPerf's


def check_options(
    ruleset: str | None = None,
    usage: str | None = None,
    config: StrPath | None = None,
    rules: StrPath | None = None,
    werror: bool = False,
    rcps: StrPath | None = None,
) -> CheckOptions:
    """Return the options for checking logs. A wrong one raises CheckError here, before any log is read."""
    rounds.matching(ruleset, usage)
    config_path = _config_path(os.fspath(config)) if config else None
    rules_path = os.path.abspath(rules) if rules else None
    for path in filter(None, (config_path, rules_path)):
        file = rulefile.load(path)
        if not (file.keys or file.begin or file.end):
            raise CheckError(f"the rule file {path} holds no rules")
    if rules and rcps is not None:
        raise CheckError("--rcps is for an official benchmark; one with its own --rules has no RCP check")
    own = None if rcps is None else read_own_rcps(os.fspath(rcps))
    return CheckOptions(ruleset=ruleset, usage=usage, config=config_path, rules=rules_path, rcps=own, werror=werror)


def _config_path(config: str) -> str:
    """Find --config's file in the official checker's folder, as that checker does, else in the working directory."""
    official = os.path.normpath(os.path.join(upstream.RULES_FOLDER, config))
    return official if os.path.exists(official) else os.path.abspath(config)


class AskedRules(NamedTuple):
    """The round and the user's own rule file that a training script asked for, if any."""

    ruleset: str | None = None
    own_file: str | os.PathLike[str] | None = None

    def options(self) -> CheckOptions:
        """Return the options for a check. The settings supply what the script left open."""
        made = settings.read_in_job()
        return check_options(self.ruleset or made.get("ruleset"), made.get("usage"), rules=self.own_file)
