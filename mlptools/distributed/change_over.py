"""Change from the streams that all ranks share for their set-up to each replica's own, for training."""

import random
import sys
from collections.abc import Collection
from typing import Any

from mlptools.distributed import seeds
from mlptools.distributed.devices import loaded_accelerators
from mlptools.distributed.ranks import current_group

_STATE_WORDS = 624  # of a Mersenne Twister, which renews them all at once
_STATES_AT_ONCE = 32
# How many words the script may have drawn from random or numpy since the last look. Looking takes a few ns a word.
_MOST_WORDS_IN_SET_UP, _MOST_WORDS_ON_THE_CLOCK = 2**26, 2**22


class ChangeOver:
    """Follows the generators from their shared seeding on, so that those which the script seeds again are left alone.

    `still_shared` names those of random and numpy that are to be followed. torch's generators show their own seeds.
    """

    def __init__(self, seed: int, still_shared: Collection[str] = ("random", "numpy")) -> None:
        self._seed, self._seeding = seed, seeds.last_seeding()
        self._shared_torch_seed = seeds.derived(seed, seeds.SHARED).torch
        self._words = {name: words for name, words in _twister_states().items() if name in still_shared}

    @property
    def is_to_come(self) -> bool:
        """Whether it has not been made, nor called off by a `seed_everything` of the script's."""
        return seeds.last_seeding() is self._seeding

    def still_shared(self, most_words: int = _MOST_WORDS_IN_SET_UP) -> list[str]:
        """Return which of random and numpy have not been seeded again. A later look begins where this one ends."""
        self._words = {
            name: words
            for name, words in _twister_states().items()
            if name in self._words and _leads_to(self._words[name], words, most_words)
        }
        return list(self._words)

    def make(self, replica: int, shares_torch_on_host: bool) -> None:
        """Give this rank the streams of its replica. A job of one rank goes on with those that it has."""
        torch_seed = self._shared_torch_seed
        if current_group().has_other_ranks():
            torch_seed = torch_seed if shares_torch_on_host else self._seed
            own = seeds.derived(self._seed, (replica, seeds.TRAINING))
            self._seed_devices(own.torch)  # first, as they may go by the seed on the host
            self._seed_host(own, self.still_shared(_MOST_WORDS_ON_THE_CLOCK), shares_torch_on_host)
        seeds.note_seeding(seeds.Streams(self._seed, True, None, torch_seed))

    def rehearse(self, replica: int, shares_torch_on_host: bool) -> None:
        """Seed the host's generators as `make` would. Use it only where the generators are preserved."""
        self._seed_host(seeds.derived(self._seed, (replica, seeds.TRAINING)), self.still_shared(), shares_torch_on_host)

    def _seed_devices(self, torch_seed: int) -> None:
        for device in loaded_accelerators():
            if (in_use := device.seed_in_use()) is None:
                in_use = sys.modules["torch"].initial_seed()  # torch.manual_seed reaches every device
            if (in_use - self._shared_torch_seed) % 2**device.seed_bits == 0:
                device.seed(torch_seed, current_group().backends)

    def _seed_host(self, own: seeds.Derived, still_shared: Collection[str], shares_torch: bool) -> None:
        import numpy

        if "random" in still_shared:
            random.seed(own.random)
        if "numpy" in still_shared:
            numpy.random.seed(own.numpy)
        if not shares_torch and (torch := sys.modules.get("torch")) and torch.initial_seed() == self._shared_torch_seed:
            # Samplers such as Accelerate's shuffle with torch.initial_seed(), so that must stay equal on all ranks.
            state = torch.Generator().manual_seed(own.torch).get_state()
            state.numpy()[:8].view(numpy.uint64)[0] = self._seed
            torch.set_rng_state(state)


def _twister_states() -> dict[str, Any]:
    """Return the words of random's state and of numpy's, unless the script has given numpy another kind."""
    import numpy

    states, numpys = {"random": random.getstate()[1][:-1]}, numpy.random.get_state(legacy=False)
    assert isinstance(numpys, dict)
    return states | ({"numpy": numpys["state"]["key"]} if numpys["bit_generator"] == "MT19937" else {})


def _leads_to(earlier: Any, later: Any, most_words: int) -> bool:
    """Tell whether drawing from one state of a Mersenne Twister gives the other. Neither library keeps its seed."""
    import numpy

    def twister(words: Any) -> Any:
        generator = numpy.random.MT19937(0)
        generator.state = {"bit_generator": "MT19937", "state": {"key": numpy.array(words, numpy.uint32), "pos": 0}}
        return generator

    if numpy.array_equal(earlier, later):
        return True
    wanted, generator = twister(later).random_raw(4), twister(earlier)
    for _ in range(most_words // (_STATES_AT_ONCE * _STATE_WORDS)):
        if (generator.random_raw((_STATES_AT_ONCE, _STATE_WORDS))[:, :4] == wanted).all(axis=1).any():
            return True
    return False
