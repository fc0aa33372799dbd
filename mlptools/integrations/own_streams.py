"""A callback's `per_rank=True`: each replica's own dropout, at no cost to the way that the ranks share out the data."""

from typing import Any

from mlptools.distributed.generators import generator_states, restore_generators
from mlptools.distributed.ranks import current_group
from mlptools.distributed.seeds import seed_everything, seed_step, set_worker_stream
from mlptools.parallelism import replica_number
from mlptools.watch.sampler_copy import needs_shared_generators


class OwnStreams:
    """Gives a replica its own streams: for good, or only within each step if they shuffle the data too."""

    def __init__(self) -> None:
        self._seed_of_steps: int | None = None
        self._shared: dict[str, Any] | None = None  # set aside during a step
        self._replica = 0

    def prepare(self) -> None:
        """Find this rank's replica, off the clock and before the loader's workers start."""
        self._replica = replica_number()
        set_worker_stream(self._replica)

    def begin_training(self, seed: int, step: int, loader: Any) -> None:
        """Choose between the two ways, by the loader that training uses."""
        if current_group().size > 1 and needs_shared_generators(loader):
            self._seed_of_steps = seed
        elif step:
            seed_step(seed, self._replica, 0, step)  # or a resumed run would repeat the first one's draws
        else:
            seed_everything(seed, stream=self._replica)

    def begin_step(self, epoch: int, step: int) -> None:
        """Change to this step's own streams, if there are such."""
        if self._seed_of_steps is not None:
            self._shared = self._shared or generator_states()
            seed_step(self._seed_of_steps, self._replica, epoch, step)

    def end_step(self) -> None:
        """Go back to the shared streams, if a step has left them."""
        if self._shared:
            restore_generators(self._shared)
            self._shared = None
