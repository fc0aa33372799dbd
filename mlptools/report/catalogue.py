"""mlptools' own rules, and the official ones for a benchmark, as text."""

import textwrap
from collections.abc import Iterator

from mlptools.check.findings import Rule, rules_in
from mlptools.report.columns import words
from mlptools.report.text.layout import table_lines
from mlptools.spec import rounds, upstream

_PACKAGES = {
    "The official verdict on a log": "mlptools.check.explain",
    "Advice on a log": "mlptools.check.advice",
    "The official verdict on a submission": "mlptools.submission.checks",
    "Advice on a submission": "mlptools.submission.advice",
}


def catalogue() -> dict[str, list[Rule]]:
    """Return each rule once, under the heading of the first package that has it."""
    by_heading: dict[str, list[Rule]] = {}
    for heading, package in _PACKAGES.items():
        seen = {rule for rules in by_heading.values() for rule in rules}
        by_heading[heading] = [rule for rule in rules_in(package) if rule not in seen]
    return by_heading


def rules_by_name() -> dict[str, Rule]:
    return {rule.name: rule for rules in catalogue().values() for rule in rules}


def rule_text(rule: Rule) -> str:
    cited = f", training rules {rule.section}" if rule.section else ""
    return f"{rule.name} ({rule.severity}{cited})\n\n{textwrap.fill(rule.why, 100)}\n\n{textwrap.fill(rule.fix, 100)}"


def catalogue_markdown() -> str:
    lines = [
        "# Rule catalogue",
        "",
        "`make docs` writes this page from the rules in the source. `mlptools rules NAME` prints one entry. Sections",
        "are those of MLCommons' MLPerf Training rules. [Checking](../checking.md) explains the severities.",
    ]
    for heading, rules in catalogue().items():
        lines += ["", f"## {heading}", "", "| Rule | Severity | What it means | What to do |", "|---|---|---|---|"]
        for rule in rules:
            texts = [f"{rule.why} ({rule.section})" if rule.section else rule.why, rule.fix]
            why, fix = (text.replace("<", "&lt;").replace("*", r"\*") for text in texts)
            lines.append(f"| `{rule.name}` | {rule.severity} | {why} | {fix} |")
    return "\n".join(lines) + "\n"


def overview_lines(version: str | None, usage: str | None) -> Iterator[str]:
    yield f"Rounds and benchmarks of mlperf-logging {upstream.release()}:"
    rulesets = rounds.matching(version, usage)
    names, benchmarks = map(str, rulesets), (" ".join(each.benchmarks) for each in rulesets)
    yield from table_lines([words("", names), words("", benchmarks)], indent="  ")
    yield "\nRules of mlptools:"
    yield textwrap.fill(
        " ".join(sorted(rules_by_name())), 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
    yield "\nmlptools rules BENCHMARK prints what to log; mlptools rules RULE explains a rule."
