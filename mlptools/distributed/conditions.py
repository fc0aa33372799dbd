"""What must be the same, beside the seed, for a run to repeat. The `seed` record's metadata holds it."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from mlptools.distributed.determinism import has_fixed_hashes, is_deterministic
from mlptools.distributed.ranks import current_group, known_world_size
from mlptools.text import show

_FIELDS = ("ranks", "threads", "streams", "deterministic", "fixed_hashes", "torch", "device", "workers")

STREAMS = {None: "per_replica", True: "per_rank", False: "shared"}  # by the option per_rank


def conditions(per_rank: bool | None) -> dict[str, Any]:
    """Return this process's conditions. None is free text: logs are published, and the RCP check matches words."""
    return {"ranks": known_world_size(), "streams": STREAMS[per_rank]} | process_conditions()


def process_conditions() -> dict[str, Any]:
    """Return the conditions that any process shows, with or without a run."""
    found: dict[str, Any] = {
        "ranks": known_world_size(),
        "deterministic": is_deterministic(),
        "fixed_hashes": has_fixed_hashes(),
    }
    if torch := sys.modules.get("torch"):
        device = current_group().accelerator().type
        found |= {"threads": torch.get_num_threads(), "torch": str(torch.__version__), "device": device}
    return found


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Describe each condition that both runs state, and that differs."""
    for name in _FIELDS:
        if name in before and name in after and before[name] != after[name]:
            yield f"{name} was {show(before[name])}, and then {show(after[name])}"


def option_for(streams: Any) -> bool | None:
    """Return the value of `per_rank` that gives the streams of this name."""
    return next((option for option, name in STREAMS.items() if name == streams), None)
