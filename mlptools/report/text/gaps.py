"""The gap between two sides, in a sentence and as figures."""

import string

from mlptools.analysis.broken_runs import Break
from mlptools.analysis.compare import PARTS, Comparison, Gap, Ratios
from mlptools.analysis.sides import Side
from mlptools.report.text.amounts import Unit, amount_text, period_for, time_unit_for
from mlptools.text import printable

PART_NAMES = {
    "convergence": "convergence",
    "throughput": "training throughput",
    "evaluation": "evaluation",
    "other": "other time on the clock",
    "scaling": "the scaling factor",
}
GAP_LABELS = [*(PART_NAMES[part].removeprefix("the ") for part in PARTS), "in all"]
RATIO_LABELS = ["convergence", "training throughput", "evaluation and other time", "scaling factor", "in all"]
_NOTABLE_OVERHEAD = 1.1
_BASES = {
    "time": "its time to train",
    "time_for_each_unit": "its time for the same progress",
    "training": "steady training, without evaluation",
    "training_and_evaluation": "steady training and evaluation",
}


def letter(index: int) -> str:
    """Return the short name of a side: A, B and on."""
    return string.ascii_uppercase[index] if index < len(string.ascii_uppercase) else f"#{index + 1}"


def time_unit(comparison: Comparison) -> Unit:
    """Return the unit in which all of a comparison's times are shown."""
    return time_unit_for(side.minutes for side in comparison.sides)


def ratios_across_scales(comparison: Comparison, index: int) -> Ratios | None:
    """Return a side's ratios to the first if minutes would mislead, as a part exceeds the faster side's whole time."""
    gap, shorter = comparison.gaps[index - 1], min(comparison.sides[0].minutes, comparison.sides[index].minutes)
    return gap.ratios if any(abs(getattr(gap, part)) > shorter for part in (*PARTS, "minutes")) else None


def gap_figures(comparison: Comparison, index: int) -> list[str]:
    """Return each part of a side's gap to the first, and then their sum, as text."""
    gap, unit = comparison.gaps[index - 1], time_unit(comparison)
    figures = {part: _signed(getattr(gap, part) * unit.factor) for part in (*PARTS, "minutes")}
    if gap.evaluation_counts_as != "evaluation":
        figures["evaluation"] = "unknown"
    return list(figures.values())


def ratio_figures(ratios: Ratios) -> list[str]:
    """Return what each cause does to the first side's time, and then their product, as text."""
    factors = ratios.progress, 1 / ratios.throughput, ratios.overhead, ratios.scaling, ratios.minutes
    return [f"x {_ratio(each)}" if each > 0.995 else f"/ {_ratio(1 / each)}" for each in factors]


def gap_sentence(comparison: Comparison, index: int) -> str:
    """Return which of the first side and another is faster, and why."""
    gap, pair = comparison.gaps[index - 1], [("A", comparison.sides[0]), (letter(index), comparison.sides[index])]
    if gap.broken:
        return f"{letter(gap.broken.side)} is broken, so its speed means nothing: {_break_text(gap.broken, index)}."
    (fast, faster), (slow, slower) = pair if gap.minutes >= 0 else reversed(pair)
    is_projected = faster.is_projected or slower.is_projected
    is_measured = faster.is_finished and slower.is_finished
    lead, verb = (
        ("", "is") if is_measured else ("", "is projected to be") if is_projected else ("By pace alone, ", "is")
    )
    unit = time_unit(comparison)
    if (size := abs(gap.minutes) * unit.factor) < 0.005:
        return f"{lead}A and {pair[1][0]} {'are projected to take' if is_projected else 'take'} the same time."
    if ratios := ratios_across_scales(comparison, index):
        power = 1 if gap.minutes < 0 else -1  # from the faster side's point of view
        times = f"{_ratio(slower.minutes / faster.minutes)} times as fast as {slow}"
        return f"{lead}{fast} {verb} {times}: {_causes_as_ratios(ratios, power, faster.progress_unit)}."
    sentence = (
        f"{lead}{fast} {verb} {size:.2f} {unit.symbol} ({abs(gap.minutes) / slower.minutes:.1%}) faster than {slow}"
    )
    sentence += f", {_causes(gap, faster, slower, unit)}."
    if gap.is_within_spread and gap.spread_minutes is not None:
        chance = "the spread between runs" if faster.is_finished or slower.is_finished else "the noise of their steps"
        sentence += f" That is within {chance} (±{gap.spread_minutes * unit.factor:.2f} {unit.symbol})."
    return sentence


