"""The likely causes of a run that does not repeat, with their cures."""

from collections.abc import Iterator

from mlptools import environment
from mlptools.distributed.conditions import changes
from mlptools.reproduce.differences import Difference
from mlptools.reproduce.tries import Try
from mlptools.text import show

_UNSEEDED = "a generator that the seed does not reach, such as numpy.random.default_rng() or one seeded from the clock"
_OPERATION = "an operation or a kernel that is not deterministic; pass deterministic=True"
_BY_PART = {
    "weights": (
        "the model is built before the seed is applied; build it inside Run, or after the callback is made",
        f"the weights are drawn from {_UNSEEDED}",
        "a checkpoint that has changed, or a tensor from torch.empty that is never filled",
    ),
    "batch": (
        f"the sampler, the data set or a worker draws from {_UNSEEDED}",
        "files in the order of os.listdir or glob, or batches in the order in which workers finish",
    ),
    "output": (
        _OPERATION,
        f"dropout or noise draws from {_UNSEEDED}",
        "the step before has changed the weights differently: its labels, its backward pass, the ranks' sums or the "
        "learning rate",
    ),
    "record": (
        f"something draws from {_UNSEEDED}",
        _OPERATION,
        "the value measures the machine, such as a time, but its name does not say so",
    ),
}


def of_difference(difference: Difference, first: Try, second: Try) -> Iterator[str]:
    """Yield what is known to differ between two tries, and then what is usual for that part."""
    yield from _of_logged_seed(first)
    if second.log.is_resumed and not first.log.is_resumed:
        yield "the second try resumed from a checkpoint that the first had saved; turn saving or resuming off"
    yield from (f"between the tries, {change}" for change in changes(first.conditions, second.conditions))
    if first.conditions.get("fixed_hashes") is False:
        yield "the order of a set of strings, as Python's hash seed is random; export PYTHONHASHSEED=0"
    is_deterministic = first.conditions.get("deterministic")
    yield from (each for each in _BY_PART[difference.part] if each != _OPERATION or not is_deterministic)
    if is_deterministic and _OPERATION in _BY_PART[difference.part]:
        yield "a kernel from outside torch, or a collective, that is not deterministic"
    if difference.part == "batch" and "workers" not in first.conditions:
        yield "another number of workers, which changes the stream that each sample gets"
    yield "the order of a set of objects, which follows their addresses; sort it"
    if not first.traces:
        yield "to learn the rank, the step and the part, call run.watch(model, loader) or use a callback"


def of_changed_replay(known_changes: list[str], was_resumed: bool) -> Iterator[str]:
    """Yield why a job that repeats itself may not repeat an earlier log."""
    yield from known_changes
    if was_resumed:
        yield "the logged run was resumed from a checkpoint"
    yield "the code, the data, a library, the number of workers or the hardware has changed since"


def of_ignored_seed(done: Try) -> Iterator[str]:
    """Yield why another seed may change nothing."""
    yield from _of_logged_seed(done)
    yield "the script seeds again with a constant, such as torch.manual_seed(0); use run.seed"
    yield "nothing that was compared is random, as with loaded weights, unshuffled data and no dropout"


def _of_logged_seed(done: Try) -> Iterator[str]:
    record = done.log.seed_record
    if record is None or record.value != done.seed:
        logged = f"logged {show(record.value)}" if record else "logged none"
        yield (
            f"the job was given seed {done.seed}, but {logged}; leave seed= out of Run or the callback, or have the "
            f"script read ${environment.SEED}"
        )
