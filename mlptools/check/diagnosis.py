"""From a log's failures to one finding per cause."""

from mlptools.check import damage, merged, missing, order, repeats, unfinished, values
from mlptools.check.case import Case
from mlptools.check.findings import Finding, has_errors


def diagnose(case: Case) -> list[Finding]:
    """The broadest causes go first, in the work and in the result; the rest follow by line."""
    leading = list(repeats.second_run(case))
    order.drop_knock_ons(case)
    leading += repeats.every_rank_logs(case)
    ending = list(unfinished.unfinished_run(case))
    leading += ending
    leading += damage.lost_records(case, explained_line=ending[0].line if ending else None)
    leading += values.wrong_names(case)

    rest = list(order.wrong_order(case))
    rest += values.unusable_inputs(case)
    rest += merged.merged_records(case)
    rest += missing.missing_keys(case)
    rest += missing.wrong_counts(case)
    rest += values.missed_targets(case)
    rest += values.failed_snippets(case)
    findings = leading + sorted(rest, key=lambda finding: finding.line or float("inf"))

    # Rules that depend on each other in a circle would otherwise explain one another away.
    failing = [failure for failure in case.outcome.failures if case.fails(failure)]
    if failing and not has_errors(findings):
        findings.insert(0, values.explain(case, failing[0]))
    return findings