def gate_sentence(gap: Gap, index: int, percent: float) -> str:
    """Return whether a side is slower than the first by more than --fail-if-slower allows, or is broken."""
    if gap.broken and gap.fails_gate and (gap.broken.side or not gap.is_too_slow):
        judged = "" if gap.broken.side else f"{letter(index)} cannot be judged, as "
        return f"{judged}{letter(gap.broken.side)} is broken: {_break_text(gap.broken, index)}"
    how = f"{gap.slowdown:.1%} slower" if gap.slowdown >= 0.0005 else "no slower"
    sentence = f"{letter(index)} is {how} than A in {_BASES[gap.slowdown_in]}; the limit is {percent:g}%"
    if gap.slowdown_noise is None:
        return f"{sentence}, and the logs have too few steps to show their noise"
    if not gap.is_too_slow and gap.slowdown_noise >= gap.slowdown > percent / 100:
        return f"{sentence}, but their steps' noise of {gap.slowdown_noise:.1%} leaves it open; longer runs would tell"
    return f"{sentence}, and the noise of their steps is {gap.slowdown_noise:.1%}"


def _break_text(broken: Break, index: int) -> str:
    """Return what a broken run's loss is, and where. `index` is that of the side which is held against the first."""
    what = f"its {broken.kind} {'result' if broken.kind == 'evaluation' and broken.other_value is None else 'loss'}"
    where = printable(f"{broken.path}:{broken.line}")
    if broken.progress is not None and broken.progress_unit:
        where = f"{amount_text(broken.progress)} {broken.progress_unit} ({where})"
    if broken.other_value is None:
        return f"{what} is {broken.value} at {where}"
    other = letter(0 if broken.side else index)
    return f"{what} parts from {other}'s at {where}, where it is {broken.value:.4g} against {broken.other_value:.4g}"


def _causes(gap: Gap, faster: Side, slower: Side, unit: Unit) -> str:
    shares = {part: getattr(gap, part) / gap.minutes for part in PARTS}
    main, against = max(PARTS, key=shares.__getitem__), min(PARTS, key=shares.__getitem__)
    causes = f"{'mostly' if shares[main] >= 0.5 else 'above all'} by {_name(main, gap)}"
    if main == "convergence":
        fewer, more = (
            ("" if side.is_finished else "the RCP's ") + amount_text(side.progress) for side in (faster, slower)
        )
        causes += f": it needs {fewer} {faster.progress_unit} against {more}"
    elif main == "throughput" != gap.evaluation_counts_as and (faster.throughput or 0) > (slower.throughput or 0):
        period = period_for([faster.throughput, slower.throughput])
        more, fewer = (amount_text((side.throughput or 0) * period.factor) for side in (faster, slower))
        causes += f": it trains on {more} {faster.progress_unit} {period.name} against {fewer}"
    if shares[against] < -0.25:
        lost = abs(getattr(gap, against)) * unit.factor
        causes += f", although it loses {lost:.2f} {unit.symbol} by {_name(against, gap)}"
    return causes


def _causes_as_ratios(ratios: Ratios, power: int, unit: str) -> str:
    progress, overhead = _ratio(ratios.progress**power), ratios.overhead**power
    needs = f"as many {unit}" if progress == "1" else f"{progress} times the {unit}"
    causes = f"it needs {needs}, at {_ratio(ratios.throughput**power)} times the throughput"
    if max(overhead, 1 / overhead) > _NOTABLE_OVERHEAD:
        causes += f", and evaluation and other time stretch its run {_ratio(overhead)} times as much"
    return causes


def _name(part: str, gap: Gap) -> str:
    holds_evaluation = part == gap.evaluation_counts_as != "evaluation"
    return f"{PART_NAMES[part]} and evaluation together" if holds_evaluation else PART_NAMES[part]


def _signed(value: float) -> str:
    return f"{value:+.2f}" if abs(value) >= 0.005 else "0.00"


def _ratio(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
