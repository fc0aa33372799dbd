"""The likely causes of a run that does not repeat, with their cures."""

from collections.abc import Iterator

from mlptools import environment
from mlptools.distributed.conditions import changes
from mlptools.distributed.determinism import NCCL_CURE
from mlptools.reproduce.partings import Parting
from mlptools.reproduce.tries import Try
from mlptools.text import listing, show

_UNSEEDED = "a generator that the seed does not reach, such as numpy.random.default_rng() or one seeded from the clock"
_OPERATION = (
    "an operation or a kernel that is not deterministic; pass deterministic=True to Run, or turn on torch's own switch"
)
_OF_FIRST_WEIGHTS = (
    f"the model is built before the seed is applied; build it inside Run, or after seeding from ${environment.SEED}",
    f"the weights, or a warm-up that is not undone, draw from {_UNSEEDED}",
    "a checkpoint that has changed, or a tensor from torch.empty that is never filled",
)
_BY_PART = {
    "before": (f"the script changes the weights between two steps, and draws from {_UNSEEDED}",),
    "batch": (
        f"the sampler, the data set or a worker draws from {_UNSEEDED}",
        "files in the order of os.listdir or glob, or batches in the order in which workers finish",
    ),
    "output": (_OPERATION, f"dropout or noise draws from {_UNSEEDED}"),
    "gradients": (f"the data, the labels, dropout or noise draw from {_UNSEEDED}", _OPERATION),
    "after": (
        f"the learning rate follows the clock, or it or the optimizer draws from {_UNSEEDED}",
        "the optimizer's state comes from a checkpoint, or from a warm-up that is not undone",
        _OPERATION,
    ),
    "record": (
        f"something draws from {_UNSEEDED}",
        _OPERATION,
        "the value measures the machine, such as a time, but its name does not say so",
    ),
}


def of_difference(parting: Parting | None, first: Try, second: Try) -> Iterator[str]:
    """Yield what is known to differ between two tries, and then what is usual at the parting, or else for a record."""
    yield from _of_logged_seed(first)
    yield from _of_earlier_try(first, second)
    yield from (f"between the tries, {change}" for change in changes(first.conditions, second.conditions))
    if first.conditions.get("fixed_hashes") is False:
        yield "the order of a set of strings, as Python's hash seed is random; export PYTHONHASHSEED=0"
    if parting and not parting.entries:
        yield "the job ends by the clock, skips steps, or goes on from a checkpoint"
        return
    part, is_deterministic = parting.part if parting else "record", first.traces.conditions.get("deterministic")
    usual = _OF_FIRST_WEIGHTS if parting and parting.is_from_start else _BY_PART.get(part, _BY_PART["before"])
    yield from (each for each in usual if each != _OPERATION or not is_deterministic)
    if _OPERATION in usual and is_deterministic:
        yield "a kernel from outside torch that is not deterministic"
    if _OPERATION in usual and first.conditions.get("ranks", 1) != 1:
        yield f"on GPUs, NCCL's choice of algorithm, which decides the order of the ranks' sums; {NCCL_CURE}"
    if part == "batch" and "workers" not in first.conditions:
        yield "another number of workers, which changes the stream that each sample gets"
    yield "the order of a set of objects, which follows their addresses; sort it"
    if part == "gradients" and not any(any(rank.entries("batch")) for rank in first.traces.ranks.values()):
        yield "to learn whether the batch or the output differs already, call run.watch(model) or use a callback"


def of_two_commands(first: Try, second: Try) -> Iterator[str]:
    """Yield what, beside the change that is meant, may set two commands apart."""
    yield from _of_earlier_try(first, second)
    yield from (f"between the commands, {change}" for change in changes(first.conditions, second.conditions))
    yield "what the other command changes, provided that the job repeats; mlptools reproduce without --against tells"


def of_changed_replay(known_changes: list[str], was_resumed: bool) -> Iterator[str]:
    """Yield why a job that repeats itself may not repeat an earlier log."""
    yield from known_changes
    if was_resumed:
        yield "the logged run was resumed from a checkpoint"
    yield "the code, the data, a library, the number of workers or the hardware has changed since"


def of_ignored_seed(done: Try) -> Iterator[str]:
    """Yield why another seed may change nothing."""
    yield from _of_logged_seed(done)
    yield f"the script seeds with a constant, such as torch.manual_seed(0); use run.seed or ${environment.SEED}"
    yield "nothing that was compared is random, as with loaded weights, unshuffled data and no dropout"


def of_derived_seed(done: Try, other: Try) -> Iterator[str]:
    """Describe a logged seed that changes with the given one, but is not that one."""
    if (record := done.log.seed_record) and str(done.seed) not in done.log.seeds and done.log.seeds != other.log.seeds:
        yield (
            f"the job logs a derived seed: it was given {done.seed}, but logged {show(record.value)}, so --from cannot "
            f"replay its logs; log ${environment.SEED} itself"
        )


def _of_earlier_try(first: Try, second: Try) -> Iterator[str]:
    cure = "turn saving or resuming off"
    if second.earlier_files:
        files = listing(second.earlier_files, most=3)
        yield f"the second try read {files}, which the first had written; if that is a checkpoint, {cure}"
    elif second.log.is_resumed and not first.log.is_resumed:
        yield f"the second try resumed from a checkpoint that the first had saved; {cure}"


def _of_logged_seed(done: Try) -> Iterator[str]:
    if (record := done.log.seed_record) and str(done.seed) not in done.log.seeds:
        yield (
            f"the job was given seed {done.seed}, but logged {show(record.value)}; leave seed= out of Run or the "
            f"callback, or have the script read ${environment.SEED}"
        )
