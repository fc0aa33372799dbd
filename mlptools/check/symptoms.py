"""Report each cause once. A cause claims the failures that it explains, and the rest are reported one by one."""

from collections.abc import Callable
from typing import TypeVar

_Symptom = TypeVar("_Symptom")


class Symptoms(list[_Symptom]):
    """The symptoms that no cause has claimed yet."""

    def claim(self, is_explained: Callable[[_Symptom], bool]) -> list[_Symptom]:
        """Take out and return the symptoms that one cause explains, so that nothing else reports them."""
        claimed = [symptom for symptom in self if is_explained(symptom)]
        self[:] = [symptom for symptom in self if symptom not in claimed]
        return claimed
