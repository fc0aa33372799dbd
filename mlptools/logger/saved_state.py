"""What one rank of a run keeps in a checkpoint, so that it can go on exactly."""

from collections.abc import Mapping
from typing import Any

import msgspec

from mlptools.distributed.generators import generator_states, restore_generators
from mlptools.distributed.ranks import current_group, known_world_size
from mlptools.distributed.seeds import seed_everything, streams_in_use
from mlptools.errors import MlptoolsError
from mlptools.logger.progress import Progress
from mlptools.logger.values import plain
from mlptools.text import count

FORMAT_VERSION = 1


class SavedState(msgspec.Struct, frozen=True):
    """The fields of `run.state_dict()`."""

    format_version: int
    seed: int
    rank: int
    ranks: int
    per_rank: bool
    stream: int | None
    samples: Any
    epoch: Any
    generators: dict[str, Any]

    @classmethod
    def now(cls, seed: int, per_rank: bool, progress: Progress) -> "SavedState":
        """Return this rank's state. A later `seed_everything` with the run's seed overrules `per_rank`."""
        stream = None
        if (streams := streams_in_use()) and streams.seed == seed:
            per_rank, stream = streams.per_rank, streams.stream
        samples, epoch = plain([progress.samples, progress.epoch], "the run's progress")
        rank, ranks = current_group().rank, known_world_size()
        return cls(FORMAT_VERSION, seed, rank, ranks, bool(per_rank), stream, samples, epoch, generator_states())

    @classmethod
    def from_dict(cls, state: Any) -> "SavedState":
        """Return the state in a dict. Raise MlptoolsError if it is none, or is not for this rank of this job."""
        version = state.get("format_version") if isinstance(state, Mapping) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise MlptoolsError(f"the state has format version {version}, which needs a newer mlptools than this")
        try:
            saved = msgspec.convert(state, cls)
        except msgspec.ValidationError as error:
            raise MlptoolsError(f"this is not what run.state_dict() returned: {error}") from None
        rank, ranks = current_group().rank, known_world_size()
        if saved.ranks != ranks:
            raise MlptoolsError(
                f"the state is from a job of {count(saved.ranks, 'rank')}, but this one has {ranks}; "
                f"each rank has its own generators, so resume on {count(saved.ranks, 'rank')}"
            )
        if saved.rank != rank and (saved.per_rank or saved.stream is not None):
            raise MlptoolsError(
                f"rank {rank} was given the state of rank {saved.rank}, and would repeat its random numbers; "
                "save and load run.state_dict() on every rank"
            )
        return saved

    def restore_generators(self) -> None:
        """Put this rank's generators where they were."""
        try:
            seed_everything(self.seed, per_rank=self.per_rank, stream=self.stream)  # which seed_worker goes by
            restore_generators(self.generators)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise MlptoolsError(f"the state's generators cannot be restored here: {error}") from None
