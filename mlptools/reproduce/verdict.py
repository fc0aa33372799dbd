"""Try a job with one seed twice and with another once, and say whether the seed decides it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from mlptools.distributed.conditions import STREAMS, changes, option_for
from mlptools.errors import CheckError
from mlptools.reproduce import causes
from mlptools.reproduce.differences import Difference, RecordPair, differ_beyond_seeds, first_in_traces, paired_records
from mlptools.reproduce.logged_values import LoggedValues, spelled
from mlptools.reproduce.tries import Plan, Try
from mlptools.text import clip, count, show

_OTHER_SEED = 1_000_003  # away from the first, since samplers add the epoch to theirs


class Reproduction(Struct, kw_only=True):
    """The answer of `mlptools reproduce`. `seed_matters` is None if it could not be told."""

    ok: bool = False
    seed: int
    seed_matters: bool | None = None
    first_difference: Difference | None = None
    answer: str = ""
    causes: list[str] = []
    notes: list[str] = []
    steps: int = 0
    folder: str | None = None  # with the tries' logs, if they are kept

    @property
    def is_judged(self) -> bool:
        """Whether there was anything to compare."""
        return self.first_difference is not None or self.seed_matters is not None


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


def reproduce(plan: Plan, seed: int, past: PastRun | None, run: Callable[[int], Try]) -> Reproduction:
    """Compare the tries that `run` does for a seed. The third is left out once the first two differ."""
    first, second = run(seed), run(seed)
    result = Reproduction(seed=seed, steps=first.steps, notes=list(_limits(plan, first)))
    result.notes += _changes_since(past, first) if past else []
    has_ranks = plan.num_proc > 1 or first.conditions.get("ranks", 2 if plan.own_ranks else 1) != 1

    def records_against(log: LoggedValues, is_cut: bool) -> list[RecordPair]:
        return paired_records(first.log, log, first.is_cut or is_cut, has_ranks)

    pairs = records_against(second.log, second.is_cut)
    if difference := first_in_traces(first.traces, second.traces):
        result.first_difference, result.answer = difference, f"With seed {seed}, {_in_words(difference)}."
    elif pair := next((each for each in pairs if each.differs), None):
        result.first_difference, result.answer = pair.difference(), f"With seed {seed}, {_pair_in_words(pair)}."
    if result.first_difference:
        result.causes = list(causes.of_difference(result.first_difference, first, second))
        return result

    other = run((seed + _OTHER_SEED) % 2**31)
    seed_matters = bool(first_in_traces(first.traces, other.traces))
    if not first.steps:
        seed_matters |= differ_beyond_seeds(records_against(other.log, other.is_cut), seed)
    if not (seed_matters or first.steps or _results(pairs)):
        result.answer = (
            "There is nothing to compare: the job logged no result, and no watched model trained. "
            "Call run.watch(model, loader), use a callback, or log a loss."
        )
        return result

    result.ok = result.seed_matters = seed_matters
    repeats = f"The job repeats {_extent(first, _results(pairs))}"
    if not seed_matters:
        result.answer = f"{repeats}, but it ignores its seed: {other.seed} gives the same run as {seed}."
        result.causes = list(causes.of_ignored_seed(first))
        return result
    result.answer = f"{repeats}, and another seed differs."
    if first.steps and not first_in_traces(first.traces, other.traces, ["batch"]):
        result.notes.append("another seed gives the same batches, so the data's order does not follow the seed")
    if past:
        _hold_against(past, first, records_against(past.log, True), result)
    return result


def _hold_against(past: PastRun, replay: Try, pairs: list[RecordPair], result: Reproduction) -> None:
    """Complete the result of a job that repeats itself, by what it has in common with the past run's log."""
    if pair := next((each for each in pairs if each.differs), None):
        result.ok, result.first_difference = False, pair.difference()
        result.answer = f"The job repeats itself, but not {past.path}: {_pair_in_words(RecordPair(*reversed(pair)))}."
        known = _changes_since(past, replay)
        if "streams" not in past.log.conditions and replay.conditions.get("streams") == STREAMS[None]:
            known.append("the log names no random streams; if a Run of mlptools 0.1 wrote it, pass per_rank=True")
        result.causes = list(causes.of_changed_replay(known, past.log.is_resumed))
        result.notes = [note for note in result.notes if note not in result.causes]
    elif shared := _results(pairs):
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


def _limits(plan: Plan, done: Try) -> Iterator[str]:
    yield from done.problems
    if plan.steps and not done.steps:
        yield "--steps had no effect, as no watched model trained; call run.watch(model, loader), or use a callback"
    if isinstance(ranks := done.conditions.get("ranks"), int) and 0 < len(done.traces) < ranks:
        yield f"only {len(done.traces)} of {ranks} ranks left fingerprints"


def _results(pairs: list[RecordPair]) -> int:
    return sum(pair.either.is_result for pair in pairs)


def _extent(done: Try, results: int) -> str:
    if done.steps:
        return f"bit for bit over {count(done.steps, 'step')} on {count(len(done.traces), 'rank')}"
    return f"{'its first weights and ' if done.traces else ''}its {count(results, 'logged result')} exactly"


def _in_words(difference: Difference) -> str:
    where = f", in {clip(difference.key)}" if difference.key and not difference.key.isdigit() else ""
    if difference.part == "weights":
        return f"rank {difference.rank}'s weights differ from the start{where}"
    return f"rank {difference.rank}'s {difference.part} differs first at step {difference.step}{where}"


def _pair_in_words(pair: RecordPair) -> str:
    record, (first, second) = pair.either.record, pair
    if not (first and second):
        return f"only one try has logged {clip(record.key)} at line {record.line}"
    fields, one, other = _differing_field(first.steady, second.steady)
    name = ".".join([record.key, *fields[1:]])  # the first only says "value" or "metadata"
    return f"{clip(name)} differs first at line {record.line}: it was {show(one)}, then {show(other)}"


def _differing_field(one: Any, other: Any) -> tuple[list[str], Any, Any]:
    """Return the names that lead to the first difference of two values, and what each holds there."""
    for name in one | other if isinstance(one, dict) and isinstance(other, dict) else ():
        if spelled(one.get(name)) != spelled(other.get(name)):
            fields, first, second = _differing_field(one.get(name), other.get(name))
            return [name, *fields], first, second
    return [], one, other
