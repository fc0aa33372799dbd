"""A process without a group: it is alone, its ranks have yet to join or have parted, or it is a rank's forked child."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from mlptools import messages
from mlptools.distributed.accelerator import Accelerator
from mlptools.distributed.devices import CPU
from mlptools.distributed.group import NUMBER_BYTES, Group, Value
from mlptools.distributed.launcher_variables import (
    TORCHRUN,
    Claim,
    MalformedVariable,
    believed_claims,
    number_or_none,
)
from mlptools.distributed.placement import Placement, launcher_placement
from mlptools.errors import DistError


class Solo(Group):
    """The `Group` that reaches no other rank. Its place is the `known` one, or else the launcher's."""

    is_joined = False
    size = 1

    def __init__(self, known: Placement | None = None, is_forked: bool = False) -> None:
        super().__init__()
        self.known = known
        self._is_forked = is_forked
        self._variables_read: dict[Any, Any] | None = None
        self._claims: list[Claim] = []

    @property
    def rank(self) -> int:
        if self.known:
            return self.known.rank
        # Looking up every launcher's variables for each event would make it dearer than mllog's.
        if (variables := getattr(os.environ, "_data", os.environ)) != self._variables_read:
            self._claims, self._variables_read = _readable_claims(os.environ), dict(variables)
        return self._claims[0].rank if self._claims else 0

    def exact_rank(self) -> int:
        claims = [self.known] if self.known else believed_claims(os.environ)
        return claims[0].rank if claims else 0

    def placement(self) -> Placement:
        return self.known or launcher_placement()

    def has_other_ranks(self) -> bool:
        try:
            placement = self.placement()
        except DistError as error:
            claims = _readable_claims(os.environ)
            if not isinstance(error, MalformedVariable):
                messages.warn_once(str(error))
            sizes = [claim.world_size for claim in claims] or [number_or_none(os.environ, TORCHRUN.world_size)]
            return any(claim.rank for claim in claims) or any(size and size > 1 for size in sizes)
        return placement.rank > 0 or (placement.world_size or placement.local_size or 1) > 1

    def accelerator(self) -> Accelerator:
        return CPU if self._is_forked else super().accelerator()

    def barrier(self, device: Accelerator | None = None, timeout: float | None = None) -> None:
        if not self._is_forked:  # the devices are the parent's
            (device or self.accelerator()).synchronize()

    def reduce(self, numbers: Any, operation: Literal["min", "sum"], device: Accelerator | None = None) -> Any:
        return numbers

    def gather(self, value: Value, size: int = NUMBER_BYTES) -> list[Value]:
        return [value]


def _readable_claims(environ: Mapping[str, str]) -> list[Claim]:
    try:
        return believed_claims(environ)
    except MalformedVariable as error:
        messages.warn_once(f"{error}; it is ignored in choosing the rank that logs")
        return _readable_claims({name: value for name, value in environ.items() if name != error.variable})
