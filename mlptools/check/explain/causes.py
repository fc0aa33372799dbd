"""Run the explanations over a log's failures, in an order that gives one finding for each cause."""

from mlptools.check.examined_log import ExaminedLog
from mlptools.check.explain import (
    damaged_records,
    key_order,
    lost_beginning,
    merged_evaluations,
    missed_target,
    missing_keys,
    repeated_runs,
    unfinished_run,
    unknown_names,
    wrong_values,
)
from mlptools.check.findings import Finding, has_errors


def diagnose(log: ExaminedLog) -> list[Finding]:
    """Return a finding for each cause of failure: those that concern the whole run first, then the rest by line."""
    leading = list(repeated_runs.second_run(log))
    key_order.drop_dependent_failures(log)
    leading += lost_beginning.lost_beginning(log)
    leading += repeated_runs.every_rank_logs(log)
    ending = list(unfinished_run.unfinished_run(log))
    leading += ending
    leading += damaged_records.lost_records(log, explained_line=ending[0].line if ending else None)
    leading += unknown_names.wrong_names(log)

    rest = list(key_order.wrong_order(log))
    rest += wrong_values.unusable_inputs(log)
    rest += merged_evaluations.merged_records(log)
    rest += missing_keys.missing_keys(log)
    rest += missing_keys.wrong_counts(log)
    rest += missed_target.missed_targets(log)
    rest += wrong_values.failed_snippets(log)
    findings = leading + sorted(rest, key=lambda finding: finding.line or float("inf"))

    # Rules that depend on each other in a circle would otherwise explain one another away.
    failing = [failure for failure in log.outcome.failures if log.fails(failure)]
    if failing and not has_errors(findings):
        findings.insert(0, wrong_values.explain(log, failing[0]))
    return findings
