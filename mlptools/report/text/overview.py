"""A benchmark's rules as text, alone, at one batch size, or for a number of accelerators."""

import textwrap
from collections.abc import Iterator

from mlptools.check.plan.overview import Overview
from mlptools.report.columns import words
from mlptools.report.text.amounts import chance_text
from mlptools.report.text.layout import table_lines
from mlptools.spec.upstream import release
from mlptools.text import clip, printable, rounded, show

_LONG_CONSTRAINT = 60  # characters, from which a repeated one is only referred to
_POINTS_AT_EACH_END = 6


def rules_lines(rules: Overview) -> Iterator[str]:
    """Yield what to log, the target and the schedule, and what follows from a batch size or the accelerators."""
    yield f"{rules.benchmark}, {rules.division} division, {rules.usage} {rules.ruleset} of mlperf-logging {release()}\n"
    if rules.own_rcps:
        yield f"The references are those of {printable(rules.own_rcps)}, so the RCP limits are not official.\n"
    if rules.accelerators:
        yield from _batch_size_lines(rules, rules.accelerators)
        return
    yield from _key_lines(rules)
    yield f"\nTarget: {rules.target or 'none in the rule files'}"
    yield f"Evaluation: {rules.schedule or 'mlptools knows no fixed schedule; see the training rules, §9.4'}"
    if rules.evaluates_offline:
        yield "  Checkpoints are evaluated afterwards, and run_stop is dated back to the first that reaches the target."
    yield f"Runs in a result: {rules.runs}"
    if rules.batch_size:
        yield f"\nAt batch size {rules.batch_size}:"
        yield from (f"  {line}" for line in _lines_at_size(rules))


def _key_lines(rules: Overview) -> Iterator[str]:
    first_with: dict[str, str] = {}
    constraints = []
    for each in rules.keys:
        first = first_with.setdefault(each.in_words, each.key)
        is_repeated = len(each.in_words) >= _LONG_CONSTRAINT and first != each.key
        constraints.append(f"as for {first}" if is_repeated else each.in_words)
    columns = [each.key for each in rules.keys], [each.how_often for each in rules.keys], constraints
    return table_lines([words("", texts) for texts in columns], indent="  ")


def _lines_at_size(rules: Overview) -> Iterator[str]:
    if points := list(map(rounded, rules.evaluations)):
        yield f"Evaluate at {points[0]} {rules.unit}, then every {rounded(rules.evaluation_interval)}:"
        if len(points) > 2 * _POINTS_AT_EACH_END:
            points[_POINTS_AT_EACH_END:-_POINTS_AT_EACH_END] = ["..."]
        yield from textwrap.wrap(f"{', '.join(points)} and on", 100, initial_indent="  ", subsequent_indent="  ")
    if limit := rules.rcp:
        yield f"RCP: mean {rounded(limit.mean)}, minimum {rounded(limit.minimum)} ({limit})."
        if rules.steps:
            yield f"The mean is reached after {rules.steps} steps."
        yield "A result that converges below the mean has its score scaled up; below the minimum, it fails."
        if (chance := rules.rcp_fail_chance) is not None:
            yield f"Runs that converge just like the reference's fail by luck in {chance_text(chance)} of results."
    elif rules.largest_reference:
        yield f"RCP: a result fails, as there is no reference above batch size {rules.largest_reference}."
    else:
        yield "RCP: no limits apply."
    for reference in rules.references:
        yield f"The reference's hyperparameters at batch size {rounded(reference.batch_size)}:"
        settings = reference.hyperparameters
        yield from table_lines([words("", map(clip, settings)), words("", map(show, settings.values()))], indent="  ")


def _batch_size_lines(rules: Overview, accelerators: int) -> Iterator[str]:
    which = f"up to the largest reference, {rules.largest_reference}, "
    if not rules.batch_sizes:
        yield f"No legal batch size {which}divides among {accelerators} accelerators."
    else:
        yield f"Legal batch sizes for {accelerators} accelerators, {which}with progress in {rules.unit}:"
        rows: list[tuple[str, ...]] = [("batch size", "each", "RCP mean", "RCP minimum", "steps", "first evaluation")]
        for each in rules.batch_sizes:
            limits = (each.rcp.mean, each.rcp.minimum) if each.rcp else (None, None)
            figures = (each.batch_size, each.batch_size // accelerators, *limits, each.steps, each.first_evaluation)
            rows.append(tuple("-" if figure is None else rounded(figure) for figure in figures))
        columns = [words(heading, texts, "number") for heading, *texts in zip(*rows, strict=True)]
        yield from table_lines(columns, indent="  ")
        if not rules.has_every_batch_size:
            yield "These are the references' sizes and the powers of two for each; --format json lists the others too."
    yield "Where several accelerators share one copy of the model, give the number of copies instead."
