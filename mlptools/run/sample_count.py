"""Add up samples exactly, whether a script counts them in numbers, arrays or tensors."""

import math
import numbers
import sys
from typing import Any

from mlptools.errors import MlptoolsError
from mlptools.logger.values import plain
from mlptools.text import is_number
from mlptools.untraced import is_being_traced


class SampleCount:
    """A running total. Counts that lie on a device are read only when the total is."""

    def __init__(self, total: Any = None) -> None:
        self._total: float | None = total if is_number(total) else None
        self._tensor: Any = None  # the sum of torch's unread counts
        self._arrays: list[Any] = []  # those of other libraries, such as JAX, which has no 64 bits to add in

    @property
    def is_on_device(self) -> bool:
        """Whether reading the total would wait for a device."""
        return self._tensor is not None or bool(self._arrays)

    def add(self, samples: Any) -> None:
        """Count more samples, without waiting for a device."""
        torch = sys.modules.get("torch")
        if torch and is_being_traced() and not isinstance(samples, torch.Tensor):
            # The compiler takes a plain total for a constant, and would compile the step again for each new one.
            samples = torch.tensor(samples, dtype=torch.float64, device="cpu")
        if isinstance(samples, numbers.Real):
            self._add_number(samples)
        elif torch and isinstance(samples, torch.Tensor):
            if samples.is_cpu and not is_being_traced():
                self._add_number(samples.item())
                return
            whole = (samples.detach().round() if samples.is_floating_point() else samples).long().reshape(())
            self._tensor = whole + (0 if self._tensor is None else self._tensor)  # a copy: the script may reuse its own
        elif type(samples).__module__ == "numpy":
            self._add_number(samples.item())
        elif hasattr(samples, "__float__"):
            self._arrays.append(samples + 0)
        else:
            raise MlptoolsError(f"advance() got a {type(samples).__name__}, expected a number of samples")

    def read(self) -> float | None:
        """Return the total, or None if nothing was counted."""
        if self.is_on_device:
            for count in filter(is_number, plain([self._tensor, *self._arrays], "samples_count")):
                self._add_number(count)
            self._tensor, self._arrays = None, []
        return self._total

    def _add_number(self, count: Any) -> None:
        if isinstance(count, float) and not math.isfinite(count):
            raise MlptoolsError(f"advance() got {count}, expected a number of samples")
        self._total = (self._total or 0) + (int(count) if count % 1 == 0 else float(count))
