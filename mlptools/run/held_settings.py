"""Hold a setting back until those that its rule reads are logged, as the official checker reads from top to bottom."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from mlptools.logger.values import plain
from mlptools.records.recent import RecentRecords


class Setting(NamedTuple):
    key: str
    value: Any
    metadata: dict[str, Any]


class HeldSettings:
    """The settings that wait for others. `prerequisites` names, for each key, the keys that must come before it."""

    def __init__(self, recent: RecentRecords, prerequisites: Mapping[str, Collection[str]]) -> None:
        self._recent, self._prerequisites = recent, prerequisites
        self._held: list[Setting] = []

    def values(self) -> dict[str, Any]:
        return {each.key: each.value for each in reversed(self._held)}

    def in_order(self, new: Setting) -> Iterator[Setting]:
        """Yield what can be logged, now that there is a new setting. Each must be logged before the next is taken."""
        if self._is_ready(new.key):
            yield new
        else:
            self._held.append(Setting(new.key, *plain([new.value, new.metadata], new.key)))
        yield from self._ready()

    def rest(self) -> Iterator[Setting]:
        """Yield all that is held, and hold nothing from now on."""
        while self._held:
            yield from self._ready()
            if self._held:
                yield self._held.pop(0)
        self._prerequisites = {}

    def _ready(self) -> Iterator[Setting]:
        while (index := next((i for i, each in enumerate(self._held) if self._is_ready(each.key)), None)) is not None:
            yield self._held.pop(index)

    def _is_ready(self, key: Any) -> bool:
        needed = self._prerequisites.get(key, ()) if isinstance(key, str) else ()
        return all(any(entry.key == each for entry in self._recent.entries()) for each in needed)
