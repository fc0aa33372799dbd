"""Advice, while a run is still going, on required settings that it has not logged yet."""

from collections.abc import Callable

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.findings import Finding, Rule
from mlptools.check.official.rulepass import Failure
from mlptools.records.keys import DATA_SET_KEYS, TIMELINE_KEYS
from mlptools.text import clip, listing

NOT_LOGGED_YET = Rule(
    "not-logged-yet",
    "warning",
    why="The clock is starting and required settings are not in the log. It is a note for the data set's "
    "sizes, which may be known only once the data is touched, and under --follow.",
    fix="Log them before run_stop, or the run fails.",
)


def settings_to_come(
    log: ExaminedLog, missing: list[Failure], is_advisory: bool, is_logged_elsewhere: Callable[[str], bool]
) -> list[Finding]:
    """Return one finding for the settings among the `missing` keys. It is asked for when the clock starts."""
    from mlptools.check.explain.missing_keys import lookalikes  # which most logs never load

    timeline = set(TIMELINE_KEYS) - {"init_start"}
    reported = {key for key, flaw in log.records.last_flaws.items() if flaw.fails}
    absent = [failure for failure in missing if failure.key not in timeline | reported]
    keys = [each.key for each in absent if each.key and not each.file.keys[each.key].target]
    if log.ruleset.checks_seeds and log.division == "closed" and not log.records.first("seed"):
        keys.append("seed")
    if not (keys := [key for key in keys if not is_logged_elsewhere(key)]):
        return []
    alike = lookalikes(log, keys)
    names = [f"{key} (logged as {clip(alike[key].key)}?)" if key in alike else key for key in keys]
    can_wait = is_advisory or set(keys) <= set(DATA_SET_KEYS)
    message = f"required settings are still missing: {listing(names, most=99)}"
    return [NOT_LOGGED_YET.found(log.path, message, severity="note" if can_wait else "warning")]
