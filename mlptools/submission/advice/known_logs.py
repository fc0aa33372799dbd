"""Remember which results hold which runs, to find the same logs elsewhere in a round or in an earlier one."""

import json
import os
from collections import Counter
from typing import Any

from msgspec import Struct

from mlptools.check.parallel import map_in_order
from mlptools.errors import CheckError
from mlptools.runlog.model import read_what_is_there
from mlptools.spec.rounds import Round
from mlptools.submission.load.discover import ResultFolder, discover
from mlptools.submission.load.results import Result, fingerprint_of
from mlptools.submission.load.system import read_system

_MOST_HOLDERS = 10  # of one run. With no limit, a thousand copies in each round would make a million pairs


class Listing(Struct, eq=False):
    """A result's place and its system file's fields, which are empty if it has none that can be read."""

    folder: ResultFolder
    system: dict[str, Any]
    ruleset: Round | None = None


class Overlap(Struct):
    """Another result, and the number of runs that it shares with the one at hand."""

    listing: Listing
    runs: int


class KnownLogs:
    """The runs of the results that one command has seen so far, and those of an earlier round."""

    def __init__(self) -> None:
        # Only the first listing in each round is kept, so that a thousand copies cost no more than a thousand runs.
        self._seen: dict[bytes, dict[Round, Listing]] = {}
        # A run's first holders are under None. Those with each system file are kept too, to be sure of finding them.
        self._previous: dict[tuple[bytes, str | None], list[Listing]] = {}

    def read_previous(self, path: str, jobs: int | None) -> list[ResultFolder]:
        """Learn an earlier round's runs, unchecked, and return its results. Raise CheckError if it has none."""
        if not os.path.isdir(path):
            raise CheckError(f"--previous {path}: it is not a folder")
        folders = discover(path, None).all_results
        listings = [Listing(folder, read_system(folder.system_file) or {}) for folder in folders]
        texts = {listing: _as_text(listing.system) for listing in listings}
        logs = [(log, listing) for listing in listings for log in listing.folder.logs]
        if not logs:
            raise CheckError(f"--previous {path}: it holds no result_*.txt")
        fingerprints = map_in_order(_read_fingerprint, [log for log, _ in logs], jobs)
        for fingerprint, (_, listing) in zip(fingerprints, logs, strict=True):
            for key in [(fingerprint, None), (fingerprint, texts[listing])] if fingerprint else ():
                holders = self._previous.setdefault(key, [])
                if len(holders) < _MOST_HOLDERS and listing not in holders:
                    holders.append(listing)
        return folders

    def previous_holders(self, result: Result, fingerprint: bytes | None, system: str | None = None) -> list[Listing]:
        """Return earlier results that hold a run: the first few, and the first few with the text of a system file.

        A result is not earlier than itself.
        """
        holders = (each for text in (None, system) for each in self._previous.get((fingerprint or b"", text), ()))
        return [each for each in dict.fromkeys(holders) if not os.path.samefile(each.folder.path, result.folder.path)]

    def in_previous(self, result: Result) -> list[Overlap]:
        """Return the earlier round's results that share runs with this one, those with the most first."""
        system = _as_text(read_system(result.folder.system_file) or {}) if self._previous else None
        runs = (self.previous_holders(result, run.fingerprint, system) for run in result.runs)
        return _overlaps([each for holders in runs for each in holders])

    def add(self, result: Result) -> list[Overlap]:
        """Remember a result that has a system file, and return those seen before that share runs with it."""
        listing = Listing(result.folder, read_system(result.folder.system_file) or {}, result.ruleset)
        holders: list[Listing] = []
        for run in result.runs:
            if run.fingerprint and listing.system:
                by_round = self._seen.setdefault(run.fingerprint, {})
                by_round.setdefault(result.ruleset, listing)
                holders += [each for each in by_round.values() if each is not listing]
        return _overlaps(holders)


def _as_text(system: dict[str, Any]) -> str:
    return json.dumps(system, sort_keys=True)


def _overlaps(holders: list[Listing]) -> list[Overlap]:
    return [Overlap(listing, runs) for listing, runs in Counter(holders).most_common()]


def _read_fingerprint(path: str) -> bytes | None:
    return fingerprint_of(read_what_is_there(path))
