"""From a log's failures to one finding per cause."""

from mlptools.check.examined_log import Case
from mlptools.check.explain import (
    damaged_records,
    key_order,
    merged_evaluations,
    missing_keys,
    repeated_runs,
    unfinished_run,
    wrong_values,
)
from mlptools.check.findings import Finding, has_errors


def diagnose(case: Case) -> list[Finding]:
    """The broadest causes go first, in the work and in the result; the rest follow by line."""
    leading = list(repeated_runs.second_run(case))
    key_order.drop_knock_ons(case)
    leading += repeated_runs.every_rank_logs(case)
    ending = list(unfinished_run.unfinished_run(case))
    leading += ending
    leading += damaged_records.lost_records(case, explained_line=ending[0].line if ending else None)
    leading += wrong_values.wrong_names(case)

    rest = list(key_order.wrong_order(case))
    rest += wrong_values.unusable_inputs(case)
    rest += merged_evaluations.merged_records(case)
    rest += missing_keys.missing_keys(case)
    rest += missing_keys.wrong_counts(case)
    rest += wrong_values.missed_targets(case)
    rest += wrong_values.failed_snippets(case)
    findings = leading + sorted(rest, key=lambda finding: finding.line or float("inf"))

    # Rules that depend on each other in a circle would otherwise explain one another away.
    failing = [failure for failure in case.outcome.failures if case.fails(failure)]
    if failing and not has_errors(findings):
        findings.insert(0, wrong_values.explain(case, failing[0]))
    return findings
