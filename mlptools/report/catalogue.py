"""mlptools' own rules, and the official ones for a benchmark, as text."""

import importlib
import textwrap
from collections.abc import Iterator

from mlptools.check.findings import Rule, rules_in
from mlptools.check.official.requirements import Requirements
from mlptools.spec import rounds, upstream

_MODULES_BY_HEADING = {
    "The official verdict on a log": ("check.explain",),
    "Advice on a log": ("check.advice",),
    "The official verdict on a submission": (
        "submission.checks.result",
        "submission.checks.system_file",
        "submission.energy",
        "submission.discover",
    ),
    "Advice on a submission": ("submission.advice.result", "submission.checks.waivers", "submission.advice.repository"),
}


def catalogue() -> dict[str, list[Rule]]:
    """Each rule once, under the heading of the first module that has it."""
    seen, by_heading = set(), dict[str, list[Rule]]()
    for heading, modules in _MODULES_BY_HEADING.items():
        for module in modules:
            name = f"mlptools.{module}"
            found = rules_in(name) if module.startswith("check") else vars(importlib.import_module(name)).values()
            for rule in found:
                if isinstance(rule, Rule) and rule not in seen:
                    seen.add(rule)
                    by_heading.setdefault(heading, []).append(rule)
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
        "are those of MLCommons' MLPerf Training rules. [Checking](checking.md) explains the severities.",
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
    for ruleset in rounds.matching(version, usage):
        yield f"  {ruleset!s:<15} {' '.join(ruleset.benchmarks)}"
    yield "\nRules of mlptools:"
    yield textwrap.fill(
        " ".join(sorted(rules_by_name())), 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
    yield "\nmlptools rules BENCHMARK prints what to log; mlptools rules RULE explains a rule."


def requirements_lines(wanted: Requirements) -> Iterator[str]:
    yield f"{wanted.benchmark}, {wanted.division} division, {wanted.ruleset} of mlperf-logging {upstream.release()}\n"
    key_width = max(len(each.key) for each in wanted.keys)
    often_width = max(len(each.how_often) for each in wanted.keys)
    for each in wanted.keys:
        constraints = "; ".join(each.constraints) or "any value"
        yield f"  {each.key:<{key_width}}  {each.how_often:<{often_width}}  {constraints}"
    yield f"\nTarget: {wanted.target or 'none in the rule files'}"
    yield f"Evaluation: {wanted.schedule or 'mlptools knows no fixed schedule; see the training rules, §9.4'}"
