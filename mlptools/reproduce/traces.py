"""What the probe has seen in one try, by rank and step."""

import collections
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from mlptools.reproduce import trace_files
from mlptools.reproduce.trace_files import CLOCK_FILE, DIGITS, Layout, Line, Part

PARTS: tuple[Part, ...] = get_args(Part)


class Entry(NamedTuple):
    """The fingerprints of one part of a step."""

    layout: Layout
    joined: str
    file: Path
    samples_at: int | None

    def joined_at(self, places: list[int]) -> str:
        """Return the fingerprints of some of the values."""
        is_whole = len(places) == len(self.layout.names)
        return self.joined if is_whole else "".join(map(split(self.joined).__getitem__, places))

    def sample(self, index: int) -> list[float]:
        """Return the sample of one value, which is empty if none was kept."""
        return [] if self.samples_at is None else trace_files.sample_in(self.file, self.samples_at, index)


class Moment(NamedTuple):
    """A place within a step. `call` counts the optimizers that have had their turn in it."""

    call: int
    part: Part

    @property
    def order(self) -> tuple[int, int]:
        return self.call, PARTS.index(self.part)


class RankTrace:
    """One rank's entries by step. Those of the warm-up have steps below 0."""

    def __init__(self) -> None:
        self.by_step: dict[int, dict[Moment, list[Entry]]] = {}
        self.steps = 0
        self.conditions: dict[str, Any] = {}
        self._calls: collections.Counter[int] = collections.Counter()  # that are finished, by step

    def entries(self, *parts: Part) -> Iterator[tuple[int, Entry]]:
        """Yield the entries of these parts with their steps, in the order in which they were read."""
        for step, moments in self.by_step.items():
            for moment, entries in moments.items():
                yield from ((step, entry) for entry in entries if moment.part in parts)

    def add_process(self, file: Path, lines: list[Line], first_step: int, most_steps: int | None) -> None:
        layouts = [Layout(*line.value) for line in lines if line.kind == "layout"]
        for line in lines:
            step = first_step + line.step
            if line.kind == "conditions":
                self.conditions |= line.value
            elif line.kind in PARTS and (most_steps is None or step < most_steps):
                number, joined, samples_at = line.value
                # Replicas and tries repeat most fingerprints, which are then held only once.
                self._add(step, line.kind, Entry(layouts[number], sys.intern(joined), file, samples_at))

    def _add(self, step: int, part: Part, entry: Entry) -> None:
        call = 0 if part in ("batch", "output") else self._calls[step]
        self.by_step.setdefault(step, {}).setdefault(Moment(call, part), []).append(entry)
        if part == "after":
            self._calls[step] += 1
            self.steps = max(self.steps, step + 1)


class Traces:
    """All that the processes of a try have written."""

    def __init__(self, folder: Path, most_steps: int | None) -> None:
        self.ranks: dict[int, RankTrace] = {}
        self.is_cut = bool(trace_files.marks(folder, "left"))
        self.first_step_ms = min(trace_files.marks(folder, "training"), default=None)
        self.has_warm_up = False
        self.has_run_start = (folder / CLOCK_FILE).exists()
        self._facts: dict[str, dict[Any, None]] = {}
        self._read(folder, most_steps)

    def _read(self, folder: Path, most_steps: int | None) -> None:
        warm_ups = trace_files.marks(folder, "run_start")
        started = (folder / CLOCK_FILE).stat().st_mtime_ns if self.has_run_start else 0
        lone_ranks: dict[str, int] = {}  # by the process's name; processes that share no group all say 0
        for file in sorted(folder.glob("*.trace")):
            lines = list(trace_files.lines_of(file))
            firsts = {line.kind: line for line in reversed(lines)}
            for line in lines:
                if line.kind not in (*PARTS, "layout", "conditions"):
                    self._facts.setdefault(line.kind, {})[line.value] = None
            if "rank" not in firsts:
                continue
            if file.stat().st_mtime_ns < started and "run_start" not in firsts:
                self.has_warm_up = True
                continue
            number = firsts["rank"].value
            if "conditions" in firsts and firsts["conditions"].value.get("ranks") == 1:
                number = lone_ranks.setdefault(file.name.partition("-")[0], len(lone_ranks))
            rank = self.ranks.setdefault(number, RankTrace())
            # A rank that logs nothing warms up as long as the one that does. Its later processes begin on the clock.
            own = [firsts["run_start"].step] if "run_start" in firsts else warm_ups
            warm_up = own[0] if own and not rank.by_step else 0
            self.has_warm_up |= bool(warm_up)
            rank.add_process(file, lines, rank.steps - warm_up, most_steps)
        self.ranks = dict(sorted(self.ranks.items()))

    @property
    def steps(self) -> int:
        return max((each.steps for each in self.ranks.values()), default=0)

    @property
    def trained(self) -> dict[int, RankTrace]:
        """The ranks that have finished a step."""
        return {rank: each for rank, each in self.ranks.items() if each.steps}

    @property
    def conditions(self) -> dict[str, Any]:
        """Those of the lowest rank."""
        return next((each.conditions for each in self.ranks.values()), {})

    def facts(self, kind: trace_files.Fact) -> list[Any]:
        """Return the different values that any process has noted for a kind of fact."""
        return list(self._facts.get(kind, ()))


def split(joined: str) -> list[str]:
    """Return each of some joined fingerprints."""
    return [joined[start : start + DIGITS] for start in range(0, len(joined), DIGITS)]
