"""Try a job with one seed twice and with another once, and say whether the seed decides it."""

from typing import NamedTuple

from mlptools.distributed.conditions import STREAMS, changes, option_for
from mlptools.errors import CheckError
from mlptools.reproduce import causes, problems
from mlptools.reproduce.answer import Reproduction, extent, harmless_differences, limits, why_no_proof
from mlptools.reproduce.logged_values import LoggedValues
from mlptools.reproduce.partings import compare_steps, have_same_batches
from mlptools.reproduce.record_pairs import (
    RecordPair,
    differ_beyond_seeds,
    first_differing,
    paired_records,
    results_among,
)
from mlptools.reproduce.tries import Tries, Try
from mlptools.text import count, show

_OTHER_SEED = 1_000_003  # away from the first, since samplers add the epoch to theirs


class PastRun(NamedTuple):
    """A log to replay."""

    path: str
    log: LoggedValues
    seed: int

    @classmethod
    def read(cls, path: str) -> "PastRun":
        """Read a log. Raise CheckError if it holds no seed that a job can be given."""
        log = LoggedValues(path)
        if log.seed_record is None:
            raise CheckError(f"{path} has no seed record, so there is no seed to replay")
        seed = log.seed_record.value
        if type(seed) is not int or not 0 <= seed < 2**64:
            raise CheckError(f"{path}: the seed is {show(seed)}, expected a whole number from 0 to 2**64 - 1")
        return cls(path, log, seed)


def reproduce(tries: Tries, seed: int, past: PastRun | None) -> Reproduction:
    """Compare the tries for a seed. The third is left out once the first two differ, or prove nothing."""
    plan = tries.plan
    first, second = tries.run(plan.command, seed), tries.run(plan.command, seed)
    result = Reproduction(seed=seed, steps=first.traces.steps, problems=list(problems.of_training(first.traces)))
    comparison = compare_steps(first.traces, second.traces)
    result.notes = [*limits(plan, first), *harmless_differences(comparison)]
    result.notes += _changes_since(past, first) if past else []

    def records_against(log: LoggedValues, is_cut: bool) -> list[RecordPair]:
        return paired_records(first.log.by_key, log.by_key, first.is_cut or is_cut, tries.has_ranks)

    pairs = records_against(second.log, second.is_cut)
    if found := comparison.parting or first_differing(pairs):
        result.first_difference, result.answer = found.difference(), f"With seed {seed}, {found.in_words()}."
        result.causes = list(causes.of_difference(comparison.parting, first, second))
        return result
    results = len(results_among(pairs))
    if reason := why_no_proof(first, results) or why_no_proof(second, results):
        result.answer = reason
        return result

    other = tries.run(plan.command, (seed + _OTHER_SEED) % 2**31)
    result.problems += problems.of_logged_seeds(first, other)
    result.seed_matters = bool(compare_steps(first.traces, other.traces).parting) or (
        not result.steps and differ_beyond_seeds(records_against(other.log, other.is_cut), seed)
    )
    repeats = f"The job repeats {extent(first, result.steps, results)}"
    if not result.seed_matters:
        result.answer = f"{repeats}, but it ignores its seed: {other.seed} gives the same run as {seed}."
        result.causes = list(causes.of_ignored_seed(first))
        return result
    result.ok, result.answer = not result.problems, f"{repeats}, and another seed differs."
    if have_same_batches(first.traces, other.traces):
        result.notes.append("another seed gives the same batches, so the data's order does not follow the seed")
    result.notes += causes.of_derived_seed(first, other)
    if past:
        _hold_against(past, first, other, records_against(past.log, True), result)
    return result


def _hold_against(past: PastRun, replay: Try, other: Try, pairs: list[RecordPair], result: Reproduction) -> None:
    """Complete the result of a job that repeats itself, by what it has in common with the past run's log."""
    if pair := first_differing(pairs):
        result.ok, result.first_difference = False, pair.difference()
        result.answer = f"The job repeats itself, but not {past.path}: {RecordPair(*reversed(pair)).in_words()}."
        known = [*causes.of_derived_seed(replay, other), *_changes_since(past, replay)]
        if "streams" not in past.log.conditions and replay.conditions.get("streams") == STREAMS[None]:
            known.append("the log names no random streams; if a Run of mlptools 0.1 wrote it, pass per_rank=True")
        result.causes = list(causes.of_changed_replay(known, past.log.is_resumed))
        result.notes = [note for note in result.notes if note not in result.causes]
    elif shared := len(results_among(pairs)):
        result.answer += f" It matches {count(shared, 'result')} of {past.path}."
    else:
        result.ok, result.seed_matters = False, None
        cure = "give it more --steps" if replay.is_cut else "is it the same job?"
        result.answer += f" But it logged no result that {past.path} has, so there is nothing to compare; {cure}"


def _changes_since(past: PastRun, replay: Try) -> list[str]:
    before, now = past.log.conditions, replay.conditions
    found = [f"between the log and now, {each}" for each in changes(before, now)]
    if "streams" in before and now.get("streams") not in (None, before["streams"]):
        found.append(f"to replay the log's random streams, pass per_rank={option_for(before['streams'])}")
    return found
