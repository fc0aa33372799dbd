"""What one rank of a run keeps in a checkpoint, so that it can go on exactly."""

from collections.abc import Mapping
from typing import Any

import msgspec

from mlptools.distributed.conditions import option_for
from mlptools.distributed.generators import generator_states, restore_generators
from mlptools.distributed.ranks import current_group, known_world_size
from mlptools.distributed.seeds import seed_everything, set_worker_stream, worker_stream
from mlptools.errors import MlptoolsError
from mlptools.logger.values import plain
from mlptools.run.progress import Progress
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
    # Version 0.1 saved none of these.
    streams: str | None = None  # as the seed record names them
    still_shared: list[str] | None = None  # of random and numpy, if the change-over is still to come
    worker_stream: int | None = None
    evaluated: int | None = None
    dropped: int = 0

    @classmethod
    def now(
        cls,
        seed: int,
        progress: Progress,
        streams: str,
        per_rank: bool,
        stream: int | None,
        still_shared: list[str] | None,
    ) -> "SavedState":
        """Return this rank's state."""
        return cls(
            format_version=FORMAT_VERSION,
            seed=seed,
            rank=current_group().rank,
            ranks=known_world_size(),
            per_rank=per_rank,
            stream=stream,
            samples=progress.samples,
            epoch=plain(progress.epoch, "the run's epoch"),
            generators=generator_states(),
            streams=streams,
            still_shared=still_shared,
            worker_stream=worker_stream(),
            evaluated=progress.evaluated,
            dropped=progress.dropped,
        )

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

    @property
    def option(self) -> bool | None:
        """The `per_rank` that the run was set up with. A state that does not name it shows it by its streams."""
        return option_for(self.streams) if self.streams else self.per_rank and self.stream is None

    def restore_generators(self) -> None:
        """Put this rank's generators where they were."""
        try:
            # For a device that was not in use yet, and so has no state here.
            seed_everything(self.seed, per_rank=self.per_rank and self.still_shared is None, stream=self.stream)
            set_worker_stream(self.stream if self.worker_stream is None else self.worker_stream)
            restore_generators(self.generators)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise MlptoolsError(f"the state's generators cannot be restored here: {error}") from None
