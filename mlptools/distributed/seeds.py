"""Derive every generator's seed from the job's one."""

import contextlib
import importlib.util
import random
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from mlptools import environment
from mlptools.distributed.determinism import make_deterministic
from mlptools.distributed.devices import loaded_accelerators
from mlptools.distributed.generators import generators_preserved
from mlptools.distributed.ranks import current_group
from mlptools.distributed.seed_choice import seed_in_variable, validated
from mlptools.errors import import_extra

# A stream's place among those of one seed is its number, followed by its use if that is one of these.
SHARED = (0,)
TRAINING, _PART = 1, 2


class Streams(NamedTuple):
    """What `seed_everything` was given, and the seed that torch got from it."""

    seed: int
    per_rank: bool
    stream: int | None
    torch_seed: int


class Derived(NamedTuple):
    """The seed for each library's generator. All three are Mersenne Twisters, so each needs its own."""

    random: bytes
    numpy: Any
    torch: int


_applied: Streams | None = None


def seed_everything(seed: int, *, per_rank: bool = True, stream: int | None = None, deterministic: bool = False) -> int:
    """Seed random, numpy, torch and the device, and return `seed`.

    Each rank gets its own independent streams. Ranks that pass the same `stream` number share theirs, as the ranks
    of a tensor-parallel group must. With `per_rank=False`, all ranks get rank 0's. `deterministic` also turns on
    torch's deterministic algorithms, and warns of what they cannot make repeat.
    """
    seed = validated(seed)
    if stream is not None:
        number = stream = validated(stream, "stream")
    else:
        number = current_group().rank if per_rank else 0
    set_worker_stream(None if per_rank and stream is None else number)
    note_seeding(Streams(seed, bool(per_rank), stream, _seed_all(seed, (number,))))
    if deterministic:
        make_deterministic()
    return seed


def seed_step(seed: int, stream: int, epoch: int, step: int) -> None:
    """Give this rank a stream for one step, which is the same in a run that is resumed."""
    note_seeding(Streams(seed, True, None, _seed_all(seed, (stream, epoch, step))))


@contextlib.contextmanager
def seeded_for_part(seed: int, part: int) -> Iterator[None]:
    """Give the code inside the streams of one part of a model, and then go on with those from before."""
    torch = sys.modules.get("torch")
    before = torch.initial_seed() if torch else None
    with generators_preserved():
        _seed_all(seed, (validated(part, "part"), _PART))
        try:
            yield
        finally:
            if before is not None:
                _seed_torch(before)  # a device that was not in use had no state to preserve


def note_seeding(streams: Streams) -> None:
    """Remember how the generators have just been seeded."""
    global _applied
    _applied = streams


def last_seeding() -> Streams | None:
    """Return how mlptools has last seeded the generators, whatever has happened to them since."""
    return _applied


def streams_in_use() -> Streams | None:
    """Return the last call of `seed_everything`, or None if there was none or torch has been seeded again since."""
    torch = sys.modules.get("torch")
    return _applied if _applied and (not torch or torch.initial_seed() == _applied.torch_seed) else None


def worker_stream() -> int | None:
    """Return the number that `seed_worker` goes by, or None if it goes by the rank."""
    return seed_in_variable(environment.STREAM)


def set_worker_stream(number: int | None) -> None:
    """Choose that number, in a variable, where a spawned worker finds it too."""
    environment.replace({environment.STREAM: None if number is None else str(number)})


def seed_worker(worker_id: int) -> None:
    """Give each of a DataLoader's workers its own streams for each epoch, as its `worker_init_fn`.

    Ranks that train on shared streams share their workers' too.
    """
    torch, stream = import_extra("torch", "torch"), worker_stream()
    # The loader has seeded this worker from the main process's generator, anew for each epoch.
    seeds = derived(torch.initial_seed(), (current_group().rank if stream is None else stream, worker_id))
    _seed_python_and_numpy(seeds)
    torch.default_generator.manual_seed(seeds.torch)


def seeds_in_use() -> dict[str, int]:
    """Return the seed behind each generator that still shows it: torch's always, and numpy's until its first draw."""
    import numpy

    seeds = {}
    if torch := sys.modules.get("torch"):
        seeds["torch"] = streams.seed if (streams := streams_in_use()) else torch.initial_seed()
    state: Any = numpy.random.get_state(legacy=False)
    if state["bit_generator"] == "MT19937":
        words = state["state"]["key"]  # which begin with the seed
        if numpy.array_equal(words, numpy.random.RandomState(int(words[0])).get_state()[1]):  # type: ignore[index]
            seeds["numpy"] = int(words[0])
    return seeds


def derived(entropy: int, place: tuple[int, ...]) -> Derived:
    """Return the seeds of one stream among the independent ones that a number gives."""
    import numpy

    python, numpys, torchs = numpy.random.SeedSequence(entropy, spawn_key=place).spawn(3)
    for_torch = int(torchs.generate_state(1, numpy.uint64)[0])
    return Derived(python.generate_state(4).tobytes(), numpys.generate_state(4), for_torch)


def _seed_all(seed: int, place: tuple[int, ...]) -> int:
    """Seed every global generator, and return the seed that torch's got."""
    if "torch" not in sys.modules and importlib.util.find_spec("torch"):
        import_extra("torch", "torch")
    _seed_python_and_numpy(seeds := derived(seed, place))
    if sys.modules.get("torch"):
        _seed_torch(seeds.torch)
    return seeds.torch


def _seed_torch(seed: int) -> None:
    sys.modules["torch"].manual_seed(seed)  # and with it every device that torch has a module for
    for accelerator in loaded_accelerators():
        accelerator.seed(seed, current_group().backends)


def _seed_python_and_numpy(seeds: Derived) -> None:
    import numpy

    random.seed(seeds.random)
    numpy.random.seed(seeds.numpy)
