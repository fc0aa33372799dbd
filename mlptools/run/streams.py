"""A run's random streams: shared for its set-up, and then each replica's own, unless `per_rank` says otherwise."""

import contextlib
import sys
from collections.abc import Iterator

from mlptools.distributed.change_over import ChangeOver
from mlptools.distributed.conditions import STREAMS
from mlptools.distributed.generators import generators_preserved
from mlptools.distributed.ranks import current_group, warn_on_rank_0
from mlptools.distributed.seeds import seed_everything, seeds_in_use, set_worker_stream, streams_in_use
from mlptools.parallelism import replica_number
from mlptools.run.progress import Progress
from mlptools.run.saved_state import SavedState


class RunStreams:
    """Seeds this rank as the run's option `per_rank` asks, and saves and restores where its streams stand."""

    def __init__(self, per_rank: bool | None) -> None:
        self.per_rank = None if per_rank is None else bool(per_rank)
        self._change_over: ChangeOver | None = None
        self._replica: int | None = None  # known once the clock starts

    def seed(self, seed: int, deterministic: bool) -> None:
        """Seed the run's set-up."""
        seed_everything(seed, per_rank=bool(self.per_rank), deterministic=deterministic)
        self._change_over = ChangeOver(seed) if self.per_rank is None else None

    def prepare_to_train(self) -> None:
        """Find this rank's replica, and do all else that the change-over need not do on the clock."""
        if (change_over := self._to_come()) and current_group().has_other_ranks():
            self._replica = replica_number()
            set_worker_stream(self._replica)  # a loader's workers may start ahead of the first block, and then stay
            change_over.still_shared()

    def begin_training(self) -> None:
        """Make the change-over, if it is still to come. No generator can be seeded while a graph is captured."""
        if (change_over := self._to_come()) and not current_group().accelerator().is_capturing():
            change_over.make(self._replica or 0, _accelerate_shuffles_globally())

    @contextlib.contextmanager
    def as_in_training(self) -> Iterator[None]:
        """Give the code inside the host's generators as training will have them."""
        if (change_over := self._to_come()) and current_group().has_other_ranks():
            with generators_preserved():
                replica = replica_number() if self._replica is None else self._replica
                change_over.rehearse(replica, _accelerate_shuffles_globally())
                yield
        else:
            yield

    def saved(self, seed: int, progress: Progress) -> SavedState:
        """Return this rank's state. A later `seed_everything` with the run's seed overrules `per_rank`."""
        per_rank, stream, still_shared = self.per_rank is not False, None, None
        if change_over := self._to_come():
            still_shared = change_over.still_shared()
        elif (streams := streams_in_use()) and streams.seed == seed:
            per_rank, stream = streams.per_rank, streams.stream
        return SavedState.now(seed, progress, STREAMS[self.per_rank], per_rank, stream, still_shared)

    def take_option_from(self, saved: SavedState) -> None:
        """Set up as the saved run did, unless the script has chosen."""
        if self.per_rank is None:
            self.per_rank = saved.option

    def restore(self, saved: SavedState) -> None:
        """Put the generators where they were, on their side of the change-over."""
        saved.restore_generators()
        self._change_over = None if saved.still_shared is None else ChangeOver(saved.seed, saved.still_shared)

    def _to_come(self) -> ChangeOver | None:
        return self._change_over if self._change_over and self._change_over.is_to_come else None


def _accelerate_shuffles_globally() -> bool:
    """Tell whether the Accelerator in use would lose samples if the ranks did not share torch's host generator."""
    state = sys.modules.get("accelerate.state")
    if not (state and state.is_initialized()):
        return False
    return tuple(map(int, sys.modules["accelerate"].__version__.split(".")[:2])) < (0, 30)


def warn_of_other_seeds(logged: int) -> None:
    """Warn, once for each, of generators that were seeded again with something else than the logged seed."""
    for library, seed in seeds_in_use().items():
        if seed != logged:
            warn_on_rank_0(
                f"{library}'s seed {seed} is in use and not the logged seed, {logged}; "
                f"unless it derives from run.seed, pass seed={seed} to Run"
            )
